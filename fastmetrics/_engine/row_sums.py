"""Statistics to which each row adds fixed amounts.

Such a statistic only says what each row adds, to a *sink*. One sink sums the amounts, another sums
them by group, a third lists them for resampling, and a fourth records each row's value. So one
method serves them all.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from fastmetrics._engine.by_group import (
    GroupScores,
    GroupSums,
    GroupTotals,
    Scoring,
    quotients,
    sum_into,
)
from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.metric import Score, fill
from fastmetrics._engine.pieces import Piece, RowSet, blocks_of, pieces_of
from fastmetrics._engine.queries import query_pieces
from fastmetrics._engine.stages import Stage
from fastmetrics._engine.statistic import (
    Accumulator,
    GroupAccumulator,
    HasResampler,
    Resampler,
    Statistic,
    SumsByGroup,
)
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Results, Sums, Total, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._support.arrays import check_finite, divide
from fastmetrics._support.types import Array

# The shape of each total, by its name. One of two dimensions is `[quantity, label]`.
Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
# The shape of a mean over rows: the sum of the values, the weight of the rows that have one, the
# weight of those whose value is a 0/0, and their number.
MEAN = (4,)
_UNDEFINED_ROWS = 3

_SPARSE_ROWS_DESCRIBED = 1 << 16


class RowSink(Protocol):
    """Where the amounts that rows add go."""

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        """Take, for each quantity of a total in turn, what the rows add, unweighted."""

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        """Take each row's value, for a total of the shape MEAN. NaN is a 0/0."""

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        """Take pairs of a row's number and a label. Only whether such a count is 0 is exact."""

    def note(self, name: str, rows: RowSet, is_counted: Array) -> None:
        """Take a mask of some rows, for a total whose name starts with NOTED."""


class Summed:
    """The sink that adds amounts up."""

    def __init__(self, shapes: Shapes) -> None:
        self._sums: dict[str, Array] = {
            name: np.zeros(shape, np.int64 if len(shape) == 2 else np.float64)
            for name, shape in shapes.items()
        }

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        """Add each quantity's amounts, times the rows' weights."""
        self._sums[name] += [_weighted_sum(amount, rows) for amount in amounts]

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        """Add the rows' values, and keep count of those that are NaN."""
        is_undefined = np.isnan(values)
        if not is_undefined.any():
            self.add(name, rows, values, 1.0, 0.0, 0.0)
            return
        with np.errstate(over="ignore"):
            self.add(
                name, rows, np.where(is_undefined, 0, values), ~is_undefined, is_undefined, 0.0
            )
        counted = is_undefined if rows.weights is None else rows.weights[is_undefined]
        self._sums[name][_UNDEFINED_ROWS] += np.count_nonzero(counted)

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        """Add 1 to a quantity of each of these labels."""
        table = self._sums[name]
        table[quantity] += np.bincount(labels, minlength=table.shape[1])

    def note(self, name: str, rows: RowSet, is_counted: Array) -> None:
        """Add to a count for a note."""
        count = np.count_nonzero(is_counted)
        self._sums[name] = self._sums.get(name, 0) + np.array([count], np.float64)

    def totals(self) -> Totals:
        """Return the sums so far, by name."""
        return {name: _as_total(sums) for name, sums in self._sums.items()}


def _weighted_sum(amount: Array | float, rows: RowSet) -> float:
    if rows.weights is not None:
        with np.errstate(over="ignore"):  # It is reported when a score is asked for.
            return float((amount * rows.weights).sum())
    if isinstance(amount, float):
        return amount * len(rows.numbers)
    return float(amount.sum())


def _as_total(sums: Array) -> Total:
    return LabelSums(sums) if sums.ndim == 2 else Sums(sums)


class SummedByGroup:
    """The sink that adds amounts up for each group. No total may have counts by label."""

    def __init__(self, shapes: Shapes, groups: int) -> None:
        self._groups = groups
        self._sums = {name: np.zeros((*shape, groups)) for name, shape in shapes.items()}
        self._codes = np.empty(0, np.intp)
        self._first_row = 0

    def turn_to(self, block: Block, groups: Array) -> None:
        """Learn the number of the group of each row of the block that comes next."""
        self._codes = groups.astype(np.intp)
        self._first_row = block.first_row

    def _owners(self, rows: RowSet) -> Array:
        return self._codes.take(rows.numbers - self._first_row)

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        """Add each quantity's amounts, times the rows' weights."""
        owners = self._owners(rows)
        for sums, amount in zip(self._sums[name], amounts, strict=False):
            with np.errstate(over="ignore"):  # It is reported when a score is asked for.
                weighted = amount if rows.weights is None else amount * rows.weights
            sum_into(sums, owners, np.broadcast_to(weighted, len(owners)))

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        """Add the rows' values, and keep count of those that are NaN."""
        is_undefined = np.isnan(values)
        self.add(name, rows, np.where(is_undefined, 0, values), ~is_undefined, is_undefined)
        if rows.weights is not None:
            is_undefined &= rows.weights > 0
        sum_into(self._sums[name][_UNDEFINED_ROWS], self._owners(rows.only(is_undefined)), None)

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        """Refuse, since counts by label take the general route."""
        raise TypeError(f"{name} is not summed by group")

    def note(self, name: str, rows: RowSet, is_counted: Array) -> None:
        """Add to a count for a note."""
        counts = self._sums.setdefault(name, np.zeros((1, self._groups)))
        sum_into(counts, self._owners(rows.only(is_counted)), None)

    def totals(self) -> GroupTotals:
        """Return the sums so far, by name."""
        return {name: GroupSums(sums.T) for name, sums in self._sums.items()}


