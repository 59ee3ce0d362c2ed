"""The metrics that fields publish, against those fields' own tools."""

import pickle
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import scipy.sparse
from cafaeval import evaluation as cafa
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn import metrics as sk

import fastmetrics as fm
from tests import naive
from tests.support import FLOATS, assert_values, randoms, small_blocks


@pytest.mark.parametrize("form", ["dense", "ranked"])
def test_trec_eval_agrees(form):
    random = np.random.default_rng(0)
    truth = random.random((2100, 120)) < random.choice([0.02, 0.1, 0.8], (2100, 1))
    truth[:, 0] |= ~truth.any(axis=1)
    scores = random.random(truth.shape) + 0.2 * truth
    qrels, run = (
        {
            str(row): {str(at): v for at, v in enumerate(cells)}
            for row, cells in enumerate(side.tolist())
        }
        for side in (truth.astype(int), scores.argsort(axis=1).argsort(axis=1).astype(float))
    )
    theirs = {
        "map_trec@10": "map_cut_10",
        "map_trec@500": "map",
        "mrr@120": "recip_rank",
        "r_precision": "Rprec",
    }
    by_query = pytrec_eval.RelevanceEvaluator(qrels, {*theirs.values()}).evaluate(run).values()
    given = scores if form == "dense" else fm.ranked(np.argsort(-scores, axis=1))
    expected = {name: np.mean([query[key] for query in by_query]) for name, key in theirs.items()}
    assert_values(fm.evaluate(truth, given, list(theirs)), expected)


def test_kaggles_map_divides_by_at_most_k():
    report = fm.evaluate(
        fm.label_lists([[1, 2, 3, 4]]), fm.ranked([[1, 0, 2]]), ["map@3", "map_trec@3"]
    )
    assert_values(report, {"map@3": (1 + 2 / 3) / 3, "map_trec@3": (1 + 2 / 3) / 4})


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_cafaeval_agrees(weighted, form):
    random = np.random.default_rng(0)
    truth = random.random((300, 600)) < 0.004
    scores = (
        (random.random(truth.shape) ** 40 + 0.6 * truth * random.random(truth.shape))
        .clip(0, 1)
        .round(2)
    )
    worth = random.choice([0, 0.5, 7.25], 600) if weighted else None
    true, given, taus = truth[truth.any(axis=1)], scores[truth.any(axis=1)], np.arange(1, 100) / 100
    sums = cafa.compute_confusion_matrix(
        taus, true, given, true @ (np.ones(600) if worth is None else worth), worth
    )
    frame = pd.DataFrame(sums, columns=["n", "tp", "fp", "fn", "pr", "rc"])
    frame = cafa.normalize(frame, "", taus, np.full(99, len(true)), "cafa").set_index("tau")
    report = fm.evaluate(form(truth), form(scores), ["fmax", "smin"], label_weight=worth)
    assert_values(report, {"fmax": frame.f.max(), "smin": frame.s.min()})
    assert frame.f[report.thresholds["fmax"]] == pytest.approx(report["fmax"])
    assert frame.s[report.thresholds["smin"]] == pytest.approx(report["smin"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("strict", [False, True])
def test_each_of_the_thresholds_decides_as_it_would_alone(dtype, from_logits, strict):
    hundredths = np.arange(1, 100) / 100
    values = (np.log(hundredths / (1 - hundredths)) if from_logits else hundredths).astype(dtype)
    options = {"from_logits": from_logits, "strict": strict}
    for value in values:
        truth, scores = np.ones((1, 2)), np.array([[value, value]])
        report = fm.evaluate(truth, scores, "fmax", **options)
        passed = [t for t in hundredths.tolist() if naive.decide(scores, t, **options).all()]
        assert (report["fmax"], report.thresholds["fmax"]) == (
            (1, passed[-1]) if passed else (0, 0.99)
        )


def test_label_weights_go_by_name_and_labels_choose_the_terms():
    random = np.random.default_rng(0)
    truth, scores = random.random((50, 3)) < 0.4, random.random((50, 3))
    expected = fm.evaluate(truth, scores, "smin", label_weight=[1, 2, 4])
    by_name = pd.Series({"c": 4, "unused": 9, "a": 1, "b": 2})
    evaluator = fm.Evaluator(["smin"], label_weight=by_name, label_names=list("abc"))
    evaluator.update(truth, scores)
    assert_values(pickle.loads(pickle.dumps(evaluator)).result(), expected)
    names = ["fmax", "smin"]
    assert_values(
        fm.evaluate(truth, scores, names, labels=[0, 2]),
        fm.evaluate(truth[:, ::2], scores[:, ::2], names),
    )
    for weights, message in [
        ([1, 2], "2 values for 3 labels"),
        ([1, -1, 1], "at least 0"),
        ({"a": 1}, "no value for the label 'b'"),
    ]:
        with pytest.raises(ValueError, match=f"label_weight.*{message}"):
            fm.evaluate(truth, scores, "smin", label_weight=weights, label_names=list("abc"))
    with pytest.raises(ValueError, match="from_logits"):
        fm.evaluate(truth, scores - 0.5, "fmax")


@given(randoms, st.booleans(), st.booleans(), st.sampled_from([-1, 0.3, 2]))
def test_operating_points_are_reached_at_their_thresholds(random, from_logits, strict, skill):
    truth = random.random((300, 3)) < 0.3
    scores = random.normal(skill * truth).round(1).astype(np.float32)
    options = {"from_logits": from_logits, "strict": strict}
    names = [
        "recall@fpr=0.1",
        "recall@precision=0.5",
        "precision@recall=0.8",
        "ks",
        "roc_auc@fpr=0.1",
    ]
    with small_blocks():
        report = fm.evaluate(truth, scores, [*names, "recall_micro@fpr=0.1"], **options)
    at = {
        name: fm.confusion(truth, scores, threshold=t, **options)
        for name, t in report.thresholds.items()
    }
    close, of_labels = partial(np.testing.assert_allclose, atol=1e-12), report.per_label
    for name in names[:3]:
        close(getattr(at[name], name.partition("@")[0])(None), of_labels[name])
    assert (at[names[0]].specificity(None) >= 0.9 - 1e-12).all()
    assert (at[names[2]].recall(None) >= 0.8 - 1e-12).all()
    close(abs(at["ks"].recall(None) + at["ks"].specificity(None) - 1), of_labels["ks"])
    close(at["recall_micro@fpr=0.1"].recall("micro"), report["recall_micro@fpr=0.1"])
    true, given = truth[:, 0], scores[:, 0]
    close(of_labels["ks"][0], ks_2samp(given[true], given[~true], method="asymp").statistic)
    close(of_labels[names[4]][0], sk.roc_auc_score(true, given, max_fpr=0.1))


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "samples", None])
def test_the_drop_in_computes_max_fpr_itself(average):
    from fastmetrics.sklearn import roc_auc_score

    random = np.random.default_rng(0)
    truth, scores = random.random((80, 30)) < 0.5, random.random((80, 30)).round(1)
    options = {"average": average, "max_fpr": 0.25, "sample_weight": random.random(80)}
    expected = sk.roc_auc_score(truth, scores, **options)
    with mock.patch("sklearn.metrics.roc_auc_score", side_effect=AssertionError):
        np.testing.assert_allclose(roc_auc_score(truth, scores, **options), expected)


