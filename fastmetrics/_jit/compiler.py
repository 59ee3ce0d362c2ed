"""Compile one function for one signature, through a disk cache that cannot break a call.

Nothing is compiled on import. A kernel's helpers are plain functions, marked with `helper` or
`inlined`, which Numba compiles as part of each kernel that calls them.
"""

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.extending import register_jitable

from fastmetrics._jit.fingerprint import fingerprint, source_digest
from fastmetrics._jit.internals import (
    code_settings,
    compile_only,
    is_jit_disabled,
    keep_on_disk,
    known_options,
)

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, and never divide by zero.
# Nothing calls them from C, and a wrapper for that would compile each body once more.
_LEAN = {"error_model": "numpy", **known_options(_nrt=False, no_cfunc_wrapper=True)}
_INLINED = known_options(forceinline=True)
_PARALLEL = {"parallel": True, **known_options(no_cfunc_wrapper=True)}

_PATIENCE = 1.0  # the seconds after which a terminal is told why it waits
_DIGITS_IN_NAME = 16

compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit Numba's locks held, and wait for ever.
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )


def helper(function: Function) -> Function:
    """Make `function` callable from kernels. It stays a plain Python function."""
    return cast(Function, register_jitable(**_LEAN)(function))


def inlined(function: Function) -> Function:
    """Make `function` a `helper` that is always inlined in its caller, as inner loops need."""
    return cast(Function, register_jitable(**_INLINED, **_LEAN)(function))


def compile_function(
    function: FunctionType, arguments: tuple[Any, ...], *, parallel: bool
) -> Callable[..., int]:
    """Return `function` compiled for the Numba types in `arguments`, or loaded from the disk.

    The result releases the GIL, takes only those types, and returns an int64. With `parallel`, its
    `prange` loops run on Numba's threading layer.
    """
    if is_jit_disabled():
        raise RuntimeError(
            "fastmetrics' kernels use vector instructions, and cannot run uncompiled. "
            "Unset NUMBA_DISABLE_JIT."
        )
    options = _PARALLEL if parallel else _LEAN
    with compiling:
        name = _variant_name(function, arguments)
        variant = FunctionType(function.__code__, function.__globals__, name)
        variant.__qualname__ = name
        dispatcher = numba.njit(nogil=True, **options)(variant)
        keep_on_disk(dispatcher)
        with _explaining_a_wait():
            compile_only(dispatcher, numba.int64(*arguments))
        return dispatcher


def _variant_name(function: FunctionType, arguments: tuple[Any, ...]) -> str:
    """Return the name under which `function` is cached for these types, which is its cache key.

    Each variant gets a name, and so cache files, of its own. Cache writers take no lock, and two
    that share an index can leave one signature pointing at another's code. The name also covers
    what Numba's cache overlooks: callees and constants in other files, its settings and the CPU.
    """
    settings = f"{_compiler_and_cpu()}{arguments}"
    digest = hashlib.sha256(fingerprint(function) + settings.encode()).hexdigest()
    return f"{function.__name__}_{digest[:_DIGITS_IN_NAME]}"


@functools.cache
def _compiler_and_cpu() -> str:
    """Return a description of all that shapes machine code, apart from the kernel itself."""
    ours = (source_digest(__name__), _LEAN, _INLINED)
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
