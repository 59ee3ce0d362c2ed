"""How the metrics of some models vary: on the same resamples, or by a formula.

A `Study` turns a model into one spread for each metric (see `intervals.py`), on all its rows or in
each slice. Any interval or difference follows from those without the scores. `tabulation.py` is
its caller, and gives the results their names and their caveats.

A difference is only meaningful if both models saw the same resamples. Models that are given in one
call share each resample as it is drawn. Models that come one at a time draw the same resamples
again from the seed, so that only one model's scores are in memory at once.
"""

import math
import numbers
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from fastmetrics._api.intervals import (
    Interval,
    NormalSpread,
    ResampledSpread,
    Spread,
    parse_confidence,
)
from fastmetrics._api.wilson import check_shares, wilson_spread
from fastmetrics._engine.dask import is_lazy
from fastmetrics._engine.draws import Draws, Resamples, Units
from fastmetrics._engine.metric import Metric, Metrics, Score
from fastmetrics._engine.passes import measure
from fastmetrics._engine.resampled import Resampled, prepare_resamples
from fastmetrics._engine.slice_copies import SliceCopies
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState, Key
from fastmetrics._families.catalog import (
    MetricNames,
    for_retrieval,
    lookup,
    or_defaults,
    parse_metrics,
    plan_for,
    usual_name,
    with_values,
)
from fastmetrics._families.ranking.formulas import BY_LABEL, POOLED, Ranking
from fastmetrics._families.ranking.influence import auc_influence
from fastmetrics._inputs.arguments import read_sides, whole_batch
from fastmetrics._inputs.axes import for_each_row
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.groups import Groups, number_queries, read_groups
from fastmetrics._inputs.labels import Choice, LabelSpace
from fastmetrics._inputs.matrix import from_array
from fastmetrics._inputs.options import check_choice, parse_options, parse_zero_division
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.output import with_bar
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data, Task

Method: TypeAlias = Literal["percentile", "delong", "wilson"]
# One model's spread of each metric, by the caller's keys.
Spreads: TypeAlias = dict[str, Spread]

USUAL_RESAMPLES = 1000

_MOST_COPIED_CELLS = 1 << 25
_METHOD_FACTS: dict[str | None, Fact] = {"delong": Fact.DELONG, "wilson": Fact.WILSON}
_DELONG = option("method", "delong")
# The metrics that DeLong's method covers, and which cells each ranks together.
_DELONG_SCOPES = {"roc_auc": BY_LABEL, "roc_auc_macro": BY_LABEL, "roc_auc_micro": POOLED}


class Model:
    """Holds one model's scores with the truth, for a caller that may not handle a batch itself.

    The arguments are those of `evaluate`, with both sides already matrices or vectors. Their shapes
    are checked at once, and their values when they are measured. `implied` names the options that
    the caller has added by itself, so that the user is not warned if no metric reads them.
    """

    def __init__(
        self,
        y_true: Data,
        y_score: Data,
        *,
        sample_weight: Data = None,
        exclude: Data = None,
        queries: Data = None,
        implied: Iterable[str] = (),
        **options: Any,
    ) -> None:
        self.implied = frozenset(implied)
        truth, scores = read_sides(y_true, y_score)
        self._options = parse_options(**options)
        self._read = partial(
            whole_batch, truth, scores, sample_weight, exclude=exclude, queries=queries
        )
        self.batch = self._read(self._options)

    @property
    def task(self) -> Task:
        """The name of the task."""
        return self.batch.task

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.batch.rows

    @property
    def labels(self) -> int | None:
        """The number of labels, or None if both sides are class ids and nothing says how many."""
        return self.batch.space.width

    def batch_with_classes(self, count: int) -> Batch:
        """Return the model's batch with `count` as its number of classes."""
        return self._read(replace(self._options, num_classes=count))


def check_comparable(batches: Sequence[Batch]) -> None:
    """Refuse models that differ in their task, or in their number of rows."""
    first = batches[0]
    for other in batches:
        if other.task != first.task or other.truth.rows != first.truth.rows:
            remedy = [option("task", BINARY), " if two columns are the scores of 0 and 1."]
            widest = max(first.scores.columns, other.scores.columns)
            if {first.task, other.task} == {BINARY, MULTICLASS} and widest > 2:
                remedy = [option("task", MULTICLASS), " if the one column holds class ids."]
            raise InputError(
                f"{first.scores.argument} makes a {first.task} task of {first.truth.rows} rows, "
                f"and {other.scores.argument} a {other.task} one of {other.truth.rows}. Give them "
                "one shape, or pass ",
                *remedy,
            )


