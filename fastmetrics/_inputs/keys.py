"""Number a column of keys of any type, and give the keys back in their own type.

A date, a period or a string is slow to handle as a Python object. So a column's own library encodes
it as integers and distinct values, and only those values are ever looked at and sorted.
They stay in that library, and so keep their time zone, their categories or their precision.
"""

import datetime
import decimal
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.frames import number_text
from fastmetrics._inputs.integers import number_whole_numbers
from fastmetrics._inputs.libraries import (
    NULL,
    Encoded,
    as_array,
    as_list,
    decoded,
    encode,
    in_narwhals,
    is_instance,
)
from fastmetrics._inputs.rows import NA_TYPE_NAME
from fastmetrics._support.errors import require
from fastmetrics._support.types import Array, Data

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


def number_keys(column: Data, argument: str) -> KeyColumn:
    """Return a NumPy vector or a library's column as a `KeyColumn`. NaN and NaT are nulls.

    Categories keep their own order if they have one. Errors call the column `argument`.
    """
    if isinstance(column, np.ndarray):
        return _number_vector(column, argument)
    encoded = encode(column) if _gains_from_encoding(column) else None
    if encoded is None:
        return _number_vector(as_array(column), argument)
    if is_instance(column, "pandas", "Series"):
        values = sys.modules["pandas"].Series(encoded.values, dtype=column.dtype, copy=False)
        encoded = encoded._replace(values=values)
    return _sorted_keys(encoded, argument)


def _sorted_keys(encoded: Encoded, argument: str) -> KeyColumn:
    """Return an encoded column with its values in order, each once, and without nulls."""
    codes, values, ranks = encoded
    # A null may hide among the values of a dictionary.
    present = np.flatnonzero(~in_narwhals(decoded(values)).is_null().to_numpy())
    if ranks is None:
        ordered = _number_vector(as_array(_take(values, present)), argument)
    else:
        ordered = _number_vector(ranks[present], argument)
    new_codes = np.full(len(values) + 1, NULL, np.int32)  # NULL picks the last
    new_codes[present] = ordered.codes
    if not np.array_equal(new_codes[:-1], np.arange(len(values))) or codes.dtype != np.int32:
        codes = new_codes.take(codes)

    positions = np.empty(len(ordered.distinct) + 1, np.intp)
    positions[ordered.codes] = present
    return KeyColumn(_take(values, positions[:-1]), codes)


def _gains_from_encoding(column: Data) -> bool:
    """Return whether a library's column is more than numbers that NumPy holds as they are."""
    if not len(column):
        return False
    if isinstance(getattr(column, "dtype", None), np.dtype):  # pandas wraps an array of NumPy
        return column.dtype.kind in "mMO"
    series = in_narwhals(column)
    if series.dtype.is_integer():
        return series.null_count() > 0
    return not series.dtype.is_float()


def _take(column: Data, rows: Array) -> Data:
    """Return these rows of a library's column, as a column of the same type."""
    if is_instance(column, "pyarrow", "Array") and str(column.type).endswith("_view"):
        column = column.cast(f"large_{column.type}".removesuffix("_view"))  # Views have no take.
    return in_narwhals(column)[rows].to_native()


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


# Giving distinct keys to another library. None of this needs pyarrow.


def _as_python(distinct: Data) -> list[Any]:
    """Return keys as Python values. Times that `datetime` cannot hold stay those of NumPy."""
    if isinstance(distinct, np.ndarray):
        if distinct.dtype.kind in "mM" and np.datetime_data(distinct.dtype)[0] == "ns":
            return list(distinct)
        return distinct.tolist()
    return as_list(distinct)


def _time_zone(distinct: Data) -> str | None:
    """Return the time zone of keys, if they have one."""
    if isinstance(distinct, np.ndarray):
        return None
    return getattr(in_narwhals(decoded(distinct)).dtype, "time_zone", None)


def _has_own_order(distinct: Data) -> bool:
    """Return whether keys are categories in an order that was declared."""
    if is_instance(distinct, "polars", "Series"):
        return distinct.dtype == sys.modules["polars"].Enum
    declared = distinct.type if is_instance(distinct, "pyarrow", "ChunkedArray") else distinct.dtype
    return bool(getattr(declared, "ordered", False))


def _as_vector(distinct: Data) -> Array:
    """Return keys as a NumPy vector, with dates as objects, and with zoned times in UTC."""
    if _time_zone(distinct) is not None:
        in_utc = in_narwhals(decoded(distinct)).dt.convert_time_zone("UTC")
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
