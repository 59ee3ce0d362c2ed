"""Confusion counts at every threshold that matters, for curves and for tuning.

Lowering a threshold past a negative can only add a false positive, so the thresholds that matter
are the scores of the positives. Those are the pivots, and a sweep is the running sums of their
tallies. Histograms give a sweep too, with a pivot at the foot of each bin.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState, State
from fastmetrics._families.counts.formulas import Counts
from fastmetrics._families.ranking.exact import BucketRanker, Pivots, Positives, pivots_of
from fastmetrics._families.ranking.formulas import BY_LABEL, Ranking, Scope
from fastmetrics._families.ranking.kept import batch_of_kept, histograms_of, upper_edges
from fastmetrics._families.ranking.kernels.pivots import (
    ALL_BELOW,
    FALSE_BELOW,
    SPLIT_TALLIES,
    TRUE_BELOW,
)
from fastmetrics._families.ranking.kernels.walks import accumulate
from fastmetrics._families.ranking.statistic import TALLIED, FindPositives, count_among
from fastmetrics._families.ranking.tallies import TalliedPivots
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import just_above
from fastmetrics._support.arrays import check_finite, offsets, unit_for
from fastmetrics._support.types import Array

# An objective is computed for about so many pivots at a time, so that they stay in the cache.
_SCORED_PIVOTS = 1 << 14
# Weights within so many powers of two from 1 need no scaling.
_SAFE_EXPONENT = 100


@dataclass
class Sweep:
    """The counts that each pivot of each series would give as a threshold.

    Attributes
    ----------
    pivots
        The pivots, which ascend within each series.
    tp, fp
        The true and the false cells at or above each pivot.
    true_below, false_below
        The true and the false cells between each pivot and the next lower one.
    """

    pivots: Pivots
    tp: Array
    fp: Array
    true_below: Array
    false_below: Array

    @property
    def positives(self) -> Array:
        """The true cells of each series."""
        lowest = self.pivots.starts[:-1]
        return self.tp[lowest] + self.true_below[lowest]

    @property
    def negatives(self) -> Array:
        """The false cells of each series."""
        lowest = self.pivots.starts[:-1]
        return self.fp[lowest] + self.false_below[lowest]

    def values_of(
        self,
        objective: Callable[[Counts], Array],
        tp: Array,
        fp: Array,
        *,
        keeps_scale: bool = False,
    ) -> Iterator[tuple[slice, Array]]:
        """Yield runs of series, and the objective at each of their pivots given its tp and fp.

        With `keeps_scale` it gets sums of weights as they are, which it needs unless it is a ratio.
        """
        all_positives = self.positives
        all_negatives = self.negatives
        lengths = np.diff(self.pivots.starts)
        unit = _unit_if_needed(all_positives + all_negatives)
        for series, pivots in self._runs():
            positives = all_positives[series].repeat(lengths[series])
            negatives = all_negatives[series].repeat(lengths[series])
            counts = Counts(
                tn=negatives - fp[pivots], fp=fp[pivots], fn=positives - tp[pivots], tp=tp[pivots]
            )
            if unit is not None and not keeps_scale:
                counts = Counts(*(outcome * unit for outcome in counts))
            yield series, objective(counts)

    def _runs(self) -> Iterator[tuple[slice, slice]]:
        """Yield runs of whole series that fit the cache, and where their pivots are."""
        starts = self.pivots.starts
        firsts = np.searchsorted(starts, np.arange(0, starts[-1], _SCORED_PIVOTS))
        edges = np.unique(np.append(firsts, self.pivots.series_count)).tolist()
        for first, stop in itertools.pairwise(edges):
            yield slice(first, stop), slice(starts[first], starts[stop])


def _unit_if_needed(totals: Array) -> float | None:
    """Return a factor that keeps products of these sums of weights finite, or None if they are."""
    _, exponent = np.frexp(check_finite(totals).max())
    return unit_for(totals) if abs(exponent) > _SAFE_EXPONENT else None


def sweep_labels(batch: Batch) -> tuple[Sweep, FinishedState]:
    """Return the sweep of each label of a batch, and a state from which to review its rows."""
    threads = batch.options.threads
    state = measure(batch, Plan(FindPositives(frozenset([BY_LABEL]))))
    tallied = state[TALLIED[BY_LABEL]]
    return sweep_of(tallied, threads), with_ranking(state, tallied, threads)


def with_ranking(
    state: FinishedState, tallied: TalliedPivots, most_threads: int | None
) -> FinishedState:
    """Return the state with each label's AUC, from tallies whose pivots are its positives."""
    return state.with_results({BY_LABEL: Ranking.of(*tallied.sums(most_threads))})


