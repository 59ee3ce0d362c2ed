"""The losses of rows that have one true class."""

import math

import numpy as np

from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.elementary import exp
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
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
    nan_bits,
    prefetch,
    splat,
    where,
)
from fastmetrics._support.types import Array

_LANES = 16


@inlined
def _row_vector(scores: Array, start: int, end: int) -> Vector:
    """Lanes from `end` on are -inf."""
    if start + _LANES <= end:
        return load(scores, start, _LANES)
    values = load_padded(scores, start, _LANES)
    return where(lane_numbers(values) < end - start, values, -np.inf)


@kernel("found")
def describe_rows(
    thread: int,
    threads: int,
    true_entries: Array,
    scores: Array,
    indptr: Array,
    classes: int,
    from_logits: int,
    found: Array,
) -> int:
    """Six figures `found[:, row]` of a multiclass row's probabilities, after softmax for logits.

    They are the true class's, the sum, the highest, the squared error, whether the first highest
    entry is the true one, and for logits the loss. A class without an entry has probability 0.
    """
    nans = outside = 0
    first, last = share(len(true_entries), thread, threads)
    for row in range(first, last):
        begin, end, true = indptr[row], indptr[row + 1], true_entries[row]
        best = splat(scores.dtype.type(-np.inf), _LANES)
        for start in range(begin, end, _LANES):
            values = _row_vector(scores, start, end)
            best, nans = where(values > best, values, best), nans | nan_bits(values)
        top, tops, earlier_tops = np.float64(lane_max(best)), 0, 0
        lower = squared = splat(0.0, _LANES)
        for start in range(begin, end, _LANES):
            prefetch(scores, start + max(end - begin, READ_AHEAD), _LANES)
            given, inside = (
                convert(_row_vector(scores, start, end), np.float64),
                first_bits(end - start),
            )
            if from_logits:
                chances = exp(given - top)
            else:
                outside |= bitmask((given < 0) | (given > 1)) & inside
                chances = where(lane_numbers(given) < end - start, given, 0)
            chances, at_top = where(given == top, 0, chances), bitmask(given == top) & inside
            if at_top:
                tops += count_bits(at_top)
                earlier_tops |= at_top & first_bits(max(0, true - start))
            lower += chances
            if start <= true < start + _LANES:
                chances = where(lane_numbers(chances) == true - start, 0, chances)
            squared += chances * chances
        score, highest = np.float64(scores[true]), 1.0 if from_logits else top
        tops += classes - (end - begin) if top == -np.inf else 0
        gap = top - score if score != top else 0.0
        others = lane_sum(lower) + ((tops - 1) * highest if tops > 1 else 0.0)
        squares = lane_sum(squared) + (tops - (score == top)) * highest * highest
        scale = 1 / (others + 1) if from_logits else 1.0
        chosen = math.exp(-gap) * scale if from_logits else score
        found[0, row], found[1, row], found[2, row] = (
            chosen,
            (others + highest) * scale,
            highest * scale,
        )
        found[3, row] = squares * scale * scale + (1 - chosen) ** 2
        found[4, row], found[5, row] = score == top and not earlier_tops, gap + math.log1p(others)
    return (SUSPECT if nans else 0) | (NOT_PROBABILITY if outside else 0)
