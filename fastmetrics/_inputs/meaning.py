"""What scores mean. Every metric reads them as this module leaves them.

With `from_logits`, a result is that of the probabilities in exact arithmetic. So a cell that a
sparse matrix lacks is -inf, and a binary head of two logits is their difference. Multiclass logits
are relative to their row, and `needs_softmax` says when that calls for a softmax.
"""

from dataclasses import replace

import numpy as np

from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, Rows, piece_rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.types import MULTICLASS, Array


def absent_score(from_logits: bool) -> float:
    """Of a cell that a sparse matrix lacks: a probability of 0."""
    return -np.inf if from_logits else 0.0


def needs_softmax(task: str, from_logits: bool) -> bool:
    """Whether the scores of different rows can be compared only after one."""
    return from_logits and task == MULTICLASS


def as_logits(scores: Matrix) -> Matrix:
    return scores.reading(_absent_as_logit)


def _absent_as_logit(rows: Rows) -> Rows:
    return replace(rows, absent=absent_score(True)) if isinstance(rows, Csr) else rows


def logit_of_second_class(scores: Matrix) -> Matrix:
    return scores.reading(
        _difference,
        columns=1,
        block_rows=min(scores.block_rows, piece_rows(2)),
        sparse=False,
        mask=None if scores.mask is None else scores.mask.any(axis=1, keepdims=True),
        names=scores.names and scores.names[1:],
    )


def _difference(rows: Rows) -> Array:
    first, second = widen(dense(rows)).T
    difference = np.zeros(len(first))  # equal infinities are even odds too
    with np.errstate(over="ignore"):
        np.subtract(second, first, out=difference, where=first != second, dtype=np.float64)
    return difference[:, np.newaxis]
