"""Compile the usual kernels ahead, by making the usual calls on made-up data.

A list of kernels and their types would go stale, and calls cannot. Numba compiles one function at a
time in a process, so the calls are dealt to several processes, which share the cache on disk.
"""

import itertools
import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from typing import TypeAlias

import numpy as np

from fastmetrics._api.builders import label_lists, ranked
from fastmetrics._api.one_shot import evaluate, evaluate_by
from fastmetrics._api.uncertainty import bootstrap
from fastmetrics._jit.payoff import Account, Worth
from fastmetrics._jit.threads import default_threads
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array, Task

Call: TypeAlias = Callable[[], None]

# Each size takes other kernels, or shares them among threads in another way.
_SHAPES = {
    BINARY: [(8, 1), (2_000_000, 1)],
    MULTICLASS: [(8, 3), (100_000, 10), (5_000, 1_000)],
    MULTILABEL: [(8, 3), (100_000, 10), (5_000, 1_000)],
}
# Kernels read booleans as bytes, so those need nothing of their own.
_TRUTH_TYPES = {BINARY: ["int64", "uint8"], MULTICLASS: ["int64"], MULTILABEL: ["int64", "uint8"]}
_SCORE_TYPES = ["float32", "float64"]
_FAMILIES = [["f1"], ["roc_auc", "average_precision"], ["log_loss", "brier"], ["precision@2"]]
# These share one pass, which has a kernel of its own.
_REPORT = ["f1", "log_loss"]
_SHARE_TRUE = 0.05
_SLICES = 4


def always_compile() -> None:
    """Make this process use compiled kernels from here on, however small its work."""
    Account.fixed_worth = Worth.COMPILING


def usual_calls() -> list[Call]:
    """Return the calls whose kernels are worth having. Neighbours share few of those."""
    calls: list[Call] = [_score_lists, partial(_score_arrays, MULTILABEL, _REPORT, "float32")]
    for score_type, task, metrics in itertools.product(_SCORE_TYPES, _SHAPES, _FAMILIES):
        if task != BINARY or metrics != ["precision@2"]:
            calls.append(partial(_score_arrays, task, metrics, score_type))
    return calls


def make_calls(calls: Sequence[Call], processes: int | None) -> Iterator[Call]:
    """Make the calls in so many processes, or one for each core, and yield each when it is done."""
    # A forked child would count on one thread, and so not compile what several threads need.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(processes or default_threads(), len(calls)), context)
    try:
        started = {pool.submit(_compile_for, call): call for call in calls}
        for future in as_completed(started):
            future.result()
            yield started[future]
    finally:
        pool.shutdown(cancel_futures=True)


def _compile_for(call: Call) -> None:
    """Make a call with compiled kernels, and without warnings about data that nobody gave."""
    always_compile()
    with warnings.catch_warnings(action="ignore"):
        call()


def _score_arrays(task: Task, metrics: list[str], score_type: str) -> None:
    """Score dense arrays of each size and type of truth, with weights and without."""
    for shape, truth_type in itertools.product(_SHAPES[task], _TRUTH_TYPES[task]):
        truth, scores = _made_up(task, shape)
        truth = truth.astype(truth_type)
        scores = scores.astype(score_type)
        rows = len(truth)
        evaluate(truth, scores, metrics)
        evaluate(truth, scores, metrics, sample_weight=np.linspace(1, 2, rows))
        evaluate_by(np.arange(rows) % _SLICES, truth, scores, metrics)
        bootstrap(truth, scores, metrics, resamples=2, seed=0)


def _score_lists() -> None:
    """Score class ids, and lists of labels."""
    ids = np.arange(12) % 3
    evaluate(ids, ids, task=MULTICLASS)
    lists = [[0, 1], [2], [1, 2]]
    evaluate(label_lists(lists), label_lists(lists))
    evaluate(label_lists(lists), ranked(lists), ["precision@2", "ndcg@2"])


def _made_up(task: Task, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return seeded truth and probabilities, whose first two rows have both answers."""
    random = np.random.default_rng(0)
    scores = random.random(shape)
    if task == MULTICLASS:
        return np.arange(shape[0]) % shape[1], scores / scores.sum(axis=1, keepdims=True)
    truth = random.random(shape) < _SHARE_TRUE
    truth[0] = True
    truth[1] = False
    return truth, scores
