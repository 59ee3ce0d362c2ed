"""Read what the `Trainer` of Transformers hands to its `compute_metrics`.

That is whatever the model or `preprocess_logits_for_metrics` returned, beside the labels: arrays
of NumPy for a whole evaluation, or tensors on their device for one batch. Only the functions that
judge values read from a device, and they are meant for an evaluation's first batch.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmetrics._inputs.caveats import Caveat
from fastmetrics._inputs.containers import as_dense
from fastmetrics._support.types import MULTICLASS, Array, Data, Task

PADDING = -100  # the label that Transformers gives to tokens that have none

# Predictions look shifted if, in a sample, they match a neighbour's label this many times as often
# as their own, and some more.
_SAMPLED_CELLS = 1 << 24
_SHIFT_FACTOR = 3
_SHIFT_EXTRA_HITS = 8

_AHEAD = Caveat(
    "shifted",
    "The two sides look shifted: the predictions match the next token's label better than their "
    "own, as those of a causal language model do. Pass shift_labels=True to compute_metrics, or "
    "False if that is meant.",
)
_BEHIND = Caveat(
    "shifted",
    "The two sides look shifted: the predictions match the previous token's label better than "
    "their own. If they come from predict_with_generate, they begin with a start token and the "
    "labels are padded with the pad token: pass shift_labels=-1 and ignore_index=[-100, "
    "pad_token_id] to compute_metrics. If they are the arg-max of a decoder that has yet to learn "
    "more than to repeat its input, pass shift_labels=False.",
)


class Sides(NamedTuple):
    """The labels and the scores of a batch, and which `item` of a tuple the scores were."""

    labels: Data
    scores: Data
    item: int = 0


# Finding the two sides.


def batches_of(prediction: Any) -> Iterator[Sides]:
    """Yield the one batch of an `EvalPrediction`, or each if they were not concatenated."""
    outputs, labels, *_ = prediction
    if _are_batches(outputs, labels, is_from_trainer=hasattr(prediction, "label_ids")):
        for outputs_of_batch, labels_of_batch in zip(outputs, labels, strict=True):
            yield _sides(outputs_of_batch, labels_of_batch)
    else:
        yield _sides(outputs, labels)


def _are_batches(outputs: Any, labels: Any, *, is_from_trainer: bool) -> bool:
    """Return whether the sides are lists of batches, as `eval_do_concat_batches=False` gives.

    Lists that another caller made are rows, unless their items could not be stacked.
    """
    if not (isinstance(outputs, list) and isinstance(labels, list) and outputs and labels):
        return False
    if isinstance(labels[0], tuple):
        return is_from_trainer
    if not getattr(labels[0], "ndim", 0):
        return False
    if is_from_trainer or isinstance(outputs[0], tuple):
        return True
    return len({np.shape(item) for item in labels}) > 1


def _sides(outputs: Any, labels: Any) -> Sides:
    """Return the sides of one batch, as arrays or tensors.

    A model's outputs may be a tuple. The scores are then its first item that has a row for each of
    the labels: losses may come before them, and hidden states after.
    """
    if labels is None or isinstance(labels, tuple):
        raise ValueError(
            "compute_metrics needs one array of labels. Set label_names in TrainingArguments."
        )
    labels = _as_array(labels)
    if not isinstance(outputs, tuple):
        return Sides(labels, _as_array(outputs))
    fewest_axes = labels.ndim - 1 if labels.shape[1:] == (1,) else labels.ndim
    for item, output in enumerate(outputs):
        if isinstance(output, tuple):  # such as the router's logits of each layer
            continue
        scores = _as_array(output)
        if scores.shape[:1] == labels.shape[:1] and scores.ndim >= fewest_axes:
            return Sides(labels, scores, item)
    raise ValueError(
        f"The labels have shape {tuple(labels.shape)}, but no item of the predictions has a row "
        "for each. Return the logits from preprocess_logits_for_metrics."
    )


def _as_array(data: Any) -> Data:
    return data if hasattr(data, "ndim") else np.asarray(data)


def shifted(sides: Sides, shift: int) -> Sides:
    """Pair each token's scores with the next label, or with the previous one if `shift` is -1."""
    labels, scores, item = sides
    if labels.ndim < 2:
        raise ValueError("shift_labels is for a label a token, but there is one a sequence.")
    if shift > 0:
        return Sides(labels[:, 1:], scores[:, :-1], item)
    length = labels.shape[1]
    if length > scores.shape[1]:
        raise ValueError(
            f"The labels have {length} tokens, and the predictions only {scores.shape[1]}. Raise "
            "generation_max_length."
        )
    scores = scores[:, 1 : length + 1]
    return Sides(labels[:, : scores.shape[1]], scores, item)


