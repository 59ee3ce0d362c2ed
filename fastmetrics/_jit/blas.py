"""Run matrix products on the package's own threads, with BLAS held to one thread in each.

How BLAS rounds a product depends on how it divides the work, so one thread makes the bits depend on
the shapes alone. It also lets a thread read its product while that is still in its cache.

Most builds of BLAS have one setting for the whole process, and threadpoolctl lets only the thread
that changed it change it back. So a thread of its own keeps the limit, for as long as any product
runs. Other builds have a setting for each thread, so only threads that are made here change it.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from fastmetrics._jit.threads import run_on_pool, threads_for

# BLAS keeps to one thread by itself for fewer multiplications than this.
_FEWEST_SHARED_MULTIPLICATIONS = 1 << 16
# So many multiplications take about as long as reading one byte.
_MULTIPLICATIONS_PER_BYTE = 4


@functools.cache
def _libraries() -> Any:
    """Return the controller of the loaded builds of BLAS, which take milliseconds to find."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _Keeper:
    """A thread that limits BLAS to one thread on construction, and restores it on `close`.

    Attributes
    ----------
    has_control
        Whether the limit took effect. It does not while another thread controls threadpoolctl.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._limits = ExitStack()
        self.has_control = self._thread.submit(self._limit).result()

    def _limit(self) -> bool:
        self._limits.enter_context(_libraries().limit(limits=1))
        return all(library["num_threads"] == 1 for library in _libraries().info())

    def close(self) -> None:
        """Give BLAS its setting back, and end the thread."""
        with self._thread:
            self._thread.submit(self._limits.close).result()


class _SharedLimit:
    """The limit of one thread on BLAS, which any number of threads may hold at once."""

    _keeper: _Keeper

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep BLAS to one thread while a `with` block runs, on a thread that then ends."""
        with self._lock:
            if not self._holders:
                self._keeper = _Keeper()
            if self._keeper.has_control:
                _libraries().limit(limits=1)  # This is for builds with a setting for each thread.
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._keeper.close()


_ONE_THREAD = _SharedLimit()


def run_products(
    task: Callable[[int], None], starts: Sequence[int], *, multiplications: int, threads: int | None
) -> None:
    """Call `task` with each of `starts`, in any order and on at most so many `threads`.

    `multiplications` is how many the tasks make in all.
    """
    if multiplications < _FEWEST_SHARED_MULTIPLICATIONS:
        for start in starts:
            task(start)
        return
    waiting = iter(starts)

    def take_tasks(thread: int) -> int:
        with _ONE_THREAD.held():
            for start in waiting:
                task(start)
        return 0

    worthwhile = threads_for(threads, multiplications // _MULTIPLICATIONS_PER_BYTE)
    run_on_pool(take_tasks, min(worthwhile, len(starts)))
