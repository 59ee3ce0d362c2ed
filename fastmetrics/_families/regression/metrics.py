"""The names and formulas of regression.

Each formula gives a value for each column, and the metric is the plain mean of those, as in
scikit-learn. A column without a value is left out of that mean, whatever `zero_division` is,
because an error of 0 would call it perfect.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from fastmetrics._engine.by_group import (
    GroupFormula,
    GroupScores,
    GroupSums,
    Scoring,
    means_by_group,
)
from fastmetrics._engine.metric import Metric, Score, mean
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import Plan, Statistic
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.regression.columns import check_sums
from fastmetrics._families.regression.errors import (
    ABSOLUTE_ERRORS,
    SCORED_WEIGHT,
    SQUARED_ERRORS,
    Errors,
    mean_error_of_rows,
)
from fastmetrics._families.regression.spread import (
    ABSOLUTE_DEVIATIONS,
    MOMENTS,
    AbsoluteDeviations,
    GroupMoments,
    SquaredDeviations,
)
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import REGRESSION, Array

_Formula = Callable[[FinishedState, float], Array]
# R² of fewer rows than this has no value.
_FEWEST_ROWS = 2
_LARGEST_COUNT = 2**53
_CONSTANT_SOLUTION = "A column of the solution is constant: its score is undefined."


def scored_weight(state: FinishedState) -> Array:
    """Return the number of each column's cells that were scored, or the sum of their weights."""
    weights = check_finite(state[SCORED_WEIGHT].values)
    are_counts = (weights % 1 == 0) & (weights <= _LARGEST_COUNT)
    return weights.astype(np.int64 if are_counts.all() else np.float64)


def _mse(state: FinishedState, zero_division: float) -> Array:
    squared = check_sums(state[SQUARED_ERRORS].values)
    return divide(squared, check_finite(state[SCORED_WEIGHT].values))


def _rmse(state: FinishedState, zero_division: float) -> Array:
    return np.sqrt(_mse(state, zero_division))


def _mae(state: FinishedState, zero_division: float) -> Array:
    absolute = check_sums(state[ABSOLUTE_ERRORS].values)
    return divide(absolute, check_finite(state[SCORED_WEIGHT].values))


def _explained(errors: Array, spread: Array) -> Array:
    """Return 1 - errors / spread, which for a constant column is -inf, or NaN if it is right."""
    with np.errstate(all="ignore"):
        return 1 - check_sums(errors) / check_sums(spread)


def _r2_metric(state: FinishedState, zero_division: float) -> Array:
    return _explained(state[SQUARED_ERRORS].values, state[MOMENTS].squares)


def _a_metric(state: FinishedState, zero_division: float) -> Array:
    return _explained(state[ABSOLUTE_ERRORS].values, state[ABSOLUTE_DEVIATIONS].values)


def _r2(state: FinishedState, zero_division: float) -> Array:
    """Return each column's R². That of a constant one is 1 if it has no error, and otherwise 0."""
    moments = state[MOMENTS]
    is_perfect = state[SQUARED_ERRORS].values == 0
    values = np.where(moments.squares > 0, _r2_metric(state, zero_division), is_perfect)
    return np.where(moments.rows < _FEWEST_ROWS, np.nan, values)


def _covered(values: Array, state: FinishedState) -> Array:
    """Return the values of the columns that averages cover."""
    if state.space.chosen is None:
        return values
    return values[state.space.covers(np.arange(len(values)))]


def _mean_of_columns(formula: _Formula, state: FinishedState, zero_division: float) -> Score:
    """Return the mean of a formula over the columns that have a value."""
    values = _covered(formula(state, zero_division), state)
    return mean(values, math.nan)._replace(left_out=True)


def _means_of_columns(formula: _Formula, errors: GroupSums, scoring: Scoring) -> GroupScores | None:
    """Return `_mean_of_columns` of every group. The formulas take `[group, column]` as they are."""
    results = {
        name: result.of_all() if isinstance(result, GroupMoments) else result
        for name, result in scoring.results.items()
    }
    values = formula(FinishedState(scoring.target, scoring.space, dict(results)), math.nan)
    return means_by_group(values, math.nan, covered=scoring.space.covered)


def _mean_as_chalearn(formula: _Formula, state: FinishedState, zero_division: float) -> Score:
    """Return the mean of a formula over the scored columns, and a warning if one is constant."""
    values = _covered(formula(state, zero_division), state)
    is_scored = _covered(state[SCORED_WEIGHT].values > 0, state)
    values = values[is_scored]
    return Score(
        value=float(values.mean()) if len(values) else math.nan,
        undefined=len(is_scored) - len(values),
        left_out=True,
        defined=int(np.isfinite(values).sum()),
        warning="" if np.isfinite(values).all() else _CONSTANT_SOLUTION,
    )


def notes_of_constant_truth(state: FinishedState, keys: Iterable[str]) -> list[str]:
    """Return a note for each of these keys of `r2`, if the truth of some column is constant."""
    if MOMENTS not in state:
        return []
    moments = state[MOMENTS]
    is_constant = (moments.squares == 0) & (moments.rows >= _FEWEST_ROWS)
    count = int(_covered(is_constant, state).sum())
    if not count:
        return []
    columns = "1 column" if count == 1 else f"{count:,} columns"
    rule = "which is taken as 1 without any error, and otherwise as 0"
    return [f"{key}: the truth is constant in {columns}, {rule}." for key in keys]


def _metric(
    name: str,
    formula: _Formula,
    spread: Statistic | None = None,
    *,
    average: Callable[[_Formula, FinishedState, float], Score] = _mean_of_columns,
    per_row: Callable[[Piece, float], tuple[Array, Array]] | None = None,
) -> Metric:
    """Return a loss, or with the statistic of a `spread`, the share of that which is explained."""
    statistics = [Errors()] if spread is None else [Errors(), spread]
    by_group = GroupFormula(SQUARED_ERRORS, partial(_means_of_columns, formula))
    return Metric(
        Plan(*statistics, tasks={name: (REGRESSION,)}),
        partial(average, formula),
        higher_is_better=spread is not None,
        per_label=(name, formula),
        is_ratio=False,
        per_row=per_row,
        by_group=by_group if average is _mean_of_columns else None,
    )


_METRICS = {
    "mse": _metric("mse", _mse, per_row=partial(mean_error_of_rows, 2)),
    "rmse": _metric("rmse", _rmse),
    "mae": _metric("mae", _mae, per_row=partial(mean_error_of_rows, 1)),
    "r2": _metric("r2", _r2, SquaredDeviations()),
    "r2_metric": _metric("r2_metric", _r2_metric, SquaredDeviations(), average=_mean_as_chalearn),
    "a_metric": _metric("a_metric", _a_metric, AbsoluteDeviations(), average=_mean_as_chalearn),
}


def names() -> Iterable[str]:
    """Return the names of this family's metrics."""
    return _METRICS


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    return _METRICS.get(name)
