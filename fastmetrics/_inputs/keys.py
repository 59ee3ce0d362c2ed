"""Number a column of keys of any type, and give the keys back in their own type.

A date, a period or a string is slow to handle as a Python object. So a column's own library turns
it into integers that are equal where the keys are, and only one row of each key is ever looked at.
Those rows stay in that library, and so keep their time zone, their categories or their precision.
"""

import datetime
import decimal
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.containers import as_dense, is_instance
from fastmetrics._inputs.frames import as_array, number_text
from fastmetrics._inputs.kernels import number_integers
from fastmetrics._inputs.rows import NA_TYPE_NAME
from fastmetrics._support.errors import require
from fastmetrics._support.types import Array, Data

# The code of a row that has no key.
NULL = -1

# Large integers are hashed into a table for so many keys, which stays in the cache, or else into
# tables that are larger and larger by a factor.
_FIRST_CAPACITY = 1 << 18
_GROWTH = 8
_SLOTS_PER_KEY = 2
# Fewer integers than this are sorted sooner than a hash table is made.
_FEWEST_HASHED = 1 << 14
# Each key is first sought among so many rows, since all of a few keys are usually there.
_FIRST_ROWS = 1 << 16
# The Python types of which Polars makes a column of its own.
_POLARS_HOLDS = (
    str,
    bytes,
    int,
    float,
    decimal.Decimal,
    datetime.date,
    datetime.time,
    datetime.timedelta,
)


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """A column of keys, held as its distinct values and a code for each of its rows.

    Attributes
    ----------
    distinct
        The keys that occur, in their order and without nulls. They are a NumPy vector, or a column
        of the library that they came from.
    codes
        For each row, the position of its key in `distinct`, or `NULL`.
    """

    distinct: Data
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Array) -> "KeyColumn":
        """Return the rows with these numbers, which may repeat."""
        return KeyColumn(self.distinct, self.codes[rows])

    def to_list(self) -> list[Any]:
        """Return each row's key as a Python value, or None for a null."""
        values = [*_as_python(self.distinct), None]  # NULL picks the last
        return np.fromiter(values, object, len(values))[self.codes].tolist()

    def to_pandas(self) -> Data:
        """Return the keys as a pandas Series. Integers and booleans with nulls become nullable."""
        pandas = require("pandas", "to_pandas")
        distinct = _as_pandas(self.distinct)
        if isinstance(distinct.dtype, np.dtype) and distinct.dtype.kind in "biu" and self.has_nulls:
            distinct = distinct.convert_dtypes()
        return pandas.Series(distinct.array.take(self.codes, allow_fill=True), dtype=distinct.dtype)

    def to_polars(self) -> Data:
        """Return the keys as a Polars Series. Those that it lacks, such as periods, become text."""
        polars = require("polars", "to_polars")
        positions = polars.Series(self.codes).replace(NULL, None)
        return _as_polars(self.distinct).gather(positions)

    @property
    def has_nulls(self) -> bool:
        """Whether some row has no key."""
        return bool(self.codes.min(initial=0) == NULL)


def is_library_column(column: Data) -> bool:
    """Return whether `column` is a Series of pandas or Polars, or an array of Arrow."""
    return (
        is_instance(column, "pandas", "Series")
        or is_instance(column, "polars", "Series")
        or is_instance(column, "pyarrow", "Array", "ChunkedArray")
    )


def number_keys(column: Data, argument: str) -> KeyColumn:
    """Return a NumPy vector or a library's column as a `KeyColumn`. NaN and NaT are nulls.

    Categories keep their own order if they have one. Errors call the column `argument`.
    """
    if isinstance(column, np.ndarray):
        return _number_vector(column, argument)
    if is_instance(column, "pyarrow", "Array"):
        column = sys.modules["pyarrow"].chunked_array([column])
    integers = _as_integers(column) if len(column) else None
    if integers is None:
        return _number_vector(as_array(column), argument)

    numbers, codes = number_whole_numbers(integers.values)
    rows = _a_row_of_each(codes, len(numbers))
    one_of_each = _wrapped(_plain(_take(column, rows)))
    present = np.flatnonzero(~one_of_each.is_null().to_numpy())
    new_codes = np.full(len(numbers), NULL, np.int32)
    if integers.are_in_order:
        new_codes[present] = np.arange(len(present))
    else:
        values = as_array(_take(one_of_each.to_native(), present))
        new_codes[present] = _number_vector(values, argument).codes

    kept = np.flatnonzero(new_codes != NULL)
    row_of_key = np.empty(new_codes.max() + 1, np.intp)
    row_of_key[new_codes[kept]] = rows[kept]
    if not np.array_equal(new_codes, np.arange(len(new_codes))):
        codes = new_codes.take(codes)
    return KeyColumn(_take(column, row_of_key), codes)


