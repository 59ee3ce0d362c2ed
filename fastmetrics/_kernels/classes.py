"""Multiclass kernels: a class id from each row, and the counts of pairs of ids."""

import numpy as np

from fastmetrics._kernels.cells import (
    LANES,
    READ_AHEAD,
    comparable,
    in_registers,
    is_excused,
    read_truth,
)
from fastmetrics._kernels.codes import (
    BAD_CLASS,
    BAD_INDEX,
    BAD_WEIGHT,
    FN,
    FP,
    NAN_SCORE,
    NO_CLASS,
)
from fastmetrics._kernels.compiler import inlined
from fastmetrics._kernels.launcher import kernel, share
from fastmetrics._kernels.scatter import add_row
from fastmetrics._kernels.simd import (
    bitmask,
    count_bits,
    lane_max,
    lane_numbers,
    load,
    load_padded,
    prefetch,
    splat,
    where,
)
from fastmetrics._kernels.tallies import is_weight
from fastmetrics._types import Array

_SHORT = 16  # lanes; a row of ten classes fits in one vector


@inlined
def _lowest_bit(bits: int) -> int:
    return count_bits((bits & -bits) - 1)


@kernel("ids")
def arg_max(
    part: int, parts: int, scores: Array, half_infinity: int | None, classes: int, ids: Array
) -> int:
    """The first highest column of each flattened row, or NO_CLASS if the row holds NaN."""
    first, last = share(len(ids), part, parts)
    whole = (classes - 1) // _SHORT * _SHORT
    for row in range(first, last):
        begin = row * classes
        prefetch(scores, begin + whole + READ_AHEAD, _SHORT)
        tail = load_padded(scores, begin + whole, _SHORT)
        inside = lane_numbers(tail) < classes - whole
        ending, nan = comparable(where(inside, tail, scores[np.uint64(begin)]), half_infinity)
        best, nans = ending, bitmask(nan)
        for start in range(begin, begin + whole, _SHORT):
            prefetch(scores, start + READ_AHEAD, _SHORT)
            values, nan = comparable(load(scores, start, _SHORT), half_infinity)
            best = where(best > values, best, values)
            nans |= bitmask(nan)
        top = splat(lane_max(best), _SHORT)
        found = whole + _lowest_bit(bitmask(ending == top))
        for start in range(0, whole, _SHORT):
            hits = bitmask(comparable(load(scores, begin + start, _SHORT), half_infinity)[0] == top)
            if hits:
                found = start + _lowest_bit(hits)
                break
        ids[np.uint64(row)] = NO_CLASS if nans else found
    return 0


@kernel("ids")
def read_one_hot(
    part: int, parts: int, truth: Array, truth_rule: Array, classes: int, ids: Array
) -> int:
    """The column of each flattened row's only 1; else NO_CLASS if excused, or BAD_CLASS."""
    rule = in_registers(truth_rule)
    first, last = share(len(ids), part, parts)
    for row in range(first, last):
        ones = found = excused = bad = 0
        for start in range(0, classes, LANES):
            prefetch(truth, row * classes + start + READ_AHEAD, LANES)
            bits = load_padded(truth, row * classes + start, LANES)
            inside = (1 << min(LANES, classes - start)) - 1
            true, odd = read_truth(bits, rule)
            hits = bitmask(true) & inside
            ones += count_bits(hits)
            found = start + _lowest_bit(hits) if hits else found
            if bitmask(odd) & inside:
                excused |= bitmask(is_excused(bits, rule)) & bitmask(odd) & inside
                bad |= ~bitmask(is_excused(bits, rule)) & bitmask(odd) & inside
        if bad or (ones != 1 and not excused):
            found = BAD_CLASS
        elif excused:
            found = NO_CLASS
        ids[np.uint64(row)] = found
    return 0


@inlined
def _is_id(value: float, classes: int) -> bool:
    return (value >= 0) & (value < classes) and np.int64(value) == value


@kernel("tables", "highest")
def count_pairs(
    part: int,
    parts: int,
    truth: Array,
    predicted: Array,
    no_truth: float,
    no_prediction: float,
    ignored: float | None,
    weights: Array | None,
    classes: int,
    tables: Array,
    highest: Array,
) -> int:
    """Add pairs of ids to `tables[part]`: four slots a class, TN's as a dump, then the total.

    A row with anything but two ids below `classes` is left out, and flagged unless it is ignored.
    `no_truth` and `no_prediction` are values that count as NaN.
    """
    table, top, counted, faults = tables[part], highest[part], 0, 0
    first, last = share(len(truth), part, parts)
    for row in range(np.uint64(first), np.uint64(last)):
        if weights is not None and not is_weight(weights[row]):
            faults |= BAD_WEIGHT
        true, guess = truth[row], predicted[row]
        if ignored is not None and true == ignored:
            continue
        if not (_is_id(true, classes) & _is_id(guess, classes)):
            true_is_fine = _is_id(true, classes) or true != true or true == no_truth
            guess_is_fine = _is_id(guess, classes) or guess != guess or guess == no_prediction
            faults |= NAN_SCORE if true_is_fine and guess_is_fine else BAD_INDEX
            continue
        true_id, predicted_id = np.int64(true), np.int64(guess)
        right = true_id == predicted_id
        add_row(table, 4 * true_id + FN + right, weights, row)
        add_row(table, 4 * predicted_id + FP - right, weights, row)
        top, counted = max(top, true_id, predicted_id), counted + 1
        if weights is not None:
            add_row(table, 4 * classes, weights, row)
    if weights is None:
        table[4 * classes] += counted
    highest[part] = top
    return faults
