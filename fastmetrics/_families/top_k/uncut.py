"""`ndcg`, `map` and `mrr` without `@k`, which cover the whole row.

Each equals its `@k` form for a k that no row reaches. Nothing is selected for them, since the ranks
of the relevant cells say all, and for `mrr` alone the rank of the first hit does.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import partial

from fastmetrics._engine.by_group import GroupFormula
from fastmetrics._engine.metric import WITH_COLUMNS, Metric
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes, row_values
from fastmetrics._engine.statistic import Plan, Statistic, Surveys, Traits
from fastmetrics._engine.totals import Key, Sums
from fastmetrics._families.top_k.ranks import (
    BY_RANKS,
    MRR,
    best_and_worst,
    first_hits_of,
    reciprocals,
    relevant_of,
)
from fastmetrics._families.top_k.row_rules import (
    OPTIONS_READ,
    RATIO,
    RatioSink,
    ratio_of,
    ratios_of,
    ties_decide,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.caveats import FEWEST_ROWS
from fastmetrics._inputs.findings import NO_FINDINGS, TIES_DECIDE, Findings, Signs

# Ranks are found for about so many dense cells at once, since every cell may be relevant.
_RANKED_CELLS = 1 << 23


@dataclass(frozen=True)
class Uncut(RowSums, Surveys):
    """The totals of the metrics with these `names`, each under its name."""

    names: tuple[str, ...]

    traits = Traits(checks_cells=True, allows_renumbering=True, reads_only_choices=True)

    @property
    def wanted(self) -> dict[str, tuple[str, float]]:
        """The stem and the depth of each name."""
        return {name: (name, math.inf) for name in self.names}

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options for ties and for empty rows."""
        return OPTIONS_READ

    def joined(self, other: Statistic) -> Statistic | None:
        """Return the statistic of both one's metrics and another's, which share their ranks."""
        if isinstance(other, Uncut):
            return Uncut(tuple(dict.fromkeys(self.names + other.names)))
        return None

    def most_rows(self, batch: Batch) -> int:
        """Return the most rows of a piece, so that arrays of its relevant cells stay small."""
        if self.names == (MRR,):
            return super().most_rows(batch)
        return min(super().most_rows(batch), rows_to_rank(batch))

    def shapes(self, labels: int) -> Shapes:
        """Return the shape of a ratio for each metric."""
        return dict.fromkeys(self.names, RATIO)

    def survey(self, sample: Piece) -> Findings:
        """Return the metrics that ties decide in a sample."""
        is_too_small = len(sample.block) < FEWEST_ROWS or not len(sample.cells)
        if is_too_small or sample.batch.options.has_worst_ties:
            return NO_FINDINGS
        return Findings(signs_of_ties(sample.cells, self.wanted))

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink what the rows of a piece add."""
        if self.names == (MRR,):
            first_ranks, true_counts = first_hits_of(piece)
            values = {MRR: reciprocals(first_ranks)}
        else:
            relevant = relevant_of(piece)
            true_counts = relevant.true_counts
            values = {name: BY_RANKS[name](relevant, math.inf) for name in self.names}
        ratios = RatioSink(sink, piece.rows, true_counts, piece.batch.options)
        for name, of_rows in values.items():
            ratios.add(name, of_rows, 1.0)


def rows_to_rank(batch: Batch) -> int:
    """Return the most rows of a batch whose relevant cells are to be ranked at once."""
    if batch.truth.sparse:
        return max(1, batch.rows)
    return max(1, _RANKED_CELLS // batch.scores.columns)


def signs_of_ties(cells: Cells, wanted: Mapping[str, tuple[str, float]]) -> Signs:
    """Return the signs that ties decide some metrics, of which `wanted` has the stem and depth."""
    best, worst = best_and_worst(cells)
    return frozenset(
        TIES_DECIDE + name
        for name, (stem, depth) in wanted.items()
        if ties_decide(BY_RANKS[stem](best, depth), BY_RANKS[stem](worst, depth))
    )


def names() -> list[str]:
    """Return the names of these metrics."""
    return list(BY_RANKS)


def find(name: str) -> Metric | None:
    """Return the metric of a name, or None if it is not of this family."""
    if name not in BY_RANKS:
        return None
    statistic = Uncut((name,))
    return Metric(
        plan=Plan(statistic, tasks={name: WITH_COLUMNS}),
        score=partial(ratio_of, Key[Sums](name)),
        by_group=GroupFormula(name, ratios_of),
        per_row=partial(row_values, statistic),
    )
