"""Long tables, which have a line for each cell: a key, a label and perhaps a value.

TREC's qrels and runs are such tables. The truth's keys are the rows. The labels are those that the
truth and the scores have for those keys, unless a flag names them. Lines may come in any order, so
the tables are held in memory, with each key and label as a number.
"""

import importlib
import itertools
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._files import direction
from fastmetrics._files.cells import KEY_HEADING, RANK_HEADING, counted, listed
from fastmetrics._files.file import File, HeaderDoubt, TableFile, WholeColumn
from fastmetrics._files.flags import SEPARATORS, Flags
from fastmetrics._files.formats import split_spec
from fastmetrics._files.lines import with_quotes_shown
from fastmetrics._files.long_doubts import doubt_labels, labels_look_like_items
from fastmetrics._files.matched import Matched, ignored_columns, names_to_report
from fastmetrics._files.reading import FileView, Reading, choose_long_columns, find_key
from fastmetrics._files.rows import HEADER_ADVICE
from fastmetrics._files.text_tables import text_store, with_header
from fastmetrics._inputs.frames import factorize, holds_text, number_text
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.lists import sorted_lists
from fastmetrics._inputs.matrix import Matrix, from_csr
from fastmetrics._inputs.names import composed, fold, sorted_names, unknown_label
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import MULTILABEL, Array

# The columns of the key, the label and the value, by the width of qrels and of runs.
TREC_COLUMNS = {4: (0, 2, 3), 6: (0, 2, 4)}
_USUAL_HEADING = re.compile(
    r"(user|item|q|query|doc|document|row|image|protein|term|label|tag|class|key)?[_ ]?(id)?"
)
# This is the code of a blank cell, and the position of a text that is not wanted.
_NONE = -1
# Whole numbers are coded by a table if that has at most this many entries for each line.
_TABLE_ENTRIES_PER_LINE = 4


class Specs(NamedTuple):
    """The files of a job, as the user named them."""

    truth: str
    models: Sequence[str]
    train: str | None
    exclude: str | None


