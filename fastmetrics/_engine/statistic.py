"""What the engine knows of a statistic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np

from fastmetrics._engine.device import DeviceRows
from fastmetrics._engine.draws import Draws
from fastmetrics._engine.pieces import PIECE_ROWS, Piece
from fastmetrics._engine.state import Layout, State
from fastmetrics._engine.totals import Totals
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.block import Block
from fastmetrics._inputs.caveats import NO_SIGNS, Signs
from fastmetrics._inputs.label_values import WEIGHT_OPTIONS
from fastmetrics._inputs.options import Options
from fastmetrics._support.errors import InputError, option
from fastmetrics._support.types import Array, Task

if TYPE_CHECKING:
    from fastmetrics._engine.stored import Stored

Reread: TypeAlias = Callable[["Statistic"], Totals]
# From truth and scores; None leaves them to the usual route.
ShortCut: TypeAlias = Callable[[Array, Array], Totals | None]


class Accumulator(Protocol):
    """Measures one batch, a piece at a time."""

    def add(self, piece: Piece) -> None: ...

    def totals(self) -> Totals: ...


class GroupAccumulator(Protocol):
    def add(self, piece: Piece, groups: Array) -> None:
        """`groups` has a number for each row of the piece's block."""

    def totals(self) -> Sequence[Totals]: ...


class Resampler(Protocol):
    """Notes what each row of valid pieces adds, to give the finished totals of any resample."""

    def add(self, piece: Piece) -> None: ...

    def totals(self, draws: Draws, weights: Array | None) -> Iterator[Totals]: ...


class Statistic(Protocol):
    """Something to measure, as totals that merge.

    A subclass needs `start`, and `restore` to be saved. Instances are immutable and pickle.
    """

    def start(self, batch: Batch) -> Accumulator: ...

    def restore(self, stored: "Stored") -> Totals:
        """Read its totals from a checkpoint, and refuse any that it could not have made."""
        raise ValueError(f"{type(self).__name__} is never stored")

    @property
    def reads_scores(self) -> bool:
        """Whether it reads `Piece.cells`. If not, it gets every block as the caller gave it."""
        return True

    @property
    def needs_probabilities(self) -> bool:
        """Whether a score outside [0, 1] is an error, unless the scores are logits."""
        return False

    @property
    def checks_cells(self) -> bool:
        """Whether its kernel checks cells as it reads them. If so, it goes first."""
        return False

    @property
    def allows_renumbering(self) -> bool:
        """Whether a small sparse batch may be cut down to the labels that it uses."""
        return False

    @property
    def takes_all_rows(self) -> bool:
        """Whether arrays in memory should come as one block. It must then let Ctrl-C be heard."""
        return False

    @property
    def reads_only_choices(self) -> bool:
        """Whether a label that a row neither has nor chooses adds only to its own `LabelSums`.

        If so, labels may join a stream later, and a class may be excluded from a row.
        """
        return False

    @property
    def runs_on_device(self) -> bool:
        """Whether it has `on_device`. If not, scores on a GPU are copied here."""
        return False

    def on_device(self, rows: DeviceRows) -> tuple[Totals, Signs]:
        """Of at least one sound row."""
        raise TypeError(f"{type(self).__name__} does not run on a device")

    def joined(self, other: "Statistic") -> "Statistic | None":
        """One statistic that does the work of both, if there is one."""
        return self if self == other else None

    def check_options(self, options: Options) -> None:
        """Raise if an option that it needs is missing."""
        return None

    def check(self, layout: Layout, options: Options) -> None:
        """Raise if it cannot be measured on such data."""
        return None

    def signs(self, batch: Batch, block: Block) -> Signs:
        """That the block may not mean what this statistic reads it as."""
        return NO_SIGNS

    def most_rows(self, batch: Batch) -> int:
        """In a piece, so that its arrays with an entry a row stay small."""
        return PIECE_ROWS

    def least_size(self, batch: Batch) -> int:
        """How many numbers its totals hold however few the rows, if that is very many."""
        return 0

    def settle(self, state: State, options: Options) -> Totals:
        """Replacements for totals of a running sum that can be made smaller."""
        return {}

    def first_pass(self, options: Options) -> "Statistic":
        """What to measure in its place if the data can be read again."""
        return self

    def finish(self, state: State, options: Options, reread: Reread | None) -> Totals:
        """What formulas need beyond the merged totals. A total given as None is dropped."""
        return {}

    def repeated(self, batch: Batch) -> ShortCut | None:
        """A faster way for batch after batch of arrays like this one, with no more rows."""
        return None

    def by_group(self, batch: Batch, groups: int, *, is_merged: bool) -> GroupAccumulator | None:
        """A faster way than measuring a copy of each group's rows.

        Unless they are yet to be merged, it may give totals that are finished already.
        """
        return None

    def resampler(self, batch: Batch, whole: State) -> Resampler | None:
        """A faster way than measuring all the rows again for each resample."""
        return None


class Plan:
    """The statistics that some metrics need, and the tasks that some of those are limited to."""

    def __init__(
        self, *wanted: Statistic, tasks: Mapping[str, tuple[Task, ...]] | None = None
    ) -> None:
        statistics: list[Statistic] = []
        for statistic in wanted:
            for place, earlier in enumerate(statistics):
                if both := earlier.joined(statistic):
                    statistics[place] = both
                    break
            else:
                statistics.append(statistic)
        self.statistics = sorted(statistics, key=lambda statistic: not statistic.checks_cells)
        self.tasks = dict(tasks or {})
        self.reads_scores = any(statistic.reads_scores for statistic in statistics)
        self.needs_probabilities = any(statistic.needs_probabilities for statistic in statistics)

    def __iter__(self) -> Iterator[Statistic]:
        return iter(self.statistics)

    def __len__(self) -> int:
        return len(self.statistics)

    def __or__(self, other: "Plan") -> "Plan":
        return Plan(*self, *other, tasks=self.tasks | other.tasks)

    def check(self, layout: Layout, options: Options) -> None:
        for name, tasks in self.tasks.items():
            if layout.task not in tasks:
                raise ValueError(
                    f"{name} is for the {' or '.join(tasks)} task, but this task is {layout.task}."
                )
        for name in WEIGHT_OPTIONS:
            weights, labels = getattr(options, name), layout.labels or 1
            if isinstance(weights, np.ndarray) and len(weights) != labels:
                raise InputError(option(name), f" has {len(weights)} values for {labels} labels.")
        for statistic in self:
            statistic.check(layout, options)
