"""Bring the values of each owner together in a list, and share such lists out among threads.

An owner is any small integer that values belong to, such as a label. The lists lie end to end in
one array, with `starts` to say where each begins and where the last one stops. Values keep their
order within a list, and a list is never split between threads, so that a sum over one does not
depend on the number of threads.
"""

from collections.abc import Sequence

import numpy as np

from fastmetrics._engine.kernels import group
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# What sorting costs for each value, and each thread for each owner, as `threads_for` counts work.
_BYTES_PER_VALUE = 32
_BYTES_PER_OWNER = 32


def by_owner(
    chunks: Sequence[tuple[Array, Array]], owners: int, most_threads: int | None
) -> tuple[Array, Array]:
    """Return where each owner's values start, and all the values in the order of their owners.

    Each of `chunks` is an array of owners, all below `owners`, and an array of their values. This
    is a counting sort: one pass counts each thread's values by owner, and a second moves them.
    """
    dtype = np.result_type(*{values.dtype for _, values in chunks})
    value_count = sum(len(values) for _, values in chunks)
    threads = threads_for(most_threads, _BYTES_PER_VALUE * value_count, _BYTES_PER_OWNER * owners)
    cursors = np.zeros((threads, owners + SPARE), np.int64)

    nowhere = np.empty(0, dtype)  # with no room for values, the kernel only counts them
    for its_owners, values in chunks:
        group(threads, its_owners, values, cursors, nowhere)
    starts = start_places(cursors)[: owners + 1]

    grouped = np.empty(starts[-1], dtype)
    for its_owners, values in chunks:
        group(threads, its_owners, values, cursors, grouped)
    return starts, grouped


def start_places(counts: Array) -> Array:
    """Return where each list starts, given how many values `counts[thread, list]` each has.

    `counts` is overwritten with the position at which each thread starts to write in each list.
    """
    starts = offsets(counts.sum(axis=0))
    cursors = starts[:-1]
    for of_thread in counts:
        next_cursors = cursors + of_thread
        of_thread[:] = cursors
        cursors = next_cursors
    return starts


def share_lists(starts: Array, most_threads: int | None, bytes_per_entry: int = 64) -> Array:
    """Return the first list of each thread, and then the number of lists.

    Threads get about as many entries each. How many threads are worthwhile follows from
    `bytes_per_entry`, which is the work of one entry as `threads_for` counts it.
    """
    lists = len(starts) - 1
    entries = int(starts[-1])
    threads = min(max(1, lists), threads_for(most_threads, bytes_per_entry * entries))
    first_entries = np.arange(threads) * entries // threads
    return np.append(np.searchsorted(starts, first_entries), lists)
