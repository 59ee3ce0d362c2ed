"""Make the pivots, among which the cells are then counted.

The first pass picks the positives' scores, sorts them, and keeps the distinct ones. A series then
has the pivots `pivots[starts[series]:starts[series + 1]]`. They ascend and end in +inf, so that
every score has a pivot at or above it and a search needs no test for the end.

The second pass fills a table `tallies[pivot, tally]`, in one of two forms:

- With weights, `series.rank_series` gives four tallies a pivot, split by truth.
- Without, `buckets.count_series` gives two, and does not read the truth. The table then comes
  with `true_counts`, the number of positives at each pivot, which the first pass knows.
"""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import helper, inlined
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
from fastmetrics._support.segments import Padded, edges_of_ties, of_similar_length
from fastmetrics._support.types import Array

# A pivot's tallies, in the two forms. "Below" means between the pivot and the one before it.
SPLIT_TALLIES = 4
FALSE_BELOW, TRUE_BELOW, FALSE_AT, TRUE_AT = range(SPLIT_TALLIES)
PLAIN_TALLIES = 2
ALL_BELOW, ALL_AT = range(PLAIN_TALLIES)

_LANES = 64
_MOST_INSERTED = 40  # a longer series gets a radix sort
_NARROW_DIGIT_BITS = 8
_WIDE_DIGIT_BITS = 11
_WIDE_DIGITS = 1 << _WIDE_DIGIT_BITS


@kernel("thread_starts", "owners", "picked")
def pick_cells(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indices: Array | None,
    labels: int,
    thread_starts: Array,
    owners: Array,
    picked: Array,
) -> int:
    """Copy the label and the score of each true cell.

    It is called twice, so that threads can write side by side into arrays of the right size. The
    first call, with an empty `picked`, only counts. True cells are usually rare, so a vector of
    truth becomes a bit mask, and only its set bits are visited.

    Parameters
    ----------
    truth, scores
        The flat cells.
    indices
        The label of each cell, or None for dense rows of `labels` cells.
    thread_starts
        The first call writes each thread's count to `[thread + 1]`. The second takes the running
        sums of those, which say where each thread starts to write.
    owners, picked
        These receive the labels and the scores. A single dense label leaves `owners` as it is.

    Returns
    -------
    SUSPECT if the first call meets truth above 1, or the second a score that is NaN.
    """
    first, last = share(len(truth), thread, threads)
    only_counts = len(picked) == 0
    cursor = 0 if only_counts else thread_starts[thread]
    row_start = first - first % labels
    suspects = 0
    for start in range(first, last, _LANES):
        prefetch(truth, start + READ_AHEAD, _LANES)
        marks = load_padded(truth, start, _LANES)
        true_bits = bitmask(marks != 0) & first_bits(last - start)
        if only_counts:
            cursor += count_bits(true_bits)
            suspects |= bitmask(marks > 1)
            continue
        prefetch(scores, start + READ_AHEAD, _LANES)
        suspects |= nan_bits(load_padded(scores, start, _LANES))
        while true_bits:
            cell = start + lowest_bit(true_bits)
            true_bits &= true_bits - 1
            picked[np.uint64(cursor)] = scores[np.uint64(cell)]
            if indices is not None:
                owners[np.uint64(cursor)] = indices[np.uint64(cell)]
            elif labels > 1:
                if cell - row_start >= labels:  # A division is slow, so do one a row at most.
                    row_start = cell - cell % labels
                owners[np.uint64(cursor)] = cell - row_start
            cursor += 1
    if only_counts:
        thread_starts[thread + 1] = cursor
    return SUSPECT if suspects else 0


