"""The search for the thresholds at which a count metric is best.

No named metric rises with false positives alone, so its best threshold is at some positive's score.
A user's formula may, so there every score is tried. The search works on pivots, each of which is
the lowest score that a threshold calls positive, and turns them into thresholds only at the end. Of
equally good pivots it takes the highest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import PIECE_ROWS, blocks_of, counted_pieces
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState, State
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.ranking.exact import Positives
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Scope
from fastmetrics._families.ranking.goals import ROUNDING, Goal
from fastmetrics._families.ranking.kept import batch_of_kept, histograms_of
from fastmetrics._families.ranking.series import divided_up
from fastmetrics._families.ranking.statistic import POSITIVES, TALLIED, FindPositives
from fastmetrics._families.ranking.sweep import (
    Sweep,
    split_by_truth,
    sweep_among,
    sweep_bins,
    sweep_of,
    with_ranking,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import widen
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.errors import option, say, warn
from fastmetrics._support.types import Array

# One threshold for each label, or one for all.
Tuned: TypeAlias = Array | float

# A further sweep gives all labels some more pivots: over all labels, one for so many bytes of input
# and at most so many, but at least a few for each label.
_BYTES_PER_SHARED_PIVOT = 512
_MOST_SHARED_PIVOTS = 1 << 21
_FEWEST_SHARED_PIVOTS = 4

_SATURATED = say(
    "The best threshold lies between logits whose probabilities float64 cannot tell apart, so the "
    "result falls short of it. Tune and score the logits as plain scores, without ",
    option("from_logits"),
    ".",
)


def _values_at_pivots(swept: Sweep, goal: Goal) -> Iterator[tuple[slice, Array]]:
    """Yield runs of series, and the objective at each of their pivots."""
    return swept.values_of(goal.objective, swept.tp, swept.fp, keeps_scale=goal.is_any_formula)


def _best_pivots(swept: Sweep, goal: Goal, *, is_weighted: bool) -> Array:
    """Return, for each series, the highest of the pivots at which the objective is greatest."""
    starts = swept.pivots.starts
    best = np.empty(swept.pivots.series_count)
    for series, values in _values_at_pivots(swept, goal):
        first_pivot = starts[series.start]
        edges = starts[series.start : series.stop + 1] - first_pivot
        greatest = np.maximum.reduceat(values, edges[:-1])
        least = goal.least_as_good(greatest, is_rounded=is_weighted)
        tops = np.flatnonzero(values >= least.repeat(np.diff(edges)))
        last_tops = tops[np.searchsorted(tops, edges[1:]) - 1]
        best[series] = swept.pivots.values[first_pivot + last_tops]
    return best


# The exact search, in rows that can be read again.


def tune_batch(batch: Batch, goal: Goal) -> tuple[Tuned, FinishedState]:
    """Return the exact best thresholds of a batch, and a state from which to review its rows.

    The goal must be `on` the batch's target.
    """
    if Fact.LOWER_IS_BETTER in batch.facts():
        refuse_conflicts(facts_of(Fact.TUNING, Fact.LOWER_IS_BETTER))
    search = _Search(batch, goal)
    return _best_thresholds(search, batch.threshold, goal), search.state


def _best_thresholds(search: "_Search", threshold: Threshold, goal: Goal) -> Tuned:
    """Return the thresholds that pass the best pivots of a search, in the form of `threshold`."""
    pivots = search.best_pivots()
    if threshold.from_logits and not search.can_reach(pivots):
        warn(_SATURATED)
        search.restrict_to_reachable()
        pivots = search.best_pivots()

    thresholds = threshold.passing(pivots)
    if goal.min_support is not None:
        return thresholds
    # A Python float is rounded to the scores' type, which would undo a step past a score.
    if threshold.strict or threshold.from_logits:
        return thresholds[0]
    return float(thresholds[0])


def _reachable(scores: Array, threshold: Threshold) -> Array:
    """Return the lowest score that is called positive by the threshold for each of these.

    No probability tells two logits above 37 apart, and nothing is strictly below -inf.
    """
    return threshold.cuts_of(threshold.passing(scores))


def _all_reachable(positives: Positives, threshold: Threshold) -> Positives:
    chunks = [(labels, _reachable(scores, threshold)) for labels, scores in positives.chunks]
    return Positives(chunks)


def _every_score(batch: Batch) -> Positives:
    """Return the label and the score of every cell of a valid batch, and those of absent cells."""
    chunks = []
    for block in blocks_of(batch):
        for piece in counted_pieces(batch, block, PIECE_ROWS):
            cells = piece.cells
            entries = np.flatnonzero(~np.isnan(cells.scores))
            chunks.append((cells.labels_of(entries).astype(np.int32), cells.scores[entries]))
            if cells.indices is not None:
                absent = np.full(cells.labels, cells.absent_score, cells.scores.dtype)
                chunks.append((np.arange(cells.labels, dtype=np.int32), absent))
    return Positives(chunks)


def _below_infinity(scores: Array) -> Array:
    """Return scores with the largest finite number in place of +inf."""
    scores = widen(scores)
    if scores.dtype.kind != "f":
        return scores
    return np.minimum(scores, np.finfo(scores.dtype).max)


@dataclass(frozen=True)
class _FindCandidates(FindPositives):
    """The first pass of tuning. Its positives stay among the results, for further sweeps."""

    replaces = frozenset()

    def pivot_scores(self, positives: Positives, options: Options) -> Positives:
        """Return the scores that may be best. A strict threshold cannot stop at every score."""
        if options.threshold.strict and not options.from_logits:
            return _all_reachable(positives, options.threshold)
        return positives


class _Bounds(NamedTuple):
    """Distinct ascending pivots, and the most and the least that the mean objective is at each."""

    pivots: Array
    most: Array
    least: Array

    def may_be_best(self) -> Array:
        """Return a mask of the pivots that no other is sure to beat."""
        return self.most >= self.least.max() - ROUNDING

    def only(self, kept: Array) -> "_Bounds":
        """Return the bounds of the pivots of a mask."""
        return _Bounds(self.pivots[kept], self.most[kept], self.least[kept])


class _Search:
    """The search in one batch. Its first sweep is an ordinary ranking, in the scope that it needs.

    The *candidates* are the scores that may be the best pivots.
    """

    def __init__(self, batch: Batch, goal: Goal) -> None:
        if batch.threshold.strict:
            # A threshold of inf then predicts nothing, so no score may be at the last pivot.
            batch = replace(batch, scores=batch.scores.mapped(_below_infinity))
        self._batch = batch
        self._goal = goal
        self._pools_common = goal.is_pooled or batch.scores.columns == 1
        self._scope = POOLED if self._pools_common and goal.min_support is None else BY_LABEL

        first_pass = _FindCandidates(frozenset([self._scope]))
        state = measure(batch, Plan(first_pass))
        self._positives = state[POSITIVES]
        self._scores = _every_score(batch) if goal.is_any_formula else self._positives
        self._candidates = first_pass.pivot_scores(self._scores, batch.options)
        tallied = state[TALLIED[self._scope]]
        if batch.threshold.strict and not batch.options.from_logits:
            ranked = self._positives.in_scope(self._scope, batch.space)
            tallied = split_by_truth(tallied, ranked, batch.options.threads)
        elif self._scope == BY_LABEL or batch.scores.columns == 1:
            state = with_ranking(state, tallied, batch.options.threads)
        self.state = state
        if goal.is_any_formula:
            self._swept = self._sweep(self._scope, self._candidates)
        else:
            self._swept = sweep_of(tallied, batch.options.threads)

    def can_reach(self, pivots: Array) -> bool:
        """Return whether the probabilities that stand for these logits decide as they do."""
        batch = self._batch
        exact, reached = (
            all_counts(measure(batch.with_options(threshold=batch.threshold.at(cuts)), COUNTING))
            for cuts in (pivots, _reachable(pivots, batch.threshold))
        )
        return exact == reached

    def restrict_to_reachable(self) -> None:
        """Search from here on only among the pivots that some threshold stands for."""
        self._candidates = _all_reachable(self._scores, self._batch.threshold)
        self._swept = self._sweep(self._scope, self._candidates)

    def best_pivots(self) -> Array:
        """Return the best pivot of each label, or just the common one if that is the goal."""
        if self._goal.min_support is None:
            return np.array([self._common_pivot()])
        pivots = self._best_of(self._swept)
        is_rare = self._true_rows() < self._goal.min_support
        if is_rare.any():
            pivots[is_rare] = self._common_pivot()
        return pivots

    def _true_rows(self) -> Array:
        """Return how many true rows each label has, whatever their weights."""
        if self._batch.weights is None:
            return self._swept.positives
        rows = np.zeros(self._swept.pivots.series_count, np.int64)
        for labels, _ in self._positives.chunks:
            rows += np.bincount(labels, minlength=len(rows))
        return rows

    def _sweep(self, scope: Scope, scores: Positives) -> Sweep:
        return sweep_among(self._batch, scope, scores=scores, positives=self._positives)

    def _best_of(self, swept: Sweep) -> Array:
        is_weighted = self._batch.weights is not None
        return _best_pivots(swept, self._goal, is_weighted=is_weighted)

    def _common_pivot(self) -> float:
        """Return the best single pivot for all labels."""
        if not self._pools_common and self._goal.is_any_formula:
            return _best_of_all_scores(self._swept, self._goal, self._batch.space)
        if not self._pools_common:
            return self._best_for_mean()
        swept = self._swept if self._scope == POOLED else self._sweep(POOLED, self._candidates)
        return float(self._best_of(swept)[0])

    def _best_for_mean(self) -> float:
        """Return the pivot at which the mean of the objective over the labels is greatest.

        It is some label's pivot, at which the other labels' counts are only bounded. The bounds
        rule out most pivots. Each further sweep gives every label some of the rest, which makes
        their means exact and tightens the bounds of the others.
        """
        batch = self._batch
        input_bytes = batch.truth.nbytes + batch.scores.nbytes
        room_in_all = min(_MOST_SHARED_PIVOTS, input_bytes // _BYTES_PER_SHARED_PIVOT)
        room = max(_FEWEST_SHARED_PIVOTS, room_in_all // batch.scores.columns)
        bounds = self._bounds_of(self._swept)
        while True:
            bounds = bounds.only(bounds.may_be_best())
            pivots = bounds.pivots
            inexact = pivots[bounds.most - bounds.least > ROUNDING / 2]
            if len(pivots) == 1 or not len(inexact):
                return float(pivots[-1])
            spaced = inexact[:: divided_up(len(inexact), room)]
            bounds = self._tightened(bounds, shared=np.append(spaced, pivots[[0, -1]]))
            if 2 * np.count_nonzero(bounds.may_be_best()) > len(pivots):
                room *= 2

    def _tightened(self, bounds: _Bounds, shared: Array) -> _Bounds:
        """Return the bounds after a sweep in which every label has the `shared` pivots.

        A label also has its own candidates within the range of the bounds.
        """
        pivots = bounds.pivots
        chunks = []
        for labels, scores in self._candidates.chunks:
            is_inside = (scores > pivots[0]) & (scores < pivots[-1])
            chunks.append((labels[is_inside], scores[is_inside]))
        every_label = np.arange(self._batch.scores.columns, dtype=np.int32)
        chunks.append((every_label.repeat(len(shared)), np.tile(shared, len(every_label))))

        finer = self._bounds_of(self._sweep(BY_LABEL, Positives(chunks)))
        finer = finer.only(finer.pivots.searchsorted(pivots))
        is_exact = np.isin(pivots, shared)
        most = np.where(is_exact, finer.least, np.minimum(bounds.most, finer.most))
        least = np.where(is_exact, finer.least, np.maximum(bounds.least, finer.least))
        return _Bounds(pivots, most, least)

    def _bounds_of(self, swept: Sweep) -> _Bounds:
        """Return the bounds at every pivot of any label.

        Between two of its own pivots, a label does best if a threshold passes all its true cells
        there and no false one, and worst the other way round.
        """
        starts = swept.pivots.starts
        lowest = starts[:-1]
        order = np.argsort(swept.pivots.values)
        ascending = swept.pivots.values[order]
        distinct = np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1]))

        def objective(tp: Array, fp: Array) -> Array:
            runs = swept.values_of(self._goal.objective, tp, fp)
            values = np.concatenate([values for _, values in runs])
            for label in self._batch.space.ignored:  # No mean covers it.
                values[starts[label] : starts[label + 1]] = 0
            return values

        at_own = objective(swept.tp, swept.fp)

        def mean(below: Array) -> Array:
            """Return the mean at each distinct pivot, given each label's value below its own."""
            # A label's value changes as the threshold passes its pivot. It never passes +inf.
            changes = np.diff(below, append=0)[order]
            sums = np.append(below[lowest].sum(), changes).cumsum()[distinct]
            corrections = np.add.reduceat((at_own - below)[order], distinct)
            return (sums + corrections) / len(lowest)

        most = mean(objective(swept.tp + swept.true_below, swept.fp))
        least = mean(objective(swept.tp, swept.fp + swept.false_below))
        return _Bounds(ascending[distinct], most, least)