def _a_row_of_each(codes: Array, count: int) -> Array:
    """Return the number of some row for each of `count` codes, which all occur."""
    rows = np.full(count, -1)
    for some in codes[:_FIRST_ROWS], codes:
        rows[some] = np.arange(len(some))
        if rows.min(initial=0) >= 0:
            break
    return rows


# Vectors of NumPy.


def _number_vector(values: Array, argument: str) -> KeyColumn:
    """Return the keys of a NumPy vector, in the order that `in_order` gives."""
    kind = values.dtype.kind
    if kind in "OT":
        return _number_objects(values, argument)
    if kind in "iu":
        return KeyColumn(*number_whole_numbers(values))
    if kind == "b":
        numbers, codes = number_whole_numbers(values.astype(np.uint8))
        return KeyColumn(numbers.astype(bool), codes)
    if kind == "U":
        codes, distinct = number_text(values)
        distinct, ranks = np.unique(distinct, return_inverse=True)
        return KeyColumn(distinct, ranks.astype(np.int32).take(codes))

    if kind in "mM" and values.dtype.isnative:
        numbers, codes = number_whole_numbers(values.view(np.int64))
        distinct = numbers.view(values.dtype)
    else:
        distinct = np.unique(values)
        codes = np.searchsorted(distinct, values).astype(np.int32)
    is_present = distinct == distinct
    if not is_present.all():
        codes = np.where(is_present, is_present.cumsum(dtype=np.int32) - 1, NULL).take(codes)
    return KeyColumn(distinct[is_present], codes)


def number_whole_numbers(values: Array) -> tuple[Array, Array]:
    """Return the distinct integers in ascending order, and each value's position among them.

    Those of a narrow range are counted, and others are hashed, so only distinct ones are sorted.
    """
    if not len(values):
        return values, np.empty(0, np.int32)
    lowest = values.min()
    highest = int(values.max())
    if lowest >= 0 and highest <= len(values):
        positions = values.astype(np.intp, copy=False)
        occurs = np.bincount(positions) > 0
        code_of = occurs.cumsum(dtype=np.int32) - 1
        return np.flatnonzero(occurs).astype(values.dtype), code_of.take(positions)
    if len(values) < _FEWEST_HASHED:
        distinct = np.unique(values)
        return distinct, np.searchsorted(distinct, values).astype(np.int32)
    codes, unsorted = hash_integers(values)
    distinct, ranks = np.unique(unsorted, return_inverse=True)
    return distinct, ranks.astype(np.int32).take(codes)


