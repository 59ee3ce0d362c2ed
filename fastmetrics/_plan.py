"""What to measure, so that any number of metrics share one pass."""

from dataclasses import dataclass, field

from fastmetrics._statistics.counts import Ratio
from fastmetrics._statistics.state import COUNTS
from fastmetrics._types import MULTILABEL


@dataclass(frozen=True)
class Plan:
    """Each metric has one, and `|` joins them."""

    counts: bool = False
    row_ratios: dict[str, Ratio] = field(default_factory=dict)
    multilabel_only: frozenset[str] = frozenset()  # the metrics that ask for it

    def part_names(self, task: str) -> set[str]:
        return {*[COUNTS] * self.counts, *(self.row_ratios if task == MULTILABEL else ())}

    def __or__(self, other: "Plan") -> "Plan":
        return Plan(**{name: value | getattr(other, name) for name, value in vars(self).items()})


COUNTING = Plan(counts=True)
