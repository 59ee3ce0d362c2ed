"""Score data that is all at hand."""

from collections.abc import Iterable
from typing import Unpack

from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.passes import measure
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import MetricNames, parse_metrics, plan_for
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._inputs.threshold import DEFAULT_THRESHOLD
from fastmetrics._support.types import Data, NanPolicy, Task


def confusion(
    y_true: Data,
    y_score: Data,
    *,
    task: Task | None = None,
    threshold: Data = DEFAULT_THRESHOLD,
    strict: bool = False,
    top_k: int | None = None,
    from_logits: bool = False,
    num_classes: int | None = None,
    sample_weight: Data = None,
    exclude: Data = None,
    ignore_index: int | Iterable[int] | None = None,
    labels: Iterable[int | str] | None = None,
    label_axis: int | None = None,
    nan_policy: NanPolicy = "raise",
    label_names: Iterable[object] | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Confusion:
    """Binarize, validate and count, in one pass over the data.

    Parameters
    ----------
    y_true
        0 or 1 in each cell, a class id or name for each row, or `label_lists`.
    y_score
        Scores, logits, 0/1 decisions, predicted classes, `label_lists` or `ranked`.
    task
        "binary", "multiclass" or "multilabel". By default it follows from the shapes.
    threshold
        A number, or one a label. A cell is positive where `score >= threshold`.
    strict
        Compare with `>` instead.
    top_k
        Predict the k best scores of each row, in place of a threshold.
    from_logits
        The scores are logits. `threshold` stays a probability.
    num_classes
        For class ids. By default, one more than the largest id.
    sample_weight
        A finite weight of at least 0 for each row.
    exclude
        A sparse matrix or `label_lists` of cells that do not exist.
    ignore_index
        Truth with this value, or with any of these, is left out.
    labels
        The ids or names of the labels that averages cover.
    label_axis
        The axis of the scores that holds the labels. All the others are rows.
    nan_policy
        "raise", or "omit" to leave out cells (multiclass: rows) that hold NaN.
    label_names
        Names for reports, and for matching names in the data. By default, a frame's column names.
    threads
        The most threads to use. By default, Numba's count.
    progress
        Show a bar on standard error.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.confusion([[1, 0], [1, 1]], [[0.9, 0.6], [0.2, 0.8]])
    Confusion(tp=[1, 1], fp=[0, 1], fn=[1, 0], tn=[0, 0], task='multilabel')
    """
    options = parse_options(
        task=task,
        threshold=threshold,
        strict=strict,
        top_k=top_k,
        from_logits=from_logits,
        num_classes=num_classes,
        ignore_index=ignore_index,
        labels=labels,
        label_axis=label_axis,
        nan_policy=nan_policy,
        label_names=label_names,
        threads=threads,
        progress=progress,
    )
    batch = read_batch(y_true, y_score, sample_weight, options, exclude=exclude)
    state = measure(batch, COUNTING)
    COUNTING.warn_of_unread(batch)
    warn_of(state.caveats())
    return all_counts(state)


def evaluate(
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> Report:
    """Any number of metrics from one pass over the data, or two with exact rankings.

    Parameters
    ----------
    metrics
        Names, or a mapping from your keys to names. By default, the usual ones for the task.
    zero_division
        The value of a 0/0 ratio: 0.0, 1.0, or NaN, which leaves it out of averages.
    y_true, y_score, sample_weight, exclude, **options
        As in `confusion`, with three more. `inverse_propensity`, for the `ps` metrics, and
        `label_weight`, for `fmax` and `smin`, have a weight a label, in order or by name. `bins`
        keeps AUC and average precision in fixed memory, with `Report.bounds`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate([0, 1, 1, 0], [0.2, 0.9, 0.4, 0.1], ["accuracy", "recall"])
    Report({'accuracy': 0.75, 'recall': 0.5})
    """
    wanted, zero_division = parse_metrics(metrics), parse_zero_division(zero_division)
    batch = read_batch(y_true, y_score, sample_weight, parse_options(**options), exclude=exclude)
    return make_report(measure_for(batch, wanted), wanted, zero_division, batch.options)


def measure_for(batch: Batch, wanted: Metrics | None) -> FinishedState:
    plan = plan_for(wanted, batch.options)
    state = measure(batch, plan)
    plan.warn_of_unread(batch)
    warn_of(state.caveats(), in_report=True)
    return state
