"""How often each class was taken for each other. Only the pairs that occur take room."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmetrics._engine.checkpoint import Stored, are_totals, expect_sound
from fastmetrics._engine.totals import Key, TotalByLabel
from fastmetrics._families.counts.by_class import count_table
from fastmetrics._inputs.labels import NO_COLUMN
from fastmetrics._support.types import Array

PAIRS: "Key[PairSums]" = Key("class_pairs")
_CELLS_PER_ROW = 2  # a table of all pairs is quicker than sorting the rows, up to this size


@dataclass
class PairSums(TotalByLabel):
    kind: ClassVar[str] = "pair_sums"
    true: Array
    predicted: Array
    amounts: Array  # int64, or float64 with weights

    @classmethod
    def of_rows(cls, true: Array, predicted: Array, weights: Array | None) -> Self:
        """In the order of the true class, and then of the predicted one. Ids are valid integers."""
        size = int(max(true.max(initial=0), predicted.max(initial=0))) + 1
        is_counted = weights is not None and weights.dtype.kind == "i"
        if size * size <= _CELLS_PER_ROW * len(true) and not is_counted:
            table = count_table(true, predicted, weights, np.arange(size), size).ravel()
            pairs = np.flatnonzero(table)
            return cls(*np.divmod(pairs, size), table[pairs])
        pairs, places = np.unique(true.astype(np.int64) * size + predicted, return_inverse=True)
        amounts = np.bincount(places, weights, len(pairs))
        amounts = amounts.astype(np.int64 if weights is None else weights.dtype)
        return cls(*np.divmod(pairs[amounts > 0], size), amounts[amounts > 0])

    @property
    def size(self) -> int:
        return 3 * len(self.amounts)

    @property
    def weight(self) -> float:
        return 0.0  # that of the counts covers it

    def among(self, columns: Array, width: int) -> Self:
        true, predicted = columns[self.true], columns[self.predicted]
        kept = (true != NO_COLUMN) & (predicted != NO_COLUMN)
        return self.of_rows(true[kept], predicted[kept], self.amounts[kept])

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        columns = zip(*(total.to_arrays().values() for total in totals), strict=True)
        return totals[0] if len(totals) == 1 else cls.of_rows(*map(np.concatenate, columns))

    def to_arrays(self) -> dict[str, Array]:
        return {"true": self.true, "predicted": self.predicted, "amounts": self.amounts}

    @classmethod
    def restore(cls, stored: Stored, classes: int) -> Self:
        arrays = stored.arrays(PAIRS, cls)
        ids, amounts = np.array([arrays["true"], arrays["predicted"]]), arrays["amounts"]
        are_ids = ids.dtype == np.int64 and ((ids >= 0) & (ids < classes)).all()
        expect_sound(
            are_ids
            and ids.shape == (2, len(amounts))
            and amounts.ndim == 1
            and are_totals(amounts),
            PAIRS,
        )
        return cls.of_rows(ids[0], ids[1], amounts)
