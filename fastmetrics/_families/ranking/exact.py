"""The work of an exact ranking's two passes: make the pivots, and count every cell among them.

There are two rankers, for two regimes. Cells without weights go to `BucketRanker`, which does not
read the truth and finds most tallies by subtraction. That is exact only for whole numbers, so cells
with weights go to `SearchRanker`, which searches for each. `kernels.pivots` describes their tables.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from fastmetrics._families.ranking.formulas import POOLED, Scope
from fastmetrics._families.ranking.kernels.buckets import (
    EXTRA_BUCKETS,
    bucket_workspace,
    count_series,
    partition,
)
from fastmetrics._families.ranking.kernels.pivots import (
    ALL_AT,
    ALL_BELOW,
    FALSE_AT,
    FALSE_BELOW,
    PLAIN_TALLIES,
    SPLIT_TALLIES,
    make_pivots,
    pick_cells,
    sort_series,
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
from fastmetrics._inputs.grouping import by_owner, share_lists, start_places
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array

# So many pivots fit the cache. One series with more is partitioned into buckets of scores.
CACHED_PIVOTS = 1 << 16
_PIVOTS_PER_BUCKET = 2048
_MOST_BUCKETS = 1024
# The buckets' scale is fitted to about so many of the pivots.
_SAMPLED_PIVOTS = 4096

# Each run of cells visits all the pivots, so it should have many more cells than there are pivots.
_CELLS_PER_PIVOT = 8
_CELLS_PER_PIVOT_IN_TILE = 3 * _CELLS_PER_PIVOT
_CELLS_PER_PIVOT_IN_LONG_SERIES = 20
# A matrix with so many is counted at once, which spares a copy.
_CELLS_PER_PIVOT_IN_PLACE = 2
# Visiting a pivot costs about what counting so many cells does.
_WORK_PER_PIVOT = 4
# The least and the most cells of a run, and rows of a tile.
_RUN_CELLS = 1 << 21
_MOST_RUN_CELLS = 1 << 25
_TILE_ROWS = 1 << 14
_MOST_TILE_ROWS = 1 << 18
# `count_series` takes series that are shorter than this.
_TOO_LONG_SERIES = 2**31


# The first pass.


@dataclass(slots=True)
class Positives:
    """The total of the first pass: the scores that are to be pivots, in any order.

    Each chunk is an array of labels and an array of their scores.
    """

    chunks: list[tuple[Array, Array]]

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the positives of all these rows together."""
        return cls([chunk for total in totals for chunk in total.chunks])

    @property
    def size(self) -> int:
        """The number of scores."""
        return sum(len(scores) for _, scores in self.chunks)

    def in_scope(self, scope: Scope, space: LabelSpace) -> "Positives":
        """Return those that a scope ranks. Only the labels that averages cover are pooled."""
        if scope != POOLED or space.covered is None:
            return self
        chunks = []
        for labels, scores in self.chunks:
            is_covered = space.covered[labels]
            chunks.append((labels[is_covered], scores[is_covered]))
        return Positives(chunks)


@dataclass(slots=True)
class Pivots:
    """The distinct pivots of each series, which ascend and end in +inf.

    Attributes
    ----------
    starts
        Where each series' pivots start, and where the last one's stop.
    values
        The pivots of all series.
    true_counts
        How many of the scores that they were made from equal each.
    """

    starts: Array
    values: Array
    true_counts: Array

    @property
    def series_count(self) -> int:
        """The number of series."""
        return len(self.starts) - 1


def find_positives(cells: Cells, most_threads: int | None) -> tuple[Positives, int]:
    """Return the labels and scores of the true cells, and the kernel's fault flags."""
    threads = threads_for(most_threads, cells.scores.nbytes)
    dtype = cells.scores.dtype
    pick = partial(pick_cells, threads, cells.truth, cells.scores, cells.indices, cells.labels)
    counts = np.zeros(threads + 1, np.int64)
    faults = pick(thread_starts=counts, owners=np.empty(0, np.int32), picked=np.empty(0, dtype))

    thread_starts = counts.cumsum()
    labels = np.zeros(thread_starts[-1], np.int32)
    scores = np.empty(thread_starts[-1] + 1, dtype)  # An empty array would ask for counts again.
    faults |= pick(thread_starts=thread_starts, owners=labels, picked=scores)
    return Positives([(labels, scores[:-1])]), faults


