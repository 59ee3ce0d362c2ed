"""Show flat lines with a row for each query, to the statistics that are means over rows.

A piece of lines has its cells in the order of their queries already. So its queries are sparse rows
of those same cells, which need no copy, and in which no cell is absent. A query takes the number of
its first line, and that line's weight, which all its lines share.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastmetrics._engine.pieces import Piece, RowSet
from fastmetrics._inputs.batch import Batch
from fastmetrics._support.arrays import offsets


class QueryPiece(Piece):
    """A piece of lines whose `cells` and `rows` have a row for each query with a line that counts.

    Its `block` still has a row for each line, and so errors name the line.
    """

    def __init__(self, lines: Piece) -> None:
        super().__init__(lines.batch, lines.block)
        block = lines.block
        cells = lines.cells
        self.checked = lines.checked
        self.may_omit = lines.may_omit

        indptr = block.query_starts
        assert indptr is not None
        first_lines = indptr[:-1]
        if len(cells) < len(block):
            assert lines._kept is not None
            indptr = offsets(lines._kept)[indptr]
            first_lines = first_lines[np.diff(indptr) > 0]
            indptr = np.unique(indptr)
        weights = None if block.weights is None else block.weights[first_lines]
        self._rows = RowSet(block.first_row + first_lines, weights)
        self._cells = replace(
            cells,
            weights=weights,
            width=0,
            indices=np.zeros(len(cells.scores), np.int32),
            sparse_indptr=indptr,
        )

    @property
    def rows(self) -> RowSet:
        """The queries of `cells`."""
        return self._rows

    def number_from(self, first: int) -> None:
        """Give its queries consecutive numbers, in place of those of their first lines."""
        self._rows = self._rows._replace(numbers=np.arange(first, first + len(self.cells)))


def query_pieces(lines: Piece, most_rows: Callable[[Batch], int]) -> Iterator[QueryPiece]:
    """Yield the queries of a piece that count, in pieces that a statistic can take.

    `most_rows` is the statistic's method of that name. It is asked about rows as wide as the
    longest query, and a piece with more is halved. So a long query makes only its own piece small.
    """
    batch = lines.batch
    starts = lines.block.query_starts
    assert starts is not None
    queries = len(starts) - 1
    as_wide = replace(batch.scores, columns=lines.block.longest_query)
    if queries <= max(1, most_rows(replace(batch, scores=as_wide))):
        if len(lines.cells):
            yield QueryPiece(lines)
        return
    middle = int(starts[queries // 2])
    for start, stop in (0, middle), (middle, len(lines.block)):
        yield from query_pieces(Piece(batch, lines.block.between(start, stop)), most_rows)
