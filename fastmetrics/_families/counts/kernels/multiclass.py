"""Kernels for the multiclass task: a class id from each row, and the counts of pairs of ids.

Each side is first reduced to one id a row, so one kernel counts all forms of input. A row without
an id gets one of the negative codes of `_jit/codes.py`. Scores and truth are viewed as in `dense`,
which describes `half_infinity` and `truth_rule`.
"""

import numpy as np

from fastmetrics._families.counts.kernels.tiles import (
    LANES,
    OUTCOMES,
    any_nan,
    comparable,
    in_registers,
    is_excused,
    is_weight,
    read_truth,
)
from fastmetrics._families.counts.kernels.whole_arrays import (
    comparable_scores,
    count_into,
    true_and_odd,
    weigh_into,
    weight_flag,
)
from fastmetrics._jit.arithmetic import add_row
from fastmetrics._jit.codes import BAD_CLASS, BAD_INDEX, BAD_WEIGHT, FN, FP, NAN_SCORE, NO_CLASS, TN
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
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

_SHORT = 16  # the lanes for narrow rows, so that ten classes fit in one vector
_WIDE = 32  # the lanes for wide rows, and for columns
_TILE_ROWS = 1024  # the rows whose best scores `arg_max_by_columns` keeps at a time
_RUN = 64  # the pairs that `count_pairs` checks at a time
_PAIRS_AHEAD = 16 * _RUN
_ITEMS_OF_A_PAIR = 4  # in NumPy, each row has two ids and two tallies


# A class id from each row


@kernel("ids")
def arg_max(
    thread: int, threads: int, scores: Array, half_infinity: int | None, classes: int, ids: Array
) -> int:
    """Find the first highest column of each row, for a matrix in C order.

    - `scores` is flattened, with `classes` cells a row.
    - `ids[row]` gets the column, or NO_CLASS if the row holds NaN.

    No flags are returned: `count_pairs` reports a row with NO_CLASS.
    """
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        if classes < LANES:
            ids[np.uint64(row)] = _narrow_arg_max(scores, half_infinity, row * classes, classes)
        else:
            ids[np.uint64(row)] = _wide_arg_max(scores, half_infinity, row * classes, classes)
    return 0


@arg_max.in_numpy
def _arg_max_in_numpy(
    thread: int, threads: int, *, scores: Array, half_infinity: int | None, classes: int, ids: Array
) -> int:
    """Take the arg-max of a run of rows at a time."""
    matrix = scores.reshape(-1, classes)
    for rows in runs_in_share(len(ids), thread, threads, width=classes):
        ids[rows] = _best_columns(matrix[rows], half_infinity)
    return 0


def _best_columns(scores: Array, half_infinity: int | None) -> Array:
    """Return the first highest column of each row of a matrix, or NO_CLASS if it holds NaN."""
    values, nan = comparable_scores(scores, half_infinity)
    columns = values.argmax(axis=1)
    if nan is not None:
        columns[nan.any(axis=1)] = NO_CLASS
    return columns


@inlined
def _narrow_arg_max(scores: Array, half_infinity: int | None, begin: int, classes: int) -> int:
    """Return the arg-max of the row at `scores[begin:]`, which has fewer than 64 `classes`.

    One scan finds the highest score. A second marks the columns that have it in one integer, whose
    lowest bit is the first of them.
    """
    whole = (classes - 1) // _SHORT * _SHORT  # the cells before the last vector
    prefetch(scores, begin + whole + READ_AHEAD, _SHORT)
    tail = load_padded(scores, begin + whole, _SHORT)
    inside = lane_numbers(tail) < classes - whole
    # Lanes past the row repeat its first score, which cannot change the answer.
    tail = where(inside, tail, scores[np.uint64(begin)])
    ending, nans = comparable(tail, half_infinity)

    best = ending
    for start in range(begin, begin + whole, _SHORT):
        prefetch(scores, start + READ_AHEAD, _SHORT)
        values, nan = comparable(load(scores, start, _SHORT), half_infinity)
        best = where(best > values, best, values)
        nans |= nan

    top = splat(lane_max(best), _SHORT)
    hits = bitmask(ending == top) << whole
    for start in range(0, whole, _SHORT):
        values, _ = comparable(load(scores, begin + start, _SHORT), half_infinity)
        hits |= bitmask(values == top) << start
    return NO_CLASS if bitmask(nans) else lowest_bit(hits)


