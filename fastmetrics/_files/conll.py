"""Read CoNLL files, which have a token on each line and a blank line after each sequence.

The tag is a line's last field. A file that is both the truth and a model is laid out for conlleval,
with the true tag before the predicted one. Tags are paired by position, so one lost line would
shift all the others. Every line must therefore have as many fields as the first, and two files must
have the same tokens and the same ends of sequences.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastmetrics._files.cells import counted
from fastmetrics._files.file import held_column
from fastmetrics._files.flags import SEPARATORS, Flags, Role, for_role
from fastmetrics._files.formats import split_spec
from fastmetrics._files.lines import Source, numbered_lines
from fastmetrics._files.matched import Matched
from fastmetrics._files.reading import FileView, Reading
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix, Origin
from fastmetrics._inputs.sequences import numbered, ragged
from fastmetrics._inputs.tag_names import is_tag, split_tag
from fastmetrics._inputs.tags import SCHEMES
from fastmetrics._support.types import TAGGING, Array

_LAYOUT_ADVICE = (
    "If fields are not separated by spaces or tabs, pass --separator, and for a header, "
    "--skip-lines."
)
# A line whose first field is one of these is no token, and ends a sequence.
_BOUNDARIES = ("", "-DOCSTART-", "-X-")
_FLAGS_READ = ("task", "separator", "skip_lines", "label_names", "ignore_index", "num_classes")
# A token may be any other kind of space, such as U+00A0.
_SPACES = re.compile(r"[ \t]+")


@dataclass(frozen=True)
class Conll:
    """The tokens of a file: the `fields` and the number of each one's line, and its sequences.

    `is_first` says of each token whether it starts a sequence.
    """

    path: str
    fields: list[list[str]]
    lines: list[int]
    is_first: Array

    @property
    def width(self) -> int:
        """The number of fields on each line."""
        return len(self.fields[0])

    def column(self, position: int) -> list[str]:
        """Return one field of every token."""
        return [fields[position] for fields in self.fields]


class _Side(NamedTuple):
    """A file as the user named it, and the column that has its tags."""

    spec: str
    file: Conll
    column: int


def refuse_other_flags(flags: Flags, **other_files: str | None) -> None:
    """Refuse the first reading flag, or further file, that means nothing for a CoNLL file."""
    usual = vars(Flags())
    given = [name for name, value in vars(flags).items() if value and value != usual[name]]
    given += [name for name, spec in other_files.items() if spec]
    for name in given:
        if name not in _FLAGS_READ:
            raise ValueError(f"--{name.replace('_', '-')} cannot go with CoNLL files.")


def read_conll(source: Source, flags: Flags, role: Role) -> Conll:
    """Return the tokens of a file, and refuse one that has none or whose lines differ in width."""
    skipped = for_role(flags.skip_lines, role) or 0
    separator = SEPARATORS[for_role(flags.separator, role) or "space"]
    texts = []
    lines = []
    is_first = []
    is_between = True
    for line, text in itertools.islice(numbered_lines(source), skipped, None):
        fields = _SPACES.split(text.replace(separator, " ").strip(" \t"))
        if fields[0] in _BOUNDARIES:
            is_between = True
        elif not (is_between and _is_comment(fields)):
            texts.append(text)
            lines.append(line)
            is_first.append(is_between)
            is_between = False
    if not texts:
        raise ValueError(f"{source.path} has no tokens.")

    rows = _split(texts, separator)
    for line, fields in zip(lines, rows, strict=True):
        if len(fields) != len(rows[0]):
            raise ValueError(
                f"{source.path} has {counted(len(rows[0]), 'field')} on line {lines[0]}, but "
                f"{len(fields)} on line {line}. Every token needs the same fields. {_LAYOUT_ADVICE}"
            )
    return Conll(source.path, rows, lines, np.array(is_first))


def _split(texts: list[str], separator: str) -> list[list[str]]:
    """Return the fields of each line. Quotes mean nothing, since they are tokens.

    Spaces and tabs both separate fields. But if that gives lines of several widths, and every line
    has a tab, then the spaces are within tokens.
    """
    if separator == " ":
        rows = [_SPACES.split(text.strip(" \t")) for text in texts]
        if len(set(map(len, rows))) == 1 or not all("\t" in text for text in texts):
            return rows
        separator = "\t"
    return [[field.strip(" ") for field in text.rstrip(" \t").split(separator)] for text in texts]


def _is_comment(fields: list[str]) -> bool:
    """Return whether a line above a sequence is a comment. `#` may be a token too."""
    return fields[0] == "#" and ("=" in fields or not is_tag(fields[-1]))


def match_conll(
    files: dict[str, Conll],
    truth: str,
    models: Sequence[str],
    reading: Reading,
    *,
    truth_has_predictions: bool,
) -> Matched:
    """Return the tags of the truth and of each model. `files` has each under its spec.

    With `truth_has_predictions`, the truth's last column is a model's.
    """
    true = _side(truth, files[truth], from_end=2 if truth_has_predictions else 1)
    true_matrix = _matrix(true, "truth", reading)
    if not truth_has_predictions and split_spec(truth).chosen is None:
        _check_one_truth(true)
    matrices = []
    for spec in models:
        model = _side(spec, files[spec], from_end=1)
        matrices.append(_matrix(model, "scores", reading))
        _check_same_tokens(true, model)
        if _have_other_types(true, model):
            reading.doubt(
                f"Column {true.column} of {true.file.path} and column {model.column} of "
                f"{model.file.path} share no type of entity. If one holds other tags, such as "
                "chunks, choose the right one with FILE:COLUMN.",
                about=spec,
            )
    reading.rows_matched_by = "position"
    return Matched(
        truth=true_matrix,
        models=matrices,
        task=TAGGING,
        space=LabelSpace(None),
        label_names=None,
        ignore_index=(),
    )


def _side(spec: str, file: Conll, *, from_end: int) -> _Side:
    """Return a file with the column of FILE:COLUMN, or else the one so far from the end."""
    chosen = split_spec(spec).chosen
    if chosen is None:
        if file.width < from_end:
            raise ValueError(
                f"{file.path} has one column, and so not both sides' tags. {_LAYOUT_ADVICE}"
            )
        return _Side(spec, file, file.width - from_end)
    if not chosen.isdecimal() or int(chosen) >= file.width:
        raise ValueError(
            f"{file.path} has no column {chosen!r:.60}. Choose one from 0 to {file.width - 1}."
        )
    return _Side(spec, file, int(chosen))


def _matrix(side: _Side, role: Role, reading: Reading) -> Matrix:
    """Return a side's tags, and record a view with a row for each of its sequences."""
    file = side.file
    codes, names = numbered(file.column(side.column), len(file.lines))
    for code, name in enumerate(names):
        if not is_tag(name):
            line = file.lines[(codes == code).argmax()]
            raise ValueError(
                f"{file.path} has {name!r:.60} on line {line}, in column {side.column}. {SCHEMES} "
                "If another column has the tags, choose it with FILE:COLUMN. "
                f"{_LAYOUT_ADVICE}"
            )
    firsts = np.flatnonzero(file.is_first).tolist()
    first_lines = [file.lines[token] for token in firsts]
    sequences = held_column(file.path, list(map(str, first_lines)), first_lines)
    reading.record(FileView(side.spec, sequences, [0], None), cells="tags")

    lengths = np.diff(firsts, append=len(codes))
    origin = Origin(f"{role} from column {side.column} of {file.path}")
    return replace(ragged(codes, lengths, side.spec, names), origin=origin)


