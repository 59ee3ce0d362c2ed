"""`--bootstrap` and `--by`."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._api.intervals import Interval, parse_confidence
from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._api.spreads import spreads_of
from fastmetrics._cli.job import Loader
from fastmetrics._engine.dask import blocks_here
from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.resampled import Resampled
from fastmetrics._engine.resampling.draws import Resamples
from fastmetrics._engine.slices import measure_groups
from fastmetrics._families.catalog import plan_for
from fastmetrics._files.words import number
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.groups import Groups, read_groups, split_by_group
from fastmetrics._support.errors import for_command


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


class Bootstrap:
    def __init__(self, arguments: argparse.Namespace, loader: Loader) -> None:
        self.confidence, self.seed = parse_confidence(arguments.confidence), arguments.seed
        self._given = self.count = arguments.bootstrap
        self._threads = arguments.threads
        if isinstance(spec := arguments.bootstrap, str):
            if vars(arguments).get("by"):
                raise ValueError("With --by, --bootstrap takes a number of resamples, not a file.")
            side = loader.reader.side(spec, loader.reader.open(spec), None)
            indices = as_dense(side.numbers(), spec).reshape(side.file.rows, -1)
            if not (whole := (abs(indices) < 2**53) & (indices == np.floor(indices))).all():
                place = side.place(*np.argwhere(~whole)[0].tolist())
                raise ValueError(f"{spec} must hold row indices, but has none at {place}.")
            self._given, self.count, self.seed = indices.astype(np.int64), len(indices), None

    def resamples(self, rows: int) -> Resamples:
        return Resamples(self._given, self.seed, rows, self._threads)

    def intervals(
        self, model: Resampled, names: Metrics, zero_division: float
    ) -> dict[str, Interval]:
        (spreads,) = spreads_of([model], names, self.resamples(model.rows), zero_division)
        return {key: spread.interval(self.confidence) for key, spread in spreads.items()}

    def as_json(self) -> dict[str, Any]:
        return {"resamples": self.count, "confidence": self.confidence, "seed": self.seed}

    def __str__(self) -> str:
        seed = "" if self.seed is None else f", seed {self.seed}"
        return f"{100 * self.confidence:g}% intervals from {self.count:,} resamples{seed}"


def read_group_column(loader: Loader, arguments: argparse.Namespace, batch: Batch) -> Groups:
    """Groups are text, so 01 is not 1. If all are numbers they are ordered as such."""
    side = loader.reader.column(arguments.by, arguments.truth)
    cells = side.text()(0, side.file.rows)
    keys, codes = read_groups(cells if side.order is None else cells[side.order], batch)
    if None in (numbers := [number(key) for key in keys]):
        return Groups(keys, codes)
    order = np.argsort(np.array(numbers), kind="stable")
    return Groups([keys[at] for at in order], order.argsort().astype(np.int32)[codes])


def score_groups(
    batch: Batch,
    names: Metrics,
    zero_division: float,
    groups: Groups,
    bootstrap: Bootstrap | None,
) -> dict[str, Result]:
    plan = plan_for(names, batch.options)
    states, sizes = (
        list(measure_groups(batch, plan, groups).values()),
        np.bincount(groups.codes).tolist(),
    )
    results = [
        Result(rows, make_report(state, names, zero_division, batch.options))
        for rows, state in zip(sizes, states, strict=True)
    ]
    if bootstrap:
        models = [Resampled(batch, plan, state) for state in states]
        for block in blocks_here(batch):
            for group, rows in split_by_group(block, groups.codes[block.first_row :][: len(block)]):
                models[group].add(rows)
        for result, model in zip(results, models, strict=True):
            result.intervals = bootstrap.intervals(model, names, zero_division)
    return dict(zip(groups.keys, results, strict=True))
