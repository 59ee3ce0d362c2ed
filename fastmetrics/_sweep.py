"""Confusion counts at every threshold that matters: the score of each positive."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastmetrics._counters.scores import make_keys
from fastmetrics._dask import measure_anywhere
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._kernels.codes import BELOW
from fastmetrics._kernels.ranking import accumulate
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._passes import count_among
from fastmetrics._plan import Plan
from fastmetrics._statistics.counts import Cells, check_finite
from fastmetrics._statistics.ranks import Candidates, Keys
from fastmetrics._statistics.state import CANDIDATES
from fastmetrics._types import Array

_CACHED_KEYS = 1 << 14


@dataclass
class Sweep:
    """For each key of each line: the cells at or above it, and those down to the next key."""

    keys: Keys
    tp: Array
    fp: Array
    true_below: Array
    false_below: Array

    @property
    def positives(self) -> Array:
        firsts = self.keys.starts[:-1]
        return self.tp[firsts] + self.true_below[firsts]

    @property
    def negatives(self) -> Array:
        firsts = self.keys.starts[:-1]
        return self.fp[firsts] + self.false_below[firsts]

    def spans(self) -> Iterator[tuple[slice, slice]]:
        """Runs of lines, and their keys, that are short enough to stay in the cache."""
        starts = self.keys.starts
        cuts = np.searchsorted(starts, np.arange(0, starts[-1], _CACHED_KEYS))
        cuts = np.unique(np.append(cuts, len(starts) - 1)).tolist()
        for first, last in itertools.pairwise(cuts):
            yield slice(first, last), slice(starts[first], starts[last])

    def scores(
        self, objective: Callable[[Cells], Array], tp: Array, fp: Array
    ) -> Iterator[tuple[slice, Array]]:
        """The objective at each key, for each of `spans`."""
        totals, lengths = (self.positives, self.negatives), np.diff(self.keys.starts)
        # Ratios ignore a power of two, and products of weights then cannot overflow.
        exponent = int(np.frexp(check_finite(totals[0] + totals[1]).max())[1])
        unit = 2.0 ** -max(-1000, exponent) if abs(exponent) > 100 else None
        for lines, keys in self.spans():
            positives, negatives = (total[lines].repeat(lengths[lines]) for total in totals)
            cells = Cells(negatives - fp[keys], fp[keys], positives - tp[keys], tp[keys])
            yield lines, objective(Cells(*(c * unit for c in cells)) if unit else cells)


def true_scores(batch: Batch) -> Candidates:
    """The first pass."""
    state = measure_anywhere(batch, Plan(candidates=True))
    warn_of(state.signs)
    return state.parts[CANDIDATES]


def sweep(batch: Batch, scope: str, candidates: Candidates) -> Sweep:
    """A pass that counts every cell among these keys."""
    keys = make_keys(candidates, frozenset([scope]), batch.scores.columns, batch.options.threads)[
        scope
    ]
    table = count_among(batch, {scope: keys})[scope]
    tp, fp = np.empty((2, len(table)))
    accumulate(plan_parts(batch.options.threads, 2 * table.nbytes), keys.starts, table, tp, fp)
    return Sweep(keys, tp, fp, table[:, BELOW + 1], table[:, BELOW])
