"""A column of class names, or of label lists such as `3,10` and `cat dog`."""

import json
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fastmetrics._files.file import TEXT_ROWS, dense_matrix, spans, sparse_matrix
from fastmetrics._files.flags import SEPARATORS, Flags
from fastmetrics._files.side import Side
from fastmetrics._files.words import BOOLEANS, MISSING, is_number, is_whole, listed, number
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import Names, composed, fold
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# A column's labels are separated by the first of these that it has. The others are within names.
_SEPARATORS = "|;, "
_ANY_SEPARATOR = re.compile(r"[|;,\s]+")
_IN_QUOTES = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_ORDINARY_WORDS = {"none", "null", "n/a"}  # where no column says which labels exist


class LabelColumn:
    """Made by one pass, which finds the labels in use."""

    def __init__(
        self, side: Side, names: Sequence[str] | None, flags: Flags, separator: str | None = " "
    ) -> None:
        """Without a `separator` each cell is one class. A stronger one in a cell overrides it."""
        self.side, self._known, self._flags = side, Names(names or ()), flags
        self._no_label = {fold(word) for word in flags.no_label}
        self._read, self.separator = side.text(), separator
        if separator and flags.label_separator:
            self.separator = SEPARATORS[flags.label_separator]
        self.words: dict[str, str] = {}  # each label, and the first cell that has it
        self.has_lists = self.has_brackets = False
        self._longest = 1
        while not self._find_words():
            self.words, self.has_lists = {}, False

    def _find_words(self) -> bool:
        """False if it met a stronger separator, and must start again."""
        for span in spans(self.side.file.rows):
            cells = dict.fromkeys(self._read(*span).tolist())
            if self.separator and not self._flags.label_separator:
                text = "".join(cell for cell in cells if not self._is_one_word(cell))
                for stronger in _SEPARATORS[: _SEPARATORS.index(self.separator)]:
                    if stronger in text:
                        self.separator = stronger
                        return False
            for cell in cells:
                words = self._split(cell)
                self._longest = max(self._longest, len(words))
                self.has_brackets |= words != [cell] and cell.startswith("[")
                self.has_lists |= len(words) > 1 or self.has_brackets
                for word in words:
                    self.words.setdefault(word, cell)
        return True

    def _is_one_word(self, cell: str) -> bool:
        return self._known.find(cell) is not None or fold(cell) in self._no_label

    def _split(self, cell: str) -> list[str]:
        words = (
            [cell]
            if not cell or not self.separator or self._is_one_word(cell)
            else self._list(cell)
        )
        return [
            word for word in words if word and not (self._no_label and fold(word) in self._no_label)
        ]

    def _list(self, cell: str) -> list[str]:
        if cell.startswith('["'):
            with suppress(ValueError, RecursionError):
                return [str(word) for word in json.loads(cell)]
        inner = cell[1:-1].strip() if cell[0] + cell[-1] in ("[]", "{}", "()") else cell
        if inner != cell and not _ANY_SEPARATOR.sub("", _IN_QUOTES.sub("", inner)):
            return ["".join(word) for word in _IN_QUOTES.findall(inner)]
        words = list[str]()
        for piece in inner.split(None if self.separator == " " else self.separator):
            word = piece.strip().strip("'\"")
            smaller = _ANY_SEPARATOR.split(word)  # some cells may have another separator
            is_several = len(smaller) > 1 and not (
                self._flags.label_separator or self._is_one_word(word)
            )
            is_several = is_several and all(
                self._is_one_word(piece) or is_whole(piece) for piece in smaller
            )
            words += smaller if is_several else [word]
        return words

    def is_missing(self, word: str) -> bool:
        return word.lower() in MISSING and fold(word) not in map(fold, self._flags.not_missing)

    def ids_in_use(self) -> set[int]:
        """The whole numbers among its words, without those that are ignored."""
        ids = {int(number(word) or 0) for word in self.words if _is_id(word)}
        return ids - {*self._flags.ignore_index}

    def columns(
        self, names: Sequence[str] | None, width: int, of_ids: Mapping[int, int] | range
    ) -> dict[str, float]:
        """Each word's column, by its name or else as an id. NaN is missing, and -1 is ignored."""
        known, columns = Names(names or ()), dict[str, float]()
        ignored = self._flags.ignore_index if self.side.cells == "classes" else ()
        for word in self.words:
            value = int(number(word) or 0) if _is_id(word) else None
            if value is not None and value in of_ids:
                columns[word] = of_ids[value]
            elif (found := known.find(word)) is not None:
                columns[word] = found
            elif self.is_missing(word):
                columns[word] = math.nan
            elif value is not None and value in ignored:
                columns[word] = -1
            else:
                raise ValueError(self._unknown(word, names, width, of_ids))
        return columns

    def _place(self, word: str) -> str:
        for start, stop in spans(self.side.file.rows):
            for row in np.flatnonzero(self._read(start, stop) == self.words[word])[:1]:
                return self.side.file.place(start + int(row), self.side.columns[0])
        return "some row"

    def _unknown(self, word: str, names: Sequence[str] | None, width: int, of_ids: object) -> str:
        found = f"{self.side.name} has {word!r:.60} at {self._place(word)}"
        if is_number(word) and of_ids == range(width):
            return f"{found}, but label ids are whole numbers from 0 to {width - 1}."
        if names is None:
            return f"{found}, but the score columns have no names. Give them with --label-names."
        found += f", which is not one of the labels: {listed(names)}."
        if self._flags.task in (None, "multilabel") and len(self.words[word]) < 60:
            cell = self.words[word]
            if all(self._known.find(word) is None for word in self._split(cell)):
                flag = f"--no-label {shlex.quote(cell)}"
                found += f" If {cell!r} means that no label is true, pass {flag}."
        return found

    def as_binary(self, positive: str) -> Matrix:
        """1 for one class, and 0 for the only other."""
        known = Names([positive])
        present = [
            word for word in self.words if known.find(word) is not None or not self.is_missing(word)
        ]
        others = {fold(word): word for word in present if known.find(word) is None}
        if len(others) > 1:
            word = list(others.values())[-1]
            raise ValueError(
                f"{self.side.name} has the classes {listed(present)}, the last such at "
                f"{self._place(word)}, beside one column of scores. If they are two classes, name "
                "the positive one with --label-names; otherwise give a score for each."
            )
        ids = {word: float(known.find(word) is not None) for word in present}
        return self.as_classes(dict.fromkeys(self.words, math.nan) | ids)

    def as_classes(self, ids: dict[str, float]) -> Matrix:
        def read(start: int, stop: int) -> Array:
            cells = self._read(start, stop).tolist()
            of_cell = {cell: [*map(ids.get, self._split(cell)), math.nan][0] for cell in set(cells)}
            return np.array([*map(of_cell.get, cells)], np.float64)[:, np.newaxis]

        matrix = dense_matrix(self.side.name, self.side.file.rows, 1, read)
        return replace(matrix, block_rows=TEXT_ROWS)

    def as_lists(self, ids: dict[str, float], width: int, *, is_truth: bool) -> Matrix:
        """Predicted lists are rankings, in which a repeat keeps its place and earns nothing."""
        name, rows = self.side.name, self.side.file.rows

        def ranks_of(cell: str) -> dict[float, int]:
            labels = enumerate(map(ids.__getitem__, self._split(cell)))
            return dict(
                sorted({label: rank for rank, label in [*labels][::-1] if label == label}.items())
            )

        def read(start: int, stop: int) -> Csr:
            cells = self._read(start, stop).tolist()
            of_cell = {cell: ranks_of(cell) for cell in set(cells)}
            lists = [of_cell[cell] for cell in cells]
            indices = np.array([label for row in lists for label in row], np.int64)
            indptr, ones = offsets(np.array(list(map(len, lists)))), np.ones(len(indices), np.uint8)
            ranks = (
                None
                if is_truth
                else np.array([rank for row in lists for rank in row.values()], np.int64)
            )
            return Csr(indptr, indices, ones, width, is_truth, name, start, ranks=ranks)

        matrix = sparse_matrix(name, rows, width, read, rows * self._longest)
        return replace(matrix, block_rows=min(matrix.block_rows, TEXT_ROWS))


def _is_id(word: str) -> bool:
    return (is_whole(fold(word)) and len(word) < 19) or word.lower() in BOOLEANS


def with_one_separator(sides: Sequence[Side], flags: Flags) -> list[LabelColumn]:
    """`No Finding` is one label in a file without a list, too, if another's lists have bars."""
    columns = [LabelColumn(side, flags.label_names, flags) for side in sides]
    strongest = min((column.separator or " " for column in columns), key=_SEPARATORS.find)
    return [
        LabelColumn(column.side, flags.label_names, flags, strongest)
        if column.separator == " " != strongest
        else column
        for column in columns
    ]


def shared_names(columns: Sequence[LabelColumn]) -> tuple[str, ...]:
    """The labels of files that have no column for each: in the first spelling met, sorted."""
    names = list[str]()
    for column in columns:
        known = Names(names)
        names += {
            composed(word): word
            for word in column.words
            if known.find(word) is None
            and (not column.is_missing(word) or word.lower() in _ORDINARY_WORDS)
        }.values()
    numeric = all(map(is_number, names))
    return tuple(sorted(names, key=(lambda name: number(name) or 0.0) if numeric else None))
