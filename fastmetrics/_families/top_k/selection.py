"""Everything that needs the top of each row, from one selection."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.pieces import Piece
from fastmetrics._families.top_k.kernels import select_top
from fastmetrics._inputs.block import Block, Cells, ClassCells
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.rows import Csr
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array, Tensor


class Selection(NamedTuple):
    """The top of some rows. The labels are there only if a metric needs them."""

    hits: Array  # [rank, row]
    true_counts: Array
    hit_labels: Array = np.empty(0)  # [rank, row]; any label where there is no hit
    true_labels: Array = np.empty(0)  # row after row

    def only(self, labels: Array) -> "Selection":
        """As if only the labels of this mask could be true."""
        kept = labels[self.true_labels]
        counts = np.diff(offsets(kept)[offsets(self.true_counts)])
        hits = self.hits & labels[self.hit_labels]
        return Selection(hits, counts, self.hit_labels, self.true_labels[kept])


class Top(NamedTuple):
    """Arrays are `[rank, row]` or `[row]`. Ranks that no row reaches may be missing."""

    hits: Array
    true_counts: Array
    gains: Array  # the inverse propensity of each hit
    best_gains: Array  # of the row's true labels, highest first


def _select(cells: Cells, k: int, most_threads: int | None) -> tuple[Array, Array, Array, int]:
    """`select_top`'s three arrays, with the entries as `[rank, row]`, and its flags."""
    if cells.ranks is not None:
        return _as_listed(cells, cells.ranks, k)
    rows = len(cells)
    ranks = max(1, min(k, int((cells.stops - cells.indptr[:-1]).max())))
    top, hits = np.empty((rows, ranks), np.int64), np.empty((ranks, rows), np.uint8)
    true_counts = np.empty(rows, np.int32)
    threads = threads_for(most_threads, cells.scores.nbytes + 1000 * rows)
    truth = None if isinstance(cells, ClassCells) else cells.truth
    faults = select_top(
        threads, truth, cells.scores, cells.indptr, cells.stops, top, hits, true_counts
    )
    if truth is None:
        return top.T, np.equal(top.T, cells.true_entries()), np.ones(rows, np.int32), faults
    return top.T, hits.view(bool), true_counts, faults


def _as_listed(cells: Cells, ranks: Array, k: int) -> tuple[Array, Array, Array, int]:
    """`_select` for label lists, which are in order already."""
    rows = np.arange(len(cells)).repeat(np.diff(cells.indptr))
    listed = ranks >= 0
    if (left_out := listed & np.isnan(cells.scores)).any():  # those below move up
        depth = ranks.max() + 1
        places, vacated = rows * depth + ranks, np.sort((rows * depth + ranks)[left_out])
        ranks = ranks - vacated.searchsorted(places) + vacated.searchsorted(rows * depth)
    entries = np.flatnonzero(listed & ~left_out & (ranks < k))
    top = np.full((ranks[entries].max(initial=0) + 1, len(cells)), -1)
    top[ranks[entries], rows[entries]] = entries
    true_counts = np.bincount(rows[cells.truth.view(bool)], minlength=len(cells))
    return top, np.append(cells.truth, 0)[top] > 0, true_counts, 0


def top_is_true(cells: Cells) -> Array:
    """Whether each row's first highest stored score is that of a true cell."""
    return _select(cells, 1, 1)[1][0]


def top_decisions(piece: Piece, k: int) -> Array:
    """1 for each row's best k cells, NaN for cells left out, and 0 for the others."""
    cells = piece.cells
    top, _, _, faults = _select(cells, k, piece.batch.options.threads)
    piece.after_kernel(faults)
    if piece.may_omit:
        decisions = np.where(np.isnan(cells.scores), np.float32(np.nan), np.float32(0))
    else:
        decisions = np.zeros(len(cells.scores), np.uint8)
    decisions[top[top >= 0]] = 1
    excluded = piece.batch.target.never_chosen(cells)
    if excluded is not None:
        decisions[excluded] = 0
    return decisions


def decide_top(piece: Piece, k: int) -> Block:
    """The piece with `top_decisions` as its scores."""
    cells, decisions = piece.cells, top_decisions(piece, k)
    truth = cells.truth.view(bool)
    if cells.indices is None:
        shape = (len(cells), cells.labels)
        return Block(truth.reshape(shape), decisions.reshape(shape), cells.weights, 0, True)
    scores = Csr(
        cells.indptr, cells.indices, decisions, cells.labels, False, "scores", is_lists=True
    )
    return Block(replace(scores, data=truth, is_truth=True), scores, cells.weights, 0, True)


