"""Look up the ids and names of an argument in a label space.

The truth, the scores and `exclude` may each refer to labels without having a column for them. All
three are converted here, so they find the same columns, and an unknown label gets the same error.
"""

from functools import partial

import numpy as np

from fastmetrics._inputs import lists
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.names import (
    unknown_label,
)
from fastmetrics._support.types import Array


def in_space(
    side: Matrix,
    space: LabelSpace,
    *,
    is_truth: bool,
    dropped_ids: tuple[int, ...] = (),
    drops_unknown: bool = False,
) -> Matrix:
    """Return a side with ids in place of names, and as a sparse matrix in place of lists.

    Lists lose the ids in `dropped_ids`. A label that has no column is an error, unless
    `drops_unknown`.
    """
    if side.lists is None:
        if side.vocabulary is None:
            return side
        return side.then(partial(_as_ids, space))
    if side.vocabulary is None:
        columns = _columns_of_ids(side, space, dropped_ids, drops_unknown=drops_unknown)
    else:
        of_names = _columns_of_names(side, space, drops_unknown=drops_unknown)
        columns = np.append(of_names, np.int32(lists.PADDING))[lists.codes_of(side)]
    return lists.as_sparse(side, columns, space.width or 1, is_truth=is_truth)


def _columns_of_ids(
    side: Matrix, space: LabelSpace, dropped_ids: tuple[int, ...], *, drops_unknown: bool
) -> Array | None:
    """Return the column of each entry of lists of ids, or None if each id is its column."""
    width = space.width or 1
    if side.columns <= width and space.id_columns is None:
        return None
    ids = lists.codes_of(side)
    is_unknown = ids >= width
    is_refused = is_unknown & ~np.isin(ids, dropped_ids)
    if is_refused.any() and not drops_unknown:
        highest = int(ids[is_refused].max())
        raise ValueError(
            f"{side.argument} has the id {highest} at row {lists.first_row_with(side, highest)}, "
            f"but there are {width:,} labels, counted from 0."
        )
    ids = np.where(is_unknown, np.int32(lists.PADDING), ids)
    if space.id_columns is None:
        return ids
    columns = space.columns_of(range(width), side.argument)
    return np.array([*columns, lists.PADDING], np.int32)[ids]


def _columns_of_names(side: Matrix, space: LabelSpace, *, drops_unknown: bool = False) -> Array:
    """Return the column of each name in a side's vocabulary."""
    vocabulary = side.vocabulary or ()
    columns = space.columns_of_names(vocabulary)
    is_unknown = columns == NO_COLUMN
    if drops_unknown or not is_unknown.any():
        return columns
    code = int(is_unknown.argmax())
    location = ""
    if side.lists is not None:
        location = f" at row {lists.first_row_with(side, code)}"
    elif side.in_memory and side.lazy is None:
        location = f" at row {np.argmax(side.read(0, side.rows) == code)}"
    name = vocabulary[code]
    problem = unknown_label(name, space.names or space.headings or ())
    raise ValueError(f"{side.argument} has {name!r:.60}{location}, {problem}")


def _as_ids(space: LabelSpace, side: Matrix) -> Matrix:
    """Return a vector of names as one of ids, with NaN for a null."""
    if side.vocabulary is None:  # It is one of Dask's blocks, and has only nulls.
        return side
    columns = _columns_of_names(side, space)

    def ids_of(codes: Array) -> Array:
        if codes.dtype.kind != "f":
            return columns[codes]
        positions = np.nan_to_num(codes, nan=-1).astype(np.intp)
        return np.append(columns, np.nan)[positions]

    block_rows = min(side.block_rows, piece_rows(1))
    return side.reading(ids_of, vocabulary=None, names=None, block_rows=block_rows)
