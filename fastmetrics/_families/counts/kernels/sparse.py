"""Kernels for CSR scores, whose work follows the stored entries and not the cells.

Indices may be unsorted or repeated, and repeated scores add up as in `toarray()`. For that, each
thread has a workspace of one dense row, which is all zero between rows.

`count_sparse` looks only at the cells that either side names. It finds a short, regular row's
outcomes by comparing vectors of labels, and any other row's in the workspace. Either way, they are
put in a queue and counted later: the tallies of many labels do not fit the cache, and misses
overlap best in a loop of their own.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._families.counts.kernels.tiles import OUTCOMES, is_weight
from fastmetrics._families.counts.kernels.whole_arrays import count_into, weigh_into, weight_flag
from fastmetrics._inputs.kernels import (
    SparseRows,
    cell_keys,
    entries_in,
    entries_of,
    sparse_runs,
    split_keys,
    starts_of_equals,
)
from fastmetrics._inputs.rows import first_out_of_range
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
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.marks import helper, inlined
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

# The first two members of `SparseCuts`: the lowest positive scores, and an absent cell's score.
_Cuts: TypeAlias = tuple[Array, float]

# The bits of a cell's code in the workspace, above those of its outcome and of LEFT_OUT.
_SCORED = 8  # the cell has a stored score
_NAN = 16  # that score is NaN
_TOUCHED = 32  # either side names the cell
_CODE_BITS = 6  # which hold any code

# A queue is one array. Its first half has indices of tallies, and its second half their rows.
_QUEUE = 4096
_QUEUE_AND_ROWS = 2 * _QUEUE
_QUEUE_AHEAD = 48  # how far along the queue tallies are prefetched
_WORTH_COUNTING = 1024  # a shorter queue has room for any short row

# The most entries of a short row. Each true label has one bit of an int64.
_SHORT_TRUE = 63
_SHORT_SCORED = 3000
_MOST_UNSORTED = 128  # unsorted labels are checked for repeats pair by pair
_LANES = 32
_ENTRIES_AHEAD = 512


class SparseCuts(NamedTuple):
    """What `count_sparse` compares scores with."""

    lowest_positive: Array  # float64: one cut for all labels, or one for each
    absent: float  # the score of a cell without an entry
    common: Array  # the only cut, if it is above `absent`; else empty, and no row counts as short
    scores: Array  # the stored scores, viewed in the type of `common`


class SparseWorkspace(NamedTuple):
    """One dense row for each thread, as `[thread, label]`, which is all zero between calls."""

    codes: Array  # uint8: what is known of each cell
    sums: Array  # in the type of the scores: the sums of repeated entries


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
    """Count the outcomes of each label, for sparse truth and sparse scores.

    A cell that neither side names has its label's absent outcome: TN, or FP if the absent score
    reaches the cut. Cells with that outcome are not counted, and its tally collects the cells that
    are left out instead. So the caller finds its count as the total less all four tallies.

    - `truth` has marks of TRUE, LEFT_OUT or 0, and `scored` has scores, in `labels` columns.
    - `weights[row]` is float64, or `weights` is None.
    - `tables[thread]` is added to by `add_row`. It has four tallies a label, and then the total.
    - `row_counts[outcome, row]`, unless it is None, gets how the row's unweighted counts differ
      from those of a row of absent cells.

    Return NAN_SCORE and BAD_WEIGHT. An index out of range gives BAD_INDEX at once, and leaves the
    tables and the workspace spoilt.
    """
    truth_indptr, truth_indices, marks = truth
    indptr, indices, scores = scored
    lowest_positive, absent, common_cut, comparable_scores = all_cuts
    all_codes, all_sums = workspace
    cuts = (lowest_positive, absent)
    table = tables[thread]
    codes = all_codes[thread]
    queue = scratch(_QUEUE_AND_ROWS, np.int64)
    queued = 0
    faults = 0
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        if weights is not None and not is_weight(weights[row]):
            faults |= BAD_WEIGHT
        add_row(table, OUTCOMES * labels, weights, row)

        # Try vectors first. They read a little past the row's end.
        true = slice(truth_indptr[np.uint64(row)], truth_indptr[np.uint64(row + 1)])
        begin = np.int64(indptr[np.uint64(row)])
        end = np.int64(indptr[np.uint64(row + 1)])
        is_short = (true.stop - true.start <= _SHORT_TRUE) & (end - begin <= _SHORT_SCORED)
        if is_short & (len(common_cut) > 0) & (end + _LANES < len(indices)):
            if queued >= _WORTH_COUNTING:
                _count_queue(
                    queue, queued, cuts, weights=weights, table=table, row_counts=row_counts
                )
                queued = 0
            longer = _queue_short_row(
                true_labels=truth_indices[true],
                marks=marks[true],
                indices=indices,
                scores=comparable_scores,
                begin=begin,
                end=end,
                cut=common_cut[0],
                labels=labels,
                row=row,
                queue=queue,
                queued=queued,
            )
            if longer >= 0:
                queued = longer
                continue

        # Otherwise, write both sides to the workspace.
        for entry in entries_of(truth_indptr, row):
            label = np.uint64(truth_indices[entry])
            if label >= np.uint64(labels):
                return BAD_INDEX
            codes[label] |= marks[entry] | _TOUCHED
        earlier_codes = 0
        for entry in entries_of(indptr, row):
            label = np.uint64(indices[entry])
            if label >= np.uint64(labels):
                return BAD_INDEX
            earlier_codes |= codes[label]
            codes[label] |= _decide(scores[entry], cuts, label)
        if earlier_codes & _SCORED:  # some label was scored twice
            _decide_sums(scored, row, cuts, codes=codes, sums=all_sums[thread])

        # Then empty it: first of the scored cells, and then of those that only the truth names.
        queued, flags = _drain(
            scored,
            row,
            cuts,
            codes=codes,
            queue=queue,
            queued=queued,
            weights=weights,
            table=table,
            row_counts=row_counts,
        )
        queued, _ = _drain(
            truth,
            row,
            cuts,
            codes=codes,
            queue=queue,
            queued=queued,
            weights=weights,
            table=table,
            row_counts=row_counts,
        )
        faults |= flags
    _count_queue(queue, queued, cuts, weights=weights, table=table, row_counts=row_counts)
    return faults


@count_sparse.in_numpy
def _count_sparse_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: SparseRows,
    scored: SparseRows,
    all_cuts: SparseCuts,
    weights: Array | None,
    labels: int,
    tables: Array,
    row_counts: Array | None,
    **_unused: object,
) -> int:
    """List the cells of a run of rows that differ from an absent one, and count those."""
    table = tables[thread]
    total = OUTCOMES * labels
    faults = 0
    for rows in sparse_runs(thread, threads, truth.indptr, scored.indptr):
        if _has_bad_index(truth, rows, labels) or _has_bad_index(scored, rows, labels):
            return BAD_INDEX
        keys, codes = _differing_cells(truth, scored, rows, all_cuts)
        owners, its_labels = split_keys(keys)
        absent = (all_cuts.absent >= _cuts_at(all_cuts, its_labels)) * PREDICTED
        left_out = codes & (LEFT_OUT | _NAN)
        if (left_out == _NAN).any():
            faults |= NAN_SCORE
        outcomes = np.where(left_out, absent, absent ^ codes)

        tallies = OUTCOMES * its_labels + outcomes
        if weights is None:
            count_into(table, tallies)
            table[total] += rows.stop - rows.start
        else:
            faults |= weight_flag(weights[rows])
            weigh_into(table, tallies[np.newaxis], weights[rows], owners=owners, total=total)
        if row_counts is not None:
            cells = rows.start + owners
            stride = row_counts.shape[1]
            count_into(row_counts.ravel(), (outcomes * stride + cells)[left_out == 0])
            np.subtract.at(row_counts.ravel(), absent * stride + cells, row_counts.dtype.type(1))
    return faults


# A run of rows, in whole arrays


def _has_bad_index(side: SparseRows, rows: slice, labels: int) -> bool:
    """Return whether one of these rows has an entry outside `range(labels)`."""
    indices = side.indices[side.indptr[rows.start] : side.indptr[rows.stop]]
    return first_out_of_range(indices, labels) is not None


def _cuts_at(cuts: SparseCuts, labels: Array) -> Array:
    """Return the lowest positive score of each of `labels`, or the only one."""
    lowest_positive = cuts.lowest_positive
    return lowest_positive[labels] if len(lowest_positive) > 1 else lowest_positive


def _summed_cells(scored: SparseRows, rows: slice) -> tuple[Array, Array]:
    """Return the ascending keys of the cells that these rows score, and the sum of each."""
    entries, owners = entries_in(scored.indptr, rows)
    keys = cell_keys(owners, scored.indices[entries])
    scores = scored.values[entries]
    if (keys[1:] > keys[:-1]).all():
        return keys, scores
    keys, cells = np.unique(keys, return_inverse=True)
    sums = np.zeros(len(keys), scores.dtype)
    np.add.at(sums, cells, scores)
    return keys, sums


def _differing_cells(
    truth: SparseRows, scored: SparseRows, rows: slice, cuts: SparseCuts
) -> tuple[Array, Array]:
    """Return the keys of the cells of these rows that differ from an absent cell, and a code each.

    A code has the cell's mark, _NAN, and PREDICTED if it is decided otherwise than an absent cell.
    Key and code share an integer, so one sort brings the two sides of a cell together.
    """
    keys, scores = _summed_cells(scored, rows)
    _, labels = split_keys(keys)
    cut = _cuts_at(cuts, labels)
    is_flipped = (scores >= cut) != (cuts.absent >= cut)
    codes = is_flipped * np.uint8(PREDICTED) | np.isnan(scores) * np.uint8(_NAN)
    of_scores = (keys << _CODE_BITS | codes).compress(codes != 0)

    entries, owners = entries_in(truth.indptr, rows)
    marks = truth.values[entries]
    of_truth = (cell_keys(owners, truth.indices[entries]) << _CODE_BITS | marks)[marks != 0]

    packed = np.sort(np.concatenate([of_scores, of_truth]))
    joined = np.bitwise_or.reduceat(packed, starts_of_equals(packed >> _CODE_BITS))
    return joined >> _CODE_BITS, joined & ((1 << _CODE_BITS) - 1)


# The queue


@helper
def _count_queue(
    queue: Array,
    queued: int,
    cuts: _Cuts,
    weights: Array | None,
    table: Array,
    row_counts: Array | None,
) -> None:
    """Add the first `queued` cells of the queue to `table`, and to `row_counts` if there is one."""
    items_per_tally = 1 if weights is None else 2
    for position in range(np.uint64(queued)):
        tally = queue[position]
        row = queue[np.uint64(_QUEUE) + position]
        upcoming = queue[position + np.uint64(_QUEUE_AHEAD)]
        prefetch(table, upcoming * items_per_tally, 1)
        add_row(table, tally, weights, row)
        if row_counts is not None:
            absent = _absent_outcome(cuts, tally // OUTCOMES)
            outcome = tally & TP
            row_counts[absent, row] -= 1
            row_counts[outcome, row] += outcome != absent  # if equal, the cell was left out


# Short rows, in vectors


@inlined
def _queue_short_row(
    true_labels: Array,
    marks: Array,
    indices: Array,
    scores: Array,
    begin: int,
    end: int,
    cut: float,
    labels: int,
    row: int,
    queue: Array,
    queued: int,
) -> int:
    """Queue a row by comparing vectors of labels, which spares the workspace's cache misses.

    The row's truth is `true_labels` with their `marks`, and its scored entries are from `begin` to
    `end` of `indices` and `scores`. Return the queue's new length.

    The row is checked on the way. Return -1, which takes back what was queued, if it is irregular:
    if a label is repeated or out of range, a score is NaN, or a mark is not TRUE.
    """
    found = 0  # a bit for each true label, set if it is predicted
    irregular = 0
    unsorted = 0
    for start in range(begin, end, _LANES):
        prefetch(indices, start + _ENTRIES_AHEAD, _LANES)
        prefetch(scores, start + _ENTRIES_AHEAD, _LANES)
        scored = load(indices, start, _LANES)
        values = load(scores, start, _LANES)
        inside = first_bits(min(_LANES, end - start))
        following = load(indices, start + 1, _LANES)
        not_rising = bitmask(scored >= following) & first_bits(end - start - 1)
        irregular |= bitmask(values != values) & inside
        unsorted |= not_rising & inside

        predicted = bitmask(values >= cut) & inside
        wrong = predicted
        for position in range(np.uint64(len(true_labels))):
            hit = bitmask(scored == true_labels[position]) & predicted
            wrong &= ~hit
            found |= np.int64(hit != 0) << np.int64(position)
        while wrong:
            label = indices[np.uint64(start + lowest_bit(wrong))]
            queue[np.uint64(queued)] = OUTCOMES * label + FP
            queue[np.uint64(_QUEUE + queued)] = row
            queued += 1
            wrong &= wrong - 1  # clears that bit
    if unsorted:
        irregular |= not _are_distinct_labels(indices, begin, end, labels)
    elif begin < end:
        irregular |= (indices[np.uint64(begin)] < 0) | (indices[np.uint64(end - 1)] >= labels)

    previous = -1
    unsorted = 0
    for position in range(np.uint64(len(true_labels))):
        irregular |= marks[position] != TRUE
        true_label = true_labels[position]
        unsorted |= true_label <= previous
        previous = true_label
        # The outcome after FN is TP, which a label has if it was found.
        queue[np.uint64(queued)] = OUTCOMES * true_label + FN + (found & 1)
        queue[np.uint64(_QUEUE + queued)] = row
        queued += 1
        found >>= 1
    if unsorted:
        irregular |= not _are_distinct_labels(true_labels, 0, len(true_labels), labels)
    if irregular or previous >= labels:
        return -1
    return queued


@helper
def _are_distinct_labels(indices: Array, begin: int, end: int, labels: int) -> bool:
    """Return whether the unsorted `indices[begin:end]` are distinct, and in `range(labels)`.

    Each is compared with all, a vector at a time, and must equal only itself. If there are too many
    for that, the answer is False.
    """
    if end - begin > _MOST_UNSORTED:
        return False
    equal = 0
    outside = 0
    for start in range(begin, end, _LANES):
        given = load_padded(indices, start, _LANES)
        inside = first_bits(min(_LANES, end - start))
        outside |= bitmask((given < 0) | (given >= labels)) & inside
        for entry in range(np.uint64(begin), np.uint64(end)):
            equal += count_bits(bitmask(given == indices[entry]) & inside)
    return equal == end - begin and not outside


# Any row, in the workspace


@inlined
def _decide(score: float, cuts: _Cuts, label: int) -> int:
    """Return the bits that a stored `score` adds to the code of its cell."""
    lowest_positive, _ = cuts
    cut = lowest_positive[label] if len(lowest_positive) > 1 else lowest_positive[0]
    predicted = PREDICTED if score >= cut else 0
    nan = _NAN if score != score else 0
    return _TOUCHED | _SCORED | predicted | nan


@inlined
def _absent_outcome(cuts: _Cuts, label: int) -> int:
    """Return the outcome, TN or FP, of a cell of `label` that neither side names."""
    _, absent = cuts
    return _decide(absent, cuts, label) & PREDICTED


@helper
def _decide_sums(scored: SparseRows, row: int, cuts: _Cuts, codes: Array, sums: Array) -> None:
    """Decide the scored cells of a row again, from the sums of their repeated entries."""
    indptr, indices, scores = scored
    for entry in entries_of(indptr, row):
        sums[indices[entry]] += scores[entry]
    for entry in entries_of(indptr, row):
        label = indices[entry]
        undecided = codes[label] & ~(PREDICTED | _NAN)
        codes[label] = undecided | _decide(sums[label], cuts, label)
    for entry in entries_of(indptr, row):
        sums[indices[entry]] = 0


@inlined
def _drain(
    side: SparseRows,
    row: int,
    cuts: _Cuts,
    codes: Array,
    queue: Array,
    queued: int,
    weights: Array | None,
    table: Array,
    row_counts: Array | None,
) -> tuple[int, int]:
    """Move the cells that one side of a row names from `codes` to the queue.

    Every cell is written to the queue, which grows only if the cell must be counted. That needs no
    branch. A code is cleared as it is read, so a cell that is named again is not counted again.
    A full queue is counted into `table` and `row_counts`.

    Return the queue's new length, and NAN_SCORE if a cell was left out for its score alone.
    """
    indptr, indices, _ = side
    has_nan = False
    for entry in entries_of(indptr, row):
        label = np.uint64(indices[entry])
        code = codes[label]
        absent = _absent_outcome(cuts, label)
        codes[label] = 0
        outcome = (code & TP) | (0 if code & _SCORED else absent)
        left_out = code & (LEFT_OUT | _NAN)
        has_nan |= left_out == _NAN
        tally = OUTCOMES * np.int64(label) + (absent if left_out else outcome)
        queue[np.uint64(queued)] = tally
        queue[np.uint64(_QUEUE + queued)] = row
        queued += (code != 0) & ((outcome | left_out) != absent)
        if queued == _QUEUE:
            _count_queue(queue, queued, cuts, weights=weights, table=table, row_counts=row_counts)
            queued = 0
    faults = NAN_SCORE if has_nan else 0
    return queued, faults


# The multiclass task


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
    """Find the first highest column of each row, among those with a stored score.

    A row is added into the workspace, compared there, and cleared again, so repeated entries count
    as their sum and nothing is sorted.

    - `indptr`, `indices` and `scores` are a CSR matrix with `classes` columns.
    - `sums[thread, class]` is the workspace, in the type of the scores.
    - `ids[row]` gets the column, NO_CLASS if the row holds NaN, or `if_empty` if it has no entries.

    Return BAD_INDEX at the first index that is out of range.
    """
    row_sums = sums[thread, :classes]
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        for entry in entries_of(indptr, row):
            if not 0 <= indices[entry] < len(row_sums):
                return BAD_INDEX
            row_sums[indices[entry]] += scores[entry]

        best = if_empty
        if indptr[row] < indptr[row + 1]:
            best = np.int64(indices[indptr[row]])
        has_nan = False
        for entry in entries_of(indptr, row):
            label = np.int64(indices[entry])
            score = row_sums[label]
            has_nan |= score != score
            if score > row_sums[best] or (score == row_sums[best] and label < best):
                best = label

        for entry in entries_of(indptr, row):
            row_sums[indices[entry]] = 0
        ids[row] = NO_CLASS if has_nan else best
    return 0


@sparse_arg_max.in_numpy
def _sparse_arg_max_in_numpy(
    thread: int,
    threads: int,
    *,
    indptr: Array,
    indices: Array,
    scores: Array,
    classes: int,
    ids: Array,
    if_empty: int,
    **_unused: object,
) -> int:
    """Find the highest sum of each row of a run, and then the lowest column that has it."""
    scored = SparseRows(indptr, indices, scores)
    for rows in sparse_runs(thread, threads, indptr):
        if _has_bad_index(scored, rows, classes):
            return BAD_INDEX
        keys, sums = _summed_cells(scored, rows)
        owners, columns = split_keys(keys)
        starts = starts_of_equals(owners)
        tops = np.maximum.reduceat(sums, starts)
        is_top = sums == tops.repeat(np.diff(starts, append=len(sums)))
        best = np.minimum.reduceat(np.where(is_top, columns, classes), starts)
        ids[rows] = if_empty
        ids[rows.start + owners[starts]] = np.where(np.isnan(tops), NO_CLASS, best)
    return 0
