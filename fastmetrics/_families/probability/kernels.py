"""The losses of cells that are each true or false."""

import math

import numpy as np

from fastmetrics._jit.arithmetic import exp, two_sum
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    STREAM_AHEAD,
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    load_padded,
    nan_bits,
    prefetch,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._support.types import Array

LANES = 32
CLIP = 1e-15
CALIBRATION_BINS = 15
CLIPPED_LOGITS = 2  # as `from_logits`, for ChaLearn's loss, which is defined with the clip
_LAST_BIN = CALIBRATION_BINS - 1
_GROUP = 8
_TILE, _UNFLUSHED = 256, 1 << 15
_TABLES, _TABLE = 8, 64
_ALL_TABLES = _TABLES * _TABLE
_TINY = 1e-180  # times a group of clipped probabilities, still a normal float64
MOST_LOSS = -math.log(CLIP), -math.log(1 - (1 - CLIP))  # of a true cell, and of a false one
LEAST_LOSS = -math.log(1 - CLIP)


@inlined
def _are_probabilities(truth: Vector, scores: Vector) -> int:
    """A bit for each cell with such a score, and with 0 or 1 as its truth."""
    return bitmask((scores >= 0) & (scores <= 1) & (truth < 2))


@kernel("products", "losses", "trues")
def multiply_likelihoods(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    strips: int,
    pitch: int,
    products: Array,
    losses: Array,
    trues: Array,
) -> int:
    """Log loss with a logarithm only when a product nears underflow: `losses - log(products)`.

    Reads LANES cells past the last strip. If it flags a cell, the sums are spoilt.
    """
    product_of, loss_of, true_of, suspects = products[thread], losses[thread], trues[thread], 0
    first, last = share(strips, thread, threads)
    stretch = (last - first + _GROUP - 1) // _GROUP  # a group's strips are in streams of their own
    for top in range(first, first + stretch):
        for start in range(0, pitch, LANES):
            product, true = load(product_of, start, LANES), splat(np.uint8(0), LANES)
            at = top * pitch + start
            while at < last * pitch:
                prefetch(scores, at + STREAM_AHEAD, LANES)
                prefetch(truth, at + STREAM_AHEAD, LANES)
                bits, given = load(truth, at, LANES), load(scores, at, LANES)
                suspects |= ~_are_probabilities(bits, given)
                chance = convert(given, np.float64)
                chance = where(chance > CLIP, chance, CLIP)
                chance = where(chance < 1 - CLIP, chance, 1 - CLIP)
                product *= where(bits != 0, chance, splat(1.0, LANES) - chance)
                true, at = true + bits, at + stretch * pitch
            store(product_of, start, product)
            store(true_of, start, load(true_of, start, LANES) + convert(true, np.uint32))
            if bitmask(product < _TINY):
                for lane in range(start, start + LANES):
                    loss_of[lane] -= math.log(product_of[lane])
                    product_of[lane] = 1
    return SUSPECT if suspects & ((1 << LANES) - 1) else 0


@inlined
def _add(pairs: Array, at: int, value: float) -> None:
    """Add to a (sum, lost) pair, so that long sums do not drift."""
    high, low = np.uint64(2 * at), np.uint64(2 * at + 1)
    pairs[high], lost = two_sum(pairs[high], value)
    pairs[low] += lost if lost == lost else 0.0  # nothing is lost from an infinite sum


@inlined
def _log_loss(score: float, true: bool, from_logits: int) -> float:
    if from_logits:
        against = -score if true else score
        loss = max(against, 0.0) + math.log1p(math.exp(-abs(against)))
        if from_logits != CLIPPED_LOGITS:
            return loss
        return min(max(loss, LEAST_LOSS), MOST_LOSS[0] if true else MOST_LOSS[1])
    chance = min(max(score, CLIP), 1 - CLIP)
    return -math.log(chance if true else 1 - chance)


@inlined
def _calibrate(score: float, from_logits: int) -> tuple[float, int]:
    """The probability, and its bin."""
    chance = 1 / (1 + math.exp(-score)) if from_logits else min(max(score, 0.0), 1.0)
    return chance, min(np.int64(chance * CALIBRATION_BINS), CALIBRATION_BINS - 1)


