"""Groups, strata and DeLong's method."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import norm

import fastmetrics as fm
from tests import naive_scores
from tests.problems import FORMS, in_form, problems
from tests.support import randoms, small_blocks

Z = norm.ppf(0.975)


def placements(true, scores):
    wins = (scores[true][:, None] > scores[~true]) + (scores[true][:, None] == scores[~true]) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


@given(randoms, st.sampled_from([1, 3, 9]), st.sampled_from([1, 30]))
def test_delongs_interval_and_test_are_the_textbooks(random, digits, power):
    true = np.arange(700) % random.integers(2, 30) == 0
    a = random.normal(true)
    b = a + random.normal(0.2 * true)
    a, b = (np.exp(scores.round(digits)) ** power for scores in (a, b))
    a[:3] = np.inf, -np.inf, np.inf
    by_class = list(zip(placements(true, a), placements(true, b), strict=True))
    covariance = sum(np.cov(*pair) / len(pair[0]) for pair in by_class)
    auc_a, auc_b = (values.mean() for values in by_class[0])
    deviation = np.sqrt(covariance.trace() - 2 * covariance[0, 1])
    gap = auc_b - auc_a
    with small_blocks():
        interval = fm.bootstrap(true, a, ["roc_auc"], method="delong")["roc_auc"]
        result = fm.compare(true, a, b, method="delong", sample_weight=np.full(700, 3.0))["roc_auc"]
    np.testing.assert_allclose(
        interval, np.minimum(1, auc_a + Z * np.sqrt(covariance[0, 0]) * np.array([0, -1, 1]))
    )
    expected = (
        auc_a,
        auc_b,
        gap,
        gap - Z * deviation,
        gap + Z * deviation,
        2 * norm.sf(abs(gap) / deviation),
    )
    np.testing.assert_allclose(result, expected, 1e-7, 1e-12)
    assert fm.compare(true, a, a, method="delong")["roc_auc"][2:] == (0, 0, 0, 1)


@given(problems(), st.sampled_from(FORMS), randoms, st.sampled_from(["roc_auc", "roc_auc_micro"]))
def test_a_groups_error_is_the_derivative_by_its_weight(problem, form, random, name):
    truth, scores, weights, options = problem
    truth, scores = in_form(truth, scores, form, random)
    groups, weights = (
        np.arange(truth.shape[0]) % 2,
        np.ones(truth.shape[0]) if weights is None else weights,
    )

    def auc(step, only=1):
        moved = weights * (1 + step * groups) * only
        return naive_scores.metric(
            name, truth, scores, options["task"] == "multiclass", sample_weight=moved, **options
        )

    # The two groups' errors are opposite.
    reach = Z * 2 * abs(auc(1e-4) - auc(-1e-4)) / 2e-4
    given = None if (weights == 1).all() else weights
    found = fm.bootstrap(
        truth, scores, name, method="delong", groups=groups, sample_weight=given, **options
    )
    if np.isnan(found[name].low):  # Only one group may hold a class, and then there is no interval.
        alone = [
            auc(0, kept) if weights[kept].any() else np.nan for kept in (groups < 1, groups > 0)
        ]
        assert np.isnan(alone).any()
        np.testing.assert_allclose(found[name].value, auc(0))
        return
    np.testing.assert_allclose(
        found[name], np.clip(auc(0) + reach * np.array([0, -1, 1]), 0, 1), atol=1e-6
    )


def test_intervals_cover_95_percent_when_rows_come_in_groups():
    """100 patients with 12 rows each, whose rows share their truth and most of their noise."""
    random, patients, runs = np.random.default_rng(0), np.arange(1200) // 12, 400
    true_auc, covered = (
        norm.cdf(1 / np.sqrt(2)),
        dict.fromkeys(["rows", "groups", "strata", "delong"], 0),
    )
    for run in range(runs):
        truth = (random.random(100) < 0.4)[patients]
        scores = truth + 0.8 * random.normal(size=100)[patients] + 0.6 * random.normal(size=1200)
        for way, options in {
            "rows": {"method": "delong"},
            "groups": {"groups": patients},
            "strata": {"groups": patients, "stratify": truth},
            "delong": {"groups": patients, "method": "delong"},
        }.items():
            _, low, high = fm.bootstrap(
                truth, scores, "roc_auc", resamples=256, seed=run, **options
            )["roc_auc"]
            covered[way] += (low <= true_auc <= high) / runs
    print(covered)
    assert covered.pop("rows") < 0.65
    assert all(0.91 < share < 0.98 for share in covered.values()), covered


def test_whole_groups_are_drawn_and_strata_keep_their_sizes():
    truth, guesses = np.arange(60) % 3 == 0, np.arange(60) < 20
    groups, true = (
        ["a"] * 20 + ["b"] * 20 + ["c"] * 20,
        fm.count_metric(lambda tp, fp, fn, tn: tp + fn),
    )
    metrics = {"true": true, "chosen": fm.count_metric(lambda tp, fp, fn, tn: tp + fp)}
    by_group = fm.bootstrap(truth, guesses, metrics, groups=groups, seed=0)["chosen"]
    shares = np.bincount(by_group.samples.astype(int))[::20] / 1000
    np.testing.assert_allclose(shares, np.array([8, 12, 6, 1]) / 27, atol=0.04)
    assert {*by_group.samples} == {0, 20, 40, 60}
    by_stratum = fm.bootstrap(truth, guesses, metrics, stratify=truth, seed=0)
    assert {*by_stratum["true"].samples} == {20}
    assert by_stratum["chosen"].samples.mean() == pytest.approx(20, abs=0.5)
    result = fm.compare(truth, ~guesses & guesses, guesses, metrics, groups=groups, seed=0)[
        "chosen"
    ]
    np.testing.assert_array_equal(result.samples, by_group.samples)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).samples, result.samples)


def test_groups_of_images_and_of_dask_frames():
    random = np.random.default_rng(0)
    masks, logits = random.integers(0, 3, (6, 4)), random.normal(size=(6, 3, 4))
    rows = masks.ravel(), logits.transpose(0, 2, 1).reshape(-1, 3)
    expected = fm.bootstrap(*rows, "iou", groups=np.arange(24) // 4, seed=0)
    assert fm.bootstrap(masks, logits, "iou", label_axis=1, groups=range(6), seed=0) == expected
    frame = pd.DataFrame(rows[1]).assign(true=rows[0], image=[f"n{row // 4}" for row in range(24)])
    lazy = dd.from_pandas(frame, 3)
    assert fm.bootstrap(lazy.true, lazy[[0, 1, 2]], "iou", groups=lazy.image, seed=0) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "f1", "method": "delong"}, "is for roc_auc.*not for f1"),
        ({"method": "delong", "bins": 8}, "bins"),
        ({"method": "delong", "stratify": [0, 1, 0, 1]}, "takes no stratify"),
        ({"method": "bca"}, "method must be one of"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"stratify": [1, None, 1, 2]}, "stratify has no value at row 1"),
        ({"groups": [7] * 4}, "needs several groups"),
        ({"stratify": [0.1, 0.2, 0.3, 0.4]}, "into bands"),
        ({"groups": [0, 0, 1, 1], "stratify": [0, 1, 0, 1]}, "Rows 0 and 1 are in one group"),
        ({"groups": [0, 0, 1, 1], "resamples": [[0, 1]]}, "row indices cannot go with"),
    ],
)
def test_what_cannot_be_done_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fm.bootstrap([0, 1, 0, 1], [0.1, 0.9, 0.4, 0.3], **options)


@pytest.mark.parametrize("truth", [[0, 0, 0], [1, 1, 1]])
def test_one_class_has_no_interval(truth):
    found = fm.bootstrap(truth, [0.1, 0.2, 0.3], ["roc_auc"], method="delong")["roc_auc"]
    assert np.isnan(found).all()


def obuchowski_covariance(true, a, b, groups):
    """The covariance of two AUCs, from the three sums of products in Obuchowski (1997)."""

    def residuals(scores):
        return [
            np.bincount(groups[rows], shares - shares.mean(), groups.max() + 1) / len(shares)
            for rows, shares in zip([true, ~true], placements(true, scores), strict=True)
        ]

    def factor(keys):
        return len(set(keys)) / (len(set(keys)) - 1)

    (true_a, false_a), (true_b, false_b) = residuals(a), residuals(b)
    return (
        factor(groups[true]) * true_a @ true_b
        + factor(groups[~true]) * false_a @ false_b
        + factor(groups) * (true_a @ false_b + false_a @ true_b)
    )


@pytest.mark.parametrize("name", ["roc_auc", "roc_auc_micro"])
@pytest.mark.parametrize("form", ["vector", "weights", "nan", "twice", "sparse"])
def test_groups_that_lack_a_class_get_obuchowskis_factors(form, name):
    random = np.random.default_rng(1)
    groups = random.integers(0, 14, 120)
    true = (groups < 2) | ((groups < 6) & (random.random(120) < 0.5))
    a = np.maximum(0, random.normal(0.6 * true + random.normal(0, 0.5, 14)[groups])).round(1)
    b = np.maximum(0, a + random.normal(0.2 * true)).round(1)
    sides, options, kept = [true, a, b], {}, np.ones(120, bool)
    if form in ("weights", "nan"):
        kept = (groups != 13) & ~((groups == 5) & true)
    if form == "weights":
        options = {"sample_weight": 2.0 * kept}
    elif form == "nan":
        sides[0], options = np.where(kept, true, np.nan), {"nan_policy": "omit"}
    elif form != "vector":  # A label that is there twice tells no more than once.
        sides = [np.column_stack([side, side]) for side in sides]
        sides = [csr_array(side) for side in sides] if form == "sparse" else sides

    def covariance(first, second):
        return obuchowski_covariance(true[kept], first[kept], second[kept], groups[kept])

    with small_blocks():
        one = fm.bootstrap(*sides[:2], name, method="delong", groups=groups, **options)[name]
        two = fm.compare(*sides, name, method="delong", groups=groups, **options)[name]
    assert one.value - one.low == pytest.approx(Z * np.sqrt(covariance(a, a)))
    variance = covariance(a, a) + covariance(b, b) - 2 * covariance(a, b)
    assert two.high - two.difference == pytest.approx(Z * np.sqrt(variance))


def test_groups_of_one_row_are_no_groups():
    random = np.random.default_rng(0)
    true = np.arange(50) < 6
    scores = random.normal(true)
    alone = fm.bootstrap(true, scores, "roc_auc", method="delong")["roc_auc"]
    grouped = fm.bootstrap(true, scores, "roc_auc", method="delong", groups=range(50))["roc_auc"]
    np.testing.assert_allclose(grouped, alone)


@pytest.mark.parametrize(("positives", "groups"), [(1, None), (2, [0, 0, 1, 1, 2, 2])])
@pytest.mark.parametrize("others", [0, 2])
def test_one_row_or_group_of_a_class_has_no_interval(positives, groups, others):
    truth = np.zeros((6, 1 + others), int)
    truth[:positives, 0] = 1
    scores = np.tile([[0.5], [0.7], [0.6], [0.1], [0.2], [0.3]], 1 + others)
    found = fm.bootstrap(truth, scores, "roc_auc", method="delong", groups=groups)["roc_auc"]
    assert found.value > 0.5
    assert np.isnan([found.low, found.high]).all()