@inlined
def _wide_arg_max(scores: Array, half_infinity: int | None, begin: int, classes: int) -> int:
    """Return the arg-max of the row at `scores[begin:]`, which has at least _WIDE `classes`.

    Each lane keeps its best score, and the start of the vector that had it. Memory would idle
    during a second scan.
    """
    prefetch(scores, begin + READ_AHEAD, _WIDE)
    given = load(scores, begin, _WIDE)
    best, _ = comparable(given, half_infinity)
    nans = any_nan(given, half_infinity)
    starts = splat(np.int32(0), _WIDE)
    for next_start in range(_WIDE, classes, _WIDE):
        start = min(next_start, classes - _WIDE)  # the last vector overlaps the one before
        prefetch(scores, begin + start + READ_AHEAD, _WIDE)
        given = load(scores, begin + start, _WIDE)
        values, _ = comparable(given, half_infinity)
        nans |= any_nan(given, half_infinity)
        is_better = values > best
        best = where(is_better, values, best)
        starts = where(is_better, start, starts)
    if nans:
        return NO_CLASS
    # Of the lanes that tie, the one farthest from the row's end has the first column.
    from_end = splat(np.int32(classes), _WIDE) - starts - lane_numbers(starts)
    is_top = best == lane_max(best)
    return classes - lane_max(where(is_top, from_end, 0))


@kernel("ids")
def arg_max_by_columns(
    thread: int, threads: int, scores: Array, half_infinity: int | None, ids: Array
) -> int:
    """Find the first highest class of each row, for scores that lie by columns, as in an image.

    Each lane is a row. A tile of rows meets one class after another, while the best score and
    class of each row stay in the cache.

    - `scores[class, row]` is contiguous along the rows, of which there are at least _WIDE.
    - `ids[row]` is int32, and gets the class, or NO_CLASS if the row holds NaN.

    No flags are returned: `count_pairs` reports a row with NO_CLASS.
    """
    classes = len(scores)
    best_scores = scratch(_TILE_ROWS, scores.dtype)
    best_classes = scratch(_TILE_ROWS, np.int32)
    first, last = _share_vectors(len(ids), thread, threads)
    for tile_start in range(first, last, _TILE_ROWS):
        # A last tile or vector that is too short moves back, and overlaps the one before.
        end = min(tile_start + _TILE_ROWS, last)
        begin = min(tile_start, end - _WIDE)
        for label in range(classes):
            column = scores[label]
            upcoming = scores[(label + 1) % classes]
            ahead = _TILE_ROWS if label + 1 == classes else 0
            for next_start in range(begin, end, _WIDE):
                start = min(next_start, end - _WIDE)
                offset = next_start - begin
                prefetch(upcoming, start + ahead, _WIDE)
                values, nan = comparable(load(column, start, _WIDE), half_infinity)
                chosen = splat(np.int32(0), _WIDE)
                if label > 0:
                    top = load(best_scores, offset, _WIDE)
                    chosen = load(best_classes, offset, _WIDE)
                    is_better = values > top
                    chosen = where(is_better & (chosen >= 0), label, chosen)  # NO_CLASS stays
                    values = where(is_better, values, top)
                store(best_scores, offset, values)
                store(best_classes, offset, where(nan, NO_CLASS, chosen))
        for next_start in range(begin, end, _WIDE):
            start = min(next_start, end - _WIDE)
            store(ids, start, load(best_classes, next_start - begin, _WIDE))
    return 0


@arg_max_by_columns.in_numpy
def _arg_max_by_columns_in_numpy(
    thread: int, threads: int, *, scores: Array, half_infinity: int | None, ids: Array
) -> int:
    """Transpose a run of rows at a time, and take its arg-max."""
    for rows in runs_in_share(len(ids), thread, threads, width=len(scores)):
        ids[rows] = _best_columns(scores[:, rows].T, half_infinity)
    return 0


@inlined
def _share_vectors(rows: int, thread: int, threads: int) -> tuple[int, int]:
    """Return the start and the stop of a thread's rows, which are none or at least _WIDE.

    Threads share out whole vectors, and the one with the last vector takes the odd rows too.
    """
    vectors = rows // _WIDE
    first, last = share(vectors, thread, threads)
    if first < last and last == vectors:
        return first * _WIDE, rows
    return first * _WIDE, last * _WIDE


