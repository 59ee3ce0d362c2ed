"""Arguments as scikit-learn reads them: by position, whatever their index or column names.

The rest of fastmetrics aligns frames by name and takes class ids as column numbers. scikit-learn
does neither: its classes are the sorted distinct values of the data, of any type. So the drop-in
reads its arguments here, and turns class labels into the ids from 0 that kernels count. Every
function refuses what is invalid or unusual, which hands the call over.
"""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._inputs.frames import number_text
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._jit.codes import TP
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._handover import expect, refuse
from fastmetrics.sklearn._measuring import count_by_class, count_by_label, extremes

# What `read_side` returns: a NumPy array, a `Coded` vector or one of SciPy's sparse matrices.
LabelSide: TypeAlias = Any

LARGEST_EXACT_INTEGER = 2**53  # of float64

_POS_LABEL_TYPES = (int, str, np.bool_, numbers.Real, type(None))
_CONVENTIONAL_CLASSES = ([0], [1], [-1], [0, 1], [-1, 1])
_LARGEST_WEIGHT = 1e140  # a product of two sums of weights stays finite
_MOST_CELLS_CHECKED_BY_NUMPY = 1 << 18
_MOST_ROWS_NOT_FACTORIZED = 256

# Whole numbers become ids without a sort if their span is below the number of rows, taken within
# these bounds.
_ALWAYS_NARROW_SPAN = 1024
_WIDEST_SPAN = 1 << 24
_LARGEST_SHIFTED_LABEL = 2**62  # keeps the range of labels clear of the end of int64


# Options


def expect_choice(option: str, value: object, *choices: str | None) -> None:
    """Refuse a `value` of the named option that is not one of `choices`."""
    is_comparable = value is None or isinstance(value, str)
    if not (is_comparable and value in choices):
        refuse(f"{option} to be one of {choices}")


def expect_flag(option: str, value: object) -> None:
    """Refuse a `value` of the named option that is not a boolean."""
    if not isinstance(value, bool | np.bool_):
        refuse(f"{option} to be True or False")


def expect_pos_label(pos_label: object) -> None:
    """Refuse a `pos_label` that is not a number, a string or None."""
    expect(isinstance(pos_label, _POS_LABEL_TYPES), "pos_label to be a number or a string")


def expect_unused_labels(labels: Data) -> None:
    """Refuse `labels` that is not a list, as scikit-learn does even in a call that ignores it."""
    expect(labels is None or np.ndim(labels) == 1, "labels to be a list")


# Arrays


def is_sparse(data: Data) -> bool:
    """Return whether `data` is one of SciPy's sparse matrices or arrays."""
    return type(data) is not np.ndarray and is_instance(data, "scipy.sparse", "sparray", "spmatrix")


def is_matrix(array: Data) -> bool:
    """Return whether `array` has several columns. A single column counts as a vector."""
    return array.ndim == 2 and array.shape[1] > 1


def is_text(values: Array) -> bool:
    """Return whether these class labels are strings."""
    return values.dtype.kind in "OU"


def as_array(data: Data) -> Array:
    """Return a list, an array or a frame as a NumPy vector or matrix that is not empty."""
    if type(data) is not np.ndarray:
        is_usual = isinstance(data, list | tuple | range) or hasattr(data, "__array__")
        expect(is_usual and not isinstance(data, np.matrix), "lists, arrays or frames")
        if is_instance(data, "pandas", "DataFrame") and _numbers_become_objects(data.dtypes):
            data = data.astype(np.float64)
        data = np.asarray(data)
    expect(0 < data.ndim <= 2 and data.size, "a vector or a matrix that is not empty")
    return data


def _numbers_become_objects(dtypes: Iterable[Any]) -> bool:
    """Return whether a frame with these types of column has only numbers, but converts to objects.

    That happens if one of the types is pandas' own, or if booleans stand beside other numbers.
    """
    kinds = set()
    has_extension_type = False
    for dtype in dtypes:
        kinds.add(dtype.kind)
        if not isinstance(dtype, np.dtype):
            has_extension_type = True
    if not kinds.issubset("biuf"):
        return False
    return has_extension_type or ("b" in kinds and len(kinds) > 1)


def as_vector(array: Array) -> Array:
    """Return a vector, or a matrix of one column, as a vector."""
    expect(not is_matrix(array), "a vector")
    return array if array.ndim == 1 else array[:, 0]


def expect_numbers(array: Data) -> None:
    """Refuse an array that does not hold booleans, integers or floats of at most 64 bits."""
    expect(array.dtype.kind in "biuf" and array.dtype.itemsize <= 8, "an array of numbers")


