"""A column of class names, or of label lists such as `3,10` and `cat dog`."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fastmetrics._files.file import TEXT_ROWS, dense_matrix, spans, sparse_matrix
from fastmetrics._files.side import Side
from fastmetrics._files.words import MISSING, Names, fold, is_number, is_whole, listed, number
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._statistics.plain import offsets
from fastmetrics._types import Array


class LabelColumn:
    """Made by one pass, which finds the labels in use."""

    def __init__(self, side: Side, names: Sequence[str] | None, *, whole_cells: bool) -> None:
        self._side, self._known, self._whole_cells = side, Names(names or ()), whole_cells
        self._read = side.text()
        self.words: dict[str, str] = {}  # each label, and the first cell that has it
        self.has_lists = self.has_commas = False
        self._longest = 1
        for span in spans(side.file.rows):
            for cell in dict.fromkeys(self._read(*span).tolist()):
                words = self._split(cell)
                self._longest = max(self._longest, len(words))
                if len(words) > 1 or (words != [cell] and cell.startswith("[")):
                    self.has_lists = True
                    self.has_commas = self.has_commas or bool(re.search(r"[,;|\[]", cell))
                for word in words:
                    self.words.setdefault(word, cell)

    def _split(self, cell: str) -> list[str]:
        if not cell or self._whole_cells or self._known.find(cell) is not None:
            return [cell] if cell else []
        if cell.startswith('["'):
            with suppress(ValueError, RecursionError):
                return [str(word) for word in json.loads(cell)]
        inner = cell[1:-1] if cell[0] + cell[-1] in ("[]", "{}", "()") else cell
        if self._known.find(inner.strip("'\"")) is not None:
            return [inner.strip("'\"")]
        words = re.split(r"[,;|]", inner) if re.search(r"[,;|]", inner) else inner.split()
        return [word for word in (word.strip().strip("'\"") for word in words) if word]

    def _ids(self, names: Sequence[str] | None, width: int, passed: int | None) -> dict[str, float]:
        """Each word's column. An id that is `passed` goes to the engine, and NaN is missing."""
        known, ids = Names(names or ()), {}
        by_position = not any(map(is_number, names or ()))
        for word in self.words:
            found: float | None = known.find(word)
            if found is None and word.lower() in MISSING:
                found = math.nan
            elif found is None and (is_whole(fold(word)) or word.lower() in ("true", "false")):
                value = number(word) or 0.0
                fits = 0 <= value < width
                found = value if (by_position and fits) or (value == passed and not fits) else None
            if found is None:
                raise ValueError(self._unknown(word, names, width))
            ids[word] = found
        return ids

    def _place(self, word: str) -> str:
        for start, stop in spans(self._side.file.rows):
            for row in np.flatnonzero(self._read(start, stop) == self.words[word])[:1]:
                return self._side.file.place(start + int(row), self._side.columns[0])
        return "some row"

    def _unknown(self, word: str, names: Sequence[str] | None, width: int) -> str:
        found = f"{self._side.name} has {word!r:.60} at {self._place(word)}"
        if is_number(word) and not any(map(is_number, names or ())):
            return f"{found}, but label ids are whole numbers from 0 to {width - 1}."
        if names is None:
            return f"{found}, but the score columns have no names. Give them with --label-names."
        return f"{found}, which is not one of the labels: {listed(names)}."

    def as_classes(self, names: Sequence[str] | None, width: int, ignored: int | None) -> Matrix:
        return self._as_vector(self._ids(names, width, ignored))

    def as_binary(self, positive: str) -> Matrix:
        """1 for one class, and 0 for the only other."""
        known = Names([positive])
        present = [word for word in self.words if word.lower() not in MISSING]
        others = {fold(word): word for word in present if known.find(word) is None}
        if len(others) > 1:
            word = list(others.values())[-1]
            raise ValueError(
                f"{self._side.name} has the classes {listed(present)}, the last such at "
                f"{self._place(word)}, beside one column of scores. If they are two classes, name "
                "the positive one with --label-names; otherwise give a score for each."
            )
        ids = {word: float(known.find(word) is not None) for word in present}
        return self._as_vector(dict.fromkeys(self.words, math.nan) | ids)

    def _as_vector(self, ids: dict[str, float]) -> Matrix:
        def read(start: int, stop: int) -> Array:
            cells = self._read(start, stop).tolist()
            own = {cell: [*map(ids.get, self._split(cell)), math.nan][0] for cell in set(cells)}
            return np.array([*map(own.get, cells)], np.float64)[:, np.newaxis]

        matrix = dense_matrix(self._side.name, self._side.file.rows, 1, read)
        return replace(matrix, block_rows=TEXT_ROWS)

    def as_lists(self, names: Sequence[str] | None, width: int, *, is_truth: bool) -> Matrix:
        ids, name = self._ids(names, width, None), self._side.name

        def read(start: int, stop: int) -> Csr:
            cells = self._read(start, stop).tolist()
            own = {c: sorted({i for w in self._split(c) if (i := ids[w]) == i}) for c in set(cells)}
            rows = [own[cell] for cell in cells]
            indices = np.array([label for row in rows for label in row], np.int64)
            indptr = offsets(np.array([len(row) for row in rows]))
            return Csr(
                indptr, indices, np.ones(len(indices), np.uint8), width, is_truth, name, start
            )

        rows = self._side.file.rows
        matrix = sparse_matrix(name, rows, width, read, rows * self._longest)
        return replace(matrix, block_rows=min(matrix.block_rows, TEXT_ROWS))


def shared_names(columns: Sequence[LabelColumn]) -> tuple[str, ...]:
    """The labels of files that have no column for each: in the first spelling met, sorted."""
    words = [
        word for column in columns for word in column.words if word.lower() not in ("na", "nan")
    ]
    own = Names(list(columns[0].words))
    names = {word for word in words if word in columns[0].words or own.find(word) is None}
    numeric = all(map(is_number, names))
    return tuple(sorted(names, key=(lambda name: number(name) or 0.0) if numeric else None))
