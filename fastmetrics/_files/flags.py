"""What the user has said of how files are to be read. The rest is worked out from the files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:  # `--help` imports this module, and need not wait for NumPy
    from fastmetrics._support.types import Task

Role: TypeAlias = Literal["truth", "scores"]
CellKind: TypeAlias = Literal["numbers", "classes", "lists"]
Match: TypeAlias = Literal["name", "number", "position"]

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " ", "none": "\n"}


@dataclass(frozen=True)
class Flags:
    """Named as the command's are. A pair has a value for the truth and one for the scores."""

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
    task: "Task | None" = None
    num_classes: int | None = None
    ignore_index: tuple[int, ...] = ()
    label_axis: int | None = None
