"""Count cells without weights among pivots, with a search for only a few of them.

A scale maps scores to numbered buckets, and a higher score never gets a lower bucket. A cell whose
bucket holds no pivot is thus ranked by its bucket alone, and only the others need a search. The
same scale partitions one long series into parts whose pivots fit the cache.

The scale is about the log-odds of a score's position between the lowest pivot and the highest, so
that scores which crowd at either end are spread out. A poor fit costs time and nothing else.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.kernels.pivots import ALL_AT, ALL_BELOW, PLAIN_TALLIES
from fastmetrics._families.ranking.kernels.series import (
    Spans,
    count_reaching,
    first_lane_not_below,
    first_not_below,
    padded_tail,
)
from fastmetrics._families.ranking.kernels.splitting import count_by_splitting, splitting_room
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.marks import helper, inlined
from fastmetrics._jit.simd import (
    READ_AHEAD,
    Vector,
    bitmask,
    convert,
    count_bits,
    first_bits,
    lane_max,
    load,
    load_padded,
    lowest_bit,
    packs_quickly,
    prefetch,
    reinterpret,
    scratch,
    splat,
    store,
    truncate,
    where,
)
from fastmetrics._jit.threads import SPARE
from fastmetrics._support.segments import (
    Padded,
    bisect,
    count_numbers,
    of_similar_length,
    search_ties,
)
from fastmetrics._support.types import Array

# The scale.

# Besides the buckets between its ends, a scale has one below, one for rounding, one above, and
# last of all one for NaN.
EXTRA_BUCKETS = 4
_LANES = 32
_OUTLIER_SHARE = 64  # about one pivot in so many, at each end, may be cut off as an outlier
_OUTLYING_GAP = 64  # a gap of so many times the range of the rest cuts outliers off
_MARGIN_PIVOTS = 3  # the margin at an end is the distance that so many pivots cover there


class _Scale(NamedTuple):
    """A map from scores to buckets. The margins keep the log-odds of the two ends finite.

    Each float has the type in which it is used, so that NumPy rounds as the vectors do.
    """

    low: float
    high: float
    low_margin: float
    high_margin: float
    origin: float  # the coordinate of `low`
    buckets_per_unit: float  # for each unit of the coordinate
    buckets: int  # between the two ends


@inlined
def _coordinates(scores: Vector, scale: _Scale) -> Vector:
    """Return a rough multiple of the log-odds of each score's position between the scale's ends.

    A float's bits, read as an integer, are about its logarithm, and never fall as it rises.
    """
    clipped = where(scores > scale.low, scores, scale.low)
    clipped = where(clipped < scale.high, clipped, scale.high)
    from_low = convert((clipped - scale.low) + scale.low_margin, np.float32)
    to_high = convert((clipped * -1 + scale.high) + scale.high_margin, np.float32)
    return convert(reinterpret(from_low, np.int32) - reinterpret(to_high, np.int32), np.float32)


@helper
def _fit_scale(pivots: Array, buckets: int) -> _Scale:
    """Return a scale that spreads ascending, distinct pivots over this many buckets.

    Its ends leave out infinite pivots and outliers, which would squeeze the rest into few buckets.
    This also runs uncompiled, where it must give the very same scale.
    """
    first = np.int64(pivots[0] == -np.inf)
    last = len(pivots) - 1 - np.int64(pivots[-1] == np.inf)
    low = high = low_margin = high_margin = 0.0
    if first <= last:
        # This rounds up, except that a handful of pivots have no outliers.
        most_outliers = (last - first - _MARGIN_PIVOTS - 1 + _OUTLIER_SHARE) // _OUTLIER_SHARE
        core_first = first + most_outliers
        core_last = last - most_outliers
        for at in range(first, core_first):
            gap = pivots[at + 1] - pivots[at]
            if gap > _OUTLYING_GAP * np.float64(pivots[core_last] - pivots[at + 1]):
                first = at + 1
        for at in range(last, core_last, -1):
            gap = pivots[at] - pivots[at - 1]
            if gap > _OUTLYING_GAP * np.float64(pivots[at - 1] - pivots[core_first]):
                last = at - 1
        low = np.float64(pivots[first])
        high = np.float64(pivots[last])
        low_margin = pivots[min(first + _MARGIN_PIVOTS, core_last)] - low
        high_margin = high - pivots[max(last - _MARGIN_PIVOTS, core_first)]

    # The ends go through the same vector code as the scores, so that they round alike.
    score = pivots.dtype.type
    zero = np.float32(0)
    ends = _Scale(
        score(low), score(high), score(low_margin), score(high_margin), zero, zero, buckets
    )
    origin = lane_max(_coordinates(splat(ends.low, 2), ends))
    span = np.float64(lane_max(_coordinates(splat(ends.high, 2), ends))) - origin
    per_unit = np.float32(buckets / max(span, 1.0))
    return _Scale(ends.low, ends.high, ends.low_margin, ends.high_margin, origin, per_unit, buckets)


@inlined
def _buckets_of(scores: Vector, scale: _Scale) -> Vector:
    """Return the bucket of each score in a vector, or in an array."""
    bucket_above = scale.buckets + 2
    bucket_of_nan = scale.buckets + 3
    distance = _coordinates(scores, scale) - scale.origin
    bucket = truncate(distance * scale.buckets_per_unit) + 1
    bucket = where(scores < scale.low, 0, bucket)
    bucket = where(scores > scale.high, bucket_above, bucket)
    return where(scores != scores, bucket_of_nan, bucket)


@helper
def _write_buckets(scores: Array, scale: _Scale, buckets: Array) -> None:
    """Write each score's bucket to `buckets`, which needs room for a whole last vector."""
    for start in range(0, len(scores), _LANES):
        prefetch(scores, start + READ_AHEAD // 4, _LANES)
        store(buckets, start, _buckets_of(load_padded(scores, start, _LANES), scale))


# Partitioning one long series.

_PARTITION_RUN = 256
_PARTITION_ROOM = _PARTITION_RUN + _LANES


@kernel("cursors", "moved")
def partition(
    thread: int, threads: int, scores: Array, pivots: Array, cursors: Array, moved: Array
) -> int:
    """Copy scores into the order of their buckets. No flags are returned.

    This is a counting sort, so it is called twice. The first call, with an empty `moved`, only
    counts. Each bucket can then be sorted or counted apart, within the cache of one thread.

    Parameters
    ----------
    scores
        The scores of one series.
    pivots
        Ascending, distinct scores of the same type, to which the scale is fitted.
    cursors
        A table `[thread, bucket]`, with the EXTRA_BUCKETS. The first call adds its counts to it.
        The second takes from it where each thread writes each bucket's scores, and advances it.
    moved
        This receives the scores.
    """
    own_cursors = cursors[thread]
    buckets = scratch(_PARTITION_ROOM, np.int32)
    scale = _fit_scale(pivots, len(own_cursors) - EXTRA_BUCKETS)
    first, last = share(len(scores), thread, threads)
    for start in range(first, last, _PARTITION_RUN):
        run = scores[start : min(last, start + _PARTITION_RUN)]
        _write_buckets(run, scale, buckets)
        if len(moved):
            for cell in range(np.uint64(len(run))):
                bucket = np.uint32(buckets[cell])
                position = own_cursors[bucket]
                prefetch(moved, position + _LANES, 1)
                moved[np.uint64(position)] = run[cell]
                own_cursors[bucket] = position + 1
        else:
            for cell in range(np.uint64(len(run))):
                own_cursors[np.uint32(buckets[cell])] += 1
    return 0


@partition.in_numpy
def _partition_in_numpy(
    thread: int, threads: int, *, scores: Array, pivots: Array, cursors: Array, moved: Array
) -> int:
    """Sort the scores, which puts them in the order of their buckets, and find where each ends."""
    ordered = np.sort(scores[slice(*share(len(scores), thread, threads))])
    if len(ordered) == 0:
        return 0
    own_cursors = cursors[thread]
    scale = _fit_scale(pivots, len(own_cursors) - EXTRA_BUCKETS)
    buckets = np.arange(len(own_cursors) + 1)
    edges = bisect(
        lambda at: _buckets_of(ordered[at], scale) < buckets, np.zeros_like(buckets), len(ordered)
    )
    if len(moved):
        for cursor, part in zip(own_cursors, np.split(ordered, edges[1:-1]), strict=True):
            moved[cursor : cursor + len(part)] = part
    own_cursors += np.diff(edges)
    return 0


# Counting cells among pivots.

_FEW_PIVOTS = 6  # up to so many, comparing each with every cell is quicker than buckets
_COMPARED_RUN = 4096
_MOST_PIVOTS_PER_CELL = 4  # with more, it is not worth visiting each pivot

_BUCKETS_PER_PIVOT = 3
_FEWEST_BUCKETS = 8
_CACHED_BUCKETS = 1 << 13
_MOST_BUCKETS = 1 << 17

_RUN = 512
_QUEUE_LANES = 64
_RUN_ROOM = _RUN + _QUEUE_LANES
_QUEUED_AT_ONCE = 8
_NEAR_PIVOTS = 8  # a search first compares so many pivots as one vector
_MANY_TIES = _RUN // 4
# A bucket that holds a pivot starts its count here, so that the sign of the count says so.
_HOLDS_A_PIVOT = -(1 << 31)


@inlined
def _bucket_count(pivots: int, cells: int) -> int:
    """Choose the number of buckets for a series with so many pivots and cells.

    More buckets spare searches, but each costs a visit, and many outgrow the cache. The square
    root balances the first two.
    """
    balanced = min(int(2 * math.sqrt(pivots * cells)), _CACHED_BUCKETS)
    wanted = max(_BUCKETS_PER_PIVOT * pivots, balanced)
    worthwhile = min(wanted, cells // 2)
    return min(max(worthwhile, _FEWEST_BUCKETS), _MOST_BUCKETS)


def bucket_workspace(threads: int, pivots: int, cells: int) -> Array:
    """Return a workspace for `count_series`, for series with up to so many pivots and cells."""
    # A bucket has a count, its first pivot's index, and that pivot, which may be a float64.
    for_buckets = 4 * _bucket_count(pivots, cells)
    # A pivot has its tallies, its bucket, and a count of searches.
    for_pivots = (PLAIN_TALLIES + 2) * pivots
    room = max(for_buckets + for_pivots, splitting_room(pivots, cells))
    return np.empty((threads, room + 4 * SPARE), np.int32)


@inlined
def _count_by_comparing(scores: Array, pivots: Array, tallies: Array) -> None:
    """Add to the tallies of a few pivots, by comparing each of them with all the scores.

    The scores above all the pivots count as below one more. A run of scores stays in the cache
    while all the pivots go over it.
    """
    for start in range(0, len(scores), _COMPARED_RUN):
        run = scores[start : start + _COMPARED_RUN]
        tail = padded_tail(run)
        above = count_reaching(run, tail, -np.inf, strictly=False)
        for pivot in range(len(pivots)):
            reaching = count_reaching(run, tail, pivots[pivot], strictly=False)
            tallies[PLAIN_TALLIES * pivot + ALL_BELOW] += above - reaching
            above = count_reaching(run, tail, pivots[pivot], strictly=True)
            tallies[PLAIN_TALLIES * pivot + ALL_AT] += reaching - above
        tallies[PLAIN_TALLIES * len(pivots) + ALL_BELOW] += above


@inlined
def _queue_cells(
    run: Array, seen_counts: Array, seen_pivots: Array, skips_ties: bool, queue: Array
) -> tuple[int, int]:
    """List in `queue` the cells of `run` that need a search. Return their number, and the ties'.

    A cell needs one if its bucket holds a pivot, which its negative entry in `seen_counts` shows.
    With `skips_ties`, one that equals its bucket's first pivot, in `seen_pivots`, needs none. Only
    those count as ties here.
    """
    queued = 0
    beside_pivots = 0
    for start in range(0, len(run), _QUEUE_LANES):
        cell_bits = bitmask(load(seen_counts, start, _QUEUE_LANES) < 0)
        cell_bits &= first_bits(len(run) - start)
        beside_pivots += count_bits(cell_bits)
        if skips_ties:
            values = load_padded(run, start, _QUEUE_LANES)
            cell_bits &= bitmask(values != load(seen_pivots, start, _QUEUE_LANES))
        cursor = np.uint64(queued)
        queued += count_bits(cell_bits)
        while cell_bits:
            # These are written whether or not they exist, which spares branches.
            for _ in range(_QUEUED_AT_ONCE):
                queue[cursor] = start + lowest_bit(cell_bits)
                cursor += np.uint64(1)
                cell_bits &= cell_bits - 1
    return queued, beside_pivots - queued


@inlined
def _add_unsearched(
    counts: Array, sizes: Array, homes: Array, searches: Array, tallies: Array
) -> None:
    """Add to the pivots' tallies the cells that were counted only in their buckets.

    The cells of a bucket without a pivot are below the next pivot. Those of a bucket with one, if
    they were not searched for, are tied with its first pivot.

    `counts` has each bucket's count, and is overwritten. `sizes` is a workspace of that length.
    `homes` has each pivot's bucket, and `searches` the number of searches that started from it.
    """
    below = np.int32(0)
    for bucket in range(np.uint64(len(counts))):
        count = counts[bucket]
        below += max(count, 0)
        counts[bucket] = below
        sizes[bucket] = count - _HOLDS_A_PIVOT

    added = np.int32(0)
    previous_home = -1
    for pivot in range(np.uint64(len(homes))):
        home = np.uint32(homes[pivot])
        row = PLAIN_TALLIES * np.int64(pivot)
        tallies[row + ALL_BELOW] += counts[home] - added
        is_first_in_bucket = home != previous_home
        tallies[row + ALL_AT] += (sizes[home] - searches[pivot]) * is_first_in_bucket
        added = counts[home]
        previous_home = np.int64(home)
    tallies[PLAIN_TALLIES * len(homes) + ALL_BELOW] += below - added


@inlined
def _count_by_buckets(
    scores: Array, pivots: Array, count: int, tallies: Array, workspace: Array
) -> None:
    """Add to the tallies of the first `count` pivots, searching only for cells beside a pivot.

    Unless the last of them is +inf, `pivots` must go on with a higher one, below which the scores
    above them all are counted. Each step runs for many cells in turn, without a branch on a score.

    Coarse scores mostly tie with a pivot, and would all be searched for. Once a run shows many
    ties, each cell is therefore first compared with its bucket's first pivot.
    """
    size = _bucket_count(count, len(scores)) + EXTRA_BUCKETS
    # For each bucket: its first pivot, its count of cells, and that pivot's index.
    first_pivots = workspace[: 2 * size].view(pivots.dtype)
    counts = workspace[2 * size :]
    first_indices = workspace[3 * size :]
    # For each pivot: its bucket, and how many searches started from it.
    homes = workspace[4 * size :]
    searches = homes[count + _LANES :]
    # For each cell of a run: its bucket, and that bucket's count and first pivot.
    buckets = scratch(_RUN_ROOM, np.int32)
    seen_counts = scratch(_RUN_ROOM, np.int32)
    queue = scratch(_RUN_ROOM, np.uint32)
    seen_pivots = scratch(_RUN_ROOM, scores.dtype)

    needs_next_pivot = pivots[count - 1] < np.inf
    ascending = pivots[: count + needs_next_pivot]
    scale = _fit_scale(pivots[:count], size - EXTRA_BUCKETS)
    _write_buckets(pivots[:count], scale, homes)
    for bucket in range(np.uint64(size)):
        counts[bucket] = 0
    for pivot in range(count - 1, -1, -1):  # A bucket's first pivot is the last to be written.
        home = np.uint32(homes[np.uint64(pivot)])
        counts[home] = _HOLDS_A_PIVOT
        first_indices[home] = pivot
        searches[np.uint64(pivot)] = 0

    skips_ties = False
    for start in range(0, len(scores), _RUN):
        run = scores[start : start + _RUN]
        _write_buckets(run, scale, buckets)
        for cell in range(np.uint64(len(run))):
            own_bucket = np.uint32(buckets[cell])
            new_count = counts[own_bucket] + 1
            counts[own_bucket] = new_count
            seen_counts[cell] = new_count
        if skips_ties:
            for cell in range(np.uint64(len(run))):
                seen_pivots[cell] = first_pivots[np.uint32(buckets[cell])]
        queued, ties = _queue_cells(run, seen_counts, seen_pivots, skips_ties, queue)

        search_starts = seen_counts  # The counts have served, so their room is used again.
        for entry in range(np.uint64(queued)):
            score = run[queue[entry]]
            first = np.int64(first_indices[np.uint32(buckets[queue[entry]])])
            step = first_lane_not_below(load_padded(pivots, first, _NEAR_PIVOTS), score)
            if step == _NEAR_PIVOTS:
                found = first_not_below(ascending, first, score)
            else:
                found = first + step
            is_tie = pivots[np.uint64(found)] == score
            queue[entry] = PLAIN_TALLIES * found + is_tie  # The cell gives way to its tally.
            search_starts[entry] = first
            ties += is_tie
        for entry in range(np.uint64(queued)):
            tallies[queue[entry]] += 1
            searches[np.uint32(search_starts[entry])] += 1

        if not skips_ties and ties > _MANY_TIES:
            skips_ties = True
            for pivot in range(count - 1, -1, -1):
                first_pivots[homes[pivot]] = pivots[pivot]

    # The last bucket is left out, because it has the NaNs.
    _add_unsearched(counts[: size - 1], first_indices, homes[:count], searches, tallies)


@inlined
def _count_one_series(
    scores: Array, pivots: Array, count: int, tallies: Array, workspace: Array
) -> int:
    """Add to the tallies of the first `count` pivots, and return how many scores are above them.

    This chooses the method that suits the numbers of cells and of pivots.
    """
    if _MOST_PIVOTS_PER_CELL * len(scores) < count and pivots[count - 1] == np.inf:
        for score in scores:
            pivot = first_not_below(pivots[:count], 0, score)
            is_tie = pivots[pivot] == score
            tallies[PLAIN_TALLIES * pivot + is_tie] += not math.isnan(score)
        return 0

    if packs_quickly() and count > _FEW_PIVOTS:
        count_by_splitting(scores, pivots, count, tallies, workspace)
        if pivots[count - 1] == np.inf:
            return 0
        return count_reaching(scores, padded_tail(scores), pivots[count - 1], strictly=True)

    # These have a row more than the series' own tallies, for the scores above all the pivots.
    counted = workspace[: PLAIN_TALLIES * (count + 1)]
    for tally in range(np.uint64(len(counted))):
        counted[tally] = 0
    if count <= _FEW_PIVOTS:
        _count_by_comparing(scores, pivots[:count], counted)
    else:
        _count_by_buckets(scores, pivots, count, counted, workspace[len(counted) :])
    for tally in range(np.uint64(PLAIN_TALLIES * count)):
        tallies[tally] += counted[tally]
    return np.int64(counted[PLAIN_TALLIES * count + ALL_BELOW])


@kernel("tallies", "above", "workspace")
def count_series(
    thread: int,
    threads: int,
    shares: Array,
    scores: Array,
    spans: Spans,
    starts: Array,
    pivots: Array,
    tallies: Array,
    above: Array,
    workspace: Array,
) -> int:
    """Count the cells below and at each pivot of each series.

    The truth is not read, because the first pass knows the positives. NaN is not counted, and no
    flags are returned.

    Parameters
    ----------
    shares
        Each thread's first series, and then the number of series.
    scores, spans
        The flat scores, in the pivots' type, and where each series lies among them. A series has
        fewer than 2**31.
    starts, pivots
        Where each series' pivots start, and the pivots of all series. Those of a series need not
        end in +inf if the next series' go on upwards, as with the parts of a partition.
    tallies
        The flattened table `[pivot, ALL_BELOW or ALL_AT]` that is added to.
    above
        This receives, for each series, how many cells are above all its pivots.
    workspace
        An array from `bucket_workspace`.
    """
    cell_starts, cell_stops, _ = spans
    for series in range(shares[thread], shares[thread + 1]):
        begin = starts[series]
        above[series] = _count_one_series(
            scores=scores[cell_starts[series] : cell_stops[series]],
            pivots=pivots[begin:],
            count=starts[series + 1] - begin,
            tallies=tallies[PLAIN_TALLIES * begin :],
            workspace=workspace[thread],
        )
    return 0


@count_series.in_numpy
def _count_series_in_numpy(
    thread: int,
    threads: int,
    *,
    shares: Array,
    scores: Array,
    spans: Spans,
    starts: Array,
    pivots: Array,
    tallies: Array,
    above: Array,
    **_unused: object,
) -> int:
    """Sort the cells of each series, and search for its pivots among them."""
    table = tallies.reshape(-1, PLAIN_TALLIES)
    lengths = np.maximum(spans.stops - spans.starts, np.diff(starts))
    for series in of_similar_length(lengths, shares[thread], shares[thread + 1]):
        cells = Padded(spans.starts[series], spans.stops[series])
        ordered = np.sort(cells.read(scores, fill=np.nan))
        rows = Padded.of(starts, series)
        lower, not_higher = search_ties(ordered, rows.read(pivots, fill=np.nan))
        rows.add(table[:, ALL_AT], not_higher - lower)
        lower[:, 1:] -= not_higher[:, :-1]
        rows.add(table[:, ALL_BELOW], lower)
        counted = not_higher.max(axis=1, where=rows.inside(), initial=0)
        above[series] = count_numbers(ordered) - counted
    return 0
