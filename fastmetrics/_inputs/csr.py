"""Rows of a sparse matrix."""

from dataclasses import dataclass, replace

import numpy as np

from fastmetrics._types import Array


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

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: slice) -> "Csr":
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return self
        entries = slice(self.indptr[start], self.indptr[stop])
        return replace(
            self,
            indptr=self.indptr[start : stop + 1] - entries.start,
            indices=self.indices[entries],
            data=self.data[entries],
            first_row=self.first_row + start,
        )

    def take(self, rows: Array) -> "Csr":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, lengths.cumsum())
        entries = np.arange(indptr[-1]) + (self.indptr[rows] - indptr[:-1]).repeat(lengths)
        return replace(self, indptr=indptr, indices=self.indices[entries], data=self.data[entries])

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
        self.check_indices()
        rising = np.ones(len(self.indices) + 1, bool)
        np.greater(self.indices[1:], self.indices[:-1], out=rising[1:-1])
        rising[self.indptr] = True
        if rising.all():
            return self
        cells = self.entry_rows() * self.columns + self.indices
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
        dense = np.zeros((len(self), self.columns), self.data.dtype)
        dense[rows.entry_rows(), rows.indices] = rows.data
        return dense
