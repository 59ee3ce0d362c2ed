"""exp and log of float64 vectors, to about one unit in the last place, alike on every CPU."""

import math

import numpy as np

from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.simd import Vector, multiply_add, reinterpret, where
from fastmetrics._support.types import Array

_LOG2_E, _LN2 = 1 / math.log(2), math.log(2)
_LN2_REST = 2.3190468138462996e-17  # what float64 drops of ln 2
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the lowest bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_UNDERFLOW = -708.0
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))


@inlined
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = multiply_add(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = multiply_add(total, x, coefficient)
    return total


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0. What would be subnormal is 0, and so is the result of NaN."""
    rounded = multiply_add(x, _LOG2_E, _ROUNDER)
    twos = rounded - _ROUNDER
    rest = multiply_add(twos, -_LN2_REST, multiply_add(twos, -_LN2, x))
    bits = reinterpret(polynomial(rest, _EXP_SERIES), np.int64)
    scaled = reinterpret(bits + (reinterpret(rounded, np.int64) << 52), np.float64)
    return where(x >= _UNDERFLOW, scaled, 0)


@inlined
def log(x: Vector) -> Vector:
    """For finite, normal x > 0."""
    bits = reinterpret(x, np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    near_one = reinterpret(bits - (twos << 52), np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    whole = reinterpret(twos + _ROUNDER_BITS, np.float64) - _ROUNDER
    return multiply_add(whole, _LN2, ratio * polynomial(ratio * ratio, _LOG_SERIES))


# Add one cell at a time to a flat table of tallies.


@inlined
def two_sum(left: Array, right: Array) -> tuple[Array, Array]:
    """A rounded sum, and exactly what the rounding lost (Knuth). Runs on NumPy arrays too."""
    total = left + right
    absorbed = total - left
    return total, (left - (total - absorbed)) + (right - absorbed)


@inlined
def add_row(table: Array, place: int, weights: Array | None, row: int) -> None:
    """Add 1 to a tally, or the row's weight to a (sum, lost) pair of floats.

    Cells that no entry names are found as the total less all the others. Carrying what rounding
    loses keeps that difference accurate however small it is.
    """
    if weights is None:
        table[np.uint64(place)] += 1
    if weights is not None:
        high, low = np.uint64(2 * place), np.uint64(2 * place + 1)
        total, lost = two_sum(table[high], weights[row])
        table[high], table[low] = two_sum(total, lost + table[low])
