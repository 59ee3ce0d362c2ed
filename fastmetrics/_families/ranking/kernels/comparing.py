"""Rank a few scores by comparing each with all the cells of its series, a vector at a time."""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
    splat,
    where,
)
from fastmetrics._support.types import Array

LANES = 32
MOST_POSITIVES = 256  # in a series; with more, sorting them is quicker
TOO_MANY = 64  # a flag
_SCRATCH = MOST_POSITIVES + LANES


@inlined
def padded_tail(scores: Array) -> Vector:
    """What follows the last whole vector, and then NaN."""
    whole = len(scores) // LANES * LANES
    tail = splat(scores.dtype.type(np.nan), LANES)
    if whole < len(scores):
        tail = where(
            lane_numbers(tail) < len(scores) - whole, load_padded(scores, whole, LANES), tail
        )
    return tail


@inlined
def count_reaching(scores: Array, tail: Vector, score: float, strictly: bool) -> int:
    total = convert(tail > score if strictly else tail >= score, np.int32)
    for start in range(0, len(scores) - LANES + 1, LANES):
        cells = load(scores, start, LANES)
        total = where(cells > score if strictly else cells >= score, total + 1, total)
    return np.int64(lane_sum(total))


@kernel("sums")
def rank_short_series(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    width: int,
    absent_score: float,
    splits_ties: int,
    sums: Array,
) -> int:
    """`RankSums` of series that are filled up to `width` by false cells of `absent_score`.

    Unless it `splits_ties`, a tied pair counts as beaten.
    """
    picked, faults = scratch(_SCRATCH, scores.dtype), 0
    first, last = share(len(indptr) - 1, thread, threads)
    for series in range(first, last):
        begin, end, count = indptr[series], indptr[series + 1], 0
        for start in range(begin, end, 64):
            prefetch(truth, start + READ_AHEAD, 64)
            marks = load_padded(truth, start, 64)
            true = bitmask(marks != 0) & first_bits(end - start)
            faults |= SUSPECT if bitmask(marks > 1) else 0
            if count + count_bits(true) > MOST_POSITIVES:
                return TOO_MANY
            while true:
                picked[count] = scores[np.uint64(start + lowest_bit(true))]
                count, true = count + 1, true & (true - 1)
        cells, positives, absent = scores[begin:end], picked[:count], max(0, width - (end - begin))
        tail, true_tail = padded_tail(cells), padded_tail(positives)
        kept = count_reaching(cells, tail, -np.inf, False)
        faults |= SUSPECT if kept < len(cells) else 0
        wrong, beaten, depth, precisions = 0, 0, 0, 0.0
        for at in range(count):
            prefetch(scores, end + 32 * at, 32)
            score = positives[at]
            reaching = count_reaching(cells, tail, score, False) + absent * (absent_score >= score)
            found = count_reaching(positives, true_tail, score, False)
            wrong, depth, precisions = (
                wrong + reaching - found,
                max(depth, reaching),
                precisions + found / reaching,
            )
            if splits_ties:
                beaten += count_reaching(cells, tail, score, True) + absent * (absent_score > score)
                beaten -= count_reaching(positives, true_tail, score, True)
        beaten = beaten if splits_ties else wrong
        sums[0, series], sums[1, series], sums[2, series] = count, kept + absent - count, beaten
        sums[3, series], sums[4, series], sums[5, series] = wrong - beaten, precisions, depth
    return faults
