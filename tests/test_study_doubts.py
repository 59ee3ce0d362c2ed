"""Intervals, comparisons, curves and tuning doubt what `evaluate` does, and their own results."""

import math
import warnings

import numpy as np
import pytest

import fastmetrics as fm

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(300) < 0.5
GOOD = 0.3 * TRUTH + 0.7 * RANDOM.random(300)
OTHER = 0.3 * TRUTH + 0.7 * RANDOM.random(300)
METHODS = ["percentile", "delong"]


def doubts(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments, **options)
    assert all(each.category is fm.ReadingWarning for each in caught)
    return [str(each.message) for each in caught]


def streamed(method):
    def call(truth, scores):
        evaluator = fm.Evaluator(["roc_auc", "f1"])
        evaluator.update(truth, scores)
        getattr(evaluator, method)()
        evaluator.result()

    return call


CALLS = {
    "bootstrap": lambda y, s: fm.bootstrap(y, s, ["f1", "roc_auc"], resamples=50, seed=0),
    "delong": lambda y, s: fm.bootstrap(y, s, ["roc_auc", "roc_auc_micro"], method="delong"),
    "curves": fm.curves,
    "tuning": fm.tune_thresholds,
    "common": lambda y, s: fm.tune_thresholds(y, s, per_label=False),
    "strict": lambda y, s: fm.tune_thresholds(y, s, strict=True),
    "matrix": fm.confusion_matrix,
    "streamed curves": streamed("curves"),
    "streamed matrix": streamed("confusion_matrix"),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_doubts_are_those_of_evaluate(name):
    (expected,) = doubts(fm.evaluate, TRUTH, 1 - GOOD, "roc_auc")
    assert doubts(CALLS[name], TRUTH, 1 - GOOD) == [expected]
    assert doubts(CALLS[name], TRUTH, GOOD) == []


@pytest.mark.parametrize("name", ["bootstrap", "delong", "curves", "tuning", "common"])
def test_a_doubt_that_only_the_ranking_shows(name):
    truth = np.arange(20_000) % 400 == 1  # A sample of the rows misses these.
    scores = np.random.default_rng(0).random(20_000) * np.where(truth, 0.3, 1)
    (expected,) = doubts(fm.evaluate, truth, scores, "roc_auc")
    assert doubts(CALLS[name], truth, scores).count(expected) == 1


def test_a_stray_class_in_a_bootstrap():
    truth = np.arange(300) % 3
    found = np.where(np.arange(300) % 4, truth, 3)
    (doubt,) = doubts(fm.bootstrap, truth, found, "f1", task="multiclass", seed=0)
    assert "never true" in doubt


@pytest.mark.parametrize("method", METHODS)
def test_a_comparison_names_the_doubted_model(method):
    (one,) = doubts(fm.compare, TRUTH, GOOD, 1 - OTHER, "roc_auc", method=method)
    (both,) = doubts(fm.compare, TRUTH, 1 - GOOD, 1 - OTHER, "roc_auc", method=method)
    assert one == f"For score_b: {both}"
    assert doubts(fm.compare, TRUTH, GOOD, OTHER, "roc_auc", method=method) == []


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scores", [TRUTH, np.full(300, 0.3)])
def test_an_interval_without_width(method, scores):
    metrics = ["roc_auc", "roc_auc_micro"]
    (doubt,) = doubts(fm.bootstrap, TRUTH, scores, metrics, method=method)
    assert doubt.startswith("The interval of roc_auc, roc_auc_micro has no width.")
    with pytest.warns(fm.ReadingWarning):
        (note,) = fm.bootstrap(TRUTH, scores, metrics, method=method)["roc_auc"].notes
    assert note.startswith("The interval of roc_auc has no width.")


@pytest.mark.parametrize("method", METHODS)
def test_a_difference_without_width(method):
    (doubt,) = doubts(fm.compare, TRUTH, GOOD, GOOD**2, "roc_auc", method=method)
    assert "identical" in doubt
    assert doubts(fm.compare, TRUTH, GOOD, TRUTH, "roc_auc", method=method) == []


def test_a_single_resample_is_not_doubted():
    assert doubts(fm.bootstrap, TRUTH, GOOD, "f1", resamples=[np.arange(300)]) == []


def test_an_infinite_loss_is_not_doubted_for_its_width():
    assert not fm.Interval(math.inf, math.inf, math.inf)._lacks_width()
    assert not fm.Interval(0.5, 0.2, math.inf)._lacks_width()


@pytest.mark.parametrize("zero_division", [0.0, 1.0, math.nan])
@pytest.mark.parametrize(
    "metric", ["precision_weighted", "recall_micro", "coverage@1", "psp@1", "roc_auc"]
)
def test_resamples_without_a_value_are_counted(metric, zero_division):
    truth = [[1, 0], [0, 1], [0, 0], [0, 0]]
    scores = [[0.9, 0.6], [0.8, 0.7], [0.6, 0.7], [0.7, 0.6]]
    options = {"inverse_propensity": [1, 2]} if metric == "psp@1" else {}
    drawn = [[0, 1, 2, 3], [0, 1, 1, 1], [2, 3, 2, 3]]
    found = fm.bootstrap(
        truth, scores, metric, resamples=drawn, zero_division=zero_division, **options
    )[metric]
    assert found.undefined == 1
    assert found.notes[-1] == f"{metric}: a label became undefined in 1 of the resamples."


@pytest.mark.parametrize("metric", ["f1_samples", "ndcg@1"])
def test_resamples_of_only_weightless_rows_are_counted(metric):
    truth = [[1, 0], [0, 1], [0, 1]]
    scores = [[0.9, 0.1], [0.8, 0.2], [0.1, 0.7]]
    options = {"resamples": [[0, 1, 2], [1, 1, 2], [2, 2, 2]], "sample_weight": [1, 1, 0]}
    assert fm.bootstrap(truth, scores, metric, **options)[metric].undefined == 1
    found = fm.compare(truth, scores, truth, metric, **options)[metric]
    assert "undefined in 1 of the resamples" in found.notes[-1]
