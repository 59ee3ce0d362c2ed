"""Every use of what Numba does not promise to keep.

If a later Numba moves one of these, kernels lose their disk cache, their fast launch or a little
of their speed, and still give results.
"""

import functools
import hashlib
import importlib
import pickle
from contextlib import suppress
from typing import Any

from numba import types
from numba.extending import intrinsic

FAILED = -1  # in place of fault flags; only NUMBA_BOUNDSCHECK makes a kernel raise


def _private(module: str, name: str) -> Any:
    """Raises if it has moved."""
    return getattr(importlib.import_module(f"numba.core.{module}"), name)


def known_options(**options: Any) -> dict[str, Any]:
    """Those of these undocumented compiler options that this Numba has."""
    with suppress(Exception):
        known = _private("cpu", "CPUTargetOptions")
        return {name: value for name, value in options.items() if hasattr(known, name)}
    return {}


@functools.cache
def _cache_class() -> Any:
    dumps, runtime = _private("serialize", "dumps"), _private("runtime", "rtsys")
    entry_class: Any = _private("caching", "CompileResultCacheImpl")
    cache_class: Any = _private("caching", "FunctionCache")

    class ChecksummedEntry(entry_class):
        """Damaged machine code can still unpickle, and would then be run."""

        # NUMBA_CACHE_DIR, or else the user's cache folder. Files in the package would outlive it.
        _locator_classes = tuple(
            locator
            for locator in entry_class._locator_classes
            if locator.__name__.lstrip("_").startswith("User")
        )

        def reduce(self, result: Any) -> tuple[bytes, bytes]:
            payload = dumps(super().reduce(result))
            return hashlib.sha256(payload).digest(), payload

        def rebuild(self, context: Any, entry: tuple[bytes, bytes]) -> Any:
            digest, payload = entry
            if hashlib.sha256(payload).digest() != digest:
                return None
            return super().rebuild(context, pickle.loads(payload))

    class ForgivingCache(cache_class):
        """A cache that fails costs a compilation and nothing else."""

        _impl_class = ChecksummedEntry

        def load_overload(self, signature: Any, context: Any) -> Any:
            with suppress(Exception):
                # The inherited method first imports all that compiling needs, SciPy included.
                runtime.initialize(context)
                return self._load_overload(signature, context)
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            with suppress(Exception):
                self.flush()  # saving reads the index first, which may be the damaged file
                super().save_overload(signature, result)

    return ForgivingCache


def keep_on_disk(dispatcher: Any) -> None:
    with suppress(Exception):  # also if no folder is writable
        dispatcher._cache = _cache_class()(dispatcher.py_func)


def address_of(dispatcher: Any) -> int:
    """Where the machine code of a dispatcher's one signature starts. Raises if that is hidden."""
    (compiled,) = dispatcher.overloads.values()
    with _private("compiler_lock", "global_compiler_lock"):
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(typing: Any, address: Any, thread: Any, threads: Any, args: Any) -> Any:
    """Call a compiled kernel by its address. Linking it in would optimize it three more times."""
    kinds = (types.int64, types.int64, *args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        arguments = [*values[1:3], *(builder.extract_value(values[3], n) for n in range(len(args)))]
        status, faults = convention.call_function(
            builder, builder.inttoptr(values[0], pointer), types.int64, kinds, arguments
        )
        return builder.select(status.is_error, faults.type(FAILED), faults)

    return types.int64(types.int64, types.int64, types.int64, args), generate


def check_index(context: Any, builder: Any, index: Any, size: Any) -> None:
    """Under NUMBA_BOUNDSCHECK."""
    with suppress(AttributeError, ImportError):
        if context.enable_boundscheck:
            _private("cgutils", "do_boundscheck")(context, builder, index, size)
