"""`classification_report`."""

import numbers
from typing import Any

import numpy as np

from fastmetrics._inputs.containers import is_instance
from fastmetrics._jit.codes import FN
from fastmetrics._support.types import Array, Data
from fastmetrics.sklearn._arguments import as_array, expect_flag
from fastmetrics.sklearn._classes import is_text
from fastmetrics.sklearn._decisions import ClassPairs, Indicators, read_decisions
from fastmetrics.sklearn._handover import drop_in, expect
from fastmetrics.sklearn._ratios import ALL_THREE, Averager, expect_zero_division

_COLUMNS = ("precision", "recall", "f1-score", "support")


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
    """Precision, recall, F1 and support of each label and on average, as text or as a dict.

    Examples
    --------
    >>> classification_report(["a", "a", "b"], ["a", "b", "b"], output_dict=True)["a"]["recall"]
    0.5
    """
    expect(isinstance(digits, numbers.Integral) and digits >= 0, "digits of at least 0")
    expect_flag("output_dict", output_dict)
    expect_zero_division(zero_division)
    decisions = read_decisions(y_true, y_pred, sample_weight)
    table = decisions.by_label(labels)
    shown = _all_labels(decisions, y_true, y_pred) if labels is None else np.asarray(labels)
    names = _names(shown, target_names)
    averagers = {
        f"{average} avg": Averager(table, average, None, zero_division)
        for average in ("micro", "macro", "weighted")
    }
    if isinstance(decisions, Indicators):
        rows, weights = decisions.by_row(labels), decisions.weights
        rows = rows if weights is None else rows * (weights > 0)
        averagers["samples avg"] = Averager(rows, "samples", weights, zero_division)
    elif labels is None or {*decisions.classes.tolist()} <= {*shown.tolist()}:
        averagers = {"accuracy": averagers.pop("micro avg"), **averagers}

    support = table[FN:].sum(axis=0)
    columns = (*Averager(table, None, None, zero_division).all_three(1.0, ALL_THREE), support)
    of_labels = list(zip(names, zip(*(c.tolist() for c in columns), strict=True), strict=True))
    averages = [
        (name, (*averager.all_three(1.0, ALL_THREE), support.sum()))
        for name, averager in averagers.items()
    ]
    if not output_dict:
        expect(all(isinstance(name, str) for name in names), "target_names to be strings")
        return _as_text(of_labels, averages, int(digits))
    report: dict[Any, Any] = {
        name: dict(zip(_COLUMNS, map(float, row), strict=True))
        for name, row in of_labels + averages
    }
    if "accuracy" in report:
        report["accuracy"] = report["accuracy"]["precision"]
    return report


def _all_labels(decisions: Indicators | ClassPairs, y_true: Data, y_pred: Data) -> Array:
    """In the type that decides how they print: 1, 1.0 or True."""
    if isinstance(decisions, Indicators):
        return np.arange(decisions.width)
    classes = decisions.classes
    if is_text(classes):
        return classes
    sides = [y_true] if len(decisions.true_classes) == len(classes) else [y_true, y_pred]
    return classes.astype(np.result_type(*map(_number_type, sides)))


def _number_type(data: Data) -> np.dtype[Any]:
    """scikit-learn reads pandas' nullable types, and its categories of booleans, as floats."""
    dtype, is_frame = as_array(data).dtype, is_instance(data, "pandas", "DataFrame")
    declared = data.dtypes.iloc[0] if is_frame else getattr(data, "dtype", dtype)
    extended = is_instance(declared, "pandas.api.extensions", "ExtensionDtype")
    return (
        np.dtype(np.float64) if extended and (declared.kind != "O" or dtype.kind == "b") else dtype
    )


def _names(labels: Array, target_names: Data) -> list[Any]:
    if target_names is None:
        return [str(label) for label in labels]
    listed = hasattr(target_names, "__len__") and not isinstance(target_names, str | bytes)
    expect(listed and len(target_names) == len(labels), "one of target_names for each label")
    return list(target_names)


def _as_text(of_labels: list[Any], averages: list[Any], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in of_labels + averages))

    def line(name: str, cells: Any) -> str:
        return "".join([name.rjust(width), " ", *(f" {cell:>9}" for cell in cells), "\n"])

    def cells(row: Any, blanks: int = 0) -> list[Any]:
        return [""] * blanks + [f"{ratio:.{digits}f}" for ratio in row[blanks:3]] + [row[3]]

    paragraphs = (
        [line("", _COLUMNS)],
        [line(name, cells(row)) for name, row in of_labels],
        [line(name, cells(row, 2 * (name == "accuracy"))) for name, row in averages],
    )
    return "\n".join(map("".join, paragraphs))
