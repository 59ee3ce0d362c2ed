"""Binarize and validate dense cells of any type into one outcome code each."""

from typing import Any

import numpy as np

from fastmetrics._kernels.codes import (
    BAD_INDEX,
    BAD_TRUTH,
    FN,
    FP,
    LEFT_OUT,
    NAN_SCORE,
    TN,
    TP,
    TRUE,
)
from fastmetrics._kernels.compiler import helper, inlined
from fastmetrics._kernels.simd import (
    Vector,
    bitmask,
    convert,
    load,
    load_padded,
    nan_bits,
    prefetch,
    splat,
    store,
    where,
)
from fastmetrics._types import Array

LANES = 64
READ_AHEAD = 3072  # cells
_GROUP_CELLS = 8192
_PLAIN_LANES = 32  # with more, cuts and counters do not fit in the registers of AVX2


@inlined
def comparable(scores: Vector, half_infinity: int | None) -> tuple[Vector, Vector]:
    """Values that sort as the scores do, and which of them are NaN.

    float16 and bfloat16 arrive as int16, with the bits of their infinity.
    """
    if half_infinity is None:
        return scores, scores != scores
    magnitude = scores & 0x7FFF
    return where(scores < 0, (magnitude ^ -1) + 1, magnitude), magnitude > half_infinity


@inlined
def any_nan(scores: Vector, half_infinity: int | None) -> int:
    if half_infinity is None:
        return nan_bits(scores)
    return bitmask((scores & 0x7FFF) > half_infinity)


@inlined
def in_registers(rule: Array) -> tuple[Any, ...]:
    return rule[0], rule[1], rule[2], rule[3], rule[4]


@inlined
def read_truth(bits: Vector, rule: tuple[Any, ...]) -> tuple[Vector, Vector]:
    """Which cells are 1, and which are neither 0 nor 1.

    Truth arrives as signed integers of its own width, so one loop serves every type of a width.
    `rule` has the bits of 1, the bits that are clear in 0 (and in -0.0), the bits of
    `ignore_index`, the magnitude above which a cell is an omitted NaN, and the bits of which any
    makes a cell true: Pillow's booleans hold 255.
    """
    true = (bits == rule[0]) | ((bits & rule[4]) != 0)
    return true, (where(true, 0, bits) & rule[1]) != 0


@inlined
def is_excused(bits: Vector, rule: tuple[Any, ...]) -> Vector:
    """Which truth cells the options leave out."""
    return (bits == rule[2]) | ((bits & rule[1]) > rule[3])


@inlined
def _decisions(scores: Vector, half_infinity: int | None, cuts: Vector) -> tuple[Vector, int]:
    """`_outcomes` for cells that are all false."""
    values, nan = comparable(scores, half_infinity)
    code = convert(values >= cuts, np.uint8)
    if not any_nan(scores, half_infinity):
        return code, 0
    return where(nan, LEFT_OUT, code), NAN_SCORE


@inlined
def _outcomes(
    bits: Vector, rule: tuple[Any, ...], scores: Vector, half_infinity: int | None, cuts: Vector
) -> tuple[Vector, int]:
    """Codes and fault flags. Plain zeros and ones, the usual case, pass one branch."""
    values, nan = comparable(scores, half_infinity)
    code, true = convert(values >= cuts, np.uint8), bits == rule[0]
    if not bitmask((bits != 0) ^ true) | any_nan(scores, half_infinity):
        return code | convert(true, np.uint8) * TRUE, 0
    true, odd = read_truth(bits, rule)
    code = where(odd | nan, LEFT_OUT, code | convert(true, np.uint8) * TRUE)
    bad_truth = bitmask(odd) & ~bitmask(is_excused(bits, rule))
    return code, (bad_truth != 0) * BAD_TRUTH | (bitmask(nan) & ~bitmask(odd) != 0) * NAN_SCORE


