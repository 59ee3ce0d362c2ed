"""The kernel behind `fmax` and `smin`: each row's precision and recall at all 99 thresholds.

Comparing every cell with every threshold would read the scores 99 times. Here each cell gets its
level, which is the number of thresholds that it reaches. Running sums over a row's histogram of
levels then give its counts at all the thresholds.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import RowRun, row_runs
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    convert,
    first_bits,
    lane_numbers,
    load,
    load_padded,
    prefetch,
    reinterpret,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._support.types import Array

THRESHOLDS = 99  # the hundredths from 0.01 to 0.99
GRID = 512  # the steps of a `Grid`
# The quantities that are summed over rows, for each threshold.
(
    PRECISION,
    PREDICTING,  # rows that predict anything, which are those that have a precision
    RECALL,
    MISSED,  # false negatives
    WRONG,  # false positives
    ROWS,  # rows that have a true label, which are kept under the first threshold alone
) = range(6)

_LANES = 16
_RUN = 256
_LEVELS = 112  # the 100 levels, rounded up to whole vectors
_HISTOGRAM = 2 * _LEVELS  # the false cells at each level, and then the true
_COPIES = 4  # neighbours add to different histograms, or each would wait for the one before
_ALL_HISTOGRAMS = _COPIES * _HISTOGRAM


class Grid(NamedTuple):
    """A table that gives the level of a score when the cuts are uneven, as they are for logits.

    A cut is a threshold on the scores' own scale. The table has GRID equal steps from `start`, so
    small that at most one cut lies in each. One comparison then decides a score's level.
    """

    start: float
    steps_per_unit: float
    below: Array  # for each step, how many cuts lie in earlier ones
    cuts: Array  # for each step, the next cut, or NaN


@inlined
def _levels_of(scores: Vector, dtype: Any, strict: int) -> Vector:
    """Return how many thresholds each probability reaches, or if `strict`, exceeds.

    Only the nearest hundredth is in doubt. It is made in the scores' `dtype`, and compared.
    """
    probabilities = where(scores > 0, where(scores < 1, scores, 1), 0)
    nearest = truncate(probabilities * 100 + 0.5)
    cuts = convert(nearest, dtype) / 100
    reaches = probabilities > cuts if strict else probabilities >= cuts
    levels = where(reaches, nearest, nearest - 1)
    capped = where(levels > THRESHOLDS, THRESHOLDS, levels)
    return where(levels < 0, 0, capped)


@inlined
def _count_slots(slots: Array, size: int, histograms: Array) -> None:
    """Add 1 to `histograms` at each of the first `size` slots.

    Eight slots are read before any is counted, because some CPUs hold a load back until they know
    the addresses of earlier stores.
    """
    for at in range(0, size - 7, 8):
        run = slots[at : at + 8]
        eight = run[0], run[1], run[2], run[3], run[4], run[5], run[6], run[7]
        for slot in eight:
            histograms[slot] += 1
    for at in range(size // 8 * 8, size):
        histograms[slots[at]] += 1


@inlined
def _add_row(false: Array, true: Array, weight: float, sums: Array) -> None:
    """Add a row of this weight to `sums[quantity, threshold]`.

    `false` and `true` have its cells at each level, and are overwritten. Nothing is found by
    subtraction, so an empty sum is exactly 0.
    """
    fn = 0.0
    for threshold in range(np.uint64(THRESHOLDS)):
        fn += true[threshold]
        sums[MISSED, threshold] += weight * fn

    # The running sums are a loop apart, so that the loop with the divisions can use vectors.
    tp = fp = 0.0
    for level in range(THRESHOLDS, 0, -1):
        tp += true[np.uint64(level)]
        fp += false[np.uint64(level)]
        true[np.uint64(level)] = tp
        false[np.uint64(level)] = fp

    per_true = weight / (tp + true[0]) if tp else 0.0
    for threshold in range(np.uint64(THRESHOLDS)):
        tp = true[threshold + np.uint64(1)]
        fp = false[threshold + np.uint64(1)]
        predicts = tp + fp > 0
        predicted = tp + fp if predicts else 1.0
        sums[PRECISION, threshold] += weight * (tp / predicted)
        sums[PREDICTING, threshold] += weight if predicts else 0.0
        sums[RECALL, threshold] += tp * per_true
        sums[WRONG, threshold] += weight * fp
    sums[ROWS, 0] += weight


@kernel("sums")
def sweep_rows(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    indices: Array | None,
    weights: Array | None,
    label_weights: Array | None,
    grid: Grid | None,
    strict: int,
    zero: Array,
    sums: Array,
) -> int:
    """Add what each row with a true label gives at every threshold.

    Vectors find each cell's slot in the row's histogram, for a run of cells at a time, and a
    plain loop counts them. The rows are summed in a fixed number of parts, each by one thread, so
    that the number of threads changes no digit.

    Parameters
    ----------
    truth, scores, indptr
        The flat cells, and where each row starts among them.
    indices
        The label of each cell, or None for dense rows.
    weights
        Each row's weight, or None for 1.
    label_weights
        Each label's weight, or None for 1. A label of negative weight is treated as not there.
    grid
        The cuts, or None for the hundredths in the scores' own type.
    strict
        Whether a score must exceed a threshold, and not just reach it. A grid's cuts include this.
    zero
        An array of the type to count in: int32, or float64 with `label_weights`.
    sums
        The table `[part, PRECISION to ROWS, threshold]` that is added to.

    Returns
    -------
    SUSPECT for NaN or for truth above 1, and NOT_PROBABILITY for a score outside [0, 1], even if
    it is a logit.
    """
    histograms = scratch(_ALL_HISTOGRAMS, zero.dtype)
    slots = scratch(_RUN, np.uint32)  # each cell's index in the histograms
    merged = scratch(_HISTOGRAM, np.float64)
    copy_starts = (lane_numbers(splat(np.int32(0), _LANES)) & (_COPIES - 1)) * _HISTOGRAM
    histograms[:] = 0
    faults = 0
    if grid is not None:
        grid_start, steps_per_unit, cuts_below, next_cuts = grid

    rows = len(indptr) - 1
    part_rows = (rows + len(sums) - 1) // len(sums)
    first_part, last_part = share(len(sums), thread, threads)
    for row in range(first_part * part_rows, min(rows, last_part * part_rows)):
        begin = indptr[row]
        end = indptr[row + 1]
        has_true = 0
        for start in range(begin, end, _RUN):
            size = min(_RUN, end - start)
            suspects = outside = 0
            for at in range(0, size, _LANES):
                prefetch(scores, start + at + READ_AHEAD, _LANES)
                prefetch(truth, start + at + READ_AHEAD, _LANES)
                values = load_padded(scores, start + at, _LANES)
                marks = load_padded(truth, start + at, _LANES)
                inside = first_bits(size - at)
                true_bits = bitmask(marks != 0)
                suspects |= bitmask((values != values) | (marks > 1)) & inside
                outside |= bitmask((values < 0) | (values > 1)) & inside
                has_true |= true_bits & inside
                level_zero = where(marks != 0, copy_starts + _LEVELS, copy_starts)
                if grid is None:
                    slot = level_zero + _levels_of(values, scores.dtype, strict)
                else:
                    # Vectors cannot look a step up, so it is packed beside the slot of level 0.
                    distance = convert(values, np.float32) - np.float32(grid_start)
                    steps = distance * np.float32(steps_per_unit)
                    steps = where(steps > 0, steps, 0)
                    steps = where(steps < GRID - 1, steps, GRID - 1)
                    slot = level_zero * GRID + truncate(steps)
                store(slots, at, reinterpret(slot, np.uint32))
            if suspects:
                faults |= SUSPECT
            if outside:
                faults |= NOT_PROBABILITY

            if grid is not None:
                for at in range(np.uint64(size)):
                    packed = np.uint64(slots[at])
                    step = packed % np.uint64(GRID)
                    reaches_next = np.uint64(scores[np.uint64(start) + at] >= next_cuts[step])
                    slots[at] = packed // np.uint64(GRID) + cuts_below[step] + reaches_next

            if label_weights is None:
                _count_slots(slots, size, histograms)
            else:
                for at in range(np.uint64(size)):
                    cell = np.uint64(start) + at
                    label = cell - np.uint64(begin) if indices is None else np.uint64(indices[cell])
                    histograms[slots[at]] += max(label_weights[label], 0.0)

        if label_weights is not None and has_true:  # Its true labels may all be left out.
            has_true = 0
            for entry in range(begin, end):
                if truth[entry]:
                    true_label = entry - begin if indices is None else indices[entry]
                    if label_weights[true_label] >= 0:
                        has_true = 1
                        break

        for at in range(0, _HISTOGRAM, _LANES):
            total = load(histograms, at, _LANES)
            for other in range(at + _HISTOGRAM, _ALL_HISTOGRAMS, _HISTOGRAM):
                total += load(histograms, other, _LANES)
            store(merged, at, convert(total, np.float64))
        histograms[:] = 0
        if has_true:
            weight = 1.0 if weights is None else weights[row]
            _add_row(merged[:_LEVELS], merged[_LEVELS:], weight, sums[row // part_rows])
    return faults


@sweep_rows.in_numpy
def _sweep_rows_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    indptr: Array,
    indices: Array | None,
    weights: Array | None,
    label_weights: Array | None,
    grid: Grid | None,
    strict: int,
    sums: Array,
    **_unused: object,
) -> int:
    """Make the histograms of a run of rows at a time, and add them to the run's part."""
    rows = len(indptr) - 1
    part_rows = (rows + len(sums) - 1) // len(sums)
    faults = 0
    for part in range(*share(len(sums), thread, threads)):
        first = part * part_rows
        for run in row_runs(indptr, first, min(rows, first + part_rows), items_per_row=_HISTOGRAM):
            marks = truth[run.entries]
            values = scores[run.entries]
            if np.isnan(values).any() or marks.max(initial=0) > 1:
                faults |= SUSPECT
            if ((values < 0) | (values > 1)).any():
                faults |= NOT_PROBABILITY

            is_true = marks != 0
            amounts = None
            if label_weights is not None:
                labels = _labels_of(run, indices)
                is_true &= label_weights[labels] >= 0
                amounts = np.maximum(label_weights[labels], 0)
            levels = _plain_levels(values, strict) if grid is None else _grid_levels(values, grid)
            histograms = _histograms_of(run, levels, is_true, amounts)
            has_true = run.count_by_row(np.flatnonzero(is_true)) > 0
            if has_true.any():
                row_weights = np.ones(len(run)) if weights is None else weights[run.rows]
                _add_rows(histograms[has_true], row_weights[has_true], sums[part, :, :THRESHOLDS])
    return faults


