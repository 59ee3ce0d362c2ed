"""How a text table is arranged: what separates its fields, and where its header and rows are.

All of this is judged from the file's first lines. The lower half of those is taken to be rows,
because titles, comments and headers are at the top. It shows which fields hold numbers, and a line
higher up is then a header or a title if it does not fit them. What the user has said is in `Hints`,
and goes before any guess. A first row that has two readings is read as data, with a `HeaderDoubt`
that `rows` resolves by the other file.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from fastmetrics._files.cells import (
    KEY_HEADING,
    LABEL_HEADING,
    are_keys,
    is_boolean,
    is_fraction,
    is_number,
    is_whole,
    number,
    tokens,
)
from fastmetrics._files.file import HeaderDoubt
from fastmetrics._files.lines import with_quotes_shown
from fastmetrics._inputs.names import fold

# These two stand beside the delimiters proper: any run of white space, and no delimiter at all.
SPACES = " "
WHOLE_LINE = "\n"

# A comma comes last: beside another delimiter, it is a decimal comma or joins labels.
_DELIMITERS = "\t;|,"
_SNIFFED_LINES = 24
# Below this many filled lines, text is a bad cell and not a header.
_LOWEST_HEADER = 20

_SPACED_NUMBERS = re.compile(r"\s*+(?:[-+.\deE]++(?:,[-+\deE]++)?+(?:\s++|$)){2,}+")
_ONE_VECTOR = re.compile(r"\s*+\[[-+.,\deE\s]*+\]\s*+")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|ERROR!)|Err:\d+")
_ALL_BUT_DELIMITERS = re.compile(r'"[^"]*"|[^",;\t|]+|"')
_FIRST_LINE_COMMENT = re.compile(r"# |#\D*$|sep=.$")


@dataclass(frozen=True)
class Hints:
    """What the user has said of one file's layout.

    Attributes
    ----------
    header
        Whether it has a header.
    names
        The columns that flags ask for by name. A line that has one of them is a header.
    separator
        Its delimiter.
    skipped
        How many lines are above its header, or above its rows if it has none.
    advice_for_text
        What to add to the error, if a single column that should hold numbers has text.
    is_long
        Whether it has a line for each cell.
    is_retrieval
        Whether it holds judgments or a run.
    """

    header: bool | None = None
    names: Collection[str] = ()
    separator: str | None = None
    skipped: int | None = None
    advice_for_text: str = ""
    is_long: bool = False
    is_retrieval: bool = False


@dataclass(frozen=True, kw_only=True)
class TextLayout:
    """The arrangement of a text table.

    Attributes
    ----------
    delimiter
        What is between fields. It may be SPACES or WHOLE_LINE.
    skipped
        How many lines are above the rows.
    fields
        Which field of a line each column is. The other fields are empty.
    names, header_line
        The columns' names, and the line that has them, if there is a header.
    sample
        The cells of the first rows.
    header_doubt
        Why the first row could be a header, if it could.
    """

    delimiter: str
    skipped: int
    fields: list[int]
    names: tuple[str, ...] | None
    header_line: int | None
    sample: list[list[str]]
    header_doubt: HeaderDoubt | None


class _SplitLine(NamedTuple):
    """A line's number, from 1, and its fields."""

    line: int
    fields: list[str]


