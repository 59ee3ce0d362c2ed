"""The one place where a call is handed over to scikit-learn."""

import functools
import importlib.util
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from fastmetrics._inputs.containers import is_instance
from fastmetrics._support.errors import require

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# By function, for tests and benchmarks.
calls: Counter[str] = Counter()
handed_over: Counter[str] = Counter()


def expect(condition: object, what: str) -> None:
    """Go on only for a valid, ordinary call. Check everything before giving any warning."""
    if not condition:
        raise ValueError(f"Expected {what}.")


def drop_in(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Give scikit-learn every call that `function`, or the engine under it, refuses."""
    name = function.__name__

    @functools.wraps(function)
    def front(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        calls[name] += 1
        try:
            expect(not _dispatches_arrays(), "array_api_dispatch to be off")
            return function(*args, **kwargs)
        except (ValueError, TypeError) as refusal:
            cause = refusal.with_traceback(None)
        handed_over[name] += 1
        require("sklearn.metrics", f"{name}: {cause} Any other call")
        options = {key: _without_stored_zeros(value) for key, value in kwargs.items()}
        return original(name)(*map(_without_stored_zeros, args), **options)

    front.__module__ = "fastmetrics.sklearn"
    return front


def _dispatches_arrays() -> bool:
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    return get_config is not None and get_config()["array_api_dispatch"]


def _without_stored_zeros(value: Any) -> Any:
    """scikit-learn would count them as labels."""
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        value = value.copy()
        getattr(value, "check_format", lambda: None)()  # SciPy's loops trust their indices
        getattr(value, "eliminate_zeros", lambda: None)()
    return value


def original(name: str) -> Callable[..., Any]:
    return _pristine("_classification").get(name) or _pristine("_ranking")[name]


@functools.cache
def _pristine(module: str) -> dict[str, Any]:
    """A private copy of a module. The shared one may hold our functions, which would recurse."""
    spec: Any = importlib.util.find_spec(f"sklearn.metrics.{module}")
    copy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return vars(copy)
