"""How far each column of the truth lies from its own mean, which R² and `a_metric` divide by.

A sum of squares less the square of a sum would leave nothing of a spread of 1 around 1e9. So values
are measured from an *origin*, which lies among them, and totals merge by the formula of Chan, Golub
and LeVeque. A constant column then has a spread of exactly 0, however it was split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastmetrics._engine.by_group import (
    GroupTotals,
    add_by_group,
)
from fastmetrics._engine.checkpoint import Stored, are_totals, expect_sound
from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.pieces import Piece, counted_pieces
from fastmetrics._engine.statistic import (
    Accumulator,
    Finishes,
    FirstPass,
    GroupAccumulator,
    HasResampler,
    ReadsTwice,
    Resampler,
    Statistic,
    SumsByGroup,
    Traits,
)
from fastmetrics._engine.totals import FinishedState, Key, Results, State, Sums, Totals
from fastmetrics._families.regression.columns import TrueValues, check_sums, finite_cells
from fastmetrics._families.regression.errors import OF_NUMBERS
from fastmetrics._families.regression.kernels import deviation_sums
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.matrix import piece_rows
from fastmetrics._inputs.options import Options
from fastmetrics._support.types import Array

_TRAITS = Traits(facts=OF_NUMBERS)
# A difference that keeps less than this share of its terms has lost too many digits.
_LEAST_SHARE_KEPT = 1e-2
# The kernel's origin is the mean of at most so many rows.
_ROWS_OF_AN_ORIGIN = 16


@dataclass
class Moments:
    """The mean and the spread of each column. Every attribute has a float64 for each.

    Attributes
    ----------
    rows, weights
        How many cells count, and the sum of their weights.
    origins, offsets
        A number among the values, and the mean less that. Together they hold the mean to more
        digits than one float could.
    squares
        The weighted sum of the squared deviations from the mean.
    """

    kind: ClassVar[str] = "moments"
    rows: Array
    weights: Array
    origins: Array
    offsets: Array
    squares: Array

    @classmethod
    def of(cls, truth: TrueValues) -> Self:
        """Return the moments of some rows. The origin is the value that weighs most."""
        columns, rows = truth.values.shape
        if not rows:
            return cls(*np.zeros((5, columns)))
        weights = truth.total_weights()
        origins = truth.values[np.arange(columns), truth.weights.argmax(axis=1)]
        offsets, squares = _around_mean(truth.values - origins[:, None], truth.weights, weights)
        counted = np.count_nonzero(truth.weights, axis=1).astype(np.float64)
        return cls(counted, weights, origins, offsets, squares)

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the moments of all these rows together, from the origin of the heaviest part."""
        if len(totals) == 1:
            return totals[0]
        parts = np.stack([total.table for total in totals], axis=-1)
        rows, weights, origins, offsets, squares = parts
        weight = weights.sum(axis=1)
        origin = origins[np.arange(len(origins)), weights.argmax(axis=1)]
        offset, between = _around_mean(origins - origin[:, None] + offsets, weights, weight)
        return cls(rows.sum(axis=1), weight, origin, offset, squares.sum(axis=1) + between)

    @property
    def table(self) -> Array:
        """Its attributes, as `[attribute, column]`."""
        return np.array([self.rows, self.weights, self.origins, self.offsets, self.squares])

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return self.table.size

    @property
    def weight(self) -> float:
        """A bound on any sum of weights in it."""
        return float(self.weights.max())

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""
        return {"table": self.table}

    def deviations(self, truth: TrueValues) -> Array:
        """Return each value less the mean of its column."""
        return truth.values - self.origins[:, None] - self.offsets[:, None]

    def absolute_deviations(self, truth: TrueValues) -> Array:
        """Return each column's weighted sum of the distances of these values from the mean."""
        return (np.abs(self.deviations(truth)) * truth.weights).sum(axis=1)


