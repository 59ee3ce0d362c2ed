"""Probability metrics."""

import numpy as np
import pytest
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