@kernel("by_bin")
def bin_probabilities(thread: int, threads: int, truth: Array, scores: Array, by_bin: Array) -> int:
    """`sum_losses`' bins for whole vectors of probabilities, with all squared errors in the first.

    If it flags a cell, the sums are spoilt.
    """
    # A pair holds the sum and the number of the false, or the true, cells of one bin. Neighbours
    # have separate tables, or each addition would wait for the one before.
    tables, places = scratch(_ALL_TABLES, np.float64), scratch(_TILE, np.int32)
    chances, first_lane = scratch(_TILE, np.float64), lane_numbers(splat(0.0, 2)) == 0
    lane_table = (lane_numbers(splat(np.int32(0), LANES)) & (_TABLES - 1)) * _TABLE
    first, last = share(len(scores) // LANES, thread, threads)
    valid = -1
    for flushed in range(first * LANES, last * LANES, _UNFLUSHED):
        squares, stop = splat(0.0, LANES), min(last * LANES, flushed + _UNFLUSHED)
        for at in range(0, _ALL_TABLES, LANES):
            store(tables, at, splat(0.0, LANES))
        for tile in range(flushed, stop, _TILE):
            cells = min(_TILE, stop - tile)
            for at in range(0, cells, LANES):
                prefetch(scores, tile + at + READ_AHEAD, LANES)
                prefetch(truth, tile + at + READ_AHEAD, LANES)
                bits, given = load(truth, tile + at, LANES), load(scores, tile + at, LANES)
                valid &= _are_probabilities(bits, given)
                chance = convert(given, np.float64)
                error = chance - convert(bits, np.float64)
                squares += error * error
                scaled = where(chance > 0, chance * CALIBRATION_BINS, 0)
                place = truncate(where(scaled < _LAST_BIN, scaled, _LAST_BIN))
                store(places, at, lane_table + place * 4 + convert(bits != 0, np.int32) * 2)
                store(chances, at, chance)
            for cell in range(np.uint64(cells)):
                added = where(first_lane, splat(chances[cell], 2), 1)
                store(tables, places[cell], load(tables, places[cell], 2) + added)
        _add(by_bin[thread], 2, lane_sum(squares))
        for place in range(CALIBRATION_BINS):
            sums = splat(0.0, 4)
            for table in range(_TABLES):
                sums += load(tables, table * _TABLE + 4 * place, 4)
            store(chances, 0, sums)
            _add(by_bin[thread], 4 * place, chances[3])
            _add(by_bin[thread], 4 * place + 1, chances[0] + chances[2])
            _add(by_bin[thread], 4 * place + 3, chances[1] + chances[3])
    return 0 if count_bits(valid) >= LANES else SUSPECT


@kernel("losses")
def log_loss_of_each(
    thread: int, threads: int, truth: Array, scores: Array, from_logits: int, losses: Array
) -> int:
    """A cell that is left out loses nothing."""
    first, last = share(len(scores), thread, threads)
    for cell in range(np.uint64(first), np.uint64(last)):
        score = np.float64(scores[cell])
        losses[cell] = _log_loss(score, truth[cell] != 0, from_logits) if score == score else 0.0
    return 0


@kernel("sums")
def calibrate_each_row(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    from_logits: int,
    sums: Array,
) -> int:
    """Add to `sums[row]`: each bin's truth less its probabilities, squared errors, kept cells."""
    first, last = share(len(sums), thread, threads)
    for row in range(first, last):
        row_sums, squares, kept = sums[row], 0.0, 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if scores[entry] == scores[entry]:
                chance, place = _calibrate(np.float64(scores[entry]), from_logits)
                error = (truth[entry] != 0) - chance
                row_sums[np.uint64(place)] += error
                squares, kept = squares + error * error, kept + 1
        row_sums[CALIBRATION_BINS] += squares
        row_sums[CALIBRATION_BINS + 1] += kept
    return 0


@kernel("by_label", "by_bin")
def sum_losses(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    indptr: Array,
    indices: Array | None,
    weights: Array | None,
    from_logits: int,
    by_label: Array,
    by_bin: Array,
) -> int:
    """Weighted sums as pairs, in whichever of the two tables is not empty.

    A label has: log loss, true cells, kept cells, all entries. A bin of probability has: true
    cells, probabilities, squared errors, kept cells.
    """
    labelled, binned, faults = by_label[thread], by_bin[thread], 0
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        weight = 1.0 if weights is None else weights[row]
        for entry in range(indptr[row], indptr[row + 1]):
            score, true = np.float64(scores[np.uint64(entry)]), truth[np.uint64(entry)] != 0
            at = 4 * (entry - indptr[row] if indices is None else np.int64(indices[entry]))
            if len(labelled) and indices is not None:
                _add(labelled, at + 3, weight)
            if score != score:
                continue
            if not from_logits and not 0 <= score <= 1:
                faults = NOT_PROBABILITY
            if len(labelled):
                _add(labelled, at, weight * _log_loss(score, true, from_logits))
                _add(labelled, at + 1, weight * true)
                _add(labelled, at + 2, weight)
            if len(binned):
                chance, place = _calibrate(score, from_logits)
                at = 4 * place
                _add(binned, at, weight * true)
                _add(binned, at + 1, weight * chance)
                _add(binned, at + 2, weight * (chance - true) * (chance - true))
                _add(binned, at + 3, weight)
    return faults


@kernel("found")
def sum_each_row(
    thread: int, threads: int, truth: Array, scores: Array, clip: float, found: Array
) -> int:
    """`found[:, row]`: the log loss of the true cells, the squared error, and the scores' sum."""
    rows, valid = found.shape[1], True
    first, last = share(rows, thread, threads)
    classes = len(scores) // rows
    for row in range(first, last):
        loss = squares = total = 0.0
        for cell in range(np.uint64(row * classes), np.uint64((row + 1) * classes)):
            chance = np.float64(scores[cell])
            valid &= (chance >= 0) & (chance <= 1)
            squares, total = squares + (chance - truth[cell]) ** 2, total + chance
            if truth[cell]:
                loss -= math.log(min(max(chance, clip), 1 - clip))
        found[0, row], found[1, row], found[2, row] = loss, squares, total
    return 0 if valid else NOT_PROBABILITY


# The losses of rows that have one true class.

_LANES = 16


@inlined
def _row_vector(scores: Array, start: int, end: int) -> Vector:
    """Lanes from `end` on are -inf."""
    if start + _LANES <= end:
        return load(scores, start, _LANES)
    values = load_padded(scores, start, _LANES)
    return where(lane_numbers(values) < end - start, values, -np.inf)


@kernel("found")
def describe_rows(
    thread: int,
    threads: int,
    true_entries: Array,
    scores: Array,
    indptr: Array,
    classes: int,
    from_logits: int,
    found: Array,
) -> int:
    """Six figures `found[:, row]` of a multiclass row's probabilities, after softmax for logits.

    They are the true class's, the sum, the highest, the squared error, whether the first highest
    entry is the true one, and for logits the loss. A class without an entry has probability 0.
    """
    nans = outside = 0
    first, last = share(len(true_entries), thread, threads)
    for row in range(first, last):
        begin, end, true = indptr[row], indptr[row + 1], true_entries[row]
        best = splat(scores.dtype.type(-np.inf), _LANES)
        for start in range(begin, end, _LANES):
            values = _row_vector(scores, start, end)
            best, nans = where(values > best, values, best), nans | nan_bits(values)
        top, tops, earlier_tops = np.float64(lane_max(best)), 0, 0
        lower = squared = splat(0.0, _LANES)
        for start in range(begin, end, _LANES):
            prefetch(scores, start + max(end - begin, READ_AHEAD), _LANES)
            given, inside = (
                convert(_row_vector(scores, start, end), np.float64),
                first_bits(end - start),
            )
            if from_logits:
                chances = exp(given - top)
            else:
                outside |= bitmask((given < 0) | (given > 1)) & inside
                chances = where(lane_numbers(given) < end - start, given, 0)
            chances, at_top = where(given == top, 0, chances), bitmask(given == top) & inside
            if at_top:
                tops += count_bits(at_top)
                earlier_tops |= at_top & first_bits(max(0, true - start))
            lower += chances
            if start <= true < start + _LANES:
                chances = where(lane_numbers(chances) == true - start, 0, chances)
            squared += chances * chances
        score, highest = np.float64(scores[true]), 1.0 if from_logits else top
        tops += classes - (end - begin) if top == -np.inf else 0
        gap = top - score if score != top else 0.0
        others = lane_sum(lower) + ((tops - 1) * highest if tops > 1 else 0.0)
        squares = lane_sum(squared) + (tops - (score == top)) * highest * highest
        scale = 1 / (others + 1) if from_logits else 1.0
        chosen = math.exp(-gap) * scale if from_logits else score
        found[0, row], found[1, row], found[2, row] = (
            chosen,
            (others + highest) * scale,
            highest * scale,
        )
        found[3, row] = squares * scale * scale + (1 - chosen) ** 2
        found[4, row], found[5, row] = score == top and not earlier_tops, gap + math.log1p(others)
    return (SUSPECT if nans else 0) | (NOT_PROBABILITY if outside else 0)
