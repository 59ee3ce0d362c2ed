"""The group of each row, from numbers or strings in any container."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import as_dense, is_instance
from fastmetrics._inputs.frames import as_array
from fastmetrics._inputs.matrix import Index, Matrix, check_row_order, of_pandas
from fastmetrics._support.limits import MAX_GROUPED_LABELS, MAX_GROUPS
from fastmetrics._support.types import Array, Data


class Groups(NamedTuple):
    keys: list[Any]  # in ascending order
    codes: Array  # each row's position in `keys`


def split_by_group(block: Block, codes: Array) -> Iterator[tuple[int, Block]]:
    """A copy of each group's rows."""
    # NumPy sorts 16-bit numbers in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        yield int(codes[rows[0]]), block.take(rows)


def read_groups(groups: Data, batch: Batch, repeats: int = 1, argument: str = "groups") -> Groups:
    """Each group holds for so many rows in turn."""
    values = as_group_vector(groups)
    if repeats == 1:
        check_groups(values.shape, _index_of(groups), batch, argument)
    keys, codes = number_groups(values, argument, "row", batch.first_row)
    return Groups(keys, codes.repeat(repeats))


def number_groups(values: Array, argument: str, unit: str, first: int = 0) -> Groups:
    keys, codes = _number_objects(values) if values.dtype.kind in "OTU" else _number(values)
    suspects = () if values.dtype.kind in "biu" else keys
    if missing := [code for code, key in enumerate(suspects) if _is_missing(key)]:
        raise ValueError(
            f"{argument} has no value at {unit} {first + np.isin(codes, missing).argmax()}. Give "
            f'such {unit}s a group of their own, such as "unknown" or -1.'
        )
    return Groups(keys, codes.astype(np.int32, copy=False))


def check_groups(
    shape: tuple[int, ...], index: Index | None, batch: Batch, argument: str = "groups"
) -> None:
    if shape != (batch.truth.rows,):
        raise ValueError(
            f"{argument} has shape {shape}, but needs one number or string for each of the "
            f"{batch.truth.rows} rows."
        )
    for side in batch.truth, batch.scores:
        check_row_order(side, replace(side, argument=argument, index=index))


def _index_of(groups: Data) -> Index | None:
    return of_pandas(groups.index) if is_instance(groups, "pandas", "Series", "DataFrame") else None


def check_group_count(groups: int, labels: int) -> None:
    if groups > MAX_GROUPS or groups * labels > MAX_GROUPED_LABELS:
        raise ValueError(
            f"{groups:,} groups of {labels:,} labels is above the limit of {MAX_GROUPS:,} groups, "
            f"or of {MAX_GROUPED_LABELS:,} labels over all groups. Merge some, or put a measured "
            "quantity into bands."
        )


def as_group_vector(groups: Data) -> Array:
    if isinstance(groups, list | tuple):  # NumPy would turn [1, "1"] and NaN into like strings
        is_nested = bool(groups) and not isinstance(groups[0], tuple) and np.ndim(groups[0]) > 0
        values = np.array(groups, object) if is_nested else np.fromiter(groups, object, len(groups))
    elif isinstance(groups, Matrix):  # a column of a Dask frame
        assert groups.lazy is not None
        values = as_array(groups.lazy.blocks([0, groups.rows])[0].compute())
    elif is_instance(groups, "torch", "Tensor"):
        values = as_dense(groups, "groups")
    elif is_instance(groups, "numpy.ma", "MaskedArray") and groups.mask.any():
        values = np.where(groups.mask, np.array(None), groups.data)
    else:
        values = as_array(groups.column(0) if getattr(groups, "num_columns", 0) == 1 else groups)
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def _number(values: Array) -> tuple[list[Any], Array]:
    if values.dtype.kind in "iu" and 0 <= values.min() <= values.max() <= len(values):
        values = values.astype(np.intp, copy=False)
        occurs = np.bincount(values) > 0
        return np.flatnonzero(occurs).tolist(), (occurs.cumsum(dtype=np.int32) - 1)[values]
    keys = np.unique(values)
    # As Python objects, times in nanoseconds would become plain integers.
    return list(keys) if keys.dtype.kind in "mM" else keys.tolist(), np.searchsorted(keys, values)


def _number_objects(values: Array) -> tuple[list[Any], Array]:
    items = values.tolist()
    try:
        keys = list(dict.fromkeys(items))
    except TypeError as error:
        raise ValueError(f"groups must hold numbers or strings: {error}.") from None
    if any(is_instance(key, "torch", "Tensor") for key in keys[:1]):  # which hash by identity
        return _number(as_dense(items, "groups"))
    keys = in_order(keys)
    code_of = {key: code for code, key in enumerate(keys)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    scalars = (np.number, np.bool_, np.str_)
    return [key.item() if isinstance(key, scalars) else key for key in keys], codes


def in_order(keys: Collection[Any]) -> list[Any]:
    try:
        return sorted(keys, key=lambda key: (isinstance(key, str), key))
    except TypeError:
        return sorted(keys, key=repr)


def _is_missing(key: Any) -> bool:
    return key is None or type(key).__name__ == "NAType" or bool(key != key)
