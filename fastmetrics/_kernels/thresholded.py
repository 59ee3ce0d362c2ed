"""Confusion counts of dense scores against thresholds, in one pass.

Each kernel classifies a cache-sized tile and tallies it at once. A part takes a range of rows, and
adds to its own `counts[part, label, outcome]`, and if asked to `row_counts[outcome, row]`.
"""

import numpy as np

from fastmetrics._kernels.cells import (
    LANES,
    READ_AHEAD,
    classify,
    count_plain_lines,
    count_plain_run,
    mark_sparse_truth,
)
from fastmetrics._kernels.codes import LEFT_OUT, TP
from fastmetrics._kernels.compiler import helper
from fastmetrics._kernels.launcher import kernel, share
from fastmetrics._kernels.simd import scratch, splat, store
from fastmetrics._kernels.tallies import (
    BYTE_CAPACITY,
    PADDING,
    WEIGHED_ROWS,
    WIDTH,
    clear_lanes,
    flush_lanes,
    tally_across,
    tally_along,
    tally_each,
    weigh_across,
    weigh_along,
)
from fastmetrics._types import Array

TILE_CELLS = 1 << 15
_COLUMN_TILE = 1 << 14
_COLUMN_SCRATCH = _COLUMN_TILE + PADDING
_CUT_SCRATCH = 2 * LANES


