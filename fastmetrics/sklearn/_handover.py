"""Everything that the drop-in asks of scikit-learn itself: whole calls, and its warnings.

A drop-in function computes only valid, ordinary calls. It states what it needs with `expect`, and
`drop_in` hands any call that it refuses to scikit-learn, which raises its own error or computes
the rare case. So none of its error messages has to be copied here. A function must check all of
its input before it gives a warning, or a call that is then handed over would warn twice.

Warnings are not copied either, because users' filters match their text, class and module. Each is
recorded once, from a tiny call that provokes it in scikit-learn, and repeated from then on.
"""

import functools
import importlib.util
import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

import numpy as np

from fastmetrics._inputs.libraries import is_instance
from fastmetrics._support.errors import require

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Example = TypeVar("Example", bound=Callable[..., None])

_PUBLIC_MODULE = "fastmetrics.sklearn"

# Tests and benchmarks read these counts, which are kept by the function's name.
calls: Counter[str] = Counter()
handed_over: Counter[str] = Counter()

# The registry with which Python's default filter shows each warning only once.
_shown_warnings: dict[Any, Any] = {}


# Handing over a call


def refuse(what: str) -> NoReturn:
    """Give the call up to scikit-learn. `what` completes the sentence "Expected ..."."""
    raise ValueError(f"Expected {what}.")


def expect(condition: object, what: str) -> None:
    """Go on if `condition` is true, and otherwise `refuse` the call."""
    if not condition:
        refuse(what)


