"""Metrics of the top k of each row, as a numerator and a denominator that add over rows."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score
from fastmetrics._engine.pieces import PIECE_ROWS, Piece, RowSet
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes, Summed, row_values
from fastmetrics._engine.statistic import Plan, RunsOnDevice, Statistic, Traits
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Sums, Totals
from fastmetrics._families.top_k.kernels import add_precisions
from fastmetrics._families.top_k.selection import (
    Selection,
    Top,
    hits_to_r,
    hits_to_r_on_device,
    select_on_device,
    select_rows,
    with_gains,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.options import Options
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import Array


def _discounts(ranks: int) -> Array:
    return 1 / np.log2(np.arange(ranks) + 2)


def _discounted(gains: Array, top: Top, k: int) -> Array:
    """Each row's discounted sum over its unweighted ideal, or 0 if it has no true label."""
    ideal = _discounts(min(k, top.true_counts.max())).cumsum()
    scale = np.append(0, 1 / ideal).take(top.true_counts, mode="clip")
    return np.einsum("i,ij->j", _discounts(len(gains[:k])), gains[:k]) * scale


def _found(top: Top, k: int) -> Array:
    return top.hits[:k].sum(axis=0, dtype=np.int32)


def _precisions(top: Top, k: int) -> Array:
    """Each row's sum of the precisions at its hits."""
    sums, found = np.zeros(top.hits.shape[1]), np.zeros(top.hits.shape[1], np.int32)
    add_precisions(1, np.ascontiguousarray(top.hits[:k]).view(np.uint8), found, sums)
    return sums


def _reciprocal_rank(top: Top, k: int) -> Array:
    hits = top.hits[:k]
    countdown = np.arange(len(hits), 0, -1, dtype=np.min_scalar_type(len(hits)))
    first = (hits.view(np.uint8) * countdown[:, np.newaxis]).max(axis=0)
    return np.append(0, 1 / countdown.astype(np.float64)).take(first)


def _per_true_label(values: Array, top: Top, most: int | None = None) -> Array:
    return values / top.true_counts.clip(1, most)


# Each gives the rows' numerators and denominators.
FORMULAS: dict[str, Callable[[Top, int], tuple[Array, Array | float]]] = {
    "precision": lambda top, k: (_found(top, k), float(k)),
    "recall": lambda top, k: (_per_true_label(_found(top, k), top), 1.0),
    "ndcg": lambda top, k: (_discounted(top.hits, top, k), 1.0),
    "hit": lambda top, k: (_found(top, k) > 0, 1.0),
    "map": lambda top, k: (_per_true_label(_precisions(top, k), top, k), 1.0),
    "map_trec": lambda top, k: (_per_true_label(_precisions(top, k), top), 1.0),
    "mrr": lambda top, k: (_reciprocal_rank(top, k), 1.0),
    "psrecall": lambda top, k: (
        _per_true_label(top.gains[:k].sum(axis=0), top),
        _per_true_label(top.best_gains[:k].sum(axis=0), top),
    ),
    "psp": lambda top, k: (top.gains[:k].sum(axis=0), top.best_gains[:k].sum(axis=0)),
    "psndcg": lambda top, k: (_discounted(top.gains, top, k), _discounted(top.best_gains, top, k)),
}
COVERAGE, R_PRECISION = "coverage", "r_precision"
PROPENSITY_SCORED = ("psp", "psndcg", "psrecall")


# The statistic of the `@k` metrics.


