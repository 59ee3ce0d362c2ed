"""Precision, recall, F-scores and Jaccard, the counts behind them, and the report of them all.

Each of these is a ratio of counts, averaged in one of several ways. An `Averager` holds the counts
and the way, and applies scikit-learn's rules for 0/0, which differ in places from the engine's.
"""

import math
import numbers
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmetrics._engine.metric import fill, mean
from fastmetrics._families.counts import formulas
from fastmetrics._families.counts.formulas import Counts, Ratio
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._jit.codes import FN, TP
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._arguments import (
    as_array,
    expect_choice,
    expect_flag,
    expect_pos_label,
    expect_unused_labels,
    has_whole_weights,
    is_text,
)
from fastmetrics.sklearn._decisions import TRUE_OUTCOMES, ClassPairs, Indicators, read_decisions
from fastmetrics.sklearn._handover import (
    drop_in,
    expect,
    refuse,
    warn_undefined_ratio,
    warn_unused_pos_label,
)

_ALL_THREE = ("precision", "recall", "f-score")

# Between these bounds, the square of beta is neither 0 nor infinite.
_SMALLEST_BETA = 1e-100
_LARGEST_BETA = 1e100

_REPORT_COLUMNS = ("precision", "recall", "f1-score", "support")
_REPORT_CELL_WIDTH = 9

# A line of the report is its name, and its values in the order of the columns.
_ReportLine: TypeAlias = tuple[Any, Sequence[Any]]


class Averager(NamedTuple):
    """Counts `[outcome, label or row]`, and the way in which a ratio of them is averaged."""

    counts: Array
    average: str | None
    zero_division: Any
    row_weights: Array | None = None  # for the average "samples"

    def score(self, ratio: Ratio, warn_as: str | None) -> Any:
        """Return the average of `ratio`, or without an average the array of its values.

        `warn_as` names the function of scikit-learn whose warning a 0/0 gives, if there is one.
        """
        counts = self.counts
        average = self.average
        if average == "micro":
            counts = counts.sum(axis=1, keepdims=True)
        values = ratio(Counts(*counts))

        total = values.sum()
        any_undefined = math.isnan(total)
        if any_undefined:
            values = self._replace_undefined(values, warn_as)
        if average is None:
            return values

        weights = counts[FN] + counts[TP] if average == "weighted" else self.row_weights
        if weights is None and not any_undefined:
            return float(total) / len(values)
        weighted = mean(values, np.nan, weights).value
        if math.isnan(weighted):
            # Unlike the engine, scikit-learn falls back on a plain mean if no weight is left.
            return mean(values, np.nan).value
        return weighted

    def _replace_undefined(self, values: Array, warn_as: str | None) -> Array:
        """Return `values` with `zero_division` for each NaN, and warn if that is asked for."""
        if self.zero_division != "warn":
            return fill(values, self.zero_division)
        if warn_as:
            warn_undefined_ratio(
                warn_as, of_rows=self.average == "samples", several=len(values) > 1
            )
        return fill(values, 0.0)

    def fbeta(self, beta: float, *, warns: bool = True) -> Any:
        """Return the F-score. If `beta` is 0 or infinite, scikit-learn never warns of it."""
        ratio = partial(formulas.fbeta, beta=float(beta))
        warn_as = "f1_score" if warns and 0 < beta < math.inf else None
        return self.score(ratio, warn_as)

    def all_three(
        self, beta: float = 1.0, warn_for: Collection[str] = _ALL_THREE
    ) -> tuple[Any, Any, Any]:
        """Return precision, recall and the F-score. Only those in `warn_for` warn of a 0/0."""
        precision_warning = "precision_score" if "precision" in warn_for else None
        recall_warning = "recall_score" if "recall" in warn_for else None
        precision = self.score(formulas.precision, precision_warning)
        recall = self.score(formulas.recall, recall_warning)
        f_score = self.fbeta(beta, warns="f-score" in warn_for)
        return precision, recall, f_score


def _expect_zero_division(value: object) -> None:
    """Refuse a `zero_division` other than "warn", 0, 1 and NaN."""
    if isinstance(value, str):
        is_valid = value == "warn"
    else:
        is_valid = isinstance(value, int | float) and (value in (0, 1) or value != value)
    expect(is_valid, 'zero_division of "warn", 0, 1 or NaN')


