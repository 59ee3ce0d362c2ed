"""The total of a stream, whose early batches may not show how its lists are to be read.

Ids may turn out to be too large for columns, which makes names of the earlier ones too. See
`large_ids.py` for that. The other case is a stream that has so far had only blank lists.

Beside columns such as `p1, p0`, lists of ids put the labels in the order of those numbers, and
lists of names leave them as they are. That order says which label has which threshold. Lists that
are all empty do not show which they hold, so a stream measures them in both ways until a batch
does. Its result then equals that of one call, wherever the rows were cut into batches.
"""

from collections.abc import Callable
from dataclasses import replace

from fastmetrics._engine.large_ids import MIXED_IDS, has_large_ids, with_ids_as_names
from fastmetrics._engine.totals import RunningState, State
from fastmetrics._inputs.findings import LISTS_OF_IDS, Form
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options


class StreamTotal(RunningState):
    """A sum of states, and beside it the sum of their `if_named` for as long as all have one.

    Attributes
    ----------
    names_ids
        Whether some batch had ids too large to be columns, so that all ids are names.
    """

    def __init__(self, compact: Callable[[State], State], options: Options) -> None:
        super().__init__(compact)
        self.names_ids = False
        self._options = options
        self._has_listed_ids = False
        self._known_forms: tuple[Form, ...] = ()  # Most batches share theirs with the last.
        self._if_named: RunningState | None = None

    @property
    def is_undecided(self) -> bool:
        """Whether no batch has fixed the order of the labels yet."""
        return self.space is None or self._if_named is not None

    def earlier_space(self, *, has_names: bool) -> LabelSpace | None:
        """Return the space whose order the next batch follows, if it gives labels in this way."""
        if has_names and self._if_named is not None:
            return self._if_named.space
        return self.space

    def add(self, state: State) -> None:
        """Add a state. If it does not fit the earlier ones, it is refused and nothing changes."""
        forms = state.findings.forms
        if forms == self._known_forms:
            self._add_any(state)
            return
        names_ids = has_large_ids(state)
        has_listed_ids = any(form.truth == LISTS_OF_IDS for form in forms)
        if names_ids != self.names_ids:
            state = self._with_ids_alike(state, has_listed_ids=has_listed_ids)
        self._add_any(state)
        self.names_ids |= names_ids
        self._has_listed_ids |= has_listed_ids
        if names_ids == self.names_ids:
            self._known_forms = forms

    def _with_ids_alike(self, state: State, *, has_listed_ids: bool) -> State:
        """Return a state, once it or the sum has names in place of ids, as the other has."""
        total = super().value()
        if total is None:
            return state
        total.target.joined(state.target)
        if not (total.space.is_open and state.space.is_open):
            has_read_columns = has_listed_ids if self.names_ids else self._has_listed_ids
            if has_read_columns:
                raise ValueError(MIXED_IDS)
            return state
        if not total.space.names:
            total = with_ids_as_names(total, self._options)
            self._states = [total]
            self.space = total.space
        return state if state.space.names else with_ids_as_names(state, self._options)

    def _add_any(self, state: State) -> None:
        """Add a state whose ids are read as those of the sum are."""
        if state.if_named is not None:
            self._add_undecided(replace(state, if_named=None), state.if_named)
        elif self._if_named is not None:
            self._add_deciding(state, self._if_named)
        else:
            RunningState.add(self, state)

    def _add_undecided(self, if_ids: State, if_named: State) -> None:
        """Add the way of reading some blank lists that fits the sum, or both if both may."""
        if not self.is_undecided:
            super().add(if_named if _has_order_of(self, if_named) else if_ids)
            return
        super().add(if_ids)
        if self._if_named is None:
            self._if_named = RunningState(self._compact)
            self._if_named.add(if_named)
        elif _has_order_of(self._if_named, if_named):
            self._if_named.add(if_named)
        else:  # The columns came in several orders, of which names would prefer none.
            self._if_named = None

    def _add_deciding(self, state: State, if_named: RunningState) -> None:
        """Add a state whose labels have one order, and keep only the sum that is in that order."""
        if _has_order_of(if_named, state):
            if_named.add(state)
            vars(self).update(vars(if_named))
        else:
            super().add(state)
        self._if_named = None

    def value(self) -> State | None:
        """Return the sum so far, with its `if_named`, or None if nothing was added."""
        total = super().value()
        if total is None or self._if_named is None:
            return total
        return replace(total, if_named=self._if_named.value())


def _has_order_of(total: RunningState, state: State) -> bool:
    """Return whether a sum has its columns in the order that a state has."""
    return total.space is not None and total.space.headings == state.space.headings
