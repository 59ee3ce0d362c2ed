"""Recognize the container of an argument, and turn it into a `Matrix`.

`as_side` takes the truth or the scores, which may hold names. `as_matrix` takes any argument of
numbers, and `as_dense` reads a small one whole. No library is imported to recognize its objects:
all are optional, some take seconds to import, and a caller who has such an object has imported its
library already.

SciPy's matrices and PyTorch's tensors are read here. Frames and text are read in `frames.py`, and
Dask's collections in `dask.py`.
"""

import math
import sys
from dataclasses import replace

import numpy as np

from fastmetrics._inputs import frames
from fastmetrics._inputs.dask import computed, from_dask_array, from_dask_frames
from fastmetrics._inputs.libraries import as_number_array, columns_of, is_frame, is_instance
from fastmetrics._inputs.matrix import (
    IF_LISTS,
    Matrix,
    check_dimensions,
    from_array,
    from_csr,
    from_memmap,
    of_pandas,
)
from fastmetrics._inputs.rows import BFLOAT16, Csr, as_numbers, first_out_of_range, widen
from fastmetrics._inputs.tag_names import IF_TAGS, look_like_tags
from fastmetrics._support.arrays import offsets
from fastmetrics._support.errors import InputError
from fastmetrics._support.limits import DEVICE_CELLS, check_rows_held, check_width
from fastmetrics._support.types import Array, Data, Tensor

# The types of PyTorch device whose tensors NumPy can read without a copy.
_IN_MEMORY = ("cpu",)
# The label that fills out a row with fewer than k top labels.
_PADDING = -1


def is_dask_frame(data: Data) -> bool:
    """Return whether `data` is a DataFrame or a Series of Dask."""
    return is_instance(data, "dask.dataframe", "DataFrame", "Series")


def as_side(data: Data, argument: str, *, is_truth: bool = False) -> Matrix:
    """Return the truth or the scores as a matrix.

    This takes all that `as_matrix` does, and also label lists and a vector of names. Names become
    their positions in the matrix's `vocabulary`, and a null among them becomes NaN.
    """
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return from_array(data, argument)
    if hasattr(data, "_as_matrix"):  # label lists, or the scores of embeddings
        return data._as_matrix(argument)
    if is_instance(data, "dask.array", "Array") and data.ndim == 1 and data.dtype.kind in "OUS":
        vocabulary = _names_in_dask_vector(data, argument)
        return replace(from_dask_array(data, argument), vocabulary=vocabulary)

    vector = _only_column(data)
    if vector is None or not frames.holds_text(vector):
        return as_matrix(data, argument, is_truth=is_truth)
    codes, vocabulary = frames.factorize(vector, argument)
    if codes.min() < 0:
        codes = np.where(codes < 0, np.nan, codes)
    matrix = from_array(codes, argument)
    matrix.vocabulary = vocabulary
    if is_instance(data, "pandas", "Series", "DataFrame"):
        matrix.index = of_pandas(data.index)
    return matrix


def as_matrix(data: Data, argument: str, *, is_truth: bool = False) -> Matrix:
    """Return numbers in any container as a matrix, which errors will call `argument`.

    `is_truth` says how a sparse matrix's repeated entries merge: see `Csr`.
    """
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
        return _from_pandas_series(data, argument)

    if isinstance(data, np.memmap):
        return from_memmap(data, argument)
    if isinstance(data, Matrix):
        return replace(data)  # a copy, since callers set its fields
    if isinstance(data, Csr):
        return from_csr(replace(data, argument=argument))
    if is_instance(data, "dask.array", "Array"):
        return from_dask_array(data, argument)
    if is_dask_frame(data):
        (matrix,) = from_dask_frames({argument: data}, as_side, hold=False)
        return matrix
    if is_instance(data, "torch.return_types", "topk"):
        raise ValueError(
            f"{argument} is the result of torch.topk. Pass "
            "fastmetrics.sparse_scores(top.indices, top.values, num_labels)."
        )

    matrix = from_array(_to_array(data, argument), argument)
    if is_instance(data, "numpy.ma", "MaskedArray") and data.mask.any():
        matrix.mask = data.mask.reshape(matrix.rows, matrix.columns)
    return matrix


def as_dense(data: Data, argument: str) -> Array:
    """Return a whole argument as an array of its own shape, with masked cells as NaN.

    The array may be a view of the caller's data. A scalar gives an array without axes.
    """
    if np.isscalar(data) or getattr(data, "ndim", None) == 0:
        vector = data.reshape(1) if hasattr(data, "reshape") else [data]
        return as_dense(vector, argument)[0, ...]

    matrix = as_matrix(data, argument)
    rows = matrix.read(0, matrix.rows)
    values = widen(rows if isinstance(rows, np.ndarray) else rows.to_dense())
    if matrix.mask is not None:
        values = np.where(matrix.mask, np.nan, values)
    given_shape = getattr(data, "shape", None) or np.shape(data)
    return values.reshape(matrix.shape if len(given_shape) == 1 else values.shape)


