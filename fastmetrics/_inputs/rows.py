"""The forms that rows take once they are read: an array of a known number type, or `Csr`.

Whatever container an argument came in, the rest of the package sees only these two. Numbers keep
the caller's type wherever a kernel can read it, because a conversion would copy the input and
would change how a score compares with a threshold. So half types, bfloat16 included, pass through,
and code that computes with them in NumPy calls `widen` first.
"""

import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from fastmetrics._inputs.tag_names import IF_TAGS, look_like_tags
from fastmetrics._support.errors import InputError
from fastmetrics._support.types import Array

# NumPy has no bfloat16, so its bits travel under a type of their own.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
# The signed integer type of each size in bytes.
SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
# The type of pandas.NA is known by its name, so that pandas need not be imported.
NA_TYPE_NAME = "NAType"

# NumPy converts objects of these types as `_as_float` does, and far sooner.
_PLAIN_NUMBERS = frozenset({bool, int, float, Decimal, type(None)})

# A bfloat16 is a float32 without its lower bits.
_BFLOAT16_DROPPED_BITS = 16
_BFLOAT16_SIGNIFICANT_BITS = 8
_BFLOAT16_LOWEST_EXPONENT = -133  # of the smallest subnormal number


def is_float(dtype: np.dtype[Any]) -> bool:
    """Return whether this is a float type, counting `BFLOAT16` as one."""
    return dtype.kind == "f" or dtype == BFLOAT16


def is_half(dtype: np.dtype[Any]) -> bool:
    """Return whether this number type is float16 or `BFLOAT16`."""
    return dtype.itemsize == 2 and dtype.kind in "fV"


def is_ready(array: Array) -> bool:
    """Return whether kernels can read the items of this array without a conversion."""
    dtype = array.dtype
    is_known = (dtype.kind in "biuf" and dtype.itemsize <= 8) or dtype == BFLOAT16
    return is_known and dtype.isnative and array.flags.aligned


def widen(array: Array) -> Array:
    """Return the same values in a type that both NumPy and Numba compute with.

    Half types become float32, which is exact. Any other array is returned as it is.
    """
    if array.dtype == BFLOAT16:
        bits = array.view(np.uint16).astype(np.uint32) << _BFLOAT16_DROPPED_BITS
        return bits.view(np.float32)
    if is_half(array.dtype):
        return array.astype(np.float32)
    return array


def round_to(values: Array, dtype: np.dtype[Any]) -> Array:
    """Return float64 `values` rounded to the nearest of the float type `dtype`, ties to even.

    A bfloat16 is rounded to straight from float64, since a stop at float32 would round twice.
    """
    with np.errstate(over="ignore", under="ignore"):
        if dtype != BFLOAT16:
            return values.astype(dtype)
        _, exponents = np.frexp(values)
        # Neighbouring bfloat16 numbers are 2**last_bit apart.
        last_bit = np.maximum(exponents - _BFLOAT16_SIGNIFICANT_BITS, _BFLOAT16_LOWEST_EXPONENT)
        steps = np.rint(np.ldexp(values, -last_bit))
        rounded = np.ldexp(steps, last_bit).astype(np.float32)
    bits: Array = (rounded.view(np.uint32) >> _BFLOAT16_DROPPED_BITS).astype(np.uint16)
    return bits.view(BFLOAT16)


