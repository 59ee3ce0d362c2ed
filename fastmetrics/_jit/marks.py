"""Mark the functions that kernels may call, without importing Numba.

Importing Numba takes longer than most small jobs, so marked functions only wait in a list here.
The compiler hands them to Numba when it has a kernel to compile.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Marked(NamedTuple):
    """A function that kernels call, and whether it is always inlined in its callers."""

    function: Callable[..., Any]
    is_inlined: bool


# The marked functions that Numba has not been told of yet.
waiting: list[Marked] = []


def helper(function: Function) -> Function:
    """Make `function` callable from kernels. It stays a plain Python function."""
    waiting.append(Marked(function, is_inlined=False))
    return function


def inlined(function: Function) -> Function:
    """Make `function` a `helper` that is always inlined in its caller, as inner loops need."""
    waiting.append(Marked(function, is_inlined=True))
    return function
