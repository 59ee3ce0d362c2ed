"""The folders of a ChaLearn challenge: `ref/` with solutions, and `res/` with predictions."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from fastmetrics._files.formats import open_file
from fastmetrics._files.layout import Hints
from fastmetrics._files.source import Source
from fastmetrics._files.words import number
from fastmetrics._inputs.containers import as_dense
from fastmetrics._support.types import Array

_LONGEST_INFO = 1 << 20


@dataclass
class ChallengeSet:
    solution: Path
    prediction: Path | None

    @property
    def info(self) -> Path:
        name = self.solution.stem.rpartition("_")[0] or self.solution.stem
        return self.solution.with_name(f"{name}_public.info")


def find_sets(folder: Path) -> list[ChallengeSet]:
    solutions = sorted(folder.glob("ref/*.solution"), key=str)
    if not solutions:
        raise ValueError(f"{folder / 'ref'} has no .solution file.")
    predictions = sorted(folder.glob("res/*.predict"), key=str, reverse=True)
    return [
        ChallengeSet(path, next((p for p in predictions if p.name.startswith(path.stem)), None))
        for path in solutions
    ]


def read_info(path: Path) -> dict[str, str]:
    """Lines of `key = 'value'`, or of `key: value` as in `metadata`."""
    with Source(str(path)).text() as file:
        text = file.read(_LONGEST_INFO + 1)
    if len(text) > _LONGEST_INFO:
        raise ValueError(f"{path} is above the limit of {_LONGEST_INFO:,} characters.")
    lines = (re.match(r"\s*+(\w++)\s*+[=:](.*)", line) for line in text.split("\n"))
    return {line[1]: line[2].partition(" #")[0].strip().strip("'\"") for line in lines if line}


def read_duration(folder: Path) -> float | None:
    metadata = folder / "res" / "metadata"
    seconds = number(read_info(metadata).get("elapsedTime", "")) if metadata.is_file() else None
    return seconds if seconds is not None and math.isfinite(seconds) else None


def read_matrix(path: Path) -> Array:
    file = open_file(Source(str(path)), None, Hints(header=False))
    return as_dense(file.numbers(range(file.width)), str(path)).reshape(file.rows, -1)
