"""Turn tensors of any rank into matrices: one axis holds the labels, and the others are rows.

Segmentation and sequence models give scores such as `[image, class, y, x]`, in which each pixel is
a row. Rows are numbered in C order over all the axes but that of the labels, so that the truth,
the weights and the groups line up with the scores. Such scores are large, and a plain `reshape`
would copy them all, so they are read an image at a time. An "image" here is any one item of the
first axis of rows.
"""

import itertools
import math

import numpy as np

from fastmetrics._inputs.containers import from_device, is_dask_frame, is_on_device, tensor_to_array
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.matrix import MASKS_OR_CHANNELS, Matrix, piece_rows
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import is_ready
from fastmetrics._inputs.sequences import as_sequences
from fastmetrics._support.errors import InputError, Message, option
from fastmetrics._support.limits import PIECE_CELLS
from fastmetrics._support.types import BINARY, MULTICLASS, TAGGING, Array, Data

# An image of this many cells is a block by itself. Smaller ones are copied, several to a block.
_WORTH_A_BLOCK = 1 << 18


def shape_of(data: Data) -> tuple[int, ...]:
    """Return the shape of an argument without converting it, or () if it has none to hand.

    Nested lists are judged by their first items.
    """
    if isinstance(data, list | tuple):
        inner = shape_of(data[0]) if data else ()
        return (len(data), *inner)
    if is_dask_frame(data):  # its length would have to be computed
        return ()
    return tuple(getattr(data, "shape", ()))


def flattened(
    y_true: Data, y_score: Data, options: Options, names: tuple[str, str] = ("y_true", "y_score")
) -> tuple[Data, Data, tuple[int, ...] | None]:
    """Return the truth and the scores as matrices or vectors, and the shape that their rows had.

    Sides that need no change are returned as they came, with None for the shape. Without a
    `label_axis`, the binary and multiclass tasks may read every cell as a row of its own. The rows
    of the tagging task are its sequences, whose errors call the sides by these `names`.
    """
    truth_name, score_name = names
    if options.task == TAGGING:
        truth = as_sequences(y_true, truth_name, options, is_truth=True)
        return truth, as_sequences(y_score, score_name, options, is_truth=False), None
    axis = options.label_axis
    if axis is None and options.task not in (BINARY, MULTICLASS):
        return y_true, y_score, None
    truth_shape = shape_of(y_true)
    score_shape = shape_of(y_score)

    if axis is None:
        if len(score_shape) > 2:
            refuse_unlike_tensors(y_true, y_score)
        is_vector = len(truth_shape) < 2 or truth_shape[1:] == (1,)
        if truth_shape != score_shape or is_vector or not _cells_are_rows(y_true, y_score, options):
            return y_true, y_score, None
        return _as_rows(y_true, None, "y_true"), _as_rows(y_score, None, "y_score"), truth_shape

    if len(score_shape) < 2 and axis in (1, -1):  # such as lists of labels
        return y_true, y_score, None
    _check_label_axis(axis, score_shape)
    axis %= len(score_shape)
    if axis == 1 and len(score_shape) == 2:
        return y_true, y_score, None

    row_shape = score_shape[:axis] + score_shape[axis + 1 :]
    _check_truth_shape(truth_shape, score_shape, row_shape, axis)
    truth_axis = axis if truth_shape == score_shape else None
    return _as_rows(y_true, truth_axis, "y_true"), _as_rows(y_score, axis, "y_score"), row_shape


def for_each_row(values: Data, rows: tuple[int, ...] | None, argument: str) -> tuple[Data, int]:
    """Return weights or groups as a vector, and for how many rows in turn each value holds.

    `rows` is the shape of the rows that `flattened` returned. There may be a value for each row,
    in that shape or flat, or a value for each image.
    """
    if values is None or rows is None:
        return values, 1
    shape = shape_of(values) or (len(values),)
    if shape == rows[:1]:
        return values, math.prod(rows[1:])
    if shape != rows and shape != (math.prod(rows),):
        raise ValueError(
            f"{argument} has shape {shape}, but needs that of the rows, {rows}, or one value for "
            f"each of the {rows[0]} along their first axis."
        )
    return _as_array(values).reshape(-1), 1


def refuse_unlike_tensors(y_true: Data, y_score: Data) -> None:
    """Refuse tensors of two shapes, with the remedy that those shapes imply."""
    truth_shape = shape_of(y_true)
    score_shape = shape_of(y_score)
    are_known = bool(truth_shape and score_shape)
    if not are_known or truth_shape == score_shape or max(len(truth_shape), len(score_shape)) < 3:
        return
    problem = f"The truth has shape {truth_shape} and the scores {score_shape}. "
    if _squeezed(truth_shape) == _squeezed(score_shape):
        reshaping = Message(f", with `scores.reshape({truth_shape})`")
        raise InputError(
            problem, "Give them one shape", reshaping, ". ", MASKS_OR_CHANNELS
        ) from None

    axes = _label_axes(truth_shape, score_shape)
    if not axes:
        raise InputError(
            problem,
            "The truth needs the shape of the scores, or for class ids that shape without the axis "
            "of the classes. If only the truth has that axis, take its arg-max along it.",
        ) from None
    pieces = [
        "Of the scores' axes, say which holds the labels with ",
        option("label_axis", axes[0]),
    ]
    for axis in axes[1:]:
        pieces += [" or ", option("label_axis", axis)]
    raise InputError(problem, *pieces, ".") from None


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _label_axes(truth_shape: tuple[int, ...], score_shape: tuple[int, ...]) -> list[int]:
    """Return the axes of the scores that the truth lacks, or has with a length of 1."""
    axes = []
    for axis in range(len(score_shape)):
        before = score_shape[:axis]
        after = score_shape[axis + 1 :]
        if truth_shape in ((*before, *after), (*before, 1, *after)):
            axes.append(axis)
    return axes


