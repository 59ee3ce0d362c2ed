"""What statistics add up to. A total is immutable, merges, and can be stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np

from fastmetrics._support.types import Array


class Total(Protocol):
    kind: ClassVar[str]  # in checkpoints

    @property
    def size(self) -> int:
        """About how many numbers it holds."""

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it. Such bounds add up."""

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self: ...

    def to_arrays(self) -> dict[str, Array]: ...


# By name: a `Total` each, or once finished whatever the formulas need.
Totals: TypeAlias = dict[str, Any]


@dataclass(slots=True)
class Sums:
    """Totals over rows."""

    kind: ClassVar[str] = "sums"
    values: Array

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def weight(self) -> float:
        return float(self.values.max())

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        return cls(sum((total.values for total in totals[1:]), totals[0].values))

    def to_arrays(self) -> dict[str, Array]:
        return {"values": self.values}


@dataclass
class LabelSums:
    """Totals `[quantity, label]`.

    A small batch over many labels lists only the `ids` that it touched. `rest` is the column of
    any other label, which includes a class that has not appeared yet.
    """

    kind: ClassVar[str] = "label_sums"
    table: Array
    rest: Array | None = None
    ids: Array | None = None
    labels: int = 0  # beside `ids`
    unbounded: int = 0  # how many of the first quantities are losses, which may be infinite

    @property
    def weight(self) -> float:
        if self.table.dtype.kind != "f":
            return 0.0
        of_others = 0 if self.rest is None else self.rest[self.unbounded :].sum()
        return float(np.maximum(self.table[self.unbounded :].max(initial=0), of_others))

    @property
    def size(self) -> int:
        return self.table.size

    @property
    def width(self) -> int:
        return self.table.shape[1] if self.ids is None else self.labels

    def among(self, ids: Array, labels: int) -> "LabelSums":
        """With its labels at these places among more. One at -1 is dropped."""
        rest = np.zeros(len(self.table), self.table.dtype) if self.rest is None else self.rest
        ids = ids if self.ids is None else ids[self.ids]
        return LabelSums(self.table[:, ids >= 0], rest, ids[ids >= 0], labels)

    def whole(self) -> Array:
        return self.table if self.ids is None else self.merge([self]).table

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        if len(totals) == 1 and totals[0].ids is None:
            return totals[0]
        dtype = np.result_type(*{total.table.dtype for total in totals})
        table = np.zeros((len(totals[0].table), max(total.width for total in totals)), dtype)
        incomplete = []
        for total in totals:
            if total.ids is None and total.table.shape == table.shape:
                table += total.table
            else:
                assert total.rest is not None
                incomplete.append((total, total.rest[:, np.newaxis]))
        if incomplete:
            # Both sums run in one order, so a label listed in every total is left exactly 0.
            listed, everywhere = np.zeros(table.shape, dtype), np.zeros((len(table), 1), dtype)
            for total, rest in incomplete:
                columns = slice(total.width) if total.ids is None else total.ids
                for row, (added, usual) in enumerate(zip(total.table, rest, strict=True)):
                    table[row][columns] += added
                    if usual:
                        listed[row][columns] += usual
                everywhere += rest
            for row in np.flatnonzero(everywhere).tolist():
                table[row] += everywhere[row] - listed[row]
        rests = [total.rest for total in totals if total.rest is not None]
        others = np.sum(rests, axis=0) if len(rests) == len(totals) else None
        return cls(table, others, unbounded=totals[0].unbounded)

    def to_arrays(self) -> dict[str, Array]:
        return {"table": self.whole()} | ({} if self.rest is None else {"rest": self.rest})
