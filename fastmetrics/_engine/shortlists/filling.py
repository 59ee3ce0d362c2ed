"""Fill the shortlists of a block: from dense scores, or from products here or on a GPU.

Products are made a tile at a time and forgotten, so memory follows neither the number of items nor
its product with the number of queries.
"""

import os
import sys
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._engine.shortlists.kernels import (
    VACANT,
    Shortlists,
    Skipped,
    cells_in_tile,
    keep_best,
)
from fastmetrics._engine.shortlists.whole_rows import MOST_COLUMNS, Entries, shortlist_rows
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.products import TILE_ITEMS, TILE_QUERIES, DeviceProducts, Products, Stretch
from fastmetrics._jit.blas import run_products
from fastmetrics._jit.payoff import begin_job
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.limits import DEVICE_CELLS
from fastmetrics._support.types import Array, Tensor

# A tile on a GPU is so many times a usual block there, since few temporaries are as large as it.
_DEVICE_BLOCKS_IN_A_TILE = 4
# With fewer tiles than this, the cores that finish first wait for long.
_TILES_PER_CORE = 4
# A longer row is read once, where it lies.
_MOST_COPIED_COLUMNS = MOST_COLUMNS


class Filler:
    """Makes the shortlists, k deep, of the blocks of one pass over so many `cells`."""

    def __init__(self, k: int, cells: int, threads: int | None) -> None:
        self._k = k
        self._threads = threads
        # Only this kernel reads all the cells. The others of the pass get a small job.
        self._context = copy_context()
        self._context.run(begin_job, cells)

    def _empty(self, skipped: Skipped, dtype: np.dtype[Any]) -> Shortlists:
        shape = (len(skipped.listed_indptr) - 1, self._k)
        return Shortlists(
            scores=np.full(shape, -np.inf, dtype),
            columns=np.full(shape, VACANT, np.int32),
            listed_scores=np.empty(len(skipped.listed_columns), dtype),
            is_excluded=np.empty(len(skipped.listed_columns), np.uint8),
        )

    def of_scores(self, scores: Array, skipped: Skipped) -> tuple[Entries, bool]:
        """Return the shortlists of the flat scores of whole rows, and whether a NaN was met."""
        threads = threads_for(self._threads, scores.nbytes)
        rows = len(skipped.listed_indptr) - 1
        if len(scores) > rows * _MOST_COPIED_COLUMNS:
            kept = self._empty(skipped, scores.dtype)
            faults = self._context.run(keep_best, threads, scores, 0, skipped, kept)
            has_nan = bool(faults) or bool(np.isnan(kept.listed_scores).any())
            return _in_order(kept, skipped), has_nan

        listed = len(skipped.listed_columns)
        size = listed + rows * self._k
        found = Entries(
            columns=np.empty(size, np.int32),
            scores=np.empty(size, scores.dtype),
            is_excluded=np.empty(listed, np.uint8),
        )
        chosen = np.empty((threads, self._k + SPARE), np.int64)
        faults = self._context.run(shortlist_rows, threads, scores, self._k, skipped, found, chosen)
        return found, bool(faults)

    def of_products(self, read: Products, start: int, stop: int, skipped: Skipped) -> Entries:
        """Return the shortlists of the products of the queries from `start` up to `stop`."""
        kept = self._empty(skipped, read.dtype)
        queries = read.queries(start, stop)
        if isinstance(read, DeviceProducts):
            _fill_on_device(read, queries, skipped, kept)
            return _in_order(kept, skipped)
        height = _tile_height(len(queries))
        for stretch in read.stretches():
            run_products(
                partial(self._take_stretch, queries, stretch, skipped, kept, height),
                range(0, len(queries), height),
                multiplications=len(queries) * stretch.items.size,
                threads=self._threads,
            )
        return _in_order(kept, skipped)

    def _take_stretch(
        self,
        queries: Array,
        stretch: Stretch,
        skipped: Skipped,
        kept: Shortlists,
        height: int,
        first_row: int,
    ) -> None:
        """Take a stretch of items into the shortlists of one tile's queries, from `first_row`."""
        stop = first_row + height
        queries = queries[first_row:stop]
        skipped = skipped.of_rows(first_row, stop)
        kept = kept.of_rows(first_row, stop)
        context = self._context.copy()  # A context serves one thread at a time.
        buffer = np.empty(len(queries) * TILE_ITEMS, queries.dtype)
        for first in range(0, len(stretch.items), TILE_ITEMS):
            width = min(TILE_ITEMS, len(stretch.items) - first)
            tile = buffer[: len(queries) * width]
            stretch.multiply(queries, first, out=tile.reshape(-1, width))
            context.run(keep_best, 1, tile, stretch.start + first, skipped, kept)


