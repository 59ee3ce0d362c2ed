"""Multiclass kernels: a class id from each row, and the counts of pairs of ids."""

import numpy as np

from fastmetrics._families.counts.kernels.tiles import (
    LANES,
    any_nan,
    comparable,
    in_registers,
    is_excused,
    is_weight,
    read_truth,
)
from fastmetrics._jit.arithmetic import add_row
from fastmetrics._jit.codes import BAD_CLASS, BAD_INDEX, BAD_WEIGHT, FN, FP, NAN_SCORE, NO_CLASS
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import (
    READ_AHEAD,
    bitmask,
    count_bits,
    first_bits,
    lane_max,
    lane_numbers,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastmetrics._support.types import Array

_SHORT = 16  # lanes; a row of ten classes fits in one vector
_WIDE, _PAIRS, _TILE = 32, 64, 1024


@inlined
def _narrow_arg_max(scores: Array, half_infinity: int | None, begin: int, classes: int) -> int:
    whole = (classes - 1) // _SHORT * _SHORT
    prefetch(scores, begin + whole + READ_AHEAD, _SHORT)
    tail = load_padded(scores, begin + whole, _SHORT)
    inside = lane_numbers(tail) < classes - whole
    ending, nans = comparable(where(inside, tail, scores[np.uint64(begin)]), half_infinity)
    best = ending
    for start in range(begin, begin + whole, _SHORT):
        prefetch(scores, start + READ_AHEAD, _SHORT)
        values, nan = comparable(load(scores, start, _SHORT), half_infinity)
        best, nans = where(best > values, best, values), nans | nan
    top = splat(lane_max(best), _SHORT)
    hits = bitmask(ending == top) << whole
    for start in range(0, whole, _SHORT):
        values, _ = comparable(load(scores, begin + start, _SHORT), half_infinity)
        hits |= bitmask(values == top) << start
    return NO_CLASS if bitmask(nans) else lowest_bit(hits)


@inlined
def _wide_arg_max(scores: Array, half_infinity: int | None, begin: int, classes: int) -> int:
    """Each lane keeps its best and where that was. Memory would idle during a second scan."""
    prefetch(scores, begin + READ_AHEAD, _WIDE)
    given = load(scores, begin, _WIDE)
    best, nans = comparable(given, half_infinity)[0], any_nan(given, half_infinity)
    starts = splat(np.int32(0), _WIDE)
    for next_start in range(_WIDE, classes, _WIDE):
        start = min(next_start, classes - _WIDE)  # the last vector overlaps the one before
        prefetch(scores, begin + start + READ_AHEAD, _WIDE)
        given = load(scores, begin + start, _WIDE)
        values, nans = comparable(given, half_infinity)[0], nans | any_nan(given, half_infinity)
        best, starts = where(values > best, values, best), where(values > best, start, starts)
    from_end = splat(np.int32(classes), _WIDE) - starts - lane_numbers(starts)
    return NO_CLASS if nans else classes - lane_max(where(best == lane_max(best), from_end, 0))


@kernel("ids")
def arg_max(
    thread: int, threads: int, scores: Array, half_infinity: int | None, classes: int, ids: Array
) -> int:
    """The first highest column of each flattened row, or NO_CLASS if the row holds NaN."""
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        if classes < LANES:
            ids[np.uint64(row)] = _narrow_arg_max(scores, half_infinity, row * classes, classes)
        else:
            ids[np.uint64(row)] = _wide_arg_max(scores, half_infinity, row * classes, classes)
    return 0


@kernel("ids")
def arg_max_by_columns(
    thread: int, threads: int, scores: Array, half_infinity: int | None, ids: Array
) -> int:
    """`arg_max` of `scores[class, row]`, for at least _WIDE rows. A tile stays in the cache."""
    best, found = scratch(_TILE, scores.dtype), scratch(_TILE, np.int32)
    first, last = share(len(ids) // _WIDE, thread, threads)
    for begin in range(
        first * _WIDE, len(ids) if last == len(ids) // _WIDE > first else last * _WIDE, _TILE
    ):
        end = min(begin + _TILE, len(ids) if last == len(ids) // _WIDE else last * _WIDE)
        begin = min(begin, end - _WIDE)
        for label in range(len(scores)):
            column, upcoming = scores[label], scores[(label + 1) % len(scores)]
            for next_start in range(begin, end, _WIDE):
                start, at = min(next_start, end - _WIDE), next_start - begin  # the last overlaps
                prefetch(upcoming, start + _TILE * (label + 1 == len(scores)), _WIDE)
                values, nan = comparable(load(column, start, _WIDE), half_infinity)
                chosen = splat(np.int32(0), _WIDE)
                if label:
                    top, chosen = load(best, at, _WIDE), load(found, at, _WIDE)
                    chosen = where((values > top) & (chosen >= 0), label, chosen)
                    values = where(values > top, values, top)
                store(best, at, values)
                store(found, at, where(nan, NO_CLASS, chosen))
        for next_start in range(begin, end, _WIDE):
            store(ids, min(next_start, end - _WIDE), load(found, next_start - begin, _WIDE))
    return 0


@kernel("ids")
def read_one_hot(
    thread: int, threads: int, truth: Array, truth_rule: Array, classes: int, ids: Array
) -> int:
    """The column of each flattened row's only 1; else NO_CLASS if excused, or BAD_CLASS."""
    rule = in_registers(truth_rule)
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        ones = found = excused = bad = 0
        for start in range(0, classes, LANES):
            prefetch(truth, row * classes + start + READ_AHEAD, LANES)
            bits = load_padded(truth, row * classes + start, LANES)
            inside = first_bits(classes - start)
            true, odd = read_truth(bits, rule)
            hits = bitmask(true) & inside
            ones += count_bits(hits)
            found = start + lowest_bit(hits) if hits else found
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


@inlined
def _is_kept(true: float, ignored: float | None) -> bool:
    return True if ignored is None else true != ignored


@inlined
def _abstains(guess: float, abstention: int | None) -> bool:
    return False if abstention is None else guess == abstention


@kernel("tables", "highest")
def count_pairs(
    thread: int,
    threads: int,
    truth: Array,
    predicted: Array,
    no_truth: float,
    no_prediction: float,
    ignored: float | None,
    weights: Array | None,
    classes: int,
    tables: Array,
    highest: Array,
    abstention: int | None,
) -> int:
    """Add pairs of ids to `tables[thread]`: four tallies a class, TN's as a dump, then the total.

    A row with anything but two ids below `classes` is left out, and flagged unless it is ignored.
    `no_truth` and `no_prediction` are values that count as NaN. A predicted id of `abstention`
    is a false negative of the true class, and no false positive.
    """
    table, top, faults = tables[thread], highest[thread], 0
    true_places, predicted_places = scratch(_PAIRS, np.uint32), scratch(_PAIRS, np.uint32)
    total, dump = 4 * classes, 4 * classes + 1
    first, last = share(len(truth), thread, threads)
    for start in range(first, last, _PAIRS):
        prefetch(truth, start + 16 * _PAIRS, _PAIRS)
        prefetch(predicted, start + 16 * _PAIRS, _PAIRS)
        rows, counted = np.uint64(min(_PAIRS, last - start)), 0
        trues, guesses = truth[start:], predicted[start:]
        for row in range(rows):  # without branches, so that it is vectorized
            true, guess = trues[row], guesses[row]
            abstains = _abstains(guess, abstention)
            guess_is_valid = _is_id(guess, classes) | abstains
            valid = _is_id(true, classes) & guess_is_valid & _is_kept(true, ignored)
            true_id = np.int64(true) if valid else -1
            predicted_id = np.int64(guess) if valid else -1
            right = true_id == predicted_id
            true_places[row] = 4 * true_id + FN + right if valid else dump
            predicted_places[row] = (
                4 * predicted_id + FP - right if valid & (not abstains) else dump
            )
            top, counted = max(top, max(true_id, predicted_id)), counted + valid
        for row in range(rows):
            add_row(table, true_places[row], weights, start + np.int64(row))
            add_row(table, predicted_places[row], weights, start + np.int64(row))
            if weights is not None:
                faults |= 0 if is_weight(weights[start + np.int64(row)]) else BAD_WEIGHT
                place = dump if true_places[row] == dump else total
                add_row(table, place, weights, start + np.int64(row))
        if weights is None:
            table[total] += counted
        if counted < np.int64(rows):
            for row in range(rows):
                true, guess = trues[row], guesses[row]
                true_is_fine = _is_id(true, classes) | (true != true) | (true == no_truth)
                guess_is_fine = _is_id(guess, classes) | (guess != guess) | (guess == no_prediction)
                guess_is_fine |= _abstains(guess, abstention)
                suspect = (true_places[row] == dump) & _is_kept(true, ignored)
                faults |= suspect * (NAN_SCORE if true_is_fine & guess_is_fine else BAD_INDEX)
    highest[thread] = top
    return faults


@kernel("tables")
def tabulate_pairs(
    thread: int,
    threads: int,
    truth: Array,
    predicted: Array,
    weights: Array | None,
    positions: Array,
    size: int,
    tables: Array,
) -> int:
    """Add pairs of valid ids to a flat square table; those at a position of -1 go after it."""
    table = tables[thread]
    first, last = share(len(truth), thread, threads)
    for row in range(np.uint64(first), np.uint64(last)):
        true, guess = positions[np.uint64(truth[row])], positions[np.uint64(predicted[row])]
        place = np.int64(true) * size + guess if (true | guess) >= 0 else size * size
        table[np.uint64(place)] += 1 if weights is None else weights[row]
    return 0


@kernel("found")
def find_extremes(thread: int, threads: int, truth: Array, predicted: Array, found: Array) -> int:
    """The lowest and the highest integer of both vectors, as `found[:, thread]`."""
    low = high = truth[0]
    first, last = share(len(truth), thread, threads)
    for row in range(np.uint64(first), np.uint64(last)):
        low, high = min(low, truth[row], predicted[row]), max(high, truth[row], predicted[row])
    found[0, thread], found[1, thread] = low, high
    return 0
