"""The statistic of the count metrics."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastmetrics._engine.row_sums import MEAN, Summed
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import (
    Accumulator,
    GroupAccumulator,
    Plan,
    Resampler,
    ShortCut,
    Statistic,
)
from fastmetrics._engine.stored import Stored
from fastmetrics._engine.totals import Totals
from fastmetrics._families.counts.accumulator import CountAccumulator
from fastmetrics._families.counts.by_group import GroupCounts
from fastmetrics._families.counts.formulas import PROBE, Ratio
from fastmetrics._families.counts.repeated import RepeatedCounts
from fastmetrics._families.counts.resampling import ClassResampler, LabelResampler
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_SIGNS, Signs, of_range
from fastmetrics._jit.threads import BYTES_PER_THREAD
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Task


@dataclass(frozen=True)
class Counting(Statistic):
    row_ratios: Mapping[str, Ratio] = field(default_factory=dict)  # by the name of their mean

    reads_scores = False
    checks_cells = True
    allows_renumbering = True

    @cached_property
    def reads_only_choices(self) -> bool:
        more = PROBE._replace(tn=PROBE.tn + 1)
        return all(
            np.array_equal(ratio(PROBE), ratio(more), equal_nan=True)
            for ratio in self.row_ratios.values()
        )

    def joined(self, other: Statistic) -> Statistic | None:
        return (
            Counting({**self.row_ratios, **other.row_ratios})
            if isinstance(other, Counting)
            else None
        )

    def _ratios(self, task: Task) -> Mapping[str, Ratio]:
        return self.row_ratios if task == MULTILABEL else {}

    def most_rows(self, batch: Batch) -> int:
        return sys.maxsize

    def start(self, batch: Batch) -> Accumulator:
        ratios = self._ratios(batch.task)
        return CountAccumulator(batch, ratios, Summed(dict.fromkeys(ratios, MEAN)))

    def signs(self, batch: Batch, block: Block) -> Signs:
        threshold = batch.threshold
        by_threshold = batch.task != MULTICLASS and batch.options.top_k is None
        unchosen = by_threshold and threshold.is_default and not threshold.from_logits
        if unchosen and block.first_row == batch.first_row:
            return of_range(block, batch.options.ignore_index)
        return NO_SIGNS

    def restore(self, stored: Stored) -> Totals:
        means = {name: stored.sums(name, *MEAN) for name in self._ratios(stored.layout.task)}
        return {**means, COUNTS: stored.label_sums(COUNTS, 4)}

    def _is_simple(self, batch: Batch) -> bool:
        is_special = self._ratios(batch.task) or batch.options.top_k or batch.task == MULTICLASS
        return not (
            is_special
            or batch.is_open
            or batch.weights
            or batch.truth.sparse
            or batch.scores.sparse
        )

    def repeated(self, batch: Batch) -> ShortCut | None:
        is_small = batch.truth.nbytes + batch.scores.nbytes < 2 * BYTES_PER_THREAD
        return RepeatedCounts(batch) if is_small and self._is_simple(batch) else None

    def by_group(self, batch: Batch, groups: int, *, is_merged: bool) -> GroupAccumulator | None:
        return GroupCounts(batch, groups) if self._is_simple(batch) else None

    def resampler(self, batch: Batch, whole: State) -> Resampler:
        if batch.task == MULTICLASS and batch.options.top_k is None:
            return ClassResampler(batch, whole)
        return LabelResampler(batch, self._ratios(batch.task))


COUNTING = Plan(Counting())