def hash_integers(values: Array) -> tuple[Array, Array]:
    """Return a small code for each integer, and the integer that each code stands for."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    bits = values.view(np.int64) if values.itemsize == 8 else values.astype(np.int64)
    codes = np.empty(len(values), np.int32)
    capacity = _FIRST_CAPACITY
    while True:
        capacity = min(capacity, 1 << len(values).bit_length())
        table = np.zeros(2 * _SLOTS_PER_KEY * capacity, np.int64)
        distinct = np.empty(capacity, np.int64)
        has_overflowed = number_integers(1, bits, table, distinct, codes)
        if not has_overflowed:
            return codes, distinct[: codes.max() + 1].astype(values.dtype)
        capacity *= _GROWTH


def _number_objects(values: Array, argument: str) -> KeyColumn:
    """Number any objects through a dict, so that only the distinct ones are sorted."""
    items = values.tolist()
    try:
        code_of = dict.fromkeys(items, NULL)
    except TypeError as error:
        raise ValueError(f"{argument} must hold numbers or strings: {error}.") from None
    if items and is_instance(items[0], "torch", "Tensor"):  # tensors hash by identity
        return _number_vector(as_dense(items, argument), argument)

    keys = in_order([key for key in code_of if not _is_missing(key)])
    code_of.update((key, code) for code, key in enumerate(keys))
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    numpy_scalars = (np.number, np.bool_, np.str_)
    plain_keys = (key.item() if isinstance(key, numpy_scalars) else key for key in keys)
    return KeyColumn(np.fromiter(plain_keys, object, len(keys)), codes)


def in_order(keys: Collection[Any]) -> list[Any]:
    """Return the keys sorted, with strings last. If some cannot be compared, all go by `repr`."""
    try:
        return sorted(keys, key=lambda key: (isinstance(key, str), key))
    except TypeError:
        return sorted(keys, key=repr)


def _is_missing(key: object) -> bool:
    """Return whether `key` is None, pandas' NA, or a value like NaN that differs from itself."""
    return key is None or type(key).__name__ == NA_TYPE_NAME or bool(key != key)


# Columns of pandas, Polars and Arrow. Narwhals has no call that numbers values, so each is asked.


class _Integers(NamedTuple):
    """An integer for each row of a column. Rows that share one share a key, or are all null.

    Attributes
    ----------
    values
        The integers.
    are_in_order
        Whether they rise as the keys do, with one integer for each key.
    """

    values: Array
    are_in_order: bool


def _as_integers(column: Data) -> _Integers | None:
    """Return a library's column as integers, or None if it is best read as a NumPy vector."""
    if is_instance(column, "pandas", "Series"):
        return _pandas_integers(column)
    if is_instance(column, "polars", "Series"):
        return _polars_integers(column)
    return _arrow_integers(column)


def _pandas_integers(series: Data) -> _Integers | None:
    """Return a pandas Series as integers, unless NumPy's own vector holds all that it says."""
    array = series.array
    if series.dtype == "category":
        return _Integers(np.add(array.codes, 1, dtype=np.intp), are_in_order=True)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mMO":
        return None
    if is_instance(array, "pandas.arrays", "DatetimeArray", "TimedeltaArray", "PeriodArray"):
        return _Integers(array.asi8, are_in_order=True)
    if is_instance(array, "pandas.arrays", "ArrowExtensionArray"):
        return _arrow_integers(array.__arrow_array__())
    try:
        codes, _ = series.factorize()
    except TypeError:  # A list or the like cannot be hashed.
        return None
    return _Integers(codes + 1, are_in_order=False)


def _polars_integers(series: Data) -> _Integers | None:
    """Return a Polars Series as integers, unless it holds floats, lists or objects."""
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float() or dtype.is_nested() or dtype in (polars.Object, polars.Null):
        return None
    if dtype == polars.String:
        series = series.cast(polars.Enum(series.unique().drop_nulls()))
    physical = series.to_physical()
    is_wide = str(physical.dtype) in ("Int128", "UInt128") or not physical.dtype.is_integer()
    if is_wide or (series.has_nulls() and dtype.is_integer()):
        physical = series.unique().sort().search_sorted(series)
    elif series.has_nulls():
        physical = physical.cast(polars.Int64).fill_null(np.iinfo(np.int64).min)
    are_in_order = dtype not in (polars.String, polars.Categorical)
    return _Integers(physical.to_numpy(), are_in_order)


def _arrow_integers(column: Data) -> _Integers | None:
    """Return an Arrow ChunkedArray as integers, unless it holds floats or lists."""
    types = sys.modules["pyarrow"].types
    if types.is_floating(column.type) or types.is_nested(column.type) or types.is_null(column.type):
        return None
    if types.is_integer(column.type) and not column.null_count:
        return _Integers(column.to_numpy(), are_in_order=True)
    if types.is_dictionary(column.type):
        encoded = column.unify_dictionaries()
    else:
        encoded = getattr(column, "storage", column).dictionary_encode()
    null_code = len(encoded.chunks[-1].dictionary)
    indices = [chunk.indices.cast("int32").fill_null(null_code) for chunk in encoded.chunks]
    return _Integers(np.concatenate(indices, dtype=np.intp), are_in_order=encoded.type.ordered)


