"""Running metrics over batches.

An evaluator turns each batch into a state, and keeps only the sum of those. Merging, gathering
across ranks, saving and pickling all move that sum, so each gives what one call on all the rows
would. A batch is measured outside the lock, so that threads can update at the same time.
"""

import io
import os
import threading
from collections.abc import Mapping
from functools import partial
from typing import Any, Self, Unpack

import numpy as np

from fastmetrics._api.confusion_matrix import ConfusionMatrix
from fastmetrics._api.curves import Curve, curves_of_state, parse_goal, thresholds_of_state
from fastmetrics._api.report import Report, make_report
from fastmetrics._engine import checkpoint
from fastmetrics._engine.blank_lists import StreamTotal
from fastmetrics._engine.passes import finish, measure_once
from fastmetrics._engine.statistic import Statistic
from fastmetrics._engine.streams import (
    Repeater,
    from_each_rank,
    is_due_for_survey,
    is_outside,
    rank_count,
)
from fastmetrics._engine.totals import State
from fastmetrics._families.catalog import MetricNames, parse_metrics, plan_for, with_implied_task
from fastmetrics._families.counts.by_class import PAIRS
from fastmetrics._families.counts.confusion import Confusion
from fastmetrics._families.counts.metrics import CountMetric
from fastmetrics._families.counts.statistic import PAIRING, Counting
from fastmetrics._families.counts.views import all_counts
from fastmetrics._families.doubts import review
from fastmetrics._families.ranking.statistic import LabelOrder, has_rows
from fastmetrics._inputs.arguments import Arguments, make_batch, read_arguments, with_row_shape
from fastmetrics._inputs.batch import Batch, Scrutiny
from fastmetrics._inputs.caveats import caveats_of_signs, warn_of
from fastmetrics._inputs.conflicts import Fact, facts_of, refuse_conflicts
from fastmetrics._inputs.dicts import keys_of
from fastmetrics._inputs.findings import SPLIT_QUERY
from fastmetrics._inputs.options import (
    OptionValues,
    check_alike,
    parse_options,
    parse_zero_division,
)
from fastmetrics._inputs.query_sample import (
    QuerySample,
    merged_samples,
    sample_of_keys,
    sample_of_queries,
)
from fastmetrics._support.arrays import check_finite
from fastmetrics._support.types import MULTICLASS, TAGGING, Data

_RANKING_METRIC = "roc_auc or average_precision"
# Among the subjects that an evaluator has warned of, this stands for all its unread options.
_UNREAD_OPTIONS = "unread options"
# The name in a checkpoint of the total's `if_named`.
_IF_NAMED = "total_if_named"


