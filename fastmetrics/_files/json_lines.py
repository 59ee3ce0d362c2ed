"""JSON lines: an object a row, with a field of labels, of scores, or of label → score."""

import itertools
import json
import re
import sys
from collections.abc import Collection, Iterator
from typing import Any

from fastmetrics._files.file import File
from fastmetrics._files.held import Column, entries_of
from fastmetrics._files.labelled_lines import numbered_lines
from fastmetrics._files.parquet import HeldTable
from fastmetrics._files.source import Source
from fastmetrics._files.words import COLUMN_NAME, KEY_NAME, listed
from fastmetrics._support.errors import require

_SAMPLED, _BLOCK_BYTES = 200, 1 << 24
_SCORES_NAME = re.compile(r"(?i)(y_?)?(scores?|prob(a|s|ability|abilities)?|logits?)")


def is_json_lines(head: list[str], suffix: str) -> bool:
    first = next((line for line in head if line), "")
    return suffix in (".jsonl", ".ndjson") or bool(re.match(r'\s*\{\s*"[^"]*"\s*:', first))


def _records(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects within a record are tuples of pairs, so that a repeated label shows."""
    for line, text in numbered_lines(source):
        if text.strip():
            try:
                record = json.loads(text, object_pairs_hook=tuple)
            except (ValueError, RecursionError) as error:
                raise ValueError(
                    f"{source.path} is not JSON on line {line}, where one whole object should be: "
                    f"{error}."
                ) from None
            if not isinstance(record, tuple):
                raise ValueError(
                    f"{source.path} has {text!r:.60} on line {line}, which is not an object."
                )
            yield line, dict(record)


def read_json_lines(
    source: Source, member: str | None, asked: Collection[str], *, is_truth: bool
) -> File:
    """`asked` has the fields that flags name."""
    fields: dict[str, Any] = {}
    for _, record in itertools.islice(_records(source), _SAMPLED):
        fields |= {name: value for name, value in record.items() if fields.get(name) is None}
    if not fields:
        raise ValueError(f"{source.path} is empty: it has no rows.")
    keys = [
        name for name in fields if name != member and (name in asked or KEY_NAME.fullmatch(name))
    ]
    found = (
        [member]
        if member in fields
        else []
        if member
        else [
            name
            for name, value in fields.items()
            if name not in keys
            and (
                isinstance(value, list | tuple)
                or COLUMN_NAME.fullmatch(name)
                or _SCORES_NAME.fullmatch(name)
            )
        ]
    )
    if len(found) > 1:
        raise ValueError(
            f"{source.path} has the fields {listed(found)}. Choose one with {source.path}:FIELD."
        )
    if found and isinstance(fields[found[0]], tuple):
        return _of_mappings(
            source, found[0], [*(key for key in keys if key in asked), *keys][:1], is_truth
        )
    reader = require("pyarrow.json", f"Reading {source.path}")
    try:
        with source.open() as file:
            table = reader.read_json(file, reader.ReadOptions(block_size=_BLOCK_BYTES))
    except sys.modules["pyarrow"].ArrowException as error:
        for _ in _records(source):  # names the line, if one is not JSON
            pass
        raise ValueError(f"{source.path} must have one type in each field: {error}") from None
    return HeldTable(source.path, table.select([*keys, *found]) if found else table)


def _of_mappings(source: Source, field: str, key: list[str], is_truth: bool) -> File:
    rows, lines, keys = [], [], []
    for line, record in _records(source):
        pairs = record.get(field)
        if not isinstance(pairs, tuple):
            raise ValueError(
                f"{source.path} has {pairs!r:.60} as {field!r:.60} on line {line}, which must map "
                "each label to a number."
            )
        for label, value in pairs:
            if not isinstance(value, int | float):
                raise ValueError(
                    f"{source.path} has {'null' if value is None else repr(value):.60} for "
                    f"{label!r:.60} on line {line}, which is not a number."
                )
        rows.append(pairs)
        lines.append(line)
        keys += ["" if record.get(name) is None else str(record[name]).strip() for name in key]
    entries = entries_of(source.path, rows, lines, is_truth=is_truth)
    if key:
        entries.keys = Column(source.path, keys, lines)
        entries.keys.names = tuple(key)
    return entries
