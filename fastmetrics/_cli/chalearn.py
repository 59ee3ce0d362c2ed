"""`fastmetrics chalearn`, which takes the place of a ChaLearn challenge's scoring program.

The input folder has `ref/`, with a `.solution` and an `.info` file for each set, and `res/`, with
the predictions and perhaps `metadata`. A set that cannot be scored gets the challenge's score for a
failure, and the other sets are still scored.
"""

import argparse
import html
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmetrics import chalearn
from fastmetrics._cli.output import explain, tell, write_all
from fastmetrics._cli.remarks import Remarks
from fastmetrics._files.cells import number
from fastmetrics._files.formats import read_array
from fastmetrics._files.lines import Source
from fastmetrics._support.output import printable
from fastmetrics._support.types import Array

_SCORE_OF_FAILURE = -0.999999
_METRICS = [name for name in chalearn.__all__ if name.endswith("_metric")]
_REGRESSION_METRICS = ("r2_metric", "a_metric")
_LONGEST_INFO = 1 << 20
_INFO_LINE = re.compile(r"\s*+(\w++)\s*+[=:](.*)")


class _ChallengeSet(NamedTuple):
    """The files of one set. Its prediction may be missing."""

    solution: Path
    prediction: Path | None

    @property
    def info(self) -> Path:
        """The file that names the task and the metric. The validation and test sets share it."""
        stem = self.solution.stem
        dataset = stem.rpartition("_")[0] or stem
        return self.solution.with_name(f"{dataset}_public.info")


class _SetScore(NamedTuple):
    """A set's metric and its score, or the reason why it has none."""

    metric: str
    score: float
    reason: str = ""


def run(arguments: argparse.Namespace, _remarks: Remarks) -> None:
    """Score every set, print the scores, and write `scores.txt` and `scores.html`."""
    folder = Path(arguments.input)
    lines = []
    rows = []
    for set_number, files in enumerate(_find_sets(folder), 1):
        name = files.solution.stem
        try:
            result = _score(files, arguments.metric)
        except (ValueError, MemoryError, ImportError) as error:
            result = _SetScore("", _SCORE_OF_FAILURE, explain(error))
            tell(f"set {set_number} ({name}) cannot be scored: {result.reason}")
        score = f"{result.score:.12f}"
        print(printable(f"Set {set_number} ({name}): {result.metric or 'score'} = {score}"))
        lines.append(f"set{set_number}_score: {score}\n")
        rows.append([str(set_number), name, result.metric, score, result.reason])
    lines.append(f"Duration: {_duration(folder)}\n")

    output = Path(arguments.output)
    output.mkdir(parents=True, exist_ok=True)
    write_all(
        {
            output / "scores.txt": "".join(lines).encode(),
            output / "scores.html": _page(rows).encode(),
        }
    )


def _find_sets(folder: Path) -> list[_ChallengeSet]:
    """Return each solution with its prediction, or with the last by name if it has several."""
    solutions = sorted(folder.glob("ref/*.solution"), key=str)
    if not solutions:
        raise ValueError(f"{folder / 'ref'} has no .solution file.")
    predictions = list(folder.glob("res/*.predict"))
    sets = []
    for solution in solutions:
        own = [path for path in predictions if path.name.startswith(solution.stem)]
        sets.append(_ChallengeSet(solution, max(own, key=str, default=None)))
    return sets


def _read_info(path: Path) -> dict[str, str]:
    """Return the values in lines of `key = 'value'`, or of `key: value` as in `metadata`."""
    with Source(str(path)).text() as file:
        text = file.read(_LONGEST_INFO + 1)
    if len(text) > _LONGEST_INFO:
        raise ValueError(f"{path} is above the limit of {_LONGEST_INFO:,} characters.")
    values = {}
    for line in text.split("\n"):
        if found := _INFO_LINE.match(line):
            key, value = found.groups()
            values[key] = value.partition(" #")[0].strip().strip("'\"")
    return values


def _duration(folder: Path) -> str:
    """Return the seconds that the submission ran, as `scores.txt` has them."""
    metadata = folder / "res" / "metadata"
    if not metadata.is_file():
        return "0"
    try:
        seconds = number(_read_info(metadata).get("elapsedTime", ""))
    except ValueError as error:
        tell(f"{error} The duration is taken as 0.")
        return "0"
    if seconds is None or not math.isfinite(seconds):
        return "0"
    return f"{seconds:.6f}"


def _score(files: _ChallengeSet, metric: str | None) -> _SetScore:
    """Score a set by `metric`, or else by the one that its `.info` file names."""
    info = _read_info(files.info)
    metric = metric or info.get("metric")
    if metric not in _METRICS:
        raise ValueError(
            f"{files.info} has the metric {metric!r:.60}, which is not one of "
            f"{', '.join(_METRICS)}."
        )
    if "task" not in info:
        raise ValueError(f"{files.info} names no task.")
    if files.prediction is None:
        raise ValueError(f"There is no res/{files.solution.stem}*.predict.")

    solution = read_array(str(files.solution))
    prediction = read_array(str(files.prediction))
    if solution.shape != prediction.shape:
        raise ValueError(
            f"{_shape(files.solution, solution)}, but {_shape(files.prediction, prediction)}."
        )
    if metric in _REGRESSION_METRICS:
        solution = chalearn.sanitize_array(solution)
        prediction = chalearn.sanitize_array(prediction)
    else:
        _check_no_nan(files.solution, solution)
        _check_no_nan(files.prediction, prediction)
        solution, prediction = chalearn.normalize_array(solution, prediction)
    score = getattr(chalearn, metric)(solution, prediction, info["task"])
    if not math.isfinite(score):
        raise ValueError(f"{metric} is undefined: a column of {files.solution} may be constant.")
    return _SetScore(metric, score)


def _shape(path: Path, values: Array) -> str:
    rows, columns = values.shape
    return f"{path} has {rows:,} rows and {columns:,} columns"


def _check_no_nan(path: Path, values: Array) -> None:
    missing = np.argwhere(np.isnan(values))
    if len(missing):
        row, column = missing[0]
        raise ValueError(f"{path} has NaN at row {row}, column {column}.")


def _page(rows: list[list[str]]) -> str:
    """Return the text of `scores.html`."""
    headings = "".join(f"<th>{name}</th>" for name in ("set", "name", "metric", "score", "error"))
    lines = ["<!doctype html>", '<meta charset="utf-8">', "<title>Scores</title>", "<table>"]
    lines.append(f"<tr>{headings}</tr>")
    for row in rows:
        cells = "".join(f"<td>{html.escape(printable(cell))}</td>" for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    lines.append("</table>")
    return "\n".join(lines) + "\n"
