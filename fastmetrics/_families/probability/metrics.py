"""The statistic of the probability metrics."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.metric import EPSILON, Metric, Score, normalize
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import (
    Accumulator,
    HasResampler,
    Plan,
    Resampler,
    RunsOnDevice,
    Statistic,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Totals
from fastmetrics._families.probability.device import losses_on_device
from fastmetrics._families.probability.kernels import CALIBRATION_BINS
from fastmetrics._families.probability.resampling import Calibration, LogLoss, LossResampler
from fastmetrics._families.probability.sums import CALIBRATION, LOG_LOSS, PAC, LossAccumulator
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import MULTICLASS, Array, Task


@dataclass(frozen=True)
class Losses(Statistic, RunsOnDevice, HasResampler):
    wanted: frozenset[str]

    @cached_property
    def traits(self) -> Traits:
        needs_probabilities = self.wanted != {PAC}  # ChaLearn's clips any score
        return Traits(
            needs_probabilities=needs_probabilities, checks_cells=True, allows_renumbering=True
        )

    def joined(self, other: Statistic) -> Statistic | None:
        return Losses(self.wanted | other.wanted) if isinstance(other, Losses) else None

    def start(self, batch: Batch) -> Accumulator:
        return LossAccumulator(batch, self.wanted)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        return losses_on_device(rows, self.wanted), NO_SIGNS

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        return LossResampler(batch, self.wanted)

    def restore(self, stored: Stored) -> Totals:
        return {
            name: stored.sums(name, 4, CALIBRATION_BINS)
            if name == CALIBRATION
            else stored.label_sums(name, 3, unbounded=int(name == LOG_LOSS))
            for name in self.wanted
        }


# The names and formulas of the probability metrics.


def _mean(total: Array, weight: Array) -> Score:
    with np.errstate(over="ignore"):
        return Score(float(divide(total.sum(), check_finite(weight.sum()))))


def _log_loss(state: FinishedState, zero_division: float) -> Score:
    table = state[LOG_LOSS].whole()
    check_finite(table[1:])
    return _mean(table[0], table[2])


def _perplexity(state: FinishedState, zero_division: float) -> Score:
    with np.errstate(over="ignore"):
        return Score(float(np.exp(_log_loss(state, zero_division).value)))


def _brier(state: FinishedState, zero_division: float) -> Score:
    return _mean(*check_finite(state[CALIBRATION].values)[2:])


def _ece(state: FinishedState, zero_division: float) -> Score:
    return ece(check_finite(state[CALIBRATION].values))


def ece(table: Array) -> Score:
    return _mean(np.abs(table[0] - table[1]), table[3])


def _surprise(chances: Array) -> Array:
    return -np.log(np.clip(chances, EPSILON, 1 - EPSILON))


def _pac(state: FinishedState, zero_division: float) -> Score:
    """ChaLearn's probabilistic accuracy, normalized against predicting each label's share."""
    table = check_finite(state[PAC].whole())
    loss, true, kept = table[:, table[2] > 0]
    if not len(kept):
        return Score(np.nan)
    if state.target.task == MULTICLASS:
        shares = true / true.sum()
        raw, chance = np.exp(-loss.sum() / kept.sum()), np.exp(-(shares * _surprise(shares)).sum())
        return Score(normalize(raw, chance))
    shares = true / kept
    entropy = shares * _surprise(shares) + (1 - shares) * _surprise(1 - shares)
    return Score(normalize(np.exp(-loss / kept).mean(), np.exp(-entropy).mean()))


def _log_loss_per_row(piece: Piece, zero_division: float) -> tuple[Array, Array]:
    return piece.rows.numbers, np.divide(*LogLoss(piece.batch).of_rows(piece.cells))


def _perplexity_per_row(piece: Piece, zero_division: float) -> tuple[Array, Array]:
    rows, losses = _log_loss_per_row(piece, zero_division)
    with np.errstate(over="ignore"):
        return rows, np.exp(losses)


def _brier_per_row(piece: Piece, zero_division: float) -> tuple[Array, Array]:
    errors, cells = Calibration(piece.batch).of_rows(piece.cells)[-2:]
    return piece.rows.numbers, errors / cells


def _plan(total: str, **tasks: tuple[Task, ...]) -> Plan:
    return Plan(Losses(frozenset([total])), tasks=tasks)


_loss = partial(Metric, higher_is_better=False, is_ratio=False)
_METRICS = {
    "pac_metric": Metric(_plan(PAC), _pac, is_ratio=False),
    "log_loss": _loss(_plan(LOG_LOSS), _log_loss, per_row=_log_loss_per_row),
    "perplexity": _loss(
        _plan(LOG_LOSS, perplexity=(MULTICLASS,)), _perplexity, per_row=_perplexity_per_row
    ),
    "brier": _loss(_plan(CALIBRATION), _brier, per_row=_brier_per_row),
    "ece": _loss(_plan(CALIBRATION), _ece),
}
names, find = _METRICS.keys, _METRICS.get
