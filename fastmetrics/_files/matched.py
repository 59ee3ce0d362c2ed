"""The outcome of matching files, and how a file or a flag finds its columns in that label space.

`matching` and `long` each decide a label space. Everything that is looked up in one afterwards goes
through this module, so that a number or a name means the same wherever it is given.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fastmetrics._files.cells import counted
from fastmetrics._files.file import SparseFile
from fastmetrics._files.flags import Flags, Match
from fastmetrics._files.label_columns import (
    LabelColumn,
    has_numbers_as_names,
)
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs.findings import Signs
from fastmetrics._inputs.forms import BY_ID, BY_NAME, BY_NUMBER, BY_POSITION
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace
from fastmetrics._inputs.matrix import FromFile, Matrix, Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.types import BINARY, Array, Task

# A higher number in a list is not taken for an id when the number of labels is guessed.
HIGHEST_LIKELY_ID = 10**8 - 1


@dataclass(frozen=True, kw_only=True)
class Matched:
    """The truth and each model's scores, with the same rows and in one label space.

    Attributes
    ----------
    truth, models, train, exclude
        The matrices. The last two are the training truth, and the cells that do not exist.
    task
        The task, unless it is left to the matrices' shapes.
    space
        The labels, under the names that the files have for them. It has headings if the matrices
        have kept theirs.
    label_names
        The names to report, unless the matrices' headings are those.
    ignore_index
        The ignored values. Those that name labels are given as their columns.
    holds_lists
        Whether the truth was a list of labels for each row.
    width_is_guessed
        Whether the number of labels is just one more than the highest id in use.
    matched_by
        How labels found their columns, unless that is left to the call.
    signs
        The signs of a misreading in each model's names, which a call sees only as columns.
    min_grade
        The lowest true grade, if the truth is a long table of grades.
    has_lost_grades
        Whether the truth's grades have been made 0 or 1, so that no call can have them.
    queries
        The query of each row, if the rows are the lines of a table of candidates.
    """

    truth: Matrix
    models: list[Matrix]
    task: Task | None
    space: LabelSpace
    label_names: tuple[str, ...] | None
    ignore_index: tuple[int, ...]
    holds_lists: bool = False
    width_is_guessed: bool = False
    matched_by: Match | None = None
    signs: Mapping[str, Signs] = field(default_factory=dict)
    train: Matrix | None = None
    exclude: Matrix | None = None
    min_grade: float | None = None
    has_lost_grades: bool = False
    queries: Array | None = None

    @property
    def width(self) -> int:
        """The number of columns. It is 1 if the truth and the scores are vectors."""
        return self.space.width or 0

    def truth_for_call(self, flags: Flags, *, is_compared: bool = False) -> Matrix:
        """Return the truth with what the reading has decided, which any function then follows.

        Models that `is_compared` with others must keep the same labels in every slice.
        """
        options = {
            "task": self.task,
            "label_names": self.label_names,
            "num_classes": flags.num_classes,
            "ignore_index": self.ignore_index,
            "min_grade": flags.min_grade if self.min_grade is None else self.min_grade,
        }
        follows_rows = self.space.follows_rows and not is_compared
        decided = FromFile(
            options,
            follows_rows=follows_rows,
            holds_lists=self.holds_lists,
            matching=self._matching(),
            declares_names=bool(flags.label_names),
            guessed_task=flags.task is None,
            has_lost_grades=self.has_lost_grades,
            queries=self.queries,
        )
        return replace(self.truth, from_file=decided)

    def _matching(self) -> str:
        """Say how labels found their columns, in the terms that a call has for that."""
        if self.matched_by is None:
            return ""
        if self.matched_by == "number":
            return BY_NUMBER
        if self.matched_by == "position":
            return BY_POSITION
        return BY_ID if all(map(str.isdecimal, self.space.names or ())) else BY_NAME


def names_to_report(
    names: tuple[str, ...] | None, flags: Flags, task: Task | None
) -> tuple[str, ...] | None:
    """Return the labels' names, which `--label-names` replaces if it has others that fit."""
    given = tuple(flags.label_names or ())
    renames = names and set(given) != set(names) and len(given) in (1, len(names))
    if not names or renames:
        names = given or None
    if names and task == BINARY:
        return names[-1:]
    return names


# Which column is a number in a flag, or in a file that has only numbers?


