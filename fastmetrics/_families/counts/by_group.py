"""Confusion counts of each group of rows, which are read in the order that they lie."""

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.counts.by_label import drop_ignored
from fastmetrics._families.counts.kernels.dense import TILE_CELLS, GroupWorkspace, count_by_groups
from fastmetrics._families.counts.kernels.tiles import LANES, PADDING
from fastmetrics._families.counts.operands import (
    as_cycle,
    check_faults,
    cuts_for,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.types import Array


class GroupCounts:
    """For dense rows without weights, each of which belongs to a group."""

    _NARROWEST_LANES = 8  # labels; fewer are quicker to count one cell at a time

    def __init__(self, batch: Batch, groups: int) -> None:
        self._batch, labels = batch, batch.scores.columns
        nbytes = batch.scores.nbytes + batch.truth.nbytes
        threads = threads_for(batch.options.threads, nbytes, 36 * labels * groups)
        tile_rows = max(1, TILE_CELLS // 4 // labels)
        self._counts = np.zeros(
            (threads, groups + 2, labels, 4), np.int64
        )  # two keep threads apart
        pitch = -(-labels // LANES) * LANES if labels >= self._NARROWEST_LANES else 0
        self._workspace = GroupWorkspace(
            np.empty((threads, tile_rows * labels + PADDING), np.uint8),
            np.zeros((threads, groups, 4, pitch), np.uint8),
            np.zeros((threads, groups + SPARE), np.uint8),
            tile_rows,
        )

    def add(self, piece: Piece, groups: Array) -> None:
        batch, block = self._batch, piece.block
        cuts, widen = cuts_for(batch, dense(block.scores).dtype)
        in_place = all(dense(side).flags.c_contiguous for side in (block.truth, block.scores))
        for run in [block] if in_place and not widen else block.runs():
            truth, scores = dense(run.truth), dense(run.scores)
            values, half = score_values(scores.astype(np.float64) if widen else scores)
            rule = truth_rule(truth.dtype, batch.target.marker, run.omit_nan)
            faults = count_by_groups(
                len(self._counts),
                *(truth_bits(truth).ravel(), rule, values.ravel(), half, as_cycle(cuts)),
                groups[run.first_row - block.first_row :][: len(run)],
                *(self._counts, self._workspace),
            )
            check_faults(batch, run, faults)

    def totals(self) -> list[Totals]:
        counts = self._counts[:, :-2].sum(axis=0).transpose(0, 2, 1)
        if (lanes := self._workspace.lanes).size:
            counts = counts + lanes[..., : counts.shape[2]].sum(axis=0, dtype=np.uint32)
        ignored = self._batch.target.marker
        return [{COUNTS: LabelSums(drop_ignored(table, ignored))} for table in counts]
