"""Score each group of rows by itself."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from fastmetrics._catalog import MetricNames, parse_metrics, plan_for
from fastmetrics._counters.kept import settle, with_rankings
from fastmetrics._counters.labels import GroupCounter
from fastmetrics._counters.measure import checked_for, layout_of, measure
from fastmetrics._dask import blocks_here
from fastmetrics._inputs.batch import Batch, read_sides, whole_batch
from fastmetrics._inputs.groups import Groups, check_group_count, read_groups
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._plan import Plan
from fastmetrics._report import Report
from fastmetrics._scoring import make_report
from fastmetrics._statistics.parts import LabelSums
from fastmetrics._statistics.state import COUNTS, RunningTotal, Statistics
from fastmetrics._types import MULTICLASS, Data


def evaluate_by(
    groups: Data,
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[Any, Report]:
    """What `evaluate` gives for each group's rows, from one pass over the data.

    Parameters
    ----------
    groups
        A number or a string for each row, in any order. The result's keys are sorted.
    y_true, y_score, metrics, sample_weight, zero_division, **options
        As in `evaluate`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate_by(["b", "a", "b", "a"], [0, 1, 1, 0], [0.2, 0.9, 0.4, 0.1], ["accuracy"])
    {'a': Report({'accuracy': 1.0}), 'b': Report({'accuracy': 0.5})}
    """
    names, zero_division = parse_metrics(metrics), parse_zero_division(zero_division)
    batch = whole_batch(*read_sides(y_true, y_score), sample_weight, parse_options(**options))
    found = read_groups(groups, batch)
    states = measure_groups(batch, plan_for(names, batch.options), found)
    return {
        key: make_report(state, names, zero_division, batch.options)
        for key, state in zip(found.keys, states, strict=True)
    }


def measure_groups(batch: Batch, plan: Plan, groups: Groups) -> list[Statistics]:
    batch = checked_for(batch, plan)
    if _needs_only_dense_counts(batch, plan):
        counter, layout = GroupCounter(batch, len(groups.keys)), layout_of(batch)
        for block in blocks_here(batch):
            counter.add(block, groups.codes)
        return [Statistics(layout, {COUNTS: LabelSums(table)}) for table in counter.counts()]
    if plan.rankings and batch.options.bins:
        check_group_count(len(groups.keys), batch.options.bins * batch.scores.columns)
    totals = [RunningTotal(partial(settle, batch.options)) for _ in groups.keys]
    for block in blocks_here(batch):
        own = replace(batch, options=replace(batch.options.quiet(), omit_nan=block.omit_nan))
        for group, rows in groups.split(block):
            try:
                state = measure(own.with_rows(rows.truth, rows.scores, rows.weights), plan)
            except ValueError:
                batch.rules.check(block)  # names the caller's row
                raise
            if batch.labels is None:
                check_group_count(len(totals), state.parts[COUNTS].width or 1)
            totals[group].add(state)
    # Each total is let go in turn, and with it any scores that were kept for ranking.
    totals.reverse()
    states: Any = (totals.pop().value() for _ in groups.keys)
    return [with_rankings(state, plan, batch.options) for state in states]


def _needs_only_dense_counts(batch: Batch, plan: Plan) -> bool:
    return (
        not (plan.row_ratios or plan.reads_scores or batch.options.top_k)
        and batch.task != MULTICLASS
        and batch.weights is None
        and not any(side.sparse or side.lazy is not None for side in (batch.truth, batch.scores))
    )
