"""Sum up the pivots' tallies, by walking each series' curve from the highest pivot down.

The table of tallies has either of the two forms that `pivots` describes. The kernels read both
through `tallies_at`, and take None as the `true_counts` of one that is split by truth. Their NumPy
forms read both through a `Walk`, and add in the same order, so that they give the same bits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.kernels.pivots import (
    ALL_AT,
    ALL_BELOW,
    FALSE_AT,
    FALSE_BELOW,
    TRUE_AT,
    TRUE_BELOW,
)
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.marks import inlined
from fastmetrics._support.segments import (
    Padded,
    alternating,
    of_similar_length,
    search_rows,
    sum_in_order,
)
from fastmetrics._support.types import Array

# The rows of a table of rank sums, in the order of the fields of `SeriesSums`.
SUM_POSITIVES, SUM_NEGATIVES, SUM_BEATEN, SUM_TIED, SUM_PRECISIONS, SUM_DEPTH = range(6)

# The criteria by which `find_points` chooses a point on a curve.
RECALL_AT_FPR, RECALL_AT_PRECISION, PRECISION_AT_RECALL, AREA_TO_FPR, KS = range(5)
SPECIFICITY_AT_RECALL = 5
# From here on, each is where the curve, with straight lines across ties, meets a line.
EQUAL_ERRORS, PRECISION_IN_TOP, RECALL_IN_TOP, LIFT_IN_TOP = range(6, 10)
# The relative allowance for the rounding of a criterion's bound, and of sums of weights.
SLACK = 1e-12


@inlined
def tallies_at(
    tallies: Array, true_counts: Array | None, pivot: int
) -> tuple[float, float, float, float]:
    """Return the false and the true cells below a pivot, and the false and the true cells at it.

    The table may have either form. With `true_counts` every positive is a pivot, so none is below.
    """
    row = tallies[np.uint64(pivot)]
    if true_counts is None:
        return (
            np.float64(row[FALSE_BELOW]),
            np.float64(row[TRUE_BELOW]),
            np.float64(row[FALSE_AT]),
            np.float64(row[TRUE_AT]),
        )
    true_at = np.float64(true_counts[np.uint64(pivot)])
    return np.float64(row[ALL_BELOW]), 0.0, row[ALL_AT] - true_at, true_at


class Steps(NamedTuple):
    """The true and the false cells above each of some pivots, and those at or above it."""

    trues_above: Array
    falses_above: Array
    trues: Array
    falses: Array


class Walk:
    """The tallies of some series times `unit`, and their running sums, for the NumPy forms.

    Each matrix is `[series, step]`, and its steps go from the highest pivot down. A series with
    fewer pivots than the others begins with steps that have no cells.

    Attributes
    ----------
    series
        The numbers of the series.
    false_below, true_below, false_at, true_at
        What `tallies_at` gives.
    falses_above, trues_above
        The cells above each pivot.
    falses, trues
        The cells at or above each pivot.
    """

    def __init__(
        self, series: Array, starts: Array, tallies: Array, true_counts: Array | None, unit: float
    ) -> None:
        self.series = series
        self._pivots = Padded.of(starts, series)
        self._unit = unit
        if true_counts is None:
            self.false_below = self._read(tallies[:, FALSE_BELOW])
            self.true_below = self._read(tallies[:, TRUE_BELOW])
            self.false_at = self._read(tallies[:, FALSE_AT])
            self.true_at = self._read(tallies[:, TRUE_AT])
        else:
            self.false_below = self._read(tallies[:, ALL_BELOW])
            self.true_below = np.broadcast_to(0.0, self._pivots.shape)
            self.true_at = self._read(true_counts)
            self.false_at = self._read(tallies[:, ALL_AT])
            self.false_at -= self.true_at
        self.falses_above, self.falses = _running_sums(self.false_at, self.false_below)
        self.trues_above, self.trues = _running_sums(self.true_at, self.true_below)

    def _read(self, tally: Array) -> Array:
        return np.multiply(self._pivots.read(tally, fill=0)[:, ::-1], self._unit, dtype=np.float64)

    def write(self, by_pivot: Array, by_step: Array) -> None:
        """Copy the value of each step to its pivot's entry in a flat array."""
        self._pivots.write(by_pivot, by_step[:, ::-1])


def _running_sums(at: Array, below: Array) -> tuple[Array, Array]:
    """Return the sums of the cells that a walk has passed before each pivot, and just after it."""
    sums = np.empty((len(at), 2 * at.shape[1]))
    sums[:, 0] = 0
    sums[:, 1::2] = at
    sums[:, 2::2] = below[:, :-1]
    np.cumsum(sums, axis=1, out=sums)
    return sums[:, 0::2], sums[:, 1::2]


