"""What statistics add up to.

A *total* is immutable, merges with others of its kind, and can be stored. A `State` holds all the
totals of some rows. Once no more rows will come, it becomes a `FinishedState`, whose *results* are
what formulas read. Most results are just the totals; a ranking's are worked out from them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np

from fastmetrics._inputs.caveats import Caveat, caveats_of
from fastmetrics._inputs.findings import NO_FINDINGS, Findings
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace, union
from fastmetrics._inputs.target import Target
from fastmetrics._support.types import Array

Value = TypeVar("Value")

# A total whose name starts so is one count that only a note reads. A state lacks it while it is 0.
NOTED = "noted "


class Key(str, Generic[Value]):
    """The name of a total or of a result, which tells a type checker what is stored under it."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain string."""
        return str, (str(self),)


class Total(Protocol):
    """What a statistic has measured of some rows."""

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the total of all these rows together."""


class LastingTotal(Total, Protocol):
    """A total that an evaluator can hold and save. `kind` names its type in checkpoints."""

    kind: ClassVar[str]

    @property
    def size(self) -> int:
        """About how many numbers it holds."""

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it. Such bounds add up."""

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""


class TotalByLabel:
    """A total with something for each label, which must follow its labels when they move."""

    def among(self, columns: Array, width: int) -> Self:
        """Return it with its labels at these of so many columns. One at NO_COLUMN is dropped."""
        raise NotImplementedError


Totals: TypeAlias = dict[str, Total]
Results: TypeAlias = dict[str, object]


@dataclass(slots=True)
class Sums:
    """Sums over rows, in an array of any shape."""

    kind: ClassVar[str] = "sums"
    values: Array

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return self.values.size

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it."""
        return float(self.values.max())

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the sums of all these rows together."""
        return cls(sum((total.values for total in totals[1:]), totals[0].values))

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""
        return {"values": self.values}


@dataclass
class LabelSums(TotalByLabel):
    """Sums over rows for each label.

    Attributes
    ----------
    table
        The sums, as `[quantity, label]`.
    rest
        The column of any label that the table lacks, such as a class that has not appeared yet.
    ids, labels
        A small batch over many labels lists only those that it touched. These are then their ids,
        and the number of all the labels.
    unbounded
        How many of the first quantities are losses, which may be infinite.
    """

    kind: ClassVar[str] = "label_sums"
    table: Array
    rest: Array | None = None
    ids: Array | None = None
    labels: int = 0
    unbounded: int = 0

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return self.table.size

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it."""
        if self.table.dtype.kind != "f":
            return 0.0
        of_listed = self.table[self.unbounded :].max(initial=0)
        of_others = 0 if self.rest is None else self.rest[self.unbounded :].sum()
        return float(np.maximum(of_listed, of_others))

    @property
    def width(self) -> int:
        """The number of labels, listed or not."""
        return self.table.shape[1] if self.ids is None else self.labels

    def whole(self) -> Array:
        """Return the table with a column for every label."""
        return self.table if self.ids is None else self.merge([self]).table

    def among(self, columns: Array, width: int) -> Self:
        """Return it with its labels at these of so many columns. One at NO_COLUMN is dropped."""
        rest = np.zeros(len(self.table), self.table.dtype) if self.rest is None else self.rest
        if self.ids is not None:
            columns = columns[self.ids]
        is_kept = columns != NO_COLUMN
        table = self.table[:, is_kept]
        return replace(self, table=table, rest=rest, ids=columns[is_kept], labels=width)

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the sums of all these rows together, with a column for every label."""
        if len(totals) == 1 and totals[0].ids is None:
            return totals[0]
        dtype = np.result_type(*{total.table.dtype for total in totals})
        width = max(total.width for total in totals)
        table = np.zeros((len(totals[0].table), width), dtype)
        incomplete = []
        for total in totals:
            if total.ids is None and total.table.shape == table.shape:
                table += total.table
            else:
                incomplete.append(total)
        if incomplete:
            _add_incomplete(table, incomplete)
        rests = [total.rest for total in totals if total.rest is not None]
        rest = np.sum(rests, axis=0) if len(rests) == len(totals) else None
        return cls(table, rest, unbounded=totals[0].unbounded)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""
        if self.rest is None:
            return {"table": self.whole()}
        return {"table": self.whole(), "rest": self.rest}


def _add_incomplete(table: Array, totals: Sequence[LabelSums]) -> None:
    """Add totals that lack some labels to a table, in time that follows what they list.

    Each label gets the `rest` of all the totals, less that of those which list it. Both sums run in
    one order, so a label that every total lists is left exactly 0.
    """
    rest_of_all = np.zeros(len(table), table.dtype)
    rest_of_listing = np.zeros(table.shape, table.dtype)
    for total in totals:
        assert total.rest is not None
        columns = slice(total.width) if total.ids is None else total.ids
        for quantity, rest in enumerate(total.rest):
            table[quantity][columns] += total.table[quantity]
            if rest:
                rest_of_listing[quantity][columns] += rest
        rest_of_all += total.rest
    for quantity in np.flatnonzero(rest_of_all).tolist():
        table[quantity] += rest_of_all[quantity] - rest_of_listing[quantity]


