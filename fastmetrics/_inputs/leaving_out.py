"""Cells that are left out by several values of `ignore_index`, or by `exclude`.

Kernels know of one ignored value, so all such cells of the truth are given that one.
"""

import functools
from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.matrix import Matrix, Rows, check_row_order
from fastmetrics._inputs.names import column_order, real_names
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._inputs.vocabulary import Vocabulary, with_columns
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import MULTICLASS, Array, Task

# It stands in where the caller ignores nothing. float32 holds it.
EXCLUDED = -(2**24) + 3


def _holding(values: Array, ignored: int) -> Array:
    """A copy, in a type that also holds `ignored`."""
    values = widen(values)
    if values.dtype.kind == "f" or values.dtype == np.uint64:
        return values.astype(
            values.dtype if abs(ignored) < 2**24 and values.dtype.kind == "f" else np.float64
        )
    return values.astype(np.result_type(values.dtype, np.min_scalar_type(-abs(ignored) - 1)))


def as_one_ignored(ignored: tuple[int, ...], values: Array) -> Array:
    found = functools.reduce(np.logical_or, (widen(values) == value for value in ignored[1:]))
    if found.any():
        values = _holding(values, ignored[0])
        values[found] = ignored[0]
    return values


def without_cells(truth: Rows, exclude: Csr, ignored: int) -> Rows:
    """For the binary and multilabel tasks."""
    rows, columns = _listed(exclude)
    if not isinstance(truth, Csr):
        truth = _holding(truth, ignored)
        truth[rows, columns] = ignored
        return truth
    kept = _without(truth, rows, columns)
    cells = np.concatenate(
        [kept.entry_rows() * truth.columns + kept.indices, rows * truth.columns + columns]
    )
    data = _holding(np.append(kept.data, np.zeros(len(rows), kept.data.dtype)), ignored)
    data[len(kept.data) :], order = ignored, cells.argsort(kind="stable")
    indptr = kept.indptr + offsets(np.bincount(rows, minlength=len(truth)))
    return replace(kept, indptr=indptr, indices=cells[order] % truth.columns, data=data[order])


def without_classes(block: Block, exclude: Csr, ignored: int) -> None:
    """For class ids: an excluded class is never chosen, and where it is true the row goes."""
    rows, columns = _listed(exclude)
    block.truth = _holding(dense(block.truth), ignored)
    block.truth[rows[block.truth[rows, 0] == columns]] = ignored
    if isinstance(block.scores, Csr):
        whole = block.scores.canonical()
        block.scores = scores = _without(whole, rows, columns)
        if whole.ranks is not None and scores.ranks is not None:  # those below move up
            depth = int(whole.ranks.max(initial=0)) + 1
            starts = scores.entry_rows() * depth
            vacated = np.setdiff1d(whole.entry_rows() * depth + whole.ranks, starts + scores.ranks)
            scores.ranks = (
                scores.ranks
                - vacated.searchsorted(starts + scores.ranks)
                + vacated.searchsorted(starts)
            )
    else:
        block.scores = widen(block.scores).astype(
            np.result_type(widen(block.scores[:0]), np.float32)
        )
        block.scores[rows, columns] = -np.inf


def _listed(exclude: Csr) -> tuple[Array, Array]:
    exclude.check_indices()
    exclude = replace(exclude, data=(exclude.data != 0).view(np.uint8), is_truth=True).canonical()
    listed = exclude.data != 0
    return exclude.entry_rows()[listed], exclude.indices[listed]


def _without(matrix: Csr, rows: Array, columns: Array) -> Csr:
    matrix = matrix.canonical()
    cells, excluded = (
        matrix.entry_rows() * matrix.columns + matrix.indices,
        rows * matrix.columns + columns,
    )
    kept = np.append(excluded, -1)[excluded.searchsorted(cells)] != cells
    return matrix._with_entries(offsets(kept)[matrix.indptr], kept)


def ignoring_several(truth: Matrix, task: Task, ignored: tuple[int, ...]) -> Matrix:
    if task == MULTICLASS and truth.columns > 1 and max(ignored) >= 0:
        raise ValueError("To ignore several classes, give the truth as class ids, not one-hot.")
    if task != MULTICLASS and 0 in ignored and (truth.sparse or 1 in ignored):
        raise ValueError("With 0 among several values, ignore_index needs dense truth, and not 1.")
    return truth.mapped(partial(as_one_ignored, ignored))


def exclusions(
    exclude: Matrix,
    truth: Matrix,
    scores: Matrix,
    task: Task,
    options: Options,
    known: Vocabulary,
    given_names: tuple[str, ...] | None,
) -> Matrix:
    """With the columns that the scores now have. Those as given had `given_names`."""
    if task == MULTICLASS and (truth.columns > 1 or scores.columns == 1):
        raise ValueError(
            "On the multiclass task, exclude needs class ids as truth, and a score or a rank for "
            "each class."
        )
    if task != MULTICLASS and options.ignore_index in (0, 1):
        raise ValueError("exclude cannot go with an ignore_index of 0 or 1.")
    if exclude.vocabulary is not None and (exclude.lists is None or not known.names):
        raise ValueError(
            "exclude can have names only in label_lists, beside labels that have names."
        )
    is_by_name = exclude.vocabulary is not None or real_names(exclude.names)
    if exclude.lists is not None:
        exclude = with_columns(exclude, known, is_truth=True)
    if (exclude.rows, exclude.columns) != (scores.rows, scores.columns):
        raise ValueError(
            f"exclude has shape {exclude.shape}, but needs that of the scores, {scores.shape}."
        )
    check_row_order(truth, exclude)
    order = column_order(
        scores.names, exclude.names if is_by_name else given_names, (scores.argument, "exclude")
    )
    return exclude if order is None else exclude.select(order)
