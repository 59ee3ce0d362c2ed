"""What the engine knows of a statistic, which is something to measure.

A subclass of `Statistic` needs `start`, and `restore` to be saved. It then merges, runs on Dask,
and has slices and intervals. What only some families do is a small protocol each, which a
statistic offers by also deriving from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

from fastmetrics._engine.by_group import GroupResults, GroupTotals
from fastmetrics._engine.checkpoint import Stored, expect_sound
from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.draws import Draws
from fastmetrics._engine.pieces import PIECE_ROWS, Piece
from fastmetrics._engine.totals import FinishedState, Results, State, Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.conflicts import Fact, Facts, facts_of, refuse_conflicts
from fastmetrics._inputs.findings import Findings, Signs
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.target import Target
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import BINARY, MULTILABEL, REGRESSION, Array, Task

Offer = TypeVar("Offer")


class Accumulator(Protocol):
    """Measures one batch for one statistic, a piece at a time."""

    def add(self, piece: Piece) -> None:
        """Take in some more rows."""

    def totals(self) -> Totals:
        """Return what all the rows add up to, by name."""


@dataclass(frozen=True)
class Traits:
    """What a statistic tells the engine about itself.

    Attributes
    ----------
    reads_cells
        Whether it reads `Piece.cells`, and so needs a score for each label. If not, it gets every
        block as the caller gave it.
    needs_probabilities
        Whether a score outside [0, 1] is an error, unless the scores are logits.
    takes_soft_labels
        Whether its truth may be any probabilities.
    checks_cells
        Whether its kernel checks cells as it reads them. If so it goes first, which spares the
        others a check.
    reads_only_choices
        Whether a label that a row neither has nor chooses adds only to its own `LabelSums`. If so,
        labels may join a stream later, and a class may be excluded from a row.
    allows_renumbering
        Whether a small sparse batch may be cut down to the labels that it uses.
    takes_all_rows
        Whether arrays in memory should come as one block. It must then let Ctrl-C be heard.
    rereads
        Whether its rows have been through a first pass, which has looked at them.
    facts
        What else the table of conflicts should know of it.
    """

    reads_cells: bool = True
    needs_probabilities: bool = False
    takes_soft_labels: bool = False
    checks_cells: bool = False
    reads_only_choices: bool = False
    allows_renumbering: bool = False
    takes_all_rows: bool = False
    rereads: bool = False
    facts: Facts = field(default_factory=dict)


_USUAL_TRAITS = Traits()


class Statistic(ABC):
    """Something to measure, as totals that merge. Instances are immutable, and pickle."""

    @abstractmethod
    def start(self, batch: Batch) -> Accumulator:
        """Return a new accumulator for the rows of this batch."""

    def restore(self, stored: Stored) -> Totals:
        """Return its totals from a checkpoint, and refuse any that it could not have made."""
        raise ValueError(f"{type(self).__name__} is never stored")

    def joined(self, other: "Statistic") -> "Statistic | None":
        """Return one statistic that does the work of both, or None if there is none."""
        return self if self == other else None

    @property
    def traits(self) -> Traits:
        """What the engine should know in order to feed it."""
        return _USUAL_TRAITS

    @property
    def has_totals_by_label(self) -> bool:
        """Whether any of its totals may have something for each label."""
        return True

    def options_read(self, batch: Batch) -> Set[str]:
        """Return the options that it reads on this batch, of those that only some metrics do."""
        return frozenset()

    def most_rows(self, batch: Batch) -> int:
        """Return the most rows of a piece, so that its arrays with an entry a row stay small."""
        return PIECE_ROWS


# Protocols that change what is measured.


class HasSigns(ABC):
    """A statistic that can tell that input may not mean what it reads it as."""

    @abstractmethod
    def signs(self, batch: Batch, block: Block) -> Signs:
        """Return the signs of that in a block."""


class Surveys(ABC):
    """A statistic that can find signs of a misreading in a sample of the rows."""

    @abstractmethod
    def survey(self, sample: Piece) -> Findings:
        """Return what a valid sample of a batch's rows shows."""


