"""Small NumPy helpers."""

import numpy as np

from fastmetrics._support.types import Array


def offsets(lengths: Array) -> Array:
    """Where each of these lengths starts, end to end, and where the last one stops."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def check_finite(totals: Array) -> Array:
    if totals.dtype.kind == "f" and not np.isfinite(totals).all():
        raise ValueError("The sum of sample_weight is too large for float64. Scale it down.")
    return totals


def divide(numerator: Array, denominator: Array) -> Array:
    with np.errstate(invalid="ignore", under="ignore"):
        return numerator / denominator


def unit_for(weights: Array) -> float:
    """A power of two, which ratios ignore, that keeps the products of these sums finite."""
    if weights.dtype.kind != "f":
        return 1.0
    return 2.0 ** -max(-1000, int(np.frexp(check_finite(weights).max(initial=0))[1]))
