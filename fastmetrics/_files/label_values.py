"""Files with a value for each label: thresholds, weights and kinds.

Values that have keys find their labels in the label space, by name or by id. Values without keys
are in the labels' order. This module also writes the file of thresholds that it reads.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._files.cells import is_text, listed
from fastmetrics._files.formats import split_spec
from fastmetrics._files.label_columns import has_numbers_as_names
from fastmetrics._files.lines import Source, decoding
from fastmetrics._files.matched import Matched, columns_of_numbers, is_named_by_numbers
from fastmetrics._files.reader import Reader
from fastmetrics._files.reading import Reading, choose_long_columns
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.names import Names, real_names
from fastmetrics._support.types import BINARY, Array

_FORMAT = "fastmetrics.thresholds"
_VERSION = 1
_THRESHOLDS_FILE = "a thresholds file"

_KIND_HEADING = re.compile(r"(?i)(label[_ ]?)?(group|kind|category|type|namespace|aspect|bucket)s?")


@dataclass(frozen=True)
class LabelValues:
    """Some values from the file `source`, and perhaps the label of each.

    With `needs_keys`, the keys say which label each value is for even if they are 0, 1, 2 and so
    on, and position is never used in their place.
    """

    source: str
    values: Array
    keys: tuple[str, ...] | None
    needs_keys: bool = False

    def in_space(self, space: LabelSpace, reading: Reading) -> "LabelValues":
        """Return one value for each label, in the labels' order."""
        order = self._order(space, reading)
        if order is not None and self.keys is not None:
            keys = tuple(self.keys[position] for position in order)
            return LabelValues(self.source, self.values[order], keys)
        if len(self.values) != space.width:
            raise ValueError(
                f"{self.source} has {len(self.values):,} values for {space.width:,} labels."
            )
        return self

    def _order(self, space: LabelSpace, reading: Reading) -> list[int] | None:
        """Return the position of each label's value, or None to go by position."""
        if not self.keys or space.width == 1:
            return None
        # The first key may be a header.
        may_be_ids = not (has_numbers_as_names(space.names) or is_text(self.keys[1:]))
        if not space.names or (self.needs_keys and may_be_ids):
            names = _ids_as_names(space)
        else:
            names = space.names

        by_name = LabelSpace(space.width, names)
        with suppress(ValueError):  # The error below lists all labels that have no value.
            order = by_name.order_of_values(self.keys, self.source, as_typed=True)
            if order is not None:
                keys = [self.keys[position] for position in order]
                reading.remark_on_case(self.source, list(zip(keys, names, strict=True)))
                return order
        if not self.needs_keys and not (space.names and real_names(self.keys)):
            return None
        known = Names(self.keys)
        missing = [name for name in names if known.find(name) is None]
        raise ValueError(
            f"{self.source} has no value, or several, for {listed(missing)}. The labels that it "
            f"names are {listed(self.keys, 4)}."
        )


def _ids_as_names(space: LabelSpace) -> tuple[str, ...]:
    """Return the id of each column as text."""
    if space.id_columns:
        return tuple(map(str, sorted(space.id_columns, key=space.id_columns.__getitem__)))
    return tuple(map(str, range(space.width or 0)))


@dataclass(frozen=True)
class JobLabels:
    """The labels of some matched files, among which each further flag or file finds its own."""

    matched: Matched
    reading: Reading

    @property
    def count(self) -> int:
        """The number of labels that have scores. Two classes are one label."""
        return 1 if self.matched.task == BINARY else self.matched.width

    @property
    def names(self) -> tuple[str, ...] | None:
        """The name of each of those labels, if they have names."""
        names = self.matched.space.names or self.matched.label_names
        return names if names and len(names) == self.count else None

    def in_order(self, values: LabelValues, count: int | None = None) -> LabelValues:
        """Return a file's value for each label. Vectors of class ids need a `count` of those."""
        return values.in_space(self._space(count or self.count), self.reading)

    def of_training_columns(self, values: Array) -> Array:
        """Return a value for each label, given one for each column of the training truth."""
        train = self.matched.train
        assert train is not None
        return self.in_order(LabelValues(train.argument, values, train.names)).values

    def chosen(self, keys: Sequence[str]) -> list[int | str]:
        """Return the labels of `--labels` as a call takes them: by name, or else by column.

        A key that is no label is left for the call to refuse.
        """
        space = self.matched.space
        names = self.matched.label_names or space.names
        found = self.reading.find_labels("--labels", keys, LabelSpace(space.width, names))
        numbers = [int(key) for key in keys if key.isdecimal()]
        by_number = dict(zip(numbers, columns_of_numbers(space, numbers), strict=True))
        # Where ids only count columns, a call can say how high they go.
        ids_have_meaning = bool(space.id_columns) or is_named_by_numbers(space)
        labels: list[int | str] = []
        for key, column in zip(keys, found, strict=True):
            if names and column is not None:
                labels.append(names[column])
            elif not key.isdecimal():
                labels.append(key)
            elif (column := by_number[int(key)]) is not None:
                labels.append(column)
            else:
                labels.append(key if ids_have_meaning else int(key))
        return labels

    def _space(self, count: int) -> LabelSpace:
        """Return the files' space, or one of `count` labels if that is not its width."""
        space = self.matched.space
        if count == space.width:
            return space
        names = self.matched.label_names
        is_named = names is not None and len(names) == count
        return LabelSpace(count, names if is_named else None)


