"""Files that are cut down to some rows of the truth, as for a public leaderboard.

Output about a public split must hold nothing of the private one: no value, no label and no count.
So each file is cut as soon as its columns are known, before labels are matched or cells are
checked. All that follows sees files that never had the other rows. Messages name a row by its key,
because its line would tell how many others are above it.
"""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._files.cells import listed, number, plain_key
from fastmetrics._files.file import (
    TEXT_ROWS,
    ArrayFile,
    File,
    Read,
    SparseFile,
    Store,
    TableFile,
    held_matrix,
    not_a_number,
    spans,
)
from fastmetrics._files.reading import FileView, Reading, RowKey, usage_column
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, Rows
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import Array


class Only(NamedTuple):
    """Holds a column of groups, as FILE:COLUMN, and those of its groups that are to be scored."""

    spec: str
    groups: Sequence[str]

    def rows(self, keys: Sequence[str], codes: Array) -> Array:
        """Return the rows of these groups, given the column's keys and each row's code."""
        for group in self.groups:
            if group not in keys:
                # The other groups are not listed, since they are not to be published.
                alike = [key for key in keys if key.casefold() == group.casefold()]
                hint = f" Did you mean {listed(alike)}?" if alike else ""
                raise ValueError(f"--only {group!r:.60} is no group of {self.spec}.{hint}")
        return np.flatnonzero(np.isin(codes, [keys.index(group) for group in self.groups]))

    def doubt_other_spellings(self, keys: Sequence[str], reading: Reading) -> None:
        """Doubt groups that are left out, although they have the letters of a chosen one."""
        chosen = set(map(_letters, self.groups))
        alike = [key for key in keys if _letters(key) in chosen and key not in self.groups]
        if alike:
            reading.doubt(
                f"{self.spec} also has {listed(alike)}, whose rows are not scored. If that is the "
                "same group, spell it alike, or pass --only for each spelling."
            )


def _letters(group: str) -> str:
    """Return a name without its case, spaces and punctuation. One with a digit keeps them."""
    plain = unicodedata.normalize("NFKC", group).casefold()
    return plain if any(map(str.isdigit, plain)) else "".join(filter(str.isalpha, plain))


class ChosenRows:
    """Cuts the `truth`, and each file that goes with it, down to these ascending `rows` of it."""

    def __init__(self, truth: FileView, rows: Array) -> None:
        self.whole_truth = truth
        self._rows = rows
        self._keys: set[str] = set()
        if truth.key is not None:
            read = _taking(truth.key.reader(), rows, TEXT_ROWS)
            self._keys = set(map(plain_key, read(0, len(rows)).tolist()))

    def of(self, view: FileView, *, is_joined: bool) -> FileView:
        """Return the view of a file's chosen rows, which are found by key or else by position."""
        if is_joined:
            rows = self._rows_by_key(view)
        elif view.file.rows == self.whole_truth.file.rows:
            rows = self._rows
        else:
            raise ValueError(f"{view.name} must have one row for each row of the whole truth.")
        name_row = partial(_name_of_row, view.key if is_joined else None, rows)
        file = _cut(view.file, rows, name_row)
        columns = view.columns if file.width == view.file.width else range(file.width)
        key = _cut_key(view.key, file, is_joined=is_joined)
        index = _cut_key(view.index, file, is_joined=False)
        return replace(view, file=file, columns=columns, key=key, index=index)

    def _rows_by_key(self, view: FileView) -> Array:
        """Return the rows of a file whose keys are chosen. No other key is looked at further."""
        assert view.key is not None
        read = view.key.reader()
        rows: list[int] = []
        for start, stop in spans(view.file.rows):
            keys = map(plain_key, read(start, stop).tolist())
            rows += [row for row, key in enumerate(keys, start) if key in self._keys]
            if len(rows) > 2 * len(self._rows):
                break  # So many show repeated keys, which the join refuses.
        if not rows:
            raise ValueError(f"{view.name} has none of the keys of the rows that are scored.")
        return np.array(rows)


def _name_of_row(key: RowKey | None, rows: Array, row: int) -> str:
    """Return what messages call a row of a cut file. `key` and `rows` are of the whole file."""
    if key is None:
        return f"row {row} of those that are scored"
    (text,) = key.reader()(int(rows[row]), int(rows[row]) + 1)
    return f"the row of {text!r:.60}"


def _cut_key(key: RowKey | None, file: File, *, is_joined: bool) -> RowKey | None:
    """Return the same key in the cut `file`."""
    if key is None:
        return None
    if key.numbering and key.numbering[1] == range(key.file.rows) and not is_joined:
        return None  # The default numbering says nothing of the rows' order.
    if isinstance(file, SparseFile) and file.keys is not None:
        return key._replace(file=file.keys)
    return key._replace(file=file)