def sweep_labels_of_state(state: State, options: Options) -> Sweep:
    """Return the sweep of each label of a stream, from its histograms or its kept cells."""
    if options.bins:
        return sweep_bins(histograms_of(state, BY_LABEL), options.from_logits, skips_empty=True)
    swept, _ = sweep_labels(batch_of_kept(state, options))
    return swept


def sweep_among(batch: Batch, scope: Scope, *, scores: Positives, positives: Positives) -> Sweep:
    """Return a valid batch's sweep with any `scores` as the pivots, from one further pass.

    `positives` are the batch's own, which tell the true cells from the false ones.
    """
    threads = batch.options.threads
    tallied = count_among(batch, scope, pivots_of(scores, scope, batch.space, threads))
    if scores is not positives:
        tallied = split_by_truth(tallied, positives.in_scope(scope, batch.space), threads)
    return sweep_of(tallied, threads)


def split_by_truth(
    tallied: TalliedPivots, positives: Positives, most_threads: int | None
) -> TalliedPivots:
    """Return tallies that are split by truth, where the pivots are not the positives' scores."""
    if tallied.true_counts is None:
        return tallied
    count = sum(len(scores) for _, scores in positives.chunks)
    ranker = BucketRanker(tallied.pivots, count, most_threads)
    for labels, scores in positives.chunks:
        ranker.add_entries(labels, scores)
    true = ranker.table()
    table = np.stack([tallied.table - true, true], axis=2).reshape(-1, SPLIT_TALLIES)
    return TalliedPivots(tallied.pivots, table)


def sweep_of(tallied: TalliedPivots, most_threads: int | None) -> Sweep:
    """Return the sweep of tallied pivots."""
    pivots, table = tallied
    tp, fp = np.empty((2, len(table)))
    accumulate(
        tallied.threads(most_threads),
        starts=pivots.starts,
        tallies=table,
        true_counts=tallied.true_counts,
        tp=tp,
        fp=fp,
    )
    if tallied.true_counts is None:
        true_below = table[:, TRUE_BELOW]
        false_below = table[:, FALSE_BELOW]
    else:  # Every positive is at a pivot.
        true_below = np.zeros(len(table), np.uint8)
        false_below = table[:, ALL_BELOW]
    return Sweep(pivots, tp=tp, fp=fp, true_below=true_below, false_below=false_below)


def sweep_bins(table: Array, from_logits: bool, *, skips_empty: bool = False) -> Sweep:
    """Return the sweep of histograms `table[2 * bin + truth, series]`.

    Each bin has a pivot at its foot, unless it is empty and `skips_empty` is set.
    """
    edges = upper_edges(len(table) // 2, from_logits)[:-1]
    feet = np.concatenate([[-np.inf], just_above(edges, from_logits), [np.inf]])
    # The counts become `[series, pivot, truth]`, with an empty bin for the last pivot.
    counts = np.pad(table.T.reshape(table.shape[1], -1, 2), [(0, 0), (0, 1), (0, 0)])
    if skips_empty:
        is_kept = counts.any(axis=2) | (feet == np.inf)
    else:
        is_kept = np.ones(counts.shape[:2], bool)
    at_or_above = counts[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]
    fp, tp = at_or_above[is_kept].T

    zeros = np.zeros(len(tp), np.uint8)
    starts = offsets(is_kept.sum(axis=1))
    pivots = Pivots(starts, np.broadcast_to(feet, is_kept.shape)[is_kept], true_counts=zeros)
    return Sweep(pivots, tp=tp, fp=fp, true_below=zeros, false_below=zeros)
