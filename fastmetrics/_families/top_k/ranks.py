"""The ranks of each row's relevant cells, and the metrics that follow from those.

A cell is *relevant* if it is true or has a gain. No other cell adds to a metric, so these ranks are
all that a metric of any depth needs, and their cost follows the relevant cells. They follow the
rules of a selection: a cell that is left out takes no rank, and one without a score has none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastmetrics._engine.pieces import Piece
from fastmetrics._families.top_k.rank_kernels import rank_entries, rank_first_hits, scaled_gain
from fastmetrics._inputs.block import Cells, ClassCells
from fastmetrics._jit.codes import SUSPECT
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

# Ranking in a row, and ranking one entry, cost about as much as reading so many more bytes.
BYTES_PER_ROW = 1000
_BYTES_PER_ENTRY = 200


@dataclass
class RelevantCells:
    """The relevant cells of some rows, row after row, and within a row in order of rank.

    Attributes
    ----------
    starts
        Where each row starts among them, and where the last one stops.
    entries
        Their entries in the `Cells` that they are of.
    ranks
        Their ranks from 0, as float64. One that has no score is at infinity.
    is_true
        Whether each is true.
    grades
        Their grades, or None if the truth has none.
    faults
        The flags of the kernel that read the cells.
    most_threads
        The most threads for further work.
    """

    starts: Array
    entries: Array
    ranks: Array
    is_true: Array
    grades: Array | None
    faults: int = 0
    most_threads: int | None = 1

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def rows(self) -> Array:
        """The row of each cell."""
        return np.arange(len(self)).repeat(np.diff(self.starts))

    @cached_property
    def true(self) -> "RelevantCells":
        """The true cells alone, without their grades."""
        if self.grades is None:
            return self
        starts = offsets(self.is_true)[self.starts]
        return replace(self.taken(np.flatnonzero(self.is_true), starts), grades=None)

    @property
    def true_counts(self) -> Array:
        """Each row's number of true cells."""
        return np.diff(self.true.starts)

    def taken(self, positions: Array, starts: Array) -> "RelevantCells":
        """Return the cells at these positions, in rows that have these `starts`."""
        return replace(
            self,
            starts=starts,
            entries=self.entries[positions],
            ranks=self.ranks[positions],
            is_true=self.is_true[positions],
            grades=None if self.grades is None else self.grades[positions],
        )

    def positions_in_row(self) -> Array:
        """Return how many of the cells are before each one in its row."""
        return np.arange(len(self.ranks)) - self.starts[self.rows]

    def sum_by_row(self, values: Array) -> Array:
        """Return the sum of each row's values, of which there is one a cell."""
        return np.bincount(self.rows, values, len(self)).astype(np.float64, copy=False)


# Finding the ranks.


def rank_relevant(cells: Cells, most_threads: int | None, *, worst: bool) -> RelevantCells:
    """Return the relevant ones of some cells, with their ranks.

    With `worst`, the more relevant of equal scores is last. Otherwise the later entry is.
    """
    if cells.grades is None:
        entries = cells.true_entries()
    else:
        entries = np.flatnonzero(cells.truth.view(bool) | (cells.grades > 0))
    starts = entries.searchsorted(cells.indptr)
    faults = 0
    if cells.ranks is not None:
        ranks = listed_ranks(cells)[entries].astype(np.float64)
        ranks[ranks < 0] = np.inf
        order = np.lexsort((ranks, cells.rows_of(entries)))
        entries = entries[order]
        ranks = ranks[order]
    else:
        ranks = np.empty(len(entries))
        work = cells.scores.nbytes + BYTES_PER_ROW * len(cells) + _BYTES_PER_ENTRY * len(entries)
        faults = rank_entries(
            threads_for(most_threads, work),
            scores=cells.scores,
            indptr=cells.indptr,
            stops=cells.stops,
            starts=starts,
            worst=int(worst),
            entries=entries,
            ranks=ranks,
        )
        if worst and cells.grades is not None:
            _order_ties_by_grade(cells.scores, cells.grades, starts, entries, ranks)

    marks = np.ones(len(entries), bool) if isinstance(cells, ClassCells) else cells.truth[entries]
    if marks.max(initial=0) > 1:
        faults |= SUSPECT
    grades = None if cells.grades is None else cells.grades[entries]
    return RelevantCells(starts, entries, ranks, marks != 0, grades, faults, most_threads)


def _order_ties_by_grade(
    scores: Array, grades: Array, starts: Array, entries: Array, ranks: Array
) -> None:
    """Reorder ranked `entries` in place, so that grades rise among a row's equal scores."""
    own_scores = scores[entries]
    continues = np.zeros(len(entries) + 1, bool)  # Whether an entry ties with the one before.
    continues[1:-1] = (own_scores[1:] == own_scores[:-1]) & (ranks[1:] < np.inf)
    continues[starts] = False
    tied = np.flatnonzero(continues[:-1] | continues[1:])
    tie_numbers = np.cumsum(~continues[tied])
    entries[tied] = entries[tied[np.lexsort((grades[entries[tied]], tie_numbers))]]


def listed_ranks(cells: Cells) -> Array:
    """Return the rank of each entry of lists that are rankings, or -1 if it has none.

    The labels below one that is left out move up.
    """
    ranks = cells.ranks
    assert ranks is not None
    is_listed = ranks >= 0
    is_left_out = is_listed & np.isnan(cells.scores)
    if not is_left_out.any():
        return ranks
    row_starts = np.arange(len(cells)).repeat(np.diff(cells.indptr)) * (ranks.max() + 1)
    positions = row_starts + ranks
    vacated = np.sort(positions[is_left_out])
    closed_up = ranks - vacated.searchsorted(positions) + vacated.searchsorted(row_starts)
    return np.where(is_listed & ~is_left_out, closed_up, -1)


