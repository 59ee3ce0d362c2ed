"""Metrics of whole predictions, and the confusion matrix."""

import math
import numbers
from typing import Any

import numpy as np

from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.formulas import Counts
from fastmetrics._jit.codes import FN, FP, TP
from fastmetrics._support.types import MULTICLASS, Array, Data
from fastmetrics.sklearn import _warnings
from fastmetrics.sklearn._arguments import (
    expect_choice,
    expect_flag,
    has_whole_weights,
    mean_over_rows,
)
from fastmetrics.sklearn._decisions import Indicators, read_decisions, read_pairs
from fastmetrics.sklearn._handover import drop_in, expect


def _right_and_wrong(y_true: Data, y_pred: Data, sample_weight: Data) -> tuple[float, float]:
    """The weight of the rows of each kind."""
    decisions = read_decisions(y_true, y_pred, sample_weight)
    if not isinstance(decisions, Indicators):
        wrong, right = decisions.by_label()[FN:].sum(axis=1).tolist()
        return float(right), float(wrong)
    errors = decisions.by_row()[FP:TP].sum(axis=0) > 0
    right, wrong = (mean_over_rows(rows, decisions.weights, False) for rows in (~errors, errors))
    return right, wrong


@drop_in
def accuracy_score(
    y_true: Data, y_pred: Data, *, normalize: bool = True, sample_weight: Data = None
) -> float:
    """The share of right rows, or their number. A multilabel row must be right in every label.

    Examples
    --------
    >>> accuracy_score(["cat", "dog", "dog", "fox"], ["cat", "dog", "fox", "fox"])
    0.75
    """
    expect_flag("normalize", normalize)
    right, wrong = _right_and_wrong(y_true, y_pred, sample_weight)
    return right / (right + wrong) if normalize else right


@drop_in
def zero_one_loss(
    y_true: Data, y_pred: Data, *, normalize: bool = True, sample_weight: Data = None
) -> float:
    """The share of rows with any error, or their number.

    Examples
    --------
    >>> zero_one_loss([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.5
    """
    expect_flag("normalize", normalize)
    right, wrong = _right_and_wrong(y_true, y_pred, sample_weight)
    if normalize:
        return 1 - right / (right + wrong)
    return wrong if sample_weight is None else np.float64(wrong)


@drop_in
def hamming_loss(y_true: Data, y_pred: Data, *, sample_weight: Data = None) -> float:
    """The share of wrong cells; for vectors, of wrong rows.

    Examples
    --------
    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.25
    """
    decisions = read_decisions(y_true, y_pred, sample_weight)
    pooled = decisions.by_label().sum(axis=1)
    if not isinstance(decisions, Indicators):
        return float(pooled[FN] / pooled[FN:].sum())
    loss = pooled[FP:TP].sum() / pooled.sum()
    return float(loss) if sample_weight is None else loss


@drop_in
def balanced_accuracy_score(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, adjusted: bool = False
) -> float:
    """The mean recall of the true classes. `adjusted` rescales it so that chance is 0.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 1, 1], [0, 1, 1, 1], adjusted=True)
    0.5
    """
    expect_flag("adjusted", adjusted)
    recalls = formulas.recall(Counts(*read_pairs(y_true, y_pred, sample_weight).by_label()))
    defined = recalls[~np.isnan(recalls)]
    if len(recalls) == 1:
        _warnings.single_class()
    if len(defined) < len(recalls):
        _warnings.class_never_true()
    chance = 1 / len(defined) if adjusted else 0
    return float((defined.mean() - chance) / (1 - chance))


@drop_in
def matthews_corrcoef(y_true: Data, y_pred: Data, *, sample_weight: Data = None) -> float:
    """The correlation of true and predicted classes; 0 if either is constant.

    Examples
    --------
    >>> round(matthews_corrcoef([1, 1, -1, -1], [1, -1, -1, -1]), 3)
    0.577
    """
    table = read_pairs(y_true, y_pred, sample_weight).by_label()
    if table.shape[1] == 1:
        _warnings.single_class()
    return Confusion._of(table, MULTICLASS, None, None).mcc()


@drop_in
def confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    sample_weight: Data = None,
    normalize: str | None = None,
) -> Array:
    """Counts `[true class, predicted class]`, or shares of each "true", each "pred" or "all".

    Examples
    --------
    >>> confusion_matrix(["b", "a", "a"], ["b", "b", "a"]).tolist()
    [[1, 1], [0, 1]]
    """
    expect_choice("normalize", normalize, "true", "pred", "all", None)
    table = read_pairs(y_true, y_pred, sample_weight).table(labels)
    if has_whole_weights(sample_weight) and sample_weight is not None:
        expect(table.max() < 2**53, "integer weights whose sums float64 can hold")
        table = table.astype(np.int64)
    if len(table) == 1:
        _warnings.single_class()
    if normalize is None:
        return table
    totals = table.sum(axis={"true": 1, "pred": 0}.get(normalize), keepdims=True)
    return table / np.where(totals, totals, 1)


@drop_in
def cohen_kappa_score(
    y1: Data,
    y2: Data,
    *,
    labels: Data = None,
    weights: str | None = None,
    sample_weight: Data = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Agreement beyond chance. "linear" or "quadratic" `weights` charge by distance in `labels`.

    Examples
    --------
    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    expect_choice("weights", weights, "linear", "quadratic", None)
    replacement: Any = replace_undefined_by
    in_range = isinstance(replacement, numbers.Real) and not abs(float(replacement)) > 1
    expect(in_range, "replace_undefined_by to be from -1 to 1, or NaN")
    table = read_pairs(y1, y2, sample_weight).table(labels)
    if len(table) == 1:
        _warnings.single_class()
    first, second = table.sum(axis=1, dtype=np.float64), table.sum(axis=0, dtype=np.float64)
    by_distance = np.abs(np.arange(1.0 - len(table), len(table)))
    by_distance = (
        by_distance ** (2 if weights == "quadratic" else 1) if weights else by_distance > 0
    )
    costs = np.lib.stride_tricks.sliding_window_view(by_distance, len(table))[::-1]
    by_chance = np.einsum("ij,j->i", costs, second) @ first
    if by_chance == 0:
        _warnings.undefined_kappa(
            bool(first.any()), np.nan if math.isnan(replacement) else replacement
        )
        return replace_undefined_by
    return float(1 - np.einsum("ij,ij->", costs, table) * first.sum() / by_chance)
