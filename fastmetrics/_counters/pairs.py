"""Count contiguous class ids that are known to be valid, without the cost of setting up a batch."""

import numpy as np

from fastmetrics._counters.tables import SPARE, Tables
from fastmetrics._kernels.classes import count_pairs, find_extremes, tabulate_pairs
from fastmetrics._kernels.codes import TN
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._types import Array


def extremes(truth: Array, predicted: Array) -> tuple[int, int]:
    """Of two int64 vectors, valid or not."""
    parts = plan_parts(None, 16 * len(truth))
    find_extremes(parts, truth, predicted, found := np.empty((2, parts), np.int64))
    lows, highs = found.tolist()
    return min(lows), max(highs)


def count_classes(truth: Array, predicted: Array, weights: Array | None, classes: int) -> Array:
    """`[outcome, class]`."""
    weighted = weights is not None
    parts = plan_parts(None, 16 * len(truth), Tables.size(classes, weighted=weighted))
    tables, highest = (
        Tables(parts, classes, len(truth), weighted=weighted),
        np.zeros(parts, np.int64),
    )
    count_pairs(
        parts, truth, predicted, np.nan, np.nan, None, weights, classes, tables.slots, highest
    )
    tables.by_label[:, :, TN] = 0
    return tables.counts(classes, TN)


def count_table(
    truth: Array, predicted: Array, weights: Array | None, lines: Array, size: int
) -> Array:
    """`[true, predicted]`. `lines` has each class's row and column, or -1 to leave it out."""
    parts = plan_parts(None, 16 * len(truth), 8 * size * size)
    tables = np.zeros((parts, size * size + SPARE), np.int64 if weights is None else np.float64)
    tabulate_pairs(parts, truth, predicted, weights, lines, size, tables)
    return (tables.sum(axis=0) if parts > 1 else tables[0])[: size * size].reshape(size, size)
