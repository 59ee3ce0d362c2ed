"""The forms that output takes: messages, text, JSON, CSV, figures and files.

Names of labels, groups and files come from the data. Whatever they hold, they must not steer a
terminal or run as a formula in a spreadsheet, so all output passes through here. This module is
loaded before the flags are parsed, so it must not import NumPy.
"""

import io
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastmetrics._support.errors import for_command, require
from fastmetrics._support.output import aligned, printable, replacing

if TYPE_CHECKING:
    from fastmetrics._pages.page import Table

_PICTURE_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
_DOTS_PER_INCH = 110


def tell(message: str) -> None:
    """Print one line on standard error."""
    print(f"fastmetrics: {printable(message)}", file=sys.stderr)


def explain(error: BaseException) -> str:
    """Return the command's wording of an error or a warning."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    message = error.args[0] if len(error.args) == 1 else error
    return for_command(message) or "Out of memory."  # A MemoryError often has no text.


def as_text(table: "Table", *, with_title: bool = True) -> str:
    """Return a table as aligned lines, under its title."""
    lines = list(aligned(table.rows))
    if with_title:
        lines.insert(0, f"{printable(table.title)}:")
    return "\n".join(lines)


def as_lines(notes: Iterable[str]) -> str:
    """Return the notes as text, with one on each line."""
    return "\n".join(printable(note) for note in notes)


def paragraphs(*texts: str) -> str:
    """Join the texts that are not empty, with a blank line between each two."""
    return "\n\n".join(text for text in texts if text)


def as_json(value: Any) -> str:
    """Return strict JSON, in which NaN and the infinities are null."""
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    """Return a value as dicts and lists, with None for each float that is not finite."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


class Picture:
    """Makes and encodes the figure of `--plot`, in the format that its `path` ends in.

    Create it before the work, so that a wrong format or a missing extra is reported at once.
    """

    def __init__(self, path: str) -> None:
        self.new_figure: Callable[..., Any] = require("matplotlib.figure", "--plot").Figure
        self._format = Path(path).suffix.removeprefix(".").lower()
        if self._format not in _PICTURE_FORMATS:
            raise ValueError(f"--plot {path} must end in .png, .svg, .pdf, .jpg or .webp.")

    def encode(self, figure: Any) -> bytes:
        """Return the contents of the figure's file."""
        contents = io.BytesIO()
        figure.savefig(contents, format=self._format, dpi=_DOTS_PER_INCH)
        return contents.getvalue()


def write_all(files: Mapping[Any, bytes]) -> None:
    """Write the contents for each path. No file is replaced until every draft is written."""
    with ExitStack() as drafts:
        for path, contents in files.items():
            file = drafts.enter_context(replacing(path))
            file.write(contents)
            file.flush()
