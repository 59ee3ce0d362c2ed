"""The number types that blocks may have, bfloat16 included."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from fastmetrics._support.types import Array

# NumPy has no bfloat16, so its bits travel under a type of their own.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 2 and dtype.kind in "fV"


def is_ready(array: Array) -> bool:
    """Whether kernels can read these items as they are."""
    dtype = array.dtype
    known = (dtype.kind in "biuf" and dtype.itemsize <= 8) or dtype == BFLOAT16
    return known and dtype.isnative and array.flags.aligned


def widen(array: Array) -> Array:
    """The same values in a type that both NumPy and Numba compute with."""
    if array.dtype == BFLOAT16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32) if is_half(array.dtype) else array


def round_to(values: Array, dtype: np.dtype[Any]) -> Array:
    """float64 `values` rounded to the nearest of a float type, ties to even."""
    with np.errstate(over="ignore", under="ignore"):
        if dtype != BFLOAT16:
            return values.astype(dtype)
        step = np.maximum(np.frexp(values)[1] - 8, -133)  # 8 bits of precision, less if subnormal
        rounded = np.ldexp(np.rint(np.ldexp(values, -step)), step).astype(np.float32)
    bits: Array = (rounded.view(np.uint32) >> 16).astype(np.uint16)
    return bits.view(BFLOAT16)


def as_numbers(array: Array, argument: str, first_row: int = 0, first_column: int = 0) -> Array:
    """A matrix in a type that `is_ready`, with missing values as NaN."""
    if array.dtype.name == "bfloat16":
        array = array.view(BFLOAT16)
    elif array.dtype.name.startswith("float8"):
        return array.astype(np.float32)
    if array.dtype.kind in "OUST":
        values = np.empty(array.shape)
        for (row, column), item in np.ndenumerate(array):
            place = (first_row + row, first_column + column)
            values[row, column] = _as_float(item, argument, *place)
        return values
    if is_ready(array):
        return array
    if array.dtype == BFLOAT16 or (array.dtype.kind in "biuf" and array.dtype.itemsize <= 8):
        return array.astype(array.dtype.newbyteorder("="))
    raise ValueError(
        f"{argument} has type {array.dtype}. Convert it to bool, an integer type, float16, "
        "bfloat16, float32 or float64."
    )


def _as_float(item: object, argument: str, row: int, column: int) -> float:
    if item is None or type(item).__name__ == "NAType":
        return np.nan
    if isinstance(item, numbers.Real | np.bool_ | Decimal):
        try:
            return float(item)
        except OverflowError:
            return np.inf if item > 0 else -np.inf  # type: ignore[operator]
    shown = item.item() if isinstance(item, np.generic) else item
    raise ValueError(
        f"{argument} has {shown!r:.60} at row {row}, column {column}, which is not a number. "
        "Convert text to numbers. Class names must be one column, and lists of labels go through "
        "fastmetrics.label_lists."
    )
