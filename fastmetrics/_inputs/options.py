"""The options that every scoring function shares, checked once."""

import difflib
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Never, TypedDict

import numpy as np

from fastmetrics._inputs.frames import name_tuple
from fastmetrics._inputs.label_values import WEIGHT_OPTIONS, in_label_order, parse_label_weights
from fastmetrics._inputs.threshold import DEFAULT_THRESHOLD, Threshold, parse_threshold
from fastmetrics._support.limits import check_width
from fastmetrics._support.types import TASKS, Array, Data, NanPolicy, Task

_LOCAL_OPTIONS = ("threads", "progress")  # they do not change results


@dataclass(frozen=True)
class Options:
    task: Task | None
    threshold: Threshold
    num_classes: int | None
    ignore_index: int | None
    omit_nan: bool
    label_names: tuple[str, ...] | None
    threads: int | None
    progress: bool
    top_k: int | None
    bins: int | None
    inverse_propensity: Any  # None or an array; or a dict by name, until there is a batch
    also_ignored: tuple[int, ...] = ()  # further values of `ignore_index`
    labels: tuple[int | str, ...] | None = None
    label_axis: int | None = None
    label_weight: Any = None  # as `inverse_propensity`

    def __setstate__(self, state: dict[str, Any] | list[Any]) -> None:
        """The first release pickled a list."""
        names = (field.name for field in fields(self))
        vars(self).update(state if isinstance(state, dict) else zip(names, state, strict=False))

    @property
    def ignored(self) -> tuple[int, ...]:
        return () if self.ignore_index is None else (self.ignore_index, *self.also_ignored)

    def values(self) -> dict[str, Any]:
        """The keywords that give these options."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if values.pop("also_ignored"):
            values["ignore_index"] = self.ignored
        values["nan_policy"] = "omit" if values.pop("omit_nan") else "raise"
        return values | {"strict": self.threshold.strict, "from_logits": self.threshold.from_logits}

    def quiet(self) -> "Options":
        return replace(self, progress=False)

    def only(self, labels: Array) -> "Options":
        """For a batch that has only these labels."""
        given = {name: getattr(self, name) for name in WEIGHT_OPTIONS}
        weights = {name: values[labels] for name, values in given.items() if values is not None}
        return replace(self, label_names=None, labels=None, **weights)

    def for_names(self, names: tuple[str, ...] | None, labels: int) -> "Options":
        """With any weights that were given by name in the labels' order."""
        ordered: Any = {
            option: np.array(in_label_order(given, names, labels, option))
            for option in WEIGHT_OPTIONS
            if isinstance(given := getattr(self, option), dict)
        }
        return replace(self, **ordered) if ordered else self


class OptionValues(TypedDict, total=False):
    """The keywords of `parse_options`, for functions that pass them on."""

    task: Task | None
    threshold: Data
    strict: bool
    from_logits: bool
    num_classes: int | None
    ignore_index: int | Iterable[int] | None
    labels: Iterable[int | str] | None
    label_axis: int | None
    nan_policy: NanPolicy
    label_names: Iterable[object] | None
    threads: int | None
    progress: bool
    top_k: int | None
    bins: int | None
    inverse_propensity: Data
    label_weight: Data


def parse_options(
    *,
    task: Task | None = None,
    threshold: Data = DEFAULT_THRESHOLD,
    strict: bool = False,
    from_logits: bool = False,
    num_classes: int | None = None,
    ignore_index: int | Iterable[int] | None = None,
    labels: Iterable[int | str] | None = None,
    label_axis: int | None = None,
    nan_policy: NanPolicy = "raise",
    label_names: Iterable[object] | None = None,
    threads: int | None = None,
    progress: bool = False,
    top_k: int | None = None,
    bins: int | None = None,
    inverse_propensity: Data = None,
    label_weight: Data = None,
    **unknown: Never,
) -> Options:
    for name in unknown:
        nearest = difflib.get_close_matches(name, OptionValues.__annotations__, n=1)
        raise TypeError(
            f"Unknown option {name!r}." + "".join(f" Did you mean {n!r}?" for n in nearest)
        )
    if task is not None:
        check_choice("task", task, TASKS)
    check_choice("nan_policy", nan_policy, ("raise", "omit"))
    check_choice("strict", strict, (False, True))
    check_choice("from_logits", from_logits, (False, True))
    num_classes = whole_number("num_classes", num_classes, lowest=1)
    check_width(num_classes or 0, "num_classes")
    ignored = _parse_ignored(ignore_index)
    return Options(
        task,
        parse_threshold(threshold, strict=bool(strict), from_logits=bool(from_logits)),
        num_classes,
        ignored[0] if ignored else None,
        nan_policy == "omit",
        parse_names(label_names),
        whole_number("threads", threads, lowest=1),
        bool(progress),
        whole_number("top_k", top_k, lowest=1),
        whole_number("bins", bins, lowest=2),
        parse_label_weights(inverse_propensity, "inverse_propensity"),
        ignored[1:],
        None if labels is None else _parse_labels(labels),
        whole_number("label_axis", label_axis, lowest=-(2**53)),
        parse_label_weights(label_weight, "label_weight"),
    )


def _as_list(given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _parse_ignored(given: Any) -> tuple[int, ...]:
    """The first stands for them all, so it is not 0 or 1 if it need not be."""
    values = {whole_number("ignore_index", value, lowest=-(2**53)) for value in _as_list(given)}
    return tuple(sorted((v for v in values if v is not None), key=lambda v: (v in (0, 1), v)))


def _parse_labels(given: Any) -> tuple[int | str, ...]:
    if not (labels := _as_list(given)):
        raise ValueError("labels is empty. List the ids or names that averages are to cover.")
    return tuple(
        dict.fromkeys(
            str(label)
            if isinstance(label, str)
            else whole_number("Each of labels", label, lowest=0) or 0
            for label in labels
        )
    )


def check_alike(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    for option, value in ours.items():
        other = theirs[option]
        if isinstance(value, Threshold):
            value, other = value.describe_beside(other), other.describe_beside(value)
        if isinstance(value, float | np.ndarray) and other is not None:
            alike = np.array_equal(value, other, equal_nan=True)
        else:
            alike = not isinstance(other, np.ndarray) and value == other
        if not alike and option not in _LOCAL_OPTIONS:
            both = f"{value!r:.200} and {other!r:.200}"
            raise ValueError(f"Cannot merge evaluators whose {option} differs: {both}.")


def parse_names(label_names: Iterable[object] | None) -> tuple[str, ...] | None:
    if isinstance(label_names, str | set):
        raise ValueError(f"label_names must be a list of names in order; got {label_names!r:.60}.")
    return None if label_names is None else name_tuple(label_names)


def check_choice(option: str, value: object, choices: tuple[object, ...]) -> None:
    if isinstance(value, np.ndarray) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{option} must be one of {listed}; got {value!r:.60}.")


def whole_number(option: str, value: Any, *, lowest: int) -> int | None:
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and lowest <= value <= 2**53 and value == int(value)):
        bound = f" of at least {lowest}" if lowest >= 0 else " within ±2**53"
        raise ValueError(f"{option} must be a whole number{bound}; got {value!r:.60}.")
    return int(value)


def parse_zero_division(value: Any) -> float:
    if not (isinstance(value, numbers.Real) and (value in (0, 1) or math.isnan(value))):
        raise ValueError(f"zero_division must be 0.0, 1.0 or NaN; got {value!r:.60}.")
    return float(value)