def _cut(file: File, rows: Array, name_row: Callable[[int], str]) -> File:
    """Return a file of these ascending rows."""
    cut = replace(
        file, rows=len(rows), line_counts=None, header_doubt=None, cache=None, name_row=name_row
    )
    if isinstance(cut, ArrayFile):
        return replace(cut, matrix=_cut_matrix(cut.matrix, rows))
    if isinstance(cut, TableFile):
        assert isinstance(file, TableFile)
        numbering = None
        if file.numbering is not None:
            name, numbers = file.numbering
            numbering = name, [numbers[row] for row in rows.tolist()]
        return replace(cut, store=_SomeRows(file, rows), numbering=numbering)

    assert isinstance(cut, SparseFile)
    whole_matrix = cut.matrix
    keys = None if cut.keys is None else _cut(cut.keys, rows, name_row)
    assert keys is None or isinstance(keys, TableFile)
    cut = replace(
        cut,
        matrix=lambda _, width: _cut_matrix(whole_matrix(file.rows, width), rows),
        keys=keys,
        lines=None,
    )
    return cut if cut.vocabulary is None else _with_names_in_use(cut, cut.vocabulary)


def _with_names_in_use(file: SparseFile, vocabulary: Sequence[str]) -> SparseFile:
    """Return a cut file of label → score without the labels that only other rows have."""
    entries = file.matrix(file.rows, file.width).read(0, file.rows)
    assert isinstance(entries, Csr)
    used, indices = np.unique(entries.indices, return_inverse=True)
    entries = replace(entries, indices=indices, columns=max(1, len(used)))
    return replace(
        file,
        width=entries.columns,
        vocabulary=[vocabulary[index] for index in used.tolist()],
        matrix=partial(held_matrix, entries),
    )


def _cut_matrix(matrix: Matrix, rows: Array) -> Matrix:
    """Return a matrix of these ascending rows, which are read on demand."""

    def read_sparse(start: int, stop: int) -> Rows:
        wanted = rows[start:stop]
        block = matrix.read(int(wanted[0]), int(wanted[-1]) + 1)
        assert isinstance(block, Csr)
        return replace(block.take(wanted - wanted[0]), first_row=start)

    def read_dense(start: int, stop: int) -> Array:
        return dense(matrix.read(start, stop))

    read: Read = _taking(read_dense, rows, matrix.block_rows)
    if isinstance(matrix.read(int(rows[0]), int(rows[0]) + 1), Csr):
        read = read_sparse
    return _with_rows(matrix, len(rows), read)


def _with_rows(matrix: Matrix, rows: int, read: Read) -> Matrix:
    nbytes = matrix.nbytes * rows // matrix.rows
    return replace(matrix, rows=rows, read=read, nbytes=nbytes, in_memory=False, stretch=None)


def _taking(read: Read, rows: Array, step: int) -> Read:
    """Return a function that reads some of these ascending `rows`, by at most `step` at a time."""

    def read_some(start: int, stop: int) -> Array:
        wanted = rows[start:stop]
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted // step)) + 1)
        blocks = [read(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
        return np.concatenate(blocks)

    return read_some


@dataclass(frozen=True)
class _SomeRows(Store):
    """Some ascending rows of a `whole` table."""

    whole: TableFile
    rows: Array

    def text(self, table: TableFile, column: int) -> Read:
        return _taking(self.whole.text(column), self.rows, TEXT_ROWS)

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        if self.vector_width(table, columns[0]):
            return _cut_matrix(self.whole.numbers(columns), self.rows)
        matrix = self.whole.store.numbers(self.whole, columns)
        read_quickly = _taking(matrix.read, self.rows, matrix.block_rows)
        has_failed = False

        def read(start: int, stop: int) -> Array:
            nonlocal has_failed
            if not has_failed:
                try:
                    return read_quickly(start, stop)
                except ValueError:  # The text that is no number may be in one of the other rows.
                    has_failed = True
            return np.column_stack([_parsed(table, column, start, stop) for column in columns])

        return _with_rows(matrix, table.rows, read)

    def vector_width(self, table: TableFile, column: int) -> int | None:
        return self.whole.store.vector_width(self.whole, column)

    def decisions(self) -> dict[str, Any]:
        return self.whole.store.decisions()


def _parsed(table: TableFile, column: int, start: int, stop: int) -> Array:
    """Return some rows of a column as numbers, which are parsed one by one."""
    cells = table.text(column)(start, stop).tolist()
    values = [number(cell) for cell in cells]
    if None in values:
        row = values.index(None)
        raise not_a_number(table.path, cells[row], table.locate(start + row, column))
    return np.array(values, np.float64)


def whole_of(file: File) -> File:
    """Return the table that a file was cut from, or else the file itself."""
    if isinstance(file, TableFile) and isinstance(file.store, _SomeRows):
        return file.store.whole
    return file


def doubt_ignored_rows(truth: FileView, reading: Reading) -> None:
    """Doubt a truth in Kaggle's form that is scored whole, although some rows are to be ignored."""
    column = usage_column(truth.file)
    if column is None or column in truth.columns:
        return
    read = truth.file.text(column)
    if any((read(start, stop) == "Ignored").any() for start, stop in spans(truth.file.rows)):
        path = truth.file.path
        reading.doubt(
            f"{path} has rows whose Usage is 'Ignored', and they are scored. To leave them out, "
            f"pass --by {path}:Usage --only Public --only Private."
        )
