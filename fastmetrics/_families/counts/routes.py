"""Counts of one small dense batch after another, with all but the kernel's call prepared."""

from collections.abc import Hashable, Mapping
from typing import Any, cast

import numpy as np

from fastmetrics._engine.device import DeviceClassRows, DeviceRows
from fastmetrics._engine.pieces import Piece, blocks_of
from fastmetrics._engine.row_sums import MEAN, Summed
from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.counts.accumulator import CountAccumulator
from fastmetrics._families.counts.by_class import PAIRS, PairSums
from fastmetrics._families.counts.by_label import drop_ignored
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.kernels.dense import (
    TILE_CELLS,
    GroupWorkspace,
    count_by_groups,
    count_by_rows,
    row_workspace,
)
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
from fastmetrics._families.top_k.selection import top_cells
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.caveats import NO_SIGNS, Signs, signs_outside_unit
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.rows import is_float
from fastmetrics._jit.codes import NAN_SCORE
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array


class RepeatedCounts:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._labels = batch, batch.scores.columns
        self._idle: dict[Hashable, tuple[Any, ...]] = {}  # by types; a thread takes one to use it

    def __call__(self, truth: Array, scores: Array) -> Totals | None:
        """None for a batch that needs the usual care."""
        if not (truth.flags.c_contiguous and scores.flags.c_contiguous):
            return None
        types, options = (truth.dtype, scores.dtype), self._batch.options
        bits, (values, half) = truth_bits(truth).ravel(), score_values(scores.ravel())
        counts = np.zeros((1, self._labels, 4), np.int64)
        if (prepared := self._idle.pop(types, None)) is None:
            cuts, widen = cuts_for(self._batch, scores.dtype)
            if widen:
                return None
            rule, cuts = (
                truth_rule(truth.dtype, self._batch.target.marker, options.omit_nan),
                as_cycle(cuts),
            )
            workspace = row_workspace(1, self._batch.rows, self._labels, weighted=False)
            count = count_by_rows.for_types_of(
                bits, None, rule, values, half, cuts, None, counts, None, workspace
            )
            prepared = count, rule, cuts, tuple(workspace)
        count, rule, cuts, workspace = prepared
        faults = count(0, 1, bits, None, rule, values, half, cuts, None, counts, None, workspace)
        self._idle[types] = prepared
        if faults & ~(NAN_SCORE if options.omit_nan else 0):
            return None
        return {COUNTS: LabelSums(drop_ignored(counts[0].T, self._batch.target.marker))}


# Confusion counts of each group of rows, which are read in the order that they lie.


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


# Confusion counts, on a GPU.


def labels_on_device(rows: DeviceRows, ratios: Mapping[str, Ratio]) -> Totals:
    k, true = rows.batch.options.top_k, rows.true
    predicted = top_cells(rows, k) if k else rows.scores >= rows.tensor(_cuts(rows))
    outcomes = ~true & ~predicted, ~true & predicted, true & ~predicted, true & predicted
    sink = Summed(dict.fromkeys(ratios, MEAN))
    if ratios:
        covered = rows.batch.space.covered
        labels = slice(None) if covered is None else rows.tensor(np.flatnonzero(covered))
        by_row = np.array(
            [
                tensor_to_array(rows.among_kept(cells)[:, labels].sum(dim=1).int())
                for cells in outcomes
            ]
        )
        kept = np.asarray(by_row.any(axis=0))
        counts = Counts(*by_row[:, kept].astype(np.float64))
        for name, ratio in ratios.items():
            sink.add_mean(name, rows.row_set.only(kept), ratio(counts))
    return {**sink.totals(), COUNTS: LabelSums(rows.sum_by_label(*outcomes))}


def _cuts(rows: DeviceRows) -> Array:
    """In the type of `rows.scores`, which holds each of them or the whole number that it means."""
    cuts = rows.batch.threshold.float64_cuts(rows.score_type)
    if rows.score_type == np.float64:
        return cuts
    with np.errstate(over="ignore"):
        return (cuts if is_float(rows.score_type) else np.ceil(cuts)).astype(np.float32)


def range_on_device(rows: DeviceRows) -> Signs:
    scores = rows.scores
    if not rows.among_kept((scores < 0) | (scores > 1)).any():
        return NO_SIGNS
    has_fractions = bool(rows.among_kept(scores.floor() < scores).any())
    return signs_outside_unit(has_fractions=has_fractions)


def classes_on_device(rows: DeviceRows, keeps_pairs: bool) -> Totals:
    """The distinct pairs of classes are counted there, and then stand in for the rows."""
    assert isinstance(rows, DeviceClassRows)
    scores = rows.scores
    predicted = scores.argmax(dim=1) if scores.shape[1] > 1 else scores[:, 0].long()
    pairs, places = (rows.classes * MAX_LABELS + predicted).unique(return_inverse=True)
    (amounts,) = rows.sum_by(places[:, None], len(pairs), rows.torch.ones_like(places)[:, None])
    true, guesses = np.divmod(tensor_to_array(pairs), MAX_LABELS)
    batch = rows.batch.with_rows(true, guesses, amounts).with_options(progress=False)
    accumulator = CountAccumulator(batch, {}, Summed({}))
    for block in blocks_of(batch):
        accumulator.add(Piece(batch, block))
    sums = cast(LabelSums, accumulator.totals()[COUNTS])
    rest = None if sums.rest is None else sums.rest.astype(amounts.dtype)
    totals: Totals = {COUNTS: LabelSums(sums.table.astype(amounts.dtype), rest)}
    return totals | ({PAIRS: PairSums(true, guesses, amounts)} if keeps_pairs else {})
