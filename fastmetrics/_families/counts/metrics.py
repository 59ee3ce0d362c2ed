"""The names of the count metrics."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from fastmetrics._engine.metric import Metric, Score, split_suffix, with_suffixes
from fastmetrics._engine.row_sums import row_mean
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Plan
from fastmetrics._families.counts import confusion, formulas, normalized
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.formulas import Ratio
from fastmetrics._families.counts.statistic import COUNTING, Counting
from fastmetrics._families.counts.views import all_counts, scored_counts
from fastmetrics._support.types import MULTILABEL, Array


def _of_counts(formula: Callable[..., Score], *settings: Any) -> Callable[[State, float], Score]:
    return lambda state, zero_division: formula(scored_counts(state), *settings, zero_division)


def ratio_per_label(ratio: Ratio, state: State, zero_division: float) -> Array:
    return all_counts(state)._per_label(ratio, zero_division)


def _subset_accuracy(state: State, zero_division: float) -> Score:
    if state.layout.task == MULTILABEL:
        return row_mean("subset_accuracy", state, zero_division)
    return confusion.accuracy(scored_counts(state), zero_division)


# A label, then averaged: each goes by its bare name and with every suffix.
RATIOS: dict[str, Ratio] = {
    "precision": formulas.precision,
    "recall": formulas.recall,
    "f1": partial(formulas.fbeta, beta=1.0),
    "jaccard": formulas.jaccard,
    "specificity": formulas.specificity,
}

_WHOLE = {
    "accuracy": Metric(COUNTING, _of_counts(confusion.accuracy)),
    "subset_accuracy": Metric(
        Plan(Counting({"subset_accuracy": formulas.all_right})), _subset_accuracy
    ),
    "hamming_loss": Metric(COUNTING, _of_counts(confusion.hamming_loss), higher_is_better=False),
    "balanced_accuracy": Metric(COUNTING, _of_counts(confusion.balanced_accuracy)),
    "mcc": Metric(COUNTING, _of_counts(confusion.agreement, formulas.mcc)),
    "kappa": Metric(COUNTING, _of_counts(confusion.agreement, formulas.kappa)),
    "f1_metric": Metric(COUNTING, _of_counts(confusion.chalearn, normalized.f1)),
    "bac_metric": Metric(COUNTING, _of_counts(confusion.chalearn, normalized.balanced_accuracy)),
    "acc_metric": Metric(COUNTING, _of_counts(confusion.chalearn, normalized.accuracy)),
}


def names() -> list[str]:
    """With f2 and f0.5 standing for any beta."""
    return [*with_suffixes(*RATIOS, "f2", "f0.5"), *_WHOLE]


def find(name: str) -> Metric | None:
    stem, average = split_suffix(name)
    if not (ratio := find_ratio(stem)):
        return _WHOLE.get(name)
    if average == "samples":
        return mean_over_rows(name, ratio)
    score = _of_counts(Confusion._average, ratio, average)
    return Metric(COUNTING, score, per_label=(stem, partial(ratio_per_label, ratio)))


def mean_over_rows(name: str, ratio: Ratio) -> Metric:
    return Metric(
        Plan(Counting({name: ratio}), tasks={name: (MULTILABEL,)}), partial(row_mean, name)
    )


def find_ratio(stem: str) -> Ratio | None:
    if stem not in RATIOS and re.fullmatch(r"f[0-9]+(\.[0-9]+)?", stem):
        return partial(formulas.fbeta, beta=float(stem[1:]))
    return RATIOS.get(stem)
