"""The metrics whose names end in `@k`, and `r_precision`: their formulas, statistic and names.

One selection, as deep as the largest k, serves them all. Nearly every metric is then a numerator
and a denominator that each add up over rows, so a new one is an entry in `FORMULAS`.
`coverage@k` counts labels instead, `r_precision` selects deeper, and nDCG may read grades.
"""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastmetrics._engine.by_group import GroupFormula
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.metric import WITH_COLUMNS, Metric, Score
from fastmetrics._engine.pieces import PIECE_ROWS, Piece, RowSet
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes, Summed, row_values
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.statistic import (
    HasSigns,
    Plan,
    ReadsTop,
    RunsOnDevice,
    Statistic,
    Surveys,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Sums, Totals
from fastmetrics._families.top_k.kernels import add_precisions
from fastmetrics._families.top_k.ranks import BY_RANKS, IS_EXPONENTIAL, discounts_at, relevant_of
from fastmetrics._families.top_k.row_rules import (
    OPTIONS_READ,
    RATIO,
    Ratios,
    RatioSink,
    ratio_of,
    ratios_of,
    ties_decide,
)
from fastmetrics._families.top_k.selection import (
    Selection,
    best_gains,
    both_orders_of_ties,
    graded_ndcg,
    hits_to_r,
    hits_to_r_on_device,
    select_on_device,
    select_rows,
    stage_selection,
)
from fastmetrics._families.top_k.uncut import rows_to_rank, signs_of_ties
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, Cells
from fastmetrics._inputs.caveats import FEWEST_ROWS
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.findings import (
    NO_FINDINGS,
    NO_SIGNS,
    REACHES,
    SHORT_OF,
    TIES_DECIDE,
    Census,
    Findings,
    Signs,
)
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import Array

COVERAGE = "coverage"
R_PRECISION = "r_precision"
PROPENSITY_SCORED = ("psp", "psndcg", "psrecall")

# The total of `coverage@k` has, for each label, the rows where it is a hit and where it is true.
_COVERAGE_QUANTITIES = 2
_TIMES_HIT, _TIMES_TRUE = range(_COVERAGE_QUANTITIES)

# Up to this k, a graded ideal takes a pass for each distinct grade. Beyond, grades are sorted.
_DEEPEST_IDEAL = 128

_VALID_K = re.compile(r"[1-9][0-9]{0,8}")


# The formulas.


class Top(NamedTuple):
    """The top of some rows, as formulas read it. Ranks that no row reaches may be missing.

    Attributes
    ----------
    hits
        Whether each choice is true, as `[rank, row]`.
    true_counts
        Each row's number of true labels.
    gains
        The inverse propensity of each hit, as `[rank, row]`.
    best_gains
        The gains that a perfect ranking would have.
    """

    hits: Array
    true_counts: Array
    gains: Array
    best_gains: Array


def _hit_counts(top: Top, k: int) -> Array:
    """Return each row's number of hits among its first k choices."""
    return top.hits[:k].sum(axis=0, dtype=np.int32)


def _per_true_label(values: Array, top: Top, most: int | None = None) -> Array:
    """Return each row's value over its number of true labels, taken as from 1 to `most`."""
    return values / top.true_counts.clip(1, most)


def _normalized_gain(gains: Array, top: Top, k: int) -> Array:
    """Return each row's discounted `gains` over its unweighted ideal, or 0 if nothing is true."""
    ideals = discounts_at(np.arange(min(k, top.true_counts.max()))).cumsum()
    scales = np.append(0, 1 / ideals).take(top.true_counts, mode="clip")
    gains = gains[:k]
    return np.einsum("i,ij->j", discounts_at(np.arange(len(gains))), gains) * scales


def _summed_precisions(top: Top, k: int) -> Array:
    """Return each row's sum of the precisions at its hits among the first k choices."""
    rows = top.hits.shape[1]
    hits = np.ascontiguousarray(top.hits[:k]).view(np.uint8)
    sums = np.zeros(rows)
    add_precisions(1, hits=hits, hit_counts=np.zeros(rows, np.int32), sums=sums)
    return sums


def _precision(top: Top, k: int) -> Ratios:
    """Return the hits out of k, even in a row that has fewer choices."""
    return _hit_counts(top, k), float(k)


def _recall(top: Top, k: int) -> Ratios:
    """Return the share of each row's true labels that are among its first k choices."""
    return _per_true_label(_hit_counts(top, k), top), 1.0


def _ndcg(top: Top, k: int) -> Ratios:
    """Return each row's normalized discounted cumulative gain, where each hit gains 1."""
    return _normalized_gain(top.hits, top, k), 1.0


def _hit(top: Top, k: int) -> Ratios:
    """Return whether each row has any hit."""
    return _hit_counts(top, k) > 0, 1.0


def _map(top: Top, k: int) -> Ratios:
    """Return each row's average precision, over as many true labels as k choices can hold."""
    return _per_true_label(_summed_precisions(top, k), top, most=k), 1.0


def _map_trec(top: Top, k: int) -> Ratios:
    """Return each row's average precision over all its true labels, as trec_eval has it."""
    return _per_true_label(_summed_precisions(top, k), top), 1.0


def _mrr(top: Top, k: int) -> Ratios:
    """Return the reciprocal of the rank of each row's first hit, or 0 if it has none.

    The ranks are numbered downwards, so that a maximum of narrow integers finds the first hit.
    """
    hits = top.hits[:k]
    countdown = np.arange(len(hits), 0, -1, dtype=np.min_scalar_type(len(hits)))
    first_hits = (hits.view(np.uint8) * countdown[:, np.newaxis]).max(axis=0)
    reciprocals = np.append(0, 1 / countdown.astype(np.float64))
    return reciprocals.take(first_hits), 1.0


def _psp(top: Top, k: int) -> Ratios:
    """Return each row's propensity-scored hits, and the most that it could have."""
    return top.gains[:k].sum(axis=0), top.best_gains[:k].sum(axis=0)


def _psrecall(top: Top, k: int) -> Ratios:
    """Return each row's propensity-scored recall, and the most that it could have."""
    gains, most = _psp(top, k)
    return _per_true_label(gains, top), _per_true_label(np.asarray(most), top)


def _psndcg(top: Top, k: int) -> Ratios:
    """Return each row's propensity-scored nDCG, and the most that it could have."""
    return _normalized_gain(top.gains, top, k), _normalized_gain(top.best_gains, top, k)


FORMULAS: dict[str, Callable[[Top, int], Ratios]] = {
    "precision": _precision,
    "recall": _recall,
    "ndcg": _ndcg,  # These two have other gains if the truth has grades.
    "ndcg_exp": _ndcg,
    "ndcg_binary": _ndcg,
    "hit": _hit,
    "map": _map,
    "map_trec": _map_trec,
    "mrr": _mrr,
    "psrecall": _psrecall,
    "psp": _psp,
    "psndcg": _psndcg,
}


def r_precisions(hit_counts: Array, true_counts: Array) -> Ratios:
    """Return each row's R-precision, from its hits among as many ranks as it has true labels."""
    return hit_counts / np.maximum(1, true_counts), 1.0


def count_coverage(name: str, k: int, selection: Selection, rows: RowSet, sink: RowSink) -> None:
    """Tell a sink which labels are hits among the rows' first k choices, and which are true."""
    ranks, positions = np.nonzero(selection.hits[:k])
    sink.count(name, rows.numbers[positions], _TIMES_HIT, selection.hit_labels[ranks, positions])
    true_rows = rows.numbers.repeat(selection.true_counts)
    sink.count(name, true_rows, _TIMES_TRUE, selection.true_labels)


# The statistic.


@dataclass(frozen=True)
class TopK(RowSums, RunsOnDevice, HasSigns, Surveys, ReadsTop):
    """The totals of any number of these metrics, each under the metric's name.

    Attributes
    ----------
    wanted
        The stem and the k of each name, such as `("ndcg", 5)` for "ndcg@5".
    """

    wanted: Mapping[str, tuple[str, int]]

    @cached_property
    def traits(self) -> Traits:
        """What the engine should know in order to feed it."""
        scored = self.names_with(*PROPENSITY_SCORED)
        facts: dict[str, str] = {}
        if scored:
            facts[Fact.PROPENSITY_METRIC] = scored[0]
        if self._needs_labels:
            facts[Fact.TELLS_LABELS_APART] = self.names_with(COVERAGE, *PROPENSITY_SCORED)[0]
        return Traits(
            checks_cells=True,
            allows_renumbering=True,
            reads_only_choices=True,
            facts=facts,
        )

    @cached_property
    def deepest(self) -> int:
        """The largest k."""
        return max(k for _, k in self.wanted.values())

    @cached_property
    def _is_by_propensity(self) -> bool:
        return bool(self.names_with(*PROPENSITY_SCORED))

    @cached_property
    def _needs_labels(self) -> bool:
        return bool(self.names_with(COVERAGE, *PROPENSITY_SCORED))

    @cached_property
    def with_gains(self) -> dict[str, tuple[str, int]]:
        """Those of `wanted` whose gains are grades, if the truth has such."""
        return {name: self.wanted[name] for name in self.names_with(*IS_EXPONENTIAL)}

    def names_with(self, *stems: str) -> list[str]:
        """Return the names of its metrics that have one of these stems."""
        return [name for name, (stem, _) in self.wanted.items() if stem in stems]

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options for ties and empty rows, and any propensities that are needed."""
        return OPTIONS_READ | {"inverse_propensity"} if self._is_by_propensity else OPTIONS_READ

    def joined(self, other: Statistic) -> Statistic | None:
        """Return the statistic of both one's metrics and another's, which share a selection."""
        if isinstance(other, TopK):
            return TopK({**self.wanted, **other.wanted})
        return None

    def depth_read(self, batch: Batch) -> int | None:
        """Return the largest k, or None if a metric goes as deep as a row's truth takes it."""
        return None if self.names_with(R_PRECISION) else self.deepest

    def most_rows(self, batch: Batch) -> int:
        """Return the most rows of a piece, so that arrays of `[rank, row]` stay small."""
        rows = max(1, PIECE_ROWS // min(batch.scores.columns, self.deepest))
        return min(rows, rows_to_rank(batch)) if batch.options.has_worst_ties else rows

    def shapes(self, labels: int) -> Shapes:
        """Return the shape of each of its totals, where there are so many labels."""
        return {
            name: (_COVERAGE_QUANTITIES, labels) if stem == COVERAGE else RATIO
            for name, (stem, _) in self.wanted.items()
        }

    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return, for each k, whether some row of a block has as many scores."""
        scores = block.scores
        if block.query_starts is not None:
            longest = block.longest_query
        elif not isinstance(scores, Csr):
            longest = scores.shape[1]
        elif scores.ranks is None:
            longest = int(np.diff(scores.indptr).max(initial=0))
        else:
            longest = int(scores.ranks.max(initial=-1)) + 1
        depths = {k for stem, k in self.wanted.values() if stem != R_PRECISION}
        return frozenset(f"{REACHES if longest >= k else SHORT_OF}{k}" for k in depths)

    def survey(self, sample: Piece) -> Findings:
        """Return the metrics that ties decide in a sample, and the hits that chance would give."""
        if len(sample.block) < FEWEST_ROWS or not len(sample.cells):
            return NO_FINDINGS
        cells = sample.cells
        orders = both_orders_of_ties(cells, self.deepest)
        if orders is not None and sample.batch.options.has_worst_ties:
            return NO_FINDINGS  # Ties then earn nothing, not even what chance gives.
        signs = NO_SIGNS if orders is None else self._signs_of_ties(cells, orders)
        true_counts = np.bincount(cells.rows_of(cells.true_entries()), minlength=len(cells))
        choices = np.minimum(self.deepest, cells.stops - cells.indptr[:-1])
        in_sample = float(true_counts @ choices) / cells.width if cells.width else 0.0
        chance_hits = in_sample * sample.batch.rows / len(sample.block)
        return Findings(signs, Census(chance_hits=chance_hits))

    def _signs_of_ties(self, cells: Cells, orders: tuple[Selection, Selection]) -> Signs:
        """Return the signs of the metrics that ties decide, given `both_orders_of_ties`."""
        graded = {} if cells.grades is None else self.with_gains
        plain = [name for name in self.wanted if name not in graded]
        signs = frozenset(TIES_DECIDE + name for name in plain if self._ties_decide(name, *orders))
        return signs | signs_of_ties(cells, graded) if graded else signs

    def _ties_decide(self, name: str, best: Selection, worst: Selection) -> bool:
        """Return whether a metric differs much between the best and the worst order of ties."""
        stem, k = self.wanted[name]
        if stem not in FORMULAS or stem in PROPENSITY_SCORED:
            stem = "recall"  # It moves whenever those do.
        values = []
        for selection in best, worst:
            hits = selection.hits
            top = Top(hits, selection.true_counts, gains=hits, best_gains=hits)
            numerators, denominators = FORMULAS[stem](top, k)
            values.append(np.asarray(numerators, np.float64) / denominators)
        return ties_decide(*values)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink what the rows of a piece add."""
        selection = select_rows(piece, self.deepest, with_labels=self._needs_labels)
        self._add_selected(piece, sink, selection)

    def stage_rows(self, piece: Piece, sink: RowSink) -> Stage | None:
        """Return the steps of `add_rows`, unless ties are in the worst order."""
        if piece.batch.options.has_worst_ties:
            return None
        then = partial(self._add_selected, piece, sink)
        return stage_selection(piece, self.deepest, then, with_labels=self._needs_labels)

    def _add_selected(self, piece: Piece, sink: RowSink, selection: Selection) -> None:
        """Tell a sink what the rows of a piece add, given their selection."""
        self._add_selection(
            selection,
            count_to_r=partial(hits_to_r, piece, selection),
            graded={} if piece.cells.grades is None else self._graded_values(piece, selection),
            rows=piece.rows,
            options=piece.batch.options,
            sink=sink,
        )

    def _graded_values(self, piece: Piece, selection: Selection) -> dict[str, Array]:
        """Return each row's value of the metrics whose gains are a piece's grades, by name."""
        values = {}
        relevant = None
        for name, (stem, k) in self.with_gains.items():
            if k <= _DEEPEST_IDEAL:
                values[name] = graded_ndcg(piece, selection, k, is_exponential=IS_EXPONENTIAL[stem])
                continue
            if relevant is None:
                relevant = relevant_of(piece)
            values[name] = BY_RANKS[stem](relevant, k)
        return values

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        """Return the totals of some rows, which are selected on their GPU and summed here."""
        sink = Summed(self.shapes(rows.scores.shape[1]))
        self._add_selection(
            select_on_device(rows, self.deepest, with_labels=self._needs_labels),
            count_to_r=partial(hits_to_r_on_device, rows),
            graded={},
            rows=rows.row_set,
            options=rows.batch.options,
            sink=sink,
        )
        return sink.totals(), NO_SIGNS

    def top_of(self, selection: Selection, options: Options) -> Top:
        """Return a selection as formulas read it. Gains are worked out only if one needs them."""
        hits = selection.hits
        if not self._is_by_propensity:
            return Top(hits, selection.true_counts, gains=hits, best_gains=hits)
        weights = options.inverse_propensity
        return Top(
            hits,
            selection.true_counts,
            gains=weights[selection.hit_labels] * hits,
            best_gains=best_gains(selection, weights, self.deepest, options.threads),
        )

    def _add_selection(
        self,
        selection: Selection,
        *,
        count_to_r: Callable[[], Array],
        graded: Mapping[str, Array],
        rows: RowSet,
        options: Options,
        sink: RowSink,
    ) -> None:
        """Tell a sink what selected rows add.

        `count_to_r` gives the hits of `r_precision`, and `graded` has the rows' values of any
        metrics that read grades.
        """
        top = self.top_of(selection, options)
        ratios = RatioSink(sink, rows, selection.true_counts, options)
        for name, (stem, k) in self.wanted.items():
            if stem == COVERAGE:
                count_coverage(name, k, selection, rows, sink)
            elif stem == R_PRECISION:
                ratios.add(name, *r_precisions(count_to_r(), selection.true_counts))
            elif name in graded:
                ratios.add(name, graded[name], 1.0)
            else:
                ratios.add(name, *FORMULAS[stem](top, k))


# The names.

_STEMS = (*FORMULAS, COVERAGE)


def names() -> list[str]:
    """Return the names of these metrics, with 1 and 5 standing for any k."""
    at_k = [f"{stem}@{k}" for stem in _STEMS for k in (1, 5)]
    return [*at_k, R_PRECISION]


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family. A bad k is an error."""
    stem, at, k = name.partition("@")
    if name == R_PRECISION:
        k = "1"  # Its rows say how much deeper to go.
    elif not at or stem not in _STEMS:
        return None
    if not _VALID_K.fullmatch(k):
        raise ValueError(f"In {name!r:.60}, k must be a whole number from 1, as in {stem}@5.")
    statistic = TopK({name: (stem, int(k))})
    plan = Plan(statistic, tasks={name: WITH_COLUMNS})
    if stem == COVERAGE:
        return Metric(plan, partial(_coverage, Key[LabelSums](name)))
    return Metric(
        plan,
        partial(ratio_of, Key[Sums](name)),
        per_row=partial(row_values, statistic),
        by_group=GroupFormula(name, ratios_of),
    )


def _coverage(key: Key[LabelSums], state: FinishedState, zero_division: float) -> Score:
    """Return the share of the labels that are ever true which are also a hit in some row."""
    labels = np.count_nonzero(state[key].whole(), axis=1)
    if not labels[_TIMES_TRUE]:
        return Score(zero_division)
    return Score(float(labels[_TIMES_HIT] / labels[_TIMES_TRUE]))
