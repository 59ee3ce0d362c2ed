"""From the names that users give to the families' metrics.

This is the only module that knows all the families, so a new family is one entry in `FAMILIES`.
Few metrics have a second name. What other tools and papers call them is never accepted, since the
same name often means something else there, but `hints.py` recognizes it for the error.
"""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Protocol, TypeAlias

from fastmetrics._engine.metric import Metric, Metrics, split_suffix, with_suffix
from fastmetrics._engine.statistic import Plan
from fastmetrics._families import row_order
from fastmetrics._families.cafa import metrics as cafa
from fastmetrics._families.counts import metrics as counts
from fastmetrics._families.counts.metrics import CountMetric
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.entities import metrics as entities
from fastmetrics._families.hints import hint_for
from fastmetrics._families.probability import metrics as probability
from fastmetrics._families.ranking import metrics as ranking
from fastmetrics._families.regression import metrics as regression
from fastmetrics._families.top_k import metrics as top_k
from fastmetrics._families.top_k import uncut
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.findings import RANKS_DOCUMENTS, TREC_TABLES
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.products import Products
from fastmetrics._inputs.target import target_of
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, REGRESSION, TAGGING, Task


class Family(Protocol):
    """A module of metrics."""

    def names(self) -> Iterable[str]:
        """Return the names of its metrics, with examples for those that hold a number."""

    def find(self, name: str, /) -> Metric | None:
        """Return the metric of a usual name, or None if it is not of this family."""


FAMILIES: tuple[Family, ...] = (
    counts,
    ranking,
    probability,
    row_order,
    top_k,
    uncut,
    cafa,
    regression,
    entities,
)

MetricNames: TypeAlias = str | Iterable[str] | Mapping[str, str | CountMetric] | None

# The metrics of a call that names none.
DEFAULTS = {
    BINARY: ("accuracy", "precision", "recall", "f1", "specificity", "balanced_accuracy", "mcc"),
    MULTICLASS: (
        "accuracy",
        "balanced_accuracy",
        "precision_macro",
        "recall_macro",
        "f1_macro",
        "f1_weighted",
        "mcc",
    ),
    MULTILABEL: (
        "accuracy",
        "precision_macro",
        "recall_macro",
        "f1_macro",
        "precision_micro",
        "recall_micro",
        "f1_micro",
        "hamming_loss",
    ),
    REGRESSION: ("rmse", "mae", "r2"),
    TAGGING: ("entity_precision", "entity_recall", "entity_f1", "accuracy"),
}

# Those of a call that names none, and ranks documents, items or candidates for each query.
RETRIEVAL_DEFAULTS = ("ndcg@10", "mrr", "map", "recall@100")

# The second names that are accepted, and the usual name of each.
_OTHER_NAMES = {
    "iou": "jaccard",
    "dice": "f1",
    "auroc": "roc_auc",
    "auprc": "average_precision",
    "exact_match": "subset_accuracy",
}


# One name.
_WITHOUT_POSITIVE_CLASS = re.compile(
    r"kappa.*|mcc|(balanced_)?accuracy|confusion_matrix"
    r"|(precision|recall|jaccard|f[\d.]+)_(macro|weighted)"
)


def usual_name(name: str) -> str:
    """Return the name by which a family knows a metric, such as "f1_macro" for "dice_macro"."""
    whole, average = split_suffix(name)
    stem, at, condition = whole.partition("@")
    usual = "hit" if stem == "accuracy" and at else _OTHER_NAMES.get(stem, stem)
    return with_suffix(usual + at + condition, average)


def all_names() -> list[str]:
    """Return the usual names of all the metrics, with examples for those that hold a number."""
    return [name for family in FAMILIES for name in family.names()]


def _find(name: str) -> Metric | None:
    """Return the metric of a name from the first family that has it, or None."""
    usual = usual_name(name)
    for family in FAMILIES:
        metric = family.find(usual)
        if metric is not None:
            return metric
    return None


def _exists(name: str) -> bool:
    """Return whether a name is that of a metric, with a valid number if it holds one."""
    try:
        return _find(name) is not None
    except ValueError:
        return False


@functools.lru_cache(maxsize=256)
def lookup(name: str) -> Metric:
    """Return the metric of a name, and refuse an unknown one with a hint.

    The metric goes by the name as it was given, in checkpoints and in `Report.per_label`.
    """
    metric = _find(name)
    if metric is None:
        hint = hint_for(name, [*all_names(), *_OTHER_NAMES], _exists)
        raise ValueError(f"Unknown metric {name!r:.60}. {hint}")
    per_label = None
    if metric.per_label is not None:
        column_name, _ = split_suffix(name)
        _, column_of = metric.per_label
        per_label = (column_name, column_of)
    return replace(metric, identity=name, per_label=per_label)


# The metrics of a call.


