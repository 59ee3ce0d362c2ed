"""AUC and average precision, from cells that are sorted once."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._engine.draws import Draws, Outcomes, Terms
from fastmetrics._engine.grouping import share_lists
from fastmetrics._engine.kernels import DRAWS, group
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import Results
from fastmetrics._families.ranking.formulas import (
    POOLED,
    Ranking,
    SeriesSums,
)
from fastmetrics._families.ranking.kept import upper_edges
from fastmetrics._families.ranking.kernels.uncertainty import IS_TRUE, ROW, mark_runs, sweep_ranks
from fastmetrics._families.ranking.series import comparable, in_scope
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.codes import LEFT_OUT, TN
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

_SORTED_CELLS, _WORTH_PACKING = 1 << 20, 2048


class RankResampler:
    def __init__(self, batch: Batch, scopes: frozenset[str], needs_precision: bool) -> None:
        self._layout, self._needs_precision = batch.space, needs_precision
        self._ranks = {scope: _SortedCells(batch, pooled=scope == POOLED) for scope in scopes}

    def add(self, piece: Piece) -> None:
        for cells, which in comparable(piece.cells, piece.batch.target, piece.batch.options):
            for scope, ranks in self._ranks.items():
                ranks.add(in_scope(cells, scope, self._layout), piece.rows.numbers[which])

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        streams = [
            ranks.rankings(draws, weights, self._needs_precision) for ranks in self._ranks.values()
        ]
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
            edges = upper_edges(bins, self._options.from_logits)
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

    def _by_series(self, stand_in: int) -> tuple[Array, Array, Array]:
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
            group(1, series, cells.scores[kept], cursors[np.newaxis].copy(), scores)
            group(1, series, marked[kept], cursors[np.newaxis], flagged)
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
        is_whole = all(c.indices is None and not np.isnan(c.scores.min()) for c, _ in self._pieces)
        if is_whole and self._pieces and not self._pooled:
            rows = np.concatenate([ROW * rows for _, rows in self._pieces]).astype(np.uint32)
            starts = np.arange(self._series_count + 1) * len(rows)
            cells = np.empty(starts[-1], np.uint32)
            work = partial(self._sort_columns, rows, cells.reshape(-1, len(rows)))
        else:
            starts, scores, cells = self._by_series(stand_in)
            work = partial(_sort_some, starts, scores, cells)
        shares = share_lists(starts, self._options.threads).tolist()
        with ThreadPoolExecutor(len(shares) - 1) as pool:  # NumPy's sort lets go of the GIL
            list(pool.map(work, shares, shares[1:]))
        self._pieces = []
        return starts, cells

    def _sort_columns(self, rows: Array, cells: Array, first: int, last: int) -> None:
        step = max(16, _SORTED_CELLS // len(rows))
        for left in range(first, last, step):
            columns = slice(left, min(last, left + step))
            truth, scores = (
                np.hstack(
                    [
                        getattr(c, side).reshape(len(c), -1)[:, columns].copy().T
                        for c, _ in self._pieces
                    ]
                ).ravel()
                for side in ("truth", "scores")
            )
            cells[columns] = truth.reshape(-1, len(rows)) * np.uint8(IS_TRUE) + rows
            starts = np.arange(0, len(scores) + 1, len(rows))
            _sort_some(starts, scores, cells[columns].ravel(), 0, len(starts) - 1)

    def rankings(
        self, draws: Draws, weights: Array | None, needs_precision: bool
    ) -> Iterator[Ranking]:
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
            len(shares) - 1,
            shares,
            starts,
            cells,
            absent.ravel(),
            weights,
            draws.times,
            int(needs_precision),
            sums,
        )
        none = np.zeros(self._series_count)
        for resample in range(len(draws)):
            positives, negatives, wrong, precisions = sums[:, resample::DRAWS].T
            yield Ranking.of(SeriesSums(positives, negatives, wrong, none, precisions, none))


def _sort_some(starts: Array, scores: Array, cells: Array, first: int, last: int) -> None:
    """These series from the best score down, with their runs marked."""
    for start, stop in itertools.pairwise(starts[first : last + 1].tolist()):
        given, marked = scores[start:stop], cells[start:stop]
        if scores.dtype == np.float32 and len(given) > _WORTH_PACKING:  # far quicker than argsort
            bits = given.view(np.int32)
            packed = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | marked
            packed.sort()
            bits = (packed[::-1] >> 32).astype(np.int32)
            given[:], marked[:] = (bits ^ (bits >> 31 & 0x7FFFFFFF)).view(np.float32), packed[::-1]
        else:
            order = given.argsort()[::-1]
            given[:], marked[:] = given[order], marked[order]
    mark_runs(1, np.array([first, last]), starts, scores, cells)
