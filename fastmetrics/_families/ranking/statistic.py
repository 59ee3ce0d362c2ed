"""The rankings of many small groups, made all at once."""

import sys
from collections.abc import Callable, Collection, Iterator, Set
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.grouping import by_owner
from fastmetrics._engine.passes import in_passes, measure_once
from fastmetrics._engine.pieces import Piece, pieces_of
from fastmetrics._engine.statistic import (
    Accumulator,
    Compacts,
    Finishes,
    FinishesByGroup,
    FirstPass,
    GroupFinisher,
    HasLargeTotals,
    HasResampler,
    HasSigns,
    Plan,
    ReadsTwice,
    Resampler,
    Statistic,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Results, State, Totals
from fastmetrics._families.ranking.exact import (
    BucketRanker,
    find_positives,
    new_ranker,
    pivots_by_label,
)
from fastmetrics._families.ranking.formulas import (
    BY_LABEL,
    POOLED,
    Outlines,
    Pivots,
    Positives,
    Ranking,
    Tallies,
)
from fastmetrics._families.ranking.kept import Kept, count_bins, join, rank_histograms
from fastmetrics._families.ranking.resampling import RankResampler
from fastmetrics._families.ranking.series import comparable, in_scope
from fastmetrics._families.ranking.tallies import (
    Point,
    count_each_series,
    rank_each_series,
    summarize,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import Signs, signs_of_sparse_ranking
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options, parse_options
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import Target
from fastmetrics._support.errors import InputError, Message
from fastmetrics._support.limits import MAX_BINS
from fastmetrics._support.types import Array

SMALL_GROUP = 2048  # rows, on average


class SmallGroups:
    """Keeps a copy of the dense cells, which have no weights."""

    def __init__(self, batch: Batch, groups: int, scopes: frozenset[str]) -> None:
        self._batch, self._groups, self._scopes = batch, groups, scopes
        self._chunks: list[tuple[Cells, Array]] = []

    def add(self, piece: Piece, groups: Array) -> None:
        for run in pieces_of(piece.batch, piece.block, len(piece.block)):
            if len(run.cells):
                ((cells, _),) = comparable(
                    run.checked_cells(), piece.batch.target, piece.batch.options
                )
                self._chunks.append(
                    (join([cells]), groups[run.rows.numbers - piece.block.first_row])
                )

    def results(self) -> list[Results]:
        of_each = zip(*map(self._rankings, self._scopes), strict=True)
        return [dict(zip(self._scopes, rankings, strict=True)) for rankings in of_each]

    def _rankings(self, scope: str) -> Iterator[Ranking]:
        labels, threads = self._batch.scores.columns, self._batch.options.threads
        width, layout = 1 if scope == POOLED else labels, self._batch.space
        columns = np.arange(labels, dtype=np.int32) % width
        truth = [(np.empty(0, np.int32), np.empty(0, np.uint8))]
        scores = [(np.empty(0, np.int32), np.empty(0, np.float32))]
        for cells, groups in self._chunks:
            series = (groups[:, np.newaxis] * width + columns).ravel()
            counted = in_scope(cells, scope, layout)
            truth.append((series, counted.truth))
            scores.append((series, counted.scores))
        (indptr, true), (_, values) = (
            by_owner(side, self._groups * width, threads) for side in (truth, scores)
        )
        all_of = Ranking.of(
            rank_each_series(Cells(true, values, None, 1, 0, None, indptr), True, threads)
        )
        by_group = (array.reshape(-1, 1, width) for array in all_of.metrics.values())
        each = zip(all_of.support.reshape(-1, width), *by_group, strict=True)
        edges, places = indptr[::width].tolist(), range(0, len(indptr), width)
        for (support, auc, precision), start, stop, place in zip(
            each, edges, edges[1:], places, strict=False
        ):
            outlines = partial(
                outlines_of_group,
                true[start:stop],
                values[start:stop],
                indptr[place : place + width + 1],
            )
            yield Ranking(support, {"roc_auc": auc, "average_precision": precision}, True, outlines)


def outlines_of_group(truth: Array, scores: Array, indptr: Array) -> Outlines:
    cells = Cells(truth, scores, None, 1, 0, None, indptr - indptr[0])
    return summarize(*count_each_series(cells, 1), parse_options(threads=1)).outlines()


# The statistics of the ranking metrics.
#
# A stream keeps its cells, or with `bins` their histograms. Data that can be read twice needs
# neither: one pass finds the positives' scores, and a second counts every cell among those pivots.

KEPT = Key[Kept]("kept")
BINS = Key[LabelSums]("bins")
POSITIVES = Key[Positives]("positives")


@dataclass(frozen=True)
class LabelOrder(
    Statistic,
    HasSigns,
    HasLargeTotals,
    Compacts,
    ReadsTwice,
    Finishes,
    FinishesByGroup,
    HasResampler,
):
    """Finishes with a `Ranking` for each scope."""

    scopes: frozenset[str]
    needs_precision: bool = True  # which costs resampling a division for each positive
    points: frozenset[Point] = frozenset()

    def joined(self, other: Statistic) -> Statistic | None:
        if not isinstance(other, LabelOrder):
            return None
        return LabelOrder(
            self.scopes | other.scopes,
            self.needs_precision or other.needs_precision,
            self.points | other.points,
        )

    replaces = frozenset([KEPT, BINS])

    @cached_property
    def traits(self) -> Traits:
        return Traits(facts={Fact.OPERATING_POINT: min(self.points).name} if self.points else {})

    def options_read(self, batch: Batch) -> Set[str]:
        return {"bins", "labels", "strict"} if self.points else {"bins", "labels"}

    def least_size(self, space: LabelSpace, options: Options) -> int:
        if (options.bins or 0) * (space.width or 0) > MAX_BINS:
            raise InputError(
                f"{options.bins:,} bins for each of {space.width:,} labels is above the limit of "
                f"{MAX_BINS:,} in all. Use fewer",
                Message(", or bins=None.", "."),
            )
        return (options.bins or 0) * (space.width or 0)

    def signs(self, batch: Batch, block: Block) -> Signs:
        return signs_of_sparse_ranking(block)

    def start(self, batch: Batch) -> Accumulator:
        return _Keeping(batch)

    def compacted(self, state: State, options: Options) -> Totals:
        return into_bins(state, options)

    def first_pass(self, options: Options) -> Statistic:
        return self if options.bins else FindPositives(self.scopes, self.points)

    def finish(self, state: State, options: Options) -> Results:
        if options.bins:
            table = state.with_totals(into_bins(state, options))[BINS].table
            tables: dict[str, Array] = {BY_LABEL: table}
            if POOLED in self.scopes:
                counted = True if (chosen := state.space.covered) is None else chosen
                tables[POOLED] = table.sum(axis=1, keepdims=True, where=counted)
            return {scope: rank_histograms(tables[scope], options.threads) for scope in self.scopes}
        plan = Plan(FindPositives(self.scopes, self.points))
        return in_passes(partial(_pass_over_kept, state, options), plan, options).results

    def start_finishing_groups(self, batch: Batch, groups: int) -> GroupFinisher | None:
        is_simple = not (batch.options.bins or batch.scores.sparse or batch.weights)
        if is_simple and not self.points and batch.rows < SMALL_GROUP * groups:
            return SmallGroups(batch, groups, self.scopes)
        return None

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler | None:
        return None if self.points else RankResampler(batch, self.scopes, self.needs_precision)

    def restore(self, stored: Stored) -> Totals:
        kept, bins = Kept.from_arrays(stored.arrays(KEPT, Kept)), stored.options.bins
        kept.check(stored.space.width)
        if stored.is_first_release and stored.options.from_logits:
            for chunk in kept.chunks:
                if chunk.indices is not None:  # a true cell without a score was kept as 0
                    unscored = (chunk.truth == 1) & (chunk.scores == 0)
                    chunk.scores = np.where(unscored, -np.inf, chunk.scores)
        binned: Totals = (
            {BINS: stored.label_sums(BINS, 2 * bins)} if bins and BINS in stored.kinds else {}
        )
        return {KEPT: kept, **binned}


def _pass_over_kept(state: State, options: Options, plan: Plan) -> State:
    (statistic,) = plan
    assert isinstance(statistic, FindPositives | CountAmong)
    chunks = state[KEPT].chunks
    is_weighted = any(chunk.weights is not None for chunk in chunks)
    rows = sum(map(len, chunks))
    accumulator = statistic.start_on(state.target, state.space, options, rows, is_weighted)
    for chunk in chunks:
        accumulator.add_cells(chunk)
    return State(state.target, state.space, accumulator.totals())


@dataclass(frozen=True)
class FindPositives(Statistic, HasSigns, FirstPass):
    """The first pass."""

    scopes: frozenset[str]
    points: frozenset[Point] = frozenset()

    replaces = frozenset([POSITIVES])

    def signs(self, batch: Batch, block: Block) -> Signs:
        return signs_of_sparse_ranking(block)

    def start(self, batch: Batch) -> Accumulator:
        return _Finding(batch.target, batch.options)

    def start_on(
        self, target: Target, space: LabelSpace, options: Options, rows: int, is_weighted: bool
    ) -> "_Finding":
        return _Finding(target, options)

    def second_pass(self, state: State, options: Options) -> Statistic:
        pivots = pivots_of(state[POSITIVES], self.scopes, state.space, options)
        return CountAmong(pivots, self.points)


class FindTallies(FindPositives):
    """A ranking whose result is its pivots and their tallies."""

    def second_pass(self, state: State, options: Options) -> Statistic:
        return _GiveTallies(pivots_of(state[POSITIVES], self.scopes, state.space, options))


def pivots_of(
    found: Positives, scopes: Collection[str], space: LabelSpace, options: Options
) -> dict[str, Pivots]:
    given: dict[str, tuple[Positives, int]] = {
        BY_LABEL: (found, space.width or 1),
        POOLED: (found, 1),
    }
    if POOLED in scopes and (counted := space.covered) is not None:
        chunks = [
            (owners[kept], scores[kept])
            for owners, scores in found.chunks
            for kept in [counted[owners]]
        ]
        given[POOLED] = Positives(chunks), 1
    return {scope: pivots_by_label(*given[scope], options.threads) for scope in scopes}


def tallies_of(scope: str) -> Key[Tallies]:
    return Key(f"tallies of {scope}")


def tallied(scope: str) -> Key[tuple[Pivots, Array]]:
    return Key(f"pivots and tallies of {scope}")


@dataclass(frozen=True, eq=False)
class CountAmong(Statistic, HasLargeTotals, Finishes):
    """The second pass, over cells that the first has checked."""

    pivots: dict[str, Pivots]  # by scope
    points: frozenset[Point] = frozenset()

    traits = Traits(reads_cells=False, takes_all_rows=True)  # seldom as cells
    replaces = frozenset([tallies_of(BY_LABEL), tallies_of(POOLED)])

    def most_rows(self, batch: Batch) -> int:
        return sys.maxsize

    def least_size(self, space: LabelSpace, options: Options) -> int:
        return 2 * sum(len(pivots.values) for pivots in self.pivots.values())

    def start(self, batch: Batch) -> Accumulator:
        is_weighted = batch.weights is not None
        return self.start_on(batch.target, batch.space, batch.options, batch.rows, is_weighted)

    def start_on(
        self, target: Target, space: LabelSpace, options: Options, rows: int, is_weighted: bool
    ) -> "_Ranking":
        return _Ranking(self.pivots, target, space, options, rows, is_weighted)

    def finish(self, state: State, options: Options) -> Results:
        return {
            scope: summarize(pivots, state[tallies_of(scope)].table, options, self.points)
            for scope, pivots in self.pivots.items()
        }


class _GiveTallies(CountAmong):
    def finish(self, state: State, options: Options) -> Results:
        return {
            tallied(scope): (pivots, state[tallies_of(scope)].table)
            for scope, pivots in self.pivots.items()
        }


def count_among(batch: Batch, scope: str, pivots: Pivots) -> Array:
    """Make a second pass by itself, over a batch that is known to be valid."""
    return measure_once(batch, Plan(CountAmong({scope: pivots})))[tallies_of(scope)].table


class _Keeping:
    """Copies the cells. With `bins`, they go into the histograms once they outgrow those."""

    def __init__(self, batch: Batch) -> None:
        self._state, self._held = State(batch.target, batch.space, {KEPT: Kept([])}), 0

    def add(self, piece: Piece) -> None:
        cells, options = piece.cells, piece.batch.options
        self._held += len(cells.scores)
        if options.bins and self._held > 2 * options.bins * cells.labels:
            if piece.batch.target.needs_softmax(options.from_logits):
                piece.checked_cells()
            self._state[KEPT].chunks.append(cells)
            self._state = self._state.with_totals(
                into_bins(self._state, options, piece.after_kernel)
            )
            self._held = 0
        else:
            self._state[KEPT].chunks.append(join([piece.checked_cells()]))

    def totals(self) -> Totals:
        return self._state.totals


def into_bins(state: State, options: Options, on_faults: Callable[[int], Any] = bool) -> Totals:
    """Move the kept cells into the histograms, if there are to be any."""
    labels, chunks = state.space.width, state[KEPT].chunks
    binned = state.get(BINS)
    if not options.bins or (binned and not chunks):
        return {}
    dtype = np.float64 if any(chunk.weights is not None for chunk in chunks) else np.int64
    if binned:
        table = binned.table.T.astype(np.result_type(dtype, binned.table), order="C")
    else:
        table = np.zeros((labels or 0, 2 * options.bins), dtype)
    ranked = (cells for chunk in chunks for cells, _ in comparable(chunk, state.target, options))
    on_faults(count_bins(ranked, table, options))
    return {KEPT: Kept([]), BINS: LabelSums(table.T)}


class _Finding:
    def __init__(self, target: Target, options: Options) -> None:
        self._target, self._options, self._found = target, options, list[Positives]()

    def add(self, piece: Piece) -> None:
        softens = self._target.needs_softmax(self._options.from_logits)
        piece.after_kernel(self.add_cells(piece.checked_cells() if softens else piece.cells))

    def add_cells(self, given: Cells) -> int:
        faults = 0
        for cells, _ in comparable(given, self._target, self._options):
            found, flags = find_positives(cells, self._options.threads)
            self._found.append(found)
            faults |= flags
        return faults

    def totals(self) -> Totals:
        return {POSITIVES: Positives.merge(self._found)}


class _Ranking:
    def __init__(
        self,
        pivots: dict[str, Pivots],
        target: Target,
        space: LabelSpace,
        options: Options,
        rows: int,
        weighted: bool,
    ) -> None:
        self._target, self._space, self._options = target, space, options
        cells: dict[str, int] = {BY_LABEL: rows, POOLED: rows * (space.width or 1)}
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
        for cells, _ in comparable(given, self._target, self._options):
            for scope, ranker in self._rankers.items():
                ranker.add(in_scope(cells, scope, self._space))

    def totals(self) -> Totals:
        return {
            tallies_of(scope): Tallies(ranker.table()) for scope, ranker in self._rankers.items()
        }


def _all_counted(piece: Piece) -> Array | None:
    """The scores, if they can be ranked where they lie, whatever the truth is."""
    block, options, scores = piece.block, piece.batch.options, piece.block.scores
    if isinstance(scores, Csr) or scores.dtype not in (np.float32, np.float64):
        return None
    leaves_out = (
        block.omit_nan or piece.batch.target.marker is not None or not piece.batch.space.covers_all
    )
    if leaves_out or piece.batch.target.needs_softmax(options.from_logits):
        return None
    return scores if scores.flags.c_contiguous or scores.flags.f_contiguous else None


def ranking_plan(scope: str, needs_precision: bool = True, point: Point | None = None) -> Plan:
    return Plan(
        LabelOrder(frozenset([scope]), needs_precision, frozenset([point] if point else []))
    )


def has_rows(state: State) -> bool:
    """Return whether a stream's state has anything to rank, in bins or as kept cells."""
    return BINS in state or bool(state[KEPT].chunks)
