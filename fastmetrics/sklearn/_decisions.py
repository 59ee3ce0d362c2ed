"""True and predicted labels, counted as scikit-learn counts them, and how well they agree.

Decisions come in two forms: `Indicators` holds two 0/1 matrices, and `ClassPairs` two vectors of
classes. Both give counts `[outcome, label]`, from which the metrics here and in `_ratios` follow.
The type of a result, such as `float` or `np.float64`, is the one that scikit-learn returns.
"""

import math
import numbers

import numpy as np

from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts
from fastmetrics._jit.codes import FN, FP, TN, TP
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._arguments import (
    LARGEST_EXACT_INTEGER,
    LabelSide,
    encode,
    expect_choice,
    expect_flag,
    expect_indicator,
    has_whole_weights,
    is_sparse,
    locate,
    read_labels,
    read_side,
    read_weights,
    weighted_mean,
)
from fastmetrics.sklearn._handover import (
    drop_in,
    expect,
    warn_class_never_true,
    warn_single_class,
    warn_undefined_kappa,
)
from fastmetrics.sklearn._measuring import (
    count_by_class,
    count_by_label,
    count_by_row,
    count_pairs,
    matthews_correlation,
)

# These select outcomes from a table of counts.
TRUE_OUTCOMES = slice(FN, TP + 1)  # FN and TP, whose sum is the support
_WRONG_OUTCOMES = slice(FP, FN + 1)  # FP and FN

_SUMMED_AXIS = {"true": 1, "pred": 0, "all": None}  # by a confusion matrix's `normalize`


class Indicators:
    """True and predicted 0/1 matrices, dense or sparse, and the weights of their rows."""

    def __init__(self, truth: LabelSide, predicted: LabelSide, sample_weight: Data) -> None:
        expect(truth.shape == predicted.shape, "matrices of one shape")
        expect_indicator(predicted)
        self._truth = truth
        self._predicted = predicted
        rows, self.width = truth.shape
        self.weights = read_weights(sample_weight, rows)

    def by_label(self, labels: Data = None) -> Array:
        """Return the weighted counts `[outcome, label]` of the columns `labels`, or of all."""
        counts = count_by_label(self._truth, self._predicted, self.weights)
        return counts if labels is None else counts[:, self._read_columns(labels)]

    def by_row(self, labels: Data = None) -> Array:
        """Return the unweighted counts `[outcome, row]` over the columns `labels`, or over all."""
        if labels is None:
            return count_by_row(self._truth, self._predicted)
        columns = self._read_columns(labels)
        count_by_label(self._truth, self._predicted)  # checks the other columns too
        truth = _take_columns(self._truth, columns)
        predicted = _take_columns(self._predicted, columns)
        return count_by_row(truth, predicted)

    def _read_columns(self, labels: Data) -> Array:
        """Return `labels` as a vector of column numbers."""
        columns = read_labels(labels)
        in_range = columns.dtype.kind in "iu" and 0 <= columns.min() <= columns.max() < self.width
        expect(in_range, "labels to be column numbers")
        return columns


def _take_columns(matrix: Data, columns: Array) -> Data:
    """Return some columns of a dense or sparse matrix."""
    if is_sparse(matrix):
        matrix = matrix.tocsr()
    return matrix[:, columns]


