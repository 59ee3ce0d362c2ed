"""A map from scores to numbered buckets that never falls, and that follows the pivots' spread.

It is about the log-odds of a score's place between the lowest pivot and the highest, so scores
that crowd at either end are spread out. A poor fit costs time and nothing else.
"""

from typing import TypeAlias

import numpy as np

from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    convert,
    lane_max,
    load_padded,
    prefetch,
    reinterpret,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._support.types import Array

LANES = 32
# Buckets besides those between the two ends: one below, one for rounding, one above, and NaN's.
EXTRA_BUCKETS = 4
_RUN = 256
_SCRATCH = _RUN + LANES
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
    cursors, found = places[thread], scratch(_SCRATCH, np.int32)
    scale = fit_scale(pivots, len(cursors) - EXTRA_BUCKETS)
    first, last = share(len(scores), thread, threads)
    for start in range(first, last, _RUN):
        run = scores[start : min(last, start + _RUN)]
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
