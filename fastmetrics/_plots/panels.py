"""How each panel is drawn: those of a report, and the standings of several models.

A report's panel is drawn on one pair of matplotlib's axes, which comes last among its arguments so
that the others can be bound first. Each stays legible for any number of labels, by naming only a
few. Nothing here imports matplotlib, which is optional.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._families.probability.metrics import ece
from fastmetrics._families.ranking.formulas import Outlines
from fastmetrics._plots.fonts import add_fallback_fonts
from fastmetrics._plots.text import as_text, from_text, width_of
from fastmetrics._support.arrays import divide
from fastmetrics._support.errors import require
from fastmetrics._support.paths import short_paths
from fastmetrics._support.types import Array

# These are matplotlib's classes.
Axes: TypeAlias = Any
Figure: TypeAlias = Any

BLUE = "#2a6fb0"
RED = "#c8402f"
GREY = "#8a8a8a"
_GRID_GREY = "#e8e8e8"
_BAR_GREY = "#d9d9d9"
_DENSITY_BLUES = ("#b5d2ec", "#08306b")

_UNIT_LIMITS = (-0.03, 1.03)  # of an axis from 0 to 1
_MOST_NAMED = 8  # labels in one panel
_HISTOGRAM_BINS = 20
_MOST_TICK_STEPS = 4  # along an axis of numbers that may be long
_LEGEND_DROP = 4.2  # from the axes to their legend, in the size of its type
_LEGEND_LINE = 0.21  # inches

# Values against support
_MOST_DOTS = 5000  # more labels are drawn as a density
_FEWEST_FOR_TREND = 100  # labels
_TREND_POINTS = 12
_WIDEST_LINEAR_RATIO = 20  # of the greatest support to the least
_WIDEST_FINE_RATIO = 300  # up to here, a logarithmic axis has ticks between the powers of 10
_LEAST_SHORTENED_SUPPORT = 10_000
_LETTER_WIDTH = 0.032  # the room that a letter of a name needs, as a share of the range of support
_NAME_HEIGHT = 0.08

# The confusion matrix
_MOST_ROOMY_CLASSES = 10  # with more, the type is smaller and the cells show percentages
_COUNT_LIMIT = 100_000  # a count from here on is too long for a cell
_MOST_LEVEL_CHARACTERS = 45  # in the names under the matrix; more are slanted
_DARK_SHARE = 0.35  # a cell with a greater share needs white text

# The standings
_LONGEST_MODEL_NAME = 50
LONGEST_NARROW_NAME = 18  # beside a panel that stands alone on a page
_MOST_MODELS_ON_A_PAGE = 30
_MODEL_INCHES = 0.26
_AXIS_INCHES = 0.7
_FAR_BEHIND = 50  # times the usual gap to the best, with its interval


def tidy(axes: Axes, title: str, across: str, up: str) -> None:
    """Give `axes` a title, the captions of both axes, and the style that the panels share."""
    axes.set(title=title, xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GRID_GREY)


def legend_below(axes: Axes, *entries: Sequence[Any], title: str | None = None) -> None:
    """Put a legend under the axes' caption, where it covers nothing.

    `entries` are lines and their texts. Without them, it lists whatever was drawn with a label.
    """
    axes.legend(
        *entries,
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=_LEGEND_DROP,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )


def legend_inches(axes: Axes) -> float:
    """Return the height that a figure must gain for the legend under these axes, if any."""
    legend = axes.get_legend()
    if legend is None:
        return 0
    lines = len(legend.texts) + bool(legend.get_title().get_text())
    return _LEGEND_LINE * lines


def thin_ticks(axes: Axes) -> None:
    """Leave so few ticks along a linear x axis that long numbers do not run together."""
    axes.locator_params(axis="x", nbins=_MOST_TICK_STEPS, steps=[1, 2, 5, 10])


def _draw_diagonal(axes: Axes) -> None:
    """Draw the dotted line y = x across the unit square."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)


# Values against support


