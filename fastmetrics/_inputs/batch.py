"""Pair truth with scores: settle the task from their shapes, and cut them into blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmetrics._inputs import caveats, meaning
from fastmetrics._inputs.alignment import (
    are_class_ids,
    check_row_order,
    column_numbers,
    column_order,
    real_names,
    unlike_classes,
)
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.containers import as_matrix, together
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import widen
from fastmetrics._inputs.faults import Rules
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import PIECE_CELLS, check_width
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array, Data, Task


@dataclass(slots=True)
class Batch:
    """The arguments of one call. Shapes are checked; values are checked as they are counted."""

    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    options: Options
    task: Task
    labels: int | None  # None for class ids that may grow
    column_names: tuple[str, ...] | None
    threshold: Threshold
    rules: Rules
    widths: tuple[int, int]  # of truth and scores
    column_signs: caveats.Signs = caveats.NO_SIGNS
    other_numbers: list[int] | None = None  # in the names of columns that ids index by position
    first_row: int = 0  # in the caller's whole array
    unlisted_labels: int = 0  # further labels that no entry names, in a renumbered batch

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self.options.label_names or real_names(self.column_names)

    @property
    def ignored_id(self) -> int | None:
        """The true class whose rows are left out. In one-hot truth, a negative one names cells."""
        ignored = self.options.ignore_index
        return None if self.truth.columns > 1 and ignored is not None and ignored < 0 else ignored

    def with_rows(self, truth: Data, scores: Data, weights: Data, first_row: int = 0) -> "Batch":
        """The same task and options for other rows, whose columns are in this batch's order."""
        return replace(
            self,
            truth=as_matrix(truth, self.rules.truth_argument, is_truth=True),
            scores=as_matrix(scores, self.rules.score_argument),
            weights=None if weights is None else as_matrix(weights, "sample_weight"),
            first_row=first_row,
        )

    def signs(self, block: Block) -> caveats.Signs:
        """That columns may have been misread."""
        signs = self.column_signs
        if self.other_numbers:
            ids = block.truth if self.truth.columns == 1 else block.scores
            signs |= caveats.of_class_ids(dense(ids), self.other_numbers)
        return signs

    def block_rows(self) -> int:
        truth, scores = self.truth, self.scores
        step = min(truth.block_rows, scores.block_rows)
        masked = truth.mask is not None or scores.mask is not None
        # Sparse scores beside dense truth save nothing, so they are counted as dense too.
        if masked or (scores.sparse and not truth.sparse and self.task != MULTICLASS):
            step = min(step, piece_rows(max(self.widths)))
        if self.weights is not None or (self.task == MULTICLASS and sum(self.widths) > 2):
            step = min(step, PIECE_CELLS)  # weights, and ids from matrices, are copied
        return step

    def blocks(self, *, as_one: bool = False) -> Iterator[Block]:
        """`as_one` holds only where that copies nothing."""
        truth, scores, weights, step = self.truth, self.scores, self.weights, self.block_rows()
        if (
            as_one
            and weights is None
            and all(side.in_memory and side.mask is None for side in (truth, scores))
        ):
            step = truth.rows
        for start in range(0, truth.rows, step):
            stop = min(truth.rows, start + step)
            true, given = (self._read(side, start, stop) for side in (truth, scores))
            block = Block(
                dense(true) if truth.columns == 1 else true,
                dense(given) if scores.columns == 1 else given,
                None if weights is None else _read_weights(weights, start, stop),
                self.first_row + start,
                self.options.omit_nan,
                given,
            )
            if truth.mask is not None or scores.mask is not None:
                block = self._unmask(block, slice(start, stop))
            yield block

    def _read(self, side: Matrix, start: int, stop: int) -> Array | Csr:
        rows = side.read(start, stop)
        return replace(rows, first_row=self.first_row + start) if isinstance(rows, Csr) else rows

    def _unmask(self, block: Block, rows: slice) -> Block:
        """Masked cells become omitted NaN, once the other cells are known to be valid."""
        sides = (self.truth, self.scores)
        masks: list[Any] = [side.mask[rows] for side in sides if side.mask is not None]
        if self.task == MULTICLASS:
            masks = [mask.any(axis=1, keepdims=True) for mask in masks]
        hidden, truth = masks[0] | masks[-1], dense(block.truth)
        self.rules.check(replace(block, truth=truth, scores=dense(block.scores)), hidden)
        block.truth, block.omit_nan = np.where(hidden, np.float32(np.nan), widen(truth)), True
        return block


def _read_weights(weights: Matrix, start: int, stop: int) -> Array:
    values = widen(dense(weights.read(start, stop)))[:, 0]
    if weights.mask is not None:
        values = np.where(weights.mask[start:stop, 0], 0, values)
    return np.ascontiguousarray(values, np.float64)


def read_sides(
    y_true: Data, y_score: Data, arguments: tuple[str, str] = ("y_true", "y_score")
) -> tuple[Matrix, Matrix]:
    return as_matrix(y_true, arguments[0], is_truth=True), as_matrix(y_score, arguments[1])


def read_batch(
    y_true: Data, y_score: Data, sample_weight: Data, options: Options, *, hold: bool = False
) -> Batch:
    """With `hold`, the rows of Dask frames keep their numbers from one pass to the next."""
    given = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight}
    y_true, y_score, sample_weight = together(given, hold=hold)
    return whole_batch(*read_sides(y_true, y_score), sample_weight, options)