def select_rows(piece: Piece, k: int, *, with_labels: bool) -> Selection:
    cells = piece.cells
    entries, hits, true_counts, faults = _select(cells, k, piece.batch.options.threads)
    piece.after_kernel(faults)
    if not with_labels:
        return Selection(hits, true_counts)
    hit_labels = np.zeros(hits.shape, np.int64)
    hit_labels[hits] = cells.labels_of(entries[hits])
    return Selection(hits, true_counts, hit_labels, cells.labels_of(cells.true_entries()))


def with_gains(selection: Selection, weights: Array, k: int, most_threads: int | None) -> Top:
    hits, true_counts, hit_labels, true_labels = selection
    gains, indptr = weights[true_labels], offsets(true_counts)
    ideal = Cells(np.ones(len(gains), np.uint8), gains, None, 1, 1, true_labels, indptr)
    best = np.append(gains, 0)[_select(ideal, k, most_threads)[0]]
    return Top(hits, true_counts, weights[hit_labels] * hits, best)


def hits_to_r(piece: Piece, selection: Selection, labels: Array | None) -> Array:
    """Each row's hits among as many ranks as it has true labels, of those in the mask `labels`."""
    depths, cells = selection.true_counts, piece.cells
    found = _within(selection.hits, depths)
    # Deeper rows are selected again in bands, so that one very deep row costs the others nothing.
    bands = np.where(depths > len(selection.hits), np.frexp(depths)[1] // 3 + 1, 0)
    for band in np.unique(bands[bands > 0]):
        rows = bands == band
        some = cells if rows.all() else cells.only_rows(rows)
        entries, hits, *_ = _select(some, int(depths[rows].max()), piece.batch.options.threads)
        if labels is not None:
            hits[hits] = labels[some.labels_of(entries[hits])]
        found[rows] = _within(hits, depths[rows])
    return found


def _within(hits: Array, depths: Array) -> Array:
    return (hits & (np.arange(len(hits))[:, np.newaxis] < depths)).sum(axis=0)


# The top of each row, on a GPU.


def top_cells(rows: DeviceRows, k: int | Tensor) -> Tensor:
    """Whether each cell is among its row's best k. `torch.topk` alone breaks ties in any way."""
    scores = rows.scores if rows.kept is None else rows.scores.masked_fill(~rows.kept, -np.inf)
    if isinstance(k, int):
        last = scores.topk(min(k, scores.shape[1]), dim=1).values[:, -1:]
    else:  # a column, with one k a row
        last = scores.topk(int(k.max()), dim=1).values.gather(1, k - 1)
    above, level = scores > last, rows.among_kept(scores == last)
    return above | (level & (level.cumsum(dim=1) <= k - above.sum(dim=1, keepdim=True)))


def select_on_device(rows: DeviceRows, k: int, *, with_labels: bool) -> Selection:
    width = rows.scores.shape[1]
    countdown = rows.torch.arange(width, 0, -1, dtype=rows.torch.int32, device=rows.device)
    marks, labels = (top_cells(rows, k) * countdown).topk(min(k, width), dim=1)
    scores = rows.scores.gather(1, labels).masked_fill(marks == 0, -np.inf)
    order = (scores + 0.0).sort(dim=1, descending=True, stable=True).indices  # -0.0 ties with 0.0
    hits = tensor_to_array((rows.true.gather(1, labels) & (marks > 0)).gather(1, order)).T
    found = Selection(hits, tensor_to_array(rows.true.sum(dim=1).int()))
    if not with_labels:
        return found
    hit_labels, true_labels = labels.gather(1, order).T, rows.true.nonzero()[:, 1]
    return found._replace(
        hit_labels=tensor_to_array(hit_labels.int()), true_labels=tensor_to_array(true_labels.int())
    )


def hits_to_r_on_device(rows: DeviceRows) -> Array:
    depths = rows.true.sum(dim=1, keepdim=True).clamp(min=1)
    return tensor_to_array((top_cells(rows, depths) & rows.true).sum(dim=1).int())
