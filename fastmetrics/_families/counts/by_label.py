"""Count the outcome of every cell, where scores meet a threshold or a row's top k are predicted.

`DenseCounter` and `SparseCounter` run the kernels on blocks. `LabelCounter` drives one of them for
a whole batch, and adds the ratios of each row's counts. The top k are counted in the same way, once
they have been turned into scores of 0 and 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._engine.pieces import Piece, RowSet, blocks_of, counted_pieces
from fastmetrics._engine.renumbering import block_among
from fastmetrics._engine.row_sums import RowSink
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.totals import LabelSums
from fastmetrics._families.counts.averages import unseen_class
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.kernels.dense import (
    RowWorkspace,
    count_by_columns,
    count_by_rows,
    row_workspace,
)
from fastmetrics._families.counts.kernels.sparse import SparseCuts, SparseWorkspace, count_sparse
from fastmetrics._families.counts.kernels.tiles import OUTCOMES
from fastmetrics._families.counts.operands import (
    Tables,
    as_cycle,
    check_faults,
    cuts_for,
    drop_ignored,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._families.top_k.selection import decide_top
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.conversion import truth_marks
from fastmetrics._inputs.kernels import SparseRows
from fastmetrics._inputs.matrix import Rows, piece_rows
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import CellTarget, ClassTarget, Decision, Target
from fastmetrics._inputs.threshold import absent_score, parse_threshold
from fastmetrics._jit.codes import FP, TN
from fastmetrics._jit.launcher import Call
from fastmetrics._jit.pacing import MANY_STREAMS, Streams, with_best_streams
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import MULTILABEL, Array

# The rows whose own counts are held at once.
_ROWS_AT_ONCE = 1 << 16
# A sparse entry costs about as much as so many times its bytes of a dense matrix.
SPARSE_COST = 8
# Choosing the top k makes a byte for each dense cell, so a piece may hold this many times more.
_DECISIONS_PER_CELL = 8
# What separates the decisions 0 and 1.
DECISION_CUT = 0.5

_DENSE_BYTES_PER_LABEL = OUTCOMES * np.dtype(np.int64).itemsize
# Sparse tables are written at random, so a thread must have this many times more work to get one.
_SPARSE_TABLE_COST = 4


class BlockCounter(ABC):
    """Adds up the outcomes of each label, from blocks whose scores meet a threshold."""

    @abstractmethod
    def add(self, block: Block) -> None:
        """Count a block, and raise for its first bad value."""

    @abstractmethod
    def add_by_row(self, block: Block) -> Array:
        """Count a block as `add` does, and return its unweighted counts as `[outcome, row]`."""

    @abstractmethod
    def counts(self) -> Array:
        """Return the counts so far, as `[outcome, label]`."""

    def stage(self, block: Block) -> Stage | None:
        """Return the steps of `add`, if its kernel can share a pass with others."""
        return None


def label_counts(batch: Batch) -> BlockCounter:
    """Return a new counter for the blocks of a batch."""
    if batch.truth.sparse and batch.scores.sparse:
        return SparseCounter(batch)
    return DenseCounter(batch)


def _no_row_counts(block: Block) -> Array:
    return np.zeros((OUTCOMES, len(block)), np.int32)


class DenseCounter(BlockCounter):
    """Counts blocks that have a dense side, in the order that their scores lie in memory."""

    def __init__(self, batch: Batch) -> None:
        labels = batch.scores.columns
        nbytes = batch.scores.nbytes + batch.truth.nbytes
        dtype = np.int64 if batch.weights is None else np.float64
        self._batch = batch
        self._threads = threads_for(batch.options.threads, nbytes, _DENSE_BYTES_PER_LABEL * labels)
        self._counts = np.zeros((self._threads, labels + SPARE // OUTCOMES, OUTCOMES), dtype)
        self._workspace: RowWorkspace | None = None

    def add(self, block: Block) -> None:
        """Count a block, and raise for its first bad value."""
        self._count(block, by_row=False)

    def add_by_row(self, block: Block) -> Array:
        """Count a block as `add` does, and return its unweighted counts as `[outcome, row]`."""
        row_counts = np.hstack(self._count(block, by_row=True))
        return drop_ignored(row_counts, self._batch.target.marker)

    def counts(self) -> Array:
        """Return the counts so far, as `[outcome, label]`."""
        counts, *of_other_threads = self._counts[:, : self._batch.scores.columns]
        if of_other_threads:
            with np.errstate(over="ignore"):
                counts = sum(of_other_threads, counts)
        return drop_ignored(counts.T, self._batch.target.marker)

    def stage(self, block: Block) -> Stage | None:
        """Return the steps of `add`, if both sides are dense and are read by rows as they lie."""
        scores = block.scores
        if isinstance(block.truth, Csr) or isinstance(scores, Csr):
            return None
        by_columns, is_contiguous = _memory_order(block.truth, scores)
        cuts = cuts_for(self._batch, scores.dtype)
        if by_columns or not is_contiguous or cuts.need_float64:
            return None
        # A tile is in the cache, where many streams save visits to the tallies on any CPU.
        call, _ = self._prepare_by_rows(block, scores, cuts.values, None, MANY_STREAMS)
        return Stage(call, finish=partial(check_faults, self._batch, block), cost=1.0)

    def _count(self, block: Block, *, by_row: bool) -> list[Array]:
        """Count a block whole if that copies nothing, and else in runs.

        If `by_row`, return the counts of the rows of each run.
        """
        scores = dense(block.scores)
        if scores is not block.scores:
            block = replace(block, scores=scores)
        by_columns, is_contiguous = _memory_order(block.truth, scores)
        count = self._count_by_columns if by_columns else self._count_by_rows
        cuts = cuts_for(self._batch, scores.dtype)
        runs = [block] if is_contiguous and not cuts.need_float64 else block.runs()

        of_runs = []
        for run in runs:
            scores = dense(run.scores)
            if cuts.need_float64:
                scores = scores.astype(np.float64)
            row_counts = None
            if by_row:
                row_counts = _no_row_counts(run)
                of_runs.append(row_counts)
            read = partial(count, run, scores, cuts.values, row_counts)
            job = (count.__name__, self._threads, scores.dtype, scores.shape[1], by_row)
            faults = with_best_streams(job, scores.nbytes, read)
            check_faults(self._batch, run, faults)
        return of_runs

    def _count_by_columns(
        self, block: Block, scores: Array, cuts: Array, row_counts: Array | None, streams: Streams
    ) -> int:
        truth = dense(block.truth)
        values, half_infinity = score_values(scores)
        return count_by_columns(
            self._threads,
            truth=_as_columns(truth_bits(truth)),
            truth_rule=truth_rule(truth.dtype, self._batch.target.marker, block.omit_nan),
            scores=_as_columns(values),
            half_infinity=half_infinity,
            cuts=cuts,
            weights=block.weights,
            counts=self._counts,
            row_counts=row_counts,
            streams=streams,
        )

    def _count_by_rows(
        self, block: Block, scores: Array, cuts: Array, row_counts: Array | None, streams: Streams
    ) -> int:
        call, faults = self._prepare_by_rows(block, scores, cuts, row_counts, streams)
        return faults | call.run()

    def _prepare_by_rows(
        self, block: Block, scores: Array, cuts: Array, row_counts: Array | None, streams: Streams
    ) -> tuple[Call, int]:
        """Return the call of `count_by_rows`, and the fault flags of its sparse truth."""
        if self._workspace is None:
            self._workspace = row_workspace(
                self._threads, self._batch.rows, scores.shape[1], weighted=block.weights is not None
            )
        marker = self._batch.target.marker
        dense_truth = None
        sparse_truth = None
        if isinstance(block.truth, Csr):
            rows, marks, faults = truth_marks(block.truth, marker, block.omit_nan)
            sparse_truth = SparseRows(rows.indptr, rows.indices, marks)
            rule = truth_rule(marks.dtype, None, omit_nan=False)
        else:
            faults = 0
            dense_truth = truth_bits(block.truth).ravel()
            rule = truth_rule(block.truth.dtype, marker, block.omit_nan)
        values, half_infinity = score_values(scores)
        call = count_by_rows.prepare(
            self._threads,
            truth=dense_truth,
            sparse_truth=sparse_truth,
            truth_rule=rule,
            scores=values.ravel(),
            half_infinity=half_infinity,
            cuts=as_cycle(cuts),
            weights=block.weights,
            counts=self._counts,
            row_counts=row_counts,
            workspace=self._workspace,
            streams=streams,
        )
        return call, faults


def _memory_order(truth: Rows, scores: Array) -> tuple[bool, bool]:
    """Return whether to read two sides by columns, and whether they are contiguous that way."""
    if isinstance(truth, Csr):
        return False, scores.flags.c_contiguous
    down, across = scores.strides
    if scores.shape[1] == 1 or abs(down) < abs(across):
        return True, down == scores.itemsize and truth.strides[0] == truth.itemsize
    return False, scores.flags.c_contiguous and truth.flags.c_contiguous


def _as_columns(matrix: Array) -> Array:
    """Return a matrix as `[label, row]`, contiguous along the rows."""
    if matrix.strides[0] == matrix.itemsize:
        return matrix.T
    return np.ascontiguousarray(matrix.T)


class SparseCounter(BlockCounter):
    """Counts blocks whose sides are both sparse, in time that follows their entries."""

    def __init__(self, batch: Batch) -> None:
        labels = batch.scores.columns
        weighted = batch.weights is not None
        work = SPARSE_COST * (batch.scores.nbytes + batch.truth.nbytes)
        table_cost = _SPARSE_TABLE_COST * Tables.size(labels, weighted=weighted)
        self._batch = batch
        self._threads = threads_for(batch.options.threads, work, table_cost)
        self._tables = Tables(self._threads, labels, batch.rows, weighted=weighted)
        self._absent = absent_score(batch.threshold.from_logits)
        # These follow the type of the scores, which the first block shows.
        self._cuts = batch.threshold.float64_cuts(np.dtype(np.float64))
        self._workspace: SparseWorkspace | None = None

    def add(self, block: Block) -> None:
        """Count a block, and raise for its first bad value."""
        self._count(block, row_counts=None)

    def add_by_row(self, block: Block) -> Array:
        """Count a block as `add` does, and return its unweighted counts as `[outcome, row]`."""
        row_counts = _no_row_counts(block)
        self._count(block, row_counts)
        # The kernel gave how each row differs from one whose cells are all absent.
        labels = self._tables.labels
        always_predicted = np.count_nonzero(np.broadcast_to(self._cuts <= self._absent, labels))
        row_counts[TN] += labels - always_predicted
        row_counts[FP] += always_predicted
        return drop_ignored(row_counts, self._batch.target.marker)

    def counts(self) -> Array:
        """Return the counts so far, as `[outcome, label]`."""
        of_absent = np.where(self._cuts <= self._absent, FP, TN)
        unseen = of_absent if len(of_absent) > 1 else of_absent[0]
        counts = self._tables.counts(self._tables.labels, unseen)
        return drop_ignored(counts, self._batch.target.marker)

    def _count(self, block: Block, row_counts: Array | None) -> None:
        scores = block.scores
        assert isinstance(block.truth, Csr)
        assert isinstance(scores, Csr)
        if self._workspace is None:
            shape = (self._threads, self._tables.labels + SPARE)
            self._workspace = SparseWorkspace(
                codes=np.zeros(shape, np.uint8), sums=np.zeros(shape, scores.data.dtype)
            )
            self._cuts = self._batch.threshold.float64_cuts(scores.data.dtype)
        truth, marks, faults = truth_marks(block.truth, self._batch.target.marker, block.omit_nan)
        faults |= count_sparse(
            self._threads,
            truth=SparseRows(truth.indptr, truth.indices, marks),
            scored=SparseRows(scores.indptr, scores.indices, scores.data),
            all_cuts=self._cuts_of(scores),
            weights=block.weights,
            labels=scores.columns,
            tables=self._tables.tallies,
            row_counts=row_counts,
            workspace=self._workspace,
        )
        check_faults(self._batch, block, faults)

    def _cuts_of(self, scores: Csr) -> SparseCuts:
        """Return the cuts, with the common one by which short rows are counted, if there is one."""
        values, _ = score_values(scores.data)
        common = self._batch.threshold.cuts(values.dtype)
        if common is None or len(common) > 1 or not common[0] > self._absent:
            common = values[:0]
        return SparseCuts(self._cuts, self._absent, common, values)


class LabelCounter:
    """Counts the pieces of a batch by label, and tells a sink some ratios of each row's counts."""

    def __init__(self, batch: Batch, ratios: Mapping[str, Ratio], sink: RowSink) -> None:
        self._batch = batch
        self._ratios = ratios
        self._sink = sink
        self._blocks = label_counts(batch)
        covered = batch.space.covered if ratios else None
        self._covered = None if covered is None else np.flatnonzero(covered)
        self._weight = 0.0

    def add(self, piece: Piece) -> None:
        """Take in some more rows."""
        if self._batch.space.is_open:
            weights = piece.block.weights
            self._weight += len(piece.block) if weights is None else weights.sum()
        self._add_piece(piece)

    def stage(self, piece: Piece) -> Stage | None:
        """Return the steps of `add`, if that only counts the piece's block as it is."""
        is_plain = piece.batch.decision is Decision.THRESHOLD and not self._ratios
        if not is_plain or self._batch.space.is_open:
            return None
        return self._blocks.stage(piece.block)

    def label_sums(self) -> LabelSums:
        """Return the counts so far, with those of any label that a later batch may add."""
        table = self._blocks.counts()
        rest = self._of_later_label(table) if self._batch.space.is_open else None
        return LabelSums(table, rest)

    def _of_later_label(self, table: Array) -> Array:
        """Return the counts of a label that no row so far has named."""
        counts = np.zeros(OUTCOMES, table.dtype)
        counts[self._absent_outcome] = self._weight
        return counts

    @property
    def _absent_outcome(self) -> int:
        """The outcome of the cells of a label that has no column."""
        return FP if self._batch.threshold.predicts_absent[0] else TN

    def _add_piece(self, piece: Piece) -> None:
        self._add_block(piece.block, numbers=None)

    def _add_block(self, block: Block, numbers: Array | None) -> None:
        """Count a block. `numbers` are those of its rows, if they do not run on from its first."""
        if not self._ratios:
            self._blocks.add(block)
            return
        for run in block.split(_ROWS_AT_ONCE):
            positions = np.arange(run.first_row, run.first_row + len(run))
            rows = RowSet(positions if numbers is None else numbers[positions], run.weights)
            self._add_means(rows, self._add_by_row(run))

    def _add_by_row(self, block: Block) -> Array:
        """Count a block, and return each row's counts over the labels that averages cover."""
        batch = self._batch
        row_counts = self._blocks.add_by_row(block)
        if self._covered is not None:
            row_counts = _row_counts_among(batch, block, self._covered)
        if batch.space.unlisted_covered and not ignores_false_cells(batch.target):
            row_counts[self._absent_outcome] += batch.space.unlisted_covered
        return row_counts

    def _add_means(self, rows: RowSet, row_counts: Array) -> None:
        """Tell the sink the ratios of the rows that have a covered cell.

        An emptied row would have one if a later batch named one more label, unless `labels=` keeps
        that label out of averages.
        """
        keeps_all = self._batch.target.keeps_emptied_rows and self._batch.space.chosen is None
        has_cells = np.asarray(row_counts.any(axis=0))
        if not (keeps_all or has_cells.all()):
            rows = rows.only(has_cells)
            row_counts = row_counts[:, has_cells]
        counts = Counts(*row_counts.astype(np.float64))
        for name, ratio in self._ratios.items():
            self._sink.add_mean(name, rows, ratio(counts))


