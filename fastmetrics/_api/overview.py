"""All that is shown about one model: its values, and the tables and plots that explain them.

The data may be in files that are slow to read. So an `Overview` measures the metrics and its tables
of labels in a single pass, and goes back to the data only for what is asked of it afterwards:
intervals, slices, kinds of label, the values of rows, and plots.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._api.builders import times_true
from fastmetrics._api.confusion_matrix import ConfusionMatrix
from fastmetrics._api.intervals import Interval
from fastmetrics._api.label_kinds import reports_by_kind
from fastmetrics._api.metric_table import MetricTable
from fastmetrics._api.one_shot import (
    reports_of_slices,
    row_defaults,
    values_of_queries,
    values_of_rows,
)
from fastmetrics._api.report import Report, make_report
from fastmetrics._api.study import Design, Model, Slicing, Study
from fastmetrics._api.study_caveats import Estimate, caveats_of_intervals
from fastmetrics._api.tabulation import Tabulation
from fastmetrics._engine.metric import Metric, Metrics, fill, split_suffix
from fastmetrics._engine.passes import measure
from fastmetrics._engine.statistic import Plan
from fastmetrics._engine.totals import FinishedState
from fastmetrics._families.catalog import for_retrieval, lookup, or_defaults, plan_for, usual_name
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.by_class import PAIRS
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._families.counts.metrics import ratio_per_label
from fastmetrics._families.counts.statistic import COUNTING, PAIRING, Counting, CountingInTop
from fastmetrics._families.doubts import review
from fastmetrics._families.probability.sums import LOG_LOSS
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.findings import ONE_HOT
from fastmetrics._jit.codes import FN
from fastmetrics._plots.panels import histogram
from fastmetrics._plots.report import (
    Panels,
    leading_column,
    options_read_by,
    panels_of,
    plot_panels,
)
from fastmetrics._support.arrays import divide, offsets
from fastmetrics._support.types import MULTICLASS, MULTILABEL, REGRESSION, TAGGING, Array, Data

_MOST_HISTOGRAMS = 3
_THIRDS = ("head", "torso", "tail")


class Scored(NamedTuple):
    """Holds the report of all the rows or of one slice, with any intervals of its values."""

    rows: int
    report: Report
    intervals: dict[str, Interval] | None = None
    keys: Mapping[str, str] | None = None  # those of a slice, by the names of their columns


class LabelTable(NamedTuple):
    """Holds columns with a value for each label, and says which one the labels are judged by."""

    columns: Mapping[str, Array]
    leading: str = ""  # It is empty if there are no labels to judge.
    higher_is_better: bool = True

    def is_judged(self) -> Array:
        """Return whether each label is ever true, and has a value in the leading column."""
        return (self.columns["support"] > 0) & ~np.isnan(self.columns[self.leading])

    def worst_first(self) -> Array:
        """Return the labels' ids from worst to best, followed by those that are not judged.

        Among equal values, the label with more support is the worse.
        """
        values = self.columns[self.leading]
        merits = values if self.higher_is_better else -values
        return np.lexsort((-self.columns["support"], merits, ~self.is_judged()))

    def worst(self, count: int) -> list[int]:
        """Return the ids of up to `count` of the judged labels, from the worst."""
        judged = np.count_nonzero(self.is_judged())
        return self.worst_first()[: min(count, judged)].tolist()


class Overview:
    """Measures one model by the metrics of a study, and answers further questions about it.

    Slices and intervals come from a `Tabulation` of the one model. The flags say what else
    the first pass is to measure, where the metrics themselves do not.

    Parameters
    ----------
    name
        What the tidy table calls the model.
    design, by
        These mean what they do for `Tabulation`. `by` may be empty.
    is_tabled
        Whether `table` will be called, which may take a pass to count the true cells.
    judge_labels
        If the first metric is of each row's top k, give every label its precision and recall there.
    count_labels
        If no metric has a value for each label, give every label those of its counts.
    is_for_page
        Do as for `count_labels`, except in retrieval, where no threshold decides anything.
    count_pairs
        If the metrics count each row's predicted class, also count which classes are confused.
    """

    def __init__(
        self,
        study: Study,
        model: Model,
        *,
        name: str,
        design: Design,
        by: Mapping[str, Slicing],
        is_tabled: bool,
        judge_labels: bool,
        count_labels: bool,
        is_for_page: bool,
        count_pairs: bool,
    ) -> None:
        self._study = study
        self._model = model
        study.choose_metrics(model.batch)
        self._name = name
        self._whole = Tabulation(study, design, counts_positives=is_tabled and not by)
        self._sliced = Tabulation(study, design, by) if by else None
        self._metrics = or_defaults(study.metrics, model.task)

        batch = model.batch
        plan = plan_for(study.metrics, batch.options)
        # The options that are read by the metrics, or by what has been asked for so far.
        self._options_read = plan.options_read(batch) | model.implied
        if judge_labels and study.metrics and batch.queries is None:
            plan |= _plan_of_top_k(study.metrics)
        self._is_retrieval = for_retrieval(batch) is not None
        count_labels |= is_for_page and not self._is_retrieval
        can_count = Fact.DECIDES_BY_THRESHOLD not in batch.facts()  # Distances have no threshold.
        can_count &= model.task != TAGGING
        can_count &= model.task != REGRESSION
        if count_labels and can_count and not _has_label_values(study.metrics):
            plan |= COUNTING
            self._options_read |= COUNTING.options_read(batch) - {"labels"}  # All are listed.
        predicts_one_class = model.task == MULTICLASS and batch.options.top_k is None
        if count_pairs and predicts_one_class and plan.offering(Counting):
            plan |= PAIRING
            self._options_read |= PAIRING.options_read(batch)

        self._state = measure(batch, plan)
        caveats = review(self._state, study.metrics, batch.options)
        self._warned_of: set[str] = set()  # the subjects of the doubts that were given
        warn_of(caveats, in_report=True, said=self._warned_of)
        # These are about the input as a whole, and the reports of slices and kinds repeat them.
        self.shared_notes = {caveat.text for caveat in caveats}
        self.report = make_report(
            self._state, study.metrics, study.zero_division, batch.options, caveats
        )

    def warn_of_unread(self) -> None:
        """Warn of each option that nothing has read. Call it once all has been asked for."""
        self._model.batch.options.warn_of_unread(self._options_read)

    @property
    def label_count(self) -> int:
        """The number of labels, or of the classes seen if nothing says how many there are."""
        return self._state.space.width or len(self.report.per_label.get("support", ()))

    def may_be_one_hot(self) -> bool:
        """Return whether the truth was scored as multilabel, with as many true cells as rows.

        It is false if a doubt has already said so.
        """
        if self._model.task != MULTILABEL or ONE_HOT in self._warned_of:
            return False
        return bool(np.sum(self.report.per_label.get("support", ())) == self._model.rows)

    def label_table(self) -> LabelTable:
        """Return each label's values, led by the first metric that was named and has any."""
        # The usual metrics of regression have losses among them, of which more is worse.
        are_named = self._study.metrics or self._model.task == REGRESSION
        named = self._metrics if are_named else {}
        return _label_table(self.report, self._state, named, self._study.zero_division)

    def most_confused(self, count: int) -> list[tuple[Any, Any, float]]:
        """Return up to `count` of the commonest errors, if pairs of classes were counted."""
        if PAIRS not in self._state:
            return []
        return ConfusionMatrix(self._state).most_confused(count)

    @cached_property
    def whole(self) -> Scored:
        """The findings on all the rows, with intervals if the study has a method."""
        if self._study.method is None:
            return Scored(self._model.rows, self.report)
        (spreads,) = self._tabulated_whole().performances[self._name].spreads or [{}]
        return Scored(self._model.rows, self.report, self._study.intervals(spreads))

    def _tabulated_whole(self) -> Tabulation:
        if not self._whole.performances:
            self._whole.add({self._name: self._model}, measured=[self._state])
        return self._whole

    @cached_property
    def slices(self) -> dict[str, Scored]:
        """The findings on each slice, by its name. There are none without `by`."""
        tabulation = self._sliced
        if tabulation is None:
            return {}
        study = self._study
        (states,) = tabulation.add({self._name: self._model})
        performance = tabulation.performances[self._name]
        reports = reports_of_slices(
            dict(zip(tabulation.slice_names(), states, strict=True)),
            self._metrics,
            study.zero_division,
            self._model.batch,
            said=self._warned_of,
        )
        keys = tabulation.slice_keys()
        findings = {}
        for position, (name, report) in enumerate(reports.items()):
            intervals = None
            if study.method is not None:
                intervals = study.intervals(performance.spreads[position])
            rows = int(performance.rows[position])
            findings[name] = Scored(rows, report, intervals, keys[position])
        return findings

    def table(self) -> MetricTable:
        """Return the tidy table, which has the slices if there are any, and else all the rows."""
        tabulation = self._sliced if self._sliced and self.slices else self._tabulated_whole()
        return tabulation.table([self._name], warns=False)

    def review_intervals(self) -> list[str]:
        """Warn once of any intervals that have no width, and return the notes of all."""
        estimates = [
            Estimate.of(metric, interval, slice_name=name)
            for name, findings in [(None, self.whole), *self.slices.items()]
            for metric, interval in (findings.intervals or {}).items()
        ]
        caveats = caveats_of_intervals(estimates, self._study.method)
        warn_of(caveats, in_report=True, said=self._warned_of)
        return [caveat.text for caveat in caveats]

    def by_kind(self, kinds: Array) -> dict[Any, Report]:
        """Return a report for each kind of label. `kinds` has the kind of every label."""
        model = self._model
        batch = model.batch_with_classes(len(kinds)) if model.labels is None else model.batch
        study = self._study
        return reports_by_kind(
            batch, kinds, self._metrics, study.zero_division, said=self._warned_of
        )

    def by_frequency(
        self, y_train: Data, in_label_order: Callable[[Array], Array]
    ) -> dict[str, Report]:
        """Return reports for the head, torso and tail of the labels of some training truth.

        `in_label_order` turns a value for each column of `y_train` into one for each label.
        """
        frequencies, _ = times_true(y_train)
        reports = self.by_kind(_thirds(in_label_order(frequencies)))
        return {_THIRDS[third]: report for third, report in reports.items()}

    def metrics_without_row_values(self) -> list[str]:
        """Return the metrics that were named, but that a single row has no value of."""
        named = self._study.metrics or {}
        return [key for key, metric in named.items() if not metric.per_row]

    def row_values(self) -> dict[str, Array]:
        """Return each row's value of the named metrics that have one, or else of the usual ones."""
        named = self._study.metrics or {}
        metrics = {key: metric for key, metric in named.items() if metric.per_row}
        batch = self._model.batch
        metrics = metrics or row_defaults(batch.target.row_task)
        self._options_read |= plan_for(metrics, batch.options).options_read(batch)
        values = values_of_rows(batch, metrics, self._study.zero_division)
        return values if batch.queries is None else values_of_queries(values, batch.queries)

    def figure(self, new_figure: Callable[..., Any], panels: list[str] | None) -> Any:
        """Return one figure, made by `new_figure`, with these panels or all that can be drawn."""
        return plot_panels(new_figure, self.panels(panels))

    def panels(self, panels: list[str] | None) -> Panels:
        """Return a function that draws each of these panels, or each that can be drawn."""
        batch = self._model.batch
        drawn = panels_of(self._state, self.report.per_label, batch, panels)
        self._options_read |= options_read_by(drawn, self.report.per_label, batch)
        return drawn

    def page_panels(self, panels: list[str] | None) -> Panels:
        """Return the panels that were named, or else those that suit the task.

        A document's curve across queries says little of retrieval, and regression has no curves.
        Both get the spread of their values over the queries or rows instead.
        """
        batch = self._model.batch
        metrics: Metrics = {}
        if self._model.task == REGRESSION:
            metrics = {"mae": lookup("mae")}
        elif self._is_retrieval:
            metrics = {key: metric for key, metric in self._metrics.items() if metric.per_row}
            metrics = dict(itertools.islice(metrics.items(), _MOST_HISTOGRAMS))
        if panels or not metrics:
            return self.panels(panels)

        values = values_of_rows(batch, metrics, self._study.zero_division)
        if batch.queries is not None:
            values = values_of_queries(values, batch.queries)
        unit = "queries" if self._is_retrieval else "rows"
        return {key: partial(histogram, key, own, unit) for key, own in values.items()}