def match_long(
    specs: Specs, files: Mapping[str, File], flags: Flags, reading: Reading, *, is_trec: bool
) -> tuple[Matched, list[str]]:
    """Return the matrices of the long tables that `files` has by name, and the key of each row."""
    views = _choose_columns(files, flags, reading, is_trec=is_trec)
    _check_not_ranks(views[specs.truth])
    tables = [_read_table(views[spec], reading) for spec in (specs.truth, *specs.models)]
    for table in tables:
        _check_header(table, tables)
    truth, *models = (table.with_labels_split(flags) for table in tables)
    truth = replace(truth, keys=truth.keys.in_order_of_appearance())
    rows = _positions(truth.keys.texts)

    labels_of_models = []
    for model in models:
        labels = _labels_for_rows(model, rows, reading)
        if model.values is not None and flags.lower_is_better is None:
            direction.check_heading(model.view, model.view.columns[2])
            direction.check_lines(model.view, model.keys.codes, model.values, reading)
        doubt_labels(
            truth.view.name, truth.labels.texts, model.view.name, labels, reading, rows=len(rows)
        )
        if is_trec or labels_look_like_items(model.labels.codes, rows=len(model.keys.texts)):
            reading.record(model.view, ranks_items=True)
        labels_of_models.append((model.view.name, labels))
    labels_in_use = [(truth.view.name, truth.labels.texts), *labels_of_models]
    names = _label_names(labels_in_use, flags, is_trec=is_trec)
    columns = _positions(names)
    follows_rows = not flags.label_names and not flags.num_classes
    space = LabelSpace(max(1, len(names)), names, id_columns={}, follows_rows=follows_rows)

    train = None
    if specs.train:
        _check_not_ranks(views[specs.train])
        table = _read_table(views[specs.train], reading).with_labels_split(flags)
        train = table.matrix(_positions(table.keys.texts), columns, is_truth=True)
    exclude = None
    if specs.exclude:
        _check_not_ranks(views[specs.exclude])
        table = _read_table(views[specs.exclude], reading).with_labels_split(flags)
        exclude = _exclusions(table, rows, columns)
    task = flags.task or MULTILABEL
    matched = Matched(
        truth=truth.matrix(rows, columns, is_truth=True),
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


# Which columns hold the key, the label and the value?


def _choose_columns(
    files: Mapping[str, File], flags: Flags, reading: Reading, *, is_trec: bool
) -> dict[str, FileView]:
    """Return each file's view of just those columns, in that order. The first is the truth."""
    all_headings = {fold(name) for file in files.values() for name in file.names or ()}
    views = []
    for spec, file in files.items():
        if not isinstance(file, TableFile):
            raise ValueError(f"{spec} is not a table with a line for each cell, as the others are.")
        if _starts_with_headings(file, all_headings):
            file = with_header(file)
        chosen = split_spec(spec).chosen
        view = choose_long_columns(spec, file, chosen=chosen, ignored=flags.ignore_columns)
        views.append(reading.record(view))

    separator = SEPARATORS[flags.label_separator] if flags.label_separator else None
    for position, view in enumerate(views):
        view = reading.record(view, columns=_key_first(view, flags.id, is_trec=is_trec))
        _check_column_count(view)
        views[position] = reading.record(view, cells="long", label_separator=separator)

    truth, *others = views
    is_key_given = bool(flags.id) or truth.is_chosen
    if not is_key_given and _has_key_second(truth, others):
        truth = reading.record(truth, columns=truth.columns[::-1])
    knows_key = is_key_given or _named_like_keys(truth) == [True, False]
    views = [truth]
    for view in others:
        columns = _in_order_of_truth(view, truth, knows_key=knows_key)
        views.append(reading.record(view, columns=columns))
    return {view.name: view for view in views}


def _starts_with_headings(file: TableFile, all_headings: set[str]) -> bool:
    """Return whether a doubtful first row has another file's headings, or only usual ones."""
    store = text_store(file)
    if store is None or not file.header_doubt:
        return False
    first = [fold(cell) for cell in store.layout.sample[0]]
    return all_headings.issuperset(first) or all(map(_USUAL_HEADING.fullmatch, first))


def _key_first(view: FileView, key_name: str | None, *, is_trec: bool) -> Sequence[int]:
    """Return a view's columns, or TREC's, with the one that `--id` names first."""
    columns = view.columns
    if is_trec and not view.is_chosen:
        columns = TREC_COLUMNS.get(view.file.width, columns)
    key = find_key(view.file, key_name) if key_name else None
    if key is None or not key.columns:
        return columns
    first = key.columns[0]
    return [first, *(column for column in columns if column != first)]


def _check_column_count(view: FileView) -> None:
    if len(view.columns) not in (2, 3):
        has = listed(view.names) if view.names else len(view.columns)
        raise ValueError(
            f"{view.name} has the columns {has}, but a long table has a key, a label and perhaps a "
            f"value. Choose them with {view.file.path}:KEY,LABEL,VALUE."
        )


def _check_not_ranks(view: FileView) -> None:
    """Refuse ranks as the values of truth, where 0 would be false and any other rank true."""
    if view.names and len(view.names) == 3 and RANK_HEADING.fullmatch(view.names[2]):
        raise ValueError(
            f"{view.name} has {view.names[2]!r}, but a higher value must mean that a label is "
            f"true. If every line is, choose just {view.file.path}:KEY,LABEL."
        )


def _headings(view: FileView) -> list[str]:
    return [fold(name) for name in view.names or ()]


def _named_like_keys(view: FileView) -> list[bool]:
    return [bool(KEY_HEADING.fullmatch(name)) for name in _headings(view)]


def _has_key_second(truth: FileView, others: list[FileView]) -> bool:
    """Return whether the truth is `label,id`, beside a file that starts with that `id`."""
    if _named_like_keys(truth) != [False, True]:
        return False
    return any(_headings(view)[:1] == _headings(truth)[1:] for view in others)


def _in_order_of_truth(view: FileView, truth: FileView, *, knows_key: bool) -> Sequence[int]:
    """Return a view's columns with the key and the label where the truth has them.

    Users and items may both be numbers, so only the headings show that they have been swapped.
    """
    true_headings = _headings(truth)
    headings = _headings(view)
    is_swapped = any(
        name in headings and headings.index(name) != position
        for position, name in enumerate(true_headings[:2])
    )
    if view.is_chosen or not is_swapped:
        return view.columns
    if not (knows_key and len(true_headings) == 2 and set(true_headings) <= set(headings)):
        raise ValueError(
            f"{truth.name} has the columns {listed(true_headings)}, and {view.name} has "
            f"{listed(headings)}, so it is unclear which are the key and the label. Choose them "
            f"for both, as in {view.file.path}:KEY,LABEL,VALUE."
        )
    leading = [view.columns[headings.index(name)] for name in true_headings]
    return [*leading, *(column for column in view.columns if column not in leading)]


# A table in memory.


class _CodedColumn(NamedTuple):
    """A column's distinct texts, and the position of each line's among them, or _NONE."""

    codes: Array
    texts: list[str]

    def positions_in(self, positions: Mapping[str, int]) -> Array:
        """Return the value that `positions` has for each line's text, or _NONE."""
        found = map(positions.get, self.texts, itertools.repeat(_NONE))
        return np.fromiter(itertools.chain(found, [_NONE]), np.int32)[self.codes]

    def in_order_of_appearance(self) -> "_CodedColumn":
        """Return the column with its texts in the order of their first lines.

        The rows are then in one order, whichever way their keys were coded.
        """
        first_lines = np.full(len(self.texts), len(self.codes))
        np.minimum.at(first_lines, self.codes, np.arange(len(self.codes)))
        order = first_lines.argsort()
        texts = [self.texts[code] for code in order.tolist()]
        return _CodedColumn(order.argsort()[self.codes], texts)

    def has(self, text: str, *, from_line: int) -> bool:
        """Return whether some line, from the given one on, has this text."""
        return text in self.texts and self.texts.index(text) in self.codes[from_line:]


@dataclass(frozen=True)
class _LongTable:
    """The lines of a long table. Without `values`, each key's lines are best first.

    A line that lists several labels is held once for each. `file_rows` then has its file's row.
    """

    view: FileView
    reading: Reading
    keys: _CodedColumn
    labels: _CodedColumn
    values: Array | None
    file_rows: Array | None = None

    def with_labels_split(self, flags: Flags) -> "_LongTable":
        """Return the table with one label a line, as `--label-separator` and `--no-label` say."""
        separator = self.view.label_separator
        if separator is None and not flags.no_label:
            return self
        no_label = set(map(fold, flags.no_label))
        code_of: dict[str, int] = {}
        lists = []
        for text in self.labels.texts:
            labels = _labels_in(text, separator, no_label)
            lists.append([code_of.setdefault(label, len(code_of)) for label in labels] or [_NONE])
        lists.append([_NONE])  # The code of a blank cell finds the last list.

        lengths = np.fromiter(map(len, lists), np.int64)
        line_lengths = lengths[self.labels.codes]
        file_rows = np.arange(len(line_lengths)).repeat(line_lengths)
        within_list = np.arange(len(file_rows)) - offsets(line_lengths)[file_rows]
        list_starts = offsets(lengths)[:-1][self.labels.codes[file_rows]]
        codes = np.fromiter(itertools.chain.from_iterable(lists), np.int32)
        return replace(
            self,
            keys=self.keys._replace(codes=self.keys.codes[file_rows]),
            labels=_CodedColumn(codes[list_starts + within_list], list(code_of)),
            values=None if self.values is None else self.values[file_rows],
            file_rows=file_rows,
        )

    def matrix(
        self, rows: Mapping[str, int], columns: Mapping[str, int], *, is_truth: bool
    ) -> Matrix:
        """Return the sparse matrix of the lines whose key and label have a row and a column."""
        cells = self._cells_by_row(rows, columns)
        first_lines = cells.rows.searchsorted(np.arange(len(rows) + 1, dtype=np.int32))
        indptr, indices, ranks, has_repeats = sorted_lists(first_lines, cells.columns)
        entries = Csr(
            indptr=indptr,
            indices=indices,
            data=np.ones(len(indices), np.uint8),
            columns=max(1, len(columns)),
            is_truth=is_truth,
            argument=self.view.name,
            is_lists=True,
            is_canonical=True,
        )
        name = self.view.name
        if has_repeats:
            repeats = counted(len(cells.rows) - len(indices), "line")
            self.reading.note(f"{name}: left out {repeats} with an earlier key and label.", name)
        if self.values is None:
            return from_csr(entries if is_truth else replace(entries, ranks=ranks))

        values = self.values if cells.lines is None else self.values[cells.lines]
        # An entry's rank is the position of its line among those of its key.
        entries.data = values[first_lines[:-1].repeat(np.diff(indptr)) + ranks]
        if has_repeats:
            self._check_repeats_agree(entries, cells, values)
        if is_truth:
            self._note_grades(entries.data)
            is_true = np.where(np.isnan(entries.data), np.nan, entries.data > 0)
            entries.data = is_true.astype(np.float32)
        return from_csr(entries)

    def _note_grades(self, values: Array) -> None:
        """Count the true values that are neither 0 nor 1, and so are changed."""
        grades = np.count_nonzero((values != 0) & (values != 1) & ~np.isnan(values))
        if grades:
            self.reading.note(
                f"{self.view.name} has {counted(int(grades), 'value')} other than 0 and 1. Those "
                "above 0 count as just true, and the others as false."
            )

    def _cells_by_row(self, rows: Mapping[str, int], columns: Mapping[str, int]) -> "_LineCells":
        """Return the lines that have a cell, by row. Most files need no copy for that."""
        line_rows = self.keys.positions_in(rows)
        line_columns = self.labels.positions_in(columns)
        lines = None
        if min(line_rows.min(), line_columns.min()) < 0:
            lines = np.flatnonzero((line_rows >= 0) & (line_columns >= 0))
            line_rows = line_rows[lines]
            line_columns = line_columns[lines]
        if (line_rows[1:] < line_rows[:-1]).any():
            order = np.argsort(line_rows, kind="stable")
            line_rows = line_rows[order]
            line_columns = line_columns[order]
            lines = order if lines is None else lines[order]
        return _LineCells(line_rows, line_columns, lines)

    def _check_repeats_agree(self, entries: Csr, cells: "_LineCells", values: Array) -> None:
        """Refuse a line whose value is not that of the first line for the same cell."""
        width = np.int64(entries.columns)
        stored_cells = entries.entry_rows() * width + entries.indices
        first_values = entries.data[stored_cells.searchsorted(cells.rows * width + cells.columns)]
        differs = (first_values != values) & ~(np.isnan(first_values) & np.isnan(values))
        if not differs.any():
            return
        position = int(differs.argmax())
        line = position if cells.lines is None else int(cells.lines[position])
        cell = (self.keys.texts[self.keys.codes[line]], self.labels.texts[self.labels.codes[line]])
        if self.file_rows is not None:
            line = int(self.file_rows[line])
        raise ValueError(
            f"{self.view.name} has two values for {cell!r:.120}: {first_values[position]}, and "
            f"{values[position]} at {self.view.file.locate(line)}. Keep one line for each key and "
            "label."
        )


def _labels_in(cell: str, separator: str | None, no_label: set[str]) -> list[str]:
    """Return the labels in a cell, without those that mean that there is none."""
    if fold(cell) in no_label:
        return []
    parts = cell.split(separator) if separator else [cell]
    return [label for label in map(str.strip, parts) if label and fold(label) not in no_label]


class _LineCells(NamedTuple):
    """The row and the column of some lines, and which lines those are, unless they are all."""

    rows: Array
    columns: Array
    lines: Array | None


def _read_table(view: FileView, reading: Reading) -> _LongTable:
    """Read a table whole. A line without a label only says that its key exists."""
    assert isinstance(view.file, TableFile)
    key_cells, label_cells, *values = view.file.whole_columns(view.columns[:2], view.columns[2:])
    with ThreadPoolExecutor(2) as pool:
        coding_keys = pool.submit(_coded, key_cells, view.name, joins_accents=False)
        coding_labels = pool.submit(_coded, label_cells, view.name, joins_accents=True)
    keys = coding_keys.result()
    if keys.codes.min() == _NONE:
        location = view.file.locate(int(keys.codes.argmin()), view.columns[0])
        raise ValueError(f"{view.name} has no key at {location}.")
    labels = coding_labels.result()
    if not labels.texts:
        raise ValueError(f"{view.name} is empty: no line has a label.")
    return _LongTable(view, reading, keys, labels, values[0] if values else None)


def _exclusions(table: _LongTable, rows: Mapping[str, int], columns: Mapping[str, int]) -> Matrix:
    """Return the excluded cells, and count the lines that name none."""
    name = table.view.name
    has_row = table.keys.positions_in(rows) != _NONE
    unused = np.count_nonzero(~has_row | (table.labels.positions_in(columns) == _NONE))
    if not has_row.any():
        table.reading.doubt(
            f"{name} excludes nothing: it has the keys {listed(table.keys.texts, 3)}, and the "
            f"truth {listed(list(rows), 3)}. Beside long tables, each line is a key and a label."
        )
    elif unused:
        lines = counted(int(unused), "line")
        table.reading.note(f"{name}: left out {lines} whose key or label no other file has.")
    return table.matrix(rows, columns, is_truth=True)


def _coded(cells: WholeColumn, owner: str, *, joins_accents: bool) -> _CodedColumn:
    """Return a column as codes of its texts, which lose their outer spaces."""
    if not isinstance(cells, np.ndarray):  # It is Arrow's.
        if coded := _coded_small_numbers(cells):
            return coded
        if not holds_text(cells):
            cells = _as_text(cells)
    codes, found = factorize(cells, owner)
    texts = [with_quotes_shown(text.strip()) for text in found]
    if joins_accents:
        texts = list(map(composed, texts))
    if texts != list(found):  # Some may have become the same.
        new_codes, distinct = number_text(np.array(texts, object))
        codes = np.append(new_codes, _NONE).astype(np.int32)[codes]
        texts = distinct.tolist()
    if "" in texts:
        blank = texts.index("")
        codes = np.where(codes == blank, _NONE, codes - (codes > blank))
        del texts[blank]
    return _CodedColumn(codes, texts)


def _as_text(cells: Any) -> Any:
    """Return Arrow's column as text, in which a whole float has all its digits and no exponent."""
    if importlib.import_module("pyarrow.types").is_floating(cells.type):
        compute = importlib.import_module("pyarrow.compute")
        cells = compute.if_else(compute.is_nan(cells), None, cells)
        with suppress(ValueError):  # Some are fractions.
            cells = cells.cast("int64")
    return cells.cast("string")


def _coded_small_numbers(cells: Any) -> _CodedColumn | None:
    """Return Arrow's column as codes if it is of small whole numbers, written plainly.

    A table over such numbers is several times as quick as hashing them.
    """
    try:
        ids = np.asarray(cells.cast("int64"))
    except (ValueError, NotImplementedError):
        return None
    if ids.dtype.kind != "i" or ids.min() < 0 or ids.max() > _TABLE_ENTRIES_PER_LINE * len(ids):
        return None
    counts = np.bincount(ids)
    used = np.flatnonzero(counts)
    texts = list(map(str, used.tolist()))
    if holds_text(cells):
        # `007` is not `7`. Any such cell makes the text longer than the plain numbers would be.
        compute = importlib.import_module("pyarrow.compute")
        plain_length = counts[used] @ np.fromiter(map(len, texts), np.int64)
        if plain_length != compute.sum(compute.binary_length(cells)).as_py():
            return None
    code_of_id = (counts > 0).cumsum(dtype=np.int32) - 1
    return _CodedColumn(code_of_id[ids], texts)


def _check_header(table: _LongTable, tables: Sequence[_LongTable]) -> None:
    """Refuse a first line of text if no other line of any table has its key or its label."""
    if table.view.file.header_doubt != HeaderDoubt.TEXT or table.labels.codes[0] == _NONE:
        return
    key = table.keys.texts[table.keys.codes[0]]
    label = table.labels.texts[table.labels.codes[0]]
    for other in tables:
        first_sure_line = 1 if other.view.file.header_doubt else 0
        if other.keys.has(key, from_line=first_sure_line):
            return
        if other.labels.has(label, from_line=first_sure_line):
            return
    raise ValueError(
        f"The first row of {table.view.name} could be a header or data. {HEADER_ADVICE}"
    )


# Which labels are there?


def _labels_for_rows(model: _LongTable, rows: Mapping[str, int], reading: Reading) -> list[str]:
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
    is_used[model.labels.codes[model.keys.positions_in(rows) != _NONE]] = True
    return list(itertools.compress(model.labels.texts, is_used.tolist()))


def _label_names(
    in_use: Sequence[tuple[str, list[str]]], flags: Flags, *, is_trec: bool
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
    if is_trec:  # Ties go to the earlier label, so documents descend, as they do in trec_eval.
        return names[::-1]
    if all(map(str.isdecimal, names)):
        return tuple(sorted(names, key=len))
    return names