def read_label_values(reader: Reader, spec: str) -> LabelValues:
    """Read one row under the labels' names, or one column beside them, or bare numbers."""
    view = reader.view(spec, reader.open(spec))
    if view.file.rows != 1 and view.width != 1:
        raise ValueError(
            f"{spec} has {view.file.rows:,} rows of {view.width:,} numbers, not one a label. It "
            "needs one row under the labels' names, or lines of a label and then its number."
        )
    keys = None
    if view.width > 1:
        keys = view.names
    elif view.key is not None:
        keys = real_names(tuple(view.key.texts()))
    return LabelValues(spec, as_dense(view.numbers(), spec).ravel(), keys)


def read_label_kinds(reader: Reader, spec: str) -> LabelValues:
    """Read a column of kinds: beside the labels' names or ids, or alone in the labels' order."""
    path, chosen = split_spec(spec)
    file = reader.open(spec) if chosen else reader.open_without_header(spec)
    columns = choose_long_columns(spec, file, chosen=chosen, ignored=()).columns
    if len(columns) > 2:
        raise ValueError(f"{spec} has {len(columns)} columns. Choose two with {path}:LABEL,GROUP.")
    if chosen and len(columns) == 1 and columns[0] > 0:  # The labels are in the first column.
        columns = [0, columns[0]]

    kinds = file.text(columns[-1])(0, file.rows)
    # Any other header is taken for a label that is not used.
    first_row = 1 if not file.names and _KIND_HEADING.fullmatch(kinds[0]) else 0
    if len(columns) == 1:
        return LabelValues(spec, kinds[first_row:], None)
    keys = file.text(columns[0])(0, file.rows)[first_row:]
    return LabelValues(spec, kinds[first_row:], tuple(keys.tolist()), needs_keys=True)


class StoredThresholds(NamedTuple):
    """Thresholds, and the options that they were tuned with."""

    thresholds: LabelValues
    strict: bool = False
    from_logits: bool = False


def read_thresholds(reader: Reader, spec: str) -> StoredThresholds:
    """Read the JSON that `format_thresholds` writes, or any file of a value for each label."""
    if not spec.lower().endswith(".json"):
        return StoredThresholds(read_label_values(reader, spec))
    with Source(spec).text() as file:
        text = file.read()
    with decoding(spec, _THRESHOLDS_FILE):
        stored = json.loads(text, object_pairs_hook=_without_repeats)
        if stored.get("format") != _FORMAT:
            raise ValueError(f'it lacks "format": "{_FORMAT}", which `fastmetrics tune` writes')
        is_newer = stored["version"] > _VERSION
    if is_newer:
        raise ValueError(
            f"{spec} has format version {stored['version']}, newer than the version {_VERSION} "
            "that this fastmetrics reads. Upgrade fastmetrics."
        )
    with decoding(spec, _THRESHOLDS_FILE):
        by_name = stored["thresholds"]
        values = [_parse_threshold(name, value) for name, value in by_name.items()]
        if not all(isinstance(stored[name], bool) for name in ("strict", "from_logits")):
            raise ValueError("strict and from_logits must be true or false")
    thresholds = LabelValues(spec, np.array(values, np.float64), tuple(by_name))
    return StoredThresholds(thresholds, strict=stored["strict"], from_logits=stored["from_logits"])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a name is repeated")
    return members


def _parse_threshold(name: str, value: Any) -> float:
    """Return a JSON number, or an infinity, which JSON can only hold as text."""
    is_number = type(value) in (int, float) and not math.isnan(value)
    if not is_number and value not in ("inf", "-inf"):
        raise ValueError(f"the threshold of {name!r:.60} is {value!r:.60}")
    return float(value)


def format_thresholds(
    thresholds: Array,
    names: Sequence[str] | None,
    *,
    strict: bool,
    from_logits: bool,
    tuned_for: dict[str, Any],
) -> str:
    """Return the text of a file of thresholds. Labels without `names` go by their ids."""
    names = names or [str(id_) for id_ in range(len(thresholds))]
    if len(set(names)) < len(names):
        raise ValueError("Thresholds are saved by name, so each label needs a name of its own.")
    values = [value if math.isfinite(value) else str(value) for value in thresholds.tolist()]
    stored = {
        "format": _FORMAT,
        "version": _VERSION,
        "tuned_for": tuned_for,
        "strict": strict,
        "from_logits": from_logits,
        "thresholds": dict(zip(names, values, strict=True)),
    }
    return json.dumps(stored, indent=1, allow_nan=False) + "\n"
