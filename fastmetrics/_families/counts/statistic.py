"""The statistics of the count metrics, and the choice of how a batch is counted.

There are two methods. Where each cell is decided by itself, or by its row's top k, outcomes are
counted by label. Where a row predicts its best class, pairs of ids are. `_METHODS` has the one for
each way to decide.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import MEAN, Summed
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.statistic import (
    Accumulator,
    CountsEverything,
    GroupAccumulator,
    HasResampler,
    HasSigns,
    Plan,
    ReadsTop,
    Repeats,
    Resampler,
    RunsOnDevice,
    ShortCut,
    Statistic,
    SumsByGroup,
    Surveys,
    Traits,
)
from fastmetrics._engine.survey import FEWEST_ROWS_FOR_CHANCE, signs_of_order
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Totals
from fastmetrics._families.counts.by_class import PAIRS, ClassCounter, ClassPairCounter, PairSums
from fastmetrics._families.counts.by_label import label_counter
from fastmetrics._families.counts.by_query import (
    LinesAndQueries,
    QueryRatios,
    ResampledLinesAndQueries,
)
from fastmetrics._families.counts.formulas import Ratio, reads_true_negatives
from fastmetrics._families.counts.kernels.tiles import OUTCOMES
from fastmetrics._families.counts.ordered import PairResampler, refuse_unordered
from fastmetrics._families.counts.resampling import ClassResampler, LabelResampler
from fastmetrics._families.counts.routes import (
    RepeatedCounts,
    classes_on_device,
    labels_on_device,
    range_on_device,
)
from fastmetrics._families.counts.slices import (
    GroupClassCounts,
    GroupCounts,
    WeightedGroupCounts,
    WithRowMeans,
)
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.caveats import signs_of_one_hot, signs_of_range
from fastmetrics._inputs.conflicts import Fact, facts_of
from fastmetrics._inputs.findings import NO_FINDINGS, NO_SIGNS, Findings, Signs
from fastmetrics._inputs.rows import widen
from fastmetrics._inputs.target import Decision, Target
from fastmetrics._jit.codes import FN
from fastmetrics._jit.threads import BYTES_PER_THREAD
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL


@dataclass(frozen=True)
class Counting(
    Statistic,
    HasSigns,
    RunsOnDevice,
    Repeats,
    SumsByGroup,
    HasResampler,
    Surveys,
    CountsEverything,
    ReadsTop,
):
    """The four counts of each label, and what else the same pass can give.

    Attributes
    ----------
    row_ratios
        The ratios of each row's counts whose means are wanted, by the names of those means.
    keeps_pairs
        Whether the confusion matrix of the multiclass task is wanted.
    averages_classes
        Whether any metric is an average over classes. If none is, `labels=` has no effect on the
        multiclass task.
    orders_classes
        Whether a metric reads the kept pairs as steps along an order of the classes.
    """

    row_ratios: Mapping[str, Ratio] = field(default_factory=dict)
    keeps_pairs: bool = False
    averages_classes: bool = True
    orders_classes: bool = False

    @cached_property
    def traits(self) -> Traits:
        """What the engine should know in order to feed it."""
        facts = facts_of(Fact.COUNTS_DECISIONS)
        if self.keeps_pairs:
            facts[Fact.CONFUSION_MATRIX] = ""
        if self.orders_classes:
            facts[Fact.ORDERS_CLASSES] = ""
        return Traits(
            reads_cells=False,
            checks_cells=True,
            reads_only_choices=not any(map(reads_true_negatives, self.row_ratios.values())),
            allows_renumbering=not self.keeps_pairs,
            facts=facts,
        )

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options that it reads on this batch, of those that only some metrics do."""
        read = {"top_k"}
        if batch.decision is Decision.THRESHOLD:
            read |= {"threshold", "strict"}
        if batch.decision is Decision.TOP_K:
            read.add("ties")
        if self.averages_classes or batch.target.decision is not Decision.ARG_MAX:
            read.add("labels")
        return read

    def joined(self, other: Statistic) -> Statistic | None:
        """Return one statistic that counts for both, or None if the other does not count."""
        if not isinstance(other, Counting):
            return None
        if other is self:
            return self
        return Counting(
            row_ratios={**self.row_ratios, **other.row_ratios},
            keeps_pairs=self.keeps_pairs or other.keeps_pairs,
            averages_classes=self.averages_classes or other.averages_classes,
            orders_classes=self.orders_classes or other.orders_classes,
        )

    def depth_read(self, batch: Batch) -> int | None:
        """Return how many labels a row predicts, or None if a threshold decides."""
        return 1 if batch.decision is Decision.ARG_MAX else batch.options.top_k

    def counts_excluded(self, batch: Batch) -> bool:
        """Return whether excluded cells must be kept out of the true negatives."""
        return not batch.target.leaves_out_rows

    def ratios_for(self, target: Target) -> Mapping[str, Ratio]:
        """Return the ratios to take of each row, which are none unless it has several decisions."""
        return self.row_ratios if target.task == MULTILABEL else {}

    def _is_by_query(self, target: Target) -> bool:
        """Return whether its ratios are to be taken of the queries of flat lines."""
        return target.has_queries and bool(self.row_ratios)

    def most_rows(self, batch: Batch) -> int:
        """Return no limit, since the counters split a block themselves where they must."""
        return sys.maxsize

    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""
        accumulator = _METHODS[batch.decision].start(self, batch)
        if not self._is_by_query(batch.target):
            return accumulator
        return LinesAndQueries(accumulator, QueryRatios(self.row_ratios).start(batch))

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a new resampler for a batch, whose rows give the state `whole`."""
        resampler = _METHODS[batch.decision].resampler(self, batch, whole)
        if not self._is_by_query(batch.target):
            return resampler
        of_queries = QueryRatios(self.row_ratios).resampler(batch, whole)
        return ResampledLinesAndQueries(resampler, of_queries)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        """Return the totals and the signs of some rows on a GPU."""
        totals = _METHODS[rows.batch.decision].on_device(self, rows)
        if rows.is_first and _expects_probabilities(rows.batch):
            return totals, range_on_device(rows)
        return totals, NO_SIGNS

    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return the signs, in the first block only, that the default threshold does not suit."""
        if _expects_probabilities(batch) and block.first_row == batch.first_row:
            return signs_of_range(block, batch.target.marker)
        return NO_SIGNS

    def survey(self, sample: Piece) -> Findings:
        """Return the signs that counts would hide: one-hot truth, and scores upside down."""
        batch = sample.batch
        if batch.options.from_logits or batch.scores.sparse:
            return NO_FINDINGS
        signs = NO_SIGNS
        if batch.options.task is None and batch.task == MULTILABEL:
            signs = signs_of_one_hot(sample.block)
        elif batch.task == BINARY and _decides_nothing(sample):
            signs = signs_of_order(sample.cells)
        return Findings(signs)

    def scored(self, totals: Totals, target: Target) -> int:
        """Return how many rows, or of a multilabel task cells, the counts hold."""
        counts = totals[COUNTS]
        assert isinstance(counts, LabelSums)
        is_of_classes = target.decision is Decision.ARG_MAX
        return int((counts.table[FN:] if is_of_classes else counts.table).sum())

    def restore(self, stored: Stored) -> Totals:
        """Return its totals from a checkpoint, and refuse any that it could not have made."""
        totals: Totals = {name: stored.sums(name, *MEAN) for name in self.ratios_for(stored.target)}
        if self._is_by_query(stored.target):
            totals |= QueryRatios(self.row_ratios).restore(stored)
        counts = stored.label_sums(COUNTS, quantities=OUTCOMES)
        totals[COUNTS] = counts
        if self.keeps_pairs and stored.target.decision is Decision.ARG_MAX:
            totals[PAIRS] = PairSums.restore(stored, counts.width)
        return totals

    def short_cut(self, batch: Batch) -> ShortCut | None:
        """Return a way to count batches like this one, if it is plain and too small for threads."""
        is_small = batch.truth.nbytes + batch.scores.nbytes < 2 * BYTES_PER_THREAD
        return RepeatedCounts(batch) if is_small and self._is_plain(batch) else None

    def start_groups(self, batch: Batch, groups: int) -> GroupAccumulator | None:
        """Return a new accumulator for so many groups, for classes or for dense cells."""
        if batch.decision is Decision.ARG_MAX:
            can_count = not self.keeps_pairs and GroupClassCounts.suits(batch, groups)
            return GroupClassCounts(batch, groups) if can_count else None
        is_sparse = batch.truth.sparse or batch.scores.sparse
        if batch.decision is not Decision.THRESHOLD or is_sparse or self._is_by_query(batch.target):
            return None
        counter = GroupCounts if batch.weights is None else WeightedGroupCounts
        counts: GroupAccumulator = counter(batch, groups)
        ratios = self.ratios_for(batch.target)
        return WithRowMeans(counts, batch, groups, ratios) if ratios else counts

    def _is_plain(self, batch: Batch) -> bool:
        """Return whether all that is needed is to count dense, unweighted cells at a threshold."""
        if batch.decision is not Decision.THRESHOLD or self.ratios_for(batch.target):
            return False
        if self._is_by_query(batch.target):
            return False
        is_dense = not (batch.truth.sparse or batch.scores.sparse)
        return is_dense and batch.weights is None and not batch.space.is_open


