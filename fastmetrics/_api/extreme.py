"""Helpers for extreme classification."""

import math
import numbers
from collections.abc import Iterable

from fastmetrics._engine.passes import measure
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.arguments import read_sides, whole_batch
from fastmetrics._inputs.containers import as_dense, top_rows
from fastmetrics._inputs.options import parse_options, whole_number
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import MULTILABEL, Array, Data


def inverse_propensity(
    y_train: Data,
    a: float = 0.55,
    b: float = 1.5,
    *,
    label_names: Iterable[object] | None = None,
    num_labels: int | None = None,
) -> Array:
    """Each label's weight in `psp@k` and `psndcg@k`, from a 0/1 matrix of training labels.

    A label in n of N rows gets `1 + (ln N - 1) * ((b + 1) / (n + b)) ** a`. For `label_lists`,
    `label_names` or `num_labels` says which labels there are.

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
    support, rows = times_true(y_train, label_names, num_labels)
    return 1 + (math.log(rows) - 1) * ((b + 1) / (support + b)) ** a


def times_true(
    y_train: Data, label_names: Iterable[object] | None = None, num_labels: int | None = None
) -> tuple[Array, int]:
    """In how many rows each label is true, and how many rows there are."""
    truth, same = read_sides(y_train, y_train, ("y_train", "y_train"))
    options = parse_options(
        task=MULTILABEL, threshold=0.5, label_names=label_names, num_classes=num_labels
    )
    if truth.vocabulary is not None and label_names is None:
        raise ValueError("y_train has names, so the weights need an order. Pass label_names.")
    batch = whole_batch(truth, same, None, options)
    return all_counts(measure(batch, COUNTING)).tp, truth.rows


def sparse_scores(indices: Data, scores: Data, num_labels: int) -> Data:
    """A `y_score` from each row's chosen labels and their scores, as `torch.topk` gives them.

    It reads as a sparse matrix with `num_labels` columns does, and does not need SciPy.
    An index of -1 is padding.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> top = fm.sparse_scores(indices=[[2, 0]], scores=[[0.9, 0.4]], num_labels=3)
    >>> fm.evaluate([[0, 0, 1]], top, ["precision@1", "precision@2"])
    Report({'precision@1': 1.0, 'precision@2': 0.5})
    """
    columns = whole_number("num_labels", num_labels, lowest=1) or 0
    check_width(columns, "num_labels")
    return top_rows(as_dense(indices, "indices"), as_dense(scores, "scores"), columns, "indices")
