"""From a table of confusion counts to one score, for each kind of truth.

The label space alone says which labels an average covers. What differs with the target is here:
a subclass of `ScoredCounts` for each, and its entry in `_BY_TARGET`. One is made for every resample
and every slice, so each works out only what it is asked for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from fastmetrics._engine.metric import Score, fill, mean, normalize
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.target import CellTarget, ClassTarget, Target
from fastmetrics._jit.codes import FN, TN
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Average

# The labels that ChaLearn's formulas take at once, so that their temporaries stay in the cache.
_CACHED_LABELS = 8192


class _ChaLearnTable(NamedTuple):
    """What ChaLearn's scores are taken over.

    Attributes
    ----------
    table
        The counts of the labels that are listed.
    unlisted
        How many more classes there are, which are never true or predicted.
    is_multiclass
        Whether the formulas for several classes apply.
    """

    table: Array
    unlisted: int = 0
    is_multiclass: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether no row has counted. The first label nearly always shows that one has."""
        return not (self.table[:, :1].any() or self.table.any())

    def normalized(self, raw: float) -> Score:
        """Return a score on the scale where guessing gets 0."""
        chance = 1 / (self.table.shape[1] + self.unlisted) if self.is_multiclass else 0.5
        return Score(normalize(raw, chance))

    def normalized_mean(self, ratio: Ratio) -> Score:
        """Return the normalized mean of a bounded ratio, which is 1 for each unlisted class."""
        labels = self.table.shape[1]
        values = [
            ratio(_as_counts(self.table[:, start : start + _CACHED_LABELS]))
            for start in range(0, labels, _CACHED_LABELS)
        ]
        total = np.concatenate(values).sum() + self.unlisted
        return self.normalized(total / (labels + self.unlisted))


def _as_counts(table: Array) -> Counts:
    return Counts(*table.astype(np.float64, order="C"))


@dataclass(eq=False)
class ScoredCounts(ABC):
    """Confusion counts, and their scores. Each method takes `zero_division` last.

    Attributes
    ----------
    table
        The counts as `[outcome, label]`: int64, or float64 with weights.
    target, space
        What kind of thing the truth was, and what the labels are.
    keeps_scale
        Whether formulas get sums of weights as they are, which they need unless they are ratios.
    """

    table: Array
    target: Target
    space: LabelSpace
    keeps_scale: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_finite(self.table)

    def unscaled(self) -> Self:
        """Return these counts for a formula that may not be a ratio."""
        return replace(self, keeps_scale=True)

    @cached_property
    def listed(self) -> Counts:
        """The counts of every column of the table."""
        table = np.array(self.table, np.float64, order="C")
        if self.table.dtype.kind == "f" and not self.keeps_scale:
            # Ratios ignore a power of two, and products of weights then cannot overflow.
            _, exponent = np.frexp(table.max(initial=0))
            table = np.ldexp(table, -exponent)
        return Counts(*table)

    @cached_property
    def covered(self) -> Counts:
        """The counts of the labels that averages cover."""
        columns = self._covered_columns()
        return self.listed if columns is None else self.listed.only(columns)

    def per_label(self, ratio: Ratio, zero_division: float) -> Array:
        """Return a ratio for every column of the table."""
        return fill(ratio(self.listed), zero_division)

    def average(self, ratio: Ratio, average: Average | None, zero_division: float) -> Score:
        """Return an average of a ratio. None is that of a bare name, the mean over labels."""
        counts = self.covered.pooled() if average == "micro" else self.covered
        weights = counts.tp + counts.fn if average == "weighted" else None
        return mean(ratio(counts), zero_division, weights)

    def mcc(self, zero_division: float) -> Score:
        """Return Matthews' correlation coefficient."""
        return mean(self._agreement(formulas.mcc), zero_division)

    def kappa(self, zero_division: float) -> Score:
        """Return Cohen's kappa."""
        return mean(self._agreement(formulas.kappa), zero_division)

    def f1_metric(self, zero_division: float) -> Score:
        """Return ChaLearn's normalized F1."""
        counts = self._for_chalearn()
        if counts.is_empty:
            return Score(zero_division, undefined=1)
        return counts.normalized_mean(formulas.bounded_f1)

    def bac_metric(self, zero_division: float) -> Score:
        """Return ChaLearn's normalized balanced accuracy."""
        counts = self._for_chalearn()
        if counts.is_empty:
            return Score(zero_division, undefined=1)
        if counts.is_multiclass:
            return counts.normalized_mean(formulas.bounded_recall)
        return counts.normalized_mean(formulas.bounded_balanced_accuracy)

    def acc_metric(self, zero_division: float) -> Score:
        """Return ChaLearn's normalized accuracy."""
        counts = self._for_chalearn()
        if counts.is_empty:
            return Score(zero_division, undefined=1)
        pooled = _as_counts(counts.table).pooled()
        if counts.is_multiclass:
            return counts.normalized(formulas.bounded_row_accuracy(pooled)[0])
        return counts.normalized(formulas.bounded_cell_accuracy(pooled)[0])

    @abstractmethod
    def accuracy(self, zero_division: float) -> Score:
        """Return the share of the decisions that are right."""

    @abstractmethod
    def hamming_loss(self, zero_division: float) -> Score:
        """Return the share of the decisions that are wrong."""

    @abstractmethod
    def balanced_accuracy(self, zero_division: float) -> Score:
        """Return the accuracy if every value of the truth were as common as any other."""

    @abstractmethod
    def _covered_columns(self) -> Array | None:
        """Return the columns that averages cover, as a mask or as positions, or None for all."""

    @abstractmethod
    def _agreement(self, formula: Callable[..., Array]) -> Array:
        """Return the values of `mcc` or `kappa` whose mean is the score."""

    @abstractmethod
    def _for_chalearn(self) -> _ChaLearnTable:
        """Return the counts that ChaLearn's scores are taken over."""


