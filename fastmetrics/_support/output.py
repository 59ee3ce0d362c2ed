"""Output: files that are written whole or not at all, a progress bar, and tables as text.

A failed or interrupted write must not destroy the checkpoint or report that was there before, and
a label's name, which comes from the data, must not be able to steer a terminal or run as a
formula in a spreadsheet.
"""

import csv
import io
import os
import re
import secrets
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

Rows = TypeVar("Rows", bound=Sized)

_STDOUT = 1
_STDERR = 2
# A draft's name repeats only this much of the file's, to stay within the file system's limit.
_DRAFT_NAME_CHARACTERS = 100
_BAR_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.2
# Errors have the unit of the truth, so six decimals may show too few digits of one below this.
_SMALL_ERROR = 1e-3
# Control characters, and those that turn the direction of text.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What cannot be encoded, or is not allowed in XML.
_NO_CHARACTERS = re.compile(r"[\ud800-\udfff\ufffe\uffff]")
_FORMULA_STARTS = ("=", "+", "-", "@")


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


def short_number(value: Any, task: str | None = None) -> str:
    """Return a NumPy scalar as text: a float to four decimals, and anything else in full."""
    if _is_small_error(value, task):
        return f"{value:.3e}"
    if value.dtype.kind == "f":
        return f"{value:.4f}"
    return str(value)


def value_text(value: float, task: str | None, *, sign: str = "") -> str:
    """Return a metric's value to six decimals. A small error of regression gets an exponent."""
    if _is_small_error(value, task):
        return f"{value:{sign}.6e}"
    return f"{value:{sign}.6f}"


def _is_small_error(value: float, task: str | None) -> bool:
    # The module that names the tasks imports NumPy, which the command's help must not wait for.
    return task == "regression" and 0 < abs(value) < _SMALL_ERROR


def printable(text: str) -> str:
    """Escape the characters of `text` that could start a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def as_typed(text: str) -> str:
    """Return text for a page or a figure, with only what steers or is no character escaped.

    Unlike `printable`, it keeps no-break spaces, and the joiners that Hindi and Persian need.
    """
    if text.isprintable():
        return text
    for pattern in _STEERING, _NO_CHARACTERS:
        text = pattern.sub(lambda found: printable(found[0]), text)
    return text


def aligned(table: list[list[str]], *, left: int = 1) -> Iterator[str]:
    """Yield the lines of a table, with its first `left` columns aligned left and others right."""
    table = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        names = map(str.ljust, row[:left], widths)
        values = map(str.rjust, row[left:], widths[left:])
        yield "  ".join([*names, *values]).rstrip()


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return the contents of a CSV file that is safe to open in a spreadsheet. NaN is blank."""
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _inert(cell: Any) -> Any:
    """Return a cell that a spreadsheet will only show.

    Text that starts like a formula is run even within quotes, unless an apostrophe comes first.
    """
    if not isinstance(cell, str):
        is_nan = cell != cell
        return "" if is_nan else cell
    escaped = _STEERING.sub(lambda found: printable(found[0]), cell)
    visible = "".join(char for char in unicodedata.normalize("NFKC", cell) if char.isprintable())
    if visible.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r", "\n")):
        return f"'{escaped}"
    return escaped
