"""Exact ranking metrics, from how many cells lie at and between the scores of the positives."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastmetrics._engine.totals import Key
from fastmetrics._families.ranking.outlines import Outlines
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array

# The scopes of a ranking.
BY_LABEL: "Key[Ranking]" = Key("ranks_by_label")
POOLED: "Key[Ranking]" = Key("ranks_pooled")
THRESHOLDS_OF = "thresholds of "


@dataclass(slots=True)
class Positives:
    """The first pass: scores that are to be pivots, as pairs of label and score arrays."""

    chunks: list[tuple[Array, Array]]

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        return cls([chunk for total in totals for chunk in total.chunks])


@dataclass(slots=True)
class Pivots:
    """Each series' distinct pivots, ascending and ending in +inf."""

    starts: Array
    values: Array
    true: Array  # how often each was given


@dataclass(slots=True)
class Tallies:
    """The second pass: `[pivot, tally]`, with two tallies, or four if there are weights."""

    table: Array

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        tables = [total.table for total in totals]
        return cls(functools.reduce(np.add, tables[1:], tables[0] * np.int64(1)))


class RankSums(NamedTuple):
    """One entry a series. Weights are in some unit that keeps their products finite."""

    positives: Array
    negatives: Array
    beaten: Array  # pairs whose negative scores higher
    tied: Array  # pairs that score the same
    precisions: Array  # summed over positives, of the cells that score as high
    depth: Array  # cells that score as high as the lowest positive


def roc_auc(sums: RankSums) -> Array:
    return np.maximum(0, 1 - divide(sums.beaten + sums.tied / 2, sums.positives * sums.negatives))


def average_precision(sums: RankSums) -> Array:
    return divide(sums.precisions, sums.positives)


@dataclass(slots=True)
class Ranking:
    """What a report needs of one scope: each metric's `[value, low, high]` for each series.

    An exact one needs only the values. An operating point also has its `THRESHOLDS_OF`.
    """

    support: Array
    metrics: dict[str, Array]
    exact: bool
    outlines: Callable[[], Outlines]

    @classmethod
    def of(cls, sums: RankSums, unit: float = 1.0) -> Self:
        """Without outlines."""
        formulas = (roc_auc, average_precision)
        values = {formula.__name__: formula(sums)[np.newaxis] for formula in formulas}
        return cls(sums.positives / unit, values, True, dict)
