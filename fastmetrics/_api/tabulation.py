"""Models × slices × intervals × differences: the one home of how models are compared.

`table`, `bootstrap`, `compare` and the commands all go through `Tabulation`, so they agree on what
a slice is, on what is drawn, and on what the user is told. Each model is scored as `evaluate` would
score it alone, so no rival changes its value, and models may come one at a time:

    tabulation = Tabulation(study, design, by={"month": months})
    for name in names:
        tabulation.add({name: read(name)})
    result = tabulation.table(names, baseline=names[0])

Of a model only its `Performance` is kept, which holds no scores. Nothing is warned of until
`caveats` or `table` is called, since only then is it known which models a doubt holds for.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastmetrics._api.intervals import Comparison, Interval, ResampledSpread, Spread
from fastmetrics._api.metric_table import KEPT_NAMES, MetricTable, slice_names
from fastmetrics._api.one_shot import MOST_DOUBTED_SLICES, doubts_of_slices, in_slice
from fastmetrics._api.reading import reading_of
from fastmetrics._api.report import make_report
from fastmetrics._api.rival_labels import Covered, caveats_of_labels, covered_labels, follows_labels
from fastmetrics._api.rival_rows import Gaps, caveats_of_gaps, find_gaps, scored_rows
from fastmetrics._api.study import (
    Design,
    Examined,
    MeasuredSlices,
    Model,
    Slicing,
    Spreads,
    Study,
    check_comparable,
)
from fastmetrics._api.study_caveats import (
    Estimate,
    caveats_of_intervals,
    caveats_of_models,
    in_slices,
    listed,
)
from fastmetrics._engine.dask import is_lazy, on_workers
from fastmetrics._engine.group_census import GroupCounter
from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.pieces import blocks_of
from fastmetrics._engine.slice_scores import ScoredSlices, score_slices
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import or_defaults
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._families.doubts import review
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import Caveat, Urgency, caveats_of, warn_of
from fastmetrics._inputs.groups import Groups, Slices, read_slices
from fastmetrics._inputs.keys import KeyColumn
from fastmetrics._inputs.target import CellTarget
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import REGRESSION, Array, Data

# What the only key is called if nothing names it.
UNNAMED_KEY = "by"

_MOST_LISTED_MODELS = 50
_INTERVAL_COLUMNS = ("low", "high")
_COMPARISON_COLUMNS = ("difference", "difference_low", "difference_high", "p_value")
_NO_SAMPLES = np.empty(0)


@dataclass(frozen=True)
class Performance:
    """Holds what is kept of one model. Without `by`, all the rows are one slice.

    Attributes
    ----------
    values
        By the key of each metric, its value in each slice.
    rows, scored_rows, positives
        The number of rows in each slice, of those that were scored, and of true cells.
    gaps
        What NaN or a mask left out.
    spreads
        The spreads in each slice. It is empty if the study has no method.
    reading, slice_readings
        The reading of all the rows, and if they were asked for, that of each slice.
    caveats, notes
        What `evaluate` would say of its input and results, and of its undefined values.
    labels
        The labels that it was scored over in each slice, if its values depend on those.
    slice_doubts
        The doubts of single slices, by their positions.
    """

    values: dict[str, Array]
    rows: Array
    scored_rows: Array
    positives: Array
    gaps: Gaps
    spreads: list[Spreads]
    reading: str
    slice_readings: list[str]
    caveats: list[Caveat]
    notes: list[str]
    labels: list[Covered]
    slice_doubts: dict[int, list[Caveat]] = field(default_factory=dict)

    def spread(self, position: int, key: str) -> Spread:
        """Return a metric's spread in the slice at `position`. Without a method it has no ends."""
        if self.spreads:
            return self.spreads[position][key]
        return ResampledSpread(float(self.values[key][position]), _NO_SAMPLES, _NO_SAMPLES > 0)


