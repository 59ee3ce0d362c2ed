"""Put scores on the scale of log-odds: a softmax's for exact ranking, and any for binned ranking.

Probabilities crowd and saturate near 0 and 1, where log-odds still tell them apart. `log_odds`
makes multiclass logits comparable between rows. `bin_series` counts cells into bins that are
equally wide in log-odds, and `sum_histograms` reads metrics, and bounds on them, from the counts.
"""

import math

import numpy as np

from fastmetrics._families.ranking.kernels.series import Spans, bands_of, first_not_below
from fastmetrics._jit.arithmetic import exp, log, polynomial
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import (
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    lowest_bit,
    multiply_add,
    reinterpret,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._support.segments import Padded, of_similar_length, search_rows, sum_in_order
from fastmetrics._support.types import Array

# The log-odds of a softmax.

LANES = 8
# Adding and subtracting these rounds a term to 26 bits, and then its remainder to 26 more.
_COARSE_ROUNDER = 1.5 * 2.0**26
_FINE_ROUNDER = 1.5


@inlined
def _load_logits(scores: Array, start: int, end: int) -> Vector:
    """Return a float64 vector of the scores from `start`, with -inf in the lanes from `end` on."""
    values = convert(load_padded(scores, start, LANES), np.float64)
    return where(lane_numbers(values) < end - start, values, -np.inf)


@inlined
def _best_two(scores: Array, begin: int, end: int) -> tuple[float, float]:
    """Return the highest of `scores[begin:end]` and the second highest, which may equal it.

    Each lane keeps its own best two.
    """
    best = second = splat(-np.inf, LANES)
    for start in range(begin, end, LANES):
        values = _load_logits(scores, start, end)
        is_better = values > best
        loser = where(is_better, best, values)
        best = where(is_better, values, best)
        second = where(loser > second, loser, second)
    top = lane_max(best)
    if count_bits(bitmask(best == top)) > 1:
        return top, top
    return top, lane_max(where(best == top, second, best))


@inlined
def _split_terms(logits: Vector, second: float) -> tuple[Vector, Vector]:
    """Return each class's term, relative to the second best, as two parts that add up exactly."""
    terms = where(logits >= second, 1, exp(logits - second))  # The best gets 1 too.
    coarse = (terms + _COARSE_ROUNDER) - _COARSE_ROUNDER
    fine = ((terms - coarse) + _FINE_ROUNDER) - _FINE_ROUNDER
    return coarse, fine


@inlined
def _odds_below_top(logits: Vector, top: float, rest: Vector, second_over_top: Vector) -> Vector:
    """Return the log-odds of classes that are not the best.

    `rest` is the sum of the terms of all classes but the best and the class itself.
    """
    rivals = rest * second_over_top + 1  # relative to the best, which is one
    return (logits - top) - log(rivals)


@kernel("odds", "workspace")
def log_odds(
    thread: int,
    threads: int,
    scores: Array,
    indptr: Array,
    classes: int,
    odds: Array,
    workspace: Array,
) -> int:
    """Find the log-odds of each class's softmax, which order cells as it does but never saturate.

    A class's log-odds are its logit less the logarithm of the other classes' summed exponentials.
    Those terms are taken relative to the second best logit, so that a large lead cannot make them
    all underflow. They are rounded so that their sum is exact, whatever their order. Rows that
    differ only in that order, or by a constant, then tie as they do in exact arithmetic.

    No flags are returned.

    Parameters
    ----------
    scores, indptr
        The flat logits, without NaN, and where each row starts among them.
    classes
        The number of classes. Those that a row lacks have a logit of -inf.
    odds
        This receives a float64 for each logit.
    workspace
        A float64 row for each thread, with room for the longest row and a vector more.
    """
    row_values = workspace[thread]  # first the row's terms, and then its log-odds
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        begin = indptr[row]
        end = indptr[row + 1]
        top, second = _best_two(scores, begin, end)

        coarse_sum = fine_sum = splat(0.0, LANES)
        for start in range(begin, end, LANES):
            coarse, fine = _split_terms(_load_logits(scores, start, end), second)
            store(row_values, start - begin, coarse + fine)
            coarse_sum += coarse
            fine_sum += fine
        # This is the sum of the terms of all classes but the best.
        if second > -np.inf:
            others = (lane_sum(coarse_sum) - 1) + lane_sum(fine_sum)
        else:
            others = classes - 1.0

        lead = splat(top - second if top > second else 0.0, LANES)
        odds_of_top = lead - log(splat(others, LANES))
        second_over_top = exp(lead * -1)
        for start in range(begin, end, LANES):
            logits = _load_logits(scores, start, end)
            rest = splat(others, LANES) - load(row_values, start - begin, LANES)
            odds_of_others = _odds_below_top(logits, top, rest, second_over_top)
            store(row_values, start - begin, where(logits == top, odds_of_top, odds_of_others))

        # Whole vectors would spill into the next row, which may be another thread's.
        row_odds = odds[begin:end]
        for cell in range(np.uint64(end - begin)):
            row_odds[cell] = row_values[cell]
    return 0


@log_odds.in_numpy
def _log_odds_in_numpy(
    thread: int,
    threads: int,
    *,
    scores: Array,
    indptr: Array,
    classes: int,
    odds: Array,
    **_unused: object,
) -> int:
    """Take the kernel's steps for many rows at once.

    The bits must be the kernel's, since a cell has to tie with the pivot that either form made.
    """
    first, last = share(len(indptr) - 1, thread, threads)
    for numbers in of_similar_length(np.diff(indptr), first, last):
        rows = Padded.of(indptr, numbers)
        logits = rows.read(scores, fill=-np.inf).astype(np.float64, copy=False)
        best = logits.argmax(axis=1, keepdims=True)
        top = np.take_along_axis(logits, best, axis=1)
        losers = logits.copy()
        np.put_along_axis(losers, best, -np.inf, axis=1)
        second = losers.max(axis=1, keepdims=True)

        coarse, fine = _split_terms(logits, second)
        summed = (coarse.sum(axis=1, keepdims=True) - 1) + fine.sum(axis=1, keepdims=True)
        others = np.where(second > -np.inf, summed, classes - 1.0)
        lead = np.where(top > second, top - second, 0.0)
        odds_of_others = _odds_below_top(logits, top, others - (coarse + fine), exp(-lead))
        rows.write(odds, np.where(logits == top, lead - log(others), odds_of_others))
    return 0


# Histograms. A label's counts are at `2 * bin + truth`.

# The bins cover log-odds from -REACH to REACH. Float32 cannot tell a probability much nearer to 1
# from 1 itself.
REACH = 16.0
# The rows of the table that `sum_histograms` fills.
HISTOGRAM_SUMS = 7
(
    BINNED_POSITIVES,
    BINNED_NEGATIVES,
    PAIRS_NOT_RIGHT,  # pairs that are in the wrong order, or in one bin
    PAIRS_IN_ONE_BIN,
    PRECISIONS_IF_TIED,  # the summed precisions, if the cells of a bin all tie
    PRECISIONS_AT_WORST,  # if its positives trickle in after its negatives
    PRECISIONS_AT_BEST,  # if its positives tie, ahead of its negatives
) = range(HISTOGRAM_SUMS)

_BIN_LANES = 32
_RUN = 256
_DOUBT = 1e-6  # an estimate within this share of the whole range from an edge is checked

# The coefficients of log2(1 + x) for x from 0 to 1, within 3e-6.
_LOG2_SERIES = (
    -0.0245685347,
    0.117613084,
    -0.272697565,
    0.454508492,
    -0.71731278,
    1.44245353,
    2.44343872e-06,
)
_LEAST_ARGUMENT = 1e-30  # a normal float32, whose logarithm is far beyond REACH
# The format of a float32.
_FRACTION_BITS = 23
_FRACTION_MASK = (1 << _FRACTION_BITS) - 1
_EXPONENT_BIAS = 127
_BITS_OF_ONE = _EXPONENT_BIAS << _FRACTION_BITS


@inlined
def _rough_log2(values: Vector) -> Vector:
    """Estimate base-2 logarithms in float32: the exponent, plus a polynomial of the fraction."""
    positive = where(values > _LEAST_ARGUMENT, values, _LEAST_ARGUMENT)
    bits = reinterpret(convert(positive, np.float32), np.int32)
    fraction = reinterpret((bits & _FRACTION_MASK) | _BITS_OF_ONE, np.float32) - 1
    exponent = (bits >> _FRACTION_BITS) - _EXPONENT_BIAS
    return polynomial(fraction, _LOG2_SERIES, multiply_add) + convert(exponent, np.float32)


@kernel("counts")
def bin_series(
    thread: int,
    threads: int,
    shares: Array,
    truth: Array,
    scores: Array,
    weights: Array | None,
    spans: Spans,
    edges: Array,
    from_logits: int,
    counts: Array,
) -> int:
    """Add each cell to its series' histogram.

    A fast estimate of the log-odds gives the bin for a vector of cells. The few whose estimate is
    near an edge are then checked against `edges`, so that the result is that of an exact search.

    Parameters
    ----------
    shares
        Each thread's first series, and then the number of series.
    truth, scores
        The flat cells.
    weights
        The cells' weights, or None for 1.
    spans
        Where each series lies in those arrays.
    edges
        The bins' upper ends as scores, the last being +inf.
    from_logits
        Whether the scores are log-odds already, and not probabilities.
    counts
        The table `[series, 2 * bin + truth]` that is added to.

    Returns
    -------
    SUSPECT for NaN, which is not counted, or for truth above 1.
    """
    cell_starts, cell_stops, weight_starts = spans
    slots = scratch(_RUN, np.int32)  # each cell's index in the histogram
    bins = len(edges)
    doubt = _DOUBT * bins
    odds_unit = 1.0 if from_logits else math.log(2)  # The estimate is in base 2.
    bins_per_unit = bins / (2 * REACH) * odds_unit
    suspects = 0
    for series in range(shares[thread], shares[thread + 1]):
        histogram = counts[series]
        begin = cell_starts[series]
        end = cell_stops[series]
        for start in range(begin, end, _RUN):
            length = min(_RUN, end - start)
            has_nan = False
            for at in range(0, length, _BIN_LANES):
                values = load_padded(scores, start + at, _BIN_LANES)
                marks = load_padded(truth, start + at, _BIN_LANES)
                if from_logits:
                    odds = convert(values, np.float32)
                else:
                    odds = _rough_log2(values) - _rough_log2(values * -1 + 1)
                # What is out of reach goes to the middle of an end bin, and NaN to the first.
                position = multiply_add(odds, bins_per_unit, bins / 2)
                capped = where(position < bins - 0.5, position, bins - 0.5)
                position = where(position > 0.5, capped, 0.5)
                estimate = truncate(position)
                inside = first_bits(length - at)
                store(slots, at, estimate + estimate + convert(marks != 0, np.int32))

                nans = bitmask(values != values) & inside
                suspects |= nans
                suspects |= bitmask(marks > 1) & inside
                has_nan |= nans != 0

                fraction = position - convert(estimate, np.float32)
                unsure = bitmask((fraction < doubt) | (fraction > 1 - doubt)) & inside
                while unsure:
                    cell = at + lowest_bit(unsure)
                    unsure &= unsure - 1
                    lowest_bin = max(0, (slots[cell] >> 1) - 1 - np.int64(2 * doubt))
                    exact_bin = first_not_below(edges, lowest_bin, scores[start + cell])
                    slots[cell] = 2 * exact_bin + (slots[cell] & 1)

            run = scores[start:]
            for cell in range(np.uint64(length)):
                if not has_nan or not math.isnan(run[cell]):
                    row = weight_starts[series] + start - begin + np.int64(cell)
                    amount = 1 if weights is None else weights[np.uint64(row)]
                    histogram[np.uint32(slots[cell])] += amount
    return SUSPECT if suspects else 0


@bin_series.in_numpy
def _bin_series_in_numpy(
    thread: int,
    threads: int,
    *,
    shares: Array,
    truth: Array,
    scores: Array,
    weights: Array | None,
    spans: Spans,
    edges: Array,
    counts: Array,
    **_unused: object,
) -> int:
    """Search for a band of cells at a time among the edges."""
    faults = 0
    for series in of_similar_length(spans.stops - spans.starts, shares[thread], shares[thread + 1]):
        histogram_starts = counts.shape[1] * series[:, np.newaxis]
        for band in bands_of(series, spans, truth=truth, scores=scores, weights=weights):
            bins = search_rows(edges[np.newaxis], band.scores.astype(edges.dtype, copy=False))
            left_out = band.add_to(counts.ravel(), histogram_starts + 2 * bins + (band.truth != 0))
            if left_out or band.truth.max() > 1:
                faults = SUSPECT
    return faults


@kernel("sums")
def sum_histograms(thread: int, threads: int, counts: Array, unit: float, sums: Array) -> int:
    """Find the sums that give each label's binned AUC and average precision, with their bounds.

    The order within a bin is unknown, so the walk from the highest bin down sums the best case
    and the worst too. No flags are returned.

    Parameters
    ----------
    counts
        The histograms, as `[label, 2 * bin + truth]`.
    unit
        The factor for all counts that keeps their products finite, from `unit_for`.
    sums
        This receives `[BINNED_POSITIVES to PRECISIONS_AT_BEST, label]`.
    """
    first, last = share(len(counts), thread, threads)
    for label in range(first, last):
        tp = fp = 0.0
        not_right = in_one_bin = 0.0
        if_tied = at_worst = at_best = 0.0
        for slot in range(counts.shape[1] - 2, -1, -2):
            false = unit * counts[label, slot]
            true = unit * counts[label, slot + 1]
            if true > 0:
                at_best += true * (tp + true) / (tp + true + fp)
                if_tied += true * (tp + true) / (tp + true + fp + false)
                # This is the integral of 1 - precision, as the positives trickle in.
                shortfall = 0.0
                if fp + false > 0:
                    shortfall = (fp + false) * math.log1p(true / (tp + fp + false))
                at_worst += true - shortfall
            tp += true
            fp += false
            not_right += true * fp
            in_one_bin += true * false
        sums[BINNED_POSITIVES, label] = tp
        sums[BINNED_NEGATIVES, label] = fp
        sums[PAIRS_NOT_RIGHT, label] = not_right
        sums[PAIRS_IN_ONE_BIN, label] = in_one_bin
        sums[PRECISIONS_IF_TIED, label] = if_tied
        sums[PRECISIONS_AT_WORST, label] = at_worst
        sums[PRECISIONS_AT_BEST, label] = at_best
    return 0


@sum_histograms.in_numpy
def _sum_histograms_in_numpy(
    thread: int, threads: int, *, counts: Array, unit: float, sums: Array
) -> int:
    """Sum the terms of all the bins of a run of labels, from the highest bin down."""
    for labels in runs_in_share(len(counts), thread, threads, width=counts.shape[1]):
        false = unit * counts[labels, -2::-2]
        true = unit * counts[labels, ::-2]
        tp = true.cumsum(axis=1)
        fp = false.cumsum(axis=1)
        tp_above = np.pad(tp[:, :-1], [(0, 0), (1, 0)])
        fp_above = np.pad(fp[:, :-1], [(0, 0), (1, 0)])
        shortfall = np.where(fp > 0, fp * np.log1p(true / (tp_above + fp_above + false)), 0)
        precisions = {
            PRECISIONS_IF_TIED: true * tp / (tp + fp_above + false),
            PRECISIONS_AT_WORST: true - shortfall,
            PRECISIONS_AT_BEST: true * tp / (tp + fp_above),
        }
        sums[BINNED_POSITIVES, labels] = tp[:, -1]
        sums[BINNED_NEGATIVES, labels] = fp[:, -1]
        sums[PAIRS_NOT_RIGHT, labels] = sum_in_order(true * fp)
        sums[PAIRS_IN_ONE_BIN, labels] = sum_in_order(true * false)
        for case, terms in precisions.items():
            sums[case, labels] = sum_in_order(np.where(true > 0, terms, 0))
    return 0
