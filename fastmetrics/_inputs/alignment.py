"""Make sure that rows and columns which carry names are the same on both sides."""

import re
from collections.abc import Sequence

from fastmetrics._inputs.index import first_misplaced
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._support.errors import InputError, Message

_SHOWN = 10
# A whole number, or one at the end of a name such as `p1`, `class-1`, `pred.1` or `P(1)`.
_FINAL_NUMBER = re.compile(r"(?:^-)?(?<!\d)(?<!\d\.)\d{1,15}(?=(?:\.0+)?[)\]]?\s*$)", re.ASCII)
_DECISION_NAME = re.compile(r"(?i)(y[_ ]?)?pred(ict(ed|ions?)?)?([_ ](label|class))?|label|class")


def real_names(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The names, unless they are only the numbering that pandas, Polars or Arrow made up."""
    for prefix, first in (("", 0), ("column_", 0), ("column_", 1), ("f", 0)):
        if not names or all(name == f"{prefix}{n}" for n, name in enumerate(names, first)):
            return None
    return names


def _final_number(name: str) -> int | None:
    found = _FINAL_NUMBER.search({"false": "0", "true": "1"}.get(name.lower(), name)[-40:])
    return int(found[0]) if found else None


def column_numbers(names: Sequence[str] | None) -> list[int] | None:
    """The number that each name is or ends in, if all have one of their own."""
    numbers = []
    for name in names or ():
        if (number := _final_number(name)) is None:
            return None
        numbers.append(number)
    return numbers if len(set(numbers)) == len(numbers) > 1 else None


def are_class_ids(numbers: Sequence[int]) -> bool:
    """Whether distinct numbers are 0 to K - 1, in any order."""
    return min(numbers) == 0 and max(numbers) == len(numbers) - 1


def unlike_classes(names: Sequence[str] | None) -> list[str]:
    """Columns beside the classes' scores that seem to hold something else, such as a decision."""
    if not names or len(names) < 3:
        return []
    if decisions := [name for name in names if _DECISION_NAME.fullmatch(name)]:
        return decisions
    unnumbered = [name for name in names if _final_number(name) is None]
    numbers = column_numbers([name for name in names if _final_number(name) is not None])
    return unnumbered if numbers and are_class_ids(numbers) else []


def column_order(
    wanted: tuple[str, ...] | None, given: tuple[str, ...] | None, sides: tuple[str, str]
) -> list[int] | None:
    """Where each wanted name is among those given, or None to go by position."""
    if not wanted or not given or wanted == given or len(wanted) == 1 or len(given) == 1:
        return None
    position = {name: number for number, name in enumerate(given)}
    if position.keys() == set(wanted):
        if not len(position) == len(given) == len(wanted):
            raise ValueError(
                f"{sides[0]} and {sides[1]} have their columns in different orders, and repeated "
                "names prevent matching them. Give each column a name of its own."
            )
        return [position[name] for name in wanted]
    if real_names(wanted) is None or real_names(given) is None:
        return None
    raise InputError(
        f"The column names differ. Only in {sides[0]}: {_only_in(wanted, given)}. "
        f"Only in {sides[1]}: {_only_in(given, wanted)}. ",
        Message(
            "Rename or drop them, or pass arrays to match columns by position.",
            "Drop some with --ignore-columns, or pass --by-position to match columns by position.",
        ),
    )


def _only_in(names: Sequence[str], others: Sequence[str]) -> str:
    known = set(others)
    missing = [name for name in names if name not in known]
    more = f" and {len(missing) - _SHOWN} more" if len(missing) > _SHOWN else ""
    return f"{missing[:_SHOWN]}{more}"


def check_row_order(first: Matrix, second: Matrix) -> None:
    ours, theirs = first.index, second.index
    if ours is None or theirs is None or ours.equals(theirs):
        return
    if (row := first_misplaced(ours.keys(), theirs.keys())) is not None:
        raise ValueError(
            f"The indexes of {first.argument} and {second.argument} hold the same keys in another "
            f"order, first at row {row}. Align them with {second.argument}.loc[{first.argument}"
            ".index] (or .reindex), or pass .to_numpy() to match rows by position."
        )
