"""Every use of what Numba does not promise to keep, so that a new release breaks one file at most.

Most of it has a way out. If a later Numba moves its cache classes, its compiler options or its
compiled functions' addresses, kernels lose their disk cache, a little of their speed or their fast
launch, and still give results. The last two sections have none: they use Numba's settings and its
representation of arrays, without which no vector can be loaded.
"""

import functools
import hashlib
import importlib
import pickle
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastmetrics._jit.cache import cache_folder

# What `make_call` gives for a kernel that raised, which only NUMBA_BOUNDSCHECK makes it do.
FAILED = -1
# The length of the int64 array that holds a stored call.
CALL_LENGTH = 256

_INT64 = ir.IntType(64)
_INT64_BYTES = 8
# A relay takes the address of a stored call, `thread` and `threads`, and returns fault flags.
_RELAY = ir.FunctionType(_INT64, [_INT64, _INT64, _INT64])


def _private(module: str, name: str) -> Any:
    """Return `numba.core.<module>.<name>`, or raise if it has moved."""
    return getattr(importlib.import_module(f"numba.core.{module}"), name)


# Compiling and caching


def known_options(**options: Any) -> dict[str, Any]:
    """Return those of these undocumented compiler options that this Numba has."""
    with suppress(Exception):
        known = _private("cpu", "CPUTargetOptions")
        return {name: value for name, value in options.items() if hasattr(known, name)}
    return {}


def compile_only(dispatcher: Any, signature: Any) -> None:
    """Compile `dispatcher` for `signature`, and have it convert later arguments to those types."""
    dispatcher.compile(signature)
    with suppress(AttributeError):
        dispatcher.disable_compile()


def keep_on_disk(dispatcher: Any) -> None:
    """Give `dispatcher` a disk cache, if this Numba allows it and some folder is writable."""
    with suppress(Exception):
        cache_class = _cache_class()
        dispatcher._cache = cache_class(dispatcher.py_func)


@functools.cache
def _cache_class() -> Any:
    """Return a subclass of Numba's disk cache that checks its files and never raises.

    The classes are made on demand, because their bases may be missing.
    """
    dumps = _private("serialize", "dumps")
    runtime = _private("runtime", "rtsys")
    numbas_entry: Any = _private("caching", "CompileResultCacheImpl")
    numbas_cache: Any = _private("caching", "FunctionCache")
    (numbas_locator,) = [
        locator for locator in numbas_entry._locator_classes if "UserWide" in locator.__name__
    ]

    class Locator(numbas_locator):  # type: ignore[valid-type]
        """Keeps every variant in `cache_folder`, wherever the package is installed."""

        def get_cache_path(self) -> str:
            """Return the folder."""
            return str(cache_folder())

        def get_source_stamp(self) -> int:
            """Return a constant. A variant's name covers its source, and outlasts a reinstall."""
            return 0

    class ChecksummedEntry(numbas_entry):
        """Stores a checksum with machine code, which could be damaged and still unpickle."""

        _locator_classes = (Locator,)

        def reduce(self, result: Any) -> tuple[bytes, bytes]:
            """Return the checksum and the pickle of a compiled function."""
            payload = dumps(super().reduce(result))
            return hashlib.sha256(payload).digest(), payload

        def rebuild(self, context: Any, entry: tuple[bytes, bytes]) -> Any:
            """Return the compiled function, or None if it does not match its checksum."""
            digest, payload = entry
            if hashlib.sha256(payload).digest() != digest:
                return None
            return super().rebuild(context, pickle.loads(payload))

    class ForgivingCache(numbas_cache):
        """A cache whose failure costs a compilation and nothing else."""

        _impl_class = ChecksummedEntry

        def load_overload(self, signature: Any, context: Any) -> Any:
            """Return the stored function, or None if there is none that can be read."""
            with suppress(Exception):
                # The inherited method first imports all that compiling needs, SciPy included.
                runtime.initialize(context)
                return self._load_overload(signature, context)
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            """Store a compiled function, if that is possible."""
            with suppress(Exception):
                self.flush()  # saving reads the index first, which may be the damaged file
                super().save_overload(signature, result)

    return ForgivingCache


# Calling a kernel by its address, so that one parallel loop serves all and is compiled once


