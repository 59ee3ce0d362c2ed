"""What tuning maximizes."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.metrics import find_ratio
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Positives
from fastmetrics._families.ranking.sweep import Sweep, sweep, sweep_bins, true_scores
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.rows import widen
from fastmetrics._inputs.target import Target
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.errors import InputError, Message, option, say, warn
from fastmetrics._support.types import BINARY, Array


def _objective(metric: str, min_precision: float | None) -> tuple[Ratio, bool]:
    """A formula that never rises with fp alone, and whether a common threshold pools labels."""
    if min_precision is not None:
        if not (isinstance(min_precision, numbers.Real) and 0 <= min_precision <= 1):
            raise ValueError(f"min_precision must be from 0 to 1; got {min_precision!r:.60}.")
        if metric not in ("f1", "recall"):
            raise ValueError(
                f"min_precision maximizes recall, so it cannot go with {metric!r:.60}."
            )
        return partial(_recall_at, float(min_precision)), True
    stem = str(metric).removesuffix("_macro").removesuffix("_micro")
    whole: dict[str, Ratio] = {"mcc": formulas.mcc, "balanced_accuracy": _balanced_accuracy}
    ratio = whole.get(metric)
    if ratio is None and (stem == "jaccard" or stem.startswith("f")):
        ratio = find_ratio(stem)
    if ratio is None:
        raise ValueError(
            f"Cannot tune {metric!r:.60}. Choose 'f1' or another F-beta such as 'f0.5', "
            "'jaccard', 'mcc' or 'balanced_accuracy', or pass min_precision."
        )
    return partial(_defined, ratio), metric.endswith("_micro")


def _defined(ratio: Ratio, cells: Counts) -> Array:
    values = ratio(cells)
    values[np.isnan(values)] = 0
    return values


def _of_both_classes(ratio: Ratio, ignored: int | None, cells: Counts) -> Array:
    """A binary `_macro`: the mean over the classes that are true or predicted."""
    classes = [of_class for n, of_class in enumerate([Counts(*cells[::-1]), cells]) if n != ignored]
    seen = np.sum([c.tp + c.fp + c.fn > 0 for c in classes], axis=0)
    return sum(map(ratio, classes)) / np.maximum(1, seen)


def _balanced_accuracy(cells: Counts) -> Array:
    return (_defined(formulas.recall, cells) + _defined(formulas.specificity, cells)) / 2


def _recall_at(min_precision: float, cells: Counts) -> Array:
    meets = formulas.precision(cells) >= min_precision * (1 - ROUNDING)
    return np.where(meets, _defined(formulas.recall, cells), 0)


ROUNDING = 1e-12  # of a mean over labels, or of sums of weights: closer values are equally good


class Goal(NamedTuple):
    objective: Ratio
    pooled: bool  # whether the common threshold is that of the pooled counts
    min_support: float | None  # None for one threshold for all labels

    @classmethod
    def of(
        cls, metric: str, per_label: bool, min_support: float, min_precision: float | None
    ) -> Self:
        objective, pooled = _objective(metric, min_precision)
        if not (isinstance(min_support, numbers.Real) and min_support >= 0):
            raise ValueError(
                f"min_support must be a number of at least 0; got {min_support!r:.60}."
            )
        if pooled and per_label and min_precision is None:
            common = Message("per_label=False", "--common")
            raise InputError(f"{metric} pools the labels, so it needs ", common, ".")
        return cls(objective, pooled, min_support if per_label else None)

    def on(self, target: Target, space: LabelSpace, metric: str) -> Self:
        facts = facts_of(Fact.TUNING, target.task)
        if space.width == 2:
            facts[Fact.TWO_CLASSES] = ""
        if space.chosen is not None:
            facts["labels"] = ""
        refuse_conflicts(facts)
        if target.task == BINARY and metric.endswith("_macro"):
            return self._replace(objective=partial(_of_both_classes, self.objective, target.marker))
        return self


def best_pivots(swept: Sweep, objective: Ratio, *, is_weighted: bool) -> Array:
    """For each series, the highest of those at which the objective is greatest."""
    starts, best = swept.pivots.starts, np.empty(len(swept.pivots.starts) - 1)
    for series, values in swept.scores(objective, swept.tp, swept.fp):
        edges = starts[series.start : series.stop + 1] - starts[series.start]
        highest = np.maximum.reduceat(values, edges[:-1])
        tops = np.flatnonzero(values >= (highest - ROUNDING * is_weighted).repeat(np.diff(edges)))
        last_tops = tops[np.searchsorted(tops, edges[1:]) - 1]
        best[series] = swept.pivots.values[starts[series.start] + last_tops]
    return best


# The exact best thresholds, from data that can be read again.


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


# The best thresholds among the edges of histograms.


def tune_bins(table: Array, threshold: Threshold, goal: Goal) -> Any:
    """`table[2 * bin + true, label]`. The thresholds are NumPy's numbers, which are not rounded."""
    swept, is_weighted = sweep_bins(table, threshold.from_logits), table.dtype.kind == "f"
    if goal.pooled:
        pooled = sweep_bins(table.sum(axis=1, keepdims=True), threshold.from_logits)
        common = best_pivots(pooled, goal.objective, is_weighted=is_weighted)
    else:
        edges = swept.pivots.starts[1]
        runs = swept.scores(goal.objective, swept.tp, swept.fp)
        means = sum(values.reshape(-1, edges).sum(axis=0) for _, values in runs) / table.shape[1]
        common = swept.pivots.values[np.flatnonzero(means >= np.max(means) - ROUNDING)[-1:]]
    if goal.min_support is None:
        return threshold.passing(common)[0]
    if is_weighted and goal.min_support > 1:
        raise ValueError(
            "min_support counts rows, and bins hold only their weights. Leave it at 1."
        )
    pivots = best_pivots(swept, goal.objective, is_weighted=is_weighted)
    rows = swept.positives > 0 if is_weighted else swept.positives
    return threshold.passing(np.where(rows < goal.min_support, common, pivots))
