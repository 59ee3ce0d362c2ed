"""Some rows of truth, scores and weights: what one kernel call reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.rows import Csr
from fastmetrics._support.types import Array


@dataclass(slots=True)
class Block:
    truth: Array | Csr
    scores: Array | Csr
    weights: Array | None  # a contiguous float64 vector
    first_row: int
    omit_nan: bool
    given_scores: Array | Csr | None = None  # before one sparse column was made dense

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Array) -> "Block":
        """A copy of some rows, numbered from 0."""
        truth, scores = (
            side.take(rows) if isinstance(side, Csr) else side[rows]
            for side in (self.truth, self.scores)
        )
        weights = None if self.weights is None else self.weights[rows]
        return Block(truth, scores, weights, 0, self.omit_nan)

    def runs(self) -> Iterator["Block"]:
        """The block in runs of rows small enough to copy."""
        dense = [side for side in (self.truth, self.scores) if not isinstance(side, Csr)]
        return self.split(piece_rows(max((side.shape[1] for side in dense), default=1)))

    def split(self, step: int) -> Iterator["Block"]:
        if step >= len(self):
            yield self
            return
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield replace(
                self,
                truth=self.truth[rows],
                scores=self.scores[rows],
                weights=None if self.weights is None else self.weights[rows],
                first_row=self.first_row + start,
            )


def dense(rows: Array | Csr) -> Array:
    return rows.to_dense() if isinstance(rows, Csr) else rows
