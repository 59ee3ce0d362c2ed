"""Small NumPy helpers for offsets, and for sums and ratios near the limits of float64."""

import numpy as np

from fastmetrics._support.types import Array

# Tiny weights are scaled up by at most 2**1000, because 2**1024 is itself too large for float64.
_LOWEST_EXPONENT = -1000


def offsets(lengths: Array) -> Array:
    """Return where each of these lengths starts, laid end to end, and where the last one stops."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def check_finite(totals: Array) -> Array:
    """Return sums of weights unchanged, or refuse them if any has overflowed."""
    if totals.dtype.kind == "f" and not np.isfinite(totals).all():
        raise ValueError("The sum of sample_weight is too large for float64. Scale it down.")
    return totals


def divide(numerator: Array, denominator: Array) -> Array:
    """Return the quotients, with NaN for 0 / 0, and no warning about that or about underflow."""
    with np.errstate(invalid="ignore", under="ignore"):
        return numerator / denominator


def unit_for(weights: Array) -> float:
    """Return a factor that brings the largest of these sums of weights near 1.

    Products of the scaled sums then stay finite. The factor is a power of two, so it changes no
    ratio by even a rounding. Integer counts need no scaling, and get 1.
    """
    if weights.dtype.kind != "f":
        return 1.0
    largest = check_finite(weights).max(initial=0)
    _, exponent = np.frexp(largest)
    return 2.0 ** -max(_LOWEST_EXPONENT, int(exponent))
