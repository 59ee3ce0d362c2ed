"""What an accumulator is given: some rows, as they came and as `Cells`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.cells import Cells, ClassCells
from fastmetrics._engine.conversion import class_cells, convert_block
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import MULTICLASS, Array

PIECE_ROWS = 1 << 21
# Cells at once. Ranking visits every label's pivots for each piece, so pieces are large.
_COPIED_CELLS = 1 << 22


class RowSet(NamedTuple):
    numbers: Array
    weights: Array | None

    def only(self, kept: Array) -> "RowSet":
        return RowSet(self.numbers[kept], None if self.weights is None else self.weights[kept])


class Piece:
    def __init__(self, batch: Batch, block: Block) -> None:
        self.batch, self.block = batch, block
        self.checked = False  # until then, `cells` may hold NaN or truth above 1
        self.may_omit = False  # whether NaN in `cells` marks a cell that is left out
        self._cells: Cells | None = None
        self._kept: Array | None = None

    @property
    def cells(self) -> Cells:
        """Of the rows that count. If it can be, it is the caller's memory."""
        if self._cells is None:
            self._cells = self._converted()
        return self._cells

    def _converted(self) -> Cells:
        block, weights, labels = self.block, self.block.weights, self.batch.scores.columns
        if weights is not None:
            if not ((weights >= 0) & (weights < np.inf)).all():
                self.complain()
            with np.errstate(over="ignore"):
                check_finite(weights.sum(keepdims=True))
        if _is_read_in_place(self.batch, block):
            truth, scores = dense(block.truth).view(np.uint8), dense(block.scores)
            return Cells(truth.ravel(), scores.ravel(), weights, labels, labels)
        is_dense = not (isinstance(block.scores, Csr) or block.omit_nan)
        if self.batch.task == MULTICLASS and is_dense and (weights is None or weights.all()):
            cells, self._kept = class_cells(self.batch, block, self.complain)
            return cells
        cells, self._kept = convert_block(self.batch, block, self.complain)
        self.checked = self.may_omit = True
        return cells if self._kept.all() else cells.only_rows(self._kept)

    @property
    def rows(self) -> RowSet:
        """Those of `cells`."""
        weights, first = self.cells.weights, self.block.first_row
        if self._kept is None:
            return RowSet(np.arange(first, first + len(self.block)), weights)
        return RowSet(first + np.flatnonzero(self._kept), weights)

    def complain(self) -> None:
        """Raise for the first bad value, if there is one."""
        self.batch.rules.check(self.block)

    def after_kernel(self, faults: int) -> None:
        """For a kernel that flags suspect cells as it reads them."""
        if faults and not self.checked:
            self.complain()
        self.checked = True

    def checked_cells(self) -> Cells:
        self.check_only(self.cells)
        self.checked = True
        return self.cells

    def check_only(self, cells: Cells) -> None:
        if self.checked:
            return
        if np.isnan(cells.scores.min()) or (
            not isinstance(cells, ClassCells) and cells.truth.max() > 1
        ):
            self.complain()


def pieces_of(
    batch: Batch, block: Block, most_rows: int, *, as_cells: bool = True
) -> Iterator[Piece]:
    if as_cells and not _is_read_in_place(batch, block):
        widths = [
            side.shape[1] for side in (block.truth, block.scores) if not isinstance(side, Csr)
        ]
        most_rows = min(most_rows, max(1, _COPIED_CELLS // max(widths, default=1)))
    return (Piece(batch, rows) for rows in block.split(most_rows))


def _is_read_in_place(batch: Batch, block: Block) -> bool:
    truth, scores = block.truth, block.scores
    return (
        not (isinstance(truth, Csr) or isinstance(scores, Csr) or block.omit_nan)
        and batch.task != MULTICLASS
        and batch.options.ignore_index is None
        and truth.itemsize == 1
        and scores.dtype in (np.float32, np.float64)
        and truth.flags.c_contiguous
        and scores.flags.c_contiguous
        and (block.weights is None or bool(block.weights.all()))
    )
