"""Values for each row, and for each kind of label."""

import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from fastmetrics._families.catalog import lookup
from fastmetrics._families.top_k.metrics import TopK
from fastmetrics._families.top_k.uncut import Uncut
from tests import naive
from tests.problems import FORMS, in_form, names_for, problems
from tests.support import assert_values, randoms

pytestmark = pytest.mark.filterwarnings("ignore:auc_metric is NaN")


@given(problems(), st.sampled_from(FORMS), randoms, st.sampled_from([None, None, 2]))
def test_a_rows_value_is_that_of_the_row_alone(problem, form, random, top_k):
    truth, scores, weights, options = problem
    names = [name for name in names_for(options["task"]) if lookup(name).per_row]
    assert {"accuracy", "log_loss", "brier"} <= {*names}
    options |= {"zero_division": np.nan, "top_k": None if options["task"] == "binary" else top_k}
    truth, scores = in_form(truth, scores, form, random)
    found = fm.evaluate_rows(truth, scores, names, sample_weight=weights, **options)
    for row in random.integers(0, truth.shape[0], 3):
        alone = truth[row : row + 1], scores[row : row + 1]
        weight = None if weights is None else weights[row : row + 1]
        expected = fm.evaluate(*alone, names, sample_weight=weight, **options)
        assert_values({name: float(values[row]) for name, values in found.items()}, expected)


def test_rows_of_tokens_and_of_dask_and_metrics_that_have_none():
    random = np.random.default_rng(0)
    tokens, logits = random.integers(-1, 5, (3, 8)), random.normal(size=(3, 8, 5))
    options = {"from_logits": True, "ignore_index": -1}
    losses = fm.evaluate_rows(tokens, logits, "log_loss", label_axis=-1, **options)["log_loss"]
    assert (np.isnan(losses) == (tokens == -1)).all()
    lazy = da.from_array(tokens.ravel(), 7), da.from_array(logits.reshape(-1, 5), (5, 5))
    np.testing.assert_allclose(
        fm.evaluate_rows(*lazy, "log_loss", **options)["log_loss"], losses.ravel()
    )
    with pytest.raises(ValueError, match=r"f1_macro is no mean over rows.*f1_samples"):
        fm.evaluate_rows(np.eye(2), np.eye(2), ["f1_macro"])
    with pytest.raises(ValueError, match="NaN at row 1"):
        fm.evaluate_rows([0, 1], [0.1, np.nan])


@given(
    problems().filter(lambda problem: problem[3]["task"] == "multilabel"),
    st.sampled_from(FORMS),
    randoms,
)
def test_a_kind_is_its_columns_except_at_the_top_of_a_row(problem, form, random):
    truth, scores, weights, options = problem
    kinds, names = random.choice(["head", "tail"], truth.shape[1]), names_for("multilabel")
    names = random.choice(names, 25, replace=False).tolist()
    given = in_form(truth, scores, form, random)
    scores = given[1]
    reports = fm.evaluate_by_label(kinds, *given, names, sample_weight=weights, **options)
    assert list(reports) == sorted({*kinds})
    for kind, report in reports.items():
        ids = np.flatnonzero(kinds == kind)
        assert report.label_names == tuple(map(str, ids))
        assert all(len(column) == len(ids) for column in report.per_label.values())
        for name in names:
            if isinstance(lookup(name).plan.statistics[0], TopK | Uncut):
                # A false cell that is ignored differs from a true one of another kind.
                if options["ignore_index"] != 0:
                    fewer = np.where((kinds != kind) & (truth == 1), 0, truth)
                    expected = naive.metric(name, fewer, scores, sample_weight=weights, **options)
                    np.testing.assert_allclose(report[name], expected, 1e-9, 1e-12, err_msg=name)
                continue
            chosen = options | {"inverse_propensity": None, "sample_weight": weights}
            expected = fm.evaluate(truth[:, ids], scores[:, ids], name, **chosen)
            assert_values({name: report[name]}, expected, 1e-9)


def test_kinds_of_classes():
    truth, guesses = ["cat", "cat", "dog", "eel", "eel"], ["cat", "eel", "dog", "cat", "eel"]
    kinds = pd.Series({"eel": "tail", "cat": "head", "dog": "head", "yak": "tail"})
    head, tail = fm.evaluate_by_label(
        kinds, truth, guesses, ["accuracy", "precision_macro"]
    ).values()
    assert_values(head, {"accuracy": 2 / 3, "precision_macro": 0.75})
    assert_values(tail, {"accuracy": 0.5, "precision_macro": 0.5})
    assert (head.label_names, head.per_label["support"].tolist()) == (("cat", "dog"), [2, 1])
    by_id = fm.evaluate_by_label(
        [0, 0, 1, 2], [0, 1, 2], [0, 2, 2], "accuracy", task="multiclass", zero_division=np.nan
    )
    np.testing.assert_array_equal(
        [report["accuracy"] for report in by_id.values()], [0.5, 1, np.nan]
    )
    with pytest.raises(ValueError, match="mapping"):
        fm.evaluate_by_label(["a", "b", "c"], truth, guesses)
    with pytest.raises(ValueError, match="each of the 2 labels"):
        fm.evaluate_by_label(["a"], np.eye(2), np.eye(2))


