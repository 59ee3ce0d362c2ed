"""Kernels that draw resamples, and sum over them.

DRAWS resamples are handled at once, one in each lane of a vector. `times[row * DRAWS + resample]`
is how often a resample drew a row, so one load gives a row's part in them all. A statistic is a
table of sums, each with a list of the rows that add to it, and its value in every resample is the
sum of those rows' vectors. One thread handles a whole list, in order, so no sum depends on the
number of threads.

No kernel here returns any flags: its input has been checked.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.grouping import append_to_lists
from fastmetrics._inputs.kernels import starts_of_equals
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import (
    Vector,
    bitmask,
    convert,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    splat,
    store,
)
from fastmetrics._support.types import Array

DRAWS = 64  # so that a row's counts, as bytes, fill a cache line

_TILE_ROWS = 256  # the rows that `lay_out` transposes at a time
_LANES = 64  # the labels that `list_unusual` compares at a time
_SPLIT_MIX_STEP = 0x9E3779B97F4A7C15


class RowLists(NamedTuple):
    """Lists of rows. The rows `rows[starts[n]:starts[n + 1]]` add to the sum `places[n]`."""

    places: Array
    starts: Array
    rows: Array


@inlined
def _split_mix(state: int) -> int:
    """Return the 64 random bits of a state of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inlined
def _scale_to(bits: int, rows: int) -> int:
    """Return `bits * rows // 2**64`, which makes a row number of 64 random bits.

    Both are uint64, with `rows` below 2**32. With only 32 random bits, some of many rows would be
    favoured, so each half of `bits` is multiplied apart.
    """
    half = np.uint64(32)
    low = (bits & np.uint64(0xFFFFFFFF)) * rows
    high = (bits >> half) * rows
    return (high + (low >> half)) >> half


@kernel("tallies")
def draw_rows(thread: int, threads: int, seeds: Array, strata: Array, tallies: Array) -> int:
    """Draw resamples with replacement, taking from each stratum as many rows as it has.

    Each resample has a generator of its own, so the draws do not depend on the number of threads.

    - `seeds[resample]` is the uint64 at which that generator starts.
    - `strata` has the first row of each stratum, and then the number of rows.
    - `tallies[resample, row]` must be 0, and gets how often the row was drawn.
    """
    first, last = share(len(seeds), thread, threads)
    for resample in range(first, last):
        state = seeds[resample]
        for stratum in range(len(strata) - 1):
            drawn = tallies[resample, strata[stratum] : strata[stratum + 1]]
            rows = np.uint64(len(drawn))
            for _ in range(rows):
                state += np.uint64(_SPLIT_MIX_STEP)
                drawn[_scale_to(_split_mix(state), rows)] += 1
    return 0


@draw_rows.in_numpy
def _draw_rows_in_numpy(
    thread: int, threads: int, *, seeds: Array, strata: Array, tallies: Array
) -> int:
    """Make many draws at once, since a generator's state is its seed plus so many steps."""
    units = tallies.shape[1]
    one = tallies.dtype.type(1)
    for run in runs_in_share(units, 0, 1):
        draws = np.arange(run.start, run.stop)
        steps = (draws + 1).astype(np.uint64) * np.uint64(_SPLIT_MIX_STEP)
        following = strata.searchsorted(draws, side="right")
        starts = strata[following - 1]
        sizes = (strata[following] - starts).astype(np.uint64)
        for resamples in runs_in_share(len(seeds), thread, threads, width=len(draws)):
            bits = _split_mix(seeds[resamples, np.newaxis] + steps)
            drawn = starts + np.asarray(_scale_to(bits, sizes)).view(np.int64)
            drawn += units * np.arange(len(drawn))[:, np.newaxis]
            np.add.at(tallies[resamples].ravel(), drawn.ravel(), one)
    return 0


