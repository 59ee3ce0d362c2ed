"""Output: files that are written whole or not at all, a progress bar, and tables for a terminal.

A failed or interrupted write must not destroy the checkpoint or report that was there before, and
a label's name, which comes from the data, must not be able to steer a terminal.
"""

import os
import secrets
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from fastmetrics._support.types import REGRESSION

Rows = TypeVar("Rows", bound=Sized)

_STDOUT = 1
_STDERR = 2
# A draft's name repeats only this much of the file's, to stay within the file system's limit.
_DRAFT_NAME_CHARACTERS = 100
_BAR_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.2
# Errors have the unit of the truth, so six decimals may show too few digits of one below this.
_SMALL_ERROR = 1e-3


def _open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the open descriptor that a path like `/dev/stdout` or `/dev/fd/3` names, if any."""
    folder, name = os.path.split(path)
    candidates = [_STDOUT, _STDERR]
    if os.path.basename(folder) == "fd" and name.isdecimal():
        candidates.insert(0, int(name))
    for descriptor in candidates:
        with suppress(OSError, OverflowError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a binary file for writing, which replaces `path` once the `with` block has succeeded.

    Two kinds of path are written directly. A device or a pipe cannot be replaced, and the file
    behind an open descriptor is the shell's to replace.
    """
    descriptor = _open_descriptor(path)
    if descriptor is not None:
        with open(os.dup(descriptor), "wb") as file:
            yield file
    elif os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            yield file
    else:
        with _drafting(path) as draft:
            yield draft


@contextmanager
def _drafting(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a hidden draft beside `path`, and rename it to `path` if the `with` block succeeds."""
    destination = Path(path).resolve()
    stem = destination.name[:_DRAFT_NAME_CHARACTERS]
    draft = destination.with_name(f".{stem}.{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if destination.exists():
            draft.chmod(destination.stat().st_mode)
        draft.replace(destination)
    except OSError as error:
        filename = error.filename
        if filename in (None, str(draft)):
            filename = os.fspath(path)  # The caller has never heard of the draft.
        raise OSError(error.errno, error.strerror, filename) from None
    finally:
        if draft.exists():
            draft.unlink()


def with_bar(blocks: Iterable[Rows], rows: int, unit: str = "rows") -> Iterator[Rows]:
    """Yield the blocks, and draw on standard error how far through them the caller is.

    `rows` is the sum of the blocks' lengths, and `unit` is what the bar calls them.
    """
    done = 0
    start = time.monotonic()
    last_drawn = None
    try:
        for block in blocks:
            yield block
            done += len(block)
            now = time.monotonic()
            if last_drawn is None or now - last_drawn > _SECONDS_BETWEEN_DRAWS or done == rows:
                last_drawn = now
                _draw_bar(done, rows, unit, seconds=now - start)
    finally:
        if last_drawn is not None:
            print(file=sys.stderr)


def _draw_bar(done: int, rows: int, unit: str, seconds: float) -> None:
    """Draw the bar over the current line of standard error."""
    bar = "#" * (_BAR_WIDTH * done // rows)
    percent = 100 * done // rows
    text = f"[{bar:<{_BAR_WIDTH}}] {percent:3}% of {rows:,} {unit}, {seconds:.1f} s"
    print(f"\r{text}", end="", file=sys.stderr, flush=True)


def short_number(value: Any) -> str:
    """Return a NumPy scalar as text: a float to four decimals, and anything else in full."""
    if value.dtype.kind == "f":
        return f"{value:.4f}"
    return str(value)


def value_text(value: float, task: str | None) -> str:
    """Return a metric's value to six decimals. A small error of regression gets an exponent."""
    if task == REGRESSION and 0 < abs(value) < _SMALL_ERROR:
        return f"{value:.6e}"
    return f"{value:.6f}"


def printable(text: str) -> str:
    """Escape the characters of `text` that could start a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def aligned(table: list[list[str]]) -> Iterator[str]:
    """Yield the lines of a table, with its first column aligned left and the others right."""
    table = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *values in table:
        first_cell = name.ljust(widths[0])
        other_cells = map(str.rjust, values, widths[1:])
        yield "  ".join([first_cell, *other_cells]).rstrip()
