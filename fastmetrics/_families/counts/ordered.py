"""Weighted kappa, for classes that have an order, from the pairs of the confusion matrix.

As in scikit-learn, the *scale* is the classes that occur on either side, or those of `labels` in
the order given, and the distance between two classes is counted in steps along it. Ids and numbers
order themselves. Other names are never sorted, since "high, low, medium" would be silently wrong.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.metric import Score
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import Resampler
from fastmetrics._engine.totals import FinishedState, Results
from fastmetrics._families.counts.by_class import PAIRS, PairSums, class_pairs
from fastmetrics._families.counts.views import COUNTS, scored_counts
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import Caveat
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.findings import WEIGHTED
from fastmetrics._inputs.labels import NO_COLUMN, LabelSpace
from fastmetrics._inputs.names import column_numbers
from fastmetrics._jit.codes import FN
from fastmetrics._support.errors import option, say
from fastmetrics._support.types import BINARY, Array

# From the share of the rows at each step of the scale, in the truth and in the predictions, to the
# mean cost of a row if the two were independent.
_ChanceCost: TypeAlias = Callable[[Array, Array], float]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
# Two sums of the same weights in different orders differ by less than this share of themselves.
_ROUNDING_OF_SUMS = 1e-9
_MOST_SHOWN_CLASSES = 12


def _chance_distance(true: Array, predicted: Array) -> float:
    """Return the mean distance, as the sum over the steps of the chance that a pair spans it."""
    return float(_spanning(true, predicted) + _spanning(predicted, true))


def _spanning(lower: Array, upper: Array) -> Array:
    at_or_above = upper[::-1].cumsum()[::-1]
    return lower.cumsum()[:-1] @ at_or_above[1:]


def _chance_square(true: Array, predicted: Array) -> float:
    """Return the mean squared distance, from the means and the variances of the two sides."""
    steps = np.arange(len(true))
    true_mean = true @ steps
    predicted_mean = predicted @ steps
    variances = true @ (steps - true_mean) ** 2 + predicted @ (steps - predicted_mean) ** 2
    return float(variances + (true_mean - predicted_mean) ** 2)


# By the power of the distance that an error costs.
_CHANCE_COSTS: dict[int, _ChanceCost] = {1: _chance_distance, 2: _chance_square}


def weighted_kappa(power: int, state: FinishedState, zero_division: float) -> Score:
    """Return the kappa in which an error costs this power of its distance along the scale."""
    if state.target.task == BINARY:  # Every error is one step.
        return scored_counts(state).kappa(zero_division)
    pairs = state[PAIRS]
    if _has_unanswered_rows(state):
        warning = "Weighted kappa is NaN: some rows have no prediction, and so no distance."
        return Score(np.nan, undefined=1, left_out=True, warning=warning)

    scale = _scale_of(pairs, state.space)
    true = _steps_of(pairs.true, scale)
    predicted = _steps_of(pairs.predicted, scale)
    is_kept = (true != NO_COLUMN) & (predicted != NO_COLUMN)
    true = true[is_kept]
    predicted = predicted[is_kept]
    note = _note_of_scale(scale, state.space, has_all_rows=bool(is_kept.all()))
    if len(np.union1d(true, predicted)) < 2:
        return Score(zero_division, undefined=1, note=note)

    shares = pairs.amounts[is_kept] / pairs.amounts[is_kept].sum()
    cost = shares @ np.abs(true - predicted) ** power
    true_shares = np.bincount(true, shares, len(scale))
    predicted_shares = np.bincount(predicted, shares, len(scale))
    chance_cost = _CHANCE_COSTS[power](true_shares, predicted_shares)
    return Score(float(1 - cost / chance_cost), defined=1, note=note)


def _has_unanswered_rows(state: FinishedState) -> bool:
    """Return whether some misses are in no pair, as those of a row without any score are."""
    pairs = state[PAIRS]
    counts = state[COUNTS].table
    wrong_answers = pairs.amounts[pairs.true != pairs.predicted].sum()
    rounding = _ROUNDING_OF_SUMS * counts[FN:].sum() if counts.dtype.kind == "f" else 0
    return bool(counts[FN].sum() - wrong_answers > rounding)


def _scale_of(pairs: PairSums, space: LabelSpace) -> Array:
    """Return the ids of the classes in their order."""
    if space.chosen is not None:
        return np.array(list(dict.fromkeys(space.columns_of(space.chosen, "labels"))))
    seen = np.union1d(pairs.true, pairs.predicted)
    if space.names is None or not _are_numbers(space.names):
        return seen
    return seen[np.argsort([float(space.names[id_]) for id_ in seen])]


def _steps_of(ids: Array, scale: Array) -> Array:
    """Return the position of each class on the scale, or NO_COLUMN if it is not on it."""
    positions = np.full(max(ids.max(initial=0), scale.max(initial=0)) + 1, NO_COLUMN)
    positions[scale] = np.arange(len(scale))
    return positions[ids]


def _note_of_scale(scale: Array, space: LabelSpace, *, has_all_rows: bool) -> str:
    """Return what a report says of the scale, which is nothing for ids in a row."""
    if has_all_rows and space.names is None and (np.diff(scale) == 1).all():
        return ""
    note = f"the classes {_listed(scale, space)} are one step apart, in this order."
    if not has_all_rows:
        return f"{note} Rows with any other class are left out."
    return note


def _listed(ids: Array, space: LabelSpace) -> str:
    """Return the names of the first few of these classes."""
    shown = [space.names[id_] if space.names else str(id_) for id_ in ids[:_MOST_SHOWN_CLASSES]]
    if len(ids) > len(shown):
        shown.append("...")
    return ", ".join(shown)


def doubts_of_scale(state: FinishedState) -> Iterator[Caveat]:
    """Yield a doubt if `labels` lacks classes that occur, whose rows weighted kappa leaves out."""
    if state.space.chosen is None or state.target.task == BINARY or PAIRS not in state:
        return
    pairs = state[PAIRS]
    strays = np.setdiff1d(np.union1d(pairs.true, pairs.predicted), _scale_of(pairs, state.space))
    if not len(strays):
        return
    lost = pairs.amounts[np.isin(pairs.true, strays) | np.isin(pairs.predicted, strays)].sum()
    total = pairs.amounts.sum()
    amount = f"{lost:,.0f} of {total:,.0f} rows"
    if any(WEIGHTED in form.details for form in state.findings.forms):
        amount = f"rows with {100 * lost / total:.3g}% of the weight"
    text = say(
        f"Weighted kappa leaves out {amount}, because ",
        option("labels"),
        f" lacks their true or predicted class: {_listed(strays, state.space)}. List every class "
        "as the data spells it, or if this is meant, drop those rows first.",
    )
    yield Caveat("off_scale", text)


def _are_numbers(names: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, names))


def refuse_unordered(batch: Batch) -> None:
    """Refuse a multiclass batch whose classes have names in an order that nobody has stated."""
    space = batch.space
    if space.names is None or space.chosen is not None or _are_numbers(space.names):
        return
    from_file = batch.truth.from_file
    is_declared = from_file is None or from_file.declares_names
    if is_declared and batch.options.label_names == space.names:
        return
    if not space.follows_rows:
        numbers = column_numbers(space.names)  # Columns such as p0, p1 and p2 show their order.
        if len(space.names) <= 2 or (numbers is not None and numbers == sorted(numbers)):
            return
    refuse_conflicts(facts_of(Fact.ORDERS_CLASSES, Fact.UNORDERED_NAMES))


class PairResampler:
    """Adds the pairs of classes to what a resampler of the counts gives.

    A resample can have only the pairs of `whole`, which are those of all the rows.
    """

    def __init__(self, of_counts: Resampler, batch: Batch, whole: PairSums) -> None:
        self._of_counts = of_counts
        self._whole = whole
        self._classes = int(whole.predicted.max(initial=0)) + 1
        self._cells = whole.true * self._classes + whole.predicted
        self._terms = Terms((len(self._cells),), batch.options.threads)

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        self._of_counts.add(piece)
        for block in piece.block.runs():
            true, predicted = class_pairs(piece.batch, block).astype(np.int64)
            is_pair = predicted >= 0
            if block.weights is not None:
                is_pair &= block.weights > 0
            rows = np.flatnonzero(is_pair)
            cells = true[rows] * self._classes + predicted[rows]
            self._terms.add(self._cells.searchsorted(cells), block.first_row + rows)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the counts and the pairs of each of these resamples."""
        whole = self._whole
        counted = self._of_counts.results(draws, weights)
        for results, amounts in zip(counted, self._terms.tables(draws, weights), strict=True):
            occurs = amounts > 0
            pairs = PairSums(whole.true[occurs], whole.predicted[occurs], amounts[occurs])
            yield {**results, PAIRS: pairs}
