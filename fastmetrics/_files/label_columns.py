"""A column of class names, or of lists of labels such as `3,10` and `cat dog`.

One pass over such a column finds what separates its labels, and which labels it uses. Once the
label space is known, each of those is looked up in it once, and the rows are read on demand.
"""

import json
import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from fastmetrics._files.cells import (
    MISSING,
    MOST_DIGITS,
    are_names,
    is_boolean,
    is_number,
    is_text,
    is_whole,
    listed,
    number,
    tokens,
)
from fastmetrics._files.file import TEXT_ROWS, dense_matrix, spans, sparse_matrix
from fastmetrics._files.flags import SEPARATORS, CellKind, Flags
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import Names, column_numbers, composed, fold, real_names
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array

# A column's labels are separated by the first of these that it has. The others are within names.
SEPARATORS_BY_STRENGTH = "|;, "
WEAKEST_SEPARATOR = " "
_ANY_SEPARATOR = re.compile(r"[|;,\s]+")
_JOINED_AS_LIST = re.compile(r"^\[|[|;]|,\S")
_IN_QUOTES = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_DEEPEST_BRACKETS = 4
# So many of a column's lists are kept to judge whether they are names that hold a separator.
_LISTS_KEPT = 2000
# These spell missing values too, but are taken for labels where no column says which exist.
_LIKELY_LABELS = {"none", "null", "n/a"}
# A longer cell is not quoted in advice.
_LONGEST_ADVISED = 59

# The column of each label as a file spells it. It is None for a missing value, and NO_COLUMN for a
# label that is left out.
Columns: TypeAlias = Mapping[str, int | None]


class UnknownLabelError(ValueError):
    """The file `owner` has a `label` that no column is for."""

    def __init__(self, message: str, owner: str = "", label: str = "") -> None:
        super().__init__(message)
        self.owner = owner
        self.label = label


class NamedClassesError(ValueError):
    """The file `owner` names its classes, and a single column of numbers does not fit them."""

    def __init__(self, message: str, owner: str = "") -> None:
        super().__init__(message)
        self.owner = owner


