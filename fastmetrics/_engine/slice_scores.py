"""Score every slice of a batch, and give each metric's values as one array over the slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._engine.by_group import GroupScores, Scoring
from fastmetrics._engine.metric import Metric, Metrics
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.subsets import SliceStates, slice_states
from fastmetrics._engine.totals import FinishedState
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.findings import Census
from fastmetrics._inputs.groups import Groups
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._support.limits import without_collecting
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
    counts
        The fields of `Census` that were counted, which say what was left out of each slice.
    positives
        The true cells that count, whatever their weight above 0.
    census
        The census of all the slices together.
    warnings
        What whoever shows the values should warn of, with the position of the first slice of each.
    states
        The finished states, each of which may be made only when it is read.
    """

    keys: list[Any]
    values: dict[str, Array]
    undefined: dict[str, Array]
    rows: Array
    counts: dict[str, Array]
    positives: Array
    census: Census
    warnings: dict[str, int]
    states: Sequence[FinishedState]


def score_slices(
    batch: Batch, plan: Plan, metrics: Metrics, groups: Groups | Matrix, zero_division: float
) -> ScoredSlices:
    """Return the value of each of the metrics in every slice. Each group must have some row.

    `plan` measures the metrics, all of which have values. Groups that Dask computes are a matrix.
    """
    states = slice_states(batch, plan, groups, counts_positives=True)
    scores = {}
    warnings: dict[str, int] = {}
    for key, metric in metrics.items():
        at_once = scores_at_once(metric, states, batch, zero_division)
        scores[key] = at_once or _one_by_one(metric, states, zero_division, warnings)
    return ScoredSlices(
        keys=states.keys,
        values={key: of_metric.values for key, of_metric in scores.items()},
        undefined={key: of_metric.undefined for key, of_metric in scores.items()},
        rows=states.census.columns["rows"],
        counts=states.census.columns,
        positives=states.census.positives,
        census=states.census.of_all(),
        warnings=warnings,
        states=states,
    )


def scores_at_once(
    metric: Metric, states: SliceStates, batch: Batch, zero_division: float
) -> GroupScores | None:
    """Return a metric's scores from arrays over all the slices, or None if it cannot give them."""
    formula = metric.by_group
    if formula is None or formula.reads not in states.by_group:
        return None
    scoring = Scoring(batch.target, batch.space, zero_division, states.by_group)
    return formula.scores(states.by_group[formula.reads], scoring)


def _one_by_one(
    metric: Metric, states: SliceStates, zero_division: float, warnings: dict[str, int]
) -> GroupScores:
    """Return a metric's scores from the state of each slice, and add to `warnings`."""
    with without_collecting():
        scores = [metric.score(state, zero_division) for state in states]
    for position, score in enumerate(scores):
        if score.warning:
            warnings.setdefault(score.warning, position)
    values = np.array([score.value for score in scores], np.float64)
    return GroupScores(values, np.array([score.undefined for score in scores]))
