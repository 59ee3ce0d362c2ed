"""Which row of one file belongs to which row of another.

One file may leave open what its rows are: its first line may be a header, its blank lines may be
rows, and its fields may be the labels of a list. The other file usually decides that, and where it
does not, the error names the flag that does. Rows are then paired by position, which no keys may
contradict, or are joined on the keys that `--id` names. Keys are always text.
"""

import shlex
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._files.cells import is_number, is_whole, listed, plain_key, tokens
from fastmetrics._files.file import File, HeaderDoubt, Read, spans
from fastmetrics._files.flags import Flags
from fastmetrics._files.layout import SPACES, could_be_lists
from fastmetrics._files.reading import INDEX, FileView, Reading, RowKey
from fastmetrics._files.text_tables import as_one_column, text_store, with_header
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, first_misplaced, piece_rows
from fastmetrics._inputs.names import Names, fold
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.types import MULTILABEL, Array

# A file with this many rows more than the truth is refused before its keys are held.
_FAR_TOO_MANY_ROWS = 1_000_000

HEADER_ADVICE = "Say which files have a header with --header truth, scores, both or none."


# What are a file's rows, given the other file?


def as_lists_if_likely(file: File, other: File, flags: Flags) -> File:
    """Return a text table as one column if it is rather lists that all have one length."""
    store = text_store(file)
    if store is None or file.width == 1 or store.hints.separator:
        return file
    if not could_be_lists([line for line in store.head if line]):
        return file
    rows = store.layout.sample[1:] or store.layout.sample  # The first may be a header.
    cells = {cell for row in rows for cell in row}
    if any(map(is_number, cells)):
        is_lists = flags.task == MULTILABEL and file.width != other.width and not file.names
    elif store.layout.delimiter == SPACES:
        is_lists = True
    else:
        labels = Names(flags.label_names or other.names or ())
        is_lists = all(labels.find(cell) is not None for cell in cells)
    return as_one_column(file) if is_lists else file


def check_decimal_commas(scores: File) -> None:
    """Refuse scores beside one column of truth if a line such as `-2,35` could be two or one."""
    store = text_store(scores)
    if store is None or store.layout.delimiter != "," or scores.names or scores.width % 2:
        return
    if store.hints.header is not None or store.hints.separator:
        return
    cells = [cell for row in store.layout.sample for cell in row]
    are_whole = all(map(is_whole, cells)) and not set(cells) <= {"0", "1"}
    if are_whole and all(map(str.isdecimal, cells[1::2])):
        raise ValueError(
            f"The commas in {scores.path} could be decimal commas or could separate whole "
            "numbers. Pass --separator auto,comma if they separate."
        )


def decide_rows(
    truth: File, scores: File, label_names: Sequence[str] | None, reading: Reading
) -> tuple[File, File]:
    """Return two files with their first lines and blank lines read so that their rows agree."""
    truth, scores = _with_blank_rows(truth, scores)
    if truth.rows == scores.rows and truth.header_doubt and scores.header_doubt:
        if _both_have_headers(truth, scores, label_names):
            reading.doubt(
                "The first row of each file is read as a header. If it is data, pass --header none."
            )
            return with_header(truth), with_header(scores)
        if scores.header_doubt == HeaderDoubt.NUMBERING:
            reading.doubt(
                "The first row of each file is read as data. If it is a header, pass --header both."
            )
    scores = with_rows_of(truth, scores, label_names, reading)
    truth = with_rows_of(scores, truth, label_names, reading)
    return truth, scores


def with_rows_of(
    other: File, file: File, label_names: Sequence[str] | None, reading: Reading
) -> File:
    """Return `file` with the other's number of rows, if a header or blank lines can make it so."""
    if file.rows == other.rows:
        return file
    if file.rows > 1 and _may_have_header(file, other, label_names):
        headed = with_header(file).with_rows(other.rows)
        if headed.rows == other.rows:
            reading.remark(f"{file.path}: the first row is read as a header.")
            return headed
    return file.with_rows(other.rows)


