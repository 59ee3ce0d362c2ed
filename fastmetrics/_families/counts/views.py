"""The counts of a state, in the forms that formulas read."""

import sys
from collections.abc import Sequence

import numpy as np

from fastmetrics._engine.totals import FinishedState, Key, LabelSums
from fastmetrics._families.counts.confusion import Confusion, with_classes
from fastmetrics._support.types import MULTICLASS, Array

COUNTS = Key[LabelSums]("counts")
_RIVALS = Key[Array]("rivals_classes")  # seen in other models, so that averages cover them too


def all_counts(state: FinishedState) -> Confusion:
    return state.derived(_all_counts)


def _all_counts(state: FinishedState) -> Confusion:
    space, table, chosen = state.space, state[COUNTS].whole(), state.space.chosen_columns
    if chosen is not None and chosen[-1] >= table.shape[1]:
        table = with_classes(table, chosen[-1] + 1)
    marker = state.target.ignored[0] if state.target.ignored else None
    counts = Confusion._of(table, state.target.task, space.names, marker)
    if state.target.task == MULTICLASS:
        counts._also_ignored = tuple(id_ for id_ in space.ignored if id_ != marker)
    elif space.ignored and space.covered is not None:
        chosen = np.flatnonzero(space.covered)
    counts._chosen = None if chosen is None else chosen.tolist()
    return counts


def seen_classes(state: FinishedState) -> Array:
    """The ids of the classes that are true or predicted in some row."""
    sums = state[COUNTS]
    seen = sums.table[1:].any(axis=0)
    return np.flatnonzero(seen) if sums.ids is None else sums.ids[seen]


def scored_counts(state: FinishedState) -> Confusion:
    """Of the multiclass task, only the classes in use."""
    return state.derived(_classes_in_use if state.target.task == MULTICLASS else _all_counts)


def _classes_in_use(state: FinishedState) -> Confusion:
    sums, ids, chosen = state[COUNTS], seen_classes(state), state.space.chosen_columns
    table = sums.table[:, sums.table[1:].any(axis=0)]
    for wanted in state.get(_RIVALS), chosen:
        if wanted is not None and len(more := np.setdiff1d(wanted, ids)):
            table, ids = with_classes(table, len(ids) + len(more)), np.append(ids, more)
    classes = max(sums.width, ids.max(initial=-1) + 1)
    ignored = [id_ for id_ in state.space.ignored if id_ < classes]
    places = tuple(np.flatnonzero(np.isin(ids, ignored)).tolist()) if ignored else ()
    counts = Confusion._of(
        table, MULTICLASS, None, None, classes - len(ids) - len(ignored) + len(places)
    )
    counts._also_ignored = places
    counts._chosen = None if chosen is None else np.flatnonzero(np.isin(ids, chosen)).tolist()
    return counts


def classes_left_out(state: FinishedState) -> int:
    """Return how many classes averages leave out, where the caller has not chosen the labels."""
    counts = scored_counts(state)
    if state.target.task != MULTICLASS or state.space.chosen is not None:
        return 0
    return state[COUNTS].width - len(counts._covered.tp)


def support_of(state: FinishedState) -> Array:
    return all_counts(state).tp + all_counts(state).fn


def classes_of_only_some(states: Sequence[FinishedState]) -> Array:
    """Classes that are never true, and that some of the models predict but not all."""
    if len(states) < 2 or states[0].target.task != MULTICLASS or COUNTS not in states[0]:
        return np.empty(0, np.int64)
    ids, models = np.unique(np.hstack([*map(seen_classes, states)]), return_counts=True)
    return ids[models < len(states)]


def over_same_classes(states: Sequence[FinishedState]) -> Sequence[FinishedState]:
    if not len(classes := classes_of_only_some(states)):
        return states
    return [state.with_results({_RIVALS: classes}) for state in states]


class ClassesSoFar:
    """`over_same_classes` for models that come one at a time, each on the same sets of rows.

    A model must be scored again if its `sizes` are not those of the last one.
    """

    def __init__(self) -> None:
        self._unions: list[Array] = []
        self.sizes: list[int] = []
        self.fewest = sys.maxsize  # classes that one model has on all the rows

    def next_model(self) -> None:
        self.sizes = []

    def __call__(self, states: Sequence[FinishedState]) -> Sequence[FinishedState]:
        (state,), place = states, len(self.sizes)
        if state.target.task != MULTICLASS or COUNTS not in state:
            return states
        seen = seen_classes(state)
        self.fewest = self.fewest if place else min(self.fewest, len(seen))
        self._unions[place : place + 1] = [
            np.union1d(self._unions[place], seen) if place < len(self._unions) else seen
        ]
        self.sizes.append(len(self._unions[place]))
        return (
            [state.with_results({_RIVALS: self._unions[place]})]
            if self.sizes[-1] > len(seen)
            else states
        )
