"""The statistic of the count metrics."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastmetrics._engine.device import DeviceRows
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
from fastmetrics._families.counts.device import classes_on_device, labels_on_device, range_on_device
from fastmetrics._families.counts.formulas import PROBE, Ratio
from fastmetrics._families.counts.pairs import PAIRS, PairSums
from fastmetrics._families.counts.repeated import RepeatedCounts
from fastmetrics._families.counts.resampling import ClassResampler, LabelResampler
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_SIGNS, Signs, of_range
from fastmetrics._inputs.options import Options
from fastmetrics._jit.threads import BYTES_PER_THREAD
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Task


@dataclass(frozen=True)
class Counting(Statistic):
    row_ratios: Mapping[str, Ratio] = field(default_factory=dict)  # by the name of their mean
    keeps_pairs: bool = False  # for the confusion matrix of the multiclass task

    reads_scores = False
    checks_cells = True
    runs_on_device = True

    @property
    def allows_renumbering(self) -> bool:
        return not self.keeps_pairs

    @cached_property
    def reads_only_choices(self) -> bool:
        more = PROBE._replace(tn=PROBE.tn + 1)
        return all(
            np.array_equal(ratio(PROBE), ratio(more), equal_nan=True)
            for ratio in self.row_ratios.values()
        )

    def joined(self, other: Statistic) -> Statistic | None:
        return (
            Counting({**self.row_ratios, **other.row_ratios}, self.keeps_pairs or other.keeps_pairs)
            if isinstance(other, Counting)
            else None
        )

    def _ratios(self, task: Task) -> Mapping[str, Ratio]:
        return self.row_ratios if task == MULTILABEL else {}

    def most_rows(self, batch: Batch) -> int:
        return sys.maxsize

    def start(self, batch: Batch) -> Accumulator:
        ratios = self._ratios(batch.task)
        sink = Summed(dict.fromkeys(ratios, MEAN))
        return CountAccumulator(batch, ratios, sink, keeps_pairs=self.keeps_pairs)

    def check_options(self, options: Options) -> None:
        if self.keeps_pairs and options.top_k:
            raise InputError(
                "A confusion matrix has one class a row, so it cannot go with ",
                option("top_k"),
                ".",
            )

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        batch = rows.batch
        if batch.task == MULTICLASS and batch.options.top_k is None:
            return classes_on_device(rows, self.keeps_pairs), NO_SIGNS
        looks = rows.is_first and _is_unchosen(batch)
        return labels_on_device(rows, self._ratios(batch.task)), range_on_device(
            rows
        ) if looks else NO_SIGNS

    def signs(self, batch: Batch, block: Block) -> Signs:
        if _is_unchosen(batch) and block.first_row == batch.first_row:
            return of_range(block, batch.options.ignore_index)
        return NO_SIGNS

    def restore(self, stored: Stored) -> Totals:
        means = {name: stored.sums(name, *MEAN) for name in self._ratios(stored.layout.task)}
        totals: Totals = {**means, COUNTS: stored.label_sums(COUNTS, 4)}
        if self.keeps_pairs and stored.layout.task == MULTICLASS:
            totals[PAIRS] = PairSums.restore(stored, totals[COUNTS].width)
        return totals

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


def _is_unchosen(batch: Batch) -> bool:
    """Whether scores meet the default threshold, which suits only probabilities."""
    by_threshold = batch.task != MULTICLASS and batch.options.top_k is None
    return by_threshold and batch.threshold.is_default and not batch.threshold.from_logits


COUNTING = Plan(Counting())
PAIRING = Plan(Counting(keeps_pairs=True), tasks={"confusion_matrix": (MULTICLASS, BINARY)})
