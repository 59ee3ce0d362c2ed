"""The results of an evaluation: how a report is made from a state, and the ways to show it.

A report's values are worked out at once. Its columns by label wait until they are read, since most
callers never read them, and there may be millions of labels or thousands of reports.
"""

import html
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from fastmetrics._api.intervals import Interval
from fastmetrics._api.reading import NO_ROWS, reading_of
from fastmetrics._engine.metric import Metrics, Score
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import lookup, or_defaults
from fastmetrics._families.counts.views import COUNTS, classes_left_out, support_of
from fastmetrics._families.entities import metrics as entities
from fastmetrics._families.entities.statistic import ENTITIES
from fastmetrics._families.ranking.formulas import BY_LABEL
from fastmetrics._families.regression.metrics import notes_of_constant_truth, scored_weight
from fastmetrics._families.top_k.row_rules import EMPTY_ROWS, note_of_empty_rows
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import Caveat
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Target
from fastmetrics._pages.grids import grid_of_values
from fastmetrics._pages.page import Labels, Page
from fastmetrics._plots.report import Panels, panels_of, plot_panels
from fastmetrics._support.errors import require
from fastmetrics._support.output import aligned, printable, replacing, short_number, value_text
from fastmetrics._support.types import BINARY, REGRESSION, Array, Data

_LABELS_SHOWN = 30
# The columns that every report with counts has, whichever metrics were asked for.
_USUAL_COLUMNS = dict(
    metric.per_label for metric in map(lookup, ("precision", "recall", "f1")) if metric.per_label
)


_ENTITY_COLUMNS = dict(
    metric.per_label for metric in map(lookup, entities.RATIOS) if metric.per_label
)


class _PerLabel(Mapping[str, Array]):
    """Maps names to read-only columns, each of which is computed when it is first read."""

    def __init__(self, columns: dict[str, Callable[[], Array]]) -> None:
        self._columns = columns
        self._computed: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._computed:
            self._computed[name] = self._columns[name]()
        self._computed[name].flags.writeable = False
        return self._computed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))


