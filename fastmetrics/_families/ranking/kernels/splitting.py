"""Count cells without weights among pivots, by splitting them at one pivot after another.

This is the partition of a quicksort, a vector at a time. It stops at a *leaf*, which is one vector
of pivots, and each cell that reaches a leaf is compared with all of those at once. Parts soon fit
the cache, and no cell is ever looked up in a table, so a long series costs little more for each
cell than a short one. It is quick only where `simd.packs_quickly`. Other CPUs use `buckets`.
"""

import numpy as np

from fastmetrics._families.ranking.kernels.pivots import PLAIN_TALLIES
from fastmetrics._jit.marks import helper, inlined
from fastmetrics._jit.simd import (
    bitmask,
    count_bits,
    first_bits,
    interleave,
    load_padded,
    prefetch,
    scratch,
    splat,
    store,
    store_packed,
    store_packed_exactly,
    truncate,
    where,
)
from fastmetrics._support.types import Array

_LANES = 16
_SPLIT_LANES = 64
_CELLS_AHEAD = 3072
# The most cells that are split at once, each of which needs room for two copies.
_MOST_CELLS = 1 << 20
# A part is not split if comparing its cells with all its leaves takes at most so many steps.
_MOST_COMPARISONS = 256
# A part with so many cells is split where a sample suggests, and a smaller one at its middle leaf.
_SAMPLED_CELLS = 1024
# Either side of a split gets at least one in so many leaves, which bounds the depth of the splits.
_LEAST_SHARE = 64
# What is noted of a part that waits: where its cells and its free room start, the number of its
# cells and of those below it, and its first and last leaf.
_PART_FIELDS = 6
_STACK_ROOM = 256 * _PART_FIELDS


def splitting_room(pivots: int, cells: int) -> int:
    """Return how many int32 `count_by_splitting` needs, for so many pivots and float64 cells."""
    return _counts_room(pivots) + 4 * (min(cells, _MOST_CELLS) + _SPLIT_LANES)


