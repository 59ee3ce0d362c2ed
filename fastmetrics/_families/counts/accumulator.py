"""Confusion counts by label, and the means of ratios by row, from one pass."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fastmetrics._engine.pieces import Piece, RowSet, blocks_of, pieces_of
from fastmetrics._engine.renumbering import block_among
from fastmetrics._engine.row_sums import RowSink, Summed
from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.counts.by_class import PAIRS, ClassCounts, PairSums
from fastmetrics._families.counts.by_label import DenseCounts, SparseCounts
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.top_k.selection import decide_top
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import CellTarget
from fastmetrics._inputs.threshold import parse_threshold
from fastmetrics._jit.codes import FN, FP, TN
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Array

_ROWS_AT_ONCE = 1 << 16


def _for_decisions(batch: Batch) -> Batch:
    """The batch as it is once `decide_top` has made its cells 0 or 1."""
    ignores_false = batch.target.marker == 0 and batch.task != MULTICLASS
    target = CellTarget(
        MULTILABEL,
        (0,) if ignores_false else (),
        keeps_emptied_rows=getattr(batch.target, "keeps_emptied_rows", False),
    )
    threshold = parse_threshold(0.5, strict=False, from_logits=False)
    return replace(
        batch.with_options(threshold=threshold, from_logits=False),
        truth=replace(batch.truth, sparse=batch.scores.sparse),
        target=target,
    )


def label_counts(batch: Batch) -> SparseCounts | DenseCounts:
    return (SparseCounts if batch.truth.sparse and batch.scores.sparse else DenseCounts)(batch)


def top_pieces(batch: Batch, block: Block, k: int) -> Iterator[Piece]:
    rows = piece_rows(k if batch.scores.sparse else batch.scores.columns // 8)
    return (piece for piece in pieces_of(batch, block, rows) if len(piece.cells))


def _of_some_labels(batch: Batch, block: Block, labels: Array) -> Array | None:
    """`[outcome, row]` of a valid block."""
    if not len(labels):
        return np.zeros((4, len(block)), np.int32)
    if isinstance(block.truth, Csr) and isinstance(block.scores, Csr):
        some = block_among(block, labels, len(labels))
    else:
        truth, scores = (
            side.select(labels.tolist()) if isinstance(side, Csr) else side[:, labels]
            for side in (block.truth, block.scores)
        )
        some = replace(block, truth=truth, scores=scores)
    fewer = batch.with_block(some).with_options(threshold=batch.threshold.only(labels))
    counts = label_counts(fewer)
    return np.hstack([counts.add(run, by_row=True) for run in blocks_of(fewer)])  # type: ignore[misc]


class CountAccumulator:
    def __init__(
        self, batch: Batch, ratios: Mapping[str, Ratio], sink: RowSink, *, keeps_pairs: bool = False
    ) -> None:
        """The means of `ratios` over rows go to `sink`."""
        self._is_multiclass = batch.task == MULTICLASS
        self._ratios, self._sink, self._k = ratios, sink, batch.options.top_k
        covered = batch.space.covered if ratios else None
        self._covered = None if covered is None else np.flatnonzero(covered)
        self._weight = 0.0
        self._batch = batch = _for_decisions(batch) if self._k else batch
        self._counts = ClassCounts(batch) if batch.task == MULTICLASS else label_counts(batch)
        self._pairs: list[PairSums] = []
        if keeps_pairs and isinstance(self._counts, ClassCounts):
            self._counts.on_pairs, no_ids = self._add_pairs, np.empty(0, np.int64)
            self._pairs = [
                PairSums(no_ids, no_ids, no_ids if batch.weights is None else np.empty(0))
            ]

    def _add_pairs(self, true: Array, predicted: Array, weights: Array | None) -> None:
        self._pairs.append(PairSums.of_rows(true, predicted, weights))
        if sum(pairs.size for pairs in self._pairs) > 2 * self._pairs[0].size:
            self._pairs = [PairSums.merge(self._pairs)]

    def add(self, piece: Piece) -> None:
        if self._batch.space.is_open:
            weights = piece.block.weights
            self._weight += len(piece.block) if weights is None else weights.sum()
        if self._k:
            for ranked in top_pieces(piece.batch, piece.block, self._k):
                self._count(decide_top(ranked, self._k), ranked.rows.numbers)
        else:
            self._count(piece.block, None)

    def _count(self, block: Block, numbers: Array | None) -> None:
        """`numbers` are those of the rows, if they do not run on from the block's first."""
        if not self._ratios:
            self._counts.add(block)
            return
        assert not isinstance(self._counts, ClassCounts)
        for span in block.split(_ROWS_AT_ONCE):
            row_counts, batch = self._counts.add(span, by_row=True), self._batch
            if self._covered is not None:
                row_counts = _of_some_labels(batch, span, self._covered)
            assert row_counts is not None
            if batch.space.unlisted_covered and batch.target.marker != 0:
                row_counts[FP if batch.threshold.predicts_absent[0] else TN] += (
                    batch.space.unlisted_covered
                )
            places = np.arange(span.first_row, span.first_row + len(span))
            rows = RowSet(places if numbers is None else numbers[places], span.weights)
            kept = np.asarray(row_counts.any(axis=0))
            if not kept.all() and not (
                getattr(batch.target, "keeps_emptied_rows", False) and self._covered is None
            ):
                row_counts, rows = row_counts[:, kept], rows.only(kept)
            counts = Counts(*row_counts.astype(np.float64))
            for name, ratio in self._ratios.items():
                self._sink.add_mean(name, rows, ratio(counts))

    def totals(self) -> Totals:
        table, rest = self._counts.counts(), None
        if self._batch.space.width is None:
            rest = np.zeros(4, table.dtype)
            with np.errstate(over="ignore"):
                rest[TN] = table[FN:].sum()
        elif self._batch.space.is_open:
            rest = np.zeros(4, table.dtype)
            is_predicted = not self._is_multiclass and self._batch.threshold.predicts_absent[0]
            rest[FP if is_predicted else TN] = (
                table[FN:].sum() if self._is_multiclass else self._weight
            )
        assert isinstance(self._sink, Summed)
        pairs: Totals = {PAIRS: PairSums.merge(self._pairs)} if self._pairs else {}
        return {**self._sink.totals(), **pairs, COUNTS: LabelSums(table, rest)}
