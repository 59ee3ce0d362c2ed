"""The top of each row."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests import naive, naive_scores
from tests.support import (
    always_renumbering,
    around,
    assert_counts,
    assert_values,
    randoms,
    small_blocks,
    some_weights,
    tied_scores,
)

FAMILIES = ["precision", "recall", "ndcg", "hit", "coverage", "psp", "psndcg"]


@given(randoms, around(3, 64, 128, 300), around(2, 5, 64, 400), st.data())
def test_against_sorting(random, labels, k, data):
    multiclass, shape = data.draw(st.booleans()), (23, labels)
    truth = random.integers(0, labels, 23) if multiclass else np.int8(random.random(shape) < 0.2)
    scores = data.draw(
        st.sampled_from(
            [tied_scores(random, shape), random.normal(size=shape), np.sort(random.random(shape))]
        )
    ).copy()
    options = {"sample_weight": 1e-9 + some_weights(random, 23) if k % 2 else None}
    if data.draw(st.booleans()):
        options |= {"ignore_index": -1, "nan_policy": "omit"}
        truth[1:][random.random(truth[1:].shape) < 0.1], scores[3, 1] = -1, np.nan
    if data.draw(st.booleans()):
        scores = scipy.sparse.csr_array(np.where(random.random(shape) < random.random(), scores, 0))
    sides = (truth if multiclass or k % 3 else scipy.sparse.csr_array(truth)), scores
    names = [f"{family}@{depth}" for family in FAMILIES for depth in {1, k}]
    weights = {"inverse_propensity": 1 + random.random(labels)}
    expected = {n: naive_scores.metric(n, *sides, multiclass, **options, **weights) for n in names}

    true, values, kept, stored, row_weights = naive_scores.cells(*sides, multiclass, **options)
    predicted = np.zeros_like(true)
    for row, top in enumerate(naive_scores.top_labels(values, stored, k)):
        predicted[row, top] = True
    counts = naive.tally(true, predicted, kept, row_weights if k % 2 else row_weights.astype(int))

    with data.draw(st.sampled_from([small_blocks, always_renumbering]))(data.draw(st.booleans())):
        assert_values(fm.evaluate(*sides, names, **options, **weights), expected)
        assert_counts(fm.confusion(*sides, top_k=k, **options), counts)


def test_top_k_accuracy_and_row_averages():
    scores = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]
    assert fm.evaluate([1, 2], scores, ["accuracy"], top_k=2) == {"accuracy": 0.5}
    assert fm.evaluate(np.eye(2, 3), scores, ["f1_samples"], top_k=2) == {"f1_samples": 2 / 3}


def test_the_pair_from_torch():
    torch = pytest.importorskip("torch")
    logits = torch.randn((50, 40), generator=torch.manual_seed(0), requires_grad=True)
    truth, top, names = logits.T.reshape(50, 40) > 1, logits.topk(5), ["precision@3", "ndcg@5"]
    scores = fm.sparse_scores(top.indices, top.values, 40)
    assert_values(fm.evaluate(truth, scores, names), fm.evaluate(truth, logits, names))
    with pytest.raises(ValueError, match="sparse_scores"):
        fm.evaluate(truth, top, names)


@pytest.mark.parametrize(
    ("indices", "message"),
    [([[0.5, 1]], "scores first"), ([[1, 1]], "twice"), ([[0, 3]], "index 3"), ([0], "one shape")],
)
def test_bad_pairs(indices, message):
    with pytest.raises(ValueError, match=message):
        fm.sparse_scores(indices, [[0.9, 0.1]], 3)