def _best_of_all_scores(swept: Sweep, goal: Goal, space: LabelSpace) -> float:
    """Return the best common pivot of labels whose every score is a pivot.

    A label's value changes only as the threshold passes one of its pivots, so the sum over labels
    is a running sum of those changes. Infinite values are counted apart, since they do not cancel.
    """
    starts = swept.pivots.starts
    values = np.concatenate([values for _, values in _values_at_pivots(swept, goal)])
    for label in space.ignored:  # No mean covers it.
        values[starts[label] : starts[label + 1]] = 0
    order = np.argsort(swept.pivots.values)
    ascending = swept.pivots.values[order]
    distinct = np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1]))

    def total(terms: Array) -> Array:
        """Return the sum over labels at each distinct pivot, none of which is past a +inf."""
        changes = np.diff(terms, append=0)[order]
        return np.append(terms[starts[:-1]].sum(), changes).cumsum()[distinct]

    # The extra digits keep a small best sum apart from its neighbours, after large ones.
    sums = total(np.where(np.isfinite(values), values, 0).astype(np.longdouble))
    sums[total((values == np.inf).astype(np.int64)) > 0] = np.inf
    sums[total((values == -np.inf).astype(np.int64)) > 0] = -np.inf
    tops = np.flatnonzero(sums >= goal.least_as_good(sums.max()))
    return float(ascending[distinct[tops[-1]]])


