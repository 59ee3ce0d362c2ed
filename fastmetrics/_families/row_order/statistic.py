"""The statistic of the metrics that rank each row by itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import MEAN, RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import Statistic
from fastmetrics._families.ranking.exact import Ranker, pivots_by_series, rank_sums
from fastmetrics._families.ranking.formulas import RankSums
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import Signs, of_sparse_ranking
from fastmetrics._support.types import Array


def rank_rows(cells: Cells, threads: int | None) -> RankSums:
    """Each row ranked by itself."""
    entries = np.flatnonzero(cells.truth.view(bool))
    pivots = pivots_by_series(
        cells.scores.take(entries), np.searchsorted(entries, cells.indptr), threads
    )
    ranker = Ranker(pivots, cells.labels, weighted=False, most_threads=threads)
    ranker.add_series(cells.truth, cells.scores, None, cells.indptr)
    if cells.indices is not None:
        ranker.add_absent(cells.absent(), cells.absent_score)
    return rank_sums(pivots, ranker.table, threads)[0]


@dataclass(frozen=True)
class RowOrder(RowSums):
    formulas: Mapping[str, Callable[[RankSums], Array]]  # by the name of their mean

    allows_renumbering = True

    def joined(self, other: Statistic) -> Statistic | None:
        return (
            RowOrder({**self.formulas, **other.formulas}) if isinstance(other, RowOrder) else None
        )

    def signs(self, batch: Batch, block: Block) -> Signs:
        return of_sparse_ranking(block.given_scores)

    def shapes(self, labels: int) -> Shapes:
        return dict.fromkeys(self.formulas, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        sums = rank_rows(piece.checked_cells(), piece.batch.options.threads)
        for name, formula in self.formulas.items():
            sink.add_mean(name, piece.rows, formula(sums))
