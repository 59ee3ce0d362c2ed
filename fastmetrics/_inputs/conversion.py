"""The steps from which a target builds `Cells`, and takes excluded cells out of a block.

None of them knows what the truth means. The targets choose among them.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.block import Cells, dense
from fastmetrics._inputs.kernels import SparseRows, locate_truth, unite
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, as_csr, widen
from fastmetrics._jit.codes import BAD_CLASS, BAD_TRUTH, LEFT_OUT, NO_CLASS, TRUE
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

_EXACT_IN_FLOAT32 = 2**24
# Uniting a sparse entry costs about what reading this many bytes does.
_BYTES_PER_ENTRY = 16


class Conversion(NamedTuple):
    """What the conversion of one block needs to know.

    Attributes
    ----------
    unlisted
        How many labels have no column. See `LabelSpace`.
    threads
        The most threads to use.
    complain
        Raises for the block's first bad value, if it has one.
    """

    unlisted: int
    threads: int | None
    complain: Callable[[], None]


def as_floats(scores: Array) -> Array:
    """Return scores as a flat, contiguous array of float32, or of float64 if they need that."""
    scores = widen(scores)
    return np.ascontiguousarray(scores, np.result_type(scores.dtype, np.float32)).ravel()


def as_bytes(truth: Rows, conversion: Conversion) -> Array:
    """Return truth that must be 0 or 1 in every cell as a dense matrix of uint8."""
    if isinstance(truth, Csr):
        truth = truth.canonical()
        data = as_bytes(truth.data, conversion)
        return replace(truth, data=data, is_canonical=True).to_dense()
    values = widen(truth)
    is_true = values == 1
    if np.count_nonzero(is_true) != np.count_nonzero(values != 0):
        conversion.complain()
    return is_true.view(np.uint8)


def flat_cells(
    truth: Rows, scores: Rows, conversion: Conversion, *, ignored: int | None, omit_nan: bool
) -> Cells:
    """Return checked cells without weights, in which NaN marks every cell that is left out.

    The truth has 0 or 1 in each cell, or the value `ignored`.
    """
    if isinstance(scores, Csr):
        scores = scores.canonical()
        values = as_floats(scores.data)
        cells = _sparse_cells(truth, scores, values, conversion, ignored, omit_nan)
    else:
        values = as_floats(scores)
        cells = _dense_cells(truth, values, scores.shape[1], conversion, ignored, omit_nan)
    if not omit_nan and np.isnan(values.min(initial=0)):
        conversion.complain()  # It returns if each NaN is in a cell that is left out.
    return cells


def _dense_cells(
    truth: Rows,
    scores: Array,
    labels: int,
    conversion: Conversion,
    ignored: int | None,
    omit_nan: bool,
) -> Cells:
    values = widen(dense(truth)).ravel()
    is_true = values == 1
    if np.count_nonzero(is_true) != np.count_nonzero(values != 0):
        is_odd = ~is_true & (values != 0)
        is_excused = (values != values) & omit_nan
        if ignored is not None:
            is_excused |= values == np.float64(ignored)
        if (is_odd & ~is_excused).any():
            conversion.complain()
        scores = np.where(is_odd, np.nan, scores)
    return Cells(is_true.view(np.uint8), scores, weights=None, labels=labels, width=labels)


def _sparse_cells(
    truth: Rows,
    scores: Csr,
    values: Array,
    conversion: Conversion,
    ignored: int | None,
    omit_nan: bool,
) -> Cells:
    """Return each row's scored cells, followed by its other cells that are not plainly false."""
    listed = _listed_truth(truth, conversion, ignored, omit_nan)
    scored = SparseRows(scores.indptr, scores.indices, values)
    work = _BYTES_PER_ENTRY * (len(values) + len(listed.indices))
    threads = threads_for(conversion.threads, work)

    positions = np.empty(len(listed.indices), np.int32)
    unscored = np.empty(len(scores), np.int64)
    locate_truth(threads, listed, scored, positions, unscored)
    unscored_before = offsets(unscored)
    indptr = scores.indptr + unscored_before
    entries = indptr[-1]
    united = SparseRows(indptr, np.empty(entries, np.int32), np.empty(entries, values.dtype))
    united_truth = np.empty(entries, np.uint8)
    unite(threads, listed, positions, scored, scores.absent, united, united_truth)

    ranks = None
    if scores.ranks is not None:
        ranks = np.full(entries, -1)
        ranks[np.arange(len(values)) + unscored_before[scores.entry_rows()]] = scores.ranks
    return Cells(
        truth=united_truth,
        scores=united.values,
        weights=None,
        labels=scores.columns,
        width=scores.columns + conversion.unlisted,
        indices=united.indices,
        sparse_indptr=indptr,
        scored_stops=indptr[1:] - unscored,
        absent_score=scores.absent,
        ranks=ranks,
    )


