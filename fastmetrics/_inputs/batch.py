"""The arguments of one call, and how its blocks are read and checked."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.caveats import signs_of_ids
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.containers import as_matrix, as_side
from fastmetrics._inputs.conversion import listed_cells
from fastmetrics._inputs.dicts import keys_of
from fastmetrics._inputs.faults import Search, Values, weight_faults
from fastmetrics._inputs.findings import NO_SIGNS, Form, Signs
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix, Rows, piece_rows
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.queries import Queries, spans_of_queries, starts_within
from fastmetrics._inputs.rows import Csr, as_csr, widen
from fastmetrics._inputs.target import Decision, Target
from fastmetrics._inputs.threshold import Threshold
from fastmetrics._support.errors import CellError
from fastmetrics._support.types import Array, Data, Task

# A sparse entry is a float32 and an int32.
_BYTES_PER_ENTRY = 8


class Scrutiny(enum.IntEnum):
    """How closely a pass looks at its input, besides checking it. Each level includes the last."""

    NONE = 0
    # It counts what is left out, and notes the signs that every block must be asked for.
    CENSUS = 1
    # It also searches a sample for signs.
    SURVEY = 2


class ColumnMatch(NamedTuple):
    """How the caller's columns became those of a batch.

    Attributes
    ----------
    truth, scores
        The caller's column behind each of that side's, for errors, or None if none has moved. A
        column that is made of several has None.
    signs
        The signs of a misreading in the columns' names.
    numbers
        The numbers in the columns' names, if ids were taken for positions and might be those.
    truth_has_ids
        Whether those ids are the truth's, and not the predictions'.
    has_plain_scores
        Whether the scores are the caller's own numbers, and not ids, lists or made of two columns.
    assumes_ids
        Whether blank lists were taken for ids, and so put the columns in the order of their
        numbers.
    has_listed_scores
        Whether the scores are lists of labels.
    forms
        How the batch was given, in words, as `Findings` holds that.
    """

    truth: Sequence[int] | None = None
    scores: Sequence[int | None] | None = None
    signs: Signs = NO_SIGNS
    numbers: Sequence[int] | None = None
    truth_has_ids: bool = True
    has_plain_scores: bool = True
    forms: tuple[Form, ...] = ()
    assumes_ids: bool = False
    has_listed_scores: bool = False


@dataclass(slots=True)
class Batch:
    """The arguments of one call. Shapes are checked; values are checked as they are counted.

    Attributes
    ----------
    truth, scores, weights, exclude
        The arguments, whose columns are those of `space`.
    options
        The options, whose values for each label are in that order too.
    target, space
        What kind of thing the truth is, and what the labels are.
    match
        How the caller's columns were matched.
    needs_probabilities
        Whether a score outside [0, 1] is an error.
    scrutiny
        How closely a pass is to look at it.
    row_shape
        The shape of the rows, if they lie along several axes.
    first_row
        The number of the first row in the caller's whole array.
    queries
        If the rows are flat lines, the queries that they belong to.
    """

    truth: Matrix
    scores: Matrix
    weights: Matrix | None
    exclude: Matrix | None
    options: Options
    target: Target
    space: LabelSpace
    match: ColumnMatch
    needs_probabilities: bool = False
    scrutiny: Scrutiny = Scrutiny.SURVEY
    row_shape: tuple[int, ...] | None = None
    first_row: int = 0
    queries: Queries | None = None

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.truth.rows

    @property
    def cells(self) -> int:
        """About how many scores there are to read."""
        if self.scores.sparse:
            return self.scores.nbytes // _BYTES_PER_ENTRY
        return self.rows * self.scores.columns

    @property
    def task(self) -> Task:
        """The name of the task."""
        return self.target.task

    @property
    def threshold(self) -> Threshold:
        """The threshold, in the order of the columns."""
        return self.options.threshold

    @property
    def decision(self) -> Decision:
        """How scores become predictions."""
        return Decision.TOP_K if self.options.top_k else self.target.decision

    def facts(self) -> dict[str, str]:
        """Return what holds of the input and the options, for the table of conflicts."""
        facts = self.target.facts(self.truth, self.scores)
        for name in self.options.given_for_metrics():
            facts[name] = ""
        if self.options.soft_labels:
            facts["soft_labels"] = ""
        if self.exclude is not None:
            facts[Fact.EXCLUDE] = ""
        if self.queries is not None:
            facts[Fact.QUERIES] = ""
        if self.scores.origin is not None and self.scores.origin.is_negated:
            facts[Fact.LOWER_IS_BETTER] = ""
            if self.decision is Decision.THRESHOLD:
                facts[Fact.DECIDES_BY_THRESHOLD] = ""
            if self.options.from_logits:
                facts["from_logits"] = ""
        return facts

    # Other batches like this one.

    def with_options(self, **changes: Any) -> "Batch":
        """Return the batch with some other options, which are given as `Options` holds them."""
        return replace(self, options=replace(self.options, **changes))

    def with_rows(
        self, truth: Data, scores: Data, weights: Data, *, exclude: Data = None, first_row: int = 0
    ) -> "Batch":
        """Return a batch of other rows, whose columns are in this batch's order."""
        return replace(
            self,
            truth=as_side(truth, self.truth.argument, is_truth=True),
            scores=as_side(scores, self.scores.argument),
            weights=None if weights is None else as_matrix(weights, "sample_weight"),
            exclude=None if exclude is None else as_matrix(exclude, "exclude"),
            first_row=first_row,
        )

    def with_block(self, block: Block) -> "Batch":
        """Return a batch of the rows of a block. It has no progress bar, and no scrutiny."""
        truth = block.truth if block.grades is None else block.grades
        batch = self.with_rows(truth, block.scores, block.weights, exclude=block.exclude)
        batch.scrutiny = Scrutiny.NONE
        if block.query_starts is not None:
            batch.queries = Queries(block.query_starts)
        if self.options.progress or block.omit_nan != self.options.omit_nan:
            nan_policy = "omit" if block.omit_nan else "raise"
            return batch.with_options(progress=False, nan_policy=nan_policy)
        return batch

    def without_data(self) -> "Batch":
        """Return the batch with only the shapes of its sides, so that it can be kept or sent."""
        return replace(
            self,
            truth=_without_data(self.truth),
            scores=_without_data(self.scores),
            weights=None,
            exclude=None,
        )

    # Reading.

    def block_rows(self) -> int:
        """Return how many rows to read at once, so that any copy of them stays small."""
        truth = self.truth
        scores = self.scores
        rows = min(truth.block_rows, scores.block_rows)
        width = max(truth.columns, scores.columns)
        is_masked = truth.mask is not None or scores.mask is not None
        if is_masked or self.target.is_copied(truth, scores):
            rows = min(rows, piece_rows(width))
        # Weights are copied, and so are the class ids that are taken from a matrix.
        makes_ids = self.target.decision is Decision.ARG_MAX and width > 1
        if self.weights is not None or makes_ids:
            rows = min(rows, piece_rows(1))
        return rows

    @property
    def is_in_memory(self) -> bool:
        """Whether all its rows can be read as one block without a copy."""
        if self.weights is not None or self.exclude is not None:
            return False
        return all(side.in_memory and side.mask is None for side in (self.truth, self.scores))

    def spans(self, step: int) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of so many rows at a time, or fewer where a stretch ends.

        Flat lines are cut only between queries.
        """
        if self.queries is not None:
            yield from spans_of_queries(self.queries.starts, step)
            return
        stretch = self.scores.stretch or self.truth.stretch or self.rows or 1
        for first in range(0, self.rows, stretch):
            last = first + stretch
            for start in range(first, last, step):
                yield start, min(last, start + step)

    def read(self, start: int, stop: int) -> Block:
        """Return some rows, in which masked cells are NaN. `exclude` is not applied yet."""
        truth = self.read_side(self.truth, start, stop)
        scores = self.read_side(self.scores, start, stop)
        block = Block(
            truth=dense(truth) if self.truth.is_vector else truth,
            scores=dense(scores) if self.scores.is_vector else scores,
            weights=self.read_weights(start, stop),
            first_row=self.first_row + start,
            omit_nan=self.options.omit_nan,
        )
        if self.queries is not None:
            block.query_starts = starts_within(self.queries.starts, start, stop)
        if block.scores is not scores:
            assert isinstance(scores, Csr)
            block.sparse_column = scores
        if self.exclude is not None:
            block.exclude = as_csr(self.exclude.read(start, stop))
        if self.truth.mask is not None or self.scores.mask is not None:
            block = self._unmasked(block, slice(start, stop))
        return block

    def read_weights(self, start: int, stop: int) -> Array | None:
        """Return some weights as contiguous float64, with 0 for a masked one."""
        if self.weights is None:
            return None
        values = widen(dense(self.weights.read(start, stop)))[:, 0]
        if self.weights.mask is not None:
            values = np.where(self.weights.mask[start:stop, 0], 0, values)
        return np.ascontiguousarray(values, np.float64)

    def read_side(self, side: Matrix, start: int, stop: int) -> Rows:
        """Return some rows of one side. Sparse ones know their numbers, for errors."""
        rows = side.read(start, stop)
        if isinstance(rows, Csr):
            return replace(rows, first_row=self.first_row + start)
        return rows

    def without_excluded(self, block: Block) -> Block:
        """Return a block that was read, with the cells of `exclude` taken out."""
        if block.exclude is None:
            return block
        exclude = block.exclude if block.decisive_exclude is None else block.decisive_exclude
        return self.target.without(block, listed_cells(exclude))

    def _unmasked(self, block: Block, rows: slice) -> Block:
        """Turn masked cells into NaN that is left out, once the others are known to be valid."""
        masks = [side.mask for side in (self.truth, self.scores) if side.mask is not None]
        hidden = self.target.hidden_by(masks[0][rows]) | self.target.hidden_by(masks[-1][rows])
        block = replace(block, truth=dense(block.truth))
        counted = self.without_excluded(block)
        self.check(replace(counted, scores=dense(counted.scores)), hidden)
        truth = np.where(hidden, np.float32(np.nan), widen(dense(block.truth)))
        return replace(block, truth=truth, omit_nan=True)

    # Checking.

    def check(self, block: Block, hidden: Array | None = None) -> None:
        """Raise for a block's first bad value that a mask does not hide, if there is one."""
        for run in block.runs():
            start = run.first_row - block.first_row
            search = Search(
                truth=Values(run.truth, self.truth.argument),
                scores=Values(run.scores, self.scores.argument),
                hidden=None if hidden is None else hidden[start : start + len(run)].ravel(),
                omit_nan=run.omit_nan,
                needs_probabilities=self.needs_probabilities,
                classes=self.space.width,
            )
            faults = [*self.target.faults(search), *weight_faults(run.weights)]
            if faults:
                first = min(faults, key=lambda fault: (fault.row, fault.column or 0))
                raise self._in_callers_terms(first, run.first_row)

    def _in_callers_terms(self, fault: CellError, first_row: int) -> CellError:
        """Return an error of some rows with the row and column of the caller's argument."""
        column = fault.column
        if column is not None and fault.argument == self.scores.argument and self.match.scores:
            column = self.match.scores[column]
        elif column is not None and fault.argument == self.truth.argument and self.match.truth:
            column = self.match.truth[column]
        row = first_row + fault.row
        if self.queries is not None:
            row = self.queries.line_of(row)
        found = fault.found
        keys = keys_of(self.truth)
        if keys is not None:
            found += f" for the query {keys.as_list()[row]!r:.60}"
            if fault.column is not None and self.space.names:
                found += f" and the document {self.space.names[fault.column]!r:.60}"
        return type(fault)(fault.argument, row, column, found, fault.remedy)

    def signs(self, block: Block) -> Signs:
        """Return the signs that the columns of a block were misread."""
        if self.match.numbers is None:
            return self.match.signs
        ids = block.truth if self.match.truth_has_ids else block.scores
        return self.match.signs | signs_of_ids(ids, self.match.numbers)


def _without_data(side: Matrix) -> Matrix:
    return Matrix(
        argument=side.argument,
        rows=side.rows,
        columns=side.columns,
        read=_refuse_to_read,
        block_rows=side.block_rows,
        nbytes=side.nbytes,
        sparse=side.sparse,
    )


def _refuse_to_read(start: int, stop: int) -> NoReturn:
    raise AssertionError("This batch has only the shapes of its sides.")
