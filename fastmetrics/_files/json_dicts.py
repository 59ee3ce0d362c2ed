"""One JSON object `{query: {document: value}}`, as pytrec_eval, BEIR and ranx hold qrels and runs.

The object may also be `{query: [documents]}`, with the best first in a run.

It is read as a long table with a line for each inner entry, so that it follows the same rules as
TREC's files, and can be paired with one. A key that the text repeats is a repeated line, where
Python's dicts would silently keep the last.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._files.cells import KEY_HEADING, LABEL_HEADING, SCORES_HEADING
from fastmetrics._files.file import Read, Store, TableFile
from fastmetrics._files.lines import Source, decoding
from fastmetrics._inputs.matrix import Matrix, from_array
from fastmetrics._support.types import Array

_SAMPLE_BYTES = 1 << 12
_STRING = r'"((?:[^"\\]|\\.)*)"'
# A null or a number in quotes is taken for a bad value, so that the error can name it.
_VALUE = r'(?:"?[-\d]|NaN|Infinity|true|false|null)'
_STARTS_AS_DICT = re.compile(rf"\s*\{{\s*{_STRING}\s*:\s*\{{\s*(?:\}}|{_STRING}\s*:\s*{_VALUE})")
_STARTS_AS_LISTS = re.compile(rf'\s*\{{\s*{_STRING}\s*:\s*\[\s*(?:["\]]|\d+\s*[,\]])')
_STARTS_AS_COLUMNS = re.compile(rf'\s*\{{\s*{_STRING}\s*:\s*\{{\s*"\d+"\s*:')
# JSON lines have this between their rows. A dict of dicts has it nowhere.
_BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r]*\n\s*\{")


@dataclass(frozen=True)
class HeldDict(Store):
    """The queries, the documents and the values of a dict, with an item for each entry."""

    columns: Sequence[Array]

    offers_columns = True

    def text(self, table: TableFile, column: int) -> Read:
        cells = self.columns[column]
        if cells.dtype != object:
            cells = cells.astype(str).astype(object)
        return lambda start, stop: cells[start:stop]

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        return from_array(np.column_stack([self.columns[column] for column in columns]), table.path)


def is_dict(source: Source) -> bool:
    """Return whether a file is one JSON object of objects of numbers, and not JSON lines."""
    column = _STARTS_AS_COLUMNS.match(_start_of(source))
    if column and column[1] and KEY_HEADING.fullmatch(column[1]):
        raise ValueError(
            f"{source.path} has an object for each column, as pandas' to_json writes by default. "
            'Save it with orient="records", or as CSV.'
        )
    return _is_one_object(source, _STARTS_AS_DICT)


def is_dict_of_lists(source: Source) -> bool:
    """Return whether a file is one JSON object of lists of names or ids, and not JSON lines.

    Any task's labels may be saved in that way, so it does not show a job to be one of retrieval.
    """
    return _is_one_object(source, _STARTS_AS_LISTS)


def _is_one_object(source: Source, pattern: re.Pattern[str]) -> bool:
    """Return whether a file starts with a pattern, whose first group is a query and no heading."""
    start = pattern.match(_start_of(source))
    if start is None or source.suffix in (".jsonl", ".ndjson"):
        return False
    is_field_of_a_row = LABEL_HEADING.fullmatch(start[1]) or SCORES_HEADING.fullmatch(start[1])
    return not is_field_of_a_row and not _BETWEEN_OBJECTS.search(source.whole())


def _start_of(source: Source) -> str:
    return source.head(_SAMPLE_BYTES).decode("utf-8-sig", "replace")


def _entries_of(source: Source) -> tuple[tuple[str, Any], ...]:
    """Return a file's queries with their values. An inner object is also a tuple of pairs."""
    with source.text() as file:
        text = file.read()
    with decoding(source.path, "one JSON object"):
        return json.loads(text, object_pairs_hook=tuple)


def open_lists(source: Source) -> TableFile:
    """Return a dict of lists as a long table without values, whose lines are in their order."""
    keys: list[str] = []
    documents: list[str] = []
    for query, listed in _entries_of(source):
        if not isinstance(listed, list) or not set(map(type, listed)) <= {str, int}:
            raise ValueError(
                f"{source.path} has {listed!r:.60} for the query {query!r:.60}, which must list "
                "names or whole numbers. Give scores as {query: {document: score}}."
            )
        lines = listed or [""]
        keys += [query] * len(lines)
        documents += map(str, lines)
    return TableFile(
        path=source.path,
        rows=len(keys),
        width=2,
        names=("query", "document"),
        store=HeldDict([np.array(keys, object), np.array(documents, object)]),
    )


def open_dict(source: Source) -> TableFile:
    """Return a dict as a long table. A query without documents has one line without a label."""
    keys: list[str] = []
    entries: list[tuple[str, Any]] = []
    for query, of_query in _entries_of(source):
        if not isinstance(of_query, tuple):
            raise ValueError(
                f"{source.path} has {of_query!r:.60} for the query {query!r:.60}, which must map "
                "each document to a number."
            )
        lines = of_query or [("", 0)]
        keys += [query] * len(lines)
        entries += lines

    documents = [document for document, _ in entries]
    values = [value for _, value in entries]
    if not set(map(type, values)) <= {int, float, bool}:
        bad = next(line for line, value in enumerate(values) if not isinstance(value, int | float))
        raise ValueError(
            f"{source.path} has {json.dumps(values[bad]):.60} for the query {keys[bad]!r:.60} and "
            f"the document {documents[bad]!r:.60}, which is not a number."
        )
    with decoding(source.path, "a dict of numbers"):
        numbers = np.array(values, np.float64)
    return TableFile(
        path=source.path,
        rows=len(keys),
        width=3,
        names=("query", "document", "value"),
        store=HeldDict([np.array(keys, object), np.array(documents, object), numbers]),
    )
