"""Open a file in whatever format its first bytes say."""

import json
import os
import re
from collections.abc import Sequence

from fastmetrics._files.arrays import open_npy, open_npz
from fastmetrics._files.file import File
from fastmetrics._files.json_lines import is_json_lines, read_json_lines
from fastmetrics._files.label_scores import LabelScores, is_label_scores
from fastmetrics._files.labelled_lines import (
    is_fasttext,
    is_libsvm,
    numbered_lines,
    read_fasttext,
    read_libsvm,
)
from fastmetrics._files.layout import Hints
from fastmetrics._files.lines import head_lines
from fastmetrics._files.parquet import ParquetTable, parquet_parts
from fastmetrics._files.source import Source, decoding
from fastmetrics._files.table import TextTable


def split_spec(spec: str) -> tuple[str, str | None]:
    """The two parts of FILE:COLUMN. Both may hold colons, so the file is the one that exists."""
    if not os.path.exists(spec):
        for colon in reversed(list(re.finditer(":", spec))):
            if os.path.exists(path := spec[: colon.start()]) or parquet_parts(path):
                return spec[: colon.start()], spec[colon.end() :]
    return spec, None


def open_file(
    source: Source,
    member: str | None,
    hints: Hints,
    *,
    is_truth: bool = False,
    as_tensor: bool = False,
) -> File:
    magic = source.head(8)
    if re.match(rb"\x80[\x02-\x05]", magic):
        raise ValueError(
            f"{source.path} is a pickle, which could run code and so is never loaded. Save the "
            "array with np.save, or the table as CSV or Parquet."
        )
    if magic.startswith(b"\x93NUMPY") or source.suffix == ".npy":
        return open_npy(source, as_tensor=as_tensor)
    if magic.startswith(b"PK\x03\x04") or source.suffix == ".npz":
        return open_npz(source, member, is_truth=is_truth)
    if magic.startswith(b"PAR1\x15") or source.suffix == ".parquet":
        return ParquetTable(source.path, [source])
    head = head_lines(source, hints.skipped or 0)
    if not hints.separator:
        if is_json_lines(head, source.suffix):
            return read_json_lines(source, member, hints.names, is_truth=is_truth)
        if is_fasttext(head, source.suffix):
            return read_fasttext(source, is_truth=is_truth)
        if is_libsvm(head):
            return read_libsvm(source, is_truth=is_truth)
        if is_label_scores(head):
            return LabelScores(source, head, is_truth=is_truth)
    return TextTable(source, head, hints)


def read_names(given: Sequence[str] | str | None) -> tuple[str, ...] | None:
    """Label names, or the path of a file that has one a line, or a JSON list of them."""
    names = [given] if isinstance(given, str) else given
    if not names or len(names) > 1 or not os.path.isfile(names[0]):
        return tuple(names) if names else None
    path, lines = names[0], [text.strip() for _, text in numbered_lines(Source(names[0]))]
    if path.lower().endswith(".json"):
        with decoding(path, "a JSON list"):
            return tuple(map(str, [] + json.loads("".join(lines))))  # noqa: RUF005
    found = "\n".join(lines).strip().split("\n")
    if "" in found:
        raise ValueError(f"{path} has a blank line, or no names. It needs one name on each line.")
    return tuple(found)
