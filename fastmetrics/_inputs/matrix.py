"""One argument of a call, in whatever container it came, as rows that are read on demand."""

import mmap
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._inputs.rows import Csr, as_numbers, is_ready
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import BLOCK_BYTES, BLOCK_ENTRIES, MAPPED_BYTES, PIECE_CELLS
from fastmetrics._support.types import Array

Rows: TypeAlias = Array | Csr


# The keys that a table's rows carry. They are never labels, and must not contradict position.

# What pandas, Arrow and Dask call an index without a name, once it has become a column.
INDEX_NAME = re.compile(r"|__index_level_\d+__|__null_dask_index__|(?i:unnamed: 0)(\.\d+)?")


class Index(NamedTuple):
    source: Any  # equal sources have equal keys, and are quicker to compare
    keys: Callable[[], Array]

    def equals(self, other: "Index") -> bool:
        ours, theirs = self.source, other.source
        if type(ours) is not type(theirs):
            return False
        return bool(ours.equals(theirs) if hasattr(ours, "equals") else ours == theirs)


def of_pandas(index: Any) -> Index:
    return Index(index, index.to_numpy)


def of_columns(columns: Sequence[Any]) -> Index:
    def keys() -> Array:
        if len(columns) == 1:
            return np.asarray(columns[0])
        levels = (np.asarray(column).tolist() for column in columns)
        return np.fromiter(zip(*levels, strict=True), object, len(columns[0]))

    return Index(object(), keys)


def stored_by_pandas(schema: Any, rows: int) -> tuple[list[str], tuple[str, range] | None]:
    """An Arrow schema's index: its columns, or the name and numbers that its metadata holds."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    for entry in entries:
        if isinstance(entry, dict) and entry["kind"] == "range":
            numbers = range(entry["start"], entry["stop"], entry["step"])
            if len(numbers) == rows:  # a slice of the table keeps the metadata of the whole
                return [], (str(entry["name"] or ""), numbers)
    return [name for name in entries if name in schema.names], None


def is_default(keys: Array) -> bool:
    return keys.dtype.kind in "iuf" and np.array_equal(keys, np.arange(len(keys)))


def first_misplaced(ours: Array, theirs: Array) -> int | None:
    """The first row whose key the other side holds elsewhere, if that shows a misalignment.

    Beside the default numbering only a reordering does: rows that were sampled from a frame keep
    its numbers, and their predictions are numbered anew.
    """
    if is_default(ours) or is_default(theirs):
        keys = theirs if is_default(ours) else ours
        if keys.dtype.kind not in "iuf" or keys.max(initial=0) >= len(keys):
            return None
        if not is_default(np.sort(keys)):
            return None
    if ours.dtype.kind != theirs.dtype.kind or ours.dtype.kind == "O":
        ours, theirs = (_comparable(keys) for keys in (ours, theirs))
    rows = np.flatnonzero((ours != theirs) & ((ours == ours) | (theirs == theirs)))
    misplaced = _among(ours[rows], theirs) | _among(theirs[rows], ours)
    return int(rows[misplaced.argmax()]) if misplaced.any() else None


def _comparable(keys: Array) -> Array:
    """Python objects, with None for pandas' NA, which cannot be compared."""
    items = (None if type(key).__name__ == "NAType" else key for key in keys.tolist())
    return np.fromiter(items, object, len(keys))


def _among(keys: Array, others: Array) -> Array:
    if keys.dtype.kind != "O":
        return np.isin(keys, others)
    known = set(others.tolist() if len(keys) else ())
    return np.fromiter(map(known.__contains__, keys.tolist()), bool, len(keys))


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
