"""The bytes of a file, and its text as chunks of whole lines that can be read again and again.

Whatever a file's compression, line endings and quoting, a chunk is valid UTF-8 in which each line
ends in a line feed and is what a spreadsheet calls a row. So the parsers above can count and split
lines without looking at quotes, and can work on several chunks at once. Chunks stay bytes, because
Arrow parses bytes, and a round trip through `str` would add a third to its time.
"""

import copy
import gzip
import io
import os
import re
import zipfile
import zlib
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple, TypeVar, cast

import numpy as np

from fastmetrics._files.archives import ZIP_MAGIC, table_in_zip
from fastmetrics._support.limits import MAX_LINE
from fastmetrics._support.types import Array

CHUNK_BYTES = 1 << 21
LINE_FEED = ord("\n")

_GZIP_MAGIC = b"\x1f\x8b"
_PARSING_THREADS = min(8, os.cpu_count() or 1)
_LONGEST_REASON = 200
# A file's head is this many filled lines, or this many characters, or room for a few long lines.
_HEAD_LINES = 200
_HEAD_CHARACTERS = 1 << 15
_HEAD_LONG_LINES = 6
# A quote that is still open after this many lines is taken never to close.
_MOST_LINES_IN_QUOTES = 10_000
# Whether a file is tab-separated is judged from this much of it.
_TAB_SAMPLE_BYTES = 1 << 20
_TAB_SAMPLE_LINES = 50

# A line is blank if it has only bare separators, a comment or a code fence.
_BLANK = rb"[ \t,;|]*+(?:#(?: .*)?|```\w*)?\n"
_BLANK_LINE = re.compile(_BLANK)
_BLANK_LINES = re.compile(rb"(?m)^" + _BLANK)
_MAY_START_BLANK = np.isin(np.arange(256), list(b" \t,;|#`\n"))

# This byte stands for a quote that is text, until the line has been split.
_HIDDEN_QUOTE = b"\x01"
_QUOTED_FIELD = re.compile(rb'(?<![^,;\t|\n])"[^"]*+(?:""[^"]*+)*+"')
_QUOTED_BETWEEN_TABS = re.compile(rb'(?<![^\t\n]) *+"[^"]*+(?:""[^"]*+)*+"(?= *[\t\n])')
_PLAINLY_QUOTED = re.compile(rb'(?<![^\t\n])"[^"\t\n]*+"(?=[\t\n])')
_QUOTED_OR_QUOTE = re.compile(_QUOTED_BETWEEN_TABS.pattern + b'|"')

_Item = TypeVar("_Item")
_Output = TypeVar("_Output")
_Parsed = TypeVar("_Parsed", bound=Sized)


