"""Choose the panels of a report, measure what they lack, and arrange them in a figure.

A report holds no data, so by itself it has only the panels whose results its metrics measured.
Given the data again, the other results are measured here. `panels.py` does the drawing.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.by_class import PAIRS, PairSums
from fastmetrics._families.counts.statistic import COUNTING, PAIRING
from fastmetrics._families.counts.views import COUNTS, all_counts, support_of
from fastmetrics._families.probability.sums import CALIBRATION
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Ranking
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.options import check_choice
from fastmetrics._plots import panels
from fastmetrics._plots.fonts import add_fallback_fonts
from fastmetrics._plots.panels import Axes, Figure
from fastmetrics._support.errors import NotProbabilityError
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING, Array

# By each panel's name, a function that draws it.
Panels: TypeAlias = dict[str, Callable[[Axes], None]]

# Every panel, and what the user is told if it cannot be drawn.
_NEEDS = {
    "support": "several labels, and a metric with a value for each, such as f1",
    "roc": "a label with positives and negatives, and roc_auc or average_precision or the data",
    "pr": "a label with positives and negatives, and roc_auc or average_precision or the data",
    "calibration": "probabilities, and ece or brier or the data",
    "confusion": "the multiclass task, and confusion_matrix or the data",
}
# The panels of curves, and the metric that is the area under each.
_AREAS = {"roc": "roc_auc", "pr": "average_precision"}
_MOST_CLASSES = 20  # in the confusion panel
_MOST_IN_ONE_ROW = 3  # More panels take two rows.
_PANEL_WIDTH = 5.6  # inches
_PANEL_HEIGHT = 4.4


def plot_panels(new_figure: Callable[..., Figure], drawable: Panels) -> Figure:
    """Return a figure, made by `new_figure`, with these panels in one or two rows."""
    if not drawable:
        raise ValueError(
            "These metrics leave nothing to plot. Add roc_auc or ece, or pass the data to plot(). "
            "Regression has no plots."
        )
    down = 1 if len(drawable) <= _MOST_IN_ONE_ROW else 2
    across = math.ceil(len(drawable) / down)
    figure = new_figure(layout="constrained")
    for position, draw in enumerate(drawable.values(), 1):
        draw(figure.add_subplot(down, across, position))
    legends = max(map(panels.legend_inches, figure.axes))
    figure.set_size_inches(_PANEL_WIDTH * across, (_PANEL_HEIGHT + legends) * down)
    add_fallback_fonts(figure)
    return figure


def panels_of(
    state: FinishedState,
    per_label: Mapping[str, Array],
    batch: Batch | None,
    wanted: Sequence[str] | None,
) -> Panels:
    """Return the `wanted` panels of a report, or else all that can be drawn.

    `state` and `per_label` are the report's. `batch` has its data, if that was given again.
    """
    if isinstance(wanted, str):
        wanted = [wanted]
    for name in wanted or ():
        check_choice("A panel", name, tuple(_NEEDS))
    if state.target.task == REGRESSION and not wanted:  # Every panel is one of classes.
        return {}
    if batch is not None and batch.task != TAGGING:  # Tags have no panel that needs the data.
        state = _with_missing_results(state, batch, wanted or list(_NEEDS))
    drawable = _drawable(state, per_label)
    if not wanted:
        return drawable
    for name in wanted:
        if name not in drawable:
            raise ValueError(f"The {name} panel needs {_NEEDS[name]}.")
    return {name: drawable[name] for name in wanted}


def options_read_by(drawn: Panels, per_label: Mapping[str, Array], batch: Batch) -> set[str]:
    """Return the options that change these panels, of those that only some metrics read."""
    read = set()
    if "support" in drawn and not per_label:
        read |= COUNTING.options_read(batch) - {"labels"}
    if drawn.keys() & _AREAS.keys():
        read.add("bins")
    return read


def _with_missing_results(
    state: FinishedState, batch: Batch, wanted: Sequence[str]
) -> FinishedState:
    """Return the state with the results that the `wanted` panels need and the batch can give."""
    results = dict(state.results)
    has_classes = batch.task == MULTICLASS
    if has_classes and PAIRS not in results and "confusion" in wanted:
        by_best_class = batch.with_options(top_k=None)
        results = measure(by_best_class, PAIRING).results | results
    facts = batch.facts()  # Ranks and distances have no threshold, and are no probabilities.
    is_graded = batch.options.min_grade is not None  # F1 at 0.5 says nothing of such a ranking.
    if COUNTS not in results and Fact.DECIDES_BY_THRESHOLD not in facts and not is_graded:
        results |= measure(batch, COUNTING).results
    if has_classes and (batch.scores.columns == 1 or batch.exclude is not None):
        return state.with_results(results)  # The other panels need a score for every class.

    if BY_LABEL not in results and _AREAS.keys() & set(wanted):
        results |= measure(batch, lookup("average_precision").plan).results
    if CALIBRATION not in results and "calibration" in wanted and Fact.LOWER_IS_BETTER not in facts:
        with suppress(NotProbabilityError):  # Such scores just have no such panel.
            results |= measure(batch, lookup("ece").plan).results
    return state.with_results(results)


def _drawable(state: FinishedState, per_label: Mapping[str, Array]) -> Panels:
    """Return every panel that a state has the results for."""
    drawable: Panels = {}
    name_of = partial(_name, state.space.names)
    if not per_label and COUNTS in state:
        per_label = {"f1": all_counts(state).f1(None), "support": support_of(state)}
    support = per_label.get("support", np.empty(0))
    if len(support) > 1:
        column = leading_column(per_label)
        drawable["support"] = partial(
            panels.support,
            column,
            per_label[column],
            support,
            name_of,
            of_entities=state.target.task == TAGGING,
        )

    if BY_LABEL in state and state.target.task == BINARY and not state.space.names:
        pooled = "all lines" if state.target.has_queries else "all rows"
        drawable |= _curve_panels(state[BY_LABEL], lambda series: pooled)
    elif BY_LABEL in state:
        drawable |= _curve_panels(state[BY_LABEL], name_of)
    elif POOLED in state:
        drawable |= _curve_panels(state[POOLED], lambda series: "all labels")

    if CALIBRATION in state:
        table = state[CALIBRATION].values
        *_, weights = table
        if weights.any():
            of_top_score = state.target.task == MULTICLASS
            drawable["calibration"] = partial(panels.calibration, table, of_top_score)
    if PAIRS in state and state[PAIRS].size:
        drawable["confusion"] = _confusion_panel(state[PAIRS], name_of)
    return drawable


def _curve_panels(ranking: Ranking, name_of: Callable[[int], str]) -> Panels:
    """Return the panels of a ranking's curves, or none if no series has a curve."""
    outlines = ranking.outlines()
    if not outlines:
        return {}
    return {
        panel: partial(panels.curves, panel, outlines, ranking.metrics[area][0], name_of)
        for panel, area in _AREAS.items()
    }


