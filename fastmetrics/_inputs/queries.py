"""The queries of flat lines: which lines belong together, and where the caller had each.

With `queries=`, a batch is the binary task of all its lines, in which each query's lines lie
together and keep their order. So whatever pools the lines needs nothing of this module, and nothing
is padded. Blocks and pieces are cut only between queries, and `_engine/queries.py` shows them with
a row for each query to the statistics that are means over rows.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmetrics._support.types import Array


@dataclass(frozen=True, eq=False)
class Queries:
    """The queries of a batch, in the batch's order. Those of a part have only `starts`.

    Attributes
    ----------
    starts
        The row at which each query's lines start, and where the last one's stop.
    codes
        An integer for each query, which is its key unless there are `names`.
    names
        The key that each code stands for.
    owners
        If lines had to move, a number for each in the caller's order, by which they were sorted.
    """

    starts: Array
    codes: Array = field(default_factory=lambda: np.empty(0, np.int64))
    names: Sequence[Any] | None = None
    owners: Array | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    def keys(self, numbers: Array | slice = slice(None)) -> list[Any]:
        """Return the keys of the queries with these numbers, or of all."""
        codes: list[Any] = self.codes[numbers].tolist()
        if self.names is None:
            return codes
        return [self.names[code] for code in codes]

    def line_of(self, row: int) -> int:
        """Return the caller's number for the line that is this row of the batch."""
        if self.owners is None:
            return row
        return int(np.argsort(self.owners, kind="stable")[row])

    def first_change(self, values: Array) -> int | None:
        """Return the first row whose value is not that of its query's previous row, or None."""
        changes = values[1:] != values[:-1]
        changes[self.starts[1:-1] - 1] = False
        return int(changes.argmax()) + 1 if changes.any() else None

    def differing(self, argument: str, row: int, earlier: object, later: object) -> ValueError:
        """Return the error of an argument that has `earlier` before a row, and `later` in it."""
        (key,) = self.keys(self.starts.searchsorted([row], "right") - 1)
        return ValueError(
            f"{argument} differs within the query {key!r:.60}: it has {earlier!r:.60} at row "
            f"{self.line_of(row - 1)}, and {later!r:.60} at row {self.line_of(row)}. A query is "
            "scored as a whole, so all its lines need the same value."
        )


def starts_within(starts: Array, start: int, stop: int) -> Array:
    """Return those of the queries' `starts` that are from `start` to `stop`, less `start`."""
    return starts[starts.searchsorted(start) : starts.searchsorted(stop, "right")] - start


def spans_of_queries(starts: Array, step: int) -> list[tuple[int, int]]:
    """Return the start and stop of about `step` lines at a time, which cut no query in two."""
    lines = int(starts[-1])
    wanted = np.append(np.arange(0, lines, min(step, lines)), lines)
    cuts = np.unique(starts[starts.searchsorted(wanted)]).tolist()
    return list(itertools.pairwise(cuts))