def support(
    family: str,
    values: Array,
    support: Array,
    name_of: Callable[[int], str],
    axes: Axes,
    *,
    of_entities: bool,
) -> None:
    """Plot each label's value of the metric `family` against its support.

    Many labels get a line that shows the trend. Of a few, the worst are named by `name_of`.
    """
    labels = np.flatnonzero((support > 0) & ~np.isnan(values))
    caption = "support: true entities" if of_entities else "support: true rows"
    title = f"{as_text(family)} of {len(labels):,} {'types' if of_entities else 'labels'}"
    if len(labels) < len(values):
        title += f" ({len(values) - len(labels):,} more left out)"
    tidy(axes, title, caption, as_text(family))
    axes.set_ylim(-0.05, 1.08)
    if len(labels) == 0:
        return

    sizes = support[labels].astype(np.float64)
    shown = values[labels]
    is_logarithmic = sizes.max() > _WIDEST_LINEAR_RATIO * sizes.min()
    if is_logarithmic:
        axes.set_xscale("log")
    _draw_dots(axes, sizes, shown)
    _tick_support(axes, sizes)
    if len(labels) >= _FEWEST_FOR_TREND:
        _draw_trend(axes, sizes, shown)
        return

    axes.margins(x=0.15)
    across = np.log(sizes) if is_logarithmic else sizes
    texts = [as_text(name_of(label)) for label in labels.tolist()]
    for dot, alignment in _choose_named_dots(across, shown, texts).items():
        axes.scatter(sizes[dot], shown[dot], color=RED)
        axes.annotate(
            texts[dot],
            (sizes[dot], shown[dot]),
            xytext=(0, 5),
            textcoords="offset points",
            ha=alignment,
            color=RED,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0},
            fontsize="small",
        )


def _tick_support(axes: Axes, sizes: Array) -> None:
    """Mark the axis of support with a few short numbers, such as 30 and 10k."""
    ticker = require("matplotlib.ticker", "A plot")
    # Light weights can make a support that is less than 1, and "500m" would read as millions.
    is_large = sizes.max() >= _LEAST_SHORTENED_SUPPORT
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep="") if is_large else "{x:,g}")
    axes.xaxis.set_minor_formatter("")
    if axes.get_xscale() == "linear":
        thin_ticks(axes)
        axes.locator_params(axis="x", integer=True)
    elif sizes.max() <= _WIDEST_FINE_RATIO * sizes.min():
        axes.locator_params(axis="x", subs=(1, 3))
    else:
        axes.locator_params(axis="x", numticks=_MOST_TICK_STEPS + 1)


def _draw_dots(axes: Axes, sizes: Array, values: Array) -> None:
    """Draw a dot for each label, smaller and fainter the more there are, or else their density."""
    if len(sizes) > _MOST_DOTS:
        scale = axes.get_xscale()
        # The shades start well short of white, since a lone label is often a common one.
        colours = require("matplotlib.colors", "A plot").LinearSegmentedColormap
        shades = colours.from_list("density", _DENSITY_BLUES)
        axes.hexbin(sizes, values, gridsize=40, xscale=scale, bins="log", cmap=shades, mincnt=1)
        return
    area = float(np.clip(2000 / len(sizes), 6, 45))
    is_cloud = len(sizes) >= _FEWEST_FOR_TREND
    opacity = 0.35 if is_cloud else 1
    axes.scatter(sizes, values, s=area, c=BLUE, alpha=opacity, linewidths=0, rasterized=is_cloud)


def _draw_trend(axes: Axes, sizes: Array, values: Array) -> None:
    """Split the labels by support, and draw a line through the mean value of each part.

    The parts are equally wide. With equal numbers of labels, a long tail would fill them all.
    """
    across = np.log(sizes) if axes.get_xscale() == "log" else sizes
    edges = np.linspace(across.min(), across.max(), _TREND_POINTS, endpoint=False)
    steps = np.digitize(across, edges)
    parts = [steps == step for step in np.unique(steps)]
    median_sizes = [np.median(sizes[part]) for part in parts]
    mean_values = [values[part].mean() for part in parts]
    axes.plot(median_sizes, mean_values, color=RED, label="mean of labels with like support")
    legend_below(axes)


