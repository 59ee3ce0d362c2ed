"""Parquet, and other tables of Arrow's, a batch of rows at a time."""

import functools
import glob
import json
import os
import re
import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastmetrics._files.file import SAMPLE_ROWS, TEXT_ROWS, File, Forward, Read, dense_matrix
from fastmetrics._files.source import Source, decoding
from fastmetrics._files.words import listed, number
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.frames import from_columns
from fastmetrics._inputs.matrix import INDEX_NAME, Matrix, piece_rows, stored_by_pandas
from fastmetrics._support.errors import require
from fastmetrics._support.limits import PIECE_CELLS, check_width
from fastmetrics._support.types import Array

_FORM = "a Parquet file"
_FEWEST_ROWS = 256  # each column costs a call, however few rows are taken from it


class ArrowTable(File):
    is_table = True

    def __init__(self, path: str, schema: Any, rows: int) -> None:
        self.path, self.rows, self._pa = path, rows, sys.modules["pyarrow"]
        with decoding(path, _FORM):
            index, self.numbering = stored_by_pandas(schema, rows)
        stored = schema.names
        index += [name for name in stored if INDEX_NAME.fullmatch(name) and name not in index]
        if len(set(stored)) < len(stored):
            raise ValueError(f"{path} has repeated column names. Give each its own.")
        if not (rows and stored):
            raise ValueError(f"{path} is empty: it has no rows.")
        # pandas stores its index last. Text tables have it first.
        self._stored = sorted(stored, key=lambda name: name not in index)
        self.names = tuple("" if INDEX_NAME.fullmatch(n) else n for n in self._stored)
        self.width, self.index = len(stored), range(len(index))

    @abstractmethod
    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[Any]: ...

    def whole_columns(self, texts: Sequence[int], values: Sequence[int]) -> list[Any]:
        batches = list(self._batches([*texts, *values], PIECE_CELLS))
        found = [
            self._pa.chunked_array([b.column(at) for b in batches]) for at in range(len(texts))
        ]
        return [
            *found,
            *(dense(self.numbers([column]).read(0, self.rows))[:, 0] for column in values),
        ]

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


class ParquetTable(ArrowTable):
    """One file, or the parts of one table in their order."""

    def __init__(self, path: str, sources: Sequence[Source]) -> None:
        require("pyarrow", f"Reading {path}")
        self._open, self._sources = (
            require("pyarrow.parquet", f"Reading {path}").ParquetFile,
            sources,
        )
        schemas, rows = [], 0
        for source in sources:
            with self._opened(source) as file:
                schemas += [file.schema_arrow] * (file.metadata.num_rows > 0 or len(sources) == 1)
                rows += file.metadata.num_rows
            if schemas and sorted(schemas[-1].names) != sorted(schemas[0].names):
                raise ValueError(
                    f"{source.path} has the columns {listed(schemas[-1].names)}, but the parts "
                    f"before it {listed(schemas[0].names)}."
                )
        super().__init__(path, schemas[0] if schemas else sys.modules["pyarrow"].schema([]), rows)
        self.numbering = self.numbering if len(schemas) == 1 else None  # each part has its own

    @contextmanager
    def _opened(self, source: Source) -> Iterator[Any]:
        place = (
            source.path if source.in_place else sys.modules["pyarrow"].BufferReader(source.head(-1))
        )
        with (
            decoding(source.path, _FORM),
            self._open(place, buffer_size=1 << 15, pre_buffer=False) as file,
        ):
            yield file

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[Any]:
        names = [self._stored[column] for column in columns]
        for source in self._sources:
            with self._opened(source) as file:
                for group in range(file.num_row_groups):  # or Arrow would hold on to them all
                    for batch in file.iter_batches(rows, [group], names):
                        yield _without_extensions(self._pa, batch.select(names))


class HeldTable(ArrowTable):
    def __init__(self, path: str, table: Any) -> None:
        super().__init__(path, table.schema, table.num_rows)
        self._table = table

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[Any]:
        chosen = self._table.select([self._stored[column] for column in columns])
        return (batch for batch in chosen.to_batches(rows) if len(batch))


def parquet_parts(path: str) -> list[str]:
    """Of a folder or a glob, with part 2 before part 10. Writers hide their other files."""
    if os.path.isfile(path) or not (os.path.isdir(path) or re.search(r"[*?[]", path)):
        return []
    pattern = os.path.join(glob.escape(path), "**") if os.path.isdir(path) else path
    found = [part for part in glob.glob(pattern, recursive=True) if os.path.isfile(part)]
    shown = [
        p
        for p in found
        if not os.path.basename(p).startswith("_")
        and f"{os.sep}_" not in p[len(os.path.commonpath(found)) :]
    ]
    if os.path.isdir(path):
        shown = [p for p in shown if ".parq" in os.path.basename(p) or Source(p).head(4) == b"PAR1"]
    return sorted(
        shown,
        key=lambda part: [
            int(run) if at % 2 else run for at, run in enumerate(re.split(r"(\d+)", part))
        ],
    )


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
