"""The log-odds of each class's softmax, which order cells as it does and do not saturate."""

import numpy as np

from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.elementary import exp, log
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    Vector,
    bitmask,
    convert,
    count_bits,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    multiply_add,
    splat,
    store,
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
