"""Find the first bad value of a block and say what to do about it.

Kernels only raise flags. This slower NumPy search runs on a flagged block, and has the last word:
if it finds nothing, the suspect cells were ones that the options leave out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmetrics._inputs.block import Block
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.errors import (
    CellError,
    Message,
    MissingValueError,
    NotProbabilityError,
    option,
    say,
)
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, Array

OMIT = option("nan_policy", "omit")
_NAN_REMEDY = say("Fill in missing values, or pass ", OMIT, " to leave them out.")
_NOT_PROBABILITIES = say(
    "Probability metrics need scores from 0 to 1. For logits, pass ",
    option("from_logits", True),
    ".",
)


def _ignoring(value: float) -> Message:
    return Message("ignore_index", f"--ignore-index={value:.0f}")


class _Cells:
    """A dense or sparse matrix as values, each with its position in row-major order."""

    def __init__(self, rows: Array | Csr, argument: str) -> None:
        self.argument, self.rows = argument, len(rows)
        self.sparse = isinstance(rows, Csr)
        if isinstance(rows, Csr):
            rows = rows.canonical()
            self.columns, self.values = rows.columns, rows.data
            self.positions = rows.entry_rows() * rows.columns + rows.indices
        else:
            self.columns, self.values = rows.shape[1], widen(rows).ravel()
            self.positions = np.arange(rows.size)
        self.nan = self.values != self.values

    def at(self, positions: Array) -> Array:
        if not self.sparse:
            return self.values[positions]
        found = np.searchsorted(self.positions, positions)
        stored = np.append(self.positions, -1)[found] == positions
        return np.where(stored, np.append(self.values, 0)[found], 0)

    def outside_unit(self) -> Array:
        return (self.values < 0) | (self.values > 1)

    def per_row(self, selected: Array) -> Array:
        return np.bincount(self.positions[selected] // self.columns, minlength=self.rows)

    def first(
        self, bad: Array, remedy: Any, kind: type[CellError] = CellError
    ) -> Iterator[CellError]:
        if bad.any():
            entry = int(bad.argmax())
            row, column = divmod(int(self.positions[entry]), self.columns)
            value = self.values[entry]
            if self.nan[entry]:
                yield MissingValueError(self.argument, row, column, "NaN", _NAN_REMEDY)
            else:
                yield kind(self.argument, row, column, str(value), remedy(value))


@dataclass(slots=True)
class Rules:
    """What the values of a batch must be."""

    truth_argument: str
    score_argument: str
    task: str
    classes: int | None
    ignore_index: int | None
    truth_columns: list[int] | None  # where a block's columns are in the caller's argument
    score_columns: Sequence[int | None] | None  # None for a column made of several
    probabilities: bool = False  # scores must be from 0 to 1

    def check(self, block: Block, hidden: Array | None = None) -> None:
        """Raise for the first bad value that is not `hidden`, if there is one."""
        for run in block.runs():
            start = run.first_row - block.first_row
            mask = None if hidden is None else hidden[start : start + len(run)].ravel()
            truth = _Cells(run.truth, self.truth_argument)
            scores = _Cells(run.scores, self.score_argument)
            search = self._in_classes if self.task == MULTICLASS else self._in_labels
            faults = [*search(truth, scores, mask, run.omit_nan), *_in_weights(run.weights)]
            if faults:
                first = min(faults, key=lambda fault: (fault.row, fault.column or 0))
                argument, row, column, *words = first.args
                if argument == self.score_argument and self.score_columns:
                    column = self.score_columns[column]
                elif argument == self.truth_argument and self.truth_columns and column is not None:
                    column = self.truth_columns[column]
                raise type(first)(argument, run.first_row + row, column, *words)

    def _ignored(self, values: Array) -> Array:
        if self.ignore_index is None:
            return np.zeros(values.shape, bool)
        return values == np.float64(self.ignore_index)

    def _not_binary(self, truth: _Cells, omit_nan: bool) -> Array:
        odd: Array = (truth.values != 0) & (truth.values != 1)
        return odd & ~self._ignored(truth.values) & ~(truth.nan & omit_nan)

    def _in_labels(
        self, truth: _Cells, scores: _Cells, hidden: Array | None, omit_nan: bool
    ) -> Iterator[CellError]:
        shown = True if hidden is None else ~hidden
        yield from truth.first(self._not_binary(truth, omit_nan) & shown, self._binary_remedy)
        if not omit_nan:
            nan = scores.nan & shown
            nan[nan] = ~self._ignored(truth.at(scores.positions[nan]))
            yield from scores.first(nan, None)
        if self.probabilities:
            odd = scores.outside_unit() & shown
            true = truth.at(scores.positions[odd])
            odd[odd] = ~self._ignored(true) & (true == true)
            yield from scores.first(odd, _probability_remedy, NotProbabilityError)

    def _in_classes(
        self, truth: _Cells, scores: _Cells, hidden: Array | None, omit_nan: bool
    ) -> Iterator[CellError]:
        shown = np.ones(truth.rows, bool) if hidden is None else ~hidden
        ignored = self._ignored(truth.values)
        if truth.columns == 1:
            bad = self._not_id(truth, omit_nan) & ~ignored & shown
            yield from truth.first(bad, partial(self._id_remedy, is_truth=True))
            kept = shown & ~ignored & ~truth.nan
        else:
            bad = self._not_binary(truth, omit_nan) & shown[truth.positions // truth.columns]
            yield from truth.first(bad, self._binary_remedy)
            true = truth.values == 1
            kept = shown & (truth.per_row(~true & (truth.values != 0)) == 0)
            ones = truth.per_row(true)
            for row in np.flatnonzero(kept & (ones != 1))[:1]:
                remedy = say(
                    "One-hot truth has exactly one 1 a row; other truth needs ",
                    option("task", MULTILABEL),
                    ".",
                )
                yield CellError(truth.argument, int(row), None, f"{ones[row]} true labels", remedy)
            kept &= truth.per_row(true & self._ignored(truth.positions % truth.columns)) == 0
        bad = self._not_id(scores, omit_nan) if scores.columns == 1 else scores.nan & (not omit_nan)
        yield from scores.first(bad & kept[scores.positions // scores.columns], self._id_remedy)
        if self.probabilities:
            kept &= scores.per_row(scores.nan) == 0
            odd = scores.outside_unit() & kept[scores.positions // scores.columns]
            yield from scores.first(odd, _probability_remedy, NotProbabilityError)

    def _not_id(self, ids: _Cells, omit_nan: bool) -> Array:
        values = ids.values.astype(np.float64)
        valid = (
            (values >= 0) & (values < (self.classes or MAX_LABELS)) & (values == np.floor(values))
        )
        return ~valid & ~(ids.nan & omit_nan)

    def _binary_remedy(self, value: float) -> str:
        rule, ignoring = "Truth must be 0 or 1. ", _ignoring(value)
        if value % 1 if np.isfinite(value) else True:
            binarize = Message("Binarize soft labels (`truth >= 0.5`)", "Binarize soft labels")
            return say(rule, binarize, ", and check that truth comes first.")
        if self.task == BINARY and value > 0:
            ids = say("Class ids need ", option("task", MULTICLASS))
            return say(rule, ids, "; to leave such rows out, pass ", ignoring, ".")
        kind = "-1/1 labels" if value < 0 else "counts"
        in_python = Message(f"For {kind} pass `truth > 0`; to", "To")
        return say(rule, in_python, " leave such cells out, pass ", ignoring, ".")

    def _id_remedy(self, value: float, *, is_truth: bool = False) -> str:
        rule = "Class ids must be whole numbers from 0"
        if not np.isfinite(value) or value % 1:
            return f"{rule}. Scores need one column for each class."
        leaving = say(" To leave out rows with this truth, pass ", _ignoring(value), ".")
        if value < 0:
            return say(f"{rule}.", leaving if is_truth else "")
        if self.classes is not None:
            rule += f" to {self.classes - 1}, as there are {self.classes} classes."
            check = Message(" Check num_classes and the score columns.")
            return say(rule, check, leaving if is_truth else "")
        return (
            f"{rule}, below the limit of {MAX_LABELS:,} classes. Number the ones in use from 0, "
            "for example with np.unique(..., return_inverse=True)."
        )


def _probability_remedy(value: float) -> str:
    return _NOT_PROBABILITIES


def _in_weights(weights: Array | None) -> Iterator[CellError]:
    if weights is not None:
        for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
            found = "NaN" if np.isnan(weights[row]) else str(weights[row])
            remedy = "Weights must be finite and at least 0; a weight of 0 leaves a row out."
            yield CellError("sample_weight", int(row), None, found, remedy)
