"""The log-odds of each class's softmax, which order cells as it does and do not saturate."""

import math

import numpy as np

from fastmetrics._families.ranking.kernels.series import Spans, first_not_below
from fastmetrics._jit.arithmetic import exp, log, polynomial
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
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
from fastmetrics._support.types import Array

LANES = 8
# Adding and subtracting these rounds a term to 26 bits, and its remainder to 26 more.
_COARSE, _FINE = 1.5 * 2.0**26, 1.5


@inlined
def _logits(scores: Array, start: int, end: int) -> Vector:
    values = convert(load_padded(scores, start, LANES), np.float64)
    return where(lane_numbers(values) < end - start, values, -np.inf)


@inlined
def _best_two(scores: Array, begin: int, end: int) -> tuple[float, float]:
    first = second = splat(-np.inf, LANES)
    for start in range(begin, end, LANES):
        values = _logits(scores, start, end)
        lower = where(values > first, first, values)
        first, second = where(values > first, values, first), where(lower > second, lower, second)
    top = lane_max(first)
    if count_bits(bitmask(first == top)) > 1:
        return top, top
    return top, lane_max(where(first == top, second, first))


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
    """For rows without NaN, whose other `classes` are -inf. `workspace[thread]` holds a padded row.

    Terms are rounded so that their sum is exact. It then does not depend on their order, and
    rows that differ only in that, or by a constant, tie as they do in exact arithmetic.
    """
    terms_of_row = workspace[thread]
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        begin, end = indptr[row], indptr[row + 1]
        top, second = _best_two(scores, begin, end)
        coarse = fine = splat(0.0, LANES)
        for start in range(begin, end, LANES):  # relative to the second best; the best is 1 too
            values = _logits(scores, start, end)
            terms = where(values >= second, 1, exp(values - second))
            high = (terms + _COARSE) - _COARSE
            low = ((terms - high) + _FINE) - _FINE
            store(terms_of_row, start - begin, high + low)
            coarse, fine = coarse + high, fine + low
        others = (lane_sum(coarse) - 1) + lane_sum(fine) if second > -np.inf else classes - 1.0
        lead = splat(top - second if top > second else 0.0, LANES)
        of_top, scale = lead - log(splat(others, LANES)), exp(lead * -1)
        for start in range(begin, end, LANES):
            values = _logits(scores, start, end)
            rest = splat(others, LANES) - load(terms_of_row, start - begin, LANES)
            of_others = (values - top) - log(multiply_add(rest, scale, 1))
            store(terms_of_row, start - begin, where(values == top, of_top, of_others))
        written = odds[begin:end]
        for cell in range(np.uint64(end - begin)):
            written[cell] = terms_of_row[cell]
    return 0


# Count cells into bins that are equally wide in log-odds, and read metrics from the counts.
#
# `edges` are the bins' upper ends, the last being +inf. A label's counts are by bin, then by truth.

REACH = 16.0  # in log-odds; float32 cannot tell a probability much nearer to 1 from 1
_LANES, _RUN = 32, 256
_DOUBT = 1e-6  # of the whole range: an estimate this near to an edge is checked
# log2(1 + x) for x from 0 to 1, within 3e-6.
_LOG2 = (
    -0.0245685347,
    0.117613084,
    -0.272697565,
    0.454508492,
    -0.71731278,
    1.44245353,
    2.44343872e-06,
)


@inlined
def _log2(values: Vector) -> Vector:
    bits = reinterpret(convert(where(values > 1e-30, values, 1e-30), np.float32), np.int32)
    fraction = reinterpret(bits & 0x7FFFFF | 0x3F800000, np.float32) - 1
    return polynomial(fraction, _LOG2) + convert((bits >> 23) - 127, np.float32)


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
    """Add to `counts[series]`. NaN is flagged, and not counted."""
    places, bins, suspects = scratch(_RUN, np.int32), len(edges), 0
    doubt, per_unit = _DOUBT * bins, bins / (2 * REACH) * (1.0 if from_logits else math.log(2))
    for series in range(shares[thread], shares[thread + 1]):
        histogram, begin, end = counts[series], spans[0][series], spans[1][series]
        for start in range(begin, end, _RUN):
            length, left_out = min(_RUN, end - start), False
            for at in range(0, length, _LANES):
                cells, true = (
                    load_padded(scores, start + at, _LANES),
                    load_padded(truth, start + at, _LANES),
                )
                odds = (
                    convert(cells, np.float32)
                    if from_logits
                    else _log2(cells) - _log2(cells * -1 + 1)
                )
                place = multiply_add(odds, per_unit, bins / 2)
                place = where(place > 0.5, where(place < bins - 0.5, place, bins - 0.5), 0.5)
                found, inside = truncate(place), first_bits(length - at)
                store(places, at, found + found + convert(true != 0, np.int32))
                fraction, nans = (
                    place - convert(found, np.float32),
                    bitmask(cells != cells) & inside,
                )
                suspects, left_out = (
                    suspects | nans | bitmask(true > 1) & inside,
                    left_out | (nans != 0),
                )
                unsure = bitmask((fraction < doubt) | (fraction > 1 - doubt)) & inside
                while unsure:
                    cell, unsure = at + lowest_bit(unsure), unsure & (unsure - 1)
                    below = max(0, (places[cell] >> 1) - 1 - np.int64(2 * doubt))
                    places[cell] = 2 * first_not_below(edges, below, scores[start + cell]) + (
                        places[cell] & 1
                    )
            given = scores[start:]
            for cell in range(np.uint64(length)):
                if not left_out or given[cell] == given[cell]:
                    row = spans[2][series] + start - begin + np.int64(cell)
                    histogram[np.uint32(places[cell])] += (
                        1 if weights is None else weights[np.uint64(row)]
                    )
    return SUSPECT if suspects else 0


@kernel("sums")
def sum_histograms(thread: int, threads: int, counts: Array, unit: float, sums: Array) -> int:
    """`sums[:, label]`, with weights multiplied by `unit`.

    They are the positives, the negatives, the pairs that are wrong or in one bin, those in one bin,
    and the summed precisions: if a bin's cells tie, if its positives trickle in after its
    negatives, and if they tie ahead of them.
    """
    first, last = share(len(counts), thread, threads)
    for label in range(first, last):
        tp = fp = wrong = open_pairs = tied = worst = best = 0.0
        for place in range(counts.shape[1] - 2, -1, -2):
            false, true = unit * counts[label, place], unit * counts[label, place + 1]
            if true > 0:
                best += true * (tp + true) / (tp + true + fp)
                tied += true * (tp + true) / (tp + true + fp + false)
                worst += true - (
                    (fp + false) * math.log1p(true / (tp + fp + false)) if fp + false > 0 else 0.0
                )
            tp, fp = tp + true, fp + false
            wrong, open_pairs = wrong + true * fp, open_pairs + true * false
        for place, value in enumerate((tp, fp, wrong, open_pairs, tied, worst, best)):
            sums[place, label] = value
    return 0
