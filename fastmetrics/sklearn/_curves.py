"""ROC and precision-recall curves with a point for every distinct score."""

from typing import Any

import numpy as np

from fastmetrics._api.sweep import sweep
from fastmetrics._engine.conversion import as_floats
from fastmetrics._families.ranking.formulas import POOLED, Positives
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn import _warnings
from fastmetrics.sklearn._arguments import (
    as_vector,
    expect_flag,
    expect_label,
    read_scores,
    read_weights,
)
from fastmetrics.sklearn._classes import encode_truth, is_conventional, is_positive, read_target
from fastmetrics.sklearn._decisions import indicator_batch
from fastmetrics.sklearn._handover import drop_in, expect


def _points(
    y_true: Data, y_score: Data, pos_label: Any, sample_weight: Data
) -> tuple[Array, Array, Array]:
    """The distinct scores from the highest down, and tp and fp at each."""
    expect_label(pos_label)
    ids, classes = encode_truth(read_target(y_true))
    expect(pos_label is not None or is_conventional(classes), "a pos_label for these classes")
    truth = is_positive(ids, classes, 1 if pos_label is None else pos_label)
    scores = as_vector(read_scores(y_score, len(ids)))
    weights = read_weights(sample_weight, len(ids))
    values = as_floats(scores if weights is None else scores[weights > 0])
    batch, true = indicator_batch(truth, scores, weights), as_floats(scores[truth.view(bool)])
    swept = sweep(batch, POOLED, Positives([(ids[:0], true)]), Positives([(ids[:0], values)]))
    return swept.pivots.values[-2::-1].astype(scores.dtype), swept.tp[-2::-1], swept.fp[-2::-1]


def _only_corners(is_corner: Array, *columns: Array) -> list[Array]:
    """The first and last points, and those between them that are marked."""
    kept = np.ones(len(columns[0]), bool)
    kept[1:-1] = is_corner
    places = kept.nonzero()[0]
    return [column[places] for column in columns]


@drop_in
def roc_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """False positive rates, true positive rates, and their thresholds from inf down.

    Examples
    --------
    >>> [column.tolist() for column in roc_curve([0, 1], [0.2, 0.8])]
    [[0.0, 0.0, 1.0], [0.0, 1.0, 1.0], [inf, 0.8, 0.2]]
    """
    expect_flag("drop_intermediate", drop_intermediate)
    thresholds, tp, fp = _points(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        up, across = tp[1:] - tp[:-1], fp[1:] - fp[:-1]
        turns = (up[1:] != up[:-1]) | (across[1:] != across[:-1])
        thresholds, tp, fp = _only_corners(turns, thresholds, tp, fp)
    if not (tp[-1] and fp[-1]):
        _warnings.undefined_rate(bool(tp[-1]))
    fpr, tpr = (divide(np.append(0.0, count), count[-1]) for count in (fp, tp))
    return fpr, tpr, np.append(np.inf, thresholds)


@drop_in
def precision_recall_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """Precisions, recalls and rising thresholds. The last point, (1, 0), has no threshold.

    Examples
    --------
    >>> [column.tolist() for column in precision_recall_curve([0, 1], [0.2, 0.8])]
    [[0.5, 1.0, 1.0], [1.0, 1.0, 0.0], [0.2, 0.8]]
    """
    expect_flag("drop_intermediate", drop_intermediate)
    thresholds, tp, fp = _points(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        thresholds, tp, fp = _only_corners(tp[2:] != tp[:-2], thresholds, tp, fp)
    precision, recall = np.ones((2, len(tp) + 1))
    np.divide(tp, tp + fp, out=precision[-2::-1])
    if tp[-1]:
        np.divide(tp, tp[-1], out=recall[-2::-1])
    else:
        _warnings.undefined_recall()
    recall[-1] = 0
    return precision, recall, thresholds[::-1]
