"""Text as chunks of whole lines, counted once and then read as often as needed."""

import os
import re
import zlib
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._files.quotes import one_row_a_line
from fastmetrics._files.source import Source
from fastmetrics._support.limits import MAX_LINE
from fastmetrics._support.types import Array

CHUNK_BYTES = 1 << 21
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LINES_IN_QUOTES = 200, 1 << 15, 10_000
_PARSERS = min(8, os.cpu_count() or 1)

_BLANK = rb"[ \t,;|]*+(?:#(?: .*)?|```\w*)?\n"  # bare separators, a comment, or a code fence
BLANK_LINE, _BLANK_LINES = re.compile(_BLANK), re.compile(rb"(?m)^" + _BLANK)
_MAY_START_BLANK = np.isin(np.arange(256), list(b" \t,;|#`\n"))


def _read_chunks(source: Source, skipped: int = 0) -> Iterator[bytes]:
    """A line break within quotes becomes a space, so a line is what a spreadsheet calls a row.

    Arrow parses bytes, and a round trip through `str` would add a third to its time.
    """
    with source.open() as file:

        def rest_of_line() -> bytes:
            line = file.readline(MAX_LINE)
            if len(line) == MAX_LINE:
                raise ValueError(f"{source.path} has a line above the limit of {MAX_LINE:,} bytes.")
            return line

        start = file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8)
        while chunk := b"".join([start, file.read(CHUNK_BYTES), rest_of_line()]):
            joined, quotes, start = [chunk], chunk.count(b'"') if b'"' in chunk else 0, b""
            while quotes % 2 and len(joined) < _LINES_IN_QUOTES and (line := rest_of_line()):
                joined.append(line)
                quotes += line.count(b'"')
            chunk = b"".join(joined)
            if not chunk.isascii():
                chunk.decode()  # raises here, where the source explains it
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if not chunk.endswith(b"\n"):
                chunk += b"\n"
            if quotes:
                chunk = one_row_a_line(chunk, source)
            if skipped:
                *dropped, chunk = chunk.split(b"\n", skipped)
                skipped -= len(dropped)
            if chunk:
                yield chunk


def head_lines(source: Source, skipped: int = 0) -> list[str]:
    """Enough lines to tell a file's layout by. Blank and `skipped` ones are empty."""
    lines: list[str] = []
    size = longest = filled = 0
    with closing(_read_chunks(source, skipped)) as chunks:  # type: ignore[type-var]
        for line in (found[0] for chunk in chunks for found in re.finditer(rb".*\n", chunk)):
            if b"\0" in line:
                raise ValueError(f"{source.path} is not UTF-8 text, .npy, .npz or Parquet.")
            blank = BLANK_LINE.match(line) and not (line.startswith(b"# ") and not filled)
            lines.append("" if blank else line[:-1].decode())
            size, longest = size + len(line), max(longest, len(line))
            filled += not (blank or line.startswith(b"#"))
            if filled == _SAMPLE_LINES or size > max(_SAMPLE_CHARACTERS, 6 * longest):
                break
    return [""] * skipped + lines if lines else []


@dataclass(slots=True)
class Chunk:
    raw: bytes
    first_line: int  # from 1
    first_row: int
    rows: int
    lines: int
    keeps_blanks: bool

    def data(self) -> bytes:
        """A line for each row."""
        if self.rows == self.lines:
            return self.raw
        if self.keeps_blanks:
            return b"\n".join([*self.raw.split(b"\n")[: self.rows], b""])
        return _BLANK_LINES.sub(b"", self.raw)

    def text_lines(self) -> list[str]:
        data = _BLANK_LINES.sub(b"\n", self.data()) if self.keeps_blanks else self.data()
        return data.decode().split("\n")[:-1]

    def line(self, row: int) -> int:
        """The line that one of the chunk's own rows is on."""
        lines = enumerate(self.raw.split(b"\n"), self.first_line)
        return [n for n, text in lines if self.keeps_blanks or not BLANK_LINE.match(text + b"\n")][
            row
        ]


def _on_threads(function: Callable[[Any], Any], chunks: Iterator[Any]) -> Iterator[Any]:
    """`map`, a few chunks ahead. That of an executor would first read them all."""
    waiting: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(_PARSERS) as pool:
        for chunk in chunks:
            waiting.append(pool.submit(function, chunk))
            if len(waiting) > _PARSERS:
                yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _find_blanks(chunk: bytes) -> tuple[int, Array]:
    """Its size, and whether each of its lines is blank."""
    codes = np.frombuffer(chunk, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == 10)[:-1] + 1)
    blank = _MAY_START_BLANK.take(codes.take(starts))
    blank[blank] = [bool(BLANK_LINE.match(chunk, at)) for at in starts[blank].tolist()]
    return len(chunk), blank


class Lines:
    """The lines after the first `skipped`. Blank ones are not rows, unless `fit` makes them so."""

    def __init__(self, source: Source, skipped: int) -> None:
        self._source, self._skipped = source, skipped
        self._counts: list[tuple[int, int]] = []  # of each chunk's lines, and its blank ones
        self.size = self._total = self.to_last_filled = 0
        self.gaps = so_far = 0  # a checksum of where blank lines are among the others
        for size, blank in _on_threads(_find_blanks, _read_chunks(source, skipped)):
            positions = (self._total + np.flatnonzero(blank)).astype(np.int64)
            if not blank.all():
                last = self._total + len(blank) - int(blank[::-1].argmin())
                self.gaps = zlib.crc32(positions[positions < last].data, so_far)
                self.to_last_filled = last
            so_far = zlib.crc32(positions.data, so_far)
            self._counts.append((len(blank), int(np.count_nonzero(blank))))
            self._total, self.size = self._total + len(blank), self.size + size
        self.rows = self._filled = sum(lines - blank for lines, blank in self._counts)

    def fit(self, rows: int) -> None:
        if rows == self._filled or self.to_last_filled <= rows <= self._total:
            self.rows = rows

    def describe(self) -> str:
        blank = self.to_last_filled - self._filled
        return f" besides {blank:,} blank lines" if blank and self.rows == self._filled else ""

    def chunks(self) -> Iterator[Chunk]:
        line, row, keeps_blanks = self._skipped + 1, 0, self.rows > self._filled
        for raw, (lines, blank) in zip(
            _read_chunks(self._source, self._skipped), self._counts, strict=False
        ):
            rows = min(lines, self.rows - row) if keeps_blanks else lines - blank
            if rows:
                yield Chunk(raw, line, row, rows, lines, keeps_blanks)
            line, row = line + lines, row + rows

    def parsed(self, parse: Callable[[Chunk], Any]) -> Iterator[Any]:
        """Each chunk's rows, in order."""
        return _on_threads(partial(self._parse, parse), self.chunks())

    def _parse(self, parse: Callable[[Chunk], Any], chunk: Chunk) -> Any:
        rows = parse(chunk)
        if len(rows) != chunk.rows:
            raise ValueError(f"{self._source.path} changed as it was read.")
        return rows

    def line(self, row: int) -> int:
        chunk = next(chunk for chunk in self.chunks() if row < chunk.first_row + chunk.rows)
        return chunk.line(row - chunk.first_row)
