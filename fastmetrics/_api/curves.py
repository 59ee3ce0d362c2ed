"""ROC and precision-recall curves."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastmetrics._engine.totals import State
from fastmetrics._families.catalog import usual_name
from fastmetrics._families.ranking.formulas import BY_LABEL
from fastmetrics._families.ranking.kept import batch_of
from fastmetrics._families.ranking.statistic import BINS, KEPT
from fastmetrics._families.ranking.sweep import Sweep, sweep, sweep_bins, true_scores
from fastmetrics._families.ranking.tuning import Goal, tune_bins, tune_exactly
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.options import Options, OptionValues, parse_options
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


# The thresholds at which a count metric is highest.


def tune_thresholds(
    y_true: Data,
    y_score: Data,
    metric: str = "f1",
    *,
    per_label: bool = True,
    min_support: float = 1,
    min_precision: float | None = None,
    sample_weight: Data = None,
    exclude: Data = None,
    **options: Unpack[OptionValues],
) -> Any:
    """The exact best thresholds, to be passed as `threshold=` along with the same options.

    Returns a float64 array with one for each label, or with `per_label=False` one number. Of
    equally good thresholds it gives the highest; inf means that predicting nothing is best.

    Parameters
    ----------
    metric
        "f1" or any other F-beta, "jaccard", "mcc" or "balanced_accuracy". The common threshold
        maximizes the mean over labels, or with a name such as "f1_micro" the pooled value.
    min_support
        A label with fewer true rows, whatever their weights, gets the common threshold.
    min_precision
        In place of `metric`: the most recall at this precision or more. For the common threshold
        both are pooled over labels.
    y_true, y_score, sample_weight, exclude, **options
        As in `confusion`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.tune_thresholds([[1, 0], [0, 1], [1, 0]], [[0.3, 0.7], [0.2, 0.9], [0.4, 0.6]])
    array([0.3, 0.9])
    """
    metric = usual_name(metric) if isinstance(metric, str) else metric
    goal = Goal.of(metric, per_label, min_support, min_precision)
    parsed = parse_options(**options)
    given = [name for name in parsed.given_for_metrics() if name != "labels"]
    refuse_conflicts(facts_of(Fact.TUNING, *given))
    batch = read_batch(y_true, y_score, sample_weight, parsed, exclude=exclude)
    goal = goal.on(batch.target, batch.space, metric)
    parsed.warn_of_unread({"strict"})
    return tune_exactly(batch, goal)


def parse_goal(
    metric: str, *, per_label: bool, min_support: float, min_precision: float | None
) -> tuple[Goal, str]:
    """Return what `tune_thresholds` is to maximize, and refuse arguments that make no goal."""
    metric = usual_name(metric) if isinstance(metric, str) else metric
    return Goal.of(metric, per_label, min_support, min_precision), metric


def curves_of_state(state: State, options: Options) -> list[Curve]:
    """Return the curves of a stream, from its bins or its kept cells."""
    if options.bins:
        swept = sweep_bins(state[BINS].table, options.from_logits, skips_empty=True)
    else:
        batch = batch_of(state[KEPT], state, options)
        swept = sweep(batch, BY_LABEL, true_scores(batch))
    return curves_of(swept, state.space.names, options.from_logits)


def thresholds_of_state(state: State, options: Options, wanted: tuple[Goal, str]) -> Any:
    """Return the best thresholds for a stream, from its bins or its kept cells."""
    goal, metric = wanted
    goal = goal.on(state.target, state.space, metric)
    if options.bins:
        return tune_bins(state[BINS].table, options.threshold, goal)
    return tune_exactly(batch_of(state[KEPT], state, options), goal)
