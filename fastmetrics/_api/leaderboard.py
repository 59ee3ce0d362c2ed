"""Rank models that come one at a time, on all the rows and in each slice.

A leaderboard keeps of each model only its spreads, its reading and its caveats. A model may be
scored more than once, so nothing is said to the user until all of them are ranked.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from fastmetrics._api.intervals import (
    Comparison,
    Interval,
)
from fastmetrics._api.one_shot import doubts_of_slices, in_slice
from fastmetrics._api.reading import reading_of
from fastmetrics._api.study import Design, Model, Slicing, Spreads, Study, check_comparable
from fastmetrics._api.study_caveats import Estimate, caveats_of_intervals, caveats_of_models
from fastmetrics._engine.metric import Metric
from fastmetrics._families.catalog import (
    with_values,
)
from fastmetrics._families.counts.views import ClassesSoFar
from fastmetrics._inputs.caveats import Caveat, warn_of
from fastmetrics._plots.panels import Standing as Standing
from fastmetrics._plots.panels import plot_standings
from fastmetrics._support.types import BINARY

# For each metric, the models from the best to the worst.
Standings: TypeAlias = dict[str, list[Standing]]


class Ranked(NamedTuple):
    """Holds the standings on all the rows or in one slice, and each model's reading of those."""

    rows: int
    standings: Standings
    readings: dict[str, str]


class Verdict(NamedTuple):
    """Holds all that a leaderboard has found. `slices` goes by their names."""

    whole: Ranked
    slices: dict[str, Ranked]
    notes: list[str]


class _Performance(NamedTuple):
    """Holds what is kept of one model on all the rows, or in one slice."""

    rows: int
    spreads: Spreads
    reading: str


class _Entry(NamedTuple):
    """Holds all that a leaderboard keeps of one model."""

    whole: _Performance
    slices: dict[str, _Performance]
    caveats: list[Caveat]
    class_counts: list[int]  # how many classes its averages covered, on each set of rows in turn


