"""Kernels that bring values together by their owner, and that sum over resamples."""

from typing import NamedTuple

import numpy as np

from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    Vector,
    bitmask,
    convert,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
    splat,
    store,
)
from fastmetrics._support.types import Array

_RUN = 256


@kernel("cursors", "grouped")
def group(
    thread: int, threads: int, owners: Array, values: Array, cursors: Array, grouped: Array
) -> int:
    """A step of a counting sort: `cursors[thread]` says where each owner's values go.

    With an empty `grouped` it only counts them, into `cursors[thread]`.
    """
    places, found = cursors[thread], scratch(_RUN, np.int64)
    first, last = share(len(owners), thread, threads)
    for start in range(first, last, _RUN):  # in steps, so that cache misses overlap
        run, given = owners[start : min(last, start + _RUN)], values[start:]
        for entry in range(np.uint64(len(run))):
            found[entry] = places[np.uint64(run[entry])]
            places[np.uint64(run[entry])] += 1
        for entry in range(np.uint64(len(run) if len(grouped) else 0)):
            prefetch(grouped, found[entry], 1)
        for entry in range(np.uint64(len(run) if len(grouped) else 0)):
            grouped[np.uint64(found[entry])] = given[entry]
    return 0


# Sums over rows for DRAWS resamples at once, one in each lane of a vector.
#
# `times[row * DRAWS + resample]` is how often a resample drew a row. One thread handles a whole
# list,
# in order, so no sum depends on the number of threads.

DRAWS = 64  # their counts of a row fill a cache line
_TILE, _LANES = 256, 64


class RowLists(NamedTuple):
    """For some places in a table, the list of the rows that add to each."""

    places: Array
    starts: Array
    rows: Array


@inlined
def _split_mix(state: int) -> int:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@kernel("tallies")
def draw_rows(thread: int, threads: int, seeds: Array, strata: Array, tallies: Array) -> int:
    """For each seed, draw as many rows as each stratum has, and count them in `tallies[resample]`.

    `strata` has where each starts, and where the last one stops.
    """
    half = np.uint64(32)
    first, last = share(len(seeds), thread, threads)
    for resample in range(first, last):
        state = seeds[resample]
        for stratum in range(len(strata) - 1):
            tally = tallies[resample, strata[stratum] : strata[stratum + 1]]
            rows = np.uint64(len(tally))
            for _ in range(rows):
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = _split_mix(state)
                # bits * rows / 2**64. With only 32 bits, some of many rows would be favoured.
                low = (bits & np.uint64(0xFFFFFFFF)) * rows >> half
                tally[(bits >> half) * rows + low >> half] += 1
    return 0


@kernel("times")
def lay_out(thread: int, threads: int, tallies: Array, times: Array) -> int:
    """From `tallies[resample, row]` to the order that the sums read."""
    first, last = share(tallies.shape[1], thread, threads)
    for start in range(first, last, _TILE):
        for resample in range(len(tallies)):
            drawn, places = tallies[resample, start:], times[start * DRAWS + resample :]
            for row in range(np.uint64(min(_TILE, last - start))):
                places[row * np.uint64(DRAWS)] = drawn[row]
    return 0


@kernel("cursors", "listed")
def list_unusual(
    thread: int,
    threads: int,
    codes: Array,
    usual: Array,
    rows: Array,
    cursors: Array,
    listed: Array,
) -> int:
    """Write the row of each dense cell that lacks its label's usual code to the list of its place.

    A place is `code * labels + label`. With an empty `listed` it only counts, into `cursors`.
    """
    labels = len(usual)
    first, last = share(labels, thread, threads)
    for start in range(first, last, _LANES):
        expected, inside = load_padded(usual, start, _LANES), first_bits(last - start)
        for row in range(len(rows)):
            row_codes = codes[row * labels :]
            unusual = bitmask(load_padded(row_codes, start, _LANES) != expected) & inside
            while unusual:
                label, unusual = start + lowest_bit(unusual), unusual & (unusual - 1)
                place = np.uint64(row_codes[np.uint64(label)] * labels + label)
                if len(listed):
                    listed[np.uint64(cursors[place])] = rows[row]
                cursors[place] += 1
    return 0


@inlined
def times_drawn(times: Array, row: int, weights: Array | None) -> Vector:
    drawn = convert(load(times, np.int64(row) * DRAWS, DRAWS), np.float64)
    return drawn if weights is None else drawn * weights[np.uint64(row)]


@kernel("sums")
def count_lists(
    thread: int, threads: int, shares: Array, lists: RowLists, times: Array, sums: Array
) -> int:
    """Add how often each list's rows were drawn to its place in `sums`."""
    places, starts, rows = lists
    for n in range(np.uint64(shares[thread]), np.uint64(shares[thread + 1])):
        total = load(sums, places[n] * DRAWS, DRAWS)
        for entry in range(np.uint64(starts[n]), np.uint64(starts[n + np.uint64(1)])):
            drawn = load(times, np.int64(rows[entry]) * DRAWS, DRAWS)
            total += convert(drawn, np.uint32)
        store(sums, places[n] * DRAWS, total)
    return 0


@kernel("sums")
def weigh_lists(
    thread: int,
    threads: int,
    shares: Array,
    lists: RowLists,
    amounts: Array | None,
    weights: Array | None,
    times: Array,
    sums: Array,
) -> int:
    """`count_lists` with an amount for each entry, a weight for each row, or both."""
    places, starts, rows = lists
    for n in range(np.uint64(shares[thread]), np.uint64(shares[thread + 1])):
        total = splat(0.0, DRAWS)
        for entry in range(np.uint64(starts[n]), np.uint64(starts[n + np.uint64(1)])):
            drawn = times_drawn(times, rows[entry], weights)
            total += drawn if amounts is None else drawn * amounts[entry]
        store(sums, places[n] * DRAWS, load(sums, places[n] * DRAWS, DRAWS) + total)
    return 0
