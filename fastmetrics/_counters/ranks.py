"""The two passes of an exact ranking: find the keys, then count every cell among them."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastmetrics._counters.plain import as_floats, plain_pieces
from fastmetrics._inputs.batch import Batch
from fastmetrics._kernels import ranking
from fastmetrics._kernels.entries import group
from fastmetrics._kernels.sorting import sort_lines
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._kernels.transposing import TILE_LABELS
from fastmetrics._statistics.counts import check_finite
from fastmetrics._statistics.plain import Plain, offsets
from fastmetrics._statistics.ranks import Candidates, Keys, Ranking, RankSums
from fastmetrics._types import Array

_BYTES_PER_CELL = 64  # ranking a cell costs about what reading this much does
_RUN_CELLS, _TILE_ROWS = 1 << 21, 1 << 14


def find_candidates(cells: Plain, threads: int | None) -> Candidates:
    """The scores of the true cells."""
    parts = plan_parts(threads, cells.scores.nbytes)
    counts = np.zeros(parts + 1, np.int64)
    pick = partial(
        ranking.pick_cells, parts, cells.truth, cells.scores, cells.indices, cells.labels
    )
    pick(counts, np.empty(0, np.int32), np.empty(0, cells.scores.dtype))
    places = counts.cumsum()
    found = np.zeros(places[-1], np.int32), np.empty(places[-1], cells.scores.dtype)
    pick(places, *found)
    return Candidates([found])


def keys_by_label(candidates: Candidates, labels: int, threads: int | None) -> Keys:
    """With `labels` 1, one line for all the candidates."""
    chunks = candidates.chunks or [(np.empty(0, np.int32), np.empty(0, np.float32))]
    if labels == 1:
        values = np.concatenate([scores for _, scores in chunks])
        return keys_by_line(values, np.array([0, len(values)]), threads)
    counts = np.zeros(labels, np.int64)
    for owners, _ in chunks:
        np.add.at(counts, owners, 1)
    indptr = offsets(counts)
    values = np.empty(indptr[-1], np.result_type(*{scores.dtype for _, scores in chunks}))
    cursors = indptr.copy()
    for owners, scores in chunks:
        group(1, owners, scores, cursors, values)
    return keys_by_line(values, indptr, threads)


def _sort(values: Array, indptr: Array, threads: int | None) -> None:
    """Each line, in place."""
    parts = min(len(indptr) - 1, plan_parts(threads, _BYTES_PER_CELL * len(values)))
    bits = values.view(f"i{values.itemsize}")
    sort_lines(parts, bits, indptr, np.empty((parts, np.diff(indptr).max()), bits.dtype))


def keys_by_line(values: Array, indptr: Array, threads: int | None) -> Keys:
    """Sorts `values` in place."""
    _sort(values, indptr, threads)
    starts, keys = np.empty_like(indptr), np.empty(len(values) + len(indptr), values.dtype)
    ranking.make_keys(1, values, indptr, starts, keys)
    return Keys(starts, keys[: starts[-1]])


class Ranker:
    """Counts cells among the keys of each label, or of all labels pooled if there is one line."""

    def __init__(self, keys: Keys, rows: int, *, weighted: bool, threads: int | None) -> None:
        """`rows` is the most cells that a line will get."""
        self._keys, self._threads, self._weighted = keys, threads, weighted
        dtype = np.float64 if weighted else np.uint32 if rows < 2**32 else np.int64
        self.table = np.zeros((len(keys.values), 4), dtype)

    def add(self, cells: Plain) -> None:
        keys, slots = self._keys, self.table.ravel()
        if cells.scores.itemsize > keys.values.itemsize:
            keys = self._keys = replace(keys, values=keys.values.astype(cells.scores.dtype))
        parts = plan_parts(self._threads, _BYTES_PER_CELL * len(cells.scores))
        if len(keys.starts) == 2:
            # Runs are copied, so they are short; but each visits the keys, so not much shorter.
            for run in cells.runs(max(_RUN_CELLS, 2 * len(keys.values))):
                self._add_one_line(run, parts)
        elif cells.indices is None:
            # Each tile visits a label's keys, so it is taller where there are many.
            rows = min(
                len(cells), _TILE_ROWS * int(np.clip(len(keys.values) / cells.labels / 4096, 1, 8))
            )
            tile = (parts, TILE_LABELS, rows + 80)  # lines in different sets
            ranking.rank_columns(
                parts,
                *(cells.truth, cells.scores, cells.weights, keys.starts, keys.values, slots),
                *(np.empty(tile, np.uint8), np.empty(tile, cells.scores.dtype), rows),
            )
        else:
            self._add_sparse(cells, cells.indices, parts)

    def add_lines(self, truth: Array, scores: Array, weights: Array | None, indptr: Array) -> None:
        parts = min(len(indptr) - 1, plan_parts(self._threads, _BYTES_PER_CELL * len(scores)))
        keys = (self._keys.starts, self._keys.values)
        ranking.rank_lines(parts, truth, scores, weights, indptr, *keys, self.table.ravel())

    def add_absent(self, amounts: Array, score: float) -> None:
        """False cells of one score: so many, or so much weight, in each line."""
        lines = len(amounts)
        cells = np.zeros(lines, np.uint8), np.full(lines, score, self._keys.values.dtype)
        self.add_lines(*cells, amounts.astype(self.table.dtype), np.arange(lines + 1))

    def _add_one_line(self, cells: Plain, parts: int) -> None:
        if cells.weights is None and not self._weighted:
            # The keys of one long line outgrow the cache, which sorted scores do not mind.
            true = find_candidates(replace(cells, labels=1), self._threads).chunks[0][1]
            for moved, scores in enumerate((cells.scores.copy(), true)):
                runs = np.linspace(0, len(scores), parts + 1, dtype=np.int64)
                _sort(scores, runs, self._threads)
                for run in np.split(scores, runs[1:-1]):
                    if np.isnan(run[:1]).any() or np.isnan(run[-1:]).any():
                        run = run[~np.isnan(run)]
                    ranking.rank_sorted(parts, run, moved, self._keys.values, self.table.ravel())
        else:
            whole = np.array([0, len(cells.scores)])
            self.add_lines(cells.truth, cells.scores, cells.entry_weights(), whole)
        if cells.indices is not None:
            absent = cells.absent() * (1 if cells.weights is None else cells.weights)
            self.add_absent(absent.sum(keepdims=True), cells.absent_score)

    def _add_sparse(self, cells: Plain, indices: Array, parts: int) -> None:
        listed, weights = np.bincount(indices, minlength=cells.labels), cells.entry_weights()
        indptr, order = offsets(listed), np.empty(len(indices), np.int64)
        group(1, indices, np.arange(len(indices)), indptr.copy(), order)
        by_label = cells.truth.take(order), cells.scores.take(order)
        self.add_lines(*by_label, None if weights is None else weights.take(order), indptr)
        if cells.width:
            self.add_absent(cells.absent_by_label(listed), cells.absent_score)


def sum_ranks(keys: Keys, table: Array, threads: int | None) -> tuple[RankSums, float]:
    """The sums, and the unit of weight that they are in."""
    unit = 1.0
    if table.dtype.kind == "f":
        unit = 2.0 ** -max(-1000, int(np.frexp(check_finite(table).max())[1]))
    sums = np.empty((len(RankSums._fields), len(keys.starts) - 1))
    if ranking.sum_ranks(plan_parts(threads, 4 * table.nbytes), keys.starts, table, unit, sums):
        raise ValueError(
            "The data changed between the two passes of an exact ranking. A Dask array must give "
            "the same values each time: seed it, or persist() it."
        )
    return RankSums(*sums), unit


def summarize(keys: Keys, table: Array, threads: int | None) -> Ranking:
    return Ranking.of(*sum_ranks(keys, table, threads), keys.starts, table)


def rank_rows(cells: Plain, threads: int | None) -> RankSums:
    """Each row ranked by itself."""
    entries = np.flatnonzero(cells.truth.view(bool))
    keys = keys_by_line(cells.scores.take(entries), np.searchsorted(entries, cells.indptr), threads)
    ranker = Ranker(keys, cells.labels, weighted=False, threads=threads)
    ranker.add_lines(cells.truth, cells.scores, None, cells.indptr)
    if cells.indices is not None:
        ranker.add_absent(cells.absent(), cells.absent_score)
    return sum_ranks(keys, ranker.table, threads)[0]


def rank_each_row(batch: Batch) -> RankSums:
    """For a batch that leaves no row out."""
    sums = []
    for block in batch.blocks():
        for piece in plain_pieces(batch, block, _RUN_CELLS):
            piece.check()
            sums.append(rank_rows(piece.cells, batch.options.threads))
    return RankSums(*np.hstack(sums))


def count_at_every_score(
    truth: Array, scores: Array, weights: Array | None
) -> tuple[Array, Array, Array]:
    """A column's distinct finite scores, ascending, and the true and false cells from each up."""
    cells = Plain(truth.view(np.uint8), as_floats(scores), weights, 1, 1)
    if weights is not None and not weights.all():
        cells = cells.only_rows(weights > 0)
    keys = keys_by_line(cells.scores.copy(), np.array([0, len(cells)]), None)
    ranker = Ranker(keys, len(cells), weighted=weights is not None, threads=None)
    ranker.add(cells)
    tp, fp = np.empty((2, len(keys.values)))
    ranking.accumulate(1, keys.starts, ranker.table, tp, fp)
    return keys.values[:-1], tp[:-1], fp[:-1]
