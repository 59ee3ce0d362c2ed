"""A short cut for the usual stream: batch after batch of plain arrays of one form.

Settling the task and the options costs more than counting a small batch, and comes out the same.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._counters.labels import DenseCounter
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.dtypes import is_ready
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._plan import Plan
from fastmetrics._statistics.parts import LabelSums
from fastmetrics._statistics.state import COUNTS, Layout, Statistics
from fastmetrics._types import MULTICLASS, Array, Data


def _plain(data: Data) -> Array | None:
    if type(data) is not np.ndarray:
        torch = sys.modules.get("torch")
        if torch is None or type(data) is not torch.Tensor or data.layout is not torch.strided:
            return None
        data = tensor_to_array(data)
    return data[:, np.newaxis] if data.ndim == 1 else data


def _without_data(side: Matrix) -> Matrix:
    no_reader: Any = None
    return replace(side, read=no_reader)


class Repeater:
    def __init__(self, batch: Batch, layout: Layout) -> None:
        self._batch = replace(
            batch, truth=_without_data(batch.truth), scores=_without_data(batch.scores)
        )
        self._layout, self._shape = layout, (batch.truth.rows, batch.truth.columns)
        self._seen = 0

    @staticmethod
    def suits(batch: Batch, plan: Plan, y_true: Data, y_score: Data) -> bool:
        return (
            not (plan.row_ratios or plan.reads_scores or batch.options.top_k)
            and batch.task != MULTICLASS
            and batch.weights is None
            and batch.truth.rows <= batch.block_rows()
            and all(type(side).__name__ in ("ndarray", "Tensor") for side in (y_true, y_score))
            and batch.rules.score_columns is None
        )

    def measure(self, y_true: Data, y_score: Data) -> Statistics | None:
        """None unless the arguments have the shape of the batch that this was made from."""
        truth, scores = _plain(y_true), _plain(y_score)
        if truth is None or scores is None or not truth.shape == scores.shape == self._shape:
            return None
        if not (is_ready(truth) and is_ready(scores)):
            return None
        counter = DenseCounter(self._batch)
        counter.add(block := Block(truth, scores, None, 0, self._batch.options.omit_nan))
        self._seen += 1
        # Looking for signs costs a fifth of a small update, so it is done ever more rarely.
        looks = self._seen & (self._seen - 1) == 0
        signs = self._batch.signs(block, counts=looks, ranks=False)
        return Statistics(self._layout, {COUNTS: LabelSums(counter.counts())}, signs)
