"""Everything that has been measured on some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.alignment import own_names
from fastmetrics._statistics.confusion import Confusion

COUNTS, KEPT, BINS, CANDIDATES = "counts", "kept", "bins", "candidates"


class Layout(NamedTuple):
    """What the batches of one total have in common."""

    task: str
    labels: int | None  # None for class ids, which may grow
    label_names: tuple[str, ...] | None
    column_names: tuple[str, ...] | None
    ignore_index: int | None

    def joined(self, other: "Layout") -> "Layout":
        if other is self:
            return self
        for what, ours, theirs in (
            ("task", self.task, other.task),
            ("number of labels (num_classes)", self.labels, other.labels),
        ):
            if ours != theirs:
                shown = [value or "open-ended class ids" for value in (ours, theirs)]
                raise ValueError(f"The {what} differs: {shown[0]} so far, and now {shown[1]}.")
        if self.column_names is other.column_names or not own_names(other.column_names):
            return self
        if not own_names(self.column_names):
            return other
        if self.column_names != other.column_names and self.labels != 1:
            raise ValueError(
                f"The label_names differ, or their order: {self.column_names!r:.200} so far, and "
                f"now {other.column_names!r:.200}."
            )
        return self


@dataclass
class Statistics:
    """Parts by name. The catalog says which names a metric needs."""

    layout: Layout
    parts: dict[str, Any]

    @property
    def size(self) -> int:
        return sum([part.size for part in self.parts.values()])

    def check(self) -> None:
        for part in self.parts.values():
            part.check(self.layout.labels)

    @cached_property
    def confusion(self) -> Confusion:
        task, _, label_names, _, ignore_index = self.layout
        return Confusion._of(self.parts[COUNTS].whole(), task, label_names, ignore_index)


def merge(many: Sequence[Statistics]) -> Statistics:
    if len(many) == 1:
        return many[0]
    layout = many[0].layout
    for statistics in many[1:]:
        layout = layout.joined(statistics.layout)
    return Statistics(layout, merge_parts([statistics.parts for statistics in many]))


def merge_parts(many: Sequence[dict[str, Any]]) -> dict[str, Any]:
    with np.errstate(over="ignore", invalid="ignore"):  # reported when a score is asked for
        kinds = {name: type(part) for parts in many for name, part in parts.items()}
        return {
            name: kind.merge([parts[name] for parts in many if name in parts])
            for name, kind in kinds.items()
        }


class RunningTotal:
    """A sum whose additions cost time in proportion to what is added, not to the sum.

    Terms wait until together they are as large as the sum, and are then merged at once.
    """

    _OVERHEAD, _SMALLEST = 500, 1 << 16

    def __init__(self, settle: Callable[[Statistics], Statistics]) -> None:
        """`settle` is applied to each merged sum, and may shrink it."""
        self._settle = settle
        self.layout: Layout | None = None
        self._terms: list[Statistics] = []
        self._room = self._SMALLEST

    def add(self, statistics: Statistics) -> None:
        layout = statistics.layout
        if layout is not self.layout:
            self.layout = layout if self.layout is None else self.layout.joined(layout)
        self._terms.append(statistics)
        self._room -= statistics.size + self._OVERHEAD
        if self._room <= 0:
            self.value()

    def value(self) -> Statistics | None:
        if not self._terms:
            return None
        total = self._settle(merge(self._terms))
        self._terms, self._room = [total], max(total.size, self._SMALLEST)
        return total
