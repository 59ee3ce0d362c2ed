"""A few labels' curves, in as much detail as a plot shows, so that a report stays small."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastmetrics._engine.totals import Key
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array

# By series: `[false or true, point]`, the cells predicted as the threshold falls.
Outlines: TypeAlias = dict[int, Array]

_DRAWN, _POINTS, _PIVOTS_KEPT = 41, 1000, 1 << 16


def series_to_draw(auc: Array) -> list[int]:
    """Evenly spaced from the worst to the best."""
    defined = np.flatnonzero(~np.isnan(auc))
    ranks = np.linspace(0, len(defined) - 1, min(_DRAWN, len(defined))).round().astype(int)
    return defined[np.argsort(auc[defined])[ranks]].tolist()


def lazy_outlines(
    auc: Array, starts: Array, tallies: Array, true: Array | None
) -> Callable[[], Outlines]:
    """A small table costs less to keep than to outline."""
    outline = partial(_outlines, auc, starts, tallies, true)
    return outline if len(tallies) <= _PIVOTS_KEPT else outline().copy


def _outlines(auc: Array, starts: Array, tallies: Array, true: Array | None = None) -> Outlines:
    spans = {series: slice(starts[series], starts[series + 1]) for series in series_to_draw(auc)}
    return {
        series: _outline(tallies[span], None if true is None else true[span])
        for series, span in spans.items()
    }


def _outline(tallies: Array, true: Array | None) -> Array:
    columns = [*tallies.T] if true is None else [*tallies.T, true]
    if is_long := len(tallies) > _POINTS:
        edges = np.arange(_POINTS) * len(tallies) // _POINTS
        columns = [np.add.reduceat(column, edges, dtype=column.dtype) for column in columns]
    if true is not None:
        columns = [columns[0], 0 * columns[0], columns[1] - columns[2], columns[2]]
    table = np.array(columns)
    steps = table[:2] + table[2:] if is_long else table.T.reshape(-1, 2).T
    return steps[:, ::-1].cumsum(axis=1, dtype=np.float64)


# Exact ranking metrics, from how many cells lie at and between the scores of the positives.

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


class SeriesSums(NamedTuple):
    """One entry a series. Weights are in some unit that keeps their products finite."""

    positives: Array
    negatives: Array
    beaten: Array  # pairs whose negative scores higher
    tied: Array  # pairs that score the same
    precisions: Array  # summed over positives, of the cells that score as high
    depth: Array  # cells that score as high as the lowest positive


def roc_auc(sums: SeriesSums) -> Array:
    return np.maximum(0, 1 - divide(sums.beaten + sums.tied / 2, sums.positives * sums.negatives))


def average_precision(sums: SeriesSums) -> Array:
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
    def of(cls, sums: SeriesSums, unit: float = 1.0) -> Self:
        """Without outlines."""
        formulas = (roc_auc, average_precision)
        values = {formula.__name__: formula(sums)[np.newaxis] for formula in formulas}
        return cls(sums.positives / unit, values, True, dict)
