"""Text in which each line lists one row's labels: `label:score`, LibSVM and fastText.

Each format has a test of a file's first lines, and a function that opens it. Labels with scores
become a sparse matrix, and labels alone become a table of one column. `label:score` text is parsed
on demand. The others mostly hold features or text, which are skipped in one pass, and their labels
are then held in memory.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fastmetrics._files.cells import (
    MOST_DIGITS,
    is_number,
    number,
)
from fastmetrics._files.file import (
    File,
    ForwardReader,
    SparseFile,
    TableFile,
    held_column,
    held_entries,
    sparse_matrix,
)
from fastmetrics._files.lines import LINE_FEED, Chunk, LineCounts, Lines, Source, numbered_lines
from fastmetrics._files.text_tables import parse_pairs
from fastmetrics._inputs.frames import number_text
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import MAX_LABELS, check_names, check_width
from fastmetrics._support.types import Array

_ROWS_AND_WIDTH = re.compile(r"\s*+#?\s*+(\d++)(?:\s*+,\s*+|\s++)(\d++)\s*+", re.ASCII)
_STARTS_WITH_PAIR = re.compile(r"\s*+-?\d++:[^\s;:]*+(?:\s++[^\s:]*+:.*)?\s*")
_USUAL_BYTES_PER_PAIR = 6

_ROWS_FEATURES_AND_WIDTH = re.compile(r"\s*(\d{1,18})\s+\d{1,18}\s+(\d{1,18})\s*", re.ASCII)
_LIBSVM_LABEL = r"[-+]?\d++(?:\.0*+)?"
_LIBSVM_LIST = rf"{_LIBSVM_LABEL}(?:,\s?{_LIBSVM_LABEL})*+"
_LIBSVM_LABELS = re.compile(
    rf"\s*+({_LIBSVM_LIST})?(?:\s*+$|(?:^|(?<=\s)|\s++)(?=(?:qid|\d++):|#))", re.ASCII
)
_LABELS_AND_FEATURES = re.compile(
    rf"\s*+{_LIBSVM_LIST}\s++(?:qid:\d++\s++)?\d++:[-+.\deE]++(?:\s.*)?", re.ASCII
)
_FEATURES_ALONE = re.compile(r"\s*+(?:(?:qid|\d++):|$)", re.ASCII)
QUERY_FIELD = "qid"
_QUERY_ID = re.compile(rf"[^#]*?\s{QUERY_FIELD}:(\S+)")

_FASTTEXT_PREFIX = "__label__"
# fastText adds 1e-5 to each probability.
_HIGHEST_FASTTEXT_PROBABILITY = 1.0001

# One row's pairs of a label's name and its score.
Pairs: TypeAlias = Sequence[tuple[str, float]]
_SomeFile = TypeVar("_SomeFile", bound=File)


# The `label:score` text of extreme classification, whose labels are ids that count from 0.


def _sizes_header(head: list[str]) -> tuple[int, re.Match[str] | None]:
    """Return the line of a header of two sizes, or 0, and the sizes."""
    for line, text in enumerate(head, 1):
        if sizes := _ROWS_AND_WIDTH.fullmatch(text):
            return line, sizes
        if text and not text.startswith("#"):
            break
    return 0, None


def is_label_scores(head: list[str]) -> bool:
    """Return whether a file's first lines are `label:score` text."""
    header_line, sizes = _sizes_header(head)
    rows = [text for text in head[header_line:] if text and not text.startswith("#")]
    if not rows:  # No row has a label.
        return sizes is not None and len(head) > header_line
    return any(_STARTS_WITH_PAIR.fullmatch(text) and text.count(",") < 2 for text in rows[:3])


def open_label_scores(source: Source, head: list[str], *, is_truth: bool) -> SparseFile:
    """Open `label:score` text. A blank line above the last pair is a row without a label."""
    path = source.path
    skipped, sizes = _sizes_header(head)
    while skipped < len(head) and head[skipped].startswith("#"):
        skipped += 1
    if sizes and max(map(len, sizes.groups())) > MOST_DIGITS:
        raise ValueError(f"The header of {path} claims an impossible size.")
    width = int(sizes[2]) if sizes else MAX_LABELS
    check_width(width, f"The number of columns in the header of {path}")

    lines = Lines(source, skipped)
    counts = lines.counts
    rows = int(sizes[1]) if sizes else counts.to_last_filled
    if not counts.allow(rows):
        raise _wrong_header(path, rows, counts.to_last_filled)
    return SparseFile(
        path=path,
        rows=rows,
        width=width,
        line_counts=None if sizes else counts._replace(fewest=rows),
        matrix=partial(_matrix_of_pairs, path, lines, is_truth=is_truth),
        declares_width=sizes is not None,
        lines=lines,
    )


