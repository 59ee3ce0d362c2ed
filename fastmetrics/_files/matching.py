"""Build the one label space of the truth and every model, and give each file its columns.

A file either has a column for each label, and is then called wide, or has one column. That column
holds plain numbers, or it names labels. There are four cases, and a method of `Matcher` for each:

- No file names labels. The matrices keep their headings, which are then matched as in Python.
- Some files are wide, and the others' labels are looked up among those columns.
- All files name labels, so the labels are those that flags declare or that the rows use.
- Two classes have names, and the scores are of one of them.

Whatever else names a label, such as the training truth or a file of thresholds, then finds its
column in the same space.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._files.cells import MISSING, MOST_DIGITS, is_number, is_whole, listed
from fastmetrics._files.file import SparseFile
from fastmetrics._files.flags import Flags, Match, Role, for_role
from fastmetrics._files.label_columns import (
    WEAKEST_SEPARATOR,
    LabelColumn,
    column_names,
    has_numbers_as_names,
    labels_in_use,
    name_their_labels,
)
from fastmetrics._files.lists_or_names import name_in_pieces, with_separators
from fastmetrics._files.matched import (
    HIGHEST_LIKELY_ID,
    Matched,
    ignored_columns,
    lists_in_space,
    names_to_report,
    wide_in_space,
    with_width,
)
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._files.rows import in_row_order
from fastmetrics._files.score_columns import (
    check_all_are_classes,
    check_no_classes_beside_fractions,
    check_no_predicted_names,
)
from fastmetrics._inputs.forms import signs_of_names
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.names import (
    Names,
    are_class_ids,
    column_numbers,
    column_order,
    real_names,
    sorted_names,
    unknown_label,
)
from fastmetrics._support.limits import check_names
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Task


def _space_of_names(width: int, names: tuple[str, ...] | None, **fields: Any) -> LabelSpace:
    """Return a space in which ids count the columns, unless some name is itself a number."""
    id_columns: dict[int, int] | None = {} if has_numbers_as_names(names) else None
    return LabelSpace(width, names, id_columns=id_columns, **fields)


class _Labelled(NamedTuple):
    """A column that names labels, and whether its cells are lists of them or single classes."""

    column: LabelColumn
    is_lists: bool


class Matcher:
    """Matches the labels of one truth and its models. Call `with_labels`, and then `match`."""

    def __init__(self, flags: Flags, reading: Reading) -> None:
        self._flags = flags
        self._reading = reading
        # Whether `with_labels` had only the rows to tell it the labels' names, or their number.
        self._names_follow_rows = False
        self._width_is_guessed = False

    # Sparse files that do not say which labels there are.

    def with_labels(self, views: list[FileView], train: FileView | None) -> list[FileView]:
        """Return the truth and the models, where each sparse file has been told all labels."""
        if any(view.vocabulary is not None for view in views):
            names = self._names_for_sparse_files(views)
            views = [self._with_names(view, names) for view in views]
        if any(view.lacks_width for view in views):
            counted = [*views, train] if train and train.vocabulary is None else views
            width = self._width_for_sparse_files(counted)
            views = [with_width(view, width, self._reading) for view in views]
        return views

    def _names_for_sparse_files(self, views: list[FileView]) -> Sequence[str]:
        """Return all labels, for files of label → score, which have only those that they score."""
        flags = self._flags
        scored = sorted_names(name for view in views for name in view.vocabulary or ())
        others = [view for view in views if view.vocabulary is None]
        names = flags.label_names
        for view in others:
            if view.width > 1:
                names = real_names(view.names) or names or _ids_as_names(view, scored)
        if names:
            return names

        self._names_follow_rows = flags.num_classes is None
        columns = []
        for view in others:
            holds_classes = view is views[0] and view.is_table and flags.task == MULTICLASS
            separator = None if holds_classes else WEAKEST_SEPARATOR
            columns.append(LabelColumn(view, flags, known=scored, separator=separator))
        unscored = [name for name in labels_in_use(columns) if scored.find(name) is None]
        return sorted_names([*scored, *unscored])

    def _with_names(self, view: FileView, names: Sequence[str]) -> FileView:
        """Return a file of label → score with a column for each name, and any other as it is."""
        if not isinstance(view.file, SparseFile) or view.file.vocabulary is None:
            return view
        vocabulary = view.file.vocabulary
        space = LabelSpace(len(names), tuple(names))
        columns = []
        found = self._reading.find_labels(view.name, vocabulary, space)
        for name, column in zip(vocabulary, found, strict=True):
            if column is None:
                problem = unknown_label(name, names)
                raise ValueError(f"{view.file.path} has {name!r:.60}, {problem}")
            columns.append(column)
        file = view.file.with_names(names, columns)
        return self._reading.record(view, file=file, columns=range(file.width))

    def _width_for_sparse_files(self, views: list[FileView]) -> int:
        """Return the number of labels, for files such as `label:score` text without a header."""
        flags = self._flags
        others = [view for view in views if not view.lacks_width]
        widest = max((view.width for view in others if view.width > 1), default=0)
        if width := flags.num_classes or len(flags.label_names or ()) or widest:
            return width

        width = 2  # One column would be taken for a vector.
        for view in others:
            width = max(width, _width_for(LabelColumn(view, flags).ids_in_use()))
        for file in {view.name: view.file for view in views}.values():  # Each takes a pass.
            if isinstance(file, SparseFile) and not file.declares_width:
                width = max(width, file.least_width())
        self._width_is_guessed = True
        self._reading.remark(
            f"No file says how many labels there are. Taking {width:,}; see --num-classes."
        )
        return width

    # The truth and the models.

    def match(self, views: list[FileView]) -> Matched:
        """Return the matrices of the truth, which is the first of `views`, and of the models."""
        labelled = self._those_that_name_labels(views)
        if not labelled:
            matched = self._match_numbers(views)
        elif any(view.width > 1 for view in views) or self._has_lists_of_one_label(views):
            matched = self._match_beside_columns(views, labelled)
        elif self._flags.task == BINARY or len(labelled) < len(views):
            matched = self._match_two_classes(views, labelled)
        else:
            matched = self._match_labels_in_use(views)

        models = [
            in_row_order(matrix, view.row_order)
            for view, matrix in zip(views[1:], matched.models, strict=True)
        ]
        return replace(matched, models=models, width_is_guessed=self._width_is_guessed)

    def _has_lists_of_one_label(self, views: list[FileView]) -> bool:
        """Return whether lists stand beside label → score, which has one column for their label."""
        truth, *models = views
        if self._flags.task == BINARY or not truth.is_table or not any(map(_is_sparse, models)):
            return False
        return self._flags.task == MULTILABEL or LabelColumn(truth, self._flags).has_lists

    def _those_that_name_labels(self, views: list[FileView]) -> list[FileView]:
        """Return those of the truth and the models that are one column of classes or of lists."""
        flags = self._flags
        if flags.task == REGRESSION:
            return []
        truth, *models = views
        pairs = [name_their_labels(truth, scores, flags) for scores in models]
        labelled = [truth] if any(of_truth for of_truth, _ in pairs) else []
        may_be_classes = flags.task == MULTICLASS and for_role(flags.cells, "scores") != "numbers"
        for scores, (_, names_labels) in zip(models, pairs, strict=True):
            # Once another file has names, this one's ids are names too.
            if names_labels or (labelled and may_be_classes and scores.width == 1):
                labelled.append(scores)
        return labelled

    def _match_numbers(self, views: list[FileView]) -> Matched:
        """Match files of which none names labels. Only their headings need any work."""
        flags = self._flags
        truth, *models = views
        true = truth.numbers()
        matrices = [view.numbers() for view in models]
        if flags.match_labels != "position":
            matrices = self._with_headings_alike(true, models, matrices)
        elif true.names or truth.width == 1:
            matrices = [replace(matrix, names=None) for matrix in matrices]
        if truth.width == 1:
            for view, matrix in zip(models, matrices, strict=True):
                check_all_are_classes(view, matrix.names, flags, true_classes=())
                check_no_classes_beside_fractions(truth, view, flags)

        by_name = truth.width > 1 and true.names and any(matrix.names for matrix in matrices)
        self._reading.labels_matched_by = "name" if by_name else "position"
        for view in views:
            if flags.task == MULTICLASS and view.width == 1 and view.is_table:
                missing = [cell for cell in view.sample() if cell and cell.lower() in MISSING]
                self._reading.not_labels += missing
        holds_lists = isinstance(truth.file, SparseFile) and truth.file.holds_lists
        return self._of_plain_matrices([true, *matrices], holds_lists=holds_lists)

    def _with_headings_alike(
        self, true: Matrix, models: list[FileView], matrices: list[Matrix]
    ) -> list[Matrix]:
        """Spell each model's headings as the truth does, or else as the first model with any."""
        leader = true if true.columns > 1 and real_names(true.names) else None
        alike = []
        for view, matrix in zip(models, matrices, strict=True):
            if leader is None and real_names(matrix.names):
                leader = matrix
            elif leader is not None and leader.columns > 1 and matrix.names:
                space = LabelSpace(leader.columns, leader.names)
                names = self._reading.respelt(view.name, matrix.names, space)
                matrix = replace(matrix, names=names)
                # A call puts scores in the truth's order, but knows nothing of other models.
                owners = (leader.argument, matrix.argument)
                if leader is not true and (order := column_order(leader.names, names, owners)):
                    matrix = matrix.select(order)
                    self._reading.record(view, column_order=order)
            alike.append(matrix)
        return alike

    def _of_plain_matrices(self, matrices: list[Matrix], *, holds_lists: bool = False) -> Matched:
        """Return the truth and the models as they are, in the space that a call will find."""
        flags = self._flags
        truth, *models = matrices
        width = max(matrix.columns for matrix in matrices)
        headings = _headings_in_a_call(truth, models, width)
        label_names = names_to_report(None, flags, flags.task)
        names = headings
        if names is None and label_names and len(label_names) == width:
            names = label_names
        return Matched(
            truth=truth,
            models=models,
            task=flags.task,
            space=_space_of_names(
                width, names, headings=headings, follows_rows=self._names_follow_rows
            ),
            label_names=label_names,
            ignore_index=flags.ignore_index,
            holds_lists=holds_lists,
        )

    def _match_two_classes(self, views: list[FileView], labelled: list[FileView]) -> Matched:
        """Match two named classes. The flag, or else the scores' heading, names the positive."""
        self._reading.labels_matched_by = "name"
        plain = [view for view in views if view not in labelled]
        names = self._flags.label_names or (plain[0].names if plain else None)
        positive = names[-1] if names else ""
        matrices = []
        for view in views:
            if view in labelled:
                self._reading.record(view, cells="classes")
                column = LabelColumn(view, self._flags, separator=None)
                matrices.append(column.as_classes(column.find_two_classes(positive, self._reading)))
            else:
                matrices.append(view.numbers())
        matched = self._of_plain_matrices(matrices)
        if matched.label_names and len(matched.label_names) == 2:
            return replace(matched, label_names=(positive,))
        return matched

    def _match_beside_columns(self, views: list[FileView], labelled: list[FileView]) -> Matched:
        """Match files of which some have a column for each label, and the others name labels."""
        flags = self._flags
        truth = views[0]
        headings = {
            view: column_names(view, flags) for view in views if view.width > 1 or _is_sparse(view)
        }
        names = _union([own for own in headings.values() if own])
        columns = {
            view: self._labelled(view, names, "truth" if view is truth else "scores")
            for view in labelled
        }
        has_classes = truth in columns and not columns[truth].is_lists
        if truth in columns:
            true_labels = list(columns[truth].column.first_cells)
            for view, own in headings.items():
                of_classes = own if has_classes else None
                check_all_are_classes(view, of_classes, flags, true_classes=true_labels)
                if has_classes:
                    check_no_classes_beside_fractions(truth, view, flags)
                if has_classes and not real_names(view.names):
                    check_no_predicted_names(view, true_labels, has_names=names is not None)

        space = self._space_of_columns(headings, names, columns[labelled[0]].column)
        if any(own and len(own) < (space.width or 0) for own in headings.values()):
            self._reading.remark(
                f"The models' columns differ. All are scored over the same {space.width:,} labels."
            )
        task = flags.task or (MULTICLASS if has_classes else MULTILABEL)
        sides = [
            columns.get(view) or wide_in_space(view, headings.get(view), space, self._reading)
            for view in views
        ]
        matched = self._of_labelled(sides, task, space)
        if isinstance(truth.file, SparseFile) and truth.file.holds_lists:
            return replace(matched, holds_lists=True)
        return matched

    def _space_of_columns(
        self,
        headings: dict[FileView, tuple[str, ...] | None],
        names: tuple[str, ...] | None,
        leading: LabelColumn,
    ) -> LabelSpace:
        """Return the space of the wide files' columns, which have these `names` between them.

        The `leading` column of labels shows what ids stand for.
        """
        ids = leading.ids_in_use()
        numbers = column_numbers(names)
        match = self._how_ids_match(leading, ids, names, numbers)
        self._reading.labels_matched_by = match
        # As in Python, ids put numbered columns in their own order, and names leave them alone.
        follows_ids = bool(numbers and are_class_ids(numbers)) and (bool(ids) or match == "number")
        is_binary = self._flags.task == BINARY
        declared = tuple(self._flags.label_names or ())
        if names and numbers and match != "position" and (follows_ids or is_binary):
            names = _in_order_of(numbers, names)
            numbers = sorted(numbers)
        elif names and sorted(declared) == sorted(names):
            names = declared
            numbers = column_numbers(names)
        elif names and match == "position":
            names = _the_same_for_all(headings)

        id_columns: dict[int, int] | None = {}
        if match == "position":
            id_columns = None
        elif match == "number":
            id_columns = {id_: column for column, id_ in enumerate(numbers or ())}
        width = len(names) if names else next(iter(headings)).width
        return LabelSpace(width, names, id_columns=id_columns, follows_rows=self._names_follow_rows)

    def _how_ids_match(
        self,
        column: LabelColumn,
        ids: set[int],
        names: Sequence[str] | None,
        numbers: list[int] | None,
    ) -> Match:
        """Return what the `ids` among a column's labels stand for.

        `numbers` are those in which the wide files' `names` end, if they all end in one.
        """
        said = self._flags.match_labels
        if said == "number" and not numbers:
            raise ValueError("--match-labels number needs columns whose names end in numbers.")
        if said in ("number", "position") or not names:
            return said or "position"
        if not column.first_cells and numbers and are_class_ids(numbers):
            return "number"  # As in Python, blank lists are taken for ids.
        known = Names(names)
        unknown = [label for label in column.first_cells if known.find(label) is None]
        if not ids or all(map(column.is_missing, unknown)):
            return "name"
        if numbers and are_class_ids(numbers):
            return "number"
        if has_numbers_as_names(names):
            counts_from_zero = numbers is not None and 0 in ids and 0 not in numbers
            return "position" if counts_from_zero else "name"
        if numbers and ids.issubset(numbers):
            raise ValueError(
                f"The ids in {column.view.name} could be the numbers in the names of the columns "
                f"({listed(names, 3)}), or could count the columns from 0. Pass --match-labels "
                "number for the first, or --match-labels position for the second."
            )
        return "position"

    def _match_labels_in_use(self, views: list[FileView]) -> Matched:
        """Match files that all name their labels."""
        flags = self._flags
        self._reading.labels_matched_by = "name"
        if flags.task == MULTICLASS or for_role(flags.cells, "truth") == "classes":
            task = flags.task or MULTICLASS
            true = self._labelled(views[0], flags.label_names, "truth")
            classes = flags.label_names or list(true.column.first_cells)
            sides = [true, *(self._labelled(view, classes, "scores") for view in views[1:])]
        else:
            columns = with_separators(views, flags)
            task = self._task_of(columns)
            sides = [
                self._recorded(column, is_lists=task == MULTILABEL or column.view.holds_rankings)
                for column in columns
            ]
        columns = [side.column for side in sides]
        matched = self._of_labelled(sides, task, self._space_in_use(columns))
        if flags.label_names:
            return matched
        truth, *models = columns
        true_names = labels_in_use([truth])
        signs = {
            model.view.name: signs_of_names(
                true_names,
                labels_in_use([model]),
                names=len(labels_in_use([truth, model])),
                rows=truth.view.file.rows,
            )
            for model in models
        }
        return replace(matched, signs=signs)

    def _space_in_use(self, columns: list[LabelColumn]) -> LabelSpace:
        """Return the labels that flags declare, or else those that these columns use."""
        flags = self._flags
        if flags.label_names:
            return _space_of_names(len(flags.label_names), tuple(flags.label_names))
        names = labels_in_use(columns)
        if flags.num_classes and _are_ids_among(flags.num_classes, names, flags.ignore_index):
            return LabelSpace(flags.num_classes)
        truth, *models = columns
        counts_alone = (len(labels_in_use([truth, model])) for model in models)
        if len(models) > 1 and min(counts_alone) < len(names):
            self._reading.remark(
                f"The models name different labels. All are scored over the same {len(names):,}."
            )
        return LabelSpace(len(names), names, id_columns={}, follows_rows=not flags.num_classes)

    def _task_of(self, columns: list[LabelColumn]) -> Task:
        """Return the task of columns that may hold classes or lists, or ask if it is unclear."""
        flags = self._flags
        if flags.task or flags.no_label or flags.label_separator or "lists" in flags.cells:
            return MULTILABEL
        if not any(column.has_lists for column in columns):
            return MULTICLASS
        are_ids = all(is_number(label) for column in columns for label in column.first_cells)
        if flags.label_names or are_ids or any(column.has_brackets for column in columns):
            return MULTILABEL
        files = " or ".join(column.view.name for column in columns[:2])
        if all(column.separator == WEAKEST_SEPARATOR for column in columns):
            raise ValueError(
                f"The cells of {files} have spaces, which could be within a class's name or "
                "between labels. Pass --task multiclass or --task multilabel."
            )
        if cell := name_in_pieces(columns):
            raise ValueError(
                f"A cell of {files} such as {cell!r:.60} could be one class's name or several "
                "labels. Pass --task multiclass for the first, or --task multilabel for the second."
            )
        return MULTILABEL

    def _labelled(self, view: FileView, known: Sequence[str] | None, role: Role) -> _Labelled:
        """Return a file's column of labels, as classes or as lists. `known` names are not split."""
        flags = self._flags
        said = for_role(flags.cells, role)
        if said == "classes" or (said is None and flags.task in (MULTICLASS, BINARY)):
            column = LabelColumn(view, flags, known=known, separator=None)
            if role == "truth" or said or not (view.holds_rankings or column.holds_rankings()):
                return self._recorded(column, is_lists=False)
        column = LabelColumn(view, flags, known=known)
        is_said = bool(flags.task or said or flags.no_label)
        return self._recorded(column, is_lists=role == "scores" or is_said or column.has_lists)

    def _recorded(self, column: LabelColumn, *, is_lists: bool) -> _Labelled:
        self._reading.record(column.view, cells="lists" if is_lists else "classes")
        return _Labelled(column, is_lists)

    def _of_labelled(
        self, sides: Sequence[_Labelled | Matrix], task: Task, space: LabelSpace
    ) -> Matched:
        """Return the truth and the models, of which those that name labels are yet to be found."""
        ignored = self._flags.ignore_index
        truth = sides[0]
        matrices = []
        for side in sides:
            if isinstance(side, Matrix):
                matrices.append(side)
            elif side.is_lists:
                matrices.append(
                    lists_in_space(side.column, space, self._reading, is_truth=side is truth)
                )
            else:
                columns = side.column.find_columns(space, self._reading)
                matrices.append(side.column.as_classes(columns))

        if isinstance(truth, _Labelled):
            ignored = ignored_columns(space, ignored, in_lists=truth.is_lists)
        return Matched(
            truth=matrices[0],
            models=matrices[1:],
            task=task,
            space=space,
            label_names=names_to_report(space.names, self._flags, task),
            ignore_index=ignored,
            holds_lists=isinstance(truth, _Labelled) and truth.is_lists,
            matched_by=self._reading.labels_matched_by,
        )