def _listed_truth(
    truth: Rows, conversion: Conversion, ignored: int | None, omit_nan: bool
) -> SparseRows:
    """Return the cells that are true, as 1, and those that are left out, as 0."""
    rows, marks, faults = truth_marks(as_csr(truth).canonical(), ignored, omit_nan)
    if faults:
        conversion.complain()
    if marks.all():
        return SparseRows(rows.indptr, rows.indices, (marks == TRUE).view(np.uint8))
    is_listed = marks != 0
    is_true = marks[is_listed] == TRUE
    indptr = offsets(is_listed)[rows.indptr]
    return SparseRows(indptr, rows.indices[is_listed], is_true.view(np.uint8))


def truth_marks(truth: Csr, ignored: int | None, omit_nan: bool) -> tuple[Csr, Array, int]:
    """Return sparse truth, the code of each of its entries, and fault flags.

    A code is TRUE, LEFT_OUT, or 0 for a false cell that is stored.
    """
    is_true = truth.data == 1
    if np.count_nonzero(is_true) == len(is_true) or not (~is_true & (truth.data != 0)).any():
        return truth, is_true.view(np.uint8) * np.uint8(TRUE), 0
    truth = truth.canonical()
    is_true = truth.data == 1
    odd = np.flatnonzero(~is_true & (truth.data != 0))
    odd_values = truth.data[odd].astype(np.float64)
    is_excused = (odd_values == ignored) | (np.isnan(odd_values) & omit_nan)
    marks = is_true.view(np.uint8) * np.uint8(TRUE)
    marks[odd] = LEFT_OUT
    return truth, marks, 0 if is_excused.all() else BAD_TRUTH


def sparse_one_hot(truth: Csr, ignored: int | None, omit_nan: bool) -> Array:
    """Return each row's class id, or NO_CLASS if it is left out, or BAD_CLASS."""
    truth, marks, faults = truth_marks(truth.canonical(), ignored, omit_nan)
    ids = np.full(len(truth), BAD_CLASS, np.int32)
    if faults:
        return ids
    rows = truth.entry_rows()
    is_true = marks == TRUE
    ids[rows[is_true]] = truth.indices[is_true]
    ids[np.bincount(rows[is_true], minlength=len(truth)) != 1] = BAD_CLASS
    ids[rows[marks == LEFT_OUT]] = NO_CLASS
    return ids


# Leaving cells out.


def copy_holding(values: Array, marker: int) -> Array:
    """Return a copy of the values, in a type that also holds `marker`."""
    values = widen(values)
    if values.dtype.kind == "f" and abs(marker) < _EXACT_IN_FLOAT32:
        return values.astype(values.dtype)
    if values.dtype.kind == "f" or values.dtype == np.uint64:
        return values.astype(np.float64)
    return values.astype(np.result_type(values.dtype, np.min_scalar_type(-abs(marker) - 1)))