def ignores_false_cells(target: Target) -> bool:
    """Return whether the ignored 0 is the value of a cell, so that absent cells do not count."""
    return isinstance(target, CellTarget) and target.marker == 0


def _row_counts_among(batch: Batch, block: Block, labels: Array) -> Array:
    """Return the counts of a valid block over these ascending labels, as `[outcome, row]`."""
    if not len(labels):
        return _no_row_counts(block)
    block = replace(block, grades=None)  # The counter needs the truth as it has been decided.
    if isinstance(block.truth, Csr) and isinstance(block.scores, Csr):
        block = block_among(block, labels, len(labels))
    else:
        truth = _columns_of(block.truth, labels)
        scores = _columns_of(block.scores, labels)
        block = replace(block, truth=truth, scores=scores)
    narrow = batch.with_block(block).with_options(threshold=batch.threshold.only(labels))
    counter = label_counts(narrow)
    return np.hstack([counter.add_by_row(run) for run in blocks_of(narrow)])


def _columns_of(side: Rows, labels: Array) -> Rows:
    return side.select(labels.tolist()) if isinstance(side, Csr) else side[:, labels]


class TopCounter(LabelCounter):
    """Counts a batch in which each row predicts its `top_k` labels."""

    def __init__(self, batch: Batch, ratios: Mapping[str, Ratio], sink: RowSink) -> None:
        assert batch.options.top_k
        self._k = batch.options.top_k
        super().__init__(_as_decisions(batch), ratios, sink)

    def _add_piece(self, piece: Piece) -> None:
        for ranked in top_pieces(piece.batch, piece.block, self._k):
            self._add_block(decide_top(ranked, self._k), ranked.rows.numbers)


