"""The statistic of the metrics that rank each row by itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import MEAN, RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import Statistic
from fastmetrics._families.ranking.formulas import RankSums, roc_auc
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.short import points_of_each_series, rank_each_series
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import Signs, of_sparse_ranking
from fastmetrics._support.types import Array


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
        splits_ties = roc_auc in self.formulas.values()
        sums = rank_each_series(
            piece.cells, splits_ties, piece.batch.options.threads, piece.checked_cells
        )
        piece.checked = True
        for name, formula in self.formulas.items():
            sink.add_mean(name, piece.rows, formula(sums))


@dataclass(frozen=True)
class RowPoints(RowSums):
    points: Mapping[str, Point]  # by the name of their mean

    allows_renumbering = True

    def joined(self, other: Statistic) -> Statistic | None:
        return RowPoints({**self.points, **other.points}) if isinstance(other, RowPoints) else None

    def signs(self, batch: Batch, block: Block) -> Signs:
        return of_sparse_ranking(block.given_scores)

    def shapes(self, labels: int) -> Shapes:
        return dict.fromkeys(self.points, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        found = points_of_each_series(
            piece.checked_cells(), self.points.values(), piece.batch.options.threads
        )
        for name, values in zip(self.points, found, strict=True):
            sink.add_mean(name, piece.rows, values)
