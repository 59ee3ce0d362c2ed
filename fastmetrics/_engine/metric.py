"""A metric: the statistics that it needs, and its formula over their results."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.by_group import GroupFormula
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._support.errors import warn
from fastmetrics._support.types import AVERAGES, MULTICLASS, MULTILABEL, Array

# It bounds ChaLearn's ratios, where other formulas would give 0/0.
EPSILON = 1e-15
# The tasks whose rows have a score for each of several labels.
WITH_COLUMNS = (MULTILABEL, MULTICLASS)
SUFFIXES = (*AVERAGES, "samples")


class Score(NamedTuple):
    """A metric's value, and what a report should say about it.

    Attributes
    ----------
    undefined, unit
        How many of the ratios behind it were 0/0, and what each of those was of.
    left_out
        Whether they are left out whatever `zero_division` is.
    bounds
        The low and high ends of a value that is approximate.
    defined
        How many ratios were not 0/0, in a mean over labels.
    warning
        Something that whoever shows the value should warn of.
    threshold
        The threshold at which it was reached: a number, or one for each label.
    note
        How it was read, where that was open to choice, for the notes of a report.
    """

    value: float
    undefined: int = 0
    unit: str = "label"
    left_out: bool = False
    bounds: tuple[float, float] | None = None
    defined: int = 0
    warning: str = ""
    threshold: Any = None
    note: str = ""


@dataclass(frozen=True)
class Metric:
    """Something that a report has a value for. Each function takes `zero_division` last.

    Attributes
    ----------
    plan
        What must be measured for it.
    score
        Its formula.
    higher_is_better
        Whether it is a gain, and not a loss.
    per_label
        The name of its column in `Report.per_label`, and the function that gives that column.
    is_ratio
        Whether it is `zero_division` before there is any row, and not NaN.
    identity
        What a checkpoint stores: its name in the catalog, or what `load` must be given again.
    per_row
        The function that gives the rows of a valid piece that count, and their values.
    has_value
        Whether it has a value at all. If not, it is listed only so that its statistic is kept.
    by_group
        Its formula for all the slices of a batch at once. Without it, each is scored by itself.
    """

    plan: Plan
    score: Callable[[FinishedState, float], Score]
    higher_is_better: bool = True
    per_label: tuple[str, Callable[[FinishedState, float], Array]] | None = None
    is_ratio: bool = True
    identity: str | dict[str, Any] = field(default_factory=dict)
    per_row: Callable[[Piece, float], tuple[Array, Array]] | None = None
    has_value: bool = True
    by_group: GroupFormula | None = None

    def reported(self, state: FinishedState, zero_division: float) -> Score:
        """Return its score for the user to see, with any warning that goes with it."""
        score = self.score(state, zero_division)
        if score.warning:
            warn(score.warning)
        return score


# Metrics by the caller's keys.
Metrics: TypeAlias = dict[str, Metric]


def with_suffix(stem: str, average: str | None) -> str:
    """Return a metric's name with an average, which comes last or before an `@`."""
    if not average:
        return stem
    head, at, condition = stem.partition("@")
    return f"{head}_{average}{at}{condition}"


def with_suffixes(*stems: str) -> list[str]:
    """Return each of these names by itself, and with every average."""
    return [with_suffix(stem, average) for stem in stems for average in (None, *SUFFIXES)]


def split_suffix(name: str) -> tuple[str, Any]:
    """Return a metric's name without its average, and that average or None."""
    head, at, condition = name.partition("@")
    stem, _, average = head.rpartition("_")
    if average not in SUFFIXES:
        return name, None
    return stem + at + condition, average


def fill(values: Array, zero_division: float) -> Array:
    """Return ratios with `zero_division` in place of each 0/0, which is NaN."""
    return np.where(np.isnan(values), zero_division, values)


def mean(values: Array, zero_division: float, weights: Array | None = None) -> Score:
    """Return the mean of ratios. A 0/0 counts as `zero_division`, unless that is NaN too."""
    if len(values) == 1 and weights is None:
        # NumPy is slow for one value, which matters for many groups or resamples.
        value = float(values.item())
        return Score(zero_division, 1, defined=0) if math.isnan(value) else Score(value, defined=1)

    is_undefined = np.isnan(values)
    undefined = int(np.count_nonzero(is_undefined))
    defined = len(values) - undefined
    if undefined and np.isnan(zero_division):
        values = values[~is_undefined]
        weights = None if weights is None else weights[~is_undefined]
    elif undefined:
        values = np.where(is_undefined, zero_division, values)

    if weights is None:
        total = values.sum()
        weight = len(values)
    else:
        total = (values * weights).sum()
        weight = weights.sum()
    value = float(total / weight) if weight else zero_division
    return Score(value, undefined, defined=defined)


def normalize(raw: float, chance: float) -> float:
    """Return a score on ChaLearn's scale, where chance is 0 and a perfect score is 1."""
    return float((raw - chance) / max(EPSILON, 1 - chance))
