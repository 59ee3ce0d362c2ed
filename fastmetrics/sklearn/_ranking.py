"""Metrics of the order of scores."""

import numbers
from typing import Any

import numpy as np

from fastmetrics._engine.conversion import as_floats
from fastmetrics._engine.passes import measure_whole
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import each_row
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.ranking import formulas
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, RankSums
from fastmetrics._families.ranking.points import parse_point
from fastmetrics._families.ranking.short import points_of_each_series, rank_each_series
from fastmetrics._families.ranking.statistic import ranking_plan
from fastmetrics._families.top_k.kernels import rank_true_class
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.options import parse_options
from fastmetrics._inputs.settling import make_batch, read_sides
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import MULTICLASS, Array, Data
from fastmetrics.sklearn import _warnings
from fastmetrics.sklearn._arguments import (
    as_vector,
    expect_choice,
    expect_flag,
    expect_label,
    is_matrix,
    is_sparse,
    mean_over_rows,
    read_scores,
    read_weights,
)
from fastmetrics.sklearn._classes import (
    encode_truth,
    ids_of_columns,
    is_positive,
    one_hot,
    read_target,
)
from fastmetrics.sklearn._decisions import indicator_batch
from fastmetrics.sklearn._handover import drop_in, expect

_AVERAGES = ("macro", "micro", "weighted", "samples", None)
_OF_CLASSES = parse_options(task=MULTICLASS)


def _dense_target(y_true: Data) -> Any:
    expect(not is_sparse(y_true), "dense truth")
    return read_target(y_true)


def _without_minus_ones(truth: Array, average: str | None) -> Array:
    if truth.dtype.kind in "bu" or average == "weighted" or truth.min() != -1:
        return truth
    expect((np.abs(truth) == 1).all(), "a matrix of 0 and 1, or of -1 and 1")
    return truth > 0


def _averaged(
    family: str, truth: Array, scores: Array, sample_weight: Data, average: str | None
) -> Any:
    """Unlike the engine, scikit-learn keeps undefined labels: as NaN in AUC, and 0 in precision."""
    expect(truth.shape == scores.shape, "truth and scores of one shape")
    weights = read_weights(sample_weight, len(truth))
    point = parse_point(family)
    if average == "samples" and point:
        values, shares = (
            each_row(
                indicator_batch(truth, scores, None),
                lambda piece: next(points_of_each_series(piece.checked_cells(), [point], None)),
            ),
            weights,
        )
    elif average == "samples":
        sums = each_row(
            indicator_batch(truth, scores, None),
            lambda piece: rank_each_series(piece.cells, True, None, piece.checked_cells),
        )
        values = getattr(formulas, family)(RankSums(*sums))
        shares = weights
    else:
        scope = POOLED if average == "micro" else BY_LABEL
        ranking = measure_whole(
            indicator_batch(truth, scores, weights), ranking_plan(scope, point=point)
        ).totals[scope]
        values = ranking.metrics[family][0].copy()
        shares = ranking.support if average == "weighted" else None
        if shares is not None and shares.sum() <= 1e-8:
            return 0
    undefined = np.flatnonzero(np.isnan(values))
    expect(
        not point or weights is None or not len(undefined), "weight in both classes, with max_fpr"
    )
    if family == "average_precision":
        values[undefined] = 0
        for _ in undefined:
            _warnings.undefined_recall()
    elif weights is None or average == "samples":
        for _ in undefined:
            _warnings.undefined_auc()
    else:
        for label in undefined:
            _warn_of_weighted_auc(truth if len(values) == 1 else truth[:, label], weights)
    if average is None:
        return values
    return mean_over_rows(values if shares is None else np.where(shares, values, 0), shares)


def _warn_of_weighted_auc(truth: Array, weights: Array) -> None:
    if truth.all() or not truth.any():
        _warnings.undefined_auc()
    else:
        _warnings.undefined_rate(bool(truth[weights > 0].any()))


@drop_in
def roc_auc_score(
    y_true: Data,
    y_score: Data,
    *,
    average: str | None = "macro",
    sample_weight: Data = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Data = None,
) -> Any:
    """The exact area under the ROC curve. Of two classes, the greater is the positive one.

    Examples
    --------
    >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.8])
    0.75
    """
    expect_choice("average", average, *_AVERAGES)
    expect_choice("multi_class", multi_class, "raise", "ovr", "ovo")
    is_share = isinstance(max_fpr, numbers.Real) and 0 < max_fpr <= 1
    expect(max_fpr is None or is_share, "a max_fpr above 0 and at most 1")
    family = "roc_auc" if max_fpr in (None, 1) else f"roc_auc@fpr={float(max_fpr or 0)}"
    expect(labels is None or np.ndim(labels) == 1, "labels to be a list")
    target = _dense_target(y_true)
    scores = read_scores(y_score, target.shape[0])
    if target.ndim == 2:
        truth = _without_minus_ones(target, average)
    elif is_matrix(scores):
        classes = scores.shape[1]
        expect(classes > 2, "one column of scores for two classes")
        expect(family == "roc_auc", "no max_fpr for more than two classes")
        expect(multi_class == "ovr" and average != "samples", 'multi_class="ovr"')
        expect(np.allclose(1, scores.sum(axis=1)), "rows of probabilities that add up to 1")
        truth = one_hot(ids_of_columns(target, labels, classes), classes)
    else:
        ids, values = encode_truth(target)
        expect(len(values) <= 2, "a column of scores for each of more than two classes")
        truth, scores, average = ids == 1, as_vector(scores), "macro"
    return _averaged(family, truth, scores, sample_weight, average)