class Report(Mapping[str, float]):
    """A read-only mapping from each metric to its value, as `fastmetrics.evaluate` returns it.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> report = fm.evaluate([[1, 0], [1, 0]], [[0.9, 0.2], [0.7, 0.1]], ["f1_macro"])
    >>> report["f1_macro"], report.per_label["f1"].tolist(), dict(report.undefined)
    (0.5, [1.0, 0.0], {'f1_macro': 1})
    """

    _thresholds: Mapping[str, Any] = MappingProxyType({})  # The first release's pickles lack it.
    _reading: str | None = None  # It is worded when it is first read.

    def __init__(
        self,
        values: dict[str, float],
        *,
        per_label: dict[str, Callable[[], Array]] | None = None,
        undefined: dict[str, int] | None = None,
        bounds: dict[str, tuple[float, float]] | None = None,
        notes: Sequence[str] = (),
        task: str | None = None,
        label_names: tuple[str, ...] | None = None,
        thresholds: dict[str, Any] | None = None,
        origin: tuple[FinishedState, Options] | None = None,
        reading: str | None = None,
    ) -> None:
        self._reading = reading
        # Released pickles have these attributes.
        self._origin = origin
        self._values = values
        self._per_label = _PerLabel(per_label or {})
        self._undefined = undefined or {}
        self._notes = tuple(notes)
        self._bounds = bounds or {}
        self._thresholds = thresholds or {}
        self._task = task
        self._label_names = label_names

    def __getitem__(self, key: str) -> float:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def reading(self) -> str:
        """One sentence that says what was scored, and what the input was taken for.

        It has the task, the rows that were scored and left out, the labels and how they were
        matched, what the two sides hold, and any threshold, weights or `labels`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.evaluate([0, 1, -1], [-2.0, 3.0, 1.0], "roc_auc", ignore_index=-1).reading
        'binary: 2 of 3 rows (1 ignored); truth is 0/1; scores are taken as they are'
        """
        if self._reading is None:
            self._reading = reading_of(*self._origin) if self._origin else self._task or NO_ROWS
        return self._reading

    @property
    def per_label(self) -> Mapping[str, Array]:
        """The columns that have a value for each label.

        There is one for each metric that averages over labels, and one for the support. Any count
        metric also brings those of precision, recall and F1.
        """
        return self._per_label

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """The `(low, high)` of each value that is approximate. Exact values have no entry."""
        return MappingProxyType(self._bounds)

    @property
    def thresholds(self) -> Mapping[str, Any]:
        """The `threshold=` at which `fmax`, `smin` or an operating point reaches its value.

        That is one number, or for a mean over labels an array with one a label.
        """
        return MappingProxyType(self._thresholds)

    @property
    def undefined(self) -> Mapping[str, int]:
        """How many labels, or for a mean over rows how many rows, gave each metric a 0/0."""
        return MappingProxyType(self._undefined)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what was undefined or left out, and on how the input was read."""
        return self._notes

    @property
    def task(self) -> str | None:
        """The task: "binary", "multiclass", "multilabel", "regression" or "tagging"."""
        return self._task

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The labels' names, if they have any."""
        if self._label_names is not None:
            self._label_names = tuple(self._label_names)  # Only a subclass is copied, and once.
        return self._label_names

    def to_dict(self) -> dict[str, float]:
        """Return the values as a plain dict.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.evaluate([1, 0], [0.9, 0.8], ["accuracy"]).to_dict()
        {'accuracy': 0.5}
        """
        return dict(self._values)

    def to_pandas(self) -> Any:
        """Return `per_label` as a DataFrame with a row for each label, and the values as `attrs`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> report = fm.evaluate([[1, 1]], [[0.9, 0.2]], label_names=["cat", "dog"])
        >>> report.to_pandas()["recall"].to_dict()
        {'cat': 1.0, 'dog': 0.0}
        """
        pandas = require("pandas", "Report.to_pandas")
        index = list(self._label_names) if self._label_names else None
        frame = pandas.DataFrame(dict(self._per_label), index=index)
        frame.index.name = "label"
        frame.attrs.update(self._values)
        return frame

    def plot(
        self,
        y_true: Data = None,
        y_score: Data = None,
        *,
        sample_weight: Data = None,
        exclude: Data = None,
        panels: Sequence[str] | None = None,
    ) -> Any:
        """Return a matplotlib figure, with `panels` or else every panel that can be drawn.

        A report holds no data, so alone it draws what its metrics measured: "support" from any
        value a label, "roc" and "pr" from `roc_auc` or `average_precision`, and "calibration" from
        `ece` or `brier`. Given the data again it draws these, and the multiclass "confusion".

        Examples
        --------
        >>> import fastmetrics as fm
        >>> figure = fm.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.8], ["roc_auc"]).plot()
        >>> [axes.get_title() for axes in figure.axes]
        ['ROC', 'Precision and recall']
        """
        pyplot = require("matplotlib.pyplot", "Report.plot")
        if self._origin is None:
            raise ValueError(
                "This report has no rows, or only some labels, so it cannot be plotted."
            )
        drawable = self._panels(y_true, y_score, sample_weight, exclude, wanted=panels)
        return plot_panels(pyplot.figure, drawable)

    def to_html(
        self,
        path: str | os.PathLike[str],
        y_true: Data = None,
        y_score: Data = None,
        *,
        sample_weight: Data = None,
        exclude: Data = None,
        intervals: Mapping[str, Interval] | None = None,
    ) -> None:
        """Write one self-contained page with the values, the plots and a table of labels.

        The data is as in `plot`, and `intervals` is from `bootstrap`. It needs the `html` extra.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.evaluate([[1, 0], [0, 1]], [[0.9, 0.2], [0.6, 0.7]]).to_html("report.html")
        """
        page = Page("Report.to_html")
        if self._origin is not None:
            panels = self._panels(y_true, y_score, sample_weight, exclude, wanted=None)
            page.add_panels(panels.values())
        notes = self._remarks()
        for interval in (intervals or {}).values():
            notes += getattr(interval, "notes", ())  # A plain tuple has none.
        text = page.render(
            "Evaluation",
            summary=[self.reading],
            grids=[grid_of_values(self._values, intervals, "Metrics")],
            notes=notes,
            labels=Labels(self._label_names, self._per_label, self._task),
        )
        with replacing(path) as file:
            file.write(text)

    def _panels(
        self,
        y_true: Data,
        y_score: Data,
        sample_weight: Data,
        exclude: Data,
        *,
        wanted: Sequence[str] | None,
    ) -> Panels:
        """Return the `wanted` panels, or all that can be drawn, with the data if it is given."""
        assert self._origin is not None
        state, options = self._origin
        batch = None
        if y_true is not None or y_score is not None:
            read = partial(read_batch, y_true, y_score, sample_weight, exclude=exclude)
            batch = _batch_of_state(state, options, read)
        return panels_of(state, self._per_label, batch, wanted)

    def __repr__(self) -> str:
        return f"Report({self._values})"

    def __str__(self) -> str:
        paragraphs = [printable(self.reading)]
        paragraphs += ["\n".join(aligned(table)) for table in self._tables()]
        paragraphs.append("\n".join(map(printable, self._footnotes())))
        return "\n\n".join(paragraphs).rstrip()

    def _repr_html_(self) -> str:
        markup = [f"<p>{html.escape(self.reading)}</p>"]
        markup += [html_table(table) for table in self._tables()]
        markup += [f"<p>{html.escape(note)}</p>" for note in self._footnotes()]
        # These classes keep a notebook from typesetting a name that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(markup)}</div>'

    def _label_count(self) -> int:
        """Return how many labels `per_label` has values for."""
        return len(self._per_label.get("support", ()))

    def _tables(self) -> list[list[list[str]]]:
        """Return the table of values, and that of labels unless it has just one without a name."""
        tables = [self._table_of_values()]
        labels = self._label_count()
        if labels > 1 or (labels == 1 and self._label_names):
            tables.append(self._table_of_labels())
        return tables

    def _table_of_values(self) -> list[list[str]]:
        """Return a heading and a row for each metric."""
        rows = [[str(key), value_text(value, self._task)] for key, value in self._values.items()]
        return [["metric", "value"], *rows]

    def _table_of_labels(self) -> list[list[str]]:
        """Return a heading and a row for each of the first labels."""
        rows = [["label", *self._per_label]]
        for label in range(min(_LABELS_SHOWN, self._label_count())):
            name = self._label_names[label] if self._label_names else str(label)
            cells = [short_number(column[label], self._task) for column in self._per_label.values()]
            rows.append([name, *cells])
        return rows

    def _footnotes(self) -> list[str]:
        """Return the lines under the printed tables, which show only the first labels."""
        hidden = self._label_count() - _LABELS_SHOWN
        if hidden > 0:
            return [f"{hidden:,} more labels are in per_label.", *self._remarks()]
        return self._remarks()

    def _remarks(self) -> list[str]:
        """Return sentences on the bounds and on the single thresholds, and then the notes."""
        remarks = []
        for key, (low, high) in self._bounds.items():
            remarks.append(f"{key}: from bins; within {low:.6f} to {high:.6f}.")
        for key, threshold in self._thresholds.items():
            if np.ndim(threshold) == 0:
                remarks.append(f"{key}: at the threshold {threshold}.")
        return [*remarks, *self._notes]


