"""The thresholds at which a count metric is highest."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.sweep import Sweep, sweep, true_scores
from fastmetrics._engine.passes import measure_whole
from fastmetrics._families.catalog import usual_name
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.metrics import find_ratio
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Positives
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.dtypes import widen
from fastmetrics._inputs.options import OptionValues, parse_options
from fastmetrics._inputs.settling import read_batch
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.errors import InputError, Message, option, say, warn
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data

_ROUNDING = 1e-12  # of a mean over labels, or of sums of weights: closer values are equally good
_BYTES_PER_SHARED_PIVOT, _MOST_SHARED_PIVOTS = 512, 1 << 21  # of input; and over all labels
_SATURATED = say(
    "The best threshold lies between logits whose probabilities float64 cannot tell apart, so the "
    "result falls short of it. Tune and score the logits as plain scores, without ",
    option("from_logits"),
    ".",
)


def tune_thresholds(
    y_true: Data,
    y_score: Data,
    metric: str = "f1",
    *,
    per_label: bool = True,
    min_support: float = 1,
    min_precision: float | None = None,
    sample_weight: Data = None,
    exclude: Data = None,
    **options: Unpack[OptionValues],
) -> Any:
    """The exact best thresholds, to be passed as `threshold=` along with the same options.

    Returns a float64 array with one for each label, or with `per_label=False` one number. Of
    equally good thresholds it gives the highest; inf means that predicting nothing is best.

    Parameters
    ----------
    metric
        "f1" or any other F-beta, "jaccard", "mcc" or "balanced_accuracy". The common threshold
        maximizes the mean over labels, or with a name such as "f1_micro" the pooled value.
    min_support
        A label with fewer true rows, whatever their weights, gets the common threshold.
    min_precision
        In place of `metric`: the most recall at this precision or more. For the common threshold
        both are pooled over labels.
    y_true, y_score, sample_weight, exclude, **options
        As in `confusion`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.tune_thresholds([[1, 0], [0, 1], [1, 0]], [[0.3, 0.7], [0.2, 0.9], [0.4, 0.6]])
    array([0.3, 0.9])
    """
    metric = usual_name(metric) if isinstance(metric, str) else metric
    objective, pooled = _objective(metric, min_precision)
    if not (isinstance(min_support, numbers.Real) and min_support >= 0):
        raise ValueError(f"min_support must be a number of at least 0; got {min_support!r:.60}.")
    if "threshold" in options or options.get("top_k") is not None:
        raise ValueError("tune_thresholds finds the threshold: pass neither threshold nor top_k.")
    batch = read_batch(y_true, y_score, sample_weight, parse_options(**options), exclude=exclude)
    if batch.task == MULTICLASS:
        raise InputError(
            "The multiclass task decides by arg-max and has no threshold. Pass one-hot truth as a "
            "multilabel task",
            *([", or ", option("task", BINARY)] if batch.widths == (1, 2) else []),
            ".",
        )
    if pooled and per_label and min_precision is None:
        common = Message("per_label=False", "--common")
        raise InputError(f"{metric} pools the labels, so it needs ", common, ".")
    if batch.task == BINARY and metric.endswith("_macro"):
        objective = partial(_of_both_classes, objective, batch.options.ignore_index)
    if batch.options.labels is not None:
        raise InputError(
            "Thresholds are tuned on every label. In place of ",
            option("labels"),
            ", pass only those columns.",
        )
    tuner = _Tuner(batch, objective, pooled, min_support if per_label else None)
    pivots = tuner.tune()
    if batch.threshold.from_logits and not tuner.reaches(pivots):
        warn(_SATURATED)
        pivots = tuner.tune(reachable_only=True)
    thresholds = tuner.as_thresholds(pivots)
    if per_label:
        return thresholds
    # A Python float is rounded to the scores' type, which would undo a step past a score.
    return thresholds[0] if tuner.moves_pivots else float(thresholds[0])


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
    meets = formulas.precision(cells) >= min_precision * (1 - _ROUNDING)
    return np.where(meets, _defined(formulas.recall, cells), 0)


def _below_infinity(scores: Array) -> Array:
    scores = widen(scores)
    return np.minimum(scores, np.finfo(scores.dtype).max) if scores.dtype.kind == "f" else scores


class _Tuner:
    """Works on pivots, each of which is the lowest score that a threshold calls positive."""

    def __init__(
        self, batch: Batch, objective: Ratio, pooled: bool, min_support: float | None
    ) -> None:
        """Without `min_support`, it finds one pivot for all labels."""
        self._batch, self._objective = batch, objective
        self._pooled, self._min_support = pooled, min_support
        self._strict, self._from_logits = batch.threshold.strict, batch.threshold.from_logits
        if self._strict:  # a threshold of inf then passes every score, and so must the last pivot
            self._batch = replace(batch, scores=batch.scores.mapped(_below_infinity))
        self.moves_pivots = self._strict or self._from_logits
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
            all_counts(measure_whole(replace(batch, threshold=batch.threshold.at(cuts)), COUNTING))
            for cuts in (pivots, self._reachable(pivots))
        )
        return exact == reached

    def as_thresholds(self, pivots: Array) -> Array:
        pivots = pivots.astype(np.float64)
        with np.errstate(all="ignore"):
            if not self._from_logits:
                return np.where(
                    self._strict & (pivots < np.inf), np.nextafter(pivots, -np.inf), pivots
                )
            chances = 1 / (1 + np.exp(-pivots))
            # Settle on the highest probability whose cut is not above the pivot.
            for _ in range(4):
                chances = np.nextafter(chances, 1)
            high = np.arange(len(pivots))
            while len(high):
                high = high[(self._cuts(chances[high]) > pivots[high]) & (chances[high] > 0)]
                chances[high] = np.nextafter(chances[high], 0)
        return chances

    def _cuts(self, thresholds: Array) -> Array:
        given = Threshold(
            thresholds, weak=False, strict=self._strict, from_logits=self._from_logits
        )
        return np.nan_to_num(given.float64_cuts(thresholds.dtype), False, np.inf, np.inf, -np.inf)

    def _reachable(self, scores: Array) -> Array:
        """No probability tells two logits above 37 apart, and nothing is strictly below -inf."""
        return self._cuts(self.as_thresholds(scores))

    def _best_pivots(self, swept: Sweep) -> Array:
        starts, best = swept.pivots.starts, np.empty(len(swept.pivots.starts) - 1)
        slack = 0 if self._batch.weights is None else _ROUNDING
        for series, values in swept.scores(self._objective, swept.tp, swept.fp):
            edges = starts[series.start : series.stop + 1] - starts[series.start]
            highest = np.maximum.reduceat(values, edges[:-1])
            tops = np.flatnonzero(values >= (highest - slack).repeat(np.diff(edges)))
            last_tops = tops[np.searchsorted(tops, edges[1:]) - 1]
            best[series] = swept.pivots.values[starts[series.start] + last_tops]
        return best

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
            kept = most >= least.max() - _ROUNDING
            pivots, most, least = pivots[kept], most[kept], least[kept]
            unsettled = pivots[most - least > _ROUNDING / 2]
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
            if 2 * np.count_nonzero(most >= least.max() - _ROUNDING) > len(pivots):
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
