"""Run a kernel on one thread or many, compiling it on first use."""

import functools
import operator
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, get_args

import numba
import numpy as np
from numba import prange, types

from fastmetrics._jit.compiler import compile_function, compiling, inlined
from fastmetrics._jit.internals import CALL_WORDS, FAILED, address_of, make_call, store_call
from fastmetrics._jit.threads import layer_is_free
from fastmetrics._support.types import Array


def _store(address: int, args: Any, memory: Array) -> int:
    return store_call(address, args, memory)


def _in_parallel(relay: int, call: Array, faults: Array) -> int:
    threads = len(faults)
    for thread in prange(threads):
        faults[thread] = make_call(relay, call.ctypes.data, thread, threads)
    return 0


@functools.cache
def _parallel_loop() -> Any:
    words = types.int64[::1]
    return compile_function(_in_parallel, (types.int64, words, words), parallel=True)


def _launch(relay: int, call: Array, threads: int) -> list[int]:
    faults, callers_count = np.zeros(threads, np.int64), numba.get_num_threads()
    try:
        if threads != callers_count:
            numba.set_num_threads(threads)
        _parallel_loop()(relay, call, faults)
    finally:
        if threads != callers_count:
            numba.set_num_threads(callers_count)
    return faults.tolist()


@inlined
def share(total: int, thread: int, threads: int) -> tuple[int, int]:
    """The start and stop of one thread's share of `total` items."""
    return total * thread // threads, total * (thread + 1) // threads


class Kernel:
    """A serial function `(thread, threads, *args) -> fault flags`, run once for each thread.

    Arrays named in `writes` are C-contiguous. Other arrays are read-only, and contiguous along
    their last axis. The remaining arguments are None, ints, floats, or named tuples of such
    values, which the function gets as bare tuples.
    """

    def __init__(self, function: Any, writes: tuple[str, ...]) -> None:
        self._function = function
        names = function.__code__.co_varnames[2 : function.__code__.co_argcount]
        self._names = names
        self._writable = [name in writes for name in names]
        self._grouped = [
            at for at, name in enumerate(names) if _is_group(function.__annotations__[name])
        ]
        self._serial: dict[Hashable, Any] = {}
        self._parallel: dict[Hashable, Callable[..., int] | None] = {}

    def for_types_of(self, *args: Any, **named: Any) -> Callable[..., int]:
        """The function itself, for many small calls. It takes named tuples as bare ones."""
        if named:
            args = self._in_order(args, named)
        return self._compiled(args)[0]

    def _in_order(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """Return `args`, followed by the values of `named` in the order of the parameters."""
        expected = self._names[len(args) :]
        if len(named) == len(expected):
            try:
                return args + tuple([named[name] for name in expected])
            except KeyError:
                pass
        raise TypeError(
            f"The kernel {self._function.__name__} needs the keywords {list(expected)}, "
            f"but got {list(named)}."
        )

    def _compiled(self, args: tuple[Any, ...]) -> tuple[Any, Hashable, tuple[Any, ...]]:
        variant = _kinds(args)
        for at in self._grouped:  # Numba converts the members of bare tuples only
            if args[at] is not None:
                variant += _kinds(args[at])
                args = (*args[:at], tuple(args[at]), *args[at + 1 :])
        serial = self._serial.get(variant)
        if serial is None:
            signature = (types.int64, types.int64, *self._types(args))
            serial = compile_function(self._function, signature, parallel=False)
            serial = self._serial.setdefault(variant, serial)  # another thread may hold its address
        return serial, variant, args

    def __call__(self, threads: int, *args: Any, **named: Any) -> int:
        if named:
            args = self._in_order(args, named)
        serial, variant, args = self._compiled(args)
        if threads == 1:
            return serial(0, 1, *args)
        if layer_is_free() and (store := self._storer(variant, args)):
            call = np.empty(CALL_WORDS, np.int64)
            faults = _launch(store(args, call), call, threads)
        else:
            with ThreadPoolExecutor(threads) as pool:
                faults = list(pool.map(lambda n: serial(n, threads, *args), range(threads)))
        if FAILED in faults:
            raise IndexError(f"The kernel {self._function.__name__} went out of bounds.")
        return functools.reduce(operator.or_, faults)

    def _storer(self, variant: Hashable, args: tuple[Any, ...]) -> Callable[..., int] | None:
        """None if this Numba cannot call a kernel by its address."""
        if variant not in self._parallel:
            signature = (types.int64, types.Tuple(self._types(args)), types.int64[::1])
            with compiling:
                try:
                    address = address_of(self._serial[variant])
                    store = partial(compile_function(_store, signature, parallel=False), address)
                except Exception:
                    store = None
                self._parallel.setdefault(variant, store)  # the first may be in use
        return self._parallel[variant]

    def _types(self, args: tuple[Any, ...]) -> list[Any]:
        return [_type_of(*pair) for pair in zip(args, self._writable, strict=True)]


def _is_group(annotation: Any) -> bool:
    return any(hasattr(kind, "_fields") for kind in (annotation, *get_args(annotation)))


def _kinds(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        [value.dtype if isinstance(value, np.ndarray) else type(value) for value in values]
    )


def _type_of(value: Any, writable: bool) -> Any:
    """One type for every layout and writability, which would otherwise each be compiled."""
    if isinstance(value, tuple):
        return types.Tuple([_type_of(member, writable) for member in value])
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    layout = "C" if writable or value.ndim == 1 else "A"
    return types.Array(numba.from_dtype(value.dtype), value.ndim, layout, readonly=not writable)


def kernel(*writes: str) -> Callable[[Callable[..., int]], Kernel]:
    """Declare a `Kernel` that writes to the arguments named."""
    return lambda function: Kernel(function, writes)
