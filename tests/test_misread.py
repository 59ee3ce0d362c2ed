"""Inputs that once gave a plausible wrong number, through every way in."""

import pickle
import threading
import tracemalloc
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV

import fastmetrics as fm
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def by_evaluator(truth, scores, names, **options):
    evaluator = fm.Evaluator(names, **options)
    evaluator.update(truth, scores)
    with warnings.catch_warnings(action="ignore"):
        loaded = pickle.loads(pickle.dumps(evaluator)).result()
    assert loaded.notes == evaluator.result().notes
    return loaded


def by_slices(truth, scores, names, **options):
    return fm.evaluate_by([7] * len(truth), truth, scores, names, **options)[7]


def by_resampling(truth, scores, names, **options):
    found = fm.bootstrap(truth, scores, names, resamples=[np.arange(len(truth))], **options)
    assert [own.value for own in found.values()] == pytest.approx([o.low for o in found.values()])
    return {name: own.low for name, own in found.items()}


def by_dask(truth, scores, names, **options):
    return fm.evaluate(da.from_array(np.array(truth), 1), scores, names, **options)


any_way = pytest.mark.parametrize(
    "way", [fm.evaluate, by_evaluator, by_slices, by_resampling, by_dask]
)
LOGITS = {"from_logits": True}
HEAD = {"task": "binary", **LOGITS}
TOP = fm.sparse_scores([[2, 1], [1, 3]], [[-0.1, -3], [-0.2, -2]], 4)
SHUFFLED = np.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]])
ELEVEN = sorted(range(11), key=str)
CASES = {
    "binary averages": (
        *([0, 0, 0, 1], [0, 0, 1, 1], {}),
        {"f1_macro": 11 / 15, "f1_weighted": 23 / 30, "f1": 2 / 3, "f1_micro": 2 / 3},
    ),
    "a binary average of one class": ([0, 0], [0, 0], {}, {"f1_macro": 1, "f1": 0}),
    "multiclass logits": (
        *([0, 1], [[1, 0], [2, 3]], LOGITS),
        {"roc_auc": 1, "roc_auc_micro": 1, "average_precision": 1, "auc_metric": 1},
    ),
    "in bins": ([0, 1], [[1, 0], [2, 3]], LOGITS | {"bins": 64}, {"roc_auc": 1}),
    "confident rows": ([0, 1], [[900, 0], [800, 0]], LOGITS, {"roc_auc": 1}),
    "rows that tie": ([0, 1], [[1, 0, 0, 2.5], [8, 7, 9.5, 7]], LOGITS, {"roc_auc": 0.5}),
    "two logits": ([0, 1], [[5, 2], [-3, -1]], HEAD, {"accuracy": 1, "roc_auc": 1}),
    "two sparse logits": ([0, 1], fm.sparse_scores([[0], [1]], [[-5], [-3]], 2), HEAD, {"f1": 1}),
    "a large loss": ([0], [[0, 100]], LOGITS, {"log_loss": 100}),
    "a large binary loss": ([0], [100], LOGITS, {"log_loss": 100}),
    "an absent logit": (
        *([[0, 1, 0, 0]], fm.sparse_scores([[1, 2]], [[3, -2]], 4), LOGITS),
        {"f1_micro": 1, "brier": (scipy.special.expit([-3, -2]) ** 2).sum() / 4},
    ),
    "an absent true logit": ([0, 1], TOP, LOGITS, {"log_loss": np.inf}),
    "one sparse column": ([0, 1], scipy.sparse.csr_array([[0], [3]]), LOGITS, {"accuracy": 1}),
    "a threshold is not rounded": (
        *([1], np.float16([np.log(0.8 / 0.2)]), LOGITS | {"threshold": 0.8, "strict": True}),
        {"recall": float(np.float16(np.log(4)) > np.float64(np.log(4)))},
    ),
    "an absent score": ([2, 1], TOP, {}, {"accuracy": 1, "hit@1": 1}),
    "numbered columns": ([0, 1, 2], pd.DataFrame(SHUFFLED, columns=[2, 0, 1]), {}, {"accuracy": 1}),
    "sorted as text": (
        ELEVEN,
        pd.DataFrame(np.eye(11), columns=[f"p{n}" for n in ELEVEN]),
        {},
        {"accuracy": 1},
    ),
    "p1 first": (
        *([0, 1, 1], pd.DataFrame({"p1": [0.1, 0.8, 0.4], "p0": [0.9, 0.2, 0.6]})),
        *({"task": "binary"}, {"roc_auc": 1, "recall": 0.5}),
    ),
    "ids from 0": ([0, 1], pd.DataFrame(np.eye(2), columns=["Class_1", "Class_2"]), {}, {"f1": 1}),
}


