"""The count metrics: those that go by a name, and those made from a user's formula.

All of them are scored from the same counts, so any number of them cost one pass.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.by_group import (
    GroupFormula,
    GroupScores,
    GroupSums,
    Scoring,
)
from fastmetrics._engine.metric import SUFFIXES, Metric, Score, split_suffix, with_suffixes
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import Recorded, row_mean, row_means, row_values
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.counts import formulas, slice_formulas
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.by_label import label_counter
from fastmetrics._families.counts.by_query import QueryRatios
from fastmetrics._families.counts.confusion import BY_DEFAULT
from fastmetrics._families.counts.formulas import PROBE, Counts, Ratio
from fastmetrics._families.counts.ordered import weighted_kappa
from fastmetrics._families.counts.statistic import COUNTING, COUNTING_ROWS, PAIRING, Counting
from fastmetrics._families.counts.views import COUNTS, counts_of_every_label, scored_counts
from fastmetrics._inputs.options import check_choice
from fastmetrics._inputs.target import CellTarget, ClassTarget, Decision, Target
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array, Average

Formula: TypeAlias = Callable[[Array, Array, Array, Array], Any]
# The numbers of the rows that count, and the value of each.
_RowValues: TypeAlias = tuple[Array, Array]

# The order in which a formula gets the counts, unless its parameters name another.
_USUAL_ORDER = ("tp", "fp", "fn", "tn")

# The ratios that are taken for each label and then averaged. Each name also takes every suffix.
RATIOS: dict[str, Ratio] = {
    "precision": formulas.precision,
    "recall": formulas.recall,
    "f1": partial(formulas.fbeta, beta=1.0),
    "jaccard": formulas.jaccard,
    "specificity": formulas.specificity,
    "npv": formulas.npv,
}
_F_BETA = re.compile(r"f[0-9]+(\.[0-9]+)?")
_SUBSET_ACCURACY = "subset_accuracy"


# Scores of a state.


def ratio_per_label(ratio: Ratio, state: FinishedState, zero_division: float) -> Array:
    """Return a ratio for every label."""
    return counts_of_every_label(state).per_label(ratio, zero_division)


def _average(
    ratio: Ratio, average: Average | None, state: FinishedState, zero_division: float
) -> Score:
    return scored_counts(state).average(ratio, average, zero_division)


def _by_method(method: str, state: FinishedState, zero_division: float) -> Score:
    """Return the score that the method of this name of `ScoredCounts` gives."""
    score: Score = getattr(scored_counts(state), method)(zero_division)
    return score


def _subset_accuracy(state: FinishedState, zero_division: float) -> Score:
    """Return the share of the rows that are wholly right, which may be just accuracy."""
    if state.target.row_task == MULTILABEL:
        return row_mean(_SUBSET_ACCURACY, state, zero_division)
    return scored_counts(state).accuracy(zero_division)


# The value of each row.


def _ratio_per_row(ratio: Ratio, piece: Piece, zero_division: float) -> _RowValues:
    """Return a ratio of each row's counts over the covered labels, or of each query's."""
    if piece.batch.queries is not None:
        return row_values(QueryRatios({"value": ratio}), piece, zero_division)
    sink = Recorded()
    label_counter(piece.batch, {"value": ratio}, sink).add(piece)
    return sink.found(zero_division)


class _Share(NamedTuple):
    """The formulas of a share of right or wrong decisions, for each kind of truth."""

    of_cells: Ratio
    of_classes: Ratio


def _share_per_row(share: _Share, piece: Piece, zero_division: float) -> _RowValues:
    return _SHARES_PER_ROW[type(piece.batch.target)](share, piece, zero_division)


def _share_of_cells(share: _Share, piece: Piece, zero_division: float) -> _RowValues:
    return _ratio_per_row(share.of_cells, piece, zero_division)


def _share_of_classes(share: _Share, piece: Piece, zero_division: float) -> _RowValues:
    """Return 1 or 0 for each row, which counts whether or not averages cover its class."""
    batch = piece.batch
    if batch.decision is Decision.TOP_K:
        every_class = replace(batch.space, chosen=None, ignored=())
        piece = Piece(replace(batch, space=every_class), piece.block)
        return _ratio_per_row(share.of_classes, piece, zero_division)

    true, predicted = np.hstack([class_pairs(batch, run) for run in piece.block.runs()])
    rows = np.flatnonzero(true >= 0)
    is_right = (true == predicted)[rows].astype(np.float64)
    zeros = np.zeros(len(rows))
    of_true_class = Counts(tn=zeros, fp=zeros, fn=1 - is_right, tp=is_right)
    return piece.block.first_row + rows, share.of_classes(of_true_class)


_SHARES_PER_ROW: dict[type[Target], Callable[[_Share, Piece, float], _RowValues]] = {
    CellTarget: _share_of_cells,
    ClassTarget: _share_of_classes,
}


# Metrics by name.


def _ordered_kappa(name: str, power: int) -> Metric:
    """Return the kappa in which an error costs this power of the distance between its classes."""
    counting = Counting(keeps_pairs=True, orders_classes=True)
    return Metric(
        Plan(counting, tasks={name: (MULTICLASS, BINARY)}), partial(weighted_kappa, power)
    )


def _by_group(formula: Callable[..., GroupScores | None], *arguments: object) -> GroupFormula:
    """Return the formula over the counts of all groups that has these first arguments."""
    return GroupFormula(COUNTS, partial(formula, *arguments))


def _subset_accuracies(counts: Any, scoring: Scoring) -> GroupScores:
    """Return `_subset_accuracy` of every group."""
    means = scoring.results.get(_SUBSET_ACCURACY)
    if isinstance(means, GroupSums):
        return row_means(means, scoring)
    return slice_formulas.share(formulas.accuracy, formulas.recall, counts, scoring)


_WITHOUT_SUFFIXES = {
    "accuracy": Metric(
        COUNTING_ROWS,
        partial(_by_method, "accuracy"),
        per_row=partial(_share_per_row, _Share(formulas.accuracy, formulas.recall)),
        by_group=_by_group(slice_formulas.share, formulas.accuracy, formulas.recall),
    ),
    _SUBSET_ACCURACY: Metric(
        Plan(Counting({_SUBSET_ACCURACY: formulas.all_right}, averages_classes=False)),
        _subset_accuracy,
        per_row=partial(_share_per_row, _Share(formulas.all_right, formulas.recall)),
        by_group=_by_group(_subset_accuracies),
    ),
    "hamming_loss": Metric(
        COUNTING_ROWS,
        partial(_by_method, "hamming_loss"),
        higher_is_better=False,
        per_row=partial(_share_per_row, _Share(formulas.error_rate, formulas.miss_rate)),
        by_group=_by_group(slice_formulas.share, formulas.error_rate, formulas.miss_rate),
    ),
    "balanced_accuracy": Metric(
        COUNTING,
        partial(_by_method, "balanced_accuracy"),
        by_group=_by_group(slice_formulas.balanced_accuracy),
    ),
    "mcc": Metric(
        COUNTING_ROWS,
        partial(_by_method, "mcc"),
        by_group=_by_group(slice_formulas.agreement, formulas.mcc),
    ),
    "kappa": Metric(
        COUNTING_ROWS,
        partial(_by_method, "kappa"),
        by_group=_by_group(slice_formulas.agreement, formulas.kappa),
    ),
    "kappa_linear": _ordered_kappa("kappa_linear", power=1),
    "kappa_quadratic": _ordered_kappa("kappa_quadratic", power=2),
    "f1_metric": Metric(COUNTING_ROWS, partial(_by_method, "f1_metric")),
    "bac_metric": Metric(COUNTING_ROWS, partial(_by_method, "bac_metric")),
    "acc_metric": Metric(COUNTING_ROWS, partial(_by_method, "acc_metric")),
}


def names() -> list[str]:
    """Return the names of this family, in which f2 and f0.5 stand for any beta."""
    return [*with_suffixes(*RATIOS, "f2", "f0.5"), *_WITHOUT_SUFFIXES]


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    if name == "confusion_matrix":
        return replace(_WITHOUT_SUFFIXES["accuracy"], plan=PAIRING, has_value=False)
    stem, average = split_suffix(name)
    ratio = find_ratio(stem)
    if ratio is None:
        return _WITHOUT_SUFFIXES.get(name)
    if average == "samples":
        return mean_over_rows(name, ratio)
    column = partial(ratio_per_label, ratio)
    return Metric(
        COUNTING,
        partial(_average, ratio, average),
        per_label=(stem, column),
        by_group=_by_group(slice_formulas.average, ratio, average),
    )


def find_ratio(stem: str) -> Ratio | None:
    """Return the formula of a name without its suffix, or None if it is no ratio by label."""
    if stem in RATIOS:
        return RATIOS[stem]
    if _F_BETA.fullmatch(stem):
        return partial(formulas.fbeta, beta=float(stem.removeprefix("f")))
    return None


def mean_over_rows(name: str, ratio: Ratio) -> Metric:
    """Return the metric that takes a ratio of each row's counts, and then their mean."""
    return Metric(
        Plan(Counting({name: ratio}), tasks={name: (MULTILABEL,)}),
        partial(row_mean, name),
        per_row=partial(_ratio_per_row, ratio),
        by_group=GroupFormula(name, row_means),
    )


