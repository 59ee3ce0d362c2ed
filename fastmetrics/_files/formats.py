"""Which format a file has. This is the one list of the formats, in the order that they are tried.

A file's first bytes or lines decide, since suffixes are often missing or wrong. A suffix counts
only where it promises a binary format, so that a damaged file is not read as text.
"""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fastmetrics._files import json_dicts, json_lines, label_lines
from fastmetrics._files.archives import ZIP_MAGIC
from fastmetrics._files.binary import file_of_array, load_npy, open_npz
from fastmetrics._files.file import File, SparseFile
from fastmetrics._files.layout import Hints
from fastmetrics._files.lines import Source, decoding, head_lines, numbered_lines
from fastmetrics._files.parquet import open_parquet, parquet_parts
from fastmetrics._files.text_tables import open_text_table
from fastmetrics._inputs.containers import as_dense
from fastmetrics._support.types import Array

_MAGIC_BYTES = 8
_PICKLE_MAGIC = re.compile(rb"\x80[\x02-\x05]")

_STARTS_AS_ARFF = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*+)*+@relation\s")
_ARFF_ATTRIBUTE = re.compile(rb"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""")
_ARFF_DATA = re.compile(rb"(?im)^[ \t]*@data[ \t]*\r?$")
_ARFF_MISSING = re.compile(rb"(?m)(^|,)[ \t]*\?[ \t]*(?=,|\r?$)")
_ARFF_SAMPLE_BYTES = 1 << 16

_LIBSVM_HOLDS = "LibSVM's lines, of which only the labels are read, or as FILE:qid the queries"

_CAFA_SAMPLE_BYTES = 1 << 12
_STARTS_AS_CAFA = re.compile(rb"(?:\xef\xbb\xbf)?\s*AUTHOR\s[^\n]*\s+MODEL\s+\d")
_CAFA_KEYWORD_LINE = re.compile(
    rb"(?m)^(?:\xef\xbb\xbf)?(AUTHOR|MODEL|KEYWORDS|ACCURACY|END)(?:[ \t][^\n]*)?\r?$"
)


class Spec(NamedTuple):
    """The two parts of FILE:COLUMN. The second may also be several columns, or an array's name."""

    path: str
    chosen: str | None


def split_spec(spec: str) -> Spec:
    """Split FILE:COLUMN. Both parts may hold colons, so the file is the longest that exists."""
    if not os.path.exists(spec):
        for colon in reversed(list(re.finditer(":", spec))):
            path = spec[: colon.start()]
            if os.path.exists(path) or parquet_parts(path):
                return Spec(path, spec[colon.end() :])
    return Spec(spec, None)


def open_file(source: Source, chosen: str | None, hints: Hints, *, is_truth: bool = False) -> File:
    """Open a file of any format. `chosen` is what follows the colon of FILE:COLUMN."""
    binary_format = _binary_format(source)
    if binary_format == "npy":
        return _open_npy(source, chosen)
    if binary_format == "npz":
        file = open_npz(source, chosen, is_truth=is_truth)
        if isinstance(file, SparseFile):
            refuse_column(source.path, chosen, "one sparse matrix")
        return file
    if binary_format == "parquet":
        return open_parquet(source.path, [source])

    if hints.is_long and json_dicts.is_dict(source):
        return json_dicts.open_dict(source)
    if hints.is_retrieval and json_dicts.is_dict_of_lists(source):
        return json_dicts.open_lists(source)
    if json_lines.is_json_array(source):
        source = json_lines.as_json_lines(source)
    elif json_lines.is_one_object(source):
        source = json_lines.as_keyed_lines(source)
    elif _STARTS_AS_ARFF.match(source.head(_ARFF_SAMPLE_BYTES)):
        source = _arff_as_csv(source)
        hints = replace(hints, header=True, separator=",")
    elif is_cafa(source):
        source = _without_cafa_keywords(source)
        hints = replace(hints, header=False)
    head = head_lines(source, hints.skipped or 0)
    if not hints.separator:  # Only a table has one.
        if json_lines.is_json_lines(head, source.suffix):
            return json_lines.read_json_lines(source, chosen, hints, is_truth=is_truth)
        if label_lines.is_fasttext(head, source.suffix):
            refuse_column(source.path, chosen, "fastText's labels")
            return label_lines.read_fasttext(source, is_truth=is_truth)
        if label_lines.is_libsvm(head):
            if chosen == label_lines.QUERY_FIELD:
                return label_lines.read_query_ids(source)
            refuse_column(source.path, chosen, _LIBSVM_HOLDS, own="0")
            return label_lines.read_libsvm(source, is_truth=is_truth)
        if label_lines.is_label_scores(head):
            refuse_column(source.path, chosen, "label:score pairs")
            return label_lines.open_label_scores(source, head, is_truth=is_truth)
    return open_text_table(source, head, hints)


