"""The kernels that select the top of each row, and that count what is in it.

Indices in inner loops are cast to `np.uint64`, which spares Numba's test for a negative index.
"""

import numpy as np

from fastmetrics._engine.selecting import (
    CANDIDATE_ROOM,
    best_entries,
    is_short,
    lower_bound,
    select,
    select_in_short_row,
)
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.row_runs import row_runs
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    convert,
    count_bits,
    first_bits,
    load,
    load_padded,
    prefetch,
    scratch,
    store,
)
from fastmetrics._support.types import Array

_LANES = 64
_ROW_LANES = 16
_CACHED_ROWS = 1024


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

    Ties go to the earlier entry, and NaN is never chosen. `_engine/selecting.py` has the method.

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
    entries = scratch(CANDIDATE_ROOM, np.int64)
    values = scratch(CANDIDATE_ROOM, scores.dtype)
    suspects = 0
    for row in range(first, last):
        begin = indptr[row]
        end = indptr[row + 1]
        best = top[row]
        stop = stops[row]
        if is_short(stop - begin, len(best)):
            size, row_suspects = select_in_short_row(scores, begin, stop, entries, best)
        else:
            bound, row_suspects = lower_bound(scores, begin, stop, len(best))
            size = select(scores, begin, stop, bound, entries, values, best)

        true_count = 0
        if truth is not None:
            for start in range(begin, end, _LANES):
                prefetch(truth, start + READ_AHEAD, _LANES)
                marks = load_padded(truth, start, _LANES)
                true_count += count_bits(bitmask(marks != 0) & first_bits(end - start))
                row_suspects |= bitmask(marks > 1)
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