def walks_in_share(
    thread: int,
    threads: int,
    *,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float = 1.0,
) -> Iterator[Walk]:
    """Yield walks that together cover one thread's share of the series."""
    first, last = share(len(starts) - 1, thread, threads)
    for series in of_similar_length(np.diff(starts), first, last):
        yield Walk(series, starts, tallies, true_counts, unit)


@kernel("tp", "fp")
def accumulate(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    tp: Array,
    fp: Array,
) -> int:
    """Find the counts that each pivot would give as a threshold. No flags are returned.

    Parameters
    ----------
    starts, tallies, true_counts
        The series and their tallies, as the docstring of the module `pivots` describes.
    tp, fp
        For each pivot, these receive the true and the false cells at or above it.
    """
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        trues = 0.0
        falses = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, true_below, false_at, true_at = tallies_at(tallies, true_counts, pivot)
            trues += true_at
            falses += false_at
            tp[np.uint64(pivot)] = trues
            fp[np.uint64(pivot)] = falses
            trues += true_below
            falses += false_below
    return 0


@accumulate.in_numpy
def _accumulate_in_numpy(
    thread: int,
    threads: int,
    *,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    tp: Array,
    fp: Array,
) -> int:
    """Copy the running sums of each walk."""
    walks = walks_in_share(thread, threads, starts=starts, tallies=tallies, true_counts=true_counts)
    for walk in walks:
        walk.write(tp, walk.trues)
        walk.write(fp, walk.falses)
    return 0


@kernel("sums")
def sum_ranks(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    sums: Array,
) -> int:
    """Find each series' `SeriesSums`, from which AUC and average precision follow.

    Every positive must be at a pivot. The positives at a pivot are then beaten by all the
    negatives that the walk has passed, and they share one precision.

    Parameters
    ----------
    starts, tallies, true_counts
        The series and their tallies, as the docstring of the module `pivots` describes.
    unit
        The factor for all tallies that keeps their products finite, from `unit_for`.
    sums
        This receives `[SUM_POSITIVES to SUM_DEPTH, series]`.

    Returns
    -------
    SUSPECT if the tallies do not fit the pivots, as when the data changed between the passes.
    """
    is_suspect = False
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        trues = falses = 0.0
        beaten = tied = precisions = depth = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, true_below, false_at, true_at = tallies_at(tallies, true_counts, pivot)
            true_at *= unit
            false_at *= unit
            beaten += true_at * falses
            tied += true_at * false_at
            trues += true_at
            falses += false_at
            if true_at:
                depth = trues + falses
                precisions += true_at * (trues / depth)
            falses += unit * false_below
            is_suspect |= (true_below != 0) | (false_at < 0)
        sums[SUM_POSITIVES, series] = trues
        sums[SUM_NEGATIVES, series] = falses
        sums[SUM_BEATEN, series] = beaten
        sums[SUM_TIED, series] = tied
        sums[SUM_PRECISIONS, series] = precisions
        sums[SUM_DEPTH, series] = depth
    return SUSPECT if is_suspect else 0


@sum_ranks.in_numpy
def _sum_ranks_in_numpy(
    thread: int,
    threads: int,
    *,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    sums: Array,
) -> int:
    """Sum the terms of all the steps of each walk."""
    faults = 0
    for walk in walks_in_share(
        thread, threads, starts=starts, tallies=tallies, true_counts=true_counts, unit=unit
    ):
        has_true = walk.true_at != 0
        depths = walk.trues + walk.falses
        precisions = np.where(has_true, walk.true_at * (walk.trues / depths), 0)
        sums[SUM_POSITIVES, walk.series] = walk.trues[:, -1]
        sums[SUM_NEGATIVES, walk.series] = walk.falses[:, -1] + walk.false_below[:, -1]
        sums[SUM_BEATEN, walk.series] = sum_in_order(walk.true_at * walk.falses_above)
        sums[SUM_TIED, walk.series] = sum_in_order(walk.true_at * walk.false_at)
        sums[SUM_PRECISIONS, walk.series] = sum_in_order(precisions)
        sums[SUM_DEPTH, walk.series] = depths.max(axis=1, where=has_true, initial=0)
        if walk.true_below.any() or (walk.false_at < 0).any():
            faults = SUSPECT
    return faults


