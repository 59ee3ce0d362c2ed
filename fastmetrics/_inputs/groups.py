"""Read the group of each row, from numbers or strings in any container.

The result is `Groups`: the distinct keys in ascending order, and a small integer for each
row. So slices come out in one order whatever the container, and the engine never sees a key. A row
without a group is refused, since dropping it would make the slices disagree with the whole.
Strata, and the kinds of labels, are numbered in the same way.

A table's `Slices` differ in that their keys stay columns of their own type, and may be null.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.axes import for_each_row
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.dicts import in_rows_of
from fastmetrics._inputs.frames import holds_text
from fastmetrics._inputs.grouping import sorted_by_owner, starts_of_owners
from fastmetrics._inputs.integers import number_whole_numbers
from fastmetrics._inputs.key_types import undisguised
from fastmetrics._inputs.keys import KeyColumn, number_keys
from fastmetrics._inputs.libraries import (
    NULL,
    as_array,
    columns_of,
    first_row,
    is_frame,
    is_instance,
    is_library_column,
)
from fastmetrics._inputs.matrix import Index, Matrix, check_row_order, of_pandas
from fastmetrics._inputs.queries import Queries
from fastmetrics._support.limits import MAX_GROUPED_LABELS, MAX_GROUPS
from fastmetrics._support.types import Array, Data


class Groups(NamedTuple):
    """The group of each row.

    Attributes
    ----------
    keys
        The distinct groups, in the order that `in_order` gives.
    codes
        For each row, the position of its group in `keys`.
    """

    keys: list[Any]
    codes: Array


class Slices(NamedTuple):
    """The slice of each row, where a slice is a combination of keys that occurs.

    Slices are sorted by their first key, then by their second, and so on, with nulls last.

    Attributes
    ----------
    columns
        For each key's name, a column with a row for each slice.
    codes
        For each row of the batch, the number of its slice.
    """

    columns: dict[Any, KeyColumn]
    codes: Array

    @property
    def size(self) -> int:
        """The number of slices."""
        return len(next(iter(self.columns.values())))

    def tuples(self) -> list[tuple[Any, ...]]:
        """Return the keys of each slice as Python values, with None for a null."""
        return list(zip(*(column.to_list() for column in self.columns.values()), strict=True))


def read_slices(columns: Mapping[Any, Data], batch: Batch, argument: str = "by") -> Slices:
    """Return the slices of `batch` by one or more `columns` of keys, which are given by name.

    Keys keep their type and their order, and nulls are a slice of their own. Beside tensors, a
    column may have a key for each image. Errors call the columns `argument`.
    """
    keys = {}
    for name, given in columns.items():
        called = argument if name == argument else f"{argument} {name!r}"
        given, repeats = for_each_row(given, batch.row_shape, called)
        keys[name] = _read_keys(given, batch, repeats, called)
        keys[name] = _in_rows_of_batch(keys[name], batch, repeats, called)
    return _combined(keys)


def read_groups(
    groups: Data,
    batch: Batch,
    repeats: int = 1,
    argument: str = "groups",
    *,
    allows_several: bool = False,
) -> Groups:
    """Return the group of each row of `batch`, from the caller's `groups`.

    Each value holds for `repeats` rows in turn, as an image's group does for its pixels. In that
    case `for_each_row`, which finds the number, has checked the length already. With
    `allows_several`, a frame or a list of columns gives a tuple as each key.
    """
    groups = _fetched(groups)
    columns = _several_columns(groups, batch.truth.rows) if allows_several else None
    if columns is None:
        keys = _read_plain_keys(groups, batch, repeats, argument)
        return Groups(_as_group_keys(keys.distinct), keys.codes)

    by_position = {
        position: _read_plain_keys(column, batch, repeats, f"Column {position} of {argument}")
        for position, column in enumerate(columns)
    }
    slices = _combined(by_position)
    levels = [
        map(_as_group_keys(column.distinct).__getitem__, column.codes.tolist())
        for column in slices.columns.values()
    ]
    return Groups(list(zip(*levels, strict=True)), slices.codes)


def _several_columns(groups: Data, rows: int) -> Sequence[Data] | None:
    """Return the columns of a frame that has several, or of a list of columns, or else None.

    A list that has an item for each of the `rows` holds the rows' keys, whatever those are.
    """
    if is_frame(groups):
        columns = columns_of(groups)
        return columns if len(columns) > 1 else None
    if not isinstance(groups, list | tuple) or len(groups) in (0, rows):
        return None
    for column in groups:
        if hasattr(column, "__dask_graph__"):  # Computed apart, its rows might come in any order.
            raise ValueError("Give several keys of Dask as one frame, such as data[['a', 'b']].")
        is_vector = is_library_column(column) or isinstance(column, list) or np.ndim(column) == 1
        if isinstance(column, tuple) or not is_vector or len(column) != rows:
            return None
    return groups


def _read_keys(given: Data, batch: Batch, repeats: int, argument: str) -> KeyColumn:
    """Return the caller's column of keys, after checking that it pairs with the batch's rows."""
    if isinstance(given, KeyColumn):  # A reader of files has numbered and paired them.
        return given
    given = in_rows_of(batch.truth, given, argument)
    column = as_key_column(given)
    if repeats == 1:
        check_groups(shape_of_keys(column), index_of(given), batch, argument)
    return number_keys(column, argument)


def _read_plain_keys(given: Data, batch: Batch, repeats: int, argument: str) -> KeyColumn:
    """Return a key for each row of the batch as `as_plain_keys` has them, and refuse a null."""
    keys = _read_keys(given, batch, repeats, argument)
    keys = as_plain_keys(keys, argument, unit="row", first=batch.first_row)
    return _in_rows_of_batch(keys, batch, repeats, argument)


def _in_rows_of_batch(keys: KeyColumn, batch: Batch, repeats: int, argument: str) -> KeyColumn:
    """Return keys that are in the caller's order, each for `repeats` rows, in the batch's order."""
    if repeats != 1:
        keys = KeyColumn(keys.distinct, keys.codes.repeat(repeats))
    if batch.queries is not None:
        keys = _in_order_of_queries(keys, batch, argument)
    return keys


def _combined(keys: dict[Any, KeyColumn]) -> Slices:
    """Return the combinations of keys that occur, given columns with a key for each row.

    Each further column is a lower digit of a number, and the numbers that occur are counted anew
    after each, so that they never overflow.
    """
    columns: dict[Any, KeyColumn] = {}
    codes = np.empty(0, np.int32)
    for name, column in keys.items():
        null_digit = len(column.distinct)
        digits = column.codes
        base = null_digit
        if column.has_nulls:
            digits = np.where(digits == NULL, null_digit, digits)
            base += 1
        if columns:
            numbers, codes = number_whole_numbers(codes * np.int64(base) + digits)
            earlier, of_slices = np.divmod(numbers, base)
            columns = {its_name: known.take(earlier) for its_name, known in columns.items()}
        else:
            codes = digits
            of_slices = np.arange(base)
        of_slices[of_slices == null_digit] = NULL
        columns[name] = KeyColumn(column.distinct, of_slices)
    return Slices(columns, codes)


def _in_order_of_queries(keys: KeyColumn, batch: Batch, argument: str) -> KeyColumn:
    """Return the keys of flat lines in their batch's order, and refuse a query of two groups."""
    queries = batch.queries
    assert queries is not None
    codes = keys.codes
    if queries.owners is not None:
        count = int(queries.owners.max()) + 1
        _, cursors = starts_of_owners(queries.owners, count, batch.options.threads)
        codes = sorted_by_owner(codes[:, np.newaxis], queries.owners, cursors)[:, 0]
    row = queries.first_change(codes)
    if row is not None:
        earlier, later = KeyColumn(keys.distinct, codes[row - 1 : row + 1]).to_list()
        raise queries.differing(argument, row, earlier, later)
    return KeyColumn(keys.distinct, codes)


