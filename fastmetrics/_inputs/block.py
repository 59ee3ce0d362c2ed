"""Some rows of a batch, in the two forms that statistics read.

A `Block` has them in the caller's types and memory order, which the counting kernels take as they
are. `Cells` has them in one flat form, so that ranking, selection and losses are each written once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastmetrics._inputs.kernels import starts_of_equals
from fastmetrics._inputs.matrix import Rows, piece_rows
from fastmetrics._inputs.queries import spans_of_queries, starts_within
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array


@dataclass(slots=True)
class Block:
    """Some rows of truth, scores and weights, whose values are not checked yet.

    Attributes
    ----------
    truth, scores
        Matrices, dense or sparse. A vector is a dense matrix of one column.
    weights
        A contiguous float64 vector, or None.
    first_row
        The number of the first row in the caller's arguments, for errors.
    omit_nan
        Whether NaN marks a cell that is left out, and is not an error.
    exclude
        The cells of `exclude`, as long as they have not been taken out of the sides.
    sparse_column
        The scores as they were stored, if that was one sparse column, which is dense in `scores`.
    grades
        The grades from which `truth` was decided, in the same form. A block of graded truth has
        them from when it is a piece. Until then its `truth` holds them.
    decisive_exclude
        Those cells of `exclude` that can change a result, if they are known to be fewer.
    query_starts
        If the rows are flat lines: where each query's start, and where the last one's stop.
    """

    truth: Rows
    scores: Rows
    weights: Array | None
    first_row: int
    omit_nan: bool
    exclude: Csr | None = None
    sparse_column: Csr | None = None
    grades: Rows | None = None
    decisive_exclude: Csr | None = None
    query_starts: Array | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Array) -> "Block":
        """Return a copy of some rows, numbered from 0."""
        return Block(
            truth=_take(self.truth, rows),
            scores=_take(self.scores, rows),
            weights=None if self.weights is None else self.weights[rows],
            first_row=0,
            omit_nan=self.omit_nan,
            exclude=None if self.exclude is None else self.exclude.take(rows),
            grades=None if self.grades is None else _take(self.grades, rows),
            query_starts=self._query_starts_among(rows),
        )

    def _query_starts_among(self, rows: Array) -> Array | None:
        """Return the `query_starts` of a copy of some rows, which are in ascending order."""
        if self.query_starts is None:
            return None
        queries = self.query_starts.searchsorted(rows, "right")
        return np.append(starts_of_equals(queries), len(rows))

    @property
    def longest_query(self) -> int:
        """The most lines that one of its queries has."""
        assert self.query_starts is not None
        return int(np.diff(self.query_starts).max())

    @property
    def dense_width(self) -> int:
        """The columns of its widest dense side, or 1 if it has none."""
        sides = (self.truth, self.scores)
        return max((side.shape[1] for side in sides if not isinstance(side, Csr)), default=1)

    def runs(self) -> Iterator["Block"]:
        """Yield the block in runs of rows that are small enough to copy."""
        return self.split(piece_rows(self.dense_width))

    def split(self, step: int) -> Iterator["Block"]:
        """Yield views of so many rows at a time, or of as many more as complete a query."""
        if step >= len(self):
            yield self
            return
        if self.query_starts is None:
            for start in range(0, len(self), step):
                yield self.between(start, start + step)
            return
        for start, stop in spans_of_queries(self.query_starts, step):
            yield self.between(start, stop)

    def between(self, start: int, stop: int) -> "Block":
        """Return a view of the rows from `start` up to `stop`, which must not cut a query."""
        rows = slice(start, stop)
        block = Block(
            truth=self.truth[rows],
            scores=self.scores[rows],
            weights=None if self.weights is None else self.weights[rows],
            first_row=self.first_row + start,
            omit_nan=self.omit_nan,
            exclude=None if self.exclude is None else self.exclude[rows],
            grades=None if self.grades is None else self.grades[rows],
        )
        if self.query_starts is not None:
            block.query_starts = starts_within(self.query_starts, start, stop)
        return block


def _take(side: Rows, rows: Array) -> Rows:
    return side.take(rows) if isinstance(side, Csr) else side[rows]


def dense(rows: Rows) -> Array:
    """Return rows as a dense matrix, without a copy if they are one."""
    return rows.to_dense() if isinstance(rows, Csr) else rows


@dataclass
class Cells:
    """Flat, contiguous cells, row after row. A NaN score marks a cell that is left out.

    Every row has a weight above 0. A sparse row lists its scored cells in the order of their
    labels, and then the others that matter. A cell that is not listed is false. An *entry* is a
    position in `truth` and `scores`.

    Attributes
    ----------
    truth, scores
        Each entry's truth as uint8, and its score as float32 or float64. Real truth has the type
        of the scores.
    weights
        Each row's weight, or None.
    labels
        The number of columns.
    width
        How many cells a row has, listed or not. It is more than `labels` in a batch that is cut
        down to the labels in use, and 0 if false cells are ignored.
    indices, sparse_indptr
        Of sparse rows: each entry's label, and where each row starts.
    scored_stops
        Of sparse rows: where each row's scored entries stop, if other entries may follow.
    absent_score
        The score of a cell that is not listed.
    ranks
        Of lists that are rankings: each entry's rank from 0, or -1 if it has no score.
    grades
        Of graded truth: each entry's finite grade, in any number type. A positive one is a gain,
        and every cell with a gain is listed. A cell that is left out has 0, and so may a negative
        one that is false.
    """

    truth: Array
    scores: Array
    weights: Array | None
    labels: int
    width: int
    indices: Array | None = None
    sparse_indptr: Array | None = None
    scored_stops: Array | None = None
    absent_score: float = 0.0
    ranks: Array | None = None
    grades: Array | None = None

    def __len__(self) -> int:
        if self.sparse_indptr is None:
            return len(self.scores) // self.labels
        return len(self.sparse_indptr) - 1

    @cached_property
    def indptr(self) -> Array:
        """Where each row starts, and where the last one stops."""
        if self.sparse_indptr is None:
            return np.arange(0, len(self.scores) + 1, self.labels)
        return self.sparse_indptr

    @property
    def stops(self) -> Array:
        """Where each row's scored entries stop."""
        return self.indptr[1:] if self.scored_stops is None else self.scored_stops

    def true_entries(self) -> Array:
        """Return the entries that are true."""
        return np.flatnonzero(self.truth.view(bool))

    def absent(self) -> Array:
        """Return how many cells each row has besides those listed."""
        return np.maximum(0, self.width - np.diff(self.indptr))

    def absent_by_label(self, listed: Array) -> Array:
        """Return the rows, or their weight, that lack each label. `listed` counts those with it."""
        if self.indices is None or not self.width:
            return np.zeros(self.labels)
        absent_rows = len(self) - listed
        if self.weights is None:
            return absent_rows
        listed_weight = np.bincount(self.indices, self.entry_weights(), self.labels)
        absent_weight = np.maximum(0, self.total_weight() - listed_weight)
        # The difference leaves a residue where no row is absent.
        return np.where(absent_rows > 0, absent_weight, 0)

    def labels_of(self, entries: Array) -> Array:
        """Return the label of each of these entries."""
        if self.indices is not None:
            return self.indices[entries]
        return entries - entries // self.labels * self.labels  # NumPy vectorizes this, and not %.

    def rows_of(self, entries: Array) -> Array:
        """Return the row of each of these entries."""
        if self.indices is None:
            return entries // self.labels
        return np.arange(len(self)).repeat(np.diff(self.indptr))[entries]

    def entry_weights(self) -> Array | None:
        """Return the weight of each entry's row, or None without weights."""
        if self.weights is None:
            return None
        return self.weights.repeat(np.diff(self.indptr))

    def total_weight(self) -> float:
        """Return the sum of the rows' weights, or without weights their number."""
        return len(self) if self.weights is None else float(self.weights.sum())

    def runs(self, cells: int) -> Iterator["Cells"]:
        """Yield dense rows about so many cells at a time. Sparse rows come all at once."""
        if self.indices is not None:
            yield self
            return
        step = max(1, cells // self.labels)
        for start in range(0, len(self), step):
            entries = slice(start * self.labels, (start + step) * self.labels)
            weights = None if self.weights is None else self.weights[start : start + step]
            yield self._only_entries(entries, weights)

    def _only_entries(self, entries: Array | slice, weights: Array | None) -> "Cells":
        """Return the values of some entries, which are whole rows that have these weights."""
        return replace(
            self,
            truth=self.truth[entries],
            scores=self.scores[entries],
            weights=weights,
            grades=None if self.grades is None else self.grades[entries],
        )

    def only_rows(self, kept: Array) -> "Cells":
        """Return a copy of the rows of a mask."""
        lengths = np.diff(self.indptr)
        entries = kept.repeat(lengths)
        weights = None if self.weights is None else self.weights[kept]
        fewer = self._only_entries(entries, weights)
        if self.indices is not None:
            scored_lengths = self.stops - self.indptr[:-1]
            fewer.indices = self.indices[entries]
            fewer.sparse_indptr = offsets(lengths[kept])
            fewer.scored_stops = fewer.sparse_indptr[:-1] + scored_lengths[kept]
            fewer.ranks = None if self.ranks is None else self.ranks[entries]
        return fewer

    def only_labels(self, kept: Array, count: int) -> "Cells":
        """Return a copy in which only the labels of a mask count, and which has no grades.

        A row has `count` of those labels.
        """
        if self.indices is None:
            is_kept = np.tile(kept, len(self))
            scores = np.where(is_kept, self.scores, np.nan)
            return replace(self, truth=self.truth & is_kept, scores=scores, grades=None)
        is_kept = kept[self.indices]
        return Cells(
            truth=self.truth[is_kept],
            scores=self.scores[is_kept],
            weights=self.weights,
            labels=self.labels,
            width=count if self.width else 0,
            indices=self.indices[is_kept],
            sparse_indptr=offsets(is_kept)[self.indptr],
            absent_score=self.absent_score,
        )


class ClassCells(Cells):
    """Dense rows with one true class each. Their `truth` is made only if it is read."""

    classes: Array | None = None  # `replace` loses these, and keeps the truth.

    @classmethod
    def of(cls, classes: Array, scores: Array, weights: Array | None, labels: int) -> Self:
        """Return the cells of flat scores, and of the true class of each row."""
        cells = cls(truth=scores[:0], scores=scores, weights=weights, labels=labels, width=labels)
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
        """Return the entries that are true."""
        if self.classes is None:
            return super().true_entries()
        return self.indptr[:-1] + self.classes
