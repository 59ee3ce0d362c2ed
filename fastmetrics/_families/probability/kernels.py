"""The kernels behind log loss, the Brier score and calibration.

For cells that are each true or false, `sum_losses` takes any input, a cell at a time. Dense
probabilities without weights have two fast ways, `multiply_likelihoods` and `bin_probabilities`.
Those only flag a bad cell, and the caller then starts again the general way. The remaining kernels
give a value for each cell or row, for resampling. Multiclass rows are in `class_kernels`.

Probabilities are clipped to CLIP from 0 and 1, so that a loss is finite. Logits need no clip.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastmetrics._jit.arithmetic import two_sum
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import row_runs
from fastmetrics._jit.simd import (
    READ_AHEAD,
    STREAM_AHEAD,
    Vector,
    bitmask,
    convert,
    count_bits,
    lane_numbers,
    lane_sum,
    load,
    prefetch,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._support.types import Array

CLIP = 1e-15
LEAST_LOSS = -math.log(1 - CLIP)
# The most that a true and a false cell can lose. They differ because 1 - CLIP is rounded.
_MOST_LOSS_IF_TRUE = -math.log(CLIP)
_MOST_LOSS_IF_FALSE = -math.log(1 - (1 - CLIP))
MOST_LOSS = (_MOST_LOSS_IF_TRUE, _MOST_LOSS_IF_FALSE)
# A third value of `from_logits`, besides 0 and 1. ChaLearn's loss is defined with the clip.
CLIPPED_LOGITS = 2

CALIBRATION_BINS = 15
_LAST_BIN = CALIBRATION_BINS - 1

# The weighted sums that a label has, and those that a bin of probability has.
_SUMS = 4
LABEL_LOSS, LABEL_TRUE, LABEL_KEPT, LABEL_ENTRIES = range(_SUMS)
BIN_TRUE, BIN_PROBABILITY, BIN_SQUARED_ERROR, BIN_KEPT = range(_SUMS)


# Any cells that are each true or false.


@inlined
def _add_to_pair(pairs: Array, at: int, value: float) -> None:
    """Add to the pair numbered `at`: a sum, and what rounding lost of it, so it does not drift."""
    sum_index = np.uint64(2 * at)
    lost_index = np.uint64(2 * at + 1)
    total, lost = two_sum(pairs[sum_index], value)
    pairs[sum_index] = total
    pairs[lost_index] += 0.0 if math.isnan(lost) else lost  # An infinite sum loses nothing.


def _add_to_pairs(table: Array, ids: Array | slice, sums: Sequence[Array]) -> None:
    """Do `_add_to_pair` for distinct labels or bins. `sums` has an array for each of their sums."""
    floats = 2 * _SUMS
    pairs = table[: len(table) // floats * floats].reshape(-1, _SUMS, 2)
    for position, values in enumerate(sums):
        total, lost = two_sum(pairs[ids, position, 0], values)
        pairs[ids, position, 0] = total
        pairs[ids, position, 1] += np.where(np.isnan(lost), 0, lost)


def _add_by_id(table: Array, ids: Array, terms: Sequence[Array]) -> None:
    """Add each cell's terms to the sums of its label or bin, which `ids` has.

    The cells are sorted by id, so that NumPy sums them pairwise. `np.bincount` would drift.
    """
    if not len(ids):
        return
    narrow_ids = ids.astype(np.min_scalar_type(ids.max()))  # Narrow types get a radix sort.
    order = narrow_ids.argsort(kind="stable")
    sorted_ids = narrow_ids.take(order)
    starts = np.flatnonzero(np.append(True, sorted_ids[1:] != sorted_ids[:-1]))
    sums = [np.add.reduceat(each.take(order), starts, dtype=np.float64) for each in terms]
    _add_to_pairs(table, sorted_ids[starts], sums)


def _column_sums(matrix: Array) -> Array:
    """Return a matrix's column sums. Long columns are made contiguous, to be summed pairwise."""
    rows, columns = matrix.shape
    if rows <= columns:
        return matrix.sum(axis=0, dtype=np.float64)
    return np.ascontiguousarray(matrix.T).sum(axis=1, dtype=np.float64)