# Metrics from a user's formula.


def count_metric(
    formula: Formula,
    *,
    average: Average | Literal["samples"] = BY_DEFAULT,
    greater_is_better: bool = True,
) -> "CountMetric":
    """Return a metric of your own, counted in the same pass as `f1`. Use it in place of a name.

    Parameters
    ----------
    formula
        A function of `tp, fp, fn, tn`, which are float64 arrays with one entry a label. It returns
        one value a label, and NaN for a 0/0. Parameters of these four names may be in any order.
    average
        "macro", "micro", "weighted" or "samples", as in the suffixes of names. On the binary task
        it scores the positive class, but "macro" and "weighted", when passed, average both classes.
    greater_is_better
        Pass False for a cost or a loss. `tune_thresholds` then minimizes it, and `scorer` negates
        it.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fallout = fm.count_metric(lambda tp, fp, fn, tn: fp / (fp + tn), greater_is_better=False)
    >>> fm.evaluate([0, 0, 1], [0.9, 0.1, 0.8], {"fallout": fallout})
    Report({'fallout': 0.5})
    """
    if not callable(formula):
        raise TypeError(f"formula must be a function of tp, fp, fn and tn; got {formula!r:.60}.")
    check_choice("average", average, SUFFIXES)
    check_choice("greater_is_better", greater_is_better, (False, True))
    chosen = None if average is BY_DEFAULT else average
    return CountMetric(formula, chosen, bool(greater_is_better), _order_of(formula))


