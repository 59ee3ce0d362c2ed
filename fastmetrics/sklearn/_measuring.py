"""The drop-in's only way into the engine and the kernels: arrays go in, and arrays come out.

The other modules of this package deal in scikit-learn's conventions alone. They pass arrays whose
shapes and types they have checked. The engine checks the values, and the `ValueError` with which
it refuses one hands the call over.

A table of counts is indexed `[outcome, label]` or `[outcome, row]`, in the order TN, FP, FN, TP.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import each_row
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.averages import ScoredClasses
from fastmetrics._families.counts.by_class import PairCounts, count_table
from fastmetrics._families.counts.by_label import label_counts
from fastmetrics._families.counts.kernels.multiclass import find_extremes
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.probability.class_kernels import sum_each_row
from fastmetrics._families.ranking import formulas as ranking_formulas
from fastmetrics._families.ranking.exact import Positives
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, SeriesSums
from fastmetrics._families.ranking.points import Point, parse_point
from fastmetrics._families.ranking.statistic import ranking_plan
from fastmetrics._families.ranking.sweep import sweep_among
from fastmetrics._families.ranking.tallies import points_of_each_series, rank_each_series
from fastmetrics._families.top_k.kernels import rank_true_class
from fastmetrics._inputs.arguments import make_batch, read_sides, silent
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.conversion import as_floats
from fastmetrics._inputs.options import parse_options
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Array, Data
from fastmetrics.sklearn._handover import expect

_INDICATOR_OPTIONS = parse_options(task=MULTILABEL, threshold=0.5)
_CLASS_OPTIONS = parse_options(task=MULTICLASS)
_BYTES_PER_NUMBER = 8
_NO_OWNERS = np.empty(0, np.int32)  # pooled scores belong to no particular label


def _indicator_batch(truth: Data, scores: Data, weights: Array | None = None) -> Batch:
    """Return a batch whose truth is a 0/1 vector or matrix."""
    return silent(make_batch(*read_sides(truth, scores), weights, _INDICATOR_OPTIONS))


def _class_batch(ids: Array, scores: Array) -> Batch:
    """Return a batch whose truth is each row's column."""
    return silent(make_batch(*read_sides(ids, scores), None, _CLASS_OPTIONS))


# Counts


def count_by_label(truth: Data, predicted: Data, weights: Array | None = None) -> Array:
    """Return the counts `[outcome, label]` of two 0/1 matrices. The truth's values are checked."""
    state = measure(_indicator_batch(truth, predicted, weights), COUNTING)
    return state[COUNTS].whole()


def count_by_row(truth: Data, predicted: Data) -> Array:
    """Return the unweighted counts `[outcome, row]` of two 0/1 matrices."""
    batch = _indicator_batch(truth, predicted)
    accumulator = label_counts(batch)
    counts = each_row(batch, lambda piece: accumulator.add_by_row(piece.block))
    return counts.astype(np.int64)


def count_by_class(truth: Array, predicted: Array, weights: Array | None, classes: int) -> Array:
    """Return the counts `[outcome, class]` of two vectors of ids, all of them below `classes`.

    This goes straight to the accumulator, because making a batch would double the time of a small
    call.
    """
    is_weighted = weights is not None
    pairs = PairCounts(classes, len(truth), is_weighted, None)
    pairs.count(truth, predicted, weights)
    return pairs.table(classes)


def count_pairs(
    truth: Array, predicted: Array, weights: Array | None, *, positions: Array, size: int
) -> Array:
    """Return the confusion matrix `[true, predicted]` of two vectors of ids, with `size` rows.

    `positions` gives the row and column of each id, or -1 to leave out the pairs that have it.
    """
    return count_table(truth, predicted, weights, positions, size)


def matthews_correlation(counts: Array) -> float:
    """Return the Matthews correlation coefficient of the counts `[outcome, class]`."""
    return ScoredClasses.of_table(counts).mcc(zero_division=0.0).value


def extremes(first: Array, second: Array) -> tuple[int, int]:
    """Return the least and the greatest number in two contiguous int64 vectors of one length."""
    threads = threads_for(None, 2 * _BYTES_PER_NUMBER * len(first))
    by_thread = np.empty((2, threads), np.int64)
    find_extremes(threads, first, second, by_thread)
    lows, highs = by_thread.tolist()
    return min(lows), max(highs)


# Probabilities


