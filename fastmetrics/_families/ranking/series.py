"""Cells as series that each lie together, so that one label's tables stay in the cache."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.grouping import by_owner, share_lists
from fastmetrics._families.ranking.formulas import POOLED
from fastmetrics._families.ranking.kernels.scores import LANES, log_odds
from fastmetrics._families.ranking.kernels.series import TILE_LABELS, Spans, transpose
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Target
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

BYTES_PER_CELL = 64  # ranking a cell costs about what reading this much does
_TILE_CELLS = 1 << 17  # for each thread, at least
_MARGIN = 80  # puts a tile's rows in different sets of the cache


class Series(NamedTuple):
    labels: slice
    spans: Spans
    weights: Array | None
    cells: Sequence[Array]  # good until the next are made


def end_to_end(indptr: Array) -> Spans:
    return Spans(indptr[:-1], indptr[1:], indptr[:-1])


def tiles_of(
    matrices: Sequence[Array], weights: Array | None, most_rows: int, most_threads: int | None
) -> Iterator[Series]:
    """The columns of C-order matrices of one shape, some at a time."""
    rows, labels = matrices[0].shape
    height, threads = (
        -(-rows // -(-rows // most_rows)),
        threads_for(most_threads, BYTES_PER_CELL * rows * labels),
    )
    width = min(labels, threads * TILE_LABELS * max(1, _TILE_CELLS // TILE_LABELS // height))
    pitch = height + _MARGIN * (height > 4 * _MARGIN)
    tiles = [np.empty((width, pitch), matrix.dtype) for matrix in matrices]
    for top, left in itertools.product(range(0, rows, height), range(0, labels, width)):
        down, across = min(height, rows - top), min(width, labels - left)
        for matrix, tile in zip(matrices, tiles, strict=True):
            transpose(threads, matrix.ravel()[top * labels + left :], labels, down, tile[:across])
        starts = np.arange(across) * pitch
        spans = Spans(starts, starts + down, np.full(across, top))
        yield Series(slice(left, left + across), spans, weights, [tile.ravel() for tile in tiles])


def series_of(
    cells: Cells, is_pooled: bool, most_rows: int, most_threads: int | None
) -> Iterator[Series]:
    """With their truth and their scores."""
    sides = cells.truth, cells.scores
    if is_pooled or cells.labels == 1:
        yield Series(
            slice(0, 1), end_to_end(np.array([0, len(cells.scores)])), cells.entry_weights(), sides
        )
    elif cells.indices is None:
        yield from tiles_of(
            [side.reshape(-1, cells.labels) for side in sides],
            cells.weights,
            most_rows,
            most_threads,
        )
    else:
        indptr, order = by_owner(
            [(cells.indices, np.arange(len(cells.scores)))], cells.labels, most_threads
        )
        weights = None if (given := cells.entry_weights()) is None else given.take(order)
        yield Series(
            slice(0, cells.labels),
            end_to_end(indptr),
            weights,
            [side.take(order) for side in sides],
        )


def shares_of(spans: Spans, most_threads: int | None, more_work: Array | int = 0) -> Array:
    """Each thread's first series, and the end."""
    return share_lists(offsets(spans.stops - spans.starts + more_work), most_threads)


# Scores that can be compared across rows, as AUC and curves compare them.


def comparable(
    cells: Cells, target: Target, options: Options
) -> Iterator[tuple[Cells, Array | slice]]:
    """Sets of valid rows, and which of the given ones each set is."""
    from_logits = options.from_logits
    if cells.indices is not None:
        cells = replace(cells, absent_score=absent_score(from_logits))
    if not target.needs_softmax(from_logits):
        yield cells, slice(None)
        return
    threads, odds = (
        threads_for(options.threads, 32 * len(cells.scores)),
        np.empty(len(cells.scores)),
    )
    workspace = np.empty((threads, np.diff(cells.indptr).max() + 2 * LANES))
    log_odds(threads, cells.scores, cells.indptr, cells.labels, odds, workspace)
    logits, cells = cells.scores, replace(cells, scores=odds)
    if cells.indices is None:
        yield cells, slice(None)
        return
    # In a row without a finite logit all classes are equally likely, the absent ones too.
    even = np.maximum.reduceat(logits, cells.indptr[:-1]) == -np.inf
    if not even.all():
        yield (cells.only_rows(~even) if even.any() else cells), ~even
    if even.any():
        rows = cells.only_rows(even)
        yield replace(rows, absent_score=float(rows.scores[0])), even


def in_scope(cells: Cells, scope: str, space: LabelSpace) -> Cells:
    """Pooled, only the labels that averages cover count."""
    if scope != POOLED or space.covered is None:
        return cells
    return cells.only_labels(space.covered, space.covered_count)