@dataclass(slots=True)
class State:
    """All that has been measured of some rows, in a form that merges.

    Only a stream's blank lists have `if_named`, which is the state of the same rows if later lists
    turn out to hold names. See `blank_lists.py`.
    """

    target: Target
    space: LabelSpace
    totals: Totals
    findings: Findings = NO_FINDINGS
    if_named: "State | None" = None

    def __getitem__(self, key: Key[Value]) -> Value:
        return cast(Value, self.totals[key])

    def __contains__(self, key: str) -> bool:
        return key in self.totals

    def get(self, key: Key[Value]) -> Value | None:
        """Return a total, or None if it has not been measured."""
        return cast("Value | None", self.totals.get(key))

    @property
    def lasting_totals(self) -> dict[str, LastingTotal]:
        """The totals of a state that outlives its call, each of which can be held and saved."""
        return cast("dict[str, LastingTotal]", self.totals)

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        return sum([total.size for total in self.lasting_totals.values()])

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it."""
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.max([0, *(total.weight for total in self.lasting_totals.values())]))

    def caveats(self) -> list[Caveat]:
        """Return what the user should know about these rows."""
        return caveats_of(self.findings, self.space)

    def with_totals(self, totals: Totals) -> "State":
        """Return the state with these totals added, or in place of those of their names."""
        return State(self.target, self.space, self.totals | totals, self.findings)

    def moved_to(self, space: LabelSpace, columns: Array | None) -> "State":
        """Return the state in another space, with its labels at these columns or where they are."""
        totals = dict(self.totals)
        for name, total in self.totals.items():
            if columns is not None and isinstance(total, TotalByLabel):
                totals[name] = total.among(columns, space.width or 0)
        return State(self.target, space, totals, self.findings)

    def without_spare(self) -> "State":
        """Return the state without the columns that belong to no label."""
        if not self.space.spare:
            return self
        columns = np.arange(self.space.width or 0)
        columns[-self.space.spare :] = NO_COLUMN
        return self.moved_to(self.space.without_spare(), columns)


def merge(states: Sequence[State]) -> State:
    """Return the state of all these rows together, or refuse states that do not fit."""
    if len(states) == 1:
        return states[0]
    if all(state.space.is_open for state in states):
        space, columns = union([state.space for state in states])
        pairs = zip(states, columns, strict=True)
        states = [state.moved_to(space, its_columns) for state, its_columns in pairs]

    target = states[0].target
    space = states[0].space
    by_name: dict[str, list[Total]] = {}
    for state in states:
        if state.space is not space or state.target is not target:
            target = target.joined(state.target)
            space = space.joined(state.space)
        for name, total in state.totals.items():
            by_name.setdefault(name, []).append(total)
    # Weights that overflow are reported when a score is asked for.
    with np.errstate(over="ignore", invalid="ignore"):
        totals = {name: type(alike[0]).merge(alike) for name, alike in by_name.items()}
    return State(target, space, totals, Findings.merge([state.findings for state in states]))


class RunningState:
    """A sum of states whose additions cost time in proportion to what is added, not to the sum.

    States wait until together they are as large as the sum, and are then merged at once. `compact`
    is applied to each merged sum, and may shrink it.
    """

    # What holding a state costs besides its numbers, and the least room for states that wait.
    _OVERHEAD = 500
    _LEAST_ROOM = 1 << 16

    def __init__(self, compact: Callable[[State], State]) -> None:
        self._compact = compact
        self._target: Target | None = None
        self.space: LabelSpace | None = None
        self._states: list[State] = []
        self._room = self._LEAST_ROOM

    def add(self, state: State) -> None:
        """Add a state. If it does not fit the earlier ones, it is refused and nothing changes."""
        if self._target is None or self.space is None:
            self._target = state.target
            self.space = state.space
        elif state.space is not self.space:
            self._target.joined(state.target)
            self.space = self.space.joined(state.space)
        self._states.append(state)
        self._room -= state.size + self._OVERHEAD
        if self._room <= 0:
            self.value()

    def value(self) -> State | None:
        """Return the sum so far, or None if nothing was added."""
        if not self._states:
            return None
        total = self._compact(merge(self._states))
        self._states = [total]
        self._room = max(total.size, self._LEAST_ROOM)
        return total


@dataclass
class FinishedState:
    """The results of some rows, as formulas read them. It does not merge."""

    target: Target
    space: LabelSpace
    results: Results
    findings: Findings = NO_FINDINGS
    _derived: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, key: Key[Value]) -> Value:
        return cast(Value, self.results[key])

    def __contains__(self, key: str) -> bool:
        return key in self.results

    def get(self, key: Key[Value]) -> Value | None:
        """Return a result, or None if it has not been measured."""
        return cast("Value | None", self.results.get(key))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without what can be derived again."""
        return vars(self) | {"_derived": {}}

    def caveats(self) -> list[Caveat]:
        """Return what the user should know about these rows."""
        return caveats_of(self.findings, self.space)

    def with_results(self, results: Results) -> "FinishedState":
        """Return the state with these results added, or in place of those of their names."""
        return FinishedState(self.target, self.space, self.results | results, self.findings)

    def derived(self, function: Callable[["FinishedState"], Value]) -> Value:
        """Return `function(self)`, which is computed once for all the formulas that share it."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]