def _check_label_axis(axis: int, score_shape: tuple[int, ...]) -> None:
    """Refuse a label axis that the scores lack, or that would leave them no axis of rows."""
    axes = len(score_shape)
    if axes < 2 or not -axes <= axis < axes:
        raise InputError(
            option("label_axis"),
            f" is {axis}, but the scores have shape {score_shape}. Axes count from 0 to "
            f"{axes - 1}, or back from -1.",
        )


def _check_truth_shape(
    truth_shape: tuple[int, ...],
    score_shape: tuple[int, ...],
    row_shape: tuple[int, ...],
    axis: int,
) -> None:
    """Refuse truth that has neither a cell for each score nor a class id for each row.

    Class ids may keep the label `axis`, with a length of 1.
    """
    with_unit_axis = (*row_shape[:axis], 1, *row_shape[axis:])
    if truth_shape in (score_shape, row_shape, with_unit_axis):
        return
    if sorted(truth_shape) in (sorted(score_shape), sorted(row_shape)):
        remedy = "Its axes are in another order: transpose it to match."
    else:
        remedy = "Check which axis holds the labels."
    raise InputError(
        f"The scores have shape {score_shape}, and ",
        option("label_axis"),
        f" is {axis}. So the truth needs that shape, or {row_shape} for class ids, but has "
        f"{truth_shape}. {remedy}",
    )


def _cells_are_rows(y_true: Data, y_score: Data, options: Options) -> bool:
    """Return whether each cell of two sides of one shape is a row of its own.

    Only two matrices of the multiclass task leave doubt: they may be one-hot truth and scores, or
    true and predicted class ids. Their first rows decide.
    """
    if hasattr(y_true, "columns") or hasattr(y_score, "columns"):  # which have names to match
        return False
    shape = shape_of(y_true)
    if options.task == BINARY or len(shape) > 2:
        return True

    for side in (y_true, y_score):
        if not (isinstance(side, np.ndarray | list) or is_instance(side, "torch", "Tensor")):
            return False
    if is_on_device(y_score) and y_score.is_floating_point():  # this saves a copy to the host
        return False
    head = piece_rows(shape[1])
    truth = _as_array(y_true[:head])
    scores = _as_array(y_score[:head])
    if truth.dtype.kind not in "iu" or scores.dtype.kind not in "iu" or not truth.size:
        return False
    if options.num_classes not in (None, truth.shape[1]):
        return True

    is_counted = ~np.isin(truth, [id_ for id_ in options.ignore_index if id_ not in (0, 1)])
    if (truth[is_counted] > 1).any():
        return True
    has_one_class = (truth == 1).sum(axis=1) == 1
    is_one_hot = has_one_class[is_counted.all(axis=1)].all()
    return bool(not is_one_hot and scores.max() > 1)


def _as_array(data: Data) -> Data:
    """Return `data` as an array of its own shape. Masked arrays and Dask's stay as they are."""
    if is_instance(data, "torch", "Tensor"):
        return tensor_to_array(data)
    if isinstance(data, list | tuple) and data and is_instance(data[0], "torch", "Tensor"):
        return np.array([tensor_to_array(item) for item in data])
    if isinstance(data, np.ndarray) or is_instance(data, "dask.array", "Array"):
        return data
    return np.asarray(data)


def _as_rows(data: Data, axis: int | None, argument: str) -> Data:
    """Return `data` as rows by labels, in a container that `as_side` takes.

    `axis` holds the labels. If it is None, every cell is a row, and the result has one column.
    """
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix") and data.ndim == 2:
        return data.reshape(-1, 1) if axis is None else data.T
    if is_instance(data, "pandas", "DataFrame") and axis is not None:
        return data.T
    if is_on_device(data):
        tensor = data[..., None] if axis is None else data.movedim(axis, -1)
        return from_device(tensor, argument)

    array = _as_array(data)
    array = array[..., np.newaxis] if axis is None else np.moveaxis(array, axis, -1)
    rows = math.prod(array.shape[:-1])
    is_plain = isinstance(array, np.ndarray) and not np.ma.is_masked(array) and is_ready(array)
    if is_plain and rows > 0 and not _rows_are_even(array):
        return _from_images(array, argument)
    return array.reshape(rows, array.shape[-1])


def _rows_are_even(array: Array) -> bool:
    """Return whether one stride leads from each row to the next, so that reshaping is free."""
    row_axes = zip(array.shape[:-1], array.strides[:-1], strict=True)
    long_axes = [(length, stride) for length, stride in row_axes if length > 1]
    for (_, outer_stride), (length, stride) in itertools.pairwise(long_axes):
        if outer_stride != length * stride:
            return False
    return True


def _from_images(images: Array, argument: str) -> Matrix:
    """Return a matrix that reshapes only the images that a block needs. Labels are the last axis.

    The rows of a single image usually reshape without a copy, so a large one is its own block.
    """
    labels = images.shape[-1]
    image_rows = math.prod(images.shape[1:-1])

    def read(start: int, stop: int) -> Array:
        first = start // image_rows
        end = (stop + image_rows - 1) // image_rows
        needed = images[first] if end - first == 1 else images[first:end]
        skipped = first * image_rows
        return np.asarray(needed).reshape(-1, labels)[start - skipped : stop - skipped]

    image_cells = image_rows * labels
    is_large = image_cells >= _WORTH_A_BLOCK
    images_per_block = 1 if is_large else PIECE_CELLS // image_cells
    return Matrix(
        argument,
        rows=len(images) * image_rows,
        columns=labels,
        read=read,
        block_rows=images_per_block * image_rows,
        nbytes=images.nbytes,
        stretch=image_rows if is_large else None,
    )
