"""Resample rows where Dask has them, so that only totals come back.

Each part is read once into its statistics' resamplers, which stay on the workers. For each set of
draws, one task draws them from their seeds, every part counts its own rows, and the totals merge in
a tree. The draws are those of a call in memory, and so are the intervals.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from fastmetrics._engine.dask import HeldParts
from fastmetrics._engine.draws import Draws
from fastmetrics._engine.statistic import Finishes, HasResampler, Statistic
from fastmetrics._engine.totals import FinishedState, LabelSums, Results, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import as_matrix
from fastmetrics._support.types import Array

# Each part returns its totals of every resample. With more labels, those outweigh its rows.
_MOST_LABELS = 1 << 15


class ReadRows(Protocol):
    """Some rows that have been read, and give the totals of any draws of them."""

    def results(self, draws: Draws) -> Iterator[Results]:
        """Yield the totals of each of these resamples."""


def can_stay_on_workers(statistic: Statistic, wholes: Sequence[FinishedState]) -> bool:
    """Return whether a statistic's resamples are totals that merge, and small enough to send."""
    if not isinstance(statistic, HasResampler) or isinstance(statistic, Finishes):
        return False
    tables = [each for whole in wholes for each in whole.results.values()]
    labels = max((each.width for each in tables if isinstance(each, LabelSums)), default=0)
    return labels <= _MOST_LABELS or not statistic.has_totals_by_label


class RemoteRows:
    """The rows of each slice of a batch, which the workers have read and hold.

    `codes` has the slice of each row, or is None if all rows are slice 0. `read` takes a part, and
    any codes of its rows, and returns what it has read by slice.
    """

    def __init__(
        self, batch: Batch, read: Callable[..., dict[int, ReadRows]], codes: Array | None
    ) -> None:
        if codes is None:
            self._parts = HeldParts(batch, read)
            self._starts = np.array(self._parts.edges)[:, np.newaxis]
            return
        self._parts = HeldParts(batch, read, as_matrix(codes, "groups"))
        slices = int(codes.max()) + 1
        before_each_edge = np.split(codes, self._parts.edges[:-1])
        sizes = [np.bincount(own, minlength=slices) for own in before_each_edge]
        # For each part and slice: the number, within the slice, of the part's first row of it.
        self._starts = np.cumsum(sizes, axis=0)

    def results(self, group: int, draws: Draws) -> list[Results]:
        """Return the totals of each of these resamples of one slice."""
        starts = self._starts[:, group]
        shares = {}
        for part in np.flatnonzero(np.diff(starts)).tolist():
            rows = slice(int(starts[part]), int(starts[part + 1]))
            shares[part] = draws.cutter(rows)
        return self._parts.work_on(draws.maker(), shares, partial(_count, group), _merge)


def _count(group: int, held: dict[int, ReadRows], draws: Draws) -> list[Results]:
    return list(held[group].results(draws))


def _merge(parts: Sequence[list[Totals]]) -> list[Totals]:
    """Return each resample's totals over all these parts."""
    with np.errstate(over="ignore", invalid="ignore"):  # It is reported when a score is asked for.
        return [_merge_totals(of_resample) for of_resample in zip(*parts, strict=True)]


def _merge_totals(parts: Sequence[Totals]) -> Totals:
    return {
        name: type(total).merge([part[name] for part in parts]) for name, total in parts[0].items()
    }