def _order_of(formula: Formula) -> tuple[str, ...]:
    """Return the counts in the order of a formula's parameters, and refuse misleading names."""
    try:
        parameters = list(inspect.signature(formula).parameters)
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return _USUAL_ORDER
    order = tuple(name.lower() for name in parameters[: len(_USUAL_ORDER)])
    if set(order) == set(_USUAL_ORDER):
        return order
    for name, usual in zip(order, _USUAL_ORDER, strict=False):
        if name in _USUAL_ORDER and name != usual:
            raise ValueError(
                f"The formula's parameter {name} would be given {usual}. Name all four of tp, fp, "
                "fn and tn, in any order."
            )
    return _USUAL_ORDER


@dataclass(frozen=True)
class CountMetric:
    """A formula of the four counts, with its average. `count_metric` makes one."""

    _formula: Formula
    _average: Average | Literal["samples"] | None
    _greater_is_better: bool
    _order: tuple[str, ...] = _USUAL_ORDER

    def __repr__(self) -> str:
        return f"count_metric({getattr(self._formula, '__name__', self._formula)})"

    def _under(self, key: str) -> Metric:
        """Return it as the metric that a report has under this key."""
        identity: dict[str, Any] = {"average": self._average}
        if self._average == "samples":
            # Its sums hold the formula's values, so they go on only with a formula that agrees.
            identity["values"] = [f"{value:.9g}" for value in self._ratio(PROBE)]
            metric = mean_over_rows(f"count_metric {key!a}", self._ratio)
        else:
            metric = Metric(COUNTING, self._score, per_label=(key, self._per_label))
        return replace(metric, higher_is_better=self._greater_is_better, identity=identity)

    def _ratio(self, counts: Counts) -> Array:
        """Return the formula's values, and refuse anything but one number for each entry."""
        # They are copied, since other metrics read the same counts.
        arguments = [np.copy(getattr(counts, name)) for name in self._order]
        with np.errstate(all="ignore"):
            values = np.asarray(self._formula(*arguments))
        tp = counts.tp
        if values.shape != tp.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"The formula of {self!r} must return a number for each of its {len(tp)} entries; "
                f"got {values!r:.60}. Use np.maximum and np.where, which work entry by entry."
            )
        return values.astype(np.float64)

    def _score(self, state: FinishedState, zero_division: float) -> Score:
        assert self._average != "samples"
        return scored_counts(state).unscaled().average(self._ratio, self._average, zero_division)

    def _per_label(self, state: FinishedState, zero_division: float) -> Array:
        return counts_of_every_label(state).unscaled().per_label(self._ratio, zero_division)
