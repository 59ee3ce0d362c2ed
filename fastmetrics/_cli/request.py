"""What `score` and `compare` share: from their flags to a study, and the wording of intervals."""

import argparse
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fastmetrics._api.metric_table import KEPT_NAMES
from fastmetrics._api.study import USUAL_RESAMPLES, Design, Method, Slicing, Study
from fastmetrics._cli.job import Loader
from fastmetrics._files.formats import split_spec
from fastmetrics._support.output import value_text
from fastmetrics._support.types import Array


class Request:
    """Turns the flags about metrics, slices and intervals into the arguments of the API.

    Flags that cannot work are refused at once, before the truth is read. `default_metric` takes
    the place of the task's usual metrics.
    """

    def __init__(
        self, arguments: argparse.Namespace, loader: Loader, *, default_metric: str | None = None
    ) -> None:
        self._arguments = arguments
        self._loader = loader
        self.task: str | None = arguments.task  # It is None if it is left to the files.

        resamples = self._read_resamples()
        self._resample_count: int | None
        self._seed: int | None
        if resamples is None or isinstance(resamples, int):
            self._resample_count = resamples
            self._seed = arguments.seed
        else:
            self._resample_count = len(resamples)
            self._seed = None

        method: Method | None = arguments.method
        if method == "percentile" and not self._resample_count:
            method = None
        metrics = arguments.metrics
        if metrics is None and method in (None, "percentile"):
            metrics = default_metric
        self.study = Study(
            metrics,
            method=method,
            resamples=resamples,
            seed=self._seed,
            confidence=arguments.confidence,
            zero_division=arguments.zero_division,
            are_metrics_usual=arguments.metrics is None,
        )
        self.study.check_conflicts(
            bins=getattr(arguments, "bins", None),
            is_stratified=bool(arguments.stratify),
            is_paired=getattr(arguments, "fail_if_worse", False),
        )

    def _read_resamples(self) -> int | Array | None:
        """Return the number of resamples, or the row indices in the file that was named."""
        arguments = self._arguments
        if isinstance(arguments.bootstrap, str):
            if arguments.by:
                raise ValueError("With --by, --bootstrap takes a number of resamples, not a file.")
            return self._loader.row_indices(arguments.bootstrap)
        if arguments.bootstrap is None and (arguments.groups or arguments.stratify):
            return USUAL_RESAMPLES
        return arguments.bootstrap

    @property
    def has_intervals(self) -> bool:
        return self.study.method is not None

    @property
    def has_paired_intervals(self) -> bool:
        """Whether the difference of two models has an interval."""
        return self.study.method in ("percentile", "delong")

    @cached_property
    def design(self) -> Design:
        """The groups and strata that resamples draw. The truth must have been loaded."""
        arguments = self._arguments
        groups = None
        if arguments.groups:
            column = self._loader.group_column(arguments.groups)
            if "" in column.keys:
                raise ValueError(
                    f"{arguments.groups} has blank cells. Give each such row a group of its own."
                )
            groups = column.codes
        strata = None
        if arguments.stratify:
            strata = self._loader.group_column(arguments.stratify).codes
        return Design(groups, strata)

    @cached_property
    def by(self) -> dict[str, Slicing]:
        """The columns that cut the rows into slices, by name. The truth must have been loaded.

        A column goes by its heading, or as FILE:COLUMN if the tidy table would have that twice.
        """
        specs = list(dict.fromkeys(self._arguments.by))
        headings = [split_spec(spec).chosen or spec for spec in specs]
        columns = {}
        for spec, heading in zip(specs, headings, strict=True):
            is_taken = heading in KEPT_NAMES or headings.count(heading) > 1
            columns[spec if is_taken else heading] = Slicing(*self._loader.group_column(spec))
        return columns

    def method_as_json(self) -> dict[str, Any]:
        """Return the members of the JSON output that say how the intervals were found."""
        confidence = self.study.confidence
        if self.study.method in (None, "percentile"):
            return {"resamples": self._resample_count, "confidence": confidence, "seed": self._seed}
        return {"method": self.study.method, "confidence": confidence}

    def method_as_text(self) -> str:
        """Return a phrase that says how the intervals were found. The truth must be loaded."""
        return self.study.describe(self.design) if self.has_intervals else "no intervals"


def keys_as_json(keys: Mapping[str, str] | None) -> dict[str, Any]:
    """Return the member that has a slice's keys, if it has several that its name only joins."""
    return {"keys": keys} if keys and len(keys) > 1 else {}


def group_name(key: str) -> str:
    """Return the text that stands for a group or a kind in a table."""
    return key or "(blank)"


def ends_as_text(low: float, high: float, task: str | None) -> str:
    """Return the ends of an interval as a cell of a table."""
    return f"{value_text(low, task)} to {value_text(high, task)}"
