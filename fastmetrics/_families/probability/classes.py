"""The losses of truth that is one class a row, where a row's scores are one prediction.

A row's loss is that of its true class, and is summed under that class. Calibration is that of the
top class: each row is one cell, which has the highest probability, and is true if that class is.
A sparse row without any stored score predicts nothing, so its cell is false.
"""

from collections.abc import Iterator

import numpy as np

from fastmetrics._engine.device import DeviceClassRows, DeviceRows
from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import Resampler
from fastmetrics._engine.totals import LabelSums, Results
from fastmetrics._families.probability.class_kernels import ROW_FIGURES, describe_rows
from fastmetrics._families.probability.kernels import (
    BIN_SQUARED_ERROR,
    CLIP,
    LABEL_KEPT,
    LABEL_LOSS,
    LABEL_TRUE,
    LEAST_LOSS,
    MOST_LOSS,
    ROW_SQUARED_ERROR,
)
from fastmetrics._families.probability.sums import (
    LOG_LOSS,
    PAC,
    LossTables,
    TargetLosses,
    bin_on_device,
    calibrate_rows,
    one_column,
    sum_cells,
    surprise,
)
from fastmetrics._families.top_k.selection import top_is_true
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array, Tensor

# A score costs about as much as reading so many bytes.
_WORK_OF_A_SCORE = 8


class RowFigures:
    """What the metrics need of each row's probabilities, which for logits are the softmax.

    Attributes
    ----------
    classes
        Each row's true class.
    squared_errors
        Each row's squared error, summed over all classes.
    faults
        The flags of the kernel that read the scores.
    """

    def __init__(self, cells: Cells, losses: TargetLosses) -> None:
        self._cells = cells
        self._from_logits = losses.from_logits
        true_entries = cells.true_entries()
        figures = np.empty((ROW_FIGURES, len(cells)))
        self.classes = cells.labels_of(true_entries)
        self.faults = describe_rows(
            threads_for(losses.threads, _WORK_OF_A_SCORE * len(cells.scores)),
            true_entries=true_entries,
            scores=cells.scores,
            indptr=cells.indptr,
            classes=max(cells.width, cells.labels),
            from_logits=int(losses.from_logits),
            figures=figures,
        )
        (
            self._true_probabilities,
            self._total_probabilities,
            self._top_probabilities,
            self.squared_errors,
            self._top_is_true,
            self._softmax_losses,
        ) = figures

    def losses(self, key: str) -> Array:
        """Return each row's loss for a total. ChaLearn's first scales a row to a sum of 1."""
        if self._from_logits and key == LOG_LOSS:
            return self._softmax_losses
        chances = self._true_probabilities
        if key == PAC:
            with np.errstate(invalid="ignore"):  # It takes any score, so this may be inf / inf.
                chances = chances / np.maximum(CLIP, self._total_probabilities)
        return -np.log(np.clip(np.nan_to_num(chances, nan=1.0), CLIP, 1 - CLIP))

    def tops(self) -> Cells:
        """Return each row as one cell, which has its highest probability and is true if right."""
        cells = self._cells
        is_right: Array = self._top_is_true
        if cells.indices is not None:
            # The kernel would also choose a true class that has no stored score.
            has_scores = cells.stops > cells.indptr[:-1]
            is_right = has_scores & top_is_true(cells)
        return one_column(is_right.astype(np.uint8), self._top_probabilities, cells.weights)


