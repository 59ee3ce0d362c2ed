"""The two passes of an exact ranking, for scores on a GPU.

The first pass fetches the scores of the positives, from which the host makes the pivots. The second
sends the pivots once, searches for every cell among them, and fetches one table at the end. Scores
are only compared, so the table is the one that the kernels would make. `kernels.pivots` has its
form.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics._engine.device import DeviceRows, device_holds
from fastmetrics._families.ranking.exact import Pivots, Positives
from fastmetrics._families.ranking.formulas import POOLED, Scope
from fastmetrics._families.ranking.kernels.pivots import (
    ALL_AT,
    FALSE_AT,
    PLAIN_TALLIES,
    SPLIT_TALLIES,
    TRUE_BELOW,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.rows import is_float
from fastmetrics._support.types import Array, Tensor


def can_rank_on_device(batch: Batch, pivot_types: list[np.dtype[np.generic]]) -> bool:
    """Return whether a GPU would compare the very numbers that the kernels do.

    A softmax there would differ in its last bits from the one here, which may serve the other pass
    or a suspect block. Integers may become floats of another type there.
    """
    if batch.target.needs_softmax(batch.options.from_logits):
        return False
    score_type = dense(batch.scores.read(0, 0)).dtype
    return is_float(score_type) and all(device_holds(batch, dtype) for dtype in pivot_types)


def positives_on_device(rows: DeviceRows) -> Positives:
    """Return the labels and the scores of the true cells that count."""
    true_rows, labels = rows.true.nonzero(as_tuple=True)
    scores = rows.scores[true_rows, labels]
    return Positives([(tensor_to_array(labels.int()), tensor_to_array(scores))])


class _Band(NamedTuple):
    """Some series with like numbers of pivots, which are searched together.

    Attributes
    ----------
    columns
        The columns that hold their cells: one for each series, or all those of a pooled one.
    pivots
        Their pivots as `[series, pivot]`, padded with +inf.
    starts
        Where each one's pivots start among those of all series, as a column.
    """

    columns: Tensor
    pivots: Tensor
    starts: Tensor

    def as_series(self, cells: Tensor) -> Tensor:
        """Return the band's part of a matrix `[row, column]` as `[series, cell]`."""
        return cells.T[self.columns].reshape(len(self.pivots), -1).contiguous()


def _bands_of(pivots: Pivots, scope: Scope, rows: DeviceRows) -> list[_Band]:
    """Send the pivots to the device of some rows, in the wider of their type and the scores'.

    Within a band the numbers of pivots differ by less than a factor of 2, so padding at most
    doubles them, and one common label costs the rare ones nothing.
    """
    space = rows.batch.space
    values = pivots.values.astype(np.result_type(pivots.values, tensor_to_array(rows.scores[:0])))
    counts = np.diff(pivots.starts)
    _, bits = np.frexp(counts)
    bands = []
    for its_bits in np.unique(bits):
        series = np.flatnonzero(bits == its_bits)
        if scope != POOLED:
            columns = series
        elif space.covered is None:
            columns = np.arange(rows.scores.shape[1])
        else:
            columns = np.flatnonzero(space.covered)
        starts = pivots.starts[series, np.newaxis].astype(np.int64)
        # A short series repeats its last pivot, which is +inf.
        ranks = np.minimum(np.arange(counts[series].max()), counts[series, np.newaxis] - 1)
        padded = values[starts + ranks]
        bands.append(_Band(rows.tensor(columns), rows.tensor(padded), rows.tensor(starts)))
    return bands


class DeviceRanker:
    """Counts cells among the pivots of one scope, in a table that stays on the device.

    It is made with the first rows that it will get, which show the device and the types.
    """

    def __init__(self, pivots: Pivots, scope: Scope, rows: DeviceRows) -> None:
        self._bands = _bands_of(pivots, scope, rows)
        if rows.weights is None:
            shape = (len(pivots.values), PLAIN_TALLIES)
            dtype = rows.torch.int64
        else:
            shape = (len(pivots.values), SPLIT_TALLIES)
            dtype = rows.torch.float64
        self._table = rows.torch.zeros(shape, dtype=dtype, device=rows.device)

    def add(self, rows: DeviceRows) -> None:
        """Add each cell to a tally of the first pivot that is not below its score.

        A cell that is left out adds 0, and is given a score so that it has such a pivot.
        """
        all_scores = rows.scores if rows.kept is None else rows.scores.masked_fill(~rows.kept, 0)
        amounts = rows.weighted(self._table.new_ones(1).expand(all_scores.shape))
        for band in self._bands:
            scores = band.as_series(all_scores).to(band.pivots.dtype)
            ranks = rows.torch.searchsorted(band.pivots, scores)
            is_at = band.pivots.gather(1, ranks) == scores
            if rows.weights is None:
                tallies = ALL_AT * is_at
            else:
                tallies = FALSE_AT * is_at + TRUE_BELOW * band.as_series(rows.true)
            positions = (band.starts + ranks) * self._table.shape[1] + tallies
            its_amounts = band.as_series(amounts)
            self._table.view(-1).index_add_(0, positions.flatten(), its_amounts.flatten())

    def table(self) -> Array:
        """Return the tallies of all the cells so far, as `[pivot, tally]`."""
        return tensor_to_array(self._table)
