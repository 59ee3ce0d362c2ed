"""The kernel that keeps each row's best k scores, as tile after tile of its columns goes by.

A row's best so far are a heap with the worst on top. Nearly every vector of a tile is below that
one, and costs a single comparison. Only a score that beats it is looked up among the cells to skip,
so exclusions cost next to nothing. Tiles come from left to right, so a tie keeps the earlier cell.

Indices in inner loops are cast to `np.uint64`, which spares Numba's test for a negative index.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics._engine.selecting import lower_bound
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
    store,
)
from fastmetrics._support.types import Array

# The column of a slot of a heap that is not filled yet. It loses a tie with any real one.
VACANT = np.iinfo(np.int32).max

_LANES = 64
# The first cells of a row, from which a first bound on its k-th best score is taken.
_SAMPLED_CELLS = 4096


class Skipped(NamedTuple):
    """The cells that do not compete for a row's top, as two sets of rows with ascending columns."""

    listed_indptr: Array
    listed_columns: Array
    excluded_indptr: Array
    excluded_columns: Array

    def of_rows(self, start: int, stop: int) -> "Skipped":
        """Return those of some rows, whose entries keep their positions."""
        return self._replace(
            listed_indptr=self.listed_indptr[start : stop + 1],
            excluded_indptr=self.excluded_indptr[start : stop + 1],
        )


class Shortlists(NamedTuple):
    """What has been kept of some rows so far.

    Attributes
    ----------
    scores, columns
        Each row's heap as `[row, k]`. A slot that is not filled has -inf and VACANT.
    listed_scores
        The score of each entry that the truth lists.
    is_excluded
        Whether each of those entries is also excluded, as uint8.
    """

    scores: Array
    columns: Array
    listed_scores: Array
    is_excluded: Array

    def of_rows(self, start: int, stop: int) -> "Shortlists":
        """Return a view of those of some rows, whose entries keep their positions."""
        return self._replace(scores=self.scores[start:stop], columns=self.columns[start:stop])


@inlined
def _first_from(indptr: Array, columns: Array, row: int, column: int) -> int:
    """Return a row's first entry that is not left of `column`, or else where the row stops."""
    entry = indptr[np.uint64(row)]
    count = indptr[np.uint64(row + 1)] - entry
    while count > 1:
        half = count >> 1
        entry += half * (columns[np.uint64(entry + half - 1)] < column)
        count -= half
    if count:
        entry += columns[np.uint64(entry)] < column
    return entry


@inlined
def _holds(indptr: Array, columns: Array, row: int, column: int) -> bool:
    """Return whether a row has an entry in this column."""
    entry = _first_from(indptr, columns, row, column)
    return entry < indptr[np.uint64(row + 1)] and columns[np.uint64(entry)] == column


@inlined
def _strike_out(sample: Array, size: int, indptr: Array, columns: Array, row: int) -> None:
    """Put -inf in those of a row's entries that are among the `size` cells of its sample."""
    for entry in range(indptr[row], indptr[row + 1]):
        column = columns[np.uint64(entry)]
        if column >= size:
            break
        sample[np.uint64(column)] = -np.inf


@inlined
def _is_worse(score: float, column: int, other_score: float, other_column: int) -> bool:
    """Return whether a cell ranks after another: it scores lower, or ties and comes later."""
    return (score < other_score) | ((score == other_score) & (column > other_column))


@inlined
def _replace_worst(scores: Array, columns: Array, score: float, column: int) -> None:
    """Put a cell in a heap, in place of the one on top."""
    size = len(scores)
    hole = 0
    while 2 * hole + 1 < size:
        left = np.uint64(2 * hole + 1)
        right = np.uint64(min(2 * hole + 2, size - 1))
        right_is_worse = _is_worse(scores[right], columns[right], scores[left], columns[left])
        child = 2 * hole + 1 + right_is_worse
        child_score = scores[np.uint64(child)]
        child_column = columns[np.uint64(child)]
        if _is_worse(score, column, child_score, child_column):
            break
        scores[np.uint64(hole)] = child_score
        columns[np.uint64(hole)] = child_column
        hole = child
    scores[np.uint64(hole)] = score
    columns[np.uint64(hole)] = column


