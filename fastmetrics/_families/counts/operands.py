"""Blocks in the forms that kernels take, and the flags that they give back."""

import functools
from typing import Any

import numpy as np

from fastmetrics._families.counts.kernels.tiles import LANES
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.rows import BFLOAT16, SIGNED, is_float, is_half, round_to, widen
from fastmetrics._jit.codes import NAN_SCORE
from fastmetrics._support.types import Array


def check_faults(batch: Batch, block: Block, faults: int) -> None:
    if faults & ~(NAN_SCORE if block.omit_nan else 0):
        batch.check(block)


def truth_bits(truth: Array) -> Array:
    return truth.view(SIGNED[truth.itemsize])


def score_values(scores: Array) -> tuple[Array, int | None]:
    """Scores in a type that Numba has, and for half types the bits of infinity."""
    if is_half(scores.dtype):
        return scores.view(np.int16), 0x7F80 if scores.dtype == BFLOAT16 else 0x7C00
    return scores.view(np.uint8) if scores.dtype.kind == "b" else scores, None


@functools.lru_cache(maxsize=64)
def truth_rule(dtype: np.dtype[Any], ignore_index: int | None, omit_nan: bool) -> Array:
    """The rule that `read_truth` takes. An `ignore_index` of 0 or 1 is left to the caller."""
    signed = SIGNED[dtype.itemsize]
    largest = np.iinfo(signed).max
    values = np.array([1, np.inf, 1 if ignore_index is None else ignore_index], np.float64)
    if is_float(dtype):
        rounded = round_to(values, dtype)
        one, infinity, ignored = rounded.view(signed)
        ignored = ignored if widen(rounded)[2] == values[2] else one
        return np.array([one, largest, ignored, infinity if omit_nan else largest, 0], signed)
    if dtype.kind == "b":
        return np.array([1, -1, 1, largest, -1], signed)
    limits = np.iinfo(dtype)
    ignored = values[2] if limits.min <= values[2] <= limits.max else 1
    return np.array([1, -1, np.array(ignored, limits.dtype).view(signed), largest, 0], signed)


def cuts_for(batch: Batch, dtype: np.dtype[np.generic]) -> tuple[Array, bool]:
    """The cuts, and whether scores must be widened to float64 to meet them."""
    cuts = batch.threshold.cuts(np.dtype(np.uint8) if dtype.kind == "b" else dtype)
    if cuts is None:
        return batch.threshold.float64_cuts(np.dtype(np.float64)), True
    return cuts, False


def as_cycle(cuts: Array) -> Array:
    """Cuts as `classify` reads them: whole rows that fill a vector, then one vector more."""
    if len(cuts) == 1:
        return cuts.repeat(2 * LANES)
    return np.resize(cuts, len(cuts) * -(-LANES // len(cuts)) + LANES)
