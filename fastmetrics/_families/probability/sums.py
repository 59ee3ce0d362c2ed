"""The sums behind the probability metrics.

The log losses are tables `[loss, true weight, kept weight]` by label; multiclass rows go under
their true class. Calibration is `[true, probability, squared error, kept weight]` by bin.
"""

from dataclasses import replace

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import Key, LabelSums, Sums, Totals
from fastmetrics._families.probability.kernels import (
    CALIBRATION_BINS,
    CLIP,
    CLIPPED_LOGITS,
    LANES,
    bin_probabilities,
    describe_rows,
    multiply_likelihoods,
    sum_losses,
)
from fastmetrics._families.top_k.selection import top_is_true
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import MULTICLASS, Array

LOG_LOSS = Key[LabelSums]("log_loss")
PAC = Key[LabelSums]("pac")
CALIBRATION = Key[Sums]("calibration")
_SHORTEST_STRIP = 512


def absent_cell(from_logits: bool) -> Cells:
    """One cell that a sparse row lacks."""
    return Cells(np.zeros(1, np.uint8), np.full(1, absent_score(from_logits)), None, 1, 1)


def reading_for(name: str, from_logits: bool) -> int:
    """The kernels' `from_logits`, for one of the losses."""
    return CLIPPED_LOGITS if from_logits and name == PAC else int(from_logits)


