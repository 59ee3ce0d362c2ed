"""The kernels that find the best few scores of each row, without sorting it.

One pass of vectors gives a bound that the k best scores all reach, and few others do. A second
finds the entries that reach it. Usually they fit one vector, and are ranked there. Otherwise, as
with many ties or a large k, they go through a heap. Either way, a tie goes to the earlier entry.

Indices in inner loops are cast to `np.uint64`, which spares Numba's test for a negative index.
"""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import RowRun, row_runs
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_max,
    lane_numbers,
    load,
    load_padded,
    lowest_bit,
    nan_bits,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._support.types import Array

_LANES = 64
# Each of the two passes prefetches half of a vector, so that memory is busy during both.
_HALF = _LANES // 2

_FEW = 16  # up to so many candidates are ranked in a vector
_TOO_MANY = -1
_ALWAYS_WRITTEN = 2  # candidates of each vector that are written whether or not they exist
# A workspace holds a row's candidates as they are found, and from _RANKED on, in order.
_RANKED = _FEW + _ALWAYS_WRITTEN
_CANDIDATE_ROOM = _RANKED + _FEW

_ROW_LANES = 16
_CACHED_ROWS = 1024


@inlined
def _lower_bound(scores: Array, begin: int, end: int, k: int) -> tuple[float, int]:
    """Return a score no higher than the k-th best of `scores[begin:end]`, and their `nan_bits`.

    The maxima of the lanes are different entries, so at least k entries reach the k-th highest of
    them. Striking out equal maxima together can only lower the bound.
    """
    best = splat(scores.dtype.type(-np.inf), _LANES)
    nans = 0
    whole = end - (end - begin) % _LANES
    for start in range(begin, whole, _LANES):
        prefetch(scores, start + READ_AHEAD, _HALF)
        values = load(scores, start, _LANES)
        best = where(values > best, values, best)
        nans |= nan_bits(values)
    if whole < end:
        prefetch(scores, whole + READ_AHEAD, _HALF)
        is_inside = lane_numbers(best) < end - whole
        values = where(is_inside, load_padded(scores, whole, _LANES), -np.inf)
        best = where(values > best, values, best)
        nans |= nan_bits(values)
    if k > _LANES:
        return scores.dtype.type(-np.inf), nans
    for _ in range(k - 1):
        best = where(best == lane_max(best), -np.inf, best)
    return lane_max(best), nans


@inlined
def _select_in_vector(
    scores: Array, begin: int, end: int, bound: float, entries: Array, values: Array, best: Array
) -> int:
    """Fill `best` with the best entries from `begin` to `end` that reach `bound`, best first.

    Return how many there are, or _TOO_MANY if the candidates do not fit a vector. A candidate's
    rank is the number of those that beat it, which one comparison counts, so there is hardly a
    branch. `entries` and `values` are workspaces for the candidates and their scores.
    """
    found = 0
    for start in range(begin, end, _LANES):
        prefetch(scores, start + READ_AHEAD + _HALF, _HALF)
        candidates = bitmask(load_padded(scores, start, _LANES) >= bound) & first_bits(end - start)
        cursor = found
        found += count_bits(candidates)
        if found > _FEW:
            return _TOO_MANY
        for _ in range(_ALWAYS_WRITTEN):
            entries[np.uint64(cursor)] = start + lowest_bit(candidates)
            cursor += 1
            candidates &= candidates - 1
        while candidates:
            entries[np.uint64(cursor)] = start + lowest_bit(candidates)
            cursor += 1
            candidates &= candidates - 1

    for at in range(np.uint64(found)):
        values[at] = scores[np.uint64(entries[at])]
    rivals = load(values, 0, _FEW)
    for candidate in range(found):
        value = values[np.uint64(candidate)]
        higher = bitmask(rivals > value)
        tied_and_earlier = bitmask(rivals == value) & first_bits(candidate)
        beaten_by = count_bits((higher | tied_and_earlier) & first_bits(found))
        entries[_RANKED + beaten_by] = entries[np.uint64(candidate)]

    size = min(found, len(best))
    for rank in range(np.uint64(size)):
        best[rank] = entries[np.uint64(_RANKED) + rank]
    return size