class Tabulation:
    """Scores models by the metrics of a study, on all the rows or in each slice.

    If models are added in several calls, the study must draw the same resamples each time: its seed
    is then a whole number, or its resamples are row indices.

    Parameters
    ----------
    design
        What a resample draws. By default it draws rows.
    by
        The columns of keys that cut the rows into slices, by name. Each is a container, or a
        `Slicing` if its keys are numbered already.
    counts_positives
        Whether to count the true cells even without `by`, which takes a pass. `table` needs them.
    reads_slices
        Whether to keep a reading of each slice.
    """

    def __init__(
        self,
        study: Study,
        design: Design | None = None,
        by: Mapping[Any, Data] | None = None,
        *,
        counts_positives: bool = True,
        reads_slices: bool = False,
    ) -> None:
        self.study = study
        self.metrics: Metrics = {}  # They may follow from the first model's task.
        self.slices: Slices | None = None
        self.performances: dict[str, Performance] = {}
        self._design = design or Design()
        self._by = {name: _as_column(column) for name, column in (by or {}).items()}
        self._counts_positives = counts_positives
        self._reads_slices = reads_slices
        self._first: Batch | None = None  # It has only the shapes of its sides.

    def add(
        self,
        models: Mapping[str, Model | Batch],
        *,
        measured: Sequence[FinishedState] | None = None,
    ) -> list[Sequence[FinishedState]]:
        """Score these models, in place of any of the same names, and return their slices' states.

        A caller that has `measured` the models on all the rows passes those states, to save a pass.
        """
        batches = [each.batch if isinstance(each, Model) else each for each in models.values()]
        check_comparable(batches if self._first is None else [self._first, *batches])
        self.study.choose_metrics(batches[0])
        self.metrics = or_defaults(self.study.metrics, batches[0].task)
        states: list[Sequence[FinishedState]]
        if self._by:
            performances, states = self._score_slices(batches)
        else:
            examined = self.study.examine(batches, self._design, measured=measured)
            performances = list(map(self._on_all_rows, batches, examined))
            states = [[own.state] for own in examined]
        self.performances.update(zip(models, performances, strict=True))
        if self._first is None:
            self._first = batches[0].without_data()
        return states

    def slice_names(self, positions: Sequence[int] | None = None) -> list[str]:
        """Return what notes call the slices at these positions, or all of them."""
        assert self.slices is not None
        columns = list(self.slices.columns.values())
        if positions is not None:
            columns = [column.take(np.array(positions, np.intp)) for column in columns]
        return slice_names(columns)

    def slice_keys(self) -> list[dict[Any, Any]]:
        """Return the keys of each slice, by the names of their columns."""
        assert self.slices is not None
        names = list(self.slices.columns)
        return [dict(zip(names, keys, strict=True)) for keys in self.slices.tuples()]

    # Scoring.

    def _on_all_rows(self, batch: Batch, examined: Examined) -> Performance:
        """Return the performance of a model that has been examined as a whole."""
        state = examined.state
        report = make_report(state, self.metrics, self.study.zero_division, batch.options, ())
        labels = []
        if follows_labels(self.metrics, batch):
            labels = [covered_labels(state)]
        census = state.findings.census
        gaps = find_gaps(batch, census)
        counts = {name: np.array([count]) for name, count in census._asdict().items()}
        return Performance(
            values={key: np.array([value]) for key, value in report.items()},
            rows=np.array([batch.rows]),
            scored_rows=scored_rows(batch, counts, gaps),
            gaps=gaps,
            positives=_count_positives(batch) if self._counts_positives else _NO_SAMPLES,
            spreads=[examined.spreads] if examined.spreads else [],
            reading=report.reading,
            slice_readings=[report.reading],
            caveats=review(state, self.study.metrics, batch.options),
            notes=list(report.notes),
            labels=labels,
        )

    def _score_slices(
        self, batches: Sequence[Batch]
    ) -> tuple[list[Performance], list[Sequence[FinishedState]]]:
        """Return the performance of each model in every slice, and the states of those."""
        study = self.study
        if self.slices is None:
            self.slices = read_slices(self._by, batches[0])
        groups = Groups(list(range(self.slices.size)), self.slices.codes)
        scored = [
            score_slices(batch, study.plan(batch), self.metrics, groups, study.zero_division)
            for batch in batches
        ]
        measured = [MeasuredSlices(groups, slices.states) for slices in scored]
        spreads = study.spreads_of_slices(batches, measured, self._design)
        performances = list(map(self._in_slices, batches, scored, spreads))
        return performances, [slices.states for slices in scored]

    def _in_slices(self, batch: Batch, scored: ScoredSlices, spreads: list[Spreads]) -> Performance:
        """Return the performance of a model whose slices have been scored."""
        whole = _state_for_reading(batch, scored)
        caveats = {caveat.subject: caveat for caveat in caveats_of(whole.findings, batch.space)}
        doubts = self._doubts_of_slices(batch, scored)
        names = self.slice_names([position for position, _ in doubts])
        slice_doubts: dict[int, list[Caveat]] = {}
        for name, (position, doubt) in zip(names, doubts, strict=True):
            caveats.setdefault(doubt.subject, in_slice(name, doubt))
            slice_doubts.setdefault(position, []).append(doubt)
        readings = []
        if self._reads_slices:
            readings = [reading_of(state, batch.options) for state in scored.states]
        labels = []
        if follows_labels(self.metrics, batch):
            labels = [covered_labels(state) for state in scored.states]
        assert self.slices is not None
        gaps = find_gaps(batch, scored.census, self.slices.codes)
        has_positives = batch.task != REGRESSION
        return Performance(
            values=scored.values,
            rows=scored.rows,
            scored_rows=scored_rows(batch, scored.counts, gaps),
            gaps=gaps,
            positives=scored.positives if has_positives else np.full(self.slices.size, np.nan),
            spreads=spreads,
            reading=reading_of(whole, batch.options),
            slice_readings=readings,
            caveats=list(caveats.values()),
            notes=self._notes_of_undefined(scored) + self._notes_of_tops(scored),
            labels=labels,
            slice_doubts=slice_doubts,
        )

    def _doubts_of_slices(self, batch: Batch, scored: ScoredSlices) -> list[tuple[int, Caveat]]:
        """Return the doubts of the largest slices, and the metrics' warnings, by their slice."""
        largest = np.argsort(-scored.rows, kind="stable")[:MOST_DOUBTED_SLICES].tolist()
        states = {position: scored.states[position] for position in largest}
        doubts = list(doubts_of_slices(states, self.study.metrics, batch.options))
        doubts += [(position, Caveat(text, text)) for text, position in scored.warnings.items()]
        return doubts

    def _notes_of_undefined(self, scored: ScoredSlices) -> list[str]:
        """Return a note for each metric that met a 0/0, which names the slices where it did."""
        zero_division = self.study.zero_division
        notes = []
        for key, metric in self.metrics.items():
            positions = np.flatnonzero(scored.undefined[key]).tolist()
            if not positions:
                continue
            score = metric.score(scored.states[positions[0]], zero_division)
            is_left_out = score.left_out or math.isnan(zero_division)
            fate = "left out" if is_left_out else f"taken as {zero_division:g}"
            where = in_slices(positions, self.slice_names)
            notes.append(f"{key}: undefined (0/0) for some {score.unit}{where}, {fate}.")
        return notes

    def _notes_of_tops(self, scored: ScoredSlices) -> list[str]:
        """Return what a report would say of each top of so many rows. It holds for every slice."""
        notes = []
        for key, metric in self.metrics.items():
            if "@top=" in str(metric.identity):
                note = metric.score(scored.states[0], self.study.zero_division).note
                if note:
                    notes.append(f"{key}: {note}")
        return notes

    # What is said.

    def caveats(
        self, names: Sequence[str], *, with_notes: bool = False, besides: Self | None = None
    ) -> list[Caveat]:
        """Return the caveats of these models, and of labels or rows that only some are scored on.

        `with_notes` adds what a report would say of undefined values. Whatever the tabulation
        `besides` has to say of the same models is not said again.
        """
        of_models = {}
        for name in names:
            performance = self.performances[name]
            said = [] if besides is None else besides.performances[name].caveats
            subjects = {caveat.subject for caveat in said}
            of_models[name] = [each for each in performance.caveats if each.subject not in subjects]
            if with_notes:
                of_models[name] += [Caveat("", note, Urgency.NEVER) for note in performance.notes]
        caveats = caveats_of_models(of_models)
        if besides is None or not besides._caveats_of_labels(names):
            caveats += self._caveats_of_labels(names)
        if besides is None:
            caveats += caveats_of_gaps({name: self.performances[name].gaps for name in names})
        return caveats

    def caveats_of_slice(self, names: Sequence[str], position: int) -> list[Caveat]:
        """Return the doubts of just the slice at `position`, or without `by` those of all rows."""
        if self.slices is None:
            return self.caveats(names)
        performances = {name: self.performances[name] for name in names}
        doubts = {name: own.slice_doubts.get(position, []) for name, own in performances.items()}
        labels = {name: own.labels[position : position + 1] for name, own in performances.items()}
        return caveats_of_models(doubts) + caveats_of_labels(labels, None)

    def _caveats_of_labels(self, names: Sequence[str]) -> list[Caveat]:
        labels = {name: self.performances[name].labels for name in names}
        return caveats_of_labels(labels, None if self.slices is None else self.slice_names)

    def reading(self, names: Sequence[str]) -> str:
        """Return the models' reading, or else a line for each distinct one, after its models."""
        owners: dict[str, list[str]] = {}
        for name in names:
            owners.setdefault(self.performances[name].reading, []).append(name)
        ending = ""
        if self.slices is not None:
            count = "1 slice" if self.slices.size == 1 else f"{self.slices.size:,} slices"
            ending = f"; {count}"
            if list(self.slices.columns) != [UNNAMED_KEY]:
                ending += f" by {' and '.join(map(str, self.slices.columns))}"
        if len(owners) == 1:
            return next(iter(owners)) + ending
        return "\n".join(f"{listed(models)}: {text}{ending}" for text, models in owners.items())

    # The table.

    def table(
        self, names: Sequence[str], *, baseline: str | None = None, warns: bool = True
    ) -> MetricTable:
        """Return the table of the named models, and unless `warns` is false, warn of any doubts."""
        self.study.check_values()
        check_headings(self._by)
        check_baseline(baseline, names)
        performances = [self.performances[name] for name in names]
        # Each column is first an array of `[slice, model, metric]`.
        by_model = np.array([[own.values[key] for key in self.metrics] for own in performances])
        values = by_model.transpose(2, 0, 1)
        rows = np.transpose([own.scored_rows for own in performances])
        positives = np.transpose([own.positives for own in performances])
        numbers = {
            "value": values.ravel(),
            "rows": rows.repeat(len(self.metrics)),
            "positives": positives.repeat(len(self.metrics)),
        }

        caveats = self.caveats(names, with_notes=True)
        if self.study.method is not None:
            columns, estimates = self._intervals(names, baseline)
            numbers |= columns
            caveats += caveats_of_intervals(estimates, self.study.method)
        elif baseline is not None:
            numbers |= {name: np.full(values.size, np.nan) for name in _COMPARISON_COLUMNS}
            with np.errstate(invalid="ignore"):  # Two infinite losses have no difference.
                numbers["difference"] = (values - values[:, [names.index(baseline)]]).ravel()
        if warns:
            warn_of(caveats, in_report=True)

        by = {} if self.slices is None else self.slices.columns
        return MetricTable(
            by=by,
            models=names,
            metrics=list(self.metrics),
            numbers=numbers,
            baseline=baseline,
            reading=self.reading(names),
            method=self.study.describe(self._design),
            notes=[caveat.text for caveat in caveats],
        )

    def _intervals(
        self, names: Sequence[str], baseline: str | None
    ) -> tuple[dict[str, Array], list[Estimate]]:
        """Return the columns of the intervals and of any differences, and what caveats need."""
        confidence = self.study.confidence
        intervals: list[Interval] = []
        gaps: list[Comparison] = []
        estimates = []
        slices: Sequence[str | None] = [None] if self.slices is None else self.slice_names()
        for position, slice_name in enumerate(slices):
            for name in names:
                model = name if len(names) > 1 else ""
                estimate = partial(Estimate.of, model=model, slice_name=slice_name)
                for key, spread in self.performances[name].spreads[position].items():
                    intervals.append(spread.interval(confidence))
                    estimates.append(estimate(key, intervals[-1]))
                    if baseline is None:
                        continue
                    of_baseline = self.performances[baseline].spread(position, key)
                    gaps.append(spread.against(of_baseline, confidence))
                    if name != baseline:
                        estimates.append(estimate(key, gaps[-1]))

        ends = np.array([(interval.low, interval.high) for interval in intervals])
        columns = dict(zip(_INTERVAL_COLUMNS, ends.T, strict=True))
        if baseline is not None:
            differences = np.array(
                [(gap.difference, gap.low, gap.high, gap.p_value) for gap in gaps]
            )
            columns |= zip(_COMPARISON_COLUMNS, differences.T, strict=True)
        return columns, estimates