@dataclass(frozen=True)
class TopK(RowSums, RunsOnDevice):
    wanted: Mapping[str, tuple[str, int]]  # each name's stem and k

    @cached_property
    def traits(self) -> Traits:
        scored = [name for name, (stem, _) in self.wanted.items() if stem in PROPENSITY_SCORED]
        return Traits(
            checks_cells=True,
            allows_renumbering=True,
            reads_only_choices=True,
            facts={Fact.PROPENSITY_METRIC: scored[0]} if scored else {},
        )

    def options_read(self, batch: Batch) -> Set[str]:
        return {"inverse_propensity"} if self._has(*PROPENSITY_SCORED) else set()

    def joined(self, other: Statistic) -> Statistic | None:
        return TopK({**self.wanted, **other.wanted}) if isinstance(other, TopK) else None

    @property
    def deepest(self) -> int:
        return max(k for _, k in self.wanted.values())

    def _has(self, *stems: str) -> bool:
        return any(stem in stems for stem, _ in self.wanted.values())

    def most_rows(self, batch: Batch) -> int:
        return max(1, PIECE_ROWS // min(batch.scores.columns, self.deepest))

    def shapes(self, labels: int) -> Shapes:
        return {
            name: (2, labels) if stem == COVERAGE else (2,)
            for name, (stem, _) in self.wanted.items()
        }

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        with_labels = self._has(COVERAGE, *PROPENSITY_SCORED)
        selection = select_rows(piece, self.deepest, with_labels=with_labels)
        to_r = partial(hits_to_r, piece, selection, None)
        self.add_selection(selection, to_r, piece.rows, piece.batch.options, sink)

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        with_labels = self._has(COVERAGE, *PROPENSITY_SCORED)
        selection = select_on_device(rows, self.deepest, with_labels=with_labels)
        sink, to_r = Summed(self.shapes(rows.scores.shape[1])), partial(hits_to_r_on_device, rows)
        self.add_selection(selection, to_r, rows.row_set, rows.batch.options, sink)
        return sink.totals(), NO_SIGNS

    def add_selection(
        self,
        selection: Selection,
        to_r: Callable[[], Array],
        rows: RowSet,
        options: Options,
        sink: RowSink,
    ) -> None:
        hits, true_counts, hit_labels, true_labels = selection
        top = Top(hits, true_counts, hits, hits)
        if self._has(*PROPENSITY_SCORED):
            assert options.inverse_propensity is not None
            top = with_gains(selection, options.inverse_propensity, self.deepest, options.threads)
        for name, (stem, k) in self.wanted.items():
            if stem == COVERAGE:
                found = np.nonzero(hits[:k])
                sink.count(name, rows.numbers[found[1]], 0, hit_labels[found])
                sink.count(name, rows.numbers.repeat(true_counts), 1, true_labels)
            elif stem == R_PRECISION:
                sink.add(name, rows, to_r() / np.maximum(1, true_counts), 1.0)
            else:
                sink.add(name, rows, *FORMULAS[stem](top, k))


# The names that end in `@k`, and `r_precision`.

_STEMS = (*FORMULAS, COVERAGE)


def names() -> list[str]:
    """With 1 and 5 standing for any k."""
    return [*(f"{stem}@{k}" for stem in _STEMS for k in (1, 5)), R_PRECISION]


def find(name: str) -> Metric | None:
    stem, at, k = name.partition("@")
    if name == R_PRECISION:
        k = "1"  # its rows say how much deeper to go
    elif not at or stem not in _STEMS:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", k):
        raise ValueError(f"In {name!r:.60}, k must be a whole number from 1, as in {stem}@5.")
    statistic = TopK({name: (stem, int(k))})
    plan = Plan(statistic, tasks={name: WITH_COLUMNS})
    if stem == COVERAGE:
        return Metric(plan, partial(_coverage, name))
    return Metric(plan, partial(_at_k, name), per_row=partial(row_values, statistic))


def _at_k(name: str, state: FinishedState, zero_division: float) -> Score:
    total, most = check_finite(state[Key[Sums](name)].values)
    return Score(float(total / most) if most else zero_division)


def _coverage(name: str, state: FinishedState, zero_division: float) -> Score:
    found, true = np.count_nonzero(state[Key[LabelSums](name)].whole(), axis=1)
    return Score(float(found / true) if true else zero_division)
