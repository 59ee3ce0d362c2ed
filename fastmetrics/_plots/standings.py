"""Ranked models with their intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastmetrics._plots.panels import BLUE, GREY, as_text, tidy


class Standing(NamedTuple):
    """One of several models, beside the best of them."""

    model: str
    rank: int
    value: float
    low: float
    high: float
    difference: float
    difference_low: float
    difference_high: float
    p_value: float
    like_best: bool
    undefined: int


def plot_standings(
    new_figure: Callable[..., Any], tables: dict[str, list[Standing]], method: str
) -> Any:
    """Values beside paired differences, since overlapping intervals can hide a real difference."""
    models = max(map(len, tables.values()))
    inches = 11, 0.5 + len(tables) * (1.1 + 0.3 * models)
    figure = new_figure(figsize=inches, layout="constrained")
    figure.suptitle(f"Blue cannot be told from the best. {method}", fontsize="medium")
    grid = figure.subplots(len(tables), 2, squeeze=False, sharey="row")
    for (values, gaps), (metric, standings) in zip(grid, tables.items(), strict=True):
        tidy(values, "", metric, "")
        tidy(gaps, "", f"{metric} less the best's, on the same resamples", "")
        gaps.axvline(0, color="black", linewidth=1)
        for line, standing in enumerate(standings):
            colour = BLUE if standing.like_best else GREY
            for axes, (point, *ends) in (
                (values, (standing.value, standing.low, standing.high)),
                (gaps, (standing.difference, standing.difference_low, standing.difference_high)),
            ):
                axes.plot(ends, [line, line], color=colour, linewidth=2)
                axes.plot(point, line, "o", color=colour)
        values.set_yticks(
            range(len(standings)), [as_text(standing.model, 50) for standing in standings]
        )
        values.set_ylim(len(standings) - 0.4, -0.6)
    return figure
