"""The options that the scoring functions share, each declared once.

A field of `Options` gives an option's name, its default and its parser. From that follow the
keywords that functions take, what a checkpoint stores, what two evaluators must agree on to merge,
and which options get a warning when no metric of a call reads them.
"""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack, get_args

import numpy as np

from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.labels import Choice, LabelSpace
from fastmetrics._inputs.libraries import is_instance
from fastmetrics._inputs.names import Names
from fastmetrics._inputs.threshold import DEFAULT_THRESHOLD, Threshold, parse_threshold
from fastmetrics._support.errors import InputError, option, say, warn
from fastmetrics._support.limits import check_width
from fastmetrics._support.spelling import respelt, retyped
from fastmetrics._support.types import TASKS, Array, Data, NanPolicy, Task

# float64 holds every whole number up to here.
_LARGEST_WHOLE = 2**53
# The scores that stand for the ranks in a list are all above this.
_LOWEST_LISTED_SCORE = 0.99
# The options that have a weight for each label.
_WEIGHT_OPTIONS = ("inverse_propensity", "label_weight")

EmptyRows: TypeAlias = Literal["zero", "skip"]
Ties: TypeAlias = Literal["first", "worst"]


def check_choice(name: str, value: Any, choices: tuple[object, ...]) -> Any:
    """Return the value of the argument called `name`, and refuse it unless it is a choice."""
    if isinstance(value, np.ndarray) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r:.60}.")
    return value


def whole_number(name: str, value: Any, *, lowest: int = -_LARGEST_WHOLE) -> int | None:
    """Return the value of the argument called `name` as an int, or None if it is None."""
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and lowest <= value <= _LARGEST_WHOLE and value == int(value)):
        bound = f"of at least {lowest}" if lowest >= 0 else "within ±2**53"
        raise ValueError(f"{name} must be a whole number {bound}; got {value!r:.60}.")
    return int(value)


def parse_zero_division(value: Any) -> float:
    """Return the value that a 0/0 is to have."""
    if not (isinstance(value, numbers.Real) and (value in (0, 1) or math.isnan(value))):
        raise ValueError(f"zero_division must be 0.0, 1.0 or NaN; got {value!r:.60}.")
    return float(value)


def parse_names(label_names: Any) -> Names | None:
    """Return `label_names` in the order of the ids. It is a list, or a mapping either way."""
    if label_names is None:
        return None
    if isinstance(label_names, str | set):
        raise ValueError(f"label_names must be a list of names in order; got {label_names!r:.60}.")
    if isinstance(label_names, Mapping):
        label_names = _names_by_id(label_names)
    return Names(map(str, label_names))


def _names_by_id(mapping: Mapping[Any, Any]) -> list[Any]:
    """Return the names of a mapping from name to id, or from id to name, in the ids' order."""
    keys = list(mapping)
    values = list(mapping.values())
    ids = list(range(len(keys)))
    readings = []
    if all(_is_integer(value) for value in values) and sorted(values) == ids:
        readings.append(sorted(keys, key=mapping.__getitem__))
    # JSON has turned the ids of a model's configuration into text.
    by_id = {str(key): value for key, value in mapping.items()}
    keys_are_numbers = all(_is_integer(key) for key in keys)
    if by_id.keys() == set(map(str, ids)) and (keys_are_numbers or not readings):
        readings.append([by_id[str(id_)] for id_ in ids])

    if len(readings) == 2 and readings[0] != readings[1]:
        raise ValueError(
            "label_names maps numbers to numbers, so it is unclear which of them are the ids. "
            "Pass a list of the names in the order of the ids."
        )
    if readings:
        return readings[0]
    if keys_are_numbers or all(_is_integer(value) for value in values):
        raise ValueError(
            f"label_names must have each id from 0 to {len(keys) - 1} once; got {mapping!r:.100}."
        )
    return keys


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _parse_task(name: str, value: Any) -> Task | None:
    if value is None:
        return None
    return check_choice(name, value, TASKS)


def _parse_flag(name: str, value: Any) -> bool:
    return bool(check_choice(name, value, (False, True)))


def _parse_class_count(name: str, value: Any) -> int | None:
    count = whole_number(name, value, lowest=1)
    check_width(count or 0, name)
    return count


def _parse_grade(name: str, value: Any) -> float | None:
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and abs(value) <= _LARGEST_WHOLE):
        raise ValueError(
            f"{name} must be a number within ±2**53, which is the lowest grade that is true; "
            f"got {value!r:.60}."
        )
    return float(value)


