"""Results as JSON, as CSV, as a figure and as files."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fastmetrics._support.errors import require
from fastmetrics._support.output import printable, replacing

# Control characters, and those that turn the direction of text.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: Any) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts with one of these signs, even within quotes."""
    if not isinstance(cell, str):
        return "" if cell != cell else cell
    starts_with_gap = cell.startswith(("\t", "\r", "\n"))
    shown = (char for char in unicodedata.normalize("NFKC", cell) if char.isprintable())
    starts_formula = "".join(shown).lstrip().startswith(("=", "+", "-", "@"))
    return "'" * (starts_formula or starts_with_gap) + _STEERING.sub(
        lambda found: printable(found[0]), cell
    )


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


class Picture:
    """Made before the work, so that a wrong format or a missing extra is reported at once."""

    def __init__(self, path: str) -> None:
        self.new_figure: Callable[..., Any] = require("matplotlib.figure", "--plot").Figure
        self._format = Path(path).suffix[1:].lower()
        if self._format not in ("png", "svg", "pdf", "jpg", "jpeg", "webp"):
            raise ValueError(f"--plot {path} must end in .png, .svg, .pdf, .jpg or .webp.")

    def encode(self, figure: Any) -> bytes:
        figure.savefig(data := io.BytesIO(), format=self._format, dpi=110)
        return data.getvalue()


def write_all(files: Mapping[Any, bytes]) -> None:
    """No file is replaced until every draft is written."""
    with ExitStack() as drafts:
        for path, data in files.items():
            file = drafts.enter_context(replacing(path))
            file.write(data)
            file.flush()
