"""A digest of everything in this package that goes into a kernel's machine code.

Numba's disk cache notices an edit to a kernel's own file, but not to a helper or a constant in
another, and would then run stale code. The fingerprint follows the names in the kernel's bytecode
to the objects that they stand for, as the compiler does. So it does not matter how a name was
imported, no source is parsed, and a module that the kernel does not use plays no part.

A constant counts by its value. A function counts by its bytecode and by its whole source file,
which also holds its decorators. Other packages' objects count by their names alone.
"""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]


class _Summary(NamedTuple):
    """The digest of one function with its constants, and the functions that it refers to."""

    digest: bytes
    callees: list[FunctionType]


def fingerprint(function: FunctionType) -> bytes:
    """Return a digest of `function` and of all that it uses, directly or through other functions.

    The digest is the same in every process that runs the same code.
    """
    digest = hashlib.sha256()
    seen = {function}
    waiting = [function]
    while waiting:
        summary = _summarize(waiting.pop())
        digest.update(summary.digest)
        for callee in summary.callees:
            if callee not in seen:
                seen.add(callee)
                waiting.append(callee)
    return digest.digest()


@functools.cache
def source_digest(module: str) -> str:
    """Return a digest of the file of the imported module with this name."""
    path = getattr(sys.modules[module], "__file__", None)
    source = Path(path).read_bytes() if path else b""
    return hashlib.sha256(source).hexdigest()


@functools.cache
def _summarize(function: FunctionType) -> _Summary:
    """Digest one function and the values that it names, and list the functions among those."""
    codes = list(_nested_codes(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    scope = function.__globals__
    used = [
        source_digest(function.__module__),
        # The file may have been edited since it was imported, so the bytecode counts too.
        [(code.co_code, code.co_names, code.co_consts) for code in codes],
        {name: scope[name] for name in names if name in scope},
        [module for code in codes for module in _imported_by(code, scope)],
        [cell.cell_contents for cell in function.__closure__ or ()],
        function.__defaults__,
        function.__kwdefaults__,
    ]
    describer = _Describer(names)
    text = describer.describe(used)
    return _Summary(hashlib.sha256(text.encode()).digest(), describer.functions)


def _nested_codes(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function and class that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_codes(constant)


def _imported_by(code: CodeType, scope: dict[str, Any]) -> Iterator[ModuleType]:
    """Yield the modules of this package that import statements inside `code` would give."""
    opcodes = code.co_code[::2]
    if _IMPORT_NAME not in opcodes:  # disassembling is slow, and seldom needed
        return
    steps = [step for step in dis.get_instructions(code) if step.opcode != dis.EXTENDED_ARG]
    for position, step in enumerate(steps):
        if step.opcode != _IMPORT_NAME:
            continue
        # The two steps before an import load its number of leading dots, and its list of names.
        dots = steps[position - 2].argval
        members = steps[position - 1].argval
        if dots or _is_ours(step.argval):
            with suppress(ImportError):
                yield __import__(step.argval, scope, fromlist=members, level=dots)


def _is_ours(module: str | None) -> bool:
    """Return whether the module with this name belongs to this package."""
    return module is not None and module.partition(".")[0] == _PACKAGE


class _Describer:
    """Turns the values that one function uses into text that is the same in every process.

    `names` are the names in the function's bytecode, and so the only attributes that it can read
    from a module or a class. This package's functions that are met are collected in `functions`.
    """

    def __init__(self, names: list[str]) -> None:
        self.functions: list[FunctionType] = []
        self._names = names
        self._opened: set[int] = set()

    def describe(self, value: Any) -> str:
        """Return the text for any value."""
        if value is None or isinstance(value, str | bytes | int | float | np.generic):
            return repr(value)
        if isinstance(value, tuple | list):
            members = ", ".join([self.describe(member) for member in value])
            return f"{getattr(value, '_fields', '')}({members})"
        if isinstance(value, dict):
            return self.describe(list(value.items()))
        if isinstance(value, set | frozenset):
            return self.describe(sorted(value, key=repr))
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, CodeType):
            return value.co_name
        if isinstance(value, ModuleType):
            return value.__name__ + self._attributes(value, value.__name__)
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        if hasattr(value, "__name__"):
            return self._definition(value)
        owner: Any = type(value)
        if owner.__repr__ is object.__repr__:  # which would show an address
            return self._definition(owner) + self._attributes(value, owner.__module__)
        return repr(value)

    def _definition(self, value: Any) -> str:
        """Return the text for a function, an intrinsic or a class, and collect its functions."""
        module = getattr(value, "__module__", "")
        name = f"{module}.{value.__name__}"
        if not _is_ours(module):
            return name
        if isinstance(value, type):
            self.functions += _functions_of(value, module)
            return name + source_digest(module) + self._attributes(value, module)
        function = inspect.unwrap(value)
        if isinstance(function, FunctionType):
            self.functions.append(function)
        if type(value).__module__.startswith("numba."):
            # A module of intrinsics also registers types and operators, to which no name leads.
            self.functions += _functions_of(sys.modules[module], module)
        return name

    def _attributes(self, owner: Any, module: str) -> str:
        """Return the text for the attributes that the function may read from `owner`."""
        if not _is_ours(module) or id(owner) in self._opened:
            return ""
        self._opened.add(id(owner))
        held = getattr(owner, "__dict__", {})
        return self.describe({name: held[name] for name in self._names if name in held})


@functools.cache
def _functions_of(owner: Any, module: str) -> list[FunctionType]:
    """Return the plain functions of a module or a class that are defined in `module`."""
    functions = [value for value in vars(owner).values() if isinstance(value, FunctionType)]
    return [function for function in functions if function.__module__ == module]
