"""The kernel that finds an operating point, or the top of a series, in DRAWS resamples at once.

It walks the ranked cells that `sweep_ranks` does, after that has found each resample's positives
and negatives, which most conditions need. Its sums are those of `find_points`, without thresholds.
"""

import numpy as np

from fastmetrics._engine.kernels import DRAWS, times_drawn
from fastmetrics._families.ranking.kernels.uncertainty import (
    DRAWN_NEGATIVES,
    DRAWN_POSITIVES,
    DRAWN_SUMS,
    ENDS_RUN,
    IS_TRUE,
    ROW,
    drawn_runs,
    read_cell,
    sum_negatives,
)
from fastmetrics._families.ranking.kernels.walks import (
    AREA_TO_FPR,
    EQUAL_ERRORS,
    KS,
    PRECISION_AT_RECALL,
    RECALL_AT_FPR,
    RECALL_AT_PRECISION,
    SLACK,
    SPECIFICITY_AT_RECALL,
    Condition,
    Steps,
)
from fastmetrics._jit.launcher import kernel
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import Vector, bitmask, convert, load, splat, store, where
from fastmetrics._support.segments import sum_in_order
from fastmetrics._support.types import Array


@inlined
def _larger(first: Vector, second: Vector) -> Vector:
    """Return the larger of each pair of lanes."""
    return where(first > second, first, second)


@inlined
def _at_line(
    best: Vector, above: Vector, after: Vector, trues_above: Vector, trues: Vector
) -> Vector:
    """Return the true cells up to a line, given how far a run starts and ends beyond it."""
    best = where(after <= 0, trues, best)
    crosses = (above < 0) & (after > 0)
    if bitmask(crosses):
        passed = above / where(crosses, above - after, 1)
        best = where(crosses, trues_above + (trues - trues_above) * passed, best)
    return best


@inlined
def _area_beside(room: Vector, false_in_run: Vector) -> Vector:
    """Return the area that each positive of a run adds, if `room` more negatives are allowed."""
    width = where(room >= false_in_run, room - false_in_run * 0.5, 0)
    is_cut = (room > 0) & (room < false_in_run)
    if bitmask(is_cut):
        width = where(is_cut, room * room / where(is_cut, false_in_run * 2.0, 1), width)
    return width


