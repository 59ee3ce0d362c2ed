"""The `@k` and uncut metrics for each kind of label, from one order among all the labels.

For a kind, only its own labels count as true. A row without any of those adds the same as every
other such row, so it need not be visited. What is visited are the *pairs* of a kind and a row that
has a true label of it, which the formulas read as if each were a row. Time therefore follows the
true cells, and memory the labels, however many kinds there are.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fastmetrics._engine.pieces import PIECE_ROWS, Piece
from fastmetrics._engine.row_sums import Summed
from fastmetrics._engine.statistic import Accumulator, ReadsTop, Statistic, Traits
from fastmetrics._engine.totals import LabelSums, Results, Sums, Totals
from fastmetrics._families.top_k.metrics import (
    COVERAGE,
    FORMULAS,
    R_PRECISION,
    Top,
    TopK,
    count_coverage,
    r_precisions,
)
from fastmetrics._families.top_k.ranks import BY_RANKS, relevant_of
from fastmetrics._families.top_k.row_rules import EMPTY_ROWS, RATIO, Ratios
from fastmetrics._families.top_k.selection import Selection, deeper_choices, select_rows
from fastmetrics._families.top_k.uncut import Uncut
from fastmetrics._inputs.batch import Batch
from fastmetrics._support.types import Array

_NO_KIND = -1


@dataclass(frozen=True, eq=False)
class TopKByKind(Statistic, ReadsTop):
    """The totals of a `TopK` or an `Uncut` for each kind of label, which `split` takes apart.

    Attributes
    ----------
    whole
        The statistic of the metrics.
    kinds
        The columns of each kind's labels. A label has one kind at most.
    """

    whole: TopK | Uncut
    kinds: Sequence[Array]

    @cached_property
    def traits(self) -> Traits:
        """Those of the whole, except that the labels must stay in the columns of `kinds`."""
        return replace(self.whole.traits, allows_renumbering=False)

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options that the whole reads."""
        return self.whole.options_read(batch)

    def depth_read(self, batch: Batch) -> int | None:
        """Return how many of each row's best scores the whole reads."""
        return self.whole.depth_read(batch) if isinstance(self.whole, ReadsTop) else None

    def most_rows(self, batch: Batch) -> int:
        """Return the most rows of a piece, so that arrays of `[rank, row]` stay small."""
        return self.whole.most_rows(batch)

    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""
        return _KindAccumulator(self.whole, self.kinds, batch)

    def split(self, results: Results) -> list[Results]:
        """Return the results of each kind, as the metrics of the whole read them."""
        by_kind: list[Results] = [{} for _ in self.kinds]
        for name, (stem, _) in self.whole.wanted.items():
            if stem == COVERAGE:
                table = cast(LabelSums, results[name]).whole()
                for its_results, columns in zip(by_kind, self.kinds, strict=True):
                    # The spare columns of an open space are gone by now.
                    its_results[name] = LabelSums(table[:, columns[columns < table.shape[1]]])
            else:
                ratios = cast(Sums, results[name]).values
                for its_results, ratio in zip(by_kind, ratios, strict=True):
                    its_results[name] = Sums(ratio)
        empty_rows = cast(Sums, results[EMPTY_ROWS]).values
        for kind in np.flatnonzero(empty_rows).tolist():
            by_kind[kind][EMPTY_ROWS] = Sums(empty_rows[kind : kind + 1])
        return by_kind