def _with_blank_rows(first: File, second: File) -> tuple[File, File]:
    """Keep the blank lines of two files as rows, where dropping them could pair the wrong rows.

    Blank lines that are at the same positions in both are only spacing, unless the cells are lists.
    """
    ours = first.line_counts
    theirs = second.line_counts
    if not (ours and theirs and ours.gaps and theirs.gaps):
        return first, second
    if ours.gaps == theirs.gaps and not (_has_lists(first) or _has_lists(second)):
        return first, second
    rows = max(ours.to_last_filled, theirs.to_last_filled)
    return first.with_rows(rows), second.with_rows(rows)


def _has_lists(file: File) -> bool:
    if text_store(file) is None:
        return False
    return any(len(tokens(cell)) > 1 and not is_number(cell) for cell in file.sample(0))


def _both_have_headers(truth: File, scores: File, label_names: Sequence[str] | None) -> bool:
    """Return whether two doubtful first rows are headers, or refuse them if nothing shows it."""
    could_be_headings = (
        _is_csv_of_text(truth)
        and _is_csv_of_text(scores)
        and not _first_cell_is_label(truth, scores, label_names)
        and not _first_cell_is_label(scores, truth, label_names)
    )
    if could_be_headings and truth.rows > 2 and _first_cell(truth) == _first_cell(scores):
        return True
    if could_be_headings or scores.header_doubt == HeaderDoubt.ODD_NUMBERING:
        raise ValueError(
            f"The first rows of {truth.path} and {scores.path} could be headers or data. "
            + HEADER_ADVICE
        )
    return False


def _may_have_header(file: File, other: File, label_names: Sequence[str] | None) -> bool:
    if file.header_doubt == HeaderDoubt.TEXT:
        return not _first_cell_is_label(file, other, label_names)
    return file.header_doubt == HeaderDoubt.ODD_NUMBERING


def _is_csv_of_text(file: File) -> bool:
    store = text_store(file)
    return store is not None and store.is_csv and file.header_doubt == HeaderDoubt.TEXT


def _first_cell(file: File) -> str:
    """Return the first cell of the last column, since any keys come before the labels."""
    return file.sample(file.width - 1)[0]


def _first_cell_is_label(file: File, other: File, label_names: Sequence[str] | None) -> bool:
    """Return whether a file's first cell has a name that the labels or some later row have too."""
    names = _names_in([_first_cell(file)])
    if not names.isdisjoint(map(fold, label_names or other.names or ())):
        return True
    for table in dict.fromkeys([file, other]):
        if table.header_doubt != HeaderDoubt.TEXT:
            continue
        read = table.text(table.width - 1)
        for start, stop in spans(table.rows):
            cells = read(start, stop).tolist()
            if not names.isdisjoint(_names_in(cells if start else cells[1:])):
                return True
    return False


def _names_in(cells: Sequence[str]) -> set[str]:
    """Return what could be a label in these cells: each whole cell, and each of its parts."""
    return {fold(name) for cell in set(cells) for name in [cell, *tokens(cell)]}


# Rows that are paired by position.

ONLY_SOME_ROWS = "No row is dropped unasked: to score only some, save a truth with just those."


def check_same_rows(first: FileView, second: FileView) -> None:
    """Refuse two files whose rows cannot be paired by position."""
    files = (first.file, second.file)
    if first.file.rows != second.file.rows:
        message = (
            f"{first.file.describe_rows()}, but {second.file.describe_rows()}. They must have the "
            "same number of rows."
        )
        if abs(first.file.rows - second.file.rows) == 1 and any(map(text_store, files)):
            message += f" {HEADER_ADVICE}"
        elif first.file.rows > second.file.rows:
            message += f" {ONLY_SOME_ROWS}"
        raise ValueError(message)
    check_same_order(first, second)


def check_same_order(first: FileView, second: FileView) -> None:
    """Refuse two files whose keys or indexes contradict a pairing by position."""
    pairs = [(first.key, second.key)]
    if first.index or second.index:
        pairs.append((first.index or first.key, second.index or second.key))
    for ours, theirs in pairs:
        if ours is None or theirs is None:
            continue
        row = _first_differing_row(ours, theirs)
        if row is None:
            continue
        (our_key,) = ours.reader()(row, row + 1)
        (their_key,) = theirs.reader()(row, row + 1)
        flag = _flag_for(ours, theirs)
        raise ValueError(
            f"{first.name} and {second.name} have columns that look like keys, and differ at "
            f"{first.file.locate(row)}: {our_key!r:.60} and {their_key!r:.60}. Pass --id {flag} "
            f"to join the rows on them, or --ignore-columns {flag} to match rows by position."
        )


