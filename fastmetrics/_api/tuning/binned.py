"""The best thresholds among the edges of histograms."""

from typing import Any

import numpy as np

from fastmetrics._api.sweep import sweep_bins
from fastmetrics._api.tuning.goal import ROUNDING, Goal, best_pivots
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.types import Array


def tune_bins(table: Array, threshold: Threshold, goal: Goal) -> Any:
    """`table[2 * bin + true, label]`. The thresholds are NumPy's numbers, which are not rounded."""
    swept, is_weighted = sweep_bins(table, threshold.from_logits), table.dtype.kind == "f"
    if goal.pooled:
        pooled = sweep_bins(table.sum(axis=1, keepdims=True), threshold.from_logits)
        common = best_pivots(pooled, goal.objective, is_weighted=is_weighted)
    else:
        edges = swept.pivots.starts[1]
        runs = swept.scores(goal.objective, swept.tp, swept.fp)
        means = sum(values.reshape(-1, edges).sum(axis=0) for _, values in runs) / table.shape[1]
        common = swept.pivots.values[np.flatnonzero(means >= np.max(means) - ROUNDING)[-1:]]
    if goal.min_support is None:
        return threshold.passing(common)[0]
    if is_weighted and goal.min_support > 1:
        raise ValueError(
            "min_support counts rows, and bins hold only their weights. Leave it at 1."
        )
    pivots = best_pivots(swept, goal.objective, is_weighted=is_weighted)
    rows = swept.positives > 0 if is_weighted else swept.positives
    return threshold.passing(np.where(rows < goal.min_support, common, pivots))
