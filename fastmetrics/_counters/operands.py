"""Blocks in the forms that kernels take, and the flags that they give back."""

import functools
from typing import Any

import numpy as np

from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import BFLOAT16, SIGNED, is_float, is_half, round_to, widen
from fastmetrics._kernels.codes import BAD_CLASS, BAD_TRUTH, LEFT_OUT, NAN_SCORE, NO_CLASS, TRUE
from fastmetrics._types import Array


def check_faults(batch: Batch, block: Block, faults: int) -> None:
    if faults & ~(NAN_SCORE if block.omit_nan else 0):
        batch.rules.check(block)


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


def truth_marks(truth: Csr, ignore_index: int | None, omit_nan: bool) -> tuple[Csr, Array, int]:
    """Sparse truth with a code for each entry, and fault flags."""
    true = truth.data == 1
    if np.count_nonzero(true) == len(true) or not (~true & (truth.data != 0)).any():
        return truth, true.view(np.uint8) * np.uint8(TRUE), 0
    truth = truth.canonical()
    true = truth.data == 1
    odd = ~true & (truth.data != 0)
    values = truth.data[odd].astype(np.float64)
    excused = (values == ignore_index) | (np.isnan(values) & omit_nan)
    marks = (true * TRUE + odd * LEFT_OUT).astype(np.uint8)
    return truth, marks, 0 if excused.all() else BAD_TRUTH


def sparse_one_hot(truth: Csr, ignore_index: int | None, omit_nan: bool) -> Array:
    """Each row's class id, NO_CLASS or BAD_CLASS."""
    truth, marks, faults = truth_marks(truth.canonical(), ignore_index, omit_nan)
    rows, true = truth.entry_rows(), marks == TRUE
    ids = np.full(len(truth), BAD_CLASS, np.int32)
    if not faults:
        ids[rows[true]] = truth.indices[true]
        ids[np.bincount(rows[true], minlength=len(truth)) != 1] = BAD_CLASS
        ids[rows[marks == LEFT_OUT]] = NO_CLASS
    return ids
