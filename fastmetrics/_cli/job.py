"""From the flags that the commands share to the arguments of a call, and `--explain`.

A `Loader` says which file each flag names, and has the reader read it. What the reader decides
travels with the truth, as it does for `fastmetrics.read`. So a job's options are only what the user
asked for besides.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from fastmetrics._api.builders import inverse_propensity
from fastmetrics._api.files import reads_propensities, task_for
from fastmetrics._api.study import Model
from fastmetrics._cli.output import as_json, paragraphs
from fastmetrics._cli.remarks import Remarks
from fastmetrics._files.cells import listed, number
from fastmetrics._files.flags import OVERRIDES, Flags
from fastmetrics._files.formats import read_names, split_spec
from fastmetrics._files.label_values import (
    JobLabels,
    format_thresholds,
    read_label_kinds,
    read_label_values,
    read_thresholds,
)
from fastmetrics._files.reader import GroupColumn, Reader
from fastmetrics._files.rows import OrderConflict
from fastmetrics._files.some_rows import Only
from fastmetrics._files.submissions import Submission, find_submissions
from fastmetrics._pages.page import Table
from fastmetrics._support.errors import CellError
from fastmetrics._support.output import printable
from fastmetrics._support.types import Array, Data

# These flags are passed on as the options of the same name, if they are given.
_OPTION_FLAGS = (
    "nan_policy",
    "threads",
    "top_k",
    "bins",
    "strict",
    "from_logits",
    "ties",
    "empty_rows",
    "soft_labels",
)
# The options that a file of thresholds sets, unless a flag does.
_TUNED_WITH = ("strict", "from_logits")
# These flags may name files that are read, which no output may replace.
_INPUT_FLAGS = (
    "truth",
    "scores",
    "sample_weight",
    "threshold",
    "train",
    "exclude",
    "items",
    "bias",
    "queries",
    "query_names",
    "label_names",
    "labels",
    "inverse_propensity",
    "label_weight",
    "label_groups",
    "groups",
    "stratify",
    "by",
    "bootstrap",
)
# The columns that these flags name in the truth's or the scores' file are no labels.
_COLUMN_FLAGS = ("sample_weight", "by", "groups")
_ITEMS_EXPLAINED = 8


@dataclass(frozen=True, kw_only=True)
class Job:
    """The arguments of a call for one model.

    `task` is None if it is left to the shapes of the truth and the scores. `options` has the other
    keywords, of which those in `implied` come from a file and not from a flag. `train` is the
    training truth.
    """

    truth: Data
    scores: Data
    weights: Data
    exclude: Data
    train: Data
    task: str | None
    options: dict[str, Any]
    implied: frozenset[str]
    job_labels: JobLabels

    @property
    def labels(self) -> int:
        """The number of labels that a threshold is needed for."""
        return self.job_labels.count

    def model(self) -> Model:
        """Return the job as a model for the API, which checks the shapes."""
        return Model(
            self.truth,
            self.scores,
            sample_weight=self.weights,
            exclude=self.exclude,
            implied=self.implied,
            **self.options,
        )

    def in_label_order(self, values: Array) -> Array:
        """Return a value for each label, given one for each column of the training truth."""
        return self.job_labels.of_training_columns(values)

    def thresholds_file(self, thresholds: Array, tuned_for: dict[str, Any]) -> bytes:
        """Return the contents of the file from which `--threshold` reads these thresholds."""
        text = format_thresholds(
            thresholds,
            self.job_labels.names,
            strict=self.options.get("strict", False),
            from_logits=self.options.get("from_logits", False),
            tuned_for=tuned_for,
        )
        return text.encode()


class Loader:
    """Reads the files that a command's flags name. It sets `arguments.scores` to a list of files.

    What it has to tell the user goes to `remarks`. Only `compare` has `submissions`.
    """

    def __init__(self, arguments: argparse.Namespace, remarks: Remarks) -> None:
        self.submissions: list[Submission] = []
        if hasattr(arguments, "first"):
            given = [arguments.first, *arguments.others]
            self.submissions = find_submissions(given, arguments.truth, remarks.add)
            arguments.scores = [submission.spec for submission in self.submissions]
        else:
            arguments.scores = [arguments.scores]
        self._arguments = arguments
        arguments.task = task_for(self._metrics_named() or None, arguments.task)
        self.remarks = remarks
        self._reader = Reader(self._reading_flags(), remarks.add, arguments.scores, self._only())

    def _only(self) -> Only | None:
        """Return the groups to which the files are cut down, if any, and tell the user of that."""
        groups = self._flag("only")
        if not groups:
            return None
        if not self._arguments.by:
            raise ValueError("--only names a group of --by, as in --by FILE:Usage --only Public.")
        only = Only(self._arguments.by[0], groups)
        self.remarks.add(f"Only the rows with {listed(groups)} in {only.spec} are scored.")
        return only

    def _flag(self, name: str) -> Any:
        """Return a flag's value, or None if this command has no such flag."""
        return getattr(self._arguments, name, None)

    def _metrics_named(self) -> list[str]:
        """Return the metrics that are asked for, and then those that are required."""
        required = [requirement.metric for requirement in self._flag("require") or ()]
        return [*(self._flag("metrics") or ()), *required]

    def _specs(self, flags: Sequence[str]) -> list[str]:
        """Return every value of these flags, each of which may be a file to read."""
        specs = []
        for name in flags:
            value = self._flag(name)
            if isinstance(value, list):
                specs += value
            elif value:
                specs.append(str(value))
        return specs

    def _reading_flags(self) -> Flags:
        """Return the flags for the reader, which also ignores the columns that other flags take."""
        arguments = self._arguments
        ignored = list(arguments.ignore_columns)
        specs = self._specs(_INPUT_FLAGS)
        for path, column in map(split_spec, self._specs(_COLUMN_FLAGS)):
            if column and path in specs:
                ignored.append(column)
        flags = {field.name: getattr(arguments, field.name) for field in fields(Flags)}
        flags["ignore_columns"] = ignored
        flags["label_names"] = read_names(arguments.label_names)
        flags["query_names"] = read_names(arguments.query_names)
        flags["ignore_index"] = tuple(arguments.ignore_index or ())
        return Flags(**flags)

    def check_outputs(self, *paths: str | None) -> None:
        """Refuse to write two outputs to one file, or an output over an input."""
        outputs = [path for path in paths if path]
        if len({os.path.realpath(path) for path in outputs}) < len(outputs):
            raise ValueError(f"{outputs[0]} is named for two outputs.")
        named = [split_spec(spec).path for spec in self._specs(_INPUT_FLAGS)]
        inputs = list(filter(os.path.exists, named))
        for path in filter(os.path.isfile, outputs):
            if any(os.path.samefile(path, other) for other in inputs):
                raise ValueError(f"{path} is an input, so it is not written over.")

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Say where a bad cell is in its file, since a call knows only its row and column."""
        try:
            yield
        except CellError as error:
            raise ValueError(self.describe(error)) from None

    def describe(self, error: CellError) -> str:
        """Return the message for a bad cell, with where it is in its file."""
        is_weight = error.argument == "sample_weight"
        spec = self._arguments.sample_weight if is_weight else error.argument
        is_ranked = any(spec == submission.spec for submission in self.submissions)
        return self._reader.describe(error, spec, is_weight=is_weight, may_omit=not is_ranked)

    # The truth, the scores and the options.

    def load(self, spec: str) -> Job:
        """Return the job of one file of scores, which no other such file has a say in."""
        arguments = self._arguments
        reader = self._reader
        matched = reader.read(
            arguments.truth,
            [spec],
            train=self._flag("train"),
            exclude=arguments.exclude,
        )
        truth = matched.truth_for_call(reader.flags)
        weights = reader.weights(arguments.sample_weight) if arguments.sample_weight else None
        labels = JobLabels(matched, reader.reading)
        options = self._plain_options()
        options |= self._threshold_options(labels)
        options |= self._label_options(labels, matched.train)
        return Job(
            truth=truth,
            scores=matched.models[0],
            weights=weights,
            exclude=matched.exclude,
            train=matched.train,
            task=matched.task,
            options=options,
            implied=frozenset(name for name in _TUNED_WITH if self._flag(name) is None),
            job_labels=labels,
        )

    def _plain_options(self) -> dict[str, Any]:
        options = {name: self._flag(name) for name in _OPTION_FLAGS if self._flag(name)}
        progress = self._arguments.progress
        options["progress"] = sys.stderr.isatty() if progress is None else progress
        return options

    def _threshold_options(self, labels: JobLabels) -> dict[str, Any]:
        """Return the threshold, and for a file of them the options that they were tuned with."""
        text = self._flag("threshold")
        if not text:
            return {}
        values = [number(part, decimal_comma=False) for part in text.split(",")]
        if None not in values and not os.path.exists(text):
            if len(values) == 2 and text.startswith("0,") and "." not in text and values[1] != 1:
                raise ValueError(f"Write --threshold {text} with a decimal point.")
            return {"threshold": values[0] if len(values) == 1 else values}

        stored = read_thresholds(self._reader, text)
        thresholds = labels.in_order(stored.thresholds)
        options: dict[str, Any] = {"threshold": thresholds.values}
        for name in _TUNED_WITH:
            if self._flag(name) is None and getattr(stored, name):
                options[name] = True
                self.remarks.add(f"using --{name.replace('_', '-')}, as {text} was tuned with it.")
        if labels.count > 1 and not labels.names and thresholds.keys:
            options["label_names"] = thresholds.keys
        return options

    def _label_options(self, labels: JobLabels, train: Data) -> dict[str, Any]:
        """Return the options that choose labels, or that have a weight for each."""
        arguments = self._arguments
        options: dict[str, Any] = {}
        if chosen := read_names(self._flag("labels")):
            options["labels"] = labels.chosen(chosen)
        for name in ("label_weight", "inverse_propensity"):
            if spec := self._flag(name):
                options[name] = labels.in_order(read_label_values(self._reader, spec)).values
        # The training truth may be given only for its head, torso and tail.
        is_wanted = train is not None and reads_propensities(self._metrics_named())
        if is_wanted and "inverse_propensity" not in options:
            weights = inverse_propensity(train, arguments.propensity_a, arguments.propensity_b)
            options["inverse_propensity"] = labels.of_training_columns(weights)
        return options

    # Submissions that are loaded one at a time.

    def keep_truth_open(self) -> None:
        """Parse every file but the scores only once, however often `load` is called."""
        self._reader.keep_open()

    @property
    def is_long(self) -> bool:
        """Whether the files just loaded were taken for long tables."""
        return self._reader.is_long

    @property
    def splits_truth_at_spaces(self) -> bool:
        """Whether spaces in the truth's cells were just taken to separate labels."""
        return self._reader.splits_truth_at_spaces

    def breach_of_terms(self, spec: str, model: Model) -> str | None:
        """Return why the submission just loaded has another task or other labels than it should."""
        return self._reader.breach_of_terms(spec, model.task, model.labels or 0)

    def order_conflict(self, spec: str) -> OrderConflict | None:
        """Return how the submission just loaded contradicts the order of an earlier one."""
        return self._reader.order_conflict(spec)

    def forget(self, file: str) -> None:
        """Free the memory of a submission that has been scored."""
        if file != self._arguments.truth:
            self._reader.forget(file)

    # Further files. All but `row_indices` need `load` to have been called.

    def group_column(self, spec: str) -> GroupColumn:
        """Return the group of each row, in the truth's order."""
        return self._reader.groups(spec)

    def read_group_columns(self) -> None:
        """Read every column of groups that a flag names, so that the reading has them."""
        for spec in self._specs(("by", "groups", "stratify")):
            self.group_column(spec)

    def row_indices(self, spec: str) -> Array:
        """Return a file's resamples, with one on each row, as whole numbers."""
        return self._reader.row_indices(spec)

    def row_keys(self, rows: int) -> tuple[str, Sequence[Any]]:
        """Return a heading and a key for each of the truth's rows, or else the rows' numbers."""
        found = self._reader.row_keys()
        if found is None:
            return "row", range(rows)
        heading, keys = found
        return heading or "row", keys

    def label_kinds(self, spec: str, job: Job, labels: int | None) -> Array:
        """Return the kind of each label. If `labels` is None, the file says how many there are."""
        kinds = read_label_kinds(self._reader, spec)
        count = len(kinds.values) if labels is None else labels
        return job.job_labels.in_order(kinds, count).values

    def decisions(self, task: str | None, labels: int | None) -> dict[str, Any]:
        """Return the reading as plain data, with the task and labels that were scored."""
        return self._reader.reading.decisions(task, labels)


