"""Score data that is all at hand: as a whole, in slices, or row by row.

Each function reads its arguments into a batch, measures that, warns of what the user should know,
and returns the results. It warns last, so that a call which is refused gives only its error.
"""

import heapq
import inspect
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.deferred import DeferredReport
from fastmetrics._api.report import Report, make_report
from fastmetrics._engine.metric import Metric, Metrics
from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import Piece, blocks_of, pieces_of
from fastmetrics._engine.shortlists.batches import shortlisted
from fastmetrics._engine.slice_scores import scores_at_once
from fastmetrics._engine.subsets import SliceStates, slice_states
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import (
    RETRIEVAL_DEFAULTS,
    MetricNames,
    for_retrieval,
    lookup,
    or_defaults,
    parse_metrics,
    plan_for,
    with_implied_task,
)
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.statistic import COUNTING
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.doubts import STRAY_CLASSES, doubts_of, review
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.axes import for_each_row
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import Caveat, caveats_of, warn_of
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.containers import as_matrix, together
from fastmetrics._inputs.dicts import keys_of
from fastmetrics._inputs.findings import Findings
from fastmetrics._inputs.groups import (
    Groups,
    check_groups,
    number_queries,
    read_groups,
)
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.options import (
    Options,
    OptionValues,
    Ties,
    parse_options,
    parse_zero_division,
)
from fastmetrics._inputs.queries import Queries
from fastmetrics._inputs.threshold import DEFAULT_THRESHOLD
from fastmetrics._support.arrays import divide
from fastmetrics._support.errors import say
from fastmetrics._support.limits import without_collecting
from fastmetrics._support.types import MULTILABEL, REGRESSION, Array, Data, NanPolicy, Task

# What a row is taken to cost, in cells, when the values of rows are worked out a piece at a time.
_CELLS_OF_A_SPARSE_ROW = 16
_DENSE_CELLS_AS_ONE = 4
MOST_DOUBTED_SLICES = 32


