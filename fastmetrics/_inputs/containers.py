"""Recognize a container without importing its library."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._inputs import frames
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dask import from_dask_array, from_dask_frames
from fastmetrics._inputs.dtypes import widen
from fastmetrics._inputs.index import of_pandas
from fastmetrics._inputs.matrix import (
    Matrix,
    from_array,
    from_csr,
    from_memmap,
)
from fastmetrics._inputs.sparse import from_scipy
from fastmetrics._inputs.tensors import from_torch, tensor_to_array
from fastmetrics._inputs.text import factorize, holds_text, number_text
from fastmetrics._support.types import Array, Data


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
