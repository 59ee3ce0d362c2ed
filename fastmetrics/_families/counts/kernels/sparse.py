"""Kernels for CSR scores, whose work follows the stored entries and not the cells.

Indices may be unsorted or repeated. A thread has one row of workspace, which is all zero between
rows: `codes`, and `sums` for adding up repeated entries as `toarray()` does.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics._families.counts.kernels.tiles import is_weight
from fastmetrics._inputs.kernels import SparseRows
from fastmetrics._jit.arithmetic import add_row
from fastmetrics._jit.codes import (
    BAD_INDEX,
    BAD_WEIGHT,
    FN,
    FP,
    LEFT_OUT,
    NAN_SCORE,
    NO_CLASS,
    PREDICTED,
    TP,
    TRUE,
)
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    bitmask,
    count_bits,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
)
from fastmetrics._support.types import Array

Cuts = tuple[Array, float]  # the lowest positive scores, and the score of an absent cell

_SCORED, _NAN, _TOUCHED = 8, 16, 32  # more bits of a cell's code
_QUEUE, _WORTH_COUNTING = 4096, 1024
_QUEUE_AND_ROWS = 2 * _QUEUE
_MOST_UNSORTED = 128  # entries of a row, which are checked pair by pair
_LANES, _READ_AHEAD = 32, 512
_SHORT_TRUE, _SHORT_SCORED = 63, 3000  # the most entries of a row that vectors compare


@inlined
def _entries(indptr: Array, row: int) -> range:
    return range(np.uint64(indptr[np.uint64(row)]), np.uint64(indptr[np.uint64(row + 1)]))


@inlined
def _decide(score: float, cuts: Cuts, label: int) -> int:
    cut = cuts[0][label] if len(cuts[0]) > 1 else cuts[0][0]
    return _TOUCHED | _SCORED | (score >= cut) * PREDICTED | (score != score) * _NAN


@helper
def _decide_sums(
    indptr: Array, indices: Array, scores: Array, row: int, cuts: Cuts, codes: Array, sums: Array
) -> None:
    for entry in _entries(indptr, row):
        sums[indices[entry]] += scores[entry]
    for entry in _entries(indptr, row):
        label = indices[entry]
        codes[label] = codes[label] & ~(PREDICTED | _NAN) | _decide(sums[label], cuts, label)
    for entry in _entries(indptr, row):
        sums[indices[entry]] = 0


@helper
def _scatter(
    queue: Array,
    queued: int,
    cuts: Cuts,
    weights: Array | None,
    table: Array,
    row_counts: Array | None,
) -> None:
    """Count a queue of places and their rows. Cache misses overlap best in a separate loop."""
    for position in range(np.uint64(queued)):
        place, row = queue[position], queue[np.uint64(_QUEUE) + position]
        prefetch(table, queue[position + np.uint64(48)] * (1 if weights is None else 2), 1)
        add_row(table, place, weights, row)
        if row_counts is not None:
            absent = _decide(cuts[1], cuts, place >> 2) & PREDICTED
            row_counts[absent, row] -= 1
            row_counts[place & TP, row] += place & TP != absent


@inlined
def _drain(
    indptr: Array,
    indices: Array,
    row: int,
    cuts: Cuts,
    codes: Array,
    queue: Array,
    queued: int,
    weights: Array | None,
    table: Array,
    row_counts: Array | None,
) -> tuple[int, int]:
    """Clear a row's codes into the queue, without branching. Returns its length, and faults."""
    nan = False
    for entry in _entries(indptr, row):
        label = np.uint64(indices[entry])
        code, absent = codes[label], _decide(cuts[1], cuts, label) & PREDICTED
        codes[label] = 0
        outcome = code & TP | (0 if code & _SCORED else absent)
        left_out = code & (LEFT_OUT | _NAN)
        nan |= left_out == _NAN
        queue[np.uint64(queued)] = 4 * np.int64(label) + (absent if left_out else outcome)
        queue[np.uint64(_QUEUE + queued)] = row
        queued += (code != 0) & ((outcome | left_out) != absent)
        if queued == _QUEUE:
            _scatter(queue, queued, cuts, weights, table, row_counts)
            queued = 0
    return queued, nan * NAN_SCORE


@helper
def _are_distinct_labels(indices: Array, begin: int, end: int, labels: int) -> bool:
    if end - begin > _MOST_UNSORTED:
        return False
    equal = outside = 0
    for start in range(begin, end, _LANES):
        given, inside = load_padded(indices, start, _LANES), first_bits(min(_LANES, end - start))
        outside |= bitmask((given < 0) | (given >= labels)) & inside
        for entry in range(np.uint64(begin), np.uint64(end)):
            equal += count_bits(bitmask(given == indices[entry]) & inside)
    return equal == end - begin and not outside


