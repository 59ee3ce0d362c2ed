"""What every format offers, and a way to read rows from one that only goes forward."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastmetrics._files.lines import Lines
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import PIECE_CELLS
from fastmetrics._support.types import Array

SAMPLE_ROWS = 200
TEXT_ROWS = 1 << 16  # at once, as Python strings
Read: TypeAlias = Callable[[int, int], Any]  # rows from a start to a stop


class Doubt(enum.Enum):
    """Why the first row, which is read as data, could be a header."""

    NUMBERING = enum.auto()  # it is `0` or `0,1`, as pandas writes
    ODD_NUMBERING = enum.auto()  # and the rows below it are written otherwise
    WORDS = enum.auto()  # it is text, but so is every row


class File(ABC):
    path: str
    rows: int
    width: int
    names: tuple[str, ...] | None = None
    declared = True  # whether it says how many labels there are
    is_table = False  # if so, columns can differ in kind, and some may not be labels
    index: Sequence[int] = ()  # the columns of a pandas index
    numbering: tuple[str, range] | None = None  # an index that only metadata holds, with its name
    doubt: Doubt | None = None
    open_lines: Lines | None = None  # if blank ones could be rows

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> Matrix: ...

    def text(self, column: int) -> Read:
        """Gives vectors of strings."""
        matrix = self.numbers([column])
        return lambda start, stop: (
            widen(dense(matrix.read(start, stop)))[:, 0].astype(str).astype("O")
        )

    def whole_columns(self, texts: Sequence[int], values: Sequence[int]) -> list[Any]:
        """Whole columns: of text, as Arrow's if that is quicker, and then of numbers."""
        numbers = (
            widen(dense(self.numbers([column]).read(0, self.rows)))[:, 0] for column in values
        )
        return [*(self.text(column)(0, self.rows) for column in texts), *numbers]

    def labels_named(self) -> int:
        """One more than the highest label, of a file that has not `declared` how many there are."""
        return self.width

    def sample(self, column: int) -> Sequence[str]:
        return self.text(column)(0, min(self.rows, SAMPLE_ROWS)).tolist()

    def decisions(self) -> dict[str, Any]:
        """What had to be settled to read this format."""
        return {}

    def fit(self, rows: int) -> None:
        """Have so many rows, if that only takes another reading of blank lines."""
        if self.open_lines is not None:
            self.open_lines.fit(rows)
            self.rows = self.open_lines.rows

    def line(self, row: int) -> int | None:
        return None

    def describe_rows(self) -> str:
        return f"{self.path} has {self.rows:,} rows"

    def place(self, row: int, column: int | None = None, line: int | None = None) -> str:
        line = line or self.line(row)
        details = [f"line {line}"] if line else []
        if column is not None and self.names:
            details.append(f"{self.names[column]!r:.60}")
        text = f"row {row}" + ("" if column is None else f", column {column}")
        return f"{text} ({', '.join(details)})" if details else text


def spans(rows: int, step: int = TEXT_ROWS) -> Iterator[tuple[int, int]]:
    return ((start, min(rows, start + step)) for start in range(0, rows, step))


def dense_matrix(path: str, rows: int, columns: int, read: Read) -> Matrix:
    return Matrix(path, rows, columns, read, piece_rows(columns), 8 * rows * columns)


def sparse_matrix(path: str, rows: int, columns: int, read: Read, entries: int) -> Matrix:
    block_rows = max(1, min(PIECE_CELLS, rows * PIECE_CELLS // max(1, entries)))
    return Matrix(
        path, rows, columns, read, block_rows, 12 * entries + 8 * rows, sparse=columns > 1
    )


class Forward:
    """A `Read` over pieces of rows that come in order. Going back starts them again."""

    def __init__(self, path: str, pieces: Callable[[], Iterator[Any]]) -> None:
        self._path, self._open = path, pieces
        self._pieces: Iterator[Any] | None = None
        self._held: list[Any] = []
        self._first = 0  # the row that the held pieces start at

    def __call__(self, start: int, stop: int) -> Any:
        if self._pieces is None or start < self._first:
            self._pieces, self._held, self._first = self._open(), [], 0
        taken, at, number = [], self._first, 0
        while at < stop:
            if number == len(self._held):
                self._held.append(self._next())
            piece = self._held[number]
            if at + len(piece) <= start:
                self._first += len(self._held.pop(0))
            else:
                taken.append(piece[max(0, start - at) : stop - at])
                number += 1
            at += len(piece)
        return _join(taken)

    def _next(self) -> Any:
        assert self._pieces is not None
        try:
            piece = next(self._pieces, None)
        except BaseException:
            self._pieces = None
            raise
        if piece is None:
            raise ValueError(
                f"{self._path} ends early: it is cut short, or changed as it was read."
            )
        return piece


def _join(pieces: list[Any]) -> Array | Csr:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if not isinstance(first, Csr):
        return np.concatenate(pieces)
    return Csr(
        offsets(np.concatenate([np.diff(piece.indptr) for piece in pieces])),
        np.concatenate([piece.indices for piece in pieces]),
        np.concatenate([piece.data for piece in pieces]),
        *(first.columns, first.is_truth, first.argument, first.first_row),
    )
