"""DeLong's method: what each row adds to the error of an AUC.

A cell's *term* is the share of its pairs that are in the right order, less the AUC, over the size
of its class. It depends only on where the cell lies among the pivots, so the two passes of a
ranking give a table of terms, and a third looks up each cell. A row's influence is the sum of its
terms, and the squares of those add up to DeLong's variance.

Rows in groups follow Obuchowski (1997). Let P and N be the sums of a group's true and false terms,
and c(n) = n / (n - 1). With I groups, of which I₁ hold a true cell and I₀ a false one, the variance
is c(I₁) ΣP² + c(I₀) ΣN² + 2 c(I) ΣPN. That is a sum of squares too,

    c(I) Σ(P + N)² + (c(I₁) - c(I)) ΣP² + (c(I₀) - c(I)) ΣN²,

so each group has three errors, and those of two models subtract as rows' do. With several labels,
each label's terms get its own factors before they are summed.
"""

from collections.abc import Callable, Iterator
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
    """A state that has the scope's `Ranking`, and errors whose squares sum to the variance."""

    state: FinishedState
    errors: Array


def auc_influence(batch: Batch, scope: Scope, groups: Array | None) -> Influence:
    """Return the errors of the pooled AUC, or of the mean over the covered labels.

    `groups` numbers each row's group from 0, or is None if the rows are independent. The errors are
    scaled so that the variance is unbiased.
    """
    threads = batch.options.threads
    state = measure(batch, Plan(FindPositives(frozenset([scope]))))
    tallied = state[TALLIED[scope]]
    sums, unit = tallied.sums(threads)
    auc = roc_auc(sums)
    if scope != POOLED and state.space.covered is not None:
        auc[~state.space.covered] = np.nan
    is_used = ~np.isnan(auc)

    class_sizes = sums.class_sizes()
    with np.errstate(all="ignore"):
        factors = unit / class_sizes / np.count_nonzero(is_used)

    def influences(scales: Array | float) -> Array:
        """Return each row's influence, with these scales for `[true or false cells, series]`."""
        with np.errstate(invalid="ignore"):  # A series without an AUC has infinite factors.
            figures = np.array([*class_sizes, auc, *(factors * scales)])
        return _influence_of_rows(batch, scope, _TermTable(tallied, unit, figures, threads))

    if groups is None:
        holders = class_sizes
        if batch.weights is not None:
            counting = replace(batch, weights=batch.weights.mapped(_is_above_zero))
            holders = _class_sizes_of(counting, scope, tallied.pivots)
        errors = influences(np.sqrt(_unbiasing(holders)))
    else:
        group_count, holders = _count_groups(batch, scope, groups, len(auc))
        errors = _errors_of_groups(influences, groups, group_count, holders)

    # One row or group of a class shows nothing of its spread.
    if np.count_nonzero(is_used) == 1 and holders[:, is_used].min() < 2:
        errors[:] = np.nan
    return Influence(state.with_results({scope: Ranking.of(sums, unit)}), errors)


def _unbiasing(counts: Array) -> Array:
    """Return n / (n - 1) for each count n, or 1 where n is below 2."""
    return np.maximum(1, counts) / np.maximum(1, counts - 1)


def _errors_of_groups(
    influences: Callable[[Array | float], Array], groups: Array, group_count: int, holders: Array
) -> Array:
    """Return the three errors of each group, as the module's docstring has them.

    `holders` is how many of the groups hold `[a true or a false cell, series]`.
    """
    common = group_count / (group_count - 1) if group_count > 1 else np.nan
    excess = np.sqrt(np.fmax(0, _unbiasing(holders) - common))
    together = np.bincount(groups, influences(1.0)) * np.sqrt(common)
    errors = [together]
    for class_ in range(len(holders)):
        scales = np.zeros_like(excess)
        scales[class_] = excess[class_]
        if scales.any():
            errors.append(np.bincount(groups, influences(scales)))
        else:
            errors.append(np.zeros_like(together))
    return np.concatenate(errors)


def _count_groups(batch: Batch, scope: Scope, groups: Array, series: int) -> tuple[int, Array]:
    """Return how many groups have a row that counts, and `[true or false, series]` such a cell.

    False cells may be absent, and are many. So a group is found to lack them where all its cells
    of a series are true or left out. A key stands for a group and a series.
    """
    cells_by_group = np.zeros(groups.max() + 1)  # in one series
    true_keys = [np.empty(0, np.int64)]
    other_keys = [np.empty(0, np.int64)]
    for cells, rows in _ranked_rows(batch, scope):
        own_groups = groups[rows].astype(np.int64)
        np.add.at(cells_by_group, own_groups, float(cells.width if scope == POOLED else 1))
        left_out = np.flatnonzero(np.isnan(cells.scores))
        for keys, entries in (true_keys, cells.true_entries()), (other_keys, left_out):
            own_series = 0 if scope == POOLED else cells.labels_of(entries)
            keys.append(own_groups[cells.rows_of(entries)] * series + own_series)

    group_count = np.count_nonzero(cells_by_group)
    # With counts NumPy sorts, which is far quicker here than its hashing.
    with_true, _ = np.unique(np.concatenate(true_keys), return_counts=True)
    not_false, counts = np.unique(np.concatenate(true_keys + other_keys), return_counts=True)
    without_false = not_false[counts == cells_by_group[not_false // series]]
    hold_true = np.bincount(with_true % series, minlength=series)
    hold_false = group_count - np.bincount(without_false % series, minlength=series)
    return int(group_count), np.array([hold_true, hold_false])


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
    for cells, rows in _ranked_rows(batch, scope):
        of_rows = terms.of_rows(cells)
        if cells.weights is not None:
            of_rows = of_rows * cells.weights
        influences[rows] = of_rows
    return influences


def _ranked_rows(batch: Batch, scope: Scope) -> Iterator[tuple[Cells, Array | slice]]:
    """Yield the cells that a scope ranks, a piece at a time, and which rows they are."""
    most_rows = piece_rows(_SPARSE_ROW_ENTRIES if batch.scores.sparse else batch.scores.columns)
    for block in blocks_of(batch):
        for piece in counted_pieces(batch, block, most_rows):
            for cells, which in comparable(piece.cells, batch.target, batch.options):
                ranked = in_scope(cells, scope, batch.space)
                if len(ranked) == len(piece.block):  # A slice is quicker than the rows' numbers.
                    first = piece.block.first_row
                    yield ranked, slice(first, first + len(ranked))
                else:
                    yield ranked, piece.rows.numbers[which]
