"""Files with a value for each label: thresholds, weights, and kinds."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._files.formats import split_spec
from fastmetrics._files.reader import Reader
from fastmetrics._files.side import long_columns
from fastmetrics._files.source import Source, decoding
from fastmetrics._files.words import is_number, is_text, listed
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.names import Names, real_names
from fastmetrics._support.types import Array

FORMAT, VERSION = "fastmetrics.thresholds", 1
_KIND_HEADING = re.compile(r"(?i)(label[_ ]?)?(group|kind|category|type|namespace|aspect|bucket)s?")


@dataclass
class LabelValues:
    source: str
    values: Array
    names: tuple[str, ...] | None
    strict: bool = False
    from_logits: bool = False
    is_keyed: bool = False  # its names may be ids, in any order

    def for_labels(self, names: Sequence[str] | None, labels: int) -> Array:
        """By name where both have names, and otherwise by position."""
        if self.is_keyed and not (
            names and (any(map(is_number, names)) or is_text([*(self.names or ())][1:]))
        ):
            names = [*map(str, range(labels))]
        if names and (self.is_keyed or real_names(self.names)) and labels > 1:
            known = Names(self.names or ())
            found = [known.find(name) for name in names]
            if missing := [name for name, at in zip(names, found, strict=True) if at is None]:
                raise ValueError(
                    f"{self.source} has no value, or several, for {listed(missing)}. "
                    f"The labels that it names are {listed(self.names or (), 4)}."
                )
            return self.values[np.array(found)]
        if len(self.values) != labels:
            raise ValueError(
                f"{self.source} has {len(self.values):,} values for {labels:,} labels."
            )
        return self.values


def read_label_values(reader: Reader, spec: str) -> LabelValues:
    """One row under the labels' names, or one column beside them, or bare numbers."""
    side = reader.side(spec, reader.open(spec), None)
    file = side.file
    if 1 not in (file.rows, side.width):
        raise ValueError(
            f"{spec} has {file.rows:,} rows of {side.width:,} numbers, not one a label. It "
            "needs one row under the labels' names, or lines of a label and then its number."
        )
    names = side.names if side.width > 1 else None
    if side.width == 1 and side.key is not None:
        keys = side.key.reader()(0, file.rows).tolist()
        names = tuple(keys) if is_text(keys) or real_names(tuple(keys)) else None
    return LabelValues(spec, as_dense(side.numbers(), spec).ravel(), names)


def read_label_kinds(reader: Reader, spec: str) -> LabelValues:
    """A column of words: beside one of the labels' names or ids, or alone in the labels' order."""
    path, chosen = split_spec(spec)
    file = reader.open(spec) if chosen else reader.open_without_header(spec)
    columns = long_columns(spec, file, chosen, ()).columns
    if len(columns) > 2:
        raise ValueError(f"{spec} has {len(columns)} columns. Choose two with {path}:LABEL,GROUP.")
    if chosen and len(columns) == 1 and columns[0] and file.width > 1:
        columns = [0, columns[0]]
    *names, kinds = (file.text(column)(0, file.rows) for column in columns)
    if not file.names and _KIND_HEADING.fullmatch(kinds[0]):  # any other header is an unused label
        names, kinds = [column[1:] for column in names], kinds[1:]
    return LabelValues(
        spec, kinds, tuple(names[0].tolist()) if names else None, is_keyed=bool(names)
    )


def read_thresholds(reader: Reader, spec: str) -> LabelValues:
    if not spec.lower().endswith(".json"):
        return read_label_values(reader, spec)
    with Source(spec).text() as file:
        text = file.read()
    with decoding(spec, "a thresholds file"):
        stored = json.loads(text, object_pairs_hook=_without_repeats)
        if stored.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}", which `fastmetrics tune` writes')
        is_newer = stored["version"] > VERSION
    if is_newer:
        raise ValueError(
            f"{spec} has format version {stored['version']}, newer than the version {VERSION} that "
            "this fastmetrics reads. Upgrade fastmetrics."
        )
    with decoding(spec, "a thresholds file"):
        values = np.array([_threshold(*pair) for pair in stored["thresholds"].items()], np.float64)
        flags = stored["strict"], stored["from_logits"]
        if not all(isinstance(flag, bool) for flag in flags):
            raise ValueError("strict and from_logits must be true or false")
    return LabelValues(spec, values, tuple(stored["thresholds"]), *flags)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a name is repeated")
    return found


def _threshold(name: str, value: Any) -> float:
    if value not in ("inf", "-inf") and (type(value) not in (int, float) or value != value):
        raise ValueError(f"the threshold of {name!r:.60} is {value!r:.60}")
    return float(value)


def format_thresholds(thresholds: LabelValues, tuned_for: dict[str, Any]) -> str:
    names = thresholds.names or [str(label) for label in range(len(thresholds.values))]
    if len(set(names)) < len(names):
        raise ValueError("Thresholds are saved by name, so each label needs a name of its own.")
    values = [value if math.isfinite(value) else str(value) for value in thresholds.values.tolist()]
    stored = {
        "format": FORMAT,
        "version": VERSION,
        "tuned_for": tuned_for,
        "strict": thresholds.strict,
        "from_logits": thresholds.from_logits,
        "thresholds": dict(zip(names, values, strict=True)),
    }
    return json.dumps(stored, indent=1, allow_nan=False) + "\n"
