"""The two passes of an exact ranking: find the pivots, then count every cell among them."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._engine.kernels import group
from fastmetrics._families.ranking.formulas import Pivots, Positives, Ranking, RankSums
from fastmetrics._families.ranking.kernels import search
from fastmetrics._families.ranking.kernels.sorting import sort_series
from fastmetrics._families.ranking.kernels.transposing import TILE_LABELS
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, offsets
from fastmetrics._support.types import Array

_BYTES_PER_CELL = 64  # ranking a cell costs about what reading this much does
_RUN_CELLS, _TILE_ROWS = 1 << 21, 1 << 14


def find_positives(cells: Cells, most_threads: int | None) -> Positives:
    """The scores of the true cells."""
    threads = threads_for(most_threads, cells.scores.nbytes)
    counts = np.zeros(threads + 1, np.int64)
    pick = partial(
        search.pick_cells, threads, cells.truth, cells.scores, cells.indices, cells.labels
    )
    pick(counts, np.empty(0, np.int32), np.empty(0, cells.scores.dtype))
    places = counts.cumsum()
    found = np.zeros(places[-1], np.int32), np.empty(places[-1], cells.scores.dtype)
    pick(places, *found)
    return Positives([found])


def pivots_by_label(positives: Positives, labels: int, most_threads: int | None) -> Pivots:
    """With `labels` 1, one series for all the positives."""
    chunks = positives.chunks or [(np.empty(0, np.int32), np.empty(0, np.float32))]
    if labels == 1:
        values = np.concatenate([scores for _, scores in chunks])
        return pivots_by_series(values, np.array([0, len(values)]), most_threads)
    counts = np.zeros(labels, np.int64)
    for owners, _ in chunks:
        np.add.at(counts, owners, 1)
    indptr = offsets(counts)
    values = np.empty(indptr[-1], np.result_type(*{scores.dtype for _, scores in chunks}))
    cursors = indptr.copy()
    for owners, scores in chunks:
        group(1, owners, scores, cursors, values)
    return pivots_by_series(values, indptr, most_threads)


def _sort(values: Array, indptr: Array, most_threads: int | None) -> None:
    """Each series, in place."""
    threads = min(len(indptr) - 1, threads_for(most_threads, _BYTES_PER_CELL * len(values)))
    bits = values.view(f"i{values.itemsize}")
    sort_series(threads, bits, indptr, np.empty((threads, np.diff(indptr).max()), bits.dtype))


def pivots_by_series(values: Array, indptr: Array, most_threads: int | None) -> Pivots:
    """Sorts `values` in place."""
    _sort(values, indptr, most_threads)
    starts, pivots = np.empty_like(indptr), np.empty(len(values) + len(indptr), values.dtype)
    search.make_pivots(1, values, indptr, starts, pivots)
    return Pivots(starts, pivots[: starts[-1]])


class Ranker:
    """Counts cells among the pivots of each label, or of all labels pooled if there is one series."""

    def __init__(
        self, pivots: Pivots, rows: int, *, weighted: bool, most_threads: int | None
    ) -> None:
        """`rows` is the most cells that a series will get."""
        self._pivots, self._most_threads, self._weighted = pivots, most_threads, weighted
        dtype = np.float64 if weighted else np.uint32 if rows < 2**32 else np.int64
        self.table = np.zeros((len(pivots.values), 4), dtype)

    def add(self, cells: Cells) -> None:
        pivots, tallies = self._pivots, self.table.ravel()
        if cells.scores.itemsize > pivots.values.itemsize:
            pivots = self._pivots = replace(pivots, values=pivots.values.astype(cells.scores.dtype))
        threads = threads_for(self._most_threads, _BYTES_PER_CELL * len(cells.scores))
        if len(pivots.starts) == 2:
            # Runs are copied, so they are short; but each visits the pivots, so not much shorter.
            for run in cells.runs(max(_RUN_CELLS, 2 * len(pivots.values))):
                self._add_pooled(run, threads)
        elif cells.indices is None:
            # Each tile visits a label's pivots, so it is taller where there are many.
            rows = min(
                len(cells),
                _TILE_ROWS * int(np.clip(len(pivots.values) / cells.labels / 4096, 1, 8)),
            )
            tile = (threads, TILE_LABELS, rows + 80)  # series in different sets
            search.rank_columns(
                threads,
                *(cells.truth, cells.scores, cells.weights, pivots.starts, pivots.values, tallies),
                *(np.empty(tile, np.uint8), np.empty(tile, cells.scores.dtype), rows),
            )
        else:
            self._add_sparse(cells, cells.indices, threads)

    def add_series(self, truth: Array, scores: Array, weights: Array | None, indptr: Array) -> None:
        threads = min(
            len(indptr) - 1, threads_for(self._most_threads, _BYTES_PER_CELL * len(scores))
        )
        pivots = (self._pivots.starts, self._pivots.values)
        search.rank_series(threads, truth, scores, weights, indptr, *pivots, self.table.ravel())

    def add_absent(self, amounts: Array, score: float) -> None:
        """False cells of one score: so many, or so much weight, in each series."""
        series = len(amounts)
        cells = np.zeros(series, np.uint8), np.full(series, score, self._pivots.values.dtype)
        self.add_series(*cells, amounts.astype(self.table.dtype), np.arange(series + 1))

    def _add_pooled(self, cells: Cells, threads: int) -> None:
        if cells.weights is None and not self._weighted:
            # The pivots of one long series outgrow the cache, which sorted scores do not mind.
            true = find_positives(replace(cells, labels=1), self._most_threads).chunks[0][1]
            for moved, scores in enumerate((cells.scores.copy(), true)):
                runs = np.linspace(0, len(scores), threads + 1, dtype=np.int64)
                _sort(scores, runs, self._most_threads)
                for run in np.split(scores, runs[1:-1]):
                    if np.isnan(run[:1]).any() or np.isnan(run[-1:]).any():
                        run = run[~np.isnan(run)]
                    search.rank_sorted(threads, run, moved, self._pivots.values, self.table.ravel())
        else:
            whole = np.array([0, len(cells.scores)])
            self.add_series(cells.truth, cells.scores, cells.entry_weights(), whole)
        if cells.indices is not None:
            absent = cells.absent() * (1 if cells.weights is None else cells.weights)
            self.add_absent(absent.sum(keepdims=True), cells.absent_score)

    def _add_sparse(self, cells: Cells, indices: Array, threads: int) -> None:
        listed, weights = np.bincount(indices, minlength=cells.labels), cells.entry_weights()
        indptr, order = offsets(listed), np.empty(len(indices), np.int64)
        group(1, indices, np.arange(len(indices)), indptr.copy(), order)
        by_label = cells.truth.take(order), cells.scores.take(order)
        self.add_series(*by_label, None if weights is None else weights.take(order), indptr)
        if cells.width:
            self.add_absent(cells.absent_by_label(listed), cells.absent_score)


def rank_sums(pivots: Pivots, table: Array, most_threads: int | None) -> tuple[RankSums, float]:
    """The sums, and the unit of weight that they are in."""
    unit = 1.0
    if table.dtype.kind == "f":
        unit = 2.0 ** -max(-1000, int(np.frexp(check_finite(table).max())[1]))
    sums = np.empty((len(RankSums._fields), len(pivots.starts) - 1))
    if search.sum_ranks(
        threads_for(most_threads, 4 * table.nbytes), pivots.starts, table, unit, sums
    ):
        raise ValueError(
            "The data changed between the two passes of an exact ranking. A Dask array must give "
            "the same values each time: seed it, or persist() it."
        )
    return RankSums(*sums), unit


def summarize(pivots: Pivots, table: Array, most_threads: int | None) -> Ranking:
    return Ranking.of(*rank_sums(pivots, table, most_threads), pivots.starts, table)
