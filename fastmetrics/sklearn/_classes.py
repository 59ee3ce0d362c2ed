"""Vectors of class labels of any type, as the ids from 0 that kernels count."""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics._families.counts.by_class import PairCounts
from fastmetrics._families.counts.kernels.multiclass import find_extremes
from fastmetrics._inputs.containers import is_instance
from fastmetrics._inputs.frames import number_text
from fastmetrics._jit.codes import TP
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._arguments import as_array, as_vector, expect_numbers, is_matrix, is_sparse
from fastmetrics.sklearn._handover import expect

_NARROW = 1024  # numbers that span no more than this, or than the rows, are their own ids
_WORTH_FACTORIZING = 256  # rows


class Coded(NamedTuple):
    """The vector `values[codes]`. Every value occurs, once, in any order."""

    codes: Array
    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def ndim(self) -> int:
        return 1


def read_target(data: Data) -> Any:
    """A vector of numbers, a `Coded` vector, or a dense or sparse matrix of several columns."""
    if type(data) is not np.ndarray:
        if is_sparse(data):
            expect(is_matrix(data) and data.shape[0], "a sparse matrix of several columns")
            expect_numbers(data)
            return data
        is_pandas = is_instance(data, "pandas", "Series", "Index", "Categorical")
        if is_pandas and data.dtype.kind == "O" and len(data) > _WORTH_FACTORIZING:
            codes, values = data.factorize()
            expect(codes.min() >= 0, "no missing labels")
            return Coded(codes, _checked_values(np.asarray(values)))
    array = as_array(data)
    if array.dtype.kind in "OU":
        codes, values = number_text(as_vector(array))
        return Coded(codes, _checked_values(values))
    expect_numbers(array)
    return array if is_matrix(array) else as_vector(array)


def _checked_values(values: Array) -> Array:
    if values.dtype.kind == "O":
        expect(all(isinstance(value, str) for value in values), "objects to be strings")
        return np.array(list(map(str.__str__, values)), object)
    expect(values.dtype.kind in "biuU" or np.array_equal(values, _whole(values)), "class labels")
    return values


def _whole(vector: Array) -> Array:
    if vector.dtype.kind != "f":
        return vector.view(np.uint8) if vector.dtype.kind == "b" else vector
    with np.errstate(invalid="ignore"):
        whole = vector.astype(np.int64)
    expect((whole == vector).all(), "class labels, not fractions or NaN")
    return whole


def is_text(values: Array) -> bool:
    return values.dtype.kind in "OU"


def encode(*targets: Any) -> tuple[list[Array], Array]:
    """Ids of one type for one vector or two, and the ids' ascending values. Some may not occur."""
    first, last = targets[0], targets[-1]
    expect(first.ndim == last.ndim == 1, "vectors of labels on both sides")
    expect(first.shape == last.shape, "as many predictions as true labels")
    if not (isinstance(first, Coded) or isinstance(last, Coded)):
        vectors = [_whole(target) for target in targets]
        room = min(max(_NARROW, len(vectors[0])), 1 << 24)
        if _is_ids(vectors[0]) and _is_ids(vectors[-1]):
            low, high = extremes(vectors[0], vectors[-1])
            if low >= 0 and high < room:
                return vectors, np.arange(high + 1)
        else:
            low, high = min(int(v.min()) for v in vectors), max(int(v.max()) for v in vectors)
        expect(-(2**53) <= low <= high <= 2**53 or first.dtype == last.dtype, "labels of one type")
        if high - low < room and high < 2**62:
            ids = [_shifted(vector, low) for vector in vectors]
            return ids, np.arange(low, high + 1)
    coded = [t if isinstance(t, Coded) else _code_numbers(t) for t in targets]
    expect(is_text(coded[0].values) == is_text(coded[-1].values), "all strings or all numbers")
    values = np.unique(np.concatenate([classes for _, classes in coded]))
    return [
        values.searchsorted(classes).astype(np.int32).take(codes) for codes, classes in coded
    ], values


def _is_ids(vector: Array) -> bool:
    return vector.dtype == np.int64 and vector.flags.c_contiguous and vector.flags.aligned


def _shifted(vector: Array, low: int) -> Array:
    ids = vector.astype(np.int32)  # both wrap around alike, so the difference is right
    if low:
        ids -= np.int64(low).astype(np.int32)
    return ids


def _code_numbers(vector: Array) -> Coded:
    values, codes = np.unique(_whole(vector), return_inverse=True)
    return Coded(codes, values)


def encode_truth(target: Any) -> tuple[Array, Array]:
    """Ids, and their ascending values, all of which occur."""
    (ids,), values = encode(target)
    if len(values) == 1 or (len(values) == 2 and ids.min() == 0):
        return ids, values
    occurs = count_classes(ids, ids, None, len(values))[TP] > 0
    if occurs.all():
        return ids, values
    return (occurs.cumsum(dtype=np.int32) - 1).take(ids), values[occurs]


def read_labels(labels: Data) -> Array:
    chosen = as_array(labels)
    expect(chosen.ndim == 1, "labels to be a list")
    return _checked_values(chosen)


def locate(labels: Array, values: Array) -> Array:
    """Where each label is among ascending `values`, or `len(values)` if it is not."""
    expect(is_text(labels) == is_text(values), "labels of the same kind as the data")
    places = values.searchsorted(labels)
    places[values.take(places, mode="clip") != labels] = len(values)
    return places


def is_positive(ids: Array, values: Array, pos_label: Any) -> Array:
    return ids == int(locate(np.array([pos_label]), values)[0])


def is_conventional(values: Array) -> bool:
    """Whether these classes make it plain that 1 is the positive one."""
    return len(values) <= 2 and values.tolist() in ([0], [1], [-1], [0, 1], [-1, 1])


def ids_of_columns(target: Any, labels: Data, columns: int) -> Array:
    """Each row's true column, when columns stand for `labels`, or else for the sorted classes."""
    ids, classes = encode_truth(target)
    if labels is not None:
        chosen = read_labels(labels)
        expect((chosen[1:] > chosen[:-1]).all(), "labels in ascending order")
        places = locate(classes, chosen)
        expect(places.max() < len(chosen), "labels to list every true class")
        ids, classes = places.astype(np.int32).take(ids), chosen
    expect(len(classes) == columns, "one column of scores for each class")
    return ids


def one_hot(ids: Array, classes: int) -> Array:
    truth = np.zeros((len(ids), classes), bool)
    truth.ravel()[np.arange(0, truth.size, classes) + ids] = True
    return truth


def extremes(truth: Array, predicted: Array) -> tuple[int, int]:
    """Of two int64 vectors, valid or not."""
    threads = threads_for(None, 16 * len(truth))
    find_extremes(threads, truth, predicted, found := np.empty((2, threads), np.int64))
    lows, highs = found.tolist()
    return min(lows), max(highs)


def count_classes(truth: Array, predicted: Array, weights: Array | None, classes: int) -> Array:
    """`[outcome, class]` of valid ids. Setting up a batch would double the time of a small call."""
    pairs = PairCounts(classes, len(truth), weights is not None, None)
    pairs.count(truth, predicted, weights)
    return pairs.table(classes)