@inlined
def _is_worse(scores: Array, entry: int, other: int) -> bool:
    """Return whether `entry` ranks after `other`: it scores lower, or ties and comes later."""
    score = scores[np.uint64(entry)]
    other_score = scores[np.uint64(other)]
    return (score < other_score) | ((score == other_score) & (entry > other))


@inlined
def _sink(scores: Array, heap: Array, size: int, node: int, entry: int) -> None:
    """Put `entry` at `node` or below it, in a heap of `size` entries with the worst on top."""
    hole = node
    while 2 * hole + 1 < size:
        left = 2 * hole + 1
        right = min(left + 1, size - 1)
        right_is_worse = _is_worse(scores, heap[np.uint64(right)], heap[np.uint64(left)])
        child = left + right_is_worse
        if _is_worse(scores, entry, heap[np.uint64(child)]):
            break
        heap[np.uint64(hole)] = heap[np.uint64(child)]
        hole = child
    heap[np.uint64(hole)] = entry


@inlined
def _heapify(scores: Array, heap: Array, size: int) -> None:
    """Arrange the first `size` entries of `heap` as a heap with the worst on top."""
    for node in range(size // 2 - 1, -1, -1):
        _sink(scores, heap, size, node, heap[np.uint64(node)])


@inlined
def _sort_heap(scores: Array, heap: Array, size: int) -> None:
    """Put a heap of `size` entries in order, best first, by moving each worst one to the end."""
    for last in range(size - 1, 0, -1):
        entry = heap[np.uint64(last)]
        heap[np.uint64(last)] = heap[0]
        _sink(scores, heap, size=last, node=0, entry=entry)


@inlined
def sort_entries(scores: Array, entries: Array) -> None:
    """Put some entries in the order of a selection, best first."""
    _heapify(scores, entries, len(entries))
    _sort_heap(scores, entries, len(entries))


@inlined
def _select_in_heap(scores: Array, begin: int, end: int, bound: float, heap: Array) -> int:
    """Fill `heap` with the best entries from `begin` to `end` that reach `bound`, best first.

    Return how many there are. Once the heap is full, its worst entry raises the bound.
    """
    size = 0
    k = len(heap)
    for start in range(begin, end, _LANES):
        values = load_padded(scores, start, _LANES)
        candidates = bitmask(values >= bound) & first_bits(end - start)
        are_several = candidates & (candidates - 1)
        if are_several and size == k:  # A tie can no longer get in, and each would cost a test.
            candidates &= bitmask(values > bound)
        while candidates:
            entry = start + lowest_bit(candidates)
            candidates &= candidates - 1
            if size < k:
                heap[np.uint64(size)] = entry
                size += 1
                if size == k:
                    _heapify(scores, heap, size)
                    bound = scores[np.uint64(heap[0])]
            elif scores[np.uint64(entry)] > bound:
                _sink(scores, heap, size, node=0, entry=entry)
                bound = scores[np.uint64(heap[0])]
    if size < k:
        _heapify(scores, heap, size)
    _sort_heap(scores, heap, size)
    return size


@kernel("top", "hits", "true_counts")
def select_top(
    thread: int,
    threads: int,
    truth: Array | None,
    scores: Array,
    indptr: Array,
    stops: Array,
    top: Array,
    hits: Array,
    true_counts: Array,
) -> int:
    """Find each row's best entries in order, and which of them are true.

    Ties go to the earlier entry, and NaN is never chosen. The module's docstring has the method.

    Parameters
    ----------
    truth
        The flat truth. With None, `hits` and `true_counts` are left for the caller to fill.
    scores, indptr
        The flat scores, and where each row starts among them.
    stops
        For each row, where its candidates stop. Later entries count only as truth.
    top
        This receives the entries as `[row, rank]`, and -1 where a row runs out. Its width is k.
    hits
        This receives their truth, as `[rank, row]`.
    true_counts
        This receives each row's number of true cells.

    Returns
    -------
    SUSPECT for NaN, or for truth above 1.
    """
    first, last = share(len(stops), thread, threads)
    entries = scratch(_CANDIDATE_ROOM, np.int64)
    values = scratch(_FEW, scores.dtype)
    suspects = 0
    for row in range(first, last):
        begin = indptr[row]
        end = indptr[row + 1]
        best = top[row]
        bound, row_suspects = _lower_bound(scores, begin, stops[row], len(best))

        true_count = 0
        if truth is not None:
            for start in range(begin, end, _LANES):
                prefetch(truth, start + READ_AHEAD, _LANES)
                marks = load_padded(truth, start, _LANES)
                true_count += count_bits(bitmask(marks != 0) & first_bits(end - start))
                row_suspects |= bitmask(marks > 1)

        size = _select_in_vector(
            scores, begin, stops[row], bound, entries=entries, values=values, best=best
        )
        if size < 0:
            size = _select_in_heap(scores, begin, stops[row], bound, heap=best)

        if truth is not None:
            for rank in range(size):
                hits[rank, row] = truth[np.uint64(best[rank])] != 0
        for rank in range(size, len(best)):
            best[rank] = -1
            hits[rank, row] = False
        true_counts[row] = true_count
        suspects |= row_suspects
    return SUSPECT if suspects else 0


@select_top.in_numpy
def _select_top_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array | None,
    scores: Array,
    indptr: Array,
    stops: Array,
    top: Array,
    hits: Array,
    true_counts: Array,
) -> int:
    """Select in a run of rows at a time, with NaN in place of each score that is no candidate."""
    k = top.shape[1]
    faults = 0
    for run in row_runs(indptr, *share(len(stops), thread, threads), items_per_row=k):
        values = scores[run.entries]
        is_nan = np.isnan(values)
        own_stops = stops[run.rows] - run.entries.start
        if (own_stops < run.indptr[1:]).any():
            is_candidate = np.arange(len(values)) < run.for_entries(own_stops)
            is_nan &= is_candidate
            values = np.where(is_candidate, values, np.nan)
        if is_nan.any():
            faults = SUSPECT

        best = best_entries(run, values, k)
        top[run.rows] = np.where(best < 0, -1, best + run.entries.start)
        if truth is not None:
            marks = truth[run.entries]
            if marks.max(initial=0) > 1:
                faults = SUSPECT
            is_true = np.append(marks != 0, False)  # An entry of -1 reads the False.
            hits[:, run.rows] = is_true[best.T]
            true_counts[run.rows] = run.count_by_row(np.flatnonzero(is_true))
    return faults


