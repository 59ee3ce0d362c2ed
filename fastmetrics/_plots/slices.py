"""Draw a table's values with their intervals: across its slices, or over time.

Each metric has its own panels. Differences from a baseline get panels beside the values, because
intervals that overlap can hide a real difference. A figure stays legible for any number of slices,
by drawing only the largest and saying so.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics._plots.panels import Axes, Figure, as_text, tidy
from fastmetrics._support.errors import require
from fastmetrics._support.types import Array

_MOST_ACROSS = 40  # slices in one panel
_MOST_SERIES = 8  # combinations of the other keys, when time is one
_MOST_MARKED_TIMES = 40
_MOST_PANELS_IN_A_ROW = 4
_MOST_LEGEND_COLUMNS = 4
_LONGEST_NAME = 40
_SHARE_FOR_MODELS = 0.6  # of the room between two slices
_BAND_OPACITY = 0.18
# Sizes, in inches.
_PANEL_WIDTH = 3.8
_PANEL_HEIGHT = 2.3
_LEAST_WIDTH = 7.0
_NAMES_WIDTH = 1.2
_MARGIN = 0.8
_SLICE_HEIGHT = 0.14
_MODEL_HEIGHT = 0.08


class Chart(NamedTuple):
    """Holds all that is drawn of a table.

    Attributes
    ----------
    numbers
        The table's columns of numbers by name, each as `[slice, model, metric]`.
    names, key_name
        The text of each slice's keys other than its time, and the names of those keys.
    times, time_name
        The time of each slice, or None if no key is a time, and the name of that key.
    baseline
        The position of the model that differences are from, if there is one.
    caption
        How the intervals were found, or nothing.
    """

    numbers: Mapping[str, Array]
    models: Sequence[str]
    metrics: Sequence[str]
    names: Sequence[str]
    key_name: str
    times: Array | None
    time_name: str
    baseline: int | None
    caption: str


class _Panel(NamedTuple):
    """Holds the values or the differences of one metric, and their ends, as `[slice, model]`."""

    title: str
    points: Array
    low: Array
    high: Array
    models: list[int]  # those that are drawn
    is_difference: bool = False


def plot_slices(new_figure: Callable[..., Figure], chart: Chart) -> Figure:
    """Return the figure of a chart, which `new_figure` makes."""
    figure = new_figure(layout="constrained")
    if chart.times is None:
        remarks = _draw_across(figure, chart)
    else:
        remarks = _draw_over_time(figure, chart, chart.times)
    caption = "; ".join(text for text in (chart.caption, *remarks) if text)
    if caption:
        figure.suptitle(as_text(caption, len(caption)), fontsize="medium", wrap=True)
    if len(chart.models) > 1 and (chart.key_name or chart.times is not None):
        _add_legend(figure, chart.models)
    return figure


def _panels(chart: Chart) -> list[_Panel]:
    """Return the panel of each metric's values, each followed by that of any differences."""
    models = list(range(len(chart.models)))
    no_ends = np.full(chart.numbers["value"].shape, np.nan)
    panels = []
    for position, metric in enumerate(chart.metrics):
        columns = [chart.numbers.get(name, no_ends) for name in ("value", "low", "high")]
        points, low, high = (column[:, :, position] for column in columns)
        panels.append(_Panel(as_text(metric, _LONGEST_NAME), points, low, high, models))
        if chart.baseline is None or len(models) == 1:
            continue
        names = ("difference", "difference_low", "difference_high")
        points, low, high = (chart.numbers[name][:, :, position] for name in names)
        title = f"{as_text(metric)} less that of {as_text(chart.models[chart.baseline])}"
        rivals = [model for model in models if model != chart.baseline]
        panels.append(_Panel(title, points, low, high, rivals, is_difference=True))
    return panels


def _largest(sizes: Array, most: int) -> Array:
    """Return the positions of at most so many of the largest sizes, in ascending order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def _add_legend(figure: Figure, models: Sequence[str]) -> None:
    """Name each model's colour, under the panels."""
    line = require("matplotlib.lines", "A plot").Line2D
    figure.legend(
        [line([], [], color=f"C{model}", marker="o") for model in range(len(models))],
        [as_text(name, _LONGEST_NAME) for name in models],
        loc="outside lower center",
        ncols=_MOST_LEGEND_COLUMNS,
        frameon=False,
    )


# Across slices.


