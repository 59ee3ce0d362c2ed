"""The decisions that are made to read files: which columns of each hold values, and what else.

A `FileView` is one file with the decisions about it. A `Reading` has the views of all files of a
job, and the decisions that hold for them together. Whatever is guessed, left out or matched loosely
goes through the reading, so that `--explain` and the remarks show all of it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._files.cells import (
    KEY_HEADING,
    REMARK_HEADING,
    are_keys,
    is_number,
    is_text,
    listed,
    plain_key,
)
from fastmetrics._files.file import File, Read, SparseFile, TableFile
from fastmetrics._files.flags import SEPARATOR_NAMES, CellKind, Match
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import Names, composed, fold
from fastmetrics._support.errors import ReadingWarning, warn
from fastmetrics._support.types import Array

# Such a function tells the user of a decision that was no error.
Remark: TypeAlias = Callable[[str], None]

# In a flag, this name finds an index that has none.
INDEX = "index"
# A longer number in a flag is not taken for a column's position.
_LONGEST_POSITION = 9
# What Kaggle's truth has in its column `Usage`, in lower case.
_USAGES = {"public", "private", "ignored", "publictest", "privatetest"}


class Convention(NamedTuple):
    """A layout of long tables that a field has agreed on, such as TREC's qrels.

    Attributes
    ----------
    name
        What `--explain` calls it.
    columns
        The columns of the key, the label and the value.
    is_graded
        Whether its values are grades of relevance, where it is the truth.
    """

    name: str
    columns: tuple[int, ...]
    is_graded: bool = False


class RowKey(NamedTuple):
    """What identifies a file's rows.

    It is one column, or the levels of an index, or no column for an index that only metadata holds.
    """

    file: File
    columns: Sequence[int]

    @property
    def numbering(self) -> tuple[str, Sequence[int]] | None:
        """The name and the numbers of an index that only metadata holds, if the key is that."""
        if self.columns or not isinstance(self.file, TableFile):
            return None
        return self.file.numbering

    @property
    def name(self) -> str | None:
        """Its heading, which is None without a header, and empty for an index without a name."""
        if self.numbering:
            return self.numbering[0]
        if self.file.names is None:
            return None
        name = self.file.names[self.columns[0]]
        if len(self.columns) > 1 or fold(name).startswith("unnamed: 0"):
            return ""
        return name

    def reader(self) -> Read:
        """Return a function that reads the keys of some rows, as a vector of strings."""
        if self.numbering:
            _, numbers = self.numbering
            return lambda start, stop: np.array(list(map(str, numbers[start:stop])), object)
        first_level, *other_levels = map(self.file.text, self.columns)

        def read(start: int, stop: int) -> Array:
            keys = first_level(start, stop)
            for level in other_levels:
                keys = keys + ", " + level(start, stop)
            return keys

        return read

    def texts(self) -> list[str]:
        """Return the key of every row."""
        return self.reader()(0, self.file.rows).tolist()


@dataclass(frozen=True, eq=False)
class FileView:
    """The columns of a file that hold values, and what has been decided about them.

    Attributes
    ----------
    name
        The file as the user gave it, perhaps as FILE:COLUMN.
    file, columns
        The file, and those of its columns that hold values.
    key
        What identifies its rows, if anything does.
    is_chosen
        Whether the user has chosen its columns, as FILE:A,B.
    index
        Its pandas index, if it has that beside another key.
    left_out
        Why each other column is not used.
    cells, label_separator
        What its cells are, and what is between the labels of a list.
    is_split
        Whether some cell was split at that separator.
    row_order
        The file's row for each row of the truth, if they differ.
    column_order
        The view's column for each label, if they differ.
    ranks_items
        Whether it is a long table whose labels look like documents that are ranked for each query.
    convention
        The field's layout that it has, if it is such a long table.
    holds_ranks
        Whether it is a long table whose values are ranks, of which the lowest is best.
    factors
        The views of the queries and of the items, if its values are products of their embeddings.
    of_queries
        The column that has each line's query, if it is a table of candidates with that column.
    """

    name: str
    file: File
    columns: Sequence[int]
    key: RowKey | None = None
    is_chosen: bool = False
    index: RowKey | None = None
    left_out: dict[int, str] = field(default_factory=dict)
    cells: CellKind | Literal["long"] = "numbers"
    label_separator: str | None = None
    is_split: bool = False
    row_order: Array | None = None
    column_order: Sequence[int] | None = None
    ranks_items: bool = False
    convention: Convention | None = None
    holds_ranks: bool = False
    factors: "tuple[FileView, FileView] | None" = None
    of_queries: int | None = None

    @property
    def is_table(self) -> bool:
        """Whether the file is a table, so that its cells may be text."""
        return isinstance(self.file, TableFile)

    @property
    def holds_rankings(self) -> bool:
        """Whether its format has each row's labels best first."""
        return isinstance(self.file, TableFile) and self.file.holds_rankings

    @property
    def holds_vectors(self) -> bool:
        """Whether it is one column that has a vector in each cell."""
        return self.width != len(self.columns)

    @property
    def width(self) -> int:
        """How many values a row has. A single column may hold a vector in each cell."""
        if isinstance(self.file, TableFile):
            return self.file.vector_width(self.columns) or len(self.columns)
        return len(self.columns)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The name of each of a row's values, if they have names."""
        names = self.file.names
        if names is None or self.holds_vectors:
            return None
        return tuple(names[column] for column in self.columns)

    @property
    def vocabulary(self) -> Sequence[str] | None:
        """The names of a sparse file's labels, if they are yet to be given columns."""
        return self.file.vocabulary if isinstance(self.file, SparseFile) else None

    @property
    def lacks_width(self) -> bool:
        """Whether it is a sparse file that is yet to be told how many labels there are."""
        return isinstance(self.file, SparseFile) and not self.file.declares_width

    def numbers(self) -> Matrix:
        """Return the values as a matrix, in the file's own order of rows and columns."""
        return replace(self.file.numbers(self.columns), argument=self.name, names=self.names)

    def text(self) -> Read:
        """Return a function that reads some of the file's rows of a single column as strings."""
        return self.file.text(self.columns[0])

    def sample(self) -> Sequence[str]:
        """Return the first cells of a single column."""
        return self.file.sample(self.columns[0])

    def file_row(self, row: int) -> int:
        """Return the file's row for a row of the truth."""
        return row if self.row_order is None else int(self.row_order[row])

    def locate(self, row: int, column: int | None = None) -> str:
        """Say where the file has a row of the truth, or that row's value for a label."""
        row = self.file_row(row)
        if column is None:
            return self.file.locate(row)
        if self.column_order:
            column = self.column_order[column]
        if self.holds_vectors:
            name = f"row {row}" if self.file.name_row is None else self.file.name_row(row)
            return f"{name}, column {column}"
        return self.file.locate(row, self.columns[column if self.width > 1 else 0])

    def decisions(self) -> dict[str, Any]:
        """Return the decisions about this file as plain data."""
        if self.factors:
            queries, _ = self.factors
            return queries.decisions()
        file = self.file
        names = [name or INDEX for name in file.names] if file.names else range(file.width)
        decisions: dict[str, Any] = {"rows": file.rows}
        if isinstance(file, TableFile):
            decisions |= file.store.decisions()
        decisions |= {
            "key": _shown_key(self.key),
            "columns": [names[column] for column in self.columns] if file.names else self.width,
            "left_out": [
                f"{names[column]} ({why})" for column, why in sorted(self.left_out.items())
            ],
            "cells": self.cells,
        }
        if self.convention:
            decisions["convention"] = self.convention.name
        if self.holds_ranks:
            decisions["lower_is_better"] = True
        if self.label_separator:
            decisions["label_separator"] = SEPARATOR_NAMES[self.label_separator]
        return decisions


