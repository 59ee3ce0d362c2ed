"""The names of the count metrics."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from fastmetrics._engine.metric import SUFFIXES, Metric, Score, split_suffix, with_suffixes
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import Recorded, row_mean
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.counts import confusion, formulas, normalized
from fastmetrics._families.counts.accumulator import CountAccumulator
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.confusion import BY_DEFAULT, Confusion
from fastmetrics._families.counts.formulas import PROBE, Counts, Ratio
from fastmetrics._families.counts.statistic import COUNTING, COUNTING_ROWS, PAIRING, Counting
from fastmetrics._families.counts.views import all_counts, scored_counts
from fastmetrics._inputs.options import check_choice
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array, Average


def _of_counts(
    formula: Callable[..., Score], *settings: Any
) -> Callable[[FinishedState, float], Score]:
    return lambda state, zero_division: formula(scored_counts(state), *settings, zero_division)


def ratio_per_label(ratio: Ratio, state: FinishedState, zero_division: float) -> Array:
    return all_counts(state)._per_label(ratio, zero_division)


def _subset_accuracy(state: FinishedState, zero_division: float) -> Score:
    if state.target.task == MULTILABEL:
        return row_mean("subset_accuracy", state, zero_division)
    return confusion.accuracy(scored_counts(state), zero_division)


def _ratio_per_row(ratio: Ratio, piece: Piece, zero_division: float) -> tuple[Array, Array]:
    CountAccumulator(piece.batch, {"": ratio}, sink := Recorded()).add(piece)
    return sink.found(zero_division)


def _share_per_row(
    of_labels: Ratio, of_classes: Ratio, piece: Piece, zero_division: float
) -> tuple[Array, Array]:
    batch = piece.batch
    if batch.task != MULTICLASS or batch.options.top_k:
        if batch.task == MULTICLASS:  # a row counts whatever its class
            piece = Piece(
                replace(batch, space=replace(batch.space, chosen=None, ignored=())), piece.block
            )
        return _ratio_per_row(
            of_classes if batch.task == MULTICLASS else of_labels, piece, zero_division
        )
    true, predicted = np.hstack([class_pairs(batch, run) for run in piece.block.runs()])
    rows = np.flatnonzero(true >= 0)
    right, none = (true == predicted)[rows].astype(np.float64), np.zeros(len(rows))
    return piece.block.first_row + rows, of_classes(Counts(none, none, 1 - right, right))


# A label, then averaged: each goes by its bare name and with every suffix.
RATIOS: dict[str, Ratio] = {
    "precision": formulas.precision,
    "recall": formulas.recall,
    "f1": partial(formulas.fbeta, beta=1.0),
    "jaccard": formulas.jaccard,
    "specificity": formulas.specificity,
}

_WHOLE = {
    "accuracy": Metric(
        COUNTING_ROWS,
        _of_counts(confusion.accuracy),
        per_row=partial(_share_per_row, formulas.accuracy, formulas.recall),
    ),
    "subset_accuracy": Metric(
        Plan(Counting({"subset_accuracy": formulas.all_right}, averages_classes=False)),
        _subset_accuracy,
        per_row=partial(_share_per_row, formulas.all_right, formulas.recall),
    ),
    "hamming_loss": Metric(
        COUNTING_ROWS,
        _of_counts(confusion.hamming_loss),
        higher_is_better=False,
        per_row=partial(_share_per_row, formulas.error_rate, formulas.miss_rate),
    ),
    "balanced_accuracy": Metric(COUNTING, _of_counts(confusion.balanced_accuracy)),
    "mcc": Metric(COUNTING_ROWS, _of_counts(confusion.agreement, formulas.mcc)),
    "kappa": Metric(COUNTING_ROWS, _of_counts(confusion.agreement, formulas.kappa)),
    "f1_metric": Metric(COUNTING_ROWS, _of_counts(confusion.chalearn, normalized.f1)),
    "bac_metric": Metric(
        COUNTING_ROWS, _of_counts(confusion.chalearn, normalized.balanced_accuracy)
    ),
    "acc_metric": Metric(COUNTING_ROWS, _of_counts(confusion.chalearn, normalized.accuracy)),
}


def names() -> list[str]:
    """With f2 and f0.5 standing for any beta."""
    return [*with_suffixes(*RATIOS, "f2", "f0.5"), *_WHOLE]


def find(name: str) -> Metric | None:
    if name == "confusion_matrix":
        return replace(_WHOLE["accuracy"], plan=PAIRING, has_value=False)
    stem, average = split_suffix(name)
    if not (ratio := find_ratio(stem)):
        return _WHOLE.get(name)
    if average == "samples":
        return mean_over_rows(name, ratio)
    score = _of_counts(Confusion._average, ratio, average)
    return Metric(COUNTING, score, per_label=(stem, partial(ratio_per_label, ratio)))


def mean_over_rows(name: str, ratio: Ratio) -> Metric:
    return Metric(
        Plan(Counting({name: ratio}), tasks={name: (MULTILABEL,)}),
        partial(row_mean, name),
        per_row=partial(_ratio_per_row, ratio),
    )


def find_ratio(stem: str) -> Ratio | None:
    if stem not in RATIOS and re.fullmatch(r"f[0-9]+(\.[0-9]+)?", stem):
        return partial(formulas.fbeta, beta=float(stem[1:]))
    return RATIOS.get(stem)


# Count metrics from a user's formula.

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
