"""JSON lines: an object a row, with a field of labels, of scores, or of label → score.

A JSON array of such objects is read as its lines would be. Arrow parses all but the mappings, and
infers a type for each field. Where that would change a key or a label, the text is kept.
"""

import itertools
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._files.cells import (
    KEY_HEADING,
    LABEL_HEADING,
    LARGEST_EXACT,
    SCORES_HEADING,
    listed,
)
from fastmetrics._files.file import (
    SAMPLE_ROWS,
    File,
    SparseFile,
    held_column,
)
from fastmetrics._files.label_lines import Pairs, file_of_pairs
from fastmetrics._files.layout import Hints
from fastmetrics._files.lines import (
    Source,
    decoding,
    numbered_lines,
)
from fastmetrics._files.parquet import file_of_arrow_table
from fastmetrics._support.errors import require

_STARTS_AS_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_JSON_BLOCK_BYTES = 1 << 24

_STARTS_AS_RECORDS = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*\{\s*"')
_BETWEEN_RECORDS = re.compile(r"\s*([,\[\]])\s*")
_SAMPLED_BYTES = 1 << 8

_STARTS_AS_INDENTED_OBJECT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{[ \t\r]*\n\s*"')
# A `.json` file of one line is a single row unless it has this many fields.
_FEWEST_KEYS = 20


def is_json_array(source: Source) -> bool:
    """Return whether a file starts as a JSON array of objects does."""
    return bool(_STARTS_AS_RECORDS.match(source.head(_SAMPLED_BYTES)))


def as_json_lines(source: Source) -> Source:
    """Return a JSON array of objects with each on a line, and spelt just as it was."""
    with source.text() as file:
        text = file.read()
    decoder = json.JSONDecoder()
    lines = []
    with decoding(source.path, "a JSON array of records"):
        gap = _BETWEEN_RECORDS.match(text)
        while gap and gap[1] != "]":
            _, stop = decoder.raw_decode(text, gap.end())
            lines.append(text[gap.end() : stop].replace("\n", " "))
            gap = _BETWEEN_RECORDS.match(text, stop)
        if gap is None or gap.end() < len(text):
            raise ValueError(f"it should end or go on after record {len(lines):,}")
    return source.rewritten("\n".join(lines).encode())


def is_one_object(source: Source) -> bool:
    """Return whether a whole file is one JSON object, and is not just one row of JSON lines."""
    head = source.head(_SAMPLED_BYTES)
    if _STARTS_AS_INDENTED_OBJECT.match(head):
        return True
    if source.suffix != ".json" or not _STARTS_AS_OBJECT.match(head.decode("utf-8-sig", "replace")):
        return False
    objects = list(itertools.islice(_objects(source), 2))
    if len(objects) > 1:
        return False
    ((_, fields),) = objects
    return len(fields) >= _FEWEST_KEYS


def as_keyed_lines(source: Source) -> Source:
    """Return a JSON object from key to answer as lines with the fields `id` and `value`."""
    with source.text() as file:
        text = file.read()
    with decoding(source.path, "one JSON object"):
        pairs = json.loads(text, object_pairs_hook=tuple)
    for key, value in pairs:
        if isinstance(value, list | tuple):  # Its keys could as well be columns as rows.
            raise ValueError(
                f"{source.path} is one JSON object, which is read only if it maps each row's key "
                f"to one number or name, but {key!r:.60} has more. Save it as JSON lines, with "
                'an object such as {"id": "a", "label": "cat"} for each row.'
            )
    lines = [json.dumps({"id": key, "value": value}) for key, value in pairs]
    return source.rewritten("\n".join(lines).encode())


def is_json_lines(head: list[str], suffix: str) -> bool:
    """Return whether a file's suffix or its first filled line is that of JSON lines."""
    first = next((line for line in head if line), "")
    return suffix in (".jsonl", ".ndjson") or bool(_STARTS_AS_OBJECT.match(first))


def read_json_lines(source: Source, chosen: str | None, hints: Hints, *, is_truth: bool) -> File:
    """Read the `chosen` field or the only likely one, and any keys.

    If no field is likely, or the file is a long table, the result is a table of all.
    """
    asked = hints.names
    examples = _example_values(source)
    keys = [
        name
        for name in examples
        if name != chosen and (name in asked or KEY_HEADING.fullmatch(name))
    ]
    field = None if hints.is_long else _field_of_values(source.path, examples, chosen, keys)
    if field is None:
        return file_of_arrow_table(source.path, _read_table(source, examples, None))
    file: File
    if isinstance(examples[field], tuple):
        likely_keys = [key for key in keys if key in asked] or keys
        key = likely_keys[0] if likely_keys else None
        file = _read_mappings(source, field, key, is_truth=is_truth)
    else:
        file = file_of_arrow_table(source.path, _read_table(source, examples, [*keys, field]))
    unused = tuple(name for name in examples if name != field and name not in keys)
    return replace(file, member=field, unused_members=unused)


def _objects(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each line's number and its object.

    An object within it is a tuple of pairs, so that a repeated label shows.
    """
    for line, text in numbered_lines(source):
        if not text.strip():
            continue
        try:
            pairs = json.loads(text, object_pairs_hook=tuple)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"{source.path} is not JSON on line {line}, where one whole object should be: "
                f"{error}."
            ) from None
        if not isinstance(pairs, tuple):
            raise ValueError(
                f"{source.path} has {text!r:.60} on line {line}, which is not an object."
            )
        yield line, dict(pairs)


def _example_values(source: Source) -> dict[str, Any]:
    """Return each field of the first rows, with its first value that is not null or `[]`."""
    examples: dict[str, Any] = {}
    for _, fields in itertools.islice(_objects(source), SAMPLE_ROWS):
        for name, value in fields.items():
            if examples.get(name) is None or (examples[name] == [] and value is not None):
                examples[name] = value
    if not examples:
        raise ValueError(f"{source.path} is empty: it has no rows.")
    return examples


def _field_of_values(
    path: str, examples: dict[str, Any], chosen: str | None, keys: list[str]
) -> str | None:
    """Return the field that holds the labels or the scores, if one is chosen or is likely."""
    if chosen in examples:
        return chosen
    if chosen:  # It may name several columns of the table, or give one's position.
        return None
    likely = []
    for name, value in examples.items():
        is_named_so = LABEL_HEADING.fullmatch(name) or SCORES_HEADING.fullmatch(name)
        if name not in keys and (is_named_so or isinstance(value, list | tuple)):
            likely.append(name)
    if len(likely) > 1:
        raise ValueError(f"{path} has the fields {listed(likely)}. Choose one with {path}:FIELD.")
    return likely[0] if likely else None


def _read_table(source: Source, examples: dict[str, Any], names: list[str] | None) -> Any:
    """Return Arrow's table of the named fields, or of all, with keys and labels as written."""
    table = _read_with_arrow(source, examples)
    table = table.select(names or list(dict.fromkeys([*examples, *table.column_names])))
    for position, name in enumerate(table.column_names):
        if _may_be_rounded(table[name]):
            values = [fields.get(name) for _, fields in _objects(source)]
            if not any(map(_has_a_float, values)):
                cells = sys.modules["pyarrow"].array(list(map(_as_text, values)))
                table = table.set_column(position, name, cells)
    return table


def _may_be_rounded(cells: Any) -> bool:
    """Return whether Arrow may have made floats of whole numbers that are too long for it."""
    pa = sys.modules["pyarrow"]
    for chunk in cells.chunks:
        values = chunk.flatten() if pa.types.is_list(chunk.type) else chunk
        if pa.types.is_floating(values.type):
            sizes = abs(np.asarray(values))
            if np.fmax.reduce(sizes, initial=0) >= LARGEST_EXACT:
                return True
    return False


def _has_a_float(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, float) for item in items)


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_text, value))
    return None if value is None else str(value)


