"""A map from scores to numbered buckets that never falls, and that follows the pivots' spread.

It is about the log-odds of a score's place between the lowest pivot and the highest, so scores
that crowd at either end are spread out. A poor fit costs time and nothing else.
"""

import math
from typing import TypeAlias

import numpy as np

from fastmetrics._families.ranking.kernels.series import (
    Spans,
    count_reaching,
    first_not_below,
    padded_tail,
)
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_max,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    reinterpret,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._jit.threads import SPARE
from fastmetrics._support.types import Array

LANES = 32
# Buckets besides those between the two ends: one below, one for rounding, one above, and NaN's.
EXTRA_BUCKETS = 4
_PARTITION_RUN = 256
_PARTITION_SCRATCH = _PARTITION_RUN + LANES
_OUTLYING = 64  # a gap of so many times the range of the rest cuts off outliers

# The two ends, a margin for each, the place of the lower, buckets a unit, and how many buckets.
Scale: TypeAlias = tuple[float, float, float, float, float, float, int]


@inlined
def _place(scores: Vector, scale: Scale) -> Vector:
    """A float's bits are about its logarithm."""
    low, high, low_margin, high_margin = scale[:4]
    inside = where(scores > low, scores, low)
    inside = where(inside < high, inside, high)
    rise = convert((inside - low) + low_margin, np.float32)
    fall = convert((inside * -1 + high) + high_margin, np.float32)
    return convert(reinterpret(rise, np.int32) - reinterpret(fall, np.int32), np.float32)


@inlined
def buckets_of(scores: Vector, scale: Scale) -> Vector:
    inside = truncate((_place(scores, scale) - scale[4]) * scale[5]) + 1
    outside = where(scores > scale[1], scale[6] + 2, where(scores < scale[0], 0, inside))
    return where(scores != scores, scale[6] + 3, outside)


@helper
def fit_scale(pivots: Array, buckets: int) -> Scale:
    """For ascending, distinct pivots."""
    first, last = np.int64(pivots[0] == -np.inf), len(pivots) - 1 - (pivots[-1] == np.inf)
    low = high = low_margin = high_margin = 0.0
    if first <= last:
        tail = (last - first + 60) // 64
        near, far = first + tail, last - tail
        for at in range(first, near):
            if pivots[at + 1] - pivots[at] > _OUTLYING * (pivots[far] - pivots[at + 1]):
                first = at + 1
        for at in range(last, far, -1):
            if pivots[at] - pivots[at - 1] > _OUTLYING * (pivots[at - 1] - pivots[near]):
                last = at - 1
        low, high = np.float64(pivots[first]), np.float64(pivots[last])
        low_margin = pivots[min(first + 3, far)] - low
        high_margin = high - pivots[max(last - 3, near)]
    ends = low, high, low_margin, high_margin, 0.0, 0.0, buckets
    origin = np.float64(lane_max(_place(splat(pivots.dtype.type(low), 2), ends)))
    span = lane_max(_place(splat(pivots.dtype.type(high), 2), ends)) - origin
    return low, high, low_margin, high_margin, origin, buckets / max(span, 1.0), buckets


