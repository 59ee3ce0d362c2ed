"""The statistic of the probability metrics."""

from dataclasses import dataclass

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Accumulator, Resampler, Statistic
from fastmetrics._engine.stored import Stored
from fastmetrics._engine.totals import Totals
from fastmetrics._families.probability.device import losses_on_device
from fastmetrics._families.probability.kernels import CALIBRATION_BINS
from fastmetrics._families.probability.resampling import LossResampler
from fastmetrics._families.probability.sums import CALIBRATION, LOG_LOSS, PAC, LossAccumulator
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, Signs


@dataclass(frozen=True)
class Losses(Statistic):
    wanted: frozenset[str]

    checks_cells = True
    allows_renumbering = True
    runs_on_device = True

    @property
    def needs_probabilities(self) -> bool:
        return self.wanted != {PAC}  # ChaLearn's clips any score

    def joined(self, other: Statistic) -> Statistic | None:
        return Losses(self.wanted | other.wanted) if isinstance(other, Losses) else None

    def start(self, batch: Batch) -> Accumulator:
        return LossAccumulator(batch, self.wanted)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        return losses_on_device(rows, self.wanted), NO_SIGNS

    def resampler(self, batch: Batch, whole: State) -> Resampler:
        return LossResampler(batch, self.wanted)

    def restore(self, stored: Stored) -> Totals:
        return {
            name: stored.sums(name, 4, CALIBRATION_BINS)
            if name == CALIBRATION
            else stored.label_sums(name, 3, unbounded=int(name == LOG_LOSS))
            for name in self.wanted
        }
