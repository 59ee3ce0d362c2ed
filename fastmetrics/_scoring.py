"""From statistics and metric names to a `Report`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastmetrics._catalog import DEFAULTS, RATIOS, lookup
from fastmetrics._report import Report
from fastmetrics._statistics.confusion import Confusion
from fastmetrics._types import MULTICLASS, Array


def make_report(counts: Confusion, names: dict[str, str] | None, zero_division: float) -> Report:
    names = names or {name: name for name in DEFAULTS[counts.task]}
    metrics = {key: lookup(name) for key, name in names.items()}
    scores = {key: metric.score(counts, zero_division) for key, metric in metrics.items()}
    ratios = {name: RATIOS[name] for name in ("precision", "recall", "f1")}
    ratios.update(metric.per_label for metric in metrics.values() if metric.per_label)
    per_label: dict[str, Callable[[], Array]] = {
        name: partial(counts._per_label, ratio, zero_division) for name, ratio in ratios.items()
    }
    per_label["support"] = partial(np.add, counts.tp, counts.fn)
    undefined = {key: score.undefined for key, score in scores.items() if score.undefined}
    fate = "left out" if math.isnan(zero_division) else f"taken as {zero_division:g}"
    notes = [
        f"{key}: undefined (0/0) for {count:,} label{'s' * (count > 1)}, {fate}."
        for key, count in undefined.items()
    ]
    if counts.task == MULTICLASS and (absent := len(counts.tp) - len(counts._covered.tp)):
        notes.append(f"Averages leave out {absent:,} unseen or ignored class{'es' * (absent > 1)}.")
    return Report(
        {key: score.value for key, score in scores.items()},
        per_label=per_label,
        undefined=undefined,
        notes=notes,
        task=counts.task,
        label_names=counts.label_names,
    )
