"""The probability metrics: their statistic, its resamplers, their formulas and their names.

Nothing here depends on the kind of truth. What does is in a subclass of `TargetLosses`, so a new
kind of truth is a new entry in `_LOSSES_BY_TARGET`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastmetrics._engine.by_group import (
    GroupFormula,
)
from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.metric import Metric, Score, normalize
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.statistic import (
    Accumulator,
    GroupAccumulator,
    HasResampler,
    Plan,
    Resampler,
    RunsOnDevice,
    Statistic,
    SumsByGroup,
    Surveys,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, LabelSums, Results, Sums, Totals
from fastmetrics._families.probability import slices
from fastmetrics._families.probability.cells import CellLosses
from fastmetrics._families.probability.classes import ClassLosses
from fastmetrics._families.probability.kernels import (
    BIN_KEPT,
    BIN_PROBABILITY,
    BIN_SQUARED_ERROR,
    BIN_TRUE,
    CALIBRATION_BINS,
    LABEL_KEPT,
    LABEL_LOSS,
    LABEL_TRUE,
    ROW_KEPT,
    ROW_SQUARED_ERROR,
)
from fastmetrics._families.probability.soft import SoftLosses
from fastmetrics._families.probability.sums import (
    BIN_QUANTITIES,
    CALIBRATION,
    LABEL_QUANTITIES,
    LOG_LOSS,
    PAC,
    ROW_QUANTITIES,
    LossTables,
    TargetLosses,
    restore_total,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact, facts_of
from fastmetrics._inputs.findings import NO_FINDINGS, NO_SIGNS, Findings, Signs
from fastmetrics._inputs.soft import SoftTarget, signs_of_distributions
from fastmetrics._inputs.target import CellTarget, ClassTarget, Target
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Array, Task

_LOSSES_BY_TARGET: dict[type[Target], type[TargetLosses]] = {
    CellTarget: CellLosses,
    ClassTarget: ClassLosses,
    SoftTarget: SoftLosses,
}


def _losses_of(batch: Batch) -> TargetLosses:
    """Return the losses of a batch's kind of truth."""
    return _LOSSES_BY_TARGET[type(batch.target)](batch)


# The statistic.


