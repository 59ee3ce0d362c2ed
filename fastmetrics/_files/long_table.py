"""One long table in memory, and the sparse matrix that its lines stand for.

Lines may come in any order, so a table is read whole, with each key and label as a number. Keys and
labels are text, however they look: an id may be too large for a column, and `007` is not `7`.
"""

import importlib
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._files.cells import counted
from fastmetrics._files.file import HeaderDoubt, TableFile, WholeColumn
from fastmetrics._files.flags import Flags
from fastmetrics._files.lines import with_quotes_shown
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._files.rows import HEADER_ADVICE
from fastmetrics._inputs.frames import factorize, holds_text, number_text
from fastmetrics._inputs.lists import sorted_lists
from fastmetrics._inputs.matrix import Matrix, from_csr
from fastmetrics._inputs.names import composed, fold
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# This is the code of a blank cell, and the position of a text that is not wanted.
NO_CODE = -1
# Whole numbers are coded by a table if that has at most this many entries for each line.
_TABLE_ENTRIES_PER_LINE = 4


class _CodedColumn(NamedTuple):
    """A column's distinct texts, and the position of each line's among them, or NO_CODE."""

    codes: Array
    texts: list[str]

    def positions_in(self, positions: Mapping[str, int]) -> Array:
        """Return the value that `positions` has for each line's text, or NO_CODE."""
        found = map(positions.get, self.texts, itertools.repeat(NO_CODE))
        return np.fromiter(itertools.chain(found, [NO_CODE]), np.int32)[self.codes]

    def in_order_of_appearance(self) -> "_CodedColumn":
        """Return the column with its texts in the order of their first lines.

        The rows are then in one order, whichever way their keys were coded.
        """
        first_lines = np.full(len(self.texts), len(self.codes))
        np.minimum.at(first_lines, self.codes, np.arange(len(self.codes)))
        order = first_lines.argsort()
        texts = [self.texts[code] for code in order.tolist()]
        return _CodedColumn(order.argsort()[self.codes], texts)

    def has(self, text: str, *, from_line: int) -> bool:
        """Return whether some line, from the given one on, has this text."""
        return text in self.texts and self.texts.index(text) in self.codes[from_line:]


