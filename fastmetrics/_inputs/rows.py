"""The number types that blocks may have, bfloat16 included."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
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


# Rows of a sparse matrix.


@dataclass(slots=True)
class Csr:
    """CSR rows whose `indptr` is checked and starts at 0, and whose `indices` are not checked."""

    indptr: Array
    indices: Array
    data: Array
    columns: int
    is_truth: bool  # a true label repeated is one label, where repeated scores add up
    argument: str
    first_row: int = 0
    absent: float = 0.0  # the value of a cell that has no entry
    ranks: Array | None = None  # in label lists that are rankings: each entry's place, from 0
    is_lists: bool = False  # and so stays sparse, even with one column
    is_canonical: bool = False  # if it is known to be

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, span: slice) -> "Csr":
        start, stop, _ = span.indices(len(self))
        if stop - start == len(self):
            return self
        entries = slice(self.indptr[start], self.indptr[stop])
        rows = self._with_entries(self.indptr[start : stop + 1] - entries.start, entries)
        rows.first_row += start
        return rows

    def _with_entries(self, indptr: Array, entries: Array | slice) -> "Csr":
        ranks = None if self.ranks is None else self.ranks[entries]
        indices, data = self.indices[entries], self.data[entries]
        return replace(self, indptr=indptr, indices=indices, data=data, ranks=ranks)

    def select(self, columns: Sequence[int]) -> "Csr":
        """These columns, in this order. A column of -1 has no entry."""
        self.check_indices()
        places = np.full(self.columns + 1, -1)
        places[list(columns)] = np.arange(len(columns))
        kept = places[self.indices] >= 0
        rows = self._with_entries(np.append(0, kept.cumsum())[self.indptr], kept)
        return replace(rows, indices=places[rows.indices], columns=len(columns), is_canonical=False)

    def take(self, rows: Array) -> "Csr":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, lengths.cumsum())
        entries = np.arange(indptr[-1]) + (self.indptr[rows] - indptr[:-1]).repeat(lengths)
        return self._with_entries(indptr, entries)

    def entry_rows(self) -> Array:
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def check_indices(self) -> None:
        if len(self.indices) and not 0 <= self.indices.min() <= self.indices.max() < self.columns:
            entry = np.argmax((self.indices < 0) | (self.indices >= self.columns))
            row = self.first_row + np.searchsorted(self.indptr, entry, side="right") - 1
            raise ValueError(
                f"{self.argument} has column index {self.indices[entry]} at row {row}, out of "
                f"range for its {self.columns} columns. Build it with a shape that holds every "
                "index, counting from 0."
            )

    def canonical(self) -> "Csr":
        """The same rows with sorted indices, each once."""
        if self.is_canonical:
            return self
        self.check_indices()
        rising = np.ones(len(self.indices) + 1, bool)
        np.greater(self.indices[1:], self.indices[:-1], out=rising[1:-1])
        rising[self.indptr] = True
        if rising.all():
            return self
        cells = self.entry_rows() * self.columns + self.indices
        if self.ranks is not None:  # such a row lists a label once
            return self._with_entries(self.indptr, cells.argsort())
        unique, owner = np.unique(cells, return_inverse=True)
        data = np.zeros(len(unique), self.data.dtype)
        with np.errstate(all="ignore"):
            if self.is_truth:
                true = self.data == 1
                data[owner[true]] = 1
                np.add.at(data, owner[~true], self.data[~true])
            else:
                np.add.at(data, owner, self.data)
        indptr = np.searchsorted(unique, np.arange(len(self) + 1) * self.columns)
        return replace(self, indptr=indptr, indices=unique % self.columns, data=data)

    def to_dense(self) -> Array:
        rows = self.canonical()
        if self.absent:
            dtype = np.result_type(self.data.dtype, np.float32)
            dense = np.full((len(self), self.columns), self.absent, dtype)
        else:
            dense = np.zeros((len(self), self.columns), self.data.dtype)
        dense[rows.entry_rows(), rows.indices] = rows.data
        return dense


def as_csr(rows: Array | Csr) -> Csr:
    if isinstance(rows, Csr):
        return rows
    values, labels = widen(rows).ravel(), rows.shape[1]
    cells = np.flatnonzero(values != 0)
    indptr = np.searchsorted(cells, np.arange(len(rows) + 1) * labels)
    return Csr(indptr, cells % labels, values[cells], labels, True, "truth")
