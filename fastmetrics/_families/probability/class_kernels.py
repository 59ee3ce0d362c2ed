"""The kernels for the losses of rows whose scores are spread over classes.

A row is one prediction, so each kernel gives a few values for each row, and the caller weighs and
sums them. `sum_each_row` follows scikit-learn, for the drop-ins. `describe_rows` serves the rest.
"""

import math

import numpy as np

from fastmetrics._jit.arithmetic import fused_exp
from fastmetrics._jit.codes import NOT_PROBABILITY, SUSPECT
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.marks import inlined
from fastmetrics._jit.row_runs import RowRun, row_runs
from fastmetrics._jit.simd import (
    READ_AHEAD,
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
    splat,
    where,
)
from fastmetrics._support.types import Array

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
            is_valid &= bool((probability >= 0) & (probability <= 1))
            squares += (probability - truth[cell]) ** 2
            total += probability
            if truth[cell]:
                loss -= math.log(min(max(probability, clip), 1 - clip))
        sums[_LOSS_SUM, row] = loss
        sums[_SQUARED_ERROR_SUM, row] = squares
        sums[_PROBABILITY_SUM, row] = total
    return 0 if is_valid else NOT_PROBABILITY


@sum_each_row.in_numpy
def _sum_each_row_in_numpy(
    thread: int, threads: int, *, truth: Array, scores: Array, clip: float, sums: Array
) -> int:
    """Sum a run of rows as a matrix. `np.einsum` is quick even if the rows are short."""
    rows = sums.shape[1]
    classes = len(scores) // rows
    faults = 0
    for run in runs_in_share(rows, thread, threads, width=classes):
        marks = truth.reshape(rows, classes)[run]
        probabilities = scores.reshape(rows, classes)[run].astype(np.float64)
        if not (probabilities.min() >= 0 and probabilities.max() <= 1):
            faults = NOT_PROBABILITY
        true_cells = np.flatnonzero(marks != 0)
        losses = -np.log(probabilities.take(true_cells).clip(clip, 1 - clip))
        errors = probabilities - marks
        sums[_LOSS_SUM, run] = np.bincount(true_cells // classes, losses, len(marks))
        sums[_SQUARED_ERROR_SUM, run] = np.einsum("ij,ij->i", errors, errors)
        sums[_PROBABILITY_SUM, run] = np.einsum("ij->i", probabilities)
    return faults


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
                terms = fused_exp(wide - top)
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


@describe_rows.in_numpy
def _describe_rows_in_numpy(
    thread: int,
    threads: int,
    *,
    true_entries: Array,
    scores: Array,
    indptr: Array,
    classes: int,
    from_logits: int,
    figures: Array,
) -> int:
    """Check and describe a run of rows at a time."""
    faults = 0
    for run in row_runs(indptr, *share(len(true_entries), thread, threads)):
        values = scores[run.entries]
        if np.isnan(values).any():
            faults |= SUSPECT
        if not from_logits and ((values < 0) | (values > 1)).any():
            faults |= NOT_PROBABILITY
        _describe_run(
            run,
            true_entries=true_entries[run.rows] - run.entries.start,
            scores=values.astype(np.float64),
            classes=classes,
            from_logits=from_logits,
            figures=figures[:, run.rows],
        )
    return faults


def _describe_run(
    run: RowRun,
    *,
    true_entries: Array,
    scores: Array,
    classes: int,
    from_logits: int,
    figures: Array,
) -> None:
    """Take the steps of `describe_rows` for a whole run. The arrays hold only the run's part.

    No row is empty, since each has its true entry, so `reduceat` reduces each row.
    """
    starts = run.indptr[:-1]
    top = np.fmax.reduceat(scores, starts)
    top_of_entries = run.for_entries(top)
    top_entries = np.flatnonzero(scores == top_of_entries)
    tops = run.count_by_row(top_entries)
    first_tops = np.append(top_entries, -1)[tops.cumsum() - tops]  # A row of NaN has no top.
    tops += np.where(top == -np.inf, classes - run.lengths, 0)

    terms = np.exp(scores - top_of_entries) if from_logits else scores.copy()
    terms[top_entries] = 0
    lower_terms = np.add.reduceat(terms, starts)
    terms[true_entries] = 0
    lower_squares = np.add.reduceat(terms * terms, starts)

    true_scores = scores[true_entries]
    true_is_top = true_scores == top
    gaps = np.where(true_is_top, 0, top - true_scores)
    top_terms = 1.0 if from_logits else top
    others = lower_terms + np.where(tops > 1, (tops - 1) * top_terms, 0)
    false_squares = lower_squares + (tops - true_is_top) * top_terms * top_terms
    scales = 1 / (others + 1) if from_logits else 1.0
    true_probabilities = np.exp(-gaps) * scales if from_logits else true_scores

    figures[_TRUE_PROBABILITY] = true_probabilities
    figures[_TOTAL_PROBABILITY] = (others + top_terms) * scales
    figures[_TOP_PROBABILITY] = top_terms * scales
    figures[_SQUARED_ERROR] = false_squares * scales * scales + (1 - true_probabilities) ** 2
    figures[_TOP_IS_TRUE] = first_tops == true_entries
    figures[_SOFTMAX_LOSS] = gaps + np.log1p(others)
