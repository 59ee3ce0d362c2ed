"""Copies of cells, for metrics that must see them all before they can count any."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastmetrics._engine.checkpoint import are_totals, expect_sound
from fastmetrics._inputs.block import Cells
from fastmetrics._support.arrays import offsets
from fastmetrics._support.types import Array

_CHUNK_CELLS = 1 << 22
_STORED = ("truth", "scores", "weights", "indices", "sparse_indptr")


def join(chunks: Sequence[Cells]) -> Cells:
    """A copy of chunks that are all dense or all sparse, without `scored_stops`."""
    first, weights = chunks[0], None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate(
            [np.ones(len(c)) if c.weights is None else c.weights for c in chunks]
        )
    truth = np.concatenate([chunk.truth for chunk in chunks])
    scores = np.concatenate([chunk.scores for chunk in chunks])
    joined = Cells(truth, scores, weights, first.labels, first.width)
    if first.indices is not None:
        joined.indices = np.concatenate([c.indices for c in chunks if c.indices is not None])
        joined.sparse_indptr = offsets(np.concatenate([np.diff(c.indptr) for c in chunks]))
    return joined


@dataclass(slots=True)
class Kept:
    kind: ClassVar[str] = "kept"
    chunks: list[Cells]

    @property
    def weight(self) -> float:
        return sum(chunk.total_weight() for chunk in self.chunks)

    @property
    def size(self) -> int:
        return sum(len(chunk.scores) + len(chunk) for chunk in self.chunks)

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Small chunks are joined, since each costs a visit to every label."""
        chunks: list[Cells] = []
        waiting: dict[bool, tuple[list[Cells], int]] = {}
        for chunk in (chunk for total in totals for chunk in total.chunks):
            if len(chunk.scores) >= _CHUNK_CELLS:
                chunks.append(chunk)
                continue
            alike, cells = waiting.pop(chunk.indices is None, ([], 0))
            alike.append(chunk)
            if cells + len(chunk.scores) < _CHUNK_CELLS:
                waiting[chunk.indices is None] = alike, cells + len(chunk.scores)
            else:
                chunks.append(join(alike))
        return cls(chunks + [join(c) if len(c) > 1 else c[0] for c, _ in waiting.values()])

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"widths": np.array([(chunk.labels, chunk.width) for chunk in self.chunks])}
        for number, chunk in enumerate(self.chunks):
            held = {name: getattr(chunk, name) for name in _STORED}
            arrays |= {f"{number}/{name}": a for name, a in held.items() if a is not None}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        chunks = []
        for number, (labels, width) in enumerate(arrays["widths"].tolist()):
            held: Any = {name: arrays.get(f"{number}/{name}") for name in _STORED}
            chunks.append(Cells(labels=labels, width=width, **held))
        return cls(chunks)

    def check(self, labels: int | None) -> None:
        """Kernels trust these arrays, and they may have come from a file."""
        for chunk in self.chunks:
            indices, indptr, cells = chunk.indices, chunk.indptr, (len(chunk.scores),)
            sound = (
                chunk.labels == labels
                and type(chunk.labels) is type(chunk.width) is int
                and len(chunk) > 0
                and chunk.width in (0, labels)
                and (chunk.truth.dtype, chunk.truth.shape, chunk.scores.shape)
                == (np.dtype(np.uint8), cells, cells)
                and chunk.truth.max(initial=0) <= 1
                and chunk.scores.dtype in (np.float32, np.float64)
                and (indptr.dtype, indptr.ndim, indptr[0], indptr[-1])
                == (np.dtype(np.int64), 1, 0, *cells)
                and (np.diff(indptr) >= 0).all()
                and (indices is None) == (chunk.sparse_indptr is None)
                and (indices is None or (indices.shape == cells and indices.dtype in ("i4", "i8")))
                and (indices is None or ((indices >= 0) & (indices < chunk.labels)).all())
                and (
                    chunk.weights is None
                    or (chunk.weights.shape, chunk.weights.dtype)
                    == ((len(chunk),), np.dtype(np.float64))
                )
            )
            expect_sound(
                sound and (chunk.weights is None or are_totals(chunk.weights)), "kept scores"
            )
