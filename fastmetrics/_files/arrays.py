"""`.npy`, and `.npz` from SciPy or NumPy. Nothing is unpickled."""

import io
import math
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from fastmetrics._files.file import File, Read, dense_matrix, sparse_matrix
from fastmetrics._files.flags import Flags
from fastmetrics._files.held import Entries
from fastmetrics._files.source import Source, decoding
from fastmetrics._files.words import listed
from fastmetrics._inputs.axes import flattened
from fastmetrics._inputs.containers import as_dense, as_matrix, top_rows
from fastmetrics._inputs.matrix import Matrix, check_dimensions
from fastmetrics._inputs.options import parse_options
from fastmetrics._inputs.rows import Csr, as_numbers, widen
from fastmetrics._support.errors import require
from fastmetrics._support.limits import MAX_LABELS, check_rows_held, check_width
from fastmetrics._support.types import Array

_NPY, _NPZ = "a .npy file of plain numbers", "a .npz file of plain numbers"
_TOP_K = ("indices", "values", "scores", "num_labels")
_MOST_DEFLATION = 1100  # deflate cannot shrink anything more than 1,032 times


class ArrayFile(File):
    def __init__(self, matrix: Matrix, array: Array | None = None) -> None:
        self.path, self.rows, self.width = matrix.argument, matrix.rows, matrix.columns
        self._matrix, self._words = matrix, None
        if array is not None and array.dtype.kind in "US":
            self._words, self.is_table = array.reshape(self.rows, self.width), True

    def numbers(self, columns: Sequence[int]) -> Matrix:
        whole = isinstance(columns, range) or list(columns) == list(range(self.width))
        return self._matrix if whole else self._matrix.select(columns)

    def text(self, column: int) -> Read:
        if (words := self._words) is None:
            return super().text(column)
        return lambda start, stop: words[start:stop, column].astype(str).astype(object)


class TensorFile(File):
    """An array that is yet to be made a matrix, together with the other side's."""

    def __init__(self, path: str, array: Array) -> None:
        self.path, self.array = path, array

    def numbers(self, columns: Sequence[int]) -> Matrix:
        return as_matrix(self.array, self.path)


def open_npy(source: Source, *, as_tensor: bool = False) -> File:
    if source.in_place:
        with decoding(source.path, _NPY):
            array: Array = np.lib.format.open_memmap(source.path, mode="r")
    else:
        with source.open() as file:
            data = file.read()
        with decoding(source.path, _NPY):
            array = _Member(source.path, io.BytesIO(data), len(data)).whole()
    return (
        TensorFile(source.path, array)
        if as_tensor
        else ArrayFile(as_matrix(array, source.path), array)
    )


class _Member:
    """An array in a stream, whose header is checked against the bytes that are there."""

    def __init__(self, path: str, file: IO[bytes], size: int) -> None:
        npy = np.lib.format
        is_first = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
        self.shape, self.fortran, self.dtype = header
        self._path, self._file, self._start = path, file, file.tell()
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects")
        self.size = math.prod(self.shape)
        if min(self.shape, default=0) < 0 or self.size * self.dtype.itemsize != size - self._start:
            raise ValueError(f"a header claims the shape {self.shape} for {size:,} bytes")

    def items(self, start: int, stop: int) -> Array:
        with decoding(self._path, _NPZ):
            self._file.seek(self._start + start * self.dtype.itemsize)
            data = self._file.read((stop - start) * self.dtype.itemsize)
            return np.frombuffer(data, self.dtype, stop - start)

    def whole(self) -> Array:
        self._file.seek(self._start)
        items = np.frombuffer(self._file.read(), self.dtype, self.size)
        return items.reshape(self.shape, order="F" if self.fortran else "C")