@pytest.mark.parametrize(
    "name",
    [
        "recall@fpr=1.5",
        "recall@precision=-0.1",
        "precision@recall=nan",
        "roc_auc@fpr=0",
        "recall@fpr=1%",
    ],
)
def test_a_bad_condition_is_named(name):
    with pytest.raises(ValueError, match=f"In '{name}', the condition must be a number"):
        fm.Evaluator([name])


def test_operating_points_refuse_bins():
    with pytest.raises(ValueError, match=r"ks needs the exact ranking.*bins"):
        fm.Evaluator(["ks"], bins=64)


@pytest.mark.parametrize(
    ("spelling", "name"),
    {
        "P@5": "precision@5",
        "MAP@10": "map@10",
        "macro_f1": "f1_macro",
        "Micro-F1": "f1_micro",
        "R@100": "recall@100",
        "nDCG@20": "ndcg@20",
        "ndcg_cut_10": "ndcg@10",
        "map_cut_100": "map_trec@100",
        "top5_accuracy": "hit@5",
        "f1_score": "f1",
        "weighted f1-score": "f1_weighted",
        "AUC": "roc_auc",
        "mIoU": "iou_macro",
        "F-max": "fmax",
        "TPR@FPR=0.01": "recall@fpr=0.01",
        "Rprec": "r_precision",
        "R@1k": "recall@1000",
        "precision_at_3": "precision@3",
    }.items(),
)
def test_other_spellings_suggest_the_name(spelling, name):
    with pytest.raises(ValueError, match=f"Did you mean '{name}'\\?"):
        fm.Evaluator([spelling])
