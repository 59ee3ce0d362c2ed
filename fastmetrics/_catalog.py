"""Metric names, and for each its formula and direction."""

import difflib
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from fastmetrics._statistics import confusion, counts, normalized
from fastmetrics._statistics.confusion import Confusion
from fastmetrics._statistics.counts import AVERAGES, Ratio, Score
from fastmetrics._types import BINARY, MULTICLASS, MULTILABEL

MetricNames: TypeAlias = str | Iterable[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Metric:
    score: Callable[[Confusion, float], Score]  # of the counts and `zero_division`
    higher_is_better: bool = True
    per_label: tuple[str, Ratio] | None = None


# A label, then averaged: each goes by its bare name and with every suffix in AVERAGES.
RATIOS: dict[str, Ratio] = {
    "precision": counts.precision,
    "recall": counts.recall,
    "f1": partial(counts.fbeta, beta=1.0),
    "jaccard": counts.jaccard,
    "specificity": counts.specificity,
}

_WHOLE = {
    "accuracy": Metric(confusion.accuracy),
    "hamming_loss": Metric(confusion.hamming_loss, higher_is_better=False),
    "balanced_accuracy": Metric(confusion.balanced_accuracy),
    "mcc": Metric(partial(confusion.agreement, counts.mcc)),
    "kappa": Metric(partial(confusion.agreement, counts.kappa)),
    "f1_metric": Metric(partial(confusion.chalearn, normalized.f1)),
    "bac_metric": Metric(partial(confusion.chalearn, normalized.balanced_accuracy)),
    "acc_metric": Metric(partial(confusion.chalearn, normalized.accuracy)),
}

DEFAULTS = {
    BINARY: ("accuracy", "precision", "recall", "f1", "specificity", "balanced_accuracy", "mcc"),
    MULTICLASS: (
        *("accuracy", "balanced_accuracy", "precision_macro", "recall_macro"),
        *("f1_macro", "f1_weighted", "mcc"),
    ),
    MULTILABEL: (
        *("accuracy", "precision_macro", "recall_macro", "f1_macro"),
        *("precision_micro", "recall_micro", "f1_micro", "hamming_loss"),
    ),
}


def all_names() -> list[str]:
    """Every name, with f2 and f0.5 standing for any beta."""
    suffixes = ["", *(f"_{average}" for average in AVERAGES)]
    return [family + suffix for family in (*RATIOS, "f2", "f0.5") for suffix in suffixes] + [
        *_WHOLE
    ]


def _averaged(ratio: Ratio, average: str, counted: Confusion, zero_division: float) -> Score:
    return counted._average(ratio, average, zero_division)


@functools.lru_cache(maxsize=256)
def lookup(name: str) -> Metric:
    if name in _WHOLE:
        return _WHOLE[name]
    family, separator, average = name.partition("_")
    ratio = RATIOS.get(family)
    if ratio is None and re.fullmatch(r"f[0-9]+(\.[0-9]+)?", family):
        ratio = partial(counts.fbeta, beta=float(family[1:]))
    if ratio is not None and (not separator or average in AVERAGES):
        return Metric(partial(_averaged, ratio, average or "macro"), per_label=(family, ratio))
    nearest = difflib.get_close_matches(name.lower()[:100], all_names(), n=3, cutoff=0.4)
    hint = f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    raise ValueError(
        f"Unknown metric {name!r:.60}. {hint or 'Choose from ' + ', '.join(all_names())}"
    )


def parse_metrics(metrics: MetricNames) -> dict[str, str] | None:
    """The caller's key for each known name; None for the task's defaults."""
    if metrics is None:
        return None
    names = [metrics] if isinstance(metrics, str) else metrics
    pairs = list(names.items()) if isinstance(names, Mapping) else [(name, name) for name in names]
    if not pairs:
        raise ValueError("metrics is empty. Name at least one, or pass None for the usual ones.")
    for _, name in pairs:
        if not isinstance(name, str):
            raise ValueError(
                f"A metric is given by its name, such as 'f1_macro'; got {name!r:.60}."
            )
        lookup(name)
    return dict(pairs)
