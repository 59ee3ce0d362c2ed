"""Decide how many threads a job gets, and whether Numba's threading layer may run them.

The package runs inside other people's processes. Merely asking Numba for its thread count starts
the layer, which changes settings of the whole process, so small jobs never ask, and nobody does
before Numba has been imported. The layers also have limits of their own: GNU OpenMP does not
survive a fork, and workqueue allows one launch at a time.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# With less input than this for each thread, waking the threads costs more than they save.
BYTES_PER_THREAD = 1 << 20
# The unused items after each thread's tallies. Threads would fight over a shared cache line.
SPARE = 64

# In Linux's /proc/PID/stat: the flags' position after the command's name, and PF_FORKNOEXEC.
_FLAGS_FIELD = 6
_FORKED_WITHOUT_EXEC = 0x40

_IMPORTING_PID = os.getpid()
_starting = threading.Lock()


def threads_for(most: int | None, input_bytes: int, private_bytes: int = 0) -> int:
    """Return how many threads to give a job that reads `input_bytes`.

    `most` is the caller's limit, or None for Numba's current thread count. `private_bytes` is the
    size of the tallies that each thread needs for itself. They have to be cleared and added up, so
    a thread is worth having only if it reads at least twice as much.
    """
    worthwhile = input_bytes // max(BYTES_PER_THREAD, 2 * private_bytes)
    if worthwhile < 2 or most == 1 or _is_forked(os.getpid()):
        return 1
    if "numba" not in sys.modules:
        return min(worthwhile, most or worthwhile, default_threads())

    import numba

    from fastmetrics._jit.internals import pool_size

    _start_layer()
    allowed = most or numba.get_num_threads()
    return min(worthwhile, allowed, pool_size())


def default_threads() -> int:
    """Return how many threads Numba would have if it were imported now."""
    chosen = os.environ.get("NUMBA_NUM_THREADS", "")
    if chosen.isdecimal():
        return max(1, int(chosen))
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_on_pool(run_share: Callable[[int], int], threads: int) -> list[int]:
    """Call `run_share` with each thread's number on a Python thread, and return their flags."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run_share, range(threads)))


def layer_is_free() -> bool:
    """Start the threading layer, and return whether it is safe to launch on it.

    The workqueue layer aborts the process if two threads launch at once, ours or the user's. So it
    is used only while the process has a single Python thread.
    """
    import numba

    _start_layer()
    if numba.threading_layer() != "workqueue":
        return True
    return len(sys._current_frames()) == 1


@functools.cache
def _is_forked(pid: int) -> bool:
    """Return whether this process, whose id is `pid`, is a forked copy of another.

    On Linux, this also finds a fork that was made before this module was imported.
    """
    if pid != _IMPORTING_PID:
        return True
    try:
        status = Path("/proc/self/stat").read_bytes()
    except OSError:
        return False
    _, _, after_name = status.rpartition(b")")
    flags = int(after_name.split()[_FLAGS_FIELD])
    return bool(flags & _FORKED_WITHOUT_EXEC)


@functools.cache
def _start_layer() -> None:
    """Start Numba's threading layer, and undo what that does to the rest of the process."""
    import multiprocessing

    import numba

    with _starting:
        start_method = multiprocessing.get_start_method(allow_none=True)
        # OpenMP's thread count, which PyTorch shares, is set for the thread that starts the layer.
        starter = threading.Thread(target=numba.get_num_threads)
        starter.start()
        starter.join()
        if start_method is None:
            multiprocessing.set_start_method(None, force=True)
