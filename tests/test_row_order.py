"""Which labels and rows the metrics of each row's order cover."""

import numpy as np
import pytest
import scipy.sparse

import fastmetrics as fm
from tests.support import always_renumbering, assert_values

OF_COVERED = [
    "roc_auc_samples",
    "average_precision_samples",
    "ks_samples",
    "recall_samples@fpr=0.3",
    "precision_samples@recall=0.5",
    "roc_auc_samples@fpr=0.5",
]
OF_ALL = ["lrap", "ranking_loss", "coverage_error"]


def problem():
    """Sparse rows that never use the last four of twelve labels."""
    random = np.random.default_rng(0)
    truth = random.random((30, 12)) < 0.3
    scores = random.random((30, 12)).round(1) * (random.random((30, 12)) < 0.6)
    truth[:, 8:] = scores[:, 8:] = 0
    return truth, scores


@pytest.mark.parametrize("form", ["dense", "sparse", "renumbered"])
@pytest.mark.parametrize("labels", [[0, 2, 3, 5], [1, 4, 9], [0, 7, 8, 9, 11], [9, 10]])
def test_labels_restrict_only_the_samples_forms(form, labels):
    truth, scores = problem()
    expected = {
        **fm.evaluate(truth[:, labels], scores[:, labels], OF_COVERED),
        **fm.evaluate(truth, scores, OF_ALL),
    }
    if form != "dense":
        truth, scores = scipy.sparse.csr_array(truth), scipy.sparse.csr_array(scores)
    with always_renumbering(form == "renumbered"):
        assert_values(fm.evaluate(truth, scores, OF_COVERED + OF_ALL, labels=labels), expected)


@pytest.mark.parametrize("renumbers", [False, True])
def test_a_label_that_is_ignored_in_lists_is_not_ranked(renumbers):
    truth, scores = problem()
    others = np.arange(12) != 2
    expected = fm.evaluate(truth[:, others], scores[:, others], OF_COVERED)
    lists = fm.label_lists([np.flatnonzero(row).tolist() for row in truth])
    with always_renumbering(renumbers):
        report = fm.evaluate(lists, scipy.sparse.csr_array(scores), OF_COVERED, ignore_index=2)
    assert_values(report, expected)


def test_a_row_whose_labels_in_use_are_all_excluded_is_left_out():
    truth = fm.label_lists([["a"], ["b"], ["a"]])
    ranked = fm.ranked([["a", "b"], ["a", "b"], ["b", "a"]])
    exclude = fm.label_lists([[], [], ["a", "b"]])
    names = [*OF_ALL, "roc_auc_samples", "average_precision_samples", "ks_samples"]
    values = [0.75, 0.5, 1.5, 0.5, 0.75, 1.0]  # KS takes the gap either way round.
    report = fm.evaluate(truth, ranked, names, exclude=exclude)
    assert_values(report, dict(zip(names, values, strict=True)))