def as_numbers(array: Array, argument: str, first_row: int = 0, first_column: int = 0) -> Array:
    """Return a matrix in a type that `is_ready`, with missing values as NaN.

    Text, and types such as complex, are refused. The error names `argument`, in which the matrix
    starts at `first_row` and `first_column`.
    """
    # These two types are those of the ml_dtypes package, which JAX and Keras use.
    if array.dtype.name == "bfloat16":
        array = array.view(BFLOAT16)
    elif array.dtype.name.startswith("float8"):
        return array.astype(np.float32)

    if array.dtype == object and _PLAIN_NUMBERS.issuperset(map(type, array.flat)):
        with suppress(OverflowError):  # An integer is beyond every float.
            return array.astype(np.float64, order="C")
    if array.dtype.kind in "OUST":
        values = np.empty(array.shape)
        for (row, column), item in np.ndenumerate(array):
            values[row, column] = _as_float(item, argument, first_row + row, first_column + column)
        return values
    if is_ready(array):
        return array
    if array.dtype == BFLOAT16 or (array.dtype.kind in "biuf" and array.dtype.itemsize <= 8):
        return array.astype(array.dtype.newbyteorder("="))  # the copy is aligned, too
    raise ValueError(
        f"{argument} has type {array.dtype}. Convert it to bool, an integer type, float16, "
        "bfloat16, float32 or float64."
    )


def _as_float(item: object, argument: str, row: int, column: int) -> float:
    """Return a Python object as a float, or refuse it as this cell of `argument`."""
    if item is None or type(item).__name__ == NA_TYPE_NAME:
        return np.nan
    if isinstance(item, numbers.Real | np.bool_ | Decimal):
        try:
            return float(item)
        except OverflowError:
            return np.inf if item > 0 else -np.inf  # type: ignore[operator]
    shown = item.item() if isinstance(item, np.generic) else item
    problem = f"{argument} has {shown!r:.60} at row {row}, column {column}, which is not a number."
    if look_like_tags([[shown]]):
        raise InputError(problem, IF_TAGS)
    raise ValueError(
        f"{problem} Convert text to numbers. Class names must be one column, and lists of labels "
        "go through fastmetrics.label_lists."
    )


