"""Confusion counts of the multiclass task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmetrics._engine.checkpoint import Stored, are_totals, expect_sound
from fastmetrics._engine.totals import Key, TotalByLabel
from fastmetrics._families.counts.kernels.multiclass import (
    arg_max,
    arg_max_by_columns,
    count_pairs,
    read_one_hot,
    tabulate_pairs,
)
from fastmetrics._families.counts.kernels.sparse import sparse_arg_max
from fastmetrics._families.counts.operands import (
    Tables,
    check_faults,
    score_values,
    truth_bits,
    truth_rule,
)
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.conversion import sparse_one_hot
from fastmetrics._inputs.labels import NO_COLUMN
from fastmetrics._inputs.rows import Csr, is_half, widen
from fastmetrics._inputs.target import ClassTarget
from fastmetrics._jit.codes import BAD_INDEX, NO_CLASS, NO_PREDICTION, TN
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.limits import MAX_LABELS, PIECE_CELLS
from fastmetrics._support.types import Array

_SAMPLED_ROWS = 4096


class PairCounts:
    """Counts of pairs of class ids."""

    def __init__(self, classes: int, rows: int, weighted: bool, most_threads: int | None) -> None:
        threads = threads_for(most_threads, 16 * rows, Tables.size(classes, weighted=weighted))
        self._tables = Tables(threads, classes, rows, weighted=weighted)
        self._highest = np.zeros(threads, np.int64) - 1
        self._abstention: int | None = None
        # The ids that stand for NaN on each side, and the true id that is ignored.
        self._special: tuple[float, float, int | None] = np.nan, np.nan, None

    def count(self, truth: Array, predicted: Array, weights: Array | None) -> int:
        tables = self._tables.labels, self._tables.tallies, self._highest
        return count_pairs(
            len(self._highest), truth, predicted, *self._special, weights, *tables, self._abstention
        )

    def table(self, classes: int | None) -> Array:
        """`[outcome, class]`, by default up to the highest id."""
        self._tables.by_label[:, :, TN] = 0
        return self._tables.counts(classes or int(self._highest.max()) + 1, TN)


class ClassCounts(PairCounts):
    """Each side of a block becomes a class id a row."""

    def __init__(self, batch: Batch) -> None:
        classes, weighted = batch.space.width or _guess_classes(batch), batch.weights is not None
        super().__init__(classes, batch.rows, weighted, batch.options.threads)
        assert isinstance(batch.target, ClassTarget)
        no_truth = np.nan if batch.truth.is_vector else float(NO_CLASS)
        no_guess = np.nan if batch.scores.is_vector else float(NO_CLASS)
        self._batch, self._special = batch, (no_truth, no_guess, batch.target.ignored_id)
        self.on_pairs: Callable[[Array, Array, Array | None], None] | None = None

    def add(self, block: Block) -> None:
        in_place = _is_read_in_place(block.truth) and (
            _is_read_in_place(block.scores) or _lies_by_columns(block.scores)
        )
        for run in [block] if in_place else block.runs():
            truth, predicted = _true_ids(self._batch, run), _predicted_ids(self._batch, run)
            self._abstention = NO_PREDICTION if isinstance(run.scores, Csr) else None
            faults = self.count(truth, predicted, run.weights)
            check_faults(self._batch, run, faults)
            if faults & BAD_INDEX and self._batch.space.width is None:
                self._count_beyond_tables(truth, predicted, run.weights)
            for start in range(0, len(truth), PIECE_CELLS) if self.on_pairs else ():
                rows = slice(start, start + PIECE_CELLS)
                true, guess = _counted_pairs(self._batch, truth[rows], predicted[rows])
                kept, weights = guess >= 0, None if run.weights is None else run.weights[rows]
                assert self.on_pairs is not None
                self.on_pairs(true[kept], guess[kept], None if weights is None else weights[kept])

    def counts(self) -> Array:
        return self.table(self._batch.space.width)

    def _count_beyond_tables(self, truth: Array, predicted: Array, weights: Array | None) -> None:
        """Grow the tables for the valid rows that the kernel had no room for, and count those."""
        counted_below, ignored = self._tables.labels, self._batch.target.marker
        for start in range(0, len(truth), PIECE_CELLS):
            true, guess = (ids[start : start + PIECE_CELLS] for ids in (truth, predicted))
            larger = np.maximum(true, guess, dtype=np.float64)
            kept = true != (np.nan if ignored is None else np.float64(ignored))
            rows = np.flatnonzero((larger >= counted_below) & kept)
            needed = int(larger[rows].max(initial=0)) + 1
            if needed > self._tables.labels:
                classes = min(MAX_LABELS, max(needed, 2 * self._tables.labels))
                self._tables = self._tables.widened(classes, self._batch.rows)
            self.count(true[rows], guess[rows], None if weights is None else weights[start + rows])


def _true_ids(batch: Batch, block: Block) -> Array:
    truth, ignore_index = block.truth, batch.target.marker
    if isinstance(truth, Csr):
        return sparse_one_hot(truth, ignore_index, block.omit_nan)
    if truth.shape[1] == 1:
        return _id_vector(truth)
    ids, threads = np.empty(len(truth), np.int32), threads_for(batch.options.threads, truth.nbytes)
    rule = truth_rule(truth.dtype, ignore_index, block.omit_nan)
    read_one_hot(threads, truth_bits(truth).ravel(), rule, truth.shape[1], ids)
    return ids


def _predicted_ids(batch: Batch, block: Block) -> Array:
    scores, classes = block.scores, batch.scores.columns
    if not isinstance(scores, Csr) and classes == 1:
        return _id_vector(scores)
    ids = np.empty(len(scores), np.int32)
    if isinstance(scores, Csr):
        threads = threads_for(batch.options.threads, 8 * scores.data.nbytes, 8 * classes)
        values = scores.data if scores.ranks is None else -scores.ranks
        sums = np.zeros((threads, classes + SPARE), values.dtype)
        if sparse_arg_max(
            threads, scores.indptr, scores.indices, values, classes, sums, ids, NO_PREDICTION
        ):
            scores.check_indices()
    elif _lies_by_columns(scores):
        arg_max_by_columns(
            threads_for(batch.options.threads, scores.nbytes), *score_values(scores.T), ids
        )
    else:
        values, half = score_values(scores)
        arg_max(
            threads_for(batch.options.threads, scores.nbytes), values.ravel(), half, classes, ids
        )
    return ids


def class_pairs(batch: Batch, block: Block) -> Array:
    """`[true or predicted, row]` of a block that is known to be valid; -1 for a row left out.

    A row without a prediction has NO_PREDICTION.
    """
    return _counted_pairs(batch, _true_ids(batch, block), _predicted_ids(batch, block))


def _counted_pairs(batch: Batch, truth: Array, predicted: Array) -> Array:
    pairs = np.array([truth, predicted], np.float64)
    is_answered = (pairs[1] >= 0) | (pairs[1] == NO_PREDICTION)
    kept = (pairs[0] >= 0) & is_answered & (pairs[0] != batch.target.marker)
    return np.where(kept, pairs, -1).astype(np.int32)


def _guess_classes(batch: Batch) -> int:
    """Room for the ids at the start, with a margin, which spares a pass to find the largest."""
    heads = [side.read(0, min(side.rows, _SAMPLED_ROWS)) for side in (batch.truth, batch.scores)]
    largest = max(float(np.fmax.reduce(_id_vector(dense(head)), initial=0)) for head in heads)
    return int(min(1.25 * largest + 64, MAX_LABELS, batch.rows + _SAMPLED_ROWS))


def _is_read_in_place(side: Array | Csr) -> bool:
    if isinstance(side, Csr):
        return True
    return side.flags.c_contiguous and not (side.shape[1] == 1 and is_half(side.dtype))


def _lies_by_columns(side: Array | Csr) -> bool:
    """As an image's channels do."""
    return (
        not isinstance(side, Csr)
        and side.shape[1] > 1
        and len(side) >= 64
        and side.strides[0] == side.itemsize
    )


