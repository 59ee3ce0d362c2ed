"""Files as the arguments of a call: `read` for Python, and what the command needs besides."""

import os
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, get_args

from fastmetrics._families.catalog import implied_task, parse_metrics, usual_name
from fastmetrics._families.top_k.metrics import PROPENSITY_SCORED
from fastmetrics._files.flags import SEPARATOR_NAMES, SEPARATORS, CellKind, Flags, Match
from fastmetrics._files.formats import read_names
from fastmetrics._files.reader import Reader
from fastmetrics._inputs.options import check_choice, parse_names, parse_options
from fastmetrics._support.errors import warn
from fastmetrics._support.types import TAGGING, Data, Task

# These flags take one value for all files, or one for the truth and one for the scores.
_PAIRED_FLAGS = ("separator", "skip_lines", "cells")
_LIST_FLAGS = ("ignore_columns", "no_label", "not_missing")
# These take one file for all models, or one for each.
_FILE_FLAGS = ("items", "bias")
# These flags are options of a call too, and are checked as those are.
_OPTION_FLAGS = ("task", "num_classes", "ignore_index", "label_axis", "min_grade")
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
    """Return the truth and each file of scores, matched as the command matches them.

    Any function takes the results, which know their task and their labels' names, and are read on
    demand. The keywords are the command's reading flags, so `--skip-lines 0,2` is
    `skip_lines=(0, 2)`. The command's remarks are warnings here, and notes in a report. With
    `lower_is_better=True` the scores are negated, and so are the thresholds of their curves. With
    `task="tagging"` the files are CoNLL's, and one alone has the true and the predicted tags.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> from pathlib import Path
    >>> _ = Path("truth.csv").write_text("id,label\\n1,cat\\n2,dog\\n")
    >>> _ = Path("scores.csv").write_text("id,dog,cat\\n2,0.7,0.3\\n1,0.1,0.9\\n")
    >>> fm.evaluate(*fm.read("truth.csv", "scores.csv", id="id"), ["accuracy"])
    Report({'accuracy': 1.0})
    """
    if not scores and reading_flags.get("task") == TAGGING:
        scores = (truth,)
    if not scores:
        raise TypeError("read takes the truth and at least one file of scores.")
    flags = _parse_flags(reading_flags)
    models = [os.fspath(path) for path in scores]
    matched = Reader(flags, warn, models).read(os.fspath(truth), models)
    return matched.truth_for_call(flags, is_compared=len(scores) > 1), *matched.models


def reads_propensities(metrics: Iterable[str]) -> bool:
    """Return whether any of the metrics with these names reads `inverse_propensity`."""
    return any(usual_name(name).partition("@")[0] in PROPENSITY_SCORED for name in metrics)


def task_for(metrics: Iterable[str] | None, given: Task | None) -> Task | None:
    """Return the task that is `given`, or else any that the metrics with these names imply."""
    return implied_task(parse_metrics(metrics), given)


def _parse_flags(keywords: dict[str, Any]) -> Flags:
    """Return the flags that the keywords of `read` stand for."""
    if keywords.pop("by_position", False):
        keywords["match_labels"] = "position"
    known = [field.name for field in fields(Flags)]
    flags = {}
    for name, value in keywords.items():
        if name not in known:
            raise TypeError(f"Unknown reading flag {name!r}. Choose from {', '.join(known)}.")
        flags[name] = _parse_flag(name, value)
    as_options: dict[str, Any] = {name: flags.get(name) for name in _OPTION_FLAGS}
    flags["ignore_index"] = parse_options(**as_options).ignore_index
    return Flags(**flags)


def _parse_flag(name: str, value: Any) -> Any:
    if name in ("label_names", "query_names"):
        if isinstance(value, str | os.PathLike):
            return read_names([os.fspath(value)])
        return parse_names(value)
    if name in _FILE_FLAGS:
        paths = [value] if isinstance(value, str | os.PathLike) else value
        return [os.fspath(path) for path in paths or ()]
    if name in _LIST_FLAGS:
        return [value] if isinstance(value, str) else value
    if name in _PAIRED_FLAGS:
        values = value if isinstance(value, list | tuple) else [value]
        values = [_parse_choice(name, one) for one in values]
        return values[0], values[-1]
    return _parse_choice(name, value)


def _parse_choice(name: str, value: Any) -> Any:
    """Check a flag's value if it has only a few. A separator may be given as itself."""
    if name not in _CHOICES:
        return value
    choice = None if value == "auto" else SEPARATOR_NAMES.get(value, value)
    check_choice(name, choice, _CHOICES[name])
    return choice
