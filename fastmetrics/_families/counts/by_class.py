"""Count rows that have one true class and predict at most one.

Each side of a block is first reduced to one id a row, so one kernel counts every form of input, and
memory is linear in the classes. A row without a prediction is a false negative of its true class
and no false positive of any, and it is in no pair of the confusion matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastmetrics._engine.checkpoint import Stored, are_totals, expect_sound
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.totals import Key, LabelSums, TotalByLabel, Totals
from fastmetrics._families.counts.averages import unseen_class
from fastmetrics._families.counts.by_label import SPARSE_COST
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
from fastmetrics._families.counts.views import COUNTS
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.conversion import sparse_one_hot
from fastmetrics._inputs.labels import NO_COLUMN
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, is_half, widen
from fastmetrics._inputs.target import ClassTarget
from fastmetrics._jit.codes import BAD_INDEX, NO_CLASS, NO_PREDICTION, TN
from fastmetrics._jit.threads import SPARE, threads_for
from fastmetrics._support.limits import MAX_LABELS, PIECE_CELLS
from fastmetrics._support.types import Array

PAIRS: "Key[PairSums]" = Key("class_pairs")

_BYTES_PER_NUMBER = 8
_BYTES_PER_PAIR = 2 * _BYTES_PER_NUMBER
# Without `num_classes`, tables are sized by the ids of the first rows, with some room to spare.
_SAMPLED_ROWS = 4096
_SPARE_FACTOR = 1.25
_SPARE_CLASSES = 64
# The fewest rows that are worth reading by columns.
_FEWEST_COLUMN_ROWS = 64
# With up to so many cells a row, a table of all pairs is quicker than sorting the rows.
_CELLS_PER_ROW = 2


# One id a row.


def class_pairs(batch: Batch, block: Block) -> Array:
    """Return the ids of a block that is known to be valid, as `[true or predicted, row]`.

    A row that is left out has -1 for both. One without a prediction predicts NO_PREDICTION.
    """
    return _counted_pairs(batch, _true_ids(batch, block), _predicted_ids(batch, block))


def _counted_pairs(batch: Batch, truth: Array, predicted: Array) -> Array:
    pairs = np.array([truth, predicted], np.float64)
    true, guess = pairs
    has_truth = (true >= 0) & (true != batch.target.marker)
    has_scores = (guess >= 0) | (guess == NO_PREDICTION)
    return np.where(has_truth & has_scores, pairs, -1).astype(np.int32)


def _true_ids(batch: Batch, block: Block) -> Array:
    """Return the true id of each row, unchecked. A one-hot row may get a negative code."""
    truth = block.truth
    marker = batch.target.marker
    if isinstance(truth, Csr):
        return sparse_one_hot(truth, marker, block.omit_nan)
    if truth.shape[1] == 1:
        return _id_vector(truth)
    ids = np.empty(len(truth), np.int32)
    read_one_hot(
        threads_for(batch.options.threads, truth.nbytes),
        truth=truth_bits(truth).ravel(),
        truth_rule=truth_rule(truth.dtype, marker, block.omit_nan),
        classes=truth.shape[1],
        ids=ids,
    )
    return ids


def _predicted_ids(batch: Batch, block: Block) -> Array:
    """Return the predicted id of each row, unchecked. A row of scores may get a negative code."""
    scores = block.scores
    classes = batch.scores.columns
    if isinstance(scores, Csr):
        return _best_stored(scores, classes, batch.options.threads)
    if classes == 1:
        return _id_vector(scores)

    ids = np.empty(len(scores), np.int32)
    threads = threads_for(batch.options.threads, scores.nbytes)
    values, half_infinity = score_values(scores)
    if _lies_by_columns(scores):
        arg_max_by_columns(threads, scores=values.T, half_infinity=half_infinity, ids=ids)
    else:
        arg_max(
            threads, scores=values.ravel(), half_infinity=half_infinity, classes=classes, ids=ids
        )
    return ids


def _best_stored(scores: Csr, classes: int, most_threads: int | None) -> Array:
    """Return each row's best class among those that it stores, or NO_PREDICTION if it has none."""
    work = SPARSE_COST * scores.data.nbytes
    threads = threads_for(most_threads, work, _BYTES_PER_NUMBER * classes)
    values = scores.data if scores.ranks is None else -scores.ranks
    ids = np.empty(len(scores), np.int32)
    faults = sparse_arg_max(
        threads,
        indptr=scores.indptr,
        indices=scores.indices,
        scores=values,
        classes=classes,
        sums=np.zeros((threads, classes + SPARE), values.dtype),
        ids=ids,
        if_empty=NO_PREDICTION,
    )
    if faults:
        scores.check_indices()
    return ids


