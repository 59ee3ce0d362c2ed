"""The commands about one model: `score`, and `tune`, which finds thresholds for it.

`score` first asks the API for everything that the flags call for, and only then writes and prints.
So an error leaves no half of an output behind.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._api.curves import tune_thresholds
from fastmetrics._api.one_shot import QueryValues, evaluate
from fastmetrics._api.overview import LabelTable, Overview, Scored
from fastmetrics._api.report import Report
from fastmetrics._api.study import Design, Model
from fastmetrics._cli.gate import gate_as_json, gate_as_notes, unmet
from fastmetrics._cli.job import Job, Loader, reading_tables
from fastmetrics._cli.output import (
    Picture,
    as_json,
    as_lines,
    as_text,
    paragraphs,
    write_all,
)
from fastmetrics._cli.pages import grids_of_model, labels_of_model
from fastmetrics._cli.remarks import Remarks
from fastmetrics._cli.request import Request, ends_as_text, group_name, keys_as_json
from fastmetrics._pages.page import Page, Table
from fastmetrics._support.errors import for_command
from fastmetrics._support.output import as_csv, short_number, value_text

_LABELS_LISTED = 8
_UNTUNED_THRESHOLD = 0.5


class _Sheet(NamedTuple):
    """Holds everything that `score` shows about a model."""

    task: str
    label_count: int
    whole: Scored
    slices: dict[str, Scored]
    kinds: dict[str, Report]
    labels: LabelTable
    confused: list[tuple[Any, Any, float]]
    interval_notes: list[str]
    shared_notes: set[str]  # those of the whole that slices and kinds need not repeat


def run(arguments: argparse.Namespace, remarks: Remarks) -> list[str]:
    """Score one model, write any files, print its values, and say which requirements it misses."""
    picture = Picture(arguments.plot) if arguments.plot else None
    page = Page("--html") if arguments.html else None
    loader = Loader(arguments, remarks)
    loader.check_outputs(
        arguments.csv, arguments.per_label, arguments.per_row, arguments.plot, arguments.html
    )
    request = Request(arguments, loader)

    files = {}
    with loader.placing_errors():
        job = loader.load(arguments.scores[0])
        model = job.model()
        overview, sheet = _measure(arguments, loader, request, job, model)
        if arguments.csv:
            files[arguments.csv] = overview.table()._csv()
        if picture:
            figure = overview.figure(picture.new_figure, arguments.panels)
            files[arguments.plot] = picture.encode(figure)
        if page:
            page.add_panels(overview.page_panels(arguments.panels).values())
        if arguments.per_row:
            rows = _per_row_lines(arguments.per_row, loader, overview, model.rows)
            files[arguments.per_row] = as_csv(rows)
    overview.warn_of_unread()
    if arguments.per_label:
        files[arguments.per_label] = as_csv(_per_label_lines(sheet))
    if not job.task and overview.may_be_one_hot():
        remarks.add("scored as multilabel. If the truth is one-hot, pass --task multiclass.")
    notes = remarks.notes_with(_notes(sheet))
    of_slices = {name: findings.report for name, findings in sheet.slices.items()}
    breaches = unmet(arguments.require, sheet.whole.report, of_slices)
    if page:
        files[arguments.html] = page.render(
            title=f"{arguments.scores[0]} against {arguments.truth}",
            summary=_heading(sheet, request),
            grids=grids_of_model(
                sheet.whole,
                slices=sheet.slices,
                kinds=sheet.kinds,
                confused=sheet.confused,
                shared_notes=sheet.shared_notes,
            ),
            notes=notes,
            alerts={"The gate": gate_as_notes(breaches)},
            labels=labels_of_model(sheet.whole.report, sheet.labels),
            reading=reading_tables(loader.decisions(model.task, model.labels)),
        )
    write_all(files)

    if arguments.json:
        gate = gate_as_json(breaches) if arguments.require else {}
        print(as_json(_sheet_as_json(sheet, request, remarks) | gate))
    else:
        print(_sheet_as_text(sheet, request, notes, worst=arguments.worst))
    return [breach.message for breach in breaches]


def _measure(
    arguments: argparse.Namespace, loader: Loader, request: Request, job: Job, model: Model
) -> tuple[Overview, _Sheet]:
    """Ask the API for the model's values, and for the tables that the flags call for."""
    required = [requirement.metric for requirement in arguments.require]
    request.study.add_metrics(required, model.batch)
    writes_labels = bool(arguments.per_label or arguments.html)
    # To judge each item would take every product of the embeddings, and not just the top k.
    prints_labels = arguments.worst > 0 and not arguments.json and not arguments.items
    overview = Overview(
        request.study,
        model,
        name=arguments.scores[0],
        design=request.design if request.has_intervals else Design(),
        by=request.by,
        is_tabled=bool(arguments.csv),
        judge_labels=writes_labels or prints_labels,
        count_labels=bool(arguments.per_label),
        is_for_page=bool(arguments.html),
        count_pairs=arguments.worst > 0,
    )
    whole = overview.whole
    slices = overview.slices

    kinds = {}
    if arguments.label_groups and arguments.label_groups != "none":
        kinds = overview.by_kind(loader.label_kinds(arguments.label_groups, job, model.labels))
    elif not arguments.label_groups and job.train is not None and job.labels > 1:
        kinds = overview.by_frequency(job.train, job.in_label_order)

    sheet = _Sheet(
        task=model.task,
        label_count=overview.label_count,
        whole=whole,
        slices=slices,
        kinds=kinds,
        labels=overview.label_table(),
        confused=overview.most_confused(max(0, arguments.worst)),
        interval_notes=overview.review_intervals(),
        shared_notes=overview.shared_notes,
    )
    return overview, sheet


