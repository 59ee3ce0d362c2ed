"""What each row adds to the confusion counts, so that a resample need not read the rows again.

Each label has a usual outcome, and only the cells that have another are noted.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from fastmetrics._engine.draws import Draws, Outcomes
from fastmetrics._engine.pieces import Piece, counted_pieces
from fastmetrics._engine.row_sums import MEAN, Listed
from fastmetrics._engine.totals import FinishedState, LabelSums, Results
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.by_label import (
    DECISION_CUT,
    ignores_false_cells,
    label_counter,
    top_pieces,
)
from fastmetrics._families.counts.formulas import Ratio
from fastmetrics._families.counts.kernels.dense import classify_all
from fastmetrics._families.counts.kernels.tiles import LANES
from fastmetrics._families.counts.operands import as_cycle, truth_bits, truth_rule
from fastmetrics._families.counts.views import COUNTS, seen_classes
from fastmetrics._families.top_k.selection import top_decisions
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.rows import Csr, is_float
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.codes import FN, FP, LEFT_OUT, NO_PREDICTION, TN, TP
from fastmetrics._support.limits import check_resampled_labels
from fastmetrics._support.types import Array


class LabelResampler:
    """Notes the outcome of each cell, and some ratios of each row's counts."""

    def __init__(self, batch: Batch, ratios: Mapping[str, Ratio]) -> None:
        check_resampled_labels(batch.scores.columns)
        self._batch = batch
        self._means = Listed(dict.fromkeys(ratios, MEAN), batch.options.threads)
        self._row_counter = label_counter(batch, ratios, self._means) if ratios else None
        # The usual outcomes follow the type of the scores, which the first piece shows.
        self._outcomes: Outcomes | None = None

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        if self._row_counter is not None:
            self._row_counter.add(piece)
        k = self._batch.options.top_k
        if k:
            self._add_top(piece.block, k)
        else:
            self._add_thresholded(piece.block)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the results of each of these resamples. `weights` are those of all the rows."""
        assert self._outcomes is not None
        tables = self._outcomes.tables(draws, weights)
        for table, means in zip(tables, self._means.results(draws, weights), strict=True):
            yield {**means, COUNTS: LabelSums(table)}

    def _add_top(self, block: Block, k: int) -> None:
        cuts = np.array([DECISION_CUT])
        outcomes = self._outcomes_for(cuts)
        for piece in top_pieces(self._batch, block, k):
            decisions = top_decisions(piece, k).astype(np.float64, copy=False)
            codes = _classified(piece.cells, decisions, cuts)
            outcomes.add_cells(piece.rows.numbers, piece.cells, codes)

    def _add_thresholded(self, block: Block) -> None:
        stored = block.scores.data if isinstance(block.scores, Csr) else block.scores
        cuts = self._batch.threshold.float64_cuts(stored.dtype)
        outcomes = self._outcomes_for(cuts)
        for piece in counted_pieces(self._batch, block, len(block)):
            codes = outcomes_of_cells(piece, stored.dtype)
            outcomes.add_cells(piece.rows.numbers, piece.cells, codes)

    def _outcomes_for(self, cuts: Array) -> Outcomes:
        if self._outcomes is None:
            usual = np.full(self._batch.scores.columns, self._usual_outcome(cuts))
            self._outcomes = Outcomes(usual, self._batch.options.threads)
        return self._outcomes

    def _usual_outcome(self, cuts: Array) -> Array | int:
        """Return the outcome of an absent cell, for all labels or each, or TN if none can be."""
        batch = self._batch
        if ignores_false_cells(batch.target):
            return LEFT_OUT
        may_be_sparse = batch.scores.sparse or batch.scores.lazy is not None
        if not may_be_sparse:
            return TN
        return np.where(cuts <= absent_score(batch.threshold.from_logits), FP, TN)


def outcomes_of_cells(piece: Piece, score_type: np.dtype[np.generic]) -> Array:
    """Return the outcome at the threshold of each valid entry, whose score had this type."""
    scores = piece.cells.scores
    if not is_float(score_type):  # Only float64 holds the cuts of integers.
        scores = scores.astype(np.float64, copy=False)
    cuts = piece.batch.threshold.float64_cuts(score_type)
    return _classified(piece.cells, scores, cuts.astype(scores.dtype))


def _classified(cells: Cells, scores: Array, cuts: Array) -> Array:
    """Return the outcome of each entry of some cells, if they have these scores."""
    if cells.indices is not None and len(cuts) > 1 and len(scores):
        cuts = cuts[cells.indices]
    codes = np.empty(len(scores) + LANES, np.uint8)
    classify_all(
        1,
        truth=truth_bits(cells.truth),
        truth_rule=truth_rule(cells.truth.dtype, None, omit_nan=False),
        scores=scores,
        cuts=as_cycle(cuts),
        codes=codes,
    )
    return codes[: len(scores)]


class ClassResampler:
    """Notes the one or two classes that each row touches, among those that `whole` has seen."""

    def __init__(self, batch: Batch, whole: FinishedState) -> None:
        self._batch = batch
        self._classes = seen_classes(whole)
        check_resampled_labels(len(self._classes))
        self._outcomes = Outcomes(np.full(len(self._classes), TN), batch.options.threads)
        # A row of weight 0 adds nothing, but without `num_classes` its ids still make classes.
        self._weightless_rows: list[Array] = []
        self._weightless_ids: list[Array] = []

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        for block in piece.block.runs():
            pairs = class_pairs(self._batch, block)
            true, predicted = pairs
            is_kept = true >= 0
            adds = is_kept if block.weights is None else is_kept & (block.weights > 0)
            self._add_rows(block.first_row + np.flatnonzero(adds), true[adds], predicted[adds])
            if self._batch.space.width is None:
                weightless = np.flatnonzero(is_kept & ~adds)
                self._weightless_rows.append(block.first_row + weightless)
                self._weightless_ids.append(pairs[:, weightless].max(axis=0))

    def _add_rows(self, numbers: Array, true: Array, predicted: Array) -> None:
        """Note the outcome of each row's true class, and then that of each wrong prediction."""
        is_right = true == predicted
        wrong = np.flatnonzero(~is_right & (predicted != NO_PREDICTION))
        rows = np.append(np.arange(len(true)), wrong)
        columns = self._classes.searchsorted(np.append(true, predicted[wrong]))
        codes = np.append(np.where(is_right, TP, FN), np.full(len(wrong), FP))
        self._outcomes.add(numbers, (rows, columns, codes))

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the results of each of these resamples, which list only the classes they see."""
        for resample, table in enumerate(self._outcomes.tables(draws, weights)):
            is_seen = table[FP:].any(axis=0)
            ids = self._classes[is_seen]
            width = self._batch.space.width
            if width is None:
                width = self._width_of(ids, draws, resample)
            rest = np.array([table[FN:].sum(), 0, 0, 0], table.dtype)
            yield {COUNTS: LabelSums(table[:, is_seen], rest, ids=ids, labels=width)}

    def _width_of(self, seen: Array, draws: Draws, resample: int) -> int:
        """Return how many classes a call with just the rows of a resample would have."""
        highest = seen.max(initial=-1)
        rows = np.concatenate(self._weightless_rows)
        if len(rows):
            is_drawn = draws.of(resample)[rows] > 0
            highest = np.concatenate(self._weightless_ids)[is_drawn].max(initial=highest)
        return int(highest) + 1
