"""Confusion counts at every threshold that matters: the score of each positive."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.passes import measure_once
from fastmetrics._engine.statistic import Plan
from fastmetrics._families.counts.formulas import Counts
from fastmetrics._families.ranking.exact import BucketRanker, known_positives
from fastmetrics._families.ranking.formulas import Pivots, Positives
from fastmetrics._families.ranking.kept import upper_edges
from fastmetrics._families.ranking.kernels.pivots import accumulate
from fastmetrics._families.ranking.statistic import (
    POSITIVES,
    FindPositives,
    count_among,
    pivots_of,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.threshold import just_above
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, offsets
from fastmetrics._support.types import Array

_CACHED_PIVOTS = 1 << 14


@dataclass
class Sweep:
    """For each pivot of each series: the cells at or above it, and those down to the next pivot."""

    pivots: Pivots
    tp: Array
    fp: Array
    true_below: Array
    false_below: Array

    @property
    def positives(self) -> Array:
        firsts = self.pivots.starts[:-1]
        return self.tp[firsts] + self.true_below[firsts]

    @property
    def negatives(self) -> Array:
        firsts = self.pivots.starts[:-1]
        return self.fp[firsts] + self.false_below[firsts]

    def spans(self) -> Iterator[tuple[slice, slice]]:
        """Runs of series, and their pivots, that are short enough to stay in the cache."""
        starts = self.pivots.starts
        cuts = np.searchsorted(starts, np.arange(0, starts[-1], _CACHED_PIVOTS))
        cuts = np.unique(np.append(cuts, len(starts) - 1)).tolist()
        for first, last in itertools.pairwise(cuts):
            yield slice(first, last), slice(starts[first], starts[last])

    def scores(
        self, objective: Callable[[Counts], Array], tp: Array, fp: Array
    ) -> Iterator[tuple[slice, Array]]:
        """The objective at each pivot, for each of `spans`."""
        totals, lengths = (self.positives, self.negatives), np.diff(self.pivots.starts)
        # Ratios ignore a power of two, and products of weights then cannot overflow.
        exponent = int(np.frexp(check_finite(totals[0] + totals[1]).max())[1])
        unit = 2.0 ** -max(-1000, exponent) if abs(exponent) > 100 else None
        for series, pivots in self.spans():
            positives, negatives = (total[series].repeat(lengths[series]) for total in totals)
            cells = Counts(negatives - fp[pivots], fp[pivots], positives - tp[pivots], tp[pivots])
            yield series, objective(Counts(*(c * unit for c in cells)) if unit else cells)


def true_scores(batch: Batch) -> Positives:
    """The first pass."""
    state = measure_once(batch, Plan(FindPositives(frozenset())))
    warn_of(state.caveats())
    return state[POSITIVES]


def sweep(batch: Batch, scope: str, positives: Positives, at: Positives | None = None) -> Sweep:
    """A pass that counts every cell among the scores `at`, by default those of the positives."""
    threads = batch.options.threads
    pivots = pivots_of(at or positives, [scope], batch.space, batch.options)[scope]
    table = count_among(batch, scope, pivots)
    if at and table.shape[1] == 2:
        ranker = BucketRanker(pivots, sum(len(scores) for _, scores in positives.chunks), threads)
        for owners, scores in positives.chunks:
            ranker.add_entries(owners, scores)
        true = ranker.table()
        table = np.stack([table - true, true], axis=2).reshape(-1, 4)
    tp, fp = np.empty((2, len(table)))
    known = known_positives(pivots, table)
    accumulate(threads_for(threads, 8 * table.nbytes), pivots.starts, table, known, tp, fp)
    return Sweep(
        pivots,
        tp,
        fp,
        table[:, 1] if known is None else np.zeros(len(table), np.uint8),
        table[:, 0],
    )


def sweep_bins(table: Array, from_logits: bool, *, skips_empty: bool = False) -> Sweep:
    """From histograms `table[2 * bin + true, label]`, with a pivot at the foot of each bin."""
    edges = upper_edges(len(table) // 2, from_logits)[:-1]
    pivots = np.concatenate([[-np.inf], just_above(edges, from_logits), [np.inf]])
    cells = np.pad(table.T.reshape(table.shape[1], -1, 2), [(0, 0), (0, 1), (0, 0)])
    kept = cells.any(axis=2) | (pivots == np.inf) | (not skips_empty)
    fp, tp = cells[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1][kept].T
    none = np.zeros(len(tp), np.uint8)
    starts, values = offsets(kept.sum(axis=1)), np.broadcast_to(pivots, kept.shape)[kept]
    return Sweep(Pivots(starts, values, none), tp, fp, none, none)
