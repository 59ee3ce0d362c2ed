"""Where a text table's header and rows are, judged from its first lines."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from fastmetrics._files import dialect
from fastmetrics._files.dialect import SPACES, WHOLE_LINE
from fastmetrics._files.file import Doubt
from fastmetrics._files.quotes import shown
from fastmetrics._files.words import (
    BOOLEANS,
    COLUMN_NAME,
    KEY_NAME,
    are_keys,
    is_number,
    is_whole,
    number,
)
from fastmetrics._inputs.names import fold

_HIGHEST_HEADER = 20  # records; further down, text is a bad cell and not a header


@dataclass(frozen=True)
class Hints:
    header: bool | None = None
    names: Collection[str] = ()  # of columns that the user asked for
    separator: str | None = None
    skipped: int | None = None  # lines above the header, or above the rows if there is none
    if_text: str = ""  # the remedy for a column that was to hold numbers


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skipped: int  # lines above the rows
    fields: list[int]  # where the columns are in a line, whose other fields are empty
    names: tuple[str, ...] | None
    header_line: int | None
    sample: list[list[str]]  # the first rows
    doubt: Doubt | None


class _Record(NamedTuple):
    line: int
    fields: list[str]


def find_layout(path: str, lines: list[str], hints: Hints, *, is_csv: bool) -> Layout:
    filled = [(n, line) for n, line in enumerate(lines, 1) if line and not _is_remark(n, lines)]
    if not filled:
        raise ValueError(f"{path} is empty: it has no rows.")
    texts = [line for _, line in filled]
    delimiter = hints.separator or dialect.sniff(texts)
    if not hints.separator and dialect.is_one_column(texts, delimiter):
        delimiter = WHOLE_LINE
    records = [_Record(n, [f.strip() for f in dialect.split(s, delimiter)]) for n, s in filled]
    table = _Table(path, records, delimiter, hints)
    first, header = table.find_rows()
    skipped = records[first - 1].line if first else records[0].line - 1
    while not first and skipped > (hints.skipped or 0) and not lines[skipped - 1]:
        skipped -= 1  # blank lines at the top may be rows without a label
    if header is None and hints.header is not False and delimiter not in (SPACES, WHOLE_LINE):
        header = table.commented_header(lines, records[first].line - 1)
    rows = [record.fields for record in records[first:]]
    names = header and table.names(header.fields)
    fields = [
        field
        for field in range(table.width)
        if (names and names[field]) or any(field < len(row) and row[field] for row in rows)
    ] or [0]
    doubted = header is None and hints.header is None
    return Layout(
        *(delimiter, skipped, fields),
        tuple(shown(names[field]) for field in fields) if names else None,
        header.line if header else None,
        [[shown(row[field]) if field < len(row) else "" for field in fields] for row in rows],
        table.doubt(rows, is_csv or delimiter in ",;") if doubted else None,
    )


def _is_remark(line: int, lines: list[str]) -> bool:
    return (
        bool(re.match(r"# |#\D*$|sep=.$", lines[line - 1]))
        and (line == 1 or lines[line - 1].startswith("# "))
        and not lines[line - 1].upper().startswith("#N/A")
    )


class _Table:
    def __init__(self, path: str, records: list[_Record], delimiter: str, hints: Hints) -> None:
        self._path, self._records, self._delimiter, self._hints = path, records, delimiter, hints
        self._asked = set(map(fold, hints.names))
        lower = [record.fields for record in records[len(records) // 2 :]]
        counts = Counter(len(record.fields) for record in records)
        self.width = max({len(fields) for fields in lower}, key=lambda w: (counts[w], w))
        self._lower = [fields for fields in lower if len(fields) == self.width]
        columns = enumerate(zip(*self._lower, strict=True))
        self._numeric = [field for field, cells in columns if self._is_numeric(cells)]
        self._used = max((f + 1 for row in self._lower for f, c in enumerate(row) if c), default=1)

    def _is_value(self, cell: str) -> bool:
        """A number, a missing one, or a list of label ids."""
        return number(cell) is not None or all(map(is_whole, dialect.tokens(cell)))

    def _is_numeric(self, cells: Collection[str]) -> bool:
        values = sum(map(self._is_value, cells))
        if values == len(cells):
            return any(cells)
        if all(cell.lower() in BOOLEANS for cell in cells if is_number(cell)) and self.width < 3:
            return False  # true, false and other classes
        starts = (word for cell in cells for word in dialect.tokens(cell)[:1])
        return 2 * values >= len(cells) and any(map(is_number, starts))

    def _is_row(self, fields: list[str]) -> bool:
        return len(fields) >= self._used and all(self._is_value(fields[f]) for f in self._numeric)

    def names(self, fields: list[str]) -> list[str]:
        if len(fields) == self._used - 1:  # R leaves out the name of its row names
            return ["", *fields, *[""] * self.width]
        return fields + [""] * self.width

    def commented_header(self, lines: list[str], line: int) -> _Record | None:
        """`np.savetxt` writes its header as a comment."""
        text = lines[line - 1] if line else ""
        fields = [field.strip() for field in dialect.split(text[1:], self._delimiter)]
        return _Record(line, fields) if text[:1] == "#" and len(fields) == self.width else None

    def find_rows(self) -> tuple[int, _Record | None]:
        """The first record that is a row, and the header."""
        records, header = self._records, None
        highest = _HIGHEST_HEADER if self._hints.skipped is None else 1
        for at, record in enumerate(records[:highest]):
            is_row = header is not None and self._numeric and self._is_row(record.fields)
            if self._hints.header is not False and not is_row and self._is_header(at):
                if (
                    header is not None
                    and records[header].line + 1 == record.line
                    and self._used > 1
                ):
                    cell = self.names(record.fields)[self._numeric[0]]
                    raise ValueError(
                        f"{self._path} has text on both line {record.line - 1} and line "
                        f"{record.line}, so it is unclear which is the header, or whether "
                        f"{cell!r:.40} should be a number. Keep one header line, or pass "
                        "--skip-lines with the number of lines above it."
                    )
                header = at
                if self._hints.header or not self._numeric or self._heads_labels(record.fields):
                    break
            elif header is not None or self._ends_titles(at):
                break
        if header is not None:
            return header + 1, records[header]
        titles = records[:highest]
        first = next((at for at, title in enumerate(titles) if not self._is_title(title.fields)), 0)
        if first and self._delimiter not in (SPACES, WHOLE_LINE):
            line, above = records[first - 1]
            if sum(map(bool, above)) > 1 and line + 1 == records[first].line:
                raise ValueError(
                    f"{self._path} has {len(above)} fields in its header on line {line}, but "
                    f"{len(records[first].fields)} in row 0 (line {line + 1}). A number with a "
                    "decimal comma, or a list of labels, needs quotes in a comma-separated file."
                )
        return first, None

    def _heads_labels(self, fields: list[str]) -> bool:
        """Below such a header, a word among numbers is a class and not another header."""
        return len(self._numeric) == 1 and bool(
            COLUMN_NAME.fullmatch(self.names(fields)[self._numeric[0]])
        )

    def _ends_titles(self, at: int) -> bool:
        line, fields = self._records[at]
        stands_apart = any(below.line > line + 1 for below in self._records[at + 1 : at + 2])
        if stands_apart and not (self._is_value(fields[0]) or any(fields[1:])):
            return False  # a spreadsheet pads a title with empty fields
        return bool(self._numeric) and self._is_row(fields) and not self._is_title(fields)

    def _is_title(self, fields: list[str]) -> bool:
        filled = [field for field in fields if field]
        if not self._numeric:
            return len(fields) < self._used
        short = len(fields) != self.width or len(filled) == 1 < len(self._numeric)
        return (
            short
            and 2 * sum(map(self._is_value, filled)) <= len(filled)
            and (not self._is_value(filled[0] if filled else ""))
        )

    def _is_header(self, at: int) -> bool:
        line, fields = self._records[at]
        below = [row for _, row in self._records[at + 1 :] if len(row) == self.width]
        keys = [row[0] for row in below]
        keyed = self._used > 1 and bool(keys) and are_keys(keys)
        if len(fields) == self._used - 1:
            adjacent = bool(below) and self._records[at + 1].line == line + 1
            unlike_values = not {*keys} <= {"0", "1"} and self._is_row(below[0]) if below else False
            if not (keyed and adjacent and unlike_values) or any(map(is_number, fields)):
                return False
        elif len(fields) < self._used or any(fields[self.width :]):
            return False
        names = self.names(fields)
        headings = [names[field] for field in self._numeric]
        if not all(names[field] for field in self._numeric if field):
            return False
        if self._hints.header or (
            self._asked & set(map(fold, names)) and not all(map(is_whole, self._asked))
        ):
            return True
        if not self._numeric:
            return self._names_columns(at, below)
        if len(headings) == 1 and any(row[self._numeric[0]] == headings[0] for row in below):
            return False
        has_booleans = {name.lower() for name in headings} & {*BOOLEANS}  # as classes' names
        if has_booleans and below:
            cells = [row[field] for row in below for field in self._numeric]
            if any(map(is_number, cells)) and not any(cell.lower() in BOOLEANS for cell in cells):
                return len(set(headings)) == len(headings) and all(
                    n.isalpha() for n in headings if is_number(n)
                )
        numbers = [name for name in headings if is_number(name)]
        if len(set(numbers)) < len(numbers) or not all(is_whole(n) or n.isalpha() for n in numbers):
            return False
        words = [name for name in headings if not self._is_value(name)]
        beyond = any(number(name) not in (0, 1) for name in numbers)
        named_key = KEY_NAME.fullmatch(names[0]) or (names[0] in words and len(keys) > 2)
        if (keyed and named_key) or (words and (beyond or len(words) > len(numbers))):
            return True
        if words or len(numbers) < 2 or not beyond:
            return False
        cells = [row[field] for row in below for field in self._numeric]
        counting = numbers in ([str(n + by) for n in range(len(numbers))] for by in (0, 1))
        return (
            bool(cells)
            and (self._delimiter != SPACES or (counting and len(numbers) > 2))
            and (_are_fractions(cells) or all(0 <= (number(cell) or 0) <= 1 for cell in cells))
        )

    def _names_columns(self, at: int, below: list[list[str]]) -> bool:
        """In a table of text, a header is known only by its words."""
        line, fields = self._records[at]
        if at and self._records[at - 1].line == line - 1 and self.width == 1:
            return False
        return any(
            (
                COLUMN_NAME.fullmatch(name)
                or (KEY_NAME.fullmatch(name) and field == 0 < self.width - 1)
            )
            and all(row[field] != name for row in below)
            for field, name in enumerate(fields[: self.width])
        )

    def doubt(self, rows: list[list[str]], is_csv: bool) -> Doubt | None:
        if not self._numeric:
            return Doubt.WORDS
        first = [rows[0][field] for field in self._numeric if field < len(rows[0])]
        if not is_csv or first not in (["0"], ["0", "1"]):
            return None
        below = [cell for row in rows[1:] for f, cell in enumerate(row) if f in self._numeric]
        return Doubt.ODD_NUMBERING if below and _are_fractions(below) else Doubt.NUMBERING


def _are_fractions(cells: list[str]) -> bool:
    return not any(map(is_whole, cells))
