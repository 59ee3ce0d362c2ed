"""Describe how a batch was given: the wording of its form, and the signs in its sides.

Nothing here decides how input is read. It records what was decided, for a report's reading, and
the evidence that the decision may be wrong, for its caveats.
"""

import re
from collections.abc import Sequence

import numpy as np

from fastmetrics._inputs import lists
from fastmetrics._inputs.batch import ColumnMatch
from fastmetrics._inputs.block import dense
from fastmetrics._inputs.caveats import (
    signs_of_logits,
    signs_of_stray_column,
    signs_of_sums,
)
from fastmetrics._inputs.containers import DeviceReader
from fastmetrics._inputs.findings import (
    EXCLUDES_ALL_OF,
    LISTS_OF_IDS,
    NO_SHARED_NAME,
    NO_SIGNS,
    SEVERAL_AXES,
    SHARED_NAME,
    STRAY_COLUMN,
    WEIGHTED,
    Form,
    Signs,
)
from fastmetrics._inputs.labels import LabelSpace
from fastmetrics._inputs.matrix import Matrix
from fastmetrics._inputs.options import Options
from fastmetrics._inputs.rows import as_csr
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, Task

# The ways in which labels are matched to columns.
BY_POSITION = "by position"
BY_NAME = "by name"
BY_ID = "by id"
BY_NUMBER = "by the numbers in the columns' names"

_ZERO_OR_ONE = "0/1"
_PLAIN_AND_SPARSE = "{plain}, and sparse"
_SAMPLED_ROWS = 256
# More columns than this are hardly the scores of as many models.
_MOST_MODELS = 16
# Fewer rows than this may share no name by chance, and so many names show how a side spells them.
_FEWEST_ROWS_FOR_NAMES = 10
_SAMPLED_NAMES = 100


# The wording of a form.


def kind_of_truth(given: Matrix, task: Task) -> str:
    """Return what the truth was taken for, in the words of a reading."""
    if task == REGRESSION:
        return "real numbers"
    if lists.has_values(given):
        return _ZERO_OR_ONE
    if given.lists is not None:
        return LISTS_OF_IDS if given.vocabulary is None else "lists of names"
    if given.vocabulary is not None:
        return "class names"
    if task == MULTICLASS:
        return "class ids" if given.is_vector else "one-hot"
    return _ZERO_OR_ONE


def kind_of_scores(given: Matrix, scores: Matrix, task: Task, options: Options) -> str:
    """Return what the scores were taken for. `{plain}` stands for the words of plain scores."""
    if task == REGRESSION:
        return "predicted values"
    if lists.has_values(given):
        return _PLAIN_AND_SPARSE
    if given.lists is not None:
        return "rankings, best first" if lists.is_ranking(given) else "lists of predicted labels"
    if given.vocabulary is not None:
        return "predicted names"
    if task == MULTICLASS and scores.is_vector:
        return "predicted class ids"
    if task == BINARY and given.columns == 2:
        if options.from_logits:
            return "logits, the second column less the first"
        return "the second of two columns"
    return _PLAIN_AND_SPARSE if scores.sparse else ""


def kind_of_matching(matched_by: str, truth: Matrix, scores: Matrix, task: Task) -> str:
    """Return how the labels were matched. Two vectors of classes have no positions to go by."""
    has_two_vectors = task == MULTICLASS and truth.is_vector and scores.is_vector
    return BY_ID if has_two_vectors and matched_by == BY_POSITION else matched_by


def has_plain_scores(form: Form) -> bool:
    """Return whether the scores of a form are the caller's own numbers."""
    return form.scores in ("", _PLAIN_AND_SPARSE)


def with_detail(match: ColumnMatch, detail: str) -> ColumnMatch:
    """Add a clause to the form of a batch."""
    (form,) = match.forms
    return match._replace(forms=(form._replace(details=(*form.details, detail)),))


def with_row_axes(match: ColumnMatch, axes: int) -> ColumnMatch:
    """Add to the form of a batch that its rows lie along so many axes."""
    return with_detail(match, f"{SEVERAL_AXES} {axes} axes")


def with_min_grade(match: ColumnMatch, min_grade: float) -> ColumnMatch:
    """Add to the form of a batch that its truth holds grades, and which of them are true."""
    (form,) = match.forms
    holds = "grades" if form.truth == _ZERO_OR_ONE else form.truth
    form = form._replace(truth=f"{holds}, true from the grade {min_grade:g}")
    return match._replace(forms=(form,))


