"""The binary formats: NumPy's `.npy` and `.npz`, SciPy's `.npz`, and Parquet.

Nothing is ever unpickled. What a header claims is checked against the bytes that are there before
any memory is allocated for it. Wherever the format allows, rows are read a block at a time.
"""

import glob
import io
import json
import math
import os
import re
import sys
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, Any, TypeAlias

import numpy as np

from fastmetrics._files.cells import listed, number
from fastmetrics._files.file import (
    SAMPLE_ROWS,
    TEXT_ROWS,
    ArrayFile,
    File,
    ForwardReader,
    Read,
    SparseFile,
    Store,
    TableFile,
    WholeColumn,
    dense_matrix,
    held_entries,
    not_a_number,
    sparse_matrix,
)
from fastmetrics._files.lines import Source, decoding
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.containers import as_dense, as_matrix, top_rows
from fastmetrics._inputs.frames import from_columns
from fastmetrics._inputs.matrix import (
    INDEX_NAME,
    Matrix,
    check_dimensions,
    piece_rows,
    stored_by_pandas,
)
from fastmetrics._inputs.rows import Csr, as_numbers, widen
from fastmetrics._support.errors import require
from fastmetrics._support.limits import MAX_LABELS, PIECE_CELLS, check_rows_held, check_width
from fastmetrics._support.types import Array, Data

_NPY = "a .npy file of plain numbers"
_NPZ = "a .npz file of plain numbers"
_PARQUET = "a Parquet file"

_TOP_K_MEMBERS = ("indices", "values", "scores", "num_labels")
# Deflate cannot shrink anything more than 1,032 times.
_MOST_DEFLATION = 1100
# Each of Arrow's columns costs a call, however few rows are taken from it.
_FEWEST_BATCH_ROWS = 256
_PARQUET_BUFFER_BYTES = 1 << 15

# Such a function yields Arrow's batches of the named columns, with at most so many rows in each.
_ReadBatches: TypeAlias = Callable[[list[str], int], Iterator[Any]]


# NumPy and SciPy.


def load_npy(source: Source) -> Array:
    """Return the array in a `.npy` file, of any shape. It is mapped into memory if it can be."""
    if source.is_plain_file:
        with decoding(source.path, _NPY):
            return np.lib.format.open_memmap(source.path, mode="r")
    data = source.whole()
    with decoding(source.path, _NPY):
        return _StoredArray(source.path, io.BytesIO(data), len(data)).whole()


def file_of_array(path: str, array: Data) -> File:
    """Return a vector or a matrix as a file. One of strings is a table, since it names labels."""
    # A flattened tensor is a matrix already, under the name of an argument.
    matrix = replace(as_matrix(array, path), argument=path)
    if isinstance(array, np.ndarray) and array.dtype.kind in "US":
        store = _NumpyStrings(array.reshape(matrix.rows, matrix.columns), matrix)
        return TableFile(path=path, rows=matrix.rows, width=matrix.columns, store=store)
    return ArrayFile(path=path, rows=matrix.rows, width=matrix.columns, matrix=matrix)


@dataclass(frozen=True)
class _NumpyStrings(Store):
    """The cells of an array of strings, and the matrix that Python makes of that array."""

    cells: Array
    matrix: Matrix

    def text(self, table: TableFile, column: int) -> Read:
        return lambda start, stop: self.cells[start:stop, column].astype(str).astype(object)

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        if list(columns) == list(range(table.width)):
            return self.matrix
        return self.matrix.select(columns)


class _StoredArray:
    """An array in a stream of `size` bytes, whose header must claim just that many."""

    def __init__(self, path: str, file: IO[bytes], size: int) -> None:
        npy = np.lib.format
        if npy.read_magic(file) == (1, 0):
            self.shape, self.is_fortran, self.dtype = npy.read_array_header_1_0(file)
        else:
            self.shape, self.is_fortran, self.dtype = npy.read_array_header_2_0(file)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects")
        self.size = math.prod(self.shape)
        self._path = path
        self._file = file
        self._start = file.tell()
        if min(self.shape, default=0) < 0 or self.size * self.dtype.itemsize != size - self._start:
            raise ValueError(f"a header claims the shape {self.shape} for {size:,} bytes")

    def items(self, start: int, stop: int) -> Array:
        """Return a stretch of the items, in the order in which they are stored."""
        with decoding(self._path, _NPZ):
            self._file.seek(self._start + start * self.dtype.itemsize)
            data = self._file.read((stop - start) * self.dtype.itemsize)
            return np.frombuffer(data, self.dtype, stop - start)

    def whole(self) -> Array:
        """Return the whole array. The caller explains any error."""
        self._file.seek(self._start)
        items = np.frombuffer(self._file.read(), self.dtype, self.size)
        return items.reshape(self.shape, order="F" if self.is_fortran else "C")


