"""Confusion counts, from a list of the cells whose outcome is not their label's usual one."""

from collections.abc import Iterator

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._engine.resampling.draws import Draws
from fastmetrics._engine.resampling.kernels import list_unusual
from fastmetrics._engine.resampling.terms import Terms
from fastmetrics._jit.codes import LEFT_OUT
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, offsets
from fastmetrics._support.types import Array

_CODES = LEFT_OUT + 1
_FEWEST_ROWS = 8  # with fewer, a cursor for every list costs more than the cells


class Outcomes:
    def __init__(self, usual: Array, threads: int | None) -> None:
        """`usual` has a code for each label. A cell absent from a sparse matrix must have it."""
        self._usual, self._labels = usual.astype(np.uint8), len(usual)
        self._threads = threads
        self._usual_places = usual.astype(np.int64) * len(usual) + np.arange(len(usual))
        self._listed, self._total = Terms((_CODES, len(usual)), threads), Terms((1,), threads)

    def add(self, rows: Array, entries: tuple[Array, Array, Array]) -> None:
        """The rows, and the position among them, the label and the code of each unusual cell."""
        places, labels, codes = entries
        self._total.add_lists(np.array([len(rows)]), rows.astype(np.uint32))
        self._listed.add(codes * np.int64(self._labels) + labels, rows[places])

    def add_cells(self, rows: Array, cells: Cells, codes: Array) -> None:
        if cells.indices is not None or len(rows) < _FEWEST_ROWS:
            self.add(rows, self._unusual(cells, codes))
            return
        rows, counts = rows.astype(np.uint32), np.zeros(_CODES * self._labels, np.int64)
        threads = min(-(-self._labels // 64), threads_for(self._threads, 4 * len(codes)))
        list_unusual(threads, codes, self._usual, rows, counts, rows[:0])
        listed = np.empty(counts.sum(), np.uint32)
        list_unusual(threads, codes, self._usual, rows, offsets(counts), listed)
        self._listed.add_lists(counts, listed)
        self._total.add_lists(np.array([len(rows)]), rows)

    def _unusual(self, cells: Cells, codes: Array) -> tuple[Array, Array, Array]:
        if cells.indices is None:
            entries = np.flatnonzero(codes.reshape(len(cells), -1) != self._usual)
        else:
            entries = np.flatnonzero(codes != self._usual[cells.indices])
        return cells.rows_of(entries), cells.labels_of(entries), codes[entries]

    def tables(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        """`[outcome, label]` of each resample."""
        counted = self._completed(draws, None)
        if weights is None:
            return counted
        # A difference of weights leaves a residue where no row is left.
        pairs = zip(counted, self._completed(draws, weights), strict=True)
        return (np.where(counts > 0, np.maximum(0, weighed), 0) for counts, weighed in pairs)

    def _completed(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        tables = (terms.tables(draws, weights) for terms in (self._listed, self._total))
        for table, total in zip(*tables, strict=True):
            table.ravel()[self._usual_places] = check_finite(total) - table.sum(axis=0)
            yield table[:LEFT_OUT]