class Source:
    """The bytes of a file, unpacked if gzipped or zipped, which can be read any number of times.

    `quotes` says whether quotes enclose the fields of a table, if the user has said. Any failure to
    read becomes a ValueError that names the file.
    """

    def __init__(self, path: str, quotes: bool | None = None) -> None:
        self.path = path
        self.quotes = quotes
        self.edit: Callable[[bytes], bytes] | None = None
        self._held: bytes | None = None
        self._is_gzipped = False
        self._member: zipfile.ZipInfo | None = None
        self._name = path  # Its suffix is that of the unpacked bytes.
        with self._explaining_errors():
            if not Path(path).is_file():  # A pipe can be read only once.
                self._held = Path(path).read_bytes()
        self._is_gzipped = self._starts_with(_GZIP_MAGIC)
        if not self._is_gzipped and self.suffix != ".npz" and self._starts_with(ZIP_MAGIC):
            self._find_member()

    def _starts_with(self, magic: bytes) -> bool:
        return self.head(len(magic)) == magic

    def _find_member(self) -> None:
        """Take the table of a zip archive for the file, if that is what the archive holds."""
        with self.open() as packed:
            self._member = table_in_zip(self.path, packed)
        if self._member is None:
            return
        self._name = self._member.filename
        if self._starts_with(_GZIP_MAGIC):  # Nothing would say what that unpacks to.
            raise ValueError(f"{self.path} holds a gzipped file. Zip the table itself.")

    def without_quotes(self) -> "Source":
        """Return the same bytes as a file in which quotes are just text."""
        source = copy.copy(self)
        source.quotes = False
        return source

    def edited(self, edit: Callable[[bytes], bytes]) -> "Source":
        """Return a source whose chunks go through `edit`, which must keep every line."""
        source = copy.copy(self)
        source.edit = edit
        return source

    def rewritten(self, data: bytes) -> "Source":
        """Return a source with the same path that holds other bytes."""
        source = copy.copy(self)
        source._held = data
        source._is_gzipped = False
        source._member = None
        return source

    @property
    def is_plain_file(self) -> bool:
        """Whether a library that opens the path itself would find the same bytes."""
        return self._held is None and not self._is_gzipped and self._member is None

    @property
    def suffix(self) -> str:
        """The file's suffix in lower case, before any `.gz`."""
        return Path(self._name.lower().removesuffix(".gz")).suffix

    @cached_property
    def tabs_in_a_row(self) -> int | None:
        """How many tabs each row has, or None unless the file is tab-separated."""
        first_lines = self.head(_TAB_SAMPLE_BYTES).splitlines()[:_TAB_SAMPLE_LINES]
        lines = [line for line in first_lines if line]
        tabbed = [line for line in lines if b"\t" in line]
        if not tabbed:
            if self.suffix == ".tsv" and lines and not re.search(rb'[,;|]|" "', lines[0]):
                return 0
            return None
        looks_tabbed = 2 * len(tabbed) >= len(lines) and not re.search(rb'[,; ]"', tabbed[0])
        if looks_tabbed or self.suffix == ".tsv":
            return tabbed[0].count(b"\t")
        return None

    def head(self, size: int) -> bytes:
        """Return the first `size` bytes."""
        with self.open() as file:
            return file.read(size)

    def whole(self) -> bytes:
        """Return all the bytes."""
        return self.head(-1)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the bytes from their start."""
        with self._explaining_errors(), self._open_packed() as packed:
            if self._is_gzipped:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=packed))
            elif self._member is not None:
                with zipfile.ZipFile(packed) as archive, archive.open(self._member) as member:
                    yield member
            else:
                yield packed

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """Open the bytes as UTF-8 text."""
        with self.open() as file, io.TextIOWrapper(file, "utf-8-sig") as text:
            yield text

    def _open_packed(self) -> IO[bytes]:
        if self._held is None:
            return open(self.path, "rb")
        return io.BytesIO(self._held)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (
            EOFError,
            zlib.error,
            gzip.BadGzipFile,
            zipfile.BadZipFile,
            NotImplementedError,
        ) as error:
            raise ValueError(f"{self.path} is cut short or damaged: {error}.") from None
        except OSError as error:
            raise ValueError(f"Cannot read {self.path}: {error.strerror or error}.") from None
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def decoding(path: str, expected: str) -> Iterator[None]:
    """Turn a library's failure to decode a file into an error that says it is not `expected`.

    A damaged file makes such libraries raise nearly anything, so nearly anything is caught.
    """
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:_LONGEST_REASON] or type(error).__name__
        raise ValueError(f"{path} is cut short, damaged, or not {expected} ({reason}).") from None


def numbered_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text. Quotes mean nothing here."""
    with source.text() as file:
        for line, text in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
            if len(text) == MAX_LINE:
                raise _line_too_long(source)
            yield line, text.rstrip("\n")


def _line_too_long(source: Source) -> ValueError:
    return ValueError(f"{source.path} has a line above the limit of {MAX_LINE:,} bytes.")


# Which quotes enclose a field, and which are just text?


def with_quotes_shown(text: str) -> str:
    """Return a field's text with the quotes that were hidden while its line was split."""
    return text.replace(_HIDDEN_QUOTE.decode(), '"')


def _one_row_a_line(chunk: bytes, source: Source) -> bytes:
    """Make each line break within a quoted field a space, and hide the quotes that are text."""
    if source.quotes is False:
        return chunk.replace(b'"', _HIDDEN_QUOTE)
    if source.quotes is None and source.tabs_in_a_row is not None:
        if b'"' not in _PLAINLY_QUOTED.sub(b"", chunk):
            return chunk
        return _one_row_a_line_between_tabs(chunk, source.tabs_in_a_row)
    if any(line.count(b'"') % 2 for line in chunk.split(b"\n")):
        return _QUOTED_FIELD.sub(lambda field: field[0].replace(b"\n", b" "), chunk)
    return chunk


def _one_row_a_line_between_tabs(chunk: bytes, tabs: int) -> bytes:
    """Treat the quotes of a file that has this many tabs in a row.

    Most writers of such files quote nothing. So two quotes are text, although they seem to enclose
    a field, if the lines that they are on are whole rows already.
    """
    separator = b"\t" if tabs else b"\n"
    parts: list[bytes] = []
    done = 0
    while found := _QUOTED_OR_QUOTE.search(chunk, done):
        field = found[0]
        start, stop = found.span()
        is_text = field == b'"' or (separator in field and _are_rows(chunk, start, stop, tabs))
        if is_text:
            quote = chunk.index(b'"', start)
            parts += [chunk[done:quote], _HIDDEN_QUOTE]
            done = quote + 1
        else:
            parts += [chunk[done:start], field.replace(b"\n", b" ")]
            done = stop
    parts.append(chunk[done:])
    return b"".join(parts)