class ClassPairs:
    """True and predicted vectors of classes, and the weights of their rows."""

    def __init__(self, truth: LabelSide, predicted: LabelSide, sample_weight: Data) -> None:
        (true_ids, predicted_ids), values = encode(truth, predicted)
        weights = read_weights(sample_weight, len(true_ids))
        counts = count_by_class(true_ids, predicted_ids, weights, len(values))

        # A class is present even if none of its rows has weight.
        if weights is None or weights.all():
            occurrences = counts
        else:
            occurrences = count_by_class(true_ids, predicted_ids, None, len(values))

        self.weights = weights
        self._true_ids = true_ids
        self._predicted_ids = predicted_ids
        self._values = values  # the label of each id, whether or not it occurs
        self._counts = counts
        self._occurrences = occurrences
        self._present_ids = (occurrences[FP] + occurrences[FN] + occurrences[TP]).nonzero()[0]

    @property
    def classes(self) -> Array:
        """These are the ascending classes that occur on either side."""
        return self._values[self._present_ids]

    @property
    def true_classes(self) -> Array:
        """These are the ascending classes that occur in the truth."""
        return self._values[self._occurrences[TRUE_OUTCOMES].any(axis=0)]

    def by_label(self, labels: Data = None) -> Array:
        """Return the weighted counts `[outcome, class]` of `labels`, or else of `classes`."""
        counts = self._counts
        if not np.count_nonzero(counts[TP]):  # scikit-learn's counts are then floats
            counts = counts.astype(np.float64)
        if labels is None:
            return counts.take(self._present_ids, axis=1)

        ids = locate(read_labels(labels), self._values)
        if ids.max() == len(self._values):
            # Every row is a true negative of a label that does not occur.
            absent = np.zeros((len(counts), 1), counts.dtype)
            absent[TN] = counts[TRUE_OUTCOMES].sum()
            counts = np.hstack([counts, absent])
        return counts.take(ids, axis=1)

    def matrix(self, labels: Data = None) -> Array:
        """Return the confusion matrix `[true, predicted]` of `labels`, or else of `classes`.

        A row of the data is left out if either of its classes is not in `labels`.
        """
        if labels is None:
            ids = self._present_ids
        else:
            chosen = read_labels(labels)
            expect(len(np.unique(chosen)) == len(chosen), "labels without repeats")
            true_classes = self.true_classes
            is_true = locate(chosen, true_classes) < len(true_classes)
            expect(is_true.any(), "labels to include a true class")
            ids = locate(chosen, self._values)

        # The extra entry takes the labels that do not occur.
        positions = np.full(len(self._values) + 1, -1, np.int32)
        positions[ids] = np.arange(len(ids))
        return count_pairs(
            self._true_ids, self._predicted_ids, self.weights, positions=positions, size=len(ids)
        )


def read_decisions(y_true: Data, y_pred: Data, sample_weight: Data) -> Indicators | ClassPairs:
    """Read two 0/1 matrices or two vectors of classes, according to the shape of the truth."""
    truth = read_side(y_true)
    predicted = read_side(y_pred)
    if truth.ndim == 2:
        return Indicators(truth, predicted, sample_weight)
    return ClassPairs(truth, predicted, sample_weight)


def _read_pairs(y_true: Data, y_pred: Data, sample_weight: Data) -> ClassPairs:
    """Read two vectors of classes, for a metric that takes no matrices."""
    return ClassPairs(read_side(y_true), read_side(y_pred), sample_weight)


def _right_and_wrong(y_true: Data, y_pred: Data, sample_weight: Data) -> tuple[float, float]:
    """Return the weight of the rows that are wholly right, and the weight of the others."""
    decisions = read_decisions(y_true, y_pred, sample_weight)
    if isinstance(decisions, ClassPairs):
        # Each row is either an FN or a TP of its true class.
        wrong, right = decisions.by_label()[TRUE_OUTCOMES].sum(axis=1).tolist()
        return float(right), float(wrong)
    has_error = decisions.by_row()[_WRONG_OUTCOMES].sum(axis=0) > 0
    right = weighted_mean(~has_error, decisions.weights, normalize=False)
    wrong = weighted_mean(has_error, decisions.weights, normalize=False)
    return right, wrong


@drop_in
def accuracy_score(
    y_true: Data, y_pred: Data, *, normalize: bool = True, sample_weight: Data = None
) -> float:
    """Return the share of rows that are predicted right, or without `normalize` their number.

    A multilabel row is right only if every one of its labels is.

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
    """Return the share of rows that have any error, or without `normalize` their number.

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
    """Return the share of wrong cells in a 0/1 matrix, or of wrong rows in a vector of classes.

    Examples
    --------
    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.25
    """
    decisions = read_decisions(y_true, y_pred, sample_weight)
    pooled = decisions.by_label().sum(axis=1)
    if isinstance(decisions, ClassPairs):
        return float(pooled[FN] / pooled[TRUE_OUTCOMES].sum())
    loss = pooled[_WRONG_OUTCOMES].sum() / pooled.sum()
    return float(loss) if sample_weight is None else loss


