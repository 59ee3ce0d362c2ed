"""Count the entities, and the tokens, that are true, predicted, or both.

An entity is found as conlleval finds it, so tags that break their scheme still make one: it starts
at `B-`, `S-` or `U-`, and at any other prefix that cannot go on with the token before. A predicted
entity is right if a true one has its first token, its last token and its type.

Each statistic only lists what the sequences add. One accumulator sums such lists, and one resampler
keeps them. It is all whole-array NumPy, so nothing is compiled.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastmetrics._engine.checkpoint import Stored
from fastmetrics._engine.draws import Draws, Terms
from fastmetrics._engine.pieces import Piece
from fastmetrics._engine.statistic import Accumulator, HasResampler, Resampler, Statistic, Traits
from fastmetrics._engine.totals import FinishedState, Key, LabelSums, Results, Sums, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.tag_names import PREFIXES
from fastmetrics._inputs.tags import PREFIX_OF_OUTSIDE, Tags, TagTarget, Tokens, entities_of
from fastmetrics._support.types import Array

# What is counted: the true items, the predicted ones, and those that are both.
TRUE, PREDICTED, RIGHT = QUANTITIES = range(3)

# `[quantity, type]`
ENTITIES = Key[LabelSums]("entities")
# `[prefix × quantity, type]` of the tokens within entities, and `[quantity]` of the others.
TOKENS = Key[LabelSums]("tokens")
OUTSIDE_TOKENS = Key[Sums]("outside tokens")


class _Items(NamedTuple):
    """Things that each add 1 at a position of a flat table, and a token that each belongs to."""

    positions: Array
    tokens: Array


class _TagStatistic(Statistic, HasResampler):
    """A statistic whose totals are one flat table of counts."""

    traits: ClassVar[Traits] = Traits(
        reads_cells=False, reads_only_choices=True, facts={Fact.READS_TAGS: ""}
    )

    @abstractmethod
    def size(self, types: int) -> int:
        """Return the length of the table, where there are so many types."""

    @abstractmethod
    def items(self, tokens: Tokens, types: int) -> Iterator[_Items]:
        """Yield all that some tokens add to the table."""

    @abstractmethod
    def totals_of(self, table: Array) -> Totals:
        """Return the totals that the table holds."""

    def start(self, batch: Batch) -> Accumulator:
        """Return an accumulator that sums what the sequences add."""
        return _Summing(self, batch)

    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler:
        """Return a resampler that lists what the sequences add."""
        return _Listing(self, batch)


@dataclass(frozen=True)
class EntityCounts(_TagStatistic):
    """The true, the predicted and the right entities of each type."""

    def size(self, types: int) -> int:
        """Return the length of the table, where there are so many types."""
        return len(QUANTITIES) * types

    def items(self, tokens: Tokens, types: int) -> Iterator[_Items]:
        """Yield the entities, each with its first token."""
        true_firsts, true_stops = entities_of(tokens.true, tokens.starts)
        firsts, stops = entities_of(tokens.predicted, tokens.starts)
        predicted_types = tokens.predicted.types[firsts]
        yield _Items(TRUE * types + tokens.true.types[true_firsts], true_firsts)
        yield _Items(PREDICTED * types + predicted_types, firsts)

        true_stop_at = np.zeros(tokens.starts[-1], np.intp)
        true_stop_at[true_firsts] = true_stops
        is_right = (true_stop_at[firsts] == stops) & (tokens.true.types[firsts] == predicted_types)
        yield _Items(RIGHT * types + predicted_types[is_right], firsts[is_right])

    def totals_of(self, table: Array) -> Totals:
        """Return the table with a column for each type."""
        return {ENTITIES: _by_type(table, len(QUANTITIES))}

    def options_read(self, batch: Batch) -> set[str]:
        """Return `labels`, which chooses the types."""
        return {"labels"}

    def restore(self, stored: Stored) -> Totals:
        """Return its total from a checkpoint."""
        return {ENTITIES: stored.label_sums(ENTITIES, len(QUANTITIES))}


@dataclass(frozen=True)
class TokenCounts(_TagStatistic):
    """The true, the predicted and the right tokens of each tag.

    A tag is filed under its type, so that its counts follow when a stream gains other types. The
    counts of `O` are at the end of the table.
    """

    def size(self, types: int) -> int:
        """Return the length of the table, where there are so many types."""
        return len(QUANTITIES) * (len(PREFIXES) * types + 1)

    def items(self, tokens: Tokens, types: int) -> Iterator[_Items]:
        """Yield the tokens."""
        true = tokens.true
        predicted = tokens.predicted
        every = np.arange(tokens.starts[-1])
        yield _Items(_token_positions(true, TRUE, types), every)
        yield _Items(_token_positions(predicted, PREDICTED, types), every)
        right = np.flatnonzero(
            (true.prefixes == predicted.prefixes) & (true.types == predicted.types)
        )
        yield _Items(_token_positions(true, RIGHT, types)[right], right)

    def totals_of(self, table: Array) -> Totals:
        """Return the counts of the tags that have a type, and those of `O`."""
        inside, outside = np.split(table, [-len(QUANTITIES)])
        by_type = _by_type(inside, len(PREFIXES) * len(QUANTITIES))
        return {TOKENS: by_type, OUTSIDE_TOKENS: Sums(outside)}

    def restore(self, stored: Stored) -> Totals:
        """Return its totals from a checkpoint."""
        return {
            TOKENS: stored.label_sums(TOKENS, len(PREFIXES) * len(QUANTITIES)),
            OUTSIDE_TOKENS: stored.sums(OUTSIDE_TOKENS, len(QUANTITIES)),
        }


def _token_positions(tags: Tags, quantity: int, types: int) -> Array:
    """Return where the table of `TokenCounts` has a quantity of each of these tags."""
    first_positions = (np.arange(len(PREFIXES) + 1) * len(QUANTITIES) + quantity) * types
    first_positions[PREFIX_OF_OUTSIDE] = len(PREFIXES) * len(QUANTITIES) * types + quantity
    return first_positions[tags.prefixes] + np.maximum(tags.types, 0)


def _by_type(table: Array, quantities: int) -> LabelSums:
    """Return a flat table as sums by type, in which a type that is yet to come has 0."""
    return LabelSums(table.reshape(quantities, -1), rest=np.zeros(quantities, table.dtype))


def _tokens_of(piece: Piece) -> Tokens:
    target = piece.batch.target
    assert isinstance(target, TagTarget)
    return target.tokens(piece.block, piece.batch)


class _Summing:
    """Adds up a statistic's items, each with the weight of its sequence."""

    def __init__(self, statistic: _TagStatistic, batch: Batch) -> None:
        self._statistic = statistic
        self._types = batch.space.width or 1
        self._table: Array = np.zeros(statistic.size(self._types), np.int64)

    def add(self, piece: Piece) -> None:
        tokens = _tokens_of(piece)
        row_weights = piece.block.weights
        for items in self._statistic.items(tokens, self._types):
            weights = None if row_weights is None else row_weights[tokens.rows_of(items.tokens)]
            with np.errstate(over="ignore"):  # It is reported when a score is asked for.
                self._table = self._table + np.bincount(items.positions, weights, len(self._table))

    def totals(self) -> Totals:
        return self._statistic.totals_of(self._table)


class _Listing:
    """Lists the sequence of each of a statistic's items, to give the totals of any resample."""

    def __init__(self, statistic: _TagStatistic, batch: Batch) -> None:
        self._statistic = statistic
        self._types = batch.space.width or 1
        self._terms = Terms((statistic.size(self._types),), batch.options.threads)

    def add(self, piece: Piece) -> None:
        tokens = _tokens_of(piece)
        for items in self._statistic.items(tokens, self._types):
            rows = piece.block.first_row + tokens.rows_of(items.tokens)
            self._terms.add(items.positions.astype(np.int64), rows)

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        for table in self._terms.tables(draws, weights):
            yield dict(self._statistic.totals_of(table))
