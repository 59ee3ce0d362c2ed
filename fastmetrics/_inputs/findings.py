"""What a pass notices about its input besides the totals.

That is how the arguments were read, how many rows and cells were left out, and any signs that the
input does not mean what it was read as. Findings merge as totals do, so a stream ends with those of
one call. Only the whole is put into words: as a report's reading, and as caveats.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmetrics._inputs.query_sample import QuerySample, merged_samples
from fastmetrics._support.types import Array

Signs: TypeAlias = frozenset[str]
NO_SIGNS: Signs = frozenset()

# The signs. Checkpoints store these names. Where one refutes another, they stand side by side.
OUTSIDE_UNIT = "outside_unit"
FRACTIONS = "fractions"
STORED_NEGATIVE = "stored_negative"
ABSENT_CELL = "absent_cell"
OTHER_NUMBERS = "other_numbers"
ID_IS_POSITION = "id_is_position"
UNLIKE_CLASSES = "unlike_classes"
CLIPPED_SUMS = "clipped_sums"
UNIT_LOGITS = "unit_logits"
REAL_LOGITS = "real_logits"
ONE_HOT = "one_hot"
SOFT_CLASSES = "soft_classes"
NOT_ONE_HOT = "not_one_hot"
UPSIDE_DOWN = "upside_down"
UPRIGHT = "upright"
NO_SHARED_NAME = "no_shared_name"
SHARED_NAME = "shared_name"
NOT_TWO_CLASSES = "not_two_classes"
OFF_SUMS = "off_sums"
STRAY_COLUMN = "stray_column"
LABELS_ARE_ITEMS = "labels_are_items"
RANKS_DOCUMENTS = "ranks_documents"
TREC_TABLES = "trec_tables"
SPLIT_QUERY = "split_query"
UNLISTED_CANDIDATES = "unlisted_candidates"
# These are followed by a metric's name, or by a k.
TIES_DECIDE = "ties decide "
SHORT_OF = "short of "
REACHES = "reaches "
# This is followed by the most labels of which a row of a stream might exclude every one.
EXCLUDES_ALL_OF = "excludes all of "

# Details of a form that doubts depend on. The second is followed by the number of axes.
WEIGHTED = "weighted"
SEVERAL_AXES = "rows lie along"
# This truth and this detail tell a stream whether the ids of a batch were columns or names.
LISTS_OF_IDS = "lists of ids"
LARGE_IDS = "ids are names, since some cannot be columns"

_SAMPLED_WEIGHTS = 4096
# A stream remembers no more ways of giving its batches than this.
_MOST_FORMS = 4


class Form(NamedTuple):
    """How one batch was given, in the words of a reading.

    Attributes
    ----------
    truth, scores
        What each side was taken for. Plain scores have an empty text.
    matching
        How labels were matched to columns, such as "by name". It is empty if they needed none.
    details
        Further clauses, such as "weighted", or the columns of a file.
    remarks
        What the reader of files has to say, as notes for a report.
    """

    truth: str = ""
    scores: str = ""
    matching: str = ""
    details: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


class Census(NamedTuple):
    """Counts of the rows that were given, and of what was left out of them.

    Attributes
    ----------
    rows, weightless
        All the rows, and those of weight 0.
    ignored, missing, excluded
        What `ignore_index`, NaN or a mask, and `exclude` left out. They count cells for the
        multilabel task, and otherwise rows, each under one cause.
    excluded_choices
        The cells of `exclude` beside one true class a row, which could not be chosen.
    uncounted_states
        How many states came from a release that kept no census.
    weight, effective_rows
        Estimates of the sum of the weights, and of how many rows of equal weight would be as
        certain. Both are 0 without weights.
    chance_hits
        An estimate of the hits that the `@k` metrics would get by chance, or less.
    queries
        How many queries the rows belong to, if they are flat lines.
    excluded_true
        The true cells that `exclude` left out, for the multilabel task.
    rows_with_truth, rows_losing_truth
        Beside such an `exclude`, the rows that had a true cell, and those that it left with none.
    """

    rows: int = 0
    weightless: int = 0
    ignored: int = 0
    missing: int = 0
    excluded: int = 0
    excluded_choices: int = 0
    uncounted_states: int = 0
    weight: float = 0.0
    effective_rows: float = 0.0
    chance_hits: float = 0.0
    queries: int = 0
    excluded_true: int = 0
    rows_with_truth: int = 0
    rows_losing_truth: int = 0

    @classmethod
    def merge(cls, many: Sequence["Census"]) -> "Census":
        """Return the census of all these rows together."""
        if len(many) == 1:
            return many[0]
        return cls(*map(sum, zip(*many, strict=True)))

    @property
    def lost(self) -> int:
        """The cells or rows that were left out for any cause but their weight."""
        return self.ignored + self.missing + self.excluded


def census_of_weights(rows: int, weights: Array | None) -> Census:
    """Return the census of so many rows, as far as their weights show it."""
    if weights is None:
        return Census(rows)
    weightless = 0 if weights.min() > 0 else rows - int(np.count_nonzero(weights))
    sample = weights[:: 1 + rows // _SAMPLED_WEIGHTS]
    highest = sample.max()
    if not 0 < highest < np.inf:
        return Census(rows, weightless)
    with np.errstate(all="ignore"):
        shares = sample / highest
        mean = shares.mean()
        effective_rows = rows * mean**2 / np.square(shares).mean()  # This is Kish's formula.
        weight = min(rows * mean * highest, np.finfo(np.float64).max)
    return Census(rows, weightless, weight=float(weight), effective_rows=float(effective_rows))


class Findings(NamedTuple):
    """All that was noticed in some rows. Only an evaluator's batches have `queries`."""

    signs: Signs = NO_SIGNS
    census: Census = Census()
    forms: tuple[Form, ...] = ()
    queries: QuerySample | None = None

    @classmethod
    def merge(cls, many: Sequence["Findings"]) -> "Findings":
        """Return the findings of all these rows together."""
        if not many:
            return NO_FINDINGS
        signs, censuses, forms, samples = zip(*many, strict=True)
        queries = None
        if any(samples):
            queries, is_split = merged_samples([sample for sample in samples if sample])
            if is_split:
                signs += (frozenset([SPLIT_QUERY]),)
        distinct_forms = dict.fromkeys(form for some in dict.fromkeys(forms) for form in some)
        return cls(
            signs=NO_SIGNS.union(*signs),
            census=Census.merge(censuses),
            forms=tuple(distinct_forms)[:_MOST_FORMS],
            queries=queries,
        )


NO_FINDINGS = Findings()
# The findings of rows that an earlier release measured.
UNCOUNTED = Census(uncounted_states=1)