@drop_in
def average_precision_score(
    y_true: Data,
    y_score: Data,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Data = None,
) -> Any:
    """The mean, over the positives, of the precision at each one's score.

    Examples
    --------
    >>> average_precision_score([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
    0.75
    """
    expect_choice("average", average, *_AVERAGES)
    expect_label(pos_label)
    target = _dense_target(y_true)
    scores = read_scores(y_score, target.shape[0])
    expect(pos_label == 1 or not is_matrix(scores), "pos_label=1 beside a matrix of scores")
    if target.ndim == 2:
        truth = _without_minus_ones(target, average)
    elif is_matrix(scores):
        classes = scores.shape[1]
        expect(classes > 2 and hasattr(y_score, "shape"), "an array with a column for each class")
        truth = one_hot(ids_of_columns(target, None, classes), classes)
    else:
        ids, values = encode_truth(target)
        known = len(values) == 1 or (len(values) == 2 and pos_label in values.tolist())
        expect(known, "two classes, of which pos_label is one")
        truth, scores, average = is_positive(ids, values, pos_label), as_vector(scores), "macro"
    return _averaged("average_precision", truth, scores, sample_weight, average)


def _true_class_ranks(piece: Piece) -> Array:
    ids, scores = (
        dense(piece.block.truth)[:, 0].astype(np.int32),
        as_floats(dense(piece.block.scores)),
    )
    rank_true_class(threads_for(None, scores.nbytes), ids, scores, ranks := np.empty_like(ids))
    return ranks


@drop_in
def top_k_accuracy_score(
    y_true: Data,
    y_score: Data,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Data = None,
    labels: Data = None,
) -> float:
    """The share of rows whose class is among the k best. Ties go to the later column.

    Examples
    --------
    >>> top_k_accuracy_score([0, 2], [[0.4, 0.3, 0.3], [0.5, 0.4, 0.1]], labels=[0, 1, 2])
    0.5
    """
    expect(isinstance(k, numbers.Integral) and k >= 1, "a k of at least 1")
    expect_flag("normalize", normalize)
    target = _dense_target(y_true)
    scores = read_scores(y_score, target.shape[0])
    weights = read_weights(sample_weight, len(scores))
    classes = scores.shape[1] if is_matrix(scores) else 2
    ids = ids_of_columns(target, labels, classes)
    if classes > 2:
        hits = (
            each_row(make_batch(*read_sides(ids, scores), None, _OF_CLASSES), _true_class_ranks) < k
        )
    else:
        scores = as_vector(scores)
        middle = 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0
        hits = ((scores > middle) == ids) | (k > 1)
    if k >= classes:
        _warnings.k_covers_all(k, classes)
    return mean_over_rows(hits, weights, normalize)


def _row_order(name: str, y_true: Data, y_score: Data, sample_weight: Data) -> float:
    truth = read_target(y_true)
    scores = read_scores(y_score, truth.shape[0])
    expect(truth.ndim == 2 and truth.shape == scores.shape, "two matrices of one shape")
    weights, metric = read_weights(sample_weight, len(scores)), lookup(name)
    if weights is not None and not weights.all():  # the engine would not check those rows
        measure_whole(indicator_batch(truth, scores, None), COUNTING)
    state = measure_whole(indicator_batch(truth, scores, weights), metric.plan)
    return metric.score(state, 0.0).value


@drop_in
def label_ranking_average_precision_score(
    y_true: Data, y_score: Data, *, sample_weight: Data = None
) -> float:
    """Each row's average precision, averaged. A row with no true label scores 1.

    Examples
    --------
    >>> label_ranking_average_precision_score([[1, 0], [1, 0]], [[0.9, 0.1], [0.2, 0.8]])
    0.75
    """
    return _row_order("lrap", y_true, y_score, sample_weight)


@drop_in
def label_ranking_loss(y_true: Data, y_score: Data, *, sample_weight: Data = None) -> float:
    """The share of a row's (true, false) pairs that are tied or in the wrong order, averaged.

    Examples
    --------
    >>> label_ranking_loss([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    0.5
    """
    return _row_order("ranking_loss", y_true, y_score, sample_weight)


@drop_in
def coverage_error(y_true: Data, y_score: Data, *, sample_weight: Data = None) -> float:
    """How far down a row one must go to have every true label, averaged.

    Examples
    --------
    >>> coverage_error([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    2.0
    """
    expect(not is_sparse(y_true), "dense truth")
    return _row_order("coverage_error", y_true, y_score, sample_weight)
