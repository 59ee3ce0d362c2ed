"""Run a kernel on one thread or many, compiling it on first use.

A kernel is a serial function that handles one thread's share of a job. For one thread it is called
directly. For several, its address and arguments are stored in an array, and the one parallel loop
of the package calls it from each of Numba's threads. So no kernel is compiled twice, and the loop,
which is slow to compile, is compiled once. Where that loop cannot be used, a pool of Python threads
does the same, since kernels release the GIL.
"""

import functools
import operator
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, get_args

import numba
import numpy as np
from numba import prange, types

from fastmetrics._jit.compiler import compile_function, compiling, inlined
from fastmetrics._jit.internals import CALL_LENGTH, FAILED, address_of, make_call, store_call
from fastmetrics._jit.threads import layer_is_free
from fastmetrics._support.types import Array

_Arguments: TypeAlias = tuple[Any, ...]
_Compiled: TypeAlias = Callable[..., int]

_INT64_VECTOR = types.int64[::1]


def kernel(*writes: str) -> Callable[[Callable[..., int]], "Kernel"]:
    """Return a decorator that declares a `Kernel`, which writes to the arguments named here."""
    return functools.partial(Kernel, writes=writes)


@inlined
def share(total: int, thread: int, threads: int) -> tuple[int, int]:
    """Return the start and the stop of one thread's share of `total` items."""
    start = total * thread // threads
    stop = total * (thread + 1) // threads
    return start, stop


class Kernel:
    """A serial function `(thread, threads, *args) -> fault flags`, run once for each thread.

    Arrays named in `writes` must be C-contiguous. Other arrays are read-only, and must be
    contiguous along their last axis. The remaining arguments are None, ints, floats, or named
    tuples of such values and of arrays. The function gets a named tuple as a bare one, and its
    parameter must be annotated with the tuple's class.

    Each combination of types is a variant, with machine code of its own. Where an argument is None,
    Numba drops the branches that use it, so an optional argument costs nothing.
    """

    def __init__(self, function: Any, writes: tuple[str, ...]) -> None:
        self.__doc__ = function.__doc__
        self._function = function
        code = function.__code__
        self._names = code.co_varnames[2 : code.co_argcount]  # after `thread` and `threads`
        self._writable = [name in writes for name in self._names]
        self._tuple_positions = [
            position
            for position, name in enumerate(self._names)
            if _is_named_tuple(function.__annotations__[name])
        ]
        # For each variant: the compiled function, and the function that stores a call to it.
        self._serial: dict[Hashable, _Compiled] = {}
        self._parallel: dict[Hashable, _Compiled | None] = {}

    def __call__(self, threads: int, *args: Any, **named: Any) -> int:
        """Run the kernel on `threads` threads, and return the fault flags of them all.

        The kernel's arguments after `threads` may be given by position or by keyword. A number of
        threads above 1 must come from `threads_for`, which starts the threading layer.
        """
        if named:
            args = self._in_order(args, named)
        serial, variant, args = self._prepare(args)
        if threads == 1:
            return serial(0, 1, *args)

        store = self._storer(variant, args) if layer_is_free() else None
        if store is None:
            faults = _run_on_pool(serial, args, threads)
        else:
            faults = _run_on_layer(store, args, threads)
        if FAILED in faults:
            raise IndexError(f"The kernel {self._function.__name__} went out of bounds.")
        return functools.reduce(operator.or_, faults)

    def for_types_of(self, *args: Any, **named: Any) -> _Compiled:
        """Return the compiled function for arguments like these, to spare many small calls work.

        That function takes `thread` and `threads` first, and named tuples as bare ones.
        """
        if named:
            args = self._in_order(args, named)
        serial, _, _ = self._prepare(args)
        return serial

    def _in_order(self, args: _Arguments, named: dict[str, Any]) -> _Arguments:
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

    def _prepare(self, args: _Arguments) -> tuple[_Compiled, Hashable, _Arguments]:
        """Return the compiled function for `args`, its variant, and `args` as it takes them."""
        variant = _variant_of(args)
        for position in self._tuple_positions:
            members = args[position]
            if members is not None:
                variant += _variant_of(members)
                # Numba converts the members of bare tuples only.
                args = (*args[:position], tuple(members), *args[position + 1 :])
        serial = self._serial.get(variant)
        if serial is None:
            signature = (types.int64, types.int64, *self._numba_types(args))
            serial = compile_function(self._function, signature, parallel=False)
            # If another thread was first, it may hold the address of its copy, which must live on.
            serial = self._serial.setdefault(variant, serial)
        return serial, variant, args

    def _storer(self, variant: Hashable, args: _Arguments) -> _Compiled | None:
        """Return the function that stores calls to a variant, or None if this Numba has no way.

        It takes `args` and an array to store them in, and returns the address of their relay.
        """
        if variant not in self._parallel:
            signature = (types.int64, types.Tuple(self._numba_types(args)), _INT64_VECTOR)
            with compiling:
                try:
                    address = address_of(self._serial[variant])
                    store_any = compile_function(_store, signature, parallel=False)
                    store = functools.partial(store_any, address)
                except Exception:
                    store = None
                # If another thread was first, its relay may be running.
                self._parallel.setdefault(variant, store)
        return self._parallel[variant]

    def _numba_types(self, args: _Arguments) -> list[Any]:
        """Return the Numba type for which each argument is compiled."""
        return [
            _numba_type(value, writable=writable)
            for value, writable in zip(args, self._writable, strict=True)
        ]