class RowLosses(NamedTuple):
    """Each row's sums over its classes."""

    log_loss: Array
    squared_error: Array
    total_probability: Array


def row_losses(truth: Array, probabilities: Array, clip: float) -> RowLosses:
    """Return each row's losses for one-hot truth. `clip` keeps the logarithms finite."""
    sums = each_row(_indicator_batch(truth, probabilities), partial(_losses_of_piece, clip))
    return RowLosses(*sums)


def _losses_of_piece(clip: float, piece: Piece) -> Array:
    """Return the fields of `RowLosses` for one piece, as the rows of an array."""
    cells = piece.cells
    sums = np.empty((len(RowLosses._fields), len(cells)))
    threads = threads_for(None, _BYTES_PER_NUMBER * len(cells.scores))
    faults = sum_each_row(threads, cells.truth, cells.scores, clip, sums)
    expect(not faults, "probabilities from 0 to 1")
    return sums


# Rankings


def rank_columns(
    name: str, truth: Array, scores: Array, weights: Array | None, *, pooled: bool
) -> tuple[Array, Array]:
    """Return each column's value of the ranking metric `name`, and each column's support.

    A value that is undefined is NaN. With `pooled`, all the cells are ranked as one column.
    """
    scope = POOLED if pooled else BY_LABEL
    plan = ranking_plan(scope, point=parse_point(name))
    ranking = measure(_indicator_batch(truth, scores, weights), plan)[scope]
    return ranking.metrics[name][0].copy(), ranking.support


def rank_rows(name: str, truth: Array, scores: Array) -> Array:
    """Return each row's value of the ranking metric `name`, or NaN where it is undefined."""
    batch = _indicator_batch(truth, scores)
    point = parse_point(name)
    if point:
        return each_row(batch, partial(_values_at_point, point))
    formula = getattr(ranking_formulas, name)
    return formula(SeriesSums(*each_row(batch, _rank_sums_of_piece)))


def _values_at_point(point: Point, piece: Piece) -> Array:
    """Return the value that each row's curve has at `point`."""
    return next(points_of_each_series(piece.checked_cells(), [point], None))


def _rank_sums_of_piece(piece: Piece) -> SeriesSums:
    """Return the sums from which each row's AUC and average precision follow."""
    return rank_each_series(
        piece.cells, splits_ties=True, most_threads=None, check=piece.checked_cells
    )


class CurvePoints(NamedTuple):
    """The distinct scores from the highest down, and the weight at or above each of them."""

    thresholds: Array
    tp: Array
    fp: Array


def curve_points(truth: Array, scores: Array, weights: Array | None) -> CurvePoints:
    """Return a point for each distinct score of a row that has weight. `truth` is boolean."""
    weighted_scores = scores if weights is None else scores[weights > 0]
    pivots = Positives([(_NO_OWNERS, as_floats(weighted_scores))])
    positives = Positives([(_NO_OWNERS, as_floats(scores[truth]))])
    batch = _indicator_batch(truth, scores, weights)
    swept = sweep_among(batch, POOLED, scores=pivots, positives=positives)

    # The pivots ascend, and the last of them stands above every score.
    descending = slice(-2, None, -1)
    thresholds = swept.pivots.values[descending].astype(scores.dtype)
    return CurvePoints(thresholds, swept.tp[descending], swept.fp[descending])


def true_class_ranks(ids: Array, scores: Array) -> Array:
    """Return the rank from 0 of each row's true column. Of tied columns, the later is better."""
    return each_row(_class_batch(ids, scores), _true_class_ranks_of_piece)


def _true_class_ranks_of_piece(piece: Piece) -> Array:
    """Return the rank of the true column in each row of one piece."""
    ids = dense(piece.block.truth)[:, 0].astype(np.int32)
    scores = as_floats(dense(piece.block.scores))
    ranks = np.empty_like(ids)
    rank_true_class(threads_for(None, scores.nbytes), ids, scores, ranks)
    return ranks


def score_row_order(name: str, truth: Data, scores: Array, weights: Array | None) -> float:
    """Return the catalog's metric `name`, which is a mean of something about each row's order."""
    if weights is not None and not weights.all():
        # The engine skips rows without weight, but scikit-learn refuses a bad value in them too.
        measure(_indicator_batch(truth, scores), COUNTING)
    metric = lookup(name)
    state = measure(_indicator_batch(truth, scores, weights), metric.plan)
    return metric.score(state, 0.0).value
