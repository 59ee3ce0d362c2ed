"""The thresholds at which a count metric is highest."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastmetrics._catalog import find_ratio
from fastmetrics._inputs.batch import Batch, read_sides, whole_batch
from fastmetrics._inputs.dtypes import widen
from fastmetrics._inputs.options import OptionValues, parse_options
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._statistics import counts
from fastmetrics._statistics.counts import Cells, Ratio
from fastmetrics._statistics.ranks import BY_LABEL, POOLED
from fastmetrics._sweep import Sweep, sweep
from fastmetrics._types import MULTICLASS, Array, Data

_ROUNDING = 1e-12  # of a mean over labels: closer values are equally good


def tune_thresholds(
    y_true: Data,
    y_score: Data,
    metric: str = "f1",
    *,
    per_label: bool = True,
    min_support: float = 1,
    min_precision: float | None = None,
    sample_weight: Data = None,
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
        A label with fewer positives (with weights: less weight) gets the common threshold.
    min_precision
        In place of `metric`: the most recall at this precision or more. For the common threshold
        both are pooled over labels.
    y_true, y_score, sample_weight, **options
        As in `confusion`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.tune_thresholds([[1, 0], [0, 1], [1, 0]], [[0.3, 0.7], [0.2, 0.9], [0.4, 0.6]])
    array([0.3, 0.9])
    """
    objective, pooled = _objective(metric, min_precision)
    if not (isinstance(min_support, numbers.Real) and min_support >= 0):
        raise ValueError(f"min_support must be a number of at least 0; got {min_support!r:.60}.")
    if "threshold" in options or options.get("top_k") is not None:
        raise ValueError("tune_thresholds finds the threshold: pass neither threshold nor top_k.")
    batch = whole_batch(*read_sides(y_true, y_score), sample_weight, parse_options(**options))
    if batch.task == MULTICLASS:
        raise ValueError(
            "The multiclass task decides by arg-max and has no threshold. Pass one-hot truth as a "
            'multilabel task, or task="binary" for two columns.'
        )
    if pooled and per_label and min_precision is None:
        raise ValueError(f"{metric} pools the labels, so it needs per_label=False.")
    tuner = _Tuner(batch, objective)
    if not per_label:
        common = tuner.as_thresholds(np.array([tuner.common_key(pooled)]))[0]
        # A Python float is rounded to the scores' type, which would undo a step past a score.
        return common if tuner.moves_keys else float(common)
    swept = tuner.sweep(BY_LABEL)
    keys = tuner.best_keys(swept)
    if (rare := swept.positives < min_support).any():
        keys[rare] = tuner.common_key(pooled, swept)
    return tuner.as_thresholds(keys)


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
    family = str(metric).removesuffix("_macro").removesuffix("_micro")
    whole: dict[str, Ratio] = {"mcc": counts.mcc, "balanced_accuracy": _balanced_accuracy}
    ratio = whole.get(metric)
    if ratio is None and (family == "jaccard" or family.startswith("f")):
        ratio = find_ratio(family)
    if ratio is None:
        raise ValueError(
            f"Cannot tune {metric!r:.60}. Choose 'f1' or another F-beta such as 'f0.5', "
            "'jaccard', 'mcc' or 'balanced_accuracy', or pass min_precision."
        )
    return partial(_defined, ratio), metric.endswith("_micro")


def _defined(ratio: Ratio, cells: Cells) -> Array:
    values = ratio(cells)
    values[np.isnan(values)] = 0
    return values


def _balanced_accuracy(cells: Cells) -> Array:
    return (_defined(counts.recall, cells) + _defined(counts.specificity, cells)) / 2


def _recall_at(min_precision: float, cells: Cells) -> Array:
    return np.where(counts.precision(cells) >= min_precision, _defined(counts.recall, cells), 0)


def _below_infinity(scores: Array) -> Array:
    scores = widen(scores)
    return np.minimum(scores, np.finfo(scores.dtype).max) if scores.dtype.kind == "f" else scores


class _Tuner:
    """Works on keys: a key is the lowest score that a threshold calls positive."""

    def __init__(self, batch: Batch, objective: Ratio) -> None:
        self._batch, self._objective = batch, objective
        self._strict, self._from_logits = batch.threshold.strict, batch.threshold.from_logits
        if self._strict:  # a threshold of inf then passes every score, and so must the last key
            self._batch = replace(batch, scores=batch.scores.mapped(_below_infinity))
        self.moves_keys = self._strict or self._from_logits

    def sweep(self, scope: str, between: tuple[float, ...] = ()) -> Sweep:
        return sweep(self._batch, scope, between, self._reachable if self.moves_keys else None)

    def as_thresholds(self, keys: Array) -> Array:
        keys = keys.astype(np.float64)
        with np.errstate(all="ignore"):
            if not self._from_logits:
                return np.where(self._strict & (keys < np.inf), np.nextafter(keys, -np.inf), keys)
            chances = 1 / (1 + np.exp(-keys))
            # Settle on the highest probability whose cut is not above the key.
            for _ in range(4):
                chances = np.nextafter(chances, 1)
            high = np.arange(len(keys))
            while len(high):
                high = high[(self._cuts(chances[high]) > keys[high]) & (chances[high] > 0)]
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

    def best_keys(self, swept: Sweep) -> Array:
        starts, best = swept.keys.starts, np.empty(len(swept.keys.starts) - 1)
        for lines, values in swept.scores(self._objective, swept.tp, swept.fp):
            edges = starts[lines.start : lines.stop + 1] - starts[lines.start]
            highest = np.maximum.reduceat(values, edges[:-1])
            tops = np.flatnonzero(values == highest.repeat(np.diff(edges)))
            last_tops = tops[np.searchsorted(tops, edges[1:]) - 1]
            best[lines] = swept.keys.values[starts[lines.start] + last_tops]
        return best

    def common_key(self, pooled: bool, swept: Sweep | None = None) -> float:
        if pooled or self._batch.scores.columns == 1:
            return float(self.best_keys(self.sweep(POOLED))[0])
        # Between two of its own keys a label's counts are known only within bounds. Those rule
        # out most thresholds, and a second sweep has a key for every score among the rest.
        swept = swept or self.sweep(BY_LABEL)
        keys, (most, least) = self._means(
            swept, (swept.tp + swept.true_below, swept.fp), (swept.tp, swept.fp + swept.false_below)
        )
        low, high = keys[most >= least.max() - _ROUNDING][[0, -1]].tolist()
        if low == high:
            return float(low)
        swept = self.sweep(BY_LABEL, (low, high))
        keys, (exact,) = self._means(swept, (swept.tp, swept.fp))
        exact[(keys < low) | (keys > high)] = -np.inf
        return float(keys[exact >= exact.max() - _ROUNDING][-1])

    def _means(self, swept: Sweep, *counted: tuple[Array, Array]) -> tuple[Array, list[Array]]:
        """Every distinct key, and for each `(tp, fp)` the mean over labels at those keys."""
        starts, order = swept.keys.starts, np.argsort(swept.keys.values)
        keys = swept.keys.values[order]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        means = []
        for tp, fp in counted:
            values = np.concatenate([v for _, v in swept.scores(self._objective, tp, fp)])
            changes = np.diff(values, append=0)[order]  # on passing a key; +inf is never passed
            sums = np.append(values[starts[:-1]].sum(), changes).cumsum()
            means.append(sums[firsts] / (len(starts) - 1))
        return keys[firsts], means
