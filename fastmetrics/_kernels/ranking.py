"""Rank cells among a few sorted keys, usually the scores of their label's positives.

A line (a label, or a row) has the distinct keys `keys[starts[line]:starts[line + 1]]`, ascending
and ending in +inf. Each key has four slots: the cells between it and the key before, false then
true, and the cells equal to it, false then true. NaN is not counted.
"""

import numpy as np

from fastmetrics._kernels.cells import READ_AHEAD
from fastmetrics._kernels.codes import BELOW, EQUAL, SUSPECT
from fastmetrics._kernels.compiler import helper, inlined
from fastmetrics._kernels.launcher import kernel, share
from fastmetrics._kernels.simd import (
    Vector,
    bitmask,
    count_bits,
    first_bits,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
)
from fastmetrics._kernels.transposing import TILE_LABELS, transpose
from fastmetrics._types import Array

_FAN, _LEAF, _BATCH = 16, 32, 64
_SAMPLES = _FAN * _FAN


@inlined
def _first_not_less(keys: Vector, score: float) -> int:
    """Lanes after the first such key may hold anything. NaN gives 0."""
    return lowest_bit(~bitmask(keys < score))


@helper
def _rank_line(
    truth: Array, scores: Array, weights: Array | None, keys: Array, count: int, slots: Array
) -> None:
    """Count cells among the first `count` keys, by a search that never branches on a score.

    Two vectors of samples narrow the keys down, halving goes on if need be, and a vector of keys
    settles it. Each step runs for a batch of cells, so that their cache misses overlap.
    """
    samples, roots = scratch(_SAMPLES, keys.dtype), scratch(_FAN, keys.dtype)
    found, stride = scratch(_BATCH, np.int64), count
    sampled = count > _LEAF and len(scores) >= _BATCH
    if sampled and count < 8 * len(scores):  # most will be needed, and come sooner in order
        for key in range(0, count, 16):
            prefetch(keys, key, 16)
            prefetch(slots, 4 * key, 64)
    if sampled:
        stride = (count + _SAMPLES - 1) // _SAMPLES
        for sample in range(_SAMPLES):
            samples[sample] = roots[sample // _FAN] = keys[min((sample + 1) * stride, count) - 1]
    for start in range(0, len(scores), _BATCH):
        batch, true = scores[start : start + _BATCH], truth[start:]
        for cell in range(np.uint64(len(batch))):
            sample = 0
            if sampled:
                sample = _FAN * _first_not_less(load(roots, 0, _FAN), batch[cell])
                sample += _first_not_less(load(samples, sample, _FAN), batch[cell])
            found[cell] = sample * stride
        span = stride
        while span > _LEAF:
            half = span >> 1
            for cell in range(np.uint64(len(batch))):
                middle = np.uint64(min(found[cell] + half, count) - 1)
                found[cell] += half & -np.int64(keys[middle] < batch[cell])
            span -= half
        for cell in range(np.uint64(len(batch))):
            score = batch[cell]
            key = found[cell] + _first_not_less(load_padded(keys, found[cell], _LEAF), score)
            found[cell] = 4 * key + EQUAL * (keys[np.uint64(key)] == score) + (true[cell] != 0)
        # Apart from the search: a store to an address not yet known holds up the loads after it.
        for cell in range(np.uint64(len(batch))):
            amount = 1 if weights is None else weights[np.uint64(start) + cell]
            slots[np.uint64(found[cell])] += amount * (batch[cell] == batch[cell])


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
        begin, count = starts[line], starts[line + 1] - starts[line]
        own_keys, own_slots = keys[begin:], slots[4 * begin :]
        if weights is None:
            _rank_line(truth[cells], scores[cells], None, own_keys, count, own_slots)
        if weights is not None:
            _rank_line(truth[cells], scores[cells], weights[cells], own_keys, count, own_slots)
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
    tile_rows: int,
) -> int:
    """For flattened rows. Tiles are transposed, so that one label's keys stay in the cache."""
    labels, true, tile = len(starts) - 1, truth_tiles[part], score_tiles[part]
    first, last = share(labels, part, parts)
    for left in range(first, last, TILE_LABELS):
        width = min(TILE_LABELS, last - left)
        for top in range(0, len(scores) // labels, tile_rows):
            rows = min(tile_rows, len(scores) // labels - top)
            transpose(truth, scores, top * labels + left, labels, rows, width, true, tile)
            for column in range(width):
                begin, end = starts[left + column], starts[left + column + 1]
                cells, own = tile[column, :rows], slots[4 * begin :]
                if weights is None:
                    _rank_line(true[column], cells, None, keys[begin:], end - begin, own)
                if weights is not None:
                    _rank_line(true[column], cells, weights[top:], keys[begin:], end - begin, own)
    return 0


@inlined
def first_not_below(keys: Array, key: int, score: float) -> int:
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
    """Count ascending scores, none NaN, as false; if `true`, move them from false to true."""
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
        key = first_not_below(keys, key, score)
        if key >= last_key:
            break
        slot = 4 * key + EQUAL * (keys[np.uint64(key)] == score)
        slots[np.uint64(slot + true)] += 1
        if true:
            slots[np.uint64(slot)] -= 1
    return 0


@kernel("places", "owners", "picked")
def pick_cells(
    part: int,
    parts: int,
    wanted: Array,
    scores: Array,
    indices: Array | None,
    labels: int,
    places: Array,
    owners: Array,
    picked: Array,
) -> int:
    """Copy the label and the score of each wanted cell, from `places[part]` on.

    With an empty `picked` it only counts them, into `places[part + 1]`.
    """
    first, last = share(len(wanted), part, parts)
    place = places[part] if len(picked) else 0
    row_start = first - first % labels
    for start in range(first, last, _BATCH):
        cells = bitmask(load_padded(wanted, start, _BATCH) != 0) & first_bits(last - start)
        if not len(picked):
            place += count_bits(cells)
            continue
        prefetch(scores, start + READ_AHEAD, _BATCH)
        while cells:
            cell, cells = start + lowest_bit(cells), cells & (cells - 1)
            picked[np.uint64(place)] = scores[np.uint64(cell)]
            if indices is not None:
                owners[np.uint64(place)] = indices[np.uint64(cell)]
            elif labels > 1:
                row_start = cell - cell % labels if cell - row_start >= labels else row_start
                owners[np.uint64(place)] = cell - row_start
            place += 1
    if not len(picked):
        places[part + 1] = place
    return 0


@kernel("starts", "keys")
def make_keys(
    part: int, parts: int, values: Array, indptr: Array, starts: Array, keys: Array
) -> int:
    """Keys from sorted lines without NaN, in one part."""
    made = np.uint64(0)
    for line in range(len(indptr) - 1):
        own = values[indptr[line] : indptr[line + 1]]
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
    faults = 0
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
            faults |= SUSPECT if own[BELOW + 1] else 0
        sums[0, line], sums[1, line], sums[2, line] = true, false, beaten
        sums[3, line], sums[4, line], sums[5, line] = tied, precisions, depth
    return faults