@any_way
@pytest.mark.parametrize("case", CASES)
def test_the_right_value(case, way):
    truth, scores, options, right = CASES[case]
    assert dict(way(truth, scores, list(right), **options)) == pytest.approx(right)


def test_logits_give_what_their_probabilities_do():
    random = np.random.default_rng(0)
    truth, logits = (
        random.integers(0, 4, 200),
        random.normal(size=(200, 4)) + random.normal(0, 9, (200, 1)),
    )
    chances = scipy.special.softmax(logits, axis=1)
    for ours, theirs in zip(
        fm.curves(truth, logits, **LOGITS), fm.curves(truth, chances), strict=True
    ):
        np.testing.assert_allclose(np.array(ours[2:]), np.array(theirs[2:]))
        np.testing.assert_allclose(ours.thresholds[1:-1], theirs.thresholds[1:-1])
    head = truth % 2, logits[:, :2]
    tuned = fm.tune_thresholds(head[0], scipy.special.softmax(head[1], axis=1), task="binary")
    assert fm.tune_thresholds(*head, **HEAD) == pytest.approx(tuned)


def test_an_infinite_loss_has_an_interval():
    found = fm.bootstrap(
        [1, 1], [-np.inf, 0], "log_loss", resamples=[[0, 1], [1, 1]], confidence=0.5, **LOGITS
    )
    assert found["log_loss"] == (np.inf, np.inf, np.inf)
    with pytest.warns(fm.ReadingWarning, match="no width"):
        found = fm.bootstrap(
            [1, 1],
            [-np.inf, 0],
            "log_loss",
            resamples=[[0, 1]] + [[1, 1]] * 9,
            confidence=0.5,
            **LOGITS,
        )
    assert found["log_loss"][1:] == pytest.approx([np.log(2)] * 2)


def test_binary_averages_elsewhere():
    counts = fm.confusion([0, 0, 0, 1], [0, 0, 1, 1])
    found = counts.f1(), counts.f1("macro"), counts.f1(average="weighted"), counts.f1("micro")
    assert found == pytest.approx((2 / 3, 11 / 15, 23 / 30, 2 / 3))
    X, y = make_classification(weights=[0.8], flip_y=0.2, random_state=0)
    model = LogisticRegression().fit(X, y)
    assert fm.scorer("f1_macro")(model, X, y) == pytest.approx(
        sk.get_scorer("f1_macro")(model, X, y)
    )
    scores = model.predict_proba(X)[:, 1]
    best = max(sk.f1_score(y, scores >= cut, average="macro") for cut in scores)
    (cut,) = fm.tune_thresholds(y, scores, "f1_macro")
    assert sk.f1_score(y, scores >= cut, average="macro") == pytest.approx(best)


FROM_ONE = pd.DataFrame(np.eye(3)[:2], columns=["Class_1", "Class_2", "Class_3"])


