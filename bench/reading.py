"""R: the time of the fastest way found to read some arrays."""

import timeit
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numba
import numpy as np

from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import lane_sum, load, prefetch, splat
from fastmetrics._jit.threads import threads_for

_LANES = 32
_STRETCH = 1001 * _LANES  # no multiple of a page, so that streams use different sets of the cache


@kernel("totals")
def _sum_words(thread, threads, words: np.ndarray, streams: int, ahead: int, totals: np.ndarray):
    """Reads so many stretches side by side, which keeps more of the memory busy."""
    first, last = share(len(words) // _LANES, thread, threads)
    total = splat(np.uint64(0), _LANES)
    for block in range(first * _LANES, last * _LANES, streams * _STRETCH):
        stop = min(block + streams * _STRETCH, last * _LANES)
        for start in range(block, block + _STRETCH, _LANES):
            at = start
            while at < stop:
                if ahead:
                    prefetch(words, at + ahead, _LANES)
                total, at = total + load(words, at, _LANES), at + _STRETCH
    totals[thread] = lane_sum(total)
    return 0


def plain_sum(*values: Any) -> None:
    """One stream a thread, and no prefetching."""
    _read([words for value in values for words in _as_words(value)], 1, 0)


def read_all(values: Iterable[Any]) -> Callable[[], None]:
    arrays = [words for value in values for words in _as_words(value)]
    ways = [
        partial(_read, arrays, streams, ahead)
        for streams in (1, 4, 8, 16)
        for ahead in (0, 128, 1024)
    ]
    return min(ways, key=lambda read: min(timeit.repeat(read, number=1, repeat=3)))


def _read(arrays: list[np.ndarray], streams: int, ahead: int) -> None:
    for words in arrays:
        threads = threads_for(numba.get_num_threads(), words.nbytes)
        _sum_words(threads, words, streams, ahead, np.empty(threads, np.uint64))


def _as_words(value: Any) -> list[np.ndarray]:
    arrays = [value.data, value.indices, value.indptr] if hasattr(value, "indptr") else [value]
    flat = [array.ravel("K").view(np.uint8) for array in arrays]
    return [array[: len(array) // 8 * 8].view(np.uint64) for array in flat]