@kernel("values", "positions")
def find_points(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    totals: Array,
    criterion: int,
    bound: float,
    values: Array,
    positions: Array,
) -> int:
    """Find each series' best operating point, or its partial area. No flags are returned.

    The walk stores no curve, and stops once the false positives pass their limit. A lower
    threshold must be better by more than rounding, so of equally good ones the highest is kept.

    Parameters
    ----------
    starts, tallies, true_counts
        The series and their tallies, as the docstring of the module `pivots` describes.
    unit
        The factor for all tallies that keeps their products finite, from `unit_for`.
    totals
        The rows SUM_POSITIVES and SUM_NEGATIVES of `sum_ranks`.
    criterion, bound
        One of RECALL_AT_FPR to LIFT_IN_TOP, and the number that its condition names.
    values
        This receives a sum for each series: pairs for an area or KS, the false cells for a
        specificity, the precision itself at a recall, and otherwise the true cells.
    positions
        This receives each series' threshold, as twice a pivot's index, plus 1 for just above it.
    """
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        positives = totals[SUM_POSITIVES, series]
        negatives = totals[SUM_NEGATIVES, series]
        limits_fpr = (criterion == RECALL_AT_FPR) | (criterion == AREA_TO_FPR)
        most_false = bound * negatives if limits_fpr else np.inf
        least_rate = bound * (1 - SLACK)
        top = bound * (positives + negatives) if bound < 1 else bound * unit
        trues = falses = best = area = false_alarms = 0.0
        position = 2 * (starts[series + 1] - 1)
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, _, false_at, true_at = tallies_at(tallies, true_counts, pivot)
            false_below *= unit
            false_at *= unit
            true_at *= unit

            # KS is two-sided, and the negatives lead by most just above a positive.
            false_lead = falses * positives - trues * negatives
            if criterion == KS and false_lead > best * (1 + SLACK):
                best = false_lead
                position = 2 * pivot + 1
            if criterion == AREA_TO_FPR:
                # The ROC curve slopes across the tie at a pivot, and is flat until the next.
                sloped = max(0.0, min(false_at, most_false - falses))
                if sloped:
                    area += sloped * (trues + true_at * sloped / false_at / 2)
                flat = max(0.0, min(false_below, most_false - falses - false_at))
                area += flat * (trues + true_at)

            trues_above = trues
            falses_above = falses
            trues += true_at
            falses += false_at
            if falses > most_false * (1 + SLACK):
                break

            value = 0.0
            if criterion == RECALL_AT_PRECISION:
                if trues >= least_rate * (trues + falses):
                    value = trues
            elif criterion == PRECISION_AT_RECALL:
                if trues and trues >= least_rate * positives:
                    value = trues / (trues + falses)
            elif criterion == KS:
                value = trues * negatives - falses * positives
            elif criterion == SPECIFICITY_AT_RECALL:
                if trues_above >= least_rate * positives:
                    break
                value = trues
                false_alarms = falses
            elif criterion >= EQUAL_ERRORS:
                # These say how far beyond the line the tie at this pivot starts and ends.
                if criterion == EQUAL_ERRORS:
                    above = falses_above * positives - (positives - trues_above) * negatives
                    after = falses * positives - (positives - trues) * negatives
                else:
                    above = trues_above + falses_above - top
                    after = trues + falses - top
                if above >= 0:
                    break
                value = trues
                if after > 0:
                    value = trues_above + (trues - trues_above) * (above / (above - after))
            else:
                value = trues
            if value > best * (1 + SLACK):
                best = value
                position = 2 * pivot
            falses += false_below
        if criterion == AREA_TO_FPR:
            values[series] = area
        elif criterion == SPECIFICITY_AT_RECALL:
            values[series] = false_alarms
        else:
            values[series] = best
        positions[series] = position
    return 0


@find_points.in_numpy
def _find_points_in_numpy(
    thread: int,
    threads: int,
    *,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    totals: Array,
    criterion: int,
    bound: float,
    values: Array,
    positions: Array,
) -> int:
    """Find the value of every threshold of each walk, and choose among them."""
    for walk in walks_in_share(
        thread, threads, starts=starts, tallies=tallies, true_counts=true_counts, unit=unit
    ):
        positives = totals[SUM_POSITIVES, walk.series, np.newaxis]
        negatives = totals[SUM_NEGATIVES, walk.series, np.newaxis]
        condition = Condition(criterion, bound, unit, positives=positives, negatives=negatives)
        steps = Steps(walk.trues_above, walk.falses_above, walk.trues, walk.falses)
        candidates = alternating(condition.just_above(steps), condition.at_pivots(steps))
        best, column = _best_of(candidates)
        if criterion == AREA_TO_FPR:
            values[walk.series] = _partial_areas(walk, most_false=bound * negatives)
        elif criterion == SPECIFICITY_AT_RECALL:
            values[walk.series] = condition.falses_on_the_way(steps).max(axis=1)
        else:
            values[walk.series] = best
        # The last column is the threshold at the lowest pivot.
        chosen = 2 * starts[walk.series] + (candidates.shape[1] - 1 - column)
        positions[walk.series] = np.where(best > 0, chosen, 2 * (starts[walk.series + 1] - 1))
    return 0


