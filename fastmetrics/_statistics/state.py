"""Everything that has been measured on some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.alignment import own_names
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._statistics.confusion import Confusion, with_classes
from fastmetrics._statistics.losses import LOG_LOSS
from fastmetrics._statistics.parts import Sums
from fastmetrics._types import MULTICLASS, Array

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
    signs: Signs = NO_SIGNS
    rivals_classes: Array | None = None  # seen in other models, so that averages cover them too

    @property
    def size(self) -> int:
        return sum([part.size for part in self.parts.values()])

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it. Such bounds add up."""
        largest = [0.0]
        with np.errstate(over="ignore", invalid="ignore"):
            for name, part in self.parts.items():
                if name == KEPT:
                    largest.append(sum(chunk.total_weight() for chunk in part.chunks))
                elif isinstance(part, Sums):
                    largest.append(part.values.max())
                elif part.table.dtype.kind == "f":
                    largest.append(part.table[int(name == LOG_LOSS) :].max(initial=0))
                    largest.append(
                        0 if part.rest is None else part.rest[-1] + part.rest[0] * (name == COUNTS)
                    )
        return float(np.max(largest))

    @cached_property
    def confusion(self) -> Confusion:
        task, _, label_names, _, ignore_index = self.layout
        return Confusion._of(self.parts[COUNTS].whole(), task, label_names, ignore_index)

    @cached_property
    def seen_classes(self) -> Array:
        """The ids of the classes that are true or predicted in some row."""
        sums = self.parts[COUNTS]
        seen = sums.table[1:].any(axis=0)
        return np.flatnonzero(seen) if sums.ids is None else sums.ids[seen]

    @cached_property
    def scored_counts(self) -> Confusion:
        """`confusion` for formulas: of the multiclass task, only the classes in use."""
        if self.layout.task != MULTICLASS:
            return self.confusion
        sums, ids, ignored = self.parts[COUNTS], self.seen_classes, self.layout.ignore_index
        table = sums.table[:, sums.table[1:].any(axis=0)]
        if self.rivals_classes is not None and len(more := np.setdiff1d(self.rivals_classes, ids)):
            table, ids = with_classes(table, len(ids) + len(more)), np.append(ids, more)
        classes = max(sums.width, ids.max(initial=-1) + 1)
        place = int(np.argmax(ids == ignored)) if ignored in ids else None
        unlisted = classes - len(ids) - (place is None and ignored in range(classes))
        return Confusion._of(table, MULTICLASS, None, place, unlisted)


def merge(many: Sequence[Statistics]) -> Statistics:
    if len(many) == 1:
        return many[0]
    layout = many[0].layout
    for statistics in many[1:]:
        layout = layout.joined(statistics.layout)
    signs = NO_SIGNS.union(*(statistics.signs for statistics in many))
    return Statistics(layout, merge_parts([statistics.parts for statistics in many]), signs)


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
