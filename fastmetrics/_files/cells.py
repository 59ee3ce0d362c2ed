"""What the text in a cell or in a heading means.

Every format asks this module whether a cell is a number, is missing, or could be a key, so a value
means the same whatever kind of file it is saved in.
"""

import math
import re
from collections.abc import Iterable, Sequence

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
BOOLEANS = {"true": 1.0, "false": 0.0}

# The headings that people give to a column of keys, of free text, and of labels or decisions.
KEY_HEADING = re.compile(
    r"(?i:|id|idx|index|key|row|file_?name|unnamed: 0|.*[_ .-]id)|.*[a-z]I[dD]"
)
REMARK_HEADING = re.compile(r"(?i)(note|remark|comment)s?")
LABEL_HEADING = re.compile(
    r"(?i)(y|true|pred|predicted)?[_ ]?"
    r"(labels?|class(es)?|categor(y|ies)|tags?|targets?|truth|true|pred|predictions?|predicted)|y"
)
SCORES_HEADING = re.compile(r"(?i)(y_?)?(scores?|prob(a|s|ability|abilities)?|logits?)")
# The headings, in lower case, of the two things that a line of a long table pairs.
PAIRED_HEADING = re.compile(
    r"(user|item|q|query|doc|document|row|image|protein|term|label|tag|class|key)?[_ ]?(id)?"
)
# The headings of ranks and of distances, of which lower ones are usually better.
RANK_HEADING = re.compile(r"(?i)(.*[_ ])?(ra?nk(ing|s)?|position)")
DISTANCE_HEADING = re.compile(r"(?i)(.*[_ ])?dist(ances?)?")

# Any whole number of this many digits fits an int64.
MOST_DIGITS = 18
# From this on, a float64 does not hold every whole number.
LARGEST_EXACT = 2**53

_WHOLE_NUMBER = re.compile(r"[+-]?\d+")
# A whole number as pandas, NumPy or R writes a float: 100001.0, 1.000010e+05 or 1e+05.
_AS_FLOAT = re.compile(r"-?(?:(?:0|[1-9]\d*)\.0+|\d(?:\.\d+)?e\+\d\d)")
_TOKEN = re.compile(r"""[^\s,;|\[\]{}()"']+""")


def number(cell: str, *, decimal_comma: bool = True) -> float | None:
    """Return the number in a cell, NaN if it is a missing value, or None if it is text."""
    text = cell.strip().lower().replace("−", "-")
    if text in MISSING:
        return math.nan
    if text in BOOLEANS:
        return BOOLEANS[text]
    if "_" in text:  # Python would read `1_000` as a number.
        return None
    if decimal_comma:
        text = text.replace(",", ".")
    try:
        return float(text)
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Return whether a cell holds a number, and neither text nor a missing value."""
    value = number(cell)
    return value is not None and not math.isnan(value)


def is_whole(cell: str) -> bool:
    """Return whether a cell is just digits, with perhaps a sign."""
    return _WHOLE_NUMBER.fullmatch(cell) is not None


def is_fraction(cell: str) -> bool:
    """Return whether a cell is a number that is not written as a whole one."""
    return is_number(cell) and not is_whole(cell)


def is_boolean(cell: str) -> bool:
    """Return whether a cell is `true` or `false`, in any case."""
    return cell.lower() in BOOLEANS


def is_text(cells: Iterable[str]) -> bool:
    """Return whether there is text among the cells, and no number."""
    has_text = False
    for cell in cells:
        value = number(cell)
        if value is None:
            has_text = True
        elif not math.isnan(value):
            return False
    return has_text


def are_names(cells: Iterable[str]) -> bool:
    """Return whether the cells are text, where `true` and `false` may be names among others."""
    return is_text(cell for cell in cells if not is_boolean(cell))


def are_keys(cells: Sequence[str]) -> bool:
    """Return whether the cells are distinct, and mostly whole numbers or text.

    Some may look like fractions, because a hexadecimal key can read as `1e3`.
    """
    if len(set(cells)) < len(cells):
        return False
    plausible = sum(is_whole(cell) or number(cell) is None for cell in cells)
    return 2 * plausible > len(cells)


def plain_key(key: str) -> str:
    """Return a key that is a whole number saved as a float as its digits, and others as they are.

    A float that is too large to be exact may have been another key, and so stays as it is.
    """
    if _AS_FLOAT.fullmatch(key):
        value = float(key)
        if value.is_integer() and abs(value) < LARGEST_EXACT:
            return str(int(value))
    return key


def tokens(text: str) -> list[str]:
    """Return what is between the separators, brackets and quotes of any kind in a text."""
    return _TOKEN.findall(text)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Return the first few names for a message, with a count of the others."""
    text = ", ".join(f"{name!r:.60}" for name in names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def counted(count: int, noun: str) -> str:
    """Return a number and a noun for a message, such as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
