"""From the tallies of an exact ranking to what a report needs."""

from collections.abc import Collection

import numpy as np

from fastmetrics._families.ranking.exact import known_positives, rank_sums
from fastmetrics._families.ranking.formulas import THRESHOLDS_OF, Pivots, Ranking
from fastmetrics._families.ranking.outlines import lazy_outlines
from fastmetrics._families.ranking.points import Point, at_point
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.threshold import just_above
from fastmetrics._support.types import Array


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
