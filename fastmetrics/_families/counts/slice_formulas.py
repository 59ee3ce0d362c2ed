"""Score the counts of every slice at once.

Each function gives for all groups what the method of its name in `averages.py` gives for one. The
ratios themselves are the same functions, here over counts of the shape `[group, label]`.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.by_group import GroupLabelSums, GroupScores, Scoring, means_by_group
from fastmetrics._engine.metric import fill
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.slices import GroupClassSums
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import BINARY, Array, Average

_GroupCounts: TypeAlias = GroupLabelSums | GroupClassSums


class _Covered(NamedTuple):
    """Counts, and a mask of the labels that averages cover, or None if they cover all."""

    counts: Counts
    mask: Array | None

    def pooled(self) -> Counts:
        """Return each group's sums over the covered labels."""
        if self.mask is None:
            return self.counts.pooled()
        return Counts(*(count * self.mask for count in self.counts)).pooled()


def _counts_of(sums: _GroupCounts) -> Counts:
    """Return float64 counts. Each group's weights are scaled, so that no product overflows."""
    table = check_finite(sums.table)
    if table.dtype.kind == "f":
        _, exponents = np.frexp(table.max(axis=(1, 2), initial=0, keepdims=True))
        table = np.ldexp(table, -exponents)
    return Counts(*table.transpose(1, 0, 2).astype(np.float64, order="C"))


def _seen(counts: Counts, ids: Array, ignored: tuple[int, ...]) -> _Covered:
    """Return the counts of classes, of which each group's averages cover those that it has seen."""
    return _Covered(counts, (counts.tp + counts.fp + counts.fn > 0) & ~np.isin(ids, ignored))


def _covered(sums: _GroupCounts, scoring: Scoring) -> _Covered | None:
    """Return what averages cover, or None if chosen classes may be missing from the table."""
    if isinstance(sums, GroupLabelSums):
        return _Covered(_counts_of(sums), scoring.space.covered)
    if scoring.space.chosen is not None:
        return None
    return _seen(_counts_of(sums), sums.ids, scoring.space.ignored)


def _both_classes(sums: _GroupCounts, scoring: Scoring) -> _Covered:
    """Return binary counts as those of the classes 0 and 1."""
    counts = _counts_of(sums)
    both = Counts(*map(np.hstack, zip(counts[::-1], counts, strict=True)))
    return _seen(both, np.arange(2), scoring.target.ignored[:1])


def average(
    ratio: Ratio, how: Average | None, sums: _GroupCounts, scoring: Scoring
) -> GroupScores | None:
    """Return an average of a ratio. None is that of a bare name, the mean over labels."""
    if scoring.target.task == BINARY and how in ("macro", "weighted"):
        covered: _Covered | None = _both_classes(sums, scoring)
    else:
        covered = _covered(sums, scoring)
    if covered is None:
        return None
    if how == "micro":
        return means_by_group(ratio(covered.pooled()), scoring.zero_division, covered=None)
    counts, mask = covered
    weights = counts.tp + counts.fn if how == "weighted" else None
    return means_by_group(ratio(counts), scoring.zero_division, covered=mask, weights=weights)


def share(of_cells: Ratio, of_classes: Ratio, sums: _GroupCounts, scoring: Scoring) -> GroupScores:
    """Return the share of right or of wrong decisions, given its formula for each kind of truth."""
    if isinstance(sums, GroupLabelSums):
        ratios = of_cells(_Covered(_counts_of(sums), scoring.space.covered).pooled())
    else:
        ratios = of_classes(_counts_of(sums).pooled())
    return means_by_group(ratios, scoring.zero_division, covered=None)


def agreement(formula: Callable[..., Array], sums: _GroupCounts, scoring: Scoring) -> GroupScores:
    """Return `mcc` or `kappa`."""
    counts = _counts_of(sums)
    if isinstance(sums, GroupLabelSums):
        return means_by_group(formula(counts), scoring.zero_division, covered=scoring.space.covered)
    return means_by_group(formula(counts, multiclass=True), scoring.zero_division, covered=None)


def balanced_accuracy(sums: _GroupCounts, scoring: Scoring) -> GroupScores | None:
    """Return the accuracy if every value of the truth were as common as any other."""
    covered = _covered(sums, scoring)
    if covered is None:
        return None
    counts, mask = covered
    recall = formulas.recall(counts)
    if isinstance(sums, GroupClassSums):
        assert mask is not None
        return means_by_group(recall, scoring.zero_division, covered=mask & ~np.isnan(recall))

    halves = np.array([recall, formulas.specificity(counts)])
    undefined = means_by_group(halves.sum(axis=0), np.nan, covered=mask).undefined
    halves = fill(halves, scoring.zero_division)
    per_label = divide(np.nansum(halves, axis=0), (~np.isnan(halves)).sum(axis=0))
    return GroupScores(
        means_by_group(per_label, scoring.zero_division, covered=mask).values, undefined
    )
