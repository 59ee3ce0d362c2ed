"""The thresholds at which a count metric is highest."""

from typing import Any, Unpack

from fastmetrics._api.tuning.exact import tune_exactly
from fastmetrics._api.tuning.goal import Goal
from fastmetrics._families.catalog import usual_name
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.options import OptionValues, parse_options
from fastmetrics._support.types import Data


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
