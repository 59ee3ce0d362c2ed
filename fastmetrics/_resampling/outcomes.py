"""Confusion counts, from a list of the cells whose outcome is not their label's usual one."""

from collections.abc import Iterator

import numpy as np

from fastmetrics._kernels.codes import FN, FP, LEFT_OUT, TP, TRUE
from fastmetrics._kernels.resampling import list_unusual
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._resampling.draws import Draws
from fastmetrics._resampling.terms import Terms
from fastmetrics._statistics.counts import check_finite
from fastmetrics._statistics.plain import Plain, offsets
from fastmetrics._types import Array

_CODES = LEFT_OUT + 1
_FEWEST_ROWS = 8  # with fewer, a cursor for every slot costs more than the cells


def entry_rows(cells: Plain, entries: Array) -> Array:
    if cells.indices is None:
        return entries // cells.labels
    return np.arange(len(cells)).repeat(np.diff(cells.indptr))[entries]


def outcome_codes(cells: Plain, predicted: Array, may_omit: bool) -> Array:
    codes = cells.truth * np.uint8(TRUE)
    codes += predicted.ravel().view(np.uint8)
    if may_omit:
        codes[np.isnan(cells.scores)] = LEFT_OUT
    return codes


class Outcomes:
    def __init__(self, usual: Array, threads: int | None) -> None:
        """`usual` has a code for each label. A cell absent from a sparse matrix must have it."""
        self._usual, self._labels = usual.astype(np.uint8), len(usual)
        self._threads = threads
        self._usual_slots = usual.astype(np.int64) * len(usual) + np.arange(len(usual))
        self._listed, self._total = Terms((_CODES, len(usual)), threads), Terms((1,), threads)

    def add(self, rows: Array, entries: tuple[Array, Array, Array]) -> None:
        """The rows, and the position among them, the label and the code of each unusual cell."""
        places, labels, codes = entries
        self._total.add_lines(np.array([len(rows)]), rows.astype(np.uint32))
        self._listed.add(codes * np.int64(self._labels) + labels, rows[places])

    def add_cells(self, rows: Array, cells: Plain, codes: Array) -> None:
        if cells.indices is not None or len(rows) < _FEWEST_ROWS:
            self.add(rows, self._unusual(cells, codes))
            return
        rows, counts = rows.astype(np.uint32), np.zeros(_CODES * self._labels, np.int64)
        parts = min(-(-self._labels // 64), plan_parts(self._threads, 4 * len(codes)))
        list_unusual(parts, codes, self._usual, rows, counts, rows[:0])
        listed = np.empty(counts.sum(), np.uint32)
        list_unusual(parts, codes, self._usual, rows, offsets(counts), listed)
        self._listed.add_lines(counts, listed)
        self._total.add_lines(np.array([len(rows)]), rows)

    def _unusual(self, cells: Plain, codes: Array) -> tuple[Array, Array, Array]:
        if cells.indices is None:
            entries = np.flatnonzero(codes.reshape(len(cells), -1) != self._usual)
        else:
            entries = np.flatnonzero(codes != self._usual[cells.indices])
        return entry_rows(cells, entries), cells.labels_of(entries), codes[entries]

    def add_classes(self, rows: Array, true: Array, predicted: Array) -> None:
        wrong = np.flatnonzero(true != predicted)
        codes = np.append(np.where(true == predicted, TP, FN), np.full(len(wrong), FP))
        places = np.append(np.arange(len(rows)), wrong)
        self.add(rows, (places, np.append(true, predicted[wrong]), codes))

    def by_row(self, cells: Plain, codes: Array) -> Array:
        """`[outcome, row]`."""
        rows, (places, labels, codes) = len(cells), self._unusual(cells, codes)
        listed, replaced = (
            np.bincount(own * np.int64(rows) + places, minlength=_CODES * rows).reshape(_CODES, -1)
            for own in (codes, self._usual[labels])
        )
        usual = np.bincount(self._usual, minlength=_CODES)[:, np.newaxis]
        return (usual + listed - replaced)[:LEFT_OUT]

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
            table.ravel()[self._usual_slots] = check_finite(total) - table.sum(axis=0)
            yield table[:LEFT_OUT]
