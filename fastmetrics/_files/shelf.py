"""Files that are matched with one submission after another, and so are parsed only once."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastmetrics._files.file import File, Read
from fastmetrics._files.label_scores import LabelScores
from fastmetrics._files.parquet import ArrowTable
from fastmetrics._files.table import TextTable
from fastmetrics._inputs.matrix import Matrix


class Shelf:
    def __init__(self) -> None:
        self._files: dict[Hashable, tuple[File, dict[str, Any]]] = {}

    def get(self, key: Hashable, open_file: Callable[[], File]) -> File:
        """The file as it was when opened. Matching may change its rows, its width or its names."""
        if key not in self._files:
            file = open_file()
            if isinstance(file, TextTable | ArrowTable | LabelScores):  # the others are in memory
                self._hold_contents(key, file)
            self._files[key] = file, dict(vars(file))
        file, fields = self._files[key]
        vars(file).clear()
        vars(file).update(fields)
        if file.open_lines:
            file.fit(file.rows)
        return file

    def _hold_contents(self, key: Hashable, file: Any) -> None:
        held, numbers, text, columns = (
            dict[Hashable, Any](),
            file.numbers,
            file.text,
            file.whole_columns,
        )

        def once(read: Callable[[], Any], *what: Hashable) -> Any:
            what = (*what, file.rows, file.width)
            if what not in held:
                held[what] = read()
            return held[what]

        def held_numbers(chosen: Sequence[int]) -> Matrix:
            matrix = numbers(chosen)
            rows = once(lambda: matrix.read(0, matrix.rows), "numbers", *chosen)
            return replace(matrix, read=lambda start, stop: rows[start:stop])

        def held_text(column: int) -> Read:
            cells = once(lambda: text(column)(0, file.rows), "text", column)
            return lambda start, stop: cells[start:stop]

        file.numbers, file.text = held_numbers, held_text
        file.whole_columns = lambda *chosen: once(lambda: columns(*chosen), repr(chosen))
        if reread := getattr(file, "reread", None):
            file.reread = lambda **hints: self.get((key, *hints.items()), partial(reread, **hints))
