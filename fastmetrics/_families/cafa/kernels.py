"""Each row's precision and recall at every threshold, from one histogram of its scores."""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    convert,
    first_bits,
    lane_numbers,
    load,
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
def _levels(given: Vector, dtype: Any, strict: int) -> Vector:
    """How many hundredths below 1 each probability reaches. Only the nearest is in doubt."""
    chances = where(given > 0, where(given < 1, given, 1), 0)
    nearest = truncate(chances * 100 + 0.5)
    cuts = convert(nearest, dtype) / 100
    levels = where(chances > cuts if strict else chances >= cuts, nearest, nearest - 1)
    return where(levels < 0, 0, where(levels > THRESHOLDS, THRESHOLDS, levels))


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


@inlined
def _count(places: Array, size: int, tables: Array) -> None:
    """Eight places are read ahead, since some CPUs hold a load until earlier stores are placed."""
    for at in range(0, size - 7, 8):
        run = places[at : at + 8]
        eight = run[0], run[1], run[2], run[3], run[4], run[5], run[6], run[7]
        for place in eight:
            tables[place] += 1
    for at in range(size // 8 * 8, size):
        tables[places[at]] += 1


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
    grid: Grid | None,
    strict: int,
    zero: Array,
    sums: Array,
) -> int:
    """Adds to `sums[run of rows, quantity, threshold]`, and flags what is no probability.

    Without a grid, the cuts are the hundredths in the scores' type. `zero` has the type to count
    in. A label of negative weight does not exist.
    """
    tables, places = scratch(_HISTOGRAMS, zero.dtype), scratch(_TILE, np.uint32)
    reached, faults = scratch(_TABLE, np.float64), 0
    copy = (lane_numbers(splat(np.int32(0), _LANES)) & (_COPIES - 1)) * _TABLE
    tables[:] = 0
    rows = len(indptr) - 1
    run = (rows + len(sums) - 1) // len(sums)
    first, last = share(len(sums), thread, threads)
    for row in range(first * run, min(rows, last * run)):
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
                inside, trues = first_bits(size - at), bitmask(true != 0)
                suspects |= bitmask((given != given) | (true > 1)) & inside
                outside |= bitmask((given < 0) | (given > 1)) & inside
                has_true |= trues & inside
                table = where(true != 0, copy + _LEVELS, copy)
                if grid is None:
                    place = table + _levels(given, scores.dtype, strict)
                else:
                    step = (convert(given, np.float32) - np.float32(grid[0])) * np.float32(grid[1])
                    step = where(step > 0, step, 0)
                    place = table * GRID + truncate(where(step < GRID - 1, step, GRID - 1))
                store(places, at, reinterpret(place, np.uint32))
            faults |= (SUSPECT if suspects else 0) | (NOT_PROBABILITY if outside else 0)
            if grid is not None:
                for at in range(np.uint64(size)):
                    coded, score = np.uint64(places[at]), scores[np.uint64(tile) + at]
                    in_grid = coded % np.uint64(GRID)
                    places[at] = (
                        coded // np.uint64(GRID)
                        + grid[2][in_grid]
                        + np.uint64(score >= grid[3][in_grid])
                    )
            if label_weights is None:
                _count(places, size, tables)
            else:
                for at in range(np.uint64(size)):
                    cell = np.uint64(tile) + at
                    weight = label_weights[
                        cell - np.uint64(begin) if indices is None else np.uint64(indices[cell])
                    ]
                    tables[places[at]] += max(weight, 0.0)
        if label_weights is not None and has_true:
            has_true = 0
            for entry in range(begin, end):
                if (
                    truth[entry]
                    and label_weights[entry - begin if indices is None else indices[entry]] >= 0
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
            weight = 1.0 if weights is None else weights[row]
            _add_row(reached[:_LEVELS], reached[_LEVELS:], weight, sums[row // run])
    return faults
