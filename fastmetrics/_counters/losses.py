"""The sums behind the probability metrics."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._counters.plain import Piece, as_floats, row_spans
from fastmetrics._counters.tables import SPARE
from fastmetrics._inputs.batch import Batch
from fastmetrics._kernels import losses as kernels
from fastmetrics._kernels.losses import CALIBRATION_BINS, CLIP, LANES
from fastmetrics._kernels.sparse import sparse_arg_max
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._statistics.losses import CALIBRATION, LOG_LOSS, PAC
from fastmetrics._statistics.parts import LabelSums, Part, Sums
from fastmetrics._statistics.plain import Plain
from fastmetrics._types import MULTICLASS, Array

_SHORTEST_LINE = 512


class LossMeter:
    def __init__(self, batch: Batch, wanted: frozenset[str]) -> None:
        self._threads, self._from_logits = batch.options.threads, batch.threshold.from_logits
        self._multiclass = batch.task == MULTICLASS
        self._tables = {
            name: np.zeros((3, batch.scores.columns)) for name in wanted - {CALIBRATION}
        }
        self._bins = np.zeros((4, CALIBRATION_BINS)) if CALIBRATION in wanted else None

    def add(self, piece: Piece) -> None:
        cells = piece.cells
        if self._bins is None and not self._multiclass:
            cells = self._add_by_products(cells)
        if cells is piece.cells:
            piece.check()
        else:  # what is left is a few rows
            Piece(cells, piece.complain, piece.checked).check()
        faults = self._add_classes(cells) if self._multiclass else self._add_cells(cells)
        if faults and (self._bins is not None or LOG_LOSS in self._tables):
            piece.complain()

    def parts(self) -> dict[str, Part]:
        parts: dict[str, Part] = {name: LabelSums(table) for name, table in self._tables.items()}
        return parts | ({} if self._bins is None else {CALIBRATION: Sums(self._bins)})

    def _add_by_products(self, cells: Plain) -> Plain:
        """The fast way, for dense probabilities without weights. Returns the rows not added."""
        fold = -(-_SHORTEST_LINE // cells.labels)
        pitch = fold * cells.labels
        lines = (len(cells.scores) - LANES) // pitch
        if self._from_logits or cells.indices is not None or cells.weights is not None or lines < 1:
            return cells
        shape = (plan_parts(self._threads, cells.scores.nbytes, 20 * pitch), pitch + SPARE)
        products, losses, trues = np.ones(shape), np.zeros(shape), np.zeros(shape, np.uint32)
        if kernels.multiply_likelihoods(
            shape[0], cells.truth, cells.scores, lines, pitch, products, losses, trues
        ):
            return cells
        sums = np.array([losses - np.log(products), trues])[..., :pitch].reshape(
            2, -1, cells.labels
        )
        for table in self._tables.values():
            table[:2] += sums.sum(axis=1)
            table[2] += lines * fold
        rest = slice(lines * pitch, None)
        return replace(cells, truth=cells.truth[rest], scores=cells.scores[rest])

    def _sum(self, cells: Plain, from_logits: bool, labels: int) -> tuple[Array, Array, int]:
        """`sum_losses`: its tables as `[quantity, label or bin]`, and its flags."""
        sizes = (labels, 0 if self._bins is None else CALIBRATION_BINS)
        parts = plan_parts(self._threads, 32 * len(cells.scores), 64 * labels)
        tables = [np.zeros((parts, 8 * size + (SPARE if size else 0))) for size in sizes]
        faults = kernels.sum_losses(
            parts,
            *(cells.truth, cells.scores, cells.indptr, cells.indices, cells.weights),
            *(int(from_logits), *tables),
        )
        by_label, by_bin = (
            (table[:, : 8 * size : 2] + table[:, 1 : 8 * size : 2]).sum(axis=0).reshape(size, 4).T
            for table, size in zip(tables, sizes, strict=True)
        )
        return by_label, by_bin, faults

    def _add_cells(self, cells: Plain) -> int:
        labels = cells.labels if self._tables else 0
        by_label, by_bin, faults = self._sum(cells, self._from_logits, labels)
        if cells.indices is not None and cells.width:
            zero = Plain(np.zeros(1, np.uint8), np.zeros(1), None, 1, 1)
            one_by_label, one_by_bin, _ = self._sum(zero, self._from_logits, 1)
            absent = cells.absent()
            by_label = by_label + one_by_label * np.maximum(0, cells.total_weight() - by_label[3])
            by_bin += (
                one_by_bin * (absent if cells.weights is None else absent * cells.weights).sum()
            )
        for table in self._tables.values():
            table += by_label[:3]
        if self._bins is not None:
            self._bins += by_bin
        return faults

    def _add_classes(self, cells: Plain) -> int:
        rows = ClassRows(cells, self._from_logits, self._threads)
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        for name, table in self._tables.items():
            table[0] += np.bincount(rows.classes, rows.losses(name) * weights, cells.labels)
            table[1:] += np.bincount(rows.classes, weights, cells.labels)
        if self._bins is not None:
            by_bin = self._sum(rows.tops(), False, 0)[1]
            by_bin[2] = 0
            by_bin[2, 0] = (rows.squared_errors * weights).sum()  # only its total is used
            self._bins += by_bin
        return rows.faults


class ClassRows:
    """What the probability metrics need of each multiclass row."""

    def __init__(self, cells: Plain, from_logits: bool, threads: int | None) -> None:
        self._cells, found = cells, np.empty((5, len(cells)))
        self.faults = kernels.describe_rows(
            plan_parts(threads, 8 * len(cells.scores)),
            *(cells.truth, cells.scores, cells.indptr, cells.absent(), int(from_logits), found),
        )
        self._chosen, self._total, self._highest, self.squared_errors, self._right = found
        self.classes = cells.labels_of(np.flatnonzero(cells.truth.view(bool)))

    def losses(self, name: str) -> Array:
        with np.errstate(invalid="ignore"):  # ChaLearn's takes any score, so also inf / inf
            chances = self._chosen / np.maximum(CLIP, self._total) if name == PAC else self._chosen
        return -np.log(np.clip(np.nan_to_num(chances, nan=1.0), CLIP, 1 - CLIP))

    def tops(self) -> Plain:
        """Each row's highest probability, and whether it is right, as one binary cell."""
        cells = self._cells
        # The first highest may be an absent cell.
        right = self._right if cells.indices is None else _sparse_arg_max(cells) == self.classes
        return Plain(right.astype(np.uint8), self._highest, cells.weights, 1, 1)


def _sparse_arg_max(cells: Plain) -> Array:
    ids, sums = np.empty(len(cells), np.int32), np.zeros((1, cells.labels), cells.scores.dtype)
    sparse_arg_max(1, cells.indptr, cells.indices, cells.scores, cells.labels, sums, ids)
    return ids


class RowLosses(NamedTuple):
    log_loss: Array
    squared_error: Array
    total: Array  # of the probabilities


def row_losses(truth: Array, chances: Array, clip: float) -> RowLosses:
    """For boolean truth beside probabilities of the same shape."""
    pieces = []
    for rows in row_spans(chances):
        true, given = np.ascontiguousarray(truth[rows]).view(np.uint8), as_floats(chances[rows])
        pieces.append(found := np.empty((len(RowLosses._fields), len(true))))
        if kernels.sum_each_row(plan_parts(None, 8 * len(given)), true.ravel(), given, clip, found):
            raise ValueError("Probabilities must be from 0 to 1.")
    return RowLosses(*np.hstack(pieces))