# What the scores are.


def _has_integer_type(array: Data) -> bool:
    return "int" in str(array.dtype)


def _has_boolean_type(array: Data) -> bool:
    return "bool" in str(array.dtype)


def _are_whole(scores: Data) -> bool:
    """Return whether all the scores are whole numbers. One row rules out most logits."""
    if _has_integer_type(scores):
        return True
    return all(bool((part.round() == part).all()) for part in (scores[:1], scores))


def are_class_ids(sides: Sides, task: Task | None) -> bool:
    """Return whether the scores are predicted class ids, as after an arg-max.

    Integers of the labels' shape are, and so are whole floats beside labels above 1. A matrix of 0
    and 1 could be read either way, and is refused unless the `task` is given.
    """
    labels, scores, _ = sides
    if scores.shape != labels.shape or task not in (None, MULTICLASS) or not len(labels):
        return False
    if not _has_integer_type(scores):
        if _has_boolean_type(scores) or not _has_integer_type(labels):
            return False
        return bool(labels.max() > 1) and _are_whole(scores)
    if task == MULTICLASS:
        return True
    if not _has_integer_type(labels):
        return bool(labels.max() > 1)
    if labels.ndim > 1 and max(labels.max(), scores.max()) <= 1 and labels.min() >= 0:
        raise ValueError(
            "The predictions are a matrix of 0 and 1, which could be a class a token or a set of "
            'labels. Pass task="multiclass" or task="multilabel" to compute_metrics.'
        )
    return True


def are_decisions(sides: Sides, *, needs_scores: bool) -> bool:
    """Return whether the scores are booleans, or a 0 or a 1 for each cell of the labels.

    Floats that are all 0 are also the logits of a head that starts from zeros. They are taken for
    those if some metric `needs_scores`.
    """
    labels, scores, _ = sides
    if _has_boolean_type(scores):
        return True
    if scores.squeeze().shape != labels.squeeze().shape:
        return False
    for part in scores[:1], scores:
        if not ((part == 0) | (part == 1) | (part == PADDING)).all():
            return False
    return _has_integer_type(scores) or not needs_scores or bool((scores == 1).any())


# Whether the sides are in step.


def doubts_of_shift(sides: Sides, *, has_ids: bool) -> list[Caveat]:
    """Return a doubt if the predictions for tokens seem to be those of their neighbours.

    Only a sample is looked at: the first sequences, or the end of the first if it is very long.
    Logits are never generated, and an untrained decoder's tend to repeat the previous label, so
    only ids can be doubted for lagging behind.
    """
    labels, scores, _ = sides
    is_per_token = has_ids or (scores.ndim == 3 and scores.shape[:2] == labels.shape)
    if labels.ndim != 2 or not is_per_token or 0 in scores.shape:
        return []
    cells_per_token = 1 if has_ids else scores.shape[2]
    tokens = max(2, _SAMPLED_CELLS // cells_per_token)
    sequences = max(1, tokens // labels.shape[1])
    sample = scores[:sequences, -tokens:]
    guesses = as_dense(sample if has_ids else sample.argmax(-1), "predictions")
    truth = as_dense(labels[:sequences, -tokens:], "labels")

    if _are_ahead(guesses, truth):
        return [_AHEAD]
    if has_ids and _are_ahead(guesses[:, ::-1], truth[:, ::-1]):
        return [_BEHIND]
    return []


def _are_ahead(guesses: Array, truth: Array) -> bool:
    """Return whether labels are hit far more often by the guess before them than by their own.

    A run of one label, such as padding, is hit either way, so only its last position counts. Both
    counts are over the same labels, which makes them alike for a model that knows nothing.
    """
    is_counted = truth != PADDING
    is_counted[:, :-1] &= truth[:, :-1] != truth[:, 1:]
    is_counted = is_counted[:, 1:]
    own_hits = np.count_nonzero(is_counted & (guesses[:, 1:] == truth[:, 1:]))
    early_hits = np.count_nonzero(is_counted & (guesses[:, :-1] == truth[:, 1:]))
    return bool(early_hits >= _SHIFT_FACTOR * own_hits + _SHIFT_EXTRA_HITS)
