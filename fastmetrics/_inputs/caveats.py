"""What a pass notices about its input besides the totals, and how that is told to the user.

Valid input may still not mean what it was read as. Each block gives signs of that, the signs of
many blocks merge, and only the whole is put into words, as caveats.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.names import spelt_alike
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.errors import option, say, warn
from fastmetrics._support.types import MULTICLASS, Array

Signs: TypeAlias = frozenset[str]
NO_SIGNS: Signs = frozenset()

# Checkpoints store these names.
OUTSIDE_UNIT = "outside_unit"
FRACTIONS = "fractions"
STORED_NEGATIVE = "stored_negative"
ABSENT_CELL = "absent_cell"
OTHER_NUMBERS = "other_numbers"
ID_IS_POSITION = "id_is_position"
UNLIKE_CLASSES = "unlike_classes"
CLIPPED_SUMS = "clipped_sums"

_SAMPLED_CELLS = 1 << 16


@dataclass(frozen=True, slots=True)
class Findings:
    """What was noticed in some rows.

    Attributes
    ----------
    signs
        The signs of a misreading.
    excluded_rows
        How many rows were left out because `exclude` has their true class.
    """

    signs: Signs = NO_SIGNS
    excluded_rows: int = 0

    @classmethod
    def merge(cls, many: Sequence["Findings"]) -> "Findings":
        """Return the findings of all these rows together."""
        many = [findings for findings in many if findings is not NO_FINDINGS]
        if not many:
            return NO_FINDINGS
        signs = NO_SIGNS.union(*(findings.signs for findings in many))
        return cls(signs, sum(findings.excluded_rows for findings in many))


NO_FINDINGS = Findings()


class Urgency(enum.Enum):
    """When a caveat is also a warning. In a report it is always a note."""

    ALWAYS = enum.auto()
    WITHOUT_REPORT = enum.auto()
    NEVER = enum.auto()


class Caveat(NamedTuple):
    """Something to tell the user. An evaluator warns once of each `subject`."""

    subject: str
    text: str
    urgency: Urgency = Urgency.ALWAYS


_BY_POSITION = Caveat(
    OTHER_NUMBERS,
    "Class ids were matched to the columns by position, from 0, but may be the numbers in the "
    "columns' names, which do not count from 0 to K - 1. If they are, turn them into positions "
    "(ids from 1: subtract 1). If not, pass the columns as an array.",
)
_NOT_A_CLASS = Caveat(
    UNLIKE_CLASSES,
    "Every column was scored as a class, but the name of one suggests a decision or a key. Drop "
    "it; or, if it is a class, pass the columns as an array.",
)
_EARLIER_RELEASE = Caveat(
    CLIPPED_SUMS,
    "Some rows were summed by an earlier release, which clipped losses from logits, binned "
    "multiclass logits without a softmax, and took an absent logit as 0. Those sums are kept as "
    "they were.",
    Urgency.WITHOUT_REPORT,
)
_ABSENT_ABOVE_STORED = Caveat(
    ABSENT_CELL,
    say(
        "Absent sparse scores count as 0, and so rank above the stored negative ones. To rank them "
        "last, pass ",
        option("from_logits", True),
        ", or shift the scores above 0.",
    ),
    Urgency.WITHOUT_REPORT,
)


def caveats_of_signs(signs: Signs) -> Iterator[Caveat]:
    """Yield what these signs amount to."""
    if OUTSIDE_UNIT in signs:
        yield _outside_unit(may_be_ids=FRACTIONS not in signs)
    if OTHER_NUMBERS in signs and ID_IS_POSITION not in signs:
        yield _BY_POSITION
    if UNLIKE_CLASSES in signs:
        yield _NOT_A_CLASS
    if CLIPPED_SUMS in signs:
        yield _EARLIER_RELEASE
    if STORED_NEGATIVE in signs and ABSENT_CELL in signs:
        yield _ABSENT_ABOVE_STORED


def caveats_of(findings: Findings, space: LabelSpace) -> list[Caveat]:
    """Return all that the user should know about rows with these findings and these labels."""
    caveats = list(caveats_of_signs(findings.signs))
    if findings.excluded_rows:
        rows = "1 row is" if findings.excluded_rows == 1 else f"{findings.excluded_rows:,} rows are"
        text = say(f"{rows} left out, because ", option("exclude"), " has the true class.")
        caveats.append(Caveat("excluded_rows", text, Urgency.NEVER))
    if space.is_open and space.names:
        spellings = spelt_alike(space.names[: len(space.names) - space.spare])
        if spellings:
            caveats.append(_two_spellings(*spellings))
    return caveats


def _outside_unit(*, may_be_ids: bool) -> Caveat:
    pieces = [
        "Some scores are outside [0, 1], and were compared with the default threshold of 0.5. For "
        "logits, pass ",
        option("from_logits", True),
        ".",
    ]
    if may_be_ids:
        pieces += [" For class ids, pass ", option("task", MULTICLASS), "."]
    pieces += [" If the comparison is meant, pass ", option("threshold", 0.5), "."]
    return Caveat(OUTSIDE_UNIT, say(*pieces))


def _two_spellings(first: str, second: str) -> Caveat:
    text = say(
        f"{first!r:.60} and {second!r:.60} were scored as two labels. If they are one, spell them "
        "alike. If they are two, list all the labels in ",
        option("label_names"),
        ".",
    )
    return Caveat("two_spellings", text)


def warn_of(
    caveats: Iterable[Caveat], *, in_report: bool = False, said: set[str] | None = None
) -> None:
    """Warn of each caveat that calls for it.

    `in_report` says that the caller also gets them as notes. The subjects in `said` are skipped,
    and the others are added to it.
    """
    if said is None:
        said = set()
    for caveat in caveats:
        if caveat.subject in said or caveat.urgency is Urgency.NEVER:
            continue
        if in_report and caveat.urgency is Urgency.WITHOUT_REPORT:
            continue
        warn(caveat.text)
        said.add(caveat.subject)


def signs_of_range(block: Block, marker: int | None) -> Signs:
    """Return the signs that a block's first scores are no probabilities.

    Cells whose truth is `marker`, and others that are left out, do not count.
    """
    scores = block.scores
    if isinstance(scores, Csr):
        values = scores.data[:_SAMPLED_CELLS]
    else:
        block = next(block.split(max(1, _SAMPLED_CELLS // scores.shape[1])))
        values = widen(dense(block.scores))
    if not values.size or (values.min() >= 0 and values.max() <= 1):
        return NO_SIGNS

    if not isinstance(scores, Csr):
        truth = widen(dense(block.truth)).astype(np.float64)
        is_counted = ~np.isnan(truth) & (truth != marker) & (values == values)
        if block.weights is not None:
            is_counted &= block.weights[:, np.newaxis] > 0
        values = values[is_counted]
    if not ((values < 0) | (values > 1)).any():
        return NO_SIGNS
    return signs_outside_unit(has_fractions=bool((np.floor(values) < values).any()))


def signs_outside_unit(*, has_fractions: bool) -> Signs:
    """Return the signs of scores outside [0, 1]. Without fractions they may be class ids."""
    if has_fractions:
        return frozenset([OUTSIDE_UNIT, FRACTIONS])
    return frozenset([OUTSIDE_UNIT])


def signs_of_sparse_ranking(block: Block) -> Signs:
    """Return the signs that absent cells, which are 0, rank above stored negative ones."""
    scores = block.scores if block.sparse_column is None else block.sparse_column
    if not isinstance(scores, Csr) or scores.absent:
        return NO_SIGNS
    signs = set()
    if (scores.data < 0).any():
        signs.add(STORED_NEGATIVE)
    if len(scores.data) < len(scores) * scores.columns:
        signs.add(ABSENT_CELL)
    return frozenset(signs)


def signs_of_ids(side: Rows, numbers: Sequence[int]) -> Signs:
    """Return the signs that a side's ids are the `numbers` in the columns' names, or positions."""
    ids: Array = side.indices if isinstance(side, Csr) else widen(side)
    if 0 in numbers:
        is_only_a_position = (ids >= 0) & (ids < len(numbers)) & ~np.isin(ids, numbers)
    else:
        is_only_a_position = ids == 0
    if is_only_a_position.any():
        return frozenset([OTHER_NUMBERS, ID_IS_POSITION])
    return frozenset([OTHER_NUMBERS])
