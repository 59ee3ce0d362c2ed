"""The means over queries of ratios of each query's counts, such as `f1_samples` of flat lines.

The counts of all the lines are those of a binary task, and are found in the usual way. The classes
here put these means beside them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.draws import Draws
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.row_sums import MEAN, RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import Accumulator, Resampler
from fastmetrics._engine.totals import Results, Totals
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._inputs.block import dense
from fastmetrics._support.types import Array


@dataclass(frozen=True)
class QueryRatios(RowSums):
    """The means over the queries of ratios of their counts, which are listed by name."""

    ratios: Mapping[str, Ratio]

    def shapes(self, labels: int) -> Shapes:
        """Return the shape of a mean for each ratio."""
        return dict.fromkeys(self.ratios, MEAN)

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink the ratios of each query of a piece."""
        cells = piece.checked_cells()
        cut = piece.batch.threshold.float64_cuts(dense(piece.block.scores).dtype)
        is_predicted = cells.scores >= np.atleast_1d(cut)
        is_true = cells.truth != 0

        def count(is_counted: Array) -> Array:
            return np.add.reduceat(is_counted, cells.indptr[:-1], dtype=np.float64)

        tp = count(is_true & is_predicted)
        fp = count(is_predicted) - tp
        fn = count(is_true) - tp
        counts = Counts(tn=np.diff(cells.indptr) - tp - fp - fn, fp=fp, fn=fn, tp=tp)
        for name, ratio in self.ratios.items():
            sink.add_mean(name, piece.rows, ratio(counts))


@dataclass(frozen=True)
class LinesAndQueries:
    """An accumulator that gives each piece to that of the lines, and then that of the queries."""

    of_lines: Accumulator
    of_queries: Accumulator

    def add(self, piece: Piece) -> None:
        """Take in some more lines."""
        self.of_lines.add(piece)
        self.of_queries.add(piece)

    def totals(self) -> Totals:
        """Return the totals of both."""
        return self.of_lines.totals() | self.of_queries.totals()


@dataclass(frozen=True)
class ResampledLinesAndQueries:
    """A resampler that gives each piece to that of the lines, and then that of the queries."""

    of_lines: Resampler
    of_queries: Resampler

    def add(self, piece: Piece) -> None:
        """Take in some more lines, which are valid."""
        self.of_lines.add(piece)
        self.of_queries.add(piece)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the results of both for each of these resamples."""
        means = self.of_queries.results(draws, weights)
        for counts, its_means in zip(self.of_lines.results(draws, weights), means, strict=True):
            yield counts | its_means