def _shown_key(key: RowKey | None) -> str | int | None:
    """Return what `--id` would call a key."""
    if key is None:
        return None
    if key.name is None:
        return key.columns[0]
    return key.name or INDEX


@dataclass
class Reading:
    """Every decision that was made to read some files.

    It is filled in as they are read, so that an error leaves what led up to it.

    Attributes
    ----------
    tell
        Tells the user of a decision that might be a surprise.
    notes
        What reports are to say of the files last read, and which file each note is about, if one.
    views
        Each file that has been read, by the name that the user gave it.
    not_labels
        The cells among labels that were taken for missing values.
    labels_matched_by, rows_matched_by
        How the files' columns and rows were paired.
    """

    tell: Remark
    notes: dict[str, str | None] = field(default_factory=dict)
    views: dict[str, FileView] = field(default_factory=dict)
    not_labels: list[str] = field(default_factory=list)
    labels_matched_by: Match | None = None
    rows_matched_by: str | None = None

    def note(self, text: str, about: str | None = None) -> None:
        """Keep a sentence for the notes of a report. It may be `about` just one file."""
        self.notes[text] = about

    def remark(self, text: str, about: str | None = None) -> None:
        """Keep a note of a decision that might be a surprise, and tell the user at once."""
        self.note(text, about)
        self.tell(text)

    def doubt(self, text: str, about: str | None = None) -> None:
        """Keep a note that the files may be misread, and warn of it."""
        self.note(text, about)
        warn(text, ReadingWarning)

    def record(self, view: FileView, **decided: Any) -> FileView:
        """Keep and return a view, with the fields that have been `decided` since it was made."""
        view = replace(view, **decided)
        self.views[view.name] = view
        return view

    def find_labels(self, owner: str, names: Sequence[str], space: LabelSpace) -> list[int | None]:
        """Return the column of each of the names that a file or a flag has, or None.

        Python would not match two names that differ by case, so that gets a remark.
        """
        columns = [space.find(name) for name in names]
        labels = space.names or ()
        spellings = [
            (name, labels[column])
            for name, column in zip(names, columns, strict=True)
            if column is not None and name != labels[column]
        ]
        self.remark_on_case(owner, spellings)
        return columns

    def respelt(self, owner: str, names: Sequence[str], space: LabelSpace) -> tuple[str, ...]:
        """Return each of a file's names as the label space spells it, if that has it."""
        labels = space.names or ()
        columns = self.find_labels(owner, names, space)
        return tuple(
            name if column is None else labels[column]
            for name, column in zip(names, columns, strict=True)
        )

    def remark_on_case(self, owner: str, spellings: Sequence[tuple[str, str]]) -> None:
        """Remark on those pairs of a name and the label it is taken for that differ by case."""
        unlike = [(name, label) for name, label in spellings if _differ_by_case(name, label)]
        if not unlike:
            return
        name, label = unlike[0]
        text = (
            f"{owner}: {name!r:.60} is read as the label {label!r:.60}, although its case differs."
        )
        if len(unlike) > 1:
            text += f" In all, {len(unlike):,} names are matched in that way."
        self.remark(text, owner)

    def remark_on_missing(self) -> None:
        """Remark on the cells among labels that were taken for missing values, if there are any."""
        self.not_labels = list(dict.fromkeys(self.not_labels))
        if self.not_labels:
            self.remark(f"{listed(self.not_labels)} is not read as a label; see --not-missing.")

    def decisions(self, task: str | None, labels: int | None) -> dict[str, Any]:
        """Return the reading as plain data, with the task and the number of labels it led to."""
        return {
            "files": {name: view.decisions() for name, view in self.views.items()},
            "task": task,
            "labels": labels,
            "not_labels": self.not_labels,
            "labels_matched_by": self.labels_matched_by,
            "rows_matched_by": self.rows_matched_by,
        }


