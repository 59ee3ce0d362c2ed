"""From the flags that commands share to the engine's arguments."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._cli.messages import tell
from fastmetrics._extreme import inverse_propensity
from fastmetrics._files.formats import split_spec
from fastmetrics._files.keys import reordered
from fastmetrics._files.label_values import LabelValues, read_label_values, read_thresholds
from fastmetrics._files.pairing import Pair, Reader, respelt
from fastmetrics._files.words import number
from fastmetrics._inputs.faults import fault_behind
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._types import BINARY, Array

_SAME_NAME = ("num_classes", "ignore_index", "nan_policy", "threads", "top_k", "bins")
_INPUTS = (
    "truth",
    "scores",
    "sample_weight",
    "threshold",
    "train",
    "inverse_propensity",
    "by",
    "bootstrap",
)


@dataclass
class Job:
    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    options: dict[str, Any]
    names: tuple[str, ...] | None
    labels: int


class Loader:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._flags = flags = vars(arguments)
        given = [flags.get(name) or [] for name in _INPUTS]
        specs = [str(spec) for own in given for spec in (own if isinstance(own, list) else [own])]
        self._paths = [path for path, _ in map(split_spec, specs) if os.path.exists(path)]
        # A column that gives weights or groups is not a label.
        extras = [split_spec(flags.get(name) or "") for name in ("sample_weight", "by")]
        ignored = [*arguments.ignore_columns, *(c for path, c in extras if c and specs.count(path))]
        self.reader = Reader(
            *(tell, arguments.id, ignored, arguments.header, arguments.by_position),
            *(arguments.task, arguments.label_names, arguments.num_classes, arguments.ignore_index),
        )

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
        except ValueError as error:
            if (fault := fault_behind(error)) is None:
                raise
            is_weight = fault.argument == "sample_weight"
            side = self.reader.sides[self._flags["sample_weight"] if is_weight else fault.argument]
            place = side.place(fault.row, fault.column if fault.column >= 0 else None)
            raise ValueError(fault.worded(side.name, place)) from None

    def load(self, scores: str) -> Job:
        flags = self._flags
        pair = self.reader.pair(flags["truth"], scores, flags.get("train"))
        labels = 1 if pair.task == BINARY else max(pair.truth.columns, pair.scores.columns)
        names = pair.label_names or tuple(flags["label_names"] or ()) or None
        options = {name: flags[name] for name in _SAME_NAME if name in flags}
        options |= {name: bool(flags[name]) for name in ("strict", "from_logits")}
        options["task"], options["label_names"] = (
            pair.task,
            names[-1:] if names and pair.task == BINARY else names,
        )
        options["progress"] = (
            sys.stderr.isatty() if flags["progress"] is None else flags["progress"]
        )
        job = Job(pair.truth, pair.scores, self._weights(), options, pair.names or names, labels)
        if flags.get("threshold"):
            self._add_threshold(job, flags["threshold"])
        if flags.get("inverse_propensity"):
            stored = read_label_values(self.reader, flags["inverse_propensity"])
            options["inverse_propensity"] = stored.for_labels(job.names, labels)
        elif pair.train is not None:
            options["inverse_propensity"] = self._propensities(pair, job)
        return job

    def _weights(self) -> Matrix | None:
        if not (spec := self._flags["sample_weight"]):
            return None
        side = self.reader.column(spec, self._flags["truth"])
        return side.numbers() if side.order is None else reordered(side.numbers(), side.order)

    def _add_threshold(self, job: Job, text: str) -> None:
        values = [number(part, decimal_comma=False) for part in text.split(",")]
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
                tell(f"using --{option.replace('_', '-')}, as {text} was tuned with it.")
        if job.names is None and job.labels > 1:
            job.options["label_names"] = stored.names

    def _propensities(self, pair: Pair, job: Job) -> Array:
        assert pair.train is not None
        shape = self._flags["propensity_a"], self._flags["propensity_b"]
        weights = np.asarray(inverse_propensity(pair.train, *shape))
        names = pair.train.names and respelt(pair.train.names, job.names or ())
        return LabelValues(pair.train.argument, weights, names).for_labels(job.names, job.labels)
