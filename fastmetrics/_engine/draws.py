"""Resamples, as how often each row is drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._engine.grouping import by_owner, share_lists
from fastmetrics._engine.kernels import (
    DRAWS,
    RowLists,
    count_lists,
    draw_rows,
    lay_out,
    list_unusual,
    weigh_lists,
)
from fastmetrics._inputs.options import whole_number
from fastmetrics._jit.codes import LEFT_OUT
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, offsets
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import MAX_RESAMPLED_ROWS, MAX_RESAMPLES
from fastmetrics._support.types import Array, Data


@dataclass
class Draws:
    """Up to DRAWS resamples, as the kernels read them."""

    times: Array
    count: int

    def __len__(self) -> int:
        return self.count

    @property
    def rows(self) -> int:
        return len(self.times) // DRAWS - 1  # one more is never drawn

    def of(self, resample: int) -> Array:
        """How often each row is drawn."""
        return self.times[resample:-DRAWS:DRAWS]


class Units(NamedTuple):
    """What is drawn: rows, or whole groups of them. Those of a stratum are numbered together."""

    of_rows: Array
    strata: Array  # where each starts, and where the last one stops

    @classmethod
    def of(cls, groups: Array | None, strata: Array | None) -> Self | None:
        """From a number for each row. None if rows are simply drawn."""
        if groups is not None:
            _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        if strata is None:
            return None if groups is None else cls(groups, np.array([0, len(firsts)]))
        if groups is not None:
            for row in np.flatnonzero(strata != strata[firsts][groups])[:1]:
                raise InputError(
                    f"Rows {firsts[groups[row]]} and {row} are in one group, but differ in ",
                    option("stratify"),
                    ". Whole groups are drawn, so each needs one stratum.",
                )
            strata = strata[firsts]
        places, sizes = np.empty(len(strata), np.int64), np.bincount(strata)
        places[np.argsort(strata, kind="stable")] = np.arange(len(strata))
        return cls(places if groups is None else places[groups], offsets(sizes[sizes > 0]))

    @property
    def can_vary(self) -> bool:
        return bool(np.diff(self.strata).max() > 1)

    def check(self) -> None:
        if not self.can_vary:
            raise InputError(
                "Every resample would be the same: ",
                option("groups"),
                " needs several groups, and ",
                option("stratify"),
                " strata of several rows or groups. Put a measured quantity into bands.",
            )


@dataclass
class Resamples:
    """A number to draw with a seed, or the caller's drawn row indices."""

    given: Data
    seed: Any
    rows: int
    threads: int | None
    units: Units | None = None

    def __post_init__(self) -> None:
        if self.units and self._indices is not None:
            raise InputError(
                "Resamples that are given as row indices cannot go with ",
                option("groups"),
                " or ",
                option("stratify"),
                ".",
            )
        if self.rows > MAX_RESAMPLED_ROWS:
            raise ValueError(
                f"{self.rows:,} rows is above the limit of {MAX_RESAMPLED_ROWS:,} for resampling."
            )
        if len(self) > MAX_RESAMPLES:
            raise ValueError(f"{len(self):,} resamples is above the limit of {MAX_RESAMPLES:,}.")
        try:
            self._random = np.random.default_rng(self.seed)
        except (TypeError, ValueError):
            raise ValueError(
                f"seed must be a whole number from 0, or a NumPy Generator; got {self.seed!r:.60}."
            ) from None

    def __len__(self) -> int:
        if self._indices is not None:
            return len(self._indices)
        return whole_number("resamples", 0 if self.given is None else self.given, lowest=1) or 0

    @cached_property
    def _indices(self) -> list[Array] | None:
        is_list = isinstance(self.given, list | tuple)
        if not is_list and np.ndim(self.given) == 0:
            return None
        sets = self.given if is_list else np.asarray(self.given)
        if not len(sets):
            raise ValueError("resamples is empty.")
        return [self._checked(np.asarray(drawn), number) for number, drawn in enumerate(sets)]

    def _checked(self, drawn: Array, number: int) -> Array:
        if drawn.ndim != 1 or not 0 < len(drawn) < 2**32 or drawn.dtype.kind not in "iu":
            raise ValueError(
                "resamples must be a number, or a matrix of integer row indices with one resample "
                f"a row; its row {number} has shape {drawn.shape} and type {drawn.dtype}."
            )
        if drawn.min() < 0 or drawn.max() >= self.rows:
            column = np.argmax((drawn < 0) | (drawn >= self.rows))
            raise ValueError(
                f"resamples has {drawn[column]} at row {number}, column {column}. Row indices "
                f"must be from 0 to {self.rows - 1}."
            )
        return drawn

    def __iter__(self) -> Iterator[Draws]:
        for done in range(0, len(self), DRAWS):
            strata = self.units.strata if self.units else np.array([0, self.rows])
            tallies: Array = np.zeros((min(DRAWS, len(self) - done), strata[-1]), np.uint8)
            threads = threads_for(self.threads, 4 * tallies.size)
            if self._indices is None:
                seeds = self._random.integers(2**64, size=len(tallies), dtype=np.uint64)
                draw_rows(threads, seeds, strata, tallies)
            else:
                for resample, drawn in enumerate(self._indices[done : done + DRAWS]):
                    counts = np.bincount(drawn.astype(np.intp), minlength=self.rows)
                    if counts.max() > np.iinfo(tallies.dtype).max:  # never, by chance
                        tallies = tallies.astype(np.uint32)
                    tallies[resample] = counts
            times = np.zeros((strata[-1] + 1) * DRAWS, tallies.dtype)
            lay_out(threads, tallies, times)
            if self.units:
                times = (
                    times.reshape(-1, DRAWS).take(np.append(self.units.of_rows, -1), axis=0).ravel()
                )
            yield Draws(times, len(tallies))


# Sums to which each row adds a fixed amount.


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


# Confusion counts, from a list of the cells whose outcome is not their label's usual one.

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