def address_of(dispatcher: Any) -> int:
    """Return the address of the machine code of a dispatcher's one signature.

    This raises if Numba hides the address, or if the code is not safe to call by it.
    """
    if not known_options(_nrt=False):
        raise RuntimeError("The kernel would count references that a stored call does not hold.")
    (compiled,) = dispatcher.overloads.values()
    with _private("compiler_lock", "global_compiler_lock"):
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def store_call(typing: Any, address: Any, args: Any, memory: Any) -> Any:
    """Write a kernel's `address` and its tuple of `args` to `memory`, of CALL_LENGTH int64s.

    Return the address of a relay for `make_call`: a function that knows the types of these
    arguments, and so can read them back and call the kernel.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address_value, args_value, memory_value = values
        record_type = ir.LiteralStructType([_INT64, args_value.type])
        assert context.get_abi_sizeof(record_type) <= _INT64_BYTES * CALL_LENGTH
        data, _ = array_memory(context, builder, memory, memory_value)
        pair = types.Tuple([address, args])
        record = context.make_tuple(builder, pair, [address_value, args_value])
        destination = builder.bitcast(data, record_type.as_pointer())
        builder.store(record, destination, align=_INT64_BYTES)
        relay = _define_relay(context, builder.module, record_type, args)
        return builder.ptrtoint(relay, _INT64)

    return types.int64(address, args, memory), generate


def _define_relay(context: Any, module: Any, record_type: Any, arg_types: Any) -> Any:
    """Add to an LLVM `module` a relay for stored calls of `record_type`, and return it.

    `arg_types` are the Numba types of the kernel's arguments after `thread` and `threads`.
    """
    relay = ir.Function(module, _RELAY, module.get_unique_name("relay"))
    relay.linkage = "internal"
    builder = ir.IRBuilder(relay.append_basic_block())
    memory, thread, threads = relay.args

    record = builder.load(builder.inttoptr(memory, record_type.as_pointer()), align=_INT64_BYTES)
    address = builder.extract_value(record, 0)
    args = [builder.extract_value(record, [1, position]) for position in range(len(arg_types))]

    all_types = (types.int64, types.int64, *arg_types)
    kernel_type = context.call_conv.get_function_type(types.int64, all_types)
    kernel = builder.inttoptr(address, kernel_type.as_pointer())
    status, faults = context.call_conv.call_function(
        builder, kernel, types.int64, all_types, [thread, threads, *args]
    )
    builder.ret(builder.select(status.is_error, _INT64(FAILED), faults))
    return relay


def call_relay(builder: Any, address: Any, args: list[Any]) -> Any:
    """Emit a call to the relay at `address`, and return its result."""
    return builder.call(builder.inttoptr(address, _RELAY.as_pointer()), args)


# Numba's settings


def is_jit_disabled() -> bool:
    """Return whether NUMBA_DISABLE_JIT is set."""
    return bool(numba.config.DISABLE_JIT)


def code_settings() -> tuple[object, ...]:
    """Return the settings that change the machine code, and that Numba's cache overlooks."""
    return numba.config.BOUNDSCHECK, numba.config.CPU_NAME, numba.config.CPU_FEATURES


def has_avx512(context: Any) -> bool:
    """Return whether the code that a `context` generates may use AVX-512."""
    with suppress(Exception):
        _, _, features = context.codegen().magic_tuple()
        return "+avx512f" in features.split(",")
    return False


def pool_size() -> int:
    """Return the most threads that Numba's threading layer can run."""
    return numba.config.NUMBA_NUM_THREADS


# Arrays, as an intrinsic's code generator sees them


def array_memory(context: Any, builder: Any, array_type: Any, array: Any) -> tuple[Any, Any]:
    """Return a pointer to the first item of `array`, and its number of items, as LLVM values."""
    fields = context.make_array(array_type)(context, builder, array)
    return fields.data, fields.nitems


def array_over(context: Any, builder: Any, array_type: Any, data: Any, size: int) -> Any:
    """Return a contiguous array of the `size` items at the pointer `data`, which it doesn't own."""
    item_bytes = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    length = context.get_constant(types.intp, size)
    stride = context.get_constant(types.intp, item_bytes)
    fields = context.make_array(array_type)(context, builder)
    context.populate_array(
        fields, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None
    )
    return fields._getvalue()


def check_index(context: Any, builder: Any, index: Any, size: Any) -> None:
    """Under NUMBA_BOUNDSCHECK, emit code that raises unless `index` is below `size`."""
    with suppress(AttributeError, ImportError):
        if context.enable_boundscheck:
            _private("cgutils", "do_boundscheck")(context, builder, index, size)
