"""Counts in the one form that ranking, selection and losses read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array


@dataclass
class Cells:
    """Flat, contiguous cells, row after row. A NaN score marks a cell that is left out.

    Every row has a weight above 0 and a cell that counts. Sparse rows list their scored cells in
    order, then from `scored_stops` the others that matter. A cell not listed is false.
    """

    truth: Array  # uint8
    scores: Array  # float32 or float64
    weights: Array | None
    labels: int
    width: int  # labels that a row can lack: all, if renumbered; none, if false cells are ignored
    indices: Array | None = None
    sparse_indptr: Array | None = None
    scored_stops: Array | None = None
    absent_score: float = 0.0  # of a cell that is not listed
    ranks: Array | None = None  # of label lists that are rankings; -1 for a cell without a score

    def __len__(self) -> int:
        if self.sparse_indptr is None:
            return len(self.scores) // self.labels
        return len(self.sparse_indptr) - 1

    @cached_property
    def indptr(self) -> Array:
        if self.sparse_indptr is None:
            return np.arange(0, len(self.scores) + 1, self.labels)
        return self.sparse_indptr

    @property
    def stops(self) -> Array:
        return self.indptr[1:] if self.scored_stops is None else self.scored_stops

    def true_entries(self) -> Array:
        return np.flatnonzero(self.truth.view(bool))

    def absent(self) -> Array:
        """How many cells each row has besides those listed."""
        return np.maximum(0, self.width - np.diff(self.indptr))

    def absent_by_label(self, listed: Array) -> Array:
        """How many sparse rows, or how much of their weight, each label lacks, given its count."""
        if self.indices is None or not self.width:
            return np.zeros(self.labels)
        absent = len(self) - listed
        if self.weights is None:
            return absent
        rest = self.total_weight() - np.bincount(self.indices, self.entry_weights(), self.labels)
        return np.where(absent > 0, np.maximum(0, rest), 0)

    def labels_of(self, entries: Array) -> Array:
        if self.indices is not None:
            return self.indices[entries]
        return entries - entries // self.labels * self.labels  # NumPy vectorizes this, and not %

    def rows_of(self, entries: Array) -> Array:
        if self.indices is None:
            return entries // self.labels
        return np.arange(len(self)).repeat(np.diff(self.indptr))[entries]

    def entry_weights(self) -> Array | None:
        return None if self.weights is None else self.weights.repeat(np.diff(self.indptr))

    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def runs(self, cells: int) -> Iterator["Cells"]:
        """Dense rows, about so many cells at a time. Sparse rows come whole."""
        if self.indices is not None:
            yield self
            return
        step = max(1, cells // self.labels)
        for start in range(0, len(self), step):
            span = slice(start * self.labels, (start + step) * self.labels)
            weights = None if self.weights is None else self.weights[start : start + step]
            yield replace(self, truth=self.truth[span], scores=self.scores[span], weights=weights)

    def only_rows(self, kept: Array) -> "Cells":
        lengths = np.diff(self.indptr)
        cells, weights = kept.repeat(lengths), None if self.weights is None else self.weights[kept]
        fewer = replace(self, truth=self.truth[cells], scores=self.scores[cells], weights=weights)
        if self.indices is not None:
            fewer.indices, fewer.sparse_indptr = self.indices[cells], offsets(lengths[kept])
            fewer.ranks = None if self.ranks is None else self.ranks[cells]
            fewer.scored_stops = fewer.sparse_indptr[:-1] + (self.stops - self.indptr[:-1])[kept]
        return fewer


class ClassCells(Cells):
    """Dense rows with one true class each. Their `truth` is made only if it is read."""

    classes: Array | None = None  # lost by `replace`, which keeps the truth

    @classmethod
    def of(cls, classes: Array, scores: Array, weights: Array | None, labels: int) -> Self:
        cells = cls(scores[:0], scores, weights, labels, labels)
        cells.classes = classes
        del cells.truth
        return cells

    def __getattr__(self, name: str) -> Array:
        if name != "truth":
            raise AttributeError(name)
        self.truth = np.zeros(len(self.scores), np.uint8)
        self.truth[self.true_entries()] = 1
        return self.truth

    def true_entries(self) -> Array:
        return super().true_entries() if self.classes is None else self.indptr[:-1] + self.classes
