"""Write a file whole or not at all."""

import os
import secrets
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar


def _open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """The one that `/dev/stdout` or `/dev/fd/3` names, whose file is the shell's to replace."""
    folder, name = os.path.split(path)
    named = [int(name)] if os.path.basename(folder) == "fd" and name.isdecimal() else []
    for descriptor in *named, 1, 2:
        with suppress(OSError, OverflowError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A draft that takes the file's place once the block has succeeded."""
    descriptor = _open_descriptor(path)
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path if descriptor is None else os.dup(descriptor), "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        named = os.fspath(path) if error.filename in (None, str(draft)) else error.filename
        raise OSError(error.errno, error.strerror, named) from None
    finally:
        if draft.exists():
            draft.unlink()


# A progress bar on standard error.

Rows = TypeVar("Rows", bound=Sized)

_WIDTH, _SECONDS_BETWEEN = 30, 0.2


def with_bar(blocks: Iterable[Rows], rows: int, unit: str = "rows") -> Iterator[Rows]:
    done, start, drawn = 0, time.monotonic(), None
    try:
        for block in blocks:
            yield block
            done, now = done + len(block), time.monotonic()
            if drawn is None or now - drawn > _SECONDS_BETWEEN or done == rows:
                bar, drawn = "#" * (_WIDTH * done // rows), now
                text = f"[{bar:<{_WIDTH}}] {100 * done // rows:3}% of {rows:,} {unit}"
                print(f"\r{text}, {now - start:.1f} s", end="", file=sys.stderr, flush=True)
    finally:
        if drawn is not None:
            print(file=sys.stderr)


# Tables for a terminal.


def short_number(value: Any) -> str:
    return f"{value:.4f}" if value.dtype.kind == "f" else str(value)


def printable(text: str) -> str:
    """Text that cannot start a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def aligned(table: list[list[str]]) -> Iterator[str]:
    table = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *values in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip()
