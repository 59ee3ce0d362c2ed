"""The fast ranking and the search, each forced, on scores that are spread in awkward ways."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._families.ranking.exact import BucketRanker, SearchRanker
from tests.support import around, assert_values, randoms, small_blocks, tied_scores

SPREADS = {
    "normal": lambda x, random: x,
    "near 0": lambda x, random: np.exp(12 * x - 60),
    "near 1": lambda x, random: 1 - np.exp(-3 * x - 12),
    "tied": lambda x, random: x.round(1),
    "half tied": lambda x, random: np.where(random.random(x.shape) < 0.5, x.round(), x),
    "few": lambda x, random: x.round() // 2,
    "two clumps": lambda x, random: np.sign(x) + x * 1e-6,
    "huge": lambda x, random: x * 4e37,
    "subnormal": lambda x, random: x * 1e-42,
    "outliers": lambda x, random: np.where(random.random(x.shape) < 0.01, x * 1e30, x),
    "infinite": lambda x, random: np.where(
        random.random(x.shape) < 0.2, tied_scores(random, x.shape), x
    ),
}


def by_pairs(truth, scores):
    """AUC and average precision of one series, from every pair of a positive and a cell."""
    true, kept = truth & (scores == scores), scores == scores
    reaching, tied = scores[kept] >= scores[true, None], scores[kept] == scores[true, None]
    if not true.any():
        return np.nan, np.nan
    wrong = (reaching - tied / 2)[:, ~true[kept]]
    return 1 - wrong.mean() if wrong.size else np.nan, (
        reaching[:, true[kept]].sum(1) / reaching.sum(1)
    ).mean()


def problem(random, shape, spread, dtype):
    truth = random.random(shape) < random.choice([0.01, 0.1, 0.6])
    truth[0], truth[1] = True, False
    return truth, SPREADS[spread](random.normal(size=shape) + truth, random).astype(dtype)


def searching(enabled):
    def new_ranker(pivots, most_cells, most_threads, is_weighted):
        if enabled:
            return SearchRanker(pivots, most_threads)
        return BucketRanker(pivots, most_cells, most_threads)

    return mock.patch("fastmetrics._families.ranking.statistic.new_ranker", new_ranker)


dtypes = st.sampled_from([np.float32, np.float64])


@pytest.mark.parametrize("searches", [False, True])
@given(
    randoms,
    around(64, 512, 1500),
    st.sampled_from([1, 3, 17, 35]),
    st.sampled_from(list(SPREADS)),
    dtypes,
    st.data(),
)
def test_each_label(searches, random, rows, labels, spread, dtype, data):
    truth, scores = problem(random, (rows, labels), spread, dtype)
    options = data.draw(st.sampled_from([{}, {}, {"nan_policy": "omit"}]))
    scores[2:][random.random((rows - 2, labels)) < 0.05 * bool(options)] = np.nan
    given = np.asarray(scores, order=data.draw(st.sampled_from("CCF")))
    with small_blocks(data.draw(st.booleans())), searching(searches):
        report = fm.evaluate(truth, given, ["roc_auc", "average_precision"], **options)
    checked = random.permutation(labels)[:4]
    expected = [by_pairs(truth[:, label], scores[:, label]) for label in checked]
    found = np.array([report.per_label[name][checked] for name in report]).T
    np.testing.assert_allclose(found, expected, 1e-12, 1e-12)


@given(randoms, around(32, 64, 900), st.sampled_from(list(SPREADS)), dtypes)
def test_each_row(random, labels, spread, dtype):
    truth, scores = (side.T.copy() for side in problem(random, (labels, 5), spread, dtype))
    names = ["roc_auc_samples", "average_precision_samples"]
    expected = np.mean([*map(by_pairs, truth, scores)], axis=0)
    assert_values(fm.evaluate(truth, scores, names), dict(zip(names, expected, strict=True)))


@pytest.mark.parametrize("name", ["roc_auc", "lrap", "roc_auc_micro"])
@pytest.mark.parametrize("options", [{}, {"bins": 2}])
@pytest.mark.parametrize("side", ["y_true", "y_score"])
def test_bad_cells_are_still_refused(name, options, side):
    truth, scores = np.zeros((70, 300), np.uint8), np.zeros((70, 300), np.float32)
    truth[3] = 1  # too many for comparing each with the others
    truth[69, 299], scores[69, 299] = (2, 0) if side == "y_true" else (0, np.nan)
    with pytest.raises(ValueError, match=f"{side} has .* at row 69, column 299"):
        fm.evaluate(truth, scores, [name], **options)
