"""Signs that long tables are misread, and that tables which were read as rows are long.

Any text is a valid label of a long table, so a wrong column or an unsplit list gives a number and
no error. These functions only word doubts and advice. They decide nothing.
"""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from fastmetrics._files.cells import is_fraction, is_number, listed
from fastmetrics._files.conventions import DICT
from fastmetrics._files.flags import SEPARATOR_NAMES
from fastmetrics._files.long_table import LongTable
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs.run_signs import doubt_of_separators
from fastmetrics._support.types import Array

# With fewer rows than this, labels may be rare or unshared just because the table is small.
_FEWEST_ROWS = 10
# A label on no more lines than this is rare.
_RARE_LINES = 3
# More labels than this are ids, and not names that someone typed.
_MOST_TYPED_LABELS = 1000
_LIST_SEPARATORS = ";|,"
# No long table that is in common use has more columns than a TREC run.
_MOST_COLUMNS = 6
# At least this share of a long table's lines have a key and a label that no earlier line has.
_DISTINCT_SHARE = 0.8


def labels_look_like_items(codes: Array, *, rows: int) -> bool:
    """Return whether labels outnumber the rows and are mostly rare, as documents are.

    `codes` has the number of each line's label, which is negative if it has none.
    """
    if rows < _FEWEST_ROWS or codes.max() < rows:
        return False
    lines = np.bincount(codes + 1)[1:]
    return bool(2 * np.count_nonzero(lines <= _RARE_LINES) > len(lines))


def lists_negatives(truth: LongTable, min_grade: float | None) -> bool:
    """Return whether the truth has lines for false cells, as a table of what users saw has."""
    if truth.values is None:
        return False
    is_false = truth.values <= 0 if min_grade is None else truth.values < min_grade
    return bool(is_false.any())


def doubt_transposed(truth: LongTable) -> None:
    """Doubt a dict that is rather a data frame, which pandas saves as `{column: {row: value}}`."""
    documents = truth.labels.texts
    if truth.view.convention != DICT or len(documents) < _FEWEST_ROWS:
        return
    is_full = len(truth.keys.codes) == len(truth.keys.texts) * len(documents)
    if is_full and set(documents) == set(map(str, range(len(documents)))):
        truth.reading.doubt(
            f"{truth.view.name} is read as queries with their documents, but every query has the "
            "same 0, 1, 2 …, as the columns of a data frame have. If it is one, save it with "
            'orient="records", or as CSV.'
        )


def doubt_labels(
    truth: str, true_names: list[str], model: str, labels: list[str], reading: Reading, *, rows: int
) -> None:
    """Raise at most one doubt that the files `truth` and `model` write their labels differently."""
    text = (
        doubt_of_separators(truth, true_names, model, labels)
        or _doubt_of_lists(truth, true_names, labels)
        or _doubt_of_lists(model, labels, true_names)
        or _doubt_of_spellings(truth, true_names, model, labels)
    )
    if not text and rows >= _FEWEST_ROWS and labels and set(true_names).isdisjoint(labels):
        text = (
            f"{truth} and {model} share no label, so no prediction is right: one has "
            f"{listed(true_names, 3)}, and the other {listed(labels, 3)}. Spell or number them "
            "alike, or choose the columns with FILE:KEY,LABEL,VALUE."
        )
    if text:
        reading.doubt(text, model)


def _doubt_of_lists(owner: str, names: list[str], other_names: list[str]) -> str | None:
    """Return a doubt if one of a file's labels is rather a list of the other file's labels."""
    all_text = "".join(names)
    for separator in _LIST_SEPARATORS:
        if separator not in all_text:
            continue
        known = set(other_names)
        for name in names:
            parts = {part.strip() for part in name.split(separator)} - {""}
            if parts and name not in known and parts <= known:
                return (
                    f"{name!r:.60} in {owner} is scored as one label. If it is a list, pass "
                    f"--label-separator {SEPARATOR_NAMES[separator]}."
                )
    return None


def _doubt_of_spellings(
    truth: str, true_names: list[str], model: str, labels: list[str]
) -> str | None:
    """Return a doubt of a true label that a model has in another case, or as `07` for `7`.

    The ids of documents and of videos do differ in just such ways, so the labels are not merged.
    Among many labels, a model that has the true spelling as well is therefore not doubted.
    """
    if _are_plain_numbers(true_names) and _are_plain_numbers(labels):
        return None
    suspects = set(true_names)
    if len(labels) > _MOST_TYPED_LABELS:
        suspects.difference_update(labels)
    else:
        labels = sorted(set(labels).difference(true_names))
    true_spellings = {_loosely(name): name for name in suspects}
    if not true_spellings:
        return None
    for label in labels:
        if true_name := true_spellings.get(_loosely(label)):
            by_what = "case" if true_name.casefold() == label.casefold() else "zeros"
            return (
                f"{true_name!r:.60} in {truth} and {label!r:.60} in {model} differ only by "
                f"{by_what}, and are scored as two labels."
            )
    return None


def _are_plain_numbers(names: list[str]) -> bool:
    """Return whether all names are digits that do not start with a needless 0."""
    return "".join(names).isdecimal() and not re.search(r" 0\d", " " + " ".join(names))


def _loosely(name: str) -> str:
    return name.casefold().removesuffix(".0").lstrip("0")


# Are tables whose rows cannot be paired long?


def advice_if_long(views: Sequence[FileView]) -> str:
    """Return how to read the truth and the models as long tables, if their first lines look so."""
    if any(view.is_chosen for view in views):
        return ""
    specs = []
    for view in views:
        columns = _likely_columns(view)
        if columns is None:
            return ""
        has_all = len(columns) == view.file.width
        specs.append(view.name if has_all else f"{view.name}:{','.join(map(str, columns))}")
    first_columns = [view.file.sample(0) for view in views]
    if all(len(set(keys)) == len(keys) for keys in first_columns):
        return ""
    return (
        " But the first column repeats. If each line is a key, a label and perhaps a value, pass "
        f"--long instead, as in: {shlex.join(specs[:2])} --long"
    )


def _likely_columns(view: FileView) -> list[int] | None:
    """Return the columns of the key, the label and any value, if a table could be long."""
    file = view.file
    if not view.is_table or not 2 <= file.width <= _MOST_COLUMNS:
        return None
    samples = [file.sample(column) for column in range(file.width)]
    keys = samples[0]
    if any(map(is_fraction, keys)):
        return None
    labels = [column for column in range(1, file.width) if _could_be_labels(samples[column], keys)]
    if not labels:
        return None
    label = labels[0]
    later = range(label + 1, file.width)
    values = [column for column in later if all(map(is_number, samples[column]))]
    scores = [column for column in values if any(map(is_fraction, samples[column]))]
    return [0, label, *(scores or values)[:1]]


def _could_be_labels(cells: Sequence[str], keys: Sequence[str]) -> bool:
    """Return whether cells vary, have no fraction, and seldom repeat for one key."""
    if len(set(cells)) == 1 or any(map(is_fraction, cells)):
        return False
    return len(set(zip(keys, cells, strict=True))) >= _DISTINCT_SHARE * len(keys)
