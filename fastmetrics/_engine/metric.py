"""A metric: the statistics that it needs, and its formula over their totals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Plan
from fastmetrics._support.errors import warn
from fastmetrics._support.types import AVERAGES, MULTICLASS, MULTILABEL, Array

EPSILON = 1e-15  # bounds ChaLearn's ratios, where other formulas would give 0/0
WITH_COLUMNS = (MULTILABEL, MULTICLASS)
SUFFIXES = (*AVERAGES, "samples")


class Score(NamedTuple):
    value: float
    undefined: int = 0  # how many of the ratios behind it were 0/0
    unit: str = "label"  # what each of those ratios was of
    left_out: bool = False  # whether they are so whatever `zero_division` is
    bounds: tuple[float, float] | None = None  # of a value that is approximate
    defined: int = 0  # how many ratios were not 0/0, in a mean over labels
    warning: str = ""  # for whoever shows the value
    threshold: Any = None  # at which it was reached: a number, or one a label


@dataclass(frozen=True)
class Metric:
    plan: Plan
    score: Callable[[State, float], Score]  # of the finished state and `zero_division`
    higher_is_better: bool = True
    per_label: tuple[str, Callable[[State, float], Array]] | None = None
    is_ratio: bool = True  # if so it is `zero_division` before any row, and otherwise NaN
    # For a checkpoint: its name in the catalog, or else what `load` must be given again.
    identity: str | dict[str, Any] = field(default_factory=dict)
    # Of a valid piece and `zero_division`: the numbers of the rows that count, and their values.
    per_row: Callable[[Piece, float], tuple[Array, Array]] | None = None
    has_value: bool = True  # if not, it is listed only so that its statistic is kept

    def reported(self, state: State, zero_division: float) -> Score:
        score = self.score(state, zero_division)
        if score.warning:
            warn(score.warning)
        return score


Metrics: TypeAlias = dict[str, Metric]  # by the caller's keys


def with_suffixes(*stems: str) -> list[str]:
    return [with_suffix(stem, average) for stem in stems for average in (None, *SUFFIXES)]


def with_suffix(stem: str, average: str | None) -> str:
    head, at, condition = stem.partition("@")
    return f"{head}_{average}{at}{condition}" if average else stem


def split_suffix(name: str) -> tuple[str, Any]:
    """The name without its average, which comes last or before an `@`; and that, or None."""
    head, at, condition = name.partition("@")
    stem, _, average = head.rpartition("_")
    return (stem + at + condition, average) if average in SUFFIXES else (name, None)


def fill(values: Array, zero_division: float) -> Array:
    return np.where(np.isnan(values), zero_division, values)


def mean(values: Array, zero_division: float, weights: Array | None = None) -> Score:
    """The mean of ratios, each 0/0 being `zero_division`, or left out if that is NaN."""
    undefined = np.isnan(values)
    missing = int(np.count_nonzero(undefined))
    defined = len(values) - missing
    if missing and np.isnan(zero_division):
        values, weights = values[~undefined], None if weights is None else weights[~undefined]
    elif missing:
        values = np.where(undefined, zero_division, values)
    total = len(values) if weights is None else weights.sum()
    summed = (values if weights is None else values * weights).sum()
    return Score(float(summed / total) if total else zero_division, missing, defined=defined)


def normalize(raw: float, chance: float) -> float:
    return float((raw - chance) / max(EPSILON, 1 - chance))
