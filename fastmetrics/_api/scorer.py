"""Catalog metrics as scorers for scikit-learn's model selection."""

import functools
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Self, Unpack

import numpy as np

from fastmetrics._api.one_shot import evaluate
from fastmetrics._engine.metric import Metric
from fastmetrics._families.catalog import lookup, parse_metrics, plan_for, with_values
from fastmetrics._families.counts.custom import CountMetric
from fastmetrics._families.probability.statistic import Losses
from fastmetrics._inputs.options import OptionValues, parse_options, parse_zero_division
from fastmetrics._support.errors import require
from fastmetrics._support.types import BINARY, MULTICLASS, Array, Data, Task

_PROBABILITIES, _MARGINS = "predict_proba", "decision_function"


def scorer(
    name: str | CountMetric,
    *,
    pos_label: Any = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> "Scorer":
    """A `scoring=` for `cross_validate` and `GridSearchCV`, with the options of `evaluate`.

    Higher is better, so losses are negated. Count metrics read `predict`, unless `threshold` or
    `top_k` is given. Probability metrics read `predict_proba`, and with `from_logits=True`
    `decision_function`. Rankings read either. Of two classes, the positive one is `pos_label`,
    or else the greater. `ignore_index` and `labels` are values of the classes.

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
    plan_for(with_values(parse_metrics({"score": name}), BINARY), parse_options(**options))
    return Scorer(name, parse_zero_division(zero_division), dict(options), pos_label)


class Scorer:
    _pos_label: Any = None  # for pickles that lack it

    def __init__(
        self,
        name: str | CountMetric,
        zero_division: float,
        options: dict[str, Any],
        pos_label: Any = None,
    ) -> None:
        self._pos_label = pos_label
        self._name, self._zero_division, self._options = name, zero_division, options
        self._weight_request: bool | str | None = None

    def __repr__(self) -> str:
        given = self._options | ({} if self._pos_label is None else {"pos_label": self._pos_label})
        options = "".join(f", {key}={value!r:.40}" for key, value in given.items())
        return f"scorer({self._name!r}{options})"

    def __call__(self, estimator: Any, X: Data, y_true: Data, sample_weight: Data = None) -> float:
        options = self._options
        if np.ndim(y_true) == 2 and np.shape(y_true)[1] > 1:
            method = self._method(estimator, multiclass=False)
            scores = _score_of_each_label(estimator, getattr(estimator, method)(X))
            truth = np.asarray(y_true) if hasattr(y_true, "columns") else y_true
        else:
            truth, scores, options = self._over_classes(estimator, X, np.ravel(y_true))
        # scikit-learn matches rows by position, whatever their index.
        weights = None if sample_weight is None else np.asarray(sample_weight)
        metrics, zero_division = {"score": self._name}, self._zero_division
        report = evaluate(
            truth, scores, metrics, sample_weight=weights, zero_division=zero_division, **options
        )
        return self._sign * report["score"]

    @property
    def _metric(self) -> Metric:
        return lookup(self._name) if isinstance(self._name, str) else self._name._under("score")

    def _method(self, estimator: Any, *, multiclass: bool) -> str:
        plan, options = self._metric.plan, self._options
        if not (plan.reads_scores or options.get("top_k") or "threshold" in options):
            methods = [_MARGINS if options.get("from_logits") else "predict"]
        elif options.get("from_logits"):
            methods = [_MARGINS]
        elif any(isinstance(statistic, Losses) for statistic in plan) or options.get("bins"):
            methods = [_PROBABILITIES]
        elif multiclass or "threshold" in options:  # margins of classes differ in offset by row
            methods = [_PROBABILITIES, _MARGINS]
        else:  # probabilities saturate, and then tie
            methods = [_MARGINS, _PROBABILITIES]
        for method in methods:
            if hasattr(estimator, method):
                return method
        raise ValueError(
            f"{self!r} needs {' or '.join(methods)}, which {type(estimator).__name__} lacks."
        )

    def _over_classes(self, estimator: Any, X: Data, y_true: Array) -> tuple[Array, Array, Any]:
        """Class ids, their predictions and the options. A fold may hold a class never learnt."""
        ignored, learnt = self._options.get("ignore_index"), np.asarray(estimator.classes_)
        ignored = (
            []
            if ignored is None
            else np.ravel(list(ignored) if isinstance(ignored, Iterable) else ignored).tolist()
        )
        kept = functools.reduce(
            np.logical_and, (y_true != value for value in ignored), y_true == y_true
        )
        classes = np.union1d(learnt, y_true[kept])
        if len(classes) == 1 and classes[0] in (-1, 0, 1):
            classes = np.union1d(classes, [0, 1] if classes[0] >= 0 else [1])
        task = self._options.get("task") or (BINARY if len(classes) <= 2 else MULTICLASS)
        if task != MULTICLASS and len(classes) != 2:
            raise ValueError(f"The {task} task needs two classes; got {classes!r:.100}.")
        order = self._order_of(classes, task)
        ids = {value: order[at] for at, value in enumerate(classes.tolist())}
        left_out = [ids[value] for value in ignored if value in ids] or [-1]
        truth = np.where(y_true == y_true, left_out[0], np.nan)
        truth[kept] = order[classes.searchsorted(y_true[kept])]
        options = self._options | {"task": task, "ignore_index": left_out}
        if (chosen := self._options.get("labels")) is not None:
            if unknown := [label for label in np.ravel(chosen).tolist() if label not in ids]:
                raise ValueError(
                    f"labels has {unknown[0]!r:.60}, which is not one of {classes!r:.100}."
                )
            options["labels"] = [ids[label] for label in np.ravel(chosen).tolist()]
        method = self._method(estimator, multiclass=len(classes) > 2)
        response = np.asarray(getattr(estimator, method)(X))
        if method == "predict":
            sized = {"num_classes": len(classes)} if task == MULTICLASS else {}
            return truth, order[classes.searchsorted(response.ravel())], options | sized
        if response.ndim == 1:  # the margin of the second of two classes
            response = np.column_stack([np.zeros_like(response), response])
            response = (
                response if task == BINARY or options.get("from_logits") else _opposed(response)
            )
        scores = np.full((len(truth), len(classes)), 0 if method == _PROBABILITIES else -np.inf)
        scores = scores.astype(np.result_type(response, np.float32))
        scores[:, order[classes.searchsorted(learnt)]] = response
        if order[0] and method == _MARGINS and not options.get("from_logits"):
            scores = np.where(np.isinf(scores).any(), scores, _opposed(scores))
        return truth, scores, options

    def _order_of(self, classes: Array, task: Task) -> Array:
        """Each class's id. The positive one is last."""
        if self._pos_label is None:
            return np.arange(len(classes))
        if task != BINARY or self._pos_label not in classes.tolist():
            raise ValueError(
                f"pos_label is {self._pos_label!r:.60}, but must be one of two classes; got "
                f"{classes!r:.100}."
            )
        return np.array([value == self._pos_label for value in classes.tolist()], np.int64)

    # TunedThresholdClassifierCV reads these three, and scores its own decisions with them.
    @property
    def _kwargs(self) -> dict[str, Any]:
        return {} if self._pos_label is None else {"pos_label": self._pos_label}

    @property
    def _sign(self) -> int:
        return 1 if self._metric.higher_is_better else -1

    def _score_func(
        self, y_true: Data, y_pred: Data, sample_weight: Data = None, pos_label: Any = None
    ) -> float:
        if self._metric.plan.reads_scores or {"threshold", "top_k"} & {*self._options}:
            raise ValueError(
                f"{self!r} does not score the decisions that it is given, so it cannot choose a "
                "threshold. Use a count metric such as 'f1', without threshold or top_k."
            )
        decided = SimpleNamespace(classes_=np.unique(y_pred), predict=lambda _: y_pred)
        of_decisions = Scorer(
            self._name, self._zero_division, self._options | {"from_logits": False}, pos_label
        )
        return self._sign * of_decisions(decided, None, y_true, sample_weight)

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each of several scorers."""
        return True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Ask for weights under scikit-learn's metadata routing."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        request = require("sklearn.utils.metadata_routing", "Routing").MetadataRequest(repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request


def _opposed(margins: Array) -> Array:
    return margins - margins[:, ::-1]


def _score_of_each_label(estimator: Any, response: Any) -> Data:
    """Some estimators give a matrix a label, with a column for each value seen in training."""
    if not isinstance(response, list):
        return np.asarray(response) if hasattr(response, "columns") else response
    columns = zip(response, estimator.classes_, strict=True)
    return np.column_stack([chances @ (np.asarray(seen) == 1) for chances, seen in columns])
