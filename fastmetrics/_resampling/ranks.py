"""AUC and average precision, from cells that are sorted once."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._inputs.batch import Batch
from fastmetrics._kernels.codes import LEFT_OUT, TN
from fastmetrics._kernels.entries import group
from fastmetrics._kernels.resampling import DRAWS, IS_TRUE, ROW, mark_runs, sweep_ranks
from fastmetrics._resampling.draws import Draws
from fastmetrics._resampling.outcomes import Outcomes, entry_rows
from fastmetrics._resampling.terms import Terms, share_lines
from fastmetrics._statistics.bins import upper_edges
from fastmetrics._statistics.plain import Plain, offsets
from fastmetrics._statistics.ranks import Ranking, RankSums, average_precision, roc_auc
from fastmetrics._types import Array


class Ranks:
    """A line for each label, or one for all if `pooled`."""

    def __init__(self, batch: Batch, *, pooled: bool) -> None:
        self._options, self._pooled = batch.options, pooled
        self._lines = 1 if pooled else batch.scores.columns
        self._pieces: list[tuple[Plain, Array]] = []
        self._absent: dict[float, Terms | Outcomes] = {}  # by their score
        self._sorted: tuple[Array, Array] | None = None

    def add(self, cells: Plain, rows: Array) -> None:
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
            usual = np.full(self._lines, TN)
            absent = Terms((1, 1), threads) if self._pooled else Outcomes(usual, threads)
            self._absent[cells.absent_score] = absent
        if isinstance(absent, Terms):
            absent.add_rows(rows, cells.absent())
        else:
            places = entry_rows(cells, np.arange(len(cells.indices)))
            absent.add(rows, (places, cells.indices, np.full(len(places), LEFT_OUT)))

    def _by_line(self, stand_in: int) -> tuple[Array, Array, Array]:
        """Where each line starts, and its scores and cells in any order."""
        counts = np.full(self._lines, len(self._absent))
        for cells, _ in self._pieces:
            counts += np.bincount(self._entries(cells)[1], minlength=self._lines)
        starts = offsets(counts)
        dtype = np.result_type(np.float32, *{cells.scores.dtype for cells, _ in self._pieces})
        scores, flagged = np.empty(starts[-1], dtype), np.empty(starts[-1], np.uint32)
        cursors = starts.copy()
        for row, score in enumerate(self._absent, stand_in):
            scores[cursors[:-1]], flagged[cursors[:-1]] = score, ROW * row
            cursors += 1
        while self._pieces:
            cells, rows = self._pieces.pop()
            kept, lines = self._entries(cells)
            own = (ROW * rows).astype(np.uint32).repeat(np.diff(cells.indptr))
            own += cells.truth * np.uint8(IS_TRUE)
            group(1, lines, cells.scores[kept], cursors.copy(), scores)
            group(1, lines, own[kept], cursors, flagged)
        return starts, scores, flagged

    def _entries(self, cells: Plain) -> tuple[Array | slice, Array]:
        """Which entries are not left out, and their lines."""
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
        shares = share_lines(starts, self._options.threads)
        mark_runs(len(shares) - 1, shares, starts, scores, cells)
        return starts, cells

    def rankings(self, draws: Draws, weights: Array | None, rows: int) -> Iterator[Ranking]:
        starts, cells = self._sorted = self._sorted or self._sort(rows)
        if weights is not None:  # ratios ignore a power of two, and products then cannot overflow
            weights = np.ldexp(weights, -np.frexp(weights.max())[1])
        absent = np.zeros((len(self._absent), self._lines, DRAWS))
        for cells_of, terms in zip(absent, self._absent.values(), strict=True):
            for resample, table in enumerate(terms.tables(draws, weights)):
                cells_of[:, resample] = table[TN]
        shares, sums = (
            share_lines(starts, self._options.threads),
            np.empty((self._lines, 4 * DRAWS)),
        )
        sweep_ranks(
            len(shares) - 1, shares, starts, cells, absent.ravel(), weights, draws.times, sums
        )
        none = np.zeros(self._lines)
        for resample in range(len(draws)):
            positives, negatives, wrong, precisions = sums[:, resample::DRAWS].T
            own = RankSums(positives, negatives, wrong, none, precisions, none)
            formulas = roc_auc, average_precision
            metrics = {formula.__name__: np.tile(formula(own), (3, 1)) for formula in formulas}
            yield Ranking(positives, metrics, True, dict)
