"""The names of the ranking metrics, and how each averages the values of a `Ranking`.

A label without positives or negatives has no value. It is left out of an average whatever
`zero_division` is, so these formulas take that argument only because all formulas do.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastmetrics._engine.by_group import (
    GroupFormula,
)
from fastmetrics._engine.metric import Metric, Score, mean, normalize, split_suffix, with_suffixes
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking import slices
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, THRESHOLDS_OF, Scope
from fastmetrics._families.ranking.points import POINT_EXAMPLES, Point, parse_point
from fastmetrics._families.ranking.statistic import ranking_plan
from fastmetrics._inputs.findings import WEIGHTED
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import BINARY, Array

_STEMS = ("roc_auc", "average_precision")
_CHANCE_AUC = 0.5


def names() -> list[str]:
    """Return the family's names, with one example of each kind of operating point."""
    candidates = [*with_suffixes(*_STEMS, *POINT_EXAMPLES), "auc_metric"]
    return [name for name in candidates if find(name)]


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    if name == "auc_metric":
        return Metric(ranking_plan(BY_LABEL, needs_precision=False), _auc_metric, is_ratio=False)
    stem, average = split_suffix(name)
    point = parse_point(stem)
    if point is None and stem not in _STEMS:
        return None
    if average == "samples":  # That ranks each row, which the family `row_order` does.
        return None
    scope = _scope_of(average)
    return Metric(
        plan=ranking_plan(scope, needs_precision=stem != "roc_auc", point=point),
        score=partial(_formula_of(point), stem, average),
        higher_is_better=point is None or point.higher_is_better,
        per_label=None if scope == POOLED else (stem, partial(ranked_per_label, stem)),
        is_ratio=False,
        by_group=GroupFormula(scope, partial(slices.averaged, stem, average)),
    )


def _formula_of(point: Point | None) -> Callable[[str, str | None, FinishedState, float], Score]:
    """Return the function that scores a point, or without one AUC or average precision."""
    if point is None:
        return _averaged
    if point.has_threshold:
        return _at_point
    if point.counts_rows and point.bound == 1:
        return _in_top_row
    return _in_top_rows if point.counts_rows else _averaged


def _scope_of(average: str | None) -> Scope:
    return POOLED if average == "micro" else BY_LABEL


def _averaged(stem: str, average: str | None, state: FinishedState, zero_division: float) -> Score:
    """Return an average of the metric `stem` over the covered labels, with any bounds."""
    is_pooled = average == "micro"
    ranking = state[POOLED if is_pooled else BY_LABEL]
    table = ranking.metrics[stem]
    covers_all = is_pooled or state.space.covers_all
    weights = check_finite(ranking.support) if average == "weighted" else None
    if ranking.exact and len(ranking.support) == 1 and weights is None and covers_all:
        # NumPy is slow for one value, which matters for many groups or resamples.
        value = table.item(0)
        undefined = int(value != value)  # Only NaN differs from itself.
        return Score(value, undefined, left_out=True, defined=1 - undefined)

    if not covers_all:
        covered = state.space.covers(np.arange(len(ranking.support)))
        table = table[:, covered]
        weights = None if weights is None else weights[covered]
    score = mean(table[0], np.nan, weights)
    if ranking.exact:
        return score._replace(left_out=True)
    low, high = (mean(bounds, np.nan, weights).value for bounds in table[1:])
    return score._replace(left_out=True, bounds=(low, high))


def _at_point(stem: str, average: str | None, state: FinishedState, zero_division: float) -> Score:
    """Return an average of an operating point, with the threshold of each series."""
    scope = _scope_of(average)
    score = _averaged(stem, average, state, zero_division)
    thresholds = state[scope].metrics.get(THRESHOLDS_OF + stem)
    if thresholds is None:  # A resample has none.
        return score
    has_one_threshold = scope == POOLED or state.target.task == BINARY
    return score._replace(threshold=thresholds[0] if has_one_threshold else thresholds)


def _in_top_rows(
    stem: str, average: str | None, state: FinishedState, zero_division: float
) -> Score:
    """Return an average over a top of so many rows, with a note of what weights mean for it."""
    score = _averaged(stem, average, state, zero_division)
    if any(WEIGHTED in form.details for form in state.findings.forms):
        return score._replace(note="a row counts as its weight, so the top holds that much weight.")
    return score


def _in_top_row(
    stem: str, average: str | None, state: FinishedState, zero_division: float
) -> Score:
    """Return an average over a top of 1, with a note, since 1.0 also reads as the whole share."""
    score = _in_top_rows(stem, average, state, zero_division)
    note = "a top of 1 is one row, and not all of them."
    return score._replace(note=f"{note} Also, {score.note}" if score.note else note)


def ranked_per_label(stem: str, state: FinishedState, zero_division: float) -> Array:
    """Return each label's value of the metric `stem`. Released pickles name this function."""
    return state[BY_LABEL].metrics[stem][0]


def _auc_metric(state: FinishedState, zero_division: float) -> Score:
    """Return ChaLearn's AUC, on which chance is 0. It is NaN if any covered label has no AUC."""
    score = _averaged("roc_auc", "macro", state, zero_division)
    undefined = score.undefined
    if undefined:
        message = f"auc_metric is NaN: {undefined:,} of the columns lack positives or negatives."
        return Score(np.nan, undefined, left_out=True, warning=message)
    value = normalize(score.value, _CHANCE_AUC)
    if score.bounds is None:
        return Score(value)
    low, high = score.bounds
    return Score(value, bounds=(normalize(low, _CHANCE_AUC), normalize(high, _CHANCE_AUC)))
