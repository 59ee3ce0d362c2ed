"""Refuse what no evaluator could have saved. Checksums catch accidents, but not edits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._engine.state import Layout
from fastmetrics._engine.totals import LabelSums, Sums, Total
from fastmetrics._inputs.options import Options
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import BINARY, MULTICLASS, TASKS, Array

_MOST_COUNTED = 2**53  # and sums of such counts cannot wrap around


def expect_sound(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def are_totals(values: Array, *, may_be_infinite: bool = False) -> bool:
    if values.dtype not in (np.int64, np.float64):
        return False
    most = _MOST_COUNTED if values.dtype.kind == "i" else np.finfo(np.float64).max
    return bool(((values >= 0) & (may_be_infinite | (values <= most))).all())


def are_names(names: Any, count: int | None) -> bool:
    return names is None or (
        isinstance(names, tuple) and len(names) == count and all(type(n) is str for n in names)
    )


@dataclass
class Stored:
    """One state of a checkpoint, from which each statistic takes its totals."""

    layout: Layout
    options: Options
    kinds: dict[str, str]  # of the totals, by name
    members: dict[str, Array]
    is_first_release: bool  # which read logits differently; see docs/streaming.md

    def __post_init__(self) -> None:
        task, labels, label_names, column_names, ignored, also_ignored, covered, is_open = (
            self.layout
        )
        expect_sound(task in TASKS and self.options.task in (None, task), "task")
        most = 1 if task == BINARY else MAX_LABELS
        may_grow = labels is None and task == MULTICLASS
        expect_sound(may_grow or (type(labels) is int and 1 <= labels <= most), "number of labels")
        expect_sound(
            are_names(label_names, labels) and are_names(column_names, labels), "label names"
        )
        expect_sound(covered == self.options.labels and type(is_open) is bool, "layout")
        self.layout.covered_ids()
        # Without the option, `fastmetrics.read` may have settled it.
        values = () if ignored is None else (ignored, *also_ignored)
        is_given = self.options.ignored in (values, ()) and (
            ignored is not None or also_ignored == ()
        )
        expect_sound(is_given and all(type(value) is int for value in values), "ignore_index")

    def arrays(self, name: str, kind: type[Total]) -> dict[str, Array]:
        """What `to_arrays` gave, not yet checked."""
        expect_sound(self.kinds.get(name) == kind.kind, "list of statistics")
        return members_under(f"{name}/", self.members)

    def sums(self, name: str, *shape: int) -> Sums:
        """Of numbers that are at least 0."""
        values = self.arrays(name, Sums)["values"]
        expect_sound(values.shape == shape and are_totals(values), name)
        return Sums(values)

    def label_sums(self, name: str, quantities: int, unbounded: int = 0) -> LabelSums:
        arrays, labels = self.arrays(name, LabelSums), self.layout.labels
        table, rest = arrays["table"], arrays.get("rest")
        expect_sound(table.shape == (quantities, labels or table.shape[-1]), name)
        expect_sound(
            are_totals(table[:unbounded], may_be_infinite=True) and are_totals(table[unbounded:]),
            name,
        )
        if rest is None:
            expect_sound(labels, name)
        else:
            expect_sound(
                (rest.shape, rest.dtype) == ((quantities,), table.dtype) and are_totals(rest), name
            )
        return LabelSums(table, rest, unbounded=unbounded)


def members_under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
