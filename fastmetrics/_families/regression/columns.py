"""The checked cells of a piece, a column at a time, as the sums of regression read them.

Rows are the last axis, because NumPy sums that one pairwise, which loses less to rounding. A cell
that is left out holds 0 and weighs 0, so that no sum needs a mask.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._inputs.block import Cells
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import Array

_CELLS_OF_A_RUN = 1 << 17


def finite_cells(piece: Piece) -> Cells:
    """Return the cells of a piece, or refuse the first that counts and is not finite."""
    cells = piece.cells
    if not piece.checked:
        are_finite = np.isfinite(cells.truth).all() and np.isfinite(cells.scores).all()
        piece.after_kernel(not are_finite)
    return cells


def check_sums(sums: Array) -> Array:
    """Return sums of errors or of deviations unchanged, or refuse them if any has overflowed."""
    if not np.isfinite(sums).all():
        raise ValueError(
            "The sums of the errors, or of the truth's deviations, are too large for float64. "
            "Scale the values or their weights down."
        )
    return sums


def _by_column(values: Array, cells: Cells) -> Array:
    """Return a copy of flat values as float64 `[column, row]`."""
    return np.array(values.reshape(-1, cells.labels).T, np.float64, order="C")


def errors_of(piece: Piece) -> tuple[Array, Array]:
    """Return the size of each cell's error, and whether the cell counts, as `[column, row]`."""
    cells = finite_cells(piece)
    errors = _by_column(cells.scores, cells)
    errors -= cells.truth.reshape(-1, cells.labels).T
    is_left_out = np.isnan(errors)
    errors[is_left_out] = 0
    return np.abs(errors, out=errors), ~is_left_out


class TrueValues(NamedTuple):
    """The truth of some rows, and the weight of each cell. Both are float64 `[column, row]`."""

    values: Array
    weights: Array

    @classmethod
    def of(cls, piece: Piece) -> Self:
        """Return a copy of the truth of those rows of a piece that count."""
        return cls._of_cells(finite_cells(piece))

    @classmethod
    def in_runs(cls, piece: Piece) -> Iterator[Self]:
        """Yield the same a few rows at a time, so that the copies stay in the cache."""
        return map(cls._of_cells, finite_cells(piece).runs(_CELLS_OF_A_RUN))

    @classmethod
    def _of_cells(cls, cells: Cells) -> Self:
        values = _by_column(cells.truth, cells)
        weights = np.broadcast_to(1.0 if cells.weights is None else cells.weights, values.shape)
        is_left_out = np.isnan(cells.scores).reshape(-1, cells.labels).T
        if is_left_out.any():
            values[is_left_out] = 0
            weights = np.where(is_left_out, 0, weights)
        return cls(values, weights)

    @classmethod
    def joined(cls, parts: Sequence[Self], columns: int) -> Self:
        """Return the rows of all these parts, which have so many columns."""
        no_rows = np.empty((columns, 0))
        values = np.concatenate([no_rows, *(part.values for part in parts)], axis=1)
        weights = np.concatenate([no_rows, *(part.weights for part in parts)], axis=1)
        return cls(values, weights)

    def repeated(self, times: Array) -> Self:
        """Return the same values, with each row counted so many times."""
        return self._replace(weights=self.weights * times)

    def total_weights(self) -> Array:
        """Return the sum of each column's weights."""
        return check_finite(self.weights.sum(axis=1))
