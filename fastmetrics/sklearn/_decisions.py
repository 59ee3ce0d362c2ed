"""True and predicted labels, counted as scikit-learn counts them."""

from typing import Any

import numpy as np

from fastmetrics._engine.measure import measure
from fastmetrics._engine.row_sums import each_row
from fastmetrics._families.counts.accumulator import label_counts
from fastmetrics._families.counts.by_class import count_table
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import parse_options
from fastmetrics._inputs.settling import make_batch, read_sides
from fastmetrics._jit.codes import FN, FP, TN, TP
from fastmetrics._support.types import MULTILABEL, Array, Data
from fastmetrics.sklearn._arguments import is_sparse, read_weights
from fastmetrics.sklearn._classes import count_classes, encode, locate, read_labels, read_target
from fastmetrics.sklearn._handover import expect

_OPTIONS = parse_options(task=MULTILABEL, threshold=0.5)
_SMALL_CELLS = 1 << 18


def indicator_batch(truth: Any, scores: Any, weights: Array | None) -> Batch:
    return make_batch(*read_sides(truth, scores), weights, _OPTIONS)


def _count(truth: Any, predicted: Any, weights: Array | None) -> Array:
    return measure(indicator_batch(truth, predicted, weights), COUNTING).totals[COUNTS].whole()


def expect_indicator(matrix: Any) -> None:
    """Kernels check this of truth, but take any number as a score."""
    if matrix.dtype.kind == "b":
        return
    values = matrix.data if is_sparse(matrix) and matrix.format == "csr" else matrix
    if is_sparse(values) or (values.ndim == 2 and values.size > _SMALL_CELLS):
        _count(matrix, matrix, None)
    else:
        ones = np.count_nonzero(values == 1)
        expect(ones + np.count_nonzero(values == 0) == values.size, "a matrix of zeros and ones")


class Indicators:
    """Two 0/1 matrices. Counts are `[outcome, label or row]`."""

    def __init__(self, truth: Any, predicted: Any, sample_weight: Data) -> None:
        expect(truth.shape == predicted.shape, "matrices of one shape")
        expect_indicator(predicted)
        self._sides, (rows, self.width) = (truth, predicted), truth.shape
        self.weights = read_weights(sample_weight, rows)

    def _columns(self, labels: Data) -> Array:
        columns = read_labels(labels)
        in_range = columns.dtype.kind in "iu" and 0 <= columns.min() <= columns.max() < self.width
        expect(in_range, "labels to be column numbers")
        return columns

    def by_label(self, labels: Data = None) -> Array:
        counts = _count(*self._sides, self.weights)
        return counts if labels is None else counts[:, self._columns(labels)]

    def by_row(self, labels: Data = None) -> Array:
        """Without weights."""
        sides: Any = self._sides
        if labels is not None:
            columns = self._columns(labels)
            _count(sides[0], sides[1], None)  # the other columns must be valid too
            sides = [(side.tocsr() if is_sparse(side) else side)[:, columns] for side in sides]
        batch = indicator_batch(sides[0], sides[1], None)
        counts = label_counts(batch)
        return each_row(batch, lambda piece: counts.add(piece.block, by_row=True)).astype(np.int64)


class ClassPairs:
    """Two vectors of classes."""

    def __init__(self, truth: Any, predicted: Any, sample_weight: Data) -> None:
        self._ids, self._values = encode(truth, predicted)
        (true, guessed), classes = self._ids, len(self._values)
        self.weights = read_weights(sample_weight, len(true))
        self._counts = self._occurrences = count_classes(true, guessed, self.weights, classes)
        if self.weights is not None and not self.weights.all():  # a class may have no weight
            self._occurrences = count_classes(true, guessed, None, classes)
        counts = self._occurrences
        self._present = (counts[FP] + counts[FN] + counts[TP]).nonzero()[0]

    @property
    def classes(self) -> Array:
        return self._values[self._present]

    @property
    def true_classes(self) -> Array:
        return self._values[self._occurrences[FN:].any(axis=0)]

    def by_label(self, labels: Data = None) -> Array:
        counts = self._counts
        if not np.count_nonzero(counts[TP]):  # scikit-learn's counts are then floats
            counts = counts.astype(np.float64)
        if labels is None:
            return counts.take(self._present, axis=1)
        places = locate(read_labels(labels), self._values)
        if places.max() == len(self._values):
            absent = np.zeros((4, 1), counts.dtype)
            absent[TN] = counts[FN:].sum()
            counts = np.hstack([counts, absent])
        return counts.take(places, axis=1)

    def table(self, labels: Data = None) -> Array:
        """`[true, predicted]`, without the rows that involve a class not in `labels`."""
        places = self._present
        if labels is not None:
            chosen = read_labels(labels)
            expect(len(np.unique(chosen)) == len(chosen), "labels without repeats")
            known = locate(chosen, self.true_classes) < len(self.true_classes)
            expect(known.any(), "labels to include a true class")
            places = locate(chosen, self._values)
        positions = np.full(len(self._values) + 1, -1, np.int32)
        positions[places] = np.arange(len(places))
        return count_table(self._ids[0], self._ids[1], self.weights, positions, len(places))


def read_decisions(y_true: Data, y_pred: Data, sample_weight: Data) -> Indicators | ClassPairs:
    truth, predicted = read_target(y_true), read_target(y_pred)
    return (Indicators if truth.ndim == 2 else ClassPairs)(truth, predicted, sample_weight)


def read_pairs(y_true: Data, y_pred: Data, sample_weight: Data) -> ClassPairs:
    return ClassPairs(read_target(y_true), read_target(y_pred), sample_weight)