def pivots_of(
    positives: Positives, scope: Scope, space: LabelSpace, most_threads: int | None
) -> Pivots:
    """Return the pivots of each series of a scope."""
    chunks = positives.in_scope(scope, space).chunks
    if not chunks:
        chunks = [(np.empty(0, np.int32), np.empty(0, np.float32))]
    labels = space.width or 1
    if scope == POOLED or labels == 1:
        scores = np.concatenate([scores for _, scores in chunks])
        indptr = np.array([0, len(scores)])
    else:
        indptr, scores = by_owner(chunks, labels, most_threads)
    return pivots_by_series(indptr, scores, most_threads)


def pivots_by_series(indptr: Array, scores: Array, most_threads: int | None) -> Pivots:
    """Return the pivots of scores that lie series after series. It may sort `scores` in place."""
    scores, sorting_threads = _sorted(indptr, scores, most_threads)
    threads = min(sorting_threads, len(indptr) - 1)
    count_type = _count_type(len(scores))
    starts = np.zeros_like(indptr)
    make = partial(make_pivots, threads, scores, indptr, starts)
    make(pivots=scores[:0], true_counts=np.empty(0, count_type))

    np.cumsum(starts, out=starts)
    pivots = Pivots(starts, np.empty(starts[-1], scores.dtype), np.empty(starts[-1], count_type))
    make(pivots=pivots.values, true_counts=pivots.true_counts)
    return pivots


