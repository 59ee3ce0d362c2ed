"""`bootstrap` and `compare`: intervals for one model, and the paired comparison of two.

These functions only read their arguments into batches. `study.py` does the measuring, as it does
for the commands.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from fastmetrics._api.intervals import Comparison, Interval
from fastmetrics._api.study import Design, Method, Study, parse_method
from fastmetrics._api.study_caveats import Estimate, caveats_of_intervals, caveats_of_models
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import MetricNames, with_implied_task
from fastmetrics._families.counts.views import classes_of_only_some
from fastmetrics._inputs.arguments import (
    read_batch,
    read_exclude,
    read_scores,
    read_sides,
    weights_for,
    whole_batch,
)
from fastmetrics._inputs.axes import flattened
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.containers import together
from fastmetrics._inputs.dicts import is_dict
from fastmetrics._inputs.labels import Choice, union
from fastmetrics._inputs.large_ids import have_large_ids, with_ids_as_names
from fastmetrics._inputs.matrix import Matrix, check_row_order
from fastmetrics._inputs.names import column_order, real_names, sorted_names
from fastmetrics._inputs.options import (
    Options,
    OptionValues,
    parse_options,
)
from fastmetrics._support.errors import warn
from fastmetrics._support.types import Data

_CLASSES_LISTED = 8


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
        "delong" gives the normal interval of `roc_auc`, without resampling.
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
    arguments = {
        "y_true": y_true,
        "y_score": y_score,
        "sample_weight": sample_weight,
        "groups": groups,
        "stratify": stratify,
        "queries": queries,
    }
    y_true, y_score, sample_weight, groups, stratify, queries = together(arguments, hold=True)
    parsed = with_implied_task(parse_options(**options), study.metrics)
    batch = read_batch(y_true, y_score, sample_weight, parsed, exclude=exclude, queries=queries)
    (examined,) = study.examine([batch], Design(groups, stratify))
    intervals = study.intervals(examined.spreads)
    study.warn_of_unread(batch)
    warn_of(study.review(batch, examined))
    _add_notes_and_warn(intervals)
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
    study = Study(
        metrics,
        method=parse_method(method),
        resamples=resamples,
        seed=seed,
        confidence=confidence,
        zero_division=zero_division,
    )
    study.check_values()
    parsed = with_implied_task(parse_options(**options), study.metrics)
    _, score_b, _ = flattened(y_true, score_b, parsed)
    y_true, score_a, row_shape = flattened(y_true, score_a, parsed)
    arguments = {
        "y_true": y_true,
        "score_a": score_a,
        "score_b": score_b,
        "sample_weight": weights_for(sample_weight, row_shape),
        "groups": groups,
        "stratify": stratify,
        "queries": queries,
    }
    y_true, score_a, score_b, sample_weight, groups, stratify, queries = together(
        arguments, hold=True
    )
    truth, first = read_sides(y_true, score_a, ("y_true", "score_a"))
    second = aligned_with(first, read_scores(score_b, truth, "score_b"), truth)
    batches = _over_same_labels(
        truth, [first, second], sample_weight, exclude, queries=queries, options=parsed
    )
    batches[0].row_shape = row_shape
    a, b = study.examine(batches, Design(groups, stratify))
    comparisons = {
        key: spread.against(a.spreads[key], study.confidence) for key, spread in b.spreads.items()
    }
    study.warn_of_unread(batches[0])
    caveats = {"score_a": study.review(batches[0], a), "score_b": study.review(batches[1], b)}
    warn_of(caveats_of_models(caveats))
    _warn_of_unshared_classes([a.state, b.state])
    _add_notes_and_warn(comparisons)
    return comparisons


def _add_notes_and_warn(results: Mapping[str, Interval | Comparison]) -> None:
    """Give each metric's result its own notes, and warn once of the doubts of them all."""
    estimates = [Estimate.of(key, result) for key, result in results.items()]
    for estimate, result in zip(estimates, results.values(), strict=True):
        result.notes = tuple(caveat.text for caveat in caveats_of_intervals([estimate]))
    warn_of(caveats_of_intervals(estimates))


def _warn_of_unshared_classes(states: Sequence[FinishedState]) -> None:
    """Warn of classes that only one of the models predicts, and that are never true."""
    classes = classes_of_only_some(states)[:_CLASSES_LISTED].tolist()
    if classes:
        warn(
            f"Only one of the models predicts the class ids {classes}, which are never true. "
            "Averages cover them for both, so they can differ from those of evaluate()."
        )


def _over_same_labels(
    truth: Matrix,
    models: Sequence[Matrix],
    sample_weight: Data,
    exclude: Data,
    *,
    queries: Data = None,
    options: Options,
) -> list[Batch]:
    """Return a batch for each model's scores, all with the same labels.

    Where a batch's labels are those in use, every model gets the labels that any of them uses.
    """
    if is_dict(exclude):
        exclude = read_exclude(exclude, truth)
    if have_large_ids([truth, *models]):
        truth = with_ids_as_names(truth, options)
        models = [with_ids_as_names(scores, options) for scores in models]

    def read(options: Options) -> list[Batch]:
        return [
            whole_batch(truth, scores, sample_weight, options, exclude, queries=queries)
            for scores in models
        ]

    batches = read(options)
    spaces = [batch.space for batch in batches]
    if not any(space.is_open for space in spaces):
        return batches
    if all(space.is_open for space in spaces):
        return _with_labels_of_all(batches, read, options)

    # A model with columns declares the labels.
    options = replace(options, task=batches[0].task)
    names = sorted_names(name for space in spaces for name in space.names or ())
    if names:
        return read(replace(options, label_names=names, num_classes=None))
    width = max(space.width or 0 for space in spaces)
    return read(replace(options, label_names=None, num_classes=width))


def _with_labels_of_all(
    batches: list[Batch], read: Callable[[Options], list[Batch]], options: Options
) -> list[Batch]:
    """Return batches of open label spaces, each with the labels of them all.

    `read` makes the batches anew. Whatever `labels=` lists gets a column, so for that moment it
    lists them all. Declaring them would close the space, and `exclude` could then name no other.
    """
    whole, moves = union([batch.space for batch in batches])
    if all(columns is None for columns in moves):
        return batches
    every_label = Choice(whole.names or [(whole.width or 1) - 1])
    return [
        replace(
            batch.with_options(labels=options.labels),
            space=replace(batch.space, chosen=options.labels),
        )
        for batch in read(replace(options, labels=every_label))
    ]


def aligned_with(first: Matrix, other: Matrix, truth: Matrix) -> Matrix:
    """Return the `other` model's scores with their columns in the order of the `first` model's.

    If the truth names its columns, each model is matched with those, and nothing is done here.
    """
    check_row_order(first, other)
    if real_names(truth.names) and truth.columns > 1:
        return other
    order = column_order(first.names, other.names, (first.argument, other.argument))
    return other if order is None else other.select(order)
