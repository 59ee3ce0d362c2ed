"""`evaluate_by` against separate calls."""

import re

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests import naive
from tests.problems import FORMS, in_form, names_for, problems
from tests.support import around, assert_values, randoms, small_blocks, tied_scores

pytestmark = pytest.mark.filterwarnings("ignore:auc_metric is NaN")


@given(problems(), st.sampled_from(FORMS), st.booleans(), randoms)
def test_every_metric_equals_separate_calls(problem, form, counts_only, random):
    truth, scores, weights, options = problem
    truth, scores = in_form(truth, scores, form, random)
    names = None if counts_only else names_for(options["task"])
    groups = random.choice([7, -2, 30], truth.shape[0])
    found = fm.evaluate_by(groups, truth, scores, names, sample_weight=weights, **options)
    assert list(found) == sorted(set(groups))
    for key, report in found.items():
        rows = np.flatnonzero(groups == key)
        taken = None if weights is None else weights[rows]
        expected = fm.evaluate(truth[rows], scores[rows], names, sample_weight=taken, **options)
        assert_values(report, expected)
        assert own(report.notes) == own(expected.notes)


def own(notes):
    """Return the notes on a slice's own rows. It shares the doubts of input with all the rows."""
    return [note for note in notes if re.search("undefined|left out|leave out \\d", note)]


@given(around(255, 1300), around(1, 8, 64, 130), st.integers(1, 5), st.booleans(), randoms)
def test_the_kernel_equals_the_reference(rows, labels, count, small, random):
    truth = random.choice(np.int8([0, 1, -1]), (rows, labels), p=[0.9, 0.09, 0.01])
    scores, groups = tied_scores(random, truth.shape) - 2, random.integers(0, count, rows)
    options = {"task": "multilabel", "ignore_index": -1, "threshold": random.random(labels)}
    with small_blocks(small):
        found = fm.evaluate_by(groups, truth, scores, ["accuracy", "mcc"], **options)
    assert list(found) == sorted(set(groups))
    for key, report in found.items():
        own = truth[groups == key], scores[groups == key]
        assert_values(
            report, {name: naive.metric(name, *own, **options) for name in ("accuracy", "mcc")}
        )


@pytest.mark.parametrize("options", [{}, {"bins": 8}, {"top_k": 2}])
@pytest.mark.parametrize("wrap", [np.asarray, np.ma.masked_invalid, da.from_array])
def test_groups_that_span_blocks(wrap, options):
    random = np.random.default_rng(0)
    scores, groups = random.random((2000, 6)), random.integers(0, 3, 2000)
    truth, names = random.random(scores.shape) < scores, ["f1", "roc_auc"]
    if wrap is np.ma.masked_invalid:
        scores[scores < 0.05] = np.nan
    scores = wrap(scores)
    with small_blocks():
        found = fm.evaluate_by(groups, truth, scores, names, **options)
    assert list(found) == [0, 1, 2]
    for key, report in found.items():
        rows = groups == key
        assert_values(report, fm.evaluate(truth[rows], scores[rows], names, **options))


CONTAINERS = [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array, pd.DataFrame]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("keys", [["b", "é"], [-1, 10**12], [0, 2], [0.5, 2.0], [False, True]])
def test_groups_in_any_container(container, keys):
    found = fm.evaluate_by(container([keys[1], keys[0], keys[1]]), [1, 1, 1], [1, 0, 0], "recall")
    assert [(type(key), key) for key in found] == [(type(key), key) for key in keys]
    assert [report["recall"] for report in found.values()] == [0, 0.5]


@pytest.mark.parametrize(
    ("groups", "keys"),
    [(["1", 1, "1"], [1, "1"]), (torch.tensor([3, 1, 3]), [1, 3]), ([*torch.ones(3)], [1])],
)
def test_other_groups(groups, keys):
    assert list(fm.evaluate_by(groups, [1, 1, 1], [1, 0, 0])) == keys


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        (["a", "b"], "one number or string for each of the 3 rows"),
        ("abc", "one number or string for each"),
        (["a", None, "b"], "no value at row 1"),
        (["a", np.nan, "b"], "no value at row 1"),
        (np.array([1, np.nan, np.nan]), "no value at row 1"),
        (pd.Series(["a", None, "b"], dtype="string"), "no value at row 1"),
        (np.ma.masked_equal([1, 2, 1], 2), "no value at row 1"),
        (pd.Series([1, 2, 3], [2, 1, 0]), "same keys in another order"),
    ],
)
def test_bad_groups(groups, words):
    with pytest.raises(ValueError, match=words):
        fm.evaluate_by(groups, pd.Series([1, 1, 1]), [1, 0, 0])


@pytest.mark.parametrize(("value", "metric"), [(np.nan, "f1"), (np.nan, "lrap"), (7, "brier")])
def test_an_error_names_the_callers_row(value, metric):
    scores = np.zeros((6, 2))
    scores[[3, 4], 1] = value
    with pytest.raises(ValueError, match="at row 3, column 1"):
        fm.evaluate_by(np.arange(6) % 2, np.ones((6, 2)), scores, metric)


def test_too_many_groups_are_refused():
    wide = scipy.sparse.csr_array((2000, 10**6))
    with pytest.raises(ValueError, match="2,000 groups of 1,000,000 labels is above the limit"):
        fm.evaluate_by(np.arange(2000), wide, wide)


def test_ecg_by_sex(data):
    truth, scores = pd.read_csv(data / "ecg/gold_standard.csv"), np.load(data / "ecg/model_1.npy")
    sex, names = pd.read_csv(data / "ecg/attributes.csv")["sex"], ["f1", "roc_auc"]
    found = fm.evaluate_by(sex, truth, scores, names)
    assert list(found) == ["F", "M"]
    for key, report in found.items():
        assert_values(report, fm.evaluate(truth[sex == key], scores[sex == key], names))


@pytest.mark.parametrize("small_group", [0, 10**6])
def test_rankings_of_groups_by_either_route(small_group, monkeypatch):
    monkeypatch.setattr("fastmetrics._families.ranking.statistic.SMALL_GROUP", small_group)
    random = np.random.default_rng(0)
    truth, scores = random.random((1500, 3)) < 0.4, tied_scores(random, (1500, 3))
    groups, names = (
        random.choice(3, 1500, p=[0.9, 0.09, 0.01]),
        ["roc_auc", "average_precision_micro"],
    )
    found = fm.evaluate_by(groups, truth, scores, names)
    for group in range(3):
        alone = fm.evaluate(truth[groups == group], scores[groups == group], names)
        assert_values(found[group], alone)
        curves = [
            report.plot(panels="roc").axes[0].lines[-1].get_xydata()
            for report in (found[group], alone)
        ]
        np.testing.assert_allclose(*curves)
