"""Rank models that come one at a time, on all the rows and in each slice.

A leaderboard is a view of two tabulations, one of all the rows and one of the slices, in which each
difference is from the best model. Nothing is said to the user until all the models are ranked.
"""

import itertools
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._api.intervals import Comparison, Interval, are_equal
from fastmetrics._api.metric_table import MetricTable
from fastmetrics._api.study import Design, Model, Study
from fastmetrics._api.study_caveats import Estimate, caveats_of_intervals
from fastmetrics._api.tabulation import Tabulation
from fastmetrics._engine.metric import Metric
from fastmetrics._engine.passes import measure
from fastmetrics._engine.pieces import blocks_of
from fastmetrics._inputs.caveats import warn_of
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._plots.panels import Standing as Standing
from fastmetrics._plots.panels import has_paired_intervals as has_paired_intervals
from fastmetrics._plots.panels import narrow_standings as narrow_standings
from fastmetrics._plots.panels import plot_standings
from fastmetrics._support.types import Array, Data

# For each metric, the models from the best to the worst.
Standings: TypeAlias = dict[str, list[Standing]]


# What the standings on all the rows are called, beside those of the slices.
ALL_ROWS = "all rows"


class Ranked(NamedTuple):
    """Holds the standings on all the rows or in one slice.

    Attributes
    ----------
    name, keys
        The slice's name, or `ALL_ROWS`, and its keys by the names of their columns.
    readings
        Each model's reading of these rows.
    notes
        The doubts of these rows, and what is to be said of their intervals.
    """

    name: str
    keys: Mapping[str, str]
    rows: int
    standings: Standings
    readings: dict[str, str]
    notes: list[str]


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
        whole, estimates = _rank(self.whole, names)
        caveats = self.whole.caveats(names)
        slices = {}
        if self.sliced is not None:
            keys = self.sliced.slice_keys()
            for position, name in enumerate(self.sliced.slice_names()):
                ranked, of_slice = _rank(self.sliced, names, position)
                slices[name] = ranked._replace(name=name, keys=keys[position])
                estimates += [estimate._replace(slice_name=name) for estimate in of_slice]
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
    tabulation: Tabulation, names: Sequence[str], position: int = 0
) -> tuple[Ranked, list[Estimate]]:
    """Return the standings in the slice at `position`, and what caveats need of their intervals."""
    study = tabulation.study
    performances = {name: tabulation.performances[name] for name in names}
    standings: Standings = {}
    estimates = []
    for key, metric in tabulation.metrics.items():
        spreads = [performances[name].spread(position, key) for name in names]
        ranks = _ranks([spread.value for spread in spreads], metric)
        order = sorted(range(len(names)), key=ranks.__getitem__)
        best = order[0]
        standings[key] = []
        for index in order:
            interval = spreads[index].interval(study.confidence)
            gap = spreads[index].against(spreads[best], study.confidence)
            standings[key].append(_standing(names[index], ranks[index], interval, gap))
            estimates.append(Estimate.of(key, interval, model=names[index]))
            if index != best and study.method != "wilson":
                estimates.append(Estimate.of(key, gap, model=names[index]))

    caveats = tabulation.caveats_of_slice(names, position)
    if study.method is not None:
        caveats += caveats_of_intervals(estimates, study.method)
    ranked = Ranked(
        name=ALL_ROWS,
        keys={},
        rows=int(performances[names[0]].rows[position]),
        standings=standings,
        readings={name: own.slice_readings[position] for name, own in performances.items()},
        notes=[caveat.text for caveat in caveats],
    )
    return ranked, estimates


def _ranks(values: Sequence[float], metric: Metric) -> list[int]:
    """Return each value's rank from 1. Values that differ only by rounding share one.

    NaN ranks below even the worst number.
    """
    sign = -1 if metric.higher_is_better else 1
    order = np.argsort(sign * np.array(values), kind="stable").tolist()
    ranks = [1] * len(values)
    for ahead, (previous, index) in enumerate(itertools.pairwise(order), 1):
        is_tied = math.isnan(values[previous]) or are_equal(values[previous], values[index])
        ranks[index] = ranks[previous] if is_tied else ahead + 1
    return ranks


def _standing(model: str, rank: int, interval: Interval, gap: Comparison) -> Standing:
    """Return the standing of a model with this interval, and this `gap` to the best."""
    is_best = rank == 1 and not math.isnan(interval.value)
    return Standing(
        model=model,
        rank=rank,
        value=interval.value,
        low=interval.low,
        high=interval.high,
        difference=0.0 if is_best else gap.difference,
        difference_low=gap.low,
        difference_high=gap.high,
        p_value=gap.p_value,
        like_best=gap.low <= 0 <= gap.high or (is_best and not math.isnan(gap.low)),
        undefined=gap.undefined,
        is_best=is_best,
    )


class Blanks(NamedTuple):
    """Counts what a model's missing scores leave out, beyond what the truth and the options do.

    `unit` is "rows" or "cells". Two models with the same `checksum` lack the same scores.
    """

    lost: int = 0
    unit: str = ""
    checksum: int = 0


def blanks_of(model: Model, study: Study) -> Blanks:
    """Return what `nan_policy="omit"` would leave out for this model alone.

    A score may well be missing where the truth is. So the model is measured once as it is and once
    with its scores filled in, and only the difference counts.
    """
    batch = model.batch
    if not batch.options.omit_nan:
        return Blanks()
    checksum = None
    first_cell = 0
    for block in blocks_of(batch, as_read=True):
        scores = block.scores.data if isinstance(block.scores, Csr) else block.scores
        cells = first_cell + np.flatnonzero(np.isnan(widen(scores)))
        if len(cells):
            checksum = zlib.crc32(cells.tobytes(), checksum or 0)
        first_cell += scores.size
    if checksum is None:
        return Blanks()

    plan = study.plan(batch)
    filled = replace(batch, scores=batch.scores.mapped(_filled_in))
    count = measure(batch, plan).findings.census.lost - measure(filled, plan).findings.census.lost
    if not count:
        return Blanks()
    return Blanks(count, "rows" if batch.target.leaves_out_rows else "cells", checksum)


def _filled_in(scores: Array) -> Array:
    return np.where(np.isnan(scores), 0, scores)


def draw_standings(
    new_figure: Callable[..., Any], standings: Mapping[str, list[Standing]], caption: str
) -> Any:
    """Return a figure, made by `new_figure`, of the models' values and differences."""
    return plot_standings(new_figure, dict(standings), caption)