class OrderConflict(NamedTuple):
    """Says that submissions differ in an order that the truth lacks, as an error and as a doubt."""

    error: str
    doubt: str


class Orders:
    """Notices submissions whose rows or columns are in different orders, beside a truth with none.

    Each is then paired with the truth by position, and nothing says which of them is right.
    """

    def __init__(self) -> None:
        self._first_with_keys: FileView | None = None
        self._first_with_headings: dict[frozenset[str], tuple[str, tuple[str, ...]]] = {}

    def conflict_of_rows(self, truth: FileView, view: FileView) -> OrderConflict | None:
        """Return how a submission's keys contradict those of an earlier one, if they do."""
        if truth.key or not view.key:
            return None
        first = self._first_with_keys = self._first_with_keys or view
        try:
            if first is not view and first.file.rows == view.file.rows:
                check_same_order(first, view)
        except ValueError as error:
            return OrderConflict(
                str(error),
                f"The submissions have their keys in different orders, and {truth.name} has no "
                "keys, so each is scored in its own order. Give the truth keys, and pass --id.",
            )
        return None

    def conflict_of_columns(self, truth: FileView, view: FileView) -> OrderConflict | None:
        """Return how the headings of a submission that goes by position contradict earlier ones."""
        if view.width < 2 or not view.names:
            return None
        earlier = self._first_with_headings
        first, names = earlier.setdefault(frozenset(view.names), (view.name, view.names))
        if names == view.names:
            return None
        cause = f"have their columns in different orders, and {truth.name} does not name its labels"
        remedy = "Give the truth the labels' names."
        return OrderConflict(
            f"{first} and {view.name} {cause}. {remedy}",
            f"The submissions {cause}, so each is scored in its own order. {remedy}",
        )


def _flag_for(ours: RowKey, theirs: RowKey) -> str:
    """Return the value of `--id` that finds both keys."""
    names = [key.name for key in (ours, theirs) if key.name]
    if len(names) < 2:
        both_come_first = list(ours.columns) == list(theirs.columns) == [0]
        lacks_header = ours.name is None or theirs.name is None
        names.append("0" if both_come_first or lacks_header else INDEX)
    return shlex.quote(",".join(dict.fromkeys(names)))


def _first_differing_row(ours: RowKey, theirs: RowKey) -> int | None:
    """Return the first row at which two keys show that their rows are in different orders."""
    rows = ours.file.rows
    numberings = [key.numbering[1] for key in (ours, theirs) if key.numbering]
    if len(numberings) == 2 and numberings[0] == numberings[1]:
        return None
    read_ours = ours.reader()
    read_theirs = theirs.reader()
    if range(rows) in numberings:  # The default numbering says nothing against keys of text.
        first_keys = [read_ours(0, 1)[0], read_theirs(0, 1)[0]]
        if not all(is_whole(plain_key(key)) for key in first_keys):
            return None
    for start, stop in spans(rows):
        row = _first_difference(read_ours(start, stop), read_theirs(start, stop))
        if row is None:
            continue
        if "" in (ours.name, theirs.name):
            # An index without a name may have been made anew when it was saved, so it gets the
            # milder check that it gets in Python.
            return first_misplaced(_as_index(read_ours, rows), _as_index(read_theirs, rows))
        return start + row
    return None


def _first_difference(ours: Array, theirs: Array) -> int | None:
    """Return the first position at which two vectors have other keys, and not other spellings."""
    for position in np.flatnonzero(ours != theirs).tolist():
        if plain_key(ours[position]) != plain_key(theirs[position]):
            return position
    return None


def _as_index(read: Read, rows: int) -> Array:
    """Return all keys as pandas would hold them: as integers if they all are."""
    try:
        return np.concatenate([read(start, stop).astype(np.int64) for start, stop in spans(rows)])
    except (ValueError, OverflowError):
        return read(0, rows)


