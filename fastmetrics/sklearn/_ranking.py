"""Metrics that depend only on the order of scores: areas, curves, top k, and each row's ranking.

The engine ranks. What is here reads scikit-learn's forms of truth, and applies its rules for a
label without positives or negatives, which the engine would leave out of an average.
"""

import numbers
from typing import Any

import numpy as np

from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._arguments import (
    LabelSide,
    as_vector,
    encode_truth,
    expect_choice,
    expect_flag,
    expect_pos_label,
    expect_unused_labels,
    is_conventional,
    is_matrix,
    is_positive,
    is_sparse,
    one_hot,
    read_scores,
    read_side,
    read_weights,
    true_columns,
    weighted_mean,
)
from fastmetrics.sklearn._handover import (
    drop_in,
    expect,
    warn_k_covers_all,
    warn_undefined_auc,
    warn_undefined_rate,
    warn_undefined_recall,
)
from fastmetrics.sklearn._measuring import (
    CurvePoints,
    curve_points,
    rank_columns,
    rank_rows,
    score_row_order,
    true_class_ranks,
)

_AVERAGES = ("macro", "micro", "weighted", "samples", None)
_NEGLIGIBLE_SUPPORT = 1e-8  # up to this, scikit-learn takes a weighted average to be 0

# These are the catalog's names.
_AUC = "roc_auc"
_AVERAGE_PRECISION = "average_precision"


def _read_dense_truth(y_true: Data) -> LabelSide:
    """Read the truth of a metric for which scikit-learn takes no sparse matrix."""
    expect(not is_sparse(y_true), "dense truth")
    return read_side(y_true)


# Areas under curves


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
    """Return the exact area under the ROC curve.

    Of two classes, the greater is the positive one. More classes need `multi_class`, and a column
    of probabilities for each. The areas of several columns are combined by `average`, or returned
    as an array if that is None. With `max_fpr`, the result is the standardized area up to that
    false positive rate.

    Examples
    --------
    >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.8])
    0.75
    """
    expect_choice("average", average, *_AVERAGES)
    expect_choice("multi_class", multi_class, "raise", "ovr", "ovo")
    name = _auc_name(max_fpr)
    expect_unused_labels(labels)
    given = _read_dense_truth(y_true)
    scores = read_scores(y_score, given.shape[0])

    if given.ndim == 2:
        truth = _without_minus_ones(given, average)
    elif is_matrix(scores):
        columns = scores.shape[1]
        expect(columns > 2, "one column of scores for two classes")
        expect(name == _AUC, "no max_fpr for more than two classes")
        expect(multi_class == "ovr" and average != "samples", 'multi_class="ovr"')
        expect(np.allclose(1, scores.sum(axis=1)), "rows of probabilities that add up to 1")
        truth = one_hot(given, labels, columns)
    else:
        ids, classes = encode_truth(given)
        expect(len(classes) <= 2, "a column of scores for each of more than two classes")
        truth = ids == 1
        scores = as_vector(scores)
        average = "macro"  # one column gives one number, whatever was asked for
    return _averaged_area(name, truth, scores, sample_weight=sample_weight, average=average)


def _auc_name(max_fpr: float | None) -> str:
    """Return the catalog's name for the area under the ROC curve up to `max_fpr`."""
    if max_fpr is None:
        return _AUC
    is_share = isinstance(max_fpr, numbers.Real) and 0 < max_fpr <= 1
    expect(is_share, "a max_fpr above 0 and at most 1")
    return _AUC if max_fpr == 1 else f"{_AUC}@fpr={float(max_fpr)}"


@drop_in
def average_precision_score(
    y_true: Data,
    y_score: Data,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Data = None,
) -> Any:
    """Return the mean, over the positives, of the precision at each one's score.

    Of two classes, `pos_label` is the positive one. The values of several columns are combined by
    `average`, or returned as an array if that is None. A column without positives scores 0.

    Examples
    --------
    >>> average_precision_score([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
    0.75
    """
    expect_choice("average", average, *_AVERAGES)
    expect_pos_label(pos_label)
    given = _read_dense_truth(y_true)
    scores = read_scores(y_score, given.shape[0])
    expect(pos_label == 1 or not is_matrix(scores), "pos_label=1 beside a matrix of scores")

    if given.ndim == 2:
        truth = _without_minus_ones(given, average)
    elif is_matrix(scores):
        columns = scores.shape[1]
        expect(columns > 2 and hasattr(y_score, "shape"), "an array with a column for each class")
        truth = one_hot(given, None, columns)
    else:
        ids, classes = encode_truth(given)
        is_known = len(classes) == 1 or (len(classes) == 2 and pos_label in classes.tolist())
        expect(is_known, "two classes, of which pos_label is one")
        truth = is_positive(ids, classes, pos_label)
        scores = as_vector(scores)
        average = "macro"  # one column gives one number, whatever was asked for
    return _averaged_area(
        _AVERAGE_PRECISION, truth, scores, sample_weight=sample_weight, average=average
    )