class Design(NamedTuple):
    """Says what a resample draws. The groups and strata are None, or have a key for each row."""

    groups: Data = None  # A group is drawn whole.
    strata: Data = None  # A stratum keeps its size.
    allows_several: bool = False  # Whether the columns of a frame may together be the key.

    def numbered(self, batch: Batch) -> Self:
        """Return the design with numbers from 0 for keys, once it is checked against `batch`.

        Unless flat lines have groups, which hold whole queries, each query is a group.
        """
        groups = self._codes(self.groups, batch, "groups")
        if groups is None and batch.queries is not None:
            groups = number_queries(batch.queries).codes.repeat(np.diff(batch.queries.starts))
        return self._replace(groups=groups, strata=self._codes(self.strata, batch, "stratify"))

    def of_rows(self, rows: Array) -> Self:
        """Return the numbered design of only these rows, with their groups numbered afresh."""
        design = self
        if self.groups is not None:
            design = design._replace(groups=np.unique(self.groups[rows], return_inverse=True)[1])
        if self.strata is not None:
            design = design._replace(strata=self.strata[rows])
        return design

    def _codes(self, keys: Data, batch: Batch, argument: str) -> Array | None:
        """Return the position of each row's key among the sorted `keys`, or None without any."""
        if keys is None:
            return None
        keys, repeats = for_each_row(keys, batch.row_shape, argument)
        return read_groups(keys, batch, repeats, argument, allows_several=self.allows_several).codes


class Slicing(NamedTuple):
    """Holds the name of each slice, and for each row the position of its slice among those."""

    names: Sequence[str]
    codes: Array


class MeasuredSlices(NamedTuple):
    """Holds the groups that cut a model's rows into slices, and the measured state of each."""

    groups: Groups
    states: Sequence[FinishedState]

    def sizes(self) -> list[int]:
        """Return the number of rows in each slice."""
        return np.bincount(self.groups.codes).tolist()

    def members(self) -> list[Array]:
        """Return the indices of each slice's rows."""
        by_slice = np.argsort(self.groups.codes, kind="stable")
        return np.split(by_slice, np.cumsum(self.sizes())[:-1])


class Examined(NamedTuple):
    """Holds one model's spreads on some rows, and the state that was measured on those."""

    spreads: Spreads
    state: FinishedState


