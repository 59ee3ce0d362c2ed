"""Blocks in the forms that kernels take, and the flags that they give back."""

import functools
from typing import Any

import numpy as np

from fastmetrics._families.counts.kernels.tiles import LANES
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.rows import BFLOAT16, SIGNED, is_float, is_half, round_to, widen
from fastmetrics._jit.arithmetic import two_sum
from fastmetrics._jit.codes import NAN_SCORE
from fastmetrics._jit.threads import SPARE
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


# The tallies of kernels that add one cell at a time, and so never see most cells.

# Of the total: below what the paired sums can resolve, so a remainder this small is exactly 0.
_RESIDUE = 2.0**-72


class Tables:
    """For each thread: four tallies a label, then the total. With weights, two floats each."""

    def __init__(self, threads: int, labels: int, rows: int, *, weighted: bool) -> None:
        self.labels, self._weighted = labels, weighted
        dtype = np.float64 if weighted else np.uint32 if rows < 2**31 else np.int64
        self.tallies = np.zeros((threads, (4 * labels + SPARE) * (1 + weighted)), dtype)
        shaped = self.tallies.reshape(threads, -1, 4, 1 + weighted)
        self.by_label, self.totals = shaped[:, :labels], shaped[:, labels, 0]

    @staticmethod
    def size(labels: int, *, weighted: bool) -> int:
        """The bytes of one thread."""
        return labels * (64 if weighted else 16)

    def widened(self, labels: int, rows: int) -> "Tables":
        wider = Tables(len(self.tallies), labels, rows, weighted=self._weighted)
        wider.by_label[:, : self.labels], wider.totals[:] = self.by_label, self.totals
        return wider

    def counts(self, labels: int, rest: int | Array) -> Array:
        """`[outcome, label]`, where the outcome `rest` is the total less all four tallies."""
        tallies = self.by_label[:, :labels]
        if self._weighted:
            with np.errstate(all="ignore"):  # an overflow is reported once the counts are whole
                summed = functools.reduce(np.add, tallies[..., 0]).T
                remainder = sum(map(_remainder, self.totals, tallies))
        else:
            summed = (tallies[0] if len(tallies) == 1 else functools.reduce(np.add, tallies))[
                ..., 0
            ].T
            remainder = sum(self.totals.ravel().tolist()) - functools.reduce(np.add, summed)
        counts = summed.astype(np.float64 if self._weighted else np.int64, order="C")
        counts[rest, np.arange(labels) if isinstance(rest, np.ndarray) else slice(None)] = remainder
        return counts


def _remainder(total: Array, tallies: Array) -> Array:
    high, low = total[0], total[1] - tallies[..., 1].sum(axis=1)
    for outcome in range(4):
        high, lost = two_sum(high, -tallies[:, outcome, 0])
        low = low + lost
    return np.where(high + low < total[0] * _RESIDUE, 0.0, high + low)
