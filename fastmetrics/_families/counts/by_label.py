"""Confusion counts of the binary and multilabel tasks."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._families.counts.kernels.dense import (
    RowWorkspace,
    count_by_columns,
    count_by_rows,
    row_workspace,
)
from fastmetrics._families.counts.kernels.sparse import SparseCuts, SparseWorkspace, count_sparse
from fastmetrics._families.counts.operands import (
    Tables,
    as_cycle,
    check_faults,
    cuts_for,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.conversion import truth_marks
from fastmetrics._inputs.kernels import SparseRows
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.codes import FN, FP, TN, TP
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import Array


def drop_ignored(counts: Array, ignore_index: int | None) -> Array:
    """Ignoring 0 or 1 empties two outcomes, so kernels need not know of it."""
    if ignore_index in (0, 1):
        counts[[FN, TP] if ignore_index else [TN, FP]] = 0
    return counts


class DenseCounts:
    """For dense scores, beside dense or sparse truth."""

    def __init__(self, batch: Batch) -> None:
        self._batch, labels = batch, batch.scores.columns
        self._threads = threads_for(
            batch.options.threads, batch.scores.nbytes + batch.truth.nbytes, 32 * labels
        )
        dtype = np.int64 if batch.weights is None else np.float64
        self._counts = np.zeros((self._threads, labels + SPARE // 4, 4), dtype)
        self._workspace: RowWorkspace | None = None

    def add(self, block: Block, by_row: bool = False) -> Array | None:
        """Count a block. If asked, returns its counts `[outcome, row]`."""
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
        cuts, widen = cuts_for(self._batch, scores.dtype)
        for run in [block] if in_place and not widen else block.runs():
            assert not isinstance(run.scores, Csr)
            scores = run.scores.astype(np.float64) if widen else run.scores
            count = self._by_columns if by_columns else self._by_rows
            rows = np.zeros((4, len(run)), np.int32) if by_row else None
            check_faults(self._batch, run, count(run, *score_values(scores), cuts, rows))
            of_rows += [] if rows is None else [rows]
        return drop_ignored(np.hstack(of_rows), self._batch.target.marker) if by_row else None

    def counts(self) -> Array:
        counts, *others = self._counts[:, : self._batch.scores.columns]
        if others:
            with np.errstate(over="ignore"):
                counts = sum(others, counts)
        return drop_ignored(counts.T, self._batch.target.marker)

    def _by_columns(
        self, block: Block, scores: Array, half: int | None, cuts: Array, row_counts: Array | None
    ) -> int:
        assert not isinstance(block.truth, Csr)
        rule = truth_rule(block.truth.dtype, self._batch.target.marker, block.omit_nan)
        truth = _columns(truth_bits(block.truth))
        return count_by_columns(
            self._threads,
            *(truth, rule, _columns(scores), half, cuts, block.weights, self._counts, row_counts),
        )

    def _by_rows(
        self, block: Block, scores: Array, half: int | None, cuts: Array, row_counts: Array | None
    ) -> int:
        ignore_index, labels = self._batch.target.marker, scores.shape[1]
        if self._workspace is None:
            weighted = block.weights is not None
            rows = self._batch.rows
            self._workspace = row_workspace(self._threads, rows, labels, weighted=weighted)
        if isinstance(block.truth, Csr):
            sparse, marks, faults = truth_marks(block.truth, ignore_index, block.omit_nan)
            rule = truth_rule(marks.dtype, None, False)
            truth: tuple[Any, Any] = None, SparseRows(sparse.indptr, sparse.indices, marks)
        else:
            rule, faults = truth_rule(block.truth.dtype, ignore_index, block.omit_nan), 0
            truth = truth_bits(block.truth).ravel(), None
        return faults | count_by_rows(
            self._threads,
            *(*truth, rule, scores.ravel(), half, as_cycle(cuts), block.weights),
            *(self._counts, row_counts, self._workspace),
        )


def _columns(matrix: Array) -> Array:
    return matrix.T if matrix.strides[0] == matrix.itemsize else np.ascontiguousarray(matrix.T)


class SparseCounts:
    """For sparse scores beside sparse truth."""

    def __init__(self, batch: Batch) -> None:
        self._batch, labels, weighted = batch, batch.scores.columns, batch.weights is not None
        # An entry costs many times what the same bytes of a dense matrix do.
        work = 8 * (batch.scores.nbytes + batch.truth.nbytes)
        threads = threads_for(
            batch.options.threads, work, 4 * Tables.size(labels, weighted=weighted)
        )
        self._tables = Tables(threads, labels, batch.rows, weighted=weighted)
        self._cells = np.zeros((threads, labels + SPARE), np.uint8)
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
        truth, marks, faults = truth_marks(truth, self._batch.target.marker, block.omit_nan)
        values = score_values(scores.data)[0]
        cut = self._batch.threshold.cuts(values.dtype)
        if cut is None or len(cut) > 1 or not cut[0] > self._absent:
            cut = values[:0]
        rows = np.zeros((4, len(block)), np.int32) if by_row else None
        faults |= count_sparse(
            len(self._cells),
            SparseRows(truth.indptr, truth.indices, marks),
            SparseRows(scores.indptr, scores.indices, scores.data),
            SparseCuts(self._cuts, self._absent, cut, values),
            *(block.weights, scores.columns, self._tables.tallies, rows),
            SparseWorkspace(self._cells, self._sums),
        )
        check_faults(self._batch, block, faults)
        if rows is None:
            return None
        always = np.count_nonzero(np.broadcast_to(self._cuts <= self._absent, scores.columns))
        rows[TN] += scores.columns - always
        rows[FP] += always
        return drop_ignored(rows, self._batch.target.marker)

    def counts(self) -> Array:
        absent = np.where(self._cuts <= self._absent, FP, TN)
        counts = self._tables.counts(self._tables.labels, absent if len(absent) > 1 else absent[0])
        return drop_ignored(counts, self._batch.target.marker)
