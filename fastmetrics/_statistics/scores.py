"""Read the metrics of ranks, tops and probabilities out of `Statistics`."""

from collections.abc import Callable

import numpy as np

from fastmetrics._statistics import losses
from fastmetrics._statistics.counts import Score, check_finite, mean
from fastmetrics._statistics.normalized import normalize
from fastmetrics._statistics.ranks import BY_LABEL, POOLED, Ranking
from fastmetrics._statistics.rows import row_mean
from fastmetrics._statistics.state import Statistics
from fastmetrics._types import MULTICLASS, Array


def ranked(family: str, average: str, state: Statistics, zero_division: float) -> Score:
    ranking: Ranking = state.parts[POOLED if average == "micro" else BY_LABEL]
    weights = check_finite(ranking.support) if average == "weighted" else None
    value, low, high = (mean(values, np.nan, weights) for values in ranking.metrics[family])
    return value._replace(left_out=True, bounds=None if ranking.exact else (low.value, high.value))


def ranked_per_label(family: str, state: Statistics, zero_division: float) -> Array:
    return state.parts[BY_LABEL].metrics[family][0]


def auc_metric(state: Statistics, zero_division: float) -> Score:
    score = ranked("roc_auc", "macro", state, zero_division)
    task, labels, *_, ignored = state.layout
    undefined = score.undefined - (task == MULTICLASS and ignored in range(labels or 0))
    if undefined:
        message = f"auc_metric is NaN: {undefined:,} of the columns lack positives or negatives."
        return Score(np.nan, undefined, left_out=True, warning=message)
    bounds = score.bounds and (normalize(score.bounds[0], 0.5), normalize(score.bounds[1], 0.5))
    return Score(normalize(score.value, 0.5), bounds=bounds)


def row_order(name: str, state: Statistics, zero_division: float) -> Score:
    return row_mean(state.parts[name], np.nan)._replace(left_out=True)


def at_k(name: str, state: Statistics, zero_division: float) -> Score:
    total, most = check_finite(state.parts[name].values)
    return Score(float(total / most) if most else zero_division)


def coverage(name: str, state: Statistics, zero_division: float) -> Score:
    found, true = np.count_nonzero(state.parts[name].whole(), axis=1)
    return Score(float(found / true) if true else zero_division)


def log_loss(state: Statistics, zero_division: float) -> Score:
    table = state.parts[losses.LOG_LOSS].whole()
    check_finite(table[1:])
    return losses.log_loss(table)


def pac_metric(state: Statistics, zero_division: float) -> Score:
    table = check_finite(state.parts[losses.PAC].whole())
    return losses.pac(table, multiclass=state.layout.task == MULTICLASS)


def calibration(
    formula: Callable[[Array], Score], state: Statistics, zero_division: float
) -> Score:
    return formula(check_finite(state.parts[losses.CALIBRATION].values))
