"""Recognize a container without importing its library."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._inputs import frames
from fastmetrics._inputs.dask import from_dask_array, from_dask_frames
from fastmetrics._inputs.frames import factorize, holds_text, number_text
from fastmetrics._inputs.matrix import (
    Matrix,
    check_dimensions,
    from_array,
    from_csr,
    from_memmap,
    of_pandas,
)
from fastmetrics._inputs.rows import BFLOAT16, Csr, as_numbers, widen
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import DEVICE_CELLS, check_rows_held, check_width
from fastmetrics._support.types import Array, Data, Tensor


def is_instance(value: object, module: str, *names: str) -> bool:
    """An object of a library can only exist once the caller has imported the library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(
        value, tuple(getattr(library, name, ()) for name in names)
    )


def as_matrix(data: Data, argument: str, *, is_truth: bool = False) -> Matrix:
    if type(data) is np.ndarray and data.dtype.kind != "O":
        return from_array(data, argument)
    if is_instance(data, "torch", "Tensor"):
        return from_torch(data, argument)
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        return from_scipy(data, argument, is_truth=is_truth)
    if is_instance(data, "pandas", "DataFrame"):
        return frames.from_pandas(data, argument)
    if is_instance(data, "polars", "DataFrame"):
        return frames.from_polars(data, argument)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return frames.from_arrow(data, argument)
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return frames.from_arrow_column(data, argument)
    if is_instance(data, "polars", "Series") and hasattr(data.dtype, "fields"):
        return frames.from_polars(data.struct.unnest(), argument)
    if is_instance(data, "pandas", "Series"):
        is_struct = getattr(getattr(data.dtype, "pyarrow_dtype", None), "num_fields", 0) > 1
        values = data.struct.explode() if is_struct else _to_array(data, argument)
        matrix = as_matrix(values if is_struct else from_array(values, argument), argument)
        return replace(matrix, index=of_pandas(data.index))
    if isinstance(data, np.memmap):
        return from_memmap(data, argument)
    if isinstance(data, Matrix):
        return replace(data)
    if isinstance(data, Csr):
        return from_csr(replace(data, argument=argument))
    if is_instance(data, "dask.array", "Array"):
        return from_dask_array(data, argument)
    if is_dask_frame(data):
        return from_dask_frames({argument: data}, as_side, hold=False)[0]
    if is_instance(data, "torch.return_types", "topk"):
        raise ValueError(
            f"{argument} is the result of torch.topk. Pass "
            "fastmetrics.sparse_scores(top.indices, top.values, num_labels)."
        )
    matrix = from_array(_to_array(data, argument), argument)
    if is_instance(data, "numpy.ma", "MaskedArray") and data.mask.any():
        matrix.mask = data.mask.reshape(matrix.rows, matrix.columns)
    return matrix


def is_dask_frame(data: Data) -> bool:
    return is_instance(data, "dask.dataframe", "DataFrame", "Series")


def together(arguments: dict[str, Data], *, hold: bool = False) -> list[Data]:
    """The arguments, with the Dask frames among them read in one graph."""
    if "dask.dataframe" in sys.modules and (
        lazy := {name: data for name, data in arguments.items() if is_dask_frame(data)}
    ):
        matrices = from_dask_frames(lazy, as_side, hold=hold)
        arguments = arguments | dict(zip(lazy, matrices, strict=True))
    return list(arguments.values())


def as_dense(data: Data, argument: str) -> Array:
    """A whole argument as an array of its own shape, with masked cells as NaN. May be a view."""
    if np.isscalar(data) or getattr(data, "ndim", None) == 0:
        return as_dense(data.reshape(1) if hasattr(data, "reshape") else [data], argument)[0, ...]
    matrix = as_matrix(data, argument)
    rows = matrix.read(0, matrix.rows)
    values = widen(rows if isinstance(rows, np.ndarray) else rows.to_dense())
    if matrix.mask is not None:
        values = np.where(matrix.mask, np.nan, values)
    shape = getattr(data, "shape", None) or np.shape(data)
    return values.reshape(matrix.shape if len(shape) == 1 else values.shape)


def _to_array(data: Data, argument: str) -> Array:
    try:
        if isinstance(data, list | tuple) and data and is_instance(data[0], "torch", "Tensor"):
            return np.array([tensor_to_array(row) for row in data])
        array = frames.as_array(data.array if is_instance(data, "pandas", "Series") else data)
        if array.dtype.kind in "US" and isinstance(data, list | tuple):
            return np.array(data, object)  # so that the error names the cell that is text
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of one length: {error}") from None
    if array.ndim == 0:
        raise ValueError(
            f"{argument} is one {type(data).__name__}, but must be a vector (rows,) or a matrix "
            "(rows, labels), such as a list or an array."
        )
    return array


