"""The log loss and the Brier score of truth that holds probabilities.

The log loss is the cross-entropy of the scores against those probabilities, as in PyTorch, and the
Brier score is their squared difference. Both are the usual ones where the truth is 0 or 1.
"""

from typing import NoReturn

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.pieces import Piece
from fastmetrics._families.probability.kernels import (
    BIN_KEPT,
    BIN_PROBABILITY,
    BIN_SQUARED_ERROR,
    BIN_TRUE,
    CALIBRATION_BINS,
    LABEL_KEPT,
    LABEL_LOSS,
    LABEL_TRUE,
    ROW_KEPT,
    ROW_SQUARED_ERROR,
)
from fastmetrics._families.probability.sums import (
    LOG_LOSS,
    ROW_QUANTITIES,
    LossTables,
    TargetLosses,
    surprise,
)
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.codes import NOT_PROBABILITY
from fastmetrics._support.types import MULTICLASS, Array

_NEVER_ASKED = "Soft labels are read on the host, and only by log_loss and brier."


class SoftLosses(TargetLosses):
    """The losses of soft labels, whose cells are dense and have the truth as their grades."""

    def add(self, piece: Piece, tables: LossTables) -> int:
        """Add a piece to the tables, and return NOT_PROBABILITY if a score is none."""
        cells = piece.cells
        rows = self._rows_of(cells)
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        if LOG_LOSS in tables.by_label:
            table = tables.by_label[LOG_LOSS]
            with np.errstate(over="ignore"):
                table[LABEL_LOSS] += np.einsum("r,rl->l", weights, rows.losses())
            table[LABEL_TRUE] += np.einsum("r,rl->l", weights, rows.truth)
            table[LABEL_KEPT] += np.einsum("r,rl->l", weights, rows.observations())
        is_improbable = not self.from_logits and (abs(cells.scores - 0.5) > 0.5).any()
        if tables.by_bin is not None:
            rows.add_to_bins(tables.by_bin, weights)
        return NOT_PROBABILITY if is_improbable else 0

    def log_loss_by_row(self, cells: Cells) -> tuple[Array, Array]:
        """Return the sum of each valid row's log losses, and how many losses are in it."""
        rows = self._rows_of(cells)
        return rows.losses().sum(axis=1), rows.observations().sum(axis=1)

    def calibration_by_row(self, cells: Cells) -> Array:
        """Return each valid row's squared errors and their number. No metric reads the bins."""
        rows = self._rows_of(cells)
        sums = np.zeros((ROW_QUANTITIES, len(cells)))
        sums[ROW_SQUARED_ERROR] = np.square(rows.chances() - rows.truth).sum(axis=1)
        sums[ROW_KEPT] = rows.observations().sum(axis=1)
        return sums

    def add_on_device(self, rows: DeviceRows, tables: LossTables) -> NoReturn:
        """Fail, since the engine copies the scores of soft labels from a GPU."""
        raise AssertionError(_NEVER_ASKED)

    def pac_resampler(self) -> NoReturn:
        """Fail, since the table of conflicts refuses ChaLearn's score."""
        raise AssertionError(_NEVER_ASKED)

    @staticmethod
    def pac(losses: Array, true: Array, kept: Array) -> NoReturn:
        """Fail, since the table of conflicts refuses ChaLearn's score."""
        raise AssertionError(_NEVER_ASKED)

    def _rows_of(self, cells: Cells) -> "_SoftCells":
        kind = _SoftClasses if self.batch.task == MULTICLASS else _SoftCells
        return kind(cells, from_logits=self.from_logits)


class _SoftCells:
    """Rows in which each cell is an observation. Arrays are `[row, label]`, with 0 if left out."""

    def __init__(self, cells: Cells, *, from_logits: bool) -> None:
        assert cells.grades is not None
        scores = cells.scores.reshape(-1, cells.labels)
        self.truth = cells.grades.reshape(scores.shape)
        self._is_kept = ~np.isnan(scores)
        self._from_logits = from_logits
        # A cell that is left out is then certain to be false, as its truth is.
        self._scores = np.where(self._is_kept, scores, -np.inf if from_logits else 0)

    def observations(self) -> Array:
        """Return what each cell adds to the divisor of a mean loss."""
        return self._is_kept.astype(np.float64)

    def chances(self) -> Array:
        """Return the probability that each cell was given."""
        if self._from_logits:
            return np.exp(-self._logit_surprise())
        return self._scores.clip(0, 1)

    def losses(self) -> Array:
        """Return each cell's cross-entropy. That of a logit is not clipped."""
        if self._from_logits:
            if_true = self._logit_surprise()
            if_false = np.logaddexp(0, self._scores)
        else:
            if_true = surprise(self._scores)
            if_false = surprise(1 - self._scores)
        return _expected(self.truth, if_true) + _expected(self._is_kept - self.truth, if_false)

    def _logit_surprise(self) -> Array:
        """Return the negative logarithm of the probability that each logit stands for."""
        return np.logaddexp(0, -self._scores)

    def add_to_bins(self, table: Array, weights: Array) -> None:
        """Add the rows to a table of CALIBRATION."""
        chances = self.chances()
        errors = np.square(chances - self.truth)
        cell_weights = weights[:, np.newaxis] * self._is_kept
        _add_to_bins(table, self.truth, chances, errors=errors, weights=cell_weights)


class _SoftClasses(_SoftCells):
    """Rows that are each one observation of a distribution over classes, with no cell left out."""

    def observations(self) -> Array:
        """Return each class's share of its row, so that a row counts once."""
        return self.truth / self.truth.sum(axis=1, keepdims=True)

    def losses(self) -> Array:
        """Return what each class adds to the cross-entropy of its row."""
        surprises = self._logit_surprise() if self._from_logits else surprise(self._scores)
        return _expected(self.truth, surprises)

    def _logit_surprise(self) -> Array:
        """Return the negative logarithm of the softmax. Equal infinities share their row."""
        logits = self._scores
        top = logits.max(axis=1, keepdims=True)
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.where(logits == top, 0, top - logits)
        terms = np.exp(-gaps)
        # One highest term is kept out of the sum, so that a tiny loss is accurate.
        terms[np.arange(len(terms)), gaps.argmin(axis=1)] = 0
        return gaps + np.log1p(terms.sum(axis=1, keepdims=True))

    def add_to_bins(self, table: Array, weights: Array) -> None:
        """Add each row's top class to a table of CALIBRATION, with the errors of all classes."""
        chances = self.chances()
        errors = np.square(chances - self.truth).sum(axis=1)
        tops = (np.arange(len(chances)), chances.argmax(axis=1))
        _add_to_bins(table, self.truth[tops], chances[tops], errors=errors, weights=weights)


def _expected(probabilities: Array, losses: Array) -> Array:
    """Return the products, in which what cannot happen costs nothing, even at an infinite loss."""
    return probabilities * np.where(probabilities > 0, losses, 0)


def _add_to_bins(
    table: Array, truth: Array, chances: Array, *, errors: Array, weights: Array
) -> None:
    """Add observations to the bins of their `chances`. All the arrays have one shape."""
    bins = np.minimum(chances * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp).ravel()
    amounts = {BIN_TRUE: truth, BIN_PROBABILITY: chances, BIN_SQUARED_ERROR: errors, BIN_KEPT: 1.0}
    for quantity, amount in amounts.items():
        table[quantity] += np.bincount(bins, (weights * amount).ravel(), CALIBRATION_BINS)
