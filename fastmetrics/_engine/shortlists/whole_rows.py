"""Make the shortlists of whole rows that fit the cache, each in one step.

In a short row, a heap's bookkeeping and its searches among the cells to skip would cost far more
than reading the scores. So the row is copied, those cells are struck out of the copy, and the
usual selection takes the best of the rest.

Indices in inner loops are cast to `np.uint64`, which spares Numba's test for a negative index.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics._engine.selecting import CANDIDATE_ROOM, best_entries, lower_bound, select
from fastmetrics._engine.shortlists.kernels import VACANT, Skipped, cells_in_tile
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import RowRun
from fastmetrics._jit.simd import (
    READ_AHEAD,
    load_padded,
    lowest_bit,
    nan_bits,
    prefetch,
    scratch,
    store,
)
from fastmetrics._support.types import Array

# The longest row that is copied.
MOST_COLUMNS = 1 << 13
_LANES = 64
_MOST_WORDS = MOST_COLUMNS // _LANES


class Entries(NamedTuple):
    """The shortlists of some rows, one after another, each with ascending columns.

    Attributes
    ----------
    columns, scores
        A row has room for its listed cells and k more. Any room that is left over comes last, and
        has the column VACANT.
    is_excluded
        Whether each entry that the truth lists is also excluded, as uint8.
    """

    columns: Array
    scores: Array
    is_excluded: Array


@inlined
def _mark(words: Array, column: int) -> None:
    """Set a column's bit."""
    words[np.uint64(column >> 6)] |= 1 << (column & 63)


@kernel("found", "chosen")
def shortlist_rows(
    thread: int,
    threads: int,
    scores: Array,
    k: int,
    skipped: Skipped,
    found: Entries,
    chosen: Array,
) -> int:
    """Write the shortlist of each row.

    Parameters
    ----------
    scores
        The flat scores of whole rows, which have at most MOST_COLUMNS.
    k, skipped
        The size of a row's top, and the cells that do not compete for it.
    found
        This receives the shortlists.
    chosen
        A workspace of int64, with a row of at least k for each thread.

    Returns
    -------
    SUSPECT if a score is NaN, even one that is skipped.
    """
    listed_indptr, listed_columns, excluded_indptr, excluded_columns = skipped
    found_columns, found_scores, is_excluded = found
    rows = len(listed_indptr) - 1
    width = len(scores) // rows
    word_count = (width + _LANES - 1) // _LANES
    copy = scratch(MOST_COLUMNS, scores.dtype)
    # A bit for each column of the shortlist, which puts them in order with no sorting.
    words = scratch(_MOST_WORDS, np.int64)
    entries = scratch(CANDIDATE_ROOM, np.int64)
    values = scratch(CANDIDATE_ROOM, scores.dtype)
    best = chosen[thread, :k]
    suspects = 0
    first, last = share(rows, thread, threads)
    for row in range(first, last):
        begin = row * width
        for word in range(word_count):
            prefetch(scores, begin + word * _LANES + READ_AHEAD, _LANES)
            some_scores = load_padded(scores, begin + word * _LANES, _LANES)
            suspects |= nan_bits(some_scores)
            store(copy, word * _LANES, some_scores)
            words[np.uint64(word)] = 0

        for entry in range(excluded_indptr[row], excluded_indptr[row + 1]):
            copy[np.uint64(excluded_columns[np.uint64(entry)])] = np.nan
        for entry in range(listed_indptr[row], listed_indptr[row + 1]):
            column = listed_columns[np.uint64(entry)]
            is_excluded[np.uint64(entry)] = np.isnan(copy[np.uint64(column)])
            copy[np.uint64(column)] = np.nan
            _mark(words, column)

        bound, _ = lower_bound(copy, 0, width, k)
        for rank in range(select(copy, 0, width, bound, entries, values, best)):
            _mark(words, best[np.uint64(rank)])

        cursor = listed_indptr[row] + k * row
        for word in range(word_count):
            bits = words[np.uint64(word)]
            while bits:
                found_columns[np.uint64(cursor)] = word * _LANES + lowest_bit(bits)
                bits &= bits - 1
                cursor += 1
        for entry in range(listed_indptr[row] + k * row, cursor):
            column = found_columns[np.uint64(entry)]
            found_scores[np.uint64(entry)] = scores[np.uint64(begin + column)]
        for entry in range(cursor, listed_indptr[row + 1] + k * (row + 1)):
            found_columns[np.uint64(entry)] = VACANT
    return SUSPECT if suspects else 0


@shortlist_rows.in_numpy
def _shortlist_rows_in_numpy(
    thread: int,
    threads: int,
    *,
    scores: Array,
    k: int,
    skipped: Skipped,
    found: Entries,
    **_unused: object,
) -> int:
    """Strike out and select in a copy of a run of rows, and read the shortlists from a mask."""
    rows = len(skipped.listed_indptr) - 1
    matrix = scores.reshape(rows, -1)
    width = matrix.shape[1]
    starts = skipped.listed_indptr + k * np.arange(rows + 1)
    faults = 0
    for run in runs_in_share(rows, thread, threads, width=width):
        copy = matrix[run].copy()
        if np.isnan(copy.min()):
            faults = SUSPECT
        own = skipped.of_rows(run.start, run.stop)
        listed = cells_in_tile(own.listed_indptr, own.listed_columns, 0, width)
        excluded = cells_in_tile(own.excluded_indptr, own.excluded_columns, 0, width)
        copy[excluded.rows, excluded.columns] = np.nan
        found.is_excluded[listed.entries] = np.isnan(copy[listed.rows, listed.columns])
        copy[listed.rows, listed.columns] = np.nan

        as_rows = RowRun(np.arange(len(copy) + 1) * width, 0, len(copy))
        best = best_entries(as_rows, copy.ravel(), k)
        cells = np.sort(np.append(best[best >= 0], listed.rows * width + listed.columns))
        owners, columns = np.divmod(cells, width)
        places = starts[run][owners] + np.arange(len(cells)) - owners.searchsorted(owners)
        found.columns[starts[run.start] : starts[run.stop]] = VACANT
        found.columns[places] = columns
        found.scores[places] = matrix[run].ravel()[cells]
    return faults