def html_table(table: list[list[str]]) -> str:
    """Return the markup of a table whose first row is its heading."""
    rows = []
    for position, row in enumerate(table):
        tag = "th" if position == 0 else "td"
        cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        rows.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _batch_of_state(
    state: FinishedState, options: Options, read: Callable[[Options], Batch]
) -> Batch:
    """Return data that is given again, with the state's labels, or refuse it as other data.

    `read` makes a batch of the data with some options.
    """
    batch = read(options)
    # The panels of flat lines pool them, and so need no queries.
    state.target.joined(replace(batch.target, has_queries=state.target.has_queries))
    space = state.space
    has_same_labels = batch.space.names == space.names and batch.space.width == space.width
    if space.is_open and batch.space.is_open and not has_same_labels:
        # The data may be some of a stream's rows, which name only some of its labels.
        if space.names:
            batch = read(replace(options, label_names=space.names))
        else:
            batch = read(replace(options, num_classes=space.width))
    space.closed().joined(LabelSpace(batch.space.width))
    return batch


# From a state to its report.


def make_report(
    state: FinishedState | None,
    wanted: Metrics | None,
    zero_division: float,
    options: Options,
    caveats: Sequence[Caveat] | None = None,
) -> Report:
    """Return the report of the `wanted` metrics, or of the task's usual ones.

    `state` is None if there have been no rows. A caller that has the state's `caveats` passes them,
    since finding them may take a look at every label's name.
    """
    if state is None:
        return _report_of_no_rows(wanted, zero_division, options)
    if caveats is None:
        caveats = state.caveats()
    metrics = or_defaults(wanted, state.target.task)

    values = {}
    undefined = {}
    bounds = {}
    thresholds = {}
    notes = [caveat.text for caveat in caveats]
    for key, metric in metrics.items():
        score = metric.reported(state, zero_division)
        values[key] = score.value
        if score.undefined:
            undefined[key] = score.undefined
            notes.append(_note_of_undefined(key, score, zero_division, state.target))
        if score.note:
            notes.append(f"{key}: {score.note}")
        if score.bounds:
            bounds[key] = score.bounds
        if score.threshold is not None:
            thresholds[key] = score.threshold
    if EMPTY_ROWS in state:
        notes.append(note_of_empty_rows(state, options))
    if state.target.task == REGRESSION:
        keys = [key for key, metric in metrics.items() if metric.identity == "r2"]
        notes += notes_of_constant_truth(state, keys)
    left_out = classes_left_out(state) if COUNTS in state else 0
    if left_out:
        classes = "classes" if left_out > 1 else "class"
        notes.append(f"Averages leave out {left_out:,} unseen or ignored {classes}.")

    return Report(
        values,
        per_label=_columns_of(state, metrics, zero_division),
        undefined=undefined,
        bounds=bounds,
        thresholds=thresholds,
        notes=notes,
        task=state.target.task,
        label_names=state.space.names,
        origin=(state, options),
    )


