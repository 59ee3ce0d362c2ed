"""Tensors of any rank as matrices: one axis holds the labels, and the others are rows."""

import itertools
import math
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import (
    from_device,
    is_dask_frame,
    is_instance,
    is_on_device,
    tensor_to_array,
)
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import is_ready
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import PIECE_CELLS
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data

_WORTH_A_BLOCK = 1 << 18  # cells of one image


def shape_of(data: Data) -> tuple[int, ...]:
    if not isinstance(data, list | tuple):
        return tuple(getattr(data, "shape", ())) if not is_dask_frame(data) else ()
    return (len(data), *(shape_of(data[0]) if data else ()))


def flattened(
    y_true: Data, y_score: Data, options: Options
) -> tuple[Data, Data, tuple[int, ...] | None]:
    """The sides as matrices or vectors, and if they had other shapes that of their rows."""
    axis = options.label_axis
    if axis is None and options.task not in (BINARY, MULTICLASS):
        return y_true, y_score, None
    true, scored = shape_of(y_true), shape_of(y_score)
    if axis is None:
        if (
            true != scored
            or len(true) < 2
            or true[1:] == (1,)
            or not _are_vectors(y_true, y_score, options)
        ):
            return y_true, y_score, None
        return _matrix(y_true, None, "y_true"), _matrix(y_score, None, "y_score"), true
    if len(scored) < 2 or not -len(scored) <= axis < len(scored):
        if len(scored) in (0, 1) and axis in (1, -1):  # such as lists of labels
            return y_true, y_score, None
        raise InputError(
            option("label_axis"),
            f" is {axis}, but the scores have shape {scored}. Axes count from 0 to "
            f"{len(scored) - 1}, or back from -1.",
        )
    axis %= len(scored)
    if (axis, len(scored)) == (1, 2):
        return y_true, y_score, None
    rows = (*scored[:axis], *scored[axis + 1 :])
    if true not in (scored, rows, (*scored[:axis], 1, *scored[axis + 1 :])):
        is_permuted = sorted(true) in (sorted(scored), sorted(rows))
        remedy = (
            "Its axes are in another order: transpose it to match."
            if is_permuted
            else "Check which axis holds the labels."
        )
        raise InputError(
            f"The scores have shape {scored}, and ",
            option("label_axis"),
            f" is {axis}. So the truth needs that shape, or {rows} for class ids, but has {true}. "
            f"{remedy}",
        )
    return (
        _matrix(y_true, axis if true == scored else None, "y_true"),
        _matrix(y_score, axis, "y_score"),
        rows,
    )


def _are_vectors(y_true: Data, y_score: Data, options: Options) -> bool:
    """Two matrices of the multiclass task may be one-hot truth and scores, or ids."""
    if hasattr(y_true, "columns") or hasattr(y_score, "columns"):  # which have names to match
        return False
    if options.task == BINARY or len(shape_of(y_true)) > 2:
        return True
    if not all(
        isinstance(side, np.ndarray | list) or is_instance(side, "torch", "Tensor")
        for side in (y_true, y_score)
    ):
        return False
    head = piece_rows(shape_of(y_true)[1])
    if is_on_device(y_score) and y_score.is_floating_point():
        return False
    truth, scores = _array(y_true[:head]), _array(y_score[:head])
    if truth.dtype.kind not in "iu" or scores.dtype.kind not in "iu" or not truth.size:
        return False
    if options.num_classes not in (None, truth.shape[1]):
        return True
    counted = ~np.isin(truth, [id_ for id_ in options.ignored if id_ not in (0, 1)])
    is_one_hot = ((truth == 1).sum(axis=1) == 1)[counted.all(axis=1)].all()
    return bool((truth[counted] > 1).any() or (not is_one_hot and scores.max() > 1))


def _array(data: Data) -> Any:
    if is_instance(data, "torch", "Tensor"):
        return tensor_to_array(data)
    if isinstance(data, list | tuple) and data and is_instance(data[0], "torch", "Tensor"):
        return np.array([*map(tensor_to_array, data)])
    return (
        data
        if isinstance(data, np.ndarray) or is_instance(data, "dask.array", "Array")
        else np.asarray(data)
    )


def _matrix(data: Data, axis: int | None, argument: str) -> Data:
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix") and data.ndim == 2:
        return data.reshape(-1, 1) if axis is None else data.T
    if is_instance(data, "pandas", "DataFrame") and axis is not None:
        return data.T
    if is_on_device(data):
        return from_device(data[..., None] if axis is None else data.movedim(axis, -1), argument)
    array = _array(data)
    moved = array[..., np.newaxis] if axis is None else np.moveaxis(array, axis, -1)
    labels, rows = moved.shape[-1], math.prod(moved.shape[:-1])
    is_array = isinstance(moved, np.ndarray) and not np.ma.is_masked(moved) and is_ready(moved)
    if not is_array or not rows or _rows_are_even(moved):
        return moved.reshape(rows, labels)
    stretch = rows // len(moved)  # the rows of one image

    def read(start: int, stop: int) -> Array:
        first, last = start // stretch, -(-stop // stretch)
        images = moved[first] if last - first == 1 else moved[first:last]
        return np.asarray(images).reshape(-1, labels)[
            start - first * stretch : stop - first * stretch
        ]

    is_large = stretch * labels >= _WORTH_A_BLOCK
    block_rows = stretch if is_large else stretch * (PIECE_CELLS // (stretch * labels))
    return Matrix(
        argument,
        rows,
        labels,
        read,
        block_rows,
        moved.nbytes,
        stretch=stretch if is_large else None,
    )


def _rows_are_even(array: Array) -> bool:
    """Whether one stride leads from each row to the next, so that no copy is needed."""
    axes = [
        (size, stride)
        for size, stride in zip(array.shape[:-1], array.strides, strict=False)
        if size > 1
    ]
    return all(outer == size * inner for (_, outer), (size, inner) in itertools.pairwise(axes))


def for_each_row(values: Data, rows: tuple[int, ...] | None, argument: str) -> tuple[Data, int]:
    """Weights or groups as a vector, and for how many rows in turn each of its values holds."""
    if values is None or rows is None:
        return values, 1
    if (shape := shape_of(values) or (len(values),)) == rows[:1]:
        return values, math.prod(rows[1:])
    if shape != rows and shape != (math.prod(rows),):
        raise ValueError(
            f"{argument} has shape {shape}, but needs that of the rows, {rows}, or one value for "
            f"each of the {rows[0]} along their first axis."
        )
    return _array(values).reshape(-1), 1
