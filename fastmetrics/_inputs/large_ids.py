"""Ids that cannot be columns, such as database keys and hashes, are names.

An id and a name never match. So once any id of a call is too large, or is negative, every id of the
call becomes the name that its digits spell: in both sides, in `exclude`, and in every model.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastmetrics._inputs import lists
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, from_array
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import widen
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import MAX_LABELS


def have_large_ids(sides: Sequence[Matrix]) -> bool:
    """Return whether the ids of these arguments must be names, if any of them is lists."""
    if not any(side.lists is not None for side in sides):
        return False
    return any(lists.has_large_ids(side) or _is_vector_of_large_ids(side) for side in sides)


def _is_vector_of_ids(side: Matrix) -> bool:
    return side.lists is None and side.vocabulary is None and side.is_vector


def _is_vector_of_large_ids(side: Matrix) -> bool:
    """Return whether a side has an integer for each row, of which one is far from 0."""
    if not _is_vector_of_ids(side) or side.lazy is not None:
        return False
    ids = dense(side.read(0, side.rows))
    if ids.dtype.kind not in "iu" or not ids.size:
        return False
    return max(int(ids.max()), -int(ids.min())) >= MAX_LABELS


def with_ids_as_names(side: Matrix, options: Options) -> Matrix:
    """Return lists or a vector of ids as one of names, and any other argument as it is."""
    if side.lists is not None:
        named = lists.ids_as_names(side)
    elif _is_vector_of_ids(side):
        named = _vector_as_names(side)
    else:
        return side
    if options.ignore_index:
        _refuse_ignored(named, options.ignore_index)
    return named


def _refuse_ignored(side: Matrix, ignored: tuple[int, ...]) -> None:
    """Refuse an id that `ignore_index` has, since it has become a name, which none can ignore."""
    present = set(map(str, ignored)).intersection(side.vocabulary or ())
    if present:
        raise InputError(
            f"{side.argument} has {min(present)}, but some ids are too large to be columns, so all "
            "are names, and ",
            option("ignore_index"),
            " cannot name one. Pad lists with -1, and leave out the rows that have no truth.",
        )


def _vector_as_names(side: Matrix) -> Matrix:
    """Return a vector of ids as one of names, in which -1 and NaN are missing values."""
    ids = widen(dense(side.read(0, side.rows)))[:, 0]
    codes, names = lists.number_large_ids(ids, np.ones(len(ids), np.int64), side.argument)
    is_missing = codes == lists.PADDING
    named = from_array(np.where(is_missing, np.nan, codes), side.argument)
    return replace(named, vocabulary=names, mask=side.mask, index=side.index)
