"""The kernels behind log loss, the Brier score and calibration.

For cells that are each true or false, `sum_losses` takes any input, a cell at a time. Dense
probabilities without weights have two fast ways, `multiply_likelihoods` and `bin_probabilities`.
Those only flag a bad cell, and the caller then starts again the general way. The remaining kernels
give a value for each cell or row, for resampling, for multiclass rows and for the drop-ins.

Probabilities are clipped to CLIP from 0 and 1, so that a loss is finite. Logits need no clip.
"""

import math

import numpy as np

from fastmetrics._jit.arithmetic import exp, two_sum
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.marks import inlined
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


@inlined
def _probability_and_bin(score: float, from_logits: int) -> tuple[float, int]:
    """Return the probability of a score that is not NaN, and its bin for calibration."""
    probability = 1 / (1 + math.exp(-score)) if from_logits else min(max(score, 0.0), 1.0)
    return probability, min(np.int64(probability * CALIBRATION_BINS), _LAST_BIN)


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
        As in `sum_losses`, except that all squared errors go to the first bin. Only their total
        is used.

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


# A value for each cell or each row.

# The columns of `calibrate_each_row` that follow those of the bins.
ROW_SQUARED_ERROR = CALIBRATION_BINS
ROW_KEPT = CALIBRATION_BINS + 1
# The rows of the table that `sum_each_row` fills.
_LOSS_SUM, _SQUARED_ERROR_SUM, _PROBABILITY_SUM = range(3)
# The rows of the table that `describe_rows` fills.
ROW_FIGURES = 6
(
    _TRUE_PROBABILITY,
    _TOTAL_PROBABILITY,
    _TOP_PROBABILITY,
    _SQUARED_ERROR,
    _TOP_IS_TRUE,  # whether the first of the highest entries is the true one
    _SOFTMAX_LOSS,  # this has a meaning only for logits
) = range(ROW_FIGURES)

_ROW_LANES = 16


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


@kernel("sums")
def sum_each_row(
    thread: int, threads: int, truth: Array, scores: Array, clip: float, sums: Array
) -> int:
    """Find each row's log loss, squared error and summed probability, for the drop-ins.

    As in scikit-learn, only true cells add to the loss, and the clip depends on the scores' type.

    Parameters
    ----------
    truth, scores
        The flat cells of dense rows.
    clip
        How near to 0 or 1 a probability may be in the loss.
    sums
        This receives `[_LOSS_SUM to _PROBABILITY_SUM, row]`.

    Returns
    -------
    NOT_PROBABILITY if a score is NaN or outside [0, 1].
    """
    rows = sums.shape[1]
    is_valid = True
    first, last = share(rows, thread, threads)
    classes = len(scores) // rows
    for row in range(first, last):
        loss = squares = total = 0.0
        for cell in range(np.uint64(row * classes), np.uint64((row + 1) * classes)):
            probability = np.float64(scores[cell])
            is_valid &= (probability >= 0) & (probability <= 1)
            squares += (probability - truth[cell]) ** 2
            total += probability
            if truth[cell]:
                loss -= math.log(min(max(probability, clip), 1 - clip))
        sums[_LOSS_SUM, row] = loss
        sums[_SQUARED_ERROR_SUM, row] = squares
        sums[_PROBABILITY_SUM, row] = total
    return 0 if is_valid else NOT_PROBABILITY


@inlined
def _load_in_row(scores: Array, start: int, end: int) -> Vector:
    """Return a vector of the scores from `start`, with -inf in the lanes from `end` on."""
    if start + _ROW_LANES <= end:
        return load(scores, start, _ROW_LANES)
    values = load_padded(scores, start, _ROW_LANES)
    return where(lane_numbers(values) < end - start, values, -np.inf)


@kernel("figures")
def describe_rows(
    thread: int,
    threads: int,
    true_entries: Array,
    scores: Array,
    indptr: Array,
    classes: int,
    from_logits: int,
    figures: Array,
) -> int:
    """Find what the metrics need of each multiclass row's probabilities, after softmax for logits.

    One pass finds the row's highest score. A second sums the terms, which are the probabilities
    themselves, or the logits' exponentials relative to the highest. The highest terms are counted
    and not summed, so that the rest keep their digits, and a tiny loss is still accurate.

    Parameters
    ----------
    true_entries
        For each row, the index of its true class's score.
    scores, indptr
        The flat scores, and where each row starts among them.
    classes
        The number of classes. Those that a row lacks have probability 0.
    from_logits
        Whether the scores are logits.
    figures
        This receives `[_TRUE_PROBABILITY to _SOFTMAX_LOSS, row]`.

    Returns
    -------
    SUSPECT for NaN, and NOT_PROBABILITY if a probability is outside [0, 1].
    """
    nans = outside = 0
    first, last = share(len(true_entries), thread, threads)
    for row in range(first, last):
        begin = indptr[row]
        end = indptr[row + 1]
        true_entry = true_entries[row]
        best = splat(scores.dtype.type(-np.inf), _ROW_LANES)
        for start in range(begin, end, _ROW_LANES):
            values = _load_in_row(scores, start, end)
            best = where(values > best, values, best)
            nans |= nan_bits(values)
        top = np.float64(lane_max(best))

        tops = 0  # how many classes have the highest score
        tops_before_true = 0  # bits, of which only the presence matters
        lower_terms = splat(0.0, _ROW_LANES)
        lower_squares = splat(0.0, _ROW_LANES)  # these leave out the true class
        for start in range(begin, end, _ROW_LANES):
            prefetch(scores, start + max(end - begin, READ_AHEAD), _ROW_LANES)
            wide = convert(_load_in_row(scores, start, end), np.float64)
            inside = first_bits(end - start)
            if from_logits:
                terms = exp(wide - top)
            else:
                outside |= bitmask((wide < 0) | (wide > 1)) & inside
                terms = where(lane_numbers(wide) < end - start, wide, 0)
            terms = where(wide == top, 0, terms)
            top_bits = bitmask(wide == top) & inside
            if top_bits:
                tops += count_bits(top_bits)
                tops_before_true |= top_bits & first_bits(max(0, true_entry - start))
            lower_terms += terms
            if start <= true_entry < start + _ROW_LANES:
                terms = where(lane_numbers(terms) == true_entry - start, 0, terms)
            lower_squares += terms * terms
        if top == -np.inf:  # The classes that the row lacks tie with the rest.
            tops += classes - (end - begin)

        true_score = np.float64(scores[true_entry])
        true_is_top = true_score == top
        gap = 0.0 if true_is_top else top - true_score
        top_term = 1.0 if from_logits else top
        others = lane_sum(lower_terms)  # all the terms but one of the highest
        if tops > 1:
            others += (tops - 1) * top_term
        false_tops = tops - true_is_top
        false_squares = lane_sum(lower_squares) + false_tops * top_term * top_term
        if from_logits:
            scale = 1 / (others + 1)
            true_probability = math.exp(-gap) * scale
        else:
            scale = 1.0
            true_probability = true_score

        figures[_TRUE_PROBABILITY, row] = true_probability
        figures[_TOTAL_PROBABILITY, row] = (others + top_term) * scale
        figures[_TOP_PROBABILITY, row] = top_term * scale
        figures[_SQUARED_ERROR, row] = false_squares * scale * scale + (1 - true_probability) ** 2
        figures[_TOP_IS_TRUE, row] = true_is_top and not tops_before_true
        figures[_SOFTMAX_LOSS, row] = gap + math.log1p(others)

    faults = 0
    if nans:
        faults |= SUSPECT
    if outside:
        faults |= NOT_PROBABILITY
    return faults