def top_size(bound: float, cells: Array, unit: float) -> Array | float:
    """Return the size of a top that is a share of the `cells`, or from 1 on a number of them."""
    return bound * cells if bound < 1 else bound * unit


class Condition(NamedTuple):
    """The arguments of `find_points` for the NumPy forms, which take the best of a walk's values.

    The totals of the series broadcast against the steps. A threshold that is unfit has the value 0.
    """

    criterion: int
    bound: float
    unit: float
    positives: Array
    negatives: Array

    def just_above(self, steps: Steps) -> Array:
        """Return the value of the threshold just above each pivot, which only KS may choose."""
        if self.criterion != KS:
            return np.zeros_like(steps.trues)
        false_leads = steps.falses_above * self.positives - steps.trues_above * self.negatives
        return np.maximum(false_leads, 0)

    def at_pivots(self, steps: Steps) -> Array:
        """Return the value of the threshold at each pivot."""
        trues = steps.trues
        falses = steps.falses
        least_rate = self.bound * (1 - SLACK)
        if self.criterion == KS:
            return np.maximum(trues * self.negatives - falses * self.positives, 0)
        if self.criterion == RECALL_AT_PRECISION:
            return np.where(trues >= least_rate * (trues + falses), trues, 0)
        if self.criterion == PRECISION_AT_RECALL:
            is_fit = (trues != 0) & (trues >= least_rate * self.positives)
            return np.where(is_fit, trues / (trues + falses), 0)
        if self.criterion == SPECIFICITY_AT_RECALL:
            return np.where(self._lacks_recall(steps), trues, 0)
        if self.criterion >= EQUAL_ERRORS:
            return self._trues_up_to_line(steps)
        return np.where(falses > self.bound * self.negatives * (1 + SLACK), 0, trues)

    def falses_on_the_way(self, steps: Steps) -> Array:
        """Return the false cells at each pivot down to the first with enough recall, and then 0."""
        return np.where(self._lacks_recall(steps), steps.falses, 0)

    def _lacks_recall(self, steps: Steps) -> Array:
        return steps.trues_above < self.bound * (1 - SLACK) * self.positives

    def _trues_up_to_line(self, steps: Steps) -> Array:
        """Return the true cells at each pivot, of which a tie across the line gives its share."""
        above = self._beyond_line(steps.trues_above, steps.falses_above)
        after = self._beyond_line(steps.trues, steps.falses)
        true_at = steps.trues - steps.trues_above
        at_line = steps.trues_above + true_at * (above / (above - after))
        return np.where(above < 0, np.where(after > 0, at_line, steps.trues), 0)

    def _beyond_line(self, trues: Array, falses: Array) -> Array:
        """Return how far some points are past equal rates of error, or past the end of the top."""
        if self.criterion == EQUAL_ERRORS:
            return falses * self.positives - (self.positives - trues) * self.negatives
        return trues + falses - top_size(self.bound, self.positives + self.negatives, self.unit)


def _best_of(candidates: Array) -> tuple[Array, Array]:
    """Return the value and the column that each row keeps, if a later one must win by SLACK.

    A candidate that beats all before it by so much is surely taken. From the last of those on,
    smaller gains may still add up to a win, which is rare enough to follow one at a time.
    """
    rows = np.arange(len(candidates))
    width = candidates.shape[1]
    peaks = np.maximum.accumulate(candidates, axis=1)
    is_sure = np.ones(peaks.shape, bool)
    is_sure[:, 1:] = peaks[:, 1:] > peaks[:, :-1] * (1 + SLACK)
    column = width - 1 - is_sure[:, ::-1].argmax(axis=1)
    while True:
        best = peaks[rows, column]
        winner = search_rows(peaks, best[:, np.newaxis] * (1 + SLACK), "right")[:, 0]
        has_winner = (column < winner) & (winner < width)
        if not has_winner.any():
            return best, column
        column = np.where(has_winner, winner, column)


def _partial_areas(walk: Walk, most_false: Array) -> Array:
    """Return the area under each ROC curve, in pairs, up to `most_false` false positives."""
    room = most_false - walk.falses_above
    sloped = np.clip(room, 0, walk.false_at)
    flat = np.clip(room - walk.false_at, 0, walk.false_below)
    heights = walk.trues_above + walk.true_at * sloped / walk.false_at / 2
    under_slopes = np.where(sloped != 0, sloped * heights, 0)
    return sum_in_order(alternating(under_slopes, flat * walk.trues))
