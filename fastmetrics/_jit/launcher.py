"""Declare a kernel, and run it on one thread or many: in NumPy at first, and later compiled.

A kernel is a serial function that handles one thread's share of a job. It has a second form in
whole-array NumPy, with the same arguments and results, which serves until `payoff` finds the
machine code worth waiting for. Until then, Numba is not even imported.
"""

import functools
import operator
import time
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, get_args

import numpy as np

from fastmetrics._jit.cache import is_stored, with_digest
from fastmetrics._jit.marks import Function, inlined
from fastmetrics._jit.payoff import Account, Worth
from fastmetrics._jit.threads import run_on_pool

if TYPE_CHECKING:
    from fastmetrics._jit.variant import StoredCall, Variant

_Arguments: TypeAlias = tuple[Any, ...]
# The dtype of each array and the class of any other argument, which tell variants apart.
_Types: TypeAlias = tuple[Hashable, ...]

# The temporary arrays of a NumPy form stay in the cache if they have about so many items.
ITEMS_OF_A_RUN = 1 << 16
# `for_tile` packs three numbers into one, with so many bits for each.
_FIELD_BITS = 20
_FIELD_MASK = (1 << _FIELD_BITS) - 1


def kernel(*writes: str) -> Callable[[Callable[..., int]], "Kernel"]:
    """Return a decorator that declares a `Kernel`, which writes to the arguments named here."""
    return functools.partial(Kernel, writes=writes)


@inlined
def share(total: int, thread: int, threads: int) -> tuple[int, int]:
    """Return the start and the stop of one thread's share of `total` items.

    If `threads` comes from `for_tile`, they are those of one tile of that share.
    """
    tile = (threads >> _FIELD_BITS) & _FIELD_MASK
    tiles = (threads >> 2 * _FIELD_BITS) + 1
    part = thread * tiles + tile
    parts = (threads & _FIELD_MASK) * tiles
    start = total * part // parts
    stop = total * (part + 1) // parts
    return start, stop


@inlined
def for_tile(threads: int, tile: int, tiles: int) -> int:
    """Return what to give a kernel as `threads`, so that `share` narrows it to one tile."""
    return threads | (tile << _FIELD_BITS) | ((tiles - 1) << 2 * _FIELD_BITS)