def _id_vector(column: Array) -> Array:
    values, _ = score_values(widen(column))
    return values.ravel()


def _is_read_in_place(side: Rows) -> bool:
    """Return whether ids can be taken from a side row by row, without a copy of it."""
    if isinstance(side, Csr):
        return True
    needs_widening = side.shape[1] == 1 and is_half(side.dtype)
    return side.flags.c_contiguous and not needs_widening


def _lies_by_columns(side: Rows) -> bool:
    """Return whether each class's scores are contiguous, as an image's channels are."""
    if isinstance(side, Csr) or side.shape[1] == 1:
        return False
    return len(side) >= _FEWEST_COLUMN_ROWS and side.strides[0] == side.itemsize


# The counts of each class.


class SpecialIds(NamedTuple):
    """The values among ids that are no class to count. `count_pairs` describes each."""

    true_nan: float = np.nan
    predicted_nan: float = np.nan
    ignored: int | None = None
    abstention: int | None = None


_NO_SPECIAL_IDS = SpecialIds()


class PairCounts:
    """Adds up the outcomes of each class, from a true and a predicted id for each of some rows."""

    def __init__(self, classes: int, rows: int, weighted: bool, most_threads: int | None) -> None:
        table_size = Tables.size(classes, weighted=weighted)
        self._threads = threads_for(most_threads, _BYTES_PER_PAIR * rows, table_size)
        self._rows = rows
        self._tables = Tables(self._threads, classes, rows, weighted=weighted)
        self._highest = np.zeros(self._threads, np.int64) - 1

    @property
    def classes(self) -> int:
        """The number of classes that it has room for."""
        return self._tables.labels

    def make_room(self, classes: int) -> None:
        """Grow to at least so many classes. It at least doubles, so that growing stays rare."""
        if classes > self.classes:
            doubled = min(MAX_LABELS, max(classes, 2 * self.classes))
            self._tables = self._tables.widened(doubled, self._rows)

    def count(
        self,
        truth: Array,
        predicted: Array,
        weights: Array | None,
        special: SpecialIds = _NO_SPECIAL_IDS,
    ) -> int:
        """Count the rows whose ids it has room for, and return the flags of the others."""
        return count_pairs(
            self._threads,
            truth=truth,
            predicted=predicted,
            true_nan=special.true_nan,
            predicted_nan=special.predicted_nan,
            ignored=special.ignored,
            weights=weights,
            classes=self._tables.labels,
            tables=self._tables.tallies,
            highest=self._highest,
            abstention=special.abstention,
        )

    def table(self, classes: int | None) -> Array:
        """Return the counts as `[outcome, class]`, of so many classes or up to the highest id."""
        self._tables.by_label[:, :, TN] = 0  # The kernel leaves rubbish there.
        return self._tables.counts(classes or int(self._highest.max()) + 1, unseen=TN)