@kernel("kept")
def keep_best(
    thread: int, threads: int, tile: Array, first_column: int, skipped: Skipped, kept: Shortlists
) -> int:
    """Take a tile of some rows' scores into their shortlists.

    Parameters
    ----------
    tile
        The flat scores of some consecutive columns, row after row.
    first_column
        The first of those columns. Earlier calls have had all those to its left.
    skipped
        The cells that stay out of the heaps.
    kept
        The shortlists, which are updated.

    Returns
    -------
    SUSPECT if a cell that is not skipped is NaN. It is never kept.
    """
    listed_indptr, listed_columns, excluded_indptr, excluded_columns = skipped
    best_scores, best_columns, listed_scores, is_excluded = kept
    rows, k = best_scores.shape
    width = len(tile) // rows
    sample = scratch(_SAMPLED_CELLS, tile.dtype)
    sampled = min(_SAMPLED_CELLS, width - width % _LANES)
    faults = 0
    first, last = share(rows, thread, threads)
    for row in range(first, last):
        begin = row * width
        scores = best_scores[row]
        columns = best_columns[row]
        bound = scores[0]
        if first_column == 0 and k <= _LANES:
            for start in range(0, sampled, _LANES):
                store(sample, start, load(tile, begin + start, _LANES))
            _strike_out(sample, sampled, listed_indptr, listed_columns, row)
            _strike_out(sample, sampled, excluded_indptr, excluded_columns, row)
            bound, _ = lower_bound(sample, 0, sampled, k)

        for start in range(0, width, _LANES):
            prefetch(tile, begin + start + READ_AHEAD, _LANES)
            values = load_padded(tile, begin + start, _LANES)
            candidates = ~bitmask(values < bound)  # NaN is among them.
            if not candidates:
                continue
            candidates &= first_bits(width - start)
            if columns[0] != VACANT:  # A tie can no longer get in.
                candidates &= ~bitmask(values <= scores[0])
            while candidates:
                offset = start + lowest_bit(candidates)
                candidates &= candidates - 1
                score = tile[np.uint64(begin + offset)]
                column = first_column + offset
                if _is_worse(score, column, scores[0], columns[0]):
                    continue
                if _holds(excluded_indptr, excluded_columns, row, column):
                    continue
                if _holds(listed_indptr, listed_columns, row, column):
                    continue
                if score != score:
                    faults = SUSPECT
                    continue
                _replace_worst(scores, columns, score, column)
                bound = max(bound, scores[0])

        first_entry = _first_from(listed_indptr, listed_columns, row, first_column)
        for entry in range(first_entry, listed_indptr[row + 1]):
            column = listed_columns[np.uint64(entry)]
            if column >= first_column + width:
                break
            listed_scores[np.uint64(entry)] = tile[np.uint64(begin + column - first_column)]
            is_excluded[np.uint64(entry)] = _holds(excluded_indptr, excluded_columns, row, column)
    return faults


class TileCells(NamedTuple):
    """Some entries of sparse rows, and the row and column of each within a tile."""

    entries: Array
    rows: Array
    columns: Array


def cells_in_tile(indptr: Array, columns: Array, first_column: int, width: int) -> TileCells:
    """Return the entries of some rows that lie in so many columns from `first_column`."""
    offsets = columns[indptr[0] : indptr[-1]].astype(np.int64) - first_column
    inside = np.flatnonzero((offsets >= 0) & (offsets < width))
    entries = inside + indptr[0]
    return TileCells(entries, indptr.searchsorted(entries, side="right") - 1, offsets[inside])


@keep_best.in_numpy
def _keep_best_in_numpy(
    thread: int, threads: int, *, tile: Array, first_column: int, skipped: Skipped, kept: Shortlists
) -> int:
    """Sort each row's heap together with the cells that may enter it. Worst first, it is a heap."""
    rows, k = kept.scores.shape
    matrix = tile.reshape(rows, -1)
    width = matrix.shape[1]
    faults = 0
    for run in runs_in_share(rows, thread, threads, width=width):
        values = matrix[run]
        own = skipped.of_rows(run.start, run.stop)
        listed = cells_in_tile(own.listed_indptr, own.listed_columns, first_column, width)
        excluded = cells_in_tile(own.excluded_indptr, own.excluded_columns, first_column, width)
        is_skipped = np.zeros(values.shape, bool)
        is_skipped[excluded.rows, excluded.columns] = True
        kept.is_excluded[listed.entries] = is_skipped[listed.rows, listed.columns]
        kept.listed_scores[listed.entries] = values[listed.rows, listed.columns]
        is_skipped[listed.rows, listed.columns] = True

        is_nan = np.isnan(values)
        if (is_nan & ~is_skipped).any():
            faults = SUSPECT
        may_enter = ~(is_skipped | is_nan)
        heaps = kept.of_rows(run.start, run.stop)
        if (heaps.columns[:, 0] != VACANT).all():
            may_enter &= values > heaps.scores[:, :1]
        elif width > k:
            competing = np.where(may_enter, values, -np.inf)
            competing.partition(width - k, axis=1)
            may_enter &= values >= competing[:, width - k, np.newaxis]
        _merge(heaps, values, np.flatnonzero(may_enter), first_column)
    return faults


def _merge(heaps: Shortlists, values: Array, cells: Array, first_column: int) -> None:
    """Leave in each heap the best of it and of these flat `cells` of a tile of `values`."""
    rows, k = heaps.scores.shape
    new_rows, new_columns = np.divmod(cells, values.shape[1])
    owners = np.concatenate([np.arange(rows).repeat(k), new_rows])
    scores = np.concatenate([heaps.scores.ravel(), values.ravel()[cells]])
    columns = np.concatenate([heaps.columns.ravel(), new_columns + first_column])
    order = np.lexsort((-columns, scores, owners))
    stops = np.bincount(owners).cumsum()
    best = order[stops[:, np.newaxis] - k + np.arange(k)]
    heaps.scores[:] = scores[best]
    heaps.columns[:] = columns[best]
