"""Tables in CSV, TSV and whitespace text.

Each chunk of lines goes first to Arrow's parser, which is many times as fast as Python. Arrow knows
fewer ways to write a number, and cannot say where a fault is. So any chunk that it does not take
goes to a careful parser, which defines what a table means. The two must agree on every chunk that
both accept.
"""

import functools
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._files.cells import is_boolean, is_number, number
from fastmetrics._files.file import (
    File,
    ForwardReader,
    Read,
    Store,
    TableFile,
    WholeColumn,
    dense_matrix,
    not_a_number,
)
from fastmetrics._files.flags import SEPARATOR_NAMES
from fastmetrics._files.layout import SPACES, WHOLE_LINE, Hints, TextLayout, find_layout, split
from fastmetrics._files.lines import LINE_FEED, Chunk, Lines, Source, with_quotes_shown
from fastmetrics._inputs.matrix import INDEX_NAME, Matrix
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import Array

# A file of fewer bytes is parsed before Arrow could be imported.
_WORTH_ARROW = 1 << 16
# Arrow pays for every column in every chunk, so wider rows are parsed as one long column.
_WIDEST = 600
_MISSING_FOR_ARROW = ("NA", "N/A", "NaN", "nan", "null")
# Arrow needs some delimiter even where a line is one cell. Text does not have this one.
_NO_DELIMITER = "\x1f"
_SPACE = ord(" ")


def open_text_table(source: Source, head: list[str], hints: Hints) -> TableFile:
    """Return the table in a text file whose first lines are `head`. This counts its lines."""
    layout = find_layout(source.path, head, hints, is_csv=_is_csv(source))
    check_width(len(layout.fields), f"The number of columns of {source.path}")
    lines = Lines(source, layout.skipped)
    if not lines.counts.fewest:
        raise ValueError(f"{source.path} is empty: it has no rows below its header.")
    names = layout.names or ()
    return TableFile(
        path=source.path,
        rows=lines.counts.fewest,
        width=len(layout.fields),
        names=layout.names,
        line_counts=lines.counts if layout.delimiter == WHOLE_LINE else None,
        header_doubt=layout.header_doubt,
        store=TextStore(source=source, head=head, hints=hints, layout=layout, lines=lines),
        index=[column for column, name in enumerate(names) if INDEX_NAME.fullmatch(name)],
    )


def text_store(file: File) -> "TextStore | None":
    """Return the store of a text table, or None for any other file."""
    if isinstance(file, TableFile) and isinstance(file.store, TextStore):
        return file.store
    return None


def with_header(file: File) -> TableFile:
    """Return a text table read again, with its first row as a header."""
    return _read_again(file, header=True)


def as_one_column(file: File) -> TableFile:
    """Return a text table read again, with each line as one cell."""
    return _read_again(file, separator=WHOLE_LINE)


def _read_again(file: File, **changed_hints: Any) -> TableFile:
    store = text_store(file)
    assert store is not None
    assert isinstance(file, TableFile)

    def read() -> TableFile:
        table = open_text_table(store.source, store.head, replace(store.hints, **changed_hints))
        table = replace(table, cells=file.cells)
        return table if file.cache is None else table.cached()

    return file.once(tuple(changed_hints.items()), read)


def _is_csv(source: Source) -> bool:
    return source.suffix in (".csv", ".tsv")


