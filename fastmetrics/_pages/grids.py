"""The tables of a page, and how their numbers are written.

A page is read by people, so its numbers are short, and the exact ones are left to JSON and CSV. A
number's interval stands under it in the same cell, which keeps a table narrow enough to print.
"""

import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

_DECIMALS = 4
_MOST_DECIMALS = 12
_SIGNIFICANT_DIGITS = 5  # of a number that has several before the point
# Numbers whose usual size is outside this range are written with an exponent.
_PLAIN_RANGE = (1e-3, 1e9)
_WILD_RATIO = 1000  # of a number to the median of its column
_LEAST_P_VALUE = 0.001
_NAME_LETTERS = 10  # the least width of a column of names
_PADDING_LETTERS = 2
UNDEFINED = "\N{EN DASH}"

# The low and the high end of an interval.
Ends: TypeAlias = Sequence[float]


class Cell(NamedTuple):
    """Holds a cell's text, and any lines in small type that go under it."""

    text: str
    details: Sequence[str] = ()


class Row(NamedTuple):
    """Holds a row's cells, and any warnings that are shown with it."""

    cells: Sequence[Cell]
    warnings: Sequence[str] = ()
    is_marked: bool = False


class Grid(NamedTuple):
    """Holds a table of a page.

    Attributes
    ----------
    names
        The positions of the columns that hold names, which may wrap anywhere. Numbers never do.
    pinned
        How many columns stay side by side on a narrow screen. The others are listed under them.
    caption
        A sentence on how to read the table, or nothing.
    warnings
        Those that hold for all its rows, and are shown under it.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Row]
    names: Sequence[int] = (0,)
    pinned: int = 3
    caption: str = ""
    warnings: Sequence[str] = ()

    def least_letters(self) -> int:
        """Return about how many letters wide the table is once all that can wrap has wrapped."""
        total = 0
        for column, heading in enumerate(self.headings):
            if column in self.names:
                total += _NAME_LETTERS
                continue
            cells = [row.cells[column] for row in self.rows]
            # Under a number stands its interval, which wraps after the "to".
            widths = [len(f"{cell.text} to" if cell.details else cell.text) for cell in cells]
            total += max(widths + [len(word) + 1 for word in re.split("[_ ]", heading)])
        return total + _PADDING_LETTERS * len(self.headings)


class Notation(NamedTuple):
    """Writes the numbers of one metric alike, so that they can be compared down a column.

    A wild one, as from a model in the wrong unit, gets an exponent and changes none of the others.
    """

    decimals: int
    kind: str  # "f" or "e", as in a format specification
    wild_size: float = math.inf

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        """Return the notation that suits the size of these values."""
        sizes = [abs(value) for value in values if math.isfinite(value)]
        if not any(sizes):
            return cls(_DECIMALS, "f")
        wild_size = _WILD_RATIO * max(1, statistics.median_low(sizes))
        largest = max(size for size in sizes if size <= wild_size) or 1
        lowest, highest = _PLAIN_RANGE
        if not lowest <= largest < highest:
            return cls(_DECIMALS - 1, "e")
        whole_digits = len(str(int(largest)))
        return cls(max(0, _SIGNIFICANT_DIGITS - whole_digits), "f", wild_size)

    @classmethod
    def telling_apart(cls, values: Sequence[float]) -> Self:
        """Return a notation with just enough decimals that no two of these values look equal."""
        distinct = {value for value in values if math.isfinite(value)}
        usual = cls.of(distinct)
        for decimals in range(usual.decimals, _MOST_DECIMALS + 1):
            notation = usual._replace(decimals=decimals)
            if len(set(map(notation.text, distinct))) == len(distinct):
                return notation
        return usual

    def text(self, value: float, sign: str = "") -> str:
        """Return a number as text. With "+" for `sign`, a positive one has a sign too."""
        if math.isnan(value):
            return UNDEFINED
        if abs(value) > self.wild_size:
            return f"{value:{sign}.{max(_DECIMALS, self.decimals) - 1}e}"
        return f"{value:{sign},.{self.decimals}{self.kind}}"

    def cell(self, value: float, ends: Ends | None = None, *, sign: str = "") -> Cell:
        """Return the cell of a value, with the `ends` of its interval if it has any."""
        if ends is None or all(map(math.isnan, ends)):
            return Cell(self.text(value, sign))
        interval = " to ".join(self.text(end, sign) for end in ends)
        return Cell(self.text(value, sign), [interval])

    def difference(self, value: float, ends: Ends | None, p_value: float) -> Cell:
        """Return the cell of a difference, with any interval and p-value."""
        cell = self.cell(value, ends, sign="+")
        if math.isnan(p_value):
            return cell
        is_tiny = p_value < _LEAST_P_VALUE
        chance = f"p < {_LEAST_P_VALUE}" if is_tiny else f"p = {p_value:.3f}"
        unbroken = chance.replace(" ", "\N{NO-BREAK SPACE}")
        return cell._replace(details=[", ".join([*cell.details, unbroken])])


def count_cell(count: float) -> Cell:
    """Return the cell of a number of rows or labels, or of a sum of their weights."""
    if count % 1:
        return Notation.of([count]).cell(count)
    return Cell(f"{count:,.0f}")


def grid_of_values(
    values: Mapping[str, float], intervals: Mapping[str, Sequence[float]] | None, title: str
) -> Grid:
    """Return a table with a row for each metric. An interval is its value and then its ends."""
    rows = []
    for metric, value in values.items():
        ends = intervals[metric][1:] if intervals and metric in intervals else None
        cell = Notation.of([value]).cell(value, ends)
        cells = [Cell(str(metric)), Cell(cell.text)]
        if intervals:
            cells.append(Cell("".join(cell.details)))
        rows.append(Row(cells))
    return Grid(title, ["metric", "value", "interval"] if intervals else ["metric", "value"], rows)
