"""One argument of a call, in whatever container it came, as rows that are read on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import as_numbers, is_ready
from fastmetrics._limits import BLOCK_BYTES, PIECE_CELLS
from fastmetrics._types import Array


@dataclass(slots=True)
class Matrix:
    """A vector is a matrix of one column."""

    argument: str
    rows: int
    columns: int
    read: Callable[[int, int], Array | Csr]
    block_rows: int  # the most rows to read at once
    nbytes: int
    sparse: bool = False
    mask: Array | None = None
    names: tuple[str, ...] | None = None
    index: Any = None  # of a pandas object

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows,) if self.columns == 1 else (self.rows, self.columns)

    def select(self, columns: list[int]) -> "Matrix":
        """These columns, in this order."""
        read = self.read

        def read_selected(start: int, stop: int) -> Array:
            rows = read(start, stop)
            return (rows.to_dense() if isinstance(rows, Csr) else rows)[:, columns]

        return replace(
            self,
            columns=len(columns),
            read=read_selected,
            block_rows=min(self.block_rows, piece_rows(self.columns)),
            sparse=False,
            mask=None if self.mask is None else self.mask[:, columns],
            names=self.names and tuple(self.names[column] for column in columns),
        )


def piece_rows(columns: int) -> int:
    """How many rows to copy at once."""
    return max(1, PIECE_CELLS // max(1, columns))


def check_dimensions(shape: tuple[int, ...], argument: str) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(
            f"{argument} has shape {tuple(shape)}, but must be a vector (rows,) or a matrix "
            "(rows, labels). Reshape it so that labels or classes are on the last axis."
        )


def from_array(array: Array, argument: str) -> Matrix:
    check_dimensions(array.shape, argument)
    if array.ndim == 1:
        array = array[:, np.newaxis]
    rows, columns = array.shape
    if is_ready(array):
        block_rows = max(1, BLOCK_BYTES // max(1, columns * array.itemsize))
        return Matrix(argument, rows, columns, lambda a, b: array[a:b], block_rows, array.nbytes)

    def read(start: int, stop: int) -> Array:
        return as_numbers(array[start:stop], argument, start)

    return Matrix(argument, rows, columns, read, piece_rows(columns), array.nbytes)