def confusion(
    y_true: Data,
    y_score: Data,
    *,
    task: Task | None = None,
    threshold: Data = DEFAULT_THRESHOLD,
    strict: bool = False,
    top_k: int | None = None,
    ties: Ties = "first",
    min_grade: float | None = None,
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
    """Return each label's true and false positives and negatives, from one pass over the data.

    Parameters
    ----------
    y_true
        0 or 1 in each cell, a class id or name for each row, `label_lists`, or a dict
        `{query: {document: grade}}`.
    y_score
        Scores, logits, 0/1 decisions, predicted classes, `label_lists`, `ranked`, or a dict
        `{query: {document: score}}`.
    task
        "binary", "multiclass" or "multilabel". By default it follows from the shapes.
    threshold
        A number, or one a label. A cell is positive where `score >= threshold`.
    strict
        Compare with `>` instead.
    top_k
        Predict the k best scores of each row, in place of a threshold.
    ties
        Which of a row's equal scores ranks higher, for `top_k` and the `@k` metrics: "first" for
        the earlier label, or "worst" for the less relevant.
    min_grade
        The truth holds grades, and a cell is true from this one up. `ndcg` takes every positive
        grade as a gain.
    from_logits
        The scores are logits. `threshold` stays a probability.
    num_classes
        For class ids. By default, one more than the largest id.
    sample_weight
        A finite weight of at least 0 for each row.
    exclude
        A sparse matrix, `label_lists` or a dict of cells that do not exist.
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
    arguments = locals()
    options = parse_options(**{name: arguments[name] for name in _OPTIONS_OF_CONFUSION})
    batch = read_batch(y_true, y_score, sample_weight, options, exclude=exclude)
    state = measure(batch, COUNTING)
    COUNTING.warn_of_unread(batch)
    warn_of(review(state, None, batch.options))
    return all_counts(state)


_OPTIONS_OF_CONFUSION = [
    name for name in inspect.signature(confusion).parameters if name in OptionValues.__annotations__
]


def evaluate(
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    queries: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> Report:
    """Return any number of metrics, from one pass over the data, or two with exact rankings.

    Parameters
    ----------
    metrics
        Names, or a mapping from your keys to names. By default, the usual ones for the task.
    queries
        A key for each line of flat truth and scores, in any order. Each query is a row for the
        `@k` metrics and other means over rows. The other metrics pool the lines, as a binary task.
    zero_division
        The value of a 0/0 ratio: 0.0, 1.0, or NaN, which leaves it out of averages.
    y_true, y_score, sample_weight, exclude, **options
        These mean what they do in `confusion`, and there are five more. `soft_labels` lets the
        truth of `log_loss` and `brier` be any probabilities. `empty_rows` is "zero", or "skip" to
        leave rows without a true label out of the `@k` metrics. `inverse_propensity`, for the `ps`
        metrics, and `label_weight`, for `fmax` and `smin`, have a weight for each label, in order
        or by name. `bins` keeps AUC and average precision in fixed memory, with `Report.bounds`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate([0, 1, 1, 0], [0.2, 0.9, 0.4, 0.1], ["accuracy", "recall"])
    Report({'accuracy': 0.75, 'recall': 0.5})
    """
    wanted = parse_metrics(metrics)
    zero_division = parse_zero_division(zero_division)
    parsed = with_implied_task(parse_options(**options), wanted)
    batch = read_batch(y_true, y_score, sample_weight, parsed, exclude=exclude, queries=queries)
    wanted = wanted or for_retrieval(batch)
    plan = plan_for(wanted, batch.options)
    state = measure(batch, plan)
    plan.warn_of_unread(batch)
    caveats = review(state, wanted, batch.options)
    warn_of(caveats, in_report=True)
    return make_report(state, wanted, zero_division, batch.options, caveats)


def evaluate_by(
    groups: Data,
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    queries: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[Any, Report]:
    """Return what `evaluate` gives for each group's rows, from one pass over the data.

    Parameters
    ----------
    groups
        A number or a string for each row, in any order. The result's keys are sorted. A frame of
        several columns, or a list of columns, gives a tuple as each key.
    y_true, y_score, metrics, sample_weight, exclude, queries, zero_division, **options
        These mean what they do in `evaluate`.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate_by(["b", "a", "b", "a"], [0, 1, 1, 0], [0.2, 0.9, 0.4, 0.1], ["accuracy"])
    {'a': Report({'accuracy': 1.0}), 'b': Report({'accuracy': 0.5})}
    """
    wanted = parse_metrics(metrics)
    zero_division = parse_zero_division(zero_division)
    given = {"groups": groups, "y_true": y_true, "y_score": y_score, "sample_weight": sample_weight}
    groups, y_true, y_score, sample_weight, queries = together(given | {"queries": queries})
    parsed = with_implied_task(parse_options(**options), wanted)
    batch = read_batch(y_true, y_score, sample_weight, parsed, exclude=exclude, queries=queries)
    groups = _groups_of_rows(groups, batch)
    wanted = wanted or for_retrieval(batch)
    plan = plan_for(wanted, batch.options)
    states = slice_states(batch, plan, groups)

    plan.warn_of_unread(batch)
    by_size = np.argsort(-states.census.columns["rows"], kind="stable")
    largest = {states.keys[group]: states[group] for group in by_size[:MOST_DOUBTED_SLICES]}
    doubted = reports_of_slices(largest, wanted, zero_division, batch)
    with without_collecting():
        reports = _undoubted_reports(states, wanted, zero_division, batch, known=doubted)
        return dict(zip(states.keys, reports, strict=True)) | doubted


def _undoubted_reports(
    states: SliceStates,
    wanted: Metrics | None,
    zero_division: float,
    batch: Batch,
    *,
    known: dict[Any, Report],
) -> list[Report]:
    """Return the report of each slice in turn, of which some are `known` by their keys.

    If arrays give all the values, the rest of a report waits until it is read.
    """
    options = batch.options

    def make(group: int) -> Report:
        return make_report(states[group], wanted, zero_division, options)

    metrics = or_defaults(wanted, batch.task)
    columns = []
    for metric in metrics.values():
        scores = scores_at_once(metric, states, batch, zero_division)
        if scores is not None:
            columns.append(scores.values.tolist())
    if not columns or len(columns) < len(metrics):
        keys = enumerate(states.keys)
        return [known[key] if key in known else make(group) for group, key in keys]
    return [
        DeferredReport(dict(zip(metrics, values, strict=True)), make, group)
        for group, values in enumerate(zip(*columns, strict=True))
    ]


def reports_of_slices(
    states: dict[Any, FinishedState],
    wanted: Metrics | None,
    zero_division: float,
    batch: Batch,
    *,
    said: set[str] | None = None,
) -> dict[Any, Report]:
    """Return the report of each slice by its key, and warn once of each subject not yet `said`.

    Only the largest slices are doubted for their results. A misreading of the whole shows in those,
    and thousands of small ones would cost more to doubt than to score.
    """
    if said is None:
        said = set()
    signs = next(iter(states.values())).findings.signs  # Every slice has those of all the rows.
    warn_of(caveats_of(Findings(signs), batch.space), in_report=True, said=said)
    with without_collecting():
        reports = {
            key: make_report(state, wanted, zero_division, batch.options)
            for key, state in states.items()
        }
        for key, doubt in doubts_of_slices(states, wanted, batch.options):
            if doubt.text not in reports[key].notes:
                reports[key]._notes += (doubt.text,)
            warn_of([in_slice(key, doubt)], in_report=True, said=said)
    return reports


def doubts_of_slices(
    states: dict[Any, FinishedState], wanted: Metrics | None, options: Options
) -> Iterator[tuple[Any, Caveat]]:
    """Yield the doubts of the largest slices' results, each after the key of its slice."""
    rows = {key: state.findings.census.rows for key, state in states.items()}
    largest = heapq.nlargest(MOST_DOUBTED_SLICES, rows, key=rows.__getitem__)
    doubts = {key: list(doubts_of(states[key], wanted, options)) for key in largest}
    for key, found in doubts.items():
        for doubt in found:
            # One slice may well lack a class that another has.
            is_shared = all(doubt in others for others in doubts.values())
            if doubt.subject != STRAY_CLASSES or is_shared:
                yield key, doubt


def in_slice(key: Any, doubt: Caveat) -> Caveat:
    """Return a doubt that starts with the slice which it is about."""
    return doubt._replace(text=say(f"In the slice {key!r:.60}: ", doubt.text))


def _groups_of_rows(groups: Data, batch: Batch) -> Groups | Matrix:
    """Return the group of each row. Groups that Dask computes stay a matrix, for its workers."""
    groups, repeats = for_each_row(groups, batch.row_shape, "groups")
    if is_instance(groups, "dask.array", "Array") and repeats == 1:
        groups = as_matrix(groups, "groups")
    if isinstance(groups, Matrix):
        check_groups(groups.shape, groups.index, batch)
        return groups
    return read_groups(groups, batch, repeats, allows_several=True)


def evaluate_rows(
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    queries: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[str, Array]:
    """Return each row's value of each metric, in the rows' shape. A row left out gets NaN.

    With `queries`, there is a value for each query, in the sorted order of their keys. With dicts,
    the order is that of the truth. The result then also has those keys, as its attribute `queries`.

    Parameters
    ----------
    metrics
        Those that are means over rows: `_samples` averages, `@k` metrics, the order of each row,
        `accuracy`, `subset_accuracy`, `hamming_loss`, `log_loss`, `perplexity`, `brier`,
        `mse` and `mae`.
    y_true, y_score, sample_weight, exclude, queries, zero_division, **options
        These mean what they do in `evaluate`. A weight only matters if it is 0, which leaves the
        row out.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> fm.evaluate_rows([[1, 0], [1, 1]], [[0.9, 0.2], [0.1, 0.3]], ["f1_samples", "recall@1"])
    {'f1_samples': array([1., 0.]), 'recall@1': array([1. , 0.5])}
    """
    wanted = parse_metrics(metrics)
    zero_division = parse_zero_division(zero_division)
    for key, metric in (wanted or {}).items():
        if not metric.per_row:
            raise ValueError(
                f"{key} is no mean over rows, so a row has no value of its own. Ask for one such "
                "as f1_samples, accuracy, ndcg@5 or log_loss, or in regression mse or mae."
            )
    parsed = with_implied_task(parse_options(**options), wanted)
    batch = read_batch(
        y_true, y_score, sample_weight, parsed, exclude=exclude, queries=queries, hold=True
    )
    wanted = wanted or _row_defaults_of(batch)
    plan = plan_for(wanted, batch.options)
    state = measure(batch, plan)  # This pass checks the cells.
    plan.warn_of_unread(batch)
    warn_of(review(state, wanted, batch.options))
    values = values_of_rows(batch, wanted, zero_division)
    if batch.queries is not None:
        return values_of_queries(values, batch.queries)
    keys = keys_of(batch.truth)
    if keys is None:
        return values
    by_query = QueryValues(values)
    by_query.queries = keys.as_list()
    return by_query


class QueryValues(dict[str, Array]):
    """Each metric's value for each query. `queries` has the queries' keys, in the same order."""

    queries: list[Any]


def values_of_queries(of_lines: dict[str, Array], queries: Queries) -> QueryValues:
    """Return the mean of each query's values that are not NaN, in the order of the keys.

    A loss has a value in each line that counts, and any other metric only in the query's first.
    """
    found = QueryValues()
    found.queries, positions = number_queries(queries)
    order = positions.argsort()
    first_lines = queries.starts[:-1]
    for key, values in of_lines.items():
        has_value = ~np.isnan(values.ravel())
        sums = np.add.reduceat(np.where(has_value, values.ravel(), 0), first_lines)
        counts = np.add.reduceat(has_value, first_lines, dtype=np.int64)
        found[key] = divide(sums, counts)[order]
    return found


def row_defaults(task: Task) -> Metrics:
    """Return the metrics that each row gets if none are named."""
    names = ["mse", "mae"] if task == REGRESSION else ["accuracy"]
    if task == MULTILABEL:
        names += ["precision_samples", "recall_samples", "f1_samples"]
    return {name: lookup(name) for name in names}


def values_of_rows(batch: Batch, wanted: Metrics, zero_division: float) -> dict[str, Array]:
    """Return each row's value of each metric, for a batch that is known to be valid."""
    refuse_conflicts(facts_of(batch.task, Fact.ROW_VALUES))
    batch = shortlisted(batch, plan_for(wanted, batch.options))
    found = {key: np.full(batch.rows, np.nan) for key in wanted}
    for block in blocks_of(batch):
        for key, metric in wanted.items():
            assert metric.per_row is not None
            for piece in _pieces_for(metric, batch, block):
                rows, values = metric.per_row(piece, zero_division)
                found[key][rows] = values
            if block.weights is not None:
                weightless_rows = block.first_row + np.flatnonzero(block.weights == 0)
                found[key][weightless_rows] = np.nan
    return {key: values.reshape(batch.row_shape or -1) for key, values in found.items()}


def _pieces_for(metric: Metric, batch: Batch, block: Block) -> Iterator[Piece]:
    """Yield the pieces of a block from which a metric gives the values of its rows."""
    (statistic,) = metric.plan
    if batch.scores.sparse:
        row_cells = _CELLS_OF_A_SPARSE_ROW
    else:
        row_cells = 1 + batch.scores.columns // _DENSE_CELLS_AS_ONE
    most_rows = min(statistic.most_rows(batch), piece_rows(row_cells))
    as_cells = metric.plan.reads_cells
    for piece in pieces_of(batch, block, most_rows, as_cells=as_cells):
        if not as_cells or len(piece.cells):
            yield piece


def _row_defaults_of(batch: Batch) -> Metrics:
    """Return the metrics of `evaluate_rows` for a call that names none."""
    usual = row_defaults(batch.target.row_task)
    if for_retrieval(batch) is None:
        return usual
    return {**{name: lookup(name) for name in RETRIEVAL_DEFAULTS}, **usual}
