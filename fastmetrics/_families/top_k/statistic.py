"""The statistic of the `@k` metrics."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.pieces import PIECE_ROWS, Piece, RowSet
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes, Summed
from fastmetrics._engine.statistic import RunsOnDevice, Statistic, Traits
from fastmetrics._engine.totals import Results, Totals
from fastmetrics._families.top_k.device import hits_to_r_on_device, select_on_device
from fastmetrics._families.top_k.formulas import (
    COVERAGE,
    FORMULAS,
    PROPENSITY_SCORED,
    R_PRECISION,
    Selection,
    Top,
)
from fastmetrics._families.top_k.selection import hits_to_r, select_rows, with_gains
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.options import Options
from fastmetrics._support.types import Array


@dataclass(frozen=True)
class TopK(RowSums, RunsOnDevice):
    wanted: Mapping[str, tuple[str, int]]  # each name's stem and k

    @cached_property
    def traits(self) -> Traits:
        scored = [name for name, (stem, _) in self.wanted.items() if stem in PROPENSITY_SCORED]
        return Traits(
            checks_cells=True,
            allows_renumbering=True,
            reads_only_choices=True,
            facts={Fact.PROPENSITY_METRIC: scored[0]} if scored else {},
        )

    def options_read(self, batch: Batch) -> Set[str]:
        return {"inverse_propensity"} if self._has(*PROPENSITY_SCORED) else set()

    def joined(self, other: Statistic) -> Statistic | None:
        return TopK({**self.wanted, **other.wanted}) if isinstance(other, TopK) else None

    @property
    def deepest(self) -> int:
        return max(k for _, k in self.wanted.values())

    def _has(self, *stems: str) -> bool:
        return any(stem in stems for stem, _ in self.wanted.values())

    def most_rows(self, batch: Batch) -> int:
        return max(1, PIECE_ROWS // min(batch.scores.columns, self.deepest))

    def shapes(self, labels: int) -> Shapes:
        return {
            name: (2, labels) if stem == COVERAGE else (2,)
            for name, (stem, _) in self.wanted.items()
        }

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        with_labels = self._has(COVERAGE, *PROPENSITY_SCORED)
        selection = select_rows(piece, self.deepest, with_labels=with_labels)
        to_r = partial(hits_to_r, piece, selection, None)
        self.add_selection(selection, to_r, piece.rows, piece.batch.options, sink)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        with_labels = self._has(COVERAGE, *PROPENSITY_SCORED)
        selection = select_on_device(rows, self.deepest, with_labels=with_labels)
        sink, to_r = Summed(self.shapes(rows.scores.shape[1])), partial(hits_to_r_on_device, rows)
        self.add_selection(selection, to_r, rows.row_set, rows.batch.options, sink)
        return sink.totals(), NO_SIGNS

    def add_selection(
        self,
        selection: Selection,
        to_r: Callable[[], Array],
        rows: RowSet,
        options: Options,
        sink: RowSink,
    ) -> None:
        hits, true_counts, hit_labels, true_labels = selection
        top = Top(hits, true_counts, hits, hits)
        if self._has(*PROPENSITY_SCORED):
            assert options.inverse_propensity is not None
            top = with_gains(selection, options.inverse_propensity, self.deepest, options.threads)
        for name, (stem, k) in self.wanted.items():
            if stem == COVERAGE:
                found = np.nonzero(hits[:k])
                sink.count(name, rows.numbers[found[1]], 0, hit_labels[found])
                sink.count(name, rows.numbers.repeat(true_counts), 1, true_labels)
            elif stem == R_PRECISION:
                sink.add(name, rows, to_r() / np.maximum(1, true_counts), 1.0)
            else:
                sink.add(name, rows, *FORMULAS[stem](top, k))


@dataclass(frozen=True, eq=False)
class TopKByKind(RowSums):
    """One selection among all labels, in which each kind's labels in turn count as true."""

    whole: TopK
    kinds: Sequence[Array]  # the ids of each one's labels

    traits = Traits(checks_cells=True, reads_only_choices=True)

    def _of_kind(self, kind: int) -> TopK:
        return TopK({f"{kind} {name}": wanted for name, wanted in self.whole.wanted.items()})

    def most_rows(self, batch: Batch) -> int:
        return self.whole.most_rows(batch)

    def shapes(self, labels: int) -> Shapes:
        each = (self._of_kind(kind).shapes(labels) for kind in range(len(self.kinds)))
        return {name: shape for shapes in each for name, shape in shapes.items()}

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        selection = select_rows(piece, self.whole.deepest, with_labels=True)
        for kind, ids in enumerate(self.kinds):
            mask = np.zeros(piece.cells.labels, bool)
            mask[ids] = True
            fewer = selection.only(mask)
            to_r = partial(hits_to_r, piece, fewer, mask)
            self._of_kind(kind).add_selection(fewer, to_r, piece.rows, piece.batch.options, sink)

    def split(self, totals: Results) -> list[Results]:
        return [
            {name: totals[f"{kind} {name}"] for name in self.whole.wanted}
            for kind in range(len(self.kinds))
        ]
