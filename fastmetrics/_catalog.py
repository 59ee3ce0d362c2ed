"""Metric names, and for each its formula and direction."""

import difflib
import functools
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from fastmetrics._errors import InputError, Message, warn
from fastmetrics._inputs.options import Options
from fastmetrics._plan import COUNTING, Plan
from fastmetrics._statistics import confusion, counts, losses, normalized, ranks, rows, scores, top
from fastmetrics._statistics.confusion import Confusion
from fastmetrics._statistics.counts import AVERAGES, Ratio, Score
from fastmetrics._statistics.ranks import BY_LABEL, POOLED
from fastmetrics._statistics.state import Statistics
from fastmetrics._types import BINARY, MULTICLASS, MULTILABEL, Array

MetricNames: TypeAlias = str | Iterable[str] | Mapping[str, str] | None
_AVERAGES = (*AVERAGES, "samples")


@dataclass(frozen=True)
class Metric:
    plan: Plan
    score: Callable[[Statistics, float], Score]  # of the statistics and `zero_division`
    higher_is_better: bool = True
    per_label: tuple[str, Callable[[Statistics, float], Array]] | None = None
    is_ratio: bool = True  # if so it is `zero_division` before any row, and otherwise NaN

    def reported(self, state: Statistics, zero_division: float) -> Score:
        score = self.score(state, zero_division)
        if score.warning:
            warn(score.warning)
        return score


def _of_counts(formula: Callable[..., Any], *settings: Any) -> Callable[[Statistics, float], Any]:
    return partial(_apply_to_counts, formula, settings)


def _apply_to_counts(
    formula: Callable[..., Any], settings: tuple[Any, ...], state: Statistics, zero_division: float
) -> Any:
    return formula(state.scored_counts, *settings, zero_division)


def _per_label(ratio: Ratio, state: Statistics, zero_division: float) -> Array:
    return state.confusion._per_label(ratio, zero_division)


def _over_rows(part: str, state: Statistics, zero_division: float) -> Score:
    return rows.row_mean(state.parts[part], zero_division)


def _subset_accuracy(state: Statistics, zero_division: float) -> Score:
    if state.layout.task == MULTILABEL:
        return _over_rows("subset_accuracy", state, zero_division)
    return confusion.accuracy(state.scored_counts, zero_division)


def _of_losses(part: str, score: Callable[..., Score], higher_is_better: bool = False) -> Metric:
    return Metric(Plan(losses=frozenset([part])), score, higher_is_better, is_ratio=False)


def _of_row_order(
    name: str, formula: Callable[..., Array], tasks: tuple[str, ...], higher_is_better: bool = True
) -> Metric:
    plan = Plan(row_orders={name: formula}, tasks={name: tasks})
    return Metric(plan, partial(scores.row_order, name), higher_is_better, is_ratio=False)


_WITH_COLUMNS = (MULTILABEL, MULTICLASS)
_RANKED = {"roc_auc": ranks.roc_auc, "average_precision": ranks.average_precision}
_AT_K = (*top.FORMULAS, top.COVERAGE)

# A label, then averaged: each goes by its bare name and with every suffix in _AVERAGES.
RATIOS: dict[str, Ratio] = {
    "precision": counts.precision,
    "recall": counts.recall,
    "f1": partial(counts.fbeta, beta=1.0),
    "jaccard": counts.jaccard,
    "specificity": counts.specificity,
}

_WHOLE = {
    "accuracy": Metric(COUNTING, _of_counts(confusion.accuracy)),
    "subset_accuracy": Metric(Plan(True, {"subset_accuracy": rows.all_right}), _subset_accuracy),
    "hamming_loss": Metric(COUNTING, _of_counts(confusion.hamming_loss), higher_is_better=False),
    "balanced_accuracy": Metric(COUNTING, _of_counts(confusion.balanced_accuracy)),
    "mcc": Metric(COUNTING, _of_counts(confusion.agreement, counts.mcc)),
    "kappa": Metric(COUNTING, _of_counts(confusion.agreement, counts.kappa)),
    "f1_metric": Metric(COUNTING, _of_counts(confusion.chalearn, normalized.f1)),
    "bac_metric": Metric(COUNTING, _of_counts(confusion.chalearn, normalized.balanced_accuracy)),
    "acc_metric": Metric(COUNTING, _of_counts(confusion.chalearn, normalized.accuracy)),
    "auc_metric": Metric(Plan(rankings=frozenset([BY_LABEL])), scores.auc_metric, is_ratio=False),
    "pac_metric": _of_losses(losses.PAC, scores.pac_metric, higher_is_better=True),
    "log_loss": _of_losses(losses.LOG_LOSS, scores.log_loss),
    "brier": _of_losses(losses.CALIBRATION, partial(scores.calibration, losses.brier)),
    "ece": _of_losses(losses.CALIBRATION, partial(scores.calibration, losses.ece)),
    "lrap": _of_row_order("lrap", ranks.lrap, _WITH_COLUMNS),
    "ranking_loss": _of_row_order("ranking_loss", ranks.ranking_loss, _WITH_COLUMNS, False),
    "coverage_error": _of_row_order("coverage_error", ranks.coverage_error, _WITH_COLUMNS, False),
}

