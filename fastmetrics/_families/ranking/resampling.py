"""AUC, average precision and operating points of resamples, from cells that are sorted once.

A resample changes how often each row counts, and never the order of the scores. So each series is
sorted once, and each cell is reduced to a *mark*: its row's number, its truth, and whether it ends
a run of ties. One walk down the marks then serves DRAWS resamples at once.

The cells that sparse rows do not list all share a score. Each series has one *stand-in* for them,
marked with a row number past the last, whose weight in each resample is summed apart.
"""

import itertools
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._engine.draws import Draws, Outcomes, Terms
from fastmetrics._engine.kernels import DRAWS
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import Results
from fastmetrics._families.ranking.formulas import POOLED, Ranking, Scope, SeriesSums
from fastmetrics._families.ranking.kept import upper_edges
from fastmetrics._families.ranking.kernels.drawn_points import sweep_points
from fastmetrics._families.ranking.kernels.uncertainty import (
    DRAWN_NEGATIVES,
    DRAWN_POSITIVES,
    DRAWN_PRECISIONS,
    DRAWN_SUMS,
    DRAWN_WRONG_PAIRS,
    IS_TRUE,
    ROW,
    mark_runs,
    sweep_ranks,
)
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.series import comparable, in_scope
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.grouping import group, share_lists
from fastmetrics._jit.codes import LEFT_OUT, TN
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# Dense columns are copied and sorted about so many cells at a time, and at least so many columns.
_SORTED_CELLS = 1 << 20
_FEWEST_SORTED_COLUMNS = 16
# A longer series of float32 is packed into integers, whose sort is far quicker than `argsort`.
_WORTH_PACKING = 2048
_MARK_BITS = 32
_SIGN_BIT = 31
_ALL_BUT_SIGN = 0x7FFFFFFF


class SortedResampler:
    """The resampler of the rankings of some scopes, with their values at some points."""

    def __init__(
        self,
        batch: Batch,
        scopes: frozenset[Scope],
        points: Collection[Point],
        *,
        needs_precision: bool,
    ) -> None:
        self._points = points
        self._space = batch.space
        self._needs_precision = needs_precision
        self._by_scope = {scope: _SortedSeries(batch, scope) for scope in scopes}

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        for cells, which in comparable(piece.cells, piece.batch.target, piece.batch.options):
            rows = piece.rows.numbers[which]
            for scope, series in self._by_scope.items():
                series.add(in_scope(cells, scope, self._space), rows)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield each scope's ranking in each of these resamples."""
        streams = [
            series.rankings(draws, weights, self._points, needs_precision=self._needs_precision)
            for series in self._by_scope.values()
        ]
        for rankings in zip(*streams, strict=True):
            yield dict(zip(self._by_scope, rankings, strict=True))