def _decides_nothing(sample: Piece) -> bool:
    """Return whether the default threshold gives all rows one answer, whatever their order."""
    if len(sample.block) < FEWEST_ROWS_FOR_CHANCE or not _expects_probabilities(sample.batch):
        return False
    is_positive = widen(dense(sample.block.scores)) >= sample.batch.options.threshold.given
    return np.count_nonzero(is_positive) in (0, len(is_positive))


def _expects_probabilities(batch: Batch) -> bool:
    """Return whether scores meet the default threshold, which suits only probabilities."""
    by_threshold = batch.decision is Decision.THRESHOLD
    return by_threshold and batch.threshold.is_default and not batch.threshold.from_logits


class _CountingMethod(ABC):
    """A way to measure what a `Counting` asks for: here, for resamples, and on a GPU."""

    @abstractmethod
    def start(self, counting: Counting, batch: Batch) -> Accumulator:
        """Return a new accumulator for a batch."""

    @abstractmethod
    def resampler(self, counting: Counting, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a new resampler for a batch, whose rows give the state `whole`."""

    @abstractmethod
    def on_device(self, counting: Counting, rows: DeviceRows) -> Totals:
        """Return the totals of some rows on a GPU."""


class _CountingByLabel(_CountingMethod):
    """Counts the outcome of every cell."""

    def start(self, counting: Counting, batch: Batch) -> Accumulator:
        return _LabelAccumulator(COUNTS, batch, counting.ratios_for(batch.target))

    def resampler(self, counting: Counting, batch: Batch, whole: FinishedState) -> Resampler:
        return LabelResampler(batch, counting.ratios_for(batch.target))

    def on_device(self, counting: Counting, rows: DeviceRows) -> Totals:
        return labels_on_device(rows, counting.ratios_for(rows.batch.target))


class _CountingByClass(_CountingMethod):
    """Counts a true and a predicted id for each row."""

    def start(self, counting: Counting, batch: Batch) -> Accumulator:
        if counting.orders_classes:
            refuse_unordered(batch)
        return ClassPairCounter(batch) if counting.keeps_pairs else ClassCounter(batch)

    def resampler(self, counting: Counting, batch: Batch, whole: FinishedState) -> Resampler:
        resampler = ClassResampler(batch, whole)
        return (
            PairResampler(resampler, batch, whole[PAIRS]) if counting.orders_classes else resampler
        )

    def on_device(self, counting: Counting, rows: DeviceRows) -> Totals:
        if counting.orders_classes:
            refuse_unordered(rows.batch)
        return classes_on_device(rows, keeps_pairs=counting.keeps_pairs)


_METHODS: dict[Decision, _CountingMethod] = {
    Decision.THRESHOLD: _CountingByLabel(),
    Decision.TOP_K: _CountingByLabel(),
    Decision.ARG_MAX: _CountingByClass(),
}


class _LabelAccumulator:
    """Counts a batch by label into the total of a name, and sums some ratios over its rows."""

    def __init__(self, name: str, batch: Batch, ratios: Mapping[str, Ratio]) -> None:
        self._name = name
        self._means = Summed(dict.fromkeys(ratios, MEAN))
        self._counter = label_counter(batch, ratios, self._means)

    def add(self, piece: Piece) -> None:
        self._counter.add(piece)

    def stage(self, piece: Piece) -> Stage | None:
        return self._counter.stage(piece)

    def totals(self) -> Totals:
        return {**self._means.totals(), self._name: self._counter.label_sums()}


@dataclass(frozen=True)
class CountingInTop(Statistic):
    """Each label's counts when a row's top k are its predictions, beside any other counts."""

    k: int

    traits = Traits(reads_cells=False, reads_only_choices=True)

    @property
    def name(self) -> Key[LabelSums]:
        """The name of its total."""
        return Key(f"counts@{self.k}")

    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""
        return _LabelAccumulator(self.name, batch.with_options(top_k=self.k), ratios={})


COUNTING = Plan(Counting())
# For the metrics in which a multiclass row counts whatever its class.
COUNTING_ROWS = Plan(Counting(averages_classes=False))
PAIRING = Plan(Counting(keeps_pairs=True), tasks={"confusion_matrix": (MULTICLASS, BINARY)})
