"""Add one cell at a time to a flat table of tallies."""

import numpy as np

from fastmetrics._jit.compiler import inlined
from fastmetrics._support.types import Array


@inlined
def two_sum(left: Array, right: Array) -> tuple[Array, Array]:
    """A rounded sum, and exactly what the rounding lost (Knuth). Runs on NumPy arrays too."""
    total = left + right
    absorbed = total - left
    return total, (left - (total - absorbed)) + (right - absorbed)


@inlined
def add_row(table: Array, place: int, weights: Array | None, row: int) -> None:
    """Add 1 to a tally, or the row's weight to a (sum, lost) pair of floats.

    Cells that no entry names are found as the total less all the others. Carrying what rounding
    loses keeps that difference accurate however small it is.
    """
    if weights is None:
        table[np.uint64(place)] += 1
    if weights is not None:
        high, low = np.uint64(2 * place), np.uint64(2 * place + 1)
        total, lost = two_sum(table[high], weights[row])
        table[high], table[low] = two_sum(total, lost + table[low])