def _choose_named_dots(across: Array, values: Array, texts: Sequence[str]) -> dict[int, str]:
    """Return the dots to name, and which way each of their `texts` is aligned to stay in view.

    The worst come first, and any whose name would cover another is skipped.
    """
    across = (
        (across - across.min()) / np.ptp(across) if np.ptp(across) else np.full_like(across, 0.5)
    )
    widths = _LETTER_WIDTH * np.array([width_of(from_text(text)) + 1 for text in texts])
    starts = across - widths / 2
    alignments = np.select([starts < 0, starts + widths > 1], ["left", "right"], "center")
    starts = np.select(
        [alignments == "left", alignments == "right"], [across, across - widths], starts
    )
    ends = starts + widths

    named: list[int] = []
    for dot in np.argsort(values, kind="stable").tolist():
        is_beside = (ends[named] < starts[dot]) | (starts[named] > ends[dot])
        is_above = np.abs(values[named] - values[dot]) > _NAME_HEIGHT
        if (is_beside | is_above).all():
            named.append(dot)
        if len(named) == _MOST_NAMED:
            break
    return {dot: str(alignments[dot]) for dot in named}


# Curves


def curves(
    kind: str, outlines: Outlines, areas: Array, name_of: Callable[[int], str], axes: Axes
) -> None:
    """Draw the ROC curves, if `kind` is "roc", or else the precision-recall curves.

    `outlines` has the curves of some series, and `areas` the area under the curve of every series.
    Only the curves that get a colour are in the legend.
    """
    is_roc = kind == "roc"
    if is_roc:
        tidy(axes, "ROC", "false positive rate", "true positive rate")
        _draw_diagonal(axes)
    else:
        tidy(axes, "Precision and recall", "recall", "precision")
    axes.set(xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)

    best_first = sorted(outlines, key=lambda series: areas[series], reverse=True)
    colours = _choose_colours(best_first)
    draw = _draw_roc if is_roc else _draw_precision_recall
    lines = []
    texts = []
    for series in best_first:
        if series in colours:
            lines.append(draw(axes, outlines[series], color=colours[series]))
            texts.append(f"{as_text(name_of(series))}  {areas[series]:.3f}")
        else:
            draw(axes, outlines[series], color=GREY, alpha=0.3, linewidth=0.7, zorder=1)

    title = "AUC" if is_roc else "average precision"
    if _MOST_NAMED < len(outlines) < len(areas):
        title += f", {len(outlines)} of {len(areas):,} labels"
    legend_below(axes, lines, texts, title=title)