def _around_mean(values: Array, weights: Array, total_weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean along the last axis, and the sum of squares around that mean."""
    with np.errstate(over="ignore", invalid="ignore"):  # It is reported when a score is asked for.
        means = (values * weights).sum(axis=1) / np.where(total_weights > 0, total_weights, 1)
        deviations = values - means[:, None]
        return means, (deviations * weights * deviations).sum(axis=1)


@dataclass
class GroupMoments:
    """The `Moments` of every group, as `[group, attribute, column]`."""

    table: Array

    @classmethod
    def of_rows(cls, truth: TrueValues, owners: Array, groups: int) -> Self:
        """Return the moments of some rows, given the group of each."""
        by_column = [
            _moments_by_group(values, weights, owners, groups)
            for values, weights in zip(*truth, strict=True)
        ]
        return cls(np.array(by_column).T)

    def of(self, group: int) -> Moments:
        """Return the moments of one group."""
        return Moments(*self.table[group])

    def of_all(self) -> Moments:
        """Return moments whose attributes are `[group, column]`, for formulas."""
        return Moments(*self.table.swapaxes(0, 1))

    @classmethod
    def merge(cls, parts: Sequence[tuple[Array, Self]], groups: int) -> Self:
        """Return the moments of so many groups. Each part comes after the numbers of its groups."""
        tables = [add_by_group([(its_groups, part.table)], groups) for its_groups, part in parts]
        as_columns = [Moments(*np.hstack(tuple(table.T))) for table in tables]
        merged = Moments.merge(as_columns).table
        return cls(merged.reshape(len(merged), -1, groups).transpose(2, 0, 1))


def _moments_by_group(values: Array, weights: Array, owners: Array, groups: int) -> list[Array]:
    """Return the attributes of `Moments` for one column, each with an entry a group."""
    heaviest = np.zeros(groups)
    np.maximum.at(heaviest, owners, weights)
    is_origin = weights == heaviest[owners]
    origins = np.zeros(groups)
    origins[owners[is_origin]] = values[is_origin]
    with np.errstate(over="ignore", invalid="ignore"):  # It is reported when a score is asked for.
        totals = np.bincount(owners, weights, groups)
        deviations = values - origins[owners]
        offsets = np.bincount(owners, deviations * weights, groups) / np.where(
            totals > 0, totals, 1
        )
        deviations -= offsets[owners]
        squares = np.bincount(owners, deviations * weights * deviations, groups)
    return [np.bincount(owners, weights > 0, groups), totals, origins, offsets, squares]


@dataclass
class KeptTruth:
    """The truth of some rows, in parts, which is kept until its mean is known."""

    kind: ClassVar[str] = "kept_truth"
    parts: list[TrueValues]
    columns: int

    @classmethod
    def merge(cls, totals: Sequence[Self]) -> Self:
        """Return the truth of all these rows together. Nothing is copied."""
        return cls([part for total in totals for part in total.parts], totals[0].columns)

    @property
    def size(self) -> int:
        """How many values it holds."""
        return sum(part.values.size for part in self.parts)

    @property
    def weight(self) -> float:
        """It is 0, since the totals beside it hold the same weights."""
        return 0.0

    def whole(self) -> TrueValues:
        """Return a copy of all the parts as one."""
        return TrueValues.joined(self.parts, self.columns)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores."""
        return self.whole()._asdict()


MOMENTS = Key[Moments]("moments of the truth")
ABSOLUTE_DEVIATIONS = Key[Sums]("absolute deviations")
_MEANS = Key[Moments]("means of the truth")
_KEPT_TRUTH = Key[KeptTruth]("kept truth")


class _OfTruth(Statistic):
    """A statistic that reads the truth of regression."""

    @property
    def traits(self) -> Traits:
        return _TRAITS


@dataclass(frozen=True)
class SquaredDeviations(_OfTruth, SumsByGroup, HasResampler):
    """Measures the `Moments` of the truth, in one pass."""

    def start(self, batch: Batch) -> Accumulator:
        """Return an accumulator that merges the moments of each piece."""
        return _MomentSums(MOMENTS, batch.scores.columns)

    def start_groups(self, batch: Batch, groups: int) -> GroupAccumulator:
        """Return an accumulator that merges the moments of every group in each piece."""
        return _GroupMomentSums(batch, groups)

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a resampler that sums deviations from the mean of all the rows."""
        return _ResampledMoments(whole[MOMENTS], batch.options.threads)

    def restore(self, stored: Stored) -> Totals:
        """Return the moments from a checkpoint."""
        table = stored.arrays(MOMENTS, Moments)["table"]
        is_table = table.dtype == np.float64 and table.shape[1:] == (stored.space.width,)
        expect_sound(is_table and np.isfinite(table).all(), MOMENTS)
        moments = Moments(*table)
        sums = np.array([moments.rows, moments.weights, moments.squares])
        expect_sound(are_totals(sums), MOMENTS)
        return {MOMENTS: moments}


@dataclass(frozen=True)
class AbsoluteDeviations(_OfTruth, ReadsTwice, Finishes, HasResampler):
    """Sums the truth's distances from its mean, which must be known first.

    Rows that can be read again get a second pass. Of any others, the truth is kept.
    """

    replaces = frozenset([_KEPT_TRUTH])

    def start(self, batch: Batch) -> Accumulator:
        """Return an accumulator that keeps the truth."""
        return _Keeping(batch.scores.columns)

    def first_pass(self, options: Options) -> Statistic:
        """Return the statistic that finds the means."""
        return _FindingMeans()

    def finish(self, state: State, options: Options) -> Results:
        """Return the sums, from the truth that was kept."""
        return _absolute_deviations(state[_KEPT_TRUTH].whole())

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a resampler that weighs the kept truth afresh for each resample."""
        return _Reweighing(batch.scores.columns)

    def restore(self, stored: Stored) -> Totals:
        """Return the kept truth from a checkpoint."""
        values, weights = TrueValues(**stored.arrays(_KEPT_TRUTH, KeptTruth))
        has_columns = values.ndim == 2 and len(values) == stored.space.width
        expect_sound(has_columns and values.shape == weights.shape, _KEPT_TRUTH)
        expect_sound(values.dtype == weights.dtype == np.float64, _KEPT_TRUTH)
        expect_sound(np.isfinite(values).all() and are_totals(weights), _KEPT_TRUTH)
        return {_KEPT_TRUTH: KeptTruth([TrueValues(values, weights)], len(values))}


def _absolute_deviations(truth: TrueValues) -> Results:
    return {ABSOLUTE_DEVIATIONS: Sums(Moments.of(truth).absolute_deviations(truth))}


class _FindingMeans(_OfTruth, FirstPass):
    """The first pass of `AbsoluteDeviations`."""

    replaces = frozenset([_MEANS])

    def start(self, batch: Batch) -> Accumulator:
        return _MomentSums(_MEANS, batch.scores.columns)

    def second_pass(self, state: State, options: Options) -> Statistic:
        return _AroundMeans(state[_MEANS])


class _AroundMeans(_OfTruth):
    """The second pass of `AbsoluteDeviations`."""

    def __init__(self, moments: Moments) -> None:
        self._moments = moments

    @property
    def traits(self) -> Traits:
        return Traits(rereads=True, facts=OF_NUMBERS)

    def start(self, batch: Batch) -> Accumulator:
        return _DeviationSums(self._moments)


# Accumulators and resamplers.


class _MomentSums:
    """Merges the moments of each piece into the total called `name`."""

    def __init__(self, name: str, columns: int) -> None:
        self._name = name
        self._columns = columns
        self._moments: Moments | None = None

    def add(self, piece: Piece) -> None:
        quick = _moments_in_kernel(piece)
        parts = [quick] if quick else list(map(Moments.of, TrueValues.in_runs(piece)))
        if self._moments is not None:
            parts.append(self._moments)
        self._moments = Moments.merge(parts)

    def totals(self) -> Totals:
        moments = self._moments or Moments.of(TrueValues.joined([], self._columns))
        check_sums(moments.squares)
        return {self._name: moments}


class _GroupMomentSums:
    """Merges the moments of every group in each piece."""

    def __init__(self, batch: Batch, groups: int) -> None:
        self._batch = batch
        self._groups = np.arange(groups)
        nothing = TrueValues.joined([], batch.scores.columns)
        self._moments = GroupMoments.of_rows(nothing, self._groups[:0], groups)

    def add(self, block: Block, groups: Array) -> None:
        everyone = self._groups
        for piece in counted_pieces(self._batch, block, piece_rows(self._batch.scores.columns)):
            owners = piece.of_counted(groups, block.first_row).astype(np.intp)
            more = GroupMoments.of_rows(TrueValues.of(piece), owners, len(everyone))
            parts = [(everyone, self._moments), (everyone, more)]
            self._moments = GroupMoments.merge(parts, len(everyone))

    def totals(self) -> GroupTotals:
        return {MOMENTS: self._moments}


def _moments_in_kernel(piece: Piece) -> Moments | None:
    """Return the moments of a piece from one pass, around the mean of a few of its rows.

    It is None unless every cell counts alike, and that origin is near enough to the mean of all.
    """
    cells = finite_cells(piece)
    if cells.weights is not None or (piece.may_omit and np.isnan(cells.scores).any()):
        return None
    rows = len(cells)
    sample = cells.truth.reshape(rows, -1)[:: 1 + rows // _ROWS_OF_AN_ORIGIN].astype(np.float64)
    with np.errstate(all="ignore"):
        origins = sample[0] + (sample - sample[0]).mean(axis=0)  # A constant is its own origin.
        sums, squares = deviation_sums(cells.truth, origins, piece.batch.options.threads)
        offsets = sums / rows
        own_squares = squares - offsets * sums
        if not (own_squares >= _LEAST_SHARE_KEPT * squares).all():
            return None
    counts = np.full(cells.labels, float(rows))
    return Moments(counts, counts, origins, offsets, own_squares)


class _DeviationSums:
    """Sums the truth's distances from the means of some moments."""

    def __init__(self, moments: Moments) -> None:
        self._moments = moments
        self._sums = np.zeros_like(moments.squares)

    def add(self, piece: Piece) -> None:
        for truth in TrueValues.in_runs(piece):
            self._sums += self._moments.absolute_deviations(truth)

    def totals(self) -> Totals:
        return {ABSOLUTE_DEVIATIONS: Sums(self._sums)}


class _Keeping:
    """Keeps the truth of each piece."""

    def __init__(self, columns: int) -> None:
        self._kept = KeptTruth([], columns)

    def add(self, piece: Piece) -> None:
        self._kept.parts.append(TrueValues.of(piece))

    def totals(self) -> Totals:
        return {_KEPT_TRUTH: self._kept}


class _Reweighing(_Keeping):
    """Gives a resample's absolute deviations, by counting each row as often as it was drawn."""

    def __init__(self, columns: int) -> None:
        super().__init__(columns)
        self._numbers = [np.empty(0, np.int64)]

    def add(self, piece: Piece) -> None:
        super().add(piece)
        self._numbers.append(piece.rows.numbers)

    @cached_property
    def _truth(self) -> TrueValues:
        truth = self._kept.whole()
        self._kept.parts = [truth]
        return truth

    @cached_property
    def _rows(self) -> Array:
        return np.concatenate(self._numbers)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        for resample in range(len(draws)):
            yield _absolute_deviations(self._truth.repeated(draws.of(resample)[self._rows]))


class _ResampledMoments(_Reweighing):
    """Gives the moments of each resample from its sums around the mean of all the rows.

    That mean is close to nearly every resample's own, so little cancels. A resample in which much
    does, such as one that is constant or has missed an outlier, is measured again from its rows.
    """

    def __init__(self, whole: Moments, threads: int | None) -> None:
        super().__init__(len(whole.squares))
        self._whole = whole
        self._terms = Terms((3, len(whole.squares)), threads)

    def add(self, piece: Piece) -> None:
        super().add(piece)
        truth = self._kept.parts[-1]
        is_counted = truth.weights > 0
        deviations = np.where(is_counted, self._whole.deviations(truth), 0)
        self._terms.add_rows(self._numbers[-1], *is_counted, *deviations, *np.square(deviations))

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        whole = self._whole
        for resample, (weight, sums, squares) in enumerate(self._terms.tables(draws, weights)):
            shifts = sums / np.where(weight > 0, weight, 1)
            own_squares = squares - shifts * sums
            if (own_squares > _LEAST_SHARE_KEPT * squares).all():
                offsets = whole.offsets + shifts
                yield {MOMENTS: Moments(whole.rows, weight, whole.origins, offsets, own_squares)}
                continue
            times = draws.of(resample)[self._rows]
            moments = Moments.of(self._truth.repeated(times))
            moments.rows = ((self._truth.weights > 0) * times).sum(axis=1, dtype=np.float64)
            yield {MOMENTS: moments}
