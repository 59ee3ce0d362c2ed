"""Open the truth and each model's scores, and match their rows."""

import os
from collections.abc import Sequence
from functools import partial

from fastmetrics._files import keys, rows
from fastmetrics._files.arrays import ArrayFile, TensorFile, as_matrices
from fastmetrics._files.dialect import WHOLE_LINE
from fastmetrics._files.file import File
from fastmetrics._files.flags import SEPARATORS, Flags, Role
from fastmetrics._files.formats import open_file, split_spec
from fastmetrics._files.held import Column, Entries
from fastmetrics._files.labels import LabelColumn, shared_names
from fastmetrics._files.layout import Hints
from fastmetrics._files.long import is_trec, read_long
from fastmetrics._files.matching import Matched, Matcher
from fastmetrics._files.parquet import ArrowTable, ParquetTable, parquet_parts
from fastmetrics._files.reading import Reading
from fastmetrics._files.shelf import Shelf
from fastmetrics._files.side import Key, Note, Side, choose_columns, find_key
from fastmetrics._files.source import Source
from fastmetrics._files.table import TextTable
from fastmetrics._files.words import listed
from fastmetrics._inputs.names import Names, real_names, sorted_names
from fastmetrics._support.types import BINARY, MULTICLASS


class Reader:
    def __init__(self, flags: Flags, note: Note) -> None:
        self.shelf: Shelf | None = None
        self.flags, self.note, self.reading = flags, note, Reading()
        self._sources: dict[str, Source] = {}
        self._is_trec = False
        self.row_keys: Column | None = None

    def open(self, spec: str, role: Role | None = None) -> File:
        if self.shelf is None or role == "scores":
            return self._open(spec, role)
        return self.shelf.get((spec, role, self._is_trec), partial(self._open, spec, role))

    def open_without_header(self, spec: str) -> File:
        """Unless it is of a format that always has one."""
        if parquet_parts(spec):
            return self.open(spec)
        return open_file(self._source(spec), None, Hints(header=False))

    def _open(self, spec: str, role: Role | None) -> File:
        flags, (path, member) = self.flags, split_spec(spec)
        if parts := parquet_parts(path):
            return ParquetTable(path, [*map(Source, parts)])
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
        if self._is_trec and role:
            hints = Hints(header=False, separator=" ")
        is_tensor = role is not None and (
            flags.label_axis is not None or flags.task in (BINARY, MULTICLASS)
        )
        return open_file(
            self._source(path), member, hints, is_truth=role == "truth", as_tensor=is_tensor
        )

    def _source(self, path: str) -> Source:
        if path not in self._sources:
            if os.path.isdir(path):
                raise ValueError(f"Cannot read {path}: it is a directory without Parquet files.")
            self._sources[path] = Source(path, self.flags.quotes)
        return self._sources[path]

    def _looks_like_trec(self, spec: str) -> bool:
        if self.flags.separator != (None, None) or parquet_parts(path := split_spec(spec)[0]):
            return False
        start = self._source(path).head(1 << 12).decode("utf-8-sig", "replace").splitlines()
        return is_trec([line.strip() for line in start[: max(1, len(start) - 1)]])

    def side(self, spec: str, file: File, key: str | None) -> Side:
        member = split_spec(spec)[1] if isinstance(file, TextTable | ArrowTable) else None
        side = choose_columns(spec, file, member, key, self.flags.ignore_columns, self.note)
        self.reading.sides[spec] = side
        return side

    def read(
        self,
        truth_spec: str,
        specs: Sequence[str],
        train_spec: str | None = None,
        exclude_spec: str | None = None,
    ) -> Matched:
        self.reading.not_labels, self.row_keys = [], None
        self._is_trec = any(map(self._looks_like_trec, [truth_spec, *specs]))
        if self._is_trec or self.flags.long:
            given_specs = [truth_spec, *specs], [train_spec, exclude_spec]
            matched, self.row_keys = read_long(
                self.open, self.flags, self.reading, self.note, *given_specs, is_trec=self._is_trec
            )
            return matched
        flags, given, files = self.flags, self.open(truth_spec, "truth"), []
        truth_file = given
        for spec in specs:
            file = self.open(spec, "scores")
            if isinstance(given, TensorFile) or isinstance(file, TensorFile):
                flat, file = as_matrices(given, file, flags)
                truth_file = flat if isinstance(given, TensorFile) else truth_file
            if flags.id is None:
                truth_file = self._as_lists_if_needed(truth_spec, truth_file, file, "truth")
                file = self._as_lists_if_needed(spec, file, truth_file, "scores")
                truth_file, file = rows.settle_rows(truth_file, file, flags.label_names, self.note)
            if truth_file.width == 1:
                rows.check_decimal_commas(file)
            files.append(file)
        truth = self.side(truth_spec, truth_file, flags.id)
        models = [self.side(spec, file, flags.id) for spec, file in zip(specs, files, strict=True)]
        train = self.side(train_spec, self._more(train_spec), None) if train_spec else None
        exclude = self._excluded(exclude_spec, truth) if exclude_spec else None
        self._settle_names([truth, *models])
        self._settle_width([truth, *models, *filter(None, [train])], exclude)
        self.reading.rows_matched_by = "position" if flags.id is None else "key"
        for scores in models:
            if flags.id is None:
                rows.check_rows(truth.file, scores.file)
                keys.check_same_order(truth, scores)
                if scores is not models[0]:
                    keys.check_same_order(models[0], scores)
            else:
                scores.order = keys.join(truth, scores)
        return Matcher(flags, self.reading, self.note).match(truth, models, train, exclude)

    def _more(self, spec: str) -> File:
        """Truth of other rows, or of other cells."""
        file = self.open(spec, "truth")
        return ArrayFile(file.numbers(()), file.array) if isinstance(file, TensorFile) else file

    def _excluded(self, spec: str, truth: Side) -> Side:
        file, key = self.open(spec), self.flags.id
        joins = key is not None and file.names is not None and find_key(file, key) is not None
        side = self.side(spec, file, key if joins else None)
        if joins:
            side.order = keys.join(truth, side, may_have_more=True)
        return side

    def _settle_names(self, sides: list[Side]) -> None:
        """A file of label → score has only the labels that it scores."""
        named = [s.file for s in sides if isinstance(s.file, Entries) and s.file.words is not None]
        if not named:
            return
        others, names = [side for side in sides if side.file not in named], self.flags.label_names
        for side in others:
            if side.width > 1:
                names = real_names(side.names) or names or [*map(str, range(side.width))]
        if not names:
            columns = [
                LabelColumn(
                    side,
                    None,
                    self.flags,
                    None
                    if side.file.is_table and self.flags.task == MULTICLASS and side is sides[0]
                    else " ",
                )
                for side in others
            ]
            known = Names(
                found := sorted_names(word for file in named for word in file.words or ())
            )
            names = sorted_names(
                [*found, *(word for word in shared_names(columns) if known.find(word) is None)]
            )
        for side in sides:
            if isinstance(side.file, Entries) and side.file.words is not None:
                side.file.name_columns(names)
                side.columns = range(len(names))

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
        given = truth
        if self.row_keys:  # those of a long table
            truth = Side(truth_spec, self.row_keys, [0], Key(self.row_keys, [0]))
            key = key if key and find_key(file, key) else "0"
        found = None if key is None else find_key(file, key)
        joins = found is not None and file.width > len(found.columns)
        if not joins:
            file = rows.fitted(file, truth.file, None, self.note)
        side = self.side(spec, file, key if joins else None)
        self.reading.sides[truth_spec] = given  # which the same name may have stood for
        if side.width != 1:
            has = f": {listed(side.names)}" if side.names else ""
            raise ValueError(f"{spec} has {side.width} columns{has}. Choose one with FILE:COLUMN.")
        if joins:
            side.order = keys.join(truth, side, may_have_more=True)
        else:
            rows.check_rows(truth.file, file)
            keys.check_same_order(truth, side)
        return side

    def _settle_width(self, sides: list[Side], exclude: Side | None) -> None:
        """Without a header, `label:score` text does not say how many labels there are."""
        sides = [*sides, exclude] if exclude and not exclude.file.declared else sides
        files = {side.name: side.file for side in sides if not side.file.declared}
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
            if not side.file.declared:
                side.file.width, side.columns = width, range(width)
