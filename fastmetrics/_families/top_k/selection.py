"""Select the best k scores of each row, here or on a GPU.

The `@k` metrics, the `top_k` option and the top class of calibration all select through this
module, so they follow the same rules: a tie goes to the earlier label, and a cell that is left out
or has no stored score is never chosen. A row may therefore have fewer than k choices. With
`ties="worst"`, the first two go by the ranks of `ranks.py`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.stages import Stage
from fastmetrics._families.top_k.kernels import select_top
from fastmetrics._families.top_k.rank_kernels import normalize_gains
from fastmetrics._families.top_k.ranks import (
    BYTES_PER_ROW,
    discounts_at,
    listed_ranks,
    rank_relevant,
    relevant_of,
)
from fastmetrics._inputs.block import Block, Cells, ClassCells
from fastmetrics._inputs.containers import tensor_to_array
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr
from fastmetrics._jit.launcher import Call
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array, Tensor

_NO_ENTRY = -1
# The depths of a band of rows differ by less than a factor of 2 to this power.
_BAND_BITS = 3
_COST_OF_SELECTING = 2.0


class Selection(NamedTuple):
    """The top of some rows. The labels are there only if they were asked for.

    Attributes
    ----------
    hits
        Whether each choice is true, as `[rank, row]`. Ranks that no row reaches may be missing.
    true_counts
        Each row's number of true labels.
    hit_labels
        The label of each hit, as `[rank, row]`. Where there is no hit, it is any label.
    true_labels
        The true labels, row after row.
    entries
        The chosen entries, as in `Choices`. A selection on a GPU has none.
    """

    hits: Array
    true_counts: Array
    hit_labels: Array = np.empty(0)
    true_labels: Array = np.empty(0)
    entries: Array = np.empty(0)


class Choices(NamedTuple):
    """The best entries of some `Cells`.

    Attributes
    ----------
    entries
        The entries as `[rank, row]`, with _NO_ENTRY where a row has run out.
    hits, true_counts
        These are as in `Selection`.
    faults
        The flags of the kernel that read the cells.
    """

    entries: Array
    hits: Array
    true_counts: Array
    faults: int


def _choose(cells: Cells, k: int, most_threads: int | None) -> Choices:
    """Return the best k entries of each row."""
    if cells.ranks is not None:
        return _choose_as_listed(cells, k)
    call, read_choices = _prepare_choice(cells, k, most_threads)
    return read_choices(call.run())


def _prepare_choice(
    cells: Cells, k: int, most_threads: int | None
) -> tuple[Call, Callable[[int], Choices]]:
    """Return the kernel's call for `_choose`, and what gives the result from its fault flags."""
    rows = len(cells)
    longest_row = int((cells.stops - cells.indptr[:-1]).max())
    ranks = max(1, min(k, longest_row))
    top = np.empty((rows, ranks), np.int64)
    hits = np.empty((ranks, rows), np.uint8)
    true_counts = np.empty(rows, np.int32)
    # Class ids are compared with the choices, which spares making a matrix of them.
    truth = None if isinstance(cells, ClassCells) else cells.truth
    call = select_top.prepare(
        threads_for(most_threads, cells.scores.nbytes + BYTES_PER_ROW * rows),
        truth=truth,
        scores=cells.scores,
        indptr=cells.indptr,
        stops=cells.stops,
        top=top,
        hits=hits,
        true_counts=true_counts,
    )

    def read_choices(faults: int) -> Choices:
        if truth is None:
            is_true_class = np.equal(top.T, cells.true_entries())
            return Choices(top.T, is_true_class, np.ones(rows, np.int32), faults)
        return Choices(top.T, hits.view(bool), true_counts, faults)

    return call, read_choices


def _choose_as_listed(cells: Cells, k: int) -> Choices:
    """Return the first k entries of lists that are rankings."""
    rows = np.arange(len(cells)).repeat(np.diff(cells.indptr))
    ranks = listed_ranks(cells)
    entries = np.flatnonzero((ranks >= 0) & (ranks < k))
    top = np.full((ranks[entries].max(initial=0) + 1, len(cells)), _NO_ENTRY)
    top[ranks[entries], rows[entries]] = entries
    hits = np.append(cells.truth, 0)[top] > 0  # _NO_ENTRY reads the 0.
    true_counts = np.bincount(rows[cells.truth.view(bool)], minlength=len(cells))
    return Choices(top, hits, true_counts, faults=0)


