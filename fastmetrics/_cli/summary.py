"""A report for people to read."""

from collections.abc import Iterator

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._cli.uncertainty import Result
from fastmetrics._plots.report import leading_column
from fastmetrics._support.errors import for_command
from fastmetrics._support.text import aligned, printable, short_number


def label_name(report: Report, label: int) -> str:
    return report.label_names[label] if report.label_names else str(label)


def table(rows: list[list[str]]) -> str:
    return "\n".join(aligned(rows))


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _cells(result: Result, metric: str) -> list[str]:
    ends = result.intervals[metric] if result.intervals else None
    return [
        f"{result.report[metric]:.6f}",
        *([f"{ends.low:.6f} to {ends.high:.6f}"] if ends else []),
    ]


def values(whole: Result) -> str:
    heading = ["metric", "value", *["interval"] * bool(whole.intervals)]
    return table([heading, *([name, *_cells(whole, name)] for name in whole.report)])


def groups(results: dict[str, Result]) -> str:
    """One table, or with intervals one for each metric."""
    first = next(iter(results.values()))
    tables = []
    for metrics in [[name] for name in first.report] if first.intervals else [list(first.report)]:
        rows = [["group", "rows", *metrics, *["interval"] * bool(first.intervals)]]
        for key, result in results.items():
            cells = (cell for metric in metrics for cell in _cells(result, metric))
            rows.append([key or "(blank)", f"{result.rows:,}", *cells])
        tables.append(table(rows))
    return paragraphs(*tables)


def lost_label(metric: str, resamples: int) -> str:
    return f"{metric}: a label became undefined in {resamples:,} of the resamples."


def worst_labels(report: Report, count: int) -> str:
    """Among equal values the label with more support is worse. One never true is not judged."""
    columns = report.per_label
    if count < 1 or len(support := columns.get("support", np.empty(0))) < 2:
        return ""
    leading = leading_column(columns)
    judged = np.flatnonzero((support > 0) & ~np.isnan(columns[leading]))
    worst = judged[np.lexsort((-support[judged], columns[leading][judged]))[:count]].tolist()
    rows = [
        [label_name(report, at), *(short_number(c[at]) for c in columns.values())] for at in worst
    ]
    title = f"The {len(worst):,} worst of {len(support):,} labels, by {leading}:"
    if len(worst) == len(support):
        title = f"Labels, from the worst {leading}:"
    return f"{title}\n{table([['label', *columns], *rows])}" if rows else ""


def notes(whole: Result, slices: dict[str, Result]) -> str:
    lines = list(_notes(whole.report))
    intervals = (whole.intervals or {}).items()
    lines += [lost_label(name, ends.undefined) for name, ends in intervals if ends.undefined]
    for name in whole.report:
        if touched := sum(name in result.report.undefined for result in slices.values()):
            lines.append(f"{name}: met a 0/0 in {touched:,} of the {len(slices):,} groups.")
    return "\n".join(map(printable, lines))


def _notes(report: Report) -> Iterator[str]:
    for name, (low, high) in report.bounds.items():
        yield f"{name}: from bins; within {low:.6f} to {high:.6f}."
    yield from map(for_command, report.notes)
    support = report.per_label.get("support", np.empty(0))
    if len(never := np.flatnonzero(support == 0)) and len(support) > 1:
        names = ", ".join(label_name(report, label) for label in never[:8].tolist())
        yield f"Never true: {names}" + (f" and {len(never) - 8:,} more." if len(never) > 8 else ".")
