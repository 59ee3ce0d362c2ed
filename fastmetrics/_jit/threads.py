"""How many threads a job gets, and whether Numba's threading layer may run them."""

import functools
import multiprocessing
import os
import sys
import threading
from pathlib import Path

import numba

# Below this much input a thread, waking the thread costs more than it saves.
BYTES_PER_THREAD = 1 << 20
# Items after each thread's tallies. Threads that shared a cache line would fight over it.
SPARE = 64

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, in the flags field of Linux's /proc/PID/stat


@functools.cache
def _is_forked(pid: int) -> bool:
    """GNU OpenMP does not survive a fork, even one made before this module was imported."""
    if pid != _IMPORTING_PID:
        return True
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


_IMPORTING_PID = os.getpid()
_starting = threading.Lock()


@functools.cache
def _start_layer() -> None:
    """Start Numba's threading layer, undoing what that does to the rest of the process."""
    with _starting:
        start_method = multiprocessing.get_start_method(allow_none=True)
        # OpenMP's thread count, which PyTorch shares, is set for the thread that starts the layer.
        starter = threading.Thread(target=numba.get_num_threads)
        starter.start()
        starter.join()
        if start_method is None:
            multiprocessing.set_start_method(None, force=True)


def threads_for(most: int | None, input_bytes: int, private_bytes: int = 0) -> int:
    """How many threads to give a job, each of which needs `private_bytes` of tallies."""
    worthwhile = input_bytes // max(BYTES_PER_THREAD, 2 * private_bytes)
    if worthwhile < 2 or most == 1 or _is_forked(os.getpid()):
        return 1
    _start_layer()
    pool_size: int = numba.config.NUMBA_NUM_THREADS
    return min(worthwhile, most or numba.get_num_threads(), pool_size)


def layer_is_free() -> bool:
    """The workqueue layer aborts the process if two threads launch at once, ours or the user's."""
    return numba.threading_layer() != "workqueue" or len(sys._current_frames()) == 1
