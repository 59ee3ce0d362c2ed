"""Ranked cells of DRAWS resamples at once. One thread handles a whole series."""

from typing import NamedTuple

import numpy as np

from fastmetrics._engine.kernels import DRAWS, times_drawn
from fastmetrics._families.ranking.kernels.pivots import tallies_at
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import Vector, convert, load, prefetch, scratch, splat, store, where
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


# What each cell adds to the error of an AUC, to first order (DeLong and others, 1988).

BUCKETS_PER_PIVOT, _TILE = 2, 256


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
        # The scale leaves out ends that are infinite, or far from the rest.
        margin, buckets = (end - begin) // 256, BUCKETS_PER_PIVOT * (end - begin)
        lowest = np.float64(pivots[min(end - 1, begin + 1 + margin)])
        highest = np.float64(pivots[max(begin, end - 2 - margin)])
        width = highest - lowest
        lowest = max(lowest - width, np.float64(pivots[begin]))
        highest = min(highest + width, np.float64(pivots[max(begin, end - 2)]))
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


@kernel("found")
def look_up_terms(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    owners: Array | None,
    starts: Array,
    pivots: Array,
    guide: Guide,
    terms: Array,
    found: Array,
) -> int:
    """Each cell's term, or 0 for NaN. Without `owners`, all are of one series.

    A tile goes through each step in turn, so that its misses of the cache overlap.
    """
    scales, firsts = guide
    places, stops = scratch(_TILE, np.uint64), scratch(_TILE, np.uint64)
    first, last = share(len(scores), thread, threads)
    for tile in range(first, last, _TILE):
        given, size = scores[tile:], np.uint64(min(_TILE, last - tile))
        for at in range(size):
            series = 0 if owners is None else owners[tile + np.int64(at)]
            start, score = starts[series], given[at]
            buckets = BUCKETS_PER_PIVOT * (starts[series + 1] - start)
            bucket = _bucket(
                score if score == score else 0, scales[series, 0], scales[series, 1], buckets
            )
            bucket += BUCKETS_PER_PIVOT * start + series
            places[at], stops[at] = (
                start + firsts[np.uint64(bucket)],
                start + firsts[np.uint64(bucket + 1)],
            )
        for at in range(size):
            place, score = places[at], given[at]
            place += np.uint64(pivots[place] < score)
            places[at] = place + np.uint64(pivots[place] < score)
        for at in range(size):
            place, stop, score = places[at], stops[at], given[at]
            if pivots[place] < score:
                while place < stop:
                    middle = (place + stop) >> np.uint64(1)
                    is_below = pivots[middle] < score
                    place, stop = (middle + np.uint64(1), stop) if is_below else (place, middle)
            places[at] = np.uint64(3) * place + np.uint64(pivots[place] == score)
        true, out = truth[tile:], found[tile:]
        for at in range(size):
            term = terms[places[at] + true[at]]
            out[at] = term if given[at] == given[at] else 0.0
    return 0