class ClassLosses(TargetLosses):
    """The losses of the multiclass task."""

    def add(self, piece: Piece, tables: LossTables) -> int:
        """Add a piece to the tables, and return NOT_PROBABILITY if a score is none."""
        cells = piece.cells
        rows = RowFigures(cells, self)
        piece.after_kernel(rows.faults & SUSPECT)
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        for key, table in tables.by_label.items():
            losses = rows.losses(key) * weights
            class_weights = np.bincount(rows.classes, weights, minlength=cells.labels)
            table[LABEL_LOSS] += np.bincount(rows.classes, losses, minlength=cells.labels)
            table[LABEL_TRUE] += class_weights
            table[LABEL_KEPT] += class_weights
        if tables.by_bin is not None:
            sums, _ = sum_cells(rows.tops(), from_logits=0, most_threads=self.threads, by_bin=True)
            # The Brier score is of all classes, and not of the top one.
            sums[BIN_SQUARED_ERROR] = 0
            sums[BIN_SQUARED_ERROR, 0] = (rows.squared_errors * weights).sum()
            tables.by_bin += sums
        return rows.faults & NOT_PROBABILITY

    def add_on_device(self, rows: DeviceRows, tables: LossTables) -> None:
        """Add some valid rows on a GPU to the tables."""
        assert isinstance(rows, DeviceClassRows)
        scores = rows.scores.to(rows.real)
        classes = rows.classes[:, None]
        chances = scores
        if self.from_logits:
            chances, softmax_losses = _softmax_on_device(scores, classes)
        ones = rows.torch.ones_like(classes)
        for key, table in tables.by_label.items():
            if self.from_logits and key == LOG_LOSS:
                losses = softmax_losses
            else:
                losses = _clipped_losses_on_device(chances, classes, key)
            table += _class_table(*rows.sum_by(classes, scores.shape[1], losses, ones))
        if tables.by_bin is not None:
            is_right = scores.argmax(dim=1, keepdim=True) == classes
            errors = ((chances - rows.true.to(rows.real)) ** 2).sum(dim=1, keepdim=True)
            top_chances = chances.amax(dim=1, keepdim=True)
            tables.by_bin += bin_on_device(rows, is_right, top_chances, errors)

    def log_loss_by_row(self, cells: Cells) -> tuple[Array, Array]:
        """Return each valid row's log loss, and a 1 for each, since a row has one loss."""
        return RowFigures(cells, self).losses(LOG_LOSS), np.ones(len(cells))

    def calibration_by_row(self, cells: Cells) -> Array:
        """Return what each valid row adds to calibration, in the form of `calibrate_rows`."""
        rows = RowFigures(cells, self)
        sums = calibrate_rows(rows.tops(), self.threads, from_logits=False)
        sums[ROW_SQUARED_ERROR] = rows.squared_errors
        return sums

    def pac_resampler(self) -> Resampler:
        """Return a new resampler of the total PAC."""
        return _ClassPacResampler(self)

    @staticmethod
    def pac(losses: Array, true: Array, kept: Array) -> tuple[float, float]:
        """Return the rows' probabilistic accuracy, and that of predicting the classes' shares."""
        shares = true / true.sum()
        entropy = (shares * surprise(shares)).sum()
        return np.exp(-losses.sum() / kept.sum()), np.exp(-entropy)


class _ClassPacResampler:
    """Lists each row's loss, and then the row itself, under its true class."""

    def __init__(self, losses: ClassLosses) -> None:
        self._losses = losses
        self._classes = losses.batch.scores.columns
        self._terms = Terms((2, self._classes), losses.threads)

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        rows = RowFigures(piece.cells, self._losses)
        numbers = piece.rows.numbers
        self._terms.add(rows.classes, numbers, rows.losses(PAC))
        self._terms.add(rows.classes + self._classes, numbers)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the total PAC of each of these resamples."""
        for losses, class_weights in self._terms.tables(draws, weights):
            yield {PAC: LabelSums(_class_table(losses, class_weights))}


def _class_table(losses: Array, class_weights: Array) -> Array:
    """Return the table of a loss. The rows under a class are both its true and its kept ones."""
    return np.array([losses, class_weights, class_weights])


def _softmax_on_device(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the softmax of each row, and a column of the unclipped losses of the true classes.

    As in `describe_rows`, one highest term is kept out of the sum, so a tiny loss is accurate.
    """
    top = logits.amax(dim=1, keepdim=True)
    is_top = logits == top
    gaps = (top - logits).masked_fill(is_top, 0)  # Equal infinities have no gap.
    terms = (-gaps).exp()
    others = terms.masked_fill(is_top, 0).sum(dim=1, keepdim=True)
    others += is_top.sum(dim=1, keepdim=True) - 1
    return terms / (others + 1), gaps.gather(1, classes) + others.log1p()


def _clipped_losses_on_device(chances: Tensor, classes: Tensor, key: str) -> Tensor:
    """Return a column of the rows' losses for a total, from their probabilities."""
    true_chances = chances.gather(1, classes)
    if key == PAC:
        totals = chances.sum(dim=1, keepdim=True).clamp(min=CLIP)
        true_chances = (true_chances / totals).nan_to_num(1.0)
    most_if_true, _ = MOST_LOSS
    return (-true_chances.clamp(min=0).log()).clamp(LEAST_LOSS, most_if_true)
