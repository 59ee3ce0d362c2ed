"""Pair truth with scores: settle the task from their shapes, and cut them into blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics._inputs.alignment import check_row_order, column_order, own_names
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.containers import as_matrix
from fastmetrics._inputs.dtypes import widen
from fastmetrics._inputs.faults import Rules
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._limits import PIECE_CELLS, check_width
from fastmetrics._types import BINARY, MULTICLASS, MULTILABEL, Array, Data


@dataclass(slots=True)
class Batch:
    """The arguments of one call. Shapes are checked; values are checked as they are counted."""

    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    options: Options
    task: str
    labels: int | None  # None for class ids that may grow
    column_names: tuple[str, ...] | None
    threshold: Threshold
    rules: Rules

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self.options.label_names or own_names(self.column_names)

    def blocks(self) -> Iterator[Block]:
        truth, scores, weights = self.truth, self.scores, self.weights
        step = min(truth.block_rows, scores.block_rows)
        masked = truth.mask is not None or scores.mask is not None
        # Sparse scores beside dense truth save nothing, so they are read as dense too.
        expand = masked or (scores.sparse and not truth.sparse and self.task != MULTICLASS)
        if expand:
            step = min(step, piece_rows(max(truth.columns, scores.columns)))
        if weights is not None or (self.task == MULTICLASS and truth.columns + scores.columns > 2):
            step = min(step, PIECE_CELLS)  # weights, and ids from matrices, are copied
        for start in range(0, truth.rows, step):
            stop = min(truth.rows, start + step)
            block = Block(
                truth.read(start, stop),
                scores.read(start, stop),
                None if weights is None else _read_weights(weights, start, stop),
                start,
                self.options.omit_nan,
            )
            if expand:
                block.truth, block.scores = dense(block.truth), dense(block.scores)
            yield self._unmask(block) if masked else block

    def _unmask(self, block: Block) -> Block:
        """Masked cells become omitted NaN, once the other cells are known to be valid."""
        rows = slice(block.first_row, block.first_row + len(block))
        sides = (self.truth, self.scores)
        masks: list[Any] = [side.mask[rows] for side in sides if side.mask is not None]
        if self.task == MULTICLASS:
            masks = [mask.any(axis=1, keepdims=True) for mask in masks]
        hidden = masks[0] | masks[-1]
        self.rules.check(block, hidden)
        truth = widen(dense(block.truth))
        block.truth, block.omit_nan = np.where(hidden, np.float32(np.nan), truth), True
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


def make_batch(truth: Matrix, scores: Matrix, sample_weight: Data, options: Options) -> Batch:
    if truth.rows != scores.rows:
        raise ValueError(f"{_shapes(truth, scores)}: they must have the same number of rows.")
    check_row_order(truth, scores)
    order = column_order(truth.names, scores.names, (truth.argument, scores.argument))
    if order is not None:
        scores = scores.select(order)
    task = _settle_task(truth, scores, options)
    if task == BINARY and scores.columns == 2:
        scores, order = scores.select([1]), [1]
    width = max(truth.columns, scores.columns)
    check_width(width, "The number of columns")
    labels = _count_labels(task, width, options)
    named = [side.names for side in (truth, scores) if side.columns == labels and side.names]
    names = next(filter(own_names, named), named[0] if named else None)
    threshold = options.threshold
    if task != MULTICLASS:
        threshold = threshold.for_labels(width, own_names(names) or options.label_names)
    weights = None if sample_weight is None else _weights(sample_weight, truth, scores)
    rules = Rules(truth.argument, scores.argument, task, labels, options.ignore_index, order)
    return Batch(truth, scores, weights, options, task, labels, names, threshold, rules)


def _shapes(truth: Matrix, scores: Matrix) -> str:
    return f"{truth.argument} has shape {truth.shape} and {scores.argument} {scores.shape}"


def _settle_task(truth: Matrix, scores: Matrix, options: Options) -> str:
    widths = (truth.columns, scores.columns)
    if 0 in widths:
        raise ValueError(f"{_shapes(truth, scores)}: there are no columns to score.")
    task = options.task or (
        MULTILABEL if truth.columns > 1 else MULTICLASS if scores.columns > 1 else BINARY
    )
    if task == BINARY and widths not in ((1, 1), (1, 2)):
        needs = "a vector of truth, and a vector or two columns of scores"
    elif task == MULTILABEL and truth.columns != scores.columns:
        needs = 'two matrices of one shape (one-hot truth needs task="multiclass")'
    elif task == MULTICLASS and truth.columns != scores.columns and 1 not in widths:
        needs = "class ids, or one column for each class on both sides"
    else:
        return task
    raise ValueError(f"{_shapes(truth, scores)}, but the {task} task needs {needs}.")


def _count_labels(task: str, width: int, options: Options) -> int | None:
    names, declared = options.label_names, options.num_classes
    if task == MULTICLASS and width == 1:
        labels = declared or (len(names) if names else None)
    else:
        labels = width
        if declared not in (None, width) and not (task == BINARY and declared == 2):
            remedy = ' Two vectors of class ids need task="multiclass".' if width == 1 else ""
            raise ValueError(f"num_classes is {declared}, but there are {width} columns.{remedy}")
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