def _as_list(given: Any) -> list[Any]:
    """Return one value, or any container of values, as a list."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [given]


def _parse_ignored(name: str, given: Any) -> tuple[int, ...]:
    """Return the distinct values. The first will stand for them all, so 0 and 1 come last."""
    listed = _as_list(given)
    if any(isinstance(value, str) for value in listed):
        raise ValueError(
            f"{name} must be a whole number; got {given!r:.60}. To ignore a label that has a name, "
            "pass label_names, and its position among them."
        )
    values = {whole_number(name, value) for value in listed}
    present = [value for value in values if value is not None]
    return tuple(sorted(present, key=lambda value: (value in (0, 1), value)))


def _parse_choice(name: str, given: Any) -> Choice | None:
    if given is None:
        return None
    keys: list[int | str] = []
    for key in _as_list(given):
        if isinstance(key, str):
            keys.append(str(key))
        else:
            keys.append(whole_number(f"Each of {name}", key, lowest=0) or 0)
    if not keys:
        raise ValueError(f"{name} is empty. List the ids or names that averages are to cover.")
    return Choice(dict.fromkeys(keys))


def _parse_label_weights(name: str, given: Data) -> Array | dict[str, float] | None:
    """Return a weight for each label: an array in their order, or a dict by their names."""
    if given is None:
        return None
    keys = None
    if isinstance(given, Mapping):
        keys = [str(key) for key in given]
        given = list(given.values())
    elif is_instance(given, "pandas", "Series") and given.index.dtype.kind not in "iu":
        keys = [str(key) for key in given.index] if given.index.is_unique else None

    weights = as_dense(given, name).astype(np.float64)
    rule = f"{name} must have one finite weight of at least 0 a label"
    if weights.ndim != 1:
        raise ValueError(f"{rule}, but its shape is {weights.shape}.")
    is_bad = ~((weights >= 0) & (weights < np.inf))
    if is_bad.any():
        first = int(is_bad.argmax())
        label = keys[first] if keys else first
        raise ValueError(f"{rule}, but has {weights[first]} for label {label!r}.")
    if keys is None:
        return weights
    return dict(zip(keys, weights.tolist(), strict=True))


class _Declaration(NamedTuple):
    parse: Callable[[str, Any], Any]
    is_for: str
    changes_results: bool


def _declare(
    default: Any,
    parse: Callable[[str, Any], Any],
    *,
    is_for: str = "",
    changes_results: bool = True,
) -> Any:
    """Declare an option as a field of `Options`.

    `parse` takes the option's name and the caller's value. An option that only some metrics read
    says in `is_for` which those are. The others describe the input, and every call reads them.
    """
    declaration = _Declaration(parse, is_for, changes_results)
    return field(default=default, metadata={"declaration": declaration})


_BY_THRESHOLD = "the count metrics of the binary and multilabel tasks, without top_k"
_BY_RANK = "the @k metrics, r_precision, ndcg, map and mrr"


@dataclass(frozen=True)
class Options:
    """The options of a call, checked. docs/inputs.md says what each means.

    They are what the caller gave. What follows from them and from the data, such as the task and
    the labels, is in a batch's target and label space.
    """

    task: Task | None = _declare(None, _parse_task)
    # `parse_options` finishes the threshold, which also depends on the next two.
    threshold: Threshold = _declare(
        parse_threshold(DEFAULT_THRESHOLD, strict=False, from_logits=False),
        lambda name, value: value,
        is_for=_BY_THRESHOLD,
    )
    strict: bool = _declare(
        False, _parse_flag, is_for=f"{_BY_THRESHOLD}, and for the thresholds that others report"
    )
    from_logits: bool = _declare(False, _parse_flag)
    num_classes: int | None = _declare(None, _parse_class_count)
    ignore_index: tuple[int, ...] = _declare((), _parse_ignored)
    labels: Choice | None = _declare(
        None,
        _parse_choice,
        is_for="averages over labels, such as f1_macro or roc_auc, and for fmax and smin",
    )
    label_axis: int | None = _declare(None, whole_number)
    nan_policy: NanPolicy = _declare("raise", partial(check_choice, choices=("raise", "omit")))
    label_names: tuple[str, ...] | None = _declare(None, lambda name, value: parse_names(value))
    threads: int | None = _declare(None, partial(whole_number, lowest=1), changes_results=False)
    progress: bool = _declare(False, lambda name, value: bool(value), changes_results=False)
    top_k: int | None = _declare(
        None, partial(whole_number, lowest=1), is_for="the count metrics, such as f1"
    )
    bins: int | None = _declare(
        None,
        partial(whole_number, lowest=2),
        is_for="roc_auc and average_precision as metrics, apart from their _samples forms",
    )
    # Each of these two is None, an array, or until there is a batch a dict by name.
    inverse_propensity: Any = _declare(
        None, _parse_label_weights, is_for="psp@k, psrecall@k and psndcg@k"
    )
    label_weight: Any = _declare(None, _parse_label_weights, is_for="fmax and smin")
    min_grade: float | None = _declare(None, _parse_grade)
    soft_labels: bool = _declare(False, _parse_flag)
    empty_rows: EmptyRows = _declare(
        "zero", partial(check_choice, choices=get_args(EmptyRows)), is_for=_BY_RANK
    )
    ties: Ties = _declare(
        "first", partial(check_choice, choices=get_args(Ties)), is_for=f"{_BY_RANK}, and for top_k"
    )

    def __setstate__(self, state: dict[str, Any] | list[Any]) -> None:
        """Unpickle, also from the releases that had other fields."""
        if isinstance(state, list) or "omit_nan" in state:
            state = _from_released_fields(state)
        vars(self).update(state)

    @property
    def omit_nan(self) -> bool:
        """Whether cells that hold NaN are left out, and are not an error."""
        return self.nan_policy == "omit"

    @property
    def skips_empty_rows(self) -> bool:
        """Whether the `@k` metrics leave out a row that has no true label."""
        return self.empty_rows == "skip"

    @property
    def has_worst_ties(self) -> bool:
        """Whether the more relevant of equal scores ranks last."""
        return self.ties == "worst"

    def as_keywords(self) -> dict[str, Any]:
        """Return the keywords from which `parse_options` makes these options again."""
        keywords = {name: getattr(self, name) for name in _DECLARATIONS}
        if len(self.ignore_index) < 2:
            keywords["ignore_index"] = self.ignore_index[0] if self.ignore_index else None
        return keywords

    def given_for_metrics(self) -> list[str]:
        """Return the names of the options that were given, and that only some metrics read."""
        if self is _DEFAULTS:
            return []
        given = [name for name in _UNSET_FOR_METRICS if getattr(self, name) is not None]
        if self.strict:
            given.append("strict")
        if self.skips_empty_rows:
            given.append("empty_rows")
        if self.has_worst_ties:
            given.append("ties")
        if not self.threshold.is_default:
            given.append("threshold")
        return given

    def given_for_classes(self) -> list[str]:
        """Return the names of the options that were given, and that only classification reads."""
        given = [name for name in self.given_for_metrics() if name != "labels"]
        given += [name for name in ("num_classes", "min_grade") if getattr(self, name) is not None]
        if self.from_logits:
            given.append("from_logits")
        return given

    def warn_of_unread(self, read: Set[str]) -> None:
        """Warn of each option that was given in vain. `read` has those that the call reads."""
        for name in self.given_for_metrics():
            if name not in read:
                purpose = _DECLARATIONS[name].is_for
                warn(say(option(name), f" changes nothing here. It is for {purpose}."))

    def warn_of_threshold_on_lists(self) -> None:
        """Warn of a threshold that was given for lists, and passes just their labels."""
        given = self.threshold.given
        passes_listed = bool(((given > 0) & (given < _LOWEST_LISTED_SCORE)).all())
        if passes_listed and not (self.threshold.is_default or self.from_logits):
            warn(
                say(
                    option("threshold"),
                    " changes nothing here, since every listed label is predicted. To predict only "
                    "the first few, pass ",
                    option("top_k"),
                    ".",
                )
            )

    def warn_of_logits_as_lists(self) -> None:
        """Warn of `from_logits`, if it was given, where the scores are lists of labels."""
        if self.from_logits:
            warn(say(option("from_logits"), " is for scores, but lists of labels hold no logits."))

    def quiet(self) -> "Options":
        """Return these options without a progress bar."""
        return replace(self, progress=False)

    def in_order_of(self, space: LabelSpace, *, uses_threshold: bool) -> "Options":
        """Return these options with each value for a label in that label's column."""
        if self is _DEFAULTS:
            return self
        changes: dict[str, Any] = {}
        for name in _WEIGHT_OPTIONS:
            weights = getattr(self, name)
            if isinstance(weights, dict):
                ordered = space.in_column_order(weights, name)
                changes[name] = np.array(ordered + [0.0] * space.spare)
        if uses_threshold and self.threshold.given.ndim:
            changes["threshold"] = self.threshold.in_order_of(space)
        ordered_options = replace(self, **changes) if changes else self
        ordered_options.check_lengths(space)
        return ordered_options

    def check_lengths(self, space: LabelSpace) -> None:
        """Refuse weights that are not one for each label."""
        labels = space.width or 1
        for name in _WEIGHT_OPTIONS:
            weights = getattr(self, name)
            if isinstance(weights, np.ndarray) and len(weights) != labels:
                raise InputError(option(name), f" has {len(weights)} values for {labels} labels.")

    def only(self, columns: Array | slice, *, uses_threshold: bool) -> "Options":
        """Return the options of a batch that is cut down to these columns."""
        changes: dict[str, Any] = {}
        for name in _WEIGHT_OPTIONS:
            weights = getattr(self, name)
            if weights is not None:
                changes[name] = weights[columns]
        if uses_threshold and self.threshold.given.ndim:
            changes["threshold"] = self.threshold.only(columns)
        return replace(self, **changes) if changes else self


