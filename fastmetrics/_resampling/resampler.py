"""Read valid rows once, then give the `Statistics` of any resample of them."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastmetrics._counters.classes import class_pairs
from fastmetrics._counters.comparable import comparable
from fastmetrics._counters.plain import Piece, plain_pieces
from fastmetrics._counters.ranks import rank_rows
from fastmetrics._counters.scores import ignored_class, without_label
from fastmetrics._counters.top import describe_top, top_decisions
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import is_float
from fastmetrics._inputs.meaning import absent_score
from fastmetrics._kernels.codes import FN, FP, LEFT_OUT, TN
from fastmetrics._kernels.resampling import DRAWS
from fastmetrics._limits import MAX_RESAMPLED_LABELS
from fastmetrics._plan import Plan
from fastmetrics._resampling.draws import Draws
from fastmetrics._resampling.losses import LOSSES
from fastmetrics._resampling.outcomes import Outcomes, outcome_codes
from fastmetrics._resampling.ranks import Ranks
from fastmetrics._resampling.terms import Terms
from fastmetrics._statistics.counts import Cells
from fastmetrics._statistics.parts import LabelSums, Sums
from fastmetrics._statistics.ranks import POOLED
from fastmetrics._statistics.state import COUNTS, Statistics
from fastmetrics._statistics.top import COVERAGE, FORMULAS
from fastmetrics._types import MULTICLASS, MULTILABEL, Array

_CELLS_AT_ONCE = 1 << 21


class Resampler:
    def __init__(self, batch: Batch, plan: Plan, whole: Statistics) -> None:
        """`whole` was measured on the rows that will be added, which shows that they are valid."""
        self._batch, self._plan, self._layout = batch, plan, whole.layout
        self._threads, columns = batch.options.threads, batch.scores.columns
        self._labels = whole.parts[COUNTS].width if plan.counts else columns
        self._classes: Array | None = None  # those in use, if resamples count only them
        if plan.counts and batch.task == MULTICLASS and batch.options.top_k is None:
            self._classes = whole.seen_classes
        self._counted = self._labels if self._classes is None else len(self._classes)
        if (scored := columns if plan.reads_scores else self._counted) > MAX_RESAMPLED_LABELS:
            raise ValueError(
                f"{scored:,} labels is above the limit of {MAX_RESAMPLED_LABELS:,} for resampling."
            )
        self._ratios = plan.row_ratios if batch.task == MULTILABEL else {}
        new_terms = partial(Terms, threads=self._threads)
        self._means = {name: new_terms((4,)) for name in [*self._ratios, *plan.row_orders]}
        self._top = {
            name: new_terms((2, columns) if family == COVERAGE else (2,))
            for name, (family, _) in plan.top.items()
        }
        self._losses = {name: LOSSES[name](batch) for name in plan.losses}
        self._ranks = {scope: Ranks(batch, pooled=scope == POOLED) for scope in plan.rankings}
        self._outcomes: Outcomes | None = None
        self._weightless: list[Array] = []  # rows of weight 0 still name classes: [row, largest]
        self._given_weights: list[Array] = []
        self.rows = 0

    def add(self, block: Block) -> None:
        """Rows are numbered in the order of their arrival."""
        batch, plan, options = self._batch, self._plan, self._batch.options
        shift, self.rows = self.rows - block.first_row, self.rows + len(block)
        if block.weights is not None:
            self._given_weights.append(block.weights)
        score_type = (block.scores.data if isinstance(block.scores, Csr) else block.scores).dtype
        cuts = batch.threshold.float64_cuts(score_type)
        if plan.counts and self._outcomes is None:
            self._outcomes = Outcomes(np.full(self._counted, self._usual(cuts)), self._threads)
        by_arg_max = batch.task == MULTICLASS and options.top_k is None
        if plan.counts and by_arg_max:
            self._add_classes(block, shift)
        if by_arg_max and not plan.reads_scores:
            return
        width = batch.scores.columns
        if isinstance(block.scores, Csr):
            depths = [1, options.top_k or 1, *(k for _, k in plan.top.values())]
            width = max(min(width, max(depths)), len(block.scores.data) // len(block))
        for piece in plain_pieces(batch, block, max(1, _CELLS_AT_ONCE // width)):
            rows = piece.row_numbers() + shift
            if plan.counts and not by_arg_max:
                exact = piece.cells.scores.dtype if is_float(score_type) else np.float64
                self._add_decisions(piece, rows, cuts.astype(exact))
            self._add_scores(piece, rows)

    def _usual(self, cuts: Array) -> Array | int:
        """The outcome of an absent cell, if there can be any."""
        batch = self._batch
        if batch.task == MULTICLASS:
            return TN
        if batch.options.ignore_index == 0:
            return LEFT_OUT
        may_be_sparse = batch.scores.sparse or batch.scores.lazy is not None
        predicted = cuts <= absent_score(batch.threshold.from_logits)
        return np.where(predicted, FP, TN) if may_be_sparse and not batch.options.top_k else TN

    def _add_classes(self, block: Block, shift: int) -> None:
        assert self._outcomes is not None
        assert self._classes is not None
        for piece in block.pieces():
            true, predicted = class_pairs(self._batch, piece)
            kept = (true >= 0) & (True if piece.weights is None else piece.weights > 0)
            rows = np.flatnonzero(kept) + piece.first_row + shift
            places = (self._classes.searchsorted(ids[kept]) for ids in (true, predicted))
            self._outcomes.add_classes(rows, *places)
            if self._layout.labels is None:
                others = np.flatnonzero((true >= 0) & ~kept)
                largest = np.maximum(true[others], predicted[others])
                self._weightless.append(np.array([others + piece.first_row + shift, largest]))

    def _add_decisions(self, piece: Piece, rows: Array, cuts: Array) -> None:
        assert self._outcomes is not None
        cells, k = piece.cells, self._batch.options.top_k
        if k is not None:
            predicted = top_decisions(piece, k, self._threads) == 1
        elif cells.indices is None or len(cuts) == 1:
            predicted = cells.scores.reshape(-1, len(cuts)) >= cuts
        else:
            predicted = cells.scores >= cuts[cells.indices]
        codes = outcome_codes(cells, predicted, may_omit=piece.checked)
        self._outcomes.add_cells(rows, cells, codes)
        if self._ratios:
            counts = Cells(*self._outcomes.by_row(cells, codes).astype(np.float64))
            for name, ratio in self._ratios.items():
                self._add_mean(name, rows, ratio(counts))

    def _add_mean(self, name: str, rows: Array, values: Array) -> None:
        undefined = np.isnan(values)
        self._means[name].add_rows(rows, np.where(undefined, 0, values), ~undefined, undefined)

    def _add_scores(self, piece: Piece, rows: Array) -> None:
        cells, plan = piece.cells, self._plan
        if plan.row_orders:
            sums = rank_rows(cells, self._threads)
            for name, formula in plan.row_orders.items():
                self._add_mean(name, rows, formula(sums))
        if plan.top:
            self._add_top(piece, rows)
        for losses in self._losses.values():
            losses.add(cells, rows)
        for ranked, which in (
            comparable(cells, self._batch.task, self._batch.options) if self._ranks else ()
        ):
            for scope, ranks in self._ranks.items():
                ignored = ignored_class(self._layout) if scope == POOLED else None
                ranks.add(
                    ranked if ignored is None else without_label(ranked, ignored), rows[which]
                )

    def _add_top(self, piece: Piece, rows: Array) -> None:
        wanted = self._plan.top
        top, hit_labels, true_labels = describe_top(piece, wanted.values(), self._batch.options)
        for name, (family, k) in wanted.items():
            if family == COVERAGE:
                hits = np.nonzero(top.hits[:k])
                self._top[name].add(hit_labels[hits], rows[hits[1]])
                self._top[name].add(true_labels + piece.cells.labels, rows.repeat(top.true_counts))
            else:
                self._top[name].add_rows(rows, *FORMULAS[family](top, k))

    @cached_property
    def _weights(self) -> Array | None:
        return np.concatenate(self._given_weights) if self._given_weights else None

    def statistics(self, draws: Draws) -> Iterator[Statistics]:
        weights = self._weights
        streams: dict[str, Iterator[Any]] = {}
        if self._outcomes is not None:
            tables = self._outcomes.tables(draws, weights)
            streams[COUNTS] = (self._counts(table, draws, n) for n, table in enumerate(tables))
        for name, terms in (self._means | self._top).items():
            covers = name in self._top and self._plan.top[name][0] == COVERAGE
            streams[name] = map(LabelSums if covers else Sums, terms.tables(draws, weights))
        streams |= {name: own.parts(draws, weights) for name, own in self._losses.items()}
        streams |= {
            scope: own.rankings(draws, weights, self.rows) for scope, own in self._ranks.items()
        }
        for parts in zip(*streams.values(), strict=True):
            yield Statistics(self._layout, dict(zip(streams, parts, strict=True)))

    def _counts(self, table: Array, draws: Draws, resample: int) -> LabelSums:
        if self._classes is None:
            return LabelSums(table)
        seen, classes = table[FP:].any(axis=0), self._layout.labels
        if classes is None:
            rows, largest = np.hstack(self._weightless)
            named = np.append(
                self._classes[seen], largest[draws.times[rows * DRAWS + resample] > 0]
            )
            classes = int(named.max(initial=-1)) + 1
        unseen = np.array([table[FN:].sum(), 0, 0, 0], table.dtype)
        return LabelSums(table[:, seen], unseen, self._classes[seen], classes)
