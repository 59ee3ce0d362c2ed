"""Floating-point arithmetic for kernels, which gives the same bits on every CPU.

`exp` and `log` take float64 vectors, for which LLVM has no instructions, and are right to about
one unit in the last digit. NumPy cannot fuse a multiplication with an addition, so they do not
either, and give the same bits for an array as for a vector. `fused_exp` is quicker, for vectors
only. `two_sum` and `add_row` add weights without losing what is rounded off.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastmetrics._jit.marks import inlined
from fastmetrics._jit.simd import Vector, multiply_add, reinterpret, where
from fastmetrics._support.types import Array

_MultiplyAdd: TypeAlias = Callable[[Vector, Any, Any], Vector]

# The first 32 bits of ln 2, whose product with an exponent is exact, and the rest (Cody and Waite).
_LN2_HEAD = math.floor(math.log(2) * 2**32) / 2**32
_LN2_REST = (math.log(2) - _LN2_HEAD) + 2.3190468138462996e-17  # with what float64 drops of ln 2
_LOG2_E = 1 / math.log(2)
_FRACTION_BITS = 52  # of a float64, whose exponent lies above them
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS  # adding it leaves the nearest whole number in the lowest bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_UNDERFLOW = -708.0  # not far below this, exp(x) is subnormal
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))


@inlined
def _multiply_then_add(vector: Vector, factor: Any, addend: Any) -> Vector:
    """Return `vector * factor + addend`, rounded twice."""
    result = vector * factor
    result += addend
    return result


@inlined
def polynomial(x: Vector, coefficients: tuple[float, ...], step: _MultiplyAdd) -> Vector:
    """Return a polynomial of `x` by Horner's rule, in which `step` multiplies and adds.

    The highest power's coefficient comes first.
    """
    total = step(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = step(total, x, coefficient)
    return total


@inlined
def _exp(x: Vector, step: _MultiplyAdd) -> Vector:
    """Return `e ** x`, using `step` to multiply and add.

    With `x = twos * ln 2 + rest`, where `twos` is whole, a Taylor series gives `e ** rest`.
    Adding `twos` to the bits of its exponent multiplies that by `2 ** twos`.
    """
    rounded = step(x, _LOG2_E, _ROUNDER)
    twos = rounded - _ROUNDER
    rest = step(twos, -_LN2_HEAD, x)
    rest = step(twos, -_LN2_REST, rest)
    bits = reinterpret(polynomial(rest, _EXP_SERIES, step), np.int64)
    exponent = reinterpret(rounded, np.int64) << _FRACTION_BITS
    scaled = reinterpret(bits + exponent, np.float64)
    return where(x >= _UNDERFLOW, scaled, 0)


@inlined
def exp(x: Vector) -> Vector:
    """Return `e ** x` for `x <= 0`. The result is 0 where it would be subnormal, and for NaN."""
    return _exp(x, _multiply_then_add)


@inlined
def fused_exp(x: Vector) -> Vector:
    """Return what `exp` does, but for the last digit, in about half as many instructions."""
    return _exp(x, multiply_add)


@inlined
def log(x: Vector) -> Vector:
    """Return the natural logarithm of `x`, which must be positive, finite and not subnormal.

    The bits of the exponent give `x = near_one * 2 ** twos`, with `near_one` between the roots of
    a half and of two. Its logarithm is `2 * atanh(ratio)`, whose series converges fast there.
    """
    bits = reinterpret(x, np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> _FRACTION_BITS
    near_one = reinterpret(bits - (twos << _FRACTION_BITS), np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    # AVX2 has no instruction that converts int64 to float64.
    twos_as_float = reinterpret(twos + _ROUNDER_BITS, np.float64) - _ROUNDER
    log_near_one = ratio * polynomial(ratio * ratio, _LOG_SERIES, _multiply_then_add)
    return twos_as_float * _LN2_HEAD + (twos_as_float * _LN2_REST + log_near_one)


@inlined
def two_sum(left: Array, right: Array) -> tuple[Array, Array]:
    """Return the rounded sum of two floats, and exactly what the rounding lost.

    This is Knuth's method. It also runs uncompiled, on NumPy arrays.
    """
    total = left + right
    absorbed = total - left
    lost_of_left = left - (total - absorbed)
    lost_of_right = right - absorbed
    return total, lost_of_left + lost_of_right


@inlined
def add_row(table: Array, tally: int, weights: Array | None, row: int) -> None:
    """Add 1, or else `weights[row]`, to the tally with the index `tally` in a flat `table`.

    With weights, a tally is two floats side by side: the sum, and what its rounding has lost.
    Kernels that add one cell at a time never see most cells, whose count is found as the total
    less all the others. The second float keeps that difference accurate however small it is.
    """
    if weights is None:
        table[np.uint64(tally)] += 1
    else:
        high = np.uint64(2 * tally)
        low = np.uint64(2 * tally + 1)
        total, lost = two_sum(table[high], weights[row])
        table[high], table[low] = two_sum(total, lost + table[low])
