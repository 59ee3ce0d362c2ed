"""Build the label space of a call, and give every argument its columns.

Each side either has a column for each label, or refers to labels by id or by name. There are four
cases, and one function of `_Matching` for each:

- Both sides have columns, which are matched by their names.
- One side has them, and the other refers to them.
- Two vectors hold the names of two classes, or names and the scores of one of them.
- Neither has columns, so the labels are those that are declared or in use.

Two vectors of numbers need no matching.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs import lists
from fastmetrics._inputs.batch import ColumnMatch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.containers import DeviceReader
from fastmetrics._inputs.findings import (
    NO_SIGNS,
    UNLIKE_CLASSES,
    Form,
    Signs,
)
from fastmetrics._inputs.forms import (
    BY_ID,
    BY_NAME,
    BY_NUMBER,
    BY_POSITION,
    has_plain_scores,
    kind_of_matching,
    kind_of_scores,
    kind_of_truth,
    signs_of_few_columns,
    signs_of_names,
)
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.lookup import in_space
from fastmetrics._inputs.matrix import Matrix, Rows, check_row_order, piece_rows
from fastmetrics._inputs.names import (
    Names,
    are_class_ids,
    column_numbers,
    column_order,
    real_names,
    unlike_classes,
)
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.products import Products
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._inputs.target import decide_task
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._support.arrays import offsets
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.limits import MAX_LABELS, check_width
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array, Task

_EARLIER = ("earlier batches", "this one")
_UNCLEAR_IDS = (
    "The columns are in another order than in earlier batches, so it is unclear which of them a "
    "class id means. Keep them in one order."
)


class MatchedSides(NamedTuple):
    """The sides of a call in the columns of its label space.

    `ignores_labels` says that the truth was lists, so that `ignore_index` has named labels of the
    space, and no value of a cell.
    """

    truth: Matrix
    scores: Matrix
    task: Task
    space: LabelSpace
    match: ColumnMatch
    ignores_labels: bool
    # The space in which this batch's ids are looked up. It differs if its columns had to move.
    # It is None if blank lists do not show whether ids follow them.
    id_space: LabelSpace | None


def match_sides(
    truth: Matrix,
    scores: Matrix,
    options: Options,
    *,
    earlier: LabelSpace | None = None,
    spare_labels: Matrix | None = None,
) -> MatchedSides:
    """Return the task and the label space of two sides, and the sides in its columns.

    Columns with names are put in the order of `earlier`, the space of an evaluator's earlier
    batches. If the space is open, what the lists of `spare_labels` name gets spare columns.
    """
    matching = _Matching(truth, scores, options, earlier)
    if _has_columns(truth) and _has_columns(scores):
        matching.match_columns()
    elif _has_columns(truth) or _has_columns(scores):
        matching.match_beside_columns()
    elif _refers_to_labels(truth) or _refers_to_labels(scores):
        if matching.is_of_two_classes():
            matching.match_two_classes()
        else:
            matching.match_labels_in_use(spare_labels)
    return matching.result()


def _refers_to_labels(side: Matrix) -> bool:
    return side.vocabulary is not None or side.lists is not None


def _has_columns(side: Matrix) -> bool:
    return side.columns > 1 and not _refers_to_labels(side)


class _Side:
    """A side whose columns may move, and the caller's column behind each of them."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.origins: list[int] | None = None

    def select(self, order: Sequence[int] | None) -> None:
        """Keep these columns, in this order. None keeps them as they are."""
        if order is None:
            return
        self.matrix = self.matrix.select(order)
        if self.origins is None:
            self.origins = list(order)
        else:
            self.origins = [self.origins[column] for column in order]