@dataclass(frozen=True)
class LongTable:
    """The lines of a long table. Without `values`, each key's lines are best first.

    A line that lists several labels is held once for each. `file_rows` then has its file's row.
    """

    view: FileView
    reading: Reading
    keys: _CodedColumn
    labels: _CodedColumn
    values: Array | None
    file_rows: Array | None = None

    def with_labels_split(self, flags: Flags) -> "LongTable":
        """Return the table with one label a line, as `--label-separator` and `--no-label` say."""
        separator = self.view.label_separator
        if separator is None and not flags.no_label:
            return self
        no_label = set(map(fold, flags.no_label))
        code_of: dict[str, int] = {}
        lists = []
        for text in self.labels.texts:
            labels = _labels_in(text, separator, no_label)
            lists.append([code_of.setdefault(label, len(code_of)) for label in labels] or [NO_CODE])
        lists.append([NO_CODE])  # The code of a blank cell finds the last list.

        lengths = np.fromiter(map(len, lists), np.int64)
        line_lengths = lengths[self.labels.codes]
        file_rows = np.arange(len(line_lengths)).repeat(line_lengths)
        within_list = np.arange(len(file_rows)) - offsets(line_lengths)[file_rows]
        list_starts = offsets(lengths)[:-1][self.labels.codes[file_rows]]
        codes = np.fromiter(itertools.chain.from_iterable(lists), np.int32)
        return replace(
            self,
            keys=self.keys._replace(codes=self.keys.codes[file_rows]),
            labels=_CodedColumn(codes[list_starts + within_list], list(code_of)),
            values=None if self.values is None else self.values[file_rows],
            file_rows=file_rows,
        )

    def in_order_of_ranks(self) -> "LongTable":
        """Return a table whose values are ranks as one without values, whose lines are in order."""
        assert self.values is not None
        view = self.reading.record(self.view, holds_ranks=True)
        order = np.lexsort((self.values, self.keys.codes))
        return replace(
            self,
            view=view,
            keys=self.keys._replace(codes=self.keys.codes[order]),
            labels=self.labels._replace(codes=self.labels.codes[order]),
            values=None,
            file_rows=order if self.file_rows is None else self.file_rows[order],
        )

    def matrix(
        self, rows: Mapping[str, int], columns: Mapping[str, int], *, is_truth: bool
    ) -> Matrix:
        """Return the sparse matrix of the lines whose key and label have a row and a column."""
        cells = self._cells_by_row(rows, columns)
        first_lines = cells.rows.searchsorted(np.arange(len(rows) + 1, dtype=np.int32))
        indptr, indices, ranks, has_repeats = sorted_lists(first_lines, cells.columns)
        entries = Csr(
            indptr=indptr,
            indices=indices,
            data=np.ones(len(indices), np.uint8),
            columns=max(1, len(columns)),
            is_truth=is_truth,
            argument=self.view.name,
            is_lists=True,
            is_canonical=True,
        )
        name = self.view.name
        if has_repeats:
            repeats = counted(len(cells.rows) - len(indices), "line")
            self.reading.note(f"{name}: left out {repeats} with an earlier key and label.", name)
        if self.values is None:
            return from_csr(entries if is_truth else replace(entries, ranks=ranks))

        values = self.values if cells.lines is None else self.values[cells.lines]
        # An entry's rank is the position of its line among those of its key.
        entries.data = values[first_lines[:-1].repeat(np.diff(indptr)) + ranks]
        if has_repeats:
            self._check_repeats_agree(entries, cells, values)
        return from_csr(entries)

    def count_grades(self) -> int:
        """Return how many values are neither 0 nor 1, nor missing."""
        values = self.values
        if values is None:
            return 0
        return int(np.count_nonzero((values != 0) & (values != 1) & ~np.isnan(values)))

    def _cells_by_row(self, rows: Mapping[str, int], columns: Mapping[str, int]) -> "_LineCells":
        """Return the lines that have a cell, by row. Most files need no copy for that."""
        line_rows = self.keys.positions_in(rows)
        line_columns = self.labels.positions_in(columns)
        lines = None
        if min(line_rows.min(), line_columns.min()) < 0:
            lines = np.flatnonzero((line_rows >= 0) & (line_columns >= 0))
            line_rows = line_rows[lines]
            line_columns = line_columns[lines]
        if (line_rows[1:] < line_rows[:-1]).any():
            order = np.argsort(line_rows, kind="stable")
            line_rows = line_rows[order]
            line_columns = line_columns[order]
            lines = order if lines is None else lines[order]
        return _LineCells(line_rows, line_columns, lines)

    def _check_repeats_agree(self, entries: Csr, cells: "_LineCells", values: Array) -> None:
        """Refuse a line whose value is not that of the first line for the same cell."""
        width = np.int64(entries.columns)
        stored_cells = entries.entry_rows() * width + entries.indices
        first_values = entries.data[stored_cells.searchsorted(cells.rows * width + cells.columns)]
        differs = (first_values != values) & ~(np.isnan(first_values) & np.isnan(values))
        if not differs.any():
            return
        position = int(differs.argmax())
        line = position if cells.lines is None else int(cells.lines[position])
        cell = (self.keys.texts[self.keys.codes[line]], self.labels.texts[self.labels.codes[line]])
        if self.file_rows is not None:
            line = int(self.file_rows[line])
        raise ValueError(
            f"{self.view.name} has two values for {cell!r:.120}: {first_values[position]}, and "
            f"{values[position]} at {self.view.file.locate(line)}. Keep one line for each key and "
            "label."
        )


def _labels_in(cell: str, separator: str | None, no_label: set[str]) -> list[str]:
    """Return the labels in a cell, without those that mean that there is none."""
    if fold(cell) in no_label:
        return []
    parts = cell.split(separator) if separator else [cell]
    return [label for label in map(str.strip, parts) if label and fold(label) not in no_label]


class _LineCells(NamedTuple):
    """The row and the column of some lines, and which lines those are, unless they are all."""

    rows: Array
    columns: Array
    lines: Array | None


