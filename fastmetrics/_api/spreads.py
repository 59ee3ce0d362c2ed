"""Each metric's values on the resamples, for one model or several."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from fastmetrics._api.intervals import Spread
from fastmetrics._engine.dask import blocks_here
from fastmetrics._engine.draws import Resamples
from fastmetrics._engine.metric import Metrics, Score
from fastmetrics._engine.passes import measure_whole
from fastmetrics._engine.resampled import Resampled
from fastmetrics._engine.state import State
from fastmetrics._families.catalog import plan_for
from fastmetrics._families.counts.views import over_same_classes
from fastmetrics._inputs.batch import Batch
from fastmetrics._support.output import with_bar

# Gives the states of all models on one set of rows the same labels.
Together: TypeAlias = Callable[[Sequence[State]], Sequence[State]]


def read_model(batch: Batch, wanted: Metrics, whole: State | None = None) -> Resampled:
    plan = plan_for(wanted, batch.options)
    model = Resampled(batch, plan, whole or measure_whole(batch, plan))
    for block in blocks_here(batch):
        model.add(block)
    return model


def spreads_of(
    models: Sequence[Resampled],
    wanted: Metrics,
    drawn: Resamples | None,
    zero_division: float,
    progress: bool = False,
    together: Together = over_same_classes,
) -> list[dict[str, Spread]]:
    """Without resamples, they have only their values."""
    metrics, states = list(wanted.values()), together([model.whole for model in models])
    wholes = [[metric.reported(whole, zero_division) for metric in metrics] for whole in states]
    shape = len(models), len(metrics), len(drawn or ())
    values, lost, done = np.empty(shape), np.empty(shape, bool), 0
    for draws in with_bar(drawn, len(drawn), "resamples") if progress and drawn else drawn or ():
        streams = zip(*(model.states(draws) for model in models), strict=True)
        for resample, of_each in enumerate(streams, done):
            for model, state in enumerate(together(of_each)):
                scores = [metric.score(state, zero_division) for metric in metrics]
                values[model, :, resample] = [score.value for score in scores]
                lost[model, :, resample] = list(map(_lost_a_label, scores, wholes[model]))
        done += len(draws)
    return [
        {key: Spread(scores[n].value, values[m, n], lost[m, n]) for n, key in enumerate(wanted)}
        for m, scores in enumerate(wholes)
    ]


def _lost_a_label(score: Score, whole: Score) -> bool:
    more_undefined = score.unit == "label" and score.undefined > whole.undefined
    return more_undefined or score.defined < whole.defined or score.value != score.value
