"""The statistic of the metrics that rank each row by itself."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import MEAN, RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import HasSigns, Statistic, Traits
from fastmetrics._families.ranking.formulas import RankSums, average_precision, roc_auc
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.short import points_of_each_series, rank_each_series
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import Signs, signs_of_sparse_ranking
from fastmetrics._support.types import Array


@dataclass(frozen=True)
class RowOrder(RowSums, HasSigns):
    formulas: Mapping[str, Callable[[RankSums], Array]]  # by the name of their mean

    traits = Traits(allows_renumbering=True)

    def joined(self, other: Statistic) -> Statistic | None:
        return (
            RowOrder({**self.formulas, **other.formulas}) if isinstance(other, RowOrder) else None
        )

    def signs(self, batch: Batch, block: Block) -> Signs:
        return signs_of_sparse_ranking(block)

    def shapes(self, labels: int) -> Shapes:
        return dict.fromkeys(self.formulas, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        threads = piece.batch.options.threads
        covered = _covered_cells(piece) if self._averages_labels else None
        of_cells: dict[bool, RankSums] = {}
        for name, formula in self.formulas.items():
            is_cut = covered is not None and formula in _OF_COVERED_LABELS
            if is_cut not in of_cells:
                cells = covered if covered is not None and is_cut else piece.cells
                splits_ties = roc_auc in self.formulas.values()
                of_cells[is_cut] = rank_each_series(
                    cells, splits_ties, threads, piece.checked_cells
                )
                piece.checked = True
            sink.add_mean(name, piece.rows, formula(of_cells[is_cut]))

    @property
    def _averages_labels(self) -> bool:
        return any(formula in _OF_COVERED_LABELS for formula in self.formulas.values())

    def options_read(self, batch: Batch) -> Set[str]:
        return {"labels"} if self._averages_labels else set()


@dataclass(frozen=True)
class RowPoints(RowSums, HasSigns):
    points: Mapping[str, Point]  # by the name of their mean

    traits = Traits(allows_renumbering=True)

    def joined(self, other: Statistic) -> Statistic | None:
        return RowPoints({**self.points, **other.points}) if isinstance(other, RowPoints) else None

    def signs(self, batch: Batch, block: Block) -> Signs:
        return signs_of_sparse_ranking(block)

    def shapes(self, labels: int) -> Shapes:
        return dict.fromkeys(self.points, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        covered = _covered_cells(piece)
        found = points_of_each_series(
            piece.checked_cells() if covered is None else covered,
            self.points.values(),
            piece.batch.options.threads,
        )
        for name, values in zip(self.points, found, strict=True):
            sink.add_mean(name, piece.rows, values)

    def options_read(self, batch: Batch) -> Set[str]:
        return {"labels"}


_OF_COVERED_LABELS = (roc_auc, average_precision)


def _covered_cells(piece: Piece) -> Cells | None:
    """Return the cells of the labels that averages cover, or None if that is all of them."""
    space = piece.batch.space
    if space.covered is None:
        return None
    return piece.checked_cells().only_labels(space.covered, space.covered_count)
