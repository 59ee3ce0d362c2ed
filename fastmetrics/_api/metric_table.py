"""The result of `table`: a line for each slice, model and metric, and the ways to show it.

It holds only arrays and text, so it pickles, and costs no Python for each line until it is shown.
"""

import datetime
import decimal
import html
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics._api.report import html_table
from fastmetrics._inputs.keys import KeyColumn
from fastmetrics._pages.page import Page
from fastmetrics._pages.pivot import grid_of_table
from fastmetrics._plots.slices import Chart, narrow_plots, plot_slices
from fastmetrics._support.errors import require
from fastmetrics._support.output import aligned, as_csv, printable, replacing
from fastmetrics._support.types import Array

# The names of a table's own columns, which no key may have.
KEPT_NAMES = (
    "model",
    "metric",
    "value",
    "rows",
    "positives",
    "low",
    "high",
    "difference",
    "difference_low",
    "difference_high",
    "p_value",
)
_NULL = "(null)"
_MOST_PRINTED_LINES = 60
_DECIMALS = 4
# A column whose largest number is outside this range is shown by significant digits instead.
_PLAIN_RANGE = (1e-3, 1e15)
# From here on, as for a sum of costs, thousands are set apart and there are fewer decimals.
_LARGE = 1e5


class MetricTable:
    """A line for each slice, model and metric, as `fastmetrics.table` returns it.

    Its length is the number of lines. Indexing by a column's name gives that column as an array,
    and iterating gives each line as a dict.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> result = fm.table([0, 1, 1, 0], {"old": [0.2, 0.9, 0.4, 0.1]}, ["accuracy", "recall"])
    >>> result.columns
    ('model', 'metric', 'value', 'rows', 'positives')
    >>> result["value"].tolist()
    [0.75, 0.5]
    """

    def __init__(
        self,
        *,
        by: Mapping[Any, KeyColumn],
        models: Sequence[str],
        metrics: Sequence[str],
        numbers: Mapping[str, Array],
        baseline: str | None,
        reading: str,
        method: str,
        notes: Sequence[str],
    ) -> None:
        self._by = dict(by)  # Each column has a row for each slice.
        self._models = list(models)
        self._metrics = list(metrics)
        self._numbers = dict(numbers)
        self._baseline = baseline
        self._reading = reading
        self._method = method
        self._notes = tuple(notes)

    @property
    def columns(self) -> tuple[Any, ...]:
        """The names of the columns, in order."""
        return *self._by, "model", "metric", *self._numbers

    @property
    def reading(self) -> str:
        """What the input was taken for. Models that were read differently get a line each."""
        return self._reading

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on doubts and on undefined values, which name their slices and models."""
        return self._notes

    def __len__(self) -> int:
        return len(self._numbers["value"])

    def __getitem__(self, name: Any) -> Array:
        if name in self._numbers:
            return self._numbers[name].copy()
        if name not in self.columns:
            raise KeyError(f"There is no column {name!r}. The columns are {self.columns}.")
        keys = self._keys(np.arange(len(self)))[name]
        return np.fromiter(keys.to_list(), object, len(self))

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        for cells in zip(*(self[name].tolist() for name in self.columns), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def _keys(self, lines: Array) -> dict[Any, KeyColumn]:
        """Return the columns that say what these lines are about, by name."""
        slices, models, metrics = np.unravel_index(lines, self._shape())
        keys = {name: column.take(slices) for name, column in self._by.items()}
        keys["model"] = KeyColumn(np.fromiter(self._models, object), models)
        keys["metric"] = KeyColumn(np.fromiter(self._metrics, object), metrics)
        return keys

    def _shape(self) -> tuple[int, int, int]:
        """Return the numbers of slices, of models and of metrics."""
        models = len(self._models)
        metrics = len(self._metrics)
        return len(self) // (models * metrics), models, metrics

    # Frames and files.

    def to_pandas(self) -> Any:
        """Return the table as a pandas DataFrame, in which keys have the type that they came in.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.table([0, 1], {"old": [0.2, 0.9]}, "recall").to_pandas()
          model  metric  value  rows  positives
        0   old  recall    1.0     2          1
        """
        pandas = require("pandas", "MetricTable.to_pandas")
        keys = self._keys(np.arange(len(self)))
        columns = {name: column.to_pandas() for name, column in keys.items()}
        return pandas.DataFrame(columns | self._numbers)

    def to_polars(self) -> Any:
        """Return the table as a Polars DataFrame. Keys that Polars lacks, as periods, become text.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.table([0, 1], {"old": [0.2, 0.9]}, "recall").to_polars().rows()
        [('old', 'recall', 1.0, 2, 1)]
        """
        polars = require("polars", "MetricTable.to_polars")
        keys = self._keys(np.arange(len(self)))
        columns = {str(name): column.to_polars() for name, column in keys.items()}
        return polars.DataFrame(columns | self._numbers)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the table as a CSV file, with numbers in full, and with NaN and nulls blank.

        Text is quoted. If a spreadsheet would run it as a formula, an apostrophe comes first.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.table([0, 1], {"old": [0.2, 0.9]}, "recall").to_csv("table.csv")
        """
        contents = self._csv()
        with replacing(path) as file:
            file.write(contents)

    def _csv(self) -> bytes:
        keys = self._keys(np.arange(len(self)))
        columns = [_csv_cells(column) for column in keys.values()]
        columns += [numbers.tolist() for numbers in self._numbers.values()]
        return as_csv([map(str, self.columns), *zip(*columns, strict=True)])

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page with the table, its notes and its plot.

        It needs the `html` extra.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.table([0, 1], {"old": [0.2, 0.9]}, "recall").to_html("table.html")
        """
        page = Page("MetricTable.to_html")
        chart = self._chart()
        plots = narrow_plots(chart)
        page.add_panels(plots.panels, plots.height)
        keys = {str(name): _texts(column) for name, column in self._by.items()}
        notes = [*self._notes, *(f"In the plots: {remark}." for remark in plots.remarks)]
        grids = [grid_of_table(chart, keys)]
        contents = page.render("Evaluation", summary=self._summary(), grids=grids, notes=notes)
        with replacing(path) as file:
            file.write(contents)

    # Pictures.

    def plot(self) -> Any:
        """Return a matplotlib figure of the values and their intervals, with panels by metric.

        If a key holds dates, they are drawn over time, and else across the slices. With a baseline,
        the differences from it have panels too.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> result = fm.table([0, 1, 1, 0], [0.2, 0.9, 0.4, 0.1], "recall", by=list("aabb"))
        >>> len(result.plot().axes)
        1
        """
        return plot_slices(require("matplotlib.pyplot", "MetricTable.plot").figure, self._chart())

    def _chart(self) -> Chart:
        """Return the table as figures and pages take it."""
        by = dict(self._by)
        times = None
        time_name = ""
        for name, column in by.items():
            times = _as_times(column)
            if times is not None:
                time_name = str(name)
                del by[name]
                break
        shape = self._shape()
        return Chart(
            numbers={name: column.reshape(shape) for name, column in self._numbers.items()},
            models=[str(model) for model in self._models],
            metrics=self._metrics,
            names=slice_names(list(by.values())) if by else [""] * shape[0],
            key_name=", ".join(map(str, by)),
            times=times,
            time_name=time_name,
            baseline=None if self._baseline is None else self._models.index(self._baseline),
            caption=self._method,
        )

    # Text.

    def __repr__(self) -> str:
        rows, notes = self._shown(_MOST_PRINTED_LINES)
        paragraphs = [
            map(printable, self._summary()),
            aligned(rows, left=len(self._by) + 2),
            map(printable, notes),
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs).rstrip()

    def _repr_html_(self) -> str:
        rows, notes = self._shown(_MOST_PRINTED_LINES)
        markup = [f"<p>{html.escape(line)}</p>" for line in self._summary()]
        markup.append(html_table(rows))
        markup += [f"<p>{html.escape(note)}</p>" for note in notes]
        # These classes keep a notebook from typesetting a name that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(markup)}</div>'

    def _summary(self) -> list[str]:
        """Return the lines above the table: the reading, and how the numbers were found."""
        clauses = [self._method] if self._method else []
        if self._baseline is not None:
            clauses.append(f"a difference is the model less {self._baseline}")
        lines = self._reading.split("\n")
        return [*lines, "; ".join(clauses)] if clauses else lines

    def _shown(self, most: int) -> tuple[list[list[str]], list[str]]:
        """Return a heading and at most so many lines as text, and the notes to go under those."""
        lines = np.arange(len(self))
        notes = list(self._notes)
        if len(lines) > most:
            notes.insert(0, f"{len(lines) - most:,} more lines are in to_pandas() and to_csv().")
            lines = np.append(lines[: most // 2], lines[-most // 2 :])
        columns = [[str(name), *_texts(keys)] for name, keys in self._keys(lines).items()]
        columns += [[name, *cells] for name, cells in self._cells_of_numbers(lines).items()]
        rows = [list(row) for row in zip(*columns, strict=True)]
        if len(self) > most:
            rows.insert(1 + most // 2, ["…"] * len(columns))
        return rows, notes

    def _cells_of_numbers(self, lines: Array) -> dict[str, list[str]]:
        """Return the numbers on these lines as text. The baseline has no difference from itself."""
        _, models, metrics = np.unravel_index(lines, self._shape())
        by_metric = self._numbers["value"].reshape(-1, len(self._metrics)).T
        formats = [_format_for(values) for values in by_metric]
        specs = [formats[metric] for metric in metrics]
        is_baseline = [self._models[model] == self._baseline for model in models]

        cells = {}
        for name, column in self._numbers.items():
            numbers = column[lines].tolist()
            if name in ("rows", "positives"):
                cells[name] = ["" if math.isnan(count) else f"{count:,}" for count in numbers]
            elif name in ("value", "low", "high"):
                cells[name] = list(map(format, numbers, specs))
            elif name == "difference" or self._method:
                if name == "p_value":
                    texts = [f"{number:.3g}" for number in numbers]
                else:
                    texts = list(map(_signed, numbers, specs))
                cells[name] = np.where(is_baseline, "", texts).tolist()
        return cells


def _signed(number: float, spec: str) -> str:
    """Return a difference in this format, with its sign unless it is NaN."""
    return format(number, spec if math.isnan(number) else f"+{spec}")


def _format_for(values: Array) -> str:
    """Return the format of one metric's numbers, which shows even a very small or large error."""
    largest = abs(values[np.isfinite(values)]).max(initial=0)
    lowest, highest = _PLAIN_RANGE
    if _LARGE <= largest < highest:
        return ",.2f"
    return f".{_DECIMALS}f" if largest == 0 or lowest <= largest < highest else f".{_DECIMALS}g"


