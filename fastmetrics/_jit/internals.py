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

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

FAILED = -1  # in place of fault flags; only NUMBA_BOUNDSCHECK makes a kernel raise
CALL_WORDS = 256

_INT64 = ir.IntType(64)
_RELAY = ir.FunctionType(_INT64, [_INT64] * 3)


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
    if not known_options(_nrt=False):
        raise RuntimeError("The kernel would count references that a stored call does not hold.")
    (compiled,) = dispatcher.overloads.values()
    with _private("compiler_lock", "global_compiler_lock"):
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def store_call(typing: Any, address: Any, args: Any, memory: Any) -> Any:
    """Write a kernel's address and arguments to `memory`. Returns an address for `make_call`.

    One parallel loop then serves every kernel, and is compiled once.
    """
    kinds = (types.int64, types.int64, *args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record = ir.LiteralStructType([_INT64, values[1].type])
        data = context.make_array(memory)(context, builder, values[2]).data
        size = context.get_abi_sizeof(record)
        assert size <= 8 * CALL_WORDS
        builder.store(
            context.make_tuple(builder, types.Tuple([address, args]), values[:2]),
            builder.bitcast(data, record.as_pointer()),
            align=8,
        )

        relay = ir.Function(builder.module, _RELAY, builder.module.get_unique_name("relay"))
        relay.linkage, inner = "internal", ir.IRBuilder(relay.append_basic_block())
        stored = inner.load(inner.inttoptr(relay.args[0], record.as_pointer()), align=8)
        pointer = context.call_conv.get_function_type(types.int64, kinds).as_pointer()
        arguments = [inner.extract_value(stored, [1, n]) for n in range(len(args))]
        status, faults = context.call_conv.call_function(
            inner,
            inner.inttoptr(inner.extract_value(stored, 0), pointer),
            types.int64,
            kinds,
            [*relay.args[1:], *arguments],
        )
        inner.ret(inner.select(status.is_error, _INT64(FAILED), faults))
        return builder.ptrtoint(relay, _INT64)

    return types.int64(address, args, memory), generate


@intrinsic
def make_call(typing: Any, relay: Any, memory: Any, thread: Any, threads: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _RELAY.as_pointer()), values[1:])

    return types.int64(*[types.int64] * 4), generate


def check_index(context: Any, builder: Any, index: Any, size: Any) -> None:
    """Under NUMBA_BOUNDSCHECK."""
    with suppress(AttributeError, ImportError):
        if context.enable_boundscheck:
            _private("cgutils", "do_boundscheck")(context, builder, index, size)
