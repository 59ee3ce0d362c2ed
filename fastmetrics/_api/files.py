"""The command's reader, for Python."""

import os
from dataclasses import fields, replace
from typing import Any, get_args

from fastmetrics._files.flags import SEPARATORS, CellKind, Flags, Match
from fastmetrics._files.formats import read_names
from fastmetrics._files.reader import Reader
from fastmetrics._inputs.matrix import FromFile
from fastmetrics._inputs.options import check_choice, parse_names, parse_options
from fastmetrics._support.errors import warn
from fastmetrics._support.types import Data

_PAIRS = ("separator", "skip_lines", "cells")
_LISTS = ("ignore_columns", "no_label", "not_missing")
_CHOICES = {
    "header": (None, "truth", "scores", "both", "none"),
    "match_labels": (None, *get_args(Match)),
    "separator": (None, *SEPARATORS),
    "label_separator": (None, *SEPARATORS),
    "cells": (None, *get_args(CellKind)),
}


def read(
    truth: str | os.PathLike[str], *scores: str | os.PathLike[str], **reading_flags: Any
) -> tuple[Data, ...]:
    """The truth and each file of scores, matched as the command matches them, and read on demand.

    Any function takes the results, which know their task and their labels' names. The keywords are
    the command's reading flags, so `--skip-lines 0,2` is `skip_lines=(0, 2)`. Its
    remarks are warnings.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> from pathlib import Path
    >>> _ = Path("truth.csv").write_text("id,label\\n1,cat\\n2,dog\\n")
    >>> _ = Path("scores.csv").write_text("id,dog,cat\\n2,0.7,0.3\\n1,0.1,0.9\\n")
    >>> fm.evaluate(*fm.read("truth.csv", "scores.csv", id="id"), ["accuracy"])
    Report({'accuracy': 1.0})
    """
    if not scores:
        raise TypeError("read takes the truth and at least one file of scores.")
    flags = _parse_flags(reading_flags)
    matched = Reader(flags, warn).read(os.fspath(truth), [os.fspath(path) for path in scores])
    return replace(matched.truth, from_file=FromFile(matched.options(flags))), *matched.models


def _parse_flags(given: dict[str, Any]) -> Flags:
    if given.pop("by_position", False):
        given["match_labels"] = "position"
    known = [field.name for field in fields(Flags)]
    for name in given.keys() - known:
        raise TypeError(f"Unknown reading flag {name!r}. Choose from {', '.join(known)}.")
    signs = {sign: name for name, sign in SEPARATORS.items()}
    for name, value in given.items():
        values = list(value) if name in _PAIRS and isinstance(value, list | tuple) else [value]
        if name in _CHOICES:
            values = [None if one == "auto" else signs.get(one, one) for one in values]
            for one in values:
                check_choice(name, one, _CHOICES[name])
        given[name] = (values[0], values[-1]) if name in _PAIRS else values[0]
        if name in _LISTS and isinstance(value, str):
            given[name] = [value]
    names = given.get("label_names")
    names = (
        read_names(os.fspath(names)) if isinstance(names, str | os.PathLike) else parse_names(names)
    )
    options: Any = {
        name: given.get(name) for name in ("task", "num_classes", "ignore_index", "label_axis")
    }
    given |= {"label_names": names, "ignore_index": parse_options(**options).ignore_index}
    return Flags(**given)