_DEFAULTS = Options()
_DECLARATIONS: dict[str, _Declaration] = {
    declared.name: declared.metadata["declaration"] for declared in fields(Options)
}
_UNSET_FOR_METRICS = [
    declared.name
    for declared in fields(Options)
    if _DECLARATIONS[declared.name].is_for and declared.default is None
]


class OptionValues(TypedDict, total=False):
    """What each option may be given as, for type checkers. A test holds it to `Options`."""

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
    min_grade: float | None
    soft_labels: bool
    empty_rows: EmptyRows
    ties: Ties


def parse_options(**given: Unpack[OptionValues]) -> Options:
    """Check the caller's keywords, and return them as `Options`."""
    if not given:
        return _DEFAULTS
    parsed: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _DECLARATIONS:
            raise _unknown_option(name)
        parsed[name] = _DECLARATIONS[name].parse(name, value)
    parsed["threshold"] = parse_threshold(
        parsed.get("threshold", DEFAULT_THRESHOLD),
        strict=parsed.get("strict", False),
        from_logits=parsed.get("from_logits", False),
    )
    return Options(**parsed)


# What scikit-learn, torchmetrics, Keras and pytrec_eval call the options.
_SYNONYMS = {
    "ignore_class": "ignore_index",
    "indexes": "queries",
    "n_classes": "num_classes",
    "n_jobs": "threads",
    "num_labels": "num_classes",
    "qid": "queries",
    "relevance_level": "min_grade",
    "target_names": "label_names",
}
# Their options that have no equal here, and what does that job.
_WITHOUT_EQUAL = {
    "average": "An average is part of a metric's name, as in 'f1_macro'.",
    "pos_label": "The positive class is 1: pass `truth == positive`, and the scores of that class.",
    "queries": (
        "It is for evaluate and its like, but lines have no labels, and their counts and curves "
        "are those of one binary task. For those, leave it out."
    ),
    "thresholds": "What turns scores into decisions is threshold. For an AUC in bins, see bins.",
}


