"""The statistic of the `@k` metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import Traits
from fastmetrics._engine.totals import Results
from fastmetrics._families.top_k.metrics import (
    TopK,
)
from fastmetrics._families.top_k.selection import (
    hits_to_r,
    select_rows,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._support.types import Array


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
