"""Sparse truth as a code for each entry, or as a class for each row."""

import numpy as np

from fastmetrics._inputs.rows import Csr
from fastmetrics._jit.codes import BAD_CLASS, BAD_TRUTH, LEFT_OUT, NO_CLASS, TRUE
from fastmetrics._support.types import Array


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
