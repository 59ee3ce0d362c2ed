"""Bring the values of each owner together in a list, and share such lists out among threads.

An owner is any small integer that values belong to, such as a label. The lists lie end to end in
one array, with `starts` to say where each begins and where the last one stops. Values keep their
order within a list, and a list is never split between threads, so that a sum over one does not
depend on the number of threads.
"""

from collections.abc import Sequence

import numpy as np

from fastmetrics._inputs.kernels import ranks_among_equals, starts_of_equals
from fastmetrics._jit.launcher import kernel, runs_in_share, share
from fastmetrics._jit.simd import READ_AHEAD, bitmask, load, lowest_bit, prefetch, scratch
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# What sorting costs for each value, and each thread for each owner, as `threads_for` counts work.
_BYTES_PER_VALUE = 32
_BYTES_PER_OWNER = 32
_HALF_KEY_BITS = 16
_MOST_IN_HALF_A_KEY = 1 << _HALF_KEY_BITS
_RUN = 256  # the values that `group` moves at a time
_LANES = 64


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


def starts_of_owners(owners: Array, count: int, most_threads: int | None) -> tuple[Array, Array]:
    """Return where the values of each of `count` owners will start, and the threads' cursors.

    This is the first pass of `by_owner`, for several columns that have the same `owners`.
    """
    threads = threads_for(most_threads, _BYTES_PER_VALUE * len(owners), _BYTES_PER_OWNER * count)
    cursors = np.zeros((threads, count + SPARE), np.int64)
    group(threads, owners, owners, cursors, np.empty(0, owners.dtype))
    return start_places(cursors)[: count + 1], cursors


def sorted_by_owner(table: Array, owners: Array, cursors: Array) -> Array:
    """Return the rows of a narrow table in the order of their owners, given `starts_of_owners`."""
    bits = np.dtype(f"u{table.itemsize}")  # One variant of the kernel serves all types of a size.
    moved = np.empty(table.shape[::-1], bits)
    for column, moved_column in zip(table.T, moved, strict=True):
        values = np.ascontiguousarray(column).view(bits)
        group(len(cursors), owners, values, cursors.copy(), moved_column)
    return moved.view(table.dtype).T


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


@kernel("cursors", "grouped")
def group(
    thread: int, threads: int, owners: Array, values: Array, cursors: Array, grouped: Array
) -> int:
    """Do either pass of a stable counting sort of `values` by their owners.

    Values go to scattered addresses. So a run's destinations are first found, then all prefetched
    and only then written, which lets the cache misses overlap.

    - `owners[entry]` is the number of the owner of `values[entry]`.
    - `cursors[thread, owner]` is advanced by one for each value of the thread's share.
    - `grouped` is empty in the first pass, which only counts into `cursors`. In the second, it gets
      each value at the position that the cursor had.
    """
    own_cursors = cursors[thread]
    destinations = scratch(_RUN, np.int64)
    first, last = share(len(owners), thread, threads)
    for start in range(first, last, _RUN):
        run_owners = owners[start : min(last, start + _RUN)]
        run_values = values[start:]
        for entry in range(np.uint64(len(run_owners))):
            destinations[entry] = own_cursors[np.uint64(run_owners[entry])]
            own_cursors[np.uint64(run_owners[entry])] += 1
        moved = np.uint64(len(run_owners) if len(grouped) else 0)
        for entry in range(moved):
            prefetch(grouped, destinations[entry], 1)
        for entry in range(moved):
            grouped[np.uint64(destinations[entry])] = run_values[entry]
    return 0


@group.in_numpy
def _group_in_numpy(
    thread: int, threads: int, *, owners: Array, values: Array, cursors: Array, grouped: Array
) -> int:
    """Append a run of values at a time to the lists of their owners."""
    for run in runs_in_share(len(owners), thread, threads):
        append_to_lists(owners[run], values[run], cursors[thread], grouped)
    return 0


def append_to_lists(owners: Array, values: Array, cursors: Array, lists: Array) -> None:
    """Advance the cursor of each value's owner, and write the value there unless `lists` is empty.

    An owner and its position share one integer, whose plain sort is faster than a stable one.
    """
    owners = owners.astype(np.int64, copy=False)
    if len(cursors) <= len(owners) <= _MOST_IN_HALF_A_KEY:
        _append_to_few_lists(owners, values, cursors, lists)
        return
    if len(lists):
        bits = len(owners).bit_length()
        keys = np.sort(owners << bits | np.arange(len(owners)))
        ascending = keys >> bits
        order = keys & ((1 << bits) - 1)
        lists[cursors[ascending] + ranks_among_equals(ascending)] = values[order]
    np.add.at(cursors, owners, 1)


def _append_to_few_lists(owners: Array, values: Array, cursors: Array, lists: Array) -> None:
    """Do `append_to_lists` with keys of 32 bits, and with the owners' counts in place of ranks."""
    counts = np.bincount(owners, minlength=len(cursors))
    if len(lists):
        keys = owners.astype(np.uint32) << _HALF_KEY_BITS
        keys |= np.arange(len(owners), dtype=np.uint32)
        keys.sort()
        destinations = (cursors - offsets(counts)[:-1]).repeat(counts)
        destinations += np.arange(len(owners))
        lists[destinations] = values.take(keys.astype(np.uint16))
    cursors += counts


# Owners whose values lie together already.


def starts_of_stretches(owners: Array, most_threads: int | None) -> Array:
    """Return `starts_of_equals` of some contiguous integers, from one pass on all threads."""
    threads = threads_for(most_threads, owners.nbytes)
    starts = np.empty(len(owners), np.int64)  # Only the pages that are written take memory.
    bounds = np.empty((threads, 2), np.int64)
    find_stretches(threads, owners.view(f"u{owners.itemsize}"), starts, bounds)
    return np.concatenate([starts[first:stop] for first, stop in bounds.tolist()])


@kernel("starts", "bounds")
def find_stretches(thread: int, threads: int, owners: Array, starts: Array, bounds: Array) -> int:
    """List the first position, and each whose owner is not the last one's. No flags are returned.

    A thread writes to its own share of `starts`, from `bounds[thread, 0]` up to `[thread, 1]`.
    """
    first, last = share(len(owners), thread, threads)
    cursor = first
    position = first
    while position < last:
        if 0 < position <= last - _LANES:
            prefetch(owners, position + READ_AHEAD, _LANES)
            changes = bitmask(load(owners, position, _LANES) != load(owners, position - 1, _LANES))
            step = _LANES
        else:
            changes = 1 if position == 0 or owners[position] != owners[position - 1] else 0
            step = 1
        while changes:
            starts[np.uint64(cursor)] = position + lowest_bit(changes)
            cursor += 1
            changes &= changes - 1
        position += step
    bounds[thread, 0] = first
    bounds[thread, 1] = cursor
    return 0


@find_stretches.in_numpy
def _find_stretches_in_numpy(
    thread: int, threads: int, *, owners: Array, starts: Array, bounds: Array
) -> int:
    """Compare a thread's share, and the owner before it, with itself moved by one."""
    first, last = share(len(owners), thread, threads)
    before = max(0, first - 1)
    found = before + starts_of_equals(owners[before:last])
    found = found[found >= first]
    starts[first : first + len(found)] = found
    bounds[thread] = first, first + len(found)
    return 0