class Study:
    """Measures the spreads of some metrics, on the same resamples for every model.

    The arguments are those of `bootstrap`. A `method` of None gives values without intervals. With
    `are_metrics_usual`, the metrics are the caller's default, and not the user's choice. A study
    gives no doubts by itself, since only its caller knows the names of models and slices.
    """

    def __init__(
        self,
        metrics: MetricNames,
        *,
        method: Method | None,
        resamples: Data,
        seed: Any,
        confidence: float,
        zero_division: float,
        are_metrics_usual: bool = False,
    ) -> None:
        self.method = method
        self.confidence = parse_confidence(confidence)
        self.zero_division = parse_zero_division(zero_division)
        # None stands for the task's usual ones.
        self.metrics = self._for_method(parse_metrics(metrics))
        is_unnamed = are_metrics_usual or metrics is None
        self._may_choose_metrics = is_unnamed and method not in ("delong", "wilson")
        self._resamples = resamples
        self._seed = seed

    def choose_metrics(self, batch: Batch) -> None:
        """Take the metrics of retrieval, if the user has named none and the first batch is such."""
        if self._may_choose_metrics:
            self._may_choose_metrics = False
            self.metrics = for_retrieval(batch, only_one=self.metrics) or self.metrics

    def add_metrics(self, names: Sequence[str], batch: Batch) -> None:
        """Measure these metrics too, after those that were named or else are usual for `batch`."""
        self.choose_metrics(batch)
        metrics = or_defaults(self.metrics, batch.task)
        further = [name for name in names if name not in metrics]
        if further:
            added = with_values(parse_metrics(further), batch.task)
            self.metrics = self._for_method(metrics | added)

    def _for_method(self, metrics: Metrics | None) -> Metrics | None:
        """Return the metrics or the method's usual one, and refuse any that it does not cover."""
        if self.method == "delong":
            return _for_delong(metrics)
        if self.method == "wilson":
            return check_shares(metrics)
        return metrics

    def check_values(self) -> None:
        """Refuse metrics of which none is a number, for a caller that gives nothing but values."""
        with_values(self.metrics, BINARY)

    def check_conflicts(
        self, *, bins: int | None = None, is_stratified: bool = False, is_paired: bool = False
    ) -> None:
        """Refuse the arguments that the method cannot go with. This needs no data.

        `is_paired` says that differences between models are wanted.
        """
        holds = {"bins": bool(bins), Fact.STRATIFY: is_stratified, Fact.PAIRED: is_paired}
        self._refuse_beside_method(holds)

    def _refuse_beside_method(self, holds: dict[str, bool]) -> None:
        """Refuse those of these facts which hold, if the method cannot go with them."""
        if self.method in _METHOD_FACTS:
            holding = [fact for fact in holds if holds[fact]]
            refuse_conflicts(facts_of(_METHOD_FACTS[self.method], *holding))

    def _numbered(self, batches: Sequence[Batch], design: Design) -> Design:
        """Return the numbered design, once the models and it are known to suit the method."""
        first = batches[0]
        design = design.numbered(first)
        self.check_conflicts(bins=first.options.bins, is_stratified=design.strata is not None)
        self._refuse_beside_method(
            {Fact.GROUPS: design.groups is not None, Fact.WEIGHTS: first.weights is not None}
        )
        return design

    def warn_of_unread(self, batch: Batch, also_read: Iterable[str] = ()) -> None:
        """Warn of each option that neither the metrics read, nor the caller in `also_read`."""
        self.plan(batch).warn_of_unread(batch, also_read)

    def describe(self, design: Design) -> str:
        """Return a phrase that says how the intervals are found, or nothing if there are none."""
        if self.method is None:
            return ""
        text = f"{100 * self.confidence:g}% intervals "
        is_drawn = self.method == "percentile" and not self._has_given_resamples()
        if self.method == "percentile":
            text += f"from {self._resamples if is_drawn else len(self._resamples):,} resamples"
        else:
            text += "by DeLong's method" if self.method == "delong" else "by Wilson's method"
        if design.groups is not None:
            text += " of whole groups"
        if design.strata is not None:
            text += " within strata"
        if is_drawn and isinstance(self._seed, numbers.Integral):
            text += f", seed {self._seed}"
        return text

    def intervals(self, spreads: Spreads) -> dict[str, Interval]:
        """Return the interval of each metric, at the study's confidence."""
        return {key: spread.interval(self.confidence) for key, spread in spreads.items()}

    def examine(
        self,
        batches: Sequence[Batch],
        design: Design,
        *,
        measured: Sequence[FinishedState] | None = None,
    ) -> list[Examined]:
        """Return the spreads over all the rows, for the model in each of `batches`.

        A caller that has `measured` the models passes their states, to save a pass over the data.
        Without a method there are no spreads.
        """
        if self.method is None:
            return [Examined({}, state) for state in measured or self._measure(batches)]
        first = batches[0]
        self.choose_metrics(first)
        metrics = or_defaults(self.metrics, first.task)
        design = self._numbered(batches, design)
        units = Units.of(design.groups, design.strata)
        if units:
            units.check()
        if self.method == "delong":
            return [self._normal_spreads(batch, metrics, design.groups) for batch in batches]
        if self.method == "wilson":
            states = measured or self._measure(batches)
            return [Examined(self._wilson_spreads(first, state), state) for state in states]

        resamples = self._draw(first, first.truth.rows, units)
        states = measured or self._measure(batches)
        models = list(map(self._prepare, batches, states))
        spreads = self._resample(models, metrics, resamples, progress=first.options.progress)
        return list(map(Examined, spreads, states))

    def _measure(self, batches: Sequence[Batch]) -> list[FinishedState]:
        return [measure(batch, self.plan(batch)) for batch in batches]

    def spreads_of_slices(
        self, batches: Sequence[Batch], measured: Sequence[MeasuredSlices], design: Design
    ) -> list[list[Spreads]]:
        """Return, for each model in turn, its spreads in each slice, or none without a method.

        `measured` has the slices of each of the `batches`. A slice is resampled by itself.
        """
        if self.method is None:
            return [[] for _ in batches]
        first = batches[0]
        metrics = or_defaults(self.metrics, first.task)
        design = self._numbered(batches, design)
        if self.method == "delong":
            # All models take one route, so that their errors pair up.
            are_copied = all(map(_is_read_at_once, batches))
            route = self._normal_spreads_of_copies if are_copied else self._normal_spreads_of_slices
            return [
                route(batch, metrics, slices, design)
                for batch, slices in zip(batches, measured, strict=True)
            ]
        if self.method == "wilson":
            return [
                [self._wilson_spreads(first, state) for state in slices.states]
                for slices in measured
            ]

        if self._has_given_resamples():
            raise InputError(
                "With ", option("by"), ", resamples must be a number, not row indices."
            )
        prepared = list(map(self._prepare_slices, batches, measured))
        of_slices = []
        for rows in measured[0].members():
            own_design = design.of_rows(rows)
            resamples = self._draw(first, len(rows), Units.of(own_design.groups, own_design.strata))
            models = [slices.popleft() for slices in prepared]  # Each is let go in turn.
            of_slices.append(self._resample(models, metrics, resamples, progress=False))
        return [list(of_model) for of_model in zip(*of_slices, strict=True)]

    def plan(self, batch: Batch) -> Plan:
        """Return the statistics that the metrics need on this batch."""
        self.choose_metrics(batch)
        return plan_for(or_defaults(self.metrics, batch.task), batch.options)

    def _has_given_resamples(self) -> bool:
        """Return whether the resamples are row indices, and not a number."""
        return isinstance(self._resamples, list | tuple) or np.ndim(self._resamples) > 0

    def _draw(self, batch: Batch, rows: int, units: Units | None) -> Resamples | None:
        """Return the resamples of so many rows, or None if they would all be alike."""
        if units and not units.can_vary:
            return None
        return Resamples(self._resamples, self._seed, rows, batch.options.threads, units)

    def _prepare(self, batch: Batch, state: FinishedState) -> Resampled:
        """Read a model's rows into the form from which any resample can be measured."""
        (model,) = prepare_resamples(batch, self.plan(batch), [state])
        return model

    def _prepare_slices(self, batch: Batch, slices: MeasuredSlices) -> deque[Resampled]:
        """Prepare every slice of a model for resampling, in one pass over its rows."""
        return deque(prepare_resamples(batch, self.plan(batch), slices.states, slices.groups))

    def _resample(
        self,
        models: Sequence[Resampled],
        metrics: Metrics,
        resamples: Resamples | None,
        *,
        progress: bool,
    ) -> list[Spreads]:
        """Score all the `models` on their rows, and then on each resample as it is drawn."""
        count = 0 if resamples is None else len(resamples)
        recorders = [_Recorder(metrics, model.whole, count, self.zero_division) for model in models]
        rounds: Iterable[Draws] = resamples or ()
        if progress and count:
            rounds = with_bar(rounds, count, "resamples")
        for draws in rounds:
            for model, recorder in zip(models, recorders, strict=True):
                for state in model.states(draws):
                    recorder.add(state)
        return [recorder.spreads() for recorder in recorders]

    def _wilson_spreads(self, batch: Batch, state: FinishedState) -> Spreads:
        """Return the spreads by Wilson's method of a state that has some of the batch's rows."""
        return {
            key: wilson_spread(key, metric, state, batch.options, self.zero_division)
            for key, metric in or_defaults(self.metrics, batch.task).items()
        }

    def _normal_spreads(self, batch: Batch, metrics: Metrics, groups: Array | None) -> Examined:
        """Return one model's spreads by DeLong's method. `groups` numbers the rows' groups."""
        by_scope: dict[str, Spread] = {}
        states = {}
        spreads = {}
        for key, metric in metrics.items():
            scope = _delong_scope(metric)
            assert scope is not None
            if scope not in by_scope:
                state, errors = auc_influence(batch, scope, groups)
                states[scope] = state
                by_scope[scope] = NormalSpread(metric.score(state, math.nan).value, errors)
            spreads[key] = by_scope[scope]
        state = states[BY_LABEL if BY_LABEL in states else POOLED]
        return Examined(spreads, state.with_results({key: states[key][key] for key in states}))

    def _normal_spreads_of_copies(
        self, batch: Batch, metrics: Metrics, slices: MeasuredSlices, design: Design
    ) -> list[Spreads]:
        """Return DeLong's spreads in each slice, from a copy of one slice's rows at a time."""
        copies = SliceCopies(batch, slices.groups).parts_of(batch.read(0, batch.rows))
        return [
            self._normal_spreads(copy, metrics, design.of_rows(rows).groups).spreads
            for (_, copy), rows in zip(copies, slices.members(), strict=True)
        ]

    def _normal_spreads_of_slices(
        self, batch: Batch, metrics: Metrics, slices: MeasuredSlices, design: Design
    ) -> list[Spreads]:
        """Return DeLong's spreads in each slice, by giving all the other rows a weight of 0."""
        weights = batch.read_weights(0, batch.rows)
        spreads = []
        for rows, state in zip(slices.members(), slices.states, strict=True):
            own_weights = np.zeros(batch.rows)
            own_weights[rows] = 1 if weights is None else weights[rows]
            own_batch = replace(
                batch,
                weights=from_array(own_weights, "sample_weight"),
                space=_space_of_slice(batch.space, state.space),
            )
            groups = None
            if design.groups is not None:
                # The other rows join the first group, to which they add nothing.
                groups = np.zeros(batch.rows, np.int64)
                groups[rows] = design.of_rows(rows).groups
            spreads.append(self._normal_spreads(own_batch, metrics, groups).spreads)
        return spreads


