"""Operating points, from a walk along each series' curve."""

import numpy as np

from fastmetrics._families.ranking.kernels.pivots import tallies_at
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._support.types import Array

RECALL_AT_FPR, RECALL_AT_PRECISION, PRECISION_AT_RECALL, AREA_TO_FPR, KS = range(5)
_SLACK = 1e-12  # for the rounding of a condition, and of sums of weights


@kernel("values", "places")
def find_points(
    thread: int,
    threads: int,
    starts: Array,
    tallies: Array,
    true: Array | None,
    unit: float,
    totals: Array,
    kind: int,
    bound: float,
    values: Array,
    places: Array,
) -> int:
    """Each series' best value, and the highest place that has it.

    `totals` has the positives and the negatives. A place is twice a pivot, plus 1 for just above
    it. Values are left as sums of weights, and of their products, for the caller to divide.
    """
    first, last = share(len(starts) - 1, thread, threads)
    for series in range(first, last):
        positives, negatives = totals[0, series], totals[1, series]
        is_limited = (kind == RECALL_AT_FPR) | (kind == AREA_TO_FPR)
        most_false = bound * negatives if is_limited else np.inf
        trues = falses = best = area = 0.0
        place = 2 * (starts[series + 1] - 1)
        for pivot in range(starts[series + 1] - 1, starts[series] - 1, -1):
            below, _, level, found = tallies_at(tallies, true, pivot)
            below, level, found = unit * below, unit * level, unit * found
            gap = falses * positives - trues * negatives
            if kind == KS and gap > best * (1 + _SLACK):
                best, place = gap, 2 * pivot + 1
            if kind == AREA_TO_FPR:
                sloped = max(0.0, min(level, most_false - falses))
                area += sloped * (trues + found * sloped / level / 2) if sloped else 0.0
                area += max(0.0, min(below, most_false - falses - level)) * (trues + found)
            trues, falses = trues + found, falses + level
            if falses > most_false * (1 + _SLACK):
                break
            value = trues
            if kind == RECALL_AT_PRECISION:
                value = trues if trues >= bound * (1 - _SLACK) * (trues + falses) else 0.0
            elif kind == PRECISION_AT_RECALL:
                value = (
                    trues / (trues + falses)
                    if trues and trues >= bound * (1 - _SLACK) * positives
                    else 0.0
                )
            elif kind == KS:
                value = trues * negatives - falses * positives
            if value > best * (1 + _SLACK):
                best, place = value, 2 * pivot
            falses += below
        values[series], places[series] = area if kind == AREA_TO_FPR else best, place
    return 0
