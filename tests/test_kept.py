"""What an evaluator gives besides its report, and the confusion matrix."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import fastmetrics as fm
from tests.problems import FORMS, in_form, problems
from tests.support import assert_counts, randoms, small_blocks, table


def streamed(metrics, truth, scores, weights=None, **options):
    evaluator = fm.Evaluator(metrics, **options)
    for rows in np.array_split(np.arange(truth.shape[0]), 3):
        evaluator.update(truth[rows], scores[rows], None if weights is None else weights[rows])
    return pickle.loads(pickle.dumps(evaluator))


@pytest.mark.filterwarnings("ignore:The best threshold lies")
@given(problems(), st.sampled_from(FORMS), randoms, st.booleans())
def test_counts_curves_and_thresholds_equal_one_call(problem, form, random, per_label):
    truth, scores, weights, options = problem
    del options["inverse_propensity"]
    truth, scores = in_form(truth, scores, form, random)
    evaluator = streamed(["f1", "roc_auc"], truth, scores, weights, **options)
    options["sample_weight"] = weights
    assert_counts(evaluator.confusion(), table(fm.confusion(truth, scores, **options)))
    for ours, theirs in zip(evaluator.curves(), fm.curves(truth, scores, **options), strict=True):
        assert ours.label == theirs.label
        np.testing.assert_allclose(ours[1:], theirs[1:], 1e-9)
    if options.pop("threshold", None):
        expected = fm.tune_thresholds(truth, scores, "mcc", per_label=per_label, **options)
        np.testing.assert_array_equal(
            evaluator.tune_thresholds("mcc", per_label=per_label), expected
        )


def test_dense_and_sparse_batches_in_one_stream():
    scores = np.random.default_rng(0).random((40, 3)).round(1)
    truth, evaluator = scores[::-1] > 0.5, fm.Evaluator(["roc_auc"], label_names=list("abc"))
    evaluator.update(truth[:9], scores[:9])
    evaluator.update(truth[9:], scipy.sparse.csr_array(scores[9:]))
    assert evaluator.tune_thresholds().tolist() == fm.tune_thresholds(truth, scores).tolist()
    assert [curve.label for curve in evaluator.curves()] == list("abc")


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("strict", [False, True])
def test_bins_give_points_of_the_exact_curves_and_the_best_of_them(from_logits, strict):
    random = np.random.default_rng(0)
    truth = random.random((600, 3)) < 0.3
    logits = (random.normal(2 * truth - 1, 2) * 4).round() / 4  # many lie on an edge
    scores = (logits if from_logits else 1 / (1 + np.exp(-logits))).astype(np.float32)
    options = {"from_logits": from_logits, "strict": strict}
    evaluator = streamed(["roc_auc"], truth, scores, bins=64, **options)
    best = []
    for label, curve in enumerate(evaluator.curves()):
        at = [
            fm.confusion(truth[:, label], scores[:, label], threshold=t, from_logits=from_logits)
            for t in curve.thresholds[1:]
        ]
        np.testing.assert_allclose(curve.tpr[1:], [counts.recall() for counts in at])
        np.testing.assert_allclose(curve.precision[1:], [counts.precision() for counts in at])
        best.append(max(counts.f1() for counts in at))

    def scored(name, threshold):
        return fm.evaluate(truth, scores, name, threshold=threshold, **options)

    np.testing.assert_allclose(scored("f1", evaluator.tune_thresholds()).per_label["f1"], best)
    edges = 1 / (1 + np.exp(-np.arange(-8, 8, 0.5) - 1e-11))
    for name in "f1_macro", "f1_micro":
        common = evaluator.tune_thresholds(name, per_label=False)
        assert scored(name, common)[name] == pytest.approx(
            max(scored(name, t)[name] for t in edges)
        )


@pytest.mark.parametrize(
    ("metric", "method", "remedy"),
    [
        ("f1", "curves", "roc_auc"),
        ("f1", "tune_thresholds", "roc_auc"),
        ("log_loss", "confusion", "f1"),
        ("f1", "confusion_matrix", '"confusion_matrix"'),
    ],
)
def test_what_was_not_kept_is_an_error_that_says_what_to_ask_for(metric, method, remedy):
    evaluator = fm.Evaluator([metric])
    evaluator.update([0, 1], [[0.9, 0.1], [0.2, 0.8]])
    with pytest.raises(ValueError, match=f"For {method}.., list .*{remedy}"):
        getattr(evaluator, method)()
    with pytest.raises(ValueError, match="No rows"):
        getattr(fm.Evaluator(["confusion_matrix", "roc_auc"]), method)()


@given(randoms, st.sampled_from([2, 5, 300]), st.booleans(), st.booleans())
def test_the_confusion_matrix_equals_scikit_learns(random, classes, weighted, as_ids):
    truth, scores = random.integers(-1, classes, 400), random.random((400, classes))
    weights, guesses = random.choice([0, 0.5, 3], 400) if weighted else None, scores.argmax(axis=1)
    expected = sk.confusion_matrix(truth, guesses, labels=range(classes), sample_weight=weights)
    options = {"ignore_index": -1, "num_classes": classes, "task": "multiclass"}
    with small_blocks():
        whole = fm.confusion_matrix(
            truth, guesses if as_ids else scores, sample_weight=weights, **options
        )
    evaluator = streamed(
        ["confusion_matrix"], truth, guesses if as_ids else scores, weights, **options
    )
    assert dict(evaluator.result()) == {}
    for matrix in whole, evaluator.confusion_matrix():
        np.testing.assert_array_equal(matrix.to_numpy(), expected, strict=True)
        np.testing.assert_array_equal(matrix.to_sparse().toarray(), expected)
    errors = expected * (1 - np.eye(classes))
    assert [n for *_, n in whole.most_confused(2)] == np.sort(errors, None)[::-1][:2].tolist()
    assert all(expected[true, guess] == n for true, guess, n in whole.most_confused())


def test_the_confusion_matrix_of_names_that_grow_of_dask_and_of_chosen_labels():
    evaluator = fm.Evaluator(["confusion_matrix", "accuracy"])
    evaluator.update(["dog", "eel"], ["eel", "eel"])
    evaluator.update(["cat", "dog"], ["dog", "eel"])
    assert evaluator.confusion_matrix().most_confused() == [("dog", "eel", 2), ("cat", "dog", 1)]
    assert evaluator.confusion_matrix().label_names == ("cat", "dog", "eel")
    assert "Confusion" in [axes.get_title() for axes in evaluator.result().plot().axes]
    truth, guesses = np.random.default_rng(0).integers(0, 5, (2, 100))
    lazy = fm.confusion_matrix(da.from_array(truth, 30), da.from_array(guesses, 40), labels=[3, 1])
    assert lazy.to_numpy().tolist() == sk.confusion_matrix(truth, guesses, labels=[3, 1]).tolist()


def test_many_classes_stay_sparse_and_other_tasks_are_refused():
    matrix = fm.confusion_matrix([5, 3_000_000], [7, 3_000_000])
    assert matrix.most_confused() == [(5, 7, 1)]
    with pytest.raises(ValueError, match="to_sparse"):
        matrix.to_numpy()
    with pytest.raises(ValueError, match="this task is multilabel"):
        fm.confusion_matrix(np.eye(2), np.eye(2), task="multilabel")
    with pytest.raises(ValueError, match="top_k"):
        fm.confusion_matrix([0, 1], np.eye(2), top_k=2)
    with pytest.raises(ValueError, match="not a number"):
        fm.bootstrap([0, 1], np.eye(2), "confusion_matrix")


def as_lists(truth):
    return fm.label_lists([np.flatnonzero(row).tolist() for row in truth])


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("labels", "form", "options"),
    [
        (4, as_lists, {"ignore_index": 1, "num_classes": 4}),
        (1, as_lists, {"num_classes": 1}),
        (1, scipy.sparse.csr_array, {}),
    ],
)
@pytest.mark.parametrize("scores_form", [np.asarray, scipy.sparse.csr_array])
def test_ignored_labels_and_one_sparse_label_equal_one_call(
    labels, form, options, scores_form, strict
):
    random = np.random.default_rng(0)
    truth = random.random((60, labels)) < 0.4
    scores = (random.random(truth.shape) + truth / 4) * (random.random(truth.shape) < 0.8)
    scores[:, 1:2] *= 3
    sides = form(truth), scores_form(scores)
    evaluator = fm.Evaluator(["roc_auc"], strict=strict, **options)
    evaluator.update(*sides)
    for ours, theirs in zip(evaluator.curves(), fm.curves(*sides, **options), strict=True):
        np.testing.assert_equal(tuple(ours), tuple(theirs))
    for goal in [
        {},
        {"per_label": False},
        {"metric": "f1_micro", "per_label": False},
        {"min_precision": 0.5, "min_support": 100},
    ]:
        expected = fm.tune_thresholds(*sides, strict=strict, **goal, **options)
        np.testing.assert_array_equal(evaluator.tune_thresholds(**goal), expected)


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"bins": 64}])
def test_a_pooled_threshold_leaves_out_an_ignored_label(options):
    random = np.random.default_rng(0)
    truth = random.random((200, 3)) < 0.4
    scores = (random.random(truth.shape) + truth / 2) / 2
    scores[:, 2] = random.random(200) * 0.6
    truth[:, 2] = scores[:, 2] < 0.2
    ignoring = fm.Evaluator(["roc_auc"], ignore_index=2, **options)
    ignoring.update(as_lists(truth), scores)
    without = fm.Evaluator(["roc_auc"], **options)
    without.update(truth[:, :2], scores[:, :2])
    goal = {"metric": "f1_micro", "per_label": False}
    assert ignoring.tune_thresholds(**goal) == without.tune_thresholds(**goal)


def test_chosen_labels_leave_every_curve_and_refuse_tuning():
    truth, scores = np.eye(3), np.eye(3) / 2 + 0.1
    evaluator = fm.Evaluator(["roc_auc"], labels=[0, 2])
    evaluator.update(truth, scores)
    np.testing.assert_equal(evaluator.curves(), fm.curves(truth, scores))
    with pytest.raises(ValueError, match="tuned on every label"):
        evaluator.tune_thresholds()
