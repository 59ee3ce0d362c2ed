"""The signs that valid input may not mean what it was read as, and how they are told to the user.

Each block gives signs, those of many blocks merge, and only the whole is put into words, as
caveats. A caveat is a note in a report. One that is a doubt is also a `ReadingWarning`.
"""

import enum
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics._inputs.block import Block, dense
from fastmetrics._inputs.findings import (
    ABSENT_CELL,
    CLIPPED_SUMS,
    EXCLUDES_ALL_OF,
    FRACTIONS,
    ID_IS_POSITION,
    NO_SHARED_NAME,
    NO_SIGNS,
    NOT_ONE_HOT,
    NOT_TWO_CLASSES,
    OFF_SUMS,
    ONE_HOT,
    OTHER_NUMBERS,
    OUTSIDE_UNIT,
    RANKS_DOCUMENTS,
    REACHES,
    REAL_LOGITS,
    SHARED_NAME,
    SHORT_OF,
    SOFT_CLASSES,
    SPLIT_QUERY,
    STORED_NEGATIVE,
    STRAY_COLUMN,
    TIES_DECIDE,
    UNIT_LOGITS,
    UNLIKE_CLASSES,
    UPRIGHT,
    UPSIDE_DOWN,
    Census,
    Findings,
    Signs,
)
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Rows
from fastmetrics._inputs.names import spelt_alike
from fastmetrics._inputs.rows import Csr, widen
from fastmetrics._support.errors import Message, ReadingWarning, option, say, warn
from fastmetrics._support.types import MULTICLASS, MULTILABEL, Array

_SAMPLED_CELLS = 1 << 16
_SAMPLED_ROWS = 256
# Fewer logits than these may all be within [0, 1] by chance, or be 0 and 1 in a made-up example.
_FEWEST_UNIT_LOGITS = 8
_FEWEST_WHOLE_LOGITS = 20
# An untrained model's logits are below this, and within this factor of their column's mean. The
# probabilities of a rare label are as low, but have a long tail.
_HIGHEST_UNTRAINED_LOGIT = 0.25
_UNTRAINED_FACTOR = 3
# Probabilities that are rounded, or are of a half type, sum to 1 within this.
SUM_TOLERANCE = 0.02
_SHARE_OF_OFF_SUMS = 0.25
# Fewer rows than this say nothing of what their columns are.
FEWEST_ROWS = 4
# `exclude` is doubted if it takes all the truth of this share of the rows, and of at least so many.
_SHARE_OF_EMPTIED_ROWS = 0.9
_FEWEST_EMPTIED_ROWS = 20


class Urgency(enum.Enum):
    """When a caveat is also a warning. In a report it is always a note."""

    ALWAYS = enum.auto()
    WITHOUT_REPORT = enum.auto()
    NEVER = enum.auto()


class Caveat(NamedTuple):
    """Something to tell the user. An evaluator warns once of each `subject`.

    If later rows may refute it, it waits for the result to do so.
    """

    subject: str
    text: str
    urgency: Urgency = Urgency.ALWAYS
    may_be_refuted: bool = False