def _types_in(file: Conll, column: int) -> set[str]:
    """Return the types of entity in a column. One that holds anything but tags has none."""
    names = set(file.column(column))
    if not all(map(is_tag, names)):
        return set()
    return {type_ for _, type_ in filter(None, map(split_tag, names))}


def _check_one_truth(true: _Side) -> None:
    """Refuse a truth whose last two columns have tags of one type, since either may be meant."""
    file = true.file
    last = true.column
    if last and _types_in(file, last - 1) & _types_in(file, last):
        raise ValueError(
            f"{file.path} has tags of the same types in columns {last - 1} and {last}. Choose the "
            f"true ones, as in {file.path}:{last - 1}."
        )


def _have_other_types(true: _Side, model: _Side) -> bool:
    """Return whether both sides have several types of entity, and none in common."""
    ours = _types_in(true.file, true.column)
    theirs = _types_in(model.file, model.column)
    return min(len(ours), len(theirs)) > 1 and ours.isdisjoint(theirs)


def _check_same_tokens(true: _Side, model: _Side) -> None:
    """Refuse the first token, or end of a sequence, that only one of two files has."""
    ours = true.file
    theirs = model.file
    shared = min(len(ours.lines), len(theirs.lines))
    differs = ours.is_first[:shared] != theirs.is_first[:shared]
    if _has_tokens(true) and _has_tokens(model):
        our_tokens = np.array(ours.column(0)[:shared], object)
        differs |= our_tokens != np.array(theirs.column(0)[:shared], object)
    if differs.any():
        token = int(differs.argmax())
    elif len(ours.lines) != len(theirs.lines):
        token = shared
    else:
        return
    raise ValueError(
        f"The files differ: {_describe(ours, token)}, but {_describe(theirs, token)}. They need "
        "the same tokens, and the same blank lines between sequences."
    )


def _has_tokens(side: _Side) -> bool:
    """Return whether a file's first column holds tokens, and not just tags."""
    return side.column > 0 and not all(is_tag(fields[0]) for fields in side.file.fields)


def _describe(file: Conll, token: int) -> str:
    """Say what a file has as its token of this number."""
    if token == len(file.lines):
        return f"{file.path} ends after line {file.lines[-1]}"
    verb = "starts a sequence with" if file.is_first[token] else "goes on with"
    return f"{file.path} {verb} {file.fields[token][0]!r:.60} on line {file.lines[token]}"