class Leaderboard:
    """Ranks models that come one at a time, and keeps only their spreads.

    The study must name its metrics, and must draw the same resamples each time: its seed is a whole
    number, or its resamples are row indices.

    Multiclass averages cover the classes that any model predicts, and a later model may add to
    those. So when all the models are in, the caller adds those that are `outdated` once more.
    """

    def __init__(self, study: Study) -> None:
        assert study.metrics is not None
        self._study = study
        self._metrics = with_values(study.metrics, BINARY)
        self._classes = ClassesSoFar()
        self._entries: dict[str, _Entry] = {}
        self._has_checked_options = False

    def label_signature(self, model: Model) -> Hashable:
        """Return a value that is equal for models which can be compared as they are.

        Models whose signatures differ must be read again, with the labels that any of them has.
        """
        batch = model.batch
        plan = self._study.plan(batch)
        reads_only_listed = batch.scores.sparse and all(
            statistic.traits.reads_only_choices and statistic.traits.reads_cells
            for statistic in plan
        )
        if batch.options.label_names and reads_only_listed:
            return model.task, model.rows  # Other models' labels would change nothing.
        return model.task, model.rows, model.labels, hash(batch.space.names)

    def check_comparable(self, models: Sequence[Model]) -> None:
        """Refuse models that differ in their task, or in their number of rows."""
        check_comparable([model.batch for model in models])

    def add(self, name: str, model: Model, design: Design, by: Slicing | None = None) -> None:
        """Score a model on all its rows and on each slice, in place of any of that name.

        `design` and `by` must be the same for every model.
        """
        study = self._study
        self._classes.next_model()
        (examined,) = study.examine([model.batch], design, share_classes=self._classes)
        reading = reading_of(examined.state, model.batch.options)
        whole = _Performance(model.rows, examined.spreads, reading)
        caveats = {caveat.subject: caveat for caveat in study.review(model.batch, examined)}
        of_slices = {}
        if by is not None:
            # Models share their classes by id, so a slice must not number its own.
            batch = replace(model.batch, space=model.batch.space.closed())
            slices = study.measure_slices(batch, by.codes)
            spreads = study.spreads_of_slices(batch, slices, design, share_classes=self._classes)
            states = dict(zip(by.names, slices.states, strict=True))
            for key, rows, own in zip(by.names, slices.sizes(), spreads, strict=True):
                of_slices[key] = _Performance(rows, own, reading_of(states[key], batch.options))
            for key, doubt in doubts_of_slices(states, self._metrics, batch.options):
                caveats.setdefault(doubt.subject, in_slice(key, doubt))
        if not self._has_checked_options:
            self._has_checked_options = True
            study.warn_of_unread(model.batch, model.implied)
        self._entries[name] = _Entry(whole, of_slices, list(caveats.values()), self._classes.sizes)

    def clear(self) -> None:
        """Forget every model, and the classes that they predict."""
        self._classes = ClassesSoFar()
        self._entries = {}

    def classes_of_only_some(self) -> int:
        """Return how many more classes the averages cover than the model with the fewest has."""
        counts = self._final_class_counts()
        return counts[0] - self._classes.fewest if counts else 0

    def outdated(self) -> list[str]:
        """Return the names of the models whose averages lack a class that a later one predicts."""
        if not any(metric.per_label for metric in self._metrics.values()):
            return []
        final = self._final_class_counts()
        return [name for name, entry in self._entries.items() if entry.class_counts != final]

    def _final_class_counts(self) -> list[int]:
        """Return the class counts of the last model, whose averages cover all models' classes."""
        return list(self._entries.values())[-1].class_counts

    def verdict(self, names: Sequence[str]) -> Verdict:
        """Rank the named models, and warn of any doubts. Equal models keep the order of `names`."""
        entries = [self._entries[name] for name in names]
        estimates: list[Estimate] = []
        whole = self._rank(names, [entry.whole for entry in entries], None, estimates)
        slices = {
            key: self._rank(names, [entry.slices[key] for entry in entries], key, estimates)
            for key in entries[0].slices
        }
        caveats = caveats_of_models({name: self._entries[name].caveats for name in names})
        if self._study.method is not None:
            caveats += caveats_of_intervals(estimates)
        warn_of(caveats, in_report=True)
        return Verdict(whole, slices, [caveat.text for caveat in caveats])

    def _rank(
        self,
        names: Sequence[str],
        performances: Sequence[_Performance],
        slice_name: str | None,
        estimates: list[Estimate],
    ) -> Ranked:
        """Rank the models by each metric on one set of rows, and add to the `estimates`."""
        confidence = self._study.confidence
        standings: Standings = {}
        for key, metric in self._metrics.items():
            spreads = [own.spreads[key] for own in performances]
            costs = [_cost(spread.value, metric) for spread in spreads]
            order = sorted(range(len(names)), key=costs.__getitem__)
            best = order[0]
            standings[key] = []
            for index in order:
                interval = spreads[index].interval(confidence)
                gap = spreads[index].against(spreads[best], confidence)
                rank = 1 + sum(cost < costs[index] for cost in costs)  # Equal values share one.
                standings[key].append(_standing(names[index], rank, interval, gap))
                estimate = partial(Estimate.of, key, model=names[index], slice_name=slice_name)
                estimates.append(estimate(interval))
                if index != best:
                    estimates.append(estimate(gap))
        readings = {name: own.reading for name, own in zip(names, performances, strict=True)}
        return Ranked(performances[0].rows, standings, readings)


def _standing(model: str, rank: int, interval: Interval, gap: Comparison) -> Standing:
    """Return the standing of a model with this interval, and this `gap` to the best."""
    return Standing(
        model=model,
        rank=rank,
        value=interval.value,
        low=interval.low,
        high=interval.high,
        difference=gap.difference,
        difference_low=gap.low,
        difference_high=gap.high,
        p_value=gap.p_value,
        like_best=gap.low <= 0 <= gap.high,
        undefined=gap.undefined,
    )


def _cost(value: float, metric: Metric) -> float:
    """Return a number by which better values of `metric` sort first, and NaN last."""
    if math.isnan(value):
        return math.inf
    return -value if metric.higher_is_better else value


def draw_standings(
    new_figure: Callable[..., Any], standings: Mapping[str, list[Standing]], caption: str
) -> Any:
    """Return a figure, made by `new_figure`, of the models' values and differences."""
    return plot_standings(new_figure, dict(standings), caption)
