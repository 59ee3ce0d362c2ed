"""ChaLearn's scores over confusion counts: 0 is chance and 1 is perfect.

Every ratio is bounded by EPSILON where the other formulas would give 0/0.
"""

import numpy as np

from fastmetrics._statistics.counts import Cells
from fastmetrics._types import Array

EPSILON = 1e-15


def _bounded(values: Array) -> Array:
    return np.maximum(EPSILON, values)


def normalize(raw: float, chance: float) -> float:
    return float((raw - chance) / max(EPSILON, 1 - chance))


def f1(cells: Cells, *, multiclass: bool) -> Array:
    found = _bounded(cells.tp)
    recall, precision = found / _bounded(cells.tp + cells.fn), found / _bounded(cells.tp + cells.fp)
    return recall * precision / (0.5 * _bounded(recall + precision))


def balanced_accuracy(cells: Cells, *, multiclass: bool) -> Array:
    recall: Array = _bounded(cells.tp) / (_bounded(cells.tp) + cells.fn)
    specificity: Array = _bounded(cells.tn) / (_bounded(cells.tn) + cells.fp)
    return recall if multiclass else (recall + specificity) / 2


def accuracy(cells: Cells, *, multiclass: bool) -> Array:
    tn, fp, fn, tp = cells.pooled()
    # A row has one true class, so tp + fn counts the rows even if an ignored class is predicted.
    return tp / _bounded(tp + fn) if multiclass else (tp + tn) / _bounded(tp + tn + fp + fn)
