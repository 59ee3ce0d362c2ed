"""Rank cells among a few sorted pivots, usually the scores of their label's positives.

A series (a label, or a row) has the distinct pivots `pivots[starts[series]:starts[series + 1]]`, ascending
and ending in +inf. Each pivot has four tallies: the cells between it and the pivot before, false then
true, and the cells equal to it, false then true. NaN is not counted.
"""

import numpy as np

from fastmetrics._families.ranking.kernels.transposing import TILE_LABELS, transpose
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    count_bits,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
)
from fastmetrics._support.types import Array

# A pivot's tallies of the false cells below it and equal to it. The true cells' come next to each.
BELOW, EQUAL = 0, 2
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

    Two vectors of samples narrow the pivots down, halving goes on if need be, and a vector of pivots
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
                4 * pivot + EQUAL * (pivots[np.uint64(pivot)] == score) + (true[cell] != 0)
            )
        # Apart from the search: a store to an address not yet known holds up the loads after it.
        for cell in range(np.uint64(len(batch))):
            amount = 1 if weights is None else weights[np.uint64(start) + cell]
            tallies[np.uint64(found[cell])] += amount * (batch[cell] == batch[cell])


@kernel("tallies")
def rank_series(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    weights: Array | None,
    indptr: Array,
    starts: Array,
    pivots: Array,
    tallies: Array,
) -> int:
    """For cells that lie series after series, with a weight each."""
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        cells = slice(indptr[series], indptr[series + 1])
        begin, count = starts[series], starts[series + 1] - starts[series]
        its_pivots, its_tallies = pivots[begin:], tallies[4 * begin :]
        if weights is None:
            _rank_one_series(truth[cells], scores[cells], None, its_pivots, count, its_tallies)
        if weights is not None:
            _rank_one_series(
                truth[cells], scores[cells], weights[cells], its_pivots, count, its_tallies
            )
    return 0


@kernel("tallies", "truth_tiles", "score_tiles")
def rank_columns(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    weights: Array | None,
    starts: Array,
    pivots: Array,
    tallies: Array,
    truth_tiles: Array,
    score_tiles: Array,
    tile_rows: int,
) -> int:
    """For flattened rows. Tiles are transposed, so that one label's pivots stay in the cache."""
    labels, true, tile = len(starts) - 1, truth_tiles[thread], score_tiles[thread]
    first, last = share(labels, thread, threads)
    for left in range(first, last, TILE_LABELS):
        width = min(TILE_LABELS, last - left)
        for top in range(0, len(scores) // labels, tile_rows):
            rows = min(tile_rows, len(scores) // labels - top)
            transpose(truth, scores, top * labels + left, labels, rows, width, true, tile)
            for column in range(width):
                begin, end = starts[left + column], starts[left + column + 1]
                cells, own = tile[column, :rows], tallies[4 * begin :]
                if weights is None:
                    _rank_one_series(true[column], cells, None, pivots[begin:], end - begin, own)
                if weights is not None:
                    _rank_one_series(
                        true[column], cells, weights[top:], pivots[begin:], end - begin, own
                    )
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


@kernel("tallies")
def rank_sorted(
    thread: int, threads: int, scores: Array, true: int, pivots: Array, tallies: Array
) -> int:
    """Count ascending scores, none NaN, as false; if `true`, move them from false to true."""
    first_pivot, last_pivot = share(len(pivots), thread, threads)
    pivot = first_pivot
    begin = 0
    if first_pivot:  # the first score above the pivots of earlier threads
        span = len(scores)
        while span:
            lower = scores[begin + (span >> 1)] <= pivots[first_pivot - 1]
            begin, span = (
                (begin + (span >> 1) + 1, span - (span >> 1) - 1) if lower else (begin, span >> 1)
            )
    for cell in range(np.uint64(begin), np.uint64(len(scores))):
        score = scores[cell]
        pivot = first_not_below(pivots, pivot, score)
        if pivot >= last_pivot:
            break
        place = 4 * pivot + EQUAL * (pivots[np.uint64(pivot)] == score)
        tallies[np.uint64(place + true)] += 1
        if true:
            tallies[np.uint64(place)] -= 1
    return 0


@kernel("places", "owners", "picked")
def pick_cells(
    thread: int,
    threads: int,
    wanted: Array,
    scores: Array,
    indices: Array | None,
    labels: int,
    places: Array,
    owners: Array,
    picked: Array,
) -> int:
    """Copy the label and the score of each wanted cell, from `places[thread]` on.

    With an empty `picked` it only counts them, into `places[thread + 1]`.
    """
    first, last = share(len(wanted), thread, threads)
    place = places[thread] if len(picked) else 0
    row_start = first - first % labels
    for start in range(first, last, _BATCH):
        cells = bitmask(load_padded(wanted, start, _BATCH) != 0) & first_bits(last - start)
        if not len(picked):
            place += count_bits(cells)
            continue
        prefetch(scores, start + READ_AHEAD, _BATCH)
        while cells:
            cell, cells = start + lowest_bit(cells), cells & (cells - 1)
            picked[np.uint64(place)] = scores[np.uint64(cell)]
            if indices is not None:
                owners[np.uint64(place)] = indices[np.uint64(cell)]
            elif labels > 1:
                row_start = cell - cell % labels if cell - row_start >= labels else row_start
                owners[np.uint64(place)] = cell - row_start
            place += 1
    if not len(picked):
        places[thread + 1] = place
    return 0


@kernel("starts", "pivots")
def make_pivots(
    thread: int, threads: int, values: Array, indptr: Array, starts: Array, pivots: Array
) -> int:
    """Pivots from sorted series without NaN, on one thread."""
    made = np.uint64(0)
    for series in range(len(indptr) - 1):
        own = values[indptr[series] : indptr[series + 1]]
        starts[series], previous = made, np.nan
        for position in range(np.uint64(len(own))):
            pivots[made] = value = own[position]
            made, previous = made + np.uint64((value != previous) & (value < np.inf)), value
        pivots[made] = np.inf
        made += np.uint64(1)
    starts[-1] = made
    return 0


@kernel("tp", "fp")
def accumulate(
    thread: int, threads: int, starts: Array, tallies: Array, tp: Array, fp: Array
) -> int:
    """The true and the false cells at or above each pivot."""
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        true = false = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            own = tallies[np.uint64(pivot)]
            true, false = true + own[EQUAL + 1], false + own[EQUAL]
            tp[np.uint64(pivot)], fp[np.uint64(pivot)] = true, false
            true, false = true + own[BELOW + 1], false + own[BELOW]
    return 0


@kernel("sums")
def sum_ranks(
    thread: int, threads: int, starts: Array, tallies: Array, unit: float, sums: Array
) -> int:
    """`RankSums` for pivots that include every positive, with weights multiplied by `unit`."""
    faults = 0
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        true = false = beaten = tied = precisions = depth = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            own = tallies[np.uint64(pivot)]
            found, level = unit * own[EQUAL + 1], unit * own[EQUAL]
            beaten, tied = beaten + found * false, tied + found * level
            true, false = true + found, false + level
            if found:
                precisions, depth = precisions + found * (true / (true + false)), true + false
            false += unit * own[BELOW]
            faults |= SUSPECT if own[BELOW + 1] else 0
        sums[0, series], sums[1, series], sums[2, series] = true, false, beaten
        sums[3, series], sums[4, series], sums[5, series] = tied, precisions, depth
    return faults
