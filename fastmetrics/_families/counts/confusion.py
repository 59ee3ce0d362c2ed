"""Confusion counts as users hold them: to read, to add up, to pickle and to score.

This class checks arguments and gives plain numbers. The scores themselves are those of `averages`,
which reports use too.
"""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.averages import ScoredCounts, scored_table, with_classes
from fastmetrics._families.counts.formulas import Ratio
from fastmetrics._inputs.labels import Choice, LabelSpace
from fastmetrics._inputs.names import column_order
from fastmetrics._inputs.options import check_choice, parse_names, parse_zero_division
from fastmetrics._inputs.target import ClassTarget, Target, target_of
from fastmetrics._jit.codes import FN, FP, TN, TP
from fastmetrics._support.types import (
    AVERAGES,
    BINARY,
    CLASSIFICATION_TASKS,
    MULTILABEL,
    Array,
    Average,
    Task,
)


class _DefaultAverage(str):
    """Tells an `average` that nobody chose from the same one given on purpose."""


BY_DEFAULT: Any = _DefaultAverage("macro")


class Confusion:
    """The counts `tp`, `fp`, `fn` and `tn`, with one entry a label. Immutable; merge with `+`.

    `fastmetrics.confusion` makes one from data, and the constructor from counts. In the methods,
    `average` is "macro", "micro", "weighted" (by true count), or None for one value a label, and
    `zero_division` is the value of a 0/0: 0.0, 1.0, or NaN, which leaves it out of averages.
    On the binary task they score the positive class, but "macro" and "weighted", when passed,
    average both classes.

    Examples
    --------
    >>> from fastmetrics import Confusion
    >>> counts = Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8])
    >>> counts.f1(average=None).tolist(), (counts + counts).f1()
    ([0.75, 0.0], 0.375)
    """

    _scored: ScoredCounts  # It holds the table, the target and the label space.

    def __init__(
        self,
        tp: ArrayLike,
        fp: ArrayLike,
        fn: ArrayLike,
        tn: ArrayLike,
        *,
        task: Task | None = None,
        label_names: Iterable[object] | None = None,
    ) -> None:
        table = _parse_table([tn, fp, fn, tp])
        labels = table.shape[1]
        if not task:
            task = BINARY if labels == 1 else MULTILABEL
        check_choice("task", task, CLASSIFICATION_TASKS)
        names = parse_names(label_names)
        if names is not None and len(names) != labels:
            raise ValueError(f"label_names has {len(names)} names for {labels} labels.")
        self._scored = scored_table(table, target_of(task), LabelSpace(labels, names))

    @classmethod
    def _of(cls, scored: ScoredCounts) -> "Confusion":
        """Return the public form of counts that have a column for every label."""
        made = cls.__new__(cls)
        made._scored = scored
        return made

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without what can be worked out again."""
        scored = self._scored
        return {"_counts": scored.table, "_target": scored.target, "_space": scored.space}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Open a pickle of this release or of an earlier one."""
        if "_space" in fields:
            self._scored = scored_table(fields["_counts"], fields["_target"], fields["_space"])
        else:
            self._scored = _from_released(fields)

    def _outcome(self, outcome: int) -> Array:
        view: Array = self._scored.table[outcome]
        view.flags.writeable = False
        return view

    @property
    def tn(self) -> Array:
        """True negatives: int64, or float64 with weights."""
        return self._outcome(TN)

    @property
    def fp(self) -> Array:
        """False positives."""
        return self._outcome(FP)

    @property
    def fn(self) -> Array:
        """False negatives."""
        return self._outcome(FN)

    @property
    def tp(self) -> Array:
        """True positives."""
        return self._outcome(TP)

    @property
    def task(self) -> Task:
        """One of "binary", "multiclass" and "multilabel"."""
        return self._scored.target.task

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The labels' names, if they have any."""
        return self._plain_names

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The names as a plain tuple, which the space's may not be."""
        names = self._scored.space.names
        return None if names is None else tuple(names)

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={np.array2string(getattr(self, name), separator=', ', threshold=12)}"
            for name in ("tp", "fp", "fn", "tn")
        )
        return f"Confusion({shown}, task={self.task!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Confusion):
            return NotImplemented
        return (
            self.task == other.task
            and self.label_names == other.label_names
            and _ignored_class(self._scored.target) == _ignored_class(other._scored.target)
            and np.array_equal(self._scored.table, other._scored.table)
        )

    def __add__(self, other: "Confusion") -> "Confusion":
        """Return the counts of the rows of both. Labels with names are matched by name."""
        if not isinstance(other, Confusion):
            return NotImplemented
        return self._of(_added(self._scored, other._scored))

    def __radd__(self, other: int) -> "Confusion":
        """Let `sum` start from 0."""
        if isinstance(other, int) and other == 0:
            return self
        return NotImplemented

    def _per_label(self, ratio: Ratio, zero_division: float) -> Array:
        """Return a ratio for each label. Released pickles name this method."""
        return self._scored.per_label(ratio, zero_division)

    def _ratio(self, ratio: Ratio, average: Average | None, zero_division: float) -> Any:
        """Return an average of a ratio as a float, or without one an array by label."""
        check_choice("average", average, (*AVERAGES, None))
        zero_division = parse_zero_division(zero_division)
        if average is None:
            return self._per_label(ratio, zero_division)
        chosen = None if isinstance(average, _DefaultAverage) else average
        return self._scored.average(ratio, chosen, zero_division).value

    def precision(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """Return the precision, tp / (tp + fp).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8]).precision()
        0.375
        """
        return self._ratio(formulas.precision, average, zero_division)

    def recall(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """Return the recall, tp / (tp + fn).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8]).recall("micro")
        0.5
        """
        return self._ratio(formulas.recall, average, zero_division)

    def specificity(
        self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0
    ) -> Any:
        """Return the specificity, tn / (tn + fp).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).specificity()
        0.75
        """
        return self._ratio(formulas.specificity, average, zero_division)

    def jaccard(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """Return the Jaccard index, tp / (tp + fp + fn).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8]).jaccard(None)
        array([0.6, 0. ])
        """
        return self._ratio(formulas.jaccard, average, zero_division)

    def f1(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """Return the F1 score, 2 tp / (2 tp + fp + fn).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8]).f1("weighted")
        0.5
        """
        return self.fbeta(1.0, average, zero_division=zero_division)

    def fbeta(
        self, beta: float, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0
    ) -> Any:
        """Return the F score in which recall counts `beta` times as much as precision.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=1, fp=3, fn=0, tn=0).fbeta(2)
        0.625
        """
        if not (isinstance(beta, numbers.Real) and beta >= 0):
            raise ValueError(f"beta must be a number of at least 0; got {beta!r}.")
        return self._ratio(partial(formulas.fbeta, beta=float(beta)), average, zero_division)

    def accuracy(self, *, zero_division: float = 0.0) -> float:
        """Return the share of right cells, or on the multiclass task of right rows.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).accuracy()
        0.75
        """
        return self._scored.accuracy(parse_zero_division(zero_division)).value

    def hamming_loss(self, *, zero_division: float = 0.0) -> float:
        """Return the share of wrong cells, or on the multiclass task of wrong rows.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).hamming_loss()
        0.25
        """
        return self._scored.hamming_loss(parse_zero_division(zero_division)).value

    def balanced_accuracy(self, *, zero_division: float = 0.0) -> float:
        """Return the mean of recall and specificity over labels.

        On the multiclass task it is the mean recall of the classes that are true in some row.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).balanced_accuracy()
        0.75
        """
        return self._scored.balanced_accuracy(parse_zero_division(zero_division)).value

    def mcc(self, *, zero_division: float = 0.0) -> float:
        """Return Matthews' correlation coefficient, or on the multilabel task its mean over labels.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).mcc()
        0.5
        """
        return self._scored.mcc(parse_zero_division(zero_division)).value

    def kappa(self, *, zero_division: float = 0.0) -> float:
        """Return Cohen's kappa, or on the multilabel task its mean over labels.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).kappa()
        0.5
        """
        return self._scored.kappa(parse_zero_division(zero_division)).value

    def f1_metric(self) -> float:
        """Return ChaLearn's normalized F1.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).f1_metric()
        0.5
        """
        return self._scored.f1_metric(zero_division=0.0).value

    def bac_metric(self) -> float:
        """Return ChaLearn's normalized balanced accuracy.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).bac_metric()
        0.5
        """
        return self._scored.bac_metric(zero_division=0.0).value

    def acc_metric(self) -> float:
        """Return ChaLearn's normalized accuracy.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).acc_metric()
        0.5
        """
        return self._scored.acc_metric(zero_division=0.0).value


def _parse_table(outcomes: list[ArrayLike]) -> Array:
    """Return the caller's four counts as `[outcome, label]`, and refuse any that are not counts."""
    counts = [np.atleast_1d(outcome) for outcome in outcomes]
    shape = (len(counts[0]),)
    if any(count.shape != shape or count.dtype.kind not in "iuf" for count in counts):
        raise ValueError("tp, fp, fn and tn must be vectors of numbers, of one length.")
    is_weighted = any(count.dtype.kind == "f" for count in counts)
    table = np.array(counts, np.float64 if is_weighted else np.int64)
    if not ((table >= 0) & (table < np.inf)).all():
        raise ValueError("tp, fp, fn and tn must be finite and at least 0.")
    return table


def _from_released(fields: dict[str, Any]) -> ScoredCounts:
    """Return the counts of a pickle that has loose attributes in place of a target and a space."""
    table = fields["_counts"]
    first_ignored = [fields["_ignored_class"], fields.get("_ignored_truth")]
    ignored = [value for value in first_ignored if value is not None]
    also_ignored = fields.get("_also_ignored", ())
    if also_ignored and not ignored:
        ignored = [-1]  # The first ignored value was no class, and so was not kept.
    target = target_of(fields["_task"], (*ignored, *also_ignored))
    chosen = fields.get("_chosen")
    space = LabelSpace(
        width=table.shape[1],
        names=fields["_label_names"],
        chosen=None if chosen is None else Choice(map(int, chosen)),
        ignored=target.ignored_labels(None),
    )
    return scored_table(table, target, space)


# Adding counts.


def _added(first: ScoredCounts, second: ScoredCounts) -> ScoredCounts:
    """Return the sum of two tables in the first one's order, or refuse to add them."""
    target = _target_of_sum(first.target, second.target)
    names = first.space.names or second.space.names
    order = column_order(first.space.names, second.space.names, ("the first", "the second"))
    _check_same_averages(first, second, order)

    left = first.table
    right = second.table if order is None else second.table[:, order]
    has_classes = isinstance(target, ClassTarget)
    labels = max(left.shape[1], right.shape[1])
    if left.shape != right.shape:
        if not has_classes or (names and len(names) != labels):
            raise ValueError(f"Cannot add counts over {left.shape[1]} and {right.shape[1]} labels.")
        left = with_classes(left, labels)
        right = with_classes(right, labels)

    ignored = first.space.ignored
    if has_classes:  # An ignored id may be a class of the wider table alone.
        ignored += tuple(id_ for id_ in second.space.ignored if id_ not in ignored)
    space = replace(first.space, width=labels, names=names, ignored=ignored)
    with np.errstate(over="ignore"):
        return scored_table(left + right, target, space)


def _target_of_sum(first: Target, second: Target) -> Target:
    """Return the target of a sum, which ignores a value only if both of its terms do."""
    _check_same("task", first.task, second.task)
    _check_same("ignore_index", _ignored_class(first), _ignored_class(second))
    if first.ignored[:1] == second.ignored[:1]:
        return first
    return replace(first, ignored=())


def _check_same(option: str, first: object, second: object) -> None:
    if first != second:
        raise ValueError(f"Cannot add counts whose {option} differs: {first}, {second}.")


def _check_same_averages(
    first: ScoredCounts, second: ScoredCounts, order: Sequence[int] | None
) -> None:
    """Refuse counts whose averages cover different labels.

    `order` has the second's column for each of the first's, or is None if they are the same.
    """
    chosen = _chosen_columns(first)
    if chosen is not None and order is not None:
        chosen = sorted(order[column] for column in chosen)
    if chosen != _chosen_columns(second) or _further_ignored(first) != _further_ignored(second):
        raise ValueError("Cannot add counts whose labels or ignore_index differ.")


def _chosen_columns(counts: ScoredCounts) -> list[int] | None:
    """Return the columns that averages are kept to, or None. Ignored classes are compared apart."""
    space = counts.space
    if isinstance(counts.target, ClassTarget):
        return None if space.chosen_columns is None else space.chosen_columns.tolist()
    return None if space.covered is None else np.flatnonzero(space.covered).tolist()


def _ignored_class(target: Target) -> int | None:
    """Return the first value of `ignore_index`, if it can be the id of a class."""
    if isinstance(target, ClassTarget) and target.ignored and target.ignored[0] >= 0:
        return target.ignored[0]
    return None


def _further_ignored(counts: ScoredCounts) -> list[int]:
    """Return the ignored classes besides that of `_ignored_class`."""
    if not isinstance(counts.target, ClassTarget):
        return []
    return [id_ for id_ in counts.space.ignored if id_ != _ignored_class(counts.target)]
