"""AUC and average precision, from cells that are sorted once."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._engine.kernels import group
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.resampling.draws import Draws
from fastmetrics._engine.resampling.kernels import DRAWS
from fastmetrics._engine.resampling.outcomes import Outcomes
from fastmetrics._engine.resampling.terms import Terms, share_lists
from fastmetrics._engine.state import Layout
from fastmetrics._engine.totals import Totals
from fastmetrics._families.ranking.bins import upper_edges
from fastmetrics._families.ranking.comparable import comparable, in_scope
from fastmetrics._families.ranking.formulas import (
    POOLED,
    Ranking,
    RankSums,
    average_precision,
    roc_auc,
)
from fastmetrics._families.ranking.kernels.runs import IS_TRUE, ROW, mark_runs, sweep_ranks
from fastmetrics._inputs.batch import Batch
from fastmetrics._jit.codes import LEFT_OUT, TN
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array


class RankResampler:
    def __init__(self, batch: Batch, scopes: frozenset[str]) -> None:
        self._layout = Layout.of(batch)
        self._ranks = {scope: _SortedCells(batch, pooled=scope == POOLED) for scope in scopes}

    def add(self, piece: Piece) -> None:
        for cells, which in comparable(piece.cells, self._layout.task, piece.batch.options):
            for scope, ranks in self._ranks.items():
                ranks.add(in_scope(cells, scope, self._layout), piece.rows.numbers[which])

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[Totals]:
        streams = [ranks.rankings(draws, weights) for ranks in self._ranks.values()]
        return (
            dict(zip(self._ranks, of_one, strict=True)) for of_one in zip(*streams, strict=True)
        )


class _SortedCells:
    """A series for each label, or one for all if `pooled`."""

    def __init__(self, batch: Batch, *, pooled: bool) -> None:
        self._options, self._pooled = batch.options, pooled
        self._series_count = 1 if pooled else batch.scores.columns
        self._pieces: list[tuple[Cells, Array]] = []
        self._absent: dict[float, Terms | Outcomes] = {}  # by their score
        self._sorted: tuple[Array, Array] | None = None

    def add(self, cells: Cells, rows: Array) -> None:
        threads = self._options.threads
        if bins := self._options.bins:  # scores that share a bin tie
            edges = upper_edges(bins, self._options.threshold.from_logits)
            places = np.where(np.isnan(cells.scores), np.nan, edges.searchsorted(cells.scores))
            cells = replace(
                cells, scores=places, absent_score=int(edges.searchsorted(cells.absent_score))
            )
        self._pieces.append((cells, rows))
        if cells.indices is None or not cells.width:
            return
        if (absent := self._absent.get(cells.absent_score)) is None:
            usual = np.full(self._series_count, TN)
            absent = Terms((1, 1), threads) if self._pooled else Outcomes(usual, threads)
            self._absent[cells.absent_score] = absent
        if isinstance(absent, Terms):
            absent.add_rows(rows, cells.absent())
        else:
            places = cells.rows_of(np.arange(len(cells.indices)))
            absent.add(rows, (places, cells.indices, np.full(len(places), LEFT_OUT)))

    def _by_line(self, stand_in: int) -> tuple[Array, Array, Array]:
        """Where each series starts, and its scores and cells in any order."""
        counts = np.full(self._series_count, len(self._absent))
        for cells, _ in self._pieces:
            counts += np.bincount(self._entries(cells)[1], minlength=self._series_count)
        starts = offsets(counts)
        dtype = np.result_type(np.float32, *{cells.scores.dtype for cells, _ in self._pieces})
        scores, flagged = np.empty(starts[-1], dtype), np.empty(starts[-1], np.uint32)
        cursors = starts.copy()
        for row, score in enumerate(self._absent, stand_in):
            scores[cursors[:-1]], flagged[cursors[:-1]] = score, ROW * row
            cursors += 1
        while self._pieces:
            cells, rows = self._pieces.pop()
            kept, series = self._entries(cells)
            marked = (ROW * rows).astype(np.uint32).repeat(np.diff(cells.indptr))
            marked += cells.truth * np.uint8(IS_TRUE)
            group(1, series, cells.scores[kept], cursors.copy(), scores)
            group(1, series, marked[kept], cursors, flagged)
        return starts, scores, flagged

    def _entries(self, cells: Cells) -> tuple[Array | slice, Array]:
        """Which entries are not left out, and their series."""
        kept = ~np.isnan(cells.scores) if np.isnan(cells.scores.min(initial=0)) else slice(None)
        if self._pooled:
            return kept, np.zeros(len(cells.scores), np.int32)[kept]
        if cells.indices is None:
            return kept, np.tile(np.arange(cells.labels, dtype=np.int32), len(cells))[kept]
        return kept, cells.indices[kept]

    def _sort(self, stand_in: int) -> tuple[Array, Array]:
        starts, scores, cells = self._by_line(stand_in)
        for start, stop in itertools.pairwise(starts.tolist()):
            order = scores[start:stop].argsort()[::-1]
            scores[start:stop], cells[start:stop] = scores[start:][order], cells[start:][order]
        shares = share_lists(starts, self._options.threads)
        mark_runs(len(shares) - 1, shares, starts, scores, cells)
        return starts, cells

    def rankings(self, draws: Draws, weights: Array | None) -> Iterator[Ranking]:
        starts, cells = self._sorted = self._sorted or self._sort(draws.rows)
        if weights is not None:  # ratios ignore a power of two, and products then cannot overflow
            weights = np.ldexp(weights, -np.frexp(weights.max())[1])
        absent = np.zeros((len(self._absent), self._series_count, DRAWS))
        for cells_of, terms in zip(absent, self._absent.values(), strict=True):
            for resample, table in enumerate(terms.tables(draws, weights)):
                cells_of[:, resample] = table[TN]
        shares, sums = (
            share_lists(starts, self._options.threads),
            np.empty((self._series_count, 4 * DRAWS)),
        )
        sweep_ranks(
            len(shares) - 1, shares, starts, cells, absent.ravel(), weights, draws.times, sums
        )
        none = np.zeros(self._series_count)
        for resample in range(len(draws)):
            positives, negatives, wrong, precisions = sums[:, resample::DRAWS].T
            of_one = RankSums(positives, negatives, wrong, none, precisions, none)
            formulas = roc_auc, average_precision
            metrics = {formula.__name__: np.tile(formula(of_one), (3, 1)) for formula in formulas}
            yield Ranking(positives, metrics, True, dict)
