"""Rows of a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastmetrics._inputs.dtypes import widen
from fastmetrics._support.types import Array


@dataclass(slots=True)
class Csr:
    """CSR rows whose `indptr` is checked and starts at 0, and whose `indices` are not checked."""

    indptr: Array
    indices: Array
    data: Array
    columns: int
    is_truth: bool  # a true label repeated is one label, where repeated scores add up
    argument: str
    first_row: int = 0
    absent: float = 0.0  # the value of a cell that has no entry
    ranks: Array | None = None  # in label lists that are rankings: each entry's place, from 0
    is_lists: bool = False  # and so stays sparse, even with one column
    is_canonical: bool = False  # if it is known to be

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, span: slice) -> "Csr":
        start, stop, _ = span.indices(len(self))
        if stop - start == len(self):
            return self
        entries = slice(self.indptr[start], self.indptr[stop])
        rows = self._with_entries(self.indptr[start : stop + 1] - entries.start, entries)
        rows.first_row += start
        return rows

    def _with_entries(self, indptr: Array, entries: Array | slice) -> "Csr":
        ranks = None if self.ranks is None else self.ranks[entries]
        indices, data = self.indices[entries], self.data[entries]
        return replace(self, indptr=indptr, indices=indices, data=data, ranks=ranks)

    def select(self, columns: Sequence[int]) -> "Csr":
        """These columns, in this order. A column of -1 has no entry."""
        self.check_indices()
        places = np.full(self.columns + 1, -1)
        places[list(columns)] = np.arange(len(columns))
        kept = places[self.indices] >= 0
        rows = self._with_entries(np.append(0, kept.cumsum())[self.indptr], kept)
        return replace(rows, indices=places[rows.indices], columns=len(columns), is_canonical=False)

    def take(self, rows: Array) -> "Csr":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, lengths.cumsum())
        entries = np.arange(indptr[-1]) + (self.indptr[rows] - indptr[:-1]).repeat(lengths)
        return self._with_entries(indptr, entries)

    def entry_rows(self) -> Array:
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def check_indices(self) -> None:
        if len(self.indices) and not 0 <= self.indices.min() <= self.indices.max() < self.columns:
            entry = np.argmax((self.indices < 0) | (self.indices >= self.columns))
            row = self.first_row + np.searchsorted(self.indptr, entry, side="right") - 1
            raise ValueError(
                f"{self.argument} has column index {self.indices[entry]} at row {row}, out of "
                f"range for its {self.columns} columns. Build it with a shape that holds every "
                "index, counting from 0."
            )

    def canonical(self) -> "Csr":
        """The same rows with sorted indices, each once."""
        if self.is_canonical:
            return self
        self.check_indices()
        rising = np.ones(len(self.indices) + 1, bool)
        np.greater(self.indices[1:], self.indices[:-1], out=rising[1:-1])
        rising[self.indptr] = True
        if rising.all():
            return self
        cells = self.entry_rows() * self.columns + self.indices
        if self.ranks is not None:  # such a row lists a label once
            return self._with_entries(self.indptr, cells.argsort())
        unique, owner = np.unique(cells, return_inverse=True)
        data = np.zeros(len(unique), self.data.dtype)
        with np.errstate(all="ignore"):
            if self.is_truth:
                true = self.data == 1
                data[owner[true]] = 1
                np.add.at(data, owner[~true], self.data[~true])
            else:
                np.add.at(data, owner, self.data)
        indptr = np.searchsorted(unique, np.arange(len(self) + 1) * self.columns)
        return replace(self, indptr=indptr, indices=unique % self.columns, data=data)

    def to_dense(self) -> Array:
        rows = self.canonical()
        if self.absent:
            dtype = np.result_type(self.data.dtype, np.float32)
            dense = np.full((len(self), self.columns), self.absent, dtype)
        else:
            dense = np.zeros((len(self), self.columns), self.data.dtype)
        dense[rows.entry_rows(), rows.indices] = rows.data
        return dense


def as_csr(rows: Array | Csr) -> Csr:
    if isinstance(rows, Csr):
        return rows
    values, labels = widen(rows).ravel(), rows.shape[1]
    cells = np.flatnonzero(values != 0)
    indptr = np.searchsorted(cells, np.arange(len(rows) + 1) * labels)
    return Csr(indptr, cells % labels, values[cells], labels, True, "truth")
