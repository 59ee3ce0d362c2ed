"""Rank cells among a few sorted keys, usually the scores of their label's positives.

A line (a label, or a row) has the distinct keys `keys[starts[line]:starts[line + 1]]`, ascending
and ending in +inf. Each key has four slots: the cells between it and the key before, false then
true, and the cells equal to it, false then true. NaN is not counted.
"""

import numpy as np

from fastmetrics._kernels.codes import BELOW, EQUAL
from fastmetrics._kernels.compiler import helper, inlined
from fastmetrics._kernels.launcher import kernel, share
from fastmetrics._kernels.simd import (
    convert,
    gather,
    load_padded,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._types import Array

TILE_LABELS, TILE_ROWS = 16, 1 << 14
SHORT_LINE = 48
_LANES, _LINE_PAIR = 32, 2 * TILE_LABELS


@helper
def _rank_line(
    truth: Array, scores: Array, weights: Array | None, keys: Array, slots: Array
) -> None:
    """A vector of binary searches at a time: they do not branch, so no input is slow."""
    found = scratch(_LANES, np.int32)
    for start in range(0, len(scores), _LANES):
        values = convert(load_padded(scores, start, _LANES), keys.dtype)
        position, span = splat(np.int32(0), _LANES), len(keys)
        while span > 1:
            half = span >> 1
            position = where(gather(keys, half - 1, position) < values, position + half, position)
            span -= half
        store(found, 0, position)
        for lane in range(np.uint64(min(_LANES, len(scores) - start))):
            cell, key = np.uint64(start) + lane, np.uint64(found[lane])
            slot = 4 * np.int64(key) + EQUAL * (keys[key] == scores[cell]) + (truth[cell] != 0)
            counted = scores[cell] == scores[cell]
            slots[np.uint64(slot)] += counted if weights is None else counted * weights[cell]


@kernel("slots")
def rank_lines(
    part: int,
    parts: int,
    truth: Array,
    scores: Array,
    weights: Array | None,
    indptr: Array,
    starts: Array,
    keys: Array,
    slots: Array,
) -> int:
    """For cells that lie line after line, with a weight each."""
    first, last = share(len(starts) - 1, part, parts)
    for line in range(first, last):
        cells = slice(indptr[line], indptr[line + 1])
        own_keys, own_slots = keys[starts[line] : starts[line + 1]], slots[4 * starts[line] :]
        if weights is None:
            _rank_line(truth[cells], scores[cells], None, own_keys, own_slots)
        if weights is not None:
            _rank_line(truth[cells], scores[cells], weights[cells], own_keys, own_slots)
    return 0


@kernel("slots", "truth_tiles", "score_tiles")
def rank_columns(
    part: int,
    parts: int,
    truth: Array,
    scores: Array,
    weights: Array | None,
    starts: Array,
    keys: Array,
    slots: Array,
    truth_tiles: Array,
    score_tiles: Array,
) -> int:
    """For flattened rows. Tiles are transposed, so that one label's keys stay in the cache."""
    labels, true, tile = len(starts) - 1, truth_tiles[part], score_tiles[part]
    first, last = share(labels, part, parts)
    for left in range(first, last, TILE_LABELS):
        width = min(TILE_LABELS, last - left)
        for top in range(0, len(scores) // labels, TILE_ROWS):
            rows = min(TILE_ROWS, len(scores) // labels - top)
            for row in range(np.uint64(rows)):
                cell = (top + np.int64(row)) * labels + left
                prefetch(scores, cell + 24 * labels, _LINE_PAIR)
                prefetch(truth, cell + 24 * labels + TILE_LABELS - 1, 1)
                for column in range(np.uint64(width)):
                    tile[column, row] = scores[np.uint64(cell) + column]
                    true[column, row] = truth[np.uint64(cell) + column]
            for column in range(width):
                begin, end = starts[left + column], starts[left + column + 1]
                line, own = (
                    (true[column], tile[column, :rows]),
                    (keys[begin:end], slots[4 * begin :]),
                )
                if weights is None:
                    _rank_line(line[0], line[1], None, own[0], own[1])
                if weights is not None:
                    _rank_line(line[0], line[1], weights[top:], own[0], own[1])
    return 0


@inlined
def _first_not_below(keys: Array, key: int, score: float) -> int:
    """Gallop on from `key`, in time that follows the logarithm of the distance."""
    last, step = len(keys) - 1, 1
    while keys[np.uint64(min(key + step - 1, last))] < score:
        key, step = key + step, 2 * step
    while step > 1:
        step >>= 1
        key += step * (keys[np.uint64(min(key + step - 1, last))] < score)
    return key


@kernel("slots")
def rank_sorted(part: int, parts: int, scores: Array, true: int, keys: Array, slots: Array) -> int:
    """Count one line's ascending scores as false; if `true`, move them from false to true."""
    first_key, last_key = share(len(keys), part, parts)
    key = first_key
    begin = 0
    if first_key:  # the first score above the keys of earlier parts
        span = len(scores)
        while span:
            lower = scores[begin + (span >> 1)] <= keys[first_key - 1]
            begin, span = (
                (begin + (span >> 1) + 1, span - (span >> 1) - 1) if lower else (begin, span >> 1)
            )
    for cell in range(np.uint64(begin), np.uint64(len(scores))):
        score = scores[cell]
        key = _first_not_below(keys, key, score)
        if key >= last_key or score != score:
            break
        slot = 4 * key + EQUAL * (keys[np.uint64(key)] == score)
        slots[np.uint64(slot + true)] += 1
        if true:
            slots[np.uint64(slot)] -= 1
    return 0


@kernel("values", "starts", "keys")
def make_keys(
    part: int, parts: int, values: Array, indptr: Array, starts: Array, keys: Array
) -> int:
    """Keys from lines without NaN, of which those longer than SHORT_LINE are sorted. One part."""
    made = np.uint64(0)
    for line in range(len(indptr) - 1):
        own = values[indptr[line] : indptr[line + 1]]
        for unsorted in range(1, len(own) if len(own) <= SHORT_LINE else 0):
            value, place = own[unsorted], unsorted
            while place and own[place - 1] > value:
                own[place], place = own[place - 1], place - 1
            own[place] = value
        starts[line], previous = made, np.nan
        for position in range(np.uint64(len(own))):
            keys[made] = value = own[position]
            made, previous = made + np.uint64((value != previous) & (value < np.inf)), value
        keys[made] = np.inf
        made += np.uint64(1)
    starts[-1] = made
    return 0


@kernel("tp", "fp")
def accumulate(part: int, parts: int, starts: Array, slots: Array, tp: Array, fp: Array) -> int:
    """The true and the false cells at or above each key."""
    first, last = share(len(starts) - 1, part, parts)
    for line in range(first, last):
        true = false = 0.0
        for key in range(starts[line + 1] - 1, starts[line] - 1, -1):
            own = slots[np.uint64(key)]
            true, false = true + own[EQUAL + 1], false + own[EQUAL]
            tp[np.uint64(key)], fp[np.uint64(key)] = true, false
            true, false = true + own[BELOW + 1], false + own[BELOW]
    return 0


@kernel("sums")
def sum_ranks(part: int, parts: int, starts: Array, slots: Array, unit: float, sums: Array) -> int:
    """`RankSums` for keys that include every positive, with weights multiplied by `unit`."""
    first, last = share(len(starts) - 1, part, parts)
    for line in range(first, last):
        true = false = beaten = tied = precisions = depth = 0.0
        for key in range(starts[line + 1] - 1, starts[line] - 1, -1):
            own = slots[np.uint64(key)]
            found, level = unit * own[EQUAL + 1], unit * own[EQUAL]
            beaten, tied = beaten + found * false, tied + found * level
            true, false = true + found, false + level
            if found:
                precisions, depth = precisions + found * (true / (true + false)), true + false
            false += unit * own[BELOW]
        sums[0, line], sums[1, line], sums[2, line] = true, false, beaten
        sums[3, line], sums[4, line], sums[5, line] = tied, precisions, depth
    return 0