def parse_metrics(metrics: MetricNames) -> Metrics | None:
    """Return the caller's `metrics` by their keys, or None if the task's defaults are wanted."""
    if metrics is None:
        return None
    pairs: list[tuple[object, object]]
    if isinstance(metrics, str | CountMetric):
        pairs = [(metrics, metrics)]
    elif isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        pairs = [(name, name) for name in metrics]
    if not pairs:
        raise ValueError("metrics is empty. Name at least one, or pass None for the usual ones.")
    return dict(_parse_one(key, given) for key, given in pairs)


def _parse_one(key: object, given: object) -> tuple[str, Metric]:
    """Return a key and the metric that was given under it, and refuse either of a wrong type."""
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
    if isinstance(given, str):
        return key, lookup(given)
    if isinstance(given, CountMetric):
        return key, given._under(key)
    return key, given


def orders_classes(metrics: Metrics) -> bool:
    """Return whether some metric needs the order of the classes, as weighted kappa does."""
    return any(Fact.ORDERS_CLASSES in metric.plan.facts for metric in metrics.values())


def _treats_classes_alike(metric: Metric) -> bool:
    """Return whether a metric of decisions has no positive class, even on the binary task."""
    return isinstance(metric.identity, str) and bool(
        _WITHOUT_POSITIVE_CLASS.fullmatch(metric.identity)
    )


def implied_task(metrics: Metrics | None, given: Task | None) -> Task | None:
    """Return the task that is `given`, or else the one that the metrics imply, or else None.

    Metrics of regression imply that task, and are refused beside any other metric or task. Those
    of entities imply the tagging task. Weighted kappa implies the multiclass task, unless it stands
    beside a metric such as f1, whose value that would change for two classes.
    """
    if not metrics:
        return given
    if given is None and any(Fact.READS_TAGS in metric.plan.facts for metric in metrics.values()):
        return TAGGING
    if (
        given is None
        and orders_classes(metrics)
        and all(map(_treats_classes_alike, metrics.values()))
    ):
        return MULTICLASS
    of_numbers = [key for key, metric in metrics.items() if Fact.READS_NUMBERS in metric.plan.facts]
    if not of_numbers:
        return given
    if len(of_numbers) < len(metrics):
        other = next(key for key in metrics if key not in of_numbers)
        raise ValueError(
            f"{of_numbers[0]} is for the regression task, and {other} is for classes. Score them "
            "in separate calls. The squared error of probabilities is brier."
        )
    if given is not None:
        metrics[of_numbers[0]].plan.check_task(target_of(given))
    return REGRESSION


def with_implied_task(options: Options, metrics: Metrics | None) -> Options:
    """Return the options with the task that the metrics imply, if they imply one."""
    task = implied_task(metrics, options.task)
    if task == MULTICLASS and not options.threshold.is_default:  # A threshold decides two classes.
        return options
    return options if task == options.task else replace(options, task=task)


def for_retrieval(batch: Batch, *, only_one: Metrics | None = None) -> Metrics | None:
    """Return the metrics of a call that names none, if its batch is of retrieval.

    It is if it has a run, embeddings, queries or grades, and no option that makes decisions. TREC's
    files also keep the task's usual metrics. A caller that has `only_one` of those gets only one
    metric of retrieval.
    """
    options = batch.options
    decides = options.top_k or options.labels is not None or not options.threshold.is_default
    if decides or batch.target.row_task != MULTILABEL:
        return None
    signs = batch.match.signs
    has_grades = batch.target.min_grade is not None
    has_products = isinstance(batch.scores.read, Products)
    if not (RANKS_DOCUMENTS in signs or batch.queries is not None or has_grades or has_products):
        return None
    names = RETRIEVAL_DEFAULTS[:1] if only_one else RETRIEVAL_DEFAULTS
    metrics = {name: lookup(name) for name in names}
    if TREC_TABLES in signs:
        metrics |= or_defaults(only_one, batch.task)
    return metrics


def or_defaults(metrics: Metrics | None, task: Task) -> Metrics:
    """Return those of the metrics that have a value, or the task's defaults if none is given."""
    if not metrics:
        metrics = {name: lookup(name) for name in DEFAULTS[task]}
    if task == TAGGING:
        metrics = entities.for_tags(metrics)
    return {key: metric for key, metric in metrics.items() if metric.has_value}


def with_values(metrics: Metrics | None, task: Task) -> Metrics:
    """Return `or_defaults`, for a function that gives only values and so needs at least one."""
    valued = or_defaults(metrics, task)
    if not valued:
        raise ValueError("confusion_matrix is not a number. Ask for a metric such as accuracy.")
    return valued


def plan_for(metrics: Metrics | None, options: Options) -> Plan:
    """Return the plan that measures the metrics, and refuse options that it cannot go with.

    The defaults of every task that shapes imply need only counts, so there is a plan before the
    task is known.
    """
    if options.task == REGRESSION and not metrics:
        metrics = or_defaults(None, REGRESSION)
    if options.task == TAGGING:
        metrics = or_defaults(metrics, TAGGING)
    plan = Plan.of_all([metric.plan for metric in metrics.values()]) if metrics else COUNTING
    plan.check_options(options)
    return plan
