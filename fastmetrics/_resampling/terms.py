"""Sums to which each row adds a fixed amount."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmetrics._kernels.entries import group
from fastmetrics._kernels.resampling import DRAWS, count_lines, weigh_lines
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._resampling.draws import Draws
from fastmetrics._statistics.plain import offsets
from fastmetrics._types import Array


@dataclass
class _Lines:
    """For each slot, the rows that add to it, and how much if not 1."""

    slots: Array
    starts: Array
    rows: Array
    amounts: Array | None


def share_lines(starts: Array, threads: int | None) -> Array:
    """The first line of each part, and the end, so that parts get about as many entries."""
    parts = min(max(1, len(starts) - 1), plan_parts(threads, DRAWS * int(starts[-1])))
    return np.append(
        np.searchsorted(starts, np.arange(parts) * starts[-1] // parts), len(starts) - 1
    )


class Terms:
    """A table of such sums. Only the slots that some row adds to take room for each resample."""

    def __init__(self, shape: tuple[int, ...], threads: int | None) -> None:
        self._shape, self._threads = shape, threads
        self._size = int(np.prod(shape))
        self._chunks: list[_Lines] = []

    def add(self, slots: Array, rows: Array, amounts: Array | None = None) -> None:
        """Entries in any order. A slot is a position in the flattened table."""
        if not len(slots):
            return
        used = None
        if self._size > 4 * len(slots):
            used, slots = np.unique(slots, return_inverse=True)
        counts = np.bincount(slots)

        def grouped(values: Array) -> Array:
            group(1, slots, values, offsets(counts), placed := np.empty_like(values))
            return placed

        amounts = None if amounts is None else grouped(amounts.astype(np.float64, copy=False))
        self.add_lines(counts, grouped(rows.astype(np.uint32)), amounts, used)

    def add_lines(
        self, counts: Array, rows: Array, amounts: Array | None = None, slots: Array | None = None
    ) -> None:
        """Entries that lie slot after slot, with `counts` in each of `slots`, or of all slots."""
        filled = np.flatnonzero(counts)
        slots = filled if slots is None else slots[filled]
        self._chunks.append(_Lines(slots, offsets(counts[filled]), rows, amounts))

    def add_rows(self, rows: Array, *amounts: Array | float) -> None:
        """For each slot in turn, what these rows add."""
        table = np.array([np.broadcast_to(own, len(rows)) for own in amounts], np.float64)
        listed, rows = table != 0, np.broadcast_to(rows.astype(np.uint32), table.shape)
        self.add_lines(listed.sum(axis=1), rows[listed], table[listed])

    @cached_property
    def _used(self) -> Array:
        """The slots in use. From here on, chunks name a slot by its position among them."""
        used = np.zeros(self._size, bool)
        for chunk in self._chunks:
            used[chunk.slots] = True
        positions = used.cumsum() - 1
        for chunk in self._chunks:
            chunk.slots = positions[chunk.slots]
        return np.flatnonzero(used)

    def tables(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        """The table of each resample: int64 if it only counts rows."""
        counts = weights is None and all(chunk.amounts is None for chunk in self._chunks)
        sums = np.zeros((len(self._used), DRAWS), np.uint32 if counts else np.float64)
        for chunk in self._chunks:
            shares = share_lines(chunk.starts, self._threads)
            lines = len(shares) - 1, shares, chunk.starts, chunk.rows, chunk.slots
            if counts:
                count_lines(*lines, draws.times, sums.ravel())
            else:
                weigh_lines(*lines, chunk.amounts, weights, draws.times, sums.ravel())
        for resample in range(len(draws)):
            table = np.zeros(self._size, np.int64 if counts else np.float64)
            table[self._used] = sums[:, resample]
            yield table.reshape(self._shape)