def check_baseline(baseline: Data, names: Sequence[str]) -> None:
    """Refuse a baseline that is none of these models, and list those."""
    if baseline is None or (np.ndim(baseline) == 0 and baseline in names):
        return
    choices = ", ".join(map(repr, names[:_MOST_LISTED_MODELS]))
    if len(names) > _MOST_LISTED_MODELS:
        choices += f" and {len(names) - _MOST_LISTED_MODELS:,} more"
    raise ValueError(f"The baseline {baseline!r:.60} is not a model. The models are {choices}.")


def check_headings(by: Mapping[Any, Data]) -> None:
    """Refuse a key that has the name of one of a table's own columns."""
    for name in by:
        if name in KEPT_NAMES:
            raise InputError(
                option("by"),
                f" has the column {name!r}, but the result has its own of that name. Rename it.",
            )


def _as_column(column: Data) -> Data:
    if isinstance(column, Slicing):
        return KeyColumn(np.array(column.names, object), column.codes)
    return column


def _count_positives(batch: Batch) -> Array:
    """Return the true cells of a valid batch, which are counted as those of one slice are."""
    if batch.task == REGRESSION:
        return np.array([np.nan])
    batch = batch.with_options(progress=False)
    scores_hide_cells = batch.options.omit_nan or batch.scores.mask is not None
    if isinstance(batch.target, CellTarget) and not scores_hide_cells:
        batch.scores = batch.truth  # The scores may be slow to read, or to compute.
    if is_lazy(batch):
        return on_workers(batch, _positives_of_part, partial(np.sum, axis=0))
    return _positives_of_part(batch)


def _positives_of_part(batch: Batch) -> Array:
    counter = GroupCounter(batch, 1, counts_positives=True)
    for block in blocks_of(batch, as_read=True):
        counter.add(block, batch.without_excluded(block), np.zeros(len(block), np.int32))
    return counter.census().positives


def _state_for_reading(batch: Batch, scored: ScoredSlices) -> FinishedState:
    """Return one slice's state, with the labels and the census of all the rows."""
    state = scored.states[0]
    if batch.space.width is None and COUNTS in state:  # Only counts show how many ids there are.
        state = max(scored.states, key=lambda each: each[COUNTS].width)
    census = scored.census
    return replace(state, space=batch.space, findings=state.findings._replace(census=census))
