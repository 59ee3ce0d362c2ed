"""1e10 cells, made and scored on the workers of a local Dask cluster. Memory figures need Linux."""

import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

import fastmetrics as fm
from bench.footprint import megabytes

BLOCK, BLOCKS = (10_000, 1_000), 1_000


def _block(values: np.ndarray, block_id: Any = None) -> np.ndarray:
    """A new block of one row repeated: random numbers would cost far more than the scoring."""
    return np.tile(np.roll(values, block_id[0]), (BLOCK[0], 1))


def rows() -> Iterator[tuple[str, str, str]]:
    if sys.platform != "linux" or not find_spec("distributed"):
        yield "1e10 cells", "skipped: needs Linux and distributed", ""
        return
    import dask.array as da
    from distributed import Client, LocalCluster

    random = np.random.default_rng(0)
    row = (random.random(BLOCK[1]) < 0.05).view(np.uint8), random.random(BLOCK[1], np.float32)
    chunks = ((BLOCK[0],) * BLOCKS, BLOCK[1:])
    truth, scores = (da.map_blocks(_block, side, chunks=chunks, meta=side[None]) for side in row)
    options: Any = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for workers in 1, 2:
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            fm.confusion(truth[:100_000], scores[:100_000])
            start = time.perf_counter()
            counts = fm.confusion(truth, scores)
            seconds = time.perf_counter() - start
            peak = max(client.run(megabytes, "VmHWM").values())
        assert counts.tp.sum() == len(truth) * np.count_nonzero(row[0] & (row[1] >= 0.5))
        speed = f"{truth.size / seconds / 1e9:.2f} G cells/s"
        name = f"1e10 cells, {workers} worker{'s' * (workers > 1)}"
        yield name, f"{seconds:.1f} s, {speed}, peak {peak:.0f} MB a worker", ""