def _without_minus_ones(truth: Array, average: str | None) -> Array:
    """Return a matrix of -1 and 1 as booleans, and any other matrix as it is.

    For the average "weighted", scikit-learn sums the -1s into the support. They are then left for
    the engine to refuse, which hands the call over.
    """
    if truth.dtype.kind in "bu" or average == "weighted" or truth.min() != -1:
        return truth
    expect((np.abs(truth) == 1).all(), "a matrix of 0 and 1, or of -1 and 1")
    return truth > 0


def _averaged_area(
    name: str, truth: Array, scores: Array, *, sample_weight: Data, average: str | None
) -> Any:
    """Return the catalog's metric `name` for 0/1 truth, averaged as scikit-learn averages it.

    An undefined area stays in the average, and warns. It is NaN for AUC, and 0 for average
    precision.
    """
    expect(truth.shape == scores.shape, "truth and scores of one shape")
    weights = read_weights(sample_weight, len(truth))
    if average == "samples":
        areas = rank_rows(name, truth, scores)
        area_weights = weights
    else:
        areas, support = rank_columns(name, truth, scores, weights, pooled=average == "micro")
        area_weights = support if average == "weighted" else None
        if average == "weighted" and support.sum() <= _NEGLIGIBLE_SUPPORT:
            return 0

    undefined = np.flatnonzero(np.isnan(areas))
    is_partial = name not in (_AUC, _AVERAGE_PRECISION)
    if is_partial and weights is not None:
        expect(len(undefined) == 0, "weight in both classes, with max_fpr")
    if name == _AVERAGE_PRECISION:
        areas[undefined] = 0
    for position in undefined:
        if name == _AVERAGE_PRECISION:
            warn_undefined_recall()
        elif weights is None or average == "samples":
            warn_undefined_auc()
        else:
            ranked_truth = truth if len(areas) == 1 else truth[:, position]
            _warn_of_weighted_auc(ranked_truth, weights)

    if average is None:
        return areas
    if area_weights is not None:  # a NaN without weight must not spoil the mean
        areas = np.where(area_weights, areas, 0)
    return weighted_mean(areas, area_weights)


def _warn_of_weighted_auc(truth: Array, weights: Array) -> None:
    """Warn of an undefined AUC. The text differs if both classes occur but one has no weight."""
    if truth.all() or not truth.any():
        warn_undefined_auc()
    else:
        warn_undefined_rate(all_true=bool(truth[weights > 0].any()))


# Curves


@drop_in
def roc_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """Return the false positive rates, the true positive rates and the thresholds of a ROC curve.

    The thresholds are infinity and then the distinct scores, descending. `drop_intermediate` leaves
    out each point that lies midway between its neighbours. `pos_label` is needed unless the classes
    are 0 and 1, or -1 and 1.

    Examples
    --------
    >>> [column.tolist() for column in roc_curve([0, 1], [0.2, 0.8])]
    [[0.0, 0.0, 1.0], [0.0, 1.0, 1.0], [inf, 0.8, 0.2]]
    """
    expect_flag("drop_intermediate", drop_intermediate)
    points = _read_curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        steps_up = points.tp[1:] - points.tp[:-1]
        steps_across = points.fp[1:] - points.fp[:-1]
        is_corner = (steps_up[1:] != steps_up[:-1]) | (steps_across[1:] != steps_across[:-1])
        points = _only_corners(points, is_corner)

    thresholds, tp, fp = points
    positives = tp[-1]
    negatives = fp[-1]
    if not (positives and negatives):
        warn_undefined_rate(all_true=bool(positives))
    false_positive_rates = divide(np.append(0.0, fp), negatives)
    true_positive_rates = divide(np.append(0.0, tp), positives)
    return false_positive_rates, true_positive_rates, np.append(np.inf, thresholds)


@drop_in
def precision_recall_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """Return the precisions, the recalls and the thresholds of a precision-recall curve.

    The thresholds are the distinct scores, ascending. The last point, with precision 1 and recall
    0, has no threshold. `drop_intermediate` leaves out each point whose recall equals that of both
    its neighbours. `pos_label` is needed unless the classes are 0 and 1, or -1 and 1.

    Examples
    --------
    >>> [column.tolist() for column in precision_recall_curve([0, 1], [0.2, 0.8])]
    [[0.5, 1.0, 1.0], [1.0, 1.0, 0.0], [0.2, 0.8]]
    """
    expect_flag("drop_intermediate", drop_intermediate)
    points = _read_curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        points = _only_corners(points, points.tp[2:] != points.tp[:-2])

    # The points descend, so they are written backwards, before the one that has no threshold.
    thresholds, tp, fp = points
    precision, recall = np.ones((2, len(tp) + 1))
    np.divide(tp, tp + fp, out=precision[-2::-1])
    positives = tp[-1]
    if positives:
        np.divide(tp, positives, out=recall[-2::-1])
    else:
        warn_undefined_recall()
    recall[-1] = 0
    return precision, recall, thresholds[::-1]


