"""From the names that users give to the families' metrics."""

import difflib
import functools
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from fastmetrics._engine.metric import Metric, Metrics, split_suffix, with_suffix
from fastmetrics._engine.statistic import Plan
from fastmetrics._families import row_order
from fastmetrics._families.cafa import metrics as cafa
from fastmetrics._families.counts import metrics as counts
from fastmetrics._families.counts.metrics import CountMetric
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.probability import metrics as probability
from fastmetrics._families.ranking import metrics as ranking
from fastmetrics._families.top_k import metrics as top_k
from fastmetrics._inputs.options import Options
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Task

# Each has `names()`, and `find(name)`, which gives a `Metric` or None.
FAMILIES = (counts, ranking, probability, row_order, top_k, cafa)

MetricNames: TypeAlias = str | Iterable[str] | Mapping[str, str | CountMetric] | None

_OTHER_NAMES = {
    "iou": "jaccard",
    "dice": "f1",
    "auroc": "roc_auc",
    "auprc": "average_precision",
    "exact_match": "subset_accuracy",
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


def usual_name(name: str) -> str:
    whole, average = split_suffix(name)
    stem, at, condition = whole.partition("@")
    usual = "hit" if stem == "accuracy" and at else _OTHER_NAMES.get(stem, stem)
    return with_suffix(usual + at + condition, average)


def all_names() -> list[str]:
    return [name for family in FAMILIES for name in family.names()]


def _find(name: str) -> Metric | None:
    return next(filter(None, (family.find(usual_name(name)) for family in FAMILIES)), None)


@functools.lru_cache(maxsize=256)
def lookup(name: str) -> Metric:
    if metric := _find(name):
        column = (split_suffix(name)[0], metric.per_label[1]) if metric.per_label else None
        return replace(metric, identity=name, per_label=column)
    spelt, nearest = respellings(name[:100]), []
    with suppress(ValueError):
        nearest = [other for other in spelt if _find(other)]
    nearest = nearest or difflib.get_close_matches(
        spelt[0], [*all_names(), *_OTHER_NAMES], n=3, cutoff=0.4
    )
    hint = f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    raise ValueError(
        f"Unknown metric {name!r:.60}. {hint or 'Choose from ' + ', '.join(all_names())}"
    )


def parse_metrics(metrics: MetricNames) -> Metrics | None:
    """None for the task's defaults."""
    if metrics is None:
        return None
    names: Any = [metrics] if isinstance(metrics, str | CountMetric) else metrics
    pairs = list(names.items()) if isinstance(names, Mapping) else [(name, name) for name in names]
    if not pairs:
        raise ValueError("metrics is empty. Name at least one, or pass None for the usual ones.")
    return {key: _parse_one(key, given) for key, given in pairs}


def _parse_one(key: Any, given: Any) -> Metric:
    if not isinstance(given, str | CountMetric | Metric):
        raise ValueError(
            f"A metric is given by its name, such as 'f1_macro', or by count_metric(formula); "
            f"got {given!r:.60}."
        )
    if not isinstance(key, str):
        raise ValueError(
            f"The keys of metrics must be strings, as in {{'mine': {given!r:.60}}}; "
            f"got {key!r:.60}."
        )
    if isinstance(given, CountMetric):
        return given._under(key)
    return lookup(given) if isinstance(given, str) else given


def or_defaults(metrics: Metrics | None, task: Task) -> Metrics:
    """Those that have a value."""
    metrics = metrics or {name: lookup(name) for name in DEFAULTS[task]}
    return {key: metric for key, metric in metrics.items() if metric.has_value}


def with_values(metrics: Metrics | None, task: Task) -> Metrics:
    """For functions that give nothing but values."""
    if not (valued := or_defaults(metrics, task)):
        raise ValueError("confusion_matrix is not a number. Ask for a metric such as accuracy.")
    return valued


def plan_for(metrics: Metrics | None, options: Options) -> Plan:
    plan = Plan.of_all([metric.plan for metric in metrics.values()]) if metrics else COUNTING
    plan.check_options(options)
    return plan


# What other tools and papers call the metrics, for the hint in an error.

_AVERAGE = "macro|micro|weighted|samples"
# Applied in turn to a name in lower case, with `_` between its words.
_REWRITES = (
    (rf"^({_AVERAGE})_?(?:avg_)?([^@]+)", r"\2_\1"),
    (rf"(?<=[^_])({_AVERAGE})$", r"_\1"),
    (r"^top_?(\d+)(?:_?acc(?:uracy)?)?$", r"hit@\1"),
    (r"^map_cut_(\d+)$", r"map_trec@\1"),
    (r"(?:_cut_|_?at_?|_?@_?|_)(\d+)$", r"@\1"),
    (r"_?score(?=_|$)", ""),
    (r"^f[@_](\d)", r"f\1"),
)
_STEMS = {
    "acc": "accuracy",
    "ap": "average_precision",
    "auc": "roc_auc",
    "auc_pr": "average_precision",
    "auc_roc": "roc_auc",
    "cohen_kappa": "kappa",
    "cross_entropy": "log_loss",
    "f_max": "fmax",
    "hit_rate": "hit",
    "hits": "hit",
    "hr": "hit",
    "logloss": "log_loss",
    "matthews_corrcoef": "mcc",
    "mean_iou": "iou",
    "miou": "iou",
    "p": "precision",
    "pauc": "roc_auc@fpr=0.1",
    "ppl": "perplexity",
    "ppv": "precision",
    "pr_auc": "average_precision",
    "psr": "psrecall",
    "r": "recall",
    "r_prec": "r_precision",
    "recip_rank": "mrr",
    "rprec": "r_precision",
    "rr": "mrr",
    "s_min": "smin",
    "sensitivity": "recall",
    "success": "hit",
    "tpr": "recall",
}


def respellings(name: str) -> list[str]:
    """Names that it may stand for, the likeliest first. Some may be no metric."""
    name = re.sub(r"[-\s_]+", "_", name.strip().lower())
    for pattern, replacement in _REWRITES:
        name = re.sub(pattern, replacement, name)
    whole, average = split_suffix(name)
    stem, at, condition = whole.partition("@")
    stem = "map" if stem == "ap" and at else _STEMS.get(stem, stem)
    found = with_suffix(
        stem + at + condition.removesuffix("k") + "10" * (condition == "k"), average
    )
    if found == "map":  # over rows in retrieval, and over labels in tagging
        return ["map@10", "average_precision"]
    return [found, f"{found}@10"][: 1 + (stem in ("ndcg", "mrr", "hit", "psp") and not at)]
