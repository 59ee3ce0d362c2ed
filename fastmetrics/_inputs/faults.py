"""The tools with which a target finds the first bad value of a block.

Kernels only raise flags. This slower NumPy search runs on a flagged block, and has the last word:
if it finds nothing, the suspect cells were ones that the options leave out. What to do about a bad
class or truth value is worded in `remedies.py`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.errors import (
    CellError,
    MissingValueError,
    NotProbabilityError,
    option,
    say,
)
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array

_NAN_REMEDY = say(
    "Fill in missing values, or pass ", option("nan_policy", "omit"), " to leave them out."
)
_NOT_PROBABILITIES = say(
    "Probability metrics need scores from 0 to 1. For logits, pass ",
    option("from_logits", True),
    ". Divide scores on another scale, such as percentages, by its highest value.",
)


class Values:
    """A dense or sparse matrix as its stored values, each with its position in row-major order."""

    def __init__(self, rows: Rows, argument: str) -> None:
        self.argument = argument
        self.rows = len(rows)
        self.is_sparse = isinstance(rows, Csr)
        if isinstance(rows, Csr):
            rows = rows.canonical()
            self.columns = rows.columns
            self.values = rows.data
            self.positions = rows.entry_rows() * rows.columns + rows.indices
        else:
            self.columns = rows.shape[1]
            self.values = widen(rows).ravel()
            self.positions = np.arange(rows.size)
        self.is_nan = self.values != self.values

    @property
    def is_vector(self) -> bool:
        """Whether it has one value a row."""
        return self.columns == 1 and not self.is_sparse

    @property
    def row_of_each(self) -> Array:
        """The row of each value."""
        return self.positions // self.columns

    def at(self, positions: Array) -> Array:
        """Return the values at these positions, with 0 for a cell that is not stored."""
        if not self.is_sparse:
            return self.values[positions]
        found = np.searchsorted(self.positions, positions)
        is_stored = np.append(self.positions, -1)[found] == positions
        return np.where(is_stored, np.append(self.values, 0)[found], 0)

    def outside_unit(self) -> Array:
        """Return whether each value is below 0 or above 1."""
        return (self.values < 0) | (self.values > 1)

    def not_ids(self, classes: int | None, omit_nan: bool) -> Array:
        """Return whether each value is no id of so many classes, nor a NaN that is left out."""
        values = self.values.astype(np.float64)
        is_in_range = (values >= 0) & (values < (classes or MAX_LABELS))
        is_id = is_in_range & (values == np.floor(values))
        return ~is_id & ~(self.is_nan & omit_nan)

    def count_by_row(self, selected: Array) -> Array:
        """Return how many of each row's values a mask selects."""
        return np.bincount(self.positions[selected] // self.columns, minlength=self.rows)

    def first(
        self,
        is_bad: Array,
        remedy: Callable[[float], str] = str,
        kind: type[CellError] = CellError,
    ) -> Iterator[CellError]:
        """Yield the error for the first bad value, if there is one. A NaN has its own remedy."""
        if not is_bad.any():
            return
        entry = int(is_bad.argmax())
        row, column = divmod(int(self.positions[entry]), self.columns)
        value = self.values[entry]
        if self.is_nan[entry]:
            yield MissingValueError(self.argument, row, column, "NaN", _NAN_REMEDY)
        else:
            yield kind(self.argument, row, column, str(value), remedy(value))

    def first_improbable(self, is_bad: Array) -> Iterator[CellError]:
        """Yield the error for the first score that should be a probability and is not."""
        return self.first(is_bad, lambda value: _NOT_PROBABILITIES, NotProbabilityError)


class Search(NamedTuple):
    """Some rows to be searched, and what their values must be.

    Attributes
    ----------
    truth, scores
        The values of the two sides.
    hidden
        A flat mask of the cells that need not be valid, or for classes of the rows. It may be None.
    omit_nan
        Whether NaN leaves a cell out, and is not an error.
    needs_probabilities
        Whether scores must be from 0 to 1.
    classes
        The number of labels, or None if any class id will do.
    """

    truth: Values
    scores: Values
    hidden: Array | None
    omit_nan: bool
    needs_probabilities: bool
    classes: int | None


def weight_faults(weights: Array | None) -> Iterator[CellError]:
    """Yield the error for the first weight that is negative or not finite, if there is one."""
    if weights is None:
        return
    is_bad = ~((weights >= 0) & (weights < np.inf))
    if is_bad.any():
        row = int(is_bad.argmax())
        found = "NaN" if np.isnan(weights[row]) else str(weights[row])
        remedy = "Weights must be finite and at least 0; a weight of 0 leaves a row out."
        yield CellError("sample_weight", row, None, found, remedy)