def leading_column(per_label: Mapping[str, Array]) -> str:
    """Return the name of the column that labels are judged by: F1, or else the first."""
    for name in "f1", "entity_f1":
        if name in per_label:
            return name
    return next(iter(per_label))


def _name(names: Sequence[str] | None, label: int) -> str:
    """Return a label's name, or its id if it has none."""
    return names[label] if names else str(label)


def _confusion_panel(pairs: PairSums, name_of: Callable[[int], str]) -> panels.ConfusionPanel:
    """Return the matrix of the classes with the most errors, and of all the others as one."""
    seen = np.union1d(pairs.true, pairs.predicted)
    true = seen.searchsorted(pairs.true)
    predicted = seen.searchsorted(pairs.predicted)
    wrong = np.where(true != predicted, pairs.amounts, 0)
    errors = np.bincount(true, wrong, len(seen)) + np.bincount(predicted, wrong, len(seen))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES])

    names = [name_of(label) for label in seen[shown].tolist()]
    if len(shown) < len(seen):
        names.append(f"{len(seen) - len(shown):,} others")
    positions = np.full(len(seen), len(names) - 1)
    positions[shown] = np.arange(len(shown))
    table = np.zeros((len(names), len(names)))
    np.add.at(table, (positions[true], positions[predicted]), pairs.amounts)
    return panels.ConfusionPanel(table, names, len(seen))
