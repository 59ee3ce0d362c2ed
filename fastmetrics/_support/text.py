"""Tables for a terminal."""

from collections.abc import Iterator
from typing import Any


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
