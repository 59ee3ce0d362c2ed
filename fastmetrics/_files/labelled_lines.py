"""Lines that hold labels beside features or text: LibSVM's, the XC Repository's and fastText's."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._files.file import File
from fastmetrics._files.held import Entries, column_of_lists, entries_of
from fastmetrics._files.source import Source
from fastmetrics._files.words import is_number, number
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.arrays import offsets
from fastmetrics._support.limits import MAX_LINE, check_width

_PREFIX = "__label__"
_SIZES = re.compile(r"\s*(\d{1,18})\s+\d{1,18}\s+(\d{1,18})\s*", re.ASCII)
_LABEL = r"[-+]?\d++(?:\.0*+)?"
_LABELS = re.compile(
    rf"\s*+({_LABEL}(?:,\s?{_LABEL})*+)?(?:\s*+$|(?:^|(?<=\s)|\s++)(?=(?:qid|\d++):|#))", re.ASCII
)
_WITH_FEATURES = re.compile(
    rf"\s*+{_LABEL}(?:,\s?{_LABEL})*+\s++(?:qid:\d++\s++)?\d++:[-+.\deE]++(?:\s.*)?", re.ASCII
)
_FEATURES = re.compile(r"\s*+(?:(?:qid|\d++):|$)", re.ASCII)
_ROUNDED_UP = 1.0001  # fastText adds 1e-5 to each probability


def numbered_lines(source: Source) -> Iterator[tuple[int, str]]:
    with source.text() as file:
        for line, text in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
            if len(text) == MAX_LINE:
                raise ValueError(f"{source.path} has a line above the limit of {MAX_LINE:,} bytes.")
            yield line, text.rstrip("\n")


def is_libsvm(head: list[str]) -> bool:
    return any(map(_WITH_FEATURES.fullmatch, head))


def read_libsvm(source: Source, *, is_truth: bool) -> File:
    lists, lines, sizes, path = list[list[str]](), list[int](), None, source.path
    for line, text in numbered_lines(source):
        if text.lstrip().startswith(("#", "```")):
            continue
        if not any(lists) and not sizes and (sizes := _SIZES.fullmatch(text)):
            lists, lines = [], []
            continue
        found = None if _FEATURES.match(text) else _LABELS.match(text)
        if not (found or _FEATURES.match(text)):
            raise ValueError(
                f"{path} has {text!r:.60} on line {line}, which is not whole numbers with commas "
                "between them, and then features."
            )
        lists.append(
            [str(int(label.partition(".")[0])) for label in found[1].split(",")]
            if found and found[1]
            else []
        )
        lines.append(line if text.strip() else -line)
    rows = int(sizes[1]) if sizes else 0
    if rows != len(lists):  # a blank line is a row only where the header counts it
        to_last = max((row + 1 for row, line in enumerate(lines) if line > 0), default=0)
        kept = (
            range(rows)
            if to_last <= rows < len(lists)
            else [row for row, line in enumerate(lines) if line > 0]
        )
        lists, lines = [lists[row] for row in kept], [lines[row] for row in kept]
    lines = list(map(abs, lines))
    if sizes:
        return _of_repository(path, lists, lines, (rows, int(sizes[2])), is_truth)
    if all(labels in (["1"], ["-1"]) for labels in lists):  # LibSVM's two classes
        lists = [["1" if labels == ["1"] else "0"] for labels in lists]
    if (
        not is_truth
        and len(lists) > 2
        and lists in ([[str(n + by)] for n in range(len(lists))] for by in (0, 1))
    ):
        raise ValueError(
            f"Each line of {path} starts with its own number. Remove those, and leave the "
            "label:score pairs."
        )
    return column_of_lists(path, lists, lines, len(lists))


def _of_repository(
    path: str, lists: list[list[str]], lines: list[int], shape: tuple[int, int], is_truth: bool
) -> File:
    rows, width = shape
    check_width(width, f"The number of labels in the header of {path}")
    if rows != len(lists):
        raise ValueError(
            f"The header of {path} claims {rows:,} rows, but it has {len(lists):,}. It is cut "
            "short, or the header is wrong."
        )
    ids = [sorted({*map(int, labels)}) for labels in lists]
    for line, labels in zip(lines, ids, strict=True):
        if labels and not 0 <= labels[0] <= labels[-1] < width:
            raise ValueError(
                f"{path} has the labels {labels!r:.60} on line {line}, but there are {width:,}, "
                "counted from 0."
            )
    indices = np.fromiter(itertools.chain.from_iterable(ids), np.int64)
    indptr, ones = offsets(np.array(list(map(len, ids)), np.int64)), np.ones(len(indices), np.uint8)
    return Entries(Csr(indptr, indices, ones, width, is_truth, path), declared=True)


def is_fasttext(head: list[str], suffix: str) -> bool:
    lines = [line for line in head if line and not line.startswith("#")]
    if suffix in (".csv", ".tsv"):
        lines = [line for line in lines[:1] if line.lstrip().startswith(_PREFIX)]
    first = next((line for line in lines if _PREFIX in line), "")  # earlier rows may have no label
    if f",{_PREFIX}" in first or f";{_PREFIX}" in first:  # the columns of a table
        return False
    return f" {_PREFIX}" in f" {first.lstrip()}"


def read_fasttext(source: Source, *, is_truth: bool) -> File:
    """Every line is a row, since fastText predicts for each."""
    lists, chances, lines, filled = list[list[str]](), list[Any](), list[int](), 0
    for line, text in numbered_lines(source):
        words = text.split()
        if words[:1] in (["#"], ["```"]) and _PREFIX not in text:
            continue
        lists.append([word.removeprefix(_PREFIX) for word in words if word.startswith(_PREFIX)])
        lines.append(line)
        filled = len(lines) if words else filled
        is_paired = (
            not is_truth and len(words) == 2 * len(lists[-1]) and all(map(is_number, words[1::2]))
        )
        chances.append([number(word) for word in words[1::2]] if is_paired else None)
    if not any(chances):
        column = column_of_lists(source.path, lists, lines, filled)
        column.rows = column.least_rows = filled
        return column
    if None in chances:
        raise ValueError(
            f"{source.path} lacks a probability for each label on line "
            f"{lines[chances.index(None)]}, which other lines have."
        )
    rows = [
        [(label, 1.0 if 1 < p <= _ROUNDED_UP else p) for label, p in zip(*row, strict=True)]
        for row in zip(lists, chances, strict=True)
    ]
    entries = entries_of(source.path, rows, lines, is_truth=False)
    entries.rows = entries.least_rows = filled
    return entries