class LabelColumn:
    """One column whose cells name labels. Making it takes a pass over the file.

    A cell that is one of the `known` names is never split. Without a `separator`, no cell is.
    Otherwise, unless the user has named one, a stronger separator in any cell takes its place.

    Attributes
    ----------
    first_cells
        Each label in use, as it is spelt, and the first cell that has it.
    separator
        What is between the labels of a list.
    has_lists, has_brackets
        Whether some cell is a list, and whether one is in square brackets.
    is_split
        Whether some cell was split at the separator.
    rows_with_repeats
        How many rows list a label more than once.
    lone_labels, first_lists
        The labels that are all of some cell, and the labels of the first cells that have several.
    """

    def __init__(
        self,
        view: FileView,
        flags: Flags,
        *,
        known: Sequence[str] | None = None,
        separator: str | None = WEAKEST_SEPARATOR,
    ) -> None:
        self.view = view
        self._flags = flags
        self._known = Names.of(known or ())
        self._no_label = set(map(fold, flags.no_label))
        self._read = view.text()
        self.separator = separator
        if separator and flags.label_separator:
            self.separator = SEPARATORS[flags.label_separator]
        self.has_brackets = False
        self._longest_list = 1
        while stronger := self._find_labels():
            self.separator = stronger

    def _find_labels(self) -> str | None:
        """Note the labels of every cell. Stop at a stronger separator, if any, and return that."""
        self.first_cells: dict[str, str] = {}
        self.has_lists = False
        self.is_split = False
        self.rows_with_repeats = 0
        self.lone_labels: set[str] = set()
        self.first_lists: dict[str, list[str]] = {}
        for start, stop in spans(self.view.file.rows):
            cells = Counter(self._read(start, stop).tolist())
            if stronger := self._stronger_separator(cells):
                return stronger
            for cell, rows in cells.items():
                labels = self._split(cell)
                if len(labels) > 1 and len(set(labels)) < len(labels):
                    self.rows_with_repeats += rows
                if len(labels) == 1:
                    self.lone_labels.add(labels[0])
                elif labels and len(self.first_lists) < _LISTS_KEPT:
                    self.first_lists[cell] = labels
                self._longest_list = max(self._longest_list, len(labels))
                self.has_brackets |= labels != [cell] and cell.startswith("[")
                self.has_lists |= len(labels) > 1 or self.has_brackets
                for label in labels:
                    self.first_cells.setdefault(label, cell)
        return None

    def _stronger_separator(self, cells: Iterable[str]) -> str | None:
        if not self.separator or self._flags.label_separator:
            return None
        lists = (cell for cell in cells if not self._is_one_name(cell))
        text = "".join(_masked(cell[1:-1] if _is_enclosed(cell) else cell) for cell in lists)
        stronger, _, _ = SEPARATORS_BY_STRENGTH.partition(self.separator)
        return next((separator for separator in stronger if separator in text), None)

    def _is_one_name(self, text: str) -> bool:
        return self._known.find(text) is not None or fold(text) in self._no_label

    def _split(self, cell: str) -> list[str]:
        """Return a cell's labels in their order, without any that means that there is none."""
        if not cell:
            return []
        labels = [cell]
        if self.separator and not self._is_one_name(cell):
            labels = [label for label in self._split_list(cell) if label]
        if self._no_label:
            return [label for label in labels if fold(label) not in self._no_label]
        return labels

    def _split_list(self, cell: str) -> list[str]:
        """Return the items of a list as JSON or Python writes it, or as people type it."""
        if cell.startswith('["'):
            with suppress(ValueError, RecursionError):
                return [str(item) for item in json.loads(cell)]
        if _is_enclosed(cell):
            cell = cell[1:-1].strip()
            are_all_quoted = not _ANY_SEPARATOR.sub("", _IN_QUOTES.sub("", cell))
            if are_all_quoted:
                return [single or double for single, double in _IN_QUOTES.findall(cell)]
        labels = []
        items = _split_outside_brackets(cell, self.separator or WEAKEST_SEPARATOR)
        self.is_split |= len(items) > 1
        for item in items:
            label = item.strip().strip("'\"")
            parts = _ANY_SEPARATOR.split(label)
            if len(parts) > 1 and self._has_own_separator(label, parts):
                labels += parts
            else:
                labels.append(label)
        return labels

    def _has_own_separator(self, item: str, parts: list[str]) -> bool:
        """Return whether an item is several labels, with another separator than the column's."""
        if self._flags.label_separator or self._is_one_name(item):
            return False
        return all(self._is_one_name(part) or is_whole(part) for part in parts)

    def is_missing(self, label: str) -> bool:
        """Return whether a label spells a missing value, and the user has not said otherwise."""
        return label.lower() in MISSING and fold(label) not in map(fold, self._flags.not_missing)

    def ids_in_use(self) -> set[int]:
        """Return the whole numbers among its labels, without those that are ignored."""
        ids = {_as_id(label) for label in self.first_cells}
        return {id_ for id_ in ids if id_ is not None and id_ not in self._flags.ignore_index}

    def holds_rankings(self) -> bool:
        """Return whether some cell of a column that was not split is several classes.

        A class that is only predicted is not known. So it is enough that the parts are all ids, or
        that one is known and they are joined in a way that a name's words are not.
        """
        for cell in self.first_cells:
            if self._known.find(cell) is not None:
                continue
            parts = [part.strip("[]'\"") for part in _ANY_SEPARATOR.split(cell) if part]
            if len(parts) < 2:
                continue
            are_known = [self._known.find(part) is not None for part in parts]
            if all(are_known) or all(_as_id(part) is not None for part in parts):
                return True
            if any(are_known) and _JOINED_AS_LIST.search(cell):
                return True
        return False

    # Which column does each label have?

    def find_columns(
        self, space: LabelSpace, reading: Reading, *, drops_unknown: bool = False
    ) -> Columns:
        """Return the column of each label in use, as an id or else by its name.

        A label without a column is an error, unless it is an ignored id or `drops_unknown`.
        """
        columns: dict[str, int | None] = {}
        for label in self.first_cells:
            id_ = _as_id(label)
            columns[label] = None if id_ is None else space.column_of_id(id_)
        names = [label for label, column in columns.items() if column is None]
        columns.update(zip(names, reading.find_labels(self.view.name, names, space), strict=True))

        unfound = [label for label in names if columns[label] is None]
        drops_numbers = drops_unknown and bool(unfound) and has_numbers_as_names(space.names)
        for label in unfound:
            if self.is_missing(label):
                continue
            # An id beside labels that have names is a mistake, and not just one more label.
            is_dropped = drops_numbers or (drops_unknown and not is_number(label))
            if not is_dropped and _as_id(label) not in self._flags.ignore_index:
                raise UnknownLabelError(self._unknown_label(label, space), self.view.name, label)
            columns[label] = NO_COLUMN
        dropped = [label for label in unfound if columns[label] == NO_COLUMN]
        if dropped and drops_unknown:
            reading.note(f"{self.view.name} has {listed(dropped, 3)}, which no other file has.")
        reading.not_labels += [label for label in unfound if columns[label] is None]
        return columns

    def find_two_classes(self, positive: str, reading: Reading) -> Columns:
        """Return 1 for the `positive` class, and 0 for the only other."""
        labels = list(self.first_cells)
        found = reading.find_labels(self.view.name, labels, LabelSpace(1, (positive,)))
        columns: dict[str, int | None] = {}
        for label, column in zip(labels, found, strict=True):
            if column is not None:
                columns[label] = 1
            else:
                columns[label] = None if self.is_missing(label) else 0

        negatives = [label for label in labels if columns[label] == 0]
        distinct = list({fold(label): label for label in negatives}.values())
        if len(distinct) > 1:
            classes = [label for label in labels if columns[label] is not None]
            raise NamedClassesError(
                f"{self.view.name} has the classes {listed(classes)}, the last such at "
                f"{self._locate(distinct[-1])}, beside one column of scores. If they are two "
                "classes, name the positive one with --label-names; otherwise give a score for "
                "each.",
                self.view.name,
            )
        reading.remark_on_case(self.view.name, [(label, negatives[0]) for label in negatives])
        return columns

    def _unknown_label(self, label: str, space: LabelSpace) -> str:
        """Return the message for a label that has no column, with the likeliest remedy."""
        found = f"{self.view.name} has {label!r:.60} at {self._locate(label)}"
        if is_number(label) and space.id_columns is None:
            highest = (space.width or 0) - 1
            return f"{found}, but label ids are whole numbers from 0 to {highest}."
        if space.names is None and self._flags.label_names:
            return (
                f"{found}, but --label-names has {len(self._flags.label_names):,} names for "
                f"{space.width or 0:,} score columns. If some are no scores, choose the others "
                "with FILE:A,B."
            )
        if space.names is None:
            return f"{found}, but the score columns have no names. Give them with --label-names."
        message = f"{found}, which is not one of the labels: {listed(space.names)}."
        cell = self.first_cells[label]
        may_be_empty = self._flags.task in (None, MULTILABEL) and len(cell) <= _LONGEST_ADVISED
        if may_be_empty and all(self._known.find(other) is None for other in self._split(cell)):
            flag = f"--no-label {shlex.quote(cell)}"
            message += f" If {cell!r} means that no label is true, pass {flag}."
        return message

    def _locate(self, label: str) -> str:
        """Say where a label is first used. This takes another pass."""
        for start, stop in spans(self.view.file.rows):
            has_label = self._read(start, stop) == self.first_cells[label]
            if has_label.any():
                return self.view.file.locate(start + int(has_label.argmax()), self.view.columns[0])
        return "some row"

    # The column as a matrix.

    def as_classes(self, columns: Columns) -> Matrix:
        """Return a vector with the column of each row's class, or NaN if that is missing."""

        def class_of(cell: str) -> float:
            labels = self._split(cell)
            column = columns[labels[0]] if labels else None
            return math.nan if column is None else column

        def read(start: int, stop: int) -> Array:
            cells = self._read(start, stop).tolist()
            classes = {cell: class_of(cell) for cell in set(cells)}
            return np.array(list(map(classes.get, cells)), np.float64)[:, np.newaxis]

        matrix = dense_matrix(self.view.name, self.view.file.rows, 1, read)
        return replace(matrix, block_rows=TEXT_ROWS)

    def as_lists(self, columns: Columns, width: int, *, is_truth: bool) -> Matrix:
        """Return a sparse matrix with a 1 for each listed label.

        A predicted list is a ranking, in which a repeat keeps its rank and earns nothing.
        """

        def ranks_of(cell: str) -> dict[int, int]:
            ranks: dict[int, int] = {}
            for rank, label in enumerate(self._split(cell)):
                column = columns[label]
                if column is not None and column != NO_COLUMN:
                    ranks.setdefault(column, rank)
            return dict(sorted(ranks.items()))

        def read(start: int, stop: int) -> Csr:
            cells = self._read(start, stop).tolist()
            parsed = {cell: ranks_of(cell) for cell in set(cells)}
            rows = [parsed[cell] for cell in cells]
            indices = np.array([column for row in rows for column in row], np.int64)
            ranks = None
            if not is_truth:
                ranks = np.array([rank for row in rows for rank in row.values()], np.int64)
            return Csr(
                indptr=offsets(np.array(list(map(len, rows)))),
                indices=indices,
                data=np.ones(len(indices), np.uint8),
                columns=width,
                is_truth=is_truth,
                argument=self.view.name,
                first_row=start,
                ranks=ranks,
                is_lists=True,
            )

        rows = self.view.file.rows
        matrix = sparse_matrix(self.view.name, rows, width, read, entries=rows * self._longest_list)
        return replace(matrix, block_rows=min(matrix.block_rows, TEXT_ROWS), sparse=True)