def _thirds(frequencies: Array) -> Array:
    """Return the third of all true cells that each label starts in, with the commonest in third 0.

    Labels that are equally frequent stay together.
    """
    negated, levels, labels = np.unique(-frequencies, return_inverse=True, return_counts=True)
    cells_before = offsets(-negated * labels)
    all_cells = max(1, cells_before[-1])
    thirds = len(_THIRDS) * cells_before[:-1] // all_cells
    return np.minimum(thirds, len(_THIRDS) - 1)[levels]


def _depth(name: str) -> int | None:
    """Return the k of a metric's name such as `recall@5`, or None if it has none."""
    condition = name.partition("@")[2]
    return int(condition) if condition.isdecimal() else None


def _plan_of_top_k(metrics: Metrics) -> Plan:
    """Return a plan that counts each label within the first metric's top k, if that has a k."""
    k = _depth(next(iter(metrics)))
    return Plan(CountingInTop(k)) if k else Plan()


def _has_label_values(metrics: Metrics | None) -> bool:
    """Return whether any of the named metrics has a value for each label."""
    return metrics is not None and any(metric.per_label for metric in metrics.values())


def _balanced_accuracy(counts: Counts) -> Array:
    return (formulas.recall(counts) + formulas.specificity(counts)) / 2


# Metrics without a column in a report, and the ratio that stands for each on a single label.
_LABEL_RATIOS: dict[str, Ratio] = {
    "accuracy": formulas.accuracy,
    "subset_accuracy": formulas.accuracy,
    "hamming_loss": formulas.error_rate,
    "balanced_accuracy": _balanced_accuracy,
    "mcc": formulas.mcc,
    "kappa": formulas.kappa,
}


