"""Take each tile of some rows through several kernels, so that memory is read only once.

A tile is as many rows as stay in a core's cache. Python between the kernels would cost more than
the tile takes, so their calls are stored, and one more kernel makes them by their addresses.
"""

from collections.abc import Sequence

import numpy as np

from fastmetrics._jit.launcher import Call, for_tile, kernel
from fastmetrics._jit.simd import make_call
from fastmetrics._jit.threads import SPARE
from fastmetrics._support.types import Array


def run_together(calls: Sequence[Call], tiles: int) -> list[int]:
    """Make calls that read the same rows, in so many tiles, and return the fault flags of each.

    Each kernel must find its rows by `share`, and add to whatever an earlier tile has left. The
    calls are made one after another if any is not compiled, or if they differ in their threads.
    """
    threads = calls[0].threads
    if len(calls) == 1 or any(call.threads != threads for call in calls):
        return [call.run() for call in calls]
    stored = [call.kernel.store(call.args) for call in calls]
    usable = [each for each in stored if each is not None]
    if len(usable) < len(calls):
        return [call.run() for call in calls]

    faults = np.zeros((threads, len(calls) + SPARE), np.int64)
    _through_tiles(
        threads,
        relays=np.array([each.relay for each in usable]),
        addresses=np.array([each.memory.ctypes.data for each in usable]),
        tiles=-(-tiles // threads),
        faults=faults,
    )
    return np.bitwise_or.reduce(faults[:, : len(calls)]).tolist()


@kernel("faults")
def _through_tiles(
    thread: int, threads: int, relays: Array, addresses: Array, tiles: int, faults: Array
) -> int:
    """Make every stored call for each tile of this thread's rows, and note `faults[thread, call]`.

    It has no NumPy form, since it is of use only to compiled kernels.
    """
    for tile in range(tiles):
        split = for_tile(threads, tile, tiles)
        for call in range(len(relays)):
            faults[thread, call] |= make_call(relays[call], addresses[call], thread, split)
    return 0