def _weighted(terms: Sequence[Array], weights: Array | None) -> Sequence[Array]:
    """Return the cells' terms times the cells' weights, if there are any."""
    return terms if weights is None else [each * weights for each in terms]


@inlined
def _log_loss(score: float, is_true: bool, from_logits: int) -> float:
    """Return one cell's log loss. `from_logits` is 0, 1 or CLIPPED_LOGITS."""
    if from_logits:
        against = -score if is_true else score
        # This is log(1 + exp(against)), in a form that cannot overflow.
        loss = max(against, 0.0) + math.log1p(math.exp(-abs(against)))
        if from_logits != CLIPPED_LOGITS:
            return loss
        most_loss = _MOST_LOSS_IF_TRUE if is_true else _MOST_LOSS_IF_FALSE
        return min(max(loss, LEAST_LOSS), most_loss)
    probability = min(max(score, CLIP), 1 - CLIP)
    likelihood = probability if is_true else 1 - probability
    return -math.log(likelihood)


def _log_losses(scores: Array, is_true: Array, from_logits: int) -> Array:
    """Return the `_log_loss` of each cell, which is NaN where its score is."""
    values = scores.astype(np.float64)
    if from_logits:
        against = values * (1 - 2 * is_true.view(np.int8))
        losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        if from_logits != CLIPPED_LOGITS:
            return losses
        return losses.clip(LEAST_LOSS, np.where(is_true, _MOST_LOSS_IF_TRUE, _MOST_LOSS_IF_FALSE))
    values.clip(CLIP, 1 - CLIP, out=values)
    values -= ~is_true  # This leaves each likelihood or its negative, with no branch.
    np.abs(values, out=values)
    np.log(values, out=values)
    return np.negative(values, out=values)


@inlined
def _probability_and_bin(score: float, from_logits: int) -> tuple[float, int]:
    """Return the probability of a score that is not NaN, and its bin for calibration."""
    probability = 1 / (1 + math.exp(-score)) if from_logits else min(max(score, 0.0), 1.0)
    return probability, min(np.int64(probability * CALIBRATION_BINS), _LAST_BIN)


def probabilities_and_bins(scores: Array, from_logits: int) -> tuple[Array, Array]:
    """Return the `_probability_and_bin` of each score, none of which is NaN."""
    wide = scores.astype(np.float64)
    probabilities = 1 / (1 + np.exp(-wide)) if from_logits else wide.clip(0, 1)
    bins = (probabilities * CALIBRATION_BINS).astype(np.uint8)
    return probabilities, np.minimum(bins, _LAST_BIN)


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
    """Add each cell to its label's sums for log loss, or to its bin's sums for calibration.

    Each sum is a pair of floats, whose second keeps what rounding lost of the first. NaN is left
    out. Sparse entries also add to LABEL_ENTRIES, even if NaN, so that the caller can find the
    weight of the absent cells.

    Parameters
    ----------
    truth, scores, indptr
        The flat cells, and where each row starts among them.
    indices
        The label of each cell, or None for dense rows.
    weights
        Each row's weight, or None for 1.
    from_logits
        0 for probabilities, 1 for logits, or CLIPPED_LOGITS.
    by_label, by_bin
        Each thread adds to its own row, which is a flattened `[label or bin, sum, pair]`. The sums
        are LABEL_LOSS to LABEL_ENTRIES, or BIN_TRUE to BIN_KEPT. A table of empty rows is skipped.

    Returns
    -------
    NOT_PROBABILITY if a probability is outside [0, 1].
    """
    label_sums = by_label[thread]
    bin_sums = by_bin[thread]
    faults = 0
    first, last = share(len(indptr) - 1, thread, threads)
    for row in range(first, last):
        weight = 1.0 if weights is None else weights[row]
        for entry in range(indptr[row], indptr[row + 1]):
            score = np.float64(scores[np.uint64(entry)])
            is_true = truth[np.uint64(entry)] != 0
            label = entry - indptr[row] if indices is None else np.int64(indices[entry])
            at = _SUMS * label
            if len(label_sums) and indices is not None:
                _add_to_pair(label_sums, at + LABEL_ENTRIES, weight)
            if math.isnan(score):
                continue
            if not from_logits and not 0 <= score <= 1:
                faults = NOT_PROBABILITY
            if len(label_sums):
                loss = _log_loss(score, is_true, from_logits)
                _add_to_pair(label_sums, at + LABEL_LOSS, weight * loss)
                _add_to_pair(label_sums, at + LABEL_TRUE, weight * is_true)
                _add_to_pair(label_sums, at + LABEL_KEPT, weight)
            if len(bin_sums):
                probability, own_bin = _probability_and_bin(score, from_logits)
                error = probability - is_true
                at = _SUMS * own_bin
                _add_to_pair(bin_sums, at + BIN_TRUE, weight * is_true)
                _add_to_pair(bin_sums, at + BIN_PROBABILITY, weight * probability)
                _add_to_pair(bin_sums, at + BIN_SQUARED_ERROR, weight * error * error)
                _add_to_pair(bin_sums, at + BIN_KEPT, weight)
    return faults


