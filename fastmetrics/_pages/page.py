"""Fill in the template. Jinja escapes every value, and the script only ever sets text."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._support.errors import require
from fastmetrics._support.output import printable
from fastmetrics._support.types import Array

_MOST_LABELS = 500_000
_INCHES, _DOTS_PER_INCH = (5.6, 4.6), 110


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the heading
    remark: str = ""


class Labels(NamedTuple):
    names: Sequence[str] | None
    columns: Mapping[str, Array]
    order: Array | None = None  # in which they are first shown


class Page:
    """Made before the work, so that a missing extra is reported at once."""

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
        self._template, self._pictures = (
            environment.get_template("page.html"),
            list[dict[str, Any]](),
        )

    def add_panels(self, panels: Mapping[str, Callable[[Any], None]]) -> None:
        """A picture each, so that they wrap on a narrow screen."""
        for draw in panels.values():
            figure = self.new_figure(figsize=_INCHES, layout="constrained")
            draw(axes := figure.add_subplot())
            self.add_figure(figure, axes.get_title())

    def add_figure(self, figure: Any, description: str) -> None:
        figure.savefig(data := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
        is_wide = figure.get_figwidth() > _INCHES[0]
        self._pictures.append(
            {
                "png": base64.b64encode(data.getvalue()).decode(),
                "description": description,
                "is_wide": is_wide,
            }
        )

    def render(
        self,
        title: str,
        summary: str,
        tables: Sequence[Table],
        notes: Sequence[str],
        labels: Labels | None = None,
        reading: Sequence[Table] = (),
    ) -> bytes:
        given = {
            "title": title,
            "summary": summary,
            "tables": tables,
            "notes": notes,
            "reading": reading,
        }
        text = self._template.render(
            **given, pictures=self._pictures, labels=labels and _as_data(labels)
        )
        return text.encode(errors="backslashreplace")


def _as_data(labels: Labels) -> dict[str, Any] | None:
    count = len(next(iter(labels.columns.values()), ()))
    if count < 2:
        return None
    ids = np.arange(count) if labels.order is None else labels.order
    if count > _MOST_LABELS:
        largest = np.argsort(-labels.columns["support"][ids], kind="stable")[:_MOST_LABELS]
        ids = ids[np.sort(largest)]
    return {
        "headings": [*map(printable, labels.columns)],
        "names": [
            printable(labels.names[id_]) if labels.names else str(id_) for id_ in ids.tolist()
        ],
        "columns": [column[ids].round(6).tolist() for column in labels.columns.values()],
        "whole": [column.dtype.kind != "f" for column in labels.columns.values()],
        "left_out": count - len(ids),
    }