def open_npz(source: Source, chosen: str | None, *, is_truth: bool) -> File:
    """Open a SciPy matrix, each row's top k, or one array of an archive: the `chosen` or only."""
    path = source.path
    with source.open() as file:
        archive_file = path if source.is_plain_file else io.BytesIO(file.read())
        size = file.seek(0, io.SEEK_END)

    # The members that are opened keep the file open after the archive is closed.
    with decoding(path, _NPZ), zipfile.ZipFile(archive_file) as archive:
        members = _npy_members(archive, size)
        is_scipy = "format" in members and "shape" in members
        is_top_k = chosen is None and _is_top_k(members)
        # Only what is needed is opened, because the other members may hold anything.
        needed: Collection[str | None] = [chosen]
        if is_scipy or len(members) == 1:
            needed = members
        elif is_top_k:
            needed = _TOP_K_MEMBERS
        arrays = {
            name: _StoredArray(path, archive.open(member), member.file_size)
            for name, member in members.items()
            if name in needed
        }

    if not members:
        raise ValueError(f"{path} is a workbook or an archive without arrays. Save it as CSV.")
    if is_scipy:
        matrix = _scipy_matrix(path, archive_file, arrays, is_truth=is_truth)
        return SparseFile(
            path=path, rows=matrix.rows, width=matrix.columns, matrix=lambda rows, width: matrix
        )
    if is_top_k:
        return _top_k_file(path, arrays)
    if not chosen and len(members) == 1:
        (chosen,) = members
    if chosen not in arrays:
        raise ValueError(f"{path} holds {listed(list(members))}. Choose one with {path}:NAME.")
    file_of_member = _dense_file(path, arrays[chosen])
    if len(members) == 1:
        return file_of_member
    return replace(file_of_member, field=chosen)


def _npy_members(archive: zipfile.ZipFile, size: int) -> dict[str, zipfile.ZipInfo]:
    """Return the members that are arrays, by name, of an archive of `size` bytes."""
    members = {}
    for member in archive.infolist():
        if member.file_size > _MOST_DEFLATION * size:
            raise ValueError(f"{member.filename} claims an impossible size")
        if member.filename.endswith(".npy"):
            members[member.filename.removesuffix(".npy")] = member
    return members


def _is_top_k(names: Collection[str]) -> bool:
    return "indices" in names and ("values" in names) != ("scores" in names)


def _top_k_file(path: str, stored: dict[str, _StoredArray]) -> SparseFile:
    """Return the file of each row's best labels and their scores."""
    with decoding(path, _NPZ):
        arrays = {name: array.whole() for name, array in stored.items()}
        width = int(arrays.get("num_labels", MAX_LABELS))
    check_width(width, f"The number of labels of {path}")
    scores = as_dense(arrays["values" if "values" in arrays else "scores"], path)
    entries = top_rows(arrays["indices"], scores, width, path)
    return held_entries(entries, declares_width=width < MAX_LABELS)


def _dense_file(path: str, stored: _StoredArray) -> File:
    """Return an archive's array, which is read in blocks if its rows lie one after another."""
    check_dimensions(stored.shape, path)
    if stored.is_fortran or stored.dtype.kind in "US":
        with decoding(path, _NPZ):
            array = stored.whole()
        return file_of_array(path, array)
    rows, width = _as_matrix_shape(stored.shape)

    def read(start: int, stop: int) -> Array:
        items = stored.items(start * width, stop * width)
        return as_numbers(items.reshape(-1, width), path, start)

    matrix = dense_matrix(path, rows, width, read)
    return ArrayFile(path=path, rows=rows, width=width, matrix=matrix)


