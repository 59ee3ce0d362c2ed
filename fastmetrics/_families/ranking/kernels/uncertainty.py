"""The kernels behind intervals for ranking metrics: the bootstrap, and DeLong's method.

A resample changes how often each row counts, and never the order of the scores. The bootstrap thus
sorts each series once, and `sweep_ranks` walks it for DRAWS resamples at a time.

DeLong's method (DeLong and others, 1988) draws nothing. It needs each cell's term: what the cell
adds, to first order, to the error of the AUC. That depends only on the cell's truth and its
position among the pivots, so `tabulate_terms` makes a table and `look_up_terms` reads it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.kernels import DRAWS, times_drawn
from fastmetrics._families.ranking.kernels.walks import Steps, tallies_at, walks_in_share
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import Vector, convert, load, prefetch, scratch, splat, store, where
from fastmetrics._support.segments import (
    Padded,
    bisect,
    edges_of_ties,
    of_similar_length,
    sum_in_order,
)
from fastmetrics._support.types import Array

# The bootstrap.

# A ranked cell is one integer: its row's number times ROW, plus these flags.
ENDS_RUN = 1
IS_TRUE = 2
ROW = 4
# The sums that `sweep_ranks` finds for each series and resample.
DRAWN_SUMS = 4
DRAWN_POSITIVES, DRAWN_NEGATIVES, DRAWN_WRONG_PAIRS, DRAWN_PRECISIONS = range(DRAWN_SUMS)

_CELLS_AHEAD = 32
_MOST_SUMMED_BYTES = 256  # their sum fits 16 bits


@kernel("cells")
def mark_runs(
    thread: int, threads: int, shares: Array, starts: Array, scores: Array, cells: Array
) -> int:
    """Flag the last cell of each run, so that a sweep needs no scores. No flags are returned.

    Cells that tie with a positive are a run. So are all the negatives between two such ties, whose
    order changes no metric. A run that has a positive is made to end on one, so that its last cell
    tells which sort of run it is. Negatives after the last positive get no flag.

    Parameters
    ----------
    shares
        Each thread's first series, and then the number of series.
    starts
        Where each series starts among the cells, and where the last one stops.
    scores
        Each series' scores, from the best down.
    cells
        The ranked cells in the same order, which get ENDS_RUN.
    """
    for series in range(shares[thread], shares[thread + 1]):
        tie_start = starts[series]
        last_true = -1
        for entry in range(starts[series], starts[series + 1]):
            if cells[entry] & IS_TRUE:
                last_true = entry
            if entry + 1 < starts[series + 1] and scores[entry + 1] == scores[entry]:
                continue
            if last_true >= tie_start:
                cells[last_true], cells[entry] = cells[entry], cells[last_true]
                cells[entry] |= ENDS_RUN
                if tie_start > starts[series]:
                    cells[tie_start - 1] |= ENDS_RUN
            tie_start = entry + 1
    return 0


@mark_runs.in_numpy
def _mark_runs_in_numpy(
    thread: int, threads: int, *, shares: Array, starts: Array, scores: Array, cells: Array
) -> int:
    """Find the last positive of each tie, move it to the tie's end, and flag both sides."""
    own_starts = starts[shares[thread] : shares[thread + 1] + 1]
    entries = slice(own_starts[0], own_starts[-1])
    indptr = own_starts - entries.start
    own = cells[entries]
    tie_edges = edges_of_ties(scores[entries], indptr)
    trues = np.flatnonzero(own & IS_TRUE)
    next_edges = tie_edges.searchsorted(trues, "right")
    is_last_true = np.diff(next_edges, append=len(tie_edges)) != 0
    last_trues = trues[is_last_true]
    tie_starts = tie_edges[next_edges[is_last_true] - 1]
    tie_ends = tie_edges[next_edges[is_last_true]] - 1

    own[last_trues], own[tie_ends] = own[tie_ends], own[last_trues]
    own[tie_ends] |= ENDS_RUN
    follows_a_cell = indptr[indptr.searchsorted(tie_starts)] != tie_starts
    own[tie_starts[follows_a_cell] - 1] |= ENDS_RUN
    return 0


