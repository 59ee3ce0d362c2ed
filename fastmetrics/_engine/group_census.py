"""Count the rows of every group, what is left out of them, and their true cells, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastmetrics._engine.by_group import add_by_group
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.survey import runs_of_both
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.findings import Census
from fastmetrics._inputs.grouping import starts_of_owners
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._inputs.tags import TagTarget
from fastmetrics._inputs.target import CellTarget, ClassTarget
from fastmetrics._support.types import Array

_CAUSES = ("weightless", "ignored", "missing", "excluded")


@dataclass
class GroupCensus:
    """The census of each group.

    Attributes
    ----------
    columns
        The fields of `Census` that were counted, each with an entry a group.
    positives
        Each group's true cells or entities that count, if those were asked for. A row with a
        class has one.
    """

    columns: dict[str, Array]
    positives: Array

    def of(self, group: int) -> Census:
        """Return the census of one group."""
        return Census(**{name: column.item(group) for name, column in self.columns.items()})

    def of_all(self) -> Census:
        """Return the census of all the groups together."""
        return Census(**{name: column.sum().item() for name, column in self.columns.items()})

    @classmethod
    def merge(cls, parts: Sequence[tuple[Array, Self]], groups: int) -> Self:
        """Return the census of so many groups. Each part comes after the numbers of its groups."""
        by_name: dict[str, list[tuple[Array, Array]]] = {}
        for its_groups, part in parts:
            for name, column in part.columns.items():
                by_name.setdefault(name, []).append((its_groups, column))
        columns = {name: add_by_group(alike, groups) for name, alike in by_name.items()}
        positives = [(its_groups, part.positives) for its_groups, part in parts]
        return cls(columns, add_by_group(positives, groups))


class GroupCounter:
    """Takes the census of each group of a batch's rows."""

    def __init__(self, batch: Batch, groups: int, *, counts_positives: bool) -> None:
        self._batch = batch
        self._groups = groups
        self._counts_positives = counts_positives
        self._columns: dict[str, Array] = {}
        self._true_cells = np.zeros(groups, np.int64)

    def add(self, as_read: Block, block: Block, codes: Array) -> None:
        """Count a block, which is given before and after `exclude`, and the group of each row."""
        self._add("rows", codes, None)
        if self._counts_positives:
            self._add_true_cells(block, codes)
        if block.query_starts is not None:
            self._add("queries", codes[block.query_starts[:-1]], None)
        if block.weights is not None:
            self._add("weightless", codes[block.weights == 0], None)
        if self._batch.target.marker is None and not block.omit_nan:
            return
        for run_as_read, run in runs_of_both(as_read, block):
            start = run.first_row - block.first_row
            for cause, marked in self._batch.target.left_out(run_as_read, run).items():
                by_row = marked.sum(axis=1) if marked.ndim == 2 else marked
                self._add(cause, codes[start : start + len(run)], by_row)

    def _add(self, name: str, codes: Array, amounts: Array | None) -> None:
        self._columns[name] = self._columns.get(name, 0) + self._counts(codes, amounts)

    def _counts(self, codes: Array, amounts: Array | None) -> Array:
        """Return each group's sum of some whole amounts, or without them its number of codes."""
        if amounts is None:
            starts, _ = starts_of_owners(codes, self._groups, self._batch.options.threads)
            return np.diff(starts)
        return np.bincount(codes, amounts, self._groups).astype(np.int64)

    def _add_true_cells(self, block: Block, codes: Array) -> None:
        target = self._batch.target
        if isinstance(target, TagTarget):
            rows = target.rows_of_entities(block, self._batch)
            self._true_cells += self._counts(codes[rows], None)
        if not isinstance(target, CellTarget):
            return
        for run in block.runs():
            rows, counts = _true_cells_by_row(Piece(self._batch, run))
            owners = codes[run.first_row - block.first_row :].take(rows)
            self._true_cells += self._counts(owners, counts)

    def census(self) -> GroupCensus:
        """Return the census of the rows so far."""
        if not isinstance(self._batch.target, ClassTarget):
            return GroupCensus(self._columns, self._true_cells)
        left_out = sum(self._columns.get(cause, 0) for cause in _CAUSES)
        return GroupCensus(self._columns, self._columns["rows"] - left_out)


def _true_cells_by_row(piece: Piece) -> tuple[Array, Array | None]:
    """Return positions of a valid piece's rows, and their true cells that count, or None for 1."""
    block = piece.block
    if block.omit_nan or piece.batch.target.marker == 1:
        cells = piece.cells
        return piece.rows.numbers[cells.rows_of(cells.true_entries())] - block.first_row, None
    truth = block.truth
    counts = None
    if isinstance(truth, Csr):
        rows = truth.entry_rows()[truth.data == 1]
    elif truth.shape[1] == 1:
        rows = np.flatnonzero(widen(truth) == 1)
    else:
        rows = np.arange(len(truth))
        counts = np.count_nonzero(widen(truth) == 1, axis=1)
    if block.weights is None:
        return rows, counts
    has_weight = block.weights[rows] > 0
    return rows[has_weight], None if counts is None else counts[has_weight]
