"""Long tables, which have a line for each cell: a key, a label and perhaps a value.

The truth's keys are the rows. The labels are those that the truth and the scores have for those
keys, unless a flag names them. If some file follows a convention of retrieval, the whole job
follows trec_eval's rules.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmetrics._files import direction
from fastmetrics._files.cells import counted, listed
from fastmetrics._files.conventions import DICT, RUN
from fastmetrics._files.file import File
from fastmetrics._files.flags import Flags
from fastmetrics._files.long_columns import check_not_ranks, views_of_tables
from fastmetrics._files.long_doubts import doubt_labels, labels_look_like_items
from fastmetrics._files.long_table import NO_CODE, LongTable, check_header, read_table
from fastmetrics._files.matched import Matched, ignored_columns, names_to_report
from fastmetrics._files.reading import Reading
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix, from_csr
from fastmetrics._inputs.names import composed, sorted_names, unknown_label
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import MULTILABEL


class Specs(NamedTuple):
    """The files of a job, as the user named them."""

    truth: str
    models: Sequence[str]
    train: str | None
    exclude: str | None


def match_long(
    specs: Specs, files: Mapping[str, File], flags: Flags, reading: Reading, *, is_retrieval: bool
) -> tuple[Matched, list[str]]:
    """Return the matrices of the long tables that `files` has by name, and the key of each row."""
    views = views_of_tables(files, specs.models, flags, reading, is_retrieval=is_retrieval)
    is_retrieval = is_retrieval or any(
        views[spec].convention for spec in (specs.truth, *specs.models)
    )
    check_not_ranks(views[specs.truth])
    tables = [read_table(views[spec], reading) for spec in (specs.truth, *specs.models)]
    for table in tables:
        check_header(table, tables)
    truth, *models = (table.with_labels_split(flags) for table in tables)
    truth = replace(truth, keys=truth.keys.in_order_of_appearance())
    rows = _positions(truth.keys.texts)

    if flags.lower_is_better is None:
        models = [_with_direction_checked(model, is_retrieval=is_retrieval) for model in models]
    labels_of_models = []
    for model in models:
        labels = _labels_for_rows(model, rows, reading)
        doubt_labels(
            truth.view.name, truth.labels.texts, model.view.name, labels, reading, rows=len(rows)
        )
        if is_retrieval or labels_look_like_items(model.labels.codes, rows=len(model.keys.texts)):
            reading.record(model.view, ranks_items=True)
        labels_of_models.append((model.view.name, labels))
    labels_in_use = [(truth.view.name, truth.labels.texts), *labels_of_models]
    names = _label_names(labels_in_use, flags, is_retrieval=is_retrieval)
    columns = _positions(names)
    follows_rows = not flags.label_names and not flags.num_classes
    space = LabelSpace(max(1, len(names)), names, id_columns={}, follows_rows=follows_rows)

    train = None
    if specs.train:
        check_not_ranks(views[specs.train])
        table = read_table(views[specs.train], reading).with_labels_split(flags)
        train = _true_cells(table, _positions(table.keys.texts), columns)
    exclude = None
    if specs.exclude:
        check_not_ranks(views[specs.exclude])
        table = read_table(views[specs.exclude], reading).with_labels_split(flags)
        exclude = _exclusions(table, rows, columns)
    task = flags.task or MULTILABEL
    matched = Matched(
        truth=_true_cells(truth, rows, columns),
        models=[model.matrix(rows, columns, is_truth=False) for model in models],
        task=task,
        space=space,
        label_names=names_to_report(names, flags, task),
        ignore_index=ignored_columns(space, flags.ignore_index, in_lists=True),
        holds_lists=True,
        matched_by="name",
        train=train,
        exclude=exclude,
    )
    reading.rows_matched_by = "key"
    reading.labels_matched_by = "name"
    return matched, truth.keys.texts


def _positions(texts: Sequence[str]) -> dict[str, int]:
    return dict(zip(texts, itertools.count()))


def _with_direction_checked(model: LongTable, *, is_retrieval: bool) -> LongTable:
    """Return a model whose best lines have the highest values, or come first if it has none.

    Among files of retrieval, three fields without a header may be MS MARCO's, which end in a rank.
    """
    view = model.view
    if model.values is None:
        return model
    if is_retrieval and view.file.names is None and view.file.width == 3:
        if direction.are_ranks(model.keys.codes, model.values):
            return model.in_order_of_ranks()
        direction.check_no_gaps(view, model.keys.codes, model.values)
    direction.check_heading(view, view.columns[2])
    if view.convention != DICT:  # The order of its entries says nothing.
        direction.check_lines(view, model.keys.codes, model.values, model.reading)
    return model


def _true_cells(table: LongTable, rows: Mapping[str, int], columns: Mapping[str, int]) -> Matrix:
    """Return a table as 0/1 cells, which are true where its value is above 0."""
    matrix = table.matrix(rows, columns, is_truth=True)
    if table.values is None:
        return matrix
    entries = matrix.read(0, matrix.rows)
    assert isinstance(entries, Csr)
    grades = np.count_nonzero(~np.isin(entries.data, (0, 1)) & ~np.isnan(entries.data))
    if grades:
        table.reading.note(
            f"{table.view.name} has {counted(int(grades), 'value')} other than 0 and 1. Those "
            "above 0 count as just true, and the others as false."
        )
    is_true = np.where(np.isnan(entries.data), np.nan, entries.data > 0)
    return from_csr(replace(entries, data=is_true.astype(np.float32)))


def _exclusions(table: LongTable, rows: Mapping[str, int], columns: Mapping[str, int]) -> Matrix:
    """Return the excluded cells, and count the lines that name none."""
    name = table.view.name
    if table.view.convention == RUN:  # It has retrieved a document whatever the score's sign.
        table = replace(table, values=None)
    has_row = table.keys.positions_in(rows) != NO_CODE
    unused = np.count_nonzero(~has_row | (table.labels.positions_in(columns) == NO_CODE))
    if not has_row.any():
        table.reading.doubt(
            f"{name} excludes nothing: it has the keys {listed(table.keys.texts, 3)}, and the "
            f"truth {listed(list(rows), 3)}. Beside long tables, each line is a key and a label."
        )
    elif unused:
        lines = counted(int(unused), "line")
        table.reading.note(f"{name}: left out {lines} whose key or label no other file has.")
    if table.values is not None and (table.values <= 0).any():
        table.reading.remark(
            f"{name}: a line whose value is not above 0 excludes nothing. To exclude every line, "
            f"choose just {table.view.file.path}:KEY,LABEL."
        )
    return _true_cells(table, rows, columns)


# Which labels are there?


def _labels_for_rows(model: LongTable, rows: Mapping[str, int], reading: Reading) -> list[str]:
    """Return the labels that a model has for the truth's keys, and remark on keys that differ."""
    name = model.view.name
    remark = partial(reading.remark, about=name)
    keys = model.keys.texts
    extra = [key for key in keys if key not in rows]
    if len(extra) == len(keys):
        raise ValueError(
            f"{name} has none of the truth's keys: it has {listed(extra, 3)}, and the truth "
            f"{listed(list(rows), 3)}."
        )
    if extra:
        remark(f"{name}: left out {len(extra):,} keys that the truth lacks: {listed(extra, 3)}.")
    unanswered = len(rows) - (len(keys) - len(extra))
    if unanswered:
        remark(
            f"{name} has no line for {unanswered:,} of the truth's keys, which so predict nothing."
        )
    if not extra:
        return model.labels.texts
    is_used = np.zeros(len(model.labels.texts) + 1, bool)  # The last is for lines without a label.
    is_used[model.labels.codes[model.keys.positions_in(rows) != NO_CODE]] = True
    return list(itertools.compress(model.labels.texts, is_used.tolist()))


def _label_names(
    in_use: Sequence[tuple[str, list[str]]], flags: Flags, *, is_retrieval: bool
) -> tuple[str, ...]:
    """Return the labels in order, given each file's name and the labels that it has."""
    if flags.label_names:
        names = tuple(map(composed, flags.label_names))
        known = set(names)
        for owner, labels in in_use:
            for label in labels:
                if label not in known:
                    raise ValueError(f"{owner} has {label!r:.60}, {unknown_label(label, names)}")
        return names
    names = sorted_names(itertools.chain.from_iterable(labels for _, labels in in_use))
    if is_retrieval:  # Ties go to the earlier label, so documents descend, as they do in trec_eval.
        return names[::-1]
    if all(map(str.isdecimal, names)):
        return tuple(sorted(names, key=len))
    return names