@kernel("found")
def sweep_points(
    thread: int,
    threads: int,
    shares: Array,
    starts: Array,
    cells: Array,
    absent: Array,
    weights: Array | None,
    times: Array,
    sums: Array,
    criterion: int,
    bound: float,
    unit: float,
    found: Array,
) -> int:
    """Find each series' sum at one point, for DRAWS resamples at once. No flags are returned.

    Only a run with a positive can change a sum. The walk stops once no resample's can change.

    Parameters
    ----------
    shares, starts, cells, absent, weights, times
        As in `sweep_ranks`.
    sums
        What `sweep_ranks` has found for these resamples.
    criterion, bound
        As in `find_points`.
    unit
        What a weight of 1 has become in `weights`.
    found
        This receives `[series, resample]`, with the sums that `find_points` calls its values.
    """
    first_stand_in = len(times) // DRAWS - 1
    least_rate = bound * (1 - SLACK)
    zero = splat(0.0, DRAWS)
    for series in range(shares[thread], shares[thread + 1]):
        positives = load(sums[series], DRAWN_POSITIVES * DRAWS, DRAWS)
        negatives = load(sums[series], DRAWN_NEGATIVES * DRAWS, DRAWS)
        trues = falses = best = true_in_run = false_in_run = zero
        ranked = cells[starts[series] : starts[series + 1]]
        entry = -1
        is_open = True
        while is_open and entry + 1 < len(ranked):
            entry += 1
            if weights is None and times.itemsize == 1 and len(absent) == 0:
                entry, drawn = sum_negatives(ranked, entry, times)
                false_in_run += convert(convert(drawn, np.int32), np.float64)

            cell = read_cell(ranked, entry, times, weights)
            row = cell // ROW
            if row >= first_stand_in:
                stand_in = row - first_stand_in
                false_in_run += load(absent, (stand_in * len(sums) + series) * DRAWS, DRAWS)
            elif cell & IS_TRUE:
                true_in_run += times_drawn(times, row, weights)
            else:
                false_in_run += times_drawn(times, row, weights)
            if not cell & ENDS_RUN:
                continue
            if not cell & IS_TRUE:
                falses += false_in_run
                false_in_run = zero
                continue

            trues_above = trues
            falses_above = falses
            trues = trues + true_in_run
            falses = falses + false_in_run
            if criterion == RECALL_AT_FPR:
                is_fit = falses <= negatives * bound * (1 + SLACK)
                best = where(is_fit, trues, best)
                is_open = bitmask(is_fit & (trues < positives)) != 0
            elif criterion == AREA_TO_FPR:
                room = negatives * bound - falses_above
                best += true_in_run * _area_beside(room, false_in_run)
                is_open = bitmask(room > 0) != 0
            elif criterion == RECALL_AT_PRECISION:
                best = where(trues >= (trues + falses) * least_rate, trues, best)
                is_open = bitmask(positives > (positives + falses) * (least_rate - SLACK)) != 0
            elif criterion == PRECISION_AT_RECALL:
                gains = (trues >= positives * least_rate) & (trues > best * (trues + falses))
                if bitmask(gains):
                    best = where(gains, trues / where(gains, trues + falses, 1), best)
                is_open = bitmask(positives > best * (positives + falses)) != 0
            elif criterion == KS:
                best = _larger(best, falses_above * positives - trues_above * negatives)
                best = _larger(best, trues * negatives - falses * positives)
                in_reach = _larger(
                    (negatives - falses) * positives, (positives - trues) * negatives
                )
                is_open = bitmask(in_reach > best) != 0
            elif criterion == SPECIFICITY_AT_RECALL:
                best = where(trues_above < positives * least_rate, falses, best)
                is_open = bitmask(trues < positives * least_rate) != 0
            else:
                if criterion == EQUAL_ERRORS:
                    above = falses_above * positives - (positives - trues_above) * negatives
                    after = falses * positives - (positives - trues) * negatives
                else:
                    top = (positives + negatives) * bound if bound < 1 else zero + bound * unit
                    above = trues_above + falses_above - top
                    after = trues + falses - top
                best = _at_line(best, above, after, trues_above, trues)
                is_open = bitmask(after < 0) != 0
            true_in_run = false_in_run = zero
        store(found[series], 0, best)
    return 0


@sweep_points.in_numpy
def _sweep_points_in_numpy(
    thread: int,
    threads: int,
    *,
    shares: Array,
    starts: Array,
    cells: Array,
    absent: Array,
    weights: Array | None,
    times: Array,
    sums: Array,
    criterion: int,
    bound: float,
    unit: float,
    found: Array,
) -> int:
    """Find the value at every positive's run, and take the best of those or their sum."""
    totals = sums.reshape(len(sums), DRAWN_SUMS, DRAWS).T
    own = range(shares[thread], shares[thread + 1])
    for runs in drawn_runs(own, starts, cells, absent=absent, weights=weights, times=times):
        its_totals = totals[runs.resamples, :, runs.series, np.newaxis]
        positives = its_totals[:, DRAWN_POSITIVES]
        negatives = its_totals[:, DRAWN_NEGATIVES]
        condition = Condition(criterion, bound, unit, positives=positives, negatives=negatives)
        found[runs.series, runs.resamples] = _sum_at_point(runs.true, runs.steps(), condition).T
    return 0


def _sum_at_point(true: Array, steps: Steps, condition: Condition) -> Array:
    """Return `[resample, series]`, given each positive's drawn weight and the step of its run."""
    if condition.criterion == AREA_TO_FPR:
        room = np.maximum(0, condition.bound * condition.negatives - steps.falses_above)
        false_in_run = steps.falses - steps.falses_above
        widths = np.where(room >= false_in_run, room - false_in_run / 2, room**2 / false_in_run / 2)
        return sum_in_order(true * widths)
    if condition.criterion == SPECIFICITY_AT_RECALL:
        values = condition.falses_on_the_way(steps)
    else:
        values = np.maximum(condition.just_above(steps), condition.at_pivots(steps))
    return values.max(axis=-1, where=true > 0, initial=0)