def as_one_ignored(ignored: tuple[int, ...], values: Array) -> Array:
    """Return the values with the first of those `ignored` in place of each of the others."""
    marker, *others = ignored
    is_other = functools.reduce(np.logical_or, (widen(values) == value for value in others))
    if is_other.any():
        values = copy_holding(values, marker)
        values[is_other] = marker
    return values


class CellList(NamedTuple):
    """Some distinct cells, in row-major order."""

    rows: Array
    columns: Array


def listed_cells(exclude: Csr) -> CellList:
    """Return the cells of a sparse matrix that are not 0."""
    exclude.check_indices()
    is_stored = (exclude.data != 0).view(np.uint8)
    exclude = replace(exclude, data=is_stored, is_truth=True).canonical()
    is_listed = exclude.data != 0
    return CellList(exclude.entry_rows()[is_listed], exclude.indices[is_listed])


def without_entries(matrix: Csr, cells: CellList) -> Csr:
    """Return a sparse matrix without its entries in these cells."""
    matrix = matrix.canonical()
    stored = matrix.entry_rows() * matrix.columns + matrix.indices
    unwanted = cells.rows * matrix.columns + cells.columns
    is_kept = np.append(unwanted, -1)[unwanted.searchsorted(stored)] != stored
    return matrix._with_entries(offsets(is_kept)[matrix.indptr], is_kept)


def _entries_at(matrix: Csr, cells: CellList) -> Array | None:
    """Return the entry of each of these cells in a canonical matrix, or None if one has none."""
    if len(cells.rows) > len(matrix.data):
        return None
    rows = len(matrix)
    wanted_indptr = offsets(np.bincount(cells.rows, minlength=rows))
    wanted_columns = cells.columns.astype(matrix.indices.dtype, copy=False)
    positions = np.empty(len(wanted_columns), np.int32)
    lacking = np.empty(rows, np.int64)
    no_values = np.empty(0, np.uint8)
    wanted = SparseRows(wanted_indptr, wanted_columns, no_values)
    stored = SparseRows(matrix.indptr, matrix.indices, no_values)
    locate_truth(1, wanted, stored, positions, lacking)
    return None if lacking.any() else matrix.indptr[cells.rows] + positions


def with_marked_cells(truth: Rows, cells: CellList, marker: int) -> Rows:
    """Return a copy of the truth that has `marker` in these cells."""
    if not isinstance(truth, Csr):
        truth = copy_holding(truth, marker)
        truth[cells.rows, cells.columns] = marker
        return truth
    truth = truth.canonical()
    entries = _entries_at(truth, cells)
    if entries is not None:
        data = copy_holding(truth.data, marker)
        data[entries] = marker
        return replace(truth, data=data)

    kept = without_entries(truth, cells)
    kept_positions = kept.entry_rows() * truth.columns + kept.indices
    positions = np.concatenate([kept_positions, cells.rows * truth.columns + cells.columns])
    data = copy_holding(np.append(kept.data, np.zeros(len(cells.rows), kept.data.dtype)), marker)
    data[len(kept.data) :] = marker
    order = positions.argsort(kind="stable")
    indptr = kept.indptr + offsets(np.bincount(cells.rows, minlength=len(truth)))
    return replace(kept, indptr=indptr, indices=positions[order] % truth.columns, data=data[order])


def without_scores(scores: Csr, cells: CellList) -> Csr:
    """Return sparse scores without these cells. In a ranking, the labels below them move up."""
    whole = scores.canonical()
    fewer = without_entries(whole, cells)
    if whole.ranks is None or fewer.ranks is None:
        return fewer
    # Each row's ranks are numbered on from those of the row before.
    depth = int(whole.ranks.max(initial=0)) + 1
    row_starts = fewer.entry_rows() * depth
    kept_ranks = row_starts + fewer.ranks
    vacated = np.setdiff1d(whole.entry_rows() * depth + whole.ranks, kept_ranks)
    vacated_above = vacated.searchsorted(kept_ranks) - vacated.searchsorted(row_starts)
    return replace(fewer, ranks=fewer.ranks - vacated_above)
