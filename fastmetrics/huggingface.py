"""Metrics for the `Trainer` of Hugging Face's Transformers.

A `Trainer` passes logits and labels whose shapes depend on the model's head, so the `Evaluator` is
made only when the first batch shows them. Transformers itself is never imported.
"""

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

_PADDING = -100  # the label that Transformers gives to tokens that have none

# A model looks causal if, in a sample of its logits, it predicts the next token's label this many
# times as often as the token's own, and some more.
_SAMPLED_CELLS = 1 << 24
_CAUSAL_FACTOR = 3
_CAUSAL_EXTRA_HITS = 8


def compute_metrics(
    metrics: MetricNames = None,
    *,
    shift_labels: bool | None = None,
    zero_division: float = 0.0,
    **options: Unpack[OptionValues],
) -> Callable[..., dict[str, float]]:
    """Return a function for `compute_metrics=` in a `Trainer`.

    It scores the labels of sequences or of tokens, with `batch_eval_metrics` on or off.

    Parameters
    ----------
    shift_labels
        Pass True for a causal language model, whose logits predict the next token's label. If it is
        not given, logits that look like those get a warning.
    metrics, zero_division, **options
        These mean what they do in `fastmetrics.evaluate`. But by default the scores are logits,
        their last axis holds the labels, and a label of -100 is ignored.

    Examples
    --------
    >>> from fastmetrics.huggingface import compute_metrics
    >>> compute_metrics(["accuracy"])(([[2.0, -1.0], [3.0, 0.0], [0.0, 1.0]], [0, 1, -100]))
    {'accuracy': 0.5}
    """
    defaults: OptionValues = {"from_logits": True, "ignore_index": _PADDING}
    return _Computer(metrics, shift_labels, zero_division, defaults | options)


class _Computer:
    """The function that `compute_metrics` returns, which keeps an evaluator between batches."""

    def __init__(
        self,
        metrics: MetricNames,
        shift_labels: bool | None,
        zero_division: float,
        options: OptionValues,
    ) -> None:
        self._new = partial(Evaluator, metrics, zero_division=zero_division)
        self._shifts = shift_labels
        self._options = options
        self._running: Evaluator | None = None
        self._new(**options)  # refuses bad metrics and options before the training starts

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Add a batch. With `compute_result`, return the values of all batches and start afresh."""
        # The evaluator is put back only on success, so that an error leaves no batch behind.
        evaluator = self._running
        self._running = None

        scores, labels = _read_prediction(prediction)
        is_per_token = scores.ndim == 3 and labels.ndim == 2
        if self._shifts:
            scores, labels = _pair_with_next_label(scores, labels)
        elif self._shifts is None and evaluator is None and is_per_token:
            _warn_if_causal(scores, labels)

        inferred: OptionValues = {}
        if scores.shape == labels.shape and _are_ids(scores, labels, self._options):
            scores = scores.reshape(-1)
            labels = labels.reshape(-1)
            inferred["task"] = MULTICLASS
        elif scores.ndim > 2:
            inferred["label_axis"] = -1
        if evaluator is None:
            evaluator = self._new(**(inferred | self._options))
        evaluator.update(labels, scores)

        if not compute_result:
            self._running = evaluator
            return {}
        return evaluator.result().to_dict()  # Trainer has gathered the batches of all ranks


def _read_prediction(prediction: Any) -> tuple[Data, Data]:
    """Return the scores and the labels of an `EvalPrediction`, as arrays or tensors."""
    scores, labels, *_ = prediction
    if isinstance(scores, tuple):
        scores = scores[0]  # the others are hidden states
    if labels is None or isinstance(labels, tuple):
        raise ValueError(
            "compute_metrics needs one array of labels. Set label_names in TrainingArguments."
        )
    if not hasattr(scores, "ndim"):
        scores = np.asarray(scores)
    if not hasattr(labels, "ndim"):
        labels = np.asarray(labels)
    return scores, labels


def _pair_with_next_label(scores: Data, labels: Data) -> tuple[Data, Data]:
    """Return the scores of each token but the last, and the label of the token after it."""
    if labels.ndim < 2:
        raise ValueError("shift_labels is for a label a token, but there is one a sequence.")
    return scores[:, :-1], labels[:, 1:]


def _has_integers(array: Data) -> bool:
    """Return whether an array of NumPy or a tensor of PyTorch has an integer type."""
    return "int" in str(array.dtype)


def _are_ids(scores: Data, labels: Data, options: OptionValues) -> bool:
    """Return whether scores of the labels' shape are predicted class ids.

    They are if `preprocess_logits_for_metrics` has taken the arg-max. A matrix of 0 and 1 could be
    read either way, and is refused unless the options give the task.
    """
    task = options.get("task")
    if task:
        return task == MULTICLASS and _has_integers(scores)
    if not (_has_integers(scores) and _has_integers(labels)):
        return False
    if labels.ndim > 1 and max(labels.max(), scores.max()) <= 1 and labels.min() >= 0:
        raise ValueError(
            "The predictions are a matrix of 0 and 1, which could be a class a token or a set of "
            'labels. Pass task="multiclass" or task="multilabel" to compute_metrics.'
        )
    return True


def _warn_if_causal(logits: Data, labels: Data) -> None:
    """Warn if logits `[sequence, token, class]` seem to predict the label of the next token.

    Only a sample is looked at: the first sequences, or the end of the first if it is very long.
    """
    if logits.shape[:2] != labels.shape:
        return
    _, length, classes = logits.shape
    tokens = max(2, _SAMPLED_CELLS // classes)
    sequences = max(1, tokens // length)
    guesses = as_dense(logits[:sequences, -tokens:].argmax(-1), "logits")
    truth = as_dense(labels[:sequences, -tokens:], "labels")

    own_hits = np.count_nonzero(guesses[:, :-1] == truth[:, :-1])
    next_hits = np.count_nonzero(guesses[:, :-1] == truth[:, 1:])
    if next_hits >= _CAUSAL_FACTOR * own_hits + _CAUSAL_EXTRA_HITS:
        warn(
            "The logits predict the next token's label better than their own, as those of a causal "
            "language model do. Pass shift_labels=True to compute_metrics, or False if that is "
            "meant."
        )
