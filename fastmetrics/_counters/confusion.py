"""Confusion counts by label, and the means of ratios by row, from one pass."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics._counters.classes import ClassCounter
from fastmetrics._counters.labels import DenseCounter, SparseCounter
from fastmetrics._counters.plain import plain_pieces
from fastmetrics._counters.top import decide_top
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.threshold import parse_threshold
from fastmetrics._kernels.codes import FN, FP, TN
from fastmetrics._plan import Plan
from fastmetrics._statistics.counts import Cells
from fastmetrics._statistics.parts import LabelSums, Part, Sums
from fastmetrics._statistics.rows import sum_rows
from fastmetrics._statistics.state import COUNTS
from fastmetrics._types import MULTICLASS, MULTILABEL, Array

_ROWS_AT_ONCE = 1 << 16


def _for_decisions(batch: Batch) -> Batch:
    """The batch as counters see it once `decide_top` has made its cells plain decisions."""
    ignored = 0 if batch.options.ignore_index == 0 and batch.task != MULTICLASS else None
    return replace(
        batch,
        truth=replace(batch.truth, sparse=batch.scores.sparse),
        task=MULTILABEL,
        options=replace(batch.options, ignore_index=ignored),
        threshold=parse_threshold(0.5, strict=False, from_logits=False),
    )


def _label_counter(batch: Batch) -> SparseCounter | DenseCounter:
    return (SparseCounter if batch.truth.sparse and batch.scores.sparse else DenseCounter)(batch)


class ConfusionMeter:
    def __init__(self, batch: Batch, plan: Plan) -> None:
        self._given = batch
        self._ratios = plan.row_ratios if batch.task == MULTILABEL else {}
        self._row_sums = {name: np.zeros(4) for name in self._ratios}
        if batch.options.top_k:
            batch = _for_decisions(batch)
        self._batch = batch
        self._counter = ClassCounter(batch) if batch.task == MULTICLASS else _label_counter(batch)

    def add(self, block: Block) -> None:
        k, threads = self._given.options.top_k, self._given.options.threads
        if k is None:
            self._count(block)
            return
        rows = piece_rows(k if self._given.scores.sparse else self._given.scores.columns // 8)
        for piece in plain_pieces(self._given, block, rows):
            self._count(decide_top(piece, k, threads))

    def _count(self, block: Block) -> None:
        if not self._ratios:
            self._counter.add(block)
            return
        assert not isinstance(self._counter, ClassCounter)
        for piece in block.split(_ROWS_AT_ONCE):
            row_counts = self._counter.add(piece, by_row=True)
            assert row_counts is not None
            self._add_rows(row_counts, piece.weights)

    def _add_rows(self, row_counts: Array, weights: Array | None) -> None:
        batch = self._batch
        if batch.unlisted_labels and batch.options.ignore_index != 0:
            row_counts[FP if batch.threshold.predicts_absent[0] else TN] += batch.unlisted_labels
        kept = row_counts.any(axis=0)
        if not kept.all():
            row_counts, weights = row_counts[:, kept], None if weights is None else weights[kept]
        cells = Cells(*row_counts.astype(np.float64))
        for name, ratio in self._ratios.items():
            self._row_sums[name] += sum_rows(ratio(cells), weights).values

    def parts(self) -> dict[str, Part]:
        table, rest = self._counter.counts(), None
        if self._batch.labels is None:
            rest = np.zeros(4, table.dtype)
            with np.errstate(over="ignore"):
                rest[TN] = table[FN:].sum()
        parts: dict[str, Part] = {name: Sums(sums) for name, sums in self._row_sums.items()}
        parts[COUNTS] = LabelSums(table, rest)
        return parts


def count_each_row(batch: Batch) -> Array:
    """`[outcome, row]` of a multilabel batch that is decided by a threshold."""
    counter = _label_counter(batch)
    pieces = (piece for block in batch.blocks() for piece in block.split(_ROWS_AT_ONCE))
    counted: list[Any] = [counter.add(piece, by_row=True) for piece in pieces]
    return np.concatenate(counted, axis=1, dtype=np.int64)
