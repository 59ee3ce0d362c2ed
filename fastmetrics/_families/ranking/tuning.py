"""The search for the thresholds at which a count metric is highest.

No objective rises with false positives alone, so the best threshold is at some positive's score.
The search therefore works on pivots, each of which is the lowest score that a threshold calls
positive, and turns them into thresholds only at the end. Of equally good pivots it takes the
highest.
"""

import numbers
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState, State
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.metrics import find_ratio
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.ranking.exact import Positives
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Scope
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
from fastmetrics._inputs.target import Target
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.errors import option, say, warn
from fastmetrics._support.types import BINARY, Array

# One threshold for each label, or one for all.
Tuned: TypeAlias = Array | float

# The rounding of a mean over labels, or of sums of weights. Closer values are equally good.
_ROUNDING = 1e-12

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


# What is maximized.


class Goal(NamedTuple):
    """What tuning maximizes, and for which labels.

    Attributes
    ----------
    metric
        The metric's name.
    objective
        Its formula, which is 0 where the metric is undefined.
    is_pooled
        Whether the common threshold is the best for the pooled counts, and not for the mean.
    min_support
        The fewest true rows with which a label gets its own threshold, or None if none does.
    """

    metric: str
    objective: Ratio
    is_pooled: bool
    min_support: float | None

    @classmethod
    def of(
        cls, metric: str, *, per_label: bool, min_support: float, min_precision: float | None
    ) -> Self:
        """Return the goal of the arguments of `tune_thresholds`, or refuse them."""
        facts: dict[str, str] = {}
        if min_precision is None:
            objective = _objective_of(metric)
            is_pooled = metric.endswith("_micro")
            if is_pooled:
                facts[Fact.TUNES_POOLED_METRIC] = metric
        else:
            if not (isinstance(min_precision, numbers.Real) and 0 <= min_precision <= 1):
                raise ValueError(f"min_precision must be from 0 to 1; got {min_precision!r:.60}.")
            objective = partial(_recall_at, float(min_precision))
            is_pooled = True
            facts["min_precision"] = ""
            if metric not in ("f1", "recall"):  # The first is the default.
                facts[Fact.TUNES_OTHER_METRIC] = f"{metric!r:.60}"
        if not (isinstance(min_support, numbers.Real) and min_support >= 0):
            raise ValueError(
                f"min_support must be a number of at least 0; got {min_support!r:.60}."
            )
        if per_label:
            facts["per_label"] = ""
        refuse_conflicts(facts)
        return cls(metric, objective, is_pooled, min_support if per_label else None)

    def on(self, target: Target, space: LabelSpace) -> Self:
        """Return the goal for this target and these labels, or refuse them."""
        facts = facts_of(Fact.TUNING, target.task)
        if space.width == 2:
            facts[Fact.TWO_CLASSES] = ""
        if space.chosen is not None:
            facts["labels"] = ""
        refuse_conflicts(facts)
        if target.task == BINARY and self.metric.endswith("_macro"):
            return self._replace(objective=partial(_of_both_classes, self.objective, target.marker))
        return self


def _objective_of(metric: str) -> Ratio:
    """Return the objective of a metric's name, and refuse one that cannot be tuned."""
    stem = str(metric).removesuffix("_macro").removesuffix("_micro")
    ratio: Ratio | None = None
    if metric == "mcc":
        ratio = formulas.mcc
    elif metric == "balanced_accuracy":
        ratio = _balanced_accuracy
    elif stem == "jaccard" or stem.startswith("f"):
        ratio = find_ratio(stem)
    if ratio is None:
        raise ValueError(
            f"Cannot tune {metric!r:.60}. Choose 'f1' or another F-beta such as 'f0.5', "
            "'jaccard', 'mcc' or 'balanced_accuracy', or pass min_precision."
        )
    return partial(_or_zero, ratio)


def _or_zero(ratio: Ratio, counts: Counts) -> Array:
    """Return a ratio's values, with 0 for each 0/0."""
    values = ratio(counts)
    values[np.isnan(values)] = 0
    return values


def _balanced_accuracy(counts: Counts) -> Array:
    return (_or_zero(formulas.recall, counts) + _or_zero(formulas.specificity, counts)) / 2


def _recall_at(min_precision: float, counts: Counts) -> Array:
    """Return the recall where the precision is high enough, and 0 elsewhere."""
    is_precise = formulas.precision(counts) >= min_precision * (1 - _ROUNDING)
    return np.where(is_precise, _or_zero(formulas.recall, counts), 0)


def _of_both_classes(ratio: Ratio, ignored: int | None, counts: Counts) -> Array:
    """Return a binary `_macro`, which is the mean over the classes that are true or predicted."""
    of_class_zero = Counts(tn=counts.tp, fp=counts.fn, fn=counts.fp, tp=counts.tn)
    classes = [each for id_, each in enumerate([of_class_zero, counts]) if id_ != ignored]
    seen = np.sum([each.tp + each.fp + each.fn > 0 for each in classes], axis=0)
    return sum(ratio(each) for each in classes) / np.maximum(1, seen)


def _best_pivots(swept: Sweep, objective: Ratio, *, is_weighted: bool) -> Array:
    """Return, for each series, the highest of the pivots at which the objective is greatest."""
    starts = swept.pivots.starts
    tolerance = _ROUNDING if is_weighted else 0.0
    best = np.empty(swept.pivots.series_count)
    for series, values in swept.values_of(objective, swept.tp, swept.fp):
        first_pivot = starts[series.start]
        edges = starts[series.start : series.stop + 1] - first_pivot
        greatest = np.maximum.reduceat(values, edges[:-1])
        tops = np.flatnonzero(values >= (greatest - tolerance).repeat(np.diff(edges)))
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
        return self.most >= self.least.max() - _ROUNDING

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
        self._candidates = first_pass.pivot_scores(self._positives, batch.options)
        tallied = state[TALLIED[self._scope]]
        if self._candidates is not self._positives:
            ranked = self._positives.in_scope(self._scope, batch.space)
            tallied = split_by_truth(tallied, ranked, batch.options.threads)
        elif self._scope == BY_LABEL or batch.scores.columns == 1:
            state = with_ranking(state, tallied, batch.options.threads)
        self.state = state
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
        self._candidates = _all_reachable(self._positives, self._batch.threshold)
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
        return _best_pivots(swept, self._goal.objective, is_weighted=is_weighted)

    def _common_pivot(self) -> float:
        """Return the best single pivot for all labels."""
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
            inexact = pivots[bounds.most - bounds.least > _ROUNDING / 2]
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
        common = _best_pivots(pooled, goal.objective, is_weighted=is_weighted)
    else:
        common = _best_edge_for_mean(swept, goal.objective, state.space)
    if goal.min_support is None:
        return threshold.passing(common)[0]

    own = _best_pivots(swept, goal.objective, is_weighted=is_weighted)
    true_rows = swept.positives > 0 if is_weighted else swept.positives
    return threshold.passing(np.where(true_rows < goal.min_support, common, own))


def _best_edge_for_mean(swept: Sweep, objective: Ratio, space: LabelSpace) -> Array:
    """Return, as an array of one, the best common pivot of series that all have the same ones."""
    edges = swept.pivots.starts[1]
    sums = np.zeros(edges)
    for series, values in swept.values_of(objective, swept.tp, swept.fp):
        is_covered = space.covers(np.arange(series.start, series.stop))
        sums += values.reshape(-1, edges)[is_covered].sum(axis=0)
    means = sums / swept.pivots.series_count
    tops = np.flatnonzero(means >= means.max() - _ROUNDING)
    return swept.pivots.values[tops[-1:]]