class ScoredLabels(ScoredCounts):
    """The counts of truth with a 0 or a 1 in each cell. Only covered labels enter any score."""

    def average(self, ratio: Ratio, average: Average | None, zero_division: float) -> Score:
        """Return an average of a ratio. On the binary task, two of them are over both classes."""
        if self.target.task == BINARY and average in ("macro", "weighted"):
            return self._both_classes.average(ratio, average, zero_division)
        return super().average(ratio, average, zero_division)

    @cached_property
    def _both_classes(self) -> "ScoredClasses":
        """The binary counts as those of the classes 0 and 1."""
        of_negative_class = self.table[::-1]
        table = np.hstack([of_negative_class, self.table])
        classes = ScoredClasses.of_table(table, ignored=self.target.ignored[:1])
        classes.keeps_scale = self.keeps_scale
        return classes

    def accuracy(self, zero_division: float) -> Score:
        """Return the share of the cells that are right."""
        return mean(formulas.accuracy(self.covered.pooled()), zero_division)

    def hamming_loss(self, zero_division: float) -> Score:
        """Return the share of the cells that are wrong."""
        return mean(formulas.error_rate(self.covered.pooled()), zero_division)

    def balanced_accuracy(self, zero_division: float) -> Score:
        """Return the mean over labels of the mean of recall and specificity."""
        halves = np.array([formulas.recall(self.covered), formulas.specificity(self.covered)])
        undefined = int(np.isnan(halves).any(axis=0).sum())
        halves = fill(halves, zero_division)
        defined_halves = (~np.isnan(halves)).sum(axis=0)
        per_label = divide(np.nansum(halves, axis=0), defined_halves)
        return Score(mean(per_label, zero_division).value, undefined)

    def _covered_columns(self) -> Array | None:
        return self.space.covered

    def _agreement(self, formula: Callable[..., Array]) -> Array:
        return formula(self.covered)

    def _for_chalearn(self) -> _ChaLearnTable:
        covered = self.space.covered
        return _ChaLearnTable(self.table if covered is None else self.table[:, covered])


