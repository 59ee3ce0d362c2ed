"""What a file is, whatever its format: a table, a sparse matrix or an array.

A file never changes. Where the other files decide something that it leaves open, such as whether
its blank lines are rows or how many labels it has, the answer is a new value. So a file that is
matched with one submission after another can simply be kept.

A new format is a function that returns one of the three. A new way to hold a table's cells is a
`Store`.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from fastmetrics._files.cells import number
from fastmetrics._files.flags import CellKind
from fastmetrics._files.lines import LineCounts, Lines
from fastmetrics._files.vectors import ELLIPSIS, items_of, vector_length
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, Rows, from_array, from_csr, piece_rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import PIECE_CELLS
from fastmetrics._support.types import Array

SAMPLE_ROWS = 200
# This many rows at a time are made into Python strings.
TEXT_ROWS = 1 << 16

# What a value, and a column index beside it, are taken to need when threads are counted.
_VALUE_BYTES = 8
_ENTRY_BYTES = 12

# Such a function returns the rows from a start to a stop.
Read: TypeAlias = Callable[[int, int], Any]
# A whole column is a NumPy vector, or for text perhaps one of Arrow's.
WholeColumn: TypeAlias = Any

_Value = TypeVar("_Value")


class HeaderDoubt(enum.Enum):
    """Why a table's first row, which is read as data, could be a header."""

    NUMBERING = enum.auto()  # It is `0` or `0,1`, as pandas writes.
    ODD_NUMBERING = enum.auto()  # Besides, the rows below it are written otherwise.
    TEXT = enum.auto()  # It is text, but so is every row.


