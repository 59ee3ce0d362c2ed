"""Means over rows, kept as sums that leave the value of a 0/0 open."""

import numpy as np

from fastmetrics._statistics.counts import Cells, Score, check_finite
from fastmetrics._statistics.parts import Sums
from fastmetrics._types import Array


def sum_rows(values: Array, weights: Array | None) -> Sums:
    """The weighted sum; the weight of defined rows and of NaN rows; the number of NaN rows."""
    undefined = np.isnan(values)
    if weights is None:
        missing = np.count_nonzero(undefined)
        total = values[~undefined].sum() if missing else values.sum()
        return Sums(np.array([total, len(values) - missing, missing, missing], np.float64))
    with np.errstate(over="ignore"):
        defined, missing_weights = weights[~undefined], weights[undefined]
        totals = [(values[~undefined] * defined).sum(), defined.sum(), missing_weights.sum()]
    return Sums(np.array([*totals, np.count_nonzero(missing_weights)], np.float64))


def row_mean(sums: Sums, zero_division: float) -> Score:
    total, weight, undefined_weight, undefined = check_finite(sums.values)
    if not np.isnan(zero_division):
        total, weight = total + zero_division * undefined_weight, weight + undefined_weight
    return Score(float(total / weight) if weight else zero_division, int(undefined), "row")


def all_right(cells: Cells) -> Array:
    return (cells.fp + cells.fn == 0).astype(np.float64)
