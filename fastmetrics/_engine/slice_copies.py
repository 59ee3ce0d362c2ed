"""Copy each slice's rows out of a batch, for the statistics that cannot measure all at once.

Where the labels are those in use, each slice has only those of its own rows, as a separate call
would. Ids are then only counted, and never listed, since they may run to millions.
"""

from collections.abc import Iterator

import numpy as np

from fastmetrics._engine.pieces import blocks_of
from fastmetrics._engine.renumbering import (
    block_among,
    block_within,
    with_first_labels,
    with_labels,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.groups import (
    Groups,
    split_by_group,
)
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array


def codes_of(block: Block, batch: Batch, groups: Groups) -> Array:
    """Return the number of the group of each row of a block."""
    start = block.first_row - batch.first_row
    return groups.codes[start : start + len(block)]


class SliceLabels:
    """The labels of each slice, where the labels are those in use. It holds none of the rows.

    A slice has the names in its rows, or the ids up to its highest. Finding them takes a pass,
    which is made on construction.
    """

    def __init__(self, batch: Batch, groups: Groups) -> None:
        space = batch.space
        self._batch = batch.without_data()
        self._width = space.width or MAX_LABELS
        chosen = np.array([] if space.chosen_columns is None else space.chosen_columns, np.int64)
        self._always = np.union1d(chosen, np.array(space.ignored, np.int64))
        self._highest = np.full(len(groups.keys), chosen.max(initial=-1))
        self._pairs = np.empty(0, np.int64)  # Each is a group times the width, plus a column.
        for block in blocks_of(batch.with_options(progress=False), as_read=True):
            codes = codes_of(block, batch, groups).astype(np.int64)
            for side, skipped in (block.truth, batch.target.marker), (block.scores, None):
                rows, columns = _labels_named(side, self._width, skipped)
                if space.names:
                    self._pairs = np.union1d(self._pairs, codes[rows] * self._width + columns)
                else:
                    np.maximum.at(self._highest, codes[rows], columns.astype(np.int64))

    def _named_columns(self, group: int) -> Array:
        """Return the columns of the names that a slice has."""
        start, stop = self._pairs.searchsorted(np.array([group, group + 1]) * self._width)
        return np.union1d(self._always, self._pairs[start:stop] % self._width)

    def batch_of(self, group: int) -> Batch:
        """Return a batch without rows that has the labels of a slice."""
        if self._batch.space.names:
            return with_labels(self._batch, self._named_columns(group))
        return with_first_labels(self._batch, int(self._highest[group]) + 1)

    def narrowed(self, group: int, rows: Block) -> Block:
        """Return some rows of a slice in the columns of its own labels."""
        if self._batch.space.names:
            columns = self._named_columns(group)
            return block_among(rows, columns, max(1, len(columns)))
        return block_within(rows, int(self._highest[group]) + 1)


def _labels_named(side: Rows, width: int, skipped: int | None) -> tuple[Array, Array]:
    """Return the row and the column of each label that a side names, but for the id `skipped`."""
    if isinstance(side, Csr):
        side.check_indices()
        return side.entry_rows(), side.indices
    ids = widen(side)[:, 0].astype(np.float64)
    rows = np.flatnonzero((ids >= 0) & (ids < width) & (ids != skipped))
    return rows, ids[rows].astype(np.int64)


class SliceCopies:
    """The rows of each group, as batches of their own."""

    def __init__(self, batch: Batch, groups: Groups) -> None:
        self._batch = batch
        self._groups = groups
        self._labels = SliceLabels(batch, groups) if batch.space.follows_rows else None
        self._narrow_batches: dict[int, Batch] = {}

    def __iter__(self) -> Iterator[tuple[int, Batch]]:
        """Make a pass, and yield what `parts_of` gives for each block."""
        for block in blocks_of(self._batch, as_read=True):
            yield from self.parts_of(block)

    def parts_of(self, block: Block) -> Iterator[tuple[int, Batch]]:
        """Yield the number of each group that has rows in a block as read, and a copy of those."""
        codes = codes_of(block, self._batch, self._groups)
        for group, rows in split_by_group(block, codes):
            if self._labels is None:
                yield group, self._batch.with_block(rows)
                continue
            if group not in self._narrow_batches:
                self._narrow_batches[group] = self._labels.batch_of(group)
            yield group, self._narrow_batches[group].with_block(self._labels.narrowed(group, rows))
