"""`fastmetrics score`."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmetrics._api.one_shot import measure_for
from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._api.spreads import read_model
from fastmetrics._cli import summary
from fastmetrics._cli.job import Loader
from fastmetrics._cli.messages import tell
from fastmetrics._cli.output import Picture, as_csv, as_json, write_all
from fastmetrics._cli.uncertainty import Bootstrap, Result, read_group_column, score_groups
from fastmetrics._families.catalog import lookup, or_defaults, parse_metrics
from fastmetrics._inputs.options import parse_options, parse_zero_division
from fastmetrics._plots.report import plot_report
from fastmetrics._support.types import MULTILABEL


def run(arguments: argparse.Namespace) -> None:
    names = parse_metrics(arguments.metrics)
    zero_division = parse_zero_division(arguments.zero_division)
    picture = Picture(arguments.plot) if arguments.plot else None
    loader, files = Loader(arguments), {}
    loader.check_outputs(arguments.per_label, arguments.plot)
    bootstrap = Bootstrap(arguments, loader) if arguments.bootstrap else None
    measured, slices = names, None
    if arguments.per_label and names and not any(metric.per_label for metric in names.values()):
        measured = names | {"f1": lookup("f1")}
    with loader.placing_errors():
        (job,) = loader.load()
        batch = job.batch()
        options = parse_options(**job.options)
        groups = read_group_column(loader, arguments, batch) if arguments.by else None
        state, names = measure_for(batch, measured), or_defaults(names, batch.task)
        report = make_report(state, names, zero_division, options)
        whole = Result(job.truth.rows, report)
        if bootstrap:
            whole.intervals = bootstrap.intervals(
                read_model(batch, names, state), names, zero_division
            )
        if groups:
            slices = score_groups(batch, names, zero_division, groups, bootstrap)
        if picture:
            data = job.truth, job.scores, job.weights, job.exclude
            figure = plot_report(
                picture.new_figure, state, options, report.per_label, data, arguments.panels
            )
            files[arguments.plot] = picture.encode(figure)
    if arguments.per_label:
        files[arguments.per_label] = as_csv(_label_rows(report))
    write_all(files)

    support = report.per_label.get("support", ())
    if not job.options["task"] and report.task == MULTILABEL and np.sum(support) == job.truth.rows:
        tell("scored as multilabel. If the truth is one-hot, pass --task multiclass.")
    labels = state.layout.labels or len(support)
    if arguments.json:
        found = whole.as_json() | {"task": report.task, "labels": labels}
        if slices:
            found["groups"] = {key: result.as_json() for key, result in slices.items()}
        print(as_json(found | (bootstrap.as_json() if bootstrap else {})))
        return
    heading = f"{whole.rows:,} rows, " + f"{labels:,} labels, " * (labels > 1) + batch.task
    print(
        summary.paragraphs(
            heading + (f"; {bootstrap}" if bootstrap else ""),
            summary.values(whole),
            summary.groups(slices) if slices else "",
            summary.worst_labels(report, arguments.worst),
            summary.notes(whole, slices or {}),
        )
    )


def _label_rows(report: Report) -> Iterator[list[Any]]:
    yield ["label", *report.per_label]
    columns = [column.tolist() for column in report.per_label.values()]
    for label, values in enumerate(zip(*columns, strict=True)):
        yield [summary.label_name(report, label), *values]