class ClassCounter:
    """The accumulator of a batch whose rows predict their best class."""

    def __init__(self, batch: Batch) -> None:
        assert isinstance(batch.target, ClassTarget)
        self._batch = batch
        self._counts = PairCounts(
            classes=batch.space.width or _guess_classes(batch),
            rows=batch.rows,
            weighted=batch.weights is not None,
            most_threads=batch.options.threads,
        )
        # Only ids that are taken from a matrix are codes. In the caller's own, those are errors.
        self._special = SpecialIds(
            true_nan=np.nan if batch.truth.is_vector else float(NO_CLASS),
            predicted_nan=np.nan if batch.scores.is_vector else float(NO_CLASS),
            ignored=batch.target.ignored_id,
        )

    def add(self, piece: Piece) -> None:
        """Take in some more rows: all at once if that copies nothing, and else in runs."""
        block = piece.block
        reads_scores = _is_read_in_place(block.scores) or _lies_by_columns(block.scores)
        runs = [block] if reads_scores and _is_read_in_place(block.truth) else block.runs()
        for run in runs:
            self._add_ids(run, _true_ids(self._batch, run), _predicted_ids(self._batch, run))

    def label_sums(self) -> LabelSums:
        """Return the counts so far, with those of any class that a later batch may add."""
        space = self._batch.space
        table = self._counts.table(space.width)
        may_grow = space.width is None or space.is_open
        return LabelSums(table, unseen_class(table) if may_grow else None)

    def totals(self) -> Totals:
        """Return the counts, by name."""
        return {COUNTS: self.label_sums()}

    def _add_ids(self, block: Block, truth: Array, predicted: Array) -> None:
        """Count the ids that were taken from a block, and raise for its first bad value."""
        special = self._special
        if isinstance(block.scores, Csr):
            special = special._replace(abstention=NO_PREDICTION)
        faults = self._counts.count(truth, predicted, block.weights, special)
        check_faults(self._batch, block, faults)
        if faults & BAD_INDEX and self._batch.space.width is None:
            self._count_beyond_tables(truth, predicted, block.weights)

    def _count_beyond_tables(self, truth: Array, predicted: Array, weights: Array | None) -> None:
        """Grow the tables for the valid rows that the kernel had no room for, and count those."""
        counted_below = self._counts.classes
        marker = self._batch.target.marker
        for start in range(0, len(truth), PIECE_CELLS):
            true = truth[start : start + PIECE_CELLS]
            guess = predicted[start : start + PIECE_CELLS]
            larger = np.maximum(true, guess, dtype=np.float64)
            is_beyond = larger >= counted_below
            if marker is not None:
                is_beyond &= true != np.float64(marker)
            rows = np.flatnonzero(is_beyond)
            self._counts.make_room(int(larger[rows].max(initial=0)) + 1)
            their_weights = None if weights is None else weights[start + rows]
            self._counts.count(true[rows], guess[rows], their_weights, self._special)


def _guess_classes(batch: Batch) -> int:
    """Return room for the ids of the first rows and more, which spares a pass for the largest."""
    largest = 0.0
    for side in (batch.truth, batch.scores):
        first_rows = dense(side.read(0, min(side.rows, _SAMPLED_ROWS)))
        largest = max(largest, float(np.fmax.reduce(_id_vector(first_rows), initial=0)))
    with_spare = _SPARE_FACTOR * largest + _SPARE_CLASSES
    return int(min(with_spare, MAX_LABELS, batch.rows + _SAMPLED_ROWS))


# The confusion matrix.