def _differ_by_case(first: str, second: str) -> bool:
    first = composed(first).strip()
    second = composed(second).strip()
    return first != second and first.casefold() == second.casefold()


# Which column does a flag mean?


def find_column(file: File, name: str) -> int | None:
    """Return the column with a name, or else with that position from 0, as messages count."""
    column = Names(file.names).find(name) if file.names else None
    if column is not None:
        return column
    if name.isdecimal() and len(name) <= _LONGEST_POSITION and int(name) < file.width:
        return int(name)
    return None


def find_key(file: File, names: str) -> RowKey | None:
    """Return the first key that a file has of one name, or of several with commas between them."""
    index = _index_of(file)
    for name in [names, *names.split(",")]:
        column = find_column(file, name)
        if column is not None:
            return RowKey(file, [column])
        if index and fold(name) in (INDEX, fold(index.name or INDEX)):
            return index
    return None


def _columns_named(file: File, names: Sequence[str]) -> list[int]:
    columns = []
    for name in names:
        column = find_column(file, name)
        if column is None:
            raise _no_such_column(file, name)
        columns.append(column)
    return columns


def _no_such_column(file: File, name: str) -> ValueError:
    has = f"Its columns are {listed(file.names)}" if file.names else "It has no header"
    positions = [column for column, heading in enumerate(file.names or ()) if heading == name]
    if positions:
        choices = " or ".join(f"{file.path}:{column}" for column in positions[:2])
        return ValueError(
            f"{file.path} has more than one column {name!r:.60}. Choose one by its position from "
            f"0, as in {choices}."
        )
    return ValueError(f"{file.path} has no column {name!r:.60}. {has}.")


