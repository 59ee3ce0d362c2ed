"""Faster routes to the same counts: for repeated small batches, and on a GPU.

Each serves only some batches, and `statistic` decides which. None changes a result.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._engine.device import DeviceClassRows, DeviceRows
from fastmetrics._engine.pieces import Piece, blocks_of
from fastmetrics._engine.row_sums import MEAN, Summed
from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.counts.by_class import PAIRS, ClassCounter, PairSums
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.kernels.dense import (
    count_by_rows,
    row_workspace,
)
from fastmetrics._families.counts.kernels.tiles import OUTCOMES
from fastmetrics._families.counts.operands import (
    as_cycle,
    cuts_for,
    drop_ignored,
    is_suspect,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.top_k.selection import top_cells
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import signs_outside_unit
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.findings import NO_SIGNS, Signs
from fastmetrics._inputs.rows import is_float
from fastmetrics._jit.pacing import MANY_STREAMS
from fastmetrics._support.types import Array

# Batch after batch.


_STREAMS = tuple(MANY_STREAMS)  # Compiled code takes bare tuples.


class _PreparedCall(NamedTuple):
    """The compiled `count_by_rows` for one pair of types, and the arguments that do not change."""

    kernel: Callable[..., int]
    rule: Array
    cuts: Array
    workspace: tuple[Any, ...]


class RepeatedCounts:
    """Counts one small dense batch after another, with all but the kernel's call prepared."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._shape = (1, batch.scores.columns, OUTCOMES)
        self._marker = batch.target.marker
        # By the types of the sides. A thread takes a call out while it uses its workspace.
        self._idle: dict[Hashable, _PreparedCall] = {}

    def __call__(self, truth: Array, scores: Array) -> Totals | None:
        """Return the totals of a batch, or None if it needs the care of the general route."""
        if not (truth.flags.c_contiguous and scores.flags.c_contiguous):
            return None
        types = (truth.dtype, scores.dtype)
        call = self._idle.pop(types, None) or self._prepare(truth, scores)
        if call is None:
            return None
        kernel, rule, cuts, workspace = call
        bits = truth_bits(truth).ravel()
        values, half = score_values(scores.ravel())
        counts = np.zeros(self._shape, np.int64)
        # Compiled code takes no keywords. `_prepare` names these, after the thread and the threads.
        faults = kernel(
            0, 1, bits, None, rule, values, half, cuts, None, counts, None, workspace, _STREAMS
        )
        self._idle[types] = call
        if faults and is_suspect(faults, self._batch.options.omit_nan):
            return None
        return {COUNTS: LabelSums(drop_ignored(counts[0].T, self._marker))}

    def _prepare(self, truth: Array, scores: Array) -> _PreparedCall | None:
        """Return the call for sides of these types.

        It is None if the scores must be converted, or while such batches are counted in NumPy.
        """
        batch = self._batch
        cuts = cuts_for(batch, scores.dtype)
        if cuts.need_float64:
            return None
        cycle = as_cycle(cuts.values)
        rule = truth_rule(truth.dtype, self._marker, batch.options.omit_nan)
        workspace = row_workspace(1, batch.rows, batch.scores.columns, weighted=False)
        values, half_infinity = score_values(scores.ravel())
        kernel = count_by_rows.for_types_of(
            truth=truth_bits(truth).ravel(),
            sparse_truth=None,
            truth_rule=rule,
            scores=values,
            half_infinity=half_infinity,
            cuts=cycle,
            weights=None,
            counts=np.zeros(self._shape, np.int64),
            row_counts=None,
            workspace=workspace,
            streams=MANY_STREAMS,
        )
        if kernel is None:
            return None
        return _PreparedCall(kernel, rule, cycle, tuple(workspace))


# On a GPU.


def labels_on_device(rows: DeviceRows, ratios: Mapping[str, Ratio]) -> Totals:
    """Return the counts of each label, and the means over rows of these ratios."""
    k = rows.batch.options.top_k
    true = rows.true
    predicted = top_cells(rows, k) if k else rows.scores >= rows.tensor(_device_cuts(rows))
    outcomes = [~true & ~predicted, ~true & predicted, true & ~predicted, true & predicted]
    means = _means_on_device(rows, outcomes, ratios) if ratios else {}
    return {**means, COUNTS: LabelSums(rows.sum_by_label(*outcomes))}


def _means_on_device(rows: DeviceRows, outcomes: list[Any], ratios: Mapping[str, Ratio]) -> Totals:
    """Return the means of ratios over the rows with a covered cell, from each outcome's mask."""
    covered = rows.batch.space.covered
    labels = slice(None) if covered is None else rows.tensor(np.flatnonzero(covered))
    sums = [rows.among_kept(cells)[:, labels].sum(dim=1).int() for cells in outcomes]
    row_counts = np.array([tensor_to_array(of_outcome) for of_outcome in sums])
    has_cells = np.asarray(row_counts.any(axis=0))
    counts = Counts(*row_counts[:, has_cells].astype(np.float64))
    sink = Summed(dict.fromkeys(ratios, MEAN))
    for name, ratio in ratios.items():
        sink.add_mean(name, rows.row_set.only(has_cells), ratio(counts))
    return sink.totals()


def _device_cuts(rows: DeviceRows) -> Array:
    """Return the cuts in the type of `rows.scores`. For integer scores they are rounded up."""
    cuts = rows.batch.threshold.float64_cuts(rows.score_type)
    if rows.score_type == np.float64:
        return cuts
    if not is_float(rows.score_type):
        cuts = np.ceil(cuts)
    with np.errstate(over="ignore"):
        return cuts.astype(np.float32)


def range_on_device(rows: DeviceRows) -> Signs:
    """Return the signs that the scores are no probabilities."""
    scores = rows.scores
    if not rows.among_kept((scores < 0) | (scores > 1)).any():
        return NO_SIGNS
    has_fractions = bool(rows.among_kept(scores.floor() < scores).any())
    return signs_outside_unit(has_fractions=has_fractions)


def classes_on_device(rows: DeviceRows, *, keeps_pairs: bool) -> Totals:
    """Return the counts of each class, and if asked those of each pair.

    The distinct pairs are counted on the device. Here each then stands in as one weighted row.
    """
    pairs = _pairs_on_device(rows)
    batch = rows.batch.with_rows(pairs.true, pairs.predicted, pairs.amounts)
    batch = batch.with_options(progress=False)
    counter = ClassCounter(batch)
    for block in blocks_of(batch):
        counter.add(Piece(batch, block))

    sums = counter.label_sums()
    dtype = pairs.amounts.dtype
    rest = None if sums.rest is None else sums.rest.astype(dtype)
    totals: Totals = {COUNTS: LabelSums(sums.table.astype(dtype), rest)}
    if keeps_pairs:
        totals[PAIRS] = pairs
    return totals


def _pairs_on_device(rows: DeviceRows) -> PairSums:
    assert isinstance(rows, DeviceClassRows)
    scores = rows.scores
    predicted = scores.argmax(dim=1) if scores.shape[1] > 1 else scores[:, 0].long()
    (true_ids, predicted_ids), positions = rows.distinct_pairs(predicted)
    ones = rows.torch.ones_like(positions)
    (amounts,) = rows.sum_by(positions[:, None], len(true_ids), ones[:, None])
    return PairSums(true_ids, predicted_ids, amounts)