@kernel("times")
def lay_out(thread: int, threads: int, tallies: Array, times: Array) -> int:
    """Transpose `tallies[resample, row]` into `times[row * DRAWS + resample]`.

    Drawing is quickest with a resample's rows together, and summing with a row's resamples
    together. The rows go a tile at a time, so that what is written stays in the cache.
    """
    first, last = share(tallies.shape[1], thread, threads)
    for start in range(first, last, _TILE_ROWS):
        for resample in range(len(tallies)):
            source = tallies[resample, start:]
            destination = times[start * DRAWS + resample :]
            for row in range(np.uint64(min(_TILE_ROWS, last - start))):
                destination[row * np.uint64(DRAWS)] = source[row]
    return 0


@lay_out.in_numpy
def _lay_out_in_numpy(thread: int, threads: int, *, tallies: Array, times: Array) -> int:
    """Transpose a run of rows at a time."""
    by_row = times.reshape(-1, DRAWS)
    for rows in runs_in_share(tallies.shape[1], thread, threads, width=DRAWS):
        by_row[rows, : len(tallies)] = tallies[:, rows].T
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
    """List, for each label and outcome, the rows whose cell lacks the label's usual outcome.

    Such cells are few, so a vector of labels is compared at a time. Threads share out the labels,
    and so never touch the same list. Like `group`, this is either pass of a counting sort.

    - `codes[position * labels + label]` is the outcome of a dense cell, or LEFT_OUT.
    - `usual[label]` is the code that is not listed.
    - `rows[position]` is the number by which a row is listed.
    - `cursors[code * labels + label]` is advanced by one for each unusual cell.
    - `listed` is empty in the first pass, which only counts into `cursors`. In the second, it gets
      each row's number at the position that the cursor had.
    """
    labels = len(usual)
    first, last = share(labels, thread, threads)
    for start in range(first, last, _LANES):
        expected = load_padded(usual, start, _LANES)
        inside = first_bits(last - start)
        for position in range(len(rows)):
            row_codes = codes[position * labels :]
            unusual = bitmask(load_padded(row_codes, start, _LANES) != expected) & inside
            while unusual:
                label = start + lowest_bit(unusual)
                unusual &= unusual - 1  # clears that bit
                owner = np.uint64(row_codes[np.uint64(label)] * labels + label)
                if len(listed):
                    listed[np.uint64(cursors[owner])] = rows[position]
                cursors[owner] += 1
    return 0


@list_unusual.in_numpy
def _list_unusual_in_numpy(
    thread: int,
    threads: int,
    *,
    codes: Array,
    usual: Array,
    rows: Array,
    cursors: Array,
    listed: Array,
) -> int:
    """Find the unusual cells of a run of rows at a time, and append them to their lists."""
    labels = len(usual)
    first, last = share(labels, thread, threads)
    matrix = codes[: len(rows) * labels].reshape(-1, labels)[:, first:last]
    for run in runs_in_share(len(rows), 0, 1, width=last - first):
        cells = np.flatnonzero(matrix[run] != usual[first:last])
        positions, columns = np.divmod(cells, last - first)
        owners = matrix[run].take(cells) * np.int64(labels) + first + columns
        append_to_lists(owners, rows[run][positions], cursors, listed)
    return 0


@inlined
def times_drawn(times: Array, row: int, weights: Array | None) -> Vector:
    """Return how often each resample drew `row`, as float64, times the row's weight if any."""
    drawn = convert(load(times, np.int64(row) * DRAWS, DRAWS), np.float64)
    if weights is None:
        return drawn
    return drawn * weights[np.uint64(row)]


