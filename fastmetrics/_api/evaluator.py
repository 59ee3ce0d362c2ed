"""Running metrics over batches."""

import os
import threading
from collections.abc import Mapping
from functools import partial
from typing import Any, Self, Unpack

import numpy as np

from fastmetrics._api.report import Report
from fastmetrics._api.scoring import make_report
from fastmetrics._engine import checkpoint
from fastmetrics._engine.dask import measure_anywhere
from fastmetrics._engine.measure import finish, settle
from fastmetrics._engine.repeat import Repeater
from fastmetrics._engine.state import RunningTotal, State
from fastmetrics._families.catalog import MetricNames, parse_metrics, plan_for
from fastmetrics._inputs.caveats import OTHER_NUMBERS, warn_of
from fastmetrics._inputs.options import (
    OptionValues,
    check_alike,
    parse_options,
    parse_zero_division,
)
from fastmetrics._inputs.settling import make_batch, read_arguments
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import Data


class Evaluator:
    """Metrics over every batch since the last `reset`, equal to one `evaluate` call on them all.

    For exact AUC and average precision it keeps a copy of the scores; `bins=` fixes its memory.

    Parameters
    ----------
    metrics, zero_division, **options
        As in `evaluate`.
    writer
        Anything with `add_scalar(key, value, step)`, for `log`. It is not saved or pickled.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> evaluator = fm.Evaluator(["accuracy"])
    >>> evaluator.update([1, 1], [0.9, 0.8])
    >>> evaluator.update([0, 0], [0.9, 0.8])
    >>> evaluator.result(), evaluator.last_batch()
    (Report({'accuracy': 0.5}), Report({'accuracy': 0.0}))
    """

    def __init__(
        self,
        metrics: MetricNames = None,
        *,
        writer: Any = None,
        zero_division: float = 0.0,
        **options: Unpack[OptionValues],
    ) -> None:
        for name in {"sample_weight", "exclude"} & options.keys():
            raise TypeError(f"{name} belongs to a batch: pass it to update().")
        if writer is not None and not hasattr(writer, "add_scalar"):
            raise TypeError(f"writer needs an add_scalar method; got {writer!r:.60}.")
        self.writer = writer
        self._metrics = parse_metrics(metrics)
        self._formulas = {
            key: given
            for key, given in (metrics.items() if isinstance(metrics, Mapping) else ())
            if not isinstance(given, str)
        }
        self._zero_division = parse_zero_division(zero_division)
        self._options = parse_options(**options)
        self._plan = plan_for(self._metrics, self._options)
        self._lock = threading.Lock()
        self._repeater: Repeater | None = None
        self._warned: set[str] = set()
        self.reset()

    def update(
        self, y_true: Data, y_score: Data, sample_weight: Data = None, *, exclude: Data = None
    ) -> None:
        """Add a batch. One that is empty, or is refused, changes nothing.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8], sample_weight=[3, 1])
        >>> evaluator.result()
        Report({'accuracy': 0.75})
        """
        repeater, state = self._repeater, None
        if repeater is not None and sample_weight is None and exclude is None:
            state = repeater.measure(y_true, y_score)
        state = state or self._measure(y_true, y_score, sample_weight, exclude)
        if state is None:
            return
        if state.signs:  # later batches can still show that class ids are positions
            warn_of(state.signs - {OTHER_NUMBERS}, in_report=True, said=self._warned)
        with self._lock:
            self._add(state, weighted=sample_weight is not None)
            self._last: State | None = state

    def _add(self, state: State, *, weighted: bool = True) -> None:
        weight: float = self._weight + state.weight if weighted else self._weight
        if weighted:
            check_finite(np.array(weight))
        self._total.add(state)
        self._weight: float = weight

    def _measure(
        self, y_true: Data, y_score: Data, sample_weight: Data, exclude: Data
    ) -> State | None:
        truth, scores, weights, rows = read_arguments(y_true, y_score, sample_weight, self._options)
        if truth.rows == scores.rows == 0:
            return None
        layout = self._total.layout
        batch = make_batch(
            truth, scores, weights, self._options, exclude, layout and layout.column_names
        )
        batch.row_shape = rows
        if batch.is_open and not all(statistic.reads_only_choices for statistic in self._plan):
            raise ValueError(
                "Some of these metrics depend on how many labels there are, which one batch of "
                "lists or names does not show. Pass label_names, or for ids num_classes."
            )
        if self._options.progress and truth.rows <= batch.block_rows():
            batch.options = batch.options.quiet()
        state = measure_anywhere(batch, self._plan)
        if Repeater.suits(batch, y_true, y_score):
            self._repeater = Repeater(batch, self._plan, state.layout)
        return state

    def result(self) -> Report:
        """The metrics over everything since `reset`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.result()["accuracy"]
        0.5
        """
        if (total := self._sum()) is not None:
            warn_of(total.signs, in_report=True, said=self._warned)
        return self._report(total)

    def last_batch(self) -> Report:
        """The metrics over the last `update` alone.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.update([1], [0.9])
        >>> evaluator.last_batch()
        Report({'accuracy': 1.0})
        """
        return self._report(self._last)

    def reset(self) -> None:
        """Forget every batch. The options stay.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.reset()
        >>> evaluator.result()
        Report({'accuracy': 0.0})
        """
        with self._lock:
            self._total, self._last = RunningTotal(partial(settle, self._plan, self._options)), None
            self._weight = 0.0

    def merge(self, other: "Evaluator") -> None:
        """Add in the batches of an evaluator with the same metrics and options.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator, other = fm.Evaluator(["accuracy"]), fm.Evaluator(["accuracy"])
        >>> other.update([1, 0], [0.9, 0.8])
        >>> evaluator.merge(other)
        >>> evaluator.result()
        Report({'accuracy': 0.5})
        """
        if not isinstance(other, Evaluator):
            raise TypeError(f"merge takes an Evaluator; got {type(other).__name__}.")
        check_alike(self._settings(), other._settings())
        theirs = other._sum()
        if theirs is not None:
            with self._lock:
                self._add(theirs)

    def log(self, step: int) -> None:
        """Write each value of `result` to the writer, under its key.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> from types import SimpleNamespace
        >>> evaluator = fm.Evaluator(["accuracy"], writer=SimpleNamespace(add_scalar=print))
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.log(step=7)
        accuracy 0.5 7
        """
        if self.writer is None:
            raise ValueError("This evaluator has no writer. Pass writer=, or set .writer.")
        for key, value in self.result().items():
            self.writer.add_scalar(key, value, step)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and the state to one file, which is replaced whole or not at all.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.save("run.npz")
        """
        checkpoint.write(path, self._arrays())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, writer: Any = None, metrics: MetricNames = None
    ) -> Self:
        """The evaluator that `save` wrote. Nothing in the file is unpickled.

        A file holds no code, so `metrics` gives back each `count_metric` under its key.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Evaluator(["f1", "roc_auc"]).save("run.npz")
        >>> fm.Evaluator.load("run.npz")
        Evaluator(['f1', 'roc_auc'])
        """
        evaluator, parsed = cls.__new__(cls), parse_metrics(metrics) or {}
        given = metrics if isinstance(metrics, Mapping) else {name: name for name in parsed}
        with checkpoint.read(path) as arrays:
            evaluator._restore(arrays, given)
        evaluator.writer = writer
        return evaluator

    def _arrays(self) -> dict[str, Any]:
        with self._lock:
            total, last = self._total.value(), self._last
        return checkpoint.pack(self._settings(), {"total": total, "last": last})

    def _restore(self, arrays: dict[str, Any], given: Mapping[str, Any]) -> None:
        settings = checkpoint.unpack_settings(arrays)
        settings["metrics"] = _with_formulas(settings["metrics"], given)
        Evaluator.__init__(self, **settings)
        total, self._last = (
            checkpoint.unpack_state(arrays, label, self._plan, self._options)
            for label in ("total", "last")
        )
        if total is not None:
            self._add(total)

    def __getstate__(self) -> dict[str, Any]:
        return self._arrays() | {"formulas": self._formulas}

    def __setstate__(self, state: dict[str, Any]) -> None:
        arrays = dict(state)
        self._restore(arrays, arrays.pop("formulas", {}))

    def __repr__(self) -> str:
        return f"Evaluator({list(self._metrics) if self._metrics else ''})"

    def _settings(self) -> dict[str, Any]:
        options = self._options.values()
        names = {key: metric.identity for key, metric in (self._metrics or {}).items()} or None
        return {"metrics": names, "zero_division": self._zero_division, **options}

    def _sum(self) -> State | None:
        with self._lock:
            return self._total.value()

    def _report(self, state: State | None) -> Report:
        state = state and finish(state, self._plan, self._options)
        return make_report(state, self._metrics, self._zero_division, self._options)


def _with_formulas(saved: dict[str, Any] | None, given: Mapping[str, Any]) -> MetricNames:
    for key, metric in (parse_metrics(given or None) or {}).items():
        if metric.identity != (saved or {}).get(key):
            raise checkpoint.UnusableError(
                f"It was not saved with this metric as {key!r:.60}. It holds {saved!r:.300}."
            )
    if missing := [
        key for key, name in (saved or {}).items() if isinstance(name, dict) and key not in given
    ]:
        example = ", ".join(f"{key!r}: count_metric(...)" for key in missing)
        raise checkpoint.UnusableError(f"It holds no formulas. Pass metrics={{{example}}} to load.")
    return saved and {**saved, **given}


def create_metrics(
    writer: Any = None, *, zero_division: float = 0.0, **options: Unpack[OptionValues]
) -> Evaluator:
    """An `Evaluator` of accuracy, precision, recall and f1_score, pooled as in TensorFlow.

    Examples
    --------
    >>> import fastmetrics as fm
    >>> metrics = fm.create_metrics()
    >>> metrics.update([1, 1, 0, 0], [1, 0, 1, 0])
    >>> metrics.result()
    Report({'accuracy': 0.5, 'precision': 0.5, 'recall': 0.5, 'f1_score': 0.5})
    """
    pooled = {"precision": "precision_micro", "recall": "recall_micro", "f1_score": "f1_micro"}
    names = {"accuracy": "accuracy", **pooled}
    return Evaluator(names, writer=writer, zero_division=zero_division, **options)
