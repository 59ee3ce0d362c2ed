"""Metrics for the `Trainer` of Hugging Face's Transformers.

What a `Trainer` passes depends on the model's head, on its arguments, and on any function that
preprocesses the logits. So the first batch of an evaluation decides how all its batches are read.
Transformers itself is never imported.
"""

import sys
from dataclasses import dataclass, field
from typing import Any, Unpack

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._api.logged import columns_to_log, values_to_log
from fastmetrics._api.report import Report
from fastmetrics._families.catalog import MetricNames, implied_task, parse_metrics
from fastmetrics._inputs.caveats import Caveat, warn_of
from fastmetrics._inputs.conflicts import Fact
from fastmetrics._inputs.options import OptionValues, check_choice
from fastmetrics._inputs.trainer import (
    PADDING,
    Sides,
    are_class_ids,
    are_decisions,
    batches_of,
    doubts_of_shift,
    shifted,
)
from fastmetrics._support.types import BINARY, MULTICLASS, REGRESSION, TAGGING

__all__ = ["compute_metrics"]

_SHIFT_CLAUSES = {
    1: "each prediction is of the next position's label",
    -1: "each prediction is of the previous position's label",
}


def compute_metrics(
    metrics: MetricNames = None,
    *,
    shift_labels: int | None = None,
    per_label: bool = False,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> "_Computer":
    """Return a function for `compute_metrics=` in a `Trainer`.

    It scores the labels of sequences or of tokens, with `batch_eval_metrics` on or off. Entity
    metrics need `label_names=model.config.id2label`. The
    predictions may be logits, class ids, or decisions of 0 and 1. After an evaluation, the
    function's attribute `report` has its `Report`, and `reading` says what the input was taken for.

    Parameters
    ----------
    shift_labels
        Pass True for a causal language model, which predicts the next token's label, and -1 for
        generated sequences that begin with a start token. If it is not given, predictions that
        look shifted get a warning.
    per_label
        Whether each label's value is given too, under a key such as "f1/cat".
    metrics, zero_division, **options
        These mean what they do in `fastmetrics.evaluate`. But by default the scores are logits,
        their last axis holds the labels, and a label of -100 is ignored. In regression, values
        are taken as they are, and -100 is one of them.

    Examples
    --------
    >>> from fastmetrics.huggingface import compute_metrics
    >>> compute_metrics(["accuracy"])(([[2.0, -1.0], [3.0, 0.0], [0.0, 1.0]], [0, 1, -100]))
    {'accuracy': 0.5}
    """
    check_choice("shift_labels", shift_labels, (None, False, True, -1))
    defaults: OptionValues = {"from_logits": True, "ignore_index": PADDING}
    if implied_task(parse_metrics(metrics), options.get("task")) == REGRESSION:
        defaults = {}
    # This refuses bad metrics and options before the training starts.
    template = Evaluator(metrics, zero_division=zero_division, **(defaults | options))
    return _Computer(template, frozenset(options), shift_labels, per_label=per_label)


@dataclass
class _Run:
    """An evaluation that has had some of its batches.

    Attributes
    ----------
    has_ids
        Whether the predictions are class ids, so that each cell is a row.
    clauses, doubts
        What the adapter adds to the report's reading, and to its notes.
    loop
        The `_current_loop` of the last batch.
    """

    evaluator: Evaluator
    has_ids: bool
    clauses: list[str] = field(default_factory=list)
    doubts: list[Caveat] = field(default_factory=list)
    loop: tuple[int, int] | None = None

    def add(self, sides: Sides) -> None:
        """Add a batch, whose sides are paired already."""
        labels = sides.labels
        scores = sides.scores
        if self.has_ids and scores.shape == labels.shape:
            labels = labels.reshape(-1)
            scores = scores.reshape(-1)
        self.evaluator.update(labels, scores)

    def report(self) -> Report:
        """Return the report of all the batches. `Trainer` has gathered those of all ranks."""
        report = self.evaluator.result()
        if self.clauses:
            report._reading = "; ".join([report.reading, *self.clauses])
        report._notes += tuple(doubt.text for doubt in self.doubts)
        return report


class _Computer:
    """The function that `compute_metrics` returns, which keeps a run between its batches.

    `template` is an evaluator without batches, and `given` names the options that the user chose.
    """

    def __init__(
        self, template: Evaluator, given: frozenset[str], shift: int | None, *, per_label: bool
    ) -> None:
        self.report: Report | None = None
        self._template = template
        self._given = given
        self._shift = shift
        self._columns = columns_to_log(template._metrics, per_label)
        self._run: _Run | None = None

    @property
    def reading(self) -> str | None:
        """The reading of the last evaluation, or None if there has been none."""
        return None if self.report is None else self.report.reading

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Add a batch. With `compute_result`, return the values of all batches and start afresh."""
        # The run is put back only on success, so that an error leaves no batch behind.
        run = self._run
        self._run = None
        loop, is_at_end = _current_loop()
        if run is not None and run.loop not in (None, loop):
            run = None  # Its evaluation was interrupted.

        for sides in batches_of(prediction):
            if self._shift:
                sides = shifted(sides, self._shift)
            if run is None:
                run = self._start(sides)
            run.add(sides)
        assert run is not None

        if not compute_result:
            run.loop = None if is_at_end else loop
            self._run = run
            return {}
        self.report = run.report()
        return values_to_log(self.report, self._columns)

    def _start(self, sides: Sides) -> _Run:
        """Return a new run, which reads its batches as their first shows that it should."""
        template = self._template
        task = template._options.task
        has_ids = are_class_ids(sides, task)
        has_tag_ids = task == TAGGING and sides.scores.ndim == 2
        inferred: dict[str, Any] = {}
        if has_ids:
            inferred["task"] = MULTICLASS
        elif task != TAGGING:
            if are_decisions(sides, needs_scores=Fact.READS_SCORES in template._plan.facts):
                inferred["from_logits"] = False
            cells_are_rows = task == BINARY and sides.scores.shape == sides.labels.shape
            if sides.scores.ndim > 2 and not cells_are_rows:
                inferred["label_axis"] = -1
        changes = {name: value for name, value in inferred.items() if name not in self._given}

        run = _Run(template._with_settings(**changes), has_ids)
        if sides.item:
            run.clauses.append(f"scores are item {sides.item} of the predictions")
        if self._shift:
            run.clauses.append(_SHIFT_CLAUSES[self._shift])
        elif self._shift is None and task != REGRESSION:
            run.doubts += doubts_of_shift(sides, has_ids=has_ids or has_tag_ids)
            warn_of(run.doubts, said=template._warned)
        return run

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle, also from the releases that kept the arguments and a bare evaluator."""
        if "_template" in state:
            vars(self).update(state)
            return
        options = state["_options"]
        given = frozenset(options) - {"from_logits"}  # It was there even as the default.
        _Computer.__init__(self, state["_new"](**options), given, state["_shifts"], per_label=False)
        running = state["_running"]
        if running is not None:
            has_ids = running._options.task == MULTICLASS and "task" not in options
            self._run = _Run(running, has_ids)


def _current_loop() -> tuple[tuple[int, int] | None, bool]:
    """Return what tells this pass of a `Trainer` over its data from others, and if it is ending.

    A `Trainer` marks an evaluation's last batch, but not its first. Accelerate, which feeds it,
    lists each loader when a pass begins, and takes it off only when one is completed. So the pass
    after an interrupted one has a longer list, or another loader at its end.
    """
    accelerate = sys.modules.get("accelerate.state")
    if accelerate is None:
        return None, False
    loaders = accelerate.GradientState().dataloader_references
    if loaders[-1] is None:
        return None, False
    return (len(loaders), id(loaders[-1])), loaders[-1].end_of_dataloader
