"""Confusion counts of dense scores against thresholds, in one pass.

Each kernel classifies a cache-sized tile and tallies it at once. A thread takes a range of rows,
and adds to `counts[thread, label, outcome]`, and if asked to `row_counts[outcome, row]`.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics._families.counts.kernels.tiles import (
    BYTE_CAPACITY,
    LANES,
    PADDING,
    WEIGHED_ROWS,
    WIDTH,
    classify,
    clear_lanes,
    count_clean_run,
    count_clean_strips,
    flush_lanes,
    mark_sparse_truth,
    tally_across,
    tally_along,
    tally_each,
    weigh_across,
    weigh_along,
)
from fastmetrics._inputs.kernels import SparseRows
from fastmetrics._jit.codes import LEFT_OUT, TP
from fastmetrics._jit.compiler import helper
from fastmetrics._jit.launcher import kernel, share
from fastmetrics._jit.simd import READ_AHEAD, scratch, splat, store
from fastmetrics._support.types import Array

TILE_CELLS = 1 << 15
_COLUMN_TILE = 1 << 14
_COLUMN_SCRATCH = _COLUMN_TILE + PADDING
_CUT_SCRATCH = 2 * LANES


class RowWorkspace(NamedTuple):
    codes: Array  # a tile for each thread
    lanes: Array  # `[thread, outcome, position]`: byte tallies of a strip
    labels: int
    tile_rows: int
    fold: int  # rows in a strip


class GroupWorkspace(NamedTuple):
    codes: Array
    lanes: Array  # `[thread, group, outcome, position]`; empty if rows are too narrow
    unflushed: Array  # `[thread, group]`: rows in the lanes
    tile_rows: int


def row_workspace(threads: int, rows: int, labels: int, *, weighted: bool) -> RowWorkspace:
    fold = max(1, WIDTH // labels)  # narrow rows share a strip, to fill a vector
    if weighted:
        tile_rows = WEIGHED_ROWS * max(1, TILE_CELLS // (WEIGHED_ROWS * labels))
    else:
        tile_rows = fold * min(max(4, TILE_CELLS // (fold * labels)), BYTE_CAPACITY)
    codes = np.empty((threads, min(tile_rows, rows) * labels + PADDING), np.uint8)
    lanes = np.zeros((threads, 4, 0 if weighted else fold * labels + PADDING), np.uint8)
    return RowWorkspace(codes, lanes, labels, tile_rows, fold)


@helper
def _count_while_clean(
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
        strips = min(BYTE_CAPACITY, (last - first) // fold, readable)
        if strips < 1:
            break
        cells = slice(first * labels, None)
        if not count_clean_strips(
            truth[cells], one, scores[cells], half_infinity, cuts, strips, pitch, lanes
        ):
            clear_lanes(lanes, pitch)
            break
        flush_lanes(lanes, pitch, totals)
        first += strips * fold
    return first


@kernel("counts", "row_counts", "workspace")
def count_by_rows(
    thread: int,
    threads: int,
    truth: Array | None,
    sparse_truth: SparseRows | None,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    weights: Array | None,
    counts: Array,
    row_counts: Array | None,
    workspace: RowWorkspace,
) -> int:
    """For flattened C-order scores. Truth is flattened too, or is CSR marks."""
    codes, lanes, labels, tile_rows, fold = workspace
    totals, tile = counts[thread, :labels], codes[thread]
    first, last = share(len(scores) // labels, thread, threads)
    if truth is not None and weights is None and row_counts is None:
        first = _count_while_clean(
            truth,
            truth_rule[0],
            scores,
            half_infinity,
            cuts,
            first,
            last,
            fold,
            totals,
            lanes[thread],
        )
    faults = unflushed = 0
    for start in range(first, last, tile_rows):
        stop = min(last, start + tile_rows)
        cells = scores[start * labels : stop * labels]
        faults |= classify(truth, start * labels, truth_rule, cells, half_infinity, cuts, tile)
        upcoming = scores[stop * labels + READ_AHEAD :]
        if sparse_truth is not None:
            indptr, indices, marks = sparse_truth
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
                tile, (stop - start + fold - 1) // fold, fold * labels, lanes[thread], upcoming
            )
            unflushed += tile_rows // fold
            if unflushed + tile_rows // fold > BYTE_CAPACITY or stop == last:
                flush_lanes(lanes[thread], fold * labels, totals)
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


@kernel("counts", "workspace")
def count_by_groups(
    thread: int,
    threads: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    half_infinity: int | None,
    cuts: Array,
    groups: Array,
    counts: Array,
    workspace: GroupWorkspace,
) -> int:
    """Add flattened rows to `counts[thread, group, label, outcome]`, in the order that they lie."""
    codes, lanes, unflushed, tile_rows = workspace
    labels, tile, faults = len(scores) // len(groups), codes[thread], 0
    totals, waiting = counts[thread, :, :labels], unflushed[thread]
    first, last = share(len(groups), thread, threads)
    for start in range(first, last, tile_rows):
        stop = min(last, start + tile_rows)
        cells = scores[start * labels : stop * labels]
        faults |= classify(truth, start * labels, truth_rule, cells, half_infinity, cuts, tile)
        for row in range(start, stop):
            group, row_codes = np.uint64(groups[np.uint64(row)]), tile[(row - start) * labels :]
            if not lanes.size:
                for label in range(np.uint64(labels)):
                    totals[group, label, row_codes[label] & TP] += row_codes[label] != LEFT_OUT
                continue
            upcoming = scores[stop * labels + READ_AHEAD + (row - start) * labels // 4 :]
            tally_across(row_codes, 1, labels, lanes[thread, group], upcoming)
            waiting[group] += 1
            if waiting[group] == BYTE_CAPACITY:
                flush_lanes(lanes[thread, group], labels, totals[group])
                waiting[group] = 0
    return faults


@kernel("counts", "row_counts")
def count_by_columns(
    thread: int,
    threads: int,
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
    first, last = share(scores.shape[1], thread, threads)
    faults, clean, run = 0, True, slice(first, last - (last - first) % LANES)
    gaps = (
        truth.strides[0] // truth.itemsize - (last - first),
        scores.strides[0] // scores.itemsize - (last - first),
    )
    for label in range(len(scores)):
        store(label_cut, 0, splat(cuts[min(label, len(cuts) - 1)], _CUT_SCRATCH))
        begin = first
        if weights is None and row_counts is None:
            true, given = truth[label][run], scores[label][run]
            clean = clean and count_clean_run(
                true, truth_rule[0], given, half_infinity, label_cut, counts[thread, label], gaps
            )
            begin = run.stop if clean else first
        for start in range(begin, last, _COLUMN_TILE):
            cells = scores[label, start : min(last, start + _COLUMN_TILE)]
            faults |= classify(
                truth[label], start, truth_rule, cells, half_infinity, label_cut, codes
            )
            if row_counts is not None:
                tally_each(codes, start, len(cells), row_counts)
            if weights is None:
                upcoming = scores[label, start + _COLUMN_TILE + READ_AHEAD :]
                tally_along(codes, 0, len(cells), counts[thread, label], upcoming)
            if weights is not None:
                faults |= weigh_along(
                    codes, weights[start : start + len(cells)], counts[thread, label]
                )
    return faults


@kernel("codes")
def classify_all(
    thread: int,
    threads: int,
    truth: Array,
    truth_rule: Array,
    scores: Array,
    cuts: Array,
    codes: Array,
) -> int:
    """The outcome of each cell, on one thread. `codes` has LANES to spare."""
    return classify(truth, 0, truth_rule, scores, None, cuts, codes)
