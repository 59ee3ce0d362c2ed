"""The metrics that rank each row's scores by themselves, and take the mean over the rows.

A row is a short series, so the ranking family's sums and operating points serve here too. The
`_samples` forms of that family's metrics rank only the labels that averages cover, as their other
averages do. `lrap`, `ranking_loss` and `coverage_error` are about a whole row, and rank them all.
"""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from fastmetrics._engine.by_group import GroupFormula, GroupScores, GroupSums, Scoring
from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score, split_suffix, with_suffix
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import (
    MEAN,
    RowSink,
    RowSums,
    Shapes,
    row_mean,
    row_means,
    row_values,
)
from fastmetrics._engine.statistic import HasSigns, Plan, Statistic, Traits
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking.formulas import SeriesSums, average_precision, roc_auc
from fastmetrics._families.ranking.points import POINT_EXAMPLES, Point, parse_point
from fastmetrics._families.ranking.tallies import (
    points_of_each_series,
    rank_each_series,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import signs_of_sparse_ranking
from fastmetrics._inputs.findings import Signs
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import MULTILABEL, Array, Task

_Formula: TypeAlias = Callable[[SeriesSums], Array]

_OF_COVERED_LABELS = (roc_auc, average_precision)


# These three follow scikit-learn on ties, and on rows that have no pair to order.


def lrap(sums: SeriesSums) -> Array:
    """Return each row's average precision, or 1 if it has no true label."""
    return np.nan_to_num(average_precision(sums), nan=1.0)


def ranking_loss(sums: SeriesSums) -> Array:
    """Return the share of each row's pairs whose false label scores as high, or 0 without any."""
    return np.nan_to_num(divide(sums.beaten + sums.tied, sums.positives * sums.negatives))


def coverage_error(sums: SeriesSums) -> Array:
    """Return how many of each row's best labels it takes to include all its true ones."""
    return sums.depth


@dataclass(frozen=True)
class RowOrder(RowSums, HasSigns):
    """The means over the rows of formulas of each row's sums, which are listed by name."""

    formulas: Mapping[str, _Formula]

    traits = Traits(allows_renumbering=True)

    def joined(self, other: Statistic) -> Statistic | None:
        """Return one statistic with the formulas of both, if the other is of this class."""
        if not isinstance(other, RowOrder):
            return None
        return RowOrder({**self.formulas, **other.formulas})

    def options_read(self, batch: Batch) -> Set[str]:
        """Return `labels` if any of its formulas ranks only the covered labels."""
        if any(formula in _OF_COVERED_LABELS for formula in self.formulas.values()):
            return {"labels"}
        return set()

    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return the signs that the absent cells of sparse scores are not meant as they rank."""
        return signs_of_sparse_ranking(block)

    def shapes(self, labels: int) -> Shapes:
        """Return the shape of a mean for each formula."""
        return dict.fromkeys(self.formulas, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink each row's values. Formulas that rank the same labels share their sums."""
        covers_all = piece.batch.space.covers_all
        sums: dict[bool, SeriesSums] = {}  # They are listed by whether labels are left out.
        for name, formula in self.formulas.items():
            is_restricted = not covers_all and formula in _OF_COVERED_LABELS
            if is_restricted not in sums:
                sums[is_restricted] = self._sums_of(piece, is_restricted=is_restricted)
            sink.add_mean(name, piece.rows, formula(sums[is_restricted]))

    def _sums_of(self, piece: Piece, *, is_restricted: bool) -> SeriesSums:
        """Return each row's sums over all its labels, or over the covered ones."""
        sums = rank_each_series(
            _covered_cells(piece) if is_restricted else piece.cells,
            splits_ties=roc_auc in self.formulas.values(),
            most_threads=piece.batch.options.threads,
            check=piece.checked_cells,
        )
        piece.checked = True  # The kernel has read every cell.
        return sums


@dataclass(frozen=True)
class RowPoints(RowSums, HasSigns):
    """The means over the rows of each row's operating points, which are listed by name."""

    points: Mapping[str, Point]

    traits = Traits(allows_renumbering=True)

    def joined(self, other: Statistic) -> Statistic | None:
        """Return one statistic with the points of both, if the other is of this class."""
        if not isinstance(other, RowPoints):
            return None
        return RowPoints({**self.points, **other.points})

    def options_read(self, batch: Batch) -> Set[str]:
        """Return `labels`, since it ranks only the covered labels."""
        return {"labels"}

    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return the signs that the absent cells of sparse scores are not meant as they rank."""
        return signs_of_sparse_ranking(block)

    def shapes(self, labels: int) -> Shapes:
        """Return the shape of a mean for each point."""
        return dict.fromkeys(self.points, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink each row's value at each point."""
        threads = piece.batch.options.threads
        found = points_of_each_series(_covered_cells(piece), self.points.values(), threads)
        for name, values in zip(self.points, found, strict=True):
            sink.add_mean(name, piece.rows, values)


def _covered_cells(piece: Piece) -> Cells:
    """Return a piece's checked cells, of just the labels that averages cover."""
    cells = piece.checked_cells()
    space = piece.batch.space
    if space.covered is None:
        return cells
    return cells.only_labels(space.covered, space.covered_count)


def _mean(name: str, state: FinishedState, zero_division: float) -> Score:
    """Return the mean over the rows that have a value, whatever `zero_division` is."""
    return row_mean(name, state, np.nan)._replace(left_out=True)


def _means(sums: GroupSums, scoring: Scoring) -> GroupScores:
    """Return `_mean` of every group."""
    return row_means(sums, scoring._replace(zero_division=np.nan))


def _of_each_row(statistic: RowSums, piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """Return the rows of a piece that count and their values, with NaN for an undefined one."""
    return row_values(statistic, piece, np.nan)


def _metric(
    name: str, statistic: RowSums, tasks: tuple[Task, ...], *, higher_is_better: bool = True
) -> Metric:
    """Return the metric that is a statistic's one mean, and that suits these tasks."""
    return Metric(
        plan=Plan(statistic, tasks={name: tasks}),
        score=partial(_mean, name),
        higher_is_better=higher_is_better,
        is_ratio=False,
        per_row=partial(_of_each_row, statistic),
        by_group=GroupFormula(name, _means),
    )


_METRICS = {
    name: _metric(name, RowOrder({name: formula}), tasks, higher_is_better=higher_is_better)
    for name, formula, tasks, higher_is_better in [
        ("lrap", lrap, WITH_COLUMNS, True),
        ("ranking_loss", ranking_loss, WITH_COLUMNS, False),
        ("coverage_error", coverage_error, WITH_COLUMNS, False),
        ("roc_auc_samples", roc_auc, (MULTILABEL,), True),
        ("average_precision_samples", average_precision, (MULTILABEL,), True),
    ]
}


def names() -> list[str]:
    """Return the family's names, with one example of each kind of operating point."""
    return [*_METRICS, *(with_suffix(stem, "samples") for stem in POINT_EXAMPLES)]


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    stem, average = split_suffix(name)
    point = parse_point(stem) if average == "samples" else None
    if point is None:
        return _METRICS.get(name)
    return _metric(
        name, RowPoints({name: point}), (MULTILABEL,), higher_is_better=point.higher_is_better
    )