def _choose_relevant(cells: Cells, k: int, options: Options) -> Choices:
    """Return the best k entries of each row, in the order of ties that the options ask for.

    The worst order differs only in the rows that have a tie in their top, or just below it. Those
    are ranked again, and then have _NO_ENTRY for each entry that is not relevant.
    """
    if not options.has_worst_ties or cells.ranks is not None:
        return _choose(cells, k, options.threads)
    one_deeper = _choose(cells, k + 1, options.threads)
    has_tie = _has_tie(_scores_of(cells, one_deeper.entries))
    choices = one_deeper._replace(entries=one_deeper.entries[:k], hits=one_deeper.hits[:k])
    if not has_tie.any():
        return choices

    tied = cells if has_tie.all() else cells.only_rows(has_tie)
    relevant = rank_relevant(tied, options.threads, worst=True)
    # Cells that are about to be refused may have any ranks.
    is_chosen = (relevant.ranks >= 0) & (relevant.ranks < len(choices.hits))
    ranks = relevant.ranks[is_chosen].astype(np.int64)
    among_tied = relevant.rows[is_chosen]
    rows = np.flatnonzero(has_tie)[among_tied]
    positions = relevant.entries[is_chosen] - tied.indptr[among_tied]
    choices.entries[:, has_tie] = _NO_ENTRY
    choices.entries[ranks, rows] = cells.indptr[rows] + positions
    choices.hits[:, has_tie] = False
    choices.hits[ranks, rows] = relevant.is_true[is_chosen]
    return choices


def _scores_of(cells: Cells, entries: Array) -> Array:
    """Return the scores of some entries, with NaN for _NO_ENTRY."""
    if not len(cells.scores):
        return np.full(entries.shape, np.nan)
    return np.where(entries == _NO_ENTRY, np.nan, cells.scores[entries])


def _has_tie(top_scores: Array) -> Array:
    """Return whether each row has equal ones among its `top_scores[rank, row]`."""
    return np.asarray((top_scores[1:] == top_scores[:-1]).any(axis=0))


def _top_entries(piece: Piece, k: int) -> Array:
    """Return the entries that are among their row's best k, in any order. Values are checked."""
    cells = piece.cells
    options = piece.batch.options
    if not options.has_worst_ties or cells.ranks is not None:
        choices = _choose(cells, k, options.threads)
        piece.after_kernel(choices.faults)
        return choices.entries[choices.entries != _NO_ENTRY]

    # The best of the other entries fill the ranks that the relevant ones leave.
    relevant = relevant_of(piece)
    is_chosen = relevant.ranks < k
    room = k - relevant.sum_by_row(is_chosen)
    other_scores = cells.scores.copy()
    other_scores[relevant.entries] = np.nan
    others = _choose(replace(cells, scores=other_scores), k, options.threads).entries
    fits = (others != _NO_ENTRY) & (np.arange(len(others))[:, np.newaxis] < room)
    return np.concatenate([relevant.entries[is_chosen], others[fits]])


# For other families.


def both_orders_of_ties(cells: Cells, k: int) -> tuple[Selection, Selection] | None:
    """Return the top k of valid cells with true ones first among equal scores, and with them last.

    It is None if no row has a tie in its top, or just below it. The kernel finds those, and only
    the cells that reach a row's top are then sorted.
    """
    if cells.ranks is not None:
        return None
    choices = _choose(cells, k + 1, most_threads=1)
    top_scores = _scores_of(cells, choices.entries)
    if not _has_tie(top_scores).any():
        return None
    lowest = np.fmin.reduce(top_scores[:k], axis=0)
    entries = np.arange(len(cells.scores))
    rows = cells.rows_of(entries)
    entries = entries[(cells.scores >= lowest[rows]) & (entries < cells.stops[rows])]
    rows = rows[entries]
    is_true = cells.truth[entries] != 0
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    is_in_top = ranks < k

    def selection(is_later: Array) -> Selection:
        order = np.lexsort((is_later, -cells.scores[entries], rows))
        hits = np.zeros((min(k, len(top_scores)), len(cells)), bool)
        hits[ranks[is_in_top], rows[is_in_top]] = is_true[order][is_in_top]
        return Selection(hits, choices.true_counts)

    return selection(~is_true), selection(is_true)


