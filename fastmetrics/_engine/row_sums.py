"""Statistics to which each row adds fixed amounts. One method then serves sums and resamples."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.measure import measure
from fastmetrics._engine.metric import Score, fill
from fastmetrics._engine.pieces import Piece, RowSet
from fastmetrics._engine.state import State
from fastmetrics._engine.statistic import Accumulator, Plan, Resampler, Statistic
from fastmetrics._engine.stored import Stored
from fastmetrics._engine.totals import LabelSums, Sums, Total, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import Array

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
MEAN = (4,)  # the sum; the weight of defined rows and of undefined ones; the number of the latter


class RowSink(Protocol):
    """Where the amounts go. A total of two dimensions is `[quantity, label]`."""

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        """For each quantity in turn, what the rows add before they are weighted."""

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        """To a total of the shape MEAN. NaN is a 0/0."""

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        """For pairs of a row's number and a label. Only whether such a count is 0 is exact."""


class Summed:
    def __init__(self, shapes: Shapes) -> None:
        self._sums: dict[str, Array] = {
            name: np.zeros(shape, np.int64 if shape[1:] else np.float64)
            for name, shape in shapes.items()
        }

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        self._sums[name] += [_weighted_sum(amount, rows) for amount in amounts]

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        if not (undefined := np.isnan(values)).any():
            return self.add(name, rows, values, 1.0, 0.0, 0.0)
        with np.errstate(over="ignore"):
            self.add(name, rows, np.where(undefined, 0, values), ~undefined, undefined, 0.0)
        self._sums[name][3] += np.count_nonzero(
            undefined if rows.weights is None else rows.weights[undefined]
        )

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        self._sums[name][quantity] += np.bincount(labels, minlength=self._sums[name].shape[1])

    def totals(self) -> Totals:
        return {name: _as_total(sums) for name, sums in self._sums.items()}


def _weighted_sum(amount: Array | float, rows: RowSet) -> float:
    if rows.weights is None:
        return amount * len(rows.numbers) if isinstance(amount, float) else float(amount.sum())
    with np.errstate(over="ignore"):  # reported when a score is asked for
        return float((amount * rows.weights).sum())


def _as_total(sums: Array) -> Total:
    return LabelSums(sums) if sums.ndim == 2 else Sums(sums)


class Listed:
    """For resampling."""

    def __init__(self, shapes: Shapes, threads: int | None) -> None:
        self._terms = {name: Terms(shape, threads) for name, shape in shapes.items()}

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        self._terms[name].add_rows(rows.numbers, *amounts)

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        undefined = np.isnan(values)
        self.add(name, rows, np.where(undefined, 0, values), ~undefined, undefined)

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        self._terms[name].add(labels + quantity * self._terms[name].shape[1], rows)

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[Totals]:
        tables = {name: terms.tables(draws, weights) for name, terms in self._terms.items()}
        for _ in range(len(draws)):
            yield {name: _as_total(next(of_each)) for name, of_each in tables.items()}


class Recorded:
    """For one mean or ratio: the value of each row."""

    def __init__(self) -> None:
        self._rows, self._values = [np.empty(0, np.int64)], [np.empty(0)]

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        self.add_mean(
            name, rows, divide(np.asarray(amounts[0], np.float64), np.asarray(amounts[1]))
        )

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        self._rows.append(rows.numbers)
        self._values.append(values)

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        raise TypeError(f"{name} has no value a row")

    def found(self, zero_division: float) -> tuple[Array, Array]:
        return np.concatenate(self._rows), fill(np.concatenate(self._values), zero_division)


class RowSums(Statistic, Protocol):
    """A subclass needs only `shapes` and `add_rows`. Amounts must be finite and at least 0."""

    def shapes(self, labels: int) -> Shapes: ...

    def add_rows(self, piece: Piece, sink: RowSink) -> None: ...

    def start(self, batch: Batch) -> Accumulator:
        return _Filling(self, Summed(self.shapes(batch.scores.columns)))

    def resampler(self, batch: Batch, whole: State) -> Resampler:
        return _Filling(self, Listed(self.shapes(batch.scores.columns), batch.options.threads))

    def restore(self, stored: Stored) -> Totals:
        return {
            name: stored.label_sums(name, shape[0]) if shape[1:] else stored.sums(name, *shape)
            for name, shape in self.shapes(stored.layout.labels or 0).items()
        }


class _Filling:
    def __init__(self, statistic: RowSums, sink: Summed | Listed) -> None:
        self._statistic, self._sink = statistic, sink
        self.totals: Any = sink.totals

    def add(self, piece: Piece) -> None:
        self._statistic.add_rows(piece, self._sink)


def row_mean(name: str, state: State, zero_division: float) -> Score:
    total, weight, undefined_weight, undefined = check_finite(state.totals[name].values)
    if not np.isnan(zero_division):
        total, weight = total + zero_division * undefined_weight, weight + undefined_weight
    return Score(float(total / weight) if weight else zero_division, int(undefined), "row")


def row_values(statistic: RowSums, piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """A `Metric.per_row`, for a statistic of one total."""
    statistic.add_rows(piece, sink := Recorded())
    return sink.found(zero_division)


def each_row(batch: Batch, describe: Callable[[Piece], Any]) -> Array:
    """Join what `describe` gives for each piece, whose last axis is rows."""
    return np.concatenate(measure(batch, Plan(_EachRow(describe))).totals["rows"], axis=-1)


class _EachRow(Statistic):
    def __init__(self, describe: Callable[[Piece], Any]) -> None:
        self._describe, self._found = describe, list[Any]()

    reads_scores = False

    def most_rows(self, batch: Batch) -> int:
        return 1 << 16 if batch.scores.sparse else piece_rows(batch.scores.columns // 8)

    def start(self, batch: Batch) -> Accumulator:
        return _EachRow(self._describe)

    def add(self, piece: Piece) -> None:
        self._found.append(self._describe(piece))

    def totals(self) -> Totals:
        return {"rows": self._found}
