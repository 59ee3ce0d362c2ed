"""Run a kernel on one thread or many, compiling it on first use."""

import functools
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from fastmetrics._kernels.compiler import address_of, compile_function, inlined
from fastmetrics._kernels.threads import layer_is_free
from fastmetrics._types import Array

_FAILED = -1  # in place of fault flags; only NUMBA_BOUNDSCHECK makes a kernel raise


@intrinsic
def _call(typing: Any, address: Any, part: Any, parts: Any, args: Any) -> Any:
    """Call a compiled kernel by its address. Linking it in would optimize it three more times."""
    kinds = (types.int64, types.int64, *args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        arguments = [*values[1:3], *cgutils.unpack_tuple(builder, values[3])]
        status, faults = convention.call_function(
            builder, builder.inttoptr(values[0], pointer), types.int64, kinds, arguments
        )
        return builder.select(status.is_error, faults.type(_FAILED), faults)

    return types.int64(types.int64, types.int64, types.int64, args), generate


def _in_parallel(address: int, faults: Array, args: Any) -> int:
    parts = len(faults)
    for part in prange(parts):
        faults[part] = _call(address, part, parts, args)
    return 0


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
        self._function = function
        names = function.__code__.co_varnames[2 : function.__code__.co_argcount]
        self._writable = [name in writes for name in names]
        self._serial: dict[tuple[Any, ...], Any] = {}
        self._parallel: dict[tuple[Any, ...], tuple[Any, int]] = {}

    def __call__(self, parts: int, *args: Any) -> int:
        key = tuple([arg.dtype if isinstance(arg, np.ndarray) else type(arg) for arg in args])
        serial = self._serial.get(key)
        if serial is None:
            signature = (types.int64, types.int64, *self._types(args))
            serial = compile_function(self._function, signature, parallel=False)
            serial = self._serial.setdefault(key, serial)  # another thread may hold its address
        if parts == 1:
            return serial(0, 1, *args)
        if layer_is_free():
            if key not in self._parallel:
                signature = (types.int64, types.int64[::1], types.Tuple(self._types(args)))
                driver = compile_function(_in_parallel, signature, parallel=True)
                self._parallel[key] = driver, address_of(serial)
            faults = _launch(*self._parallel[key], parts, args)
        else:
            with ThreadPoolExecutor(parts) as pool:
                faults = list(pool.map(lambda part: serial(part, parts, *args), range(parts)))
        if _FAILED in faults:
            raise IndexError(f"The kernel {self._function.__name__} went out of bounds.")
        return functools.reduce(operator.or_, faults)

    def _types(self, args: tuple[Any, ...]) -> list[Any]:
        return [_type_of(*pair) for pair in zip(args, self._writable, strict=True)]


def _launch(driver: Any, address: int, parts: int, args: tuple[Any, ...]) -> list[int]:
    faults, callers_count = np.zeros(parts, np.int64), numba.get_num_threads()
    try:
        if parts != callers_count:
            numba.set_num_threads(parts)
        driver(address, faults, args)
    finally:
        if parts != callers_count:
            numba.set_num_threads(callers_count)
    return faults.tolist()


def _type_of(value: Any, writable: bool) -> Any:
    """One type for every layout and writability, which would otherwise each be compiled."""
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    layout = "C" if writable or value.ndim == 1 else "A"
    return types.Array(numba.from_dtype(value.dtype), value.ndim, layout, readonly=not writable)


def kernel(*writes: str) -> Callable[[Callable[..., int]], Kernel]:
    """Declare a `Kernel` that writes to the arguments named."""
    return lambda function: Kernel(function, writes)
