"""Parquet files, folders of them, and other tables of Arrow's.

Rows are read a batch at a time, in the order of the parts. Whatever a folder's names say of its
rows is text, as all keys are. A folder whose files are not all part of its table is refused.
"""

import glob
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np

from fastmetrics._files.cells import listed, number
from fastmetrics._files.file import (
    SAMPLE_ROWS,
    TEXT_ROWS,
    ForwardReader,
    Read,
    Store,
    TableFile,
    WholeColumn,
    dense_matrix,
    not_a_number,
)
from fastmetrics._files.lines import Source, decoding
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.frames import from_columns
from fastmetrics._inputs.matrix import (
    INDEX_NAME,
    Matrix,
    piece_rows,
    stored_by_pandas,
)
from fastmetrics._support.errors import require
from fastmetrics._support.limits import PIECE_CELLS, check_width
from fastmetrics._support.types import Array

_PARQUET = "a Parquet file"
# Each of Arrow's columns costs a call, however few rows are taken from it.
_FEWEST_BATCH_ROWS = 256
_PARQUET_BUFFER_BYTES = 1 << 15

# Such a function yields Arrow's batches of the named columns, with at most so many rows in each.
_ReadBatches: TypeAlias = Callable[[list[str], int], Iterator[Any]]

# Hive names a folder `column=value`, and has this value for a null.
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DELTA_LOG = "_delta_log"
_SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]


def parquet_parts(path: str) -> list[str]:
    """Return the parts of a table in a folder or a glob, with part 2 before part 10.

    The result is empty for a path that is neither.
    """
    is_folder = os.path.isdir(path)
    if os.path.isfile(path) or not (is_folder or re.search(r"[*?[]", path)):
        return []
    pattern = os.path.join(glob.escape(path), "**") if is_folder else path
    found = [part for part in glob.glob(pattern, recursive=True) if os.path.isfile(part)]
    if not found:
        return []
    root = os.path.commonpath(found)
    parts = [part for part in found if not _is_hidden(part, root)]
    if is_folder:
        parts = [part for part in parts if _is_parquet(part)]
    return sorted(parts, key=_natural_order)


def _is_hidden(path: str, root: str) -> bool:
    """Return whether a file is one such as `_SUCCESS`, which writers leave beside the parts."""
    return os.path.basename(path).startswith("_") or f"{os.sep}_" in path[len(root) :]


def _is_parquet(path: str) -> bool:
    return ".parq" in os.path.basename(path) or Source(path).head(4) == b"PAR1"


def _natural_order(path: str) -> list[str | int]:
    runs: list[Any] = re.split(r"(\d+)", path)
    runs[1::2] = map(int, runs[1::2])
    return runs


def open_parquet(path: str, parts: Sequence[Source]) -> TableFile:
    """Open one Parquet file, or the parts of one table in their order."""
    pa = require("pyarrow", f"Reading {path}")
    require("pyarrow.parquet", f"Reading {path}")
    _check_not_stale(path, parts)
    schemas = []
    rows = 0
    for part in parts:
        with _parquet_file(part) as file:
            if file.metadata.num_rows or len(parts) == 1:
                schemas.append(file.schema_arrow)
            rows += file.metadata.num_rows
        if schemas and sorted(schemas[-1].names) != sorted(schemas[0].names):
            raise ValueError(
                f"{part.path} has the columns {listed(schemas[-1].names)}, but the parts before "
                f"it {listed(schemas[0].names)}."
            )
    schema = schemas[0] if schemas else pa.schema([])
    partitions = [_partitions_of(part.path, path) for part in parts]
    names = [name for name in partitions[0] if name not in schema.names]
    names = [name for name in names if all(name in of_part for of_part in partitions)]
    for name in names:
        schema = schema.append(pa.field(name, pa.string()))
    read_batches = partial(_parquet_batches, parts, partitions)
    table = _arrow_table(path, schema, rows, read_batches, is_one_part=len(schemas) == 1)
    return replace(table, partitions=range(table.width - len(names), table.width))


def _partitions_of(part: str, path: str) -> dict[str, str]:
    """Return the columns that a part's folders give it, below the folder or glob `path`."""
    root = os.path.commonpath([os.path.abspath(part), os.path.abspath(path)])
    folders = Path(os.path.relpath(part, root)).parts[:-1]
    pairs = [found.groups() for found in map(_PARTITION.fullmatch, folders) if found]
    return {
        unquote(name): "" if value == _NULL_PARTITION else unquote(value) for name, value in pairs
    }


