"""What to measure, so that any number of metrics share their passes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fastmetrics._statistics.counts import Ratio
from fastmetrics._statistics.ranks import Keys, RankSums
from fastmetrics._statistics.state import COUNTS, KEPT
from fastmetrics._types import MULTILABEL, Array


@dataclass(frozen=True)
class Plan:
    """Each metric has one, and `|` joins them. The keys of the mappings name the parts."""

    counts: bool = False
    row_ratios: dict[str, Ratio] = field(default_factory=dict)
    row_orders: dict[str, Callable[[RankSums], Array]] = field(default_factory=dict)
    top: dict[str, tuple[str, int]] = field(default_factory=dict)  # a family, and its k
    losses: frozenset[str] = frozenset()
    rankings: frozenset[str] = frozenset()  # scopes; the cells are kept, to be ranked later
    tasks: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that a metric is limited to

    # In place of `rankings`, for data that can be read twice: the first pass, and the second.
    candidates: bool = False
    keys: dict[str, Keys] = field(default_factory=dict)

    def __or__(self, other: "Plan") -> "Plan":
        return Plan(**{name: value | getattr(other, name) for name, value in vars(self).items()})

    @property
    def reads_scores(self) -> bool:
        """Whether decisions are not enough."""
        return bool(self.row_orders or self.top or self.losses or self.ranks)

    @property
    def ranks(self) -> bool:
        return bool(self.rankings or self.candidates or self.keys)

    def part_names(self, task: str) -> set[str]:
        names = {*self.row_orders, *self.top, *self.losses}
        names |= {*[COUNTS] * self.counts, *[KEPT] * bool(self.rankings)}
        return names | {*self.row_ratios} if task == MULTILABEL else names


COUNTING = Plan(counts=True)