def find_layout(path: str, head: list[str], hints: Hints, *, is_csv: bool) -> TextLayout:
    """Return the layout that a file's first lines show. `is_csv` is what its suffix says."""
    filled = {
        line: text for line, text in enumerate(head, 1) if text and not _is_comment(line, text)
    }
    if not filled:
        raise ValueError(f"{path} is empty: it has no rows.")
    delimiter = hints.separator or _guess_delimiter(list(filled.values()))
    records = [_SplitLine(line, _stripped(text, delimiter)) for line, text in filled.items()]
    finder = _HeaderFinder(path, records, delimiter, hints)

    first_row, header = finder.find_rows()
    if header is None and hints.header is not False and delimiter not in (SPACES, WHOLE_LINE):
        header = _commented_header(head, records[first_row].line - 1, delimiter, finder.width)
    rows = [record.fields for record in records[first_row:]]
    headings = finder.headings(header.fields) if header else None
    fields = _fields_in_use(finder.width, headings, rows)

    doubt = None
    if header is None and hints.header is None:
        doubt = finder.doubt(rows[0], rows[1:], is_csv=is_csv or delimiter in ",;")
    return TextLayout(
        delimiter=delimiter,
        skipped=_lines_above_rows(head, records, first_row, hints),
        fields=fields,
        names=tuple(_cells(headings, fields)) if headings else None,
        header_line=header.line if header else None,
        sample=[_cells(row, fields) for row in rows],
        header_doubt=doubt,
    )


def _is_comment(line: int, text: str) -> bool:
    """Return whether a line is a comment, or Excel's note of the delimiter."""
    if text.startswith("# "):
        return True
    if line > 1 or text.upper().startswith("#N/A") or _SPREADSHEET_ERROR.match(text):
        return False
    return bool(_FIRST_LINE_COMMENT.match(text))


def _commented_header(head: list[str], line: int, delimiter: str, width: int) -> _SplitLine | None:
    """Return a line as a header if it is a comment with a name for each field.

    That is how `np.savetxt` writes its header.
    """
    if not line or not head[line - 1].startswith("#"):
        return None
    fields = _stripped(head[line - 1][1:], delimiter)
    return _SplitLine(line, fields) if len(fields) == width else None


def _lines_above_rows(
    head: list[str], records: list[_SplitLine], first_row: int, hints: Hints
) -> int:
    """Return how many lines to skip. Blank ones just above the rows may be rows without a label."""
    if first_row:
        return records[first_row - 1].line
    skipped = records[0].line - 1
    while skipped > (hints.skipped or 0) and not head[skipped - 1]:
        skipped -= 1
    return skipped


def _fields_in_use(width: int, headings: list[str] | None, rows: list[list[str]]) -> list[int]:
    """Return the fields that have a heading or a value. There is always at least one."""
    fields = []
    for field in range(width):
        has_heading = headings is not None and headings[field]
        if has_heading or any(field < len(row) and row[field] for row in rows):
            fields.append(field)
    return fields or [0]


def _cells(row: list[str], fields: list[int]) -> list[str]:
    return [with_quotes_shown(row[field]) if field < len(row) else "" for field in fields]


def _stripped(line: str, delimiter: str) -> list[str]:
    return [field.strip() for field in split(line, delimiter)]


def _lower_half(lines: list[str]) -> list[str]:
    return lines[len(lines) // 2 :]


# How does a line split into fields?


def split(line: str, delimiter: str) -> list[str]:
    """Return the fields of a line, without the quotes that enclose them."""
    if delimiter == WHOLE_LINE:
        line = line.strip().rstrip(",;")
        is_quoted = len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1]
        return [line[1:-1] if is_quoted else line]
    if '"' not in line:
        if delimiter == SPACES:
            return line.partition(" #")[0].split() or [""]
        return line.split(delimiter)
    if delimiter == SPACES:
        line = line.strip().replace("\t", " ")
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A quote is never closed, in a long line.
        return [line]


def _guess_delimiter(lines: list[str]) -> str:
    delimiter = _sniff(lines[:_SNIFFED_LINES])
    return WHOLE_LINE if _is_one_column(lines, delimiter) else delimiter


