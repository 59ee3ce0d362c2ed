"""Each label's counts when a row's top k are its predictions, beside any other counts."""

from dataclasses import dataclass
from typing import Any

from fastmetrics._engine.row_sums import Summed
from fastmetrics._engine.statistic import Accumulator, Statistic, Traits
from fastmetrics._engine.totals import Key, LabelSums, Totals
from fastmetrics._families.counts.accumulator import CountAccumulator
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch


@dataclass(frozen=True)
class CountingInTop(Statistic):
    k: int

    traits = Traits(reads_cells=False, reads_only_choices=True)

    @property
    def name(self) -> Key[LabelSums]:
        return Key(f"counts@{self.k}")

    def start(self, batch: Batch) -> Accumulator:
        return _Renaming(self.name, batch.with_options(top_k=self.k))


class _Renaming:
    def __init__(self, name: str, batch: Batch) -> None:
        self._name, self._counts = name, CountAccumulator(batch, {}, Summed({}))
        self.add: Any = self._counts.add

    def totals(self) -> Totals:
        return {self._name: self._counts.totals()[COUNTS]}