def _draw_across(figure: Figure, chart: Chart) -> list[str]:
    """Draw a row of each panel for each slice, or for each model if there are no slices.

    The result has remarks on what is not drawn.
    """
    panels = _panels(chart)
    shown = _largest(chart.numbers["rows"][:, 0, 0], _MOST_ACROSS)
    models = len(chart.models)
    if chart.key_name:
        names = [chart.names[position] for position in shown]
        steps = (np.arange(models) - (models - 1) / 2) * _SHARE_FOR_MODELS / models
        heights = np.arange(len(shown))[:, np.newaxis] + steps
    else:
        names = list(chart.models)
        heights = np.arange(models, dtype=np.float64)[np.newaxis]

    across = min(len(panels), _MOST_PANELS_IN_A_ROW)
    down = -(-len(panels) // across)
    panel_height = _MARGIN + _SLICE_HEIGHT * len(names) + _MODEL_HEIGHT * heights.size
    width = max(_LEAST_WIDTH, _NAMES_WIDTH + _PANEL_WIDTH * across)
    figure.set_size_inches(width, _MARGIN + down * panel_height)
    grid = figure.subplots(down, across, squeeze=False, sharey=True)
    for axes, panel in zip(grid.flat, panels, strict=False):
        _draw_rows(axes, panel, shown, heights)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(as_text(chart.key_name, _LONGEST_NAME))
    grid[0, 0].set_yticks(range(len(names)), [as_text(name, _LONGEST_NAME) for name in names])
    grid[0, 0].set_ylim(len(names) - 0.5, -0.5)
    if len(shown) < len(chart.names):
        return [f"the {len(shown)} largest of {len(chart.names):,} slices"]
    return []


def _draw_rows(axes: Axes, panel: _Panel, shown: Array, heights: Array) -> None:
    """Draw a dot and a level line for each `shown` slice and model, at its one of `heights`."""
    tidy(axes, panel.title, "", "")
    axes.locator_params(axis="x", nbins=5)
    if panel.is_difference:
        axes.axvline(0, color="black", linewidth=1)
    for model in panel.models:
        colour = f"C{model}"
        low = panel.low[shown, model]
        high = panel.high[shown, model]
        axes.plot([low, high], [heights[:, model]] * 2, color=colour, linewidth=1.6)
        axes.plot(panel.points[shown, model], heights[:, model], "o", color=colour, markersize=4.5)


# Over time.


def _draw_over_time(figure: Figure, chart: Chart, times: Array) -> list[str]:
    """Draw a row of panels for each metric, with one for each combination of the other keys.

    The result has remarks on what is not drawn.
    """
    panels = _panels(chart)
    code_of = {name: code for code, name in enumerate(dict.fromkeys(chart.names))}
    names = list(code_of)
    codes = np.array([code_of[name] for name in chart.names])
    has_time = ~np.isnat(times)
    shown = _largest(np.bincount(codes, chart.numbers["rows"][:, 0, 0]), _MOST_SERIES)

    width = max(_LEAST_WIDTH, _MARGIN + _PANEL_WIDTH * len(shown))
    figure.set_size_inches(width, _MARGIN + _PANEL_HEIGHT * len(panels))
    grid = figure.subplots(len(panels), len(shown), squeeze=False, sharex=True, sharey="row")
    for column, code in zip(grid.T, shown, strict=True):
        slices = np.flatnonzero((codes == code) & has_time)
        slices = slices[np.argsort(times[slices], kind="stable")]
        for axes, panel in zip(column, panels, strict=True):
            _draw_lines(axes, panel, slices, times[slices])
        column[0].set_title(as_text(names[code], _LONGEST_NAME))
        column[-1].set_xlabel(as_text(chart.time_name, _LONGEST_NAME))
    for axes, panel in zip(grid[:, 0], panels, strict=True):
        axes.set_ylabel(panel.title.replace(" less ", "\nless "))

    dates = require("matplotlib.dates", "A plot")
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    grid[0, 0].xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    remarks = []
    if len(shown) < len(names):
        remarks.append(f"the {len(shown)} largest of {len(names):,} by {chart.key_name}")
    if not has_time.all():
        remarks.append(f"rows without a {chart.time_name} are not drawn")
    return remarks


def _draw_lines(axes: Axes, panel: _Panel, slices: Array, times: Array) -> None:
    """Draw each model's line through some slices at their `times`, within a band of intervals."""
    tidy(axes, "", "", "")
    if panel.is_difference:
        axes.axhline(0, color="black", linewidth=1)
    size = 3.5 if len(slices) <= _MOST_MARKED_TIMES else 1.5
    for model in panel.models:
        colour = f"C{model}"
        low = panel.low[slices, model]
        high = panel.high[slices, model]
        # The edge shows the interval of a slice that has no neighbours.
        axes.fill_between(times, low, high, color=colour, alpha=_BAND_OPACITY, linewidth=1)
        axes.plot(times, panel.points[slices, model], "o-", color=colour, markersize=size)
