"""The statistic of the count metrics."""

import sys
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.row_sums import MEAN, Summed
from fastmetrics._engine.statistic import (
    Accumulator,
    GroupAccumulator,
    HasResampler,
    HasSigns,
    Plan,
    Repeats,
    Resampler,
    RunsOnDevice,
    ShortCut,
    Statistic,
    SumsByGroup,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Totals
from fastmetrics._families.counts.accumulator import CountAccumulator
from fastmetrics._families.counts.by_class import PAIRS, PairSums
from fastmetrics._families.counts.formulas import PROBE, Ratio
from fastmetrics._families.counts.resampling import ClassResampler, LabelResampler
from fastmetrics._families.counts.routes import (
    GroupCounts,
    RepeatedCounts,
    classes_on_device,
    labels_on_device,
    range_on_device,
)
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_SIGNS, Signs, signs_of_range
from fastmetrics._inputs.conflicts import Fact, facts_of
from fastmetrics._inputs.target import Decision
from fastmetrics._jit.threads import BYTES_PER_THREAD
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Task


@dataclass(frozen=True)
class Counting(Statistic, HasSigns, RunsOnDevice, Repeats, SumsByGroup, HasResampler):
    row_ratios: Mapping[str, Ratio] = field(default_factory=dict)  # by the name of their mean
    keeps_pairs: bool = False  # for the confusion matrix of the multiclass task
    averages_classes: bool = True  # if not, a multiclass row counts whatever `labels` is

    @cached_property
    def traits(self) -> Traits:
        more = PROBE._replace(tn=PROBE.tn + 1)
        reads_only_choices = all(
            np.array_equal(ratio(PROBE), ratio(more), equal_nan=True)
            for ratio in self.row_ratios.values()
        )
        return Traits(
            reads_cells=False,
            checks_cells=True,
            reads_only_choices=reads_only_choices,
            allows_renumbering=not self.keeps_pairs,
            facts=facts_of(Fact.CONFUSION_MATRIX) if self.keeps_pairs else {},
        )

    def options_read(self, batch: Batch) -> Set[str]:
        read = {"top_k"}
        if batch.decision is Decision.THRESHOLD:
            read |= {"threshold", "strict"}
        if self.averages_classes or batch.task != MULTICLASS:
            read.add("labels")
        return read

    def joined(self, other: Statistic) -> Statistic | None:
        if not isinstance(other, Counting):
            return None
        if other is self:
            return self
        return Counting(
            {**self.row_ratios, **other.row_ratios},
            self.keeps_pairs or other.keeps_pairs,
            self.averages_classes or other.averages_classes,
        )

    def _ratios(self, task: Task) -> Mapping[str, Ratio]:
        return self.row_ratios if task == MULTILABEL else {}

    def most_rows(self, batch: Batch) -> int:
        return sys.maxsize

    def start(self, batch: Batch) -> Accumulator:
        ratios = self._ratios(batch.task)
        sink = Summed(dict.fromkeys(ratios, MEAN))
        return CountAccumulator(batch, ratios, sink, keeps_pairs=self.keeps_pairs)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        batch = rows.batch
        if batch.decision is Decision.ARG_MAX:
            return classes_on_device(rows, self.keeps_pairs), NO_SIGNS
        looks = rows.is_first and _is_unchosen(batch)
        return labels_on_device(rows, self._ratios(batch.task)), range_on_device(
            rows
        ) if looks else NO_SIGNS

    def signs(self, batch: Batch, block: Block) -> Signs:
        if _is_unchosen(batch) and block.first_row == batch.first_row:
            return signs_of_range(block, batch.target.marker)
        return NO_SIGNS

    def restore(self, stored: Stored) -> Totals:
        means = {name: stored.sums(name, *MEAN) for name in self._ratios(stored.target.task)}
        counts = stored.label_sums(COUNTS, 4)
        totals: Totals = {**means, COUNTS: counts}
        if self.keeps_pairs and stored.target.task == MULTICLASS:
            totals[PAIRS] = PairSums.restore(stored, counts.width)
        return totals

    def _is_simple(self, batch: Batch) -> bool:
        is_special = self._ratios(batch.task) or batch.options.top_k or batch.task == MULTICLASS
        return not (
            is_special
            or batch.space.is_open
            or batch.weights
            or batch.truth.sparse
            or batch.scores.sparse
        )

    def short_cut(self, batch: Batch) -> ShortCut | None:
        is_small = batch.truth.nbytes + batch.scores.nbytes < 2 * BYTES_PER_THREAD
        return RepeatedCounts(batch) if is_small and self._is_simple(batch) else None

    def start_groups(self, batch: Batch, groups: int) -> GroupAccumulator | None:
        return GroupCounts(batch, groups) if self._is_simple(batch) else None

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        if batch.decision is Decision.ARG_MAX:
            return ClassResampler(batch, whole)
        return LabelResampler(batch, self._ratios(batch.task))


def _is_unchosen(batch: Batch) -> bool:
    """Whether scores meet the default threshold, which suits only probabilities."""
    by_threshold = batch.decision is Decision.THRESHOLD
    return by_threshold and batch.threshold.is_default and not batch.threshold.from_logits


COUNTING = Plan(Counting())
COUNTING_ROWS = Plan(Counting(averages_classes=False))
PAIRING = Plan(Counting(keeps_pairs=True), tasks={"confusion_matrix": (MULTICLASS, BINARY)})


# Each label's counts when a row's top k are its predictions, beside any other counts.


@dataclass(frozen=True)
class CountingInTop(Statistic):
    k: int

    traits = Traits(reads_cells=False, reads_only_choices=True)

    @property
    def name(self) -> Key[LabelSums]:
        return Key(f"counts@{self.k}")

    def start(self, batch: Batch) -> Accumulator:
        return _Renaming(self.name, batch.with_options(top_k=self.k))


class _Renaming:
    def __init__(self, name: str, batch: Batch) -> None:
        self._name, self._counts = name, CountAccumulator(batch, {}, Summed({}))
        self.add: Any = self._counts.add

    def totals(self) -> Totals:
        return {self._name: self._counts.totals()[COUNTS]}
