"""Recognize the objects of other libraries, and have each library convert its own columns.

A column of strings, dates or decimals would take a Python object for each cell on its way through
NumPy. So pandas, Polars and Arrow each turn theirs into plain numbers here. This is what Narwhals
has no call for, or none that is exact; it does all else that is asked of such a column. No library
is imported to recognize its objects, and neither pandas nor Polars needs pyarrow.
"""

import importlib.util
import sys
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.integers import a_row_of_each, number_whole_numbers
from fastmetrics._support.errors import require
from fastmetrics._support.types import Array, Data

# The code of a row that has no value.
NULL = -1

# A float64 holds every integer, and every power of ten, up to these.
_LARGEST_EXACT_INTEGER = 2**53
_LARGEST_EXACT_SCALE = 22
# Decimals are converted so many at a time, which stay in the cache between the steps.
_DECIMALS_AT_ONCE = 1 << 15
_WORD_BYTES = 8
_SIGN_BIT = 63


def is_instance(value: object, module: str, *names: str) -> bool:
    """Return whether `value` is of a class with one of these names in `module`.

    The module is not imported. Until something else imports it, no such value can exist.
    """
    library = sys.modules.get(module)
    if library is None:
        return False
    classes = tuple(getattr(library, name, ()) for name in names)
    return isinstance(value, classes)


def is_library_column(column: Data) -> bool:
    """Return whether `column` is a Series of pandas or Polars, or an array of Arrow."""
    return (
        is_instance(column, "pandas", "Series")
        or is_instance(column, "polars", "Series")
        or is_instance(column, "pyarrow", "Array", "ChunkedArray")
    )


def is_frame(data: Data) -> bool:
    """Return whether `data` is a table of pandas, Polars or Arrow that is in memory."""
    return (
        is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
    )


def columns_of(frame: Data) -> list[Data]:
    """Return the columns of a frame. Their names may repeat, which Narwhals would refuse."""
    if is_instance(frame, "pandas", "DataFrame"):
        return [column for _, column in frame.items()]
    return list(
        frame.iter_columns() if is_instance(frame, "polars", "DataFrame") else frame.columns
    )


def in_narwhals(column: Data) -> Data:
    """Return a library's column as a Series of Narwhals, which is imported only now."""
    if is_instance(column, "pyarrow", "Array"):
        column = sys.modules["pyarrow"].chunked_array([column])
    return require("narwhals.stable.v2", "A frame's column").from_native(column, series_only=True)


def first_row(column: Data) -> Data:
    """Return a vector or a library's column cut to its first row, which shows its type."""
    return column.iloc[:1] if is_instance(column, "pandas", "Series") else column[:1]


def as_array(column: Data) -> Array:
    """Return a column of any library as an array. Lists of one length become a matrix."""
    if hasattr(column, "num_chunks"):  # converted with its chunks, a dictionary loses its nulls
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    column = getattr(column, "storage", column)  # Arrow's fixed-shape tensors wrap lists
    values = np.asarray(column)
    is_objects = values.dtype == object and values.ndim == 1 and len(values) > 0
    if is_objects and np.ndim(values[0]) > 0:
        return np.array(values.tolist())
    return values


def decoded(column: Data) -> Data:
    """Return a column of Polars' or Arrow's categories as their values, and any other as it is."""
    if is_instance(column, "polars", "Series") and hasattr(column.dtype, "categories"):
        return column.cast(str)
    if is_instance(column, "pyarrow", "Array", "ChunkedArray") and hasattr(column.type, "ordered"):
        return column.cast(column.type.value_type)
    return column


def as_list(column: Data) -> list[Any]:
    """Return a library's column as Python values, without the fixed cost of Narwhals."""
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return decoded(column).to_pylist()
    return column.to_list() if is_instance(column, "polars", "Series") else column.tolist()


# Columns of numbers.


