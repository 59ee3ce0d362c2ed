"""Turn dense cells of any type into outcome codes, and count those codes a tile at a time.

`classify` writes one byte for each cell: its outcome, or LEFT_OUT. The other helpers count such
codes, so they need not know the types of the input. A tile of codes is small enough to stay in the
cache between the two steps.

A tile is strips of codes, end to end, with PADDING readable bytes after the last. A strip is a row,
or as many narrow rows as fill a vector, and its length is called the pitch. Every outcome has a
tally to itself here, so that a weighted count of no cells is exactly 0.

Counting reads no input, so it prefetches some `upcoming` scores as it goes. Memory would otherwise
idle, which costs 25%.
"""

from typing import NamedTuple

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
from fastmetrics._jit.marks import helper, inlined
from fastmetrics._jit.simd import (
    READ_AHEAD,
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

LANES = 64  # the cells that are classified at a time
WIDTH = 64  # the codes that are counted at a time
PADDING = 2 * WIDTH
OUTCOMES = 4
BYTE_CAPACITY = 255  # the strips that byte tallies can count
WEIGHED_ROWS = 32  # the rows that `weigh_across` takes at a time

# A pass over some codes prefetches one score for every so many of them.
CODES_PER_PREFETCH = 4
_PREFETCHED = WIDTH // CODES_PER_PREFETCH
_PREFETCHED_PER_ENTRY = 4

HALF_MAGNITUDE = 0x7FFF  # all bits of a 16-bit float but its sign
_WEIGHT_LANES = 8

# The sizes of the tables of `weigh_across`, which must be constants.
_ROW_PAIRS = WEIGHED_ROWS // 2
_CODES = LEFT_OUT + 1
_TABLE = OUTCOMES * _CODES * _CODES
_ALL_TABLES = _ROW_PAIRS * _TABLE
_ALL_OFFSETS = _ROW_PAIRS * WIDTH


# Reading scores, truth and weights


@inlined
def comparable(scores: Vector, half_infinity: int | None) -> tuple[Vector, Vector]:
    """Return values that sort as `scores` do, and which of them are NaN.

    Numba has no float16 or bfloat16, so they arrive as int16, and `half_infinity` has the bits of
    their infinity. It is None for any other type. Negating the magnitude of a negative half gives
    an integer in the right order, so nothing needs to be converted.
    """
    if half_infinity is None:
        return scores, scores != scores
    magnitude = scores & HALF_MAGNITUDE
    negated = (magnitude ^ -1) + 1
    return where(scores < 0, negated, magnitude), magnitude > half_infinity


@inlined
def any_nan(scores: Vector, half_infinity: int | None) -> int:
    """Return an integer that is 0 unless one of `scores` is NaN. It does not say which."""
    if half_infinity is None:
        return nan_bits(scores)
    return bitmask((scores & HALF_MAGNITUDE) > half_infinity)


@inlined
def watch_for_nan(watch: Vector, scores: Vector, half_infinity: int | None) -> Vector:
    """Return `watch`, which starts as zeros, changed so that it has a NaN once `scores` had one.

    A loop then needs only one test, at its end. Floats are simply added, so infinities of both
    signs raise a false alarm, which costs only time.
    """
    if half_infinity is None:
        return watch + scores
    magnitude = scores & HALF_MAGNITUDE
    return where(magnitude > watch, magnitude, watch)


class TruthPatterns(NamedTuple):
    """The bit patterns by which dense truth is read.

    Truth arrives as signed integers of its own width, so one loop serves every type of a width.
    """

    one: int  # the bits of 1
    magnitude: int  # the bits that are clear in 0, and in -0.0
    ignored: int  # the bits of `ignore_index`
    nan_above: int  # the magnitude above which a cell is a NaN that is omitted
    any_true: int  # the bits of which any makes a cell true: Pillow's booleans hold 255


@inlined
def in_registers(rule: Array) -> TruthPatterns:
    """Return the five items of a truth rule by name, so that a loop need not load them again."""
    return TruthPatterns(
        one=rule[0], magnitude=rule[1], ignored=rule[2], nan_above=rule[3], any_true=rule[4]
    )


@inlined
def read_truth(bits: Vector, rule: TruthPatterns) -> tuple[Vector, Vector]:
    """Return which truth cells are 1, and which are odd: neither 0 nor 1."""
    true = (bits == rule.one) | ((bits & rule.any_true) != 0)
    odd = (where(true, 0, bits) & rule.magnitude) != 0
    return true, odd


@inlined
def is_excused(bits: Vector, rule: TruthPatterns) -> Vector:
    """Return which truth cells the options leave out. The answer holds only for odd cells."""
    return (bits == rule.ignored) | ((bits & rule.magnitude) > rule.nan_above)


@inlined
def is_weight(weight: float) -> bool:
    """Return whether a weight, or each of a vector of them, is finite and not negative."""
    return (weight >= 0) & (weight < np.inf)


# From cells to codes


@inlined
def _decisions(scores: Vector, half_infinity: int | None, cuts: Vector) -> tuple[Vector, int]:
    """Return the codes and the fault flags of a vector of cells that are all false."""
    values, nan = comparable(scores, half_infinity)
    predicted = convert(values >= cuts, np.uint8)
    if not any_nan(scores, half_infinity):
        return predicted, 0
    return where(nan, LEFT_OUT, predicted), NAN_SCORE


@inlined
def _outcomes(
    bits: Vector, rule: TruthPatterns, scores: Vector, half_infinity: int | None, cuts: Vector
) -> tuple[Vector, int]:
    """Return the codes and the fault flags of a vector of cells, whose truth has these `bits`.

    The usual cells, with truth of plain zeros and ones and no NaN, take one branch between them.
    """
    values, nan = comparable(scores, half_infinity)
    predicted = convert(values >= cuts, np.uint8)
    true = bits == rule.one
    unusual = bitmask((bits != 0) ^ true) | any_nan(scores, half_infinity)
    if not unusual:
        return predicted | convert(true, np.uint8) * TRUE, 0

    true, odd = read_truth(bits, rule)
    outcomes = predicted | convert(true, np.uint8) * TRUE
    codes = where(odd | nan, LEFT_OUT, outcomes)
    bad_truth = bitmask(odd) & ~bitmask(is_excused(bits, rule))
    nan_scores = bitmask(nan) & ~bitmask(odd)
    faults = BAD_TRUTH if bad_truth else 0
    faults |= NAN_SCORE if nan_scores else 0
    return codes, faults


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
    """Write the outcome of each of the flat `scores` to `codes`, which has LANES bytes to spare.

    - `truth[truth_start:]` has the same cells, read by `truth_rule`. If `truth` is None, every cell
      is taken as false.
    - `cuts` has the lowest positive score of each cell. It is read in a cycle, so that vectors can
      run across the ends of rows, and repeats its first LANES items at its end.

    Return BAD_TRUTH and NAN_SCORE. Cells with those faults, and excused cells, get LEFT_OUT.
    """
    rule = in_registers(truth_rule)
    period = len(cuts) - LANES
    phase = 0
    faults = 0
    whole = len(scores) // LANES * LANES
    if truth is not None:
        cells = truth[truth_start : truth_start + len(scores)]

    for start in range(0, whole, LANES):
        prefetch(scores, start + READ_AHEAD, LANES)
        if truth is not None:
            prefetch(cells, start + READ_AHEAD, LANES)
        given = load(scores, start, LANES)
        cut = load(cuts, phase, LANES)
        if truth is None:
            code, flags = _decisions(given, half_infinity, cut)
        else:
            bits = load(cells, start, LANES)
            code, flags = _outcomes(bits, rule, given, half_infinity, cut)
        store(codes, start, code)
        faults |= flags
        phase += LANES
        if phase >= period:
            phase -= period

    # The last, partial vector is apart, which keeps the test for padding out of the loop.
    if whole < len(scores):
        given = load_padded(scores, whole, LANES)
        cut = load(cuts, phase, LANES)
        if truth is None:
            code, flags = _decisions(given, half_infinity, cut)
        else:
            bits = load_padded(cells, whole, LANES)
            code, flags = _outcomes(bits, rule, given, half_infinity, cut)
        store(codes, whole, code)
        faults |= flags
    return faults


@helper
def mark_sparse_truth(
    indptr: Array, indices: Array, marks: Array, labels: int, codes: Array, upcoming: Array
) -> int:
    """Add sparse truth to `codes`, whose rows of `labels` cells were classified as all false.

    `indptr`, `indices` and `marks` are those rows in CSR form. A mark is TRUE, LEFT_OUT or 0.
    Return BAD_INDEX at the first label that is out of range.
    """
    for row in range(len(indptr) - 1):
        row_codes = codes[row * labels : (row + 1) * labels]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(upcoming, _PREFETCHED_PER_ENTRY * (np.int64(entry) - indptr[0]), 1)
            label = np.uint64(indices[entry])
            if label >= np.uint64(labels):
                return BAD_INDEX
            marked = np.int64(row_codes[label] | marks[entry])
            row_codes[label] = min(marked, LEFT_OUT)
    return 0


# Counting codes


@helper
def tally_across(codes: Array, strips: int, pitch: int, lanes: Array, upcoming: Array) -> None:
    """Add the outcomes of some strips to the byte tallies `lanes[outcome, position]`.

    With bytes, one addition counts WIDTH cells. The loop goes down the strips, so that the tallies
    stay in registers. The caller must flush them before they pass BYTE_CAPACITY.
    """
    tn_lanes = lanes[TN]
    fp_lanes = lanes[FP]
    fn_lanes = lanes[FN]
    tp_lanes = lanes[TP]
    for start in range(0, pitch, WIDTH):
        tn = load(tn_lanes, start, WIDTH)
        fp = load(fp_lanes, start, WIDTH)
        fn = load(fn_lanes, start, WIDTH)
        tp = load(tp_lanes, start, WIDTH)
        for strip in range(strips):
            code = load(codes, strip * pitch + start, WIDTH)
            counted = start * strips + strip * WIDTH
            prefetch(upcoming, counted // CODES_PER_PREFETCH, _PREFETCHED)
            tn += convert(code == TN, np.uint8)
            fp += convert(code == FP, np.uint8)
            fn += convert(code == FN, np.uint8)
            tp += convert(code == TP, np.uint8)
        store(tn_lanes, start, tn)
        store(fp_lanes, start, fp)
        store(fn_lanes, start, fn)
        store(tp_lanes, start, tp)


@helper
def flush_lanes(lanes: Array, pitch: int, counts: Array) -> None:
    """Add the byte tallies `lanes[outcome, position]` to `counts[label, outcome]`, and clear them.

    If a strip holds several rows, each label has a position for each of them.
    """
    labels = len(counts)
    for first in range(0, pitch, labels):
        tn = lanes[TN, first:]
        fp = lanes[FP, first:]
        fn = lanes[FN, first:]
        tp = lanes[TP, first:]
        for label in range(np.uint64(labels)):
            counts[label, TN] += tn[label]
            counts[label, FP] += fp[label]
            counts[label, FN] += fn[label]
            counts[label, TP] += tp[label]
    clear_lanes(lanes, pitch)


@inlined
def clear_lanes(lanes: Array, pitch: int) -> None:
    """Set the byte tallies of one strip to 0, up to the end of its last vector."""
    for outcome in range(OUTCOMES):
        for start in range(0, pitch, WIDTH):
            store(lanes[outcome], start, splat(np.uint8(0), WIDTH))


@inlined
def tally_along(codes: Array, start: int, length: int, counts: Array, upcoming: Array) -> None:
    """Add the outcomes of `codes[start:start + length]` to `counts[outcome]`, by counting bits."""
    tn = fp = fn = tp = 0
    for done in range(0, length, WIDTH):
        code = load(codes, start + done, WIDTH)
        prefetch(upcoming, (start + done) // CODES_PER_PREFETCH, _PREFETCHED)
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
    """Add the outcome of each of `codes[:length]` to `counts[outcome, start + position]`.

    Each outcome has a pass of its own, which the compiler can vectorize.
    """
    for outcome in range(OUTCOMES):
        tallies = counts[outcome, start:]
        for position in range(np.uint64(length)):
            tallies[position] += codes[position] == outcome


# Weighing codes


@helper
def weigh_along(codes: Array, weights: Array, counts: Array) -> int:
    """Add each of `weights` to `counts[outcome]`, for the code at the same position.

    Return BAD_WEIGHT if one of them is not valid.
    """
    tn = fp = fn = tp = splat(0.0, _WEIGHT_LANES)
    valid = -1
    for start in range(0, len(weights), _WEIGHT_LANES):
        code = convert(load(codes, start, _WEIGHT_LANES), np.int64)
        weight = load_padded(weights, start, _WEIGHT_LANES)
        valid &= bitmask(is_weight(weight))
        tn += where(code == TN, weight, 0)
        fp += where(code == FP, weight, 0)
        fn += where(code == FN, weight, 0)
        tp += where(code == TP, weight, 0)
    counts[TN] += lane_sum(tn)
    counts[FP] += lane_sum(fp)
    counts[FN] += lane_sum(fn)
    counts[TP] += lane_sum(tp)
    return 0 if valid == first_bits(_WEIGHT_LANES) else BAD_WEIGHT


@inlined
def _one_hot(code: int, weight: float) -> Vector:
    """Return what a cell adds to its label's four tallies, which is nothing if it is left out."""
    weights = splat(weight, OUTCOMES)
    return where(lane_numbers(weights) == code, weights, 0)


@inlined
def _tabulate_weights(weights: Array, tables: Array) -> int:
    """Write to `tables`, for each pair of rows, what each combination of two codes adds.

    Rows past the end of `weights` weigh 0. Return BAD_WEIGHT if a weight is not valid.
    """
    rows = len(weights)
    faults = 0
    for pair in range(_ROW_PAIRS):
        upper = weights[2 * pair] if 2 * pair < rows else 0.0
        lower = weights[2 * pair + 1] if 2 * pair + 1 < rows else 0.0
        if not (is_weight(upper) and is_weight(lower)):
            faults = BAD_WEIGHT
        for combination in range(_CODES * _CODES):
            from_upper = _one_hot(combination // _CODES, upper)
            from_lower = _one_hot(combination % _CODES, lower)
            store(tables, pair * _TABLE + OUTCOMES * combination, from_upper + from_lower)
    return faults


@helper
def weigh_across(codes: Array, weights: Array, counts: Array, upcoming: Array) -> int:
    """Add up to WEIGHED_ROWS rows of `codes`, with a weight each, to `counts[label, outcome]`.

    Two rows have 25 combinations of codes. A table holds what each adds to a label's four
    tallies, so two cells cost one vector addition. Return BAD_WEIGHT if a weight is not valid.
    """
    rows = len(weights)
    labels = len(counts)
    tables = scratch(_ALL_TABLES, np.float64)
    offsets = scratch(_ALL_OFFSETS, np.uint8)
    faults = _tabulate_weights(weights, tables)
    for start in range(0, labels, WIDTH):
        # Find each label's offset in each pair's table. The last row stands in for missing ones.
        for pair in range(_ROW_PAIRS):
            upper = load(codes, min(2 * pair, rows - 1) * labels + start, WIDTH)
            lower = load(codes, min(2 * pair + 1, rows - 1) * labels + start, WIDTH)
            store(offsets, pair * WIDTH, (upper * _CODES + lower) * OUTCOMES)

        for lane in range(min(WIDTH, labels - start)):
            prefetch(upcoming, (start + lane) * WEIGHED_ROWS, WEIGHED_ROWS)
            # With two sums, an addition need not wait for the one before.
            even = odd = splat(0.0, OUTCOMES)
            for pair in range(0, _ROW_PAIRS, 2):
                even_start = pair * _TABLE + offsets[pair * WIDTH + lane]
                even += load(tables, even_start, OUTCOMES)
                odd_start = (pair + 1) * _TABLE + offsets[(pair + 1) * WIDTH + lane]
                odd += load(tables, odd_start, OUTCOMES)
            tallies = counts[np.uint64(start + lane)]
            store(tallies, 0, load(tallies, 0, OUTCOMES) + (even + odd))
    return faults