# The search in a stream's state.


def tune_state(state: State, options: Options, goal: Goal) -> Tuned:
    """Return the best thresholds of a stream: exactly, or among the edges of its histograms."""
    if options.bins:
        return _tune_bins(state, options.threshold, goal)
    thresholds, _ = tune_batch(batch_of_kept(state, options), goal)
    return thresholds


def _tune_bins(state: State, threshold: Threshold, goal: Goal) -> Tuned:
    """Return the best of the bins' edges, as NumPy's numbers, which are never rounded."""
    table = histograms_of(state, BY_LABEL)
    is_weighted = table.dtype.kind == "f"
    if is_weighted and goal.min_support is not None and goal.min_support > 1:
        refuse_conflicts(facts_of(Fact.WEIGHTED_BINS, "min_support"))

    swept = sweep_bins(table, threshold.from_logits)
    if goal.is_pooled:
        pooled = sweep_bins(histograms_of(state, POOLED), threshold.from_logits)
        common = _best_pivots(pooled, goal, is_weighted=is_weighted)
    else:
        common = _best_edge_for_mean(swept, goal, state.space)
    if goal.min_support is None:
        return threshold.passing(common)[0]

    own = _best_pivots(swept, goal, is_weighted=is_weighted)
    true_rows = swept.positives > 0 if is_weighted else swept.positives
    return threshold.passing(np.where(true_rows < goal.min_support, common, own))


def _best_edge_for_mean(swept: Sweep, goal: Goal, space: LabelSpace) -> Array:
    """Return, as an array of one, the best common pivot of series that all have the same ones."""
    edges = swept.pivots.starts[1]
    sums = np.zeros(edges)
    for series, values in _values_at_pivots(swept, goal):
        is_covered = space.covers(np.arange(series.start, series.stop))
        sums += values.reshape(-1, edges)[is_covered].sum(axis=0)
    means = sums / swept.pivots.series_count
    tops = np.flatnonzero(means >= goal.least_as_good(np.nanmax(means, keepdims=True)))
    return swept.pivots.values[tops[-1:]]