# How the files were read, and the flag that overrides each decision.


def print_reading(arguments: argparse.Namespace, remarks: Remarks) -> None:
    """Read the files without scoring them, and print every decision."""
    loader = Loader(arguments, remarks)
    task = None
    labels = None
    try:
        for spec in arguments.scores:
            model = loader.load(spec).model()
            task = model.task
            labels = model.labels
        loader.read_group_columns()
    finally:  # What led up to an error is the most useful of all.
        decisions = loader.decisions(task, labels)
        if decisions["files"] and getattr(arguments, "json", False):
            print(as_json(decisions))
        elif decisions["files"]:
            print(paragraphs(*map(_as_text, reading_tables(decisions))))


def reading_tables(decisions: dict[str, Any]) -> list[Table]:
    """Return a table of the decisions about each file, and one of those about them all."""
    shared = {name: value for name, value in decisions.items() if name != "files"}
    tables = []
    for title, section in [*decisions["files"].items(), ("All files", shared)]:
        rows = [["decision", "value", "flag"]]
        for name, value in section.items():
            rows.append([name.replace("_", " "), _shown(value), OVERRIDES.get(name, "")])
        tables.append(Table(title, rows))
    return tables


def _as_text(table: Table) -> str:
    lines = [printable(table.title)]
    for row in table.rows[1:]:
        decision, value, flag = map(printable, row)
        lines.append(f"  {decision:<19}{value:<34} {flag}".rstrip())
    return "\n".join(lines)


def _shown(value: Any) -> str:
    """Return a decision's value as a cell of a table."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        text = ", ".join(map(str, value[:_ITEMS_EXPLAINED]))
        if len(value) > _ITEMS_EXPLAINED:
            text += f" and {len(value) - _ITEMS_EXPLAINED:,} more"
        return text or "-"
    return "-" if value is None else str(value)
