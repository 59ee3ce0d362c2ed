"""Open a file in whatever format its first bytes say."""

import os
import re

from fastmetrics._files.arrays import open_npy, open_npz
from fastmetrics._files.file import File
from fastmetrics._files.label_scores import LabelScores, is_label_scores
from fastmetrics._files.layout import Hints
from fastmetrics._files.lines import head_lines
from fastmetrics._files.parquet import ParquetTable
from fastmetrics._files.source import Source
from fastmetrics._files.table import TextTable


def split_spec(spec: str) -> tuple[str, str | None]:
    """The two parts of FILE:COLUMN. Both may hold colons, so the file is the one that exists."""
    if not os.path.exists(spec):
        for colon in reversed(list(re.finditer(":", spec))):
            if os.path.exists(spec[: colon.start()]):
                return spec[: colon.start()], spec[colon.end() :]
    return spec, None


def open_file(source: Source, member: str | None, hints: Hints, *, is_truth: bool = False) -> File:
    magic = source.head(8)
    if re.match(rb"\x80[\x02-\x05]", magic):
        raise ValueError(
            f"{source.path} is a pickle, which could run code and so is never loaded. Save the "
            "array with np.save, or the table as CSV or Parquet."
        )
    if magic.startswith(b"\x93NUMPY") or source.suffix == ".npy":
        return open_npy(source)
    if magic.startswith(b"PK\x03\x04") or source.suffix == ".npz":
        return open_npz(source, member, is_truth=is_truth)
    if magic.startswith(b"PAR1\x15") or source.suffix == ".parquet":
        return ParquetTable(source)
    head = head_lines(source, hints.skipped or 0)
    if not hints.separator and is_label_scores(head):
        return LabelScores(source, head, is_truth=is_truth)
    return TextTable(source, head, hints)
