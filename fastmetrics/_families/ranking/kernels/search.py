"""Count cells with weights among pivots, by a search for each.

A pivot has four tallies: the cells between it and the pivot before, false then true, and the cells
equal to it, false then true. NaN is not counted.
"""

import numpy as np

from fastmetrics._families.ranking.kernels.transposing import Spans
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel
from fastmetrics._jit.simd import (
    Vector,
    bitmask,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
)
from fastmetrics._support.types import Array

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
