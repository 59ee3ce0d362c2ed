"""AUC and average precision from histograms, with bounds that hold for any order within a bin."""

import functools
from collections.abc import Iterable

import numpy as np

from fastmetrics._engine.cells import Cells
from fastmetrics._families.ranking.formulas import Ranking
from fastmetrics._families.ranking.kernels.histograms import GUIDE_SHIFT, bin_columns, bin_entries
from fastmetrics._families.ranking.outlines import series_to_draw
from fastmetrics._inputs.options import Options
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import Array

_REACH = 16.0  # in log-odds; float32 cannot tell a probability much nearer to 1 from 1
_BYTES_PER_CELL = 32  # binning a cell costs about what reading this much does
_ROUNDING = 1e-12
_BINS_AT_ONCE = 1 << 17  # the formulas make several copies


def upper_edges(bins: int, from_logits: bool) -> Array:
    """Saved histograms rest on these, so they must never change."""
    edges = np.linspace(-_REACH, _REACH, bins + 1)[1:-1]
    return np.append(edges if from_logits else 1 / (1 + np.exp(-edges)), np.inf)


def rank_histograms(table: Array) -> Ranking:
    """`table[2 * bin + true, label]`."""
    support, step = check_finite(table[1::2].sum(axis=0)), max(1, _BINS_AT_ONCE // len(table))
    found = [_bounded(table[:, first : first + step]) for first in range(0, table.shape[1], step)]
    auc, precision = np.concatenate(found, axis=2)
    drawn = {
        series: table[::-1, series].reshape(-1, 2).T[::-1].cumsum(axis=1, dtype=np.float64)
        for series in series_to_draw(auc[0])
    }
    return Ranking(support, {"roc_auc": auc, "average_precision": precision}, False, drawn.copy)


def _bounded(table: Array) -> Array:
    """`[AUC or average precision, value or low or high, label]`."""
    scaled = np.ldexp(table.astype(np.float64), -np.frexp(float(table.max(initial=0)))[1])
    false, true = scaled[0::2][::-1], scaled[1::2][::-1]  # best bin first
    fp, tp = false.cumsum(axis=0), true.cumsum(axis=0)
    pairs, positives = tp[-1] * fp[-1], tp[-1]

    lowest = 1 - divide((true * fp).sum(axis=0), pairs)
    open_pairs = divide((true * false).sum(axis=0), pairs)
    auc = [lowest + open_pairs / 2, lowest, lowest + open_pairs]

    # At best a bin's positives tie ahead of its negatives. At worst they trickle in after them.
    with np.errstate(all="ignore"):
        worst = true - np.where(fp > 0, fp * np.log1p(true / (tp - true + fp)), 0)
        terms = [true * tp / (tp + fp), worst, true * tp / np.maximum(tp, tp + fp - false)]
    precision = [divide(np.where(true > 0, term, 0).sum(axis=0), positives) for term in terms]

    margin = np.array([[0], [-_ROUNDING], [_ROUNDING]])
    return np.clip(np.array([auc, precision]) + margin, 0, 1)


@functools.lru_cache(maxsize=4)
def _edges_and_guide(bins: int, from_logits: bool) -> tuple[Array, Array]:
    edges = upper_edges(bins, from_logits)
    tops = np.arange(1 << 32 - GUIDE_SHIFT, dtype=np.uint32) << GUIDE_SHIFT
    with np.errstate(all="ignore"):
        ends = np.array([tops, tops + (2**GUIDE_SHIFT - 1)]).view(np.float32)
        # One step lower, for a float64 score that was rounded up.
        lowest = np.nextafter(np.where(np.isnan(ends), ends[0], ends).min(axis=0), -np.inf)
        guide = np.where(np.isnan(lowest), 0, np.searchsorted(edges, lowest))
    return edges, guide.astype(np.int32)


def count_bins(chunks: Iterable[Cells], table: Array, options: Options) -> None:
    """Add to `table[label, 2 * bin + true]`."""
    labels, bins = len(table), table.shape[1] // 2
    edges, guide = _edges_and_guide(bins, options.threshold.from_logits)
    shared = edges, guide, table.ravel()
    for cells in chunks:
        if cells.indices is None:
            threads = min(labels, threads_for(options.threads, _BYTES_PER_CELL * len(cells.scores)))
            bin_columns(threads, cells.truth, cells.scores, cells.weights, labels, *shared)
        else:
            bin_entries(1, cells.truth, cells.scores, cells.entry_weights(), cells.indices, *shared)
            absent = cells.absent_by_label(np.bincount(cells.indices, minlength=labels))
            table[:, 2 * np.searchsorted(edges, cells.absent_score)] += absent.astype(table.dtype)
