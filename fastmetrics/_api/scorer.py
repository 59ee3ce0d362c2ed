"""The catalog's metrics as scorers for scikit-learn's model selection.

A scorer stands between two conventions. An estimator has classes of any type, and several methods
that give scores. `evaluate` takes class ids, and one array of scores with a column for each id. So
a `Scorer` chooses the method that its metric needs, numbers the classes, and calls `evaluate`.
"""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Self, Unpack

import numpy as np

from fastmetrics._api.one_shot import evaluate
from fastmetrics._engine.metric import Metric
from fastmetrics._families.catalog import (
    lookup,
    parse_metrics,
    plan_for,
    with_implied_task,
    with_values,
)
from fastmetrics._families.counts.metrics import CountMetric
from fastmetrics._families.probability.metrics import Losses
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._support.errors import require
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING, Array, Data, Task

# These are the methods of an estimator that a scorer may call.
_DECISIONS = "predict"
_PROBABILITIES = "predict_proba"
_MARGINS = "decision_function"

_NO_ID = -1  # stands for ignored values that are not classes


def scorer(
    name: str | CountMetric,
    *,
    pos_label: Any = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> "Scorer":
    """Return a scorer of the metric `name`, for `scoring=` in scikit-learn's model selection.

    It works in `cross_validate` and `GridSearchCV`, and takes the options of `evaluate`.

    Higher is better, so losses are negated. Count metrics read `predict`, unless `threshold` or
    `top_k` is given. Probability metrics read `predict_proba`, and with `from_logits=True`
    `decision_function`. Rankings read either, and regression reads `predict`. Of two classes, the
    positive one is `pos_label`, or else the greater. `ignore_index` and `labels` are values of the
    classes.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "no", "yes"]
    >>> fm.scorer("hamming_loss")(DummyClassifier().fit(X, y), X, y)
    -0.25
    """
    if "sample_weight" in options:
        raise TypeError("sample_weight belongs to the data: pass it when the scorer is called.")
    # A bad name or option is refused here, before any model is fitted.
    metrics = with_values(parse_metrics({"score": name}), BINARY)
    parsed = with_implied_task(parse_options(**options), metrics)
    plan_for(metrics, parsed)
    if parsed.task in (REGRESSION, TAGGING) and pos_label is not None:
        raise ValueError(f"pos_label is for two classes, but {name} is for the {parsed.task} task.")
    return Scorer(name, parse_zero_division(zero_division), dict(options), pos_label)


class Scorer:
    """One metric with its options, called as `scorer(estimator, X, y_true)`. `scorer` makes it.

    Fitted searches are pickled with their scorer, so the attributes must keep their names.
    """

    _pos_label: Any = None  # for pickles that lack it

    def __init__(
        self,
        name: str | CountMetric,
        zero_division: float,
        options: dict[str, Any],
        pos_label: Any = None,
    ) -> None:
        self._name = name
        self._zero_division = zero_division
        self._options = options
        self._pos_label = pos_label
        self._weight_request: bool | str | None = None

    def __repr__(self) -> str:
        given = self._options | self._kwargs
        options = "".join(f", {key}={value!r:.40}" for key, value in given.items())
        return f"scorer({self._name!r}{options})"

    def __call__(self, estimator: Any, X: Data, y_true: Data, sample_weight: Data = None) -> float:
        """Return the metric of a fitted estimator's output for `X`, negated if it is a loss."""
        if Fact.READS_NUMBERS in self._metric.plan.facts:
            truth = np.asanyarray(y_true)
            scores = np.asarray(estimator.predict(X))
            options = self._options
        elif Fact.READS_TAGS in self._metric.plan.facts or self._options.get("task") == TAGGING:
            truth = y_true
            scores = estimator.predict(X)
            options = self._options
        elif np.ndim(y_true) == 2 and np.shape(y_true)[1] > 1:
            method = self._choose_method(estimator, multiclass=False)
            scores = _score_of_each_label(estimator, getattr(estimator, method)(X))
            truth = _without_names(y_true)
            options = self._options
        else:
            truth, scores, options = self._predict_classes(estimator, X, np.ravel(y_true))

        # scikit-learn matches rows by position, whatever their index.
        weights = None if sample_weight is None else np.asarray(sample_weight)
        report = evaluate(
            truth,
            scores,
            {"score": self._name},
            sample_weight=weights,
            zero_division=self._zero_division,
            **options,
        )
        return self._sign * report["score"]

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Ask for weights under scikit-learn's metadata routing, and return this scorer."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        """Return the request that tells scikit-learn whether to pass weights to this scorer."""
        routing = require("sklearn.utils.metadata_routing", "Routing")
        request = routing.MetadataRequest(repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    @property
    def _metric(self) -> Metric:
        if isinstance(self._name, str):
            return lookup(self._name)
        return self._name._under("score")

    def _usable_methods(self, *, multiclass: bool) -> list[str]:
        """Return the methods of an estimator whose output this metric can score, the best first."""
        plan = self._metric.plan
        options = self._options
        has_threshold = "threshold" in options
        if options.get("from_logits"):
            return [_MARGINS]
        if not (plan.reads_cells or options.get("top_k") or has_threshold):
            return [_DECISIONS]
        if any(isinstance(statistic, Losses) for statistic in plan) or options.get("bins"):
            return [_PROBABILITIES]
        if multiclass or has_threshold:  # the margins of classes differ in offset from row to row
            return [_PROBABILITIES, _MARGINS]
        return [_MARGINS, _PROBABILITIES]  # probabilities saturate, and then tie

    def _choose_method(self, estimator: Any, *, multiclass: bool) -> str:
        """Return the name of the best usable method that `estimator` has."""
        methods = self._usable_methods(multiclass=multiclass)
        for method in methods:
            if hasattr(estimator, method):
                return method
        raise ValueError(
            f"{self!r} needs {' or '.join(methods)}, which {type(estimator).__name__} lacks."
        )

    def _predict_classes(
        self, estimator: Any, X: Data, y_true: Array
    ) -> tuple[Array, Array, dict[str, Any]]:
        """Return the truth, the scores and the options for `evaluate`, all in terms of class ids.

        A fold may hold a class that the estimator never learnt, so the classes are those of both.
        """
        learnt = np.asarray(estimator.classes_)
        ignored = _as_list(self._options.get("ignore_index"))
        is_present = y_true == y_true  # false for NaN, in an array of any type
        is_kept = is_present
        for value in ignored:
            is_kept = is_kept & (y_true != value)
        classes = _with_other_class(np.union1d(learnt, y_true[is_kept]))
        task = self._choose_task(classes)
        ids = self._number_classes(classes, task)
        options = self._options_in_ids(classes, ids, ignored) | {"task": task}

        # NaN stays, for `evaluate` to refuse or omit.
        truth = np.where(is_present, options["ignore_index"][0], np.nan)
        truth[is_kept] = ids[classes.searchsorted(y_true[is_kept])]

        method = self._choose_method(estimator, multiclass=len(classes) > 2)
        response = np.asarray(getattr(estimator, method)(X))
        if method == _DECISIONS:
            if task == MULTICLASS:
                options["num_classes"] = len(classes)
            return truth, ids[classes.searchsorted(response.ravel())], options
        learnt_ids = ids[classes.searchsorted(learnt)]
        scores = self._scores_by_id(
            response, method=method, task=task, ids=ids, learnt_ids=learnt_ids
        )
        return truth, scores, options

    def _choose_task(self, classes: Array) -> Task:
        """Return the task that was asked for, or else the one that fits the number of classes."""
        task = self._options.get("task")
        if not task:
            task = BINARY if len(classes) <= 2 else MULTICLASS
        if task != MULTICLASS and len(classes) != 2:
            raise ValueError(f"The {task} task needs two classes; got {classes!r:.100}.")
        return task

    def _number_classes(self, classes: Array, task: Task) -> Array:
        """Return the id of each of the ascending `classes`: its rank, or 1 for `pos_label`."""
        if self._pos_label is None:
            return np.arange(len(classes))
        if task != BINARY or self._pos_label not in classes.tolist():
            raise ValueError(
                f"pos_label is {self._pos_label!r:.60}, but must be one of two classes; got "
                f"{classes!r:.100}."
            )
        return np.array([value == self._pos_label for value in classes.tolist()], np.int64)

    def _options_in_ids(self, classes: Array, ids: Array, ignored: list[Any]) -> dict[str, Any]:
        """Return a copy of the options in which `ignore_index` and `labels` are lists of ids."""
        id_of_class = dict(zip(classes.tolist(), ids, strict=True))
        ignored_ids = [id_of_class[value] for value in ignored if value in id_of_class]
        options = self._options | {"ignore_index": ignored_ids or [_NO_ID]}
        if options.get("labels") is None:
            return options

        labels = np.ravel(options["labels"]).tolist()
        for label in labels:
            if label not in id_of_class:
                raise ValueError(f"labels has {label!r:.60}, which is not one of {classes!r:.100}.")
        options["labels"] = [id_of_class[label] for label in labels]
        return options

    def _scores_by_id(
        self, response: Array, *, method: str, task: Task, ids: Array, learnt_ids: Array
    ) -> Array:
        """Return what the estimator's `method` gave, as a matrix with a column for each id.

        `ids` is the id of each ascending class, and `learnt_ids` that of each of the estimator's.
        A class that was never learnt gets the lowest score there is.
        """
        from_logits = self._options.get("from_logits")
        if response.ndim == 1:  # the margin of the second of two classes
            response = np.column_stack([np.zeros_like(response), response])
            if task != BINARY and not from_logits:
                response = _opposed(response)

        lowest = 0 if method == _PROBABILITIES else -np.inf
        dtype = np.result_type(response, np.float32)
        scores = np.full((len(response), len(ids)), lowest, dtype)
        scores[:, learnt_ids] = response

        # If the lesser class is the positive one, it needs a margin of its own in place of the 0.
        is_reversed = ids[0] != 0
        if is_reversed and method == _MARGINS and not from_logits and not np.isinf(scores).any():
            return _opposed(scores)
        return scores

    # scikit-learn reads the members below, as it does those of its own scorers.
    # `TunedThresholdClassifierCV` uses the first three to score the decisions that it tries.

    @property
    def _kwargs(self) -> dict[str, Any]:
        return {} if self._pos_label is None else {"pos_label": self._pos_label}

    @property
    def _sign(self) -> int:
        return 1 if self._metric.higher_is_better else -1

    def _score_func(
        self, y_true: Data, y_pred: Data, sample_weight: Data = None, pos_label: Any = None
    ) -> float:
        """Return the metric of predicted classes. A loss is not negated."""
        makes_decisions = "threshold" in self._options or "top_k" in self._options
        if self._metric.plan.reads_cells or makes_decisions:
            raise ValueError(
                f"{self!r} does not score the decisions that it is given, so it cannot choose a "
                "threshold. Use a count metric such as 'f1', without threshold or top_k."
            )
        estimator = SimpleNamespace(classes_=np.unique(y_pred), predict=lambda _: y_pred)
        options = self._options | {"from_logits": False}
        of_decisions = Scorer(self._name, self._zero_division, options, pos_label)
        return self._sign * of_decisions(estimator, None, y_true, sample_weight)

    def _accept_sample_weight(self) -> bool:
        """Say that weights are taken. scikit-learn asks this of each of several scorers."""
        return True


def _as_list(ignore_index: Any) -> list[Any]:
    """Return `ignore_index`, which may be None, one value or several, as a list."""
    if ignore_index is None:
        return []
    if isinstance(ignore_index, Iterable):
        ignore_index = list(ignore_index)
    return np.ravel(ignore_index).tolist()


def _with_other_class(classes: Array) -> Array:
    """Complete a lone class to the usual pair, 0 and 1 or -1 and 1, if it belongs to one."""
    if len(classes) != 1 or classes[0] not in (-1, 0, 1):
        return classes
    return np.union1d(classes, [0, 1] if classes[0] >= 0 else [1])


def _opposed(margins: Array) -> Array:
    """Return by how much each of two columns exceeds the other."""
    return margins - margins[:, ::-1]


def _without_names(matrix: Data) -> Data:
    """Return a frame as an array, so that it is matched by position, and anything else as it is."""
    return np.asarray(matrix) if hasattr(matrix, "columns") else matrix


def _score_of_each_label(estimator: Any, response: Any) -> Data:
    """Return a multilabel estimator's output as one matrix, with a column for each label.

    Some estimators give a list with a matrix for each label, which has a column for each value
    that the label took in training. The label's score is the column of the value 1, or else 0.
    """
    if not isinstance(response, list):
        return _without_names(response)
    columns = []
    for probabilities, seen_values in zip(response, estimator.classes_, strict=True):
        columns.append(probabilities @ (np.asarray(seen_values) == 1))
    return np.column_stack(columns)