def _is_sparse(view: FileView) -> bool:
    return isinstance(view.file, SparseFile)


def _width_for(ids: Iterable[int]) -> int:
    """Return how many labels there must be for these ids, without any that is too high for one."""
    return 1 + max((id_ for id_ in ids if id_ <= HIGHEST_LIKELY_ID), default=0)


def _ids_as_names(view: FileView, scored: Sequence[str]) -> list[str]:
    """Return the ids of a wide file's columns as text, for files that name labels by their ids."""
    width = view.width
    if isinstance(view.file, SparseFile) and not view.file.declares_width:
        ids = [int(name) for name in scored if name.isdecimal() and len(name) <= MOST_DIGITS]
        width = max(view.file.least_width(), _width_for(ids))
        check_names(width, view.name)
    return [str(id_) for id_ in range(width)]


def _are_ids_among(count: int, names: Sequence[str], ignored: Sequence[int]) -> bool:
    """Return whether the labels in use are ids of `count` labels, and not all the labels' names."""
    if not all(map(is_whole, names)):
        return False
    if len(names) != count:
        return True
    return any(int(name) in ignored and not 0 <= int(name) < count for name in names)


def _headings_in_a_call(truth: Matrix, models: list[Matrix], width: int) -> tuple[str, ...] | None:
    """Return the real headings of the widest matrices, in the order that a call gives them."""
    widest = [matrix for matrix in [truth, *models] if matrix.columns == width]
    headings = next((matrix.names for matrix in widest if real_names(matrix.names)), None)
    if headings is None:
        return None
    if 1 in (truth.columns, models[0].columns):  # Ids put numbered columns in their own order.
        numbers = column_numbers(headings)
        if numbers and are_class_ids(numbers):
            return _in_order_of(numbers, headings)
    elif truth.names and set(truth.names) == set(headings):  # The truth's may be just 0, 1, 2 ….
        return truth.names
    return headings


def _in_order_of(numbers: Sequence[int], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names[position] for position in np.argsort(numbers))


def _spelt_as(known: Names, names: Sequence[str]) -> tuple[str, ...]:
    """Return each name as `known` spells it, if it has it."""
    positions = map(known.find, names)
    return tuple(
        name if position is None else known[position]
        for name, position in zip(names, positions, strict=True)
    )


def _union(many: list[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Return the first file's names, followed by those that each further file adds."""
    if not many:
        return None
    names = many[0]
    for more in many[1:]:
        known = Names(names)
        names += tuple(name for name in _spelt_as(known, more) if name not in known.positions)
    return names


def _the_same_for_all(headings: dict[FileView, tuple[str, ...] | None]) -> tuple[str, ...]:
    """Return the first wide file's names. Where ids count columns, no file may have others."""
    named = {view: own for view, own in headings.items() if own}
    first, names = next(iter(named.items()))
    known = Names(names)
    for view, own in named.items():
        column_order(names, _spelt_as(known, own), (first.name, view.name))
    return names
