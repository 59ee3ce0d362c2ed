"""The label space: which column each label has, and which labels an average covers.

Everything that names a label finds its column here: the truth, the scores, `exclude`, `labels`,
`ignore_index`, thresholds and label weights, from Python and from files. So no two of them can
mean different columns by one name or id.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fastmetrics._inputs.names import Names, real_names, sorted_names, unknown_label
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array

NO_COLUMN = -1

Value = TypeVar("Value")


class Choice(tuple[int | str, ...]):
    """The ids and names given as `labels=`, in the caller's order.

    They are sorted once and kept, so that an update does not pay for the length of the list.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without what is kept."""
        return Choice, (tuple(self),)

    @cached_property
    def ids(self) -> Array:
        """The labels that are given by id, in ascending order."""
        return np.unique(np.array([key for key in self if isinstance(key, int)], np.int64))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The labels that are given by name."""
        return tuple(key for key in self if isinstance(key, str))


@dataclass(frozen=True, eq=False)
class LabelSpace:
    """The labels of a batch, or of the totals of many.

    Attributes
    ----------
    width
        The number of columns. It is None for class ids of which any may still come.
    names
        The name of each column in reports, if the labels have names.
    headings
        The names that the caller's own columns have, in this order. They may be made up.
    chosen
        The labels given as `labels=`, if averages are not to cover all.
    ignored
        The columns of the labels that `ignore_index` names. No average covers them.
    id_columns
        The column of each id, where an id is not simply a position.
    follows_rows
        Whether the labels are just those that the rows name. A slice then has its own.
    is_open
        Whether, besides, later batches may add labels.
    spare
        How many of the last columns belong to no label. In an open space, `exclude` may name
        what only a later batch makes a label, and rows without any label still need a column.
    unlisted, unlisted_covered
        In a space that is cut down to the labels of a small batch: how many further labels have
        no column, and how many of those an average covers.
    """

    width: int | None
    names: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None
    chosen: Choice | None = None
    ignored: tuple[int, ...] = ()
    id_columns: Mapping[int, int] | None = None
    follows_rows: bool = False
    is_open: bool = False
    spare: int = 0
    unlisted: int = 0
    unlisted_covered: int = 0

    # Which column is this name or id?

    @cached_property
    def _known_names(self) -> Names:
        return Names.of(self.names or self.headings or ())

    @cached_property
    def _known_headings(self) -> Names:
        return Names.of(self.headings or ())

    def column_of_id(self, id_: int) -> int | None:
        """Return the column of a label's id, or None if no label has it."""
        if self.id_columns is not None:
            return self.id_columns.get(id_)
        if 0 <= id_ < (self.width or MAX_LABELS):
            return id_
        return None

    def find(self, name: str) -> int | None:
        """Return the column of a name as people type it in files, or None. See `Names.find`."""
        return self._known_names.find(name)

    def columns_of_names(self, names: Sequence[str]) -> Array:
        """Return the column of each name as it is spelt, or NO_COLUMN.

        Data may go by the labels' names, or else wholly by the columns' own headings.
        """
        columns = _positions_in(self._known_names, names)
        if NO_COLUMN in columns and set(names) <= self._known_headings.positions.keys():
            return _positions_in(self._known_headings, names)
        return columns

    def columns_of(self, keys: Sequence[int | str], argument: str) -> list[int]:
        """Return the column of each id or name of an argument, and refuse one that has none."""
        return [self._column_of(key, argument) for key in keys]

    def _column_of(self, key: int | str, argument: str) -> int:
        if isinstance(key, int):
            column = self.column_of_id(key)
            if column is None:
                highest = (self.width or MAX_LABELS) - 1
                raise ValueError(f"{argument} has {key}, but ids are from 0 to {highest:,}.")
            return column
        if not self.names:
            raise ValueError(
                f"{argument} has {key!r:.60}, but the labels have no names. Pass ids, or "
                "label_names."
            )
        column = int(self.columns_of_names([key])[0])
        if column == NO_COLUMN:
            raise ValueError(f"{argument} has {key!r:.60}, {unknown_label(key, self.names)}")
        return column

    def order_of_values(
        self, keys: Sequence[str], argument: str, *, as_typed: bool = False
    ) -> list[int] | None:
        """Return where each label's value is in a list of values that has these keys.

        A key is a label's name or its column's heading, or its id if it has neither. With
        `as_typed`, keys are matched as `Names.find` does. If no key is any label's, the result is
        None. If only some labels have a value, that is an error. Spare columns need no value.
        """
        known = Names.of(keys)
        look_up = known.find if as_typed else known.positions.get
        first_missing = None
        for spellings in self._spellings():
            order = [look_up(name) for name in spellings]
            found = [position for position in order if position is not None]
            if len(found) == len(order):
                return found
            if found and first_missing is None:
                first_missing = spellings[order.index(None)]
        if first_missing is not None:
            raise ValueError(f"{argument} has no value for the label {first_missing!r:.60}.")
        return None

    def in_column_order(self, by_name: Mapping[str, Value], argument: str) -> list[Value]:
        """Return the value of each label. Position is used only if no key is any label's."""
        values = list(by_name.values())
        order = self.order_of_values(list(by_name), argument)
        if order is not None:
            return [values[position] for position in order]
        spellings = self._spellings()[0]
        if len(values) != len(spellings):
            raise ValueError(f"{argument} has no value for the label {spellings[0]!r:.60}.")
        return values

    def _spellings(self) -> list[Sequence[str]]:
        """Return each list of texts by which the labels go."""
        count = (self.width or 1) - self.spare
        lists: list[Sequence[str]] = [
            names[:count] for names in (self.names, real_names(self.headings)) if names
        ]
        return lists or [[str(id_) for id_ in range(count)]]

    # Which labels does an average cover?

    @cached_property
    def chosen_columns(self) -> Array | None:
        """The columns of `labels=` in ascending order, or None if no choice was made."""
        if self.chosen is None:
            return None
        ids = self.chosen.ids
        if self.id_columns is not None:
            return np.unique(np.array(self.columns_of(self.chosen, "labels"), np.int64))
        self.columns_of(ids[-1:].tolist(), "labels")  # If the highest id has a column, all do.
        if not self.chosen.names:
            return ids
        named = self.columns_of_names(self.chosen.names)
        if not self.names or NO_COLUMN in named:
            named = np.array(self.columns_of(self.chosen.names, "labels"))
        return np.union1d(ids, named)

    def check_choice(self) -> None:
        """Refuse `labels=` if it has an id or a name that no label has."""
        _ = self.chosen_columns

    @property
    def covers_all(self) -> bool:
        """Whether no label is kept out of averages, by `labels` or by `ignore_index`."""
        return self.chosen is None and not self.ignored

    def covers(self, columns: Array) -> Array:
        """Return whether averages cover each of these columns."""
        if self.chosen_columns is None:
            is_covered = np.ones(len(columns), bool)
        else:
            is_covered = is_among(columns, self.chosen_columns)
        for column in self.ignored:
            is_covered &= columns != column
        return is_covered

    @cached_property
    def covered(self) -> Array | None:
        """Whether averages cover each column, or None if they cover all."""
        if self.covers_all:
            return None
        return self.covers(np.arange(self.width or 0))

    @cached_property
    def covered_count(self) -> int:
        """How many labels averages cover, with those that have no column."""
        if self.chosen_columns is None:
            count = (self.width or 0) - len(self.ignored)
        else:
            is_ignored = is_among(np.array(self.ignored, np.int64), self.chosen_columns)
            count = len(self.chosen_columns) - int(np.count_nonzero(is_ignored))
        return count + self.unlisted_covered

    def averaged_classes(self, seen: Array) -> Array:
        """Return the classes that a multiclass average covers, in ascending order.

        `seen` has the classes that are true or predicted in some row. Only those count, unless
        `labels=` has chosen others.
        """
        classes = seen if self.chosen_columns is None else self.chosen_columns
        if not self.ignored:
            return classes
        return classes[~np.isin(classes, self.ignored)]

    # Spaces of fewer labels, and of more.

    @cached_property
    def _ranks_of_chosen(self) -> Array:
        """The position in `labels=` of each of `chosen_columns`. Some results follow that order."""
        _, ranks = np.unique(self.columns_of(self.chosen or (), "labels"), return_index=True)
        return ranks

    def only(self, columns: Array) -> "LabelSpace":
        """Return the space that has just these columns, which are in ascending order."""
        chosen = None
        if self.chosen_columns is not None:
            kept = np.flatnonzero(is_among(columns, self.chosen_columns))
            ranks = self._ranks_of_chosen[self.chosen_columns.searchsorted(columns[kept])]
            chosen = Choice(kept[ranks.argsort()].tolist())
        is_ignored = np.isin(columns, self.ignored)
        return LabelSpace(
            width=len(columns),
            names=_taken(self.names, columns),
            headings=_taken(self.headings, columns),
            chosen=chosen,
            ignored=tuple(np.flatnonzero(is_ignored).tolist()),
        )

    def for_small_batch(self, used: Array, width: int) -> "LabelSpace":
        """Return the space of the `used` columns, and of one more that stands for all the others.

        `width` is the number of labels. The time taken does not depend on it.
        """
        others = width - len(used)
        covered_others = others
        chosen = None
        if not self.covers_all:
            covered = np.flatnonzero(self.covers(used)).tolist()
            covered_others = self.covered_count - len(covered)
            if covered_others > 0:
                covered.append(len(used))
            chosen = Choice(covered)
        return LabelSpace(
            width=len(used) + 1,
            chosen=chosen,
            is_open=self.is_open,
            unlisted=others - 1,
            unlisted_covered=max(0, covered_others - 1),
        )

    def closed(self) -> "LabelSpace":
        """Return a space of the same labels that neither slices nor later batches change."""
        return replace(self, follows_rows=False, is_open=False)

    def without_spare(self) -> "LabelSpace":
        """Return the space of its labels alone. If it has none, one column without a name stays."""
        count = (self.width or 0) - self.spare
        names = self.names[:count] if self.names else None
        return replace(self, width=max(1, count), names=names or None, spare=0)

    def joined(self, other: "LabelSpace") -> "LabelSpace":
        """Refuse a space whose totals cannot be added to this one's, and return the better named.

        Open spaces may differ in their labels. `union` gives their totals the same columns.
        """
        if other is self:
            return self
        if self.is_open or other.is_open:
            return self._joined_open(other)
        if self.width != other.width:
            ours, theirs = (space.width or "open-ended class ids" for space in (self, other))
            raise ValueError(
                f"The number of labels (num_classes) differs: {ours} so far, and now {theirs}."
            )
        if other.ignored and not self.ignored:
            return replace(self, ignored=other.ignored).joined(other)
        if self.headings is other.headings or not real_names(other.headings):
            return self
        if not real_names(self.headings):
            return other
        if self.headings != other.headings and self.width != 1:
            raise ValueError(
                f"The label_names differ, or their order: {self.headings!r:.200} so far, and "
                f"now {other.headings!r:.200}."
            )
        return self

    def _joined_open(self, other: "LabelSpace") -> "LabelSpace":
        if self.is_open and other.is_open:
            if self._is_blank:
                return other
            if other._is_blank or bool(self.names) == bool(other.names):
                return self
        raise ValueError(
            "The batches differ in whether they give labels by name, by id or as columns. Give "
            "them all alike, or pass label_names."
        )

    @property
    def _is_blank(self) -> bool:
        """Whether its rows have named no label, and so have not shown if labels have names."""
        return not self.names and self.spare == self.width


