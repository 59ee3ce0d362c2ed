"""Confusion counts of the multiclass task."""

import numpy as np

from fastmetrics._counters.operands import (
    check_faults,
    score_values,
    sparse_one_hot,
    truth_bits,
    truth_rule,
)
from fastmetrics._counters.tables import SPARE, Tables
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.csr import Csr
from fastmetrics._inputs.dtypes import is_half, widen
from fastmetrics._kernels.classes import arg_max, count_pairs, read_one_hot
from fastmetrics._kernels.codes import BAD_INDEX, NO_CLASS, TN
from fastmetrics._kernels.sparse import sparse_arg_max
from fastmetrics._kernels.threads import plan_parts
from fastmetrics._limits import MAX_LABELS, PIECE_CELLS
from fastmetrics._types import Array

_SAMPLED_ROWS = 4096


class ClassCounter:
    """Each side becomes a class id a row, and the pairs are counted."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._threads = batch, batch.options.threads
        classes, rows = batch.labels or _guess_classes(batch), batch.truth.rows
        weighted = batch.weights is not None
        parts = plan_parts(self._threads, 16 * rows, Tables.size(classes, weighted=weighted))
        self._tables = Tables(parts, classes, rows, weighted=weighted)
        self._highest = np.full(parts, -1)

    def add(self, block: Block) -> None:
        in_place = all(map(_is_read_in_place, (block.truth, block.scores)))
        for piece in [block] if in_place else block.pieces():
            truth, predicted = _true_ids(self._batch, piece), _predicted_ids(self._batch, piece)
            faults = self._count(truth, predicted, piece.weights)
            check_faults(self._batch, piece, faults)
            if faults & BAD_INDEX and self._batch.labels is None:
                self._count_beyond_tables(truth, predicted, piece.weights)

    def counts(self) -> Array:
        self._tables.by_label[:, :, TN] = 0
        return self._tables.counts(self._batch.labels or int(self._highest.max()) + 1, TN)

    def _count(self, truth: Array, predicted: Array, weights: Array | None) -> int:
        batch = self._batch
        return count_pairs(
            len(self._highest),
            *(truth, predicted),
            float(NO_CLASS) if batch.truth.columns > 1 else np.nan,
            float(NO_CLASS) if batch.scores.columns > 1 else np.nan,
            *(batch.ignored_id, weights, self._tables.labels, self._tables.slots, self._highest),
        )

    def _count_beyond_tables(self, truth: Array, predicted: Array, weights: Array | None) -> None:
        """Grow the tables for the valid rows that the kernel had no room for, and count those."""
        counted_below, ignored = self._tables.labels, self._batch.options.ignore_index
        for start in range(0, len(truth), PIECE_CELLS):
            true, guess = (ids[start : start + PIECE_CELLS] for ids in (truth, predicted))
            larger = np.maximum(true, guess, dtype=np.float64)
            kept = true != (np.nan if ignored is None else np.float64(ignored))
            rows = np.flatnonzero((larger >= counted_below) & kept)
            needed = int(larger[rows].max(initial=0)) + 1
            if needed > self._tables.labels:
                classes = min(MAX_LABELS, max(needed, 2 * self._tables.labels))
                self._tables = self._tables.widened(classes, self._batch.truth.rows)
            self._count(true[rows], guess[rows], None if weights is None else weights[start + rows])


def _true_ids(batch: Batch, block: Block) -> Array:
    truth, ignore_index = block.truth, batch.options.ignore_index
    if isinstance(truth, Csr):
        return sparse_one_hot(truth, ignore_index, block.omit_nan)
    if truth.shape[1] == 1:
        return _id_vector(truth)
    ids, parts = np.empty(len(truth), np.int32), plan_parts(batch.options.threads, truth.nbytes)
    rule = truth_rule(truth.dtype, ignore_index, block.omit_nan)
    read_one_hot(parts, truth_bits(truth).ravel(), rule, truth.shape[1], ids)
    return ids


def _predicted_ids(batch: Batch, block: Block) -> Array:
    scores, classes = block.scores, batch.scores.columns
    if not isinstance(scores, Csr) and classes == 1:
        return _id_vector(scores)
    ids = np.empty(len(scores), np.int32)
    if isinstance(scores, Csr):
        parts = plan_parts(batch.options.threads, 8 * scores.data.nbytes, 8 * classes)
        values = scores.data if scores.ranks is None else -scores.ranks
        sums = np.zeros((parts, classes + SPARE), values.dtype)
        if sparse_arg_max(parts, scores.indptr, scores.indices, values, classes, sums, ids):
            scores.check_indices()
    else:
        values, half = score_values(scores)
        arg_max(
            plan_parts(batch.options.threads, scores.nbytes), values.ravel(), half, classes, ids
        )
    return ids


def class_pairs(batch: Batch, block: Block) -> Array:
    """`[true or predicted, row]` of a block that is known to be valid; -1 for a row left out."""
    pairs = np.array([_true_ids(batch, block), _predicted_ids(batch, block)], np.float64)
    kept = (pairs >= 0).all(axis=0) & (pairs[0] != batch.options.ignore_index)
    return np.where(kept, pairs, -1).astype(np.int32)


def count_confusions(batch: Batch, lines: Array, size: int) -> Array:
    """`[true, predicted]` of a valid batch, where `lines` has each class's row and column."""
    table = np.zeros(size * size)
    for piece in (piece for block in batch.blocks() for piece in block.pieces()):
        true, predicted = class_pairs(batch, piece)
        weights = (true >= 0) * (1.0 if piece.weights is None else piece.weights)
        table += np.bincount(lines[true] * size + lines[predicted], weights, len(table))
    return table.reshape(size, size)


def _guess_classes(batch: Batch) -> int:
    """Room for the ids at the start, with a margin, which spares a pass to find the largest."""
    heads = [side.read(0, min(side.rows, _SAMPLED_ROWS)) for side in (batch.truth, batch.scores)]
    largest = max(float(np.fmax.reduce(_id_vector(dense(head)), initial=0)) for head in heads)
    return int(min(1.25 * largest + 64, MAX_LABELS, batch.truth.rows + _SAMPLED_ROWS))


def _is_read_in_place(side: Array | Csr) -> bool:
    if isinstance(side, Csr):
        return True
    return side.flags.c_contiguous and not (side.shape[1] == 1 and is_half(side.dtype))


def _id_vector(column: Array) -> Array:
    return score_values(widen(column))[0].ravel()
