"""The names of the ranking metrics."""

from functools import partial

import numpy as np

from fastmetrics._engine.metric import Metric, Score, mean, normalize, split_suffix, with_suffixes
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, THRESHOLDS_OF, Ranking
from fastmetrics._families.ranking.statistic import ranking_plan
from fastmetrics._families.ranking.tallies import EXAMPLES, parse_point
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import BINARY, Array

_STEMS = ("roc_auc", "average_precision")


def _ranked(stem: str, average: str | None, state: FinishedState, zero_division: float) -> Score:
    ranking: Ranking = state[POOLED if average == "micro" else BY_LABEL]
    weights = check_finite(ranking.support) if average == "weighted" else None
    if ranking.exact and len(ranking.support) == 1 and weights is None:  # NumPy is slow for one
        only = ranking.metrics[stem].item(0)
        return Score(only, int(only != only), left_out=True, defined=int(only == only))
    found = ranking.metrics[stem]
    if average != "micro" and (chosen := state.space.chosen_columns) is not None:
        found, weights = found[:, chosen], None if weights is None else weights[chosen]
    value, *ends = (mean(values, np.nan, weights) for values in found)
    return value._replace(
        left_out=True, bounds=None if ranking.exact else (ends[0].value, ends[1].value)
    )


def _at_point(stem: str, average: str | None, state: FinishedState, zero_division: float) -> Score:
    thresholds = state[POOLED if average == "micro" else BY_LABEL].metrics[THRESHOLDS_OF + stem]
    is_one = average == "micro" or state.target.task == BINARY
    return _ranked(stem, average, state, zero_division)._replace(
        threshold=thresholds[0] if is_one else thresholds
    )


def ranked_per_label(stem: str, state: FinishedState, zero_division: float) -> Array:
    return state[BY_LABEL].metrics[stem][0]


def _auc_metric(state: FinishedState, zero_division: float) -> Score:
    score = _ranked("roc_auc", "macro", state, zero_division)
    ignored, chosen = state.space.ignored, state.space.chosen_columns
    undefined = score.undefined - sum(chosen is None or id_ in chosen for id_ in ignored)
    if undefined:
        message = f"auc_metric is NaN: {undefined:,} of the columns lack positives or negatives."
        return Score(np.nan, undefined, left_out=True, warning=message)
    bounds = score.bounds and (normalize(score.bounds[0], 0.5), normalize(score.bounds[1], 0.5))
    return Score(normalize(score.value, 0.5), bounds=bounds)


def names() -> list[str]:
    return [name for name in (*with_suffixes(*_STEMS, *EXAMPLES), "auc_metric") if find(name)]


def find(name: str) -> Metric | None:
    if name == "auc_metric":
        return Metric(ranking_plan(BY_LABEL, False), _auc_metric, is_ratio=False)
    stem, average = split_suffix(name)
    point = parse_point(stem)
    if not (point or stem in _STEMS) or average == "samples":  # which ranks each row
        return None
    pooled = average == "micro"
    return Metric(
        ranking_plan(POOLED if pooled else BY_LABEL, stem != "roc_auc", point),
        partial(_at_point if point else _ranked, stem, average),
        per_label=None if pooled else (stem, partial(ranked_per_label, stem)),
        is_ratio=False,
    )