def together(arguments: dict[str, Data], *, hold: bool = False) -> list[Data]:
    """Return the values of `arguments`, with the Dask frames among them turned into matrices.

    The frames are computed in one graph, which keeps their rows paired. With `hold` they are also
    persisted, so that a row has the same number each time that it is read. If there are "queries",
    whose lines may be in any partition, all of Dask's collections are brought to this process.
    """
    if "dask" in sys.modules and arguments.get("queries") is not None:
        named = arguments.items()
        arrays = {name: data for name, data in named if is_instance(data, "dask.array", "Array")}
        dask_frames = {name: data for name, data in named if is_dask_frame(data)}
        return list((arguments | computed(arrays, dask_frames)).values())
    if "dask.dataframe" in sys.modules:
        dask_frames = {name: data for name, data in arguments.items() if is_dask_frame(data)}
        if dask_frames:
            matrices = from_dask_frames(dask_frames, _as_partition, hold=hold)
            arguments = arguments | dict(zip(dask_frames, matrices, strict=True))
    return list(arguments.values())


def _as_partition(partition: Data, argument: str) -> Matrix:
    """Return a matrix for a Dask frame's partition. Several keys are still one group a row."""
    if argument == "groups" and is_frame(partition) and partition.shape[1] > 0:
        partition = columns_of(partition)[0]
    return as_side(partition, argument)


def _only_column(data: Data) -> Data | None:
    """Return the vector that `data` is, or a table's only column, if it is able to hold text."""
    if isinstance(data, list | tuple) or is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return data
    if is_frame(data):
        return columns_of(data)[0] if data.shape[1] == 1 else None
    if isinstance(data, np.ndarray) and data.ndim > 0 and data.shape[1:] in ((), (1,)):
        if np.ma.is_masked(data) and data.dtype.kind in "OUS":
            return np.array(data.ravel().tolist(), object)  # masked cells become None
        return data.ravel()
    is_vector = (
        is_instance(data, "pandas", "Series", "Index", "Categorical")
        or is_instance(data, "pandas.api.extensions", "ExtensionArray")
        or is_instance(data, "polars", "Series")
    )
    return data if is_vector else None


def _names_in_dask_vector(vector: Data, argument: str) -> tuple[str, ...] | None:
    """Return the distinct names in a Dask vector, or None if it does not hold text.

    Only the distinct values of each chunk leave the workers.
    """

    def distinct_values(chunk: Array) -> Array:
        _, values = frames.number_text(chunk)
        return values.astype(object)

    found = vector.map_blocks(distinct_values, dtype=object).compute()
    if not frames.holds_text(found):
        return None
    _, names = frames.factorize(found, argument)
    return names


def _from_pandas_series(series: Data, argument: str) -> Matrix:
    """Return a matrix for a pandas Series. One of Arrow structs has a column for each field."""
    arrow_type = getattr(series.dtype, "pyarrow_dtype", None)
    if getattr(arrow_type, "num_fields", 0) > 1:
        matrix = frames.from_pandas(series.struct.explode(), argument)
    else:
        matrix = from_array(_to_array(series, argument), argument)
    matrix.index = of_pandas(series.index)
    return matrix


def _to_array(data: Data, argument: str) -> Array:
    """Convert a container that has no reader of its own, such as a list, to an array."""
    is_list = isinstance(data, list | tuple)
    try:
        if is_list and data and is_instance(data[0], "torch", "Tensor"):
            return np.array([tensor_to_array(row) for row in data])
        array = as_number_array(data.array if is_instance(data, "pandas", "Series") else data)
        if is_list and array.dtype.kind in "US":
            # NumPy has made text of every cell, and the error should name one that was text.
            return np.array(data, object)
    except ValueError as error:
        remedy = IF_TAGS if look_like_tags(data) else IF_LISTS
        raise InputError(f"{argument} must have rows of one length: {error}", remedy) from None
    if array.ndim == 0:
        raise ValueError(
            f"{argument} is one {type(data).__name__}, but must be a vector (rows,) or a matrix "
            "(rows, labels), such as a list or an array."
        )
    return array


# Sparse input.