class LossAccumulator:
    def __init__(self, batch: Batch, wanted: frozenset[str]) -> None:
        self._threads, self._from_logits = batch.options.threads, batch.threshold.from_logits
        self._multiclass, self._absent = batch.task == MULTICLASS, absent_cell(self._from_logits)
        self._tables = {
            name: np.zeros((3, batch.scores.columns)) for name in wanted - {CALIBRATION}
        }
        self._bins = np.zeros((4, CALIBRATION_BINS)) if CALIBRATION in wanted else None

    def add(self, piece: Piece) -> None:
        cells = piece.cells
        if self._multiclass:
            faults = self._add_classes(piece)
        else:
            faults = 0
            for wanted, add_quickly, add_rest in (
                (bool(self._tables), self._add_by_products, self._add_losses),
                (self._bins is not None, self._bin_by_vectors, self._add_bins),
            ):
                if wanted:
                    is_simple = cells.indices is None and cells.weights is None
                    rest = add_quickly(cells) if is_simple and not self._from_logits else cells
                    if len(rest):
                        piece.check_only(rest)
                        faults |= add_rest(rest)
                    piece.checked = True
        if faults and (self._bins is not None or LOG_LOSS in self._tables):
            piece.complain()

    def totals(self) -> Totals:
        totals: Totals = {
            name: LabelSums(table, unbounded=int(name == LOG_LOSS))
            for name, table in self._tables.items()
        }
        return totals | ({} if self._bins is None else {CALIBRATION: Sums(self._bins)})

    def _add_by_products(self, cells: Cells) -> Cells:
        """The fast way, for dense probabilities without weights. Returns the rows not added."""
        fold = -(-_SHORTEST_STRIP // cells.labels)
        pitch = fold * cells.labels
        strips = (len(cells.scores) - LANES) // pitch
        if strips < 1:
            return cells
        shape = (threads_for(self._threads, cells.scores.nbytes, 20 * pitch), pitch + SPARE)
        products, losses, trues = np.ones(shape), np.zeros(shape), np.zeros(shape, np.uint32)
        if multiply_likelihoods(
            shape[0], cells.truth, cells.scores, strips, pitch, products, losses, trues
        ):
            return cells
        sums = np.array([losses - np.log(products), trues])[..., :pitch].reshape(
            2, -1, cells.labels
        )
        for table in self._tables.values():
            table[:2] += sums.sum(axis=1)
            table[2] += strips * fold
        rest = slice(strips * pitch, None)
        return replace(cells, truth=cells.truth[rest], scores=cells.scores[rest])

    def _bin_by_vectors(self, cells: Cells) -> Cells:
        """Likewise. Returns the cells not added, as one column."""
        table = np.zeros(
            (threads_for(self._threads, cells.scores.nbytes), 8 * CALIBRATION_BINS + SPARE)
        )
        if bin_probabilities(len(table), cells.truth, cells.scores, table):
            return cells
        self._bins += _paired_sums(table, CALIBRATION_BINS)
        rest = slice(len(cells.scores) // LANES * LANES, None)
        return Cells(cells.truth[rest], cells.scores[rest], None, 1, 1)

    def _sum(self, cells: Cells, from_logits: int, *, by_bin: bool) -> tuple[Array, int]:
        """`sum_losses`: one of its tables as `[quantity, label or bin]`, and its flags."""
        size = CALIBRATION_BINS if by_bin else cells.labels
        threads = threads_for(self._threads, 32 * len(cells.scores), 64 * size)
        tables = np.zeros((threads, 8 * size + SPARE)), np.zeros((threads, 0))
        faults = sum_losses(
            threads,
            *(cells.truth, cells.scores, cells.indptr, cells.indices, cells.weights),
            *(int(from_logits), *(tables[::-1] if by_bin else tables)),
        )
        return _paired_sums(tables[0], size), faults

    def _add_losses(self, cells: Cells) -> int:
        readings, faults = {name: reading_for(name, self._from_logits) for name in self._tables}, 0
        for reading in set(readings.values()):
            sums, faults = self._sum(cells, reading, by_bin=False)
            if cells.indices is not None and cells.width:
                absent = np.maximum(0, cells.total_weight() - sums[3])
                sums = sums + self._sum(self._absent, reading, by_bin=False)[0] * absent
            for name, table in self._tables.items():
                table += sums[:3] if readings[name] == reading else 0
        return faults

    def _add_bins(self, cells: Cells) -> int:
        sums, faults = self._sum(cells, self._from_logits, by_bin=True)
        if cells.indices is not None and cells.width:
            absent = (cells.absent() * (1 if cells.weights is None else cells.weights)).sum()
            sums = sums + self._sum(self._absent, self._from_logits, by_bin=True)[0] * absent
        self._bins += sums
        return faults

    def _add_classes(self, piece: Piece) -> int:
        rows = ClassRows(cells := piece.cells, self._from_logits, self._threads)
        piece.after_kernel(rows.faults & SUSPECT)
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        for name, table in self._tables.items():
            table[0] += np.bincount(rows.classes, rows.losses(name) * weights, cells.labels)
            table[1:] += np.bincount(rows.classes, weights, cells.labels)
        if self._bins is not None:
            by_bin = self._sum(rows.tops(), False, by_bin=True)[0]
            by_bin[2] = 0
            by_bin[2, 0] = (rows.squared_errors * weights).sum()  # only its total is used
            self._bins += by_bin
        return rows.faults & NOT_PROBABILITY


def _paired_sums(table: Array, size: int) -> Array:
    pairs = table[:, : 8 * size]
    return (pairs[:, ::2] + pairs[:, 1::2]).sum(axis=0).reshape(size, 4).T


class ClassRows:
    """What the probability metrics need of each multiclass row."""

    def __init__(self, cells: Cells, from_logits: bool, threads: int | None) -> None:
        self._cells, self._from_logits, found = cells, from_logits, np.empty((6, len(cells)))
        true = cells.true_entries()
        self.faults = describe_rows(
            threads_for(threads, 8 * len(cells.scores)),
            *(true, cells.scores, cells.indptr, max(cells.width, cells.labels)),
            *(int(from_logits), found),
        )
        self._chosen, self._total, self._highest, self.squared_errors, self._right, self._loss = (
            found
        )
        self.classes = cells.labels_of(true)

    def losses(self, name: str) -> Array:
        if self._from_logits and name != PAC:
            return self._loss
        with np.errstate(invalid="ignore"):  # ChaLearn's takes any score, so also inf / inf
            chances = self._chosen / np.maximum(CLIP, self._total) if name == PAC else self._chosen
        return -np.log(np.clip(np.nan_to_num(chances, nan=1.0), CLIP, 1 - CLIP))

    def tops(self) -> Cells:
        """Each row's highest probability, and whether it is right, as one binary cell."""
        cells, right = self._cells, self._right
        if cells.indices is not None:  # a row without scores predicts nothing
            right = np.where(cells.stops > cells.indptr[:-1], top_is_true(cells), False)
        return Cells(right.astype(np.uint8), self._highest, cells.weights, 1, 1)