@kernel("ids")
def read_one_hot(
    thread: int, threads: int, truth: Array, truth_rule: Array, classes: int, ids: Array
) -> int:
    """Find the column of the only 1 in each row of one-hot truth, and check the row as well.

    A vector's ones become the bits of an integer, which gives both their number and the column.

    - `truth` is flattened, with `classes` cells a row.
    - `ids[row]` gets the column. It gets NO_CLASS if the options leave out one of the row's cells,
      and BAD_CLASS if a cell is invalid or the row has not exactly one 1.

    No flags are returned: `count_pairs` reports a row with either code.
    """
    rule = in_registers(truth_rule)
    first, last = share(len(ids), thread, threads)
    for row in range(first, last):
        ones = 0
        column = 0
        excused = 0
        bad = 0
        for start in range(0, classes, LANES):
            prefetch(truth, row * classes + start + READ_AHEAD, LANES)
            bits = load_padded(truth, row * classes + start, LANES)
            inside = first_bits(classes - start)
            true, odd = read_truth(bits, rule)
            hits = bitmask(true) & inside
            ones += count_bits(hits)
            if hits:
                column = start + lowest_bit(hits)
            odd_cells = bitmask(odd) & inside
            if odd_cells:
                excusable = bitmask(is_excused(bits, rule))
                excused |= odd_cells & excusable
                bad |= odd_cells & ~excusable
        if bad or (ones != 1 and not excused):
            column = BAD_CLASS
        elif excused:
            column = NO_CLASS
        ids[np.uint64(row)] = column
    return 0


@read_one_hot.in_numpy
def _read_one_hot_in_numpy(
    thread: int, threads: int, *, truth: Array, truth_rule: Array, classes: int, ids: Array
) -> int:
    """List the ones of a run of rows, and then overwrite the ids of rows that are not one-hot."""
    matrix = truth.reshape(-1, classes)
    for rows in runs_in_share(len(ids), thread, threads, width=classes):
        found = ids[rows]
        true, odd = true_and_odd(matrix[rows], truth_rule)
        owners, columns = np.divmod(np.flatnonzero(true), classes)
        found[owners] = columns
        found[np.bincount(owners, minlength=len(found)) != 1] = BAD_CLASS
        if odd is not None:
            is_bad = odd & ~is_excused(matrix[rows], in_registers(truth_rule))
            found[odd.any(axis=1)] = NO_CLASS
            found[is_bad.any(axis=1)] = BAD_CLASS
    return 0


# Counts of pairs of ids


@inlined
def _is_id(value: float, classes: int) -> bool:
    """Return whether `value`, of any type of number, is a whole number in `range(classes)`."""
    return (value >= 0) & (value < classes) and np.int64(value) == value


@inlined
def _is_id_or_nan(value: float, classes: int, stand_in: float) -> bool:
    """Return whether `value` is an id, is NaN, or is the `stand_in` for NaN."""
    return _is_id(value, classes) | (value != value) | (value == stand_in)


@inlined
def _is_kept(true: float, ignored: float | None) -> bool:
    """Return whether the true id differs from the `ignored` one, if there is any."""
    if ignored is None:
        return True
    return true != ignored


@inlined
def _abstains(guess: float, abstention: int | None) -> bool:
    """Return whether the predicted id is the code for no prediction, if there is any."""
    if abstention is None:
        return False
    return guess == abstention