def read_table(view: FileView, reading: Reading) -> LongTable:
    """Read a table whole. A line without a label only says that its key exists."""
    assert isinstance(view.file, TableFile)
    key_cells, label_cells, *values = view.file.whole_columns(view.columns[:2], view.columns[2:])
    with ThreadPoolExecutor(2) as pool:
        coding_keys = pool.submit(_coded, key_cells, view.name, joins_accents=False)
        coding_labels = pool.submit(_coded, label_cells, view.name, joins_accents=True)
    keys = coding_keys.result()
    if keys.codes.min() == NO_CODE:
        location = view.file.locate(int(keys.codes.argmin()), view.columns[0])
        raise ValueError(f"{view.name} has no key at {location}.")
    labels = coding_labels.result()
    if not labels.texts:
        raise ValueError(f"{view.name} is empty: no line has a label.")
    return LongTable(view, reading, keys, labels, values[0] if values else None)


def _coded(cells: WholeColumn, owner: str, *, joins_accents: bool) -> _CodedColumn:
    """Return a column as codes of its texts, which lose their outer spaces."""
    if not isinstance(cells, np.ndarray):  # It is Arrow's.
        if coded := _coded_small_numbers(cells):
            return coded
        if not holds_text(cells):
            cells = _as_text(cells)
    codes, found = factorize(cells, owner)
    texts = [with_quotes_shown(text.strip()) for text in found]
    if joins_accents:
        texts = list(map(composed, texts))
    if texts != list(found):  # Some may have become the same.
        new_codes, distinct = number_text(np.array(texts, object))
        codes = np.append(new_codes, NO_CODE).astype(np.int32)[codes]
        texts = distinct.tolist()
    if "" in texts:
        blank = texts.index("")
        codes = np.where(codes == blank, NO_CODE, codes - (codes > blank))
        del texts[blank]
    return _CodedColumn(codes, texts)


def _as_text(cells: Any) -> Any:
    """Return Arrow's column as text, in which a whole float has all its digits and no exponent."""
    if importlib.import_module("pyarrow.types").is_floating(cells.type):
        compute = importlib.import_module("pyarrow.compute")
        cells = compute.if_else(compute.is_nan(cells), None, cells)
        with suppress(ValueError):  # Some are fractions.
            cells = cells.cast("int64")
    return cells.cast("string")


def _coded_small_numbers(cells: Any) -> _CodedColumn | None:
    """Return Arrow's column as codes if it is of small whole numbers, written plainly.

    A table over such numbers is several times as quick as hashing them.
    """
    try:
        ids = np.asarray(cells.cast("int64"))
    except (ValueError, NotImplementedError):
        return None
    if ids.dtype.kind != "i" or ids.min() < 0 or ids.max() > _TABLE_ENTRIES_PER_LINE * len(ids):
        return None
    counts = np.bincount(ids)
    used = np.flatnonzero(counts)
    texts = list(map(str, used.tolist()))
    if holds_text(cells):
        # `007` is not `7`. Any such cell makes the text longer than the plain numbers would be.
        compute = importlib.import_module("pyarrow.compute")
        plain_length = counts[used] @ np.fromiter(map(len, texts), np.int64)
        if plain_length != compute.sum(compute.binary_length(cells)).as_py():
            return None
    code_of_id = (counts > 0).cumsum(dtype=np.int32) - 1
    return _CodedColumn(code_of_id[ids], texts)


def check_header(table: LongTable, tables: Sequence[LongTable]) -> None:
    """Refuse a first line of text if no other line of any table has its key or its label."""
    if table.view.file.header_doubt != HeaderDoubt.TEXT or table.labels.codes[0] == NO_CODE:
        return
    key = table.keys.texts[table.keys.codes[0]]
    label = table.labels.texts[table.labels.codes[0]]
    for other in tables:
        first_sure_line = 1 if other.view.file.header_doubt else 0
        if other.keys.has(key, from_line=first_sure_line):
            return
        if other.labels.has(label, from_line=first_sure_line):
            return
    raise ValueError(
        f"The first row of {table.view.name} could be a header or data. {HEADER_ADVICE}"
    )
