"""Refuse what no evaluator could have saved. Checksums catch accidents, but not edits."""

from typing import Any

import numpy as np

from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._kernels.codes import CALIBRATION_BINS
from fastmetrics._limits import MAX_BINS, MAX_LABELS
from fastmetrics._plan import Plan
from fastmetrics._statistics.kept import Kept
from fastmetrics._statistics.losses import CALIBRATION, LOG_LOSS
from fastmetrics._statistics.parts import LabelSums, Sums, check_totals
from fastmetrics._statistics.state import BINS, COUNTS, KEPT, Layout, Statistics
from fastmetrics._statistics.top import COVERAGE
from fastmetrics._types import BINARY, MULTICLASS, TASKS

_MOST_COUNTED = 2**53  # and sums of such counts cannot wrap around


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def _are_names(names: Any, count: int | None) -> bool:
    return names is None or (
        isinstance(names, tuple) and len(names) == count and all(type(n) is str for n in names)
    )


def check_threshold(threshold: Threshold) -> None:
    given = threshold.given
    sound = (
        given.dtype == np.float64
        and given.ndim < 2
        and type(threshold.weak) is type(threshold.is_default) is bool
    )
    _expect(sound and _are_names(threshold.names, given.size), "threshold")


def check_state(state: Statistics, plan: Plan, options: Options) -> None:
    _check_layout(state.layout, plan, options)
    needed, held = plan.part_names(state.layout.task), state.parts.keys()
    optional = {BINS} if options.bins and plan.rankings else set()
    _expect(needed <= held <= needed | optional, "list of statistics")
    for name, part in state.parts.items():
        kind, shape = _form(name, plan, options)
        _expect(type(part) is kind, name)
        part.check(state.layout.labels, **({"may_be_infinite": 1} if name == LOG_LOSS else {}))
        if kind is not Kept:
            table = part.values if kind is Sums else part.table
            _expect(shape == (table.shape if kind is Sums else table.shape[:1]), name)
            _expect(table.dtype.kind == "f" or table.max(initial=0) <= _MOST_COUNTED, name)
        if kind is LabelSums and part.rest is not None:
            check_totals(part.rest)
            _expect((part.rest.shape, part.rest.dtype) == (shape, part.table.dtype), name)


def _check_layout(layout: Layout, plan: Plan, options: Options) -> None:
    task, labels, label_names, column_names, ignore_index = layout
    limited_to = [TASKS, *plan.tasks.values()]
    _expect(options.task in (None, task) and all(task in own for own in limited_to), "task")
    if labels is None:
        _expect(task == MULTICLASS and not plan.reads_scores, "number of labels")
    else:
        most = 1 if task == BINARY else MAX_LABELS
        _expect(type(labels) is int and 1 <= labels <= most, "number of labels")
        _expect(not plan.rankings or (options.bins or 0) * labels <= MAX_BINS, "number of bins")
        weights = options.inverse_propensity
        _expect(weights is None or len(weights) == labels, "inverse_propensity")
    _expect(_are_names(label_names, labels) and _are_names(column_names, labels), "label names")
    same = type(ignore_index) is type(options.ignore_index) and ignore_index == options.ignore_index
    _expect(same, "ignore_index")


def _form(name: str, plan: Plan, options: Options) -> tuple[Any, tuple[int, ...]]:
    """A part's class, and its shape without the labels."""
    if name == KEPT:
        return Kept, ()
    if name in plan.top:
        return LabelSums if plan.top[name][0] == COVERAGE else Sums, (2,)
    if name == CALIBRATION:
        return Sums, (4, CALIBRATION_BINS)
    if name in plan.losses:
        return LabelSums, (3,)
    if name == BINS:
        return LabelSums, (2 * (options.bins or 0),)
    return LabelSums if name == COUNTS else Sums, (4,)
