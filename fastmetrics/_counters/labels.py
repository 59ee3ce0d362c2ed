"""Confusion counts of the binary and multilabel tasks."""

from dataclasses import replace

import numpy as np

from fastmetrics._counters.operands import (
    check_faults,
    score_values,
    truth_bits,
    truth_marks,
    truth_rule,
)
from fastmetrics._counters.tables import SPARE, Tables
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.meaning import absent_score
from fastmetrics._kernels.cells import LANES
from fastmetrics._kernels.codes import FN, FP, TN, TP
from fastmetrics._kernels.sparse import count_sparse
from fastmetrics._kernels.tallies import PADDING
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._kernels.thresholded import (
    TILE_CELLS,
    count_by_columns,
    count_by_groups,
    count_by_rows,
    row_workspace,
)
from fastmetrics._types import Array

_NO_INDICES, _NO_MARKS = np.empty(0, np.int32), np.empty(0, np.uint8)


def _drop_ignored(counts: Array, ignore_index: int | None) -> Array:
    """Ignoring 0 or 1 empties two outcomes, so kernels need not know of it."""
    if ignore_index in (0, 1):
        counts[[FN, TP] if ignore_index else [TN, FP]] = 0
    return counts


class DenseCounter:
    """For dense scores, beside dense or sparse truth."""

    def __init__(self, batch: Batch) -> None:
        self._batch, labels = batch, batch.scores.columns
        self._parts = plan_parts(
            batch.options.threads, batch.scores.nbytes + batch.truth.nbytes, 32 * labels
        )
        dtype = np.int64 if batch.weights is None else np.float64
        self._counts = np.zeros((self._parts, labels + SPARE // 4, 4), dtype)
        self._workspace: tuple[Array, Array, int, int] | None = None

    def add(self, block: Block, by_row: bool = False) -> Array | None:
        """Count a block. If asked, returns its own counts `[outcome, row]`."""
        scores, of_rows = dense(block.scores), []
        if scores is not block.scores:
            block = replace(block, scores=scores)
        truth, (down, across) = block.truth, scores.strides
        if isinstance(truth, Csr):
            by_columns, in_place = False, scores.flags.c_contiguous
        elif by_columns := scores.shape[1] == 1 or abs(down) < abs(across):
            in_place = down == scores.itemsize and truth.strides[0] == truth.itemsize
        else:
            in_place = scores.flags.c_contiguous and truth.flags.c_contiguous
        cuts, widen = _cuts(self._batch, scores.dtype)
        for piece in [block] if in_place and not widen else block.pieces():
            assert not isinstance(piece.scores, Csr)
            scores = piece.scores.astype(np.float64) if widen else piece.scores
            count = self._by_columns if by_columns else self._by_rows
            rows = np.zeros((4, len(piece)), np.int32) if by_row else None
            check_faults(self._batch, piece, count(piece, *score_values(scores), cuts, rows))
            of_rows += [] if rows is None else [rows]
        return (
            _drop_ignored(np.hstack(of_rows), self._batch.options.ignore_index) if by_row else None
        )

    def counts(self) -> Array:
        counts, *others = self._counts[:, : self._batch.scores.columns]
        if others:
            with np.errstate(over="ignore"):
                counts = sum(others, counts)
        return _drop_ignored(counts.T, self._batch.options.ignore_index)

    def _by_columns(
        self, block: Block, scores: Array, half: int | None, cuts: Array, row_counts: Array | None
    ) -> int:
        assert not isinstance(block.truth, Csr)
        rule = truth_rule(block.truth.dtype, self._batch.options.ignore_index, block.omit_nan)
        truth = _columns(truth_bits(block.truth))
        return count_by_columns(
            self._parts,
            truth,
            rule,
            _columns(scores),
            half,
            cuts,
            block.weights,
            self._counts,
            row_counts,
        )

    def _by_rows(
        self, block: Block, scores: Array, half: int | None, cuts: Array, row_counts: Array | None
    ) -> int:
        ignore_index, labels = self._batch.options.ignore_index, scores.shape[1]
        if self._workspace is None:
            weighted = block.weights is not None
            rows = self._batch.truth.rows
            self._workspace = row_workspace(self._parts, rows, labels, weighted=weighted)
        if isinstance(block.truth, Csr):
            sparse, marks, faults = truth_marks(block.truth, ignore_index, block.omit_nan)
            rule = truth_rule(marks.dtype, None, False)
            truth: tuple[Array | None, ...] = (None, sparse.indptr, sparse.indices, marks, rule)
        else:
            rule, faults = truth_rule(block.truth.dtype, ignore_index, block.omit_nan), 0
            truth = (truth_bits(block.truth).ravel(), None, _NO_INDICES, _NO_MARKS, rule)
        return faults | count_by_rows(
            self._parts,
            *truth,
            scores.ravel(),
            half,
            _cycle(cuts),
            block.weights,
            labels,
            self._counts,
            row_counts,
            *self._workspace,
        )


class GroupCounter:
    """For dense rows without weights, each of which belongs to a group."""

    _NARROWEST_LANES = 8  # labels; fewer are quicker to count one cell at a time

    def __init__(self, batch: Batch, groups: int) -> None:
        self._batch, labels = batch, batch.scores.columns
        nbytes = batch.scores.nbytes + batch.truth.nbytes
        parts = plan_parts(batch.options.threads, nbytes, 36 * labels * groups)
        self._tile_rows = max(1, TILE_CELLS // 4 // labels)
        self._codes = np.empty((parts, self._tile_rows * labels + PADDING), np.uint8)
        self._counts = np.zeros((parts, groups + 2, labels, 4), np.int64)  # two keep parts apart
        pitch = -(-labels // LANES) * LANES if labels >= self._NARROWEST_LANES else 0
        self._lanes = np.zeros((parts, groups, 4, pitch), np.uint8)
        self._unflushed = np.zeros((parts, groups + SPARE), np.uint8)

    def add(self, block: Block, groups: Array) -> None:
        """`groups` has a number for each row of the whole batch."""
        batch = self._batch
        cuts, widen = _cuts(batch, dense(block.scores).dtype)
        in_place = all(dense(side).flags.c_contiguous for side in (block.truth, block.scores))
        for piece in [block] if in_place and not widen else block.pieces():
            truth, scores = dense(piece.truth), dense(piece.scores)
            values, half = score_values(scores.astype(np.float64) if widen else scores)
            rule = truth_rule(truth.dtype, batch.options.ignore_index, piece.omit_nan)
            faults = count_by_groups(
                len(self._counts),
                *(truth_bits(truth).ravel(), rule, values.ravel(), half, _cycle(cuts)),
                groups[piece.first_row - batch.first_row :][: len(piece)],
                *(self._counts, self._codes, self._lanes, self._unflushed, self._tile_rows),
            )
            check_faults(batch, piece, faults)

    def counts(self) -> list[Array]:
        """`[outcome, label]` of each group."""
        counts = self._counts[:, :-2].sum(axis=0).transpose(0, 2, 1)
        if self._lanes.size:
            counts = counts + self._lanes[..., : counts.shape[2]].sum(axis=0, dtype=np.uint32)
        return [_drop_ignored(own, self._batch.options.ignore_index) for own in counts]


def _cuts(batch: Batch, dtype: np.dtype[np.generic]) -> tuple[Array, bool]:
    """The cuts, and whether scores must be widened to float64 to meet them."""
    cuts = batch.threshold.cuts(np.dtype(np.uint8) if dtype.kind == "b" else dtype)
    if cuts is None:
        return batch.threshold.float64_cuts(np.dtype(np.float64)), True
    return cuts, False


def _columns(matrix: Array) -> Array:
    return matrix.T if matrix.strides[0] == matrix.itemsize else np.ascontiguousarray(matrix.T)


def _cycle(cuts: Array) -> Array:
    """Cuts as `classify` reads them: whole rows that fill a vector, then one vector more."""
    if len(cuts) == 1:
        return cuts.repeat(2 * LANES)
    return np.resize(cuts, len(cuts) * -(-LANES // len(cuts)) + LANES)


class SparseCounter:
    """For sparse scores beside sparse truth."""

    def __init__(self, batch: Batch) -> None:
        self._batch, labels, weighted = batch, batch.scores.columns, batch.weights is not None
        # An entry costs many times what the same bytes of a dense matrix do.
        work = 8 * (batch.scores.nbytes + batch.truth.nbytes)
        parts = plan_parts(batch.options.threads, work, 4 * Tables.size(labels, weighted=weighted))
        self._tables = Tables(parts, labels, batch.truth.rows, weighted=weighted)
        self._cells = np.zeros((parts, labels + SPARE), np.uint8)
        self._sums: Array | None = None
        self._absent = absent_score(batch.threshold.from_logits)
        self._cuts = batch.threshold.float64_cuts(np.dtype(np.float64))

    def add(self, block: Block, by_row: bool = False) -> Array | None:
        truth, scores = block.truth, block.scores
        assert isinstance(truth, Csr)
        assert isinstance(scores, Csr)
        if self._sums is None:
            self._sums = np.zeros(self._cells.shape, scores.data.dtype)
            self._cuts = self._batch.threshold.float64_cuts(scores.data.dtype)
        truth, marks, faults = truth_marks(truth, self._batch.options.ignore_index, block.omit_nan)
        values = score_values(scores.data)[0]
        cut = self._batch.threshold.cuts(values.dtype)
        if cut is None or len(cut) > 1 or not cut[0] > self._absent:
            cut = values[:0]
        rows = np.zeros((4, len(block)), np.int32) if by_row else None
        faults |= count_sparse(
            len(self._cells),
            *(truth.indptr, truth.indices, marks, scores.indptr, scores.indices, scores.data),
            *(self._cuts, self._absent, values, cut, block.weights, scores.columns),
            *(self._tables.slots, rows, self._cells, self._sums),
        )
        check_faults(self._batch, block, faults)
        if rows is None:
            return None
        always = np.count_nonzero(np.broadcast_to(self._cuts <= self._absent, scores.columns))
        rows[TN] += scores.columns - always
        rows[FP] += always
        return _drop_ignored(rows, self._batch.options.ignore_index)

    def counts(self) -> Array:
        absent = np.where(self._cuts <= self._absent, FP, TN)
        counts = self._tables.counts(self._tables.labels, absent if len(absent) > 1 else absent[0])
        return _drop_ignored(counts, self._batch.options.ignore_index)