def as_number_array(column: Data) -> Array:
    """Return a column as `as_array` does, but with decimals as the nearest float64s.

    Those are what `float` gives, so a score of 0.30 equals a threshold of 0.3. Nulls become NaN.
    """
    if type(column) is np.ndarray:
        return as_array(column)
    if is_instance(column, "pandas.arrays", "ArrowExtensionArray"):
        if _is_arrow_decimal(column.__arrow_array__()):
            column = column.__arrow_array__()
    elif is_instance(column, "polars", "Series") and column.dtype.is_decimal():
        return _polars_decimals(column)
    if _is_arrow_decimal(column):
        return _arrow_decimals(column)
    return as_array(column)


def _is_arrow_decimal(column: Data) -> bool:
    """Return whether `column` is an Arrow array of decimals."""
    is_arrow = is_instance(column, "pyarrow", "Array", "ChunkedArray")
    return is_arrow and sys.modules["pyarrow"].types.is_decimal(column.type)


def _polars_decimals(series: Data) -> Array:
    """Return a Polars Series of decimals as the nearest floats."""
    polars = sys.modules["polars"]
    digits = series.to_physical().cast(polars.Int64, strict=False)  # Too large a one is null.
    floats = np.empty(len(series))
    are_whole = digits.null_count() == series.null_count()
    if not (
        are_whole and _divide_exactly(digits.fill_null(0).to_numpy(), series.dtype.scale, floats)
    ):
        return series.cast(polars.String).cast(polars.Float64).to_numpy()
    if series.has_nulls():
        floats[series.is_null().to_numpy()] = np.nan
    return floats


def _arrow_decimals(column: Data) -> Array:
    """Return an Arrow array of decimals as the nearest floats, which its own cast often misses."""
    floats = np.empty(len(column))
    stop = 0
    for chunk in getattr(column, "chunks", [column]):
        start = stop
        stop += len(chunk)
        its_floats = floats[start:stop]
        if len(chunk) and not _divide_arrow_chunk(chunk, its_floats):
            its_floats[:] = np.asarray(chunk.cast("string").cast("float64"))
        elif chunk.null_count:
            its_floats[np.asarray(chunk.is_null())] = np.nan
    return floats


def _divide_arrow_chunk(chunk: Data, floats: Array) -> bool:
    """Do as `_divide_exactly` does for an Arrow Array, whose digits are little-endian integers."""
    word_bytes = min(chunk.type.byte_width, _WORD_BYTES)
    words = chunk.type.byte_width // word_bytes
    stored = np.frombuffer(
        chunk.buffers()[1], f"<i{word_bytes}", words * (chunk.offset + len(chunk))
    )
    stored = stored.reshape(-1, words)[chunk.offset :]
    for start in range(0, len(stored), _DECIMALS_AT_ONCE):
        rows = slice(start, start + _DECIMALS_AT_ONCE)
        lowest = stored[rows, 0].astype(np.int64)
        signs = lowest >> _SIGN_BIT
        are_whole = all(np.array_equal(higher, signs) for higher in stored[rows, 1:].T)
        if not (are_whole and _divide_exactly(lowest, chunk.type.scale, floats[rows])):
            return False
    return True


def _divide_exactly(digits: Array, scale: int, floats: Array) -> bool:
    """Write `digits / 10**scale` to `floats`, or return False if that might not be the nearest.

    One division of exact floats rounds once. Longer decimals have to be parsed from their text.
    """
    largest = max(int(digits.max(initial=0)), -int(digits.min(initial=0)))
    if largest > _LARGEST_EXACT_INTEGER or not 0 <= scale <= _LARGEST_EXACT_SCALE:
        return False
    np.divide(digits, float(10**scale), out=floats)
    return True


# Columns of keys or names.


class Encoded(NamedTuple):
    """A library's column as its values and a code for each row.

    Attributes
    ----------
    codes
        For each row, the position of its value in `values`, or `NULL`.
    values
        The distinct values, in no promised order. Some may be null. They are a column of the same
        library and type, or for pandas the array that such a column holds.
    ranks
        Integers that rise as the values do in their library's order, or None if they are to be
        sorted by NumPy.
    """

    codes: Array
    values: Data
    ranks: Array | None = None


