"""The one way through a batch's rows: from the batch to its blocks, and from a block to pieces.

Every pass goes through `blocks_of`, so each shows the same progress bar, fetches Dask's blocks in
the same way, and returns to Python often enough for Ctrl-C to be heard.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from fastmetrics._engine.dask import fetched_parts, is_lazy
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells, ClassCells
from fastmetrics._inputs.conversion import Conversion
from fastmetrics._inputs.products import Products
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.output import with_bar
from fastmetrics._support.types import Array

PIECE_ROWS = 1 << 21
# The cells to convert at once. Ranking visits every label's pivots for each piece, so it is large.
_COPIED_CELLS = 1 << 22


class BlockSource(ABC):
    """The `read` of scores that are worked out from all the arguments, and so come with them.

    Attributes
    ----------
    whole
        The batch that they are worked out from.
    """

    whole: Batch

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield the blocks in order, as they are before `exclude` is taken out."""

    def __call__(self, start: int, stop: int) -> NoReturn:
        raise AssertionError("These scores are read only through blocks_of.")


def blocks_of(batch: Batch, *, as_one: bool = False, as_read: bool = False) -> Iterator[Block]:
    """Yield a batch's rows in order, a block at a time.

    With `as_one` they come as one block, if that copies nothing. With `as_read`, the cells of
    `exclude` are left for the caller to take out.
    """
    blocks = _read_blocks(batch, as_one=as_one)
    if batch.exclude is not None and not as_read:
        blocks = map(batch.without_excluded, blocks)
    if batch.options.progress:
        return with_bar(blocks, batch.rows)
    return blocks


def parts_of(batch: Batch) -> Iterable[Batch]:
    """Return the batches of Dask's blocks, which are fetched in turn, or else just this one."""
    return fetched_parts(batch) if is_lazy(batch) else [batch]


def _read_blocks(batch: Batch, *, as_one: bool) -> Iterator[Block]:
    if isinstance(batch.scores.read, BlockSource):
        yield from batch.scores.read.blocks()
        return
    for part in parts_of(batch):
        if isinstance(part.scores.read, Products):
            part.scores.read.threads = batch.options.threads
        step = part.rows if as_one and part.is_in_memory else part.block_rows()
        for start, stop in part.spans(step):
            yield part.read(start, stop)


class RowSet(NamedTuple):
    """Some rows, by their numbers in the batch, and their weights."""

    numbers: Array
    weights: Array | None

    def only(self, kept: Array) -> "RowSet":
        """Return the rows of a mask."""
        return RowSet(self.numbers[kept], None if self.weights is None else self.weights[kept])


class Piece:
    """What an accumulator is given: a block, and on demand its `Cells`.

    The statistics of a plan share a piece, and with it the conversion and the check of its values.

    Attributes
    ----------
    checked
        Whether the values are known to be valid. Until then `cells` may hold NaN, or truth above 1.
    may_omit
        Whether a NaN in `cells` marks a cell that is left out.
    """

    def __init__(self, batch: Batch, block: Block) -> None:
        self.batch = batch
        self.block = batch.target.decided(block)
        self.checked = False
        self.may_omit = False
        self._cells: Cells | None = None
        self._kept: Array | None = None

    @property
    def cells(self) -> Cells:
        """The cells of the rows that count. If they can be, they are the caller's memory."""
        if self._cells is None:
            self._cells = self._convert()
        return self._cells

    def _convert(self) -> Cells:
        batch = self.batch
        weights = self.block.weights
        if weights is not None:
            if not ((weights >= 0) & (weights < np.inf)).all():
                self.complain()
            with np.errstate(over="ignore"):
                check_finite(weights.sum(keepdims=True))
        how = Conversion(batch.space.unlisted, batch.options.threads, self.complain)
        converted = batch.target.to_cells(self.block, how)
        self._kept = converted.kept
        if converted.is_checked:
            self.checked = True
            self.may_omit = True
        return converted.cells

    @property
    def rows(self) -> RowSet:
        """The rows of `cells`."""
        weights = self.cells.weights
        first = self.block.first_row
        if self._kept is None:
            return RowSet(np.arange(first, first + len(self.block)), weights)
        return RowSet(first + np.flatnonzero(self._kept), weights)

    def of_counted(self, values: Array, first_row: int) -> Array:
        """Return the values of the rows of `cells`, given those of all rows from `first_row` on."""
        start = self.block.first_row - first_row
        own = values[start : start + len(self.block)]
        return own if len(self.cells) == len(own) else own[self._kept]

    def complain(self) -> None:
        """Raise for the first bad value, if there is one."""
        self.batch.check(self.block)

    def after_kernel(self, faults: int) -> None:
        """Act on the flags of a kernel that has checked every cell as it read it."""
        if faults and not self.checked:
            self.complain()
        self.checked = True

    def checked_cells(self) -> Cells:
        """Return `cells`, once they are known to be valid."""
        self.check_only(self.cells)
        self.checked = True
        return self.cells

    def check_only(self, cells: Cells) -> None:
        """Check some of `cells`, for a kernel that does not."""
        if self.checked:
            return
        has_bad_truth = not isinstance(cells, ClassCells) and cells.truth.max() > 1
        if has_bad_truth or np.isnan(cells.scores.min()):
            self.complain()


def pieces_of(
    batch: Batch, block: Block, most_rows: int, *, as_cells: bool = True
) -> Iterator[Piece]:
    """Yield a block in pieces of at most so many rows.

    If they are to be read `as_cells`, or hold grades, they are also small enough to be converted.
    """
    is_graded = batch.target.min_grade is not None
    if is_graded or (as_cells and not batch.target.is_read_in_place(block)):
        most_rows = min(most_rows, max(1, _COPIED_CELLS // block.dense_width))
    for rows in block.split(most_rows):
        yield Piece(batch, rows)


def counted_pieces(batch: Batch, block: Block, most_rows: int) -> Iterator[Piece]:
    """Yield those of `pieces_of` a block that have a row that counts."""
    for piece in pieces_of(batch, block, most_rows):
        if len(piece.cells):
            yield piece
