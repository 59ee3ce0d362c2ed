"""Score each kind of label by itself.

There may be thousands of kinds, so nothing that is kept for a kind is wider than its own labels.
Each metric takes one of six routes, which `_route_of` chooses. A route yields the state of one
kind after another, and each becomes a report before the next is made.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, Unpack

import numpy as np

from fastmetrics._api.reading import reading_of
from fastmetrics._api.report import Report, make_report
from fastmetrics._engine.metric import Metric, Metrics
from fastmetrics._engine.passes import finish, measure, measure_once
from fastmetrics._engine.pieces import blocks_of
from fastmetrics._engine.statistic import Plan, Statistic
from fastmetrics._engine.totals import FinishedState, LabelSums, RunningState
from fastmetrics._families.catalog import (
    MetricNames,
    parse_metrics,
    plan_for,
    with_implied_task,
    with_values,
)
from fastmetrics._families.counts.by_class import class_pairs
from fastmetrics._families.counts.statistic import Counting
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED
from fastmetrics._families.ranking.statistic import LabelOrder
from fastmetrics._families.top_k.by_kind import TopKByKind
from fastmetrics._families.top_k.metrics import TopK
from fastmetrics._families.top_k.uncut import Uncut
from fastmetrics._inputs.arguments import read_batch
from fastmetrics._inputs.batch import Batch, ColumnMatch
from fastmetrics._inputs.caveats import caveats_of, warn_of
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.findings import NO_FINDINGS
from fastmetrics._inputs.groups import (
    as_group_vector,
    number_groups,
    split_by_group,
)
from fastmetrics._inputs.labels import Choice, LabelSpace, is_among
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.lists import without_ids_from
from fastmetrics._inputs.matrix import Matrix, piece_rows
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._inputs.target import ClassTarget, Decision
from fastmetrics._jit.codes import FN
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import BINARY, REGRESSION, Array, Data

# A route takes a batch, a plan and the ascending columns of each kind. It yields the state of each
# kind in turn, with the findings of the whole batch. A kind that has no rows has no results.
_Route: TypeAlias = Callable[[Batch, Plan, Sequence[Array]], Iterator[FinishedState]]

_NO_KIND = -1
# Where each kind needs totals for all the labels, a pass serves as many kinds as have this many
# labels in all, but no fewer than the second number.
_LABELS_IN_A_PASS = 1 << 16
_FEWEST_KINDS_IN_A_PASS = 8


def evaluate_by_label(
    kinds: Data,
    y_true: Data,
    y_score: Data,
    metrics: MetricNames = None,
    *,
    sample_weight: Data = None,
    exclude: Data = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> dict[Any, Report]:
    """Return a `Report` for each kind of label, such as head and tail.

    A row's top k, or its class, is chosen among all labels, and only the kind's labels then count
    as true. On the multiclass task, `accuracy` and the other metrics of whole rows cover the rows
    whose true class is of the kind.

    Parameters
    ----------
    kinds
        A number or a string for each label, or a mapping from the labels' names to those.
    y_true, y_score, metrics, sample_weight, exclude, zero_division, **options
        These mean what they do in `evaluate`. `labels` narrows each kind for the metrics that read
        it, and a kind is left out if no metric then has a label of it.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> truth, scores = [[1, 0, 1], [1, 1, 0]], [[0.9, 0.2, 0.4], [0.8, 0.7, 0.1]]
    >>> fm.evaluate_by_label(["head", "tail", "tail"], truth, scores, ["recall_macro"])
    {'head': Report({'recall_macro': 1.0}), 'tail': Report({'recall_macro': 0.5})}
    """
    wanted = parse_metrics(metrics)
    zero_division = parse_zero_division(zero_division)
    parsed = with_implied_task(parse_options(**options), wanted)
    read = partial(read_batch, y_true, y_score, sample_weight, hold=True)
    batch = read(parsed, exclude=exclude)
    space = batch.space
    if space.width is None or (space.is_open and not space.names):
        # The labels are ids, and only the kinds say how many there are.
        if isinstance(kinds, Mapping):
            kinds = _in_column_order(kinds, LabelSpace(len(kinds)))
        exclude = without_ids_from(exclude, len(kinds))  # What only it names is no label.
        batch = read(replace(parsed, num_classes=len(kinds)), exclude=exclude)
    elif _goes_by_name(kinds):
        kinds = _in_column_order(kinds, space)
    elif space.is_open:
        raise ValueError(
            "The labels have names but no order. Give kinds as a mapping from those, or pass "
            "label_names."
        )
    reports = reports_by_kind(batch, as_group_vector(kinds), wanted, zero_division)
    plan_for(wanted, batch.options).warn_of_unread(batch)
    return reports


def _goes_by_name(kinds: Data) -> bool:
    """Return whether `kinds` is a mapping, or a pandas Series whose index is not of integers."""
    if is_instance(kinds, "pandas", "Series"):
        return kinds.index.dtype.kind not in "iu"
    return isinstance(kinds, Mapping)


def _in_column_order(kinds: Data, space: LabelSpace) -> list[Any]:
    """Return the kind of each label, from a mapping or a Series."""
    return space.in_column_order({str(name): kind for name, kind in kinds.items()}, "kinds")


def reports_by_kind(
    batch: Batch,
    kinds: Array,
    wanted: Metrics | None,
    zero_division: float,
    *,
    said: set[str] | None = None,
) -> dict[Any, Report]:
    """Return the report of each kind. `kinds` has the kind of every label of the batch.

    `said` has the subjects of any caveats that the user has been warned of already.
    """
    _check_kinds(kinds, batch)
    if said is None:
        said = set()
    metrics = with_values(wanted, batch.task)
    alike: dict[tuple[_Route, bool], Metrics] = {}
    for key, metric in metrics.items():
        if Fact.ORDERS_CLASSES in metric.plan.facts:
            refuse_conflicts(facts_of(Fact.ORDERS_CLASSES, Fact.KINDS_OF_LABEL))
        reads_labels = "labels" in metric.plan.options_read(batch)
        alike.setdefault((_route_of(metric, batch), reads_labels), {})[key] = metric
    only_chosen = all(reads_labels for _, reads_labels in alike)
    members = _columns_by_kind(kinds, batch.space, only_chosen=only_chosen)

    # Names may be spelt alike across kinds, so that is looked for among them all.
    caveats = caveats_of(NO_FINDINGS, batch.space)
    warn_of(caveats, in_report=True, said=said)
    notes = [caveat.text for caveat in caveats]
    whole = FinishedState(batch.target, batch.space, {})
    batch = replace(batch, space=batch.space.closed())

    parts: dict[Any, list[Report]] = {kind: [] for kind in members}
    for (route, reads_labels), its_metrics in alike.items():
        scored = _with_chosen_labels(members, batch.space) if reads_labels else members
        states = route(batch, plan_for(its_metrics, batch.options), list(scored.values()))
        for kind, state in zip(scored, states, strict=True):
            warn_of(state.caveats(), in_report=True, said=said)
            # A reading asks which results there are, and none of their values.
            whole.results |= state.results
            whole.findings = state.findings
            if route is _by_true_class:
                report = _report_of_some_rows(state, its_metrics, zero_division, batch)
            else:
                report = make_report(state, its_metrics, zero_division, batch.options)
            parts[kind].append(report)
        for kind in members.keys() - scored.keys():
            parts[kind].append(_without_labels(its_metrics, zero_division, batch))

    reading = reading_of(whole, batch.options)
    has_own_rows = any(route is _by_true_class for route, _ in alike)
    reports = {}
    for kind, columns in members.items():
        scope = _scope_of_kind(kind, len(columns), has_own_rows=has_own_rows)
        reports[kind] = _joined(
            parts[kind], list(metrics), batch, columns, notes=notes, reading=f"{reading}; {scope}"
        )
    return reports


def _check_kinds(kinds: Array, batch: Batch) -> None:
    """Refuse kinds unless the batch has several labels, and each has one kind."""
    refuse_conflicts(facts_of(batch.task, Fact.KINDS_OF_LABEL))
    if batch.task == REGRESSION:
        raise InputError(
            "The regression task has no kinds of label. To average some of its columns, pass ",
            option("labels"),
            ".",
        )
    if batch.task == BINARY:
        raise ValueError(
            "The binary task has one label, so there are no kinds of label to tell apart."
        )
    if kinds.shape != (batch.space.width,):
        raise ValueError(
            f"kinds has shape {kinds.shape}, but needs one number or string for each of the "
            f"{batch.space.width} labels."
        )


def _columns_by_kind(kinds: Array, space: LabelSpace, *, only_chosen: bool) -> dict[Any, Array]:
    """Return the ascending columns of each kind: all of them, or only those of `labels=`."""
    keys, codes = number_groups(kinds, "kinds", "label")
    order = np.argsort(codes, kind="stable")
    if only_chosen and space.chosen_columns is not None:
        order = order[is_among(order, space.chosen_columns)]
    starts = np.flatnonzero(np.diff(codes[order])) + 1
    return {keys[codes[columns[0]]]: columns for columns in np.split(order, starts)}


def _with_chosen_labels(members: dict[Any, Array], space: LabelSpace) -> dict[Any, Array]:
    """Return the kinds of which `labels=` leaves any label, still with all their columns."""
    chosen = space.chosen_columns
    if chosen is None:
        return members
    return {kind: columns for kind, columns in members.items() if is_among(columns, chosen).any()}


# The routes.


def _route_of(metric: Metric, batch: Batch) -> _Route:
    """Return the cheapest route that gives a metric's value for each kind."""
    (statistic,) = metric.plan
    read = statistic.options_read(batch)
    has_classes = isinstance(batch.target, ClassTarget)
    if isinstance(statistic, TopK):
        return _by_selection
    if isinstance(statistic, Uncut):
        return _by_ranks
    if has_classes and "labels" not in read:
        return _by_true_class
    if _has_results_by_label(statistic):
        return _by_cutting_results
    if has_classes or (batch.decision is Decision.TOP_K and "top_k" in read):
        return _by_whole_rows  # What a cell counts for depends on the rest of its row.
    return _by_own_columns


