"""Long tables, which have a line for each cell; and TREC's qrels and runs, which are such."""

import importlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._files.file import Doubt, File
from fastmetrics._files.flags import Flags, Role
from fastmetrics._files.formats import split_spec
from fastmetrics._files.held import Column
from fastmetrics._files.long_columns import order_columns
from fastmetrics._files.matching import Matched
from fastmetrics._files.quotes import shown
from fastmetrics._files.reading import Reading
from fastmetrics._files.rows import HEADER_FLAG
from fastmetrics._files.side import Note, Side, long_columns
from fastmetrics._files.table import TextTable
from fastmetrics._files.words import is_number, listed
from fastmetrics._inputs.frames import factorize, holds_text, number_text
from fastmetrics._inputs.lists import sorted_lists
from fastmetrics._inputs.matrix import Matrix, from_csr
from fastmetrics._inputs.names import composed, fold, sorted_names, unknown_label
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import MULTILABEL, Array

_QRELS = re.compile(r"\s*\S+\s+Q?0\s+\S+\s+-?\d+\s*")
_RUN = re.compile(r"\s*\S+\s+Q0\s+\S+\s+\d+\s+\S+\s+\S+\s*")
_COLUMN_NAME = re.compile(
    r"(user|item|q|query|doc|document|row|image|protein|term|label|tag|class|key)?[_ ]?(id)?"
)


def is_trec(head: list[str]) -> bool:
    """Whether it is a run, or qrels that no matrix of numbers could be taken for."""
    lines = [line for line in head if line and not line.startswith("#")]
    if lines and all(map(_RUN.fullmatch, lines)):
        return True
    named = any(not is_number(word) for line in lines for word in line.split()[1:3])
    return named and all(map(_QRELS.fullmatch, lines))


class _Coded(NamedTuple):
    codes: Array
    words: list[str]

    def places_in(self, places: Mapping[str, int]) -> Array:
        """Of each line's word, or -1."""
        found = map(places.get, self.words, itertools.repeat(-1))
        return np.fromiter(itertools.chain(found, [-1]), np.int32)[self.codes]


def _of_small_numbers(cells: Any) -> _Coded | None:
    """A table over such numbers is several times as quick as hashing them. `007` is not one."""
    compute = importlib.import_module("pyarrow.compute")
    try:
        ids = np.asarray(cells.cast("int64"))
    except (ValueError, NotImplementedError):
        return None
    if ids.dtype.kind != "i" or ids.min() < 0 or ids.max() > 4 * len(ids):
        return None
    counts = np.bincount(ids)
    used = np.flatnonzero(counts)
    words = list(map(str, used.tolist()))
    if holds_text(cells):
        digits = counts[used] @ np.fromiter(map(len, words), np.int64)
        if digits != compute.sum(compute.binary_length(cells)).as_py():
            return None
    return _Coded(((counts > 0).cumsum(dtype=np.int32) - 1)[ids], words)


