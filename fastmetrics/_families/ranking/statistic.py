"""The statistics of the ranking metrics.

A stream keeps its cells, or with `bins` their histograms. Data that can be read twice needs
neither: one pass finds the positives' scores, and a second counts every cell among those pivots.
"""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._engine.pieces import Piece, pieces_of
from fastmetrics._engine.state import Layout, State
from fastmetrics._engine.statistic import (
    Accumulator,
    GroupAccumulator,
    Plan,
    Reread,
    Resampler,
    Statistic,
)
from fastmetrics._engine.stored import Stored
from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.ranking.bins import count_bins, rank_histograms
from fastmetrics._families.ranking.comparable import comparable, in_scope
from fastmetrics._families.ranking.exact import BucketRanker, new_ranker
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Pivots, Positives, Tallies
from fastmetrics._families.ranking.groups import SMALL_GROUP, SmallGroups
from fastmetrics._families.ranking.kept import Kept, join
from fastmetrics._families.ranking.pivots import find_positives, pivots_by_label
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.resampling import RankResampler
from fastmetrics._families.ranking.summary import summarize
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import Signs, of_sparse_ranking
from fastmetrics._inputs.meaning import needs_softmax
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.errors import InputError, Message, option
from fastmetrics._support.limits import MAX_BINS
from fastmetrics._support.types import Array

KEPT, BINS, POSITIVES = "kept", "bins", "positives"


@dataclass(frozen=True)
class Ranks(Statistic):
    """Finishes with a `Ranking` for each scope."""

    scopes: frozenset[str]
    needs_precision: bool = True  # which costs resampling a division for each positive
    points: frozenset[Point] = frozenset()

    def joined(self, other: Statistic) -> Statistic | None:
        if not isinstance(other, Ranks):
            return None
        return Ranks(
            self.scopes | other.scopes,
            self.needs_precision or other.needs_precision,
            self.points | other.points,
        )

    def check_options(self, options: Options) -> None:
        for point in self.points if options.bins else ():
            raise InputError(
                f"{point.name} needs the exact ranking, so it cannot go with ", option("bins"), "."
            )

    def check(self, layout: Layout, options: Options) -> None:
        if (options.bins or 0) * (layout.labels or 0) > MAX_BINS:
            raise InputError(
                f"{options.bins:,} bins for each of {layout.labels:,} labels is above the limit of "
                f"{MAX_BINS:,} in all. Use fewer",
                Message(", or bins=None.", "."),
            )

    def signs(self, batch: Batch, block: Block) -> Signs:
        return of_sparse_ranking(block.given_scores)

    def least_size(self, batch: Batch) -> int:
        return (batch.options.bins or 0) * batch.scores.columns

    def start(self, batch: Batch) -> Accumulator:
        return _Keeping(batch)

    def settle(self, state: State, options: Options) -> Totals:
        return into_bins(state, options)

    def first_pass(self, options: Options) -> Statistic:
        return self if options.bins else FindPositives(self.scopes, points=self.points)

    def finish(self, state: State, options: Options, reread: Reread | None) -> Totals:
        layout = state.layout
        if KEPT not in state.totals:  # of a small group, which is finished already
            return {}
        if options.bins:
            table = state.updated(into_bins(state, options)).totals[BINS].table
            tables = {BY_LABEL: table}
            if POOLED in self.scopes:
                counted = True if (chosen := layout.counted_labels()) is None else chosen
                tables[POOLED] = table.sum(axis=1, keepdims=True, where=counted)
            return {
                KEPT: None,
                **{scope: rank_histograms(tables[scope], options.threads) for scope in self.scopes},
            }
        chunks = state.totals[KEPT].chunks
        finding = _Finding(layout, options)
        for chunk in chunks:
            finding.add_cells(chunk)
        among = CountAmong.of(finding.totals()[POSITIVES], self.scopes, layout, options)
        weighted = any(chunk.weights is not None for chunk in chunks)
        ranking = _Ranking(among.pivots, layout, options, sum(map(len, chunks)), weighted)
        for chunk in chunks:
            ranking.add_cells(chunk)
        return {KEPT: None, **among.rankings(ranking.totals(), options, self.points)}

    def by_group(self, batch: Batch, groups: int, *, is_merged: bool) -> GroupAccumulator | None:
        is_simple = not (is_merged or batch.options.bins or batch.scores.sparse or batch.weights)
        if is_simple and not self.points and batch.truth.rows < SMALL_GROUP * groups:
            return SmallGroups(batch, groups, self.scopes)
        return None

    def resampler(self, batch: Batch, whole: State) -> Resampler | None:
        return None if self.points else RankResampler(batch, self.scopes, self.needs_precision)

    def restore(self, stored: Stored) -> Totals:
        kept, bins = Kept.from_arrays(stored.arrays(KEPT, Kept)), stored.options.bins
        kept.check(stored.layout.labels)
        if stored.is_first_release and stored.options.threshold.from_logits:
            for chunk in kept.chunks:
                if chunk.indices is not None:  # a true cell without a score was kept as 0
                    unscored = (chunk.truth == 1) & (chunk.scores == 0)
                    chunk.scores = np.where(unscored, -np.inf, chunk.scores)
        binned = {BINS: stored.label_sums(BINS, 2 * bins)} if bins and BINS in stored.kinds else {}
        return {KEPT: kept, **binned}