class Listed:
    """The sink that lists what each row adds, so that it can give the sums of any resample."""

    def __init__(self, shapes: Shapes, threads: int | None) -> None:
        self._terms = {name: Terms(shape, threads) for name, shape in shapes.items()}

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        """List each quantity's amounts."""
        self._terms[name].add_rows(rows.numbers, *amounts)

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        """List the rows' values, and which of them are NaN."""
        is_undefined = np.isnan(values)
        self.add(name, rows, np.where(is_undefined, 0, values), ~is_undefined, is_undefined)

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        """List that each row adds 1 to a quantity of its label."""
        terms = self._terms[name]
        terms.add(labels + quantity * terms.shape[1], rows)

    def note(self, name: str, rows: RowSet, is_counted: Array) -> None:
        """Pass over a count, since a resample has no notes."""

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the sums of each of these resamples, by name."""
        streams = {name: terms.tables(draws, weights) for name, terms in self._terms.items()}
        for _ in range(len(draws)):
            yield {name: _as_total(next(tables)) for name, tables in streams.items()}


class Recorded:
    """The sink that records each row's value, of one mean or one ratio."""

    def __init__(self) -> None:
        self._rows = [np.empty(0, np.int64)]
        self._values = [np.empty(0)]

    def add(self, name: str, rows: RowSet, *amounts: Array | float) -> None:
        """Record the ratio of two amounts."""
        numerators, denominators = amounts
        ratios = divide(np.asarray(numerators, np.float64), np.asarray(denominators))
        self.add_mean(name, rows, ratios)

    def add_mean(self, name: str, rows: RowSet, values: Array) -> None:
        """Record the rows' values."""
        self._rows.append(rows.numbers)
        self._values.append(values)

    def count(self, name: str, rows: Array, quantity: int, labels: Array) -> None:
        """Refuse, since a count by label gives a row no value."""
        raise TypeError(f"{name} has no value a row")

    def note(self, name: str, rows: RowSet, is_counted: Array) -> None:
        """Pass over a count, since a row has no notes."""

    def found(self, zero_division: float) -> tuple[Array, Array]:
        """Return the numbers of the rows so far, and their values."""
        return np.concatenate(self._rows), fill(np.concatenate(self._values), zero_division)


