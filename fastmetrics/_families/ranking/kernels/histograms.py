"""Count cells into bins whose edges all labels share.

`edges` are the bins' upper ends, the last being +inf. `guide` maps the top bits of a float32 to
a bin at or below that of any score that rounds to those bits. `counts` is flat, by label, bin and
truth. NaN is not counted.
"""

import numpy as np

from fastmetrics._families.ranking.kernels.search import first_not_below
from fastmetrics._jit.compiler import inlined
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import prefetch, scratch
from fastmetrics._support.types import Array

GUIDE_SHIFT = 14  # leaves at most one edge to an entry, for the usual bins and scores
_TILE_LABELS, _ROWS_AHEAD = 64, 8
_FETCHED_SCORES, _FETCHED_TRUTH = 80, 128  # every cache line that a row of a tile can touch


@inlined
def _near_bin(score: float, edges: Array, guide: Array) -> int:
    """The score's bin, or seldom a lower one."""
    found = np.int64(guide[np.uint64(np.float32(score).view(np.uint32) >> GUIDE_SHIFT)])
    return found + (edges[np.uint64(found)] < score)


@kernel("counts")
def bin_columns(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    weights: Array | None,
    labels: int,
    edges: Array,
    guide: Array,
    counts: Array,
) -> int:
    """For flattened rows. A few labels at a time, so that their histograms stay in the cache."""
    first, last = share(labels, thread, threads)
    found = scratch(_TILE_LABELS, np.int64)
    for left in range(first, last, _TILE_LABELS):
        width = np.uint64(min(_TILE_LABELS, last - left))
        for row in range(len(scores) // labels):
            start, amount = row * labels + left, 1 if weights is None else weights[np.uint64(row)]
            prefetch(scores, start + _ROWS_AHEAD * labels, _FETCHED_SCORES)
            prefetch(truth, start + _ROWS_AHEAD * labels, _FETCHED_TRUTH)
            given, true, short = scores[start:], truth[start:], False
            for column in range(width):
                found[column] = near = _near_bin(given[column], edges, guide)
                short |= edges[np.uint64(near)] < given[column]
            if short:
                for column in range(width):
                    found[column] = first_not_below(edges, found[column], given[column])
            for column in range(width):
                place = 2 * ((left + np.int64(column)) * len(edges) + found[column])
                counted = given[column] == given[column]
                counts[np.uint64(place + (true[column] != 0))] += amount * counted
    return 0


@kernel("counts")
def bin_entries(
    thread: int,
    threads: int,
    truth: Array,
    scores: Array,
    weights: Array | None,
    indices: Array,
    edges: Array,
    guide: Array,
    counts: Array,
) -> int:
    """For cells that each have a label and a weight, on one thread."""
    for cell in range(np.uint64(len(scores))):
        score, amount = scores[cell], 1 if weights is None else weights[cell]
        found = first_not_below(edges, _near_bin(score, edges, guide), score)
        found += np.int64(indices[cell]) * len(edges)
        counts[np.uint64(2 * found + (truth[cell] != 0))] += amount * (score == score)
    return 0
