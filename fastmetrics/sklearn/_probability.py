"""The log loss and the Brier score of predicted probabilities.

Both are means over rows of a sum over classes. So each call is first brought to one form: a one-hot
matrix of truth, and a matrix of probabilities with a column for every class, even if there are two.
"""

from typing import Any

import numpy as np

from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._arguments import (
    as_array,
    as_vector,
    encode_truth,
    expect_flag,
    expect_indicator,
    expect_numbers,
    expect_pos_label,
    expect_unused_labels,
    is_conventional,
    is_matrix,
    is_positive,
    is_sparse,
    is_text,
    one_hot,
    read_side,
    read_weights,
    weighted_mean,
)
from fastmetrics.sklearn._handover import drop_in, expect, warn_unnormalized_rows
from fastmetrics.sklearn._measuring import RowLosses, row_losses

_ABSOLUTE_TOLERANCE = 1e-8  # of `np.allclose`, with which scikit-learn checks the rows' sums


@drop_in
def log_loss(
    y_true: Data,
    y_proba: Data = None,
    *,
    normalize: bool = True,
    sample_weight: Data = None,
    labels: Data = None,
    y_pred: Data = "deprecated",
) -> float:
    """Return the mean cross-entropy of the rows, or without `normalize` its sum.

    The columns of `y_proba` stand for `labels`, or else for the sorted classes of `y_true`. A
    vector holds the probability of the greater of two classes. Probabilities are clipped at the
    precision of their type, so the loss is finite.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [0.5, 0.5]), 4)
    0.6931
    """
    expect(isinstance(y_pred, str) and y_pred == "deprecated", "y_proba in place of y_pred")
    expect_flag("normalize", normalize)
    probabilities = _read_probabilities(y_proba)
    weights = read_weights(sample_weight, len(probabilities))
    if not is_matrix(probabilities):
        probabilities = _both_classes(probabilities)
    truth = _read_one_hot(y_true, labels, probabilities.shape[1])
    return weighted_mean(_losses(truth, probabilities).log_loss, weights, normalize=normalize)


@drop_in
def brier_score_loss(
    y_true: Data,
    y_proba: Data,
    *,
    sample_weight: Data = None,
    pos_label: Any = None,
    labels: Data = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """Return the Brier score: the squared error, summed over classes and averaged over rows.

    The columns of `y_proba` stand for `labels`, or else for the sorted classes of `y_true`. A
    vector holds the probability of `pos_label`. The score is halved if `scale_by_half` is true,
    and by default if there are two classes.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    expect_pos_label(pos_label)
    is_automatic = isinstance(scale_by_half, str) and scale_by_half == "auto"
    if not is_automatic:
        expect_flag("scale_by_half", scale_by_half)
    probabilities = _read_probabilities(y_proba)
    weights = read_weights(sample_weight, len(probabilities))
    if is_matrix(probabilities):
        truth = _read_one_hot(y_true, labels, probabilities.shape[1])
    else:
        expect_unused_labels(labels)
        truth = _read_two_classes(y_true, pos_label)
        probabilities = _both_classes(probabilities)

    score = weighted_mean(_losses(truth, probabilities).squared_error, weights)
    is_halved = probabilities.shape[1] == 2 if is_automatic else scale_by_half
    return score / 2 if is_halved else score


def _read_probabilities(y_proba: Data) -> Array:
    """Return `y_proba` as float64, unless it is float32, whose precision decides the clipping."""
    given = as_array(y_proba)
    expect_numbers(given)
    expect(given.dtype != np.float16 and given.dtype.isnative, "float32 or float64 probabilities")
    return given if given.dtype == np.float32 else given.astype(np.float64, copy=False)


def _both_classes(column: Array) -> Array:
    """Return the probabilities of the negative and the positive class, given the latter."""
    positive = as_vector(column)
    expect(positive.min() >= 0, "probabilities of at least 0")
    return np.column_stack([1 - positive, positive])


def _read_one_hot(y_true: Data, labels: Data, columns: int) -> Array:
    """Return a vector of classes, or a dense 0/1 matrix, as a boolean matrix."""
    truth = read_side(y_true)
    if truth.ndim == 1:
        return one_hot(truth, labels, columns)
    expect(labels is None and not is_sparse(truth), "dense one-hot truth without labels")
    expect_indicator(truth)
    return truth != 0


def _read_two_classes(y_true: Data, pos_label: Any) -> Array:
    """Return a vector of classes as two boolean columns, of which the second marks `pos_label`."""
    ids, classes = encode_truth(read_side(y_true))
    expect(len(classes) <= 2, "two classes beside one column of probabilities")
    if pos_label is None:
        expect(not is_text(classes), "a pos_label for classes that are strings")
        pos_label = 1 if is_conventional(classes) else classes[-1]
    positive = is_positive(ids, classes, pos_label)
    return np.column_stack([~positive, positive])


def _losses(truth: Array, probabilities: Array) -> RowLosses:
    """Return each row's losses, and warn if some row's probabilities do not add up to 1."""
    expect(truth.shape == probabilities.shape, "one probability for each row and class")
    epsilon = float(np.finfo(probabilities.dtype).eps)
    losses = row_losses(truth, probabilities, clip=epsilon)
    largest_gap = np.abs(losses.total_probability - 1).max()
    if largest_gap > epsilon**0.5 + _ABSOLUTE_TOLERANCE:
        warn_unnormalized_rows()
    return losses
