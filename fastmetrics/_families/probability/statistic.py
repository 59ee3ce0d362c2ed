"""The statistic of the probability metrics."""

from dataclasses import dataclass
from functools import cached_property

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.statistic import (
    Accumulator,
    HasResampler,
    Resampler,
    RunsOnDevice,
    Statistic,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Totals
from fastmetrics._families.probability.device import losses_on_device
from fastmetrics._families.probability.kernels import CALIBRATION_BINS
from fastmetrics._families.probability.resampling import LossResampler
from fastmetrics._families.probability.sums import CALIBRATION, LOG_LOSS, PAC, LossAccumulator
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, Signs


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
