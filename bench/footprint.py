"""Memory, measured in a process of its own. It needs Linux."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import fastmetrics as fm
from bench.data import LABELS, ROWS


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def print_extra_memory(rows: int) -> None:
    truth, scores = np.ones((rows, LABELS), np.uint8), np.ones((rows, LABELS), np.float32)
    fm.confusion(truth[:5000], scores[:5000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    fm.confusion(truth, scores)
    print(megabytes("VmHWM") - before)


def rows() -> Iterator[tuple[str, str, str]]:
    for size in (ROWS, 10 * ROWS) if sys.platform == "linux" else ():
        program = f"from bench.footprint import *; print_extra_memory({size})"
        extra = subprocess.check_output([sys.executable, "-c", program])
        yield f"extra memory, {size:,} rows", f"{float(extra):.1f} MB", "64 MB"
