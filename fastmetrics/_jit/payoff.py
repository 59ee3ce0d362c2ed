"""Decide when a kernel is worth its machine code.

Compiling a kernel takes seconds, and even loading one first imports Numba. Its NumPy form starts at
once, and is a few times slower. So each variant of a kernel runs in NumPy until the work that it
has done, or is about to do, would pay for the wait. Large input pays at once, and a long loop soon.

The variable FASTMETRICS_COMPILE overrules this with `always` or `never`.
"""

import enum
import os
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar

# Work is counted in cells. A variant is compiled for so many, or after so long in NumPy.
_WORK_TO_COMPILE = 1 << 25
_SECONDS_TO_COMPILE = 2.0
# One that is on the disk is loaded much sooner: as soon as a job of some size turns out to recur.
_EARLIER_WORK_TO_LOAD = 1 << 20
_SECONDS_TO_LOAD = 0.1
# The least that a job counts for, so that a loop of tiny ones compiles after some thousands.
_LEAST_WORK = 1 << 12
# A call with fewer items than this only attends to a job, and is not credited with its size.
_FEWEST_ITEMS_OF_A_JOB = 1 << 15


class Worth(enum.Enum):
    """The longest wait for machine code that some work would pay for."""

    NOTHING = enum.auto()
    LOADING = enum.auto()
    COMPILING = enum.auto()


_SETTINGS = {"auto": None, "always": Worth.COMPILING, "never": Worth.NOTHING}


def _read_setting() -> Worth | None:
    """Return the answer that the environment fixes for all work, if it fixes one."""
    setting = os.environ.get("FASTMETRICS_COMPILE") or "auto"
    if setting not in _SETTINGS:
        raise ValueError(f"FASTMETRICS_COMPILE must be auto, always or never, not {setting!r:.40}.")
    return _SETTINGS[setting]


@dataclass(slots=True, eq=False)
class _Job:
    """One pass over some input, and all that follows from it."""

    cells: int


_NO_JOB = _Job(cells=0)
_latest_job = ContextVar("latest_job", default=_NO_JOB)


def begin_job(cells: int) -> None:
    """Say that this thread's next calls are for an input of so many cells.

    A kernel sees only a block of the input, or a summary of it, and could not tell that by itself.
    """
    _latest_job.set(_Job(cells))


class Account:
    """The work that one variant of a kernel has done in NumPy.

    Threads may share an account without a lock. At worst, a little of the work is forgotten.
    """

    fixed_worth: ClassVar[Worth | None] = _read_setting()
    # How many calls have run in NumPy, of all kernels.
    all_calls: ClassVar[int] = 0

    def __init__(self) -> None:
        self._seconds = 0.0
        self._earlier_work = 0
        self._job = _NO_JOB
        self._work_of_job = 0

    def worth_with(self, items: int) -> Worth:
        """Note a call whose largest array has so many items, and return what all are worth."""
        if self.fixed_worth is not None:
            return self.fixed_worth
        job = _latest_job.get()
        if job is not self._job:
            self._job = job
            self._earlier_work += self._work_of_job
            self._work_of_job = 0
        expected = job.cells if items >= _FEWEST_ITEMS_OF_A_JOB else _LEAST_WORK
        self._work_of_job = max(self._work_of_job, items, expected)

        work = self._earlier_work + self._work_of_job
        if work >= _WORK_TO_COMPILE or self._seconds >= _SECONDS_TO_COMPILE:
            return Worth.COMPILING
        if self._earlier_work >= _EARLIER_WORK_TO_LOAD or self._seconds >= _SECONDS_TO_LOAD:
            return Worth.LOADING
        return Worth.NOTHING

    def add_time(self, seconds: float) -> None:
        """Note how long a call took in NumPy."""
        self._seconds += seconds
        Account.all_calls += 1