class ClassPairCounter(ClassCounter):
    """A `ClassCounter` that also keeps how often each class was taken for each other."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        no_ids = np.empty(0, np.int64)
        no_amounts = np.empty(0, np.int64 if batch.weights is None else np.float64)
        # The first is a sum, into which the others are merged once they are as large.
        self._pairs = [PairSums(no_ids, no_ids, no_amounts)]

    def totals(self) -> Totals:
        """Return the counts and the pairs, by name."""
        return {PAIRS: PairSums.merge(self._pairs), **super().totals()}

    def _add_ids(self, block: Block, truth: Array, predicted: Array) -> None:
        super()._add_ids(block, truth, predicted)
        for start in range(0, len(truth), PIECE_CELLS):
            rows = slice(start, start + PIECE_CELLS)
            true, guess = _counted_pairs(self._batch, truth[rows], predicted[rows])
            is_pair = guess >= 0
            weights = None if block.weights is None else block.weights[rows][is_pair]
            self._pairs.append(PairSums.of_rows(true[is_pair], guess[is_pair], weights))
            if sum(pairs.size for pairs in self._pairs) > 2 * self._pairs[0].size:
                self._pairs = [PairSums.merge(self._pairs)]


def count_table(
    truth: Array, predicted: Array, weights: Array | None, positions: Array, size: int
) -> Array:
    """Return the square confusion matrix of some valid ids, as `[true, predicted]`.

    `positions` has each class's row and column, which is below `size`, or -1 to leave it out.
    """
    cells = size * size
    threads = threads_for(None, _BYTES_PER_PAIR * len(truth), _BYTES_PER_NUMBER * cells)
    tables = np.zeros((threads, cells + SPARE), np.int64 if weights is None else np.float64)
    tabulate_pairs(
        threads,
        truth=truth,
        predicted=predicted,
        weights=weights,
        positions=positions,
        size=size,
        tables=tables,
    )
    table = tables.sum(axis=0) if threads > 1 else tables[0]
    return table[:cells].reshape(size, size)


@dataclass
class PairSums(TotalByLabel):
    """How often each class was taken for each other. Only the pairs that occur take room.

    Attributes
    ----------
    true, predicted
        The ids of each pair, in the order of the true class and then of the predicted one.
    amounts
        The rows of each pair as int64, or their weight as float64.
    """

    kind: ClassVar[str] = "pair_sums"
    true: Array
    predicted: Array
    amounts: Array

    @classmethod
    def of_rows(cls, true: Array, predicted: Array, weights: Array | None) -> Self:
        """Return the sums of rows with valid integer ids. Integer weights give integer sums."""
        size = int(max(true.max(initial=0), predicted.max(initial=0))) + 1
        has_integer_weights = weights is not None and weights.dtype.kind == "i"
        if size * size <= _CELLS_PER_ROW * len(true) and not has_integer_weights:
            amounts = count_table(true, predicted, weights, np.arange(size), size).ravel()
            cells = np.flatnonzero(amounts)
            amounts = amounts[cells]
        else:
            cell_of_row = true.astype(np.int64) * size + predicted
            cells, positions = np.unique(cell_of_row, return_inverse=True)
            amounts = np.bincount(positions, weights, len(cells))
            amounts = amounts.astype(np.int64 if weights is None else weights.dtype)
            occurs = amounts > 0
            cells = cells[occurs]
            amounts = amounts[occurs]
        true_ids, predicted_ids = np.divmod(cells, size)
        return cls(true_ids, predicted_ids, amounts)

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return 3 * len(self.amounts)

    @property
    def weight(self) -> float:
        """Nothing, since the bound of the counts beside it covers its sums too."""
        return 0.0

    def among(self, columns: Array, width: int) -> Self:
        """Return it with its classes at these of so many columns. One at NO_COLUMN is dropped."""
        true = columns[self.true]
        predicted = columns[self.predicted]
        is_kept = (true != NO_COLUMN) & (predicted != NO_COLUMN)
        return self.of_rows(true[is_kept], predicted[is_kept], self.amounts[is_kept])

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the sums of all these rows together."""
        if len(totals) == 1:
            return totals[0]
        return cls.of_rows(
            true=np.concatenate([total.true for total in totals]),
            predicted=np.concatenate([total.predicted for total in totals]),
            weights=np.concatenate([total.amounts for total in totals]),
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""
        return {"true": self.true, "predicted": self.predicted, "amounts": self.amounts}

    @classmethod
    def restore(cls, stored: Stored, classes: int) -> Self:
        """Return the pairs of a checkpoint, and refuse any that so many classes cannot have."""
        arrays = stored.arrays(PAIRS, cls)
        ids = np.array([arrays["true"], arrays["predicted"]])
        amounts = arrays["amounts"]
        expect_sound(ids.dtype == np.int64 and ((ids >= 0) & (ids < classes)).all(), PAIRS)
        expect_sound(amounts.ndim == 1 and ids.shape == (2, len(amounts)), PAIRS)
        expect_sound(are_totals(amounts), PAIRS)
        true, predicted = ids
        return cls.of_rows(true, predicted, amounts)