def _are_rows(chunk: bytes, start: int, stop: int, tabs: int) -> bool:
    """Return whether the line of `chunk[start:stop]`, or two of its lines, are whole rows."""
    line_start = chunk.rfind(b"\n", 0, start) + 1
    lines = chunk[line_start : chunk.index(b"\n", stop)].split(b"\n")
    whole_rows = sum(line.count(b"\t") == tabs for line in lines)
    return whole_rows >= min(2, len(lines))


# Chunks.


def _read_chunks(source: Source, skipped: int) -> Generator[bytes, None, None]:
    """Yield the text below the first `skipped` lines, in the form that this module promises."""
    with source.open() as file:
        start = file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8)
        while True:
            chunk = b"".join([start, file.read(CHUNK_BYTES), _rest_of_line(file, source)])
            if not chunk:
                return
            start = b""
            has_quotes = b'"' in chunk
            if has_quotes:
                chunk = _with_quotes_closed(chunk, file, source)
            chunk = _with_plain_line_ends(chunk)
            if has_quotes:
                chunk = _one_row_a_line(chunk, source)
            if source.edit:
                chunk = source.edit(chunk)
            if skipped:
                *dropped, chunk = chunk.split(b"\n", skipped)
                skipped -= len(dropped)
            if chunk:
                yield chunk


def _rest_of_line(file: IO[bytes], source: Source) -> bytes:
    line = file.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise _line_too_long(source)
    return line


def _with_quotes_closed(chunk: bytes, file: IO[bytes], source: Source) -> bytes:
    """Add lines from the file to a chunk that would otherwise end within a quoted field."""
    parts = [chunk]
    quotes = chunk.count(b'"')
    while quotes % 2 and len(parts) < _MOST_LINES_IN_QUOTES:
        line = _rest_of_line(file, source)
        if not line:
            break
        parts.append(line)
        quotes += line.count(b'"')
    return b"".join(parts)


def _with_plain_line_ends(chunk: bytes) -> bytes:
    """Check that a chunk is UTF-8, and end each of its lines in a line feed alone."""
    if not chunk.isascii():
        chunk.decode()  # It raises while the source is open, and so can explain the error.
    if b"\r" in chunk:
        chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not chunk.endswith(b"\n"):
        chunk += b"\n"
    return chunk


def head_lines(source: Source, skipped: int = 0) -> list[str]:
    """Return enough lines to tell a file's format and layout by.

    Blank lines and the first `skipped` are empty. Comments above the first row are kept, because
    one of them may be a header.
    """
    lines: list[str] = []
    size = longest = filled = 0
    with closing(_read_chunks(source, skipped)) as chunks:
        for line in _lines_of(chunks):
            if b"\0" in line:
                raise ValueError(f"{source.path} is not UTF-8 text, .npy, .npz or Parquet.")
            may_be_header = line.startswith(b"# ") and not filled
            if _BLANK_LINE.match(line) and not may_be_header:
                lines.append("")
            else:
                lines.append(line[:-1].decode())
                if not line.startswith(b"#"):
                    filled += 1
            size += len(line)
            longest = max(longest, len(line))
            if filled == _HEAD_LINES or size > max(_HEAD_CHARACTERS, _HEAD_LONG_LINES * longest):
                break
    if not lines:
        return []
    return [""] * skipped + lines