def encode(column: Data) -> Encoded | None:
    """Return a column that has rows as codes and values, or None if its library has no way to."""
    if is_instance(column, "polars", "Series"):
        polars = sys.modules["polars"]
        is_sortable = not column.dtype.is_nested() and column.dtype not in (
            polars.Object,
            polars.Null,
        )
        return _encode_polars(column) if is_sortable else None
    try:
        if is_instance(column, "pandas", "Series"):
            return _encode_pandas(column)
        return _encode_arrow(column)
    except (TypeError, NotImplementedError):  # Lists have no hash, nor have some of Arrow's types.
        return None


def _encode_pandas(series: Data) -> Encoded:
    """Encode a pandas Series. Categories are in their own order, as `groupby` has them."""
    pandas = sys.modules["pandas"]
    array = series.array
    if isinstance(array, pandas.Categorical):
        integers = np.add(array.codes, 1, dtype=np.intp)
    elif is_instance(array, "pandas.arrays", "DatetimeArray", "TimedeltaArray", "PeriodArray"):
        integers = array.asi8
    elif isinstance(array, pandas.arrays.IntervalArray):
        return Encoded(*pandas.factorize(array))
    else:
        return Encoded(*pandas.factorize(series.values))
    ranks, codes = number_whole_numbers(integers)
    return Encoded(codes, array.take(a_row_of_each(codes, len(ranks))), ranks)


def _encode_polars(series: Data) -> Encoded:
    """Encode a Polars Series. All but strings are stored as integers, or can be searched for."""
    polars = sys.modules["polars"]
    if series.dtype == polars.String:
        return _encode_polars_strings(series)
    stored = series.to_physical()
    if not stored.dtype.is_integer() or stored.has_nulls() or "128" in str(stored.dtype):
        stored = stored.unique().sort().search_sorted(stored)
    ranks, codes = number_whole_numbers(stored.to_numpy())
    values = series.gather(a_row_of_each(codes, len(ranks)))
    return Encoded(codes, values, None if series.dtype == polars.Categorical else ranks)


def _encode_polars_strings(series: Data) -> Encoded:
    """Encode a Polars Series of strings. Arrow, if it is there, starts far sooner on a few."""
    polars = sys.modules["polars"]
    if importlib.util.find_spec("pyarrow"):
        codes, values, _ = _encode_arrow(series.to_arrow())
        return Encoded(codes, polars.Series(values))
    values = series.unique().drop_nulls()
    codes = series.cast(polars.Enum(values)).to_physical().cast(polars.Int32).fill_null(NULL)
    return Encoded(codes.to_numpy(), values)


def _encode_arrow(column: Data) -> Encoded:
    """Encode an Arrow array. A dictionary may list values that do not occur, and loses those."""
    pyarrow = sys.modules["pyarrow"]
    if not isinstance(column, pyarrow.ChunkedArray):
        column = pyarrow.chunked_array([column])
    is_dictionary = pyarrow.types.is_dictionary(column.type)
    encoded = column.unify_dictionaries() if is_dictionary else column.dictionary_encode()
    dictionary = encoded.chunks[-1].dictionary
    if is_dictionary and len(dictionary.unique()) < len(dictionary):  # It lists a value twice.
        return _encode_arrow(decoded(column))
    codes = np.concatenate([_arrow_codes(chunk.indices) for chunk in encoded.chunks])
    if not is_dictionary:
        return Encoded(codes, dictionary)

    numbers, codes = number_whole_numbers(np.add(codes, 1, dtype=np.intp))
    used = pyarrow.array(numbers - 1, pyarrow.int32(), mask=numbers == 0)
    is_ordered = column.type.ordered
    values = pyarrow.DictionaryArray.from_arrays(used, dictionary, ordered=is_ordered)
    return Encoded(codes, values, numbers if is_ordered else None)


def _arrow_codes(indices: Data) -> Array:
    """Return the indices of an Arrow dictionary as an array, with `NULL` for a null."""
    if indices.null_count:
        indices = indices.cast("int32").fill_null(NULL)
    return indices.to_numpy()