def drop_in(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Wrap `function` so that scikit-learn gets each call that it, or the engine, refuses.

    Without scikit-learn, such a call raises an `ImportError` that gives the reason for the refusal.
    """
    name = function.__name__

    @functools.wraps(function)
    def front(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        calls[name] += 1
        try:
            expect(not _dispatches_arrays(), "array_api_dispatch to be off")
            return function(*args, **kwargs)
        except (ValueError, TypeError) as refusal:
            cause = refusal.with_traceback(None)

        # This is outside the handler, so that scikit-learn's error is not chained to ours.
        handed_over[name] += 1
        require("sklearn.metrics", f"{name}: {cause} Any other call")
        options = {key: _without_stored_zeros(value) for key, value in kwargs.items()}
        return original(name)(*map(_without_stored_zeros, args), **options)

    # Pickles, such as those of `make_scorer`, find a function by this, wherever it is defined.
    front.__module__ = _PUBLIC_MODULE
    return front


def _dispatches_arrays() -> bool:
    """Return whether scikit-learn is imported and set to compute in the arrays' own library."""
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    return get_config is not None and get_config()["array_api_dispatch"]


def _without_stored_zeros(argument: Any) -> Any:
    """Return a sparse matrix without its stored zeros, which scikit-learn would count as labels.

    Any other argument is returned as it is.
    """
    if not is_instance(argument, "scipy.sparse", "sparray", "spmatrix"):
        return argument
    matrix = argument.copy()
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy's loops trust their indices
    if hasattr(matrix, "eliminate_zeros"):
        matrix.eliminate_zeros()
    return matrix


def original(name: str) -> Callable[..., Any]:
    """Return scikit-learn's own function of this name."""
    classification = _private_copy("_classification")
    if name in classification:
        return classification[name]
    return _private_copy("_ranking")[name]


@functools.cache
def _private_copy(module: str) -> dict[str, Any]:
    """Run a module of `sklearn.metrics` afresh, and return its globals.

    The shared module may have been patched with our functions, and a hand-over would then recurse.
    """
    spec: Any = importlib.util.find_spec(f"sklearn.metrics.{module}")
    copy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return vars(copy)


# Repeating a warning


def _echo(fallback: str) -> Callable[[Example], Example]:
    """Turn a function that provokes a warning in scikit-learn into one that repeats the warning.

    The example runs once for each set of arguments. Where scikit-learn is not installed, the
    warning is a `UserWarning` whose text is `fallback`.
    """

    def decorate(example: Example) -> Example:
        @functools.lru_cache(maxsize=64, typed=True)
        def record(*args: Any, **kwargs: Any) -> warnings.WarningMessage | None:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    example(*args, **kwargs)
                except ImportError:
                    warnings.warn(fallback, stacklevel=1)
            for warning in caught:
                if issubclass(warning.category, UserWarning):
                    return warning
            return None

        @functools.wraps(example)
        def repeat(*args: Any, **kwargs: Any) -> None:
            warning = record(*args, **kwargs)
            if warning is None:
                return
            warnings.warn_explicit(
                str(warning.message),
                category=warning.category,
                filename=warning.filename,
                lineno=warning.lineno,
                module=_module_of(warning.filename),
                registry=_shown_warnings,
            )

        return cast(Example, repeat)

    return decorate


@functools.cache
def _module_of(filename: str) -> str:
    """Return the module that a warning from this file comes from, which a filter may name."""
    package = _PUBLIC_MODULE if filename == __file__ else "sklearn.metrics"
    return f"{package}.{inspect.getmodulename(filename)}"


@_echo("A ratio is 0/0 and was taken as 0. Pass zero_division to choose its value.")
def warn_undefined_ratio(function: str, *, of_rows: bool, several: bool) -> None:
    """Warn as `function` does of a 0/0, among one or several ratios of labels or of rows."""
    if of_rows:
        average = "samples"
    elif several:
        average = "macro"
    else:
        average = "micro"
    nothing = np.zeros((2 if several else 1, 2), int)
    original(function)(nothing, nothing, average=average)


@_echo('pos_label has no effect unless average is "binary".')
def warn_unused_pos_label(pos_label: Any, average: str | None) -> None:
    """Warn that `pos_label` was given beside an average that does not read it."""
    original("recall_score")(np.eye(2), np.eye(2), pos_label=pos_label, average=average)


@_echo("There is only one class. Pass labels to get a row and a column for each.")
def warn_single_class() -> None:
    """Warn that a confusion matrix has only one cell."""
    original("confusion_matrix")([0], [0])


@_echo("A class is predicted but never true, so it has no recall and was left out.")
def warn_class_never_true() -> None:
    """Warn that balanced accuracy leaves out a class."""
    original("balanced_accuracy_score")([0, 0], [0, 1])


@_echo("Kappa is 0/0, so replace_undefined_by was returned.")
def warn_undefined_kappa(replacement: float, *, any_rows: bool) -> None:
    """Warn that kappa is 0/0. The text depends on whether `labels` left any rows to count."""
    second = [0] if any_rows else [2]
    original("cohen_kappa_score")([0], second, labels=[0, 1], replace_undefined_by=replacement)


@_echo("AUC is NaN for truth that is all of one class.")
def warn_undefined_auc() -> None:
    """Warn that an AUC is NaN."""
    original("roc_auc_score")([0], [0])


@_echo("The truth lacks positives or negatives, so one rate of the ROC curve is NaN.")
def warn_undefined_rate(*, all_true: bool) -> None:
    """Warn that a ROC curve has no negatives, if `all_true`, or else that it has no positives."""
    original("roc_curve")([int(all_true)], [0])


@_echo("The truth has no positives, so recall was taken as 1.")
def warn_undefined_recall() -> None:
    """Warn that a precision-recall curve has no positives."""
    original("precision_recall_curve")([0], [0])


@_echo("k is at least the number of classes, so every row is a hit.")
def warn_k_covers_all(k: int, classes: int) -> None:
    """Warn that the top `k` of this many classes is all of them."""
    columns = classes if classes > 2 else 1
    scores = np.zeros((1, columns))
    original("top_k_accuracy_score")([0], scores, k=k, labels=np.arange(classes))


@_echo("The probabilities of a row do not add up to 1.")
def warn_unnormalized_rows() -> None:
    """Warn that some row's probabilities do not add up to 1."""
    original("log_loss")([0, 1], np.ones((2, 2)))