def _label_table(
    report: Report, state: FinishedState, metrics: Metrics, zero_division: float
) -> LabelTable:
    """Return the report's columns and those that explain `metrics`, led by the first of these."""
    columns = dict(report.per_label)
    leader: tuple[str, Metric] | None = None
    for name, metric in metrics.items():
        column = _add_columns(columns, name, state, zero_division)
        if column and leader is None:
            leader = column, metric
    if not len(columns.get("support", ())):
        return LabelTable(columns)
    if leader is None:
        return LabelTable(columns, leading_column(columns))
    column, metric = leader
    # Recall also stands for the multiclass `hamming_loss`, of which less is better.
    return LabelTable(columns, column, metric.higher_is_better or column == "recall")


def _add_columns(
    columns: dict[str, Array], name: str, state: FinishedState, zero_division: float
) -> str | None:
    """Add to `columns` any that explain the metric `name`, and return the one that does so best."""
    k = _depth(name)
    if k and CountingInTop(k).name in state:
        table = state[CountingInTop(k).name].whole()
        counts = Counts(*table.astype(np.float64))
        columns[f"precision@{k}"] = fill(formulas.precision(counts), zero_division)
        columns[f"recall@{k}"] = fill(formulas.recall(counts), zero_division)
        columns.setdefault("support", table[FN:].sum(axis=0))
        return f"precision@{k}" if name.startswith("precision") else f"recall@{k}"

    stem, _ = split_suffix(name)
    if stem in columns:
        return stem

    usual = usual_name(name)
    if usual in ("log_loss", "perplexity"):
        losses, support, kept = state[LOG_LOSS].whole()
        columns["log_loss"] = divide(losses, kept)
        has_fractions = (support % 1).any()
        columns.setdefault("support", support if has_fractions else support.astype(np.int64))
        return "log_loss"

    task = state.target.task
    if usual in _LABEL_RATIOS and task == MULTICLASS:
        return "f1" if usual in ("mcc", "kappa") else "recall"
    if usual in _LABEL_RATIOS and task == MULTILABEL:
        column = usual.removeprefix("subset_")
        columns[column] = ratio_per_label(_LABEL_RATIOS[usual], state, zero_division)
        return column
    return None