def union(spaces: Sequence[LabelSpace]) -> tuple[LabelSpace, list[Array | None]]:
    """Return the open space that holds all of these, and where the columns of each go in it.

    A spare column that is not needed goes to NO_COLUMN. The columns of a space that needs no
    change are given as None.
    """
    first = spaces[0]
    if all(_have_same_columns(first, space) for space in spaces):
        return first, [None] * len(spaces)
    model = first
    for space in spaces:
        model = model.joined(space)

    if not model.names:
        width = max(space.width or 0 for space in spaces)
        count = max((space.width or 0) - space.spare for space in spaces)
        ignored = tuple(sorted({column for space in spaces for column in space.ignored}))
        whole = replace(model, width=width, spare=width - count, ignored=ignored)
        return whole, [np.arange(space.width or 0) for space in spaces]

    labels: list[str] = []
    spares: set[str] = set()
    for space in spaces:
        names = space.names or ()
        labels += names[: len(names) - space.spare]
        spares.update(names[len(names) - space.spare :])
    names = sorted_names(labels)
    spares.difference_update(names)
    if spares:
        names = Names([*names, *sorted(spares)])
    whole = replace(model, width=len(names), names=names, spare=len(spares))
    return whole, [_columns_in(whole, space) for space in spaces]


def _have_same_columns(first: LabelSpace, second: LabelSpace) -> bool:
    same_counts = first.width == second.width and first.spare == second.spare
    return same_counts and first.names == second.names


def _columns_in(whole: LabelSpace, part: LabelSpace) -> Array:
    if part.names:
        return whole.columns_of_names(part.names).astype(np.int64)
    return np.full(part.width or 0, NO_COLUMN)


def _positions_in(known: Names, names: Sequence[str]) -> Array:
    known.check_distinct()
    positions = known.positions
    return np.array([positions.get(name, NO_COLUMN) for name in names], np.int32)


def is_among(columns: Array, ascending: Array) -> Array:
    """Return `np.isin(columns, ascending)`, in time that hardly follows the second's length."""
    if not len(ascending):
        return np.zeros(columns.shape, bool)
    return ascending.take(ascending.searchsorted(columns), mode="clip") == columns


def _taken(names: tuple[str, ...] | None, columns: Array) -> tuple[str, ...] | None:
    if names is None:
        return None
    return tuple(names[column] for column in columns.tolist())