class FindPositives(Ranks):
    """The first pass."""

    def least_size(self, batch: Batch) -> int:
        return 0

    def start(self, batch: Batch) -> Accumulator:
        return _Finding(Layout.of(batch), batch.options)

    def finish(self, state: State, options: Options, reread: Reread | None) -> Totals:
        assert reread is not None
        among = CountAmong.of(state.totals.pop(POSITIVES), self.scopes, state.layout, options)
        return among.rankings(reread(among), options, self.points)


@dataclass(frozen=True, eq=False)
class CountAmong(Statistic):
    """The second pass, over cells that the first has checked."""

    pivots: dict[str, Pivots]  # by scope

    reads_scores = False  # seldom as cells
    takes_all_rows = True

    @classmethod
    def of(
        cls, found: Positives, scopes: Collection[str], layout: Layout, options: Options
    ) -> Self:
        given = {BY_LABEL: (found, layout.labels or 1), POOLED: (found, 1)}
        if POOLED in scopes and (counted := layout.counted_labels()) is not None:
            chunks = [
                (owners[kept], scores[kept])
                for owners, scores in found.chunks
                for kept in [counted[owners]]
            ]
            given[POOLED] = Positives(chunks), 1
        return cls({scope: pivots_by_label(*given[scope], options.threads) for scope in scopes})

    def most_rows(self, batch: Batch) -> int:
        return sys.maxsize

    def least_size(self, batch: Batch) -> int:
        return 2 * sum(len(pivots.values) for pivots in self.pivots.values())

    def start(self, batch: Batch) -> Accumulator:
        return _Ranking(
            self.pivots,
            Layout.of(batch),
            batch.options,
            batch.truth.rows,
            batch.weights is not None,
        )

    def rankings(self, tallies: Totals, options: Options, points: Collection[Point]) -> Totals:
        return {
            scope: summarize(pivots, tallies[scope].table, options, points)
            for scope, pivots in self.pivots.items()
        }


class _Keeping:
    """Copies the cells. With `bins`, they go into the histograms once they outgrow those."""

    def __init__(self, batch: Batch) -> None:
        self._state, self._held = State(Layout.of(batch), {KEPT: Kept([])}), 0

    def add(self, piece: Piece) -> None:
        cells, options = piece.cells, piece.batch.options
        self._held += len(cells.scores)
        if options.bins and self._held > 2 * options.bins * cells.labels:
            if needs_softmax(piece.batch.task, options.threshold.from_logits):
                piece.checked_cells()
            self._state.totals[KEPT].chunks.append(cells)
            self._state = self._state.updated(into_bins(self._state, options, piece.after_kernel))
            self._held = 0
        else:
            self._state.totals[KEPT].chunks.append(join([piece.checked_cells()]))

    def totals(self) -> Totals:
        return self._state.totals


