"""Every decision that was made to read some files, as one value."""

from dataclasses import dataclass, field
from typing import Any

from fastmetrics._files.flags import SEPARATORS, Match
from fastmetrics._files.side import INDEX, Side

# The flag that overrides each decision.
OVERRIDES = {
    "separator": "--separator",
    "quotes": "--quotes, --no-quotes",
    "skipped_lines": "--skip-lines",
    "header": "--header",
    "key": "--id, --ignore-columns",
    "columns": "FILE:A,B",
    "left_out": "--ignore-columns, FILE:A,B",
    "cells": "--cells, --long",
    "label_separator": "--label-separator",
    "task": "--task",
    "labels": "--label-names, --num-classes",
    "not_labels": "--no-label, --not-missing",
    "labels_matched_by": "--match-labels",
    "rows_matched_by": "--id",
}


@dataclass
class Reading:
    """It is filled in as the files are read, so that an error leaves what led up to it."""

    sides: dict[str, Side] = field(default_factory=dict)  # by the name that the user gave
    task: str | None = None
    labels: int | None = None
    not_labels: list[str] = field(default_factory=list)  # words that mean missing, or no label
    labels_matched_by: Match | None = None
    rows_matched_by: str | None = None

    def decisions(self) -> dict[str, Any]:
        files = {name: _of_side(side) for name, side in self.sides.items()}
        return {"files": files} | {
            name: value for name, value in vars(self).items() if name != "sides"
        }


def _of_side(side: Side) -> dict[str, Any]:
    file, key = side.file, side.key
    names = [name or INDEX for name in file.names] if file.names else range(file.width)
    found = {
        "rows": file.rows,
        **file.decisions(),
        "key": key and (key.name or (INDEX if key.name == "" else key.columns[0])),
        "columns": [names[column] for column in side.columns] if file.names else side.width,
        "left_out": [f"{names[column]} ({why})" for column, why in sorted(side.left_out.items())],
        "cells": side.cells,
    }
    separators = [name for name, sign in SEPARATORS.items() if sign == side.label_separator]
    return found | ({"label_separator": separators[0]} if separators else {})
