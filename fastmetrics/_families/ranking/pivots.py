"""The first pass of an exact ranking: find the positives, and sort them into pivots."""

from functools import partial

import numpy as np

from fastmetrics._engine.grouping import by_owner, share_lists, start_places
from fastmetrics._families.ranking.formulas import Pivots, Positives
from fastmetrics._families.ranking.kernels.buckets import EXTRA_BUCKETS, partition
from fastmetrics._families.ranking.kernels.pivots import make_pivots, pick_cells, sort_series
from fastmetrics._families.ranking.series import BYTES_PER_CELL
from fastmetrics._inputs.block import Cells
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.types import Array

CACHED_PIVOTS = 1 << 16  # one series with more is partitioned
_PIVOTS_PER_BUCKET, _MOST_BUCKETS, _SAMPLED_PIVOTS = 2048, 1024, 4096


def find_positives(cells: Cells, most_threads: int | None) -> tuple[Positives, int]:
    """The scores of the true cells, and fault flags."""
    threads = threads_for(most_threads, cells.scores.nbytes)
    counts = np.zeros(threads + 1, np.int64)
    pick = partial(pick_cells, threads, cells.truth, cells.scores, cells.indices, cells.labels)
    faults = pick(counts, np.empty(0, np.int32), np.empty(0, cells.scores.dtype))
    places = counts.cumsum()
    owners, scores = np.zeros(places[-1], np.int32), np.empty(places[-1] + 1, cells.scores.dtype)
    faults |= pick(places, owners, scores)
    return Positives([(owners, scores[:-1])]), faults


def pivots_by_label(positives: Positives, labels: int, most_threads: int | None) -> Pivots:
    """With `labels` 1, one series for all the positives."""
    chunks = positives.chunks or [(np.empty(0, np.int32), np.empty(0, np.float32))]
    if labels > 1:
        return pivots_by_series(*by_owner(chunks, labels, most_threads), most_threads)
    values = np.concatenate([scores for _, scores in chunks])
    return pivots_by_series(np.array([0, len(values)]), values, most_threads)


def pivots_by_series(indptr: Array, values: Array, most_threads: int | None) -> Pivots:
    """May sort `values` in place."""
    runs = indptr
    if len(indptr) == 2 and len(values) > CACHED_PIVOTS:
        sample = np.unique(values[:: max(1, len(values) // _SAMPLED_PIVOTS)])
        runs, values = partitioned(values, sample, bucket_count(len(values)), most_threads)
    bits, shares = values.view(f"i{values.itemsize}"), share_lists(runs, most_threads)
    spare = np.empty((len(shares) - 1, np.diff(runs).max()), bits.dtype)
    sort_series(len(spare), shares, bits, runs, spare)

    threads, starts = min(len(spare), len(indptr) - 1), np.zeros_like(indptr)
    count_type = np.uint32 if len(values) < 2**32 else np.int64
    make_pivots(threads, values, indptr, starts, values[:0], np.empty(0, count_type))
    np.cumsum(starts, out=starts)
    pivots = Pivots(starts, np.empty(starts[-1], values.dtype), np.empty(starts[-1], count_type))
    make_pivots(threads, values, indptr, starts, pivots.values, pivots.true)
    return pivots


def bucket_count(pivots: int) -> int:
    return min(pivots // _PIVOTS_PER_BUCKET + 2, _MOST_BUCKETS) + EXTRA_BUCKETS


def partitioned(
    scores: Array, pivots: Array, buckets: int, most_threads: int | None, moved: Array | None = None
) -> tuple[Array, Array]:
    """Where each bucket starts, and the scores bucket after bucket, which go into `moved`."""
    places = np.zeros((threads_for(most_threads, BYTES_PER_CELL * len(scores)), buckets), np.int64)
    moved = np.empty_like(scores) if moved is None else moved[: len(scores)]
    partition(len(places), scores, pivots, places, moved[:0])
    starts = start_places(places)
    if len(moved):
        partition(len(places), scores, pivots, places, moved)
    return starts, moved
