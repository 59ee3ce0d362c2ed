"""Rank models that come one at a time, on all the rows and in each slice.

A leaderboard is a view of two tabulations, one of all the rows and one of the slices, in which each
difference is from the best model. Nothing is said to the user until all the models are ranked.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from fastmetrics._api.intervals import Comparison, Interval, are_equal
from fastmetrics._api.metric_table import MetricTable
from fastmetrics._api.study import Design, Model, Study, check_comparable
from fastmetrics._api.study_caveats import Estimate, caveats_of_intervals
from fastmetrics._api.tabulation import Tabulation
from fastmetrics._engine.metric import Metric
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._plots.panels import Standing as Standing
from fastmetrics._plots.panels import narrow_standings as narrow_standings
from fastmetrics._plots.panels import plot_standings
from fastmetrics._support.types import Data

# For each metric, the models from the best to the worst.
Standings: TypeAlias = dict[str, list[Standing]]


class Ranked(NamedTuple):
    """Holds the standings on all the rows or in one slice, and each model's reading of those."""

    rows: int
    standings: Standings
    readings: dict[str, str]
    keys: Mapping[str, str]  # those of a slice, by the names of their columns


class Shortfall(NamedTuple):
    """Holds a model's `gap` from a baseline that is certainly better, in a slice or on all rows."""

    model: str
    metric: str
    slice_name: str | None
    gap: Comparison


class Verdict(NamedTuple):
    """Holds all that a leaderboard has found. `slices` goes by their names."""

    whole: Ranked
    slices: dict[str, Ranked]
    notes: list[str]


class Leaderboard:
    """Ranks models that come one at a time. The arguments are those of `Tabulation`.

    Attributes
    ----------
    whole, sliced
        The tabulation of all the rows, and that of the slices, or None without `by`.
    """

    def __init__(
        self,
        study: Study,
        design: Design | None = None,
        by: Mapping[str, Data] | None = None,
        *,
        counts_positives: bool = False,
    ) -> None:
        study.check_values()
        self._study = study
        self.whole = Tabulation(study, design, counts_positives=counts_positives)
        self.sliced = Tabulation(study, design, by, reads_slices=True) if by else None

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

    def add(self, name: str, model: Model) -> None:
        """Score a model on all its rows and on each slice, in place of any of that name."""
        is_first = not self.whole.performances
        self.whole.add({name: model})
        if self.sliced is not None:
            self.sliced.add({name: model})
        if is_first:
            self._study.warn_of_unread(model.batch, model.implied)

    def verdict(self, names: Sequence[str]) -> Verdict:
        """Rank the named models, and warn of any doubts. Equal models keep the order of `names`."""
        estimates: list[Estimate] = []
        whole = _rank(self.whole, names, estimates)
        caveats = self.whole.caveats(names)
        slices = {}
        if self.sliced is not None:
            keys = self.sliced.slice_keys()
            for position, name in enumerate(self.sliced.slice_names()):
                ranked = _rank(self.sliced, names, estimates, position, slice_name=name)
                slices[name] = ranked._replace(keys=keys[position])
            caveats += self.sliced.caveats(names, besides=self.whole)
        if self._study.method is not None:
            caveats += caveats_of_intervals(estimates, self._study.method)
        warn_of(caveats, in_report=True)
        return Verdict(whole, slices, [caveat.text for caveat in caveats])

    def table(self, names: Sequence[str]) -> MetricTable:
        """Return the tidy table of the slices, or else of all the rows, beside the first model."""
        baseline = None if self._study.method == "wilson" else names[0]
        return (self.sliced or self.whole).table(names, baseline=baseline, warns=False)

    def shortfalls(self, names: Sequence[str]) -> list[Shortfall]:
        """Return where the other models are certainly worse than the first of those named."""
        found = _shortfalls(self.whole, names, [None])
        if self.sliced is not None:
            found += _shortfalls(self.sliced, names, self.sliced.slice_names())
        return found


def _shortfalls(
    tabulation: Tabulation, names: Sequence[str], slice_names: Sequence[str | None]
) -> list[Shortfall]:
    """Return the shortfalls from the first model in each slice of a tabulation."""
    baseline = tabulation.performances[names[0]]
    found = []
    for position, slice_name in enumerate(slice_names):
        for name, (key, metric) in itertools.product(names[1:], tabulation.metrics.items()):
            spread = tabulation.performances[name].spread(position, key)
            gap = spread.against(baseline.spread(position, key), tabulation.study.confidence)
            if _is_certainly_worse(gap, metric):
                found.append(Shortfall(name, key, slice_name, gap))
    return found


def _is_certainly_worse(gap: Comparison, metric: Metric) -> bool:
    """Return whether all of a gap's interval is a loss, or only its baseline has a value."""
    if math.isnan(gap.b):
        return not math.isnan(gap.a)
    if are_equal(gap.a, gap.b):
        return False
    return gap.high < 0 if metric.higher_is_better else gap.low > 0


def _rank(
    tabulation: Tabulation,
    names: Sequence[str],
    estimates: list[Estimate],
    position: int = 0,
    *,
    slice_name: str | None = None,
) -> Ranked:
    """Rank the models by each metric in the slice at `position`, and add to the `estimates`."""
    confidence = tabulation.study.confidence
    performances = {name: tabulation.performances[name] for name in names}
    standings: Standings = {}
    for key, metric in tabulation.metrics.items():
        spreads = [performances[name].spread(position, key) for name in names]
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
            if index != best and tabulation.study.method != "wilson":
                estimates.append(estimate(gap))
    readings = {name: own.slice_readings[position] for name, own in performances.items()}
    return Ranked(int(performances[names[0]].rows[position]), standings, readings, keys={})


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