def runs_in_share(total: int, thread: int, threads: int, *, width: int = 1) -> Iterator[slice]:
    """Yield a thread's `share` of `total` rows of `width` items, in runs that suit a NumPy form."""
    first, last = share(total, thread, threads)
    step = max(1, ITEMS_OF_A_RUN // max(1, width))
    for start in range(first, last, step):
        yield slice(start, min(last, start + step))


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
        self._numpy_form: Callable[..., int] | None = None
        self._variants: dict[_Types, Variant] = {}
        self._accounts: dict[_Types, Account] = {}
        self._not_on_disk: set[_Types] = set()

    def in_numpy(self, form: Function) -> Function:
        """Declare the kernel's NumPy form, which must give what the kernel gives.

        It gets `thread` and `threads`, and then every argument by keyword, with named tuples as
        they are. It need not touch a workspace. Any call may be its last, so a job that takes
        several calls may be finished by the compiled form, or begun by it. Floating-point errors
        are silent, as they are in compiled code.
        """
        self._numpy_form = form
        return form

    def __call__(self, threads: int, *args: Any, **named: Any) -> int:
        """Run the kernel on `threads` threads, and return the fault flags of them all.

        The kernel's arguments after `threads` may be given by position or by keyword. A number of
        threads above 1 must come from `threads_for`.
        """
        if named:
            args = self._in_order(args, named)
        types, bare_args = self._unpacked(args)
        variant = self._variants.get(types) or self._variant_if_it_pays(types, bare_args)
        if variant is None:
            return self._run_in_numpy(threads, args, self._accounts[types])
        if threads == 1:
            return variant.serial(0, 1, *bare_args)
        return variant.run(threads, bare_args)

    def prepare(self, threads: int, **named: Any) -> "Call":
        """Return a call of the kernel with these arguments, which is yet to be made."""
        return Call(self, threads, self._in_order((), named))

    def store(self, args: _Arguments) -> "StoredCall | None":
        """Return a call in the form that compiled code can make, or None if there is none yet."""
        types, bare_args = self._unpacked(args)
        variant = self._variants.get(types) or self._variant_if_it_pays(types, bare_args)
        return None if variant is None else variant.store(bare_args)

    def for_types_of(self, *args: Any, **named: Any) -> Callable[..., int] | None:
        """Return the compiled function for arguments like these, to spare many small calls work.

        That function takes `thread` and `threads` first, and named tuples as bare ones. The result
        is None while such calls are made in NumPy.
        """
        if named:
            args = self._in_order(args, named)
        types, _ = self._unpacked(args)
        variant = self._variants.get(types)
        return None if variant is None else variant.serial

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

    def _unpacked(self, args: _Arguments) -> tuple[_Types, _Arguments]:
        """Return the types of `args`, and `args` as compiled code takes them."""
        types = _types_of(args)
        for position in self._tuple_positions:
            members = args[position]
            if members is not None:
                types += _types_of(members)
                # Numba converts the members of bare tuples only.
                args = (*args[:position], tuple(members), *args[position + 1 :])
        return types, args

    def _variant_if_it_pays(self, types: _Types, args: _Arguments) -> "Variant | None":
        """Compile or load the variant for a call, or return None if NumPy should serve."""
        account = self._accounts.setdefault(types, Account())
        worth = account.worth_with(_most_items(args))
        if self._numpy_form is None:
            worth = Worth.COMPILING
        if worth is Worth.NOTHING or (worth is Worth.LOADING and types in self._not_on_disk):
            return None

        name = with_digest(self._function.__name__, repr(types).encode())
        variant = None
        if worth is Worth.COMPILING or is_stored(name):
            from fastmetrics._jit.variant import make_variant  # This imports Numba.

            variant = make_variant(
                self._function, name, args, self._writable, may_compile=worth is Worth.COMPILING
            )
        if variant is None:
            self._not_on_disk.add(types)
            return None
        # If another thread was first, it may hold the address of its copy, which must live on.
        return self._variants.setdefault(types, variant)

    def _run_in_numpy(self, threads: int, args: _Arguments, account: Account) -> int:
        """Run the NumPy form for each thread's share, and note how long that took."""
        form = self._numpy_form
        assert form is not None
        named = dict(zip(self._names, args, strict=True))

        def run_share(thread: int) -> int:
            with np.errstate(all="ignore"):
                return int(form(thread, threads, **named))

        start = time.perf_counter()
        faults = [run_share(0)] if threads == 1 else run_on_pool(run_share, threads)
        account.add_time(time.perf_counter() - start)
        return functools.reduce(operator.or_, faults)


class Call(NamedTuple):
    """A kernel, its number of threads and its other arguments."""

    kernel: Kernel
    threads: int
    args: _Arguments

    def run(self) -> int:
        """Make the call, and return its fault flags."""
        return self.kernel(self.threads, *self.args)


def _is_named_tuple(annotation: Any) -> bool:
    """Return whether `annotation` is a named tuple's class, or a union that has one."""
    return any(hasattr(member, "_fields") for member in (annotation, *get_args(annotation)))


def _types_of(values: _Arguments) -> _Types:
    """Return the dtype of each array and the class of any other value, as a quick key."""
    return tuple(
        [value.dtype if isinstance(value, np.ndarray) else type(value) for value in values]
    )


def _most_items(value: Any) -> int:
    """Return the size of the largest array in a value, which may be a tuple of tuples."""
    if isinstance(value, tuple):
        return max(map(_most_items, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 0
