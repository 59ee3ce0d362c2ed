"""Vectors that are saved as text in a cell, as `[0.2, 0.9]`, `[0.2 0.9]` or `tensor([1., 0.])`.

The same brackets may hold a list of labels' ids. So the cells are vectors only if they all have one
length, and their values could not well be ids: some is a fraction, or all are 0 or 1.
"""

import re
from collections.abc import Sequence

from fastmetrics._files.cells import number

_IN_BRACKETS = re.compile(r"(?:array|tensor)?[\[({]+([^\[\]]*?)[\])}]+(?:, +\w+=.*)?")
# NumPy 2 writes each number of a Python list with its type.
_TYPED_NUMBER = re.compile(r"np\.\w+\(([^()]*)\)")
# NumPy leaves out the middle of a long array, and writes this.
ELLIPSIS = "..."
# Two bare numbers, such as `0 1`, are as likely to be ids.
_SHORTEST_BARE_DECISIONS = 3


def items_of(cell: str) -> list[str]:
    """Return the text of each number in a cell that holds a vector."""
    if "np." in cell:
        cell = _TYPED_NUMBER.sub(r"\1", cell)
    if cell.startswith("[") and cell.endswith("]"):
        cell = cell.strip("[]")
    elif found := _IN_BRACKETS.fullmatch(cell):
        cell = found[1]
    elif "." not in cell and "," in cell:  # Those may be decimal commas.
        return [cell]
    return cell.replace(",", " ").replace(";", " ").replace("|", " ").split()


def vector_length(cells: Sequence[str], *, are_numbers: bool) -> int | None:
    """Return the length of the vectors in a column's first cells, or None if they are no vectors.

    With `are_numbers`, the user has said that they are no ids.
    """
    length = len(items_of(cells[0])) if cells else 0
    if length < 2:
        return None
    values: set[float | None] = set()
    for cell in cells:
        items = items_of(cell)
        values.update(number(item) for item in set(items) if item != ELLIPSIS)
        if len(items) != length or None in values:
            return None
    has_fractions = any(value is not None and value % 1 > 0 for value in values)
    are_decisions = values <= {0, 1}
    if are_numbers or cells[0].endswith(("]", ")", "}")):
        return length if are_numbers or has_fractions or are_decisions else None
    if are_decisions and length >= _SHORTEST_BARE_DECISIONS:
        return length
    # Bare whole numbers among fractions may be the labels of pairs, as in `3 0.9 5 0.8`.
    are_all_decimal = all(re.search("[.e]", item) for item in items_of(cells[0]))
    return length if has_fractions and are_all_decimal else None
