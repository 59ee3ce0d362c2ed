"""Sums over rows for DRAWS resamples at once, one in each lane of a vector.

`times[row * DRAWS + resample]` is how often a resample drew a row. One part handles a whole line,
in order, so no sum depends on the number of threads.
"""

import numpy as np

from fastmetrics._kernels.codes import BAD_INDEX
from fastmetrics._kernels.compiler import inlined
from fastmetrics._kernels.launcher import kernel
from fastmetrics._kernels.simd import Vector, convert, load, prefetch, splat, store, where
from fastmetrics._types import Array

DRAWS = 32
# A ranked cell is its row's number times ROW, plus these flags.
ENDS_RUN, IS_TRUE, ROW = 1, 2, 4
_AHEAD = 24  # entries


@kernel("times")
def tally_draws(part: int, parts: int, drawn: Array, resample: int, times: Array) -> int:
    """Count one resample's valid rows, in one part. BAD_INDEX if a count wraps around."""
    wrapped = False
    for position in range(np.uint64(len(drawn))):
        place = np.uint64(drawn[position] * DRAWS + resample)
        times[place] += 1
        wrapped |= times[place] == 0
    return BAD_INDEX if wrapped else 0


@inlined
def _weighted(times: Array, row: int, weights: Array | None) -> Vector:
    drawn = convert(load(times, np.int64(row) * DRAWS, DRAWS), np.float64)
    return drawn if weights is None else drawn * weights[np.uint64(row)]


@kernel("sums")
def count_lines(
    part: int,
    parts: int,
    shares: Array,
    starts: Array,
    rows: Array,
    slots: Array,
    times: Array,
    sums: Array,
) -> int:
    """Add how often each line's rows were drawn to `sums[slots[line]]`."""
    for line in range(np.uint64(shares[part]), np.uint64(shares[part + 1])):
        total = load(sums, slots[line] * DRAWS, DRAWS)
        for entry in range(np.uint64(starts[line]), np.uint64(starts[line + np.uint64(1)])):
            drawn = load(times, np.int64(rows[entry]) * DRAWS, DRAWS)
            total += convert(drawn, np.uint32)
        store(sums, slots[line] * DRAWS, total)
    return 0


@kernel("sums")
def weigh_lines(
    part: int,
    parts: int,
    shares: Array,
    starts: Array,
    rows: Array,
    slots: Array,
    amounts: Array | None,
    weights: Array | None,
    times: Array,
    sums: Array,
) -> int:
    """`count_lines` with an amount for each entry, a weight for each row, or both."""
    for line in range(np.uint64(shares[part]), np.uint64(shares[part + 1])):
        total = splat(0.0, DRAWS)
        for entry in range(np.uint64(starts[line]), np.uint64(starts[line + np.uint64(1)])):
            drawn = _weighted(times, rows[entry], weights)
            total += drawn if amounts is None else drawn * amounts[entry]
        store(sums, slots[line] * DRAWS, load(sums, slots[line] * DRAWS, DRAWS) + total)
    return 0


@kernel("sums")
def sweep_ranks(
    part: int,
    parts: int,
    shares: Array,
    starts: Array,
    cells: Array,
    absent: Array,
    weights: Array | None,
    times: Array,
    sums: Array,
) -> int:
    """`sums[line]`: positives, negatives, wrongly ordered pairs and summed precisions.

    A line's cells come from the best score down, in runs that count as ties. The row after the
    last is never drawn, and stands for the `absent[line]` cells of a sparse matrix.
    """
    stand_in, zero = len(times) // DRAWS - 1, splat(0.0, DRAWS)
    for line in range(shares[part], shares[part + 1]):
        true = false = wrong = precisions = found = level = zero
        own = cells[starts[line] : starts[line + 1]]
        for entry in range(len(own)):
            cell = np.int64(own[np.uint64(entry)])
            ahead = own[np.uint64(min(entry + _AHEAD, len(own) - 1))]
            prefetch(times, np.int64(ahead) // ROW * DRAWS, 1)
            if cell // ROW == stand_in:
                level += load(absent, line * DRAWS, DRAWS)
            elif cell & IS_TRUE:
                found += _weighted(times, cell // ROW, weights)
            else:
                level += _weighted(times, cell // ROW, weights)
            if cell & ENDS_RUN:
                wrong += found * (false + level * 0.5)
                true, false = true + found, false + level
                if cell & IS_TRUE:
                    precisions += found * (true / where(found > 0, true + false, 1))
                found = level = zero
        store(sums[line], 0, true)
        store(sums[line], DRAWS, false + level)
        store(sums[line], 2 * DRAWS, wrong)
        store(sums[line], 3 * DRAWS, precisions)
    return 0
