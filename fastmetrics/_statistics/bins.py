"""AUC and average precision from histograms, with bounds that hold for any order within a bin."""

import numpy as np

from fastmetrics._statistics.counts import check_finite, divide
from fastmetrics._statistics.outlines import lines_to_draw
from fastmetrics._statistics.ranks import Ranking
from fastmetrics._types import Array

_REACH = 16.0  # in log-odds; float32 cannot tell a probability much nearer to 1 from 1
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
        line: table[::-1, line].reshape(-1, 2).T[::-1].cumsum(axis=1, dtype=np.float64)
        for line in lines_to_draw(auc[0])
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
