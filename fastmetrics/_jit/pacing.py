"""Choose how a kernel reads memory, by timing each way on the first large blocks that it gets.

One stream of memory can leave a core waiting, so Ice Lake is a quarter faster when it reads eight
side by side. Zen 5 is slower that way. No constant suits both, and a table of CPUs would always
lack the next one. The trials do real work, and the ways give the same result.

A sum of floats is the exception, since its last bits follow the order of its terms. It goes by the
kind of CPU, so that one machine always gives one value.
"""

import functools
import math
import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

from fastmetrics._jit.payoff import Account
from fastmetrics._jit.simd import READ_AHEAD, STREAM_AHEAD


class Streams(NamedTuple):
    """How many stretches of memory to read side by side, and how many cells ahead to prefetch."""

    stretches: int
    ahead: int


ONE_STREAM = Streams(stretches=1, ahead=READ_AHEAD)
MANY_STREAMS = Streams(stretches=8, ahead=STREAM_AHEAD)
WAYS = (MANY_STREAMS, ONE_STREAM)

# A smaller block may lie in the cache, and is over too soon to be timed well.
_LEAST_TIMED_BYTES = 1 << 24
# Each way is judged by its best trial, since others may have waited for the compiler or the disk.
_TRIALS = 4
_MOST_RACES = 256


class _Race:
    """The trials of the ways, for one kind of job.

    Threads may share a race without a lock. At worst, one of them repeats or loses a trial.
    """

    def __init__(self) -> None:
        self.trials = 0
        self.seconds_per_byte = dict.fromkeys(WAYS, math.inf)

    def run(self, nbytes: int, read: Callable[[Streams], int]) -> int:
        """Call `read` with the way whose turn it is, or after all trials with the fastest."""
        if self.trials >= _TRIALS * len(WAYS):
            return read(min(WAYS, key=self.seconds_per_byte.__getitem__))
        way = WAYS[self.trials % len(WAYS)]
        calls_in_numpy = Account.all_calls
        start = time.perf_counter()
        faults = read(way)
        seconds_per_byte = (time.perf_counter() - start) / nbytes
        if Account.all_calls == calls_in_numpy:  # A NumPy form reads in its own way.
            self.trials += 1
            self.seconds_per_byte[way] = min(self.seconds_per_byte[way], seconds_per_byte)
        return faults


@functools.lru_cache(maxsize=_MOST_RACES)
def _race_for(job: Hashable) -> _Race:
    return _Race()


def with_best_streams(job: Hashable, nbytes: int, read: Callable[[Streams], int]) -> int:
    """Return the fault flags of `read`, which runs a kernel on a block of `nbytes` in some way.

    `job` has all that may change which way is best, such as the kernel, its types and its threads.
    """
    if nbytes < _LEAST_TIMED_BYTES:
        return read(MANY_STREAMS)
    return _race_for(job).run(nbytes, read)


@functools.cache
def prefers_one_stream() -> bool:
    """Return whether the CPU is one of AMD's Zen, for a kernel that may not time its ways."""
    from llvmlite import binding

    return bool(binding.get_host_cpu_name().startswith("znver"))
