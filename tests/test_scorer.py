"""`fm.scorer` in scikit-learn's model selection."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fastmetrics as fm
from fastmetrics._families.catalog import lookup
from tests.problems import names_for

FOREST = RandomForestClassifier(5, max_depth=3, random_state=0)
X, Y = make_multilabel_classification(90, 8, n_classes=4, allow_unlabeled=False, random_state=0)


def classes(count):
    X, y = make_classification(120, 8, n_informative=5, n_classes=count, random_state=0)
    return X, np.array(["ant", "bee", "cat"])[y]


def assert_like_theirs(estimator, X, y, pairs, **options):
    scoring = {name: fm.scorer(name) for name in pairs} | {f"{n}!": pairs[n] for n in pairs}
    found = cross_validate(estimator, X, y, cv=3, scoring=scoring, error_score="raise", **options)
    for name in pairs:
        np.testing.assert_allclose(found[f"test_{name}"], found[f"test_{name}!"], err_msg=name)


@pytest.mark.parametrize(
    "estimator",
    [
        FOREST,
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(LogisticRegression()),
        ClassifierChain(LogisticRegression()),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_multilabel_estimators(estimator):
    pairs = {name: name for name in ("f1_macro", "f1_samples", "average_precision")}
    pairs["hamming_loss"] = metrics.make_scorer(metrics.hamming_loss, greater_is_better=False)
    assert_like_theirs(estimator, X, Y, pairs | {"roc_auc": "roc_auc"}, n_jobs=2)


def test_named_classes():
    losses = {"log_loss": "neg_log_loss", "accuracy": "accuracy"}
    binary = {"roc_auc": "roc_auc", "f1": metrics.make_scorer(metrics.f1_score, pos_label="bee")}
    assert_like_theirs(LogisticRegression(), *classes(2), losses | binary)
    several = {"roc_auc": "roc_auc_ovr", "f1_macro": "f1_macro", "hit@2": "top_k_accuracy"}
    assert_like_theirs(LogisticRegression(), *classes(3), losses | several)


@pytest.mark.parametrize("name", names_for("multilabel"))
def test_every_metric_has_its_sign_and_response(name):
    model, options = FOREST.fit(X[:60], Y[:60]), {"inverse_propensity": np.arange(1, 5)}
    chances = np.column_stack([label[:, 1] for label in model.predict_proba(X[60:])])
    response = chances if lookup(name).plan.reads_cells else model.predict(X[60:])
    expected = fm.evaluate(Y[60:], response, [name], **options)[name]
    is_loss = name.endswith(("loss", "error")) or name in ("brier", "ece", "smin")
    is_loss |= name.startswith("eer")
    assert fm.scorer(name, **options)(model, X[60:], Y[60:]) == (-expected if is_loss else expected)


@pytest.mark.filterwarnings("ignore:Label not")
@pytest.mark.parametrize(
    "estimator",
    [FOREST, MultiOutputClassifier(DecisionTreeClassifier()), OneVsRestClassifier(FOREST)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_label_never_seen_in_training_scores_zero(estimator):
    rare = np.column_stack([Y, np.arange(len(Y)) == 0])
    model = estimator.fit(X[1:], rare[1:])
    only_rare = np.where(np.arange(5) == 4, rare, -1)
    assert fm.scorer("brier", ignore_index=-1)(model, X, only_rare) == pytest.approx(-1 / len(Y))
    scoring = {"auc": fm.scorer("roc_auc"), "top": fm.scorer("precision@1")}
    found = cross_validate(estimator, X, rare, cv=KFold(3), scoring=scoring, n_jobs=2)
    assert min(*found["test_auc"], *found["test_top"]) > 0.5


def test_a_class_never_seen_in_training():
    X, y = classes(3)
    model = LogisticRegression().fit(X[y != "bee"], y[y != "bee"])
    assert fm.scorer("accuracy")(model, X, y) == model.score(X, y)
    chances = np.insert(model.predict_proba(X), 1, 0, axis=1)
    assert fm.scorer("brier")(model, X, y) == pytest.approx(-metrics.brier_score_loss(y, chances))
    only_zeros = DecisionTreeClassifier().fit(X, np.zeros(len(X), int))
    assert fm.scorer("brier")(only_zeros, X, np.zeros(len(X), int)) == 0


def test_options_choose_the_response():
    X, y = classes(2)
    model, true = LogisticRegression().fit(X, y), y == "bee"
    recall = metrics.recall_score(true, model.predict_proba(X)[:, 1] >= 0.8)
    assert fm.scorer("recall", threshold=0.8)(model, X, y) == pytest.approx(recall)
    assert fm.scorer("recall", threshold=0.8, from_logits=True)(model, X, y) == pytest.approx(
        recall
    )
    loss = metrics.log_loss(y, model.predict_proba(X))
    both = metrics.f1_score(y, model.predict(X), average="macro")
    auc = metrics.roc_auc_score(y, model.decision_function(X))
    for task in "binary", "multiclass":
        assert fm.scorer("log_loss", from_logits=True, task=task)(model, X, y) == pytest.approx(
            -loss
        )
        assert fm.scorer("roc_auc", task=task)(model, X, y) == pytest.approx(auc)
    assert fm.scorer("f1_macro", task="multiclass")(model, X, y) == pytest.approx(both)
    with pytest.raises(ValueError, match="needs predict_proba, which LinearSVC lacks"):
        fm.scorer("log_loss")(LinearSVC().fit(X, y), X, y)
    with pytest.raises(ValueError, match="Did you mean 'f1_macro'"):
        fm.scorer("f1_marco")


@pytest.mark.parametrize("routed", [False, True])
def test_a_weighted_grid_search(routed):
    weights = pd.Series(np.random.default_rng(0).random(len(Y)), np.arange(len(Y))[::-1])
    tree, ours = DecisionTreeClassifier(random_state=0), fm.scorer("f1_micro")
    scoring = {"ours": ours, "theirs": metrics.get_scorer("f1_micro")}
    with sklearn.config_context(enable_metadata_routing=routed):
        if routed:
            tree.set_fit_request(sample_weight=True)
            for scorer in scoring.values():
                scorer.set_score_request(sample_weight=True)
        search = GridSearchCV(tree, {"max_depth": [1, 4]}, scoring=scoring, refit="ours", n_jobs=2)
        found = search.fit(X, pd.DataFrame(Y), sample_weight=weights).cv_results_
    np.testing.assert_allclose(found["mean_test_ours"], found["mean_test_theirs"])