@sum_losses.in_numpy
def _sum_losses_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    indptr: Array,
    indices: Array | None,
    weights: Array | None,
    from_logits: int,
    by_label: Array,
    by_bin: Array,
) -> int:
    """Find the terms of a run of cells, and sum them by label or by bin."""
    faults = 0
    for run in row_runs(indptr, *share(len(indptr) - 1, thread, threads)):
        values = scores[run.entries]
        if not len(values):
            continue
        is_true = truth[run.entries] != 0
        cell_weights = None if weights is None else run.for_entries(weights[run.rows])
        if not from_logits and ((values < 0) | (values > 1)).any():
            faults = NOT_PROBABILITY
        if by_label.size:
            terms = _label_terms(values, is_true, from_logits)
            if indices is None:
                matrices = [each.reshape(len(run), -1) for each in _weighted(terms, cell_weights)]
                sums = [_column_sums(matrix) for matrix in matrices]
                _add_to_pairs(by_label[thread], slice(run.width), sums)
            else:
                terms.append(np.ones_like(is_true))  # for LABEL_ENTRIES
                _add_by_id(by_label[thread], indices[run.entries], _weighted(terms, cell_weights))
        if by_bin.size:
            _add_to_bins(by_bin[thread], values, is_true, cell_weights, from_logits=from_logits)
    return faults


def _label_terms(scores: Array, is_true: Array, from_logits: int) -> list[Array]:
    """Return what each cell adds to LABEL_LOSS, LABEL_TRUE and LABEL_KEPT, before its weight."""
    is_left_out = np.isnan(scores)
    losses = _log_losses(scores, is_true, from_logits)
    losses[is_left_out] = 0
    return [losses, is_true & ~is_left_out, ~is_left_out]


def _add_to_bins(
    bin_sums: Array, scores: Array, is_true: Array, weights: Array | None, *, from_logits: int
) -> None:
    """Add the cells whose score is not NaN to one thread's sums for calibration."""
    is_kept = ~np.isnan(scores)
    if not is_kept.all():
        scores = scores[is_kept]
        is_true = is_true[is_kept]
        weights = None if weights is None else weights[is_kept]
    probabilities, bins = probabilities_and_bins(scores, from_logits)
    terms = [is_true, probabilities, np.square(probabilities - is_true), np.ones_like(is_true)]
    _add_by_id(bin_sums, bins, _weighted(terms, weights))


# The fast ways, for dense probabilities without weights.

LANES = 32
_ALL_LANES = (1 << LANES) - 1
_FACTORS = 8  # likelihoods that a product takes between two checks for underflow
_NEAR_UNDERFLOW = 1e-180  # this times CLIP ** _FACTORS is still a normal float64

