"""The results of an evaluation, and the ways to show them."""

import html
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from fastmetrics._api.intervals import Interval
from fastmetrics._engine.totals import FinishedState
from fastmetrics._inputs.options import Options
from fastmetrics._pages.page import Labels, Page, Table
from fastmetrics._plots.report import panels_of, plot_report
from fastmetrics._support.errors import require
from fastmetrics._support.output import aligned, printable, replacing, short_number
from fastmetrics._support.types import Array, Data

_LABELS_SHOWN = 30


class _PerLabel(Mapping[str, Array]):
    """Columns that are computed when first read: over a million labels they are not cheap."""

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

    _thresholds: Mapping[str, Any] = MappingProxyType({})  # for pickles that lack it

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
    ) -> None:
        self._origin = origin
        self._values, self._per_label = values, _PerLabel(per_label or {})
        self._undefined, self._notes = undefined or {}, tuple(notes)
        self._bounds, self._thresholds = bounds or {}, thresholds or {}
        self._task, self._label_names = task, label_names

    def __getitem__(self, key: str) -> float:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def per_label(self) -> Mapping[str, Array]:
        """One value a label: of each family asked for, support, and with counts the usual three."""
        return self._per_label

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """`(low, high)` for each value that is approximate. Exact values have no entry."""
        return MappingProxyType(self._bounds)

    @property
    def thresholds(self) -> Mapping[str, Any]:
        """For `fmax`, `smin` and operating points: the `threshold=` at which the value is reached.

        That is one number, or for a mean over labels an array with one a label.
        """
        return MappingProxyType(self._thresholds)

    @property
    def undefined(self) -> Mapping[str, int]:
        """For each metric that met a 0/0, on how many labels (for means over rows: rows)."""
        return MappingProxyType(self._undefined)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done about undefined labels, in words."""
        return self._notes

    @property
    def task(self) -> str | None:
        """One of "binary", "multiclass" and "multilabel"."""
        return self._task

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The labels' names, if they have any."""
        return self._label_names

    def to_dict(self) -> dict[str, float]:
        """The values as a plain dict.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.evaluate([1, 0], [0.9, 0.8], ["accuracy"]).to_dict()
        {'accuracy': 0.5}
        """
        return dict(self._values)

    def to_pandas(self) -> Any:
        """`per_label` as a DataFrame with a row for each label, and the values in its `attrs`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> report = fm.evaluate([[1, 1]], [[0.9, 0.2]], label_names=["cat", "dog"])
        >>> report.to_pandas()["recall"].to_dict()
        {'cat': 1.0, 'dog': 0.0}
        """
        frame = require("pandas", "Report.to_pandas").DataFrame(
            dict(self._per_label), index=self._label_names and list(self._label_names)
        )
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
        """A matplotlib figure, with `panels` or else every panel that can be drawn.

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
        data = (
            None
            if y_true is None and y_score is None
            else (y_true, y_score, sample_weight, exclude)
        )
        return plot_report(pyplot.figure, *self._origin, self._per_label, data, panels)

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
            data = (
                None
                if y_true is None and y_score is None
                else (y_true, y_score, sample_weight, exclude)
            )
            page.add_panels(panels_of(*self._origin, self._per_label, data, None))
        rows = self._tables()[0]
        if intervals:
            ends = {key: f"{low:.6f} to {high:.6f}" for key, (_, low, high) in intervals.items()}
            rows = [[*rows[0], "interval"], *([*row, ends.get(row[0], "")] for row in rows[1:])]
        summary = f"{self._label_count():,} labels, " * (self._label_count() > 1) + (
            self._task or ""
        )
        labels = Labels(self._label_names, self._per_label)
        text = page.render("Evaluation", summary, [Table("Metrics", rows)], self._remarks(), labels)
        with replacing(path) as file:
            file.write(text)

    def __repr__(self) -> str:
        return f"Report({self._values})"

    def __str__(self) -> str:
        tables = ["\n".join(aligned(table)) for table in self._tables()]
        return "\n\n".join([*tables, "\n".join(map(printable, self._footnotes()))]).rstrip()

    def _repr_html_(self) -> str:
        markup = []
        for table in self._tables():
            rows = (
                "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
                for row, tag in zip(table, ["th"] + ["td"] * len(table), strict=False)
            )
            markup.append("<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>")
        markup += [f"<p>{html.escape(note)}</p>" for note in self._footnotes()]
        # These classes keep a notebook from typesetting a name that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(markup)}</div>'

    def _label_count(self) -> int:
        return len(self._per_label.get("support", ()))

    def _tables(self) -> list[list[list[str]]]:
        summary = [["metric", "value"], *([str(k), f"{v:.6f}"] for k, v in self._values.items())]
        if self._label_count() < (1 if self._label_names else 2):
            return [summary]
        shown = range(min(_LABELS_SHOWN, self._label_count()))
        names = self._label_names or [str(label) for label in shown]
        columns = self._per_label.values()
        rows = [
            [names[label], *(short_number(column[label]) for column in columns)] for label in shown
        ]
        return [summary, [["label", *self._per_label], *rows]]

    def _footnotes(self) -> list[str]:
        hidden = self._label_count() - _LABELS_SHOWN
        return [f"{hidden:,} more labels are in per_label."] * (hidden > 0) + self._remarks()

    def _remarks(self) -> list[str]:
        return [
            *(
                f"{key}: from bins; within {a:.6f} to {b:.6f}."
                for key, (a, b) in self._bounds.items()
            ),
            *(
                f"{key}: at the threshold {at}."
                for key, at in self._thresholds.items()
                if not np.ndim(at)
            ),
            *self._notes,
        ]
