"""Results that look wrong are doubted once, and honest ones never."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit, softmax

import fastmetrics as fm
import fastmetrics.sklearn
from fastmetrics import chalearn

pytestmark = pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")

RANDOM = np.random.default_rng(0)
CLASSES = RANDOM.integers(0, 4, 300)
ONE_HOT = np.eye(4)[CLASSES]
SOFTMAX = softmax(RANDOM.normal(size=(300, 4)) + 2 * ONE_HOT, axis=1)
TRUTH = CLASSES < 2
GOOD = 0.3 * TRUTH + 0.7 * RANDOM.random(300)
RELEVANT = RANDOM.random((300, 40)) < 0.1
SIMILARITY = expit(RANDOM.normal(3 * RELEVANT - 1.5))
STRAY = np.where(RANDOM.random(300) < 0.3, 4, CLASSES)
WORDS = np.array(["cat", "dog", "eel", "fox"])
UNANSWERED = np.where(np.arange(300) % 20, "?", WORDS[CLASSES % 2])

# Each is the truth, the scores, a metric, options, and what the doubt must say.
DOUBTED = {
    "one-hot": (ONE_HOT, SOFTMAX, "accuracy", {}, 'task="multiclass"'),
    "two models": (TRUTH, np.c_[GOOD, GOOD**2], "roc_auc", {}, "do not sum to 1"),
    "three models": (TRUTH, np.c_[GOOD, GOOD**2, GOOD**3], "roc_auc", {}, "several models"),
    "small distances": (TRUTH, (2 - GOOD - TRUTH) / 5, "accuracy", {}, "worse than chance"),
    "no answers": (UNANSWERED, WORDS[CLASSES % 2], "f1", {}, "nearly all of the truth"),
    "a fold": (TRUTH, np.c_[GOOD, CLASSES[::-1]], "roc_auc", {"task": "binary"}, "whole numbers"),
    "a decision": (CLASSES, np.c_[SOFTMAX, TRUTH[::-1]], "roc_auc", {}, "whole numbers"),
    "probabilities as logits": (TRUTH, GOOD, "f1", {"from_logits": True}, "from_logits"),
    "decisions as logits": (TRUTH, GOOD > 0.5, "f1", {"from_logits": True}, "from_logits"),
    "a softmax as logits": (CLASSES, SOFTMAX, "log_loss", {"from_logits": True}, "from_logits"),
    "reversed AUC": (TRUTH, 1 - GOOD, "roc_auc", {}, "worse than chance"),
    "reversed precision": (TRUTH, 1 - GOOD, "average_precision", {}, "worse than chance"),
    "reversed decisions": (TRUTH, 1 - GOOD, "accuracy", {}, "worse than chance"),
    "reversed loss": (TRUTH, 1 - (GOOD + TRUTH) / 2, "log_loss", {}, "worse than chance"),
    "reversed columns": (CLASSES, SOFTMAX[:, ::-1], "f1", {}, "worse than chance"),
    "distances": (RELEVANT, 1 - SIMILARITY, "ndcg@5", {}, "chance|No prediction is right"),
    "distances by label": (RELEVANT, 1 - SIMILARITY, "f1", {}, "worse than chance"),
    "ids from 1": (CLASSES, np.eye(5)[CLASSES + 1], "accuracy", {}, "No prediction is right"),
    "other spellings": (WORDS[CLASSES], CLASSES.astype(str), "f1", {}, "No prediction is right"),
    "a stray class": (CLASSES, STRAY, "f1", {"task": "multiclass"}, "class 4 is predicted often"),
    "ties": (np.zeros(300, int), np.zeros((300, 101)), "ndcg@10", {}, "Ties decide ndcg@10"),
    "wide bins": (TRUTH, 300 + 500 * GOOD, "roc_auc", {"bins": 1024}, "leave out bins"),
}


def in_batches(truth, scores, metric, **options):
    evaluator = fm.Evaluator([metric], **options)
    for start in range(0, len(truth), 100):
        evaluator.update(truth[start : start + 100], scores[start : start + 100])
    evaluator.result()
    return evaluator.result()


def as_one_slice(truth, scores, metric, **options):
    return fm.evaluate_by(np.zeros(len(truth), int), truth, scores, metric, **options)[0]


@pytest.mark.parametrize("route", [fm.evaluate, in_batches, as_one_slice])
@pytest.mark.parametrize("case", DOUBTED)
def test_a_doubt_is_one_warning_and_a_note(case, route):
    truth, scores, metric, options, text = DOUBTED[case]
    with pytest.warns(fm.ReadingWarning, match=text) as caught:
        report = route(truth, scores, metric, **options)
    (warning,) = caught
    assert warning.filename == __file__
    assert any(note in str(warning.message) for note in report.notes)


def test_a_doubt_leaves_the_result_as_it_is():
    with pytest.warns(fm.ReadingWarning):
        reversed_auc = fm.evaluate(TRUTH, 1 - GOOD, "roc_auc")["roc_auc"]
    assert reversed_auc == pytest.approx(1 - fm.evaluate(TRUTH, GOOD, "roc_auc")["roc_auc"])


def test_a_doubt_is_a_user_warning():
    assert issubclass(fm.ReadingWarning, UserWarning)


def test_later_batches_can_refute_a_doubt():
    evaluator = fm.Evaluator(["f1"], from_logits=True)
    evaluator.update(TRUTH, GOOD)
    evaluator.update(TRUTH, 8 * GOOD - 4)
    assert not evaluator.result().notes


def test_a_stated_task_answers_the_doubt():
    assert not fm.evaluate(ONE_HOT, SOFTMAX, "accuracy", task="multilabel").notes
    assert not fm.evaluate(ONE_HOT, SOFTMAX, "accuracy", task="multiclass").notes


def test_chalearn_and_the_drop_in_are_silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert fastmetrics.sklearn.roc_auc_score(TRUTH, 1 - GOOD) < 0.3
        assert fastmetrics.sklearn.accuracy_score(CLASSES, CLASSES + 1) == 0
        assert chalearn.auc_metric(TRUTH, 1 - GOOD) < -0.4
        assert chalearn.f1_metric(TRUTH, 1 - GOOD) < 0


def untrained(random, rows, labels):
    """Return the logits of a model that knows nothing, and may well prefer some labels."""
    bias = random.normal(0, random.choice([0, 0.3, 3]), labels)
    return random.normal(bias, random.choice([0.05, 1]), (rows, labels))


@pytest.mark.parametrize("seed", range(60))
def test_chance_raises_no_doubt(seed):
    random = np.random.default_rng(seed)
    rows = random.choice([5, 30, 200, 5000])
    labels = random.choice([2, 3, 10, 200])
    logits = untrained(random, rows, labels)
    shares = random.dirichlet(np.full(labels, random.choice([0.5, 50])))
    weights = random.lognormal(0, 2, rows) if seed % 4 == 0 else None
    options = {"sample_weight": weights}

    classes = random.choice(labels, rows, p=shares)
    metrics = ["accuracy", "f1", "roc_auc", "log_loss", "hit@2"]
    fm.evaluate(classes, softmax(logits, axis=1), metrics, **options)
    cells = random.random(logits.shape) < shares.clip(0.01, 0.9)
    metrics = ["f1", "roc_auc", "log_loss", "ndcg@2"]
    fm.evaluate(cells, expit(logits), metrics, **options)
    fm.evaluate_by(np.arange(rows) % 5, cells, expit(logits), metrics, **options)
    report = fm.evaluate(cells[:, 0], expit(logits[:, 0]), metrics[:3], **options)
    assert not any("chance" in note for note in report.notes)


def test_constant_and_random_baselines_raise_no_doubt():
    assert fm.evaluate(TRUTH, np.zeros(300), ["f1", "roc_auc"])["roc_auc"] == 0.5
    assert fm.evaluate(CLASSES, np.zeros(300, int), "accuracy", task="multiclass")["accuracy"] < 0.3
    wanted = fm.label_lists(RANDOM.integers(0, 10**6, (500, 2)))
    guessed = fm.ranked(RANDOM.integers(0, 10**6, (500, 10)))
    assert fm.evaluate(wanted, guessed, "recall@10")["recall@10"] == 0


def test_rare_labels_are_no_mask():
    truth = np.random.default_rng(0).random((50, 400)) < 0.01
    truth[:, 0] = False
    assert fm.evaluate(truth, truth, "dice", zero_division=1.0)["dice"] == 1


ALL_FAMILIES = ["f1", "f1_micro", "roc_auc", "average_precision", "log_loss", "ndcg@3", "lrap"]


@pytest.mark.parametrize(
    ("truth", "scores"),
    [
        ("ptbxl/y_test.npy", "ptbxl/y_test_pred.npy"),
        ("ptbxl/y_val.npy", "ptbxl/y_val_pred.npy"),
        ("mediaeval/groundtruth.npy", "mediaeval/baseline_vggish_predictions.npy"),
        ("ecg/gold_standard.csv", "ecg/model_1.npy"),
    ],
)
def test_real_models_raise_no_doubt(data, truth, scores):
    truth = pd.read_csv(data / truth) if truth.endswith("csv") else np.load(data / truth)
    scores = np.load(data / scores)
    assert fm.evaluate(truth, scores, ALL_FAMILIES)["roc_auc"] > 0.7
    fm.evaluate(truth, scores, "roc_auc", bins=1024)
    fm.evaluate(truth, scipy.sparse.csr_array(scores * (scores > 0.01)), ["f1", "ndcg@3"])
    fm.evaluate_by(np.arange(len(scores)) % 7, truth, scores, ALL_FAMILIES)
    in_batches(np.asarray(truth), scores, "f1")
    with pytest.warns(fm.ReadingWarning, match="worse than chance"):
        fm.evaluate(truth, 1 - scores, "roc_auc")
