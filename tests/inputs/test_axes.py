"""Tensors of any rank give what their rows give as a matrix."""

import tracemalloc
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests.support import FLOATS, around, assert_values, randoms, small_blocks, tied_scores

NAMES = ["iou", "accuracy", "roc_auc", "hit@2", "log_loss"]
WRAPS = [np.asarray, np.asarray, torch.from_numpy, np.ndarray.tolist, da.from_array, np.ma.asarray]


@given(
    randoms, st.integers(-4, 3), st.booleans(), st.sampled_from(WRAPS), st.booleans(), st.booleans()
)
def test_any_axis(random, axis, multilabel, wrap, in_place, by_image):
    logits = random.normal(size=(3, 5, 9, 11))[:, :-1]
    matrix = np.moveaxis(logits, axis, -1)
    rows, labels = matrix.shape[:-1], matrix.shape[-1]
    truth = (
        random.integers(-1, 2, logits.shape) if multilabel else random.integers(-1, labels, rows)
    )
    flat = np.moveaxis(truth, axis, -1).reshape(-1, labels) if multilabel else truth.ravel()
    options, weights = (
        {"from_logits": True, "ignore_index": -1},
        random.random(rows[:1] if by_image else rows),
    )
    each = weights.repeat(len(flat) // weights.size)
    expected = fm.evaluate(flat, matrix.reshape(-1, labels), NAMES, sample_weight=each, **options)
    with (
        mock.patch("fastmetrics._inputs.axes._WORTH_A_BLOCK", 1 if in_place else 10**9),
        small_blocks(by_image),
    ):
        found = fm.evaluate(
            wrap(truth),
            wrap(logits),
            NAMES,
            sample_weight=wrap(weights),
            label_axis=axis,
            **options,
        )
    assert_values(found, expected)


@given(
    randoms,
    around(64, 96, 1024, 2080),
    st.sampled_from([2, 19]),
    st.sampled_from(FLOATS),
    st.booleans(),
)
def test_arg_max_down_the_channels(random, pixels, classes, dtype, small):
    scores, truth = (
        tied_scores(random, (classes, pixels), dtype),
        random.integers(0, classes, pixels),
    )
    scores[random.random(scores.shape) < 0.01] = np.nan
    kept, wide = ~np.isnan(scores).any(axis=0), scores.astype(float)
    expected = fm.confusion(
        truth[kept], wide.argmax(axis=0)[kept], task="multiclass", num_classes=classes
    )
    with mock.patch("fastmetrics._jit.threads.BYTES_PER_THREAD", 64 if small else 10**9):
        assert fm.confusion(truth, scores, label_axis=0, nan_policy="omit") == expected


def test_each_image_and_streams():
    random = np.random.default_rng(0)
    masks, logits = random.integers(0, 3, (4, 6, 5)), random.normal(size=(4, 3, 6, 5))
    found, evaluator = (
        fm.evaluate_by(range(4), masks, logits, "iou", label_axis=1),
        fm.Evaluator("iou", label_axis=1),
    )
    for image in range(4):
        evaluator.update(masks[image : image + 1, np.newaxis], logits[image : image + 1])
        assert (
            found[image]
            == evaluator.last_batch()
            == fm.evaluate(masks[image], logits[image], "iou", label_axis=0)
        )
    whole = fm.evaluate(masks, logits.argmax(1), "iou", task="multiclass")
    assert evaluator.result() == whole
    assert (
        fm.evaluate(masks.reshape(4, -1), logits.argmax(1).reshape(4, -1), "iou", task="multiclass")
        == whole
    )
    assert (
        fm.compare(masks, logits, -logits, "iou", label_axis=1, resamples=2)["iou"].a
        == whole["iou"]
    )
    assert (
        fm.confusion(masks > 0, logits[:, 0] > 0, task="binary").tp
        == ((masks > 0) & (logits[:, 0] > 0)).sum()
    )


def test_frames_are_not_read_as_vectors():
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1], "c": [0, 0]})
    with pytest.raises(ValueError, match="binary task needs"):
        fm.evaluate(frame, frame[["b", "a", "c"]], task="binary")


def test_channels_first_are_not_copied():
    masks, logits = np.zeros((2, 512, 512), np.uint8), np.zeros((2, 19, 512, 512), np.float32)
    fm.evaluate(masks, logits, "iou", label_axis=1)
    tracemalloc.start()
    fm.evaluate(masks, logits, "iou", label_axis=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


@pytest.mark.parametrize(
    ("truth", "options", "words"),
    [
        ((2, 4, 5), {}, "which holds the labels with label_axis"),
        ((2, 4, 5), {"label_axis": 4}, "Axes count from 0 to 3"),
        ((2, 5, 4), {"label_axis": 1}, "another order: transpose"),
        ((2, 4, 5, 3), {"label_axis": 1}, "another order: transpose"),
        ((2, 4, 5), {"label_axis": -1}, "Check which axis"),
        ((2, 4, 5), {"label_axis": 1, "sample_weight": np.ones(4)}, "each of the 2 along"),
    ],
)
def test_mistakes_are_named(truth, options, words):
    with pytest.raises(ValueError, match=words):
        fm.evaluate(np.zeros(truth), np.zeros((2, 3, 4, 5)), **options)