def _choose_colours(best_first: list[int]) -> dict[int, str]:
    """Return a colour for each of a few series, or for the worst, median and best of many."""
    if len(best_first) <= _MOST_NAMED:
        return {series: f"C{number}" for number, series in enumerate(sorted(best_first))}
    median = best_first[len(best_first) // 2]
    return {best_first[-1]: RED, median: "black", best_first[0]: BLUE}


def _draw_roc(axes: Axes, outline: Array, **style: Any) -> Any:
    """Draw one ROC curve from the origin, and return its line."""
    fp, tp = outline
    false_positive_rates = np.append(0, fp / fp[-1])
    true_positive_rates = np.append(0, tp / tp[-1])
    (line,) = axes.plot(false_positive_rates, true_positive_rates, drawstyle="default", **style)
    return line


def _draw_precision_recall(axes: Axes, outline: Array, **style: Any) -> Any:
    """Draw one curve as steps, whose area is the average precision, and return its line."""
    fp, tp = outline
    rises = np.diff(tp, prepend=0) > 0
    precision = tp[rises] / (tp + fp)[rises]
    recall = tp[rises] / tp[-1]

    # The first step reaches back to a recall of 0.
    precision = np.append(precision[0], precision)
    recall = np.append(0, recall)
    (line,) = axes.plot(recall, precision, drawstyle="steps-pre", **style)
    return line


# Calibration


def calibration(table: Array, of_top_score: bool, axes: Axes) -> None:
    """Plot the observed share against the stated probability, over a histogram of the scores.

    `table` is the calibration total, with a column for each bin. `of_top_score` says that it holds
    only each row's highest probability.
    """
    true, stated, _, weight = table
    title = f"Calibration (ece {ece(table).value:.3f})"
    if of_top_score:
        tidy(axes, title, "top probability", "share that is right")
    else:
        tidy(axes, title, "probability", "share that is true")
    axes.set(xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)

    bins = len(weight)
    centres = (np.arange(bins) + 0.5) / bins
    shares = weight / weight.sum()
    axes.bar(centres, shares, width=0.94 / bins, color=_BAR_GREY, label="share of all scores")
    _draw_diagonal(axes)

    filled = weight > 0
    mean_stated = stated[filled] / weight[filled]
    observed = true[filled] / weight[filled]
    axes.plot(mean_stated, observed, "o-", color=BLUE, markersize=4, label="observed")
    legend_below(axes)


# The values of rows


def histogram(name: str, values: Array, unit: str, axes: Axes) -> None:
    """Draw how many rows or queries, as `unit` says, have each value of the metric `name`."""
    finite = values[np.isfinite(values)]
    tidy(axes, f"{as_text(name)} of {len(finite):,} {unit}", as_text(name), unit)
    # The axis holds 0, or values that differ only in their last digit would be spread across it.
    ends = finite.min(initial=0), finite.max(initial=0) or 1
    counts, edges = np.histogram(finite, _HISTOGRAM_BINS, range=ends)
    axes.stairs(counts, edges, color=BLUE, fill=True)
    axes.locator_params(axis="y", integer=True)
    thin_ticks(axes)


# The confusion matrix


class ConfusionPanel:
    """Draws the matrix `table[true, predicted]`, shaded by each cell's share of its true class.

    If there are more `classes` than `names`, the last row and column stand for all the others.
    A page shows the attributes as a table instead.

    Attributes
    ----------
    texts, shades, is_dark
        For each cell its number as text, its shade from 0 to 1, and whether it needs white type.
    across
        The caption of the columns, which says whether the numbers are percentages.
    """

    def __init__(self, table: Array, names: Sequence[str], classes: int) -> None:
        self.names = names
        self.title = "Confusion"
        if classes > len(names):
            self.title += f": the {len(names) - 1} of {classes:,} with most errors"

        shares = np.nan_to_num(divide(table, table.sum(axis=1, keepdims=True)))
        self.shades = np.sqrt(shares)  # The root brings out the small shares, which are the errors.
        self.is_dark = shares > _DARK_SHARE
        self._is_roomy = len(names) <= _MOST_ROOMY_CLASSES
        are_whole = not (table % 1).any()
        if self._is_roomy and are_whole and table.max() < _COUNT_LIMIT:
            written = table
            self.across = "predicted"
        else:
            written = np.round(100 * shares)
            self.across = "predicted, in % of the true class"
        self.texts = [[f"{number:,.0f}" if number else "" for number in row] for row in written]

    def __call__(self, axes: Axes) -> None:
        axes.set(title=self.title, xlabel=self.across, ylabel="true")
        axes.imshow(self.shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        _name_classes(axes, self.names, fontsize="small" if self._is_roomy else "x-small")
        for row, column in np.argwhere(self.texts):
            axes.text(
                column,
                row,
                self.texts[row][column],
                color="white" if self.is_dark[row, column] else "black",
                ha="center",
                va="center",
                fontsize="small" if self._is_roomy else 5.5,
            )


def _name_classes(axes: Axes, names: Sequence[str], *, fontsize: str) -> None:
    """Write the names along both axes of a matrix, slanted below it if they would collide."""
    texts = [as_text(name) for name in names]
    ticks = range(len(texts))
    slant: dict[str, Any] = {}
    if len(texts) * max(map(width_of, texts)) > _MOST_LEVEL_CHARACTERS:
        slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(ticks, texts, fontsize=fontsize, **slant)
    axes.set_yticks(ticks, texts, fontsize=fontsize)


# The standings of several models


class Standing(NamedTuple):
    """One model's value of a metric, and its difference from the best model's, with intervals."""

    model: str
    rank: int
    value: float
    low: float
    high: float
    difference: float
    difference_low: float
    difference_high: float
    p_value: float
    like_best: bool  # whether the interval of the difference includes 0
    undefined: int  # the number of resamples that gave no value
    is_best: bool  # whether it has the best value, which several models may


def plot_standings(
    new_figure: Callable[..., Figure], tables: dict[str, list[Standing]], method: str
) -> Figure:
    """Return a figure with a row of two panels for each metric in `tables`.

    The models' values stand beside their paired differences from the best, because intervals that
    overlap can hide a real difference. `method` is a sentence on how the intervals were made.
    """
    models = max(len(standings) for standings in tables.values())
    row_inches = 1.1 + 0.3 * models
    figure = new_figure(figsize=(11, 0.5 + len(tables) * row_inches), layout="constrained")
    is_paired = any(map(has_paired_intervals, tables.values()))
    colours = "Blue cannot be told from the best" if is_paired else "Blue is the best"
    figure.suptitle(f"{colours}; {method}", fontsize="medium")
    grid = figure.subplots(len(tables), 2, squeeze=False, sharey="row")
    for (value_axes, gap_axes), (metric, standings) in zip(grid, tables.items(), strict=True):
        _draw_values(metric, standings, value_axes)
        _draw_gaps(standings, gap_axes)
        names = short_paths(standing.model for standing in standings)
        named = [standing._replace(model=names[standing.model]) for standing in standings]
        _name_models(value_axes, named, _LONGEST_MODEL_NAME)
    add_fallback_fonts(figure)
    return figure


def has_paired_intervals(standings: Sequence[Standing]) -> bool:
    """Return whether any model's gap to the best has an interval."""
    return any(not math.isnan(standing.difference_low) for standing in standings)


def narrow_standings(
    metric: str, standings: list[Standing], title: str
) -> tuple[list[Callable[[Axes], None]], float]:
    """Return the panels of one metric's leaders, which each stand alone, and their height."""
    leaders = standings[:_MOST_MODELS_ON_A_PAGE]
    extent = ""
    if len(leaders) < len(standings):
        extent = f" (the first {len(leaders)} of {len(standings):,})"

    def draw_alone(draw: Callable[[list[Standing], Axes], None], heading: str, axes: Axes) -> None:
        draw(leaders, axes)
        axes.set_title(as_text(heading + extent, width_of(heading + extent)))
        _name_models(axes, leaders, LONGEST_NARROW_NAME)

    draw_values = partial(_draw_values, metric)
    draws: list[Callable[[Axes], None]] = [partial(draw_alone, draw_values, title)]
    if has_paired_intervals(standings):
        draws.append(partial(draw_alone, _draw_gaps, f"{title}, gap to the best"))
    height = _AXIS_INCHES + _MODEL_INCHES * (len(leaders) + 1)
    return draws, height


def _draw_values(metric: str, standings: list[Standing], axes: Axes) -> None:
    """Draw each model's value of a metric, with its interval."""
    tidy(axes, "", as_text(metric), "")
    thin_ticks(axes)
    for row, standing in _keep_to_scale(axes, standings):
        ends = (standing.low, standing.high)
        _draw_interval(axes, standing.value, ends, row=row, colour=_colour_of(standing))


def _draw_gaps(standings: list[Standing], axes: Axes) -> None:
    """Draw each model's difference from the best, with its interval."""
    tidy(axes, "", "gap to the best", "")
    thin_ticks(axes)
    axes.axvline(0, color="black", linewidth=1)
    for row, standing in _keep_to_scale(axes, standings):
        ends = (standing.difference_low, standing.difference_high)
        _draw_interval(axes, standing.difference, ends, row=row, colour=_colour_of(standing))


def _keep_to_scale(axes: Axes, standings: list[Standing]) -> list[tuple[int, Standing]]:
    """Point off the axes for models that are far behind, and return the others with their rows.

    One model in the wrong unit would otherwise squeeze all the rest into a dot.
    """
    gaps = np.array([abs(standing.difference) for standing in standings])
    widths = np.nan_to_num([standing.high - standing.low for standing in standings])
    reaches = np.sort((gaps + widths)[gaps + widths > 0])
    usual = reaches[(len(reaches) - 1) // 2] if len(reaches) else math.inf
    near = []
    for row, standing in enumerate(standings):
        if not gaps[row] > _FAR_BEHIND * usual:  # A model without a value has nothing to point to.
            near.append((row, standing))
            continue
        is_above = standing.difference > 0
        axes.text(
            1 if is_above else 0,
            row,
            "off the scale →" if is_above else "← off the scale",
            transform=axes.get_yaxis_transform(),
            ha="right" if is_above else "left",
            va="center",
            fontsize="small",
        )
    return near


def _colour_of(standing: Standing) -> str:
    return BLUE if standing.like_best or standing.is_best else GREY


def _name_models(axes: Axes, standings: list[Standing], longest: int) -> None:
    """Write the models' names beside their rows, with the first at the top."""
    names = [as_text(standing.model, longest) for standing in standings]
    axes.set_yticks(range(len(standings)), names)
    axes.set_ylim(len(standings) - 0.4, -0.6)


def _draw_interval(
    axes: Axes, point: float, ends: tuple[float, float], *, row: int, colour: str
) -> None:
    """Draw a level line between `ends`, with a dot at `point`."""
    axes.plot(ends, [row, row], color=colour, linewidth=2)
    axes.plot(point, row, "o", color=colour)
