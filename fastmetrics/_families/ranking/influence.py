"""What each row adds to the error of an AUC. Their squares add up to DeLong's variance."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import blocks_of, pieces_of
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking.exact import known_positives, rank_sums
from fastmetrics._families.ranking.formulas import POOLED, Pivots, Ranking, roc_auc
from fastmetrics._families.ranking.kernels.uncertainty import (
    BUCKETS_PER_PIVOT,
    Guide,
    look_up_terms,
    tabulate_terms,
)
from fastmetrics._families.ranking.series import BYTES_PER_CELL, comparable, in_scope
from fastmetrics._families.ranking.statistic import (
    FindTallies,
    count_among,
    tallied,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.rows import widen
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array


class Influence(NamedTuple):
    state: FinishedState  # with the `Ranking`
    of_rows: Array


def auc_influence(batch: Batch, scope: str, *, rows_are_independent: bool) -> Influence:
    """Of the mean over the labels that averages cover, or of the pooled cells."""
    options, first = batch.options, measure(batch, Plan(FindTallies(frozenset([scope]))))
    pivots, table = first[tallied(scope)]
    sums, unit = rank_sums(pivots, table, options.threads)
    auc, cells = roc_auc(sums), np.array(sums[:2])
    state = first.with_results({scope: Ranking.of(sums, unit)})
    if scope != POOLED and (counted := first.space.covered) is not None:
        auc[~counted] = np.nan
    with np.errstate(all="ignore"):
        factors = unit / cells / np.count_nonzero(auc == auc)
    if rows_are_independent:
        if batch.weights is not None:
            counting = replace(batch, weights=batch.weights.mapped(_one_if_positive))
            counts, size = rank_sums(pivots, count_among(counting, scope, pivots), options.threads)
            cells = np.array(counts[:2]) / size
        factors *= np.sqrt(np.maximum(1, cells) / np.maximum(1, cells - 1))  # to be unbiased
        if len(auc) == 1 and cells.min() < 2:
            factors[:] = np.nan

    series, count = len(auc), len(pivots.values)
    guide = Guide(np.empty((series, 2)), np.zeros(BUCKETS_PER_PIVOT * count + series, np.int32))
    terms, figures = np.zeros((count, 3)), np.array([*sums[:2], auc, *factors])
    threads, true = threads_for(options.threads, 8 * table.nbytes), known_positives(pivots, table)
    tabulate_terms(
        min(threads, series), pivots.starts, pivots.values, table, true, unit, figures, terms, guide
    )
    summing = _Summing(pivots, guide, terms, options.threads)
    of_rows = np.zeros(batch.rows)
    most_rows = piece_rows(8 if batch.scores.sparse else batch.scores.columns)
    pieces = (piece for block in blocks_of(batch) for piece in pieces_of(batch, block, most_rows))
    for piece in pieces:
        if not len(piece.cells):
            continue
        start = piece.block.first_row
        for ranked, which in comparable(piece.cells, batch.target, options):
            found = summing.of_rows(in_scope(ranked, scope, first.space))
            is_whole = len(found) == len(piece.block)
            rows = slice(start, start + len(found)) if is_whole else piece.rows.numbers[which]
            of_rows[rows] = found if ranked.weights is None else found * ranked.weights
    return Influence(state, of_rows)


def _one_if_positive(weights: Array) -> Array:
    return widen(weights) > 0


class _Summing(NamedTuple):
    pivots: Pivots
    guide: Guide
    terms: Array
    most_threads: int | None

    def of_rows(self, cells: Cells) -> Array:
        series = np.arange(len(self.pivots.starts) - 1, dtype=np.int32)
        if cells.indices is None:
            owners = np.tile(series, len(cells)) if len(series) > 1 else None
            found = self._of_cells(cells.truth, cells.scores, owners)
            return found if cells.labels == 1 else found.reshape(len(cells), -1).sum(axis=1)
        owners = cells.indices if len(series) > 1 else None
        found = self._of_cells(cells.truth, cells.scores, owners)
        rows = cells.rows_of(np.arange(len(cells.scores)))
        false, absent = np.zeros(len(series), np.uint8), np.full(len(series), cells.absent_score)
        if_absent = self._of_cells(false, absent, series) * bool(cells.width)
        if owners is None:
            return np.bincount(rows, found, len(cells)) + if_absent * cells.absent()
        return np.bincount(rows, found - if_absent[owners], len(cells)) + if_absent.sum()

    def _of_cells(self, truth: Array, scores: Array, owners: Array | None) -> Array:
        found = np.empty(len(scores))
        threads = threads_for(self.most_threads, BYTES_PER_CELL * len(scores))
        among = self.pivots.starts, self.pivots.values, self.guide, self.terms.ravel()
        look_up_terms(threads, truth, scores, owners, *among, found)
        return found
