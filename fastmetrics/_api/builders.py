"""Helpers that build the arguments of a call: lists, sparse scores, products, and propensities.

They serve problems with so many labels that a dense matrix is out of the question. None of them
makes one.
"""

import math
import numbers
from collections.abc import Iterable

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.arguments import read_sides, silent, whole_batch
from fastmetrics._inputs.containers import as_dense, top_rows
from fastmetrics._inputs.lists import LabelLists, read_lists
from fastmetrics._inputs.options import parse_options, whole_number
from fastmetrics._inputs.products import DotScores
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import MULTILABEL, Array, Data


def label_lists(rows: Data) -> LabelLists:
    """Return truth, predictions or `exclude` from a list of ids or of names for each row.

    It takes ragged lists, a 2-D array, or a pandas, Polars or Arrow column of lists. -1 and nulls
    are padding. Ids too large to be columns are names. Nothing is made dense.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> truth, predicted = [["a", "c"], [], ["b"]], [["a"], [], ["b", "c"]]
    >>> fm.evaluate(fm.label_lists(truth), fm.label_lists(predicted), "f1").per_label["f1"]
    array([1., 1., 0.])
    """
    return read_lists(rows, "listed", "label_lists")


def ranked(rows: Data) -> LabelLists:
    """Return a `y_score` from a list of ids or of names for each row, with the best first.

    It takes what `label_lists` does. A repeat takes up its rank and earns nothing. Labels that are
    not listed tie for the last rank.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> found = fm.ranked([[7, 2, 5], [1, -1, -1]])
    >>> fm.evaluate(fm.label_lists([[2], [1, 4]]), found, ["hit@1", "recall@3"])
    Report({'hit@1': 0.5, 'recall@3': 0.75})
    """
    return read_lists(rows, "ranked", "ranked")


def sparse_scores(indices: Data, scores: Data, num_labels: int) -> Data:
    """Return a `y_score` of each row's chosen labels and scores, as `torch.topk` gives them.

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


def dot_scores(queries: Data, items: Data, *, bias: Data = None, cosine: bool = False) -> DotScores:
    """Return the `y_score` that is `queries @ items.T + bias`, which is never held whole.

    The `@k` metrics and `top_k` keep only each query's best items as they go. Other metrics get a
    block of rows at a time. Rounding can reorder items whose scores nearly tie.

    Parameters
    ----------
    queries, items
        Matrices of one width, with a row for each embedding. They may be memory maps, half types,
        or tensors, which are multiplied on their device. The queries may be a Dask array.
    bias
        A number to add for each item.
    cosine
        Scale each embedding to a length of 1 first. A zero vector has a cosine of 0 with any other.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> scores = fm.dot_scores([[1, 0], [0, 1]], [[3, 1], [2, 2], [0, 3]])
    >>> fm.evaluate(fm.label_lists([[1], [2]]), scores, ["hit@1", "mrr@3"])
    Report({'hit@1': 0.5, 'mrr@3': 0.75})
    """
    if not isinstance(cosine, bool | np.bool_):
        raise ValueError(f"cosine must be True or False, not {cosine!r:.30}.")
    return DotScores(queries, items, bias, cosine=bool(cosine))


def inverse_propensity(
    y_train: Data,
    a: float = 0.55,
    b: float = 1.5,
    *,
    label_names: Iterable[object] | None = None,
    num_labels: int | None = None,
) -> Array:
    """Return each label's weight in `psp@k` and `psndcg@k`, from the 0/1 truth of training rows.

    A label in n of N rows gets `1 + (ln N - 1) * ((b + 1) / (n + b)) ** a`. For `label_lists`,
    `label_names` or `num_labels` says which labels there are.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.inverse_propensity([[1, 1]] + [[1, 0]] * 99).round(2)
    array([1.47, 4.61])
    """
    if not (_is_finite_from_zero(a) and _is_finite_from_zero(b) and b > 0):
        raise ValueError(f"a must be at least 0, and b above 0; got {a!r:.30} and {b!r:.30}.")
    support, rows = times_true(y_train, label_names, num_labels)
    return 1 + (math.log(rows) - 1) * ((b + 1) / (support + b)) ** a


def _is_finite_from_zero(value: object) -> bool:
    """Return whether this is a finite number of at least 0."""
    return isinstance(value, numbers.Real) and 0 <= float(value) < math.inf


def times_true(
    y_train: Data, label_names: Iterable[object] | None = None, num_labels: int | None = None
) -> tuple[Array, int]:
    """Return in how many rows each label is true, and how many rows there are.

    The truth is scored against itself, so that its true cells are the true positives.
    """
    truth, same = read_sides(y_train, y_train, ("y_train", "y_train"))
    options = parse_options(
        task=MULTILABEL, threshold=0.5, label_names=label_names, num_classes=num_labels
    )
    if truth.vocabulary is not None and label_names is None:
        raise ValueError("y_train has names, so the weights need an order. Pass label_names.")
    batch = silent(whole_batch(truth, same, None, options))
    return all_counts(measure(batch, COUNTING)).tp, truth.rows
