"""The names and formulas of the metrics that rank each row by itself."""

from functools import partial

import numpy as np

from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score, split_suffix, with_suffix
from fastmetrics._engine.row_sums import RowSums, row_mean, row_values
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.ranking.formulas import RankSums, average_precision, roc_auc
from fastmetrics._families.ranking.points import EXAMPLES, parse_point
from fastmetrics._families.row_order.statistic import RowOrder, RowPoints
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import MULTILABEL, Array, Task


# These three follow scikit-learn on ties, and on rows that have no pair to order.
def lrap(sums: RankSums) -> Array:
    return np.nan_to_num(average_precision(sums), nan=1.0)


def ranking_loss(sums: RankSums) -> Array:
    return np.nan_to_num(divide(sums.beaten + sums.tied, sums.positives * sums.negatives))


def coverage_error(sums: RankSums) -> Array:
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
