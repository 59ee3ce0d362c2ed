"""Confusion counts for each label, and the metrics that follow from them."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics._engine.metric import Score, fill, mean, normalize
from fastmetrics._families.counts import formulas, normalized
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._inputs.names import column_order
from fastmetrics._inputs.options import check_choice, parse_names, parse_zero_division
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import (
    AVERAGES,
    BINARY,
    MULTICLASS,
    MULTILABEL,
    TASKS,
    Array,
    Average,
    Task,
)

_CACHED = 8192  # labels


class _Default(str):
    """Tells an `average` that nobody chose from the same word given on purpose."""


BY_DEFAULT: Any = _Default("macro")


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

    _counts: Array  # [outcome, label], in the order of Counts
    _task: Task
    _label_names: tuple[str, ...] | None
    _ignored_class: int | None
    _ignored_truth: int | None = None  # of the binary task
    _also_ignored: Sequence[int] = ()  # more classes
    _chosen: Sequence[int] | None = None  # the labels of averages, if they were chosen
    _keeps_scale = False  # for formulas that may not be ratios
    _unlisted: int | None = None  # if only the classes in use are listed: how many others there are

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
        given = [np.atleast_1d(count) for count in (tn, fp, fn, tp)]
        if any(count.shape != (len(given[0]),) or count.dtype.kind not in "iuf" for count in given):
            raise ValueError("tp, fp, fn and tn must be vectors of numbers, of one length.")
        weighted = any(count.dtype.kind == "f" for count in given)
        table = np.array(given, np.float64 if weighted else np.int64)
        if not ((table >= 0) & (table < np.inf)).all():
            raise ValueError("tp, fp, fn and tn must be finite and at least 0.")
        task = task or (BINARY if table.shape[1] == 1 else MULTILABEL)
        check_choice("task", task, TASKS)
        names = parse_names(label_names)
        if names is not None and len(names) != table.shape[1]:
            raise ValueError(f"label_names has {len(names)} names for {table.shape[1]} labels.")
        vars(self).update(vars(self._of(table, task, names, None)))

    @classmethod
    def _of(
        cls,
        table: Array,
        task: Task,
        names: tuple[str, ...] | None,
        ignore_index: int | None,
        unlisted: int | None = None,
    ) -> "Confusion":
        made = cls.__new__(cls)
        made._counts, made._task, made._label_names = check_finite(table), task, names
        is_class = task == MULTICLASS and ignore_index is not None and ignore_index >= 0
        made._ignored_class = ignore_index if is_class else None
        made._ignored_truth, made._unlisted = ignore_index if task == BINARY else None, unlisted
        return made

    def _outcome(self, number: int) -> Array:
        view: Array = self._counts[number]
        view.flags.writeable = False
        return view

    @property
    def tn(self) -> Array:
        """True negatives: int64, or float64 with weights."""
        return self._outcome(0)

    @property
    def fp(self) -> Array:
        """False positives."""
        return self._outcome(1)

    @property
    def fn(self) -> Array:
        """False negatives."""
        return self._outcome(2)

    @property
    def tp(self) -> Array:
        """True positives."""
        return self._outcome(3)

    @property
    def task(self) -> Task:
        """One of "binary", "multiclass" and "multilabel"."""
        return self._task

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The labels' names, if they have any."""
        return self._label_names

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={np.array2string(getattr(self, name), separator=', ', threshold=12)}"
            for name in ("tp", "fp", "fn", "tn")
        )
        return f"Confusion({shown}, task={self._task!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Confusion):
            return NotImplemented
        ours, theirs = ((c._task, c._label_names, c._ignored_class) for c in (self, other))
        return ours == theirs and np.array_equal(self._counts, other._counts)

    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: "Confusion") -> "Confusion":
        if not isinstance(other, Confusion):
            return NotImplemented
        for option, ours, theirs in (
            ("task", self._task, other._task),
            ("ignore_index", self._ignored_class, other._ignored_class),
        ):
            if ours != theirs:
                raise ValueError(f"Cannot add counts whose {option} differs: {ours}, {theirs}.")
        left, right = self._counts, other._counts
        names = self._label_names or other._label_names
        order = column_order(self._label_names, other._label_names, ("the first", "the second"))
        if order is not None:
            right = right[:, order]
        chosen = (
            self._chosen
            if order is None or self._chosen is None
            else sorted(order[at] for at in self._chosen)
        )
        if (chosen, self._also_ignored) != (other._chosen, other._also_ignored):
            raise ValueError("Cannot add counts whose labels or ignore_index differ.")
        labels = max(left.shape[1], right.shape[1])
        if left.shape != right.shape:
            if self._task != MULTICLASS or (names and len(names) != labels):
                raise ValueError(
                    f"Cannot add counts over {left.shape[1]} and {right.shape[1]} labels."
                )
            left, right = with_classes(left, labels), with_classes(right, labels)
        with np.errstate(over="ignore"):
            total = self._of(left + right, self._task, names, self._ignored_class)
        total._also_ignored, total._chosen = self._also_ignored, self._chosen
        if self._ignored_truth == other._ignored_truth:
            total._ignored_truth = self._ignored_truth
        return total

    def __radd__(self, other: int) -> "Confusion":
        """Let `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    @cached_property
    def _cells(self) -> Counts:
        table = np.array(self._counts, np.float64, order="C")
        if self._counts.dtype.kind == "f" and not self._keeps_scale:
            # Ratios ignore a power of two, and products of weights then cannot overflow.
            table = np.ldexp(table, -np.frexp(table.max(initial=0))[1])
        return Counts(*table)

    def _without_ignored_class(self, covered: Array) -> Array:
        if self._ignored_class is not None and self._ignored_class < len(covered):
            covered[self._ignored_class] = False
        covered[[at for at in self._also_ignored if at < len(covered)]] = False
        return covered

    @cached_property
    def _covered(self) -> Counts:
        """The labels that enter averages."""
        counts = self._cells
        if self._chosen is not None:
            return counts.only(
                self._without_ignored_class(np.isin(np.arange(len(counts.tp)), self._chosen))
            )
        if self._task != MULTICLASS:
            return counts
        in_use = (counts.tp + counts.fp + counts.fn > 0) | (self._unlisted is not None)
        return counts.only(self._without_ignored_class(in_use))

    @property
    def _whole(self) -> Counts:
        """Of the metrics that take no `average`. A multiclass row counts whatever its class."""
        return self._cells if self._task == MULTICLASS else self._covered

    def _average(self, ratio: Ratio, average: Average | None, zero_division: float) -> Score:
        """An `average` of None is that of a bare name: the mean over labels."""
        if self._task == BINARY and average in ("macro", "weighted"):
            both = np.hstack([self._counts[::-1], self._counts])
            classes = self._of(both, MULTICLASS, None, self._ignored_truth)
            classes._keeps_scale = self._keeps_scale
            return classes._average(ratio, average, zero_division)
        counts = self._covered.pooled() if average == "micro" else self._covered
        weights = counts.tp + counts.fn if average == "weighted" else None
        return mean(ratio(counts), zero_division, weights)

    def _per_label(self, ratio: Ratio, zero_division: float) -> Array:
        return fill(ratio(self._cells), zero_division)

    def _ratio(self, ratio: Ratio, average: Average | None, zero_division: float) -> Any:
        check_choice("average", average, (*AVERAGES, None))
        zero_division = parse_zero_division(zero_division)
        if average is None:
            return self._per_label(ratio, zero_division)
        chosen = None if isinstance(average, _Default) else average
        return self._average(ratio, chosen, zero_division).value

    def precision(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """tp / (tp + fp).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8]).precision()
        0.375
        """
        return self._ratio(formulas.precision, average, zero_division)

    def recall(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """tp / (tp + fn).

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
        """tn / (tn + fp).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).specificity()
        0.75
        """
        return self._ratio(formulas.specificity, average, zero_division)

    def jaccard(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """tp / (tp + fp + fn).

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=[3, 0], fp=[1, 0], fn=[1, 2], tn=[5, 8]).jaccard(None)
        array([0.6, 0. ])
        """
        return self._ratio(formulas.jaccard, average, zero_division)

    def f1(self, average: Average | None = BY_DEFAULT, *, zero_division: float = 0.0) -> Any:
        """2 tp / (2 tp + fp + fn).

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
        """The F score in which recall counts `beta` times as much as precision.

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
        """The share of right cells; multiclass: of right rows.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).accuracy()
        0.75
        """
        return accuracy(self, parse_zero_division(zero_division)).value

    def hamming_loss(self, *, zero_division: float = 0.0) -> float:
        """The share of wrong cells; multiclass: of wrong rows.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).hamming_loss()
        0.25
        """
        return hamming_loss(self, parse_zero_division(zero_division)).value

    def balanced_accuracy(self, *, zero_division: float = 0.0) -> float:
        """The mean of recall and specificity over labels; multiclass: of true classes' recall.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).balanced_accuracy()
        0.75
        """
        return balanced_accuracy(self, parse_zero_division(zero_division)).value

    def mcc(self, *, zero_division: float = 0.0) -> float:
        """Matthews' correlation coefficient; multilabel: its mean over labels.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).mcc()
        0.5
        """
        return agreement(self, formulas.mcc, parse_zero_division(zero_division)).value

    def kappa(self, *, zero_division: float = 0.0) -> float:
        """Cohen's kappa; multilabel: its mean over labels.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).kappa()
        0.5
        """
        return agreement(self, formulas.kappa, parse_zero_division(zero_division)).value

    def f1_metric(self) -> float:
        """ChaLearn's normalized F1.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).f1_metric()
        0.5
        """
        return chalearn(self, normalized.f1, 0.0).value

    def bac_metric(self) -> float:
        """ChaLearn's normalized balanced accuracy.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).bac_metric()
        0.5
        """
        return chalearn(self, normalized.balanced_accuracy, 0.0).value

    def acc_metric(self) -> float:
        """ChaLearn's normalized accuracy.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Confusion(tp=3, fp=1, fn=1, tn=3).acc_metric()
        0.5
        """
        return chalearn(self, normalized.accuracy, 0.0).value


def with_classes(table: Array, classes: int) -> Array:
    """Every row so far is a true negative of a class that has not appeared."""
    wider = np.zeros((4, classes), table.dtype)
    wider[0] = table[2:].sum()
    wider[:, : table.shape[1]] = table
    return wider


def accuracy(confusion: Confusion, zero_division: float) -> Score:
    ratio = formulas.recall if confusion.task == MULTICLASS else formulas.accuracy
    return mean(ratio(confusion._whole.pooled()), zero_division)


def hamming_loss(confusion: Confusion, zero_division: float) -> Score:
    ratio = formulas.miss_rate if confusion.task == MULTICLASS else formulas.error_rate
    return mean(ratio(confusion._whole.pooled()), zero_division)


def balanced_accuracy(confusion: Confusion, zero_division: float) -> Score:
    recall = formulas.recall(confusion._covered)
    if confusion.task == MULTICLASS:
        return mean(recall[~np.isnan(recall)], zero_division)
    halves = np.array([recall, formulas.specificity(confusion._whole)])
    undefined = int(np.isnan(halves).any(axis=0).sum())
    halves = fill(halves, zero_division)
    per_label = divide(np.nansum(halves, axis=0), (~np.isnan(halves)).sum(axis=0))
    return Score(mean(per_label, zero_division).value, undefined)


def agreement(confusion: Confusion, formula: Callable[..., Array], zero_division: float) -> Score:
    return mean(formula(confusion._whole, multiclass=confusion.task == MULTICLASS), zero_division)


def chalearn(confusion: Confusion, formula: Callable[..., Array], zero_division: float) -> Score:
    table, unlisted = confusion._counts, confusion._unlisted or 0
    multiclass = confusion.task == MULTICLASS and table.shape[1] + unlisted > 1
    if confusion._chosen is not None and confusion.task != MULTICLASS:
        table = table[:, confusion._chosen]
    if confusion._ignored_class is not None or confusion._also_ignored:
        table = table[:, confusion._without_ignored_class(np.ones(table.shape[1], bool))]
    if not (table[:, :1].any() or table.any()):
        return Score(zero_division, 1)
    if formula is normalized.accuracy:
        pieces = [table]
    else:  # temporaries that fit in the cache are much cheaper
        pieces = [table[:, at : at + _CACHED] for at in range(0, table.shape[1], _CACHED)]
    raw = [formula(Counts(*p.astype(np.float64, order="C")), multiclass=multiclass) for p in pieces]
    total, terms = np.concatenate(raw).sum(), sum(map(len, raw))
    if formula is not normalized.accuracy:  # a class that is never true or predicted scores 1
        total, terms = total + unlisted, terms + unlisted
    chance = 1 / (table.shape[1] + unlisted) if multiclass else 0.5
    return Score(normalize(total / terms, chance))
