"""The best few scores of each row."""

import numpy as np

from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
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

LANES, _CACHED_ROWS = 64, 1024
_FEW, _HALF = 16, LANES // 2
_RANKED, _ENTRIES = _FEW + 2, 2 * _FEW + 2  # a row's candidates as found, and then in order


@inlined
def _lower_bound(scores: Array, begin: int, end: int, k: int) -> tuple[float, int]:
    """A score no higher than the k-th best, from the maxima of the lanes; and `nan_bits`."""
    best, nans = splat(scores.dtype.type(-np.inf), LANES), 0
    whole = end - (end - begin) % LANES
    for start in range(begin, whole, LANES):
        prefetch(scores, start + READ_AHEAD, _HALF)
        values = load(scores, start, LANES)
        best, nans = where(values > best, values, best), nans | nan_bits(values)
    if whole < end:
        prefetch(scores, whole + READ_AHEAD, _HALF)
        values = where(lane_numbers(best) < end - whole, load_padded(scores, whole, LANES), -np.inf)
        best, nans = where(values > best, values, best), nans | nan_bits(values)
    if k > LANES:
        return scores.dtype.type(-np.inf), nans
    for _ in range(k - 1):
        best = where(best == lane_max(best), -np.inf, best)
    return lane_max(best), nans


@inlined
def _is_worse(scores: Array, left: int, right: int) -> bool:
    ours, theirs = scores[np.uint64(left)], scores[np.uint64(right)]
    return (ours < theirs) | ((ours == theirs) & (left > right))


@inlined
def _sink(scores: Array, heap: Array, size: int, node: int, entry: int) -> None:
    """Put `entry` at `node` or below it, in a heap with the worst entry on top."""
    hole = node
    while 2 * hole + 1 < size:
        left, right = 2 * hole + 1, min(2 * hole + 2, size - 1)
        child = left + _is_worse(scores, heap[np.uint64(right)], heap[np.uint64(left)])
        if _is_worse(scores, entry, heap[np.uint64(child)]):
            break
        heap[np.uint64(hole)] = heap[np.uint64(child)]
        hole = child
    heap[np.uint64(hole)] = entry


