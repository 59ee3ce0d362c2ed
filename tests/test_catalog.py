"""Every metric, against the naive reference and scikit-learn."""

import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import fastmetrics as fm
from fastmetrics._families.catalog import lookup
from fastmetrics._families.counts.metrics import RATIOS
from fastmetrics._jit.launcher import Kernel
from fastmetrics._support.arrays import divide
from tests import naive
from tests.problems import names_for, problems
from tests.support import (
    always_renumbering,
    assert_counts,
    assert_values,
    randoms,
    table,
)

pytestmark = pytest.mark.filterwarnings("ignore:auc_metric is NaN")


@given(problems(), st.sampled_from([0.0, 1.0, np.nan]))
def test_every_metric_equals_the_reference(problem, zero_division):
    truth, scores, weights, options = problem
    options |= {"sample_weight": weights, "zero_division": zero_division}
    names = names_for(options["task"])
    expected = {name: naive.metric(name, truth, scores, **options) for name in names}
    assert_values(fm.evaluate(truth, scores, names, **options), expected, 1e-9)


@given(problems(), randoms)
def test_any_split_merged_in_any_order_equals_one_call(problem, random):
    truth, scores, weights, options = problem
    names = names_for(options["task"])
    evaluators = [fm.Evaluator(names, **options) for _ in range(3)]
    cuts = np.sort(random.integers(0, len(truth), 5))
    for rows in np.split(random.permutation(len(truth)), cuts):
        taken = None if weights is None else weights[rows]
        evaluators[random.integers(3)].update(truth[rows], scores[rows], taken)
    evaluators[2].merge(pickle.loads(pickle.dumps(evaluators[0])))
    evaluators[1].merge(evaluators[2])
    whole = fm.evaluate(truth, scores, names, sample_weight=weights, **options)
    assert_values(evaluators[1].result(), whole)


@given(problems(), st.sampled_from(["F", "truth", "scores", "both", "renumbered"]), randoms)
def test_every_metric_in_every_form(problem, form, random):
    truth, scores, weights, options = problem
    names = names_for(options["task"])
    scores = np.where(random.random(scores.shape) < 0.5, scores, 0)
    if form == "renumbered" and options["task"] != "binary":
        scores = np.pad(scores, [(0, 0), (0, 40)])
        truth = truth if truth.ndim == 1 else np.pad(truth, [(0, 0), (0, 40)])
        options["inverse_propensity"] = 1 + random.random(scores.shape[1])
    if options["task"] == "multilabel" and random.random() < 0.2:
        options["threshold"] = random.choice([0.0, 0.5], scores.shape[1])
    expected = fm.evaluate(truth, scores, names, sample_weight=weights, **options)
    if form == "F":
        truth, scores = np.asfortranarray(truth), np.asfortranarray(scores)
    if form not in ("F", "scores") and truth.ndim == 2:
        truth = scipy.sparse.csr_array(truth)
    if form not in ("F", "truth"):
        scores = scipy.sparse.csr_array(scores)
        if options["task"] != "binary" or options["from_logits"]:  # absent is not just 0
            expected = dict(expected) | {
                name: naive.metric(name, truth, scores, sample_weight=weights, **options)
                for name in names
                if "@" in name
                or name in ("r_precision", "ndcg", "ndcg_exp", "ndcg_binary", "map", "mrr")
                or options["from_logits"]
                or options["task"] == "multiclass"
            }
    with always_renumbering(form == "renumbered"):
        found = fm.evaluate(truth, scores, names, sample_weight=weights, **options)
    assert_values(found, expected, 1e-9)


@given(problems(), randoms)
def test_any_split_adds_up_to_the_whole(problem, random):
    truth, scores, weights, options = problem

    del options["inverse_propensity"]

    def count(rows):
        taken = None if weights is None else weights[rows]
        return fm.confusion(truth[rows], scores[rows], sample_weight=taken, **options)

    parts = np.array_split(random.permutation(len(truth)), min(3, len(truth)))
    assert_counts(sum(map(count, parts)), table(count(slice(None))))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_scikit_learn_agrees(task, weighted):
    random = np.random.default_rng(0)
    shape, high = ((2, 300), 6) if task == "multiclass" else ((2, 300, 6), 2)
    truth, guesses = random.integers(0, high, shape)
    weights = {"sample_weight": random.random(300) if weighted else None}
    expected = {"hamming_loss": sk.hamming_loss(truth, guesses, **weights)}
    for average in ("macro", "micro", "weighted"):
        for name in ("precision", "recall", "f1", "jaccard"):
            score = getattr(sk, f"{name}_score")
            expected[f"{name}_{average}"] = score(truth, guesses, average=average, **weights)
        expected[f"f3_{average}"] = sk.fbeta_score(
            truth, guesses, beta=3, average=average, **weights
        )
    if task == "multiclass":
        expected["accuracy"] = sk.accuracy_score(truth, guesses, **weights)
        expected["balanced_accuracy"] = sk.balanced_accuracy_score(truth, guesses, **weights)
        expected["mcc"] = sk.matthews_corrcoef(truth, guesses, **weights)
        expected["kappa"] = sk.cohen_kappa_score(truth, guesses, **weights)
    else:
        expected["subset_accuracy"] = sk.accuracy_score(truth, guesses, **weights)
        options = {"average": "samples", "zero_division": 0, **weights}
        expected["f1_samples"] = sk.f1_score(truth, guesses, **options)
    assert_values(fm.evaluate(truth, guesses, list(expected), task=task, **weights), expected)


def test_any_number_of_count_metrics_is_one_kernel_call():
    with mock.patch.object(Kernel, "__call__", autospec=True, side_effect=Kernel.__call__) as call:
        fm.evaluate(
            np.eye(3),
            np.eye(3),
            [
                name
                for name in names_for("multilabel")
                if not lookup(name).plan.reads_cells and name in names_for("multilabel")
            ],
        )
    assert call.call_count == 1


def test_keys_of_the_callers_choosing():
    report = fm.evaluate([1, 0], [1, 1], {"mine": "precision", "theirs": "recall"})
    assert dict(report) == {"mine": 0.5, "theirs": 1.0}


@pytest.mark.parametrize(
    ("name", "nearest"), [("f1_marco", "f1_macro"), ("Accuracy", "accuracy"), ("f1_", "f1")]
)
def test_an_unknown_name_suggests_the_nearest(name, nearest):
    with pytest.raises(ValueError, match=f"Unknown metric '{name}'. Did you mean '{nearest}'"):
        fm.evaluate([1], [1], [name])


def test_directions():
    assert lookup("f1").higher_is_better
    assert not lookup("hamming_loss").higher_is_better


def test_a_new_count_metric_is_one_formula_and_one_entry(monkeypatch, request):
    request.addfinalizer(lookup.cache_clear)
    monkeypatch.setitem(RATIOS, "fallout", lambda cells: divide(cells.fp, cells.fp + cells.tn))
    truth, scores = np.random.default_rng(0).random((2, 60, 30)) < 0.4
    for average in "macro", "micro", "weighted", "samples":
        names = [f"fallout_{average}", f"specificity_{average}"]
        assert sum(fm.evaluate(truth, scores, names).values()) == pytest.approx(1)
        fallout, specificity = fm.bootstrap(truth, scores, names, resamples=20, seed=0).values()
        assert fallout.low + specificity.high == pytest.approx(1)
