"""Two files as truth and scores with the same rows and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fastmetrics._files import keys, rows
from fastmetrics._files.file import File
from fastmetrics._files.formats import open_file, split_spec
from fastmetrics._files.label_scores import LabelScores
from fastmetrics._files.labels import LabelColumn, shared_names
from fastmetrics._files.layout import Hints
from fastmetrics._files.side import Note, Side, choose_columns, find_column
from fastmetrics._files.source import Source
from fastmetrics._files.words import Names, is_number, is_text, listed, number
from fastmetrics._inputs.alignment import own_names
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._types import BINARY, MULTICLASS, MULTILABEL, Array


@dataclass
class Reader:
    """The flags that say how to read files. It remembers the sides it made, to place errors."""

    note: Note
    key: str | None = None
    ignored: Sequence[str] = ()
    header: str | None = None
    by_position: bool = False
    task: str | None = None
    label_names: Sequence[str] | None = None
    num_classes: int | None = None
    ignore_index: int | None = None
    sides: dict[str, Side] = field(default_factory=dict)
    _sources: dict[str, Source] = field(default_factory=dict)

    def open(self, spec: str, role: str | None = None) -> File:
        path, part = split_spec(spec)
        if path not in self._sources:
            self._sources[path] = Source(path)
        header = self.header in (role, "both") if role and self.header else None
        asked = [name for name in (self.key, part) if name]
        hints = Hints(header, asked)
        return open_file(self._sources[path], part, hints, is_truth=role == "truth")

    def side(self, spec: str, file: File, key: str | None) -> Side:
        part = split_spec(spec)[1] if file.is_table else None
        side = self.sides[spec] = choose_columns(spec, file, part, key, self.ignored, self.note)
        return side

    def pair(self, truth_spec: str, score_spec: str, train_spec: str | None = None) -> "Pair":
        files = [self.open(truth_spec, "truth"), self.open(score_spec, "scores")]
        if self.key is None:
            for at, spec in enumerate((truth_spec, score_spec)):
                if split_spec(spec)[1] is None:
                    own, other = files[at], files[1 - at]
                    files[at] = rows.as_lists_if_needed(own, other, self.label_names, self.task)
            files = list(rows.settle_rows(files[0], files[1], self.label_names, self.note))
        if files[0].width == 1:
            rows.check_decimal_commas(files[1])
        specs = [truth_spec, score_spec]
        if train_spec:
            files.append(self.open(train_spec, "truth"))
            specs.append(train_spec)
        sides = [
            self.side(*own) for own in zip(specs, files, [self.key, self.key, None], strict=False)
        ]
        self._settle_width(sides)
        truth, scores, *train = sides
        if self.key is None:
            rows.check_rows(truth.file, scores.file)
            keys.check_same_order(truth, scores)
        else:
            scores.order = keys.join(truth, scores)
        pair = self._matrices(truth, scores)
        if scores.order is not None:
            pair.scores = keys.reordered(pair.scores, scores.order)
        if train:
            pair.train = self._train(train[0], pair)
        return pair

    def column(self, spec: str, truth_spec: str) -> Side:
        """One value for each row of the truth, such as a weight or a group."""
        file, truth = self.open(spec), self.sides[truth_spec]
        joins = self.key is not None and file.width > 1 and find_column(file, self.key) is not None
        if not joins:
            file = rows.fitted(file, truth.file, None, self.note)
        side = self.side(spec, file, self.key if joins else None)
        if side.width != 1:
            has = f": {listed(side.names)}" if side.names else ""
            raise ValueError(f"{spec} has {side.width} columns{has}. Choose one with FILE:COLUMN.")
        if joins:
            side.order = keys.join(truth, side, may_have_more=True)
        else:
            rows.check_rows(truth.file, file)
            keys.check_same_order(truth, side)
        return side

    def _settle_width(self, sides: list[Side]) -> None:
        """Without a header, `label:score` text does not say how many labels there are."""
        files = {
            s.name: s.file for s in sides if isinstance(s.file, LabelScores) and not s.file.declared
        }
        known = [side.width for side in sides if side.name not in files and side.width > 1]
        if not files:
            return
        width = self.num_classes or len(self.label_names or ()) or max(known, default=0)
        if not width:
            lists = [self._ids_named(side) for side in sides if side.name not in files]
            width = max(2, *lists, *(file.labels_named() for file in files.values()))
            self.note(
                f"No file says how many labels there are. Taking {width:,}; see --num-classes."
            )
        for side in sides:
            if isinstance(side.file, LabelScores) and not side.file.declared:
                side.file.width, side.columns = width, range(width)

    def _ids_named(self, side: Side) -> int:
        words = LabelColumn(side, None, whole_cells=False).words
        return 1 + max(
            (int(word) for word in words if word.isdecimal() and len(word) < 9), default=0
        )

    def _matrices(self, truth: Side, scores: Side) -> "Pair":
        worded = [side.width == 1 and _has_labels(side) for side in (truth, scores)]
        if truth.width == 1 and scores.width > 1:
            names = self._names(scores)
            renumbered = names is not None and all(map(is_number, names))
            if truth.file.is_table or renumbered or self.task == MULTILABEL:
                matrix, task = self._beside_columns(truth, names, scores.width, is_truth=True)
                return Pair(matrix, replace(scores.numbers(), names=names), task)
        elif truth.width > 1 and scores.width == 1 and (worded[1] or self.task == MULTILABEL):
            names = self._names(truth)
            matrix, task = self._beside_columns(scores, names, truth.width, is_truth=False)
            return Pair(replace(truth.numbers(), names=names), matrix, task)
        elif worded[0] and scores.width == 1:
            if worded[1] or not is_text(truth.sample()):
                return self._two_label_columns(truth, scores)
            positive = (self.label_names or scores.names or [""])[-1]
            column = LabelColumn(truth, None, whole_cells=True)
            return Pair(column.as_binary(positive), scores.numbers(), self.task)
        return self._by_name(truth.numbers(), scores.numbers())

    def _names(self, side: Side) -> tuple[str, ...] | None:
        given = own_names(side.names) if not self.by_position else None
        if given is None and self.label_names and len(self.label_names) == side.width:
            return tuple(self.label_names)
        return given

    def _beside_columns(
        self, side: Side, names: Sequence[str] | None, width: int, *, is_truth: bool
    ) -> tuple[Matrix, str | None]:
        single = self.task in (MULTICLASS, BINARY)
        column = LabelColumn(side, names, whole_cells=single)
        if single or (is_truth and self.task is None and not column.has_lists):
            return column.as_classes(names, width, self.ignore_index), self.task or MULTICLASS
        return column.as_lists(names, width, is_truth=is_truth), MULTILABEL

    def _two_label_columns(self, truth: Side, scores: Side) -> "Pair":
        single = self.task in (MULTICLASS, BINARY)
        columns = [LabelColumn(s, self.label_names, whole_cells=single) for s in (truth, scores)]
        has_lists = any(column.has_lists for column in columns)
        numeric = all(is_number(word) for column in columns for word in column.words)
        if has_lists and not (
            self.task or self.label_names or numeric or any(c.has_commas for c in columns)
        ):
            raise ValueError(
                f"The cells of {truth.name} or {scores.name} have spaces, which could be within a "
                "class's name or between labels. Pass --task multiclass or --task multilabel."
            )
        names = tuple(self.label_names or shared_names(columns))
        if self.task == BINARY:
            positive = (self.label_names or [""])[-1]
            return Pair(columns[0].as_binary(positive), columns[1].as_binary(positive), BINARY)
        if has_lists or self.task == MULTILABEL:
            sides = [c.as_lists(names, len(names), is_truth=c is columns[0]) for c in columns]
            return Pair(sides[0], sides[1], MULTILABEL, names)
        sides = [column.as_classes(names, len(names), self.ignore_index) for column in columns]
        return Pair(sides[0], sides[1], MULTICLASS, names)

    def _by_name(self, truth: Matrix, scores: Matrix) -> "Pair":
        if self.by_position:
            scores.names = None if truth.names else scores.names
        elif truth.names and scores.names:
            scores.names = respelt(scores.names, truth.names)
        return Pair(truth, scores, self.task)

    def _train(self, side: Side, pair: "Pair") -> Matrix:
        width = max(pair.truth.columns, pair.scores.columns)
        if side.width > 1:
            return side.numbers()
        column = LabelColumn(side, pair.names, whole_cells=False)
        return column.as_lists(pair.names, width, is_truth=True)


@dataclass
class Pair:
    truth: Matrix
    scores: Matrix
    task: str | None
    label_names: tuple[str, ...] | None = None  # where no column carries them
    train: Matrix | None = None

    @property
    def names(self) -> tuple[str, ...] | None:
        """The labels' names, in the order of the report."""
        width = max(self.truth.columns, self.scores.columns)
        named = [
            own_names(side.names) for side in (self.truth, self.scores) if side.columns == width
        ]
        return self.label_names or next(filter(None, named), None)


def _has_labels(side: Side) -> bool:
    """Whether a column holds words or lists. `0,25` alone is taken as a number."""
    if not side.file.is_table:
        return False
    cells = side.sample()
    lists = sum(number(cell) is None for cell in cells if cell[:1].isdigit() or cell[:1] == "[")
    commas = any("," in cell and not cell.startswith(("0,", "1,", "-")) for cell in cells)
    return is_text(cells) or commas or (lists > 0 and not any("." in cell for cell in cells))


def respelt(names: Sequence[str], like: Sequence[str]) -> tuple[str, ...]:
    """Each name as `like` spells it, if it has it."""
    known = Names(like)
    return tuple(name if (at := known.find(name)) is None else like[at] for name in names)


def in_truth_order(side: Side, values: Array) -> Array:
    return values if side.order is None else values[side.order]
