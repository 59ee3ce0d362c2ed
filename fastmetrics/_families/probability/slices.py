"""Sum the losses of every slice of a batch at once, and score them.

Each loss is summed at its position in a table over all the groups, so a slice's totals are those
that a call with its rows would have.
"""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.by_group import (
    GroupLabelSums,
    GroupScores,
    GroupSums,
    GroupTotals,
    Scoring,
    sum_into,
)
from fastmetrics._engine.pieces import Piece, counted_pieces
from fastmetrics._families.probability.cells import CellLosses
from fastmetrics._families.probability.classes import ClassLosses, RowFigures
from fastmetrics._families.probability.kernels import (
    BIN_KEPT,
    BIN_PROBABILITY,
    BIN_SQUARED_ERROR,
    BIN_TRUE,
    CALIBRATION_BINS,
    LABEL_KEPT,
    LABEL_LOSS,
    LABEL_TRUE,
    probabilities_and_bins,
)
from fastmetrics._families.probability.sums import (
    BIN_QUANTITIES,
    CALIBRATION,
    LABEL_QUANTITIES,
    LOG_LOSS,
    PAC,
    TargetLosses,
    unbounded_of,
)
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import Array


class _Owned(NamedTuple):
    """The group and the weight of each of some predictions. Without weights, each counts 1."""

    groups: Array
    weights: Array | None

    def weighted(self, amounts: Array) -> Array:
        """Return an amount of each prediction, times its weight."""
        return amounts if self.weights is None else amounts * self.weights


class GroupLosses:
    """Adds up the `wanted` totals of each group of dense rows."""

    def __init__(self, losses: TargetLosses, wanted: Set[str], groups: int) -> None:
        self._losses = losses
        shape = (LABEL_QUANTITIES, groups, losses.batch.scores.columns)
        self._by_label = {key: np.zeros(shape) for key in (LOG_LOSS, PAC) if key in wanted}
        self._by_bin: Array | None = None
        if CALIBRATION in wanted:
            self._by_bin = np.zeros((BIN_QUANTITIES, groups, CALIBRATION_BINS))

    @staticmethod
    def can_measure(losses: TargetLosses) -> bool:
        """Return whether the rows are dense, and of a kind of truth that it knows."""
        batch = losses.batch
        is_dense = not (batch.truth.sparse or batch.scores.sparse)
        return is_dense and type(losses) in (CellLosses, ClassLosses)

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""
        batch = self._losses.batch
        for piece in counted_pieces(batch, block, piece_rows(batch.scores.columns)):
            cells = _checked_cells(piece)
            rows = _Owned(piece.of_counted(groups, block.first_row).astype(np.intp), cells.weights)
            with np.errstate(over="ignore"):  # It is reported when a score is asked for.
                if isinstance(self._losses, CellLosses):
                    self._add_cells(self._losses, cells, rows, may_omit=piece.may_omit)
                else:
                    self._add_classes(RowFigures(cells, self._losses), rows)

    def _add_cells(self, losses: CellLosses, cells: Cells, rows: _Owned, *, may_omit: bool) -> None:
        """Add cells, each of which is a prediction of its own."""
        owned = rows
        positions = rows.groups
        if cells.labels > 1:
            owned = _Owned(rows.groups.repeat(cells.labels), cells.entry_weights())
            positions = np.add.outer(rows.groups * cells.labels, np.arange(cells.labels)).ravel()
        scores = cells.scores
        if may_omit and np.isnan(scores.min()):
            is_kept = ~np.isnan(scores)
            owned = owned._replace(weights=owned.weighted(is_kept))
            scores = np.where(is_kept, scores, 0)

        for key, table in self._by_label.items():
            sum_into(table[LABEL_LOSS], positions, owned.weighted(losses.of_each_cell(cells, key)))
            sum_into(table[LABEL_TRUE], positions, owned.weighted(cells.truth))
            sum_into(table[LABEL_KEPT], positions, owned.weights)
        if self._by_bin is not None:
            with np.errstate(under="ignore"):
                chances, bins = probabilities_and_bins(scores, losses.from_logits)
                errors = np.square(chances - cells.truth)
            self._add_bins(owned, bins, truth=cells.truth, chances=chances, errors=errors)

    def _add_classes(self, figures: RowFigures, rows: _Owned) -> None:
        """Add rows that have one class each. Calibration is of each row's best class."""
        positions = rows.groups * self._losses.batch.scores.columns + figures.classes
        for key, table in self._by_label.items():
            sum_into(table[LABEL_LOSS], positions, rows.weighted(figures.losses(key)))
            sum_into(table[LABEL_TRUE], positions, rows.weights)
            table[LABEL_KEPT] = table[LABEL_TRUE]
        if self._by_bin is not None:
            tops = figures.tops()
            chances, bins = probabilities_and_bins(tops.scores, from_logits=0)
            errors = figures.squared_errors
            self._add_bins(rows, bins, truth=tops.truth, chances=chances, errors=errors)

    def _add_bins(
        self, owned: _Owned, bins: Array, *, truth: Array, chances: Array, errors: Array
    ) -> None:
        table = self._by_bin
        assert table is not None
        positions = owned.groups * CALIBRATION_BINS + bins
        sum_into(table[BIN_TRUE], positions, owned.weighted(truth))
        sum_into(table[BIN_PROBABILITY], positions, owned.weighted(chances))
        sum_into(table[BIN_SQUARED_ERROR], positions, owned.weighted(errors))
        sum_into(table[BIN_KEPT], positions, owned.weights)

    def totals(self) -> GroupTotals:
        """Return the totals of all the groups."""
        totals: GroupTotals = {
            key: GroupLabelSums(table.swapaxes(0, 1), unbounded_of(key))
            for key, table in self._by_label.items()
        }
        if self._by_bin is not None:
            totals[CALIBRATION] = GroupSums(self._by_bin.swapaxes(0, 1))
        return totals


def _checked_cells(piece: Piece) -> Cells:
    """Return a piece's cells, and refuse a score that must be a probability and is none."""
    cells = piece.checked_cells()
    scores = cells.scores
    if piece.batch.needs_probabilities and ((scores < 0) | (scores > 1)).any():
        piece.complain()
    return cells


# The formulas, each of which gives for all groups what its namesake in `metrics.py` gives for one.


def _means(sums: Array, weights: Array) -> GroupScores:
    with np.errstate(over="ignore"):
        return GroupScores.of_values(divide(sums.sum(axis=1), check_finite(weights.sum(axis=1))))


def log_loss(sums: GroupLabelSums, scoring: Scoring) -> GroupScores:
    """Return the mean negative logarithm of the probability that the truth was given."""
    return _means(sums.table[:, LABEL_LOSS], sums.table[:, LABEL_KEPT])


def perplexity(sums: GroupLabelSums, scoring: Scoring) -> GroupScores:
    """Return the exponential of the log loss."""
    with np.errstate(over="ignore"):
        return GroupScores.of_values(np.exp(log_loss(sums, scoring).values))


def brier(sums: GroupSums, scoring: Scoring) -> GroupScores:
    """Return the mean squared error of the probabilities."""
    table = check_finite(sums.values)
    return _means(table[:, BIN_SQUARED_ERROR], table[:, BIN_KEPT])


def ece(sums: GroupSums, scoring: Scoring) -> GroupScores:
    """Return the expected calibration error."""
    table = check_finite(sums.values)
    return _means(np.abs(table[:, BIN_TRUE] - table[:, BIN_PROBABILITY]), table[:, BIN_KEPT])
