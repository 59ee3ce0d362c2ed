"""The `label:score` text of extreme classification: a row a line, with labels counted from 0."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from fastmetrics._files import arrow_text
from fastmetrics._files.file import File, Forward, sparse_matrix
from fastmetrics._files.lines import Chunk, Lines
from fastmetrics._files.source import Source
from fastmetrics._files.words import number
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import MAX_LABELS, check_width
from fastmetrics._support.types import Array

_HEADER = re.compile(r"\s*+#?\s*+(\d++)(?:\s*+,\s*+|\s++)(\d++)\s*+", re.ASCII)
_FIRST_PAIR = re.compile(r"\s*+-?\d++:[^\s;:]*+(?:\s++[^\s:]*+:.*)?\s*")
_BYTES_PER_PAIR = 6


def _header(head: list[str]) -> tuple[int, re.Match[str] | None]:
    """The header's line, or 0, and its two sizes."""
    for line, text in enumerate(head, 1):
        if sizes := _HEADER.fullmatch(text):
            return line, sizes
        if text and not text.startswith("#"):
            break
    return 0, None


def is_label_scores(head: list[str]) -> bool:
    line, sizes = _header(head)
    rows = [text for text in head[line:] if text and not text.startswith("#")]
    if not rows:  # no row has a label
        return sizes is not None and len(head) > line
    return any(_FIRST_PAIR.fullmatch(text) and text.count(",") < 2 for text in rows[:3])


class LabelScores(File):
    def __init__(self, source: Source, head: list[str], *, is_truth: bool) -> None:
        self.path, self._is_truth = source.path, is_truth
        skipped, sizes = _header(head)
        while skipped < len(head) and head[skipped].startswith("#"):
            skipped += 1
        if sizes and max(map(len, sizes.groups())) > 18:
            raise ValueError(f"The header of {self.path} claims an impossible size.")
        self.declared, self.width = sizes is not None, int(sizes[2]) if sizes else MAX_LABELS
        check_width(self.width, f"The number of columns in the header of {self.path}")
        self._lines = Lines(source, skipped)
        self._lines.fit(int(sizes[1]) if sizes else self._lines.to_last_filled)
        self.rows, self.open_lines = self._lines.rows, None if sizes else self._lines
        if sizes and self.rows != int(sizes[1]):
            raise ValueError(
                f"The header of {self.path} claims {int(sizes[1]):,} rows, but it has "
                f"{self._lines.to_last_filled:,}. It is cut short, or the header is wrong."
            )

    def fit(self, rows: int) -> None:
        if rows >= self._lines.to_last_filled:  # a blank line above the last pair is a row
            super().fit(rows)

    def line(self, row: int) -> int:
        return self._lines.line(row)

    def labels_named(self) -> int:
        """One more than the highest label. Takes a pass."""
        return 1 + max(
            (int(p.indices.max(initial=0)) for p in self._lines.parsed(self._parse)), default=0
        )

    def numbers(self, columns: Sequence[int]) -> Matrix:
        read = Forward(self.path, partial(self._lines.parsed, self._parse))
        entries = self._lines.size // _BYTES_PER_PAIR
        matrix = sparse_matrix(self.path, self.rows, self.width, read, entries)
        return matrix if len(columns) == self.width else matrix.select(list(columns))

    def _parse(self, chunk: Chunk) -> Csr:
        data = chunk.data()
        pairs = arrow_text.parse_pairs(data) if arrow_text.arrow() else None
        if pairs is None or not ((pairs[0] >= 0) & (pairs[0] < self.width)).all():
            indptr, *pairs = self._parse_with_care(chunk)  # type: ignore[assignment]
        else:
            codes = np.frombuffer(data, np.uint8)
            ends = np.flatnonzero(codes == 10)
            indptr = np.append(0, np.searchsorted(np.flatnonzero(codes == 58), ends))
        assert pairs is not None
        return Csr(indptr, *pairs, self.width, self._is_truth, self.path, chunk.first_row)

    def _parse_with_care(self, chunk: Chunk) -> tuple[Array, Array, Array]:
        rows, labels, scores = [line.split() for line in chunk.text_lines()], [], []
        for row, pairs in enumerate(rows):
            for position, pair in enumerate(pairs, 1):
                label, _, text = pair.partition(":")
                score = number(text, decimal_comma=False) if text else None
                if score is None or not (label.isascii() and label.isdecimal()):
                    fault = "which is not label:score, a whole number from 0 and a number"
                elif len(label) > 18 or int(label) >= self.width:
                    bound = "the limit is" if self.width == MAX_LABELS else "there are"
                    fault = f"but {bound} {self.width:,} labels, counted from 0"
                else:
                    labels.append(int(label))
                    scores.append(score)
                    continue
                place = self.place(chunk.first_row + row, line=chunk.line(row))
                raise ValueError(
                    f"{self.path} has {pair!r:.60} as pair {position} of {place}, {fault}."
                )
        indptr = offsets(np.array([len(pairs) for pairs in rows]))
        return indptr, np.array(labels, np.int64), np.array(scores, np.float64)