@kernel("tables", "highest")
def count_pairs(
    thread: int,
    threads: int,
    truth: Array,
    predicted: Array,
    true_nan: float,
    predicted_nan: float,
    ignored: float | None,
    weights: Array | None,
    classes: int,
    tables: Array,
    highest: Array,
    abstention: int | None,
) -> int:
    """Count the outcomes of each class from a true and a predicted id for each row.

    A row adds to at most two tallies, so memory is linear in the classes, and the caller finds the
    true negatives from the total. A run of rows first gets the indices of its tallies, in a loop
    without branches that is vectorized. What must not count goes to a tally that nobody reads.

    - `truth[row]` and `predicted[row]` are ids below `classes`, in any type of number.
    - `true_nan` and `predicted_nan` stand for NaN on each side: NO_CLASS, or else NaN itself.
    - `ignored` is the true id whose rows are left out without a flag, or None.
    - `weights[row]` is float64, or `weights` is None.
    - `tables[thread]` is added to by `add_row`. It has four tallies a class, of which TN's gets
      rubbish, and then the total and one more for rubbish.
    - `highest[thread]` is raised to the highest id that was counted.
    - `abstention` is the predicted id of a row that predicts nothing, or None if there is no such
      id. That row is a false negative of its true class, and no false positive of any.

    A row without two such ids is left out. Return NAN_SCORE if NaN was the only reason, and else
    BAD_INDEX. Return BAD_WEIGHT for a weight that is not valid.
    """
    table = tables[thread]
    top = highest[thread]
    true_tallies = scratch(_RUN, np.uint32)
    predicted_tallies = scratch(_RUN, np.uint32)
    total = OUTCOMES * classes
    rubbish = total + 1
    faults = 0
    first, last = share(len(truth), thread, threads)
    for start in range(first, last, _RUN):
        prefetch(truth, start + _PAIRS_AHEAD, _RUN)
        prefetch(predicted, start + _PAIRS_AHEAD, _RUN)
        rows = np.uint64(min(_RUN, last - start))
        trues = truth[start:]
        guesses = predicted[start:]

        # Choose each row's two tallies.
        counted = 0
        for row in range(rows):
            true = trues[row]
            guess = guesses[row]
            abstains = _abstains(guess, abstention)
            guess_is_valid = _is_id(guess, classes) | abstains
            valid = _is_id(true, classes) & guess_is_valid & _is_kept(true, ignored)
            true_id = np.int64(true) if valid else -1
            predicted_id = np.int64(guess) if valid else -1
            # A right guess moves one tally up from FN to TP, and the other down from FP to TN.
            right = true_id == predicted_id
            true_tallies[row] = OUTCOMES * true_id + FN + right if valid else rubbish
            predicts = valid & (not abstains)
            predicted_tallies[row] = OUTCOMES * predicted_id + FP - right if predicts else rubbish
            top = max(top, max(true_id, predicted_id))
            counted += valid

        # Add to them, and to the total.
        for row in range(rows):
            row_in_block = start + np.int64(row)
            add_row(table, true_tallies[row], weights, row_in_block)
            add_row(table, predicted_tallies[row], weights, row_in_block)
            if weights is not None:
                faults |= 0 if is_weight(weights[row_in_block]) else BAD_WEIGHT
                tally = rubbish if true_tallies[row] == rubbish else total
                add_row(table, tally, weights, row_in_block)
        if weights is None:
            table[total] += counted

        # Find out why any rows were left out.
        if counted < np.int64(rows):
            for row in range(rows):
                true = trues[row]
                guess = guesses[row]
                true_is_fine = _is_id_or_nan(true, classes, true_nan)
                guess_is_fine = _is_id_or_nan(guess, classes, predicted_nan)
                guess_is_fine |= _abstains(guess, abstention)
                flag = NAN_SCORE if true_is_fine & guess_is_fine else BAD_INDEX
                is_suspect = (true_tallies[row] == rubbish) & _is_kept(true, ignored)
                faults |= flag if is_suspect else 0
    highest[thread] = top
    return faults


@count_pairs.in_numpy
def _count_pairs_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    predicted: Array,
    true_nan: float,
    predicted_nan: float,
    ignored: float | None,
    weights: Array | None,
    classes: int,
    tables: Array,
    highest: Array,
    abstention: int | None,
) -> int:
    """Drop the rows of a run that lack two ids, and add the others to their two tallies."""
    faults = 0
    for rows in runs_in_share(len(truth), thread, threads, width=_ITEMS_OF_A_PAIR):
        true = truth[rows]
        guess = predicted[rows]
        its_weights = None if weights is None else weights[rows]
        faults |= weight_flag(its_weights)

        true_is_valid = _are_ids(true, classes)
        guess_is_valid = _are_ids(guess, classes)
        if abstention is not None:
            guess_is_valid |= guess == abstention
        valid = true_is_valid & guess_is_valid
        if ignored is None:
            is_suspect = ~valid
        else:
            is_kept = true != np.asarray(ignored)  # A bare number would be rounded to float32.
            is_suspect = is_kept & ~valid
            valid &= is_kept

        if is_suspect.any():
            true_is_fine = true_is_valid | np.isnan(true) | (true == true_nan)
            guess_is_fine = guess_is_valid | np.isnan(guess) | (guess == predicted_nan)
            only_nan = (true_is_fine & guess_is_fine)[is_suspect]
            faults |= NAN_SCORE if only_nan.any() else 0
            faults |= 0 if only_nan.all() else BAD_INDEX
        if not valid.all():
            true = true[valid]
            guess = guess[valid]
            its_weights = None if its_weights is None else its_weights[valid]
        ids = np.array([true, guess], np.intp)
        highest[thread] = ids.max(initial=highest[thread])
        _add_pairs(tables[thread], ids, its_weights, classes)
    return faults


