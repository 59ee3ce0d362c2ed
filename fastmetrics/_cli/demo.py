"""`fastmetrics demo`, which scores a made-up matrix and times its counts beside NumPy's."""

import argparse
import time
from collections.abc import Callable

import numpy as np

import fastmetrics as fm
from fastmetrics._api.warming import always_compile
from fastmetrics._cli.remarks import Remarks
from fastmetrics._support.types import Array

_METRICS = ["f1_metric", "f1_macro", "f1_micro", "precision_macro", "recall_macro", "accuracy"]
_ROUNDS = 5
_CELLS_AT_ONCE = 1 << 20
_SHARE_TRUE = 0.05
# A score is noise, plus a bonus if the cell is true. At 0.5 that makes errors of both kinds.
_NOISE = 0.52
_BONUS = 0.4


def run(arguments: argparse.Namespace, _remarks: Remarks) -> None:
    """Print some metrics of made-up data, and how long its counts take here and in NumPy."""
    truth, scores = _make_data(arguments.rows, arguments.labels)
    size = truth.nbytes + scores.nbytes
    heading = f"{arguments.rows:,} rows x {arguments.labels:,} labels, {size / 1e6:,.0f} MB"
    report = fm.evaluate(truth, scores, _METRICS)
    print(f"{report.reading}\n{heading}\n")
    for name, value in report.items():
        print(f"{name:<16} {value:.6f}")

    always_compile()
    counts = fm.confusion(truth, scores)
    if not np.array_equal([counts.tp, counts.fp, counts.fn], _numpy_counts(truth, scores)):
        raise RuntimeError("fastmetrics and NumPy disagree on the counts")
    our_times = []
    numpy_times = []
    for _ in range(_ROUNDS):
        our_times.append(_seconds(fm.confusion, truth, scores))
        numpy_times.append(_seconds(_numpy_counts, truth, scores))
    our_best = min(our_times)
    numpy_best = min(numpy_times)
    print(f"\nThe same counts from both, best of {_ROUNDS} runs:")
    print(f"fastmetrics {our_best * 1e3:9.2f} ms   {size / our_best / 1e9:.1f} GB/s")
    print(f"NumPy       {numpy_best * 1e3:9.2f} ms   {numpy_best / our_best:.1f}x as long")


def _make_data(rows: int, labels: int) -> tuple[Array, Array]:
    """Return seeded truth and scores, made a few rows at a time to need no more memory."""
    random = np.random.default_rng(0)
    truth = np.empty((rows, labels), np.uint8)
    scores = np.empty((rows, labels), np.float32)
    step = max(1, _CELLS_AT_ONCE // labels)
    for start in range(0, rows, step):
        block = slice(start, start + step)
        shape = truth[block].shape
        truth[block] = random.random(shape, np.float32) < _SHARE_TRUE
        scores[block] = _NOISE * random.random(shape, np.float32) + _BONUS * truth[block]
    return truth, scores


def _numpy_counts(truth: Array, scores: Array) -> list[Array]:
    """Return each label's true positives, false positives and false negatives."""
    true = truth.view(bool)
    predicted = scores >= 0.5
    tp = np.count_nonzero(true & predicted, axis=0)
    fp = np.count_nonzero(predicted, axis=0) - tp
    fn = np.count_nonzero(true, axis=0) - tp
    return [tp, fp, fn]


def _seconds(call: Callable[[Array, Array], object], truth: Array, scores: Array) -> float:
    """Return how long one call takes."""
    start = time.perf_counter()
    call(truth, scores)
    return time.perf_counter() - start
