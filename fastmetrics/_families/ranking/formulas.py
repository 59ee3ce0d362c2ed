"""What a ranking gives: the sums of each series, the formulas over them, and the finished result.

Every method of ranking ends in `SeriesSums`, so AUC and average precision are each written once.
A finished `Ranking` also has the outlines of a few curves, in just as much detail as a plot shows,
so that a report stays small. Released pickles name `Ranking` and `_outlines`, with their members.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastmetrics._engine.totals import Key
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array

# By series: the cells that are predicted as the threshold falls, as `[false or true, point]`.
Outlines: TypeAlias = dict[int, Array]

# In `Ranking.metrics`, this and an operating point's name is the key of its thresholds.
THRESHOLDS_OF = "thresholds of "

_MOST_DRAWN_SERIES = 41
_MOST_DRAWN_POINTS = 1000
# A table of up to so many pivots costs less to keep than to outline.
_MOST_KEPT_PIVOTS = 1 << 16


class SeriesSums(NamedTuple):
    """The sums from which the metrics of each series follow, in the order of the kernels' `SUM_*`.

    Weights are in some unit that keeps their products finite.

    Attributes
    ----------
    positives, negatives
        The true and the false cells.
    beaten, tied
        The pairs of a positive and a negative in which the negative scores higher, or the same.
    precisions
        The sum over the positives of the precision among the cells that score as high.
    depth
        The cells that score as high as the lowest positive.
    """

    positives: Array
    negatives: Array
    beaten: Array
    tied: Array
    precisions: Array
    depth: Array

    def class_sizes(self) -> Array:
        """Return the table `[positives or negatives, series]`."""
        return np.array([self.positives, self.negatives])


def roc_auc(sums: SeriesSums) -> Array:
    """Return the share of each series' pairs that are in the right order. A tie is half right."""
    wrong_pairs = sums.beaten + sums.tied / 2
    return np.maximum(0, 1 - divide(wrong_pairs, sums.positives * sums.negatives))


def average_precision(sums: SeriesSums) -> Array:
    """Return each series' mean, over its positives, of the precision at their scores."""
    return divide(sums.precisions, sums.positives)


@dataclass(slots=True)
class Ranking:
    """The finished result of one scope, which is all that a report needs of it.

    Attributes
    ----------
    support
        The number or the weight of each series' positives.
    metrics
        For each metric, a table with a column for each series. Its first row has the values, and
        unless they are exact, two more have their low and high bounds.
    exact
        Whether the values are exact, and not from histograms.
    outlines
        The function that gives the curves to plot.
    """

    support: Array
    metrics: dict[str, Array]
    exact: bool
    outlines: Callable[[], Outlines]

    @classmethod
    def of(cls, sums: SeriesSums, unit: float = 1.0) -> Self:
        """Return the exact ranking, without outlines, of sums whose weights are in this unit."""
        metrics = {
            "roc_auc": roc_auc(sums)[np.newaxis],
            "average_precision": average_precision(sums)[np.newaxis],
        }
        return cls(sums.positives / unit, metrics, exact=True, outlines=dict)


# Which cells form a series. A scope is also the key of its `Ranking` among a state's results.
Scope: TypeAlias = Key[Ranking]
BY_LABEL: Scope = Key("ranks_by_label")
POOLED: Scope = Key("ranks_pooled")


def series_to_draw(auc: Array) -> list[int]:
    """Return a few of the series that have an AUC, evenly spaced from the worst to the best."""
    defined = np.flatnonzero(~np.isnan(auc))
    count = min(_MOST_DRAWN_SERIES, len(defined))
    ranks = np.linspace(0, len(defined) - 1, count).round().astype(int)
    return defined[np.argsort(auc[defined])[ranks]].tolist()


def lazy_outlines(
    auc: Array, starts: Array, tallies: Array, true_counts: Array | None
) -> Callable[[], Outlines]:
    """Return a function that gives the outlines of tallied pivots, and that holds little memory.

    `starts`, `tallies` and `true_counts` are as `kernels.pivots` describes them.
    """
    make_outlines = partial(_outlines, auc, starts, tallies, true_counts)
    if len(tallies) <= _MOST_KEPT_PIVOTS:
        return make_outlines
    return make_outlines().copy


def _outlines(
    auc: Array, starts: Array, tallies: Array, true_counts: Array | None = None
) -> Outlines:
    """Return the outline of each series that is to be drawn."""
    outlines = {}
    for series in series_to_draw(auc):
        pivots = slice(starts[series], starts[series + 1])
        its_true_counts = None if true_counts is None else true_counts[pivots]
        outlines[series] = _outline(tallies[pivots], its_true_counts)
    return outlines


def _outline(tallies: Array, true_counts: Array | None) -> Array:
    """Return the running sums of one series' false and true cells, from its best score down.

    A short series takes two steps a pivot: the cells at it, and those below it. In a long one, each
    step covers a run of pivots.
    """
    columns = list(tallies.T)
    if true_counts is not None:
        columns.append(true_counts)
    is_long = len(tallies) > _MOST_DRAWN_POINTS
    if is_long:
        run_starts = np.arange(_MOST_DRAWN_POINTS) * len(tallies) // _MOST_DRAWN_POINTS
        columns = [np.add.reduceat(column, run_starts, dtype=column.dtype) for column in columns]
    if true_counts is not None:
        all_below, all_at, true_at = columns
        columns = [all_below, np.zeros_like(all_below), all_at - true_at, true_at]

    below, at = np.array(columns).reshape(2, 2, -1)
    steps = below + at if is_long else np.stack([below, at], axis=2).reshape(2, -1)
    return steps[:, ::-1].cumsum(axis=1, dtype=np.float64)
