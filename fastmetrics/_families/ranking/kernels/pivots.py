"""The steps before and after cells are counted: make the pivots, and sum up their tallies.

The first pass picks the positives' scores, sorts them, and keeps the distinct ones. A series then
has the pivots `pivots[starts[series]:starts[series + 1]]`. They ascend and end in +inf, so that
every score has a pivot at or above it and a search needs no test for the end.

The second pass fills a table `tallies[pivot, tally]`, in one of two forms:

- With weights, `series.rank_series` gives four tallies a pivot, split by truth.
- Without, `buckets.count_series` gives two, and does not read the truth. The table then comes
  with `true_counts`, the number of positives at each pivot, which the first pass knows.

The kernels here read both forms through `tallies_at`, and take None as the `true_counts` of the
first.
"""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, share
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
from fastmetrics._support.types import Array

# A pivot's tallies, in the two forms. "Below" means between the pivot and the one before it.
SPLIT_TALLIES = 4
FALSE_BELOW, TRUE_BELOW, FALSE_AT, TRUE_AT = range(SPLIT_TALLIES)
PLAIN_TALLIES = 2
ALL_BELOW, ALL_AT = range(PLAIN_TALLIES)

# The rows of a table of rank sums, in the order of the fields of `SeriesSums`.
SUM_POSITIVES, SUM_NEGATIVES, SUM_BEATEN, SUM_TIED, SUM_PRECISIONS, SUM_DEPTH = range(6)

# The criteria by which `find_points` chooses a point on a curve.
RECALL_AT_FPR, RECALL_AT_PRECISION, PRECISION_AT_RECALL, AREA_TO_FPR, KS = range(5)
# The relative allowance for the rounding of a criterion's bound, and of sums of weights.
_SLACK = 1e-12

_LANES = 64
_MOST_INSERTED = 40  # a longer series gets a radix sort
_NARROW_DIGIT_BITS = 8
_WIDE_DIGIT_BITS = 11
_WIDE_DIGITS = 1 << _WIDE_DIGIT_BITS


# Making the pivots.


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


# Summing up the tallies. Each kernel walks a series' curve from the highest pivot down.


@inlined
def tallies_at(
    tallies: Array, true_counts: Array | None, pivot: int
) -> tuple[float, float, float, float]:
    """Return the false and the true cells below a pivot, and the false and the true cells at it.

    The table may have either form. With `true_counts` every positive is a pivot, so none is below.
    """
    row = tallies[np.uint64(pivot)]
    if true_counts is None:
        return (
            np.float64(row[FALSE_BELOW]),
            np.float64(row[TRUE_BELOW]),
            np.float64(row[FALSE_AT]),
            np.float64(row[TRUE_AT]),
        )
    true_at = np.float64(true_counts[np.uint64(pivot)])
    return np.float64(row[ALL_BELOW]), 0.0, row[ALL_AT] - true_at, true_at


@kernel("tp", "fp")
def accumulate(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    tp: Array,
    fp: Array,
) -> int:
    """Find the counts that each pivot would give as a threshold. No flags are returned.

    Parameters
    ----------
    starts, tallies, true_counts
        The series and their tallies, as this module's docstring describes.
    tp, fp
        For each pivot, these receive the true and the false cells at or above it.
    """
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        trues = 0.0
        falses = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, true_below, false_at, true_at = tallies_at(tallies, true_counts, pivot)
            trues += true_at
            falses += false_at
            tp[np.uint64(pivot)] = trues
            fp[np.uint64(pivot)] = falses
            trues += true_below
            falses += false_below
    return 0