def row_workspace(
    parts: int, rows: int, labels: int, *, weighted: bool
) -> tuple[Array, Array, int, int]:
    """`codes`, `lanes`, `tile_rows` and `fold` for `count_by_rows`."""
    fold = max(1, WIDTH // labels)  # narrow rows share a line, to fill a vector
    if weighted:
        tile_rows = WEIGHED_ROWS * max(1, TILE_CELLS // (WEIGHED_ROWS * labels))
    else:
        tile_rows = fold * min(max(4, TILE_CELLS // (fold * labels)), BYTE_CAPACITY)
    codes = np.empty((parts, min(tile_rows, rows) * labels + PADDING), np.uint8)
    lanes = np.zeros((parts, 4, 0 if weighted else fold * labels + PADDING), np.uint8)
    return codes, lanes, tile_rows, fold


@helper
def _count_while_plain(
    truth: Array,
    one: int,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    first: int,
    last: int,
    fold: int,
    totals: Array,
    lanes: Array,
) -> int:
    """Count from row `first` while no cell needs care. Returns the first row not counted."""
    labels, pitch = len(totals), fold * len(totals)
    while True:
        readable = (len(scores) - LANES - first * labels) // pitch
        lines = min(BYTE_CAPACITY, (last - first) // fold, readable)
        if lines < 1:
            break
        cells = slice(first * labels, None)
        if not count_plain_lines(
            truth[cells], one, scores[cells], half_infinity, cuts, lines, pitch, lanes
        ):
            clear_lanes(lanes, pitch)
            break
        flush_lanes(lanes, pitch, totals)
        first += lines * fold
    return first


@kernel("counts", "row_counts", "codes", "lanes")
def count_by_rows(
    part: int,
    parts: int,
    truth: Array | None,
    indptr: Array | None,
    indices: Array,
    marks: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    labels: int,
    counts: Array,
    row_counts: Array | None,
    codes: Array,
    lanes: Array,
    tile_rows: int,
    fold: int,
) -> int:
    """For flattened C-order scores. Truth is flattened too, or is CSR."""
    totals, tile = counts[part, :labels], codes[part]
    first, last = share(len(scores) // labels, part, parts)
    if truth is not None and weights is None and row_counts is None:
        first = _count_while_plain(
            truth,
            truth_rule[0],
            scores,
            half_infinity,
            cuts,
            first,
            last,
            fold,
            totals,
            lanes[part],
        )
    faults = unflushed = 0
    for start in range(first, last, tile_rows):
        stop = min(last, start + tile_rows)
        cells = scores[start * labels : stop * labels]
        faults |= classify(truth, start * labels, truth_rule, cells, half_infinity, cuts, tile)
        upcoming = scores[stop * labels + READ_AHEAD :]
        if indptr is not None:
            faults |= mark_sparse_truth(
                indptr[start : stop + 1], indices, marks, labels, tile, upcoming
            )
            upcoming = upcoming[len(cells) // 5 :]
        if row_counts is not None:
            for row in range(start, stop):
                tally_along(tile, (row - start) * labels, labels, row_counts[:, row], upcoming)
            upcoming = upcoming[len(cells) // 4 :]
        if weights is None:
            store(tile, len(cells), splat(np.uint8(LEFT_OUT), WIDTH))
            tally_across(
                tile, (stop - start + fold - 1) // fold, fold * labels, lanes[part], upcoming
            )
            unflushed += tile_rows // fold
            if unflushed + tile_rows // fold > BYTE_CAPACITY or stop == last:
                flush_lanes(lanes[part], fold * labels, totals)
                unflushed = 0
        if weights is not None:
            for row in range(start, stop, WEIGHED_ROWS):
                faults |= weigh_across(
                    tile[(row - start) * labels :],
                    weights[row : min(stop, row + WEIGHED_ROWS)],
                    totals,
                    scores[(row + tile_rows) * labels :],
                )
    return faults


@kernel("counts", "codes", "lanes", "unflushed")
def count_by_groups(
    part: int,
    parts: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    groups: Array,
    counts: Array,
    codes: Array,
    lanes: Array,
    unflushed: Array,
    tile_rows: int,
) -> int:
    """Add flattened rows to `counts[part, group, label, outcome]`, in the order that they lie.

    Rows wide enough to have `lanes[part, group]` go there first, and `unflushed` counts them.
    """
    labels, tile, faults = len(scores) // len(groups), codes[part], 0
    totals, waiting = counts[part, :, :labels], unflushed[part]
    first, last = share(len(groups), part, parts)
    for start in range(first, last, tile_rows):
        stop = min(last, start + tile_rows)
        cells = scores[start * labels : stop * labels]
        faults |= classify(truth, start * labels, truth_rule, cells, half_infinity, cuts, tile)
        for row in range(start, stop):
            group, own = np.uint64(groups[np.uint64(row)]), tile[(row - start) * labels :]
            if not lanes.size:
                for label in range(np.uint64(labels)):
                    totals[group, label, own[label] & TP] += own[label] != LEFT_OUT
                continue
            upcoming = scores[stop * labels + READ_AHEAD + (row - start) * labels // 4 :]
            tally_across(own, 1, labels, lanes[part, group], upcoming)
            waiting[group] += 1
            if waiting[group] == BYTE_CAPACITY:
                flush_lanes(lanes[part, group], labels, totals[group])
                waiting[group] = 0
    return faults


@kernel("counts", "row_counts")
def count_by_columns(
    part: int,
    parts: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    counts: Array,
    row_counts: Array | None,
) -> int:
    """For vectors and Fortran-order matrices, passed transposed. One cut, or one a label."""
    codes, label_cut = scratch(_COLUMN_SCRATCH, np.uint8), scratch(_CUT_SCRATCH, cuts.dtype)
    first, last = share(scores.shape[1], part, parts)
    faults, plain, run = 0, True, slice(first, last - (last - first) % LANES)
    gaps = (
        truth.strides[0] // truth.itemsize - (last - first),
        scores.strides[0] // scores.itemsize - (last - first),
    )
    for label in range(len(scores)):
        store(label_cut, 0, splat(cuts[min(label, len(cuts) - 1)], _CUT_SCRATCH))
        begin = first
        if weights is None and row_counts is None:
            true, given = truth[label][run], scores[label][run]
            plain = plain and count_plain_run(
                true, truth_rule[0], given, half_infinity, label_cut, counts[part, label], gaps
            )
            begin = run.stop if plain else first
        for start in range(begin, last, _COLUMN_TILE):
            cells = scores[label, start : min(last, start + _COLUMN_TILE)]
            faults |= classify(
                truth[label], start, truth_rule, cells, half_infinity, label_cut, codes
            )
            if row_counts is not None:
                tally_each(codes, start, len(cells), row_counts)
            if weights is None:
                upcoming = scores[label, start + _COLUMN_TILE + READ_AHEAD :]
                tally_along(codes, 0, len(cells), counts[part, label], upcoming)
            if weights is not None:
                faults |= weigh_along(
                    codes, weights[start : start + len(cells)], counts[part, label]
                )
    return faults
