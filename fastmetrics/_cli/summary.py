"""A report for people to read."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._cli.label_table import LabelTable
from fastmetrics._cli.uncertainty import Result
from fastmetrics._pages.page import Table
from fastmetrics._support.errors import for_command
from fastmetrics._support.output import aligned, printable, short_number


def label_name(report: Report, label: int) -> str:
    return report.label_names[label] if report.label_names else str(label)


def as_text(table: Table, *, with_title: bool = True) -> str:
    title = [f"{printable(table.title)}:"] * with_title
    return "\n".join([*title, *aligned(table.rows), *filter(None, [table.remark])])


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _cells(result: Result, metric: str) -> list[str]:
    ends = result.intervals[metric] if result.intervals else None
    return [
        f"{result.report[metric]:.6f}",
        *([f"{ends.low:.6f} to {ends.high:.6f}"] if ends else []),
    ]


def values(whole: Result) -> Table:
    heading = ["metric", "value", *["interval"] * bool(whole.intervals)]
    return Table("Metrics", [heading, *([name, *_cells(whole, name)] for name in whole.report)])


def groups(results: dict[str, Result]) -> list[Table]:
    """One table, or with intervals one for each metric."""
    if not (first := next(iter(results.values()), None)):
        return []
    tables = []
    for metrics in [[name] for name in first.report] if first.intervals else [list(first.report)]:
        rows = [["group", "rows", *metrics, *["interval"] * bool(first.intervals)]]
        for key, result in results.items():
            cells = (cell for metric in metrics for cell in _cells(result, metric))
            rows.append([key or "(blank)", f"{result.rows:,}", *cells])
        tables.append(Table("Groups of rows", rows))
    return tables


def label_groups(reports: dict[str, Report]) -> list[Table]:
    rows = [
        [
            key or "(blank)",
            f"{len(report.label_names or ()):,}",
            *(f"{value:.6f}" for value in report.values()),
        ]
        for key, report in reports.items()
    ]
    return [
        Table("Groups of labels", [["group", "labels", *first], *rows])
        for first in list(reports.values())[:1]
    ]


def confused(pairs: list[tuple[Any, Any, float]]) -> list[Table]:
    rows = [
        [str(true), str(guess), short_number(np.asarray(amount))] for true, guess, amount in pairs
    ]
    return [Table("The most confused pairs", [["true", "predicted", "rows"], *rows])] * bool(rows)


def lost_label(metric: str, resamples: int) -> str:
    return f"{metric}: a label became undefined in {resamples:,} of the resamples."


def worst_labels(report: Report, labels: LabelTable, count: int) -> list[Table]:
    columns, leading = labels.columns, labels.leading
    if count < 1 or (total := len(columns.get("support", ()))) < 2:
        return []
    worst = labels.worst_first()[: min(count, np.count_nonzero(labels.judged))].tolist()
    rows = [
        [label_name(report, at), *(short_number(c[at]) for c in columns.values())] for at in worst
    ]
    title = f"The {len(worst):,} worst of {total:,} labels, by {leading}"
    if len(worst) == total:
        title = f"Labels, from the worst {leading}"
    return [Table(title, [["label", *columns], *rows])] * bool(rows)


def notes(whole: Result, slices: dict[str, Result]) -> list[str]:
    lines = list(_notes(whole.report))
    intervals = (whole.intervals or {}).items()
    lines += [lost_label(name, ends.undefined) for name, ends in intervals if ends.undefined]
    for name in whole.report:
        if touched := sum(name in result.report.undefined for result in slices.values()):
            lines.append(f"{name}: met a 0/0 in {touched:,} of the {len(slices):,} groups.")
    return lines


def _notes(report: Report) -> Iterator[str]:
    yield from map(for_command, report._remarks())
    support = report.per_label.get("support", np.empty(0))
    if len(never := np.flatnonzero(support == 0)) and len(support) > 1:
        names = ", ".join(label_name(report, label) for label in never[:8].tolist())
        yield f"Never true: {names}" + (f" and {len(never) - 8:,} more." if len(never) > 8 else ".")