@kernel("sums")
def sum_ranks(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    sums: Array,
) -> int:
    """Find each series' `SeriesSums`, from which AUC and average precision follow.

    Every positive must be at a pivot. The positives at a pivot are then beaten by all the
    negatives that the walk has passed, and they share one precision.

    Parameters
    ----------
    starts, tallies, true_counts
        The series and their tallies, as this module's docstring describes.
    unit
        The factor for all tallies that keeps their products finite, from `unit_for`.
    sums
        This receives `[SUM_POSITIVES to SUM_DEPTH, series]`.

    Returns
    -------
    SUSPECT if the tallies do not fit the pivots, as when the data changed between the passes.
    """
    is_suspect = False
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        trues = falses = 0.0
        beaten = tied = precisions = depth = 0.0
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, true_below, false_at, true_at = tallies_at(tallies, true_counts, pivot)
            true_at *= unit
            false_at *= unit
            beaten += true_at * falses
            tied += true_at * false_at
            trues += true_at
            falses += false_at
            if true_at:
                depth = trues + falses
                precisions += true_at * (trues / depth)
            falses += unit * false_below
            is_suspect |= (true_below != 0) | (false_at < 0)
        sums[SUM_POSITIVES, series] = trues
        sums[SUM_NEGATIVES, series] = falses
        sums[SUM_BEATEN, series] = beaten
        sums[SUM_TIED, series] = tied
        sums[SUM_PRECISIONS, series] = precisions
        sums[SUM_DEPTH, series] = depth
    return SUSPECT if is_suspect else 0


@kernel("values", "positions")
def find_points(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true_counts: Array | None,
    unit: float,
    totals: Array,
    criterion: int,
    bound: float,
    values: Array,
    positions: Array,
) -> int:
    """Find each series' best operating point, or its partial area. No flags are returned.

    The walk stores no curve, and stops once the false positives pass their limit. A lower
    threshold must be better by more than rounding, so of equally good ones the highest is kept.

    Parameters
    ----------
    starts, tallies, true_counts
        The series and their tallies, as this module's docstring describes.
    unit
        The factor for all tallies that keeps their products finite, from `unit_for`.
    totals
        The rows SUM_POSITIVES and SUM_NEGATIVES of `sum_ranks`.
    criterion, bound
        One of RECALL_AT_FPR to KS, and the rate that its condition names.
    values
        This receives each series' best value. The caller must still divide a recall by the
        positives, and an area or KS by the number of pairs.
    positions
        This receives each series' threshold, as twice a pivot's index, plus 1 for just above it.
    """
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        positives = totals[SUM_POSITIVES, series]
        negatives = totals[SUM_NEGATIVES, series]
        limits_fpr = (criterion == RECALL_AT_FPR) | (criterion == AREA_TO_FPR)
        most_false = bound * negatives if limits_fpr else np.inf
        least_rate = bound * (1 - _SLACK)
        trues = falses = best = area = 0.0
        position = 2 * (starts[series + 1] - 1)
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            false_below, _, false_at, true_at = tallies_at(tallies, true_counts, pivot)
            false_below *= unit
            false_at *= unit
            true_at *= unit

            # KS is two-sided, and the negatives lead by most just above a positive.
            false_lead = falses * positives - trues * negatives
            if criterion == KS and false_lead > best * (1 + _SLACK):
                best = false_lead
                position = 2 * pivot + 1
            if criterion == AREA_TO_FPR:
                # The ROC curve slopes across the tie at a pivot, and is flat until the next.
                sloped = max(0.0, min(false_at, most_false - falses))
                if sloped:
                    area += sloped * (trues + true_at * sloped / false_at / 2)
                flat = max(0.0, min(false_below, most_false - falses - false_at))
                area += flat * (trues + true_at)

            trues += true_at
            falses += false_at
            if falses > most_false * (1 + _SLACK):
                break

            value = 0.0
            if criterion == RECALL_AT_PRECISION:
                if trues >= least_rate * (trues + falses):
                    value = trues
            elif criterion == PRECISION_AT_RECALL:
                if trues and trues >= least_rate * positives:
                    value = trues / (trues + falses)
            elif criterion == KS:
                value = trues * negatives - falses * positives
            else:
                value = trues
            if value > best * (1 + _SLACK):
                best = value
                position = 2 * pivot
            falses += false_below
        values[series] = area if criterion == AREA_TO_FPR else best
        positions[series] = position
    return 0