def _label_name(report: Report, label: int) -> str:
    """Return a label's name, or its id if it has none."""
    return report.label_names[label] if report.label_names else str(label)


def _label_count(report: Report) -> int:
    """Return the number of labels in the report of one kind, which always names them."""
    return len(report.label_names or ())


def _per_label_lines(sheet: _Sheet) -> Iterator[list[Any]]:
    """Yield the lines of the labels' CSV file: a heading, and then each label's values."""
    columns = sheet.labels.columns
    yield ["label", *columns]
    lines = zip(*(column.tolist() for column in columns.values()), strict=True)
    for label, values in enumerate(lines):
        yield [_label_name(sheet.whole.report, label), *values]


def _per_row_lines(
    path: str, loader: Loader, overview: Overview, rows: int
) -> Iterator[Sequence[Any]]:
    """Yield the lines of the rows' CSV file: a heading, and then each row's key and values."""
    left_out = overview.metrics_without_row_values()
    if left_out:
        loader.remarks.add(f"{path} leaves out {', '.join(left_out)}, of which a row has no value.")
    values = overview.row_values()
    keys: Sequence[Any]
    if isinstance(values, QueryValues):
        key_heading = "query"
        keys = values.queries
    else:
        key_heading, keys = loader.row_keys(rows)
    yield [key_heading, *values]
    columns = [column.ravel().tolist() for column in values.values()]
    yield from zip(keys, *columns, strict=True)


def _sheet_as_json(sheet: _Sheet, request: Request, remarks: Remarks) -> dict[str, Any]:
    """Return the object that is printed as JSON."""
    members = _findings_as_json(sheet.whole, sheet)
    members["notes"] = remarks.notes_with([*sheet.whole.report.notes, *sheet.interval_notes])
    members["task"] = sheet.task
    members["labels"] = sheet.label_count
    if sheet.slices:
        members["groups"] = {
            key: _findings_as_json(own, sheet) | keys_as_json(own.keys)
            for key, own in sheet.slices.items()
        }
    if sheet.kinds:
        members["label_groups"] = {}
        for key, report in sheet.kinds.items():
            of_kind = _findings_as_json(Scored(sheet.whole.rows, report), sheet)
            members["label_groups"][key] = of_kind | {"labels": _label_count(report)}
    if sheet.confused:
        members["most_confused"] = [
            {"true": true, "predicted": predicted, "rows": rows}
            for true, predicted, rows in sheet.confused
        ]
    if request.has_intervals:
        members |= request.method_as_json()
    return members


