"""From tallied pivots to results: each series' sums, its operating points, and the `Ranking`.

Short series that are all at hand, such as rows or small groups, are a regime of their own. They
need no passes, and usually no pivots, so the functions at the end give their results directly.
Released pickles name `Point` in this module.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.exact import BucketRanker, Pivots, pivots_by_series
from fastmetrics._families.ranking.formulas import (
    THRESHOLDS_OF,
    Ranking,
    SeriesSums,
    lazy_outlines,
)
from fastmetrics._families.ranking.kernels.pivots import PLAIN_TALLIES
from fastmetrics._families.ranking.kernels.series import TOO_MANY, rank_short_series
from fastmetrics._families.ranking.kernels.walks import find_points, sum_ranks
from fastmetrics._families.ranking.points import Point
from fastmetrics._families.ranking.series import BYTES_PER_CELL
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import just_above
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import unit_for
from fastmetrics._support.types import Array

# Walking a table of tallies costs about what reading it so many times does.
READS_PER_WALK = 8


class TalliedPivots(NamedTuple):
    """The outcome of both passes: the pivots, and a ranker's table of the cells among them."""

    pivots: Pivots
    table: Array

    @property
    def true_counts(self) -> Array | None:
        """The positives at each pivot, or None if the table is split by truth and so has them."""
        return self.pivots.true_counts if self.table.shape[1] == PLAIN_TALLIES else None

    def threads(self, most_threads: int | None) -> int:
        """Return how many threads a walk over the table is worth."""
        return threads_for(most_threads, READS_PER_WALK * self.table.nbytes)

    def sums(self, most_threads: int | None) -> tuple[SeriesSums, float]:
        """Return each series' sums, and the unit of weight that they are in."""
        unit = unit_for(self.table)
        sums = np.empty((len(SeriesSums._fields), self.pivots.series_count))
        faults = sum_ranks(
            self.threads(most_threads),
            starts=self.pivots.starts,
            tallies=self.table,
            true_counts=self.true_counts,
            unit=unit,
            sums=sums,
        )
        if faults:
            raise ValueError(
                "The data changed between the two passes of an exact ranking. A Dask array must "
                "give the same values each time: seed it, or persist() it."
            )
        return SeriesSums(*sums), unit

    def at_point(
        self, point: Point, sums: SeriesSums, unit: float, most_threads: int | None
    ) -> tuple[Array, Array]:
        """Return each series' value at an operating point, and where `find_points` found it.

        `sums` and `unit` are what the method `sums` returned.
        """
        found = np.empty(self.pivots.series_count)
        positions = np.empty(self.pivots.series_count, np.int64)
        find_points(
            self.threads(most_threads),
            starts=self.pivots.starts,
            tallies=self.table,
            true_counts=self.true_counts,
            unit=unit,
            totals=sums.class_sizes(),
            criterion=point.criterion,
            bound=point.bound,
            values=found,
            positions=positions,
        )
        return point.values(found, sums, unit), positions

    def ranking(self, options: Options, points: Collection[Point] = ()) -> Ranking:
        """Return the finished result, with the values and thresholds of these operating points."""
        sums, unit = self.sums(options.threads)
        ranking = Ranking.of(sums, unit)
        auc = ranking.metrics["roc_auc"][0]
        ranking.outlines = lazy_outlines(auc, self.pivots.starts, self.table, self.true_counts)
        for point in points:
            values, positions = self.at_point(point, sums, unit, options.threads)
            ranking.metrics[point.name] = values[np.newaxis]
            if not point.has_threshold:
                continue
            pivots, is_above = np.divmod(positions, 2)
            scores = self.pivots.values[pivots]
            lowest = np.where(is_above, just_above(scores, options.from_logits), scores)
            ranking.metrics[THRESHOLDS_OF + point.name] = options.threshold.passing(lowest)
        return ranking


# Short series. Each is a row of the `Cells`, and has no weights.


def rank_each_series(
    cells: Cells,
    *,
    splits_ties: bool,
    most_threads: int | None,
    check: Callable[[], object] | None = None,
) -> SeriesSums:
    """Return the sums of each row, by comparing each of its positives with all its cells.

    Without `splits_ties`, tied pairs may count as beaten, which halves the work. `check` is called
    if a cell may be bad. If a row has many positives, all rows are ranked by their pivots instead.
    """
    sums = np.empty((len(SeriesSums._fields), len(cells)))
    faults = rank_short_series(
        threads_for(most_threads, BYTES_PER_CELL * len(cells.scores)),
        truth=cells.truth,
        scores=cells.scores,
        indptr=cells.indptr,
        width=0 if cells.indices is None else cells.width,
        absent_score=float(cells.absent_score),
        splits_ties=int(splits_ties),
        sums=sums,
    )
    if faults and check is not None:
        check()
    if not faults & TOO_MANY:
        return SeriesSums(*sums)
    sums_by_pivots, _ = tally_each_series(cells, most_threads).sums(most_threads)
    return sums_by_pivots


def tally_each_series(cells: Cells, most_threads: int | None) -> TalliedPivots:
    """Return the pivots of each valid row, and the tallies of its cells among them."""
    true_entries = cells.true_entries()
    true_indptr = np.searchsorted(true_entries, cells.indptr)
    pivots = pivots_by_series(true_indptr, cells.scores.take(true_entries), most_threads)
    ranker = BucketRanker(pivots, max(cells.width, len(cells.scores)), most_threads)
    ranker.add_series(cells.indptr, cells.scores)
    if cells.indices is not None:
        ranker.add_absent(cells.absent(), cells.absent_score)
    return TalliedPivots(pivots, ranker.table())


def points_of_each_series(
    cells: Cells, points: Iterable[Point], most_threads: int | None
) -> Iterator[Array]:
    """Yield, for each operating point in turn, the value of each valid row."""
    tallied = tally_each_series(cells, most_threads)
    sums, unit = tallied.sums(most_threads)
    for point in points:
        values, _ = tallied.at_point(point, sums, unit, most_threads)
        yield values