@any_way
@pytest.mark.parametrize(
    ("truth", "scores", "words"),
    [
        ([0, 1, 1, 1], [0, 2, 2, 3], 'from_logits=True.*task="multiclass"'),
        ([0, 1, 1], [-2.5, 0.3, 4], r"from_logits=True\. If"),
        ([[0, 1], [1, 1]], fm.sparse_scores([[0], [1]], [[-2.5], [3]], 2), "from_logits"),
        ([1, 2], FROM_ONE, "by position"),
        ([0, 2], FROM_ONE.set_axis([0, 2, 5], axis=1), "by position"),
        ([0, 1], FROM_ONE.set_axis(["predict", "p0", "p1"], axis=1), "suggests a decision"),
    ],
)
def test_one_warning_and_a_note(way, truth, scores, words):
    with pytest.warns(UserWarning, match=words) as caught:
        report = way(truth, scores, ["accuracy", "f1"])
    assert [warning.filename for warning in caught] == [__file__]
    assert way is by_resampling or report.notes[0] == str(caught[0].message)


def test_who_stays_silent():
    from fastmetrics.sklearn import roc_auc_score

    truth, logits = [0, 1, 1], [-2, 0.3, 4]
    assert fm.f1_metric(truth, logits) == pytest.approx(1 / 3)
    assert roc_auc_score(truth, logits) == fm.evaluate(truth, logits, ["roc_auc"])["roc_auc"] == 1
    assert fm.evaluate(truth, logits, ["accuracy"], threshold=0.5).notes == ()
    assert fm.evaluate([-100, 1], [-100, 1], ["accuracy"], ignore_index=-100).notes == ()
    with pytest.warns(UserWarning, match="from_logits"):
        fm.confusion(truth, logits)


def test_an_evaluator_judges_all_its_batches():
    evaluator = fm.Evaluator(["accuracy"])
    evaluator.update([1, 2], FROM_ONE)
    evaluator.update([0, 1], FROM_ONE)
    assert evaluator.result().notes == ()
    evaluator = fm.Evaluator(["accuracy"])
    evaluator.update(np.ones(2), np.array([0.2, 0.4]))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(9):
            evaluator.update(np.ones(2), np.array([-3.0, 2]))
        assert len(evaluator.result().notes) == len(caught) == 1


@pytest.mark.parametrize("way", [fm.evaluate, by_evaluator, by_slices, by_dask])
@pytest.mark.parametrize("name", ["roc_auc_micro", "lrap"])
def test_absent_cells_above_negative_ones(way, name):
    assert "rank above the stored negative" in way([2, 1], TOP, [name]).notes[0]
    assert way([2, 1], TOP, [name], **LOGITS).notes == ()


@pytest.mark.parametrize(
    ("ours", "theirs", "misplaced"),
    [
        ("abcd", "baxc", True),
        ("aabc", "abac", True),
        ([3, 9, 40, 7], [9, 3, 8, 6], True),
        ([0, 1, 2, 3], [1, 0, 2, 3], True),
        ("abcd", "abxy", False),
        ([3, 9, 40, 1], [0, 1, 2, 3], False),
        ([1, np.nan, 3, 8], [1, np.nan, 3, 9], False),
    ],
)
def test_indexes(ours, theirs, misplaced):
    truth, scores = pd.Series([1, 0, 1, 0], [*ours]), pd.Series([0.9, 0.1, 0.8, 0.2], [*theirs])
    if misplaced:
        with pytest.raises(ValueError, match="same keys in another order"):
            fm.evaluate(truth, scores)
    else:
        assert fm.evaluate(truth, scores)["accuracy"] == 1


@pytest.mark.parametrize("labels", [None, [0, 1, 2]])
def test_compared_models_cover_their_own_classes_or_those_chosen(labels):
    truth, a, b = [0, 0, 1, 1], [0, 1, 1, 1], [0, 2, 1, 1]
    given = {"task": "multiclass", "resamples": [[0, 1, 2, 3]], "labels": labels}
    if labels is None:
        with pytest.warns(UserWarning, match="score_b, is scored over the label 2"):
            found = fm.compare(truth, a, b, "f1_macro", **given)
    else:
        found = fm.compare(truth, a, b, "f1_macro", **given)
    right = [sk.f1_score(truth, s, labels=labels, average="macro", zero_division=0) for s in (a, b)]
    assert found["f1_macro"][:4] == pytest.approx([*right, *[right[1] - right[0]] * 2])


