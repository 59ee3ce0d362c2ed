"""Totals and scores of all the slices of a batch at once, as arrays whose first axis is the group.

A statistic that `SumsByGroup` fills such totals in one pass, and a metric with a `GroupFormula`
scores them in a few array operations. So neither takes any Python for each group, and one slice's
own total is made only if somebody asks for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from fastmetrics._engine.totals import LabelSums, Sums
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.target import Target
from fastmetrics._support.types import Array


class GroupResult(Protocol):
    """One result, or one total, of every group."""

    def of(self, group: int) -> Any:
        """Return that of one group."""


class GroupTotal(GroupResult, Protocol):
    """One total of every group, which merges with that of other rows."""

    @classmethod
    def merge(cls, parts: Sequence[tuple[Array, Self]], groups: int) -> Self:
        """Return the total of so many groups. Each part comes after the numbers of its groups."""


GroupTotals: TypeAlias = dict[str, GroupTotal]
GroupResults: TypeAlias = dict[str, GroupResult]


def add_by_group(parts: Sequence[tuple[Array, Array]], groups: int) -> Array:
    """Return the sum of arrays, each of which comes after the groups along its first axis."""
    dtype = np.result_type(*{values.dtype for _, values in parts})
    _, first = parts[0]
    sums = np.zeros((groups, *first.shape[1:]), dtype)
    with np.errstate(over="ignore"):  # It is reported when a score is asked for.
        for its_groups, values in parts:
            sums[its_groups] += values
    return sums


@dataclass(slots=True)
class GroupSums:
    """The `Sums` of every group, as `[group, ...]`."""

    values: Array

    def of(self, group: int) -> Sums:
        """Return the sums of one group."""
        return Sums(self.values[group])

    @classmethod
    def merge(cls, parts: Sequence[tuple[Array, Self]], groups: int) -> Self:
        """Return the sums of so many groups. Each part comes after the numbers of its groups."""
        return cls(add_by_group([(its_groups, part.values) for its_groups, part in parts], groups))


@dataclass(slots=True)
class GroupLabelSums:
    """The `LabelSums` of every group, as `[group, quantity, label]`."""

    table: Array
    unbounded: int = 0

    def of(self, group: int) -> LabelSums:
        """Return the sums of one group."""
        return LabelSums(self.table[group], unbounded=self.unbounded)

    @classmethod
    def merge(cls, parts: Sequence[tuple[Array, Self]], groups: int) -> Self:
        """Return the sums of so many groups. Each part comes after the numbers of its groups."""
        table = add_by_group([(its_groups, part.table) for its_groups, part in parts], groups)
        _, first = parts[0]
        return replace(first, table=table)


def sum_into(sums: Array, positions: Array, amounts: Array | None) -> None:
    """Add each amount, or else 1, at its position in an array that is taken to be flat."""
    with np.errstate(over="ignore"):  # It is reported when a score is asked for.
        sums += np.bincount(positions, amounts, sums.size).reshape(sums.shape)


class GroupScores(NamedTuple):
    """A metric's value in each group, and how many of the ratios behind each were 0/0."""

    values: Array
    undefined: Array

    @classmethod
    def of_values(cls, values: Array) -> Self:
        """Return the scores of a metric that counts no ratio as undefined."""
        return cls(values, np.zeros(len(values), np.int64))


class Scoring(NamedTuple):
    """What a formula must know besides a result, and which holds for every group.

    `results` has all that was measured by group, for a formula that reads more than one.
    """

    target: Target
    space: LabelSpace
    zero_division: float
    results: GroupResults


class GroupFormula(NamedTuple):
    """A metric's formula for all groups at once, which gives what its `score` gives for each.

    Attributes
    ----------
    reads
        The name of the `GroupResult` that it is given.
    scores
        The function. It may return None, and each slice is then scored by itself. So it is too if
        the result was not measured by group.
    """

    reads: str
    scores: Callable[[Any, Scoring], GroupScores | None]


def means_by_group(
    ratios: Array, zero_division: float, *, covered: Array | None, weights: Array | None = None
) -> GroupScores:
    """Return `metric.mean` of each group's ratios, which are given as `[group, label]`.

    `covered` is a mask of the labels that count, for each group or for all, or None if all do.
    """
    is_undefined = np.isnan(ratios)
    is_counted = np.broadcast_to(True if covered is None else covered, ratios.shape)
    undefined = np.count_nonzero(is_undefined & is_counted, axis=1)
    if np.isnan(zero_division):
        is_counted = is_counted & ~is_undefined
    ratios = np.where(is_counted, np.where(is_undefined, zero_division, ratios), 0)
    weights = is_counted if weights is None else weights * is_counted
    totals = (ratios * weights).sum(axis=1)
    return GroupScores(quotients(totals, weights.sum(axis=1), zero_division), undefined)


def quotients(numerators: Array, denominators: Array, zero_division: float) -> Array:
    """Return each quotient, or `zero_division` where the denominator is 0."""
    values = np.full(len(numerators), zero_division, np.float64)
    with np.errstate(under="ignore"):
        return np.divide(numerators, denominators, out=values, where=denominators != 0)