@pick_cells.in_numpy
def _pick_cells_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    indices: Array | None,
    labels: int,
    thread_starts: Array,
    owners: Array,
    picked: Array,
) -> int:
    """Count the true cells, or copy them a run at a time."""
    if len(picked) == 0:
        marks = truth[slice(*share(len(truth), thread, threads))]
        thread_starts[thread + 1] = np.count_nonzero(marks)
        return SUSPECT if marks.max(initial=0) > 1 else 0

    faults = 0
    cursor = thread_starts[thread]
    for run in runs_in_share(len(truth), thread, threads):
        if np.isnan(scores[run].min()):
            faults = SUSPECT
        cells = run.start + np.flatnonzero(truth[run] != 0)
        room = slice(cursor, cursor + len(cells))
        picked[room] = scores[cells]
        if indices is not None:
            owners[room] = indices[cells]
        elif labels > 1:
            owners[room] = cells % labels
        cursor = room.stop
    return faults


@inlined
def _sort_key(bits: int, width: int) -> int:
    """Return an unsigned number that sorts as the float with these `width` bits does.

    A negative float has all its bits flipped, and any other only its sign.
    """
    signed = np.int64(bits)
    flipped = (signed >> 63) | (1 << (width - 1))
    whole_width = (2 << (width - 1)) - 1
    return np.uint64((signed ^ flipped) & whole_width)


@helper
def _insertion_sort(bits: Array) -> None:
    """Sort a few floats, viewed as integers, in place."""
    width = 8 * bits.itemsize
    for unsorted in range(1, len(bits)):
        value = bits[unsorted]
        hole = unsorted
        while hole and _sort_key(bits[np.uint64(hole - 1)], width) > _sort_key(value, width):
            bits[np.uint64(hole)] = bits[np.uint64(hole - 1)]
            hole -= 1
        bits[np.uint64(hole)] = value


@helper
def _radix_sort(bits: Array, spare: Array) -> None:
    """Sort floats, viewed as integers, by one digit after another from the lowest.

    Each digit moves them between `bits` and `spare`, which is as long. They end in `bits`.
    """
    width = 8 * bits.itemsize
    # Wide digits need fewer moves, but their table of cursors must be worth clearing.
    digit_bits = _NARROW_DIGIT_BITS if len(bits) < _WIDE_DIGITS else _WIDE_DIGIT_BITS
    cursors = scratch(_WIDE_DIGITS, np.int64)
    mask = np.uint64((1 << digit_bits) - 1)
    source = bits
    destination = spare
    moves = 0
    for low_bit in range(0, width, digit_bits):
        shift = np.uint64(low_bit)
        for pile in range(1 << digit_bits):
            cursors[pile] = 0
        for position in range(np.uint64(len(bits))):
            cursors[(_sort_key(source[position], width) >> shift) & mask] += 1
        first_digit = (_sort_key(source[0], width) >> shift) & mask
        if cursors[first_digit] == len(bits):  # All have this digit, so nothing would move.
            continue

        pile_start = 0
        for pile in range(1 << digit_bits):
            pile_size = cursors[pile]
            cursors[pile] = pile_start
            pile_start += pile_size
        for position in range(np.uint64(len(bits))):
            digit = (_sort_key(source[position], width) >> shift) & mask
            destination[np.uint64(cursors[digit])] = source[position]
            cursors[digit] += 1
        source, destination = destination, source
        moves += 1

    if moves % 2:
        for position in range(np.uint64(len(bits))):
            bits[position] = spare[position]


@kernel("bits", "spare")
def sort_series(
    thread: int, threads: int, shares: Array, bits: Array, indptr: Array, spare: Array
) -> int:
    """Sort each series of floats in place, in ascending order. No flags are returned.

    This is a radix sort, because NumPy's sort holds one core, and is slow on AMD's first chips
    with AVX-512.

    Parameters
    ----------
    shares
        Each thread's first series, and then the number of series.
    bits
        The floats, viewed as signed integers of the same size.
    indptr
        Where each series starts in `bits`, and where the last one stops.
    spare
        A workspace with a row for each thread, as long as the longest series.
    """
    for series in range(shares[thread], shares[thread + 1]):
        own = bits[indptr[series] : indptr[series + 1]]
        if len(own) <= _MOST_INSERTED:
            _insertion_sort(own)
        else:
            _radix_sort(own, spare[thread, : len(own)])
    return 0