@drop_in
def balanced_accuracy_score(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, adjusted: bool = False
) -> float:
    """Return the mean recall of the classes that occur in `y_true`.

    With `adjusted`, the result is rescaled so that chance scores 0 and a perfect model 1.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 1, 1], [0, 1, 1, 1], adjusted=True)
    0.5
    """
    expect_flag("adjusted", adjusted)
    counts = _read_pairs(y_true, y_pred, sample_weight).by_label()
    recalls = formulas.recall(Counts(*counts))
    defined = recalls[~np.isnan(recalls)]
    if len(recalls) == 1:
        warn_single_class()
    if len(defined) < len(recalls):
        warn_class_never_true()
    chance = 1 / len(defined) if adjusted else 0
    return float((defined.mean() - chance) / (1 - chance))


@drop_in
def matthews_corrcoef(y_true: Data, y_pred: Data, *, sample_weight: Data = None) -> float:
    """Return the correlation of the true and the predicted classes, or 0 if either is constant.

    Examples
    --------
    >>> round(matthews_corrcoef([1, 1, -1, -1], [1, -1, -1, -1]), 3)
    0.577
    """
    counts = _read_pairs(y_true, y_pred, sample_weight).by_label()
    if counts.shape[1] == 1:
        warn_single_class()
    return matthews_correlation(counts)


@drop_in
def confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    sample_weight: Data = None,
    normalize: str | None = None,
) -> Array:
    """Return the number of rows for each pair `[true class, predicted class]`.

    The classes are `labels`, or else all that occur, sorted. With `normalize`, the counts become
    shares of each true class ("true"), of each predicted class ("pred") or of all rows ("all").

    Examples
    --------
    >>> confusion_matrix(["b", "a", "a"], ["b", "b", "a"]).tolist()
    [[1, 1], [0, 1]]
    """
    expect_choice("normalize", normalize, "true", "pred", "all", None)
    matrix = _read_pairs(y_true, y_pred, sample_weight).matrix(labels)
    if sample_weight is not None and has_whole_weights(sample_weight):
        expect(matrix.max() < LARGEST_EXACT_INTEGER, "integer weights whose sums float64 can hold")
        matrix = matrix.astype(np.int64)
    if len(matrix) == 1:
        warn_single_class()
    if normalize is None:
        return matrix
    totals = matrix.sum(axis=_SUMMED_AXIS[normalize], keepdims=True)
    return matrix / np.where(totals, totals, 1)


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
    """Return Cohen's kappa, which says how far two vectors of classes agree beyond chance.

    With "linear" or "quadratic" `weights`, a disagreement costs the distance between its classes
    in `labels`, or the square of it. If kappa is 0/0, the result is `replace_undefined_by`.

    Examples
    --------
    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    expect_choice("weights", weights, "linear", "quadratic", None)
    _expect_kappa_or_nan(replace_undefined_by)
    matrix = _read_pairs(y1, y2, sample_weight).matrix(labels)
    if len(matrix) == 1:
        warn_single_class()

    first_counts = matrix.sum(axis=1, dtype=np.float64)
    second_counts = matrix.sum(axis=0, dtype=np.float64)
    costs = _disagreement_costs(len(matrix), weights)
    chance_cost = np.einsum("ij,j->i", costs, second_counts) @ first_counts
    if chance_cost == 0:
        # Recorded warnings are found by their arguments, and a NaN matches only the same object.
        replacement = np.nan if math.isnan(replace_undefined_by) else replace_undefined_by
        warn_undefined_kappa(replacement, any_rows=bool(first_counts.any()))
        return replace_undefined_by
    observed_cost = np.einsum("ij,ij->", costs, matrix)
    return float(1 - observed_cost * first_counts.sum() / chance_cost)


def _expect_kappa_or_nan(replacement: object) -> None:
    """Refuse a `replace_undefined_by` that is neither NaN nor a value that kappa can take."""
    in_range = isinstance(replacement, numbers.Real) and not abs(float(replacement)) > 1
    expect(in_range, "replace_undefined_by to be from -1 to 1, or NaN")


def _disagreement_costs(classes: int, weights: str | None) -> Array:
    """Return the cost `[first class, second class]` under kappa's `weights`.

    The cost depends only on the distance between the classes, so the matrix is a view of one
    vector, and takes no memory of its own.
    """
    distances = np.abs(np.arange(1.0 - classes, classes))
    if weights == "quadratic":
        costs = distances**2
    elif weights == "linear":
        costs = distances
    else:
        costs = distances > 0
    return np.lib.stride_tricks.sliding_window_view(costs, classes)[::-1]
