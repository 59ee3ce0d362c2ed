"""SciPy's sparse formats as CSR rows, with repeated entries kept apart.

SciPy's own conversions trust their indices, so the indices are checked before any is used.
"""

from typing import Any

import numpy as np

from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import as_numbers, widen
from fastmetrics._inputs.matrix import Matrix, check_dimensions, from_csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import check_rows_held, check_width
from fastmetrics._support.types import Array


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
