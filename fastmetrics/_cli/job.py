"""From the flags that commands share to the engine's arguments."""

import argparse
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._api.extreme import inverse_propensity
from fastmetrics._cli.output import tell
from fastmetrics._files.flags import Flags
from fastmetrics._files.formats import read_names, split_spec
from fastmetrics._files.keys import check_same_order, reordered
from fastmetrics._files.label_values import (
    LabelValues,
    format_thresholds,
    read_label_kinds,
    read_label_values,
    read_thresholds,
)
from fastmetrics._files.matching import respelt
from fastmetrics._files.parquet import parquet_parts
from fastmetrics._files.reader import Reader
from fastmetrics._files.shelf import Shelf
from fastmetrics._files.side import Key, Side
from fastmetrics._files.words import MISSING, number
from fastmetrics._inputs.arguments import whole_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.options import parse_options
from fastmetrics._support.errors import CellError, MissingValueError, for_command
from fastmetrics._support.types import BINARY, MULTICLASS, Array

_SAME_NAME = ("nan_policy", "threads", "top_k", "bins")
_INPUTS = (
    "truth",
    "scores",
    "sample_weight",
    "threshold",
    "train",
    "exclude",
    "label_names",
    "inverse_propensity",
    "label_weight",
    "label_groups",
    "groups",
    "stratify",
    "by",
    "bootstrap",
)


class GroupColumn(NamedTuple):
    """A column that gives each row of the truth a group."""

    keys: list[str]
    codes: Array  # each row's position in `keys`


@dataclass
class Job:
    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    options: dict[str, Any]
    names: tuple[str, ...] | None
    labels: int
    exclude: Matrix | None
    train: Matrix | None

    def batch(self) -> Batch:
        return whole_batch(
            self.truth, self.scores, self.weights, parse_options(**self.options), self.exclude
        )

    def in_label_order(self, values: Array) -> Array:
        """From one value for each column of the training truth."""
        assert self.train is not None
        names = self.train.names and respelt(self.train.names, self.names or ())
        return LabelValues(self.train.argument, values, names).for_labels(self.names, self.labels)

    def thresholds_file(self, thresholds: Array, tuned_for: dict[str, Any]) -> bytes:
        """Return the contents of the file from which `--threshold` reads these thresholds."""
        names = self.names if self.names and len(self.names) == self.labels else None
        stored = LabelValues(
            "", thresholds, names, self.options["strict"], self.options["from_logits"]
        )
        return format_thresholds(stored, tuned_for).encode()


def submissions(arguments: argparse.Namespace) -> list[str]:
    """With each folder's files in its place. Beside other models, Parquet parts are one model."""
    given, found = [arguments.first, *arguments.others], []
    truth = os.path.realpath(split_spec(arguments.truth)[0])
    for spec in given:
        names = sorted(os.listdir(spec)) if os.path.isdir(spec) else None
        paths = [
            os.path.join(spec, name) for name in names or () if not name.startswith((".", "_"))
        ]
        paths = [path for path in paths if os.path.realpath(path) != truth]
        is_one_model = names is None or (
            len(given) > 1 and len(parquet_parts(spec)) >= len(paths) > 0
        )
        if not (is_one_model or paths):
            raise ValueError(f"{spec} is a folder without submissions.")
        found += [spec] if is_one_model else paths
    if found == [arguments.first]:
        raise ValueError("compare needs the scores of two models or more, or a folder of them.")
    return found


