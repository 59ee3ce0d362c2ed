"""The normalized scores of the ChaLearn AutoML challenge: 0 is chance and 1 is perfect.

`task` is one of the constants here, a string such as "binary.classification", or its first word.
The multiclass task with several columns decides by the first arg-max, and its chance level is one
over the number of columns. Everything else decides by `>= 0.5` in each column, against a chance
level of 0.5. Scores below chance are negative.
"""

import warnings

import numpy as np

from fastmetrics._api.regression import explained
from fastmetrics._engine.passes import measure_whole
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import as_dense, together
from fastmetrics._inputs.options import parse_options
from fastmetrics._inputs.rows import widen
from fastmetrics._inputs.settling import read_sides, whole_batch
from fastmetrics._support import types
from fastmetrics._support.types import Array, Data

__all__ = [
    "BINARY_CLASSIFICATION",
    "MULTICLASS_CLASSIFICATION",
    "MULTILABEL_CLASSIFICATION",
    "REGRESSION",
    "a_metric",
    "acc_metric",
    "acc_stat",
    "auc_metric",
    "bac_metric",
    "binarize_predictions",
    "f1_metric",
    "normalize_array",
    "pac_metric",
    "r2_metric",
    "sanitize_array",
]

BINARY_CLASSIFICATION = 1
MULTICLASS_CLASSIFICATION = 2
MULTILABEL_CLASSIFICATION = 3
REGRESSION = 4

_TASK_NAMES = {
    **{name: task for task, name in enumerate((*types.TASKS, "regression"), 1)},
    **{f"{name}.classification": task for task, name in enumerate(types.TASKS, 1)},
}


def _parse_task(task: int | str) -> int:
    number = _TASK_NAMES.get(task) if isinstance(task, str) else task
    if not isinstance(number, int | np.integer) or number not in _TASK_NAMES.values():
        raise ValueError(
            f"task must be a constant such as MULTILABEL_CLASSIFICATION (1 to 4), or one of "
            f"{', '.join(map(repr, _TASK_NAMES))}; got {task!r:.60}."
        )
    return int(number)


def _batch(solution: Data, prediction: Data, task: int | str) -> Batch:
    task = _parse_task(task)
    given = {"solution": solution, "prediction": prediction}
    solution, prediction = together(given)
    truth, scores = read_sides(solution, prediction, ("solution", "prediction"))
    if task == MULTICLASS_CLASSIFICATION and scores.columns > 1:
        reading = types.MULTICLASS
    elif task == BINARY_CLASSIFICATION and truth.columns == 1:
        reading = types.BINARY
    else:
        reading = types.MULTILABEL
    return whole_batch(truth, scores, None, parse_options(task=reading, threshold=0.5))


def _count(solution: Data, prediction: Data, task: int | str) -> Confusion:
    return all_counts(measure_whole(_batch(solution, prediction, task), COUNTING))


def _score(name: str, batch: Batch) -> float:
    metric = lookup(name)
    return metric.reported(measure_whole(batch, metric.plan), 0.0).value


def f1_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Normalized F1, averaged over columns. A label never true and never predicted scores 1.

    Examples
    --------
    >>> f1_metric([[1, 0], [0, 1]], [[0.9, 0.1], [0.2, 0.8]], MULTILABEL_CLASSIFICATION)
    1.0
    """
    return _count(solution, prediction, task).f1_metric()


def bac_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Normalized balanced accuracy, averaged over columns.

    Examples
    --------
    >>> bac_metric([1, 1, 0, 0], [0.9, 0.2, 0.1, 0.3])
    0.5
    """
    return _count(solution, prediction, task).bac_metric()


def acc_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Normalized accuracy: of cells, or for the multiclass task of rows.

    Examples
    --------
    >>> acc_metric([0, 1], [[0.7, 0.3], [0.6, 0.4]], "multiclass")
    0.0
    """
    return _count(solution, prediction, task).acc_metric()


def auc_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """The mean of 2 AUC - 1. Truth may be -1/1. An undefined column gives NaN, and warns.

    Examples
    --------
    >>> auc_metric([-1, 1, -1, 1], [0.1, 0.4, 0.6, 0.8])
    0.5
    """
    batch = _batch(solution, prediction, task)
    if batch.task != types.MULTICLASS or batch.truth.columns > 1:
        batch.truth = batch.truth.mapped(_minus_one_to_zero)
    return _score("auc_metric", batch)


def _minus_one_to_zero(truth: Array) -> Array:
    truth = widen(truth)
    return truth if truth.dtype.kind in "bu" else np.where(truth == -1, 0, truth)


def pac_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Normalized exp(-log loss). Scores are clipped into [0, 1], not refused.

    Examples
    --------
    >>> round(pac_metric([0, 1], [0.25, 0.75]), 6)
    0.5
    """
    return _score("pac_metric", _batch(solution, prediction, task))