class Finishes(ABC):
    """A statistic whose results are not its totals, but are worked out from them at the end."""

    # The names of the totals that the results take the place of.
    replaces: ClassVar[Set[str]]

    @abstractmethod
    def finish(self, state: State, options: Options) -> Results:
        """Return the results, from the totals of all the rows."""


class ReadsTwice(ABC):
    """A statistic that can do with less memory if the rows can be read again."""

    @abstractmethod
    def first_pass(self, options: Options) -> Statistic:
        """Return what to measure in its place, which may be a `FirstPass`."""


class FirstPass(ABC):
    """A statistic whose totals only serve to make another, which needs a pass of its own."""

    # The names of those totals.
    replaces: ClassVar[Set[str]]

    @abstractmethod
    def second_pass(self, state: State, options: Options) -> Statistic:
        """Return what to measure in the second pass, given the state after the first."""


class HasLargeTotals(ABC):
    """A statistic whose totals can be large, however few the rows."""

    @abstractmethod
    def least_size(self, space: LabelSpace, options: Options) -> int:
        """Return how many numbers its totals hold at least, and refuse more than its limit."""


class Compacts(ABC):
    """A statistic whose totals in a running sum can be made smaller."""

    @abstractmethod
    def compacted(self, state: State, options: Options) -> Totals:
        """Return totals that take the place of those of their names."""


# Protocols that only save time. Where a method returns None, the engine takes its general route.


class CountsEverything(ABC):
    """A statistic whose totals show how much was scored, which spares counting what was not."""

    @abstractmethod
    def scored(self, totals: Totals, target: Target) -> int:
        """Return the rows that count in totals without weights, or of a multilabel task cells."""


class ReadsTop(ABC):
    """A statistic that may need only each row's best scores, and so can be given shortlists."""

    @abstractmethod
    def depth_read(self, batch: Batch) -> int | None:
        """Return how many of each row's best scores it reads, or None if it may read any."""

    def counts_excluded(self, batch: Batch) -> bool:
        """Return whether it matters that a false cell below the top is excluded."""
        return False


class UsesDevice:
    """A statistic that can be measured on a GPU, so that the scores need not be copied here.

    It offers this through `RunsOnDevice` or `AddsUpOnDevice`.
    """

    def can_use_device(self, batch: Batch) -> bool:
        """Return whether it can do so for this batch, whose scores are on one."""
        return True


class RunsOnDevice(UsesDevice, ABC):
    """A statistic that fetches the totals of each block from a GPU."""

    @abstractmethod
    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        """Return the totals and the signs of some rows, which are valid and not none."""


class DeviceAccumulator(Protocol):
    """Measures the blocks of one batch on a GPU."""

    def add(self, rows: DeviceRows) -> None:
        """Take in some more rows, which are valid and not none."""

    def totals(self) -> Totals:
        """Return what all the rows add up to, which is nothing if there were none."""


class AddsUpOnDevice(UsesDevice, ABC):
    """A statistic whose totals are so large that they stay on a GPU until the last block."""

    @abstractmethod
    def start_on_device(self) -> DeviceAccumulator:
        """Return a new accumulator for the rows of one batch."""


# From the truth and scores of a batch to its totals. None leaves that batch to the general route.
ShortCut: TypeAlias = Callable[[Array, Array], Totals | None]


class Repeats(ABC):
    """A statistic that can prepare for batch after batch of arrays of one width."""

    @abstractmethod
    def short_cut(self, batch: Batch) -> ShortCut | None:
        """Return a way to measure batches like this one, which have no more rows."""


class GroupAccumulator(Protocol):
    """Measures every slice of one batch, from rows in any order."""

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""

    def totals(self) -> GroupTotals:
        """Return the totals of all the groups, by name."""


