"""Results as one HTML page that needs no other file and no network.

The page shows users' text, such as the names of labels and files, so none of it may be taken for
markup. Jinja escapes every value in `page.html`, matplotlib escapes the text of its drawings, and
`labels.js` only ever sets text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmetrics._pages.grids import Grid
from fastmetrics._plots.panels import Axes, ConfusionPanel
from fastmetrics._support.errors import require
from fastmetrics._support.output import as_typed
from fastmetrics._support.paths import path_shortener
from fastmetrics._support.types import REGRESSION, TAGGING, Array

if TYPE_CHECKING:
    from fastmetrics._pages.svg import Drawing

_MOST_LABELS = 500_000
_DECIMALS = 6  # by which labels are sorted
_ROWS_ON_A_SCREEN = 20
_PANEL_HEIGHT = 3.7  # inches
# What a task has in place of labels.
_NOUNS: dict[str | None, str] = {REGRESSION: "column", TAGGING: "type"}


class Table(NamedTuple):
    """A table of text, whose first row is the heading."""

    title: str
    rows: list[list[str]]


class Labels(NamedTuple):
    """The values of each label, for the table that a reader can sort and filter."""

    names: Sequence[str] | None  # without them, labels are shown by id
    columns: Mapping[str, Array]  # by heading
    task: str | None
    order: Array | None = None  # the ids, in the order in which they are first shown
    sorted_by: str = ""  # the column that `order` follows
    is_ascending: bool = True


class Page:
    """A page to which panels are added, and which is then rendered with its tables.

    Make it before the work that it will show, so that a missing library is reported at once.
    `feature` is what that error says needs the library. `plots_caption` may be set to a sentence on
    how to read all the plots.
    """

    def __init__(self, feature: str) -> None:
        jinja = require("jinja2", feature)
        require("matplotlib", feature)
        environment = jinja.Environment(
            loader=jinja.PackageLoader("fastmetrics", "_pages"),
            autoescape=True,
            undefined=jinja.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["as_typed"] = as_typed
        self._template = environment.get_template("page.html")
        self._drawings: list[Drawing] = []
        self._confusion: ConfusionPanel | None = None
        self.plots_caption = ""

    def add_panels(
        self, panels: Iterable[Callable[[Axes], None]], height: float = _PANEL_HEIGHT
    ) -> None:
        """Add a drawing, `height` inches high, for each function that draws on axes.

        Each panel stands alone, so that they wrap on a narrow screen. A confusion matrix would be
        too small to read there, so it becomes a table.
        """
        from fastmetrics._pages.svg import draw_svg

        for panel in panels:
            if isinstance(panel, ConfusionPanel):
                self._confusion = panel
            else:
                self._drawings.append(draw_svg(panel, height=height, salt=str(len(self._drawings))))

    def render(
        self,
        title: str,
        *,
        summary: Sequence[str],
        grids: Sequence[Grid],
        notes: Sequence[str],
        alerts: Mapping[str, Sequence[str]] | None = None,
        labels: Labels | None = None,
        reading: Sequence[Table] = (),
    ) -> bytes:
        """Return the page in UTF-8.

        `summary` has the lines under the title. `alerts` has, by heading, what must be read before
        any number. The tables in `reading` say how files were read, and their titles are those
        files, which the page names without their folders.
        """
        text = self._template.render(
            without_folders=path_shortener(table.title for table in reading),
            title=title,
            summary=summary,
            alerts=alerts or {},
            grids=grids,
            needs_links=sum(len(grid.rows) for grid in grids[:-1]) > _ROWS_ON_A_SCREEN,
            notes=notes,
            drawings=self._drawings,
            plots_caption=self.plots_caption,
            confusion=self._confusion,
            labels=None if labels is None else _data_for_script(labels),
            reading=reading,
        )
        return text.encode(errors="backslashreplace")


def _data_for_script(labels: Labels) -> dict[str, Any] | None:
    """Return what `labels.js` reads, or None if there are too few labels for a table.

    If there are too many, those with the least support are left out.
    """
    # Support comes first, where even a phone shows it.
    headings = sorted(labels.columns, key=lambda heading: heading != "support")
    columns = [labels.columns[heading] for heading in headings]
    count = len(columns[0]) if columns else 0
    if count < 2:
        return None

    ids = np.arange(count) if labels.order is None else labels.order
    if count > _MOST_LABELS:
        by_support = np.argsort(-labels.columns["support"][ids], kind="stable")
        ids = ids[np.sort(by_support[:_MOST_LABELS])]
    if labels.names:
        names = [as_typed(labels.names[label]) for label in ids.tolist()]
    else:
        names = [str(label) for label in ids.tolist()]
    columns = [column[ids] for column in columns]
    has_units = labels.task == REGRESSION  # An error may then be of any size.
    if not has_units:
        columns = [column.round(_DECIMALS) for column in columns]
    return {
        "noun": _NOUNS.get(labels.task, "label"),
        "has_units": has_units,
        "sorted_by": as_typed(labels.sorted_by),
        "is_ascending": labels.is_ascending,
        "headings": [as_typed(heading) for heading in headings],
        "names": names,
        "columns": [column.tolist() for column in columns],
        "whole": list(map(_are_counts, headings, columns)),
        "left_out": count - len(ids),
    }


def _are_counts(heading: str, column: Array) -> bool:
    """Return whether a column of the table of labels is shown without decimals."""
    return column.dtype.kind != "f" or (heading == "support" and not (column % 1).any())
