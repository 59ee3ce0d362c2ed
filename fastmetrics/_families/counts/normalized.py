"""ChaLearn's scores over confusion counts: 0 is chance and 1 is perfect.

Every ratio is bounded by EPSILON where the other formulas would give 0/0.
"""

import numpy as np

from fastmetrics._engine.metric import EPSILON
from fastmetrics._families.counts.formulas import Counts
from fastmetrics._support.types import Array


def _bounded(values: Array) -> Array:
    return np.maximum(EPSILON, values)


def f1(counts: Counts, *, multiclass: bool) -> Array:
    found = _bounded(counts.tp)
    recall, precision = (
        found / _bounded(counts.tp + counts.fn),
        found / _bounded(counts.tp + counts.fp),
    )
    return recall * precision / (0.5 * _bounded(recall + precision))


def balanced_accuracy(counts: Counts, *, multiclass: bool) -> Array:
    recall: Array = _bounded(counts.tp) / (_bounded(counts.tp) + counts.fn)
    specificity: Array = _bounded(counts.tn) / (_bounded(counts.tn) + counts.fp)
    return recall if multiclass else (recall + specificity) / 2


def accuracy(counts: Counts, *, multiclass: bool) -> Array:
    tn, fp, fn, tp = counts.pooled()
    # A row has one true class, so tp + fn counts the rows even if an ignored class is predicted.
    return tp / _bounded(tp + fn) if multiclass else (tp + tn) / _bounded(tp + tn + fp + fn)
