"""`fastmetrics score` on files in the page cache. Times leave out start-up."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import fastmetrics as fm
from bench import data
from bench.case import best_seconds
from bench.reading import read_all
from fastmetrics._cli.main import main

_TEXT_CELLS = 5_000_000
_PEAK = """
import sys
from fastmetrics._cli.main import main
main(["score", *sys.argv[1:]])
print([line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1])
"""
Row = tuple[str, str, str]


def _score(paths: list[str]) -> float:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["score", *paths, "--metrics=f1_macro", "--json"])
    return json.loads(printed.getvalue())["metrics"]["f1_macro"]


def _save_text(folder: Path, labels: int) -> list[str]:
    paths = [str(folder / name) for name in ("x.solution", "x.predict")]
    for path, side, form in zip(paths, data.main_with_labels(labels), ("%d", "%.6f"), strict=True):
        np.savetxt(path, side[: _TEXT_CELLS // labels], form)
    return paths


def _text(folder: Path, labels: int) -> Row:
    from pyarrow import csv

    paths = _save_text(folder, labels)
    assert _score(paths) == fm.confusion(*map(np.loadtxt, paths)).f1()
    options = csv.ReadOptions(autogenerate_column_names=True), csv.ParseOptions(delimiter=" ")
    seconds = best_seconds(
        {
            "ours": partial(_score, paths),
            "arrow": lambda: [csv.read_csv(path, *options) for path in paths],
            "numpy": lambda: [np.genfromtxt(path) for path in paths],
        }
    )
    ours = seconds["ours"]
    return (
        f"text, {_TEXT_CELLS // labels:,} × {labels:,}",
        f"{ours * 1e3:.0f} ms, {seconds['numpy'] / ours:.1f}× `genfromtxt`, "
        f"{ours / seconds['arrow']:.2f} of Arrow's time",
        "10×, 1.5",
    )


def _save_arrays(folder: Path, rows: int) -> list[str]:
    paths = [str(folder / name) for name in ("truth.npy", "scores.npy")]
    for path, side in zip(paths, data.main(), strict=True):
        np.save(path, side[:rows])
    return paths


def _npy(folder: Path) -> Row:
    paths = _save_arrays(folder, data.ROWS)
    assert _score(paths) == fm.confusion(*data.main()).f1()
    seconds = best_seconds({"ours": partial(_score, paths), "R": read_all(data.main())})
    return (
        "Main as `.npy`",
        f"{seconds['ours'] * 1e3:.0f} ms, {seconds['ours'] / seconds['R']:.2f} R",
        "2 R",
    )


def _peak(paths: list[str]) -> str:
    printed = subprocess.check_output([sys.executable, "-c", _PEAK, *paths])
    return f"{int(printed.split()[-1]) / 1e3:.0f}"


def _peaks(folder: Path) -> Iterator[Row]:
    paths = _save_text(folder, data.LABELS)
    small = _peak(paths)
    for path in map(Path, paths):
        path.write_bytes(10 * path.read_bytes())
    yield "peak memory, 55 and 550 MB of text", f"{small} and {_peak(paths)} MB", "flat"
    small, large = (_peak(_save_arrays(folder, data.ROWS // share)) for share in (10, 1))
    yield "peak memory, 50 and 500 MB of `.npy`", f"{small} and {large} MB", "flat"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for labels in (10, 1_000, 10_000) if find_spec("pyarrow") else ():
            yield _text(Path(name), labels)
        yield _npy(Path(name))
        if sys.platform == "linux":
            yield from _peaks(Path(name))