def expect_indicator(matrix: Data) -> None:
    """Refuse a dense or sparse matrix that holds anything but 0 and 1.

    Kernels check this of the truth, but take any number as a score. So a large matrix is checked
    by counting it as the truth, and a small one by NumPy, which starts sooner.
    """
    if matrix.dtype.kind == "b":
        return
    values = matrix.data if is_sparse(matrix) and matrix.format == "csr" else matrix
    if is_sparse(values) or (values.ndim == 2 and values.size > _MOST_CELLS_CHECKED_BY_NUMPY):
        count_by_label(matrix, matrix)
        return
    ones = np.count_nonzero(values == 1)
    zeros = np.count_nonzero(values == 0)
    expect(ones + zeros == values.size, "a matrix of zeros and ones")


def read_scores(data: Data, rows: int) -> Array:
    """Return `data` as an array of finite scores with this many rows."""
    scores = as_array(data)
    expect_numbers(scores)
    expect(len(scores) == rows, "as many scores as true labels")
    limit = np.inf if scores.dtype.kind == "f" else LARGEST_EXACT_INTEGER
    in_range = -limit < float(scores.min()) and float(scores.max()) < limit
    expect(in_range, "finite scores that float64 can hold")
    return scores


# Weights


def read_weights(sample_weight: Data, rows: int) -> Array | None:
    """Return `sample_weight` as a float64 vector of this length, or None if it is not given."""
    if sample_weight is None:
        return None
    given = as_array(sample_weight)
    expect_numbers(given)
    expect(given.shape == (rows,), "one sample_weight a row")
    weights = np.ascontiguousarray(given, np.float64)
    in_range = weights.min() >= 0 and 0 < weights.max() < _LARGEST_WEIGHT
    expect(in_range, "a sample_weight from 0 to 1e140 in each row, and not 0 in all")
    return weights


def has_whole_weights(sample_weight: Data) -> bool:
    """Return whether scikit-learn's counts are integers with this `sample_weight`."""
    return sample_weight is None or as_array(sample_weight).dtype.kind != "f"


def weighted_mean(values: Array, weights: Array | None, *, normalize: bool = True) -> float:
    """Return the weighted mean of `values`, or without `normalize` their weighted sum."""
    if weights is None:
        total = float(values.sum())
        return total / len(values) if normalize else total
    weighted_total = (values * weights).sum()
    return float(weighted_total / weights.sum() if normalize else weighted_total)


# Class labels


class Coded(NamedTuple):
    """The vector `values[codes]`. `values` lists each value that occurs once, in any order."""

    codes: Array
    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def ndim(self) -> int:
        return 1


def read_side(data: Data) -> LabelSide:
    """Read true or predicted labels.

    The result is a vector of numbers, a `Coded` vector, or a dense or sparse matrix of several
    columns. Strings are always coded.
    """
    if type(data) is not np.ndarray:
        if is_sparse(data):
            expect(is_matrix(data) and data.shape[0], "a sparse matrix of several columns")
            expect_numbers(data)
            return data
        is_pandas = is_instance(data, "pandas", "Series", "Index", "Categorical")
        if is_pandas and data.dtype.kind == "O" and len(data) > _MOST_ROWS_NOT_FACTORIZED:
            codes, values = data.factorize()
            expect(codes.min() >= 0, "no missing labels")
            return Coded(codes, _as_class_labels(np.asarray(values)))

    array = as_array(data)
    if array.dtype.kind in "OU":
        codes, values = number_text(as_vector(array))
        return Coded(codes, _as_class_labels(values))
    expect_numbers(array)
    return array if is_matrix(array) else as_vector(array)


def read_labels(labels: Data) -> Array:
    """Return the argument `labels` as a vector of strings or whole numbers."""
    chosen = as_array(labels)
    expect(chosen.ndim == 1, "labels to be a list")
    return _as_class_labels(chosen)


def _as_class_labels(values: Array) -> Array:
    """Return `values` if they are strings or whole numbers. Subclasses of `str` become plain."""
    if values.dtype.kind == "O":
        expect(all(isinstance(value, str) for value in values), "objects to be strings")
        return np.array(list(map(str.__str__, values)), object)
    if values.dtype.kind not in "biuU":
        expect(np.array_equal(values, _as_integers(values)), "class labels")
    return values


def _as_integers(vector: Array) -> Array:
    """Return booleans or whole floats as integers, and any other vector as it is."""
    kind = vector.dtype.kind
    if kind == "b":
        return vector.view(np.uint8)
    if kind != "f":
        return vector
    with np.errstate(invalid="ignore"):
        integers = vector.astype(np.int64)
    expect((integers == vector).all(), "class labels, not fractions or NaN")
    return integers


def encode(*sides: LabelSide) -> tuple[list[Array], Array]:
    """Number the classes of one vector of labels, or of two together.

    Return each vector's ids, all of one type, and the ascending labels that the ids stand for.
    Some of those labels may not occur.
    """
    first = sides[0]
    last = sides[-1]
    expect(first.ndim == last.ndim == 1, "vectors of labels on both sides")
    expect(first.shape == last.shape, "as many predictions as true labels")
    if not (isinstance(first, Coded) or isinstance(last, Coded)):
        encoded = _encode_narrow_range(sides)
        if encoded is not None:
            return encoded
    return _encode_by_sorting(sides)


