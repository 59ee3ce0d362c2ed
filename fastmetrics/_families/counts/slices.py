"""Count every slice of a batch at once, from rows in the order that they lie.

Plain cells go through a kernel. Cells with weights, and classes, are summed by their position in a
table over all the groups. `slice_formulas.py` scores these tables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastmetrics._engine.by_group import GroupLabelSums, GroupTotals, add_by_group, sum_into
from fastmetrics._engine.pieces import counted_pieces, pieces_of
from fastmetrics._engine.row_sums import MEAN, SummedByGroup
from fastmetrics._engine.statistic import GroupAccumulator
from fastmetrics._engine.totals import LabelSums
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.by_label import label_counter
from fastmetrics._families.counts.formulas import Ratio
from fastmetrics._families.counts.kernels.dense import TILE_CELLS, GroupWorkspace, count_by_groups
from fastmetrics._families.counts.kernels.tiles import LANES, OUTCOMES, PADDING
from fastmetrics._families.counts.operands import (
    as_cycle,
    check_faults,
    cuts_for,
    drop_ignored,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._families.counts.resampling import outcomes_of_cells
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.groups import check_group_count
from fastmetrics._jit.codes import FN, FP, LEFT_OUT, NO_PREDICTION, TN, TP
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import Array

# Rows of fewer labels are quicker to count one cell at a time than by vectors.
_FEWEST_LABELS_FOR_LANES = 8
# Each outcome of a group's label has an int64 count and a byte tally.
_GROUP_BYTES_PER_LABEL = OUTCOMES * (8 + 1)
# Unused groups, which keep the counts of two threads apart.
_SPARE_GROUPS = 2
# The tiles of groups are smaller than the usual ones, which leaves cache for the tallies.
_GROUP_TILE_CELLS = TILE_CELLS // 4
# A row touches two classes at most, so only so many can leave a group few true negatives.
_MOST_HEAVY_CLASSES = 2
# From so many classes on, the general route cuts each slice down to those that it uses.
_MANY_CLASSES = 1 << 14


# Counts by label.


class GroupCounts:
    """Counts each group of dense rows without weights, reading the rows in the order they lie."""

    def __init__(self, batch: Batch, groups: int) -> None:
        labels = batch.scores.columns
        nbytes = batch.scores.nbytes + batch.truth.nbytes
        table_size = _GROUP_BYTES_PER_LABEL * labels * groups
        threads = threads_for(batch.options.threads, nbytes, table_size)
        tile_rows = max(1, _GROUP_TILE_CELLS // labels)
        vectors = -(-labels // LANES) if labels >= _FEWEST_LABELS_FOR_LANES else 0

        self._batch = batch
        self._counts = np.zeros((threads, groups + _SPARE_GROUPS, labels, OUTCOMES), np.int64)
        self._workspace = GroupWorkspace(
            codes=np.empty((threads, tile_rows * labels + PADDING), np.uint8),
            lanes=np.zeros((threads, groups, OUTCOMES, vectors * LANES), np.uint8),
            unflushed=np.zeros((threads, groups + SPARE), np.uint8),
            tile_rows=tile_rows,
        )

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""
        batch = self._batch
        for piece in pieces_of(batch, block, len(block), as_cells=False):
            start = piece.block.first_row - block.first_row
            self._count(piece.block, groups[start:])

    def _count(self, block: Block, groups: Array) -> None:
        batch = self._batch
        cuts = cuts_for(batch, dense(block.scores).dtype)
        is_contiguous = all(dense(side).flags.c_contiguous for side in (block.truth, block.scores))
        runs = [block] if is_contiguous and not cuts.need_float64 else block.runs()
        for run in runs:
            truth = dense(run.truth)
            scores = dense(run.scores)
            if cuts.need_float64:
                scores = scores.astype(np.float64)
            values, half_infinity = score_values(scores)
            start = run.first_row - block.first_row
            faults = count_by_groups(
                len(self._counts),
                truth=truth_bits(truth).ravel(),
                truth_rule=truth_rule(truth.dtype, batch.target.marker, run.omit_nan),
                scores=values.ravel(),
                half_infinity=half_infinity,
                cuts=as_cycle(cuts.values),
                groups=groups[start : start + len(run)],
                counts=self._counts,
                workspace=self._workspace,
            )
            check_faults(batch, run, faults)

    def totals(self) -> GroupTotals:
        """Return the totals of all the groups, with what is still in the byte tallies."""
        counts = self._counts[:, :-_SPARE_GROUPS].sum(axis=0).transpose(0, 2, 1)
        unflushed = self._workspace.lanes[..., : self._batch.scores.columns]
        if unflushed.size:
            counts = counts + unflushed.sum(axis=0, dtype=np.uint32)
        drop_ignored(counts.swapaxes(0, 1), self._batch.target.marker)
        return {COUNTS: GroupLabelSums(counts)}


class WeightedGroupCounts:
    """Sums the weights of each group's outcomes, for dense rows at a threshold."""

    def __init__(self, batch: Batch, groups: int) -> None:
        self._batch = batch
        self._sums = np.zeros((groups, batch.scores.columns, LEFT_OUT + 1))

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""
        _, labels, codes = self._sums.shape
        score_type = dense(block.scores).dtype
        for piece in counted_pieces(self._batch, block, len(block)):
            cells = piece.checked_cells()
            owners = piece.of_counted(groups, block.first_row).astype(np.intp)
            positions = np.add.outer(owners * (labels * codes), np.arange(labels) * codes).ravel()
            positions += outcomes_of_cells(piece, score_type)
            sum_into(self._sums, positions, cells.entry_weights())

    def totals(self) -> GroupTotals:
        """Return the totals of all the groups."""
        return {COUNTS: GroupLabelSums(self._sums[..., :OUTCOMES].transpose(0, 2, 1))}


