"""Confusion counts, on a GPU."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from fastmetrics._engine.device import DeviceClassRows, DeviceRows
from fastmetrics._engine.pieces import Piece, blocks_of
from fastmetrics._engine.row_sums import MEAN, Summed
from fastmetrics._engine.totals import LabelSums, Totals
from fastmetrics._families.counts.accumulator import CountAccumulator
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.pairs import PAIRS, PairSums
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.top_k.selection import top_cells
from fastmetrics._inputs.caveats import NO_SIGNS, Signs, signs_outside_unit
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.rows import is_float
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import Array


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
