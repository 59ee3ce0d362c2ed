"""The normalized scores of the ChaLearn AutoML challenge: 0 is chance and 1 is perfect.

`task` is one of the constants here, a string such as "binary.classification", or its first word.
The multiclass task with several columns decides by the first arg-max, and its chance level is one
over the number of columns. Everything else decides by `>= 0.5` in each column, against a chance
level of 0.5. Scores below chance are negative.
"""

import warnings

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.arguments import read_sides, silent, whole_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import as_dense, together
from fastmetrics._inputs.options import parse_options
from fastmetrics._inputs.rows import widen
from fastmetrics._support import types
from fastmetrics._support.errors import CellError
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
    "binary": BINARY_CLASSIFICATION,
    "multiclass": MULTICLASS_CLASSIFICATION,
    "multilabel": MULTILABEL_CLASSIFICATION,
    "regression": REGRESSION,
    "binary.classification": BINARY_CLASSIFICATION,
    "multiclass.classification": MULTICLASS_CLASSIFICATION,
    "multilabel.classification": MULTILABEL_CLASSIFICATION,
}
_SIDE_NAMES = ("solution", "prediction")
_THRESHOLD = 0.5


def _parse_task(task: int | str) -> int:
    """Return the constant for a task that is given as a constant or by name."""
    number = _TASK_NAMES.get(task) if isinstance(task, str) else task
    if not isinstance(number, int | np.integer) or number not in _TASK_NAMES.values():
        raise ValueError(
            f"task must be a constant such as MULTILABEL_CLASSIFICATION (1 to 4), or one of "
            f"{', '.join(map(repr, _TASK_NAMES))}; got {task!r:.60}."
        )
    return int(number)


def _read_batch(solution: Data, prediction: Data, task: int | str) -> Batch:
    """Read both sides as the challenge does.

    Where the shape does not fit the task, each column is a label of its own, and is decided by the
    threshold.
    """
    task = _parse_task(task)
    solution, prediction = together({"solution": solution, "prediction": prediction})
    truth, scores = read_sides(solution, prediction, _SIDE_NAMES)
    if task == MULTICLASS_CLASSIFICATION and scores.columns > 1:
        read_as = types.MULTICLASS
    elif task == BINARY_CLASSIFICATION and truth.columns == 1:
        read_as = types.BINARY
    else:
        read_as = types.MULTILABEL
    options = parse_options(task=read_as, threshold=_THRESHOLD)
    return silent(whole_batch(truth, scores, None, options))


def _count(solution: Data, prediction: Data, task: int | str) -> Confusion:
    """Return the counts of every column's outcomes."""
    batch = _read_batch(solution, prediction, task)
    return all_counts(measure(batch, COUNTING))


def _score(name: str, batch: Batch) -> float:
    """Return the value of the catalog's metric `name`, and give its warning if it has one."""
    metric = lookup(name)
    state = measure(batch, metric.plan)
    return metric.reported(state, 0.0).value


# Classification


def f1_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Return the mean F1 of the columns, normalized so that chance is 0 and perfect is 1.

    A label that is never true and never predicted scores 1.
    `task` is a constant such as `MULTILABEL_CLASSIFICATION`, or a name such as "multilabel".

    Examples
    --------
    >>> f1_metric([[1, 0], [0, 1]], [[0.9, 0.1], [0.2, 0.8]], MULTILABEL_CLASSIFICATION)
    1.0
    """
    return _count(solution, prediction, task).f1_metric()


def bac_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Return the columns' mean balanced accuracy, normalized so that chance is 0 and perfect is 1.

    `task` is a constant such as `MULTILABEL_CLASSIFICATION`, or a name such as "multilabel".

    Examples
    --------
    >>> bac_metric([1, 1, 0, 0], [0.9, 0.2, 0.1, 0.3])
    0.5
    """
    return _count(solution, prediction, task).bac_metric()


def acc_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Return the accuracy, normalized so that chance is 0 and perfect is 1.

    It is the share of right cells, or for the multiclass task the share of right rows.
    `task` is a constant such as `MULTILABEL_CLASSIFICATION`, or a name such as "multilabel".

    Examples
    --------
    >>> acc_metric([0, 1], [[0.7, 0.3], [0.6, 0.4]], "multiclass")
    0.0
    """
    return _count(solution, prediction, task).acc_metric()


def auc_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Return the mean of 2 AUC - 1 over the columns, so that chance is 0 and perfect is 1.

    The solution may hold -1 in place of 0. A column whose AUC is undefined gives NaN, and warns.
    `task` is a constant such as `MULTILABEL_CLASSIFICATION`, or a name such as "multilabel".

    Examples
    --------
    >>> auc_metric([-1, 1, -1, 1], [0.1, 0.4, 0.6, 0.8])
    0.5
    """
    batch = _read_batch(solution, prediction, task)
    has_class_ids = batch.task == types.MULTICLASS and batch.truth.columns <= 1
    if not has_class_ids:
        batch.truth = batch.truth.mapped(_minus_one_to_zero)
    return _score("auc_metric", batch)


def _minus_one_to_zero(truth: Array) -> Array:
    """Return `truth` with 0 in place of each -1."""
    truth = widen(truth)
    return truth if truth.dtype.kind in "bu" else np.where(truth == -1, 0, truth)