@inlined
def _heapify(scores: Array, heap: Array, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        _sink(scores, heap, size, node, heap[np.uint64(node)])


@inlined
def _select(scores: Array, begin: int, end: int, bound: float, heap: Array) -> int:
    """Fill `heap` with the best entries that reach `bound`, best first. Returns how many."""
    size, k = 0, len(heap)
    for start in range(begin, end, LANES):
        values = load_padded(scores, start, LANES)
        candidates = bitmask(values >= bound) & first_bits(end - start)
        if candidates & (candidates - 1) and size == k:  # many ties would each cost a test
            candidates &= bitmask(values > bound)
        while candidates:
            entry, candidates = start + lowest_bit(candidates), candidates & (candidates - 1)
            if size < k:
                heap[np.uint64(size)], size = entry, size + 1
                if size == k:
                    _heapify(scores, heap, size)
                    bound = scores[np.uint64(heap[0])]
            elif scores[np.uint64(entry)] > bound:
                _sink(scores, heap, size, 0, entry)
                bound = scores[np.uint64(heap[0])]
    if size < k:
        _heapify(scores, heap, size)
    for last in range(size - 1, 0, -1):
        entry, heap[np.uint64(last)] = heap[np.uint64(last)], heap[0]
        _sink(scores, heap, last, 0, entry)
    return size


@inlined
def _select_few(
    scores: Array, begin: int, end: int, bound: float, entries: Array, values: Array, best: Array
) -> int:
    """`_select` with hardly a branch, if the entries that reach `bound` fit a vector; else -1."""
    found = 0
    for start in range(begin, end, LANES):
        # `_lower_bound` asks for the other half, so that memory is busy during both.
        prefetch(scores, start + READ_AHEAD + _HALF, _HALF)
        candidates = bitmask(load_padded(scores, start, LANES) >= bound) & first_bits(end - start)
        place, found = found, found + count_bits(candidates)
        if found > _FEW:
            return -1
        for _ in range(2):  # written whether or not they exist
            entries[np.uint64(place)] = start + lowest_bit(candidates)
            place, candidates = place + 1, candidates & (candidates - 1)
        while candidates:
            entries[np.uint64(place)] = start + lowest_bit(candidates)
            place, candidates = place + 1, candidates & (candidates - 1)
    for place in range(np.uint64(found)):
        values[place] = scores[np.uint64(entries[place])]
    rivals = load(values, 0, _FEW)
    for place in range(found):
        value = values[np.uint64(place)]
        ahead = bitmask(rivals > value) | (bitmask(rivals == value) & first_bits(place))
        entries[_RANKED + count_bits(ahead & first_bits(found))] = entries[np.uint64(place)]
    size = min(found, len(best))
    for rank in range(np.uint64(size)):
        best[rank] = entries[np.uint64(_RANKED) + rank]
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
    """The entries `top[row, rank]`, or -1, and their truth `hits[rank, row]`.

    Ties go to the earlier entry. NaN is never chosen, nor is an entry from `stops[row]` on.
    """
    first, last = share(len(stops), thread, threads)
    suspects, entries, values = 0, scratch(_ENTRIES, np.int64), scratch(_FEW, scores.dtype)
    for row in range(first, last):
        begin, end, heap = indptr[row], indptr[row + 1], top[row]
        bound, nans = _lower_bound(scores, begin, stops[row], len(heap))
        true_count = 0
        if truth is not None:
            for start in range(begin, end, LANES):
                prefetch(truth, start + READ_AHEAD, LANES)
                cells = load_padded(truth, start, LANES)
                true_count += count_bits(bitmask(cells != 0) & first_bits(end - start))
                nans |= bitmask(cells > 1)
        size = _select_few(scores, begin, stops[row], bound, entries, values, heap)
        if size < 0:
            size = _select(scores, begin, stops[row], bound, heap)
        if truth is not None:
            for rank in range(size):
                hits[rank, row] = truth[np.uint64(heap[rank])] != 0
        for rank in range(size, len(heap)):
            heap[rank], hits[rank, row] = -1, False
        true_counts[row], suspects = true_count, suspects | nans
    return SUSPECT if suspects else 0


@kernel("ranks")
def rank_true_class(thread: int, threads: int, ids: Array, scores: Array, ranks: Array) -> int:
    """How many columns of each flattened row come before its valid id. Ties go to the later one."""
    classes = len(scores) // len(ids)
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        given, true, ahead = scores[row * classes : (row + 1) * classes], np.uint64(ids[row]), 0
        score = given[true]
        for column in range(np.uint64(classes)):
            ahead += (given[column] > score) | ((given[column] == score) & (column > true))
        ranks[row] = ahead
    return 0


@kernel("found", "sums")
def add_precisions(thread: int, threads: int, hits: Array, found: Array, sums: Array) -> int:
    """Add each row's precisions at its `hits[rank, row]`. `found` is a workspace of zeros."""
    first, last = share(len(sums), thread, threads)
    for start in range(first, last, _CACHED_ROWS):
        rows = slice(start, min(last, start + _CACHED_ROWS))
        so_far, summed = found[rows], sums[rows]
        for rank in range(len(hits)):
            hit, step = hits[rank, rows], 1 / (rank + 1)
            for row in range(0, len(summed) - _FEW + 1, _FEW):
                here = convert(load(hit, row, _FEW), np.int32)
                count = load(so_far, row, _FEW) + here
                store(so_far, row, count)
                store(
                    summed, row, load(summed, row, _FEW) + convert(count * here, np.float64) * step
                )
            for row in range(len(summed) // _FEW * _FEW, len(summed)):
                so_far[row] += hit[row]
                summed[row] += so_far[row] * hit[row] * step
    return 0
