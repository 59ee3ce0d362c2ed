"""Measure data that can be read twice, so that a ranking holds its keys and not its cells."""

from dataclasses import replace

from fastmetrics._counters.kept import with_rankings
from fastmetrics._counters.ranks import summarize
from fastmetrics._counters.scores import make_keys
from fastmetrics._dask import measure_anywhere
from fastmetrics._inputs.batch import Batch
from fastmetrics._plan import Plan
from fastmetrics._statistics.ranks import Keys
from fastmetrics._statistics.state import CANDIDATES, Statistics
from fastmetrics._types import Array


def measure_whole(batch: Batch, plan: Plan) -> Statistics:
    options = batch.options
    if not plan.rankings or options.bins:
        return with_rankings(measure_anywhere(batch, plan), plan, options)
    state = measure_anywhere(batch, replace(plan, rankings=frozenset(), candidates=True))
    keys = make_keys(
        state.parts.pop(CANDIDATES), plan.rankings, batch.scores.columns, options.threads
    )
    for scope, table in count_among(batch, keys).items():
        state.parts[scope] = summarize(keys[scope], table, options.threads)
    return state


def count_among(batch: Batch, keys: dict[str, Keys]) -> dict[str, Array]:
    """The second pass: each scope's slots."""
    return {scope: s.table for scope, s in measure_anywhere(batch, Plan(keys=keys)).parts.items()}