def _id_vector(column: Array) -> Array:
    return score_values(widen(column))[0].ravel()


def count_table(
    truth: Array, predicted: Array, weights: Array | None, positions: Array, size: int
) -> Array:
    """`[true, predicted]`. `positions` has each class's row and column, or -1 to leave it out."""
    threads = threads_for(None, 16 * len(truth), 8 * size * size)
    tables = np.zeros((threads, size * size + SPARE), np.int64 if weights is None else np.float64)
    tabulate_pairs(threads, truth, predicted, weights, positions, size, tables)
    return (tables.sum(axis=0) if threads > 1 else tables[0])[: size * size].reshape(size, size)


# How often each class was taken for each other. Only the pairs that occur take room.

PAIRS: "Key[PairSums]" = Key("class_pairs")
_CELLS_PER_ROW = 2  # a table of all pairs is quicker than sorting the rows, up to this size


@dataclass
class PairSums(TotalByLabel):
    kind: ClassVar[str] = "pair_sums"
    true: Array
    predicted: Array
    amounts: Array  # int64, or float64 with weights

    @classmethod
    def of_rows(cls, true: Array, predicted: Array, weights: Array | None) -> Self:
        """In the order of the true class, and then of the predicted one. Ids are valid integers."""
        size = int(max(true.max(initial=0), predicted.max(initial=0))) + 1
        is_counted = weights is not None and weights.dtype.kind == "i"
        if size * size <= _CELLS_PER_ROW * len(true) and not is_counted:
            table = count_table(true, predicted, weights, np.arange(size), size).ravel()
            pairs = np.flatnonzero(table)
            return cls(*np.divmod(pairs, size), table[pairs])
        pairs, places = np.unique(true.astype(np.int64) * size + predicted, return_inverse=True)
        amounts = np.bincount(places, weights, len(pairs))
        amounts = amounts.astype(np.int64 if weights is None else weights.dtype)
        return cls(*np.divmod(pairs[amounts > 0], size), amounts[amounts > 0])

    @property
    def size(self) -> int:
        return 3 * len(self.amounts)

    @property
    def weight(self) -> float:
        return 0.0  # that of the counts covers it

    def among(self, columns: Array, width: int) -> Self:
        true, predicted = columns[self.true], columns[self.predicted]
        kept = (true != NO_COLUMN) & (predicted != NO_COLUMN)
        return self.of_rows(true[kept], predicted[kept], self.amounts[kept])

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        columns = zip(*(total.to_arrays().values() for total in totals), strict=True)
        return totals[0] if len(totals) == 1 else cls.of_rows(*map(np.concatenate, columns))

    def to_arrays(self) -> dict[str, Array]:
        return {"true": self.true, "predicted": self.predicted, "amounts": self.amounts}

    @classmethod
    def restore(cls, stored: Stored, classes: int) -> Self:
        arrays = stored.arrays(PAIRS, cls)
        ids, amounts = np.array([arrays["true"], arrays["predicted"]]), arrays["amounts"]
        are_ids = ids.dtype == np.int64 and ((ids >= 0) & (ids < classes)).all()
        expect_sound(
            are_ids
            and ids.shape == (2, len(amounts))
            and amounts.ndim == 1
            and are_totals(amounts),
            PAIRS,
        )
        return cls.of_rows(ids[0], ids[1], amounts)