def _is_named_tuple(annotation: Any) -> bool:
    """Return whether `annotation` is a named tuple's class, or a union that has one."""
    return any(hasattr(member, "_fields") for member in (annotation, *get_args(annotation)))


def _variant_of(values: _Arguments) -> tuple[Hashable, ...]:
    """Return the dtype of each array and the class of any other value, as a quick key."""
    return tuple(
        [value.dtype if isinstance(value, np.ndarray) else type(value) for value in values]
    )


def _numba_type(value: Any, *, writable: bool) -> Any:
    """Return the Numba type for an argument, which the kernel writes to or only reads.

    An array's own layout and writability are ignored, or each would be compiled apart.
    """
    if isinstance(value, tuple):
        return types.Tuple([_numba_type(member, writable=writable) for member in value])
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    layout = "C" if writable or value.ndim == 1 else "A"
    return types.Array(numba.from_dtype(value.dtype), value.ndim, layout, readonly=not writable)


def _run_on_pool(serial: _Compiled, args: _Arguments, threads: int) -> list[int]:
    """Run a compiled kernel on Python threads, and return the fault flags of each."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda thread: serial(thread, threads, *args), range(threads)))


def _run_on_layer(store: _Compiled, args: _Arguments, threads: int) -> list[int]:
    """Store a call, run it on Numba's threads, and return the fault flags of each.

    The caller's own setting of Numba's thread count is left as it was.
    """
    call = np.empty(CALL_LENGTH, np.int64)
    relay = store(args, call)
    faults = np.zeros(threads, np.int64)
    callers_threads = numba.get_num_threads()
    try:
        if threads != callers_threads:
            numba.set_num_threads(threads)
        _parallel_loop()(relay, call, faults)
    finally:
        if threads != callers_threads:
            numba.set_num_threads(callers_threads)
    return faults.tolist()


@functools.cache
def _parallel_loop() -> _Compiled:
    """Return `_in_parallel`, compiled."""
    signature = (types.int64, _INT64_VECTOR, _INT64_VECTOR)
    return compile_function(_in_parallel, signature, parallel=True)


def _in_parallel(relay: int, call: Array, faults: Array) -> int:
    """Make a stored `call` once for each item of `faults`, which gets that thread's flags."""
    threads = len(faults)
    for thread in prange(threads):
        faults[thread] = make_call(relay, call.ctypes.data, thread, threads)
    return 0


def _store(address: int, args: _Arguments, memory: Array) -> int:
    """Call the intrinsic `store_call`, which only compiled code can."""
    return store_call(address, args, memory)
