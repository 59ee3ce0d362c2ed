"""Each column's sums of squared and of absolute errors.

An error is the difference of two numbers that lie close together, which is exact however large they
are. No term is negative, so these sums merge, slice and resample as any sums over rows do.
"""

from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import Accumulator, Traits
from fastmetrics._engine.totals import Key, Sums, Totals
from fastmetrics._families.regression.columns import check_sums, errors_of
from fastmetrics._families.regression.kernels import error_sums
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact, facts_of
from fastmetrics._support.types import Array

SQUARED_ERRORS = Key[Sums]("squared errors")
ABSOLUTE_ERRORS = Key[Sums]("absolute errors")
SCORED_WEIGHT = Key[Sums]("scored weight")

OF_NUMBERS = facts_of(Fact.READS_NUMBERS)
_TRAITS = Traits(checks_cells=True, facts=OF_NUMBERS)


@dataclass(frozen=True)
class Errors(RowSums):
    """Sums each column's squared errors, its absolute errors, and the weight of its cells."""

    @property
    def traits(self) -> Traits:
        """Its kernel shows whether any value is not finite."""
        return _TRAITS

    def options_read(self, batch: Batch) -> set[str]:
        """Return `labels`, which chooses the columns that are averaged."""
        return {"labels"}

    def shapes(self, labels: int) -> Shapes:
        """Return the shapes of its totals, each of which has a sum for each column."""
        return dict.fromkeys((SQUARED_ERRORS, ABSOLUTE_ERRORS, SCORED_WEIGHT), (labels,))

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink what each row adds to each column."""
        errors, is_counted = errors_of(piece)
        rows = piece.rows
        sink.add(SQUARED_ERRORS, rows, *check_sums(np.square(errors)))
        sink.add(ABSOLUTE_ERRORS, rows, *errors)
        sink.add(SCORED_WEIGHT, rows, *is_counted)

    def start(self, batch: Batch) -> Accumulator:
        """Return an accumulator that takes all the columns at once."""
        return _ErrorSums(batch.scores.columns)


class _ErrorSums:
    """Adds up the totals of `Errors`, in a kernel where every cell counts alike."""

    def __init__(self, columns: int) -> None:
        self._squared = np.zeros(columns)
        self._absolute = np.zeros(columns)
        self._weight = np.zeros(columns)

    def add(self, piece: Piece) -> None:
        if piece.cells.weights is not None or not self._add_in_kernel(piece):
            self._add_in_numpy(piece)

    def _add_in_kernel(self, piece: Piece) -> bool:
        """Add rows without weights and return True, unless some cell is NaN or infinite."""
        cells = piece.cells
        threads = piece.batch.options.threads
        squared, absolute = error_sums(cells.truth, cells.scores, cells.labels, threads)
        if not np.isfinite(squared).all():
            return False
        piece.after_kernel(0)
        self._squared += squared
        self._absolute += absolute
        self._weight += len(cells)
        return True

    def _add_in_numpy(self, piece: Piece) -> None:
        errors, is_counted = errors_of(piece)
        weights = piece.cells.weights
        weighted = errors if weights is None else errors * weights
        self._squared += (weighted * errors).sum(axis=1)
        self._absolute += weighted.sum(axis=1)
        self._weight += (is_counted if weights is None else is_counted * weights).sum(axis=1)

    def totals(self) -> Totals:
        return {
            SQUARED_ERRORS: Sums(check_sums(self._squared)),
            ABSOLUTE_ERRORS: Sums(check_sums(self._absolute)),
            SCORED_WEIGHT: Sums(self._weight),
        }


def mean_error_of_rows(power: int, piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """Return the rows of a piece that count, and the mean of each one's errors to a `power`."""
    errors, is_counted = errors_of(piece)
    return piece.rows.numbers, (errors**power).sum(axis=0) / is_counted.sum(axis=0)
