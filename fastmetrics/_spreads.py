"""Each metric's values on the resamples, for one model or several."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastmetrics._catalog import lookup, plan_for
from fastmetrics._dask import blocks_here
from fastmetrics._inputs.batch import Batch
from fastmetrics._intervals import Spread
from fastmetrics._passes import measure_whole
from fastmetrics._progress import with_bar
from fastmetrics._resampling.draws import Resamples
from fastmetrics._resampling.resampler import Resampler
from fastmetrics._statistics.counts import Score
from fastmetrics._statistics.state import COUNTS, Statistics
from fastmetrics._types import MULTICLASS, Array


def read_model(
    batch: Batch, names: dict[str, str], whole: Statistics | None = None
) -> tuple[Statistics, Resampler]:
    plan = plan_for(names, batch.options)
    whole = whole or measure_whole(batch, plan)
    resampler = Resampler(batch, plan, whole)
    for block in blocks_here(batch):
        resampler.add(block)
    return whole, resampler


def spreads_of(
    models: Sequence[tuple[Statistics, Resampler]],
    names: dict[str, str],
    drawn: Resamples,
    zero_division: float,
    progress: bool = False,
) -> list[dict[str, Spread]]:
    metrics = [lookup(name) for name in names.values()]
    states = _over_same_classes([whole for whole, _ in models])
    wholes = [[metric.reported(whole, zero_division) for metric in metrics] for whole in states]
    shape = len(models), len(metrics), len(drawn)
    values, lost, done = np.empty(shape), np.empty(shape, bool), 0
    for draws in with_bar(drawn, len(drawn), "resamples") if progress else drawn:
        streams = zip(*(resampler.statistics(draws) for _, resampler in models), strict=True)
        for resample, of_each in enumerate(streams, done):
            for model, state in enumerate(_over_same_classes(of_each)):
                scores = [metric.score(state, zero_division) for metric in metrics]
                values[model, :, resample] = [score.value for score in scores]
                lost[model, :, resample] = list(map(_lost_a_label, scores, wholes[model]))
        done += len(draws)
    return [
        {key: Spread(own[n].value, values[m, n], lost[m, n]) for n, key in enumerate(names)}
        for m, own in enumerate(wholes)
    ]


def classes_of_only_some(states: Sequence[Statistics]) -> Array:
    """Classes that are never true, and that some of the models predict but not all."""
    if len(states) < 2 or states[0].layout.task != MULTICLASS or COUNTS not in states[0].parts:
        return np.empty(0, np.int64)
    ids, models = np.unique(np.hstack([own.seen_classes for own in states]), return_counts=True)
    return ids[models < len(states)]


def _over_same_classes(states: Sequence[Statistics]) -> Sequence[Statistics]:
    if not len(classes := classes_of_only_some(states)):
        return states
    return [replace(state, rivals_classes=classes) for state in states]


def _lost_a_label(score: Score, whole: Score) -> bool:
    more_undefined = score.unit == "label" and score.undefined > whole.undefined
    return more_undefined or score.defined < whole.defined or score.value != score.value
