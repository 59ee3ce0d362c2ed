"""The kernels that find where a row's relevant cells rank, and what their grades are worth.

An entry's rank is the number of entries ahead of it, which vectors count without sorting the row.
As in a selection, only the entries before a row's stop have a rank, and NaN is ahead of nothing.
A rank is a float64 from 0, so that an entry without one can be at infinity and add nothing.
"""

import numpy as np

from fastmetrics._engine.selecting import best_entries, sort_entries
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import RowRun, row_runs
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    count_bits,
    first_bits,
    lane_max,
    lane_numbers,
    load,
    load_padded,
    lowest_bit,
    nan_bits,
    prefetch,
    splat,
    where,
)
from fastmetrics._support.types import Array

_LANES = 64
# Each of a row's two passes prefetches half of a vector, so that memory is busy during both.
_HALF = _LANES // 2
# Up to so many entries of a row are each compared with all of it. More are searched among.
_MOST_COMPARED = 256
_HIGHEST_SHIFTED = 52  # Up to this whole grade, 2**grade - 1 is exact.
_LN_2 = float(np.log(2))


@inlined
def _load_row(values: Array, start: int, stop: int, fill: float) -> Vector:
    """Return the vector of `values` from `start`, with `fill` in the lanes from `stop` on."""
    vector = load_padded(values, start, _LANES)
    return where(lane_numbers(vector) < min(stop - start, _LANES), vector, fill)


def _scored(run: RowRun, scores: Array, stops: Array) -> tuple[Array, int]:
    """Return a run's scores with NaN for the entries past each row's stop, and fault flags."""
    values = scores[run.entries]
    is_scored = np.arange(run.entries.start, run.entries.stop) < run.for_entries(stops[run.rows])
    faults = SUSPECT if (np.isnan(values) & is_scored).any() else 0
    return np.where(is_scored, values, np.nan), faults


def _reduced(run: RowRun, reduction: np.ufunc, values: Array) -> Array:
    """Return `np.fmax` or `np.fmin` of each row's values, which is NaN for a row without any."""
    found = reduction.reduceat(np.append(values, np.nan), run.indptr[:-1])
    found[run.lengths == 0] = np.nan
    return found


# The first hit.


@inlined
def _best_true_score(truth: Array, scores: Array, begin: int, stop: int) -> tuple[float, int]:
    """Return the highest score of a true entry or else -inf, and the `nan_bits` of all scores."""
    best = splat(scores.dtype.type(-np.inf), _LANES)
    nans = 0
    whole = stop - (stop - begin) % _LANES
    for start in range(begin, whole, _LANES):
        prefetch(scores, start + READ_AHEAD, _HALF)
        values = load(scores, start, _LANES)
        nans |= nan_bits(values)
        best = where((load(truth, start, _LANES) != 0) & (values > best), values, best)
    if whole < stop:
        prefetch(scores, whole + READ_AHEAD, _HALF)
        values = _load_row(scores, whole, stop, -np.inf)
        nans |= nan_bits(values)
        best = where((load_padded(truth, whole, _LANES) != 0) & (values > best), values, best)
    return lane_max(best), nans


@inlined
def _first_hit(
    truth: Array, scores: Array, begin: int, stop: int, best: float, worst: int
) -> float:
    """Return the rank of the first true entry, whose score is `best` if there is one."""
    ahead = 0
    is_found = False
    for start in range(begin, stop, _LANES):
        prefetch(scores, start + READ_AHEAD + _HALF, _HALF)
        values = load_padded(scores, start, _LANES)
        inside = first_bits(stop - start)
        ahead += count_bits(bitmask(values > best) & inside)
        tied = bitmask(values == best) & inside
        if tied:
            hits = tied & bitmask(load_padded(truth, start, _LANES) != 0)
            if worst:
                ahead += count_bits(tied & ~hits)
            elif not is_found:
                ahead += count_bits(tied & first_bits(lowest_bit(hits)))
            is_found |= hits != 0
    return float(ahead) if is_found else np.inf


