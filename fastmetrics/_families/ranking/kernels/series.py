"""Bring each label's cells together as a series, and rank a series by searching or by comparing.

Rows of scores interleave the labels, but one label's pivots stay in the cache only while its cells
come one after another. `transpose` therefore turns tiles of rows into series. Two of the three
ways to rank a series are here: `rank_series` searches for every cell, which weights need, and
`rank_short_series` needs no pivots at all. The third is in `buckets`.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastmetrics._families.ranking.kernels.pivots import FALSE_AT, SPLIT_TALLIES
from fastmetrics._families.ranking.kernels.walks import (
    SUM_BEATEN,
    SUM_DEPTH,
    SUM_NEGATIVES,
    SUM_POSITIVES,
    SUM_PRECISIONS,
    SUM_TIED,
)
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import helper, inlined
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    interleave,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._support.segments import (
    MATRIX_ITEMS,
    Padded,
    count_numbers,
    of_similar_length,
    search_rows,
    sum_in_order,
)
from fastmetrics._support.types import Array


class Spans(NamedTuple):
    """Where each series starts and stops among the cells, and where its weights start."""

    starts: Array
    stops: Array
    weight_starts: Array


class Band(NamedTuple):
    """Some cells of some series, as matrices `[series, cell]` for the NumPy forms.

    The scores are padded with NaN. `size` is the number of cells without that padding.
    """

    truth: Array
    scores: Array
    weights: Array | None
    size: int

    def add_to(self, table: Array, tallies: Array) -> int:
        """Add each cell's weight, in order, to the entry of a flat table that `tallies` names.

        Return the number of cells that are left out for being NaN.
        """
        is_nan = np.isnan(self.scores).ravel()
        kept = ~is_nan if is_nan.any() else slice(None)
        indices = tallies.ravel()[kept]
        amounts = 1 if self.weights is None else self.weights.ravel()[kept]
        np.add.at(table, indices, np.asarray(amounts, table.dtype))
        return self.size - len(indices)


def bands_of(
    series: Array, spans: Spans, *, truth: Array, scores: Array, weights: Array | None
) -> Iterator[Band]:
    """Yield all the cells of series of similar length, in bands that fit the cache."""
    lengths = spans.stops[series] - spans.starts[series]
    for left in range(0, lengths.max(), MATRIX_ITEMS):
        widths = np.clip(lengths - left, 0, MATRIX_ITEMS)
        starts = spans.starts[series] + left
        cells = Padded(starts, starts + widths)
        own_weights = None
        if weights is not None:
            weight_starts = spans.weight_starts[series] + left
            own_weights = Padded(weight_starts, weight_starts + widths).read(weights, fill=0)
        yield Band(
            truth=cells.read(truth, fill=0),
            scores=cells.read(scores, fill=np.nan),
            weights=own_weights,
            size=widths.sum(),
        )


# Transposing rows into series.

TILE_LABELS = 32  # labels that are followed down the rows together
_SHUFFLES = 4
_EDGE = 1 << _SHUFFLES  # the length of a square's edge, in cells
_SQUARE = _EDGE * _EDGE
_READ_ROWS_AHEAD = 32
_WRITE_ROWS_AHEAD = 64


@inlined
def _transpose_square(cells: Array, start: int, labels: int, tile: Array, row: int) -> None:
    """Transpose the 16 × 16 square whose corner is `cells[start]` into `tile[:16, row:]`.

    A perfect shuffle interleaves the square's two halves, which rotates the bits of each cell's
    index by one. Four of them thus swap its row and its column, all in registers.
    """
    square = scratch(_SQUARE, cells.dtype)
    shuffled = scratch(_SQUARE, cells.dtype)
    for line in range(_EDGE):
        ahead = start + (line + _READ_ROWS_AHEAD) * labels
        prefetch(cells, ahead, 1)
        prefetch(cells, ahead + _EDGE - 1, 1)
        store(square, _EDGE * line, load(cells, start + line * labels, _EDGE))
    for _ in range(_SHUFFLES):
        for at in range(0, _SQUARE // 2, _EDGE):
            upper = load(square, at, _EDGE)
            lower = load(square, at + _SQUARE // 2, _EDGE)
            store(shuffled, 2 * at, interleave(upper, lower))
        square, shuffled = shuffled, square
    for line in range(_EDGE):
        prefetch(tile[line], row + _WRITE_ROWS_AHEAD, 1)
        store(tile[line], row, load(square, _EDGE * line, _EDGE))


@kernel("tile")
def transpose(thread: int, threads: int, cells: Array, labels: int, rows: int, tile: Array) -> int:
    """Copy the first columns of some rows into the rows of `tile`. No flags are returned.

    Whole squares are moved by vectors, and the rows left over a cell at a time.

    Parameters
    ----------
    cells
        A flattened matrix with `labels` cells a row, from the first cell that is wanted.
    rows
        How many of its rows to copy.
    tile
        This receives `[label, row]`. Its length says how many labels to copy.
    """
    first, last = share(len(tile), thread, threads)
    for left in range(first, last, TILE_LABELS):
        right = min(last, left + TILE_LABELS)
        square_fits = right - first >= _EDGE
        rows_in_squares = rows - rows % _EDGE if square_fits else 0
        for row in range(0, rows_in_squares, _EDGE):
            for column in range(left, right, _EDGE):
                corner = min(column, right - _EDGE)  # The last square overlaps the one before.
                _transpose_square(cells, row * labels + corner, labels, tile[corner:], row)
        for row in range(np.uint64(rows_in_squares), np.uint64(rows)):
            row_cells = cells[np.int64(row) * labels :]
            prefetch(row_cells, _READ_ROWS_AHEAD * labels + left, 1)
            for column in range(np.uint64(left), np.uint64(right)):
                tile[column, row] = row_cells[column]
    return 0


@transpose.in_numpy
def _transpose_in_numpy(
    thread: int, threads: int, *, cells: Array, labels: int, rows: int, tile: Array
) -> int:
    """Copy a run of rows at a time, so that what is read for one label is cached for the next."""
    first, last = share(len(tile), thread, threads)
    # The last row of `cells` may be cut short, so they cannot be reshaped.
    matrix = sliding_window_view(cells, len(tile))[::labels]
    for run in runs_in_share(rows, 0, 1, width=last - first):
        tile[first:last, run] = matrix[run, first:last].T
    return 0


# Ranking by a search for each cell.

_FAN = 16  # each level of samples divides the pivots by so many
_SAMPLES = _FAN * _FAN
_LEAF = 32  # so many pivots are searched by one comparison of vectors
_SEARCHED_AT_ONCE = 64
_FETCHED_PIVOTS = 16
_FETCHED_TALLIES = SPLIT_TALLIES * _FETCHED_PIVOTS
_MOST_FETCHED_PER_CELL = 8  # with more pivots for each cell, most would be fetched in vain


@inlined
def first_not_below(pivots: Array, pivot: int, score: float) -> int:
    """Return the index of the first pivot, from `pivot` on, that is not below `score`.

    There must be one. The steps double and then halve, so the time follows the logarithm of the
    distance, and a good first guess is cheap.
    """
    last = len(pivots) - 1
    step = 1
    while pivots[np.uint64(min(pivot + step - 1, last))] < score:
        pivot += step
        step *= 2
    while step > 1:
        step >>= 1
        is_below = pivots[np.uint64(min(pivot + step - 1, last))] < score
        pivot += step * is_below  # A branch here would be mispredicted half of the time.
    return pivot


@inlined
def first_lane_not_below(pivots: Vector, score: float) -> int:
    """Return the first lane that is not below `score`, or the number of lanes if all are.

    Later lanes may hold anything. A score of NaN gives 0.
    """
    return lowest_bit(~bitmask(pivots < score))


@helper
def _rank_one_series(
    truth: Array, scores: Array, weights: Array | None, pivots: Array, count: int, tallies: Array
) -> None:
    """Add the cells of one series to the tallies of the first `count` of `pivots`.

    The search never branches on a score. Two vectors of samples narrow the pivots down, halving
    goes on if need be, and one more vector decides. Each step runs for many cells in turn, so that
    their cache misses overlap.
    """
    samples = scratch(_SAMPLES, pivots.dtype)  # the last pivot of each `stride`
    roots = scratch(_FAN, pivots.dtype)  # the last sample of each _FAN
    found = scratch(_SEARCHED_AT_ONCE, np.int64)  # how far each search has got
    stride = count
    is_sampled = count > _LEAF and len(scores) >= _SEARCHED_AT_ONCE
    if is_sampled and count < _MOST_FETCHED_PER_CELL * len(scores):
        # Most pivots will be needed, and they arrive sooner if they are asked for in order.
        for pivot in range(0, count, _FETCHED_PIVOTS):
            prefetch(pivots, pivot, _FETCHED_PIVOTS)
            prefetch(tallies, SPLIT_TALLIES * pivot, _FETCHED_TALLIES)
    if is_sampled:
        stride = (count + _SAMPLES - 1) // _SAMPLES
        for sample in range(_SAMPLES):
            highest = pivots[min((sample + 1) * stride, count) - 1]
            samples[sample] = highest
            roots[sample // _FAN] = highest

    for start in range(0, len(scores), _SEARCHED_AT_ONCE):
        run = scores[start : start + _SEARCHED_AT_ONCE]
        run_truth = truth[start:]
        for cell in range(np.uint64(len(run))):
            sample = 0
            if is_sampled:
                sample = _FAN * first_lane_not_below(load(roots, 0, _FAN), run[cell])
                sample += first_lane_not_below(load(samples, sample, _FAN), run[cell])
            found[cell] = sample * stride

        span = stride
        while span > _LEAF:
            half = span >> 1
            for cell in range(np.uint64(len(run))):
                middle = np.uint64(min(found[cell] + half, count) - 1)
                ones_if_below = -np.int64(pivots[middle] < run[cell])
                found[cell] += half & ones_if_below
            span -= half

        for cell in range(np.uint64(len(run))):
            score = run[cell]
            leaf = load_padded(pivots, found[cell], _LEAF)
            pivot = found[cell] + first_lane_not_below(leaf, score)
            is_tie = pivots[np.uint64(pivot)] == score
            is_true = run_truth[cell] != 0
            found[cell] = SPLIT_TALLIES * pivot + FALSE_AT * is_tie + is_true

        # This is a loop apart, as a store to an address not yet known holds up the loads after it.
        for cell in range(np.uint64(len(run))):
            amount = 1 if weights is None else weights[np.uint64(start) + cell]
            is_kept = not math.isnan(run[cell])
            tallies[np.uint64(found[cell])] += amount * is_kept


@kernel("tallies")
def rank_series(
    thread: int,
    threads: int,
    shares: Array,
    truth: Array,
    scores: Array,
    weights: Array | None,
    spans: Spans,
    starts: Array,
    pivots: Array,
    tallies: Array,
) -> int:
    """Add each cell's weight to a tally of the first pivot that is not below its score.

    Every cell is searched for. The shortcut of `buckets.count_series` finds tallies by subtraction,
    which is exact only for whole numbers. NaN is not counted, and no flags are returned.

    Parameters
    ----------
    shares
        Each thread's first series, and then the number of series.
    truth, scores
        The flat cells. The scores have the pivots' type.
    weights
        The cells' weights, or None for 1.
    spans
        Where each series lies in those arrays.
    starts, pivots
        Where each series' pivots start, and the pivots of all series.
    tallies
        The flattened table `[pivot, FALSE_BELOW to TRUE_AT]` that is added to.
    """
    cell_starts, cell_stops, weight_starts = spans
    for series in range(shares[thread], shares[thread + 1]):
        cells = slice(cell_starts[series], cell_stops[series])
        begin = starts[series]
        count = starts[series + 1] - begin
        own_pivots = pivots[begin:]
        own_tallies = tallies[SPLIT_TALLIES * begin :]
        # One call with either value would make the weights optional, and test them for each cell.
        if weights is None:
            _rank_one_series(truth[cells], scores[cells], None, own_pivots, count, own_tallies)
        else:
            own = weights[weight_starts[series] :]
            _rank_one_series(truth[cells], scores[cells], own, own_pivots, count, own_tallies)
    return 0


@rank_series.in_numpy
def _rank_series_in_numpy(
    thread: int,
    threads: int,
    *,
    shares: Array,
    truth: Array,
    scores: Array,
    weights: Array | None,
    spans: Spans,
    starts: Array,
    pivots: Array,
    tallies: Array,
) -> int:
    """Search for a band of cells at a time among the pivots of their series."""
    lengths = np.maximum(spans.stops - spans.starts, np.diff(starts))
    for series in of_similar_length(lengths, shares[thread], shares[thread + 1]):
        own_pivots = Padded.of(starts, series).read(pivots, fill=np.inf)
        for band in bands_of(series, spans, truth=truth, scores=scores, weights=weights):
            found = starts[series, np.newaxis] + search_rows(own_pivots, band.scores)
            is_tie = pivots.take(found, mode="clip") == band.scores  # NaN may be found anywhere.
            band.add_to(tallies, SPLIT_TALLIES * found + FALSE_AT * is_tie + (band.truth != 0))
    return 0


# Ranking by comparing each positive with all the cells.

TOO_MANY = 64  # the fault flag for a series with more than _MOST_POSITIVES
_MOST_POSITIVES = 256  # with more, sorting them is quicker
_LANES = 32
_TRUTH_LANES = 64
_PICKED_ROOM = _MOST_POSITIVES + _LANES


@inlined
def padded_tail(scores: Array) -> Vector:
    """Return the scores after the last whole vector, padded with NaN, which reaches nothing."""
    whole = len(scores) // _LANES * _LANES
    tail = splat(scores.dtype.type(np.nan), _LANES)
    if whole < len(scores):
        is_inside = lane_numbers(tail) < len(scores) - whole
        tail = where(is_inside, load_padded(scores, whole, _LANES), tail)
    return tail


@inlined
def count_reaching(scores: Array, tail: Vector, score: float, strictly: bool) -> int:
    """Count the scores that are at least `score`, or if `strictly`, above it.

    `tail` is their `padded_tail`, which the caller makes once for many counts.
    """
    reaches = tail > score if strictly else tail >= score
    counts = convert(reaches, np.int32)
    for start in range(0, len(scores) - _LANES + 1, _LANES):
        cells = load(scores, start, _LANES)
        reaches = cells > score if strictly else cells >= score
        counts = where(reaches, counts + 1, counts)
    return np.int64(lane_sum(counts))


@kernel("sums")
def rank_short_series(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    width: int,
    absent_score: float,
    splits_ties: int,
    sums: Array,
) -> int:
    """Find the `SeriesSums` of series with few positives, such as rows and small groups.

    Each positive is compared with all the cells, a vector at a time. For a few positives that is
    quicker than sorting them, and takes one pass.

    Parameters
    ----------
    truth, scores, indptr
        The flat cells, and where each series starts among them.
    width, absent_score
        A series shorter than `width` is filled up to it by false cells with this score.
    splits_ties
        Whether to count tied pairs apart, which doubles the work. If not, they count as beaten.
    sums
        This receives `[SUM_POSITIVES to SUM_DEPTH, series]`.

    Returns
    -------
    SUSPECT for NaN, which is left out, or for truth above 1. TOO_MANY if a series has too many
    positives, in which case `sums` is unfinished.
    """
    picked = scratch(_PICKED_ROOM, scores.dtype)
    faults = 0
    first, last = share(len(indptr) - 1, thread, threads)
    for series in range(first, last):
        begin = indptr[series]
        end = indptr[series + 1]
        count = 0
        for start in range(begin, end, _TRUTH_LANES):
            prefetch(truth, start + READ_AHEAD, _TRUTH_LANES)
            marks = load_padded(truth, start, _TRUTH_LANES)
            true_bits = bitmask(marks != 0) & first_bits(end - start)
            if bitmask(marks > 1):
                faults |= SUSPECT
            if count + count_bits(true_bits) > _MOST_POSITIVES:
                return TOO_MANY
            while true_bits:
                picked[count] = scores[np.uint64(start + lowest_bit(true_bits))]
                count += 1
                true_bits &= true_bits - 1

        cells = scores[begin:end]
        positives = picked[:count]
        absent = max(0, width - (end - begin))
        tail = padded_tail(cells)
        true_tail = padded_tail(positives)
        kept = count_reaching(cells, tail, -np.inf, strictly=False)
        if kept < len(cells):
            faults |= SUSPECT

        beaten_or_tied = beaten = depth = 0
        precisions = 0.0
        for at in range(count):
            prefetch(scores, end + _LANES * at, _LANES)  # These are the next series' scores.
            score = positives[at]
            reaching = count_reaching(cells, tail, score, strictly=False)
            if absent_score >= score:
                reaching += absent
            true_reaching = count_reaching(positives, true_tail, score, strictly=False)
            beaten_or_tied += reaching - true_reaching
            depth = max(depth, reaching)
            precisions += true_reaching / reaching
            if splits_ties:
                beaten += count_reaching(cells, tail, score, strictly=True)
                if absent_score > score:
                    beaten += absent
                beaten -= count_reaching(positives, true_tail, score, strictly=True)
        if not splits_ties:
            beaten = beaten_or_tied

        sums[SUM_POSITIVES, series] = count
        sums[SUM_NEGATIVES, series] = kept + absent - count
        sums[SUM_BEATEN, series] = beaten
        sums[SUM_TIED, series] = beaten_or_tied - beaten
        sums[SUM_PRECISIONS, series] = precisions
        sums[SUM_DEPTH, series] = depth
    return faults


@rank_short_series.in_numpy
def _rank_short_series_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    indptr: Array,
    width: int,
    absent_score: float,
    splits_ties: int,
    sums: Array,
) -> int:
    """Sort the cells of each series, and its positives apart, and search both for each positive."""
    faults = 0
    first, last = share(len(indptr) - 1, thread, threads)
    for series in of_similar_length(np.diff(indptr), first, last):
        cells = Padded.of(indptr, series)
        marks = cells.read(truth, fill=0)
        is_true = marks != 0
        picked = Padded.of_marked(is_true)
        if picked.shape[1] > _MOST_POSITIVES:
            return TOO_MANY
        own_scores = cells.read(scores, fill=np.nan)
        positives = picked.read(own_scores[is_true], fill=np.nan)
        ordered = np.sort(own_scores)
        ordered_positives = np.sort(positives)
        kept = count_numbers(ordered)
        if marks.max() > 1 or (kept < cells.lengths).any():
            faults = SUSPECT

        absent = np.maximum(0, width - cells.lengths)
        wide_absent = np.float64(absent_score)  # A Python float would be rounded to float32.
        reaching = _count_from(ordered, positives, "left")
        reaching += absent[:, np.newaxis] * (wide_absent >= positives)
        true_reaching = _count_from(ordered_positives, positives, "left")
        beaten_or_tied = beaten = (reaching - true_reaching).sum(axis=1)
        if splits_ties:
            higher = _count_from(ordered, positives, "right")
            higher += absent[:, np.newaxis] * (wide_absent > positives)
            beaten = (higher - _count_from(ordered_positives, positives, "right")).sum(axis=1)

        sums[SUM_POSITIVES, series] = picked.lengths
        sums[SUM_NEGATIVES, series] = kept + absent - picked.lengths
        sums[SUM_BEATEN, series] = beaten
        sums[SUM_TIED, series] = beaten_or_tied - beaten
        sums[SUM_PRECISIONS, series] = sum_in_order(true_reaching / np.maximum(reaching, 1))
        sums[SUM_DEPTH, series] = reaching.max(axis=1)
    return faults


def _count_from(ordered: Array, scores: Array, side: Literal["left", "right"]) -> Array:
    """Count the cells of each sorted row from the left or the right of each score's ties on.

    NaN is not counted, and a score that is NaN gets 0.
    """
    counts = count_numbers(ordered)[:, np.newaxis] - search_rows(ordered, scores, side)
    return np.where(np.isnan(scores), 0, counts)
