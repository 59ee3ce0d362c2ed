"""Draw a table's values with their intervals: across its slices, or over time.

Each metric has its own panels. Differences from a baseline get panels beside the values, because
intervals that overlap can hide a real difference. A figure stays legible for any number of slices,
by drawing only the largest and saying so.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._plots.fonts import add_fallback_fonts
from fastmetrics._plots.panels import (
    LONGEST_NARROW_NAME,
    Axes,
    Figure,
    legend_below,
    thin_ticks,
    tidy,
)
from fastmetrics._plots.text import as_text, width_of
from fastmetrics._support.errors import require
from fastmetrics._support.types import Array

_MOST_ACROSS = 40  # slices in one panel
_MOST_SERIES = 8  # combinations of the other keys, when time is one
_MOST_MARKED_TIMES = 40
_MOST_PANELS_IN_A_ROW = 4
_MOST_LEGEND_COLUMNS = 4
_LONGEST_NAME = 40
_SHARE_FOR_MODELS = 0.6  # of the room between two slices
_LETTERS_PER_INCH = 11
_LEGEND_KEY_LETTERS = 9  # the room that a legend's line and gaps take
_BAND_OPACITY = 0.18
# Sizes, in inches.
_PANEL_WIDTH = 3.8
_PANEL_HEIGHT = 2.3
_LEAST_WIDTH = 7.0
_NAMES_WIDTH = 1.2
_MARGIN = 0.8
_SLICE_HEIGHT = 0.14
_MODEL_HEIGHT = 0.08
_NARROW_TIME_HEIGHT = 2.6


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


class NarrowPlots(NamedTuple):
    """Holds a chart as panels that each stand alone, their height, and what they leave out."""

    panels: list[Callable[[Axes], None]]
    height: float
    remarks: list[str]


def plot_slices(new_figure: Callable[..., Figure], chart: Chart) -> Figure:
    """Return the figure of a chart, which `new_figure` makes."""
    figure = new_figure(layout="constrained")
    if chart.times is None:
        remarks = _draw_across(figure, chart)
    else:
        remarks = _draw_over_time(figure, chart, chart.times)
    caption = "; ".join(text for text in (chart.caption, *remarks) if text)
    if caption:
        figure.suptitle(as_text(caption, width_of(caption)), fontsize="medium", wrap=True)
    if _needs_legend(chart):
        entries = _legend_entries(chart, range(len(chart.models)))
        columns = min(_MOST_LEGEND_COLUMNS, _columns_that_fit(entries[1], figure.get_figwidth()))
        figure.legend(*entries, loc="outside lower center", ncols=columns, frameon=False)
    add_fallback_fonts(figure)
    return figure


def narrow_plots(chart: Chart) -> NarrowPlots:
    """Return the panels of `plot_slices` for a page, where each has its own names and legend."""
    draws: list[Callable[[Axes], None]] = []
    if chart.times is None:
        rows = _rows_of(chart)
        draws += [partial(_draw_rows_alone, chart, panel, rows) for panel in _panels(chart)]
        return NarrowPlots(draws, rows.inches, rows.remarks)
    timelines, remarks = _timelines(chart, chart.times)
    for panel in _panels(chart):
        # Axes without a value would be empty, and dated 1970.
        drawn = [own for own in timelines if np.isfinite(panel.points[own.slices]).any()]
        draws += [partial(_draw_lines_alone, chart, panel, own, timelines) for own in drawn]
    return NarrowPlots(draws, _NARROW_TIME_HEIGHT, remarks)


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
        title = f"{as_text(metric)} minus that of {as_text(chart.models[chart.baseline])}"
        rivals = [model for model in models if model != chart.baseline]
        panels.append(_Panel(title, points, low, high, rivals, is_difference=True))
    return panels


def _largest(sizes: Array, most: int) -> Array:
    """Return the positions of at most so many of the largest sizes, in ascending order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def _needs_legend(chart: Chart) -> bool:
    """Return whether only their colours tell the models apart."""
    return len(chart.models) > 1 and (bool(chart.key_name) or chart.times is not None)