class Loader:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._flags = flags = vars(arguments)
        flags["scores"] = submissions(arguments) if "first" in flags else [flags["scores"]]
        self.remarks: list[str] = []
        self._first_with_keys: Side | None = None
        given = [flags.get(name) or [] for name in _INPUTS]
        specs = [
            str(spec) for value in given for spec in (value if isinstance(value, list) else [value])
        ]
        self._paths = [path for path, _ in map(split_spec, specs) if os.path.exists(path)]
        # A column that gives weights or groups is not a label.
        extras = [split_spec(flags.get(name) or "") for name in ("sample_weight", "by", "groups")]
        ignored = [*arguments.ignore_columns, *(c for path, c in extras if c and specs.count(path))]
        said: Any = {field.name: flags[field.name] for field in fields(Flags)}
        self.reader = Reader(
            Flags(
                **said
                | {
                    "ignore_columns": ignored,
                    "label_names": read_names(arguments.label_names),
                    "ignore_index": tuple(arguments.ignore_index or ()),
                }
            ),
            self.remark,
        )

    def remark(self, text: str) -> None:
        """Once, however many files it holds for."""
        if text not in self.remarks:
            self.remarks.append(text)
            tell(text)

    def check_outputs(self, *paths: str | None) -> None:
        named = [path for path in paths if path]
        if len({os.path.realpath(path) for path in named}) < len(named):
            raise ValueError(f"{named[0]} is named for two outputs.")
        for path in filter(os.path.isfile, named):
            if any(os.path.samefile(path, other) for other in self._paths):
                raise ValueError(f"{path} is an input, so it is not written over.")

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """The engine counts the rows and columns of a matrix. Say where those are in the file."""
        try:
            yield
        except CellError as error:
            raise ValueError(self._placed(error)) from None

    def _placed(self, error: CellError) -> str:
        name = self._flags["sample_weight"] if error.argument == "sample_weight" else error.argument
        side = self.reader.reading.sides[name]
        if (keys := self.reader.row_keys) and side.cells == "long":
            key = keys.text(0)(error.row, error.row + 1)[0]
            return f"{name} has {error.found} for the key {key!r:.60}. {for_command(error.remedy)}"
        place = side.place(error.row, error.column)
        ids = self._flags["task"] == MULTICLASS and error.argument != "sample_weight"
        if isinstance(error, MissingValueError) and side.file.is_table and side.width == 1:
            row = side.file_row(error.row)
            word = side.text()(row, row + 1)[0]
            if word.lower() in MISSING - {""} and (ids or side.cells == "classes"):
                return (
                    f"{name} has {word!r} at {place}. If that is a class, pass --not-missing "
                    f"{shlex.quote(word)}. If it is a missing value, pass --nan-policy omit to "
                    "leave such rows out."
                )
        return f"{name} has {error.found} at {place}. {for_command(error.remedy)}"

    def load(self, files: Sequence[str] = ()) -> list[Job]:
        """A job for each file of scores, or for these."""
        flags = self._flags
        matched = self.reader.read(
            flags["truth"], files or flags["scores"], flags.get("train"), flags["exclude"]
        )
        labels = 1 if matched.task == BINARY else matched.width
        options = matched.options(self.reader.flags)
        options |= {name: flags[name] for name in _SAME_NAME if name in flags}
        options |= {name: bool(flags[name]) for name in ("strict", "from_logits")}
        names = matched.names or options["label_names"]
        if chosen := read_names(flags.get("labels")):
            known = {*(options["label_names"] or names or ())}
            options["labels"] = [
                int(word) if word.isdecimal() and word not in known else word for word in chosen
            ]
        options["progress"] = (
            sys.stderr.isatty() if flags["progress"] is None else flags["progress"]
        )
        job = Job(
            matched.truth,
            matched.models[0],
            self._weights(),
            options,
            names,
            labels,
            matched.exclude,
            matched.train,
        )
        if flags.get("threshold"):
            self._add_threshold(job, flags["threshold"])
        if flags.get("label_weight"):
            stored = read_label_values(self.reader, flags["label_weight"])
            options["label_weight"] = stored.for_labels(job.names, labels)
        if flags.get("inverse_propensity"):
            stored = read_label_values(self.reader, flags["inverse_propensity"])
            options["inverse_propensity"] = stored.for_labels(job.names, labels)
        elif matched.train is not None:
            options["inverse_propensity"] = self._propensities(matched.train, job)
        return [replace(job, scores=scores) for scores in matched.models]

    def keep_truth_open(self) -> None:
        """Parse every file but the scores only once, however often `load` is called."""
        self.reader.shelf = Shelf()

    def check_row_order(self, file: str) -> None:
        """Refuse the submission just loaded if its keys contradict an earlier submission's.

        That can go unnoticed only where the truth has no keys to hold each of them to.
        """
        sides = self.reader.reading.sides
        if self._flags["id"] or sides[self._flags["truth"]].key or not sides[file].key:
            return
        if self._first_with_keys is None:
            self._first_with_keys = sides[file]
        check_same_order(self._first_with_keys, sides[file])

    def forget(self, file: str) -> None:
        """Free the memory of a submission that has been scored."""
        if file != self._flags["truth"]:
            self.reader.reading.sides.pop(file, None)

    def decisions(self, task: str, labels: int | None) -> dict[str, Any]:
        """Return the reading as plain data, with the task and labels that were scored."""
        reading = self.reader.reading
        reading.task = task
        reading.labels = labels
        return reading.decisions()

    def group_column(self, spec: str) -> GroupColumn:
        """Return the group of each row, in the truth's order. Call `load` first.

        Groups are text, so 01 is not 1. They are sorted as numbers if all are numbers. Seeded
        resamples of groups depend on that order.
        """
        side = self.reader.column(spec, self._flags["truth"])
        cells = side.text()(0, side.file.rows)
        if side.order is not None:
            cells = cells[side.order]
        texts = cells.tolist()
        keys = sorted(set(texts))
        numbers = [number(key) for key in keys]
        if None not in numbers:
            keys = [keys[index] for index in np.argsort(np.array(numbers), kind="stable")]
        code_of = {key: code for code, key in enumerate(keys)}
        return GroupColumn(keys, np.fromiter(map(code_of.__getitem__, texts), np.int32, len(texts)))

    def row_indices(self, spec: str) -> Array:
        """Return a file's resamples, with one on each row, as whole numbers."""
        side = self.reader.side(spec, self.reader.open(spec), None)
        indices = as_dense(side.numbers(), spec).reshape(side.file.rows, -1)
        is_whole = (abs(indices) < 2**53) & (indices == np.floor(indices))
        if not is_whole.all():
            location = side.place(*np.argwhere(~is_whole)[0].tolist())
            raise ValueError(f"{spec} must hold row indices, but has none at {location}.")
        return indices.astype(np.int64)

    def row_keys(self, rows: int) -> tuple[str, Sequence[Any]]:
        """Return a heading and a key for each of the truth's rows, or else the rows' numbers."""
        if self.reader.row_keys:
            key: Key | None = Key(self.reader.row_keys, [0])
        else:
            key = self.reader.reading.sides[self._flags["truth"]].key
        if not key:
            return "row", range(rows)
        return key.name or "row", key.reader()(0, rows).tolist()

    def label_kinds(self, spec: str, job: Job, labels: int | None) -> Array:
        """Return the kind of each label. If `labels` is None, the file says how many there are."""
        stored = read_label_kinds(self.reader, spec)
        return stored.for_labels(job.names, len(stored.values) if labels is None else labels)

    def _weights(self) -> Matrix | None:
        if not (spec := self._flags["sample_weight"]):
            return None
        side = self.reader.column(spec, self._flags["truth"])
        return side.numbers() if side.order is None else reordered(side.numbers(), side.order)

    def _add_threshold(self, job: Job, text: str) -> None:
        values = [number(word, decimal_comma=False) for word in text.split(",")]
        if None not in values and not os.path.exists(text):
            if len(values) == 2 and text.startswith("0,") and "." not in text and values[1] != 1:
                raise ValueError(f"Write --threshold {text} with a decimal point.")
            job.options["threshold"] = values[0] if len(values) == 1 else values
            return
        stored = read_thresholds(self.reader, text)
        job.options["threshold"] = stored.for_labels(job.names, job.labels)
        for option in "strict", "from_logits":
            if self._flags[option] is None and getattr(stored, option):
                job.options[option] = True
                self.remark(f"using --{option.replace('_', '-')}, as {text} was tuned with it.")
        if job.names is None and job.labels > 1:
            job.options["label_names"] = stored.names

    def _propensities(self, train: Matrix, job: Job) -> Array:
        shape = self._flags["propensity_a"], self._flags["propensity_b"]
        weights = np.asarray(inverse_propensity(train, *shape))
        return job.in_label_order(weights)
