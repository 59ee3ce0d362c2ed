"""Copies of cells, for metrics that must see them all before they can count any."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastmetrics._engine.checkpoint import are_totals, expect_sound
from fastmetrics._engine.totals import State
from fastmetrics._families.ranking.formulas import Ranking, series_to_draw
from fastmetrics._families.ranking.kernels.scores import REACH, bin_series, sum_histograms
from fastmetrics._families.ranking.series import series_of, shares_of
from fastmetrics._inputs.arguments import make_batch
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Cells
from fastmetrics._inputs.matrix import from_array, from_csr
from fastmetrics._inputs.options import Options, parse_options
from fastmetrics._inputs.rows import Csr
from fastmetrics._jit.threads import threads_for
from fastmetrics._support.arrays import check_finite, divide, offsets, unit_for
from fastmetrics._support.types import MULTICLASS, Array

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


# The cells that a stream has kept, as a batch that can be read again.


def batch_of(kept: Kept, state: State, options: Options) -> Batch:
    labels, is_sparse = state.space.width or 1, any(c.indices is not None for c in kept.chunks)
    cells = join([_listed(chunk) if is_sparse else chunk for chunk in kept.chunks])
    if cells.indices is None:
        truth, scores = (
            from_array(side.reshape(-1, labels), "the kept cells")
            for side in (cells.truth, cells.scores)
        )
    else:
        truth, scores = (
            from_csr(
                Csr(
                    cells.indptr,
                    cells.indices,
                    side,
                    labels,
                    side is cells.truth,
                    "the kept cells",
                    is_lists=True,
                )
            )
            for side in (cells.truth, cells.scores)
        )
    given = parse_options(
        task=state.target.task,
        strict=options.threshold.strict,
        from_logits=options.from_logits,
        ignore_index=None if state.target.task == MULTICLASS else state.target.ignored[:1],
        nan_policy="omit" if np.isnan(cells.scores.min(initial=0)) else "raise",
        threads=options.threads,
    )
    return make_batch(truth, scores, cells.weights, given)


def _listed(cells: Cells) -> Cells:
    if cells.indices is not None:
        return cells
    indices = np.tile(np.arange(cells.labels, dtype=np.int32), len(cells))
    return replace(cells, indices=indices, sparse_indptr=cells.indptr)


# AUC and average precision from histograms, with bounds that hold for any order within a bin.

_ROUNDING = 1e-12
_TILE_ROWS = 1 << 13


def upper_edges(bins: int, from_logits: bool) -> Array:
    """Saved histograms rest on these, so they must never change."""
    edges = np.linspace(-REACH, REACH, bins + 1)[1:-1]
    return np.append(edges if from_logits else 1 / (1 + np.exp(-edges)), np.inf)


def count_bins(chunks: Iterable[Cells], table: Array, options: Options) -> int:
    """Add to `table[label, 2 * bin + true]`. Returns fault flags."""
    from_logits, faults = options.from_logits, 0
    edges = upper_edges(table.shape[1] // 2, from_logits)
    for cells in chunks:
        for labels, spans, weights, sides in series_of(cells, False, _TILE_ROWS, options.threads):
            shares = shares_of(spans, options.threads)
            faults |= bin_series(
                len(shares) - 1,
                shares,
                *sides,
                weights,
                spans,
                edges,
                int(from_logits),
                table[labels],
            )
        if cells.indices is not None:
            absent = cells.absent_by_label(np.bincount(cells.indices, minlength=len(table)))
            table[:, 2 * np.searchsorted(edges, cells.absent_score)] += absent.astype(table.dtype)
    return faults


def rank_histograms(table: Array, most_threads: int | None) -> Ranking:
    """`table[2 * bin + true, label]`."""
    unit, sums = unit_for(table), np.empty((7, table.shape[1]))
    sum_histograms(threads_for(most_threads, 8 * table.nbytes), table.T, unit, sums)
    positives, pairs = sums[0], sums[0] * sums[1]
    lowest, open_pairs = 1 - divide(sums[2], pairs), divide(sums[3], pairs)
    found = np.array(
        [[lowest + open_pairs / 2, lowest, lowest + open_pairs], divide(sums[4:], positives)]
    )
    auc, precision = np.clip(found + np.array([[0], [-_ROUNDING], [_ROUNDING]]), 0, 1)
    drawn = {
        label: table[::-1, label].reshape(-1, 2).T[::-1].cumsum(axis=1, dtype=np.float64)
        for label in series_to_draw(auc[0])
    }
    with np.errstate(over="ignore"):
        support = check_finite(positives / unit).astype(table.dtype)
    return Ranking(support, {"roc_auc": auc, "average_precision": precision}, False, drawn.copy)