class ClassTopCounter(TopCounter):
    """Counts a batch in which each row has one true class, and predicts its `top_k` classes."""

    def _of_later_label(self, table: Array) -> Array:
        """Return the counts of a class that no row has named. Ignored rows are not among them."""
        return unseen_class(table)


def top_pieces(batch: Batch, block: Block, k: int) -> Iterator[Piece]:
    """Yield a block in pieces that have a row that counts, and whose decisions are small."""
    width = k if batch.scores.sparse else batch.scores.columns // _DECISIONS_PER_CELL
    return counted_pieces(batch, block, piece_rows(width))


def _as_decisions(batch: Batch) -> Batch:
    """Return the batch as it is once `decide_top` has made its cells 0 or 1."""
    target = CellTarget(
        MULTILABEL,
        ignored=(0,) if ignores_false_cells(batch.target) else (),
        keeps_emptied_rows=batch.target.keeps_emptied_rows,
    )
    threshold = parse_threshold(DECISION_CUT, strict=False, from_logits=False)
    return replace(
        batch.with_options(threshold=threshold, from_logits=False),
        truth=replace(batch.truth, sparse=batch.scores.sparse),
        target=target,
    )


_COUNTERS: dict[tuple[type[Target], Decision], type[LabelCounter]] = {
    (CellTarget, Decision.THRESHOLD): LabelCounter,
    (CellTarget, Decision.TOP_K): TopCounter,
    (ClassTarget, Decision.TOP_K): ClassTopCounter,
}


def label_counter(batch: Batch, ratios: Mapping[str, Ratio], sink: RowSink) -> LabelCounter:
    """Return a new counter for a batch, which tells `sink` these ratios of each row."""
    return _COUNTERS[type(batch.target), batch.decision](batch, ratios, sink)
