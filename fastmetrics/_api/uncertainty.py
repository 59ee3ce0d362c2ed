"""`bootstrap` and `compare`: intervals for one model, and the paired comparison of two.

These functions only read their arguments. `tabulation.py` does the scoring, as it does for `table`
and for the commands.
"""

from collections.abc import Mapping
from typing import Any, Unpack

from fastmetrics._api.intervals import Comparison, Interval
from fastmetrics._api.models import Rivals, read_models
from fastmetrics._api.study import Design, Method, Spreads, Study, parse_method
from fastmetrics._api.study_caveats import Estimate, caveats_of_intervals
from fastmetrics._api.tabulation import Tabulation
from fastmetrics._families.catalog import MetricNames, with_implied_task
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.options import OptionValues, parse_options
from fastmetrics._support.types import Data


def bootstrap(
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    resamples: Data = 1000,
    confidence: float = 0.95,
    seed: Any = None,
    groups: Data = None,
    stratify: Data = None,
    method: Method = "percentile",
    sample_weight: Data = None,
    exclude: Data = None,
    queries: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[str, Interval]:
    """Return a percentile interval for each metric, from resampling the rows with replacement.

    Parameters
    ----------
    resamples
        How many to draw, or an integer matrix of row indices with one resample a row.
    confidence
        The share of the resamples' values that lies within the interval.
    seed
        Anything that `np.random.default_rng` takes.
    groups
        A number or a string for each row, such as its patient. Whole groups are drawn.
    stratify
        A number or a string for each row, such as its class. Each stratum keeps its number of rows,
        or of groups.
    method
        "delong" gives the normal interval of `roc_auc`, and "wilson" the score interval of one
        share of rows, such as `accuracy` or a binary `recall`. Neither resamples.
    y_true, y_score, metrics, sample_weight, exclude, queries, zero_division, **options
        These mean what they do in `evaluate`. With `queries`, whole queries are drawn.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> found = fm.bootstrap([0, 1, 1, 0] * 25, [0.2, 0.9, 0.4, 0.1] * 25, ["accuracy"], seed=0)
    >>> value, low, high = found["accuracy"]
    >>> value, round(low, 1), round(high, 1)
    (0.75, 0.7, 0.8)
    """
    study = Study(
        metrics,
        method=parse_method(method),
        resamples=resamples,
        seed=seed,
        confidence=confidence,
        zero_division=zero_division,
    )
    study.check_values()
    rivals = read_models(
        y_true,
        {"y_score": y_score},
        with_implied_task(parse_options(**options), study.metrics),
        sample_weight=sample_weight,
        exclude=exclude,
        queries=queries,
        design=Design(groups, stratify),
    )
    (spreads,) = _examine(study, rivals)
    intervals = study.intervals(spreads)
    _add_notes_and_warn(intervals, method)
    return intervals


def compare(
    y_true: Data,
    score_a: Data,
    score_b: Data,
    metrics: MetricNames = None,
    *,
    resamples: Data = 1000,
    confidence: float = 0.95,
    seed: Any = None,
    groups: Data = None,
    stratify: Data = None,
    method: Method = "percentile",
    sample_weight: Data = None,
    exclude: Data = None,
    queries: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[str, Comparison]:
    """Return how much model b differs from model a, with both scored on the same resamples.

    The arguments are as in `bootstrap`, and each model's value is what `evaluate` gives it. If k of
    n resamples have a difference on the rarer side of 0, or at 0, the p-value is 2 (k + 1) / (n +
    1), and at most 1.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> truth, a, b = [0, 1, 1, 0] * 25, [0.2, 0.9, 0.4, 0.1] * 25, [0.2, 0.9, 0.6, 0.1] * 25
    >>> result = fm.compare(truth, a, b, ["accuracy"], resamples=999, seed=0)["accuracy"]
    >>> result.difference, result.p_value
    (0.25, 0.002)
    """
    study = Study(
        metrics,
        method=parse_method(method),
        resamples=resamples,
        seed=seed,
        confidence=confidence,
        zero_division=zero_division,
    )
    study.check_values()
    study.check_conflicts(is_paired=True)
    rivals = read_models(
        y_true,
        {"score_a": score_a, "score_b": score_b},
        with_implied_task(parse_options(**options), study.metrics),
        sample_weight=sample_weight,
        exclude=exclude,
        queries=queries,
        design=Design(groups, stratify),
        aligns=True,
    )
    a, b = _examine(study, rivals)
    comparisons = {key: spread.against(a[key], study.confidence) for key, spread in b.items()}
    _add_notes_and_warn(comparisons, method)
    return comparisons


def _examine(study: Study, rivals: Rivals) -> list[Spreads]:
    """Return each model's spreads on all the rows, and warn of any doubts of the models."""
    tabulation = Tabulation(study, rivals.design, counts_positives=False)
    tabulation.add(rivals.batches)
    study.warn_of_unread(next(iter(rivals.batches.values())))
    warn_of(tabulation.caveats(list(rivals.batches)))
    return [performance.spreads[0] for performance in tabulation.performances.values()]


def _add_notes_and_warn(results: Mapping[str, Interval | Comparison], method: Method) -> None:
    """Give each metric's result its own notes, and warn once of the doubts of them all."""
    estimates = [Estimate.of(key, result) for key, result in results.items()]
    for estimate, result in zip(estimates, results.values(), strict=True):
        result.notes = tuple(caveat.text for caveat in caveats_of_intervals([estimate], method))
    warn_of(caveats_of_intervals(estimates, method))
