"""The columns of a file that hold values, apart from its keys and any remarks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from fastmetrics._files.file import File, Read
from fastmetrics._files.flags import CellKind
from fastmetrics._files.held import Entries
from fastmetrics._files.parquet import ArrowTable
from fastmetrics._files.words import KEY_NAME, REMARK_NAME, are_keys, is_number, is_text, listed
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import Names, fold
from fastmetrics._support.types import Array

Note = Callable[[str], None]
INDEX = "index"  # in a flag, this finds an index that has no name


class Key(NamedTuple):
    """One column, the levels of an index, or no column for an index that only metadata holds."""

    file: File
    columns: Sequence[int]

    @property
    def name(self) -> str | None:
        """None without a header, and empty for an index that has no name."""
        if not self.columns:
            return self.file.numbering and self.file.numbering[0]
        if self.file.names is None:
            return None
        name = self.file.names[self.columns[0]]
        return "" if len(self.columns) > 1 or fold(name).startswith("unnamed: 0") else name

    def reader(self) -> Read:
        if not self.columns and self.file.numbering:
            numbers = self.file.numbering[1]
            return lambda start, stop: np.array(list(map(str, numbers[start:stop])), object)
        first, *others = map(self.file.text, self.columns)
        return lambda start, stop: sum(
            (", " + read(start, stop) for read in others), first(start, stop)
        )


@dataclass
class Side:
    name: str  # as the user gave it
    file: File
    columns: Sequence[int]
    key: Key | None = None
    index: Key | None = None  # beside another key
    left_out: dict[int, str] = field(default_factory=dict)  # and why
    cells: CellKind | Literal["long"] = "numbers"
    label_separator: str | None = None
    order: Array | None = None  # the file's row for each row of the truth
    moved: Sequence[int] | None = None  # its own column for each label

    @property
    def width(self) -> int:
        is_parquet = isinstance(file := self.file, ArrowTable)
        return (is_parquet and file.vector_width(self.columns)) or len(self.columns)  # type: ignore[attr-defined]

    @property
    def names(self) -> tuple[str, ...] | None:
        names = self.file.names
        if names is None or self.width != len(self.columns):
            return None
        return tuple(names[column] for column in self.columns)

    def numbers(self) -> Matrix:
        return replace(self.file.numbers(self.columns), argument=self.name, names=self.names)

    def text(self) -> Read:
        return self.file.text(self.columns[0])

    def sample(self) -> Sequence[str]:
        return self.file.sample(self.columns[0])

    def file_row(self, row: int) -> int:
        return row if self.order is None else int(self.order[row])

    def place(self, row: int, column: int | None = None) -> str:
        row = self.file_row(row)
        column = self.moved[column] if self.moved and column is not None else column
        if column is not None and self.width == len(self.columns):
            column = self.columns[column if self.width > 1 else 0]
        elif column is not None:
            return f"row {row}, column {column}"
        return self.file.place(row, column)


def find_column(file: File, name: str) -> int | None:
    """By name; or by its number from 0, as messages count."""
    column = Names(file.names).find(name) if file.names else None
    if column is None and name.isdecimal() and len(name) < 10 and int(name) < file.width:
        return int(name)
    return column


def _missing_column(file: File, name: str) -> ValueError:
    has = f"Its columns are {listed(file.names)}" if file.names else "It has no header"
    count = "more than one" if name in (file.names or ()) else "no"
    return ValueError(f"{file.path} has {count} column {name!r:.60}. {has}.")


def _index(file: File) -> Key | None:
    if file.index and len(file.index) < file.width:
        # A frame that was saved twice has two indexes. Parquet's are the levels of one.
        return Key(file, file.index if isinstance(file, ArrowTable) else file.index[:1])
    return Key(file, ()) if file.numbering else None


def find_key(file: File, names: str) -> Key | None:
    """The first that the file has of one name, or of several with commas between them."""
    index = _index(file)
    for name in names, *names.split(","):
        if (column := find_column(file, name)) is not None:
            return Key(file, [column])
        if index and fold(name) in (INDEX, fold(index.name or INDEX)):
            return index
    return None


def _own_key(file: File) -> Key | None:
    """A first column of distinct names, or distinct values under a name such as `id`."""
    others = (
        [column for column in range(file.width) if column not in file.index]
        if file.is_table
        else []
    )
    if len(others) < 2:
        return None
    cells = file.sample(0)
    numbers = sum(is_number(cell) and not re.match(r"0\d", cell) for cell in cells)
    if others[0] == 0 and are_keys(cells) and 2 * numbers < len(cells):
        return Key(file, [0])
    # Further right, two distinct values could be a label's 0 and 1.
    for at in others if file.names else ():
        named = file.names and KEY_NAME.fullmatch(file.names[at])
        if named and are_keys(file.sample(at)) and (not at or file.rows > 2):
            return Key(file, [at])
    return None


def long_columns(name: str, file: File, chosen: str | None, ignored: Sequence[str]) -> Side:
    """A long table's keys repeat, so nothing is guessed of its columns."""
    wanted = chosen.split(",") if chosen else []
    for missing in (column for column in wanted if find_column(file, column) is None):
        raise _missing_column(file, missing)
    left_out = {
        column: "ignored" for name in ignored if (column := find_column(file, name)) is not None
    }
    left_out |= {
        column: "index"
        for column in file.index
        if not (file.names and file.names[column]) or file.names[column].startswith("Unnamed")
    }
    if file.width - len(left_out) > 2:
        names = enumerate(file.names or ())
        left_out |= {at: "text" for at, name in names if at > 1 and REMARK_NAME.fullmatch(name)}
    columns = [find_column(file, column) or 0 for column in wanted]
    left_out = {column: why for column, why in left_out.items() if column not in columns}
    return Side(
        name,
        file,
        columns or [c for c in range(file.width) if c not in left_out],
        left_out=left_out,
    )


