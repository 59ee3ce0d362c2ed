"""Helpers for extreme classification."""

import math
import numbers

import numpy as np

from fastmetrics._engine.passes import measure_whole
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.batch import read_sides, whole_batch
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.options import parse_options, whole_number
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import MULTILABEL, Array, Data


def inverse_propensity(y_train: Data, a: float = 0.55, b: float = 1.5) -> Array:
    """Each label's weight in `psp@k` and `psndcg@k`, from a 0/1 matrix of training labels.

    A label in n of N rows gets `1 + (ln N - 1) * ((b + 1) / (n + b)) ** a`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.inverse_propensity([[1, 1]] + [[1, 0]] * 99).round(2)
    array([1.47, 4.61])
    """
    if (
        not all(isinstance(value, numbers.Real) and 0 <= value < math.inf for value in (a, b))
        or not b
    ):
        raise ValueError(f"a must be at least 0, and b above 0; got {a!r:.30} and {b!r:.30}.")
    truth, same = read_sides(y_train, y_train, ("y_train", "y_train"))
    batch = whole_batch(truth, same, None, parse_options(task=MULTILABEL, threshold=0.5))
    support = all_counts(measure_whole(batch, COUNTING)).tp
    return 1 + (math.log(truth.rows) - 1) * ((b + 1) / (support + b)) ** a


def sparse_scores(indices: Data, scores: Data, num_labels: int) -> Data:
    """A `y_score` from each row's chosen labels and their scores, as `torch.topk` gives them.

    It reads as a sparse matrix with `num_labels` columns does, and does not need SciPy.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> top = fm.sparse_scores(indices=[[2, 0]], scores=[[0.9, 0.4]], num_labels=3)
    >>> fm.evaluate([[0, 0, 1]], top, ["precision@1", "precision@2"])
    Report({'precision@1': 1.0, 'precision@2': 0.5})
    """
    columns = whole_number("num_labels", num_labels, lowest=1) or 0
    check_width(columns, "num_labels")
    labels, values = as_dense(indices, "indices"), as_dense(scores, "scores")
    if labels.ndim != 2 or labels.shape != values.shape:
        raise ValueError(
            f"indices and scores must be matrices of one shape (rows, k); got {labels.shape} and "
            f"{values.shape}."
        )
    if labels.dtype.kind not in "iu":
        raise ValueError(
            f"indices must be integers, not {labels.dtype}. torch.topk returns the scores first."
        )
    order = labels.argsort(axis=1)
    labels, values = (np.take_along_axis(side, order, axis=1) for side in (labels, values))
    indptr = np.arange(len(labels) + 1) * labels.shape[1]
    matrix = Csr(indptr, labels.astype(np.int64).ravel(), values.ravel(), columns, False, "indices")
    matrix.check_indices()
    for row, column in np.argwhere(labels[:, 1:] == labels[:, :-1])[:1]:
        raise ValueError(
            f"indices has {labels[row, column]} twice in row {row}. List a label once."
        )
    return matrix
