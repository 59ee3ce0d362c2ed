"""What to do about a truth that is not 0 or 1, or about a class id that is none.

Advice gets followed, so each remedy must lead to the right number. One bad value has several
possible causes: 255 marks the object in one mask, and the pixels to leave out in another. So each
remedy says when it applies, and those that the other values of the block rule out are not offered.
The test of advice follows each of them, and checks the value that it gives.
"""

from collections.abc import Sequence

import numpy as np

from fastmetrics._inputs.faults import Search
from fastmetrics._inputs.matrix import IF_LISTS
from fastmetrics._support.errors import Message, option, say
from fastmetrics._support.limits import MAX_LABELS
from fastmetrics._support.types import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Array

# The torchmetrics adapter takes the scores first, and so replaces this advice.
CHECK_ORDER = "Check that truth comes first."
_CELL_RULE = "Truth must be 0 or 1."
_ID_RULE = "Class ids must be whole numbers from 0"
_IF_ONE_MASK = say(
    Message(" If the arrays are", " If the files are .npy, and"),
    " one mask of two classes, pass ",
    option("task", BINARY),
)
_AS_SOFT = say(" To keep them for log_loss or brier, pass ", option("soft_labels", True), ".")
_COLUMN_FOR_EACH_CLASS = say(
    " Scores need one column for each class. If they are those of class 1 of two, pass ",
    option("task", BINARY),
    Message(", or to keep both classes `np.column_stack([1 - scores, scores])`.", "."),
    " If an axis of a tensor holds the classes, name it with ",
    option("label_axis"),
    ".",
)


