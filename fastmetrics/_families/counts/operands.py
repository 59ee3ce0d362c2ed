"""What the counting kernels take and give back: views of blocks, rules, cuts, tables and flags.

Kernels read the caller's memory as it is. So that few of them need compiling, truth is viewed as
signed integers and read by a rule, and half-precision scores are viewed as their bits.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._families.counts.kernels.tiles import LANES, OUTCOMES
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.rows import BFLOAT16, SIGNED, is_float, is_half, round_to, widen
from fastmetrics._jit.arithmetic import two_sum
from fastmetrics._jit.codes import FN, FP, NAN_SCORE, TN, TP
from fastmetrics._jit.threads import SPARE
from fastmetrics._support.types import Array

_BFLOAT16_INFINITY = 0x7F80
_FLOAT16_INFINITY = 0x7C00
_ALL_BITS = -1
# With fewer rows than this, 32 bits hold any tally.
_ROWS_OF_SHORT_TALLIES = 2**31
# Pairs of floats cannot resolve this share of a total, so a smaller remainder is exactly 0.
_RESIDUE = 2.0**-72


def is_suspect(faults: int, omit_nan: bool) -> bool:
    """Return whether a kernel's flags may mean a bad value."""
    if omit_nan:
        faults &= ~NAN_SCORE
    return faults != 0


def check_faults(batch: Batch, block: Block, faults: int) -> None:
    """Raise for the first bad value of a block, if a kernel's flags suggest that it has one."""
    if faults and is_suspect(faults, block.omit_nan):
        batch.check(block)


def drop_ignored(counts: Array, marker: int | None) -> Array:
    """Empty the two outcomes of an ignored truth of 0 or 1, which kernels count like any other.

    `counts` has the outcomes along its first axis. It is changed in place, and returned.
    """
    if marker == 0:
        counts[[TN, FP]] = 0
    elif marker == 1:
        counts[[FN, TP]] = 0
    return counts


def truth_bits(truth: Array) -> Array:
    """Return a view of the truth as signed integers of its own size."""
    return truth.view(SIGNED[truth.itemsize])


def score_values(scores: Array) -> tuple[Array, int | None]:
    """Return scores in a type that Numba has, and for a half type the bits of infinity."""
    if is_half(scores.dtype):
        infinity = _BFLOAT16_INFINITY if scores.dtype == BFLOAT16 else _FLOAT16_INFINITY
        return scores.view(np.int16), infinity
    if scores.dtype.kind == "b":
        return scores.view(np.uint8), None
    return scores, None


@functools.lru_cache(maxsize=64)
def truth_rule(dtype: np.dtype[Any], marker: int | None, omit_nan: bool) -> Array:
    """Return the rule by which `read_truth` reads the bits of a type.

    It has five integers: the bits of 1, a mask of the bits that 0 must not have, the bits of the
    marker, the magnitude above which a cell is NaN and left out, and a mask of the bits that
    make a cell true whatever the others are. A marker that the type cannot hold is given as 1,
    which is never looked at. A marker of 0 or 1 is left to `drop_ignored`.
    """
    signed = SIGNED[dtype.itemsize]
    largest = np.iinfo(signed).max
    if dtype.kind == "b":
        return np.array([1, _ALL_BITS, 1, largest, _ALL_BITS], signed)

    wanted = np.float64(1 if marker is None else marker)
    if is_float(dtype):
        rounded = round_to(np.array([1, np.inf, wanted]), dtype)
        one, infinity, ignored = rounded.view(signed)
        if widen(rounded)[-1] != wanted:
            ignored = one
        nan_above = infinity if omit_nan else largest
        return np.array([one, largest, ignored, nan_above, 0], signed)

    limits = np.iinfo(dtype)
    held = wanted if limits.min <= wanted <= limits.max else 1
    ignored = np.array(held, limits.dtype).view(signed)
    return np.array([1, _ALL_BITS, ignored, largest, 0], signed)


class Cuts(NamedTuple):
    """The lowest positive score of all labels or of each, and whether only float64 can meet it."""

    values: Array
    need_float64: bool