@dataclass(frozen=True, kw_only=True)
class _NumberFormat:
    """How some columns' numbers are written, as far as their first rows show.

    Attributes
    ----------
    fields
        The field of a line that each column is.
    boolean_fields
        Those of the fields that hold `true` and `false`.
    decimal_point
        A point or a comma, or None if no cell had either.
    is_binary
        Whether all cells were 0 or 1, which are parsed sooner as bytes.
    """

    fields: list[int]
    boolean_fields: list[int]
    decimal_point: str | None
    is_binary: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TextStore(Store):
    """The cells of a text table, which are parsed from its lines on demand."""

    source: Source
    head: list[str]
    hints: Hints
    layout: TextLayout
    lines: Lines

    offers_columns = True

    @property
    def is_csv(self) -> bool:
        """Whether the file's suffix says that it is a table, and so may well have a header."""
        return _is_csv(self.source)

    def decisions(self) -> dict[str, Any]:
        quotes: bool | str | None = self.source.quotes
        if quotes is None:
            quotes = True if self.source.tabs_in_a_row is None else "where a row needs them"
        header_line = self.layout.header_line
        return {
            "separator": SEPARATOR_NAMES[self.layout.delimiter],
            "quotes": quotes,
            "skipped_lines": header_line - 1 if header_line else self.layout.skipped,
            "header": header_line is not None,
        }

    def skipped_lines(self, table: TableFile) -> int:
        above = self.layout.skipped - bool(self.layout.header_line)
        return above + max(0, self.lines.counts.to_last_filled - table.rows)

    def line(self, table: TableFile, row: int) -> int | None:
        return self.lines.line(row, table.rows)

    def describe_rows(self, table: TableFile) -> str:
        counts = self.lines.counts
        blank_lines = counts.to_last_filled - counts.fewest
        text = ""
        if blank_lines and table.rows == counts.fewest:
            text = f" besides {blank_lines:,} blank lines"
        if self.layout.header_line:
            return f"{text} below its header on line {self.layout.header_line}"
        return f"{text} and no header"

    def sample(self, table: TableFile, column: int) -> list[str]:
        return [row[column] for row in self.layout.sample]

    def text(self, table: TableFile, column: int) -> Read:
        def blocks() -> Iterator[Array]:
            for chunk in self.lines.chunks(table.rows):
                cells = self._cells(table, chunk, column)
                yield np.array([with_quotes_shown(cell.strip()) for cell in cells], object)

        return ForwardReader(table.path, blocks)

    def numbers(self, table: TableFile, columns: Sequence[int]) -> Matrix:
        parse = partial(self._parse, table, columns, self._number_format(columns))
        read = ForwardReader(table.path, partial(self.lines.parsed, parse, table.rows))
        return dense_matrix(table.path, table.rows, len(columns), read)

    def whole_columns(
        self, table: TableFile, texts: Sequence[int], values: Sequence[int]
    ) -> list[WholeColumn]:
        if self._is_for_arrow():
            pa = arrow()
            fields = self.layout.fields
            types = {fields[column]: pa.string() for column in texts}
            types |= {fields[column]: pa.float64() for column in values}
            parse = partial(_parse_columns, self.layout, types)
            with suppress(pa.ArrowException):  # The careful parser then says why.
                columns = pa.concat_tables(self.lines.parsed(parse, table.rows)).columns
                return [*columns[: len(texts)], *map(np.asarray, columns[len(texts) :])]
        return super().whole_columns(table, texts, values)

    def _is_for_arrow(self) -> bool:
        return self.lines.size > _WORTH_ARROW and arrow() is not None

    def _number_format(self, columns: Sequence[int]) -> _NumberFormat:
        sample = self.layout.sample
        fields = self.layout.fields
        text = " ".join(row[column] for row in sample for column in columns)
        decimal_point = None
        if "." in text:
            decimal_point = "."
        elif "," in text:
            decimal_point = ","
        return _NumberFormat(
            fields=[fields[column] for column in columns],
            boolean_fields=[fields[column] for column in columns if is_boolean(sample[0][column])],
            decimal_point=decimal_point,
            is_binary=set(text.split()) <= {"0", "1"},
        )

    def _parse(
        self, table: TableFile, columns: Sequence[int], form: _NumberFormat, chunk: Chunk
    ) -> Array:
        """Return a chunk's numbers in these columns, by the quickest parser that takes it."""
        if self._is_for_arrow():
            values = _parse_numbers(chunk.data(), self.layout, form)
            if values is not None and len(values) == chunk.rows:
                return values
        return self._parse_with_care(table, columns, form, chunk)

    def _parse_with_care(
        self, table: TableFile, columns: Sequence[int], form: _NumberFormat, chunk: Chunk
    ) -> Array:
        """Return a chunk's numbers however they are written, or name its first bad cell."""
        cells = [row[field] for row in self._split_rows(table, chunk) for field in form.fields]
        if b"_" not in chunk.raw:  # Python allows that in a number.
            with suppress(ValueError):
                return np.array(cells, np.float64).reshape(-1, len(columns))
        decimal_comma = form.decimal_point != "."
        values = [number(cell, decimal_comma=decimal_comma) for cell in cells]
        if None not in values:
            return np.array(values, np.float64).reshape(-1, len(columns))

        bad = values.index(None)
        row, position = divmod(bad, len(columns))
        location = table.locate(chunk.first_row + row, columns[position], chunk.line(row))
        advice = ""
        if is_number(cells[bad]):
            advice += " Other cells have a decimal point."
        if len(columns) == 1:
            advice += self.hints.advice_for_text
        elif not advice:
            advice = f" To read only some columns, choose them as in {table.path}:COLUMN."
        raise not_a_number(table.path, cells[bad].strip(), location, advice)

    def _cells(self, table: TableFile, chunk: Chunk, column: int) -> list[str]:
        """Return a chunk's cells in one column. Lines without quotes need not be split whole."""
        delimiter = self.layout.delimiter
        field = self.layout.fields[column]
        if delimiter == WHOLE_LINE and not re.search(rb'[",;]', chunk.raw):
            return chunk.text_lines()
        if delimiter not in (SPACES, WHOLE_LINE) and b'"' not in chunk.raw:
            lines = chunk.text_lines()
            if {line.count(delimiter) + 1 for line in lines} == {table.width}:
                return [line.split(delimiter, field + 1)[field] for line in lines]
        return [row[field] for row in self._split_rows(table, chunk)]

    def _split_rows(self, table: TableFile, chunk: Chunk) -> Iterator[list[str]]:
        """Yield the fields of each row, and refuse a row that has more or fewer columns."""
        width = self.layout.fields[-1] + 1
        unused = _unused_fields(self.layout, width)
        for row, line in enumerate(chunk.text_lines()):
            fields = split(line, self.layout.delimiter)
            if (len(fields) != width or unused) and not _fits(fields, width, unused):
                empty = [field for field in unused if not _is_filled(fields, field)]
                count = len(fields) - len(empty)
                noun = "column" if count == 1 else "columns"
                location = table.locate(chunk.first_row + row, line=chunk.line(row))
                raise ValueError(
                    f"{table.path} has {count} {noun} at {location}, but {table.width} in other "
                    f"rows. It is ragged, or cut short.{self._advice_for_ragged(line)}"
                )
            yield fields

    def _advice_for_ragged(self, line: str) -> str:
        if self.source.quotes is None:
            if '"' in line:
                return " If quotes are just text, pass --no-quotes."
            if '"' in with_quotes_shown(line):
                return " If quotes enclose fields, pass --quotes."
        if self.layout.delimiter == SPACES and not self.hints.separator:
            if self.hints.names:  # Columns are asked for, so a line is not one cell.
                return " It was split at spaces. Remove such lines, or pass the right --separator."
            return " If each line is one cell, pass --separator none."
        return ""


