"""A report for people to read."""

from collections.abc import Iterator

import numpy as np

from fastmetrics._plots.report import leading_family
from fastmetrics._report import Report
from fastmetrics._text import aligned, printable, short_number


def label_name(report: Report, label: int) -> str:
    return report.label_names[label] if report.label_names else str(label)


def table(rows: list[list[str]]) -> str:
    return "\n".join(aligned(rows))


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def worst_labels(report: Report, count: int) -> str:
    """Among equal values the label with more support is worse. One never true is not judged."""
    columns = report.per_label
    if count < 1 or len(support := columns.get("support", np.empty(0))) < 2:
        return ""
    family = leading_family(columns)
    judged = np.flatnonzero((support > 0) & ~np.isnan(columns[family]))
    worst = judged[np.lexsort((-support[judged], columns[family][judged]))[:count]].tolist()
    rows = [
        [label_name(report, at), *(short_number(c[at]) for c in columns.values())] for at in worst
    ]
    title = f"The {len(worst):,} worst of {len(support):,} labels, by {family}:"
    if len(worst) == len(support):
        title = f"Labels, from the worst {family}:"
    return f"{title}\n{table([['label', *columns], *rows])}" if rows else ""


def notes(report: Report) -> str:
    return "\n".join(map(printable, _notes(report)))


def _notes(report: Report) -> Iterator[str]:
    for name, (low, high) in report.bounds.items():
        yield f"{name}: from bins; within {low:.6f} to {high:.6f}."
    yield from report.notes
    support = report.per_label.get("support", np.empty(0))
    if len(never := np.flatnonzero(support == 0)) and len(support) > 1:
        names = ", ".join(label_name(report, label) for label in never[:8].tolist())
        yield f"Never true: {names}" + (f" and {len(never) - 8:,} more." if len(never) > 8 else ".")