@dataclass(frozen=True, eq=False, kw_only=True)
class File(ABC):
    """What a table, a sparse matrix and an array have in common.

    Attributes
    ----------
    path, rows, width, names
        Where the file is, its shape, and its columns' names if it has any.
    line_counts
        The other numbers of rows that it could have, if its blank lines may be rows.
    header_doubt
        Why its first row could be a header, if it could.
    member
        The field or the array that it is, where its path holds several.
    unused_members
        The others of those, which were not read.
    cache
        What has been parsed so far, if the file is to be parsed only once.
    name_row
        A function that returns what messages call a row, if not by its number.
    """

    path: str
    rows: int
    width: int
    names: tuple[str, ...] | None = None
    line_counts: LineCounts | None = None
    header_doubt: HeaderDoubt | None = None
    member: str | None = None
    unused_members: tuple[str, ...] = ()
    cache: dict[Hashable, Any] | None = None
    name_row: Callable[[int], str] | None = None

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> Matrix:
        """Return these columns as a matrix whose rows are read on demand."""

    def text(self, column: int) -> Read:
        """Return a function that reads some rows of a column as a vector of strings."""
        matrix = self.numbers([column])
        return lambda start, stop: _vector(matrix, start, stop).astype(str).astype(object)

    def sample(self, column: int) -> Sequence[str]:
        """Return the first cells of a column, from which its meaning is guessed."""
        return self.text(column)(0, min(self.rows, SAMPLE_ROWS)).tolist()

    def with_rows(self, rows: int) -> Self:
        """Return the file with this many rows, if that only takes another reading of blank lines.

        Otherwise the file is returned as it is.
        """
        if self.line_counts is not None and self.line_counts.allow(rows):
            return replace(self, rows=rows)
        return self

    def cached(self) -> Self:
        """Return the same file, which keeps in memory whatever it has to parse."""
        return replace(self, cache={})

    def once(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        """Return `make()`, which a cached file calls only once for each key and shape."""
        if self.cache is None:
            return make()
        key = (key, self.rows, self.width)
        if key not in self.cache:
            self.cache[key] = make()
        return self.cache[key]

    def _read_once(self, key: Hashable, read: Read) -> Read:
        """Return `read`, or for a cached file a function that slices all that `read` gives."""
        if self.cache is None:
            return read
        whole = self.once(key, partial(read, 0, self.rows))
        return lambda start, stop: whole[start:stop]

    def line(self, row: int) -> int | None:
        """Return the line that has a row, if the file is text."""
        return None

    def locate(self, row: int, column: int | None = None, line: int | None = None) -> str:
        """Say where a row or a cell is, for a message. Passing its `line` saves looking for it."""
        text = f"row {row}" if self.name_row is None else self.name_row(row)
        details = []
        line = line or self.line(row)
        if line:
            details.append(f"line {line}")
        if column is not None:
            text += f", column {column}"
            if self.names:
                details.append(f"{self.names[column]!r:.60}")
        if details:
            text += f" ({', '.join(details)})"
        return text

    def describe_rows(self) -> str:
        """Say how many rows the file has, for a message."""
        return f"{self.path} has {self.rows:,} rows"


class Store(ABC):
    """Where a table's cells are: in text, in Arrow's batches, or in memory.

    A store knows nothing that may be decided later. Its methods get that from their `table`.
    """

    # Whether FILE:COLUMN chooses among its columns. Otherwise that has chosen the table itself.
    offers_columns = False
    # Whether several index columns are the levels of one index, and not several indexes.
    index_has_levels = False

    @abstractmethod
    def numbers(self, table: "TableFile", columns: Sequence[int]) -> Matrix:
        """Return these columns as a matrix whose rows are read on demand."""

    @abstractmethod
    def text(self, table: "TableFile", column: int) -> Read:
        """Return a function that reads some rows of a column as a vector of strings."""

    def sample(self, table: "TableFile", column: int) -> Sequence[str]:
        """Return the first cells of a column."""
        return self.text(table, column)(0, min(table.rows, SAMPLE_ROWS)).tolist()

    def whole_columns(
        self, table: "TableFile", texts: Sequence[int], values: Sequence[int]
    ) -> list[WholeColumn]:
        """Return all rows of the columns `texts` as text, and then of `values` as numbers."""
        found = [self.text(table, column)(0, table.rows) for column in texts]
        for column in values:
            found.append(_vector(self.numbers(table, [column]), 0, table.rows))
        return found

    def vector_width(self, table: "TableFile", column: int) -> int | None:
        """Return the length of a column's cells, if the format itself holds them as vectors."""
        return None

    def line(self, table: "TableFile", row: int) -> int | None:
        """Return the line that has a row, if the table came from text."""
        return None

    def describe_rows(self, table: "TableFile") -> str:
        """Return what a message should add to the number of rows."""
        return ""

    def skipped_lines(self, table: "TableFile") -> int:
        """Return how many lines above the last row are neither rows nor the header."""
        return 0

    def decisions(self) -> dict[str, Any]:
        """Return what had to be decided to read the format, as `--explain` shows it."""
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFile(File):
    """Columns that can differ in kind, and of which some may be no labels.

    Attributes
    ----------
    store
        Where the cells are.
    index
        The columns that hold a pandas index.
    numbering
        The name and the numbers of an index that only the file's metadata holds.
    partitions
        The columns that the names of its folders hold.
    cells
        What the user has said that its cells are.
    holds_rankings
        Whether the format has each row's labels best first, even if every row has just one.
    """

    store: Store
    index: Sequence[int] = ()
    numbering: tuple[str, Sequence[int]] | None = None
    partitions: Sequence[int] = ()
    cells: CellKind | None = None
    holds_rankings: bool = False
    # What the first cells of each column have shown. A changed table starts these anew.
    _samples: dict[int, Sequence[str]] = field(default_factory=dict, init=False)
    _vector_widths: dict[int, int | None] = field(default_factory=dict, init=False)

    def vector_width(self, columns: Sequence[int]) -> int | None:
        """Return the length of the vectors, if these are one column whose cells are vectors."""
        if len(columns) != 1 or self.cells in ("classes", "lists"):
            return None
        (column,) = columns
        if column not in self._vector_widths:
            width = self.store.vector_width(self, column)
            if width is None:
                width = vector_length(self.sample(column), are_numbers=self.cells == "numbers")
            self._vector_widths[column] = width
        return self._vector_widths[column]

    def numbers(self, columns: Sequence[int]) -> Matrix:
        length = self.vector_width(columns)
        if length and not self.store.vector_width(self, columns[0]):
            matrix = _vectors_in_text(self, columns[0], length)
        else:
            matrix = self.store.numbers(self, columns)
        if self.cache is None:
            return matrix
        return replace(matrix, read=self._read_once(("numbers", *columns), matrix.read))

    def text(self, column: int) -> Read:
        return self._read_once(("text", column), self.store.text(self, column))

    def sample(self, column: int) -> Sequence[str]:
        if column not in self._samples:
            self._samples[column] = self.store.sample(self, column)
        return self._samples[column]

    def whole_columns(self, texts: Sequence[int], values: Sequence[int]) -> list[WholeColumn]:
        """Return all rows of the columns `texts` as text, and then of `values` as numbers."""
        key = ("whole", tuple(texts), tuple(values))
        return self.once(key, partial(self.store.whole_columns, self, texts, values))

    def line(self, row: int) -> int | None:
        return self.store.line(self, row)

    def describe_rows(self) -> str:
        return super().describe_rows() + self.store.describe_rows(self)


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseFile(File):
    """Rows that list only some labels, so that other files may have to say which labels exist.

    Attributes
    ----------
    matrix
        A function that returns the whole matrix, given its numbers of rows and of columns.
    declares_width
        Whether the file says how many labels there are. If not, `width` is only a bound.
    vocabulary
        The names that its indices stand for, if it names its labels, until they are given columns.
    holds_lists
        Whether its rows are lists of labels, without a value for each.
    keys
        A table of one column with each row's key, if the rows have keys.
    lines
        Its text, if rows are parsed from that on demand.
    """

    matrix: Callable[[int, int], Matrix]
    declares_width: bool = True
    vocabulary: Sequence[str] | None = None
    holds_lists: bool = False
    keys: TableFile | None = None
    lines: Lines | None = None

    def numbers(self, columns: Sequence[int]) -> Matrix:
        matrix = self.matrix(self.rows, self.width)
        if self.lines is not None:
            matrix = replace(matrix, read=self._read_once("numbers", matrix.read))
        return _only(matrix, columns)

    def line(self, row: int) -> int | None:
        if self.lines is None:
            return None
        return self.lines.line(row, self.rows)

    def least_width(self) -> int:
        """Return one more than the highest id in any row. This takes a pass over the file."""
        matrix = self.matrix(self.rows, self.width)
        highest = 0
        for start, stop in spans(matrix.rows, matrix.block_rows):
            block = matrix.read(start, stop)
            assert isinstance(block, Csr)
            highest = max(highest, int(block.indices.max(initial=0)))
        return highest + 1

    def with_width(self, width: int) -> Self:
        """Return the file with this many labels."""
        return replace(self, width=width, declares_width=True)

    def with_names(self, names: Sequence[str], columns: Sequence[int]) -> Self:
        """Return the file with a column for each of `names`.

        `columns` has the column of each name in its `vocabulary`.
        """
        rows = self.line_counts.total if self.line_counts else self.rows
        entries = self.matrix(rows, self.width).read(0, rows)
        assert isinstance(entries, Csr)
        indices = np.array(columns, np.int64)[entries.indices]
        entries = replace(entries, indices=indices, columns=len(names))
        if len(replace(entries, ranks=None).canonical().indices) < len(indices):
            raise ValueError(
                f"{self.path} has two spellings of one label in a row. List a label once."
            )
        return replace(
            self.with_width(len(names)),
            names=tuple(names),
            matrix=partial(held_matrix, entries),
            vocabulary=None,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayFile(File):
    """A vector or a matrix with a number in every cell."""

    matrix: Matrix

    def numbers(self, columns: Sequence[int]) -> Matrix:
        return _only(self.matrix, columns)


def _only(matrix: Matrix, columns: Sequence[int]) -> Matrix:
    """Return these columns of a matrix, at no cost if they are all."""
    everything = range(matrix.columns)
    if columns == everything or list(columns) == list(everything):
        return matrix
    return matrix.select(columns)


def _vector(matrix: Matrix, start: int, stop: int) -> Array:
    """Return some rows of a matrix that has one column, as a vector."""
    return widen(dense(matrix.read(start, stop)))[:, 0]


def _vectors_in_text(table: TableFile, column: int, length: int) -> Matrix:
    """Return the matrix of a column whose cells are the text of vectors of this length."""
    read_cells = table.store.text(table, column)

    def parse(cell: str, row: int) -> list[float | None]:
        items = items_of(cell)
        if len(items) != length:
            raise ValueError(
                f"{table.path} has {len(items)} values at {table.locate(row, column)}, but "
                f"{length} in other rows. If the cells are lists of labels, pass --cells lists."
            )
        with suppress(ValueError):
            return list(map(float, items))
        values = [number(item) for item in items]
        if None in values:
            item = items[values.index(None)]
            advice = " The vector was cut short when it was saved." if item == ELLIPSIS else ""
            raise not_a_number(table.path, item, table.locate(row, column), advice)
        return values

    def read(start: int, stop: int) -> Array:
        cells = read_cells(start, stop).tolist()
        return np.array(list(map(parse, cells, range(start, stop))), np.float64)

    return dense_matrix(table.path, table.rows, length, read)


# Files that are held in memory.


@dataclass(frozen=True)
class HeldText(Store):
    """One column of strings in memory, and perhaps the line that each came from.

    A list of labels is a JSON array, as it is when it is read from Parquet.
    """

    cells: Array
    lines: Sequence[int] | None

    def text(self, table: TableFile, column: int) -> Read:
        return lambda start, stop: self.cells[start:stop]

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        values = [number(cell) for cell in self.cells[: table.rows].tolist()]
        if None in values:
            row = values.index(None)
            raise not_a_number(table.path, self.cells[row], table.locate(row))
        return from_array(np.array(values), table.path)

    def line(self, table: TableFile, row: int) -> int | None:
        if self.lines is None:
            return None
        return self.lines[row]


def held_column(path: str, cells: Sequence[str], lines: Sequence[int] | None = None) -> TableFile:
    """Return a table of one column with these cells, which came from these lines of a file."""
    store = HeldText(np.array(cells, object), lines)
    return TableFile(path=path, rows=len(cells), width=1, store=store)


def held_entries(entries: Csr, *, declares_width: bool) -> SparseFile:
    """Return a file of sparse rows that are in memory."""
    return SparseFile(
        path=entries.argument,
        rows=len(entries),
        width=entries.columns,
        matrix=partial(held_matrix, entries),
        declares_width=declares_width,
    )


def held_matrix(entries: Csr, rows: int, width: int) -> Matrix:
    """Return the first of these sparse rows as a matrix of this width, which must hold them."""
    entries = replace(entries[:rows], columns=width)
    entries.check_indices()
    return from_csr(entries)


def not_a_number(path: str, cell: str, location: str, advice: str = "") -> ValueError:
    """Return the error for text in a cell that should hold a number."""
    return ValueError(f"{path} has {cell!r:.60} at {location}, which is not a number.{advice}")


# Matrices that are read from a file a block at a time.


def spans(rows: int, step: int = TEXT_ROWS) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop of each block of `step` rows."""
    for start in range(0, rows, step):
        yield start, min(rows, start + step)


def dense_matrix(path: str, rows: int, columns: int, read: Read) -> Matrix:
    """Return a matrix whose blocks `read` gives as arrays."""
    return Matrix(
        argument=path,
        rows=rows,
        columns=columns,
        read=read,
        block_rows=piece_rows(columns),
        nbytes=_VALUE_BYTES * rows * columns,
    )


def sparse_matrix(path: str, rows: int, columns: int, read: Read, *, entries: int) -> Matrix:
    """Return a matrix of about this many entries, whose blocks `read` gives as sparse rows."""
    rows_in_a_piece = rows * PIECE_CELLS // max(1, entries)
    return Matrix(
        argument=path,
        rows=rows,
        columns=columns,
        read=read,
        block_rows=max(1, min(PIECE_CELLS, rows_in_a_piece)),
        nbytes=_ENTRY_BYTES * entries + _VALUE_BYTES * rows,
        sparse=columns > 1,
    )


class ForwardReader:
    """A `Read` for a format that can only give its rows in order, in blocks of its own choosing.

    It holds only the blocks that the last call touched. A call that goes back before them starts
    `open_blocks` again.
    """

    def __init__(self, path: str, open_blocks: Callable[[], Iterator[Rows]]) -> None:
        self._path = path
        self._open_blocks = open_blocks
        self._blocks: Iterator[Rows] | None = None
        self._held: list[Rows] = []
        self._first_held_row = 0

    def __call__(self, start: int, stop: int) -> Rows:
        if self._blocks is None or start < self._first_held_row:
            self._blocks = self._open_blocks()
            self._held = []
            self._first_held_row = 0
        taken: list[Rows] = []
        row = self._first_held_row
        while row < stop:
            if len(taken) == len(self._held):
                self._held.append(self._next_block())
            block = self._held[len(taken)]
            if row + len(block) <= start:
                del self._held[0]
                self._first_held_row += len(block)
            else:
                taken.append(block[max(0, start - row) : stop - row])
            row += len(block)
        return _concatenated(taken)

    def _next_block(self) -> Rows:
        assert self._blocks is not None
        try:
            block = next(self._blocks, None)
        except BaseException:
            self._blocks = None  # A generator that has raised would only seem to end early.
            raise
        if block is None:
            raise ValueError(
                f"{self._path} ends early: it is cut short, or changed as it was read."
            )
        return block


def _concatenated(blocks: list[Any]) -> Rows:
    """Return consecutive blocks, which are all dense or all sparse, as one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if not isinstance(first, Csr):
        return np.concatenate(blocks)
    lengths = np.concatenate([np.diff(block.indptr) for block in blocks])
    return replace(
        first,
        indptr=offsets(lengths),
        indices=np.concatenate([block.indices for block in blocks]),
        data=np.concatenate([block.data for block in blocks]),
    )