def number_queries(queries: Queries) -> Groups:
    """Return the sorted keys of some queries, and the position of each query among those."""
    keys = queries.codes if queries.names is None else as_group_vector(queries.keys())
    return number_groups(keys, "queries", unit="row")


def _fetched(groups: Data) -> Data:
    """Return the columns of a Dask frame in this process's memory, and all else as it is."""
    if not isinstance(groups, Matrix):
        return groups
    assert groups.lazy is not None
    (whole,) = groups.lazy.blocks([0, groups.rows])
    return whole.compute()


def as_key_column(groups: Data) -> Data:
    """Return groups as a library's own column if they are one, and else as an array."""
    groups = _fetched(groups)
    if is_instance(groups, "pandas", "Index", "Categorical") and not hasattr(groups, "levels"):
        groups = sys.modules["pandas"].Series(groups)
    if is_frame(groups) and groups.shape[1] == 1:
        (groups,) = columns_of(groups)
    groups = undisguised(groups)
    if is_library_column(groups) and (holds_text(groups) or as_array(first_row(groups)).ndim == 1):
        return groups
    return as_group_vector(groups)


def shape_of_keys(column: Data) -> tuple[int, ...]:
    """Return the shape of what `as_key_column` gave."""
    return column.shape if isinstance(column, np.ndarray) else (len(column),)