def _regression(solution: Data, prediction: Data, task: int | str) -> Batch:
    _parse_task(task)
    return _batch(solution, prediction, REGRESSION)


def r2_metric(solution: Data, prediction: Data, task: int | str = REGRESSION) -> float:
    """1 - mean squared error / variance, averaged over columns.

    Examples
    --------
    >>> r2_metric([1, 3], [1, 4])
    0.5
    """
    return explained(_regression(solution, prediction, task), np.square)


def a_metric(solution: Data, prediction: Data, task: int | str = REGRESSION) -> float:
    """1 - mean absolute error / mean absolute deviation from the mean, averaged over columns.

    Examples
    --------
    >>> a_metric([1, 3], [1, 5])
    0.0
    """
    return explained(_regression(solution, prediction, task), np.abs)


def acc_stat(solution: Data, prediction: Data) -> tuple[Array, Array, Array, Array]:
    """`(tn, fp, tp, fn)` of each column as floats, for predictions that are already 0 or 1.

    Examples
    --------
    >>> [count.tolist() for count in acc_stat([[1], [1], [0]], [[1], [0], [0]])]
    [[1.0], [0.0], [1.0], [1.0]]
    """
    counts = _count(solution, prediction, MULTILABEL_CLASSIFICATION)
    table = np.array([counts.tn, counts.fp, counts.tp, counts.fn], np.float64)
    tn, fp, tp, fn = table[:, 0] if np.ndim(solution) == 1 else table
    return tn, fp, tp, fn


def binarize_predictions(array: Data, task: int | str = BINARY_CLASSIFICATION) -> Array:
    """The 0/1 decisions that the metrics make, as a float64 array of the same shape.

    Examples
    --------
    >>> binarize_predictions([[0.2, 0.4, 0.4]], MULTICLASS_CLASSIFICATION).tolist()
    [[0.0, 1.0, 0.0]]
    """
    task, scores = _parse_task(task), as_dense(array, "array")
    if (nan := np.isnan(scores)).any():
        row, column = (*np.unravel_index(nan.argmax(), nan.shape), 0, 0)[:2]
        raise ValueError(
            f"array has NaN at row {row}, column {column}. Replace it, as sanitize_array does."
        )
    if task == MULTICLASS_CLASSIFICATION and scores.ndim == 2 and scores.shape[1] > 1:
        decisions = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    else:
        decisions = scores >= 0.5
    return np.array(decisions, np.float64)


def _finite_extremes(values: Array, argument: str) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        raise ValueError(f"{argument} has no finite value to take a range from.")
    return finite.min(), finite.max()


def normalize_array(solution: Data, prediction: Data) -> tuple[Array, Array]:
    """Copies in which the solution is 0 or 1, and predictions are scaled by its range into [0, 1].

    NaN stays NaN on both sides. A constant solution changes nothing, and warns.

    Examples
    --------
    >>> [side.tolist() for side in normalize_array([-1, 1, 1], [-3.0, 0.0, 0.5])]
    [[0.0, 1.0, 1.0], [0.0, 0.5, 0.75]]
    """
    truth = as_dense(solution, "solution").astype(np.float64)
    scores = as_dense(prediction, "prediction").astype(np.float64)
    low, high = _finite_extremes(truth, "solution")
    if low == high:
        warnings.warn("The solution is constant, so nothing is normalized.", stacklevel=2)
        return truth, scores
    truth = np.where(np.isnan(truth), np.nan, truth >= low / 2 + high / 2)
    return truth, np.clip((scores - low) / (high - low), 0, 1)


def sanitize_array(array: Data) -> Array:
    """A float64 copy with ±inf replaced by the finite extremes, and NaN by their midpoint.

    Examples
    --------
    >>> sanitize_array([1.0, float("inf"), float("nan"), 3.0]).tolist()
    [1.0, 3.0, 2.0, 3.0]
    """
    values = as_dense(array, "array").astype(np.float64)
    low, high = _finite_extremes(values, "array")
    return np.nan_to_num(values, copy=False, nan=low / 2 + high / 2, posinf=high, neginf=low)