DEFAULTS = {
    BINARY: ("accuracy", "precision", "recall", "f1", "specificity", "balanced_accuracy", "mcc"),
    MULTICLASS: (
        *("accuracy", "balanced_accuracy", "precision_macro", "recall_macro"),
        *("f1_macro", "f1_weighted", "mcc"),
    ),
    MULTILABEL: (
        *("accuracy", "precision_macro", "recall_macro", "f1_macro"),
        *("precision_micro", "recall_micro", "f1_micro", "hamming_loss"),
    ),
}


def all_names() -> list[str]:
    """Every name, with f2 and f0.5 standing for any beta, and 1 and 5 for any k."""
    suffixes = ["", *(f"_{average}" for average in _AVERAGES)]
    names = [family + suffix for family in (*RATIOS, "f2", "f0.5", *_RANKED) for suffix in suffixes]
    return [*names, *_WHOLE, *(f"{family}@{k}" for family in _AT_K for k in (1, 5))]


def find_ratio(family: str) -> Ratio | None:
    if family not in RATIOS and re.fullmatch(r"f[0-9]+(\.[0-9]+)?", family):
        return partial(counts.fbeta, beta=float(family[1:]))
    return RATIOS.get(family)


def _averaged_ratio(name: str, family: str, ratio: Ratio, average: str) -> Metric:
    if average == "samples":
        return Metric(
            Plan(True, {name: ratio}, tasks={name: (MULTILABEL,)}), partial(_over_rows, name)
        )
    score = _of_counts(Confusion._average, ratio, None if name == family else average)
    return Metric(COUNTING, score, per_label=(family, partial(_per_label, ratio)))


def _averaged_ranking(name: str, family: str, average: str) -> Metric:
    if average == "samples":
        return _of_row_order(name, _RANKED[family], (MULTILABEL,))
    pooled = average == "micro"
    return Metric(
        Plan(rankings=frozenset([POOLED if pooled else BY_LABEL])),
        partial(scores.ranked, family, average),
        per_label=None if pooled else (family, partial(scores.ranked_per_label, family)),
        is_ratio=False,
    )


def _at_k(name: str, family: str, k: int) -> Metric:
    score = scores.coverage if family == top.COVERAGE else scores.at_k
    return Metric(Plan(top={name: (family, k)}, tasks={name: _WITH_COLUMNS}), partial(score, name))


@functools.lru_cache(maxsize=256)
def lookup(name: str) -> Metric:
    if name in _WHOLE:
        return _WHOLE[name]
    family, _, average = name.rpartition("_")
    if average not in _AVERAGES:
        family, average = name, "macro"
    if ratio := find_ratio(family):
        return _averaged_ratio(name, family, ratio, average)
    if family in _RANKED:
        return _averaged_ranking(name, family, average)
    family, at, k = name.partition("@")
    if at and family in _AT_K:
        if not re.fullmatch(r"[1-9][0-9]{0,8}", k):
            raise ValueError(f"In {name!r:.60}, k must be a whole number from 1, as in {family}@5.")
        return _at_k(name, family, int(k))
    nearest = difflib.get_close_matches(name.lower()[:100], all_names(), n=3, cutoff=0.4)
    hint = f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    raise ValueError(
        f"Unknown metric {name!r:.60}. {hint or 'Choose from ' + ', '.join(all_names())}"
    )


def parse_metrics(metrics: MetricNames) -> dict[str, str] | None:
    """The caller's key for each known name; None for the task's defaults."""
    if metrics is None:
        return None
    names = [metrics] if isinstance(metrics, str) else metrics
    pairs = list(names.items()) if isinstance(names, Mapping) else [(name, name) for name in names]
    if not pairs:
        raise ValueError("metrics is empty. Name at least one, or pass None for the usual ones.")
    for key, name in pairs:
        if isinstance(name, str) and not isinstance(key, str):
            raise ValueError(f"The keys of metrics must be strings; got {key!r:.60}.")
        if not isinstance(name, str):
            raise ValueError(
                f"A metric is given by its name, such as 'f1_macro'; got {name!r:.60}."
            )
        lookup(name)
    return dict(pairs)


def or_defaults(names: dict[str, str] | None, task: str) -> dict[str, str]:
    return names or {name: name for name in DEFAULTS[task]}


def plan_for(names: dict[str, str] | None, options: Options) -> Plan:
    if names is None:
        return COUNTING
    plan = functools.reduce(operator.or_, (lookup(name).plan for name in names.values()))
    for name, (family, _) in plan.top.items():
        if family in top.PROPENSITY_SCORED and options.inverse_propensity is None:
            remedy = Message(
                "inverse_propensity=fastmetrics.inverse_propensity(y_train)",
                "--train FILE or --inverse-propensity FILE",
            )
            raise InputError(f"{name} needs ", remedy, ".")
    return plan
