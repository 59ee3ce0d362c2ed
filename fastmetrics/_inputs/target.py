"""What kind of thing the truth is, and so how it is checked and converted.

`CellTarget` is a 0 or a 1 in each cell, or a grade that stands for one, and serves the binary and
multilabel tasks. `ClassTarget` is one class for each row, and `RealTarget` any finite number in
each cell. The rest of the package asks the target, and does not test the task. A new kind of truth
is a new subclass here, and an entry in the table of each family that serves it.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from fastmetrics._inputs import conversion, grades
from fastmetrics._inputs.block import Block, Cells, ClassCells, dense
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.conversion import CellList, Conversion
from fastmetrics._inputs.faults import Search, Values
from fastmetrics._inputs.matrix import IF_LISTS, Matrix, Rows
from fastmetrics._inputs.remedies import Remedies, for_grade, for_real_number
from fastmetrics._inputs.rows import Csr, as_csr, widen
from fastmetrics._jit.codes import NO_CLASS
from fastmetrics._support.arrays import offsets
from fastmetrics._support.errors import CellError, InputError, option
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Array, Task

# It marks excluded cells of the truth where the caller ignores no value. float32 holds it.
EXCLUDED = -(2**24) + 3
# float64 holds every whole number up to here.
_LARGEST_EXACT = np.int64(2**53)

# What one cause leaves out of a block: a mask of its rows or of its cells, or a count for each row.
LeftOut: TypeAlias = Array


class Decision(enum.Enum):
    """How scores become predictions."""

    THRESHOLD = enum.auto()
    ARG_MAX = enum.auto()
    TOP_K = enum.auto()
    NONE = enum.auto()  # The scores are the predictions.


class Converted(NamedTuple):
    """The cells of a block's rows that count.

    Attributes
    ----------
    kept
        Whether each of the block's rows is among them, or None if all are.
    is_checked
        Whether the values are known to be valid. A NaN then marks a cell that is left out. If not,
        the cells may be the caller's memory, and a kernel must flag what is suspect.
    """

    cells: Cells
    kept: Array | None
    is_checked: bool


@dataclass(frozen=True)
class Target(ABC):
    """A kind of truth, with the values of it that are left out.

    Attributes
    ----------
    task
        Its name in reports.
    ignored
        The values of the truth that leave a cell or a row out.
    has_exclusions
        Whether its batch has `exclude`.
    keeps_emptied_rows
        Whether a row still counts when all its cells are excluded. It does where the labels are not
        all known: a later batch may add some, or no row has named any.
    min_grade
        The lowest grade that is true, if the truth holds grades. See `grades.py`.
    has_queries
        Whether the rows are flat lines, whose queries are the rows of any mean over rows.
    """

    # How scores become predictions, unless there is `top_k`.
    decision: ClassVar[Decision]

    task: Task
    ignored: tuple[int, ...] = ()
    has_exclusions: bool = field(default=False, compare=False)
    keeps_emptied_rows: bool = field(default=False, compare=False)
    min_grade: float | None = None
    has_queries: bool = False

    @property
    def row_task(self) -> Task:
        """The task as the means over rows see it. To them, a query is a row of several cells."""
        return MULTILABEL if self.has_queries else self.task

    @property
    def marker(self) -> int | None:
        """The one value that kernels leave out. Ignored and excluded cells are all given it."""
        if self.ignored:
            return self.ignored[0]
        return EXCLUDED if self.has_exclusions else None

    def with_one_marker(self, truth: Matrix) -> Matrix:
        """Return the truth with `marker` in place of every ignored value."""
        if len(self.ignored) < 2:
            return truth
        return truth.mapped(partial(conversion.as_one_ignored, self.ignored))

    def joined(self, other: "Target") -> "Target":
        """Return the target of both one's totals and another's, or refuse to add them."""
        if self.task != other.task:
            raise ValueError(f"The task differs: {self.task} so far, and now {other.task}.")
        if self.has_queries != other.has_queries:
            raise ValueError("Some batches have queries, and others none. Pass them with each.")
        if self._lowest_true != other._lowest_true:
            raise ValueError(
                f"min_grade differs: {self._lowest_true:g} so far, and now {other._lowest_true:g}."
            )
        return self

    @property
    def _lowest_true(self) -> float:
        """The lowest value of a cell that is true, with or without grades."""
        return 1.0 if self.min_grade is None else self.min_grade

    def decided(self, block: Block) -> Block:
        """Return a block as statistics read it, with any grades beside its truth and not in it."""
        if self.min_grade is None or block.grades is not None:
            return block
        return grades.decided(block, self.min_grade, self.marker)

    def _is_ignored(self, values: Array) -> Array:
        if self.marker is None:
            return np.zeros(values.shape, bool)
        if values.dtype.kind in "iu":  # NumPy compares them with any int, and far sooner.
            return values == self.marker
        return values == np.float64(self.marker)

    def _not_zero_or_one(self, truth: Values, omit_nan: bool) -> Array:
        is_odd: Array = (truth.values != 0) & (truth.values != 1)
        return is_odd & ~self._is_ignored(truth.values) & ~(truth.is_nan & omit_nan)

    def _rows_left_out(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return `left_out` where the truth is a vector. Each row has its first cause alone."""
        is_free = np.ones(len(block), bool) if block.weights is None else block.weights > 0
        causes = {}
        if self.ignored:
            causes["ignored"] = is_free & self._is_ignored(widen(dense(as_read.truth))[:, 0])
            is_free &= ~causes["ignored"]
        truth = widen(dense(block.truth))[:, 0]
        if self.has_exclusions:
            causes["excluded"] = is_free & self._is_ignored(truth)
            is_free &= ~causes["excluded"]
        if block.omit_nan:
            has_nan = (truth != truth) | (_count_by_row(block.scores, _is_nan) > 0)
            causes["missing"] = is_free & has_nan
        return causes

    @property
    @abstractmethod
    def leaves_out_rows(self) -> bool:
        """Whether what is left out is always a whole row."""

    @abstractmethod
    def left_out(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return what a block leaves out, by the fields of `Census`.

        It is given as it was read, and with the cells of `exclude` taken out.
        """

    @abstractmethod
    def facts(self, truth: Matrix, scores: Matrix) -> dict[str, str]:
        """Return what holds of these sides, for the table of conflicts."""

    @abstractmethod
    def ignored_labels(self, width: int | None) -> tuple[int, ...]:
        """Return the labels, of so many, that the ignored values name."""

    @abstractmethod
    def among(self, columns: Array) -> Self:
        """Return the target of a batch that is cut down to these columns."""

    @abstractmethod
    def needs_softmax(self, from_logits: bool) -> bool:
        """Return whether the scores of different rows can be compared only after a softmax."""

    @abstractmethod
    def is_copied(self, truth: Matrix, scores: Matrix) -> bool:
        """Return whether counting these sides makes a dense copy of a whole block."""

    @abstractmethod
    def hidden_by(self, mask: Array) -> Array:
        """Return what a mask of some cells leaves out: those cells, or their rows as a column."""

    @abstractmethod
    def without(self, block: Block, cells: CellList) -> Block:
        """Return a copy of a block in which the cells of `exclude` do not exist."""

    @abstractmethod
    def never_chosen(self, cells: Cells) -> Array | None:
        """Return a mask of the entries that `without` could only push to the bottom, or None."""

    @abstractmethod
    def faults(self, search: Search) -> Iterator[CellError]:
        """Yield the first error of each kind that the rows have."""

    @abstractmethod
    def is_read_in_place(self, block: Block) -> bool:
        """Return whether the block's memory is in the form of `Cells` already."""

    @abstractmethod
    def to_cells(self, block: Block, how: Conversion) -> Converted:
        """Return the block as `Cells`. Its weights are known to be valid."""


@dataclass(frozen=True)
class _TargetOfCells(Target):
    """Truth that has a value in each cell, any of which may be left out by itself."""

    @property
    def leaves_out_rows(self) -> bool:
        """Whether a row has only one cell."""
        return self.task == BINARY

    def left_out(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return the cells that a block leaves out, by their cause."""
        if self.leaves_out_rows:
            return self._rows_left_out(as_read, block)
        truth = as_read.truth
        causes = {}
        if self.marker == 0 and isinstance(truth, Csr):
            causes["ignored"] = truth.columns - _count_by_row(truth, _is_not_zero)
        elif self.ignored:
            causes["ignored"] = _marked(truth, self._is_ignored)
        if as_read.exclude is not None:
            causes["excluded"] = _count_by_row(as_read.exclude, _is_not_zero)
            causes |= self._truth_lost(as_read, block)
        if not block.omit_nan:
            return causes
        if isinstance(block.truth, Csr) or isinstance(block.scores, Csr):
            in_truth = _count_by_row(block.truth, _is_nan)
            causes["missing"] = in_truth + _count_by_row(block.scores, _is_nan)
        else:
            values = widen(block.truth)
            has_nan = _is_nan(values) | _is_nan(widen(block.scores))
            causes["missing"] = has_nan & ~self._is_ignored(values)
        return causes

    def _truth_lost(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return how much of each row's truth `exclude` took, by the fields of `Census`."""

        def is_true(values: Array) -> Array:
            return (values >= self._lowest_true) & ~self._is_ignored(values)

        def true_cells(truth: Rows) -> Array:
            return _count_by_row(truth.canonical() if isinstance(truth, Csr) else truth, is_true)

        before = as_read.truth
        after = block.truth
        if isinstance(before, Csr) or isinstance(after, Csr) or self._lowest_true <= 0:
            given = true_cells(before)
            kept = true_cells(after)
        else:  # Few cells are not 0, and looking only at those is several times as quick.
            cells = np.flatnonzero(widen(before).astype(bool, copy=False))
            rows = cells // before.shape[1]
            given = np.bincount(rows[is_true(widen(before.take(cells)))], minlength=len(block))
            kept = np.bincount(rows[is_true(widen(after.take(cells)))], minlength=len(block))
        return {
            "excluded_true": given - kept,
            "rows_with_truth": given > 0,
            "rows_losing_truth": (given > 0) & (kept == 0),
        }

    def ignored_labels(self, width: int | None) -> tuple[int, ...]:
        """Return no label, since an ignored value is that of a cell."""
        return ()

    def among(self, columns: Array) -> Self:
        """Return this target, which does not depend on the columns."""
        return self

    def needs_softmax(self, from_logits: bool) -> bool:
        """Return False, since each label's logit stands by itself."""
        return False

    def hidden_by(self, mask: Array) -> Array:
        """Return the mask as it is, since it leaves out just its own cells."""
        return mask

    def without(self, block: Block, cells: CellList) -> Block:
        """Return a copy of a block whose truth has the marker in the cells of `exclude`."""
        assert self.marker is not None
        truth = conversion.with_marked_cells(block.truth, cells, self.marker)
        return replace(block, truth=truth, exclude=None)

    def never_chosen(self, cells: Cells) -> Array | None:
        """Return None, since excluded cells are left out altogether."""
        return None


@dataclass(frozen=True)
class CellTarget(_TargetOfCells):
    """Truth that has a 0 or a 1 for each label of each row."""

    decision = Decision.THRESHOLD

    def facts(self, truth: Matrix, scores: Matrix) -> dict[str, str]:
        """Return what holds of these sides, for the table of conflicts."""
        facts: dict[str, str] = {self.task: ""}
        if self.marker in (0, 1):
            facts[Fact.IGNORES_ZERO_OR_ONE] = ""
        if 0 in self.ignored and len(self.ignored) > 1:
            facts[Fact.IGNORES_ZERO_AND_MORE] = ""
            if 1 in self.ignored:
                facts[Fact.IGNORES_ZERO_AND_ONE] = ""
        if truth.sparse:
            facts[Fact.SPARSE_TRUTH] = ""
        return facts

    def is_copied(self, truth: Matrix, scores: Matrix) -> bool:
        """Return whether counting these sides makes a dense copy of a whole block.

        Sparse scores beside dense truth save nothing, so they are counted as dense too.
        """
        if truth.sparse and scores.sparse:
            return False
        return self.has_exclusions or scores.sparse

    def faults(self, search: Search) -> Iterator[CellError]:
        """Yield the first bad cell of the truth, NaN score, and score that is no probability."""
        truth = search.truth
        is_shown = True if search.hidden is None else ~search.hidden
        if self.min_grade is None:
            is_bad = self._not_zero_or_one(truth, search.omit_nan)
            yield from truth.first(is_bad & is_shown, Remedies(search, self.ignored).for_cell)
        else:
            is_bad = np.isinf(truth.values) | (truth.is_nan & (not search.omit_nan))
            yield from truth.first(is_bad & is_shown, for_grade)
        yield from self._faults_of_scores(search)

    def _faults_of_scores(self, search: Search) -> Iterator[CellError]:
        """Yield the first NaN score, and the first that is no probability, of cells that count."""
        truth = search.truth
        scores = search.scores
        is_shown = True if search.hidden is None else ~search.hidden
        if not search.omit_nan:
            is_bad = scores.is_nan & is_shown
            is_bad[is_bad] = ~self._is_ignored(truth.at(scores.positions[is_bad]))
            yield from scores.first(is_bad)
        if search.needs_probabilities:
            is_bad = scores.outside_unit() & is_shown
            their_truth = truth.at(scores.positions[is_bad])
            is_bad[is_bad] = ~self._is_ignored(their_truth) & ~np.isnan(their_truth)
            yield from scores.first_improbable(is_bad)

    def is_read_in_place(self, block: Block) -> bool:
        """Return whether the block's memory is in the form of `Cells` already."""
        return _is_bytes(block.truth) and self._takes_scores_as_they_are(block)

    def _takes_scores_as_they_are(self, block: Block) -> bool:
        """Return whether the scores are in the form of `Cells`, and none can be left out."""
        scores = block.scores
        if isinstance(scores, Csr) or block.omit_nan or self.marker is not None:
            return False
        return (
            scores.dtype in (np.float32, np.float64)
            and scores.flags.c_contiguous
            and (block.weights is None or bool(block.weights.all()))
        )

    def to_cells(self, block: Block, how: Conversion) -> Converted:
        """Return the block as `Cells`, without the rows that have no cell left."""
        if self._takes_scores_as_they_are(block):
            scores = dense(block.scores)
            labels = scores.shape[1]
            if _is_bytes(block.truth):
                truth = dense(block.truth).view(np.uint8)
            else:
                truth = conversion.as_bytes(block.truth, how)
            cells = Cells(truth.ravel(), scores.ravel(), block.weights, labels, labels)
            if block.grades is not None:
                cells.grades = grades.of_every_cell(block.grades)
            return Converted(cells, kept=None, is_checked=False)

        convert = partial(
            conversion.flat_cells,
            scores=block.scores,
            conversion=how,
            ignored=self.marker,
            omit_nan=block.omit_nan,
        )
        cells = convert(block.truth) if block.grades is None else grades.with_grades(block, convert)
        if self.marker in (0, 1):
            cells.scores = np.where(cells.truth == self.marker, np.nan, cells.scores)
        if self.marker == 0:
            cells.width = 0
        is_left_out = _take_out_nan(cells)
        kept = np.ones(len(block), bool)
        if not self.keeps_emptied_rows:
            kept = self._has_cells(cells, is_left_out)
        return _only_counted(cells, block.weights, kept)

    def _has_cells(self, cells: Cells, is_left_out: Array | None) -> Array:
        """Return whether each row has a cell that counts."""
        if is_left_out is None:
            return np.ones(len(cells), bool) if cells.width else np.diff(cells.indptr) > 0
        if cells.indices is None and cells.labels == 1:
            return ~is_left_out
        has_absent_cells = cells.absent() > 0
        if has_absent_cells.all():
            return has_absent_cells
        left_out = np.diff(offsets(is_left_out)[cells.indptr])
        return has_absent_cells | (left_out < np.diff(cells.indptr))


@dataclass(frozen=True)
class RealTarget(_TargetOfCells):
    """Truth that has a finite number in each cell, which the score of that cell predicts.

    Its `Cells` are dense, and have the truth in the float type of the scores.
    """

    decision = Decision.NONE

    def facts(self, truth: Matrix, scores: Matrix) -> dict[str, str]:
        """Return what holds of these sides, for the table of conflicts."""
        return {self.task: ""}

    def is_copied(self, truth: Matrix, scores: Matrix) -> bool:
        """Return whether a side is sparse, since a cell that it lacks is a 0 like any other."""
        return truth.sparse or scores.sparse

    def faults(self, search: Search) -> Iterator[CellError]:
        """Yield the first cell of each side that is no finite float64, and is not left out."""
        for side in (search.truth, search.scores):
            is_bad = np.isinf(side.values) | (side.is_nan & (not search.omit_nan))
            if side.values.dtype.kind in "iu":
                is_bad = _is_beyond_float64(side.values)
            positions = side.positions[is_bad]
            their_truth = search.truth.at(positions)
            is_left_out = self._is_ignored(their_truth) | (np.isnan(their_truth) & search.omit_nan)
            if search.hidden is not None:
                is_left_out |= search.hidden[positions]
            is_bad[is_bad] = ~is_left_out
            yield from side.first(is_bad, for_real_number)

    def is_read_in_place(self, block: Block) -> bool:
        """Return whether kernels read the block's memory as it is. They take no weights."""
        truth = block.truth
        scores = block.scores
        if isinstance(truth, Csr) or isinstance(scores, Csr) or block.weights is not None:
            return False
        return (
            self._counts_every_cell(block)
            and truth.dtype == scores.dtype
            and scores.dtype in (np.float32, np.float64)
            and truth.flags.c_contiguous
            and scores.flags.c_contiguous
        )

    def _counts_every_cell(self, block: Block) -> bool:
        has_weightless_rows = block.weights is not None and not block.weights.all()
        return not (block.omit_nan or self.ignored or has_weightless_rows)

    def to_cells(self, block: Block, how: Conversion) -> Converted:
        """Return the block as `Cells`, without the rows that have no cell left."""
        truth = widen(dense(block.truth))
        scores = widen(dense(block.scores))
        for side in (truth, scores):
            if side.dtype.kind in "iu" and _is_beyond_float64(side).any():
                how.complain()
        columns = scores.shape[1]
        float_type = np.result_type(truth.dtype, scores.dtype, np.float32)
        truth = np.ascontiguousarray(truth, float_type).ravel()
        scores = np.ascontiguousarray(scores, float_type).ravel()
        cells = Cells(truth, scores, block.weights, columns, columns)
        if self._counts_every_cell(block):
            return Converted(cells, kept=None, is_checked=False)

        is_left_out = self._is_ignored(truth) | (np.isnan(truth) & block.omit_nan)
        is_valid = np.isfinite(truth) & (np.isfinite(scores) | (np.isnan(scores) & block.omit_nan))
        if not (is_valid | is_left_out).all():
            how.complain()
        cells.scores = np.where(is_left_out, np.nan, scores)
        kept = np.asarray(~np.isnan(cells.scores).reshape(-1, columns).all(axis=1))
        return _only_counted(cells, block.weights, kept)


@dataclass(frozen=True)
class ClassTarget(Target):
    """Truth that has one class for each row, as its id or as a one-hot row.

    A row may have no prediction: its ranking is empty, or it has no stored score. That is a miss,
    and no false positive of any class.

    Attributes
    ----------
    is_one_hot
        Whether its batch's truth has a column for each class.
    """

    decision = Decision.ARG_MAX

    is_one_hot: bool = field(default=False, compare=False)

    @property
    def ignored_id(self) -> int | None:
        """The class whose rows are left out. In one-hot truth, a negative value is a cell's."""
        if self.is_one_hot and self.marker is not None and self.marker < 0:
            return None
        return self.marker

    def facts(self, truth: Matrix, scores: Matrix) -> dict[str, str]:
        """Return what holds of these sides, for the table of conflicts."""
        facts: dict[str, str] = {self.task: ""}
        if self.is_one_hot:
            facts[Fact.ONE_HOT_TRUTH] = ""
        if scores.is_vector:
            facts[Fact.PREDICTED_IDS] = scores.argument
        if len(self.ignored) > 1 and max(self.ignored) >= 0:
            facts[Fact.IGNORES_SEVERAL_CLASSES] = ""
        return facts

    @property
    def leaves_out_rows(self) -> bool:
        """True, since a row has one class."""
        return True

    def left_out(self, as_read: Block, block: Block) -> dict[str, LeftOut]:
        """Return the rows that a block leaves out by their cause, and the excluded choices."""
        if self.is_one_hot:
            ids = conversion.sparse_one_hot(as_csr(block.truth), self.marker, block.omit_nan)
            has_nan = _count_by_row(block.truth, _is_nan) > 0
            marked = np.where(ids == NO_CLASS, np.float64(self.marker or 0), ids)
            block = replace(block, truth=np.where(has_nan, np.nan, marked)[:, np.newaxis])
            as_read = block
        causes = self._rows_left_out(as_read, block)
        if as_read.exclude is not None:
            causes["excluded_choices"] = _count_by_row(as_read.exclude, _is_not_zero)
        return causes

    def ignored_labels(self, width: int | None) -> tuple[int, ...]:
        """Return the ignored values that are ids of so many classes."""
        return tuple(id_ for id_ in self.ignored if 0 <= id_ < (width or MAX_LABELS))

    def among(self, columns: Array) -> Self:
        """Return the target whose ignored classes have their ids among these ascending columns."""
        positions = {column: position for position, column in enumerate(columns.tolist())}
        return replace(self, ignored=tuple(positions.get(id_, id_) for id_ in self.ignored))

    def needs_softmax(self, from_logits: bool) -> bool:
        """Return whether the scores are logits, which are relative to their row."""
        return from_logits

    def is_copied(self, truth: Matrix, scores: Matrix) -> bool:
        """Return whether counting these sides makes a dense copy of a whole block."""
        return self.has_exclusions and not scores.sparse

    def hidden_by(self, mask: Array) -> Array:
        """Return the rows that have a masked cell, as a column."""
        return np.asarray(mask.any(axis=1, keepdims=True))

    def without(self, block: Block, cells: CellList) -> Block:
        """Return a copy of a block in which no excluded class is chosen.

        A row whose true class is excluded is left out. Sparse scores lose the
        excluded entries. In dense scores they become the only ones that are -inf.
        """
        assert self.marker is not None
        truth = conversion.copy_holding(dense(block.truth), self.marker)
        is_true = truth[cells.rows, 0] == cells.columns
        truth[cells.rows[is_true]] = self.marker
        scores = block.scores
        if isinstance(scores, Csr):
            scores = conversion.without_scores(scores, cells)
        else:
            scores = widen(scores)
            score_type = np.result_type(scores.dtype, np.float32)
            scores = np.maximum(scores, np.finfo(score_type).min, dtype=score_type)
            scores[cells.rows, cells.columns] = -np.inf
        return replace(block, truth=truth, scores=scores, exclude=None)

    def never_chosen(self, cells: Cells) -> Array | None:
        """Return a mask of the excluded entries of dense scores, or None if there are none."""
        if self.has_exclusions and cells.indices is None:
            return cells.scores == -np.inf
        return None

    def faults(self, search: Search) -> Iterator[CellError]:
        """Yield the first bad truth, and the first bad scores of the rows that count."""
        truth = search.truth
        scores = search.scores
        is_shown = np.ones(truth.rows, bool) if search.hidden is None else ~search.hidden
        if truth.is_vector:
            errors, is_counted = self._search_ids(search, is_shown)
        else:
            errors, is_counted = self._search_one_hot(search, is_shown)
        yield from errors

        if scores.is_vector:
            is_bad = scores.not_ids(search.classes, search.omit_nan)
        else:
            is_bad = scores.is_nan & (not search.omit_nan)
        remedy = Remedies(search, self.ignored).for_predicted_id
        yield from scores.first(is_bad & is_counted[scores.row_of_each], remedy)
        if search.needs_probabilities:
            is_counted &= scores.count_by_row(scores.is_nan) == 0
            is_bad = scores.outside_unit() & is_counted[scores.row_of_each]
            yield from scores.first_improbable(is_bad)

    def _search_ids(self, search: Search, is_shown: Array) -> tuple[Sequence[CellError], Array]:
        """Return the errors of a vector of true ids, and whether each row counts."""
        truth = search.truth
        is_kept = is_shown & ~self._is_ignored(truth.values)
        is_bad = truth.not_ids(search.classes, search.omit_nan) & is_kept
        remedy = Remedies(search, self.ignored).for_true_id
        return list(truth.first(is_bad, remedy)), is_kept & ~truth.is_nan

    def _search_one_hot(self, search: Search, is_shown: Array) -> tuple[Sequence[CellError], Array]:
        """Return the errors of one-hot truth, and whether each row counts."""
        truth = search.truth
        is_bad = self._not_zero_or_one(truth, search.omit_nan) & is_shown[truth.row_of_each]
        remedies = Remedies(search, self.ignored)
        errors = list(truth.first(is_bad, remedies.for_one_hot_cell))

        is_true = truth.values == 1
        is_odd = ~is_true & (truth.values != 0)
        is_counted = is_shown & (truth.count_by_row(is_odd) == 0)
        ones = truth.count_by_row(is_true)
        is_not_one_hot = is_counted & (ones != 1)
        if is_not_one_hot.any():
            row = int(is_not_one_hot.argmax())
            found = f"{ones[row]} true labels"
            errors.append(CellError(truth.argument, row, None, found, remedies.for_one_hot_row()))

        is_ignored_class = is_true & self._is_ignored(truth.positions % truth.columns)
        return errors, is_counted & (truth.count_by_row(is_ignored_class) == 0)

    def is_read_in_place(self, block: Block) -> bool:
        """Return False, since at least the truth is converted."""
        return False

    def to_cells(self, block: Block, how: Conversion) -> Converted:
        """Return the block as `Cells`, without the rows that are ignored or hold NaN."""
        scores = block.scores
        labels = scores.columns if isinstance(scores, Csr) else scores.shape[1]
        ids, kept = self._true_classes(block, labels, how)
        has_weightless_rows = block.weights is not None and not block.weights.all()
        if not (isinstance(scores, Csr) or block.omit_nan or has_weightless_rows):
            rows = slice(None) if kept.all() else kept
            weights = None if block.weights is None else block.weights[rows]
            class_cells = ClassCells.of(ids, conversion.as_floats(scores[rows]), weights, labels)
            return Converted(class_cells, kept, is_checked=False)

        ones = np.ones(len(ids), np.uint8)
        one_hot = Csr(offsets(kept), ids, ones, labels, is_truth=True, argument="truth")
        cells = conversion.flat_cells(one_hot, scores, how, ignored=None, omit_nan=block.omit_nan)
        is_left_out = _take_out_nan(cells)
        if is_left_out is not None:
            kept &= np.diff(offsets(is_left_out)[cells.indptr]) == 0
        return _only_counted(cells, block.weights, kept)

    def _true_classes(self, block: Block, classes: int, how: Conversion) -> tuple[Array, Array]:
        """Return the class of each row that has one, and a mask of those rows."""
        truth = block.truth
        if isinstance(truth, Csr) or truth.shape[1] > 1:
            ids = conversion.sparse_one_hot(as_csr(truth), self.marker, block.omit_nan)
            is_missing = ids == NO_CLASS
        else:
            ids = widen(truth)[:, 0].astype(np.float64)
            is_missing = np.isnan(ids) & block.omit_nan
        kept = ~is_missing & (ids != self.ignored_id)
        ids = ids[kept]
        if not ((ids >= 0) & (ids < classes) & (ids == np.floor(ids))).all():
            how.complain()
        return ids.astype(np.int64), kept


def _is_bytes(truth: Rows) -> bool:
    """Return whether the truth has the memory of that of `Cells`."""
    return not isinstance(truth, Csr) and truth.itemsize == 1 and truth.flags.c_contiguous


def _is_nan(values: Array) -> Array:
    return values != values


def _is_beyond_float64(integers: Array) -> Array:
    """Return which integers are so large that float64 does not tell their neighbours apart."""
    return (integers > _LARGEST_EXACT) | (integers < -_LARGEST_EXACT)


def _is_not_zero(values: Array) -> Array:
    return values != 0


def _marked(side: Rows, test: Callable[[Array], Array]) -> LeftOut:
    """Return the stored cells that pass a test: a mask if they are dense, or else row counts."""
    if not isinstance(side, Csr):
        return test(widen(side))
    # Nearly all entries pass, or nearly none. Finding the few is far quicker than a running sum.
    passes = test(side.data)
    if 2 * np.count_nonzero(passes) < len(passes):
        return np.diff(np.flatnonzero(passes).searchsorted(side.indptr))
    return np.diff(side.indptr - np.flatnonzero(~passes).searchsorted(side.indptr))


def _count_by_row(side: Rows, test: Callable[[Array], Array]) -> Array:
    """Return how many of each row's stored cells pass a test."""
    marked = _marked(side, test)
    if marked.ndim == 1:
        return marked
    return marked.sum(axis=1) if marked.any() else np.zeros(len(marked), np.int64)


def _take_out_nan(cells: Cells) -> Array | None:
    """Make the cells with a NaN score false. Return a mask of them, or None if there are none."""
    if not np.isnan(cells.scores.min(initial=0)):
        return None
    is_nan = np.isnan(cells.scores)
    cells.truth = cells.truth & ~is_nan
    if cells.grades is not None:
        cells.grades = np.where(is_nan, 0, cells.grades)
    return is_nan


def _only_counted(cells: Cells, weights: Array | None, kept: Array) -> Converted:
    """Return checked cells with their weights, of the rows that are kept and weigh something."""
    cells.weights = weights
    if weights is not None:
        kept = kept & (weights > 0)
    if not kept.all():
        cells = cells.only_rows(kept)
    return Converted(cells, kept, is_checked=True)


def target_of(task: Task, ignored: tuple[int, ...] = ()) -> Target:
    """Return the target of a task, for totals whose batches are gone."""
    if task == MULTICLASS:
        return ClassTarget(task, ignored)
    if task == REGRESSION:
        return RealTarget(task, ignored)
    return CellTarget(task, ignored)


def decide_task(truth: Matrix, scores: Matrix, given: Task | None) -> Task:
    """Return the task that is given, or that the shapes imply, and refuse shapes that misfit it."""
    widths = (truth.columns, scores.columns)
    if 0 in widths:
        raise ValueError(f"{shapes_of(truth, scores)}: there are no columns to score.")
    if given is not None:
        task = given
    elif truth.columns > 1:
        task = MULTILABEL
    elif scores.columns > 1:
        task = MULTICLASS
    else:
        task = BINARY

    are_alike = truth.columns == scores.columns
    if task == BINARY and widths not in ((1, 1), (1, 2)):
        needs = "a vector of truth, and a vector or two columns of scores"
    elif task == MULTILABEL and not are_alike:
        needs = "two matrices of one shape"
    elif task == REGRESSION and not are_alike:
        needs = "one predicted value for each true one"
    elif task == MULTICLASS and not are_alike and 1 not in widths:
        needs = "class ids, or one column for each class on both sides"
    else:
        return task
    problem = f"{shapes_of(truth, scores)}, but the {task} task needs {needs}."
    if task == MULTILABEL and 1 in widths:
        raise InputError(problem, " Class ids need ", option("task", MULTICLASS), ".")
    if task == MULTILABEL:
        raise InputError(problem, IF_LISTS)
    raise ValueError(problem)


def shapes_of(truth: Matrix, scores: Matrix) -> str:
    """Return the start of an error about the shapes of the two sides."""
    return f"{truth.argument} has shape {truth.shape} and {scores.argument} {scores.shape}"