class Remedies:
    """Phrases the remedies for the rows of a search, in which the `ignored` values are left out."""

    def __init__(self, search: Search, ignored: Sequence[int]) -> None:
        self._search = search
        self._ignored = ignored

    def for_cell(self, value: float) -> str:
        """Say what to do about a cell of the truth that has this value, and not 0 or 1."""
        truth = self._search.truth
        is_matrix = not (truth.is_vector or truth.is_sparse)
        one_mask = say(_IF_ONE_MASK, " too.") if is_matrix else ""
        if not _is_whole(value):
            binarize = self._recoding("truth >= 0.5", "set those from 0.5 to 1, and the rest to 0")
            soft = say(f" {CHECK_ORDER} Binarize soft labels: ", binarize, ".", _AS_SOFT)
            numbers = say(" If they are numbers to predict, pass ", option("task", REGRESSION), ".")
            return say(_CELL_RULE, soft, numbers, one_mask, self._as_grades())

        pieces = [_CELL_RULE, self._as_two_classes(), one_mask, self._as_grades()]
        if value > 0 and not truth.is_sparse and _are_whole(self._search.scores.values):
            pieces += [" If both sides are class ids, pass ", option("task", MULTICLASS), "."]
        elif value > 0 and truth.is_vector:
            pieces.append(" More than two classes need a column of scores each.")
        if value > 0 and is_matrix:
            pieces.append(IF_LISTS)
        return say(*pieces, self._leaving_out(value))

    def for_one_hot_cell(self, value: float) -> str:
        """Say what to do about a cell of one-hot truth that has this value, and not 0 or 1."""
        rule = "One-hot truth must be 0 or 1."
        if not _is_whole(value):
            to_ids = Message("pass `truth.argmax(axis=1)`", "give each row's likeliest class")
            return say(rule, f" {CHECK_ORDER} For soft labels, ", to_ids, ".", _AS_SOFT)
        return say(rule, self._as_matrix_of_ids(), self._as_two_classes(), self._leaving_out(value))

    def for_one_hot_row(self) -> str:
        """Say what to do about a row of one-hot truth that has no 1, or several."""
        return say(
            "One-hot truth has exactly one 1 a row. If a row may have any number of labels, pass ",
            option("task", MULTILABEL),
            ".",
            _IF_ONE_MASK,
            ".",
            self._as_matrix_of_ids(),
        )

    def for_true_id(self, value: float) -> str:
        """Say what to do about a true value that is no class id."""
        if not _is_whole(value):
            return f"{_ID_RULE}. {CHECK_ORDER}"
        classes = self._search.classes
        if classes is None and value > 0:
            return say(self._rule_of_ids(value), self._leaving_out(value))

        seen = self._true_values()
        cause: str
        if value == classes and seen[0] > 0:
            subtract = self._recoding("truth - 1", "subtract 1")
            cause = say(" If they count from 1, ", subtract, self._predictions_too(), ".")
        elif len(seen) <= 2 and classes in (2, None):
            cause = self._as_two_classes()
        else:
            cause = " If they are the classes' own numbers, number them from 0 in order."
        return say(self._rule_of_ids(value), cause, self._leaving_out(value))

    def for_predicted_id(self, value: float) -> str:
        """Say what to do about a prediction that is no class id."""
        if not _is_whole(value):
            return say(f"{_ID_RULE}.", _COLUMN_FOR_EACH_CLASS)
        if value > 0 and self._search.classes is None:
            return self._rule_of_ids(value)
        return say(self._rule_of_ids(value), " Check that both sides number the classes alike.")

    # The parts of remedies. Each sentence starts with a space.

    def _rule_of_ids(self, value: float) -> str:
        """Return the rule that a whole number breaks by being no class id."""
        classes = self._search.classes
        if value < 0:
            return f"{_ID_RULE}."
        if classes is not None:
            return f"{_ID_RULE} to {classes - 1}, as there are {classes} classes."
        as_names = Message(
            " Larger ones must be names: pass `truth.astype(str)` and `scores.astype(str)`.",
            " Number the ones in use from 0, alike in both files.",
        )
        return say(f"{_ID_RULE}, below the limit of {MAX_LABELS:,} classes.", as_names)

    def _true_values(self) -> Array:
        """Return the distinct values of the truth that count, in ascending order."""
        truth = self._search.truth
        values = truth.values[~truth.is_nan].astype(np.float64)
        if truth.is_sparse:
            values = np.append(values, 0)
        return np.setdiff1d(values, self._ignored)

    def _as_two_classes(self) -> str:
        """Say how to turn the truth into 0 and 1, unless its values cannot be two classes."""
        seen = self._true_values()
        if seen[0] <= 0:
            condition = "the values above 0 are the positives"
            expression = "truth > 0"
        elif len(seen) <= 2:
            condition = f"{seen[-1]:.0f} is the positive class"
            expression = f"truth == {seen[-1]:.0f}"
        else:
            return ""
        recoding = self._recoding(expression, "save them as 1, and the rest as 0")
        return say(f" If {condition}, ", recoding, self._predictions_too(), ".")

    def _as_grades(self) -> str:
        """Say how to have the truth read as grades, if some are above 1."""
        if not 1 < self._true_values()[-1] < np.inf or {0, 1} & set(self._ignored):
            return ""
        return say(
            " If the values are grades of relevance, pass the lowest that is true, as in ",
            option("min_grade", 1),
            ".",
        )

    def _predictions_too(self) -> str:
        """Return a clause for predictions that may be coded as the truth is."""
        scores = self._search.scores
        has_truths_shape = scores.columns == self._search.truth.columns
        if has_truths_shape and _are_whole(scores.values) and scores.outside_unit().any():
            return ", and do the same to predictions that are coded so"
        return ""

    def _recoding(self, expression: str, for_command: str) -> Message:
        """Say to pass an expression of the truth, in a form that spares what is left out."""
        left_out = []
        if self._ignored:
            left_out.append(f"np.isin(truth, {list(self._ignored)})")
        if self._search.omit_nan:
            left_out.append("np.isnan(truth)")
        if not left_out or self._search.truth.is_sparse:
            return Message(f"pass `{expression}`", for_command)
        spared = f"np.where({' | '.join(left_out)}, np.nan, {expression})"
        omitting = 'nan_policy="omit"'
        if self._ignored:
            omitting += " and ignore_index=None"
        return Message(f"pass `{spared}` with {omitting}", f"{for_command}, but for those left out")

    def _leaving_out(self, value: float) -> Message:
        """Say how to leave out a value, and those that are left out already."""
        values = [*self._ignored, int(value)]
        keyword = f"ignore_index={values if self._ignored else values[0]}"
        flag = f"--ignore-index={','.join(map(str, values))}"
        return say(f" If {value:.0f} marks what to leave out, pass ", Message(keyword, flag), ".")

    def _as_matrix_of_ids(self) -> str:
        """Say how to have two matrices read as class ids, if they may be those."""
        search = self._search
        if search.truth.is_sparse or not _are_whole(search.scores.values):
            return ""
        return Message(
            " If each cell is a class id, pass `np.ravel(truth)` and `np.ravel(scores)`.",
            " If each cell is a class id, save both as vectors.",
        )


def for_real_number(value: float) -> str:
    """Say what to do about a value of regression that is infinite, or too large an integer."""
    if np.isinf(value):
        return "Regression needs finite numbers."
    return (
        "Integers beyond 2**53 would be rounded, and their errors with them. Subtract one number "
        "from both sides, or convert them to float."
    )


def for_grade(value: float) -> str:
    """Say what to do about a grade that is infinite."""
    return "A grade must be finite, since it is also a gain. Give the cell a number."


def _is_whole(value: float) -> bool:
    return bool(np.isfinite(value)) and not value % 1


def _are_whole(values: Array) -> bool:
    """Return whether no value has a fraction."""
    return values.dtype.kind != "f" or not (np.floor(values) < values).any()