@pytest.mark.parametrize("goal", [{}, {"min_support": 30}, {"min_precision": 0.75}])
def test_the_scale_of_weights_changes_no_threshold(goal):
    random = np.random.default_rng(0)
    truth = random.random((70, 30)) < 0.4
    scores = (random.random(truth.shape) + 0.4 * truth).round(1)
    found = [fm.tune_thresholds(truth, scores, sample_weight=[w] * 70, **goal) for w in (1, 1 / 70)]
    assert (
        found[0].tolist() == found[1].tolist() == fm.tune_thresholds(truth, scores, **goal).tolist()
    )
    assert len(set(found[0])) > 1


def test_logits_too_confident_to_tune():
    with pytest.warns(UserWarning, match="as plain scores"):
        fm.tune_thresholds([0, 0, 1, 1], [38, 39, 40, 41], **LOGITS)
    tuned = fm.tune_thresholds([0, 0, 1, 1], [-38, 3, 40, 41], **LOGITS)
    assert fm.evaluate([0, 0, 1, 1], [-38, 3, 40, 41], "f1", threshold=tuned, **LOGITS)["f1"] == 1


def test_scikit_learn_tunes_with_our_scorer():
    X, y = make_classification(weights=[0.8], flip_y=0.2, random_state=0)

    def tuned(scoring):
        return TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring).fit(X, y)

    assert tuned(fm.scorer("f1")).best_threshold_ == tuned("f1").best_threshold_
    with pytest.raises(ValueError, match="Use a count metric"):
        tuned(fm.scorer("roc_auc"))


def test_loading_while_another_thread_saves(tmp_path):
    small, large = fm.Evaluator(["roc_auc"]), fm.Evaluator(["roc_auc"])
    large.update(np.eye(40), np.eye(40))
    large.save(path := tmp_path / "state")
    saver = threading.Thread(target=lambda: [own.save(path) for own in [small, large] * 150])
    saver.start()
    loads = 0
    while saver.is_alive():
        loads += repr(fm.Evaluator.load(path)) == "Evaluator(['roc_auc'])"
    assert loads


@pytest.mark.parametrize("name", ["accuracy", "roc_auc", "log_loss", "ece", "hit@1", "lrap"])
def test_weights_that_would_overflow_are_refused(name, tmp_path):
    evaluator, batch = fm.Evaluator([name]), ([0], [[1.0, 0.0]], [1e308])
    evaluator.update(*batch)
    for refused in lambda: evaluator.update(*batch), lambda: evaluator.merge(evaluator):
        with pytest.raises(ValueError, match="too large for float64"):
            refused()
    evaluator.save(tmp_path / "state")
    assert str(fm.Evaluator.load(tmp_path / "state").result()) == str(evaluator.result())


def test_an_earlier_checkpoint_keeps_its_sums():
    report = fm.Evaluator.load(ROOT / "tests/cases/evaluator_v1_logits.npz").result()
    clipped = (2 * np.log1p(np.exp(-1)) - np.log(1e-15)) / 3
    assert dict(report) == pytest.approx({"log_loss": clipped, "roc_auc": 0.5, "accuracy": 2 / 3})
    assert "earlier release" in report.notes[0]


def peak(call):
    call()  # compiling takes memory too
    tracemalloc.start()
    call()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def test_memory():
    random = np.random.default_rng(0)
    truth, scores = np.zeros((20_000, 1000), np.uint8), random.random((20_000, 1000), np.float32)
    truth[random.integers(0, 20_000, (3, 999)), np.arange(999)] = 1
    assert peak(lambda: fm.tune_thresholds(truth, scores)) < 60e6
    wide = np.eye(2, 10_000), random.random((2, 10_000))
    assert peak(lambda: fm.evaluate(*wide, ["roc_auc"], bins=1024)) < 190e6
    ids = [0, 10**7, 3, 3], [0, 3, 3, 10**7]
    assert peak(lambda: fm.bootstrap(*ids, task="multiclass", resamples=40)) < 5e6