class _Matching:
    """The two sides on their way into one label space."""

    def __init__(
        self, truth: Matrix, scores: Matrix, options: Options, earlier: LabelSpace | None
    ) -> None:
        self._truth = _Side(truth)
        self._scores = _Side(scores)
        self._options = options
        self._earlier_headings = None if earlier is None else earlier.headings
        self._task = options.task
        self._names = options.label_names
        self._open_space: LabelSpace | None = None
        self._id_columns: dict[int, int] | None = None
        self._assumes_ids = False
        self._has_unclear_ids = False
        self._signs: Signs = NO_SIGNS
        self._numbers: list[int] | None = None
        self._truth_has_ids = not _has_columns(truth)
        self._given = (truth, scores)
        self._matched_by = BY_POSITION
        self._details: list[str] = []
        self._from_file = truth.from_file
        holds_lists = lists.are_plain_lists(truth) or bool(
            truth.from_file and truth.from_file.holds_lists
        )
        self._ignores_labels = holds_lists and options.task in (None, MULTILABEL)

    # Both sides have columns.

    def match_columns(self) -> None:
        """Put the scores in the truth's order, and both in that of earlier batches."""
        truth = self._truth.matrix
        scores = self._scores.matrix
        if truth.names is None and scores.names is None:
            return
        owners = (truth.argument, scores.argument)
        self._scores.select(column_order(truth.names, scores.names, owners))
        if real_names(truth.names) and real_names(scores.names):
            self._matched_by = BY_NAME
        elif set(truth.names or ()) != set(scores.names or ()):
            self._order_by_label_names(self._truth)
            self._order_by_label_names(self._scores)
        if truth.columns == scores.columns:
            order = column_order(self._earlier_headings, self._headings(truth.columns), _EARLIER)
            self._truth.select(order)
            self._scores.select(order)

    def _order_by_label_names(self, side: _Side) -> None:
        """Put a side's columns in the order of `label_names`, if those are their names.

        That is the order of the other side, which has no names for its columns.
        """
        headings = real_names(side.matrix.names)
        if _is_reordering(self._names, headings):
            side.select(column_order(self._names, headings, ("label_names", side.matrix.argument)))
            self._matched_by = BY_NAME

    # One side has columns.

    def match_beside_columns(self) -> None:
        """Order the columns of one side, and find the other side's ids or names among them."""
        wide, other = self._scores, self._truth
        if not self._truth_has_ids:
            wide, other = other, wide
        has_ids = self._has_ids(other.matrix, wide.matrix)
        goes_by_number = has_ids and self._order_by_number(wide, other.matrix)
        if not goes_by_number and _is_reordering(self._names, wide.matrix.names):
            owners = ("label_names", wide.matrix.argument)
            wide.select(column_order(self._names, wide.matrix.names, owners))

        if goes_by_number:
            self._matched_by = BY_NUMBER
        elif not has_ids or _is_reordering(self._names, wide.matrix.names):
            self._matched_by = BY_NAME
        order = self._order_of_earlier_batches(wide.matrix)
        if order is not None:
            if has_ids:
                self._follow_ids(other.matrix, order, goes_by_number=goes_by_number)
            elif lists.is_blank(other.matrix) and not _are_numbered(wide.matrix.names):
                self._has_unclear_ids = True
            wide.select(order)
        self._assumes_ids = goes_by_number and lists.is_blank(other.matrix)
        if _refers_to_labels(other.matrix):
            space = self._space_of_columns(wide.matrix, other.matrix)
            other.matrix = self._in_space(other, space)

    def _has_ids(self, side: Matrix, wide: Matrix) -> bool:
        """Return whether a side gives the labels of the `wide` one by id.

        Blank lists do not show that. Beside numbered columns they are taken for ids, unless earlier
        batches have left those out of order, as only names do. Beside others, the options decide.
        """
        if not lists.is_blank(side):
            return side.vocabulary is None
        if not _are_numbered(wide.names):
            return _options_use_ids(self._options)
        earlier_numbers = column_numbers(self._earlier_headings) or []
        return earlier_numbers == sorted(earlier_numbers)

    def _order_by_number(self, wide: _Side, ids: Matrix) -> bool:
        """Put columns that are numbered from 0 to K - 1 in that order, and say if they are."""
        headings = real_names(wide.matrix.names)
        if headings is None:
            return False
        if ids.lists is None and unlike_classes(headings):
            self._signs = frozenset([UNLIKE_CLASSES])
        numbers = column_numbers(headings)
        if numbers is None or not are_class_ids(numbers):
            self._numbers = numbers
            return False
        if numbers != sorted(numbers):
            wide.select(np.argsort(numbers).tolist())
        return True

    def _order_of_earlier_batches(self, wide: Matrix) -> list[int] | None:
        if self._task == BINARY:  # Earlier batches have kept only the second of their columns.
            return None
        return column_order(self._earlier_headings, wide.names, _EARLIER)

    def _follow_ids(self, ids: Matrix, order: Sequence[int], *, goes_by_number: bool) -> None:
        """Let lists of ids follow their columns into another order, unless that is ambiguous."""
        options = self._options
        is_ambiguous = ids.lists is None or bool(options.ignore_index)
        if goes_by_number:  # Then a position in the earlier order is not the id that it seems.
            is_ambiguous |= _options_go_by_position(options)
        if is_ambiguous:
            raise ValueError(_UNCLEAR_IDS)
        self._id_columns = {id_: column for column, id_ in enumerate(order)}

    def _space_of_columns(self, wide: Matrix, other: Matrix) -> LabelSpace:
        """Return the space in which the ids or names of `other` are looked up."""
        names = self._names
        has_names = bool(names or real_names(wide.names))
        if not has_names and not set(other.vocabulary or ()) <= set(wide.names or ()):
            kind = "ids that cannot be columns" if lists.has_large_ids(other) else "names"
            raise InputError(
                f"{other.argument} has {kind}, but the columns of {wide.argument} have none, and "
                "sorted order is never assumed. Pass ",
                option("label_names"),
                " in the order of the columns, such as a model's classes_.",
            )
        if _is_reordering(names, wide.names):
            names = wide.names
        if names and len(names) != wide.columns:
            if not wide.names:
                raise ValueError(f"label_names has {len(names)} names for {wide.columns} labels.")
            names = None
        if self._task == BINARY and self._names:
            self._names = self._names[-1:]
        return LabelSpace(wide.columns, names, headings=wide.names, id_columns=self._id_columns)

    # Two classes by name.

    def is_of_two_classes(self) -> bool:
        """Return whether two vectors, of which one has names, make a binary task."""
        scores = self._scores.matrix
        if self._truth.matrix.lists is not None or scores.lists is not None:
            return False
        if self._task is not None:
            return self._task == BINARY
        names = len(self._names or ())
        return names == 1 or (names == 2 and scores.vocabulary is None)

    def match_two_classes(self) -> None:
        """Turn the last of `label_names` into 1, and the only other name into 0."""
        if not self._names or len(self._names) > 2:
            raise InputError(
                "Two classes with names need the positive one, or both with it last, as ",
                option("label_names"),
                ".",
            )
        *others, positive = self._names
        if not others:
            others = sorted(set(self._vocabulary()) - {positive})
        if len(others) > 1:
            raise ValueError(
                f"Besides {positive!r:.60} there are the classes {tuple(others)!r:.200}, but the "
                "binary task has two. Give a score for each class."
            )
        negative = others[0] if others else f"not {positive}"
        self._put_both_in(LabelSpace(2, (negative, positive)))
        self._task = BINARY
        self._names = (positive,)

    # Neither side has columns.

    def match_labels_in_use(self, spare_labels: Matrix | None) -> None:
        """Give a column to each label that the options declare, or else that the sides name."""
        if self._task is None:
            self._task = MULTICLASS if self._truth.matrix.lists is None else MULTILABEL
        if self._names:
            space = LabelSpace(len(self._names), self._names)
        elif self._goes_by_name(spare_labels):
            space = self._space_of_names(spare_labels)
        else:
            space = self._space_of_ids(spare_labels)
        if space.is_open:
            self._open_space = space
            self._names = space.names
        self._matched_by = BY_NAME if any(self._vocabulary()) else BY_ID
        self._put_both_in(space)

    def _goes_by_name(self, spare_labels: Matrix | None) -> bool:
        """Return whether the labels have names, and refuse names beside ids."""
        sides = [self._truth.matrix, self._scores.matrix]
        named = [side for side in sides if side.vocabulary]
        numbered = [side for side in sides if _shows_numbers(side)]
        if named and numbered:
            example = (named[0].vocabulary or ())[0]
            raise InputError(
                f"{named[0].argument} has names such as {example!r:.60}, but "
                f"{numbered[0].argument} has numbers, and sorted order is never assumed. Pass ",
                option("label_names"),
                " in the order of the ids; or for two classes, the one that the scores are of. "
                "Text that stands for numbers must be converted.",
            )
        if named or numbered:
            return bool(named)
        chooses_names = self._options.labels is not None and bool(self._options.labels.names)
        return chooses_names or (spare_labels is not None and bool(spare_labels.vocabulary))

    def _vocabulary(self) -> itertools.chain[str]:
        truth = self._truth.matrix
        scores = self._scores.matrix
        return itertools.chain(truth.vocabulary or (), scores.vocabulary or ())

    def _space_of_names(self, spare_labels: Matrix | None) -> LabelSpace:
        options = self._options
        is_counted = options.inverse_propensity is not None or options.num_classes is not None
        if is_counted or options.threshold.given.ndim or _options_use_ids(options):
            raise InputError(
                "Options that count or number the labels need their names in order. Pass ",
                option("label_names"),
                ".",
            )
        chosen = () if options.labels is None else options.labels.names
        in_use = itertools.chain(chosen, self._vocabulary())
        names = lists.names_in_order(in_use, self._scores.matrix)
        if lists.has_values(self._scores.matrix) and not options.has_worst_ties:
            self._details.append("ties go to the later document name")
        if not chosen:
            truth = self._truth.matrix
            predicted = self._scores.matrix.vocabulary
            self._signs = signs_of_names(
                truth.vocabulary, predicted, names=len(names), rows=truth.rows
            )
        spares: list[str] = []
        if spare_labels is not None and spare_labels.vocabulary:
            spares = sorted(set(spare_labels.vocabulary).difference(names))
        if spares:
            names = Names([*names, *spares])
        return LabelSpace(len(names), names, is_open=True, spare=len(spares))

    def _space_of_ids(self, spare_labels: Matrix | None) -> LabelSpace:
        options = self._options
        if options.num_classes is not None:
            return LabelSpace(options.num_classes)
        if options.inverse_propensity is not None and len(options.inverse_propensity):
            return LabelSpace(len(options.inverse_propensity))
        count = max(
            _id_count(self._truth.matrix, ignored=options.ignore_index),
            _id_count(self._scores.matrix, ignored=()),
        )
        if options.labels is not None and len(options.labels.ids):
            count = max(count, int(options.labels.ids[-1]) + 1)
        width = max(1, count)  # Kernels count rows by their cells, so there must be a column.
        if spare_labels is not None and spare_labels.vocabulary is None:
            width = max(width, spare_labels.columns)
        return LabelSpace(width, is_open=True, spare=width - count)

    # What all cases share.

    def _put_both_in(self, space: LabelSpace) -> None:
        self._truth.matrix = self._in_space(self._truth, space)
        self._scores.matrix = self._in_space(self._scores, space)

    def _in_space(self, side: _Side, space: LabelSpace) -> Matrix:
        is_truth = side is self._truth
        dropped: tuple[int, ...] = ()
        if is_truth and self._ignores_labels:
            dropped = self._options.ignore_index
        matrix = in_space(side.matrix, space, is_truth=is_truth, dropped_ids=dropped)
        lost = 0 if side.matrix.lists is None else lists.repeats_in(side.matrix, matrix)
        if lost:
            cause = "repeated or ignored" if dropped else "repeated"
            self._details.append(f"lists in {matrix.argument} drop {cause} labels")
        return matrix

    def _headings(self, width: int | None) -> tuple[str, ...] | None:
        """Return the names of the columns of a side that has so many, real ones if there are."""
        sides = (self._truth.matrix, self._scores.matrix)
        if not (sides[0].names or sides[1].names):
            return None
        candidates = [side.names for side in sides if side.names and side.columns == width]
        for names in candidates:
            if real_names(names):
                return names
        return candidates[0] if candidates else None

    def result(self) -> MatchedSides:
        """Decide the task, and return the sides as they have been matched."""
        options = self._options
        truth = self._truth.matrix
        if options.from_logits:
            self._scores.matrix = _as_logits(self._scores.matrix)
        task = decide_task(truth, self._scores.matrix, self._task)
        if truth.is_vector and _has_columns(self._given[1]):
            self._signs |= signs_of_few_columns(
                self._scores.matrix, task, options, is_assumed=self._classes_are_assumed()
            )
        if options.task == BINARY and not real_names(self._scores.matrix.names):
            self._names = _without_negative_class(self._names)
        scores, score_origins = self._scores_for(task)
        self._scores.matrix = scores

        width = self._width(task)
        headings = self._headings(width)
        names = self._names or real_names(headings)
        if _is_reordering(self._names, headings):
            names = headings
        ignored: tuple[int, ...] = ()
        if self._ignores_labels:
            ignored = tuple(id_ for id_ in options.ignore_index if 0 <= id_ < (width or 0))
            if ignored:
                truth = truth.then(partial(_without_labels, ignored))
        is_open = self._open_space is not None
        space = LabelSpace(
            width=width,
            names=names,
            headings=headings,
            chosen=options.labels,
            ignored=ignored,
            follows_rows=is_open or bool(self._from_file and self._from_file.follows_rows),
            is_open=is_open,
            spare=0 if self._open_space is None else self._open_space.spare,
        )
        form = Form(
            truth=kind_of_truth(self._given[0], task),
            scores=kind_of_scores(self._given[1], scores, task, options),
            matching=kind_of_matching(self._matched_by, truth, scores, task),
            details=tuple(self._details),
        )
        match = ColumnMatch(
            truth=self._truth.origins,
            scores=score_origins,
            signs=self._signs,
            numbers=self._numbers,
            truth_has_ids=self._truth_has_ids,
            has_plain_scores=has_plain_scores(form),
            forms=(form,),
            assumes_ids=self._assumes_ids,
            has_listed_scores=lists.are_plain_lists(self._given[1]),
        )
        id_space = None if self._has_unclear_ids else space
        if self._id_columns is not None:
            id_space = replace(space, id_columns=self._id_columns)
        return MatchedSides(truth, scores, task, space, match, self._ignores_labels, id_space)

    def _classes_are_assumed(self) -> bool:
        """Return whether neither the caller nor a name says that each column is a class."""
        has_task = self._options.task == MULTICLASS
        matched_by = self._matched_by
        if self._from_file is not None:
            has_task = has_task and not self._from_file.guessed_task
            matched_by = self._from_file.matching or matched_by
        return matched_by == BY_POSITION and not has_task

    def _scores_for(self, task: Task) -> tuple[Matrix, Sequence[int | None] | None]:
        """Return the scores and their origins. Of two binary columns, one is made."""
        if task == BINARY and self._scores.matrix.columns == 2:
            if self._options.from_logits:
                return self._scores.matrix.then(_logit_of_second_class), [None]
            self._scores.select([1])
        return self._scores.matrix, self._scores.origins

    def _width(self, task: Task) -> int | None:
        """Return the number of labels, and refuse options that contradict it."""
        truth = self._truth.matrix
        scores = self._scores.matrix
        declared = self._options.num_classes
        columns = max(truth.columns, scores.columns)
        check_width(columns, "The number of columns")
        width: int | None = columns
        if task == MULTICLASS and truth.is_vector and scores.is_vector:
            width = declared or len(self._names or ()) or None
        elif declared not in (None, columns) and not (task == BINARY and declared == 2):
            pieces = [option("num_classes"), f" is {declared}, but there are {columns} columns."]
            if columns == 1:
                pieces += [" Two vectors of class ids need ", option("task", MULTICLASS), "."]
            raise InputError(*pieces)
        if self._names is not None and len(self._names) != width:
            raise ValueError(
                f"label_names has {len(self._names)} names for {width or 'some'} labels."
            )
        return width