@inlined
def _counts_room(pivots: int) -> int:
    """Return the room for the running counts of whole leaves, after one vector that ends in a 0."""
    return _LANES + PLAIN_TALLIES * _LANES * ((pivots + _LANES - 1) // _LANES)


@inlined
def _split(cells: Array, size: int, bound: float, room: Array, low: int, high: int) -> int:
    """Copy the first `size` cells to `room[low:]` if they are at most `bound`, else to `high`.

    Return how many are low. NaN is high. Neither side writes more than `size` items, and the low
    side may be the very memory that is read.
    """
    first_low = low
    whole = size - size % _SPLIT_LANES
    values = load_padded(cells, 0, _SPLIT_LANES)
    for at in range(0, whole, _SPLIT_LANES):
        # This load comes first, as a store to an address not yet known holds up those after it.
        upcoming = load_padded(cells, min(at + _SPLIT_LANES, size - 1), _SPLIT_LANES)
        prefetch(cells, at + _CELLS_AHEAD, _SPLIT_LANES)
        low_bits = bitmask(values <= bound)
        store_packed(room, low, values, low_bits)
        store_packed(room, high, values, ~low_bits)
        lows = count_bits(low_bits)
        low += lows
        high += _SPLIT_LANES - lows
        values = upcoming
    inside = first_bits(size - whole)
    low_bits = bitmask(values <= bound) & inside
    store_packed_exactly(room, low, values, low_bits)
    store_packed_exactly(room, high, values, ~low_bits & inside)
    low += count_bits(low_bits)
    return low - first_low


@inlined
def _choose_leaf(cells: Array, pivots: Array, first: int, last: int) -> int:
    """Return the leaf, after `first` and before `last`, with which the high side should start.

    The cells usually crowd among a few of the pivots. Halving the cells, and not the pivots, lets
    most of them reach their leaf early.
    """
    size = len(cells)
    if size < _SAMPLED_CELLS:
        return (first + last) >> 1
    early = cells[size >> 2]
    late = cells[size - (size >> 2)]
    median = max(min(early, late), min(max(early, late), cells[size >> 1]))
    margin = max(1, (last - first) // _LEAST_SHARE)
    leaf = first + margin
    span = last - margin - leaf + 1
    while span > 1:
        half = span >> 1
        leaf += half * (pivots[np.uint64((leaf + half) * _LANES - 1)] < median)
        span -= half
    return leaf


@inlined
def _count_at_leaf(cells: Array, pivots: Array, leaf: int, lower: int, counts: Array) -> None:
    """Write how many cells are below each pivot of a leaf, and at most at it, with `lower` more.

    Two cells are taken at a time, so that no addition waits for the one before. The counts are
    floats, which hold them exactly, because LLVM adds those under a mask in one instruction.
    """
    bounds = load_padded(pivots, leaf * _LANES, _LANES)
    below = up_to = splat(np.float32(lower), _LANES)
    more_below = more_up_to = splat(np.float32(0), _LANES)
    for pair in range(np.uint64(len(cells) >> 1)):
        score = cells[pair + pair]
        other = cells[pair + pair + np.uint64(1)]
        below = where(bounds > score, below + 1, below)
        up_to = where(bounds >= score, up_to + 1, up_to)
        more_below = where(bounds > other, more_below + 1, more_below)
        more_up_to = where(bounds >= other, more_up_to + 1, more_up_to)
    if len(cells) & 1:
        below = where(bounds > cells[-1], below + 1, below)
        up_to = where(bounds >= cells[-1], up_to + 1, up_to)
    both = interleave(below + more_below, up_to + more_up_to)
    store(counts, PLAIN_TALLIES * _LANES * leaf, truncate(both))


@helper
def _count_running(scores: Array, pivots: Array, leaves: int, counts: Array, room: Array) -> None:
    """Write to `counts[2 * pivot:]` how many scores are below each pivot, and at most at it.

    `room` has two halves as long as the scores. A part has its cells in one stretch of it, and owns
    a free stretch of the same length. A split leaves the low cells where they are and moves the
    high ones to the free stretch, and what remains of each stretch is then free for the other side.
    """
    waiting = scratch(_STACK_ROOM, np.int64)
    top = 0
    start = lower = first = 0
    free = size = len(scores)
    last = leaves
    is_whole = True
    while True:
        cells = scores if is_whole else room[start:]
        if last - first > 1 and size * (last - first) > _MOST_COMPARISONS:
            middle = _choose_leaf(cells[:size], pivots, first, last)
            bound = pivots[np.uint64(middle * _LANES - 1)]
            lows = _split(cells, size, bound, room, start, free)
            highs = size - lows
            is_whole = False

            waiting[top] = free
            waiting[top + 1] = start + lows
            waiting[top + 2] = highs
            waiting[top + 3] = lower + lows
            waiting[top + 4] = middle
            waiting[top + 5] = last
            top += _PART_FIELDS
            free += highs
            size = lows
            last = middle
            continue

        for leaf in range(first, last):
            _count_at_leaf(cells[:size], pivots, leaf, lower, counts)
        if not top:
            return
        top -= _PART_FIELDS
        start = waiting[top]
        free = waiting[top + 1]
        size = waiting[top + 2]
        lower = waiting[top + 3]
        first = waiting[top + 4]
        last = waiting[top + 5]


@inlined
def count_by_splitting(
    scores: Array, pivots: Array, count: int, tallies: Array, workspace: Array
) -> None:
    """Add to the tallies of the first `count` pivots. Scores above them all are not counted.

    `workspace` has the size that `splitting_room` gives.
    """
    counts = workspace[_LANES : _counts_room(count)]
    previous_counts = workspace[_LANES - 1 :]
    previous_counts[0] = 0
    room_length = 4 * (min(len(scores), _MOST_CELLS) + _SPLIT_LANES)
    room = workspace[_counts_room(count) :][:room_length].view(scores.dtype)
    leaves = (count + _LANES - 1) // _LANES
    for start in range(0, len(scores), _MOST_CELLS):
        _count_running(scores[start : start + _MOST_CELLS], pivots, leaves, counts, room)
        for tally in range(np.uint64(PLAIN_TALLIES * count)):
            tallies[tally] += counts[tally] - previous_counts[tally]
