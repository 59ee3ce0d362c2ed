"""The first pass of an exact ranking: find the positives, and sort them into pivots."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._engine.grouping import by_owner, share_lists, start_places
from fastmetrics._families.ranking.formulas import Pivots, Positives, SeriesSums
from fastmetrics._families.ranking.kernels.buckets import (
    EXTRA_BUCKETS,
    bucket_workspace,
    count_series,
    partition,
)
from fastmetrics._families.ranking.kernels.pivots import (
    make_pivots,
    pick_cells,
    sort_series,
    sum_ranks,
)
from fastmetrics._families.ranking.kernels.series import TILE_LABELS, Spans, rank_series
from fastmetrics._families.ranking.series import (
    BYTES_PER_CELL,
    end_to_end,
    series_of,
    shares_of,
    tiles_of,
)
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import unit_for
from fastmetrics._support.types import Array

CACHED_PIVOTS = 1 << 16  # one series with more is partitioned
_PIVOTS_PER_BUCKET, _MOST_BUCKETS, _SAMPLED_PIVOTS = 2048, 1024, 4096


def find_positives(cells: Cells, most_threads: int | None) -> tuple[Positives, int]:
    """The scores of the true cells, and fault flags."""
    threads = threads_for(most_threads, cells.scores.nbytes)
    counts = np.zeros(threads + 1, np.int64)
    pick = partial(pick_cells, threads, cells.truth, cells.scores, cells.indices, cells.labels)
    faults = pick(counts, np.empty(0, np.int32), np.empty(0, cells.scores.dtype))
    places = counts.cumsum()
    owners, scores = np.zeros(places[-1], np.int32), np.empty(places[-1] + 1, cells.scores.dtype)
    faults |= pick(places, owners, scores)
    return Positives([(owners, scores[:-1])]), faults


def pivots_by_label(positives: Positives, labels: int, most_threads: int | None) -> Pivots:
    """With `labels` 1, one series for all the positives."""
    chunks = positives.chunks or [(np.empty(0, np.int32), np.empty(0, np.float32))]
    if labels > 1:
        return pivots_by_series(*by_owner(chunks, labels, most_threads), most_threads)
    values = np.concatenate([scores for _, scores in chunks])
    return pivots_by_series(np.array([0, len(values)]), values, most_threads)


def pivots_by_series(indptr: Array, values: Array, most_threads: int | None) -> Pivots:
    """May sort `values` in place."""
    runs = indptr
    if len(indptr) == 2 and len(values) > CACHED_PIVOTS:
        sample = np.unique(values[:: max(1, len(values) // _SAMPLED_PIVOTS)])
        runs, values = partitioned(values, sample, bucket_count(len(values)), most_threads)
    bits, shares = values.view(f"i{values.itemsize}"), share_lists(runs, most_threads)
    spare = np.empty((len(shares) - 1, np.diff(runs).max()), bits.dtype)
    sort_series(len(spare), shares, bits, runs, spare)

    threads, starts = min(len(spare), len(indptr) - 1), np.zeros_like(indptr)
    count_type = np.uint32 if len(values) < 2**32 else np.int64
    make_pivots(threads, values, indptr, starts, values[:0], np.empty(0, count_type))
    np.cumsum(starts, out=starts)
    pivots = Pivots(starts, np.empty(starts[-1], values.dtype), np.empty(starts[-1], count_type))
    make_pivots(threads, values, indptr, starts, pivots.values, pivots.true)
    return pivots


def bucket_count(pivots: int) -> int:
    return min(pivots // _PIVOTS_PER_BUCKET + 2, _MOST_BUCKETS) + EXTRA_BUCKETS


def partitioned(
    scores: Array, pivots: Array, buckets: int, most_threads: int | None, moved: Array | None = None
) -> tuple[Array, Array]:
    """Where each bucket starts, and the scores bucket after bucket, which go into `moved`."""
    places = np.zeros((threads_for(most_threads, BYTES_PER_CELL * len(scores)), buckets), np.int64)
    moved = np.empty_like(scores) if moved is None else moved[: len(scores)]
    partition(len(places), scores, pivots, places, moved[:0])
    starts = start_places(places)
    if len(moved):
        partition(len(places), scores, pivots, places, moved)
    return starts, moved


# The second pass of an exact ranking: count every cell among the pivots.

_RUN_CELLS, _MOST_RUN_CELLS = 1 << 21, 1 << 25
_TILE_ROWS, _MOST_TILE_ROWS = 1 << 14, 1 << 18
_CELLS_PER_PIVOT = 8  # each run of cells visits all the pivots, so it should have many more


class Ranker:
    """Counts cells among the pivots of each label, or of all labels pooled in one series."""

    def __init__(self, pivots: Pivots, table: Array, most_threads: int | None) -> None:
        self._starts, self._pivots, self._table = pivots.starts, pivots.values, table
        self._most_threads, self._is_pooled = most_threads, len(pivots.starts) == 2
        self._absent: dict[float, Array] = {}  # by their score: so many cells, or so much weight

    def add(self, cells: Cells) -> None:
        if cells.indices is not None and self._is_pooled:
            absent = cells.absent() * (1 if cells.weights is None else cells.weights)
            self.add_absent(absent.sum(keepdims=True), cells.absent_score)
        elif cells.indices is not None and cells.width:
            listed = np.bincount(cells.indices, minlength=cells.labels)
            self.add_absent(cells.absent_by_label(listed), cells.absent_score)
        self._add_listed(cells)

    def _add_listed(self, cells: Cells) -> None:
        raise NotImplementedError

    def add_absent(self, amounts: Array, score: float) -> None:
        """False cells of one score, in each series."""
        self._absent[score] = self._absent.get(score, 0) + amounts

    def table(self) -> Array:
        while self._absent:
            score, amounts = self._absent.popitem()
            places = self._starts[:-1] + np.add.reduceat(
                self._pivots < score, self._starts[:-1], dtype=np.int64
            )
            tally = (self._pivots[places] == score) * (self._table.shape[1] // 2)
            self._table[places, tally] += amounts.astype(self._table.dtype)
        return self._table

    def _alike(self, scores: Array) -> Array:
        """The scores and the pivots get one type."""
        self._pivots = self._pivots.astype(np.result_type(self._pivots, scores), copy=False)
        return scores.astype(self._pivots.dtype, copy=False)

    def _tile_rows(self) -> int:
        wanted = 3 * _CELLS_PER_PIVOT * len(self._pivots) // (len(self._starts) - 1)
        return min(max(wanted, _TILE_ROWS), _MOST_TILE_ROWS)

    def _starts_of(self, labels: slice) -> Array:
        return self._starts[labels.start : labels.stop + 1]


class SearchRanker(Ranker):
    """For cells with weights."""

    def __init__(self, pivots: Pivots, most_threads: int | None) -> None:
        super().__init__(pivots, np.zeros((len(pivots.values), 4)), most_threads)

    def _add_listed(self, cells: Cells) -> None:
        cells = replace(cells, scores=self._alike(cells.scores))
        among, threads = (self._pivots, self._table.ravel()), self._most_threads
        # Pooled cells need a weight each, which is a copy.
        for run in cells.runs(_RUN_CELLS) if self._is_pooled else [cells]:
            for labels, spans, weights, sides in series_of(
                run, self._is_pooled, self._tile_rows(), threads
            ):
                shares, starts = shares_of(spans, threads), self._starts_of(labels)
                rank_series(len(shares) - 1, shares, *sides, weights, spans, starts, *among)


class BucketRanker(Ranker):
    """For cells without. Small runs of them wait, until they are worth a visit to the pivots."""

    def __init__(self, pivots: Pivots, cells: int, most_threads: int | None) -> None:
        """No series gets more than so many `cells`."""
        super().__init__(
            pivots,
            np.zeros((len(pivots.values), 2), np.uint32 if cells < 2**32 else np.int64),
            most_threads,
        )
        self._dense, self._sparse, self._waiting = list[Array](), list[tuple[Array, Array]](), 0

    def _add_listed(self, cells: Cells) -> None:
        if cells.indices is None:
            self.add_matrix(cells.scores.reshape(-1, cells.labels))
        else:
            self.add_entries(cells.indices, cells.scores)

    def add_entries(self, labels: Array, scores: Array) -> None:
        if not self._is_pooled:
            self._sparse.append((labels, scores))
            self._wait(len(scores))
        elif len(scores):
            self.add_matrix(scores[:, np.newaxis])

    def add_matrix(self, scores: Array) -> None:
        """In C or Fortran order, with NaN for a cell that is left out."""
        if scores.size >= _CELLS_PER_PIVOT * len(self._pivots) // 4:
            self._count_matrix(self._alike(scores))
        else:
            self._dense.append(scores.reshape(-1, 1) if self._is_pooled else scores)
            self._wait(scores.size)

    def _wait(self, cells: int) -> None:
        self._waiting += cells
        if self._waiting >= _CELLS_PER_PIVOT * len(self._pivots):
            self._count_waiting()

    def _count_waiting(self) -> None:
        if self._dense:
            self._count_matrix(self._alike(np.concatenate(self._dense)))
        if self._sparse:
            self.add_series(*by_owner(self._sparse, len(self._starts) - 1, self._most_threads))
        self._dense, self._sparse, self._waiting = [], [], 0

    def table(self) -> Array:
        self._count_waiting()
        return super().table()

    def add_series(self, indptr: Array, scores: Array) -> None:
        scores = self._alike(scores)
        self._count_series(end_to_end(indptr), scores, self._starts, self._pivots, self._table)

    def _count_series(
        self, spans: Spans, scores: Array, starts: Array, pivots: Array, table: Array
    ) -> Array:
        """Returns how many cells are above all the pivots of each series."""
        counts, above = np.diff(starts), np.empty(len(starts) - 1, np.int64)
        shares = shares_of(spans, self._most_threads, 4 * counts)
        workspace = bucket_workspace(
            len(shares) - 1, counts.max(), (spans.stops - spans.starts).max()
        )
        count_series(
            len(workspace), shares, scores, spans, starts, pivots, table.ravel(), above, workspace
        )
        return above

    def _count_matrix(self, scores: Array) -> None:
        rows, labels = scores.shape
        if self._is_pooled:
            self._count_long(scores.ravel("K"), self._pivots, self._table)
        elif len(self._pivots) > 2 * CACHED_PIVOTS * labels or rows >= 2**31:
            for label, span in enumerate(map(slice, self._starts, self._starts[1:])):
                self._count_long(scores[:, label], self._pivots[span], self._table[span])
        elif scores.flags.f_contiguous:
            step = max(_MOST_RUN_CELLS // rows, TILE_LABELS)  # Ctrl-C is heard between steps
            for left in range(0, labels, step):
                columns = scores[:, left : left + step].ravel("F")
                spans, starts = (
                    end_to_end(np.arange(0, len(columns) + 1, rows)),
                    self._starts_of(slice(left, left + step)),
                )
                self._count_series(spans, columns, starts, self._pivots, self._table)
        else:
            for some, spans, _, (tile,) in tiles_of(
                [scores], None, self._tile_rows(), self._most_threads
            ):
                self._count_series(spans, tile, self._starts_of(some), self._pivots, self._table)

    def _count_long(self, scores: Array, pivots: Array, table: Array) -> None:
        """One series, on all threads."""
        step = min(max(_RUN_CELLS, 20 * len(pivots)), _MOST_RUN_CELLS)
        runs = (np.ascontiguousarray(scores[at : at + step]) for at in range(0, len(scores), step))
        if len(pivots) <= CACHED_PIVOTS:  # each thread has a copy of them
            threads = threads_for(self._most_threads, BYTES_PER_CELL * min(step, len(scores)))
            copies, tables = (
                np.tile(pivots, threads),
                np.zeros((threads, *table.shape), table.dtype),
            )
            for run in runs:
                spans = end_to_end(np.arange(threads + 1) * len(run) // threads)
                self._count_series(spans, run, np.arange(threads + 1) * len(pivots), copies, tables)
            table += tables.sum(axis=0, dtype=table.dtype)
            return
        scale = (
            pivots[:: len(pivots) // 4096 + 1].copy(),
            bucket_count(len(pivots)),
            self._most_threads,
        )
        moved = np.empty(min(step, len(scores)), scores.dtype)
        starts, _ = partitioned(pivots, *scale, moved[:0])
        for run in runs:
            indptr, by_bucket = partitioned(run, *scale, moved)
            above = self._count_series(end_to_end(indptr), by_bucket, starts, pivots, table)
            np.add.at(
                table[:, 0], np.minimum(starts[1:], len(table) - 1), above.astype(table.dtype)
            )


def new_ranker(pivots: Pivots, cells: int, weighted: bool, most_threads: int | None) -> Ranker:
    return (
        SearchRanker(pivots, most_threads)
        if weighted
        else BucketRanker(pivots, cells, most_threads)
    )


def known_positives(pivots: Pivots, table: Array) -> Array | None:
    """The kernels' `true`."""
    return pivots.true if table.shape[1] == 2 else None


def rank_sums(pivots: Pivots, table: Array, most_threads: int | None) -> tuple[SeriesSums, float]:
    """The sums, and the unit of weight that they are in."""
    unit = unit_for(table)
    sums, threads = (
        np.empty((len(SeriesSums._fields), len(pivots.starts) - 1)),
        threads_for(most_threads, 8 * table.nbytes),
    )
    if sum_ranks(threads, pivots.starts, table, known_positives(pivots, table), unit, sums):
        raise ValueError(
            "The data changed between the two passes of an exact ranking. A Dask array must give "
            "the same values each time: seed it, or persist() it."
        )
    return SeriesSums(*sums), unit