def _sniff(lines: list[str]) -> str:
    """Return the delimiter that these filled lines seem to have."""
    lower = _lower_half(lines)
    if all(map(_ONE_VECTOR.fullmatch, lower)):
        return WHOLE_LINE
    if any(" " in line.strip() for line in lower) and all(map(_SPACED_NUMBERS.fullmatch, lower)):
        return _delimiter_of_header(lines[0], lower) or SPACES
    # The sniffer is shown only the delimiters of each line, so that no cell's text misleads it.
    outlines = [_ALL_BUT_DELIMITERS.sub("", line) + "x" for line in lines]
    if all(outline == "x" for outline in _lower_half(outlines)):
        return SPACES
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    for stretch in _stretches(outlines):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(stretch), _DELIMITERS).delimiter
    return SPACES


def _delimiter_of_header(first: str, rows: list[str]) -> str | None:
    """Return the delimiter of a header such as `id,y`, above rows such as `1,0 1 2`.

    Such rows alone would be numbers with spaces between them, and perhaps with decimal commas.
    """
    if any(map(is_number, tokens(first))):
        return None
    for delimiter in "\t,":
        fields = first.count(delimiter) + 1
        is_alike = all(row.count(delimiter) + 1 == fields for row in rows)
        fits_spaces = all(len(row.split()) == len(first.split()) for row in rows)
        if fields > 1 and is_alike and not fits_spaces:
            return delimiter
    return None


def _stretches(lines: list[str]) -> Iterator[list[str]]:
    """Yield the lines with ever fewer at the top, and then the same without the last.

    The sniffer wants lines that agree, which a title above and a cut line below do not.
    """
    for start in range(max(1, len(lines) - 1)):
        yield lines[start:]
    for start in range(len(lines) - 1):
        yield lines[start:-1]