def _legend_entries(chart: Chart, models: Sequence[int]) -> tuple[list[Any], list[str]]:
    """Return a line in the colour of each of these models, and their names."""
    line = require("matplotlib.lines", "A plot").Line2D
    lines = [line([], [], color=f"C{model}", marker="o") for model in models]
    return lines, [as_text(chart.models[model]) for model in models]


def _columns_that_fit(names: Sequence[str], inches: float) -> int:
    """Return how many columns of these names a legend can have in a figure of this width."""
    letters = max(map(width_of, names)) + _LEGEND_KEY_LETTERS
    return max(1, int(inches * _LETTERS_PER_INCH / letters))


# Across slices.


class _Rows(NamedTuple):
    """Holds the rows of a panel: one for each slice, or for each model if there are no slices."""

    names: list[str]
    shown: Array  # the slices
    heights: Array  # as `[shown slice, model]`
    remarks: list[str]  # on what is not drawn

    @property
    def inches(self) -> float:
        """The height of a panel with these rows."""
        return _MARGIN + _SLICE_HEIGHT * len(self.names) + _MODEL_HEIGHT * self.heights.size

    def name(self, axes: Axes, longest: int) -> None:
        """Write the names beside the rows, with the first at the top."""
        axes.set_yticks(range(len(self.names)), [as_text(name, longest) for name in self.names])
        axes.set_ylim(len(self.names) - 0.5, -0.5)


def _rows_of(chart: Chart) -> _Rows:
    """Return the rows of a chart without times."""
    shown = _largest(chart.numbers["rows"][:, 0, 0], _MOST_ACROSS)
    models = len(chart.models)
    if chart.key_name:
        names = [chart.names[position] for position in shown]
        steps = (np.arange(models) - (models - 1) / 2) * _SHARE_FOR_MODELS / models
        heights = np.arange(len(shown))[:, np.newaxis] + steps
    else:
        names = list(chart.models)
        heights = np.arange(models, dtype=np.float64)[np.newaxis]
    remarks = []
    if len(shown) < len(chart.names):
        remarks.append(f"the {len(shown)} largest of {len(chart.names):,} slices")
    return _Rows(names, shown, heights, remarks)


