"""`fastmetrics score`."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastmetrics._api.confusion_matrix import ConfusionMatrix
from fastmetrics._api.report import Report
from fastmetrics._api.rows import row_defaults, values_of_rows
from fastmetrics._api.scoring import make_report
from fastmetrics._cli import summary
from fastmetrics._cli.explain import reading_tables
from fastmetrics._cli.job import Loader
from fastmetrics._cli.label_groups import score_label_groups
from fastmetrics._cli.label_table import LabelTable, label_table, more_to_measure
from fastmetrics._cli.output import Picture, as_csv, as_json, write_all
from fastmetrics._cli.uncertainty import (
    Result,
    Uncertainty,
    batch_of,
    read_group_column,
    score_groups,
)
from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.passes import measure_whole
from fastmetrics._engine.statistic import Plan
from fastmetrics._families.catalog import or_defaults, parse_metrics, plan_for
from fastmetrics._families.counts.pairs import PAIRS
from fastmetrics._families.counts.statistic import PAIRING, Counting
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.options import parse_options, parse_zero_division
from fastmetrics._pages.page import Labels, Page
from fastmetrics._plots.report import panels_of, plot_report
from fastmetrics._support.output import printable
from fastmetrics._support.types import MULTICLASS, MULTILABEL


def run(arguments: argparse.Namespace) -> None:
    given = parse_metrics(arguments.metrics)
    zero_division = parse_zero_division(arguments.zero_division)
    picture = Picture(arguments.plot) if arguments.plot else None
    page = Page("--html") if arguments.html else None
    loader, files = Loader(arguments), {}
    loader.check_outputs(arguments.per_label, arguments.per_row, arguments.plot, arguments.html)
    uncertainty = Uncertainty(arguments, loader)
    given = uncertainty.metrics(given)
    with loader.placing_errors():
        (job,) = loader.load()
        batch, options = batch_of(job), parse_options(**job.options)
        groups = arguments.by and read_group_column(loader, arguments.by, batch)
        state, names = (
            measure_whole(batch, _plan(arguments, batch, given)),
            or_defaults(given, batch.task),
        )
        warn_of(state.signs, in_report=True)
        uncertainty.warned |= state.signs
        report = make_report(state, given, zero_division, options)
        whole, labels = (
            Result(job.truth.rows, report),
            label_table(report, state, given and names, zero_division),
        )
        if uncertainty:
            whole.intervals = uncertainty.intervals(uncertainty.spreads(batch, names, state))
        slices = score_groups(batch, names, zero_division, groups, uncertainty) if groups else {}
        kinds = score_label_groups(loader, arguments.label_groups, job, names, zero_division)
        drawn = state, options, report.per_label, (job.truth, job.scores, job.weights, job.exclude)
        if picture:
            files[arguments.plot] = picture.encode(
                plot_report(picture.new_figure, *drawn, arguments.panels)
            )
        if page:
            page.add_panels(panels_of(*drawn, arguments.panels))
        if arguments.per_row:
            files[arguments.per_row] = as_csv(
                _row_rows(loader, arguments, batch, given, zero_division)
            )
    if arguments.per_label:
        files[arguments.per_label] = as_csv(_label_rows(report, labels))

    support = report.per_label.get("support", ())
    if not job.options["task"] and report.task == MULTILABEL and np.sum(support) == job.truth.rows:
        loader.remark("scored as multilabel. If the truth is one-hot, pass --task multiclass.")
    width = state.layout.labels or len(support)
    pairs = (
        ConfusionMatrix(state).most_confused(max(0, arguments.worst))
        if PAIRS in state.totals
        else []
    )
    heading = f"{whole.rows:,} rows, " + f"{width:,} labels, " * (width > 1) + batch.task
    heading += f"; {uncertainty}" if uncertainty else ""
    untitled, notes = [summary.values(whole), *summary.groups(slices)], summary.notes(whole, slices)
    titled = [*summary.label_groups(kinds), *summary.confused(pairs)]
    if page:
        files[arguments.html] = page.render(
            f"{arguments.scores[0]} against {arguments.truth}",
            heading,
            untitled + titled,
            notes + loader.remarks,
            Labels(
                report.label_names, labels.columns, labels.worst_first() if labels.leading else None
            ),
            reading_tables(loader.decisions(batch.task, batch.labels)),
        )
    write_all(files)

    if arguments.json:
        found = whole.as_json() | {"task": report.task, "labels": width}
        more = {
            "groups": {key: result.as_json() for key, result in slices.items()},
            "label_groups": {
                key: Result(whole.rows, of_kind).as_json()
                | {"labels": len(of_kind.label_names or ())}
                for key, of_kind in kinds.items()
            },
            "most_confused": [
                dict(zip(("true", "predicted", "rows"), pair, strict=True)) for pair in pairs
            ],
        }
        found |= {key: value for key, value in more.items() if value}
        print(as_json(found | (uncertainty.as_json() if uncertainty else {})))
        return
    texts = [summary.as_text(table, with_title=False) for table in untitled]
    texts += map(summary.as_text, summary.worst_labels(report, labels, arguments.worst) + titled)
    print(summary.paragraphs(heading, *texts, "\n".join(map(printable, notes))))


def _plan(arguments: argparse.Namespace, batch: Batch, given: Metrics | None) -> Plan:
    """That of the metrics, and of the tables beside them, so that the files are read once."""
    plan, needs_counts = plan_for(given, batch.options), bool(arguments.per_label or arguments.html)
    if needs_counts or (arguments.worst > 0 and not arguments.json):
        plan |= more_to_measure(given, needs_counts=needs_counts)
    decides = batch.task == MULTICLASS and batch.options.top_k is None
    if (
        decides
        and arguments.worst > 0
        and any(isinstance(statistic, Counting) for statistic in plan)
    ):
        plan |= PAIRING
    return plan


def _label_rows(report: Report, labels: LabelTable) -> Iterator[list[Any]]:
    yield ["label", *labels.columns]
    columns = [column.tolist() for column in labels.columns.values()]
    for label, values in enumerate(zip(*columns, strict=True)):
        yield [summary.label_name(report, label), *values]


def _row_rows(
    loader: Loader,
    arguments: argparse.Namespace,
    batch: Batch,
    given: Metrics | None,
    zero_division: float,
) -> Iterator[Sequence[Any]]:
    """In the truth's order, under its keys."""
    wanted = {key: metric for key, metric in (given or {}).items() if metric.per_row}
    if others := [key for key in given or () if key not in wanted]:
        loader.remark(
            f"{arguments.per_row} leaves out {', '.join(others)}, of which a row has no value."
        )
    values = values_of_rows(batch, wanted or row_defaults(batch.task), zero_division)
    heading, keys = loader.row_keys(batch.truth.rows)
    yield [heading, *values]
    yield from zip(keys, *(column.ravel().tolist() for column in values.values()), strict=True)