@dataclass(slots=True)
class Csr:
    """Rows of a sparse matrix, in compressed sparse row form.

    A row's entries may be in any order, and may repeat a column. Kernels cope with both, and check
    the indices as they read them, so that sound input is not read twice. Code that uses `indices`
    in NumPy calls `check_indices` or `canonical` first.

    Attributes
    ----------
    indptr
        Where each row's entries start, and where the last row's stop. It has been checked, and
        starts at 0.
    indices
        The column of each entry. These have not been checked.
    data
        The value of each entry.
    columns
        The number of columns.
    is_truth
        Whether these rows are truth. A true label that is repeated is one label, whereas repeated
        scores add up.
    argument
        What errors call the matrix.
    first_row
        The number that errors give to the first of these rows.
    absent
        The value of a cell that has no entry.
    ranks
        For label lists that are rankings, the rank of each entry in its row, from 0.
    is_lists
        Whether the rows came from label lists, which stay sparse even with one column.
    is_canonical
        Whether each row's indices are known to be in range, sorted and distinct.
    """

    indptr: Array
    indices: Array
    data: Array
    columns: int
    is_truth: bool
    argument: str
    first_row: int = 0
    absent: float = 0.0
    ranks: Array | None = None
    is_lists: bool = False
    is_canonical: bool = False

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, span: slice) -> "Csr":
        """Return consecutive rows, whose entries are views of these."""
        start, stop, _ = span.indices(len(self))
        if stop - start == len(self):
            return self
        entries = slice(self.indptr[start], self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - entries.start
        rows = self._with_entries(indptr, entries)
        rows.first_row += start
        return rows

    def take(self, rows: Array) -> "Csr":
        """Return a copy of the rows with these numbers, in this order."""
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = np.append(0, lengths.cumsum())
        shifts = starts - indptr[:-1]  # from where a row starts in the copy to where it does here
        entries = np.arange(indptr[-1]) + shifts.repeat(lengths)
        return self._with_entries(indptr, entries)

    def select(self, columns: Sequence[int]) -> "Csr":
        """Return these columns, in this order. A column of -1 has no entry."""
        self.check_indices()
        new_column = np.full(self.columns + 1, -1)  # the spare last item takes the writes to -1
        new_column[list(columns)] = np.arange(len(columns))
        is_kept = new_column[self.indices] >= 0
        kept_before = np.append(0, is_kept.cumsum())
        rows = self._with_entries(kept_before[self.indptr], is_kept)
        indices = new_column[rows.indices]
        return replace(rows, indices=indices, columns=len(columns), is_canonical=False)

    def _with_entries(self, indptr: Array, entries: Array | slice) -> "Csr":
        """Return the entries that `entries` picks, divided into rows by `indptr`."""
        return replace(
            self,
            indptr=indptr,
            indices=self.indices[entries],
            data=self.data[entries],
            ranks=None if self.ranks is None else self.ranks[entries],
        )

    def entry_rows(self) -> Array:
        """Return the row of each entry, counting from 0."""
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def check_indices(self) -> None:
        """Refuse the first column index that is out of range, if there is one."""
        entry = first_out_of_range(self.indices, self.columns)
        if entry is None:
            return
        row = self.first_row + np.searchsorted(self.indptr, entry, side="right") - 1
        raise ValueError(
            f"{self.argument} has column index {self.indices[entry]} at row {row}, out of "
            f"range for its {self.columns} columns. Build it with a shape that holds every "
            "index, counting from 0."
        )

    def canonical(self) -> "Csr":
        """Return the same rows with indices that are checked, sorted and distinct in each row."""
        if self.is_canonical:
            return self
        self.check_indices()
        if self._indices_rise():
            return self

        cells = self.entry_rows() * self.columns + self.indices
        if self.ranks is not None:  # a ranking lists a label once
            return self._with_entries(self.indptr, cells.argsort())
        distinct, cell_of_entry = np.unique(cells, return_inverse=True)
        return replace(
            self,
            indptr=np.searchsorted(distinct, np.arange(len(self) + 1) * self.columns),
            indices=distinct % self.columns,
            data=self._merged_data(cell_of_entry, len(distinct)),
        )

    def _indices_rise(self) -> bool:
        """Return whether each entry either starts a row or has a higher index than the last."""
        rises = np.ones(len(self.indices) + 1, bool)
        np.greater(self.indices[1:], self.indices[:-1], out=rises[1:-1])
        rises[self.indptr] = True
        return bool(rises.all())

    def _merged_data(self, cell_of_entry: Array, cell_count: int) -> Array:
        """Return each cell's value, which is the sum of its entries. In truth, 1s count once."""
        data = np.zeros(cell_count, self.data.dtype)
        with np.errstate(all="ignore"):
            if self.is_truth:
                is_one = self.data == 1
                data[cell_of_entry[is_one]] = 1
                np.add.at(data, cell_of_entry[~is_one], self.data[~is_one])
            else:
                np.add.at(data, cell_of_entry, self.data)
        return data

    def to_dense(self) -> Array:
        """Return the rows as an array, with `absent` in the cells that have no entry."""
        rows = self.canonical()
        shape = (len(self), self.columns)
        if self.absent:
            dense = np.full(shape, self.absent, np.result_type(self.data.dtype, np.float32))
        else:
            dense = np.zeros(shape, self.data.dtype)
        dense[rows.entry_rows(), rows.indices] = rows.data
        return dense


def as_csr(rows: Array | Csr) -> Csr:
    """Return rows of truth as `Csr`. An array gives an entry for each cell that is not 0."""
    if isinstance(rows, Csr):
        return rows
    labels = rows.shape[1]
    values = widen(rows).ravel()
    cells = np.flatnonzero(values if values.dtype == bool else values != 0)
    return Csr(
        indptr=np.searchsorted(cells, np.arange(len(rows) + 1) * labels),
        indices=cells % labels,
        data=values[cells],
        columns=labels,
        is_truth=True,
        argument="truth",
    )


def first_out_of_range(indices: Array, length: int) -> int | None:
    """Return the position of the first index outside `range(length)`, or None if all are in it."""
    if not len(indices) or 0 <= indices.min() <= indices.max() < length:
        return None
    return int(np.argmax((indices < 0) | (indices >= length)))
