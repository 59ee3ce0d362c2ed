"""What the names of labels and of columns say.

Python and the files both ask this module whether two names are one, whether a column's name is
only made up, and whether it stands for a class id. So they cannot come to different answers.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from fastmetrics._support.errors import InputError, Message
from fastmetrics._support.limits import check_names
from fastmetrics._support.spelling import respelt, unswapped

_NAMES_SHOWN = 10
# Looking for a near miss is slow, so only this many names are searched for one.
_NAMES_SEARCHED = 5000
# The prefixes and first numbers with which pandas, Polars and Arrow make up names.
_MADE_UP_NAMES = (("", 0), ("column_", 0), ("column_", 1), ("f", 0))
# A whole number, or one at the end of a name such as `p1`, `class-1`, `pred.1` or `P(1)`.
_FINAL_NUMBER = re.compile(r"(?:^-)?(?<!\d)(?<!\d\.)\d{1,15}(?=(?:\.0+)?[)\]]?\s*$)", re.ASCII)
_BOOLEAN_NUMBERS = {"false": "0", "true": "1"}
_DECISION_NAME = re.compile(r"(?i)(y[_ ]?)?pred(ict(ed|ions?)?)?([_ ](label|class))?|label|class")


class Names(tuple[str, ...]):
    """A tuple of names in which one can be found in constant time.

    The tables for that are made on first use, and are kept. An evaluator's `label_names` are
    therefore indexed once, however many batches it is given.
    """

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        """Return the names as `Names`, without a copy if that is what they are."""
        if isinstance(names, Names):
            return names
        return cls(names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain tuple, without the tables."""
        return tuple, (tuple(self),)

    @cached_property
    def positions(self) -> dict[str, int | None]:
        """The position of each name, or None for a name that occurs more than once."""
        return _positions_of(self)

    @cached_property
    def _folded_positions(self) -> dict[str, int | None]:
        return _positions_of([fold(name) for name in self])

    def find(self, name: str) -> int | None:
        """Return the position of a name as people type it in files, or None.

        The name is looked for as it is spelt. Failing that, it is the only one that differs from it
        just by `fold`.
        """
        if name in self.positions:
            return self.positions[name]
        return self._folded_positions.get(fold(name))

    def check_distinct(self) -> None:
        """Refuse names of which one is repeated, since it would stand for two columns."""
        if len(self.positions) == len(self):
            return
        repeated = next(name for name in self if self.positions[name] is None)
        raise ValueError(f"Two labels are called {repeated!r:.60}. Give each a name of its own.")


def _positions_of(names: Sequence[str]) -> dict[str, int | None]:
    positions: dict[str, int | None] = dict(zip(names, range(len(names)), strict=True))
    if len(positions) < len(names):
        for position, name in enumerate(names):
            if positions[name] != position:
                positions[name] = None
    return positions


def composed(name: str) -> str:
    """Join each accent to its letter. Saved as a character of its own, it looks no different."""
    return unicodedata.normalize("NFC", name)


def fold(name: str) -> str:
    """Return one text for all spellings that differ only in case, outer spaces or a final `.0`."""
    name = composed(name).strip().casefold()
    if re.fullmatch(r"-?\d+\.0*", name):
        return name.partition(".")[0]
    return name


def spelt_alike(names: Sequence[str]) -> tuple[str, str] | None:
    """Return two of these distinct names that differ only in case or in how accents are saved."""
    # One long text is folded far sooner than millions of short ones.
    text = "\0".join(names)
    folded_text = composed(text).casefold()
    if folded_text == text:
        return None
    folded_names = folded_text.split("\0")
    if len(folded_names) != len(names) or len(set(folded_names)) == len(names):
        return None
    first_spellings: dict[str, str] = {}
    for name, folded in zip(names, folded_names, strict=True):
        if folded in first_spellings:
            return first_spellings[folded], name
        first_spellings[folded] = name
    return None