def parse_method(method: Method) -> Method:
    """Return the `method` argument, or refuse it if there is no such method."""
    check_choice("method", method, get_args(Method))
    return method


class _Recorder:
    """Collects one model's value of each metric on one resample after another."""

    def __init__(
        self, metrics: Metrics, whole: FinishedState, resamples: int, zero_division: float
    ) -> None:
        self._metrics = metrics
        self._zero_division = zero_division
        self._wholes = [metric.score(whole, zero_division) for metric in metrics.values()]
        self._has_value = [
            not _lacks_value(metric, whole, score, zero_division)
            for metric, score in zip(metrics.values(), self._wholes, strict=True)
        ]
        self._samples = np.empty((len(metrics), resamples))
        self._lost = np.empty((len(metrics), resamples), bool)
        self._done = 0

    def add(self, state: FinishedState) -> None:
        """Score the state of the next resample."""
        for index, metric in enumerate(self._metrics.values()):
            score = metric.score(state, self._zero_division)
            self._samples[index, self._done] = score.value
            is_lost = _lost_a_label(score, self._wholes[index])
            if not is_lost and self._has_value[index]:
                is_lost = _lacks_value(metric, state, score, self._zero_division)
            self._lost[index, self._done] = is_lost
        self._done += 1

    def spreads(self) -> Spreads:
        """Return the spread of each metric, once every resample has been added."""
        return {
            key: ResampledSpread(self._wholes[index].value, self._samples[index], self._lost[index])
            for index, key in enumerate(self._metrics)
        }