class _Pairs(NamedTuple):
    """Pairs of a kind and a row that has some cells of it, in order of kind and then of row.

    Attributes
    ----------
    kinds, rows
        Each pair's kind, and the position of its row in the piece.
    indptr
        Where each pair's cells start in `cells`, and where the last pair's stop.
    cells
        The positions of the pairs' cells among those that were given, pair after pair. Those of
        one pair keep their order.
    """

    kinds: Array
    rows: Array
    indptr: Array
    cells: Array

    @classmethod
    def of(cls, kinds: Array, counts: Array) -> "_Pairs":
        """Return the pairs of cells that are of these `kinds`, of which each row has `counts`."""
        order = np.argsort(kinds, kind="stable")
        order = order[kinds[order] != _NO_KIND]
        kinds = kinds[order]
        rows = np.arange(len(counts)).repeat(counts)[order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = (kinds[1:] != kinds[:-1]) | (rows[1:] != rows[:-1])
        starts = np.flatnonzero(is_first)
        return cls(kinds[starts], rows[starts], np.append(starts, len(order)), order)

    def runs(self, step: int) -> Iterator["_Pairs"]:
        """Yield so many pairs at a time."""
        for start in range(0, len(self.rows), step):
            run = slice(start, start + step)
            indptr = self.indptr[start : start + step + 1]
            cells = self.cells[indptr[0] : indptr[-1]]
            yield _Pairs(self.kinds[run], self.rows[run], indptr - indptr[0], cells)


class _KindAccumulator:
    """Sums each ratio as `[kind, numerator or denominator]`, and coverage once for all labels.

    A metric's *base* is the denominator of a row without a true label, or 0 if those are skipped.
    All rows add it at the end, so a pair adds only what it has beyond that.
    """

    def __init__(self, whole: TopK | Uncut, kinds: Sequence[Array], batch: Batch) -> None:
        labels = batch.scores.columns
        self._whole = whole
        self._skips_empty_rows = batch.options.skips_empty_rows
        # NumPy sorts integers of up to 16 bits in linear time.
        self._kind_of = np.full(labels, _NO_KIND, np.min_scalar_type(_NO_KIND - len(kinds)))
        for kind, columns in enumerate(kinds):
            self._kind_of[columns] = kind
        shapes = whole.shapes(labels)
        self._coverage = Summed({name: shape for name, shape in shapes.items() if shape != RATIO})
        self._sums = {
            name: np.zeros((len(kinds), *RATIO)) for name in shapes if shapes[name] == RATIO
        }
        self._base = dict.fromkeys(self._sums, 0.0 if self._skips_empty_rows else 1.0)
        if isinstance(whole, TopK) and not self._skips_empty_rows:
            self._base = {name: _blank_denominator(*whole.wanted[name]) for name in self._sums}
        self._weight = 0.0
        self._empty_rows = np.zeros(len(kinds))

    def add(self, piece: Piece) -> None:
        """Take in some more rows."""
        whole = self._whole
        if isinstance(whole, Uncut):
            kinds_with_truth = self._add_by_ranks(piece, whole.wanted)
        else:
            graded = {} if piece.cells.grades is None else whole.with_gains
            kinds_with_truth = self._add_by_selection(piece, whole, but_for=graded.keys())
            if graded:
                self._add_by_ranks(piece, graded)
        self._weight += piece.cells.total_weight()
        rows_with_truth = np.bincount(kinds_with_truth, minlength=len(self._empty_rows))
        self._empty_rows += len(piece.cells) - rows_with_truth

    def _add_by_ranks(self, piece: Piece, wanted: Mapping[str, tuple[str, float]]) -> Array:
        """Add some metrics of ranks, and return the kind of each pair that has a true cell."""
        relevant = relevant_of(piece)
        kinds = self._kind_of[piece.cells.labels_of(relevant.entries)]
        pairs = _Pairs.of(kinds, np.diff(relevant.starts))
        as_rows = relevant.taken(pairs.cells, pairs.indptr)
        has_truth = as_rows.true_counts > 0
        counts = has_truth if self._skips_empty_rows else 1.0
        if len(pairs.rows):
            for name, (stem, depth) in wanted.items():
                values = BY_RANKS[stem](as_rows, depth)
                self._add_ratios(name, (values * counts, counts), pairs, piece.cells.weights)
        return pairs.kinds[has_truth]

    def _add_by_selection(self, piece: Piece, whole: TopK, *, but_for: Set[str]) -> Array:
        """Add the `@k` metrics but for some, and return the kind of each pair with a true cell."""
        selection = select_rows(piece, whole.deepest, with_labels=True)
        for name in whole.names_with(COVERAGE):
            _, k = whole.wanted[name]
            count_coverage(name, k, selection, piece.rows, self._coverage)

        pairs = _Pairs.of(self._kind_of[selection.true_labels], selection.true_counts)
        weights = piece.cells.weights
        if R_PRECISION in self._sums and len(pairs.rows):
            hit_counts = self._hits_to_r(piece, selection, pairs)
            ratios = r_precisions(hit_counts, np.diff(pairs.indptr))
            self._add_ratios(R_PRECISION, ratios, pairs, weights)
        names = [name for name in whole.names_with(*FORMULAS) if name not in but_for]
        for run in pairs.runs(max(1, PIECE_ROWS // len(selection.hits))):
            top = whole.top_of(self._selection_of(run, selection), piece.batch.options)
            for name in names:
                stem, k = whole.wanted[name]
                self._add_ratios(name, FORMULAS[stem](top, k), run, weights)
        return pairs.kinds

    def totals(self) -> Totals:
        """Return the sums, with the base of every row added to each kind's denominator."""
        totals = self._coverage.totals()
        totals[EMPTY_ROWS] = Sums(self._empty_rows)
        for name, sums in self._sums.items():
            of_blank_rows = np.array([0.0, self._base[name] * self._weight])
            totals[name] = Sums(sums + of_blank_rows)
        return totals

    def _selection_of(self, pairs: _Pairs, selection: Selection) -> Selection:
        """Return a selection with a row for each pair, in which only its kind's labels are true."""
        hit_labels = selection.hit_labels.take(pairs.rows, axis=1)
        hits = selection.hits.take(pairs.rows, axis=1) & (self._kind_of[hit_labels] == pairs.kinds)
        return Selection(
            hits, np.diff(pairs.indptr), hit_labels, selection.true_labels[pairs.cells]
        )

    def _add_ratios(self, name: str, ratios: Ratios, pairs: _Pairs, weights: Array | None) -> None:
        """Add to each kind what its pairs add beyond the base. `weights` are the piece's."""
        numerators, denominators = ratios
        amounts = np.empty((*RATIO, len(pairs.rows)))
        amounts[0] = numerators
        amounts[1] = denominators - self._base[name]
        if weights is not None:
            amounts *= weights[pairs.rows]
        starts = np.flatnonzero(np.diff(pairs.kinds, prepend=_NO_KIND))
        self._sums[name][pairs.kinds[starts]] += np.add.reduceat(amounts, starts, axis=1).T

    def _hits_to_r(self, piece: Piece, selection: Selection, pairs: _Pairs) -> Array:
        """Return each pair's number of hits among as many ranks as it has true labels."""
        row_count = len(selection.true_counts)
        depths = np.diff(pairs.indptr)
        row_depths = np.zeros(row_count, np.int64)
        np.maximum.at(row_depths, pairs.rows, depths)
        pair_keys = pairs.kinds.astype(np.int64) * row_count + pairs.rows
        hit_counts = np.zeros(len(depths), np.int64)
        for ranks, rows, labels in _hits_to_depths(piece, selection, row_depths):
            kinds = self._kind_of[labels].astype(np.int64)
            has_kind = kinds != _NO_KIND
            owners = pair_keys.searchsorted((kinds * row_count + rows)[has_kind])
            is_within = ranks[has_kind] < depths[owners]
            hit_counts += np.bincount(owners[is_within], minlength=len(depths))
        return hit_counts


def _hits_to_depths(
    piece: Piece, selection: Selection, depths: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the ranks, rows and labels of hits, which go at least to the depth of each row."""
    selected_ranks = len(selection.hits)
    ranks, rows = np.nonzero(selection.hits & (depths <= selected_ranks))
    yield ranks, rows, selection.hit_labels[ranks, rows]
    for is_in_band, cells, choices in deeper_choices(piece, depths, selected_ranks):
        ranks, positions = np.nonzero(choices.hits)
        labels = cells.labels_of(choices.entries[ranks, positions])
        yield ranks, np.flatnonzero(is_in_band)[positions], labels


def _blank_denominator(stem: str, k: int) -> float:
    """Return the denominator that a metric has for a row without a true label."""
    no_hits = np.zeros((1, 1), bool)
    none_true = np.zeros(1, np.int64)
    if stem == R_PRECISION:
        _, denominator = r_precisions(none_true, none_true)
    else:
        blank = Top(no_hits, none_true, gains=no_hits, best_gains=no_hits)
        _, denominator = FORMULAS[stem](blank, k)
    return float(np.sum(denominator))
