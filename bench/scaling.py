"""How counting scales with threads, rows and labels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np

from bench import data
from bench.case import OURS, READ, best_seconds
from bench.counting import lean_numpy, multilabel
from bench.reading import read_all


def _row(name: str, truth: Any, scores: Any) -> tuple[str, str, str]:
    np.testing.assert_allclose(multilabel(truth, scores), lean_numpy(truth, scores))
    calls = {OURS: partial(multilabel, truth, scores), READ: read_all([truth, scores])}
    ours, read = best_seconds(calls).values()
    speed = (truth.nbytes + scores.nbytes) / ours / 1e9
    return name, f"{ours * 1e3:,.2f} ms, {ours / read:.2f} R, {speed:.0f} GB/s", ""


def rows() -> Iterator[tuple[str, str, str]]:
    most = numba.get_num_threads()
    for threads in sorted({most, *(2**power for power in range(most.bit_length()))}):
        numba.set_num_threads(threads)  # for R too; the last turn restores it
        yield _row(f"Main, {threads} thread{'s' * (threads > 1)}", *data.main())
    for count in 1_000, 10_000, 100_000, 1_000_000:
        sides = (np.resize(side, (count, data.LABELS)) for side in data.main())
        yield _row(f"{count:,} rows × 1,000 labels", *sides)
    for labels in 100, 10_000, 1_000_000:
        sides = data.main_with_labels(labels)
        yield _row(f"{len(sides[0]):,} rows × {labels:,} labels", *sides)
