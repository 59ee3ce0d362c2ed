"""A short cut for the usual stream: batch after batch of arrays or tensors of one width.

Settling the task and the options costs more than counting a small batch, and comes out the same.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._engine.measure import checked_for, measure_blocks
from fastmetrics._engine.state import Layout, State
from fastmetrics._engine.statistic import Plan
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.containers import is_on_device, tensor_to_array
from fastmetrics._inputs.rows import is_ready
from fastmetrics._support.types import Array, Data


def _as_array(data: Data) -> Array | None:
    if type(data) is not np.ndarray:
        torch = sys.modules.get("torch")
        if torch is None or type(data) is not torch.Tensor or data.layout is not torch.strided:
            return None
        if is_on_device(data):
            return None
        data = tensor_to_array(data)
    return data[:, np.newaxis] if data.ndim == 1 else data


class Repeater:
    def __init__(self, batch: Batch, plan: Plan, layout: Layout) -> None:
        no_data: Any = None
        truth, scores = (replace(side, read=no_data) for side in (batch.truth, batch.scores))
        self._batch = replace(checked_for(batch, plan), truth=truth, scores=scores)
        self._short_cut = plan.statistics[0].repeated(self._batch) if len(plan) == 1 else None
        self._plan, self._layout, self._seen = plan, layout, 0

    @staticmethod
    def suits(batch: Batch, y_true: Data, y_score: Data) -> bool:
        return (
            batch.labels == batch.scores.columns
            and not (batch.weights or batch.exclude or batch.row_shape)
            and not (batch.options.also_ignored or batch.is_open)
            and all(
                getattr(side.dtype, "kind", "f") in "biuf"
                for side in (y_true, y_score)
                if isinstance(side, np.ndarray)
            )
            and batch.truth.rows <= batch.block_rows()
            and all(type(side).__name__ in ("ndarray", "Tensor") for side in (y_true, y_score))
            and not is_on_device(y_score)
            and batch.rules.score_columns is None
        )

    def measure(self, y_true: Data, y_score: Data) -> State | None:
        """None unless the arguments have the columns of the first batch, and no more rows."""
        truth, scores = _as_array(y_true), _as_array(y_score)
        if truth is None or scores is None or truth.ndim != 2 or scores.ndim != 2:
            return None
        batch, rows = self._batch, len(truth)
        if (truth.shape[1], scores.shape[1]) != batch.widths or not 0 < rows == len(
            scores
        ) <= batch.truth.rows:
            return None
        if not (is_ready(truth) and is_ready(scores)):
            return None
        self._seen += 1
        # Looking for signs costs a fifth of a small update, so it is done ever more rarely.
        looks = self._seen & (self._seen - 1) == 0
        if not looks and self._short_cut and (totals := self._short_cut(truth, scores)):
            return State(self._layout, totals)
        block = Block(truth, scores, None, 0, batch.options.omit_nan)
        return State(self._layout, *measure_blocks(batch, self._plan, [block], looks=looks))
