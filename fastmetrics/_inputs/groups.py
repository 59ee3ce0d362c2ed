"""Read the group of each row, from numbers or strings in any container.

The result is always `Groups`: the distinct keys in ascending order, and a small integer for each
row. So slices come out in one order whatever the container, and the engine never sees a key. A row
without a group is refused, since dropping it would make the slices disagree with the whole.
Strata, and the kinds of labels, are numbered in the same way.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import as_dense, is_instance
from fastmetrics._inputs.dicts import in_rows_of
from fastmetrics._inputs.frames import as_array
from fastmetrics._inputs.grouping import sorted_by_owner, starts_of_owners
from fastmetrics._inputs.matrix import Index, Matrix, check_row_order, of_pandas
from fastmetrics._inputs.queries import Queries
from fastmetrics._inputs.rows import NA_TYPE_NAME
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


def read_groups(groups: Data, batch: Batch, repeats: int = 1, argument: str = "groups") -> Groups:
    """Return the group of each row of `batch`, from the caller's `groups`.

    Each value holds for `repeats` rows in turn, as an image's group does for its pixels. In that
    case `for_each_row`, which finds the number, has checked the length already.
    """
    groups = in_rows_of(batch.truth, groups, argument)
    values = as_group_vector(groups)
    if repeats == 1:
        check_groups(values.shape, index_of(groups), batch, argument)
    keys, codes = number_groups(values, argument, unit="row", first=batch.first_row)
    codes = codes.repeat(repeats)
    if batch.queries is not None:
        codes = _in_order_of_queries(Groups(keys, codes), batch, argument)
    return Groups(keys, codes)


def _in_order_of_queries(groups: Groups, batch: Batch, argument: str) -> Array:
    """Return the codes of flat lines in their batch's order, and refuse a query of two groups."""
    queries = batch.queries
    assert queries is not None
    codes = groups.codes
    if queries.owners is not None:
        count = int(queries.owners.max()) + 1
        _, cursors = starts_of_owners(queries.owners, count, batch.options.threads)
        codes = sorted_by_owner(codes[:, np.newaxis], queries.owners, cursors)[:, 0]
    row = queries.first_change(codes)
    if row is not None:
        raise queries.differing(argument, row, groups.keys[codes[row - 1]], groups.keys[codes[row]])
    return codes


def number_queries(queries: Queries) -> Groups:
    """Return the sorted keys of some queries, and the position of each query among those."""
    keys = queries.codes if queries.names is None else as_group_vector(queries.keys())
    return number_groups(keys, "queries", unit="row")


def as_group_vector(groups: Data) -> Array:
    """Return groups from any container as an array, which is a vector if they are one column."""
    if isinstance(groups, list | tuple):
        # They stay objects, because NumPy would turn 1 and "1", or NaN and "nan", into one string.
        # A tuple is one key, and not a row of several.
        is_nested = bool(groups) and not isinstance(groups[0], tuple) and np.ndim(groups[0]) > 0
        values = np.array(groups, object) if is_nested else np.fromiter(groups, object, len(groups))
    elif isinstance(groups, Matrix):  # a column of a Dask frame
        assert groups.lazy is not None
        (whole,) = groups.lazy.blocks([0, groups.rows])
        values = as_array(whole.compute())
    elif is_instance(groups, "torch", "Tensor"):
        values = as_dense(groups, "groups")
    elif is_instance(groups, "numpy.ma", "MaskedArray") and groups.mask.any():
        values = np.where(groups.mask, np.array(None), groups.data)
    elif getattr(groups, "num_columns", 0) == 1:  # an Arrow table
        values = as_array(groups.column(0))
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


def number_groups(values: Array, argument: str, unit: str, first: int = 0) -> Groups:
    """Return the distinct keys in the vector `values`, and the code of each value.

    A missing value is refused. The error names `argument`, calls each value's owner a `unit`, such
    as "row" or "label", and counts those from `first`.
    """
    if values.dtype.kind in "OTU":
        keys, codes = _number_by_hashing(values)
    else:
        keys, codes = _number_by_value(values)

    if values.dtype.kind not in "biu":
        missing = [code for code, key in enumerate(keys) if _is_missing(key)]
        if missing:
            position = first + np.isin(codes, missing).argmax()
            raise ValueError(
                f"{argument} has no value at {unit} {position}. Give such {unit}s a group of "
                'their own, such as "unknown" or -1.'
            )
    return Groups(keys, codes.astype(np.int32, copy=False))


def _number_by_value(values: Array) -> Groups:
    """Number values that NumPy can sort. Small whole numbers are counted, which is quicker."""
    if values.dtype.kind in "iu" and 0 <= values.min() <= values.max() <= len(values):
        values = values.astype(np.intp, copy=False)
        occurs = np.bincount(values) > 0
        code_of = occurs.cumsum(dtype=np.int32) - 1
        return Groups(np.flatnonzero(occurs).tolist(), code_of[values])

    distinct = np.unique(values)
    # As Python objects, times in nanoseconds would become plain integers.
    keys = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
    return Groups(keys, np.searchsorted(distinct, values))


def _number_by_hashing(values: Array) -> Groups:
    """Number strings or any objects through a dict, so that only the distinct ones are sorted."""
    items = values.tolist()
    try:
        keys = list(dict.fromkeys(items))
    except TypeError as error:
        raise ValueError(f"groups must hold numbers or strings: {error}.") from None
    if keys and is_instance(keys[0], "torch", "Tensor"):  # tensors hash by identity
        return _number_by_value(as_dense(items, "groups"))

    keys = in_order(keys)
    code_of = {key: code for code, key in enumerate(keys)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    numpy_scalars = (np.number, np.bool_, np.str_)
    plain_keys = [key.item() if isinstance(key, numpy_scalars) else key for key in keys]
    return Groups(plain_keys, codes)


def in_order(keys: Collection[Any]) -> list[Any]:
    """Return the keys sorted, with strings last. If some cannot be compared, all go by `repr`."""
    try:
        return sorted(keys, key=lambda key: (isinstance(key, str), key))
    except TypeError:
        return sorted(keys, key=repr)


def _is_missing(key: object) -> bool:
    """Return whether `key` is None, pandas' NA, or a value like NaN that differs from itself."""
    return key is None or type(key).__name__ == NA_TYPE_NAME or bool(key != key)


def split_by_group(block: Block, codes: Array) -> Iterator[tuple[int, Block]]:
    """Yield the code of each group that occurs in `block`, and a copy of its rows in their order.

    `codes` has the group of each row of the block.
    """
    narrow_codes = codes.astype(np.min_scalar_type(codes.max()))
    order = np.argsort(narrow_codes, kind="stable")  # NumPy sorts 16-bit numbers in linear time
    group_starts = np.flatnonzero(np.diff(codes[order])) + 1
    for rows in np.split(order, group_starts):
        yield int(codes[rows[0]]), block.take(rows)
