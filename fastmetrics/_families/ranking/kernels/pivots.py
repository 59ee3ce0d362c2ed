"""Before and after cells are counted: make the pivots, and sum up their tallies.

A series has the distinct pivots `pivots[starts[series]:starts[series + 1]]`, ascending and ending
in +inf. Its `tallies` are those of `search`; or with `true`, the number of positives at each pivot,
those of `buckets`.
"""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import helper, inlined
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
    scratch,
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


# A radix sort of floats. NumPy's holds one core, and is slow on AMD's first AVX-512 chips.

_SHORT, _LONG = 40, 1 << 11


@inlined
def _ordered(bits: int, width: int) -> int:
    """An unsigned number that sorts as the float with these bits does."""
    signed = np.int64(bits)
    return np.uint64((signed ^ (signed >> 63 | 1 << (width - 1))) & ((2 << (width - 1)) - 1))


@helper
def _insertion_sort(bits: Array) -> None:
    width = 8 * bits.itemsize
    for unsorted in range(1, len(bits)):
        value, place = bits[unsorted], unsorted
        while place and _ordered(bits[np.uint64(place - 1)], width) > _ordered(value, width):
            bits[np.uint64(place)] = bits[np.uint64(place - 1)]
            place -= 1
        bits[np.uint64(place)] = value


@helper
def _radix_sort(bits: Array, spare: Array) -> None:
    width, digit = 8 * bits.itemsize, 8 if len(bits) < _LONG else 11
    cursors, mask = scratch(_LONG, np.int64), np.uint64((1 << digit) - 1)
    source, target, moves = bits, spare, 0
    for low in range(0, width, digit):
        shift = np.uint64(low)
        for bucket in range(1 << digit):
            cursors[bucket] = 0
        for position in range(np.uint64(len(bits))):
            cursors[_ordered(source[position], width) >> shift & mask] += 1
        if cursors[_ordered(source[0], width) >> shift & mask] == len(bits):
            continue
        total = 0
        for bucket in range(1 << digit):
            cursors[bucket], total = total, total + cursors[bucket]
        for position in range(np.uint64(len(bits))):
            pile = _ordered(source[position], width) >> shift & mask
            target[np.uint64(cursors[pile])] = source[position]
            cursors[pile] += 1
        source, target, moves = target, source, moves + 1
    for position in range(np.uint64(len(bits) * (moves & 1))):
        bits[position] = spare[position]


@kernel("bits", "spare")
def sort_series(
    thread: int, threads: int, shares: Array, bits: Array, indptr: Array, spare: Array
) -> int:
    """Sort each series of floats, viewed as integers. `spare` has a row as long as any series."""
    for series in range(shares[thread], shares[thread + 1]):
        run = bits[indptr[series] : indptr[series + 1]]
        if len(run) <= _SHORT:
            _insertion_sort(run)
        else:
            _radix_sort(run, spare[thread, : len(run)])
    return 0


# Operating points, from a walk along each series' curve.

RECALL_AT_FPR, RECALL_AT_PRECISION, PRECISION_AT_RECALL, AREA_TO_FPR, KS = range(5)
_SLACK = 1e-12  # for the rounding of a condition, and of sums of weights


@kernel("values", "places")
def find_points(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true: Array | None,
    unit: float,
    totals: Array,
    kind: int,
    bound: float,
    values: Array,
    places: Array,
) -> int:
    """Each series' best value, and the highest place that has it.

    `totals` has the positives and the negatives. A place is twice a pivot, plus 1 for just above
    it. Values are left as sums of weights, and of their products, for the caller to divide.
    """
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        positives, negatives = totals[0, series], totals[1, series]
        is_limited = (kind == RECALL_AT_FPR) | (kind == AREA_TO_FPR)
        most_false = bound * negatives if is_limited else np.inf
        trues = falses = best = area = 0.0
        place = 2 * (starts[series + 1] - 1)
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            below, _, level, found = tallies_at(tallies, true, pivot)
            below, level, found = unit * below, unit * level, unit * found
            gap = falses * positives - trues * negatives
            if kind == KS and gap > best * (1 + _SLACK):
                best, place = gap, 2 * pivot + 1
            if kind == AREA_TO_FPR:
                sloped = max(0.0, min(level, most_false - falses))
                area += sloped * (trues + found * sloped / level / 2) if sloped else 0.0
                area += max(0.0, min(below, most_false - falses - level)) * (trues + found)
            trues, falses = trues + found, falses + level
            if falses > most_false * (1 + _SLACK):
                break
            value = trues
            if kind == RECALL_AT_PRECISION:
                value = trues if trues >= bound * (1 - _SLACK) * (trues + falses) else 0.0
            elif kind == PRECISION_AT_RECALL:
                value = (
                    trues / (trues + falses)
                    if trues and trues >= bound * (1 - _SLACK) * positives
                    else 0.0
                )
            elif kind == KS:
                value = trues * negatives - falses * positives
            if value > best * (1 + _SLACK):
                best, place = value, 2 * pivot
            falses += below
        values[series], places[series] = area if kind == AREA_TO_FPR else best, place
    return 0
