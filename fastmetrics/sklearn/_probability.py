"""Losses of predicted probabilities."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import each_row
from fastmetrics._families.probability.kernels import sum_each_row
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn import _warnings
from fastmetrics.sklearn._arguments import (
    as_array,
    as_vector,
    expect_flag,
    expect_label,
    expect_numbers,
    is_matrix,
    is_sparse,
    mean_over_rows,
    read_weights,
)
from fastmetrics.sklearn._classes import (
    encode_truth,
    ids_of_columns,
    is_conventional,
    is_positive,
    is_text,
    one_hot,
    read_target,
)
from fastmetrics.sklearn._decisions import expect_indicator, indicator_batch
from fastmetrics.sklearn._handover import drop_in, expect


class RowLosses(NamedTuple):
    log_loss: Array
    squared_error: Array
    total: Array  # of the probabilities


def _row_losses(clip: float, piece: Piece) -> Array:
    cells = piece.cells
    found, threads = (
        np.empty((len(RowLosses._fields), len(cells))),
        threads_for(None, 8 * len(cells.scores)),
    )
    faults = sum_each_row(threads, cells.truth, cells.scores, clip, found)
    expect(not faults, "probabilities from 0 to 1")
    return found


def _probabilities(y_proba: Data) -> Array:
    given = as_array(y_proba)
    expect_numbers(given)
    expect(given.dtype != np.float16 and given.dtype.isnative, "float32 or float64 probabilities")
    return given if given.dtype == np.float32 else given.astype(np.float64, copy=False)


def _both_classes(chances: Array) -> Array:
    expect(chances.min() >= 0, "probabilities of at least 0")
    return np.column_stack([1 - chances, chances])


def _losses(truth: Array, chances: Array) -> RowLosses:
    expect(truth.shape == chances.shape, "one probability for each row and class")
    precision = float(np.finfo(chances.dtype).eps)
    losses = RowLosses(
        *each_row(indicator_batch(truth, chances, None), partial(_row_losses, precision))
    )
    if np.abs(losses.total - 1).max() > precision**0.5 + 1e-8:
        _warnings.unnormalized_rows()
    return losses


def _truth_by_class(y_true: Data, labels: Data, classes: int) -> Array:
    target = read_target(y_true)
    if target.ndim == 1:
        return one_hot(ids_of_columns(target, labels, classes), classes)
    expect(labels is None and not is_sparse(target), "dense one-hot truth without labels")
    expect_indicator(target)
    return target != 0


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
    """Cross-entropy, with probabilities clipped at the precision of their type.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [0.5, 0.5]), 4)
    0.6931
    """
    expect(isinstance(y_pred, str) and y_pred == "deprecated", "y_proba in place of y_pred")
    expect_flag("normalize", normalize)
    chances = _probabilities(y_proba)
    weights = read_weights(sample_weight, len(chances))
    chances = chances if is_matrix(chances) else _both_classes(as_vector(chances))
    losses = _losses(_truth_by_class(y_true, labels, chances.shape[1]), chances)
    return mean_over_rows(losses.log_loss, weights, normalize)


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
    """The mean squared error of probabilities, summed over classes, and halved if there are two.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    expect_label(pos_label)
    if not (isinstance(scale_by_half, str) and scale_by_half == "auto"):
        expect_flag("scale_by_half", scale_by_half)
    chances = _probabilities(y_proba)
    weights = read_weights(sample_weight, len(chances))
    if is_matrix(chances):
        truth = _truth_by_class(y_true, labels, chances.shape[1])
    else:
        expect(labels is None or np.ndim(labels) == 1, "labels to be a list")
        truth, chances = _binary_truth(y_true, pos_label), _both_classes(as_vector(chances))
    halved = chances.shape[1] == 2 if scale_by_half == "auto" else scale_by_half
    return mean_over_rows(_losses(truth, chances).squared_error, weights) / (2 if halved else 1)


def _binary_truth(y_true: Data, pos_label: Any) -> Array:
    ids, classes = encode_truth(read_target(y_true))
    expect(len(classes) <= 2, "two classes beside one column of probabilities")
    if pos_label is None:
        expect(not is_text(classes), "a pos_label for classes that are strings")
        pos_label = 1 if is_conventional(classes) else classes[-1]
    positive = is_positive(ids, classes, pos_label)
    return np.column_stack([~positive, positive])