def into_bins(state: State, options: Options, on_faults: Callable[[int], Any] = bool) -> Totals:
    """Move the kept cells into the histograms, if there are to be any."""
    (task, labels, *_), chunks, binned = (
        state.layout,
        state.totals[KEPT].chunks,
        state.totals.get(BINS),
    )
    if not options.bins or (binned and not chunks):
        return {}
    dtype = np.float64 if any(chunk.weights is not None for chunk in chunks) else np.int64
    if binned:
        table = binned.table.T.astype(np.result_type(dtype, binned.table), order="C")
    else:
        table = np.zeros((labels or 0, 2 * options.bins), dtype)
    ranked = (cells for chunk in chunks for cells, _ in comparable(chunk, task, options))
    on_faults(count_bins(ranked, table, options))
    return {KEPT: Kept([]), BINS: LabelSums(table.T)}


class _Finding:
    def __init__(self, layout: Layout, options: Options) -> None:
        self._task, self._options, self._found = layout.task, options, list[Positives]()

    def add(self, piece: Piece) -> None:
        softens = needs_softmax(self._task, self._options.threshold.from_logits)
        piece.after_kernel(self.add_cells(piece.checked_cells() if softens else piece.cells))

    def add_cells(self, given: Cells) -> int:
        faults = 0
        for cells, _ in comparable(given, self._task, self._options):
            found, flags = find_positives(cells, self._options.threads)
            self._found.append(found)
            faults |= flags
        return faults

    def totals(self) -> Totals:
        return {POSITIVES: Positives.merge(self._found)}


class _Ranking:
    def __init__(
        self, pivots: dict[str, Pivots], layout: Layout, options: Options, rows: int, weighted: bool
    ) -> None:
        self._layout, self._options = layout, options
        cells = {BY_LABEL: rows, POOLED: rows * (layout.labels or 1)}
        self._rankers = {
            scope: new_ranker(pivots[scope], cells[scope], weighted, options.threads)
            for scope in pivots
        }

    def add(self, piece: Piece) -> None:
        rankers = [r for r in self._rankers.values() if isinstance(r, BucketRanker)]
        if not rankers or (scores := _all_counted(piece)) is None:
            for run in pieces_of(piece.batch, piece.block, len(piece.block)):
                if len(run.cells):
                    self.add_cells(run.cells)
            return
        for ranker in rankers:
            ranker.add_matrix(scores)

    def add_cells(self, given: Cells) -> None:
        for cells, _ in comparable(given, self._layout.task, self._options):
            for scope, ranker in self._rankers.items():
                ranker.add(in_scope(cells, scope, self._layout))

    def totals(self) -> Totals:
        return {scope: Tallies(ranker.table()) for scope, ranker in self._rankers.items()}


def _all_counted(piece: Piece) -> Array | None:
    """The scores, if they can be ranked where they lie, whatever the truth is."""
    block, options, scores = piece.block, piece.batch.options, piece.block.scores
    if isinstance(scores, Csr) or scores.dtype not in (np.float32, np.float64):
        return None
    leaves_out = block.omit_nan or options.ignore_index is not None or options.labels
    if leaves_out or needs_softmax(piece.batch.task, options.threshold.from_logits):
        return None
    return scores if scores.flags.c_contiguous or scores.flags.f_contiguous else None


def ranking_plan(scope: str, needs_precision: bool = True, point: Point | None = None) -> Plan:
    return Plan(Ranks(frozenset([scope]), needs_precision, frozenset([point] if point else [])))
