"""Compile one function for one signature, through a disk cache that cannot break a call.

A kernel's helpers are plain functions, which `marks` has listed. Numba compiles them as part of
each kernel that calls them.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding
from numba.extending import register_jitable

from fastmetrics._jit import lowering, marks
from fastmetrics._jit.cache import is_stored, with_digest
from fastmetrics._jit.fingerprint import fingerprint, source_digest
from fastmetrics._jit.internals import (
    code_settings,
    compile_only,
    keep_on_disk,
    known_options,
)

# Kernels allocate nothing, so they need no reference counts, and never divide by zero.
# Nothing calls them from C, and a wrapper for that would compile each body once more.
_LEAN = {"error_model": "numpy", **known_options(_nrt=False, no_cfunc_wrapper=True)}
_INLINED = known_options(forceinline=True)
_PARALLEL = {"parallel": True, **known_options(no_cfunc_wrapper=True)}

_PATIENCE = 1.0  # the seconds after which a terminal is told why it waits

compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit Numba's locks held, and wait for ever.
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )


def compile_function(
    function: FunctionType, stem: str, arguments: tuple[Any, ...], *, parallel: bool
) -> Callable[..., int]:
    """Return `function` compiled for the Numba types in `arguments`, or loaded from the disk.

    The result releases the GIL, takes only those types, and returns an int64. With `parallel`, its
    `prange` loops run on Numba's threading layer. The names of its files start with `stem`.
    """
    options = _PARALLEL if parallel else _LEAN
    with compiling:
        _register_helpers()
        name = _variant_name(function, stem, arguments)
        variant = FunctionType(function.__code__, function.__globals__, name)
        variant.__qualname__ = name
        dispatcher = numba.njit(nogil=True, **options)(variant)
        keep_on_disk(dispatcher)
        with _explaining_a_wait():
            compile_only(dispatcher, numba.int64(*arguments))
        return dispatcher


def is_on_disk(function: FunctionType, stem: str, arguments: tuple[Any, ...]) -> bool:
    """Return whether `compile_function` would find its result in the cache."""
    return is_stored(_variant_name(function, stem, arguments))


def _register_helpers() -> None:
    """Tell Numba of the functions that have been marked since it was last told."""
    while marks.waiting:
        function, is_inlined = marks.waiting.pop()
        options = _LEAN | _INLINED if is_inlined else _LEAN
        register_jitable(**options)(function)


def _variant_name(function: FunctionType, stem: str, arguments: tuple[Any, ...]) -> str:
    """Return the name under which `function` is cached for these types, which is its cache key.

    Each variant gets a name, and so cache files, of its own. Cache writers take no lock, and two
    that share an index can leave one signature pointing at another's code. The name also covers
    what Numba's cache overlooks: callees and constants in other files, its settings and the CPU.
    """
    settings = f"{_compiler_and_cpu()}{arguments}"
    return with_digest(stem, fingerprint(function) + settings.encode())


@functools.cache
def _compiler_and_cpu() -> str:
    """Return a description of all that shapes machine code, apart from the kernel itself."""
    ours = (source_digest(__name__), source_digest(lowering.__name__), _LEAN, _INLINED)
    numbas = (numba.__version__, code_settings())
    cpu = (binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())
    return repr((ours, numbas, cpu))


@contextmanager
def _explaining_a_wait() -> Iterator[None]:
    """Say that kernels are being compiled if the body is slow, since loading them is quick."""
    timer = threading.Timer(_PATIENCE, _announce_compiling)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@functools.cache
def _announce_compiling() -> None:
    """Tell a terminal, at most once, that kernels are being compiled."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "fastmetrics: compiling kernels for these types. Later runs load them from disk.",
            file=sys.stderr,
        )
