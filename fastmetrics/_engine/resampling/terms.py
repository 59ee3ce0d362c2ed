"""Sums to which each row adds a fixed amount."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastmetrics._engine.grouping import by_owner, share_lists
from fastmetrics._engine.resampling.draws import Draws
from fastmetrics._engine.resampling.kernels import DRAWS, RowLists, count_lists, weigh_lists
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array


class Terms:
    """A table of such sums. Only the places that some row adds to take room for each resample."""

    def __init__(self, shape: tuple[int, ...], threads: int | None) -> None:
        self.shape, self._threads = shape, threads
        self._size = int(np.prod(shape))
        self._chunks: list[
            tuple[RowLists, Array | None]
        ] = []  # and how much each row adds, if not 1

    def add(self, places: Array, rows: Array, amounts: Array | None = None) -> None:
        """Entries in any order. A place is a position in the flattened table."""
        if not len(places):
            return
        used = None
        if self._size > 4 * len(places):
            used, places = np.unique(places, return_inverse=True)
        owners = int(places.max()) + 1
        starts, rows = by_owner([(places, rows.astype(np.uint32))], owners, self._threads)
        if amounts is not None:
            _, amounts = by_owner(
                [(places, amounts.astype(np.float64, copy=False))], owners, self._threads
            )
        self.add_lists(np.diff(starts), rows, amounts, used)

    def add_lists(
        self, counts: Array, rows: Array, amounts: Array | None = None, places: Array | None = None
    ) -> None:
        """Lists that lie end to end, with `counts` rows for each of `places`, or for all."""
        filled = np.flatnonzero(counts)
        places = filled if places is None else places[filled]
        self._chunks.append((RowLists(places, offsets(counts[filled]), rows), amounts))

    def add_rows(self, rows: Array, *amounts: Array | float) -> None:
        """For each place in turn, what these rows add."""
        table = np.array([np.broadcast_to(amount, len(rows)) for amount in amounts], np.float64)
        listed, rows = table != 0, np.broadcast_to(rows.astype(np.uint32), table.shape)
        self.add_lists(listed.sum(axis=1), rows[listed], table[listed])

    @cached_property
    def _used(self) -> Array:
        """The places in use. From here on, chunks name a place by its position among them."""
        used = np.zeros(self._size, bool)
        for lists, _ in self._chunks:
            used[lists.places] = True
        positions = used.cumsum() - 1
        for lists, _ in self._chunks:
            lists.places[:] = positions[lists.places]
        return np.flatnonzero(used)

    def tables(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        """The table of each resample: int64 if it only counts rows."""
        counts = weights is None and all(amounts is None for _, amounts in self._chunks)
        sums = np.zeros((len(self._used), DRAWS), np.uint32 if counts else np.float64)
        for lists, amounts in self._chunks:
            shares = share_lists(lists.starts, self._threads)
            if counts:
                count_lists(len(shares) - 1, shares, lists, draws.times, sums.ravel())
            else:
                weigh_lists(
                    len(shares) - 1, shares, lists, amounts, weights, draws.times, sums.ravel()
                )
        for resample in range(len(draws)):
            table = np.zeros(self._size, np.int64 if counts else np.float64)
            table[self._used] = sums[:, resample]
            yield table.reshape(self.shape)
