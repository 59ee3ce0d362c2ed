"""Compile one function for one signature, through a disk cache that cannot break a call."""

import functools
import hashlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.extending import register_jitable

from fastmetrics._jit.fingerprint import fingerprint, source_digest
from fastmetrics._jit.internals import keep_on_disk, known_options

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, and never divide by zero.
# Nothing calls them from C, and a wrapper for that would compile each body once more.
_LEAN = {"error_model": "numpy", **known_options(_nrt=False, no_cfunc_wrapper=True)}
_INLINED = known_options(forceinline=True)
_PARALLEL = {"parallel": True, **known_options(no_cfunc_wrapper=True)}
_PATIENCE = 1.0  # seconds

compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit Numba's locks held, and wait for ever.
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )


def helper(function: Function) -> Function:
    """Make `function` callable from kernels."""
    return cast(Function, register_jitable(**_LEAN)(function))


def inlined(function: Function) -> Function:
    """A `helper` for inner loops, which always melts into its caller."""
    return cast(Function, register_jitable(**_INLINED, **_LEAN)(function))


@functools.cache
def _target() -> str:
    config: Any = numba.config
    settings = (numba.__version__, config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES)
    return repr((settings, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()))


@functools.cache
def _say_why() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "fastmetrics: compiling kernels for these types. Later runs load them from disk.",
            file=sys.stderr,
        )


@contextmanager
def _saying_why() -> Iterator[None]:
    """Loading from the cache is quick, so a wait means a compilation."""
    timer = threading.Timer(_PATIENCE, _say_why)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def compile_function(function: Any, arguments: tuple[Any, ...], *, parallel: bool) -> Any:
    """A dispatcher for `function`, which returns an int64, and takes only these types.

    Each variant gets a name, and so cache files, of its own. Cache writers take no lock, and two
    that share an index can leave one signature pointing at another's code. The name also
    covers what Numba's cache overlooks: callees in other files, its settings and the CPU.
    """
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "fastmetrics' kernels use vector instructions, and cannot run uncompiled. "
            "Unset NUMBA_DISABLE_JIT."
        )
    with compiling:
        # This file says how helpers and kernels are compiled.
        settings = f"{source_digest(__name__)}{_LEAN}{_INLINED}{_target()}{arguments}"
        digest = hashlib.sha256(fingerprint(function) + settings.encode())
        name = f"{function.__name__}_{digest.hexdigest()[:16]}"
        variant = types.FunctionType(function.__code__, function.__globals__, name)
        variant.__qualname__ = name
        dispatcher: Any = numba.njit(nogil=True, **(_PARALLEL if parallel else _LEAN))(variant)
        keep_on_disk(dispatcher)
        with _saying_why():
            dispatcher.compile(numba.int64(*arguments))
        dispatcher.disable_compile()
        return dispatcher
