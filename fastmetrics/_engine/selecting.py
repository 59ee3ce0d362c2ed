"""Find the best few scores of a row, without sorting it. These are the steps of such kernels.

One pass of vectors gives a bound that the k best scores all reach, and few others do. A second
finds the entries that reach it. Usually they fit one vector, and are ranked there. Otherwise, as
with many ties or a large k, they go through a heap. A row that fits one vector needs no bound. In
every case a tie goes to the earlier entry, and NaN is never chosen.

Indices in inner loops are cast to `np.uint64`, which spares Numba's test for a negative index.
"""

import numpy as np

from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import RowRun
from fastmetrics._jit.simd import (
    READ_AHEAD,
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
# Each of the two passes prefetches half of a vector, so that memory is busy during both.
_HALF = _LANES // 2

_FEW = 16  # up to so many candidates are ranked in a vector
_TOO_MANY = -1
_ALWAYS_WRITTEN = 2  # candidates of each vector that are written whether or not they exist
# A workspace holds a row's candidates as they are found, and from _RANKED on, in order.
_RANKED = _FEW + _ALWAYS_WRITTEN
CANDIDATE_ROOM = _LANES
# A rank of a bound costs about as much as ranking so many entries of a short row.
_ENTRIES_A_RANK = 8


@inlined
def lower_bound(scores: Array, begin: int, end: int, k: int) -> tuple[float, int]:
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
def is_short(length: int, k: int) -> bool:
    """Return whether `select_in_short_row` can take a row, and is quicker than a bound."""
    return 0 < length <= min(_LANES, _ENTRIES_A_RANK * k)


@inlined
def select_in_short_row(
    scores: Array, begin: int, end: int, entries: Array, best: Array
) -> tuple[int, int]:
    """Do as `select` does, by ranking every entry. Return how many are chosen, and `nan_bits`.

    An entry takes the first free rank after those of the higher scores, so ties keep their order.
    """
    values = load_padded(scores, begin, _LANES)
    values = where(lane_numbers(values) < end - begin, values, -np.inf)
    nans = nan_bits(values)
    taken = 0
    for entry in range(begin, end):
        value = scores[np.uint64(entry)]
        if np.isnan(value):
            continue
        rank = lowest_bit(~taken & (-1 << count_bits(bitmask(values > value))))
        taken |= 1 << rank
        entries[np.uint64(rank)] = entry

    size = min(count_bits(taken), len(best))
    for place in range(np.uint64(size)):
        best[place] = entries[place]
    return size, nans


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


@inlined
def select(
    scores: Array, begin: int, end: int, bound: float, entries: Array, values: Array, best: Array
) -> int:
    """Fill `best` with the best entries from `begin` to `end`, best first, and return how many.

    `bound` is from `lower_bound`. `entries` is a workspace of CANDIDATE_ROOM int64, and `values`
    one of as many scores.
    """
    size = _select_in_vector(scores, begin, end, bound, entries=entries, values=values, best=best)
    if size == _TOO_MANY:
        size = _select_in_heap(scores, begin, end, bound, heap=best)
    return size


# The same in whole arrays, for the NumPy forms.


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