def _report_of_no_rows(wanted: Metrics | None, zero_division: float, options: Options) -> Report:
    """Return a report in which every ratio is `zero_division`, and every other value NaN."""
    values = {
        key: zero_division if metric.is_ratio else math.nan
        for key, metric in or_defaults(wanted, options.task or BINARY).items()
    }
    return Report(values, notes=["No rows have been scored."], task=options.task, reading=NO_ROWS)


def _columns_of(
    state: FinishedState, metrics: Metrics, zero_division: float
) -> dict[str, Callable[[], Array]]:
    """Return, by its name, a function that computes each column of `Report.per_label`."""
    has_counts = COUNTS in state
    formulas = dict(_USUAL_COLUMNS) if has_counts else {}
    if ENTITIES in state:
        formulas |= _ENTITY_COLUMNS
    for metric in metrics.values():
        if metric.per_label:
            name, formula = metric.per_label
            formulas[name] = formula
    columns: dict[str, Callable[[], Array]] = {
        name: partial(formula, state, zero_division) for name, formula in formulas.items()
    }
    if has_counts:
        columns["support"] = partial(support_of, state)
    elif ENTITIES in state:
        columns["support"] = partial(entities.support_of_types, state)
    elif BY_LABEL in state:
        columns["support"] = partial(np.copy, state[BY_LABEL].support)
    elif state.target.task == REGRESSION:
        columns["support"] = partial(scored_weight, state)
    return columns


def _note_of_undefined(key: str, score: Score, zero_division: float, target: Target) -> str:
    """Return the note that says how many of a metric's ratios were 0/0, and what became of them."""
    is_left_out = score.left_out or math.isnan(zero_division)
    fate = "left out" if is_left_out else f"taken as {zero_division:g}"
    units = f"{score.unit}s" if score.undefined > 1 else score.unit
    if target.has_queries and score.unit == "row":
        units = "queries" if score.undefined > 1 else "query"
    return f"{key}: undefined (0/0) for {score.undefined:,} {units}, {fate}."