def _masked(text: str) -> str:
    """Return a text of the same length, with filler for each pair of brackets and its contents."""
    for _ in range(_DEEPEST_BRACKETS):
        if "(" not in text and "[" not in text and "{" not in text:
            break
        text = _INNERMOST_BRACKETS.sub(lambda pair: "_" * len(pair[0]), text)
    return text


def _is_enclosed(cell: str) -> bool:
    """Return whether one pair of brackets is around all of a cell, unlike in `(a) or (b)`."""
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return False
    inside = cell[1:-1]
    return cell[-1] not in inside or cell[-1] not in _masked(_IN_QUOTES.sub("", inside))


def _split_outside_brackets(cell: str, separator: str) -> list[str]:
    """Split a cell at each separator that is not within brackets, as that of `Cause(e1,e2)` is."""
    masked = _masked(cell)
    if masked == cell:
        return cell.split(None if separator == " " else separator)
    item = r"\S+" if separator == " " else f"[^{re.escape(separator)}]+"
    return [cell[found.start() : found.end()] for found in re.finditer(item, masked)]


def _as_id(label: str) -> int | None:
    """Return the whole number that a label is, counting `1.0` and `true`, or else None."""
    if is_boolean(label) or (len(label) <= MOST_DIGITS and is_whole(fold(label))):
        return int(number(label) or 0)
    return None


