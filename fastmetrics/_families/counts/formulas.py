"""Formulas over confusion counts, which give one value for each entry of the counts.

An entry is usually a label, but it may be a row or a threshold. A 0/0 is NaN here, and whoever
takes the mean decides what it stands for. Only ChaLearn's formulas have none, since their
definitions bound every ratio by EPSILON.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.metric import EPSILON
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array

# Two sums of the same weights in different orders differ by less than this share of themselves.
_ROUNDING_OF_SUMS = 1e-12


class Counts(NamedTuple):
    """The four outcomes as float64, with one entry a label."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array

    def pooled(self) -> "Counts":
        """Return the sums over all labels, as the counts of one."""
        return Counts(*(count.sum(axis=-1, keepdims=True) for count in self))

    def only(self, labels: Array) -> "Counts":
        """Return the counts of some labels, which are given by a mask or by their positions."""
        return Counts(*(count[labels] for count in self))


Ratio: TypeAlias = Callable[[Counts], Array]

# Counts on which to tell formulas apart. Checkpoints hold values that were worked out from them.
PROBE = Counts(
    tn=np.array([40.0, 7.0, 0.0]),
    fp=np.array([3.0, 11.0, 1.0]),
    fn=np.array([5.0, 2.0, 0.0]),
    tp=np.array([13.0, 1.0, 6.0]),
)


def reads_true_negatives(ratio: Ratio) -> bool:
    """Return whether a formula's values on PROBE change with the true negatives."""
    with_more = PROBE._replace(tn=PROBE.tn + 1)
    return not np.array_equal(ratio(PROBE), ratio(with_more), equal_nan=True)


# Ratios.


def precision(counts: Counts) -> Array:
    """Return the share of the predicted cells that are true."""
    return divide(counts.tp, counts.tp + counts.fp)


def recall(counts: Counts) -> Array:
    """Return the share of the true cells that are predicted."""
    return divide(counts.tp, counts.tp + counts.fn)


def specificity(counts: Counts) -> Array:
    """Return the share of the false cells that are not predicted."""
    return divide(counts.tn, counts.tn + counts.fp)


def npv(counts: Counts) -> Array:
    """Return the share of the cells that are not predicted that are false."""
    return divide(counts.tn, counts.tn + counts.fn)


def jaccard(counts: Counts) -> Array:
    """Return the share of the cells that are true or predicted that are both."""
    return divide(counts.tp, counts.tp + counts.fp + counts.fn)


def fbeta(counts: Counts, beta: float) -> Array:
    """Return the F score in which recall counts `beta` times as much as precision.

    The usual form is divided through by 1 + beta², so that no beta overflows.
    """
    square = beta * beta
    fn_share = square / (1 + square) if square < np.inf else 1.0
    return divide(counts.tp, counts.tp + fn_share * counts.fn + counts.fp / (1 + square))


def accuracy(counts: Counts) -> Array:
    """Return the share of the cells that are right."""
    return divide(counts.tp + counts.tn, counts.tp + counts.tn + counts.fp + counts.fn)


def error_rate(counts: Counts) -> Array:
    """Return the share of the cells that are wrong."""
    return divide(counts.fp + counts.fn, counts.tp + counts.tn + counts.fp + counts.fn)


def miss_rate(counts: Counts) -> Array:
    """Return the share of the true cells that are not predicted."""
    return divide(counts.fn, counts.tp + counts.fn)


def all_right(counts: Counts) -> Array:
    """Return 1 where no cell is wrong, and 0 elsewhere."""
    return (counts.fp + counts.fn == 0).astype(np.float64)


# Agreement. Written as sums of products of the four counts, the multiclass forms are the binary
# ones summed over classes. That needs no square table, and no difference of near-equal squares.


def mcc(counts: Counts, *, multiclass: bool = False) -> Array:
    """Return Matthews' correlation of each label, or if `multiclass` the one of all classes."""
    tn, fp, fn, tp = _with_no_prediction(counts) if multiclass else counts
    gather = _over_classes if multiclass else _label_by_label
    predicted_spread = np.sqrt(gather((tp + fp) * (tn + fn)))
    true_spread = np.sqrt(gather((tp + fn) * (tn + fp)))
    covariance = gather(tp * tn - fp * fn)
    return np.clip(divide(covariance, predicted_spread * true_spread), -1, 1)


def kappa(counts: Counts, *, multiclass: bool = False) -> Array:
    """Return Cohen's kappa of each label, or if `multiclass` the one of all classes."""
    tn, fp, fn, tp = _with_no_prediction(counts) if multiclass else counts
    gather = _over_classes if multiclass else _label_by_label
    chance_errors = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
    return divide(2 * gather(tp * tn - fp * fn), gather(chance_errors))


def _label_by_label(terms: Array) -> Array:
    return terms


def _over_classes(terms: Array) -> Array:
    return terms.sum(axis=-1, keepdims=True)


def _with_no_prediction(counts: Counts) -> Counts:
    """Return multiclass counts with one more class, which the rows without a prediction predict.

    Those rows are the misses that no false positive answers for. Without any, nothing is added.
    """
    _, false_alarms, misses, hits = counts.pooled()
    unanswered = misses - false_alarms
    has_any = unanswered > _ROUNDING_OF_SUMS * misses
    if not has_any.any():
        return counts
    none = np.zeros_like(misses)
    added = Counts(tn=hits + false_alarms, fp=unanswered * has_any, fn=none, tp=none)
    return Counts(*(np.append(*both, axis=-1) for both in zip(counts, added, strict=True)))


# ChaLearn's scores, before they are normalized.


def bounded_f1(counts: Counts) -> Array:
    """Return the harmonic mean of precision and recall, which is 1 for a label without cells."""
    found = _bounded(counts.tp)
    of_true = found / _bounded(counts.tp + counts.fn)
    of_predicted = found / _bounded(counts.tp + counts.fp)
    return of_true * of_predicted / (0.5 * _bounded(of_true + of_predicted))


def bounded_recall(counts: Counts) -> Array:
    """Return the recall, which is 1 for a label that is never true."""
    found = _bounded(counts.tp)
    return found / (found + counts.fn)


def bounded_balanced_accuracy(counts: Counts) -> Array:
    """Return the mean of the recall and the specificity, each of which is 1 in place of 0/0."""
    rejected = _bounded(counts.tn)
    return (bounded_recall(counts) + rejected / (rejected + counts.fp)) / 2


def bounded_cell_accuracy(counts: Counts) -> Array:
    """Return the share of the cells that are right."""
    return (counts.tp + counts.tn) / _bounded(counts.tp + counts.tn + counts.fp + counts.fn)


def bounded_row_accuracy(counts: Counts) -> Array:
    """Return the share of the rows that are right, from counts that are pooled over classes.

    A row has one true class, so tp + fn counts the rows even if an ignored class is predicted.
    """
    return counts.tp / _bounded(counts.tp + counts.fn)


def _bounded(values: Array) -> Array:
    return np.maximum(EPSILON, values)