_RUN = 256
_CELLS_PER_FLUSH = 1 << 15  # plain sums of more cells would drift
# In a working table, a bin has the sum and the number of its false cells, and then of its true.
_FALSE_SUM, _FALSE_COUNT, _TRUE_SUM, _TRUE_COUNT = range(_SUMS)
_TABLE_SIZE = 64  # the sums of all bins, rounded up to whole vectors
_COPIES = 8  # neighbours add to different tables, or each addition would wait for the one before
_ALL_TABLES = _COPIES * _TABLE_SIZE


@inlined
def _valid_bits(marks: Vector, scores: Vector) -> int:
    """Return a bit for each cell whose score is a probability, and whose truth is 0 or 1."""
    return bitmask((scores >= 0) & (scores <= 1) & (marks < 2))


def _are_valid(marks: Array, scores: Array) -> bool:
    """Return whether every score is a probability, and every truth is 0 or 1."""
    return bool(scores.min() >= 0 and scores.max() <= 1 and marks.max() <= 1)


@kernel("products", "losses", "true_counts")
def multiply_likelihoods(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    strips: int,
    pitch: int,
    products: Array,
    losses: Array,
    true_counts: Array,
    is_spread: int,
) -> int:
    """Find the log loss of each column of some strips, as `losses - log(products)`.

    A logarithm costs far more than reading a cell. Likelihoods are therefore multiplied in float64,
    and a product moves into `losses` only when it nears underflow.

    Parameters
    ----------
    truth, scores
        The flat cells of dense rows. They must go on for LANES cells past the last strip.
    strips, pitch
        How many strips to read, and the cells in each. A strip is a whole number of rows.
    products, losses, true_counts
        Tables `[thread, column of a strip]`, with LANES to spare. The first starts as ones, and
        the others as zeros.
    is_spread
        Whether the strips that are multiplied together lie far apart, as several streams of memory.
        If not, they are neighbours, and the next such group is prefetched.

    Returns
    -------
    SUSPECT if a score is no probability or a truth is above 1, in which case the sums are spoilt.
    """
    own_products = products[thread]
    own_losses = losses[thread]
    own_counts = true_counts[thread]
    suspects = 0
    first, last = share(strips, thread, threads)
    groups = (last - first + _FACTORS - 1) // _FACTORS
    gap = groups if is_spread else 1  # from one strip of a group to the next
    step = 1 if is_spread else _FACTORS  # from one group to the next
    ahead = STREAM_AHEAD if is_spread else _FACTORS * pitch
    for top_strip in range(first, first + groups * step, step):
        end = min(last, top_strip + _FACTORS * gap) * pitch
        for column in range(0, pitch, LANES):
            product = load(own_products, column, LANES)
            trues = splat(np.uint8(0), LANES)
            at = top_strip * pitch + column
            while at < end:
                prefetch(scores, at + ahead, LANES)
                prefetch(truth, at + ahead, LANES)
                marks = load(truth, at, LANES)
                values = load(scores, at, LANES)
                suspects |= ~_valid_bits(marks, values)
                probability = convert(values, np.float64)
                probability = where(probability > CLIP, probability, CLIP)
                probability = where(probability < 1 - CLIP, probability, 1 - CLIP)
                product *= where(marks != 0, probability, splat(1.0, LANES) - probability)
                trues += marks
                at += gap * pitch
            store(own_products, column, product)
            store(own_counts, column, load(own_counts, column, LANES) + convert(trues, np.uint32))
            if bitmask(product < _NEAR_UNDERFLOW):
                for lane in range(column, column + LANES):
                    own_losses[lane] -= math.log(own_products[lane])
                    own_products[lane] = 1
    return SUSPECT if suspects & _ALL_LANES else 0


@multiply_likelihoods.in_numpy
def _multiply_likelihoods_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    strips: int,
    pitch: int,
    losses: Array,
    true_counts: Array,
    **_unused: object,
) -> int:
    """Add every cell's loss to `losses`, and leave the products as they are."""
    for run in runs_in_share(strips, thread, threads, width=pitch):
        cells = slice(run.start * pitch, run.stop * pitch)
        marks = truth[cells].reshape(-1, pitch)
        values = scores[cells].reshape(-1, pitch)
        if not _are_valid(marks, values):
            return SUSPECT
        losses[thread, :pitch] += _log_losses(values, marks != 0, from_logits=0).sum(axis=0)
        true_counts[thread, :pitch] += marks.sum(axis=0, dtype=true_counts.dtype)
    return 0