def as_group_vector(groups: Data) -> Array:
    """Return groups from any container as an array, which is a vector if they are one column."""
    if isinstance(groups, list | tuple):
        # They stay objects, because NumPy would turn 1 and "1", or NaN and "nan", into one string.
        # A tuple is one key, and not a row of several.
        is_nested = bool(groups) and not isinstance(groups[0], tuple) and np.ndim(groups[0]) > 0
        values = np.array(groups, object) if is_nested else np.fromiter(groups, object, len(groups))
    elif is_instance(groups, "torch", "Tensor"):
        values = as_dense(groups, "groups")
    elif is_instance(groups, "numpy.ma", "MaskedArray") and groups.mask.any():
        values = np.where(groups.mask, np.array(None), groups.data)
    else:
        values = as_array(groups)

    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    return values


def index_of(groups: Data) -> Index | None:
    """Return the keys of the rows of `groups`, if it is a pandas object."""
    if is_instance(groups, "pandas", "Series", "DataFrame"):
        return of_pandas(groups.index)
    return None


def check_groups(
    shape: tuple[int, ...], index: Index | None, batch: Batch, argument: str = "groups"
) -> None:
    """Refuse groups of this `shape` and `index`, unless they pair with the rows of `batch`."""
    if shape != (batch.truth.rows,):
        raise ValueError(
            f"{argument} has shape {shape}, but needs one number or string for each of the "
            f"{batch.truth.rows} rows."
        )
    for side in (batch.truth, batch.scores):
        stand_in = replace(side, argument=argument, index=index)  # only these two fields are read
        check_row_order(side, stand_in)


def check_group_count(groups: int, labels: int) -> None:
    """Refuse so many groups, of so many labels each, that their totals would be too large."""
    if groups > MAX_GROUPS or groups * labels > MAX_GROUPED_LABELS:
        raise ValueError(
            f"{groups:,} groups of {labels:,} labels is above the limit of {MAX_GROUPS:,} groups, "
            f"or of {MAX_GROUPED_LABELS:,} labels over all groups. Merge some, or put a measured "
            "quantity into bands."
        )


def number_groups(column: Data, argument: str, unit: str) -> Groups:
    """Return the distinct keys in a vector or a library's column, and the code of each value.

    A missing value is refused. The error names `argument`, and calls each value's owner a `unit`,
    such as "row" or "label".
    """
    keys = as_plain_keys(number_keys(column, argument), argument, unit)
    return Groups(_as_group_keys(keys.distinct), keys.codes)


def as_plain_keys(keys: KeyColumn, argument: str, unit: str, first: int = 0) -> KeyColumn:
    """Return keys as NumPy holds them, and sorted by value even if they are ordered categories.

    A null is refused as one of `argument`, whose values each belong to a `unit`, counted from
    `first`.
    """
    if keys.has_nulls:
        raise ValueError(
            f"{argument} has no value at {unit} {first + keys.codes.argmin()}. Give such {unit}s a "
            'group of their own, such as "unknown" or -1.'
        )
    if isinstance(keys.distinct, np.ndarray):
        return keys
    plain = number_keys(as_array(keys.distinct), argument)
    if np.array_equal(plain.codes, np.arange(len(plain))):
        return KeyColumn(plain.distinct, keys.codes)
    return plain.take(keys.codes)


def _as_group_keys(distinct: Array) -> list[Any]:
    """Return the keys as Python values, but for times, whose nanoseconds would become integers."""
    return list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()


def split_by_group(block: Block, codes: Array) -> Iterator[tuple[int, Block]]:
    """Yield the code of each group that occurs in `block`, and a copy of its rows in their order.

    `codes` has the group of each row of the block.
    """
    narrow_codes = codes.astype(np.min_scalar_type(codes.max()))
    order = np.argsort(narrow_codes, kind="stable")  # NumPy sorts 16-bit numbers in linear time
    group_starts = np.flatnonzero(np.diff(codes[order])) + 1
    for rows in np.split(order, group_starts):
        yield int(codes[rows[0]]), block.take(rows)