def with_soft_labels(match: ColumnMatch) -> ColumnMatch:
    """Add to the form of a batch that its truth holds probabilities."""
    (form,) = match.forms
    return match._replace(forms=(form._replace(truth="soft labels"),))


def with_index_columns(match: ColumnMatch, *sides: Matrix) -> ColumnMatch:
    """Add to the form of a batch the columns that were set apart as an index."""
    (form,) = match.forms
    details = [
        f"the column {name!r:.60} of {side.argument} is an index, and no label"
        for side in sides
        if side.index is not None and side.origin is None
        for name in side.index.columns
    ]
    return match._replace(forms=(form._replace(details=(*form.details, *details)),))


def with_origins(
    match: ColumnMatch, truth: Matrix, scores: Matrix, weights: Matrix | None
) -> ColumnMatch:
    """Add to the form of a batch that it has weights, and what is known of its files."""
    (form,) = match.forms
    details = list(form.details)
    remarks: list[str] = []
    if weights is not None:
        details.append(WEIGHTED)
    for argument in truth, scores, weights:
        if argument is not None and argument.origin is not None:
            details.append(argument.origin.source)
            remarks += argument.origin.remarks
    if truth.origin is not None and truth.origin.holds:
        form = form._replace(truth=truth.origin.holds)
    if scores.origin is not None and scores.origin.holds:
        form = form._replace(scores=scores.origin.holds)
        match = match._replace(has_plain_scores=False)
    if scores.origin is not None:
        match = match._replace(signs=match.signs | scores.origin.signs)
    if truth.from_file is not None and truth.from_file.matching:
        form = form._replace(matching=truth.from_file.matching)
    return match._replace(forms=(form._replace(details=tuple(details), remarks=tuple(remarks)),))


# The signs.


def signs_of_names(
    true: Sequence[str] | None, predicted: Sequence[str] | None, *, names: int, rows: int
) -> Signs:
    """Return whether two sides, which have so many names in all, spell them in different ways.

    Among millions of labels, a poor model may well name none of the true ones. So sharing none is a
    sign only if they also differ in more than their digits.
    """
    if not true or not predicted:
        return NO_SIGNS
    if names < len(true) + len(predicted):
        return frozenset([SHARED_NAME])
    true_patterns, predicted_patterns = (
        {re.sub(r"\d+", "0", name) for name in vocabulary[:_SAMPLED_NAMES]}
        for vocabulary in (true, predicted)
    )
    if rows >= _FEWEST_ROWS_FOR_NAMES and true_patterns.isdisjoint(predicted_patterns):
        return frozenset([NO_SHARED_NAME])
    return NO_SIGNS


def signs_of_few_columns(
    scores: Matrix, task: Task, options: Options, *, is_assumed: bool
) -> Signs:
    """Return the signs in the first rows of a few columns of scores, beside a vector of truth.

    `is_assumed` says that nothing but their number made the columns classes.
    """
    if not 2 <= scores.columns <= _MOST_MODELS or scores.sparse:
        return NO_SIGNS
    if scores.lazy is not None or isinstance(scores.read, DeviceReader):
        return NO_SIGNS
    if task != BINARY and (options.from_logits or not is_assumed):
        return NO_SIGNS
    head = dense(scores.read(0, min(scores.rows, scores.block_rows, _SAMPLED_ROWS)))
    if options.from_logits:  # Of binary ones, only their difference is seen later.
        return signs_of_logits(head, head)
    if task == BINARY and signs_of_stray_column(head):
        return frozenset([STRAY_COLUMN])
    return signs_of_sums(head) if is_assumed else NO_SIGNS


def signs_of_emptied_rows(exclude: Matrix, space: LabelSpace) -> Signs:
    """Return the sign that a row of a stream excludes every label of its batch's open space.

    Such a row counts, since a later batch may add a label. The sign says how many labels the stream
    must end with, at most, for the row to have excluded them all.
    """
    labels = (space.width or 0) - space.spare
    rows = as_csr(exclude.read(0, exclude.rows))
    may_be_emptied = np.diff(rows.indptr) >= max(1, labels - len(space.ignored))
    most = 0
    for row in np.flatnonzero(may_be_emptied).tolist():
        columns = rows.indices[rows.indptr[row] : rows.indptr[row + 1]]
        columns = np.union1d(columns, np.array(space.ignored, np.int64))
        leading = int(np.count_nonzero(columns == np.arange(len(columns))))
        if leading >= labels:  # Ids join in ascending order, and names in any.
            most = max(most, len(columns) if space.names else leading)
    return frozenset([f"{EXCLUDES_ALL_OF}{most}"]) if most else NO_SIGNS