@kernel("by_bin")
def bin_probabilities(thread: int, threads: int, truth: Array, scores: Array, by_bin: Array) -> int:
    """Add whole vectors of cells to the bins of `sum_losses`, leaving the last few to the caller.

    Vectors find the bins of a run of cells. One addition of two lanes then adds a cell to both a
    sum and a count, in plain working tables that are flushed to `by_bin` before they can drift.

    Parameters
    ----------
    truth, scores
        The flat cells.
    by_bin
        As in `sum_losses`, except that a squared error may go to any bin. Only their total is
        used.

    Returns
    -------
    SUSPECT if a score is no probability or a truth is above 1, in which case the sums are spoilt.
    """
    tables = scratch(_ALL_TABLES, np.float64)
    slots = scratch(_RUN, np.int32)  # each cell's index in the tables
    probabilities = scratch(_RUN, np.float64)
    is_first_lane = lane_numbers(splat(0.0, 2)) == 0
    table_starts = (lane_numbers(splat(np.int32(0), LANES)) & (_COPIES - 1)) * _TABLE_SIZE
    first, last = share(len(scores) // LANES, thread, threads)
    valid = -1
    for begin in range(first * LANES, last * LANES, _CELLS_PER_FLUSH):
        end = min(last * LANES, begin + _CELLS_PER_FLUSH)
        squares = splat(0.0, LANES)
        for at in range(0, _ALL_TABLES, LANES):
            store(tables, at, splat(0.0, LANES))

        for start in range(begin, end, _RUN):
            length = min(_RUN, end - start)
            for at in range(0, length, LANES):
                prefetch(scores, start + at + READ_AHEAD, LANES)
                prefetch(truth, start + at + READ_AHEAD, LANES)
                marks = load(truth, start + at, LANES)
                values = load(scores, start + at, LANES)
                valid &= _valid_bits(marks, values)
                probability = convert(values, np.float64)
                error = probability - convert(marks, np.float64)
                squares += error * error
                # Even a bad score gets a bin that exists.
                scaled = where(probability > 0, probability * CALIBRATION_BINS, 0)
                bins = truncate(where(scaled < _LAST_BIN, scaled, _LAST_BIN))
                false_slots = table_starts + bins * _SUMS
                store(slots, at, false_slots + convert(marks != 0, np.int32) * _TRUE_SUM)
                store(probabilities, at, probability)
            for cell in range(np.uint64(length)):
                sum_and_count = where(is_first_lane, splat(probabilities[cell], 2), 1)
                store(tables, slots[cell], load(tables, slots[cell], 2) + sum_and_count)

        bin_sums = by_bin[thread]
        _add_to_pair(bin_sums, BIN_SQUARED_ERROR, lane_sum(squares))
        lanes = probabilities  # Its room is used again, to take a vector apart.
        for at in range(0, _SUMS * CALIBRATION_BINS, _SUMS):
            total = splat(0.0, _SUMS)
            for table in range(_COPIES):
                total += load(tables, table * _TABLE_SIZE + at, _SUMS)
            store(lanes, 0, total)
            _add_to_pair(bin_sums, at + BIN_TRUE, lanes[_TRUE_COUNT])
            _add_to_pair(bin_sums, at + BIN_PROBABILITY, lanes[_FALSE_SUM] + lanes[_TRUE_SUM])
            _add_to_pair(bin_sums, at + BIN_KEPT, lanes[_FALSE_COUNT] + lanes[_TRUE_COUNT])
    return 0 if count_bits(valid) >= LANES else SUSPECT


@bin_probabilities.in_numpy
def _bin_probabilities_in_numpy(
    thread: int, threads: int, *, truth: Array, scores: Array, by_bin: Array
) -> int:
    """Bin the same cells as the kernel does, in the general way."""
    for run in runs_in_share(len(scores) // LANES, thread, threads, width=LANES):
        cells = slice(run.start * LANES, run.stop * LANES)
        if not _are_valid(truth[cells], scores[cells]):
            return SUSPECT
        _add_to_bins(by_bin[thread], scores[cells], truth[cells] != 0, weights=None, from_logits=0)
    return 0


# A value for each cell or each row.

# The columns of `calibrate_each_row` that follow those of the bins.
ROW_SQUARED_ERROR = CALIBRATION_BINS
ROW_KEPT = CALIBRATION_BINS + 1


@kernel("losses")
def log_loss_of_each(
    thread: int, threads: int, truth: Array, scores: Array, from_logits: int, losses: Array
) -> int:
    """Find each cell's log loss, so that resampling can sum them. No flags are returned.

    Parameters
    ----------
    truth, scores
        The flat cells, which have been checked.
    from_logits
        0 for probabilities, 1 for logits, or CLIPPED_LOGITS.
    losses
        This receives each cell's loss, or 0 for NaN.
    """
    first, last = share(len(scores), thread, threads)
    for cell in range(np.uint64(first), np.uint64(last)):
        score = np.float64(scores[cell])
        if math.isnan(score):
            losses[cell] = 0.0
        else:
            losses[cell] = _log_loss(score, truth[cell] != 0, from_logits)
    return 0


@log_loss_of_each.in_numpy
def _log_loss_of_each_in_numpy(
    thread: int, threads: int, *, truth: Array, scores: Array, from_logits: int, losses: Array
) -> int:
    """Find the losses of a run of cells at a time."""
    for run in runs_in_share(len(scores), thread, threads):
        found = _log_losses(scores[run], truth[run] != 0, from_logits)
        found[np.isnan(found)] = 0
        losses[run] = found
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
    """Find what each row adds to calibration and to the Brier score, for resampling.

    A bin's error needs only its true cells less its probabilities, so one number a bin is enough.
    NaN is left out, and no flags are returned.

    Parameters
    ----------
    truth, scores, indptr
        The flat cells, which have been checked, and where each row starts among them.
    from_logits
        Whether the scores are logits.
    sums
        The table `[row, column]` that is added to. It has that difference for each bin, and then
        ROW_SQUARED_ERROR and ROW_KEPT.
    """
    first, last = share(len(sums), thread, threads)
    for row in range(first, last):
        row_sums = sums[row]
        squares = 0.0
        kept = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            score = np.float64(scores[entry])
            if math.isnan(score):
                continue
            probability, own_bin = _probability_and_bin(score, from_logits)
            is_true = truth[entry] != 0
            error = is_true - probability
            row_sums[np.uint64(own_bin)] += error
            squares += error * error
            kept += 1
        row_sums[ROW_SQUARED_ERROR] += squares
        row_sums[ROW_KEPT] += kept
    return 0


@calibrate_each_row.in_numpy
def _calibrate_each_row_in_numpy(
    thread: int,
    threads: int,
    *,
    truth: Array,
    scores: Array,
    indptr: Array,
    from_logits: int,
    sums: Array,
) -> int:
    """Sum the errors by row and bin with `np.bincount`, which adds in the kernel's order."""
    first, last = share(len(sums), thread, threads)
    for run in row_runs(indptr, first, last, items_per_row=CALIBRATION_BINS):
        is_kept = ~np.isnan(scores[run.entries])
        rows = run.for_entries(np.arange(len(run)))[is_kept]
        probabilities, bins = probabilities_and_bins(scores[run.entries][is_kept], from_logits)
        errors = (truth[run.entries][is_kept] != 0) - probabilities
        by_bin = np.bincount(rows * CALIBRATION_BINS + bins, errors, len(run) * CALIBRATION_BINS)
        sums[run.rows, :CALIBRATION_BINS] += by_bin.reshape(-1, CALIBRATION_BINS)
        sums[run.rows, ROW_SQUARED_ERROR] += np.bincount(rows, errors * errors, len(run))
        sums[run.rows, ROW_KEPT] += np.bincount(rows, minlength=len(run))
    return 0
