"""The formulas of `fmax` and `smin`."""

import numpy as np

from fastmetrics._engine.metric import Metric, Score
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.cafa.kernels import MISSED, PRECISION, PREDICTING, RECALL, ROWS, WRONG
from fastmetrics._families.cafa.statistic import HUNDREDTHS, SWEEP, ThresholdSweep
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import MULTILABEL, Array

_ROUNDING = 1e-12  # of sums over rows: closer values are equally good


def _at_best(values: Array, best: float) -> Score:
    """Of equally good thresholds, the highest."""
    at = np.flatnonzero(abs(values - best) <= _ROUNDING * best)[-1]
    return Score(float(values[at]), threshold=float(HUNDREDTHS[at]))


def _fmax(state: FinishedState, zero_division: float) -> Score:
    sums = check_finite(state[SWEEP].values)
    if not sums[ROWS, 0]:
        return Score(zero_division, 1)
    precision, recall = divide(sums[PRECISION], sums[PREDICTING]), sums[RECALL] / sums[ROWS, 0]
    values = np.nan_to_num(divide(2 * precision * recall, precision + recall))
    return _at_best(values, values.max())


def _smin(state: FinishedState, zero_division: float) -> Score:
    sums = check_finite(state[SWEEP].values)
    if not sums[ROWS, 0]:
        return Score(np.nan, 1, left_out=True)
    values = np.hypot(*(sums[[MISSED, WRONG]] / sums[ROWS, 0]))
    return _at_best(values, values.min())


_METRICS = {
    "fmax": Metric(Plan(ThresholdSweep(), tasks={"fmax": (MULTILABEL,)}), _fmax),
    "smin": Metric(
        Plan(ThresholdSweep(), tasks={"smin": (MULTILABEL,)}),
        _smin,
        higher_is_better=False,
        is_ratio=False,
    ),
}
names, find = _METRICS.keys, _METRICS.get