@inlined
def read_cell(ranked: Array, entry: int, times: Array, weights: Array | None) -> int:
    """Return `ranked[entry]`, and prefetch a later cell's row, as rows come in no order."""
    ahead = ranked[np.uint64(min(entry + _CELLS_AHEAD, len(ranked) - 1))]
    prefetch(times, np.int64(ahead) // ROW * DRAWS, 1)
    if weights is not None:
        prefetch(weights, np.int64(ahead) // ROW, 1)
    return np.int64(ranked[np.uint64(entry)])


@inlined
def sum_negatives(ranked: Array, entry: int, times: Array) -> tuple[int, Vector]:
    """Sum how often the cells without a flag were drawn, from `entry` on.

    Most cells are such negatives, and 16-bit lanes add them in a quarter of the registers that
    floats need. Return the first entry that is not summed, which always exists, and the sums.
    """
    total = splat(np.uint16(0), DRAWS)
    stop = min(entry + _MOST_SUMMED_BYTES, len(ranked) - 1)
    while entry < stop and not ranked[np.uint64(entry)] & (ENDS_RUN | IS_TRUE):
        cell = read_cell(ranked, entry, times, None)
        drawn = load(times, cell * (DRAWS // ROW), DRAWS)
        total += convert(drawn, np.uint16)
        entry += 1
    return entry, total


@kernel("sums")
def sweep_ranks(
    thread: int,
    threads: int,
    shares: Array,
    starts: Array,
    cells: Array,
    absent: Array,
    weights: Array | None,
    times: Array,
    needs_precision: int,
    sums: Array,
) -> int:
    """Find the sums behind each series' AUC and average precision, for DRAWS resamples at once.

    The resamples are the lanes of every vector. One thread walks a whole series, from the best
    score down, so no sum depends on the number of threads. No flags are returned.

    Parameters
    ----------
    shares
        Each thread's first series, and then the number of series.
    starts, cells
        Where each series starts, and the ranked cells from `mark_runs`.
    absent
        The flattened table `[stand-in, series, resample]` of how many cells a sparse matrix lacks.
        Each score that such cells have is ranked as one stand-in row, numbered after the real rows.
    weights
        Each row's weight, or None for 1.
    times
        The flattened table `[row, resample]` of how often each row was drawn, and one row more.
    needs_precision
        Whether to sum the precisions, which costs a division for each run.
    sums
        This receives `[series, DRAWS * sum + resample]`, for DRAWN_POSITIVES to DRAWN_PRECISIONS.
        A tied pair is half wrong.
    """
    first_stand_in = len(times) // DRAWS - 1
    zero = splat(0.0, DRAWS)
    for series in range(shares[thread], shares[thread + 1]):
        trues = falses = wrong_pairs = precisions = zero
        true_in_run = false_in_run = zero
        ranked = cells[starts[series] : starts[series + 1]]
        entry = -1
        while entry + 1 < len(ranked):
            entry += 1
            if weights is None and times.itemsize == 1 and len(absent) == 0:
                entry, drawn = sum_negatives(ranked, entry, times)
                false_in_run += convert(convert(drawn, np.int32), np.float64)

            cell = read_cell(ranked, entry, times, weights)
            row = cell // ROW
            if row >= first_stand_in:
                stand_in = row - first_stand_in
                false_in_run += load(absent, (stand_in * len(sums) + series) * DRAWS, DRAWS)
            elif cell & IS_TRUE:
                true_in_run += times_drawn(times, row, weights)
            else:
                false_in_run += times_drawn(times, row, weights)

            if cell & ENDS_RUN:
                wrong_pairs += true_in_run * (falses + false_in_run * 0.5)
                trues += true_in_run
                falses += false_in_run
                if cell & IS_TRUE and needs_precision:
                    depth = where(true_in_run > 0, trues + falses, 1)  # This avoids 0 / 0.
                    precisions += true_in_run * (trues / depth)
                true_in_run = false_in_run = zero
        store(sums[series], DRAWN_POSITIVES * DRAWS, trues)
        store(sums[series], DRAWN_NEGATIVES * DRAWS, falses + false_in_run)
        store(sums[series], DRAWN_WRONG_PAIRS * DRAWS, wrong_pairs)
        store(sums[series], DRAWN_PRECISIONS * DRAWS, precisions)
    return 0


@sweep_ranks.in_numpy
def _sweep_ranks_in_numpy(
    thread: int,
    threads: int,
    *,
    shares: Array,
    starts: Array,
    cells: Array,
    absent: Array,
    weights: Array | None,
    times: Array,
    needs_precision: int,
    sums: Array,
) -> int:
    """Take running sums down the series, for as many resamples at a time as fit the cache."""
    table = sums.reshape(len(sums), DRAWN_SUMS, DRAWS).T
    own = range(shares[thread], shares[thread + 1])
    for runs in drawn_runs(own, starts, cells, absent=absent, weights=weights, times=times):
        table[runs.resamples, :, runs.series] = runs.sums(needs_precision=bool(needs_precision))
    return 0


def drawn_runs(
    own: range, starts: Array, cells: Array, *, absent: Array, weights: Array | None, times: Array
) -> Iterator["_DrawnRuns"]:
    """Yield the running sums of the series `own`, for a few series and resamples at a time.

    The other arguments are those of `sweep_ranks`.
    """
    by_row = times.reshape(-1, DRAWS)
    by_resample = np.empty(by_row.shape[::-1], times.dtype)
    for run in runs_in_share(len(by_row), 0, 1, width=DRAWS):
        by_resample[:, run] = by_row[run].T
    first_stand_in = len(by_row) - 1
    absent_by_resample = absent.reshape(-1, len(starts) - 1, DRAWS).T

    for series in of_similar_length(np.diff(starts), own.start, own.stop):
        ranked = _RankedRows(Padded.of(starts, series), cells, weights, first_stand_in)
        for resamples in runs_in_share(DRAWS, 0, 1, width=ranked.size):
            its_absent = absent_by_resample[resamples, series]
            true, false = ranked.drawn(by_resample[resamples], its_absent)
            yield _DrawnRuns(ranked, series, resamples, true=true, false=false)


class _RankedRows:
    """The ranked cells of some series as a matrix, and their positives as another.

    This holds what all resamples share: the row and the weight of each cell, and where the run of
    each positive begins and ends. Padding has no weight.
    """

    def __init__(
        self, rows: Padded, cells: Array, weights: Array | None, first_stand_in: int
    ) -> None:
        # A first column of padding ends a run, so that every run has one before it.
        ranked = np.full((rows.shape[0], 1 + rows.shape[1]), ENDS_RUN, np.int64)
        ranked[:, 1:] = rows.read(cells, fill=0)
        self.size = ranked.size
        self._rows = ranked // ROW
        self._series_with_stand_in, self._stand_in_columns = np.nonzero(
            self._rows[:, 1:] >= first_stand_in
        )
        self._stand_in_columns += 1
        stand_ins = (self._series_with_stand_in, self._stand_in_columns)
        self._stand_ins = self._rows[stand_ins] - first_stand_in
        self._rows[stand_ins] = 0

        cell_weights = np.zeros(ranked.shape)
        cell_weights[:, 1:] = rows.inside()
        if weights is not None:
            cell_weights *= weights[self._rows]
        is_true = (ranked & IS_TRUE) != 0
        positives = Padded.of_marked(is_true)
        self._false_weights = np.where(is_true, 0, cell_weights)
        self._true_weights = positives.read(cell_weights[is_true], fill=0)
        self._true_rows = positives.read(self._rows[is_true], fill=0)

        trues = np.flatnonzero(is_true)
        ends = np.flatnonzero(ranked & ENDS_RUN)
        runs = ends.searchsorted(trues)
        self.before_run = positives.read(ends[runs - 1], fill=0)
        self.end_of_run = positives.read(ends[runs], fill=0)
        last_trues = np.flatnonzero(positives.inside())[trues.searchsorted(ends[runs])]
        self.last_true_of_run = positives.read(last_trues, fill=0)
        first_trues = np.flatnonzero(positives.inside())[
            trues.searchsorted(ends[runs - 1], "right")
        ]
        self.first_true_of_run = positives.read(first_trues, fill=0)

    def drawn(self, times: Array, absent: Array) -> tuple[Array, Array]:
        """Return what each positive weighs in some resamples, and each cell if it is false.

        `times` is `[resample, row]`, and `absent` is `[resample, series, stand-in]`.
        """
        true = times.take(self._true_rows, axis=1) * self._true_weights
        false = times.take(self._rows, axis=1) * self._false_weights
        series = self._series_with_stand_in
        false[:, series, self._stand_in_columns] = absent[:, series, self._stand_ins]
        return true, false


class _DrawnRuns:
    """The running sums of some series in some resamples, at the run of each positive.

    Each array is `[resample, series, positive]`, and `true` has the positives' drawn weights.
    """

    def __init__(
        self, ranked: _RankedRows, series: Array, resamples: slice, *, true: Array, false: Array
    ) -> None:
        self.series = series
        self.resamples = resamples
        self.true = true
        self._ranked = ranked
        self._trues = true.cumsum(axis=2)
        self._falses = false.cumsum(axis=2)
        self._falses_before = _at(self._falses, ranked.before_run)
        self._falses_after = _at(self._falses, ranked.end_of_run)

    def sums(self, *, needs_precision: bool) -> Array:
        """Return `[resample, DRAWN_POSITIVES to DRAWN_PRECISIONS, series]`."""
        true = self.true
        sums = np.zeros((len(true), DRAWN_SUMS, len(self.series)))
        sums[:, DRAWN_POSITIVES] = self._trues[..., -1]
        sums[:, DRAWN_NEGATIVES] = self._falses[..., -1]
        twice_wrong = true * (self._falses_before + self._falses_after)
        sums[:, DRAWN_WRONG_PAIRS] = sum_in_order(twice_wrong) / 2
        if needs_precision:
            trues_after = _at(self._trues, self._ranked.last_true_of_run)
            precisions = true * (trues_after / (trues_after + self._falses_after))
            sums[:, DRAWN_PRECISIONS] = sum_in_order(np.where(true > 0, precisions, 0))
        return sums

    def steps(self) -> Steps:
        """Return the cells before each positive's run, and those up to its end."""
        earlier_trues = np.zeros_like(self._trues)
        earlier_trues[..., 1:] = self._trues[..., :-1]
        return Steps(
            trues_above=_at(earlier_trues, self._ranked.first_true_of_run),
            falses_above=self._falses_before,
            trues=_at(self._trues, self._ranked.last_true_of_run),
            falses=self._falses_after,
        )


def _at(running: Array, positions: Array) -> Array:
    """Return each resample's running sums at some positions of its flattened matrix."""
    return running.reshape(len(running), -1).take(positions, axis=1)


# DeLong's method.

BUCKETS_PER_PIVOT = 2
# The terms of a pivot: for a false cell below it, and for a false and a true cell at it.
TERMS_PER_PIVOT = 3
_TERM_FALSE_BELOW, _TERM_FALSE_AT, _TERM_TRUE_AT = range(TERMS_PER_PIVOT)
# The rows of the figures that `tabulate_terms` takes.
_POSITIVES, _NEGATIVES, _AUC, _TRUE_FACTOR, _FALSE_FACTOR = range(5)
# The columns of a guide's scales.
_LOWEST, _BUCKETS_PER_UNIT = range(2)

_OUTLIER_SHARE = 256  # one pivot in so many, at each end, may be far from the rest
# Between these, a scale's width and the buckets for each unit of it are both finite.
_LARGEST_END = 1e300
_LEAST_WIDTH = 1e-290
_RUN = 256


class Guide(NamedTuple):
    """Buckets of equal width for each series, which say where a search among its pivots starts.

    `scales` is `[series, _LOWEST or _BUCKETS_PER_UNIT]`. For each bucket of a series, and one more,
    `firsts` has the number of its pivots in earlier buckets.
    """

    scales: Array
    firsts: Array


@inlined
def _bucket_of(score: float, lowest: float, buckets_per_unit: float, buckets: int) -> int:
    """Return the bucket of a score that is not NaN. One beyond the scale gets the nearer end."""
    position = (score - lowest) * buckets_per_unit
    return np.int64(min(max(position, 0.0), buckets - 1.0))


@inlined
def _fit_even_scale(pivots: Array, begin: int, end: int) -> tuple[float, float]:
    """Return the lowest score, and the buckets for each unit of score, for `pivots[begin:end]`.

    The scale covers the core of the pivots, and as much again at each end if there are pivots
    there. It thus leaves out ends that are infinite, or far from the rest.
    """
    outliers = (end - begin) // _OUTLIER_SHARE
    core_lowest = np.float64(pivots[min(end - 1, begin + 1 + outliers)])
    core_highest = np.float64(pivots[max(begin, end - 2 - outliers)])
    core_width = core_highest - core_lowest
    lowest = max(core_lowest - core_width, np.float64(pivots[begin]))
    highest = min(core_highest + core_width, np.float64(pivots[max(begin, end - 2)]))
    if -_LARGEST_END < lowest < highest - _LEAST_WIDTH < _LARGEST_END:
        return lowest, BUCKETS_PER_PIVOT * (end - begin) / (highest - lowest)
    return 0.0, 1.0


@kernel("terms", "guide")
def tabulate_terms(
    thread: int,
    threads: int,
    starts: Array,
    pivots: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    figures: Array,
    terms: Array,
    guide: Guide,
) -> int:
    """Make the table of each pivot's terms, and a guide to it. No flags are returned.

    A cell's term is the share of its pairs that are in the right order, less the AUC, times a
    factor. A tied pair is half right.

    Parameters
    ----------
    starts, pivots, tallies, true_counts
        The series and their tallies, as the docstring of the module `pivots` describes.
    unit
        The factor for all tallies that keeps their products finite, from `unit_for`.
    figures
        A table `[_POSITIVES to _FALSE_FACTOR, series]`. A series whose AUC is NaN gets no terms.
    terms
        This starts as zeros, and receives `[pivot, _TERM_FALSE_BELOW to _TERM_TRUE_AT]`.
    guide
        This receives the buckets. Its `firsts` start as zeros.
    """
    scales, firsts = guide
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        begin = starts[series]
        end = starts[series + 1]
        auc = figures[_AUC, series]
        if not math.isnan(auc):
            per_true = unit / figures[_POSITIVES, series]
            per_false = unit / figures[_NEGATIVES, series]
            true_factor = figures[_TRUE_FACTOR, series]
            false_factor = figures[_FALSE_FACTOR, series]
            trues = falses = 0.0
            for pivot in range(end - 1, begin - 1, -1):
                false_below, _, false_at, true_at = tallies_at(tallies, true_counts, pivot)
                term = terms[np.uint64(pivot)]
                term[_TERM_FALSE_BELOW] = false_factor * ((trues + true_at) * per_true - auc)
                term[_TERM_FALSE_AT] = false_factor * ((trues + true_at / 2) * per_true - auc)
                term[_TERM_TRUE_AT] = true_factor * (1 - (falses + false_at / 2) * per_false - auc)
                trues += true_at
                falses += false_at
                falses += false_below

        lowest, buckets_per_unit = _fit_even_scale(pivots, begin, end)
        scales[series, _LOWEST] = lowest
        scales[series, _BUCKETS_PER_UNIT] = buckets_per_unit
        buckets = BUCKETS_PER_PIVOT * (end - begin)
        own_firsts = firsts[BUCKETS_PER_PIVOT * begin + series :][: buckets + 1]
        for pivot in range(begin, end - 1):  # The last pivot, +inf, is in no bucket.
            home = _bucket_of(pivots[np.uint64(pivot)], lowest, buckets_per_unit, buckets)
            own_firsts[np.uint64(home + 1)] += 1
        earlier = 0
        for bucket in range(np.uint64(buckets + 1)):
            earlier += own_firsts[bucket]
            own_firsts[bucket] = earlier
    return 0


@tabulate_terms.in_numpy
def _tabulate_terms_in_numpy(
    thread: int,
    threads: int,
    *,
    starts: Array,
    pivots: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    figures: Array,
    terms: Array,
    guide: Guide,
) -> int:
    """Find the terms of all the steps of each walk, and then fill the guide."""
    walks = walks_in_share(thread, threads, starts=starts, tallies=tallies, true_counts=true_counts)
    for walk in walks:
        own = figures[:, walk.series, np.newaxis]
        auc = own[_AUC]
        per_true = unit / own[_POSITIVES]
        per_false = unit / own[_NEGATIVES]
        trues_ahead = walk.trues_above + walk.true_at / 2
        falses_ahead = walk.falses_above + walk.false_at / 2
        by_step = {
            _TERM_FALSE_BELOW: own[_FALSE_FACTOR] * (walk.trues * per_true - auc),
            _TERM_FALSE_AT: own[_FALSE_FACTOR] * (trues_ahead * per_true - auc),
            _TERM_TRUE_AT: own[_TRUE_FACTOR] * (1 - falses_ahead * per_false - auc),
        }
        for term, values in by_step.items():
            values[np.isnan(auc[:, 0])] = 0
            walk.write(terms[:, term], values)

    first, last = share(len(starts) - 1, thread, threads)
    guide.scales[first:last] = _fit_even_scales(pivots, starts[first : last + 1])
    for series in of_similar_length(np.diff(starts), first, last):
        _fill_firsts(guide, series, starts, pivots)
    return 0


def _fit_even_scales(pivots: Array, starts: Array) -> Array:
    """Return what `_fit_even_scale` does for each series, as rows of a guide's `scales`."""
    begin = starts[:-1]
    end = starts[1:]
    outliers = (end - begin) // _OUTLIER_SHARE
    core_lowest = pivots[np.minimum(end - 1, begin + 1 + outliers)].astype(np.float64)
    core_highest = pivots[np.maximum(begin, end - 2 - outliers)].astype(np.float64)
    core_width = core_highest - core_lowest
    lowest = np.maximum(core_lowest - core_width, pivots[begin])
    highest = np.minimum(core_highest + core_width, pivots[np.maximum(begin, end - 2)])
    most_lowest = highest - _LEAST_WIDTH
    is_usable = (lowest > -_LARGEST_END) & (lowest < most_lowest) & (most_lowest < _LARGEST_END)
    buckets_per_unit = BUCKETS_PER_PIVOT * (end - begin) / (highest - lowest)
    return np.column_stack(
        [np.where(is_usable, lowest, 0), np.where(is_usable, buckets_per_unit, 1)]
    )


def _buckets_in_guide(scores: Array, series: Array, starts: Array, guide: Guide) -> Array:
    """Return what `_bucket_of` does for each score in its series, and the first bucket for NaN."""
    buckets = BUCKETS_PER_PIVOT * (starts[series + 1] - starts[series])
    positions = (scores - guide.scales[series, _LOWEST]) * guide.scales[series, _BUCKETS_PER_UNIT]
    return np.minimum(np.fmax(positions, 0), buckets - 1).astype(np.int64)


def _fill_firsts(guide: Guide, series: Array, starts: Array, pivots: Array) -> None:
    """Count, for each bucket of series of similar length, their pivots in earlier buckets."""
    first_buckets = BUCKETS_PER_PIVOT * starts[series] + series
    buckets = Padded(first_buckets, BUCKETS_PER_PIVOT * starts[series + 1] + series + 1)
    rows, width = buckets.shape
    own_pivots = Padded.of(starts, series).read(pivots, fill=np.inf)
    homes = _buckets_in_guide(own_pivots, series[:, np.newaxis], starts, guide)
    after_homes = width * np.arange(rows)[:, np.newaxis] + homes + 1
    counts = np.bincount(after_homes[own_pivots < np.inf], minlength=rows * width)
    buckets.write(guide.firsts, counts.reshape(rows, width).cumsum(axis=1))


@kernel("cell_terms")
def look_up_terms(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    owners: Array | None,
    starts: Array,
    pivots: Array,
    guide: Guide,
    terms: Array,
    cell_terms: Array,
) -> int:
    """Find each cell's term in the table. No flags are returned.

    A run of cells goes through each step in turn, so that their cache misses overlap.

    Parameters
    ----------
    truth, scores
        The flat cells. Each true one must be at a pivot.
    owners
        Each cell's series, or None if there is only one.
    starts, pivots
        Where each series' pivots start, and the pivots of all series.
    guide, terms
        The results of `tabulate_terms`, with the terms flattened.
    cell_terms
        This receives each cell's term, or 0 for NaN.
    """
    scales, firsts = guide
    found = scratch(_RUN, np.uint64)  # how far each search has got
    stops = scratch(_RUN, np.uint64)
    first, last = share(len(scores), thread, threads)
    for start in range(first, last, _RUN):
        run = scores[start:]
        size = np.uint64(min(_RUN, last - start))

        # The guide gives the range of pivots in each cell's bucket.
        for cell in range(size):
            series = 0 if owners is None else owners[start + np.int64(cell)]
            begin = starts[series]
            score = run[cell]
            buckets = BUCKETS_PER_PIVOT * (starts[series + 1] - begin)
            number = 0 if math.isnan(score) else score
            lowest = scales[series, _LOWEST]
            bucket = _bucket_of(number, lowest, scales[series, _BUCKETS_PER_UNIT], buckets)
            bucket += BUCKETS_PER_PIVOT * begin + series
            found[cell] = begin + firsts[np.uint64(bucket)]
            stops[cell] = begin + firsts[np.uint64(bucket + 1)]

        # Few buckets hold more than two pivots, so two steps without a branch end most searches.
        for cell in range(size):
            pivot = found[cell]
            score = run[cell]
            pivot += np.uint64(pivots[pivot] < score)
            pivot += np.uint64(pivots[pivot] < score)
            found[cell] = pivot

        # Halving ends the others. Each cell then gets the index of the term that it has if false.
        for cell in range(size):
            pivot = found[cell]
            stop = stops[cell]
            score = run[cell]
            if pivots[pivot] < score:
                while pivot < stop:
                    middle = (pivot + stop) >> np.uint64(1)
                    if pivots[middle] < score:
                        pivot = middle + np.uint64(1)
                    else:
                        stop = middle
            is_tie = np.uint64(pivots[pivot] == score)
            found[cell] = np.uint64(TERMS_PER_PIVOT) * pivot + is_tie

        run_truth = truth[start:]
        run_terms = cell_terms[start:]
        for cell in range(size):
            term = terms[found[cell] + run_truth[cell]]
            is_kept = not math.isnan(run[cell])
            run_terms[cell] = term if is_kept else 0.0
    return 0


@look_up_terms.in_numpy
def _look_up_terms_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    owners: Array | None,
    starts: Array,
    pivots: Array,
    guide: Guide,
    terms: Array,
    cell_terms: Array,
) -> int:
    """Look up a run of cells at a time."""
    for run in runs_in_share(len(scores), thread, threads):
        series = np.zeros(1, np.int64) if owners is None else owners[run].astype(np.int64)
        found = _guided_search(scores[run], series, starts=starts, pivots=pivots, guide=guide)
        is_tie = pivots[found] == scores[run]
        found_terms = terms[TERMS_PER_PIVOT * found + is_tie + truth[run]]
        cell_terms[run] = np.where(np.isnan(scores[run]), 0, found_terms)
    return 0


def _guided_search(
    scores: Array, series: Array, *, starts: Array, pivots: Array, guide: Guide
) -> Array:
    """Return the first pivot of its series that is not below each score, as the kernel finds it."""
    begin = starts[series]
    buckets = _buckets_in_guide(scores, series, starts, guide) + (
        BUCKETS_PER_PIVOT * begin + series
    )
    found = begin + guide.firsts[buckets]
    found += pivots[found] < scores
    found += pivots[found] < scores
    unfinished = np.flatnonzero(pivots[found] < scores)
    if len(unfinished):
        wanted = scores[unfinished]
        firsts = found[unfinished]
        up_to_bucket = guide.firsts[buckets[unfinished] + 1]
        stops = np.broadcast_to(begin, found.shape)[unfinished] + up_to_bucket
        found[unfinished] = bisect(
            lambda at: pivots[np.minimum(at, stops)] < wanted, firsts, (stops - firsts).max()
        )
    return found