@dataclass(frozen=True)
class Losses(Statistic, RunsOnDevice, SumsByGroup, HasResampler, Surveys):
    """The totals of the probability metrics. They cover all labels, and read no metric's option.

    Attributes
    ----------
    wanted
        The keys of the totals, among LOG_LOSS, PAC and CALIBRATION.
    takes_soft_labels
        Whether all the metrics that read them have a meaning for truth that holds probabilities.
    """

    wanted: frozenset[str]
    takes_soft_labels: bool = False

    @cached_property
    def traits(self) -> Traits:
        """What the engine should know in order to feed it."""
        return Traits(
            needs_probabilities=self.wanted != {PAC},  # ChaLearn's loss clips any score.
            takes_soft_labels=self.takes_soft_labels,
            checks_cells=True,
            allows_renumbering=True,
            facts=facts_of(Fact.READS_PROBABILITIES),
        )

    def joined(self, other: Statistic) -> Statistic | None:
        """Return the statistic of both one's totals and another's."""
        if isinstance(other, Losses):
            takes_soft_labels = self.takes_soft_labels and other.takes_soft_labels
            return Losses(self.wanted | other.wanted, takes_soft_labels)
        return None

    def survey(self, sample: Piece) -> Findings:
        """Return the signs that soft labels, whose task was not given, are those of classes."""
        options = sample.batch.options
        if options.soft_labels and options.task is None and sample.batch.task == MULTILABEL:
            return Findings(signs_of_distributions(sample.cells))
        return NO_FINDINGS

    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""
        return _LossAccumulator(batch, self)

    def start_groups(self, batch: Batch, groups: int) -> GroupAccumulator | None:
        """Return a new accumulator for so many groups, if the rows are dense."""
        losses = _losses_of(batch)
        if not slices.GroupLosses.can_measure(losses):
            return None
        return slices.GroupLosses(losses, self.wanted, groups)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        """Return the totals of some valid rows on a GPU."""
        tables = LossTables(self.wanted, labels=rows.scores.shape[1])
        _losses_of(rows.batch).add_on_device(rows, tables)
        return tables.totals(), NO_SIGNS

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a new resampler of all its totals."""
        losses = _losses_of(batch)
        resamplers: list[Resampler] = []
        if LOG_LOSS in self.wanted:
            resamplers.append(_LogLossResampler(losses))
        if PAC in self.wanted:
            resamplers.append(losses.pac_resampler())
        if CALIBRATION in self.wanted:
            resamplers.append(_CalibrationResampler(losses))
        return _LossResampler(resamplers)

    def restore(self, stored: Stored) -> Totals:
        """Return its totals from a checkpoint."""
        return {key: restore_total(stored, key) for key in self.wanted}


class _LossAccumulator:
    """Adds up the totals of one batch."""

    def __init__(self, batch: Batch, statistic: Losses) -> None:
        self._losses = _losses_of(batch)
        self._tables = LossTables(statistic.wanted, labels=batch.scores.columns)
        self._needs_probabilities = statistic.traits.needs_probabilities

    def add(self, piece: Piece) -> None:
        """Take in some more rows, whose values are checked on the way."""
        self._check(piece, self._losses.add(piece, self._tables))

    def stage(self, piece: Piece) -> Stage | None:
        """Return the steps of `add`, if its kernel can share a pass with others."""
        return self._losses.stage(piece, self._tables, then=partial(self._check, piece))

    def _check(self, piece: Piece, faults: int) -> None:
        """Raise if a score of a piece was flagged as no probability, and must be one."""
        if faults and self._needs_probabilities:
            piece.complain()

    def totals(self) -> Totals:
        """Return what all the rows add up to."""
        return self._tables.totals()


class _LogLossResampler:
    """Lists each row's log loss as if there were one label, since the formulas only sum labels.

    Infinite losses are counted apart, because a row that is not drawn adds 0 times its loss.
    """

    def __init__(self, losses: TargetLosses) -> None:
        self._losses = losses
        self._terms = Terms((3,), losses.threads)

    def add(self, piece: Piece) -> None:
        """List each row's finite loss, whether it is infinite, and how many losses it has."""
        losses, counts = self._losses.log_loss_by_row(piece.cells)
        is_infinite = np.isinf(losses)
        finite_losses = np.where(is_infinite, 0, losses)
        self._terms.add_rows(piece.rows.numbers, finite_losses, is_infinite, counts)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the total LOG_LOSS of each of these resamples."""
        for finite_loss, infinite_weight, kept in self._terms.tables(draws, weights):
            table = np.zeros((LABEL_QUANTITIES, 1))
            table[LABEL_LOSS] = np.inf if infinite_weight else finite_loss
            table[LABEL_KEPT] = kept
            yield {LOG_LOSS: LabelSums(table)}


class _CalibrationResampler:
    """Lists what each row adds to calibration.

    The formulas read only each bin's true weight less its probability, and sums over all the bins.
    So that difference stands as the true weight, and the first bin holds those sums.
    """

    def __init__(self, losses: TargetLosses) -> None:
        self._losses = losses
        self._terms = Terms((ROW_QUANTITIES,), losses.threads)

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        self._terms.add_rows(piece.rows.numbers, *self._losses.calibration_by_row(piece.cells))

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the total CALIBRATION of each of these resamples."""
        for sums in self._terms.tables(draws, weights):
            table = np.zeros((BIN_QUANTITIES, CALIBRATION_BINS))
            table[BIN_TRUE] = sums[:CALIBRATION_BINS]
            table[BIN_SQUARED_ERROR, 0] = sums[ROW_SQUARED_ERROR]
            table[BIN_KEPT, 0] = sums[ROW_KEPT]
            yield {CALIBRATION: Sums(table)}