def _draw_across(figure: Figure, chart: Chart) -> list[str]:
    """Draw the panels side by side with the same rows, and return remarks on what is not drawn."""
    panels = _panels(chart)
    rows = _rows_of(chart)
    across = min(len(panels), _MOST_PANELS_IN_A_ROW)
    down = -(-len(panels) // across)
    width = max(_LEAST_WIDTH, _NAMES_WIDTH + _PANEL_WIDTH * across)
    figure.set_size_inches(width, _MARGIN + down * rows.inches)
    grid = figure.subplots(down, across, squeeze=False, sharey=True)
    for axes, panel in zip(grid.flat, panels, strict=False):
        _draw_rows(axes, panel, rows.shown, rows.heights)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(as_text(chart.key_name, _LONGEST_NAME))
    rows.name(grid[0, 0], _LONGEST_NAME)
    return rows.remarks


def _draw_rows_alone(chart: Chart, panel: _Panel, rows: _Rows, axes: Axes) -> None:
    """Draw one panel across the slices, with all that is needed to read it."""
    _draw_rows(axes, panel, rows.shown, rows.heights)
    rows.name(axes, LONGEST_NARROW_NAME)
    axes.set_xlabel("difference" if panel.is_difference else "value")
    if _needs_legend(chart):
        legend_below(axes, *_legend_entries(chart, panel.models))


def _draw_rows(axes: Axes, panel: _Panel, shown: Array, heights: Array) -> None:
    """Draw a dot and a level line for each `shown` slice and model, at its one of `heights`."""
    tidy(axes, panel.title, "", "")
    thin_ticks(axes)
    if panel.is_difference:
        axes.axvline(0, color="black", linewidth=1)
    for model in panel.models:
        colour = f"C{model}"
        low = panel.low[shown, model]
        high = panel.high[shown, model]
        axes.plot([low, high], [heights[:, model]] * 2, color=colour, linewidth=1.6)
        axes.plot(panel.points[shown, model], heights[:, model], "o", color=colour, markersize=4.5)


# Over time.


class _Timeline(NamedTuple):
    """Holds the slices of one combination of the other keys, in the order of their times."""

    name: str
    slices: Array
    times: Array


def _timelines(chart: Chart, times: Array) -> tuple[list[_Timeline], list[str]]:
    """Return the largest timelines of a chart, and remarks on what they leave out."""
    code_of = {name: code for code, name in enumerate(dict.fromkeys(chart.names))}
    names = list(code_of)
    codes = np.array([code_of[name] for name in chart.names])
    has_time = ~np.isnat(times)
    timelines = []
    for code in _largest(np.bincount(codes, chart.numbers["rows"][:, 0, 0]), _MOST_SERIES):
        slices = np.flatnonzero((codes == code) & has_time)
        slices = slices[np.argsort(times[slices], kind="stable")]
        timelines.append(_Timeline(names[code], slices, times[slices]))

    remarks = []
    if len(timelines) < len(names):
        remarks.append(f"the {len(timelines)} largest of {len(names):,} by {chart.key_name}")
    if not has_time.all():
        remarks.append(f"rows without a {chart.time_name} are not drawn")
    return timelines, remarks


def _draw_over_time(figure: Figure, chart: Chart, times: Array) -> list[str]:
    """Draw a row of panels for each metric, with one for each combination of the other keys.

    The result has remarks on what is not drawn.
    """
    panels = _panels(chart)
    timelines, remarks = _timelines(chart, times)
    width = max(_LEAST_WIDTH, _MARGIN + _PANEL_WIDTH * len(timelines))
    figure.set_size_inches(width, _MARGIN + _PANEL_HEIGHT * len(panels))
    grid = figure.subplots(len(panels), len(timelines), squeeze=False, sharex=True, sharey="row")
    for column, timeline in zip(grid.T, timelines, strict=True):
        for axes, panel in zip(column, panels, strict=True):
            _draw_lines(axes, panel, timeline.slices, timeline.times)
        column[0].set_title(as_text(timeline.name, _LONGEST_NAME))
        column[-1].set_xlabel(as_text(chart.time_name, _LONGEST_NAME))
    for axes, panel in zip(grid[:, 0], panels, strict=True):
        axes.set_ylabel(panel.title.replace(" minus ", "\nminus "))
    _tick_dates(grid[0, 0])
    return remarks


def _draw_lines_alone(
    chart: Chart, panel: _Panel, timeline: _Timeline, timelines: Sequence[_Timeline], axes: Axes
) -> None:
    """Draw one panel of one timeline, on the scale that it has for all the `timelines`."""
    _draw_lines(axes, panel, timeline.slices, timeline.times)
    slices = np.concatenate([each.slices for each in timelines])
    drawn = np.array([panel.points, panel.low, panel.high])[:, slices][..., panel.models]
    finite = drawn[np.isfinite(drawn)]
    if len(finite):
        axes.update_datalim([(0, finite.min()), (0, finite.max())], updatex=False)
    name = as_text(timeline.name, _LONGEST_NAME)
    axes.set_title(f"{panel.title}: {name}" if name else panel.title)
    axes.set_xlabel(as_text(chart.time_name, LONGEST_NARROW_NAME), loc="left")
    _tick_dates(axes)
    if _needs_legend(chart):
        legend_below(axes, *_legend_entries(chart, panel.models))


def _tick_dates(axes: Axes) -> None:
    """Mark the x axis with a few short dates."""
    dates = require("matplotlib.dates", "A plot")
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))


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
