"""Fixed-width vectors for kernels, lowered to LLVM's portable vector instructions.

LLVM sizes an auto-vectorized loop by its widest type, so byte tallies beside float32 scores get
a quarter of a register. With these types a kernel states its width. Operators act lane by lane
and wrap around; a scalar right operand takes the vector's type; comparisons give boolean vectors.

Only compiled code can call the functions that have no body here, and `lowering` generates their
code. A number of lanes or of items must be a constant, and an array must be contiguous.

A body does for a NumPy array what the generated code does for a vector. A helper that uses only
such functions and operators thus serves both forms of a kernel, and gives the same bits in each.
"""

from typing import Any, TypeAlias

import numpy as np

from fastmetrics._jit.marks import inlined
from fastmetrics._support.types import Array

Vector: TypeAlias = Any

# How many cells ahead a loop prefetches when it reads one stream of memory.
READ_AHEAD = 3072
# How many cells ahead it prefetches each of several streams that it reads side by side.
STREAM_AHEAD = 256


# Memory


def load(array: Array, start: int, lanes: int) -> Vector:
    """Return `array[start:start + lanes]` as a vector. All of those items must exist."""
    raise NotImplementedError


def load_padded(array: Array, start: int, lanes: int) -> Vector:
    """Return `array[start:start + lanes]` as a vector, with zeros past the array's end.

    `array[start]` must exist. A short end is copied to the stack, so nothing beyond it is read.
    """
    raise NotImplementedError


def store(array: Array, start: int, vector: Vector) -> None:
    """Write `vector` to `array[start:start + lanes]`. Their types must be the same."""
    raise NotImplementedError


def store_packed(array: Array, start: int, vector: Vector, bits: int) -> None:
    """Write the lanes whose `bits` are set to `array[start:]`, side by side and in order.

    As many items as the vector has lanes must exist, and the rest of them may be overwritten.
    """
    raise NotImplementedError


def store_packed_exactly(array: Array, start: int, vector: Vector, bits: int) -> None:
    """Do as `store_packed` does, but more slowly, and leave all later items as they are."""
    raise NotImplementedError


def packs_quickly() -> bool:
    """Return whether the CPU has an instruction for `store_packed`, as those with AVX-512 do."""
    raise NotImplementedError


def prefetch(array: Array, start: int, items: int) -> None:
    """Start reading `array[start:start + items]` into the second-level cache.

    That level has room for more reads in flight than the first. This is harmless at any address.
    """
    raise NotImplementedError


def scratch(size: int, dtype: Any) -> Array:
    """Return an uninitialized array on the stack, which lasts until the calling function returns.

    Kernels cannot allocate, and this spares their callers a small workspace for each thread.
    """
    raise NotImplementedError


# Vectors, lane by lane


def splat(value: Any, lanes: int) -> Vector:
    """Return a vector with `value` in every lane."""
    return np.full(lanes, value)


def lane_numbers(like: Vector) -> Vector:
    """Return the vector 0, 1, 2, ... in the type of the vector `like`."""
    raise NotImplementedError


def where(mask: Vector, chosen: Any, otherwise: Any) -> Vector:
    """Return `chosen` where `mask` is true, and else `otherwise`. One of them may be a scalar."""
    return np.where(mask, chosen, otherwise)


def multiply_add(vector: Vector, factor: Any, addend: Any) -> Vector:
    """Return `vector * factor + addend`, rounded once on every CPU. The last two may be scalars."""
    raise NotImplementedError


def convert(vector: Vector, dtype: Any) -> Vector:
    """Return the lanes in another type. To make integers of floats, use `truncate`."""
    return vector.astype(dtype, copy=False)


def truncate(vector: Vector) -> Vector:
    """Return float lanes rounded toward zero, as int32, which must be able to hold them."""
    return vector.astype(np.int32)


def reinterpret(vector: Vector, dtype: Any) -> Vector:
    """Return the same bits as lanes of another type of the same size."""
    return vector.view(dtype)


# Vectors, across their lanes


def interleave(left: Vector, right: Vector) -> Vector:
    """Return a vector twice as long, whose lanes come from `left` and `right` in turn."""
    raise NotImplementedError


def lane_sum(vector: Vector) -> Any:
    """Return the sum of the lanes, whose number must be a power of two."""
    raise NotImplementedError


def lane_max(vector: Vector) -> Any:
    """Return the largest lane. Their number must be a power of two, and none may be NaN."""
    return vector.max()


def bitmask(mask: Vector) -> int:
    """Return a boolean vector of up to 64 lanes as an int64, with lane 0 in the lowest bit."""
    raise NotImplementedError


def nan_bits(vector: Vector) -> int:
    """Return an int64 that is 0 unless some lane is NaN.

    One comparison tests two quarters of the vector at once, so the bits do not say which lane.
    Without AVX-512, a mask of every lane costs three times as much.
    """
    raise NotImplementedError


# The bits of a mask


def count_bits(bits: int) -> int:
    """Return how many bits of an int64 are set."""
    raise NotImplementedError


@inlined
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest set bit, or 64 if there is none."""
    lowest = bits & -bits
    return count_bits(lowest - 1)


@inlined
def first_bits(count: int) -> int:
    """Return an int64 with its lowest `count` bits set, which masks the lanes inside a row."""
    return -1 if count >= 64 else (1 << count) - 1


# Stored calls


def make_call(relay: int, memory: int, thread: int, threads: int) -> int:
    """Run one thread's share of the call stored at the address `memory`, and return its flags."""
    raise NotImplementedError