def _check_not_stale(path: str, parts: Sequence[Source]) -> None:
    """Refuse a folder or glob in a Delta Lake table, unless its log shows that all rows count."""
    if parts[0].path == path:
        return
    folders = Path(parts[0].path).absolute().parents
    log = next((folder / _DELTA_LOG for folder in folders if (folder / _DELTA_LOG).is_dir()), None)
    if log is None:
        return
    current = set()
    for commit in sorted(log.glob("*.json")):
        with decoding(str(commit), "a log of Delta Lake"):
            actions = list(map(json.loads, commit.read_bytes().splitlines()))
            added = [action["add"] for action in actions if "add" in action]
            current |= {_name_in_log(file) for file in added if not file.get("deletionVector")}
            current -= {_name_in_log(action["remove"]) for action in actions if "remove" in action}
    for part in parts:
        if Path(part.path).name not in current:
            raise ValueError(
                f"{log.parent} is a Delta Lake table, and its log does not show that the rows of "
                f"{part.path} still count: overwritten and deleted rows stay in its files. Export "
                "the table as plain Parquet."
            )


def _name_in_log(file: dict[str, Any]) -> str:
    return Path(unquote(file["path"])).name


def file_of_arrow_table(path: str, table: Any) -> TableFile:
    """Return a table of Arrow's that is in memory as a file."""

    def read_batches(names: list[str], rows: int) -> Iterator[Any]:
        return (batch for batch in table.select(names).to_batches(rows) if len(batch))

    return _arrow_table(path, table.schema, table.num_rows, read_batches, is_one_part=True)


@contextmanager
def _parquet_file(source: Source) -> Iterator[Any]:
    pa = sys.modules["pyarrow"]
    where = source.path if source.is_plain_file else pa.BufferReader(source.whole())
    with (
        decoding(source.path, _PARQUET),
        pa.parquet.ParquetFile(where, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False) as file,
    ):
        yield file


def _parquet_batches(
    parts: Sequence[Source], partitions: Sequence[dict[str, str]], names: list[str], rows: int
) -> Iterator[Any]:
    """Yield batches of the named columns, of which some may be among each part's `partitions`."""
    pa = sys.modules["pyarrow"]
    for part, constants in zip(parts, partitions, strict=True):
        with _parquet_file(part) as file:
            in_file = set(file.schema_arrow.names)
            stored = [name for name in names if name in in_file]
            in_folders = set(names) - in_file
            # Given all row groups at once, Arrow would hold on to them all.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(rows, [group], stored):
                    columns = dict(zip(batch.schema.names, map(_plain, batch.columns), strict=True))
                    for name in in_folders:
                        columns[name] = pa.repeat(constants[name], len(batch))
                    yield pa.record_batch([columns[name] for name in names], names)


def _plain(cells: Any) -> Any:
    """Return a column of tensors, or of Spark's dense or sparse vectors, as one of lists."""
    pa = sys.modules["pyarrow"]
    cells = getattr(cells, "storage", cells)
    if not isinstance(cells, pa.StructArray):
        return cells
    if [field.name for field in cells.type] != _SPARK_VECTOR_FIELDS:
        return cells
    _, sizes, _, values = cells.flatten()
    if sizes.null_count == len(cells):  # Only a sparse vector has a size.
        return values
    return pa.array([_dense_vector(vector) for vector in cells.to_pylist()], values.type)


def _dense_vector(vector: dict[str, Any] | None) -> Any:
    """Return all the values of one of Spark's vectors, or None for a null."""
    if vector is None:
        return None
    if vector["size"] is None:
        return vector["values"]
    check_width(vector["size"], "The size of a vector")
    values = np.zeros(vector["size"])
    values[vector["indices"]] = vector["values"]
    return values


def _arrow_table(
    path: str, schema: Any, rows: int, read_batches: _ReadBatches, *, is_one_part: bool
) -> TableFile:
    """Return the table that has this schema of Arrow's, with any pandas index first."""
    with decoding(path, _PARQUET):
        index, numbering = stored_by_pandas(schema, rows)
    names = schema.names
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has repeated column names. Give each its own.")
    if not (rows and names):
        raise ValueError(f"{path} is empty: it has no rows.")
    index += [name for name in names if INDEX_NAME.fullmatch(name) and name not in index]
    # pandas stores its index last, and text tables have it first.
    names = sorted(names, key=lambda name: name not in index)
    return TableFile(
        path=path,
        rows=rows,
        width=len(names),
        names=tuple("" if INDEX_NAME.fullmatch(name) else name for name in names),
        store=_ArrowStore(path, rows, names, read_batches),
        index=range(len(index)),
        numbering=numbering if is_one_part else None,  # Each part has a numbering of its own.
    )


