"""`--explain`: how the files are read, and the flag that overrides each decision."""

import argparse
from collections.abc import Mapping
from typing import Any

from fastmetrics._cli import summary
from fastmetrics._cli.job import Loader
from fastmetrics._cli.output import as_json
from fastmetrics._files.reading import OVERRIDES
from fastmetrics._support.text import printable

_LISTED = 8


def run(arguments: argparse.Namespace) -> None:
    loader = Loader(arguments)
    reading = loader.reader.reading
    try:
        for job in loader.load():
            batch = job.batch()
            reading.task, reading.labels = batch.task, batch.labels
        if by := vars(arguments).get("by"):
            loader.reader.column(by, arguments.truth)
    finally:  # what led to an error is the most useful of all
        if reading.sides:
            decisions = reading.decisions()
            print(as_json(decisions) if vars(arguments).get("json") else _as_text(decisions))


def _as_text(decisions: dict[str, Any]) -> str:
    sections = [*decisions.pop("files").items(), ("All files", decisions)]
    return summary.paragraphs(
        *(f"{printable(name)}\n{_lines(section)}" for name, section in sections)
    )


def _lines(decisions: Mapping[str, Any]) -> str:
    line = "  {:<19}{:<34} {}".format
    return "\n".join(
        line(name.replace("_", " "), printable(_shown(value)), OVERRIDES.get(name, "")).rstrip()
        for name, value in decisions.items()
    )


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        more = f" and {len(value) - _LISTED:,} more" * (len(value) > _LISTED)
        return ", ".join(map(str, value[:_LISTED])) + more or "-"
    return "-" if value is None else str(value)
