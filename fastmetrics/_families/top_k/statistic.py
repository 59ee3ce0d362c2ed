"""The statistic of the `@k` metrics."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fastmetrics._engine.pieces import PIECE_ROWS, Piece
from fastmetrics._engine.row_sums import RowSink, RowSums, Shapes
from fastmetrics._engine.statistic import Statistic
from fastmetrics._families.top_k.formulas import COVERAGE, FORMULAS, PROPENSITY_SCORED
from fastmetrics._families.top_k.selection import describe_top
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.options import Options
from fastmetrics._support.errors import InputError, Message


@dataclass(frozen=True)
class TopK(RowSums):
    wanted: Mapping[str, tuple[str, int]]  # each name's stem and k

    checks_cells = True
    allows_renumbering = True
    reads_only_choices = True

    def joined(self, other: Statistic) -> Statistic | None:
        return TopK({**self.wanted, **other.wanted}) if isinstance(other, TopK) else None

    def check_options(self, options: Options) -> None:
        for name, (stem, _) in self.wanted.items():
            if stem in PROPENSITY_SCORED and options.inverse_propensity is None:
                remedy = Message(
                    "inverse_propensity=fastmetrics.inverse_propensity(y_train)",
                    "--train FILE or --inverse-propensity FILE",
                )
                raise InputError(f"{name} needs ", remedy, ".")

    def most_rows(self, batch: Batch) -> int:
        deepest = max(k for _, k in self.wanted.values())
        return max(1, PIECE_ROWS // min(batch.scores.columns, deepest))

    def shapes(self, labels: int) -> Shapes:
        return {
            name: (2, labels) if stem == COVERAGE else (2,)
            for name, (stem, _) in self.wanted.items()
        }

    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        rows, (top, hit_labels, true_labels) = piece.rows, describe_top(piece, self.wanted.values())
        for name, (stem, k) in self.wanted.items():
            if stem == COVERAGE:
                hits = np.nonzero(top.hits[:k])
                sink.count(name, rows.numbers[hits[1]], 0, hit_labels[hits])
                sink.count(name, rows.numbers.repeat(top.true_counts), 1, true_labels)
            else:
                sink.add(name, rows, *FORMULAS[stem](top, k))
