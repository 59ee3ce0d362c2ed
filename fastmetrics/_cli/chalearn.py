"""`fastmetrics chalearn`, in place of the challenge's scoring program."""

import argparse
import html
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmetrics import chalearn
from fastmetrics._cli.output import explain, tell, write_all
from fastmetrics._files.challenge import (
    ChallengeSet,
    find_sets,
    read_duration,
    read_info,
    read_matrix,
)
from fastmetrics._support.output import printable

_FAILED = -0.999999
_METRICS = [name for name in chalearn.__all__ if name.endswith("_metric")]


class _Result(NamedTuple):
    metric: str
    score: float
    reason: str = ""


def run(arguments: argparse.Namespace) -> None:
    folder, output = Path(arguments.input), Path(arguments.output)
    lines, rows = [], []
    for number, files in enumerate(find_sets(folder), 1):
        try:
            result = _score(files, arguments.metric)
        except (ValueError, MemoryError, ImportError) as error:
            result = _Result("", _FAILED, explain(error))
            tell(f"set {number} ({files.solution.stem}) cannot be scored: {result.reason}")
        score = f"{result.score:.12f}"
        print(
            printable(f"Set {number} ({files.solution.stem}): {result.metric or 'score'} = {score}")
        )
        lines.append(f"set{number}_score: {score}")
        rows.append([str(number), files.solution.stem, result.metric, score, result.reason])
    try:
        seconds = read_duration(folder)
    except ValueError as error:
        tell(f"{error} The duration is taken as 0.")
        seconds = None
    lines.append("Duration: " + ("0" if seconds is None else f"{seconds:.6f}"))
    output.mkdir(parents=True, exist_ok=True)
    texts = {"scores.txt": "\n".join(lines) + "\n", "scores.html": _page(rows)}
    write_all({output / name: text.encode() for name, text in texts.items()})


def _score(files: ChallengeSet, metric: str | None) -> _Result:
    info = read_info(files.info)
    metric, task = metric or info.get("metric"), info.get("task")
    if metric not in _METRICS:
        raise ValueError(
            f"{files.info} has the metric {metric!r:.60}, which is not one of "
            f"{', '.join(_METRICS)}."
        )
    if task is None:
        raise ValueError(f"{files.info} names no task.")
    if files.prediction is None:
        raise ValueError(f"There is no res/{files.solution.stem}*.predict.")
    paths = files.solution, files.prediction
    sides = [read_matrix(path) for path in paths]
    if sides[0].shape != sides[1].shape:
        shapes = (
            f"{path} has {len(s):,} rows and {s.shape[1]:,} columns"
            for path, s in zip(paths, sides, strict=True)
        )
        raise ValueError(", but ".join(shapes) + ".")
    if metric in ("r2_metric", "a_metric"):
        sides = list(map(chalearn.sanitize_array, sides))
    else:
        for path, side in zip(paths, sides, strict=True):
            for row, column in np.argwhere(np.isnan(side))[:1]:
                raise ValueError(f"{path} has NaN at row {row}, column {column}.")
        sides = list(chalearn.normalize_array(*sides))
    score = getattr(chalearn, metric)(*sides, task)
    if not math.isfinite(score):
        raise ValueError(f"{metric} is undefined: a column of {files.solution} may be constant.")
    return _Result(metric, score)


def _page(rows: list[list[str]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in ("set", "name", "metric", "score", "error"))
    body = ("".join(f"<td>{html.escape(printable(cell))}</td>" for cell in row) for row in rows)
    table = "\n".join(f"<tr>{cells}</tr>" for cells in [head, *body])
    start = '<!doctype html>\n<meta charset="utf-8">\n<title>Scores</title>'
    return f"{start}\n<table>\n{table}\n</table>\n"
