"""Metrics for the `Trainer` of Hugging Face's Transformers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastmetrics._api.evaluator import Evaluator
from fastmetrics._families.catalog import MetricNames
from fastmetrics._inputs.containers import as_dense
from fastmetrics._inputs.options import OptionValues
from fastmetrics._support.errors import warn
from fastmetrics._support.types import MULTICLASS, Data

__all__ = ["compute_metrics"]

_PADDING = -100
_SAMPLED_CELLS, _FEWEST_HITS = 1 << 24, 8


def compute_metrics(
    metrics: MetricNames = None,
    *,
    shift_labels: bool | None = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> Callable[..., dict[str, float]]:
    """A `compute_metrics=` for sequences or tokens, with `batch_eval_metrics` on or off.

    Parameters
    ----------
    shift_labels
        Pass True for a causal language model, whose logits predict the next token's label. If it is
        not given, logits that look like those get a warning.
    metrics, zero_division, **options
        As in `evaluate`, but by default the scores are logits, their last axis holds the labels,
        and a label of -100 is ignored.

    Examples
    --------
    >>> from fastmetrics.huggingface import compute_metrics
    >>> compute_metrics(["accuracy"])(([[2.0, -1.0], [3.0, 0.0], [0.0, 1.0]], [0, 1, -100]))
    {'accuracy': 0.5}
    """
    usual: OptionValues = {"from_logits": True, "ignore_index": _PADDING}
    return _Computer(metrics, shift_labels, zero_division, usual | options)


class _Computer:
    def __init__(
        self,
        metrics: MetricNames,
        shift_labels: bool | None,
        zero_division: float,
        options: OptionValues,
    ) -> None:
        Evaluator(
            metrics, zero_division=zero_division, **options
        )  # refuses bad ones before training
        self._new = partial(Evaluator, metrics, zero_division=zero_division)
        self._shifts, self._options = shift_labels, options
        self._running: Evaluator | None = None

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        evaluator, self._running = self._running, None  # so that an error leaves no batch behind
        scores, labels, *_ = prediction
        scores = scores[0] if isinstance(scores, tuple) else scores  # the others are hidden states
        if labels is None or isinstance(labels, tuple):
            raise ValueError(
                "compute_metrics needs one array of labels. Set label_names in TrainingArguments."
            )
        scores, labels = (
            side if hasattr(side, "ndim") else np.asarray(side) for side in (scores, labels)
        )
        if self._shifts:
            if labels.ndim < 2:
                raise ValueError(
                    "shift_labels is for a label a token, but there is one a sequence."
                )
            scores, labels = scores[:, :-1], labels[:, 1:]
        elif self._shifts is None and evaluator is None and (scores.ndim, labels.ndim) == (3, 2):
            _warn_if_causal(scores, labels)
        options: OptionValues = {"label_axis": -1} if scores.ndim > 2 else {}
        if scores.shape == labels.shape and _are_ids(scores, labels, self._options):
            scores, labels, options = scores.reshape(-1), labels.reshape(-1), {"task": MULTICLASS}
        evaluator = evaluator or self._new(**options | self._options)
        evaluator.update(labels, scores)
        if not compute_result:
            self._running = evaluator
            return {}
        return evaluator.result().to_dict()  # Trainer has gathered the batches of all ranks


def _are_ids(scores: Data, labels: Data, options: OptionValues) -> bool:
    """As `preprocess_logits_for_metrics` gives, if it takes the arg-max."""
    if options.get("task") or not all("int" in str(side.dtype) for side in (scores, labels)):
        return options.get("task") == MULTICLASS and "int" in str(scores.dtype)
    if labels.ndim > 1 and max(labels.max(), scores.max()) <= 1 and labels.min() >= 0:
        raise ValueError(
            "The predictions are a matrix of 0 and 1, which could be a class a token or a set of "
            'labels. Pass task="multiclass" or task="multilabel" to compute_metrics.'
        )
    return True


def _warn_if_causal(logits: Data, labels: Data) -> None:
    tokens = max(2, _SAMPLED_CELLS // logits.shape[2])
    sample = slice(max(1, tokens // logits.shape[1])), slice(-tokens, None)
    if logits.shape[:2] != labels.shape:
        return
    guesses, true = (
        as_dense(logits[sample].argmax(-1), "logits"),
        as_dense(labels[sample], "labels"),
    )
    here, ahead = (np.count_nonzero(guesses[:, :-1] == ids) for ids in (true[:, :-1], true[:, 1:]))
    if ahead >= 3 * here + _FEWEST_HITS:
        warn(
            "The logits predict the next token's label better than their own, as those of a causal "
            "language model do. Pass shift_labels=True to compute_metrics, or False if that is "
            "meant."
        )
