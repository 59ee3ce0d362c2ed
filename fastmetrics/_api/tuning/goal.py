"""What tuning maximizes."""

import numbers
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastmetrics._api.sweep import Sweep
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.metrics import find_ratio
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.target import Target
from fastmetrics._support.errors import InputError, Message
from fastmetrics._support.types import BINARY, Array


def _objective(metric: str, min_precision: float | None) -> tuple[Ratio, bool]:
    """A formula that never rises with fp alone, and whether a common threshold pools labels."""
    if min_precision is not None:
        if not (isinstance(min_precision, numbers.Real) and 0 <= min_precision <= 1):
            raise ValueError(f"min_precision must be from 0 to 1; got {min_precision!r:.60}.")
        if metric not in ("f1", "recall"):
            raise ValueError(
                f"min_precision maximizes recall, so it cannot go with {metric!r:.60}."
            )
        return partial(_recall_at, float(min_precision)), True
    stem = str(metric).removesuffix("_macro").removesuffix("_micro")
    whole: dict[str, Ratio] = {"mcc": formulas.mcc, "balanced_accuracy": _balanced_accuracy}
    ratio = whole.get(metric)
    if ratio is None and (stem == "jaccard" or stem.startswith("f")):
        ratio = find_ratio(stem)
    if ratio is None:
        raise ValueError(
            f"Cannot tune {metric!r:.60}. Choose 'f1' or another F-beta such as 'f0.5', "
            "'jaccard', 'mcc' or 'balanced_accuracy', or pass min_precision."
        )
    return partial(_defined, ratio), metric.endswith("_micro")


def _defined(ratio: Ratio, cells: Counts) -> Array:
    values = ratio(cells)
    values[np.isnan(values)] = 0
    return values


def _of_both_classes(ratio: Ratio, ignored: int | None, cells: Counts) -> Array:
    """A binary `_macro`: the mean over the classes that are true or predicted."""
    classes = [of_class for n, of_class in enumerate([Counts(*cells[::-1]), cells]) if n != ignored]
    seen = np.sum([c.tp + c.fp + c.fn > 0 for c in classes], axis=0)
    return sum(map(ratio, classes)) / np.maximum(1, seen)


def _balanced_accuracy(cells: Counts) -> Array:
    return (_defined(formulas.recall, cells) + _defined(formulas.specificity, cells)) / 2


def _recall_at(min_precision: float, cells: Counts) -> Array:
    meets = formulas.precision(cells) >= min_precision * (1 - ROUNDING)
    return np.where(meets, _defined(formulas.recall, cells), 0)


ROUNDING = 1e-12  # of a mean over labels, or of sums of weights: closer values are equally good


class Goal(NamedTuple):
    objective: Ratio
    pooled: bool  # whether the common threshold is that of the pooled counts
    min_support: float | None  # None for one threshold for all labels

    @classmethod
    def of(
        cls, metric: str, per_label: bool, min_support: float, min_precision: float | None
    ) -> Self:
        objective, pooled = _objective(metric, min_precision)
        if not (isinstance(min_support, numbers.Real) and min_support >= 0):
            raise ValueError(
                f"min_support must be a number of at least 0; got {min_support!r:.60}."
            )
        if pooled and per_label and min_precision is None:
            common = Message("per_label=False", "--common")
            raise InputError(f"{metric} pools the labels, so it needs ", common, ".")
        return cls(objective, pooled, min_support if per_label else None)

    def on(self, target: Target, space: LabelSpace, metric: str) -> Self:
        facts = facts_of(Fact.TUNING, target.task)
        if space.width == 2:
            facts[Fact.TWO_CLASSES] = ""
        if space.chosen is not None:
            facts["labels"] = ""
        refuse_conflicts(facts)
        if target.task == BINARY and metric.endswith("_macro"):
            return self._replace(objective=partial(_of_both_classes, self.objective, target.marker))
        return self


def best_pivots(swept: Sweep, objective: Ratio, *, is_weighted: bool) -> Array:
    """For each series, the highest of those at which the objective is greatest."""
    starts, best = swept.pivots.starts, np.empty(len(swept.pivots.starts) - 1)
    for series, values in swept.scores(objective, swept.tp, swept.fp):
        edges = starts[series.start : series.stop + 1] - starts[series.start]
        highest = np.maximum.reduceat(values, edges[:-1])
        tops = np.flatnonzero(values >= (highest - ROUNDING * is_weighted).repeat(np.diff(edges)))
        last_tops = tops[np.searchsorted(tops, edges[1:]) - 1]
        best[series] = swept.pivots.values[starts[series.start] + last_tops]
    return best
