"""Rank many short series that are at hand, such as rows or small groups."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fastmetrics._families.ranking.exact import BucketRanker, rank_sums
from fastmetrics._families.ranking.formulas import Pivots, RankSums
from fastmetrics._families.ranking.kernels.series import TOO_MANY, rank_short_series
from fastmetrics._families.ranking.pivots import pivots_by_series
from fastmetrics._families.ranking.points import Point, at_point
from fastmetrics._families.ranking.series import BYTES_PER_CELL
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array


def rank_each_series(
    cells: Cells, splits_ties: bool, most_threads: int | None, check: Callable[[], Any] = tuple
) -> RankSums:
    """The series are the rows of `cells`. `check` is called if a cell may be bad."""
    sums, threads = (
        np.empty((len(RankSums._fields), len(cells))),
        threads_for(most_threads, BYTES_PER_CELL * len(cells.scores)),
    )
    absent = 0 if cells.indices is None else cells.width, float(cells.absent_score)
    faults = rank_short_series(
        threads, cells.truth, cells.scores, cells.indptr, *absent, int(splits_ties), sums
    )
    if faults:
        check()
    if not faults & TOO_MANY:
        return RankSums(*sums)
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