class LongTable:
    def __init__(self, side: Side) -> None:
        file, columns, self.side = side.file, side.columns, side
        keys, labels, *values = file.whole_columns(columns[:2], columns[2:])
        with ThreadPoolExecutor(2) as pool:
            self.keys, self.labels = pool.map(self._coded, (keys, labels), columns[:2])
        self.values: Array | None = values[0] if values else None
        if not self.labels.words:
            raise ValueError(f"{side.name} is empty: no line has a label.")

    def _coded(self, cells: Any, column: int) -> _Coded:
        if hasattr(cells, "cast") and (coded := _of_small_numbers(cells)):
            return coded
        if hasattr(cells, "cast") and not holds_text(cells):
            cells = cells.cast("string")
        codes, found = factorize(cells, self.side.name)
        words = [shown(word.strip()) for word in found]
        if column != self.side.columns[0]:
            words = list(map(composed, words))
        if words != list(found):
            recoded, words = (array.tolist() for array in number_text(np.array(words, object)))
            codes = np.array([*recoded, -1], np.int32)[codes]
        blank = words.index("") if "" in words else -1
        if blank >= 0 or codes.min() < 0:
            is_blank = (codes == blank) | (codes < 0)
            if column == self.side.columns[0]:
                raise ValueError(
                    f"{self.side.name} has no key at "
                    f"{self.side.file.place(int(is_blank.argmax()), column)}."
                )
            codes = np.where(
                is_blank, -1, codes - (codes > blank) * (blank >= 0)
            )  # a row without a label
            words = [word for word in words if word]
        return _Coded(codes, words)

    def _has_as_data(self, column: str, word: str) -> bool:
        codes, words = getattr(self, column)
        return word in words and words.index(word) in codes[int(bool(self.side.file.doubt)) :]

    def check_header(self, others: Sequence["LongTable"]) -> None:
        """A first line of words that no other line has could be a header."""
        if self.side.file.doubt != Doubt.WORDS:
            return
        for name in "keys", "labels":
            codes, words = getattr(self, name)
            if codes[0] < 0 or any(
                table._has_as_data(name, words[codes[0]]) for table in (self, *others)
            ):
                return
        raise ValueError(
            f"The first row of {self.side.name} could be a header or data. {HEADER_FLAG}"
        )

    def matrix(
        self, rows: Mapping[str, int], columns: Mapping[str, int], *, is_truth: bool
    ) -> Matrix:
        """Lines whose key or label is not among these are left out."""
        row, column = self.keys.places_in(rows), self.labels.places_in(columns)
        lines = None
        if min(row.min(), column.min()) < 0:
            lines = np.flatnonzero((row >= 0) & (column >= 0))
            row, column = row[lines], column[lines]
        if (row[1:] < row[:-1]).any():
            order = np.argsort(row, kind="stable")
            row, column = row[order], column[order]
            lines = order if lines is None else lines[order]
        indptr = row.searchsorted(np.arange(len(rows) + 1, dtype=np.int32))
        starts, indices, ranks, repeats = sorted_lists(indptr, column)
        width, name = max(1, len(columns)), self.side.name
        found = Csr(
            starts,
            indices,
            np.ones(len(indices), np.uint8),
            width,
            is_truth,
            name,
            is_lists=True,
            is_canonical=True,
        )
        if self.values is None:
            found.ranks = None if is_truth else ranks
            return from_csr(found)
        values = self.values if lines is None else self.values[lines]
        found.data = values[indptr[:-1].repeat(np.diff(starts)) + ranks]
        if repeats:
            first = (found.entry_rows() * width + indices).searchsorted(
                row * np.int64(width) + column
            )
            for at in np.flatnonzero(
                (found.data[first] != values) & ~(np.isnan(found.data[first]) & np.isnan(values))
            )[:1].tolist():
                line = at if lines is None else int(lines[at])
                cell = (
                    self.keys.words[self.keys.codes[line]],
                    self.labels.words[self.labels.codes[line]],
                )
                raise ValueError(
                    f"{name} has two values for {cell!r:.120}: {found.data[first[at]]}, and "
                    f"{values[at]} at {self.side.file.place(line)}. Keep one line for each key and "
                    "label."
                )
        if is_truth:
            found.data = np.where(np.isnan(found.data), np.nan, found.data > 0).astype(np.float32)
        return from_csr(found)


def long_vocabulary(
    tables: Sequence[LongTable], names: Sequence[str] | None, *, is_trec: bool
) -> tuple[str, ...]:
    """Ties go to the earlier label, so TREC's documents descend, as they do in trec_eval."""
    if names:
        names = tuple(map(composed, names))
        known = set(names)
        for table, word in (
            (t, word) for t in tables for word in t.labels.words if word not in known
        ):
            raise ValueError(f"{table.side.name} has {word!r:.60}, {unknown_label(word, names)}")
        return tuple(names)
    found = sorted_names(itertools.chain(*(table.labels.words for table in tables)))
    if is_trec:
        return found[::-1]
    return tuple(sorted(found, key=len)) if all(map(str.isdecimal, found)) else found


