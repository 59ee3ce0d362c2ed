"""AUC and average precision from histograms, with bounds that hold for any order within a bin."""

from collections.abc import Iterable

import numpy as np

from fastmetrics._families.ranking.formulas import Ranking
from fastmetrics._families.ranking.kernels.scores import REACH, bin_series, sum_histograms
from fastmetrics._families.ranking.outlines import series_to_draw
from fastmetrics._families.ranking.series import series_of, shares_of
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.options import Options
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, divide, unit_for
from fastmetrics._support.types import Array

_ROUNDING = 1e-12
_TILE_ROWS = 1 << 13


def upper_edges(bins: int, from_logits: bool) -> Array:
    """Saved histograms rest on these, so they must never change."""
    edges = np.linspace(-REACH, REACH, bins + 1)[1:-1]
    return np.append(edges if from_logits else 1 / (1 + np.exp(-edges)), np.inf)


def count_bins(chunks: Iterable[Cells], table: Array, options: Options) -> int:
    """Add to `table[label, 2 * bin + true]`. Returns fault flags."""
    from_logits, faults = options.from_logits, 0
    edges = upper_edges(table.shape[1] // 2, from_logits)
    for cells in chunks:
        for labels, spans, weights, sides in series_of(cells, False, _TILE_ROWS, options.threads):
            shares = shares_of(spans, options.threads)
            faults |= bin_series(
                len(shares) - 1,
                shares,
                *sides,
                weights,
                spans,
                edges,
                int(from_logits),
                table[labels],
            )
        if cells.indices is not None:
            absent = cells.absent_by_label(np.bincount(cells.indices, minlength=len(table)))
            table[:, 2 * np.searchsorted(edges, cells.absent_score)] += absent.astype(table.dtype)
    return faults


def rank_histograms(table: Array, most_threads: int | None) -> Ranking:
    """`table[2 * bin + true, label]`."""
    unit, sums = unit_for(table), np.empty((7, table.shape[1]))
    sum_histograms(threads_for(most_threads, 8 * table.nbytes), table.T, unit, sums)
    positives, pairs = sums[0], sums[0] * sums[1]
    lowest, open_pairs = 1 - divide(sums[2], pairs), divide(sums[3], pairs)
    found = np.array(
        [[lowest + open_pairs / 2, lowest, lowest + open_pairs], divide(sums[4:], positives)]
    )
    auc, precision = np.clip(found + np.array([[0], [-_ROUNDING], [_ROUNDING]]), 0, 1)
    drawn = {
        label: table[::-1, label].reshape(-1, 2).T[::-1].cumsum(axis=1, dtype=np.float64)
        for label in series_to_draw(auc[0])
    }
    with np.errstate(over="ignore"):
        support = check_finite(positives / unit).astype(table.dtype)
    return Ranking(support, {"roc_auc": auc, "average_precision": precision}, False, drawn.copy)
