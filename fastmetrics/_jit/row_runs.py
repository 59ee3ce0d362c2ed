"""Cut rows of any lengths into runs, for the NumPy forms of kernels that take an `indptr`.

A run has a bounded number of entries, or else one row, so a form's time and memory follow the
entries however uneven the rows are.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastmetrics._jit.launcher import ITEMS_OF_A_RUN
from fastmetrics._support.types import Array


class RowRun:
    """Some consecutive rows, and their entries.

    Attributes
    ----------
    rows, entries
        Where they lie among all the rows, and among all the entries.
    indptr
        Where each row starts among the run's own entries, and where the last one stops.
    """

    def __init__(self, indptr: Array, start: int, stop: int) -> None:
        self.rows = slice(start, stop)
        self.entries = slice(int(indptr[start]), int(indptr[stop]))
        self.indptr = indptr[start : stop + 1] - indptr[start]

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def lengths(self) -> Array:
        """Each row's number of entries."""
        return np.diff(self.indptr)

    @cached_property
    def width(self) -> int | None:
        """The length that all the rows have, or None if they differ."""
        first = int(self.lengths[0])
        return first if (self.lengths == first).all() else None

    def for_entries(self, of_rows: Array) -> Array:
        """Return each row's value once for each of its entries. It may be `of_rows` itself."""
        return of_rows if self.width == 1 else of_rows.repeat(self.lengths)

    def count_by_row(self, entries: Array) -> Array:
        """Return how many of some ascending entries of the run each row has."""
        return np.diff(entries.searchsorted(self.indptr))


def row_runs(indptr: Array, first: int, last: int, *, items_per_row: int = 1) -> Iterator[RowRun]:
    """Yield the rows from `first` up to `last` in runs.

    `items_per_row` is the size of what a form makes for each row, even one without entries.
    """
    most_rows = max(1, ITEMS_OF_A_RUN // items_per_row)
    start = first
    while start < last:
        stops = indptr[start + 1 : min(last, start + most_rows) + 1]
        fitting_rows = int(stops.searchsorted(int(indptr[start]) + ITEMS_OF_A_RUN, side="right"))
        stop = start + max(1, fitting_rows)
        yield RowRun(indptr, start, stop)
        start = stop
