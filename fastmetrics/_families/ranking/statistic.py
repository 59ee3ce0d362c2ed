"""The statistics of the ranking metrics, and the two passes of an exact ranking.

Metrics ask for `LabelOrder`. In a stream it keeps its cells, or with `bins` their histograms. Rows
that can be read twice need neither: `FindPositives` is measured in its place, and leads to
`CountAmong`. The engine's `in_passes` is the one driver of those two, over a batch or over a
stream's kept cells. `count_among` is a further pass, among pivots of the caller's choice.
"""

import functools
import sys
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.passes import in_passes, measure_once
from fastmetrics._engine.pieces import Piece, counted_pieces
from fastmetrics._engine.statistic import (
    Accumulator,
    AddsUpOnDevice,
    Compacts,
    DeviceAccumulator,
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
    RunsOnDevice,
    Statistic,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Key, Results, State, Totals
from fastmetrics._families.ranking.device import (
    DeviceRanker,
    can_rank_on_device,
    positives_on_device,
)
from fastmetrics._families.ranking.exact import (
    BucketRanker,
    Pivots,
    Positives,
    Ranker,
    find_positives,
    new_ranker,
    pivots_of,
)
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Scope
from fastmetrics._families.ranking.kept import (
    BINS,
    KEPT,
    Keeper,
    histograms_of,
    into_bins,
    rank_histograms,
    restore_kept,
)
from fastmetrics._families.ranking.kernels.pivots import PLAIN_TALLIES
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.resampling import SortedResampler
from fastmetrics._families.ranking.series import comparable, in_scope
from fastmetrics._families.ranking.slices import GroupRanker
from fastmetrics._families.ranking.tallies import (
    TalliedPivots,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import signs_of_sparse_ranking
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.findings import NO_SIGNS, Signs
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr
from fastmetrics._inputs.target import Target
from fastmetrics._support.errors import InputError, Message
from fastmetrics._support.limits import MAX_BINS
from fastmetrics._support.types import Array

# Groups of fewer cells than this, on average, are ranked all at once. A row counts for so many at
# most.
SMALL_GROUP = 1 << 17
_MOST_CELLS_OF_A_ROW = 64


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
    """The order of each label's scores, or of all of them pooled. It finishes with `Ranking`s.

    Attributes
    ----------
    scopes
        The scopes to rank.
    needs_precision
        Whether average precision is wanted, which costs resampling a division for each positive.
    points
        The operating points to find.
    """

    scopes: frozenset[Scope]
    needs_precision: bool = True
    points: frozenset[Point] = frozenset()

    replaces = frozenset([KEPT, BINS])

    def joined(self, other: Statistic) -> Statistic | None:
        """Return one statistic that does the work of both, if the other is of this class."""
        if not isinstance(other, LabelOrder):
            return None
        return LabelOrder(
            scopes=self.scopes | other.scopes,
            needs_precision=self.needs_precision or other.needs_precision,
            points=self.points | other.points,
        )

    @cached_property
    def traits(self) -> Traits:
        """The usual traits, and an operating point's name for the table of conflicts."""
        if not self.points:
            return Traits()
        return Traits(facts={Fact.OPERATING_POINT: min(self.points).name})

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options that it reads. `strict` moves the threshold of an operating point."""
        return {"bins", "labels", "strict"} if self.points else {"bins", "labels"}

    def least_size(self, space: LabelSpace, options: Options) -> int:
        """Return the number of bins over all labels, and refuse more than the limit."""
        bins = (options.bins or 0) * (space.width or 0)
        if bins > MAX_BINS:
            raise InputError(
                f"{options.bins:,} bins for each of {space.width:,} labels is above the limit of "
                f"{MAX_BINS:,} in all. Use fewer",
                Message(", or bins=None.", "."),
            )
        return bins

    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return the signs that the absent cells of sparse scores are not meant as they rank."""
        return signs_of_sparse_ranking(block)

    def start(self, batch: Batch) -> Accumulator:
        """Return an accumulator that keeps the cells, or their histograms."""
        return Keeper(batch)

    def compacted(self, state: State, options: Options) -> Totals:
        """Return the totals with the kept cells moved into the histograms, if there are any."""
        return into_bins(state, options)

    def restore(self, stored: Stored) -> Totals:
        """Return the kept cells and the histograms of a checkpoint."""
        return restore_kept(stored)

    def first_pass(self, options: Options) -> Statistic:
        """Return the first of two passes, or this statistic if histograms make one enough."""
        if options.bins:
            return self
        return FindPositives(self.scopes, partial(_give_ranking, self.points))

    def finish(self, state: State, options: Options) -> Results:
        """Return the ranking of each scope, from the histograms or from the kept cells."""
        if not options.bins:
            plan = Plan(self.first_pass(options))
            return in_passes(partial(_pass_over_kept, state, options), plan, options).results
        state = state.with_totals(into_bins(state, options))
        return {
            scope: rank_histograms(histograms_of(state, scope), options.threads)
            for scope in self.scopes
        }

    def start_finishing_groups(self, batch: Batch, groups: int) -> GroupFinisher | None:
        """Return a finisher for small groups of dense rows, or else None."""
        if batch.options.bins or batch.scores.sparse or (self.points and batch.weights is not None):
            return None
        if batch.rows * min(batch.scores.columns, _MOST_CELLS_OF_A_ROW) >= SMALL_GROUP * groups:
            return None
        return GroupRanker(batch, groups, self.scopes, self.points)

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a resampler that sorts the cells once."""
        return SortedResampler(
            batch, self.scopes, self.points, needs_precision=self.needs_precision
        )


def ranking_plan(scope: Scope, *, needs_precision: bool = True, point: Point | None = None) -> Plan:
    """Return the plan that gives the `Ranking` of one scope."""
    points = frozenset([point] if point else [])
    return Plan(LabelOrder(frozenset([scope]), needs_precision, points))


def has_rows(state: State) -> bool:
    """Return whether a stream's state has anything to rank, in bins or as kept cells."""
    return BINS in state or bool(state[KEPT].chunks)


# The two passes.


@dataclass(slots=True)
class Tallies:
    """The total of the second pass: a ranker's table, as `[pivot, tally]`."""

    table: Array

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the tallies of all these rows together."""
        first, *others = (total.table for total in totals)
        widened = first.astype(np.result_type(first, np.int64))  # The sum may outgrow 32 bits.
        return cls(functools.reduce(np.add, others, widened))

    @property
    def size(self) -> int:
        """The number of tallies."""
        return self.table.size


POSITIVES = Key[Positives]("positives")
_TALLIES = {scope: Key[Tallies](f"tallies of {scope}") for scope in (BY_LABEL, POOLED)}
TALLIED = {scope: Key[TalliedPivots](f"tallied pivots of {scope}") for scope in (BY_LABEL, POOLED)}

# The last step of a ranking, which makes the results of a scope from its tallied pivots.
Ending: TypeAlias = Callable[[Scope, TalliedPivots, Options], Results]


def _give_ranking(
    points: Collection[Point], scope: Scope, tallied: TalliedPivots, options: Options
) -> Results:
    """End with the scope's `Ranking`, as metrics need it."""
    return {scope: tallied.ranking(options, points)}


def _give_tallied(scope: Scope, tallied: TalliedPivots, options: Options) -> Results:
    """End with the tallied pivots themselves, as curves, tuning and DeLong's method need them."""
    return {TALLIED[scope]: tallied}


class _Rows(NamedTuple):
    """What a pass must know of the rows that it will get, from a batch or from kept cells."""

    target: Target
    space: LabelSpace
    options: Options
    total: int
    is_weighted: bool


class _CellAccumulator(Accumulator, Protocol):
    """An accumulator that also takes kept cells, which belong to no piece."""

    def add_cells(self, cells: Cells) -> object:
        """Take in some more rows."""


class _Pass(Statistic):
    """One of the two passes. It reads a batch, or the cells that a stream has kept."""

    @abstractmethod
    def start_on(self, rows: _Rows) -> _CellAccumulator:
        """Return a new accumulator for such rows."""

    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""
        is_weighted = batch.weights is not None
        rows = _Rows(batch.target, batch.space, batch.options, batch.rows, is_weighted)
        return self.start_on(rows)


@dataclass(frozen=True)
class FindPositives(_Pass, HasSigns, FirstPass, RunsOnDevice):
    """The first pass, which checks the cells and collects the scores of the true ones.

    Attributes
    ----------
    scopes
        The scopes to rank.
    ending
        What the second pass makes of its tallies. By default, they are the results `TALLIED`.
    """

    scopes: frozenset[Scope]
    ending: Ending = _give_tallied

    replaces = frozenset([POSITIVES])

    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return the signs that the absent cells of sparse scores are not meant as they rank."""
        return signs_of_sparse_ranking(block)

    def start_on(self, rows: _Rows) -> _CellAccumulator:
        """Return an accumulator that collects the positives."""
        return _PositiveFinder(rows)

    def can_use_device(self, batch: Batch) -> bool:
        """Return whether the batch's GPU would find the same scores as the kernels."""
        return can_rank_on_device(batch, pivot_types=[])

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        """Return the positives of some rows on a GPU. Dense scores have no signs."""
        return {POSITIVES: positives_on_device(rows)}, NO_SIGNS

    def pivot_scores(self, positives: Positives, options: Options) -> Positives:
        """Return the scores that are to be the pivots, which are those of the positives."""
        return positives

    def second_pass(self, state: State, options: Options) -> Statistic:
        """Return the pass that counts every cell among the pivots of each scope."""
        scores = self.pivot_scores(state[POSITIVES], options)
        pivots = {
            scope: pivots_of(scores, scope, state.space, options.threads) for scope in self.scopes
        }
        return CountAmong(pivots, self.ending)


@dataclass(frozen=True, eq=False)
class CountAmong(_Pass, HasLargeTotals, Finishes, AddsUpOnDevice):
    """The second pass, which counts cells that the first has checked among each scope's pivots."""

    pivots: dict[Scope, Pivots]
    ending: Ending = _give_tallied

    # It seldom needs `Cells`, and each piece costs a visit to all the pivots.
    traits = Traits(reads_cells=False, takes_all_rows=True, rereads=True)
    replaces = frozenset(_TALLIES.values())

    def most_rows(self, batch: Batch) -> int:
        """Return no limit, since it has no array with an entry a row."""
        return sys.maxsize

    def least_size(self, space: LabelSpace, options: Options) -> int:
        """Return how many tallies it has at least."""
        return PLAIN_TALLIES * sum(len(pivots.values) for pivots in self.pivots.values())

    def start_on(self, rows: _Rows) -> _CellAccumulator:
        """Return an accumulator with a ranker for each scope."""
        return _CellCounter(self.pivots, rows)

    def can_use_device(self, batch: Batch) -> bool:
        """Return whether the batch's GPU would count among these pivots as the kernels do."""
        return can_rank_on_device(batch, [pivots.values.dtype for pivots in self.pivots.values()])

    def start_on_device(self) -> DeviceAccumulator:
        """Return an accumulator that keeps each scope's pivots and tallies on the GPU."""
        return _DeviceCounter(self.pivots)

    def finish(self, state: State, options: Options) -> Results:
        """Return what the ending makes of each scope's tallies."""
        results: Results = {}
        for scope, pivots in self.pivots.items():
            tallied = TalliedPivots(pivots, state[_TALLIES[scope]].table)
            results |= self.ending(scope, tallied, options)
        return results


def count_among(batch: Batch, scope: Scope, pivots: Pivots) -> TalliedPivots:
    """Make a further pass over a batch that is known to be valid, among any pivots."""
    state = measure_once(batch, Plan(CountAmong({scope: pivots})))
    return TalliedPivots(pivots, state[_TALLIES[scope]].table)


def _pass_over_kept(state: State, options: Options, plan: Plan) -> State:
    """Return the totals of one pass over the cells that a stream's state has kept."""
    (statistic,) = plan.offering(_Pass)
    kept = state[KEPT]
    total = sum(len(chunk) for chunk in kept.chunks)
    rows = _Rows(state.target, state.space, options, total, kept.is_weighted)
    accumulator = statistic.start_on(rows)
    for chunk in kept.chunks:
        accumulator.add_cells(chunk)
    return State(state.target, state.space, accumulator.totals())


class _PositiveFinder:
    """The accumulator of the first pass."""

    def __init__(self, rows: _Rows) -> None:
        self._target = rows.target
        self._options = rows.options
        self._found: list[Positives] = []

    def add(self, piece: Piece) -> None:
        """Take in a piece. The kernel checks it, unless a softmax must read it first."""
        if self._target.needs_softmax(self._options.from_logits):
            piece.checked_cells()
        piece.after_kernel(self.add_cells(piece.cells))

    def add_cells(self, cells: Cells) -> int:
        """Collect the positives of some rows, and return the kernel's fault flags."""
        faults = 0
        for ranked, _ in comparable(cells, self._target, self._options):
            found, its_faults = find_positives(ranked, self._options.threads)
            self._found.append(found)
            faults |= its_faults
        return faults

    def totals(self) -> Totals:
        """Return all the positives."""
        return {POSITIVES: Positives.merge(self._found)}


class _CellCounter:
    """The accumulator of the second pass."""

    def __init__(self, pivots: dict[Scope, Pivots], rows: _Rows) -> None:
        self._rows = rows
        self._rankers: dict[Scope, Ranker] = {}
        for scope, its_pivots in pivots.items():
            cells_per_row = (rows.space.width or 1) if scope == POOLED else 1
            self._rankers[scope] = new_ranker(
                its_pivots,
                most_cells=rows.total * cells_per_row,
                most_threads=rows.options.threads,
                is_weighted=rows.is_weighted,
            )

    def add(self, piece: Piece) -> None:
        """Count a piece. If it can be, it is counted where it lies, and its truth is not read."""
        rankers = [each for each in self._rankers.values() if isinstance(each, BucketRanker)]
        scores = _scores_in_place(piece) if rankers else None
        if scores is None:
            for smaller in counted_pieces(piece.batch, piece.block, len(piece.block)):
                self.add_cells(smaller.cells)
        else:
            for ranker in rankers:
                ranker.add_matrix(scores)

    def add_cells(self, cells: Cells) -> None:
        """Count some valid rows in each scope."""
        rows = self._rows
        for ranked, _ in comparable(cells, rows.target, rows.options):
            for scope, ranker in self._rankers.items():
                ranker.add(in_scope(ranked, scope, rows.space))

    def totals(self) -> Totals:
        """Return the tallies of each scope."""
        return {_TALLIES[scope]: Tallies(ranker.table()) for scope, ranker in self._rankers.items()}


class _DeviceCounter:
    """The accumulator of the second pass on a GPU."""

    def __init__(self, pivots: dict[Scope, Pivots]) -> None:
        self._pivots = pivots
        self._rankers: dict[Scope, DeviceRanker] = {}

    def add(self, rows: DeviceRows) -> None:
        """Count some valid rows in each scope."""
        for scope, pivots in self._pivots.items():
            if scope not in self._rankers:
                self._rankers[scope] = DeviceRanker(pivots, scope, rows)
            self._rankers[scope].add(rows)

    def totals(self) -> Totals:
        """Return the tallies of each scope, or nothing if no row came."""
        return {_TALLIES[scope]: Tallies(ranker.table()) for scope, ranker in self._rankers.items()}


def _scores_in_place(piece: Piece) -> Array | None:
    """Return a piece's scores if all of them are ranked as they are, whatever the truth is."""
    batch = piece.batch
    scores = piece.block.scores
    if isinstance(scores, Csr) or scores.dtype not in (np.float32, np.float64):
        return None
    if piece.block.omit_nan or batch.target.marker is not None or not batch.space.covers_all:
        return None
    if batch.target.needs_softmax(batch.options.from_logits):
        return None
    return scores if scores.flags.c_contiguous or scores.flags.f_contiguous else None
