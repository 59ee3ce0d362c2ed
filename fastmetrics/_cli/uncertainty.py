"""`--bootstrap`, `--method` and `--by`."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fastmetrics._api.delong import NormalSpread, delong_metrics, normal_spreads
from fastmetrics._api.intervals import Interval, Spread, parse_confidence
from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._api.spreads import Together, read_model, spreads_of
from fastmetrics._cli.job import Job, Loader
from fastmetrics._engine.dask import blocks_here
from fastmetrics._engine.draws import Resamples, Units
from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.passes import measure_whole
from fastmetrics._engine.resampled import Resampled
from fastmetrics._engine.slices import measure_groups
from fastmetrics._engine.state import State
from fastmetrics._families.catalog import plan_for
from fastmetrics._families.counts.views import over_same_classes
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.groups import Groups, read_groups, split_by_group
from fastmetrics._inputs.matrix import from_array
from fastmetrics._inputs.options import parse_options, parse_zero_division
from fastmetrics._inputs.settling import whole_batch
from fastmetrics._support.errors import for_command
from fastmetrics._support.types import Array

_USUAL_RESAMPLES = 1000


@dataclass
class Result:
    """Of all the rows, or of one group."""

    rows: int
    report: Report
    intervals: dict[str, Interval] | None = None

    def as_json(self) -> dict[str, Any]:
        report = self.report
        remarks = {
            "undefined": report.undefined,
            "bounds": report.bounds,
            **(
                {
                    "thresholds": {
                        key: at.tolist() if np.ndim(at) else float(at)
                        for key, at in report.thresholds.items()
                    }
                }
                if report.thresholds
                else {}
            ),
            "notes": list(map(for_command, report.notes)),
        }
        found = {"metrics": report, "rows": self.rows, **remarks}
        if self.intervals is None:
            return found
        return found | {
            "intervals": {key: named(interval) for key, interval in self.intervals.items()}
        }


def named(result: Any) -> dict[str, Any]:
    return result._asdict() | {"undefined": result.undefined}


Spreads: TypeAlias = Mapping[str, Spread | NormalSpread]


class Uncertainty:
    """What the flags say of intervals. It is false if they ask for none."""

    def __init__(self, arguments: argparse.Namespace, loader: Loader) -> None:
        self.confidence, self.seed = parse_confidence(arguments.confidence), arguments.seed
        self._arguments, self._loader = arguments, loader
        self.warned: set[str] = set()
        self._zero_division = parse_zero_division(arguments.zero_division)
        self.is_delong, self._codes = arguments.method == "delong", dict[str, Array]()
        is_implied = arguments.bootstrap is None and (arguments.groups or arguments.stratify)
        self._given = self._count = _USUAL_RESAMPLES if is_implied else arguments.bootstrap
        if isinstance(spec := arguments.bootstrap, str):
            if vars(arguments).get("by"):
                raise ValueError("With --by, --bootstrap takes a number of resamples, not a file.")
            indices = loader.row_indices(spec)
            self._given, self._count, self.seed = indices, len(indices), None

    def __bool__(self) -> bool:
        return bool(self._count or self.is_delong)

    def metrics(self, names: Metrics | None) -> Metrics | None:
        """With DeLong's method, only those that it covers."""
        if not self.is_delong:
            return names
        options = parse_options(bins=vars(self._arguments).get("bins"))
        return delong_metrics(names, options, is_stratified=bool(self._arguments.stratify))

    def _design(self, batch: Batch, rows: Array | slice) -> tuple[Array | None, Units | None]:
        """The groups of some rows, and what is drawn from them."""
        for flag in {"groups", "stratify"} - self._codes.keys():
            if spec := vars(self._arguments)[flag]:
                found = read_group_column(self._loader, spec, batch)
                if "" in found.keys and flag == "groups":
                    raise ValueError(
                        f"{spec} has blank cells. Give each such row a group of its own."
                    )
                self._codes[flag] = found.codes
        groups, strata = (
            self._codes[flag][rows] if flag in self._codes else None
            for flag in ("groups", "stratify")
        )
        return None if groups is None else np.unique(groups, return_inverse=True)[1], Units.of(
            groups, strata
        )

    def spreads(
        self,
        batch: Batch,
        names: Metrics,
        whole: State | None = None,
        together: Together = over_same_classes,
    ) -> Spreads:
        groups, units = self._design(batch, slice(None))
        if units:
            units.check()
        if self.is_delong:
            return normal_spreads(batch, names, groups)
        plan = plan_for(names, batch.options)
        whole = whole or measure_whole(batch, plan)
        warn_of(whole.signs, said=self.warned)
        model = read_model(batch, names, whole) if self else Resampled(batch, plan, whole)
        return self._resample(model, names, units, together, batch.options.progress)

    def spreads_by_group(
        self,
        batch: Batch,
        names: Metrics,
        by: Groups,
        states: Sequence[State],
        together: Together = over_same_classes,
    ) -> Iterator[Spreads]:
        """Each group is resampled by itself."""
        members = np.split(np.argsort(by.codes, kind="stable"), np.bincount(by.codes).cumsum()[:-1])
        if self.is_delong:
            weights = batch.read_weights(0, batch.truth.rows)
            for group, rows in enumerate(members):
                inside = from_array(
                    (by.codes == group) * (1 if weights is None else weights), "sample_weight"
                )
                groups = self._design(batch, rows)[0]
                if groups is not None:  # the other rows add nothing to the first
                    groups = np.bincount(rows, groups, batch.truth.rows).astype(np.int64)
                yield normal_spreads(replace(batch, weights=inside), names, groups)
            return
        models = [Resampled(batch, plan_for(names, batch.options), state) for state in states]
        for block in blocks_here(batch) if self else ():
            for group, some in split_by_group(block, by.codes[block.first_row :][: len(block)]):
                models[group].add(some)
        for model, rows in zip(models, members, strict=True):
            yield self._resample(model, names, self._design(batch, rows)[1], together, False)

    def _resample(
        self,
        model: Resampled,
        names: Metrics,
        units: Units | None,
        together: Together,
        progress: bool,
    ) -> Spreads:
        is_drawn = self and (units is None or units.can_vary)
        drawn = (
            Resamples(self._given, self.seed, model.rows, self._arguments.threads, units)
            if is_drawn
            else None
        )
        return spreads_of([model], names, drawn, self._zero_division, progress, together)[0]

    def intervals(self, spreads: Spreads) -> dict[str, Interval]:
        return {key: spread.interval(self.confidence) for key, spread in spreads.items()}

    def as_json(self) -> dict[str, Any]:
        if self.is_delong:
            return {"method": "delong", "confidence": self.confidence}
        return {"resamples": self._count, "confidence": self.confidence, "seed": self.seed}

    def __str__(self) -> str:
        if not self:
            return "no intervals"
        seed = "" if self.seed is None else f", seed {self.seed}"
        method = "by DeLong's method" if self.is_delong else f"from {self._count:,} resamples"
        method += " of whole groups" * bool(self._arguments.groups) + " within strata" * bool(
            self._arguments.stratify
        )
        return f"{100 * self.confidence:g}% intervals {method}{seed * (not self.is_delong)}"


def batch_of(job: Job) -> Batch:
    options = parse_options(**job.options)
    return whole_batch(job.truth, job.scores, job.weights, options, job.exclude)


def read_group_column(loader: Loader, spec: str, batch: Batch) -> Groups:
    column = loader.group_column(spec)
    return Groups(column.keys, read_groups(column.codes, batch).codes)


def score_groups(
    batch: Batch, names: Metrics, zero_division: float, groups: Groups, uncertainty: Uncertainty
) -> dict[str, Result]:
    states = list(measure_groups(batch, plan_for(names, batch.options), groups).values())
    results = [
        Result(rows, make_report(state, names, zero_division, batch.options))
        for rows, state in zip(np.bincount(groups.codes).tolist(), states, strict=True)
    ]
    spreads = uncertainty.spreads_by_group(batch, names, groups, states) if uncertainty else ()
    for result, of_group in zip(results, spreads, strict=False):
        result.intervals = uncertainty.intervals(of_group)
    return dict(zip(groups.keys, results, strict=True))
