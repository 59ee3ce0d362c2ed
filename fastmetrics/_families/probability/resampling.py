"""What each row adds to the probability metrics."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmetrics._engine.draws import Draws, Outcomes, Terms
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import LabelSums, Results, Sums
from fastmetrics._families.probability.kernels import (
    CALIBRATION_BINS,
    calibrate_each_row,
    log_loss_of_each,
)
from fastmetrics._families.probability.sums import (
    CALIBRATION,
    LOG_LOSS,
    PAC,
    ClassRows,
    absent_cell,
    reading_for,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.codes import FN, LEFT_OUT, TN, TRUE
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import MULTICLASS, Array


class _Losses:
    def __init__(self, batch: Batch) -> None:
        self._multiclass, self._labels = batch.task == MULTICLASS, batch.scores.columns
        self._from_logits, self._threads = batch.threshold.from_logits, batch.options.threads
        self._absent = absent_cell(self._from_logits)

    def _class_rows(self, cells: Cells) -> ClassRows:
        return ClassRows(cells, self._from_logits, self._threads)

    def _of_cells(self, cells: Cells, name: str) -> Array:
        losses = np.empty(len(cells.scores))
        threads = threads_for(self._threads, 32 * len(losses))
        log_loss_of_each(
            threads, cells.truth, cells.scores, reading_for(name, self._from_logits), losses
        )
        return losses


class LogLoss(_Losses):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        # As for one label, since only totals are used. Infinite losses are counted apart, because
        # a row that is not drawn adds 0 times its loss.
        self._terms = Terms((3, 1), self._threads)

    def of_rows(self, cells: Cells) -> tuple[Array, Array]:
        """Each row's sum, and how many losses are in it."""
        if self._multiclass:
            return self._class_rows(cells).losses(LOG_LOSS), np.ones(len(cells))
        places, absent = np.arange(len(cells)).repeat(np.diff(cells.indptr)), cells.absent()
        losses = absent * self._of_cells(self._absent, LOG_LOSS)
        losses += np.bincount(places, self._of_cells(cells, LOG_LOSS), len(cells))
        return losses, absent + np.bincount(places[~np.isnan(cells.scores)], None, len(cells))

    def add(self, cells: Cells, rows: Array) -> None:
        losses, kept = self.of_rows(cells)
        self._terms.add_rows(rows, np.where(np.isinf(losses), 0, losses), np.isinf(losses), kept)

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[LabelSums]:
        for table in self._terms.tables(draws, weights):
            yield LabelSums(np.array([np.where(table[1], np.inf, table[0]), *table[1:]]))


class Pac(_Losses):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._terms = Terms((1 + self._multiclass, self._labels), self._threads)
        ignores_false = batch.target.marker == 0
        self._kept = Outcomes(
            np.full(self._labels, LEFT_OUT if ignores_false else TN), self._threads
        )
        # Losses are listed less that of an absent cell, which then adds nothing.
        self._base = self._of_cells(self._absent, PAC)

    def add(self, cells: Cells, rows: Array) -> None:
        if self._multiclass:
            found = self._class_rows(cells)
            self._terms.add(found.classes, rows, found.losses(PAC))
            self._terms.add(found.classes + self._labels, rows)
            return
        kept = np.flatnonzero(cells.scores == cells.scores)
        losses = self._of_cells(cells, PAC)[kept] - self._base
        self._terms.add(cells.labels_of(kept), rows[cells.rows_of(kept)], losses)
        codes = np.where(np.isnan(cells.scores), np.uint8(LEFT_OUT), cells.truth * np.uint8(TRUE))
        self._kept.add_cells(rows, cells, codes)

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[LabelSums]:
        tables = self._terms.tables(draws, weights)
        if self._multiclass:
            yield from (LabelSums(table[[0, 1, 1]]) for table in tables)
            return
        for (losses,), counts in zip(tables, self._kept.tables(draws, weights), strict=True):
            kept = counts[TN] + counts[FN]
            yield LabelSums(np.array([losses + self._base * kept, counts[FN], kept]))


class Calibration(_Losses):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._terms = Terms((CALIBRATION_BINS + 2,), self._threads)

    def _by_row(self, cells: Cells, from_logits: bool) -> Array:
        sums = np.zeros((len(cells), CALIBRATION_BINS + 2))
        threads = threads_for(self._threads, 16 * len(cells.scores))
        calibrate_each_row(threads, cells.truth, cells.scores, cells.indptr, int(from_logits), sums)
        return sums.T

    def of_rows(self, cells: Cells) -> Array:
        """`[quantity, row]`: the gap in each bin, the squared error, and how many cells count."""
        if self._multiclass:
            found = self._class_rows(cells)
            sums = self._by_row(found.tops(), from_logits=False)
            sums[CALIBRATION_BINS] = found.squared_errors
        else:
            sums = self._by_row(cells, self._from_logits)
            sums += self._by_row(self._absent, self._from_logits) * cells.absent()
        return sums

    def add(self, cells: Cells, rows: Array) -> None:
        self._terms.add_rows(rows, *self.of_rows(cells))

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[Sums]:
        for sums in self._terms.tables(draws, weights):
            table = np.zeros((4, CALIBRATION_BINS))  # only differences and totals are used
            table[0], table[2:, 0] = np.split(sums, [CALIBRATION_BINS])
            yield Sums(table)


class LossResampler:
    def __init__(self, batch: Batch, wanted: frozenset[str]) -> None:
        kinds: Any = {LOG_LOSS: LogLoss, PAC: Pac, CALIBRATION: Calibration}
        self._losses = {name: kinds[name](batch) for name in wanted}

    def add(self, piece: Piece) -> None:
        for losses in self._losses.values():
            losses.add(piece.cells, piece.rows.numbers)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        streams = [losses.totals(draws, weights) for losses in self._losses.values()]
        return (
            dict(zip(self._losses, of_one, strict=True)) for of_one in zip(*streams, strict=True)
        )
