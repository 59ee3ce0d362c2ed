"""The tallies of kernels that add one cell at a time, and so never see most cells."""

import functools

import numpy as np

from fastmetrics._jit.arithmetic import two_sum
from fastmetrics._jit.threads import SPARE
from fastmetrics._support.types import Array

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