def is_named_by_numbers(space: LabelSpace) -> bool:
    """Return whether the labels are just the numbers that the rows use, whatever their columns."""
    return space.follows_rows and any(map(str.isdecimal, space.names or ()))


def columns_of_numbers(space: LabelSpace, numbers: Iterable[int]) -> list[int | None]:
    """Return the column that each number stands for, or None.

    A number means what it means in the truth. Where the truth has only names, it counts columns.
    """
    if is_named_by_numbers(space):
        return [space.find(str(number)) for number in numbers]
    if not space.id_columns:
        space = replace(space, id_columns=None)
    return [space.column_of_id(number) for number in numbers]


def ignored_columns(
    space: LabelSpace, ignored: Sequence[int], *, in_lists: bool
) -> tuple[int, ...]:
    """Return the columns of the labels that the values of `--ignore-index` name.

    A value that is no label has been dropped from lists, and among classes has become NO_COLUMN.
    """
    if not ignored:
        return ()
    # In lists, such a value is padding, and must not take the name that happens to sort there.
    is_padding = in_lists and space.follows_rows
    may_count_columns = not is_padding and not has_numbers_as_names(space.names)
    columns = []
    for id_ in ignored:
        column = space.column_of_id(id_)
        if column is None:
            column = space.find(str(id_))
        if column is None and may_count_columns:
            (column,) = columns_of_numbers(space, [id_])
        if column is not None:
            columns.append(column)
        elif not in_lists:
            columns.append(NO_COLUMN)
        elif is_padding and id_ >= 0 and not has_numbers_as_names(space.names):
            raise ValueError(
                f"--ignore-index {id_} is an id, but the labels have names, and sorted order is "
                "never assumed. Pass --label-names in the order of the ids, or choose the labels "
                "to average over with --labels."
            )
    return tuple(columns)


# Files in the columns of a label space.


def wide_in_space(
    view: FileView, headings: Sequence[str] | None, space: LabelSpace, reading: Reading
) -> Matrix:
    """Return a wide file in the space's columns. One that it lacks has no stored score.

    The matrix has no headings, since a call would match ids to them once more.
    """
    matrix = replace(view.numbers(), names=None)
    if matrix.columns == 1 and isinstance(view.file, SparseFile):  # It is no vector of scores.
        matrix = matrix.reading(partial(replace, is_lists=True), sparse=True)
    if not headings or not space.names:
        return matrix
    headings = reading.respelt(view.name, headings, space)
    if headings == space.names:
        return matrix
    positions = {name: position for position, name in enumerate(headings)}
    order = [positions.get(name, NO_COLUMN) for name in space.names]
    reading.record(view, column_order=order)
    if NO_COLUMN in order:
        matrix = matrix.reading(partial(_as_sparse, view.name), sparse=True)
    return matrix.select(order)


def lists_in_space(
    column: LabelColumn,
    space: LabelSpace,
    reading: Reading,
    *,
    is_truth: bool,
    drops_unknown: bool = False,
) -> Matrix:
    """Return a column of lists as a sparse matrix in the space's columns."""
    reading.record(column.view, cells="lists")
    columns = column.find_columns(space, reading, drops_unknown=drops_unknown)
    reading.record(
        column.view, cells="lists", label_separator=column.separator, is_split=column.is_split
    )
    if column.rows_with_repeats:
        name = column.view.name
        rows = counted(column.rows_with_repeats, "row")
        reading.note(f"{name} repeats a label in {rows}. It counts once.", name)
    return column.as_lists(columns, space.width or 0, is_truth=is_truth)


def with_width(view: FileView, width: int, reading: Reading) -> FileView:
    """Return a view with this many labels, if its file does not say how many there are."""
    if not isinstance(view.file, SparseFile) or view.file.declares_width:
        return view
    return reading.record(view, file=view.file.with_width(width), columns=range(width))


def _as_sparse(argument: str, rows: Rows) -> Csr:
    """Return rows with every cell stored, so that columns without any can be added."""
    if isinstance(rows, Csr):
        return rows
    count, width = rows.shape
    return Csr(
        indptr=np.arange(count + 1) * width,
        indices=np.tile(np.arange(width), count),
        data=widen(rows).ravel(),
        columns=width,
        is_truth=False,
        argument=argument,
    )