@helper
def write_buckets(scores: Array, scale: Scale, buckets: Array) -> None:
    """`buckets` has LANES to spare."""
    for start in range(0, len(scores), LANES):
        prefetch(scores, start + READ_AHEAD // 4, LANES)
        store(buckets, start, buckets_of(load_padded(scores, start, LANES), scale))


@kernel("places", "moved")
def partition(
    thread: int, threads: int, scores: Array, pivots: Array, places: Array, moved: Array
) -> int:
    """Copy each score to its bucket's `places[thread]`, on the scale of these pivots.

    With an empty `moved` it only counts them, into `places[thread]`.
    """
    cursors, found = places[thread], scratch(_PARTITION_SCRATCH, np.int32)
    scale = fit_scale(pivots, len(cursors) - EXTRA_BUCKETS)
    first, last = share(len(scores), thread, threads)
    for start in range(first, last, _PARTITION_RUN):
        run = scores[start : min(last, start + _PARTITION_RUN)]
        write_buckets(run, scale, found)
        if len(moved):
            for cell in range(np.uint64(len(run))):
                place = cursors[np.uint32(found[cell])]
                prefetch(moved, place + LANES, 1)
                moved[np.uint64(place)], cursors[np.uint32(found[cell])] = run[cell], place + 1
        else:
            for cell in range(np.uint64(len(run))):
                cursors[np.uint32(found[cell])] += 1
    return 0


# Count cells without weights among pivots, with a search for only a few of them.
#
# Every cell adds 1 to its bucket. Those whose bucket holds a pivot are then compared with the
# pivots
# from there on. Truth is not read: the positives are known.
# A pivot has two tallies: the cells between it and the pivot before, and the cells equal to it.

_FEW_PIVOTS, _NEAR = 6, 8
_HOLDS_A_PIVOT = -(1 << 31)  # added to its count
_RUN, _COMPARED_RUN = 512, 4096
_SCRATCH = _RUN + 64
_BUCKETS_PER_PIVOT, _CACHED_BUCKETS, _MOST_BUCKETS = 3, 1 << 13, 1 << 17


@inlined
def _bucket_count(pivots: int, cells: int) -> int:
    """More spare searches, but each costs a visit, and many outgrow the cache."""
    wanted = max(
        _BUCKETS_PER_PIVOT * pivots, min(int(2 * math.sqrt(pivots * cells)), _CACHED_BUCKETS)
    )
    return min(max(min(wanted, cells // 2), 8), _MOST_BUCKETS)


def bucket_workspace(threads: int, pivots: int, cells: int) -> Array:
    """For series with up to so many pivots and cells."""
    size = 4 * _bucket_count(pivots, cells) + 4 * pivots + 4 * SPARE
    return np.empty((threads, size), np.int32)


@inlined
def _count_by_comparing(scores: Array, pivots: Array, found: Array) -> None:
    for start in range(0, len(scores), _COMPARED_RUN):
        run = scores[start : start + _COMPARED_RUN]
        tail = padded_tail(run)
        above = count_reaching(run, tail, -np.inf, False)
        for at in range(len(pivots)):
            reaching = count_reaching(run, tail, pivots[at], False)
            found[2 * at] += above - reaching
            above = count_reaching(run, tail, pivots[at], True)
            found[2 * at + 1] += reaching - above
        found[2 * len(pivots)] += above


@inlined
def _queue_cells(
    run: Array, seen: Array, levels: Array, skips_ties: bool, queue: Array
) -> tuple[int, int]:
    """List the cells whose bucket holds a pivot. Returns how many are listed, of how many."""
    queued = held = 0
    for start in range(0, len(run), 64):
        cells = bitmask(load(seen, start, 64) < 0) & first_bits(len(run) - start)
        held += count_bits(cells)
        if skips_ties:
            cells &= bitmask(load_padded(run, start, 64) != load(levels, start, 64))
        place, queued = np.uint64(queued), queued + count_bits(cells)
        while cells:
            for _ in range(8):  # written whether or not they exist, which spares branches
                queue[place] = start + lowest_bit(cells)
                place, cells = place + np.uint64(1), cells & (cells - 1)
    return queued, held


@inlined
def _count_by_buckets(
    scores: Array, pivots: Array, count: int, found: Array, workspace: Array
) -> None:
    """`pivots` goes on past `count` with a higher one, unless the last is +inf."""
    size = _bucket_count(count, len(scores)) + EXTRA_BUCKETS
    lowest = workspace[: 2 * size].view(pivots.dtype)  # each bucket's first pivot
    counts, firsts, homes = workspace[2 * size :], workspace[3 * size :], workspace[4 * size :]
    searched = homes[count + LANES :]  # how many cells were, from each pivot on
    buckets, seen, queue = (
        scratch(_SCRATCH, np.int32),
        scratch(_SCRATCH, np.int32),
        scratch(_SCRATCH, np.uint32),
    )
    levels, ascending = (
        scratch(_SCRATCH, scores.dtype),
        pivots[: count + (pivots[count - 1] < np.inf)],
    )
    scale, skips_ties = fit_scale(pivots[:count], size - EXTRA_BUCKETS), False
    write_buckets(pivots[:count], scale, homes)
    for bucket in range(np.uint64(size)):
        counts[bucket] = 0
    for pivot in range(count - 1, -1, -1):
        home = np.uint32(homes[np.uint64(pivot)])
        counts[home], firsts[home], searched[np.uint64(pivot)] = _HOLDS_A_PIVOT, pivot, 0
    for start in range(0, len(scores), _RUN):
        run = scores[start : start + _RUN]
        write_buckets(run, scale, buckets)
        for cell in range(np.uint64(len(run))):
            counts[np.uint32(buckets[cell])] = seen[cell] = counts[np.uint32(buckets[cell])] + 1
        for cell in range(np.uint64(len(run) * skips_ties)):
            levels[cell] = lowest[np.uint32(buckets[cell])]
        queued, held = _queue_cells(run, seen, levels, skips_ties, queue)
        ties = held - queued
        for place in range(np.uint64(queued)):
            score, first = run[queue[place]], np.int64(firsts[np.uint32(buckets[queue[place]])])
            step = lowest_bit(~bitmask(load_padded(pivots, first, _NEAR) < score))
            at = first_not_below(ascending, first, score) if step == _NEAR else first + step
            is_tie = pivots[np.uint64(at)] == score
            queue[place], seen[place], ties = 2 * at + is_tie, first, ties + is_tie
        for place in range(np.uint64(queued)):
            found[queue[place]] += 1
            searched[np.uint32(seen[place])] += 1
        if not skips_ties and 4 * ties > _RUN:  # from here on, a tie stays in its bucket's count
            skips_ties = True
            for pivot in range(count - 1, -1, -1):
                lowest[homes[pivot]] = pivots[pivot]
    below = counted = np.int32(0)
    for bucket in range(np.uint64(size - 1)):
        below += max(counts[bucket], 0)
        counts[bucket], firsts[bucket] = below, counts[bucket] - _HOLDS_A_PIVOT
    previous = -1
    for pivot in range(np.uint64(count)):
        home = np.uint32(homes[pivot])
        found[2 * np.int64(pivot)] += counts[home] - counted
        found[2 * np.int64(pivot) + 1] += (firsts[home] - searched[pivot]) * (home != previous)
        counted, previous = counts[home], np.int64(home)
    found[2 * count] += below - counted


@inlined
def _count_series(
    scores: Array, pivots: Array, count: int, tallies: Array, workspace: Array
) -> int:
    """Returns how many of these fewer than 2**31 cells are above the first `count` pivots."""
    if 4 * len(scores) < count and pivots[count - 1] == np.inf:  # not worth a visit to each pivot
        for score in scores:
            at = first_not_below(pivots[:count], 0, score)
            tallies[2 * at + (pivots[at] == score)] += score == score
        return 0
    found = workspace[: 2 * count + 2]
    for place in range(np.uint64(len(found))):
        found[place] = 0
    if count <= _FEW_PIVOTS:
        _count_by_comparing(scores, pivots[:count], found)
    else:
        _count_by_buckets(scores, pivots, count, found, workspace[len(found) :])
    for place in range(np.uint64(2 * count)):
        tallies[place] += found[place]
    return np.int64(found[2 * count])


@kernel("tallies", "above", "workspace")
def count_series(
    thread: int,
    threads: int,
    shares: Array,
    scores: Array,
    spans: Spans,
    starts: Array,
    pivots: Array,
    tallies: Array,
    above: Array,
    workspace: Array,
) -> int:
    """The pivots of a series need not end in +inf if those of the next go on."""
    for series in range(shares[thread], shares[thread + 1]):
        cells, begin = scores[spans[0][series] : spans[1][series]], starts[series]
        count = starts[series + 1] - begin
        above[series] = _count_series(
            cells, pivots[begin:], count, tallies[2 * begin :], workspace[thread]
        )
    return 0
