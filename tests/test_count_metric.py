"""A user's formula behaves as the catalog's own."""

import pickle
from functools import partial

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier

import fastmetrics as fm
from tests.problems import problems
from tests.support import assert_values

TRUTH, SCORES = np.random.default_rng(0).random((2, 60, 5)) < 0.4


def jaccard(tp, fp, fn, tn):
    return tp / (tp + fp + fn)


@given(problems(), st.sampled_from([0.0, 1.0, np.nan]))
def test_a_formula_equals_the_name_that_it_restates(problem, zero_division):
    truth, scores, weights, options = problem
    options |= {"sample_weight": weights, "zero_division": zero_division}
    averages = ["macro", "micro", "weighted", *["samples"] * (options["task"] == "multilabel")]
    ours = {f"jaccard_{name}": fm.count_metric(jaccard, average=name) for name in averages}
    ours["jaccard"] = fm.count_metric(jaccard)
    found, expected = (fm.evaluate(truth, scores, m, **options) for m in (ours, list(ours)))
    assert_values(found, expected)
    assert found.notes == expected.notes
    np.testing.assert_allclose(found.per_label["jaccard"], expected.per_label["jaccard"])


@pytest.mark.parametrize("average", ["macro", "samples"])
def test_everywhere(average, tmp_path):
    ours, theirs = {"j": fm.count_metric(jaccard, average=average)}, {"j": f"jaccard_{average}"}
    for call in (
        partial(fm.evaluate, da.from_array(TRUTH, 7), SCORES),
        partial(fm.evaluate_by, np.arange(60) % 3, TRUTH, SCORES),
        partial(fm.bootstrap, TRUTH, SCORES, resamples=20, seed=0),
        partial(fm.compare, TRUTH, SCORES, SCORES[::-1], resamples=20, seed=0),
    ):
        assert call(ours) == call(theirs)
    evaluator = fm.Evaluator(ours)
    evaluator.update(TRUTH, SCORES)
    evaluator.merge(pickle.loads(pickle.dumps(evaluator)))
    evaluator.save(path := tmp_path / "run.npz")
    assert_values(
        fm.Evaluator.load(path, metrics=ours).result(), fm.evaluate(TRUTH, SCORES, theirs)
    )
    with pytest.raises(ValueError, match=r"no formulas. Pass metrics=\{'j': count_metric"):
        fm.Evaluator.load(path)


def test_sums_of_one_formula_do_not_go_on_with_another(tmp_path):
    first, other = (
        {"j": fm.count_metric(f, average="samples")} for f in (jaccard, lambda tp, *_: tp)
    )
    fm.Evaluator(first).save(tmp_path / "run.npz")
    with pytest.raises(ValueError, match="not saved with this metric as 'j'"):
        fm.Evaluator.load(tmp_path / "run.npz", metrics=other)
    with pytest.raises(ValueError, match="metrics differs"):
        fm.Evaluator(first).merge(fm.Evaluator(other))


def test_the_formula_gets_true_weights_and_cannot_spoil_them():
    def cost(tp, fp, fn, tn):
        fp *= 2
        return fp + 5 * fn

    metrics = {"cost": fm.count_metric(cost), "precision": "precision"}
    report = fm.evaluate([0, 1, 1], [1, 0, 1], metrics, sample_weight=[100, 7, 100])
    assert report == {"cost": 235, "precision": 0.5}


def test_a_loss_as_a_scorer():
    misses = fm.count_metric(lambda tp, fp, fn, tn: fn, greater_is_better=False)
    features, classes = [[0]] * 5, [0, 0, 0, 1, 1]
    assert fm.scorer(misses)(DummyClassifier().fit(features, classes), features, classes) == -2


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="a number for each of its 5 entries"):
        fm.evaluate(TRUTH, SCORES, {"sum": fm.count_metric(lambda tp, fp, fn, tn: tp.sum())})
    with pytest.raises(ValueError, match=r"must be strings, as in \{'mine': count_metric"):
        fm.evaluate(TRUTH, SCORES, [fm.count_metric(jaccard)])
    with pytest.raises(ValueError, match="average must be one of"):
        fm.count_metric(jaccard, average="mean")
