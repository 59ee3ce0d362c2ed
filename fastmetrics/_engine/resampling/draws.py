"""Resamples, as how often each row is drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics._engine.resampling.kernels import DRAWS, draw_rows, lay_out
from fastmetrics._inputs.options import whole_number
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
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