# Rows that are joined on their keys.


def join(truth: FileView, other: FileView, *, may_have_more: bool = False) -> Array | None:
    """Return the other file's row for each row of the truth, or None if they are in one order.

    Each file must have all keys of the other, unless the other `may_have_more` than the truth.
    """
    if not may_have_more and other.file.rows > truth.file.rows + _FAR_TOO_MANY_ROWS:
        raise ValueError(f"{other.file.describe_rows()}, but {truth.file.describe_rows()}.")
    true_rows = rows_by_key(truth)
    other_rows = rows_by_key(other)
    if not true_rows.keys() <= other_rows.keys():
        other_rows = _spelt_as(true_rows, other_rows)
    faults = []
    if missing := [key for key in true_rows if key not in other_rows]:
        faults.append(_missing_keys(other, truth, missing))
    if not may_have_more and (extra := [key for key in other_rows if key not in true_rows]):
        faults.append(_missing_keys(truth, other, extra))
    elif missing:
        faults.append(ONLY_SOME_ROWS)
    if faults:
        raise ValueError(" ".join(faults))
    order = np.fromiter(map(other_rows.__getitem__, true_rows), np.int64, len(true_rows))
    if np.array_equal(order, np.arange(len(other_rows))):
        return None
    return order


def _spelt_as(true_rows: dict[str, int], other_rows: dict[str, int]) -> dict[str, int]:
    """Return the other file's rows by key, with whole numbers spelt as the truth spells them.

    So `100001.0` finds `100001`, unless either file has both and so tells them apart.
    """
    spellings = {plain_key(key): key for key in true_rows}
    respelt = {spellings.get(plain_key(key), key): row for key, row in other_rows.items()}
    if len(spellings) < len(true_rows) or len(respelt) < len(other_rows):
        return other_rows
    return respelt


def _missing_keys(lacking: FileView, holding: FileView, keys: list[str]) -> str:
    return f"{lacking.name} is missing {len(keys):,} of the keys in {holding.name}: {listed(keys)}."


def rows_by_key(view: FileView) -> dict[str, int]:
    """Return the row of each key, and refuse a key that is blank or repeated."""
    assert view.key is not None
    keys = view.key.texts()
    rows = dict(zip(keys, range(len(keys)), strict=True))
    if "" in rows:
        column = view.key.columns[0] if view.key.columns else None
        raise ValueError(f"{view.name} has no key at {view.file.locate(rows[''], column)}.")
    if len(rows) < len(keys):
        repeated = [key for key, count in Counter(keys).items() if count > 1]
        first = view.file.locate(keys.index(repeated[0]))
        last = view.file.locate(rows[repeated[0]])
        message = f"{view.name} has repeated keys: {listed(repeated)}."
        if first != last:  # Under --only, a row goes by its key.
            message += f" The first is at {first} and {last}."
        raise ValueError(message)
    return rows


def in_row_order(matrix: Matrix, order: Array | None) -> Matrix:
    """Return a matrix with the rows that `join` gave as `order`.

    A file gives its rows only in its own order. So dense rows pass through a temporary file, which
    keeps memory flat, and sparse ones are held in memory.
    """
    if order is None:
        return matrix
    if matrix.sparse:
        whole = matrix.read(0, matrix.rows)
        assert isinstance(whole, Csr)
        return replace(
            matrix, rows=len(order), read=lambda start, stop: whole.take(order[start:stop])
        )
    copy = _copy_on_disk(matrix)
    return replace(matrix, rows=len(order), read=lambda start, stop: copy[order[start:stop]])


def _copy_on_disk(matrix: Matrix) -> Array:
    """Return a matrix's values as floats that are mapped from a temporary file."""
    dtype = np.dtype(np.float64)
    with tempfile.TemporaryFile() as file:
        for start, stop in spans(matrix.rows, piece_rows(matrix.columns)):
            block = widen(dense(matrix.read(start, stop)))
            if start == 0 and block.dtype.kind == "f":
                dtype = block.dtype
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=(matrix.rows, matrix.columns)))
