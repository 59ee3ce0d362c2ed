"""The statistic of the metrics that rank each row by itself."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score, split_suffix, with_suffix
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import MEAN, RowSink, RowSums, Shapes, row_mean, row_values
from fastmetrics._engine.statistic import HasSigns, Plan, Statistic, Traits
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking.formulas import SeriesSums, average_precision, roc_auc
from fastmetrics._families.ranking.tallies import (
    EXAMPLES,
    Point,
    parse_point,
    points_of_each_series,
    rank_each_series,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import Signs, signs_of_sparse_ranking
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import MULTILABEL, Array, Task


@dataclass(frozen=True)
class RowOrder(RowSums, HasSigns):
    formulas: Mapping[str, Callable[[SeriesSums], Array]]  # by the name of their mean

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
        of_cells: dict[bool, SeriesSums] = {}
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


# The names and formulas of the metrics that rank each row by itself.


# These three follow scikit-learn on ties, and on rows that have no pair to order.
def lrap(sums: SeriesSums) -> Array:
    return np.nan_to_num(average_precision(sums), nan=1.0)


def ranking_loss(sums: SeriesSums) -> Array:
    return np.nan_to_num(divide(sums.beaten + sums.tied, sums.positives * sums.negatives))


def coverage_error(sums: SeriesSums) -> Array:
    return sums.depth


def _mean(name: str, state: FinishedState, zero_division: float) -> Score:
    return row_mean(name, state, np.nan)._replace(left_out=True)


def _metric(
    name: str, statistic: RowSums, tasks: tuple[Task, ...], higher_is_better: bool = True
) -> Metric:
    return Metric(
        Plan(statistic, tasks={name: tasks}),
        partial(_mean, name),
        higher_is_better,
        is_ratio=False,
        per_row=lambda piece, _: row_values(statistic, piece, np.nan),
    )


_METRICS = {
    name: _metric(name, RowOrder({name: formula}), tasks, higher_is_better)
    for name, formula, tasks, higher_is_better in [
        ("lrap", lrap, WITH_COLUMNS, True),
        ("ranking_loss", ranking_loss, WITH_COLUMNS, False),
        ("coverage_error", coverage_error, WITH_COLUMNS, False),
        ("roc_auc_samples", roc_auc, (MULTILABEL,), True),
        ("average_precision_samples", average_precision, (MULTILABEL,), True),
    ]
}


def names() -> list[str]:
    return [*_METRICS, *(with_suffix(stem, "samples") for stem in EXAMPLES)]


def find(name: str) -> Metric | None:
    stem, average = split_suffix(name)
    if average == "samples" and (point := parse_point(stem)):
        return _metric(name, RowPoints({name: point}), (MULTILABEL,))
    return _METRICS.get(name)
