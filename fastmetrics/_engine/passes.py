"""Measure data that can be read as often as its statistics ask."""

from functools import partial

from fastmetrics._engine.dask import measure_anywhere
from fastmetrics._engine.measure import finish
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Plan, Statistic
from fastmetrics._engine.totals import Totals
from fastmetrics._inputs.batch import Batch


def measure_whole(batch: Batch, plan: Plan) -> State:
    """The finished state."""
    first = Plan(*(statistic.first_pass(batch.options) for statistic in plan), tasks=plan.tasks)
    return finish(measure_anywhere(batch, first), first, batch.options, partial(totals_of, batch))


def totals_of(batch: Batch, statistic: Statistic) -> Totals:
    return measure_anywhere(batch, Plan(statistic)).totals