@helper
def classify(
    truth: Array | None,
    truth_start: int,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    codes: Array,
) -> int:
    """Write the outcome of each of `scores` to `codes`, and return fault flags.

    `cuts` holds the lowest positive score of each cell. It is read in a cycle, and so repeats its
    first LANES entries at its end. Without `truth`, every cell is taken as false.
    """
    rule = in_registers(truth_rule)
    period, phase, faults = len(cuts) - LANES, 0, 0
    whole = len(scores) // LANES * LANES
    if truth is not None:
        cells = truth[truth_start : truth_start + len(scores)]
    for start in range(0, whole, LANES):
        prefetch(scores, start + READ_AHEAD, LANES)
        if truth is not None:
            prefetch(cells, start + READ_AHEAD, LANES)
        given, cut = load(scores, start, LANES), load(cuts, phase, LANES)
        if truth is None:
            code, found = _decisions(given, half_infinity, cut)
        else:
            code, found = _outcomes(load(cells, start, LANES), rule, given, half_infinity, cut)
        store(codes, start, code)
        faults |= found
        phase += LANES
        if phase >= period:
            phase -= period
    if whole < len(scores):
        given, cut = load_padded(scores, whole, LANES), load(cuts, phase, LANES)
        if truth is None:
            code, found = _decisions(given, half_infinity, cut)
        else:
            bits = load_padded(cells, whole, LANES)
            code, found = _outcomes(bits, rule, given, half_infinity, cut)
        store(codes, whole, code)
        faults |= found
    return faults


@helper
def count_plain_lines(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    lines: int,
    pitch: int,
    lanes: Array,
) -> bool:
    """`classify` and `tally_across` in one loop, for the usual cells: zeros, ones and no NaN.

    Returns whether all were such; if not, `lanes` is spoilt. Reads LANES cells past the last line.
    """
    group, suspects = max(4, _GROUP_CELLS // pitch), 0
    period = len(cuts) - LANES
    for first in range(0, lines, group):
        taken = min(group, lines - first)
        # Counters stay in registers down a group of lines, while the next is prefetched in order.
        ahead = (first + group) * pitch
        for start in range(0, pitch, _PLAIN_LANES):
            cut = load(cuts, start if start < period else 0, _PLAIN_LANES)
            predicted = true = tp = splat(np.uint8(0), _PLAIN_LANES)
            for at in range(first * pitch + start, (first + taken) * pitch + start, pitch):
                prefetch(scores, ahead, _PLAIN_LANES)
                prefetch(truth, ahead, _PLAIN_LANES)
                ahead += _PLAIN_LANES
                given, bits = load(scores, at, _PLAIN_LANES), load(truth, at, _PLAIN_LANES)
                values, _ = comparable(given, half_infinity)
                suspects |= bitmask((bits != 0) ^ (bits == one)) | any_nan(given, half_infinity)
                predicted += convert(values >= cut, np.uint8)
                true += convert(bits == one, np.uint8)
                tp += convert((bits == one) & (values >= cut), np.uint8)
            _add(lanes[TN], start, tp - predicted - true + taken)
            _add(lanes[FP], start, predicted - tp)
            _add(lanes[FN], start, true - tp)
            _add(lanes[TP], start, tp)
    return suspects == 0


@inlined
def _add(counters: Array, start: int, more: Vector) -> None:
    store(counters, start, load(counters, start, _PLAIN_LANES) + more)


@helper
def mark_sparse_truth(
    indptr: Array, indices: Array, marks: Array, labels: int, codes: Array, upcoming: Array
) -> int:
    """Add CSR rows of TRUE and LEFT_OUT marks to codes that were classified without truth."""
    for row in range(len(indptr) - 1):
        row_codes = codes[row * labels : (row + 1) * labels]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(upcoming, 4 * (np.int64(entry) - indptr[0]), 1)
            label = np.uint64(indices[entry])
            if label >= np.uint64(labels):
                return BAD_INDEX
            row_codes[label] = min(np.int64(row_codes[label] | marks[entry]), LEFT_OUT)
    return 0