def _has_results_by_label(statistic: Statistic) -> bool:
    """Return whether a statistic has a result for each label, and none that mixes several."""
    if isinstance(statistic, Counting):
        return not statistic.row_ratios
    return isinstance(statistic, LabelOrder) and POOLED not in statistic.scopes


def _by_selection(batch: Batch, plan: Plan, members: Sequence[Array]) -> Iterator[FinishedState]:
    """Choose each row's top k once, and let each kind's labels in turn count as true."""
    (whole,) = plan
    assert isinstance(whole, TopK | Uncut)
    statistic = TopKByKind(whole, members)
    state = measure(batch, Plan(statistic, tasks=plan.tasks))
    for results in statistic.split(state.results):
        yield FinishedState(state.target, state.space, results, state.findings)


def _by_ranks(batch: Batch, plan: Plan, members: Sequence[Array]) -> Iterator[FinishedState]:
    """Do as `_by_selection` does for the uncut metrics, which need a pass of their own."""
    return _by_selection(batch, plan, members)


def _by_cutting_results(
    batch: Batch, plan: Plan, members: Sequence[Array]
) -> Iterator[FinishedState]:
    """Measure all the labels once, and give each kind the results of its own."""
    whole = measure(batch, plan)
    for columns in members:
        yield _cut_down(whole, columns)


