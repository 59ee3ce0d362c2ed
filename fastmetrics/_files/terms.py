"""What the truth and the flags fix for every submission of a contest.

Beside one model, the scores may decide what the truth leaves open: two columns make 0/1 truth a
task of two classes, and one row too many makes its header a row. In a contest that would let a
participant choose how to be scored. So the truth is also looked at alone, and a submission that
has it read otherwise is never ranked beside those that do not.
"""

import numpy as np

from fastmetrics._files.cells import LABEL_HEADING, is_number, listed, number
from fastmetrics._files.file import HeaderDoubt, SparseFile, spans
from fastmetrics._files.flags import Flags
from fastmetrics._files.label_columns import LabelColumn
from fastmetrics._files.lists_or_names import holds_spaced_names
from fastmetrics._files.reading import FileView
from fastmetrics._support.types import BINARY, MULTICLASS, Task

_TO_SEND = {
    BINARY: "one score for each row",
    MULTICLASS: "one class for each row, or a column of scores for each class",
}


def task_of_truth(truth: FileView, flags: Flags) -> Task | None:
    """Return the task of a truth that has one class in each row, unless flags have a say in it.

    It is None for any other truth, which submissions cannot make two tasks of, or which could
    itself be either.
    """
    is_said = flags.task or any(flags.cells) or flags.no_label or flags.label_separator
    if is_said or flags.queries or flags.min_grade is not None:
        return None
    if truth.width > 1 or truth.cells == "long" or isinstance(truth.file, SparseFile):
        return None
    column = LabelColumn(truth, flags)
    has_lists = column.has_lists and not holds_spaced_names(column)
    if has_lists or (truth.cells == "lists" and _count(truth, "")):
        return None
    labels = [label for label in column.first_cells if not column.is_missing(label)]
    if not all(map(is_number, labels)):
        names_the_positive = len(flags.label_names or ()) == 1
        return BINARY if names_the_positive else MULTICLASS
    if column.has_lists:
        return None
    values = np.array([number(label) for label in labels], np.float64)
    if (values != np.floor(values)).any():
        return None
    return BINARY if np.isin(values, [0, 1, *flags.ignore_index]).all() else MULTICLASS


def breach(spec: str, task: Task, labels: int, fixed: Task | None, flags: Flags) -> str | None:
    """Return why the submission `spec` makes another task than is `fixed`, or has other labels."""
    if fixed is not None and task != fixed:
        return (
            f"{spec} would be scored as {task}, but the truth makes the task {fixed}. Send "
            f"{_TO_SEND[fixed]}. To score every submission as {task}, pass --task {task}."
        )
    if flags.label_names and labels > len(flags.label_names):
        return (
            f"{spec} has {labels:,} columns of scores, but the contest's labels are "
            f"{listed(flags.label_names)}. Send a column for each of those, and no other."
        )
    return None


def check_header(spec: str, truth: FileView) -> None:
    """Refuse the submission `spec` if it fits only a truth whose heading is taken for a class."""
    if truth.file.header_doubt != HeaderDoubt.TEXT or truth.width > 1:
        return
    first = truth.sample()[0]
    if LABEL_HEADING.fullmatch(first) and _count(truth, first) == 1:
        raise ValueError(
            f"{spec} has one row more than the truth has below its heading {first!r}. Send a row "
            "for each of those. If the truth has no header, say so with --header."
        )


def _count(truth: FileView, cell: str) -> int:
    """Return how many rows of a single column hold this text."""
    read = truth.text()
    return sum(int((read(start, stop) == cell).sum()) for start, stop in spans(truth.file.rows))
