"""Formulas over confusion counts. A 0/0 is NaN here; `Score` says what it then stands for."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array


class Counts(NamedTuple):
    """float64 counts, with one entry a label."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array

    def pooled(self) -> "Counts":
        return Counts(*(count.sum(keepdims=True) for count in self))

    def only(self, labels: Array) -> "Counts":
        return Counts(*(count[labels] for count in self))


Ratio: TypeAlias = Callable[[Counts], Array]


def precision(counts: Counts) -> Array:
    return divide(counts.tp, counts.tp + counts.fp)


def recall(counts: Counts) -> Array:
    return divide(counts.tp, counts.tp + counts.fn)


def specificity(counts: Counts) -> Array:
    return divide(counts.tn, counts.tn + counts.fp)


def jaccard(counts: Counts) -> Array:
    return divide(counts.tp, counts.tp + counts.fp + counts.fn)


def fbeta(counts: Counts, beta: float) -> Array:
    square = beta * beta
    fn_share = square / (1 + square) if square < np.inf else 1.0
    return divide(counts.tp, counts.tp + fn_share * counts.fn + counts.fp / (1 + square))


def accuracy(counts: Counts) -> Array:
    return divide(counts.tp + counts.tn, counts.tp + counts.tn + counts.fp + counts.fn)


def error_rate(counts: Counts) -> Array:
    return divide(counts.fp + counts.fn, counts.tp + counts.tn + counts.fp + counts.fn)


def miss_rate(counts: Counts) -> Array:
    return divide(counts.fn, counts.tp + counts.fn)


def _label_by_label(terms: Array) -> Array:
    return terms


def _over_classes(terms: Array) -> Array:
    return terms.sum(keepdims=True)


def _with_no_prediction(counts: Counts) -> Counts:
    """Return multiclass counts with one more class, which the rows without a prediction predict.

    Those rows are the misses that no false positive answers for.
    """
    misses = counts.fn.sum()
    unanswered = misses - counts.fp.sum()
    if not unanswered > 1e-12 * misses:  # Sums of weights leave a residue.
        return counts
    answered = counts.tp.sum() + counts.fp.sum()
    return Counts(*map(np.append, counts, (answered, unanswered, 0.0, 0.0)))


# Written as sums of products of the four counts, the multiclass forms are the binary ones summed
# over classes. That needs no classes x classes table, and no difference of two near-equal squares.
def mcc(counts: Counts, *, multiclass: bool = False) -> Array:
    tn, fp, fn, tp = _with_no_prediction(counts) if multiclass else counts
    gather = _over_classes if multiclass else _label_by_label
    spread = np.sqrt(gather((tp + fp) * (tn + fn))) * np.sqrt(gather((tp + fn) * (tn + fp)))
    return np.clip(divide(gather(tp * tn - fp * fn), spread), -1, 1)


def kappa(counts: Counts, *, multiclass: bool = False) -> Array:
    tn, fp, fn, tp = _with_no_prediction(counts) if multiclass else counts
    gather = _over_classes if multiclass else _label_by_label
    chance_errors = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
    return divide(2 * gather(tp * tn - fp * fn), gather(chance_errors))


def all_right(counts: Counts) -> Array:
    return (counts.fp + counts.fn == 0).astype(np.float64)


# Counts on which to tell formulas apart.
PROBE = Counts(*np.array([[40.0, 7, 0], [3, 11, 1], [5, 2, 0], [13, 1, 6]]))
