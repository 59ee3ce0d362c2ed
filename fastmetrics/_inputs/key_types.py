"""Restore the types of keys that are disguised once they have passed through Arrow.

Arrow and Polars hold the periods and intervals of pandas as extensions of integers and structs, and
DuckDB gives its durations as calendar intervals. Those would print as numbers, or not sort at all.
"""

import sys

from fastmetrics._inputs.libraries import NULL, is_instance
from fastmetrics._support.errors import require
from fastmetrics._support.types import Data

_OF_PANDAS = ("pandas.period", "pandas.interval")
_FEATURE = "A column of pandas' periods or intervals"
_NANOSECONDS_A_DAY = 86_400 * 10**9
_NANOSECONDS_A_MICROSECOND = 1000


def undisguised(column: Data) -> Data:
    """Return a column of keys in the type that it stands for. Most are returned as they are."""
    if is_instance(column, "polars", "Series") and hasattr(column.dtype, "ext_name"):
        if column.dtype.ext_name() not in _OF_PANDAS:
            return column.ext.storage()
        # Arrow learns these types only when pandas first hands it a column of one.
        no_periods = require("pandas", _FEATURE).array([], "period[D]")
        require("pyarrow", _FEATURE).array(no_periods)
        column = column.to_arrow()
    if not is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return column

    pyarrow = sys.modules["pyarrow"]
    if pyarrow.types.is_interval(column.type):
        return _as_durations(column)
    is_dictionary = pyarrow.types.is_dictionary(column.type)
    value_type = column.type.value_type if is_dictionary else column.type
    if getattr(value_type, "extension_name", None) not in _OF_PANDAS:
        return column
    if not is_dictionary:
        return column.to_pandas()
    # Arrow's own conversion fails on categories of intervals.
    pandas = sys.modules["pandas"]
    parts = []
    for chunk in getattr(column, "chunks", [column]):
        codes = chunk.indices.cast("int64").fill_null(NULL).to_numpy()
        categories = chunk.dictionary.to_pandas()
        parts.append(
            pandas.Series(pandas.Categorical.from_codes(codes, categories, column.type.ordered))
        )
    return pandas.concat(parts, ignore_index=True)


def _as_durations(column: Data) -> Data:
    """Return Arrow's calendar intervals as durations, unless some have months, which vary."""
    pyarrow = sys.modules["pyarrow"]
    encoded = pyarrow.chunked_array(getattr(column, "chunks", [column]), column.type)
    encoded = encoded.combine_chunks().dictionary_encode()
    spans = encoded.dictionary.to_pylist()
    if any(span.months or span.nanoseconds % _NANOSECONDS_A_MICROSECOND for span in spans):
        return column
    nanoseconds = [span.days * _NANOSECONDS_A_DAY + span.nanoseconds for span in spans]
    microseconds = [length // _NANOSECONDS_A_MICROSECOND for length in nanoseconds]
    return pyarrow.array(microseconds, pyarrow.duration("us")).take(encoded.indices)