def _labels_of(run: RowRun, indices: Array | None) -> Array:
    """Return the label of each entry of a run. Without `indices`, the rows are dense."""
    if indices is not None:
        return indices[run.entries]
    return np.arange(run.indptr[-1]) - run.for_entries(run.indptr[:-1])


def _plain_levels(scores: Array, strict: int) -> Array:
    """Return the levels that `_levels_of` gives, for an array of scores."""
    probabilities = scores.clip(0, 1)
    probabilities[np.isnan(scores)] = 0
    nearest = np.floor(probabilities * 100 + 0.5)
    cuts = nearest / 100
    falls_short = probabilities <= cuts if strict else probabilities < cuts
    return (nearest - falls_short).clip(0, THRESHOLDS).astype(np.uint8)


def _grid_levels(scores: Array, grid: Grid) -> Array:
    """Return the level of each score by a grid. NaN has level 0."""
    distances = scores.astype(np.float32) - np.float32(grid.start)
    steps = (distances * np.float32(grid.steps_per_unit)).clip(0, GRID - 1)
    steps[np.isnan(steps)] = 0
    whole_steps = steps.astype(np.intp)
    return grid.below[whole_steps] + (scores >= grid.cuts[whole_steps])


def _histograms_of(run: RowRun, levels: Array, is_true: Array, amounts: Array | None) -> Array:
    """Return a run's cells, or the sums of their `amounts`, as `[row, false or true, level]`."""
    slots = run.for_entries(np.arange(len(run)) * _HISTOGRAM)
    slots += levels + is_true * np.uint8(_LEVELS)
    histograms = np.bincount(slots, amounts, len(run) * _HISTOGRAM)
    return histograms.reshape(len(run), 2, _LEVELS)


def _add_rows(histograms: Array, weights: Array, sums: Array) -> None:
    """Do `_add_row` for each of some rows. They are added in order, so the digits are the same."""
    false = histograms[:, 0]
    true = histograms[:, 1]
    weight = weights[:, np.newaxis]
    fn = true[:, :THRESHOLDS].cumsum(axis=1)
    tp = true[:, THRESHOLDS:0:-1].cumsum(axis=1)[:, ::-1]
    fp = false[:, THRESHOLDS:0:-1].cumsum(axis=1)[:, ::-1]
    per_true = np.where(tp[:, :1] > 0, weight / (tp[:, :1] + true[:, :1]), 0)
    predicted = tp + fp
    predicts = predicted > 0
    terms = {
        PRECISION: weight * (tp / np.where(predicts, predicted, 1)),
        PREDICTING: weight * predicts,
        RECALL: tp * per_true,
        MISSED: weight * fn,
        WRONG: weight * fp,
        ROWS: weight * (np.arange(THRESHOLDS) == 0),
    }
    for quantity, by_row in terms.items():
        by_row[0] += sums[quantity]
        sums[quantity] = by_row.sum(axis=0)
