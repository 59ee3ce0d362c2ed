"""Give a column to each label that is known by its name, or that a list gives by its id."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import (
    are_class_ids,
    column_numbers,
    column_order,
    real_names,
    sorted_names,
    unknown_label,
)
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import widen
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import MAX_LABELS, PIECE_CELLS
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array

STAND_IN = "(no label)"  # fills out too few labels, until others join them


class Vocabulary(NamedTuple):
    names: tuple[str, ...] | None
    width: int
    is_open: bool = False  # it is made of the labels in use, so other rows may add to it


def names_its_labels(side: Matrix) -> bool:
    return side.vocabulary is not None or side.lists is not None


def shared_vocabulary(sides: Sequence[Matrix], options: Options) -> Vocabulary:
    """For sides of which none has a column for each label."""
    if options.label_names:
        return Vocabulary(options.label_names, len(options.label_names))
    if worded := [side for side in sides if side.vocabulary is not None]:
        for side in sides:
            if side.vocabulary is None and (side.lists is None or side.columns):
                raise InputError(
                    f"{worded[0].argument} has the names {worded[0].vocabulary!r:.60}, but "
                    f"{side.argument} has numbers, "
                    "and sorted order is never assumed. Pass ",
                    option("label_names"),
                    " in the order of the ids; or for two classes, the one that the scores are "
                    "of. Text that stands for numbers must be converted.",
                )
        if (
            options.inverse_propensity is not None
            or options.threshold.given.ndim
            or options.num_classes
            or any(
                isinstance(id_, int) and id_ >= 0
                for id_ in (*options.ignored, *(options.labels or ()))
            )
        ):
            raise InputError(
                "Options that count or number the labels need their names in order. Pass ",
                option("label_names"),
                ".",
            )
        chosen = [label for label in options.labels or () if isinstance(label, str)]
        names = sorted_names(itertools.chain(chosen, *(side.vocabulary or () for side in worded)))
        return Vocabulary(names, len(names), is_open=True)
    weights = options.inverse_propensity
    if width := options.num_classes or (0 if weights is None else len(weights)):
        return Vocabulary(None, width)
    widths = [side.columns if side.lists is not None else _highest_id(side) + 1 for side in sides]
    widths += [label + 1 for label in options.labels or () if isinstance(label, int)]
    return Vocabulary(None, max(widths), is_open=True)


def _highest_id(side: Matrix) -> int:
    """Ids that are not valid are refused when they are counted."""
    spans = (
        (start, min(side.rows, start + side.block_rows))
        for start in range(0, side.rows, side.block_rows)
    )
    blocks = (widen(dense(side.read(*span))) for span in spans)
    return int(max((ids[ids < MAX_LABELS].max(initial=0) for ids in blocks), default=0))


def settle_labels(
    truth: Matrix,
    scores: Matrix,
    exclude: Matrix | None,
    options: Options,
    earlier_names: tuple[str, ...] | None,
) -> tuple[Matrix, Matrix, Options, Vocabulary]:
    """The sides with ids in place of names, and as sparse matrices in place of lists."""
    sides = [truth, scores]
    wide = next((side for side in sides if side.columns > 1 and not names_its_labels(side)), None)
    has_lists = truth.lists is not None or scores.lists is not None
    if wide is not None:
        named = sides[wide is truth]
        sides[wide is scores], vocabulary = _of_columns(wide, named, options, earlier_names)
    elif not has_lists and _is_binary(truth, scores, options):
        return _of_two_classes(truth, scores, options)
    else:
        listed = [exclude] if exclude is not None and exclude.lists is not None else []
        vocabulary = shared_vocabulary([*sides, *listed], options)
        task = options.task or (MULTILABEL if truth.lists is not None else MULTICLASS)
        # There must be a column, and one column of the multiclass task would be read as ids.
        if vocabulary.width < 1 + (has_lists and task == MULTICLASS):
            by_name = vocabulary.names or not vocabulary.width
            names = (*(vocabulary.names or ()), STAND_IN) if by_name else None
            vocabulary = vocabulary._replace(names=names, width=vocabulary.width + 1)
        options = replace(options, task=task, label_names=vocabulary.names)
    truth, scores = (with_columns(side, vocabulary, is_truth=side is sides[0]) for side in sides)
    return truth, scores, options, vocabulary


def _of_columns(
    wide: Matrix, named: Matrix, options: Options, earlier_names: tuple[str, ...] | None
) -> tuple[Matrix, Vocabulary]:
    given = options.label_names
    if named.vocabulary is None:  # ids go by the numbers in the columns' names, if those are such
        numbers = column_numbers(real_names(wide.names))
        if numbers and are_class_ids(numbers) and numbers != sorted(numbers):
            wide = wide.select(np.argsort(numbers).tolist())
        return wide, Vocabulary(None, wide.columns)
    for wanted in given or (), earlier_names or ():
        if wide.names and sorted(wanted) == sorted(wide.names):
            order = column_order(wanted, wide.names, ("label_names", wide.argument))
            wide = wide if order is None else wide.select(order)
            break
    is_theirs = wide.names and (
        {*named.vocabulary} <= {*wide.names} or (real_names(wide.names) and not given)
    )
    if not (names := wide.names if is_theirs else given):
        raise InputError(
            f"{named.argument} has names, but the columns of {wide.argument} have none, and sorted "
            "order is never assumed. Pass ",
            option("label_names"),
            " in the order of the columns, such as a model's classes_.",
        )
    if len(names) != wide.columns:
        raise ValueError(f"label_names has {len(names)} names for {wide.columns} labels.")
    return wide, Vocabulary(names, wide.columns)


def _is_binary(truth: Matrix, scores: Matrix, options: Options) -> bool:
    names = options.label_names or ()
    by_score = scores.vocabulary is None and len(names) in (1, 2)
    return options.task == BINARY or (options.task is None and (by_score or len(names) == 1))


def _of_two_classes(
    truth: Matrix, scores: Matrix, options: Options
) -> tuple[Matrix, Matrix, Options, Vocabulary]:
    if not (names := options.label_names) or len(names) > 2:
        raise InputError(
            "Two classes with names need the positive one, or both with it last, as ",
            option("label_names"),
            ".",
        )
    words = {*(truth.vocabulary or ()), *(scores.vocabulary or ())}
    others = names[:-1] or tuple(sorted(words - {*names}))
    if len(others) > 1:
        raise ValueError(
            f"Besides {names[-1]!r:.60} there are the classes {others!r:.200}, but the binary task "
            "has two. Give a score for each class."
        )
    both = Vocabulary((*(others or [f"not {names[-1]}"]), names[-1]), 2)
    truth, scores = (with_columns(side, both, is_truth=True) for side in (truth, scores))
    return (
        truth,
        scores,
        replace(options, task=BINARY, label_names=names[-1:]),
        Vocabulary(names[-1:], 1),
    )


def with_columns(side: Matrix, vocabulary: Vocabulary, *, is_truth: bool) -> Matrix:
    if side.lists is None:
        return (
            side if side.vocabulary is None else side.then(partial(_as_ids, vocabulary.names or ()))
        )
    if side.vocabulary is None and side.columns > vocabulary.width:
        raise ValueError(
            f"{side.argument} has the id {side.columns - 1} at row "
            f"{side.lists._row_of(side.columns - 1)}, but there are {vocabulary.width:,} labels, "
            "counted from 0."
        )
    columns = None if side.vocabulary is None else _columns_of(side, vocabulary.names or ())
    return side.lists._matrix(side, columns, vocabulary.width, is_truth=is_truth)


def _as_ids(names: tuple[str, ...], side: Matrix) -> Matrix:
    if side.vocabulary is None:  # a block of nulls
        return side
    columns = _columns_of(side, names)

    def ids(codes: Array) -> Array:
        if codes.dtype.kind != "f":
            return columns[codes]
        return np.append(columns, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.intp)]

    return side.reading(
        ids, vocabulary=None, names=None, block_rows=min(side.block_rows, PIECE_CELLS)
    )


@functools.lru_cache(maxsize=2)
def _positions(names: tuple[str, ...]) -> dict[str, int]:
    positions = {name: at for at, name in enumerate(names)}
    if len(positions) < len(names):
        repeated = next(name for at, name in enumerate(names) if positions[name] != at)
        raise ValueError(f"Two labels are called {repeated!r:.60}. Give each a name of its own.")
    return positions


def _columns_of(side: Matrix, names: tuple[str, ...]) -> Array:
    words, positions = side.vocabulary or (), _positions(names)
    columns = np.array([positions.get(word, -1) for word in words], np.int32)
    for code in np.flatnonzero(columns < 0)[:1].tolist():
        if side.lists is not None:
            place = f" at row {side.lists._row_of(code)}"
        else:
            place = (
                ""
                if side.lazy or not side.in_memory
                else f" at row {np.argmax(side.read(0, side.rows) == code)}"
            )
        raise ValueError(
            f"{side.argument} has {words[code]!r:.60}{place}, {unknown_label(words[code], names)}"
        )
    return columns


def positions_of(
    labels: Sequence[int | str], names: tuple[str, ...] | None, width: int | None
) -> Array:
    """The columns, ascending, that `labels=` stands for."""
    positions = _positions(names or ()) if any(isinstance(label, str) for label in labels) else {}
    for label in labels:
        if isinstance(label, str) and label not in positions:
            problem = (
                unknown_label(label, names)
                if names
                else "but the labels have no names. Pass ids, or label_names."
            )
            raise ValueError(f"labels has {label!r:.60}, {problem}")
        if isinstance(label, int) and not 0 <= label < (width or MAX_LABELS):
            raise ValueError(
                f"labels has {label}, but ids are from 0 to {(width or MAX_LABELS) - 1:,}."
            )
    return np.unique([positions[label] if isinstance(label, str) else label for label in labels])