def open_npz(source: Source, name: str | None, *, is_truth: bool) -> File:
    path, entries = source.path, {}
    with source.open() as file:
        place: Any = path if source.in_place else io.BytesIO(file.read())
        size = file.seek(0, io.SEEK_END)
    with decoding(path, _NPZ), zipfile.ZipFile(place) as archive:  # open members keep it open
        for member in archive.infolist():
            if member.file_size > _MOST_DEFLATION * size:
                raise ValueError(f"{member.filename} claims an impossible size")
            if member.filename.endswith(".npy"):
                entries[member.filename[:-4]] = member
        is_sparse = {"format", "shape"} <= {*entries}
        is_top = (
            name is None and "indices" in entries and len({"values", "scores"} & {*entries}) == 1
        )
        members = {  # others may hold anything
            key: _Member(path, archive.open(entry), entry.file_size)
            for key, entry in entries.items()
            if is_sparse or key == name or len(entries) == 1 or (is_top and key in _TOP_K)
        }
        form = members["format"].whole().astype(str).item() if is_sparse else None
    if not entries:
        raise ValueError(f"{path} is a workbook or an archive without arrays. Save it as CSV.")
    if form is not None:
        return ArrayFile(_sparse(path, place, form, members, is_truth))
    if is_top:
        with decoding(path, _NPZ):
            arrays = {key: member.whole() for key, member in members.items()}
        width = int(arrays.pop("num_labels", MAX_LABELS))
        check_width(width, f"The number of labels of {path}")
        labels, values = arrays.pop("indices"), as_dense(arrays.popitem()[1], path)
        return Entries(top_rows(labels, values, width, path), declared=width < MAX_LABELS)
    if name not in members and (name or len(entries) > 1):
        raise ValueError(f"{path} holds {listed(list(entries))}. Choose one with {path}:NAME.")
    return _dense(path, members[name or next(iter(members))])


def _dense(path: str, member: _Member) -> ArrayFile:
    check_dimensions(member.shape, path)
    if member.fortran or member.dtype.kind in "US":
        with decoding(path, _NPZ):
            array = member.whole()
        return ArrayFile(as_matrix(array, path), array)
    rows, columns = (*member.shape, 1)[:2]

    def read(start: int, stop: int) -> Array:
        items = member.items(start * columns, stop * columns)
        return as_numbers(items.reshape(-1, columns), path, start)

    return ArrayFile(dense_matrix(path, rows, columns, read))


def _sparse(
    path: str, place: Any, form: str, members: dict[str, _Member], is_truth: bool
) -> Matrix:
    with decoding(path, _NPZ):
        shape = [int(size) for size in members["shape"].whole().tolist()]
        rows, columns = (*shape, 1)[:2]
    check_width(columns, f"The number of columns of {path}")
    if form != "csr" or len(shape) != 2:
        check_rows_held(rows, path)
        sparse = require("scipy.sparse", f"Reading {path}, which is not in CSR form,")
        with decoding(path, _NPZ):
            matrix = sparse.load_npz(place)
        return as_matrix(matrix, path, is_truth=is_truth)
    with decoding(path, _NPZ):
        indptr, indices, data = members["indptr"].whole(), members["indices"], members["data"]
        if not (
            indptr.shape == (rows + 1,)
            and columns >= 0
            and indptr.dtype.kind == indices.dtype.kind == "i"
            and indptr[0] == 0
            and indptr[-1] <= min(indices.size, data.size)
            and (indptr[1:] >= indptr[:-1]).all()
        ):
            raise ValueError(f"its arrays do not form a CSR matrix of shape {tuple(shape)}")

    def read(start: int, stop: int) -> Csr:
        first, last = int(indptr[start]), int(indptr[stop])
        values = as_numbers(data.items(first, last)[:, np.newaxis], path)[:, 0]
        entries = indices.items(first, last).astype(np.int64), widen(values)
        starts = indptr[start : stop + 1].astype(np.int64) - first
        return Csr(starts, *entries, columns, is_truth, path, start)

    return sparse_matrix(path, rows, columns, read, int(indptr[-1]))


def as_matrices(truth: File, scores: File, flags: Flags) -> tuple[File, File]:
    """Tensors are flattened as they are in Python."""
    sides: Any = [getattr(file, "array", None) for file in (truth, scores)]
    if all(side is not None for side in sides):
        options = parse_options(
            task=flags.task,
            label_axis=flags.label_axis,
            ignore_index=flags.ignore_index,
            num_classes=flags.num_classes,
        )
        sides = flattened(sides[0], sides[1], options)[:2]
    elif flags.label_axis not in (None, 1, -1):
        raise ValueError("With this --label-axis, both files must be .npy.")
    first, second = (
        file
        if side is None
        else ArrayFile(
            replace(as_matrix(side, file.path), argument=file.path),
            side if isinstance(side, np.ndarray) else None,
        )
        for file, side in zip((truth, scores), sides, strict=True)
    )
    return first, second
