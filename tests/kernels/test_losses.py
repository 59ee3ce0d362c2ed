"""Probability metrics."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import fastmetrics as fm
from tests import naive_scores
from tests.support import FLOATS, around, assert_values, randoms, small_blocks, tied_scores


@given(randoms, around(2, 8, 70, 1100), around(2, 32, 512), st.sampled_from(FLOATS), st.data())
def test_products_and_sums(random, rows, labels, dtype, data):
    truth = random.random((rows if labels < 99 else 1 + rows % 100, labels)) < 0.4
    truth = np.vstack([truth, ~truth])
    choices = [tied_scores(random, truth.shape).clip(0, 1), random.random(truth.shape), ~truth]
    scores = choices[data.draw(st.integers(0, 2))].astype(dtype)
    names = data.draw(st.sampled_from([["log_loss", "pac_metric"], ["log_loss", "brier", "ece"]]))
    expected = {name: naive_scores.metric(name, truth, scores, False) for name in names}
    with small_blocks(data.draw(st.booleans())):
        assert_values(fm.evaluate(truth, scores, names), expected)


def test_scikit_learn_agrees():
    random = np.random.default_rng(0)
    truth, chances = random.integers(0, 4, 200), random.dirichlet(np.ones(4), 200)
    for sides in (truth, chances), (truth == 0, chances[:, 0]):
        expected = {"log_loss": sk.log_loss(*sides), "brier": sk.brier_score_loss(*sides)}
        assert_values(fm.evaluate(*sides, list(expected)), expected)


@pytest.mark.parametrize("name", ["log_loss", "brier", "ece"])
@pytest.mark.parametrize("truth", [np.zeros((400, 9), np.uint8), np.zeros(400, int)])
@pytest.mark.parametrize("row", [7, 399])
def test_scores_must_be_probabilities(name, truth, row):
    scores = np.full((400, 9), 0.1, np.float32)
    scores[row, 3] = 1.5
    with pytest.raises(ValueError, match=f"y_score has 1.5 at row {row}, column 3.*from_logits"):
        fm.evaluate(truth, scores, [name])


@pytest.mark.parametrize("true_class", [0, 1])
def test_a_row_without_scores_is_wrong_in_calibration(true_class):
    # Its softmax is even, so it has the confidence 1/4, and the other row is sure and right.
    logits = scipy.sparse.csr_array(([3.0], [2], [0, 0, 1]), shape=(2, 4))
    assert_values(fm.evaluate([true_class, 2], logits, ["ece"], from_logits=True), {"ece": 1 / 8})
    # With probabilities, its confidence is 0, which is just right for a miss.
    assert_values(fm.evaluate([true_class, 2], logits / 3, ["ece"]), {"ece": 0})


def test_a_row_whose_labels_are_all_excluded_adds_no_loss():
    names = ["log_loss", "brier", "ece", "pac_metric"]
    sides = [["a"], ["b"], ["b"]], [["a", "b"], ["b"], ["a"]]
    exclude = fm.label_lists([[], [], ["a", "b"]])
    found = fm.evaluate(*map(fm.label_lists, sides), names, exclude=exclude)
    assert_values(found, fm.evaluate(*(fm.label_lists(side[:2]) for side in sides), names))
    rows = fm.evaluate_rows(*map(fm.label_lists, sides), ["log_loss", "brier"], exclude=exclude)
    np.testing.assert_equal(rows["brier"], [0.5, 0, np.nan])
    assert np.isnan(rows["log_loss"][2])


@pytest.mark.parametrize(("truth", "ece"), [(fm.label_lists([["a"], ["a"]]), 0.5), (["a", "a"], 0)])
def test_lists_of_a_single_label(truth, ece):
    expected = {"log_loss": -np.log(1e-15) / 2, "brier": 0.5, "ece": ece}
    assert_values(fm.evaluate(truth, fm.label_lists([["a"], []]), list(expected)), expected)
