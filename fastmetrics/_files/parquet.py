"""Parquet, a batch of rows at a time."""

import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastmetrics._files.file import SAMPLE_ROWS, TEXT_ROWS, File, Forward, Read, dense_matrix
from fastmetrics._files.source import Source, decoding
from fastmetrics._files.words import number
from fastmetrics._inputs.frames import from_columns
from fastmetrics._inputs.index import INDEX_NAME, stored_by_pandas
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._support.extras import require
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import Array

_FORM = "a Parquet file"
_FEWEST_ROWS = 256  # each column costs a call, however few rows are taken from it


class ParquetTable(File):
    is_table = True

    def __init__(self, source: Source) -> None:
        self.path, self._pa = source.path, require("pyarrow", f"Reading {source.path}")
        parquet, place = require("pyarrow.parquet", f"Reading {source.path}"), source.path
        if not source.in_place:
            with source.open() as file:
                place = self._pa.BufferReader(file.read())
        with decoding(self.path, _FORM):
            self._file = parquet.ParquetFile(place, buffer_size=1 << 15, pre_buffer=False)
            self.rows, self._schema = self._file.metadata.num_rows, self._file.schema_arrow
            index, self.numbering = stored_by_pandas(self._schema, self.rows)
        stored = self._schema.names
        index += [name for name in stored if INDEX_NAME.fullmatch(name) and name not in index]
        if len(set(stored)) < len(stored):
            raise ValueError(f"{self.path} has repeated column names. Give each its own.")
        if not (self.rows and stored):
            raise ValueError(f"{self.path} is empty: it has no rows.")
        # pandas stores its index last. Text tables have it first.
        self._stored = sorted(stored, key=lambda name: name not in index)
        self.names = tuple("" if INDEX_NAME.fullmatch(n) else n for n in self._stored)
        self.width, self.index = len(stored), range(len(index))

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[Any]:
        names = [self._stored[column] for column in columns]
        with decoding(self.path, _FORM):
            for group in range(self._file.num_row_groups):  # or Arrow would hold on to them all
                for batch in self._file.iter_batches(rows, [group], names):
                    yield _without_extensions(self._pa, batch.select(names))

    @functools.cached_property
    def _head(self) -> Any:
        for batch in self._batches(range(self.width), SAMPLE_ROWS):
            return batch
        raise ValueError(f"{self.path} is damaged: it claims {self.rows:,} rows, and holds none.")

    def _is_vector(self, column: int) -> bool:
        """Whether each cell is a row of the matrix, as opposed to a list of labels."""
        kind = self._head.column(column).type
        if not hasattr(kind, "value_field"):
            return False
        rows = self._head.column(column).to_pylist()
        values = {
            value for row in rows for value in row or () if not isinstance(value, list | dict)
        }
        same_length = len({len(row or ()) for row in rows}) == 1 and len(rows[0] or ()) > 1
        is_float = self._pa.types.is_floating(kind.value_type)
        return same_length and (is_float or values <= {0, 1})

    def sample(self, column: int) -> list[str]:
        return ["0"] if self._is_vector(column) else _strings(self._head.column(column))

    def vector_width(self, columns: Sequence[int]) -> int | None:
        if len(columns) == 1 and self._is_vector(columns[0]):
            return len(self._head.column(columns[0])[0])
        return None

    def text(self, column: int) -> Read:
        def pieces() -> Iterator[Array]:
            return (
                np.array(_strings(b.column(0)), object) for b in self._batches([column], TEXT_ROWS)
            )

        return Forward(self.path, pieces)

    def numbers(self, columns: Sequence[int]) -> Matrix:
        length = self.vector_width(columns)
        width = length or len(columns)
        check_width(width, f"The number of columns of {self.path}")

        def pieces() -> Iterator[Array]:
            row = 0
            for batch in self._batches(
                columns, max(1 if length else _FEWEST_ROWS, piece_rows(width))
            ):
                if length:
                    yield self._vectors(batch.column(0), length, row)
                else:
                    cells = [
                        self._numeric(*pair, row)
                        for pair in zip(batch.columns, columns, strict=True)
                    ]
                    yield np.asarray(from_columns(cells, len(batch), self.path).read(0, len(batch)))
                row += len(batch)

        return dense_matrix(self.path, self.rows, width, Forward(self.path, pieces))

    def _numeric(self, cells: Any, column: int, first_row: int) -> Any:
        kinds = self._pa.types
        if kinds.is_floating(cells.type) or kinds.is_integer(cells.type):
            return cells
        if kinds.is_boolean(cells.type):
            return cells.cast(self._pa.uint8())
        texts = _strings(cells)
        values = [number(text, decimal_comma=False) for text in texts]
        if None in values:
            row = values.index(None)
            place = self.place(first_row + row, column)
            raise ValueError(
                f"{self.path} has {texts[row]!r:.60} at {place}, which is not a number."
            )
        return np.array(values)

    def _vectors(self, cells: Any, length: int, first_row: int) -> Array:
        lengths = np.asarray(cells.value_lengths().fill_null(0))
        for row in np.flatnonzero(lengths != length)[:1]:
            raise ValueError(
                f"{self.path} has {lengths[row]} values at row {first_row + row}, but {length} in "
                "other rows."
            )
        values = from_columns([cells.flatten()], len(cells) * length, self.path)
        return np.asarray(values.read(0, values.rows)).reshape(-1, length)


def _without_extensions(pa: Any, batch: Any) -> Any:
    """A fixed-shape tensor, for one, is stored as a list."""
    return pa.record_batch([getattr(c, "storage", c) for c in batch.columns], batch.schema.names)


def _strings(cells: Any) -> list[str]:
    return [
        ""
        if cell is None
        else json.dumps(cell, default=str, ensure_ascii=False)
        if isinstance(cell, list)
        else str(cell).strip()
        for cell in cells.to_pylist()
    ]