def cuts_for(batch: Batch, dtype: np.dtype[np.generic]) -> Cuts:
    """Return the cuts of a batch's threshold for scores of a type."""
    values = batch.threshold.cuts(np.dtype(np.uint8) if dtype.kind == "b" else dtype)
    if values is None:
        return Cuts(batch.threshold.float64_cuts(np.dtype(np.float64)), need_float64=True)
    return Cuts(values, need_float64=False)


def as_cycle(cuts: Array) -> Array:
    """Return cuts as `classify` reads them: whole rows that fill a vector, then one vector more."""
    if len(cuts) == 1:
        return cuts.repeat(2 * LANES)
    rows = -(-LANES // len(cuts))
    return np.resize(cuts, rows * len(cuts) + LANES)


class Tables:
    """The tallies of a kernel that adds one cell at a time, and so never sees most cells.

    Each thread has four tallies a label, and then the total of its rows. The outcome of the unseen
    cells is what the tallies leave of that total. With weights a tally is two floats, a sum and its
    rounding error, so that a small remainder survives the subtraction.

    Attributes
    ----------
    tallies
        What the kernel takes, with one flat row a thread.
    by_label, totals
        Views of it, as `[thread, label, outcome, float]` and `[thread, float]`.
    """

    def __init__(self, threads: int, labels: int, rows: int, *, weighted: bool) -> None:
        self.labels = labels
        self._weighted = weighted
        numbers = 2 if weighted else 1
        dtype = _tally_type(rows, weighted=weighted)
        self.tallies = np.zeros((threads, (OUTCOMES * labels + SPARE) * numbers), dtype)
        shaped = self.tallies.reshape(threads, -1, OUTCOMES, numbers)
        self.by_label = shaped[:, :labels]
        self.totals = shaped[:, labels, 0]

    @staticmethod
    def size(labels: int, *, weighted: bool) -> int:
        """Return about how many bytes one thread needs."""
        bytes_per_tally = 16 if weighted else 4
        return labels * OUTCOMES * bytes_per_tally

    def widened(self, labels: int, rows: int) -> "Tables":
        """Return a copy with room for more labels."""
        wider = Tables(len(self.tallies), labels, rows, weighted=self._weighted)
        wider.by_label[:, : self.labels] = self.by_label
        wider.totals[:] = self.totals
        return wider

    def counts(self, labels: int, unseen: int | Array) -> Array:
        """Return the counts of the first labels, as `[outcome, label]`.

        `unseen` is the outcome of the cells that the kernel never saw, for all labels or for each.
        """
        tallies = self.by_label[:, :labels]
        if self._weighted:
            with np.errstate(all="ignore"):  # An overflow is reported once the counts are whole.
                summed = functools.reduce(np.add, tallies[..., 0]).T
                remainder = sum(map(_remainder, self.totals, tallies))
            counts = summed.astype(np.float64, order="C")
        else:
            summed = functools.reduce(np.add, tallies)[..., 0].T
            remainder = sum(self.totals.ravel().tolist()) - functools.reduce(np.add, summed)
            counts = summed.astype(np.int64, order="C")
        if isinstance(unseen, np.ndarray):
            counts[unseen, np.arange(labels)] = remainder
        else:
            counts[unseen] = remainder
        return counts


def _tally_type(rows: int, *, weighted: bool) -> type[np.number[Any]]:
    if weighted:
        return np.float64
    return np.uint32 if rows < _ROWS_OF_SHORT_TALLIES else np.int64


def _remainder(total: Array, tallies: Array) -> Array:
    """Return what each label's weighted tallies leave of one thread's total."""
    total_sum, total_error = total
    high = total_sum
    low = total_error - tallies[..., 1].sum(axis=1)
    for outcome in range(OUTCOMES):
        high, lost = two_sum(high, -tallies[:, outcome, 0])
        low = low + lost
    remainder = high + low
    return np.where(remainder < total_sum * _RESIDUE, 0.0, remainder)