def _unused_fields(layout: TextLayout, width: int) -> list[int]:
    """Return those of a line's `width` fields that are no column, and so must be empty."""
    return sorted(set(range(width)).difference(layout.fields))


def _is_filled(fields: list[str], field: int) -> bool:
    return field < len(fields) and bool(fields[field].strip())


def _fits(fields: list[str], width: int, unused: list[int]) -> bool:
    """Return whether a line has `width` fields, and nothing beyond them or in the unused ones."""
    if len(fields) < width:
        return False
    return not any(_is_filled(fields, field) for field in [*unused, *range(width, len(fields))])


# Arrow's parser. A result of None means that the text needs the careful one.


@functools.cache
def arrow() -> Any:
    """Return the module pyarrow, or None if it is not installed."""
    with suppress(ImportError):
        importlib.import_module("pyarrow.csv")
        return importlib.import_module("pyarrow")
    return None


def _read_csv(
    data: bytes | memoryview,
    types: Mapping[int, Any],
    *,
    delimiter: str,
    width: int,
    has_quotes: bool = True,
    skips_empty_lines: bool = False,
    **conversions: Any,
) -> Any:
    """Return Arrow's table of the fields that `types` has, from lines of `width` fields."""
    pa = arrow()
    column_types = {str(field): kind for field, kind in types.items()}
    reading = pa.csv.ReadOptions(
        use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))
    )
    parsing = pa.csv.ParseOptions(
        delimiter=delimiter,
        quote_char='"' if has_quotes else False,
        ignore_empty_lines=skips_empty_lines,
    )
    converting = pa.csv.ConvertOptions(
        column_types=column_types,
        include_columns=list(column_types),
        check_utf8=False,
        **conversions,
    )
    return pa.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)


def _missing_values(delimiter: str) -> list[str]:
    if delimiter == SPACES:  # There, an empty field is a second space.
        return list(_MISSING_FOR_ARROW)
    return ["", *_MISSING_FOR_ARROW]


def _may_be_hexadecimal(data: bytes) -> bool:
    """Return whether text could have a cell such as `0x1`, which Arrow reads as an integer."""
    return b"x" in data or b"X" in data


def _single_spaced(data: bytes) -> bytes:
    """Return text with one space between its fields, and none around its lines."""
    codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    is_kept = codes != _SPACE
    is_kept[1:] |= codes[:-1] > _SPACE
    return codes[is_kept].tobytes().replace(b" \n", b"\n")


def _parse_columns(layout: TextLayout, types: Mapping[int, Any], chunk: Chunk) -> Any:
    """Return Arrow's table of a chunk's fields that `types` has, or raise Arrow's error."""
    data = chunk.data()
    if layout.delimiter == SPACES and any(gap in data for gap in (b"\t", b"  ", b" \n", b"\n ")):
        data = _single_spaced(data)
    return _read_csv(
        data,
        types,
        delimiter=layout.delimiter,
        width=layout.fields[-1] + 1,
        null_values=_missing_values(layout.delimiter),
    )


