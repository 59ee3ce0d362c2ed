"""Choose a report's panels, and measure what they need."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._counters.classes import count_confusions
from fastmetrics._errors import NotProbabilityError
from fastmetrics._inputs.batch import Batch, read_batch
from fastmetrics._inputs.options import Options, check_choice
from fastmetrics._passes import measure_whole
from fastmetrics._plan import COUNTING, Plan
from fastmetrics._plots import panels
from fastmetrics._statistics.losses import CALIBRATION
from fastmetrics._statistics.ranks import BY_LABEL, POOLED
from fastmetrics._statistics.state import COUNTS, Statistics
from fastmetrics._types import MULTICLASS, Array, Data

_NEEDS = {
    "support": "several labels, and a metric with a value for each, such as f1",
    "roc": "a label with positives and negatives, and roc_auc or average_precision or the data",
    "pr": "a label with positives and negatives, and roc_auc or average_precision or the data",
    "calibration": "probabilities, and ece or brier or the data",
    "confusion": "the multiclass task, and the data",
}
_MOST_CLASSES = 20
_INCHES = 5.6, 4.6


def plot_report(
    new_figure: Callable[..., Any],
    state: Statistics,
    options: Options,
    per_label: Mapping[str, Array],
    data: tuple[Data, Data, Data] | None,
    wanted: Sequence[str] | None,
) -> Any:
    wanted = [wanted] if isinstance(wanted, str) else wanted
    for name in wanted or ():
        check_choice("A panel", name, tuple(_NEEDS))
    batch = None
    if data is not None:
        batch = read_batch(*data, options)
        state.layout.joined(state.layout._replace(task=batch.task, labels=batch.labels))
        state = _measure_missing(state, batch, wanted or list(_NEEDS))
    drawable = _drawable(state, per_label, batch)
    for name in wanted or ():
        if name not in drawable:
            raise ValueError(f"The {name} panel needs {_NEEDS[name]}.")
    if not (names := wanted or list(drawable)):
        raise ValueError(
            "These metrics leave nothing to plot. Add roc_auc or ece, or pass the data to plot()."
        )
    across = len(names) if len(names) < 4 else (len(names) + 1) // 2
    down = -(-len(names) // across)
    figure = new_figure(figsize=(_INCHES[0] * across, _INCHES[1] * down), layout="constrained")
    for place, name in enumerate(names, 1):
        drawable[name](figure.add_subplot(down, across, place))
    return figure


def _measure_missing(state: Statistics, batch: Batch, wanted: Sequence[str]) -> Statistics:
    parts = dict(state.parts)
    has_scores = batch.task != MULTICLASS or batch.scores.columns > 1
    if batch.task == MULTICLASS or COUNTS not in parts:
        parts[COUNTS] = measure_whole(batch, COUNTING).parts[COUNTS]
    if has_scores and BY_LABEL not in parts and {"roc", "pr"} & {*wanted}:
        parts |= measure_whole(batch, Plan(rankings=frozenset([BY_LABEL]))).parts
    if has_scores and CALIBRATION not in parts and "calibration" in wanted:
        with suppress(NotProbabilityError):  # such scores just have no such panel
            parts |= measure_whole(batch, Plan(losses=frozenset([CALIBRATION]))).parts
    return replace(state, parts=parts)


def _drawable(
    state: Statistics, per_label: Mapping[str, Array], batch: Batch | None
) -> dict[str, Callable[[Any], None]]:
    drawable: dict[str, Callable[[Any], None]] = {}
    name_of = partial(_name, state.layout.label_names)
    if not per_label and COUNTS in state.parts:
        per_label = {
            "f1": state.confusion.f1(None),
            "support": state.confusion.tp + state.confusion.fn,
        }
    if len(support := per_label.get("support", np.empty(0))) > 1:
        family = leading_family(per_label)
        drawable["support"] = partial(panels.support, family, per_label[family], support, name_of)
    ranking = state.parts.get(BY_LABEL) or state.parts.get(POOLED)
    if ranking is not None and (outlines := ranking.outlines()):
        names = name_of if BY_LABEL in state.parts else lambda line: "all labels"
        for panel, family in ("roc", "roc_auc"), ("pr", "average_precision"):
            drawable[panel] = partial(
                panels.curves, panel, outlines, ranking.metrics[family][0], names
            )
    if CALIBRATION in state.parts and state.parts[CALIBRATION].values[3].any():
        of_top = state.layout.task == MULTICLASS
        drawable["calibration"] = partial(
            panels.calibration, state.parts[CALIBRATION].values, of_top
        )
    if batch is not None and batch.task == MULTICLASS and state.scored_counts._covered.tp.size:
        drawable["confusion"] = partial(_confusion, state, batch, name_of)
    return drawable


def leading_family(per_label: Mapping[str, Array]) -> str:
    """The column that labels are judged by."""
    return "f1" if "f1" in per_label else next(iter(per_label))


def _name(names: Sequence[str] | None, label: int) -> str:
    return names[label] if names else str(label)


def _confusion(state: Statistics, batch: Batch, name_of: Callable[[int], str], axes: Any) -> None:
    counts = state.confusion
    seen = np.flatnonzero(counts.tp + counts.fp + counts.fn > 0)
    shown = np.sort(seen[np.argsort(-(counts.fp + counts.fn)[seen], kind="stable")[:_MOST_CLASSES]])
    size = len(shown) + (len(seen) > len(shown))
    lines = np.full(len(counts.tp), size - 1)
    lines[shown] = np.arange(len(shown))
    names = [*map(name_of, shown.tolist()), f"{len(seen) - len(shown):,} others"][:size]
    panels.confusion(count_confusions(batch, lines, size), names, len(seen), axes)