def has_numbers_as_names(names: Sequence[str] | None) -> bool:
    """Return whether some name is a number, so that a number in a file cannot be a position."""
    return any(map(is_number, names or ()))


def labels_in_use(columns: Sequence[LabelColumn]) -> tuple[str, ...]:
    """Return the sorted labels of some columns, each as the first file that has it spells it."""
    names: list[str] = []
    for column in columns:
        known = Names(names)
        new = {
            composed(label): label
            for label in column.first_cells
            if known.find(label) is None
            and (not column.is_missing(label) or label.lower() in _LIKELY_LABELS)
        }
        names += new.values()
    if all(map(is_number, names)):
        return tuple(sorted(names, key=lambda name: number(name) or 0.0))
    return tuple(sorted(names))


# Does a file's single column name labels, or hold numbers that need no matching?


def column_names(view: FileView, flags: Flags) -> tuple[str, ...] | None:
    """Return the names to which labels are matched, of a file that has a column for each."""
    names = None if flags.match_labels == "position" else real_names(view.names)
    if names is None and flags.label_names and len(flags.label_names) == view.width:
        return tuple(flags.label_names)
    return names


def name_their_labels(truth: FileView, scores: FileView, flags: Flags) -> tuple[bool, bool]:
    """Return whether the truth, and whether the scores, are one column that names labels."""
    guess_of_truth, guess_of_scores = _guess_from_first_rows(truth, scores, flags)
    said_of_truth, said_of_scores = flags.cells
    return (
        _unless_said(truth, said_of_truth, guess=guess_of_truth),
        _unless_said(scores, said_of_scores, guess=guess_of_scores),
    )