def from_scipy(matrix: Data, argument: str, *, is_truth: bool) -> Matrix:
    """Return a matrix of CSR rows for any of SciPy's sparse formats. A vector is one column."""
    check_dimensions(matrix.shape, argument)
    columns = matrix.shape[1] if matrix.ndim == 2 else 1
    check_width(columns, f"The number of columns of {argument}")
    if matrix.format != "csr" or matrix.ndim == 1:
        check_rows_held(matrix.shape[0], argument)
    indptr, indices, data = _compressed_rows(matrix, argument)
    numbers = as_numbers(data[:, np.newaxis], argument)[:, 0]
    csr = Csr(indptr, indices, widen(numbers), columns, is_truth=is_truth, argument=argument)
    return from_csr(csr)


def _compressed_rows(matrix: Data, argument: str) -> tuple[Array, Array, Array]:
    """Return the `indptr`, `indices` and `data` of a SciPy matrix, with repeats kept apart.

    SciPy's own conversions trust their indices, so those that one uses are checked before it runs.
    """
    if matrix.format in ("csr", "csc", "bsr"):
        _check_indptr(matrix, argument)
    if matrix.format == "csr" and matrix.ndim == 2:
        stored = matrix.indptr[-1]
        return matrix.indptr, matrix.indices[:stored], matrix.data[:stored]
    if matrix.format == "csc":
        stored = matrix.indptr[-1]
        _check_row_indices(matrix.indices[:stored], matrix.shape[0], argument)
        return _compressed_rows(matrix.tocsr(), argument)
    if matrix.format == "lil":
        return _compressed_rows(matrix.tocsr(), argument)
    coo = matrix if matrix.format == "coo" else matrix.tocoo()
    return _compress_coordinates(coo, argument)


def _compress_coordinates(coo: Data, argument: str) -> tuple[Array, Array, Array]:
    """Return the `indptr`, `indices` and `data` of a COO matrix, by sorting its entries by row.

    SciPy's `tocsr` would add up repeated entries, which is wrong for truth.
    """
    if coo.ndim == 1:  # SciPy holds a vector as one row
        rows = coo.col
        columns = np.zeros_like(coo.col)
    else:
        rows = coo.row
        columns = coo.col
    if not len(rows) == len(columns) == len(coo.data):
        raise ValueError(f"{argument} is a damaged sparse matrix: its arrays differ in length.")
    _check_row_indices(rows, coo.shape[0], argument)

    is_sorted = np.all(rows[1:] >= rows[:-1])
    order = slice(None) if is_sorted else np.argsort(rows, kind="stable")
    indptr = np.bincount(rows.astype(np.int64) + 1, minlength=coo.shape[0] + 1)
    indptr.cumsum(out=indptr)
    return indptr, columns[order], coo.data[order]


def _check_indptr(matrix: Data, argument: str) -> None:
    """Refuse a CSR, CSC or BSR matrix whose `indptr` does not divide its entries into runs."""
    if matrix.ndim == 1:
        runs = 1
    elif matrix.format == "csc":
        runs = matrix.shape[1]
    elif matrix.format == "bsr":
        runs = matrix.shape[0] // matrix.blocksize[0]
    else:
        runs = matrix.shape[0]

    indptr = matrix.indptr
    is_sound = (
        indptr.shape == (runs + 1,)
        and indptr[0] == 0
        and indptr[-1] <= min(len(matrix.indices), len(matrix.data))
        and not (indptr[1:] < indptr[:-1]).any()
    )
    if not is_sound:
        raise ValueError(
            f"{argument} is a damaged sparse matrix: indptr must have {runs + 1} entries that "
            "start at 0, never fall, and end within its indices and data."
        )


def _check_row_indices(indices: Array, rows: int, argument: str) -> None:
    """Refuse the first of `indices` that is out of range for a matrix of so many `rows`."""
    entry = first_out_of_range(indices, rows)
    if entry is not None:
        raise ValueError(
            f"{argument} has row index {indices[entry]}, out of range for its {rows} rows. Build "
            "it with a shape that holds every index, counting from 0."
        )


