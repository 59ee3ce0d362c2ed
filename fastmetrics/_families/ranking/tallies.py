"""Operating points: the best value at any threshold that meets a condition."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._families.ranking.exact import (
    BucketRanker,
    known_positives,
    pivots_by_series,
    rank_sums,
)
from fastmetrics._families.ranking.formulas import (
    THRESHOLDS_OF,
    Pivots,
    Ranking,
    SeriesSums,
    lazy_outlines,
)
from fastmetrics._families.ranking.kernels.pivots import (
    AREA_TO_FPR,
    KS,
    PRECISION_AT_RECALL,
    RECALL_AT_FPR,
    RECALL_AT_PRECISION,
    find_points,
)
from fastmetrics._families.ranking.kernels.series import TOO_MANY, rank_short_series
from fastmetrics._families.ranking.series import BYTES_PER_CELL
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import just_above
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
    sums: SeriesSums,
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


# From the tallies of an exact ranking to what a report needs.


def summarize(
    pivots: Pivots, table: Array, options: Options, points: Collection[Point] = ()
) -> Ranking:
    sums, unit = rank_sums(pivots, table, options.threads)
    ranking, threshold = Ranking.of(sums, unit), options.threshold
    ranking.outlines = lazy_outlines(
        ranking.metrics["roc_auc"][0], pivots.starts, table, known_positives(pivots, table)
    )
    for point in points:
        values, places = at_point(point, pivots, table, sums, unit, options.threads)
        scores = pivots.values[places // 2]
        lowest = np.where(places % 2, just_above(scores, threshold.from_logits), scores)
        ranking.metrics[point.name] = values[np.newaxis]
        ranking.metrics[THRESHOLDS_OF + point.name] = threshold.passing(lowest)
    return ranking


# Rank many short series that are at hand, such as rows or small groups.


def rank_each_series(
    cells: Cells, splits_ties: bool, most_threads: int | None, check: Callable[[], Any] = tuple
) -> SeriesSums:
    """The series are the rows of `cells`. `check` is called if a cell may be bad."""
    sums, threads = (
        np.empty((len(SeriesSums._fields), len(cells))),
        threads_for(most_threads, BYTES_PER_CELL * len(cells.scores)),
    )
    absent = 0 if cells.indices is None else cells.width, float(cells.absent_score)
    faults = rank_short_series(
        threads, cells.truth, cells.scores, cells.indptr, *absent, int(splits_ties), sums
    )
    if faults:
        check()
    if not faults & TOO_MANY:
        return SeriesSums(*sums)
    return rank_sums(*count_each_series(cells, most_threads), most_threads)[0]


def count_each_series(cells: Cells, most_threads: int | None) -> tuple[Pivots, Array]:
    entries = cells.true_entries()
    pivots = pivots_by_series(
        np.searchsorted(entries, cells.indptr), cells.scores.take(entries), most_threads
    )
    ranker = BucketRanker(pivots, max(cells.width, len(cells.scores)), most_threads)
    ranker.add_series(cells.indptr, cells.scores)
    if cells.indices is not None:
        ranker.add_absent(cells.absent(), cells.absent_score)
    return pivots, ranker.table()


def points_of_each_series(
    cells: Cells, points: Iterable[Point], most_threads: int | None
) -> Iterator[Array]:
    """Of valid rows."""
    pivots, table = count_each_series(cells, most_threads)
    sums, unit = rank_sums(pivots, table, most_threads)
    return (at_point(point, pivots, table, sums, unit, most_threads)[0] for point in points)
