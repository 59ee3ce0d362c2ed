"""The names and formulas of the metrics that rank each row by itself."""

from functools import partial

import numpy as np

from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score
from fastmetrics._engine.row_sums import row_mean
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Plan
from fastmetrics._families.ranking.formulas import RankSums, average_precision, roc_auc
from fastmetrics._families.row_order.statistic import RowOrder
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import MULTILABEL, Array


# These three follow scikit-learn on ties, and on rows that have no pair to order.
def lrap(sums: RankSums) -> Array:
    return np.nan_to_num(average_precision(sums), nan=1.0)


def ranking_loss(sums: RankSums) -> Array:
    return np.nan_to_num(divide(sums.beaten + sums.tied, sums.positives * sums.negatives))


def coverage_error(sums: RankSums) -> Array:
    return sums.depth


def _mean(name: str, state: State, zero_division: float) -> Score:
    return row_mean(name, state, np.nan)._replace(left_out=True)


_METRICS = {
    name: Metric(
        Plan(RowOrder({name: formula}), tasks={name: tasks}),
        partial(_mean, name),
        higher_is_better,
        is_ratio=False,
    )
    for name, formula, tasks, higher_is_better in [
        ("lrap", lrap, WITH_COLUMNS, True),
        ("ranking_loss", ranking_loss, WITH_COLUMNS, False),
        ("coverage_error", coverage_error, WITH_COLUMNS, False),
        ("roc_auc_samples", roc_auc, (MULTILABEL,), True),
        ("average_precision_samples", average_precision, (MULTILABEL,), True),
    ]
}
names, find = _METRICS.keys, _METRICS.get