class RowSums(Statistic, SumsByGroup, HasResampler):
    """A statistic that needs only `shapes` and `add_rows`. Amounts are finite and at least 0."""

    @abstractmethod
    def shapes(self, labels: int) -> Shapes:
        """Return the shape of each of its totals, where there are so many labels."""

    @abstractmethod
    def add_rows(self, piece: Piece, sink: RowSink) -> None:
        """Tell a sink what the rows of a piece add."""

    def stage_rows(self, piece: Piece, sink: RowSink) -> Stage | None:
        """Return the steps of `add_rows`, if its kernel can share a pass with others."""
        return None

    def start(self, batch: Batch) -> Accumulator:
        """Return an accumulator that sums what the rows add."""
        sink = Summed(self.shapes(batch.scores.columns))
        return _Summing(self, sink) if batch.queries is None else _SummingQueries(self, sink)

    @property
    def has_totals_by_label(self) -> bool:
        """Whether the shape of any of its totals follows the number of labels."""
        return self.shapes(1) != self.shapes(2)

    def start_groups(self, batch: Batch, groups: int) -> GroupAccumulator | None:
        """Return an accumulator that sums by group, unless a total is a table of counts."""
        if any(len(shape) > 1 for shape in self.shapes(batch.scores.columns).values()):
            return None
        return _SummingGroups(self, batch, groups)

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a resampler that lists what the rows add."""
        sink = Listed(self.shapes(batch.scores.columns), batch.options.threads)
        return _Listing(self, sink) if batch.queries is None else _ListingQueries(self, sink)

    def restore(self, stored: Stored) -> Totals:
        """Return its totals from a checkpoint, which must have their shapes."""
        totals: Totals = {}
        for name, shape in self.shapes(stored.space.width or 0).items():
            if len(shape) == 2:
                totals[name] = stored.label_sums(name, quantities=shape[0])
            else:
                totals[name] = stored.sums(name, *shape)
        return totals


class _Summing:
    def __init__(self, statistic: RowSums, sink: Summed) -> None:
        self._statistic = statistic
        self._sink = sink

    def add(self, piece: Piece) -> None:
        self._statistic.add_rows(piece, self._sink)

    def stage(self, piece: Piece) -> Stage | None:
        return self._statistic.stage_rows(piece, self._sink)

    def totals(self) -> Totals:
        return self._sink.totals()


class _Listing:
    def __init__(self, statistic: RowSums, sink: Listed) -> None:
        self._statistic = statistic
        self._sink = sink

    def add(self, piece: Piece) -> None:
        self._statistic.add_rows(piece, self._sink)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        return self._sink.results(draws, weights)


class _SummingGroups:
    """Sums what the rows of each group add, or the queries of flat lines."""

    def __init__(self, statistic: RowSums, batch: Batch, groups: int) -> None:
        self._statistic = statistic
        self._batch = batch
        self._sink = SummedByGroup(statistic.shapes(batch.scores.columns), groups)

    def add(self, block: Block, groups: Array) -> None:
        statistic = self._statistic
        reads_cells = statistic.traits.reads_cells
        self._sink.turn_to(block, groups)
        most_rows = statistic.most_rows(self._batch)
        for piece in pieces_of(self._batch, block, most_rows, as_cells=reads_cells):
            if not reads_cells or len(piece.cells):
                with np.errstate(over="ignore"):  # It is reported when a score is asked for.
                    _add_rows_or_queries(statistic, piece, self._sink)

    def totals(self) -> GroupTotals:
        return self._sink.totals()


def _add_rows_or_queries(statistic: RowSums, piece: Piece, sink: RowSink) -> None:
    if piece.batch.queries is None:
        statistic.add_rows(piece, sink)
        return
    for queries in query_pieces(piece, statistic.most_rows):
        statistic.add_rows(queries, sink)


class _SummingQueries(_Summing):
    """Sums what the queries of flat lines add."""

    def add(self, piece: Piece) -> None:
        for queries in query_pieces(piece, self._statistic.most_rows):
            super().add(queries)

    def stage(self, piece: Piece) -> None:
        """Return None, since a shared pass goes through the lines, and not the queries."""


class _ListingQueries(_Listing):
    """Lists what the queries of flat lines add. A query is drawn as often as its first line."""

    def __init__(self, statistic: RowSums, sink: Listed) -> None:
        super().__init__(statistic, sink)
        self._first_lines = [np.empty(0, np.int64)]
        self._listed = 0

    def add(self, piece: Piece) -> None:
        for queries in query_pieces(piece, self._statistic.most_rows):
            self._first_lines.append(queries.rows.numbers)
            queries.number_from(self._listed)
            self._listed += len(queries.cells)
            super().add(queries)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        lines = np.concatenate(self._first_lines)
        return super().results(draws.only(lines), None if weights is None else weights[lines])


def row_mean(name: str, state: FinishedState, zero_division: float) -> Score:
    """Return the mean that the total called `name`, of the shape MEAN, stands for."""
    total, weight, undefined_weight, undefined = check_finite(state[Key[Sums](name)].values)
    if not np.isnan(zero_division):
        total += zero_division * undefined_weight
        weight += undefined_weight
    value = float(total / weight) if weight else zero_division
    return Score(value, int(undefined), unit="row")


def row_means(sums: GroupSums, scoring: Scoring) -> GroupScores:
    """Return `row_mean` of every group."""
    totals, weights, undefined_weights, undefined = check_finite(sums.values).T
    if not np.isnan(scoring.zero_division):
        totals = totals + scoring.zero_division * undefined_weights
        weights = weights + undefined_weights
    values = quotients(totals, weights, scoring.zero_division)
    return GroupScores(values, undefined.astype(np.int64))


def row_values(statistic: RowSums, piece: Piece, zero_division: float) -> tuple[Array, Array]:
    """Return the rows of a piece that count and their values, for a statistic of one total."""
    sink = Recorded()
    _add_rows_or_queries(statistic, piece, sink)
    return sink.found(zero_division)


def each_row(batch: Batch, describe: Callable[[Piece], Any]) -> Array:
    """Return what `describe` gives for each piece of a batch, joined along its last axis."""
    most_rows = piece_rows(batch.scores.columns // 8)
    if batch.scores.sparse:
        most_rows = _SPARSE_ROWS_DESCRIBED
    descriptions = [
        describe(piece)
        for block in blocks_of(batch)
        for piece in pieces_of(batch, block, most_rows, as_cells=False)
    ]
    return np.concatenate(descriptions, axis=-1)