def _sorted(indptr: Array, scores: Array, most_threads: int | None) -> tuple[Array, int]:
    """Return the scores with each series in ascending order, and how many threads that was worth.

    One long series is first partitioned, so that threads can sort its buckets side by side.
    """
    runs = indptr
    if len(indptr) == 2 and len(scores) > CACHED_PIVOTS:
        sample = np.unique(scores[:: max(1, len(scores) // _SAMPLED_PIVOTS)])
        buckets = _Buckets(sample, len(scores), most_threads)
        runs, scores = buckets.partitioned(scores, np.empty_like(scores))
    bits = scores.view(f"i{scores.itemsize}")
    shares = share_lists(runs, most_threads)
    threads = len(shares) - 1
    spare = np.empty((threads, np.diff(runs).max()), bits.dtype)
    sort_series(threads, shares=shares, bits=bits, indptr=runs, spare=spare)
    return scores, threads


def _count_type(most: int) -> type[np.integer]:
    """Return the smaller of the kernels' types that holds counts up to `most`."""
    return np.uint32 if most < 2**32 else np.int64


class _Buckets:
    """Ranges of scores that cut one series of so many pivots into parts that fit the cache.

    `sample` has a few of the pivots, ascending and distinct, to which the ranges are fitted.
    """

    def __init__(self, sample: Array, pivots: int, most_threads: int | None) -> None:
        self._sample = sample
        self._count = min(pivots // _PIVOTS_PER_BUCKET + 2, _MOST_BUCKETS) + EXTRA_BUCKETS
        self._most_threads = most_threads

    def partitioned(self, scores: Array, room: Array) -> tuple[Array, Array]:
        """Return where each bucket starts, and the scores in the order of their buckets.

        The scores are written into `room`. If that is empty, only the starts are found.
        """
        threads = threads_for(self._most_threads, BYTES_PER_CELL * len(scores))
        cursors = np.zeros((threads, self._count), np.int64)
        moved = room[: len(scores)]
        partition(threads, scores=scores, pivots=self._sample, cursors=cursors, moved=moved[:0])
        starts = start_places(cursors)
        if len(moved):
            partition(threads, scores=scores, pivots=self._sample, cursors=cursors, moved=moved)
        return starts, moved


# The second pass.


class Ranker(ABC):
    """Counts cells among the pivots of each label, or of all labels pooled in one series."""

    # The tallies that get a false cell which is below a pivot, or at it.
    _FALSE_BELOW: ClassVar[int]
    _FALSE_AT: ClassVar[int]

    def __init__(self, pivots: Pivots, table: Array, most_threads: int | None) -> None:
        self._starts = pivots.starts
        self._pivots = pivots.values
        self._series_count = pivots.series_count
        self._is_pooled = pivots.series_count == 1
        self._table = table
        self._most_threads = most_threads
        # By their score: the number or the weight of each series' cells that were not listed.
        self._absent: dict[float, Array] = {}

    def add(self, cells: Cells) -> None:
        """Count valid cells, and those that sparse rows do not list."""
        if cells.indices is not None and self._is_pooled:
            absent = cells.absent()
            if cells.weights is not None:
                absent = absent * cells.weights
            self.add_absent(absent.sum(keepdims=True), cells.absent_score)
        elif cells.indices is not None and cells.width:
            listed = np.bincount(cells.indices, minlength=cells.labels)
            self.add_absent(cells.absent_by_label(listed), cells.absent_score)
        self._add_listed(cells)

    @abstractmethod
    def _add_listed(self, cells: Cells) -> None:
        """Count the cells that have an entry."""

    def add_absent(self, amounts: Array, score: float) -> None:
        """Count so many false cells of one score, or so much weight, in each series."""
        self._absent[score] = self._absent.get(score, 0) + amounts

    def table(self) -> Array:
        """Return the tallies of all the cells so far, as `[pivot, tally]`."""
        firsts = self._starts[:-1]
        while self._absent:
            score, amounts = self._absent.popitem()
            lower_pivots = np.add.reduceat(self._pivots < score, firsts, dtype=np.int64)
            pivots = firsts + lower_pivots
            tallies = np.where(self._pivots[pivots] == score, self._FALSE_AT, self._FALSE_BELOW)
            self._table[pivots, tallies] += amounts.astype(self._table.dtype)
        return self._table

    def _in_common_type(self, scores: Array) -> Array:
        """Return the scores in the type of the pivots, which are widened first if need be."""
        self._pivots = self._pivots.astype(np.result_type(self._pivots, scores), copy=False)
        return scores.astype(self._pivots.dtype, copy=False)

    def _tile_rows(self) -> int:
        """Return how many rows make a tile that is worth a visit to its labels' pivots."""
        wanted = _CELLS_PER_PIVOT_IN_TILE * len(self._pivots) // self._series_count
        return min(max(wanted, _TILE_ROWS), _MOST_TILE_ROWS)

    def _starts_of(self, labels: slice) -> Array:
        """Return where the pivots of each of these labels start, and where the last one's stop."""
        return self._starts[labels.start : labels.stop + 1]


class SearchRanker(Ranker):
    """The ranker for cells with weights, which searches for each cell and splits them by truth."""

    _FALSE_BELOW = FALSE_BELOW
    _FALSE_AT = FALSE_AT

    def __init__(self, pivots: Pivots, most_threads: int | None) -> None:
        super().__init__(pivots, np.zeros((len(pivots.values), SPLIT_TALLIES)), most_threads)

    def _add_listed(self, cells: Cells) -> None:
        cells = replace(cells, scores=self._in_common_type(cells.scores))
        if not self._is_pooled:
            self._search(cells)
            return
        for some_rows in cells.runs(_RUN_CELLS):  # Pooled cells need a weight each, in a copy.
            self._search(some_rows)

    def _search(self, cells: Cells) -> None:
        """Add the weight of each listed cell to its tally."""
        runs = series_of(
            cells,
            is_pooled=self._is_pooled,
            most_rows=self._tile_rows(),
            most_threads=self._most_threads,
        )
        for run in runs:
            truth, scores = run.sides
            shares = shares_of(run.spans, self._most_threads)
            rank_series(
                len(shares) - 1,
                shares=shares,
                truth=truth,
                scores=scores,
                weights=run.weights,
                spans=run.spans,
                starts=self._starts_of(run.labels),
                pivots=self._pivots,
                tallies=self._table.ravel(),
            )


class BucketRanker(Ranker):
    """The ranker for cells without weights, which reads only their scores.

    Small runs of cells wait, until together they are worth a visit to the pivots. No series may get
    more than `most_cells`, which decides the type of the tallies.
    """

    _FALSE_BELOW = ALL_BELOW
    _FALSE_AT = ALL_AT

    def __init__(self, pivots: Pivots, most_cells: int, most_threads: int | None) -> None:
        table = np.zeros((len(pivots.values), PLAIN_TALLIES), _count_type(most_cells))
        super().__init__(pivots, table, most_threads)
        self._waiting_matrices: list[Array] = []
        self._waiting_entries: list[tuple[Array, Array]] = []
        self._waiting_cells = 0

    def _add_listed(self, cells: Cells) -> None:
        if cells.indices is None:
            self.add_matrix(cells.scores.reshape(-1, cells.labels))
        else:
            self.add_entries(cells.indices, cells.scores)

    def add_entries(self, labels: Array, scores: Array) -> None:
        """Count scores in any order, each of which has its label."""
        if not self._is_pooled:
            self._waiting_entries.append((labels, scores))
            self._wait(len(scores))
        elif len(scores):
            self.add_matrix(scores[:, np.newaxis])

    def add_matrix(self, scores: Array) -> None:
        """Count a matrix in C or Fortran order, with NaN for a cell that is left out."""
        if scores.size >= _CELLS_PER_PIVOT_IN_PLACE * len(self._pivots):
            self._count_matrix(self._in_common_type(scores))
        else:
            self._waiting_matrices.append(scores.reshape(-1, 1) if self._is_pooled else scores)
            self._wait(scores.size)

    def add_series(self, indptr: Array, scores: Array) -> None:
        """Count scores that lie series after series."""
        scores = self._in_common_type(scores)
        self._count_labels(end_to_end(indptr), scores, self._starts)

    def table(self) -> Array:
        """Return the tallies of all the cells so far, as `[pivot, tally]`."""
        self._count_waiting()
        return super().table()

    def _wait(self, cells: int) -> None:
        """Note that so many more cells wait, and count them all if they are enough."""
        self._waiting_cells += cells
        if self._waiting_cells >= _CELLS_PER_PIVOT * len(self._pivots):
            self._count_waiting()

    def _count_waiting(self) -> None:
        if self._waiting_matrices:
            self._count_matrix(self._in_common_type(np.concatenate(self._waiting_matrices)))
        if self._waiting_entries:
            indptr, scores = by_owner(self._waiting_entries, self._series_count, self._most_threads)
            self.add_series(indptr, scores)
        self._waiting_matrices = []
        self._waiting_entries = []
        self._waiting_cells = 0

    def _count_matrix(self, scores: Array) -> None:
        """Count a matrix of the pivots' type, in the way that suits its shape and memory order."""
        rows, labels = scores.shape
        has_long_series = len(self._pivots) > 2 * CACHED_PIVOTS * labels or rows >= _TOO_LONG_SERIES
        if self._is_pooled:
            self._count_long(scores.ravel("K"), self._pivots, self._table)
        elif has_long_series:
            for label in range(labels):
                pivots = slice(self._starts[label], self._starts[label + 1])
                self._count_long(scores[:, label], self._pivots[pivots], self._table[pivots])
        elif scores.flags.f_contiguous:
            self._count_columns_in_place(scores)
        else:
            for run in tiles_of([scores], None, self._tile_rows(), self._most_threads):
                (tile,) = run.sides
                self._count_labels(run.spans, tile, self._starts_of(run.labels))

    def _count_columns_in_place(self, scores: Array) -> None:
        """Count a Fortran-order matrix some columns at a time, so that Ctrl-C is heard between."""
        rows, labels = scores.shape
        step = max(_MOST_RUN_CELLS // rows, TILE_LABELS)
        for left in range(0, labels, step):
            some_labels = slice(left, left + step)
            columns = scores[:, some_labels].ravel("F")
            spans = end_to_end(np.arange(0, len(columns) + 1, rows))
            self._count_labels(spans, columns, self._starts_of(some_labels))

    def _count_long(self, scores: Array, pivots: Array, table: Array) -> None:
        """Add one series to its table, on all threads."""
        wanted = _CELLS_PER_PIVOT_IN_LONG_SERIES * len(pivots)
        step = min(max(_RUN_CELLS, wanted), _MOST_RUN_CELLS)
        runs = (np.ascontiguousarray(scores[at : at + step]) for at in range(0, len(scores), step))
        longest_run = min(step, len(scores))
        if len(pivots) <= CACHED_PIVOTS:
            self._count_among_copies(runs, longest_run, pivots, table)
        else:
            self._count_by_bucket(runs, np.empty(longest_run, scores.dtype), pivots, table)

    def _count_among_copies(
        self, runs: Iterator[Array], longest_run: int, pivots: Array, table: Array
    ) -> None:
        """Count one series with few pivots. Each thread has its own copy of them."""
        threads = threads_for(self._most_threads, BYTES_PER_CELL * longest_run)
        copies = np.tile(pivots, threads)
        tables = np.zeros((threads, *table.shape), table.dtype)
        edges = np.arange(threads + 1)
        for run in runs:
            spans = end_to_end(edges * len(run) // threads)
            self._count(spans, run, starts=edges * len(pivots), pivots=copies, table=tables)
        table += tables.sum(axis=0, dtype=table.dtype)

    def _count_by_bucket(
        self, runs: Iterator[Array], room: Array, pivots: Array, table: Array
    ) -> None:
        """Count one series with many pivots. Each bucket of scores is counted as its own series."""
        sample = pivots[:: len(pivots) // _SAMPLED_PIVOTS + 1].copy()
        buckets = _Buckets(sample, len(pivots), self._most_threads)
        starts, _ = buckets.partitioned(pivots, room[:0])
        # A cell above all the pivots of its bucket is below the first pivot of a later one.
        next_pivots = np.minimum(starts[1:], len(table) - 1)
        for run in runs:
            indptr, scores = buckets.partitioned(run, room)
            spans = end_to_end(indptr)
            above = self._count(spans, scores, starts=starts, pivots=pivots, table=table)
            np.add.at(table[:, ALL_BELOW], next_pivots, above.astype(table.dtype))

    def _count_labels(self, spans: Spans, scores: Array, starts: Array) -> None:
        """Count the series of some labels, whose pivots begin at `starts`."""
        self._count(spans, scores, starts=starts, pivots=self._pivots, table=self._table)

    def _count(
        self, spans: Spans, scores: Array, *, starts: Array, pivots: Array, table: Array
    ) -> Array:
        """Add series to a table, and return how many cells are above all the pivots of each."""
        pivot_counts = np.diff(starts)
        shares = shares_of(spans, self._most_threads, _WORK_PER_PIVOT * pivot_counts)
        threads = len(shares) - 1
        longest = (spans.stops - spans.starts).max()
        above = np.empty(len(pivot_counts), np.int64)
        count_series(
            threads,
            shares=shares,
            scores=scores,
            spans=spans,
            starts=starts,
            pivots=pivots,
            tallies=table.ravel(),
            above=above,
            workspace=bucket_workspace(threads, pivot_counts.max(), longest),
        )
        return above


def new_ranker(
    pivots: Pivots, most_cells: int, most_threads: int | None, *, is_weighted: bool
) -> Ranker:
    """Return the ranker for series of up to `most_cells` cells, with or without weights."""
    if is_weighted:
        return SearchRanker(pivots, most_threads)
    return BucketRanker(pivots, most_cells, most_threads)