def _expect_beta(beta: object) -> None:
    """Refuse a `beta` that is not a number of at least 0, or is too extreme to square."""
    is_usual = isinstance(beta, numbers.Real) and (
        beta in (0, math.inf) or _SMALLEST_BETA < float(beta) < _LARGEST_BETA
    )
    expect(is_usual, "a beta of at least 0")


def _read_averager(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data,
    pos_label: Any,
    average: str | None,
    sample_weight: Data,
    zero_division: float | str,
) -> Averager:
    """Check the arguments that all the ratios share, and count what `average` needs."""
    expect_choice("average", average, "binary", "macro", "micro", "weighted", "samples", None)
    expect_pos_label(pos_label)
    _expect_zero_division(zero_division)
    decisions = read_decisions(y_true, y_pred, sample_weight)
    if average == "binary":
        expect_unused_labels(labels)
        return Averager(_count_positive_class(decisions, pos_label), average, zero_division)

    if average == "samples":
        averager = _averager_of_rows(decisions, labels, zero_division)
    else:
        averager = Averager(decisions.by_label(labels), average, zero_division)
    if pos_label not in (None, 1):
        warn_unused_pos_label(pos_label, average)
    return averager


def _count_positive_class(decisions: Indicators | ClassPairs, pos_label: Any) -> Array:
    """Return the counts `[outcome, 1]` of `pos_label`, among at most two classes."""
    classes = decisions.classes.tolist() if isinstance(decisions, ClassPairs) else []
    expect(0 < len(classes) <= 2, 'an average other than "binary" for more than two classes')
    if pos_label in classes:
        return decisions.by_label()[:, classes.index(pos_label), np.newaxis]
    expect(len(classes) == 1, "pos_label to be one of the classes")
    return decisions.by_label([pos_label])


def _count_rows(decisions: Indicators | ClassPairs, labels: Data) -> Array:
    """Return the unweighted counts `[outcome, row]`, which only matrices have."""
    if not isinstance(decisions, Indicators):
        refuse("multilabel matrices for a result of each row")
    return decisions.by_row(labels)


def _averager_of_rows(
    decisions: Indicators | ClassPairs, labels: Data, zero_division: float | str
) -> Averager:
    """Return the averager for "samples", in which a row without weight counts as 0/0."""
    counts = _count_rows(decisions, labels)
    weights = decisions.weights
    if weights is not None:
        counts = np.where(weights > 0, counts, 0)
    return Averager(counts, "samples", zero_division, weights)


@drop_in
def multilabel_confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    sample_weight: Data = None,
    labels: Data = None,
    samplewise: bool = False,
) -> Array:
    """Return a matrix `[[tn, fp], [fn, tp]]` for each label, or with `samplewise` for each row.

    Examples
    --------
    >>> multilabel_confusion_matrix([[1, 0], [1, 1]], [[1, 1], [0, 1]]).tolist()
    [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]
    """
    expect_flag("samplewise", samplewise)
    decisions = read_decisions(y_true, y_pred, sample_weight)
    if not samplewise:
        return np.array(decisions.by_label(labels).T, order="C").reshape(-1, 2, 2)
    counts = _count_rows(decisions, labels)
    if decisions.weights is not None:
        counts = counts * decisions.weights
    dtype = np.int64 if has_whole_weights(sample_weight) else np.float64
    return np.array(counts.T, dtype, order="C").reshape(-1, 2, 2)


