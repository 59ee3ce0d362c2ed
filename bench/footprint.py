"""Memory and start-up, each measured in a process of its own. Memory figures need Linux."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import fastmetrics as fm
from bench.data import LABELS, ROWS

_FIRST_RESULT = """
import numpy as np, fastmetrics as fm
fm.f1_metric(np.zeros(({rows}, 1000), np.uint8), np.zeros(({rows}, 1000), np.float32), 3)
"""
_REPORT = """
import numpy as np, fastmetrics as fm
truth, scores = np.random.default_rng(0).random((2, 5000, 1000), np.float32)
names = "accuracy precision recall f1 mcc precision@5 ndcg@5 log_loss roc_auc average_precision"
fm.evaluate(truth < 0.05, scores, names.split())
"""


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def print_extra_memory(rows: int) -> None:
    truth, scores = np.ones((rows, LABELS), np.uint8), np.ones((rows, LABELS), np.float32)
    fm.confusion(truth[:5000], scores[:5000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    fm.confusion(truth, scores)
    print(megabytes("VmHWM") - before)


def _run(program: str, **variables: str) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables)
    return time.perf_counter() - start, printed.decode()


def rows() -> Iterator[tuple[str, str, str]]:
    for size in (ROWS, 10 * ROWS) if sys.platform == "linux" else ():
        _, extra = _run(f"from bench.footprint import *; print_extra_memory({size})")
        yield f"extra memory, {size:,} rows", f"{float(extra):.1f} MB", "64 MB"
    with tempfile.TemporaryDirectory() as cache:
        cold, _ = _run(_REPORT, NUMBA_CACHE_DIR=cache)
        yield "a report of ten metrics, cold cache", f"{cold:.1f} s", "5 s"
    for label, size in ("serial", 10), ("parallel", 5000):
        program = _FIRST_RESULT.format(rows=size)
        with tempfile.TemporaryDirectory() as cache:
            cold, _ = _run(program, NUMBA_CACHE_DIR=cache)
            yield f"first result, {label}, cold cache", f"{cold:.1f} s", "5 s"
            programs = [program, "import sklearn.metrics"][: 2 if find_spec("sklearn") else 1]
            runs = [[_run(p, NUMBA_CACHE_DIR=cache)[0] for p in programs] for _ in range(5)]
        warm, *peer = np.min(runs, axis=0)
        ratio = f"{warm / peer[0]:.2f} of `import sklearn.metrics`" if peer else "peer skipped"
        yield f"first result, {label}, warm cache", f"{warm:.2f} s, {ratio}", "0.75"
