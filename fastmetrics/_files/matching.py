"""Match the labels of the truth and of every model, and give them all the same columns."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._files.cells import column_names, hold_labels
from fastmetrics._files.flags import Flags, Match
from fastmetrics._files.keys import reordered
from fastmetrics._files.labels import LabelColumn, shared_names, with_one_separator
from fastmetrics._files.reading import Reading
from fastmetrics._files.side import Note, Side
from fastmetrics._files.words import MISSING, is_number, listed
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.matrix import Matrix, Rows, from_csr
from fastmetrics._inputs.names import (
    Names,
    are_class_ids,
    column_numbers,
    column_order,
    real_names,
    unlike_classes,
)
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Task


@dataclass
class Matched:
    truth: Matrix
    models: list[Matrix]
    task: Task | None
    label_names: tuple[str, ...] | None = None  # where no column carries them
    train: Matrix | None = None
    exclude: Matrix | None = None
    ignored_classes: tuple[int, ...] | None = (
        None  # in place of --ignore-index, where classes are renumbered
    )

    @property
    def width(self) -> int:
        return max(side.columns for side in (self.truth, *self.models))

    @property
    def names(self) -> tuple[str, ...] | None:
        """The labels' names, in the order of the report."""
        sides = (side for side in (self.truth, *self.models) if side.columns == self.width)
        return self.label_names or next(filter(None, (real_names(s.names) for s in sides)), None)

    def options(self, flags: Flags) -> dict[str, Any]:
        """Those that the reading settles."""
        given = tuple(flags.label_names or ())
        names = self.label_names or given or None
        if given and names and {*names} != {*given} and len(given) in (1, len(names)):
            names = given
        return {
            "task": self.task,
            "label_names": names[-1:] if names and self.task == BINARY else names,
            "num_classes": flags.num_classes,
            "ignore_index": flags.ignore_index
            if self.ignored_classes is None
            else self.ignored_classes,
        }