class ScoredClasses(ScoredCounts):
    """The counts of truth with one class a row.

    In a score that is no average over classes, a row counts whatever `labels=` is.
    """

    @staticmethod
    def of_table(table: Array, ignored: tuple[int, ...] = ()) -> "ScoredClasses":
        """Return the counts of classes without names, of which some ids may be ignored."""
        target, space = _plain_classes(table.shape[1], ignored)
        return ScoredClasses(table, target, space)

    def accuracy(self, zero_division: float) -> Score:
        """Return the share of the rows that are right."""
        return mean(formulas.recall(self.listed.pooled()), zero_division)

    def hamming_loss(self, zero_division: float) -> Score:
        """Return the share of the rows that are wrong."""
        return mean(formulas.miss_rate(self.listed.pooled()), zero_division)

    def balanced_accuracy(self, zero_division: float) -> Score:
        """Return the mean recall of the covered classes that are true in some row."""
        recall = formulas.recall(self.covered)
        return mean(recall[~np.isnan(recall)], zero_division)

    def _covered_columns(self) -> Array | None:
        counts = self.listed
        seen = np.flatnonzero(counts.tp + counts.fp + counts.fn > 0)
        return self.space.averaged_classes(seen)

    def _agreement(self, formula: Callable[..., Array]) -> Array:
        return formula(self.listed, multiclass=True)

    def _for_chalearn(self) -> _ChaLearnTable:
        classes = self.table.shape[1]
        return self._without_ignored(np.arange(classes), unlisted=0)

    def _without_ignored(self, ids: Array, unlisted: int) -> _ChaLearnTable:
        """Return the table for ChaLearn, given its columns' ids and how many classes it lacks."""
        table = self.table
        if self.space.ignored:
            table = table[:, ~np.isin(ids, self.space.ignored)]
        return _ChaLearnTable(table, unlisted, is_multiclass=len(ids) + unlisted > 1)


@lru_cache(maxsize=16)
def _plain_classes(classes: int, ignored: tuple[int, ...]) -> tuple[Target, LabelSpace]:
    """Return the target and the space of so many classes, which every binary resample asks for."""
    target = ClassTarget(MULTICLASS, ignored)
    return target, LabelSpace(classes, ignored=target.ignored_labels(classes))


@dataclass(eq=False)
class ScoredClassesInUse(ScoredClasses):
    """Multiclass counts that list only the classes that matter, so that scores cost no more.

    Attributes
    ----------
    ids
        The class of each column of the table. Every class that an average may cover is among them.
    width
        The number of classes that were counted, listed or not.
    """

    ids: Array
    width: int

    def _covered_columns(self) -> Array | None:
        return None if self.space.covers_all else self.space.covers(self.ids)

    def _for_chalearn(self) -> _ChaLearnTable:
        classes = max(self.width, self.ids.max(initial=-1) + 1)
        ignored_and_unlisted = [
            id_ for id_ in self.space.ignored if id_ < classes and id_ not in self.ids
        ]
        unlisted = classes - len(self.ids) - len(ignored_and_unlisted)
        return self._without_ignored(self.ids, unlisted)


_BY_TARGET: dict[type[Target], Callable[[Array, Target, LabelSpace], ScoredCounts]] = {
    CellTarget: ScoredLabels,
    ClassTarget: ScoredClasses,
}


def scored_table(table: Array, target: Target, space: LabelSpace) -> ScoredCounts:
    """Return a table that has a column for every label, in the class that suits its target."""
    return _BY_TARGET[type(target)](table, target, space)


def unseen_class(table: Array) -> Array:
    """Return the counts of a class that has not appeared, of which each row is a true negative."""
    counts = np.zeros(len(table), table.dtype)
    with np.errstate(over="ignore"):  # It is reported when a score is asked for.
        counts[TN] = table[FN:].sum()
    return counts


def with_classes(table: Array, classes: int) -> Array:
    """Return a multiclass table that is widened to so many classes, by ones that are unseen."""
    wider = np.zeros((len(table), classes), table.dtype)
    wider[TN] = table[FN:].sum()
    wider[:, : table.shape[1]] = table
    return wider
