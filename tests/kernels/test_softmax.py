import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmetrics._families.ranking.kernels.scores import LANES, log_odds
from tests import naive_scores
from tests.support import around, randoms, tied_scores


def odds_of(logits, parts=1):
    rows, classes = logits.shape
    odds, workspace = np.empty(logits.size), np.empty((parts, classes + 2 * LANES))
    log_odds(parts, logits.ravel(), np.arange(rows + 1) * classes, classes, odds, workspace)
    return odds.reshape(logits.shape)


@given(randoms, around(3, 8, 17), st.sampled_from([np.float32, np.float64]), st.integers(-2, 3))
def test_log_odds_equal_the_reference(random, classes, dtype, exponent):
    smooth = random.normal(0, 10.0**exponent, (6, classes))
    logits = np.where(
        random.random(smooth.shape) < random.random() ** 4,
        tied_scores(random, smooth.shape),
        smooth,
    )
    logits = logits.astype(dtype)
    right = naive_scores.log_odds(logits.astype(np.float64))
    np.testing.assert_allclose(odds_of(logits), right, 1e-14, 1e-14)


@given(randoms, around(3, 8, 300))
def test_rows_that_differ_by_order_or_a_constant_tie(random, classes):
    row, order = random.integers(-9000, 9000, classes) / 1024, random.permutation(classes)
    first, second = odds_of(np.array([row, row[order] + 7]))
    assert first[order].tolist() == second.tolist()
