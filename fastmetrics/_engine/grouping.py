"""Bring the values of each owner together, and share out such lists among threads."""

from collections.abc import Sequence

import numpy as np

from fastmetrics._engine.kernels import group
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array


def by_owner(
    chunks: Sequence[tuple[Array, Array]], owners: int, most_threads: int | None
) -> tuple[Array, Array]:
    """From pairs of owner and value arrays: where each owner's values start, and the values."""
    dtype = np.result_type(*{values.dtype for _, values in chunks})
    threads = threads_for(most_threads, 32 * sum(len(values) for _, values in chunks), 32 * owners)
    places = np.zeros((threads, owners + SPARE), np.int64)

    def move(grouped: Array) -> None:
        for its_owners, values in chunks:
            group(threads, its_owners, values, places, grouped)

    move(np.empty(0, dtype))
    starts = start_places(places)[: owners + 1]
    move(grouped := np.empty(starts[-1], dtype))
    return starts, grouped


def start_places(counts: Array) -> Array:
    """Turn counts `[thread, list]` into where each thread starts. Returns where each list does."""
    starts = offsets(counts.sum(axis=0))
    ahead = starts[:-1]
    for of_thread in counts:
        of_thread[:], ahead = ahead, ahead + of_thread
    return starts


def share_lists(starts: Array, most_threads: int | None, bytes_per_entry: int = 64) -> Array:
    """The first list of each thread, and the end, so that threads get about as many entries."""
    threads = min(
        max(1, len(starts) - 1), threads_for(most_threads, bytes_per_entry * int(starts[-1]))
    )
    return np.append(
        np.searchsorted(starts, np.arange(threads) * starts[-1] // threads), len(starts) - 1
    )
