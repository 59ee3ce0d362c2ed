"""AUC, average precision and curves, around every vector, tile and block boundary."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import fastmetrics as fm
from tests import naive_scores
from tests.support import (
    FLOATS,
    LAYOUTS,
    around,
    assert_values,
    layouts,
    randoms,
    scrambled_csr,
    small_blocks,
    some_weights,
    tied_scores,
)

NAMES = ["roc_auc", "average_precision", "roc_auc_micro", "average_precision_micro"]


def expect(names, truth, scores, **options):
    return {name: naive_scores.metric(name, truth, scores, False, **options) for name in names}


@given(randoms, around(2, 32, 100), around(2, 16, 33), layouts, st.data())
def test_types_layouts_and_ties(random, rows, labels, layout, data):
    dtype = data.draw(st.sampled_from([*FLOATS, np.dtype(np.int64), np.dtype(bool)]))
    truth = random.random((rows, labels)) < data.draw(st.sampled_from([0.03, 0.7]))
    scores = tied_scores(random, truth.shape, dtype)
    if data.draw(st.booleans()):
        scores = np.where(
            random.random(truth.shape) < 0.3, scores.astype(float), random.random(truth.shape)
        ).astype(dtype)
    options = {"sample_weight": 1e-9 + some_weights(random, rows) if rows % 2 else None}
    names = [*NAMES, "roc_auc_samples", "lrap", "coverage_error"] if labels > 1 else NAMES
    expected = expect(names, truth, scores, **options)
    with small_blocks(data.draw(st.booleans())):
        assert_values(fm.evaluate(truth, LAYOUTS[layout](scores), names, **options), expected)
        if dtype == np.float32:
            sparse = (
                scrambled_csr(random, scores, split=False)
                if not (scores == 1).any()
                else scipy.sparse.csr_array(scores)
            )
            assert_values(fm.evaluate(truth, sparse, names, **options), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(16_383, 3), (16_385, 18), (200_000, 1), (40, 300)])
def test_scikit_learn_agrees(shape, weighted):
    random = np.random.default_rng(0)
    truth = random.random(shape) < 0.4
    scores = (random.normal(size=shape) + truth).round(3).astype(np.float32)
    weights = {"sample_weight": random.random(len(truth)) if weighted else None}
    expected = {
        f"{family}_{mean}": getattr(sk, f"{family}_score")(truth, scores, average=mean, **weights)
        for family in ("roc_auc", "average_precision")
        for mean in ("macro", "micro", "weighted")
    }
    if len(truth) == 40:
        wide = scores.astype(np.float64)  # SciPy 1.18 gives ranks in the scores' type
        expected["lrap"] = sk.label_ranking_average_precision_score(truth, wide, **weights)
        expected["ranking_loss"] = sk.label_ranking_loss(truth, scores, **weights)
        expected["coverage_error"] = sk.coverage_error(truth, scores, **weights)
    assert_values(fm.evaluate(truth, scores, list(expected), **weights), expected)


@given(randoms, st.sampled_from([2, 7, 1024]), st.booleans(), st.booleans())
def test_bounds_hold_the_exact_value(random, bins, from_logits, weighted):
    truth = random.random((90, 3)) < 0.3
    scores = np.where(
        random.random(truth.shape) < 0.5,
        tied_scores(random, truth.shape),
        random.random(truth.shape),
    )
    weights = some_weights(random, 90) if weighted else None
    names, options = [*NAMES, "roc_auc_weighted"], {"bins": bins, "from_logits": from_logits}
    evaluator = fm.Evaluator(names, **options)
    for rows in np.split(np.arange(90), 3):
        evaluator = pickle.loads(pickle.dumps(evaluator))
        evaluator.update(truth[rows], scores[rows], None if weights is None else weights[rows])
    report = evaluator.result()
    assert_values(report, fm.evaluate(truth, scores, names, sample_weight=weights, **options))
    for name, exact in expect(names, truth, scores, sample_weight=weights).items():
        low, high = report.bounds[name]
        assert low <= min(exact, report[name]) <= max(exact, report[name]) <= high


def test_bins_keep_memory_fixed():
    evaluator, batch = fm.Evaluator(["roc_auc"], bins=64), np.eye(100)
    tracemalloc.start()
    for _ in range(500):
        evaluator.update(batch, batch)
        held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100 * batch.nbytes
    assert evaluator.result()["roc_auc"] == 1


def test_an_exact_evaluator_copies_the_scores():
    evaluator, truth, scores = fm.Evaluator(["roc_auc"]), np.uint8([0, 1]), np.float32([0, 1])
    evaluator.update(truth, scores)
    truth[:], scores[:] = 0, 0
    assert evaluator.result() == {"roc_auc": 1}


@pytest.mark.parametrize("options", [{}, {"bins": 64}, {"sample_weight": np.ones(60_000)}])
def test_memory_follows_the_positives(options):
    truth, scores = np.eye(60_000, 1000, dtype=np.uint8), np.eye(60_000, 1000, dtype=np.float32)
    fm.evaluate(truth, scores, NAMES, **options)
    tracemalloc.start()
    fm.evaluate(truth, scores, NAMES, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes / 4


@given(randoms, st.booleans())
def test_curves(random, weighted):
    truth = random.random((30, 3)) < 0.4
    truth[:2], scores = [[0], [1]], tied_scores(random, truth.shape).clip(max=9)
    options = {"sample_weight": 0.1 + random.random(30) if weighted else None}
    report = fm.evaluate(truth, scores, NAMES[:2], **options)
    for label, curve in enumerate(fm.curves(truth, scores, label_names=list("abc"), **options)):
        assert (curve.label, curve.tpr[0], curve.fpr[0], curve.fpr[-1]) == ("abc"[label], 0, 0, 1)
        area, steps = (
            np.trapezoid(curve.tpr, curve.fpr),
            np.diff(curve.recall) @ curve.precision[1:],
        )
        assert [area, steps] == pytest.approx([report.per_label[n][label] for n in NAMES[:2]])
        for threshold, tpr, fpr in zip(curve.thresholds, curve.tpr, curve.fpr, strict=True):
            counts = fm.confusion(truth[:, label], scores[:, label], threshold=threshold, **options)
            assert [counts.recall(), 1 - counts.specificity()] == pytest.approx([tpr, fpr])