class SumsByGroup(ABC):
    """A statistic that can measure slices without a copy of each one's rows."""

    @abstractmethod
    def start_groups(self, batch: Batch, groups: int) -> GroupAccumulator | None:
        """Return a new accumulator for so many groups."""


class GroupFinisher(Protocol):
    """Like a `GroupAccumulator`, but it gives results, which do not merge."""

    def add(self, block: Block, groups: Array) -> None:
        """Check and take in some more rows. `groups` has the number of each one's group."""

    def results(self) -> GroupResults:
        """Return the results of all the groups, by name."""


class FinishesByGroup(ABC):
    """A statistic that can finish many slices at once, if it sees all their rows."""

    @abstractmethod
    def start_finishing_groups(self, batch: Batch, groups: int) -> GroupFinisher | None:
        """Return a new finisher for so many groups."""


class Resampler(Protocol):
    """Notes what each row adds, in order to give the results of any resample of the rows."""

    def add(self, piece: Piece) -> None:
        """Take in some more rows, which are valid."""

    def results(self, draws: Draws, weights: Array | None) -> Iterator[Results]:
        """Yield the results of each of these resamples. `weights` are those of all the rows."""


class HasResampler(ABC):
    """A statistic that can be resampled without measuring all the rows again each time."""

    @abstractmethod
    def resampler(self, batch: Batch, whole: FinishedState) -> Resampler | None:
        """Return a new resampler for a batch, whose rows give the state `whole`."""


