"""CSV, TSV and whitespace text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._files import arrow_text, dialect
from fastmetrics._files.dialect import SPACES, WHOLE_LINE
from fastmetrics._files.file import File, Forward, Read, dense_matrix
from fastmetrics._files.flags import SEPARATORS
from fastmetrics._files.layout import Hints, find_layout
from fastmetrics._files.lines import Chunk, Lines
from fastmetrics._files.quotes import shown, tabs_in_a_row
from fastmetrics._files.source import Source
from fastmetrics._files.words import BOOLEANS, is_number, number
from fastmetrics._inputs.matrix import INDEX_NAME, Matrix
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import Array

_WORTH_ARROW = 1 << 16  # bytes; less is parsed before Arrow could be imported


class TextTable(File):
    is_table = True

    def __init__(self, source: Source, head: list[str], hints: Hints) -> None:
        self._source, self._head, self.hints, self.path = source, head, hints, source.path
        self.is_csv = source.suffix in (".csv", ".tsv")
        self.layout = layout = find_layout(source.path, head, hints, is_csv=self.is_csv)
        self.names, self.width, self.doubt = layout.names, len(layout.fields), layout.doubt
        check_width(self.width, f"The number of columns of {self.path}")
        self._lines = Lines(source, layout.skipped)
        self.index = [n for n, name in enumerate(self.names or ()) if INDEX_NAME.fullmatch(name)]
        self.rows = self._lines.rows
        self.open_lines = self._lines if layout.delimiter == WHOLE_LINE else None
        if not self.rows:
            raise ValueError(f"{self.path} is empty: it has no rows below its header.")

    def reread(self, **hints: Any) -> "TextTable":
        return TextTable(self._source, self._head, replace(self.hints, **hints))

    def decisions(self) -> dict[str, Any]:
        header, quotes = self.layout.header_line, self._source.quotes
        by_rule = "where a row needs them" if tabs_in_a_row(self._source) is not None else True
        return {
            "separator": next(k for k, v in SEPARATORS.items() if v == self.layout.delimiter),
            "quotes": by_rule if quotes is None else quotes,
            "skipped_lines": header - 1 if header else self.layout.skipped,
            "header": header is not None,
        }

    def could_be_lists(self) -> bool:
        return dialect.could_be_lists([line for line in self._head if line])

    def line(self, row: int) -> int:
        return self._lines.line(row)

    def describe_rows(self) -> str:
        line = self.layout.header_line
        header = f"below its header on line {line}" if line else "and no header"
        return f"{self.path} has {self.rows:,} rows{self._lines.describe()} {header}"

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self.layout.sample]

    def text(self, column: int) -> Read:
        def pieces() -> Iterator[Array]:
            for chunk in self._lines.chunks():
                yield np.array([shown(cell.strip()) for cell in self._cells(chunk, column)], object)

        return Forward(self.path, pieces)

    def numbers(self, columns: Sequence[int]) -> Matrix:
        cells = " ".join(row[column] for row in self.layout.sample for column in columns)
        first = self.layout.sample[0]
        parse = partial(
            self._parse,
            columns,
            [column for column in columns if first[column].lower() in BOOLEANS],
            "," if "," in cells and "." not in cells else "." if "." in cells else None,
            set(cells.split()) <= {"0", "1"},
        )
        read = Forward(self.path, partial(self._lines.parsed, parse))
        return dense_matrix(self.path, self.rows, len(columns), read)

    def whole_columns(self, texts: Sequence[int], values: Sequence[int]) -> list[Any]:
        if self._lines.size > _WORTH_ARROW and (pa := arrow_text.arrow()):
            fields, delimiter = self.layout.fields, self.layout.delimiter
            wanted = [fields[column] for column in texts], [fields[column] for column in values]
            parse = partial(arrow_text.parse_columns, delimiter, fields[-1] + 1, *wanted)
            with suppress(pa.ArrowException):  # the careful reader then says why
                table = pa.concat_tables(self._lines.parsed(lambda chunk: parse(chunk.data())))
                return [*table.columns[: len(texts)], *map(np.asarray, table.columns[len(texts) :])]
        return super().whole_columns(texts, values)

    def _parse(
        self,
        columns: Sequence[int],
        booleans: list[int],
        decimal_point: str | None,
        binary: bool,
        chunk: Chunk,
    ) -> Array:
        fields, delimiter = self.layout.fields, self.layout.delimiter
        if self._lines.size > _WORTH_ARROW and arrow_text.arrow():
            parse = partial(
                arrow_text.parse_table,
                delimiter="\x1f" if delimiter == WHOLE_LINE else delimiter,
                filled=fields,
                wanted=[fields[column] for column in columns],
                booleans=[fields[column] for column in booleans],
                decimal_point=decimal_point or ".",
            )
            values = parse(data := chunk.data(), as_bytes=binary)
            if values is None and binary:
                values = parse(data)
            if values is None and delimiter == SPACES:
                values = parse(arrow_text.single_spaced(data))
            if values is not None and len(values) == chunk.rows:
                return values
        return self._parse_with_care(columns, decimal_point != ".", chunk)

    def _parse_with_care(self, columns: Sequence[int], decimal_comma: bool, chunk: Chunk) -> Array:
        wanted = [self.layout.fields[column] for column in columns]
        cells = [fields[field] for fields in self._records(chunk) for field in wanted]
        with suppress(ValueError):
            if b"_" not in chunk.raw:  # which Python allows in a number
                return np.array(cells, np.float64).reshape(-1, len(wanted))
        values = [number(cell, decimal_comma=decimal_comma) for cell in cells]
        if None in values:
            row, column = divmod(bad := values.index(None), len(wanted))
            place = self.place(chunk.first_row + row, columns[column], chunk.line(row))
            mixed = " Other cells have a decimal point." * is_number(cells[bad])
            raise ValueError(
                f"{self.path} has {cells[bad].strip()!r:.60} at {place}, which is not a "
                f"number.{mixed}" + self.hints.if_text * (len(columns) == 1)
            )
        return np.array(values, np.float64).reshape(-1, len(wanted))

    def _cells(self, chunk: Chunk, column: int) -> list[str]:
        delimiter, field = self.layout.delimiter, self.layout.fields[column]
        if delimiter == WHOLE_LINE and not re.search(rb'[",;]', chunk.raw):
            return chunk.text_lines()
        if delimiter not in (SPACES, WHOLE_LINE) and b'"' not in chunk.raw:
            lines = chunk.text_lines()
            if {line.count(delimiter) + 1 for line in lines} == {self.width}:
                return [line.split(delimiter, field + 1)[field] for line in lines]
        return [fields[field] for fields in self._records(chunk)]

    def _records(self, chunk: Chunk) -> Iterator[list[str]]:
        filled = self.layout.fields
        width = filled[-1] + 1
        empty = sorted({*range(width)} - {*filled})
        for row, line in enumerate(chunk.text_lines()):
            fields = dialect.split(line, self.layout.delimiter)
            if (len(fields) != width or empty) and (
                len(fields) < width
                or any(field.strip() for field in [*fields[width:], *(fields[f] for f in empty)])
            ):
                place = self.place(chunk.first_row + row, line=chunk.line(row))
                found = len(fields) - sum(f >= len(fields) or not fields[f].strip() for f in empty)
                raise ValueError(
                    f"{self.path} has {found} column{'s' * (found != 1)} at {place}, but "
                    f"{self.width} in other rows. It is ragged, or cut short."
                    + self._if_ragged(line)
                )
            yield fields

    def _if_ragged(self, line: str) -> str:
        if '"' in shown(line) and self._source.quotes is None:
            if '"' in line:
                return " If quotes are just text, pass --no-quotes."
            return " If quotes enclose fields, pass --quotes."
        guessed = self.layout.delimiter == SPACES and not self.hints.separator
        return " If each line is one cell, pass --separator none." * guessed
