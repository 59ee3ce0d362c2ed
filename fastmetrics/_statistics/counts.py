"""Formulas over confusion counts. A 0/0 is NaN here; `Score` says what it then stands for."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._types import Array

AVERAGES = ("macro", "micro", "weighted")


class Cells(NamedTuple):
    """float64 counts, with one entry a label."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array

    def pooled(self) -> "Cells":
        return Cells(*(count.sum(keepdims=True) for count in self))

    def only(self, labels: Array) -> "Cells":
        return Cells(*(count[labels] for count in self))


class Score(NamedTuple):
    value: float
    undefined: int = 0  # how many of the ratios behind it were 0/0
    unit: str = "label"  # what each of those ratios was of
    left_out: bool = False  # whether they are so whatever `zero_division` is
    bounds: tuple[float, float] | None = None  # of a value that is approximate
    defined: int = 0  # how many ratios were not 0/0, in a mean over labels
    warning: str = ""  # for whoever shows the value


Ratio: TypeAlias = Callable[[Cells], Array]


def check_finite(totals: Array) -> Array:
    if totals.dtype.kind == "f" and not np.isfinite(totals).all():
        raise ValueError("The sum of sample_weight is too large for float64. Scale it down.")
    return totals


def divide(numerator: Array, denominator: Array) -> Array:
    with np.errstate(invalid="ignore", under="ignore"):
        return numerator / denominator


def fill(values: Array, zero_division: float) -> Array:
    return np.where(np.isnan(values), zero_division, values)


def mean(values: Array, zero_division: float, weights: Array | None = None) -> Score:
    """The mean of ratios, each 0/0 being `zero_division`, or left out if that is NaN."""
    undefined = np.isnan(values)
    missing = int(np.count_nonzero(undefined))
    defined = len(values) - missing
    if missing and np.isnan(zero_division):
        values, weights = values[~undefined], None if weights is None else weights[~undefined]
    elif missing:
        values = np.where(undefined, zero_division, values)
    total = len(values) if weights is None else weights.sum()
    summed = (values if weights is None else values * weights).sum()
    return Score(float(summed / total) if total else zero_division, missing, defined=defined)


def precision(cells: Cells) -> Array:
    return divide(cells.tp, cells.tp + cells.fp)


def recall(cells: Cells) -> Array:
    return divide(cells.tp, cells.tp + cells.fn)


def specificity(cells: Cells) -> Array:
    return divide(cells.tn, cells.tn + cells.fp)


def jaccard(cells: Cells) -> Array:
    return divide(cells.tp, cells.tp + cells.fp + cells.fn)


def fbeta(cells: Cells, beta: float) -> Array:
    square = beta * beta
    fn_share = square / (1 + square) if square < np.inf else 1.0
    return divide(cells.tp, cells.tp + fn_share * cells.fn + cells.fp / (1 + square))


def accuracy(cells: Cells) -> Array:
    return divide(cells.tp + cells.tn, cells.tp + cells.tn + cells.fp + cells.fn)


def error_rate(cells: Cells) -> Array:
    return divide(cells.fp + cells.fn, cells.tp + cells.tn + cells.fp + cells.fn)


def miss_rate(cells: Cells) -> Array:
    return divide(cells.fn, cells.tp + cells.fn)


def _label_by_label(terms: Array) -> Array:
    return terms


def _over_classes(terms: Array) -> Array:
    return terms.sum(keepdims=True)


# Written as sums of products of the four counts, the multiclass forms are the binary ones summed
# over classes. That needs no classes x classes table, and no difference of two near-equal squares.
def mcc(cells: Cells, *, multiclass: bool = False) -> Array:
    tn, fp, fn, tp = cells
    gather = _over_classes if multiclass else _label_by_label
    spread = np.sqrt(gather((tp + fp) * (tn + fn))) * np.sqrt(gather((tp + fn) * (tn + fp)))
    return np.clip(divide(gather(tp * tn - fp * fn), spread), -1, 1)


def kappa(cells: Cells, *, multiclass: bool = False) -> Array:
    tn, fp, fn, tp = cells
    gather = _over_classes if multiclass else _label_by_label
    chance_errors = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
    return divide(2 * gather(tp * tn - fp * fn), gather(chance_errors))