@kernel("ranks", "true_counts")
def rank_first_hits(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    stops: Array,
    worst: int,
    ranks: Array,
    true_counts: Array,
) -> int:
    """Count the entries of each row that are ahead of its best true one.

    Parameters
    ----------
    truth, scores, indptr, stops
        These are as in `select_top`.
    worst
        With 1, a true entry is behind the false ones of its score. With 0, a tie goes to the
        earlier entry.
    ranks, true_counts
        These receive each row's count, and its number of true cells.

    Returns
    -------
    SUSPECT for NaN, or for truth above 1.
    """
    first, last = share(len(stops), thread, threads)
    suspects = 0
    for row in range(first, last):
        begin = indptr[row]
        end = indptr[row + 1]
        best, nans = _best_true_score(truth, scores, begin, stops[row])
        suspects |= nans
        true_count = 0
        for start in range(begin, end, _LANES):
            prefetch(truth, start + READ_AHEAD, _LANES)
            marks = load_padded(truth, start, _LANES)
            true_count += count_bits(bitmask(marks != 0) & first_bits(end - start))
            suspects |= bitmask(marks > 1)
        true_counts[row] = true_count
        ranks[row] = _first_hit(truth, scores, begin, stops[row], best=best, worst=worst)
    return SUSPECT if suspects else 0


@rank_first_hits.in_numpy
def _rank_first_hits_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    indptr: Array,
    stops: Array,
    worst: int,
    ranks: Array,
    true_counts: Array,
) -> int:
    """Compare a run of rows with the best true score of each."""
    faults = 0
    for run in row_runs(indptr, *share(len(stops), thread, threads)):
        values, run_faults = _scored(run, scores, stops)
        marks = truth[run.entries]
        faults |= SUSPECT if marks.max(initial=0) > 1 else run_faults
        is_true = marks != 0
        best = _reduced(run, np.fmax, np.where(is_true, values, np.nan))
        bounds = run.for_entries(best)
        is_tied = values == bounds
        is_ahead = is_tied & ~is_true
        if not worst:
            hits = np.append(np.flatnonzero(is_tied & is_true), len(values))
            first_hits = hits[hits.searchsorted(run.indptr[:-1])]
            is_ahead &= np.arange(len(values)) < run.for_entries(first_hits)
        ahead = run.count_by_row(np.flatnonzero(is_ahead | (values > bounds)))
        ranks[run.rows] = np.where(np.isnan(best), np.inf, ahead)
        true_counts[run.rows] = run.count_by_row(np.flatnonzero(is_true))
    return faults


# All the relevant entries.


@inlined
def _count_reaching(scores: Array, begin: int, split: int, stop: int, score: float) -> int:
    """Return how many entries score more than `score`, or as much if they are before `split`."""
    count = 0
    for start in range(begin, split, _LANES):
        is_reaching = bitmask(load_padded(scores, start, _LANES) >= score)
        count += count_bits(is_reaching & first_bits(split - start))
    for start in range(split, stop, _LANES):
        is_higher = bitmask(load_padded(scores, start, _LANES) > score)
        count += count_bits(is_higher & first_bits(stop - start))
    return count


@inlined
def _count_by_search(
    scores: Array, begin: int, stop: int, ordered: Array, worst: int, counts: Array
) -> None:
    """Fill `counts` as `_count_reaching` would for many `ordered` entries of a row, best first.

    Each cell is tallied at the first of them that it counts for, and so counts for all the rest.
    """
    for position in range(len(counts)):
        counts[position] = 0
    for cell in range(begin, stop):
        value = scores[np.uint64(cell)]
        if np.isnan(value):
            continue
        low = 0
        length = len(ordered)
        while length:
            half = length // 2
            entry = ordered[np.uint64(low + half)]
            score = scores[np.uint64(entry)]
            is_ahead = (score > value) | ((score == value) & (entry < cell) & (worst == 0))
            low += (length - half) * is_ahead
            length = half
        if low < len(counts):
            counts[low] += 1
    for position in range(1, len(counts)):
        counts[position] += counts[position - 1]