def _take(column: Data, rows: Array) -> Data:
    """Return these rows of a library's column, as a column of the same type."""
    if is_instance(column, "pyarrow", "ChunkedArray") and "_view" in str(column.type):
        column = column.cast(f"large_{column.type}".removesuffix("_view"))  # Views have no take.
    return _wrapped(column)[rows].to_native()


def _plain(column: Data) -> Data:
    """Return a column with Arrow's dictionary decoded, since a null may hide among its values."""
    if is_instance(column, "pyarrow", "ChunkedArray") and hasattr(column.type, "index_type"):
        return column.cast(column.type.value_type)
    return column


def _wrapped(column: Data) -> Data:
    """Return a library's column as a Series of Narwhals."""
    return require("narwhals.stable.v2", "A frame's column").from_native(column, series_only=True)


# Giving distinct keys to another library. None of this needs pyarrow.


def _as_python(distinct: Data) -> list[Any]:
    """Return keys as Python values. Times that `datetime` cannot hold stay those of NumPy."""
    if isinstance(distinct, np.ndarray):
        if distinct.dtype.kind in "mM" and np.datetime_data(distinct.dtype)[0] == "ns":
            return list(distinct)
        return distinct.tolist()
    return _wrapped(distinct).to_list()


def _time_zone(distinct: Data) -> str | None:
    """Return the time zone of keys, if they have one."""
    if isinstance(distinct, np.ndarray):
        return None
    return getattr(_wrapped(_plain(distinct)).dtype, "time_zone", None)


def _has_own_order(distinct: Data) -> bool:
    """Return whether keys are categories in an order that was declared."""
    if is_instance(distinct, "polars", "Series"):
        return distinct.dtype == sys.modules["polars"].Enum
    declared = distinct.type if is_instance(distinct, "pyarrow", "ChunkedArray") else distinct.dtype
    return bool(getattr(declared, "ordered", False))


def _as_vector(distinct: Data) -> Array:
    """Return keys as a NumPy vector, with dates as objects, and with zoned times in UTC."""
    if _time_zone(distinct) is not None:
        in_utc = _wrapped(_plain(distinct)).dt.convert_time_zone("UTC")
        return in_utc.dt.replace_time_zone(None).to_numpy()
    values = as_array(distinct)
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YMWD":
        return values.astype(object)
    return values


def _as_pandas(distinct: Data) -> Data:
    """Return distinct keys as a pandas Series."""
    pandas = sys.modules["pandas"]
    if isinstance(distinct, pandas.Series):
        return distinct.infer_objects()
    series = pandas.Series(_as_vector(distinct)).infer_objects()
    time_zone = _time_zone(distinct)
    if time_zone is not None:
        return series.dt.tz_localize("UTC").dt.tz_convert(time_zone)
    if _has_own_order(distinct):
        return series.astype(pandas.CategoricalDtype(series, ordered=True))
    return series


def _as_polars(distinct: Data) -> Data:
    """Return distinct keys as a Polars Series."""
    polars = sys.modules["polars"]
    if isinstance(distinct, polars.Series):
        return distinct
    values = _as_vector(distinct)
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[ms]")  # Polars has no coarser unit.
    series = polars.Series(_polars_values(values.tolist()) if values.dtype == object else values)
    time_zone = _time_zone(distinct)
    if time_zone is not None:
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(time_zone)
    if _has_own_order(distinct) and series.dtype == polars.String:
        return series.cast(polars.Enum(series))
    return series


def _polars_values(keys: list[Any]) -> Sequence[Any]:
    """Return objects as they are if one column of Polars can hold them, and else as text."""
    types = set(map(type, keys))
    if types == {int, float}:
        return list(map(float, keys))
    if len(types) == 1 and issubclass(types.pop(), _POLARS_HOLDS):
        return keys
    return list(map(str, keys))
