"""Running metrics."""

import itertools
import json
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests.support import (
    LAYOUTS,
    ROOT,
    always_renumbering,
    assert_values,
    randoms,
    run_python,
    some_weights,
)

STREAMS = json.loads((ROOT / "tests/cases/streaming.json").read_text())


@pytest.mark.parametrize("case", STREAMS, ids=lambda case: case["name"])
def test_tensorflows_running_values(case):
    metrics = fm.create_metrics()
    assert_values(metrics.result(), case["before_any_update"])
    for batch in case["batches"]:
        metrics.update(batch["labels"], batch["predictions"], batch.get("sample_weight"))
        assert_values(metrics.result(), batch["running"], 1e-6)


def test_running_and_last_values():
    evaluator, seen = fm.Evaluator(["accuracy"], zero_division=1.0), []
    for truth in 1, 0, 1:
        assert evaluator.update([truth] * 3, [1] * 3) is None
        evaluator.update([], [])
        seen.append((evaluator.result()["accuracy"], evaluator.last_batch()["accuracy"]))
    assert seen == [(1, 1), (0.5, 0), (2 / 3, 1)]
    evaluator.update([0], [1])
    evaluator.reset()
    assert evaluator.result() == evaluator.last_batch() == {"accuracy": 1.0}
    evaluator.update(np.eye(2), 1 - np.eye(2))
    assert evaluator.result() == {"accuracy": 0.0}


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([[1, 0], [1, 2]], np.eye(2)), "y_true has 2 at row 1"),
        ((np.eye(3), np.eye(3)), "number of labels .* 2 so far, and now 3"),
        (([0, 1], np.eye(2)), "task"),
        ((np.eye(2), np.eye(2), [1e308, 1e308]), "too large"),
    ],
)
def test_a_refused_batch_changes_nothing(batch, message):
    evaluator = fm.Evaluator(["accuracy", "f1_samples"])
    evaluator.update(np.eye(2), np.ones((2, 2)))
    with pytest.raises(ValueError, match=message):
        evaluator.update(*batch)
    assert evaluator.result() == evaluator.last_batch() == {"accuracy": 0.5, "f1_samples": 2 / 3}


@pytest.mark.parametrize(
    "option",
    [
        {"metrics": ["f1"]},
        {"threshold": 0.3},
        {"threshold": [0.5, 0.6]},
        {"strict": True},
        {"from_logits": True},
        {"task": "multiclass"},
        {"num_classes": 3},
        {"ignore_index": -1},
        {"nan_policy": "omit"},
        {"zero_division": np.nan},
        {"label_names": ["a"]},
    ],
)
def test_merging_names_the_option_that_differs(option):
    fm.Evaluator(**option).merge(fm.Evaluator(**option, threads=1))
    for ours, theirs in ({}, option), (option, {}):
        with pytest.raises(ValueError, match=f"whose {next(iter(option))} differs"):
            fm.Evaluator(**ours).merge(fm.Evaluator(**theirs))


def test_thresholds_of_two_kinds_merge_only_if_they_decide_alike():
    fm.Evaluator().merge(fm.Evaluator(threshold=np.float64(0.5)))
    with pytest.raises(ValueError, match="as a NumPy number"):
        fm.Evaluator(threshold=0.7).merge(fm.Evaluator(threshold=np.float64(0.7)))


def test_later_frames_follow_the_first_ones_columns():
    frame = pd.DataFrame({"a": [1, 1], "b": [0, 1]})
    evaluator = fm.Evaluator()
    evaluator.update(frame, frame)
    evaluator.update(frame[["b", "a"]], frame[["b", "a"]].to_numpy())
    assert evaluator.result().to_pandas()["support"].to_dict() == {"a": 4, "b": 2}
    with pytest.raises(ValueError, match="column names differ"):
        evaluator.update(frame.rename(columns={"b": "c"}), frame.to_numpy())


def test_a_reused_buffer_and_an_earlier_report_are_independent():
    evaluator, scores = fm.Evaluator(["recall"]), np.ones(3)
    evaluator.update(np.ones(3), scores)
    report, scores[:] = evaluator.result(), 0
    evaluator.update(np.ones(3), scores)
    assert (report.per_label["recall"][0], evaluator.result()["recall"]) == (1, 0.5)


