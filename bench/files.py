"""`fastmetrics score` on files in the page cache. Each is also timed as a new process."""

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
main(sys.argv[1:])
print([line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1])
"""
Row = tuple[str, str, str]


def _command(paths: list[str]) -> None:
    subprocess.check_output(
        [sys.executable, "-m", "fastmetrics", "score", *paths, "--metrics=f1_macro"]
    )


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
            "command": partial(_command, paths),
            "arrow": lambda: [csv.read_csv(path, *options) for path in paths],
            "numpy": lambda: [np.genfromtxt(path) for path in paths],
        }
    )
    ours = seconds["ours"]
    return (
        f"text, {_TEXT_CELLS // labels:,} × {labels:,}",
        f"{ours * 1e3:.0f} ms, {seconds['numpy'] / ours:.1f}× `genfromtxt`, "
        f"{ours / seconds['arrow']:.2f} of Arrow's time; {seconds['command']:.2f} s with start-up",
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
    seconds = best_seconds(
        {
            "ours": partial(_score, paths),
            "command": partial(_command, paths),
            "R": read_all(data.main()),
        }
    )
    return (
        "Main as `.npy`",
        f"{seconds['ours'] * 1e3:.0f} ms, {seconds['ours'] / seconds['R']:.2f} R; "
        f"{seconds['command']:.2f} s with start-up",
        "2.6 R",
    )


def _long(folder: Path) -> Row:
    """200,000 queries, each with 5 true and 95 scored of 500,000 documents."""
    import pyarrow as pa
    from pyarrow import csv

    paths, sides = (
        [str(folder / name) for name in ("truth.csv", "run.csv")],
        data.extreme(200_000, scored=95),
    )
    for path, side in zip(paths, sides, strict=True):
        cells = side.tocoo()
        csv.write_csv(pa.table({"query": cells.row, "doc": cells.col, "score": cells.data}), path)
    ours = partial(_score, [*paths, "--long"])
    assert np.isclose(ours(), fm.confusion(*sides).f1(), atol=1e-4)  # of the labels in use
    seconds = best_seconds({"ours": ours, "arrow": lambda: [*map(csv.read_csv, paths)]}, budget=10)
    ratio = seconds["ours"] / seconds["arrow"]
    return (
        "a long table of 20 M lines",
        f"{seconds['ours']:.1f} s, {ratio:.1f} of Arrow's time",
        "2",
    )


def _leaderboard(folder: Path) -> Iterator[Row]:
    """Submissions of 20,000 × 20 as CSV, with their rows shuffled."""
    import pandas

    random, entries = np.random.default_rng(0), folder / "entries"
    truth, scores = (
        pandas.DataFrame(side[:20_000, :20]).add_prefix("tag_").rename(index="row{}".format)
        for side in data.main()
    )
    truth.to_csv(truth_path := str(folder / "board.csv"), index_label="id")
    entries.mkdir()
    for number in range(50):
        shuffled = (scores ** random.uniform(0.5, 2)).round(5).sample(frac=1, random_state=number)
        shuffled.to_csv(entries / f"{number}.csv", index_label="id")
    paths, flags = sorted(map(str, entries.iterdir())), ["--id=id", "--bootstrap=0"]

    def compare() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(["compare", truth_path, str(entries), "--keep-going", *flags]) == 0

    seconds = best_seconds(
        {"ours": compare, "each": lambda: [_score([truth_path, path, *flags]) for path in paths]},
        budget=10,
    )
    yield (
        "50 submissions",
        f"{seconds['ours']:.1f} s, {seconds['ours'] / seconds['each']:.2f} of the time of 50 "
        "scorings",
        "1.2",
    )
    if sys.platform == "linux":
        few, many = (
            _peak([truth_path, *some, "--id=id"], "compare") for some in (paths[:2], paths)
        )
        yield "peak memory, 2 and 50 submissions with intervals", f"{few} and {many} MB", "flat"


def _peak(paths: list[str], command: str = "score") -> str:
    printed = subprocess.check_output([sys.executable, "-c", _PEAK, command, *paths])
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
        if find_spec("pyarrow"):
            yield _long(Path(name))
        if find_spec("pandas"):
            yield from _leaderboard(Path(name))
        yield _npy(Path(name))
        if sys.platform == "linux":
            yield from _peaks(Path(name))