# Which columns hold values?


def choose_columns(
    name: str,
    file: File,
    *,
    chosen: str | None,
    joined_on: str | None,
    ignored: Sequence[str],
    remark: Remark,
) -> FileView:
    """Return the view of a file that has a line for each row.

    `chosen` is what follows the colon of FILE:COLUMN, `joined_on` is the value of `--id`, and
    `ignored` that of `--ignore-columns`. Without a choice, the values are in all columns but those
    of keys, of text beside numbers, and those that are ignored.
    """
    if isinstance(file, SparseFile) and file.keys:
        if joined_on is not None and find_key(file.keys, joined_on) is None:
            raise _no_such_column(file.keys, joined_on)
        return FileView(name, file, range(file.width), RowKey(file.keys, [0]))

    index = _index_of(file)
    likely_key = _likely_key(file)
    columns = _chosen_columns(file, chosen)
    if file.width == 1:  # A position is meant for another file.
        ignored = [column for column in ignored if not column.isdecimal()]
    ignored_keys = [find_key(file, column) for column in ignored]
    dropped = [list(key.columns) for key in ignored_keys if key]

    def if_free(key: RowKey | None) -> RowKey | None:
        if key is None or list(key.columns) in dropped or set(key.columns) & set(columns):
            return None
        return key

    if joined_on is None:
        key = if_free(likely_key) or if_free(index)
    else:
        key = _key_to_join_on(file, joined_on, index)
    view = FileView(name, file, columns, key, index=if_free(index) if key != index else None)
    if columns:
        return replace(view, is_chosen=True)
    if not isinstance(file, TableFile) and joined_on is None:
        return replace(view, columns=range(file.width))

    left_out = {column: "ignored" for key_columns in dropped for column in key_columns}
    if key:
        left_out |= dict.fromkeys(key.columns, "key")
    if index and isinstance(file, TableFile):
        left_out |= dict.fromkeys(file.index, "index")
    if isinstance(file, TableFile):
        left_out |= _spare_partitions(file, left_out, needed=1)
    usage = usage_column(file)
    if usage is not None and _columns_besides(file, left_out) != [usage]:
        left_out.setdefault(usage, "split")
    # Distinct names are rather the labels, if they are all that is left beside another key.
    if likely_key and _columns_besides(file, left_out) != list(likely_key.columns):
        left_out |= dict.fromkeys(likely_key.columns, "key")
    texts = _text_columns(file, _columns_besides(file, left_out))
    if texts and file.names:
        remark(f"{name}: left out the text in {listed([file.names[column] for column in texts])}.")
        left_out |= dict.fromkeys(texts, "text")
    columns = _columns_besides(file, left_out)
    if not columns:
        raise ValueError(f"{name} has no column of values besides its key and those ignored.")
    return replace(view, columns=columns, left_out=left_out)


