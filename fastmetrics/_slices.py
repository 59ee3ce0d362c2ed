"""Score each group of rows by itself."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from fastmetrics._catalog import MetricNames, parse_metrics, plan_for
from fastmetrics._counters.kept import settle, with_rankings
from fastmetrics._counters.labels import GroupCounter
from fastmetrics._counters.measure import checked_for, layout_of, measure, signs_of
from fastmetrics._dask import blocks_here, is_lazy, on_workers
from fastmetrics._inputs.batch import Batch, read_batch
from fastmetrics._inputs.caveats import NO_SIGNS, warn_of
from fastmetrics._inputs.containers import as_matrix, is_instance, together
from fastmetrics._inputs.groups import (
    Groups,
    check_group_count,
    check_groups,
    in_order,
    read_groups,
)
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._plan import Plan
from fastmetrics._report import Report
from fastmetrics._scoring import make_report
from fastmetrics._statistics.parts import LabelSums
from fastmetrics._statistics.state import COUNTS, RunningTotal, Statistics, merge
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
    given = {"groups": groups, "y_true": y_true, "y_score": y_score, "sample_weight": sample_weight}
    groups, y_true, y_score, sample_weight = together(given)
    batch = read_batch(y_true, y_score, sample_weight, parse_options(**options))
    if is_instance(groups, "dask.array", "Array"):
        groups = as_matrix(groups, "groups")
    if isinstance(groups, Matrix):
        check_groups(groups.shape, groups.index, batch)
    else:
        groups = read_groups(groups, batch)
    states = measure_groups(batch, plan_for(names, batch.options), groups)
    warn_of(next(iter(states.values())).signs, in_report=True)
    return {
        key: make_report(state, names, zero_division, batch.options)
        for key, state in states.items()
    }


def measure_groups(batch: Batch, plan: Plan, groups: Groups | Matrix) -> dict[Any, Statistics]:
    """Groups that Dask computes are a matrix. Signs of a misreading hold for all groups."""
    batch = checked_for(batch, plan)
    work, merged = partial(_measure_block, plan), partial(_merge_groups, batch.labels or 1)
    if isinstance(groups, Matrix):
        states = on_workers(batch, work, merged, groups)
    elif is_lazy(batch):
        by_code = on_workers(batch, work, merged, as_matrix(groups.codes, "groups"))
        states = {groups.keys[code]: state for code, state in by_code.items()}
    else:
        states = _measure_here(batch, plan, groups)
    signs = NO_SIGNS.union(*(state.signs for state in states.values()))
    # Each total is let go in turn, and with it any scores that were kept for ranking.
    return {
        key: with_rankings(replace(states.pop(key), signs=signs), plan, batch.options)
        for key in list(states)
    }


def _measure_block(plan: Plan, batch: Batch, groups: Data) -> dict[Any, Statistics]:
    return _measure_here(batch, plan, read_groups(groups, batch))


def _merge_groups(labels: int, many: Sequence[dict[Any, Statistics]]) -> dict[Any, Statistics]:
    keys = in_order({key for states in many for key in states})
    check_group_count(len(keys), labels)
    return {key: merge([states[key] for states in many if key in states]) for key in keys}


def _measure_here(batch: Batch, plan: Plan, groups: Groups) -> dict[Any, Statistics]:
    signs = NO_SIGNS
    if _needs_only_dense_counts(batch, plan):
        counter, layout = GroupCounter(batch, len(groups.keys)), layout_of(batch)
        for block in blocks_here(batch):
            counter.add(block, groups.codes)
            signs |= signs_of(batch, block, plan)
        tables = zip(groups.keys, counter.counts(), strict=True)
        return {key: Statistics(layout, {COUNTS: LabelSums(table)}, signs) for key, table in tables}
    if plan.rankings and batch.options.bins:
        check_group_count(len(groups.keys), batch.options.bins * batch.scores.columns)
    totals = [RunningTotal(partial(settle, batch.options)) for _ in groups.keys]
    for block in blocks_here(batch):
        own = replace(batch, options=replace(batch.options.quiet(), omit_nan=block.omit_nan))
        signs |= signs_of(batch, block, plan)
        for group, rows in groups.split(block, batch.first_row):
            try:
                state = measure(own.with_rows(rows.truth, rows.scores, rows.weights), plan)
            except ValueError:
                batch.rules.check(block)  # names the caller's row
                raise
            if batch.labels is None:
                check_group_count(len(totals), state.parts[COUNTS].width or 1)
            totals[group].add(replace(state, signs=signs))
    states: Any = (total.value() for total in totals)
    return dict(zip(groups.keys, states, strict=True))


def _needs_only_dense_counts(batch: Batch, plan: Plan) -> bool:
    return (
        not (plan.row_ratios or plan.reads_scores or batch.options.top_k)
        and batch.task != MULTICLASS
        and batch.weights is None
        and not any(side.sparse for side in (batch.truth, batch.scores))
    )
