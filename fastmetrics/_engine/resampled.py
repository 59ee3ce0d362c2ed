"""Measure resamples of a batch's rows.

The general route suits any statistic, and measures a copy of the drawn rows. A statistic's own
resampler is taken where it offers one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastmetrics._engine.draws import Draws
from fastmetrics._engine.passes import add_up, feed, finish
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import (
    HasResampler,
    Plan,
    Resampler,
    Statistic,
)
from fastmetrics._engine.totals import (
    FinishedState,
    Results,
)
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.limits import check_resampled_labels
from fastmetrics._support.types import Array

_RESAMPLED_CELLS_AT_ONCE = 1 << 21


class Resampled:
    """Rows that are read once, and then give the results of any resample of them.

    `whole` was measured on the rows that will be added, which shows that they are valid.
    """

    def __init__(self, batch: Batch, plan: Plan, whole: FinishedState) -> None:
        self.whole = whole
        self.rows = 0
        self._batch = batch
        self._plan = plan
        self._weights_by_block: list[Array] = []

    @cached_property
    def _resamplers(self) -> list[Resampler]:
        if any(each.traits.reads_cells and each.has_totals_by_label for each in self._plan):
            check_resampled_labels(self._batch.scores.columns)
        return [self._resampler_of(statistic) for statistic in self._plan]

    def _resampler_of(self, statistic: Statistic) -> Resampler:
        offered = None
        if isinstance(statistic, HasResampler):
            offered = statistic.resampler(self._batch, self.whole)
        return offered or _Redrawing(self._batch, statistic)

    def add(self, block: Block) -> None:
        """Take in some more rows. Rows are numbered in the order of their arrival."""
        batch = self._batch
        block = replace(block, first_row=self.rows)
        self.rows += len(block)
        if block.weights is not None:
            self._weights_by_block.append(block.weights)
        scores = block.scores
        row_cells = len(scores.data) // len(block) if isinstance(scores, Csr) else scores.shape[1]
        most_rows = max(1, _RESAMPLED_CELLS_AT_ONCE // max(1, row_cells))
        for statistic in self._plan:
            most_rows = min(most_rows, statistic.most_rows(batch))
        feed(batch, block, self._plan, self._resamplers, most_rows)

    @cached_property
    def _weights(self) -> Array | None:
        return np.concatenate(self._weights_by_block) if self._weights_by_block else None

    def states(self, draws: Draws) -> Iterator[FinishedState]:
        """Yield the finished state of each of these resamples."""
        streams = [resampler.results(draws, self._weights) for resampler in self._resamplers]
        for of_each_statistic in zip(*streams, strict=True):
            results: Results = {}
            for its_results in of_each_statistic:
                results |= its_results
            yield FinishedState(self.whole.target, self.whole.space, results)


class _Redrawing:
    """The general route, on which a resample is a copy of the rows that it drew."""

    def __init__(self, batch: Batch, statistic: Statistic) -> None:
        self._batch = batch
        self._plan = Plan(statistic)
        self._blocks: list[Block] = []

    def add(self, piece: Piece) -> None:
        self._blocks.append(piece.block)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        for resample in range(len(draws)):
            times = draws.of(resample)
            truth = replace(self._batch.truth, rows=int(times.sum()))
            batch = replace(self._batch, truth=truth, scrutiny=Scrutiny.NONE)
            state = add_up(batch, self._plan, self._drawn_blocks(times))
            yield finish(state, self._plan, batch.options).results

    def _drawn_blocks(self, times: Array) -> Iterator[Block]:
        """Yield copies of the blocks, in which each row is as often as it was drawn."""
        for block in self._blocks:
            repeats = times[block.first_row : block.first_row + len(block)]
            if repeats.any():
                yield block.take(np.arange(len(block)).repeat(repeats))