def _without_negative_class(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Return the name of a binary task's one label, where both classes are named."""
    return names[1:] if names is not None and len(names) == 2 else names


def _is_reordering(names: Sequence[str] | None, headings: Sequence[str] | None) -> bool:
    """Return whether `label_names` are the columns' own names, in any order."""
    if not names or not headings or len(names) != len(headings):
        return False
    return names == headings or sorted(names) == sorted(headings)


def _are_numbered(headings: tuple[str, ...] | None) -> bool:
    """Return whether the columns' own names are, or end in, 0 to K - 1 in any order."""
    numbers = column_numbers(real_names(headings))
    return numbers is not None and are_class_ids(numbers)


def _shows_numbers(side: Matrix) -> bool:
    """Return whether a side has numbers. Lists without any entry have neither those nor names."""
    return side.vocabulary is None and (side.lists is None or side.columns > 0)


def _options_use_ids(options: Options) -> bool:
    """Return whether an option gives a label by its id."""
    if any(value >= 0 for value in options.ignore_index):
        return True
    return options.labels is not None and len(options.labels.ids) > 0


def _options_go_by_position(options: Options) -> bool:
    """Return whether an option has a value for each label, and only their order says which."""
    if options.threshold.given.ndim and options.threshold.names is None:
        return True
    weights = (options.inverse_propensity, options.label_weight)
    has_weights = any(isinstance(values, np.ndarray) for values in weights)
    return has_weights or options.label_names is not None or _options_use_ids(options)


def _id_count(side: Matrix, ignored: tuple[int, ...]) -> int:
    """Return one more than a side's highest id. Invalid ids are refused when they are counted."""
    if side.vocabulary is not None:
        return 0
    if side.lists is not None:
        if side.columns - 1 not in ignored:
            return side.columns
        return _highest(lists.codes_of(side), ignored) + 1
    highest = 0
    for start in range(0, side.rows, side.block_rows):
        stop = min(side.rows, start + side.block_rows)
        highest = max(highest, _highest(widen(dense(side.read(start, stop))), ignored))
    return highest + 1


def _highest(ids: Array, ignored: tuple[int, ...]) -> int:
    is_id = (ids >= 0) & (ids < MAX_LABELS)
    for value in ignored:
        is_id &= ids != np.float64(value)
    return int(ids[is_id].max()) if is_id.any() else -1


def _without_labels(columns: tuple[int, ...], truth: Matrix) -> Matrix:
    """Return sparse truth in which these columns are never true."""

    def without(rows: Csr) -> Csr:
        is_kept = ~np.isin(rows.indices, columns)
        return rows._with_entries(offsets(is_kept)[rows.indptr], is_kept)

    return truth.reading(without)


def match_exclude(exclude: Matrix, matched: MatchedSides) -> Matrix:
    """Return `exclude` in the columns of the label space.

    Lists find their labels as the truth's do. Where the labels are those in use, what only
    `exclude` names is none of them. A matrix without names has the columns that the scores had.
    """
    scores = matched.scores
    if matched.id_space is None and exclude.lists is not None and _shows_numbers(exclude):
        raise ValueError(_UNCLEAR_IDS)
    space = matched.id_space or matched.space
    has_names = bool(space.names or space.headings) or (
        space.is_open and space.spare == space.width
    )
    if exclude.vocabulary and (exclude.lists is None or not has_names):
        raise ValueError(
            "exclude can have names only in label_lists, beside labels that have names."
        )
    if exclude.lists is not None and space.is_open and space.names and _shows_numbers(exclude):
        raise InputError(
            "The labels have names, but exclude has numbers, and sorted order is never assumed. "
            "Pass ",
            option("label_names"),
            " in the order of the ids.",
        )
    is_lists = exclude.lists is not None
    if is_lists:
        exclude = in_space(exclude, space, is_truth=True, drops_unknown=space.is_open)
    if (exclude.rows, exclude.columns) != (scores.rows, scores.columns):
        raise ValueError(
            f"exclude has shape {exclude.shape}, but needs that of the scores, {scores.shape}."
        )
    check_row_order(matched.truth, exclude)
    if is_lists or exclude.columns == 1:
        return exclude

    order: Any = matched.match.scores
    if real_names(exclude.names):
        headings = scores.names
        if not real_names(headings) and _is_reordering(space.names, exclude.names):
            headings = space.names
        order = column_order(headings, exclude.names, (scores.argument, "exclude"))
    return exclude if order is None else exclude.select(order)


# What logits mean. Each result is that of the probabilities in exact arithmetic.


def _as_logits(scores: Matrix) -> Matrix:
    """Return scores in which a cell that a sparse matrix lacks is -inf."""
    is_array = not scores.sparse and scores.columns > 1 and scores.lazy is None
    if is_array or isinstance(scores.read, DeviceReader | Products):
        return scores
    return scores.then(partial(Matrix.reading, change=_with_absent_logits))


def _with_absent_logits(rows: Rows) -> Rows:
    if isinstance(rows, Csr):
        return replace(rows, absent=absent_score(from_logits=True))
    return rows


def _logit_of_second_class(scores: Matrix) -> Matrix:
    """Return a binary head of two logits as one column, which is their difference."""
    return scores.reading(
        _difference,
        columns=1,
        block_rows=min(scores.block_rows, piece_rows(2)),
        sparse=False,
        mask=None if scores.mask is None else scores.mask.any(axis=1, keepdims=True),
        names=None if scores.names is None else scores.names[1:],
    )


def _difference(rows: Rows) -> Array:
    first, second = widen(dense(rows)).T
    difference = np.zeros(len(first))  # Equal infinities are even odds too.
    with np.errstate(over="ignore"):
        np.subtract(second, first, out=difference, where=first != second, dtype=np.float64)
    return difference[:, np.newaxis]
