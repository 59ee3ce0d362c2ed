"""`fastmetrics demo`."""

import argparse
import time
from collections.abc import Callable

import numpy as np

import fastmetrics as fm
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._support.types import Array

_ROUNDS = 5
_METRICS = ["f1_metric", "f1_macro", "f1_micro", "precision_macro", "recall_macro", "accuracy"]


def _make_data(rows: int, labels: int) -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    truth, scores = np.empty((rows, labels), np.uint8), np.empty((rows, labels), np.float32)
    for start in range(0, rows, piece_rows(labels)):
        piece = slice(start, start + piece_rows(labels))
        truth[piece] = random.random(truth[piece].shape, np.float32) < 0.05
        scores[piece] = 0.52 * random.random(truth[piece].shape, np.float32) + 0.4 * truth[piece]
    return truth, scores


def _numpy_counts(truth: Array, scores: Array) -> list[Array]:
    true, predicted = truth.view(bool), scores >= 0.5
    tp = np.count_nonzero(true & predicted, axis=0)
    return [tp, np.count_nonzero(predicted, axis=0) - tp, np.count_nonzero(true, axis=0) - tp]


def _seconds(call: Callable[[Array, Array], object], truth: Array, scores: Array) -> float:
    start = time.perf_counter()
    call(truth, scores)
    return time.perf_counter() - start


def run(arguments: argparse.Namespace) -> None:
    truth, scores = _make_data(arguments.rows, arguments.labels)
    size = truth.nbytes + scores.nbytes
    print(
        f"{arguments.rows:,} rows x {arguments.labels:,} labels, {size / 1e6:,.0f} MB\n", flush=True
    )
    for name, value in fm.evaluate(truth, scores, _METRICS).items():
        print(f"{name:<16} {value:.6f}")

    counts = fm.confusion(truth, scores)
    if not np.array_equal([counts.tp, counts.fp, counts.fn], _numpy_counts(truth, scores)):
        raise RuntimeError("fastmetrics and NumPy disagree on the counts")
    rounds = [
        [_seconds(call, truth, scores) for call in (fm.confusion, _numpy_counts)]
        for _ in range(_ROUNDS)
    ]
    ours, numpys = np.min(rounds, axis=0)
    print(f"\nThe same counts from both, best of {_ROUNDS} runs:")
    print(f"fastmetrics {ours * 1e3:9.2f} ms   {size / ours / 1e9:.1f} GB/s")
    print(f"NumPy       {numpys * 1e3:9.2f} ms   {numpys / ours:.1f}x as long")
