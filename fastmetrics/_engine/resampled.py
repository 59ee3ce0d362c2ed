"""Read valid rows once, then give the finished `State` of any resample of them."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastmetrics._engine.draws import Draws
from fastmetrics._engine.measure import feed, finish, measure_blocks
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.state import Layout, State
from fastmetrics._engine.statistic import Plan, Resampler, Statistic
from fastmetrics._engine.totals import Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.limits import check_resampled_labels
from fastmetrics._support.types import Array

_CELLS_AT_ONCE = 1 << 21


class Resampled:
    def __init__(self, batch: Batch, plan: Plan, whole: State) -> None:
        """`whole` was measured on the rows that will be added, which shows that they are valid."""
        self._batch, self._plan, self.whole = batch, plan, whole
        self._given_weights: list[Array] = []
        self.rows = 0

    @cached_property
    def _resamplers(self) -> dict[int, Resampler]:
        batch = self._batch
        check_resampled_labels(batch.scores.columns if self._plan.reads_scores else 1)
        return {
            place: statistic.resampler(batch, self.whole) or _Redrawing(batch, statistic)
            for place, statistic in enumerate(self._plan)
        }

    def add(self, block: Block) -> None:
        """Rows are numbered in the order of their arrival."""
        batch, block = self._batch, replace(block, first_row=self.rows)
        self.rows += len(block)
        if block.weights is not None:
            self._given_weights.append(block.weights)
        scores = block.scores
        width = len(scores.data) // len(block) if isinstance(scores, Csr) else scores.shape[1]
        most_rows = min(_CELLS_AT_ONCE // max(1, width), *(s.most_rows(batch) for s in self._plan))
        feed(batch, block, self._resamplers, self._plan, max(1, most_rows))

    @cached_property
    def _weights(self) -> Array | None:
        return np.concatenate(self._given_weights) if self._given_weights else None

    def states(self, draws: Draws) -> Iterator[State]:
        streams = [
            resampler.totals(draws, self._weights) for resampler in self._resamplers.values()
        ]
        for totals in zip(*streams, strict=True):
            yield State(self.whole.layout, functools.reduce(operator.or_, totals))


class _Redrawing:
    """The route that suits any statistic: a resample is a copy of the rows that it drew."""

    def __init__(self, batch: Batch, statistic: Statistic) -> None:
        self._batch, self._plan, self._blocks = batch, Plan(statistic), list[Block]()

    def add(self, piece: Piece) -> None:
        self._blocks.append(piece.block)

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[Totals]:
        for times in map(draws.of, range(len(draws))):
            batch = replace(self._batch, truth=replace(self._batch.truth, rows=int(times.sum())))
            drawn = (
                block.take(np.arange(len(block)).repeat(repeats))
                for block in self._blocks
                if (repeats := times[block.first_row :][: len(block)]).any()
            )
            totals, _ = measure_blocks(batch, self._plan, drawn, looks=False)
            yield finish(State(Layout.of(batch), totals), self._plan, batch.options).totals
