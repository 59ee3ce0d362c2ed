"""How a line of a table splits into fields."""

import csv
import re
from contextlib import suppress

from fastmetrics._files.words import BOOLEANS, COLUMN_NAME, KEY_NAME, is_number, is_whole, number

SPACES, WHOLE_LINE = " ", "\n"  # beside the delimiters proper
_DELIMITERS = "\t;|,"  # a comma comes last: beside another, it is a decimal comma or joins labels
_SNIFFED_LINES = 24
_SPACED_NUMBERS = re.compile(r"\s*+(?:[-+.\deE]++(?:,[-+\deE]++)?+(?:\s++|$)){2,}+")


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == WHOLE_LINE:
        line = line.strip().rstrip(",;")
        quoted = len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1]
        return [line[1:-1] if quoted else line]
    if '"' not in line:
        fields = line.partition(" #")[0].split() if delimiter == SPACES else line.split(delimiter)
        return fields or [""]
    if delimiter == SPACES:
        line = line.strip().replace("\t", " ")
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a quote that is never closed, in a long line
        return [line]


def sniff(lines: list[str]) -> str:
    """The delimiter of lines that are not blank."""
    lines = lines[:_SNIFFED_LINES]
    body = lines[len(lines) // 2 :]
    if any(" " in line.strip() for line in body) and all(map(_SPACED_NUMBERS.fullmatch, body)):
        return SPACES
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    outlines = [re.sub(r'"[^"]*"|[^",;\t|]+|"', "", line) + "x" for line in lines]
    # The sniffer wants lines that agree, which a title above and a cut line below do not.
    for stop in len(lines), len(lines) - 1:
        for start in range(stop - (stop > 1 and stop == len(lines))):
            with suppress(csv.Error):
                if any(len(outline) > 1 for outline in outlines[len(lines) // 2 :]):
                    return sniffer.sniff("\n".join(outlines[start:stop]), _DELIMITERS).delimiter
    return SPACES


def tokens(line: str) -> list[str]:
    return re.findall(r"""[^\s,;|\[\]{}()"']+""", line)


def could_be_lists(lines: list[str]) -> bool:
    """Whether each line could be one row's labels, and is not just as well a row of a table."""
    last = tokens(lines[-1])
    if len(set(last)) < len(last) or any(is_number(w) and not is_whole(w) for w in last[-1:]):
        return False  # most tables show it at once
    first, *others = lists = [tokens(line) for line in lines]
    if len(first) > 1 and any(KEY_NAME.fullmatch(w) or COLUMN_NAME.fullmatch(w) for w in first):
        return False
    body = others if others and not any(map(is_number, first)) else lists
    words = {word for row in body for word in row}
    numbers = set(filter(is_number, words))
    return (
        all(len(set(row)) == len(row) for row in body)
        and (not numbers or (numbers == words and all(map(is_whole, numbers))))
        and not {word.lower() for word in words} <= {"0", "1", *BOOLEANS}
    )


def _are_phrases(lines: list[str], widths: list[int]) -> bool:
    """Such as `Paris` and `Zone 1`: words that repeat or vary in number, and no fraction."""
    words = [line.split() or [""] for line in lines[len(lines) // 2 :]]
    if any(is_number(word) and not is_whole(word) for row in words for word in row):
        return False
    if not all(number(row[0]) is None for row in words):
        return False
    starts = [line.split()[:1] for line in lines[1:]]
    repeats = any(starts.count(start) > 1 for start in starts[:_SNIFFED_LINES])
    return 1 in widths[len(lines) // 2 :] or (repeats and widths[0] == 1 and len(set(widths)) > 1)


def is_one_column(lines: list[str], delimiter: str) -> bool:
    """Whether what looks like delimiters is within label lists, or is a decimal comma."""
    widths = [len(split(line, delimiter)) for line in lines]
    if delimiter == SPACES and _are_phrases(lines, widths):
        return True
    titles = 0 if any(map(is_number, tokens(lines[0]))) or len(lines) == 1 else 1
    body = lines[titles:]
    if set(widths[len(lines) // 2 :]) == {1} and widths.count(1) > len(lines) / 2:
        return True
    if delimiter == "," and not (titles and widths[0] > 1):
        whole_part = r"-?\d+" if titles else "[01]"
        fractions = [re.fullmatch(whole_part + r"(?:,(\d+)(?:[eE]-\d+)?)?\s*", s) for s in body]
        if all(fractions) and any(f and f[1] not in (None, "0", "1") for f in fractions):
            return True
    named_alone = titles and widths[0] == 1 and COLUMN_NAME.fullmatch(lines[0].strip())
    return bool(len(set(widths[titles:])) > 1 or named_alone) and could_be_lists(lines)