def top_rows(labels: Array, values: Array, columns: int, argument: str) -> Csr:
    """Return sparse scores with so many `columns`, from each row's top labels and their scores.

    `labels` and `values` are both `[row, k]`. A label of -1 or NaN is padding. Errors call the
    labels `argument`.
    """
    if labels.ndim != 2 or labels.shape != values.shape:
        raise ValueError(
            f"{argument} and scores must be matrices of one shape (rows, k); got {labels.shape} "
            f"and {values.shape}."
        )
    labels = _as_integer_labels(labels, argument)
    order = labels.argsort(axis=1)
    labels = np.take_along_axis(labels, order, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    is_kept = labels != _PADDING
    scores = Csr(
        indptr=offsets(is_kept.sum(axis=1)),
        indices=labels[is_kept].astype(np.int64),
        data=values[is_kept],
        columns=columns,
        is_truth=False,
        argument=argument,
    )
    scores.check_indices()

    is_repeated = (labels[:, 1:] == labels[:, :-1]) & is_kept[:, 1:]
    if is_repeated.any():
        row, column = np.argwhere(is_repeated)[0]
        raise ValueError(
            f"{argument} has {labels[row, column]} twice in row {row}. List a label once."
        )
    return scores


def _as_integer_labels(labels: Array, argument: str) -> Array:
    """Return top labels as integers. Floats pass only as whole numbers that are padded with NaN."""
    if labels.dtype.kind == "f" and np.isnan(labels).any() and not (labels % 1 > 0).any():
        return np.nan_to_num(labels, nan=_PADDING).astype(np.int64)
    if labels.dtype.kind not in "iu":
        raise ValueError(
            f"{argument} must be integers, not {labels.dtype}. torch.topk returns the scores first."
        )
    return labels


# PyTorch's tensors.


def is_on_device(data: Data) -> bool:
    """Return whether `data` is a tensor on a device such as a GPU, which NumPy cannot read."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(data, torch.Tensor):
        return False
    return data.device.type not in _IN_MEMORY


def tensor_to_array(tensor: Tensor) -> Array:
    """Return a tensor's values as an array, which shares their memory where it can."""
    torch = sys.modules["torch"]
    if tensor.dtype is torch.bfloat16:
        bits = tensor.detach().resolve_neg().view(torch.int16)
        return bits.numpy(force=True).view(BFLOAT16)
    if tensor.itemsize == 1 and tensor.is_floating_point():  # float32 holds every float8
        tensor = tensor.float()
    return tensor.numpy(force=True)


def from_torch(tensor: Tensor, argument: str) -> Matrix:
    """Return a matrix for a dense tensor of one or two axes. One on a GPU stays there."""
    check_dimensions(tensor.shape, argument)
    if tensor.layout is not sys.modules["torch"].strided:
        raise ValueError(
            f"{argument} is a sparse PyTorch tensor. Pass a SciPy sparse matrix, or .to_dense()."
        )
    if is_on_device(tensor):
        return from_device(tensor if tensor.ndim == 2 else tensor[:, None], argument)
    return from_array(tensor_to_array(tensor), argument)


def from_device(tensor: Tensor, argument: str) -> Matrix:
    """Return a matrix for a tensor on a device, whose rows are copied only when they are read.

    The last axis holds the labels, and all the others are rows.
    """
    rows = math.prod(tensor.shape[:-1])
    labels = tensor.shape[-1]
    tensor = tensor.detach()
    if tensor.is_contiguous():  # or else reshaping might copy all of it
        tensor = tensor.reshape(rows, labels)
    read = DeviceReader(tensor)
    from_array(read(0, 0), argument).read(0, 0)  # refuses a type such as complex
    block_rows = max(1, DEVICE_CELLS // max(1, labels))
    return Matrix(argument, rows, labels, read, block_rows, nbytes=rows * labels * tensor.itemsize)


class DeviceReader:
    """The `read` of a matrix whose tensor is on a device.

    The engine looks for this class to measure rows where they are. Whatever changes the rows wraps
    `read` in another function, and so has them copied to the host and measured there.

    Attributes
    ----------
    device
        The PyTorch device that holds the tensor.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.device = tensor.device

    def __call__(self, start: int, stop: int) -> Array:
        """Return a copy on the host of the rows from `start` up to `stop`."""
        return tensor_to_array(self.on_device(start, stop))

    def on_device(self, start: int, stop: int) -> Tensor:
        """Return the rows from `start` up to `stop` as a matrix on the device."""
        rows = math.prod(self._tensor.shape[:-1])
        return _rows_of(self._tensor, start, min(stop, rows))


def _rows_of(tensor: Tensor, start: int, stop: int) -> Tensor:
    """Return the rows from `start` up to `stop` of a tensor whose last axis holds the labels.

    No other row is copied, however the axes lie. Along the first axis, the span is the end of one
    item, some whole items, and the start of another. The two ends are found by recursion.
    """
    if tensor.ndim == 2:
        return tensor[start:stop]
    if start >= stop:
        return tensor.new_empty((0, tensor.shape[-1]))
    item_rows = math.prod(tensor.shape[1:-1])
    first = start // item_rows
    last = (stop - 1) // item_rows
    skipped = first * item_rows
    head = _rows_of(tensor[first], start - skipped, min(item_rows, stop - skipped))
    if first == last:
        return head
    middle = tensor[first + 1 : last].flatten(0, -2)
    tail = _rows_of(tensor[last], 0, stop - last * item_rows)
    return sys.modules["torch"].cat([head, middle, tail])
