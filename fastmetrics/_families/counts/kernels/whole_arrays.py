"""Classify and count cells in whole-array steps, of which the kernels' NumPy forms are made.

Each step does for a run of rows what a helper of `tiles` does for a vector, and takes the same
operands. Most input is clean, so a mask of unusual cells is None if there are none, which spares
the passes that would apply it.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastmetrics._families.counts.kernels.tiles import (
    HALF_MAGNITUDE,
    OUTCOMES,
    in_registers,
    is_excused,
    is_weight,
)
from fastmetrics._inputs.kernels import SparseRows, entries_in
from fastmetrics._inputs.rows import first_out_of_range
from fastmetrics._jit.arithmetic import two_sum
from fastmetrics._jit.codes import BAD_INDEX, BAD_TRUTH, BAD_WEIGHT, LEFT_OUT, NAN_SCORE, TRUE
from fastmetrics._support.types import Array

_EACH_OUTCOME = np.arange(OUTCOMES, dtype=np.uint8).reshape(OUTCOMES, 1, 1)
_HALF_SIGN_BIT = 15
# NumPy's loops are slow along rows with fewer labels, so these are counted down the columns.
_FEWEST_LABELS_ACROSS = 32
# Going over so many idle tallies costs less than finding the ones in use.
_IDLE_TALLIES = 1024
_SIGNIFICANT_BITS = 53  # of a float64
_SMALLEST_FLOAT = math.ulp(0.0)


# Reading scores, truth and weights


def comparable_scores(scores: Array, half_infinity: int | None) -> tuple[Array, Array | None]:
    """Return values that sort as `scores` do, and which of them are NaN, as `comparable` does."""
    if half_infinity is not None:
        magnitude = scores & HALF_MAGNITUDE
        sign = scores >> _HALF_SIGN_BIT  # all bits, or none
        values = (magnitude ^ sign) - sign
        nan = magnitude > half_infinity
    elif scores.dtype.kind == "f":
        values = scores
        nan = np.isnan(scores)
    else:
        return scores, None
    return values, nan if np.count_nonzero(nan) else None


def true_and_odd(truth: Array, truth_rule: Array) -> tuple[Array, Array | None]:
    """Return which truth cells are 1, and which are neither 0 nor 1, as `read_truth` does."""
    rule = in_registers(truth_rule)
    if rule.any_true:
        return truth != 0, None
    true = truth == rule.one
    if np.count_nonzero(true) == np.count_nonzero(truth):
        return true, None
    return true, ~true & ((truth & rule.magnitude) != 0)


def weight_flag(weights: Array | None) -> int:
    """Return BAD_WEIGHT if one of `weights` is not valid, and else 0."""
    return 0 if weights is None or np.all(is_weight(weights)) else BAD_WEIGHT


def cuts_of_labels(cycle: Array, labels: int) -> Array:
    """Return the cuts of a cycle as one for all labels if they are alike, and else one for each."""
    cuts = cycle[:labels]
    return cuts[:1] if len(cuts) < labels or (cuts == cuts[0]).all() else cuts


# From cells to codes


def classify_cells(
    truth: Array | None, truth_rule: Array, scores: Array, half_infinity: int | None, cuts: Array
) -> tuple[Array, int]:
    """Return the code of each cell and the fault flags, as `classify` does.

    `truth` has the shape of `scores`, or is None if all is false. `cuts` broadcasts to that shape.
    """
    values, nan = comparable_scores(scores, half_infinity)
    codes = (values >= cuts).view(np.uint8)
    faults = 0
    if truth is not None:
        true, odd = true_and_odd(truth, truth_rule)
        codes |= true.view(np.uint8) * np.uint8(TRUE)
        if odd is not None:
            codes[odd] = LEFT_OUT
            if not is_excused(truth[odd], in_registers(truth_rule)).all():
                faults |= BAD_TRUTH
            if nan is not None:
                nan &= ~odd
    if nan is not None and nan.any():
        codes[nan] = LEFT_OUT
        faults |= NAN_SCORE
    return codes, faults


def mark_cells(codes: Array, truth: SparseRows, rows: slice) -> int:
    """Add these rows of sparse truth to `codes[row, label]`, as `mark_sparse_truth` does."""
    entries, owners = entries_in(truth.indptr, rows)
    labels = truth.indices[entries]
    if first_out_of_range(labels, codes.shape[1]) is not None:
        return BAD_INDEX
    # A repeated cell is written only once, so each mark has a pass of its own.
    for mark in (TRUE, LEFT_OUT):
        is_marked = truth.values[entries] == mark
        cells = (owners[is_marked], labels[is_marked])
        codes[cells] = np.minimum(codes[cells] | mark, LEFT_OUT)
    return 0


# Counting codes


def tally_codes(
    codes: Array, rows: slice, weights: Array | None, counts: Array, row_counts: Array | None
) -> int:
    """Add the `codes[label, row]` of some `rows` to `counts[label, outcome]`.

    `weights` and `row_counts[outcome, row]` are those of all rows, and either may be None. Each
    outcome is summed apart, so a weighted count of no cells is exactly 0. Return BAD_WEIGHT.
    """
    if len(codes) < _FEWEST_LABELS_ACROSS:
        codes = np.ascontiguousarray(codes)
    masks = codes == _EACH_OUTCOME
    if row_counts is not None:
        row_counts[:, rows] += _count_along(masks, axis=1)
    if weights is None:
        counts += _count_along(masks, axis=2).T
        return 0
    counts += np.einsum("olr,r->ol", masks, weights[rows]).T
    return weight_flag(weights[rows])


def _count_along(masks: Array, axis: int) -> Array:
    """Return how many items are true along an axis, in the narrowest type, which adds fastest."""
    return np.add.reduce(masks.view(np.uint8), axis, np.min_scalar_type(masks.shape[axis]))


# Tables that `add_row` adds to


def count_into(table: Array, tallies: Array) -> None:
    """Add 1 to a flat `table` of integers at each of `tallies`, which may repeat."""
    # NumPy's quick loop needs an amount of the table's own type.
    np.add.at(table, tallies.ravel(), table.dtype.type(1))


def weigh_into(
    table: Array, tallies: Array, weights: Array, owners: Array | slice, total: int
) -> None:
    """Add the `weights` of some rows to a flat `table` of pairs of floats, as `add_row` does.

    Each of `tallies[:, entry]` gets `weights[owners][entry]`, and no row may add to a tally twice.
    The tally `total`, which lies above them all, gets every weight. The time follows the entries,
    however large the table is.
    """
    if total > tallies.size + _IDLE_TALLIES:
        used, numbers = np.unique(tallies, return_inverse=True)
        tallies = numbers.reshape(tallies.shape)
        used = np.append(used, total)
    else:
        used = np.arange(total + 1)

    high = table[2 * used]
    low = table[2 * used + 1]
    for part in _exact_parts(weights):
        sums = np.zeros(len(used))
        sums[-1] = part.sum()
        for of_entries in tallies:
            sums += np.bincount(of_entries, part[owners], len(used))
        high, lost = two_sum(high, sums)
        low += lost
    table[2 * used], table[2 * used + 1] = two_sum(high, low)


def _exact_parts(weights: Array) -> Iterator[Array]:
    """Yield arrays that add up to `weights`, in each of which any items sum without rounding.

    A part has the leading bits of what is left, as multiples of one unit. It leaves enough bits
    free for the carries of all its items. Most weights need two parts, and whole numbers one.
    Nothing is yielded if a weight is not finite.
    """
    bits = _SIGNIFICANT_BITS - len(weights).bit_length()
    rest = weights
    while True:
        largest = np.abs(rest).max(initial=0)
        if not 0 < largest < np.inf:
            return
        _, exponent = math.frexp(largest)
        unit = max(math.ldexp(1, exponent - bits), _SMALLEST_FLOAT)
        part = np.trunc(rest / unit) * unit
        yield part
        rest = rest - part