class Matcher:
    def __init__(self, flags: Flags, reading: Reading, note: Note) -> None:
        self._flags, self._reading, self._note = flags, reading, note
        self._single = flags.task in (MULTICLASS, BINARY)  # one class a row
        self._of_ids: Mapping[int, int] | range | None = None  # each label id's column
        self._ignored_classes: tuple[int, ...] | None = None

    def match(
        self, truth: Side, models: Sequence[Side], train: Side | None, exclude: Side | None = None
    ) -> Matched:
        found = [hold_labels(truth, scores, self._flags) for scores in models]
        worded = [truth] * any(has_words for has_words, _ in found)
        for scores, (_, has_words) in zip(models, found, strict=True):
            # Another model's names make this one's ids names too.
            ids = worded and scores.width == 1 and self._flags.task == MULTICLASS
            worded += [scores] * bool(has_words or (ids and self._flags.cells[1] != "numbers"))
        sides = [truth, *models]
        if not worded:
            matched = self._of_numbers(truth, models)
        elif any(side.width > 1 for side in sides):
            matched = self._beside_columns(sides, worded)
        else:
            matched = self._of_label_columns(sides, worded)
        matched.models = [
            matrix if side.order is None else reordered(matrix, side.order)
            for side, matrix in zip(models, matched.models, strict=True)
        ]
        matched.ignored_classes = self._ignored_classes
        if train is not None:
            matched.train = self._more_truth(train, matched)
        if exclude is not None:
            matched.exclude = self._exclusions(exclude, matched)
        if words := list(dict.fromkeys(self._reading.not_labels)):
            self._reading.not_labels = words
            self._note(f"{listed(words)} is not read as a label; see --not-missing.")
        return matched

    def _of_numbers(self, truth: Side, models: Sequence[Side]) -> Matched:
        true, matrices = truth.numbers(), [side.numbers() for side in models]
        by_position = self._flags.match_labels == "position"
        first = true if truth.width > 1 and real_names(true.names) else None
        for at, scores in enumerate(matrices):
            if by_position:
                scores.names = None if true.names or truth.width == 1 else scores.names
            elif first is not None and first.names and scores.names:
                scores.names = respelt(scores.names, first.names)
                if first is not true:  # the truth has no names, so models follow one another
                    order = column_order(
                        first.names, scores.names, (first.argument, scores.argument)
                    )
                    matrices[at], models[at].moved = (
                        scores.select(order) if order else scores,
                        order,
                    )
            first = first or (scores if real_names(scores.names) else None)
        if truth.width == 1:
            for side, scores in zip(models, matrices, strict=True):
                self._check_classes(side, scores.names, ())
        by_name = truth.width > 1 and true.names and any(scores.names for scores in matrices)
        self._reading.labels_matched_by = "name" if by_name else "position"
        for side in (truth, *models) if self._flags.task == MULTICLASS else ():
            cells = side.sample() if side.width == 1 and side.file.is_table else ()
            self._reading.not_labels += [cell for cell in cells if cell and cell.lower() in MISSING]
        return Matched(true, matrices, self._flags.task)

    def _beside_columns(self, sides: list[Side], worded: list[Side]) -> Matched:
        """Some sides have a column for each label, and the others name their labels."""
        flags, wide = self._flags, [side for side in sides if side.width > 1]
        named = {side.name: column_names(side, flags) for side in wide}
        names, width = self._union([given for given in named.values() if given]), wide[0].width
        columns = [self._column(side, names, is_truth=side is sides[0]) for side in worded]
        ids, numbers = columns[0].ids_in_use(), column_numbers(names)
        for side in wide if sides[0].cells == "classes" else ():
            self._check_classes(side, named[side.name], [*columns[0].words])

        match = self._reading.labels_matched_by = self._match(columns[0], ids, names, numbers)
        if names and match == "position":  # models must then agree
            names = next(filter(None, named.values()))
            for side in wide:
                column_order(
                    names,
                    named[side.name] and respelt(named[side.name] or (), names),
                    (wide[0].name, side.name),
                )
        elif names and numbers and (are_class_ids(numbers) or flags.task == BINARY):
            names, numbers = tuple(names[at] for at in np.argsort(numbers)), sorted(numbers)
        width = len(names) if names else width
        if any(given and len(given) < width for given in named.values()):
            self._note(
                f"The models' columns differ. All are scored over the same {width:,} labels."
            )
        by_number = {id_: at for at, id_ in enumerate(numbers or ()) if match == "number"}
        self._of_ids = range(width) if match == "position" else by_number

        matrices = {
            id(column.side): self._matrix(column, names, width, sides[0]) for column in columns
        }
        for side in sides:
            if id(side) not in matrices:
                matrices[id(side)] = self._in_order(side, named.get(side.name), names)
        task = flags.task or (MULTICLASS if sides[0].cells == "classes" else MULTILABEL)
        truth, *models = (matrices[id(side)] for side in sides)
        return Matched(truth, models, task, names)

    def _union(self, many: list[tuple[str, ...]]) -> tuple[str, ...] | None:
        names = many[0] if many else ()
        for more in many[1:]:
            known = set(names)
            names += tuple(name for name in respelt(more, names) if name not in known)
        return names or None

    def _column(self, side: Side, names: Sequence[str] | None, *, is_truth: bool) -> LabelColumn:
        flags = self._flags
        said = flags.cells[not is_truth]
        whole = said == "classes" or (self._single and said is None)
        column = LabelColumn(side, names, flags, None if whole else " ")
        if whole and not (is_truth or said) and names and _are_rankings(column, names):
            column, whole = LabelColumn(side, names, flags), False
        one_a_row = is_truth and not (flags.task or said or flags.no_label or column.has_lists)
        side.cells = "classes" if whole or one_a_row else "lists"
        return column

    def _check_classes(self, side: Side, names: Sequence[str] | None, true: Sequence[str]) -> None:
        known = Names(true)
        suspects = [name for name in unlike_classes(names) if known.find(name) is None]
        if suspects and not self._flags.match_labels:
            raise ValueError(
                f"Among the classes' scores, {side.name} has {listed(suspects)}, which could hold "
                f"something else. Pass --ignore-columns {shlex.quote(','.join(suspects[:20]))} to "
                "leave that out, or --match-labels name to score it as a class."
            )

    def _match(
        self,
        column: LabelColumn,
        ids: set[int],
        names: Sequence[str] | None,
        numbers: list[int] | None,
    ) -> Match:
        """What the whole numbers among the labels stand for."""
        said, known = self._flags.match_labels, Names(names or ())
        if said == "number" and not numbers:
            raise ValueError("--match-labels number needs columns whose names end in numbers.")
        if said in ("number", "position") or not names:
            return said or "position"
        if not ids or all(
            known.find(word) is not None or column.is_missing(word) for word in column.words
        ):
            return "name"
        if numbers and are_class_ids(numbers):
            return "number"
        if any(map(is_number, names)):
            return "position" if numbers and 0 in ids - {*numbers} else "name"
        if numbers and ids <= {*numbers}:
            raise ValueError(
                f"The ids in {column.side.name} could be the numbers in the names of the columns "
                f"({listed(names, 3)}), or could count the columns from 0. Pass --match-labels "
                "number for the first, or --match-labels position for the second."
            )
        return "position"

    def _matrix(
        self, column: LabelColumn, names: Sequence[str] | None, width: int, truth: Side
    ) -> Matrix:
        side, places = column.side, column.columns(names, width, self._of_ids or {})
        self._reading.not_labels += [word for word, place in places.items() if place != place]
        if side.cells == "classes":
            if side is truth and (ignored := self._flags.ignore_index):
                self._ignored_classes = tuple(
                    self._column_of(id_, names, -1 in places.values()) for id_ in ignored
                )
                if -1 in places.values() and -1 not in self._ignored_classes:
                    self._ignored_classes += (-1,)
            return column.as_classes(places)
        side.label_separator = column.separator
        return column.as_lists(places, width, is_truth=side is truth)

    def _column_of(self, ignored: int, names: Sequence[str] | None, is_no_label: bool) -> int:
        if self._of_ids and ignored in self._of_ids:
            return self._of_ids[ignored]
        if (found := Names(names or ()).find(str(ignored))) is not None:
            return found
        return -1 if is_no_label or self._of_ids or any(map(is_number, names or ())) else ignored

    def _in_order(
        self, side: Side, given: Sequence[str] | None, names: Sequence[str] | None
    ) -> Matrix:
        """Without names, since the engine would match ids to them once more."""
        matrix = replace(side.numbers(), names=None)
        if not (given and names) or (given := respelt(given, names)) == names:
            return matrix
        places = {name: at for at, name in enumerate(given)}
        side.moved = [places.get(name, -1) for name in names]
        if -1 not in side.moved:
            return matrix.select(side.moved)
        return matrix.reading(partial(_as_sparse, side.name), sparse=True).select(side.moved)

    def _of_label_columns(self, sides: list[Side], worded: list[Side]) -> Matched:
        flags, truth = self._flags, sides[0]
        self._reading.labels_matched_by = "name"
        if flags.task == BINARY or len(worded) < len(sides):
            return self._of_two_classes(sides, worded)
        if self._single or flags.cells[0] == "classes":
            columns = [self._column(truth, flags.label_names, is_truth=True)]
            classes = flags.label_names or list(columns[0].words)
            columns += [self._column(side, classes, is_truth=False) for side in sides[1:]]
            task = flags.task or MULTICLASS
        else:
            columns = with_one_separator(sides, flags)
            task = self._task_of(columns)
            for side in sides:
                side.cells = "lists" if task == MULTILABEL else "classes"
        names = tuple(flags.label_names or shared_names(columns))
        if not flags.label_names and any(
            len(shared_names([columns[0], column])) < len(names) for column in columns[1:]
        ):
            self._note(
                f"The models name different labels. All are scored over the same {len(names):,}."
            )
        self._of_ids = (
            {} if any(map(is_number, names)) or not flags.label_names else range(len(names))
        )
        true, *models = (self._matrix(column, names, len(names), truth) for column in columns)
        return Matched(true, models, task, names)

    def _task_of(self, columns: list[LabelColumn]) -> Task:
        flags = self._flags
        if flags.task or flags.no_label or flags.label_separator or "lists" in flags.cells:
            return MULTILABEL
        if not any(column.has_lists for column in columns):
            return MULTICLASS
        numeric = all(is_number(word) for column in columns for word in column.words)
        if (
            flags.label_names
            or numeric
            or any(c.separator != " " or c.has_brackets for c in columns)
        ):
            return MULTILABEL
        raise ValueError(
            f"The cells of {' or '.join(column.side.name for column in columns[:2])} have spaces, "
            "which could be within a class's name or between labels. Pass --task multiclass or "
            "--task multilabel."
        )

    def _of_two_classes(self, sides: list[Side], worded: list[Side]) -> Matched:
        """The positive class is the one that the flag, or else the column of scores, names."""
        named = [side.names for side in sides if not any(side is other for other in worded)]
        positive = (self._flags.label_names or (named and named[0]) or [""])[-1]
        matrices = []
        for side in sides:
            if any(side is other for other in worded):
                side.cells = "classes"
                matrices.append(LabelColumn(side, None, self._flags, None).as_binary(positive))
            else:
                matrices.append(side.numbers())
        return Matched(matrices[0], matrices[1:], self._flags.task)

    def _exclusions(self, side: Side, matched: Matched) -> Matrix:
        """Two columns without names are a row and a label, as in filter files."""
        shape, file = (matched.truth.rows, matched.width), side.file
        if (
            side.width == 2
            and not side.names
            and file.is_table
            and (side.width, file.rows) != shape[::-1]
        ):
            pairs = dense(side.numbers().read(0, file.rows))
            for row, column in np.argwhere(~((pairs >= 0) & (pairs < shape) & (pairs % 1 == 0)))[
                :1
            ].tolist():
                raise ValueError(
                    f"{side.name} has {pairs[row, column]:g} at {side.place(row, column)}, but "
                    f"there are {shape[0]:,} rows and {shape[1]:,} labels, counted from 0."
                )
            rows, labels = pairs[pairs[:, 0].argsort()].astype(np.int64).T
            indptr = rows.searchsorted(np.arange(shape[0] + 1))
            return from_csr(
                Csr(indptr, labels, np.ones(len(rows), np.uint8), shape[1], True, side.name)
            )
        if side.order is None:
            file.fit(shape[0])
        matrix = self._more_truth(side, matched)
        if side.width > 1 and matrix.names and matched.label_names:  # the others have lost theirs
            matrix = self._in_order(side, matrix.names, matched.names)
        return matrix if side.order is None else reordered(matrix, side.order)

    def _more_truth(self, side: Side, matched: Matched) -> Matrix:
        if side.width > 1:
            return side.numbers()
        side.cells, names = "lists", matched.names
        if self._of_ids is None:
            self._of_ids = {} if any(map(is_number, names or ())) else range(matched.width)
        return self._matrix(LabelColumn(side, names, self._flags), names, matched.width, side)


def _are_rankings(column: LabelColumn, classes: Sequence[str]) -> bool:
    """Whether some cell is no class, but a list of several."""
    known = Names(classes)
    lists = (
        cell.replace(",", " ").replace("|", " ").replace(";", " ").split()
        for cell in column.words
        if known.find(cell) is None
    )
    return any(
        len(words) > 1 and all(known.find(word.strip("[]'\"")) is not None for word in words)
        for words in lists
    )


def _as_sparse(argument: str, rows: Rows) -> Csr:
    if isinstance(rows, Csr):
        return rows
    indptr, width = np.arange(len(rows) + 1) * rows.shape[1], rows.shape[1]
    return Csr(
        indptr, np.tile(np.arange(width), len(rows)), widen(rows).ravel(), width, False, argument
    )


def respelt(names: Sequence[str], like: Sequence[str]) -> tuple[str, ...]:
    """Each name as `like` spells it, if it has it."""
    known = Names(like)
    return tuple(name if (at := known.find(name)) is None else like[at] for name in names)