def _encode_narrow_range(sides: tuple[Array, ...]) -> tuple[list[Array], Array] | None:
    """Encode numbers by their distance from the least, or return None if they span too much."""
    vectors = [_as_integers(side) for side in sides]
    widest_span = min(max(_ALWAYS_NARROW_SPAN, len(vectors[0])), _WIDEST_SPAN)
    if _is_plain_int64(vectors[0]) and _is_plain_int64(vectors[-1]):
        low, high = extremes(vectors[0], vectors[-1])
        if low >= 0 and high < widest_span:  # the labels are their own ids, without a copy
            return vectors, np.arange(high + 1)
    else:
        low = min(int(vector.min()) for vector in vectors)
        high = max(int(vector.max()) for vector in vectors)

    # NumPy would compare labels of two types as floats.
    is_exact = -LARGEST_EXACT_INTEGER <= low <= high <= LARGEST_EXACT_INTEGER
    expect(is_exact or sides[0].dtype == sides[-1].dtype, "labels of one type")
    if high - low >= widest_span or high >= _LARGEST_SHIFTED_LABEL:
        return None
    ids = [_distances_from(low, vector) for vector in vectors]
    return ids, np.arange(low, high + 1)


def _is_plain_int64(vector: Array) -> bool:
    """Return whether a kernel can read `vector` as it is."""
    return vector.dtype == np.int64 and vector.flags.c_contiguous and vector.flags.aligned


def _distances_from(low: int, vector: Array) -> Array:
    """Return `vector - low` as int32. Both terms wrap around alike, so the difference is right."""
    ids = vector.astype(np.int32)
    if low:
        ids -= np.int64(low).astype(np.int32)
    return ids


def _encode_by_sorting(sides: tuple[LabelSide, ...]) -> tuple[list[Array], Array]:
    """Encode strings, or numbers of any range, by their rank among the distinct labels."""
    coded = [_as_coded(side) for side in sides]
    expect(is_text(coded[0].values) == is_text(coded[-1].values), "all strings or all numbers")
    classes = np.unique(np.concatenate([side.values for side in coded]))
    ids = []
    for side in coded:
        id_of_code = classes.searchsorted(side.values).astype(np.int32)
        ids.append(id_of_code.take(side.codes))
    return ids, classes


def _as_coded(vector: Array | Coded) -> Coded:
    """Return a vector of labels in coded form."""
    if isinstance(vector, Coded):
        return vector
    values, codes = np.unique(_as_integers(vector), return_inverse=True)
    return Coded(codes, values)


def encode_truth(truth: LabelSide) -> tuple[Array, Array]:
    """Return the ids of a vector of labels, and its ascending classes, all of which occur."""
    (ids,), classes = encode(truth)
    # The last class always occurs, so only those before it are in doubt.
    if len(classes) == 1 or (len(classes) == 2 and ids.min() == 0):
        return ids, classes
    occurs = count_by_class(ids, ids, None, len(classes))[TP] > 0
    if occurs.all():
        return ids, classes
    new_ids = occurs.cumsum(dtype=np.int32) - 1
    return new_ids.take(ids), classes[occurs]


def locate(labels: Array, classes: Array) -> Array:
    """Return each label's position among the ascending `classes`, or `len(classes)` if absent."""
    expect(is_text(labels) == is_text(classes), "labels of the same kind as the data")
    positions = classes.searchsorted(labels)
    is_absent = classes.take(positions, mode="clip") != labels
    positions[is_absent] = len(classes)
    return positions


def is_positive(ids: Array, classes: Array, pos_label: Any) -> Array:
    """Return whether each row is of the class `pos_label`, which need not be among `classes`."""
    positive_id = int(locate(np.array([pos_label]), classes)[0])
    return ids == positive_id


def is_conventional(classes: Array) -> bool:
    """Return whether these classes make it plain that 1 is the positive one."""
    return len(classes) <= 2 and classes.tolist() in _CONVENTIONAL_CLASSES


def true_columns(truth: LabelSide, labels: Data, columns: int) -> Array:
    """Return the column of scores that belongs to each row's true class.

    The columns stand for `labels` if that is given, and otherwise for the truth's sorted classes.
    """
    ids, classes = encode_truth(truth)
    if labels is not None:
        chosen = read_labels(labels)
        expect((chosen[1:] > chosen[:-1]).all(), "labels in ascending order")
        column_of_id = locate(classes, chosen)
        expect(column_of_id.max() < len(chosen), "labels to list every true class")
        ids = column_of_id.astype(np.int32).take(ids)
        classes = chosen
    expect(len(classes) == columns, "one column of scores for each class")
    return ids


def one_hot(truth: LabelSide, labels: Data, columns: int) -> Array:
    """Return a boolean matrix that marks the `true_columns` of a vector of labels."""
    ids = true_columns(truth, labels, columns)
    matrix = np.zeros((len(ids), columns), bool)
    row_starts = np.arange(0, matrix.size, columns)
    matrix.ravel()[row_starts + ids] = True
    return matrix
