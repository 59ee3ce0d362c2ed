"""What a cell or a name means."""

import math
import re
from collections.abc import Iterable, Sequence

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
BOOLEANS = {"true": 1.0, "false": 0.0}
KEY_NAME = re.compile(r"(?i:|id|idx|index|key|row|file_?name|unnamed: 0|.*[_ .-]id)|.*[a-z]I[dD]")
REMARK_NAME = re.compile(r"(?i)(note|remark|comment)s?")
COLUMN_NAME = re.compile(
    r"(?i)(y|true|pred|predicted)?[_ ]?"
    r"(labels?|class(es)?|categor(y|ies)|tags?|targets?|truth|true|pred|predictions?|predicted)|y"
)


def number(cell: str, *, decimal_comma: bool = True) -> float | None:
    """None for text, and NaN for a missing value."""
    word = cell.strip().lower().replace("−", "-")
    if word in MISSING:
        return math.nan
    if word in BOOLEANS:
        return BOOLEANS[word]
    try:
        return None if "_" in word else float(word.replace(",", ".") if decimal_comma else word)
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    value = number(cell)
    return value is not None and value == value


def is_whole(cell: str) -> bool:
    return re.fullmatch(r"[+-]?\d+", cell) is not None


def is_text(cells: Iterable[str]) -> bool:
    """Whether there is text among the cells, and no number."""
    found = False
    for cell in cells:
        if is_number(cell):
            return False
        found = found or number(cell) is None
    return found


def are_words(cells: Iterable[str]) -> bool:
    """`is_text`, where true and false may be words among others."""
    return is_text(cell for cell in cells if cell.lower() not in BOOLEANS)


def are_keys(cells: Sequence[str]) -> bool:
    """Distinct, and mostly not fractions: a hexadecimal key can read as `1e3`."""
    plausible = sum(is_whole(cell) or number(cell) is None for cell in cells)
    return len(set(cells)) == len(cells) < 2 * plausible


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in names[:most]) + more
