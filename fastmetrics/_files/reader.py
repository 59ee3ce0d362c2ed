"""Open the truth and each model's scores, and match their rows."""

from collections.abc import Sequence

from fastmetrics._files import keys, rows
from fastmetrics._files.dialect import WHOLE_LINE
from fastmetrics._files.file import File
from fastmetrics._files.flags import SEPARATORS, Flags, Role
from fastmetrics._files.formats import open_file, split_spec
from fastmetrics._files.label_scores import LabelScores
from fastmetrics._files.labels import LabelColumn
from fastmetrics._files.layout import Hints
from fastmetrics._files.matching import Matched, Matcher
from fastmetrics._files.parquet import ParquetTable
from fastmetrics._files.reading import Reading
from fastmetrics._files.side import Note, Side, choose_columns, find_key
from fastmetrics._files.source import Source
from fastmetrics._files.table import TextTable
from fastmetrics._files.words import listed
from fastmetrics._support.types import MULTICLASS


class Reader:
    def __init__(self, flags: Flags, note: Note) -> None:
        self.flags, self.note, self.reading = flags, note, Reading()
        self._sources: dict[str, Source] = {}

    def open(self, spec: str, role: Role | None = None) -> File:
        flags, (path, member) = self.flags, split_spec(spec)
        if path not in self._sources:
            self._sources[path] = Source(path, flags.quotes)
        hints = Hints(names=[name for name in (*(flags.id or "").split(","), member) if name])
        if role:
            separator, skipped = (
                flags.separator[role == "scores"],
                flags.skip_lines[role == "scores"],
            )
            hints = Hints(
                flags.header in (role, "both") if flags.header else None,
                hints.names,
                separator and SEPARATORS[separator],
                skipped,
                " If classes have names, pass --cells classes." * (flags.task == MULTICLASS),
            )
        return open_file(self._sources[path], member, hints, is_truth=role == "truth")

    def side(self, spec: str, file: File, key: str | None) -> Side:
        member = split_spec(spec)[1] if isinstance(file, TextTable | ParquetTable) else None
        side = choose_columns(spec, file, member, key, self.flags.ignore_columns, self.note)
        self.reading.sides[spec] = side
        return side

    def read(self, truth_spec: str, specs: Sequence[str], train_spec: str | None = None) -> Matched:
        flags, truth_file, files = self.flags, self.open(truth_spec, "truth"), []
        for spec in specs:
            file = self.open(spec, "scores")
            if flags.id is None:
                truth_file = self._as_lists_if_needed(truth_spec, truth_file, file, "truth")
                file = self._as_lists_if_needed(spec, file, truth_file, "scores")
                truth_file, file = rows.settle_rows(truth_file, file, flags.label_names, self.note)
            if truth_file.width == 1:
                rows.check_decimal_commas(file)
            files.append(file)
        truth = self.side(truth_spec, truth_file, flags.id)
        models = [self.side(spec, file, flags.id) for spec, file in zip(specs, files, strict=True)]
        train = self.side(train_spec, self.open(train_spec, "truth"), None) if train_spec else None
        self._settle_width([truth, *models, *filter(None, [train])])
        self.reading.rows_matched_by = "position" if flags.id is None else "key"
        for scores in models:
            if flags.id is None:
                rows.check_rows(truth.file, scores.file)
                keys.check_same_order(truth, scores)
                if scores is not models[0]:
                    keys.check_same_order(models[0], scores)
            else:
                scores.order = keys.join(truth, scores)
        return Matcher(flags, self.reading, self.note).match(truth, models, train)

    def _as_lists_if_needed(self, spec: str, file: File, other: File, role: Role) -> File:
        cells = self.flags.cells[role == "scores"]
        if split_spec(spec)[1] is not None or cells == "numbers":
            return file
        if cells and isinstance(file, TextTable) and not (file.names or file.hints.separator):
            return file.reread(separator=WHOLE_LINE)
        return rows.as_lists_if_needed(file, other, self.flags.label_names, self.flags.task)

    def column(self, spec: str, truth_spec: str) -> Side:
        """One value for each row of the truth, such as a weight or a group."""
        file, truth, key = self.open(spec), self.reading.sides[truth_spec], self.flags.id
        found = None if key is None else find_key(file, key)
        joins = found is not None and file.width > len(found.columns)
        if not joins:
            file = rows.fitted(file, truth.file, None, self.note)
        side = self.side(spec, file, key if joins else None)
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
        flags = self.flags
        width = flags.num_classes or len(flags.label_names or ()) or max(known, default=0)
        if not width:
            lists = [LabelColumn(side, None, flags) for side in sides if side.name not in files]
            named = [
                1 + label for column in lists for label in column.ids_in_use() if label < 10**8
            ]
            width = max(2, *named, *(file.labels_named() for file in files.values()))
            self.note(
                f"No file says how many labels there are. Taking {width:,}; see --num-classes."
            )
        for side in sides:
            if isinstance(side.file, LabelScores) and not side.file.declared:
                side.file.width, side.columns = width, range(width)
