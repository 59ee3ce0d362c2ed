"""What tuning maximizes: the arguments of `tune_thresholds` as a formula over the counts.

A loss is negated and a 0/0 is 0, so the search only ever looks for the greatest of some numbers.
"""

import numbers
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastmetrics._engine.metric import split_suffix
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.metrics import CountMetric, find_ratio
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.target import Target
from fastmetrics._support.errors import ReadingWarning, warn
from fastmetrics._support.types import BINARY, Array

# The rounding of a mean over labels, or of sums of weights. Closer values are equally good.
ROUNDING = 1e-12
# The true rows among 1,000, on which a formula is tried to see which way it points.
_PROBED_POSITIVES = (10.0, 500.0, 990.0)


class Goal(NamedTuple):
    """What tuning maximizes, and for which labels.

    Attributes
    ----------
    metric
        The metric's name, or the user's formula.
    objective
        Its formula, which is 0 where the metric is undefined.
    is_pooled
        Whether the common threshold is the best for the pooled counts, and not for the mean.
    min_support
        The fewest true rows with which a label gets its own threshold, or None if none does.
    """

    metric: str | CountMetric
    objective: Ratio
    is_pooled: bool
    min_support: float | None

    @classmethod
    def of(
        cls,
        metric: str | CountMetric,
        *,
        per_label: bool,
        min_support: float,
        min_precision: float | None,
    ) -> Self:
        """Return the goal of the arguments of `tune_thresholds`, or refuse them."""
        facts: dict[str, str] = {}
        if min_precision is None:
            objective = _objective_of(metric)
            is_pooled = _average_of(metric) == "micro"
            if is_pooled:
                facts[Fact.TUNES_POOLED_METRIC] = str(metric)
        else:
            if not (isinstance(min_precision, numbers.Real) and 0 <= min_precision <= 1):
                raise ValueError(f"min_precision must be from 0 to 1; got {min_precision!r:.60}.")
            objective = partial(_recall_at, float(min_precision))
            is_pooled = True
            facts["min_precision"] = ""
            if metric not in ("f1", "recall"):  # The first is the default.
                facts[Fact.TUNES_OTHER_METRIC] = f"{metric!r:.60}"
        if not (isinstance(min_support, numbers.Real) and min_support >= 0):
            raise ValueError(
                f"min_support must be a number of at least 0; got {min_support!r:.60}."
            )
        if per_label:
            facts["per_label"] = ""
        refuse_conflicts(facts)
        return cls(metric, objective, is_pooled, min_support if per_label else None)

    @property
    def is_any_formula(self) -> bool:
        """Whether the objective is a user's, of which neither the shape nor the scale is known."""
        return isinstance(self.metric, CountMetric)

    def least_as_good(self, greatest: Array, *, is_rounded: bool = True) -> Array:
        """Return the lowest values that are as good as these, but for rounding.

        `is_rounded` says that the counts are sums of weights, or that the values are means.
        """
        if self.is_any_formula:
            return greatest * (1 - ROUNDING * np.sign(greatest))
        return greatest - ROUNDING if is_rounded else greatest

    def on(self, target: Target, space: LabelSpace) -> Self:
        """Return the goal for this target and these labels, or refuse them."""
        facts = facts_of(Fact.TUNING, target.task)
        if space.width == 2:
            facts[Fact.TWO_CLASSES] = ""
        if space.chosen is not None:
            facts["labels"] = ""
        refuse_conflicts(facts)
        if target.task == BINARY and _average_of(self.metric) == "macro":
            return self._replace(objective=partial(_of_both_classes, self.objective, target.marker))
        return self


def _average_of(metric: str | CountMetric) -> str | None:
    """Return the average that a metric states, or None."""
    if isinstance(metric, CountMetric):
        return metric._average
    _, average = split_suffix(metric)
    return average


def _objective_of_formula(metric: CountMetric) -> Ratio:
    """Return the objective of a user's formula, and refuse an average that cannot be tuned."""
    if metric._average in ("weighted", "samples"):
        raise ValueError(
            f"Cannot tune {metric!r} with average={metric._average!r}. Thresholds are best for "
            "each label, for the 'macro' mean, or for the pooled counts of 'micro'."
        )
    _doubt_direction(metric)
    values = partial(_or_zero, metric._ratio)
    return values if metric._greater_is_better else partial(_negated, values)


def _doubt_direction(metric: CountMetric) -> None:
    """Warn of a formula by which getting every row wrong beats getting every row right.

    It must do so whether positives are rare or common, so that a mere count raises no doubt.
    """
    positives = np.array(_PROBED_POSITIVES)
    negatives = positives[::-1]
    none = np.zeros(len(positives))
    right = metric._ratio(Counts(tn=negatives, fp=none, fn=none, tp=positives))
    wrong = metric._ratio(Counts(tn=none, fp=negatives, fn=positives, tp=none))
    is_gain = metric._greater_is_better
    if (wrong > right if is_gain else wrong < right).all():
        warn(
            f"Tuning will {'maximize' if is_gain else 'minimize'} {metric!r}, by which getting "
            "every row wrong beats getting every row right. If it is a "
            f"{'cost' if is_gain else 'gain'}, give count_metric greater_is_better={not is_gain}.",
            ReadingWarning,
        )


def _negated(loss: Ratio, counts: Counts) -> Array:
    return -loss(counts)


def _objective_of(metric: str | CountMetric) -> Ratio:
    """Return the objective of a metric, and refuse one that cannot be tuned."""
    if isinstance(metric, CountMetric):
        return _objective_of_formula(metric)
    stem = str(metric).removesuffix("_macro").removesuffix("_micro")
    ratio: Ratio | None = None
    if metric == "mcc":
        ratio = formulas.mcc
    elif metric == "balanced_accuracy":
        ratio = _balanced_accuracy
    elif stem == "jaccard" or stem.startswith("f"):
        ratio = find_ratio(stem)
    if ratio is None:
        raise ValueError(
            f"Cannot tune {metric!r:.60}. Choose 'f1' or another F-beta such as 'f0.5', "
            "'jaccard', 'mcc' or 'balanced_accuracy', or pass a count_metric or min_precision."
        )
    return partial(_or_zero, ratio)


def _or_zero(ratio: Ratio, counts: Counts) -> Array:
    """Return a ratio's values, with 0 for each 0/0."""
    values = ratio(counts)
    values[np.isnan(values)] = 0
    return values


def _balanced_accuracy(counts: Counts) -> Array:
    return (_or_zero(formulas.recall, counts) + _or_zero(formulas.specificity, counts)) / 2


def _recall_at(min_precision: float, counts: Counts) -> Array:
    """Return the recall where the precision is high enough, and 0 elsewhere."""
    is_precise = formulas.precision(counts) >= min_precision * (1 - ROUNDING)
    return np.where(is_precise, _or_zero(formulas.recall, counts), 0)


def _of_both_classes(ratio: Ratio, ignored: int | None, counts: Counts) -> Array:
    """Return a binary `_macro`, which is the mean over the classes that are true or predicted."""
    of_class_zero = Counts(tn=counts.tp, fp=counts.fn, fn=counts.fp, tp=counts.tn)
    classes = [each for id_, each in enumerate([of_class_zero, counts]) if id_ != ignored]
    is_seen = np.array([each.tp + each.fp + each.fn > 0 for each in classes])
    values = np.array([ratio(each) for each in classes])
    return values.sum(axis=0, where=is_seen) / np.maximum(1, is_seen.sum(axis=0))
