"""Tuned thresholds against brute force."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from tests.support import FLOATS, randoms, tied_scores

METRICS = ["f1", "f0.5", "f2", "jaccard", "mcc", "balanced_accuracy"]


@st.composite
def problems(draw):
    random = draw(randoms)
    truth = np.int8(random.random((14, draw(st.integers(1, 3)))) < random.random())
    smooth = (random.normal(size=truth.shape) + truth) * draw(st.sampled_from([1, 1e-3]))
    scores = np.where(
        random.random(truth.shape) < random.random(), tied_scores(random, truth.shape), smooth
    )
    scores = scores.astype(draw(st.sampled_from(FLOATS)))
    options = {"strict": draw(st.booleans()), "from_logits": draw(st.booleans())}
    options["sample_weight"] = 0.1 + random.random(14) if draw(st.booleans()) else None
    if draw(st.booleans()):
        truth[1::4, 0], options["ignore_index"] = -1, -1
    values = np.unique(np.append(scores.astype(np.float64), np.inf))
    every = np.append(values.clip(-1e300, 1e300) - 1e-11, [30, np.inf, -np.inf])
    every = scipy.special.expit(every) if options["from_logits"] else every
    sparse = scores.dtype == np.float32 and draw(st.booleans())
    return truth, scipy.sparse.csr_array(scores) if sparse else scores, options, every


@given(problems(), st.sampled_from([*METRICS, "f1_micro"]))
def test_the_common_threshold(problem, metric):
    truth, scores, options, every = problem

    def score(threshold):
        return fm.evaluate(truth, scores, [metric], threshold=threshold, **options)[metric]

    tuned = fm.tune_thresholds(truth, scores, metric, per_label=False, **options)
    assert score(tuned) == pytest.approx(max(map(score, every)), abs=1e-11)


@given(problems(), st.sampled_from(METRICS))
def test_one_threshold_a_label(problem, metric):
    truth, scores, options, every = problem

    def score(threshold):
        return fm.evaluate(truth, scores, [metric], threshold=threshold, **options)[metric]

    tuned = fm.tune_thresholds(truth, scores, metric, min_support=0, **options)
    labels = np.arange(len(tuned))
    others = [np.where(labels == label, other, tuned) for label in labels for other in every]
    assert score(tuned) == pytest.approx(max(map(score, others)), abs=1e-11)


@given(problems(), st.sampled_from([0, 0.5, 0.8, 1]))
def test_the_most_recall_at_a_precision(problem, least):
    truth, scores, options, every = problem

    def recall(threshold):
        counts = fm.confusion(truth, scores, threshold=threshold, **options)
        return counts.recall(None) * (counts.precision(None) >= least)

    tuned = fm.tune_thresholds(truth, scores, min_precision=least, min_support=0, **options)
    assert recall(tuned) == pytest.approx(np.max(list(map(recall, every)), axis=0))


def test_rare_labels_get_the_common_threshold_on_dask_too():
    random = np.random.default_rng(0)
    truth = random.random((300, 4)) < [0.4, 0.3, 0.01, 0]
    scores = random.random(truth.shape) + 0.3 * truth
    own, common = (fm.tune_thresholds(truth, scores, per_label=flag) for flag in (True, False))
    tuned = fm.tune_thresholds(truth, da.from_array(scores, (70, 3)), min_support=20)
    assert tuned.tolist() == [own[0], own[1], common, common]
    assert (type(common), own[3]) == (float, common)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "recall"}, "Cannot tune"),
        ({"metric": "f1_micro"}, "per_label=False"),
        ({"metric": "mcc", "min_precision": 0.5}, "cannot go with 'mcc'"),
        ({"min_precision": 80}, "from 0 to 1"),
        ({"task": "multiclass"}, "has no threshold"),
        ({"top_k": 1}, "neither threshold nor top_k"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        fm.tune_thresholds(np.eye(2), np.eye(2), **options)
