"""The exact best thresholds, from data that can be read again."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._api.sweep import Sweep, sweep, true_scores
from fastmetrics._api.tuning.goal import ROUNDING, Goal, best_pivots
from fastmetrics._engine.passes import measure
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Positives
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.rows import widen
from fastmetrics._support.errors import option, say, warn
from fastmetrics._support.types import Array


def _below_infinity(scores: Array) -> Array:
    scores = widen(scores)
    return np.minimum(scores, np.finfo(scores.dtype).max) if scores.dtype.kind == "f" else scores


class _Tuner:
    """Works on pivots, each of which is the lowest score that a threshold calls positive."""

    def __init__(self, batch: Batch, goal: Goal) -> None:
        self._batch, self._threshold = batch, batch.threshold
        self._objective, self._pooled, self._min_support = goal
        self._strict, self._from_logits = batch.threshold.strict, batch.threshold.from_logits
        if self._strict:  # a threshold of inf then passes every score, and so must the last pivot
            self._batch = replace(batch, scores=batch.scores.mapped(_below_infinity))
        self._positives = true_scores(self._batch)

    def tune(self, *, reachable_only: bool = False) -> Array:
        found = self._positives
        if reachable_only or (self._strict and not self._from_logits):
            found = Positives(
                [(owners, self._reachable(scores)) for owners, scores in found.chunks]
            )
        if self._min_support is None:
            return np.array([self._common_pivot(found)])
        swept = self._sweep(BY_LABEL, found)
        pivots = self._best_pivots(swept)
        rows: Any = swept.positives
        if self._batch.weights is not None:
            rows = sum(np.bincount(owners, minlength=len(pivots)) for owners, _ in found.chunks)
        if np.any(rare := rows < self._min_support):
            pivots[rare] = self._common_pivot(found, swept)
        return pivots

    def _sweep(self, scope: str, at: Positives) -> Sweep:
        return sweep(self._batch, scope, self._positives, None if at is self._positives else at)

    def reaches(self, pivots: Array) -> bool:
        """Whether the probabilities that stand for these logits decide as they do."""
        batch = self._batch
        exact, reached = (
            all_counts(measure(batch.with_options(threshold=batch.threshold.at(cuts)), COUNTING))
            for cuts in (pivots, self._reachable(pivots))
        )
        return exact == reached

    def _reachable(self, scores: Array) -> Array:
        """No probability tells two logits above 37 apart, and nothing is strictly below -inf."""
        return self._threshold.cuts_of(self._threshold.passing(scores))

    def _best_pivots(self, swept: Sweep) -> Array:
        return best_pivots(swept, self._objective, is_weighted=self._batch.weights is not None)

    def _common_pivot(self, found: Positives, swept: Sweep | None = None) -> float:
        """The best is some positive's score, at which the other labels' counts are only bounded.

        Bounds rule out most of those scores. Each further sweep gives every label some of the
        rest as pivots, which settles them and tightens the bounds of the others.
        """
        batch, labels = self._batch, self._batch.scores.columns
        if self._pooled or labels == 1:
            return float(self._best_pivots(self._sweep(POOLED, found))[0])
        pivots, most, least = self._bounds(swept or self._sweep(BY_LABEL, found))
        nbytes = batch.truth.nbytes + batch.scores.nbytes
        room = max(4, min(_MOST_SHARED_PIVOTS, nbytes // _BYTES_PER_SHARED_PIVOT) // labels)
        while True:
            kept = most >= least.max() - ROUNDING
            pivots, most, least = pivots[kept], most[kept], least[kept]
            unsettled = pivots[most - least > ROUNDING / 2]
            if len(pivots) == 1 or not len(unsettled):
                return float(pivots[-1])
            shared = np.append(unsettled[:: -(-len(unsettled) // room)], pivots[[0, -1]])
            near = [
                (o[inside], s[inside])
                for o, s in found.chunks
                for inside in [(s > pivots[0]) & (s < pivots[-1])]
            ]
            near.append(
                (np.arange(labels, dtype=np.int32).repeat(len(shared)), np.tile(shared, labels))
            )
            now, *bounds = self._bounds(self._sweep(BY_LABEL, Positives(near)))
            upper, lower = (bound[now.searchsorted(pivots)] for bound in bounds)
            most, least = np.minimum(most, upper), np.maximum(least, lower)
            settled = np.isin(pivots, shared)
            most[settled] = least[settled] = lower[settled]
            if 2 * np.count_nonzero(most >= least.max() - ROUNDING) > len(pivots):
                room *= 2

    def _bounds(self, swept: Sweep) -> tuple[Array, Array, Array]:
        """Every distinct pivot, and the most and the least that the mean can be there."""
        starts, order = swept.pivots.starts, np.argsort(swept.pivots.values)
        pivots = swept.pivots.values[order]
        firsts = np.flatnonzero(np.append(True, pivots[1:] != pivots[:-1]))

        def values(tp: Array, fp: Array) -> Array:
            return np.concatenate([run for _, run in swept.scores(self._objective, tp, fp)])

        def mean(between: Array) -> Array:
            """Each label has the value `between` from just above one of its pivots to the next."""
            changes = np.diff(between, append=0)[order]  # on passing a pivot; +inf is never passed
            sums = np.append(between[starts[:-1]].sum(), changes).cumsum()[firsts]
            return (sums + np.add.reduceat((exact - between)[order], firsts)) / (len(starts) - 1)

        exact = values(swept.tp, swept.fp)
        most = mean(values(swept.tp + swept.true_below, swept.fp))
        return pivots[firsts], most, mean(values(swept.tp, swept.fp + swept.false_below))


_BYTES_PER_SHARED_PIVOT, _MOST_SHARED_PIVOTS = 512, 1 << 21  # of input; and over all labels
_SATURATED = say(
    "The best threshold lies between logits whose probabilities float64 cannot tell apart, so the "
    "result falls short of it. Tune and score the logits as plain scores, without ",
    option("from_logits"),
    ".",
)


def tune_exactly(batch: Batch, goal: Goal) -> Any:
    tuner, threshold = _Tuner(batch, goal), batch.threshold
    pivots = tuner.tune()
    if threshold.from_logits and not tuner.reaches(pivots):
        warn(_SATURATED)
        pivots = tuner.tune(reachable_only=True)
    thresholds = threshold.passing(pivots)
    if goal.min_support is not None:
        return thresholds
    # A Python float is rounded to the scores' type, which would undo a step past a score.
    return thresholds[0] if threshold.strict or threshold.from_logits else float(thresholds[0])
