"""Compile one function for one signature, through a disk cache that cannot break a call."""

import functools
import hashlib
import os
import pickle
import threading
import types
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, and never divide by zero.
# Nothing calls them from C, and a wrapper for that would compile each body once more.
_LEAN = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit Numba's locks held, and wait for ever.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def helper(function: Function) -> Function:
    """Make `function` callable from kernels."""
    return cast(Function, register_jitable(**_LEAN)(function))


def inlined(function: Function) -> Function:
    """A `helper` for inner loops, which always melts into its caller."""
    return cast(Function, register_jitable(forceinline=True, **_LEAN)(function))


class _ChecksummedEntry(caching.CompileResultCacheImpl):
    """Damaged machine code can still unpickle, and would then be run."""

    # NUMBA_CACHE_DIR, or else the user's cache folder. Files within the package would outlive it.
    _locator_classes = tuple(
        locator
        for locator in caching.CacheImpl._locator_classes
        if locator.__name__.lstrip("_").startswith("User")
    )

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return hashlib.sha256(payload).digest(), payload

    def rebuild(self, context: Any, entry: tuple[bytes, bytes]) -> Any:
        digest, payload = entry
        if hashlib.sha256(payload).digest() != digest:
            return None
        return super().rebuild(context, pickle.loads(payload))


class _ForgivingCache(caching.FunctionCache):
    """A cache that fails costs a compilation and nothing else."""

    _impl_class = _ChecksummedEntry

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            # The inherited method first imports all that compiling needs, SciPy included.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            self.flush()  # saving reads the index first, which may be the damaged file
            super().save_overload(signature, result)


@functools.cache
def _build_id() -> bytes:
    """What Numba's own cache key leaves out: callees in other files, its settings and the CPU."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    config: Any = numba.config
    settings = (numba.__version__, config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES)
    host = binding.get_host_cpu_name(), sorted(binding.get_host_cpu_features().items())
    return hashlib.sha256(sources + repr((settings, host)).encode()).digest()


def compile_function(function: Any, arguments: tuple[Any, ...], *, parallel: bool) -> Any:
    """A dispatcher for `function`, which returns an int64, and takes only these types.

    Each variant gets a name, and so cache files, of its own. Cache writers take no lock, and two
    that share an index can leave one signature pointing at another's code.
    """
    with _compiling:
        digest = hashlib.sha256(_build_id() + repr((function.__module__, arguments)).encode())
        name = f"{function.__name__}_{digest.hexdigest()[:16]}"
        variant = types.FunctionType(function.__code__, function.__globals__, name)
        variant.__qualname__ = name
        options = {"parallel": True, "no_cfunc_wrapper": True} if parallel else _LEAN
        dispatcher: Any = numba.njit(nogil=True, **options)(variant)
        with suppress(RuntimeError, OSError):  # no folder is writable
            dispatcher._cache = _ForgivingCache(variant)
        dispatcher.compile(numba.int64(*arguments))
        dispatcher.disable_compile()
        return dispatcher


def address_of(dispatcher: Any) -> int:
    """Where the machine code of a `compile_function` result starts."""
    (compiled,) = dispatcher.overloads.values()
    with _compiling, global_compiler_lock:
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