@kernel("sums")
def count_lists(
    thread: int, threads: int, shares: Array, lists: RowLists, times: Array, sums: Array
) -> int:
    """Add to each list's sum how often its rows were drawn, in every resample.

    Counts stay integers, which are exact and fill a vector with twice as many lanes as floats.

    - `shares` has the first list of each thread, and then the number of lists.
    - `times[row * DRAWS + resample]` is how often a resample drew a row.
    - `sums[index * DRAWS + resample]` is uint32, for the indices that `lists` names.
    """
    indices, starts, rows = lists
    for number in range(np.uint64(shares[thread]), np.uint64(shares[thread + 1])):
        total = load(sums, indices[number] * DRAWS, DRAWS)
        for entry in range(np.uint64(starts[number]), np.uint64(starts[number + np.uint64(1)])):
            drawn = load(times, np.int64(rows[entry]) * DRAWS, DRAWS)
            total += convert(drawn, np.uint32)
        store(sums, indices[number] * DRAWS, total)
    return 0


@count_lists.in_numpy
def _count_lists_in_numpy(
    thread: int, threads: int, *, shares: Array, lists: RowLists, times: Array, sums: Array
) -> int:
    """Gather the counts of a run of entries at a time, and sum the part of each list in it."""
    by_row = times.reshape(-1, DRAWS)
    by_index = sums.reshape(-1, DRAWS)
    for entries, numbers in _runs_of_entries(lists, shares[thread], shares[thread + 1]):
        drawn = by_row.take(lists.rows[entries], axis=0).astype(sums.dtype)
        starts = starts_of_equals(numbers)
        by_index[lists.places[numbers[starts]]] += np.add.reduceat(drawn, starts, dtype=sums.dtype)
    return 0


def _runs_of_entries(lists: RowLists, first: int, last: int) -> Iterator[tuple[slice, Array]]:
    """Yield the entries of the lists from `first` to `last` in runs, with the list of each."""
    begin = int(lists.starts[first])
    for run in runs_in_share(int(lists.starts[last]) - begin, 0, 1, width=DRAWS):
        entries = slice(begin + run.start, begin + run.stop)
        following = lists.starts.searchsorted(np.arange(entries.start, entries.stop), side="right")
        yield entries, following - 1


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
    """Add to each list's sum what its rows contribute, in every resample.

    A row contributes how often it was drawn, times `amounts[entry]` for its entry in the list,
    times `weights[row]`. Either may be None, which stands for ones. `sums` is float64, and the
    other arguments are those of `count_lists`.
    """
    indices, starts, rows = lists
    for number in range(np.uint64(shares[thread]), np.uint64(shares[thread + 1])):
        total = splat(0.0, DRAWS)
        for entry in range(np.uint64(starts[number]), np.uint64(starts[number + np.uint64(1)])):
            drawn = times_drawn(times, rows[entry], weights)
            if amounts is None:
                total += drawn
            else:
                total += drawn * amounts[entry]
        start = indices[number] * DRAWS
        store(sums, start, load(sums, start, DRAWS) + total)
    return 0


@weigh_lists.in_numpy
def _weigh_lists_in_numpy(
    thread: int,
    threads: int,
    *,
    shares: Array,
    lists: RowLists,
    amounts: Array | None,
    weights: Array | None,
    times: Array,
    sums: Array,
) -> int:
    """Add the terms of each list strictly in order, so that where a run ends changes no bit."""
    first, last = shares[thread : thread + 2]
    by_row = times.reshape(-1, DRAWS)
    totals = np.zeros((last - first, DRAWS))
    for entries, numbers in _runs_of_entries(lists, first, last):
        rows = lists.rows[entries]
        terms = by_row.take(rows, axis=0).astype(np.float64)
        if weights is not None:
            terms *= weights[rows, np.newaxis]
        if amounts is not None:
            terms *= amounts[entries, np.newaxis]

        if numbers[0] == numbers[-1]:
            # Within one list, a sum down the rows is faster, and NumPy makes that in order too.
            total = totals[numbers[0] - first]
            terms[0] += total
            terms.sum(axis=0, out=total)
        else:
            positions = DRAWS * (numbers[:, np.newaxis] - first) + np.arange(DRAWS)
            np.add.at(totals.ravel(), positions.ravel(), terms.ravel())
    sums.reshape(-1, DRAWS)[lists.places[first:last]] += totals
    return 0
