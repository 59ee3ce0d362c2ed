"""Running metrics over batches."""

import os
import threading
from functools import partial
from typing import Any, Self, Unpack

import numpy as np

from fastmetrics._catalog import MetricNames, parse_metrics, plan_for
from fastmetrics._checkpoint import format as checkpoint
from fastmetrics._checkpoint.soundness import check_state
from fastmetrics._counters.kept import settle, with_rankings
from fastmetrics._counters.repeat import Repeater
from fastmetrics._dask import measure_anywhere
from fastmetrics._inputs.batch import make_batch, read_sides
from fastmetrics._inputs.caveats import OTHER_NUMBERS, warn_of
from fastmetrics._inputs.containers import together
from fastmetrics._inputs.options import (
    OptionValues,
    check_alike,
    parse_options,
    parse_zero_division,
)
from fastmetrics._report import Report
from fastmetrics._scoring import make_report
from fastmetrics._statistics.counts import check_finite
from fastmetrics._statistics.state import RunningTotal, Statistics
from fastmetrics._types import Data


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
        if "sample_weight" in options:
            raise TypeError("sample_weight belongs to a batch: pass it to update().")
        if writer is not None and not hasattr(writer, "add_scalar"):
            raise TypeError(f"writer needs an add_scalar method; got {writer!r:.60}.")
        self.writer = writer
        self._names = parse_metrics(metrics)
        self._zero_division = parse_zero_division(zero_division)
        self._options = parse_options(**options)
        self._plan = plan_for(self._names, self._options)
        self._lock = threading.Lock()
        self._repeater: Repeater | None = None
        self._warned: set[str] = set()
        self.reset()

    def update(self, y_true: Data, y_score: Data, sample_weight: Data = None) -> None:
        """Add a batch. One that is empty, or is refused, changes nothing.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8], sample_weight=[3, 1])
        >>> evaluator.result()
        Report({'accuracy': 0.75})
        """
        repeater, statistics = self._repeater, None
        if repeater is not None and sample_weight is None:
            statistics = repeater.measure(y_true, y_score)
        statistics = statistics or self._measure(y_true, y_score, sample_weight)
        if statistics is None:
            return
        if statistics.signs:  # later batches can still show that class ids are positions
            warn_of(statistics.signs - {OTHER_NUMBERS}, in_report=True, said=self._warned)
        with self._lock:
            self._add(statistics, weighted=sample_weight is not None)
            self._last: Statistics | None = statistics

    def _add(self, statistics: Statistics, *, weighted: bool = True) -> None:
        weight: float = self._weight + statistics.weight if weighted else self._weight
        if weighted:
            check_finite(np.array(weight))
        self._total.add(statistics)
        self._weight: float = weight

    def _measure(self, y_true: Data, y_score: Data, sample_weight: Data) -> Statistics | None:
        given = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight}
        y_true, y_score, sample_weight = together(given)
        truth, scores = read_sides(y_true, y_score)
        if truth.rows == scores.rows == 0:
            return None
        layout = self._total.layout
        batch = make_batch(
            truth, scores, sample_weight, self._options, layout and layout.column_names
        )
        if self._options.progress and truth.rows <= batch.block_rows():
            batch.options = batch.options.quiet()
        statistics = measure_anywhere(batch, self._plan)
        if Repeater.suits(batch, self._plan, y_true, y_score):
            self._repeater = Repeater(batch, statistics.layout)
        return statistics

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
            self._total, self._last = RunningTotal(partial(settle, self._options)), None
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
        checkpoint.write(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, writer: Any = None) -> Self:
        """The evaluator that `save` wrote. Nothing in the file is unpickled.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Evaluator(["f1", "roc_auc"]).save("run.npz")
        >>> fm.Evaluator.load("run.npz")
        Evaluator(['f1', 'roc_auc'])
        """
        evaluator = cls.__new__(cls)
        with checkpoint.read(path) as arrays:
            evaluator.__setstate__(arrays)
        evaluator.writer = writer
        return evaluator

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            total, last = self._total.value(), self._last
        return checkpoint.pack(self._settings(), {"total": total, "last": last})

    def __setstate__(self, arrays: dict[str, Any]) -> None:
        settings, states = checkpoint.unpack(arrays)
        Evaluator.__init__(self, **settings)
        for state in filter(None, states.values()):
            check_state(state, self._plan, self._options)
        if states["total"] is not None:
            self._add(states["total"])
        self._last = states["last"]

    def __repr__(self) -> str:
        return f"Evaluator({list(self._names) if self._names else ''})"

    def _settings(self) -> dict[str, Any]:
        options = self._options.values()
        return {"metrics": self._names, "zero_division": self._zero_division, **options}

    def _sum(self) -> Statistics | None:
        with self._lock:
            return self._total.value()

    def _report(self, statistics: Statistics | None) -> Report:
        statistics = statistics and with_rankings(statistics, self._plan, self._options)
        return make_report(statistics, self._names, self._zero_division, self._options)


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