def choose_columns(
    name: str,
    file: File,
    chosen: str | None,
    joined: str | None,
    ignored: Sequence[str],
    note: Note,
) -> Side:
    if isinstance(file, Entries) and file.keys:
        if joined is not None and find_key(file.keys, joined) is None:
            raise _missing_column(file.keys, joined)
        return Side(name, file, range(file.width), Key(file.keys, [0]))
    index, own_key = _index(file), _own_key(file)
    wanted = (
        []
        if chosen is None
        else [chosen]
        if find_column(file, chosen) is not None
        else chosen.split(",")
    )
    for missing in (column for column in wanted if find_column(file, column) is None):
        raise _missing_column(file, missing)
    columns: Sequence[int] = [find_column(file, column) or 0 for column in wanted]
    dropped = [key for column in ignored if (key := find_key(file, column))]

    def in_use(key: Key | None) -> Key | None:
        unused = key is None or any([*key.columns] == [*other.columns] for other in dropped)
        return None if unused or (key and {*key.columns} & {*columns}) else key

    key = in_use(own_key) or in_use(index)
    if joined is not None:
        stored_index = index if index and index.columns and not index.name else None
        if (key := find_key(file, joined) or stored_index) is None:
            raise _missing_column(file, joined)
    side = Side(name, file, columns, key, in_use(index) if key != index else None)
    if columns:
        return side
    if not file.is_table and joined is None:
        return replace(side, columns=range(file.width))

    side.left_out = {column: "ignored" for ignored in dropped for column in ignored.columns}
    side.left_out |= {
        column: "key" for found in (own_key, key) if found for column in found.columns
    }
    side.left_out |= dict.fromkeys(file.index if index else (), "index")
    columns = [column for column in range(file.width) if column not in side.left_out]
    if file.names and len(columns) > 1:
        texts = [column for column in columns if is_text(file.sample(column))]
        if len(columns) - len(texts) < 2:  # beside one number, text could be the class
            texts = [column for column in texts if REMARK_NAME.fullmatch(file.names[column])]
        if 0 < len(texts) < len(columns):
            note(f"{name}: left out the text in {listed([file.names[c] for c in texts])}.")
            side.left_out |= dict.fromkeys(texts, "text")
    side.columns = [column for column in columns if column not in side.left_out]
    if not side.columns:
        raise ValueError(f"{name} has no column of values besides its key and those ignored.")
    return side
