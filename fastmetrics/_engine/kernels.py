"""Rearrange the entries of sparse matrices whose indices are known to be in range."""

from typing import NamedTuple

import numpy as np

from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import prefetch, scratch
from fastmetrics._support.types import Array

_RUN = 256


class SparseRows(NamedTuple):
    """CSR, as kernels take it."""

    indptr: Array
    indices: Array
    values: Array


@kernel("found", "unscored")
def locate_truth(
    thread: int,
    threads: int,
    truth: SparseRows,
    scores: SparseRows,
    found: Array,
    unscored: Array,
) -> int:
    """Each truth entry's position among its row's sorted scores, or -1; and each row's -1s."""
    (truth_indptr, truth_indices, _), (indptr, indices, _) = truth, scores
    first, last = share(len(unscored), thread, threads)
    for row in range(first, last):
        scored, missing = indices[indptr[row] : indptr[row + 1]], 0
        for entry in range(np.uint64(truth_indptr[row]), np.uint64(truth_indptr[row + 1])):
            label, position, span = truth_indices[entry], 0, len(scored)
            while span > 1:
                position += (span >> 1) & -(scored[np.uint64(position + (span >> 1))] <= label)
                span -= span >> 1
            present = span > 0 and scored[np.uint64(position)] == label
            found[entry] = position if present else -1
            missing += not present
        unscored[row] = missing
    return 0


@kernel("united", "all_truth")
def unite(
    thread: int,
    threads: int,
    truth: SparseRows,
    found: Array,
    scored: SparseRows,
    absent: float,
    united: SparseRows,
    all_truth: Array,
) -> int:
    """Each row's scored entries, then its other truth entries. Those not true become NaN."""
    (truth_indptr, truth_indices, true), (indptr, indices, scores) = truth, scored
    all_indptr, all_indices, all_scores = united
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        begin = tail = np.uint64(all_indptr[row])
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            all_indices[tail], all_scores[tail], all_truth[tail] = indices[entry], scores[entry], 0
            tail += np.uint64(1)
        for entry in range(np.uint64(truth_indptr[row]), np.uint64(truth_indptr[row + 1])):
            place = begin + np.uint64(found[entry])
            if found[entry] < 0:
                place, tail = tail, tail + np.uint64(1)
                all_indices[place], all_scores[place] = truth_indices[entry], absent
            all_truth[place] = true[entry]
            if not true[entry]:
                all_scores[place] = np.nan
    return 0


@kernel("cursors", "grouped")
def group(
    thread: int, threads: int, owners: Array, values: Array, cursors: Array, grouped: Array
) -> int:
    """A step of a counting sort: `cursors[thread]` says where each owner's values go.

    With an empty `grouped` it only counts them, into `cursors[thread]`.
    """
    places, found = cursors[thread], scratch(_RUN, np.int64)
    first, last = share(len(owners), thread, threads)
    for start in range(first, last, _RUN):  # in steps, so that cache misses overlap
        run, given = owners[start : min(last, start + _RUN)], values[start:]
        for entry in range(np.uint64(len(run))):
            found[entry] = places[np.uint64(run[entry])]
            places[np.uint64(run[entry])] += 1
        for entry in range(np.uint64(len(run) if len(grouped) else 0)):
            prefetch(grouped, found[entry], 1)
        for entry in range(np.uint64(len(run) if len(grouped) else 0)):
            grouped[np.uint64(found[entry])] = given[entry]
    return 0
