"""Results as one HTML page that needs no other file and no network.

The page shows users' text, such as the names of labels and files, so none of it may be taken for
markup. Jinja escapes every value in `page.html`, and `labels.js` only ever sets text.
"""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._support.errors import require
from fastmetrics._support.output import printable
from fastmetrics._support.types import Array

_MOST_LABELS = 500_000
_DECIMALS = 6  # of the values in the table of labels
_PANEL_WIDTH = 5.6  # inches
_PANEL_HEIGHT = 4.6
_DOTS_PER_INCH = 110


class Table(NamedTuple):
    """A table of text, whose first row is the heading."""

    title: str
    rows: list[list[str]]


class Labels(NamedTuple):
    """The values of each label, for the table that a reader can sort and filter."""

    names: Sequence[str] | None  # without them, labels are shown by id
    columns: Mapping[str, Array]  # by heading
    order: Array | None = None  # the ids, in the order in which they are first shown


class _EmbeddedImage(NamedTuple):
    """A figure as the template shows it."""

    png: str  # in base 64
    description: str
    is_wide: bool


class Page:
    """A page to which figures are added, and which is then rendered with its tables.

    Make it before the work that it will show, so that a missing library is reported at once.
    `feature` is what that error says needs the library.
    """

    def __init__(self, feature: str) -> None:
        jinja = require("jinja2", feature)
        self.new_figure: Callable[..., Any] = require("matplotlib.figure", feature).Figure
        environment = jinja.Environment(
            loader=jinja.PackageLoader("fastmetrics", "_pages"),
            autoescape=True,
            undefined=jinja.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["printable"] = printable
        self._template = environment.get_template("page.html")
        self._pictures: list[_EmbeddedImage] = []

    def add_panels(self, panels: Mapping[str, Callable[[Any], None]]) -> None:
        """Add a figure for each function that draws on axes.

        Each panel is a picture of its own, so that they wrap on a narrow screen.
        """
        for draw in panels.values():
            figure = self.new_figure(figsize=(_PANEL_WIDTH, _PANEL_HEIGHT), layout="constrained")
            axes = figure.add_subplot()
            draw(axes)
            self.add_figure(figure, axes.get_title())

    def add_figure(self, figure: Any, description: str) -> None:
        """Add a finished figure, with a `description` for readers who cannot see it."""
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=_DOTS_PER_INCH)
        png = base64.b64encode(file.getvalue()).decode()
        is_wide = figure.get_figwidth() > _PANEL_WIDTH
        self._pictures.append(_EmbeddedImage(png, description, is_wide=is_wide))

    def render(
        self,
        title: str,
        summary: Sequence[str],
        tables: Sequence[Table],
        notes: Sequence[str],
        labels: Labels | None = None,
        reading: Sequence[Table] = (),
    ) -> bytes:
        """Return the page in UTF-8.

        `summary` has the lines under the title. The tables in `reading` say how files were read.
        """
        text = self._template.render(
            title=title,
            summary=summary,
            tables=tables,
            notes=notes,
            pictures=self._pictures,
            labels=None if labels is None else _data_for_script(labels),
            reading=reading,
        )
        return text.encode(errors="backslashreplace")


def _data_for_script(labels: Labels) -> dict[str, Any] | None:
    """Return what `labels.js` reads, or None if there are too few labels for a table.

    If there are too many, those with the least support are left out.
    """
    columns = list(labels.columns.values())
    count = len(columns[0]) if columns else 0
    if count < 2:
        return None

    ids = np.arange(count) if labels.order is None else labels.order
    if count > _MOST_LABELS:
        by_support = np.argsort(-labels.columns["support"][ids], kind="stable")
        ids = ids[np.sort(by_support[:_MOST_LABELS])]
    if labels.names:
        names = [printable(labels.names[label]) for label in ids.tolist()]
    else:
        names = [str(label) for label in ids.tolist()]
    return {
        "headings": [printable(heading) for heading in labels.columns],
        "names": names,
        "columns": [column[ids].round(_DECIMALS).tolist() for column in columns],
        "whole": [column.dtype.kind != "f" for column in columns],
        "left_out": count - len(ids),
    }
