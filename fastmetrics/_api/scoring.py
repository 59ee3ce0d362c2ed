"""From statistics and metric names to a `Report`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._engine.metric import Metrics, Score
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import lookup, or_defaults
from fastmetrics._families.counts.views import COUNTS, classes_left_out, support_of
from fastmetrics._families.ranking.formulas import BY_LABEL
from fastmetrics._inputs.options import Options
from fastmetrics._support.types import BINARY, Array

_USUAL_COLUMNS = [
    column for name in ("precision", "recall", "f1") if (column := lookup(name).per_label)
]


def make_report(
    state: FinishedState | None, wanted: Metrics | None, zero_division: float, options: Options
) -> Report:
    """`state` is None when there have been no rows."""
    task = options.task if state is None else state.target.task
    metrics = or_defaults(wanted, task or BINARY)
    if state is None:
        values = {key: zero_division if m.is_ratio else math.nan for key, m in metrics.items()}
        return Report(values, notes=["No rows have been scored."], task=task)

    values, undefined, bounds, notes = {}, {}, {}, [caveat.text for caveat in state.caveats()]
    thresholds = {}
    columns = dict(_USUAL_COLUMNS) if COUNTS in state else {}
    for key, metric in metrics.items():
        score = metric.reported(state, zero_division)
        values[key] = score.value
        if score.undefined:
            undefined[key] = score.undefined
            notes.append(_note(key, score, zero_division))
        if score.bounds:
            bounds[key] = score.bounds
        if score.threshold is not None:
            thresholds[key] = score.threshold
        if metric.per_label:
            columns[metric.per_label[0]] = metric.per_label[1]
    per_label: dict[str, Callable[[], Array]] = {
        name: partial(column, state, zero_division) for name, column in columns.items()
    }
    if COUNTS in state:
        per_label["support"] = partial(support_of, state)
        absent = classes_left_out(state)
        if absent:
            classes = "classes" if absent > 1 else "class"
            notes.append(f"Averages leave out {absent:,} unseen or ignored {classes}.")
    elif BY_LABEL in state:
        per_label["support"] = partial(np.copy, state[BY_LABEL].support)
    return Report(
        values,
        per_label=per_label,
        undefined=undefined,
        bounds=bounds,
        thresholds=thresholds,
        notes=notes,
        task=task,
        label_names=state.space.names,
        origin=(state, options),
    )


def _note(key: str, score: Score, zero_division: float) -> str:
    fate = (
        "left out" if score.left_out or math.isnan(zero_division) else f"taken as {zero_division:g}"
    )
    plural = "s" * (score.undefined > 1)
    return f"{key}: undefined (0/0) for {score.undefined:,} {score.unit}{plural}, {fate}."