def _lines_of(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        for line in re.finditer(rb".*\n", chunk):
            yield line[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class Chunk:
    """Some whole lines of a file. `first_line` counts from 1, and `first_row` from 0."""

    raw: bytes
    first_line: int
    first_row: int
    rows: int
    lines: int
    blanks_are_rows: bool

    def data(self) -> bytes:
        """Return the bytes with one line for each row."""
        if self.rows == self.lines:
            return self.raw
        if self.blanks_are_rows:
            return b"\n".join([*self.raw.split(b"\n")[: self.rows], b""])
        return _BLANK_LINES.sub(b"", self.raw)

    def text_lines(self) -> list[str]:
        """Return the text of each row. That of a blank row is empty."""
        data = self.data()
        if self.blanks_are_rows:
            data = _BLANK_LINES.sub(b"\n", data)
        return data.decode().split("\n")[:-1]

    def line(self, row: int) -> int:
        """Return the file's line that has this row, which counts from the chunk's first."""
        if self.blanks_are_rows:
            return self.first_line + row
        numbered = enumerate(self.raw.split(b"\n"), self.first_line)
        filled = [line for line, text in numbered if not _BLANK_LINE.match(text + b"\n")]
        return filled[row]


class LineCounts(NamedTuple):
    """How many rows a file can have, where a blank line may or may not be a row without a label.

    Attributes
    ----------
    fewest
        The number of rows if no blank line is one, unless the format makes it so.
    to_last_filled
        The number of lines up to the last that is not blank.
    total
        The number of all lines.
    gaps
        A checksum of where blank lines are among the filled ones, or 0 if there are none.
    """

    fewest: int
    to_last_filled: int
    total: int
    gaps: int = 0

    def allow(self, rows: int) -> bool:
        """Return whether some reading of the blank lines gives this many rows."""
        return rows == self.fewest or self.to_last_filled <= rows <= self.total


class Lines:
    """The lines below the first `skipped`, which are counted once and then read as often as needed.

    Methods take the number of `rows`, which must be one that `counts` allow. If that is more than
    the filled lines, blank lines are rows too.
    """

    def __init__(self, source: Source, skipped: int) -> None:
        self._source = source
        self._skipped = skipped
        self._lines_and_filled: list[tuple[int, int]] = []  # of each chunk
        self.size = 0
        total = filled = to_last_filled = gaps = checksum = 0
        for size, is_blank in _on_threads(_find_blanks, _read_chunks(source, skipped)):
            blanks = (total + np.flatnonzero(is_blank)).astype(np.int64)
            if len(blanks) < len(is_blank):
                blanks_at_end = int(is_blank[::-1].argmin())
                to_last_filled = total + len(is_blank) - blanks_at_end
                gaps = zlib.crc32(blanks[blanks < to_last_filled].data, checksum)
            checksum = zlib.crc32(blanks.data, checksum)
            self._lines_and_filled.append((len(is_blank), len(is_blank) - len(blanks)))
            self.size += size
            total += len(is_blank)
            filled += len(is_blank) - len(blanks)
        self.counts = LineCounts(filled, to_last_filled, total, gaps)

    def chunks(self, rows: int) -> Iterator[Chunk]:
        """Yield each chunk that has a row."""
        blanks_are_rows = rows > self.counts.fewest
        line = self._skipped + 1
        row = 0
        raw_chunks = _read_chunks(self._source, self._skipped)
        for raw, (lines, filled) in zip(raw_chunks, self._lines_and_filled, strict=False):
            count = min(lines, rows - row) if blanks_are_rows else filled
            if count:
                yield Chunk(
                    raw=raw,
                    first_line=line,
                    first_row=row,
                    rows=count,
                    lines=lines,
                    blanks_are_rows=blanks_are_rows,
                )
            line += lines
            row += count

    def parsed(self, parse: Callable[[Chunk], _Parsed], rows: int) -> Iterator[_Parsed]:
        """Yield the rows that `parse` finds in each chunk, in order. It runs on several threads."""

        def parse_all(chunk: Chunk) -> _Parsed:
            found = parse(chunk)
            if len(found) != chunk.rows:
                raise ValueError(f"{self._source.path} changed as it was read.")
            return found

        return _on_threads(parse_all, self.chunks(rows))

    def line(self, row: int, rows: int) -> int | None:
        """Return the line that has a row. This takes a pass over the file."""
        for chunk in self.chunks(rows):
            if row < chunk.first_row + chunk.rows:
                return chunk.line(row - chunk.first_row)
        return None


def _find_blanks(chunk: bytes) -> tuple[int, Array]:
    """Return a chunk's size, and whether each of its lines is blank."""
    codes = np.frombuffer(chunk, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == LINE_FEED)[:-1] + 1)
    # The first byte rules out nearly all lines, so that few need the slow pattern.
    is_blank = _MAY_START_BLANK.take(codes.take(starts))
    suspects = starts[is_blank].tolist()
    is_blank[is_blank] = [bool(_BLANK_LINE.match(chunk, start)) for start in suspects]
    return len(chunk), is_blank


def _on_threads(function: Callable[[_Item], _Output], items: Iterator[_Item]) -> Iterator[_Output]:
    """Map a function over items, only a few ahead. An executor's `map` would first read all."""
    waiting: deque[Future[_Output]] = deque()
    with ThreadPoolExecutor(_PARSING_THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > _PARSING_THREADS:
                yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
