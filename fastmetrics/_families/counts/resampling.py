"""What each row adds to the confusion counts."""

from collections.abc import Iterator, Mapping

import numpy as np

from fastmetrics._engine.draws import Draws, Outcomes
from fastmetrics._engine.pieces import Piece, pieces_of
from fastmetrics._engine.row_sums import MEAN, Listed
from fastmetrics._engine.totals import FinishedState, LabelSums, Results
from fastmetrics._families.counts.accumulator import CountAccumulator, top_pieces
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.formulas import Ratio
from fastmetrics._families.counts.kernels.dense import classify_all
from fastmetrics._families.counts.kernels.tiles import LANES
from fastmetrics._families.counts.operands import as_cycle, truth_bits, truth_rule
from fastmetrics._families.counts.views import COUNTS, seen_classes
from fastmetrics._families.top_k.selection import top_decisions
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.rows import Csr, is_float
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.codes import FN, FP, LEFT_OUT, NO_PREDICTION, TN, TP
from fastmetrics._support.limits import check_resampled_labels
from fastmetrics._support.types import MULTICLASS, Array


class LabelResampler:
    def __init__(self, batch: Batch, ratios: Mapping[str, Ratio]) -> None:
        check_resampled_labels(batch.scores.columns)
        self._batch, self._outcomes = batch, list[Outcomes]()
        self._means = Listed(dict.fromkeys(ratios, MEAN), batch.options.threads)
        self._by_row = CountAccumulator(batch, ratios, self._means) if ratios else None

    def add(self, piece: Piece) -> None:
        batch, block, k = self._batch, piece.block, self._batch.options.top_k
        score_type = (block.scores.data if isinstance(block.scores, Csr) else block.scores).dtype
        cuts = np.array([0.5]) if k else batch.threshold.float64_cuts(score_type)
        if not self._outcomes:
            usual = np.full(batch.scores.columns, self._usual(cuts))
            self._outcomes.append(Outcomes(usual, batch.options.threads))
        if self._by_row:
            self._by_row.add(piece)
        for run in top_pieces(batch, block, k) if k else pieces_of(batch, block, len(block)):
            if len(cells := run.cells):
                scores = top_decisions(run, k) if k else cells.scores
                exact = scores.dtype if is_float(score_type) and not k else np.float64
                codes = _classified(cells, scores.astype(exact, copy=False), cuts.astype(exact))
                self._outcomes[0].add_cells(run.rows.numbers, cells, codes)

    def _usual(self, cuts: Array) -> Array | int:
        """The outcome of an absent cell, if there can be any."""
        batch = self._batch
        if batch.task != MULTICLASS and batch.target.marker == 0:
            return LEFT_OUT
        may_be_sparse = batch.scores.sparse or batch.scores.lazy is not None
        return (
            np.where(cuts <= absent_score(batch.threshold.from_logits), FP, TN)
            if may_be_sparse
            else TN
        )

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        tables = self._outcomes[0].tables(draws, weights)
        for table, means in zip(tables, self._means.results(draws, weights), strict=True):
            yield {**means, COUNTS: LabelSums(table)}


def _classified(cells: Cells, scores: Array, cuts: Array) -> Array:
    if cells.indices is not None and len(cuts) > 1 and len(scores):
        cuts = cuts[cells.indices]
    truth, codes = truth_bits(cells.truth), np.empty(len(scores) + LANES, np.uint8)
    classify_all(
        1, truth, truth_rule(cells.truth.dtype, None, False), scores, as_cycle(cuts), codes
    )
    return codes[: len(scores)]


class ClassResampler:
    """Counts only the classes in use."""

    def __init__(self, batch: Batch, whole: FinishedState) -> None:
        self._batch, self._classes = batch, seen_classes(whole)
        check_resampled_labels(len(self._classes))
        self._outcomes = Outcomes(np.full(len(self._classes), TN), batch.options.threads)
        self._weightless: list[Array] = []  # rows of weight 0 still name classes: [row, largest]

    def add(self, piece: Piece) -> None:
        for block in piece.block.runs():
            pairs = class_pairs(self._batch, block)
            kept = (pairs[0] >= 0) & (True if block.weights is None else block.weights > 0)
            true, predicted = self._classes.searchsorted(pairs[:, kept])
            predicted[pairs[1, kept] == NO_PREDICTION] = NO_PREDICTION
            wrong = np.flatnonzero((true != predicted) & (predicted != NO_PREDICTION))
            codes = np.append(np.where(true == predicted, TP, FN), np.full(len(wrong), FP))
            entries = (
                np.append(np.arange(len(true)), wrong),
                np.append(true, predicted[wrong]),
                codes,
            )
            self._outcomes.add(np.flatnonzero(kept) + block.first_row, entries)
            if self._batch.space.width is None:
                others = np.flatnonzero((pairs[0] >= 0) & ~kept)
                self._weightless.append(
                    np.array([others + block.first_row, pairs[:, others].max(axis=0)])
                )

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        for resample, table in enumerate(self._outcomes.tables(draws, weights)):
            seen, classes = table[FP:].any(axis=0), self._batch.space.width
            if classes is None:
                rows, largest = np.hstack(self._weightless)
                named = np.append(self._classes[seen], largest[draws.of(resample)[rows] > 0])
                classes = int(named.max(initial=-1)) + 1
            unseen = np.array([table[FN:].sum(), 0, 0, 0], table.dtype)
            yield {COUNTS: LabelSums(table[:, seen], unseen, self._classes[seen], classes)}
