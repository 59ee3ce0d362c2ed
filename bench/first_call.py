"""What a new user waits for: whole programs, each in a new process with an empty cache."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

_IMPORT = "import sklearn.metrics"
_README = """
import fastmetrics as fm
truth = [[1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 1]]
scores = [[0.9, 0.2, 0.4], [0.1, 0.8, 0.6], [0.7, 0.6, 0.1], [0.3, 0.1, 0.8]]
fm.evaluate(truth, scores, ["accuracy", "roc_auc", "precision@2"])
running = fm.Evaluator(["f1_micro"])
running.update(truth, scores)
running.result()
"""
_MATRICES = """
import numpy as np
random = np.random.default_rng(0)
truth = random.random(({rows}, 1000), np.float32) < 0.05
scores = random.random(({rows}, 1000), np.float32)
"""
_TEN = """
import fastmetrics as fm
names = "accuracy precision recall f1 mcc precision@5 ndcg@5 log_loss roc_auc average_precision"
fm.evaluate(truth, scores, names.split())
"""
_TEN_IN_NUMPY = """
predicted = scores >= 0.5
counts = [np.count_nonzero(cells, axis=0) for cells in (truth, predicted, truth & predicted)]
top = np.argpartition(-scores, 5, axis=1)[:, :5]
top = np.take_along_axis(top, np.take_along_axis(-scores, top, 1).argsort(axis=1), 1)
np.take_along_axis(truth, top, 1) @ (1 / np.log2(np.arange(2, 7))), truth.sum(axis=1)
np.log(np.where(truth, scores, 1 - scores).clip(1e-15)).mean(dtype=np.float64)
for true, column in zip(truth.T.copy(), scores.T.copy()):
    positives = np.sort(column[true])
    column.sort()
    below = column.searchsorted(positives)
    below.sum() + column.searchsorted(positives, "right").sum()
    ((len(positives) - positives.searchsorted(positives)) / (len(column) - below)).mean()
"""
# It has no precision@5, and no MCC of several labels.
_MOST_IN_SCIKIT_LEARN = """
from sklearn import metrics
predicted = scores >= 0.5
metrics.hamming_loss(truth, predicted)
metrics.precision_recall_fscore_support(truth, predicted, average="macro")
metrics.ndcg_score(truth, scores, k=5, ignore_ties=True)
metrics.log_loss(truth.ravel(), scores.ravel())
metrics.roc_auc_score(truth, scores)
metrics.average_precision_score(truth, scores)
"""
_COLUMN = """
import numpy as np
random = np.random.default_rng(0)
scores, weights = random.random((2, 2_000_000))
truth = (random.random(len(scores)) < scores / 5).astype(np.int64)
jobs = [(scores, None), (scores, weights), (scores.astype(np.float32), None)]
"""
_THREE = """
import fastmetrics as fm
for given, weighed in jobs:
    fm.evaluate(truth, given, ["roc_auc", "f1", "log_loss"], sample_weight=weighed)
"""
_THREE_IN_SCIKIT_LEARN = """
from sklearn import metrics
for given, weighed in jobs:
    metrics.roc_auc_score(truth, given, sample_weight=weighed)
    metrics.f1_score(truth, given >= 0.5, sample_weight=weighed)
    metrics.log_loss(truth, given, sample_weight=weighed)
"""
_ROUNDS = 5


def _seconds(program: str, cache: str | None = None) -> float:
    """Return how long a process takes, with an empty cache unless one is named."""
    with tempfile.TemporaryDirectory() as empty:
        variables = {"NUMBA_CACHE_DIR": cache or empty, "FASTMETRICS_COMPILE": "auto"}
        start = time.perf_counter()
        command = [sys.executable, "-c", program]
        subprocess.run(command, env=os.environ | variables, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start


def _medians(*programs: str, rounds: int = _ROUNDS) -> list[float]:
    """Return the median time of each program, in alternating runs."""
    runs = [[_seconds(program) for program in programs] for _ in range(rounds)]
    return [median(of_program) for of_program in zip(*runs, strict=True)]


def _beside_scikit_learn(ours: str, theirs: str, rounds: int) -> str:
    our_time, their_time = _medians(ours, theirs, rounds=rounds)
    return f"{our_time:.2f} s, {our_time / their_time:.2f} of scikit-learn's time"


def rows() -> Iterator[tuple[str, str, str]]:
    ours, importing = _medians(_README, _IMPORT)
    yield "the README's example", f"{ours:.2f} s, {ours / importing:.2f} of `{_IMPORT}`", "0.5"

    small = _MATRICES.format(rows=5_000)
    ours, importing, lean, making = _medians(small + _TEN, _IMPORT, small + _TEN_IN_NUMPY, small)
    allowed = importing + 2 * (lean - making)
    figure = f"{ours:.2f} s, {ours / allowed:.2f} of that import plus twice lean NumPy's work"
    yield "ten metrics of 5,000 × 1,000", figure, "1"

    figure = _beside_scikit_learn(_COLUMN + _THREE, _COLUMN + _THREE_IN_SCIKIT_LEARN, rounds=3)
    yield "AUC, F1 and log loss of 2 M rows: plain, weighted and float32", figure, "0.33"

    # Compiling starts between the first two sizes.
    for size in 33_000, 34_000, 100_000:
        large = _MATRICES.format(rows=size)
        figure = _beside_scikit_learn(large + _TEN, large + _MOST_IN_SCIKIT_LEARN, rounds=1)
        yield f"ten metrics of {size:,} × 1,000", figure, "1"

    with tempfile.TemporaryDirectory() as cache:
        warming = _seconds("from fastmetrics._cli.main import main; main(['warm'])", cache)
        files = set(Path(cache).rglob("*.nbc"))
        yield "`fastmetrics warm`", f"{warming:.0f} s, {len(files)} variants", ""
        for program in _README, small + _TEN, _COLUMN + _THREE:
            _seconds(program, cache)
        ours = _seconds(large + _TEN, cache)
        compiled = len(set(Path(cache).rglob("*.nbc")) - files)
        yield "all those after it", f"{compiled} compilations; the last takes {ours:.2f} s", "0"