def _read_with_arrow(source: Source, examples: dict[str, Any]) -> Any:
    """Return Arrow's table of all fields. It is told which are text, or it would find dates."""
    reader = require("pyarrow.json", f"Reading {source.path}")
    pa = sys.modules["pyarrow"]
    types = {}
    for name, value in examples.items():
        if isinstance(value, str):
            types[name] = pa.string()
        elif isinstance(value, list) and value and isinstance(value[0], str):
            types[name] = pa.list_(pa.string())
    reading = reader.ReadOptions(block_size=_JSON_BLOCK_BYTES)
    parsing = reader.ParseOptions(explicit_schema=pa.schema(types))
    try:
        with source.open() as file:
            return reader.read_json(file, reading, parsing)
    except pa.ArrowException as error:
        for _ in _objects(source):  # If some line is not JSON, this names it.
            pass
        if "BIGINT" in str(error):
            raise ValueError(
                f"{source.path} has a whole number beyond 64 bits. Save such ids as strings, and "
                "such scores as floats."
            ) from None
        raise ValueError(f"{source.path} must have one type in each field: {error}") from None


def _read_mappings(source: Source, field: str, key: str | None, *, is_truth: bool) -> SparseFile:
    """Read a field that maps labels to scores, and the field `key` if there is one."""
    rows = []
    lines = []
    keys = []
    for line, fields in _objects(source):
        rows.append(_checked_pairs(source.path, line, field, fields.get(field)))
        lines.append(line)
        if key is not None:
            value = fields.get(key)
            keys.append("" if value is None else str(value).strip())
    file = file_of_pairs(source.path, rows, lines, is_truth=is_truth)
    if key is None:
        return file
    return replace(file, keys=replace(held_column(source.path, keys, lines), names=(key,)))


def _checked_pairs(path: str, line: int, field: str, pairs: Any) -> Pairs:
    """Return a field's value, which must be an object whose values are numbers."""
    if not isinstance(pairs, tuple):
        raise ValueError(
            f"{path} has {pairs!r:.60} as {field!r:.60} on line {line}, which must map each label "
            "to a number."
        )
    for label, value in pairs:
        if not isinstance(value, int | float):
            shown = "null" if value is None else repr(value)
            raise ValueError(
                f"{path} has {shown:.60} for {label!r:.60} on line {line}, which is not a number."
            )
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ValueError(
                f"{path} has a number too large for a float for {label!r:.60} on line {line}."
            )
    return pairs