def _lost_a_label(score: Score, whole: Score) -> bool:
    """Return whether a resample's `score` lacks a label that the `whole` has, or any value."""
    has_more_undefined = score.unit == "label" and score.undefined > whole.undefined
    return has_more_undefined or score.defined < whole.defined or math.isnan(score.value)


def _lacks_value(metric: Metric, state: FinishedState, score: Score, zero_division: float) -> bool:
    """Return whether the `score` of a state is `zero_division` only for want of any value.

    Not every formula counts its 0/0, but each gives NaN for it if that is asked for.
    """
    return score.value == zero_division and math.isnan(metric.score(state, math.nan).value)


def _delong_scope(metric: Metric) -> Key[Ranking] | None:
    """Return which cells a metric ranks together, or None if DeLong's method does not cover it."""
    return _DELONG_SCOPES.get(usual_name(str(metric.identity)))


def _for_delong(metrics: Metrics | None) -> Metrics:
    """Return the metrics, which are `roc_auc` by default, or refuse any that is not an AUC."""
    if metrics is None:
        return {"roc_auc": lookup("roc_auc")}
    for key, metric in metrics.items():
        if _delong_scope(metric) is None:
            raise InputError(
                _DELONG,
                f" is for roc_auc, with _macro or _micro, and not for {key}. Resample that.",
            )
    return metrics


def _is_read_at_once(batch: Batch) -> bool:
    """Return whether all the rows can be read as one block, even if that takes a copy of them."""
    has_stretches = batch.truth.stretch or batch.scores.stretch
    return batch.cells <= _MOST_COPIED_CELLS and not has_stretches and not is_lazy(batch)


def _space_of_slice(whole: LabelSpace, own: LabelSpace) -> LabelSpace:
    """Return the `whole` space, with averages that cover only the labels of a slice's `own`."""
    if not whole.follows_rows or whole.chosen is not None:  # A slice has every chosen label.
        return whole
    return replace(whole, chosen=Choice(own.names or range(own.width or 1)))
