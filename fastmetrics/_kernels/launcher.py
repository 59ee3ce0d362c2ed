"""Run a kernel on one thread or many, compiling it on first use."""

import functools
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba import prange, types

from fastmetrics._kernels.compiler import compile_function, helper, inlined
from fastmetrics._kernels.threads import layer_is_free
from fastmetrics._types import Array

_run_part: Any = None  # bound to a kernel in each compiled copy of _in_parallel


def _in_parallel(faults: Array, args: Any) -> None:
    parts = len(faults)
    for part in prange(parts):
        faults[part] = _run_part(np.int64(part), parts, *args)


@inlined
def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one part's share of `total` items."""
    return total * part // parts, total * (part + 1) // parts


class Kernel:
    """A serial function `(part, parts, *args) -> fault flags`, run once for each part.

    Arrays named in `writes` are C-contiguous. Other arrays are read-only, and contiguous along
    their last axis. The remaining arguments are None, ints or floats.
    """

    def __init__(self, function: Any, writes: tuple[str, ...]) -> None:
        self._function = helper(function)
        names = function.__code__.co_varnames[2 : function.__code__.co_argcount]
        self._writable = [name in writes for name in names]
        self._compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __call__(self, parts: int, *args: Any) -> int:
        if parts == 1:
            return int(self._variant(args, parallel=False)(0, 1, *args))
        faults = np.zeros(parts, np.int64)
        if layer_is_free():
            driver = self._variant(args, parallel=True)
            callers_count = numba.get_num_threads()
            try:
                if parts != callers_count:
                    numba.set_num_threads(parts)
                driver(faults, args)
            finally:
                if parts != callers_count:
                    numba.set_num_threads(callers_count)
        else:
            serial = self._variant(args, parallel=False)
            with ThreadPoolExecutor(parts) as pool:
                faults[:] = list(pool.map(lambda part: serial(part, parts, *args), range(parts)))
        return functools.reduce(operator.or_, faults.tolist())

    def _variant(self, args: tuple[Any, ...], *, parallel: bool) -> Callable[..., Any]:
        key = (parallel, *[arg.dtype if isinstance(arg, np.ndarray) else type(arg) for arg in args])
        compiled = self._compiled.get(key)
        if compiled is None:
            compiled = self._compiled[key] = self._compile(args, parallel=parallel)
        return compiled

    def _compile(self, args: tuple[Any, ...], *, parallel: bool) -> Callable[..., Any]:
        arguments = [_type_of(*pair) for pair in zip(args, self._writable, strict=True)]
        if parallel:
            signature = (types.int64[::1], types.Tuple(arguments))
            return compile_function(
                _in_parallel, signature, parallel=True, _run_part=self._function
            )
        return compile_function(
            self._function, (types.int64, types.int64, *arguments), parallel=False
        )


def _type_of(value: Any, writable: bool) -> Any:
    """One type for every layout and writability, which would otherwise each be compiled."""
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    layout = "C" if writable or value.ndim == 1 else "A"
    return types.Array(numba.from_dtype(value.dtype), value.ndim, layout, readonly=not writable)


def kernel(*writes: str) -> Callable[[Callable[..., int]], Kernel]:
    """Declare a `Kernel` that writes to the arguments named."""
    return lambda function: Kernel(function, writes)
