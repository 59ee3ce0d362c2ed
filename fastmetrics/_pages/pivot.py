"""A tidy table as a page shows it: a row for each slice and model, and a column for each metric."""

import itertools
import math
from collections.abc import Mapping, Sequence

from fastmetrics._pages.grids import Cell, Grid, Notation, Row, count_cell
from fastmetrics._plots.slices import Chart

_MOST_ROWS = 2000
_COUNTS = ("rows", "positives")


def grid_of_table(chart: Chart, keys: Mapping[str, Sequence[str]]) -> Grid:
    """Return the table of a chart's numbers. `keys` has each slice's keys as text, by column."""
    values = chart.numbers["value"]
    slices, models, metrics = values.shape
    notations = [Notation.of(values[..., metric].ravel().tolist()) for metric in range(metrics)]
    names_models = models > 1 or not keys
    counts = [name for name in _COUNTS if name in chart.numbers]
    counts = [name for name in counts if not math.isnan(chart.numbers[name].flat[0])]

    headings = [*keys, "model"] if names_models else [*keys]
    names = range(len(headings))
    for name in chart.metrics:
        headings.append(name)
        if _has_rivals(chart):
            headings.append(f"{name} minus baseline")

    rows = []
    pairs = itertools.product(range(slices), range(models))
    for position, model in itertools.islice(pairs, _MOST_ROWS):
        cells = [Cell(texts[position]) for texts in keys.values()]
        if names_models:
            cells.append(Cell(chart.models[model]))
        for metric, notation in enumerate(notations):
            line = {name: own[position, model, metric] for name, own in chart.numbers.items()}
            cells.append(notation.cell(line["value"], _ends(line, "low", "high")))
            if _has_rivals(chart):
                cells.append(Cell("") if model == chart.baseline else _difference(line, notation))
        cells += [count_cell(chart.numbers[name][position, model, 0]) for name in counts]
        rows.append(Row(cells))

    caption = ""
    if len(rows) < slices * models:
        caption = f"These are the first {len(rows):,} of {slices * models:,}. to_csv() writes all."
    pinned = max(len(names), 2)
    return Grid("Metrics", [*headings, *counts], rows, names=names, pinned=pinned, caption=caption)


def _has_rivals(chart: Chart) -> bool:
    """Return whether there is a baseline, and any model to differ from it."""
    return chart.baseline is not None and len(chart.models) > 1


def _ends(line: Mapping[str, float], low: str, high: str) -> tuple[float, float]:
    """Return the ends of an interval from the columns so named, or NaN if there are none."""
    return line.get(low, math.nan), line.get(high, math.nan)


def _difference(line: Mapping[str, float], notation: Notation) -> Cell:
    """Return the cell of one line's difference from the baseline."""
    ends = _ends(line, "difference_low", "difference_high")
    return notation.difference(line["difference"], ends, line.get("p_value", math.nan))
