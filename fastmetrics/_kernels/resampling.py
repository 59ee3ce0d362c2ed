"""Sums over rows for DRAWS resamples at once, one in each lane of a vector.

`times[row * DRAWS + resample]` is how often a resample drew a row. One part handles a whole line,
in order, so no sum depends on the number of threads.
"""

import numpy as np

from fastmetrics._kernels.compiler import inlined
from fastmetrics._kernels.launcher import kernel, share
from fastmetrics._kernels.simd import (
    Vector,
    bitmask,
    convert,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    splat,
    store,
    where,
)
from fastmetrics._types import Array

DRAWS = 32
# A ranked cell is its row's number times ROW, plus these flags.
ENDS_RUN, IS_TRUE, ROW = 1, 2, 4
_AHEAD, _TILE, _LANES = 24, 256, 64


@inlined
def _split_mix(state: int) -> int:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@kernel("tallies")
def draw_rows(part: int, parts: int, seeds: Array, tallies: Array) -> int:
    """For each seed, draw as many rows as there are, and count them in `tallies[resample]`."""
    rows, half = np.uint64(tallies.shape[1]), np.uint64(32)
    first, last = share(len(seeds), part, parts)
    for resample in range(first, last):
        state, tally = seeds[resample], tallies[resample]
        for _ in range(rows):
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = _split_mix(state)
            # bits * rows / 2**64. With only 32 bits, some of many rows would be favoured.
            low = (bits & np.uint64(0xFFFFFFFF)) * rows >> half
            tally[(bits >> half) * rows + low >> half] += 1
    return 0


@kernel("times")
def interleave(part: int, parts: int, tallies: Array, times: Array) -> int:
    """From `tallies[resample, row]` to the order that the sums read."""
    first, last = share(tallies.shape[1], part, parts)
    for start in range(first, last, _TILE):
        for resample in range(len(tallies)):
            own, places = tallies[resample, start:], times[start * DRAWS + resample :]
            for row in range(np.uint64(min(_TILE, last - start))):
                places[row * np.uint64(DRAWS)] = own[row]
    return 0


@kernel("cursors", "listed")
def list_unusual(
    part: int, parts: int, codes: Array, usual: Array, rows: Array, cursors: Array, listed: Array
) -> int:
    """Write the row of each dense cell that lacks its label's usual code to the line of its slot.

    A slot is `code * labels + label`. With an empty `listed` it only counts, into `cursors`.
    """
    labels = len(usual)
    first, last = share(labels, part, parts)
    for start in range(first, last, _LANES):
        expected, inside = load_padded(usual, start, _LANES), first_bits(last - start)
        for row in range(len(rows)):
            own = codes[row * labels :]
            unusual = bitmask(load_padded(own, start, _LANES) != expected) & inside
            while unusual:
                label, unusual = start + lowest_bit(unusual), unusual & (unusual - 1)
                slot = np.uint64(own[np.uint64(label)] * labels + label)
                if len(listed):
                    listed[np.uint64(cursors[slot])] = rows[row]
                cursors[slot] += 1
    return 0


@kernel("cells")
def mark_runs(
    part: int, parts: int, shares: Array, starts: Array, scores: Array, cells: Array
) -> int:
    """A tie with a positive in it is a run, and so are all the negatives between two such ties.

    A run that has a positive is made to end on one.
    """
    for line in range(shares[part], shares[part + 1]):
        tie, true = starts[line], -1
        for entry in range(starts[line], starts[line + 1]):
            true = entry if cells[entry] & IS_TRUE else true
            if entry + 1 < starts[line + 1] and scores[entry + 1] == scores[entry]:
                continue
            if true >= tie:
                cells[true], cells[entry] = cells[entry], cells[true]
                cells[entry] |= ENDS_RUN
                if tie > starts[line]:
                    cells[tie - 1] |= ENDS_RUN
            tie = entry + 1
    return 0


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

    A line's cells come from the best score down, in runs that count as ties. Rows past the
    last are never drawn, and stand for the cells `absent[row, line]` of a sparse matrix.
    """
    stand_in, zero = len(times) // DRAWS - 1, splat(0.0, DRAWS)
    for line in range(shares[part], shares[part + 1]):
        true = false = wrong = precisions = found = level = zero
        own = cells[starts[line] : starts[line + 1]]
        for entry in range(len(own)):
            cell = np.int64(own[np.uint64(entry)])
            ahead = own[np.uint64(min(entry + _AHEAD, len(own) - 1))]
            prefetch(times, np.int64(ahead) // ROW * DRAWS, 1)
            if cell // ROW >= stand_in:
                level += load(absent, ((cell // ROW - stand_in) * len(sums) + line) * DRAWS, DRAWS)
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