class _LossResampler:
    """Joins the resamplers of several totals."""

    def __init__(self, resamplers: Sequence[Resampler]) -> None:
        self._resamplers = resamplers

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""
        for resampler in self._resamplers:
            resampler.add(piece)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield all the totals of each of these resamples."""
        streams = [resampler.results(draws, weights) for resampler in self._resamplers]
        for parts in zip(*streams, strict=True):
            yield {key: total for part in parts for key, total in part.items()}


# The formulas. A loss of nothing is NaN, whatever `zero_division` is.


def _mean(sums: Array, weights: Array) -> Score:
    """Return the sum of `sums` over that of `weights`."""
    with np.errstate(over="ignore"):
        return Score(float(divide(sums.sum(), check_finite(weights.sum()))))


def _log_loss(state: FinishedState, zero_division: float) -> Score:
    """Return the mean negative logarithm of the probability that the truth was given."""
    table = state[LOG_LOSS].whole()
    check_finite(table[LABEL_TRUE:])  # The loss itself may rightly be infinite.
    return _mean(table[LABEL_LOSS], table[LABEL_KEPT])


def _perplexity(state: FinishedState, zero_division: float) -> Score:
    """Return the exponential of the log loss."""
    with np.errstate(over="ignore"):
        return Score(float(np.exp(_log_loss(state, zero_division).value)))


def _brier(state: FinishedState, zero_division: float) -> Score:
    """Return the mean squared error of the probabilities."""
    table = check_finite(state[CALIBRATION].values)
    return _mean(table[BIN_SQUARED_ERROR], table[BIN_KEPT])


def ece(table: Array) -> Score:
    """Return the expected calibration error of a table of CALIBRATION.

    It is the weighted mean, over the bins, of the gap between the share that is true and the mean
    probability.
    """
    gaps = np.abs(table[BIN_TRUE] - table[BIN_PROBABILITY])
    return _mean(gaps, table[BIN_KEPT])


def _ece(state: FinishedState, zero_division: float) -> Score:
    """Return the expected calibration error."""
    return ece(check_finite(state[CALIBRATION].values))


def _pac(state: FinishedState, zero_division: float) -> Score:
    """Return ChaLearn's probabilistic accuracy, where predicting each label's share scores 0."""
    table = check_finite(state[PAC].whole())
    losses, true, kept = table[:, table[LABEL_KEPT] > 0]
    if not len(kept):
        return Score(np.nan)
    accuracy, chance = _LOSSES_BY_TARGET[type(state.target)].pac(losses, true, kept)
    return Score(normalize(accuracy, chance))


def _log_loss_per_row(piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """Return the rows of a piece that count, and the log loss of each."""
    losses, counts = _losses_of(piece.batch).log_loss_by_row(piece.cells)
    return piece.rows.numbers, divide(losses, counts)


def _perplexity_per_row(piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """Return the rows of a piece that count, and the perplexity of each."""
    rows, losses = _log_loss_per_row(piece, zero_division)
    with np.errstate(over="ignore"):
        return rows, np.exp(losses)


def _brier_per_row(piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """Return the rows of a piece that count, and the Brier score of each."""
    sums = _losses_of(piece.batch).calibration_by_row(piece.cells)
    return piece.rows.numbers, divide(sums[ROW_SQUARED_ERROR], sums[ROW_KEPT])


# The names.


def _plan(
    key: str, tasks: dict[str, tuple[Task, ...]] | None = None, *, takes_soft_labels: bool = False
) -> Plan:
    """Return the plan that measures one total. `tasks` is as in `Plan`."""
    return Plan(Losses(frozenset([key]), takes_soft_labels), tasks=tasks)


_loss = partial(Metric, higher_is_better=False, is_ratio=False)
_METRICS = {
    "pac_metric": Metric(_plan(PAC), _pac, is_ratio=False),
    "log_loss": _loss(
        _plan(LOG_LOSS, takes_soft_labels=True),
        _log_loss,
        per_row=_log_loss_per_row,
        by_group=GroupFormula(LOG_LOSS, slices.log_loss),
    ),
    "perplexity": _loss(
        _plan(LOG_LOSS, tasks={"perplexity": (MULTICLASS,)}),
        _perplexity,
        per_row=_perplexity_per_row,
        by_group=GroupFormula(LOG_LOSS, slices.perplexity),
    ),
    "brier": _loss(
        _plan(CALIBRATION, takes_soft_labels=True),
        _brier,
        per_row=_brier_per_row,
        by_group=GroupFormula(CALIBRATION, slices.brier),
    ),
    "ece": _loss(_plan(CALIBRATION), _ece, by_group=GroupFormula(CALIBRATION, slices.ece)),
}


def names() -> list[str]:
    """Return the names of these metrics."""
    return list(_METRICS)


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    return _METRICS.get(name)