def relevant_of(piece: Piece) -> RelevantCells:
    """Return the relevant cells of a piece, whose values are checked on the way."""
    options = piece.batch.options
    relevant = rank_relevant(piece.cells, options.threads, worst=options.has_worst_ties)
    piece.after_kernel(relevant.faults)
    return relevant


def first_hits_of(piece: Piece) -> tuple[Array, Array]:
    """Return the rank of each row's first hit, and its number of true cells. Values are checked."""
    cells = piece.cells
    if cells.ranks is not None or isinstance(cells, ClassCells):
        relevant = relevant_of(piece)
        return _first_ranks(relevant), relevant.true_counts
    options = piece.batch.options
    ranks = np.empty(len(cells))
    true_counts = np.empty(len(cells), np.int32)
    faults = rank_first_hits(
        threads_for(options.threads, cells.scores.nbytes + BYTES_PER_ROW * len(cells)),
        truth=cells.truth,
        scores=cells.scores,
        indptr=cells.indptr,
        stops=cells.stops,
        worst=int(options.has_worst_ties),
        ranks=ranks,
        true_counts=true_counts,
    )
    piece.after_kernel(faults)
    return ranks, true_counts


def best_and_worst(cells: Cells) -> tuple[RelevantCells, RelevantCells]:
    """Return the relevant ones of valid cells in the best order of ties, and in the worst.

    The best order is the worst order of the negated scores, read from its end.
    """
    worst = rank_relevant(cells, most_threads=1, worst=True)
    if cells.ranks is not None:
        return worst, worst
    negated = rank_relevant(replace(cells, scores=-cells.scores), most_threads=1, worst=True)
    numbers_before = offsets(~np.isnan(cells.scores))
    last_ranks = numbers_before[cells.stops] - numbers_before[cells.indptr[:-1]] - 1
    ranks = np.where(negated.ranks < np.inf, last_ranks[negated.rows] - negated.ranks, np.inf)
    order = np.lexsort((ranks, negated.rows))
    return replace(negated, ranks=ranks).taken(order, negated.starts), worst


# The formulas. Each gives the value of every row, from the ranks below `depth`.


def discounts_at(ranks: Array) -> Array:
    """Return the weight that discounted gain gives to each of these ranks, which count from 0."""
    return 1 / np.log2(ranks + 2)


def _first_ranks(relevant: RelevantCells) -> Array:
    """Return the rank of each row's first hit, or infinity if it has none."""
    true = relevant.true
    ranks = np.append(true.ranks, np.inf)[true.starts[:-1]]
    return np.where(true.true_counts > 0, ranks, np.inf)


def reciprocals(first_ranks: Array) -> Array:
    """Return each row's reciprocal rank, given the rank from 0 of its first hit."""
    return 1 / (first_ranks + 1)


def _mrr(relevant: RelevantCells, depth: float) -> Array:
    ranks = _first_ranks(relevant)
    return reciprocals(ranks) * (ranks < depth)


def _map(relevant: RelevantCells, depth: float) -> Array:
    true = relevant.true
    precisions = (true.positions_in_row() + 1) / (true.ranks + 1) * (true.ranks < depth)
    return true.sum_by_row(precisions) / true.true_counts.clip(1, depth)


def _over_ideal(cells: RelevantCells, gains: Array, ideal_gains: Array, depth: float) -> Array:
    """Return each row's discounted `gains` over its `ideal_gains`, which fall, or 0 without any."""

    def discounted(amounts: Array, ranks: Array) -> Array:
        return cells.sum_by_row(amounts * discounts_at(ranks) * (ranks < depth))

    ideals = discounted(ideal_gains, cells.positions_in_row())
    return discounted(gains, cells.ranks) / np.where(ideals > 0, ideals, 1)


def _binary_ndcg(relevant: RelevantCells, depth: float) -> Array:
    true = relevant.true
    return _over_ideal(true, true.is_true, true.is_true, depth)


def _graded_ndcg(relevant: RelevantCells, depth: float, *, is_exponential: bool) -> Array:
    if relevant.grades is None:
        return _binary_ndcg(relevant, depth)
    grades = np.maximum(relevant.grades, 0, dtype=np.float64)
    as_scores = Cells(
        truth=np.ones(len(grades), np.uint8),
        scores=grades,
        weights=None,
        labels=1,
        width=0,
        sparse_indptr=relevant.starts,
    )
    ideal_order = rank_relevant(as_scores, relevant.most_threads, worst=False).entries
    highest = grades[ideal_order[relevant.starts[relevant.rows]]]
    gains = scaled_gain(grades, np.where(highest > 0, highest, 1), is_exponential)
    return _over_ideal(relevant, gains, gains[ideal_order], depth)


# The stems whose gains are grades, and whether each takes 2**grade - 1.
IS_EXPONENTIAL = {"ndcg": False, "ndcg_exp": True}
MRR = "mrr"

BY_RANKS: dict[str, Callable[[RelevantCells, float], Array]] = {
    **{stem: partial(_graded_ndcg, is_exponential=flag) for stem, flag in IS_EXPONENTIAL.items()},
    "ndcg_binary": _binary_ndcg,
    "map": _map,
    MRR: _mrr,
}