@inlined
def _queue_short_row(
    true: Array,
    marks: Array,
    indices: Array,
    scores: Array,
    entries: tuple[int, int],
    cut: float,
    labels: int,
    row: int,
    queue: Array,
    queued: int,
) -> int:
    """Queue a row by comparing vectors of labels, which spares the workspace's cache misses.

    Returns the queue's length, or -1 unless both sides are unique, in range and valid.
    """
    begin, end = entries
    found = irregular = unsorted = 0
    for start in range(begin, end, _LANES):
        prefetch(indices, start + _READ_AHEAD, _LANES)
        prefetch(scores, start + _READ_AHEAD, _LANES)
        scored, values = load(indices, start, _LANES), load(scores, start, _LANES)
        inside = first_bits(min(_LANES, end - start))
        falling = bitmask(scored >= load(indices, start + 1, _LANES)) & first_bits(end - start - 1)
        irregular, unsorted = (
            irregular | bitmask(values != values) & inside,
            unsorted | falling & inside,
        )
        predicted = wrong = bitmask(values >= cut) & inside
        for position in range(np.uint64(len(true))):
            hit = bitmask(scored == true[position]) & predicted
            wrong &= ~hit
            found |= np.int64(hit != 0) << np.int64(position)
        while wrong:
            queue[np.uint64(queued)] = 4 * indices[np.uint64(start + lowest_bit(wrong))] + FP
            queue[np.uint64(_QUEUE + queued)] = row
            queued, wrong = queued + 1, wrong & (wrong - 1)
    if unsorted:
        irregular |= not _are_distinct_labels(indices, begin, end, labels)
    elif begin < end:
        irregular |= (indices[np.uint64(begin)] < 0) | (indices[np.uint64(end - 1)] >= labels)
    previous, unsorted = -1, 0
    for position in range(np.uint64(len(true))):
        irregular, unsorted = (
            irregular | (marks[position] != TRUE),
            unsorted | (true[position] <= previous),
        )
        previous = true[position]
        queue[np.uint64(queued)] = 4 * previous + FN + (found & 1)
        queue[np.uint64(_QUEUE + queued)] = row
        queued, found = queued + 1, found >> 1
    if unsorted:
        irregular |= not _are_distinct_labels(true, 0, len(true), labels)
    return -1 if irregular or previous >= labels else queued


class SparseCuts(NamedTuple):
    lowest_positive: Array  # float64: one, or one a label
    absent: float  # the score of a cell without an entry
    common: Array  # empty, or one cut above `absent`, for short rows
    scores: Array  # in the type of `common`


class SparseWorkspace(NamedTuple):
    """A row for each thread."""

    codes: Array
    sums: Array


@kernel("tables", "row_counts", "workspace")
def count_sparse(
    thread: int,
    threads: int,
    truth: SparseRows,
    scored: SparseRows,
    all_cuts: SparseCuts,
    weights: Array | None,
    labels: int,
    tables: Array,
    row_counts: Array | None,
    workspace: SparseWorkspace,
) -> int:
    """Add CSR truth marks and CSR scores to `tables[thread]`: four tallies a label, then the total.

    Counts with the outcome of an absent cell are not counted, and that outcome's tally collects the
    cells left out. So its true count is the total less all four tallies. `row_counts` gets the
    changes from a row of absent cells.
    """
    (truth_indptr, truth_indices, marks), (indptr, indices, scores) = truth, scored
    (lowest_positive, absent, common_cut, comparable_scores), (cells, sums) = all_cuts, workspace
    table, codes, queue = tables[thread], cells[thread], scratch(_QUEUE_AND_ROWS, np.int64)
    faults = queued = 0
    cuts = lowest_positive, absent
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        if weights is not None and not is_weight(weights[row]):
            faults |= BAD_WEIGHT
        add_row(table, 4 * labels, weights, row)
        true = slice(truth_indptr[np.uint64(row)], truth_indptr[np.uint64(row + 1)])
        begin, end = np.int64(indptr[np.uint64(row)]), np.int64(indptr[np.uint64(row + 1)])
        short = (true.stop - true.start <= _SHORT_TRUE) & (end - begin <= _SHORT_SCORED)
        if short & (len(common_cut) > 0) & (end + _LANES < len(indices)):
            if queued >= _WORTH_COUNTING:
                _scatter(queue, queued, cuts, weights, table, row_counts)
                queued = 0
            longer = _queue_short_row(
                truth_indices[true],
                marks[true],
                indices,
                comparable_scores,
                (begin, end),
                common_cut[0],
                labels,
                row,
                queue,
                queued,
            )
            if longer >= 0:
                queued = longer
                continue
        for entry in _entries(truth_indptr, row):
            label = np.uint64(truth_indices[entry])
            if label >= np.uint64(labels):
                return BAD_INDEX
            codes[label] |= marks[entry] | _TOUCHED
        earlier = 0
        for entry in _entries(indptr, row):
            label = np.uint64(indices[entry])
            if label >= np.uint64(labels):
                return BAD_INDEX
            earlier |= codes[label]
            codes[label] |= _decide(scores[entry], cuts, label)
        if earlier & _SCORED:
            _decide_sums(indptr, indices, scores, row, cuts, codes, sums[thread])
        queued, nan = _drain(
            indptr, indices, row, cuts, codes, queue, queued, weights, table, row_counts
        )
        queued, _ = _drain(
            truth_indptr, truth_indices, row, cuts, codes, queue, queued, weights, table, row_counts
        )
        faults |= nan
    _scatter(queue, queued, cuts, weights, table, row_counts)
    return faults


@kernel("sums", "ids")
def sparse_arg_max(
    thread: int,
    threads: int,
    indptr: Array,
    indices: Array,
    scores: Array,
    classes: int,
    sums: Array,
    ids: Array,
    if_empty: int,
) -> int:
    """The first highest stored column of each row, `if_empty` if none; NO_CLASS for NaN."""
    row_sums = sums[thread, :classes]
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        for entry in _entries(indptr, row):
            if not 0 <= indices[entry] < len(row_sums):
                return BAD_INDEX
            row_sums[indices[entry]] += scores[entry]
        best, nan = (
            np.int64(indices[indptr[row]]) if indptr[row] < indptr[row + 1] else if_empty,
            False,
        )
        for entry in _entries(indptr, row):
            label = np.int64(indices[entry])
            score = row_sums[label]
            nan |= score != score
            if score > row_sums[best] or (score == row_sums[best] and label < best):
                best = label
        for entry in _entries(indptr, row):
            row_sums[indices[entry]] = 0
        ids[row] = NO_CLASS if nan else best
    return 0