class WithRowMeans:
    """Adds the means of some ratios of each row's counts to what another accumulator counts."""

    def __init__(
        self, counts: GroupAccumulator, batch: Batch, groups: int, ratios: Mapping[str, Ratio]
    ) -> None:
        self._counts = counts
        self._batch = batch
        self._means = SummedByGroup(dict.fromkeys(ratios, MEAN), groups)
        self._row_counter = label_counter(batch, ratios, self._means)

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""
        self._counts.add(block, groups)
        self._means.turn_to(block, groups)
        for piece in pieces_of(self._batch, block, len(block), as_cells=False):
            self._row_counter.add(piece)

    def totals(self) -> GroupTotals:
        """Return the totals of all the groups."""
        return self._counts.totals() | self._means.totals()


# Counts by class.


@dataclass
class GroupClassSums:
    """The counts of every group, for just the classes that some row touches.

    Attributes
    ----------
    table, ids
        The counts as `[group, outcome, class]`, and the ascending id of each of those classes.
    sizes
        The number or the weight of each group's rows, which are true negatives of any other class.
    widths
        The number of classes that a call with each group's rows would have.
    """

    table: Array
    ids: Array
    sizes: Array
    widths: Array

    def of(self, group: int) -> LabelSums:
        """Return the counts of one group."""
        width = self.widths.item(group)
        listed = self.ids.searchsorted(width)
        table = self.table[group, :, :listed]
        rest = np.zeros(OUTCOMES, table.dtype)
        rest[TN] = self.sizes[group]
        if listed == width:
            return LabelSums(table, rest)
        return LabelSums(table, rest, ids=self.ids[:listed], labels=width)

    @classmethod
    def merge(cls, parts: Sequence[tuple[Array, Self]], groups: int) -> Self:
        """Return the counts of so many groups. Each part comes after the numbers of its groups."""
        ids = np.unique(np.concatenate([part.ids for _, part in parts]))
        check_group_count(groups, len(ids))
        widths = np.zeros(groups, np.int64)
        for its_groups, part in parts:
            widths[its_groups] = np.maximum(widths[its_groups], part.widths)
        tables = [(its_groups, part._table_among(ids)) for its_groups, part in parts]
        sizes = [(its_groups, part.sizes) for its_groups, part in parts]
        return cls(add_by_group(tables, groups), ids, add_by_group(sizes, groups), widths)

    def _table_among(self, ids: Array) -> Array:
        """Return the table with a column for each of these classes, which include its own."""
        table = np.zeros((len(self.table), OUTCOMES, len(ids)), self.table.dtype)
        table[:, TN] = self.sizes[:, np.newaxis]
        table[..., ids.searchsorted(self.ids)] = self.table
        return table