def choose_long_columns(
    name: str, file: File, *, chosen: str | None, ignored: Sequence[str]
) -> FileView:
    """Return the view of a file whose keys may repeat, so that none can be told by its cells."""
    columns = _columns_named(file, chosen.split(",") if chosen else [])
    names = file.names or ()
    ignored_columns = [find_column(file, column) for column in ignored]
    left_out = {column: "ignored" for column in ignored_columns if column is not None}
    if isinstance(file, TableFile):
        for column in file.index:
            if not names[column] or names[column].startswith("Unnamed"):
                left_out[column] = "index"
        left_out |= _spare_partitions(file, left_out, needed=2)
    if file.width - len(left_out) > 2:
        for column in range(2, len(names)):
            if REMARK_HEADING.fullmatch(names[column]):
                left_out[column] = "text"
    left_out = {column: why for column, why in left_out.items() if column not in columns}
    if columns:
        return FileView(name, file, columns, is_chosen=True, left_out=left_out)
    return FileView(name, file, _columns_besides(file, left_out), left_out=left_out)


def usage_column(file: File) -> int | None:
    """Return the column in which a truth of Kaggle's says whether each row is public or private."""
    if not isinstance(file, TableFile) or not file.names:
        return None
    for column, heading in enumerate(file.names):
        if heading in ("Usage", "usage") and _USAGES.issuperset(
            map(str.lower, file.sample(column))
        ):
            return column
    return None


def _spare_partitions(file: TableFile, left_out: dict[int, str], *, needed: int) -> dict[int, str]:
    """Return the columns that folders give a table, unless it lacks the `needed` number without."""
    partitions = {column: "partition" for column in file.partitions if column not in left_out}
    others = file.width - len(left_out) - len(partitions)
    return partitions if others >= needed else {}


def _columns_besides(file: File, left_out: dict[int, str]) -> list[int]:
    return [column for column in range(file.width) if column not in left_out]


def _chosen_columns(file: File, chosen: str | None) -> list[int]:
    """Return the columns of FILE:A,B. A comma may also be within one column's name."""
    if chosen is None:
        return []
    if find_column(file, chosen) is not None:
        return _columns_named(file, [chosen])
    return _columns_named(file, chosen.split(","))


def _index_of(file: File) -> RowKey | None:
    """Return a table's pandas index, unless the table is nothing else."""
    if not isinstance(file, TableFile):
        return None
    if file.index and len(file.index) < file.width:
        # A frame that was saved as text twice has two indexes, of which the first is the newer.
        return RowKey(file, file.index if file.store.index_has_levels else file.index[:1])
    return RowKey(file, ()) if file.numbering else None


def _key_to_join_on(file: File, names: str, index: RowKey | None) -> RowKey:
    """Return the key that `--id` names, for which a column of an unnamed index may stand in."""
    key = find_key(file, names)
    if key is not None:
        return key
    if index and index.columns and not index.name:
        return index
    raise _no_such_column(file, names)


def _likely_key(file: File) -> RowKey | None:
    """Return a first column of distinct names, or distinct values under a heading such as `id`."""
    if not isinstance(file, TableFile):
        return None
    columns = [column for column in range(file.width) if column not in file.index]
    if len(columns) < 2:
        return None
    cells = file.sample(0)
    numbers = sum(is_number(cell) and not re.match(r"0\d", cell) for cell in cells)
    if columns[0] == 0 and are_keys(cells) and 2 * numbers < len(cells):
        return RowKey(file, [0])
    if not file.names:
        return None
    for column in columns:
        # Further right, two distinct values could be a label's 0 and 1.
        is_telling = column == 0 or file.rows > 2
        is_named_so = KEY_HEADING.fullmatch(file.names[column])
        if is_telling and is_named_so and are_keys(list(map(plain_key, file.sample(column)))):
            return RowKey(file, [column])
    return None


def _text_columns(file: File, columns: list[int]) -> list[int]:
    """Return those of a table's columns that are text beside its values."""
    if not file.names or len(columns) < 2:
        return []
    texts = [column for column in columns if is_text(file.sample(column))]
    if len(columns) - len(texts) < 2:  # Beside one column of numbers, text could be the class.
        texts = [column for column in texts if REMARK_HEADING.fullmatch(file.names[column])]
    return texts if len(texts) < len(columns) else []
