"""The values of each label, led by those of the first metric that has any."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._engine.metric import Metrics, fill, split_suffix
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Plan
from fastmetrics._families.catalog import usual_name
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.in_top import CountingInTop
from fastmetrics._families.counts.metrics import ratio_per_label
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.probability.sums import LOG_LOSS
from fastmetrics._jit.codes import FN
from fastmetrics._plots.report import leading_column
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Array


def _balanced_accuracy(counts: Counts) -> Array:
    return (formulas.recall(counts) + formulas.specificity(counts)) / 2


# The whole metrics that are means over the labels of the multilabel task.
_OF_LABELS: dict[str, Ratio] = {
    "accuracy": formulas.accuracy,
    "subset_accuracy": formulas.accuracy,
    "hamming_loss": formulas.error_rate,
    "balanced_accuracy": _balanced_accuracy,
    "mcc": formulas.mcc,
    "kappa": formulas.kappa,
}


class LabelTable(NamedTuple):
    columns: Mapping[str, Array]
    leading: str = ""
    higher_is_better: bool = True

    def worst_first(self) -> Array:
        """Among equal values the label with more support is worse. One never true comes last."""
        values, support = self.columns[self.leading], self.columns["support"]
        return np.lexsort((-support, values if self.higher_is_better else -values, ~self.judged))

    @property
    def judged(self) -> Array:
        return (self.columns["support"] > 0) & ~np.isnan(self.columns[self.leading])


def _depth(name: str) -> int | None:
    k = name.partition("@")[2]
    return int(k) if k.isdecimal() else None


def more_to_measure(names: Metrics | None, *, needs_counts: bool) -> Plan:
    """What gives the labels values, where the metrics themselves do not."""
    first = next(iter(names or ()), "")
    in_top = [CountingInTop(k)] if (k := _depth(first)) else []
    has_columns = any(metric.per_label for metric in (names or {}).values())
    return Plan(*in_top, *(COUNTING if needs_counts and not has_columns else ()))


def label_table(
    report: Report, state: State, names: Metrics | None, zero_division: float
) -> LabelTable:
    columns, leading = dict(report.per_label), []
    for name, metric in (names or {}).items():
        stem, usual, column = split_suffix(name)[0], usual_name(name), None
        if (k := _depth(name)) and (top := state.totals.get(CountingInTop(k).name)):
            counts = Counts(*top.whole().astype(np.float64))
            columns[f"precision@{k}"] = fill(formulas.precision(counts), zero_division)
            columns[f"recall@{k}"] = fill(formulas.recall(counts), zero_division)
            columns.setdefault("support", top.whole()[FN:].sum(axis=0))
            column = f"precision@{k}" if name.startswith("precision") else f"recall@{k}"
        elif stem in columns:
            column = stem
        elif usual in ("log_loss", "perplexity"):
            losses, true, kept = state.totals[LOG_LOSS].whole()
            column, columns["log_loss"] = "log_loss", divide(losses, kept)
            columns.setdefault("support", true if (true % 1).any() else true.astype(np.int64))
        elif usual in _OF_LABELS and report.task == MULTICLASS:
            column = "f1" if usual in ("mcc", "kappa") else "recall"
        elif usual in _OF_LABELS and report.task == MULTILABEL:
            column = usual.removeprefix("subset_")
            columns[column] = ratio_per_label(_OF_LABELS[usual], state, zero_division)
        if column:
            leading.append((column, metric.higher_is_better or column == "recall"))
    if len(columns.get("support", ())) < 1:
        return LabelTable(columns)
    return LabelTable(columns, *next(iter(leading), (leading_column(columns), True)))
