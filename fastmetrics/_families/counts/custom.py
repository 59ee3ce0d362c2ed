"""Count metrics from a user's formula."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fastmetrics._engine.metric import SUFFIXES, Metric, Score
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.counts.confusion import BY_DEFAULT, Confusion
from fastmetrics._families.counts.formulas import PROBE, Counts
from fastmetrics._families.counts.metrics import mean_over_rows
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts, scored_counts
from fastmetrics._inputs.options import check_choice
from fastmetrics._support.types import BINARY, Array, Average

Formula: TypeAlias = Callable[[Array, Array, Array, Array], Any]


def count_metric(
    formula: Formula,
    *,
    average: Average | Literal["samples"] = BY_DEFAULT,
    greater_is_better: bool = True,
) -> "CountMetric":
    """A metric of your own, counted in the same pass as `f1`. Use it in place of a name.

    Parameters
    ----------
    formula
        A function of `tp, fp, fn, tn`, which are float64 arrays with one entry a label. It returns
        one value a label, and NaN for a 0/0.
    average
        "macro", "micro", "weighted" or "samples", as in the suffixes of names. On the binary task
        it scores the positive class, but "macro" and "weighted", when passed, average both classes.
    greater_is_better
        For `scorer`, which negates a loss.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fallout = fm.count_metric(lambda tp, fp, fn, tn: fp / (fp + tn), greater_is_better=False)
    >>> fm.evaluate([0, 0, 1], [0.9, 0.1, 0.8], {"fallout": fallout})
    Report({'fallout': 0.5})
    """
    if not callable(formula):
        raise TypeError(f"formula must be a function of tp, fp, fn and tn; got {formula!r:.60}.")
    check_choice("average", average, SUFFIXES)
    check_choice("greater_is_better", greater_is_better, (False, True))
    return CountMetric(formula, None if average is BY_DEFAULT else average, bool(greater_is_better))


@dataclass(frozen=True)
class CountMetric:
    _formula: Formula
    _average: Any
    _greater_is_better: bool

    def __repr__(self) -> str:
        return f"count_metric({getattr(self._formula, '__name__', self._formula)})"

    def _under(self, key: str) -> Metric:
        identity = {"average": self._average}
        if self._average == "samples":
            # Its sums hold the formula's values, so they go on only with a formula that agrees.
            identity["values"] = [f"{value:.9g}" for value in self._ratio(PROBE)]
            metric = mean_over_rows(f"count_metric {key!a}", self._ratio)
        else:
            metric = Metric(COUNTING, self._score, per_label=(key, self._per_label))
        return replace(metric, higher_is_better=self._greater_is_better, identity=identity)

    def _ratio(self, counts: Counts) -> Array:
        tn, fp, fn, tp = map(np.copy, counts)  # other metrics read the same counts
        with np.errstate(all="ignore"):
            values = np.asarray(self._formula(tp, fp, fn, tn))
        if values.shape != tp.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"The formula of {self!r} must return a number for each of its {len(tp)} entries; "
                f"got {values!r:.60}. Use np.maximum and np.where, which work entry by entry."
            )
        return values.astype(np.float64)

    def _score(self, state: FinishedState, zero_division: float) -> Score:
        return _unscaled(scored_counts(state))._average(self._ratio, self._average, zero_division)

    def _per_label(self, state: FinishedState, zero_division: float) -> Array:
        return _unscaled(all_counts(state))._per_label(self._ratio, zero_division)


def _unscaled(counts: Confusion) -> Confusion:
    ignored = counts._ignored_truth if counts.task == BINARY else counts._ignored_class
    unscaled = Confusion._of(counts._counts, counts.task, None, ignored, counts._unlisted)
    unscaled._keeps_scale, unscaled._chosen, unscaled._also_ignored = (
        True,
        counts._chosen,
        counts._also_ignored,
    )
    return unscaled
