"""Memory, measured in a process of its own. It needs Linux."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import fastmetrics as fm
from bench import retrieval
from bench.data import LABELS, ROWS


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def print_extra_memory(call: Callable[[], object]) -> None:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    call()
    print(megabytes("VmHWM") - before)


def of_counts(rows: int) -> None:
    truth, scores = np.ones((rows, LABELS), np.uint8), np.ones((rows, LABELS), np.float32)
    fm.confusion(truth[:5000], scores[:5000])
    print_extra_memory(lambda: fm.confusion(truth, scores))


def of_products(items: int) -> None:
    score = retrieval.products(retrieval.TOP)
    score(*retrieval.embeddings(4096, 20_000))  # This loads the kernels.
    arguments = retrieval.embeddings(4096, items)
    print_extra_memory(lambda: score(*arguments))


def _in_own_process(call: str) -> str:
    program = f"from bench.footprint import *; {call}"
    return f"{float(subprocess.check_output([sys.executable, '-c', program])):.1f} MB"


def rows() -> Iterator[tuple[str, str, str]]:
    if sys.platform != "linux":
        return
    for size in ROWS, 10 * ROWS:
        yield f"extra memory, {size:,} rows", _in_own_process(f"of_counts({size})"), "64 MB"
    figure = _in_own_process("of_products(3_000_000)")
    yield "extra memory, 4,096 queries × 3 M items", figure, "256 MB"
