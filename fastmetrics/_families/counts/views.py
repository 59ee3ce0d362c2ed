"""The counts of a finished state, in the forms that formulas and reports read.

A multiclass average covers the classes that are seen, so its cost should follow those, and not the
highest id.
"""

from collections.abc import Callable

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
    if state.space.chosen_columns is not None:
        unseen = np.setdiff1d(state.space.chosen_columns, ids)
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