def pac_metric(solution: Data, prediction: Data, task: int | str = BINARY_CLASSIFICATION) -> float:
    """Return the probabilistic accuracy, exp(-log loss), normalized so that chance is 0.

    A perfect prediction scores 1. Scores outside [0, 1] are clipped, and not refused.
    `task` is a constant such as `MULTILABEL_CLASSIFICATION`, or a name such as "multilabel".

    Examples
    --------
    >>> round(pac_metric([0, 1], [0.25, 0.75]), 6)
    0.5
    """
    return _score("pac_metric", _read_batch(solution, prediction, task))


# Regression


def r2_metric(solution: Data, prediction: Data, task: int | str = REGRESSION) -> float:
    """Return the mean over columns of R², which is 1 - mean squared error / variance.

    A constant column of the solution has no score, and warns. `task` is checked, but has no effect.

    Examples
    --------
    >>> r2_metric([1, 3], [1, 4])
    0.5
    """
    _parse_task(task)
    return _score_regression("r2_metric", solution, prediction)


def a_metric(solution: Data, prediction: Data, task: int | str = REGRESSION) -> float:
    """Return the mean over columns of 1 - mean absolute error / mean absolute deviation.

    The deviation is that of the solution from its mean. A constant column of the solution has no
    score, and warns. `task` is checked, but has no effect.

    Examples
    --------
    >>> a_metric([1, 3], [1, 5])
    0.0
    """
    _parse_task(task)
    return _score_regression("a_metric", solution, prediction)


def _score_regression(name: str, solution: Data, prediction: Data) -> float:
    """Return the value of the catalog's regression metric `name`, and refuse NaN and ±inf."""
    solution, prediction = together({"solution": solution, "prediction": prediction})
    truth, scores = read_sides(solution, prediction, _SIDE_NAMES)
    options = parse_options(task=types.REGRESSION)
    batch = whole_batch(truth.mapped(_as_floats), scores.mapped(_as_floats), None, options)
    try:
        return _score(name, silent(batch))
    except CellError as error:
        raise ValueError(
            f"{error.argument} has {error.found.lower()} at row {error.row}, column "
            f"{error.column}. Replace it, as sanitize_array does."
        ) from None


def _as_floats(values: Array) -> Array:
    """Return integers as float64, which is how the challenge reads them, however large."""
    return values.astype(np.float64) if values.dtype in (np.int64, np.uint64) else values


# The challenge's helper functions


def acc_stat(solution: Data, prediction: Data) -> tuple[Array, Array, Array, Array]:
    """Return each column's `(tn, fp, tp, fn)` as floats, for predictions that are 0 or 1.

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
    """Return the 0/1 decisions that ChaLearn's metrics make, as float64 in the shape of `array`.

    The multiclass task with several columns chooses the first of each row's highest scores. Any
    other chooses every score of at least 0.5.

    Examples
    --------
    >>> binarize_predictions([[0.2, 0.4, 0.4]], MULTICLASS_CLASSIFICATION).tolist()
    [[0.0, 1.0, 0.0]]
    """
    task = _parse_task(task)
    scores = as_dense(array, "array")
    _refuse_nan(scores)
    if task == MULTICLASS_CLASSIFICATION and scores.ndim == 2 and scores.shape[1] > 1:
        decisions = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    else:
        decisions = scores >= _THRESHOLD
    return np.array(decisions, np.float64)


def _refuse_nan(scores: Array) -> None:
    """Raise an error that says where the first NaN in `scores` is, if there is one."""
    is_nan = np.isnan(scores)
    if not is_nan.any():
        return
    position = np.argwhere(np.atleast_1d(is_nan))[0]
    row = position[0]
    column = position[1] if len(position) > 1 else 0
    raise ValueError(
        f"array has NaN at row {row}, column {column}. Replace it, as sanitize_array does."
    )


def _finite_extremes(values: Array, argument: str) -> tuple[float, float]:
    """Return the least and the greatest finite value. `argument` names `values` in an error."""
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        raise ValueError(f"{argument} has no finite value to take a range from.")
    return finite.min(), finite.max()


def normalize_array(solution: Data, prediction: Data) -> tuple[Array, Array]:
    """Return a copy of the solution as 0 and 1, and a copy of the prediction within [0, 1].

    The solution is split at the middle of its range. The prediction is scaled by that range, and
    clipped. NaN stays NaN on both sides. A constant solution changes nothing, and warns.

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
    midpoint = low / 2 + high / 2  # their sum could overflow
    truth = np.where(np.isnan(truth), np.nan, truth >= midpoint)
    return truth, np.clip((scores - low) / (high - low), 0, 1)


def sanitize_array(array: Data) -> Array:
    """Return a float64 copy with ±inf replaced by the finite extremes, and NaN by their midpoint.

    Examples
    --------
    >>> sanitize_array([1.0, float("inf"), float("nan"), 3.0]).tolist()
    [1.0, 3.0, 2.0, 3.0]
    """
    values = as_dense(array, "array").astype(np.float64)
    low, high = _finite_extremes(values, "array")
    midpoint = low / 2 + high / 2  # their sum could overflow
    return np.nan_to_num(values, copy=False, nan=midpoint, posinf=high, neginf=low)