def best_entries(run: RowRun, scores: Array, k: int) -> Array:
    """Return the best k of a run's entries as `[row, rank]`, with -1 where a row runs out.

    A row takes all its entries above its k-th best score, and then the earliest that tie with that.
    Only those k are sorted, so ties cost little.
    """
    bounds = run.for_entries(_kth_best(run, scores, k))
    higher = np.flatnonzero(scores > bounds)
    tied = np.flatnonzero(scores == bounds)
    listed = np.concatenate([higher, tied, [-1]])
    # Where each row's entries of the two kinds start and stop in that list, as columns.
    higher_edges = higher.searchsorted(run.indptr)[:, np.newaxis]
    tied_edges = tied.searchsorted(run.indptr)[:, np.newaxis] + len(higher)

    among_higher = higher_edges[:-1] + np.arange(k)
    excess = among_higher - higher_edges[1:]
    among_tied = tied_edges[:-1] + excess
    among_tied[among_tied >= tied_edges[1:]] = -1
    chosen = listed[np.where(excess < 0, among_higher, among_tied)]

    chosen_scores = np.append(scores, scores.dtype.type(np.nan))[chosen]  # NaN sorts last.
    order = np.argsort(-chosen_scores, axis=1, kind="stable")
    return np.take_along_axis(chosen, order, axis=1)


def _kth_best(run: RowRun, scores: Array, k: int) -> Array:
    """Return the k-th best score of each row of a run, or -inf if fewer than k are not NaN.

    Rows of unequal lengths are padded to matrices in bands, within which lengths at most double.
    """
    values = scores.copy()
    values[np.isnan(values)] = -np.inf
    if run.width is not None and run.width >= k:
        return _kth_in_matrix(values.reshape(len(run), run.width), k)

    found = np.full(len(run), -np.inf, scores.dtype)
    _, bands = np.frexp(run.lengths)
    bands[run.lengths < k] = 0
    for band in np.flatnonzero(np.bincount(bands)[1:]) + 1:
        rows = np.flatnonzero(bands == band)
        lengths = run.lengths[rows, np.newaxis]
        columns = np.arange(lengths.max())
        matrix = values.take(run.indptr[rows, np.newaxis] + columns, mode="clip")
        matrix[columns >= lengths] = -np.inf
        found[rows] = _kth_in_matrix(matrix, k)
    return found


