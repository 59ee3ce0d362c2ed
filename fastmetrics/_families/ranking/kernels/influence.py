"""What each cell adds to the error of an AUC, to first order (DeLong and others, 1988)."""

from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.kernels.pivots import tallies_at
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._support.types import Array

BUCKETS_PER_PIVOT = 2


class Guide(NamedTuple):
    """Buckets of equal width for each series, which say where a search among its pivots starts."""

    scales: Array  # [series, (lowest score, buckets in a unit of score)]
    firsts: Array  # for each bucket, how many of the series' pivots lie in earlier ones


@inlined
def _bucket(score: float, lowest: float, scale: float, buckets: int) -> int:
    return np.int64(min(max((score - lowest) * scale, 0.0), buckets - 1.0))


@kernel("terms", "guide")
def tabulate_terms(
    thread: int,
    threads: int,
    starts: Array,
    pivots: Array,
    tallies: Array,
    true: Array | None,
    unit: float,
    figures: Array,
    terms: Array,
    guide: Guide,
) -> int:
    """`terms[pivot]`: of a false cell below it, and of a false and a true one at it.

    `figures[:, series]` are the positives, the negatives, the AUC, and the factors of a true and of
    a false cell. The guide's `firsts` start as zeros.
    """
    scales, firsts = guide
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        positives, negatives, auc = figures[0, series], figures[1, series], figures[2, series]
        if_true, if_false = figures[3, series], figures[4, series]
        begin, end, trues, falses = starts[series], starts[series + 1], 0.0, 0.0
        per_true, per_false = (unit / positives, unit / negatives) if auc == auc else (0.0, 0.0)
        for pivot in range(end - 1, begin - 1, -1) if auc == auc else range(0):
            below, _, level, found = tallies_at(tallies, true, pivot)
            term = terms[np.uint64(pivot)]
            term[0] = if_false * ((trues + found) * per_true - auc)
            term[1] = if_false * ((trues + found / 2) * per_true - auc)
            term[2] = if_true * (1 - (falses + level / 2) * per_false - auc)
            trues, falses = trues + found, falses + level + below
        # The scale leaves out the ends, which may be infinite or far from the rest.
        margin, buckets = (end - begin) // 256, BUCKETS_PER_PIVOT * (end - begin)
        lowest, highest = (
            np.float64(pivots[min(end - 1, begin + 1 + margin)]),
            np.float64(pivots[max(begin, end - 2 - margin)]),
        )
        is_spread = -1e300 < lowest < highest - 1e-290 < 1e300
        lowest, scale = (lowest, buckets / (highest - lowest)) if is_spread else (0.0, 1.0)
        scales[series, 0], scales[series, 1] = lowest, scale
        own = firsts[BUCKETS_PER_PIVOT * begin + series :][: buckets + 1]
        for pivot in range(begin, end - 1):
            own[np.uint64(_bucket(pivots[np.uint64(pivot)], lowest, scale, buckets) + 1)] += 1
        earlier = 0
        for bucket in range(np.uint64(buckets + 1)):
            own[bucket] = earlier = earlier + own[bucket]
    return 0


@kernel("sums")
def sum_terms(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array | None,
    indices: Array | None,
    starts: Array,
    pivots: Array,
    guide: Guide,
    terms: Array,
    sums: Array,
) -> int:
    """Each row's sum over its cells that are not NaN. Without `indptr`, rows have one length."""
    scales, firsts = guide
    width, step = len(scores) // len(sums), np.int64(len(starts) > 2)
    first, last = share(len(sums), thread, threads)
    for row in range(first, last):
        begin = row * width if indptr is None else indptr[row]
        end, total = begin + width if indptr is None else indptr[row + 1], 0.0
        for cell in range(begin, end):
            score = scores[np.uint64(cell)]
            if score != score:
                continue
            series = np.uint64(
                step * (cell - begin if indices is None else indices[np.uint64(cell)])
            )
            start = starts[series]
            buckets = BUCKETS_PER_PIVOT * (starts[series + np.uint64(1)] - start)
            bucket = _bucket(score, scales[series, 0], scales[series, 1], buckets)
            bucket += BUCKETS_PER_PIVOT * start + np.int64(series)
            at = start + firsts[np.uint64(bucket)]
            at += pivots[np.uint64(at)] < score
            at += pivots[np.uint64(at)] < score
            if pivots[np.uint64(at)] < score:
                stop = start + firsts[np.uint64(bucket + 1)]
                while at < stop:
                    middle = (at + stop) >> 1
                    is_below = pivots[np.uint64(middle)] < score
                    at, stop = (middle + 1, stop) if is_below else (at, middle)
            total += terms[
                np.uint64(at), np.uint64((pivots[np.uint64(at)] == score) + truth[np.uint64(cell)])
            ]
        sums[row] = total
    return 0
