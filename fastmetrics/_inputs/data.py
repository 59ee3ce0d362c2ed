"""Fetch named columns from the table that a caller passes as `data`.

A table may be far wider than a call needs, and a lazy one may give its rows in another order each
time that it runs. So the columns are selected first, and then fetched by one query. Each comes back
in its own library's type, which the rest of the package reads as it does any argument. Narwhals
speaks to the libraries, and is imported only once a table is seen.
"""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics._inputs.libraries import is_instance
from fastmetrics._support.errors import require
from fastmetrics._support.types import Data

# An error lists at most so many of a table's columns.
_MOST_LISTED = 50


def fetch_columns(data: Data, names: Iterable[Any]) -> dict[Any, Data]:
    """Return the columns of `data` that have these `names`, with their rows in one order.

    `data` is a dict of columns, or a table of pandas, Polars, Arrow, DuckDB or Dask. A name may be
    repeated. Dask's columns stay lazy, so that its workers can measure them.
    """
    wanted = list(dict.fromkeys(names))
    if isinstance(data, Mapping) or is_instance(data, "pandas", "DataFrame"):
        _check_names(wanted, list(data))
        return {name: data[name] for name in wanted}
    if is_instance(data, "dask.dataframe", "DataFrame"):
        _check_names(wanted, list(data.columns))
        # Optimizing passes the selection down to the files. The columns then share one graph.
        selected = data[wanted].optimize()
        return {name: selected[name] for name in wanted}

    frame = _as_frame(data)
    schema = frame.collect_schema()
    _check_names(wanted, schema.names())
    if hasattr(frame, "collect") and wanted:
        frame = frame.select(wanted).collect()
    columns = {name: frame.get_column(name).to_native() for name in wanted}
    for name, column in columns.items():
        is_enum = schema[name] == sys.modules["narwhals.stable.v2"].Enum
        if is_enum and is_instance(column, "pyarrow", "ChunkedArray"):
            columns[name] = _as_ordered(column)
    return columns


def _as_ordered(column: Data) -> Data:
    """Return the Arrow categories of a DuckDB ENUM, which are in its order, marked as ordered."""
    pyarrow = sys.modules["pyarrow"]
    ordered = pyarrow.dictionary(column.type.index_type, column.type.value_type, ordered=True)
    return column.cast(ordered)


def lists_columns(given: Data, data: Data) -> bool:
    """Return whether `given` lists columns of a table whose names need not be strings.

    A list that is as long as the table holds a value for each row, whatever those are.
    """
    is_vector = isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "iuUO"
    is_index = is_instance(given, "pandas", "Index")
    if not (is_vector or is_index or isinstance(given, list | tuple | range)):
        return False
    if isinstance(data, Mapping) or is_instance(data, "pandas", "DataFrame"):
        names = list(data)
    elif is_instance(data, "dask.dataframe", "DataFrame"):
        names = list(data.columns)
    else:
        return False
    if not 0 < len(given) <= len(names):
        return False
    if not all(isinstance(item, str | int | np.integer) and item in names for item in given):
        return False
    first = data[given[0]]
    return hasattr(first, "__dask_graph__") or np.shape(first)[:1] != (len(given),)


def _as_frame(data: Data) -> Data:
    """Return a table as an eager or lazy frame of Narwhals, and refuse what is no table."""
    narwhals = require("narwhals.stable.v2", "data=")
    if is_instance(data, "pyarrow", "RecordBatch", "RecordBatchReader"):
        return narwhals.from_arrow(data, backend="pyarrow")
    frame = narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        raise ValueError(
            "data must be a dict of columns, or a table of pandas, Polars, Arrow, DuckDB or Dask; "
            f"got {type(data).__name__}."
        )
    return frame


def _check_names(wanted: Sequence[Hashable], choices: list[Hashable]) -> None:
    """Refuse the first of the `wanted` names that is not exactly one of a table's `choices`."""
    for name in wanted:
        count = choices.count(name)
        if count > 1:
            raise ValueError(f"data has {count} columns named {name!r}. Rename all but one.")
        if count == 0:
            listed = ", ".join(map(repr, choices[:_MOST_LISTED])) or "none"
            if len(choices) > _MOST_LISTED:
                listed += f" and {len(choices) - _MOST_LISTED:,} more"
            raise ValueError(f"data has no column {name!r}. Its columns are {listed}.")