@pytest.mark.parametrize(
    ("task", "names", "options"),
    [
        ("multilabel", ["f1_macro", "accuracy", "roc_auc"], {}),
        ("multilabel", ["f1_samples", "roc_auc_micro", "log_loss"], {}),
        ("multilabel", ["f1_samples"], {"top_k": 2}),
        ("multiclass", ["f1_macro", "accuracy", "log_loss", "roc_auc_micro"], {}),
    ],
)
def test_the_memory_of_kinds_follows_the_labels(task, names, options):
    labels, rows = 5000, 100
    random = np.random.default_rng(0)
    scores = random.random((rows, labels), np.float32)
    truth = np.arange(rows) if task == "multiclass" else scores[::-1] > 0.99

    def peak(kinds):
        tracemalloc.start()
        try:
            fm.evaluate_by_label(np.arange(labels) % kinds, truth, scores, names, **options)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)  # This loads the kernels.
    # A table of counts for each kind would take 16 MB.
    assert peak(rows) < peak(2) + 10_000_000


def test_kinds_times_labels_has_no_limit():
    truth = fm.label_lists([[0], [199_999]])
    reports = fm.evaluate_by_label(np.arange(200_000) // 200, truth, truth, "recall_micro")
    assert [reports[kind]["recall_micro"] for kind in (0, 1, 999)] == [1, 0, 1]


def test_labels_narrow_a_kind_only_for_the_metrics_that_read_them():
    truth, scores = np.eye(4)[[0, 1, 3]], np.array([[9, 1, 1, 1], [1, 4, 1, 1], [1, 1, 1, 9]]) / 10
    score = partial(fm.evaluate_by_label, list("hhtt"), truth, scores)
    names = ["recall_macro", "recall_samples", "precision@1", "log_loss", "lrap"]
    whole, chosen = score(names), score(names, labels=[0])
    for kind in "ht":
        assert [chosen[kind][name] for name in names[2:]] == [
            whole[kind][name] for name in names[2:]
        ]
    assert (whole["h"]["recall_macro"], chosen["h"]["recall_macro"]) == (0.5, 1)
    assert chosen["h"].per_label["recall"].tolist() == [1, 0]
    assert "recall_macro: none of the chosen labels is of this kind." in chosen["t"].notes
    (only,) = score("recall_macro", labels=[0]).values()
    assert only.label_names == ("0",)


@pytest.mark.parametrize(
    "options", [{}, {"ignore_index": 1}, {"top_k": 2}, {"ignore_index": [1, 4]}]
)
def test_a_kind_of_class_is_a_choice_of_labels(options):
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 4, 40), random.random((40, 6)) * [1, 1, 1, 1, 0, 0]
    kinds = np.array([0, 0, 1, 1, 1, 2])
    names = ["f1_macro", "specificity_macro", "balanced_accuracy", "roc_auc", "roc_auc_micro"]
    names = {name: name for name in names} | {"tn": fm.count_metric(lambda tp, fp, fn, tn: tn)}
    for kind, report in fm.evaluate_by_label(kinds, truth, scores, names, **options).items():
        ids = np.flatnonzero(kinds == kind)
        expected = fm.evaluate(truth, scores, names, labels=ids, **options)
        assert_values(report, expected)
        for name, column in report.per_label.items():
            np.testing.assert_allclose(column, expected.per_label[name][ids])


def test_an_ignored_label_stays_out_of_its_kind():
    truth, found = fm.label_lists([[1, 0], [2, 0]]), fm.label_lists([[1, 0], [2]])
    names = ["f1_macro", "f1_micro", "f1_samples", "accuracy", "roc_auc_micro"]
    reports = fm.evaluate_by_label(list("aab"), truth, found, names, ignore_index=0)
    assert dict(reports["a"]) == dict.fromkeys(names, 1) | {"f1_samples": 0.5}
    reports = fm.evaluate_by_label(list("abb"), truth, found, names, ignore_index=0)
    assert reports["a"]["f1_macro"] == 0


@pytest.mark.parametrize("metric", ["accuracy", "f1_macro", "roc_auc_micro", "hit@1", "log_loss"])
@pytest.mark.parametrize("truth", [[0, 1, 1], [[1, 0, 0], [0, 1, 0], [0, 1, 0]]])
def test_the_reading_of_a_kind_is_that_of_the_whole_and_names_the_kind(truth, metric):
    scores = [[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.5, 0.3, 0.2]]
    whole = fm.evaluate(truth, scores, metric).reading
    reports = fm.evaluate_by_label(["head", "head", "tail"], truth, scores, metric)
    assert reports["head"].reading.startswith(f"{whole}; values are for the kind 'head' (2 labels)")
    assert reports["tail"].reading.startswith(f"{whole}; values are for the kind 'tail' (1 label)")


def test_kinds_on_dask():
    scores = np.random.default_rng(0).random((60, 4))
    truth, names = (
        scores[::-1] > 0.6,
        ["f1", "f1_samples", "roc_auc_micro", "psp@2", "fmax", "brier"],
    )
    score = partial(
        fm.evaluate_by_label, [1, 0, 1, 2], metrics=names, inverse_propensity=[1, 2, 3, 4]
    )
    lazy = score(da.from_array(truth, (25, 4)), da.from_array(scores, (20, 2)))
    for kind, report in score(truth, scores).items():
        assert_values(lazy[kind], report)