class Plan:
    """The statistics that some metrics need.

    Statistics that can be joined are. `tasks` has, for each metric that suits only some tasks, its
    name and those tasks.
    """

    def __init__(
        self, *wanted: Statistic, tasks: Mapping[str, tuple[Task, ...]] | None = None
    ) -> None:
        statistics: list[Statistic] = []
        for statistic in wanted:
            _join_into(statistics, statistic)
        self.statistics = sorted(statistics, key=lambda each: not each.traits.checks_cells)
        self.tasks = dict(tasks or {})
        self._offers: dict[object, list[Any]] = {}

        traits = [statistic.traits for statistic in self.statistics]
        self.reads_cells = any(each.reads_cells for each in traits)
        self.needs_probabilities = any(each.needs_probabilities for each in traits)
        self.takes_all_rows = all(each.takes_all_rows for each in traits)
        self.rereads = all(each.rereads for each in traits)
        self.may_renumber = any(each.allows_renumbering for each in traits)

    @classmethod
    def of_all(cls, plans: Sequence["Plan"]) -> "Plan":
        """Return the plan that does the work of all of these."""
        if all(plan is plans[0] for plan in plans):
            return plans[0]
        tasks = {name: allowed for plan in plans for name, allowed in plan.tasks.items()}
        return cls(*(statistic for plan in plans for statistic in plan), tasks=tasks)

    def __or__(self, other: "Plan") -> "Plan":
        return Plan.of_all([self, other])

    def __iter__(self) -> Iterator[Statistic]:
        return iter(self.statistics)

    def __len__(self) -> int:
        return len(self.statistics)

    def offering(self, protocol: type[Offer] | Callable[..., Offer]) -> list[Offer]:
        """Return the statistics that offer a protocol."""
        if protocol not in self._offers:
            assert isinstance(protocol, type)
            self._offers[protocol] = [each for each in self if isinstance(each, protocol)]
        return self._offers[protocol]

    @cached_property
    def facts(self) -> Facts:
        """What holds of the statistics, for the table of conflicts."""
        facts: dict[str, str] = {}
        for statistic in self:
            facts.update(statistic.traits.facts)
            if Fact.READS_NUMBERS not in statistic.traits.facts:
                facts[Fact.READS_CLASSES] = ""
            if not statistic.traits.takes_soft_labels:
                facts[Fact.NEEDS_HARD_LABELS] = ""
            if not statistic.traits.reads_only_choices:
                facts[Fact.READS_EVERY_LABEL] = ""
        if self.reads_cells:
            facts[Fact.READS_SCORES] = ""
        return facts

    @property
    def has_totals_by_label(self) -> bool:
        """Whether any total may have something for each label."""
        return any(statistic.has_totals_by_label for statistic in self)

    def options_read(self, batch: Batch) -> set[str]:
        """Return the options that its statistics read on this batch."""
        return {name for statistic in self for name in statistic.options_read(batch)}

    def warn_of_unread(self, batch: Batch, also_read: Iterable[str] = ()) -> None:
        """Warn of each option that was given, and that neither the plan nor its caller reads."""
        if batch.options.given_for_metrics():
            read = self.options_read(batch).union(also_read)
            batch.options.warn_of_unread(read)
            if batch.match.has_listed_scores and "threshold" in read:
                batch.options.warn_of_threshold_on_lists()
        if batch.match.has_listed_scores:
            batch.options.warn_of_logits_as_lists()

    def least_size(self, space: LabelSpace, options: Options) -> int:
        """Return how many numbers its large totals hold at least, and refuse too many."""
        return sum([each.least_size(space, options) for each in self.offering(HasLargeTotals)])

    def check_options(self, options: Options) -> None:
        """Refuse options that the statistics cannot go with, before there is any data."""
        given = dict.fromkeys(options.given_for_metrics(), "")
        if options.soft_labels:
            given["soft_labels"] = ""
        if options.task == REGRESSION:
            given |= facts_of(REGRESSION, *options.given_for_classes())
        refuse_conflicts({**self.facts, **given})

    def check_task(self, target: Target) -> None:
        """Refuse a task that one of the metrics does not suit."""
        for name, tasks in self.tasks.items():
            if target.task in tasks or target.row_task in tasks:
                continue
            suited = " or ".join(tasks)
            problem = f"{name} is for the {suited} task, but this task is {target.task}."
            stem, _, size = name.partition("@")
            if target.task == BINARY and stem in ("precision", "recall") and size.isdigit():
                problem += f" For the best {size} of all the rows, ask for {stem}@top={size}."
            suits_queries = MULTILABEL in tasks and Fact.TELLS_LABELS_APART not in self.facts
            if target.task == BINARY and suits_queries:
                raise InputError(problem, " For flat lines, pass ", option("queries"), ".")
            raise ValueError(problem)

    def accept(self, batch: Batch) -> Batch:
        """Refuse a batch that cannot be measured, and return it with any check it needs."""
        self.check_task(batch.target)
        refuse_conflicts({**batch.facts(), **self.facts})
        self.least_size(batch.space, batch.options)
        if self.needs_probabilities and not batch.options.from_logits:
            return replace(batch, needs_probabilities=True)
        return batch

    def compacted(self, options: Options, state: State) -> State:
        """Return a running sum in which each statistic has made its totals as small as it can."""
        for statistic in self.offering(Compacts):
            state = state.with_totals(statistic.compacted(state, options))
        return state

    def restore(self, stored: Stored) -> State:
        """Return a state of a checkpoint, and refuse one that this plan could not have made."""
        expect_sound(stored.space.width or not self.reads_cells, "number of labels")
        self.check_task(stored.target)
        self.least_size(stored.space, stored.options)
        totals: Totals = {}
        for statistic in self:
            totals |= statistic.restore(stored)
        expect_sound(totals.keys() == stored.kinds.keys(), "list of statistics")
        return State(stored.target, stored.space, totals | stored.noted, stored.findings)


def _join_into(statistics: list[Statistic], new: Statistic) -> None:
    """Add a statistic to a list, by joining it to an earlier one if it can be."""
    for position, earlier in enumerate(statistics):
        both = earlier.joined(new)
        if both is not None:
            statistics[position] = both
            return
    statistics.append(new)
