"""Each row's precision and recall at every threshold, from one histogram of its scores."""

from typing import NamedTuple

import numpy as np

from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    convert,
    first_bits,
    lane_numbers,
    load,
    load_padded,
    prefetch,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._support.types import Array

THRESHOLDS, GRID = 99, 512
PRECISION, PREDICTING, RECALL, MISSED, WRONG, ROWS = range(6)
_LANES, _TILE = 16, 256
_LEVELS = 112  # how many thresholds a score reaches, rounded up to whole vectors
_TABLE = 2 * _LEVELS  # false, then true
_COPIES = 4  # neighbours add to different ones, or each would wait for the one before
_HISTOGRAMS = _COPIES * _TABLE


class Grid(NamedTuple):
    """Equal steps, so small that at most one cut lies in each."""

    start: float
    steps_per_unit: float
    below: Array  # how many cuts lie in earlier steps
    cuts: Array  # the next cut, or NaN


@inlined
def _add_row(false: Array, true: Array, weight: float, sums: Array) -> None:
    """From the cells of each level. Nothing is subtracted, so an empty sum is exactly 0."""
    missed = found = wrong = 0.0
    for threshold in range(np.uint64(THRESHOLDS)):
        missed += true[threshold]
        sums[MISSED, threshold] += weight * missed
    for level in range(THRESHOLDS, 0, -1):
        found, wrong = found + true[np.uint64(level)], wrong + false[np.uint64(level)]
        true[np.uint64(level)], false[np.uint64(level)] = found, wrong
    per_true = weight / (found + true[0]) if found else 0.0
    for threshold in range(np.uint64(THRESHOLDS)):
        found, wrong = true[threshold + np.uint64(1)], false[threshold + np.uint64(1)]
        predicts = found + wrong > 0
        sums[PRECISION, threshold] += weight * (found / (found + wrong if predicts else 1.0))
        sums[PREDICTING, threshold] += weight if predicts else 0.0
        sums[RECALL, threshold] += found * per_true
        sums[WRONG, threshold] += weight * wrong
    sums[ROWS, 0] += weight


@kernel("sums")
def sweep_rows(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    indices: Array | None,
    weights: Array | None,
    label_weights: Array | None,
    grid: Grid,
    zero: Array,
    sums: Array,
) -> int:
    """Adds to `sums[thread, quantity, threshold]`, and flags what is no probability.

    `zero` has the type to count in. A label of negative weight does not exist.
    """
    start, steps_per_unit, below, cuts = grid
    tables, places = scratch(_HISTOGRAMS, zero.dtype), scratch(_TILE, np.int32)
    reached = scratch(_TABLE, np.float64)
    copy = (lane_numbers(splat(np.int32(0), _LANES)) & (_COPIES - 1)) * _TABLE
    tables[:], mine, faults = 0, sums[thread], 0
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        begin, end, has_true = indptr[row], indptr[row + 1], 0
        for tile in range(begin, end, _TILE):
            size, suspects, outside = min(_TILE, end - tile), 0, 0
            for at in range(0, size, _LANES):
                prefetch(scores, tile + at + READ_AHEAD, _LANES)
                prefetch(truth, tile + at + READ_AHEAD, _LANES)
                given, true = (
                    load_padded(scores, tile + at, _LANES),
                    load_padded(truth, tile + at, _LANES),
                )
                inside = first_bits(size - at)
                suspects |= bitmask((given != given) | (true > 1)) & inside
                outside |= bitmask((given < 0) | (given > 1)) & inside
                has_true |= bitmask(true != 0) & inside
                step = (convert(given, np.float32) - np.float32(start)) * np.float32(steps_per_unit)
                step = where(step > 0, step, 0)
                table = where(true != 0, copy + _LEVELS, copy)
                store(places, at, truncate(where(step < GRID - 1, step, GRID - 1)) + table * GRID)
            faults |= (SUSPECT if suspects else 0) | (NOT_PROBABILITY if outside else 0)
            for at in range(np.uint64(size)):
                place, score = np.uint32(places[at]), scores[np.uint64(tile) + at]
                step = place & np.uint32(GRID - 1)
                level = np.uint64(place // np.uint32(GRID) + below[step] + (score >= cuts[step]))
                if label_weights is None:
                    tables[level] += 1
                else:
                    cell = np.uint64(tile) + at
                    label = cell - np.uint64(begin) if indices is None else np.uint64(indices[cell])
                    weight = label_weights[label]
                    tables[level] += weight if weight > 0 and score == score else 0
        if label_weights is not None and has_true:
            has_true = 0
            for cell in range(begin, end):
                if (
                    truth[cell]
                    and label_weights[cell - begin if indices is None else indices[cell]] >= 0
                ):
                    has_true = 1
                    break
        for at in range(0, _TABLE, _LANES):
            total = load(tables, at, _LANES)
            for other in range(at + _TABLE, _HISTOGRAMS, _TABLE):
                total += load(tables, other, _LANES)
            store(reached, at, convert(total, np.float64))
        tables[:] = 0
        if has_true:
            _add_row(
                reached[:_LEVELS], reached[_LEVELS:], 1.0 if weights is None else weights[row], mine
            )
    return faults