_BY_POSITION = Caveat(
    OTHER_NUMBERS,
    "Class ids were matched to the columns by position, from 0, but may be the numbers in the "
    "columns' names, which do not count from 0 to K - 1. If they are, turn them into positions "
    "(ids from 1: subtract 1). If not, pass the columns as an array.",
    may_be_refuted=True,
)
_EMPTIED_ROWS = Caveat(
    EXCLUDES_ALL_OF,
    "A row that may exclude every label was counted, because its batch could not tell that no "
    "more labels would come. One call leaves such a row out. To do so here, pass label_names, or "
    "for ids num_classes.",
)
_SPLIT_QUERY = Caveat(
    SPLIT_QUERY,
    "The key of a query comes in more than one batch, and its parts were scored as separate "
    "queries. If they are one, sort the lines by query, and cut the batches between queries. If "
    "they are not, give them different keys.",
)
_RUN_IS_NO_DECISION = Caveat(
    OUTSIDE_UNIT,
    say(
        "Some scores are outside [0, 1], and for metrics such as accuracy and f1 were compared "
        "with the default threshold of 0.5, which says little of a run. Ask only for metrics of "
        "the ranking, such as ndcg@10; or to judge decisions, pass ",
        option("threshold"),
        " or ",
        option("top_k"),
        ".",
    ),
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
_NO_LOGITS = Caveat(
    UNIT_LOGITS,
    say(
        "The scores were read as logits, but are all within [0, 1], so each stands for a "
        "probability from 0.5 to 0.73. If they are probabilities or decisions, ",
        Message("pass from_logits=False.", "leave out --from-logits."),
    ),
    may_be_refuted=True,
)
_ONE_CLASS_A_ROW = Caveat(
    ONE_HOT,
    say(
        "Every row has one true label and scores that sum to 1, but each cell was decided by "
        "itself, as in a multilabel task. If a row has one class, pass ",
        option("task", MULTICLASS),
        ". If not, pass ",
        option("task", MULTILABEL),
        ".",
    ),
    may_be_refuted=True,
)
_SOFT_CLASSES = Caveat(
    SOFT_CLASSES,
    say(
        "The soft labels of every row sum to 1, but each cell was scored by itself, as in a "
        "multilabel task. If a row is a distribution over classes, pass ",
        option("task", MULTICLASS),
        ". If not, pass ",
        option("task", MULTILABEL),
        ".",
    ),
    may_be_refuted=True,
)
_NOT_TWO_CLASSES = Caveat(
    NOT_TWO_CLASSES,
    say(
        "The two columns of scores were read as those of the classes 0 and 1, but do not sum to 1. "
        "If they are two models, or one is no score, pass one column",
        Message(".", " as FILE:COLUMN."),
        " If they are the two classes' scores, pass ",
        option("task", MULTICLASS),
        ".",
    ),
)
_STRAY_COLUMN = Caveat(
    STRAY_COLUMN,
    say(
        "Every column was scored as a class, but the first or the last holds whole numbers, and "
        "the others probabilities. If it is a key, a fold or a decision, drop it",
        Message(".", " with --ignore-columns."),
    ),
)
WORSE_THAN_CHANCE = Caveat(
    "chance",
    say(
        "The predictions are far worse than chance, on too many rows to be an accident. The scores "
        "may be upside down, as ranks, distances or the other class's probabilities are: if so, ",
        Message(
            "for probabilities pass `1 - scores`; for others `-scores`.", "pass --lower-is-better."
        ),
        " Or the columns may be in another order than the truth's labels: reorder them, or if the "
        "truth has names, list those in the columns' order as ",
        option("label_names"),
        ".",
    ),
    may_be_refuted=True,
)
NEVER_RIGHT = Caveat(
    "chance",
    say(
        "No prediction is right, on too many rows to be an accident. The two sides may number or "
        "spell their labels differently, such as from 1 and from 0. Make them alike; or if the "
        "truth has names, list those in the columns' order as ",
        option("label_names"),
        ".",
    ),
    may_be_refuted=True,
)


def caveats_of_signs(signs: Signs) -> Iterator[Caveat]:
    """Yield what these signs amount to."""
    if OUTSIDE_UNIT in signs and RANKS_DOCUMENTS in signs:
        yield _RUN_IS_NO_DECISION
    elif OUTSIDE_UNIT in signs:
        yield _outside_unit(may_be_ids=FRACTIONS not in signs)
    if OTHER_NUMBERS in signs and ID_IS_POSITION not in signs:
        yield _BY_POSITION
    if UNLIKE_CLASSES in signs:
        yield _NOT_A_CLASS
    elif STRAY_COLUMN in signs:
        yield _STRAY_COLUMN
    elif NOT_TWO_CLASSES in signs:
        yield _NOT_TWO_CLASSES
    if SPLIT_QUERY in signs:
        yield _SPLIT_QUERY
    if CLIPPED_SUMS in signs:
        yield _EARLIER_RELEASE
    if STORED_NEGATIVE in signs and ABSENT_CELL in signs:
        yield _ABSENT_ABOVE_STORED
    if UNIT_LOGITS in signs and REAL_LOGITS not in signs:
        yield _NO_LOGITS
    if ONE_HOT in signs and NOT_ONE_HOT not in signs:
        yield _ONE_CLASS_A_ROW
    if SOFT_CLASSES in signs and NOT_ONE_HOT not in signs:
        yield _SOFT_CLASSES
    if NO_SHARED_NAME in signs and SHARED_NAME not in signs:
        yield NEVER_RIGHT
    elif UPSIDE_DOWN in signs and UPRIGHT not in signs:
        yield WORSE_THAN_CHANCE
    decided_by_ties = _after(TIES_DECIDE, signs)
    if decided_by_ties:
        yield _ties_decide(decided_by_ties)
    for k in _after(SHORT_OF, signs):
        if REACHES + k not in signs:
            text = f"No row has {k} scores, so the metrics @{k} count the missing ranks as misses."
            yield Caveat(SHORT_OF + k, text, Urgency.NEVER)


def _after(prefix: str, signs: Signs) -> list[str]:
    """Return what follows a prefix in each sign that has it, in order."""
    return sorted(sign.removeprefix(prefix) for sign in signs if sign.startswith(prefix))


def _ties_decide(names: Sequence[str]) -> Caveat:
    text = say(
        f"Ties decide {', '.join(names)}: equal scores are taken in the order of their labels, and "
        "another order would give a very different value. The scores may be constant, rounded, or "
        "0/1 decisions. To give a tie no credit, pass ",
        option("ties", "worst"),
        ". Or pass the unrounded scores, or each row's labels best first",
        Message(" as fastmetrics.ranked.", "."),
    )
    return Caveat(TIES_DECIDE, text)


@functools.lru_cache(maxsize=64)
def _remembered_caveats(signs: Signs) -> tuple[Caveat, ...]:
    """Return the caveats of some signs, which thousands of slices may share."""
    return tuple(caveats_of_signs(signs))


def caveats_of(findings: Findings, space: LabelSpace) -> list[Caveat]:
    """Return all that the user should know about rows with these findings and these labels."""
    caveats = list(_remembered_caveats(findings.signs))
    if findings.census.uncounted_states:  # The rows of an earlier release may have been longer.
        caveats = [caveat for caveat in caveats if not caveat.subject.startswith(SHORT_OF)]
    for form in findings.forms:
        for remark in form.remarks:
            caveat = Caveat(remark, remark, Urgency.NEVER)  # The reader has warned of it.
            if caveat not in caveats:
                caveats.append(caveat)
    lost_rows = findings.census.excluded if findings.census.excluded_choices else 0
    if lost_rows:
        rows = "1 row is" if lost_rows == 1 else f"{lost_rows:,} rows are"
        text = say(f"{rows} left out, because ", option("exclude"), " has the true class.")
        caveats.append(Caveat("excluded_rows", text, Urgency.NEVER))
    caveats += _of_excluded_truth(findings.census, space.width)
    if space.is_open and _may_exclude_all(findings.signs, (space.width or 0) - space.spare):
        caveats.append(_EMPTIED_ROWS)
    if space.is_open and space.names:
        spellings = spelt_alike(space.names[: len(space.names) - space.spare])
        if spellings:
            caveats.append(_two_spellings(*spellings))
    return caveats


def _of_excluded_truth(census: Census, labels: int | None) -> Iterator[Caveat]:
    """Yield a count of the true cells that `exclude` took, or a doubt if it left hardly any.

    A filtered ranking may exclude most true cells, but leaves each row the one that is tested. A
    mask that empties nearly every row also covers most other cells. Neither is doubted.
    """
    if census.excluded_choices:  # Each row has one true class.
        emptied = census.excluded
        rows = census.rows - census.ignored - census.weightless
    else:
        emptied = census.rows_losing_truth
        rows = census.rows_with_truth
    is_wide_mask = 2 * (census.excluded_choices or census.excluded) > census.rows * (labels or 0)
    if emptied >= max(_FEWEST_EMPTIED_ROWS, _SHARE_OF_EMPTIED_ROWS * rows) and not is_wide_mask:
        text = say(
            f"{emptied:,} of the {rows:,} rows that have a true label lose every one to ",
            option("exclude"),
            ". It should hold only what is not being tested, such as the training interactions.",
        )
        yield Caveat("excluded_truth", text, may_be_refuted=True)
    elif census.excluded_true:
        count = census.excluded_true
        cells = "1 true cell is" if count == 1 else f"{count:,} true cells are"
        text = say(f"{cells} left out by ", option("exclude"), ".")
        yield Caveat("excluded_true_cells", text, Urgency.NEVER)


def _may_exclude_all(signs: Signs, labels: int) -> bool:
    """Return whether some row of a stream may have excluded every one of so many labels."""
    counts = [sign.removeprefix(EXCLUDES_ALL_OF) for sign in signs]
    return any(count.isdecimal() and 0 < labels <= int(count) for count in counts)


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
    pieces += [
        " Scores on another scale, such as 0 to 255, need their own ",
        option("threshold"),
        ".",
    ]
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
        warn(caveat.text, ReadingWarning)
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


def signs_of_logits(sample: Rows, scores: Rows) -> Signs:
    """Return whether some "logits" are all within [0, 1]. A sample may show they are not."""
    for rows in sample, scores:
        values = rows.data if isinstance(rows, Csr) else widen(rows)
        if not values.size:
            return NO_SIGNS
        lowest = np.fmin.reduce(values, axis=None)
        highest = np.fmax.reduce(values, axis=None)
        if lowest < 0 or highest > 1:
            return frozenset([REAL_LOGITS])
    sampled = sample.data if isinstance(sample, Csr) else widen(sample)
    if 0 < highest < _HIGHEST_UNTRAINED_LOGIT:
        is_steady = sampled.max(axis=0) < _UNTRAINED_FACTOR * sampled.mean(axis=0)
        if is_steady.all():
            return NO_SIGNS
    has_fractions = bool(((sampled > 0) & (sampled < 1)).any())
    fewest = _FEWEST_UNIT_LOGITS if has_fractions else _FEWEST_WHOLE_LOGITS
    if values.dtype.kind == "b" or (lowest < highest and values.size >= fewest):
        return frozenset([UNIT_LOGITS])
    return NO_SIGNS


def signs_of_sums(head: Array) -> Signs:
    """Return whether the first rows of some columns are within [0, 1], and yet do not sum to 1.

    Of two columns that is a doubt by itself. Of more, it takes truth that has only two classes.
    """
    if len(head) < FEWEST_ROWS:
        return NO_SIGNS
    head = widen(head)
    is_off = abs(np.einsum("ij->i", head, dtype=np.float64) - 1) > SUM_TOLERANCE
    if np.count_nonzero(is_off) <= _SHARE_OF_OFF_SUMS * len(head):
        return NO_SIGNS
    if np.fmin.reduce(head, axis=None) < 0 or np.fmax.reduce(head, axis=None) > 1:
        return NO_SIGNS
    return frozenset([NOT_TWO_CLASSES if head.shape[1] == 2 else OFF_SUMS])


def signs_of_stray_column(scores: Rows) -> Signs:
    """Return whether an outer column of classes' scores is whole numbers beside probabilities."""
    if isinstance(scores, Csr) or scores.dtype.char not in "fd":
        return NO_SIGNS
    if len(scores) < FEWEST_ROWS or scores.shape[1] < 2:
        return NO_SIGNS
    for column, others in (0, slice(1, None)), (-1, slice(-1)):
        if not float(scores[0, column]).is_integer():  # Most scores show themselves at once.
            continue
        head = scores[: max(FEWEST_ROWS, min(_SAMPLED_ROWS, _SAMPLED_CELLS // scores.shape[1]))]
        if _is_stray(head[:, column], head[:, others]):
            return frozenset([STRAY_COLUMN])
    return NO_SIGNS


def _is_stray(column: Array, others: Array) -> bool:
    if not (np.isfinite(column).all() and (np.floor(column) == column).all()):
        return False
    are_probabilities = others.min() >= 0 and others.max() <= 1
    if not are_probabilities or (np.floor(others) == others).all():
        return False
    # A class's probability may be 0 or 1 in every row, but then the others are 0 where it is 1.
    are_complete = (abs(others.sum(axis=1) - 1) <= SUM_TOLERANCE).all()
    return bool(column.max() > 1 or (column.max() == 1 and are_complete))


def signs_of_one_hot(sample: Block) -> Signs:
    """Return whether each row of a multilabel sample has one true label, and scores that sum to 1.

    Predictions that are all exactly right give the same values either way, and are no sign.
    """
    if np.count_nonzero(widen(dense(sample.truth[:1])) == 1) > 1:
        return frozenset([NOT_ONE_HOT])  # Most multilabel data shows itself at once.
    truth = widen(dense(sample.truth))
    is_whole = ((truth == 0) | (truth == 1)).all(axis=1)
    if (truth[is_whole].sum(axis=1) != 1).any():
        return frozenset([NOT_ONE_HOT])
    scores = widen(dense(sample.scores))[is_whole].astype(np.float64)
    with np.errstate(all="ignore"):
        if (abs(scores.sum(axis=1) - 1) > SUM_TOLERANCE).any():
            return frozenset([NOT_ONE_HOT])
    if len(scores) < FEWEST_ROWS or np.array_equal(truth[is_whole], scores):
        return NO_SIGNS
    return frozenset([ONE_HOT])