class _SortedSeries:
    """The series of one scope. Their cells are collected, and sorted for the first resamples."""

    def __init__(self, batch: Batch, scope: Scope) -> None:
        self._options = batch.options
        self._is_pooled = scope == POOLED
        self._series_count = 1 if self._is_pooled else batch.scores.columns
        # Until they are sorted: some rows, and their numbers.
        self._chunks: list[tuple[Cells, Array]] = []
        # By the score of a stand-in: what each row adds to it.
        self._absent: dict[float, Terms | Outcomes] = {}
        # Where each series starts, and the marks of all series from the best score down.
        self._sorted: tuple[Array, Array] | None = None

    def add(self, cells: Cells, rows: Array) -> None:
        """Take in comparable cells, and the numbers of their rows."""
        if self._options.bins:
            cells = self._binned(cells, self._options.bins)
        self._chunks.append((cells, rows))
        if cells.indices is None or not cells.width:
            return

        if cells.absent_score not in self._absent:
            self._absent[cells.absent_score] = self._new_stand_in()
        absent = self._absent[cells.absent_score]
        if isinstance(absent, Terms):
            absent.add_rows(rows, cells.absent())
        else:
            entry_rows = cells.rows_of(np.arange(len(cells.indices)))
            absent.add(rows, (entry_rows, cells.indices, np.full(len(entry_rows), LEFT_OUT)))

    def _binned(self, cells: Cells, bins: int) -> Cells:
        """Return the cells with the number of its bin as each score, so that a bin's cells tie."""
        edges = upper_edges(bins, self._options.from_logits)
        scores = np.where(np.isnan(cells.scores), np.nan, edges.searchsorted(cells.scores))
        absent_score = int(edges.searchsorted(cells.absent_score))
        return replace(cells, scores=scores, absent_score=absent_score)

    def _new_stand_in(self) -> Terms | Outcomes:
        """Return an empty list of absent cells, whose tables have their weight in the row TN.

        Pooled, each row adds its number of them. By label, every cell is one unless it is listed.
        """
        if self._is_pooled:
            return Terms((1, 1), self._options.threads)
        return Outcomes(np.full(self._series_count, TN), self._options.threads)

    def rankings(
        self,
        draws: Draws,
        weights: Array | None,
        points: Collection[Point],
        *,
        needs_precision: bool,
    ) -> Iterator[Ranking]:
        """Yield the ranking of each of these resamples. `weights` are those of all the rows."""
        if self._sorted is None:
            self._sorted = self._sort(first_stand_in=draws.rows)
        starts, marks = self._sorted
        unit = 1.0
        if weights is not None:
            # Ratios ignore a power of two, and products then cannot overflow.
            _, exponent = np.frexp(weights.max())
            weights = np.ldexp(weights, -exponent)
            with np.errstate(over="ignore"):
                unit = float(np.ldexp(1.0, -exponent))
        absent = self._absent_weights(draws, weights)
        shares = share_lists(starts, self._options.threads)
        threads = len(shares) - 1
        sums = np.empty((self._series_count, DRAWN_SUMS * DRAWS))
        operands = {
            "shares": shares,
            "starts": starts,
            "cells": marks,
            "absent": absent.ravel(),
            "weights": weights,
            "times": draws.times,
            "sums": sums,
        }
        sweep_ranks(threads, **operands, needs_precision=int(needs_precision))
        by_resample = sums.reshape(self._series_count, DRAWN_SUMS, DRAWS).T

        at_points = {}
        of_all = _series_sums(by_resample.swapaxes(0, 1))
        for point in points:
            found = np.empty((self._series_count, DRAWS))
            sweep_points(
                threads,
                **operands,
                criterion=point.criterion,
                bound=point.bound,
                unit=unit,
                found=found,
            )
            at_points[point.name] = point.values(found.T, of_all, unit)

        for resample in range(len(draws)):
            ranking = Ranking.of(_series_sums(by_resample[resample]))
            for name, values in at_points.items():
                ranking.metrics[name] = values[resample, np.newaxis]
            yield ranking

    def _absent_weights(self, draws: Draws, weights: Array | None) -> Array:
        """Return how much each stand-in weighs, as `[stand-in, series, resample]`."""
        absent = np.zeros((len(self._absent), self._series_count, DRAWS))
        for stand_in, listed in enumerate(self._absent.values()):
            for resample, table in enumerate(listed.tables(draws, weights)):
                absent[stand_in, :, resample] = table[TN]
        return absent

    def _sort(self, first_stand_in: int) -> tuple[Array, Array]:
        """Return where each series starts and the sorted marks, and let go of the cells."""
        if self._has_whole_columns():
            row_marks = np.concatenate([ROW * rows for _, rows in self._chunks]).astype(np.uint32)
            starts = np.arange(self._series_count + 1) * len(row_marks)
            marks = np.empty(starts[-1], np.uint32)
            sort_share = partial(self._sort_columns, row_marks, marks.reshape(-1, len(row_marks)))
        else:
            starts = self._series_starts()
            scores, marks = self._by_series(starts, first_stand_in)
            sort_share = partial(_sort_series, starts, scores, marks)
        shares = share_lists(starts, self._options.threads).tolist()
        with ThreadPoolExecutor(len(shares) - 1) as pool:  # NumPy's sort lets go of the GIL.
            list(pool.map(sort_share, shares, shares[1:]))
        self._chunks = []
        return starts, marks

    def _has_whole_columns(self) -> bool:
        """Return whether each series is a dense column of which no cell is left out."""
        if self._is_pooled or not self._chunks:
            return False
        return all(
            cells.indices is None and not np.isnan(cells.scores.min()) for cells, _ in self._chunks
        )

    def _sort_columns(self, row_marks: Array, marks: Array, first: int, stop: int) -> None:
        """Fill `marks[label]` for some whole columns, without a copy of all the scores."""
        rows = len(row_marks)
        step = max(_FEWEST_SORTED_COLUMNS, _SORTED_CELLS // rows)
        for left in range(first, stop, step):
            labels = slice(left, min(stop, left + step))
            truth = self._columns_of([cells.truth for cells, _ in self._chunks], labels)
            scores = self._columns_of([cells.scores for cells, _ in self._chunks], labels)
            marks[labels] = truth * np.uint8(IS_TRUE) + row_marks
            starts = np.arange(0, scores.size + 1, rows)
            _sort_series(starts, scores.ravel(), marks[labels].ravel(), first=0, stop=len(scores))

    def _columns_of(self, sides: list[Array], labels: slice) -> Array:
        """Return some columns of one side of all the chunks, as `[label, row]`."""
        matrices = [side.reshape(-1, self._series_count) for side in sides]
        # A compact copy is far quicker to transpose than columns of a wide matrix.
        return np.hstack([matrix[:, labels].copy().T for matrix in matrices])

    def _series_starts(self) -> Array:
        """Return where each series starts, with room for its stand-ins and its listed cells."""
        counts = np.full(self._series_count, len(self._absent))
        for cells, _ in self._chunks:
            _, series = self._entries(cells)
            counts += np.bincount(series, minlength=self._series_count)
        return offsets(counts)

    def _by_series(self, starts: Array, first_stand_in: int) -> tuple[Array, Array]:
        """Return the scores and the marks, series after series. Each chunk is freed as it goes."""
        dtype = np.result_type(np.float32, *{cells.scores.dtype for cells, _ in self._chunks})
        scores = np.empty(starts[-1], dtype)
        marks = np.empty(starts[-1], np.uint32)
        cursors = starts.copy()
        for row, score in enumerate(self._absent, first_stand_in):
            scores[cursors[:-1]] = score
            marks[cursors[:-1]] = ROW * row
            cursors += 1

        cursors = cursors[np.newaxis]  # They are those of one thread.
        while self._chunks:
            cells, rows = self._chunks.pop()
            kept, series = self._entries(cells)
            its_marks = (ROW * rows).astype(np.uint32).repeat(np.diff(cells.indptr))
            its_marks += cells.truth * np.uint8(IS_TRUE)
            its_scores = cells.scores[kept]
            group(1, owners=series, values=its_scores, cursors=cursors.copy(), grouped=scores)
            group(1, owners=series, values=its_marks[kept], cursors=cursors, grouped=marks)
        return scores, marks

    def _entries(self, cells: Cells) -> tuple[Array | slice, Array]:
        """Return which entries are not left out, and the series of each of those."""
        has_nan = np.isnan(cells.scores.min(initial=0))
        kept = ~np.isnan(cells.scores) if has_nan else slice(None)
        if self._is_pooled:
            series = np.zeros(len(cells.scores), np.int32)
        elif cells.indices is None:
            series = np.tile(np.arange(cells.labels, dtype=np.int32), len(cells))
        else:
            series = cells.indices
        return kept, series[kept]


def _series_sums(drawn: Array) -> SeriesSums:
    """Return the sums that `sweep_ranks` has found, which lie along the first axis."""
    zeros = np.zeros(drawn.shape[1:])
    return SeriesSums(
        positives=drawn[DRAWN_POSITIVES],
        negatives=drawn[DRAWN_NEGATIVES],
        beaten=drawn[DRAWN_WRONG_PAIRS],  # These include half of the tied pairs.
        tied=zeros,
        precisions=drawn[DRAWN_PRECISIONS],
        depth=zeros,
    )


def _sort_series(starts: Array, scores: Array, marks: Array, first: int, stop: int) -> None:
    """Sort the series from `first` to `stop` in place, best score first, and mark their runs."""
    for start, end in itertools.pairwise(starts[first : stop + 1].tolist()):
        its_scores = scores[start:end]
        its_marks = marks[start:end]
        if scores.dtype == np.float32 and len(its_scores) > _WORTH_PACKING:
            _sort_packed(its_scores, its_marks)
        else:
            order = its_scores.argsort()[::-1]
            its_scores[:] = its_scores[order]
            its_marks[:] = its_marks[order]
    mark_runs(1, shares=np.array([first, stop]), starts=starts, scores=scores, cells=marks)


def _sort_packed(scores: Array, marks: Array) -> None:
    """Sort float32 scores and their marks in place, best first, as one 64-bit integer a cell."""
    packed = _flip_negatives(scores.view(np.int32)).astype(np.int64) << _MARK_BITS | marks
    packed.sort()
    descending = packed[::-1]
    scores[:] = _flip_negatives((descending >> _MARK_BITS).astype(np.int32)).view(np.float32)
    marks[:] = descending  # This keeps the low bits.


def _flip_negatives(bits: Array) -> Array:
    """Return the bits of floats as integers that sort as the floats do. It is its own inverse."""
    return bits ^ (bits >> _SIGN_BIT & _ALL_BUT_SIGN)
