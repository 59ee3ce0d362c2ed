"""The counts of a finished state, in the forms that formulas and reports read.

A multiclass average covers the classes that are seen, so its cost should follow those, and not the
highest id. Models that are compared must be averaged over the same classes, which is also done
here.
"""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from fastmetrics._engine.totals import FinishedState, Key, LabelSums
from fastmetrics._families.counts.averages import (
    ScoredClassesInUse,
    ScoredCounts,
    scored_table,
    with_classes,
)
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._inputs.target import ClassTarget, Target
from fastmetrics._jit.codes import FP
from fastmetrics._support.types import Array

COUNTS = Key[LabelSums]("counts")
# The classes that other models have seen, so that this one's averages cover them too.
_RIVALS = Key[Array]("rivals_classes")


def all_counts(state: FinishedState) -> Confusion:
    """Return the counts of every label, as users get them."""
    return Confusion._of(counts_of_every_label(state))


def counts_of_every_label(state: FinishedState) -> ScoredCounts:
    """Return the counts with a column for every label, for values that are given by label."""
    return state.derived(_every_label)


def scored_counts(state: FinishedState) -> ScoredCounts:
    """Return the counts that scores are taken from, which may list only the labels in use."""
    return state.derived(_SHORTER_VIEWS.get(type(state.target), _every_label))


def _every_label(state: FinishedState) -> ScoredCounts:
    table = state[COUNTS].whole()
    chosen = state.space.chosen_columns
    if chosen is not None and chosen[-1] >= table.shape[1]:
        table = with_classes(table, chosen[-1] + 1)
    return scored_table(table, state.target, state.space)


def _classes_in_use(state: FinishedState) -> ScoredCounts:
    """Return the counts of the seen classes, and then of any others that averages cover."""
    sums = state[COUNTS]
    is_seen = _is_seen(sums)
    ids = _ids_of(sums, is_seen)
    table = sums.table[:, is_seen]
    for wanted in (state.get(_RIVALS), state.space.chosen_columns):
        if wanted is None:
            continue
        unseen = np.setdiff1d(wanted, ids)
        if len(unseen):
            ids = np.append(ids, unseen)
            table = with_classes(table, len(ids))
    return ScoredClassesInUse(table, state.target, state.space, ids=ids, width=sums.width)


# For the targets whose averages need not visit every label.
_SHORTER_VIEWS: dict[type[Target], Callable[[FinishedState], ScoredCounts]] = {
    ClassTarget: _classes_in_use,
}


def seen_classes(state: FinishedState) -> Array:
    """Return the ids of the classes that are true or predicted in some row."""
    sums = state[COUNTS]
    return _ids_of(sums, _is_seen(sums))


def _is_seen(sums: LabelSums) -> Array:
    return np.asarray(sums.table[FP:].any(axis=0))


def _ids_of(sums: LabelSums, mask: Array) -> Array:
    return np.flatnonzero(mask) if sums.ids is None else sums.ids[mask]


def _has_class_counts(state: FinishedState) -> bool:
    return isinstance(state.target, ClassTarget) and COUNTS in state


def classes_left_out(state: FinishedState) -> int:
    """Return how many classes averages leave out, where the caller has not chosen the labels."""
    if not _has_class_counts(state) or state.space.chosen is not None:
        return 0
    return state[COUNTS].width - len(scored_counts(state).covered.tp)


def support_of(state: FinishedState) -> Array:
    """Return the number, or the weight, of the rows in which each label is true."""
    counts = all_counts(state)
    return counts.tp + counts.fn


# Several models, over the same classes.


def classes_of_only_some(states: Sequence[FinishedState]) -> Array:
    """Return the classes that are never true, and that some of the models predict but not all."""
    if len(states) < 2 or not _has_class_counts(states[0]):
        return np.empty(0, np.int64)
    seen = np.hstack([seen_classes(state) for state in states])
    ids, models = np.unique(seen, return_counts=True)
    return ids[models < len(states)]


def over_same_classes(states: Sequence[FinishedState]) -> Sequence[FinishedState]:
    """Return the states of several models, such that all their averages cover the same classes."""
    classes = classes_of_only_some(states)
    if not len(classes):
        return states
    return [state.with_results({_RIVALS: classes}) for state in states]


class ClassesSoFar:
    """Does the work of `over_same_classes` for models that come one at a time.

    Each model is scored on the same sets of rows in the same order, and first on all the rows. An
    earlier model must be scored again if its `sizes` are not those of the last one.

    Attributes
    ----------
    sizes
        How many classes the present model's averages have covered, on each set of rows so far.
    fewest
        The fewest classes that any one model has seen on all the rows.
    """

    def __init__(self) -> None:
        self._unions: list[Array] = []
        self.sizes: list[int] = []
        self.fewest = sys.maxsize

    def next_model(self) -> None:
        """Start again at the first set of rows."""
        self.sizes = []

    def __call__(self, states: Sequence[FinishedState]) -> Sequence[FinishedState]:
        """Return the one state of the next set of rows, over the classes of all models so far."""
        (state,) = states
        if not _has_class_counts(state):
            return states
        seen = seen_classes(state)
        position = len(self.sizes)
        if position == 0:
            self.fewest = min(self.fewest, len(seen))
        if position < len(self._unions):
            self._unions[position] = np.union1d(self._unions[position], seen)
        else:
            self._unions.append(seen)

        union = self._unions[position]
        self.sizes.append(len(union))
        if len(union) == len(seen):
            return states
        return [state.with_results({_RIVALS: union})]