@dataclass(frozen=True, eq=False)
class _ArrowStore(Store):
    """The cells of a table that Arrow gives a batch of rows at a time."""

    path: str
    rows: int
    stored_names: list[str]
    read_batches: _ReadBatches

    offers_columns = True
    index_has_levels = True

    def sample(self, table: TableFile, column: int) -> list[str]:
        if self.vector_width(table, column):
            return ["0"]  # It is to be taken for a column of numbers.
        return _strings(self._head.column(column))

    def vector_width(self, table: TableFile, column: int) -> int | None:
        """Return the length of a column's lists, if each is a row of numbers and not of labels."""
        cells = self._head.column(column)
        if table.cells in ("classes", "lists") or not hasattr(cells.type, "value_field"):
            return None
        lengths: set[int] = set(cells.value_lengths().fill_null(0).to_pylist())
        if len(lengths) != 1 or min(lengths) < 2:
            return None
        types = sys.modules["pyarrow"].types
        kind = cells.type.value_type
        if types.is_floating(kind) or types.is_boolean(kind):
            return min(lengths)
        if not types.is_integer(kind):
            return None
        are_decisions = set(cells.flatten().unique().to_pylist()) <= {0, 1}
        return min(lengths) if are_decisions or table.cells == "numbers" else None

    def text(self, table: TableFile, column: int) -> Read:
        def blocks() -> Iterator[Array]:
            for batch in self._batches([column], TEXT_ROWS):
                yield np.array(_strings(batch.column(0)), object)

        return ForwardReader(self.path, blocks)

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        length = table.vector_width(columns)
        width = length or len(columns)
        check_width(width, f"The number of columns of {self.path}")
        if length:
            blocks = partial(self._blocks_of_vectors, columns[0], length)
        else:
            blocks = partial(self._blocks_of_columns, table, columns)
        return dense_matrix(self.path, self.rows, width, ForwardReader(self.path, blocks))

    def whole_columns(
        self, table: TableFile, texts: Sequence[int], values: Sequence[int]
    ) -> list[WholeColumn]:
        pa = sys.modules["pyarrow"]
        batches = list(self._batches(texts, PIECE_CELLS))
        found = [
            pa.chunked_array([batch.column(position) for batch in batches])
            for position in range(len(texts))
        ]
        for column in values:
            found.append(dense(self.numbers(table, [column]).read(0, self.rows))[:, 0])
        return found

    def _batches(self, columns: Sequence[int], rows: int) -> Iterator[Any]:
        return self.read_batches([self.stored_names[column] for column in columns], rows)

    @cached_property
    def _head(self) -> Any:
        """The first rows of all columns."""
        batch = next(self.read_batches(self.stored_names, SAMPLE_ROWS), None)
        if batch is None:
            raise ValueError(
                f"{self.path} is damaged: it claims {self.rows:,} rows, and holds none."
            )
        return batch

    def _blocks_of_vectors(self, column: int, length: int) -> Iterator[Array]:
        first_row = 0
        for batch in self._batches([column], piece_rows(length)):
            cells = batch.column(0)
            lengths = np.asarray(cells.value_lengths().fill_null(0))
            if (lengths != length).any():
                row = np.argmax(lengths != length)
                raise ValueError(
                    f"{self.path} has {lengths[row]} values at row {first_row + row}, but "
                    f"{length} in other rows. If the cells are lists of labels, pass --cells lists."
                )
            values = from_columns([cells.flatten()], len(cells) * length, self.path)
            yield np.asarray(values.read(0, values.rows)).reshape(-1, length)
            first_row += len(batch)

    def _blocks_of_columns(self, table: TableFile, columns: Sequence[int]) -> Iterator[Array]:
        first_row = 0
        for batch in self._batches(columns, max(_FEWEST_BATCH_ROWS, piece_rows(len(columns)))):
            numeric = [
                _as_numeric(cells, table, column, first_row)
                for cells, column in zip(batch.columns, columns, strict=True)
            ]
            yield np.asarray(from_columns(numeric, len(batch), self.path).read(0, len(batch)))
            first_row += len(batch)


def _as_numeric(cells: Any, table: TableFile, column: int, first_row: int) -> Any:
    """Return Arrow's cells of a column, from `first_row` on, as a vector of numbers."""
    pa = sys.modules["pyarrow"]
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.uint8())
    texts = _strings(cells)
    values = [number(text, decimal_comma=False) for text in texts]
    if None in values:
        row = values.index(None)
        raise not_a_number(table.path, texts[row], table.locate(first_row + row, column))
    return np.array(values)


def _strings(cells: Any) -> list[str]:
    """Return Arrow's cells as a text table would have them. A list becomes a JSON array."""
    strings = []
    for cell in cells.to_pylist():
        if cell is None:
            strings.append("")
        elif isinstance(cell, list):
            strings.append(json.dumps(cell, default=str, ensure_ascii=False))
        else:
            strings.append(str(cell).strip())
    return strings