def _by_whole_rows(batch: Batch, plan: Plan, members: Sequence[Array]) -> Iterator[FinishedState]:
    """Make a pass over all the labels for each kind, with its labels as `labels=`."""
    for columns in members:
        chosen = columns
        if batch.space.chosen_columns is not None:
            chosen = columns[is_among(columns, batch.space.chosen_columns)]
        space = replace(batch.space, chosen=Choice(chosen.tolist()))
        yield _cut_down(measure(replace(batch, space=space), plan), columns)


def _by_own_columns(batch: Batch, plan: Plan, members: Sequence[Array]) -> Iterator[FinishedState]:
    """Make a pass over each kind's columns, as if there were no others."""
    # This pass checks the cells while an error can still name the caller's column.
    findings = measure(batch, plan).findings
    target = replace(batch.target, keeps_emptied_rows=False)
    options = batch.options.quiet()
    for columns in members:
        narrow = replace(
            batch,
            truth=_select(batch.truth, columns),
            scores=_select(batch.scores, columns),
            exclude=None if batch.exclude is None else _select(batch.exclude, columns),
            options=options.only(columns, uses_threshold=batch.decision is Decision.THRESHOLD),
            target=target,
            space=batch.space.only(columns),
            match=ColumnMatch(),
        )
        yield replace(measure(narrow, plan), findings=findings)


