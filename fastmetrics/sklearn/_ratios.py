"""Precision, recall, F-scores and Jaccard, and the counts behind them."""

import math
import numbers
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._engine.metric import fill, mean
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._jit.codes import FN, TP
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn import _warnings
from fastmetrics.sklearn._arguments import (
    expect_choice,
    expect_flag,
    expect_label,
    has_whole_weights,
)
from fastmetrics.sklearn._decisions import ClassPairs, Indicators, read_decisions
from fastmetrics.sklearn._handover import drop_in, expect

ALL_THREE = ("precision", "recall", "f-score")


class Averager(NamedTuple):
    """Counts `[outcome, label or row]`, and how to reduce a ratio of them."""

    table: Array
    average: str | None
    row_weights: Array | None
    zero_division: Any

    def score(self, ratio: Ratio, warn_as: str | None) -> Any:
        table, average = self.table, self.average
        values = ratio(Counts(*(table.sum(axis=1, keepdims=True) if average == "micro" else table)))
        weights = table[FN] + table[TP] if average == "weighted" else self.row_weights
        total = values.sum()
        if total != total:
            if self.zero_division == "warn" and warn_as:
                _warnings.undefined_ratio(warn_as, average == "samples", len(values) > 1)
            values = fill(values, 0.0 if self.zero_division == "warn" else self.zero_division)
        if average is None:
            return values
        if weights is None and total == total:
            return float(total) / len(values)
        # Unlike the engine, scikit-learn falls back on a plain mean if no weight is left.
        weighted = mean(values, np.nan, weights).value
        return mean(values, np.nan).value if math.isnan(weighted) else weighted

    def fbeta(self, beta: float, warn: bool) -> Any:
        ratio = partial(formulas.fbeta, beta=float(beta))
        return self.score(ratio, "f1_score" if warn and 0 < beta < math.inf else None)

    def all_three(self, beta: float, warn_for: Collection[str]) -> tuple[Any, Any, Any]:
        return (
            self.score(formulas.precision, "precision_score" if "precision" in warn_for else None),
            self.score(formulas.recall, "recall_score" if "recall" in warn_for else None),
            self.fbeta(beta, "f-score" in warn_for),
        )


def expect_zero_division(value: Any) -> None:
    number = isinstance(value, int | float) and (value in (0, 1) or value != value)
    expect(
        number or (isinstance(value, str) and value == "warn"),
        'zero_division of "warn", 0, 1 or NaN',
    )


def _expect_beta(beta: Any) -> None:
    usual = isinstance(beta, numbers.Real) and (
        beta in (0, math.inf) or 1e-100 < float(beta) < 1e100
    )
    expect(usual, "a beta of at least 0")


def _averager(
    y_true: Data,
    y_pred: Data,
    labels: Data,
    pos_label: Any,
    average: str | None,
    sample_weight: Data,
    zero_division: Any,
) -> Averager:
    expect_choice("average", average, "binary", "macro", "micro", "weighted", "samples", None)
    expect_label(pos_label)
    expect_zero_division(zero_division)
    decisions, row_weights = read_decisions(y_true, y_pred, sample_weight), None
    if average == "binary":
        expect(labels is None or np.ndim(labels) == 1, "labels to be a list")
        table = _of_positive_class(decisions, pos_label)
    elif average == "samples":
        table, row_weights = _by_row(decisions, labels), decisions.weights
        if row_weights is not None:  # a row without weight counts as 0/0
            table = table * (row_weights > 0)
    else:
        table = decisions.by_label(labels)
    if average != "binary" and pos_label not in (None, 1):
        _warnings.unused_pos_label(pos_label, average)
    return Averager(table, average, row_weights, zero_division)


def _of_positive_class(decisions: Indicators | ClassPairs, pos_label: Any) -> Array:
    classes = decisions.classes.tolist() if isinstance(decisions, ClassPairs) else []
    expect(0 < len(classes) <= 2, 'an average other than "binary" for more than two classes')
    if pos_label in classes:
        return decisions.by_label()[:, classes.index(pos_label), np.newaxis]
    expect(len(classes) == 1, "pos_label to be one of the classes")
    return decisions.by_label([pos_label])


def _by_row(decisions: Indicators | ClassPairs, labels: Data) -> Array:
    expect(isinstance(decisions, Indicators), "multilabel matrices for a result of each row")
    assert isinstance(decisions, Indicators)
    return decisions.by_row(labels)


@drop_in
def multilabel_confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    sample_weight: Data = None,
    labels: Data = None,
    samplewise: bool = False,
) -> Array:
    """`[[tn, fp], [fn, tp]]` for each label, or with `samplewise` for each row.

    Examples
    --------
    >>> multilabel_confusion_matrix([[1, 0], [1, 1]], [[1, 1], [0, 1]]).tolist()
    [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]
    """
    expect_flag("samplewise", samplewise)
    decisions = read_decisions(y_true, y_pred, sample_weight)
    if not samplewise:
        return np.array(decisions.by_label(labels).T, order="C").reshape(-1, 2, 2)
    table = _by_row(decisions, labels) * (1 if decisions.weights is None else decisions.weights)
    dtype = np.int64 if has_whole_weights(sample_weight) else np.float64
    return np.array(table.T, dtype, order="C").reshape(-1, 2, 2)


@drop_in
def precision_recall_fscore_support(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ALL_THREE,
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> tuple[Any, Any, Any, Array | None]:
    """All three from one pass, and without an `average` each label's true count.

    Examples
    --------
    >>> precision_recall_fscore_support([1, 0, 0, 0], [1, 1, 1, 1], average="binary")
    (0.25, 1.0, 0.4, None)
    """
    _expect_beta(beta)
    expect(isinstance(warn_for, list | tuple | set), "warn_for to be a list")
    averager = _averager(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return *averager.all_three(beta, warn_for), None if average else averager.table[FN:].sum(axis=0)


@drop_in
def precision_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """tp / (tp + fp).

    Examples
    --------
    >>> precision_score([1, 0, 0, 0], [1, 1, 1, 1])
    0.25
    """
    averager = _averager(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averager.score(formulas.precision, "precision_score")


@drop_in
def recall_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """tp / (tp + fn).

    Examples
    --------
    >>> recall_score(["ham", "spam", "spam"], ["ham", "ham", "spam"], pos_label="spam")
    0.5
    """
    averager = _averager(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averager.score(formulas.recall, "recall_score")


@drop_in
def f1_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """2 tp / (2 tp + fp + fn).

    Examples
    --------
    >>> f1_score([[1, 0], [1, 1]], [[1, 1], [1, 0]], average="macro")
    0.5
    """
    averager = _averager(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averager.fbeta(1.0, True)


@drop_in
def fbeta_score(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """The F-score in which recall counts `beta` times as much as precision.

    Examples
    --------
    >>> fbeta_score([1, 0, 0, 0], [1, 1, 1, 1], beta=2)
    0.625
    """
    _expect_beta(beta)
    averager = _averager(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averager.fbeta(beta, True)


@drop_in
def jaccard_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """tp / (tp + fp + fn).

    Examples
    --------
    >>> jaccard_score([[1, 0], [1, 1]], [[1, 0], [1, 0]], average="samples")
    0.75
    """
    expect(zero_division == zero_division, "a zero_division other than NaN")
    averager = _averager(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averager.score(formulas.jaccard, "jaccard_score")
