"""Pair truth with scores: settle the task from their shapes, and match their columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._inputs import caveats, meaning
from fastmetrics._inputs.axes import flattened, for_each_row
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.containers import DeviceReader, as_dense, as_matrix, as_side, together
from fastmetrics._inputs.faults import Rules
from fastmetrics._inputs.leaving_out import EXCLUDED, exclusions, ignoring_several
from fastmetrics._inputs.matrix import Matrix, check_row_order
from fastmetrics._inputs.names import (
    are_class_ids,
    column_numbers,
    column_order,
    real_names,
    unlike_classes,
)
from fastmetrics._inputs.options import Options, parse_options
from fastmetrics._inputs.vocabulary import Vocabulary, names_its_labels, positions_of, settle_labels
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Data, Task


def read_sides(
    y_true: Data, y_score: Data, arguments: tuple[str, str] = ("y_true", "y_score")
) -> tuple[Matrix, Matrix]:
    return as_side(y_true, arguments[0], is_truth=True), as_side(y_score, arguments[1])


def read_batch(
    y_true: Data,
    y_score: Data,
    sample_weight: Data,
    options: Options,
    *,
    exclude: Data = None,
    hold: bool = False,
) -> Batch:
    """With `hold`, the rows of Dask frames keep their numbers from one pass to the next."""
    truth, scores, weights, rows = read_arguments(
        y_true, y_score, sample_weight, options, hold=hold
    )
    batch = whole_batch(truth, scores, weights, options, exclude)
    batch.row_shape = rows
    return batch


def read_arguments(
    y_true: Data, y_score: Data, sample_weight: Data, options: Options, *, hold: bool = False
) -> tuple[Matrix, Matrix, Data, tuple[int, ...] | None]:
    """The sides, a weight for each of their rows, and the rows' shape if they have several axes."""
    y_true, y_score, rows = flattened(y_true, y_score, options)
    given = {
        "y_true": y_true,
        "y_score": y_score,
        "sample_weight": weights_for(sample_weight, rows),
    }
    y_true, y_score, sample_weight = together(given, hold=hold)
    return *read_sides(y_true, y_score), sample_weight, rows


def weights_for(sample_weight: Data, rows: tuple[int, ...] | None) -> Data:
    weights, repeats = for_each_row(sample_weight, rows, "sample_weight")
    return weights if repeats == 1 else as_dense(weights, "sample_weight").repeat(repeats)


def make_batch(
    truth: Matrix,
    scores: Matrix,
    sample_weight: Data,
    options: Options,
    exclude: Data = None,
    earlier_names: tuple[str, ...] | None = None,
) -> Batch:
    """Columns with names are put in the order of `earlier_names`, those of earlier batches."""
    if truth.rows != scores.rows:
        remedy = " One is the other transposed." * (truth.shape == scores.shape[::-1])
        raise ValueError(
            f"{_shapes(truth, scores)}: they must have the same number of rows.{remedy}"
        )
    check_row_order(truth, scores)
    options, vocabulary, given_names = _with_settled(options, truth), None, scores.names
    exclude = None if exclude is None else as_side(exclude, "exclude", is_truth=True)
    if names_its_labels(truth) or names_its_labels(scores):
        truth, scores, options, vocabulary = settle_labels(
            truth, scores, exclude, options, earlier_names
        )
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
    indexed = None if vocabulary else indexed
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
    if vocabulary and task == BINARY and options.label_names:
        options = replace(options, label_names=options.label_names[-1:])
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
    options = options.for_names(real_names(names) or options.label_names, labels or 1)
    threshold = options.threshold
    if task != MULTICLASS and options.top_k is None:
        threshold = threshold.for_labels(width, real_names(names) or options.label_names)
    if options.labels is not None:
        _check_labels(options, task, options.label_names or real_names(names), labels)
    if options.also_ignored:
        truth = ignoring_several(truth, task, options.ignored)
    if exclude is not None:
        known = Vocabulary(real_names(names) or options.label_names, scores.columns)
        exclude = exclusions(exclude, truth, scores, task, options, known, given_names)
        options = options if options.ignored else replace(options, ignore_index=EXCLUDED)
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
        exclude,
        bool(vocabulary and vocabulary.is_open),
    )


def _with_settled(options: Options, truth: Matrix) -> Options:
    """What the caller says goes before what the files did."""
    if truth.from_file is None:
        return options
    found = parse_options(**truth.from_file.options)
    names = ["task", "label_names", "num_classes"]
    unsaid = {name: getattr(found, name) for name in names if getattr(options, name) is None}
    if not options.ignored:
        unsaid |= {"ignore_index": found.ignore_index, "also_ignored": found.also_ignored}
    return replace(options, **unsaid)


def _check_labels(
    options: Options, task: Task, names: tuple[str, ...] | None, labels: int | None
) -> None:
    if task == BINARY:
        raise InputError(
            option("labels"),
            " chooses among several labels. For two classes, pass ",
            option("task", MULTICLASS),
            ".",
        )
    positions_of(options.labels or (), names, labels)


def _is_dense(side: Matrix) -> bool:
    is_array = not side.sparse and side.columns > 1 and side.lazy is None
    return is_array or isinstance(side.read, DeviceReader)


def _with_names_moved(options: Options, names: Sequence[str], order: list[int]) -> Options:
    """`label_names` go by class id, unless they just repeat the columns' own."""
    if options.label_names != names:
        return options
    return replace(options, label_names=tuple(names[column] for column in order))


def whole_batch(
    truth: Matrix, scores: Matrix, sample_weight: Data, options: Options, exclude: Data = None
) -> Batch:
    if truth.rows == scores.rows == 0:
        raise ValueError(f"{truth.argument} and {scores.argument} are empty: no rows to score.")
    return make_batch(truth, scores, sample_weight, options, exclude)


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
