"""Operating points: the best value at any threshold that meets a condition."""

import math
import re
from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.exact import known_positives
from fastmetrics._families.ranking.formulas import Pivots, RankSums
from fastmetrics._families.ranking.kernels.pivots import (
    AREA_TO_FPR,
    KS,
    PRECISION_AT_RECALL,
    RECALL_AT_FPR,
    RECALL_AT_PRECISION,
    find_points,
)
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import divide
from fastmetrics._support.types import Array

_KINDS = {
    "recall@fpr": RECALL_AT_FPR,
    "recall@precision": RECALL_AT_PRECISION,
    "precision@recall": PRECISION_AT_RECALL,
    "roc_auc@fpr": AREA_TO_FPR,
}
EXAMPLES = (
    "recall@fpr=0.1",
    "recall@precision=0.9",
    "precision@recall=0.8",
    "roc_auc@fpr=0.1",
    "ks",
)


class Point(NamedTuple):
    name: str  # without an average
    kind: int
    bound: float


def parse_point(name: str) -> Point | None:
    condition, _, text = name.partition("=")
    if condition not in _KINDS:
        return Point(name, KS, 0.0) if name == "ks" else None
    kind = _KINDS[condition]
    bound = float(text) if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) else math.nan
    if not 0 <= bound <= 1 or (kind == AREA_TO_FPR and not bound):
        allowed = "above 0 and at most 1" if kind == AREA_TO_FPR else "from 0 to 1"
        raise ValueError(
            f"In {name!r:.60}, the condition must be a number {allowed}, as in {condition}=0.05."
        )
    return Point(name, kind, bound)


def at_point(
    point: Point,
    pivots: Pivots,
    table: Array,
    sums: RankSums,
    unit: float,
    most_threads: int | None,
) -> tuple[Array, Array]:
    """Each series' value, and its place as `find_points` gives it."""
    positives, negatives = totals = np.array(sums[:2])
    values, places = np.empty(len(positives)), np.empty(len(positives), np.int64)
    threads, true = threads_for(most_threads, 8 * table.nbytes), known_positives(pivots, table)
    find_points(threads, pivots.starts, table, true, unit, totals, *point[1:], values, places)
    if point.kind in (KS, AREA_TO_FPR):
        values = divide(values, positives * negatives)
    elif point.kind != PRECISION_AT_RECALL:
        values = divide(values, positives)
    if point.kind == AREA_TO_FPR:  # McClish's correction, under which chance is 0.5
        chance = point.bound**2 / 2
        values = (1 + (values - chance) / (point.bound - chance)) / 2
    is_undefined = (positives == 0) | ((negatives == 0) & (point.kind == RECALL_AT_FPR))
    return np.where(is_undefined, np.nan, np.minimum(values, 1)), places
