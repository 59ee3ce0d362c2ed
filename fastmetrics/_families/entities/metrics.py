"""The names and formulas of the entity metrics, and count metrics over the same tokens.

Without a suffix, a metric pools the entities of all types, as conlleval does. `_macro` and
`_weighted` average the types that are true or predicted in some sequence, or those of `labels`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._engine.metric import Metric, Metrics, Score, fill, mean, split_suffix, with_suffix
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState, LabelSums
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.statistic import COUNTING, COUNTING_ROWS
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.entities.statistic import (
    ENTITIES,
    OUTSIDE_TOKENS,
    PREDICTED,
    QUANTITIES,
    RIGHT,
    TOKENS,
    TRUE,
    EntityCounts,
    TokenCounts,
)
from fastmetrics._inputs.conflicts import Fact, refuse_conflicts
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.target import ClassTarget
from fastmetrics._jit.codes import FN, FP, TN, TP
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import MULTICLASS, TAGGING, Array

RATIOS: dict[str, Ratio] = {
    "entity_precision": formulas.precision,
    "entity_recall": formulas.recall,
    "entity_f1": partial(formulas.fbeta, beta=1.0),
}
_AVERAGES = (None, "micro", "macro", "weighted")
_COUNTING_TOKENS = Plan(TokenCounts())


def names() -> list[str]:
    """Return the names of the entity metrics."""
    return [with_suffix(stem, average) for stem in RATIOS for average in _AVERAGES]


def find(name: str) -> Metric | None:
    """Return the entity metric of a name, or None if there is none."""
    stem, average = split_suffix(name)
    if stem not in RATIOS or average not in _AVERAGES:
        return None
    return Metric(
        Plan(EntityCounts(), tasks={name: (TAGGING,)}),
        partial(_average, RATIOS[stem], average),
        per_label=(stem, partial(_column, RATIOS[stem])),
    )


def support_of_types(state: FinishedState) -> Array:
    """Return the number, or the weight, of the true entities of each type."""
    return state[ENTITIES].whole()[TRUE].copy()


def _counts(state: FinishedState) -> Counts:
    """Return the outcomes of each type. Entities have no true negatives."""
    table = check_finite(state[ENTITIES].whole().astype(np.float64))
    right = table[RIGHT]
    return Counts(
        tn=np.zeros_like(right),
        fp=np.maximum(0, table[PREDICTED] - right),
        fn=np.maximum(0, table[TRUE] - right),
        tp=right,
    )


def _column(ratio: Ratio, state: FinishedState, zero_division: float) -> Array:
    """Return a ratio for each type."""
    return fill(ratio(state.derived(_counts)), zero_division)


def _average(
    ratio: Ratio, average: str | None, state: FinishedState, zero_division: float
) -> Score:
    """Return a ratio of the pooled counts of the covered types, or its mean over them."""
    counts = state.derived(_counts)
    seen = np.flatnonzero(counts.tp + counts.fp + counts.fn)
    counts = counts.only(state.space.averaged_classes(seen))
    if average in (None, "micro"):
        return mean(ratio(counts.pooled()), zero_division)._replace(unit="pooled count")
    weights = counts.tp + counts.fn if average == "weighted" else None
    return mean(ratio(counts), zero_division, weights)


# Count metrics, for which each token is a row and each tag a class.


def for_tags(metrics: Metrics) -> Metrics:
    """Return the metrics as the tagging task has them, and refuse any that it cannot have."""
    return {key: _for_tags(key, metric) for key, metric in metrics.items()}


def _for_tags(key: str, metric: Metric) -> Metric:
    """Return a count metric as one over tokens, and one that reads tags already as it is."""
    if Fact.READS_TAGS in metric.plan.facts:
        return metric
    if metric.plan.statistics not in (COUNTING.statistics, COUNTING_ROWS.statistics):
        refuse_conflicts({TAGGING: "", Fact.NO_METRIC_OF_TAGS: key})
    score = partial(_over_tokens, metric.score)
    return replace(metric, plan=_COUNTING_TOKENS, score=score, per_label=None, per_row=None)


def _over_tokens(
    score: Callable[[FinishedState, float], Score], state: FinishedState, zero_division: float
) -> Score:
    """Return what the formula `score` gives for the tokens of a state."""
    return score(state.derived(_as_multiclass), zero_division)


def _as_multiclass(state: FinishedState) -> FinishedState:
    """Return the state of a multiclass task whose classes are `O` and the other tags in use."""
    by_prefix = state[TOKENS].whole()
    inside = np.hstack(np.split(by_prefix, len(by_prefix) // len(QUANTITIES)))
    counts = np.column_stack([state[OUTSIDE_TOKENS].values, inside[:, inside.any(axis=0)]])
    true, predicted, right = check_finite(counts)
    table = np.empty((len(Counts._fields), len(true)), counts.dtype)
    table[TP] = right
    table[FP] = np.maximum(0, predicted - right)
    table[FN] = np.maximum(0, true - right)
    table[TN] = np.maximum(0, true.sum() - true - table[FP])
    return FinishedState(ClassTarget(MULTICLASS), LabelSpace(len(true)), {COUNTS: LabelSums(table)})