def make_batch(
    truth: Matrix,
    scores: Matrix,
    sample_weight: Data,
    options: Options,
    earlier_names: tuple[str, ...] | None = None,
) -> Batch:
    """Columns with names are put in the order of `earlier_names`, those of earlier batches."""
    if truth.rows != scores.rows:
        raise ValueError(f"{_shapes(truth, scores)}: they must have the same number of rows.")
    check_row_order(truth, scores)
    order: Any = column_order(truth.names, scores.names, (truth.argument, scores.argument))
    if options.threshold.from_logits and not _is_dense(scores):
        scores = scores.then(meaning.as_logits)
    if order is not None:
        scores = scores.select(order)
    task, truth_order = _settle_task(truth, scores, options), None

    # Class ids on one side index the columns of the other.
    indexed = real_names(
        scores.names if truth.columns == 1 else truth.names if scores.columns == 1 else None
    )
    numbers = column_numbers(indexed)
    if indexed and numbers and are_class_ids(numbers):
        if numbers != sorted(numbers):
            by_id = np.argsort(numbers).tolist()
            if truth.columns == 1:
                scores, order = scores.select(by_id), by_id
            else:
                truth, truth_order = truth.select(by_id), by_id
            options = _with_names_moved(options, indexed, by_id)
        numbers = None
    if task == BINARY and scores.columns == 2:
        if options.threshold.from_logits:
            scores, order = scores.then(meaning.logit_of_second_class), [None]
        else:
            scores, order = scores.select([1]), [(order or [0, 1])[1]]
    width = max(truth.columns, scores.columns)
    check_width(width, "The number of columns")
    labels = _count_labels(task, width, options)
    named = [side.names for side in (truth, scores) if side.columns == labels and side.names]
    names = next(filter(real_names, named), named[0] if named else None)
    if as_earlier := column_order(earlier_names, names, ("earlier batches", "this one")):
        truth_order = as_earlier
        if 1 in (truth.columns, scores.columns):
            raise ValueError(
                "The columns are in another order than in earlier batches, so it is unclear "
                "which of them a class id means. Keep them in one order."
            )
        truth, scores, names = truth.select(truth_order), scores.select(truth_order), earlier_names
        order = truth_order if order is None else [order[column] for column in truth_order]
    threshold = options.threshold
    if task != MULTICLASS and options.top_k is None:
        threshold = threshold.for_labels(width, real_names(names) or options.label_names)
    weights = None if sample_weight is None else _weights(sample_weight, truth, scores)
    rules = Rules(
        truth.argument, scores.argument, task, labels, options.ignore_index, truth_order, order
    )
    return Batch(
        truth,
        scores,
        weights,
        options,
        task,
        labels,
        names,
        threshold,
        rules,
        (truth.columns, scores.columns),
        frozenset([caveats.UNLIKE_CLASSES] if unlike_classes(indexed) else []),
        numbers,
    )


def _is_dense(side: Matrix) -> bool:
    return not side.sparse and side.columns > 1 and side.lazy is None


def _with_names_moved(options: Options, names: Sequence[str], order: list[int]) -> Options:
    """`label_names` go by class id, unless they just repeat the columns' own."""
    if options.label_names != names:
        return options
    return replace(options, label_names=tuple(names[column] for column in order))


def whole_batch(truth: Matrix, scores: Matrix, sample_weight: Data, options: Options) -> Batch:
    if truth.rows == scores.rows == 0:
        raise ValueError(f"{truth.argument} and {scores.argument} are empty: no rows to score.")
    return make_batch(truth, scores, sample_weight, options)


def _shapes(truth: Matrix, scores: Matrix) -> str:
    return f"{truth.argument} has shape {truth.shape} and {scores.argument} {scores.shape}"


def _settle_task(truth: Matrix, scores: Matrix, options: Options) -> Task:
    widths = (truth.columns, scores.columns)
    if 0 in widths:
        raise ValueError(f"{_shapes(truth, scores)}: there are no columns to score.")
    task = options.task or (
        MULTILABEL if truth.columns > 1 else MULTICLASS if scores.columns > 1 else BINARY
    )
    if task == BINARY and widths not in ((1, 1), (1, 2)):
        needs = "a vector of truth, and a vector or two columns of scores"
    elif task == MULTILABEL and truth.columns != scores.columns:
        needs = "two matrices of one shape"
    elif task == MULTICLASS and truth.columns != scores.columns and 1 not in widths:
        needs = "class ids, or one column for each class on both sides"
    else:
        return task
    problem = f"{_shapes(truth, scores)}, but the {task} task needs {needs}."
    if task == MULTILABEL and 1 in widths:
        raise InputError(problem, " Class ids need ", option("task", MULTICLASS), ".")
    raise ValueError(problem)


def _count_labels(task: str, width: int, options: Options) -> int | None:
    names, declared = options.label_names, options.num_classes
    if task == MULTICLASS and width == 1:
        labels = declared or (len(names) if names else None)
    else:
        labels = width
        if declared not in (None, width) and not (task == BINARY and declared == 2):
            problem = option("num_classes"), f" is {declared}, but there are {width} columns."
            remedy = " Two vectors of class ids need ", option("task", MULTICLASS), "."
            raise InputError(*problem, *(remedy if width == 1 else ()))
    if names is not None and len(names) != labels:
        raise ValueError(f"label_names has {len(names)} names for {labels or 'some'} labels.")
    return labels


def _weights(sample_weight: Data, truth: Matrix, scores: Matrix) -> Matrix:
    weights = as_matrix(sample_weight, "sample_weight")
    if weights.shape != (truth.rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but needs one weight for each of the "
            f"{truth.rows} rows."
        )
    check_row_order(truth, weights)
    check_row_order(scores, weights)
    return weights
