"""The columns of a file that hold values, apart from its key and any remarks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fastmetrics._files.file import File, Read
from fastmetrics._files.parquet import ParquetTable
from fastmetrics._files.words import (
    KEY_NAME,
    REMARK_NAME,
    Names,
    are_keys,
    fold,
    is_number,
    is_text,
    listed,
)
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._types import Array

Note = Callable[[str], None]


@dataclass
class Side:
    name: str  # as the user gave it
    file: File
    columns: Sequence[int]
    key: int | None = None
    order: Array | None = None  # the file's row for each row of the truth

    @property
    def width(self) -> int:
        is_parquet = isinstance(file := self.file, ParquetTable)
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

    def place(self, row: int, column: int | None = None) -> str:
        row = row if self.order is None else int(self.order[row])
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


def _column(file: File, name: str) -> int:
    column = find_column(file, name)
    if column is None:
        has = f"Its columns are {listed(file.names)}" if file.names else "It has no header"
        count = "more than one" if name in (file.names or ()) else "no"
        raise ValueError(f"{file.path} has {count} column {name!r:.60}. {has}.")
    return column


def _own_key(file: File) -> int | None:
    """An index, a first column of distinct names, or distinct values under a name such as `id`."""
    if not file.is_table or file.width < 2:
        return None
    cells, names = file.sample(0), file.names or ()
    if names and fold(names[0]) in ("", "unnamed: 0"):
        return 0
    numbers = sum(is_number(cell) and not re.match(r"0\d", cell) for cell in cells)
    if are_keys(cells) and 2 * numbers < len(cells):
        return 0
    # Further right, two distinct values could be a label's 0 and 1.
    named = (at for at, name in enumerate(names) if KEY_NAME.fullmatch(name))
    return next(
        (at for at in named if are_keys(file.sample(at)) and (not at or file.rows > 2)), None
    )


def choose_columns(
    name: str, file: File, chosen: str | None, key: str | None, ignored: Sequence[str], note: Note
) -> Side:
    own_key = _own_key(file)
    if key is None:
        key_column = own_key
    elif find_column(file, key) is None and file.names and own_key == 0 and not file.names[0]:
        key_column = 0
    else:
        key_column = _column(file, key)
    if chosen is not None:
        wanted = [chosen] if find_column(file, chosen) is not None else chosen.split(",")
        columns = [_column(file, column) for column in wanted]
        return Side(name, file, columns, None if key is None and own_key in columns else key_column)
    if not file.is_table and key is None:
        return Side(name, file, range(file.width))
    dropped = {find_column(file, column) for column in ignored}
    if key is None and own_key in dropped:
        key_column = None
    dropped |= {key_column, own_key}
    columns = [column for column in range(file.width) if column not in dropped]
    if file.names and len(columns) > 1:
        dropped = {c for c in columns if fold(file.names[c]).startswith("unnamed: 0")}
        texts = [column for column in columns if is_text(file.sample(column))]
        if len(columns) - len(texts) < 2:  # beside one number, text could be the class
            texts = [column for column in texts if REMARK_NAME.fullmatch(file.names[column])]
        if 0 < len(texts) < len(columns):
            note(f"{name}: left out the text in {listed([file.names[c] for c in texts])}.")
            dropped |= {*texts}
        columns = [column for column in columns if column not in dropped]
    if not columns:
        raise ValueError(f"{name} has no column of values besides its key and those ignored.")
    return Side(name, file, columns, key_column)