def _are_ids(values: Array, classes: int) -> Array:
    """Return which of `values`, of any type of number, are whole numbers in `range(classes)`."""
    are_ids = (values >= 0) & (values < np.int64(classes))
    if values.dtype.kind == "f":
        are_ids &= values == np.floor(values)
    return are_ids


def _add_pairs(table: Array, ids: Array, weights: Array | None, classes: int) -> None:
    """Add rows with valid `ids[true or predicted, row]` to a table, as `count_pairs` does."""
    true, guess = ids
    right = true == guess
    tallies = OUTCOMES * ids
    tallies[0] += FN + right
    tallies[1] += FP - right
    np.maximum(tallies, TN, out=tallies)  # An abstention is negative, and goes to the rubbish.
    total = OUTCOMES * classes
    if weights is None:
        count_into(table, tallies)
        table[total] += len(true)
    else:
        weigh_into(table, tallies, weights, owners=slice(None), total=total)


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
    """Count each pair of a true and a predicted class in a square confusion matrix.

    - `truth[row]` and `predicted[row]` are ids that are known to be valid.
    - `weights[row]` is float64, or `weights` is None.
    - `positions[id]` is the class's row and column in the matrix, or -1 to leave it out.
    - `tables[thread]` is added to: `size` rows of `size` predicted classes, flattened. One more
      tally takes the pairs that are left out, so that the loop needs no branch.

    No flags are returned.
    """
    table = tables[thread]
    first, last = share(len(truth), thread, threads)
    for row in range(np.uint64(first), np.uint64(last)):
        true = positions[np.uint64(truth[row])]
        guess = positions[np.uint64(predicted[row])]
        both_are_kept = (true | guess) >= 0
        tally = np.int64(true) * size + guess if both_are_kept else size * size
        table[np.uint64(tally)] += 1 if weights is None else weights[row]
    return 0


@tabulate_pairs.in_numpy
def _tabulate_pairs_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    predicted: Array,
    weights: Array | None,
    positions: Array,
    size: int,
    tables: Array,
) -> int:
    """Find the tallies of a run of rows at a time, and add to them in the same order."""
    for rows in runs_in_share(len(truth), thread, threads):
        true = positions[truth[rows].astype(np.intp, copy=False)]
        guess = positions[predicted[rows].astype(np.intp, copy=False)]
        tallies = true * np.int64(size) + guess
        tallies[(true | guess) < 0] = size * size
        np.add.at(tables[thread], tallies, 1 if weights is None else weights[rows])
    return 0


@kernel("found")
def find_extremes(thread: int, threads: int, truth: Array, predicted: Array, found: Array) -> int:
    """Find the lowest and the highest integer of two vectors, in one pass where NumPy takes four.

    `truth` and `predicted` have the same length, which is not 0. `found[0, thread]` gets the lowest
    that a thread saw, and `found[1, thread]` the highest. No flags are returned.
    """
    low = high = truth[0]
    first, last = share(len(truth), thread, threads)
    for row in range(np.uint64(first), np.uint64(last)):
        low = min(low, truth[row], predicted[row])
        high = max(high, truth[row], predicted[row])
    found[0, thread] = low
    found[1, thread] = high
    return 0


@find_extremes.in_numpy
def _find_extremes_in_numpy(
    thread: int, threads: int, *, truth: Array, predicted: Array, found: Array
) -> int:
    """Take the minimum and the maximum of each vector's share."""
    rows = slice(*share(len(truth), thread, threads))
    sides = (truth[rows], predicted[rows])
    found[0, thread] = min(side.min(initial=truth[0]) for side in sides)
    found[1, thread] = max(side.max(initial=truth[0]) for side in sides)
    return 0
