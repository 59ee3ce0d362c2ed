"""The keys that a table's rows carry. They are never labels, and must not contradict position."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._support.types import Array

# What pandas, Arrow and Dask call an index without a name, once it has become a column.
INDEX_NAME = re.compile(r"|__index_level_\d+__|__null_dask_index__|(?i:unnamed: 0)(\.\d+)?")


class Index(NamedTuple):
    source: Any  # equal sources have equal keys, and are quicker to compare
    keys: Callable[[], Array]

    def equals(self, other: "Index") -> bool:
        ours, theirs = self.source, other.source
        if type(ours) is not type(theirs):
            return False
        return bool(ours.equals(theirs) if hasattr(ours, "equals") else ours == theirs)


def of_pandas(index: Any) -> Index:
    return Index(index, index.to_numpy)


def of_columns(columns: Sequence[Any]) -> Index:
    def keys() -> Array:
        if len(columns) == 1:
            return np.asarray(columns[0])
        levels = (np.asarray(column).tolist() for column in columns)
        return np.fromiter(zip(*levels, strict=True), object, len(columns[0]))

    return Index(object(), keys)


def stored_by_pandas(schema: Any, rows: int) -> tuple[list[str], tuple[str, range] | None]:
    """An Arrow schema's index: its columns, or the name and numbers that its metadata holds."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    for entry in entries:
        if isinstance(entry, dict) and entry["kind"] == "range":
            numbers = range(entry["start"], entry["stop"], entry["step"])
            if len(numbers) == rows:  # a slice of the table keeps the metadata of the whole
                return [], (str(entry["name"] or ""), numbers)
    return [name for name in entries if name in schema.names], None


def is_default(keys: Array) -> bool:
    return keys.dtype.kind in "iuf" and np.array_equal(keys, np.arange(len(keys)))


def first_misplaced(ours: Array, theirs: Array) -> int | None:
    """The first row whose key the other side holds elsewhere, if that shows a misalignment.

    Beside the default numbering only a reordering does: rows that were sampled from a frame keep
    its numbers, and their predictions are numbered anew.
    """
    if is_default(ours) or is_default(theirs):
        keys = theirs if is_default(ours) else ours
        if keys.dtype.kind not in "iuf" or keys.max(initial=0) >= len(keys):
            return None
        if not is_default(np.sort(keys)):
            return None
    if ours.dtype.kind != theirs.dtype.kind or ours.dtype.kind == "O":
        ours, theirs = (_comparable(keys) for keys in (ours, theirs))
    rows = np.flatnonzero((ours != theirs) & ((ours == ours) | (theirs == theirs)))
    misplaced = _among(ours[rows], theirs) | _among(theirs[rows], ours)
    return int(rows[misplaced.argmax()]) if misplaced.any() else None


def _comparable(keys: Array) -> Array:
    """Python objects, with None for pandas' NA, which cannot be compared."""
    items = (None if type(key).__name__ == "NAType" else key for key in keys.tolist())
    return np.fromiter(items, object, len(keys))


def _among(keys: Array, others: Array) -> Array:
    if keys.dtype.kind != "O":
        return np.isin(keys, others)
    known = set(others.tolist() if len(keys) else ())
    return np.fromiter(map(known.__contains__, keys.tolist()), bool, len(keys))