def slice_names(columns: Sequence[KeyColumn]) -> list[str]:
    """Return the text that stands for each slice, given columns with its keys."""
    if len(columns) == 1:
        return _texts(columns[0])
    return [", ".join(map(_set_off, texts)) for texts in zip(*map(_texts, columns), strict=True)]


def _set_off(text: str) -> str:
    """Return one of several keys, in quotes if two slices could otherwise get the same name."""
    if not text or "," in text or text.startswith('"'):
        return json.dumps(text, ensure_ascii=False)
    return text


def _texts(column: KeyColumn) -> list[str]:
    """Return each row's key as text."""
    return [_NULL if key is None else _text(key) for key in column.to_list()]


def _text(key: object) -> str:
    """Return a key as text. A time at midnight that has no zone is just its date."""
    if isinstance(key, np.datetime64):
        return str(np.datetime_as_string(key, unit="auto"))
    if isinstance(key, datetime.datetime):
        return str(key).removesuffix(" 00:00:00")
    return str(key)


def _csv_cells(column: KeyColumn) -> list[Any]:
    """Return keys as cells. All but numbers become text, so that none is taken for a formula."""
    cells: list[Any] = []
    for key in column.to_list():
        if key is None:
            cells.append(math.nan)
        elif isinstance(key, int | float | decimal.Decimal):
            cells.append(key)
        else:
            cells.append(_text(key))
    return cells


def _as_times(column: KeyColumn) -> Array | None:
    """Return dates, times or periods as local times with NaT for a null, and other keys as None."""
    times: list[Any] = []
    for key in column.to_list():
        start = getattr(key, "start_time", key)  # A period of pandas has one.
        if isinstance(start, datetime.datetime):
            times.append(start.replace(tzinfo=None))
        elif start is None or isinstance(start, datetime.date | np.datetime64):
            times.append(start)
        else:
            return None
    found = np.array(times, "datetime64[us]")
    return None if np.isnat(found).all() else found