def _unless_said(view: FileView, said: CellKind | None, *, guess: bool) -> bool:
    if said is None:
        return guess
    if said != "numbers" and view.width > 1:
        raise ValueError(
            f"{view.name} has {view.width:,} columns, but {said} take one. Choose one with "
            "FILE:COLUMN."
        )
    return said != "numbers"


def _guess_from_first_rows(truth: FileView, scores: FileView, flags: Flags) -> tuple[bool, bool]:
    """Return whether the truth, and whether the scores, seem to name labels."""
    if truth.width > 1 and scores.width > 1:
        return False, False
    if scores.width > 1:
        return _takes_labels(scores, flags) or truth.is_table, False
    if truth.width > 1:
        return False, _takes_labels(truth, flags) or _looks_like_labels(scores)

    if flags.task == MULTICLASS:
        have_names = bool(flags.not_missing) or _has_a_name(truth) or _has_a_name(scores)
        return have_names, have_names
    truth_has_labels = _looks_like_labels(truth)
    scores_have_labels = _looks_like_labels(scores)
    if truth_has_labels != scores_have_labels and _has_booleans(truth) and _has_booleans(scores):
        return True, True  # `true` and `false` are two of the classes.
    if not truth_has_labels:
        are_ids = flags.task != BINARY and _has_lists_of_ids(scores)
        return are_ids, are_ids
    # Numbers are scores beside names, but beside lists of ids they are lists of one id.
    return True, scores_have_labels or not are_names(truth.sample())


def _takes_labels(wide: FileView, flags: Flags) -> bool:
    """Return whether even numbers in the other file must be looked up among these columns."""
    return flags.task == MULTILABEL or bool(column_numbers(column_names(wide, flags)))


def _looks_like_labels(view: FileView) -> bool:
    """Return whether a column holds names or lists. `0,25` alone is taken for a number."""
    if not view.is_table:
        return False
    cells = view.sample()
    if are_names(cells):
        return True
    if any("," in cell and not cell.startswith(("0,", "1,", "-")) for cell in cells):
        return True
    start_as_lists = [cell for cell in cells if cell[:1].isdigit() or cell.startswith("[")]
    has_lists = any(number(cell) is None for cell in start_as_lists)
    return has_lists and not any("." in cell for cell in cells)


def _has_lists_of_ids(view: FileView) -> bool:
    """Return whether most of a column's first cells are lists of whole numbers, and no numbers."""
    if not view.is_table:
        return False
    cells = view.sample()
    lists = [cell for cell in cells if number(cell) is None and all(map(is_whole, tokens(cell)))]
    return 2 * len(lists) > len(cells)


def _has_a_name(view: FileView) -> bool:
    if not view.is_table:
        return False
    return _looks_like_labels(view) or any(is_text([cell]) for cell in view.sample())


def _has_booleans(view: FileView) -> bool:
    return view.is_table and any(map(is_boolean, view.sample()))