def _kth_in_matrix(matrix: Array, k: int) -> Array:
    """Return the k-th highest value of each row of a matrix, which is reordered."""
    column = matrix.shape[1] - k
    matrix.partition(column, axis=1)
    return matrix[:, column]


@kernel("ranks")
def rank_true_class(thread: int, threads: int, ids: Array, scores: Array, ranks: Array) -> int:
    """Count the classes that rank ahead of each row's true class. No flags are returned.

    Top-k accuracy needs only this count, so nothing is selected. Unlike in `select_top`, a tie goes
    to the later column, as it does in scikit-learn.

    Parameters
    ----------
    ids
        Each row's true class, which must be valid.
    scores
        The flat scores of dense rows.
    ranks
        This receives each row's count, which is 0 if the true class is first.
    """
    classes = len(scores) // len(ids)
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        row_scores = scores[row * classes : (row + 1) * classes]
        true_column = np.uint64(ids[row])
        true_score = row_scores[true_column]
        ahead = 0
        for column in range(np.uint64(classes)):
            score = row_scores[column]
            wins_tie = (score == true_score) & (column > true_column)
            ahead += (score > true_score) | wins_tie
        ranks[row] = ahead
    return 0


@rank_true_class.in_numpy
def _rank_true_class_in_numpy(
    thread: int, threads: int, *, ids: Array, scores: Array, ranks: Array
) -> int:
    """Compare a run of rows with the column of their true scores."""
    matrix = scores.reshape(len(ids), -1)
    columns = np.arange(matrix.shape[1], dtype=ids.dtype)
    for run in runs_in_share(len(ids), thread, threads, width=len(columns)):
        true_columns = ids[run, np.newaxis]
        true_scores = np.take_along_axis(matrix[run], true_columns, axis=1)
        wins_tie = (matrix[run] == true_scores) & (columns > true_columns)
        ranks[run] = ((matrix[run] > true_scores) | wins_tie).sum(axis=1, dtype=ranks.dtype)
    return 0


@kernel("hit_counts", "sums")
def add_precisions(thread: int, threads: int, hits: Array, hit_counts: Array, sums: Array) -> int:
    """Sum, for each row, the precisions at the ranks of its hits. No flags are returned.

    The rows are the lanes of a vector, so nothing branches on a hit. All ranks go over as many rows
    as stay in the cache, before the next rows are begun.

    Parameters
    ----------
    hits
        A table `[rank, row]` of bytes that are 0 or 1.
    hit_counts
        An int32 workspace of zeros, one for each row.
    sums
        Each row's sum, which is added to.
    """
    first, last = share(len(sums), thread, threads)
    for start in range(first, last, _CACHED_ROWS):
        rows = slice(start, min(last, start + _CACHED_ROWS))
        run_counts = hit_counts[rows]
        run_sums = sums[rows]
        for rank in range(len(hits)):
            run_hits = hits[rank, rows]
            per_hit = 1 / (rank + 1)
            for row in range(0, len(run_sums) - _ROW_LANES + 1, _ROW_LANES):
                is_hit = convert(load(run_hits, row, _ROW_LANES), np.int32)
                count = load(run_counts, row, _ROW_LANES) + is_hit
                store(run_counts, row, count)
                precision = convert(count * is_hit, np.float64) * per_hit
                store(run_sums, row, load(run_sums, row, _ROW_LANES) + precision)
            for row in range(len(run_sums) // _ROW_LANES * _ROW_LANES, len(run_sums)):
                run_counts[row] += run_hits[row]
                run_sums[row] += run_counts[row] * run_hits[row] * per_hit
    return 0


@add_precisions.in_numpy
def _add_precisions_in_numpy(
    thread: int, threads: int, *, hits: Array, sums: Array, **_unused: object
) -> int:
    """Count the hits down the ranks of a run of rows, and sum the precisions at them."""
    per_hit = 1 / np.arange(1, len(hits) + 1)[:, np.newaxis]
    for run in runs_in_share(len(sums), thread, threads, width=len(hits)):
        counts = hits[:, run].cumsum(axis=0, dtype=np.int32)
        sums[run] += (counts * hits[:, run] * per_hit).sum(axis=0)
    return 0
