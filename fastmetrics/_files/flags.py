"""What the user has said of how files are to be read. The rest is worked out from the files.

`--help` imports this module, so it must not import NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

if TYPE_CHECKING:
    from fastmetrics._support.types import Task

Role: TypeAlias = Literal["truth", "scores"]
CellKind: TypeAlias = Literal["numbers", "classes", "lists"]
Match: TypeAlias = Literal["name", "number", "position"]

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " ", "none": "\n"}
SEPARATOR_NAMES = {character: name for name, character in SEPARATORS.items()}

# The flags that override each decision of a reading.
OVERRIDES = {
    "separator": "--separator",
    "quotes": "--quotes, --no-quotes",
    "skipped_lines": "--skip-lines",
    "header": "--header",
    "key": "--id, --ignore-columns",
    "columns": "FILE:A,B",
    "left_out": "--ignore-columns, FILE:A,B",
    "cells": "--cells, --long",
    "convention": "FILE:KEY,LABEL,VALUE",
    "lower_is_better": "--no-lower-is-better",
    "label_separator": "--label-separator",
    "task": "--task",
    "labels": "--label-names, --num-classes",
    "not_labels": "--no-label, --not-missing",
    "labels_matched_by": "--match-labels",
    "rows_matched_by": "--id",
}

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Flags:
    """The reading flags, named as the command's are. docs/files.md explains each.

    `separator`, `skip_lines` and `cells` have one value for the truth and one for the scores.
    `items` and `bias` have one file for all models, or one for each.
    """

    id: str | None = None
    ignore_columns: Sequence[str] = ()
    header: Literal["truth", "scores", "both", "none"] | None = None
    separator: tuple[str | None, str | None] = (None, None)
    skip_lines: tuple[int | None, int | None] = (None, None)
    cells: tuple[CellKind | None, CellKind | None] = (None, None)
    quotes: bool | None = None
    label_separator: str | None = None
    no_label: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    match_labels: Match | None = None
    label_names: Sequence[str] | None = None
    long: bool = False
    lower_is_better: bool | None = None
    task: "Task | None" = None
    num_classes: int | None = None
    ignore_index: tuple[int, ...] = ()
    label_axis: int | None = None
    min_grade: float | None = None
    queries: str | None = None
    items: Sequence[str] = ()
    bias: Sequence[str] = ()
    cosine: bool = False
    query_names: Sequence[str] | None = None


def for_role(pair: tuple[_Value, _Value], role: Role) -> _Value:
    """Return the truth's or the scores' value of a flag that has one for each."""
    of_truth, of_scores = pair
    return of_truth if role == "truth" else of_scores
