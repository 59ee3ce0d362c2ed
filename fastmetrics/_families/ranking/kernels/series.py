"""Bring each label's cells together."""

from typing import NamedTuple

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel, share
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
from fastmetrics._support.types import Array

TILE_LABELS, _SIDE = 32, 16
_SQUARE, _ROWS_AHEAD = _SIDE * _SIDE, 32


class Spans(NamedTuple):
    """Where each series starts and stops among the cells, and where its weights start."""

    starts: Array
    stops: Array
    weight_starts: Array


@inlined
def _transpose_square(cells: Array, start: int, labels: int, tile: Array, row: int) -> None:
    """Four perfect shuffles of 16 × 16 cells transpose them, all in registers."""
    square, mixed = scratch(_SQUARE, cells.dtype), scratch(_SQUARE, cells.dtype)
    for nth in range(_SIDE):
        prefetch(cells, start + (nth + _ROWS_AHEAD) * labels, 1)
        prefetch(cells, start + (nth + _ROWS_AHEAD) * labels + _SIDE - 1, 1)
        store(square, _SIDE * nth, load(cells, start + nth * labels, _SIDE))
    for _ in range(4):
        for at in range(0, _SQUARE // 2, _SIDE):
            nth = load(square, at, _SIDE), load(square, at + _SQUARE // 2, _SIDE)
            store(mixed, 2 * at, interleave(*nth))
        square, mixed = mixed, square
    for nth in range(_SIDE):
        prefetch(tile[nth], row + 64, 1)
        store(tile[nth], row, load(square, _SIDE * nth, _SIDE))


@kernel("tile")
def transpose(thread: int, threads: int, cells: Array, labels: int, rows: int, tile: Array) -> int:
    """`tile[label, row]` of the first labels of flattened rows: whole squares, then the rest."""
    first, last = share(len(tile), thread, threads)
    for left in range(first, last, TILE_LABELS):
        right = min(last, left + TILE_LABELS)
        squared = rows - rows % _SIDE if right - first >= _SIDE else 0
        for row in range(0, squared, _SIDE):
            for column in range(left, right, _SIDE):
                corner = min(column, right - _SIDE)  # the last square overlaps the one before
                _transpose_square(cells, row * labels + corner, labels, tile[corner:], row)
        for row in range(np.uint64(squared), np.uint64(rows)):
            given = cells[np.int64(row) * labels :]
            prefetch(given, _ROWS_AHEAD * labels + left, 1)
            for column in range(np.uint64(left), np.uint64(right)):
                tile[column, row] = given[column]
    return 0


# Count cells with weights among pivots, by a search for each.
#
# A pivot has four tallies: the cells between it and the pivot before, false then true, and the
# cells
# equal to it, false then true. NaN is not counted.

_EQUAL = 2
_FAN, _LEAF, _BATCH = 16, 32, 64
_SAMPLES = _FAN * _FAN


@inlined
def _first_not_less(pivots: Vector, score: float) -> int:
    """Lanes after the first such pivot may hold anything. NaN gives 0."""
    return lowest_bit(~bitmask(pivots < score))


@helper
def _rank_one_series(
    truth: Array, scores: Array, weights: Array | None, pivots: Array, count: int, tallies: Array
) -> None:
    """Count cells among the first `count` pivots, by a search that never branches on a score.

    Two vectors of samples narrow the pivots down, halving goes on if need be, and one more vector
    settles it. Each step runs for a batch of cells, so that their cache misses overlap.
    """
    samples, roots = scratch(_SAMPLES, pivots.dtype), scratch(_FAN, pivots.dtype)
    found, stride = scratch(_BATCH, np.int64), count
    sampled = count > _LEAF and len(scores) >= _BATCH
    if sampled and count < 8 * len(scores):  # most will be needed, and come sooner in order
        for pivot in range(0, count, 16):
            prefetch(pivots, pivot, 16)
            prefetch(tallies, 4 * pivot, 64)
    if sampled:
        stride = (count + _SAMPLES - 1) // _SAMPLES
        for sample in range(_SAMPLES):
            samples[sample] = roots[sample // _FAN] = pivots[min((sample + 1) * stride, count) - 1]
    for start in range(0, len(scores), _BATCH):
        batch, true = scores[start : start + _BATCH], truth[start:]
        for cell in range(np.uint64(len(batch))):
            sample = 0
            if sampled:
                sample = _FAN * _first_not_less(load(roots, 0, _FAN), batch[cell])
                sample += _first_not_less(load(samples, sample, _FAN), batch[cell])
            found[cell] = sample * stride
        span = stride
        while span > _LEAF:
            half = span >> 1
            for cell in range(np.uint64(len(batch))):
                middle = np.uint64(min(found[cell] + half, count) - 1)
                found[cell] += half & -np.int64(pivots[middle] < batch[cell])
            span -= half
        for cell in range(np.uint64(len(batch))):
            score = batch[cell]
            pivot = found[cell] + _first_not_less(load_padded(pivots, found[cell], _LEAF), score)
            found[cell] = (
                4 * pivot + _EQUAL * (pivots[np.uint64(pivot)] == score) + (true[cell] != 0)
            )
        # Apart from the search: a store to an address not yet known holds up the loads after it.
        for cell in range(np.uint64(len(batch))):
            amount = 1 if weights is None else weights[np.uint64(start) + cell]
            tallies[np.uint64(found[cell])] += amount * (batch[cell] == batch[cell])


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
    for series in range(shares[thread], shares[thread + 1]):
        cells = slice(spans[0][series], spans[1][series])
        begin, count = starts[series], starts[series + 1] - starts[series]
        among = pivots[begin:], count, tallies[4 * begin :]
        if weights is None:
            _rank_one_series(truth[cells], scores[cells], None, *among)
        if weights is not None:
            _rank_one_series(truth[cells], scores[cells], weights[spans[2][series] :], *among)
    return 0


@inlined
def first_not_below(pivots: Array, pivot: int, score: float) -> int:
    """Gallop on from `pivot`, in time that follows the logarithm of the distance."""
    last, step = len(pivots) - 1, 1
    while pivots[np.uint64(min(pivot + step - 1, last))] < score:
        pivot, step = pivot + step, 2 * step
    while step > 1:
        step >>= 1
        pivot += step * (pivots[np.uint64(min(pivot + step - 1, last))] < score)
    return pivot


# Rank a few scores by comparing each with all the cells of its series, a vector at a time.

LANES = 32
MOST_POSITIVES = 256  # in a series; with more, sorting them is quicker
TOO_MANY = 64  # a flag
_SCRATCH = MOST_POSITIVES + LANES


@inlined
def padded_tail(scores: Array) -> Vector:
    """What follows the last whole vector, and then NaN."""
    whole = len(scores) // LANES * LANES
    tail = splat(scores.dtype.type(np.nan), LANES)
    if whole < len(scores):
        tail = where(
            lane_numbers(tail) < len(scores) - whole, load_padded(scores, whole, LANES), tail
        )
    return tail


@inlined
def count_reaching(scores: Array, tail: Vector, score: float, strictly: bool) -> int:
    total = convert(tail > score if strictly else tail >= score, np.int32)
    for start in range(0, len(scores) - LANES + 1, LANES):
        cells = load(scores, start, LANES)
        total = where(cells > score if strictly else cells >= score, total + 1, total)
    return np.int64(lane_sum(total))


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
    """`RankSums` of series that are filled up to `width` by false cells of `absent_score`.

    Unless it `splits_ties`, a tied pair counts as beaten.
    """
    picked, faults = scratch(_SCRATCH, scores.dtype), 0
    first, last = share(len(indptr) - 1, thread, threads)
    for series in range(first, last):
        begin, end, count = indptr[series], indptr[series + 1], 0
        for start in range(begin, end, 64):
            prefetch(truth, start + READ_AHEAD, 64)
            marks = load_padded(truth, start, 64)
            true = bitmask(marks != 0) & first_bits(end - start)
            faults |= SUSPECT if bitmask(marks > 1) else 0
            if count + count_bits(true) > MOST_POSITIVES:
                return TOO_MANY
            while true:
                picked[count] = scores[np.uint64(start + lowest_bit(true))]
                count, true = count + 1, true & (true - 1)
        cells, positives, absent = scores[begin:end], picked[:count], max(0, width - (end - begin))
        tail, true_tail = padded_tail(cells), padded_tail(positives)
        kept = count_reaching(cells, tail, -np.inf, False)
        faults |= SUSPECT if kept < len(cells) else 0
        wrong, beaten, depth, precisions = 0, 0, 0, 0.0
        for at in range(count):
            prefetch(scores, end + 32 * at, 32)
            score = positives[at]
            reaching = count_reaching(cells, tail, score, False) + absent * (absent_score >= score)
            found = count_reaching(positives, true_tail, score, False)
            wrong, depth, precisions = (
                wrong + reaching - found,
                max(depth, reaching),
                precisions + found / reaching,
            )
            if splits_ties:
                beaten += count_reaching(cells, tail, score, True) + absent * (absent_score > score)
                beaten -= count_reaching(positives, true_tail, score, True)
        beaten = beaten if splits_ties else wrong
        sums[0, series], sums[1, series], sums[2, series] = count, kept + absent - count, beaten
        sums[3, series], sums[4, series], sums[5, series] = wrong - beaten, precisions, depth
    return faults
