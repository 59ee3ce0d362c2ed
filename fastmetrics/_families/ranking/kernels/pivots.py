"""Before and after cells are counted: make the pivots, and sum up their tallies.

A series has the distinct pivots `pivots[starts[series]:starts[series + 1]]`, ascending and ending
in +inf. Its `tallies` are those of `search`; or with `true`, the number of positives at each pivot,
those of `buckets`.
"""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    count_bits,
    first_bits,
    load_padded,
    lowest_bit,
    nan_bits,
    prefetch,
)
from fastmetrics._support.types import Array

_LANES = 64


@kernel("places", "owners", "picked")
def pick_cells(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indices: Array | None,
    labels: int,
    places: Array,
    owners: Array,
    picked: Array,
) -> int:
    """Copy the label and the score of each true cell, from `places[thread]` on.

    With an empty `picked` it only counts them, into `places[thread + 1]`.
    """
    first, last = share(len(truth), thread, threads)
    counts = len(picked) == 0
    place, row_start, suspects = 0 if counts else places[thread], first - first % labels, 0
    for start in range(first, last, _LANES):
        prefetch(truth, start + READ_AHEAD, _LANES)
        marks = load_padded(truth, start, _LANES)
        cells = bitmask(marks != 0) & first_bits(last - start)
        if counts:
            place, suspects = place + count_bits(cells), suspects | bitmask(marks > 1)
            continue
        prefetch(scores, start + READ_AHEAD, _LANES)
        suspects |= nan_bits(load_padded(scores, start, _LANES))
        while cells:
            cell, cells = start + lowest_bit(cells), cells & (cells - 1)
            picked[np.uint64(place)] = scores[np.uint64(cell)]
            if indices is not None:
                owners[np.uint64(place)] = indices[np.uint64(cell)]
            elif labels > 1:
                row_start = cell - cell % labels if cell - row_start >= labels else row_start
                owners[np.uint64(place)] = cell - row_start
            place += 1
    if counts:
        places[thread + 1] = place
    return SUSPECT if suspects else 0


@kernel("starts", "pivots", "true")
def make_pivots(
    thread: int,
    threads: int,
    values: Array,
    indptr: Array,
    starts: Array,
    pivots: Array,
    true: Array,
) -> int:
    """From sorted series without NaN. With no `pivots`, it counts them into `starts[1:]`."""
    first, last = share(len(indptr) - 1, thread, threads)
    for series in range(first, last):
        run = values[indptr[series] : indptr[series + 1]]
        has_end = len(run) > 0 and run[-1] == np.inf
        if not len(pivots):
            repeats = 0
            for at in range(np.uint64(1), np.uint64(len(run))):
                repeats += run[at] == run[at - np.uint64(1)]
            starts[series + 1] = len(run) - repeats + (not has_end)
            continue
        made, previous, copies = starts[series] - 1, np.nan, 0
        for value in run:
            is_new = value != previous
            made, copies, previous = made + is_new, (copies & (np.int64(is_new) - 1)) + 1, value
            pivots[np.uint64(made)], true[np.uint64(made)] = value, copies
        if not has_end:
            pivots[made + 1], true[made + 1] = np.inf, 0
    return 0


@inlined
def tallies_at(tallies: Array, true: Array | None, pivot: int) -> tuple[float, ...]:
    """False and true below the pivot, and false and true at it."""
    row = tallies[np.uint64(pivot)]
    if true is None:
        return np.float64(row[0]), np.float64(row[1]), np.float64(row[2]), np.float64(row[3])
    found = np.float64(true[np.uint64(pivot)])
    return np.float64(row[0]), 0.0, row[1] - found, found


@kernel("tp", "fp")
def accumulate(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true: Array | None,
    tp: Array,
    fp: Array,
) -> int:
    """The true and the false cells at or above each pivot."""
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        trues = falses = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, true_below, level, found = tallies_at(tallies, true, pivot)
            tp[np.uint64(pivot)], fp[np.uint64(pivot)] = trues + found, falses + level
            trues, falses = trues + found + true_below, falses + level + false_below
    return 0


@kernel("sums")
def sum_ranks(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true: Array | None,
    unit: float,
    sums: Array,
) -> int:
    """`RankSums` for pivots that include every positive, with weights multiplied by `unit`."""
    suspects = False
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        trues = falses = beaten = tied = precisions = depth = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, true_below, level, found = tallies_at(tallies, true, pivot)
            found, level = unit * found, unit * level
            beaten, tied = beaten + found * falses, tied + found * level
            trues, falses = trues + found, falses + level
            if found:
                precisions, depth = precisions + found * (trues / (trues + falses)), trues + falses
            falses += unit * false_below
            suspects |= (true_below != 0) | (level < 0)
        sums[0, series], sums[1, series], sums[2, series] = trues, falses, beaten
        sums[3, series], sums[4, series], sums[5, series] = tied, precisions, depth
    return SUSPECT if suspects else 0
