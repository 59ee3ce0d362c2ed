"""Intervals, comparisons and plots where the labels are those that the rows name."""

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics._api.leaderboard import Leaderboard
from fastmetrics._api.study import Model, Slicing, Study
from fastmetrics._api.tabulation import Tabulation

RANDOM = np.random.default_rng(0)
BY = np.arange(30) % 2


def _lists(as_names):
    """Return lists of which the first slice has only the lower labels."""
    rows = [RANDOM.choice(4 + 3 * group, 2, replace=False).tolist() for group in BY]
    return [[f"n{9 - id_}" for id_ in row] for row in rows] if as_names else rows


def _study(metrics, method):
    return Study(metrics, method=method, resamples=20, seed=1, confidence=0.9, zero_division=0.0)


@pytest.mark.parametrize("as_names", [False, True])
@pytest.mark.parametrize("is_multiclass", [False, True])
@pytest.mark.parametrize(
    ("method", "metrics"),
    [("percentile", ["f1_macro", "accuracy"]), ("delong", ["roc_auc", "roc_auc_micro"])],
)
def test_a_slices_interval_is_that_of_a_separate_call(method, metrics, is_multiclass, as_names):
    truth, found = np.array(_lists(as_names)), np.array(_lists(as_names))
    as_truth = (lambda rows: rows[:, 0]) if is_multiclass else fm.label_lists
    study = _study(metrics, method)
    tabulation = Tabulation(study, by={"by": BY})
    tabulation.add({"model": Model(as_truth(truth), fm.ranked(found))})
    for group, spreads in enumerate(tabulation.performances["model"].spreads):
        own = as_truth(truth[group == BY]), fm.ranked(found[group == BY])
        alone = fm.bootstrap(*own, metrics, method=method, resamples=20, seed=1, confidence=0.9)
        for key, interval in study.intervals(spreads).items():
            np.testing.assert_allclose(interval, alone[key], err_msg=key)


def test_the_slices_of_a_leaderboard_have_the_labels_of_a_separate_call():
    lists = fm.label_lists([[0], [1]])
    board = Leaderboard(_study(["f1_macro"], None), by={"by": Slicing(["a", "b"], np.arange(2))})
    board.add("model", Model(lists, lists))
    slices = board.verdict(["model"]).slices.values()
    assert [own.standings["f1_macro"][0].value for own in slices] == [1.0, 0.5]


@pytest.mark.parametrize(
    ("truth", "a", "b", "exclude", "expected"),
    [
        ([[], []], [[], []], [[], []], None, (0, 0)),
        ([["x"], ["y"]], [[], []], [["x"], ["z"]], None, (0, 1 / 3)),
        ([[], []], [[], []], [["x"], []], None, (0, 0)),
        ([[], []], [[2], []], [[], []], None, (0, 0)),
        ([[0], [0]], [[0], [0]], [[0], [0, 3]], [[7], []], (1, 1 / 4)),
        ([["x"], ["x"]], [["x"], ["x"]], [["x"], ["x", "y"]], [["unused"], []], (1, 1 / 2)),
    ],
)
def test_compare_scores_each_model_over_its_own_labels(truth, a, b, exclude, expected):
    sides = [fm.label_lists(rows) for rows in (truth, a, b)]
    exclude = exclude and fm.label_lists(exclude)
    names = ["f1_macro", "f1_samples", "accuracy", "hit@1", "log_loss"]
    found = fm.compare(*sides, names, exclude=exclude, resamples=[[0, 1], [1, 0]])["f1_macro"]
    assert found.difference == pytest.approx(expected[1] - expected[0])
    assert found.low == pytest.approx(found.difference)


def test_label_names_are_plain_tuples():
    lists = fm.label_lists([["b"], ["a"]])
    for result in fm.evaluate(lists, lists), fm.confusion(lists, lists):
        assert type(result.label_names) is tuple


@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], [0, 1, 2, 3]])
def test_plots_take_data_in_the_reports_labels(labels):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    a, b, c, d = labels
    report = fm.evaluate(fm.label_lists([[a], [b], [c]]), fm.ranked([[a], [c], [c]]), "f1")
    fewer = fm.label_lists([[a], [b]]), fm.ranked([[a, b], [b]])
    pyplot.close(report.plot(*fewer, panels=["roc", "support"]))
    with pytest.raises(ValueError, match=r"'d'|3"):
        report.plot(fm.label_lists([[a], [d]]), fm.ranked([[a], [b]]))
    with pytest.raises(ValueError, match="number of labels"):
        report.plot(np.eye(5), np.eye(5))
    with pytest.raises(ValueError, match="task differs"):
        report.plot([0, 1], [0.2, 0.7])