def _select(matrix: Matrix, columns: Array) -> Matrix:
    """Return these columns of a matrix, in blocks as long as their own width allows."""
    # The size decides whether threads are worth starting.
    nbytes = matrix.nbytes * len(columns) // matrix.columns
    selected = replace(matrix.select(columns.tolist()), nbytes=nbytes)
    if matrix.in_memory:  # The other columns are never copied.
        return replace(selected, block_rows=piece_rows(len(columns)))
    return selected


def _by_true_class(batch: Batch, plan: Plan, members: Sequence[Array]) -> Iterator[FinishedState]:
    """Measure the rows whose true class is of each kind.

    Those rows may predict any class, so their totals have every column. To bound the memory, a
    pass serves only some of the kinds, and skips the rows of the others.
    """
    findings = measure(batch, plan).findings  # It checks the rows, which `class_pairs` does not.
    batch = batch.with_options(progress=False)
    kind_of_row = _kinds_of_rows(batch, members)
    step = max(_FEWEST_KINDS_IN_A_PASS, _LABELS_IN_A_PASS // (batch.space.width or 1))
    for first in range(0, len(members), step):
        kinds = range(first, min(first + step, len(members)))
        for running in _sums_of_rows(batch, plan, kind_of_row, kinds):
            state = running.value()
            results = {} if state is None else finish(state, plan, batch.options).results
            yield FinishedState(batch.target, batch.space, results, findings)


def _kinds_of_rows(batch: Batch, members: Sequence[Array]) -> Array:
    """Return the number of the kind of each row's true class, or _NO_KIND."""
    # A row that is left out has the class -1, and so finds the extra entry at the end.
    kind_of_class = np.full((batch.space.width or 0) + 1, _NO_KIND, np.int32)
    for kind, columns in enumerate(members):
        kind_of_class[columns] = kind
    true = [class_pairs(batch, run)[0] for block in blocks_of(batch) for run in block.runs()]
    return kind_of_class[np.concatenate(true)]


def _sums_of_rows(batch: Batch, plan: Plan, kind_of_row: Array, kinds: range) -> list[RunningState]:
    """Make one pass, and return the totals of the rows of each of these `kinds`."""
    sums = [RunningState(partial(plan.compacted, batch.options)) for _ in kinds]
    for block in blocks_of(batch, as_read=True):
        codes = kind_of_row[block.first_row : block.first_row + len(block)] - kinds.start
        wanted = np.flatnonzero((codes >= 0) & (codes < len(kinds)))
        if len(wanted):
            for code, rows in split_by_group(block.take(wanted), codes[wanted]):
                sums[code].add(measure_once(batch.with_block(rows), plan))
    return sums


# From the results of all the labels to those of a kind.


def _cut_down(whole: FinishedState, columns: Array) -> FinishedState:
    """Return a state whose counts and rankings are those of only these ascending columns."""
    space = whole.space.only(columns)
    results = dict(whole.results)
    if BY_LABEL in whole:
        ranking = whole[BY_LABEL]
        results[BY_LABEL] = replace(
            ranking,
            support=ranking.support[columns],
            metrics={name: values[..., columns] for name, values in ranking.metrics.items()},
            outlines=dict,
        )
    has_classes = isinstance(whole.target, ClassTarget)
    if has_classes and space.chosen is None:  # A kind's classes count even if no row has them.
        space = replace(space, chosen=Choice(range(len(columns))))
    if COUNTS in whole:
        table = whole.derived(_table_of_counts)[:, columns]
        if has_classes:
            table = _with_other_classes(table)
            space = replace(space, width=len(columns) + 1, names=None, headings=None)
        results[COUNTS] = LabelSums(table)
    # The space says which labels are ignored. The target would, by the ids that they had.
    target = replace(whole.target, ignored=())
    return FinishedState(target, space, results, whole.findings)


def _table_of_counts(state: FinishedState) -> Array:
    """Return the counts as `[outcome, label]`, with a column for every label."""
    return state[COUNTS].whole()


def _with_other_classes(table: Array) -> Array:
    """Return some classes' counts with a last column, which has the rows of all other classes.

    No average covers it. It keeps the number of rows right, which formulas take from the true
    classes.
    """
    all_rows = table[:, 0].sum()
    others = np.zeros_like(table[:, :1])
    others[FN] = max(0, all_rows - table[FN:].sum())
    return np.hstack([table, others])


# From the reports of the routes to the report of a kind.


def _scope_of_kind(kind: Any, labels: int, *, has_own_rows: bool) -> str:
    """Return the clause of a reading that says which part of the input a kind's values cover."""
    size = "1 label" if labels == 1 else f"{labels:,} labels"
    scope = f"values are for the kind {kind!r:.60} ({size})"
    if has_own_rows:
        scope += ", and metrics of whole rows for the rows whose true class is of it"
    return scope


def _report_of_some_rows(
    state: FinishedState, metrics: Metrics, zero_division: float, batch: Batch
) -> Report:
    """Return the report of a kind's rows, without the columns and notes that would mislead."""
    report = make_report(state if state.results else None, metrics, zero_division, batch.options)
    notes = [caveat.text for caveat in state.caveats()]
    if not state.results:
        notes += [f"{key}: no row's true class is of this kind." for key in metrics]
    return Report(dict(report), undefined=dict(report.undefined), notes=notes)


def _without_labels(metrics: Metrics, zero_division: float, batch: Batch) -> Report:
    """Return the report of metrics for which `labels=` has left a kind no label."""
    values = make_report(None, metrics, zero_division, batch.options).to_dict()
    notes = [f"{key}: none of the chosen labels is of this kind." for key in values]
    return Report(values, notes=notes)


def _joined(
    parts: Sequence[Report],
    keys: Sequence[str],
    batch: Batch,
    columns: Array,
    *,
    notes: list[str],
    reading: str,
) -> Report:
    """Return one report of the kind with these `columns`, with its values in the order of `keys`.

    It has these `notes`, and then those of its `parts`.
    """
    values: dict[str, float] = {}
    undefined: dict[str, int] = {}
    bounds: dict[str, tuple[float, float]] = {}
    thresholds: dict[str, Any] = {}
    per_label: dict[str, Callable[[], Array]] = {}
    own = slice(len(columns))  # A part may have one more, for the other classes.
    for part in parts:
        values.update(part)
        undefined.update(part.undefined)
        bounds.update(part.bounds)
        thresholds.update(part.thresholds)
        notes = [*notes, *part.notes]
        for name in part.per_label:
            per_label[name] = partial(_column_at, part.per_label, name, own)
    names = batch.space.names
    return Report(
        {key: values[key] for key in keys},
        per_label=per_label,
        undefined=undefined,
        bounds=bounds,
        thresholds=thresholds,
        notes=list(dict.fromkeys(notes)),
        reading=reading,
        task=batch.task,
        label_names=tuple(names[id_] if names else str(id_) for id_ in columns.tolist()),
    )


def _column_at(columns: Mapping[str, Array], name: str, labels: Array | slice) -> Array:
    """Return some labels' values in one of a report's columns. Released pickles name this."""
    return columns[name][labels]