def _read_curve(y_true: Data, y_score: Data, pos_label: Any, sample_weight: Data) -> CurvePoints:
    """Check the arguments that both curves share, and return a point for each distinct score."""
    expect_pos_label(pos_label)
    ids, classes = encode_truth(read_side(y_true))
    if pos_label is None:
        expect(is_conventional(classes), "a pos_label for these classes")
        pos_label = 1
    truth = is_positive(ids, classes, pos_label)
    scores = as_vector(read_scores(y_score, len(ids)))
    weights = read_weights(sample_weight, len(ids))
    return curve_points(truth, scores, weights)


def _only_corners(points: CurvePoints, is_corner: Array) -> CurvePoints:
    """Return the first and the last point, and those between them that `is_corner` marks."""
    is_kept = np.ones(len(points.thresholds), bool)
    is_kept[1:-1] = is_corner
    kept = is_kept.nonzero()[0]
    return CurvePoints(points.thresholds[kept], points.tp[kept], points.fp[kept])


# The order within each row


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
    """Return the share of rows whose true class is among the `k` with the highest scores.

    Without `normalize`, the result is their number. The columns of `y_score` stand for `labels`, or
    else for the sorted classes of `y_true`. Ties go to the later column.

    Examples
    --------
    >>> top_k_accuracy_score([0, 2], [[0.4, 0.3, 0.3], [0.5, 0.4, 0.1]], labels=[0, 1, 2])
    0.5
    """
    expect(isinstance(k, numbers.Integral) and k >= 1, "a k of at least 1")
    expect_flag("normalize", normalize)
    truth = _read_dense_truth(y_true)
    scores = read_scores(y_score, truth.shape[0])
    weights = read_weights(sample_weight, len(scores))
    classes = scores.shape[1] if is_matrix(scores) else 2
    ids = true_columns(truth, labels, classes)

    if classes > 2:
        hits = true_class_ranks(ids, scores) < k
    else:
        hits = _binary_hits(ids, as_vector(scores), k)
    if k >= classes:
        warn_k_covers_all(k, classes)
    return weighted_mean(hits, weights, normalize=normalize)


def _binary_hits(ids: Array, scores: Array, k: int) -> Array:
    """Return whether each row's class is among the best `k` of two, given the second's scores."""
    if k > 1:
        return np.ones(len(ids), bool)
    are_probabilities = scores.min() >= 0 and scores.max() <= 1
    threshold = 0.5 if are_probabilities else 0
    return (scores > threshold) == ids


@drop_in
def label_ranking_average_precision_score(
    y_true: Data, y_score: Data, *, sample_weight: Data = None
) -> float:
    """Return the mean over rows of the average precision with which a row ranks its labels.

    A row with no true label scores 1.

    Examples
    --------
    >>> label_ranking_average_precision_score([[1, 0], [1, 0]], [[0.9, 0.1], [0.2, 0.8]])
    0.75
    """
    return _mean_of_rows("lrap", y_true, y_score, sample_weight)


@drop_in
def label_ranking_loss(y_true: Data, y_score: Data, *, sample_weight: Data = None) -> float:
    """Return the mean over rows of the share of (true, false) pairs of labels that are misordered.

    A pair is misordered if its false label scores at least as high as its true one.

    Examples
    --------
    >>> label_ranking_loss([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    0.5
    """
    return _mean_of_rows("ranking_loss", y_true, y_score, sample_weight)


@drop_in
def coverage_error(y_true: Data, y_score: Data, *, sample_weight: Data = None) -> float:
    """Return the mean over rows of how many top-scored labels it takes to include every true one.

    Examples
    --------
    >>> coverage_error([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    2.0
    """
    expect(not is_sparse(y_true), "dense truth")
    return _mean_of_rows("coverage_error", y_true, y_score, sample_weight)


def _mean_of_rows(name: str, y_true: Data, y_score: Data, sample_weight: Data) -> float:
    """Read a 0/1 matrix and its scores, and return the catalog's metric `name` of them."""
    truth = read_side(y_true)
    scores = read_scores(y_score, truth.shape[0])
    expect(truth.ndim == 2 and truth.shape == scores.shape, "two matrices of one shape")
    weights = read_weights(sample_weight, len(scores))
    return score_row_order(name, truth, scores, weights)
