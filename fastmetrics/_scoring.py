"""From statistics and metric names to a `Report`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastmetrics._catalog import lookup, or_defaults
from fastmetrics._inputs.caveats import caveats
from fastmetrics._inputs.options import Options
from fastmetrics._report import Report
from fastmetrics._statistics.counts import Score
from fastmetrics._statistics.ranks import BY_LABEL
from fastmetrics._statistics.state import COUNTS, Statistics
from fastmetrics._types import BINARY, MULTICLASS, Array


def make_report(
    state: Statistics | None, names: dict[str, str] | None, zero_division: float, options: Options
) -> Report:
    """`state` is None when there have been no rows."""
    task = options.task if state is None else state.layout.task
    names = or_defaults(names, task or BINARY)
    metrics = {key: lookup(name) for key, name in names.items()}
    if state is None:
        values = {key: zero_division if m.is_ratio else math.nan for key, m in metrics.items()}
        return Report(values, notes=["No rows have been scored."], task=task)

    scores = {key: metric.reported(state, zero_division) for key, metric in metrics.items()}
    counted = COUNTS in state.parts
    usual = [lookup(name) for name in ("precision", "recall", "f1") if counted]
    columns = dict(metric.per_label for metric in [*usual, *metrics.values()] if metric.per_label)
    per_label: dict[str, Callable[[], Array]] = {
        name: partial(column, state, zero_division) for name, column in columns.items()
    }
    notes = [_note(key, score, zero_division) for key, score in scores.items() if score.undefined]
    if counted:
        per_label["support"] = partial(_support, state)
        labels, covered = state.parts[COUNTS].width, state.scored_counts
        if task == MULTICLASS and (absent := labels - len(covered._covered.tp)):
            classes = "classes" if absent > 1 else "class"
            notes.append(f"Averages leave out {absent:,} unseen or ignored {classes}.")
    elif BY_LABEL in state.parts:
        per_label["support"] = partial(np.copy, state.parts[BY_LABEL].support)
    return Report(
        {key: score.value for key, score in scores.items()},
        per_label=per_label,
        undefined={key: score.undefined for key, score in scores.items() if score.undefined},
        bounds={key: score.bounds for key, score in scores.items() if score.bounds},
        notes=[*(caveat.text for caveat in caveats(state.signs)), *notes],
        task=task,
        label_names=state.layout.label_names,
        origin=(state, options),
    )


def _support(state: Statistics) -> Array:
    return state.confusion.tp + state.confusion.fn


def _note(key: str, score: Score, zero_division: float) -> str:
    fate = (
        "left out" if score.left_out or math.isnan(zero_division) else f"taken as {zero_division:g}"
    )
    plural = "s" * (score.undefined > 1)
    return f"{key}: undefined (0/0) for {score.undefined:,} {score.unit}{plural}, {fate}."
