"""Arguments as scikit-learn reads them: by position, whatever their index or column names."""

import numbers
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import is_instance
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._handover import expect

_LABEL_TYPES = (int, str, np.bool_, numbers.Real, type(None))


def is_sparse(data: Data) -> bool:
    return type(data) is not np.ndarray and is_instance(data, "scipy.sparse", "sparray", "spmatrix")


def as_array(data: Data) -> Array:
    """A vector or a matrix that is not empty."""
    if type(data) is not np.ndarray:
        usual = isinstance(data, list | tuple | range) or hasattr(data, "__array__")
        expect(usual and not isinstance(data, np.matrix), "lists, arrays or frames")
        if is_instance(data, "pandas", "DataFrame") and _mixes_number_types(data.dtypes):
            data = data.astype(np.float64)
        data = np.asarray(data)
    expect(0 < data.ndim <= 2 and data.size, "a vector or a matrix that is not empty")
    return data


def _mixes_number_types(dtypes: Any) -> bool:
    """In a way that NumPy would turn into objects."""
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else f"{dtype.kind}?" for dtype in dtypes}
    return {kind[0] for kind in kinds} <= {*"biuf"} and not (kinds <= {*"iuf"} or kinds == {"b"})


def is_matrix(array: Any) -> bool:
    return array.ndim == 2 and array.shape[1] > 1


def as_vector(array: Array) -> Array:
    expect(not is_matrix(array), "a vector")
    return array if array.ndim == 1 else array[:, 0]


def expect_numbers(array: Any) -> None:
    expect(array.dtype.kind in "biuf" and array.dtype.itemsize <= 8, "an array of numbers")


def read_scores(data: Data, rows: int) -> Array:
    scores = as_array(data)
    expect_numbers(scores)
    expect(len(scores) == rows, "as many scores as true labels")
    limit = np.inf if scores.dtype.kind == "f" else 2.0**53
    finite = -limit < float(scores.min()) and float(scores.max()) < limit
    expect(finite, "finite scores that float64 can hold")
    return scores


def read_weights(data: Data, rows: int) -> Array | None:
    if data is None:
        return None
    given = as_array(data)
    expect_numbers(given)
    weights = np.ascontiguousarray(given, np.float64)
    expect(given.shape == (rows,), "one sample_weight a row")
    usable = weights.min() >= 0 and 0 < weights.max() < 1e140
    expect(usable, "a sample_weight from 0 to 1e140 in each row, and not 0 in all")
    return weights


def has_whole_weights(data: Data) -> bool:
    return data is None or as_array(data).dtype.kind != "f"


def expect_choice(option: str, value: object, *choices: str | None) -> None:
    if not ((value is None or isinstance(value, str)) and value in choices):
        expect(False, f"{option} to be one of {choices}")


def expect_flag(option: str, value: object) -> None:
    expect(isinstance(value, bool | np.bool_), f"{option} to be True or False")


def expect_label(pos_label: object) -> None:
    expect(isinstance(pos_label, _LABEL_TYPES), "pos_label to be a number or a string")


def mean_over_rows(values: Array, weights: Array | None, normalize: bool = True) -> float:
    """Or, without `normalize`, the sum."""
    if weights is None:
        return float(values.sum()) / (len(values) if normalize else 1)
    return float((values * weights).sum() / (weights.sum() if normalize else 1))
