"""Objects that are in the pickles of earlier releases, and have no counterpart today.

`_support/moved.py` leads their old names here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastmetrics._engine.checkpoint import from_layout
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.findings import NO_SIGNS, UNCOUNTED, Findings
from fastmetrics._support.types import Array, Task


class PickledLayout(NamedTuple):
    """A target and a label space in one, with the fields of a checkpoint's `layout`."""

    task: Task
    labels: int | None
    label_names: tuple[str, ...] | None
    column_names: tuple[str, ...] | None
    ignore_index: int | None
    also_ignored: tuple[int, ...] = ()
    covered: tuple[int | str, ...] | None = None
    is_open: bool = False


class PickledState(FinishedState):
    """The finished state that a report holds, which had a layout."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        if "layout" not in fields:  # It has been pickled again since.
            vars(self).update(fields)
            return
        target, space = from_layout(fields["layout"]._asdict(), has_stand_in=False)
        results = fields["parts"] if "parts" in fields else fields["totals"]
        findings = Findings(fields.get("signs", NO_SIGNS), UNCOUNTED)
        super().__init__(target, space, results, findings)


def apply_to_counts(
    formula: Callable[..., Array],
    settings: tuple[Any, ...],
    state: FinishedState,
    zero_division: float,
) -> Array:
    """Return a column of a report of the first release, from a method of `Confusion`."""
    return formula(all_counts(state), *settings, zero_division)