@sort_series.in_numpy
def _sort_series_in_numpy(
    thread: int, threads: int, *, shares: Array, bits: Array, indptr: Array, **_unused: object
) -> int:
    """Sort the series as integers, which unlike floats put -0.0 before 0.0 as the kernel does."""
    all_but_sign = np.iinfo(bits.dtype).max
    sign_bit = 8 * bits.itemsize - 1

    def flip_negatives(matrix: Array) -> Array:
        return matrix ^ ((matrix >> sign_bit) & all_but_sign)

    for series in of_similar_length(np.diff(indptr), shares[thread], shares[thread + 1]):
        rows = Padded.of(indptr, series)
        keys = flip_negatives(rows.read(bits, fill=all_but_sign))
        keys.sort()
        rows.write(bits, flip_negatives(keys))
    return 0


@kernel("starts", "pivots", "true_counts")
def make_pivots(
    thread: int,
    threads: int,
    values: Array,
    indptr: Array,
    starts: Array,
    pivots: Array,
    true_counts: Array,
) -> int:
    """Reduce each sorted series to its distinct values, and end it with +inf.

    It is called twice. The first call, with an empty `pivots`, only counts them. No loop branches
    on whether a value repeats, which the CPU could not predict. No flags are returned.

    Parameters
    ----------
    values, indptr
        The sorted scores, without NaN, and where each series starts among them.
    starts
        The first call writes each series' number of pivots to `[series + 1]`. The second takes
        the running sums of those.
    pivots, true_counts
        These receive each pivot, and how often it is among the values.
    """
    first, last = share(len(indptr) - 1, thread, threads)
    for series in range(first, last):
        own = values[indptr[series] : indptr[series + 1]]
        ends_in_inf = len(own) > 0 and own[-1] == np.inf
        if len(pivots) == 0:
            repeats = 0
            for at in range(np.uint64(1), np.uint64(len(own))):
                repeats += own[at] == own[at - np.uint64(1)]
            starts[series + 1] = len(own) - repeats + (0 if ends_in_inf else 1)
            continue

        pivot = starts[series] - 1
        previous = np.nan
        copies = 0
        for value in own:
            is_new = value != previous
            pivot += is_new
            copies &= np.int64(is_new) - 1  # The mask is 0 for a new value, and else all ones.
            copies += 1
            pivots[np.uint64(pivot)] = value
            true_counts[np.uint64(pivot)] = copies
            previous = value
        if not ends_in_inf:
            pivots[pivot + 1] = np.inf
            true_counts[pivot + 1] = 0
    return 0


@make_pivots.in_numpy
def _make_pivots_in_numpy(
    thread: int,
    threads: int,
    *,
    values: Array,
    indptr: Array,
    starts: Array,
    pivots: Array,
    true_counts: Array,
) -> int:
    """Keep the last of each tie, and put +inf after each series that does not end in it."""
    first, last = share(len(indptr) - 1, thread, threads)
    own = values[indptr[first] : indptr[last]]
    edges = indptr[first : last + 1] - indptr[first]
    has_values = np.diff(edges) > 0
    lacks_inf = ~has_values
    lacks_inf[has_values] = own[edges[1:][has_values] - 1] != np.inf
    tie_edges = edges_of_ties(own, edges)
    if len(pivots) == 0:
        starts[first + 1 : last + 1] = np.diff(tie_edges.searchsorted(edges)) + lacks_inf
        return 0

    room = slice(starts[first], starts[last])
    is_value = np.ones(room.stop - room.start, bool)
    is_value[starts[first + 1 : last + 1] - room.start - 1] = ~lacks_inf
    pivots[room] = np.inf
    pivots[room][is_value] = own[tie_edges[1:] - 1]
    true_counts[room] = 0
    true_counts[room][is_value] = np.diff(tie_edges)
    return 0
