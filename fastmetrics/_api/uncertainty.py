"""Bootstrap intervals, and the paired comparison of two models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, Unpack, get_args

from fastmetrics._api.delong import delong_metrics, normal_spreads
from fastmetrics._api.intervals import Comparison, Interval, parse_confidence
from fastmetrics._api.spreads import read_model, spreads_of
from fastmetrics._engine.draws import Resamples, Units
from fastmetrics._families.catalog import MetricNames, parse_metrics, with_values
from fastmetrics._families.counts.views import classes_of_only_some
from fastmetrics._inputs.axes import flattened, for_each_row
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, warn_of
from fastmetrics._inputs.containers import as_side, together
from fastmetrics._inputs.groups import read_groups
from fastmetrics._inputs.matrix import Matrix, check_row_order
from fastmetrics._inputs.names import column_order, real_names, sorted_names
from fastmetrics._inputs.options import (
    OptionValues,
    check_choice,
    parse_options,
    parse_zero_division,
)
from fastmetrics._inputs.settling import read_batch, read_sides, weights_for, whole_batch
from fastmetrics._support.errors import InputError, option, warn
from fastmetrics._support.types import BINARY, Array, Data

Method: TypeAlias = Literal["percentile", "delong"]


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
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[str, Interval]:
    """A percentile interval for each metric, from resampling the rows with replacement.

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
        Likewise, such as its class. Each stratum keeps its number of rows, or of groups.
    method
        "delong" gives the normal interval of `roc_auc`, without resampling.
    y_true, y_score, metrics, sample_weight, exclude, zero_division, **options
        As in `evaluate`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> found = fm.bootstrap([0, 1, 1, 0] * 25, [0.2, 0.9, 0.4, 0.1] * 25, ["accuracy"], seed=0)
    >>> value, low, high = found["accuracy"]
    >>> value, round(low, 1), round(high, 1)
    (0.75, 0.7, 0.8)
    """
    confidence = parse_confidence(confidence)
    given = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight}
    y_true, y_score, sample_weight, *design = together(
        given | {"groups": groups, "stratify": stratify}, hold=True
    )
    batch = read_batch(y_true, y_score, sample_weight, parse_options(**options), exclude=exclude)
    (spreads,) = _spreads([batch], metrics, method, (resamples, seed), design, zero_division)
    return {key: spread.interval(confidence) for key, spread in spreads.items()}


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
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[str, Comparison]:
    """Is model b better than model a? Both are scored on the same resamples of the rows.

    The arguments are as in `bootstrap`. If k of n resamples have a difference on the rarer side of
    0, or at 0, the p-value is 2 (k + 1) / (n + 1), and at most 1.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> truth, a, b = [0, 1, 1, 0] * 25, [0.2, 0.9, 0.4, 0.1] * 25, [0.2, 0.9, 0.6, 0.1] * 25
    >>> result = fm.compare(truth, a, b, ["accuracy"], resamples=999, seed=0)["accuracy"]
    >>> result.difference, result.p_value
    (0.25, 0.002)
    """
    confidence, parsed = parse_confidence(confidence), parse_options(**options)
    score_b = flattened(y_true, score_b, parsed)[1]
    y_true, score_a, rows = flattened(y_true, score_a, parsed)
    given = {
        "y_true": y_true,
        "score_a": score_a,
        "score_b": score_b,
        "sample_weight": weights_for(sample_weight, rows),
        "groups": groups,
        "stratify": stratify,
    }
    y_true, score_a, score_b, sample_weight, *design = together(given, hold=True)
    truth, first = read_sides(y_true, score_a, ("y_true", "score_a"))
    second = aligned_with(first, as_side(score_b, "score_b"), truth)
    batches = [
        whole_batch(truth, scores, sample_weight, parsed, exclude) for scores in (first, second)
    ]
    if any(batch.is_open for batch in batches):  # both are scored over the same labels
        names = sorted_names(name for batch in batches for name in batch.label_names or ()) or None
        width = None if names else max(batch.labels or 0 for batch in batches)
        parsed = replace(parsed, label_names=names, num_classes=width, task=batches[0].task)
        batches = [
            whole_batch(truth, scores, sample_weight, parsed, exclude) for scores in (first, second)
        ]
    batches[0].row_shape = rows
    a, b = _spreads(batches, metrics, method, (resamples, seed), design, zero_division)
    return {key: b[key].against(a[key], confidence) for key in a}


def aligned_with(first: Matrix, other: Matrix, truth: Matrix) -> Matrix:
    """Where the truth has no names to match them by, one model's columns follow the other's."""
    check_row_order(first, other)
    if real_names(truth.names) and truth.columns > 1:
        return other
    order = column_order(first.names, other.names, (first.argument, other.argument))
    return other if order is None else other.select(order)


def _codes(values: Data, batch: Batch, argument: str) -> Array | None:
    if values is None:
        return None
    values, repeats = for_each_row(values, batch.row_shape, argument)
    return read_groups(values, batch, repeats, argument).codes


def _spreads(
    batches: list[Batch],
    metrics: MetricNames,
    method: Method,
    drawing: tuple[Data, Any],
    design: Sequence[Data],
    zero_division: float,
) -> list[dict[str, Any]]:
    """`drawing` is the resamples and their seed, and `design` the groups and the strata."""
    check_choice("method", method, get_args(Method))
    check_comparable(batches)
    first, given, zero_division = (
        batches[0],
        parse_metrics(metrics),
        parse_zero_division(zero_division),
    )
    groups, strata = _codes(design[0], first, "groups"), _codes(design[1], first, "stratify")
    if units := Units.of(groups, strata):
        units.check()
    if method == "delong":
        wanted = delong_metrics(given, first.options, is_stratified=strata is not None)
        return [normal_spreads(batch, wanted, groups) for batch in batches]
    wanted = with_values(given, first.task)
    drawn = Resamples(*drawing, first.truth.rows, first.options.threads, units)
    models = [read_model(batch, wanted) for batch in batches]
    states = [model.whole for model in models]
    warn_of(NO_SIGNS.union(*(state.signs for state in states)))
    if len(classes := classes_of_only_some(states)):
        warn(
            f"Only one of the models predicts the class ids {classes[:8].tolist()}, which are "
            "never true. Averages cover them for both, so they can differ from those of evaluate()."
        )
    return spreads_of(models, wanted, drawn, zero_division, batches[0].options.progress)


def check_comparable(batches: Sequence[Batch]) -> None:
    first = batches[0]
    for other in batches:
        if (other.task, other.truth.rows) != (first.task, first.truth.rows):
            raise InputError(
                f"{first.scores.argument} makes a {first.task} task of {first.truth.rows} rows, "
                f"and {other.scores.argument} a {other.task} one of {other.truth.rows}. Give them "
                "one shape, or pass ",
                option("task", BINARY),
                " if two columns are the scores of 0 and 1.",
            )
