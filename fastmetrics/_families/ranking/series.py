"""From cells to series: scores that can be compared across rows, with each series' together.

Cells come row after row, but a label is ranked down its column. Copying a few columns at a time
into a tile lets a kernel finish with one label's tables while they are in the cache.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._families.ranking.formulas import POOLED, Scope
from fastmetrics._families.ranking.kernels.scores import LANES, log_odds
from fastmetrics._families.ranking.kernels.series import TILE_LABELS, Spans, transpose
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.grouping import by_owner, share_lists
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Target
from fastmetrics._inputs.threshold import absent_score
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# Ranking a cell, or taking its softmax, costs about what reading so many bytes does.
BYTES_PER_CELL = 64
_BYTES_PER_SOFTMAX = 32
# The least cells of a tile for each thread.
_TILE_CELLS = 1 << 17
# So many spare cells after each long row of a tile put the rows in different sets of the cache.
_TILE_MARGIN = 80


def comparable(
    cells: Cells, target: Target, options: Options
) -> Iterator[tuple[Cells, Array | slice]]:
    """Yield valid rows with scores that can be compared across rows, and which rows those are.

    The rows come all at once, unless sparse logits need a softmax. In a row without a finite logit
    all classes are equally likely, the absent ones too, so such rows then come apart.
    """
    if cells.indices is not None and options.from_logits:  # A checkpoint may not say so.
        cells = replace(cells, absent_score=absent_score(from_logits=True))
    if not target.needs_softmax(options.from_logits):
        yield cells, slice(None)
        return

    logits = cells.scores
    cells = replace(cells, scores=_log_odds_of(cells, options.threads))
    if cells.indices is None:
        yield cells, slice(None)
        return
    is_even = np.maximum.reduceat(logits, cells.indptr[:-1]) == -np.inf
    if not is_even.any():
        yield cells, ~is_even
        return
    if not is_even.all():
        yield cells.only_rows(~is_even), ~is_even
    even_rows = cells.only_rows(is_even)
    yield replace(even_rows, absent_score=float(even_rows.scores[0])), is_even


def _log_odds_of(cells: Cells, most_threads: int | None) -> Array:
    """Return the log-odds of each entry's softmax, which order cells as it does."""
    threads = threads_for(most_threads, _BYTES_PER_SOFTMAX * len(cells.scores))
    odds = np.empty(len(cells.scores))
    longest_row = np.diff(cells.indptr).max()
    log_odds(
        threads,
        scores=cells.scores,
        indptr=cells.indptr,
        classes=cells.labels,
        odds=odds,
        workspace=np.empty((threads, longest_row + 2 * LANES)),
    )
    return odds


def in_scope(cells: Cells, scope: Scope, space: LabelSpace) -> Cells:
    """Return the cells that a scope ranks. Only the labels that averages cover are pooled."""
    if scope != POOLED or space.covered is None:
        return cells
    return cells.only_labels(space.covered, space.covered_count)


class SeriesRun(NamedTuple):
    """Some consecutive series, each of whose cells lie together.

    Attributes
    ----------
    labels
        Which series they are.
    spans
        Where each lies in `sides` and in `weights`.
    weights
        The cells' weights, or None.
    sides
        The flat truth and scores, or just the scores. The next run may overwrite them.
    """

    labels: slice
    spans: Spans
    weights: Array | None
    sides: Sequence[Array]


def end_to_end(indptr: Array) -> Spans:
    """Return the spans of series that follow one another, as their weights do."""
    return Spans(starts=indptr[:-1], stops=indptr[1:], weight_starts=indptr[:-1])


def series_of(
    cells: Cells, *, is_pooled: bool, most_rows: int, most_threads: int | None
) -> Iterator[SeriesRun]:
    """Yield the truth and the scores of the listed cells as series.

    One series is read where it lies. Dense rows are transposed, at most `most_rows` at a time, and
    sparse entries are sorted by label.
    """
    sides = [cells.truth, cells.scores]
    if is_pooled or cells.labels == 1:
        spans = end_to_end(np.array([0, len(cells.scores)]))
        yield SeriesRun(slice(0, 1), spans, cells.entry_weights(), sides)
    elif cells.indices is None:
        matrices = [side.reshape(-1, cells.labels) for side in sides]
        yield from tiles_of(matrices, cells.weights, most_rows, most_threads)
    else:
        entries = np.arange(len(cells.scores))
        indptr, order = by_owner([(cells.indices, entries)], cells.labels, most_threads)
        weights = cells.entry_weights()
        if weights is not None:
            weights = weights.take(order)
        sides = [side.take(order) for side in sides]
        yield SeriesRun(slice(0, cells.labels), end_to_end(indptr), weights, sides)


def tiles_of(
    matrices: Sequence[Array], weights: Array | None, most_rows: int, most_threads: int | None
) -> Iterator[SeriesRun]:
    """Yield the columns of C-order matrices of one shape as series, a tile at a time.

    `weights` are those of the rows. The rows are cut into bands of equal height, so that the last
    band is not a short one.
    """
    rows, labels = matrices[0].shape
    threads = threads_for(most_threads, BYTES_PER_CELL * rows * labels)
    bands = divided_up(rows, most_rows)
    height = divided_up(rows, bands)
    labels_per_thread = TILE_LABELS * max(1, _TILE_CELLS // TILE_LABELS // height)
    width = min(labels, threads * labels_per_thread)
    pitch = height + _TILE_MARGIN if height > 4 * _TILE_MARGIN else height
    tiles = [np.empty((width, pitch), matrix.dtype) for matrix in matrices]

    for top, left in itertools.product(range(0, rows, height), range(0, labels, width)):
        down = min(height, rows - top)
        across = min(width, labels - left)
        for matrix, tile in zip(matrices, tiles, strict=True):
            from_corner = matrix.ravel()[top * labels + left :]
            transpose(threads, cells=from_corner, labels=labels, rows=down, tile=tile[:across])
        starts = np.arange(across) * pitch
        spans = Spans(starts=starts, stops=starts + down, weight_starts=np.full(across, top))
        sides = [tile.ravel() for tile in tiles]
        yield SeriesRun(slice(left, left + across), spans, weights, sides)


def shares_of(spans: Spans, most_threads: int | None, more_work: Array | int = 0) -> Array:
    """Return each thread's first series, and then the number of series.

    `more_work` is what each series costs besides its cells, counted in cells.
    """
    return share_lists(offsets(spans.stops - spans.starts + more_work), most_threads)


def divided_up(total: int, divisor: int) -> int:
    """Return the quotient, rounded up."""
    return -(-total // divisor)
