"""Signs that valid input may not mean what it was read as.

Each block gives a set of signs, sets merge by union, and only the whole is worded.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.errors import option, say, warn
from fastmetrics._support.types import MULTICLASS, Array

Signs = frozenset[str]
NO_SIGNS: Signs = frozenset()

# These names are in users' checkpoints.
OUTSIDE_UNIT, FRACTIONS = "outside_unit", "fractions"
STORED_NEGATIVE, ABSENT_CELL = "stored_negative", "absent_cell"
OTHER_NUMBERS, ID_IS_POSITION = "other_numbers", "id_is_position"
UNLIKE_CLASSES, CLIPPED_SUMS = "unlike_classes", "clipped_sums"

_SAMPLED_CELLS = 1 << 16


class Caveat(NamedTuple):
    sign: str
    text: str
    is_warning: bool = True  # even where a report's note can say it


def caveats(signs: Signs) -> Iterator[Caveat]:
    if OUTSIDE_UNIT in signs:
        ids = say(" For class ids, pass ", option("task", MULTICLASS), ".")
        yield Caveat(
            OUTSIDE_UNIT,
            say(
                "Some scores are outside [0, 1], and were compared with the default threshold of "
                "0.5. For logits, pass ",
                option("from_logits", True),
                ".",
                "" if FRACTIONS in signs else ids,
                " If the comparison is meant, pass ",
                option("threshold", 0.5),
                ".",
            ),
        )
    if OTHER_NUMBERS in signs and ID_IS_POSITION not in signs:
        yield Caveat(
            OTHER_NUMBERS,
            "Class ids were matched to the columns by position, from 0, but may be the numbers in "
            "the columns' names, which do not count from 0 to K - 1. If they are, turn them into "
            "positions (ids from 1: subtract 1). If not, pass the columns as an array.",
        )
    if UNLIKE_CLASSES in signs:
        yield Caveat(
            UNLIKE_CLASSES,
            "Every column was scored as a class, but the name of one suggests a decision or a key. "
            "Drop it; or, if it is a class, pass the columns as an array.",
        )
    if CLIPPED_SUMS in signs:
        yield Caveat(
            CLIPPED_SUMS,
            "Some rows were summed by an earlier release, which clipped losses from logits, binned "
            "multiclass logits without a softmax, and took an absent logit as 0. Those sums are "
            "kept as they were.",
            is_warning=False,
        )
    if {STORED_NEGATIVE, ABSENT_CELL} <= signs:
        yield Caveat(
            ABSENT_CELL,
            say(
                "Absent sparse scores count as 0, and so rank above the stored negative ones. To "
                "rank them last, pass ",
                option("from_logits", True),
                ", or shift the scores above 0.",
            ),
            is_warning=False,
        )


def warn_of(signs: Signs, *, in_report: bool = False, said: set[str] | None = None) -> None:
    """Each caveat that is not among those `said` already."""
    said = set() if said is None else said
    for caveat in caveats(signs):
        if caveat.sign not in said and (caveat.is_warning or not in_report):
            warn(caveat.text)
            said.add(caveat.sign)


def of_range(block: Block, ignore_index: int | None) -> Signs:
    """Whether the first cells that count are probabilities."""
    scores = block.scores
    if isinstance(scores, Csr):
        values = scores.data[:_SAMPLED_CELLS]
    else:
        block = next(block.split(max(1, _SAMPLED_CELLS // scores.shape[1])))
        values = widen(dense(block.scores))
    if not values.size or (values.min() >= 0 and values.max() <= 1):
        return NO_SIGNS
    if not isinstance(scores, Csr):
        truth = widen(dense(block.truth))
        counted = (truth == truth) & (values == values) & (truth.astype(float) != ignore_index)
        values = values[counted & (True if block.weights is None else block.weights[:, None] > 0)]
    if not ((values < 0) | (values > 1)).any():
        return NO_SIGNS
    return frozenset([OUTSIDE_UNIT, *[FRACTIONS] * bool((np.floor(values) < values).any())])


def of_sparse_ranking(scores: Rows | None) -> Signs:
    if not isinstance(scores, Csr) or scores.absent:
        return NO_SIGNS
    negative, lacking = (scores.data < 0).any(), len(scores.data) < len(scores) * scores.columns
    return frozenset([*[STORED_NEGATIVE] * bool(negative), *[ABSENT_CELL] * lacking])


def of_class_ids(ids: Array, numbers: list[int]) -> Signs:
    """Whether an id shows that ids are positions, and not the `numbers` in the columns' names."""
    ids = widen(ids)
    shown = (
        ((ids >= 0) & (ids < len(numbers)) & ~np.isin(ids, numbers)) if 0 in numbers else ids == 0
    )
    return frozenset([OTHER_NUMBERS, *[ID_IS_POSITION] * bool(shown.any())])