@inlined
def _rank_in_row(
    scores: Array, begin: int, stop: int, entries: Array, worst: int, ranks: Array
) -> None:
    """Sort some scored `entries` of a row, best first, and fill in their `ranks`."""
    sort_entries(scores, entries)
    if len(entries) > _MOST_COMPARED:
        _count_by_search(scores, begin, stop, ordered=entries, worst=worst, counts=ranks)
    else:
        for position in range(len(entries)):
            entry = entries[position]
            split = stop if worst else entry + 1
            ranks[position] = _count_reaching(scores, begin, split, stop, scores[entry])

    # A count includes its own entry, and in the worst order the tied ones that follow it.
    not_ahead = 0
    for position in range(len(entries) - 1, -1, -1):
        following = entries[min(position + 1, len(entries) - 1)]
        if not (worst and scores[entries[position]] == scores[following]):
            not_ahead = 0
        not_ahead += 1
        ranks[position] -= not_ahead


@kernel("entries", "ranks")
def rank_entries(
    thread: int,
    threads: int,
    scores: Array,
    indptr: Array,
    stops: Array,
    starts: Array,
    worst: int,
    entries: Array,
    ranks: Array,
) -> int:
    """Find the ranks of some entries of each row, and sort those entries by rank.

    Parameters
    ----------
    scores, indptr, stops
        These are as in `select_top`.
    starts
        Where each row starts in `entries`, and where the last one stops.
    worst
        With 1, these entries are behind all others of their score. Any other tie goes to the
        earlier entry.
    entries
        The entries in ascending order. None may score NaN, unless the result is not used.
    ranks
        This receives their ranks.

    Returns
    -------
    SUSPECT for NaN.
    """
    first, last = share(len(stops), thread, threads)
    nans = 0
    for row in range(first, last):
        begin = indptr[row]
        stop = stops[row]
        for start in range(begin, stop, _LANES):
            prefetch(scores, start + READ_AHEAD, _LANES)
            nans |= nan_bits(_load_row(scores, start, stop, 0))
        scored_stop = starts[row + 1]
        while scored_stop > starts[row] and entries[scored_stop - 1] >= stop:
            scored_stop -= 1
            ranks[scored_stop] = np.inf
        scored = slice(starts[row], scored_stop)
        _rank_in_row(scores, begin, stop, entries=entries[scored], worst=worst, ranks=ranks[scored])
    return SUSPECT if nans else 0


@rank_entries.in_numpy
def _rank_entries_in_numpy(
    thread: int,
    threads: int,
    *,
    scores: Array,
    indptr: Array,
    stops: Array,
    starts: Array,
    worst: int,
    entries: Array,
    ranks: Array,
) -> int:
    """Sort, in a run of rows at a time, the cells that reach their row's lowest wanted score."""
    faults = 0
    for run in row_runs(indptr, *share(len(stops), thread, threads)):
        values, run_faults = _scored(run, scores, stops)
        faults |= run_faults
        own = slice(starts[run.rows.start], starts[run.rows.stop])
        is_wanted = np.zeros(len(values), bool)
        is_wanted[entries[own] - run.entries.start] = True
        lowest = _reduced(run, np.fmin, np.where(is_wanted, values, np.nan))
        cells = np.flatnonzero(is_wanted | (values >= run.for_entries(lowest)))
        rows = np.arange(len(run)).repeat(run.count_by_row(cells))
        is_later = is_wanted[cells] & bool(worst)
        cells = cells[np.lexsort((is_later, -values[cells], rows))]  # NaN sorts last.
        positions = np.flatnonzero(is_wanted[cells])
        wanted = cells[positions]
        entries[own] = wanted + run.entries.start
        found = positions - rows.searchsorted(rows[positions])
        ranks[own] = np.where(np.isnan(values[wanted]), np.inf, found)
    return faults


# Gains.


@inlined
def scaled_gain(grade: Vector, highest: Vector, is_exponential: int) -> Vector:
    """Return the gain of a positive grade, on a scale on which that of `highest` is at most 1.

    The gain is the grade, or 2**grade - 1. The scale cancels in a row's ratio, and keeps any finite
    grade from overflowing. The grades are float64, as numbers or as arrays.
    """
    if is_exponential:
        return np.exp2(grade - highest) * -np.expm1(-_LN_2 * grade)
    return grade / highest