def top_is_true(cells: Cells) -> Array:
    """Return whether each row's first highest stored score is that of a true cell."""
    return _choose(cells, k=1, most_threads=1).hits[0]


def top_decisions(piece: Piece, k: int) -> Array:
    """Return 1 for each row's best k cells, NaN for cells that are left out, and 0 for the rest."""
    cells = piece.cells
    chosen = _top_entries(piece, k)
    if piece.may_omit:
        decisions = np.where(np.isnan(cells.scores), np.float32(np.nan), np.float32(0))
    else:
        decisions = np.zeros(len(cells.scores), np.uint8)
    decisions[chosen] = 1
    is_excluded = piece.batch.target.never_chosen(cells)
    if is_excluded is not None:
        decisions[is_excluded] = 0
    return decisions


def decide_top(piece: Piece, k: int) -> Block:
    """Return the rows of a piece that count, with `top_decisions` as their scores."""
    cells = piece.cells
    decisions = top_decisions(piece, k)
    is_true = cells.truth.view(bool)
    truth: Array | Csr
    scores: Array | Csr
    if cells.indices is None:
        truth = is_true.reshape(len(cells), cells.labels)
        scores = decisions.reshape(len(cells), cells.labels)
    else:
        scores = Csr(
            cells.indptr,
            cells.indices,
            decisions,
            cells.labels,
            is_truth=False,
            argument="scores",
            is_lists=True,
        )
        truth = replace(scores, data=is_true, is_truth=True)
    return Block(truth, scores, cells.weights, first_row=0, omit_nan=True)


# For the `@k` metrics.


def select_rows(piece: Piece, k: int, *, with_labels: bool) -> Selection:
    """Return the top k of each row of a piece, whose values are checked on the way."""
    choices = _choose_relevant(piece.cells, k, piece.batch.options)
    return _as_selection(piece, choices, with_labels=with_labels)


def stage_selection(
    piece: Piece, k: int, then: Callable[[Selection], None], *, with_labels: bool
) -> Stage:
    """Return the steps of `select_rows` for dense rows, which end by giving `then` the result."""
    call, read_choices = _prepare_choice(piece.cells, k, piece.batch.options.threads)

    def finish(faults: int) -> None:
        then(_as_selection(piece, read_choices(faults), with_labels=with_labels))

    return Stage(call, finish, cost=_COST_OF_SELECTING)


def _as_selection(piece: Piece, choices: Choices, *, with_labels: bool) -> Selection:
    """Return the selection that a piece's choices stand for, or raise for its first bad value."""
    cells = piece.cells
    entries, hits, true_counts, faults = choices
    piece.after_kernel(faults)
    if not with_labels:
        return Selection(hits, true_counts, entries=entries)
    hit_labels = np.zeros(hits.shape, np.int64)
    hit_labels[hits] = cells.labels_of(entries[hits])
    return Selection(hits, true_counts, hit_labels, cells.labels_of(cells.true_entries()), entries)


def graded_ndcg(piece: Piece, selection: Selection, k: int, *, is_exponential: bool) -> Array:
    """Return the nDCG of each row of a piece that has grades, over its first k choices."""
    cells = piece.cells
    assert cells.grades is not None
    values = np.empty(len(cells))
    normalize_gains(
        threads_for(piece.batch.options.threads, cells.grades.nbytes + BYTES_PER_ROW * len(cells)),
        grades=cells.grades,
        indptr=cells.indptr,
        top=np.ascontiguousarray(selection.entries.T),
        discounts=discounts_at(np.arange(k)),
        is_exponential=int(is_exponential),
        values=values,
    )
    return values


def best_gains(selection: Selection, weights: Array, k: int, most_threads: int | None) -> Array:
    """Return the k highest `weights` of each row's true labels as `[rank, row]`, padded with 0."""
    gains = weights[selection.true_labels]
    true_cells = Cells(
        truth=np.ones(len(gains), np.uint8),
        scores=gains,
        weights=None,
        labels=1,
        width=1,
        indices=selection.true_labels,
        sparse_indptr=offsets(selection.true_counts),
    )
    entries = _choose(true_cells, k, most_threads).entries
    return np.append(gains, 0)[entries]  # _NO_ENTRY reads the 0.