def _unknown_option(name: str) -> TypeError:
    """Return the error for an unknown option, which suggests one only if that means the same."""
    problem = f"Unknown option {name!r}."
    if name in _WITHOUT_EQUAL:
        return TypeError(f"{problem} {_WITHOUT_EQUAL[name]}")
    known = [*_DECLARATIONS, "sample_weight", "zero_division", "exclude", "queries", "metrics"]
    meant = _SYNONYMS.get(name) or respelt(name, known) or retyped(name, known)
    if meant not in (None, name):
        return TypeError(f"{problem} Did you mean {meant!r}?")
    return TypeError(f"{problem} The options are {', '.join(_DECLARATIONS)}.")


def check_alike(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Refuse to merge two evaluators whose settings, given as keywords, lead to other results."""
    for name, our_value in ours.items():
        if name in _DECLARATIONS and not _DECLARATIONS[name].changes_results:
            continue
        their_value = theirs[name]
        if isinstance(our_value, Threshold):
            our_threshold = our_value
            our_value = our_threshold.describe_beside(their_value)
            their_value = their_value.describe_beside(our_threshold)
        if not _are_equal(our_value, their_value):
            both = f"{our_value!r:.200} and {their_value!r:.200}"
            raise ValueError(f"Cannot merge evaluators whose {name} differs: {both}.")


def _are_equal(first: Any, second: Any) -> bool:
    are_numbers = [isinstance(value, float | np.ndarray) for value in (first, second)]
    if all(are_numbers):
        return np.array_equal(first, second, equal_nan=True)
    return not any(are_numbers) and first == second


# The fields of `Options` in pickles of the first release, which are lists.
_FIRST_RELEASE_FIELDS = (
    "task",
    "threshold",
    "num_classes",
    "ignore_index",
    "omit_nan",
    "label_names",
    "threads",
    "progress",
    "top_k",
    "bins",
    "inverse_propensity",
)
# Released pickles have this as their `ignore_index` if there was only `exclude`.
_RELEASED_EXCLUDED = -(2**24) + 3


def _from_released_fields(state: dict[str, Any] | list[Any]) -> dict[str, Any]:
    if isinstance(state, list):
        state = dict(zip(_FIRST_RELEASE_FIELDS, state, strict=False))
    values = dict(state)
    ignored = (values["ignore_index"], *values.pop("also_ignored", ()))
    values["ignore_index"] = tuple(
        value for value in ignored if value not in (None, _RELEASED_EXCLUDED)
    )
    values["nan_policy"] = "omit" if values.pop("omit_nan") else "raise"
    values["strict"] = values["threshold"].strict
    values["from_logits"] = values["threshold"].from_logits
    if values.get("labels") is not None:
        values["labels"] = Choice(values["labels"])
    return values
