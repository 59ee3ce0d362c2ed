"""Choose a report's panels, and measure what they need."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.by_class import PAIRS, PairSums
from fastmetrics._families.counts.statistic import COUNTING, PAIRING
from fastmetrics._families.counts.views import COUNTS, all_counts, support_of
from fastmetrics._families.probability.sums import CALIBRATION
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED
from fastmetrics._families.ranking.statistic import ranking_plan
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import Options, check_choice
from fastmetrics._plots import panels
from fastmetrics._support.errors import NotProbabilityError
from fastmetrics._support.types import MULTICLASS, Array, Data

_NEEDS = {
    "support": "several labels, and a metric with a value for each, such as f1",
    "roc": "a label with positives and negatives, and roc_auc or average_precision or the data",
    "pr": "a label with positives and negatives, and roc_auc or average_precision or the data",
    "calibration": "probabilities, and ece or brier or the data",
    "confusion": "the multiclass task, and confusion_matrix or the data",
}
_MOST_CLASSES = 20
_INCHES = 5.6, 4.6


def plot_report(
    new_figure: Callable[..., Any],
    state: FinishedState,
    options: Options,
    per_label: Mapping[str, Array],
    data: tuple[Data, Data, Data, Data] | None,
    wanted: Sequence[str] | None,
) -> Any:
    drawable = panels_of(state, options, per_label, data, wanted)
    if not drawable:
        raise ValueError(
            "These metrics leave nothing to plot. Add roc_auc or ece, or pass the data to plot()."
        )
    across = len(drawable) if len(drawable) < 4 else (len(drawable) + 1) // 2
    down = -(-len(drawable) // across)
    figure = new_figure(figsize=(_INCHES[0] * across, _INCHES[1] * down), layout="constrained")
    for place, draw in enumerate(drawable.values(), 1):
        draw(figure.add_subplot(down, across, place))
    return figure


def panels_of(
    state: FinishedState,
    options: Options,
    per_label: Mapping[str, Array],
    data: tuple[Data, Data, Data, Data] | None,
    wanted: Sequence[str] | None,
) -> dict[str, Callable[[Any], None]]:
    """By name, functions that draw on a pair of axes."""
    wanted = [wanted] if isinstance(wanted, str) else wanted
    for name in wanted or ():
        check_choice("A panel", name, tuple(_NEEDS))
    if data is not None:
        batch = read_batch(*data[:3], options, exclude=data[3])
        state.target.joined(batch.target)
        if not state.space.is_open:
            state.space.joined(replace(state.space, width=batch.space.width))
        is_ranked = batch.exclude is None or batch.task != MULTICLASS
        state = _measure_missing(
            state, batch, (wanted or list(_NEEDS)) if is_ranked else ["confusion"]
        )
    drawable = _drawable(state, per_label)
    for name in wanted or ():
        if name not in drawable:
            raise ValueError(f"The {name} panel needs {_NEEDS[name]}.")
    return {name: drawable[name] for name in wanted or drawable}


def _measure_missing(state: FinishedState, batch: Batch, wanted: Sequence[str]) -> FinishedState:
    totals = dict(state.results)
    has_scores = batch.task != MULTICLASS or batch.scores.columns > 1
    if batch.task == MULTICLASS and PAIRS not in totals and "confusion" in wanted:
        by_best = batch.with_options(top_k=None)
        totals = measure(by_best, PAIRING).results | totals
    if COUNTS not in totals:
        totals |= measure(batch, COUNTING).results
    if has_scores and BY_LABEL not in totals and {"roc", "pr"} & {*wanted}:
        totals |= measure(batch, ranking_plan(BY_LABEL)).results
    if has_scores and CALIBRATION not in totals and "calibration" in wanted:
        with suppress(NotProbabilityError):  # such scores just have no such panel
            totals |= measure(batch, lookup("ece").plan).results
    return state.with_results(totals)


def _drawable(
    state: FinishedState, per_label: Mapping[str, Array]
) -> dict[str, Callable[[Any], None]]:
    drawable: dict[str, Callable[[Any], None]] = {}
    name_of = partial(_name, state.space.names)
    if not per_label and COUNTS in state:
        per_label = {"f1": all_counts(state).f1(None), "support": support_of(state)}
    if len(support := per_label.get("support", np.empty(0))) > 1:
        column = leading_column(per_label)
        drawable["support"] = partial(panels.support, column, per_label[column], support, name_of)
    ranking = state.get(BY_LABEL) or state.get(POOLED)
    if ranking is not None and (outlines := ranking.outlines()):
        names = name_of if BY_LABEL in state else lambda series: "all labels"
        for panel, column in ("roc", "roc_auc"), ("pr", "average_precision"):
            drawable[panel] = partial(
                panels.curves, panel, outlines, ranking.metrics[column][0], names
            )
    if CALIBRATION in state and state[CALIBRATION].values[3].any():
        of_top = state.target.task == MULTICLASS
        drawable["calibration"] = partial(panels.calibration, state[CALIBRATION].values, of_top)
    if PAIRS in state and state[PAIRS].size:
        drawable["confusion"] = partial(_confusion, state[PAIRS], name_of)
    return drawable


def leading_column(per_label: Mapping[str, Array]) -> str:
    """The column that labels are judged by."""
    return "f1" if "f1" in per_label else next(iter(per_label))


def _name(names: Sequence[str] | None, label: int) -> str:
    return names[label] if names else str(label)


def _confusion(pairs: PairSums, name_of: Callable[[int], str], axes: Any) -> None:
    seen, places = np.unique([pairs.true, pairs.predicted], return_inverse=True)
    wrong = np.tile(pairs.amounts * (pairs.true != pairs.predicted), 2)
    shown = np.sort(np.argsort(-np.bincount(places.ravel(), wrong), kind="stable")[:_MOST_CLASSES])
    size = len(shown) + (len(seen) > len(shown))
    positions = np.full(len(seen), size - 1)
    positions[shown] = np.arange(len(shown))
    names = [*map(name_of, seen[shown].tolist()), f"{len(seen) - len(shown):,} others"][:size]
    table = np.zeros((size, size))
    np.add.at(table, tuple(positions[places.reshape(2, -1)]), pairs.amounts)
    panels.confusion(table, names, len(seen), axes)
