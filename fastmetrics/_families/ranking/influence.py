"""DeLong's method: what each row adds to the error of an AUC.

A cell's *term* is the share of its pairs that are in the right order, less the AUC, over the size
of its class. It depends only on where the cell lies among the pivots, so the two passes of a
ranking give a table of terms, and a third looks up each cell. A row's influence is the sum of its
terms, and the squares of those add up to DeLong's variance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import blocks_of, counted_pieces
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking.exact import Pivots
from fastmetrics._families.ranking.formulas import POOLED, Ranking, Scope, roc_auc
from fastmetrics._families.ranking.kernels.uncertainty import (
    BUCKETS_PER_PIVOT,
    TERMS_PER_PIVOT,
    Guide,
    look_up_terms,
    tabulate_terms,
)
from fastmetrics._families.ranking.series import BYTES_PER_CELL, comparable, in_scope
from fastmetrics._families.ranking.statistic import TALLIED, FindPositives, count_among
from fastmetrics._families.ranking.tallies import TalliedPivots
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.rows import widen
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array

# Pieces of sparse rows are sized as if each row had so many entries.
_SPARSE_ROW_ENTRIES = 8


class Influence(NamedTuple):
    """A state that has the scope's `Ranking`, and what each row adds to the error of its AUC."""

    state: FinishedState
    of_rows: Array


def auc_influence(batch: Batch, scope: Scope, *, rows_are_independent: bool) -> Influence:
    """Return each row's influence on the pooled AUC, or on the mean over the covered labels.

    With `rows_are_independent`, the influences are scaled so that the variance is unbiased.
    """
    threads = batch.options.threads
    state = measure(batch, Plan(FindPositives(frozenset([scope]))))
    tallied = state[TALLIED[scope]]
    sums, unit = tallied.sums(threads)
    auc = roc_auc(sums)
    if scope != POOLED and state.space.covered is not None:
        auc[~state.space.covered] = np.nan

    class_sizes = sums.class_sizes()
    with np.errstate(all="ignore"):
        factors = unit / class_sizes / np.count_nonzero(~np.isnan(auc))
    if rows_are_independent:
        counts = class_sizes
        if batch.weights is not None:
            counting = replace(batch, weights=batch.weights.mapped(_is_above_zero))
            counts = _class_sizes_of(counting, scope, tallied.pivots)
        factors *= np.sqrt(np.maximum(1, counts) / np.maximum(1, counts - 1))
        if len(auc) == 1 and counts.min() < 2:  # One cell of a class shows nothing of its spread.
            factors[:] = np.nan

    figures = np.array([*class_sizes, auc, *factors])
    terms = _TermTable(tallied, unit, figures, threads)
    ranked_state = state.with_results({scope: Ranking.of(sums, unit)})
    return Influence(ranked_state, _influence_of_rows(batch, scope, terms))


def _is_above_zero(weights: Array) -> Array:
    return widen(weights) > 0


def _class_sizes_of(batch: Batch, scope: Scope, pivots: Pivots) -> Array:
    """Return `[positives or negatives, series]` for a batch with the same positives' scores."""
    sums, unit = count_among(batch, scope, pivots).sums(batch.options.threads)
    return sums.class_sizes() / unit


class _TermTable:
    """The terms of the cells at and between the pivots, and a guide for looking them up.

    `figures` has the positives, the negatives, the AUC, and the factors for true and for false
    cells, each with a column for each series. A series whose AUC is NaN adds nothing.
    """

    def __init__(
        self, tallied: TalliedPivots, unit: float, figures: Array, most_threads: int | None
    ) -> None:
        pivots = tallied.pivots
        buckets = BUCKETS_PER_PIVOT * len(pivots.values) + pivots.series_count
        self._pivots = pivots
        self._most_threads = most_threads
        self._terms = np.zeros((len(pivots.values), TERMS_PER_PIVOT))
        self._guide = Guide(np.empty((pivots.series_count, 2)), np.zeros(buckets, np.int32))
        tabulate_terms(
            min(tallied.threads(most_threads), pivots.series_count),
            starts=pivots.starts,
            pivots=pivots.values,
            tallies=tallied.table,
            true_counts=tallied.true_counts,
            unit=unit,
            figures=figures,
            terms=self._terms,
            guide=self._guide,
        )

    def of_rows(self, cells: Cells) -> Array:
        """Return the sum of the terms of each row's cells, without its weight."""
        series = np.arange(self._pivots.series_count, dtype=np.int32)
        if cells.indices is not None:
            return self._of_sparse_rows(cells, series)
        owners = np.tile(series, len(cells)) if len(series) > 1 else None
        terms = self._of_cells(cells.truth, cells.scores, owners)
        return terms if cells.labels == 1 else terms.reshape(len(cells), -1).sum(axis=1)

    def _of_sparse_rows(self, cells: Cells, series: Array) -> Array:
        """Return the sum of the terms of each row's cells, listed or absent."""
        owners = cells.indices if len(series) > 1 else None
        terms = self._of_cells(cells.truth, cells.scores, owners)
        rows = cells.rows_of(np.arange(len(cells.scores)))
        false = np.zeros(len(series), np.uint8)
        if_absent = self._of_cells(false, np.full(len(series), cells.absent_score), series)
        if not cells.width:  # False cells are ignored, and so absent ones are.
            if_absent *= 0
        if owners is None:
            return np.bincount(rows, terms, len(cells)) + if_absent * cells.absent()
        # Each row starts as if all its cells were absent, and each entry corrects that.
        return np.bincount(rows, terms - if_absent[owners], len(cells)) + if_absent.sum()

    def _of_cells(self, truth: Array, scores: Array, owners: Array | None) -> Array:
        """Return each cell's term. `owners` has its series, or is None if there is only one."""
        cell_terms = np.empty(len(scores))
        look_up_terms(
            threads_for(self._most_threads, BYTES_PER_CELL * len(scores)),
            truth=truth,
            scores=scores,
            owners=owners,
            starts=self._pivots.starts,
            pivots=self._pivots.values,
            guide=self._guide,
            terms=self._terms.ravel(),
            cell_terms=cell_terms,
        )
        return cell_terms


def _influence_of_rows(batch: Batch, scope: Scope, terms: _TermTable) -> Array:
    """Return the weighted sum of each row's terms, from a pass over a valid batch."""
    influences = np.zeros(batch.rows)
    most_rows = piece_rows(_SPARSE_ROW_ENTRIES if batch.scores.sparse else batch.scores.columns)
    for block in blocks_of(batch):
        for piece in counted_pieces(batch, block, most_rows):
            for cells, which in comparable(piece.cells, batch.target, batch.options):
                of_rows = terms.of_rows(in_scope(cells, scope, batch.space))
                if cells.weights is not None:
                    of_rows = of_rows * cells.weights
                if len(of_rows) == len(piece.block):  # A slice is quicker than the rows' numbers.
                    first = piece.block.first_row
                    influences[first : first + len(of_rows)] = of_rows
                else:
                    influences[piece.rows.numbers[which]] = of_rows
    return influences
