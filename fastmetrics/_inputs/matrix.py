"""One argument of a call, in whatever container it came, as rows that are read on demand."""

import mmap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import as_numbers, is_ready
from fastmetrics._limits import BLOCK_BYTES, BLOCK_ENTRIES, MAPPED_BYTES, PIECE_CELLS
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
    lazy: Any = None  # the same as a Dask array

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows,) if self.columns == 1 else (self.rows, self.columns)

    def mapped(self, function: Callable[[Array], Array]) -> "Matrix":
        """With a function of each cell, which must keep 0 as 0."""
        read = self.read

        def read_mapped(start: int, stop: int) -> Array | Csr:
            rows = read(start, stop)
            if not isinstance(rows, Csr):
                return function(rows)
            rows = rows.canonical()
            return replace(rows, data=function(rows.data))

        lazy = self.lazy
        if lazy is not None:
            lazy = lazy.map_blocks(partial(_map_block, function), meta=lazy._meta)
        return replace(self, read=read_mapped, lazy=lazy)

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
            lazy=None if self.lazy is None else self.lazy[:, columns],
            mask=None if self.mask is None else self.mask[:, columns],
            names=self.names and tuple(self.names[column] for column in columns),
        )


def _map_block(function: Callable[[Array], Array], block: Any) -> Any:
    if isinstance(block, np.ma.MaskedArray):
        return np.ma.masked_array(_map_block(function, block.data), block.mask)
    if isinstance(block, np.ndarray):
        return function(as_numbers(block, "A Dask block"))
    block = block.tocsr(copy=True)
    block.data = function(block.data)
    return block


def piece_rows(columns: int) -> int:
    """How many rows to copy at once."""
    return max(1, PIECE_CELLS // max(1, columns))


def check_dimensions(shape: tuple[int, ...], argument: str) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(
            f"{argument} has shape {tuple(shape)}, but must be a vector (rows,) or a matrix "
            "(rows, labels). Reshape it so that labels or classes are on the last axis."
        )


def from_csr(csr: Csr) -> Matrix:
    if csr.columns == 1:
        return from_array(csr.to_dense(), csr.argument)
    index_type = np.result_type(csr.indptr, csr.indices)
    csr = replace(
        csr,
        indptr=np.ascontiguousarray(csr.indptr, index_type),
        indices=np.ascontiguousarray(csr.indices, index_type),
        data=np.ascontiguousarray(csr.data),
    )
    rows, entries = len(csr), max(1, len(csr.data))
    block_rows = max(1, min(BLOCK_ENTRIES, rows * BLOCK_ENTRIES // entries))
    nbytes = csr.indptr.nbytes + csr.indices.nbytes + csr.data.nbytes
    return Matrix(csr.argument, rows, csr.columns, lambda a, b: csr[a:b], block_rows, nbytes, True)


def from_memmap(array: Any, argument: str) -> Matrix:
    """A large map gives its pages back before each block, so that memory stays flat."""
    matrix, mapping = from_array(np.asarray(array), argument), array._mmap
    # A copy-on-write map would lose its changes.
    if mapping is None or array.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return matrix
    read = matrix.read

    def read_afresh(start: int, stop: int) -> Array | Csr:
        with suppress(OSError):  # locked pages stay
            mapping.madvise(mmap.MADV_DONTNEED)
        return read(start, stop)

    if array.nbytes <= MAPPED_BYTES:
        return matrix
    block_rows = min(matrix.block_rows, max(1, MAPPED_BYTES * matrix.rows // array.nbytes))
    return replace(matrix, read=read_afresh, block_rows=block_rows)


def from_dask(array: Any, argument: str) -> Matrix:
    if any(length != length for length in array.shape):
        array = array.copy().compute_chunk_sizes()
    check_dimensions(array.shape, argument)
    lazy = array[:, np.newaxis] if array.ndim == 1 else array
    rows, columns = map(int, lazy.shape)

    def read(start: int, stop: int) -> Array:
        return as_numbers(np.asarray(lazy[start:stop]), argument, start)

    return Matrix(argument, rows, columns, read, piece_rows(columns), lazy.nbytes, lazy=lazy)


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
