"""Cells in the one form that ranking, selection and losses read, and a store of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastmetrics._statistics.parts import check_totals
from fastmetrics._types import Array

_CHUNK_CELLS = 1 << 22
_STORED = ("truth", "scores", "weights", "indices", "sparse_indptr")


@dataclass
class Plain:
    """Flat, contiguous cells, row after row. A NaN score marks a cell that is left out.

    Every row has a weight above 0 and a cell that counts. Sparse rows list their scored cells in
    order, then from `scored_stops` the others that matter. A cell not listed is false and scores 0.
    """

    truth: Array  # uint8
    scores: Array  # float32 or float64
    weights: Array | None
    labels: int
    width: int  # labels that a row can lack: all, if renumbered; none, if false cells are ignored
    indices: Array | None = None
    sparse_indptr: Array | None = None
    scored_stops: Array | None = None

    def __len__(self) -> int:
        if self.sparse_indptr is None:
            return len(self.scores) // self.labels
        return len(self.sparse_indptr) - 1

    @cached_property
    def indptr(self) -> Array:
        if self.sparse_indptr is None:
            return np.arange(0, len(self.scores) + 1, self.labels)
        return self.sparse_indptr

    @property
    def stops(self) -> Array:
        return self.indptr[1:] if self.scored_stops is None else self.scored_stops

    def absent(self) -> Array:
        """How many cells each row has besides those listed."""
        return np.maximum(0, self.width - np.diff(self.indptr))

    def labels_of(self, entries: Array) -> Array:
        if self.indices is not None:
            return self.indices[entries]
        return entries - entries // self.labels * self.labels  # NumPy vectorizes this, and not %

    def entry_weights(self) -> Array | None:
        return None if self.weights is None else self.weights.repeat(np.diff(self.indptr))

    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def runs(self, cells: int) -> Iterator["Plain"]:
        """Dense rows, about so many cells at a time. Sparse rows come whole."""
        if self.indices is not None:
            yield self
            return
        step = max(1, cells // self.labels)
        for start in range(0, len(self), step):
            own = slice(start * self.labels, (start + step) * self.labels)
            weights = None if self.weights is None else self.weights[start : start + step]
            yield replace(self, truth=self.truth[own], scores=self.scores[own], weights=weights)

    def only_rows(self, kept: Array) -> "Plain":
        lengths = np.diff(self.indptr)
        cells, weights = kept.repeat(lengths), None if self.weights is None else self.weights[kept]
        fewer = replace(self, truth=self.truth[cells], scores=self.scores[cells], weights=weights)
        if self.indices is not None:
            fewer.indices, fewer.sparse_indptr = self.indices[cells], offsets(lengths[kept])
            fewer.scored_stops = fewer.sparse_indptr[:-1] + (self.stops - self.indptr[:-1])[kept]
        return fewer


def offsets(lengths: Array) -> Array:
    """Where each of these lengths starts, end to end, and where the last one stops."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def join(chunks: Sequence[Plain]) -> Plain:
    """A copy of chunks that are all dense or all sparse, without `scored_stops`."""
    first, weights = chunks[0], None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate(
            [np.ones(len(c)) if c.weights is None else c.weights for c in chunks]
        )
    truth = np.concatenate([chunk.truth for chunk in chunks])
    scores = np.concatenate([chunk.scores for chunk in chunks])
    joined = Plain(truth, scores, weights, first.labels, first.width)
    if first.indices is not None:
        joined.indices = np.concatenate([c.indices for c in chunks if c.indices is not None])
        joined.sparse_indptr = offsets(np.concatenate([np.diff(c.indptr) for c in chunks]))
    return joined


@dataclass(slots=True)
class Kept:
    """Copies of cells, for metrics that must see them all before they can count any."""

    chunks: list[Plain]

    @property
    def size(self) -> int:
        return sum(len(chunk.scores) + len(chunk) for chunk in self.chunks)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Small chunks are joined, since each costs a visit to every label."""
        chunks: list[Plain] = []
        waiting: dict[bool, tuple[list[Plain], int]] = {}
        for chunk in (chunk for part in parts for chunk in part.chunks):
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
            chunks.append(Plain(labels=labels, width=width, **held))
        return cls(chunks)

    def check(self, labels: int | None) -> None:
        """Kernels trust these arrays, and they may have come from a file."""
        for chunk in self.chunks:
            indices, indptr, cells = chunk.indices, chunk.indptr, (len(chunk.scores),)
            sound = (
                chunk.labels == labels
                and chunk.width in (0, labels)
                and (chunk.truth.dtype, chunk.truth.shape, chunk.scores.shape)
                == (np.dtype(np.uint8), cells, cells)
                and chunk.scores.dtype in (np.float32, np.float64)
                and (indptr.dtype, indptr.ndim, indptr[0], indptr[-1])
                == (np.dtype(np.int64), 1, 0, *cells)
                and (np.diff(indptr) >= 0).all()
                and (indices is None) == (chunk.sparse_indptr is None)
                and (indices is None or (indices.shape == cells and indices.dtype.kind == "i"))
                and (indices is None or ((indices >= 0) & (indices < chunk.labels)).all())
                and (chunk.weights is None or chunk.weights.shape == (len(chunk),))
            )
            if not sound:
                raise ValueError("the kept scores do not form a matrix")
            if chunk.weights is not None:
                check_totals(chunk.weights)