@drop_in
def precision_recall_fscore_support(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = _ALL_THREE,
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> tuple[Any, Any, Any, Array | None]:
    """Return precision, recall, the F-score and support, from one pass over the data.

    By default each is an array with a value for each of `labels`, and a label's support is the
    weight of its true rows. With an `average` ("binary", "macro", "micro", "weighted" or "samples")
    the first three are numbers, and the support is None. A 0/0 counts as `zero_division`, where
    "warn" means 0, with a warning for the metrics in `warn_for`.

    Examples
    --------
    >>> precision_recall_fscore_support([1, 0, 0, 0], [1, 1, 1, 1], average="binary")
    (0.25, 1.0, 0.4, None)
    """
    _expect_beta(beta)
    expect(isinstance(warn_for, list | tuple | set), "warn_for to be a list")
    averager = _read_averager(
        y_true,
        y_pred,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )
    precision, recall, f_score = averager.all_three(beta, warn_for)
    support = averager.counts[TRUE_OUTCOMES].sum(axis=0) if average is None else None
    return precision, recall, f_score, support


@drop_in
def precision_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the precision, tp / (tp + fp): the share of predicted positives that are true.

    By default this is the value of the class `pos_label`. `average` may instead be "macro",
    "micro", "weighted" or "samples", or None for an array with the value of each of `labels`.
    A 0/0 counts as `zero_division`, where "warn" means 0 with a warning.

    Examples
    --------
    >>> precision_score([1, 0, 0, 0], [1, 1, 1, 1])
    0.25
    """
    averager = _read_averager(
        y_true,
        y_pred,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )
    return averager.score(formulas.precision, "precision_score")


@drop_in
def recall_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the recall, tp / (tp + fn): the share of true labels that are predicted.

    By default this is the value of the class `pos_label`. `average` may instead be "macro",
    "micro", "weighted" or "samples", or None for an array with the value of each of `labels`.
    A 0/0 counts as `zero_division`, where "warn" means 0 with a warning.

    Examples
    --------
    >>> recall_score(["ham", "spam", "spam"], ["ham", "ham", "spam"], pos_label="spam")
    0.5
    """
    averager = _read_averager(
        y_true,
        y_pred,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )
    return averager.score(formulas.recall, "recall_score")


@drop_in
def f1_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return F1, 2 tp / (2 tp + fp + fn): the harmonic mean of precision and recall.

    By default this is the value of the class `pos_label`. `average` may instead be "macro",
    "micro", "weighted" or "samples", or None for an array with the value of each of `labels`.
    A 0/0 counts as `zero_division`, where "warn" means 0 with a warning.

    Examples
    --------
    >>> f1_score([[1, 0], [1, 1]], [[1, 1], [1, 0]], average="macro")
    0.5
    """
    averager = _read_averager(
        y_true,
        y_pred,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )
    return averager.fbeta(1.0)


@drop_in
def fbeta_score(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the F-score in which recall counts `beta` times as much as precision.

    By default this is the value of the class `pos_label`. `average` may instead be "macro",
    "micro", "weighted" or "samples", or None for an array with the value of each of `labels`.
    A 0/0 counts as `zero_division`, where "warn" means 0 with a warning.

    Examples
    --------
    >>> fbeta_score([1, 0, 0, 0], [1, 1, 1, 1], beta=2)
    0.625
    """
    _expect_beta(beta)
    averager = _read_averager(
        y_true,
        y_pred,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )
    return averager.fbeta(beta)


@drop_in
def jaccard_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the Jaccard index, tp / (tp + fp + fn): the intersection over the union.

    By default this is the value of the class `pos_label`. `average` may instead be "macro",
    "micro", "weighted" or "samples", or None for an array with the value of each of `labels`.
    A 0/0 counts as `zero_division`, where "warn" means 0 with a warning.

    Examples
    --------
    >>> jaccard_score([[1, 0], [1, 1]], [[1, 0], [1, 0]], average="samples")
    0.75
    """
    expect(zero_division == zero_division, "a zero_division other than NaN")
    averager = _read_averager(
        y_true,
        y_pred,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )
    return averager.score(formulas.jaccard, "jaccard_score")


# The report


@drop_in
def classification_report(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    target_names: Data = None,
    sample_weight: Data = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: float | str = "warn",
) -> Any:
    """Return a table of the precision, recall, F1 and support of each label, and their averages.

    The table is text with `digits` decimals, or with `output_dict` a dict of dicts. `labels`
    chooses its lines, and `target_names` names them.

    Examples
    --------
    >>> classification_report(["a", "a", "b"], ["a", "b", "b"], output_dict=True)["a"]["recall"]
    0.5
    """
    expect(isinstance(digits, numbers.Integral) and digits >= 0, "digits of at least 0")
    expect_flag("output_dict", output_dict)
    _expect_zero_division(zero_division)
    decisions = read_decisions(y_true, y_pred, sample_weight)
    counts = decisions.by_label(labels)
    shown = _all_labels(decisions, y_true, y_pred) if labels is None else np.asarray(labels)
    names = _line_names(shown, target_names)
    averagers = _report_averagers(decisions, counts, labels, zero_division)

    support = counts[TRUE_OUTCOMES].sum(axis=0)
    ratios = Averager(counts, None, zero_division).all_three()
    columns = [column.tolist() for column in (*ratios, support)]
    values_by_label = zip(*columns, strict=True)
    label_lines: list[_ReportLine] = list(zip(names, values_by_label, strict=True))
    total_support = support.sum()
    average_lines: list[_ReportLine] = [
        (name, (*averager.all_three(), total_support)) for name, averager in averagers.items()
    ]

    if output_dict:
        return _report_as_dict(label_lines + average_lines)
    expect(all(isinstance(name, str) for name in names), "target_names to be strings")
    return _report_as_text(label_lines, average_lines, int(digits))


def _report_averagers(
    decisions: Indicators | ClassPairs, counts: Array, labels: Data, zero_division: float | str
) -> dict[str, Averager]:
    """Return an averager for each of the report's last lines, by the name of the line."""
    # Over all the classes, micro-averaged precision, recall and F1 all equal the accuracy.
    if isinstance(decisions, Indicators):
        is_accuracy = False
    elif labels is None:
        is_accuracy = True
    else:
        is_accuracy = set(decisions.classes.tolist()).issubset(np.asarray(labels).tolist())

    micro_name = "accuracy" if is_accuracy else "micro avg"
    averagers = {
        micro_name: Averager(counts, "micro", zero_division),
        "macro avg": Averager(counts, "macro", zero_division),
        "weighted avg": Averager(counts, "weighted", zero_division),
    }
    if isinstance(decisions, Indicators):
        averagers["samples avg"] = _averager_of_rows(decisions, labels, zero_division)
    return averagers


def _all_labels(decisions: Indicators | ClassPairs, y_true: Data, y_pred: Data) -> Array:
    """Return every label, in the type that decides whether it prints as 1, 1.0 or True."""
    if isinstance(decisions, Indicators):
        return np.arange(decisions.width)
    classes = decisions.classes
    if is_text(classes):
        return classes
    dtypes = [_number_type(y_true)]
    if len(decisions.true_classes) < len(classes):
        dtypes.append(_number_type(y_pred))
    return classes.astype(np.result_type(*dtypes))


def _number_type(data: Data) -> np.dtype[Any]:
    """Return the type in which scikit-learn reads a vector of numbers.

    That is NumPy's choice, except that pandas' nullable types, and its categories of booleans,
    become floats.
    """
    dtype = as_array(data).dtype
    if is_instance(data, "pandas", "DataFrame"):
        declared = data.dtypes.iloc[0]
    else:
        declared = getattr(data, "dtype", dtype)
    is_extension = is_instance(declared, "pandas.api.extensions", "ExtensionDtype")
    if is_extension and (declared.kind != "O" or dtype.kind == "b"):
        return np.dtype(np.float64)
    return dtype


def _line_names(labels: Array, target_names: Data) -> list[Any]:
    """Return the name of each label's line: its entry in `target_names`, or else its text."""
    if target_names is None:
        return [str(label) for label in labels]
    is_list = hasattr(target_names, "__len__") and not isinstance(target_names, str | bytes)
    expect(is_list and len(target_names) == len(labels), "one of target_names for each label")
    return list(target_names)


def _report_as_dict(lines: list[_ReportLine]) -> dict[Any, Any]:
    """Return each line's values by column. The accuracy is a single number."""
    report: dict[Any, Any] = {}
    for name, values in lines:
        report[name] = dict(zip(_REPORT_COLUMNS, map(float, values), strict=True))
    if "accuracy" in report:
        report["accuracy"] = report["accuracy"]["precision"]
    return report


def _report_as_text(
    label_lines: list[_ReportLine], average_lines: list[_ReportLine], digits: int
) -> str:
    """Return the heading, the labels and the averages, as paragraphs of aligned columns."""
    longest_name = max(len(name) for name, _ in label_lines + average_lines)
    name_width = max(longest_name, digits)

    def format_cells(values: Sequence[Any]) -> list[Any]:
        precision, recall, f1, support = values
        return [f"{precision:.{digits}f}", f"{recall:.{digits}f}", f"{f1:.{digits}f}", support]

    def format_line(name: str, cells: Iterable[Any]) -> str:
        aligned = "".join([f" {cell:>{_REPORT_CELL_WIDTH}}" for cell in cells])
        return f"{name.rjust(name_width)} {aligned}\n"

    text = [format_line("", _REPORT_COLUMNS), "\n"]
    for name, values in label_lines:
        text.append(format_line(name, format_cells(values)))
    text.append("\n")
    for name, values in average_lines:
        cells = format_cells(values)
        if name == "accuracy":  # it is shown once, in the column of F1
            cells[:2] = ["", ""]
        text.append(format_line(name, cells))
    return "".join(text)