def _is_one_column(lines: list[str], delimiter: str) -> bool:
    """Return whether what looks like a delimiter is within names, lists of labels or numbers."""
    widths = [len(split(line, delimiter)) for line in lines]
    if delimiter == SPACES and _are_phrases(lines, widths):
        return True
    if set(widths[len(lines) // 2 :]) == {1} and widths.count(1) > len(lines) / 2:
        return True
    has_heading = len(lines) > 1 and not any(map(is_number, tokens(lines[0])))
    first_row = 1 if has_heading else 0
    has_several_headings = has_heading and widths[0] > 1
    may_be_decimal = delimiter == "," and not has_several_headings
    if may_be_decimal and _have_decimal_commas(lines[first_row:], has_heading=has_heading):
        return True
    is_ragged = len(set(widths[first_row:])) > 1
    heads_labels = has_heading and widths[0] == 1 and LABEL_HEADING.fullmatch(lines[0].strip())
    if is_ragged and heads_labels and delimiter == "|":  # A list may repeat a label.
        return True
    return bool(is_ragged or heads_labels) and could_be_lists(lines)


def _are_phrases(lines: list[str], widths: list[int]) -> bool:
    """Return whether lines with these numbers of spaced fields are names such as `Zone 1`.

    Such names start with text, have no fraction, and either repeat or vary in length.
    """
    lower = [line.split() or [""] for line in _lower_half(lines)]
    if any(is_fraction(field) for fields in lower for field in fields):
        return False
    if any(number(fields[0]) is not None for fields in lower):
        return False
    if 1 in widths[len(lines) // 2 :]:
        return True
    starts = [line.split()[:1] for line in lines[1:]]
    some_repeat = any(starts.count(start) > 1 for start in starts[:_SNIFFED_LINES])
    return some_repeat and widths[0] == 1 and len(set(widths)) > 1


def _have_decimal_commas(lines: list[str], *, has_heading: bool) -> bool:
    """Return whether each line is one number such as `0,25`, and not a row such as `0,1`."""
    whole_part = r"-?\d+" if has_heading else "[01]"
    pattern = re.compile(whole_part + r"(?:,(\d+)(?:[eE]-\d+)?)?\s*")
    decimals = set()
    for line in lines:
        found = pattern.fullmatch(line)
        if found is None:
            return False
        decimals.add(found[1])
    return not decimals <= {None, "0", "1"}


def could_be_lists(lines: list[str]) -> bool:
    """Return whether each line could be one row's labels, and is not as well a row of a table.

    A list repeats no label, and its labels are all names or all ids, other than just 0 and 1.
    """
    last = tokens(lines[-1])
    if len(set(last)) < len(last) or (last and is_fraction(last[-1])):
        return False  # Most tables show it at once.
    lists = [tokens(line) for line in lines]
    first = lists[0]
    if len(first) > 1 and any(map(_is_usual_heading, first)):
        return False
    if len(lists) > 1 and not any(map(is_number, first)):  # It may be a header.
        lists = lists[1:]
    if any(len(set(labels)) < len(labels) for labels in lists):
        return False
    labels = {label for row in lists for label in row}
    if any(map(is_number, labels)) and not all(map(is_whole, labels)):
        return False
    return not all(label in ("0", "1") or is_boolean(label) for label in labels)


def _is_usual_heading(text: str) -> bool:
    return bool(KEY_HEADING.fullmatch(text) or LABEL_HEADING.fullmatch(text))


# Which line is the header, and which is the first row?


def _is_value(cell: str) -> bool:
    """Return whether a cell is a number, a missing or failed one, a vector, or a list of ids."""
    if number(cell) is not None or all(map(is_whole, tokens(cell))):
        return True
    return bool(_ONE_VECTOR.fullmatch(cell) or _SPREADSHEET_ERROR.fullmatch(cell))


def _has_no_whole_number(cells: list[str]) -> bool:
    return not any(map(is_whole, cells))


class _HeaderFinder:
    """Tells titles, the header and rows apart, among a file's first filled lines.

    A `position` is that of a line among these `records`.
    """

    def __init__(self, path: str, records: list[_SplitLine], delimiter: str, hints: Hints) -> None:
        self._path = path
        self._records = records
        self._delimiter = delimiter
        self._hints = hints
        self._asked_names = set(map(fold, hints.names))

        lower = [record.fields for record in records[len(records) // 2 :]]
        times_seen = Counter(len(record.fields) for record in records)
        # A row has the number of fields that is commonest of those in the lower half.
        self.width = max(map(len, lower), key=lambda width: (times_seen[width], width))
        rows = [fields for fields in lower if len(fields) == self.width]
        columns = list(zip(*rows, strict=True))
        self._numeric = [field for field, cells in enumerate(columns) if self._is_numeric(cells)]
        # Any fields beyond this many are only trailing delimiters.
        self._used_width = 1 + max(
            (field for field, cells in enumerate(columns) if any(cells)), default=0
        )

    def find_rows(self) -> tuple[int, _SplitLine | None]:
        """Return the position of the first row, and the header if there is one."""
        searched = _LOWEST_HEADER if self._hints.skipped is None else 1
        header = self._find_header(searched)
        if header is not None:
            return header + 1, self._records[header]
        for position, record in enumerate(self._records[:searched]):
            if not self._is_title(record.fields):
                self._check_title_above(position)
                return position, None
        return 0, None

    def headings(self, fields: list[str]) -> list[str]:
        """Return a header's name for each field of a row, which may be empty."""
        padding = [""] * self.width
        if len(fields) == self._used_width - 1:  # R leaves out the name of its row names.
            return ["", *fields, *padding]
        return fields + padding

    def doubt(
        self, first: list[str], below: list[list[str]], *, is_csv: bool
    ) -> HeaderDoubt | None:
        """Return why the first row of a table without a header could be one after all."""
        if not self._numeric:
            return HeaderDoubt.TEXT
        if not is_csv or self._numeric_cells([first]) not in (["0"], ["0", "1"]):
            return None
        cells = self._numeric_cells(below)
        if cells and _has_no_whole_number(cells):
            return HeaderDoubt.ODD_NUMBERING
        return HeaderDoubt.NUMBERING

    def _find_header(self, searched: int) -> int | None:
        """Return the position of the header, among the first `searched` lines.

        Of several lines that could be one, with blank lines between them, the last is.
        """
        if self._hints.header is False:
            return None
        header = None
        for position, record in enumerate(self._records[:searched]):
            if header is not None and self._numeric and self._is_row(record.fields):
                break
            if self._is_header(position):
                if header is not None:
                    self._check_apart(self._records[header], record)
                header = position
                if self._hints.header or not self._numeric or self._heads_labels(record.fields):
                    break
            elif header is not None or self._ends_titles(position):
                break
        return header

    def _check_apart(self, upper: _SplitLine, lower: _SplitLine) -> None:
        """Refuse two lines that could each be the header, if nothing sets them apart."""
        if upper.line + 1 == lower.line and self._used_width > 1:
            cells = self._numeric_cells([self.headings(lower.fields)])
            cell = next((cell for cell in cells if not _is_value(cell)), cells[0])
            raise ValueError(
                f"{self._path} has text on both line {upper.line} and line {lower.line}, so it is "
                f"unclear which is the header, or whether {cell!r:.40} should be a number. Keep "
                "one header line, or pass --skip-lines with the number of lines above it."
            )

    def _check_title_above(self, first_row: int) -> None:
        """Refuse a title that is rather a header with too few or too many fields."""
        if not first_row or self._delimiter in (SPACES, WHOLE_LINE):
            return
        title = self._records[first_row - 1]
        row = self._records[first_row]
        if sum(map(bool, title.fields)) > 1 and title.line + 1 == row.line:
            raise ValueError(
                f"{self._path} has {len(title.fields)} fields in its header on line {title.line}, "
                f"but {len(row.fields)} in row 0 (line {row.line}). A number with a decimal "
                "comma, or a list of labels, needs quotes in a comma-separated file."
            )

    def _is_numeric(self, cells: Sequence[str]) -> bool:
        """Return whether a field holds numbers, although some of its cells may be bad."""
        values = sum(map(_is_value, cells))
        if values == len(cells):
            return any(cells)
        if self.width < 3 and all(is_boolean(cell) for cell in cells if is_number(cell)):
            return False  # `true` and `false` are classes among others.
        first_tokens = (token for cell in cells for token in tokens(cell)[:1])
        return 2 * values >= len(cells) and any(map(is_number, first_tokens))

    def _numeric_cells(self, rows: list[list[str]]) -> list[str]:
        return [row[field] for row in rows for field in self._numeric if field < len(row)]

    def _is_row(self, fields: list[str]) -> bool:
        if len(fields) < self._used_width:
            return False
        return all(_is_value(fields[field]) for field in self._numeric)

    def _is_title(self, fields: list[str]) -> bool:
        """Return whether a line is mostly text, and is shorter than a row or otherwise unlike."""
        if not self._numeric:
            return len(fields) < self._used_width
        filled = [field for field in fields if field]
        if not filled or _is_value(filled[0]):
            return False
        is_padded = len(filled) == 1 and len(self._numeric) > 1
        is_mostly_text = 2 * sum(map(_is_value, filled)) <= len(filled)
        return (len(fields) != self.width or is_padded) and is_mostly_text

    def _ends_titles(self, position: int) -> bool:
        """Return whether a line is plainly a row, so that no header can be below it."""
        line, fields = self._records[position]
        is_last = position + 1 == len(self._records)
        stands_apart = not is_last and self._records[position + 1].line > line + 1
        if stands_apart and not _is_value(fields[0]) and not any(fields[1:]):
            return False  # A spreadsheet pads a title with empty fields.
        return bool(self._numeric) and self._is_row(fields) and not self._is_title(fields)

    def _heads_labels(self, fields: list[str]) -> bool:
        """Return whether a header names a column of labels, where text below it is a class."""
        if len(self._numeric) != 1:
            return False
        return bool(LABEL_HEADING.fullmatch(self.headings(fields)[self._numeric[0]]))

    def _is_header(self, position: int) -> bool:
        """Return whether a line could be the header of the rows below it."""
        below = [
            record.fields
            for record in self._records[position + 1 :]
            if len(record.fields) == self.width
        ]
        has_keys = self._used_width > 1 and are_keys([row[0] for row in below])
        if not self._has_shape_of_header(position, below, has_keys=has_keys):
            return False
        names = self.headings(self._records[position].fields)
        if not all(names[field] for field in self._numeric if field):  # An index has no name.
            return False
        if self._hints.header or self._has_asked_name(names):
            return True
        if not self._numeric:
            return self._heads_text(position, below)
        return self._heads_numbers(names, below, has_keys=has_keys)

    def _has_shape_of_header(
        self, position: int, below: list[list[str]], *, has_keys: bool
    ) -> bool:
        """Return whether a line has a field for each column, or as in R for all but the keys."""
        line, fields = self._records[position]
        if len(fields) != self._used_width - 1:
            return len(fields) >= self._used_width and not any(fields[self.width :])
        if not has_keys or any(map(is_number, fields)):
            return False
        is_adjacent = self._records[position + 1].line == line + 1
        keys_could_be_values = {row[0] for row in below} <= {"0", "1"}
        return is_adjacent and not keys_could_be_values and self._is_row(below[0])

    def _has_asked_name(self, names: list[str]) -> bool:
        if all(map(is_whole, self._asked_names)):  # Those may be the columns' positions.
            return False
        return not self._asked_names.isdisjoint(map(fold, names))

    def _heads_text(self, position: int, below: list[list[str]]) -> bool:
        """Return whether a line heads a table of text, which only a usual heading can show."""
        line, fields = self._records[position]
        if position and self._records[position - 1].line == line - 1 and self.width == 1:
            return False
        for field, name in enumerate(fields[: self.width]):
            heads_keys = field == 0 and self.width > 1 and KEY_HEADING.fullmatch(name)
            is_usual = heads_keys or LABEL_HEADING.fullmatch(name)
            if is_usual and all(row[field] != name for row in below):
                return True
        return False

    def _heads_numbers(self, names: list[str], below: list[list[str]], *, has_keys: bool) -> bool:
        """Return whether `names` head columns of numbers, and are not a row with bad cells."""
        headings = [names[field] for field in self._numeric]
        if len(headings) == 1 and any(row[self._numeric[0]] == headings[0] for row in below):
            return False
        numbers = [name for name in headings if is_number(name)]
        if any(map(is_boolean, headings)):
            cells = self._numeric_cells(below)
            if any(map(is_number, cells)) and not any(map(is_boolean, cells)):
                # `true` and `false` are then the names of classes.
                return len(set(headings)) == len(headings) and all(map(str.isalpha, numbers))
        if len(set(numbers)) < len(numbers):
            return False
        if not all(is_whole(name) or name.isalpha() for name in numbers):
            return False

        texts = [name for name in headings if not _is_value(name)]
        if has_keys and (KEY_HEADING.fullmatch(names[0]) or (names[0] in texts and len(below) > 2)):
            return True
        goes_beyond_one = any(number(name) not in (0, 1) for name in numbers)
        if texts:
            return goes_beyond_one or len(texts) > len(numbers)
        return len(numbers) > 1 and goes_beyond_one and self._are_ids_above(numbers, below)

    def _are_ids_above(self, numbers: list[str], below: list[list[str]]) -> bool:
        """Return whether distinct whole numbers are labels' ids, above cells that are unlike."""
        cells = self._numeric_cells(below)
        if not cells:
            return False
        if self._delimiter == SPACES:  # Such files rarely have a header, so it must be 0, 1, 2 ….
            counting = [str(id_) for id_ in range(len(numbers) + 1)]
            if len(numbers) < 3 or numbers not in (counting[:-1], counting[1:]):
                return False
        return _has_no_whole_number(cells) or all(0 <= (number(cell) or 0) <= 1 for cell in cells)
