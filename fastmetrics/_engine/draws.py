"""Draw bootstrap resamples, and sum over many of them at once.

A resample is held as how often it drew each row, so no rows are ever copied. A sum over its rows is
then a sum over the original rows, weighted by those counts. The counts of `DRAWS` resamples lie
side by side as the lanes of a vector, and one pass over the rows serves them all.

`Resamples` yields such `Draws`, and `Units` says whether rows or whole groups are drawn, and in
which strata. A statistic records once what each row adds, in `Terms` or in `Outcomes`, and those
give its table for any draws.

A seed's resamples are part of what users see. They do not depend on the number of threads, and any
change to how the generator is called here would change every seeded interval.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics._engine.kernels import (
    DRAWS,
    RowLists,
    count_lists,
    draw_rows,
    lay_out,
    list_unusual,
    weigh_lists,
)
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.grouping import by_owner, share_lists
from fastmetrics._inputs.options import whole_number
from fastmetrics._inputs.rows import first_out_of_range
from fastmetrics._jit.codes import LEFT_OUT
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, offsets
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import MAX_RESAMPLED_ROWS, MAX_RESAMPLES
from fastmetrics._support.types import Array, Data

# The work of drawing one row, and of listing one cell, as `threads_for` counts it.
_BYTES_PER_DRAW = 4
_BYTES_PER_CELL = 4
# Drawn rows are counted in 32 bits.
_MOST_DRAWN_ROWS = 2**32 - 1
# In a table with more positions than this for each entry, those in use are numbered first.
_MOST_POSITIONS_PER_ENTRY = 4
# A cell's code is one of the four outcomes, or LEFT_OUT.
_CODES = LEFT_OUT + 1
# The kernel that lists dense cells takes this many labels at a time, so more threads would idle.
_LABELS_PER_VECTOR = 64
# With fewer rows, that kernel's cursor for every list costs more than the cells.
_FEWEST_ROWS = 8


@dataclass
class Draws:
    """Up to `DRAWS` resamples, as the kernels read them.

    Attributes
    ----------
    unit_times
        `unit_times[unit * DRAWS + resample]` is how often a resample drew a unit. After the last
        unit comes a spare one, which is never drawn.
    count
        The number of resamples. The other lanes hold 0.
    unit_of_row
        The unit of each row, or None if the rows are the units.
    """

    unit_times: Array
    count: int
    unit_of_row: Array | None = None

    @cached_property
    def times(self) -> Array:
        """How often each resample drew each row, in the form of `unit_times`."""
        if self.unit_of_row is None:
            return self.unit_times
        units = np.append(self.unit_of_row, -1)  # The spare row takes the spare unit.
        return self.unit_times.reshape(-1, DRAWS).take(units, axis=0).ravel()

    def only(self, rows: Array) -> "Draws":
        """Return the draws of just these rows, which are then numbered from 0."""
        units = rows if self.unit_of_row is None else self.unit_of_row[rows]
        return Draws(self.unit_times, self.count, units)

    def maker(self) -> Callable[[], Array]:
        """Return a function that gives `unit_times`, and is as cheap to send as it can be."""
        return partial(np.asarray, self.unit_times)

    def cutter(self, rows: slice) -> Callable[[Array], "Draws"]:
        """Return a function from `unit_times` to the draws of just these rows."""
        units = rows if self.unit_of_row is None else self.unit_of_row[rows]
        return partial(_draws_of_units, units, self.count)

    def __len__(self) -> int:
        return self.count

    @property
    def rows(self) -> int:
        """The number of rows that were drawn from, without the spare one."""
        return len(self.times) // DRAWS - 1

    def of(self, resample: int) -> Array:
        """Return how often one of these resamples drew each row."""
        return self.times[resample:-DRAWS:DRAWS]


class _SeededDraws(Draws):
    """Draws that are made from their seeds when they are first read, or else by a worker."""

    def __init__(
        self, seeds: Array, strata: Array, unit_of_row: Array | None, threads: int
    ) -> None:
        self.count = len(seeds)
        self.unit_of_row = unit_of_row
        self._draw = partial(_drawn_times, seeds, strata)
        self._threads = threads

    @cached_property
    def unit_times(self) -> Array:  # type: ignore[override]
        return self._draw(self._threads)

    def maker(self) -> Callable[[], Array]:
        return partial(self._draw, threads=1)


def _drawn_times(seeds: Array, strata: Array, threads: int) -> Array:
    """Draw a resample from each seed, and return their `Draws.unit_times`.

    Each resample has a seed of its own, so it does not matter which thread draws it.
    """
    # A byte is enough: chance does not draw one unit 256 times.
    tallies = np.zeros((len(seeds), strata[-1]), np.uint8)
    draw_rows(threads, seeds, strata, tallies)
    return _as_times(tallies, threads)


def _as_times(tallies: Array, threads: int) -> Array:
    """Return `Draws.unit_times` for `tallies[resample, unit]`."""
    units = tallies.shape[1]
    times = np.zeros((units + 1) * DRAWS, tallies.dtype)
    lay_out(threads, tallies, times)
    return times


def _draws_of_units(units: Array | slice, count: int, unit_times: Array) -> Draws:
    """Return the draws of rows that have these units, with nothing of any other row."""
    own = unit_times.reshape(-1, DRAWS)[units]
    return Draws(np.append(own, np.zeros(DRAWS, own.dtype)), count)


class Units(NamedTuple):
    """What is drawn: rows, or whole groups of them. Each stratum is drawn from by itself.

    Attributes
    ----------
    of_rows
        The unit of each row. The units of one stratum have consecutive numbers.
    strata
        The first unit of each stratum, and then the number of units.
    """

    of_rows: Array
    strata: Array

    @classmethod
    def of(cls, groups: Array | None, strata: Array | None) -> Self | None:
        """Return the units, given the number of each row's group and of its stratum.

        Either may be None. If both are, rows are simply drawn, and the result is None.
        """
        if groups is None:
            if strata is None:
                return None
            unit_of_row, starts = _number_by_stratum(strata)
            return cls(unit_of_row, starts)

        _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
        if strata is None:
            return cls(group_of_row, np.array([0, len(first_rows)]))
        _check_one_stratum_each(strata, first_rows[group_of_row])
        unit_of_group, starts = _number_by_stratum(strata[first_rows])
        return cls(unit_of_group[group_of_row], starts)

    @property
    def can_vary(self) -> bool:
        """Whether some stratum has several units, so that resamples can differ."""
        return bool(np.diff(self.strata).max() > 1)

    def check(self) -> None:
        """Refuse units of which every resample would be the same."""
        if not self.can_vary:
            raise InputError(
                "Every resample would be the same: ",
                option("groups"),
                " needs several groups, as flat lines need several queries, and ",
                option("stratify"),
                " strata of several rows or groups. Put a measured quantity into bands.",
            )


def _number_by_stratum(strata: Array) -> tuple[Array, Array]:
    """Return numbers that put items in the order of their `strata`, and where each stratum starts.

    Items keep their order within a stratum, and strata without items are left out.
    """
    numbers = np.empty(len(strata), np.int64)
    numbers[np.argsort(strata, kind="stable")] = np.arange(len(strata))
    sizes = np.bincount(strata)
    return numbers, offsets(sizes[sizes > 0])


def _check_one_stratum_each(strata: Array, first_of_group: Array) -> None:
    """Refuse a row whose stratum differs from that of the first row of its group."""
    differs = strata != strata[first_of_group]
    if differs.any():
        row = differs.argmax()
        raise InputError(
            f"Rows {first_of_group[row]} and {row} are in one group, but differ in ",
            option("stratify"),
            ". Whole groups are drawn, so each needs one stratum.",
        )


@dataclass
class Resamples:
    """All the resamples of a call. Iterating yields them as `Draws`.

    Random ones are drawn as they are yielded, so a second iteration gives others.

    Attributes
    ----------
    given
        The caller's `resamples`: how many to draw, or the drawn row indices of each.
    seed
        The caller's `seed`, which is anything that `numpy.random.default_rng` takes.
    rows
        The number of rows to draw from.
    threads
        The most threads to use, or None for the default.
    units
        What is drawn, or None if it is single rows without strata.
    """

    given: Data
    seed: Any
    rows: int
    threads: int | None
    units: Units | None = None

    def __post_init__(self) -> None:
        if self.units is not None and self._indices is not None:
            raise InputError(
                "Resamples that are given as row indices cannot go with ",
                option("groups"),
                " or ",
                option("stratify"),
                ", nor with ",
                option("queries"),
                ", which are drawn whole.",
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
        given = 0 if self.given is None else self.given  # so that None is refused as well
        return whole_number("resamples", given, lowest=1) or 0

    def __iter__(self) -> Iterator[Draws]:
        strata = np.array([0, self.rows]) if self.units is None else self.units.strata
        for first in range(0, len(self), DRAWS):
            count = min(DRAWS, len(self) - first)
            threads = threads_for(self.threads, _BYTES_PER_DRAW * count * int(strata[-1]))
            unit_of_row = None if self.units is None else self.units.of_rows
            if self._indices is None:
                seeds = self._random.integers(2**64, size=count, dtype=np.uint64)
                yield _SeededDraws(seeds, strata, unit_of_row, threads)
            else:
                tallies = self._count_given(self._indices[first : first + count])
                yield Draws(_as_times(tallies, threads), count, unit_of_row)

    def _count_given(self, resamples: list[Array]) -> Array:
        """Return `[resample, row]` of how often the caller's row indices name each row."""
        tallies: Array = np.zeros((len(resamples), self.rows), np.uint8)
        for resample, drawn in enumerate(resamples):
            counts = np.bincount(drawn.astype(np.intp), minlength=self.rows)
            if counts.max() > np.iinfo(tallies.dtype).max:
                tallies = tallies.astype(np.uint32)
            tallies[resample] = counts
        return tallies

    @cached_property
    def _indices(self) -> list[Array] | None:
        """The checked row indices of each given resample, or None if a number was given."""
        if isinstance(self.given, list | tuple):  # these may differ in length
            resamples: Data = self.given
        elif np.ndim(self.given) == 0:
            return None
        else:
            resamples = np.asarray(self.given)
        if not len(resamples):
            raise ValueError("resamples is empty.")
        return [self._checked(np.asarray(drawn), number) for number, drawn in enumerate(resamples)]

    def _checked(self, drawn: Array, number: int) -> Array:
        """Return the row indices `drawn` of the resample with this `number`, or refuse them."""
        is_vector = drawn.ndim == 1 and 0 < len(drawn) <= _MOST_DRAWN_ROWS
        if not is_vector or drawn.dtype.kind not in "iu":
            raise ValueError(
                "resamples must be a number, or a matrix of integer row indices with one resample "
                f"a row; its row {number} has shape {drawn.shape} and type {drawn.dtype}."
            )
        column = first_out_of_range(drawn, self.rows)
        if column is not None:
            raise ValueError(
                f"resamples has {drawn[column]} at row {number}, column {column}. Row indices "
                f"must be from 0 to {self.rows - 1}."
            )
        return drawn


