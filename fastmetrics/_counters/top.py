"""Everything that needs the top of each row, from one selection."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fastmetrics._counters.plain import Piece, as_floats, row_spans
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.options import Options
from fastmetrics._kernels.selection import rank_true_class, select_top
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._statistics.parts import LabelSums, Part, Sums
from fastmetrics._statistics.plain import Plain, offsets
from fastmetrics._statistics.top import COVERAGE, FORMULAS, PROPENSITY_SCORED, Top
from fastmetrics._types import Array


def _select(cells: Plain, k: int, threads: int | None) -> tuple[Array, Array, Array, int]:
    """`select_top`'s three arrays, with the entries as `[rank, row]`, and its flags."""
    if cells.ranks is not None:
        return _as_listed(cells, cells.ranks, k)
    rows = len(cells)
    ranks = max(1, min(k, int((cells.stops - cells.indptr[:-1]).max())))
    top, hits = np.empty((rows, ranks), np.int64), np.empty((ranks, rows), np.uint8)
    true_counts = np.empty(rows, np.int32)
    parts = plan_parts(threads, cells.scores.nbytes + 1000 * rows)
    faults = select_top(
        parts, cells.truth, cells.scores, cells.indptr, cells.stops, top, hits, true_counts
    )
    return top.T, hits.view(bool), true_counts, faults


def _as_listed(cells: Plain, ranks: Array, k: int) -> tuple[Array, Array, Array, int]:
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


def top_is_true(cells: Plain) -> Array:
    """Whether each row's first highest stored score is that of a true cell."""
    return _select(cells, 1, 1)[1][0]


def top_decisions(piece: Piece, k: int, threads: int | None) -> Array:
    """1 for each row's best k cells, NaN for cells left out, and 0 for the others."""
    cells, may_omit = piece.cells, piece.checked
    top, _, _, faults = _select(cells, k, threads)
    piece.after_kernel(faults)
    if may_omit:
        decisions = np.where(np.isnan(cells.scores), np.float32(np.nan), np.float32(0))
    else:
        decisions = np.zeros(len(cells.scores), np.uint8)
    decisions[top[top >= 0]] = 1
    return decisions


def decide_top(piece: Piece, k: int, threads: int | None) -> Block:
    """The piece with `top_decisions` as its scores."""
    cells, decisions = piece.cells, top_decisions(piece, k, threads)
    truth = cells.truth.view(bool)
    if cells.indices is None:
        shape = (len(cells), cells.labels)
        return Block(truth.reshape(shape), decisions.reshape(shape), cells.weights, 0, True)
    scores = Csr(cells.indptr, cells.indices, decisions, cells.labels, False, "scores")
    return Block(replace(scores, data=truth, is_truth=True), scores, cells.weights, 0, True)


def describe_top(
    piece: Piece, wanted: Collection[tuple[str, int]], options: Options
) -> tuple[Top, Array, Array]:
    """The top, and if a family needs them the labels of its hits and of the true cells."""
    cells, families = piece.cells, {family for family, _ in wanted}
    deepest = max(k for _, k in wanted)
    entries, hits, true_counts, faults = _select(cells, deepest, options.threads)
    piece.after_kernel(faults)
    top = Top(hits, true_counts, hits, hits)
    if not families & {COVERAGE, *PROPENSITY_SCORED}:
        return top, np.empty(0), np.empty(0)
    true_labels = cells.labels_of(np.flatnonzero(cells.truth.view(bool)))
    hit_labels = np.zeros(hits.shape, np.int64)
    hit_labels[hits] = cells.labels_of(entries[hits])
    if families & {*PROPENSITY_SCORED}:
        weights = options.inverse_propensity
        assert weights is not None
        gains, indptr = weights[true_labels], offsets(true_counts)
        ideal = Plain(np.ones(len(gains), np.uint8), gains, None, 1, 1, true_labels, indptr)
        best = np.append(gains, 0)[_select(ideal, deepest, options.threads)[0]]
        top = top._replace(gains=weights[hit_labels] * hits, best_gains=best)
    return top, hit_labels, true_labels


class TopMeter:
    def __init__(self, batch: Batch, wanted: dict[str, tuple[str, int]]) -> None:
        self._options, self._wanted = batch.options, wanted
        self._sums = {
            name: np.zeros((2, batch.scores.columns), np.int64)
            if family == COVERAGE
            else np.zeros(2)
            for name, (family, _) in wanted.items()
        }

    def add(self, piece: Piece) -> None:
        cells = piece.cells
        top, hit_labels, true_labels = describe_top(piece, self._wanted.values(), self._options)
        for name, (family, k) in self._wanted.items():
            if family == COVERAGE:
                for row, labels in enumerate((hit_labels[:k][top.hits[:k]], true_labels)):
                    self._sums[name][row] += np.bincount(labels, minlength=cells.labels)
            else:
                self._sums[name] += [_total(terms, cells) for terms in FORMULAS[family](top, k)]

    def parts(self) -> dict[str, Part]:
        return {name: (LabelSums if s.ndim == 2 else Sums)(s) for name, s in self._sums.items()}


def _total(terms: Array | float, cells: Plain) -> float:
    if isinstance(terms, float):
        return terms * cells.total_weight()
    return float((terms if cells.weights is None else terms * cells.weights).sum())


def true_class_ranks(ids: Array, scores: Array) -> Array:
    """From 0, for valid ids beside scores without NaN. Ties go to the later column."""
    ranks = np.empty(len(ids), np.int32)
    for rows in row_spans(scores):
        parts = plan_parts(None, scores[rows].nbytes)
        rank_true_class(parts, ids[rows].astype(np.int32), as_floats(scores[rows]), ranks[rows])
    return ranks