def read_long(
    open_file: Callable[[str, Role], File],
    flags: Flags,
    reading: Reading,
    note: Note,
    specs: Sequence[str],
    others: Sequence[str | None],
    *,
    is_trec: bool,
) -> tuple[Matched, Column]:
    """The truth and the models, and the `others`: training truth and exclusions. And the keys."""

    roles: dict[str, Role] = {**dict.fromkeys(specs[1:], "scores"), specs[0]: "truth"}
    files = {spec: open_file(spec, roles.get(spec, "truth")) for spec in [*specs, *others] if spec}
    headings = {fold(name) for file in files.values() for name in file.names or ()}

    def side_of(spec: str) -> Side:
        file = files[spec]
        if isinstance(file, TextTable) and file.doubt:
            first = [*map(fold, file.layout.sample[0])]
            if {*first} <= headings or all(map(_COLUMN_NAME.fullmatch, first)):
                file = file.reread(header=True)
        if not file.is_table:
            raise ValueError(f"{spec} is not a table with a line for each cell, as the others are.")
        side = reading.sides[spec] = long_columns(
            spec, file, split_spec(spec)[1], flags.ignore_columns
        )
        return side

    sides = {spec: side_of(spec) for spec in files}
    order_columns([*sides.values()], flags.id, is_trec=is_trec)
    tables = [LongTable(sides[spec]) for spec in specs]
    truth, *models = tables
    for each in tables:
        each.check_header([other for other in tables if other is not each])
    truth.keys = _as_they_come(truth.keys)
    names = long_vocabulary(tables, flags.label_names, is_trec=is_trec)
    rows, columns = _numbered(truth.keys.words), _numbered(names)
    for model in models:
        _remark_on_keys(note, model.side.name, model.keys.words, rows)
        _remark_on_spelling(note, truth, model)
    train, exclude = (spec and LongTable(sides[spec]) for spec in others)
    matched = Matched(
        truth.matrix(rows, columns, is_truth=True),
        [model.matrix(rows, columns, is_truth=False) for model in models],
        flags.task or MULTILABEL,
        names,
    )
    if isinstance(train, LongTable):
        matched.train = train.matrix(_numbered(train.keys.words), columns, is_truth=True)
    if isinstance(exclude, LongTable):
        matched.exclude = exclude.matrix(rows, columns, is_truth=True)
    reading.rows_matched_by, reading.labels_matched_by = "key", "name"
    return matched, Column(specs[0], truth.keys.words)


def _numbered(words: Sequence[str]) -> dict[str, int]:
    return dict(zip(words, itertools.count()))


def _as_they_come(coded: _Coded) -> _Coded:
    """Rows are in one order, however their keys were numbered."""
    firsts = np.full(len(coded.words), len(coded.codes))
    np.minimum.at(firsts, coded.codes, np.arange(len(coded.codes)))
    order = firsts.argsort()
    return _Coded(order.argsort()[coded.codes], [coded.words[at] for at in order.tolist()])


def _remark_on_keys(note: Note, name: str, found: Sequence[str], rows: Mapping[str, int]) -> None:
    others = [key for key in found if key not in rows]
    if len(others) == len(found):
        raise ValueError(
            f"{name} has none of the truth's keys: it has {listed(others, 3)}, and the truth "
            f"{listed(list(rows), 3)}."
        )
    if others:
        note(f"{name}: left out {len(others):,} keys that the truth lacks: {listed(others, 3)}.")
    if lacking := len(rows) - len(found) + len(others):
        note(f"{name} has no line for {lacking:,} of the truth's keys, which so predict nothing.")


def _remark_on_spelling(note: Note, truth: LongTable, model: LongTable) -> None:
    """Ids of documents and videos do differ just by case, so such labels are not merged."""
    worded = set(itertools.filterfalse(str.isdecimal, truth.labels.words))
    unscored = {word.casefold(): word for word in worded and worded.difference(model.labels.words)}
    for word in model.labels.words if unscored else ():
        if true := unscored.get(word.casefold()):
            return note(
                f"{true!r:.60} in {truth.side.name} and {word!r:.60} in {model.side.name} differ "
                "only by case, and are scored as two labels."
            )
