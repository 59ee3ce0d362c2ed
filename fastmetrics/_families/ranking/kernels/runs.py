"""Ranked cells of DRAWS resamples at once. One thread handles a whole series."""

import numpy as np

from fastmetrics._engine.resampling.kernels import DRAWS, times_drawn
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel
from fastmetrics._jit.simd import Vector, convert, load, prefetch, splat, store, where
from fastmetrics._support.types import Array

# A ranked cell is its row's number times ROW, plus these flags.
ENDS_RUN, IS_TRUE, ROW = 1, 2, 4
_AHEAD = 32


@kernel("cells")
def mark_runs(
    thread: int, threads: int, shares: Array, starts: Array, scores: Array, cells: Array
) -> int:
    """A tie with a positive in it is a run, and so are all the negatives between two such ties.

    A run that has a positive is made to end on one.
    """
    for series in range(shares[thread], shares[thread + 1]):
        tie, true = starts[series], -1
        for entry in range(starts[series], starts[series + 1]):
            true = entry if cells[entry] & IS_TRUE else true
            if entry + 1 < starts[series + 1] and scores[entry + 1] == scores[entry]:
                continue
            if true >= tie:
                cells[true], cells[entry] = cells[entry], cells[true]
                cells[entry] |= ENDS_RUN
                if tie > starts[series]:
                    cells[tie - 1] |= ENDS_RUN
            tie = entry + 1
    return 0


@inlined
def _fetching(ranked: Array, entry: int, times: Array) -> int:
    ahead = ranked[np.uint64(min(entry + _AHEAD, len(ranked) - 1))]
    prefetch(times, np.int64(ahead) // ROW * DRAWS, 1)
    return np.int64(ranked[np.uint64(entry)])


@inlined
def _sum_negatives(ranked: Array, entry: int, times: Array) -> tuple[int, Vector]:
    """In 16 bits, from `entry` up to the next cell that has a flag. Returns where it stopped."""
    total, stop = splat(np.uint16(0), DRAWS), min(entry + 256, len(ranked) - 1)
    while entry < stop and not ranked[np.uint64(entry)] & (ROW - 1):
        drawn = load(times, _fetching(ranked, entry, times) * (DRAWS // ROW), DRAWS)
        total, entry = total + convert(drawn, np.uint16), entry + 1
    return entry, total


@kernel("sums")
def sweep_ranks(
    thread: int,
    threads: int,
    shares: Array,
    starts: Array,
    cells: Array,
    absent: Array,
    weights: Array | None,
    times: Array,
    needs_precision: int,
    sums: Array,
) -> int:
    """`sums[series]`: positives, negatives, wrongly ordered pairs and summed precisions.

    A series's cells come from the best score down, in runs that count as ties. Rows past the
    last are never drawn, and stand for the cells `absent[row, series]` of a sparse matrix.
    """
    stand_in, zero = len(times) // DRAWS - 1, splat(0.0, DRAWS)
    for series in range(shares[thread], shares[thread + 1]):
        true = false = wrong = precisions = found = level = zero
        ranked = cells[starts[series] : starts[series + 1]]
        entry = -1
        while entry + 1 < len(ranked):
            entry += 1
            if weights is None and times.itemsize == 1 and not len(absent):
                entry, drawn = _sum_negatives(ranked, entry, times)
                level += convert(convert(drawn, np.int32), np.float64)
            cell = _fetching(ranked, entry, times)
            if cell // ROW >= stand_in:
                level += load(
                    absent, ((cell // ROW - stand_in) * len(sums) + series) * DRAWS, DRAWS
                )
            elif cell & IS_TRUE:
                found += times_drawn(times, cell // ROW, weights)
            else:
                level += times_drawn(times, cell // ROW, weights)
            if cell & ENDS_RUN:
                wrong += found * (false + level * 0.5)
                true, false = true + found, false + level
                if cell & IS_TRUE and needs_precision:
                    precisions += found * (true / where(found > 0, true + false, 1))
                found = level = zero
        store(sums[series], 0, true)
        store(sums[series], DRAWS, false + level)
        store(sums[series], 2 * DRAWS, wrong)
        store(sums[series], 3 * DRAWS, precisions)
    return 0