@given(
    randoms, st.booleans(), st.booleans(), st.sampled_from([None, 400]), st.sampled_from([-1, 3])
)
def test_class_ids_in_small_batches(random, renumber, weighted, classes, ignored):
    truth, guesses = random.integers(0, np.arange(4, 304, 5), (2, 60)).astype(float)
    truth[::7], guesses[::11], guesses[::3] = ignored, np.nan, np.abs(truth[::3])
    weights = some_weights(random, 60) if weighted else None
    options = {"task": "multiclass", "num_classes": classes, "ignore_index": ignored}
    names = ["f1", "specificity", "mcc", "f1_metric"]
    evaluator = fm.Evaluator(names, nan_policy="omit", **options)
    with always_renumbering(renumber):
        for rows in random.permutation(np.split(np.arange(60), 30)):
            evaluator.update(truth[rows], guesses[rows], None if weights is None else weights[rows])
    whole = fm.evaluate(truth, guesses, names, sample_weight=weights, nan_policy="omit", **options)
    assert_values(evaluator.result(), whole)


def test_a_small_sparse_update_builds_nothing_as_wide_as_the_labels():
    labels = 1_000_000
    batch = scipy.sparse.csr_array(([1, 1], [5, labels - 1], [0, 1, 2]), (2, labels))
    evaluator = fm.Evaluator(["f1_micro", "f1_samples"], threshold=np.full(labels, 0.5))
    evaluator.update(batch, batch)
    tracemalloc.start()
    evaluator.update(batch, batch[::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels / 10
    assert evaluator.result() == {"f1_micro": 0.5, "f1_samples": 0.5}


def test_batches_of_one_shape_may_differ_in_every_other_way():
    random = np.random.default_rng(0)
    truth, scores = random.integers(-1, 2, (6, 3)), random.integers(0, 4, (6, 3)) / 4
    forms = [*LAYOUTS.values(), np.float16, np.ndarray.tolist, torch.tensor, np.ma.masked_array]
    evaluator = fm.Evaluator(ignore_index=-1, threshold=[0.25, 0.5, 0.75])
    for form in forms:
        evaluator.update(form(truth), form(scores))
    with pytest.raises(ValueError, match="y_true has 2"):
        evaluator.update(truth + 1, scores)
    once = fm.evaluate(truth, scores, ignore_index=-1, threshold=[0.25, 0.5, 0.75])
    assert_values(evaluator.result(), once)
    assert (evaluator.result().per_label["support"] == len(forms) * once.per_label["support"]).all()
    evaluator.update(truth, scores)
    references = [weakref.ref(truth), weakref.ref(scores)]
    del truth, scores
    assert [reference() for reference in references] == [None, None]


def test_updates_from_several_threads():
    evaluator = fm.Evaluator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: evaluator.update([1], [1]), range(1000)))
    assert evaluator.result().per_label["support"] == [1000]


def test_samples_averages_need_labels():
    with pytest.raises(ValueError, match=r"f1_samples .* this task is binary"):
        fm.evaluate([1], [1], ["f1_samples"])


def test_logging_to_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        metrics = fm.create_metrics(writer)
        for step, truth in (10, 1), (20, 0):
            metrics.update([truth], [1])
            metrics.log(step)
        metrics.save(tmp_path / "state")
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.Tags()["scalars"] == ["accuracy", "precision", "recall", "f1_score"]
    assert [(e.step, e.value) for e in events.Scalars("precision")] == [(10, 1), (20, 0.5)]
    with pytest.raises(ValueError, match="no writer"):
        fm.Evaluator.load(tmp_path / "state").log(0)


def test_progress(capsys):
    fm.evaluate([1, 0], [1, 0], progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "100% of 2 rows" in printed.err) == ("", True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_memory_map_is_scored_in_flat_memory(tmp_path):
    program = f"""
import numpy as np, fastmetrics as fm
from bench.footprint import megabytes
cells = np.memmap({str(tmp_path / "cells")!r}, np.uint8, "w+", shape=(900_000, 1000))
cells[0, 0] = cells[-1, 0] = 1
fm.confusion(cells[:9000], cells[:9000])
open("/proc/self/clear_refs", "w").write("5")
before = megabytes("VmRSS")
print(fm.confusion(cells, cells).tp[0], megabytes("VmHWM") - before < 300)
"""
    assert run_python("-c", program) == "2 True\n"


@pytest.mark.parametrize("names", [["f1", "mcc"], ["f1", "log_loss", "roc_auc", "hit@2"]])
def test_a_stream_of_like_batches_takes_a_short_cut_to_the_same_result(names):
    random = np.random.default_rng(0)
    truth, scores = random.random((400, 5)) < 0.3, random.random((400, 5))
    evaluator, edges = fm.Evaluator(names), [0, 40, 80, 119, 150, 151, 190, 230, 300, 370, 400]
    for start, stop in itertools.pairwise(edges):
        given = truth[start:stop], scores[start:stop]
        evaluator.update(*given)
        with pytest.raises(ValueError, match="NaN at row 0, column 3"):
            evaluator.update(given[0], np.where(np.arange(5) == 3, np.nan, given[1]))
        assert_values(evaluator.last_batch(), fm.evaluate(*given, names))
    assert_values(evaluator.result(), fm.evaluate(truth, scores, names))