def _as_matrix_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Return the numbers of rows and of columns, where a vector is one column."""
    return shape[0], shape[1] if len(shape) > 1 else 1


def _scipy_matrix(
    path: str, archive_file: str | IO[bytes], stored: dict[str, _StoredArray], *, is_truth: bool
) -> Matrix:
    """Return a matrix that SciPy saved. CSR is read in blocks, and SciPy converts other forms."""
    with decoding(path, _NPZ):
        form = stored["format"].whole().astype(str).item()
        shape = [int(size) for size in stored["shape"].whole().tolist()]
        rows, width = _as_matrix_shape(shape)
    check_width(width, f"The number of columns of {path}")
    if form == "csr" and len(shape) == 2:
        return _csr_matrix(path, stored, rows, width, is_truth=is_truth)
    check_rows_held(rows, path)
    sparse = require("scipy.sparse", f"Reading {path}, which is not in CSR form,")
    with decoding(path, _NPZ):
        matrix = sparse.load_npz(archive_file)
    return as_matrix(matrix, path, is_truth=is_truth)


def _csr_matrix(
    path: str, stored: dict[str, _StoredArray], rows: int, width: int, *, is_truth: bool
) -> Matrix:
    """Return a CSR matrix of which only `indptr` is in memory. Entries are read on demand."""
    with decoding(path, _NPZ):
        indptr = stored["indptr"].whole()
        indices = stored["indices"]
        data = stored["data"]
        is_sound = (
            indptr.shape == (rows + 1,)
            and width >= 0
            and indptr.dtype.kind == indices.dtype.kind == "i"
            and indptr[0] == 0
            and indptr[-1] <= min(indices.size, data.size)
            and (indptr[1:] >= indptr[:-1]).all()
        )
        if not is_sound:
            raise ValueError(f"its arrays do not form a CSR matrix of shape {(rows, width)}")

    def read(start: int, stop: int) -> Csr:
        first = int(indptr[start])
        last = int(indptr[stop])
        values = as_numbers(data.items(first, last)[:, np.newaxis], path)[:, 0]
        return Csr(
            indptr=indptr[start : stop + 1].astype(np.int64) - first,
            indices=indices.items(first, last).astype(np.int64),
            data=widen(values),
            columns=width,
            is_truth=is_truth,
            argument=path,
            first_row=start,
        )

    return sparse_matrix(path, rows, width, read, entries=int(indptr[-1]))


# Parquet, and other tables of Arrow's.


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
    return _arrow_table(
        path,
        schemas[0] if schemas else pa.schema([]),
        rows,
        partial(_parquet_batches, parts),
        is_one_part=len(schemas) == 1,
    )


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


def _parquet_batches(parts: Sequence[Source], names: list[str], rows: int) -> Iterator[Any]:
    pa = sys.modules["pyarrow"]
    for part in parts:
        with _parquet_file(part) as file:
            # Given all row groups at once, Arrow would hold on to them all.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(rows, [group], names):
                    # An extension type, such as a fixed-shape tensor, is read as it is stored.
                    columns = batch.select(names).columns
                    yield pa.record_batch([getattr(c, "storage", c) for c in columns], names)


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
        if self._holds_vectors(column):
            return ["0"]  # It is to be taken for a column of numbers.
        return _strings(self._head.column(column))

    def vector_width(self, columns: Sequence[int]) -> int | None:
        if len(columns) == 1 and self._holds_vectors(columns[0]):
            return len(self._head.column(columns[0])[0])
        return None

    def text(self, table: TableFile, column: int) -> Read:
        def blocks() -> Iterator[Array]:
            for batch in self._batches([column], TEXT_ROWS):
                yield np.array(_strings(batch.column(0)), object)

        return ForwardReader(self.path, blocks)

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        length = self.vector_width(columns)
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

    def _holds_vectors(self, column: int) -> bool:
        """Return whether each cell is a row of the matrix, as opposed to a list of labels."""
        cells = self._head.column(column)
        if not hasattr(cells.type, "value_field"):
            return False
        lists = [cell or () for cell in cells.to_pylist()]
        if len(set(map(len, lists))) != 1 or len(lists[0]) < 2:
            return False
        if sys.modules["pyarrow"].types.is_floating(cells.type.value_type):
            return True
        values = {value for cell in lists for value in cell if not isinstance(value, list | dict)}
        return values <= {0, 1}

    def _blocks_of_vectors(self, column: int, length: int) -> Iterator[Array]:
        first_row = 0
        for batch in self._batches([column], piece_rows(length)):
            cells = batch.column(0)
            lengths = np.asarray(cells.value_lengths().fill_null(0))
            if (lengths != length).any():
                row = np.argmax(lengths != length)
                raise ValueError(
                    f"{self.path} has {lengths[row]} values at row {first_row + row}, but "
                    f"{length} in other rows."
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