def _open_npy(source: Source, chosen: str | None) -> File:
    """Open an array, or that column of a matrix whose number is `chosen`."""
    array = load_npy(source)
    if chosen and chosen.isdecimal() and array.ndim == 2 and int(chosen) < array.shape[1]:
        return file_of_array(source.path, array[:, int(chosen)])
    holds = f"one array, of shape {array.shape}"
    refuse_column(source.path, chosen, holds, own="0" if array.ndim == 1 else None)
    return file_of_array(source.path, array)


def refuse_column(path: str, chosen: str | None, holds: str, *, own: str | None = None) -> None:
    """Refuse FILE:COLUMN for a file that `holds` no columns, unless `own` names what is read."""
    if chosen and chosen != own:
        raise ValueError(f"{path} has no column {chosen!r:.60} to choose: it holds {holds}.")


def is_libsvm(source: Source) -> bool:
    """Return whether a file is LibSVM's text, as those of LETOR and SVMrank are."""
    return _binary_format(source) is None and label_lines.is_libsvm(head_lines(source, 0))


def load_tensor(source: Source) -> Array | None:
    """Return the array of a `.npy` file with all its axes, or None for any other format."""
    return load_npy(source) if _binary_format(source) == "npy" else None


def _binary_format(source: Source) -> str | None:
    magic = source.head(_MAGIC_BYTES)
    if _PICKLE_MAGIC.match(magic):
        raise ValueError(
            f"{source.path} is a pickle, which could run code and so is never loaded. Save the "
            "array with np.save, or the table as CSV or Parquet."
        )
    if magic.startswith(b"\x93NUMPY") or source.suffix == ".npy":
        return "npy"
    if magic.startswith(ZIP_MAGIC) or source.suffix == ".npz":
        return "npz"
    if magic.startswith(b"PAR1\x15") or source.suffix == ".parquet":
        return "parquet"
    return None


def _arff_as_csv(source: Source) -> Source:
    """Return an ARFF file with a header in place of `@data`, and blank lines above that."""
    declarations, *sections = _ARFF_DATA.split(source.whole(), maxsplit=1)
    rows = re.sub(rb"(?m)^[ \t]*%[^\r\n]*", b"", b"".join(sections))
    if not sections or re.search(rb"['{%]", rows):
        raise ValueError(
            f"{source.path} is ARFF, which is read only if it has plain rows below @data, without "
            "braces, single quotes or comments. Save it as CSV."
        )
    names = [b'"%s"' % b"".join(forms) for forms in _ARFF_ATTRIBUTE.findall(declarations)]
    blank_lines = b"\n" * declarations.count(b"\n")
    return source.rewritten(blank_lines + b",".join(names) + _ARFF_MISSING.sub(rb"\1NA", rows))


def is_cafa(source: Source) -> bool:
    """Return whether a file is a submission to CAFA: a long table between lines of keywords."""
    return bool(_STARTS_AS_CAFA.match(source.head(_CAFA_SAMPLE_BYTES)))


def _without_cafa_keywords(source: Source) -> Source:
    """Return a submission to CAFA with those lines blank, so that the others keep their numbers."""
    data = source.whole()
    if len(re.findall(rb"\nMODEL\s", data)) > 1:
        raise ValueError(f"{source.path} has several MODEL lines. Keep one model in each file.")
    return source.rewritten(_CAFA_KEYWORD_LINE.sub(b"", data))


def read_array(path: str) -> Array:
    """Return all the numbers of a file without a header, as a matrix in memory."""
    file = open_file(Source(path), None, Hints(header=False))
    return as_dense(file.numbers(range(file.width)), path).reshape(file.rows, -1)


def read_names(given: Sequence[str] | None) -> tuple[str, ...] | None:
    """Return the names that a flag gives.

    A single name that is a file's path stands for that file's lines, or for its JSON list.
    """
    if not given:
        return None
    if len(given) > 1 or not os.path.isfile(given[0]):
        return tuple(given)
    path = given[0]
    lines = [text.strip() for _, text in numbered_lines(Source(path))]
    if path.lower().endswith(".json"):
        with decoding(path, "a JSON list"):
            stored = json.loads("".join(lines))
            if not isinstance(stored, list):
                raise ValueError(f"it holds a {type(stored).__name__}")
        return tuple(map(str, stored))
    names = "\n".join(lines).strip().split("\n")
    if "" in names:
        raise ValueError(f"{path} has a blank line, or no names. It needs one name on each line.")
    return tuple(names)
