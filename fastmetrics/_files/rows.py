"""Settle what one file leaves open about its rows, by what the other file has."""

from collections.abc import Sequence

from fastmetrics._files.dialect import SPACES, WHOLE_LINE, tokens
from fastmetrics._files.file import Doubt, File, spans
from fastmetrics._files.side import Note
from fastmetrics._files.table import TextTable
from fastmetrics._files.words import is_number, is_whole
from fastmetrics._inputs.names import Names, fold

HEADER_FLAG = "Say which files have a header with --header truth, scores, both or none."


def as_lists_if_needed(
    file: File, other: File, names: Sequence[str] | None, task: str | None
) -> File:
    """Label lists that all have one length look like a table."""
    if not (isinstance(file, TextTable) and file.width > 1) or file.hints.separator:
        return file
    if not file.could_be_lists():
        return file
    words = {word for row in file.layout.sample[1:] or file.layout.sample for word in row}
    if any(map(is_number, words)):
        lists = task == "multilabel" and file.width != other.width and not file.names
    else:
        known = Names(names or other.names or ())
        lists = file.layout.delimiter == SPACES or all(known.find(w) is not None for w in words)
    return file.reread(separator=WHOLE_LINE) if lists else file


def check_decimal_commas(scores: File) -> None:
    """Beside class ids, `-2,35` could be two scores or one."""
    if isinstance(scores, TextTable) and scores.layout.delimiter == "," and not scores.names:
        cells = [cell for row in scores.layout.sample for cell in row]
        whole = all(map(is_whole, cells)) and not {*cells} <= {"0", "1"}
        unsigned = all(cell.isdecimal() for cell in cells[1::2])
        if (
            whole
            and unsigned
            and scores.width % 2 == 0
            and scores.hints.header is None
            and not scores.hints.separator
        ):
            raise ValueError(
                f"The commas in {scores.path} could be decimal commas or could separate whole "
                "numbers. Pass --separator auto,comma if they separate."
            )


def _first_is_a_label(file: File, other: File, names: Sequence[str] | None) -> bool:
    """Whether the first row's last cell has a word that the labels or other rows have too."""
    first = file.sample(file.width - 1)[0]
    words = {fold(word) for word in [first, *tokens(first)]}
    if words & {*map(fold, names or other.names or ())}:
        return True
    for each in {file, other}:
        if each.doubt == Doubt.WORDS:
            read = each.text(each.width - 1)
            for start, stop in spans(each.rows):
                cells = set(read(start, stop)[not start :].tolist())
                if words & {fold(word) for cell in cells for word in [cell, *tokens(cell)]}:
                    return True
    return False


def _keep_blank_rows(first: File, second: File) -> None:
    """Dropping blank lines from both files could pair rows that do not belong together."""
    ours, theirs = first.open_lines, second.open_lines
    if ours and theirs and ours.gaps and theirs.gaps:
        cells = (file.sample(0) for file in (first, second) if isinstance(file, TextTable))
        lists = any(
            len(tokens(cell)) > 1 and not is_number(cell) for column in cells for cell in column
        )
        if ours.gaps != theirs.gaps or lists:
            rows = max(ours.to_last_filled, theirs.to_last_filled)
            first.fit(rows)
            second.fit(rows)


def settle_rows(
    truth: File, scores: File, names: Sequence[str] | None, note: Note
) -> tuple[File, File]:
    files = [truth, scores]
    _keep_blank_rows(truth, scores)
    both_csv = all(isinstance(file, TextTable) and file.is_csv for file in files)
    if truth.rows == scores.rows and truth.doubt and scores.doubt:
        unknown = both_csv and truth.doubt == scores.doubt == Doubt.WORDS
        unknown = unknown and not any(
            _first_is_a_label(a, b, names) for a, b in (files, files[::-1])
        )
        if (
            unknown
            and truth.rows > 2
            and truth.sample(truth.width - 1)[0] == scores.sample(scores.width - 1)[0]
        ):
            assert isinstance(truth, TextTable)
            assert isinstance(scores, TextTable)
            note(
                "The first row of each file is read as a header. If it is data, pass --header none."
            )
            return truth.reread(header=True), scores.reread(header=True)
        if unknown or scores.doubt == Doubt.ODD_NUMBERING:
            raise ValueError(
                f"The first rows of {truth.path} and {scores.path} could be headers or data. "
                + HEADER_FLAG
            )
        if scores.doubt == Doubt.NUMBERING:
            note(
                "The first row of each file is read as data. If it is a header, pass --header both."
            )
    scores = fitted(scores, truth, names, note)
    return fitted(truth, scores, names, note), scores


def fitted(file: File, other: File, names: Sequence[str] | None, note: Note) -> File:
    """With the other's number of rows, if a likely header or blank lines make the difference."""
    if file.rows != other.rows and isinstance(file, TextTable) and file.rows > 1:
        is_word = file.doubt == Doubt.WORDS and not _first_is_a_label(file, other, names)
        if is_word or file.doubt == Doubt.ODD_NUMBERING:
            headed = file.reread(header=True)
            headed.fit(other.rows)
            if headed.rows == other.rows:
                note(f"{file.path}: the first row is read as a header.")
                return headed
    if file.rows != other.rows:
        file.fit(other.rows)
    return file


def check_rows(first: File, second: File) -> None:
    if first.rows != second.rows:
        by_one = abs(first.rows - second.rows) == 1
        is_text = any(isinstance(file, TextTable) for file in (first, second))
        raise ValueError(
            f"{first.describe_rows()}, but {second.describe_rows()}. They must have the same "
            "number of rows." + f" {HEADER_FLAG}" * (by_one and is_text)
        )
