"""Everything that has been measured on some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from fastmetrics._engine.totals import Total, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._inputs.leaving_out import EXCLUDED
from fastmetrics._inputs.names import real_names, sorted_names
from fastmetrics._inputs.vocabulary import STAND_IN, positions_of
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import MULTICLASS, Array, Task

Derived = TypeVar("Derived")


class Layout(NamedTuple):
    """What the batches of one total have in common."""

    task: Task
    labels: int | None  # None for class ids, which may grow
    label_names: tuple[str, ...] | None
    column_names: tuple[str, ...] | None
    ignore_index: int | None
    also_ignored: tuple[int, ...] = ()
    covered: tuple[int | str, ...] | None = None  # the labels of averages, if not all
    is_open: bool = False  # its labels are those in use, so merging may add to them

    @classmethod
    def of(cls, batch: Batch) -> Self:
        options = batch.options
        ignored = None if options.ignore_index == EXCLUDED else options.ignore_index
        names = batch.label_names, batch.column_names
        return cls(
            batch.task,
            batch.labels,
            *names,
            ignored,
            options.also_ignored,
            options.labels,
            batch.is_open,
        )

    def ignored_classes(self) -> list[int]:
        ignored = (self.ignore_index, *self.also_ignored) if self.task == MULTICLASS else ()
        return [
            id_ for id_ in ignored if id_ is not None and 0 <= id_ < (self.labels or MAX_LABELS)
        ]

    def covered_ids(self) -> Array | None:
        return (
            None
            if self.covered is None
            else positions_of(self.covered, self.label_names, self.labels)
        )

    def counted_labels(self) -> Array | None:
        """Whether each label is in averages; None if all are."""
        if self.covered is None and not self.ignored_classes():
            return None
        counted = np.full(self.labels or 0, self.covered is None)
        counted[[] if self.covered is None else self.covered_ids()] = True
        counted[self.ignored_classes()] = False
        return counted

    def joined(self, other: "Layout") -> "Layout":
        if other is self:
            return self
        if self.is_open or other.is_open:
            kinds = [
                (layout.task, layout.is_open, not layout.label_names) for layout in (self, other)
            ]
            is_empty = (STAND_IN,) in (self.label_names, other.label_names)
            if kinds[0][: 3 - is_empty] != kinds[1][: 3 - is_empty]:
                raise ValueError(
                    "The batches differ in their task, or in whether they give labels by name, by "
                    "id or as columns. Give them all alike, or pass label_names."
                )
            return other if self.label_names == (STAND_IN,) else self
        for what, ours, theirs in (
            ("task", self.task, other.task),
            ("number of labels (num_classes)", self.labels, other.labels),
        ):
            if ours != theirs:
                shown = [value or "open-ended class ids" for value in (ours, theirs)]
                raise ValueError(f"The {what} differs: {shown[0]} so far, and now {shown[1]}.")
        if self.column_names is other.column_names or not real_names(other.column_names):
            return self
        if not real_names(self.column_names):
            return other
        if self.column_names != other.column_names and self.labels != 1:
            raise ValueError(
                f"The label_names differ, or their order: {self.column_names!r:.200} so far, and "
                f"now {other.column_names!r:.200}."
            )
        return self


@dataclass
class State:
    layout: Layout
    totals: Totals
    signs: Signs = NO_SIGNS

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """The first release pickled `totals` as `parts`."""
        vars(self).update({"totals" if name == "parts" else name: v for name, v in fields.items()})

    @property
    def size(self) -> int:
        return sum([total.size for total in self.totals.values()])

    @property
    def weight(self) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.max([0, *(total.weight for total in self.totals.values())]))

    def updated(self, changes: Totals) -> "State":
        """With these totals added or replaced, or where None dropped."""
        if not changes:
            return self
        totals = {name: t for name, t in (self.totals | changes).items() if t is not None}
        return State(self.layout, totals, self.signs)

    def derived(self, function: Callable[["State"], Derived]) -> Derived:
        """`function(self)`, computed once for all the formulas that share it."""
        if function.__name__ not in vars(self):
            vars(self)[function.__name__] = function(self)
        return vars(self)[function.__name__]


def _over_same_labels(states: Sequence[State]) -> Sequence[State]:
    layout = states[0].layout
    if all(state.layout[:3] == layout[:3] for state in states):
        return states
    words = (word for state in states for word in state.layout.label_names or ())
    names = sorted_names(word for word in words if word != STAND_IN)
    labels = len(names) or max(state.layout.labels or 0 for state in states)
    positions, moved = {name: at for at, name in enumerate(names)}, []
    layout = layout._replace(labels=labels, label_names=names or None)
    for state in states:
        layout.joined(state.layout)
        ids = np.array(
            [positions.get(word, -1) for word in state.layout.label_names or ()], np.int64
        )
        ids = ids if len(ids) else np.arange(state.layout.labels or 0)
        totals = {
            name: total.among(ids, labels) if hasattr(total, "among") else total
            for name, total in state.totals.items()
        }
        moved.append(State(layout, totals, state.signs))
    return moved


def merge(states: Sequence[State]) -> State:
    if len(states) == 1:
        return states[0]
    if states[0].layout.is_open and all(state.layout.is_open for state in states):
        states = _over_same_labels(states)
    layout, by_name = states[0].layout, dict[str, list[Total]]()
    for state in states:
        layout = layout.joined(state.layout)
        for name, total in state.totals.items():
            by_name.setdefault(name, []).append(total)
    with np.errstate(over="ignore", invalid="ignore"):  # reported when a score is asked for
        totals = {name: type(alike[0]).merge(alike) for name, alike in by_name.items()}
    return State(layout, totals, NO_SIGNS.union(*(state.signs for state in states)))


class RunningTotal:
    """A sum whose additions cost time in proportion to what is added, not to the sum.

    Terms wait until together they are as large as the sum, and are then merged at once.
    """

    _OVERHEAD, _SMALLEST = 500, 1 << 16

    def __init__(self, settle: Callable[[State], State]) -> None:
        """`settle` is applied to each merged sum, and may shrink it."""
        self._settle = settle
        self.layout: Layout | None = None
        self._terms: list[State] = []
        self._room = self._SMALLEST

    def add(self, state: State) -> None:
        layout = state.layout
        if layout is not self.layout:
            self.layout = layout if self.layout is None else self.layout.joined(layout)
        self._terms.append(state)
        self._room -= state.size + self._OVERHEAD
        if self._room <= 0:
            self.value()

    def value(self) -> State | None:
        if not self._terms:
            return None
        total = self._settle(merge(self._terms))
        self._terms, self._room = [total], max(total.size, self._SMALLEST)
        return total
