"""A kernel that is compiled for one set of types, and how it runs on several threads.

Its address and its arguments are stored in an array, and the one parallel loop of the package calls
it from each of Numba's threads. So no kernel is compiled twice, and the loop, which is slow to
compile, is compiled once. Where that loop cannot be used, a pool of Python threads does the same,
since kernels release the GIL.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numba import prange, types

from fastmetrics._jit.compiler import compile_function, compiling, is_on_disk
from fastmetrics._jit.internals import (
    CALL_LENGTH,
    FAILED,
    address_of,
    is_jit_disabled,
    pool_size,
    store_call,
)
from fastmetrics._jit.simd import make_call
from fastmetrics._jit.threads import layer_is_free, run_on_pool
from fastmetrics._support.types import Array

_Arguments: TypeAlias = tuple[Any, ...]
_Compiled: TypeAlias = Callable[..., int]

_INT64_VECTOR = types.int64[::1]


class StoredCall(NamedTuple):
    """The memory that holds a call, and the address of the relay that can make it."""

    memory: Array
    relay: int


class Variant:
    """The machine code of a kernel, for arguments of the Numba types `arg_types`.

    Attributes
    ----------
    serial
        The compiled function, which takes `thread` and `threads` before those arguments.
    """

    def __init__(self, serial: _Compiled, arg_types: Sequence[Any]) -> None:
        self.serial = serial
        self._arg_types = arg_types
        self._has_tried_storing = False
        self._store: _Compiled | None = None

    def run(self, threads: int, args: _Arguments) -> int:
        """Run the kernel on several threads, and return the fault flags of them all."""
        call = self.store(args) if layer_is_free() else None
        if call is None:
            faults = run_on_pool(lambda thread: self.serial(thread, threads, *args), threads)
        else:
            faults = _run_on_layer(call, threads)
        if FAILED in faults:
            raise IndexError(f"The kernel {self.serial.__name__} went out of bounds.")
        return functools.reduce(operator.or_, faults)

    def store(self, args: _Arguments) -> StoredCall | None:
        """Store a call, which lasts only as long as `args` do, or return None if none can be."""
        store = self._storer()
        if store is None:
            return None
        memory = np.empty(CALL_LENGTH, np.int64)
        return StoredCall(memory, relay=store(args, memory))

    def _storer(self) -> _Compiled | None:
        """Return the function that stores calls to this variant, or None if this Numba has no way.

        It takes the arguments and an array to store them in, and returns the address of their
        relay.
        """
        if self._has_tried_storing:
            return self._store
        with compiling:
            if not self._has_tried_storing:  # Another thread may have been first.
                self._store = self._compile_storer()
                self._has_tried_storing = True
        return self._store

    def _compile_storer(self) -> _Compiled | None:
        signature = (types.int64, types.Tuple(self._arg_types), _INT64_VECTOR)
        try:
            address = address_of(self.serial)
            store_any = compile_function(_store, "_store", signature, parallel=False)
        except Exception:
            return None
        return functools.partial(store_any, address)


def make_variant(
    function: FunctionType,
    name: str,
    args: _Arguments,
    writable: Sequence[bool],
    *,
    may_compile: bool,
) -> Variant | None:
    """Return the variant of a kernel for arguments like `args`, or None if there is to be none.

    That is so if it would have to be compiled and may not be, or if NUMBA_DISABLE_JIT is set.
    `name` is how its files start, and `writable` says which arguments it writes to.
    """
    if is_jit_disabled():
        return None
    arg_types = [
        _numba_type(value, writable=is_written)
        for value, is_written in zip(args, writable, strict=True)
    ]
    signature = (types.int64, types.int64, *arg_types)
    if not (may_compile or is_on_disk(function, name, signature)):
        return None
    return Variant(compile_function(function, name, signature, parallel=False), arg_types)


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


def _run_on_layer(call: StoredCall, threads: int) -> list[int]:
    """Make a stored call on Numba's threads, and return the fault flags of each.

    The caller's own setting of Numba's thread count is left as it was.
    """
    faults = np.zeros(threads, np.int64)
    callers_threads = numba.get_num_threads()
    try:
        if threads != callers_threads:
            numba.set_num_threads(min(threads, pool_size()))
        _parallel_loop()(call.relay, call.memory, faults)
    finally:
        if threads != callers_threads:
            numba.set_num_threads(callers_threads)
    return faults.tolist()


@functools.cache
def _parallel_loop() -> _Compiled:
    """Return `_in_parallel`, compiled."""
    signature = (types.int64, _INT64_VECTOR, _INT64_VECTOR)
    return compile_function(_in_parallel, "_in_parallel", signature, parallel=True)


def _in_parallel(relay: int, call: Array, faults: Array) -> int:
    """Make a stored `call` once for each item of `faults`, which gets that thread's flags."""
    threads = len(faults)
    for thread in prange(threads):
        faults[thread] = make_call(relay, call.ctypes.data, thread, threads)
    return 0


def _store(address: int, args: _Arguments, memory: Array) -> int:
    """Call the intrinsic `store_call`, which only compiled code can."""
    return store_call(address, args, memory)
