"""Binarize and validate dense cells of any type into one outcome code each."""

from typing import Any

import numpy as np

from fastmetrics._jit.codes import (
    BAD_INDEX,
    BAD_TRUTH,
    BAD_WEIGHT,
    FN,
    FP,
    LEFT_OUT,
    NAN_SCORE,
    TN,
    TP,
    TRUE,
)
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.simd import (
    READ_AHEAD,
    STREAM_AHEAD,
    STREAMS,
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    nan_bits,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._support.types import Array

LANES = 64
_CLEAN_LANES = 32  # with more, the loops do not fit in the registers of AVX2
_SHORTEST_STREAM = 8192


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

    Truth arrives as signed integers of the same width, so one loop serves every type of a width.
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
    """Codes and fault flags. Cells zeros and ones, the usual case, pass one branch."""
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


@inlined
def watch_for_nan(watch: Vector, scores: Vector, half_infinity: int | None) -> Vector:
    """A vector that has `any_nan` from the first NaN on. So has a sum of both infinities."""
    if half_infinity is None:
        return watch + scores
    return where((scores & 0x7FFF) > watch, scores & 0x7FFF, watch)


@helper
def count_clean_strips(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    strips: int,
    pitch: int,
    lanes: Array,
) -> bool:
    """`classify` and `tally_across` in one loop, for the usual cells: zeros, ones and no NaN.

    `lanes` must be clear. Returns whether all cells were such; if not, `lanes` is spoilt. Reads
    LANES cells past the last strip, and each stream in order, which hardware prefetchers reward.
    """
    predicted, trues, tp = lanes[FP], lanes[FN], lanes[TP]
    watch, odd = splat(scores.dtype.type(0), _CLEAN_LANES), splat(truth.dtype.type(0), _CLEAN_LANES)
    period = len(cuts) - LANES
    stretch = (strips + STREAMS - 1) // STREAMS * pitch
    for first in range(0, stretch, pitch):
        for start in range(0, pitch, _CLEAN_LANES):
            cut = load(cuts, start if start < period else 0, _CLEAN_LANES)
            positives = load(predicted, start, _CLEAN_LANES)
            ones, hits = load(trues, start, _CLEAN_LANES), load(tp, start, _CLEAN_LANES)
            at = first + start
            while at - start < strips * pitch:
                prefetch(scores, at + STREAM_AHEAD, _CLEAN_LANES)
                prefetch(truth, at + STREAM_AHEAD, _CLEAN_LANES)
                given, bits = load(scores, at, _CLEAN_LANES), load(truth, at, _CLEAN_LANES)
                positive, true = comparable(given, half_infinity)[0] >= cut, bits == one
                watch, odd = watch_for_nan(watch, given, half_infinity), odd | where(true, 0, bits)
                positives += convert(positive, np.uint8)
                ones += convert(true, np.uint8)
                hits += convert(positive & true, np.uint8)
                at += stretch
            store(predicted, start, positives)
            store(trues, start, ones)
            store(tp, start, hits)
    for start in range(0, pitch, LANES):
        both = load(tp, start, LANES)
        fp, fn = load(predicted, start, LANES) - both, load(trues, start, LANES) - both
        store(predicted, start, fp)
        store(trues, start, fn)
        store(lanes[TN], start, splat(np.uint8(strips), LANES) - both - fp - fn)
    return not any_nan(watch, half_infinity) | bitmask(odd != 0)


@helper
def count_clean_run(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    counts: Array,
    gaps: tuple[int, int],
) -> bool:
    """The same for whole vectors of one label. `counts[outcome]` changes only if all were usual.

    `gaps` says how many cells after its end the next run of truth, and of scores, starts.
    """
    watch, odd = splat(scores.dtype.type(0), _CLEAN_LANES), splat(truth.dtype.type(0), _CLEAN_LANES)
    cut, predicted, trues, tp = splat(cuts[0], _CLEAN_LANES), 0, 0, 0
    streams = min(STREAMS, 1 + len(scores) // _SHORTEST_STREAM)
    stretch = (len(scores) // _CLEAN_LANES + streams - 1) // streams * _CLEAN_LANES
    ahead = STREAM_AHEAD if streams > 1 else READ_AHEAD
    for first in range(0, stretch, _CLEAN_LANES):
        at = first
        while at < len(scores):
            beyond = at + ahead >= len(scores)
            prefetch(truth, at + ahead + beyond * gaps[0], _CLEAN_LANES)
            prefetch(scores, at + ahead + beyond * gaps[1], _CLEAN_LANES)
            given, bits = load(scores, at, _CLEAN_LANES), load(truth, at, _CLEAN_LANES)
            positive, true = bitmask(comparable(given, half_infinity)[0] >= cut), bits == one
            watch, odd = watch_for_nan(watch, given, half_infinity), odd | where(true, 0, bits)
            predicted, trues = predicted + count_bits(positive), trues + count_bits(bitmask(true))
            tp, at = tp + count_bits(positive & bitmask(true)), at + stretch
    if any_nan(watch, half_infinity) | bitmask(odd != 0):
        return False
    counts[TN] += len(scores) - predicted - trues + tp
    counts[FP] += predicted - tp
    counts[FN] += trues - tp
    counts[TP] += tp
    return True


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


# Count the outcome codes of a tile, which is small enough to be in the cache.
#
# A tile is strips of codes, end to end, with PADDING readable bytes after the last. A strip is a
# row,
# or as many narrow rows as fill a vector. Every outcome has a tally to itself: a weighted count
# found
# by subtraction would not be exactly 0 when it should.
#
# Tallies prefetch some `upcoming` scores as they go. Memory would otherwise idle, which costs 25%.

WIDTH = 64  # codes in a vector
PADDING = 2 * WIDTH
BYTE_CAPACITY = 255
WEIGHED_ROWS = 32

_QUARTER = WIDTH // 4
_PAIRS = WEIGHED_ROWS // 2
_CODES = LEFT_OUT + 1
_TABLE = 4 * _CODES * _CODES
_ALL_TABLES = _PAIRS * _TABLE
_ALL_OFFSETS = _PAIRS * WIDTH


@inlined
def is_weight(weight: float) -> bool:
    return (weight >= 0) & (weight < np.inf)


@helper
def tally_across(codes: Array, strips: int, pitch: int, lanes: Array, upcoming: Array) -> None:
    """Add each position's outcomes to byte tallies `lanes[outcome, position]`."""
    tns, fps, fns, tps = lanes[TN], lanes[FP], lanes[FN], lanes[TP]
    for start in range(0, pitch, WIDTH):
        tn, fp = load(tns, start, WIDTH), load(fps, start, WIDTH)
        fn, tp = load(fns, start, WIDTH), load(tps, start, WIDTH)
        for strip in range(strips):
            code = load(codes, strip * pitch + start, WIDTH)
            prefetch(upcoming, (start * strips + strip * WIDTH) // 4, _QUARTER)
            tn += convert(code == TN, np.uint8)
            fp += convert(code == FP, np.uint8)
            fn += convert(code == FN, np.uint8)
            tp += convert(code == TP, np.uint8)
        store(tns, start, tn)
        store(fps, start, fp)
        store(fns, start, fn)
        store(tps, start, tp)


@helper
def flush_lanes(lanes: Array, pitch: int, counts: Array) -> None:
    """Move byte tallies to `counts[position, outcome]`. A strip may hold several rows of it."""
    for first in range(0, pitch, len(counts)):
        tn, fp, fn, tp = lanes[TN, first:], lanes[FP, first:], lanes[FN, first:], lanes[TP, first:]
        for position in range(np.uint64(len(counts))):
            counts[position, TN] += tn[position]
            counts[position, FP] += fp[position]
            counts[position, FN] += fn[position]
            counts[position, TP] += tp[position]
    clear_lanes(lanes, pitch)


@inlined
def clear_lanes(lanes: Array, pitch: int) -> None:
    for outcome in range(4):
        for start in range(0, pitch, WIDTH):
            store(lanes[outcome], start, splat(np.uint8(0), WIDTH))


@inlined
def tally_along(codes: Array, start: int, length: int, counts: Array, upcoming: Array) -> None:
    """Add the outcomes of one strip to `counts[outcome]`."""
    tn = fp = fn = tp = 0
    for done in range(0, length, WIDTH):
        code = load(codes, start + done, WIDTH)
        prefetch(upcoming, (start + done) // 4, _QUARTER)
        inside = first_bits(length - done)
        tn += count_bits(bitmask(code == TN) & inside)
        fp += count_bits(bitmask(code == FP) & inside)
        fn += count_bits(bitmask(code == FN) & inside)
        tp += count_bits(bitmask(code == TP) & inside)
    counts[TN] += tn
    counts[FP] += fp
    counts[FN] += fn
    counts[TP] += tp


@helper
def tally_each(codes: Array, start: int, length: int, counts: Array) -> None:
    """Add each of one strip's outcomes to `counts[outcome, start + position]`."""
    for outcome in range(4):
        tallies = counts[outcome, start:]
        for position in range(np.uint64(length)):
            tallies[position] += codes[position] == outcome


@helper
def weigh_along(codes: Array, weights: Array, counts: Array) -> int:
    """Add the outcomes of one strip, with a weight each, to `counts[outcome]`."""
    tn = fp = fn = tp = splat(0.0, 8)
    valid = -1
    for start in range(0, len(weights), 8):
        code, weight = convert(load(codes, start, 8), np.int64), load_padded(weights, start, 8)
        valid &= bitmask((weight >= 0) & (weight < np.inf))
        tn += where(code == TN, weight, 0)
        fp += where(code == FP, weight, 0)
        fn += where(code == FN, weight, 0)
        tp += where(code == TP, weight, 0)
    counts[TN] += lane_sum(tn)
    counts[FP] += lane_sum(fp)
    counts[FN] += lane_sum(fn)
    counts[TP] += lane_sum(tp)
    return 0 if valid == 0xFF else BAD_WEIGHT


@inlined
def _one_hot(code: int, weight: float) -> Vector:
    weights = splat(weight, 4)
    return where(lane_numbers(weights) == code, weights, 0)


@helper
def weigh_across(codes: Array, weights: Array, counts: Array, upcoming: Array) -> int:
    """Add up to WEIGHED_ROWS rows, with a weight each, to `counts[label, outcome]`.

    Two rows have 25 combinations of codes. A table holds what each adds to a label's four
    tallies, so two cells cost one vector addition.
    """
    rows, labels, faults = len(weights), len(counts), 0
    tables, offsets = scratch(_ALL_TABLES, np.float64), scratch(_ALL_OFFSETS, np.uint8)
    for pair in range(_PAIRS):
        upper = weights[2 * pair] if 2 * pair < rows else 0.0
        lower = weights[2 * pair + 1] if 2 * pair + 1 < rows else 0.0
        if not (is_weight(upper) and is_weight(lower)):
            faults = BAD_WEIGHT
        for combination in range(_CODES * _CODES):
            both = _one_hot(combination // _CODES, upper) + _one_hot(combination % _CODES, lower)
            store(tables, pair * _TABLE + 4 * combination, both)
    for start in range(0, labels, WIDTH):
        for pair in range(_PAIRS):
            above = load(codes, min(2 * pair, rows - 1) * labels + start, WIDTH)
            below = load(codes, min(2 * pair + 1, rows - 1) * labels + start, WIDTH)
            store(offsets, pair * WIDTH, (above * _CODES + below) * 4)
        for lane in range(min(WIDTH, labels - start)):
            prefetch(upcoming, (start + lane) * WEIGHED_ROWS, WEIGHED_ROWS)
            even = odd = splat(0.0, 4)
            for pair in range(0, _PAIRS, 2):
                even += load(tables, pair * _TABLE + offsets[pair * WIDTH + lane], 4)
                odd += load(tables, (pair + 1) * _TABLE + offsets[(pair + 1) * WIDTH + lane], 4)
            tallies = counts[np.uint64(start + lane)]
            store(tallies, 0, load(tallies, 0, 4) + (even + odd))
    return faults