def _wrong_header(path: str, claimed: int, found: int) -> ValueError:
    return ValueError(
        f"The header of {path} claims {claimed:,} rows, but it has {found:,}. It is cut short, or "
        "the header is wrong."
    )


def _matrix_of_pairs(path: str, lines: Lines, rows: int, width: int, *, is_truth: bool) -> Matrix:
    def parse(chunk: Chunk) -> Csr:
        entries = _parse_pairs_quickly(chunk, width) or _parse_pairs_with_care(path, chunk, width)
        indptr, ids, scores = entries
        return Csr(
            indptr=indptr,
            indices=ids,
            data=scores,
            columns=width,
            is_truth=is_truth,
            argument=path,
            first_row=chunk.first_row,
        )

    read = ForwardReader(path, partial(lines.parsed, parse, rows))
    return sparse_matrix(path, rows, width, read, entries=lines.size // _USUAL_BYTES_PER_PAIR)


def _parse_pairs_quickly(chunk: Chunk, width: int) -> tuple[Array, Array, Array] | None:
    """Return a chunk's CSR arrays by Arrow's parser, or None if it needs more care."""
    data = chunk.data()
    pairs = parse_pairs(data)
    if pairs is None:
        return None
    ids, scores = pairs
    if not ((ids >= 0) & (ids < width)).all():
        return None
    codes = np.frombuffer(data, np.uint8)
    colons = np.flatnonzero(codes == ord(":"))
    line_ends = np.flatnonzero(codes == LINE_FEED)
    return np.append(0, colons.searchsorted(line_ends)), ids, scores


def _parse_pairs_with_care(path: str, chunk: Chunk, width: int) -> tuple[Array, Array, Array]:
    """Return a chunk's CSR arrays, or name its first bad pair."""
    rows = [line.split() for line in chunk.text_lines()]
    ids = []
    scores = []
    for row, pairs in enumerate(rows):
        for position, pair in enumerate(pairs, 1):
            label, _, text = pair.partition(":")
            score = number(text, decimal_comma=False) if text else None
            fault = _fault_of_pair(label, score, width)
            if fault:
                raise ValueError(
                    f"{path} has {pair!r:.60} as pair {position} of row {chunk.first_row + row} "
                    f"(line {chunk.line(row)}), {fault}."
                )
            ids.append(int(label))
            scores.append(score)
    return _offsets_of(rows), np.array(ids, np.int64), np.array(scores, np.float64)


def _fault_of_pair(label: str, score: float | None, width: int) -> str | None:
    if score is None or not (label.isascii() and label.isdecimal()):
        return "which is not label:score, a whole number from 0 and a number"
    if len(label) > MOST_DIGITS or int(label) >= width:
        bound = "the limit is" if width == MAX_LABELS else "there are"
        return f"but {bound} {width:,} labels, counted from 0"
    return None


# What the formats that are held in memory share.


@dataclass
class _LabelledLines:
    """The labels of each line that may be a row, and that line's number in the file."""

    labels: list[list[str]]
    lines: list[int]


def _offsets_of(rows: Sequence[Collection[Any]]) -> Array:
    return offsets(np.array([len(row) for row in rows], np.int64))


def _column_of_lists(path: str, found: _LabelledLines, filled: int) -> TableFile:
    """Return each row's labels as one column: of classes, if the `filled` rows have one each."""
    if not any(found.labels):
        raise ValueError(f"{path} is empty: no row has a label.")
    if all(len(row) == 1 and not re.search(r"[|;,]", row[0]) for row in found.labels[:filled]):
        cells = [row[0] if row else "" for row in found.labels]
    else:
        cells = [json.dumps(row, ensure_ascii=False) for row in found.labels]
    return held_column(path, cells, found.lines)


def file_of_pairs(
    path: str,
    rows: Sequence[Pairs],
    lines: Sequence[int],
    *,
    is_truth: bool,
    keeps_order: bool = False,
) -> SparseFile:
    """Return the file of each row's named labels and their scores, which came from `lines`.

    With `keeps_order`, equal scores rank as they are listed, and not in the order of their labels.
    """
    for line, pairs in zip(lines, rows, strict=True):
        if len(dict(pairs)) < len(pairs):
            times = Counter(name for name, _ in pairs)
            repeated = next(name for name in times if times[name] > 1)
            raise ValueError(
                f"{path} has {repeated!r:.60} twice on line {line}. List a label once."
            )
    codes, names = number_text(np.fromiter((name for pairs in rows for name, _ in pairs), object))
    check_names(len(names), path)
    entries = Csr(
        indptr=_offsets_of(rows),
        indices=codes,
        data=np.fromiter((score for pairs in rows for _, score in pairs), np.float64),
        columns=max(2, len(names)),  # One column would be taken for a vector.
        is_truth=is_truth,
        argument=path,
    )
    if keeps_order:
        entries.ranks = _ranks_if_tied(entries)
    return replace(held_entries(entries, declares_width=False), vocabulary=names.tolist())


def _ranks_if_tied(entries: Csr) -> Array | None:
    """Return each entry's rank in its row, with ties as listed, or None if no neighbours tie."""
    rows = entries.entry_rows()
    if not ((rows[1:] == rows[:-1]) & (entries.data[1:] == entries.data[:-1])).any():
        return None
    ranks = np.empty(len(rows), np.int64)
    ranks[np.lexsort((-entries.data, rows))] = np.arange(len(rows)) - entries.indptr[rows]
    return ranks


# LibSVM, and the Extreme Classification Repository, which adds a header of three sizes.


def is_libsvm(head: list[str]) -> bool:
    """Return whether one of a file's first lines has labels and then features."""
    return any(map(_LABELS_AND_FEATURES.fullmatch, head))


def read_query_ids(source: Source) -> TableFile:
    """Read the `qid:` of each line of a LibSVM file, as LETOR and SVMrank write it."""
    queries = []
    lines = []
    for line, text in numbered_lines(source):
        if not text.strip() or text.lstrip().startswith(("#", "```")):
            continue
        found = _QUERY_ID.match(text)
        if found is None:
            raise ValueError(
                f"{source.path} has no {QUERY_FIELD}: on line {line}. If a file has the size of "
                "each query, as LightGBM's .query does, pass that as --queries."
            )
        queries.append(found[1])
        lines.append(line)
    return replace(held_column(source.path, queries, lines), member=QUERY_FIELD)


def read_libsvm(source: Source, *, is_truth: bool) -> File:
    """Read the labels of a LibSVM file. A blank line is a row only where a header counts it."""
    path = source.path
    found = _LabelledLines([], [])
    filled: list[int] = []
    sizes = None
    has_label = False
    for line, text in numbered_lines(source):
        if text.lstrip().startswith(("#", "```")):
            continue
        if not has_label and not sizes:
            sizes = _ROWS_FEATURES_AND_WIDTH.fullmatch(text)
            if sizes:
                found = _LabelledLines([], [])
                filled = []
                continue
        labels = _libsvm_labels(path, line, text)
        has_label = has_label or bool(labels)
        if text.strip():
            filled.append(len(found.lines))
        found.labels.append(labels)
        found.lines.append(line)

    claimed = int(sizes[1]) if sizes else 0
    to_last_filled = filled[-1] + 1 if filled else 0
    kept = range(claimed) if to_last_filled <= claimed <= len(found.lines) else filled
    found = _LabelledLines([found.labels[row] for row in kept], [found.lines[row] for row in kept])
    if sizes:
        return _of_repository(path, found, rows=claimed, width=int(sizes[2]), is_truth=is_truth)

    if all(labels in (["1"], ["-1"]) for labels in found.labels):  # These are two classes.
        found.labels = [["1"] if labels == ["1"] else ["0"] for labels in found.labels]
    if not is_truth and _are_row_numbers(found.labels):
        raise ValueError(
            f"Each line of {path} starts with its own number. Remove those, and leave the "
            "label:score pairs."
        )
    return _column_of_lists(path, found, len(found.lines))


def _libsvm_labels(path: str, line: int, text: str) -> list[str]:
    """Return the labels at the start of a line, each in one spelling: `+1.0` is `1`."""
    if _FEATURES_ALONE.match(text):
        return []
    found = _LIBSVM_LABELS.match(text)
    if found is None:
        raise ValueError(
            f"{path} has {text!r:.60} on line {line}, which is not whole numbers with commas "
            "between them, and then features."
        )
    if not found[1]:
        return []
    return [str(int(label.partition(".")[0])) for label in found[1].split(",")]


def _are_row_numbers(lists: list[list[str]]) -> bool:
    """Return whether the lines' labels only count the lines, from 0 or from 1."""
    if len(lists) < 3:
        return False
    return any(
        all(labels == [str(row)] for row, labels in enumerate(lists, first)) for first in (0, 1)
    )


def _of_repository(
    path: str, found: _LabelledLines, *, rows: int, width: int, is_truth: bool
) -> SparseFile:
    """Return the labels of a file whose header claims these numbers of rows and of labels."""
    check_width(width, f"The number of labels in the header of {path}")
    if rows != len(found.lines):
        raise _wrong_header(path, rows, len(found.lines))
    lists = [sorted(set(map(int, labels))) for labels in found.labels]
    for line, ids in zip(found.lines, lists, strict=True):
        if ids and (ids[0] < 0 or ids[-1] >= width):
            raise ValueError(
                f"{path} has the labels {ids!r:.60} on line {line}, but there are {width:,}, "
                "counted from 0."
            )
    indices = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
    entries = Csr(
        indptr=_offsets_of(lists),
        indices=indices,
        data=np.ones(len(indices), np.uint8),
        columns=width,
        is_truth=is_truth,
        argument=path,
    )
    return replace(held_entries(entries, declares_width=True), holds_lists=True)


# fastText.


def is_fasttext(head: list[str], suffix: str) -> bool:
    """Return whether a file's first lines have fastText's labels, other than as a table's cells."""
    lines = [line for line in head if line and not line.startswith("#")]
    if suffix in (".csv", ".tsv") and lines and not lines[0].lstrip().startswith(_FASTTEXT_PREFIX):
        return False
    # The rows above the first label may have none.
    first = next((line for line in lines if _FASTTEXT_PREFIX in line), "")
    if f",{_FASTTEXT_PREFIX}" in first or f";{_FASTTEXT_PREFIX}" in first:
        return False
    return f" {_FASTTEXT_PREFIX}" in f" {first.lstrip()}"


def read_fasttext(source: Source, *, is_truth: bool) -> File:
    """Read fastText's truth or predictions. Every line is a row, since it predicts for each."""
    found = _LabelledLines([], [])
    probabilities: list[list[float] | None] = []
    filled = 0
    for line, text in numbered_lines(source):
        parts = text.split()
        if parts and parts[0] in ("#", "```") and _FASTTEXT_PREFIX not in text:
            continue
        labels = [
            part.removeprefix(_FASTTEXT_PREFIX)
            for part in parts
            if part.startswith(_FASTTEXT_PREFIX)
        ]
        found.labels.append(labels)
        found.lines.append(line)
        probabilities.append(None if is_truth else _fasttext_probabilities(parts, len(labels)))
        if parts:
            filled = len(found.lines)

    if not any(probabilities):
        table = replace(_column_of_lists(source.path, found, filled), holds_rankings=not is_truth)
        return _without_blank_end(table, filled)
    rows = []
    for line, labels, scores in zip(found.lines, found.labels, probabilities, strict=True):
        if scores is None:
            raise ValueError(
                f"{source.path} lacks a probability for each label on line {line}, which other "
                "lines have."
            )
        rows.append(list(zip(labels, scores, strict=True)))
    file = file_of_pairs(source.path, rows, found.lines, is_truth=False, keeps_order=True)
    return _without_blank_end(file, filled)


def _fasttext_probabilities(parts: list[str], labels: int) -> list[float] | None:
    """Return the number after each of a line's labels, or None unless each has one."""
    if len(parts) != 2 * labels or not all(map(is_number, parts[1::2])):
        return None
    values = [number(part) or 0.0 for part in parts[1::2]]
    return [1.0 if 1 < value <= _HIGHEST_FASTTEXT_PROBABILITY else value for value in values]


def _without_blank_end(file: _SomeFile, filled: int) -> _SomeFile:
    """Return a file with only its first `filled` rows, unless another file has more."""
    counts = LineCounts(fewest=filled, to_last_filled=filled, total=file.rows)
    return replace(file, rows=filled, line_counts=counts)
