"""Count the outcome codes of a tile, which is small enough to be in the cache.

A tile is strips of codes, end to end, with PADDING readable bytes after the last. A strip is a row,
or as many narrow rows as fill a vector. Every outcome has a tally to itself: a weighted count found
by subtraction would not be exactly 0 when it should.

Tallies prefetch some `upcoming` scores as they go. Memory would otherwise idle, which costs 25%.
"""

import numpy as np

from fastmetrics._jit.codes import BAD_WEIGHT, FN, FP, LEFT_OUT, TN, TP
from fastmetrics._jit.compiler import helper, inlined
from fastmetrics._jit.simd import (
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._support.types import Array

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
