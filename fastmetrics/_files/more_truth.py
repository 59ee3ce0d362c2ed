"""Further files of 0/1 cells: the training truth, and the cells that are excluded.

They find their labels in the space of the truth and the scores, and never add to it. Where the
labels are just those in use, a label that only the excluded cells name is no label, and no error.
"""

from dataclasses import replace

import numpy as np

from fastmetrics._files.file import SparseFile
from fastmetrics._files.flags import Flags
from fastmetrics._files.label_columns import LabelColumn, has_numbers_as_names
from fastmetrics._files.matched import (
    HIGHEST_LIKELY_ID,
    Matched,
    columns_of_numbers,
    is_named_by_numbers,
    lists_in_space,
    wide_in_space,
    with_width,
)
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._files.rows import in_row_order
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace
from fastmetrics._inputs.matrix import Matrix, from_csr
from fastmetrics._inputs.names import real_names
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import Array


def more_truth(
    view: FileView,
    space: LabelSpace,
    flags: Flags,
    reading: Reading,
    *,
    drops_unknown: bool = False,
) -> Matrix:
    """Return a file of 0/1 cells in the space's columns, unless it is wide and keeps its own.

    With `drops_unknown`, a label that the space lacks is left out and is no error.
    """
    if view.vocabulary is not None:
        return _listed_entries(view, space, reading)
    if view.lacks_width and (drops_unknown or space.id_columns or is_named_by_numbers(space)):
        return _listed_entries(view, space, reading)
    view = with_width(view, space.width or 0, reading)
    if view.width > 1:
        return view.numbers()
    column = LabelColumn(view, flags, known=space.names)
    if not (space.id_columns or space.follows_rows or has_numbers_as_names(space.names)):
        space = replace(space, id_columns=None)  # The truth has only names, so ids count columns.
    return lists_in_space(column, space, reading, is_truth=True, drops_unknown=drops_unknown)


def exclusions(
    view: FileView, matched: Matched, first_model: FileView, flags: Flags, reading: Reading
) -> Matrix:
    """Return the cells that do not exist, in the rows and the columns of the truth."""
    space = matched.space
    rows = matched.truth.rows
    is_whole_matrix = (view.file.rows, view.width) == (rows, matched.width)
    # A matrix that is in the space's columns gets its headings. Without them, a call would take
    # it to have the columns that the scores came with.
    if view.width == 2 and view.is_table and not view.names and not is_whole_matrix:
        return replace(_of_pairs(view, rows, space), names=space.headings)

    if view.row_order is None:
        view = reading.record(view, file=view.file.with_rows(rows))
    if view.width == 1 or view.lacks_width:
        drops_unknown = space.follows_rows or matched.width_is_guessed
        matrix = more_truth(view, space, flags, reading, drops_unknown=drops_unknown)
        matrix = replace(matrix, names=space.headings)
    elif view.names and space.headings:
        matrix = replace(view.numbers(), names=reading.respelt(view.name, view.names, space))
    elif real_names(view.names) and space.names:
        matrix = wide_in_space(view, view.names, space, reading)
    else:
        matrix = _like_the_scores(view, first_model, space, reading)
    return in_row_order(matrix, view.row_order)


def _listed_entries(view: FileView, space: LabelSpace, reading: Reading) -> Matrix:
    """Return a sparse file in the space's columns, without any label that is none of those."""
    file = view.file
    assert isinstance(file, SparseFile)
    if file.vocabulary is not None:
        columns = reading.find_labels(view.name, file.vocabulary, _with_any_names(space))
    else:
        file = file.with_width(max(2, file.least_width()))  # One column would be a vector.
        columns = columns_of_numbers(space, range(file.width))
    order = [NO_COLUMN] * (space.width or 0)
    for own_column, column in enumerate(columns):
        if column is not None:
            order[column] = own_column
    view = reading.record(view, file=file, columns=range(file.width))
    return view.numbers().select(order)


def _with_any_names(space: LabelSpace) -> LabelSpace:
    """Return a space in which labels without names go by their ids."""
    if space.names:
        return space
    return replace(space, names=tuple(map(str, range(space.width or 0))))


def _like_the_scores(
    view: FileView, model: FileView, space: LabelSpace, reading: Reading
) -> Matrix:
    """Return a matrix without names, which as in Python has the columns that the scores had."""
    order = reading.views[model.name].column_order
    if order is None or NO_COLUMN in order or view.width != space.width:
        return view.numbers()
    reading.record(view, column_order=order)
    return replace(view.numbers(), names=None).select(order)


def _of_pairs(view: FileView, rows: int, space: LabelSpace) -> Matrix:
    """Return the cells that lines of a row and a label's id stand for, as in filter files."""
    width = space.width or 0
    pairs = dense(view.numbers().read(0, view.file.rows))
    is_valid = (pairs >= 0) & (pairs < (rows, HIGHEST_LIKELY_ID)) & (pairs % 1 == 0)
    ids = np.where(is_valid[:, 1], pairs[:, 1], 0).astype(np.int64)
    distinct_ids, codes = np.unique(ids, return_inverse=True)
    found = columns_of_numbers(space, distinct_ids.tolist())
    columns = np.array([NO_COLUMN if column is None else column for column in found])[codes]
    is_label = columns != NO_COLUMN
    if not is_named_by_numbers(space):
        is_valid[:, 1] &= is_label
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0].tolist()
        raise ValueError(
            f"{view.name} has {pairs[row, column]:g} at {view.locate(row, column)}, but there are "
            f"{rows:,} rows and {width:,} labels, counted from 0."
        )
    return _matrix_of_cells(view.name, pairs[is_label, 0], columns[is_label], (rows, width))


def _matrix_of_cells(argument: str, rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    """Return the sparse matrix that has a 1 at each of these rows and columns."""
    row_count, width = shape
    order = rows.argsort()
    entries = Csr(
        indptr=rows[order].searchsorted(np.arange(row_count + 1)),
        indices=columns[order],
        data=np.ones(len(rows), np.uint8),
        columns=width,
        is_truth=True,
        argument=argument,
    )
    return from_csr(entries)