class Terms:
    """A table of sums, to each of which some rows add a fixed amount.

    For each position in the flattened table, it keeps the list of the rows that add to it. Only
    positions that have such rows take room for each resample. All rows must be added before the
    first call of `tables`.

    Attributes
    ----------
    shape
        The shape of the table.
    """

    def __init__(self, shape: tuple[int, ...], threads: int | None) -> None:
        self.shape = shape
        self._threads = threads
        self._size = int(np.prod(shape))
        # Each chunk is some lists, and the amount of each of their entries, or None if all are 1.
        self._chunks: list[tuple[RowLists, Array | None]] = []

    def add(self, positions: Array, rows: Array, amounts: Array | None = None) -> None:
        """Record that each of `rows` adds its amount, or else 1, at its position in the table.

        The entries may come in any order.
        """
        if not len(positions):
            return
        used = None
        if self._size > _MOST_POSITIONS_PER_ENTRY * len(positions):
            used, positions = np.unique(positions, return_inverse=True)
        owners = int(positions.max()) + 1
        starts, rows = by_owner([(positions, rows.astype(np.uint32))], owners, self._threads)
        if amounts is not None:
            amounts = amounts.astype(np.float64, copy=False)
            _, amounts = by_owner([(positions, amounts)], owners, self._threads)
        self.add_lists(np.diff(starts), rows, amounts, used)

    def add_lists(
        self,
        counts: Array,
        rows: Array,
        amounts: Array | None = None,
        positions: Array | None = None,
    ) -> None:
        """Record lists of `rows` that lie end to end, whose lengths are `counts`.

        They belong to `positions`, or by default to each position of the table in turn.
        """
        filled = np.flatnonzero(counts)
        positions = filled if positions is None else positions[filled]
        lists = RowLists(positions, offsets(counts[filled]), rows)
        self._chunks.append((lists, amounts))

    def add_rows(self, rows: Array, *amounts: Array | float) -> None:
        """Record what `rows` add at each position in turn: one amount for all, or one for each."""
        table = np.array([np.broadcast_to(amount, len(rows)) for amount in amounts], np.float64)
        is_listed = table != 0
        row_of_cell = np.broadcast_to(rows.astype(np.uint32), table.shape)
        self.add_lists(is_listed.sum(axis=1), row_of_cell[is_listed], table[is_listed])

    def tables(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        """Yield the table of each resample in `draws`, with each row counted by its weight.

        A table is int64 if there are neither `weights` nor amounts, and otherwise float64.
        """
        only_counts = weights is None and all(amounts is None for _, amounts in self._chunks)
        used = self._used
        sums = np.zeros((len(used), DRAWS), np.uint32 if only_counts else np.float64)
        for lists, amounts in self._chunks:
            shares = share_lists(lists.starts, self._threads)
            threads = len(shares) - 1
            if only_counts:
                count_lists(threads, shares, lists, draws.times, sums.ravel())
            else:
                weigh_lists(threads, shares, lists, amounts, weights, draws.times, sums.ravel())

        for resample in range(len(draws)):
            table = np.zeros(self._size, np.int64 if only_counts else np.float64)
            table[used] = sums[:, resample]
            yield table.reshape(self.shape)

    @cached_property
    def _used(self) -> Array:
        """The positions that some row adds to.

        Finding them also renumbers the lists: each then has the index of its position among these.
        """
        is_used = np.zeros(self._size, bool)
        for (positions, _, _), _ in self._chunks:
            is_used[positions] = True
        index_of = is_used.cumsum() - 1
        for (positions, _, _), _ in self._chunks:
            positions[:] = index_of[positions]
        return np.flatnonzero(is_used)


class Outcomes:
    """Confusion counts for each label, from the cells whose outcome is not the label's usual one.

    Most cells of a label share one outcome, such as TN. Only the others are listed, and the count
    of the usual outcome is what remains of the drawn rows.

    Parameters
    ----------
    usual
        The code of each label's usual outcome. A cell that a sparse matrix lacks must have it.
    threads
        The most threads to use, or None for the default.
    """

    def __init__(self, usual: Array, threads: int | None) -> None:
        self._usual = usual.astype(np.uint8)
        self._labels = len(usual)
        self._threads = threads
        self._usual_positions = usual.astype(np.int64) * self._labels + np.arange(self._labels)
        self._unusual = Terms((_CODES, self._labels), threads)
        self._all_rows = Terms((1,), threads)

    def add(self, rows: Array, entries: tuple[Array, Array, Array]) -> None:
        """Record the rows with these numbers, given their unusual cells.

        `entries` has three arrays: each such cell's position among `rows`, its label and its code.
        """
        row_positions, labels, codes = entries
        self._all_rows.add_lists(np.array([len(rows)]), rows.astype(np.uint32))
        self._unusual.add(codes * np.int64(self._labels) + labels, rows[row_positions])

    def add_cells(self, rows: Array, cells: Cells, codes: Array) -> None:
        """Record the rows with these numbers, given the code of every one of their `cells`."""
        if cells.indices is None and len(rows) >= _FEWEST_ROWS:
            self._add_dense(rows.astype(np.uint32), codes)
            return
        if cells.indices is None:
            is_unusual = codes.reshape(len(cells), -1) != self._usual
        else:
            is_unusual = codes != self._usual[cells.indices]
        entries = np.flatnonzero(is_unusual)
        self.add(rows, (cells.rows_of(entries), cells.labels_of(entries), codes[entries]))

    def _add_dense(self, rows: Array, codes: Array) -> None:
        """Record dense rows in two passes of a kernel, which count unusual cells and list them."""
        vectors = (self._labels + _LABELS_PER_VECTOR - 1) // _LABELS_PER_VECTOR
        threads = min(vectors, threads_for(self._threads, _BYTES_PER_CELL * len(codes)))
        counts = np.zeros(_CODES * self._labels, np.int64)
        nowhere = rows[:0]  # with no room for rows, the kernel only counts them
        list_unusual(threads, codes, self._usual, rows, counts, nowhere)
        listed = np.empty(counts.sum(), np.uint32)
        list_unusual(threads, codes, self._usual, rows, offsets(counts), listed)
        self._unusual.add_lists(counts, listed)
        self._all_rows.add_lists(np.array([len(rows)]), rows)

    def tables(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        """Yield `[outcome, label]` for each resample in `draws`, as counts or sums of `weights`."""
        counted = self._completed(draws, None)
        if weights is None:
            yield from counted
            return
        # A difference of weights leaves a residue where no row is left. The counts are exact.
        for counts, sums in zip(counted, self._completed(draws, weights), strict=True):
            yield np.where(counts > 0, np.maximum(0, sums), 0)

    def _completed(self, draws: Draws, weights: Array | None) -> Iterator[Array]:
        """Yield each resample's table, with the usual outcomes filled in by subtraction."""
        tables = self._unusual.tables(draws, weights)
        totals = self._all_rows.tables(draws, weights)
        for table, total in zip(tables, totals, strict=True):
            table.ravel()[self._usual_positions] = check_finite(total) - table.sum(axis=0)
            yield table[:LEFT_OUT]
