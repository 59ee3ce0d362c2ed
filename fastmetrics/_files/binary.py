"""The binary formats of arrays: NumPy's `.npy` and `.npz`, and SciPy's `.npz`.

Nothing is ever unpickled. What a header claims is checked against the bytes that are there before
any memory is allocated for it. Wherever the format allows, rows are read a block at a time.
"""

import io
import math
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from fastmetrics._files.archives import is_clutter
from fastmetrics._files.cells import listed
from fastmetrics._files.file import (
    ArrayFile,
    File,
    Read,
    SparseFile,
    Store,
    TableFile,
    dense_matrix,
    held_entries,
    sparse_matrix,
)
from fastmetrics._files.lines import Source, decoding
from fastmetrics._inputs.containers import as_dense, as_matrix, top_rows
from fastmetrics._inputs.matrix import (
    Matrix,
    check_dimensions,
)
from fastmetrics._inputs.rows import Csr, as_numbers, widen
from fastmetrics._support.errors import require
from fastmetrics._support.limits import MAX_LABELS, check_rows_held, check_width
from fastmetrics._support.types import Array, Data

_NPY = "a .npy file of plain numbers"
_NPZ = "a .npz file of plain numbers"

_TOP_K_MEMBERS = ("indices", "values", "scores", "num_labels")
# Deflate cannot shrink anything more than 1,032 times.
_MOST_DEFLATION = 1100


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
    return replace(file_of_member, member=chosen)


def _npy_members(archive: zipfile.ZipFile, size: int) -> dict[str, zipfile.ZipInfo]:
    """Return the members that are arrays, by name, of an archive of `size` bytes."""
    members = {}
    for member in archive.infolist():
        if member.file_size > _MOST_DEFLATION * size:
            raise ValueError(f"{member.filename} claims an impossible size")
        if member.filename.endswith(".npy") and not is_clutter(member.filename):
            members[member.filename.removesuffix(".npy")] = member
    return members


def _is_top_k(names: Collection[str]) -> bool:
    return "indices" in names and ("values" in names) != ("scores" in names)


def _top_k_file(path: str, stored: dict[str, _StoredArray]) -> SparseFile:
    """Return the file of each row's best labels and their scores."""
    with decoding(path, _NPZ):
        arrays = {name: array.whole() for name, array in stored.items()}
    declared = np.asarray(arrays.get("num_labels", MAX_LABELS))
    is_number = declared.size == 1 and declared.dtype.kind in "iuf"
    if not is_number or not np.isfinite(declared).all() or declared % 1 or declared < 1:
        raise ValueError(f"{path} must have one whole number above 0 as its num_labels.")
    width = int(declared.item())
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
