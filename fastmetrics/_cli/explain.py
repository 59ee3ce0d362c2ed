"""`--explain`: how the files are read, and the flag that overrides each decision."""

import argparse
from typing import Any

from fastmetrics._cli.job import Loader
from fastmetrics._cli.output import as_json, paragraphs
from fastmetrics._files.reading import OVERRIDES
from fastmetrics._pages.page import Table
from fastmetrics._support.output import printable

_LISTED = 8


def run(arguments: argparse.Namespace) -> None:
    loader = Loader(arguments)
    reading = loader.reader.reading
    try:
        for job in loader.load():
            batch = job.batch()
            reading.task, reading.labels = batch.task, batch.space.width
        for spec in filter(None, map(vars(arguments).get, ("by", "groups", "stratify"))):
            loader.reader.column(spec, arguments.truth)
    finally:  # what led to an error is the most useful of all
        if reading.sides:
            decisions = reading.decisions()
            print(as_json(decisions) if vars(arguments).get("json") else _as_text(decisions))


def reading_tables(decisions: dict[str, Any]) -> list[Table]:
    sections = [*decisions.pop("files").items(), ("All files", decisions)]
    return [
        Table(
            name,
            [
                ["decision", "value", "flag"],
                *(
                    [what.replace("_", " "), _shown(value), OVERRIDES.get(what, "")]
                    for what, value in section.items()
                ),
            ],
        )
        for name, section in sections
    ]


def _as_text(decisions: dict[str, Any]) -> str:
    line = "  {:<19}{:<34} {}".format
    return paragraphs(
        *(
            "\n".join([printable(name), *(line(*map(printable, row)).rstrip() for row in rows[1:])])
            for name, rows, _ in reading_tables(decisions)
        )
    )


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        more = f" and {len(value) - _LISTED:,} more" * (len(value) > _LISTED)
        return ", ".join(map(str, value[:_LISTED])) + more or "-"
    return "-" if value is None else str(value)