def _findings_as_json(findings: Scored, sheet: _Sheet) -> dict[str, Any]:
    """Return the members that describe all the rows, one slice or one kind of label."""
    report = findings.report
    members: dict[str, Any] = {
        "reading": report.reading,
        "metrics": report,
        "rows": findings.rows,
        "undefined": report.undefined,
        "bounds": report.bounds,
    }
    if report.thresholds:
        members["thresholds"] = {
            key: np.asarray(threshold, float).tolist()
            for key, threshold in report.thresholds.items()
        }
    members["notes"] = [
        for_command(note) for note in report.notes if note not in sheet.shared_notes
    ]
    if findings.intervals is not None:
        members["intervals"] = {
            key: interval._asdict() | {"undefined": interval.undefined}
            for key, interval in findings.intervals.items()
        }
    return members


def _sheet_as_text(sheet: _Sheet, request: Request, notes: list[str], *, worst: int) -> str:
    """Return the text that is printed for people, which lists up to `worst` of the labels."""
    texts = [as_text(table, with_title=False) for table in _value_tables(sheet)]
    texts += [as_text(table) for table in _worst_label_tables(sheet, worst)]
    texts += [as_text(table) for table in _detail_tables(sheet)]
    return paragraphs(as_lines(_heading(sheet, request)), *texts, as_lines(notes))


def _heading(sheet: _Sheet, request: Request) -> list[str]:
    """Return the reading, and the line that says how any intervals were found."""
    lines = [sheet.whole.report.reading]
    if request.has_intervals:
        lines.append(request.method_as_text())
    return lines


def _value_tables(sheet: _Sheet) -> list[Table]:
    """Return the table of the metrics, and those of the slices.

    Intervals are wide, so with them each metric's slices get a table of their own.
    """
    whole = sheet.whole
    heading = ["metric", "value", "interval"] if whole.intervals else ["metric", "value"]
    rows = [[metric, *_value_cells(whole, metric)] for metric in whole.report]
    tables = [Table("Metrics", [heading, *rows])]
    if not sheet.slices:
        return tables
    first = next(iter(sheet.slices.values()))
    if first.intervals:
        for metric in first.report:
            tables.append(_slice_table(sheet.slices, [metric], has_intervals=True))
    else:
        tables.append(_slice_table(sheet.slices, list(first.report), has_intervals=False))
    return tables


def _slice_table(
    slices: Mapping[str, Scored], metrics: Sequence[str], *, has_intervals: bool
) -> Table:
    """Return a table with a row for each slice, and a column for each of these metrics."""
    heading = ["group", "rows", *metrics]
    if has_intervals:
        heading.append("interval")
    rows = [heading]
    for key, findings in slices.items():
        row = [group_name(key), f"{findings.rows:,}"]
        for metric in metrics:
            row += _value_cells(findings, metric)
        rows.append(row)
    return Table("Groups of rows", rows)


def _value_cells(findings: Scored, metric: str) -> list[str]:
    """Return the cell of a metric's value, and that of its interval if there is one."""
    cells = [value_text(findings.report[metric], findings.report.task)]
    if findings.intervals:
        interval = findings.intervals[metric]
        cells.append(ends_as_text(interval.low, interval.high, findings.report.task))
    return cells


