"""The points of a ROC curve that metrics name: how each is written, and what its value is.

A kernel walks a series from its best score down, and finds one sum for a point. Whether that walk
is over tallies or over a resample, `Point.values` turns the sum into the metric.
"""

import math
import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.formulas import SeriesSums
from fastmetrics._families.ranking.kernels.walks import (
    AREA_TO_FPR,
    EQUAL_ERRORS,
    KS,
    LIFT_IN_TOP,
    PRECISION_AT_RECALL,
    PRECISION_IN_TOP,
    RECALL_AT_FPR,
    RECALL_AT_PRECISION,
    RECALL_IN_TOP,
    SPECIFICITY_AT_RECALL,
    top_size,
)
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array

_WITHOUT_CONDITION = {"ks": KS, "eer": EQUAL_ERRORS}
_RECALL_AT_SPECIFICITY = "recall@specificity"
_CRITERIA = {
    "recall@fpr": RECALL_AT_FPR,
    _RECALL_AT_SPECIFICITY: RECALL_AT_FPR,
    "recall@precision": RECALL_AT_PRECISION,
    "precision@recall": PRECISION_AT_RECALL,
    "specificity@recall": SPECIFICITY_AT_RECALL,
    "roc_auc@fpr": AREA_TO_FPR,
    "precision@top": PRECISION_IN_TOP,
    "recall@top": RECALL_IN_TOP,
    "lift@top": LIFT_IN_TOP,
}
_IN_TOP = (PRECISION_IN_TOP, RECALL_IN_TOP, LIFT_IN_TOP)
_NUMBER = r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
# One name of each kind of point, for lists of the metrics.
POINT_EXAMPLES = (
    "recall@fpr=0.1",
    "recall@specificity=0.9",
    "recall@precision=0.9",
    "precision@recall=0.8",
    "specificity@recall=0.8",
    "roc_auc@fpr=0.1",
    "ks",
    "eer",
    "precision@top=0.1",
    "recall@top=0.1",
    "lift@top=0.1",
)


class Point(NamedTuple):
    """An operating point, which meets a condition, or the point at which a series' top ends.

    Attributes
    ----------
    name
        The metric's name, without an average.
    criterion
        What is found under which condition, as one of the constants of `find_points`.
    bound
        The number in the condition.
    """

    name: str
    criterion: int
    bound: float

    @property
    def higher_is_better(self) -> bool:
        """Whether its value is a gain, and not a rate of errors."""
        return self.criterion != EQUAL_ERRORS

    @property
    def has_threshold(self) -> bool:
        """Whether a threshold reaches it. None does for a top, which may end inside a tie."""
        return self.criterion not in _IN_TOP

    @property
    def counts_rows(self) -> bool:
        """Whether it is a top of so many rows, and so depends on the scale of the weights."""
        return self.criterion in _IN_TOP and self.bound >= 1

    def values(self, found: Array, sums: SeriesSums, unit: float) -> Array:
        """Return each series' value, or NaN, from the sum that a kernel has `found` for it.

        `unit` is what a weight of 1 is in `found` and in `sums`.
        """
        positives = sums.positives
        negatives = sums.negatives
        if self.criterion in _IN_TOP:
            return self._values_in_top(found, sums, unit)
        if self.criterion in (KS, AREA_TO_FPR):
            values = divide(found, positives * negatives)
        elif self.criterion == PRECISION_AT_RECALL:
            values = found
        elif self.criterion == SPECIFICITY_AT_RECALL:
            values = divide(negatives - found, negatives)
        elif self.criterion == EQUAL_ERRORS:
            values = divide(positives - found, positives)
        else:
            values = divide(found, positives)
        if self.criterion == AREA_TO_FPR:  # Under McClish's correction, chance is 0.5.
            chance = self.bound**2 / 2
            values = (1 + (values - chance) / (self.bound - chance)) / 2

        is_undefined = positives == 0
        if self.criterion in (RECALL_AT_FPR, EQUAL_ERRORS):
            is_undefined |= negatives == 0
        return np.where(is_undefined, np.nan, np.clip(values, 0, 1))

    def _values_in_top(self, hits: Array, sums: SeriesSums, unit: float) -> Array:
        """Return each series' value, given the true cells in its top."""
        if self.criterion == RECALL_IN_TOP:
            return np.minimum(divide(hits, sums.positives), 1)
        cells = sums.positives + sums.negatives
        in_top = np.minimum(top_size(self.bound, cells, unit), cells)
        precision = np.minimum(divide(hits, in_top), 1)
        if self.criterion == PRECISION_IN_TOP:
            return precision
        return divide(precision * cells, sums.positives)


def parse_point(name: str) -> Point | None:
    """Return the point of a name without an average, or None if it names none."""
    if name in _WITHOUT_CONDITION:
        return Point(name, _WITHOUT_CONDITION[name], 0.0)
    condition, _, text = name.partition("=")
    if condition not in _CRITERIA:
        return None
    criterion = _CRITERIA[condition]
    bound = float(text) if re.fullmatch(_NUMBER, text) else math.nan
    if criterion in _IN_TOP:
        is_allowed = 0 < bound < 1 or (bound >= 1 and bound.is_integer())
        allowed = "of rows that is whole, or a share of them between 0 and 1"
    elif criterion == AREA_TO_FPR:
        is_allowed = 0 < bound <= 1
        allowed = "above 0 and at most 1"
    else:
        is_allowed = 0 <= bound <= 1
        allowed = "from 0 to 1"
    if not is_allowed:
        raise ValueError(
            f"In {name!r:.60}, the condition must be a number {allowed}, as in {condition}=0.05."
        )
    if condition == _RECALL_AT_SPECIFICITY:
        # In binary, 1 - 0.99999 falls short of 0.00001 by more than the kernels allow for.
        bound = float(1 - Decimal(repr(bound)))
    return Point(name, criterion, bound)