class Evaluator:
    """Scores every batch since the last `reset`, as one `evaluate` call on them all would.

    For exact AUC and average precision it keeps a copy of the scores; `bins=` fixes its memory.

    Parameters
    ----------
    metrics, zero_division, **options
        These mean what they do in `evaluate`. The metrics of retrieval must be named.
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
        for name in ("sample_weight", "exclude", "queries"):
            if name in options:
                raise TypeError(f"{name} belongs to a batch: pass it to update().")
        if writer is not None and not hasattr(writer, "add_scalar"):
            raise TypeError(f"writer needs an add_scalar method; got {writer!r:.60}.")
        self.writer = writer
        self._metrics = parse_metrics(metrics)
        self._formulas = _formulas_among(metrics)
        self._zero_division = parse_zero_division(zero_division)
        self._options = with_implied_task(parse_options(**options), self._metrics)
        self._plan = plan_for(self._metrics, self._options)
        self._lock = threading.Lock()
        self._repeater: Repeater | None = None
        self._warned: set[str] = set()
        self._batches_read = 0
        self._total = self._new_sum()
        self._weight = 0.0  # a bound on any sum of weights in the total
        self._last: State | None = None  # of the last batch that had rows
        self._last_was_empty = False
        self._is_gathered = False  # whether the total is that of a group of ranks already

    def update(
        self,
        y_true: Data,
        y_score: Data,
        sample_weight: Data = None,
        *,
        exclude: Data = None,
        queries: Data = None,
    ) -> None:
        """Add a batch. One that is empty, or is refused, changes nothing.

        A query must lie within one batch. A key that comes again is scored as a new query, and
        is doubted.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8], sample_weight=[3, 1])
        >>> evaluator.result()
        Report({'accuracy': 0.75})
        """
        state = None
        repeater = self._repeater
        if repeater is not None and sample_weight is None and exclude is None and queries is None:
            state = repeater.measure(y_true, y_score)
        if state is None:
            state = self._measure(y_true, y_score, sample_weight, exclude=exclude, queries=queries)
        self._last_was_empty = state is None
        if state is None:
            return
        if state.findings.signs:
            caveats = caveats_of_signs(state.findings.signs)
            certain = [caveat for caveat in caveats if not caveat.may_be_refuted]
            warn_of(certain, in_report=True, said=self._warned)
        with self._lock:
            self._add(state, may_be_weighted=sample_weight is not None)
            self._last = state

    def _add(self, state: State, *, may_be_weighted: bool = True) -> None:
        """Add a state to the total, unless it does not fit or its weights would overflow."""
        weight = self._weight
        if may_be_weighted:
            weight += state.weight
            check_finite(np.array(weight))
        self._total.add(state)
        self._weight = weight

    def _measure(
        self, y_true: Data, y_score: Data, sample_weight: Data, *, exclude: Data, queries: Data
    ) -> State | None:
        """Return the state of a batch, or None if it is empty, and prepare for more like it."""
        arguments = read_arguments(y_true, y_score, sample_weight, self._options, queries=queries)
        if arguments.truth.rows == arguments.scores.rows == 0:
            return None
        batch = self._batch_of(arguments, exclude)
        self._batches_read += 1
        if not is_due_for_survey(self._batches_read):
            batch.scrutiny = Scrutiny.CENSUS
        if batch.space.is_open:
            refuse_conflicts({**self._plan.facts, Fact.GROWING_LABELS: ""})
        if self._options.progress and batch.rows <= batch.block_rows():
            batch.options = batch.options.quiet()
        state = measure_once(batch, self._plan)
        if batch.queries is not None:
            self._look_for_split_query(sample_of_queries(batch.queries), state)
        elif (keys := keys_of(arguments.truth)) is not None:
            self._look_for_split_query(sample_of_keys(keys.given), state)
        if batch.match.assumes_ids and self._total.is_undecided:
            named = self._batch_of(arguments.with_blank_lists_named(), exclude)
            if named.space.headings != batch.space.headings:
                state.if_named = measure_once(named.with_options(progress=False), self._plan)
        if _UNREAD_OPTIONS not in self._warned:
            self._warned.add(_UNREAD_OPTIONS)
            self._plan.warn_of_unread(batch, also_read=self._read_by_methods())
        if Repeater.suits(batch, y_true, y_score):
            self._repeater = Repeater(batch, self._plan)
        return state

    def _look_for_split_query(self, sample: QuerySample, state: State) -> None:
        """Give a batch's state a sample of its queries, and a sign if the last batch had one.

        Samples find that by themselves as they merge, but only in time for the result.
        """
        signs = state.findings.signs
        last = self._last
        if last is not None and last.findings.queries is not None:
            _, is_split = merged_samples([last.findings.queries, sample])
            if is_split:
                signs |= {SPLIT_QUERY}
        state.findings = state.findings._replace(signs=signs, queries=sample)

    def _batch_of(self, arguments: Arguments, exclude: Data) -> Batch:
        """Return the batch of an update, with its columns in the order of the earlier ones."""
        truth, scores, weights, row_shape, queries = arguments
        has_names = truth.vocabulary is not None or scores.vocabulary is not None
        batch = make_batch(
            truth=truth,
            scores=scores,
            sample_weight=weights,
            options=self._options,
            exclude=exclude,
            queries=queries,
            is_streamed=True,
            earlier=self._total.earlier_space(has_names=has_names),
            names_ids=self._total.names_ids,
        )
        return with_row_shape(batch, row_shape)

    def _read_by_methods(self) -> list[str]:
        """Return the options that `confusion` and `tune_thresholds` may yet read."""
        read = []
        if self._plan.offering(Counting):
            read.append("labels")
        if self._plan.offering(LabelOrder):
            read.append("strict")
        return read

    def result(self, *, sync: Any = False) -> Report:
        """Return the metrics over every batch since the last `reset`.

        With `sync`, which is True or a process group, they cover all ranks of `torch.distributed`.
        Every rank must then make the call. It changes no evaluator. A rank outside the group gets
        its own metrics, with a note.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["accuracy"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.result()["accuracy"]
        0.5
        """
        total = self._sum(sync)
        finished = None if total is None else finish(total, self._plan, self._options)
        caveats = [] if finished is None else review(finished, self._metrics, self._options)
        warn_of(caveats, in_report=True, said=self._warned)
        report = make_report(finished, self._metrics, self._zero_division, self._options, caveats)
        ranks = 1 if sync or self._is_gathered else rank_count()
        if ranks > 1:
            report._notes += (f"This covers one rank of {ranks}. For all, pass sync=True on each.",)
        if is_outside(sync):
            report._notes += ("This covers one rank, which is outside the process group.",)
        return report

    def confusion(self, *, sync: Any = False) -> Confusion:
        """Return what `fastmetrics.confusion` gives for all the batches.

        A count metric must be among the metrics. `sync` is as in `result`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["f1"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.confusion()
        Confusion(tp=[1], fp=[1], fn=[0], tn=[0], task='binary')
        """
        state = self._kept_for("confusion", Counting, "a count metric, such as f1,", sync)
        return all_counts(finish(state, (), self._options))

    def confusion_matrix(self, *, sync: Any = False) -> ConfusionMatrix:
        """Return what `fastmetrics.confusion_matrix` gives for all the batches.

        For the multiclass task, "confusion_matrix" must be among the metrics. `sync` is as in
        `result`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["confusion_matrix"], task="multiclass")
        >>> evaluator.update([1, 0], [1, 2])
        >>> evaluator.confusion_matrix().most_confused()
        [(0, 2, 1)]
        """
        state = self._kept_for("confusion_matrix", Counting, '"confusion_matrix"', sync)
        PAIRING.check_task(state.target)
        if state.target.task == MULTICLASS and PAIRS not in state.totals:
            raise _not_kept("confusion_matrix", '"confusion_matrix"')
        return ConfusionMatrix(finish(state, (), self._options))

    def curves(self, *, sync: Any = False) -> list[Curve]:
        """Return what `fastmetrics.curves` gives for all the batches.

        A ranking metric must be among the metrics. With `bins`, the points are the bins' edges.
        `sync` is as in `result`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["roc_auc"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.curves()[0].tpr.tolist()
        [0.0, 1.0, 1.0]
        """
        state = self._kept_for("curves", LabelOrder, _RANKING_METRIC, sync)
        return curves_of_state(state, self._options)

    def tune_thresholds(
        self,
        metric: str | CountMetric = "f1",
        *,
        per_label: bool = True,
        min_support: float = 1,
        min_precision: float | None = None,
        sync: Any = False,
    ) -> Any:
        """Return what `fastmetrics.tune_thresholds` gives for all the batches.

        A ranking metric must be among the metrics. With `bins`, the thresholds are the best of
        the bins' edges. `sync` is as in `result`.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> evaluator = fm.Evaluator(["roc_auc"])
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.tune_thresholds("f1")
        array([0.9])
        """
        goal = parse_goal(
            metric, per_label=per_label, min_support=min_support, min_precision=min_precision
        )
        state = self._kept_for("tune_thresholds", LabelOrder, _RANKING_METRIC, sync)
        return thresholds_of_state(state, self._options, goal)

    def _kept_for(self, method: str, needed: type[Statistic], remedy: str, sync: Any) -> State:
        """Return the total for a `method` that reads the statistic `needed`.

        It is refused without rows, or if no metric keeps that. `remedy` names one that does.
        """
        if self._options.task == TAGGING:
            refuse_conflicts(facts_of(TAGGING))
        if not self._plan.offering(needed):
            raise _not_kept(method, remedy)
        state = self._sum(sync)
        if state is None or (needed is LabelOrder and not has_rows(state)):
            raise ValueError(f"No rows have been scored, so {method}() has nothing to give.")
        unranked = finish(state, (), self._options)  # A ranking would cost two passes.
        warn_of(review(unranked, None, self._options), said=self._warned)
        return state

    def last_batch(self) -> Report:
        """Return the metrics over the last batch alone. An empty batch does not count as one.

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
            self._total = self._new_sum()
            self._last = None
            self._weight = 0.0
            self._is_gathered = False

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

    def log(self, step: int, *, sync: Any = False) -> None:
        """Write each value of `result` to the writer, under its key.

        With `sync`, every rank must make the call, and those without a writer write nothing.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> from types import SimpleNamespace
        >>> evaluator = fm.Evaluator(["accuracy"], writer=SimpleNamespace(add_scalar=print))
        >>> evaluator.update([1, 0], [0.9, 0.8])
        >>> evaluator.log(step=7)
        accuracy 0.5 7
        """
        if self.writer is None and not (sync and rank_count() > 1):
            raise ValueError("This evaluator has no writer. Pass writer=, or set .writer.")
        report = self.result(sync=sync)
        if self.writer is None:
            return
        for key, value in report.items():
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
        """Return the evaluator that `save` wrote. Nothing in the file is unpickled.

        A file holds no code, so `metrics` gives back each `count_metric` under its key.

        Examples
        --------
        >>> import fastmetrics as fm
        >>> fm.Evaluator(["f1", "roc_auc"]).save("run.npz")
        >>> fm.Evaluator.load("run.npz")
        Evaluator(['f1', 'roc_auc'])
        """
        parsed = parse_metrics(metrics) or {}
        given = metrics if isinstance(metrics, Mapping) else {name: name for name in parsed}
        evaluator = cls.__new__(cls)
        with checkpoint.read(path) as arrays:
            evaluator._restore(arrays, given)
        evaluator.writer = writer
        return evaluator

    # What the adapters need besides the public methods.

    def _with_settings(self, **changes: Any) -> "Evaluator":
        """Return an evaluator without batches, with these `changes` to our options.

        A warning that one of the two has given is not repeated by the other.
        """
        settings = self._settings() | changes
        settings["metrics"] = _with_formulas(settings["metrics"], self._formulas)
        if "threshold" not in changes:
            settings["threshold"] = self._options.threshold.read_as(
                strict=bool(settings["strict"]), from_logits=bool(settings["from_logits"])
            )
        other = Evaluator(writer=self.writer, **settings)
        other._warned = self._warned
        return other

    def _gathered(self, sync: Any) -> "Evaluator":
        """Return an evaluator that holds the batches of all the ranks of `sync`."""
        total = self._sum(sync)
        gathered = self._with_settings()
        if total is not None:
            gathered._add(total)
        gathered._last = self._last
        gathered._is_gathered = True
        return gathered

    def _report_of_last_update(self) -> Report:
        """Return the metrics over the last `update` alone, even if its batch was empty."""
        return self._report(None if self._last_was_empty else self._last)

    def _to_bytes(self) -> bytearray:
        """Return the bytes that `save` would write."""
        file = io.BytesIO()
        np.savez(file, **self._arrays())
        return bytearray(file.getbuffer())

    def _replace_from_bytes(self, stored: bytes, name: str) -> bool:
        """Replace the batches so far by those of `_to_bytes`, and return whether there are any.

        The settings must be ours, or nothing changes. Errors call the bytes by `name`.
        """
        loaded = Evaluator.__new__(Evaluator)
        with checkpoint.opened(io.BytesIO(stored), name) as arrays:
            loaded._restore(arrays, self._formulas)
        check_alike(self._settings(), loaded._settings())
        self.reset()
        self.merge(loaded)
        return loaded._sum() is not None

    # Checkpoints and pickles.

    def _arrays(self) -> dict[str, Any]:
        """Return the arrays of a checkpoint, by their names."""
        with self._lock:
            total = self._total.value()
            states = {"total": total, "last": self._last}
        if total is not None and total.if_named is not None:
            states[_IF_NAMED] = total.if_named
        return checkpoint.pack(self._settings(), states)

    def _restore(self, arrays: dict[str, Any], given: Mapping[str, Any]) -> None:
        """Initialize from the arrays of a checkpoint. `given` has the formulas that it lacks."""
        settings = checkpoint.unpack_settings(arrays)
        settings["metrics"] = _with_formulas(settings["metrics"], given)
        Evaluator.__init__(self, **settings)
        total = self._restored_state(arrays, "total")
        self._last = self._restored_state(arrays, "last")
        if total is None:
            return
        if checkpoint.has_state(arrays, _IF_NAMED):
            total.if_named = self._restored_state(arrays, _IF_NAMED)
        self._add(total)

    def _restored_state(self, arrays: dict[str, Any], name: str) -> State | None:
        """Return the checkpoint's state of this name, or None if it has none."""
        stored = checkpoint.unpack_state(arrays, name, self._options)
        return None if stored is None else self._plan.restore(stored)

    def __getstate__(self) -> dict[str, Any]:
        return self._arrays() | {"formulas": self._formulas}

    def __setstate__(self, state: dict[str, Any]) -> None:
        arrays = dict(state)
        self._restore(arrays, arrays.pop("formulas", {}))

    def __repr__(self) -> str:
        if not self._metrics:
            return "Evaluator()"
        return f"Evaluator({list(self._metrics)})"

    # What several methods share.

    def _settings(self) -> dict[str, Any]:
        """Return what a checkpoint stores of the arguments, and what a merge compares."""
        names = None
        if self._metrics:
            names = {key: metric.identity for key, metric in self._metrics.items()}
        options = self._options.as_keywords()
        return {"metrics": names, "zero_division": self._zero_division, **options}

    def _new_sum(self) -> StreamTotal:
        """Return an empty sum of states."""
        return StreamTotal(partial(self._plan.compacted, self._options), self._options)

    def _sum(self, sync: Any = False) -> State | None:
        """Return the total of this evaluator, or with `sync` of all ranks. None means no rows."""
        with self._lock:
            mine = self._total.value()
        if not sync or self._is_gathered:
            return mine
        everyone = from_each_rank((self._settings(), mine), sync)
        first_settings, _ = everyone[0]
        total = self._new_sum()
        for settings, state in everyone:  # All ranks add in one order, and so get the same.
            check_alike(first_settings, settings)
            if state is not None:
                total.add(state)
        return total.value()

    def _report(self, state: State | None) -> Report:
        """Return the report of a state, whose `caveats` the caller may have already."""
        finished = None if state is None else finish(state, self._plan, self._options)
        return make_report(finished, self._metrics, self._zero_division, self._options)


def _not_kept(method: str, remedy: str) -> ValueError:
    """Return the error of a `method` that needs the metric `remedy` among the evaluator's."""
    return ValueError(
        f"An evaluator keeps only what its metrics need. For {method}(), list {remedy} among them."
    )


def _formulas_among(metrics: MetricNames) -> dict[str, Any]:
    """Return the metrics that are given as code and not by name, which only a pickle can hold."""
    if not isinstance(metrics, Mapping):
        return {}
    return {key: given for key, given in metrics.items() if not isinstance(given, str)}


def _with_formulas(saved: dict[str, Any] | None, given: Mapping[str, Any]) -> MetricNames:
    """Return a checkpoint's metrics, with the `given` formula for each that has no name.

    `saved` has the identity of each metric, or is None for the usual ones. Formulas that differ
    from those, or that are missing, are refused.
    """
    identities = saved or {}
    parsed = parse_metrics(given or None) or {}
    for key, metric in parsed.items():
        if metric.identity != identities.get(key):
            raise checkpoint.UnusableError(
                f"It was not saved with this metric as {key!r:.60}. It holds {saved!r:.300}."
            )
    unnamed = [key for key, identity in identities.items() if isinstance(identity, dict)]
    missing = [key for key in unnamed if key not in given]
    if missing:
        example = ", ".join(f"{key!r}: count_metric(...)" for key in missing)
        raise checkpoint.UnusableError(f"It holds no formulas. Pass metrics={{{example}}} to load.")
    if saved is None:
        return None
    return {**saved, **given}


def create_metrics(
    writer: Any = None, *, zero_division: float = 0.0, **options: Unpack[OptionValues]
) -> Evaluator:
    """Return an `Evaluator` of accuracy, precision, recall and f1_score, pooled as in TensorFlow.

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
