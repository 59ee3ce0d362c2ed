"""Score each kind of label by itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, Unpack

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._engine.metric import Metric, Metrics
from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import blocks_of
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.subsets import measure_slices
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import MetricNames, parse_metrics, plan_for, with_values
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.statistic import Counting
from fastmetrics._families.ranking.formulas import POOLED
from fastmetrics._families.ranking.statistic import LabelOrder
from fastmetrics._families.top_k.by_kind import TopKByKind
from fastmetrics._families.top_k.metrics import TopK
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.containers import is_instance
from fastmetrics._inputs.groups import (
    as_group_vector,
    check_group_count,
    number_groups,
    read_groups,
)
from fastmetrics._inputs.labels import Choice, LabelSpace
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._inputs.target import Decision
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data, Task

# From a batch, a plan and the ids of each kind: a state for each, or None if it has no rows.
_Route: TypeAlias = Callable[[Batch, Plan, Sequence[Array]], Sequence[FinishedState | None]]


def evaluate_by_label(
    kinds: Data,
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[Any, Report]:
    """A `Report` for each kind of label, such as head and tail.

    A row's top k, or its class, is chosen among all labels, and only the kind's labels then count
    as true. On the multiclass task, `accuracy` and the other metrics of whole rows cover the rows
    whose true class is of the kind.

    Parameters
    ----------
    kinds
        A number or a string for each label, or a mapping from the labels' names to those.
    y_true, y_score, metrics, sample_weight, exclude, zero_division, **options
        As in `evaluate`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> truth, scores = [[1, 0, 1], [1, 1, 0]], [[0.9, 0.2, 0.4], [0.8, 0.7, 0.1]]
    >>> fm.evaluate_by_label(["head", "tail", "tail"], truth, scores, ["recall_macro"])
    {'head': Report({'recall_macro': 1.0}), 'tail': Report({'recall_macro': 0.5})}
    """
    wanted, zero_division = parse_metrics(metrics), parse_zero_division(zero_division)
    read = partial(read_batch, y_true, y_score, sample_weight, exclude=exclude, hold=True)
    batch = read(parsed := parse_options(**options))
    is_series = is_instance(kinds, "pandas", "Series") and kinds.index.dtype.kind not in "iu"
    if (is_series or isinstance(kinds, Mapping)) and not (
        batch.space.width is None or (batch.space.is_open and not batch.space.names)
    ):
        by_name = {str(name): kind for name, kind in kinds.items()}
        kinds = batch.space.in_column_order(by_name, "kinds")
    elif batch.space.is_open and batch.space.names:
        raise ValueError(
            "The labels have names but no order. Give kinds as a mapping from those, or pass "
            "label_names."
        )
    elif (
        batch.space.is_open or batch.space.width is None
    ):  # ids, which the kinds say how many there are of
        if isinstance(kinds, Mapping):
            kinds = LabelSpace(len(kinds)).in_column_order(
                {str(id_): kind for id_, kind in kinds.items()}, "kinds"
            )
        batch = read(replace(parsed, num_classes=len(kinds)))
    plan_for(wanted, batch.options).warn_of_unread(batch)
    return reports_by_kind(batch, as_group_vector(kinds), wanted, zero_division)


def reports_by_kind(
    batch: Batch, kinds: Array, wanted: Metrics | None, zero_division: float
) -> dict[Any, Report]:
    if batch.task == BINARY:
        raise ValueError(
            "The binary task has one label, so there are no kinds of label to tell apart."
        )
    if kinds.shape != (batch.space.width,):
        raise ValueError(
            f"kinds has shape {kinds.shape}, but needs one number or string for each of the "
            f"{batch.space.width} labels."
        )
    keys, codes = number_groups(kinds, "kinds", "label")
    check_group_count(len(keys), len(codes))
    order, covered = np.argsort(codes, kind="stable"), batch.space.chosen_columns
    order = order if covered is None else order[np.isin(order, covered)]
    members = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)

    metrics, by_route = with_values(wanted, batch.task), dict[_Route, Metrics]()
    for key, metric in metrics.items():
        by_route.setdefault(_route(metric, batch.task), {})[key] = metric
    found, said = [list[Report]() for _ in members], set[str]()
    for route, alike in by_route.items():
        states = route(batch, plan_for(alike, batch.options), members)
        for reports, state in zip(found, states, strict=True):
            warn_of(state.caveats() if state else [], in_report=True, said=said)
            reports.append(make_report(state, alike, zero_division, batch.options))
            if route is _by_true_class:  # whose columns and notes on classes are of only some rows
                reports[-1] = Report(dict(reports[-1]), undefined=dict(reports[-1].undefined))
    return {
        keys[codes[ids[0]]]: _joined(reports, list(metrics), batch, ids)
        for reports, ids in zip(found, members, strict=True)
    }


def _route(metric: Metric, task: Task) -> _Route:
    (statistic,) = metric.plan
    if isinstance(statistic, TopK):
        return _by_selection
    if isinstance(statistic, LabelOrder):
        return _by_option if POOLED in statistic.scopes else _by_totals
    if task == MULTICLASS:
        return (
            _by_totals
            if metric.per_label or metric.identity == "balanced_accuracy"
            else _by_true_class
        )
    if isinstance(statistic, Counting):
        return _by_option if statistic.row_ratios else _by_totals
    return _by_columns


def _by_totals(batch: Batch, plan: Plan, members: Sequence[Array]) -> list[FinishedState]:
    whole = measure(batch, plan)
    return [
        FinishedState(
            whole.target,
            replace(whole.space, chosen=Choice(ids.tolist())),
            whole.results,
            whole.findings,
        )
        for ids in members
    ]


def _by_option(batch: Batch, plan: Plan, members: Sequence[Array]) -> list[FinishedState]:
    each = (replace(batch.space, chosen=Choice(ids.tolist())) for ids in members)
    return [measure(replace(batch, space=space), plan) for space in each]


def _by_selection(batch: Batch, plan: Plan, members: Sequence[Array]) -> list[FinishedState]:
    (whole,) = plan
    assert isinstance(whole, TopK)
    state = measure(batch, Plan(statistic := TopKByKind(whole, members), tasks=plan.tasks))
    return [
        FinishedState(state.target, state.space, totals, state.findings)
        for totals in statistic.split(state.results)
    ]


def _by_columns(batch: Batch, plan: Plan, members: Sequence[Array]) -> list[FinishedState]:
    measure(batch, plan)  # so that an error names the caller's column
    states = []
    for ids in members:
        columns = ids.tolist()
        fewer = replace(
            batch,
            truth=batch.truth.select(columns),
            scores=batch.scores.select(columns),
            exclude=batch.exclude and batch.exclude.select(columns),
            options=batch.options.only(ids, uses_threshold=batch.decision is Decision.THRESHOLD),
            space=LabelSpace(len(ids)),
        )
        states.append(measure(fewer, plan))
    return states


def _by_true_class(
    batch: Batch, plan: Plan, members: Sequence[Array]
) -> list[FinishedState | None]:
    measure(batch, plan)  # `class_pairs` needs valid rows
    kind_of = np.full((batch.space.width or 0) + 1, -1, np.int32)  # the last is for rows left out
    for kind, ids in enumerate(members):
        kind_of[ids] = kind
    true = [class_pairs(batch, run)[0] for block in blocks_of(batch) for run in block.runs()]
    states = measure_slices(
        replace(batch, space=batch.space.closed()),
        plan,
        read_groups(kind_of[np.concatenate(true)], batch),
    )
    return [states.get(kind) for kind in range(len(members))]


def _joined(reports: Sequence[Report], keys: Sequence[str], batch: Batch, ids: Array) -> Report:
    """Their columns are of all labels, and are cut down to these."""

    def merged(name: str) -> dict[str, Any]:
        return {key: value for report in reports for key, value in getattr(report, name).items()}

    values, names = merged("_values"), batch.space.names
    return Report(
        {key: values[key] for key in keys},
        per_label={
            name: partial(_column_at, r.per_label, name, ids)
            for r in reports
            for name in r.per_label
        },
        undefined=merged("undefined"),
        bounds=merged("bounds"),
        thresholds={
            key: at[ids] if np.ndim(at) else at for key, at in merged("thresholds").items()
        },
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        task=batch.task,
        label_names=tuple(names[id_] if names else str(id_) for id_ in ids.tolist()),
    )


def _column_at(columns: Mapping[str, Array], name: str, ids: Array) -> Array:
    return columns[name][ids]