def _worst_label_tables(sheet: _Sheet, count: int) -> list[Table]:
    """Return a table of up to `count` of the worst labels, unless there are none to tell apart."""
    labels = sheet.labels
    total = len(labels.columns.get("support", ()))
    if count < 1 or total < 2:
        return []
    worst = labels.worst(count)
    if not worst:
        return []
    rows = [["label", *labels.columns]]
    for label in worst:
        cells = [short_number(column[label], sheet.task) for column in labels.columns.values()]
        rows.append([_label_name(sheet.whole.report, label), *cells])
    if len(worst) == total:
        title = f"Labels, from the worst {labels.leading}"
    else:
        title = f"The {len(worst):,} worst of {total:,} labels, by {labels.leading}"
    return [Table(title, rows)]


def _detail_tables(sheet: _Sheet) -> list[Table]:
    """Return the tables of the kinds of label and of the confused classes, where there are any."""
    tables = []
    if sheet.kinds:
        metrics = list(next(iter(sheet.kinds.values())))
        rows = [["group", "labels", *metrics]]
        for key, report in sheet.kinds.items():
            cells = [f"{value:.6f}" for value in report.values()]
            rows.append([group_name(key), f"{_label_count(report):,}", *cells])
        tables.append(Table("Groups of labels", rows))
    if sheet.confused:
        rows = [["true", "predicted", "rows"]]
        for true, predicted, amount in sheet.confused:
            rows.append([str(true), str(predicted), short_number(np.asarray(amount))])
        tables.append(Table("The most confused pairs", rows))
    return tables


def _notes(sheet: _Sheet) -> list[str]:
    """Return the lines under the tables, which say what was approximate or undefined."""
    report = sheet.whole.report
    notes = report._remarks()
    notes += _never_true_notes(report)
    notes += sheet.interval_notes
    slices = sheet.slices.values()
    for metric in report:
        affected = sum(metric in findings.report.undefined for findings in slices)
        if affected:
            notes.append(f"{metric}: met a 0/0 in {affected:,} of the {len(slices):,} groups.")
    return notes


def _never_true_notes(report: Report) -> list[str]:
    """Return a note that lists the labels which are never true, if there are any among several."""
    support = report.per_label.get("support", np.empty(0))
    never_true = np.flatnonzero(support == 0)
    if len(support) < 2 or not len(never_true):
        return []
    listed = ", ".join(_label_name(report, label) for label in never_true[:_LABELS_LISTED].tolist())
    unlisted = len(never_true) - _LABELS_LISTED
    if unlisted > 0:
        listed += f" and {unlisted:,} more"
    return [f"Never true: {listed}."]


def tune(arguments: argparse.Namespace, remarks: Remarks) -> None:
    """Find the best thresholds, write them to a file, and print what they gain."""
    loader = Loader(arguments, remarks)
    loader.check_outputs(arguments.output)
    goal = {
        "metric": arguments.metric,
        "min_precision": arguments.min_precision,
        "min_support": arguments.min_support,
        "per_label": not arguments.common,
    }
    metrics = [arguments.metric] if arguments.min_precision is None else ["precision", "recall"]
    with loader.placing_errors():
        job = loader.load(arguments.scores[0])
        options: dict[str, Any] = dict(job.options, sample_weight=job.weights, exclude=job.exclude)
        best = tune_thresholds(job.truth, job.scores, **goal, **options)
        thresholds = np.full(job.labels, best)
        before = evaluate(job.truth, job.scores, metrics, threshold=_UNTUNED_THRESHOLD, **options)
        after = evaluate(job.truth, job.scores, metrics, threshold=thresholds, **options)
    write_all({arguments.output: job.thresholds_file(thresholds, goal)})

    rows = [["metric", f"at {_UNTUNED_THRESHOLD}", "tuned"]]
    rows += [[metric, f"{before[metric]:.6f}", f"{after[metric]:.6f}"] for metric in metrics]
    table = as_text(Table("Thresholds", rows), with_title=False)
    caution = "The tuned value is on the rows it was tuned on: expect less on others."
    notes = remarks.notes_with([caution])
    print(paragraphs(as_lines([after.reading]), table, as_lines(notes)))