def _tile_height(queries: int) -> int:
    """Return the queries of a tile. A tall one is a tenth faster, but may leave a core idle.

    This goes by the machine's cores and not by `threads`, since a product's bits follow its shape.
    """
    tall = 2 * TILE_QUERIES
    has_work_for_all = queries >= _TILES_PER_CORE * tall * (os.cpu_count() or 1)
    return tall if has_work_for_all else TILE_QUERIES


def _in_order(kept: Shortlists, skipped: Skipped) -> Entries:
    """Return the cells of each row's heap together with its listed ones, by column."""
    row_starts = np.arange(len(kept.columns)) * (VACANT + 1)
    best_cells = row_starts[:, np.newaxis] + kept.columns
    listed_cells = row_starts.repeat(np.diff(skipped.listed_indptr)) + skipped.listed_columns
    order = np.concatenate([best_cells.ravel(), listed_cells]).argsort()
    return Entries(
        columns=np.concatenate([kept.columns.ravel(), skipped.listed_columns])[order],
        scores=np.concatenate([kept.scores.ravel(), kept.listed_scores])[order],
        is_excluded=kept.is_excluded,
    )


# On a GPU.


def _fill_on_device(
    read: DeviceProducts, queries: Tensor, skipped: Skipped, kept: Shortlists
) -> None:
    """Fill empty shortlists from products on a GPU. Only the shortlists are fetched."""
    torch = sys.modules["torch"]
    best_scores = torch.tensor(kept.scores, device=read.device)
    best_columns = torch.tensor(kept.columns, device=read.device).long()
    k = best_scores.shape[1]
    for stretch in read.stretches():
        step = max(1, _DEVICE_BLOCKS_IN_A_TILE * DEVICE_CELLS // len(stretch.items))
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            tile = read.product(queries[rows], stretch)
            _strike_out_on_device(tile, stretch.start, skipped.of_rows(start, start + step), kept)
            columns = _best_columns(tile, k)
            scores = torch.cat([best_scores[rows], tile.gather(1, columns)], dim=1)
            columns = torch.cat([best_columns[rows], columns + stretch.start], dim=1)
            best = _best_columns(scores, k)
            best_scores[rows] = scores.gather(1, best)
            best_columns[rows] = columns.gather(1, best)
    kept.scores[:] = tensor_to_array(best_scores)
    kept.columns[:] = np.where(kept.scores == -np.inf, VACANT, tensor_to_array(best_columns))


def _strike_out_on_device(
    tile: Tensor, first_column: int, skipped: Skipped, kept: Shortlists
) -> None:
    """Note the scores of a tile's listed cells, and put -inf in all that are skipped."""
    torch = sys.modules["torch"]
    width = tile.shape[1]
    listed = cells_in_tile(skipped.listed_indptr, skipped.listed_columns, first_column, width)
    excluded = cells_in_tile(skipped.excluded_indptr, skipped.excluded_columns, first_column, width)
    listed_cells = listed.rows * width + listed.columns
    excluded_cells = excluded.rows * width + excluded.columns
    cells = torch.tensor(np.concatenate([listed_cells, excluded_cells]), device=tile.device)
    flat = tile.view(-1)
    kept.listed_scores[listed.entries] = tensor_to_array(flat[cells[: len(listed_cells)]])
    kept.is_excluded[listed.entries] = np.isin(listed_cells, excluded_cells)
    flat[cells] = -np.inf


def _best_columns(scores: Tensor, k: int) -> Tensor:
    """Return the columns of each row's best k scores in ascending order. Ties go to the earlier.

    `torch.topk` breaks ties in any way. If there is one at the cut, the cells that tie fill the
    room which the higher ones leave, from the left.
    """
    values, columns = scores.topk(min(k + 1, scores.shape[1]), dim=1)
    if scores.shape[1] <= k or not (values[:, k - 1] == values[:, k]).any():
        return columns[:, :k].sort(dim=1).values
    last_score = values[:, k - 1 : k]
    is_higher = scores > last_score
    is_tied = scores == last_score
    room = k - is_higher.sum(dim=1, keepdim=True)
    is_chosen = is_higher | (is_tied & (is_tied.cumsum(dim=1) <= room))
    return is_chosen.nonzero()[:, 1].reshape(-1, k)
