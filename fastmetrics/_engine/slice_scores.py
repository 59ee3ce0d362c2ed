"""Score every slice of a batch, and give each metric's values as one array over the slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.subsets import POSITIVE_CELLS, measure_slices
from fastmetrics._engine.totals import FinishedState
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.groups import Groups
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._support.types import Array


@dataclass(frozen=True)
class ScoredSlices:
    """What `evaluate` gives for each slice. Every array has an entry for each of `keys`.

    Attributes
    ----------
    keys
        The groups, in order.
    values, undefined
        By the key of each metric: its values, and how many ratios behind each were 0/0.
    rows
        The rows that were given, with those that were left out.
    positives
        The true cells that count, whatever their weight above 0.
    warnings
        What whoever shows the values should warn of, with the position of the first slice of each.
    states
        The finished states, each of which may be made only when it is read.
    """

    keys: list[Any]
    values: dict[str, Array]
    undefined: dict[str, Array]
    rows: Array
    positives: Array
    warnings: dict[str, int]
    states: Sequence[FinishedState]


def score_slices(
    batch: Batch, plan: Plan, metrics: Metrics, groups: Groups | Matrix, zero_division: float
) -> ScoredSlices:
    """Return the value of each of the metrics in every slice. Each group must have some row.

    `plan` measures the metrics, all of which have values. Groups that Dask computes are a matrix.
    """
    by_key = measure_slices(batch, plan, groups)
    states = list(by_key.values())
    values = {}
    undefined = {}
    warnings: dict[str, int] = {}
    for key, metric in metrics.items():
        scores = [metric.score(state, zero_division) for state in states]
        values[key] = np.array([score.value for score in scores])
        undefined[key] = np.array([score.undefined for score in scores])
        for position, score in enumerate(scores):
            if score.warning:
                warnings.setdefault(score.warning, position)
    return ScoredSlices(
        keys=list(by_key),
        values=values,
        undefined=undefined,
        rows=np.array([state.findings.census.rows for state in states]),
        positives=np.array([state[POSITIVE_CELLS].values[0] for state in states]),
        warnings=warnings,
        states=states,
    )