def as_side(data: Data, argument: str, *, is_truth: bool = False) -> Matrix:
    """`as_matrix` for truth or predictions, which may also name their labels."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return from_array(data, argument)
    if hasattr(data, "_as_matrix"):
        return data._as_matrix(argument)
    if is_instance(data, "dask.array", "Array") and data.ndim == 1 and data.dtype.kind in "OUS":
        found = data.map_blocks(
            lambda block: number_text(block)[1].astype(object), dtype=object
        ).compute()
        words = factorize(found, argument)[1] if holds_text(found) else None
        return replace(from_dask_array(data, argument), vocabulary=words)
    if (vector := _only_column(data)) is None or not holds_text(vector):
        return as_matrix(data, argument, is_truth=is_truth)
    codes, words = factorize(vector, argument)
    matrix = from_array(codes if codes.min() >= 0 else np.where(codes < 0, np.nan, codes), argument)
    labelled = is_instance(data, "pandas", "Series", "DataFrame")
    return replace(matrix, vocabulary=words, index=of_pandas(data.index) if labelled else None)


def _only_column(data: Data) -> Any:
    """None unless it is a vector of a kind that can hold text, or a table of one column."""
    if isinstance(data, list | tuple) or is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return data
    is_frame = is_instance(data, "pandas", "DataFrame")
    if (
        is_frame
        or is_instance(data, "polars", "DataFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
    ):
        return (
            None
            if data.shape[1] != 1
            else data.iloc[:, 0]
            if is_frame
            else data[data.schema.names[0] if hasattr(data, "num_columns") else data.columns[0]]
        )
    if isinstance(data, np.ndarray) and data.shape[1:] in ((), (1,)) and data.ndim:
        is_masked_text = np.ma.is_masked(data) and data.dtype.kind in "OUS"
        return np.array(data.ravel().tolist(), object) if is_masked_text else data.ravel()
    is_vector = is_instance(data, "pandas", "Series", "Index", "Categorical") or is_instance(
        data, "pandas.api.extensions", "ExtensionArray"
    )
    return data if is_vector or is_instance(data, "polars", "Series") else None


# SciPy's sparse formats as CSR rows, with repeated entries kept apart.
#
# SciPy's own conversions trust their indices, so the indices are checked before any is used.


def from_scipy(matrix: Any, argument: str, *, is_truth: bool) -> Matrix:
    check_dimensions(matrix.shape, argument)
    columns = (*matrix.shape, 1)[1]
    check_width(columns, f"The number of columns of {argument}")
    if matrix.format != "csr" or matrix.ndim == 1:
        check_rows_held(matrix.shape[0], argument)
    indptr, indices, data = _compressed_rows(matrix, argument)
    data = widen(as_numbers(data[:, np.newaxis], argument)[:, 0])
    return from_csr(Csr(indptr, indices, data, columns, is_truth, argument))


def _compressed_rows(matrix: Any, argument: str) -> tuple[Array, Array, Array]:
    if matrix.format in ("csr", "csc", "bsr"):
        lines = matrix.shape[matrix.format == "csc"] if matrix.ndim == 2 else 1
        _check_indptr(matrix, lines // getattr(matrix, "blocksize", (1,))[0], argument)
    if matrix.format == "csr" and matrix.ndim == 2:
        stored = matrix.indptr[-1]
        return matrix.indptr, matrix.indices[:stored], matrix.data[:stored]
    if matrix.format == "csc":
        _check_rows(matrix.indices[: matrix.indptr[-1]], matrix.shape[0], argument)
        return _compressed_rows(matrix.tocsr(), argument)
    if matrix.format == "lil":
        return _compressed_rows(matrix.tocsr(), argument)
    entries = matrix if matrix.format == "coo" else matrix.tocoo()
    if matrix.ndim == 1:
        rows, columns = entries.col, np.zeros_like(entries.col)
    else:
        rows, columns = entries.row, entries.col
    if not len(rows) == len(columns) == len(entries.data):
        raise ValueError(f"{argument} is a damaged sparse matrix: its arrays differ in length.")
    _check_rows(rows, matrix.shape[0], argument)
    order = slice(None) if np.all(rows[1:] >= rows[:-1]) else np.argsort(rows, kind="stable")
    indptr = np.bincount(rows.astype(np.int64) + 1, minlength=matrix.shape[0] + 1)
    return indptr.cumsum(out=indptr), columns[order], entries.data[order]


def _check_indptr(matrix: Any, lines: int, argument: str) -> None:
    indptr = matrix.indptr
    if not (
        indptr.shape == (lines + 1,)
        and indptr[0] == 0
        and indptr[-1] <= min(len(matrix.indices), len(matrix.data))
        and not (indptr[1:] < indptr[:-1]).any()
    ):
        raise ValueError(
            f"{argument} is a damaged sparse matrix: indptr must have {lines + 1} entries that "
            "start at 0, never fall, and end within its indices and data."
        )


def _check_rows(indices: Array, rows: int, argument: str) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < rows:
        index = indices[np.argmax((indices < 0) | (indices >= rows))]
        raise ValueError(
            f"{argument} has row index {index}, out of range for its {rows} rows. Build it with a "
            "shape that holds every index, counting from 0."
        )


def top_rows(labels: Array, values: Array, columns: int, argument: str) -> Csr:
    """From `[row, k]` of each. A label of -1 or NaN is padding."""
    if labels.ndim != 2 or labels.shape != values.shape:
        raise ValueError(
            f"{argument} and scores must be matrices of one shape (rows, k); got {labels.shape} "
            f"and {values.shape}."
        )
    if labels.dtype.kind == "f" and np.isnan(labels).any() and not (labels % 1 > 0).any():
        labels = np.nan_to_num(labels, nan=-1).astype(np.int64)
    if labels.dtype.kind not in "iu":
        raise ValueError(
            f"{argument} must be integers, not {labels.dtype}. torch.topk returns the scores first."
        )
    order = labels.argsort(axis=1)
    labels, values = (np.take_along_axis(side, order, axis=1) for side in (labels, values))
    kept = labels != -1
    matrix = Csr(
        offsets(kept.sum(axis=1)),
        labels[kept].astype(np.int64),
        values[kept],
        columns,
        False,
        argument,
    )
    matrix.check_indices()
    for row, column in np.argwhere((labels[:, 1:] == labels[:, :-1]) & kept[:, 1:])[:1]:
        raise ValueError(
            f"{argument} has {labels[row, column]} twice in row {row}. List a label once."
        )
    return matrix


# PyTorch tensors. One on a GPU stays there, and its rows are copied only when they are read.

_IN_MEMORY = ("cpu",)


def is_on_device(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return (
        torch is not None and isinstance(data, torch.Tensor) and data.device.type not in _IN_MEMORY
    )


def tensor_to_array(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy(force=True).view(BFLOAT16)
    if tensor.itemsize == 1 and tensor.is_floating_point():  # float32 holds every float8
        tensor = tensor.float()
    return tensor.numpy(force=True)


def from_torch(tensor: Tensor, argument: str) -> Matrix:
    check_dimensions(tensor.shape, argument)
    if tensor.layout is not sys.modules["torch"].strided:
        raise ValueError(
            f"{argument} is a sparse PyTorch tensor. Pass a SciPy sparse matrix, or .to_dense()."
        )
    if is_on_device(tensor):
        return from_device(tensor if tensor.ndim == 2 else tensor[:, None], argument)
    return from_array(tensor_to_array(tensor), argument)


def from_device(tensor: Tensor, argument: str) -> Matrix:
    """The last axis holds the labels, and all the others are rows."""
    rows, labels = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    read = DeviceReader(
        tensor.detach().reshape(rows, labels) if tensor.is_contiguous() else tensor.detach()
    )
    from_array(read(0, 0), argument).read(0, 0)  # refuses a type such as complex
    block_rows = max(1, DEVICE_CELLS // max(1, labels))
    return Matrix(argument, rows, labels, read, block_rows, rows * labels * tensor.itemsize)


class DeviceReader:
    """The `read` of such a matrix. Whatever changes the rows wraps it, and so reads them here."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self.device = tensor, tensor.device

    def __call__(self, start: int, stop: int) -> Array:
        return tensor_to_array(self.on_device(start, stop))

    def on_device(self, start: int, stop: int) -> Tensor:
        return _rows_of(self._tensor, start, min(stop, math.prod(self._tensor.shape[:-1])))


def _rows_of(tensor: Tensor, start: int, stop: int) -> Tensor:
    """Copies no more than these rows, however the axes lie."""
    if tensor.ndim == 2:
        return tensor[start:stop]
    if start >= stop:
        return tensor.new_empty((0, tensor.shape[-1]))
    each = math.prod(tensor.shape[1:-1])
    first, last = start // each, (stop - 1) // each
    head = _rows_of(tensor[first], start - first * each, min(each, stop - first * each))
    if first == last:
        return head
    tail = _rows_of(tensor[last], 0, stop - last * each)
    return sys.modules["torch"].cat([head, tensor[first + 1 : last].flatten(0, -2), tail])
