"""ROC and precision-recall curves."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

from fastmetrics._api.sweep import Sweep, sweep, true_scores
from fastmetrics._families.ranking.formulas import BY_LABEL
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.options import OptionValues, parse_options
from fastmetrics._support.arrays import divide, offsets
from fastmetrics._support.types import Array, Data


class Curve(NamedTuple):
    """One label's points, from predicting nothing to predicting everything.

    At each point the cells with `score >= threshold` are predicted. Points inside a run of
    negatives are skipped: they change neither the ROC curve nor average precision. The first
    point's precision is 1, and a rate with nothing to divide by is NaN.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.curves([0, 1], [0.2, 0.8])[0].precision.tolist()
    [1.0, 1.0, 0.5]
    """

    label: str | int
    thresholds: Array
    fpr: Array
    tpr: Array
    precision: Array
    recall: Array


def curves(
    y_true: Data,
    y_score: Data,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    **options: Unpack[OptionValues],
) -> list[Curve]:
    """A `Curve` for each label; multiclass: for each class against the rest.

    The arguments are those of `confusion`. With `from_logits`, thresholds are probabilities.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> (curve,) = fm.curves([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.8])
    >>> curve.fpr.tolist(), curve.tpr.tolist()
    ([0.0, 0.0, 0.5, 0.5, 1.0], [0.0, 0.5, 0.5, 1.0, 1.0])
    """
    batch = read_batch(y_true, y_score, sample_weight, parse_options(**options), exclude=exclude)
    batch.options.warn_of_unread(set())
    swept = sweep(batch, BY_LABEL, true_scores(batch))
    return curves_of(swept, batch.space.names, batch.threshold.from_logits)


def curves_of(swept: Sweep, label_names: Sequence[str] | None, from_logits: bool) -> list[Curve]:
    starts, pivots = swept.pivots.starts, swept.pivots.values.astype(np.float64)
    with np.errstate(all="ignore"):
        just_above = np.nextafter(np.roll(pivots, 1), np.inf)
    just_above[starts[:-1]] = -np.inf

    # Three points a pivot, in ascending order: with the cells below it, at it, and with none.
    zeros = np.zeros(len(pivots))
    thresholds = np.column_stack([just_above, pivots, pivots])
    tp = np.column_stack([swept.tp, swept.tp, zeros])
    fp = np.column_stack([swept.fp + swept.false_below, swept.fp, zeros])
    kept = np.column_stack([swept.false_below > 0, swept.tp + swept.fp > 0, pivots == np.inf])
    edges = offsets(kept.sum(axis=1))[starts]
    thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]

    recall = divide(tp, swept.positives.repeat(np.diff(edges)))
    fpr = divide(fp, swept.negatives.repeat(np.diff(edges)))
    precision = np.nan_to_num(divide(tp, tp + fp), nan=1.0)
    if from_logits:
        with np.errstate(all="ignore"):
            thresholds = 1 / (1 + np.exp(-thresholds))
    columns = (thresholds, fpr, recall, precision, recall.copy())
    names: Sequence[str | int] = label_names or range(len(edges) - 1)
    return [
        Curve(name, *(column[start:stop][::-1] for column in columns))
        for name, (start, stop) in zip(names, itertools.pairwise(edges.tolist()), strict=True)
    ]
