"""One argument of a call, in whatever container it came, as rows that are read on demand."""

import mmap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import as_numbers, is_ready
from fastmetrics._inputs.index import Index, first_misplaced
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import BLOCK_BYTES, BLOCK_ENTRIES, MAPPED_BYTES, PIECE_CELLS
from fastmetrics._support.types import Array

Rows: TypeAlias = Array | Csr


@dataclass(frozen=True)
class Lazy:
    """An argument that Dask computes."""

    chunks: tuple[tuple[int, ...], tuple[int, ...]]  # of rows, and of columns
    itemsize: int
    blocks: Callable[[list[int]], list[Any]]  # a delayed block between each two of these rows
    steps: tuple[Callable[["Matrix"], "Matrix"], ...] = ()  # to be applied to each block


@dataclass(frozen=True)
class FromFile:
    """What the reader of files has decided. The truth's matrix carries it into a call.

    Attributes
    ----------
    options
        Keywords such as `task` and `label_names`, which hold unless the caller gives others. The
        values of `ignore_index` that name labels are their columns.
    follows_rows
        Whether the labels are just those that the rows name, so that a slice has its own.
    holds_lists
        Whether the truth was a list of labels for each row, so that `ignore_index` names labels.
    """

    options: Mapping[str, Any]
    follows_rows: bool = False
    holds_lists: bool = False


@dataclass(slots=True)
class Matrix:
    """A vector is a matrix of one column."""

    argument: str
    rows: int
    columns: int
    read: Callable[[int, int], Rows]
    block_rows: int  # the most rows to read at once
    nbytes: int
    sparse: bool = False  # if not, a batch makes the blocks of one column dense
    mask: Array | None = None
    names: tuple[str, ...] | None = None
    index: Index | None = None
    lazy: Lazy | None = None
    vocabulary: tuple[str, ...] | None = None  # the names that its cells are the numbers of
    lists: Any = None  # `LabelLists`, which have no columns until a label space gives them some
    from_file: FromFile | None = None
    stretch: int | None = None  # so many rows at a time lie together, and are read without a copy
    in_memory: bool = False  # `read` gives views of one array

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows,) if self.columns == 1 else (self.rows, self.columns)

    @property
    def is_vector(self) -> bool:
        """Whether it has one value a row. Lists over a single label are a matrix all the same."""
        return self.columns == 1 and not self.sparse

    def __repr__(self) -> str:
        return f"<{self.argument}: {self.rows:,} × {self.columns:,}, read on demand>"

    def then(self, step: Callable[["Matrix"], "Matrix"]) -> "Matrix":
        """`step(self)`. Dask's workers repeat it on their blocks, so it must pickle."""
        changed = step(self)
        if self.lazy is not None:
            changed.lazy = replace(self.lazy, steps=(*self.lazy.steps, step))
        return changed

    def reading(self, change: Callable[[Any], Rows], **fields: Any) -> "Matrix":
        """With every block changed as it is read."""
        read = self.read
        return replace(
            self, read=lambda start, stop: change(read(start, stop)), in_memory=False, **fields
        )

    def mapped(self, function: Callable[[Array], Array]) -> "Matrix":
        """With a function of each stored cell."""
        return self.then(partial(Matrix.reading, change=partial(_map_cells, function)))

    def select(self, columns: Sequence[int]) -> "Matrix":
        """These columns, in this order."""
        return self.then(partial(_selected, columns))


def _map_cells(function: Callable[[Array], Array], rows: Rows) -> Rows:
    if not isinstance(rows, Csr):
        return function(rows)
    rows = rows.canonical()
    return replace(rows, data=function(rows.data))


def _selected(columns: Sequence[int], matrix: Matrix) -> Matrix:
    sparse = matrix.sparse and len(columns) > 1
    return matrix.reading(
        lambda rows: rows.select(columns) if isinstance(rows, Csr) else rows[:, columns],
        columns=len(columns),
        block_rows=min(matrix.block_rows, piece_rows(1 if sparse else matrix.columns)),
        sparse=sparse,
        mask=None if matrix.mask is None else matrix.mask[:, columns],
        names=matrix.names and tuple(matrix.names[column] for column in columns),
    )


def piece_rows(columns: int) -> int:
    """How many rows to copy at once."""
    return max(1, PIECE_CELLS // max(1, columns))


def check_dimensions(shape: tuple[int, ...], argument: str) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"{argument} has shape {tuple(shape)}, but must be a vector (rows,) or a matrix "
            "(rows, labels). For more axes, say which holds the labels with ",
            option("label_axis"),
            ".",
        )


def from_csr(csr: Csr) -> Matrix:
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
    sparse = csr.columns > 1 or csr.is_lists
    return Matrix(
        csr.argument, rows, csr.columns, lambda a, b: csr[a:b], block_rows, nbytes, sparse
    )


def from_memmap(array: Any, argument: str) -> Matrix:
    """A large map gives its pages back before each block, so that memory stays flat."""
    matrix, mapping = from_array(np.asarray(array), argument), array._mmap
    # A copy-on-write map would lose its changes.
    if mapping is None or array.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return matrix
    read = matrix.read

    def read_afresh(start: int, stop: int) -> Rows:
        with suppress(OSError):  # locked pages stay
            mapping.madvise(mmap.MADV_DONTNEED)
        return read(start, stop)

    if array.nbytes <= MAPPED_BYTES:
        return matrix
    block_rows = min(matrix.block_rows, max(1, MAPPED_BYTES * matrix.rows // array.nbytes))
    return replace(matrix, read=read_afresh, block_rows=block_rows, in_memory=False)


def from_array(array: Array, argument: str) -> Matrix:
    check_dimensions(array.shape, argument)
    if array.ndim == 1:
        array = array[:, np.newaxis]
    rows, columns = array.shape
    if is_ready(array):
        block_rows = max(1, BLOCK_BYTES // max(1, columns * array.itemsize))
        return Matrix(
            argument,
            rows,
            columns,
            lambda a, b: array[a:b],
            block_rows,
            array.nbytes,
            in_memory=True,
        )

    def read(start: int, stop: int) -> Array:
        return as_numbers(array[start:stop], argument, start)

    return Matrix(argument, rows, columns, read, piece_rows(columns), array.nbytes)


def check_row_order(first: Matrix, second: Matrix) -> None:
    ours, theirs = first.index, second.index
    if ours is None or theirs is None or ours.equals(theirs):
        return
    if (row := first_misplaced(ours.keys(), theirs.keys())) is not None:
        raise ValueError(
            f"The indexes of {first.argument} and {second.argument} hold the same keys in another "
            f"order, first at row {row}. Align them with {second.argument}.loc[{first.argument}"
            ".index] (or .reindex), or pass .to_numpy() to match rows by position."
        )