def _parse_numbers(data: bytes, layout: TextLayout, form: _NumberFormat) -> Array | None:
    """Return the numbers in some fields of each line, trying the cheapest reading first."""
    values = None
    if form.is_binary and not _may_be_hexadecimal(data):
        values = _try_numbers(data, layout, form, as_bytes=True)
    if values is None:
        values = _try_numbers(data, layout, form, as_bytes=False)
    if values is None and layout.delimiter == SPACES:
        values = _try_numbers(_single_spaced(data), layout, form, as_bytes=False)
    return values


def _try_numbers(
    data: bytes, layout: TextLayout, form: _NumberFormat, *, as_bytes: bool
) -> Array | None:
    """Return the numbers in some fields of each line, as uint8 or else as float64."""
    pa = arrow()
    delimiter = _NO_DELIMITER if layout.delimiter == WHOLE_LINE else layout.delimiter
    has_quotes = b'"' in data
    if has_quotes:
        width = layout.fields[-1] + 1
    else:
        width = data.count(delimiter.encode(), 0, data.index(b"\n")) + 1
    if width <= layout.fields[-1]:
        return None

    is_plain = not (has_quotes or form.boolean_fields or form.decimal_point == ",")
    with suppress(pa.ArrowException):
        if width > _WIDEST and is_plain:
            return _parse_wide(data, delimiter, width, used=layout.fields, wanted=form.fields)
        unused = _unused_fields(layout, width)
        types = dict.fromkeys(form.fields, pa.uint8() if as_bytes else pa.float64())
        types |= dict.fromkeys(form.boolean_fields, pa.bool_())
        types |= dict.fromkeys(unused, pa.binary())
        table = _read_csv(
            data,
            types,
            delimiter=delimiter,
            width=width,
            null_values=[] if as_bytes else _missing_values(delimiter),
            decimal_point=form.decimal_point or ".",
        )
        if unused and not all(map(_is_empty, table.columns[len(form.fields) :])):
            return None
        table = table.select(range(len(form.fields)))
        if form.boolean_fields:
            table = table.cast(pa.schema([(name, pa.float64()) for name in table.column_names]))
        (batch,) = table.combine_chunks().to_batches()
        return np.asarray(batch.to_tensor(null_to_nan=not as_bytes, row_major=False))
    return None


def _is_empty(column: Any) -> bool:
    """Return whether a column of Arrow's bytes has none. Its last offset is their number."""
    for chunk in column.chunks:
        if np.frombuffer(chunk.buffers()[1], np.int32)[len(chunk)]:
            return False
    return True


def _parse_wide(
    data: bytes, delimiter: str, width: int, *, used: Sequence[int], wanted: Sequence[int]
) -> Array | None:
    """Return the `wanted` fields of long lines, by putting each field on a line of its own.

    Each line must have `width` fields, of which only the `used` ones are filled.
    """
    pa = arrow()
    codes = np.frombuffer(data, np.uint8)
    is_delimiter = codes == ord(delimiter)
    ends = np.flatnonzero(codes == LINE_FEED).tolist()
    for start, stop in zip([0, *ends], ends, strict=False):
        if np.count_nonzero(is_delimiter[start:stop]) != width - 1:
            return None
    # Subtraction turns each delimiter into a line feed sooner than a masked assignment does.
    difference = np.uint8((ord(delimiter) - LINE_FEED) % 256)
    one_column = (codes - is_delimiter.view(np.uint8) * difference).data
    read = partial(_read_csv, one_column, delimiter=_NO_DELIMITER, width=1, has_quotes=False)

    if len(wanted) < len(used):  # The other columns may hold text.
        if width > len(used):
            return None
        cells = read({0: pa.string()})[0]
        positions = np.arange(len(ends))[:, np.newaxis] * width + wanted
        return np.asarray(cells.take(positions.ravel()).cast(pa.float64())).reshape(len(ends), -1)

    cells = read({0: pa.float64()}, null_values=[""])[0]
    if cells.null_count != len(ends) * (width - len(used)):
        return None
    values = np.asarray(cells).reshape(-1, width)
    if width > len(used) and not np.isnan(np.delete(values, used, axis=1)).all():
        return None
    return values if list(wanted) == list(range(width)) else values[:, wanted]


def parse_pairs(data: bytes) -> tuple[Array, Array] | None:
    """Return the ids and the scores of `label:score` pairs with white space between them."""
    pa = arrow()
    if pa is None or _may_be_hexadecimal(data):
        return None
    one_a_line = data.translate(bytes.maketrans(b" \t", b"\n\n"))
    with suppress(pa.ArrowException):
        table = _read_csv(
            one_a_line,
            {0: pa.int64(), 1: pa.float64()},
            delimiter=":",
            width=2,
            has_quotes=False,
            skips_empty_lines=True,
            null_values=[],
        )
        return np.asarray(table[0]), np.asarray(table[1])
    return None
