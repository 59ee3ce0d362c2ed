"""Sizes at which a 32-bit index or counter would wrap. They need about 5 GB."""

import os

import numpy as np
import pytest

import fastmetrics as fm
from tests.support import table

pytestmark = pytest.mark.skipif(
    not os.environ.get("FASTMETRICS_TEST_HUGE"), reason="set FASTMETRICS_TEST_HUGE=1"
)


@pytest.fixture(params=["in blocks", "in one kernel call"], autouse=True)
def blocks(request, monkeypatch):
    if request.param != "in blocks":
        monkeypatch.setattr("fastmetrics._inputs.matrix.BLOCK_BYTES", 2**60)


@pytest.mark.parametrize("order", "CF")
def test_more_than_two_to_the_32_cells(order):
    rows, labels, edge = 4_400_000, 1_000, 300
    # Pages that are never written cost no memory.
    truth, scores = (np.zeros((rows, labels), kind, order) for kind in (np.uint8, np.float16))
    assert truth.size > 2**32
    random = np.random.default_rng(0)
    true, predicted = random.random((2, edge, labels)) < 0.3
    truth[-edge:], scores[-edge:] = true, predicted
    tp, fp, fn = (m.sum(0) for m in (true & predicted, ~true & predicted, true & ~predicted))
    tn = rows - tp - fp - fn
    np.testing.assert_array_equal(table(fm.confusion(truth, scores)), [tp, fp, fn, tn])
    # With two distinct scores, the area under the ROC curve is the balanced accuracy.
    auc = np.mean(tp / (tp + fn) + tn / (tn + fp)) / 2
    assert fm.evaluate(truth, scores, ["roc_auc"])["roc_auc"] == pytest.approx(auc, abs=1e-12)


@pytest.mark.parametrize("threads", [1, None])
def test_more_than_two_to_the_31_hits(threads):
    rows = 2**31 + 1_000
    truth, scores = np.ones(rows, np.uint8), np.ones(rows, np.uint8)
    truth[-3:], scores[-8:-2] = 0, 0
    expected = [rows - 8, 2, 5, 1]
    assert table(fm.confusion(truth, scores, threads=threads)).ravel().tolist() == expected
    classes = fm.confusion(truth, scores, task="multiclass", threads=threads)
    assert table(classes)[:, 1].tolist() == expected
    mcc = (expected[0] - 10) / np.sqrt((rows - 6.0) * (rows - 3) * 3 * 6)
    assert fm.evaluate(truth, scores, ["mcc"], threads=threads)["mcc"] == pytest.approx(mcc)