def deeper_choices(
    piece: Piece, depths: Array, ranks: int
) -> Iterator[tuple[Array, Cells, Choices]]:
    """Select again in the rows whose `depths` are more than the `ranks` selected so far.

    The rows go in bands of like depth, so that one very deep row costs the others nothing. For each
    band, this yields a mask of its rows, their cells, and their choices.
    """
    cells = piece.cells
    _, bits = np.frexp(depths)
    bands = np.where(depths > ranks, bits // _BAND_BITS + 1, 0)
    for band in np.unique(bands[bands > 0]):
        is_in_band = bands == band
        its_cells = cells if is_in_band.all() else cells.only_rows(is_in_band)
        depth = int(depths[is_in_band].max())
        yield is_in_band, its_cells, _choose_relevant(its_cells, depth, piece.batch.options)


def hits_to_r(piece: Piece, selection: Selection) -> Array:
    """Return each row's number of hits among as many ranks as it has true labels."""
    depths = selection.true_counts
    found = _hits_within(selection.hits, depths)
    for is_in_band, _, choices in deeper_choices(piece, depths, len(selection.hits)):
        found[is_in_band] = _hits_within(choices.hits, depths[is_in_band])
    return found


def _hits_within(hits: Array, depths: Array) -> Array:
    """Return how many of the `hits[rank, row]` of each row have a rank below its depth."""
    ranks = np.arange(len(hits))[:, np.newaxis]
    return (hits & (ranks < depths)).sum(axis=0)


# On a GPU.


def top_cells(rows: DeviceRows, k: int | Tensor) -> Tensor:
    """Return whether each cell is among its row's best k. `k` may be a column, with one a row.

    `torch.topk` breaks ties in any way, so it only finds the k-th score. The cells that tie with
    that then fill the room which the higher ones leave, from the left.
    """
    scores = rows.scores
    if rows.kept is not None:
        scores = scores.masked_fill(~rows.kept, -np.inf)
    if isinstance(k, int):
        last_score = scores.topk(min(k, scores.shape[1]), dim=1).values[:, -1:]
    else:
        last_score = scores.topk(int(k.max()), dim=1).values.gather(1, k - 1)
    is_higher = scores > last_score
    is_tied = rows.among_kept(scores == last_score)
    room = k - is_higher.sum(dim=1, keepdim=True)
    return is_higher | (is_tied & (is_tied.cumsum(dim=1) <= room))


def select_on_device(rows: DeviceRows, k: int, *, with_labels: bool) -> Selection:
    """Return the top k of each row. Only the selection is copied from the device.

    The chosen labels are listed from left to right, so a stable sort by score keeps ties in order.
    """
    width = rows.scores.shape[1]
    countdown = rows.torch.arange(width, 0, -1, dtype=rows.torch.int32, device=rows.device)
    marks, labels = (top_cells(rows, k) * countdown).topk(min(k, width), dim=1)
    scores = rows.scores.gather(1, labels).masked_fill(marks == 0, -np.inf)
    scores = scores + 0.0  # This turns -0.0 into 0.0, with which it must tie.
    order = scores.sort(dim=1, descending=True, stable=True).indices
    is_hit = rows.true.gather(1, labels) & (marks > 0)

    hits = tensor_to_array(is_hit.gather(1, order)).T
    true_counts = tensor_to_array(rows.true.sum(dim=1).int())
    if not with_labels:
        return Selection(hits, true_counts)
    hit_labels = tensor_to_array(labels.gather(1, order).T.int())
    true_labels = tensor_to_array(rows.true.nonzero()[:, 1].int())
    return Selection(hits, true_counts, hit_labels, true_labels)


def hits_to_r_on_device(rows: DeviceRows) -> Array:
    """Return each row's number of hits among as many ranks as it has true labels."""
    depths = rows.true.sum(dim=1, keepdim=True).clamp(min=1)
    is_hit = top_cells(rows, depths) & rows.true
    return tensor_to_array(is_hit.sum(dim=1).int())
