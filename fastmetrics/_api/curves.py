"""What happens as the threshold moves: ROC and precision-recall curves, and the best thresholds.

Each is given for the arguments of one call, and for the state of an evaluator. The ranking family
does the measuring. Released pickles name `Curve` in this module.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastmetrics._engine.totals import State
from fastmetrics._families.catalog import usual_name
from fastmetrics._families.counts.metrics import CountMetric
from fastmetrics._families.doubts import review
from fastmetrics._families.ranking.goals import Goal
from fastmetrics._families.ranking.sweep import Sweep, sweep_labels, sweep_labels_of_state
from fastmetrics._families.ranking.tuning import Tuned, tune_batch, tune_state
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.caveats import warn_of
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
    """Return a `Curve` for each label, or for each class against the rest.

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
    swept, state = sweep_labels(batch)
    warn_of(review(state, None, batch.options))
    return _curves_of(swept, batch.space.names, from_logits=batch.options.from_logits)


def curves_of_state(state: State, options: Options) -> list[Curve]:
    """Return the curves of a stream, from its bins or its kept cells."""
    swept = sweep_labels_of_state(state, options)
    return _curves_of(swept, state.space.names, from_logits=options.from_logits)


class _Points(NamedTuple):
    """The points of all labels' curves, by ascending threshold, and where each label's start."""

    starts: Array
    thresholds: Array
    tp: Array
    fp: Array


def _points_of(swept: Sweep) -> _Points:
    """Return the corners of each label's curve.

    A pivot has up to three: one that also predicts the cells below it, one at the pivot itself,
    and at the last pivot, one that predicts nothing.
    """
    starts = swept.pivots.starts
    pivots = swept.pivots.values.astype(np.float64)
    with np.errstate(all="ignore"):
        above_previous = np.nextafter(np.roll(pivots, 1), np.inf)
    above_previous[starts[:-1]] = -np.inf

    zeros = np.zeros(len(pivots))
    thresholds = np.column_stack([above_previous, pivots, pivots])
    tp = np.column_stack([swept.tp, swept.tp, zeros])
    fp = np.column_stack([swept.fp + swept.false_below, swept.fp, zeros])
    is_kept = np.column_stack([swept.false_below > 0, swept.tp + swept.fp > 0, pivots == np.inf])
    point_starts = offsets(is_kept.sum(axis=1))[starts]
    return _Points(point_starts, thresholds[is_kept], tp[is_kept], fp[is_kept])


def _curves_of(swept: Sweep, names: Sequence[str] | None, *, from_logits: bool) -> list[Curve]:
    """Return the curve of each label of a sweep. Without `names`, labels go by their ids."""
    starts, thresholds, tp, fp = _points_of(swept)
    lengths = np.diff(starts)
    recall = divide(tp, swept.positives.repeat(lengths))
    fpr = divide(fp, swept.negatives.repeat(lengths))
    precision = np.nan_to_num(divide(tp, tp + fp), nan=1.0)
    if from_logits:
        with np.errstate(all="ignore"):
            thresholds = 1 / (1 + np.exp(-thresholds))

    fields = (thresholds, fpr, recall, precision, recall.copy())
    labels: Sequence[str | int] = names or range(len(lengths))
    spans = itertools.pairwise(starts.tolist())
    return [
        Curve(label, *(field[start:stop][::-1] for field in fields))
        for label, (start, stop) in zip(labels, spans, strict=True)
    ]


def tune_thresholds(
    y_true: Data,
    y_score: Data,
    metric: str | CountMetric = "f1",
    *,
    per_label: bool = True,
    min_support: float = 1,
    min_precision: float | None = None,
    sample_weight: Data = None,
    exclude: Data = None,
    **options: Unpack[OptionValues],
) -> Any:
    """Return the exact best thresholds, to be passed as `threshold=` with the same options.

    They are a float64 array with one for each label, or with `per_label=False` one number. Of
    equally good thresholds it gives the highest; inf means that predicting nothing is best.

    Parameters
    ----------
    metric
        "f1" or any other F-beta, "jaccard", "mcc", "balanced_accuracy", or a `count_metric` such as
        a cost, for which every score is tried. The common threshold has the best mean over labels,
        or with a name such as "f1_micro" the best pooled value.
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
    goal = parse_goal(
        metric, per_label=per_label, min_support=min_support, min_precision=min_precision
    )
    parsed = parse_options(**options)
    # `labels` is refused later, since its error depends on the task.
    given = [name for name in parsed.given_for_metrics() if name != "labels"]
    refuse_conflicts(facts_of(Fact.TUNING, *given))
    batch = read_batch(y_true, y_score, sample_weight, parsed, exclude=exclude)
    goal = goal.on(batch.target, batch.space)
    parsed.warn_of_unread({"strict"})
    thresholds, state = tune_batch(batch, goal)
    warn_of(review(state, None, batch.options))
    return thresholds


def parse_goal(
    metric: str | CountMetric, *, per_label: bool, min_support: float, min_precision: float | None
) -> Goal:
    """Return what `tune_thresholds` is to maximize, and refuse arguments that make no goal."""
    if isinstance(metric, str):
        metric = usual_name(metric)
    return Goal.of(
        metric, per_label=per_label, min_support=min_support, min_precision=min_precision
    )


def thresholds_of_state(state: State, options: Options, goal: Goal) -> Tuned:
    """Return the best thresholds for a stream, from its bins or its kept cells."""
    return tune_state(state, options, goal.on(state.target, state.space))