class GroupClassCounts:
    """Counts each group of rows that predict their best class."""

    def __init__(self, batch: Batch, groups: int) -> None:
        self._batch = batch
        self._groups = groups
        self._sums: GroupClassSums | None = None

    @staticmethod
    def suits(batch: Batch, groups: int) -> bool:
        """Return whether a table of every group and class would not be both huge and near empty."""
        classes = batch.space.width or 0
        return classes < _MANY_CLASSES or groups * classes <= batch.rows

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""
        self._batch.check(block)
        everyone = np.arange(self._groups)
        for run in block.runs():
            start = run.first_row - block.first_row
            sums = self._sums_of(run, groups[start : start + len(run)])
            if self._sums is not None:
                sums = sums.merge([(everyone, self._sums), (everyone, sums)], self._groups)
            self._sums = sums

    def _sums_of(self, run: Block, groups: Array) -> GroupClassSums:
        """Return the counts of some valid rows."""
        pairs = class_pairs(self._batch, run)
        weights = run.weights
        is_kept = pairs[0] >= 0
        if not is_kept.all():
            pairs = pairs[:, is_kept]
            groups = groups[is_kept]
            weights = None if weights is None else weights[is_kept]
        owners = groups.astype(np.intp)
        widths = np.full(self._groups, self._batch.space.width or 0)
        if self._batch.space.width is None:
            np.maximum.at(widths, owners, pairs.max(axis=0).astype(np.int64) + 1)

        true, predicted = pairs
        has_prediction = predicted != NO_PREDICTION
        ids, columns = _numbered(np.where(has_prediction, pairs, true))
        check_group_count(self._groups, len(ids))
        table = np.zeros((self._groups, OUTCOMES, len(ids)), np.int64 if weights is None else float)
        starts = owners * table[0].size
        is_right = true == predicted
        sum_into(table, starts + np.where(is_right, TP, FN) * len(ids) + columns[0], weights)
        wrong = np.flatnonzero(has_prediction & ~is_right)
        wrong_weights = None if weights is None else weights[wrong]
        sum_into(table, starts[wrong] + FP * len(ids) + columns[1, wrong], wrong_weights)

        with np.errstate(over="ignore", invalid="ignore"):  # It is reported with a score.
            sizes = table[:, FN:].sum(axis=(1, 2))
            table[:, TN] = sizes[:, np.newaxis] - table.sum(axis=1)
        if weights is not None:
            _sum_small_remainders(table[:, TN], owners, columns, weights)
        return GroupClassSums(table, ids, sizes, widths)

    def totals(self) -> GroupTotals:
        """Return the totals of all the groups."""
        assert self._sums is not None
        return {COUNTS: self._sums}


def _numbered(classes: Array) -> tuple[Array, Array]:
    """Return the distinct ids in an array, and the position of each of its items among those."""
    if classes.max(initial=0) > classes.size:
        ids, positions = np.unique(classes, return_inverse=True)
        return ids.astype(np.int64), positions.reshape(classes.shape)
    occurs = np.bincount(classes.ravel()) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).take(classes)


def _sum_small_remainders(negatives: Array, owners: Array, columns: Array, weights: Array) -> None:
    """Sum each group's least true negatives from their rows, since a difference loses digits.

    `negatives` is `[group, class]`, and `columns` has each row's true and predicted class.
    """
    everyone = np.arange(len(negatives))
    for least in negatives.argsort(axis=1)[:, :_MOST_HEAVY_CLASSES].T:
        is_negative = (columns != least[owners]).all(axis=0)
        negatives[everyone, least] = np.bincount(owners, weights * is_negative, len(negatives))
