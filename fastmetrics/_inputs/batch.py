"""The arguments of one call, and the blocks of rows that they are cut into."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmetrics._inputs import caveats
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.containers import as_matrix, as_side
from fastmetrics._inputs.faults import Rules
from fastmetrics._inputs.leaving_out import without_cells, without_classes
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.names import real_names
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr, as_csr, widen
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.limits import PIECE_CELLS
from fastmetrics._support.types import MULTICLASS, Array, Data, Task


@dataclass(slots=True)
class Batch:
    """The arguments of one call. Shapes are checked; values are checked as they are counted."""

    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    options: Options
    task: Task
    labels: int | None  # None for class ids that may grow
    column_names: tuple[str, ...] | None
    threshold: Threshold
    rules: Rules
    widths: tuple[int, int]  # of truth and scores
    column_signs: caveats.Signs = caveats.NO_SIGNS
    other_numbers: list[int] | None = None  # in the names of columns that ids index by position
    exclude: Matrix | None = None
    is_open: bool = False  # its labels are those in use, so other batches may have more
    row_shape: tuple[int, ...] | None = None  # of rows that lie along several axes
    first_row: int = 0  # in the caller's whole array
    unlisted_labels: int = 0  # further labels that no entry names, in a renumbered batch

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self.options.label_names or real_names(self.column_names)

    @property
    def ignored_id(self) -> int | None:
        """The true class whose rows are left out. In one-hot truth, a negative one names cells."""
        ignored = self.options.ignore_index
        return None if self.truth.columns > 1 and ignored is not None and ignored < 0 else ignored

    def with_rows(
        self, truth: Data, scores: Data, weights: Data, first_row: int = 0, exclude: Data = None
    ) -> "Batch":
        """The same task and options for other rows, whose columns are in this batch's order."""
        return replace(
            self,
            truth=as_side(truth, self.rules.truth_argument, is_truth=True),
            scores=as_side(scores, self.rules.score_argument),
            weights=None if weights is None else as_matrix(weights, "sample_weight"),
            exclude=None if exclude is None else as_matrix(exclude, "exclude"),
            first_row=first_row,
        )

    def signs(self, block: Block) -> caveats.Signs:
        """That columns may have been misread."""
        signs = self.column_signs
        if self.other_numbers:
            ids = block.truth if self.truth.columns == 1 else block.scores
            signs |= caveats.of_class_ids(dense(ids), self.other_numbers)
        return signs

    def block_rows(self) -> int:
        truth, scores = self.truth, self.scores
        step = min(truth.block_rows, scores.block_rows)
        masked = truth.mask is not None or scores.mask is not None
        masked |= self.exclude is not None and not (
            scores.sparse and (truth.sparse or self.task == MULTICLASS)
        )
        # Sparse scores beside dense truth save nothing, so they are counted as dense too.
        if masked or (scores.sparse and not truth.sparse and self.task != MULTICLASS):
            step = min(step, piece_rows(max(self.widths)))
        if self.weights is not None or (self.task == MULTICLASS and sum(self.widths) > 2):
            step = min(step, PIECE_CELLS)  # weights, and ids from matrices, are copied
        return step

    def blocks(self, *, as_one: bool = False) -> Iterator[Block]:
        """`as_one` holds only where that copies nothing."""
        truth, scores, weights, step = self.truth, self.scores, self.weights, self.block_rows()
        if (
            as_one
            and weights is self.exclude is None
            and all(side.in_memory and side.mask is None for side in (truth, scores))
        ):
            step = truth.rows
        stretch = scores.stretch or truth.stretch or truth.rows or 1
        for start, stop in (
            (start, min(first + stretch, start + step))
            for first in range(0, truth.rows, stretch)
            for start in range(first, first + stretch, step)
        ):
            true, given = (self._read(side, start, stop) for side in (truth, scores))
            block = Block(
                dense(true) if truth.columns == 1 and not truth.sparse else true,
                dense(given) if scores.columns == 1 and not scores.sparse else given,
                self.read_weights(start, stop),
                self.first_row + start,
                self.options.omit_nan,
                given,
            )
            if self.exclude is not None:
                self._leave_out(block, as_csr(self.exclude.read(start, stop)))
            if truth.mask is not None or scores.mask is not None:
                block = self._unmask(block, slice(start, stop))
            yield block

    def read_weights(self, start: int, stop: int) -> Array | None:
        if (weights := self.weights) is None:
            return None
        values = widen(dense(weights.read(start, stop)))[:, 0]
        if weights.mask is not None:
            values = np.where(weights.mask[start:stop, 0], 0, values)
        return np.ascontiguousarray(values, np.float64)

    def _read(self, side: Matrix, start: int, stop: int) -> Array | Csr:
        rows = side.read(start, stop)
        return replace(rows, first_row=self.first_row + start) if isinstance(rows, Csr) else rows

    def _leave_out(self, block: Block, exclude: Csr) -> None:
        ignored = self.options.ignore_index
        assert ignored is not None
        if self.task == MULTICLASS:
            without_classes(block, exclude, ignored)
        else:
            block.truth = without_cells(block.truth, exclude, ignored)

    def _unmask(self, block: Block, rows: slice) -> Block:
        """Masked cells become omitted NaN, once the other cells are known to be valid."""
        sides = (self.truth, self.scores)
        masks: list[Any] = [side.mask[rows] for side in sides if side.mask is not None]
        if self.task == MULTICLASS:
            masks = [mask.any(axis=1, keepdims=True) for mask in masks]
        hidden, truth = masks[0] | masks[-1], dense(block.truth)
        self.rules.check(replace(block, truth=truth, scores=dense(block.scores)), hidden)
        block.truth, block.omit_nan = np.where(hidden, np.float32(np.nan), widen(truth)), True
        return block
