"""A progress bar on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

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
