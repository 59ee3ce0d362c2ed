"""The pieces that statistics are made of. Each is immutable, merges, and can be stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from fastmetrics._statistics.counts import check_finite
from fastmetrics._types import Array


class Part(Protocol):
    @property
    def size(self) -> int:
        """About how many numbers it holds."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self: ...

    def to_arrays(self) -> dict[str, Array]: ...

    def check(self, labels: int | None) -> None:
        """Raise unless it is sound, and fits this number of labels."""


@dataclass(slots=True)
class Sums:
    """Totals over rows."""

    values: Array

    @property
    def size(self) -> int:
        return self.values.size

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(sum((part.values for part in parts[1:]), parts[0].values))

    def to_arrays(self) -> dict[str, Array]:
        return {"values": self.values}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["values"])

    def check(self, labels: int | None) -> None:
        check_totals(self.values)


@dataclass(slots=True)
class LabelSums:
    """Totals `[quantity, label]`.

    A small batch over many labels lists only the `ids` that it touched. `rest` is the column of
    any other label, which includes a class that has not appeared yet.
    """

    table: Array
    rest: Array | None = None
    ids: Array | None = None
    labels: int = 0  # beside `ids`

    @property
    def size(self) -> int:
        return self.table.size

    @property
    def width(self) -> int:
        return self.table.shape[1] if self.ids is None else self.labels

    def whole(self) -> Array:
        return self.table if self.ids is None else self.merge([self]).table

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1 and parts[0].ids is None:
            return parts[0]
        dtype = np.result_type(*{part.table.dtype for part in parts})
        table = np.zeros((len(parts[0].table), max(part.width for part in parts)), dtype)
        partial = []
        for part in parts:
            if part.ids is None and part.table.shape == table.shape:
                table += part.table
            else:
                assert part.rest is not None
                partial.append((part, part.rest[:, np.newaxis]))
        if partial:
            # Both sums run in one order, so a label listed in every part is left exactly 0.
            listed, everywhere = np.zeros(table.shape, dtype), np.zeros((len(table), 1), dtype)
            for part, rest in partial:
                columns = slice(part.width) if part.ids is None else part.ids
                for row, (added, usual) in enumerate(zip(part.table, rest, strict=True)):
                    table[row][columns] += added
                    if usual:
                        listed[row][columns] += usual
                everywhere += rest
            for row in np.flatnonzero(everywhere).tolist():
                table[row] += everywhere[row] - listed[row]
        rests = [part.rest for part in parts if part.rest is not None]
        return cls(table, np.sum(rests, axis=0) if len(rests) == len(parts) else None)

    def to_arrays(self) -> dict[str, Array]:
        return {"table": self.whole()} | ({} if self.rest is None else {"rest": self.rest})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["table"], arrays.get("rest"))

    def check(self, labels: int | None, *, may_be_infinite: int = 0) -> None:
        """The first `may_be_infinite` quantities are losses, which have no bound."""
        check_totals(self.table[may_be_infinite:])
        check_totals(np.minimum(self.table[:may_be_infinite], 1))
        if self.table.ndim != 2 or (labels != self.width if labels else self.rest is None):
            raise ValueError("a table does not fit the number of labels")


def check_totals(totals: Array) -> None:
    if totals.dtype not in (np.int64, np.float64) or not (check_finite(totals) >= 0).all():
        raise ValueError("a total is not a number of at least 0")
