"""Files whose labels are held in memory, once all else in them has been skipped."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastmetrics._files.file import File, Read
from fastmetrics._files.words import number
from fastmetrics._inputs.frames import number_text
from fastmetrics._inputs.matrix import Matrix, from_array, from_csr
from fastmetrics._inputs.names import Names, unknown_label
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import check_names


class Column(File):
    """One column of text. A list of labels is a JSON array, as it is when read from Parquet."""

    is_table, width = True, 1

    def __init__(self, path: str, cells: Sequence[str], lines: Sequence[int] | None = None) -> None:
        self.path, self._cells, self._lines = path, np.array(cells, object), lines
        self.rows = self.least_rows = len(cells)  # any beyond the least are blank lines

    def fit(self, rows: int) -> None:
        if self.least_rows <= rows <= len(self._cells):
            self.rows = rows

    def line(self, row: int) -> int | None:
        return None if self._lines is None else self._lines[row]

    def text(self, column: int) -> Read:
        return lambda start, stop: self._cells[start:stop]

    def numbers(self, columns: Sequence[int]) -> Matrix:
        values = [number(cell) for cell in self._cells[: self.rows].tolist()]
        if None in values:
            row = values.index(None)
            raise ValueError(
                f"{self.path} has {self._cells[row]!r:.60} at {self.place(row)}, which is not a "
                "number."
            )
        return from_array(np.array(values), self.path)


def column_of_lists(
    path: str, lists: Sequence[Sequence[str]], lines: Sequence[int], filled: int
) -> Column:
    """If every row has one label, they are classes. The rows after `filled` are blank lines."""
    if not any(lists):
        raise ValueError(f"{path} is empty: no row has a label.")
    if all(len(labels) == 1 and not re.search(r"[|;,]", labels[0]) for labels in lists[:filled]):
        return Column(path, [labels[0] if labels else "" for labels in lists], lines)
    return Column(path, [json.dumps(labels, ensure_ascii=False) for labels in lists], lines)


class Entries(File):
    """Sparse rows whose number of labels, or whose names, the other files may have to settle."""

    def __init__(
        self, matrix: Csr, words: Sequence[str] | None = None, *, declared: bool = False
    ) -> None:
        """With `words`, the matrix's indices are their numbers."""
        self.path, self.rows, self.width = matrix.argument, len(matrix), matrix.columns
        self._matrix, self.words, self.declared = matrix, words, declared
        self.keys: Column | None = None
        self.least_rows = self.rows

    def labels_named(self) -> int:
        return 1 + int(self._matrix.indices.max(initial=0))

    def fit(self, rows: int) -> None:
        if self.least_rows <= rows <= len(self._matrix):
            self.rows = rows

    def name_columns(self, names: Sequence[str]) -> None:
        known = Names(names)
        columns = [known.find(word) for word in self.words or ()]
        if None in columns:
            word = (self.words or ())[columns.index(None)]
            raise ValueError(f"{self.path} has {word!r:.60}, {unknown_label(word, names)}")
        self._matrix = replace(
            self._matrix, indices=np.array(columns, np.int64)[self._matrix.indices]
        )
        self.names, self.width, self.words, self.declared = tuple(names), len(names), None, True
        if len(replace(self._matrix, columns=self.width).canonical().indices) < len(
            self._matrix.indices
        ):
            raise ValueError(
                f"{self.path} has two spellings of one label in a row. List a label once."
            )

    def numbers(self, columns: Sequence[int]) -> Matrix:
        matrix = replace(self._matrix[: self.rows], columns=self.width)
        matrix.check_indices()
        return from_csr(matrix)


def entries_of(
    path: str, rows: Sequence[Sequence[tuple[str, float]]], lines: Sequence[int], *, is_truth: bool
) -> Entries:
    """From each row's pairs of a label and its score."""
    for line, pairs in zip(lines, rows, strict=True):
        if len(dict(pairs)) < len(pairs):
            twice = next(
                label for label, count in Counter(label for label, _ in pairs).items() if count > 1
            )
            raise ValueError(f"{path} has {twice!r:.60} twice on line {line}. List a label once.")
    codes, words = number_text(np.fromiter((label for pairs in rows for label, _ in pairs), object))
    check_names(len(words), path)
    values = np.fromiter((score for pairs in rows for _, score in pairs), np.float64)
    indptr = offsets(np.array(list(map(len, rows)), np.int64))
    return Entries(Csr(indptr, codes, values, max(2, len(words)), is_truth, path), words.tolist())