def sorted_names(names: Iterable[str]) -> Names:
    """Return the distinct names in sorted order, and refuse more than the limit."""
    distinct = dict.fromkeys(names)  # A set would undo the order that they have, and slow the sort.
    check_names(len(distinct), "The data")
    return Names(sorted(distinct))


def real_names(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Return the columns' names, or None if they are a numbering that a library made up."""
    if not names:
        return None
    for prefix, first in _MADE_UP_NAMES:
        if all(name == f"{prefix}{number}" for number, name in enumerate(names, first)):
            return None
    return names


def _final_number(name: str) -> int | None:
    text = _BOOLEAN_NUMBERS.get(name.lower(), name)
    found = _FINAL_NUMBER.search(text[-40:])
    if found is None:
        return None
    return int(found[0])


def column_numbers(names: Sequence[str] | None) -> list[int] | None:
    """Return the number that each name is or ends in, or None unless each has one of its own."""
    numbers = []
    for name in names or ():
        number = _final_number(name)
        if number is None:
            return None
        numbers.append(number)
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        return None
    return numbers


def are_class_ids(numbers: Sequence[int]) -> bool:
    """Return whether these distinct numbers are 0 to K - 1, in any order."""
    return min(numbers) == 0 and max(numbers) == len(numbers) - 1


def unlike_classes(names: Sequence[str] | None) -> list[str]:
    """Return the columns beside the classes' scores that seem to hold something else.

    That is a column named like a decision, or one without a number among `p0`, `p1` and so on.
    """
    if not names or len(names) < 3:
        return []
    decisions = [name for name in names if _DECISION_NAME.fullmatch(name)]
    if decisions:
        return decisions
    numbers = column_numbers([name for name in names if _final_number(name) is not None])
    if numbers and are_class_ids(numbers):
        return [name for name in names if _final_number(name) is None]
    return []


def column_order(
    wanted: tuple[str, ...] | None, given: tuple[str, ...] | None, owners: tuple[str, str]
) -> list[int] | None:
    """Return where each wanted name is among those given, or None to match them by position.

    Position is used where the names say nothing: one list is missing, is made up, or has a single
    name. Real names that differ are an error, in which `owners` says whose the two lists are.
    """
    if not wanted or not given or wanted == given or len(wanted) == 1 or len(given) == 1:
        return None
    positions = {name: position for position, name in enumerate(given)}
    if positions.keys() == set(wanted):
        if not len(positions) == len(given) == len(wanted):
            raise ValueError(
                f"{owners[0]} and {owners[1]} have their columns in different orders, and repeated "
                "names prevent matching them. Give each column a name of its own."
            )
        return [positions[name] for name in wanted]
    if real_names(wanted) is None or real_names(given) is None:
        return None
    raise InputError(
        f"The column names differ. Only in {owners[0]}: {_only_in(wanted, given)}. "
        f"Only in {owners[1]}: {_only_in(given, wanted)}. ",
        Message(
            "Rename or drop them, or pass arrays to match columns by position.",
            "Drop some with --ignore-columns, or pass --by-position to match columns by position.",
        ),
    )


def _only_in(names: Sequence[str], others: Sequence[str]) -> str:
    known = set(others)
    missing = [name for name in names if name not in known]
    text = str(missing[:_NAMES_SHOWN])
    if len(missing) > _NAMES_SHOWN:
        text += f" and {len(missing) - _NAMES_SHOWN} more"
    return text


def unknown_label(name: str, names: Sequence[str]) -> str:
    """Return the end of an error that says that `name` is none of `names`, and what to do."""
    shown = ", ".join(f"{known!r:.40}" for known in names[:8])
    if len(names) > 8:
        shown += " …"
    text = f"which is not one of the labels: {shown}."
    searched = names[:_NAMES_SEARCHED]
    meant = respelt(name, searched) or unswapped(name[:100], searched)
    if meant is not None:
        text += f" Did you mean {meant!r:.60}?"
    return f"{text} Mend it, or add it to the score columns or label_names."
