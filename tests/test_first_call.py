"""Small work never waits for Numba, and large or lasting work gets the kernels."""

import os

import pytest

from fastmetrics._jit.launcher import Kernel
from tests.support import _modules, run_python

PRELUDE = """
import sys, warnings
import numpy as np
import fastmetrics as fm
warnings.simplefilter("ignore")
random = np.random.default_rng(0)

def matrices(rows, labels):
    truth, scores = random.random((2, rows, labels), np.float32)
    return truth < 0.1, scores

def is_compiled():
    from fastmetrics._families.counts.kernels.dense import count_by_rows
    return bool(count_by_rows._variants)
"""
EVERYDAY = """
import scipy.sparse
from fastmetrics import sklearn
from fastmetrics._families.catalog import all_names, lookup

truth, scores = matrices(300, 20)
weights = random.random(300)
plans = {name: lookup(name).plan for name in all_names()}
names = [name for name in plans if "multilabel" in plans[name].tasks.get(name, ["multilabel"])]
fm.evaluate(truth, scores, names, inverse_propensity=np.ones(20), sample_weight=weights)
fm.evaluate(*map(scipy.sparse.csr_array, (truth, scores)), ["f1", "ndcg@3", "roc_auc"])
fm.evaluate(scores.argmax(axis=1), 3 * scores, ["f1", "roc_auc", "log_loss"], from_logits=True)
fm.evaluate(fm.label_lists([["cat"], ["dog", "cat"]]), fm.ranked([["dog"], ["cat"]]))
fm.evaluate(np.array(["cat", "dog"] * 600), np.array(["dog", "dog"] * 600))
fm.evaluate_by(np.arange(300) % 3, truth, scores, ["f1", "roc_auc"])
fm.bootstrap(truth, scores, ["f1", "roc_auc", "log_loss"], resamples=100)
fm.tune_thresholds(truth, scores)
fm.f1_metric(truth, scores, fm.MULTILABEL_CLASSIFICATION)
running = fm.Evaluator(["f1", "roc_auc"], bins=64)
for _ in range(20):
    running.update(truth, scores)
running.result()
sklearn.f1_score(truth, scores > 0.5, average="macro")
fm.evaluate(*matrices(3000, 700), ["f1", "precision@5", "log_loss", "roc_auc"])
print("numba" in sys.modules)
"""


@pytest.fixture
def run(tmp_path):
    def run_cold(program, **variables):
        variables = {"FASTMETRICS_COMPILE": "", "NUMBA_CACHE_DIR": str(tmp_path)} | variables
        return run_python("-c", PRELUDE + program, env=os.environ | variables).split()

    return run_cold


def test_every_kernel_has_a_numpy_form():
    kernels = {
        name: value
        for module in _modules()
        for name, value in vars(module).items()
        if isinstance(value, Kernel)
    }
    assert len(kernels) > 40
    assert [name for name, each in kernels.items() if not each._numpy_form] == ["_through_tiles"]


def test_everyday_calls_do_not_even_import_numba(run):
    assert run(EVERYDAY) == ["False"]


def test_large_input_compiles_and_a_later_process_loads_that_for_a_job_that_recurs(run):
    large = "fm.confusion(*matrices(34_000, 1000)); print(is_compiled())"
    assert run(large, FASTMETRICS_COMPILE="never") == ["False"]
    assert run(large) == ["True"]
    twice = "for _ in range(2): fm.confusion(*matrices(2000, 1000)); print(is_compiled())"
    assert run(twice) == ["False", "True"]


def test_a_long_loop_compiles_and_keeps_its_counts(run):
    program = """
truth, scores = matrices(8, 5)
running = fm.Evaluator(["f1"])
for updates in range(1, 10_001):
    running.update(truth, scores)
    if updates in (100, 10_000):
        print(is_compiled())
print((running.confusion().tp == 10_000 * (truth & (scores >= 0.5)).sum(axis=0)).all())
"""
    assert run(program) == ["False", "True", "True"]


def test_a_disabled_compiler_leaves_the_work_to_numpy(run):
    program = "print(fm.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.8], 'roc_auc')['roc_auc'])"
    assert run(program, NUMBA_DISABLE_JIT="1", FASTMETRICS_COMPILE="always") == ["0.75"]


def test_an_unknown_setting_is_named(run):
    program = "try: fm.evaluate\nexcept ValueError as error: print(error)"
    message = " ".join(run(program, FASTMETRICS_COMPILE="1"))
    assert message == "FASTMETRICS_COMPILE must be auto, always or never, not '1'."
