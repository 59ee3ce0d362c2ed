"""Flat tables of candidates, in which each line has a query, a truth and a score.

Their lines are paired as any rows are, and a call then groups them by query. A line has no key of
its own that could show two files to be in different orders. So whichever columns of queries and of
ids the files share must agree.
"""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastmetrics._files.cells import KEY_HEADING, PAIRED_HEADING, listed, number
from fastmetrics._files.file import File
from fastmetrics._files.flags import Flags
from fastmetrics._files.formats import split_spec
from fastmetrics._files.matched import Matched
from fastmetrics._files.reading import FileView, Reading, find_column
from fastmetrics._files.rows import in_row_order
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import fold
from fastmetrics._support.types import Array

_SUFFIXES_OF_SIZES = (".query", ".group")


def column_of_queries(given: str) -> str | None:
    """Return the column that `--queries` names as COLUMN or FILE:COLUMN, or None for a FILE."""
    path, chosen = split_spec(given)
    return chosen if chosen or os.path.isfile(path) else given


def spec_of_queries(given: str, views: Sequence[FileView]) -> str:
    """Return `--queries` as a file. A bare column is that of the first of `views` to have it."""
    if column_of_queries(given) != given:
        return given
    for view in views:
        if view.is_table and find_column(view.file, given) is not None:
            return f"{view.file.path}:{given}"
    names = views[0].file.names
    has = f"has {listed(names)}" if names else "has no header"
    raise ValueError(f"No file has the column {given!r:.60} of --queries. {views[0].name} {has}.")


def record_queries(queries: FileView, views: Sequence[FileView], reading: Reading) -> None:
    """Have the reading say where the queries are: in some of `views`, or in a file of their own."""
    holders = [view for view in views if _is_same_table(view.file, queries.file)]
    for view in holders:
        if list(view.columns) == list(queries.columns):
            raise ValueError(
                f"--queries names the values of {view.name} themselves. Name the column that has "
                "each line's query."
            )
        reading.record(view, of_queries=queries.columns[0])
    if not holders:
        reading.note(f"The queries are those of {queries.name}.")


def _is_same_table(first: File, second: File) -> bool:
    return first.path == second.path and first.member == second.member


def queries_of_sizes(file: File, lines: int) -> Array | None:
    """Return the number of each line's query, if a file has the size of each query in turn.

    It does if it has LightGBM's or XGBoost's suffix, or fewer numbers than there are `lines`. One
    that has a key for each line does not.
    """
    has_suffix = file.path.endswith(_SUFFIXES_OF_SIZES)
    if file.width != 1 or not (has_suffix or file.rows < lines):
        return None
    cells = file.text(0)(0, file.rows).tolist()
    numbers = [number(cell) or 0.0 for cell in cells]
    if not all(size > 0 and size.is_integer() for size in numbers):
        return None
    sizes = list(map(int, numbers))
    if sum(sizes) == lines:
        return np.arange(len(sizes)).repeat(sizes)
    if has_suffix and file.rows != lines:
        raise ValueError(
            f"The sizes of the queries in {file.path} add up to {sum(sizes):,}, but the truth has "
            f"{lines:,} lines."
        )
    return None


def values_of_lines(view: FileView) -> Matrix:
    """Return a file's one number for each line of the truth."""
    if view.width != 1:
        has = listed(view.names) if view.names else f"{view.width:,} columns"
        raise ValueError(
            f"{view.name} has {has}, but with --queries a line has one value. Choose its column "
            f"with {view.file.path}:COLUMN."
        )
    return replace(in_row_order(view.numbers(), view.row_order), names=None)


def match_lines(views: Sequence[FileView], flags: Flags) -> Matched:
    """Return the vectors of the truth, which is the first of `views`, and of the models."""
    assert flags.queries is not None
    truth, *models = map(values_of_lines, views)
    for model in views[1:]:
        _check_same_lines(views[0], model, column_of_queries(flags.queries))
    return Matched(
        truth=truth,
        models=models,
        task=flags.task,
        space=LabelSpace(1, None),
        label_names=None,
        ignore_index=flags.ignore_index,
    )


def _check_same_lines(truth: FileView, model: FileView, of_queries: str | None) -> None:
    """Refuse two files that differ in a column of queries or of ids which both have."""
    if truth.file.path == model.file.path:
        return
    for column, heading in enumerate(truth.file.names or ()):
        is_ids = KEY_HEADING.fullmatch(heading) or PAIRED_HEADING.fullmatch(fold(heading))
        if not heading or not (is_ids or heading == of_queries) or column in truth.columns:
            continue
        other = find_column(model.file, heading)
        if other is None or other in model.columns:
            continue
        ours = truth.file.text(column)(0, truth.file.rows)
        theirs = model.file.text(other)(0, model.file.rows)
        if model.row_order is not None:
            theirs = theirs[model.row_order]
        differs = ours != theirs
        if differs.any():
            row = int(differs.argmax())
            raise ValueError(
                f"{truth.name} and {model.name} differ in {heading!r:.60} at {truth.locate(row)}: "
                f"{ours[row]!r:.60} and {theirs[row]!r:.60}. Save the candidates in one order, or "
                "join them on a key for each line with --id."
            )


def keys_of_lines(spec: str, keys: Sequence[str], codes: Array) -> Array:
    """Return each line's query, given the distinct `keys` and each line's position among them.

    Plain whole numbers become integers, so that queries sort and are drawn as they are in Python.
    """
    if "" in keys:
        row = int((codes == keys.index("")).argmax())
        raise ValueError(f"{spec} has no query at row {row}.")
    texts = np.array(keys, object)
    try:
        numbers = texts.astype(np.int64)
    except (ValueError, OverflowError):
        return texts[codes]
    are_plain = (numbers.astype(str) == texts).all()
    return numbers[codes] if are_plain else texts[codes]


def check_one_value_a_query(view: FileView, codes: Array, queries: Array) -> None:
    """Refuse a column of groups, of which `codes` has each line's, if it splits a query."""
    _, first_lines, numbers = np.unique(queries, return_index=True, return_inverse=True)
    firsts = first_lines[numbers]
    differs = codes != codes[firsts]
    if differs.any():
        row = int(differs.argmax())
        raise ValueError(
            f"{view.name} differs within one query, at {view.locate(int(firsts[row]))} and "
            f"{view.locate(row)}. A query is scored as a whole, so its lines need the same value."
        )