@inlined
def _gain_in_row(grade: float, highest: float, is_exponential: int) -> float:
    """Return `scaled_gain`, without its costly functions if the grades are small whole numbers."""
    if is_exponential and highest <= _HIGHEST_SHIFTED:
        whole_grade = int(grade)
        whole_highest = int(highest)
        if whole_grade == grade and whole_highest == highest:
            return ((1 << whole_grade) - 1) / (1 << whole_highest)
    return scaled_gain(grade, highest, is_exponential)


@inlined
def _highest_grade(grades: Array, begin: int, end: int) -> float:
    """Return the highest of a row's grades, or 0 if none is positive."""
    highest = splat(grades.dtype.type(0), _LANES)
    for start in range(begin, end, _LANES):
        prefetch(grades, start + READ_AHEAD, _LANES)
        values = _load_row(grades, start, end, 0)
        highest = where(values > highest, values, highest)
    return lane_max(highest)


@inlined
def _count_level(grades: Array, begin: int, end: int, level: float) -> tuple[int, float]:
    """Return how many of a row's grades are the positive `level`, and the next lower one or 0."""
    count = 0
    lower = splat(grades.dtype.type(0), _LANES)
    for start in range(begin, end, _LANES):
        values = _load_row(grades, start, end, 0)
        count += count_bits(bitmask(values == level))
        lower = where((values < level) & (values > lower), values, lower)
    return count, lane_max(lower)


@kernel("values")
def normalize_gains(
    thread: int,
    threads: int,
    grades: Array,
    indptr: Array,
    top: Array,
    discounts: Array,
    is_exponential: int,
    values: Array,
) -> int:
    """Divide each row's discounted gain by that of its ideal order. No flags are returned.

    The ideal takes one pass of vectors for each distinct grade in it, and most data has few.

    Parameters
    ----------
    grades, indptr
        The flat, finite grades, and where each row starts among them.
    top
        The chosen entries as `[row, rank]`, with -1 for none. It may have any number of ranks.
    discounts
        The weight of each rank that counts.
    is_exponential
        This is as in `scaled_gain`.
    values
        This receives each row's ratio, or 0 if it has no gain.
    """
    first, last = share(len(values), thread, threads)
    depth = len(discounts)
    for row in range(first, last):
        begin = indptr[row]
        end = indptr[row + 1]
        level = _highest_grade(grades, begin, end)
        highest = np.float64(level)
        if highest == 0:
            values[row] = 0
            continue

        ideal = 0.0
        filled = 0
        while filled < depth and level > 0:
            gain = _gain_in_row(np.float64(level), highest, is_exponential)
            count, level = _count_level(grades, begin, end, level)
            for rank in range(filled, min(depth, filled + count)):
                ideal += gain * discounts[np.uint64(rank)]
            filled += count

        found = 0.0
        for rank in range(min(depth, top.shape[1])):
            entry = top[row, rank]
            if entry >= 0:
                grade = max(0.0, np.float64(grades[np.uint64(entry)]))
                found += _gain_in_row(grade, highest, is_exponential) * discounts[np.uint64(rank)]
        values[row] = found / ideal
    return 0


@normalize_gains.in_numpy
def _normalize_gains_in_numpy(
    thread: int,
    threads: int,
    *,
    grades: Array,
    indptr: Array,
    top: Array,
    discounts: Array,
    is_exponential: int,
    values: Array,
) -> int:
    """Select the highest grades of a run of rows, as the best scores are selected."""
    depth = len(discounts)
    for run in row_runs(indptr, *share(len(values), thread, threads), items_per_row=depth):
        own = np.maximum(grades[run.entries], 0, dtype=np.float64)
        with_none = np.append(own, 0)  # An entry of -1 reads the 0.
        best = with_none[best_entries(run, own, depth)]
        chosen = np.zeros(best.shape)
        entries = top[run.rows, :depth]
        chosen[:, : entries.shape[1]] = with_none[np.maximum(entries - run.entries.start, -1)]
        highest = best[:, :1]
        found = (scaled_gain(chosen, highest, is_exponential) * discounts).sum(axis=1)
        ideal = (scaled_gain(best, highest, is_exponential) * discounts).sum(axis=1)
        values[run.rows] = np.where(highest[:, 0] > 0, found / ideal, 0)
    return 0
