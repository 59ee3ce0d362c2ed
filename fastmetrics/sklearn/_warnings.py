"""scikit-learn's warnings, in its own words and classes, which users' filters match.

Each is heard once, from a tiny example that provokes it, and repeated from then on.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from fastmetrics.sklearn._handover import original

Arguments = ParamSpec("Arguments")


def _echo(example: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Without scikit-learn, the example's docstring is the warning."""

    @functools.lru_cache(maxsize=64, typed=True)
    def heard(*args: Any) -> list[warnings.WarningMessage]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                example(*args)  # type: ignore[call-arg]
            except ImportError:
                warnings.warn(inspect.getdoc(example) or example.__name__, stacklevel=1)
        return [warning for warning in caught if issubclass(warning.category, UserWarning)][:1]

    def warn(*args: Any) -> None:
        for warning in heard(*args):
            module = _module_of(warning.filename)
            message = str(warning.message)
            warnings.warn_explicit(
                message, warning.category, warning.filename, warning.lineno, module, _shown
            )

    return warn  # type: ignore[return-value]


_shown: dict[Any, Any] = {}  # lets the default filter show each warning once


@functools.cache
def _module_of(filename: str) -> str:
    """Filters may name the module that a warning comes from."""
    package = "fastmetrics.sklearn" if filename == __file__ else "sklearn.metrics"
    return f"{package}.{inspect.getmodulename(filename)}"


@_echo
def undefined_ratio(function: str, of_rows: bool, several: bool) -> None:
    """A ratio is 0/0 and was taken as 0. Pass zero_division to choose its value."""
    nothing = np.zeros((1 + several, 2), int)
    average = "samples" if of_rows else "macro" if several else "micro"
    original(function)(nothing, nothing, average=average)


@_echo
def unused_pos_label(pos_label: Any, average: str | None) -> None:
    """pos_label has no effect unless average is "binary"."""
    original("recall_score")(np.eye(2), np.eye(2), pos_label=pos_label, average=average)


@_echo
def single_class() -> None:
    """There is only one class. Pass labels to get a row and a column for each."""
    original("confusion_matrix")([0], [0])


@_echo
def class_never_true() -> None:
    """A class is predicted but never true, so it has no recall and was left out."""
    original("balanced_accuracy_score")([0, 0], [0, 1])


@_echo
def undefined_kappa(any_rows: bool, replacement: float) -> None:
    """Kappa is 0/0, so replace_undefined_by was returned."""
    second = [0 if any_rows else 2]
    original("cohen_kappa_score")([0], second, labels=[0, 1], replace_undefined_by=replacement)


@_echo
def undefined_auc() -> None:
    """AUC is NaN for truth that is all of one class."""
    original("roc_auc_score")([0], [0])


@_echo
def undefined_rate(all_true: bool) -> None:
    """The truth lacks positives or negatives, so one rate of the ROC curve is NaN."""
    original("roc_curve")([int(all_true)], [0])


@_echo
def undefined_recall() -> None:
    """The truth has no positives, so recall was taken as 1."""
    original("precision_recall_curve")([0], [0])


@_echo
def k_covers_all(k: int, classes: int) -> None:
    """k is at least the number of classes, so every row is a hit."""
    scores = np.zeros((1, classes if classes > 2 else 1))
    original("top_k_accuracy_score")([0], scores, k=k, labels=np.arange(classes))


@_echo
def unnormalized_rows() -> None:
    """The probabilities of a row do not add up to 1."""
    original("log_loss")([0, 1], np.ones((2, 2)))
