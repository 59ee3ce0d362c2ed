"""Rank every slice of a batch at once, where two passes for each would be mostly overhead.

One counting sort makes each label of each group a series, whose true cells come last. A few calls
then rank all the series.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.by_group import GroupResults, GroupScores, Scoring, means_by_group
from fastmetrics._engine.pieces import counted_pieces
from fastmetrics._families.ranking.exact import pivots_by_series
from fastmetrics._families.ranking.formulas import POOLED, Outlines, Ranking, Scope
from fastmetrics._families.ranking.kept import join
from fastmetrics._families.ranking.kernels.pivots import SPLIT_TALLIES
from fastmetrics._families.ranking.kernels.series import rank_series
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.series import comparable, end_to_end, in_scope, shares_of
from fastmetrics._families.ranking.tallies import (
    TalliedPivots,
    rank_each_series,
    tally_each_series,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.grouping import by_owner
from fastmetrics._inputs.options import parse_options
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import Array


class _Series(NamedTuple):
    """Series of any lengths that lie end to end, with a weight for each cell or for none."""

    truth: Array
    scores: Array
    indptr: Array
    weights: Array | None

    def as_rows(self) -> Cells:
        """Return them, without weights, as the rows of cells of which none are absent."""
        return Cells(self.truth, self.scores, None, labels=1, width=0, sparse_indptr=self.indptr)

    def tallied(self, most_threads: int | None) -> TalliedPivots:
        """Return the pivots of each series, and the tallies of its cells among them."""
        if self.weights is None:
            return tally_each_series(self.as_rows(), most_threads)
        true_entries = self.as_rows().true_entries()
        true_indptr = true_entries.searchsorted(self.indptr)
        pivots = pivots_by_series(true_indptr, self.scores.take(true_entries), most_threads)
        table = np.zeros((len(pivots.values), SPLIT_TALLIES))
        spans = end_to_end(self.indptr)
        shares = shares_of(spans, most_threads)
        rank_series(
            len(shares) - 1,
            shares=shares,
            truth=self.truth,
            scores=self.scores,
            weights=self.weights,
            spans=spans,
            starts=pivots.starts,
            pivots=pivots.values,
            tallies=table.ravel(),
        )
        return TalliedPivots(pivots, table)


def outlines_of_group(
    truth: Array, scores: Array, indptr: Array, weights: Array | None = None
) -> Outlines:
    """Return the outlines of one group's series. Pickles name it, with its arguments."""
    tallied = _Series(truth, scores, indptr - indptr[0], weights).tallied(most_threads=1)
    return tallied.ranking(parse_options(threads=1)).outlines()


@dataclass
class GroupRankings:
    """The `Ranking` of one scope in every group.

    Attributes
    ----------
    of_all, series
        The ranking of all the series, and their cells.
    width
        How many series each group has in turn.
    """

    of_all: Ranking
    series: _Series
    width: int

    def of(self, group: int) -> Ranking:
        """Return one group's ranking, which has views of the arrays of all groups."""
        own = slice(group * self.width, (group + 1) * self.width)
        truth, scores, indptr, weights = self.series
        indptr = indptr[own.start : own.stop + 1]
        cells = slice(indptr[0], indptr[-1])
        weights = None if weights is None else weights[cells]
        return replace(
            self.of_all,
            support=self.of_all.support[own],
            metrics={name: table[..., own] for name, table in self.of_all.metrics.items()},
            outlines=partial(outlines_of_group, truth[cells], scores[cells], indptr, weights),
        )


def averaged(
    stem: str, average: str | None, rankings: GroupRankings, scoring: Scoring
) -> GroupScores:
    """Return each group's average of the metric `stem`, over the covered labels that have one."""
    ranking = rankings.of_all
    values = ranking.metrics[stem].reshape(-1, rankings.width)
    covered = None if average == "micro" else scoring.space.covered
    weights = None
    if average == "weighted":
        weights = check_finite(ranking.support).reshape(values.shape)
    return means_by_group(values, np.nan, covered=covered, weights=weights)


class GroupRanker:
    """Keeps dense rows, and then ranks them by group. Operating points cannot go with weights."""

    def __init__(
        self, batch: Batch, groups: int, scopes: Collection[Scope], points: Collection[Point]
    ) -> None:
        self._batch = batch
        self._groups = groups
        self._scopes = scopes
        self._points = points
        # Some rows, and the group of each.
        self._chunks: list[tuple[Cells, Array]] = []

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""
        batch = self._batch
        for piece in counted_pieces(batch, block, len(block)):
            ((cells, _),) = comparable(piece.checked_cells(), batch.target, batch.options)
            kept = cells if batch.is_in_memory else join([cells])
            self._chunks.append((kept, piece.of_counted(groups, block.first_row)))

    def results(self) -> GroupResults:
        """Return the rankings of each scope."""
        return {scope: self._rankings(scope) for scope in self._scopes}

    def _rankings(self, scope: Scope) -> GroupRankings:
        options = self._batch.options
        width = 1 if scope == POOLED else self._batch.scores.columns
        series = self._as_series(scope, width)
        if self._points:
            ranking = series.tallied(options.threads).ranking(options, self._points)
        elif series.weights is None:
            sums = rank_each_series(
                series.as_rows(), splits_ties=True, most_threads=options.threads
            )
            ranking = Ranking.of(sums)
        else:
            ranking = _weighted_ranking(series, options.threads)
        return GroupRankings(replace(ranking, outlines=dict), series, width)

    def _as_series(self, scope: Scope, width: int) -> _Series:
        """Return the cells as series, of which each group has `width` in turn."""
        batch = self._batch
        # A series has two owners, of its false and of its true cells, so the truth need not move.
        owner_count = 2 * self._groups * width
        owners_in_group = 2 * (np.arange(batch.scores.columns, dtype=np.int32) % width)
        # The empty chunks give the types where no row counts.
        no_owners = np.empty(0, np.int32)
        score_chunks = [(no_owners, np.empty(0, np.float32))]
        weight_chunks = [(no_owners, np.empty(0))]
        for cells, groups in self._chunks:
            ranked = in_scope(cells, scope, batch.space)
            owners = groups * np.int32(2 * width)
            if cells.labels > 1:
                owners = np.add.outer(owners, owners_in_group).ravel()
            owners += ranked.truth
            score_chunks.append((owners, ranked.scores))
            if cells.weights is not None:
                weight_chunks.append((owners, cells.weights.repeat(cells.labels)))

        starts, scores = by_owner(score_chunks, owner_count, batch.options.threads)
        weights = None
        if batch.weights is not None:
            _, weights = by_owner(weight_chunks, owner_count, batch.options.threads)
        truth = np.tile(np.arange(2, dtype=np.uint8), owner_count // 2).repeat(np.diff(starts))
        return _Series(truth, scores, starts[::2].copy(), weights)


def _weighted_ranking(series: _Series, most_threads: int | None) -> Ranking:
    """Return the ranking of series with weights, each in a unit of weight of its own.

    One unit for all would let the products of a light group underflow beside a heavy one.
    """
    pivots, table = series.tallied(most_threads)
    largest = np.maximum.reduceat(check_finite(table).ravel(), SPLIT_TALLIES * pivots.starts[:-1])
    _, exponents = np.frexp(largest)
    scaled = np.ldexp(table, -exponents.repeat(np.diff(pivots.starts))[:, np.newaxis])
    ranking = Ranking.of(*TalliedPivots(pivots, scaled).sums(most_threads))
    with np.errstate(over="ignore"):  # It is reported if an average needs it.
        return replace(ranking, support=np.ldexp(ranking.support, exponents))
